//! The reasons of a long queue: the limit that holds a job, or else the first stage of the funnel that it
//! fails. Jobs that ask for the same are worked out together.

use std::sync::Arc;

use indexmap::IndexMap;
use rustc_hash::FxBuildHasher;

use super::ClusterView;
use super::fit_cache::{CachedFit, FitCache};
use crate::base::growing::grown;
use crate::cluster::{PartitionId, Restrictions};
use crate::fit::{Fit, NeedId, Reason};
use crate::state::{QueueHead, QueueSlot, Version, WaitChange, WaitGroup, WaitTable};
use crate::workload::{JobId, TenantId};

/// A waiting job.
pub(super) struct Waiter {
    pub job: JobId,
    pub need: NeedId,
    /// The name of the limit that holds it.
    pub limit: Option<&'static str>,
    /// A number by which the scheduler knows what else the job has to meet. See `Conditions`.
    pub condition: u32,
}

/// What a scheduler asks of waiting jobs beyond the funnel. `()` asks nothing.
pub(super) trait Conditions {
    /// Goes up whenever an answer may have changed, though the cluster has not.
    fn version(&self) -> u64 {
        0
    }

    fn lacks_quota(&self, _condition: u32) -> bool {
        false
    }

    /// Why a job that passes the funnel still does not fit.
    fn refusal(&self, _condition: u32, _fit: Fit<'_>) -> Option<Reason> {
        None
    }
}

impl Conditions for () {}

/// What jobs have in common if they wait for the same reason.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Kind {
    Held(NeedId, &'static str),
    /// The tenants are `NONE` where there is no quota, or no reservation. `reach` counts the reservations in the job's way.
    Free {
        need: NeedId,
        tenant: TenantId,
        holder: TenantId,
        reach: usize,
        condition: u32,
    },
}

#[derive(Clone)]
struct Group {
    id: WaitGroup,
    jobs: usize,
    reason: Reason,
    /// The state for which `reason` was worked out.
    version: Option<(Version, u64)>,
    /// The restrictions and the outage that hold for the group, as of so many changes of the cluster.
    cluster_changes: Option<u64>,
    restrictions: Option<Arc<Restrictions>>,
    restricted_fit: CachedFit,
    outage: Option<Reason>,
}

#[derive(Clone, Default)]
pub(super) struct WaitGroups {
    groups: IndexMap<Kind, Group, FxBuildHasher>,
    /// Indexed by slot.
    group_of: Vec<Option<usize>>,
    /// The groups that have jobs which no limit holds. Some may have been emptied.
    free_groups: Vec<usize>,
    /// Indexed by partition: how many jobs wait in it, and how many of them no limit holds.
    counts: Vec<(usize, usize)>,
    /// Indexed by slot: the partition, and whether no limit holds the job.
    counted_as: Vec<Option<(PartitionId, bool)>>,
    /// For each partition, its first job that no limit holds, or else its first job.
    heads: Vec<(JobId, QueueSlot, PartitionId)>,
    /// Whether the heads still stand. A scheduler clears this when it reorders its queue.
    pub has_heads: bool,
    cluster_changes: u64,
    /// The jobs that the placement policy has declined.
    pub declined: Vec<QueueSlot>,
}

impl WaitGroups {
    pub fn forget_restrictions(&mut self) {
        self.cluster_changes += 1;
    }

    pub fn note_declined(&mut self, slot: QueueSlot) {
        if !self.declined.contains(&slot) {
            self.declined.push(slot);
        }
    }

    /// Forgets a job that has left the queue.
    pub fn leave(&mut self, slot: QueueSlot) {
        self.leave_group(slot);
        self.declined.retain(|&other| other != slot);
    }

    fn leave_group(&mut self, slot: QueueSlot) {
        self.has_heads = false;
        if let Some(group) = grown(&mut self.group_of, slot.index()).take() {
            self.groups[group].jobs -= 1;
        }
        if let Some((partition, is_free)) = grown(&mut self.counted_as, slot.index()).take() {
            let (all, free) = &mut self.counts[partition.index()];
            (*all, *free) = (*all - 1, *free - usize::from(is_free));
        }
    }

    /// Gives every group its reason, and each partition its head. `queue` has all waiting jobs in order, or
    /// first those that no limit holds.
    pub fn explain(
        &mut self,
        queue: impl Iterator<Item = (JobId, QueueSlot)>,
        conditions: &impl Conditions,
        fits: &mut FitCache,
        cluster: ClusterView<'_>,
        table: &mut WaitTable,
    ) {
        self.free_groups.retain(|&index| {
            let group = &mut self.groups[index];
            group.version = group.version.filter(|_| group.jobs > 0);
            group.jobs > 0
        });
        for place in 0..self.free_groups.len() {
            self.update(self.free_groups[place], conditions, fits, cluster, table);
        }
        if !std::mem::replace(&mut self.has_heads, true) {
            self.find_heads(queue);
        }
        table.declined.extend(self.declined.iter().filter(|&&slot| self.reason(slot) == Reason::Queue));
        for &(job, slot, partition) in &self.heads {
            let reason = if table.declined.contains(&slot) { Reason::Policy } else { self.reason(slot) };
            table.heads.push(QueueHead { job, partition, reason });
        }
    }

