//! Faulty GPUs that still work, but slowly, and the running jobs that they hold up.

use std::collections::BTreeMap;

use itertools::Itertools;

use crate::cluster::{NodeId, NodeSet, Part};
use crate::physics::{Physics, SlowGpu};
use crate::rules::SlowFault;
use crate::state::{ClusterState, RunningId};

/// The faults that last now, by the index of their effect in the calendar.
#[derive(Clone, Default)]
pub(in crate::sim) struct SlowGpus(BTreeMap<usize, ActiveFault>);

#[derive(Clone)]
struct ActiveFault {
    fault: SlowFault,
    /// The running jobs that the fault holds up.
    holders: Vec<RunningId>,
}

/// The running jobs on each GPU of a node that is in use. A run does not tell a node's GPUs apart, so they are numbered in
/// this order, with the free ones last.
fn holders_by_gpu(state: &ClusterState, node: NodeId) -> Vec<Vec<RunningId>> {
    let (mut whole, mut shared) = (Vec::new(), BTreeMap::<u64, Vec<RunningId>>::new());
    for id in state.jobs_on(&NodeSet::from_iter([node]), 1) {
        let allocation = &state.running_job(id).allocation;
        let gpus = allocation.placement.nodes().find(|&(own, _)| own == node).map_or(0, |(_, gpus)| gpus);
        match allocation.slice {
            Some(slice) => shared.entry(slice.gpu).or_default().push(id),
            None => whole.extend(std::iter::repeat_n(vec![id], gpus as usize)),
        }
    }
    whole.into_iter().chain(shared.into_values()).collect()
}

impl SlowGpus {
    pub fn begin(&mut self, effect: usize, fault: SlowFault, state: &ClusterState, physics: &mut Physics) {
        let by_gpu = holders_by_gpu(state, fault.node);
        let holders = match fault.gpu {
            Some(gpu) => by_gpu.get(gpu as usize).cloned().unwrap_or_default(),
            None => by_gpu.into_iter().flatten().dedup().collect(),
        };
        self.0.insert(effect, ActiveFault { fault, holders: holders.clone() });
        holders.into_iter().for_each(|id| self.update(id, physics));
    }

    /// Ends a fault, and returns whether it still lasted.
    pub fn end(&mut self, effect: usize, physics: &mut Physics) -> bool {
        let Some(ActiveFault { holders, .. }) = self.0.remove(&effect) else { return false };
        holders.into_iter().for_each(|id| self.update(id, physics));
        true
    }

    /// To be called when a job has started, or has got more GPUs.
    #[inline]
    pub fn note_allocation(&mut self, id: RunningId, state: &ClusterState, physics: &mut Physics) {
        if self.0.is_empty() {
            return;
        }
        let placement = &state.running_job(id).allocation.placement;
        let shared_gpu = |id| state.running_job(id).allocation.slice.map(|slice| slice.gpu);
        for ActiveFault { fault, holders } in self.0.values_mut() {
            let is_there = |part: &Part| {
                part.gpus > 0 && part.word as usize == fault.node.word() && part.mask & fault.node.bit() != 0
            };
            let takes = |gpu: u32| match holders.first() {
                Some(&holder) => shared_gpu(id).is_some() && shared_gpu(id) == shared_gpu(holder),
                None => holders_by_gpu(state, fault.node).len() > gpu as usize,
            };
            if placement.parts.iter().any(is_there) && !holders.contains(&id) && fault.gpu.is_none_or(takes) {
                holders.push(id);
            }
        }
        self.update(id, physics);
    }

    #[inline]
    pub fn note_stop(&mut self, id: RunningId) {
        for active in self.0.values_mut() {
            active.holders.retain(|&holder| holder != id);
        }
    }

    /// Gives a job the speed of its slowest GPU.
    fn update(&self, id: RunningId, physics: &mut Physics) {
        let own = self.0.values().filter(|active| active.holders.contains(&id)).map(|active| active.fault);
        let slowest = own.min_by(|a, b| a.speed.total_cmp(&b.speed));
        physics
            .set_slow_gpu(id.index(), slowest.map(|it| SlowGpu { speed: it.speed.to_bits(), node: it.node }));
    }
}
