//! Watches one run for when some jobs first start, and what they wait for until then.

use smallvec::SmallVec;

use crate::base::growing::grown;
use crate::base::units::Time;
use crate::fit::Reason;
use crate::model::Model;
use crate::sim::{Observer, SimEvent, Withdrawal};
use crate::workload::JobId;

const REASONS: usize = Reason::ALL.len();

/// How long a job has waited for each cause.
#[derive(Clone, Default)]
pub(super) struct Causes(SmallVec<[(&'static str, Time); 3]>);

impl Causes {
    fn add(&mut self, cause: &'static str, time: Time) {
        match self.0.iter_mut().find(|(known, _)| *known == cause) {
            Some((_, sum)) => *sum += time,
            None if time > Time::ZERO => self.0.push((cause, time)),
            None => {}
        }
    }

    pub fn add_all(&mut self, others: &Self) {
        others.0.iter().for_each(|&(cause, time)| self.add(cause, time));
    }

    pub fn longest(&self) -> Option<&'static str> {
        self.0.iter().max_by_key(|&&(cause, time)| (time, cause)).map(|&(cause, _)| cause)
    }
}

/// What has become of one job.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Fate {
    Waiting,
    Started(Time),
    Rejected,
    Cancelled,
}

#[derive(Clone)]
pub(super) struct Watched {
    pub fate: Fate,
    pub causes: Causes,
    /// What the job waited for most recently.
    pub last_cause: Option<&'static str>,
    /// When the job arrived, while it is not eligible.
    ineligible_since: Option<Time>,
    /// The job's wait group, with that group's totals as of when the job joined it.
    group: Option<(usize, [Time; REASONS])>,
    /// For how much of its time in that group the job was the first of its partition, and had no room.
    as_head: Time,
}

/// How long a wait group has had each reason. A change of reason thus costs the same however many jobs it concerns.
#[derive(Clone)]
struct Group {
    reason: Reason,
    limit: Option<&'static str>,
    since: Time,
    /// Indexed by reason, up to `since`.
    totals: [Time; REASONS],
}

impl Default for Group {
    fn default() -> Self {
        Self { reason: Reason::Queue, limit: None, since: Time::ZERO, totals: [Time::ZERO; REASONS] }
    }
}

impl Group {
    fn totals_at(&self, now: Time) -> [Time; REASONS] {
        let mut totals = self.totals;
        totals[self.reason as usize] += now - self.since;
        totals
    }

    /// Names a reason. Under Slurm the name is that of squeue(1), in which only a partition's first job waits for
    /// `Resources`.
    fn cause(&self, reason: Reason, model: &Model) -> &'static str {
        match reason {
            Reason::Quota => self.limit.unwrap_or(reason.name()),
            _ if model.rules.slurm.is_none() => reason.name(),
            Reason::Down | Reason::Maintenance | Reason::Reserved => "ReqNodeNotAvail",
            _ => PRIORITY,
        }
    }
}

const PRIORITY: &str = "Priority";
const RESOURCES: &str = "Resources";

pub(super) struct Starts {
    /// Indexed by the jobs' positions. A job that is not watched has `None`.
    jobs: Vec<Option<Watched>>,
    /// How many of the watched jobs still wait.
    pub waiting: usize,
    groups: Vec<Group>,
    /// The positions of the partitions' first jobs that have had no room since `settled`.
    heads: Vec<usize>,
    settled: Time,
}

impl Starts {
    pub fn new(positions: impl Iterator<Item = usize>) -> Self {
        let mut jobs = Vec::new();
        for position in positions {
            *grown(&mut jobs, position) = Some(Watched {
                fate: Fate::Waiting,
                causes: Causes::default(),
                last_cause: None,
                ineligible_since: None,
                group: None,
                as_head: Time::ZERO,
            });
        }
        let waiting = jobs.iter().flatten().count();
        Self { jobs, waiting, groups: Vec::new(), heads: Vec::new(), settled: Time::ZERO }
    }

    /// Ends the watch at `now`, and returns the jobs by their positions.
    pub fn finish(mut self, model: &Model, now: Time) -> Vec<Option<Watched>> {
        self.pass_time(now);
        for (job, _) in model.workload.arrivals() {
            self.close_wait(model, job, now);
        }
        self.jobs
    }

