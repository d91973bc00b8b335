//! Gathers a scenario's jobs from its trace, its `[jobs]` and its generators, and amends them.

use std::path::Path;

use super::unlike_nodes::give_whole_nodes;
use super::{history, measured_speeds, training_jobs};
use crate::base::error::{Error, Result};
use crate::base::limits;
use crate::base::warning::{Warning, WarningCode};
use crate::base::wording::{counted, quoted};
use crate::fit::Compiler;
use crate::scenario::{Document, Factor, JobKeys, Request, SchedulerKind, TraceFormat, Until, WorkloadTable};
use crate::workload::trace::{Date, Trace, drop_unmet};
use crate::workload::{Amendment, Generator, Growths, Job, Workload};

/// A scenario's jobs from all sources.
pub(super) struct GatheredJobs {
    /// The jobs, in order of arrival.
    pub workload: Workload,
    /// How many of the jobs are from the trace.
    pub traced: usize,
}

/// Reads the scenario's trace, if it has one. A file wins over `workload.inline`, so that `--trace` replaces either.
pub(super) fn read_trace(
    table: &WorkloadTable,
    read: impl Fn(&Path, &WorkloadTable) -> Result<Trace>,
    warnings: &mut Vec<Warning>,
) -> Result<Option<Trace>> {
    let Some(path) = &table.trace else { return Trace::inline(table) };
    if table.inline.is_some() {
        warnings.push(WarningCode::NoEffect.with("workload.inline is not read, since a trace file is named"));
    }
    read(path, table).map(Some)
}

/// Collects the jobs of the trace and of the scenario's own tables, and applies the amendments.
pub(super) fn gather(
    document: &Document,
    seed: u64,
    trace: Option<Trace>,
    compiler: &mut Compiler<'_>,
    warnings: &mut Vec<Warning>,
) -> Result<GatheredJobs> {
    let [load, estimate] = [document.workload.load, document.workload.estimate]
        .map(|factor| factor.map(|Factor(factor)| factor));
    let is_log = trace
        .as_ref()
        .is_some_and(|trace| trace.format != TraceFormat::Csv || document.workload.columns.is_some());
    let mut workload = match trace {
        Some(trace) => {
            let mut workload = workload_from_trace(trace, compiler, warnings)?;
            history::note_gpu_models(&mut workload, document, compiler.cluster)?;
            history::lay_out(&mut workload, document, seed, warnings)?;
            workload
        }
        None => check_no_trace_keys(&document.workload).map(|()| Workload::new())?,
    };
    workload.origin = Date::of_start(&document.start_date).or(workload.origin);
    let traced = workload.jobs.len();
    for (id, table) in &document.jobs {
        let mut add = || {
            let keys = JobKeys::read(&table.keys, &[])?;
            compiler.checked_need(&keys.request)?;
            workload.add(id, keys)
        };
        add().map_err(|error| error.under(&["jobs", id]))?;
    }
    if let Some(load) = load {
        workload.scale_arrivals(load).map_err(|error| error.under(&["workload", "load"]))?;
    }
    generate(document, seed, load.unwrap_or(1.0), &mut workload, compiler, warnings)?;
    if let Some(estimate) = estimate {
        let stated = workload.jobs.iter().filter(|job| job.has_stated_limit()).count();
        warnings.extend((stated > 0).then(|| {
            WarningCode::SuspiciousInput.with(format!(
                "workload.estimate replaces the time limit that is given for {}",
                counted(stated, "job")
            ))
        }));
        workload.estimate_limits(estimate).map_err(|error| error.under(&["workload", "estimate"]))?;
    }
    let amends_tenants = document.amend.values().any(|table| table.keys.contains_key("tenant"));
    warnings.extend((amends_tenants && document.tenants.values().any(|it| it.growth.is_some())).then(|| {
        WarningCode::NoEffect
            .with("a job grows as its own tenant does, and not as the one that [amend] gives it")
    }));
    for (name, table) in &document.amend {
        let mut amend = || {
            let amendment = Amendment::new(table)?;
            // The names in an amendment are checked even if it matches no job.
            compiler.need(&amendment.keys.request)?;
            compiler.partitions(&amendment.keys.request)?;
            amendment.apply(&mut workload, estimate, |request: &Request| compiler.divides(request))
        };
        let shortfall = amend().map_err(|error| error.under(&["amend", name]))?;
        if let Some(shortfall) = shortfall
            && !workload.jobs.is_empty()
        {
            warnings.push(WarningCode::NoEffect.with(format!("the amendment {} {shortfall}", quoted(name))));
        }
    }
    training_jobs::complete(document, &mut workload, compiler)?;
    if matches!(document.scheduler.kind, Some(SchedulerKind::Slurm | SchedulerKind::Recorded))
        && compiler.cluster.nodes.groups.len() > 1
    {
        warnings.extend(give_whole_nodes(&mut workload, traced, compiler)?);
    }
    if let Some(path) = &document.workload.speeds {
        measured_speeds::apply(path, &mut workload, compiler.cluster, warnings)
            .map_err(|error| error.under(&["workload", "speeds"]))?;
    }
    warnings.extend(slowed_twice(&workload, if is_log { traced } else { 0 }));
    workload.sort_by_arrival();
    Ok(GatheredJobs { workload, traced })
}

