//! Observers that turn the events of a run into a `Summary`, and on request into a detailed `Log`.
//!
//! `Measures` owns all the observers, and passes each event to them in a fixed order.

mod checks;
mod contention;
mod contract_figures;
mod contracts;
mod cost;
mod covered_jobs;
mod current_reasons;
mod degraded_episodes;
mod deliveries;
mod details;
mod digest;
mod episodes;
mod event_losses;
mod eviction_episodes;
mod figures;
mod gpu_hours;
mod growth_episodes;
mod idleness;
mod incidents;
mod job_figures;
mod job_times;
mod ledger;
mod meters;
mod metrics;
mod notices;
mod period_figures;
mod periods;
mod recoveries;
mod replay;
mod replicas;
mod service_levels;
mod services;
mod shapes;
mod slo_misses;
mod slowdowns;
mod starts;
mod state_tracker;
mod states;
mod summary;
mod time_losses;
mod timeline;
mod token_figures;
mod training;
mod unsaved;
mod wait_episodes;
mod waits;
mod warnings;
mod window;
mod work;

use std::collections::BTreeMap;

pub(crate) use checks::{Checks, Requirement, Tolerance};
pub use contract_figures::{ContractFigures, Keeping, Period, Tier, Tiers};
pub use cost::Cost;
pub(crate) use cost::NodeCosts;
use cost::Usage;
use details::{Demand, LostWork};
use digest::Digest;
pub use episodes::Recurrence;
pub(crate) use episodes::{Episode, EpisodeLog, MOST_LISTED};
use event_losses::{EventLossLog, EventLosses};
pub use figures::Figures;
pub(crate) use figures::size_class;
pub use gpu_hours::{Down, GpuHours, Idle, OfProductive, Overhead, Slowed};
pub(crate) use incidents::{Incident, Incidents};
use job_figures::JobFigures;
pub(crate) use job_times::JobTimes;
pub use job_times::Status;
use ledger::{Ledger, LedgerTotals};
pub use meters::DomainFigures;
use meters::Meters;
pub(crate) use metrics::{Metric, Metrics, Sense, Unit, is_of_finished_jobs, judged_by};
pub(crate) use notices::{Notice, Topic};
pub use period_figures::PeriodFigures;
pub(crate) use period_figures::{period_index, period_start};
pub(crate) use periods::demand_by_period;
use periods::{Gauges, Periods};
pub use replay::{Replay, ReplayFigures};
use rustc_hash::FxHashMap;
use service_levels::ServiceLevels;
pub use services::ServiceFigures;
pub use shapes::ShapeFigures;
use shapes::Shapes;
pub(crate) use slo_misses::SloMisses;
pub(crate) use slowdowns::Slowdown;
use slowdowns::Slowdowns;
pub(crate) use starts::{Cause, EvictionRecord, Reading, Readings, Start, Starts};
use state_tracker::StateTracker;
pub(crate) use states::Kind;
pub use states::{State, States};
pub(crate) use summary::StrandedJob;
pub use summary::{Breakdown, FailoverFigures, FailoverSample, JobCounts, Summary, Wait};
use time_losses::TimeLosses;
pub(crate) use timeline::{Gauge, Row, Series, SupplyTotals, Timeline};
pub use token_figures::TokenFigures;
use training::TrainingJobs;
pub use training::{JobTraining, TrainingFigures};
use waits::Waits;
pub(crate) use waits::{ByReason, ReasonLog};
pub use window::Measured;
use window::Stopwatch;
pub(crate) use window::Window;

use crate::base::units::{Gpus, Time};
use crate::base::warning::Warning;
use crate::cluster::Facility;
use crate::fit::{Need, Reason};
use crate::model::Model;
use crate::physics::{Bottleneck, Physics};
use crate::serving::Answer;
use crate::sim::{Observer, SimEvent};
use crate::workload::JobId;

