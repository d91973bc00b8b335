//! The explanation of one job or service, as `rackwise explain` gives it.
//!
//! This file has the result types, and fills in what a recording can tell. `job` adds what needs a second run.

mod job;
mod service;

use indexmap::IndexMap;
use serde::Serialize;
pub use service::ServiceExplanation;

use super::capacity::Funnel;
use super::{EpisodeRecord, Recording, Setup, Simulation};
use crate::base::error::Result;
use crate::base::units::StartDate;
use crate::base::warning::{self, Warning};
use crate::cluster::Facility;
use crate::fit::Reason;
use crate::measure::{self, Cause, JobTraining, Notice, Reading, Readings, Start, State};
use crate::physics::Pause;
use crate::rules::Place;
use crate::workload::JobId;

impl Simulation {
    /// Explains why the job with this id waited, where it ran, and what slowed or evicted it.
    ///
    /// ```
    /// use rackwise::{Reason, Scenario, Simulation};
    ///
    /// let scenario = Scenario::from_toml(
    ///     r#"
    ///     nodes.n = { count = 1, gpu = "H100", gpus = 8 }
    ///     jobs.first = { gpus = 6, duration = "1h" }
    ///     jobs.second = { gpus = 4, duration = "1h" }
    ///     "#,
    /// )?;
    /// let explanation = Simulation::new(&scenario)?.explain("second")?;
    /// let wait = &explanation.waits[0];
    /// assert_eq!((wait.reason, wait.seconds, wait.would_fit), (Reason::Busy, 3600.0, 2.0));
    /// # Ok::<(), rackwise::Error>(())
    /// ```
    pub fn explain(&self, id: &str) -> Result<JobExplanation> {
        job::explain(self, id)
    }

    /// Explains how well the service with this name met its SLO, and lists the episodes in which it did not.
    pub fn explain_named_service(&self, name: &str) -> Result<ServiceExplanation> {
        self.explain_service(service::find(&self.setup.workload, name)?)
    }

    /// `index` is a position among the workload's services.
    pub(crate) fn explain_service(&self, index: usize) -> Result<ServiceExplanation> {
        ServiceExplanation::measure(self, index)
    }
}

/// What happened to one job, as `rackwise explain --job ID --json` prints it. Times are in seconds.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct JobExplanation {
    #[serde(skip)]
    pub(crate) dates: StartDate,
    /// The job's id in the trace or the scenario.
    pub id: String,
    /// The job's tenant, if it has one.
    pub tenant: Option<String>,
    /// The name of the job's profile, if it has one.
    pub profile: Option<String>,
    /// The GPUs that the job asked for.
    pub gpus: f64,
    /// How long the job's work takes at full speed.
    pub duration: f64,
    /// What had become of the job when the run ended, as in `jobs.csv`.
    pub status: &'static str,
    /// Why the job could never start, if it could not.
    pub obstacle: Option<String>,
    /// When the job arrived.
    pub submit: f64,
    /// When its `begin_after`, `depends_on` and `array_limit` let it start, if they ever did.
    pub eligible: Option<f64>,
    /// When the job first started.
    pub start: Option<f64>,
    /// When the job finished.
    pub end: Option<f64>,
    /// The time until the job's first start, or else until the end of the run. A rejected job has none.
    pub wait: Option<f64>,
    /// The wait, plus all the job's time in the queue after evictions.
    pub queue_time: Option<f64>,
    /// The part of `queue_time` in which the job held its surviving nodes, and waited for spares.
    pub spare: f64,
    /// How often the job was evicted.
    pub evictions: u32,
    /// How the job ended on the real cluster, if the trace records that.
    pub state: Option<&'static str>,
    /// The job's wait by reason, the longest first.
    pub waits: Vec<WaitExplanation>,
    /// Each start of the job, in order of time.
    pub placements: Vec<PlacementRecord>,
    /// The total time for which the job paused to save checkpoints.
    pub saving: f64,
    /// The total time for which the job paused to restart.
    pub restarting: f64,
    /// The job's MFU, ETTR and step time, if its profile has a `training` table and it started.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub training: Option<JobTraining>,
    /// The limits that slowed the job, the costliest first.
    pub slowdowns: Vec<SlowdownExplanation>,
    /// The periods in which the job was degraded, constrained or unavailable.
    pub episodes: Vec<EpisodeExplanation>,
    /// The name of the contract of the job's tenant.
    pub contract: Option<String>,
    /// Whether that contract covers the job.
    pub covered: bool,
    pub(crate) notices: Vec<Notice>,
    /// Why the result may mislead.
    #[serde(flatten, with = "warning::as_lists")]
    pub warnings: Vec<Warning>,
    /// Whether the job was ended at its time limit, with work left. The JSON key is `killed`.
    #[serde(rename = "killed")]
    pub is_killed: bool,
    /// The GPU model that the job last ran on, with the speed of the job's profile on that model.
    #[serde(skip)]
    pub(crate) speed: Option<(String, f64)>,
}

