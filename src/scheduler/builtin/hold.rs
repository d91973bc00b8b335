//! Shows a job the cluster without what is reserved for other jobs during the time that it would run.

use crate::cluster::{Allocation, Host, NodeId, Occupancy, Part, Restrictions};
use crate::fit::{Fit, Need};
use crate::state::Transaction;

/// What one job has to leave to the jobs that have backfill reservations.
pub(super) struct Hold<'a> {
    need: &'a Need,
    restrictions: Option<Restrictions>,
    /// The most that the job may take of some nodes: wholly free GPUs, and CPUs and memory. Where those two could
    /// be short, each node has an entry of its own.
    ceilings: Vec<(Part, Host)>,
}

impl<'a> Hold<'a> {
    pub fn new(occupancy: &Occupancy, need: &'a Need, mut restrictions: Option<Restrictions>) -> Self {
        // A reservation protects the power of its free GPUs, and those that are held back will not look free.
        let protected = Vec::from_iter(
            Fit::new(occupancy, need).restricted(restrictions.as_ref()).protected_allowances(),
        );
        if let Some(restrictions) = &mut restrictions {
            restrictions.allowances.extend(protected);
        }
        Self { need, restrictions, ceilings: Vec::new() }
    }

    /// Keeps the job off a reserved allocation. `after` is the cluster as it will be once that allocation is taken.
    pub fn protect(&mut self, reserved: &Allocation, after: &Occupancy) {
        let placement = &reserved.placement;
        let unlimited = Host { cpus: Host::UNLIMITED, memory: Host::UNLIMITED };
        for &part in &placement.parts {
            if after.topology.hosts.is_empty() {
                let with = |gpus| Part {
                    gpus,
                    mask: after.with_free(part.word as usize, &(gpus..=gpus)) & part.mask,
                    ..part
                };
                self.ceilings.extend(
                    (0..after.topology.max_node_gpus)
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
        for extent in [reserved.exclusive, self.need.exclusive()].into_iter().flatten() {
            after.topology.each_word_around(placement, extent, |(word, mask)| {
                self.restrictions.get_or_insert_default().bar(word, mask)
            });
        }
        if let Some(budget) = after.budget.as_ref().filter(|budget| budget.has_admission_limits) {
            let allowances = &mut self.restrictions.get_or_insert_default().allowances;
            for (supply, _) in budget.plant.draws(reserved) {
                let allowance = budget.accounts[supply].allowance();
                match allowances.iter_mut().find(|entry| entry.0 == supply) {
                    Some((_, least)) => *least = least.min(allowance),
                    None => allowances.push((supply, allowance)),
                }
            }
        }
        // Joining a shared GPU could keep it from being whole again in time.
        if self.need.is_share() {
            for part in &placement.parts {
                self.restrictions.get_or_insert_default().bar_shared_gpus(part.word as usize, part.mask);
            }
        }
    }

    /// Lets the job take at most the GPUs of `ceiling`, and `host`, on one node.
    pub fn limit(&mut self, ceiling: Part, host: Host) {
        self.ceilings.push((ceiling, host));
    }

    /// What the job has to keep off, beside what `take_held` takes.
    pub fn restrictions(&self) -> Option<&Restrictions> {
        self.restrictions.as_ref()
    }

    /// Calls `look` with the job's fit on the cluster without what is held.
    pub fn look<T>(&self, state: &mut Transaction<'_>, look: impl FnOnce(Fit<'_>) -> T) -> T {
        state.scoped(|state| {
            self.take_held(state);
            look(Fit::new(state.occupancy(), self.need).restricted(self.restrictions()))
        })
    }

    /// Takes the GPUs, CPUs and memory that are free beyond each node's ceiling.
    pub fn take_held(&self, state: &mut Transaction<'_>) {
        let mut held = Vec::new();
        for &(ceiling, host) in &self.ceilings {
            let (occupancy, word) = (state.occupancy(), ceiling.word as usize);
            for free in ceiling.gpus + 1..=occupancy.topology.max_node_gpus {
                let mask = occupancy.with_free(word, &(free..=free)) & ceiling.mask;
                if mask != 0 {
                    held.push((Part { gpus: free - ceiling.gpus, mask, ..ceiling }, Host::default()));
                }
            }
            let beyond = occupancy.host(NodeId::first_in(word, ceiling.mask)).beyond(host);
            if beyond != Host::default() {
                held.push((Part { gpus: 0, ..ceiling }, beyond));
            }
            for (part, host) in held.drain(..) {
                state.take_part(part, host);
            }
        }
    }
}
