//! Forecasts when the waiting jobs of a real cluster will start. docs/forecast.md describes the method.
//!
//! `site` is what the operator's files gave. `futures` plays it on many times, with the jobs of `queue`, the run times of
//! `run_times` and the new jobs of `arrivals`, both drawn from `history`. `starts` watches each run, and this file turns
//! the runs into a median and a range for each job.

mod arrivals;
mod futures;
mod history;
mod queue;
mod result;
mod run_times;
mod site;
mod starts;

use std::sync::{Mutex, PoisonError};

use arrivals::Method;
use futures::{Future, Futures};
use itertools::Itertools;
use rayon::prelude::*;
pub(crate) use result::{ArrivalMethod, Date, Forecast, HistoryFigures, JobForecast, Quantiles, StartStatus};
use run_times::ASSUMED_MEDIAN;
use site::owner;
pub(crate) use site::{JobPast, LeftOutJob, LiveSite, PresentJob};
use starts::{Causes, Fate};

use super::capacity::parse_request;
use crate::base::error::{Error, Result};
use crate::base::limits;
use crate::base::units::Time;
use crate::base::warning::{Warning, WarningCode};
use crate::base::wording::{counted, listed, quoted};
use crate::scenario::JobKeys;

/// The id of a job that is yet to be submitted.
pub(crate) const NEW_JOB: &str = "new";
/// A new job enters a run when the waiting jobs do, and behind them.
const NEW_JOB_SUBMIT: Time = Time::from_millis(1000);
/// Reservations that repeat are imported for four weeks.
const HORIZONS: std::ops::RangeInclusive<Time> =
    Time::from_millis(60_000)..=Time::from_millis(28 * Time::DAY.millis());
/// Unless it is given, the horizon is a week, or the time in which so many jobs arrive for each that is present. The
/// work of a run is then in proportion to its snapshot.
const USUAL_HORIZON: Time = Time::from_millis(7 * Time::DAY.millis());
const ARRIVALS_FOR_EACH_JOB: u64 = 10;
const LEAST_ARRIVALS: u64 = 2000;
/// Unless their number is given, runs are played in batches until there are enough, or until so many jobs have been
/// simulated in all. With any whole number of batches, a tenth of the runs lies beyond each end of a range.
const USUAL_RUNS: u64 = 100;
const BATCH: u64 = 20;
const ENOUGH_JOBS: u64 = 400_000;
/// A job that starts within this waits for nothing but the scheduler's next pass.
const AT_ONCE: Time = Time::from_millis(60_000);
/// With fewer finished jobs than this, a forecast says that its history is thin.
const FEW_JOBS: usize = 100;

pub(crate) struct ForecastRequest<'a> {
    pub seed: u64,
    pub runs: Option<u64>,
    pub horizon: Option<Time>,
    /// Only these jobs or arrays are forecast, if any are named.
    pub ids: &'a [String],
    /// Only the jobs of this user or namespace are forecast.
    pub user: Option<&'a str>,
    /// The keys of a job that is yet to be submitted, with a list for each of its parts. Unless `ids` names others, it is
    /// the only job that is forecast.
    pub new_job: &'a [Vec<(&'a str, &'a str)>],
}

/// What the runs so far say of one job, which may have several parts.
#[derive(Clone, Default)]
struct Tally {
    /// `Time::NEVER` stands for a run in which the job did not start within the horizon.
    starts: Vec<Time>,
    causes: Causes,
}