/// A job's wait for one reason, and the state of the cluster when the longest stretch of that wait began.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct WaitExplanation {
    /// Why the job waited.
    pub reason: Reason,
    /// The total of all stretches with this reason.
    pub seconds: f64,
    /// For the reason `quota`: the seconds for which each of Slurm's limits held the job, by Slurm's own name for it.
    #[serde(skip_serializing_if = "IndexMap::is_empty")]
    pub limits: IndexMap<String, f64>,
    /// The place that held the job up, if one did.
    #[serde(flatten)]
    pub site: Site,
    /// The temperature of that place in °C, if it is a cooling domain.
    pub temperature: Option<f64>,
    /// When the longest stretch began, in seconds.
    pub at: f64,
    /// The GPUs that the job's request could use at that time.
    pub funnel: Funnel,
    /// The most GPUs, up to the job's own, with which the same request would have fitted.
    pub would_fit: f64,
}

/// The domains of one network level that a job touches.
#[derive(Clone, Debug)]
pub(crate) struct LevelSpread {
    /// The level's name.
    pub level: String,
    pub domains: usize,
    /// The name of the first of those domains, if it has one.
    pub first_domain: Option<String>,
}

/// One start of a job, and the conditions on its nodes at that time.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct PlacementRecord {
    /// When the job started, in seconds.
    pub time: f64,
    /// The job's nodes, as a hostlist.
    pub hosts: String,
    /// The name of the scenario's placement policy.
    pub policy: String,
    /// The kind of move, for a start after the first. The JSON key is `move`.
    #[serde(rename = "move")]
    pub kind: Option<&'static str>,
    /// The cause of the move, for a start after the first.
    pub cause: Option<&'static str>,
    /// How the job lies in each network level, the lowest first.
    #[serde(skip)]
    pub(crate) spread: Vec<LevelSpread>,
    /// The least power to spare among the job's power domains, in watts.
    pub power_headroom: Option<Measured>,
    /// The highest temperature among the job's cooling domains, in °C.
    pub temperature: Option<Measured>,
    /// The least cooling to spare among the job's cooling domains, in watts.
    pub cooling_headroom: Option<Measured>,
    /// The eviction that ended this placement, if one did.
    pub eviction: Option<EvictionRecord>,
}

/// One eviction of a job.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct EvictionRecord {
    /// The seconds since the job had last started or saved a checkpoint.
    pub unsaved: f64,
    /// When the job was evicted, in seconds.
    pub time: f64,
    /// Why the job was evicted, such as `failure`.
    pub cause: &'static str,
    /// The place that caused the eviction, if one did.
    #[serde(flatten)]
    pub site: Site,
}

/// The place that is to blame for a wait, a slowdown or an eviction.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Site {
    /// The name of the domain, store or partition.
    pub place: Option<String>,
    /// The events that derated the place at that time, each with the share of its capacity that the event left.
    pub derates: IndexMap<String, f64>,
    #[serde(skip)]
    pub(crate) facility: Option<Facility>,
}

impl Site {
    fn new(setup: &Setup, place: Option<Place>) -> Self {
        let facility = if let Some(Place::Facility(facility)) = place { Some(facility) } else { None };
        Self {
            place: place.map(|place| place.name(&setup.cluster, &setup.rules.calendar).to_owned()),
            derates: IndexMap::new(),
            facility,
        }
    }
}

/// A reading of one power or cooling domain.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Measured {
    /// The domain's name.
    pub place: String,
    /// The reading, in watts or °C.
    pub value: f64,
}

