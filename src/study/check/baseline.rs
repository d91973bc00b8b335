//! The baseline file of `rackwise check`: the results that a scenario gave when they were last accepted.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use indexmap::IndexMap;
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::lost_jobs::never_run;
use crate::base::error::{Error, Result};
use crate::base::growing::grown;
use crate::base::warning::{Warning, WarningCode};
use crate::base::wording::printable;
use crate::scenario::MergedScenario;
use crate::study::batch::BatchRunner;
use crate::study::sample::{Outcome, Sample};
use crate::study::{Recording, Subject};

const FORMAT: u64 = 1;
/// How many job starts a baseline keeps, over all seeds.
const MAX_STARTS: usize = 30_000;
/// A baseline keeps only the hash of a list of jobs that has more bytes than this.
const MAX_JOB_BYTES: usize = 100_000;
/// The top-level keys that may differ from the baseline's, because they set policy or only say what to measure. A
/// change in any other key makes a different scenario.
const NOT_THE_SCENARIO: &str = "format seed scheduler slurm kueue kube_scheduler policies tenants reservations shapes \
    failover checks";

/// The contents of a baseline file. One from the first release has nothing after `runs`.
#[derive(Deserialize, Serialize)]
pub(crate) struct Baseline {
    format: u64,
    /// The version of rackwise that made the baseline.
    version: String,
    /// A hash of each top-level key of the scenario.
    scenario: BTreeMap<String, String>,
    runs: Vec<Run>,
    /// The scenario's keys, with hashes in place of its files and of long lists of jobs.
    pub(super) settings: Option<MergedScenario>,
    /// The ids of the jobs that did not run on the first seed.
    pub(super) never_run: Option<BTreeSet<String>>,
    /// The values of each metric in the replicates, on one line, with `-` for a run that has none.
    #[serde(default)]
    replicates: IndexMap<String, String>,
}

/// A baseline that has just been made, with the whole run of its first seed.
pub(super) struct Measured {
    pub baseline: Baseline,
    pub first_run: Recording,
}

/// The results of one seed.
#[derive(Deserialize, Serialize)]
struct Run {
    seed: u64,
    #[serde(flatten)]
    outcome: Outcome,
    /// Each job start as `TIME HOSTS ID`, in order of time, so that a diff of the file can be read.
    starts: Vec<String>,
    /// The time of the first start that was left out, if there were too many to keep.
    starts_until: Option<f64>,
}

/// The first job that was treated differently.
#[derive(Serialize)]
pub(crate) struct Divergence {
    pub seed: u64,
    pub job: String,
    /// The job's start in the baseline, or `None` if that is not among the starts that are kept.
    pub before: Option<Start>,
    pub after: Option<Start>,
}

/// When and where a job started, in seconds and as a hostlist.
#[derive(Clone, PartialEq, Serialize)]
pub(crate) struct Start {
    pub time: f64,
    pub hosts: String,
}

fn is_of_the_scenario(key: &str) -> bool {
    !NOT_THE_SCENARIO.split_whitespace().any(|other| other == key)
}

impl Run {
    /// Keeps at most `most` starts, and never only some of those of one instant.
    fn new(recording: &Recording, most: usize) -> Self {
        let (setup, log) = (&recording.setup, &recording.log.starts);
        let until = log.all.get(most).map(|start| start.time);
        let id = |job| setup.workload.id(setup.workload.job(job));
        let mut starts: Vec<_> = log.all.iter().take_while(|start| Some(start.time) != until).collect();
        starts.sort_by_key(|start| (start.time, start.job));
        let starts = starts.into_iter().map(|start| {
            format!(
                "{} {} {}",
                start.time.seconds(),
                setup.cluster.nodes.hostlist(&log.placement(start)),
                id(start.job)
            )
        });
        Self {
            seed: setup.seed,
            outcome: Outcome::from(&recording.summary),
            starts: starts.collect(),
            starts_until: until.map(|time| time.seconds()),
        }
    }