/// Checks a trace's requests against the cluster, and returns the trace's jobs.
fn workload_from_trace(
    mut trace: Trace,
    compiler: &mut Compiler<'_>,
    warnings: &mut Vec<Warning>,
) -> Result<Workload> {
    drop_unmet(&mut trace, |request| {
        compiler.need(request).is_ok_and(|need| compiler.rejection(request, &need).is_none())
    });
    for (request, line) in trace.requests() {
        compiler.need(&request).map_err(|error| error.at_line(&trace.path, line))?;
    }
    if !compiler.has_partitions() && trace.workload.requests.base_requests().any(|it| it.partition.is_some())
    {
        warnings.push(WarningCode::AssumedValue.with("the trace names partitions and the scenario declares none, so all jobs share one queue and every node"));
    }
    warnings.extend(trace.warnings);
    Ok(trace.workload)
}

/// Drops the constraints that could never be met from jobs that are already running at time 0, since such a job
/// cannot be rejected. Returns a warning if any were dropped.
pub(super) fn loosen_running(
    workload: &mut Workload,
    compiler: &mut Compiler<'_>,
) -> Result<Option<Warning>> {
    let (mut count, mut first) = (0, None);
    let has_any = workload.requests.base_requests().any(|request| request.running_on.is_some());
    if !has_any {
        return Ok(None);
    }
    for index in 0..workload.jobs.len() {
        let job = workload.jobs[index];
        let own = &workload.requests.whole(job.request);
        let mut rejection =
            |request: &Request| compiler.need(request).map(|need| compiler.rejection(request, &need));
        if own.running_on.is_none() {
            continue;
        }
        let Some(why) = rejection(own)? else { continue };
        let Request { gpus, mig, profile, measured_on, running_on, .. } = own.clone();
        let tolerations = own.already_bound().tolerations;
        let mut looser = Request {
            gpus,
            mig,
            profile,
            measured_on,
            running_on,
            tolerations: tolerations.clone(),
            ..Request::default()
        };
        for kept in
            [Request { tolerations, ..own.clone() }, Request { cpus: None, memory: None, ..own.clone() }]
        {
            if rejection(&kept)?.is_none() {
                looser = kept;
            }
        }
        first.get_or_insert_with(|| format!("{}: {why}", quoted(workload.id(&job))));
        workload.jobs[index].request = workload.requests.id(looser);
        count += 1;
    }
    Ok(first.map(|first| WarningCode::RunningJobsChanged.with(format!("the terms of {} could never be met, and are dropped, so a restart may look easier than it is; for {first}", counted(count, "running job")))))
}

/// Warns of profiles on jobs whose run times were recorded on a real machine. Those are the first `logged` jobs,
/// and any job with a recorded wait.
fn slowed_twice(workload: &Workload, logged: usize) -> Option<Warning> {
    let is_recorded = |job: &&Job| (job.position as usize) < logged || workload.recorded_wait(job).is_some();
    let count = workload
        .jobs
        .iter()
        .filter(is_recorded)
        .filter(|job| workload.base_request(job).profile.is_some())
        .count();
    (count > 0).then(|| {
        WarningCode::SuspiciousInput.with(format!("a profile is set on {} with a recorded run time, which already holds the real machine's slowdowns and checkpoints; what the profile adds is counted twice", counted(count, "job")))
    })
}

/// A scenario may say how to read a trace that `--trace` is to supply, but then it must be supplied.
fn check_no_trace_keys(table: &WorkloadTable) -> Result<()> {
    let keys = [
        ("columns", table.columns.is_some()),
        ("header", table.header.is_some()),
        ("units", table.units.is_some()),
        ("trace_format", table.trace_format.is_some()),
        ("resample", table.resample.is_some()),
    ];
    match keys.into_iter().find(|(_, is_set)| *is_set) {
        Some((key, _)) => Err(Error::new("this describes a trace, and none is given")
            .help("add trace = \"FILE\" to this table, or pass --trace FILE")
            .under(&["workload", key])),
        None => Ok(()),
    }
}

/// Adds the jobs of the `[generate]` tables. All generators are checked before the first makes a job, so that too
/// many jobs are refused at once.
fn generate(
    document: &Document,
    seed: u64,
    load: f64,
    workload: &mut Workload,
    compiler: &mut Compiler<'_>,
    warnings: &mut Vec<Warning>,
) -> Result<()> {
    let until = if let Some(Until::At(time)) = document.until { Some(time) } else { None };
    let mut expected = workload.jobs.len() as u64;
    let generators = document.generate.iter().map(|(name, table)| {
        let mut check = || {
            let generator = Generator::new(
                table,
                until,
                load,
                Growths::new(document, seed),
                document.start_date.time_of_day(),
            )?;
            expected = expected.saturating_add(generator.expected_jobs());
            limits::JOBS.check(expected)?;
            generator.requests().try_for_each(|request| compiler.checked_need(&request).map(drop))?;
            Ok(generator)
        };
        check().map(|generator| (name, generator)).map_err(|error: Error| error.under(&["generate", name]))
    });
    for (name, generator) in generators.collect::<Result<Vec<_>>>()? {
        let before = workload.jobs.len();
        generator.generate(name, seed, workload).map_err(|error| error.under(&["generate", name]))?;
        let made = (workload.jobs.len() - before) as u64;
        if made < document.generate[name].count.map_or(1, |count| count.0) {
            warnings.push(WarningCode::ArrivalsCutOff.with(format!(
                "the run ends when the generator {} has made {}",
                quoted(name),
                counted(made, "job")
            )));
        }
    }
    Ok(())
}
