//! Reads the times of a row of `sacct` output, and tells from them whether its job ran.

use super::fields::Field;
use super::row::{Row, is_unknown};
use crate::base::error::{Error, Result};
use crate::base::slurm;
use crate::base::units::Time;
use crate::base::wording::quoted;
use crate::workload::trace::SkipReason;
use crate::workload::trace::date::TimestampParser;
use crate::workload::trace::zone::Instants;

pub(super) const NEVER_STARTED: SkipReason = "that never started";
pub(super) const STEP: SkipReason = "for a step of a job";
pub(super) const TOO_LATE: SkipReason = "submitted after the moment that is asked about";

/// The states of a job that holds its nodes.
const RUNNING: [&str; 3] = ["running", "suspended", "completing"];

/// How far a row's job had come when the records were saved.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Progress {
    Ended,
    Running,
    CancelledWhileWaiting,
    /// Only a file that is read up to some moment has such rows.
    Waiting,
}

/// The times of one row, as moments of the file.
#[derive(Clone, Copy)]
pub(super) struct Times {
    pub submit: Time,
    /// Never before `submit`. `Time::NEVER` for a waiting job that is not yet eligible.
    pub eligible: Time,
    /// For a job that was cancelled while it waited, this is the same as `end`.
    pub start: Time,
    /// `Time::NEVER` for a job that was still running.
    pub end: Time,
    /// The run time without suspensions. `Time::NEVER` if the job was still running and the row does not give it.
    pub elapsed: Time,
}

pub(super) enum Timing {
    Timed(Times, Progress),
    Skipped(SkipReason),
}

/// Reads the times of each row, and keeps track of when the records end.
pub(super) struct TimeReader<'a> {
    timestamps: &'a mut TimestampParser,
    /// The latest moment that is known to have passed when the records were saved.
    pub latest: Time,
    /// The time of the `Date` after which nothing is to be known.
    pub cutoff: Option<Time>,
}

impl<'a> TimeReader<'a> {
    pub fn new(timestamps: &'a mut TimestampParser, cutoff: Option<Time>) -> Self {
        Self { timestamps, latest: Time::ZERO, cutoff }
    }

    #[inline]
    pub fn read(&mut self, row: &Row<'_>) -> Result<Timing> {
        match self.cutoff {
            Some(cutoff) => self.read_up_to(row, cutoff),
            None => self.read_whole(row),
        }
    }

    /// Reads a row as `sacct` would have printed it at the cutoff.
    fn read_up_to(&mut self, row: &Row<'_>, cutoff: Time) -> Result<Timing> {
        let [submit, eligible] = self.arrival(row)?.map(|moment| moment.map(|it| it.earlier));
        let Some(submit) = submit.or(eligible) else { return Ok(Timing::Skipped("with no submit time")) };
        let now = self.timestamps.moment_at(cutoff, submit);
        if submit > now {
            return Ok(Timing::Skipped(TOO_LATE));
        }
        match self.read_whole(row)? {
            Timing::Timed(times, progress) if times.end <= now => return Ok(Timing::Timed(times, progress)),
            Timing::Timed(times, _) if times.start <= now => {
                return Ok(Timing::Timed(Times { end: Time::NEVER, ..times }, Progress::Running));
            }
            Timing::Timed(..) => {}
            Timing::Skipped(NEVER_STARTED)
                if self.moment(row, Field::End)?.is_none_or(|end| end.earlier > now) => {}
            skipped @ Timing::Skipped(_) => return Ok(skipped),
        }
        let eligible = if row.fields.has(Field::Eligible) { eligible } else { Some(submit) };
        let eligible = eligible.filter(|&eligible| eligible <= now).map_or(Time::NEVER, |it| it.max(submit));
        Ok(Timing::Timed(
            Times { submit, eligible, start: now, end: now, elapsed: Time::ZERO },
            Progress::Waiting,
        ))
    }

    fn read_whole(&mut self, row: &Row<'_>) -> Result<Timing> {
        match self.moment(row, Field::Start)? {
            Some(start) if was_allocated_nodes(row) => self.of_run(row, start),
            _ => self.of_waiting_job(row),
        }
    }

    #[inline]
    fn moment(&mut self, row: &Row<'_>, field: Field) -> Result<Option<Instants>> {
        match self.timestamps.read_plain(row.cell(field)) {
            Some(instants) => Ok(Some(instants)),
            None => row.parse(field, |text| self.timestamps.read_instants(text)),
        }
    }

    /// Returns the row's `Submit` and `Eligible`.
    #[inline]
    fn arrival(&mut self, row: &Row<'_>) -> Result<[Option<Instants>; 2]> {
        let submit = self.moment(row, Field::Submit)?;
        let is_same = row.cell(Field::Eligible) == row.cell(Field::Submit);
        Ok([submit, if is_same { submit } else { self.moment(row, Field::Eligible)? }])
    }

