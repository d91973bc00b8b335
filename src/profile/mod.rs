//! Job profiles: the power, network and storage that a job uses, and how much it slows down when it gets less.
//!
//! A *step* is one iteration of a job, split into computing and traffic. *Work* is run time at full speed. A *load* is
//! the share of the range from idle power to TDP that a job's GPUs draw.

mod sensitivity;

use indexmap::IndexMap;
use serde::Deserialize;
use toml::Table;

use crate::base::error::{Error, Result};
use crate::base::gpu_name::ByGpuModel;
use crate::base::index::index_type;
use crate::base::units::{Rate, Time};
use crate::base::wording::{quoted, suggestion};
use crate::llm::{Architectures, Training};
use crate::scenario::{
    CheckpointTable, Count, Factor, OnFailure, Pattern, ProfileTable, Scaling, Sensitivity, Share, WorkKind,
    explain, merge_tables,
};

const BUILT_IN: &str = include_str!("built_in.toml");
/// The default exponent from a GPU's share of power to its speed.
pub(crate) const SENSITIVITY: f64 = 0.4;

/// The default pause of an asynchronous checkpoint.
pub(crate) const STALL: Time = Time::from_millis(10_000);

index_type! {
    /// An index into `Profiles`.
    pub(crate) struct ProfileId;
}

impl ProfileId {
    /// The profile of the jobs that name none.
    pub const NONE: Self = Self::new(0);
}

/// One kind of data transfer in each step of a job.
#[derive(Clone, Copy, Default)]
pub(crate) struct Traffic {
    /// The share of a step that the transfer takes at its full rate.
    pub share: f64,
    /// The bandwidth that each node wants, in bytes a second.
    pub rate: f64,
}

/// How often a job saves its work, and at what cost.
#[derive(Clone, Copy)]
pub(crate) struct Checkpointing {
    /// The work between two checkpoints.
    pub interval: Time,
    pub cost: CheckpointCost,
    /// If checkpoints are asynchronous, the job pauses only for this long, and `cost` is paid in the background.
    pub stall: Option<Time>,
}

/// What a checkpoint costs.
#[derive(Clone, Copy)]
pub(crate) enum CheckpointCost {
    /// Writing takes a fixed time.
    Duration(Time),
    /// The job has to write this many bytes to its store.
    Size(f64),
}

/// A stretch of a job's work with a constant load.
#[derive(Clone, Copy)]
pub(crate) struct Phase {
    /// The work that the phase lasts for.
    length: Time,
    load: f64,
}

/// A `[profiles]` table, checked and with its defaults filled in.
pub(crate) struct Profile {
    pub name: String,
    /// The phases, which repeat in order. A constant load is one phase that never ends.
    pub phases: Vec<Phase>,
    pub highest_load: f64,
    pub sensitivity: Sensitivity,
    pub work: Option<WorkKind>,
    /// The speed on each GPU model that the table names.
    pub speeds: ByGpuModel<f64>,
    /// How speed follows the number of GPUs. Without a curve it is in proportion.
    pub scaling: Option<Scaling>,
    /// With this, a job's traffic follows from its model, and `network` and `group` are empty.
    pub training: Option<Training>,
    /// The traffic among all nodes of a job, which follows `pattern`.
    pub network: Traffic,
    pub pattern: Pattern,
    /// The traffic inside each group of `group_nodes` nodes, as from tensor or expert parallelism.
    pub group: Traffic,
    pub group_nodes: u32,
    /// The traffic from reading the job's dataset.
    pub storage: Traffic,
    /// The share of its time that the application itself uses well.
    pub efficiency: f64,
    pub checkpoint: Option<Checkpointing>,
    /// The pause at the beginning of every start after a job's first.
    pub restart: Time,
    /// Whether a job that loses nodes holds the rest and waits for spares, in place of being requeued.
    pub waits_for_spares: bool,
    /// A job is degraded once it has run below this share of its normal speed for `degraded_after`.
    pub slow_below: f64,
    pub degraded_after: Time,
    pub is_built_in: bool,
    /// Whether the table gives a load or phases. Reports list the default as an assumption otherwise.
    pub states_load: bool,
    /// Whether the table gives a sensitivity. Reports list the default as an assumption otherwise.
    pub states_sensitivity: bool,
    /// Whether the table gives a restart. Otherwise a replica with a model takes the time to load that.
    pub states_restart: bool,
    /// Whether checkpoints are asynchronous, and have the default stall.
    pub assumes_stall: bool,
}

/// Every profile of a scenario: the unnamed one, the built-in ones, and then the user's own.
pub(crate) struct Profiles(Vec<Profile>);

