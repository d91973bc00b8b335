//! A sweep that records each run in a folder, so that it can be resumed, and shared among processes as shards.
//!
//! `grid` numbers the runs, and `journal` stores them.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use xxhash_rust::xxh3::xxh3_128;

use super::Interval;
use super::batch::BatchRunner;
use super::grid::Grid;
pub(crate) use super::journal::Entry;
use super::journal::{self, CheckedPeriod, Journal, Journals, Position};
use super::sample::{CheckResult, Sample};
use super::vary::{self, Vary};
use crate::base::error::{Error, Result};
use crate::base::interrupt;
use crate::base::wording::{listed, quoted};
use crate::measure::{Checks, Requirement};
use crate::placement::{self, Program};
use crate::scenario::{Role, Scenario};

/// A grid of runs, with the folder that records them.
pub(crate) struct Sweep<'a> {
    batch: &'a BatchRunner,
    grid: Grid,
    folder: PathBuf,
    /// How many runs the grid has.
    pub runs: usize,
}

/// An index of the runs that a sweep's folder holds. The entries themselves stay on disk.
pub(crate) struct Results {
    journals: Journals,
    /// Keyed by the number of the run.
    recorded: BTreeMap<usize, RecordedRun>,
    /// For each metric's path, the first run that has the metric, and its position among that run's metrics. This
    /// gives the columns an order that does not depend on which runs finished first.
    metrics: HashMap<String, (usize, usize)>,
    /// The versions of rackwise that wrote the recorded runs.
    pub versions: BTreeSet<String>,
    /// The runs that have warnings.
    pub warned: BTreeSet<usize>,
}

/// What the runs at one point of the grid gave.
pub(crate) struct PointFigures {
    /// The mean of each metric that was asked for.
    pub intervals: Vec<Option<Interval>>,
    /// The result of each of the scenario's checks. `None` if some run is missing, or lacks what the checks need.
    pub checks: Option<Vec<CheckResult>>,
}

/// Where a run's entry lies in the journals.
struct RecordedRun {
    position: Position,
    has_failed: bool,
}

/// The part of a sweep that one process does: every `count`th run, beginning with run `index`.
#[derive(Clone, Copy)]
pub(crate) struct Shard {
    /// Counted from 1.
    index: usize,
    count: usize,
}

impl std::str::FromStr for Shard {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let shard = text
            .split_once('/')
            .and_then(|(index, count)| Some(Self { index: index.parse().ok()?, count: count.parse().ok()? }));
        shard.filter(|shard| (1..=shard.count).contains(&shard.index)).ok_or_else(|| {
            Error::new(format!("--shard {} is not one of so many", quoted(text)))
                .help("they count from 1, as in 1/4 to 4/4")
        })
    }
}

