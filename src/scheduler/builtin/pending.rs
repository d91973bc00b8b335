//! Puts each waiting job in its class, moves it when that changes, and says why each class waits.
//!
//! Jobs often fit no differently for their CPUs and memory. They then share the class of a *stand-in*, a need that asks
//! for neither. That changes no start and no reason.
//!
//! The number of classes has to stay bounded when nearly every job asks for its own CPUs or memory. So once there
//! are very many, a new job is *parked* with all others of its shape, as if it asked for neither. It gets a class of
//! its own when there is room for one, or when a cycle is about to try it. It then starts when it would have anyway,
//! but while parked it waits for `queue` where its CPUs or memory would have made that `topology`.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::sync::Arc;

use super::order::QueueOrder;
use super::queue::{Class, ClassId, Kind, PendingJob, Queue, Reservable};
use super::refusals::Refusals;
use super::shortcuts::Shortcuts;
use super::treap::{Key, QueueHandle};
use crate::base::error::{Error, Result};
use crate::base::growing::grown;
use crate::base::units::Time;
use crate::fit::{Fit, Reason, Stages, StandIns};
use crate::model::Model;
use crate::scenario::Order;
use crate::scheduler::ClusterView;
use crate::scheduler::fit_cache::CachedFit;
use crate::state::{ClusterState, QueueHead, WaitTable};
use crate::workload::{JobId, TenantId};

/// Beyond so many classes, and beyond `scheduler.depth`, new jobs are parked.
const MANY_CLASSES: usize = 256;

/// The scheduler's queue.
#[derive(Clone)]
pub(super) struct PendingJobs {
    pub queue: Queue,
    pub order: QueueOrder,
    pub shortcuts: Shortcuts,
    /// The jobs that the placement policy declined in the last cycle.
    pub declined: Vec<(JobId, QueueHandle)>,
    /// Whether any job has had to be parked.
    pub has_parked: bool,
    refusals: Refusals,
    /// Indexed by the simulator's `QueueSlot`.
    handles: Vec<QueueHandle>,
    /// When each waiting job's time limit comes to reach one more reservation. Jobs that have left are passed over.
    reach_changes: BinaryHeap<Reverse<(Time, JobId, QueueHandle)>>,
    /// The jobs that have joined a class since wait reasons were last given.
    newly_classed: Vec<(JobId, ClassId)>,
    /// Each queue's first job with its reason. It is kept only for its memory.
    heads: Vec<(Key, QueueHead)>,
    /// Counts the changes to the cluster that do not come from jobs.
    cluster_changes: u32,
}

impl PendingJobs {
    pub fn new(model: &Model) -> Self {
        Self {
            queue: Queue::new(model.cluster.partitions.len()),
            order: QueueOrder::new(model),
            shortcuts: Shortcuts::new(model),
            declined: Vec::new(),
            has_parked: false,
            refusals: Refusals::default(),
            handles: Vec::new(),
            reach_changes: BinaryHeap::new(),
            newly_classed: Vec::new(),
            heads: Vec::new(),
            cluster_changes: 0,
        }
    }

    /// Queues a job. An evicted job comes back to the place that it had.
    pub fn add(&mut self, cluster: ClusterView<'_>, job: JobId) {
        if cluster.state.model.policy_ranks {
            self.order.make_rankable(job);
        }
        let handle = self.enter(cluster, job, true).handle;
        let slot = cluster.state.waiting.slot(job).expect("the job has just been queued");
        *grown(&mut self.handles, slot.index()) = handle;
        if self.shortcuts.has_timed_changes {
            self.await_reach_change(cluster, job, handle);
        }
    }

    #[cold]
    pub fn withdraw(&mut self, cluster: ClusterView<'_>, job: JobId) {
        if let Some(pending) = self.find(cluster, job) {
            self.queue.remove(pending);
            self.declined.retain(|&(other, _)| other != job);
        }
    }

    /// Moves a job to the class that it belongs in now, if it waits.
    #[inline(never)]
    pub fn reclassify(&mut self, cluster: ClusterView<'_>, job: JobId) {
        if let Some(pending) = self.find(cluster, job) {
            self.reenter(cluster, pending, true);
        }
    }

    /// Brings up to date all that changes with time alone.
    #[inline]
    pub fn advance(&mut self, cluster: ClusterView<'_>, relaxed: &[JobId]) {
        if self.changes_with_time(&cluster.state.model) {
            self.catch_up(cluster, relaxed);
        }
    }

