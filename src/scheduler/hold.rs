//! Shows a job the cluster without what has been promised to others for the time that it would run.

use crate::cluster::{Allocation, Fence, Host, NodeId, Occupancy, Part};
use crate::fit::{Fit, Need};

pub(super) struct Hold<'a> {
    need: &'a Need,
    fence: Option<Fence>,
    /// The most that the job may take of some nodes: wholly free GPUs, and CPUs and memory. Where those two could
    /// be short, each node has an entry of its own.
    ceilings: Vec<(Part, Host)>,
}

impl<'a> Hold<'a> {
    pub fn new(need: &'a Need, fence: Option<Fence>) -> Self {
        Self { need, fence, ceilings: Vec::new() }
    }

    /// `after` is the cluster as it will be once the promised job has started.
    pub fn protect(&mut self, promised: &Allocation, after: &Occupancy) {
        let placement = &promised.placement;
        let unlimited = Host { cpus: Host::UNLIMITED, memory: Host::UNLIMITED };
        for &part in &placement.parts {
            if after.topology.hosts.is_empty() {
                let with = |gpus| Part {
                    gpus,
                    mask: after.with_free(part.word as usize, &(gpus..=gpus)) & part.mask,
                    ..part
                };
                self.ceilings.extend(
                    (0..after.topology.tallest)
                        .map(with)
                        .filter(|part| part.mask != 0)
                        .map(|part| (part, unlimited)),
                );
            } else {
                self.ceilings.extend(part.nodes().map(|node| {
                    (Part { gpus: after.free_on(node), mask: node.bit(), ..part }, after.host(node))
                }));
            }
        }
        for extent in [promised.exclusive, self.need.exclusive()].into_iter().flatten() {
            after.topology.each_word_around(placement, extent, |(word, mask)| {
                self.fence.get_or_insert_default().bar(word, mask)
            });
        }
        if let Some(budget) = after.budget.as_ref().filter(|budget| budget.is_gated) {
            let allowances = &mut self.fence.get_or_insert_default().allowances;
            for (supply, _) in budget.plant.draws(promised) {
                let allowance = budget.accounts[supply].allowance();
                match allowances.iter_mut().find(|entry| entry.0 == supply) {
                    Some((_, least)) => *least = [0, 1].map(|draw| least[draw].min(allowance[draw])),
                    None => allowances.push((supply, allowance)),
                }
            }
        }
        // Joining a shared GPU could keep it from being whole again in time.
        for part in placement.parts.iter().filter(|_| self.need.is_share()) {
            self.fence.get_or_insert_default().seal(part.word as usize, part.mask);
        }
    }

    /// Takes what is held for the length of the look, and then gives it back.
    pub fn look<T>(&self, occupancy: &mut Occupancy, look: impl FnOnce(Fit<'_>) -> T) -> T {
        let mut held = Vec::new();
        for &(ceiling, host) in &self.ceilings {
            let (first, word) = (held.len(), ceiling.word as usize);
            for free in ceiling.gpus + 1..=occupancy.topology.tallest {
                let mask = occupancy.with_free(word, &(free..=free)) & ceiling.mask;
                held.extend(
                    (mask != 0)
                        .then_some((Part { gpus: free - ceiling.gpus, mask, ..ceiling }, Host::default())),
                );
            }
            let beyond = occupancy.host(NodeId::first_in(word, ceiling.mask)).beyond(host);
            held.extend((beyond != Host::default()).then_some((Part { gpus: 0, ..ceiling }, beyond)));
            held[first..].iter().for_each(|&(part, host)| occupancy.change::<true>(part, host));
        }
        let seen = look(Fit::new(occupancy, self.need).fenced(self.fence.as_ref()));
        held.into_iter().for_each(|(part, host)| occupancy.change::<false>(part, host));
        seen
    }
}
