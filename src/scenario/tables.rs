//! The tables of a scenario. Doc comments here become the descriptions in the JSON Schema.

use std::path::PathBuf;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::contracts::ContractTable;
use super::domains::{CoolingTable, DomainTable, NetworkTable, PowerTable, SiteTable, StorageTable};
use super::events::{EventTable, FailoverTable, FailureTable};
use super::growth::GrowthSchedule;
use super::hardware::{GpuTable, NodeTable, OfferTable};
use super::job_keys::{with_job_keys, with_request_keys};
use super::kube_scheduler::KubeSchedulerTable;
use super::kueue::KueueTable;
use super::models::ModelTable;
use super::orders::{CostTable, OrderTable};
use super::profiles::ProfileTable;
use super::scheduling::{ReservationTable, SchedulerTable, TenantTable};
use super::services::ServiceTable;
use super::slurm::SlurmTable;
use super::values::{Count, Factor, Length, MeasuredOn, Share, Sizes, Text, Texts, TimeOfDay, Until};
use crate::base::units::{Frequency, StartDate, Time};

/// A GPU cluster, its work and its scheduler.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a table")]
#[schemars(title = "rackwise scenario")]
pub(crate) struct Document {
    /// The version of the file format: 1.
    #[serde(rename = "format")]
    pub _format: Option<Count>,
    /// A scenario to start from. This file wins, key by key.
    #[serde(rename = "extends")]
    pub _extends: Option<PathBuf>,
    /// Fixes everything that is random; default 1.
    pub seed: Option<Count>,
    /// The date of time 0, as in 2027-01-01. Any moment may then be a date.
    #[serde(rename = "start")]
    pub _start: Option<Text>,
    #[serde(skip)]
    pub start_date: StartDate,
    /// The GPU model on which jobs' durations were measured, or each model with the nodes that had it. Default: that of
    /// the first node group.
    pub measured_on: Option<MeasuredOn>,
    /// When the run ends: a time or "last-submit". Default: when the last job ends.
    pub until: Option<Until>,
    /// The opening stretch that is left out of the summary; default 0.
    pub warmup: Option<Time>,
    /// GPU models, added to the built-in catalogue or overriding it.
    #[serde(default)]
    pub gpus: IndexMap<String, GpuTable>,
    /// Groups of equal nodes.
    #[serde(default)]
    pub nodes: IndexMap<String, NodeTable>,
    /// Capacity that can be bought or rented, among which `plan` chooses.
    #[serde(default)]
    pub offers: IndexMap<String, OfferTable>,
    /// Units of an offer that are ordered.
    #[serde(default)]
    pub orders: IndexMap<String, OrderTable>,
    /// The currency, and what energy costs.
    #[serde(default)]
    pub cost: CostTable,
    /// Network levels, such as NVLink racks and InfiniBand leaves. They must nest, unless they say otherwise.
    #[serde(default)]
    pub network: IndexMap<String, NetworkTable>,
    /// Power domains, such as racks, PDUs and halls. They may nest or overlap.
    #[serde(default)]
    pub power: IndexMap<String, PowerTable>,
    /// Cooling domains, such as CDU loops and air zones. They may nest or overlap.
    #[serde(default)]
    pub cooling: IndexMap<String, CoolingTable>,
    /// Storage systems. The nodes of a store are those that can reach it.
    #[serde(default)]
    pub storage: IndexMap<String, StorageTable>,
    /// What happens to the infrastructure, and when.
    #[serde(default)]
    pub events: IndexMap<String, EventTable>,
    /// Random or recorded failures.
    #[serde(default)]
    pub failures: IndexMap<String, FailureTable>,
    /// Tests of what would restart, at moments throughout the run.
    pub failover: Option<FailoverTable>,
    /// Language models, added to the built-in ones or changing them.
    #[serde(default)]
    pub models: IndexMap<String, ModelTable>,
    /// What jobs draw, send and read. These add to the built-in profiles, or change them.
    #[serde(default)]
    #[schemars(with = "IndexMap<String, ProfileTable>")]
    pub profiles: IndexMap<String, toml::Table>,
    /// Sites. A job stays inside one.
    #[serde(default)]
    pub site: IndexMap<String, SiteTable>,
    /// Sets of nodes, each with a queue of its own. They may overlap.
    #[serde(default)]
    pub partition: IndexMap<String, DomainTable>,
    /// Quotas, and shares of the cluster.
    #[serde(default)]
    pub tenants: IndexMap<String, TenantTable>,
    /// Nodes that are held for one tenant.
    #[serde(default)]
    pub reservations: IndexMap<String, ReservationTable>,
    /// Named sets of scheduler keys, for --policy.
    #[serde(default)]
    pub policies: IndexMap<String, SchedulerTable>,
    /// How jobs are ordered, backfilled and placed.
    #[serde(default)]
    pub scheduler: SchedulerTable,
    /// The name of the scheduler, if its kind is `Own`.
    #[serde(skip)]
    pub own_scheduler: Option<String>,
    /// The settings of the scheduler "slurm".
    pub slurm: Option<SlurmTable>,
    /// Kueue's queues and settings, for the scheduler "kubernetes".
    pub kueue: Option<KueueTable>,
    /// The settings of kube-scheduler, for the scheduler "kubernetes".
    pub kube_scheduler: Option<KubeSchedulerTable>,
    /// Settings of the real cluster that this scenario leaves out, each with what it does there. Every answer repeats them.
    #[serde(default)]
    pub not_simulated: IndexMap<String, Text>,
    /// A trace to read, and changes to all jobs' times.
    #[serde(default)]
    pub workload: WorkloadTable,
    /// Single jobs, by id.
    #[serde(default)]
    pub jobs: IndexMap<String, JobTable>,
    /// Seeded streams of jobs.
    #[serde(default)]
    pub generate: IndexMap<String, GenerateTable>,
    /// Inference services, whose replicas follow their demand.
    #[serde(default)]
    pub services: IndexMap<String, ServiceTable>,
    /// SLAs on how soon tenants' jobs start.
    #[serde(default)]
    pub contracts: IndexMap<String, ContractTable>,
    /// Rules that set keys on the jobs that they match, applied in order.
    #[serde(default)]
    pub amend: IndexMap<String, AmendTable>,
    /// Requests whose fragmentation is tracked. Default: a whole node, and a whole domain of each level.
    #[serde(default)]
    pub shapes: IndexMap<String, ShapeTable>,
    /// What `check` and `plan` hold a run to.
    #[serde(default)]
    pub checks: ChecksTable,
}

