//! Turns each row of `sacct` output into an *entry*: what one row says of a job. A job may have several rows, and may
//! refer to other jobs, so jobs are made only when all the entries are there.

use std::collections::hash_map::Entry::{Occupied, Vacant};
use std::hash::{Hash, Hasher};

use rustc_hash::FxHashMap;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed, xxh3_128};

use super::fields::Field;
use super::request::{REQUEST_FIELDS, RowRequest};
use super::row::{Row, is_unknown};
use super::submit_line::{RequestOptions, SubmitOptions};
use super::timing::{NEVER_STARTED, Progress, STEP, TimeReader, Times, Timing};
use crate::base::error::Result;
use crate::base::units::Time;
use crate::base::{limits, slurm};
use crate::scenario::{RecordedState, Terms};
use crate::workload::ids::Ids;
use crate::workload::trace::date::TimestampParser;
use crate::workload::trace::{Outcome, Trace};
use crate::workload::{RequestId, TenantId};

/// The fields that make a job's terms.
const TERM_FIELDS: [Field; 4] = [Field::User, Field::Qos, Field::Reservation, Field::Reason];

const INTERRUPTED: [&str; 4] = ["preempted", "requeued", "node_fail", "resizing"];

/// One row that describes a run of a job, or a wait that ended in a cancellation.
#[derive(Clone, Copy)]
pub(super) struct Entry {
    pub times: Times,
    pub progress: Progress,
    pub time_limit: Option<Time>,
    pub state: Option<RecordedState>,
    /// Whether the job went on in another row, with another size.
    pub ends_in_resize: bool,
    /// Whether the run was ended by a preemption, a failed node or a resize.
    pub is_interrupted: bool,
    pub request: RequestId,
    pub tenant: TenantId,
    /// An index into `Entries::terms`.
    pub terms: u32,
    pub line: u64,
}

/// The options of a job's `SubmitLine` that put off its eligibility.
pub(super) struct Deferrals {
    pub dependency: Option<Box<str>>,
    pub begin: Option<Box<str>>,
    pub array_limit: Option<u32>,
}

/// The entries of a file, in the order of its rows.
#[derive(Default)]
pub(super) struct Entries {
    pub list: Vec<Entry>,
    pub ids: Ids,
    /// A hash of each entry's cluster and id, with the entry's index.
    pub id_hashes: Vec<(u64, u32)>,
    /// Whether some id is that of a part of a heterogeneous job.
    pub has_heterogeneous: bool,
    /// Each entry's hostlist. `None` if the file has no `NodeList`.
    pub hosts: Option<Ids>,
    /// The distinct terms that rows have.
    pub terms: Vec<Terms>,
    /// The entries that have any deferrals, by index and in ascending order.
    pub deferrals: Vec<(usize, Deferrals)>,
    /// The latest moment that is known to have passed when the records were saved.
    pub latest: Time,
}

