//! Books every installed GPU-second to one entry. Sums are in parts of a GPU times milliseconds, so they are exact.

use super::idleness::Idleness;
use super::paces::{Losses, Paces};
use super::{Down, GpuHours, Idle, Overhead, Slowed, Stopwatch};
use crate::cluster::{Allocation, Condition, Transition};
use crate::fit::Reason;
use crate::physics::Drag;
use crate::scheduler::{Run, Scene};
use crate::sim::{Happening, Stop};
use crate::slab::grown;
use crate::units::{Gpus, Time};
use crate::workload::JobId;

/// The part of a run since it started or last saved, which an eviction would throw away.
#[derive(Clone, Copy)]
pub(super) struct Unsaved {
    job: JobId,
    gpus: Gpus,
    pub safe: Time,
    /// When it last grew, if that is later; and its losses until then.
    pub since: Time,
    pub before: Losses,
    /// Its work from `safe` to `since`.
    pub carried: u128,
}

/// GPUs that are allocated or held, or in each condition but up; or GPU time.
#[derive(Clone, Copy, Default)]
pub(super) struct Amounts<T> {
    pub allocated: T,
    pub held: T,
    pub out: [T; Condition::ALL.len()],
}

pub(super) struct Ledger<'a> {
    scene: &'a Scene,
    warmup: Time,
    stopwatch: Stopwatch,
    idleness: Idleness,
    pub now: Amounts<Gpus>,
    totals: Amounts<u128>,
    /// By run, where physics paces it.
    unsaved: Vec<Option<Unsaved>>,
    /// As `Losses::measured` has them.
    losses: [u128; Drag::ALL.len() + 2],
    application: u128,
    lost: u128,
}

impl<'a> Ledger<'a> {
    pub fn new(scene: &'a Scene, warmup: Time) -> Self {
        Self {
            scene,
            warmup,
            stopwatch: Stopwatch(warmup),
            idleness: Idleness::new(scene),
            now: Amounts::default(),
            totals: Amounts::default(),
            unsaved: Vec::new(),
            losses: Default::default(),
            application: 0,
            lost: 0,
        }
    }

    pub fn unsaved(&self, id: usize, run: &Run) -> Unsaved {
        let whole = || Unsaved {
            job: run.job,
            gpus: run.allocation.charge,
            safe: run.start,
            since: run.start,
            before: Losses::default(),
            carried: 0,
        };
        self.unsaved.get(id).copied().flatten().unwrap_or_else(whole)
    }

    #[inline]
    fn pass_to(&mut self, now: Time) {
        let lap = self.stopwatch.lap(now);
        let add = |total: &mut u128, gpus: Gpus| *total += lap * u128::from(gpus.parts());
        add(&mut self.totals.allocated, self.now.allocated);
        self.idleness.add(lap);
        if self.scene.has_physics {
            add(&mut self.totals.held, self.now.held);
            self.totals.out.iter_mut().zip(self.now.out).for_each(|(total, gpus)| add(total, gpus));
        }
    }

    #[inline]
    fn allocate(&mut self, allocation: &Allocation, takes: bool) {
        shift(&mut self.now.allocated, allocation.charge, takes);
        self.idleness.change(allocation, takes);
    }

    /// Books the losses of a part of a run, and returns the rest.
    fn work(
        &mut self,
        Unsaved { gpus, since, before, carried, .. }: Unsaved,
        losses: Losses,
        now: Time,
    ) -> u128 {
        let mut left = Stopwatch(self.warmup.max(since)).lap(now) * u128::from(gpus.parts());
        for (total, millis) in
            self.losses.iter_mut().zip(losses.plus(before, -1.0).measured).filter(|(_, millis)| *millis > 0.0)
        {
            let part = ((millis * gpus.parts() as f64) as u128).min(left);
            (*total, left) = (*total + part, left - part);
        }
        left + carried
    }

    /// Only what was neither slowed nor paused can be lost, or wasted by the application. A replica's work is never lost.
    fn close(&mut self, unsaved @ Unsaved { job, .. }: Unsaved, losses: Losses, now: Time, is_lost: bool) {
        let left = self.work(unsaved, losses, now);
        let efficiency =
            self.scene.cluster.profiles[self.scene.profile(self.scene.workload.job(job))].efficiency;
        if is_lost && !self.scene.workload.is_replica(job) {
            self.lost += left;
        } else if efficiency < 1.0 {
            self.application += ((left as f64 * (1.0 - efficiency)) as u128).min(left);
        }
    }

