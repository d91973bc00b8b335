//! The waiting jobs, in Slurm's order. A job makes one *bid* in each of its partitions, and each bid has a place of its own.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::limits::{Checks, Gate, Verdict};
use super::priority::BasePriority;
use super::standing::Standing;
use crate::base::growing::grown;
use crate::base::units::Time;
use crate::fit::NeedId;
use crate::rules::slurm::{LoopConfig, PreemptType, QosId, SlurmConfig};
use crate::state::QueueSlot;
use crate::workload::{JobId, TenantId};

/// The kinds of jobs that go before others whatever their priority, in order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Precedence {
    AwaitsSpares,
    HasReservation,
    Ordinary,
}

/// A waiting job.
#[derive(Clone)]
pub(super) struct PendingJob {
    pub job: JobId,
    pub need: NeedId,
    pub time_limit: Time,
    /// The tenant as which the job counts for reservations.
    pub holder: TenantId,
    pub precedence: Precedence,
    /// When the job was submitted, or last requeued. Under priority/basic it is 0, since a requeued job keeps its place.
    pub submit: Time,
    /// The job may not start before this. A pass does not see a job that comes at the same moment.
    pub begin: Time,
    /// Since when its age has counted. `None` while a limit on accruing jobs has no place for it.
    pub accrues_since: Option<Time>,
    /// The age that the job had before the run began.
    pub earlier_age: Time,
    /// A hash of the name of the job's array, or of the heterogeneous job that it is a part of.
    pub array: Option<u64>,
    pub heterogeneous_job: Option<u64>,
    /// The rank up to which the job has been lifted over those that it may preempt.
    pub lift: Lift,
    pub bids: SmallVec<[Bid; 1]>,
}

/// A job in one of its partitions.
#[derive(Clone)]
pub(super) struct Bid {
    pub standing: Standing,
    pub base_priority: BasePriority,
    pub priority: u32,
    pub checks: Checks,
    /// What the limits said when they were last asked.
    pub verdict: Verdict,
    pub gate: Gate,
}

/// A partition's tier, and then a priority.
type Rank = u64;

/// Under preempt/qos a job goes before all waiting jobs that it may preempt.
#[derive(Clone, Copy, Default)]
pub(super) struct Lift {
    /// The best rank among those jobs.
    floor: Rank,
    /// The longest chain of such jobs, each of which may preempt the next.
    depth: u8,
}

/// A bid's place. Tickets compare in queue order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Ticket {
    precedence: Precedence,
    lifted: Reverse<(Rank, u8)>,
    rank: Reverse<Rank>,
    submit: Time,
    pub job: JobId,
    pub bid: u16,
    pub slot: QueueSlot,
}

#[derive(Clone, Default)]
pub(super) struct Queue {
    /// Indexed by slot.
    jobs: Vec<Option<PendingJob>>,
    order: Vec<Ticket>,
    /// The gate of each bid, in that order.
    gates: Vec<Gate>,
    /// Indexed by QOS. Empty unless jobs preempt by QOS.
    lifts: Vec<Lift>,
    /// Whether a job has come that is ahead of one which may preempt it.
    needs_sorting: bool,
    /// The waiting parts of each heterogeneous job.
    parts: FxHashMap<u64, SmallVec<[QueueSlot; 2]>>,
    /// The slots whose job, or whose limit, has changed since reasons were last given.
    pub changed: Vec<QueueSlot>,
    /// Whether the order may have changed since then.
    pub is_reordered: bool,
}

impl Bid {
    fn rank(&self, config: &SlurmConfig) -> Rank {
        config.partitions[self.standing.partition.index()].tier.min(u32::MAX.into()) << 32
            | u64::from(self.priority)
    }
}

impl PendingJob {
    /// The limit that holds the job, if one does in each of its partitions.
    pub fn limit(&self) -> Option<&'static str> {
        self.bids.iter().try_fold(None, |first, bid| Some(first.or(Some(bid.verdict.limit()?))))?
    }

    pub fn ticket(&self, config: &SlurmConfig, slot: QueueSlot, bid: usize) -> Ticket {
        let rank = self.bids[bid].rank(config);
        Ticket {
            precedence: self.precedence,
            lifted: Reverse((rank.max(self.lift.floor), self.lift.depth)),
            rank: Reverse(rank),
            submit: self.submit,
            job: self.job,
            bid: bid as u16,
            slot,
        }
    }

    /// Whether the job is old enough and ranks high enough for nodes to be kept for it.
    pub fn may_reserve(&self, bid: &Bid, loops: &LoopConfig, now: Time) -> bool {
        u64::from(bid.priority) >= loops.bf_min_prio_reserve
            && self.begin + loops.bf_min_age_reserve <= now + self.earlier_age
    }

    fn qos(&self) -> QosId {
        self.bids[0].standing.qos
    }
}

impl Queue {
    pub fn is_empty(&self) -> bool {
        self.order.is_empty()
    }

    /// The place of the first ticket behind `last`, or of the first of all.
    pub fn place_behind(&self, last: Option<Ticket>) -> usize {
        last.map_or(0, |last| self.order.partition_point(|&ticket| ticket <= last))
    }

    /// The tickets whose gates are open, and then all tickets.
    pub fn open_first(&self) -> impl Iterator<Item = &Ticket> {
        let open = self.gates.iter().zip(&self.order).filter(|(gate, _)| **gate == Gate::OPEN);
        open.map(|(_, ticket)| ticket).chain(&self.order)
    }

    pub fn ticket(&self, place: usize) -> Ticket {
        self.order[place]
    }

