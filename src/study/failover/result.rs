//! What a failover test finds for one case.

use std::cmp::Ordering;

use serde::Serialize;

use crate::fit::Reason;
use crate::workload::JobId;

/// The result of one loss. Amounts are in GPUs, except for `capacity` and `units`.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Case {
    /// The names of the nodes, domains or stores that were lost.
    pub lost: Vec<String>,
    /// How many of a domain's redundant units were lost, if the case did not lose the whole domain.
    pub units: Option<u32>,
    /// The GPUs of the jobs that the loss stops, and that have at least the minimum priority.
    pub displaced: f64,
    /// The free GPUs on the remaining nodes.
    pub free: f64,
    /// The displaced GPUs that could restart, if each job were the only one to move.
    pub alone: f64,
    /// The displaced GPUs that fit all together, if power and cooling are ignored.
    pub placed: f64,
    /// The displaced GPUs that fit all together, and also have the power and the cooling.
    pub sustained: f64,
    /// An upper bound on `sustained`. A better packing may exist only if the bound is the greater.
    pub bound: f64,
    /// The GPUs of the lower-priority jobs that are evicted to make room.
    pub evicted: f64,
    /// The GPUs that would be free in addition, if every lower-priority job were evicted.
    pub evictable: f64,
    /// The GPUs of the jobs that the loss stops, but that are below the minimum priority.
    pub uncounted: f64,
    /// `sustained` as a share of `displaced`, or 1 if nothing was displaced.
    pub capacity: f64,
    /// The displaced jobs, in input order.
    pub jobs: Vec<Displaced>,
    /// The GPU-hours of work that the displaced jobs have not saved.
    pub lost_work: f64,
    /// The services that lose a replica, or that miss their SLO when the loss is simulated.
    pub services: Vec<ServiceLoss>,
    /// The cooling domains that the loss leaves with too little, or with none.
    pub holds_out: Vec<HoldOut>,
    /// The cheapest spare capacity with which the loss would be survived, if it is not.
    pub headroom: Option<Headroom>,
    /// What happened when the loss was simulated, if it was.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hold: Option<Recovery>,
    /// How many times over the displaced jobs fit, up to the number that was asked for.
    #[serde(skip)]
    pub(crate) places: u32,
}

/// What a loss does to one service.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct ServiceLoss {
    /// The service's name.
    pub name: String,
    /// The replicas that served just before the loss.
    pub replicas: u32,
    /// How many of those the loss stops.
    pub lost_replicas: u32,
    /// How many more would have to be running elsewhere already, for the SLO to hold through the loss.
    pub spare_replicas: u32,
    /// How the service fared when the loss was simulated, if it was.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hold: Option<ServiceRecovery>,
    /// The GPUs of those spare replicas, and what one costs an hour where the lost ones ran.
    #[serde(skip)]
    pub(crate) spare_gpus: f64,
    #[serde(skip)]
    pub(crate) price: Option<f64>,
}

/// How a service fared while a loss was simulated.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct ServiceRecovery {
    /// The seconds for which the service missed its SLO.
    pub without_slo: f64,
    /// The part of those in which no replica served.
    pub down: f64,
    /// The requests that arrived while the SLO was missed.
    pub requests_late: f64,
    /// The part of those that was more than the replicas could serve at all.
    pub requests_lost: f64,
    /// Whether the SLO was met when the simulation ended.
    pub is_restored: bool,
}

/// How long a cooling domain holds out after a loss, at the heat that it had then.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct HoldOut {
    /// The domain's name.
    pub domain: String,
    /// The seconds until it reaches its maximum temperature.
    pub seconds: f64,
}

/// Spare capacity with which a loss would be survived. Money is in the currency of `[cost]`.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Headroom {
    /// Whether any was found. If none was, no number of spare units of any one offer lets every job restart.
    pub suffices: bool,
    /// The idle units that let every displaced job restart, if it needs any.
    pub spare: Option<SpareUnits>,
    /// The replicas, of all services, that have to be running outside what is lost.
    pub replicas: u32,
    /// Their GPUs.
    pub replica_gpus: f64,
    /// What those GPUs cost a year, if they have a price.
    pub replica_cost: Option<f64>,
}

