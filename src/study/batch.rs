//! Runs many scenarios on all threads, and reads each of their files once.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Read;
use std::path::Path;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use xxhash_rust::xxh3::Xxh3;

use super::sample::{Outcome, Sample};
use crate::base::error::{Error, Result};
use crate::base::lru_cache::LruCache;
use crate::base::warning::Warning;
use crate::base::{confinement, limits};
use crate::placement::Program;
use crate::scenario::{Count, MergedScenario, Scenario, WorkloadTable};
use crate::study::Simulation;
use crate::workload::Growths;
use crate::workload::trace::Trace;

/// How many seeds `compare` takes by default, and how many `plan` and `remedies` do.
pub(crate) const SEEDS_OF_A_COMPARISON: u64 = 10;
pub(crate) const SEEDS_OF_A_SEARCH: u64 = 5;

/// Changes a simulation before it runs, for example to give it a caller's own placement policy or scheduler.
pub(super) type Hook = Arc<dyn Fn(Simulation) -> Simulation + Send + Sync>;

/// Runs the simulations of one study in parallel, with the traces and file hashes that they share.
pub(crate) struct BatchRunner {
    /// The outside programs that scenarios may name as their placement policy or their scheduler.
    pub programs: Vec<Program>,
    traces: LruCache<Result<Trace>>,
    /// The hashes of files' contents, by path.
    hashes: LruCache<String>,
    /// Called after each task, with the number of tasks that are done and the number queued so far.
    progress: Box<dyn Fn(u64, u64) + Send + Sync>,
    tasks_done: AtomicUsize,
    tasks_queued: AtomicUsize,
    /// How many tasks a study has said that it will have in all, for the progress bar.
    tasks_expected: AtomicUsize,
    /// Applied to every simulation of the batch.
    hook: Option<Hook>,
    /// The names of the programs that the batch's simulations have used, once there has been one.
    used_programs: Mutex<Option<BTreeSet<String>>>,
}

/// Returns `count` consecutive seeds, of which the first is the scenario's.
pub(super) fn seeds(scenario: &Scenario, count: u64) -> Result<Vec<u64>> {
    limits::RUNS.check(count).map_err(|error| error.under(&["seeds"]))?;
    let Count(first) = scenario.seed()?;
    Ok((0..count).map(|index| first.wrapping_add(index)).collect())
}

impl BatchRunner {
    pub fn new(programs: Vec<Program>, progress: impl Fn(u64, u64) + Send + Sync + 'static) -> Self {
        Self {
            programs,
            traces: LruCache::new(8),
            hashes: LruCache::new(10_000),
            progress: Box::new(progress),
            tasks_done: AtomicUsize::new(0),
            tasks_queued: AtomicUsize::new(0),
            tasks_expected: AtomicUsize::new(0),
            hook: None,
            used_programs: Mutex::default(),
        }
    }

    /// A runner for a study that is called from Rust, which has no outside programs and shows no progress.
    pub(super) fn quiet(hook: Option<Hook>) -> Self {
        Self { hook, ..Self::new(Vec::new(), |_, _| {}) }
    }

    pub(crate) fn simulation(&self, scenario: &Scenario) -> Result<Simulation> {
        let read = |path: &Path, table: &WorkloadTable| {
            let key = format!(
                "{:?}",
                (
                    path,
                    table.trace_format,
                    &table.columns,
                    &table.header,
                    &table.units,
                    &table.timezone,
                    table.shards,
                    table.keep_columns,
                    table.is_of_kubernetes
                )
            );
            self.traces.get(key, || Trace::read(path, table))
        };
        let simulation = Simulation::build(scenario, &read, &self.programs)?;
        let names = self.programs.iter().filter(|program| simulation.uses(program)).map(|it| it.name.clone());
        self.used_programs
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .get_or_insert_default()
            .extend(names);
        Ok(match &self.hook {
            Some(hook) => hook(simulation),
            None => simulation,
        })
    }

    /// Ends the progress bar, and returns a warning for each program that no scenario used.
    pub fn close(self) -> Vec<Warning> {
        let used = self.used_programs.into_inner().unwrap_or_else(PoisonError::into_inner);
        self.programs
            .iter()
            .filter(|program| used.as_ref().is_some_and(|used| !used.contains(&program.name)))
            .map(Program::unused_warning)
            .collect()
    }

    /// Has the progress bar count up to so many tasks, though they are queued a few at a time.
    pub(super) fn expect(&self, tasks: usize) {
        self.tasks_expected.store(tasks, Ordering::Relaxed);
    }

