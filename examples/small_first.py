"""A policy that lets small jobs go first, and keeps them at one end of the cluster.

rackwise compare --exec 'mine=python3 examples/small_first.py' --policy pack,mine --set until=20d
"""

from rackwise import Job, Offer, Placement, Policy


class SmallFirst(Policy):
    def rank(self, job: Job, now: float) -> float:
        """A job counts as having come a minute later for each of its GPUs."""
        return job.submit + 60 * job.gpus

    def place(self, offer: Offer) -> Placement:
        if offer.job.nodes == 1 and offer.job.gpus <= 4:
            return offer.rooms[-1].fill(key=lambda node: -node.index)
        return min(offer.rooms, key=lambda room: room.free).fill(key=lambda node: node.free)


if __name__ == "__main__":
    SmallFirst().serve()
