//! Writes the history of the jobs as a native CSV trace.

use indexmap::IndexSet;
use itertools::Itertools;
use jiff::Timestamp;
use rustc_hash::FxBuildHasher;

use super::early_ends;
use super::kueue::Gates;
use super::node_keys::Keys;
use super::submission::{EarlierRun, INACTIVE, Name, Stage, Submission, UnixTime};
use super::translate::{Ids, Part, Translator};
use crate::base::error::{Error, Result};
use crate::base::hostlist;
use crate::base::warning::WarningCode;
use crate::base::wording::counted;
use crate::import::cluster::ImportedCluster;
use crate::import::names::sorted;
use crate::import::snapshot::SkippedJobs;

/// The columns whose values differ from job to job, after `id` and `submit`.
const OWN_COLUMNS: [&str; 7] =
    ["duration", "time_limit", "cancel_after", "recorded_wait", "recorded_runs", "state", "part_of"];

/// When a job arrived, ran and ended, within the history.
struct Times {
    submit: UnixTime,
    /// `None` stands for a job that never started.
    start: Option<UnixTime>,
    end: UnixTime,
}

impl Times {
    /// A job that was there before `origin` arrives then, and one that has not ended ends `now`.
    fn new(job: &Submission, origin: UnixTime, now: UnixTime) -> Result<Self, &'static str> {
        let has_run = job.stage == Stage::Finished("completed") || job.hosts().next().is_some();
        let end = match job.stage {
            Stage::Held(INACTIVE) if job.started.is_some() => now,
            Stage::Held(cause) if !has_run => return Err(cause),
            Stage::Finished(_) => job.ended.ok_or("with no time of their end")?,
            _ => now,
        };
        let submit =
            job.created.into_iter().chain(job.started).min().ok_or("with no time of their creation")?;
        let start = match job.started {
            None if has_run && job.is_finished() => return Err("with no time of their start"),
            None if has_run && job.hosts().count() as u64 >= job.pod_count() => Some(submit),
            start => start,
        };
        if end < start.unwrap_or(submit) {
            return Err("ending before their start");
        }
        Ok(Self {
            submit: submit.max(origin),
            start: start.map(|start| start.max(origin)),
            end: end.max(origin),
        })
    }
}

/// A row of the trace, before it is known which columns the trace needs.
struct Row {
    id: Box<str>,
    submit: UnixTime,
    /// The cells of `OWN_COLUMNS`, with `SEPARATOR` between them.
    own: Box<str>,
    /// An index into `Rows::shapes`.
    shape: usize,
}

/// No cell has this character, which `Rows::add` makes sure of.
const SEPARATOR: &str = "\n";

#[derive(Default)]
struct Rows {
    all: Vec<Row>,
    /// The distinct sets of the keys that many jobs share.
    shapes: IndexSet<Keys, FxBuildHasher>,
    is_used: [bool; OWN_COLUMNS.len()],
}

impl Rows {
    fn add(&mut self, id: String, submit: UnixTime, own: [Option<String>; OWN_COLUMNS.len()], keys: Keys) {
        for (is_used, cell) in self.is_used.iter_mut().zip(&own) {
            *is_used |= cell.is_some();
        }
        let own = own.map(|cell| cell.unwrap_or_default().replace(SEPARATOR, " ")).join(SEPARATOR);
        self.all.push(Row { id: id.into(), submit, own: own.into(), shape: self.shapes.insert_full(keys).0 });
    }

    fn into_csv(self) -> csv::Result<Vec<u8>> {
        let shared = IndexSet::<_>::from_iter(self.shapes.iter().flatten().map(|(key, _)| *key));
        let mut writer = csv::Writer::from_writer(Vec::new());
        let own_columns = OWN_COLUMNS.into_iter().zip(self.is_used).filter(|it| it.1).map(|it| it.0);
        writer.write_record(["id", "submit"].into_iter().chain(own_columns).chain(shared.iter().copied()))?;
        for row in self.all {
            let date = Timestamp::from_second(row.submit.into()).unwrap_or_default().to_string();
            let own = row.own.split(SEPARATOR).zip(self.is_used).filter(|it| it.1).map(|it| it.0);
            let keys = &self.shapes[row.shape];
            let shared =
                shared.iter().map(|column| keys.iter().find(|(key, _)| key == column).map_or("", |it| &it.1));
            writer.write_record([&*row.id, &date].into_iter().chain(own).chain(shared))?;
        }
        writer.into_inner().map_err(|error| error.into_error().into())
    }
}

/// Counts the jobs whose times in the trace are not simply those of their objects.
#[derive(Default)]
struct Remarks {
    running: usize,
    waiting: usize,
    deleted: usize,
    older: usize,
    evicted: usize,
    without_wait: usize,
}

impl Remarks {
    fn warn(self, cluster: &mut ImportedCluster) {
        let remarks = [
            (
                self.running,
                "still ran when the files were saved; each ends then, so its run time is too short",
            ),
            (
                self.waiting,
                "still waited when the files were saved; each is cancelled then, and has no run time",
            ),
            (
                self.deleted,
                "had been deleted between two snapshots; each is cancelled when it was last seen, so its run time \
                 may be too short",
            ),
            (
                self.older,
                "had been there since before the first job that finished; each arrives with that one",
            ),
            (
                self.evicted,
                "had been evicted, and the status has only the last run; each has that as its duration, and no \
                 recorded wait",
            ),
            (
                self.without_wait,
                "came from a Job without its pods; each has no recorded wait, and its duration includes it",
            ),
        ];
        for (count, remark) in remarks.into_iter().filter(|(count, _)| *count > 0) {
            cluster
                .warnings
                .push(WarningCode::AssumedValue.with(format!("{} {remark}", counted(count, "job"))));
        }
    }
}

