//! Draws the jobs that arrive after the snapshot, by copying stretches of the history. That keeps bursts, arrays and
//! chains of dependencies together.

use jiff::ZonedDateTime;

use super::history::{History, Window, are_parts_of_one};
use super::run_times::Draws;
use crate::base::error::Result;
use crate::base::random::Stream;
use crate::base::units::Time;
use crate::scenario::JobKeys;
use crate::workload::Workload;
use crate::workload::log::RunEnd;

/// The waiting jobs enter a run after one second, and new jobs come behind them.
const EARLIEST: Time = Time::from_millis(2000);
/// A shorter history says nothing about the rate of arrivals.
const LEAST_SPAN: Time = Time::from_millis(600_000);
/// With this much history, each day can be drawn from at least two.
const LEAST_SPAN_FOR_DAYS: Time = Time::from_millis(3 * DAY);
/// A shorter history is cut into this many blocks.
const BLOCKS: u64 = 8;
const DAY: u64 = Time::DAY.millis();

/// How stretches of the history are chosen.
#[derive(Clone, Copy)]
pub(super) enum Method {
    /// No job arrives.
    None,
    /// Each block begins at a random moment, and wraps around at the end of the history.
    Blocks(Window),
    /// Each day is a copy of a day of the history: a working day of a working day, and a Saturday or Sunday of one of those.
    Days {
        window: Window,
        /// The snapshot's time of day in milliseconds, and its day counted from Monday.
        time_of_day: u64,
        weekday: u64,
    },
}

/// A job of the history, with when it arrived.
struct Arrival {
    ago: Time,
    job: usize,
}

pub(super) struct Arrivals {
    pub method: Method,
    /// The oldest comes first.
    all: Vec<Arrival>,
}

/// A stretch of the history that is copied into the future.
struct Stretch {
    /// How long ago the stretch began.
    ago: Time,
    length: Time,
    /// When its copy begins.
    at: Time,
}

impl Arrivals {
    /// Only the jobs for which `can_recur` holds arrive again.
    pub fn new(history: &History, date: Option<&ZonedDateTime>, can_recur: impl Fn(usize) -> bool) -> Self {
        let Some(window) = history.window.filter(|window| window.span() >= LEAST_SPAN) else {
            return Self { method: Method::None, all: Vec::new() };
        };
        let method = match date.filter(|_| history.is_dated && window.span() >= LEAST_SPAN_FOR_DAYS) {
            Some(date) => Method::Days {
                window,
                time_of_day: date.time().duration_since(jiff::civil::Time::midnight()).as_millis() as u64,
                weekday: date.weekday().to_monday_zero_offset() as u64,
            },
            None => Method::Blocks(window),
        };
        let arrivals = history.jobs.iter().enumerate().filter_map(|(index, job)| {
            // A job that was held, or waited for something that is not known, arrives when it became eligible.
            let terms = &job.keys.terms;
            let is_released_by_run = terms.depends_on.is_some() || terms.array_limit.is_some();
            let ago = if is_released_by_run { job.submitted } else { job.eligible? };
            (window.contains(ago) && can_recur(index)).then_some(Arrival { ago, job: index })
        });
        let mut all = Vec::from_iter(arrivals);
        all.sort_by_key(|arrival| std::cmp::Reverse(arrival.ago));
        Self { method, all }
    }

    /// The indices of the history's jobs that may arrive.
    pub fn jobs(&self) -> impl ExactSizeIterator<Item = usize> {
        self.all.iter().map(|arrival| arrival.job)
    }

    /// The time in which so many jobs arrive, on average.
    pub fn time_for(&self, jobs: u64) -> Time {
        match self.method {
            Method::Blocks(window) | Method::Days { window, .. } if !self.all.is_empty() => {
                Time::from_millis(window.span().millis() * jobs / self.all.len() as u64)
            }
            _ => Time::NEVER,
        }
    }

