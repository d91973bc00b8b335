//! A change that `remedies` tries.

use crate::base::error::Result;
use crate::scenario::{Scenario, SchedulerKind, dotted};
use crate::study::Recording;

pub(super) const BLOCK_SIZES: &[&str] = &["scheduler", "options", "block_sizes"];

/// A new value for one key of a scenario.
#[derive(Clone, PartialEq)]
pub(crate) struct Adjustment {
    pub key: Vec<String>,
    /// The value as `--set` takes it.
    pub value: String,
    /// Whether the value stands for no limit, so that an operator would take the setting out.
    pub lifts_limit: bool,
}

#[derive(Clone)]
pub(super) struct RemedyCandidate {
    /// The change in words.
    pub change: String,
    /// The value for `--policy`, if the change needs one.
    pub policy: Option<String>,
    pub settings: Vec<Adjustment>,
}

/// Whether a run is under a real scheduler, whose settings an operator can change.
pub(super) fn is_of_a_site(run: &Recording) -> bool {
    matches!(run.setup.config.kind, SchedulerKind::Slurm | SchedulerKind::Kubernetes)
}

impl Adjustment {
    pub fn new(key: &[&str], value: impl ToString) -> Self {
        Self {
            key: key.iter().map(|&name| name.to_owned()).collect(),
            value: value.to_string(),
            lifts_limit: false,
        }
    }

    fn dotted_key(&self) -> String {
        dotted(&Vec::from_iter(self.key.iter().map(String::as_str)))
    }
}

impl RemedyCandidate {
    pub fn new(change: String, settings: impl IntoIterator<Item = Adjustment>) -> Self {
        Self { change, policy: None, settings: settings.into_iter().collect() }
    }

    pub fn arguments(&self) -> Vec<String> {
        let policy = self.policy.iter().flat_map(|name| ["--policy".to_owned(), name.clone()]);
        let settings = self.settings.iter().map(|it| format!("{}={}", it.dotted_key(), it.value));
        policy.chain(settings.flat_map(|setting| ["--set".to_owned(), setting])).collect()
    }

    pub fn apply(&self, scenario: &Scenario) -> Result<Scenario> {
        let scenario = self.policy.iter().fold(scenario.clone(), |scenario, name| scenario.policy(name));
        self.settings.iter().try_fold(scenario, |scenario, it| scenario.set(&it.dotted_key(), &it.value))
    }

    /// Other block sizes need other levels of the network, which only an import of patched files makes.
    pub fn needs_import(&self) -> bool {
        self.settings.iter().any(|setting| setting.key == BLOCK_SIZES)
    }

    /// Whether this candidate makes all the changes of another, and more.
    pub fn extends(&self, other: &Self) -> bool {
        self.settings.len() > other.settings.len()
            && other.settings.iter().all(|it| self.settings.contains(it))
    }

    /// Whether two candidates set some key in common, and so cannot both be taken.
    pub fn overlaps(&self, other: &Self) -> bool {
        self.settings.iter().any(|own| other.settings.iter().any(|it| it.key == own.key))
    }
}
