//! Plays a site on from its snapshot. Each *future* is one run, with run times and arrivals of its own.

use std::cell::RefCell;
use std::path::Path;
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::arrivals::Arrivals;
use super::history::{History, are_parts_of_one};
use super::queue::{self, Loosener};
use super::run_times::RunTimes;
use super::site::{LiveSite, PresentJob};
use super::starts::{Fate, Starts, Watched};
use crate::base::error::{Error, Result};
use crate::base::random::Stream;
use crate::base::slurm::UNLIMITED;
use crate::base::units::Time;
use crate::base::warning::{Warning, WarningCode};
use crate::base::wording::{counted, listed, quoted};
use crate::fit::Compiler;
use crate::model::StudyAdditions;
use crate::scenario::{JobKeys, Scenario, dependencies};
use crate::study::{Setup, Simulation};
use crate::workload::log::LoggedJob;
use crate::workload::trace::Trace;
use crate::workload::{TenantId, Workload};

/// Each job runs this long where only the order of events matters.
const BRIEFLY: Time = Time::from_millis(1000);
/// In the run of such brief jobs, each has had its turn within this time after the one before it.
const BRIEF_TURN: Time = Time::from_millis(300_000);
/// A job that reservations or drains hold for longer than this is taken never to start.
const LONGEST_HOLD: Time = Time::from_millis(60 * Time::DAY.millis());
/// A run is first given this part of the horizon, which saves drawing arrivals that most runs never reach.
const FIRST_PART: u64 = 16;

pub(super) struct Futures {
    scenario: Scenario,
    /// The jobs of the snapshot, and then the new ones. A job's index is its position in every run.
    pub jobs: Vec<PresentJob>,
    /// Indexed like `jobs`: why the job can never start.
    pub obstacles: Vec<Option<Obstacle>>,
    pub history: History,
    pub arrivals: Arrivals,
    run_times: RunTimes,
    /// Whether the scheduler ends jobs that overrun their limits.
    kills: bool,
}

/// What came of one run.
#[derive(Default)]
pub(super) struct Future {
    /// Indexed by position.
    pub watched: Vec<Option<Watched>>,
    /// How many jobs were simulated.
    pub arrived: usize,
}

#[derive(Clone)]
pub(super) struct Obstacle {
    pub waits_for: Option<&'static str>,
    pub text: String,
}

impl Futures {
    /// Takes the jobs and the log out of `site`, and adds to its warnings. `new` are jobs that are submitted now.
    pub fn new(site: &mut LiveSite, new: Vec<PresentJob>) -> Result<Self> {
        let invalid =
            |error: Error| Error::new(format!("these files give no valid scenario: {}", error.one_line()));
        let empty = Simulation::new(&site.scenario).map_err(invalid)?.setup;
        let scenario = site.scenario.clone().set_text("forecast", &["workload", "trace"], "the history");
        let (mut jobs, warnings) = (std::mem::take(&mut site.jobs), &mut site.warnings);
        let mut loosener = Loosener::new(Compiler::new(&empty.cluster));
        if let Some(config) = &empty.rules.slurm {
            warnings.extend(queue::prepare_for_slurm(&mut jobs, config));
            for job in jobs.iter_mut().filter(|job| job.is_waiting) {
                job.keys.request = loosener.loosened(&job.keys.request);
            }
            warnings.extend(loosener.warnings("waiting job"));
        }
        for job in &new {
            warnings.extend(check_new_job(&job.keys, &jobs, &empty)?);
        }
        jobs.extend(new);
        queue::settle_dependencies(&mut jobs);

        let mut history = History::new(&jobs, std::mem::take(&mut site.log));
        let can_recur = adapt_to_today(&mut history, &empty, &mut loosener);
        warnings.extend(loosener.warnings("past job"));
        let mut futures = Self {
            scenario,
            obstacles: Vec::new(),
            arrivals: Arrivals::new(&history, site.date.as_ref(), |job| can_recur[job]),
            run_times: RunTimes::new(&history),
            kills: empty.config.kills,
            history,
            jobs,
        };
        warnings.extend(futures.prepare_queue().map_err(invalid)?);
        let unfit =
            can_recur.iter().filter(|can_recur| !**can_recur).count() + futures.rejected_arrivals()?;
        warnings.extend((unfit > 0).then(|| {
            WarningCode::Approximate.with(format!(
                "today's nodes, partitions or reservations have no place for {} of the history, and no such job \
                 arrives",
                counted(unfit, "job")
            ))
        }));
        Ok(futures)
    }

    fn simulation(&self, workload: Workload, seed: u64) -> Result<Simulation> {
        let mut trace = Trace::new(Path::new("the history"));
        trace.workload = workload;
        let trace = RefCell::new(Some(trace));
        let read = |_: &Path, _: &_| Ok(trace.take().expect("a scenario has one trace"));
        Simulation::build(&self.scenario.seeded(seed), &read, &[])
    }

    fn brief_queue(&self) -> Result<Simulation> {
        let mut workload = Workload::new();
        for job in &self.jobs {
            workload.add(&job.id, JobKeys { duration: Some(BRIEFLY), ..job.keys.clone() })?;
        }
        self.simulation(workload, 1)
    }