impl Profiles {
    /// A table that has the name of a built-in profile changes it key by key.
    pub fn new(written: &IndexMap<String, Table>, models: &Architectures) -> Result<Self> {
        let built_in: Table = BUILT_IN.parse().expect("the built-in profiles are valid TOML");
        let mut all = Table::from_iter([("profiles".to_owned(), built_in.clone().into())]);
        let written = written.iter().map(|(name, table)| (name.clone(), table.clone().into()));
        merge_tables(
            &mut all,
            &Table::from_iter([("profiles".to_owned(), Table::from_iter(written).into())]),
        );

        #[derive(Deserialize)]
        struct All {
            profiles: IndexMap<String, ProfileTable>,
        }
        let All { profiles } = serde_path_to_error::deserialize(all).map_err(|error| explain(&error))?;
        let named = profiles.into_iter().map(|(name, table)| {
            Profile::new(&name, table, built_in.contains_key(&name), models)
                .map_err(|error| error.under(&["profiles", &name]))
        });
        let unnamed = Profile::new("", ProfileTable::default(), false, models);
        std::iter::once(unnamed).chain(named).collect::<Result<_>>().map(Self)
    }

    /// Finds a profile by name. No name gives `ProfileId::NONE`.
    pub fn named(&self, name: Option<&str>) -> Result<ProfileId> {
        let Some(name) = name else { return Ok(ProfileId::NONE) };
        self.0.iter().position(|profile| profile.name == name).map(ProfileId::new).ok_or_else(|| {
            let known: Vec<_> = self.0[1..].iter().map(|profile| profile.name.as_str()).collect();
            Error::new(format!("no profile is called {}", quoted(name)))
                .help(suggestion(name, "profiles", &known))
        })
    }

    pub fn all(&self) -> &[Profile] {
        &self.0
    }
}

impl std::ops::Index<ProfileId> for Profiles {
    type Output = Profile;

    fn index(&self, profile: ProfileId) -> &Profile {
        &self.0[profile.index()]
    }
}

impl Profile {
    fn new(name: &str, table: ProfileTable, is_built_in: bool, models: &Architectures) -> Result<Self> {
        let training = read_training(&table, models)?;
        let phases = read_phases(&table)?;
        let degraded = table.degraded.unwrap_or_default();
        let profile = Self {
            name: name.to_owned(),
            highest_load: phases.iter().map(|phase| phase.load).fold(0.0, f64::max),
            phases,
            work: table.work,
            speeds: table
                .speed
                .iter()
                .map(|(gpu_model, &Factor(factor))| (gpu_model.clone(), factor))
                .collect(),
            scaling: table.scaling.clone(),
            network: read_traffic("network", table.network.as_ref().map(|it| (it.share, it.rate)))?,
            pattern: table.network.as_ref().and_then(|it| it.pattern).unwrap_or_default(),
            group: read_traffic("group", table.group.as_ref().map(|it| (it.share, it.rate)))?,
            group_nodes: match table.group.as_ref().map_or(Count(1), |it| it.nodes) {
                Count(0) => return Err(Error::new("this must be at least 1").under(&["group", "nodes"])),
                Count(nodes) => nodes.try_into().unwrap_or(u32::MAX),
            },
            storage: read_traffic("storage", table.storage.as_ref().map(|it| (it.share, it.rate)))?,
            efficiency: table.efficiency.map_or(1.0, |Share(share)| share),
            slow_below: degraded.below.map_or(0.9, |Share(share)| share),
            degraded_after: degraded.length.unwrap_or(Time::from_millis(300_000)),
            checkpoint: table
                .checkpoint
                .as_ref()
                .map(|table| read_checkpoint(table, training.as_ref()))
                .transpose()
                .map_err(|error| error.under(&["checkpoint"]))?,
            restart: table.restart.unwrap_or_default(),
            waits_for_spares: table.on_failure == Some(OnFailure::Replace),
            training,
            is_built_in,
            states_restart: table.restart.is_some(),
            assumes_stall: table.checkpoint.is_some_and(|it| it.is_async == Some(true) && it.stall.is_none()),
            states_load: table.load.is_some() || table.phases.is_some(),
            states_sensitivity: table.sensitivity.is_some(),
            sensitivity: table.sensitivity.unwrap_or(Sensitivity::Exponent(SENSITIVITY)),
        };
        let traffic_share = profile.network.share + profile.group.share + profile.storage.share;
        if traffic_share > 1.0 + 1e-9 {
            return Err(Error::new(format!(
                "the shares of network, group and storage add up to {}, which is more than 1",
                (traffic_share * 1e6).round() / 1e6
            ))
            .help("each is a part of one step, and what is left of it is computing"));
        }
        Ok(profile)
    }

    /// The bytes of a checkpoint, if the profile gives them.
    pub fn checkpoint_size(&self) -> Option<f64> {
        if let CheckpointCost::Size(bytes) = self.checkpoint?.cost { Some(bytes) } else { None }
    }

    /// Whether a job on several nodes sends anything among them.
    pub fn uses_network(&self) -> bool {
        self.training.is_some() || self.network.share + self.group.share > 0.0
    }

