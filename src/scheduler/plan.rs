//! A timetable of the running jobs' ends and the waiting jobs' promised starts.
//!
//! A promise names its nodes, as `pack` would choose them. Where any GPUs will do for every job, it is only a count.
//! To look ahead, the steps are played on the real occupancy, and then taken back.

use super::hold::Hold;
use super::line::Key;
use super::{Floor, RunId};
use crate::cluster::{Allocation, Occupancy};
use crate::fit::{Fit, Need, NeedId, Stages};
use crate::slab::Slab;
use crate::units::{Gpus, Time};
use crate::workload::{Job, JobId, TenantId};

#[derive(Clone)]
struct Booking {
    allocation: Allocation,
    run: Option<RunId>,
}

/// At one time, ends come before starts.
#[derive(Clone, Copy)]
struct Step {
    time: Time,
    is_start: bool,
    /// `None` marks the boundary of a reservation.
    booking: Option<u32>,
    tenant: TenantId,
    charge: Gpus,
}

#[derive(Clone, Copy)]
pub(super) struct Promised {
    pub place: Key,
    pub need: NeedId,
    /// Its time and its booking, unless it can be promised no start.
    pub start: Option<(Time, u32)>,
}

#[derive(Clone, Default)]
pub(super) struct Plan {
    /// The first jobs of the queue, in order. The rest are added only when a job behind them could start.
    pub promised: Vec<Promised>,
    steps: Vec<Step>,
    bookings: Slab<Booking>,
    /// Only then is it told of runs.
    pub is_built: bool,
    /// How many steps have been played on the occupancy.
    played: usize,
}

/// A job of no length still needs its GPUs for an instant.
fn length(job: &Job) -> Time {
    job.time_limit().max(Time::MILLISECOND)
}

impl Plan {
    /// Starts afresh if a job has ended early, or if anything that was due has not happened.
    pub fn bring_up_to(&mut self, floor: &Floor<'_>, now: Time) {
        self.steps.retain(|step| step.booking.is_some() || step.time > now);
        if self.is_built && self.steps.first().is_none_or(|step| step.time >= now) {
            return;
        }
        *self = Self { is_built: true, ..Self::default() };
        let marks = floor.reservations.boundaries.iter().filter(|&&time| time > now);
        self.steps.extend(marks.map(|&time| Step {
            time,
            is_start: false,
            booking: None,
            tenant: TenantId::NONE,
            charge: Gpus::ZERO,
        }));
        for (id, _) in floor.running() {
            let end = self.end_of_run(floor, id, now);
            self.steps.push(end);
        }
        for (time, nodes) in &floor.returns {
            let booking = Some(self.bookings.insert(Booking { allocation: nodes.clone(), run: None }));
            self.steps.push(Step {
                time: *time,
                is_start: false,
                booking,
                tenant: TenantId::NONE,
                charge: nodes.charge,
            });
        }
        self.steps.sort_by_key(|step| step.time);
    }

    fn end_of_run(&mut self, floor: &Floor<'_>, id: RunId, now: Time) -> Step {
        let run = floor.run(id);
        let allocation = if floor.scene.is_fungible { Allocation::default() } else { run.allocation.clone() };
        let booking = Some(self.bookings.insert(Booking { allocation, run: Some(id) }));
        let time = run.expected_end.max(run.start + Time::MILLISECOND).max(now);
        Step { time, is_start: false, booking, tenant: run.tenant, charge: run.allocation.charge }
    }

    /// The job's promise, if it had one, gives way to where it really is.
    pub fn add_run(&mut self, floor: &Floor<'_>, id: RunId, now: Time) {
        if let Some(index) =
            self.promised.iter().position(|promised| promised.place.job() == floor.run(id).job)
        {
            self.withdraw(index..index + 1);
        }
        let end = self.end_of_run(floor, id, now);
        self.insert(end);
    }

