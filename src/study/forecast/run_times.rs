//! Draws a job's run time from those of the jobs that are most like it.
//!
//! Jobs fall into *classes* at several levels, from the tasks of one array to all jobs. A class that has n run times
//! gives one of its own with probability n / (n + w), and otherwise leaves the draw to the next wider class. That is a
//! hierarchy of Dirichlet processes (Teh et al., 2006). The weight w of each level is the one under which the site's own
//! finished jobs are best predicted from each other.
//!
//! A job that has not finished says only that its run time is longer than it has run. If such a job is drawn, the draw
//! is repeated among the run times that are longer still. That is Efron's redistribution to the right, which gives the
//! distribution of Kaplan and Meier. The draw for a running job begins in the same way, at the time that it has run.

use indexmap::IndexSet;
use itertools::Itertools;
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

use super::history::{History, are_parts_of_one};
use super::site::owner;
use crate::base::random::Stream;
use crate::base::slurm::UNLIMITED;
use crate::base::units::{Gpus, Time};
use crate::workload::log::{LoggedJob, RunEnd, array_name};

/// Without any history, half of the jobs that have no time limit are taken to end within this.
pub(super) const ASSUMED_MEDIAN: Time = Time::HOUR;
/// Run times are compared in bins, of which this many make a doubling.
const BINS_IN_A_DOUBLING: f64 = 2.0;
/// The bins from a second to a year.
const BINS: f64 = 25.0 * BINS_IN_A_DOUBLING;
/// The weights that are tried are 2 to these powers. A weak prior, normal in the power with this deviation, keeps the
/// weight near 1 while the history says little.
const WEIGHT_POWERS: std::ops::RangeInclusive<i32> = -8..=12;
const POWER_DEVIATION: f64 = 3.0;

/// What the jobs of a class have in common. Each level has that of the wider ones too.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Level {
    All,
    /// They have a time limit, or they have none.
    HasLimit,
    /// Their limits are within a factor of four. Jobs without a limit have one tenant.
    Band,
    Limit,
    Owner,
    Size,
    Array,
}

/// The widest comes first.
const LEVELS: [Level; 7] =
    [Level::All, Level::HasLimit, Level::Band, Level::Limit, Level::Owner, Level::Size, Level::Array];

#[derive(PartialEq, Eq, Hash)]
enum ClassKey<'a> {
    All,
    HasLimit(bool),
    Band(u32),
    Tenant(&'a str),
    Limit(Time),
    /// The first field is the class one level up.
    Owner(u32, &'a str, &'a str),
    Size(u32, Gpus),
    /// The array's name and submit.
    Array(u32, &'a str, Time),
}

/// Where one job stands in the hierarchy.
#[derive(Clone, Copy)]
struct Kind {
    /// Indexed by level.
    classes: [Option<u32>; LEVELS.len()],
    /// In seconds.
    limit: Option<f64>,
}

/// A run time, in the unit of its class.
#[derive(Clone, Copy)]
struct Sample {
    value: f64,
    is_finished: bool,
}

/// One job's run, as the history has it.
struct Observation {
    kind: Kind,
    seconds: f64,
    is_finished: bool,
    /// An array counts once outside its own class, by its first task, so that a large one does not drown other jobs.
    is_later_task: bool,
}

pub(super) struct RunTimes {
    /// Indexed like the jobs of the history.
    kinds: Vec<Kind>,
    /// Indexed by class, and each in ascending order.
    samples: Vec<Vec<Sample>>,
    /// Indexed by level.
    weights: [f64; LEVELS.len()],
    /// The deviation of the logarithms of run times within an array.
    task_deviation: f64,
}

impl Kind {
    fn new<'a>(job: &'a LoggedJob, classes: &mut IndexSet<ClassKey<'a>, FxBuildHasher>) -> Self {
        let limit = job.keys.time_limit.filter(|&limit| Time::ZERO < limit && limit < UNLIMITED);
        let tenant = job.keys.tenant.as_deref().unwrap_or("");
        let mut wider = 0;
        let classes = LEVELS.map(|level| {
            let key = match (level, limit) {
                (Level::All, _) => ClassKey::All,
                (Level::HasLimit, _) => ClassKey::HasLimit(limit.is_some()),
                (Level::Band, Some(limit)) => ClassKey::Band(limit.millis().ilog(4)),
                (Level::Band, None) => ClassKey::Tenant(tenant),
                (Level::Limit, _) => ClassKey::Limit(limit?),
                (Level::Owner, _) => ClassKey::Owner(
                    wider,
                    tenant,
                    owner(&job.id, job.keys.terms.user.as_deref()).unwrap_or(""),
                ),
                (Level::Size, _) => ClassKey::Size(wider, job.keys.request.gpus()),
                (Level::Array, _) => ClassKey::Array(wider, array_name(&job.id)?, job.submitted),
            };
            wider = classes.insert_full(key).0 as u32;
            Some(wider)
        });
        Self { classes, limit: limit.map(Time::seconds) }
    }

    /// The seconds in one unit of a class. Where limits differ, run times are shares of them.
    fn unit(&self, level: Level) -> f64 {
        self.limit.filter(|_| matches!(level, Level::HasLimit | Level::Band)).unwrap_or(1.0)
    }

    /// The share of jobs that run for longer than `least`, by the assumption that stands in for a history.
    fn assumed_survival(&self, least: f64) -> f64 {
        let median = ASSUMED_MEDIAN.seconds();
        self.limit.map_or(median / (median + least), |limit| (1.0 - least / limit).max(0.0))
    }

    /// Inverts `assumed_survival`, given that the job runs for longer than `least`.
    fn assumed_run_time(&self, least: f64, uniform: f64) -> f64 {
        match self.limit {
            Some(limit) => least + uniform * (limit - least).max(0.0),
            None => least + (ASSUMED_MEDIAN.seconds() + least) * uniform / (1.0 - uniform),
        }
    }
}

