//! Each job's waits, by reason.
//!
//! Each class has a clock for each reason, of which one runs at a time. A job reads its class's clocks as it joins
//! and as it leaves, so a change of reason costs the same however many jobs wait.

use crate::fit::Reason;
use crate::scheduler::{ClassId, Ticket};
use crate::sim::{Happening, Observer};
use crate::units::Time;
use crate::workload::JobId;

/// A time for each of `Reason::ALL`.
pub(crate) type ByReason = [Time; Reason::ALL.len()];

#[derive(Clone)]
struct Clocks {
    running: Reason,
    since: Time,
    totals: ByReason,
}

impl Clocks {
    fn read(&self, now: Time) -> ByReason {
        let mut totals = self.totals;
        totals[self.running as usize] += now - self.since;
        totals
    }
}

#[derive(Clone)]
struct Waiter {
    job: JobId,
    class: ClassId,
    since: Time,
    /// In milliseconds: what to add to its class's clocks to get its own waits.
    offsets: [i64; Reason::ALL.len()],
}

/// Each job's waits. Only those above 0 take room.
#[derive(Default)]
pub(crate) struct ReasonLog {
    /// Where its waits begin and end.
    of_job: Vec<[u32; 2]>,
    waits: Vec<(Reason, Time)>,
}

impl ReasonLog {
    fn add(&mut self, job: JobId, more: ByReason) {
        let (before, first) = (self.of(job), self.waits.len() as u32);
        let waits =
            Reason::ALL.into_iter().map(|reason| (reason, before[reason as usize] + more[reason as usize]));
        self.waits.extend(waits.filter(|&(_, wait)| wait > Time::ZERO));
        self.of_job[job.index()] = [first, self.waits.len() as u32];
    }

    pub fn of(&self, job: JobId) -> ByReason {
        let [start, end] = self.of_job[job.index()];
        let mut waits = ByReason::default();
        self.waits[start as usize..end as usize]
            .iter()
            .for_each(|&(reason, wait)| waits[reason as usize] = wait);
        waits
    }
}

pub(super) struct Waits {
    /// By class.
    clocks: Vec<Clocks>,
    /// By ticket. A job that waits again after an eviction is not here: its reasons stop at its first start.
    waiters: Vec<Option<Waiter>>,
    /// The job that arrived last. Most start in the same instant, and so never have to read a clock.
    newcomer: Option<(JobId, ClassId, Ticket, Time)>,
    /// The jobs that last had their first start, with their submit times. An eviction at that instant takes it back.
    just_started: (Time, Vec<(JobId, Time)>),
    declined: Vec<Ticket>,
    declined_since: Time,

    log: ReasonLog,
}

impl Waits {
    pub fn new(jobs: usize) -> Self {
        Self {
            clocks: Vec::new(),
            waiters: Vec::new(),
            newcomer: None,
            just_started: (Time::ZERO, Vec::new()),
            declined: Vec::new(),
            declined_since: Time::ZERO,
            log: ReasonLog { of_job: vec![[0; 2]; jobs], waits: Vec::new() },
        }
    }

    pub fn finish(mut self, end: Time) -> ReasonLog {
        self.seat_newcomer();
        (0..self.waiters.len()).for_each(|ticket| self.leave(ticket, end));
        self.log
    }

    fn clocks_of(&mut self, class: ClassId, now: Time) -> &mut Clocks {
        if self.clocks.len() <= class.index() {
            self.clocks.resize(
                class.index() + 1,
                Clocks { running: Reason::Queue, since: now, totals: Default::default() },
            );
        }
        &mut self.clocks[class.index()]
    }

    #[inline]
    fn read(&mut self, class: ClassId, now: Time) -> [i64; Reason::ALL.len()] {
        self.clocks_of(class, now).read(now).map(|time| time.millis() as i64)
    }

    fn join(&mut self, job: JobId, since: Time, class: ClassId, ticket: usize, now: Time) {
        if self.waiters.len() <= ticket {
            self.waiters.resize(ticket + 1, None);
        }
        let offsets = self.read(class, now).map(|clock| -clock);
        self.waiters[ticket] = Some(Waiter { job, class, since, offsets });
    }

