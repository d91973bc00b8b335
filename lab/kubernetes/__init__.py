"""Records a real kube-scheduler, and sets rackwise beside recordings of it and of Kueue."""
