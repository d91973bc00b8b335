//! Which nodes are out of service, and why.

use std::collections::BTreeMap;

use super::{Allocation, NodeId, NodeSet, Placement, Topology};
use crate::base::units::{Gpus, Time};

/// Whether a node is in service, or why it is not. If several conditions apply, the last in this list counts.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Condition {
    Up,
    Maintenance,
    Failed,
    /// Installed, but not yet accepted for jobs.
    Unqualified,
    /// Not yet installed, or retired.
    Absent,
}

/// The overlapping outages of one node.
#[derive(Clone, Default)]
struct NodeOutages {
    /// Indexed by condition: how many outages put the node in that condition.
    causes: [u32; Condition::ALL.len()],
    /// When the last planned outage will end. Every outage but a failure is planned.
    planned_end: Time,
    /// When the last outage of any kind will end, repairs included.
    back: Time,
}

/// Some nodes that have all gone from one condition to another.
pub(crate) struct Transition {
    pub nodes: Allocation,
    pub from: Condition,
    pub to: Condition,
}

/// The condition of every node, and the changes that have not yet been reported.
#[derive(Clone, Default)]
pub(crate) struct Conditions {
    /// The nodes that are out of service.
    out_of_service: BTreeMap<NodeId, NodeOutages>,
    /// For each node that has changed since `take_transitions`, the condition that it had then.
    before: BTreeMap<NodeId, Condition>,
    /// How many planned outages are under way.
    planned_outages: usize,
    /// How many outages each failed GPU has, by its node and its number there.
    failed_gpus: BTreeMap<(NodeId, u32), u32>,
    /// For each node in service that has failed GPUs: how many, as of the last `take_transitions`.
    reported_gpus: BTreeMap<NodeId, u32>,
}

impl Condition {
    pub const ALL: [Self; 5] = [Self::Up, Self::Maintenance, Self::Failed, Self::Unqualified, Self::Absent];
}

impl NodeOutages {
    fn condition(&self) -> Condition {
        Condition::ALL[self.causes.iter().rposition(|&causes| causes > 0).unwrap_or(0)]
    }
}

impl Allocation {
    /// An allocation that takes every GPU of these nodes, and keeps all jobs off them.
    pub fn outage(nodes: impl IntoIterator<Item = NodeId>, topology: &Topology) -> Self {
        let mut placement: Placement = nodes.into_iter().map(|node| (node, topology.gpus(node))).collect();
        placement.normalise();
        let gpus = placement.parts.iter().map(|part| part.gpus * part.mask.count_ones()).sum();
        Self { placement, charge: Gpus::whole(gpus), is_outage: true, ..Self::default() }
    }

    /// An allocation that takes the failed GPUs of a node, whose other GPUs stay in service.
    pub fn failed_gpus(node: NodeId, gpus: u32) -> Self {
        let placement = Placement::from_iter([(node, gpus)]);
        Self { placement, charge: Gpus::whole(gpus), is_of_failed_gpus: true, ..Self::default() }
    }
}

impl Conditions {
    /// Begins or ends one outage of some nodes. `until` is when an outage that begins will end.
    pub fn change<const BEGINS: bool>(&mut self, nodes: &NodeSet, condition: Condition, until: Time) {
        let is_planned = condition != Condition::Failed;
        self.planned_outages =
            self.planned_outages.strict_add_signed(isize::from(is_planned) * if BEGINS { 1 } else { -1 });
        for node in nodes.iter() {
            let outages = self.out_of_service.entry(node).or_default();
            self.before.entry(node).or_insert(outages.condition());
            let causes = &mut outages.causes[condition as usize];
            *causes = if BEGINS { *causes + 1 } else { *causes - 1 };
            if BEGINS {
                outages.back = outages.back.max(until);
            }
            if BEGINS && is_planned {
                outages.planned_end = outages.planned_end.max(until);
            }
            if outages.condition() == Condition::Up {
                self.out_of_service.remove(&node);
            }
        }
    }

    /// Begins or ends one outage of a GPU. If the GPU has worked until now, returns how many of its node's working
    /// GPUs have lower numbers.
    pub fn change_gpu(&mut self, node: NodeId, gpu: u32, begins: bool) -> Option<u32> {
        let condition = self.out_of_service.get(&node).map_or(Condition::Up, NodeOutages::condition);
        self.before.entry(node).or_insert(condition);
        let outages = self.failed_gpus.entry((node, gpu)).or_default();
        *outages = if begins { *outages + 1 } else { *outages - 1 };
        let outages = *outages;
        if outages == 0 {
            self.failed_gpus.remove(&(node, gpu));
        }
        (begins && outages == 1).then(|| gpu - self.failed_gpus.range((node, 0)..(node, gpu)).count() as u32)
    }

    /// Returns the net changes since the last call. A node that is out of service has no failed GPUs of its own, so
    /// those come back first, and go last.
    pub fn take_transitions(&mut self, topology: &Topology) -> Vec<Transition> {
        let mut groups: BTreeMap<_, Vec<_>> = BTreeMap::new();
        let (mut repaired, mut failed) = (Vec::new(), Vec::new());
        for (node, from) in std::mem::take(&mut self.before) {
            let is_up = !self.out_of_service.contains_key(&node);
            let gpus =
                if is_up { self.failed_gpus.range((node, 0)..=(node, u32::MAX)).count() as u32 } else { 0 };
            let reported = if gpus > 0 {
                self.reported_gpus.insert(node, gpus)
            } else {
                self.reported_gpus.remove(&node)
            };
            let change =
                |count, from, to| Transition { nodes: Allocation::failed_gpus(node, count), from, to };
            match reported.unwrap_or(0) {
                before if before > gpus => {
                    repaired.push(change(before - gpus, Condition::Failed, Condition::Up))
                }
                before if before < gpus => {
                    failed.push(change(gpus - before, Condition::Up, Condition::Failed))
                }
                _ => {}
            }
            groups
                .entry((from, self.out_of_service.get(&node).map_or(Condition::Up, NodeOutages::condition)))
                .or_default()
                .push(node);
        }
        let changed = groups.into_iter().filter(|((from, to), _)| from != to);
        let of_nodes = changed.map(|((from, to), nodes)| Transition {
            nodes: Allocation::outage(nodes, topology),
            from,
            to,
        });
        repaired.into_iter().chain(of_nodes).chain(failed).collect()
    }

    /// When a node that is out of service will be back, if no other outage begins meanwhile.
    pub fn back_at(&self, node: NodeId) -> Option<Time> {
        self.out_of_service.get(&node).map(|outages| outages.back)
    }

    /// The nodes whose planned outages have a known end, grouped by that time and in order of it.
    pub fn returns(&self, topology: &Topology) -> Vec<(Time, Allocation)> {
        if self.planned_outages == 0 {
            return Vec::new();
        }
        let mut groups: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for (&node, outages) in &self.out_of_service {
            if outages.causes[Condition::Failed as usize] == 0 && outages.planned_end != Time::NEVER {
                groups.entry(outages.planned_end).or_default().push(node);
            }
        }
        groups.into_iter().map(|(time, nodes)| (time, Allocation::outage(nodes, topology))).collect()
    }
}