    /// Comes before any clock is changed.
    #[inline]
    fn seat_newcomer(&mut self) {
        if let Some((job, class, ticket, since)) = self.newcomer.take() {
            self.join(job, since, class, ticket.index(), since);
        }
    }

    fn note_start(&mut self, job: JobId, since: Time, now: Time) {
        if std::mem::replace(&mut self.just_started.0, now) != now {
            self.just_started.1.clear();
        }
        self.just_started.1.push((job, since));
    }

    fn change_class(&mut self, ticket: usize, class: ClassId, now: Time) {
        let Some(mut waiter) = self.waiters.get_mut(ticket).and_then(Option::take) else { return };
        let (old, new) = (self.read(waiter.class, now), self.read(class, now));
        waiter.offsets = std::array::from_fn(|reason| waiter.offsets[reason] + old[reason] - new[reason]);
        self.waiters[ticket] = Some(Waiter { class, ..waiter });
    }

    fn leave(&mut self, ticket: usize, now: Time) {
        self.charge_declined(now);
        let Some(waiter) = self.waiters.get_mut(ticket).and_then(Option::take) else { return };
        self.note_start(waiter.job, waiter.since, now);
        if waiter.since == now {
            return;
        }
        let clocks = self.read(waiter.class, now);
        let waits: ByReason =
            std::array::from_fn(|reason| Time::from_millis((clocks[reason] + waiter.offsets[reason]) as u64));
        self.log.add(waiter.job, waits);
    }

    fn rejoin(&mut self, job: JobId, class: ClassId, ticket: usize, now: Time) {
        let (at, started) = &mut self.just_started;
        if let Some(index) = started.iter().rposition(|entry| *at == now && entry.0 == job) {
            let (_, since) = started.swap_remove(index);
            self.join(job, since, class, ticket, now);
        }
    }

    #[inline]
    fn charge_declined(&mut self, now: Time) {
        while let Some(ticket) = self.declined.pop() {
            if let Some(Some(waiter)) = self.waiters.get_mut(ticket.index()) {
                let declined = (now - self.declined_since).millis() as i64;
                waiter.offsets[Reason::Queue as usize] -= declined;
                waiter.offsets[Reason::Policy as usize] += declined;
            }
        }
        self.declined_since = now;
    }
}

impl Observer for Waits {
    #[inline(always)]
    fn see(&mut self, now: Time, happening: &Happening<'_>) {
        match (happening, self.newcomer) {
            (&Happening::Started { origin: Ok(ticket), .. }, Some((job, _, own, _))) if ticket == own => {
                self.newcomer = None;
                self.charge_declined(now);
                return self.note_start(job, now, now);
            }
            (
                Happening::Queued { .. }
                | Happening::Moved { .. }
                | Happening::Blamed { .. }
                | Happening::Withdrawn { .. }
                | Happening::Settled { .. }
                | Happening::Passed { .. },
                _,
            ) => self.seat_newcomer(),
            _ => {}
        }
        match *happening {
            Happening::Queued { job, class, ticket } => self.newcomer = Some((job, class, ticket, now)),
            Happening::Requeued { job, class, ticket, .. } => self.rejoin(job, class, ticket.index(), now),
            Happening::Moved { ticket, class, .. } => self.change_class(ticket.index(), class, now),
            Happening::Started { origin: Ok(ticket), .. } | Happening::Withdrawn { ticket, .. } => {
                self.leave(ticket.index(), now)
            }
            Happening::Blamed { class, reason, .. } => {
                let clocks = self.clocks_of(class, now);
                clocks.totals[clocks.running as usize] += now - clocks.since;
                (clocks.running, clocks.since) = (reason, now);
            }
            Happening::Settled { review, .. } => {
                self.charge_declined(now);
                self.declined.extend(review.declined.iter().map(|&(_, ticket)| ticket));
            }
            _ => {}
        }
    }
}