    #[inline(never)]
    fn catch_up(&mut self, cluster: ClusterView<'_>, relaxed: &[JobId]) {
        self.order.advance(&cluster.state.model, cluster.now);
        for index in 0..self.queue.active().len() {
            self.refresh(cluster, self.queue.active()[index]);
        }
        for &job in relaxed {
            self.reclassify(cluster, job);
        }
        while let Some(&Reverse((due, job, handle))) = self.reach_changes.peek()
            && due <= cluster.now
        {
            self.reach_changes.pop();
            if let Some(pending) = self.queue.get(handle, job) {
                self.reenter(cluster, pending, true);
                self.await_reach_change(cluster, job, handle);
            }
        }
    }

    /// Follows a change of the nodes, the stores or the reservations.
    #[cold]
    pub fn follow_cluster_change(&mut self, cluster: ClusterView<'_>, has_new_maintenance: bool) {
        self.cluster_changes += 1;
        if has_new_maintenance {
            self.reach_changes.clear();
            for pending in Vec::from_iter(self.queue.jobs()) {
                if self.kind(cluster, pending.job()).reach != self.queue[pending.class].kind.reach {
                    self.reenter(cluster, pending, true);
                }
                self.await_reach_change(cluster, pending.job(), pending.handle);
            }
        }
        for index in 0..self.queue.active().len() {
            self.review_outage(cluster.state, self.queue.active()[index]);
            self.refresh(cluster, self.queue.active()[index]);
        }
    }

    /// Follows the submission of a job, which may rule out shortcuts that the scenario's own jobs allowed.
    #[cold]
    pub fn follow_workload_change(&mut self, cluster: ClusterView<'_>) {
        let model = &*cluster.state.model;
        let before = std::mem::replace(&mut self.shortcuts, Shortcuts::new(model));
        self.order.survey_jobs(model);
        self.order.advance(model, cluster.now);
        if self.shortcuts.stand_ins != before.stand_ins {
            for pending in Vec::from_iter(self.queue.jobs()) {
                self.reenter(cluster, pending, true);
            }
        }
    }

    /// Takes a placement policy's ranks. A job that does not wait now keeps its rank for when it does.
    pub fn rerank(&mut self, cluster: ClusterView<'_>, ranks: Vec<(usize, f64)>) -> Result<()> {
        for (job, rank) in ranks {
            let has_changed = self.order.set_rank(job, rank).map_err(|fault| {
                let now = cluster.now.seconds();
                Error::new(format!(
                    "at {now} s, the policy's rank for job number {job} is not valid: {fault}"
                ))
            })?;
            if has_changed {
                self.reclassify(cluster, JobId::new(job));
            }
        }
        Ok(())
    }

    /// Returns the same job, in the class of its own need.
    pub fn unpark(&mut self, cluster: ClusterView<'_>, pending: PendingJob) -> PendingJob {
        if self.queue[pending.class].kind.is_parked { self.reenter(cluster, pending, false) } else { pending }
    }

    /// Why the jobs of a class cannot start now, or `None` if they fit.
    #[inline(always)]
    pub fn refusal(&mut self, cluster: ClusterView<'_>, id: ClassId) -> Option<Reason> {
        let refusal = self.cached_refusal(cluster.state, id);
        debug_assert_eq!(refusal, self.plain_refusal(cluster, id), "the cached refusal of a class is stale");
        refusal
    }

    #[inline(always)]
    fn cached_refusal(&mut self, state: &ClusterState, id: ClassId) -> Option<Reason> {
        let classes = self.queue.active().len();
        let class = &mut self.queue[id];
        // These are the commonest answers, and take one comparison where no other reason can come before `busy`.
        if !self.shortcuts.has_quotas_or_outages && (class.least > state.free() || self.shortcuts.is_fungible)
        {
            return (class.least > state.free()).then_some(Reason::Busy);
        }
        if class.refusal_version != Some(state.version()) {
            class.refusal_version = Some(state.version());
            class.refusal = self.refusals.find(state, class, classes);
        }
        class.refusal
    }

    /// The answer of `refusal`, from no cache and by no shortcut.
    fn plain_refusal(&self, ClusterView { state, now }: ClusterView<'_>, id: ClassId) -> Option<Reason> {
        let Kind { need, tenant, reach, .. } = self.queue[id].kind;
        let need = &state.model.needs[need];
        state.refusal(need, tenant, state.restrictions_within(need, tenant, reach as usize, now).as_ref())
    }