    fn of_run(&mut self, row: &Row<'_>, start: Instants) -> Result<Timing> {
        let has_running_state = || RUNNING.iter().any(|state| row.starts_with(Field::State, state));
        let is_running = match row.fields.has(Field::End) {
            true => is_unknown(row.cell(Field::End)),
            false => has_running_state(),
        };
        // A file that was cut by hand may have kept the states of the ends that it lost.
        if is_running && !row.cell(Field::State).is_empty() && !has_running_state() && self.cutoff.is_none() {
            return Ok(Timing::Skipped("with no end, though not running"));
        }
        let elapsed = elapsed(row)?;
        let end = match self.moment(row, Field::End) {
            Err(_) if elapsed.is_some() => None,
            end => end?,
        };
        let [submit, eligible] = self.arrival(row)?;
        let start = settle_start(start, [submit, eligible], end, elapsed);
        let Some((submit, eligible)) = settle_arrival([submit, eligible], start) else {
            return Ok(Timing::Skipped("with no submit time"));
        };
        let least_end = start + elapsed.unwrap_or_default();
        let end = end.map(|end| end.not_before(Some(least_end))).filter(|&end| end >= start);
        self.latest = self.latest.max(end.unwrap_or(least_end));
        let (end, elapsed, progress) = match (end, elapsed) {
            _ if is_running => (Time::NEVER, elapsed.unwrap_or(Time::NEVER), Progress::Running),
            (Some(end), _) => (end, elapsed.unwrap_or(end - start), Progress::Ended),
            (None, Some(elapsed)) => (least_end, elapsed, Progress::Ended),
            (None, None) => return Ok(Timing::Skipped("ending before the start")),
        };
        Ok(Timing::Timed(Times { submit, eligible, start, end, elapsed }, progress))
    }

    /// A job that never started counts only if it is known to have been eligible for a while, with a known size.
    fn of_waiting_job(&mut self, row: &Row<'_>) -> Result<Timing> {
        let ([submit, eligible], end) = (self.arrival(row)?, self.moment(row, Field::End)?);
        self.latest = self.latest.max(submit.map_or(Time::ZERO, |submit| submit.earlier));
        let is_cancelled = row.starts_with(Field::State, "cancelled");
        if let (Some(first), Some(end)) = (eligible, end)
            && is_cancelled
            && !is_unknown(row.cell(Field::ReqTres))
            && let end = end.not_before(Some(first.earlier))
            && first.earlier < end
            && let Some((submit, eligible)) = settle_arrival([submit, eligible], end)
            && eligible < end
        {
            self.latest = self.latest.max(end);
            let times = Times { submit, eligible, start: end, end, elapsed: Time::ZERO };
            return Ok(Timing::Timed(times, Progress::CancelledWhileWaiting));
        }
        Ok(Timing::Skipped(NEVER_STARTED))
    }
}

/// Chooses the instant of a start. In an hour that comes twice, it is the second if the first would precede the job's
/// arrival, or if the second agrees with the end and the elapsed time.
#[inline]
fn settle_start(
    start: Instants,
    arrival: [Option<Instants>; 2],
    end: Option<Instants>,
    elapsed: Option<Time>,
) -> Time {
    if start.earlier == start.later {
        return start.earlier;
    }
    let ends_right = |start: Time| {
        end.zip(elapsed).is_some_and(|(end, elapsed)| [end.earlier, end.later].contains(&(start + elapsed)))
    };
    if ends_right(start.later) && !ends_right(start.earlier) {
        return start.later;
    }
    start.not_before(arrival.into_iter().flatten().fold(None, |time, next| Some(next.not_before(time))))
}

/// Chooses the instants of a job's submit and eligibility, given when its wait ended. In an hour that comes twice, the
/// shorter wait is taken. An `Eligible` that does not lie within the wait is passed over.
#[inline]
fn settle_arrival([submit, eligible]: [Option<Instants>; 2], start: Time) -> Option<(Time, Time)> {
    let eligible = eligible.map(|eligible| eligible.not_after(start)).filter(|&eligible| eligible <= start);
    let submit = submit.map(|submit| submit.not_after(eligible.unwrap_or(start))).or(eligible)?;
    Some((submit, eligible.unwrap_or(submit).max(submit)))
}

/// Whether the job really started. Older versions of Slurm give a job that was cancelled while pending a start, which
/// equals its end, and some leave `AllocTRES` empty for jobs that ran.
fn was_allocated_nodes(row: &Row<'_>) -> bool {
    let is_over_at_once = || row.cell(Field::Start) == row.cell(Field::End);
    let has_resources = !row.fields.has(Field::Tres) || !row.cell(Field::Tres).is_empty();
    if row.starts_with(Field::State, "pending") {
        false
    } else if row.fields.has(Field::NodeList) {
        !row.starts_with(Field::NodeList, "none ")
            && (has_resources || !is_unknown(row.cell(Field::NodeList)))
    } else if has_resources {
        !(row.starts_with(Field::State, "cancelled") && is_over_at_once())
    } else {
        !matches!(row.cell(Field::Nodes), b"" | b"0")
            && !is_unknown(row.cell(Field::End))
            && !is_over_at_once()
    }
}

/// Reads the elapsed time. It is better than the end less the start, since it leaves out suspensions and is not
/// affected by daylight saving.
fn elapsed(row: &Row<'_>) -> Result<Option<Time>> {
    if row.is_truncated(Field::Elapsed) && row.fields.has(Field::End) {
        return Ok(None);
    }
    row.parse(Field::Elapsed, |text| match text.strip_suffix(".0").unwrap_or(text) {
        // `Elapsed` is written as in 1-02:03:04, and `ElapsedRaw` in seconds.
        text if row.fields.name(Field::Elapsed).len() < "ElapsedRaw".len() => slurm::parse_time(text),
        text if text.contains('.') => {
            Err(Error::new(format!("{} is not a whole number of seconds", quoted(text)))
                .help("save it without thousands separators"))
        }
        text => text.parse(),
    })
}
