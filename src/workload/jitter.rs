//! Shifts a trace's times a little. A schedule is chaotic, so one replay cannot tell a change that harms from one that
//! only reshuffles the jobs. Several jittered replays can.
//!
//! Baselines store the results of jittered runs, so the same seed must always give the same shifts.

use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::{Job, Workload};
use crate::base::units::Time;

/// A run time changes by up to this share of itself, and a submit by up to this share of the median run time.
const SHARE: f64 = 0.05;

/// A number from -1 to 1 that depends only on the seed and the times. Jobs that came together, such as the tasks of an
/// array, thus stay together, and two scenarios with one trace get the same shifts.
fn draw(seed: u64, times: [Time; 2]) -> f64 {
    let hash = xxh3_64_with_seed(times.map(|time| time.millis().to_le_bytes()).as_flattened(), seed);
    (hash >> 11) as f64 / (1_u64 << 52) as f64 - 1.0
}

fn shifted(time: Time, millis: f64) -> Time {
    Time::from_millis(time.millis().saturating_add_signed(millis as i64))
}

impl Workload {
    /// Jitters the jobs at the first `traced` positions. The jobs must be in order of arrival, and stay so. No job
    /// crosses its time limit.
    pub fn jitter(&mut self, traced: usize, seed: u64) {
        let is_traced = |job: &Job| (job.position as usize) < traced;
        let mut durations =
            Vec::from_iter(self.jobs.iter().filter(|job| is_traced(job)).map(|job| job.duration));
        durations.sort_unstable();
        let Some(median) = durations.get(durations.len() / 2) else { return };
        for index in 0..self.jobs.len() {
            let job = self.jobs[index];
            if is_traced(&job) && job.duration < job.stated_limit && self.terms(&job).cancel_after.is_none() {
                let change = SHARE * job.duration.millis() as f64 * draw(seed, [job.submit, job.duration]);
                self.jobs[index].duration = shifted(job.duration, change).min(job.stated_limit);
            }
        }
        for stretch in self.jobs.chunk_by_mut(|a, b| is_traced(a) == is_traced(b)) {
            if is_traced(&stretch[0]) {
                shift_submits(stretch, SHARE * median.millis() as f64, seed);
            }
        }
    }
}

/// Moves each submit by up to `most` milliseconds, but not past those of the first and the last job.
fn shift_submits(jobs: &mut [Job], most: f64, seed: u64) {
    let (first, last) = (jobs[0].submit, jobs[jobs.len() - 1].submit);
    let together = |a: &Job, b: &Job| a.submit == b.submit;
    let mut times = Vec::from_iter(jobs.chunk_by(together).map(|group| {
        let submit = group[0].submit;
        shifted(submit, most * draw(seed, [submit, Time::NEVER])).clamp(first, last)
    }));
    times.sort_unstable();
    // Jobs that run at time 0 must still arrive then.
    times[0] = first;
    for (group, time) in jobs.chunk_by_mut(together).zip(times) {
        group.iter_mut().for_each(|job| job.submit = time);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::scenario::JobKeys;

    #[test]
    fn jobs_move_by_a_twentieth_and_keep_their_order_their_company_and_their_limits() {
        let seconds = |count: u64| Time::from_millis(1000 * count);
        let mut before = Workload::new();
        for index in 0..1000 {
            let (submit, duration) = (Some(seconds(index / 2 * 10)), Some(seconds(1000)));
            let time_limit = Some(seconds([1000, 1010, 9000][index as usize % 3]));
            before.add("", JobKeys { submit, duration, time_limit, ..JobKeys::default() }).unwrap();
        }
        let mut after = before.clone();
        after.jitter(1000, 7);
        let pairs = || before.jobs.iter().zip(&after.jobs);
        let most =
            |time: fn(&Job) -> Time| pairs().map(|(a, b)| time(a).millis().abs_diff(time(b).millis())).max();
        for shift in [most(|job| job.submit), most(|job| job.duration)] {
            assert!((25_000..=50_000).contains(&shift.unwrap()), "{shift:?}");
        }
        assert!(after.jobs.is_sorted_by_key(|job| job.submit));
        assert!(after.jobs.chunks(2).all(|pair| pair[0].submit == pair[1].submit));
        assert!(after.jobs.iter().all(|job| job.duration <= job.time_limit()));
        assert!(after.jobs.iter().step_by(3).all(|job| job.duration == seconds(1000)));
    }
}
