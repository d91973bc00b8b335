//! Shows a job the cluster without what has been promised to others for the time that it would run.

use crate::cluster::{Allocation, Fence, Host, NodeId, Occupancy, Part};
use crate::fit::{Fit, Need};

pub(super) struct Hold<'a> {
    need: &'a Need,
    fence: Option<Fence>,
    /// The most that the job may take of a node: wholly free GPUs, and CPUs and memory.
    ceilings: Vec<(NodeId, u32, Host)>,
}

impl<'a> Hold<'a> {
    pub fn new(need: &'a Need, fence: Option<Fence>) -> Self {
        Self { need, fence, ceilings: Vec::new() }
    }

    /// `after` is the cluster as it will be once the promised job has started.
    pub fn protect(&mut self, promised: &Allocation, after: &Occupancy) {
        let placement = &promised.placement;
        self.ceilings
            .extend(placement.nodes().map(|(node, _)| (node, after.free_on(node), after.host(node))));
        for extent in [promised.exclusive, self.need.exclusive()].into_iter().flatten() {
            after.topology.each_word_around(placement, extent, |(word, mask)| {
                self.fence.get_or_insert_default().bar(word, mask)
            });
        }
        // Joining a shared GPU could keep it from being whole again in time.
        for part in placement.parts.iter().filter(|_| self.need.is_share()) {
            self.fence.get_or_insert_default().seal(part.word as usize, part.mask);
        }
    }

    /// Takes what is held for the length of the look, and then gives it back.
    pub fn look<T>(&self, occupancy: &mut Occupancy, look: impl FnOnce(Fit<'_>) -> T) -> T {
        let mut held = Vec::new();
        for &(node, gpus, host) in &self.ceilings {
            let (gpus, host) =
                (occupancy.free_on(node).saturating_sub(gpus), occupancy.host(node).beyond(host));
            if gpus > 0 || host != Host::default() {
                let part = Part { word: node.word() as u32, gpus, mask: node.bit() };
                occupancy.change::<true>(part, host);
                held.push((part, host));
            }
        }
        let seen = look(Fit::new(occupancy, self.need).fenced(self.fence.as_ref()));
        held.into_iter().for_each(|(part, host)| occupancy.change::<false>(part, host));
        seen
    }
}
