//! How fast a job works, and what takes the rest of its time.

use super::bottlenecks::JobBottlenecks;
use super::curve::{FillLevel, TOP};
use super::limit_map::{LimitMap, level_of_share, share_of_level};
use super::route::{BandwidthCap, TrainingLayout};
use super::solver::Solver;
use crate::cluster::{Cluster, Facility, GpuModel, NodeId};
use crate::profile::{Profile, ProfileId, Traffic};

/// What can slow a job.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum SlowdownCause {
    Power,
    Cooling,
    Network,
    Storage,
    Sharing,
    SlowGpu,
}

/// A slowdown cause, and where it lies.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Bottleneck {
    pub cause: SlowdownCause,
    /// The facility that is most to blame, if there is one.
    pub place: Option<Facility>,
}

/// Why a job that holds its GPUs does no work.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Pause {
    Checkpoint,
    Restart,
}

/// How fast a job works on its GPUs if nothing slows it, as a multiple of the speed at which its duration was measured.
#[derive(Clone, Copy)]
pub(crate) struct NormalSpeed {
    /// The model that sets the speed, as an index into `Nodes::gpu_models`. A job without GPUs has none.
    pub gpu_model: Option<usize>,
    pub factor: f64,
}

/// The slowest faulty GPU of a job.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct SlowGpu {
    /// The share of its speed that the GPU has left, as the bits of a float.
    pub speed: u64,
    pub node: NodeId,
}

/// All that a job's pace depends on, except the fill levels of its bottlenecks. Jobs with equal keys always have the
/// same pace. Floats are kept as their bits, so that the key can be hashed.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct SpeedKey {
    pub profile: ProfileId,
    pub pause: Option<Pause>,
    /// An index into `Nodes::gpu_models`.
    pub gpu_model: Option<u32>,
    /// The draw of the job's present phase, as a share of the range from idle to TDP.
    pub load: u64,
    /// The factor by which time-slicing lengthens the job's work.
    pub slicing: u64,
    /// The factor by which its GPU model and its size speed the job up.
    pub normal_speed: u64,
    /// The cap on the traffic among all the job's nodes.
    pub network: Option<BandwidthCap>,
    /// The cap on the traffic within each of the profile's groups of nodes.
    pub group: Option<BandwidthCap>,
    pub training: Option<TrainingLayout>,
    pub slow_gpu: Option<SlowGpu>,
    pub bottlenecks: JobBottlenecks,
}

/// A job's speed, with the causes of any slowdown.
#[derive(Clone, Copy, Default)]
pub(crate) struct Pace {
    /// The time that a unit of work takes. It may be infinite.
    pub time_per_work: f64,
    /// During a pause the job does no work, and does not count as slowed.
    pub pause: Option<Pause>,
    /// Indexed by slowdown cause: the share of the job's time that the cause takes.
    pub losses: [f64; SlowdownCause::ALL.len()],
    /// Indexed by slowdown cause: the facility that is most to blame.
    pub places: [Option<Facility>; SlowdownCause::ALL.len()],
    /// The share of its draw above idle that a power or cooling limit takes from the job's slowest GPU.
    pub power_cut: f64,
}

impl SlowdownCause {
    pub const ALL: [Self; 6] =
        [Self::Power, Self::Cooling, Self::Network, Self::Storage, Self::Sharing, Self::SlowGpu];

    pub fn name(self) -> &'static str {
        ["power", "cooling", "network", "storage", "sharing", "slow_gpu"][self as usize]
    }
}

impl Pace {
    /// The job's speed, as a share of its normal speed on its GPU model.
    pub fn speed(&self) -> f64 {
        (1.0 - self.losses.iter().sum::<f64>()).max(0.0)
    }

    /// The cause that takes the most time, and its place. Among equal causes the first wins.
    pub fn worst(&self) -> Bottleneck {
        let worst = (0..SlowdownCause::ALL.len())
            .rev()
            .max_by(|&a, &b| self.losses[a].total_cmp(&self.losses[b]))
            .unwrap_or(0);
        Bottleneck { cause: SlowdownCause::ALL[worst], place: self.places[worst] }
    }
}

impl SpeedKey {
    /// The key of a job that nothing slows.
    pub fn unhindered(profile: ProfileId) -> Self {
        Self {
            profile,
            pause: None,
            gpu_model: None,
            load: 0,
            slicing: 1_f64.to_bits(),
            normal_speed: 1_f64.to_bits(),
            network: None,
            group: None,
            training: None,
            slow_gpu: None,
            bottlenecks: JobBottlenecks::default(),
        }
    }