    fn service(&mut self, &Transition { ref nodes, from, to }: &Transition) {
        for (condition, enters) in [(from, false), (to, true)] {
            match condition {
                Condition::Up => self.idleness.change(nodes, !enters),
                _ => shift(&mut self.now.out[condition as usize], nodes.charge, enters),
            }
        }
    }

    #[inline(always)]
    pub fn see(&mut self, now: Time, happening: &Happening<'_>, paces: &Paces<'_>) {
        match *happening {
            Happening::Passed { .. } => self.pass_to(now),
            Happening::Started { id, run, physics, .. } => {
                self.allocate(&run.allocation, true);
                if physics.is_some() {
                    *grown(&mut self.unsaved, id.index()) = Some(self.unsaved(id.index(), run));
                }
            }
            Happening::Saved { id } => {
                let losses = paces.losses(id.index(), now);
                if let Some(unsaved) = self.unsaved[id.index()] {
                    self.close(unsaved, losses, now, false);
                    self.unsaved[id.index()] =
                        Some(Unsaved { safe: now, since: now, before: losses, carried: 0, ..unsaved });
                }
            }
            Happening::Stopped { id, run, stop } => {
                self.allocate(&run.allocation, false);
                if self.scene.has_physics || stop == Stop::Evicted {
                    self.close(
                        self.unsaved(id.index(), run),
                        paces.losses(id.index(), now),
                        now,
                        stop == Stop::Evicted,
                    );
                    self.unsaved.get_mut(id.index()).and_then(Option::take);
                }
            }
            Happening::Grown { id, run, before, .. } => {
                self.allocate(before, false);
                self.allocate(&run.allocation, true);
                let (unsaved, losses) = (self.unsaved(id.index(), run), paces.losses(id.index(), now));
                let (gpus, carried) = (run.allocation.charge, self.work(unsaved, losses, now));
                self.unsaved[id.index()] =
                    Some(Unsaved { gpus, since: now, before: losses, carried, ..unsaved });
            }
            Happening::Held { allocation, begins, .. } => {
                self.allocate(allocation, begins);
                shift(&mut self.now.held, allocation.charge, begins);
            }
            Happening::Serviced(transition) => self.service(transition),
            Happening::Reserved { reservations, occupancy } => {
                self.idleness.cut(self.scene, reservations, occupancy)
            }
            Happening::Settled { review, .. } => self.idleness.blame(now, review),
            _ => {}
        }
    }

    pub fn finish(mut self, end: Time, paces: &Paces<'_>) -> GpuHours {
        self.pass_to(end);
        for (id, unsaved) in std::mem::take(&mut self.unsaved).into_iter().enumerate() {
            unsaved.into_iter().for_each(|unsaved| self.close(unsaved, paces.losses(id, end), end, false));
        }
        let one = u128::from(Gpus::ONE.parts());
        let hours =
            |sum: u128| ((sum / one) as f64 + (sum % one) as f64 / one as f64) / Time::HOUR.millis() as f64;
        let Amounts { allocated, held, out: [_, maintenance, failure, unqualified, absent] } = self.totals;
        let [power, cooling, network, storage, sharing, checkpoint, restart] = self.losses;
        let [power, cooling, network, storage, sharing] =
            [power, cooling, network, storage, sharing].map(hours);
        let all = u128::from(self.scene.empty.amount_total().parts()) * Stopwatch(self.warmup).lap(end);
        GpuHours {
            installed: hours(all - absent),
            productive: hours(
                allocated - held - self.losses.iter().sum::<u128>() - self.lost - self.application,
            ),
            application: hours(self.application),
            slowed: Slowed { power, cooling, network, storage, sharing },
            overhead: Overhead {
                checkpoint: hours(checkpoint),
                restart: hours(restart + held),
                lost: hours(self.lost),
            },
            down: Down {
                failure: hours(failure),
                maintenance: hours(maintenance),
                unqualified: hours(unqualified),
            },
            idle: Idle {
                no_demand: hours(self.idleness.no_demand),
                by_reason: Reason::ALL.into_iter().zip(self.idleness.by_reason.map(hours)).collect(),
            },
        }
    }
}

#[inline]
pub(super) fn shift(amount: &mut Gpus, by: Gpus, adds: bool) {
    *amount = if adds { *amount + by } else { *amount - by };
}
