//! Why each job waits under Kubernetes: for Kueue's quota, or else for the first stage of the funnel that it fails in its
//! flavors.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use indexmap::IndexSet;
use itertools::Itertools;
use rustc_hash::FxBuildHasher;

use super::classes::{Class, ClassId, FlavorChoice};
use super::kueue::Kueue;
use super::placer::{flavor_nodes, keep_to_flavors};
use super::workloads::{Stage, Workloads};
use crate::base::growing::grown;
use crate::cluster::{Cluster, FlavorId};
use crate::fit::{Fit, REQUEUING_BACKOFF, Reason, STOP_POLICY};
use crate::rules::kubernetes::{Amount, HolderId, QuotaId};
use crate::scenario::StopPolicy;
use crate::scheduler::WaitReasons;
use crate::scheduler::fit_cache::FitCache;
use crate::scheduler::wait_groups::{Conditions, WaitGroups, Waiter};
use crate::state::QueueSlot;
use crate::workload::JobId;

/// What a waiting job has to get past.
#[derive(Clone, PartialEq, Eq, Hash)]
enum Hurdle {
    /// The job is the member of this index in a pending workload.
    Admission(ClassId, usize),
    Binding(FlavorChoice),
}

/// Jobs that wait for nodes come first, since they have the first claim on idle GPUs.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Place {
    is_pending: bool,
    priority: Reverse<i32>,
    job: JobId,
    slot: QueueSlot,
}

#[derive(Clone, Default)]
pub(super) struct Reasons {
    pub groups: WaitGroups,
    /// The jobs that have come, gone or changed since reasons were last given.
    pub changed: Vec<JobId>,
    hurdles: IndexSet<Hurdle, FxBuildHasher>,
    /// Indexed like `hurdles`. In a long queue, most jobs lack this one amount, which is quick to check.
    first_charges: Vec<Option<FirstCharge>>,
    in_order: BTreeSet<Place>,
    /// Indexed by slot.
    places: Vec<Option<Place>>,
}

/// What a workload that has no choice of flavor takes of its queue's first quota.
#[derive(Clone, Copy)]
struct FirstCharge {
    queue: HolderId,
    quota: QuotaId,
    amount: Amount,
}

impl FirstCharge {
    fn of(class: &Class) -> Option<Self> {
        let option = class.pod_sets.first()?.demands().first()?.eligible().exactly_one().ok()?;
        let &(quota, amount) = option.charges.0.first()?;
        Some(Self { queue: class.queue?, quota, amount })
    }
}

struct Hurdles<'a> {
    first_charges: &'a [Option<FirstCharge>],
    hurdles: &'a IndexSet<Hurdle, FxBuildHasher>,
    workloads: &'a Workloads,
    kueue: &'a Kueue,
    cluster: &'a Cluster,
}

/// Why a request that passes the funnel fits in none of these flavors.
pub(super) fn refusal_in(
    flavors: impl Iterator<Item = FlavorId>,
    fit: Fit<'_>,
    cluster: &Cluster,
) -> Option<Reason> {
    let mut reason = None;
    for flavor in flavors {
        let mut restrictions = fit.restrictions.cloned();
        keep_to_flavors(&mut restrictions, fit.need, &[flavor], cluster);
        if fit.restricted(restrictions.as_ref()).has_room() {
            return None;
        }
        let is_short = fit.occupancy.free_gpus_in(flavor_nodes(fit.need, flavor, cluster), fit.need.least())
            < fit.need.least();
        reason = reason.max(Some(if is_short { Reason::Config } else { Reason::Topology }));
    }
    reason
}

impl Conditions for Hurdles<'_> {
    fn version(&self) -> u64 {
        self.kueue.changes
    }

    fn lacks_quota(&self, condition: u32) -> bool {
        if let Some(FirstCharge { queue, quota, amount }) = self.first_charges[condition as usize]
            && amount > self.kueue.usage.available(queue, quota)
        {
            return true;
        }
        let Hurdle::Admission(class, _) = self.hurdles[condition as usize] else { return false };
        let class = &self.workloads.classes[class];
        class.queue.is_some_and(|queue| !class.fits_in(|id| self.kueue.usage.available(queue, id)))
    }

    fn refusal(&self, condition: u32, fit: Fit<'_>) -> Option<Reason> {
        match &self.hurdles[condition as usize] {
            Hurdle::Binding(flavors) => refusal_in(flavors.first().copied().into_iter(), fit, self.cluster),
            &Hurdle::Admission(class, member) => {
                let class = &self.workloads.classes[class];
                let (queue, demand) = (class.queue?, class.pod_sets[member].demands().first()?);
                let with_quota = demand.eligible().filter(|it| self.kueue.usage.has_room(queue, &it.charges));
                refusal_in(with_quota.map(|it| it.flavor), fit, self.cluster)
            }
        }
    }
}

impl Reasons {
    /// To be called before a job leaves the queue.
    pub fn leave(&mut self, slot: QueueSlot) {
        if let Some(place) = self.places.get_mut(slot.index()).and_then(Option::take) {
            self.in_order.remove(&place);
            self.groups.leave(slot);
        }
    }

    pub fn explain(
        &mut self,
        workloads: &Workloads,
        kueue: &Kueue,
        fits: &mut FitCache,
        reasons: &mut WaitReasons<'_>,
    ) {
        let (cluster, state) = (reasons.cluster, reasons.cluster.state);
        while let Some(job) = self.changed.pop() {
            let (Some(slot), Some(id)) = (state.waiting.slot(job), workloads.of_job(job)) else { continue };
            let (workload, class) = (&workloads[id], workloads.class(id));
            let member = workload.members.iter().position(|it| it.job == job).unwrap_or(0);
            let is_pending = matches!(workload.stage, Stage::Pending | Stage::BackingOff);
            let limit = match workload.stage {
                Stage::BackingOff => Some(REQUEUING_BACKOFF),
                Stage::Pending if workloads.rules(workloads.queue(id)).stop_policy != StopPolicy::None => {
                    Some(STOP_POLICY)
                }
                _ => None,
            };
            let hurdle = if is_pending {
                Hurdle::Admission(workload.class, member)
            } else {
                Hurdle::Binding(workload.members[member].flavors.clone())
            };
            let (condition, is_new) = self.hurdles.insert_full(hurdle);
            self.first_charges.extend(is_new.then(|| FirstCharge::of(class).filter(|_| is_pending)));
            let condition = condition as u32;
            let place = Place {
                is_pending,
                priority: Reverse(if is_pending { class.priority } else { class.pod_priority }),
                job,
                slot,
            };
            if let Some(before) = grown(&mut self.places, slot.index()).replace(place) {
                self.in_order.remove(&before);
            }
            self.in_order.insert(place);
            self.groups.enter(
                slot,
                Waiter { job, need: state.need_of(job, cluster.now), limit, condition },
                cluster,
                reasons.table,
            );
        }
        let hurdles = Hurdles {
            first_charges: &self.first_charges,
            hurdles: &self.hurdles,
            workloads,
            kueue,
            cluster: &state.model.cluster,
        };
        self.groups.explain(
            self.in_order.iter().map(|it| (it.job, it.slot)),
            &hurdles,
            fits,
            cluster,
            reasons.table,
        );
    }
}