impl ForecastRequest<'_> {
    /// `progress` is called after each run, with the most runs that there will be.
    pub fn run(&self, mut site: LiveSite, progress: impl Fn(usize) + Sync) -> Result<Forecast> {
        let futures = Futures::new(&mut site, self.new_jobs()?)?;
        let horizon = self.horizon(&futures).map_err(|error| error.under(&["horizon"]))?;
        let asked = self.asked(&futures, &mut site)?;
        let (blocked, open): (Vec<_>, Vec<_>) =
            asked.into_iter().partition(|parts| parts.iter().any(|&part| futures.obstacles[part].is_some()));
        let (runs, tallies) = self.tally(&futures, &open, horizon, progress)?;

        let taken = site.date.map(|moment| Date { moment, has_zone: site.has_zone });
        let mut jobs = Vec::from_iter(
            open.iter()
                .zip(tallies)
                .map(|(parts, tally)| tally.forecast(named(&futures, parts), taken.as_ref())),
        );
        site.warnings.extend(about_sudden_starts(&futures, &open, &jobs));
        jobs.extend(blocked.iter().map(|parts| never(&futures, parts)));
        jobs.extend(
            site.left_out.into_iter().filter(|job| self.wants(&job.id, job.user.as_deref())).map(left_out),
        );
        jobs.sort_by_key(|job| (job.status, job.wait.median.map(|seconds| seconds as u64)));
        let history = history_figures(&futures);
        site.warnings.extend(about_history(&futures, &history, &jobs));
        site.warnings.extend(taken.is_none().then(|| {
            WarningCode::AssumedValue.with(
                "the files have no date, so times count from the moment at which the queue was saved; --taken gives \
                 its date",
            )
        }));
        let warnings = site.warnings.into_iter().unique_by(|warning| warning.message.clone()).collect();
        Ok(Forecast { taken, seed: self.seed, runs, horizon: horizon.seconds(), history, jobs, warnings })
    }

    fn horizon(&self, futures: &Futures) -> Result<Time> {
        match self.horizon {
            None => {
                let arrivals = (ARRIVALS_FOR_EACH_JOB * futures.jobs.len() as u64).max(LEAST_ARRIVALS);
                let time = futures.arrivals.time_for(arrivals).clamp(Time::HOUR, USUAL_HORIZON).millis();
                Ok(Time::from_millis(time - time % Time::HOUR.millis()))
            }
            Some(horizon) if !HORIZONS.contains(&horizon) => {
                Err(Error::new(format!("this must be from {} to {}", HORIZONS.start(), HORIZONS.end())))
            }
            Some(horizon) if horizon > futures.arrivals.time_for(limits::ARRIVALS.most) => {
                Err(limits::ARRIVALS.exceeded().help("give a shorter time"))
            }
            Some(horizon) => Ok(horizon),
        }
    }

    fn new_jobs(&self) -> Result<Vec<PresentJob>> {
        let parts = self.new_job.iter().enumerate().map(|(number, request)| {
            let mut keys = JobKeys { submit: Some(NEW_JOB_SUBMIT), ..parse_request(request)? };
            let has_parts = self.new_job.len() > 1;
            keys.terms.part_of = has_parts.then(|| NEW_JOB.into());
            Ok(PresentJob {
                id: if has_parts { format!("{NEW_JOB}.{number}") } else { NEW_JOB.to_owned() },
                is_waiting: true,
                time_left: keys.time_limit,
                past: JobPast { time_limit: keys.time_limit, ..JobPast::default() },
                keys,
            })
        });
        parts.collect()
    }

    fn wants(&self, id: &str, user: Option<&str>) -> bool {
        let has_new_job = !self.new_job.is_empty();
        let is_named =
            self.ids.iter().any(|name| is_called(id, name)) || (self.ids.is_empty() && !has_new_job);
        (has_new_job && id == NEW_JOB)
            || (is_named && self.user.is_none_or(|name| owner(id, user) == Some(name)))
    }

    /// Returns the waiting jobs that are asked about, each as the indices of its parts.
    fn asked(&self, futures: &Futures, site: &mut LiveSite) -> Result<Vec<Vec<usize>>> {
        let jobs = &futures.jobs;
        for name in self.ids {
            let mut named = jobs.iter().filter(|job| is_called(job.whole_id(), name));
            let is_left_out = site.left_out.iter().any(|job| is_called(&job.id, name));
            if !is_left_out && !named.clone().any(|job| job.is_waiting) {
                let message = match named.next() {
                    Some(_) => format!("the job {} is already running", quoted(name)),
                    None => format!("no job {} was waiting when the snapshot was taken", quoted(name)),
                };
                return Err(Error::new(message).under(&["job"]));
            }
        }
        let has_user = |name: &str| {
            jobs.iter()
                .any(|job| job.is_waiting && owner(&job.id, job.keys.terms.user.as_deref()) == Some(name))
                || site.left_out.iter().any(|job| owner(&job.id, job.user.as_deref()) == Some(name))
        };
        if let Some(name) = self.user.filter(|name| !has_user(name)) {
            site.warnings.push(WarningCode::NoEffect.with(format!("no job of {} was waiting", quoted(name))));
        }
        let wanted = (0..jobs.len()).filter(|&index| {
            jobs[index].is_waiting
                && self.wants(jobs[index].whole_id(), jobs[index].keys.terms.user.as_deref())
        });
        let wholes = wanted.chunk_by(|&index| jobs[index].whole_id());
        Ok(wholes.into_iter().map(|(_, parts)| parts.collect()).collect())
    }

    /// Plays the runs on all threads, and returns how many there were. Neither sums nor sorted lists depend on the order in which those end.
    fn tally(
        &self,
        futures: &Futures,
        jobs: &[Vec<usize>],
        horizon: Time,
        progress: impl Fn(usize) + Sync,
    ) -> Result<(u64, Vec<Tally>)> {
        let (watched, tallies) = (jobs.concat(), Mutex::new(vec![Tally::default(); jobs.len()]));
        let most = if jobs.is_empty() { 0 } else { self.runs.unwrap_or(USUAL_RUNS) };
        limits::FORECASTS.check(most * jobs.len() as u64).map_err(|error| error.under(&["runs"]))?;
        let play = |run| {
            let Future { watched: outcome, arrived } = futures.play(self.seed, run, &watched, horizon)?;
            for (tally, parts) in tallies.lock().unwrap_or_else(PoisonError::into_inner).iter_mut().zip(jobs)
            {
                let parts = parts.iter().filter_map(|&part| outcome[part].as_ref());
                let start =
                    |fate| if let Fate::Started(time) = fate { whole_seconds(time) } else { Time::NEVER };
                tally.starts.extend(parts.clone().map(|part| start(part.fate)).max());
                parts.for_each(|part| tally.causes.add_all(&part.causes));
            }
            progress(most as usize);
            Ok(arrived as u64)
        };
        let (mut runs, mut simulated) = (0, 0);
        while runs < most && simulated < ENOUGH_JOBS {
            let batch = runs..self.runs.unwrap_or(runs + BATCH);
            runs = batch.end;
            let outcomes: Vec<Result<u64>> = batch.into_par_iter().map(&play).collect();
            simulated += outcomes.into_iter().sum::<Result<u64>>()?;
        }
        Ok((runs, tallies.into_inner().unwrap_or_else(PoisonError::into_inner)))
    }
}

