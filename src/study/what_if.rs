//! Compares variants seed by seed, so that `serve` can show an answer before all runs have ended. The last answer is that of
//! `compare`. Runs are kept from one question to the next.

use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use xxhash_rust::xxh3::xxh3_128;

use super::batch::{self, BatchRunner};
use super::compare::{Comparison, Entrant};
use super::sample::{Outcome, Sample};
use super::{Recording, Simulation};
use crate::base::error::Result;
use crate::base::lru_cache::LruCache;
use crate::scenario::Scenario;

/// What is kept of earlier questions. Simulations and recordings are large, and of the first seed only.
pub(crate) struct KeptRuns {
    simulations: LruCache<Simulation>,
    recordings: LruCache<Arc<Recording>>,
    outcomes: LruCache<Outcome>,
}

impl Default for KeptRuns {
    fn default() -> Self {
        Self { simulations: LruCache::new(3), recordings: LruCache::new(2), outcomes: LruCache::new(500) }
    }
}

/// A baseline and its variants. Each has an index, and the baseline's is 0.
pub(crate) struct WhatIf<'a> {
    batch: &'a BatchRunner,
    kept: &'a KeptRuns,
    variants: Vec<KeyedVariant>,
    seeds: Vec<u64>,
}

struct KeyedVariant {
    name: String,
    scenario: Scenario,
    /// Stands for the keys and the files of the variant and of its baseline.
    key: String,
}

impl<'a> WhatIf<'a> {
    pub fn new(batch: &'a BatchRunner, kept: &'a KeptRuns, variants: &[(String, Scenario)]) -> Result<Self> {
        let hash = |scenario| format!("{:x}", xxh3_128(batch.by_content(scenario).to_toml().as_bytes()));
        let (baseline, of_baseline) = (&variants[0].1, hash(&variants[0].1));
        let variants = variants.iter().map(|(name, scenario)| KeyedVariant {
            name: name.clone(),
            scenario: scenario.measured_like(baseline),
            key: hash(scenario) + &of_baseline,
        });
        Ok(Self {
            batch,
            kept,
            variants: variants.collect(),
            seeds: batch::seeds(baseline, batch::SEEDS_OF_A_COMPARISON)?,
        })
    }

    /// The index of the last variant.
    pub fn last(&self) -> usize {
        self.variants.len() - 1
    }

    /// A variant on the first seed.
    pub fn simulation(&self, index: usize) -> Result<Simulation> {
        let KeyedVariant { scenario, key, .. } = &self.variants[index];
        self.kept.simulations.try_get(key.clone(), || self.batch.simulation(scenario))
    }

    /// The last variant's run on the first seed.
    pub fn recording(&self) -> Result<Arc<Recording>> {
        let record = || self.simulation(self.last())?.record().map(Arc::new);
        self.kept.recordings.try_get(self.variants[self.last()].key.clone(), record)
    }

    fn outcome(&self, index: usize, seed: u64) -> Result<Outcome> {
        let KeyedVariant { scenario, key, .. } = &self.variants[index];
        self.kept.outcomes.try_get(format!("{key}/{seed}"), || match seed == self.seeds[0] {
            true if index == self.last() => {
                self.recording().map(|recording| Outcome::from(&recording.summary))
            }
            true => Outcome::simulate(&self.simulation(index)?),
            false => (self
                .batch
                .simulation(&scenario.seeded(seed))
                .and_then(|simulation| Outcome::simulate(&simulation)))
            .map_err(|error| error.during(&format!("seed {seed}"))),
        })
    }

    /// Calls `on_more_seeds` each time that all variants have run on one more seed. It is called from one thread at a time.
    pub fn compare(&self, on_more_seeds: impl Fn(&Comparison) + Sync) -> Result<Comparison> {
        let (mut entrants, mut runs, mut blocks) = (Vec::new(), Vec::new(), Vec::new());
        for (index, variant) in self.variants.iter().enumerate() {
            let simulation = self.simulation(index)?;
            entrants.push(Entrant::new(&variant.name, &simulation.setup, index == 0));
            blocks.push(simulation.setup.workload.resampled_blocks);
            // A variant that no seed could change is run only once.
            let count = if simulation.is_seeded()? { self.seeds.len() } else { 1 };
            runs.push(vec![OnceLock::<Result<Outcome>>::new(); count]);
        }
        let outcome =
            |index: usize, column: usize| runs[index][column % runs[index].len()].get()?.as_ref().ok();
        let has_ended = |&column: &usize| (0..runs.len()).all(|index| outcome(index, column).is_some());
        let comparison = |seeds: usize| {
            let samples = blocks.iter().enumerate().map(|(index, &blocks)| {
                Sample::new((0..seeds).filter_map(|column| outcome(index, column).cloned()).collect(), blocks)
            });
            Comparison::new(&entrants, samples.collect(), self.seeds[..seeds].to_vec())
        };
        let first_error = || runs.iter().flatten().find_map(|run| run.get()?.as_ref().err());
        let tasks =
            (0..self.seeds.len()).flat_map(|column| (0..runs.len()).map(move |index| (index, column)));
        let tasks = Vec::from_iter(tasks.filter(|&(index, column)| column < runs[index].len()));
        let seeds_told = Mutex::new(0);
        self.batch.run_tasks(tasks.len(), |task| {
            let (index, column) = tasks[task];
            if first_error().is_none() {
                runs[index][column].get_or_init(|| self.outcome(index, self.seeds[column]));
                let mut told = seeds_told.lock().unwrap_or_else(PoisonError::into_inner);
                let ended = (0..self.seeds.len()).take_while(has_ended).count();
                if ended > std::mem::replace(&mut *told, ended) {
                    on_more_seeds(&comparison(ended));
                }
            }
        });
        first_error().cloned().map_or_else(|| Ok(comparison(self.seeds.len())), Err)
    }
}
