//! Turns a scenario into everything that a run needs. All checks of a scenario happen here, except those that only
//! the placement policy can make.

use std::path::Path;
use std::sync::Arc;

use super::assumptions::Assumptions;
use super::failover::{Promise, Sampling};
use super::{arrivals, jobs, plausibility, research_warnings, services, sizing, warnings};
use crate::base::error::{Error, Result};
use crate::base::limits;
use crate::base::units::{Gpus, StartDate, Time};
use crate::base::warning::{Warning, WarningCode};
use crate::base::wording::{counted, grouped, quoted};
use crate::cluster::Cluster;
use crate::fit::{Compiler, Need};
use crate::measure::{Checks, Requirement, Scope, Window};
use crate::model::SchedulerConfig;
use crate::placement;
use crate::rules::Rules;
use crate::rules::kubernetes::KubernetesConfig;
use crate::scenario::{
    Count, Document, FailoverTable, JobKey, JobKeys, Scenario, SchedulerKind, ShapeTable, Until,
    WorkloadTable,
};
use crate::workload::trace::Trace;
use crate::workload::{Growths, Workload};

/// Reads a trace from its file, or from a cache.
pub(crate) type TraceReader<'a> = dyn Fn(&Path, &WorkloadTable) -> Result<Trace> + 'a;

/// A checked scenario, with its cluster, jobs and rules built. All runs of a simulation share one.
#[derive(Clone)]
pub(crate) struct Setup {
    pub cluster: Arc<Cluster>,
    pub workload: Arc<Workload>,
    /// How many of the jobs are from the trace. They have the first positions.
    pub traced: usize,
    pub rules: Arc<Rules>,
    pub config: SchedulerConfig,
    /// What a run measures, and over which time.
    pub scope: Scope,
    pub seed: u64,
    /// Whether the jobs, the requests, the failures or the scheduler's timers depend on the seed.
    pub is_seeded: bool,
    /// Whether any demand has a `growth`, and whether one is a range.
    pub grows: bool,
    pub has_growth_range: bool,
    pub start_date: StartDate,
    /// The conditions of `[checks]`.
    pub requirements: Arc<[Requirement]>,
    /// When a run ends. With `None`, it ends with its last job.
    pub until: Option<Time>,
    /// The name of the placement policy. The name is looked up later, since a caller may bring a policy of its own.
    pub placement: String,
    /// The name of the scheduler, if it is the user's own.
    pub own_scheduler: Option<String>,
    /// The options for the placement policy and the scheduler.
    pub options: toml::Table,
    /// The names of the `[policies]` tables.
    pub policies: Vec<String>,
    pub warnings: Vec<Warning>,
    pub assumptions: Arc<Assumptions>,
    /// The `[failover]` table as written, and its cases.
    pub failover: Option<Arc<(FailoverTable, Sampling)>>,
    /// What contracts promise of resilience.
    pub promises: Arc<[Promise]>,
    /// The source, for pointing later errors at a file and line.
    pub scenario: Scenario,
}

impl Setup {
    pub fn new(scenario: &Scenario, read: &TraceReader<'_>) -> Result<Self> {
        Self::build(scenario.document()?, scenario, read).map_err(|error| scenario.locate(error))
    }

