//! The replicas of one pool that serve at some moment, in groups of one GPU model and one speed.

use smallvec::SmallVec;

/// The groups that are told apart. Beyond that, those that are most alike count at their mean speed.
const MOST_GROUPS: usize = 4;

/// Speeds are multiples of full speed on the GPU model that the pool is sized for.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) struct Capacity {
    pub replicas: u32,
    /// Their mean speed.
    pub speed: f64,
    /// How many replicas have been stopped while they served, since the run began. Those lose their KV cache.
    pub evictions: u32,
    groups: [ReplicaGroup; MOST_GROUPS],
}

#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) struct ReplicaGroup {
    pub replicas: u32,
    /// An index into the cluster's GPU models.
    pub gpu_model: u32,
    pub speed: f64,
}

impl Capacity {
    pub fn new(replicas: impl IntoIterator<Item = ReplicaGroup>) -> Self {
        let (mut capacity, mut groups) = (Self::default(), SmallVec::<[ReplicaGroup; 8]>::new());
        for new in replicas.into_iter().filter(|group| group.replicas > 0) {
            capacity.replicas += new.replicas;
            capacity.speed += f64::from(new.replicas) * new.speed;
            match groups.iter_mut().find(|it| (it.gpu_model, it.speed) == (new.gpu_model, new.speed)) {
                Some(group) => group.replicas += new.replicas,
                None => groups.push(new),
            }
        }
        capacity.speed /= f64::from(capacity.replicas.max(1));
        groups.sort_by(|a, b| a.gpu_model.cmp(&b.gpu_model).then(b.speed.total_cmp(&a.speed)));
        while groups.len() > MOST_GROUPS {
            let gap = |index: usize| groups[index - 1].distance_to(groups[index]);
            let nearest = (1..groups.len()).min_by(|&a, &b| gap(a).total_cmp(&gap(b))).unwrap_or(1);
            let second = groups.remove(nearest);
            groups[nearest - 1].take_in(second);
        }
        capacity.groups[..groups.len()].copy_from_slice(&groups);
        capacity
    }

    /// In order of GPU model, and then from fast to slow.
    pub(super) fn groups(&self) -> impl Iterator<Item = ReplicaGroup> + Clone {
        self.groups.iter().copied().take_while(|group| group.replicas > 0)
    }
}

impl ReplicaGroup {
    /// Below 1 for groups of one GPU model, and above it for others.
    fn distance_to(self, other: Self) -> f64 {
        let gap = (self.speed - other.speed).abs() / self.speed.max(other.speed).max(f64::MIN_POSITIVE);
        gap + 2.0 * f64::from(self.gpu_model != other.gpu_model)
    }

    fn take_in(&mut self, other: Self) {
        let sum = f64::from(self.replicas) * self.speed + f64::from(other.replicas) * other.speed;
        self.replicas += other.replicas;
        self.speed = sum / f64::from(self.replicas);
    }
}
