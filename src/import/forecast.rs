//! Reads an operator's files for a forecast: the cluster and its queue at one moment, and its history up to then.

use std::path::{Path, PathBuf};

use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};

use super::cluster::{ImportedCluster, State};
use super::job::Job;
use super::kind::Kind;
use super::names::short_hostlist;
use super::slurm::{self, Clock, Queue};
use super::source::Source;
use super::{Options, half_started, history, open_all, read_cluster, snapshot, sort_for_reading, writer};
use crate::base::error::{Error, Result};
use crate::base::warning::{Warning, WarningCode};
use crate::base::wording::counted;
use crate::scenario::{Count, JobKeys, Scenario, Text, WorkloadTable};
use crate::study::forecast::{LiveSite, PresentJob};
use crate::workload::Workload;
use crate::workload::log::{Log, LoggedJob};
use crate::workload::trace::read_log;

/// The files of one snapshot are saved within this of each other.
const MOST_SKEW: SignedDuration = SignedDuration::from_mins(5);

pub(crate) struct SiteFiles<'a> {
    pub paths: &'a [PathBuf],
    /// A history that replaces the one among the files.
    pub trace: Option<&'a Path>,
    /// The zone of the answer, and of the dates in all files but those of a snapshot.
    pub timezone: Option<&'a str>,
    /// When the files were saved, in place of what they say.
    pub taken: Option<&'a str>,
}

/// The file of a history, and how to read it.
struct HistoryFile {
    path: PathBuf,
    settings: WorkloadTable,
}

impl HistoryFile {
    fn as_of(&self, now: Timestamp) -> Result<Log> {
        read_log(&self.path, &self.settings, now)
    }
}

pub(crate) fn live_site(files: &SiteFiles<'_>) -> Result<LiveSite> {
    let mut cluster = ImportedCluster::default();
    let mut sources = open_all(files.paths, &mut cluster.warnings)?;
    let trace = take_trace(&mut sources, files.trace)?;
    sort_for_reading(&mut sources);
    let zone = files.timezone.map(slurm::named_zone).transpose()?;
    let stated = Clock::in_zone(zone.clone()).parse(files.taken.unwrap_or_default());
    cluster.date =
        stated.map_err(|error| error.help("write it as in 2025-03-03T05:00:00").under(&["taken"]))?;
    cluster.log = Some(Log::default());
    let mut reader = slurm::Reader::new(false, Default::default());
    read_cluster(&sources, &Options { now: true, ..Options::default() }, &mut reader, &mut cluster)?;

    let zone_of_files = zone.clone().filter(|_| reader.snapshot_date().is_none());
    let history = trace.map(|path| {
        let zone = if files.trace.is_some() { &zone } else { &zone_of_files };
        let settings = WorkloadTable {
            timezone: zone.as_ref().and_then(TimeZone::iana_name).map(|name| Text(name.into())),
            shards: cluster.shards.map(Count),
            is_of_kubernetes: cluster.is_of_kubernetes,
            ..WorkloadTable::default()
        };
        HistoryFile { path, settings }
    });
    let mut clock = reader.clock_of_snapshot(zone_of_files)?;
    let mut queues = Vec::new();
    for Source { file, .. } in sources.iter().filter(|source| source.kind == Kind::Squeue) {
        queues.push(Queue::read(file, &clock, &mut cluster).map_err(|error| file.locate(error))?);
    }
    if queues.is_empty() && !cluster.is_of_kubernetes {
        return Err(Error::new("these files have no queue, so it is not known which jobs run and wait")
            .help(
                "save them with `rackwise snapshot DIR`, or add the output of squeue with the jobs' GPUs",
            ));
    }

    let stated = cluster.date.or(reader.snapshot_date());
    clock.origin = match (stated, &history) {
        (None, Some(history)) => infer_date(&queues, history, &clock, &mut cluster.warnings)?,
        _ => stated.or(clock.origin),
    };
    let log = match &history {
        Some(history) => history.as_of(clock.origin.unwrap_or(Timestamp::MAX))?,
        None => cluster.log.take().unwrap_or_default(),
    };
    cluster.warnings.extend(stated.and_then(|stated| contradiction(&queues, &log, stated)));
    reader.add_dated(&clock, &mut cluster)?;
    for mut queue in queues {
        queue.count_from(&clock);
        slurm::complete(&mut queue.jobs, &log, &clock);
        queue.add(&mut cluster)?;
    }
    let is_utc = reader.snapshot_date().is_some() || cluster.is_of_kubernetes;
    let zone = zone.or(is_utc.then_some(TimeZone::UTC));
    let scenario = finish(&mut cluster, &sources, &log)?;
    let mut warnings = cluster.warnings;
    warnings.extend(log.warnings.iter().cloned());
    Ok(LiveSite {
        scenario,
        has_zone: zone.is_some(),
        date: clock.origin.map(|date| date.to_zoned_datetime(zone.unwrap_or(TimeZone::UTC))),
        jobs: cluster.jobs.iter().flatten().map(present_job).collect::<Result<_>>()?,
        left_out: cluster.left_out,
        log,
        warnings,
    })
}