    /// Runs `task` for each index below `count`, and returns the results in order. Each thread takes the next index
    /// when it is free, so no run waits behind a long one, and a thread holds only one run in memory.
    pub(super) fn run_tasks<T: Send + Sync>(&self, count: usize, task: impl Fn(usize) -> T + Sync) -> Vec<T> {
        let next = AtomicUsize::new(0);
        let results = Vec::from_iter((0..count).map(|_| OnceLock::new()));
        let queued = self.tasks_queued.fetch_add(count, Ordering::Relaxed) + count;
        let all = queued.max(self.tasks_expected.load(Ordering::Relaxed));
        rayon::broadcast(|_| {
            for index in std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed))
                .take_while(|&index| index < count)
            {
                results[index].get_or_init(|| task(index));
                (self.progress)(self.tasks_done.fetch_add(1, Ordering::Relaxed) as u64 + 1, all as u64);
            }
        });
        results.into_iter().filter_map(OnceLock::into_inner).collect()
    }

    /// Like `run_tasks`, for each column of each row. Returns the results by row.
    pub(super) fn run_rows<T: Send + Sync>(
        &self,
        rows: usize,
        columns: usize,
        task: impl Fn(usize, usize) -> T + Sync,
    ) -> Vec<Vec<T>> {
        let mut results =
            self.run_tasks(rows * columns, |index| task(index / columns, index % columns)).into_iter();
        (0..rows).map(|_| results.by_ref().take(columns).collect()).collect()
    }

    /// Runs each scenario on each seed. A scenario that no seed could change is run only once.
    pub(super) fn samples(&self, scenarios: &[Scenario], seeds: &[u64]) -> Result<Vec<Result<Sample>>> {
        self.samples_with(scenarios, seeds, |_, simulation| simulation)
    }

    /// Like `samples`, but passes each simulation through `customize`, along with the index of its scenario.
    pub(super) fn samples_with(
        &self,
        scenarios: &[Scenario],
        seeds: &[u64],
        customize: impl Fn(usize, Simulation) -> Simulation + Sync,
    ) -> Result<Vec<Result<Sample>>> {
        limits::RUNS.check(scenarios.len() as u64 * seeds.len() as u64)?;
        let has_failed = Vec::from_iter(scenarios.iter().map(|_| AtomicBool::new(false)));
        let is_seeded = Vec::from_iter(scenarios.iter().map(|_| OnceLock::new()));
        let blocks = Vec::from_iter(scenarios.iter().map(|_| OnceLock::new()));
        let outcomes = self.run_rows(scenarios.len(), seeds.len(), |index, column| {
            let seed = seeds[column];
            let run = || {
                let simulation = customize(index, self.simulation(&scenarios[index].seeded(seed))?);
                blocks[index].get_or_init(|| simulation.setup.workload.resampled_blocks);
                let must_run =
                    seed == seeds[0] || is_seeded[index].get_or_init(|| simulation.is_seeded()).clone()?;
                must_run.then(|| Outcome::simulate(&simulation)).transpose()
            };
            let can_skip = seed != seeds[0]
                && (has_failed[index].load(Ordering::Relaxed)
                    || matches!(is_seeded[index].get(), Some(Ok(false))));
            let outcome = if can_skip { Ok(None) } else { run() };
            outcome.map_err(|error: Error| {
                has_failed[index].store(true, Ordering::Relaxed);
                if seed == seeds[0] { error } else { error.during(&format!("seed {seed}")) }
            })
        });
        let samples = outcomes.into_iter().zip(blocks).map(|(own, blocks)| {
            let own: Vec<_> = own.into_iter().filter_map(Result::transpose).collect::<Result<_>>()?;
            Ok(Sample::new(
                own.iter().cycle().take(seeds.len()).cloned().collect(),
                blocks.into_inner().flatten(),
            ))
        });
        Ok(samples.collect())
    }

    /// How many whole blocks of its trace a scenario draws from, if it resamples one.
    pub(super) fn resampled_blocks(&self, scenario: &Scenario) -> Option<u64> {
        let document = scenario.document().ok()?;
        (document.workload.resample.is_some() || Growths::new(&document, 1).is_any()).then_some(())?;
        self.simulation(scenario).ok()?.setup.workload.resampled_blocks
    }

    /// A hash of each top-level key of a scenario, in which files count by their contents and not by their paths.
    pub(super) fn fingerprints(&self, scenario: &Scenario) -> BTreeMap<String, String> {
        self.by_content(scenario).fingerprints()
    }

    /// The keys of a scenario, with a hash of each file that it names in place of the file's path.
    pub(crate) fn by_content(&self, scenario: &Scenario) -> MergedScenario {
        let mut merged = scenario.merged();
        merged.paths().for_each(|path| *path = self.content_hash(path));
        merged
    }

    /// A hash of the file at `path`, or `path` itself if there is no such file. Git may change line endings, so
    /// carriage returns are left out.
    pub(crate) fn content_hash(&self, path: &str) -> String {
        let hash = || {
            let mut file = confinement::open(Path::new(path)).ok()?;
            let mut hash = Xxh3::new();
            let mut buffer = vec![0; 1 << 16];
            while let count @ 1.. = file.read(&mut buffer).ok()? {
                buffer[..count].split(|&byte| byte == b'\r').for_each(|part| hash.update(part));
            }
            Some(format!("{:032x}", hash.digest128()))
        };
        self.hashes.get(path.to_owned(), || {
            Path::new(path).is_file().then(hash).flatten().unwrap_or_else(|| path.to_owned())
        })
    }
}