    /// Gives each class's reason, and names the head of each queue.
    pub fn explain_waits(&mut self, cluster: ClusterView<'_>, table: &mut WaitTable) {
        if self.queue.len() == 0 {
            return self.newly_classed.clear();
        }
        if self.has_parked {
            self.unpark_while_there_is_room(cluster);
        }
        for &(job, class) in &self.newly_classed {
            if let Some(slot) = cluster.state.waiting.slot(job) {
                let group = *self.queue[class].group.get_or_insert_with(|| table.new_group());
                table.put_in_group(job, slot, group);
            }
        }
        self.newly_classed.clear();
        self.heads.clear();
        for index in 0..self.queue.active().len() {
            self.explain_class(cluster, self.queue.active()[index], table);
        }
        if self.heads.len() > 1 {
            self.heads.sort_unstable_by_key(|&(key, _)| key);
        }
        for &(_, head) in &self.heads {
            table.heads.push(head);
        }
        if !self.declined.is_empty() {
            self.explain_declined(cluster, table);
        }
    }

    #[inline(always)]
    fn explain_class(&mut self, cluster: ClusterView<'_>, id: ClassId, table: &mut WaitTable) {
        let reason = self.refusal(cluster, id).unwrap_or(Reason::Queue);
        let class = &mut self.queue[id];
        let (Some(first), Some(group)) = (class.first(), class.group) else { return };
        let has_place = matches!(reason, Reason::Reserved | Reason::Power | Reason::Cooling);
        if has_place || class.reported_reason != reason {
            class.reported_reason = reason;
            table.set_group_reason(group, reason, if has_place { class.refused_by } else { None });
        }
        let own = || (first.key, QueueHead { job: first.job(), partition: class.partition, reason });
        match self.heads.iter_mut().find(|(_, head)| head.partition == class.partition) {
            Some(earliest) if first.key < earliest.0 => *earliest = own(),
            Some(_) => {}
            None => self.heads.push(own()),
        }
    }

    /// A job that the placement policy has declined waits for `policy`, for as long as it fits.
    #[cold]
    fn explain_declined(&mut self, cluster: ClusterView<'_>, table: &mut WaitTable) {
        for (job, handle) in std::mem::take(&mut self.declined) {
            let (Some(pending), Some(slot)) = (self.queue.get(handle, job), cluster.state.waiting.slot(job))
            else {
                continue;
            };
            if self.refusal(cluster, pending.class).is_none() {
                self.declined.push((job, handle));
                table.declined.push(slot);
                if let Some(head) = table.heads.iter_mut().find(|head| head.job == job) {
                    head.reason = Reason::Policy;
                }
            }
        }
    }

    fn find(&self, cluster: ClusterView<'_>, job: JobId) -> Option<PendingJob> {
        self.queue.get(*self.handles.get(cluster.state.waiting.slot(job)?.index())?, job)
    }

    /// Puts a job in its class, which is made if need be.
    fn enter(&mut self, cluster: ClusterView<'_>, id: JobId, may_park: bool) -> PendingJob {
        let (state, model) = (cluster.state, &*cluster.state.model);
        let (needs, job, mut kind) = (&model.needs, model.workload.job(id), self.kind(cluster, id));
        let need = kind.need;
        let mut own_need = needs.stand_in(need).map(|stand_in| std::mem::replace(&mut kind.need, stand_in));
        if may_park && self.is_crowded(model) && !self.queue.has(kind, own_need) {
            let lightest = needs.extremes(need).lightest;
            if lightest != need {
                (kind, own_need) = (Kind { need: lightest, is_parked: true, ..kind }, None);
                self.has_parked = true;
            }
        }
        let class = self.queue.find(kind).unwrap_or_else(|| {
            let shape = (!needs.is_for_resize(need)).then(|| needs[need].shape_number());
            self.queue.add_class(Class::new(kind, needs), shape)
        });
        self.review_outage(state, class);
        if self.queue[class].first().is_none() && self.changes_with_time(model) {
            self.refresh(cluster, class);
        }
        self.newly_classed.push((id, class));
        let key = if kind.awaits_spares { Key::new(i32::MAX, 0, id) } else { self.order.fixed_key(id, job) };
        // What is left of a running job's limit shrinks while it waits to grow, so it is always worth a try.
        let limit = if state.growth_deadline(id).is_some() { Time::ZERO } else { job.time_limit() };
        self.queue.push(class, own_need, key, limit)
    }

    /// The job keeps its handle.
    fn reenter(&mut self, cluster: ClusterView<'_>, pending: PendingJob, may_park: bool) -> PendingJob {
        self.queue.remove(pending);
        self.enter(cluster, pending.job(), may_park)
    }