    /// The first place from `from` on whose gate passes a test.
    #[inline]
    pub fn find_gate(&self, from: usize, test: impl Fn(Gate) -> bool) -> Option<usize> {
        Some(from + self.gates.get(from..)?.iter().position(|&gate| test(gate))?)
    }

    pub fn get(&self, slot: QueueSlot) -> Option<&PendingJob> {
        self.jobs.get(slot.index())?.as_ref()
    }

    /// The job and the bid of a ticket that is in the queue.
    #[inline]
    pub fn entry(&self, ticket: Ticket) -> (&PendingJob, &Bid) {
        let job = self.get(ticket.slot).expect("a ticket leaves the queue with its job");
        (job, &job.bids[usize::from(ticket.bid)])
    }

    /// After a change of priorities, call `sort`.
    pub fn jobs_mut(&mut self) -> impl Iterator<Item = &mut PendingJob> {
        self.jobs.iter_mut().flatten()
    }

    /// The parts of a job that is heterogeneous, in the order in which they came.
    pub fn parts_of(&self, job: &PendingJob) -> Option<&[QueueSlot]> {
        Some(&self.parts[&job.heterogeneous_job?])
    }

    pub fn insert(&mut self, config: &SlurmConfig, slot: QueueSlot, mut job: PendingJob) {
        job.lift = self.lifts.get(job.qos().index()).copied().unwrap_or_default();
        for bid in 0..job.bids.len() {
            let ticket = job.ticket(config, slot, bid);
            let place = self.order.partition_point(|&other| other < ticket);
            self.order.insert(place, ticket);
            self.gates.insert(place, job.bids[bid].gate);
            if config.preempt_type == PreemptType::Qos {
                let mut preemptors =
                    config.qos.all().enumerate().filter(|(_, qos)| qos.preempts.contains(&job.qos()));
                self.needs_sorting |= preemptors
                    .any(|(qos, _)| self.lifts.get(qos).is_none_or(|lift| lift.floor < ticket.lifted.0.0));
            }
        }
        if let Some(name) = job.heterogeneous_job {
            self.parts.entry(name).or_default().push(slot);
        }
        *grown(&mut self.jobs, slot.index()) = Some(job);
        self.changed.push(slot);
    }

    pub fn remove(&mut self, config: &SlurmConfig, slot: QueueSlot) -> Option<PendingJob> {
        let job = self.jobs.get_mut(slot.index())?.take()?;
        for bid in 0..job.bids.len() {
            let place = self.place_of(job.ticket(config, slot, bid));
            self.order.remove(place);
            self.gates.remove(place);
        }
        if let Some(name) = job.heterogeneous_job {
            self.parts.entry(name).or_default().retain(|other| *other != slot);
            if self.parts[&name].is_empty() {
                self.parts.remove(&name);
            }
        }
        self.changed.push(slot);
        Some(job)
    }

    fn place_of(&self, ticket: Ticket) -> usize {
        self.order.binary_search(&ticket).expect("each bid has its ticket")
    }

    pub fn set_verdict(&mut self, ticket: Ticket, verdict: Verdict, gate: Gate) {
        let Some(job) = &mut self.jobs[ticket.slot.index()] else { return };
        let bid = &mut job.bids[usize::from(ticket.bid)];
        if std::mem::replace(&mut bid.verdict, verdict) != verdict {
            self.changed.push(ticket.slot);
        }
        if std::mem::replace(&mut bid.gate, gate) != gate {
            let place = self.place_of(ticket);
            self.gates[place] = gate;
        }
    }

    /// Comes before each pass, since the order may not change during one.
    pub fn settle(&mut self, config: &SlurmConfig) {
        if self.needs_sorting {
            self.sort(config);
        }
    }

    pub fn sort(&mut self, config: &SlurmConfig) {
        if config.preempt_type == PreemptType::Qos {
            self.lift_preemptors(config);
        }
        for ticket in &mut self.order {
            if let Some(job) = &self.jobs[ticket.slot.index()] {
                *ticket = job.ticket(config, ticket.slot, ticket.bid.into());
            }
        }
        self.order.sort();
        self.gates = self.order.iter().map(|&ticket| self.entry(ticket).1.gate).collect();
        (self.needs_sorting, self.is_reordered) = (false, true);
    }

    fn lift_preemptors(&mut self, config: &SlurmConfig) {
        let count = config.qos.all().len();
        let mut best = vec![0; count];
        for bid in self.jobs.iter().flatten().flat_map(|job| &job.bids) {
            best[bid.standing.qos.index()] = bid.rank(config).max(best[bid.standing.qos.index()]);
        }
        let mut lifts = vec![Lift::default(); count];
        // Each round takes in one more link of each chain.
        for _ in 0..count.min(u8::MAX.into()) {
            let before = lifts.clone();
            for (lift, qos) in lifts.iter_mut().zip(config.qos.all()) {
                for victim in qos.preempts.iter().map(|victim| victim.index()) {
                    lift.floor = lift.floor.max(best[victim]).max(before[victim].floor);
                    lift.depth = lift.depth.max(before[victim].depth + 1);
                }
            }
            if lifts.iter().zip(&before).all(|(new, old)| (new.floor, new.depth) == (old.floor, old.depth)) {
                break;
            }
        }
        self.jobs.iter_mut().flatten().for_each(|job| job.lift = lifts[job.qos().index()]);
        self.lifts = lifts;
    }

    /// The limit of each job that can start in none of its partitions, whatever else runs.
    pub fn lasting_holds(&self) -> impl Iterator<Item = &'static str> {
        let held = self
            .jobs
            .iter()
            .flatten()
            .filter(|job| job.bids.iter().all(|bid| bid.checks.lasting_hold.is_some()));
        held.filter_map(|job| job.bids[0].checks.lasting_hold)
    }
}