    /// Adds the jobs that arrive before `until`. A later `until` adds more, and changes none of these.
    pub fn add(
        &self,
        history: &History,
        until: Time,
        mut stream: Stream,
        draws: &mut Draws<'_>,
        workload: &mut Workload,
    ) -> Result<()> {
        // The ids of copies then end in `@` and a number, and dependencies and arrays hold within each copy.
        workload.resampled_blocks = Some(1);
        for (copy, stretch) in self.method.stretches(until, &mut stream).into_iter().enumerate() {
            let [first, end] = [stretch.ago, stretch.ago - stretch.length]
                .map(|bound| self.all.partition_point(|arrival| arrival.ago > bound));
            let mut previous = None;
            for &Arrival { ago, job: index } in &self.all[first..end] {
                let (job, submit) = (&history.jobs[index], (stretch.at + (stretch.ago - ago)).max(EARLIEST));
                if submit >= until {
                    break;
                }
                let duration = match (previous, job.run) {
                    (Some((other, duration)), _) if are_parts_of_one(other, job) => duration,
                    (_, Some(run)) if run.end == RunEnd::Finished => run.length,
                    (_, run) => {
                        let drawn = draws.run_time(index, run.map_or(Time::ZERO, |run| run.length));
                        drawn.min(job.keys.time_limit.unwrap_or(Time::NEVER))
                    }
                };
                previous = Some((job, duration));
                let mut keys =
                    JobKeys { submit: Some(submit), duration: Some(duration), ..(*job.keys).clone() };
                // The log counts from the submit, and the copy may arrive later than that.
                let held_for = job.submitted.saturating_sub(ago);
                keys.terms.cancel_after = keys.terms.cancel_after.map(|delay| delay.saturating_sub(held_for));
                workload.add(&format!("{}@{copy}", job.id), keys)?;
            }
        }
        Ok(())
    }
}

impl Method {
    fn stretches(self, until: Time, stream: &mut Stream) -> Vec<Stretch> {
        match self {
            Self::None => Vec::new(),
            Self::Blocks(window) => blocks(window, until, stream),
            Self::Days { window, time_of_day, weekday } => days(window, time_of_day, weekday, until, stream),
        }
    }
}

/// A short history gives only a rough rate. So a run first draws as many blocks as the history has, and then makes its
/// future from those alone, which lets the rate differ between runs as much as it might between such histories.
fn blocks(window: Window, until: Time, stream: &mut Stream) -> Vec<Stretch> {
    let span = window.span().millis();
    let length = (span / BLOCKS).min(DAY);
    let offsets = Vec::from_iter((0..span / length).map(|_| stream.below(span)));
    let mut stretches = Vec::new();
    for at in (0..until.millis()).step_by(length as usize) {
        let offset = offsets[stream.below(offsets.len() as u64) as usize];
        let before_wrap = length.min(span - offset);
        for (offset, length, at) in [(offset, before_wrap, at), (0, length - before_wrap, at + before_wrap)] {
            let [offset, length, at] = [offset, length, at].map(Time::from_millis);
            stretches.push(Stretch { ago: window.oldest - offset, length, at });
        }
    }
    stretches
}

fn days(window: Window, time_of_day: u64, weekday: u64, until: Time, stream: &mut Stream) -> Vec<Stretch> {
    let stretches = (0..(time_of_day + until.millis()).div_ceil(DAY)).map(|day| {
        let (begin, end) = ((day * DAY).saturating_sub(time_of_day), (day + 1) * DAY - time_of_day);
        // The day is a copy of one that lies so many days before it, all within the window.
        let shifts = (window.newest.millis() + end).div_ceil(DAY)..=(window.oldest.millis() + begin) / DAY;
        let is_weekend = |shift: u64| (weekday + day + 7 - shift % 7) % 7 >= 5;
        let alike = Vec::from_iter(shifts.clone().filter(|&shift| is_weekend(shift) == is_weekend(0)));
        let shifts = if alike.len() >= 2 { alike } else { shifts.collect() };
        let shift = shifts[stream.below(shifts.len() as u64) as usize];
        let [ago, length, at] = [shift * DAY - begin, end - begin, begin].map(Time::from_millis);
        Stretch { ago, length, at }
    });
    stretches.collect()
}