/// What to measure.
#[derive(Clone)]
pub(crate) struct Scope {
    /// Jobs that arrive before this time are left out of the figures.
    pub warmup: Time,
    /// When the run is set to end, or `None` if it goes on until no more can happen.
    pub until: Option<Time>,
    /// The interval over which GPU time, energy and fragmentation are measured.
    pub window: Window,
    /// The named requests for which fragmentation is measured. Empty for the default shapes.
    pub shapes: Vec<(String, Need)>,
    /// The length of the periods that get figures of their own.
    pub period: Option<Time>,
    /// The times at which nodes are retired, if a job that they evict is to count as waiting until it runs again.
    pub retirements: Vec<Time>,
}

/// Which jobs' starts and episodes are kept in the `Log`.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Detail {
    None,
    /// One job's, together with what slowed that job.
    Job(JobId),
    /// Every job's, together with the timeline and the incidents.
    All,
}

/// All the observers of one run. Those that only some runs need are optional.
#[derive(Clone)]
pub(crate) struct Measures {
    warmup: Time,
    until: Option<Time>,
    window: Window,
    detail: Detail,
    job_times: JobTimes,
    waits: Option<Waits>,
    time_losses: TimeLosses,
    ledger: Ledger,
    shapes: Shapes,
    meters: Meters,
    periods: Option<Box<Periods>>,
    period: Option<Time>,
    states: StateTracker,
    service_levels: Option<Box<ServiceLevels>>,
    training: Option<Box<TrainingJobs>>,
    digest: Digest,
    starts: Starts,
    slowdowns: Option<Slowdowns>,
    event_losses: Option<Box<EventLosses>>,
    timeline: Option<Timeline>,
    demand: Demand,
    incidents: Incidents,
    /// What each evicted job lost, kept from its `Stopped` event to its `Requeued` event.
    lost_work: FxHashMap<JobId, LostWork>,
}

/// What happened, in as much detail as was asked for.
pub(crate) struct Log {
    pub job_times: JobTimes,
    pub reasons: ReasonLog,
    pub episodes: EpisodeLog,
    pub starts: Starts,
    /// What slowed the job of `Detail::Job`, the costliest first.
    pub slowdowns: Vec<(Bottleneck, Slowdown)>,
    /// Indexed by `Pause`: how long the job of `Detail::Job` was paused.
    pub pauses: [Time; 2],
    pub event_losses: EventLossLog,
    pub timeline: Option<Timeline>,
    pub incidents: Incidents,
    pub notices: Vec<Notice>,
    /// Whether a contract covers each job, up to the last job that is covered.
    pub covered: Vec<bool>,
    /// Indexed by service: an answer for each request that was played.
    pub answers: Vec<Vec<Answer>>,
    /// The figures of each job that has a `training` table, and has started.
    pub training: BTreeMap<JobId, JobTraining>,
}

/// Why a job waits, and where the cause lies.
#[derive(Clone, Copy)]
struct WaitCause {
    reason: Reason,
    facility: Option<Facility>,
}

impl WaitCause {
    /// The cause that a new wait group has.
    const QUEUE: Self = Self { reason: Reason::Queue, facility: None };
    /// The cause for a job that the placement policy declined.
    const DECLINED: Self = Self { reason: Reason::Policy, facility: None };
}

impl Detail {
    #[inline]
    fn covers(self, job: JobId) -> bool {
        self == Self::All || self == Self::Job(job)
    }
}

