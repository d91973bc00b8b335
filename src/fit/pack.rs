//! Fills a room for `Pick::Packed`: from the top of the network down, in as few domains as will do.

use std::cmp::Reverse;
use std::ops::{ControlFlow, RangeInclusive};

use itertools::Itertools;
use smallvec::SmallVec;

use super::pod_counts::{PodCapacity, PodCounts};
use super::{Pick, Room};
use crate::cluster::{DomainId, Level, NodeId, Placement};

/// Up to this many nodes are compared one by one. With more, the tightest domains are searched for a node instead.
const FEW_NODES: u32 = 64;

/// For up to this many pods, it is cheaper to search for each next domain than to sort them all.
const FEW_PODS: u32 = 8;

/// Places the room's job, ignoring its span.
pub(super) fn fill(room: &Room<'_>) -> Placement {
    let layout = room.layout;
    let pods = layout.pods();
    if pods == 1 && room.topology().top() > Level::new(0) {
        return tightest_node(room).into_iter().map(|node| (node, layout.large.gpus)).collect();
    }
    let mut placement = Placement::default();
    if layout.segment.is_none() || layout.small.count == 0 {
        descend(room, room.domain, room.all_pods(), &mut placement);
        return placement;
    }
    // The segments have pods of two sizes, and a greedy choice of mixed segments could leave the rest without room.
    // So the job is packed only if it would fit with all its pods large.
    if room.capacity(room.domain).large < pods {
        return room.fill_ignoring_span(Pick::Tightest);
    }
    descend(room, room.domain, PodCounts { large: pods, small: 0 }, &mut placement);
    room.place_on(placement.nodes().map(|(node, _)| node))
}

/// Places `rest` in the tightest child of `domain` that holds it. While no child does, fills the child that can take
/// the most.
fn descend(room: &Room<'_>, domain: DomainId, mut rest: PodCounts, placement: &mut Placement) {
    let (layout, occupancy) = (room.layout, room.occupancy());
    let children = &room.topology().domain(domain).children;
    if children.is_empty() && layout.stacks_pods {
        return pack_tasks(room, domain, rest, placement);
    }
    if children.is_empty() {
        return room.fill_domain(domain, rest, Pick::Tightest, placement);
    }
    let has_gpus = |&&child: &&DomainId| {
        occupancy.free(child) >= layout.smallest_pods().gpus && !room.fit.is_barred_from(child)
    };
    let mut candidates: SmallVec<[(DomainId, PodCapacity); 32]> =
        children.iter().filter(has_gpus).map(|&child| (child, room.capacity(child))).collect();
    let largest = candidates.iter().map(|(_, capacity)| capacity.large).max().unwrap_or(0);
    // While the rest is larger than any child, the children's order changes only with the number of small pods left.
    let mut sorted_for = None;
    loop {
        let sufficient = candidates.iter().filter(|(_, capacity)| capacity.holds(rest));
        if rest.large <= largest
            && let Some(&(child, _)) = sufficient.min_by_key(|(child, _)| (occupancy.amount(*child), *child))
        {
            return descend(room, child, rest, placement);
        }
        let order = |&(child, capacity): &(DomainId, PodCapacity)| {
            let PodCounts { large, small } = capacity.part_of(rest);
            (large * layout.large.gpus + small * layout.small.gpus, large + small, Reverse(child))
        };
        let next = if rest.large + rest.small <= FEW_PODS {
            candidates.iter().map(order).position_max().map(|index| candidates.swap_remove(index))
        } else {
            if sorted_for.replace(rest.small) != Some(rest.small) || rest.large < largest {
                candidates.sort_unstable_by_key(order);
            }
            candidates.pop()
        };
        let (child, capacity) = next.expect("a domain that holds a job has children that do");
        let pods = capacity.part_of(rest);
        descend(room, child, pods, placement);
        rest = rest.without(pods);
    }
}

/// Applies the rule of `descend` to the nodes of one domain, which differ in how many tasks they can take.
fn pack_tasks(room: &Room<'_>, domain: DomainId, pods: PodCounts, placement: &mut Placement) {
    let mut candidates: Vec<_> = room.nodes_in(domain).map(|node| (room.job_pods_on(node), node)).collect();
    candidates.sort_by_key(|&(tasks, node)| (Reverse(tasks), node));
    let mut rest = pods.large;
    for (index, &(tasks, largest)) in candidates.iter().enumerate() {
        let sufficient =
            candidates[index..].iter().take_while(|&&(tasks, _)| tasks >= rest).map(|&(_, node)| node);
        let node =
            sufficient.min_by_key(|&node| (room.occupancy().free_gpus_on(node), node)).unwrap_or(largest);
        placement.add(node.word(), node.bit(), tasks.min(rest) * room.layout.large.gpus);
        rest -= tasks.min(rest);
        if rest == 0 {
            return;
        }
    }
}

/// The node for a job of one pod: that with the fewest free GPUs, with a tie going to the tightest domains.
fn tightest_node(room: &Room<'_>) -> Option<NodeId> {
    let (occupancy, topology) = (room.occupancy(), room.topology());
    if !occupancy.has_spare() {
        return room
            .free_range(&room.layout.large)
            .find_map(|free| node_in_tightest_domain(room, &(free..=free)));
    }
    let by_domain = |a, b| Pick::Packed.compare(occupancy, topology.home(a), topology.home(b));
    room.nodes()
        .map(|node| (occupancy.free_gpus_on(node), node))
        .min_by(|(free_a, a), (free_b, b)| free_a.cmp(free_b).then_with(|| by_domain(*a, *b)))
        .map(|(_, node)| node)
}

/// Among the eligible nodes whose number of wholly free GPUs lies in `free`, finds the one in the tightest domains.
fn node_in_tightest_domain(room: &Room<'_>, free: &RangeInclusive<u32>) -> Option<NodeId> {
    let (occupancy, topology) = (room.occupancy(), room.topology());
    let pod_set = &room.layout.large;
    let candidates = occupancy.count_with_free(free).min(pod_set.nodes.len() as u32);
    if candidates == 0 {
        return None;
    }
    if candidates <= FEW_NODES || room.domain != DomainId::CLUSTER {
        let mut best: Option<NodeId> = None;
        let _ = room.for_each_eligible_word(room.domain, pod_set, free, |word, mask| {
            for (home, piece) in topology.split(word, mask) {
                if best.is_none_or(|best| Pick::Packed.compare(occupancy, home, topology.home(best)).is_lt())
                {
                    best = Some(NodeId::first_in(word, piece));
                }
            }
            ControlFlow::Continue(())
        });
        return best;
    }
    occupancy.tiers().from(Level::new(0), *free.start(), false).find_map(|tier| {
        let homes = tier.iter().copied().filter(|&home| room.fit.may_hold(Level::new(0), home));
        let first_node = |home| {
            let mut node = None;
            let _ = room.for_each_eligible_word(home, pod_set, free, |word, mask| {
                node = Some(NodeId::first_in(word, mask));
                ControlFlow::Break(())
            });
            node
        };
        Pick::Packed.best(occupancy, homes, first_node).map(|(_, node)| node)
    })
}