    /// Anchors the priorities, and finds the jobs that would not start even if all others ended at once. Returns the
    /// warnings about the cluster and its present jobs.
    fn prepare_queue(&mut self) -> Result<Vec<Warning>> {
        let reported = Vec::from_iter(self.jobs.iter_mut().map(|job| job.keys.terms.fixed_priority.take()));
        let prepared = self.brief_queue()?.prepare(StudyAdditions::default())?;
        queue::anchor_priorities(&mut self.jobs, &reported, &prepared.model);
        let waiting = (0..self.jobs.len()).filter(|&index| self.jobs[index].is_waiting);
        let latest_begin =
            self.jobs.iter().filter_map(|job| job.keys.terms.begin_after).max().unwrap_or_default();
        let until =
            latest_begin + LONGEST_HOLD + Time::from_millis(BRIEF_TURN.millis() * self.jobs.len() as u64);
        let (model, watched) =
            (&prepared.model, play(&self.brief_queue()?, Starts::new(waiting), until)?.watched);
        self.obstacles = vec![None; self.jobs.len()];
        for (_, job) in model.workload.arrivals() {
            let Some(Some(watched)) = watched.get(job.position as usize) else { continue };
            let text = match (watched.fate, model.rejection(job)) {
                (Fate::Started(_) | Fate::Cancelled, _) => continue,
                (_, Some(why)) => why.into_owned(),
                (Fate::Rejected, None) => "the scheduler refuses it".to_owned(),
                (Fate::Waiting, None) => "it would still wait after all other jobs had ended".to_owned(),
            };
            self.obstacles[job.position as usize] = Some(Obstacle { waits_for: watched.last_cause, text });
        }
        self.doom_dependents();
        use WarningCode::{AssumedValue, NotSimulated, RunningJobsChanged};
        let is_kept =
            |warning: &Warning| matches!(warning.code, NotSimulated | RunningJobsChanged | AssumedValue);
        Ok(prepared.warnings.into_iter().filter(is_kept).collect())
    }

    /// In a run, a job that is rejected has ended, and so would release those that depend on it.
    fn doom_dependents(&mut self) {
        let mut doomed =
            Vec::from_iter((0..self.jobs.len()).filter(|&index| self.obstacles[index].is_some()));
        let mut dependents = FxHashMap::<_, Vec<_>>::default();
        for (index, job) in self.jobs.iter().enumerate() {
            for (_, name) in job.keys.terms.depends_on.iter().flat_map(|text| dependencies(text)) {
                dependents.entry(name).or_default().push(index);
            }
        }
        while let Some(index) = doomed.pop() {
            let id = &self.jobs[index].id;
            for dependent in queue::names(id).filter_map(|name| dependents.remove(name)).flatten() {
                let text = format!("it depends on {}, which never starts", quoted(id));
                self.obstacles[dependent] = Some(Obstacle { waits_for: Some("Dependency"), text });
                doomed.push(dependent);
            }
        }
    }

    /// Counts the finished jobs of the history that the cluster would reject today.
    fn rejected_arrivals(&self) -> Result<usize> {
        let mut workload = Workload::new();
        for job in
            self.arrivals.jobs().filter(|&job| job >= self.jobs.len()).map(|job| &self.history.jobs[job])
        {
            let mut keys = JobKeys { duration: Some(BRIEFLY), ..(*job.keys).clone() };
            (keys.terms.depends_on, keys.terms.part_of) = (None, None);
            workload.add(&job.id, keys)?;
        }
        let model = self.simulation(workload, 1)?.prepare(StudyAdditions::default())?.model;
        Ok(model.workload.jobs.iter().filter(|job| model.rejection(job).is_some()).count())
    }

    /// Plays one future until the `watched` jobs have started, or else to the horizon.
    pub fn play(&self, seed: u64, run: u64, watched: &[usize], horizon: Time) -> Result<Future> {
        let mut future = Future::default();
        for until in [Time::from_millis(horizon.millis() / FIRST_PART), horizon] {
            let stream = |purpose| Stream::new(seed, &["forecast", purpose, &run.to_string()]);
            let (mut workload, mut draws) = (Workload::new(), self.run_times.draws(stream("run times")));
            let mut run_time = Time::ZERO;
            for (index, job) in self.jobs.iter().enumerate() {
                let (elapsed, logged) = (job.past.elapsed.unwrap_or_default(), &self.history.jobs);
                if job.past.is_service {
                    run_time = elapsed + UNLIMITED;
                } else if index == 0 || !are_parts_of_one(&logged[index - 1], &logged[index]) {
                    run_time = draws.run_time(index, elapsed);
                }
                let most = job.time_left.filter(|_| !self.kills).unwrap_or(Time::NEVER);
                let duration = run_time.saturating_sub(elapsed).min(most).max(BRIEFLY);
                workload.add(&job.id, JobKeys { duration: Some(duration), ..job.keys.clone() })?;
            }
            self.arrivals.add(&self.history, until, stream("arrivals"), &mut draws, &mut workload)?;
            let simulation = self.simulation(workload, stream("scheduler").bits() >> 32)?;
            future = play(&simulation, Starts::new(watched.iter().copied()), until)?;
            if future.watched.iter().flatten().all(|job| job.fate != Fate::Waiting) {
                break;
            }
        }
        Ok(future)
    }
}