    pub fn remove_run(&mut self, id: RunId, now: Time) {
        let mut due = self.steps.iter().take_while(|step| step.time <= now);
        match due.position(|step| {
            step.time == now && step.booking.is_some_and(|booking| self.bookings[booking].run == Some(id))
        }) {
            Some(index) => {
                self.steps.remove(index).booking.into_iter().for_each(|booking| self.bookings.vacate(booking))
            }
            None => self.discard(),
        }
    }

    /// What a booking holds, if it starts now and every job that was to end by now has.
    pub fn due(&self, booking: u32, now: Time) -> Option<Allocation> {
        let mut due = self.steps.iter().take_while(|step| step.time == now && step.is_start);
        due.any(|step| step.booking == Some(booking)).then(|| self.bookings[booking].allocation.clone())
    }

    pub fn discard(&mut self) {
        self.is_built = false;
    }

    pub fn is_empty(&self) -> bool {
        !self.is_built || self.promised.is_empty()
    }

    pub fn withdraw(&mut self, promises: std::ops::Range<usize>) {
        let mut gone: Vec<_> =
            self.promised.drain(promises).filter_map(|promised| Some(promised.start?.1)).collect();
        if !gone.is_empty() {
            gone.sort_unstable();
            self.steps
                .retain(|step| step.booking.is_none_or(|booking| gone.binary_search(&booking).is_err()));
            gone.into_iter().for_each(|booking| self.bookings.vacate(booking));
        }
    }

    fn insert(&mut self, step: Step) {
        let at =
            self.steps.partition_point(|other| (other.time, other.is_start) <= (step.time, step.is_start));
        self.steps.insert(at, step);
    }

    /// Promises each of these jobs its earliest start that breaks no promise before it.
    pub fn extend<'a>(
        &mut self,
        floor: &mut Floor<'_>,
        jobs: impl Iterator<Item = (Key, &'a Job)>,
        now: Time,
    ) {
        for (place, job) in jobs {
            let id = floor.need_of(place.job(), now);
            let need = &floor.scene.needs[id];
            let openings = self.openings(floor, job, need, now);
            let found =
                openings.into_iter().find_map(|time| Some((time, self.find_room(floor, job, need, time)?)));
            let start = found.map(|(time, allocation)| (time, self.book(floor, job, time, allocation)));
            self.promised.push(Promised { place, need: id, start });
        }
        self.play_to(&mut floor.occupancy, 0, None);
    }

    fn find_room(&mut self, floor: &mut Floor<'_>, job: &Job, need: &Need, time: Time) -> Option<Allocation> {
        if floor.scene.is_fungible {
            return Some(Allocation { charge: need.least(), ..Allocation::default() });
        }

        self.play_to(&mut floor.occupancy, self.steps.partition_point(|step| step.time <= time), None);
        let fence = floor.fence(need, job.tenant, time, job.time_limit());
        Fit::new(&floor.occupancy, need).fenced(fence.as_ref()).has_room().then_some(())?;
        let (mut hold, serial) = (Hold::new(need, fence), floor.next_serial());
        self.protect(&mut floor.occupancy, &mut hold, time + length(job), None);
        hold.look(&mut floor.occupancy, |fit| fit.packed(Stages::PROMISED, serial))
    }

    /// Its start comes right after the steps that have been played, so it is played too.
    fn book(&mut self, floor: &mut Floor<'_>, job: &Job, time: Time, allocation: Allocation) -> u32 {
        let charge = allocation.charge;
        let booking = self.bookings.insert(Booking { allocation, run: None });
        let start = Step { time, is_start: true, booking: Some(booking), tenant: job.tenant, charge };
        self.insert(start);
        self.insert(Step { time: time + length(job), is_start: false, ..start });
        if !floor.scene.is_fungible {
            self.play_to(&mut floor.occupancy, self.played + 1, None);
        }
        booking
    }

