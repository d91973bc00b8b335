//! The flags that describe a job which is not in the scenario: one for each job key, and a manifest.

use std::marker::PhantomData;
use std::path::PathBuf;

use clap::{Arg, ArgMatches, Command};

use crate::base::error::Result;
use crate::import::{self, Manifest};
use crate::scenario::{JobKey, Scenario};

/// Says which job keys are flags of a command.
pub(super) trait KeyChoice {
    /// The heading of the flags in `--help`.
    const HEADING: &'static str;

    fn has(key: JobKey) -> bool;
}

#[derive(clap::Args)]
pub(super) struct JobFlags<K: KeyChoice> {
    /// The manifest of a Kubernetes Job, Workload or Pod, as the request. The flags below override its keys
    #[arg(long, short = 'f', value_name = "FILE", value_hint = clap::ValueHint::FilePath)]
    pub manifest: Option<PathBuf>,
    #[command(flatten)]
    pub keys: KeyFlags<K>,
}

pub(super) struct KeyFlags<K> {
    /// Each key that was given, with its value.
    pub given: Vec<(JobKey, String)>,
    choice: PhantomData<K>,
}

impl<K: KeyChoice> JobFlags<K> {
    /// Reads the manifest. Without one, the job has a single part with no keys of its own.
    pub fn read_manifest(&self, scenario: &Scenario) -> Result<Manifest> {
        match &self.manifest {
            Some(path) => import::manifest(path, &scenario.document()?),
            None => Ok(Manifest { jobs: vec![Default::default()], warnings: Vec::new() }),
        }
    }

    /// Returns the keys of each part of the job, in which the flags follow those of the manifest.
    pub fn requests<'a>(&'a self, manifest: &'a Manifest) -> Vec<Vec<(&'a str, &'a str)>> {
        let requests = manifest.jobs.iter().map(|(_, keys)| {
            let flags = self.keys.given.iter().map(|(key, value)| (key.name(), value.as_str()));
            keys.iter().map(|(key, value)| (key.as_str(), value.as_str())).chain(flags).collect()
        });
        requests.collect()
    }
}

/// The keys about a job's course in time make no sense before it is submitted.
fn keys<K: KeyChoice>() -> impl Iterator<Item = JobKey> {
    use JobKey::{Duration, GrowAfter, GrowBy, MaxGpus, MinGpus, Submit};
    JobKey::ALL.iter().copied().filter(|&key| {
        !matches!(key, Submit | Duration | GrowAfter | GrowBy | MinGpus | MaxGpus) && K::has(key)
    })
}

impl<K: KeyChoice> clap::Args for KeyFlags<K> {
    fn augment_args(command: Command) -> Command {
        command.args(keys::<K>().map(|key| {
            let flag = Arg::new(key.name()).long(key.name().replace('_', "-")).value_name("VALUE");
            flag.allow_negative_numbers(true).help(key.meaning()).help_heading(K::HEADING)
        }))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl<K: KeyChoice> clap::FromArgMatches for KeyFlags<K> {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let given = keys::<K>().filter_map(|key| Some((key, matches.get_one::<String>(key.name())?.clone())));
        Ok(Self { given: given.collect(), choice: PhantomData })
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|flags| *self = flags)
    }
}