    /// The pace of the jobs with this key, at the solver's present levels.
    pub fn pace(&self, cluster: &Cluster, limit_map: &LimitMap, solver: &Solver) -> Pace {
        let full_limit = |limit: Option<u32>| {
            let limit = limit? as usize;
            let level = solver.level(limit);
            (level < TOP).then(|| FullLimit { level, place: limit_map.facility(limit) })
        };
        let store = full_limit(self.bottlenecks.storage);
        if self.pause.is_some() {
            return Pace {
                time_per_work: store.map_or(1.0, |store| 1.0 / share_of_level(store.level)),
                pause: self.pause,
                ..Pace::default()
            };
        }
        let profile = &cluster.profiles[self.profile];
        let gpu_model = self.gpu_model.map(|index| &cluster.nodes.gpu_models[index as usize]);
        let training = self
            .training
            .zip(gpu_model)
            .and_then(|(layout, model)| Some((layout, layout.run(profile, model)?)));
        let best_step = training.map(|(_, run)| run.best_step());
        // Reading the dataset takes its share of a training step too.
        let computing = profile.computing() * best_step.map_or(1.0, |step| step.computing / step.total);
        let mut delays = Delays::default();
        if let (Some(supply), Some(gpu_model)) = (full_limit(self.bottlenecks.power), gpu_model) {
            delays.add_throttling(
                cluster,
                (profile, computing),
                gpu_model,
                f64::from_bits(self.load),
                supply,
            );
        }
        if let Some(slow_gpu) = self.slow_gpu {
            delays.add_slow_gpu(computing, slow_gpu);
        }

        let capped = |cap: BandwidthCap| GrantedRate { rate: cap.rate(), place: cap.place };
        let fair_share = |limit: Option<FullLimit>, wanted| {
            limit
                .filter(|limit| limit.level < limit_map.level_of_rate(wanted))
                .map(|limit| GrantedRate { rate: limit_map.rate_of_level(limit.level), place: limit.place })
        };
        let full_rate = training.map_or(profile.network.rate, |(layout, run)| layout.network_rate(&run));
        let wanted = self.network.map_or(full_rate, BandwidthCap::rate);
        let network = fair_share(full_limit(self.bottlenecks.network), wanted).or(self.network.map(capped));
        let group = self.group.map(capped);
        if let Some(((layout, run), best_step)) = training.zip(best_step) {
            let links = layout.links(&run, network.map(|it| it.rate), group.map(|it| it.rate));
            let is_cut_off = links.inside.min(links.between) == 0.0;
            let step = if is_cut_off { f64::INFINITY } else { run.step(&links).total };
            let place = network.or(group).map(|it| it.place);
            delays.add(SlowdownCause::Network, (step / best_step.total - 1.0).max(0.0), place);
        } else {
            delays.add_traffic(SlowdownCause::Network, profile.network, network);
            delays.add_traffic(SlowdownCause::Network, profile.group, group);
        }
        delays.add_traffic(SlowdownCause::Storage, profile.storage, fair_share(store, profile.storage.rate));

        delays.into_pace(f64::from_bits(self.slicing), f64::from_bits(self.normal_speed))
    }
}

/// A bottleneck that holds its users at a level.
#[derive(Clone, Copy)]
struct FullLimit {
    level: FillLevel,
    place: Facility,
}

/// The bytes a second that each node of a job gets, and the facility that allows no more.
#[derive(Clone, Copy)]
struct GrantedRate {
    rate: f64,
    place: Facility,
}

/// The time that each slowdown cause adds to a unit of work, and where. The arrays are indexed by cause.
#[derive(Default)]
struct Delays {
    added: [f64; SlowdownCause::ALL.len()],
    places: [Option<Facility>; SlowdownCause::ALL.len()],
    power_cut: f64,
}

impl Delays {
    fn add(&mut self, cause: SlowdownCause, added: f64, place: impl Into<Option<Facility>>) {
        if added > self.added[cause as usize] {
            self.places[cause as usize] = place.into();
        }
        self.added[cause as usize] += added;
    }

    /// Adds the time lost to a lower clock, if a supply caps the job's GPUs below their load. `computing` is
    /// the share of a step that depends on the clock.
    fn add_throttling(
        &mut self,
        cluster: &Cluster,
        (profile, computing): (&Profile, f64),
        gpu_model: &GpuModel,
        load: f64,
        limit: FullLimit,
    ) {
        if let Facility::Supply(supply) = limit.place
            && limit.level < level_of_share(load)
            && computing > 0.0
        {
            let power = (share_of_level(limit.level).max(gpu_model.lowest_cap()) / load).min(1.0);
            let clock = profile.sensitivity.clock(power);
            self.power_cut = 1.0 - power;
            let cause = if cluster.plant.supplies[supply as usize].cooling.is_some() {
                SlowdownCause::Cooling
            } else {
                SlowdownCause::Power
            };
            self.add(cause, computing * (1.0 / clock - 1.0), limit.place);
        }
    }

    /// Adds what a faulty GPU costs beyond throttling, which must have been added. The slower of the two sets the pace.
    fn add_slow_gpu(&mut self, computing: f64, SlowGpu { speed, node }: SlowGpu) {
        let beyond = computing * (1.0 / f64::from_bits(speed) - 1.0) - self.added.iter().sum::<f64>();
        self.add(SlowdownCause::SlowGpu, beyond.max(0.0), Facility::Node(node));
    }

    /// Adds the time lost to traffic that gets less than the rate that it wants.
    fn add_traffic(&mut self, cause: SlowdownCause, traffic: Traffic, granted: Option<GrantedRate>) {
        if let Some(GrantedRate { rate, place }) = granted
            && rate < traffic.rate
        {
            self.add(cause, traffic.share * (traffic.rate / rate - 1.0), place);
        }
    }

    /// Adds time-slicing, and turns the delays into shares of the job's time.
    fn into_pace(mut self, slicing: f64, normal_speed: f64) -> Pace {
        let alone = 1.0 + self.added.iter().sum::<f64>();
        let time_per_work = alone * slicing;
        let losses = if time_per_work.is_finite() {
            self.added[SlowdownCause::Sharing as usize] = time_per_work - alone;
            self.added.map(|added| added / time_per_work)
        } else {
            // The causes that halt the job share its time equally.
            let halts = self.added.iter().filter(|added| added.is_infinite()).count().max(1) as f64;
            self.added.map(|added| if added.is_infinite() { 1.0 / halts } else { 0.0 })
        };
        Pace {
            time_per_work: time_per_work / normal_speed,
            pause: None,
            losses,
            places: self.places,
            power_cut: self.power_cut,
        }
    }
}