    /// Why a job waits, as of the last `explain`.
    pub fn reason(&self, slot: QueueSlot) -> Reason {
        self.group_of[slot.index()].map_or(Reason::Queue, |group| self.groups[group].reason)
    }

    /// Puts a job in its group: when it has joined the queue, and whenever it has changed.
    pub fn enter(
        &mut self,
        slot: QueueSlot,
        Waiter { job, need, limit, condition }: Waiter,
        ClusterView { state, now }: ClusterView<'_>,
        table: &mut WaitTable,
    ) {
        let (model, record) = (&*state.model, state.model.workload.job(job));
        let kind = limit.map(|name| Kind::Held(need, name)).unwrap_or_else(|| {
            let holder = Some(model.reservation_holder(record))
                .filter(|&it| state.reservations.has_any_for(&model.rules.tenants, it));
            Kind::Free {
                need,
                tenant: if model.rules.tenants.has_quotas { record.tenant } else { TenantId::NONE },
                holder: holder.unwrap_or(TenantId::NONE),
                reach: state.reservations.reach(now, state.time_limit_of(job, now)),
                condition,
            }
        });
        self.leave_group(slot);
        let entry = self.groups.entry(kind);
        let index = entry.index();
        let group = entry.or_insert_with(|| Group {
            id: table.new_group(),
            jobs: 0,
            reason: Reason::Queue,
            version: None,
            cluster_changes: None,
            restrictions: None,
            restricted_fit: CachedFit::Unknown,
            outage: None,
        });
        if table.group(slot) != Some(group.id) {
            table.put_in_group(job, slot, group.id);
        }
        match limit {
            Some(name) if group.reason != Reason::Quota => {
                group.reason = Reason::Quota;
                table.changes.push(WaitChange::Limit { group: group.id, name });
                table.set_group_reason(group.id, Reason::Quota, None);
            }
            None if group.jobs == 0 && !self.free_groups.contains(&index) => self.free_groups.push(index),
            _ => {}
        }
        group.jobs += 1;
        let partition = model.needs[need].partition();
        let (all, free) = grown(&mut self.counts, partition.index());
        (*all, *free) = (*all + 1, *free + usize::from(limit.is_none()));
        self.group_of[slot.index()] = Some(index);
        self.counted_as[slot.index()] = Some((partition, limit.is_none()));
    }

    fn update(
        &mut self,
        index: usize,
        conditions: &impl Conditions,
        fits: &mut FitCache,
        ClusterView { state, now }: ClusterView<'_>,
        table: &mut WaitTable,
    ) {
        let Some((&Kind::Free { need: id, tenant, holder, reach, condition }, group)) =
            self.groups.get_index_mut(index)
        else {
            return;
        };
        let need = &state.model.needs[id];
        if group.cluster_changes.replace(self.cluster_changes) != Some(self.cluster_changes) {
            group.restrictions = state.restrictions_within(need, holder, reach, now).map(Arc::new);
            (group.outage, group.restricted_fit, group.version) =
                (state.outage_for(need), CachedFit::Unknown, None);
        }
        let version = (state.version(), conditions.version());
        if group.version.replace(version) == Some(version) {
            return;
        }
        let fit = Fit::new(state.occupancy(), need).restricted(group.restrictions.as_deref());
        let (reason, place) = match group.outage {
            _ if need.most() > state.headroom(tenant) || conditions.lacks_quota(condition) => {
                (Reason::Quota, None)
            }
            Some(outage) => (outage, None),
            None => fits
                .refusal(state, id, fit, &mut group.restricted_fit)
                .unwrap_or_else(|| (conditions.refusal(condition, fit).unwrap_or(Reason::Queue), None)),
        };
        group.reason = reason;
        table.set_group_reason(group.id, reason, place);
    }

    fn find_heads(&mut self, queue: impl Iterator<Item = (JobId, QueueSlot)>) {
        let wanted = self.counts.iter().filter(|&&(all, _)| all > 0).count();
        self.heads.clear();
        for (job, slot) in queue {
            if self.heads.len() == wanted {
                break;
            }
            if let Some((partition, is_free)) = self.counted_as[slot.index()]
                && (is_free || self.counts[partition.index()].1 == 0)
                && self.heads.iter().all(|&(.., other)| other != partition)
            {
                self.heads.push((job, slot, partition));
            }
        }
    }
}