impl Document {
    /// The scenario's `measured_on`, or else what its node groups say.
    pub fn measured_on(&self) -> MeasuredOn {
        self.measured_on.clone().unwrap_or_else(|| {
            let groups = self.nodes.iter().filter(|(_, group)| group.gpus.is_some_and(|gpus| gpus.0 > 0));
            let hosts = Vec::from_iter(groups.filter_map(|(name, group)| {
                let numbered = || Some(format!("{name}[1-{}]", group.count?.0.max(1)));
                let names = group.names.as_ref().map(|names| names.0.clone()).or_else(numbered)?;
                Some((group.gpu.as_ref()?.0.trim().to_owned(), names))
            }));
            let default = hosts.first().map(|(model, _)| model.as_str().into());
            MeasuredOn { default, hosts }
        })
    }
}

/// The conditions that a run must meet.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a table")]
pub(crate) struct ChecksTable {
    /// Conditions on numbers of the summary, as in "wait.p95 <= 2h".
    #[serde(default)]
    pub require: Texts,
    /// Conditions that each seed must meet, and not only their mean.
    #[serde(default)]
    pub require_every_seed: Texts,
    /// Holds each period of this length to the conditions, as in "1mo"; default: the run as a whole.
    pub every: Option<Time>,
    /// Whether the default tolerances still hold for the numbers that tolerance does not name; default: false.
    #[serde(default)]
    pub keep_defaults: bool,
    /// Settings that may change though they are not simulated. A * stands for any text.
    #[serde(default)]
    pub waive: Texts,
    /// How much worse than a baseline a number may be: a share, as in { "wait.*" = 0.05 }, or a time or a power.
    #[serde(default)]
    #[schemars(with = "serde_json::Map<String, serde_json::Value>")]
    pub tolerance: toml::Table,
}