    /// The share of a step that goes on computing, and so depends on the GPUs' clock. A `training` job has its own.
    pub fn computing(&self) -> f64 {
        (1.0 - self.network.share - self.group.share - self.storage.share).max(0.0)
    }

    /// Whether `speed`, a share of a job's normal speed, is under the threshold for being degraded.
    pub fn is_slow(&self, speed: f64) -> bool {
        speed < self.slow_below - 1e-9
    }

    /// Returns the load of a job that has done `work`, and the total work at which that phase ends.
    pub fn phase_at(&self, work: Time) -> (f64, Time) {
        if let [Phase { load, .. }] = self.phases[..] {
            return (load, Time::NEVER);
        }
        let mut end = work - Time::from_millis(work.millis() % self.cycle().millis());
        let mut ends = self.phases.iter().map(|&Phase { length, load }| {
            end += length;
            (load, end)
        });
        ends.find(|&(_, end)| end > work).expect("the cycle reaches past any work within it")
    }

    /// The load, or its mean over a cycle of phases.
    pub fn mean_load(&self) -> f64 {
        self.phases.iter().map(|phase| phase.load * phase.length.seconds()).sum::<f64>()
            / self.cycle().seconds()
    }

    /// The work after which the phases repeat.
    pub fn cycle(&self) -> Time {
        self.phases.iter().fold(Time::ZERO, |sum, phase| sum + phase.length)
    }
}

fn read_phases(table: &ProfileTable) -> Result<Vec<Phase>> {
    let fault = |message, help| Err(Error::new(message).help(help).under(&["phases"]));
    match (&table.phases, table.load) {
        (None, load) => Ok(vec![Phase { length: Time::NEVER, load: load.map_or(1.0, |Share(load)| load) }]),
        (Some(_), Some(_)) => {
            fault("the profile has both load and phases", "keep one: each phase has its load")
        }
        (Some(phases), _) if phases.is_empty() || phases.iter().any(|phase| phase.length == Time::ZERO) => {
            fault(
                "there must be at least one phase, and each must last for some time",
                "write them as in [{ for = \"1h\", load = 0.4 }, { for = \"3h\", load = 1.0 }]",
            )
        }
        (Some(phases), _) => {
            // The whole cycle must be within the limit on time.
            Time::rounded_up(phases.iter().map(|phase| phase.length.millis() as f64).sum())
                .map_err(|error| error.under(&["phases"]))?;
            Ok(phases.iter().map(|phase| Phase { length: phase.length, load: phase.load.0 }).collect())
        }
    }
}

fn read_traffic(key: &str, written: Option<(Share, Rate)>) -> Result<Traffic> {
    match written {
        Some((Share(0.0), _)) | None => Ok(Traffic::default()),
        Some((_, Rate(0.0))) => Err(Error::new("this must be above 0")
            .help("for no traffic, set share = 0")
            .under(&[key, "rate"])),
        Some((Share(share), Rate(rate))) => Ok(Traffic { share, rate }),
    }
}

fn read_training(table: &ProfileTable, models: &Architectures) -> Result<Option<Training>> {
    let Some(training) = &table.training else { return Ok(None) };
    let guesses = [
        ("network", table.network.as_ref().is_some_and(|it| it.share.0 > 0.0)),
        ("group", table.group.as_ref().is_some_and(|it| it.share.0 > 0.0)),
        ("scaling", table.scaling.is_some()),
    ];
    if !table.speed.is_empty() {
        return Err(Error::new("the speed on each GPU model follows from the profile's training")
            .help("remove speed; if you have measured this run, give training.mfu")
            .under(&["speed"]));
    }
    if let Some((key, _)) = guesses.into_iter().find(|&(_, is_given)| is_given) {
        return Err(Error::new(format!("the profile has both training and {key}, which follows from it"))
            .help(format!("remove {key}, or if the profile is built in, use a name of your own"))
            .under(&["training"]));
    }
    Training::new(training, models).map(Some).map_err(|error| error.under(&["training"]))
}

fn read_checkpoint(table: &CheckpointTable, training: Option<&Training>) -> Result<Checkpointing> {
    let cost = match (table.takes, table.size, training) {
        _ if table.every == Time::ZERO => return Err(Error::new("this must be above 0").under(&["every"])),
        (Some(takes), None, _) => CheckpointCost::Duration(takes),
        (None, Some(size), _) => CheckpointCost::Size(size.0 as f64),
        (None, None, Some(training)) => CheckpointCost::Size(training.checkpoint_size()),
        _ => {
            return Err(Error::new("a checkpoint has either takes or size")
                .help("write it as in { every = \"1h\", takes = \"2m\" }"));
        }
    };
    if table.stall.is_some() && table.is_async.is_none() {
        return Err(Error::new("only an asynchronous checkpoint has a stall")
            .help("add async = true")
            .under(&["stall"]));
    }
    let stall = (table.is_async == Some(true)).then(|| table.stall.unwrap_or(STALL));
    Ok(Checkpointing { interval: table.every, cost, stall })
}
