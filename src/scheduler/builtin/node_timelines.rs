//! What each node will have free under conservative backfill's timetable.
//!
//! Playing the timetable's steps costs time for every job in it. These timelines give the same reservations faster, where
//! jobs take whole GPUs and nothing but a node's own GPUs, CPUs and memory decides whether it has room.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::Range;

use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::hold::Hold;
use crate::base::units::Time;
use crate::cluster::{Allocation, Host, NodeId, Occupancy, Part, nodes_in};
use crate::fit::{Fit, Need, NeedId, Stages};
use crate::model::Model;
use crate::workload::TenantId;

/// So many searches are kept for later jobs. Each holds a list of nodes.
const KEPT_SEARCHES: usize = 64;

/// Whole GPUs, CPUs and memory on one node.
#[derive(Clone, Copy)]
struct Resources {
    gpus: u32,
    host: Host,
}

impl Resources {
    fn covers(self, wanted: Self) -> bool {
        self.gpus >= wanted.gpus && self.host.covers(wanted.host)
    }
}

/// What one node has free from each time on, in order. The first entry also covers all earlier times.
#[derive(Clone, Default)]
struct Timeline(Vec<(Time, Resources)>);

impl Timeline {
    fn index_at(&self, time: Time) -> usize {
        self.0[1..].partition_point(|&(from, _)| from <= time)
    }

    /// Returns the index of the entry that begins at `time`, which is made if need be.
    fn split_at(&mut self, time: Time) -> usize {
        let index = self.index_at(time);
        let (from, free) = self.0[index];
        if time == Time::NEVER {
            self.0.len()
        } else if from < time {
            self.0.insert(index + 1, (time, free));
            index + 1
        } else {
            index
        }
    }

    /// What stays free from `start` until `end`.
    fn free_throughout(&self, start: Time, end: Time) -> Resources {
        let entries = &self.0[self.index_at(start)..];
        entries[1..].iter().take_while(|&&(from, _)| from < end).fold(entries[0].1, |least, (_, free)| {
            let host = Host {
                cpus: least.host.cpus.min(free.host.cpus),
                memory: least.host.memory.min(free.host.memory),
            };
            Resources { gpus: least.gpus.min(free.gpus), host }
        })
    }

    /// The first time from `earliest` on at which a pod has room for `length`, or `Time::NEVER`.
    fn first_room(&self, earliest: Time, pod: Resources, length: Time) -> Time {
        let mut start = Time::NEVER;
        for &(from, free) in &self.0[self.index_at(earliest)..] {
            if start != Time::NEVER && from >= start + length {
                break;
            }
            start = if free.covers(pod) { start.min(from.max(earliest)) } else { Time::NEVER };
        }
        start
    }
}

/// All of a job that its earliest start depends on. The tenant is `NONE` if there are no quotas.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Request {
    pub need: NeedId,
    pub length: Time,
    pub tenant: TenantId,
}

/// The search for a time at which enough nodes of one room can each take a pod.
#[derive(Clone)]
struct RoomSearch {
    pod: Resources,
    nodes_wanted: usize,
    /// Whether the job takes exactly `pod` on exactly `nodes_wanted` nodes. Otherwise it takes more.
    is_exact: bool,
    /// The room cannot hold the job before this time.
    time: Time,
    /// The nodes that had room at `time`, when they were last looked at.
    ready: Vec<NodeId>,
    /// The other nodes, each with a time before which it has no room.
    later: BinaryHeap<Reverse<(Time, NodeId)>>,
}

impl RoomSearch {
    /// Moves `time` on until enough nodes have room at once. Each turn checks the nodes that might, and then jumps to the
    /// first time at which enough of the others might join them.
    fn advance(&mut self, timelines: &[Timeline], earliest: Time, length: Time) -> Time {
        self.time = self.time.max(earliest);
        while self.time != Time::NEVER {
            while let Some(&Reverse((time, node))) = self.later.peek()
                && time <= self.time
            {
                self.later.pop();
                self.ready.push(node);
            }
            self.ready.retain(|&node| {
                let start = timelines[node.index()].first_room(self.time, self.pod, length);
                if start > self.time {
                    self.later.push(Reverse((start, node)));
                }
                start == self.time
            });
            if self.ready.len() >= self.nodes_wanted {
                break;
            }
            while self.ready.len() < self.nodes_wanted {
                let Some(Reverse((time, node))) = self.later.pop() else {
                    self.time = Time::NEVER;
                    break;
                };
                self.time = time;
                self.ready.push(node);
            }
        }
        self.time
    }
}

/// The search for one request's earliest start. More reservations only leave less room, so the next job with the same
/// request goes on from where the last one stopped.
#[derive(Clone)]
struct Search(Vec<RoomSearch>);

impl Search {
    fn new(model: &Model, need: &Need) -> Self {
        let (fit, topology) = (Fit::new(&model.empty, need), &model.empty.topology);
        let domains = topology.domains_of(need.confinement().unwrap_or(topology.top()));
        let rooms = domains.flat_map(|domain| fit.rooms_in(domain)).map(|room| {
            let (nodes_wanted, gpus) = room.largest_pods();
            RoomSearch {
                pod: Resources { gpus, host: room.pod_host() },
                nodes_wanted: nodes_wanted as usize,
                is_exact: nodes_wanted == room.pods(),
                time: Time::ZERO,
                ready: room.nodes().collect(),
                later: BinaryHeap::new(),
            }
        });
        Self(rooms.collect())
    }
}