    /// Whether the job could start now as far as counts go, and if so what it has to leave to the promises, other
    /// than its `own`.
    pub fn hold_now<'a>(
        &mut self,
        floor: &mut Floor<'_>,
        id: JobId,
        mut hold: Hold<'a>,
        own: Option<u32>,
        now: Time,
    ) -> Option<Hold<'a>> {
        let (job, need) = (floor.scene.workload.job(id), &floor.scene.needs[floor.need_of(id, now)]);
        let end = now + floor.limit_of(id, now).max(Time::MILLISECOND);
        self.counts(floor, job, need, own, now)
            .take_while(|count| count.0 < end)
            .all(|count| count.1)
            .then_some(())?;
        if !floor.scene.is_fungible {
            self.protect(&mut floor.occupancy, &mut hold, end, own);
        }
        Some(hold)
    }

    /// Protects every start from the played steps up to `end`, and leaves the occupancy as it was.
    fn protect(&mut self, occupancy: &mut Occupancy, hold: &mut Hold<'_>, end: Time, except: Option<u32>) {
        let (from, to) = (self.played, self.steps.partition_point(|step| step.time < end));
        for index in from..to {
            if let Step { is_start: true, booking: Some(booking), .. } = self.steps[index]
                && Some(booking) != except
            {
                self.play_to(occupancy, index + 1, except);
                hold.protect(&self.bookings[booking].allocation, occupancy);
            }
        }
        self.play_to(occupancy, from, except);
    }

    fn play_to(&mut self, occupancy: &mut Occupancy, played: usize, except: Option<u32>) {
        while self.played != played {
            let is_forward = self.played < played;
            let step = self.steps[if is_forward { self.played } else { self.played - 1 }];
            self.played = if is_forward { self.played + 1 } else { self.played - 1 };
            if let Some(booking) = step.booking.filter(|&booking| Some(booking) != except) {
                let allocation = &self.bookings[booking].allocation;
                if step.is_start == is_forward {
                    occupancy.take(allocation)
                } else {
                    occupancy.release(allocation)
                }
            }
        }
    }

    /// The times from which enough GPUs, and enough of its quota, stay free for as long as the job would run.
    fn openings(&self, floor: &Floor<'_>, job: &Job, need: &Need, now: Time) -> Vec<Time> {
        let (mut openings, mut settled) = (Vec::new(), 0);
        for (time, suffices) in self.counts(floor, job, need, None, now) {
            if suffices {
                openings.push(time);
                continue;
            }
            settled += openings[settled..].partition_point(|&opening| opening + length(job) <= time);
            openings.truncate(settled);
            if settled > 0 && floor.scene.is_fungible {
                break;
            }
        }
        openings
    }

    /// Now and each later time of a step, with whether the counts suffice for the job from then to the next.
    fn counts(
        &self,
        floor: &Floor<'_>,
        job: &Job,
        need: &Need,
        except: Option<u32>,
        now: Time,
    ) -> impl Iterator<Item = (Time, bool)> {
        let tenants = &floor.scene.rules.tenants;
        let parts = |gpus: Gpus| i128::from(gpus.parts());
        let mut spare = parts(floor.free) - parts(need.least());
        let caps = tenants.chain(job.tenant).filter_map(|tenant| Some((tenant, tenants[tenant].cap?)));
        let mut quotas: Vec<_> = caps
            .map(|(tenant, cap)| {
                (tenant, parts(cap) - parts(floor.usage().held(tenant)) - parts(need.most()))
            })
            .collect();
        let first = self.steps.first().is_none_or(|step| step.time > now).then_some((now, &[][..]));
        first
            .into_iter()
            .chain(self.steps.chunk_by(|a, b| a.time == b.time).map(|steps| (steps[0].time, steps)))
            .map(move |(time, steps)| {
                for step in steps.iter().filter(|step| step.booking != except) {
                    let change = if step.is_start { -parts(step.charge) } else { parts(step.charge) };
                    spare += change;
                    quotas
                        .iter_mut()
                        .filter(|quota| tenants.is_under(step.tenant, quota.0))
                        .for_each(|quota| quota.1 += change);
                }
                (time, spare >= 0 && quotas.iter().all(|quota| quota.1 >= 0))
            })
    }
}
