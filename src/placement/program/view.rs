//! What a program has been shown, so that it is sent only what has changed.

use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::{Value, json};

use crate::base::units::Gpus;
use crate::cluster::{Cluster, Host, NodeId};
use crate::fit::Room;
use crate::placement::{FreeResources, Offer};

/// How many lists of rooms a program keeps. Each shape of request has a list to itself, until there are more shapes
/// than this.
const LISTS: usize = 256;

/// A room as the program was last told of it.
#[derive(Default, PartialEq)]
struct ShownRoom {
    free_gpus: f64,
    pods: u32,
    nodes: Vec<NodeId>,
}

/// What a policy has been told is free. `None` marks what has not been sent yet.
#[derive(Clone)]
pub(crate) struct ShownFree {
    /// Each node's free GPUs, CPUs and memory.
    nodes: Vec<Option<(Gpus, Host)>>,
    /// Each domain's free GPUs.
    domains: Vec<Option<Gpus>>,
    /// The headroom of each power or cooling domain, in microwatts.
    supplies: Vec<Option<i64>>,
}

/// The entries of what is free that have changed, each with its index.
#[derive(Serialize)]
pub(crate) struct FreeChanges {
    /// GPUs, CPUs and bytes of memory.
    pub nodes: Vec<(usize, f64, f64, f64)>,
    /// GPUs.
    pub domains: Vec<(usize, f64)>,
    /// Watts.
    pub supplies: Vec<(usize, f64)>,
}

/// The state that a program has been told of.
pub(super) struct View {
    pub free: ShownFree,
    /// The lists of rooms, each keyed by the rooms' ids.
    lists: Vec<BTreeMap<usize, ShownRoom>>,
}

/// A room, and the id by which a program chooses it.
#[derive(Clone, Copy)]
pub(crate) struct OfferedRoom<'a> {
    pub id: usize,
    pub room: Room<'a>,
}

/// The rooms of an offer. A room's id stays the same as long as its domain has as many rooms.
pub(crate) fn rooms<'a>(offer: &Offer<'a>) -> Vec<OfferedRoom<'a>> {
    let domains = offer.hardware().all_domains().len();
    let mut rooms: Vec<OfferedRoom<'a>> = Vec::new();
    for room in offer.rooms(offer.level()) {
        let id = match rooms.last() {
            Some(last) if last.room.domain() == room.domain() => last.id + domains,
            _ => room.domain().index(),
        };
        rooms.push(OfferedRoom { id, room });
    }
    rooms
}

/// Brings `shown` up to date, and returns `describe` of each entry that has changed.
fn changes<T: Copy + PartialEq, D>(
    shown: &mut [Option<T>],
    now: impl Iterator<Item = T>,
    describe: impl Fn(usize, T) -> D,
) -> Vec<D> {
    let changed = shown
        .iter_mut()
        .zip(now)
        .enumerate()
        .filter_map(|(index, (shown, now))| (shown.replace(now) != Some(now)).then_some((index, now)));
    changed.map(|(index, now)| describe(index, now)).collect()
}

/// The indices of the nodes that are in `these` and not in `those`. Both lists must be sorted.
fn difference(these: &[NodeId], those: &[NodeId]) -> Value {
    let mut those = those.iter().peekable();
    let is_new = |node: &&NodeId| {
        while those.next_if(|other| other < node).is_some() {}
        those.peek() != Some(node)
    };
    these.iter().filter(is_new).map(|node| node.index()).collect()
}

impl ShownFree {
    pub fn new(cluster: &Cluster) -> Self {
        Self {
            nodes: vec![None; cluster.nodes.len()],
            domains: vec![None; cluster.topology.domains().len()],
            supplies: vec![None; cluster.plant.supplies.len()],
        }
    }

    /// The changes in what is free since the last call.
    pub fn changes(&mut self, free: FreeResources<'_>) -> FreeChanges {
        let (occupancy, hardware) = (free.occupancy, free.hardware());
        let nodes = hardware.nodes().map(|node| (occupancy.free_gpus_on(node), occupancy.host(node)));
        let domains = hardware.all_domains().map(|domain| occupancy.amount(domain));
        let supplies = occupancy
            .budget
            .iter()
            .flat_map(|budget| &budget.accounts)
            .map(|account| account.headroom().peak);
        FreeChanges {
            nodes: changes(&mut self.nodes, nodes, |index, (gpus, host)| {
                (index, gpus.number(), host.cpu_count(), host.bytes())
            }),
            domains: changes(&mut self.domains, domains, |index, gpus| (index, gpus.number())),
            supplies: changes(&mut self.supplies, supplies, |index, microwatts| {
                (index, microwatts as f64 / 1e6)
            }),
        }
    }
}

impl View {
    pub fn new(cluster: &Cluster) -> Self {
        Self {
            free: ShownFree::new(cluster),
            lists: std::iter::repeat_with(BTreeMap::new).take(LISTS).collect(),
        }
    }

    /// The changes in the list of rooms for the offer's shape since that list was last sent.
    pub fn rooms(&mut self, offer: &Offer<'_>, rooms: &[OfferedRoom<'_>]) -> Value {
        let list = offer.need().shape_number() % LISTS;
        let mut changed = Vec::new();
        let mut gone = std::mem::take(&mut self.lists[list]);
        for &OfferedRoom { id, room } in rooms {
            let old = gone.remove(&id).unwrap_or_default();
            let new =
                ShownRoom { free_gpus: room.free_gpus(), pods: room.pods(), nodes: room.nodes().collect() };
            if old != new {
                changed.push(json!({
                    "id": id,
                    "domain": room.domain().index(),
                    "free": new.free_gpus,
                    "pods": new.pods,
                    "add": difference(&new.nodes, &old.nodes),
                    "remove": difference(&old.nodes, &new.nodes),
                }));
            }
            self.lists[list].insert(id, new);
        }
        json!({ "list": list, "changed": changed, "gone": Value::from_iter(gone.into_keys()) })
    }
}