impl Observation {
    /// The class of a level that has this run among its samples.
    fn counted_in(&self, level: Level) -> Option<u32> {
        self.kind.classes[level as usize].filter(|_| level == Level::Array || !self.is_later_task)
    }

    fn value(&self, level: Level) -> f64 {
        self.seconds / self.kind.unit(level)
    }
}

impl RunTimes {
    pub fn new(history: &History) -> Self {
        let mut classes = IndexSet::default();
        let kinds = Vec::from_iter(history.jobs.iter().map(|job| Kind::new(job, &mut classes)));
        let observations = observations(history, &kinds);
        let mut samples = vec![Vec::new(); classes.len()];
        for (run, level) in itertools::iproduct!(&observations, LEVELS) {
            if let Some(class) = run.counted_in(level) {
                samples[class as usize]
                    .push(Sample { value: run.value(level), is_finished: run.is_finished });
            }
        }
        for class in &mut samples {
            class.sort_by(|a, b| a.value.total_cmp(&b.value));
        }
        Self {
            kinds,
            samples,
            weights: fit_weights(&observations),
            task_deviation: task_deviation(&observations),
        }
    }

    /// Begins the draws of one run.
    pub fn draws(&self, stream: Stream) -> Draws<'_> {
        Draws { run_times: self, stream, drawn: FxHashMap::default() }
    }
}

/// Returns the runs of the history, the earliest first.
fn observations(history: &History, kinds: &[Kind]) -> Vec<Observation> {
    let jobs = &history.jobs;
    let wholes =
        (0..jobs.len()).filter(|&index| index == 0 || !are_parts_of_one(&jobs[index - 1], &jobs[index]));
    let mut runs =
        Vec::from_iter(wholes.filter_map(|index| Some((index, history.observed_run(&jobs[index])?))));
    // Tasks that started together go by their ids, since whether one has finished must not decide which is first.
    runs.sort_by_key(|&(index, run)| (std::cmp::Reverse(run.started), &jobs[index].id));
    let mut arrays = FxHashSet::default();
    let observations = runs.into_iter().map(|(index, run)| Observation {
        kind: kinds[index],
        seconds: run.length.seconds().max(1.0),
        is_finished: run.end == RunEnd::Finished,
        is_later_task: kinds[index].classes[Level::Array as usize].is_some_and(|array| !arrays.insert(array)),
    });
    observations.collect()
}

/// Finds each level's weight, from the widest down, by leaving out one finished job at a time and predicting its bin.
fn fit_weights(observations: &[Observation]) -> [f64; LEVELS.len()] {
    let finished = Vec::from_iter(observations.iter().filter(|run| run.is_finished));
    // Indexed like `finished`: the chance of the job's bin, by the levels that have been fitted.
    let mut chances = vec![1.0 / BINS; finished.len()];
    LEVELS.map(|level| {
        let bin = |run: &Observation| (libm::log2(run.value(level)) * BINS_IN_A_DOUBLING).floor() as i32;
        let (mut in_class, mut in_bin) = (FxHashMap::<_, f64>::default(), FxHashMap::<_, f64>::default());
        for run in &finished {
            if let Some(class) = run.counted_in(level) {
                *in_class.entry(class).or_default() += 1.0;
                *in_bin.entry((class, bin(run))).or_default() += 1.0;
            }
        }
        // How many other jobs are in each job's bin, and in its class.
        let others = Vec::from_iter(finished.iter().map(|run| {
            let Some(class) = run.kind.classes[level as usize] else { return (0.0, 0.0) };
            let own = f64::from(run.counted_in(level).is_some());
            (in_bin.get(&(class, bin(run))).unwrap_or(&own) - own, in_class.get(&class).unwrap_or(&own) - own)
        }));
        let chance = |index: usize, wider: f64, weight: f64| {
            let (alike, all) = others[index];
            (alike + weight * wider) / (all + weight)
        };
        let judged =
            (0..finished.len()).filter(|&it| finished[it].counted_in(level).is_some() && others[it].1 > 0.0);
        let scores = WEIGHT_POWERS.map(f64::from).map(|power| {
            let weight = libm::exp2(power);
            let fit: f64 = judged.clone().map(|index| libm::log(chance(index, chances[index], weight))).sum();
            (fit - power * power / (2.0 * POWER_DEVIATION * POWER_DEVIATION), weight)
        });
        let weight = scores.max_by(|a, b| a.0.total_cmp(&b.0)).map_or(1.0, |(_, weight)| weight);
        for (index, wider) in chances.iter_mut().enumerate() {
            *wider = chance(index, *wider, weight);
        }
        weight
    })
}

