//! How do results move with these settings?

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use xxhash_rust::xxh3::xxh3_128;

use super::Interval;
pub(crate) use super::journal::Entry;
use super::journal::{self, Journal, Journals, Position};
use super::lab::{self, Lab};
use super::sample::{Outcome, Sample};
use super::vary::{self, Vary};
use crate::error::{Error, Result};
use crate::limits;
use crate::placement;
use crate::scenario::Scenario;
use crate::wording::{listed, quoted};

/// Its runs are numbered from 0, with the first key changing slowest and the seed fastest.
pub(crate) struct Sweep<'a> {
    lab: &'a Lab,
    scenario: Scenario,
    varies: Vec<Vary>,
    seeds: Vec<u64>,
    folder: PathBuf,
    pub runs: usize,
}

/// What a folder holds of a sweep.
pub(crate) struct Results {
    journals: Journals,
    /// By run, with whether it failed.
    positions: BTreeMap<usize, (Position, bool)>,
    /// Each metric, with the first run that has it, and where.
    metrics: HashMap<String, (usize, usize)>,
    /// Of rackwise.
    pub versions: BTreeSet<String>,
    pub warned: BTreeSet<usize>,
}

/// One of so many, counted from 1.
#[derive(Clone, Copy)]
pub(crate) struct Shard(usize, usize);

impl std::str::FromStr for Shard {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let shard = text
            .split_once('/')
            .and_then(|(index, count)| Some(Self(index.parse().ok()?, count.parse().ok()?)));
        shard.filter(|shard| (1..=shard.1).contains(&shard.0)).ok_or_else(|| {
            Error::new(format!("--shard {} is not one of so many", quoted(text)))
                .help("they count from 1, as in 1/4 to 4/4")
        })
    }
}

