//! `kubernetes`: the default under the scheduler of that name, which then chooses nodes by its own settings. This policy
//! places only what Kueue and kube-scheduler have no rule for, such as a job with a `span`, or one that is moved.

use super::kube::{Kube, Strategy};
use super::kueue::Kueue;
use crate::{Error, Offer, Placement, Policy, PolicyContext};

#[derive(Clone)]
pub(super) struct Kubernetes {
    with_topology: Kueue,
    without_topology: Kube,
}

impl Kubernetes {
    pub fn new(context: &PolicyContext<'_>) -> Result<Self, Error> {
        Ok(Self {
            with_topology: Kueue::new(context),
            without_topology: Kube::new(context, Strategy::LeastAllocated)?,
        })
    }
}

impl Policy for Kubernetes {
    fn place(&mut self, offer: &Offer<'_>) -> Option<Placement> {
        let need = offer.need();
        if need.within().or(need.prefer()).is_some() || need.segment().is_some() {
            self.with_topology.place(offer)
        } else {
            self.without_topology.place(offer)
        }
    }

    fn defers_to_scheduler(&self) -> bool {
        true
    }

    fn fork(&self) -> Option<Box<dyn Policy>> {
        Some(Box::new(self.clone()))
    }
}