    /// Parses the stored starts, each with its job's id.
    fn starts(&self) -> impl Iterator<Item = (&str, Start)> + Clone {
        self.starts.iter().filter_map(|start| {
            let mut parts = start.splitn(3, ' ');
            let start = Start { time: parts.next()?.parse().ok()?, hosts: parts.next()?.to_owned() };
            Some((parts.next()?, start))
        })
    }

    /// Finds the earliest start that only one of the two runs has.
    fn divergence(&self, later: &Self) -> Option<Divergence> {
        // From the first start that either run left out, the two cannot be compared.
        let known = [self, later].iter().filter_map(|run| run.starts_until).fold(f64::INFINITY, f64::min);
        let common_prefix = self.starts.iter().zip(&later.starts).take_while(|(a, b)| a == b).count();
        let [old, new] = [self, later].map(|run| run.starts().skip(common_prefix));
        let unmatched = [(old.clone(), new.clone()), (new.clone(), old.clone())].into_iter().filter_map(
            |(mut own, others)| {
                let (job, start) = own.next()?;
                let is_in_both = others
                    .take_while(|(_, other)| other.time <= start.time)
                    .any(|(other_job, other)| other_job == job && other == start);
                (start.time < known && !is_in_both).then_some((job, start))
            },
        );
        let (job, _) = unmatched.min_by(|(_, a), (_, b)| a.time.total_cmp(&b.time))?;
        let [before, after] =
            [old, new].map(|mut starts| starts.find(|&(id, _)| id == job).map(|(_, start)| start));
        Some(Divergence { seed: self.seed, job: job.to_owned(), before, after })
    }
}

impl Baseline {
    /// Runs each subject on each seed, to make a new baseline of it.
    pub(super) fn measure(
        batch: &BatchRunner,
        subjects: &[&Subject],
        seeds: &[u64],
    ) -> Vec<Result<Measured>> {
        let runs = batch.run_rows(subjects.len(), seeds.len(), |subject, seed| {
            let recording = subjects[subject].record(batch, seeds[seed])?;
            Ok((Run::new(&recording, MAX_STARTS / seeds.len()), (seed == 0).then_some(recording)))
        });
        let measured = subjects.iter().zip(runs).map(|(subject, own)| {
            let (runs, recordings): (Vec<_>, Vec<_>) = own.into_iter().collect::<Result<_>>()?;
            let first_run = recordings.into_iter().flatten().next().expect("there is a first seed");
            Ok(Measured { baseline: Self::new(batch, subject, runs, &first_run), first_run })
        });
        measured.collect()
    }

    fn new(batch: &BatchRunner, subject: &Subject, runs: Vec<Run>, first_run: &Recording) -> Self {
        let mut scenario = batch.fingerprints(&subject.scenario);
        scenario.retain(|key, _| is_of_the_scenario(key));
        let mut settings = batch.by_content(&subject.scenario);
        for key in [&["jobs"][..], &["workload", "inline"]] {
            if let Some(text) =
                settings.get(key).map(toml::Value::to_string).filter(|it| it.len() > MAX_JOB_BYTES)
            {
                let hash = xxhash_rust::xxh3::xxh3_128(text.as_bytes());
                settings.replace(key, Some(format!("{hash:032x}").into()));
            }
        }
        Self {
            format: FORMAT,
            version: env!("CARGO_PKG_VERSION").to_owned(),
            scenario,
            runs,
            settings: Some(settings),
            never_run: Some(never_run(first_run).map(|job| job.id().to_owned()).collect()),
            replicates: IndexMap::new(),
        }
    }

    /// The figures of a replay's fit are many, and no guard's by default, so only the seeds keep them.
    pub(super) fn keep_replicates(&mut self, replicates: &Sample) {
        for path in replicates.paths().into_iter().filter(|path| !path.starts_with("replay.")) {
            let values = replicates.outcomes.iter().map(|run| run.metrics.get(path));
            let line = values.map(|value| value.map_or("-".to_owned(), f64::to_string)).join(" ");
            self.replicates.insert(path.to_owned(), line);
        }
    }

