//! One pool of a language model's replicas, on all the GPU models that it can use, and how its router shares requests out.

use smallvec::SmallVec;

use super::capacity::{Capacity, ReplicaGroup};
use super::curves::Curves;
use super::distribution::Quantiles;
use super::replica::Engine;

/// Some shares of the requests, each with its TTFT, time per token and latency. The shares add up to 1.
pub(super) type Mixture = SmallVec<[(f64, [Quantiles; 3]); 1]>;

pub(crate) struct ModelPool {
    /// Indexed by the cluster's GPU models. `None` where the pool cannot run.
    by_gpu_model: Vec<Option<Curves>>,
    /// The GPU model that the pool is sized for, and against which speeds are counted.
    pub slowest: usize,
    /// The most requests that one replica on that model answers in a millisecond.
    pub throughput: f64,
}

impl ModelPool {
    /// `None` if the pool can run nowhere.
    pub fn new(by_gpu_model: Vec<Option<Curves>>) -> Option<Self> {
        let throughputs =
            by_gpu_model.iter().enumerate().filter_map(|(index, it)| Some((index, it.as_ref()?.throughput)));
        let (slowest, throughput) = throughputs.min_by(|a, b| a.1.total_cmp(&b.1))?;
        Some(Self { by_gpu_model, slowest, throughput })
    }

    /// One replica, on the GPU model that the pool is sized for.
    pub(super) fn planned(&self) -> ReplicaGroup {
        ReplicaGroup { replicas: 1, gpu_model: self.slowest as u32, speed: 1.0 }
    }

    /// A group's curves, and its speed as a share of full speed on its own GPU model.
    fn of_group(&self, group: ReplicaGroup) -> (&Curves, f64) {
        let curves = self.by_gpu_model[group.gpu_model as usize].as_ref();
        let curves = curves.expect("a replica asks only for the GPU models that it can run on");
        (curves, group.speed * (self.throughput / curves.throughput))
    }

    /// The engine and the speed of each replica.
    pub(super) fn engines(&self, capacity: &Capacity) -> Vec<(&Engine, f64)> {
        let each = capacity.groups().flat_map(|group| {
            let (curves, speed) = self.of_group(group);
            std::iter::repeat_n((&curves.engine, speed), group.replicas as usize)
        });
        each.collect()
    }

    /// The requests that some replicas can answer in a millisecond.
    pub(super) fn most(&self, capacity: &Capacity) -> f64 {
        f64::from(capacity.replicas) * capacity.speed * self.throughput
    }

    /// The latencies in a steady state with this rate of requests. The replicas must be able to answer some. A backlog fills
    /// their batches, and does so wholly once it is as large as those.
    pub(super) fn latencies(&self, capacity: &Capacity, rate: f64, backlog: f64) -> Mixture {
        let mut groups = SmallVec::<[_; 4]>::from_iter(capacity.groups().filter(|group| group.speed > 0.0));
        groups.sort_by(|a, b| a.speed.total_cmp(&b.speed));
        let held =
            |group: &ReplicaGroup| f64::from(group.replicas) * self.of_group(*group).0.concurrency as f64;
        let (most, fullness) = (self.most(capacity), backlog / groups.iter().map(held).sum::<f64>());
        let rate = (rate + (most - rate) * fullness.min(1.0)).clamp(most * f64::EPSILON, most);

        // Each replica gets the same rate, but what a slow one has no room for goes to the others.
        let (mut rate_left, mut replicas_left) = (rate, groups.iter().map(|it| it.replicas).sum::<u32>());
        let parts = groups.iter().map(|&group| {
            let most_of_one = group.speed * self.throughput;
            let each = most_of_one.min(rate_left / f64::from(replicas_left));
            rate_left -= each * f64::from(group.replicas);
            replicas_left -= group.replicas;
            let (curves, speed) = self.of_group(group);
            let latencies = curves.latencies(capacity.replicas, each / most_of_one, speed);
            (each * f64::from(group.replicas) / rate, latencies)
        });
        parts.collect()
    }
}
