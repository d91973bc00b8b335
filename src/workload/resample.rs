//! Resamples a trace by a block bootstrap: the trace is cut into blocks of equal length, and a new trace is drawn from
//! those blocks with replacement. Each seed thus gives another plausible workload.

use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::{Growth, Job, Workload};
use crate::base::error::{Error, Result};
use crate::base::limits;
use crate::base::random::Stream;
use crate::base::units::Time;
use crate::base::warning::{Warning, WarningCode};
use crate::base::wording::counted;

/// With fewer blocks than this, the seeds show little of how such a trace varies.
const FEW: u64 = 5;

/// How a trace is resampled. The new trace is a row of *slots*, each as long as a block.
pub(crate) struct Resampling {
    /// The length of a block.
    pub length: Time,
    pub seed: u64,
    /// Blocks begin at multiples of their length from here. Earlier jobs are not drawn.
    pub source_start: Time,
    /// When the new trace begins.
    pub start: Time,
    /// How much of the first slot lies before `start`, so that jobs keep their time of day and of week.
    pub skipped: Time,
    /// When the new trace ends, if it is a trace of the future. Otherwise it is as long as the old one.
    pub end: Option<Time>,
    /// Indexed by tenant.
    pub growths: Vec<Growth>,
}

impl Workload {
    /// Fills the new trace with whole blocks, and cuts the last short. The jobs must be in order of arrival. May return
    /// a warning.
    ///
    /// Where demand has grown by a factor of 2.3, a slot gets three blocks, and of the third each job has a chance of 0.3.
    pub fn resample(&mut self, resampling: &Resampling) -> Result<Option<Warning>> {
        let &Resampling { length, seed, source_start, start, skipped, ref growths, .. } = resampling;
        let span = self.jobs[self.jobs.len() - 1].submit - source_start + Time::MILLISECOND;
        let whole =
            span.millis().checked_div(length.millis()).ok_or_else(|| Error::new("this must be above 0"))?;
        if whole < 2 {
            return Err(Error::new(format!(
                "the trace's arrivals span {span}, which is less than two blocks"
            ))
            .help("give a shorter time"));
        }
        let end = resampling.end.unwrap_or(start + span).max(start);
        let filled = end - start + skipped;
        resampling.check_size(self, span, end)?;
        let trace = std::mem::replace(self, self.without_jobs());
        self.resampled_blocks = Some(whole);
        let mut streams = vec![Stream::new(seed, &["resample"])];
        for slot in 0..=filled.millis() / length.millis() {
            let offset = Time::from_millis(slot * length.millis());
            let slot_length = length.min(filled - offset);
            let [from, to] = [offset, offset + slot_length].map(|time| start + time.saturating_sub(skipped));
            let layers =
                growths.iter().map(|growth| growth.highest(from, to)).fold(0.0, f64::max).ceil() as usize;
            for layer in 0..layers {
                if layer == streams.len() {
                    streams.push(Stream::new(seed, &["resample", &layer.to_string()]));
                }
                // The trace's last block is short, so only a slot that is just as short can draw it.
                let choices = whole + u64::from(slot == whole && filled == span);
                let block = source_start + Time::from_millis(streams[layer].below(choices) * length.millis());
                let copy =
                    if layer == 0 { format!("@{}", slot + 1) } else { format!("@{}.{layer}", slot + 1) };
                for (_, job) in trace.arrivals_in(block + skipped.saturating_sub(offset)..block + slot_length)
                {
                    let submit = start + offset + (job.submit - block) - skipped;
                    let chance = growths[job.tenant.index()].factor(submit) - layer as f64;
                    if chance >= 1.0 || (chance > 0.0 && trace.draw_for(job, &copy, seed) < chance) {
                        limits::JOBS.check(self.jobs.len() as u64 + 1)?;
                        let id = format!("{}{copy}", trace.id(job));
                        self.push_copy(&id, Job { submit, ..*job }, &trace, resampling.end.is_some());
                    }
                }
            }
        }
        Ok((whole < FEW).then(|| WarningCode::Inconclusive.with(format!("workload.resample has only {} to draw from, so they say little of how much such a trace varies, and intervals are wide", counted(whole, "whole block")))))
    }

    /// A uniform draw from 0 to 1 for one copy of a job. The jobs of one array or Kubernetes workload get the same.
    fn draw_for(&self, job: &Job, copy: &str, seed: u64) -> f64 {
        let group = self.part_of(job).or_else(|| self.group_of(job, &['_', '+']));
        let name = format!("{}{copy}", group.map_or(self.id(job), |(name, _)| name));
        (xxh3_64_with_seed(name.as_bytes(), seed) >> 11) as f64 / (1_u64 << 53) as f64
    }
}

impl Resampling {
    /// Refuses a new trace that would take too many blocks or jobs. `span` is the length of the old one.
    fn check_size(&self, trace: &Workload, span: Time, end: Time) -> Result<()> {
        let [from, to] = [self.start, end].map(|time| time.millis() as f64);
        let volume =
            self.growths.iter().map(|growth| growth.volume(from, to).min(f64::MAX)).fold(to - from, f64::max);
        limits::JOBS.check((volume / self.length.millis() as f64) as u64).map_err(|_| {
            Error::new("the blocks would outnumber the most jobs that a run may have")
                .help("give a longer time, or less growth")
        })?;
        limits::JOBS.check((volume / span.millis() as f64 * trace.jobs.len() as f64) as u64)
    }
}