/// How one limit slowed a job.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct SlowdownExplanation {
    /// The kind of limit, such as `power` or `network`.
    pub cause: &'static str,
    /// Where the limit is, with the events that derated it when the slowdown was worst.
    #[serde(flatten)]
    pub site: Site,
    /// The seconds that the slowdown cost the job.
    pub lost: f64,
    /// How long the slowdown went on.
    pub seconds: f64,
    /// The seconds of `lost` that fell in the time of each event at that place. Events that overlap each have that time.
    #[serde(skip_serializing_if = "IndexMap::is_empty")]
    pub lost_during: IndexMap<String, f64>,
    /// When the slowdown was worst, in seconds.
    pub at: f64,
    /// The job's speed at that time, as a share of its normal speed.
    pub speed: f64,
    /// How many other jobs used the same limit at that time, if that is known.
    pub others: Option<usize>,
    /// The other jobs with the greatest demand on the limit, the greatest first.
    pub shared_with: Vec<Sharer>,
}

/// Another job that used the limit which slowed a job.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Sharer {
    /// The other job's id.
    pub id: String,
    /// The other job's tenant, if it has one.
    pub tenant: Option<String>,
    /// The other job's share of all demand on the limit.
    pub share: f64,
}

/// An episode: an unbroken period in which a job or a service was not fully usable, for one cause.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct EpisodeExplanation {
    /// Whether the job or service was degraded, constrained or unavailable.
    pub state: State,
    /// A wait reason, a cause of slowing or a cause of eviction.
    pub cause: String,
    /// The domain or partition, if one is to blame.
    pub place: Option<String>,
    /// When the episode began, in seconds.
    pub start: f64,
    /// When the episode ended, in seconds.
    pub end: f64,
    /// The GPU-hours that the episode cost.
    pub gpu_hours: f64,
}

/// Something that a tenant with a contract should have been told about a job. Times are in seconds.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct NoticeRecord {
    /// When the tenant should have been told.
    pub time: f64,
    /// `breach`, `substitution`, `relocation`, `at_risk` or `fewer_places`.
    pub kind: &'static str,
    /// A wait reason, a cause of slowing or a cause of eviction.
    pub cause: &'static str,
    /// The domain or partition, if one is to blame.
    pub place: Option<String>,
    /// When a breach began, which may be before it was known to be one.
    pub since: f64,
    /// For `at_risk` and `fewer_places`: how many places the tenant's jobs have left to fail over to.
    pub places: Option<u32>,
}

impl NoticeRecord {
    fn new(notice: &Notice) -> Self {
        Self {
            time: notice.time.seconds(),
            kind: notice.topic.name(),
            cause: notice.cause,
            place: notice.place.clone(),
            since: notice.since.seconds(),
            places: notice.places,
        }
    }
}

/// The `Debug` output of a [`JobExplanation`] shows its notices in their public form.
impl std::fmt::Debug for Notice {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        NoticeRecord::new(self).fmt(f)
    }
}

impl EpisodeExplanation {
    pub(crate) fn new(episode: EpisodeRecord<'_>) -> Self {
        Self {
            state: episode.state(),
            cause: episode.cause().to_owned(),
            place: episode.place().map(str::to_owned),
            start: episode.start(),
            end: episode.end(),
            gpu_hours: episode.gpu_hours(),
        }
    }
}

impl JobExplanation {
    /// What the job's tenant should have been told about the job, under its contract.
    pub fn notices(&self) -> impl ExactSizeIterator<Item = NoticeRecord> {
        self.notices.iter().map(NoticeRecord::new)
    }