    /// How many runs a later check can pair with its own.
    pub fn run_count(&self) -> usize {
        self.replicates.first().map_or(self.runs.len(), |(_, line)| line.split(' ').count())
    }

    pub(super) fn replicates(&self) -> Result<Vec<Outcome>> {
        let mut runs = Vec::<Outcome>::new();
        for (path, line) in &self.replicates {
            for (index, value) in line.split(' ').enumerate().filter(|(_, value)| *value != "-") {
                let value = value.parse().ok().filter(|it: &f64| it.is_finite()).ok_or_else(|| {
                    Error::new("this is not a list of numbers").under(&["replicates", path])
                })?;
                grown(&mut runs, index).metrics.insert(path.clone(), value);
            }
        }
        Ok(runs)
    }

    pub fn read(path: &Path) -> Result<Self> {
        let file = std::fs::File::open(path).map_err(|cause| {
            Error::file("read the baseline", path, cause).help("make one with --save-baseline")
        })?;
        let fault = |cause: &dyn std::fmt::Display| {
            Error::new(format!("this is not a baseline: {cause}")).help("make one with --save-baseline")
        };
        let reader = std::io::BufReader::new(encoding_rs_io::DecodeReaderBytes::new(file));
        let value: Value = serde_json::from_reader(reader)
            .map_err(|cause| fault(&cause).at_line(path, cause.line() as u64))?;
        let baseline = match value["format"].as_u64() {
            Some(format @ 2..) => Err(Error::new(format!(
                "this version of rackwise reads baselines of format {FORMAT}, not {format}"
            ))
            .help("a newer format needs a newer rackwise")),
            _ => serde_path_to_error::deserialize::<_, Self>(value).map_err(|cause| fault(&cause)),
        };
        baseline
            .and_then(|it| {
                if it.runs.is_empty() { Err(fault(&"it has no runs")) } else { it.replicates().map(|_| it) }
            })
            .map_err(|error| error.at(path.display().to_string()))
    }

    /// Warns if another version of rackwise made the baseline.
    pub(super) fn version_warning(&self, new: &Self) -> Option<Warning> {
        (self.version != new.version).then(|| {
            let [old, new] = [self, new].map(|it| printable(&it.version));
            WarningCode::OtherVersion.with(format!(
                "the baseline is from rackwise {old} and this is {new}, which may itself be what has changed"
            ))
        })
    }

    pub(super) fn seeds(&self) -> Vec<u64> {
        self.runs.iter().map(|run| run.seed).collect()
    }

    pub(super) fn sample(&self, resampled_blocks: Option<u64>) -> Sample {
        Sample::new(self.runs.iter().map(|run| run.outcome.clone()).collect(), resampled_blocks)
    }

    /// The top-level keys in which the scenarios of two baselines differ.
    pub(super) fn mismatches(&self, other: &Self) -> Vec<String> {
        let keys = BTreeSet::from_iter(self.scenario.keys().chain(other.scenario.keys()));
        let differs =
            |key: &&String| is_of_the_scenario(key) && self.scenario.get(*key) != other.scenario.get(*key);
        keys.into_iter().filter(differs).cloned().collect()
    }

    /// Whether `pair` holds for the outcomes of each seed in two baselines.
    pub(super) fn agrees(&self, other: &Self, pair: impl Fn(&Outcome, &Outcome) -> bool) -> bool {
        self.runs.iter().zip(&other.runs).all(|(own, other)| pair(&own.outcome, &other.outcome))
    }

    /// The first job that was treated differently, on the first seed that has one.
    pub(super) fn divergence(&self, later: &Self) -> Option<Divergence> {
        self.runs.iter().zip(&later.runs).find_map(|(run, later)| run.divergence(later))
    }
}
