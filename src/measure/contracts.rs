//! Judges whether each request that a contract covers met its SLO, and works out each contract's bills and credits.
//!
//! A covered request is *kept* if it starts within the contract's window, also after each eviction, and is never
//! degraded. Otherwise the contract is *breached*.

use indexmap::IndexMap;

use super::add_or_subtract;
use super::covered_jobs::CoveredJobs;
use super::deliveries::{Deliveries, Delivery};
use super::notices::{Notice, Notices, Topic};
use super::period_figures::{Attained, period_index, period_start, split};
use super::recoveries::Recoveries;
use super::states::Kind;
use super::{ContractFigures, Figures, JobTimes, Keeping, Period, Status, Tier, Tiers, ratio};
use crate::base::growing::grown;
use crate::base::units::{Gpus, Time};
use crate::cluster::Facility;
use crate::fit::Reason;
use crate::model::Model;
use crate::physics::SlowdownCause;
use crate::rules::{Contract, Place};
use crate::sim::HoldPurpose;
use crate::sim::{Eviction, SimEvent};
use crate::workload::{Job, JobId};

/// Meters the GPUs that the tenants of one contract hold.
#[derive(Clone, Default)]
struct UsageMeter {
    gpus: Gpus,
    /// The time up to which `hours` is complete.
    since: Time,
    /// GPU-hours, indexed by billing period.
    hours: Vec<f64>,
}

/// The observer that meters GPU-hours for each contract.
#[derive(Clone)]
pub(super) struct Bills {
    warmup: Time,
    /// Indexed by contract, with one more at the end for the tenants that have none.
    meters: Vec<UsageMeter>,
    /// The length of the periods of the checks, if they have any.
    checked_period: Option<Time>,
    deliveries: Deliveries,
}

impl UsageMeter {
    fn advance_to(&mut self, now: Time, period: Time) {
        for (index, millis) in split([self.since, now], period) {
            *grown(&mut self.hours, index) += self.gpus.number() * millis / Time::HOUR.millis() as f64;
        }
        self.since = self.since.max(now);
    }
}

impl Bills {
    pub fn new(model: &Model, warmup: Time, checked_period: Option<Time>) -> Self {
        let meters = (0..=model.rules.contracts.all.len())
            .map(|_| UsageMeter { since: warmup, ..UsageMeter::default() });
        Self { warmup, meters: meters.collect(), checked_period, deliveries: Deliveries::default() }
    }

    /// Brings a contract's meter up to `now`, and returns the meter.
    fn meter(&mut self, model: &Model, contract: usize, now: Time) -> &mut UsageMeter {
        self.meters[contract]
            .advance_to(now, model.rules.contracts.all.get(contract).map_or(Time::NEVER, |it| it.period));
        &mut self.meters[contract]
    }

    /// The count of held GPUs that a job is billed under, ready to be changed at `now`.
    fn gpus(&mut self, model: &Model, job: JobId, now: Time) -> &mut Gpus {
        let contract =
            model.rules.contracts.index_for(model.workload.job(job).tenant).unwrap_or(self.meters.len() - 1);
        &mut self.meter(model, contract, now).gpus
    }

    pub fn on_event(&mut self, model: &Model, now: Time, event: &SimEvent<'_>) {
        self.deliveries.on_event(model, now, event);
        match *event {
            SimEvent::Started { running, .. } => {
                *self.gpus(model, running.job, now) += running.allocation.charge
            }
            SimEvent::Resized { running, before, .. } => {
                let gpus = self.gpus(model, running.job, now);
                *gpus = *gpus + running.allocation.charge - before.charge;
            }
            SimEvent::Held {
                job,
                purpose: HoldPurpose::Spares | HoldPurpose::HalfStarted,
                allocation,
                begins,
            } => add_or_subtract(self.gpus(model, job, now), allocation.charge, begins),
            SimEvent::Stopped { running, .. } => {
                *self.gpus(model, running.job, now) -= running.allocation.charge
            }
            _ => {}
        }
    }

