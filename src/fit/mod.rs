//! Decides whether and where a request fits. Placement, wait reasons, backfill and `capacity` all ask here.
//!
//! A request is compiled into a `Need`. `Fit` takes a need through the stages of the *funnel*: enough GPUs are free,
//! enough of them are on matching nodes, some arrangement of them has the right shape, the restrictions leave such an
//! arrangement, and the power and cooling supplies admit it. A `Room` is a domain that holds the need.
//!
//! Sets of nodes are bit sets: a `word` is the index of 64 consecutive nodes, and a `mask` selects some of them.

mod admission;
mod capacity;
mod ceilings;
mod check;
mod compiler;
mod contradictions;
mod copies;
mod enumerate;
mod fill;
mod need;
mod needs;
mod node_filter;
mod node_layout;
mod pack;
mod peers;
mod pick;
mod pod_counts;
mod pools;
mod reason;
mod rejection;
mod resize_needs;
mod room;
mod search;
mod segments;
mod span;
pub(crate) mod training;

pub(crate) use admission::Stages;
pub(crate) use compiler::Compiler;
pub(crate) use copies::copies_in;
pub(crate) use need::TopologyRequest;
pub use need::{Need, Tightening};
pub(crate) use needs::{Extremes, NeedId, Needs, Relaxations, StandIns};
pub use peers::Peers;
pub use pick::Pick;
pub use reason::Reason;
pub(crate) use reason::{REQUEUING_BACKOFF, STOP_POLICY};
pub(crate) use resize_needs::Addition;
pub use room::Room;

use crate::base::units::Gpus;
use crate::cluster::{DomainId, Occupancy, Restrictions};

/// One request against one state of the cluster.
#[derive(Clone, Copy)]
pub(crate) struct Fit<'a> {
    pub occupancy: &'a Occupancy,
    pub need: &'a Need,
    /// What the request must leave alone even if it is free, such as other tenants' reservations.
    pub restrictions: Option<&'a Restrictions>,
}

impl<'a> Fit<'a> {
    pub fn new(occupancy: &'a Occupancy, need: &'a Need) -> Self {
        Self { occupancy, need, restrictions: None }
    }

    pub fn restricted(self, restrictions: Option<&'a Restrictions>) -> Self {
        Self { restrictions, ..self }
    }

    /// The first stage of the funnel that the request fails. Quotas are no part of the funnel.
    pub fn refusal(self) -> Option<Reason> {
        self.refusal_given(|| self.restricted(None).has_room(), || self.has_room())
            .or_else(|| Some(self.admission_refusal(Stages::ALL)?.reason))
    }

    /// Like `refusal`, but without admission, for a caller that may have cached the answers of the two costly stages:
    /// whether the request has room without its restrictions, and with them.
    pub fn refusal_given(
        self,
        has_room_unrestricted: impl FnOnce() -> bool,
        has_room_restricted: impl FnOnce() -> bool,
    ) -> Option<Reason> {
        let (gpus, shape) = (self.need.least(), &self.need.shape);
        let may_lack_matching =
            self.restrictions.is_some() || shape.matching.len() < shape.partition_nodes.len();
        if gpus > self.free(gpus) {
            Some(Reason::Busy)
        } else if may_lack_matching && gpus > self.matching(gpus) {
            Some(Reason::Config)
        } else if !has_room_unrestricted() {
            Some(Reason::Topology)
        } else if self.restrictions.is_some() && !has_room_restricted() {
            Some(self.restricting_reason(Fit::has_room))
        } else {
            None
        }
    }

    /// Finds which part of the restrictions keeps out a request that would pass without any.
    fn restricting_reason(self, passes: impl Fn(Self) -> bool) -> Reason {
        let parts = self.restrictions.into_iter().flat_map(|restrictions| {
            [
                (&restrictions.from_lost_stores, Reason::Topology),
                (&restrictions.from_lost_stores_or_drains, Reason::Maintenance),
            ]
        });
        let mut parts = parts.filter_map(|(restrictions, reason)| Some((restrictions.as_deref()?, reason)));
        parts
            .find(|&(restrictions, _)| !passes(self.restricted(Some(restrictions))))
            .map_or(Reason::Reserved, |(_, reason)| reason)
    }

    /// Free GPUs in the request's partition. Counting may stop once there are `enough`.
    pub fn free(self, enough: Gpus) -> Gpus {
        self.occupancy.free_gpus_in(&self.need.shape.partition_nodes, enough)
    }

    /// Free GPUs on the nodes that match the request and still reach its dataset. Counting may stop at `enough`.
    pub fn matching(self, enough: Gpus) -> Gpus {
        let matching = &self.need.shape.matching;
        match self.restrictions.and_then(|restrictions| restrictions.from_lost_stores.as_deref()) {
            None => self.occupancy.free_gpus_in(matching, enough),
            Some(lost) => matching
                .words()
                .map(|word| self.occupancy.free_gpus_among(word, matching.word(word) & !lost.barred(word, 0)))
                .sum(),
        }
    }

    /// Whether some arrangement of free GPUs has the request's shape, CPUs and memory.
    pub fn has_room(self) -> bool {
        let holds = |domain| self.rooms_in(domain).next().is_some();
        match self.need.confinement() {
            None => holds(DomainId::CLUSTER),
            Some(level) => self
                .occupancy
                .tiers()
                .from(level, self.need.whole(), true)
                .flatten()
                .any(|&domain| self.may_hold(level, domain) && holds(domain)),
        }
    }

    /// A room for each of the request's layouts that this domain holds.
    pub fn rooms_in(self, domain: DomainId) -> impl Iterator<Item = Room<'a>> {
        self.rooms_among(&self.need.shape.layouts, domain)
    }

    #[inline]
    fn rooms_among(
        self,
        layouts: &'a [node_layout::NodeLayout],
        domain: DomainId,
    ) -> impl Iterator<Item = Room<'a>> {
        let has_gpus = self.occupancy.free(domain) >= self.need.whole();
        let layouts = if has_gpus { layouts } else { &[] };
        layouts.iter().map(move |layout| Room::new(self, layout, domain)).filter(Room::holds)
    }

    /// A room over the whole cluster for each of the request's layouts, whether or not it holds all the pods.
    pub fn partial_rooms(self) -> impl Iterator<Item = Room<'a>> {
        self.need.shape.layouts.iter().map(move |layout| Room::new(self, layout, DomainId::CLUSTER))
    }

    /// Whether freeing these nodes may have made the request fit.
    pub fn could_use(self, word: usize, mask: u64) -> bool {
        let mut rooms = self.partial_rooms();
        // The end of a job can lift exclusiveness from nodes that it never had.
        self.occupancy.has_exclusive()
            || rooms.any(|room| room.eligible(room.layout.smallest_pods(), word, mask) != 0)
    }
}