#[derive(Clone)]
pub(super) struct NodeTimelines {
    /// Indexed by node.
    timelines: Vec<Timeline>,
    searches: FxHashMap<Request, Search>,
    /// An occupancy with nothing free, in which `pack` is shown what some nodes have free.
    view: Occupancy,
    /// No time before this is asked about.
    pub now: Time,
}

impl NodeTimelines {
    /// `reset` has to be called before any other method.
    pub fn new(model: &Model) -> Self {
        let mut view = Occupancy::clone(&model.empty);
        let nodes = view.topology.node_count();
        for node in (0..nodes).map(NodeId::new) {
            let all = Resources { gpus: view.free_on(node), host: view.host(node) };
            change_view::<true>(&mut view, node, all);
        }
        Self {
            timelines: vec![Timeline::default(); nodes],
            searches: FxHashMap::default(),
            view,
            now: Time::ZERO,
        }
    }

    /// Gives each node what it has free now, for ever.
    pub fn reset(&mut self, occupancy: &Occupancy, now: Time) {
        for (node, timeline) in (0..).map(NodeId::new).zip(&mut self.timelines) {
            timeline.0.clear();
            timeline.0.push((now, Resources { gpus: occupancy.free_on(node), host: occupancy.host(node) }));
        }
        self.searches.clear();
        self.now = now;
    }

    /// Takes an allocation from `start` until `end`, or frees it.
    pub fn change<const TAKE: bool>(&mut self, allocation: &Allocation, start: Time, end: Time) {
        if !TAKE {
            self.searches.clear();
        }
        // A job that preempts may take what is reserved. The timetable is then built afresh before its next use.
        let adjust = |free: u64, by: u64| if TAKE { free.saturating_sub(by) } else { free + by };
        for &part in &allocation.placement.parts {
            let host = allocation.host_on(part);
            for node in part.nodes() {
                let timeline = &mut self.timelines[node.index()];
                if timeline.0.get(1).is_some_and(|&(from, _)| from <= self.now) {
                    timeline.0.drain(..timeline.index_at(self.now));
                }
                let entries = timeline.split_at(start)..timeline.split_at(end);
                for (_, free) in &mut timeline.0[entries] {
                    free.gpus = adjust(free.gpus.into(), part.gpus.into()) as u32;
                    free.host = free.host.changed(host, adjust);
                }
            }
        }
    }

    /// The first time from `earliest` on at which enough nodes have room, or `Time::NEVER`. The request must be known
    /// not to fit before `earliest`.
    pub fn first_chance(&mut self, model: &Model, request: Request, earliest: Time) -> Time {
        if self.searches.len() >= KEPT_SEARCHES && !self.searches.contains_key(&request) {
            self.searches.clear();
        }
        let search =
            self.searches.entry(request).or_insert_with(|| Search::new(model, &model.needs[request.need]));
        search.0.iter_mut().fold(Time::NEVER, |first, room| match room.time <= first {
            true => first.min(room.advance(&self.timelines, earliest, request.length)),
            false => first,
        })
    }

    /// Where `pack` would put a job at `start`, which `first_chance` has just returned for its request.
    pub fn packed(&mut self, request: Request, need: &Need, start: Time) -> Option<Allocation> {
        let topology = &self.view.topology;
        // The nodes without room matter only to `pack`'s choice among domains, and often there is no such choice.
        let has_no_choice = |room: &&RoomSearch| {
            room.is_exact
                && (room.ready.len() == room.nodes_wanted
                    || (room.nodes_wanted == 1
                        && room.ready.iter().map(|&node| topology.home(node)).all_equal()))
        };
        let rooms = self.searches[&request].0.iter().filter(|room| room.time == start);
        let free = |node: NodeId| {
            (node, self.timelines[node.index()].free_throughout(start, start + request.length))
        };
        let shown: Vec<_> = match rooms.exactly_one().ok().filter(has_no_choice) {
            Some(room) => room.ready.iter().copied().map(free).collect(),
            None => (0..self.timelines.len())
                .map(NodeId::new)
                .map(free)
                .filter(|(_, free)| free.gpus > 0)
                .collect(),
        };
        shown.iter().for_each(|&(node, free)| change_view::<false>(&mut self.view, node, free));
        let allocation = Fit::new(&self.view, need).packed(Stages::FUTURE_START, 0);
        shown.iter().for_each(|&(node, free)| change_view::<true>(&mut self.view, node, free));
        allocation
    }

    /// Adds to a hold all that is free now, but is reserved before `end`, except by the job's `own` reservation.
    pub fn protect(
        &mut self,
        hold: &mut Hold<'_>,
        occupancy: &Occupancy,
        end: Time,
        own: Option<(&Allocation, Range<Time>)>,
    ) {
        if let Some((allocation, span)) = own {
            self.change::<false>(allocation, span.start, span.end);
            self.protect(hold, occupancy, end, None);
            return self.change::<true>(allocation, span.start, span.end);
        }
        let some_gpus = 1..=occupancy.topology.max_node_gpus;
        let words = 0..self.timelines.len().div_ceil(64);
        for node in words.flat_map(|word| nodes_in(word, occupancy.with_free(word, &some_gpus))) {
            let left = self.timelines[node.index()].free_throughout(self.now, end);
            if !left.covers(Resources { gpus: occupancy.free_on(node), host: occupancy.host(node) }) {
                hold.limit(on_node(node, left.gpus), left.host);
            }
        }
    }
}

fn on_node(node: NodeId, gpus: u32) -> Part {
    Part { word: node.word() as u32, mask: node.bit(), gpus }
}

fn change_view<const TAKE: bool>(view: &mut Occupancy, node: NodeId, Resources { gpus, host }: Resources) {
    view.change::<TAKE>(on_node(node, gpus), host);
}