impl<'a> Sweep<'a> {
    pub fn new(
        lab: &'a Lab,
        scenario: Scenario,
        varies: &[String],
        seeds: u64,
        folder: &Path,
    ) -> Result<Self> {
        let varies: Vec<_> = varies.iter().map(|text| Vary::parse(text)).collect::<Result<_>>()?;
        let mut keys = BTreeSet::new();
        if let Some(again) = varies.iter().find(|vary| !keys.insert(&vary.key)) {
            return Err(Error::new(format!("{} is varied twice", quoted(&again.key)))
                .help("list all its values in one --vary"));
        }
        let runs = varies.iter().fold(seeds, |runs, vary| runs.saturating_mul(vary.values.len() as u64));
        limits::RUNS.check(runs).map_err(|error| {
            error.help(format!("the values and the seeds make {}", crate::wording::grouped(runs)))
        })?;
        Ok(Self {
            lab,
            seeds: lab::seeds(&scenario, seeds)?,
            scenario,
            varies,
            folder: folder.join("runs"),
            runs: runs as usize,
        })
    }

    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.varies.iter().map(|vary| vary.key.as_str())
    }

    /// Those of each key.
    pub fn values(&self) -> impl Iterator<Item = Vec<&str>> {
        self.varies.iter().map(|vary| vary.values.iter().map(String::as_str).collect())
    }

    pub fn seeds(&self) -> &[u64] {
        &self.seeds
    }

    /// These metrics over the seeds that are done, for the combination of values with this number.
    pub fn intervals(
        &self,
        results: &Results,
        point: usize,
        paths: &[String],
    ) -> Result<Vec<Option<Interval>>> {
        let runs = results.positions.range(point * self.seeds.len()..(point + 1) * self.seeds.len());
        let outcomes =
            runs.filter(|(_, (_, has_failed))| !has_failed).map(|(&run, _)| Ok(results.entry(run)?.outcome));
        let sample = Sample(outcomes.collect::<Result<_>>()?);
        let is_random = sample.varies();
        Ok(paths.iter().map(|path| sample.interval(path, is_random)).collect())
    }

    fn settings(&self, run: usize) -> impl Iterator<Item = (&str, &str)> {
        self.varies.iter().scan(self.runs, move |stride, Vary { key, values }| {
            *stride /= values.len();
            Some((key.as_str(), values[run / *stride % values.len()].as_str()))
        })
    }

    fn number(&self, Entry { settings, seed, .. }: &Entry) -> Option<usize> {
        let indices = self
            .varies
            .iter()
            .map(|Vary { key, values }| Some((values.get_index_of(settings.get(key)?)?, values.len())));
        let seed = usize::try_from(seed.wrapping_sub(self.seeds[0]))
            .ok()
            .filter(|&seed| seed < self.seeds.len() && settings.len() == self.varies.len());
        indices
            .chain([seed.zip(Some(self.seeds.len()))])
            .try_fold(0, |number, index| index.map(|(index, count)| number * count + index))
    }

    fn scenario(&self, run: usize) -> Result<Scenario> {
        // A policy comes first, so that a varied key of the scheduler wins over it.
        let (policies, others): (Vec<_>, Vec<_>) =
            self.settings(run).partition(|setting| setting.0 == "policy");
        policies
            .into_iter()
            .chain(others)
            .try_fold(self.scenario.clone(), |scenario, (key, value)| vary::apply(scenario, key, value))
    }

    /// Only the run's own program counts, and its words that name files count by their contents.
    fn inputs(&self, run: usize) -> String {
        let scenario = self.scenario(run);
        let mut tables =
            scenario.as_ref().map(|scenario| self.lab.fingerprints(scenario)).unwrap_or_default();
        tables.retain(|name, _| !["format", "seed", "checks"].contains(&name.as_str()));
        let flat = scenario.map(|scenario| scenario.flat());
        let placement = flat.as_ref().ok().and_then(|flat| flat.placement()).unwrap_or(placement::DEFAULT);
        let programs = self.lab.programs.iter().filter(|it| it.name == placement);
        let programs = programs
            .map(|it| (&it.name, Vec::from_iter(it.words.iter().map(|word| self.lab.contents(word)))));
        format!(
            "{:032x}",
            xxh3_128(serde_json::json!([tables, BTreeMap::from_iter(programs)]).to_string().as_bytes())
        )
    }

    /// It is an error if the folder has a result that is not of this sweep. A failure that is not counts for nothing.
    pub fn results(&self) -> Result<Results> {
        let journals = Journals::find(&self.folder)?;
        let (mut positions, mut metrics, mut inputs) = (BTreeMap::new(), HashMap::new(), HashMap::new());
        let (mut versions, mut warned) = (BTreeSet::new(), BTreeSet::new());
        journals.scan(|entry, position| {
            let number = self.number(&entry);
            let run = number.filter(|run| {
                *inputs.entry(run / self.seeds.len()).or_insert_with(|| self.inputs(*run)) == entry.inputs
            });
            let Some(run) = run else {
                return entry
                    .error
                    .as_ref()
                    .map_or_else(|| Err(self.stranger(&entry, number.is_some())), |_| Ok(()));
            };
            if positions.get(&run).is_none_or(|&(_, has_failed)| has_failed) {
                positions.insert(run, (position, entry.error.is_some()));
                versions.insert(entry.version);
                warned.extend(entry.outcome.warnings.first().map(|_| run));
                for (index, path) in entry.outcome.metrics.into_keys().enumerate() {
                    let first = metrics.entry(path).or_insert((run, index));
                    *first = (run, index).min(*first);
                }
            }
            Ok(())
        })?;
        Ok(Results { journals, positions, metrics, versions, warned })
    }

    fn stranger(&self, entry: &Entry, is_among: bool) -> Error {
        let error = match is_among {
            true => Error::new(
                "the scenario, a trace or a policy's program has changed since this sweep was begun",
            ),
            false => Error::new(format!(
                "the folder holds another sweep, which has a run with {}",
                entry.settings()
            )),
        };
        error.at(self.folder.display().to_string()).help("give another --out, or remove the folder; a sweep can be resumed with more values or seeds, but not with other ones")
    }

    /// The runs of a shard that are still to be done.
    pub fn missing(&self, results: &Results, Shard(index, count): Shard, retries: bool) -> Vec<usize> {
        let is_missing =
            |run: &usize| results.positions.get(run).is_none_or(|&(_, has_failed)| has_failed && retries);
        (index - 1..self.runs).step_by(count).filter(is_missing).collect()
    }

    /// Returns how many runs that took.
    pub fn complete(&self, shard: Shard, retries: bool) -> Result<usize> {
        let journal = Journal::open(&self.folder, &format!("shard-{}-of-{}", shard.0, shard.1))?;
        let (missing, fault) = (self.missing(&self.results()?, shard, retries), OnceLock::new());
        self.lab.each(missing.len(), |task| {
            if fault.get().is_none()
                && let Err(error) = journal.append(&self.run(missing[task]))
            {
                fault.get_or_init(|| error);
            }
        });
        fault.into_inner().map_or(Ok(missing.len()), Err)
    }

    fn run(&self, run: usize) -> Entry {
        let (seed, inputs) = (self.seeds[run % self.seeds.len()], self.inputs(run));
        let outcome = self
            .scenario(run)
            .and_then(|scenario| Outcome::of(&self.lab.simulation(&scenario.seeded(seed))?));
        Entry {
            format: journal::FORMAT,
            version: env!("CARGO_PKG_VERSION").to_owned(),
            settings: self.settings(run).map(|(key, value)| (key.to_owned(), value.to_owned())).collect(),
            seed,
            inputs,
            error: outcome.as_ref().err().map(Error::unplaced),
            outcome: outcome.unwrap_or_default(),
        }
    }
}

impl Entry {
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
        self.positions.len()
    }

    pub fn failed(&self) -> impl Iterator<Item = usize> {
        self.positions.iter().filter(|(_, (_, has_failed))| *has_failed).map(|(&run, _)| run)
    }

    pub fn metrics(&self) -> Vec<&str> {
        let mut metrics: Vec<_> = self.metrics.iter().map(|(path, first)| (first, path.as_str())).collect();
        metrics.sort_unstable();
        metrics.into_iter().map(|(_, path)| path).collect()
    }

    pub fn entry(&self, run: usize) -> Result<Entry> {
        self.journals.read(self.positions[&run].0)
    }

    /// In order. They are read one at a time, since there may be a million.
    pub fn entries(&self) -> impl Iterator<Item = Result<Entry>> {
        self.positions.keys().map(|&run| self.entry(run))
    }
}