/// Estimates the deviation from the median gap between one finished task of an array and the next, which a few failed
/// tasks do not sway.
fn task_deviation(observations: &[Observation]) -> f64 {
    /// The median distance between two standard normal draws.
    const MEDIAN_GAP: f64 = 0.6745 * std::f64::consts::SQRT_2;
    let mut previous = FxHashMap::default();
    let gaps = observations.iter().filter(|run| run.is_finished).filter_map(|run| {
        let before = previous.insert(run.counted_in(Level::Array)?, run.seconds)?;
        Some(libm::log(run.seconds / before).abs())
    });
    let gaps = Vec::from_iter(gaps.sorted_by(f64::total_cmp));
    gaps.get(gaps.len() / 2).map_or(0.0, |gap| gap / MEDIAN_GAP)
}

/// The run times of one run. A draw joins the narrow classes of its job, as in Pólya's urn, so that the tasks of a new
/// array are as alike as those of earlier arrays were.
pub(super) struct Draws<'a> {
    run_times: &'a RunTimes,
    stream: Stream,
    /// By class, and each in ascending order.
    drawn: FxHashMap<u32, Vec<Sample>>,
}

impl Draws<'_> {
    /// Draws the whole run time of the history's job of this index, which has already run for `elapsed`.
    pub fn run_time(&mut self, job: usize, elapsed: Time) -> Time {
        let kind = self.run_times.kinds[job];
        let (mut least, mut widest) = (elapsed.seconds(), Level::Array);
        let seconds = loop {
            let Some((level, sample)) = self.pick(&kind, least) else {
                widest = Level::All;
                break kind.assumed_run_time(least, self.stream.uniform());
            };
            widest = widest.min(level);
            let seconds = sample.value * kind.unit(level);
            if sample.is_finished {
                break if level == Level::Array { self.blurred(&kind, seconds).max(least) } else { seconds };
            }
            // The margin keeps a rounding error from letting the same sample be picked again.
            least = seconds * (1.0 + 1e-12);
        };
        // The draw for a running job is known to be long, so it would mislead about jobs that are merely alike.
        let shared_from = widest.max(if elapsed > Time::ZERO { Level::Array } else { Level::Owner });
        for class in kind.classes[shared_from as usize..].iter().flatten() {
            let drawn = self.drawn.entry(*class).or_default();
            let place = drawn.partition_point(|other| other.value <= seconds);
            drawn.insert(place, Sample { value: seconds, is_finished: true });
        }
        Time::from_millis(1000 * seconds.clamp(1.0, UNLIMITED.seconds()).round() as u64)
    }

    /// The next task of an array need not run just as long as one of the few before it. Around the mean of n tasks, the
    /// next has 2 / n more of the variance than they have, which is added here.
    fn blurred(&mut self, kind: &Kind, seconds: f64) -> f64 {
        let RunTimes { samples, task_deviation, .. } = self.run_times;
        let tasks =
            kind.classes[Level::Array as usize].map_or(0, |array| samples[array as usize].len()).max(1);
        seconds * libm::exp(task_deviation * (2.0 / tasks as f64).sqrt() * self.stream.normal())
    }

    /// Picks one of the samples that are longer than `least` seconds. `None` leaves the draw to the assumption.
    fn pick(&mut self, kind: &Kind, least: f64) -> Option<(Level, Sample)> {
        let mut survival = kind.assumed_survival(least);
        let choices = LEVELS.map(|level| {
            let class = kind.classes[level as usize]?;
            let drawn = self.drawn.get(&class).map_or(&[][..], Vec::as_slice);
            let all = [&self.run_times.samples[class as usize][..], drawn];
            let bound = least / kind.unit(level);
            let longer = all.map(|samples| &samples[samples.partition_point(|it| it.value <= bound)..]);
            let count = |[known, drawn]: [&[Sample]; 2]| (known.len() + drawn.len()) as f64;
            // The wider classes weigh only with their share of run times that are long enough.
            let weight = self.run_times.weights[level as usize];
            let total = count(longer) + weight * survival;
            survival = total / (count(all) + weight);
            Some((level, longer, total))
        });
        choices.into_iter().rev().flatten().find_map(|(level, [known, drawn], total)| {
            let index = (self.stream.uniform() * total) as usize;
            Some((level, *known.get(index).or_else(|| drawn.get(index - known.len()))?))
        })
    }
}