    /// Judges every covered request, adds a notice for each breach, and returns the figures of each contract and tier.
    /// Each contract's requests by period of the checks are added to `attained`.
    pub fn finish(
        mut self,
        model: &Model,
        evidence: &Evidence<'_>,
        notices: &mut Notices,
        attained: &mut Vec<(String, Vec<Attained>)>,
    ) -> (Vec<ContractFigures>, Tiers) {
        let contracts = &model.rules.contracts;
        let job_times = evidence.job_times;
        let hours: Vec<_> = (0..self.meters.len())
            .map(|contract| std::mem::take(&mut self.meter(model, contract, job_times.end).hours))
            .collect();
        let mut tallies = vec![ContractTally::new(); contracts.all.len()];
        let mut guaranteed = TierTally::default();
        let mut best_effort = TierTally::default();
        for (id, job) in model.workload.arrivals() {
            let contract = contracts.index_for(job.tenant);
            let is_measured = job.submit >= self.warmup;
            if is_measured {
                let tier = if contract.is_some() { &mut guaranteed } else { &mut best_effort };
                tier.jobs += 1;
                tier.wait_millis.extend(job_times.wait(id, job).map(|wait| wait.millis() as f64));
            }
            let Some(index) = contract else { continue };
            if !evidence.covered_jobs.has(id) {
                continue;
            }
            let breach_cause = match evidence.verdict(model, &contracts.all[index], id) {
                Verdict::Undecided => continue,
                Verdict::Kept => None,
                Verdict::Breached(notice) => {
                    let cause = notice.cause;
                    notices.add(notice);
                    Some(cause)
                }
            };
            if is_measured {
                tallies[index].add(
                    &contracts.all[index],
                    job,
                    breach_cause,
                    notices.substituted.contains(&id),
                );
                let tally = &mut tallies[index];
                tally.add_delivery(self.deliveries.of(model, id, &contracts.all[index], job_times));
                if let Some(length) = self.checked_period {
                    let period = grown(&mut tally.checked_periods, period_index(job.submit, length));
                    period.requests += 1.0;
                    period.kept += f64::from(breach_cause.is_none());
                }
            }
        }
        let paths = contracts.all.iter().map(|contract| format!("contracts.{}", contract.name));
        attained.extend(paths.zip(tallies.iter().map(|tally| tally.checked_periods.clone())));
        let figures = contracts
            .all
            .iter()
            .zip(tallies)
            .zip(&hours)
            .map(|((contract, tally), hours)| tally.figures(contract, hours, [self.warmup, job_times.end]))
            .collect();
        let (with_contract, without_contract) = hours.split_at(contracts.all.len());
        (
            figures,
            Tiers {
                guaranteed: guaranteed.figures(with_contract),
                best_effort: best_effort.figures(without_contract),
            },
        )
    }
}

/// The counts of one contract's requests that arrived after the warm-up.
#[derive(Clone, Default)]
struct ContractTally {
    /// Indexed by billing period. Only `requests` and `kept` are filled in.
    periods: Vec<Keeping>,
    /// The number of breaches for each possible cause.
    breaches: IndexMap<&'static str, u64>,
    substituted: u64,
    /// The sums over the requests.
    started_on_time: u64,
    promised: f64,
    delivered: f64,
    beyond_run: f64,
    /// Indexed by period of the checks.
    checked_periods: Vec<Attained>,
}

impl ContractTally {
    fn new() -> Self {
        let causes = Reason::ALL
            .map(Reason::name)
            .into_iter()
            .chain(SlowdownCause::ALL.map(SlowdownCause::name))
            .chain(Eviction::ALL.map(Eviction::name))
            .chain(["rejected"]);
        Self { breaches: causes.map(|cause| (cause, 0)).collect(), ..Self::default() }
    }

    fn add_delivery(&mut self, Delivery { is_on_time, promised, delivered, beyond_run }: Delivery) {
        self.started_on_time += u64::from(is_on_time);
        self.promised += promised;
        self.delivered += delivered;
        self.beyond_run += beyond_run;
    }

    /// Counts one request. `breach_cause` is `None` if the request was kept.
    fn add(
        &mut self,
        contract: &Contract,
        job: &Job,
        breach_cause: Option<&'static str>,
        is_substituted: bool,
    ) {
        let period = grown(&mut self.periods, period_index(job.submit, contract.period));
        period.requests += 1;
        match breach_cause {
            Some(cause) => self.breaches[cause] += 1,
            None => period.kept += 1,
        }
        self.substituted += u64::from(is_substituted);
    }

    fn figures(self, contract: &Contract, hours: &[f64], measured: [Time; 2]) -> ContractFigures {
        let (all, periods) = bill_periods(contract, &self.periods, hours, measured);
        let missed =
            periods.iter().filter(|it| it.keeping.requests > 0 && it.keeping.attainment < contract.target);
        ContractFigures {
            name: contract.name.clone(),
            all,
            substituted: self.substituted,
            started_on_time: self.started_on_time,
            promised: self.promised,
            delivered: self.delivered,
            beyond_run: self.beyond_run,
            gpu_hours: hours.iter().fold(0.0, |sum, hours| sum + hours),
            resilience: None,
            breaches: self.breaches.into_iter().map(|(cause, count)| (cause.to_owned(), count)).collect(),
            missed_periods: missed.count() as u64,
            periods,
        }
    }
}