impl<'a> Sweep<'a> {
    pub fn new(
        batch: &'a BatchRunner,
        scenario: Scenario,
        varies: &[String],
        seeds: u64,
        folder: &Path,
    ) -> Result<Self> {
        let grid = Grid::new(scenario, varies, seeds)?;
        Ok(Self { batch, runs: grid.runs, grid, folder: folder.join("runs") })
    }

    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.grid.varies.iter().map(|vary| vary.key.as_str())
    }

    /// The values of each varied key, in the order of `keys`.
    pub fn values(&self) -> impl Iterator<Item = Vec<&str>> {
        self.grid.varies.iter().map(|vary| vary.values.iter().map(String::as_str).collect())
    }

    pub fn seeds(&self) -> &[u64] {
        &self.grid.seeds
    }

    /// The figures at one point of the grid, over the seeds that are done.
    pub fn figures(&self, results: &Results, point: usize, paths: &[String]) -> Result<PointFigures> {
        let first = point * self.grid.seeds.len();
        let runs = Vec::from_iter(results.recorded.range(first..first + self.grid.seeds.len()));
        let outcomes = runs
            .iter()
            .filter(|(_, it)| !it.has_failed)
            .map(|&(&run, _)| Ok(results.entry(run)?.into_outcome()));
        let blocks = self.grid.scenario(first).ok().and_then(|it| self.batch.resampled_blocks(&it));
        let sample = Sample::new(outcomes.collect::<Result<_>>()?, blocks);
        let requirements = self.requirements(first);
        // The journals of format 1 need not have periods.
        let lacks_periods = requirements.iter().any(|it| it.is_of_each_period)
            && sample.outcomes.iter().any(|it| it.periods.is_empty());
        let can_be_judged = sample.outcomes.len() == self.grid.seeds.len() && !lacks_periods;
        Ok(PointFigures {
            intervals: paths.iter().map(|path| sample.interval(path)).collect(),
            checks: can_be_judged.then(|| requirements.iter().map(|it| sample.evaluate(it)).collect()),
        })
    }

    /// The conditions that a run is held to. A mistake in them is reported by the run.
    fn requirements(&self, run: usize) -> Vec<Requirement> {
        let checks = self.grid.scenario(run).and_then(|scenario| Checks::from_scenario(&scenario));
        checks.map(|checks| checks.requirements).unwrap_or_default()
    }

    /// The number of the run that a journal entry records, or `None` if the entry is from another sweep.
    fn run_of(&self, Entry { settings, seed, .. }: &Entry) -> Option<usize> {
        let Grid { varies, seeds, .. } = &self.grid;
        let seed = usize::try_from(seed.wrapping_sub(seeds[0])).ok()?;
        if seed >= seeds.len() || settings.len() != varies.len() {
            return None;
        }
        let mut point = 0;
        for Vary { key, values } in varies {
            point = point * values.len() + values.get_index_of(settings.get(key)?)?;
        }
        Some(point * seeds.len() + seed)
    }

    /// The files that the values of `--vary` name.
    pub fn varied_files(&self) -> Vec<PathBuf> {
        let settings =
            self.grid.varies.iter().flat_map(|vary| vary.values.iter().map(|value| (&vary.key, value)));
        let scenarios =
            settings.filter_map(|(key, value)| vary::apply(Scenario::sized_to_trace(), key, value).ok());
        scenarios.flat_map(|scenario| scenario.files()).collect()
    }

    /// The programs that place and schedule the run's jobs.
    fn programs(&self, run: usize) -> Vec<&Program> {
        if self.batch.programs.is_empty() {
            return Vec::new();
        }
        let merged = self.grid.scenario(run).map(|scenario| scenario.merged()).unwrap_or_default();
        let placement = merged.scheduler_key("placement").unwrap_or(placement::DEFAULT);
        let scheduler = merged.scheduler_key("kind").unwrap_or_default();
        let is_used = |it: &&Program| it.is(placement, Role::Placement) || it.is(scheduler, Role::Scheduler);
        self.batch.programs.iter().filter(is_used).collect()
    }

    /// A hash of all that a run's result depends on, apart from the seed. Only the run's own programs count, and
    /// their arguments that name files count by their contents.
    fn inputs(&self, run: usize) -> String {
        let mut tables =
            self.grid.scenario(run).map(|scenario| self.batch.fingerprints(&scenario)).unwrap_or_default();
        tables.retain(|name, _| !["format", "seed", "checks"].contains(&name.as_str()));
        let programs = self
            .programs(run)
            .into_iter()
            .map(|it| (&it.name, Vec::from_iter(it.words.iter().map(|word| self.batch.content_hash(word)))));
        format!(
            "{:032x}",
            xxh3_128(serde_json::json!([tables, BTreeMap::from_iter(programs)]).to_string().as_bytes())
        )
    }

    /// The hash of each module that the run's programs import, by its path from the first program's folder.
    fn modules(&self, run: usize) -> BTreeMap<String, String> {
        let programs = self.programs(run);
        let home = programs.first().map(|program| program.home()).unwrap_or_default();
        let hashed = programs.into_iter().flat_map(Program::modules).map(|path| {
            let name = path.strip_prefix(&home).unwrap_or(&path).to_string_lossy().into_owned();
            (name, self.batch.content_hash(&path.to_string_lossy()))
        });
        hashed.collect()
    }

    /// A module that has changed since the run was done. A missing module is no change, since it may be on another
    /// machine.
    fn changed_module(&self, run: usize, entry: &Entry) -> Option<PathBuf> {
        if entry.modules.is_empty() {
            return None;
        }
        let home = self.programs(run).first()?.home();
        let mut modules = entry.modules.iter().map(|(name, hash)| (home.join(name), hash));
        let changed = modules.find(|(path, hash)| {
            path.is_file() && self.batch.content_hash(&path.to_string_lossy()) != **hash
        });
        changed.map(|(path, _)| path)
    }

    /// Reads the folder. A successful run of another sweep is an error, while a failed one is ignored.
    pub fn results(&self) -> Result<Results> {
        let journals = Journals::find(&self.folder)?;
        let mut recorded = BTreeMap::<usize, RecordedRun>::new();
        let (mut metrics, mut inputs) = (HashMap::new(), HashMap::new());
        let (mut versions, mut warned) = (BTreeSet::new(), BTreeSet::new());
        journals.scan(|entry, position| {
            let Some(run) = self.own_run(&entry, &mut inputs)? else { return Ok(()) };
            if recorded.get(&run).is_none_or(|earlier| earlier.has_failed) {
                recorded.insert(run, RecordedRun { position, has_failed: entry.error.is_some() });
                versions.insert(entry.version);
                warned.extend(entry.outcome.warnings.first().map(|_| run));
                for (index, path) in entry.outcome.metrics.into_keys().enumerate() {
                    let first = metrics.entry(path).or_insert((run, index));
                    *first = (run, index).min(*first);
                }
            }
            Ok(())
        })?;
        Ok(Results { journals, recorded, metrics, versions, warned })
    }

    /// The number of the run that an entry records. An entry from another sweep, or from other inputs, is an error,
    /// unless its run failed. `inputs` caches the hash of each point's inputs.
    fn own_run(&self, entry: &Entry, inputs: &mut HashMap<usize, String>) -> Result<Option<usize>> {
        let mismatch = match self.run_of(entry) {
            None => format!("the folder holds another sweep, which has a run with {}", entry.settings()),
            Some(run)
                if *inputs.entry(run / self.grid.seeds.len()).or_insert_with(|| self.inputs(run))
                    != entry.inputs =>
            {
                "the scenario, a trace or a policy's program has changed since this sweep was begun"
                    .to_owned()
            }
            Some(run) => match self.changed_module(run, entry) {
                Some(module) => format!(
                    "{}, which a policy uses, has changed since this sweep was begun",
                    module.display()
                ),
                None => return Ok(Some(run)),
            },
        };
        if entry.error.is_some() { Ok(None) } else { Err(self.refusal(mismatch)) }
    }

    fn refusal(&self, mismatch: String) -> Error {
        Error::new(mismatch).at(self.folder.display().to_string()).help(
            "give another --out, or remove the folder; a sweep can be resumed with more values or seeds, but not with other ones",
        )
    }

    /// The runs of a shard that are still to be done.
    pub fn missing(&self, results: &Results, Shard { index, count }: Shard, retries: bool) -> Vec<usize> {
        let is_missing =
            |run: &usize| results.recorded.get(run).is_none_or(|recorded| recorded.has_failed && retries);
        (index - 1..self.runs).step_by(count).filter(is_missing).collect()
    }

    /// Does the missing runs of a shard, and returns how many there were.
    pub fn complete(&self, shard: Shard, retries: bool) -> Result<usize> {
        let journal = Journal::open(&self.folder, &format!("shard-{}-of-{}", shard.index, shard.count))?;
        let missing = self.missing(&self.results()?, shard, retries);
        let write_error = OnceLock::new();
        self.batch.run_tasks(missing.len(), |task| {
            // A run that was interrupted has not failed, and is left for the next attempt.
            let record = |entry| interrupt::check().and_then(|()| journal.append(&entry));
            if write_error.get().is_none()
                && let Err(error) = record(self.run(missing[task]))
            {
                write_error.get_or_init(|| error);
            }
        });
        write_error.into_inner().map_or(Ok(missing.len()), Err)
    }

    fn run(&self, run: usize) -> Entry {
        let inputs = self.inputs(run);
        // A file's hash is cached when it is first asked for, which must be before the program reads the file.
        self.modules(run);
        let outcome = self.grid.simulate(self.batch, run);
        let periods = outcome.as_ref().map_or(&[][..], |outcome| &outcome.periods);
        let requirements = if periods.is_empty() { Vec::new() } else { self.requirements(run) };
        Entry {
            periods: periods.iter().map(|period| CheckedPeriod::new(period, &requirements)).collect(),
            format: journal::FORMAT,
            version: env!("CARGO_PKG_VERSION").to_owned(),
            settings: self
                .grid
                .settings(run)
                .map(|(key, value)| (key.to_owned(), value.to_owned()))
                .collect(),
            seed: self.grid.seed(run),
            inputs,
            modules: self.modules(run),
            error: outcome.as_ref().err().map(Error::one_line),
            outcome: outcome.unwrap_or_default(),
        }
    }
}

impl Entry {
    /// The run's settings and seed, for a message.
    pub fn settings(&self) -> String {
        listed(
            self.settings
                .iter()
                .map(|(key, value)| format!("{key}={value}"))
                .chain([format!("seed {}", self.seed)]),
        )
    }
}

impl Results {
    pub fn len(&self) -> usize {
        self.recorded.len()
    }

    pub fn failed(&self) -> impl Iterator<Item = usize> {
        self.recorded.iter().filter(|(_, recorded)| recorded.has_failed).map(|(&run, _)| run)
    }

    /// The paths of the metrics that any run has, in the order of the columns of `results.csv`.
    pub fn metrics(&self) -> Vec<&str> {
        let mut metrics: Vec<_> = self.metrics.iter().map(|(path, first)| (first, path.as_str())).collect();
        metrics.sort_unstable();
        metrics.into_iter().map(|(_, path)| path).collect()
    }

    pub fn entry(&self, run: usize) -> Result<Entry> {
        self.journals.read(self.recorded[&run].position)
    }

    /// The entries in order of run. They are read one at a time, since there may be a million.
    pub fn entries(&self) -> impl Iterator<Item = Result<Entry>> {
        self.recorded.keys().map(|&run| self.entry(run))
    }
}