/// Adds an entry for each row. It caches what it has parsed, since a log repeats a few requests, terms, limits and
/// states very often.
pub(super) struct EntryReader<'a> {
    entries: Entries,
    times: TimeReader<'a>,
    shards_per_gpu: Option<u32>,
    /// Each request with its remarks, keyed by a hash of the cells and options that describe it, as `terms` is.
    requests: FxHashMap<u128, (RequestId, Box<[&'static str]>)>,
    terms: FxHashMap<u128, u32>,
    /// Keyed by the text of the cell, as `states` is.
    limits: FxHashMap<Box<[u8]>, Option<Time>>,
    states: FxHashMap<Box<[u8]>, RecordedState>,
    key: CacheKey,
    /// The name of the first job's cluster.
    first_cluster: Option<Vec<u8>>,
}

/// A buffer in which cells and other values are joined, so that one wide hash can stand for them all.
#[derive(Default)]
struct CacheKey(Vec<u8>);

impl Hasher for CacheKey {
    fn write(&mut self, bytes: &[u8]) {
        self.0.extend_from_slice(bytes);
    }

    fn finish(&self) -> u64 {
        xxh3_64(&self.0)
    }
}

impl CacheKey {
    #[inline]
    fn of(&mut self, row: &Row<'_>, fields: &[Field], more: impl Hash) -> u128 {
        self.0.clear();
        for &field in fields.iter().filter(|&&field| row.fields.has(field)) {
            self.0.extend_from_slice(row.cell(field));
            self.0.push(b'\n');
        }
        more.hash(self);
        xxh3_128(&self.0)
    }
}

impl<'a> EntryReader<'a> {
    /// With a `cutoff`, rows are read as they stood at the time of that `Date`, and those of waiting jobs are kept.
    pub fn new(
        timestamps: &'a mut TimestampParser,
        shards_per_gpu: Option<u32>,
        cutoff: Option<Time>,
    ) -> Self {
        Self {
            entries: Entries::default(),
            times: TimeReader::new(timestamps, cutoff),
            shards_per_gpu,
            requests: FxHashMap::default(),
            terms: FxHashMap::default(),
            limits: FxHashMap::default(),
            states: FxHashMap::default(),
            key: CacheKey::default(),
            first_cluster: None,
        }
    }

    pub fn finish(self) -> Entries {
        Entries { latest: self.times.latest, ..self.entries }
    }

    pub fn add(&mut self, row: &Row<'_>, trace: &mut Trace) -> Outcome {
        let field = if row.is_truncated(Field::Id) && row.fields.has(Field::RawId) {
            Field::RawId
        } else {
            Field::Id
        };
        let id = row.text(field)?;
        match id.bytes().find(|byte| matches!(byte, b'.' | b'[')) {
            Some(b'.') => return Ok(Some(STEP)),
            // The tasks of an array share a row, as in 7_[1-9], only until they start.
            Some(_) if self.times.cutoff.is_some() => {}
            Some(_) => return Ok(Some(NEVER_STARTED)),
            None if row.is_truncated(field) => return Err(row.blame(field, slurm::cut_short(id))),
            None if id.is_empty()
                && row.fields.has(Field::Partition)
                && row.cell(Field::Partition).is_empty() =>
            {
                return Ok(Some(STEP));
            }
            None => {}
        }
        let (times, progress) = match self.times.read(row)? {
            Timing::Timed(times, progress) => (times, progress),
            Timing::Skipped(reason) => return Ok(Some(reason)),
        };
        let mut options = SubmitOptions::parse(row.cell(Field::SubmitLine));
        // The parts of a heterogeneous job share one line, whose first options describe only the first part.
        if row.fields.has(Field::SubmitLine) && id.split_once('+').is_some_and(|(_, part)| part != "0") {
            options.request = RequestOptions::default();
        }
        let owner = if row.cell(Field::Account).is_empty() { Field::User } else { Field::Account };
        // The state of a row that has been cut is that of a later moment.
        let has_state = self.times.cutoff.is_none() || progress == Progress::Ended;
        let is_in = |state: &&str| has_state && row.starts_with(Field::State, state);
        let entry = Entry {
            times,
            progress,
            time_limit: self.time_limit(row)?,
            state: if has_state { self.state(row, trace)? } else { None },
            ends_in_resize: is_in(&"resizing"),
            is_interrupted: INTERRUPTED.iter().any(is_in),
            request: self.request(row, progress, &options.request, trace)?,
            tenant: trace.workload.tenant_id(row.text(owner)?),
            terms: self.terms(row, options.nice())?,
            line: row.line,
        };
        self.add_remarks(row, &entry, trace);
        self.push(id, entry, row, &options).map(|()| None)
    }

    /// Stores an entry. One without an id is named by its number, counting from 1.
    #[inline]
    fn push(&mut self, id: &str, entry: Entry, row: &Row<'_>, options: &SubmitOptions<'_>) -> Result<()> {
        let entries = &mut self.entries;
        let index = entries.list.len();
        limits::JOBS.check(index as u64 + 1)?;
        entries.list.push(entry);
        if id.is_empty() {
            entries.ids.push(itoa::Buffer::new().format(index + 1));
        } else {
            entries.ids.push(id);
            let cluster = row.cell(Field::Cluster);
            let hash =
                xxh3_64_with_seed(id.as_bytes(), if cluster.is_empty() { 0 } else { xxh3_64(cluster) });
            entries.has_heterogeneous |= id.as_bytes().contains(&b'+');
            entries.id_hashes.push((hash, index as u32));
        }
        if row.fields.has(Field::NodeList) {
            let hosts = row.text(Field::NodeList)?;
            let is_whole = !row.is_truncated(Field::NodeList) && !hosts.contains([';', ' ']);
            let is_known = is_whole && !is_unknown(hosts.as_bytes());
            entries.hosts.get_or_insert_default().push(if is_known { hosts } else { "" });
        }
        let deferrals = Deferrals {
            dependency: options.dependency.filter(|text| !text.is_empty()).map(Into::into),
            begin: options.begin.map(Into::into),
            array_limit: options.array_limit(),
        };
        if deferrals.dependency.is_some() || deferrals.begin.is_some() || deferrals.array_limit.is_some() {
            entries.deferrals.push((index, deferrals));
        }
        Ok(())
    }

    /// Tells the user what had to be assumed about a row's job.
    #[inline]
    fn add_remarks(&mut self, row: &Row<'_>, entry: &Entry, trace: &mut Trace) {
        let mut remark = |text| trace.remarks.add(text, row.line);
        if entry.time_limit.is_none() && row.fields.has(Field::TimeLimit) {
            remark(
                "no time limit is given, so the partition's stands for it under Slurm, and else the run time",
            );
        }
        let names = [Field::Account, Field::User, Field::Partition, Field::Qos, Field::Reservation];
        if names.into_iter().any(|field| row.is_truncated(field)) {
            remark("a name has been cut short, and may stand for several");
        }
        if row.is_truncated(Field::NodeList) {
            remark("NodeList has been cut short, so the job's nodes are not known");
        }
        if row.has_lost_cells {
            remark(
                "free text holds the separator, so the QOS, reservation, reason, constraints or options beside it are not read",
            );
        }
        let cluster = row.cell(Field::Cluster);
        if !cluster.is_empty() && self.first_cluster.get_or_insert_with(|| cluster.into()) != cluster {
            remark("the job is of another cluster than the first, and is run on the same one");
        }
    }

    fn state(&mut self, row: &Row<'_>, trace: &mut Trace) -> Result<Option<RecordedState>> {
        let cell = row.cell(Field::State);
        if let Some(&state) = self.states.get(cell) {
            return Ok(Some(state));
        }
        let state = trace.parse_state(Some(row.text(Field::State)?), row.line);
        self.states.extend(state.map(|state| (cell.into(), state)));
        Ok(state)
    }

    /// Reads a job's time limit. The default column width truncates `Partition_Limit`, and the seconds of a limit of
    /// ten days or more, so both are accepted truncated.
    fn time_limit(&mut self, row: &Row<'_>) -> Result<Option<Time>> {
        let cell = row.cell(Field::TimeLimit);
        if let Some(&limit) = self.limits.get(cell) {
            return Ok(limit);
        }
        let limit = match row.text(Field::TimeLimit)? {
            _ if row.starts_with(Field::TimeLimit, "partition") => None,
            text if text.contains('-') && text.contains(':') => Some(
                slurm::parse_time(text.trim_end_matches(['+', ':']))
                    .map_err(|error| row.blame(Field::TimeLimit, error))?,
            ),
            _ => row.parse(Field::TimeLimit, slurm::parse_time)?,
        };
        Ok(*self.limits.entry(cell.into()).or_insert(limit.filter(|&limit| limit > Time::ZERO)))
    }

    fn request(
        &mut self,
        row: &Row<'_>,
        progress: Progress,
        options: &RequestOptions<'_>,
        trace: &mut Trace,
    ) -> Result<RequestId> {
        let is_allocated =
            matches!(progress, Progress::Ended | Progress::Running) && !row.cell(Field::Tres).is_empty();
        let more = (is_allocated, row.fields.has(Field::SubmitLine).then_some(options));
        let (request, remarks) = match self.requests.entry(self.key.of(row, &REQUEST_FIELDS, more)) {
            Occupied(known) => known.into_mut(),
            Vacant(place) => {
                let size = if is_allocated { Field::Tres } else { Field::ReqTres };
                let RowRequest { request, remarks } =
                    RowRequest::new(row, size, options, self.shards_per_gpu)?;
                place.insert((trace.workload.requests.id(request), remarks.into()))
            }
        };
        for remark in remarks {
            trace.remarks.add(remark, row.line);
        }
        Ok(*request)
    }

    fn terms(&mut self, row: &Row<'_>, nice: Option<i32>) -> Result<u32> {
        let has_column = |&field: &Field| row.fields.has(field);
        if !self.entries.terms.is_empty() && !TERM_FIELDS.iter().chain(&[Field::SubmitLine]).any(has_column) {
            return Ok(0);
        }
        let place = match self.terms.entry(self.key.of(row, &TERM_FIELDS, nice)) {
            Occupied(known) => return Ok(*known.get()),
            Vacant(place) => place,
        };
        let name = |field| row.text(field).map(|name| (!name.is_empty()).then(|| name.into()));
        let reason = row.cell(Field::Reason);
        self.entries.terms.push(Terms {
            user: name(Field::User)?,
            qos: name(Field::Qos)?,
            reservation: name(Field::Reservation)?,
            recorded_reason: (!is_unknown(reason)).then(|| String::from_utf8_lossy(reason).into()),
            nice,
            ..Terms::default()
        });
        Ok(*place.insert(self.entries.terms.len() as u32 - 1))
    }
}