/// The jobs of the tenants with a contract, or of those without, that arrived after the warm-up.
#[derive(Default)]
struct TierTally {
    jobs: u64,
    wait_millis: Vec<f64>,
}

impl TierTally {
    /// `hours` holds the GPU-hours of each of the tier's meters, by billing period.
    fn figures(self, hours: &[Vec<f64>]) -> Tier {
        Tier {
            jobs: self.jobs,
            gpu_hours: hours.iter().flatten().fold(0.0, |sum, hours| sum + hours),
            wait: Figures::from_values(self.wait_millis, 1000.0),
        }
    }
}

/// Works out each period's bill and credit from its requests and GPU-hours. Returns the total, and the periods.
fn bill_periods(
    contract: &Contract,
    counts: &[Keeping],
    hours: &[f64],
    [warmup, end]: [Time; 2],
) -> (Keeping, Vec<Period>) {
    let periods = (period_index(warmup, contract.period)..counts.len().max(hours.len())).map(|index| {
        let Keeping { requests, kept, .. } = counts.get(index).cloned().unwrap_or_default();
        let attainment = ratio(kept as f64, requests as f64);
        let bill = contract.price * hours.get(index).unwrap_or(&0.0);
        let credit = if requests > 0 { bill * contract.refund(attainment) } else { 0.0 };
        let [start, end] = [index, index + 1]
            .map(|index| period_start(index, contract.period).min(end).max(warmup).seconds());
        Period { start, end, keeping: Keeping { requests, kept, attainment, bill, credit } }
    });
    let periods: Vec<_> = periods.collect();
    let mut all = Keeping::default();
    for Period { keeping, .. } in &periods {
        all.requests += keeping.requests;
        all.kept += keeping.kept;
        all.bill += keeping.bill;
        all.credit += keeping.credit;
    }
    (Keeping { attainment: ratio(all.kept as f64, all.requests as f64), ..all }, periods)
}

/// The records of a finished run by which covered requests are judged.
pub(super) struct Evidence<'a> {
    pub job_times: &'a JobTimes,
    pub covered_jobs: &'a CoveredJobs,
    pub recoveries: &'a Recoveries,
    /// Whether the run ended by itself, so that a job that still waits would never start.
    pub is_final: bool,
}

/// Whether a covered request met its SLO.
enum Verdict {
    Kept,
    /// Holds the notice of the earliest breach.
    Breached(Notice),
    /// The job still had time to start when the run ended.
    Undecided,
}

impl Evidence<'_> {
    fn verdict(&self, model: &Model, contract: &Contract, id: JobId) -> Verdict {
        let Self { job_times, covered_jobs, recoveries, is_final } = *self;
        let job = model.workload.job(id);
        let notice = |topic, cause, place: Option<Place>, [since, time]: [Time; 2]| Notice {
            time,
            job: id,
            topic,
            cause,
            place: place.map(|place| model.name(place).to_owned()),
            since,
            places: None,
        };
        let breach = |topic, cause, place, times| Verdict::Breached(notice(topic, cause, place, times));
        match (job_times.wait(id, job), covered_jobs.longest_wait(id)) {
            (None, _) => breach(Topic::Late, "rejected", None, [job.submit; 2]),
            (Some(wait), Some(Kind { cause, place, .. }))
                if wait > contract.window || (is_final && job_times.status(id) == Status::NeverStarted) =>
            {
                // A job that waited for topology is reported with the level that it had to fit within.
                let place = match model.needs[model.needs.on_arrival(job)].within() {
                    Some(level) if cause == Reason::Topology.name() => {
                        Some(Place::Facility(Facility::Level(level)))
                    }
                    _ => place,
                };
                breach(Topic::Late, cause, place, [job.submit + contract.window; 2])
            }
            _ if job_times.start(id).is_none() => Verdict::Undecided,
            _ => {
                let degraded =
                    covered_jobs.first_degradation(id).map(|(Kind { cause, place, .. }, start)| {
                        let known = start + model.cluster.profiles[model.profile(job)].degraded_after;
                        notice(Topic::Degraded, cause, place, [start, known])
                    });
                let evicted =
                    recoveries.breach(id, contract.window, job_times.end, is_final).map(|interruption| {
                        notice(
                            Topic::Evicted,
                            interruption.cause.name(),
                            interruption.place,
                            [interruption.since, interruption.since + contract.window],
                        )
                    });
                let earliest = degraded.into_iter().chain(evicted).min_by_key(|notice| notice.time);
                earliest.map_or(Verdict::Kept, Verdict::Breached)
            }
        }
    }
}
