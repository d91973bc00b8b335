//! How kube-scheduler makes room for pods that do not fit, by evicting pods of lower priority. A job that loses one pod
//! loses all.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use smallvec::SmallVec;

use super::placer::{Applicant, could_place, rooms_to_begin_in};
use super::scoring::Scorer;
use crate::base::units::Time;
use crate::cluster::NodeId;
use crate::fit::Fit;
use crate::scheduler::{Cycle, JobAllocation};
use crate::state::RunningId;
use crate::workload::JobId;

/// The pods that one job has on a node. The least is the most important, and is spared first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Occupant {
    priority: Reverse<i32>,
    start: Time,
    job: JobId,
    id: RunningId,
    pods: u32,
}

/// What evicting a node's victims would cost. The least is chosen.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Cost {
    highest_priority: i32,
    /// Each priority is raised to be positive, so that more victims always make a larger sum.
    sum_of_priorities: u64,
    pods: u32,
    /// When the first of the victims of the highest priority started. Jobs that run at time 0 have started in the order
    /// of the input.
    start: Reverse<(Time, JobId)>,
}

/// The pods that are bound to each node.
#[derive(Clone)]
pub(super) struct Occupants {
    on_node: Vec<SmallVec<[Occupant; 2]>>,
    /// How many jobs have each priority.
    priorities: BTreeMap<i32, usize>,
}

impl Occupants {
    pub fn new(nodes: usize) -> Self {
        Self { on_node: vec![SmallVec::new(); nodes], priorities: BTreeMap::new() }
    }

    pub fn note<const TAKE: bool>(
        &mut self,
        JobAllocation { id, running, .. }: JobAllocation<'_>,
        priority: i32,
    ) {
        for (node, gpus) in running.allocation.placement.nodes() {
            let occupants = &mut self.on_node[node.index()];
            if TAKE {
                let pods = gpus.checked_div(running.allocation.task).unwrap_or(1);
                occupants.push(Occupant {
                    priority: Reverse(priority),
                    start: running.start,
                    job: running.job,
                    id,
                    pods,
                });
            } else {
                occupants.retain(|it| it.id != id);
            }
        }
        let count = self.priorities.entry(priority).or_default();
        *count = if TAKE { *count + 1 } else { *count - 1 };
        if *count == 0 {
            self.priorities.remove(&priority);
        }
    }

    pub fn has_any_below(&self, priority: i32) -> bool {
        self.priorities.first_key_value().is_some_and(|(&lowest, _)| lowest < priority)
    }

    fn below(&self, priority: i32, node: NodeId) -> impl Iterator<Item = Occupant> {
        self.on_node[node.index()].iter().copied().filter(move |it| it.priority.0 < priority)
    }

    /// The victims for one of a job's pods, on the best of a sample of `nodes`.
    pub fn victims_for_pod(
        &self,
        cycle: &mut Cycle<'_>,
        applicant: &Applicant<'_>,
        priority: i32,
        nodes: &[NodeId],
        scorer: &mut Scorer,
    ) -> Vec<JobId> {
        let (need, restrictions) = (&cycle.model.needs[applicant.need(cycle)], applicant.restrictions(cycle));
        // DefaultPreemption stops once it has found a tenth of the nodes, and at least 100.
        let wanted = (nodes.len() / 10).max(100);
        let (passed, ahead) = nodes.split_at(scorer.draw(nodes.len()));
        let options = ahead.iter().chain(passed).filter(|&&node| need.matches(node)).filter_map(|&node| {
            let victims = fewest(cycle, self.below(priority, node).collect(), |cycle| {
                let fit = Fit::new(cycle.state.occupancy(), need).restricted(restrictions.as_ref());
                fit.partial_rooms().any(|room| room.pods_on(node) > 0)
                    && rooms_to_begin_in(cycle, fit).any(|room| room.pods_on(node) > 0)
            });
            let first = victims.first()?;
            let raised = |it: &Occupant| u64::from(it.pods) * u64::from(it.priority.0.abs_diff(i32::MIN));
            let cost = Cost {
                highest_priority: first.priority.0,
                sum_of_priorities: victims.iter().map(raised).sum(),
                pods: victims.iter().map(|it| it.pods).sum(),
                start: Reverse((first.start, first.job)),
            };
            Some((cost, victims))
        });
        let best = options.take(wanted).min_by(|a, b| a.0.cmp(&b.0));
        best.into_iter().flat_map(|(_, victims)| victims).map(|it| it.job).collect()
    }

    /// The victims for jobs whose pods are bound all at once.
    pub fn victims_for_gang(
        &self,
        cycle: &mut Cycle<'_>,
        applicants: &[Applicant<'_>],
        priority: i32,
    ) -> Vec<JobId> {
        let needs = &cycle.model.needs;
        let nodes = applicants.iter().flat_map(|it| needs[it.pod_set.need].matching_nodes().iter());
        let candidates = nodes.flat_map(|node| self.below(priority, node)).collect();
        fewest(cycle, candidates, |cycle| could_place(cycle, applicants))
            .into_iter()
            .map(|it| it.job)
            .collect()
    }
}

/// Removes all candidates, and then spares each that leaves room, the most important first. Returns the rest in that
/// order, or none if there is no room even without them all.
fn fewest(
    cycle: &mut Cycle<'_>,
    mut candidates: Vec<Occupant>,
    mut has_room: impl FnMut(&mut Cycle<'_>) -> bool,
) -> Vec<Occupant> {
    if candidates.is_empty() {
        return candidates;
    }
    candidates.sort_unstable();
    candidates.dedup_by_key(|it| it.id);
    let savepoint = cycle.state.savepoint();
    candidates.iter().for_each(|it| cycle.state.lift(it.id));
    if !has_room(cycle) {
        candidates.clear();
    }
    candidates.retain(|it| {
        cycle.state.put_back(it.id);
        let is_in_the_way = !has_room(cycle);
        if is_in_the_way {
            cycle.state.lift(it.id);
        }
        is_in_the_way
    });
    cycle.state.roll_back_to(savepoint);
    candidates
}
