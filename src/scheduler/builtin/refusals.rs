//! Finds why the jobs of a class cannot start now.
//!
//! A job that asks for more CPUs or memory never gets further through the funnel. So if the lightest and the heaviest
//! need of a shape stop at the same stage, all between them do, and their classes share one answer.

use rustc_hash::FxHashMap;

use super::queue::{Class, Kind};
use crate::cluster::Facility;
use crate::fit::{Extremes, Fit, NeedId, Reason};
use crate::scheduler::fit_cache::{CachedFit, FitCache};
use crate::state::{ClusterState, Version};
use crate::workload::TenantId;

/// With no more classes than this, sharing answers costs more than it saves.
const FEW_CLASSES: usize = 32;

/// The stage at which a need stops, with the supply that is to blame. `None` if it fits.
type Refusal = Option<(Reason, Option<Facility>)>;

/// A shape's lightest need, with the tenant and the reach that its restrictions follow from, if it has any.
type Siblings = (NeedId, Option<(TenantId, u32)>);

#[derive(Clone, Default)]
pub(super) struct Refusals {
    fits: FitCache,
    /// The answers that hold at `version`. `None` where each class has to find its own.
    shared: FxHashMap<Siblings, Option<Refusal>>,
    version: Option<Version>,
}

impl Refusals {
    /// To be called when restrictions have changed.
    pub fn forget_shared(&mut self) {
        self.version = None;
    }

    /// Goes through the stages of the funnel for one of so many `classes`.
    pub fn find(&mut self, state: &ClusterState, class: &mut Class, classes: usize) -> Option<Reason> {
        if class.most > state.headroom(class.kind.tenant) {
            class.refused_by = None;
            return Some(Reason::Quota);
        }
        if class.outage.is_some() {
            return class.outage;
        }
        let need = class.kind.need;
        let shared =
            if classes > FEW_CLASSES && need != class.lightest { self.shared(state, class) } else { None };
        let refusal = shared.unwrap_or_else(|| {
            let fit = Fit::new(state.occupancy(), &state.model.needs[need])
                .restricted(class.restrictions.as_deref());
            self.fits.refusal(state, need, fit, &mut class.restricted_fit)
        });
        debug_assert!(
            common_refusal(state, class, &mut FitCache::default())
                .is_none_or(|common| common.unzip().0 == refusal.unzip().0),
            "a need stops at another stage than the lightest and the heaviest of its shape"
        );
        class.refused_by = refusal.and_then(|(_, facility)| facility);
        refusal.map(|(reason, _)| reason)
    }

    fn shared(&mut self, state: &ClusterState, class: &Class) -> Option<Refusal> {
        if self.version.replace(state.version()) != Some(state.version()) {
            self.shared.clear();
        }
        let Kind { tenant, reach, .. } = class.kind;
        let siblings = (class.lightest, class.restrictions.is_some().then_some((tenant, reach)));
        *self.shared.entry(siblings).or_insert_with(|| common_refusal(state, class, &mut self.fits))
    }
}

/// The answer for all needs of a class's shape, if they have one in common. The blame is that of the heaviest, whose
/// nodes would do for any of them.
fn common_refusal(state: &ClusterState, class: &Class, fits: &mut FitCache) -> Option<Refusal> {
    let needs = &state.model.needs;
    let Extremes { lightest, heaviest } = needs.extremes(class.kind.need);
    let fit =
        |need: NeedId| Fit::new(state.occupancy(), &needs[need]).restricted(class.restrictions.as_deref());
    let has_admission_limits = fit(lightest).has_admission_limits();
    // Admission's search is exact only for whole GPUs on one node. Elsewhere a lighter job may have worse luck.
    if has_admission_limits && (!needs[lightest].is_one_pod() || needs[lightest].is_share()) {
        return None;
    }
    let mut refusal = |need| fits.refusal(state, need, fit(need), &mut CachedFit::Unknown);
    let Some((reason, facility)) = refusal(heaviest) else { return Some(None) };
    // With both restrictions and admission, stages that lie apart can give one reason.
    let is_one_stage = !has_admission_limits || class.restrictions.is_none();
    (is_one_stage && refusal(lightest)?.0 == reason).then_some(Some((reason, facility)))
}