/// Units of one offer that stand idle until a loss.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct SpareUnits {
    /// The name of the offer. In a scenario with none, that of the node group which the units are like.
    pub offer: String,
    /// How many units.
    pub units: u32,
    /// The GPUs of all of them.
    pub gpus: u64,
    /// What they cost to buy, if they are bought.
    pub capex: Option<f64>,
    /// Their depreciation, running cost and rent for a year, if they have any.
    pub yearly_cost: Option<f64>,
}

/// A job that a loss stops, and where it could restart.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Displaced {
    /// The job's id in the trace or the scenario.
    pub id: String,
    /// The GPUs that the job held.
    pub gpus: f64,
    /// The nodes that the job ran on, as a hostlist.
    pub from: String,
    /// The nodes that the job could restart on, as a hostlist.
    pub hosts: Option<String>,
    /// Whether the job has to leave any of its nodes. A job that could stay on them all is not stopped.
    pub moves: bool,
    /// The GPU-hours of work since the job last saved, which it has to do again if it is stopped.
    pub lost_work: f64,
    /// Why the job could not restart, if it could not.
    pub reason: Option<Reason>,
    /// The power, cooling and network domains that contain some of the job's old nodes and some of its new ones.
    pub shares: Vec<String>,
    /// What happened to the job when the loss was simulated, if it was.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hold: Option<JobRecovery>,
    #[serde(skip)]
    pub(crate) job: JobId,
    /// Whether the nodes that would fit the job are draining for maintenance. `reason` is then `Reserved`.
    #[serde(skip)]
    pub(crate) is_drained: bool,
}

/// How the displaced jobs recovered while a loss was simulated.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Recovery {
    /// The length of the hold.
    pub seconds: f64,
    /// The GPUs of the displaced jobs that made progress again.
    pub resumed: f64,
    /// The GPUs of the resumed jobs that power or cooling then slowed.
    pub throttled: f64,
    /// The seconds from the loss until the last job resumed, if all jobs did.
    pub all_resumed_after: Option<f64>,
}

/// How one displaced job recovered while a loss was simulated.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct JobRecovery {
    /// Whether the job was stopped at all. One whose domain has only lost units may keep running.
    pub stopped: bool,
    /// The seconds from the loss until the job made progress again.
    pub resumed_after: Option<f64>,
    /// The seconds from the loss until it would have done its lost work again, at the speed at which it resumed.
    pub recovered_after: Option<f64>,
    /// The seconds from the loss until power or cooling first slowed the resumed job.
    pub throttled_after: Option<f64>,
    /// The power or cooling domain that slowed the job.
    pub throttled_in: Option<String>,
}

impl ServiceLoss {
    /// Whether the service missed its SLO in the simulation, or without one, whether too few replicas are left to meet it.
    pub(crate) fn misses_slo(&self) -> bool {
        self.hold.as_ref().map_or(self.spare_replicas > 0, |hold| hold.without_slo > 0.0)
    }
}

impl Case {
    /// Whether some displaced job could not restart.
    pub(crate) fn is_short(&self) -> bool {
        self.sustained < self.displaced
    }

    pub(crate) fn breaks_an_slo(&self) -> bool {
        self.services.iter().any(ServiceLoss::misses_slo)
    }

    /// The requests that miss their SLO in the simulation of the loss, and the replicas that the services are short of.
    fn harm_to_services(&self) -> (f64, u32) {
        let late = self.services.iter().filter_map(|service| service.hold.as_ref());
        (
            late.fold(0.0, |sum, it| sum + it.requests_late),
            self.services.iter().map(|it| it.spare_replicas).sum(),
        )
    }
}

/// Orders cases by the lowest capacity, then by the most GPUs left out, then by the most harm to services, and then by
/// the most GPUs displaced.
pub(super) fn worst_first(a: &Case, b: &Case) -> Ordering {
    let (harm_a, harm_b) = (a.harm_to_services(), b.harm_to_services());
    a.capacity
        .total_cmp(&b.capacity)
        .then((b.displaced - b.sustained).total_cmp(&(a.displaced - a.sustained)))
        .then(harm_b.0.total_cmp(&harm_a.0))
        .then(harm_b.1.cmp(&harm_a.1))
        .then(b.displaced.total_cmp(&a.displaced))
}
