"""Makes the sweep in the folder `python`, or resumes it."""

import rackwise


class Last(rackwise.Policy):
    def place(self, offer):
        return offer.rooms[-1].fill()


rackwise.sweep("small.toml", vary={"policy": [Last]}, out="python")