/// Takes the traces out of the sources, and returns the path of the history.
fn take_trace(sources: &mut Vec<Source>, named: Option<&Path>) -> Result<Option<PathBuf>> {
    let traces = Vec::from_iter(sources.extract_if(.., |source| source.kind == Kind::Trace));
    match (named, &traces[..]) {
        (Some(path), _) => Ok(Some(path.to_owned())),
        (None, [_, second, ..]) => Err(second.file.locate(
            Error::new("a forecast has one history, and this is a second").help("join them into one file"),
        )),
        (None, _) => Ok(traces.first().map(|trace| trace.file.path.clone())),
    }
}

fn shown(date: Timestamp, clock: &Clock) -> String {
    clock.zone.to_datetime(date).to_string()
}

/// Dates files that are no snapshot: by their running jobs, or else by `scontrol show config`, which is the origin of
/// `clock`, or else by the end of the history.
fn infer_date(
    queues: &[Queue],
    history: &HistoryFile,
    clock: &Clock,
    warnings: &mut Vec<Warning>,
) -> Result<Option<Timestamp>> {
    let end_of_time = Timestamp::from_second(Timestamp::MAX.as_second()).unwrap_or_default();
    let log = history.as_of(end_of_time)?;
    let of_queue = slurm::date_of_queue(queues.iter().flat_map(|queue| &queue.jobs), &log, end_of_time);
    let last_seen = log.jobs.iter().map(LoggedJob::last_seen).min().filter(|_| log.is_dated);
    let of_history = last_seen.and_then(|ago| end_of_time.checked_sub(std::time::Duration::from(ago)).ok());
    let (date, source) = match (of_queue, clock.origin, of_history) {
        (Some(date), Some(configured), _) if date.duration_since(configured).abs() <= MOST_SKEW => {
            return Ok(Some(date));
        }
        (Some(date), ..) => (date, "by the starts of its running jobs and the time that they had run"),
        (None, None, Some(date)) => (date, "which is the last moment of the history"),
        (None, configured, _) => return Ok(configured),
    };
    warnings.push(WarningCode::AssumedValue.with(format!(
        "the queue is taken to be that of {}, {source}; --taken gives another date",
        shown(date, clock)
    )));
    Ok(Some(date))
}

/// Warns if the running jobs date the queue otherwise than the files or the user do.
fn contradiction(queues: &[Queue], log: &Log, stated: Timestamp) -> Option<Warning> {
    let of_queue = slurm::date_of_queue(queues.iter().flat_map(|queue| &queue.jobs), log, stated)?;
    let gap = of_queue.duration_since(stated);
    (gap.abs() > MOST_SKEW).then(|| {
        WarningCode::SuspiciousInput.with(format!(
            "by the history's starts of the running jobs, the queue was saved {:#} {} than its date; check --timezone \
             and --taken",
            gap.abs(),
            if gap.is_negative() { "earlier" } else { "later" }
        ))
    })
}

/// Completes the cluster, and returns it as a scenario without its jobs.
fn finish(cluster: &mut ImportedCluster, sources: &[Source], log: &Log) -> Result<Scenario> {
    let mut past = Workload::new();
    for job in log.jobs.iter().filter(|job| job.keys.request.gpu.is_some()) {
        past.requests.id(job.keys.request.clone());
    }
    history::resize_mig_jobs(&past, cluster);
    snapshot::reconcile(cluster);
    cluster.finish();
    if !cluster.bound_pods.is_empty() {
        half_started::cut_rejected(&writer::scenario(cluster, sources), cluster);
    }
    let out = Vec::from_iter(cluster.nodes.iter().filter(|(_, node)| node.state > Some(State::Up)));
    if !out.is_empty() {
        cluster.warnings.push(WarningCode::AssumedValue.with(format!(
            "down or drained, and taken to stay so: {} ({})",
            counted(out.len(), "node"),
            short_hostlist(out.iter().map(|(name, _)| name))
        )));
    }
    Scenario::from_toml(&writer::without_jobs(cluster, sources))
}

fn present_job(job: &Job) -> Result<PresentJob> {
    let keys =
        JobKeys::read(&job.to_table(), &[]).map_err(|error| error.at(format!("the job {}", job.id)))?;
    let is_waiting = job.is_half_started || job.hosts.is_empty();
    Ok(PresentJob {
        id: job.id.clone(),
        keys,
        is_waiting: is_waiting && job.past.elapsed.is_none(),
        time_left: job.time_left,
        past: job.past.clone(),
    })
}
