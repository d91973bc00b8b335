//! What slurmctld keeps track of: the waiting and the running jobs, their priorities, and what they count against.

use std::collections::VecDeque;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::amounts::Amounts;
use super::limits::{Limits, Load, Verdict};
use super::preemption::Preemptions;
use super::priority::Priorities;
use super::queue::{PendingJob, Queue, Ticket};
use super::running::RunningJobs;
use super::standing::Standing;
use super::submission::{Submission, submission};
use crate::base::units::Time;
use crate::cluster::{Allocation, Hardware, PartitionId};
use crate::model::Model;
use crate::placement::ConsecutiveNodes;
use crate::rules::slurm::{PreemptMode, SlurmConfig};
use crate::scheduler::fit_cache::FitCache;
use crate::scheduler::wait_groups::WaitGroups;
use crate::scheduler::{Assignment, ClusterView, Decision, JobAllocation};
use crate::workload::JobId;

/// A requeued job waits until the credential of its last launch has expired, which takes two minutes.
pub(crate) const REQUEUE_DELAY: Time = Time::from_millis(121_000);

/// A decision that has been made, and has yet to be handed to the simulator.
#[derive(Clone)]
pub(super) enum Order {
    Start(Assignment, PartitionId),
    Evict(JobId, PreemptMode),
    Cancel(JobId),
    Reject(JobId, &'static str),
}

#[derive(Clone)]
pub(super) struct Controller {
    pub config: Arc<SlurmConfig>,
    pub queue: Queue,
    pub running: RunningJobs,
    pub preemptions: Preemptions,
    pub reasons: WaitGroups,
    pub fits: FitCache,
    /// What the jobs had that have ended at this moment. A pass comes before Slurm hears of that.
    pub completing: Vec<Allocation>,
    pub consecutive: Arc<ConsecutiveNodes>,
    pub orders: VecDeque<Order>,
    /// The limit of each job that has been rejected.
    pub rejections: Vec<&'static str>,
    pub limits: Limits,
    priorities: Priorities,
    last_recalculation: Time,
    /// Slurm keeps the waiting tasks of an array as one job, so all have the submit time and the age of the first.
    arrays: FxHashMap<u64, (Time, Time)>,
    /// The job that was last started, with the partition that it was started in.
    last_start: Option<(JobId, PartitionId)>,
}

impl Controller {
    pub fn new(model: &Model, config: Arc<SlurmConfig>) -> Self {
        Self {
            priorities: Priorities::new(model, &config),
            consecutive: Arc::new(ConsecutiveNodes::new(Hardware(&model.cluster))),
            config,
            queue: Queue::default(),
            running: RunningJobs::default(),
            preemptions: Preemptions::default(),
            reasons: WaitGroups::default(),
            fits: FitCache::default(),
            completing: Vec::new(),
            orders: VecDeque::new(),
            rejections: Vec::new(),
            limits: Limits::default(),
            arrays: FxHashMap::default(),
            last_recalculation: Time::ZERO,
            last_start: None,
        }
    }

    /// Takes in a job that has joined the queue, and returns when it may start.
    pub fn submit(&mut self, cluster: ClusterView<'_>, id: JobId, is_evicted: bool) -> Time {
        let (config, workload, now) = (&*self.config, &cluster.state.model.workload, cluster.now);
        let Submission { mut job, rejection } =
            submission(config, &self.priorities, &mut self.limits, cluster, id);
        let mut accrues_since = job.begin;
        if is_evicted {
            accrues_since = now + REQUEUE_DELAY;
            job.begin = now + REQUEUE_DELAY;
            job.earlier_age = Time::ZERO;
            job.submit = if config.priority.is_multifactor { now } else { job.submit };
            if !config.requeues && !workload.is_replica(id) {
                self.orders.push_back(Order::Cancel(id));
            }
        } else if let Some(limit) = rejection {
            self.orders.push_back(Order::Reject(id, limit));
        } else if let Some(array) = job.array {
            (job.submit, accrues_since) = *self.arrays.entry(array).or_insert((job.submit, accrues_since));
        }
        let begin = job.begin;
        let since = if config.priority.accrues_always { job.submit } else { accrues_since };
        self.enqueue(cluster, job, since);
        begin
    }