    /// Builds the part of an explanation that a recording can tell, from the job's own starts, evictions and
    /// episodes.
    pub(crate) fn new<'a>(
        recording: &Recording,
        id: JobId,
        (starts, evictions): (&[&Start], &[&measure::EvictionRecord]),
        episodes: impl Iterator<Item = EpisodeRecord<'a>>,
    ) -> Self {
        let Recording { setup, log, .. } = recording;
        let record = recording.job(id);
        let job = setup.workload.job(id);
        let placements = starts.iter().enumerate().map(|(index, start)| {
            let eviction = evictions.get(evictions.partition_point(|eviction| eviction.time <= start.time));
            let eviction = eviction
                .filter(|eviction| starts.get(index + 1).is_none_or(|next| eviction.time <= next.time));
            PlacementRecord::new(recording, start, eviction.copied())
        });
        let slowdowns = log.slowdowns.iter().map(|(bottleneck, slowdown)| SlowdownExplanation {
            cause: bottleneck.cause.name(),
            site: Site::new(setup, bottleneck.place.map(Place::Facility)),
            lost: slowdown.lost / 1000.0,
            seconds: slowdown.length.seconds(),
            lost_during: lost_during_events(recording, id, bottleneck.place),
            at: slowdown.worst_at.seconds(),
            speed: slowdown.worst_speed,
            others: None,
            shared_with: Vec::new(),
        });
        let contracts = &setup.rules.contracts;
        Self {
            id: record.id().to_owned(),
            tenant: record.tenant().map(str::to_owned),
            profile: setup.workload.base_request(job).profile.as_deref().map(str::to_owned),
            gpus: record.gpus(),
            duration: job.duration.seconds(),
            status: record.status().name(),
            obstacle: None,
            submit: record.submit(),
            start: record.start(),
            end: record.end(),
            eligible: log.job_times.eligible(id, recording.setup.workload.job(id)).map(|time| time.seconds()),
            wait: record.wait(),
            queue_time: record.queue_time(),
            spare: log.job_times.wait_for_spares(id).seconds(),
            evictions: record.evictions(),
            state: record.state(),
            waits: Vec::new(),
            placements: placements.collect(),
            saving: log.pauses[Pause::Checkpoint as usize].seconds(),
            restarting: log.pauses[Pause::Restart as usize].seconds(),
            training: record.training(),
            slowdowns: slowdowns.collect(),
            episodes: episodes.map(EpisodeExplanation::new).collect(),
            contract: contracts.index_for(job.tenant).map(|index| contracts.all[index].name.clone()),
            covered: log.covered.get(id.index()) == Some(&true),
            notices: log.notices.iter().filter(|notice| notice.job == id).cloned().collect(),
            warnings: Vec::new(),
            is_killed: record.is_killed(),
            speed: None,
            dates: recording.setup.start_date.clone(),
        }
    }
}

/// The seconds that a job lost to slowing at one place while each event there was in force, the most first.
fn lost_during_events(recording: &Recording, job: JobId, place: Option<Facility>) -> IndexMap<String, f64> {
    let calendar = &recording.setup.rules.calendar;
    let mut by_event = IndexMap::<_, f64>::new();
    for (&(effect, _), loss) in recording.log.event_losses.iter().filter(|&(&(_, other), _)| other == job) {
        let effect = &calendar.effects[effect];
        if effect.slowed_facility() == place {
            *by_event.entry(calendar.names[effect.source as usize].to_string()).or_default() +=
                loss.millis / 1000.0;
        }
    }
    by_event.sorted_by(|_, a, _, b| b.total_cmp(a)).collect()
}

impl PlacementRecord {
    /// `eviction` is the one that ended this placement, if any did.
    fn new(recording: &Recording, start: &Start, eviction: Option<&measure::EvictionRecord>) -> Self {
        let Recording { setup, log, .. } = recording;
        let cluster = &setup.cluster;
        let placement = log.starts.placement(start);
        let measured = |reading: Option<Reading>| {
            reading.map(|Reading { supply, value }| Measured {
                place: cluster.plant.supplies[supply].name.clone(),
                value,
            })
        };
        let spread = cluster.level_names().enumerate().map(|(level, name)| {
            let mut domains: Vec<_> =
                placement.nodes().filter_map(|(node, _)| cluster.topology.chain(node).nth(level)).collect();
            domains.sort_unstable();
            domains.dedup();
            LevelSpread {
                level: name.to_owned(),
                domains: domains.len(),
                first_domain: cluster.topology.domain(domains[0]).name.as_deref().map(str::to_owned),
            }
        });
        let Readings { power_headroom, temperature, cooling_headroom } =
            start.readings.as_deref().copied().unwrap_or_default();
        PlacementRecord {
            time: start.time.seconds(),
            hosts: cluster.nodes.hostlist(&placement),
            policy: recording.setup.placement.clone(),
            spread: spread.collect(),
            power_headroom: measured(power_headroom),
            temperature: measured(temperature),
            cooling_headroom: measured(cooling_headroom),
            eviction: eviction.map(|it| EvictionRecord {
                time: it.time.seconds(),
                cause: it.cause.name(),
                unsaved: (it.time - it.since).seconds(),
                site: Site::new(setup, it.place),
            }),
            kind: start.cause.map(Cause::kind),
            cause: start.cause.map(Cause::name),
        }
    }
}