    fn waiting_job(&mut self, position: usize) -> Option<&mut Watched> {
        self.jobs.get_mut(position)?.as_mut().filter(|job| job.fate == Fate::Waiting)
    }

    fn pass_time(&mut self, now: Time) {
        let passed = now - std::mem::replace(&mut self.settled, now);
        for &position in &self.heads {
            if let Some(Some(job)) = self.jobs.get_mut(position) {
                job.as_head += passed;
            }
        }
    }

    /// Books a job's wait since it arrived, or joined its group. Returns the job if it is watched and waits.
    fn close_wait(&mut self, model: &Model, id: JobId, now: Time) -> Option<&mut Watched> {
        let record = model.workload.job(id);
        let job =
            self.jobs.get_mut(record.position as usize)?.as_mut().filter(|it| it.fate == Fate::Waiting)?;
        if let Some(since) = job.ineligible_since.take() {
            let terms = model.workload.terms(record);
            let before_begin = terms.begin_after.unwrap_or_default().min(now - since);
            let cause = if terms.depends_on.is_some() { "Dependency" } else { "JobArrayTaskLimit" };
            job.causes.add("BeginTime", before_begin);
            job.causes.add(cause, now - since - before_begin);
            job.last_cause = Some(cause);
        }
        if let Some((index, before)) = job.group.take() {
            let (group, mut as_head) = (&self.groups[index], std::mem::take(&mut job.as_head));
            for (reason, total) in Reason::ALL.into_iter().zip(group.totals_at(now)) {
                let (cause, time) = (group.cause(reason, model), total - before[reason as usize]);
                let for_room = if cause == PRIORITY { time.min(as_head) } else { Time::ZERO };
                as_head = as_head - for_room;
                job.causes.add(RESOURCES, for_room);
                job.causes.add(cause, time - for_room);
            }
            job.last_cause = Some(group.cause(group.reason, model));
        }
        Some(job)
    }

    fn settle(&mut self, model: &Model, id: JobId, now: Time, fate: Fate) {
        if let Some(job) = self.close_wait(model, id, now) {
            job.fate = fate;
            self.waiting -= 1;
        }
    }
}

impl Observer for Starts {
    fn on_event(&mut self, model: &Model, now: Time, event: &SimEvent<'_>) {
        let position = |job| model.workload.job(job).position as usize;
        match *event {
            SimEvent::TimePassed { .. } => self.pass_time(now),
            SimEvent::Ineligible { job } => {
                if let Some(job) = self.waiting_job(position(job)) {
                    job.ineligible_since = Some(now);
                }
            }
            SimEvent::Queued { job, .. } => _ = self.close_wait(model, job, now),
            SimEvent::Grouped { job, group, .. } => {
                let totals = grown(&mut self.groups, group.index()).totals_at(now);
                if let Some(job) = self.close_wait(model, job, now) {
                    job.group = Some((group.index(), totals));
                }
            }
            SimEvent::GroupReason { group, reason, .. } => {
                let group = grown(&mut self.groups, group.index());
                *group = Group { reason, limit: group.limit, since: now, totals: group.totals_at(now) };
            }
            SimEvent::GroupLimit { group, name } => grown(&mut self.groups, group.index()).limit = Some(name),
            SimEvent::Settled { heads, .. } => {
                let lacks_room = |reason| matches!(reason, Reason::Busy | Reason::Config | Reason::Topology);
                self.heads.clear();
                self.heads.extend(
                    heads.iter().filter(|head| lacks_room(head.reason)).map(|head| position(head.job)),
                );
            }
            SimEvent::Started { running, .. } => self.settle(model, running.job, now, Fate::Started(now)),
            SimEvent::Rejected { job } | SimEvent::Withdrawn { job, why: Withdrawal::Rejected, .. } => {
                self.settle(model, job, now, Fate::Rejected)
            }
            SimEvent::CancelledWhileIneligible { job } | SimEvent::Withdrawn { job, .. } => {
                self.settle(model, job, now, Fate::Cancelled)
            }
            _ => {}
        }
    }
}