/// A job goes by its id, by that of its array, and under Kubernetes by its name without the namespace. Kueue names the
/// Workload of the Job `train` as in `job-train-ab12c`.
fn is_called(id: &str, name: &str) -> bool {
    let own = id.split_once('/').map(|(_, own)| own);
    let of_owner =
        own.and_then(|own| Some(own.split_once('-')?.1.rsplit_once('-').filter(|it| it.1.len() == 5)?.0));
    queue::names(id).chain(own).chain(of_owner).any(|own| own == name)
}

/// Warns of jobs that have long waited and start at once in nearly every run. Something holds them that the files do not
/// show. `jobs` has a forecast for each of `open`.
fn about_sudden_starts(futures: &Futures, open: &[Vec<usize>], jobs: &[JobForecast]) -> Option<Warning> {
    let sudden = open.iter().zip(jobs).filter(|(parts, job)| {
        let past = &futures.jobs[parts[0]].past;
        past.eligible.or(past.submitted) > Some(Time::HOUR)
            && job.wait.high.is_some_and(|high| high <= AT_ONCE.seconds())
    });
    let ids = Vec::from_iter(sudden.map(|(_, job)| &job.id));
    (!ids.is_empty()).then(|| {
        WarningCode::SuspiciousInput.with(format!(
            "nothing in the files holds {} ({}) that had waited for over an hour, so the real start may be much later; a \
             list of nodes or a constraint inside a script is not seen",
            counted(ids.len(), "job"),
            listed(ids)
        ))
    })
}

fn whole_seconds(time: Time) -> Time {
    Time::from_millis(time.millis() / 1000 * 1000)
}

impl Tally {
    fn forecast(mut self, job: JobForecast, taken: Option<&Date>) -> JobForecast {
        self.starts.sort_unstable();
        // One more run would fall below the k-th of n with probability k / (n + 1).
        let count = self.starts.len();
        let outside = ((count + 1) / 10).max(1);
        let [low, median, high] = [outside - 1, (count - 1) / 2, count - outside]
            .map(|rank| Some(self.starts[rank]).filter(|&start| start != Time::NEVER));
        let date = |start: Option<Time>| {
            let Date { moment, has_zone } = taken?;
            Some(Date {
                moment: moment.checked_add(std::time::Duration::from(start?)).ok()?,
                has_zone: *has_zone,
            })
        };
        let seconds = |start: Option<Time>| start.map(Time::seconds);
        JobForecast {
            status: if median.is_some() { StartStatus::Starts } else { StartStatus::AfterHorizon },
            start: Quantiles { low: date(low), median: date(median), high: date(high) },
            wait: Quantiles { low: seconds(low), median: seconds(median), high: seconds(high) },
            started: Some(self.starts.partition_point(|&start| start != Time::NEVER) as f64 / count as f64),
            waits_for: self.causes.longest().filter(|_| high.is_none_or(|high| high > AT_ONCE)),
            ..job
        }
    }
}