fn play(simulation: &Simulation, starts: Starts, until: Time) -> Result<Future> {
    let prepared = simulation.prepare(StudyAdditions::default())?;
    let mut driver = simulation.driver(prepared.policy, prepared.model.clone(), Some(until), starts);
    while driver.observer.waiting > 0 && driver.step(Time::NEVER)? {}
    let arrived = driver.engine.arrived();
    Ok(Future { watched: driver.observer.finish(&prepared.model, until), arrived })
}

/// Checks a job that is yet to be submitted, and warns of what is assumed about it.
fn check_new_job(keys: &JobKeys, present: &[PresentJob], setup: &Setup) -> Result<Vec<Warning>> {
    Compiler::new(&setup.cluster).checked_need(&keys.request)?;
    queue::check_dependencies(keys, present)?;
    if let Some(name) =
        keys.terms.reservation.as_deref().filter(|it| setup.workload.reservation_tenant(it).is_none())
    {
        return Err(Error::new(format!("there is no reservation {}", quoted(name))).under(&["reservation"]));
    }
    let mut warnings = Vec::new();
    if let Some(kubernetes) = &setup.rules.kubernetes {
        let tenant =
            setup.workload.find_tenant(keys.tenant.as_deref().unwrap_or("")).unwrap_or(TenantId::NONE);
        kubernetes.check_job(&keys.request, &keys.terms, tenant, &setup.cluster)?;
        kubernetes.kueue.submitted(&keys.request, &keys.terms, tenant, &setup.cluster)?;
        warnings.extend(kubernetes.kueue.warnings_about_request(&keys.request, tenant));
    }
    if let Some(slurm) = &setup.rules.slurm {
        let settings = setup.scenario.merged();
        let known = Vec::from_iter(settings.tables(&["slurm", "qos"]).map(|(name, _)| name));
        if let Some(name) = keys.terms.qos.as_deref().filter(|it| !known.is_empty() && !known.contains(it)) {
            let error = Error::new(format!("there is no QOS {}", quoted(name)));
            return Err(error.help(format!("the files have {}", listed(known))).under(&["qos"]));
        }
        let (account, user) =
            (keys.tenant.as_deref().unwrap_or(""), keys.terms.user.as_deref().unwrap_or(""));
        let has_accounts = slurm.associations.all().len() > 1;
        if has_accounts && slurm.associations[slurm.associations.find(account, user, "")].user.is_none() {
            warnings.push(WarningCode::AssumedValue.with(
                "the new job is of no user that the files know, so it is taken to be of one who has used nothing, \
                 which may put it too far ahead; give --user, and --tenant for the account",
            ));
        }
        warnings.extend(keys.time_limit.is_none().then(|| {
            WarningCode::AssumedValue.with(
                "the new job has its partition's default time limit; a shorter --time-limit may let backfill start \
                 it sooner",
            )
        }));
    }
    Ok(warnings)
}

/// Fits the keys of the history's jobs to the cluster as it is now. Returns for each whether it could be submitted today.
fn adapt_to_today(history: &mut History, setup: &Setup, loosener: &mut Loosener<'_>) -> Vec<bool> {
    let Setup { cluster, rules, workload, .. } = setup;
    let mut compiler = Compiler::new(cluster);
    let mut unknown = FxHashSet::default();
    let adapt = |job: &mut LoggedJob| {
        let request = match rules.slurm {
            Some(_) => loosener.loosened(&job.keys.request),
            None => job.keys.request.clone(),
        };
        let depends_on =
            job.keys.terms.depends_on.as_deref().and_then(|text| queue::on_any_end(text, |_| true));
        if request != job.keys.request || depends_on != job.keys.terms.depends_on {
            let keys = Arc::make_mut(&mut job.keys);
            (keys.request, keys.terms.depends_on) = (request, depends_on);
        }
        let JobKeys { request, terms, tenant, .. } = &*job.keys;
        let tenant = workload.find_tenant(tenant.as_deref().unwrap_or("")).unwrap_or(TenantId::NONE);
        let suits_kueue = rules.kubernetes.as_ref().is_none_or(|it| {
            it.check_job(request, terms, tenant, cluster).is_ok()
                && it.kueue.submitted(request, terms, tenant, cluster).is_ok()
        });
        // A name that the cluster lacks is slow to report, so it is looked up once.
        let has_names = !unknown.contains(request) && compiler.need(request).is_ok();
        if !has_names {
            unknown.insert(request.clone());
        }
        let has_reservation =
            terms.reservation.as_deref().is_none_or(|it| workload.reservation_tenant(it).is_some());
        suits_kueue && has_names && has_reservation
    };
    history.jobs.iter_mut().map(adapt).collect()
}