    fn kind(&self, ClusterView { state, now }: ClusterView<'_>, id: JobId) -> Kind {
        let (config, job) = (&state.model.config, state.model.workload.job(id));
        let minds_priority = config.preempts || config.order == Order::Multifactor;
        Kind {
            need: state.need_of(id, now),
            tenant: if self.shortcuts.tenant_affects_scheduling[job.tenant.index()] {
                job.tenant
            } else {
                TenantId::NONE
            },
            priority: if minds_priority { job.priority } else { 0 },
            reach: state.reservations.reach(now, state.time_limit_of(id, now)) as u32,
            is_parked: false,
            awaits_spares: state.awaits_spares(id),
        }
    }

    fn await_reach_change(
        &mut self,
        ClusterView { state, now }: ClusterView<'_>,
        job: JobId,
        handle: QueueHandle,
    ) {
        // A job that waits to grow has a fixed end, so it meets no further reservation until it overruns its limit.
        let (start, limit) = match state.growth_deadline(job) {
            Some(end) => (end.saturating_sub(Time::MILLISECOND).max(now), Time::ZERO),
            None => (now, state.model.workload.job(job).time_limit()),
        };
        if let Some(due) = state.reservations.next_reach(start, limit) {
            self.reach_changes.push(Reverse((due, job, handle)));
        }
    }

    /// Works out again what outages mean for a class, if the cluster has changed since the last time.
    #[inline]
    fn review_outage(&mut self, state: &ClusterState, id: ClassId) {
        let class = &mut self.queue[id];
        if class.cluster_changes != Some(self.cluster_changes) {
            class.cluster_changes = Some(self.cluster_changes);
            class.restrictions_until = Time::ZERO;
            class.outage = state.outage_for(&state.model.needs[class.kind.need]);
            class.reservable = reservable(state, class.kind, class.outage);
        }
    }

    /// Brings a class's restrictions and its place in the order up to the present time.
    #[inline]
    fn refresh(&mut self, ClusterView { state, now }: ClusterView<'_>, id: ClassId) {
        let (model, class) = (&*state.model, &mut self.queue[id]);
        let Kind { need, tenant, priority, reach, .. } = class.kind;
        if class.restrictions_until <= now {
            class.restrictions =
                state.restrictions_within(&model.needs[need], tenant, reach as usize, now).map(Arc::new);
            class.restrictions_until = state.reservations.next_boundary(now).unwrap_or(Time::NEVER);
            class.refusal_version = None;
            self.refusals.forget_shared();
            class.restricted_fit = CachedFit::Unknown;
            class.cutoff = None;
            class.failed_preemption = None;
        }
        if model.config.is_dynamic() {
            self.queue.set_mapping(id, self.order.mapping(model, tenant, need, priority, now));
        }
    }

    #[cold]
    fn unpark_while_there_is_room(&mut self, cluster: ClusterView<'_>) {
        while !self.is_crowded(&cluster.state.model) {
            let classes = self.queue.active().iter().map(|&class| &self.queue[class]);
            let Some(first) = classes.filter(|class| class.kind.is_parked).filter_map(Class::first).min()
            else {
                return;
            };
            self.unpark(cluster, first);
        }
    }

    fn changes_with_time(&self, model: &Model) -> bool {
        self.shortcuts.has_timed_changes || model.config.is_dynamic()
    }

    fn is_crowded(&self, model: &Model) -> bool {
        self.shortcuts.stand_ins != StandIns::All
            && self.queue.variety() >= MANY_CLASSES.max(model.config.depth as usize)
    }
}

/// A job that waits for `down` gets no reservation, and so blocks nobody, even if its nodes are known to come back.
fn reservable(state: &ClusterState, kind: Kind, outage: Option<Reason>) -> Reservable {
    let need = &state.model.needs[kind.need];
    let fits_in_the_end = |occupancy, reach| {
        let lasting = state.restrictions_within(need, kind.tenant, reach, Time::LIMIT + Time::LIMIT);
        Fit::new(occupancy, need).restricted(lasting.as_ref()).passes(Stages::FUTURE_START)
    };
    match outage {
        Some(Reason::Down) => Reservable::Never,
        None if !state.model.needs.is_for_resize(kind.need)
            && fits_in_the_end(state.without_jobs(), state.reservations.all.len()) =>
        {
            Reservable::Always
        }
        _ if fits_in_the_end(state.after_maintenance(), kind.reach as usize) => Reservable::Sometimes,
        _ => Reservable::Never,
    }
}
