//! The largest input that is accepted. Each limit is checked before anything of its size is built.

use crate::base::error::{Error, Result};
use crate::base::wording::grouped;
use crate::base::{confinement, interrupt};

/// An inclusive upper bound on some count.
#[derive(Clone, Copy)]
pub(crate) struct Limit {
    pub most: u64,
    /// The words that follow the number in the error.
    what: &'static str,
}

/// A limit on what a run holds in memory by the million. `serve` allows less of it, since the server has to outlive any run.
#[derive(Clone, Copy)]
pub(crate) struct BulkLimit {
    most: u64,
    served: u64,
    what: &'static str,
}

pub(crate) const NODES: Limit = Limit { most: 1_000_000, what: "nodes" };
pub(crate) const GPUS_PER_NODE: Limit = Limit { most: 1_024, what: "GPUs in a node" };
pub(crate) const GPUS: Limit = Limit { most: NODES.most * GPUS_PER_NODE.most, what: "GPUs" };
pub(crate) const JOBS: BulkLimit = BulkLimit { most: 100_000_000, served: 5_000_000, what: "jobs" };
pub(crate) const DEPENDENCIES: BulkLimit =
    BulkLimit { most: 100_000_000, served: 5_000_000, what: "dependencies between jobs" };
pub(crate) const YEARS: Limit = Limit { most: 1_000, what: "years" };
pub(crate) const LEVELS: Limit = Limit { most: 16, what: "network levels" };
pub(crate) const PLANT: Limit = Limit { most: 32, what: "[power.*] and [cooling.*] tables" };
pub(crate) const WATTS: Limit = Limit { most: 1_000_000_000_000, what: "watts for all nodes together" };
pub(crate) const EVENTS: BulkLimit =
    BulkLimit { most: 100_000_000, served: 5_000_000, what: "infrastructure events" };
pub(crate) const PHASES: Limit = Limit { most: 100_000_000, what: "checkpoints and changes of phase" };
pub(crate) const UNITS: Limit = Limit { most: 1_000, what: "units in a domain" };
pub(crate) const CASES: Limit = Limit { most: 1_000_000, what: "failover cases" };
pub(crate) const PLACES: Limit = Limit { most: 100, what: "places to fail over to" };
pub(crate) const SAMPLES: Limit = Limit { most: 10_000, what: "samples of failover" };
pub(crate) const RUNS: Limit = Limit { most: 1_000_000, what: "runs in one study" };
pub(crate) const FORECASTS: Limit =
    Limit { most: 100_000_000, what: "forecast starts, which is the runs times the waiting jobs" };
pub(crate) const ARRIVALS: Limit = Limit { most: 2_000_000, what: "jobs that arrive in a run of a forecast" };
pub(crate) const VALUES: Limit = Limit { most: 1_000_000_000, what: "values in a range" };
pub(crate) const REPLY_BYTES: Limit = Limit { most: 64 << 20, what: "bytes in a policy's reply" };
pub(crate) const PARTITIONS: Limit = Limit { most: 1_000, what: "partitions" };
pub(crate) const QUEUES: Limit = Limit { most: 10_000, what: "ClusterQueues and cohorts" };
pub(crate) const QUOTAS: Limit = Limit { most: 1_000, what: "pairs of a flavor and a resource" };
pub(crate) const RESERVATIONS: Limit = Limit { most: 10_000, what: "reservations" };
pub(crate) const TENANT_DEPTH: Limit = Limit { most: 32, what: "levels of tenants under one another" };
/// Bounds the `replicas` key of a time-sliced node group. `SERVICE` bounds the replicas of a service.
pub(crate) const REPLICAS: Limit = Limit { most: 1_000, what: "time slices of a GPU" };
pub(crate) const SERVICE: Limit = Limit { most: 100_000, what: "replicas of a service at once" };
pub(crate) const SCALINGS: BulkLimit =
    BulkLimit { most: 10_000_000, served: 1_000_000, what: "replicas that autoscaling starts in one run" };
pub(crate) const DEMAND: BulkLimit =
    BulkLimit { most: 10_000_000, served: 1_000_000, what: "changes of a service's demand" };
pub(crate) const REQUESTS: BulkLimit = BulkLimit {
    most: 50_000_000,
    served: 5_000_000,
    what: "requests of a service that are simulated one by one",
};
pub(crate) const TOKENS: Limit = Limit { most: 100_000_000, what: "tokens in a prompt or an answer" };
pub(crate) const BATCH: Limit = Limit { most: 4_096, what: "requests that a replica works on at once" };
pub(crate) const PERIODS: Limit = Limit { most: 100_000, what: "periods of a contract" };
pub(crate) const CHECKED_PERIODS: Limit = Limit { most: 10_000, what: "periods of checks" };
pub(crate) const PLANNED_PERIODS: Limit = Limit { most: 600, what: "periods in a plan of orders" };
pub(crate) const OFFERS: Limit = Limit { most: 32, what: "offers" };
pub(crate) const WEIGHT: Limit = Limit { most: u32::MAX as u64, what: "for a weight" };
pub(crate) const EXTENDS: Limit = Limit { most: 32, what: "files in a chain of extends" };
pub(crate) const NAME_BYTES: Limit = Limit { most: 255, what: "bytes in a name" };
pub(crate) const SCENARIO_BYTES: Limit = Limit { most: 64 << 20, what: "bytes in a scenario file" };
pub(crate) const IMPORT_BYTES: Limit = Limit { most: 256 << 20, what: "bytes in a file to import" };
pub(crate) const SITE_FILES: Limit = Limit { most: 100_000, what: "files under the folder of a site" };
pub(crate) const INCLUDES: Limit = Limit { most: 32, what: "files in a chain of Include" };
pub(crate) const MENTIONS: Limit = Limit { most: 20_000_000, what: "names of nodes in all files together" };
pub(crate) const SNAPSHOT: Limit = Limit { most: 200_000, what: "running and waiting jobs to import" };
pub(crate) const PODS: Limit = Limit { most: 1_000_000, what: "pods of one job" };
pub(crate) const QUESTION_BYTES: Limit = Limit { most: 1 << 20, what: "bytes in a question to the server" };
pub(crate) const DROPPED_BYTES: Limit = Limit { most: 1 << 30, what: "bytes in all dropped files together" };
pub(crate) const DROPPED_FILES: Limit = Limit { most: 1_000, what: "dropped files" };
pub(crate) const VARIANTS: Limit = Limit { most: 12, what: "variants that the page compares" };
pub(crate) const LINE_BYTES: Limit = Limit { most: 1 << 20, what: "bytes in a line of a trace" };

impl Limit {
    pub fn check(self, amount: u64) -> Result<()> {
        if amount > self.most { Err(self.exceeded()) } else { Ok(()) }
    }

    /// The error for an amount that exceeds the limit.
    pub fn exceeded(self) -> Error {
        Error::new(format!("this is past the limit of {} {}", grouped(self.most), self.what))
    }
}

impl BulkLimit {
    /// Readers call this for each item, so it is also where work that has been called off stops reading.
    #[inline]
    pub fn check(self, amount: u64) -> Result<()> {
        self.check_if_served(amount)?;
        Limit { most: self.most, what: self.what }.check(amount)
    }

    /// For a sum that only `serve` bounds.
    #[inline]
    pub fn check_if_served(self, amount: u64) -> Result<()> {
        interrupt::check()?;
        if amount > self.served && confinement::is_confined() {
            let help = format!("the other commands take up to {}", grouped(self.most));
            return Err(Limit { most: self.served, what: self.what }.exceeded().help(help));
        }
        Ok(())
    }
}
