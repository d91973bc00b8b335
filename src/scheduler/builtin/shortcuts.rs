//! The work that the scheduler can skip, because a scenario lacks what would call for it.

use crate::fit::{Need, StandIns};
use crate::model::Model;
use crate::scenario::Backfill;

/// What is true of a whole run. A debug build checks the answers that rest on these against the plain computation.
#[derive(Clone)]
pub(super) struct Shortcuts {
    /// Whether a job can wait for a quota or an outage. Those reasons go before a lack of free GPUs.
    pub has_quotas_or_outages: bool,
    /// Whether a waiting job's request, or what it has to keep off, can change with time alone.
    pub has_timed_changes: bool,
    /// Whether any GPUs will do for every job. Fits and backfill reservations are then only counts.
    pub is_fungible: bool,
    /// Whether every job takes whole GPUs, for which only each node's own free GPUs, CPUs and memory matter.
    pub suits_node_timelines: bool,
    /// Which jobs that differ only in CPUs or memory share a class.
    pub stand_ins: StandIns,
    /// Indexed by tenant: whether its jobs can be treated otherwise than equal jobs of no tenant.
    pub tenant_affects_scheduling: Vec<bool>,
}

impl Shortcuts {
    pub fn new(model: &Model) -> Self {
        let Model { rules, config, needs, .. } = model;
        let has_restrictions = model.has_outages || !rules.reservations.all.is_empty();
        let tenant_affects_scheduling = |tenant| {
            config.is_dynamic()
                || rules.tenants.quota_owner(tenant).is_some()
                || rules.reservations.has_any_for(&rules.tenants, tenant)
        };
        let is_plain = |need: &Need| {
            !need.is_share()
                && !need.may_take_no_gpu()
                && need.segment().is_none()
                && need.exclusive().is_none()
        };
        Self {
            has_quotas_or_outages: rules.tenants.has_quotas || model.has_outages,
            has_timed_changes: has_restrictions || needs.can_change,
            is_fungible: !model.has_admission_limits
                && !has_restrictions
                && !needs.can_resize()
                && !config.defragments
                && !config.moves_throttled
                && needs.all().all(Need::takes_any_gpus),
            suits_node_timelines: config.backfill == Backfill::Conservative
                && !model.has_admission_limits
                && !needs.can_resize()
                && needs.all().all(is_plain),
            stand_ins: needs.stand_ins,
            tenant_affects_scheduling: rules.tenants.all().map(tenant_affects_scheduling).collect(),
        }
    }
}