/// A trace of jobs, and how to read and scale it.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a table")]
pub(crate) struct WorkloadTable {
    /// A trace file, plain or compressed, relative to this file.
    pub trace: Option<PathBuf>,
    /// The text of a CSV trace, in place of a file.
    pub inline: Option<String>,
    /// The format of the trace; default: recognised from the file.
    pub trace_format: Option<TraceFormat>,
    /// Job key = column name. Reads just these columns, from any CSV.
    pub columns: Option<IndexMap<String, Text>>,
    /// The names of the columns, for a file that has no header.
    pub header: Option<Texts>,
    /// Job key = the unit of its bare numbers in the trace, as in { memory = "GiB", time_limit = "min" }.
    pub units: Option<IndexMap<String, Text>>,
    /// The time zone of the trace's dates, as in "Europe/Berlin"; default: dates are taken as they stand.
    pub timezone: Option<Text>,
    /// How many of Slurm's shards make one GPU; default: shards count as no GPU.
    pub shards: Option<Count>,
    /// Whether schedulers and policies see a CSV trace's other columns; default: only for your own, and for speeds.
    pub keep_columns: Option<bool>,
    /// A CSV file of measured throughputs, by kind of job, number of GPUs and GPU model.
    pub speeds: Option<PathBuf>,
    /// Divides every submit time, so 2 brings the jobs twice as fast.
    pub load: Option<Factor>,
    /// Makes every time limit this many times the job's duration.
    pub estimate: Option<Factor>,
    /// Each seed draws blocks of this length from the trace, with replacement.
    pub resample: Option<Time>,
    /// How demand grows: a rate such as "8%/mo", a range such as "5%..10%/mo", or a list of rates with their from.
    pub growth: Option<GrowthSchedule>,
    /// Whether the scenario is of a Kubernetes cluster. Elsewhere, columns such as `flavor` mean something else.
    #[serde(skip)]
    pub is_of_kubernetes: bool,
}

/// The format of a trace file.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum TraceFormat {
    /// Columns named after the job keys, or mapped by columns.
    #[serde(alias = "native")]
    Csv,
    /// The Standard Workload Format. A processor is one GPU.
    Swf,
    /// A pod list of Alibaba's openb trace.
    Openb,
    /// The output of Slurm's sacct, parsable or in fixed widths.
    Sacct,
    /// A job log of SenseTime's Helios.
    Helios,
    /// A job log of Shanghai AI Lab's Acme.
    Acme,
    /// The job log of Microsoft's Philly.
    Philly,
    /// The serving instances of Alibaba's 2025 trace.
    #[serde(rename = "alibaba-2025")]
    Alibaba2025,
    /// The jobs of Alibaba's 2026 spot trace.
    #[serde(rename = "alibaba-2026")]
    Alibaba2026,
}

/// One job, described by job keys.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(expecting = "a table")]
#[schemars(transform = with_job_keys)]
pub(crate) struct JobTable {
    #[serde(flatten)]
    #[schemars(skip)]
    pub keys: toml::Table,
}

/// A request whose fragmentation is tracked, described by job keys.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(expecting = "a table")]
#[schemars(transform = with_request_keys)]
pub(crate) struct ShapeTable {
    #[serde(flatten)]
    #[schemars(skip)]
    pub keys: toml::Table,
}

/// A seeded stream of jobs. Its other keys are job keys, which every job gets.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(expecting = "a table")]
#[schemars(transform = with_job_keys)]
pub(crate) struct GenerateTable {
    /// The mean rate of Poisson arrivals.
    pub rate: Option<Frequency>,
    /// How many jobs; default: as many as arrive before until.
    pub count: Option<Count>,
    /// A daily cycle of arrivals around the mean rate.
    pub daily: Option<Daily>,
    /// How the rate grows; default: as the tenant's demand does.
    pub growth: Option<GrowthSchedule>,
    /// GPUs of each job, or sizes with weights, as in { 8 = 3, 64 = 1 }.
    pub gpus: Option<Sizes>,
    /// A time, { exponential = MEAN } or { median = …, p95 = … }.
    pub duration: Option<Length>,
    #[serde(flatten)]
    #[schemars(skip)]
    pub keys: toml::Table,
}

/// A daily cycle in the rate of arrivals.
#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a table such as { peak = \"14h\", swing = 0.5 }")]
pub(crate) struct Daily {
    /// The time of day at which arrivals are fastest. A run without a start begins at midnight.
    pub peak: TimeOfDay,
    /// The share by which the rate rises above its mean at the peak, and falls below it 12 hours on.
    pub swing: Share,
}

/// A rule that sets job keys on the jobs that it matches.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(expecting = "a table")]
#[schemars(transform = with_job_keys)]
pub(crate) struct AmendTable {
    /// A condition such as "gpus >= 64", or a list that must all hold. Default: every job.
    #[serde(rename = "where")]
    pub conditions: Option<Texts>,
    #[serde(flatten)]
    #[schemars(skip)]
    pub keys: toml::Table,
}