impl Measures {
    pub fn new(model: &Model, scope: &Scope, detail: Detail) -> Self {
        let jobs = model.workload.jobs.len();
        let warmup = scope.warmup;
        let shapes = Shapes::new(&model.cluster, scope, model.empty.has_exclusive());
        Self {
            warmup,
            until: scope.until,
            window: scope.window,
            detail,
            job_times: JobTimes::new(model, scope.retirements.clone()),
            waits: (detail != Detail::None).then(|| Waits::new(jobs)),
            time_losses: TimeLosses::new(scope.window),
            ledger: Ledger::new(model, scope.window),
            timeline: (detail == Detail::All).then(|| Timeline::new(model, shapes.usable_gpus().count())),
            shapes,
            meters: Meters::new(model, scope.window),
            periods: scope.period.map(|length| Box::new(Periods::new(length, scope.window))),
            period: scope.period,
            states: StateTracker::new(warmup, detail),
            service_levels: ServiceLevels::new(model, warmup, scope.period, detail),
            training: TrainingJobs::new(model),
            digest: Digest::default(),
            starts: Starts::default(),
            slowdowns: if let Detail::Job(job) = detail { Some(Slowdowns::new(job)) } else { None },
            event_losses: if detail == Detail::None { None } else { EventLosses::new(model) },
            demand: Demand::default(),
            incidents: Incidents::default(),
            lost_work: FxHashMap::default(),
        }
    }

    /// Follows the insertion of a job into the model's workload. The job has yet to arrive.
    pub fn add_job(&mut self, model: &Model, job: JobId) {
        self.job_times.add_job();
        if let Some(waits) = &mut self.waits {
            waits.add_job();
        }
        match &mut self.service_levels {
            Some(service_levels) => service_levels.add_job(job),
            None => self.service_levels = ServiceLevels::new(model, self.warmup, self.period, self.detail),
        }
    }

    /// Has `finish` measure a run that is not over as if it had been set to end at this time.
    pub fn end_early(&mut self, at: Time) {
        self.until = Some(at);
    }

