//! Checks a policy's answer against the request and against what is free.

use super::node_layout::NodeLayout;
use super::pod_counts::PodCounts;
use super::{Fit, Room, span};
use crate::cluster::{Allocation, NodeSet, Part, Placement};

impl Fit<'_> {
    /// Turns a valid placement into an allocation, or says what is wrong with it. A GPU that the job is the first to
    /// share gets the id `shared_gpu_id`.
    pub fn check(self, mut placement: Placement, shared_gpu_id: u64) -> Result<Allocation, &'static str> {
        if !placement.normalise() {
            return Err("it names a node twice");
        }
        let has_all_pods = |room: &Room<'_>| count_pods(room.layout, &placement) == Some(room.all_pods());
        let mut rooms = self.partial_rooms().filter(has_all_pods).peekable();
        rooms.peek().ok_or("its GPUs are not split over its nodes as the job asks")?;
        let room = rooms
            .find(|room| placement.parts.iter().all(|&part| is_free_for(room, part)))
            .ok_or("its nodes do not all have room, match the job, and share one site and model")?;
        let pods_by_domain = |level| room.layout.pods_by_domain(room.topology(), &placement, level);
        if self.need.confinement().is_some_and(|level| pods_by_domain(level).len() > 1) {
            return Err("it does not lie within one domain of the level that the job asks for");
        }
        if let Some(segment) = room.layout.segment
            && pods_by_domain(segment.level).iter().any(|(_, pods)| pods % segment.pods != 0)
        {
            return Err("it cuts a segment in two");
        }
        if room.layout.span.is_some_and(|limit| !span::is_kept(&room, limit, &placement)) {
            return Err("it is spread wider than the job's span");
        }
        room.allocate(placement, shared_gpu_id)
    }

    /// Like `check`, for a placement of some of the job's pods and not all. Also returns how many pods are left.
    pub fn check_some_pods(self, mut placement: Placement) -> Result<(Allocation, u32), &'static str> {
        if !placement.normalise() || placement.parts.is_empty() {
            return Err("it names no node, or one twice");
        } else if !self.need.has_independent_pods() {
            return Err("its pods can only be placed all together");
        }
        let mut rooms = self.partial_rooms().filter_map(|room| {
            let placed =
                count_pods(room.layout, &placement).filter(|it| it.small == 0 && it.large < room.pods())?;
            placement
                .parts
                .iter()
                .all(|&part| is_free_for(&room, part))
                .then(|| (room, room.pods() - placed.large))
        });
        let (room, pods_left) =
            rooms.next().ok_or("its nodes do not have room for some of its pods, short of all")?;
        Ok((room.allocate(placement, 0)?.without(&NodeSet::default()), pods_left))
    }
}

/// The large and small pods of a layout that a placement consists of, or `None` if it has pieces of another size.
fn count_pods(layout: &NodeLayout, placement: &Placement) -> Option<PodCounts> {
    let mut found = PodCounts { large: 0, small: 0 };
    for &part in &placement.parts {
        let pods = layout.pods_per_node(part);
        let nodes = part.mask.count_ones();
        if pods > 0 && part.gpus == pods * layout.large.gpus {
            found.large = found.large.saturating_add(pods.saturating_mul(nodes));
        } else if part.gpus == layout.small.gpus {
            found.small += nodes;
        } else {
            return None;
        }
    }
    Some(found)
}

/// Whether every node of a part can take the pods that the part puts there.
fn is_free_for(room: &Room<'_>, part: Part) -> bool {
    let layout = room.layout;
    let pod_set = if part.gpus >= layout.large.gpus { &layout.large } else { &layout.small };
    room.eligible(pod_set, part.word as usize, part.mask) == part.mask
        && (!layout.stacks_pods
            || part.nodes().all(|node| room.job_pods_on(node) >= layout.pods_per_node(part)))
}