    fn enqueue(
        &mut self,
        ClusterView { state, .. }: ClusterView<'_>,
        mut job: PendingJob,
        accrues_since: Time,
    ) {
        job.accrues_since = self.limits.begin_accruing(&job.bids[0].checks).then_some(accrues_since);
        set_priorities(&mut job, &self.config, &self.priorities, self.last_recalculation);
        let slot = state.waiting.slot(job.job).expect("the job waits");
        self.queue.insert(&self.config, slot, job);
    }

    pub fn dequeue(&mut self, cluster: ClusterView<'_>, id: JobId) -> Option<PendingJob> {
        let slot = cluster.state.waiting.slot(id)?;
        let job = self.queue.remove(&self.config, slot)?;
        self.reasons.leave(slot);
        if job.accrues_since.is_some() {
            self.limits.end_accruing(&job.bids[0].checks);
        }
        Some(job)
    }

    /// Follows a change of what a waiting job asks for. The job keeps its age.
    pub fn change_request(&mut self, cluster: ClusterView<'_>, id: JobId) {
        if let Some(PendingJob { submit, begin, accrues_since, earlier_age, .. }) = self.dequeue(cluster, id)
        {
            let job = submission(&self.config, &self.priorities, &mut self.limits, cluster, id).job;
            self.enqueue(
                cluster,
                PendingJob { submit, begin, earlier_age, ..job },
                accrues_since.unwrap_or(cluster.now),
            );
        }
    }

    /// Begins to count a job that has taken GPUs.
    pub fn charge(&mut self, JobAllocation { cluster, id, running }: JobAllocation<'_>) {
        let (config, model) = (&*self.config, &*cluster.state.model);
        let (job, placement) = (model.workload.job(running.job), &running.allocation.placement);
        let need = &model.needs[model.needs.on_arrival(job)];
        let holds_job = |&partition: &PartitionId| {
            placement.nodes().all(|(node, _)| model.cluster.partitions.nodes(partition).contains(node))
        };
        let partition = match self.last_start {
            Some((started, partition)) if started == running.job => partition,
            _ => need.partitions().iter().copied().find(holds_job).unwrap_or(need.partition()),
        };
        let load = Load {
            standing: Standing::new(model, config, job, partition),
            amounts: Amounts::allocated(model, config, job, &running.allocation, partition),
        };
        self.running.add(id, load, running.expected_end);
        self.count::<true>(JobAllocation { cluster, id, running }, &load, running.expected_end);
    }

    pub fn discharge(&mut self, held: JobAllocation<'_>) {
        if let Some((load, end)) = self.running.remove(held.id) {
            self.count::<false>(held, &load, end);
        }
    }

    fn count<const TAKE: bool>(
        &mut self,
        JobAllocation { cluster, running, .. }: JobAllocation<'_>,
        load: &Load,
        end: Time,
    ) {
        let (config, model) = (&*self.config, &*cluster.state.model);
        // A replica never ends, and nobody knows how long a job waits for spares.
        let end = if running.is_held || model.workload.is_replica(running.job) { running.start } else { end };
        self.limits.change::<TAKE>(
            (config, &model.cluster),
            load,
            &running.allocation.placement,
            end,
            cluster.now,
        );
        let units = load.amounts.billing * config.qos[load.standing.qos].usage_factor;
        self.priorities.fair_share.change::<TAKE>(load.standing.association, units, cluster.now);
    }