    /// Closes all observers at `end`, and assembles their results.
    pub fn finish(
        mut self,
        model: &Model,
        end: Time,
        physics: &Physics,
        seed: u64,
        mut warnings: Vec<Warning>,
    ) -> (Summary, Log) {
        if let Some(periods) = &mut self.periods {
            let (ledger, meters, time_losses) = (&self.ledger, &self.meters, &self.time_losses);
            periods.close(model, end, Gauges { ledger, meters, time_losses, physics });
        }
        self.keep_details(model, end, &SimEvent::TimePassed { physics });
        self.discard_failing_work(model, end);
        let Self { warmup, mut job_times, time_losses, meters, mut timeline, .. } = self;
        if let Some(timeline) = &mut timeline {
            timeline.close_row(&meters, physics);
        }
        job_times.close(end);
        let reasons = self.waits.map(|waits| waits.finish(end)).unwrap_or_default();
        let by_reason = self.states.close(model, end, &time_losses);
        let by_limit = self.states.episodes.wait_by_limit();
        let service_levels = self
            .service_levels
            .map(|it| {
                it.finish(model, &job_times, self.until.is_none(), &time_losses, &mut self.states.episodes)
            })
            .unwrap_or_default();
        if let Some(timeline) = &mut timeline {
            self.states.episodes.unplotted.drain(..).for_each(|segment| timeline.plot(segment));
        }
        self.starts.close(end);
        let (of_jobs, ((states, recurring, episodes), run_warnings)) = rayon::join(
            || JobFigures::new(&model.workload, &job_times, warmup..Time::NEVER),
            || (self.states.finish(model, &job_times), warnings::about_run(model, &job_times, warmup)),
        );
        let (training, training_by_job) =
            self.training.map(|it| it.finish(model, &job_times, warmup, &time_losses)).unwrap_or_default();
        let replay = Replay::new(&model.workload, &job_times, warmup, self.until);
        warnings.extend(run_warnings.into_iter().chain(replay.iter().filter_map(Replay::warning)));
        warnings.extend(warnings::about_service_levels(&service_levels));
        let LedgerTotals { gpu_hours, of_productive, work } = self.ledger.finish(model, end, &time_losses);
        let window = self.window.cut_at(end);
        let (power, domains) = meters.finish(end, physics);
        let periods = self.periods.map(|periods| periods.finish(model, &job_times, warmup, &service_levels));
        let energy_kwh = power.map(|power| power.energy_kwh);
        let contracts = &service_levels.contracts;
        let usage = Usage { window, end, energy_kwh, productive: gpu_hours.productive, work, contracts };
        let summary = Summary {
            format: summary::FORMAT,
            version: env!("CARGO_PKG_VERSION").to_owned(),
            seed,
            digest: self.digest.finish(),
            end: end.seconds(),
            warnings,
            assumptions: Vec::new(),
            jobs: of_jobs.counts,
            evictions: of_jobs.evictions,
            wait: Wait { by_reason, by_limit, ..of_jobs.wait },
            queue_time: of_jobs.queue_time,
            completion: of_jobs.completion.all,
            completion_breakdown: of_jobs.completion,
            slowdown: of_jobs.slowdown,
            finish_time_fairness: of_jobs.finish_time_fairness,
            makespan: of_jobs.makespan,
            measured: window.into(),
            work,
            of_productive,
            uptime: ratio(gpu_hours.installed - gpu_hours.down.total(), gpu_hours.installed),
            utilization: ratio(gpu_hours.allocated(), gpu_hours.installed),
            goodput: ratio(gpu_hours.productive, gpu_hours.installed),
            cost: Cost::new(&model.cluster, &usage),
            gpu_hours,
            shapes: self.shapes.finish(end),
            states,
            recurring,
            energy_kwh,
            peak_power: power.map(|power| power.peak_watts),
            domains,
            failover: None,
            replay,
            training,
            services: service_levels.services,
            contracts: service_levels.contracts,
            tiers: service_levels.tiers,
            start: None,
            periods: periods.unwrap_or_default(),
            runs_out: None,
        };
        let (slowdowns, pauses) = self.slowdowns.map(|slowdowns| slowdowns.finish(end)).unwrap_or_default();
        (
            summary,
            Log {
                job_times,
                reasons,
                episodes,
                starts: self.starts,
                slowdowns,
                pauses,
                event_losses: self.event_losses.map(|losses| losses.finish(end)).unwrap_or_default(),
                timeline,
                incidents: self.incidents,
                notices: service_levels.notices,
                covered: service_levels.covered,
                answers: service_levels.answers,
                training: training_by_job,
            },
        )
    }
}

impl Observer for Measures {
    #[inline(always)]
    fn on_event(&mut self, model: &Model, now: Time, event: &SimEvent<'_>) {
        if let (&SimEvent::TimePassed { physics }, Some(periods)) = (event, &mut self.periods) {
            let (ledger, meters, time_losses) = (&self.ledger, &self.meters, &self.time_losses);
            periods.advance_to(model, now, Gauges { ledger, meters, time_losses, physics });
        }
        if self.detail != Detail::None {
            self.keep_details(model, now, event);
        }
        self.job_times.on_event(model, now, event);
        self.time_losses.on_event(model, now, event);
        self.ledger.on_event(model, now, event, &self.time_losses);
        self.shapes.on_event(model, now, event);
        self.meters.on_event(model, now, event);
        self.states.on_event(model, now, event, &self.job_times, &self.time_losses);
        if let Some(service_levels) = &mut self.service_levels {
            service_levels.on_event(model, now, event, &self.time_losses, &mut self.states.episodes);
        }
        if let Some(training) = &mut self.training {
            training.on_event(model, now, event, &self.time_losses);
        }
        self.digest.on_event(model, now, event);
    }
}

/// Divides `part` by `whole`, and returns 0 if `whole` is 0.
pub(crate) fn ratio(part: f64, whole: f64) -> f64 {
    if whole == 0.0 { 0.0 } else { part / whole }
}

#[inline]
fn add_or_subtract(total: &mut Gpus, amount: Gpus, adds: bool) {
    *total = if adds { *total + amount } else { *total - amount };
}