/// Returns the runs of a job before its last one, if they are known and lie in order between its submit and that one.
fn earlier_runs<'a>(job: &'a Submission, times: &Times) -> &'a [EarlierRun] {
    let runs = job.evictions.as_ref().map_or(&[][..], |evictions| &evictions.runs);
    let moments = [times.submit].into_iter().chain(runs.iter().map(|run| run.start)).chain(times.start);
    if moments.is_sorted() { runs } else { &[] }
}

/// Writes the key `recorded_runs`, unless it would say no more than `recorded_wait`.
fn recorded_runs(
    job: &Submission,
    times: &Times,
    part: &Part,
    is_known: impl Fn(&str) -> bool,
) -> Option<String> {
    let (start, earlier) = (times.start?, earlier_runs(job, times));
    let at = |hosts: &[Name]| match hosts.len() == part.pod_count as usize
        && hosts.iter().all(|host| is_known(host))
    {
        true => format!("@{}", hostlist::from_names(sorted(hosts))),
        false => String::new(),
    };
    let next_starts = earlier.iter().skip(1).map(|run| run.start).chain([start]);
    let earlier = earlier.iter().zip(next_starts).map(|(run, next)| {
        format!(
            "{}-{}{}",
            run.start - times.submit,
            run.end.clamp(run.start, next) - times.submit,
            at(&run.hosts)
        )
    });
    let hosts = at(&part.hosts);
    (job.evictions.is_some() || !hosts.is_empty())
        .then(|| earlier.chain([format!("{}{hosts}", start - times.submit)]).join(";"))
}

/// Returns the trace, or `None` if no job has the times for it. `now` is when the files were saved.
pub(super) fn write(
    mut jobs: Vec<Submission>,
    now: Option<UnixTime>,
    gates: &Gates,
    translator: &mut Translator<'_>,
    skipped: &mut SkippedJobs,
    cluster: &mut ImportedCluster,
) -> Result<Option<String>> {
    let arrival = |job: &Submission| job.created.or(job.started);
    jobs.sort_by_cached_key(arrival);
    // Finished objects are deleted, so an older job that still runs says nothing about how full the cluster was.
    let origin = jobs.iter().filter(|job| job.is_finished()).find_map(arrival).unwrap_or(0);
    let (mut rows, mut ids, mut remarks) = (Rows::default(), Ids::default(), Remarks::default());
    for mut job in jobs {
        let origin = if job.is_finished() { 0 } else { origin };
        let times = match Times::new(&job, origin, now.unwrap_or(0)) {
            Ok(times) => times,
            Err(cause) => {
                skipped.add(cause);
                continue;
            }
        };
        let first_start = match earlier_runs(&job, &times).first() {
            _ if !job.is_wait_known => None,
            Some(first) => times.start.and(Some(first.start)),
            None => times.start.filter(|_| job.evictions.is_none()),
        };
        remarks.running += usize::from(!job.is_finished() && times.start.is_some());
        remarks.waiting += usize::from(!job.is_finished() && times.start.is_none());
        remarks.deleted += usize::from(job.missed.is_some());
        remarks.older += usize::from(arrival(&job) < Some(origin));
        remarks.evicted +=
            usize::from(job.evictions.is_some() && first_start.is_none() && times.start.is_some());
        remarks.without_wait += usize::from(!job.is_wait_known && times.start.is_some());
        let state = match (job.stage, times.start) {
            (_, None) => Some("cancelled"),
            (Stage::Finished(state), _) => Some(state),
            _ => None,
        };
        let start = times.start.unwrap_or(times.submit);
        early_ends::settle(&mut job, start, times.end);
        if job.time_limit.is_some() {
            cluster.set_scheduler("overrun", "kill", "activeDeadlineSeconds and maximumExecutionTimeSeconds");
        }
        let id = ids.next(&job);
        let parts = translator.parts(&job).map_err(|error| error.at(format!("the job {id}")))?;
        let part_of = (parts.len() > 1).then_some(&id);
        if let Some(refusals) = &mut cluster.refusals {
            for reason in translator.refusals(&job, gates) {
                refusals
                    .entry(reason)
                    .or_default()
                    .extend(parts.iter().map(|part| format!("{id}{}", part.suffix)));
            }
        }
        for part in parts {
            let duration = part.ended.unwrap_or(times.end) - start;
            let own = [
                Some(duration.to_string()),
                job.time_limit.map(|limit| limit.to_string()),
                times.start.is_none().then(|| duration.to_string()),
                first_start.map(|start| (start - times.submit).to_string()),
                recorded_runs(&job, &times, &part, |host| translator.facts.nodes.contains_key(host)),
                state.map(str::to_owned),
                part_of.cloned(),
            ];
            rows.add(format!("{id}{}", part.suffix), times.submit, own, part.keys);
        }
    }
    remarks.warn(cluster);
    if rows.all.is_empty() {
        return Ok(None);
    }
    let bytes = rows.into_csv().map_err(|cause| Error::new(format!("cannot write the history: {cause}")))?;
    String::from_utf8(bytes)
        .map(Some)
        .map_err(|cause| Error::new(format!("cannot write the history: {cause}")))
}