    /// Does what Slurm does every `PriorityCalcPeriod`. No job may have started or ended since `time`.
    pub fn recalculate(&mut self, cluster: ClusterView<'_>, time: Time) {
        let config = &*self.config;
        self.last_recalculation = time;
        self.limits.recalculate(config, time);
        if config.priority.fair_share > 0.0 {
            self.priorities.fair_share.recalculate(config, time);
        }
        let mut without_age = Vec::from_iter(self.queue.jobs_mut().filter(|job| job.accrues_since.is_none()));
        without_age.sort_by_key(|job| job.job);
        for job in without_age {
            job.accrues_since = self.limits.begin_accruing(&job.bids[0].checks).then_some(time);
        }
        if config.priority.is_multifactor {
            self.queue.jobs_mut().for_each(|job| set_priorities(job, config, &self.priorities, time));
        }
        self.queue.sort(config);
        let mut from = 0;
        while let Some(place) = self.next_place(from, true) {
            from = place + 1;
            self.verdict(self.queue.ticket(place));
        }
        // As time passes, a job's time limit may come to reach into a reservation.
        if cluster.state.has_restrictions() {
            self.queue.changed.extend(cluster.state.waiting.iter().map(|(slot, _)| slot));
        }
    }

    /// Whether a later pass might start a job, though no job comes or goes until then.
    pub fn could_change_with_time(&self) -> bool {
        let checks = |ticket| &self.queue.entry(ticket).1.checks;
        !self.running.by_end().is_empty()
            || self.queue.open_first().any(|&ticket| self.limits.waits_for_decay(checks(ticket)))
            || !self.reasons.declined.is_empty()
    }

    /// Asks the limits about a bid, and keeps their answer as its reason.
    #[inline]
    pub fn verdict(&mut self, ticket: Ticket) -> Verdict {
        let bid = self.queue.entry(ticket).1;
        if self.limits.is_shut(bid.gate) {
            return bid.verdict;
        }
        let verdict = self.limits.verdict(&bid.checks);
        if verdict != Verdict::Free || bid.verdict != Verdict::Free {
            self.queue.set_verdict(ticket, verdict, self.limits.gate(&bid.checks));
        }
        verdict
    }

    /// The first place from `from` on, or with `skips_held` the first whose bid is not still held by the same limit.
    #[inline]
    pub fn next_place(&self, from: usize, skips_held: bool) -> Option<usize> {
        self.queue.find_gate(from, |gate| !(skips_held && self.limits.is_shut(gate)))
    }

    /// The next order that still makes sense, as a decision.
    pub fn next_decision(&mut self, cluster: ClusterView<'_>) -> Option<Decision> {
        let waits = |job| cluster.state.waiting.slot(job).is_some();
        loop {
            return Some(match self.orders.pop_front()? {
                Order::Start(assignment, partition) => {
                    self.dequeue(cluster, assignment.job);
                    self.last_start = Some((assignment.job, partition));
                    Decision::Start { assignment, preempt: Vec::new() }
                }
                Order::Evict(job, PreemptMode::Cancel) if !cluster.state.model.workload.is_replica(job) => {
                    Decision::Cancel(job)
                }
                Order::Evict(job, _) => Decision::Preempt(job),
                Order::Cancel(job) if waits(job) => Decision::Cancel(job),
                Order::Reject(job, limit) if waits(job) => {
                    self.rejections.push(limit);
                    let pending = cluster.state.waiting.slot(job).and_then(|slot| self.queue.get(slot));
                    let parts = pending.and_then(|pending| self.queue.parts_of(pending)).unwrap_or_default();
                    let others = parts
                        .iter()
                        .filter_map(|&slot| Some(self.queue.get(slot)?.job))
                        .filter(|&other| other != job);
                    self.orders.extend(others.map(|other| Order::Reject(other, limit)));
                    Decision::Reject(job)
                }
                Order::Cancel(_) | Order::Reject(..) => continue,
            });
        }
    }
}

fn set_priorities(job: &mut PendingJob, config: &SlurmConfig, priorities: &Priorities, time: Time) {
    let age = job.accrues_since.map_or(Time::ZERO, |since| job.earlier_age + time.saturating_sub(since));
    for bid in &mut job.bids {
        let least = if config.priority.only_increases { bid.priority } else { 0 };
        bid.priority = priorities.at_age(config, bid.base_priority, bid.standing, age).max(least);
    }
}
