//! `coolest`: a job keeps the shape that `pack` would give it, and goes where its heat leaves the most headroom.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::{Headroom, NodeId, Offer, Pick, Placement, Policy, Room};

#[derive(Clone)]
pub(super) struct Coolest;

/// Milliwatts of headroom in some cooling domains, least first, so that the greater list is the cooler. Each list ends
/// with `i64::MAX`, which stands for having no limit.
type Margins = SmallVec<[i64; 4]>;

impl Policy for Coolest {
    fn place(&mut self, offer: &Offer<'_>) -> Option<Placement> {
        let packed_room = offer.lowest_room(Pick::Packed)?;
        let level = offer.hardware().level(packed_room.domain());
        let mut best = packed_room.fill(Pick::Packed);
        // Nothing beats nodes that have no limit.
        if best.nodes().all(|(node, _)| offer.cooling(node).next().is_none()) {
            return Some(best);
        }
        let packed_spans = spans(offer, &best);
        let mut best_margins = margins(offer, &best);
        // A node of the last room whose nodes were all alike, and gave no better margins than the best.
        let mut passed_over_node = None;
        for room in offer.merged_rooms(level) {
            let is_all_like = |other| room.nodes().all(|node| offer.are_supplied_alike(node, other));
            if passed_over_node.is_some_and(is_all_like) {
                continue;
            }
            let packed = room.fill(Pick::Packed);
            let uniform = room.nodes().next().filter(|&first| is_all_like(first));
            if uniform.is_some() && margins(offer, &packed) <= best_margins {
                passed_over_node = uniform;
                continue;
            }
            // One pod cannot be spread. Part of a GPU can still gain, since nodes charge differently for it.
            let spread =
                (room.pods() > 1 || offer.need().gpus().fract() > 0.0).then(|| fill_evenly(offer, &room));
            for placement in [packed, fill_coolest(offer, &room)].into_iter().chain(spread) {
                let margins = margins(offer, &placement);
                if margins > best_margins
                    && spans(offer, &placement).iter().zip(&packed_spans).all(|(own, packed)| own <= packed)
                {
                    best_margins = margins;
                    best = placement;
                }
            }
        }
        Some(best)
    }

    fn treats_equals_alike(&self) -> bool {
        true
    }

    fn ignores_cpus_and_memory(&self) -> bool {
        true
    }

    fn fork(&self) -> Option<Box<dyn Policy>> {
        Some(Box::new(self.clone()))
    }
}

/// Places the job on the coolest nodes, and among equally cool ones on the tightest.
fn fill_coolest(offer: &Offer<'_>, room: &Room<'_>) -> Placement {
    let margins_on = |node| {
        let draw = offer.draw(node) * room.pod_gpus(node);
        to_margins(offer.cooling(node).map(|headroom| headroom.watts - draw))
    };
    if room.pods() > 1 || offer.need().gpus().fract() > 0.0 {
        return room.fill_by_key(|node| (Reverse(margins_on(node)), offer.free_gpus(node)));
    }
    // One pod of whole GPUs may have thousands of nodes to choose from, and most are like the node before them.
    let (mut coolest, mut best_margins) = (None, Margins::new());
    let (mut previous, mut is_as_cool) = (None, false);
    for node in room.nodes() {
        if !previous.replace(node).is_some_and(|previous| offer.are_supplied_alike(previous, node)) {
            let margins = margins_on(node);
            is_as_cool = margins >= best_margins;
            if margins > best_margins {
                (coolest, best_margins) = (None, margins);
            }
        }
        if is_as_cool && coolest.is_none_or(|(fewest, _)| offer.free_gpus(node) < fewest) {
            coolest = Some((offer.free_gpus(node), node));
        }
    }
    room.place_on(coolest.map(|(_, node)| node))
}

/// Like `fill_coolest`, but each node of a cooling domain counts as if the nodes before it had been taken, which
/// spreads the job over the domains.
fn fill_evenly(offer: &Offer<'_>, room: &Room<'_>) -> Placement {
    let mut taken: FxHashMap<usize, f64> = FxHashMap::default();
    let keys: Vec<(NodeId, Margins)> = room
        .nodes()
        .map(|node| {
            let draw = offer.draw(node) * room.pod_gpus(node);
            let left = offer.cooling(node).map(|Headroom { supply, watts, .. }| {
                let before = taken.entry(supply).or_default();
                *before += draw;
                watts - *before
            });
            (node, to_margins(left))
        })
        .collect();
    let key = |node| {
        let (_, margins) = &keys[keys.partition_point(|&(other, _)| other < node)];
        margins
    };
    room.fill_by_key(|node| (Reverse(key(node)), offer.free_gpus(node)))
}

/// The margins of the cooling domains that a placement heats, once it has started.
fn margins(offer: &Offer<'_>, placement: &Placement) -> Margins {
    let mut left: FxHashMap<usize, f64> = FxHashMap::default();
    for (node, gpus) in placement.nodes() {
        let draw = offer.draw(node) * f64::from(gpus).min(offer.need().gpus());
        for headroom in offer.cooling(node) {
            *left.entry(headroom.supply).or_insert(headroom.watts) -= draw;
        }
    }
    to_margins(left.into_values())
}

fn to_margins(watts: impl Iterator<Item = f64>) -> Margins {
    let mut margins: Margins = watts.map(|watts| (watts * 1000.0).round() as i64).chain([i64::MAX]).collect();
    margins.sort_unstable();
    margins
}

/// How many domains of each network level a placement touches.
fn spans(offer: &Offer<'_>, placement: &Placement) -> Vec<usize> {
    let hardware = offer.hardware();
    let count = |level| {
        let mut domains: Vec<_> =
            placement.nodes().map(|(node, _)| hardware.domain_of(node, level)).collect();
        domains.sort_unstable();
        domains.dedup();
        domains.len()
    };
    hardware.levels().map(count).collect()
}