    fn build(mut document: Document, scenario: &Scenario, read: &TraceReader<'_>) -> Result<Self> {
        let checks = Checks::new(&document.checks)?;
        let is_sized_to_trace = scenario.is_sized_to_trace();
        for (name, table) in &document.policies {
            SchedulerConfig::new(table).map_err(|error| error.under(&["policies", name]))?;
        }
        let config =
            SchedulerConfig::new(&document.scheduler).map_err(|error| error.under(&["scheduler"]))?;
        let seed = document.seed.map_or(1, |Count(seed)| seed);
        let mut warnings = Vec::new();
        // A mistake in the cluster is reported before a long trace is read, unless the cluster is sized to the trace.
        let declared = (!is_sized_to_trace).then(|| Cluster::new(&document)).transpose()?;
        let trace = jobs::read_trace(&document.workload, read, &mut warnings)?;
        if is_sized_to_trace && let Some(trace) = &trace {
            warnings.extend(sizing::add_nodes(&mut document, trace));
        }
        let cluster = declared.map_or_else(|| Cluster::new(&document), Ok)?;
        let mut compiler = Compiler::new(&cluster);
        let shapes = document.shapes.iter().map(|(name, table)| {
            let need = compile_shape(name, table, &mut compiler, &mut warnings)
                .map_err(|error| error.under(&["shapes", name]))?;
            Ok((name.clone(), need))
        });
        let shapes = shapes.collect::<Result<_>>()?;
        let jobs::GatheredJobs { mut workload, traced } =
            jobs::gather(&document, seed, trace, &mut compiler, &mut warnings)?;
        if scenario.is_overridden(&["workload", "trace"]) && workload.jobs.len() > traced {
            let (traced, own) = (counted(traced, "job"), grouped((workload.jobs.len() - traced) as u64));
            warnings.push(WarningCode::SuspiciousInput.with(format!(
                "the trace's {traced} run beside {own} from the scenario's [jobs] and [generate] tables"
            )));
        }
        let until = document.until.map(|until| match until {
            Until::At(time) => time,
            Until::LastSubmit => workload.jobs.last().map_or(Time::ZERO, |job| job.submit),
        });
        let warmup = document.warmup.unwrap_or_default();
        until.map(|until| check_warmup(warmup, until)).transpose()?;
        let services = services::add(&document, (until, seed), &mut workload, &mut compiler, &mut warnings)?;
        let until = services.until;
        if let Some(until) = until {
            check_warmup(warmup, until)?;
            let late = workload.cut_at(until);
            warnings.extend((late > 0).then(|| {
                WarningCode::ArrivalsCutOff
                    .with(format!("the run ends at {until}, before {} can arrive", counted(late, "job")))
            }));
        }
        let kubernetes = KubernetesConfig::apply(&document, &cluster, &mut workload)?;
        warnings.extend(jobs::loosen_running(&mut workload, &mut compiler)?);
        warnings.extend(warnings::about_scheduler_settings(&document, &workload));
        warnings.extend(research_warnings::about_settings(scenario, &document, &workload));
        warnings.extend(warnings::about_prices(&document, &cluster));
        warnings.extend(warnings::about_speeds(scenario, &document, &cluster, &workload));
        let growths = Growths::new(&document, seed);
        let (grows, has_growth_range) = (growths.is_any(), growths.has_range());
        if grows && traced == 0 && document.generate.is_empty() && document.services.is_empty() {
            warnings.push(
                WarningCode::NoEffect.with("growth is for a trace, generators and services, not for [jobs]"),
            );
        }
        if let Some(every) = document.checks.every {
            let horizon = until.or_else(|| workload.jobs.iter().map(|job| job.submit + job.duration).max());
            limits::CHECKED_PERIODS
                .check(horizon.unwrap_or_default().millis() / every.millis())
                .map_err(|error| error.under(&["checks", "every"]))?;
        }
        let window = match traced {
            0 => Window { start: warmup, end: Time::NEVER },
            _ => arrivals::window(&workload, cluster.topology.installed(), document.warmup, until),
        };
        warnings.extend(warnings::about_workload(&workload, window));
        let rules = Rules::new(&document, &cluster, &mut workload, (until, seed), kubernetes, &mut warnings)?;
        warnings.extend(warnings::about_tenants(&document, &workload, &rules));
        warnings.extend(warnings::about_queues(scenario, &document, &workload));
        warnings.extend(plausibility::check(&document, &cluster, &workload, &rules.calendar)?);
        let failover = document
            .failover
            .take()
            .map(|table| Sampling::new(&table, &cluster).map(|sampling| Arc::new((table, sampling))));
        let default_placement = match config.kind {
            SchedulerKind::Kubernetes => placement::KUBERNETES_DEFAULT,
            SchedulerKind::Slurm | SchedulerKind::Recorded => placement::SLURM_DEFAULT,
            _ => placement::DEFAULT,
        };
        Ok(Self {
            failover: failover.transpose().map_err(|error| error.under(&["failover"]))?,
            promises: Promise::all(&document, &cluster)?.into(),
            assumptions: Arc::new(Assumptions::new(
                &document,
                &cluster,
                &workload,
                seed,
                services.assumptions,
            )),
            is_seeded: !(document.generate.is_empty() && document.failures.is_empty())
                || workload.resampled_blocks.is_some()
                || has_growth_range
                || services.is_seeded
                || matches!(
                    config.kind,
                    SchedulerKind::Slurm | SchedulerKind::Kubernetes | SchedulerKind::Own
                ),
            grows,
            has_growth_range,
            start_date: document.start_date,
            requirements: checks.requirements.into(),
            cluster: Arc::new(cluster),
            workload: Arc::new(workload),
            traced,
            rules: Arc::new(rules),
            config,
            scope: Scope {
                warmup,
                until,
                window,
                shapes,
                period: document.checks.every,
                retirements: Vec::new(),
            },
            seed,
            until,
            placement: document
                .scheduler
                .placement
                .map_or_else(|| default_placement.to_owned(), |name| name.0),
            own_scheduler: document.own_scheduler,
            options: document.scheduler.options,
            policies: document.policies.into_keys().collect(),
            warnings,
            scenario: scenario.clone(),
        })
    }
}

fn check_warmup(warmup: Time, until: Time) -> Result<()> {
    if warmup < until {
        return Ok(());
    }
    Err(match warmup {
        Time::ZERO => Error::new("the run would end at 0, as it begins")
            .help("set a later time, or remove until")
            .under(&["until"]),
        _ => Error::new(format!("a warmup of {warmup} leaves nothing of a run that ends at {until}"))
            .help("shorten warmup, or set a later until")
            .under(&["warmup"]),
    })
}

/// Compiles the request of one `[shapes]` table, against which fragmentation is measured.
fn compile_shape(
    name: &str,
    table: &ShapeTable,
    compiler: &mut Compiler<'_>,
    warnings: &mut Vec<Warning>,
) -> Result<Need> {
    let request = JobKeys::read(&table.keys, &[])?.request;
    if let Some(key) = table
        .keys
        .keys()
        .find(|key| JobKey::named(key).is_some_and(|key| !key.is_request() || key == JobKey::RelaxAfter))
    {
        return Err(Error::new("this has no bearing on where a shape fits").help("remove it").under(&[key]));
    }
    if request.gpus() == Gpus::ZERO {
        return Err(Error::new("fragmentation is counted in GPUs, so a shape needs some").under(&["gpus"]));
    }
    let need = compiler.checked_need(&request)?;
    warnings.extend(
        compiler.rejection(&request, &need).map(|why| {
            WarningCode::NeverFits.with(format!("the shape {} can never fit: {why}", quoted(name)))
        }),
    );
    Ok(need)
}
