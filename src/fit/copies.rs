//! How many copies of a request fit side by side.

use super::{Fit, Need, Pick, Room, Stages};
use crate::cluster::{DomainId, Fence, Occupancy};
use crate::units::Gpus;

/// The GPUs of the copies in the whole cluster, or in one domain of the request's `within`.
///
/// Where the choice of nodes matters they are placed one by one, tightest first, and then taken away again.
/// Without `stages`, admission is not asked.
pub(crate) fn copies_in(
    occupancy: &mut Occupancy,
    need: &Need,
    fence: Option<&Fence>,
    scope: DomainId,
    stages: Option<Stages>,
) -> Gpus {
    let domains =
        need.confinement().map_or(vec![scope], |level| occupancy.topology.descendants(scope, level));
    let (mut counted, mut placed) = (Gpus::ZERO, Vec::new());
    for domain in domains.into_iter().filter(|_| need.least() > Gpus::ZERO) {
        let fit = Fit::new(occupancy, need).fenced(fence);
        if stages.is_none()
            && let Some(gpus) =
                need.shape.ways.iter().map(|way| Room::new(fit, way, domain).plain_copies()).sum()
        {
            counted += gpus;
            continue;
        }
        loop {
            let (fit, serial) = (Fit::new(occupancy, need).fenced(fence), u64::MAX - placed.len() as u64);
            let tightest =
                |fit: Fit<'_>| Some(fit.best_in(domain, Pick::Tightest)?.allocation(Pick::Tightest, serial));
            let copy =
                stages.map_or_else(|| tightest(fit), |stages| fit.admit(stages, tightest).ok().flatten());
            let Some(allocation) = copy else { break };
            occupancy.take(&allocation);
            placed.push(allocation);
        }
    }
    placed.iter().for_each(|allocation| occupancy.release(allocation));
    counted + placed.iter().map(|allocation| allocation.charge).sum()
}

impl Room<'_> {
    /// Their GPUs, where no choice of nodes could change that.
    fn plain_copies(&self) -> Option<Gpus> {
        let (way, need) = (self.way, self.fit.need);
        if need.exclusive().is_some() || way.span.is_some() || way.small.count > 0 {
            return None;
        }
        if way.slots() > 1 {
            return (way.stacks || way.large.is_whole)
                .then(|| need.least() * (self.large_supply(self.domain, u32::MAX) / way.slots()));
        }
        if self.domain == DomainId::CLUSTER && way.large.is_exhaustive && self.is_plain {
            let multiples = self.range(&way.large).step_by(way.large.gpus as usize);
            return Some(
                need.least()
                    * multiples
                        .map(|gpus| self.occupancy().count_with_free(&(gpus..=self.topology().tallest)))
                        .sum(),
            );
        }
        Some(
            self.nodes()
                .map(|node| self.cut_on(node).map_or(need.least(), |cut| cut.charge) * self.times_on(node))
                .sum(),
        )
    }
}