/// A job of the snapshot, with no start yet.
fn named(futures: &Futures, parts: &[usize]) -> JobForecast {
    let job = &futures.jobs[parts[0]];
    JobForecast {
        id: job.whole_id().to_owned(),
        user: owner(&job.id, job.keys.terms.user.as_deref()).map(str::to_owned),
        tenant: job.keys.tenant.as_deref().map(str::to_owned),
        gpus: Some(parts.iter().map(|&part| futures.jobs[part].keys.request.gpus().number()).sum()),
        status: StartStatus::Never,
        start: Quantiles::NONE,
        wait: Quantiles::NONE,
        started: Some(0.0),
        waits_for: None,
        reason: job.past.reason.clone(),
        obstacle: None,
    }
}

fn never(futures: &Futures, parts: &[usize]) -> JobForecast {
    let obstacle = parts.iter().find_map(|&part| futures.obstacles[part].as_ref());
    JobForecast {
        waits_for: obstacle.and_then(|obstacle| obstacle.waits_for),
        obstacle: obstacle.map(|obstacle| obstacle.text.clone()),
        ..named(futures, parts)
    }
}

fn left_out(LeftOutJob { id, user, tenant, gpus, reason, cause }: LeftOutJob) -> JobForecast {
    JobForecast {
        user: owner(&id, user.as_deref()).map(str::to_owned),
        id,
        tenant,
        gpus,
        status: StartStatus::NotForecast,
        start: Quantiles::NONE,
        wait: Quantiles::NONE,
        started: None,
        waits_for: None,
        reason,
        obstacle: Some(cause.strip_prefix("whose ").map_or(cause.to_owned(), |rest| format!("its {rest}"))),
    }
}

fn history_figures(futures: &Futures) -> HistoryFigures {
    let (finished_jobs, unfinished_jobs) = futures.history.count_runs();
    HistoryFigures {
        span: futures.history.window.map_or(0.0, |window| window.span().seconds()),
        finished_jobs,
        unfinished_jobs,
        arrivals: match futures.arrivals.method {
            Method::None => ArrivalMethod::None,
            Method::Blocks(_) => ArrivalMethod::Blocks,
            Method::Days { .. } => ArrivalMethod::Days,
        },
    }
}

/// Says what had to be assumed for lack of history.
fn about_history(futures: &Futures, figures: &HistoryFigures, jobs: &[JobForecast]) -> Vec<Warning> {
    let Some(window) = futures.history.window else {
        return vec![WarningCode::AssumedValue.with(format!(
            "there is no history of finished jobs, so this forecast is a guess. A job is taken to end at any time up to \
             its limit, or without one to have an even chance of running for {ASSUMED_MEDIAN} more than it has so far; \
             and no job arrives. Give a history with --trace"
        ))];
    };
    let span = window.span();
    let beyond = jobs.iter().filter(|job| job.wait.median > Some(span.seconds())).count();
    let without_start =
        futures.jobs.iter().filter(|job| !job.is_waiting && job.past.elapsed.is_none()).count();
    let warnings = [
        (figures.finished_jobs < FEW_JOBS).then(|| {
            let jobs = counted(figures.finished_jobs, "finished job");
            WarningCode::Inconclusive
                .with(format!("run times are drawn from only {jobs}, so the ranges may be too narrow"))
        }),
        matches!(figures.arrivals, ArrivalMethod::None).then(|| {
            WarningCode::AssumedValue.with(format!(
                "the history covers only {span}, so no job is taken to arrive, and starts may be too early"
            ))
        }),
        (beyond > 0).then(|| {
            let jobs = counted(beyond, "job");
            WarningCode::Inconclusive
                .with(format!("the history covers only {span}, which is less than the likely wait of {jobs}"))
        }),
        (futures.history.is_dated && window.newest > Time::DAY).then(|| {
            WarningCode::AssumedValue.with(format!(
                "the history ends {} before the snapshot, and is taken to hold still",
                window.newest
            ))
        }),
        (without_start > 0).then(|| {
            let jobs = counted(without_start, "running job");
            WarningCode::AssumedValue
                .with(format!("the files give no start for {jobs}, so each counts as just started"))
        }),
    ];
    warnings.into_iter().flatten().collect()
}
