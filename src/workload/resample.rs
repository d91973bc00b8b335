//! Resamples a trace by a block bootstrap: the trace is cut into blocks of equal length, and a new trace is drawn from
//! those blocks with replacement. Each seed thus gives another plausible workload.

use super::{Job, Workload};
use crate::base::error::{Error, Result};
use crate::base::limits;
use crate::base::random::Stream;
use crate::base::units::Time;
use crate::base::warning::{Warning, WarningCode};
use crate::base::wording::counted;

/// With fewer blocks than this, the seeds show little of how such a trace varies.
const FEW: u64 = 5;

impl Workload {
    /// Fills the trace's span with whole blocks, and cuts the last short. Blocks begin at multiples of their length
    /// from the first submit, so that jobs keep their time of day and of week. May return a warning.
    pub fn resample(&mut self, length: Time, seed: u64) -> Result<Option<Warning>> {
        self.sort_by_arrival();
        let (first, last) = (self.jobs[0].submit, self.jobs[self.jobs.len() - 1].submit);
        let span = last - first + Time::MILLISECOND;
        let whole =
            span.millis().checked_div(length.millis()).ok_or_else(|| Error::new("this must be above 0"))?;
        if whole < 2 {
            return Err(Error::new(format!(
                "the trace's arrivals span {span}, which is less than two blocks"
            ))
            .help("give a shorter time"));
        }
        limits::JOBS.check(whole).map_err(|_| {
            Error::new("the blocks would outnumber the most jobs that a run may have")
                .help("give a longer time")
        })?;
        let trace = std::mem::replace(self, self.without_jobs());
        self.resampled_blocks = Some(whole);
        let jobs = &trace.jobs;
        let mut stream = Stream::new(seed, &["resample"]);
        let block_start = |block| first + Time::from_millis(block * length.millis());
        for slot in 0..=whole {
            let slot_length = length.min(first + span - block_start(slot));
            // The trace's last block is short, so only the last slot, which is just as short, can draw it.
            let source_start = block_start(stream.below(whole + u64::from(slot == whole)));
            let [begin, end] = [source_start, source_start + slot_length]
                .map(|time| jobs.partition_point(|job| job.submit < time));
            limits::JOBS.check((self.jobs.len() + end - begin) as u64)?;
            for job in &jobs[begin..end] {
                let copy = Job { submit: block_start(slot) + (job.submit - source_start), ..*job };
                self.push_copy(&format!("{}@{}", trace.id(job), slot + 1), copy, &trace);
            }
        }
        Ok((whole < FEW).then(|| WarningCode::Inconclusive.with(format!("workload.resample has only {} to draw from, so they say little of how much such a trace varies, and intervals are wide", counted(whole, "whole block")))))
    }
}
