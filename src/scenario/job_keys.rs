//! The keys that describe a job. TOML tables, trace columns, `where` and flags all read them through here.

use std::sync::Arc;

use schemars::Schema;
use serde_json::json;
use toml::Table;

use super::RecordedState;
use super::request::{Request, TrainingLength, parse_needs, parse_span};
use super::selector::{Selector, preferences};
use super::taints::Toleration;
use super::terms::{Terms, recorded_runs};
use super::unknown::{misplaced, unknown};
use super::values::{name, parse_truth, scalar};
use crate::base::error::{Error, Result};
use crate::base::limits;
use crate::base::units::{Time, parse_number, parse_whole};
use crate::base::wording::quoted;

/// Declares `JobKey`. Each entry is a variant, its name as written, and its description for users.
macro_rules! job_keys {
    ($($key:ident $name:literal $meaning:literal,)*) => {
        /// One attribute of a job, such as `gpus` or `time_limit`.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub(crate) enum JobKey { $($key),* }

        impl JobKey {
            pub const ALL: &[Self] = &[$(Self::$key),*];

            pub fn name(self) -> &'static str {
                match self { $(Self::$key => $name),* }
            }

            pub fn meaning(self) -> &'static str {
                match self { $(Self::$key => $meaning),* }
            }
        }
    };
}

job_keys! {
    Submit "submit" "When it arrives; default 0",
    Duration "duration" "Its true run time",
    Steps "steps" "In place of duration, if its profile has a training table: how many steps it trains for",
    Tokens "tokens" "In place of steps: how many tokens it trains on, as in \"15T\"",
    MeasuredOn "measured_on" "The GPU model on which its duration was measured",
    TimeLimit "time_limit" "The run time that the scheduler is told",
    Tenant "tenant" "Who it belongs to",
    Priority "priority" "Higher goes first; default 0",
    Profile "profile" "What it draws, sends and reads: a [profiles] table, or a built-in profile",
    Gpus "gpus" "GPUs in total; default 1. Below 1 it is a share of one GPU, and 0 is a CPU job",
    Nodes "nodes" "Spread it over exactly this many nodes",
    GpusPerTask "gpus_per_task" "Split it into tasks of this many GPUs, any number to a node",
    Cpus "cpus" "CPUs in total, split evenly over its nodes or tasks",
    Memory "memory" "Memory in total, split evenly over its nodes or tasks, as in \"512GiB\"",
    Gpu "gpu" "Allowed GPU models, as in \"H100|H200\"",
    GpuMemory "gpu_memory" "The least memory of each of its GPUs, as in \"80GB\"",
    Mig "mig" "A MIG profile, as in \"3g.40gb\"",
    Needs "needs" "Labels that its nodes must have, as in \"driver=570,nic=cx7\"",
    Affinity "affinity" "A selector that its nodes' labels must match, as in \"pool in (a,b),!spot\"",
    Tolerations "tolerations" "The taints that it tolerates, as in \"dedicated=research,spot\"",
    Flavor "flavor" "Only these of Kueue's flavors, as in \"h100|a100\"",
    Dataset "dataset" "A dataset that its nodes must reach",
    On "on" "Only nodes of this place, as in \"gb[1-4],rack3\"",
    Partition "partition" "Only nodes of this partition, in whose queue it waits; or of one of several, as in \"a,b\"",
    Within "within" "A network level: all its nodes lie in one domain of it",
    Prefer "prefer" "A network level: one domain of it if possible, and wider if not",
    Span "span" "At most so many domains of a level, as in \"leaf:2\"",
    RelaxAfter "relax_after" "After this wait, within and span are only preferred",
    Segment "segment" "Its nodes or tasks come in groups of this many, each inside one domain",
    SegmentWithin "segment_within" "The level of those domains; default: the lowest declared",
    Exclusive "exclusive" "A level, or \"node\": it shares no domain of it with another job",
    GrowAfter "grow_after" "After this much work, it asks for grow_by more GPUs",
    GrowBy "grow_by" "How many more GPUs it then asks for",
    MinGpus "min_gpus" "It is elastic: a scheduler may run it on as few GPUs as this",
    MaxGpus "max_gpus" "It is elastic: a scheduler may run it on as many GPUs as this",
    User "user" "Who submitted it; its tenant is then Slurm's account",
    Qos "qos" "Its quality of service under Slurm",
    Nice "nice" "Taken off its priority under Slurm",
    FixedPriority "fixed_priority" "Its priority under Slurm, in place of the one that the factors give",
    Reservation "reservation" "The reservation that it runs in under Slurm",
    Gang "gang" "Under Kubernetes: true if its pods are bound all at once, and not one by one",
    PartOf "part_of" "Under Kubernetes: jobs with one value and one submit are admitted, started and evicted together",
    PodsetGroup "podset_group" "Jobs of one part_of with one value share a flavor, and a domain of their within",
    Tas "tas" "true if it takes only a flavor with a Topology",
    PodPriority "pod_priority" "Its priority for kube-scheduler; default 0 in a ClusterQueue, and else its priority",
    Preempts "preempts" "false if kube-scheduler evicts no pod for it",
    SchedulerName "scheduler_name" "Its profile of kube-scheduler",
    PreferredAffinity "preferred_affinity" "Selectors with weights, which kube-scheduler scores, as in \"80:pool=a;20:!spot\"",
    Resources "resources" "What else it takes of Kueue's quotas, in total, as in \"rdma/ib=16\"",
    AdmittedIn "admitted_in" "The flavors in which it already holds quota at time 0",
    BoundOn "bound_on" "The node of each of its pods that is already bound at time 0, while others are not",
    DependsOn "depends_on" "The jobs that it waits for, as in \"afterok:16:17,afterany:3\"",
    BeginAfter "begin_after" "It is not eligible until this long after its submit",
    ArrayLimit "array_limit" "At most so many tasks of its array are eligible or run at once",
    CancelAfter "cancel_after" "It is cancelled this long after its submit, whether it waits or runs",
    RunningOn "running_on" "The nodes on which it is already running at time 0, as a hostlist",
    RecordedWait "recorded_wait" "What the real scheduler made it wait; only used to measure the simulator's error",
    RecordedReason "recorded_reason" "The real scheduler's reason for its wait; only used to break down the simulator's error",
    RecordedRuns "recorded_runs" "When and where it really ran, for the scheduler \"recorded\", as in \"60-900@gpu01;1500@gpu07\"",
    State "state" "How it really ended: completed, failed, node_fail, out_of_memory, timeout or cancelled",
}

impl JobKey {
    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|key| key.name() == name)
    }

    /// Like `named`, with an error for an unknown name. The error may suggest one of `others`, the keys that are
    /// allowed beside the job keys.
    pub fn find(name: &str, others: &[&str]) -> Result<Self> {
        Self::named(name).ok_or_else(|| {
            let known: Vec<_> =
                others.iter().copied().chain(Self::ALL.iter().map(|key| key.name())).collect();
            misplaced(name).unwrap_or_else(|| unknown("key", name, &known))
        })
    }

    /// Whether the key bears on which GPUs the job can use.
    pub fn is_request(self) -> bool {
        use JobKey::*;
        !matches!(
            self,
            Submit
                | Duration
                | Steps
                | Tokens
                | MeasuredOn
                | TimeLimit
                | Tenant
                | Priority
                | GrowAfter
                | GrowBy
                | MinGpus
                | MaxGpus
                | RunningOn
                | RecordedWait
                | State
        ) && !self.is_term()
    }

    /// Whether the key says how the job was submitted to a batch system, or what that system recorded of it.
    pub fn is_term(self) -> bool {
        use JobKey::*;
        matches!(
            self,
            User | Qos
                | Nice
                | FixedPriority
                | Reservation
                | DependsOn
                | BeginAfter
                | ArrayLimit
                | CancelAfter
                | RecordedReason
                | RecordedRuns
        ) || self.is_term_of_kubernetes()
    }

    pub fn is_of_kubernetes(self) -> bool {
        matches!(self, Self::Affinity | Self::Tolerations | Self::Flavor) || self.is_term_of_kubernetes()
    }

    /// Whether only the scheduler `kubernetes` heeds the key.
    pub fn is_term_of_kubernetes(self) -> bool {
        use JobKey::*;
        matches!(
            self,
            Gang | PartOf
                | PodsetGroup
                | Tas
                | PodPriority
                | Preempts
                | SchedulerName
                | PreferredAffinity
                | Resources
                | AdmittedIn
                | BoundOn
        )
    }

    /// Whether a `[services]` table may set the key for its replicas.
    pub fn is_of_replica(self) -> bool {
        use JobKey::*;
        self.is_request()
            || matches!(self, Tenant | Priority | User | Qos | MeasuredOn)
            || (self.is_term_of_kubernetes() && !matches!(self, PartOf | PodsetGroup | AdmittedIn | BoundOn))
    }

    /// Whether the key's value is text, and not a number or a quantity.
    pub fn is_text(self) -> bool {
        use JobKey::*;
        matches!(
            self,
            Tenant
                | Profile
                | MeasuredOn
                | Dataset
                | Gpu
                | Mig
                | Needs
                | Affinity
                | Tolerations
                | Flavor
                | Gang
                | PartOf
                | PodsetGroup
                | Tas
                | Preempts
                | SchedulerName
                | PreferredAffinity
                | Resources
                | AdmittedIn
                | BoundOn
                | On
                | Partition
                | Within
                | Prefer
                | Span
                | SegmentWithin
                | Exclusive
                | RunningOn
                | State
                | User
                | Qos
                | Reservation
                | DependsOn
                | RecordedReason
                | RecordedRuns
        )
    }
}

/// The values that were given for a job's keys. Any of them may be missing.
#[derive(Clone, Debug, Default)]
pub(crate) struct JobKeys {
    pub submit: Option<Time>,
    pub duration: Option<Time>,
    pub time_limit: Option<Time>,
    pub tenant: Option<Arc<str>>,
    pub priority: Option<i32>,
    pub recorded_wait: Option<Time>,
    pub state: Option<RecordedState>,
    pub recorded_runs: Option<Arc<str>>,
    pub terms: Terms,
    pub request: Request,
}

impl JobKeys {
    /// Reads a table of job keys. `others` are the table's other keys, which an error may suggest.
    pub fn read(table: &Table, others: &[&str]) -> Result<Self> {
        let mut keys = Self::default();
        for (written, value) in table {
            let mut read = || {
                let key = JobKey::find(written, others)?;
                keys.set(key, &if key.is_text() { name(value) } else { scalar(value) }?)
            };
            read().map_err(|error| error.under(&[written]))?;
        }
        let mut lengths = ["duration", "steps", "tokens"].into_iter().filter(|&key| table.contains_key(key));
        if let (Some(first), Some(second)) = (lengths.next(), lengths.next()) {
            return Err(Error::new(format!("{first} already says how long the job is"))
                .help("keep one")
                .under(&[second]));
        }
        Ok(keys)
    }

    /// Parses `text` as the value of `key`, and stores the value.
    pub fn set(&mut self, key: JobKey, text: &str) -> Result<()> {
        let text = text.trim();
        if text.is_empty() {
            return Err(Error::new("this is empty").help("give it a value, or leave the key out"));
        }
        let request = &mut self.request;
        match key {
            JobKey::Submit => self.submit = Some(text.parse()?),
            JobKey::Duration => self.duration = Some(text.parse()?),
            JobKey::Steps => request.length = Some(TrainingLength::Steps(parse_large_count(text)?)),
            JobKey::Tokens => request.length = Some(TrainingLength::Tokens(parse_large_count(text)?)),
            JobKey::TimeLimit => self.time_limit = Some(text.parse()?),
            JobKey::Tenant => self.tenant = Some(text.into()),
            JobKey::Priority => self.priority = Some(parse_priority(text)?),
            JobKey::RecordedWait => self.recorded_wait = Some(text.parse()?),
            JobKey::State => self.state = Some(RecordedState::parse(text)?),
            JobKey::User => self.terms.user = Some(text.into()),
            JobKey::Qos => self.terms.qos = Some(text.into()),
            JobKey::Nice => self.terms.nice = Some(parse_priority(text)?),
            JobKey::FixedPriority => {
                let priority = parse_whole(text)?;
                limits::WEIGHT.check(priority)?;
                self.terms.fixed_priority = Some(priority as u32)
            }
            JobKey::Reservation => self.terms.reservation = Some(text.into()),
            JobKey::DependsOn => self.terms.depends_on = Some(text.into()),
            JobKey::BeginAfter => self.terms.begin_after = Some(text.parse()?),
            JobKey::ArrayLimit => self.terms.array_limit = Some(parse_positive_count(text)?),
            JobKey::CancelAfter => self.terms.cancel_after = Some(text.parse()?),
            JobKey::RecordedReason => self.terms.recorded_reason = Some(text.into()),
            JobKey::RecordedRuns => self.recorded_runs = Some(recorded_runs(text).map(|_| text.into())?),
            JobKey::Gang => self.terms.gang = Some(text.into()),
            JobKey::PartOf => self.terms.part_of = Some(text.into()),
            JobKey::PodsetGroup => self.terms.podset_group = Some(text.into()),
            JobKey::Tas => self.terms.tas = Some(parse_truth(text)?),
            JobKey::PodPriority => self.terms.pod_priority = Some(parse_priority(text)?),
            JobKey::Preempts => self.terms.preempts = Some(parse_truth(text)?),
            JobKey::SchedulerName => self.terms.scheduler_name = Some(text.into()),
            JobKey::PreferredAffinity => {
                self.terms.preferred_affinity = Some(preferences(text).map(|_| text.into())?)
            }
            JobKey::Resources => self.terms.resources = Some(text.into()),
            JobKey::AdmittedIn => self.terms.admitted_in = Some(text.into()),
            JobKey::BoundOn => self.terms.bound_on = Some(text.into()),
            JobKey::Affinity => request.affinity = Some(Selector::parse(text).map(|_| text.into())?),
            JobKey::Tolerations => {
                request.tolerations = Some(Toleration::list(Some(text)).map(|_| text.into())?)
            }
            JobKey::Flavor => request.flavor = Some(text.into()),
            JobKey::RunningOn => request.running_on = Some(text.into()),
            JobKey::Gpus => request.gpus = Some(text.parse()?),
            JobKey::GpusPerTask => request.gpus_per_task = Some(parse_positive_count(text)?),
            JobKey::GpuMemory => request.gpu_memory = Some(text.parse()?),
            JobKey::Profile => request.profile = Some(text.into()),
            JobKey::MeasuredOn => request.measured_on = Some(text.into()),
            JobKey::Dataset => request.dataset = Some(text.into()),
            JobKey::Mig => request.mig = Some(text.into()),
            JobKey::Partition => request.partition = Some(text.into()),
            JobKey::Span => request.span = Some(parse_span(text)?),
            JobKey::RelaxAfter => request.relax_after = Some(text.parse()?),
            JobKey::GrowAfter => request.grow_after = Some(text.parse()?),
            JobKey::GrowBy => request.grow_by = Some(parse_positive_count(text)?),
            JobKey::MinGpus => request.min_gpus = Some(parse_positive_count(text)?),
            JobKey::MaxGpus => request.max_gpus = Some(parse_positive_count(text)?),
            JobKey::Exclusive => request.exclusive = Some(text.into()),
            JobKey::Nodes => request.nodes = Some(parse_positive_count(text)?),
            JobKey::Cpus => request.cpus = Some(text.parse()?),
            JobKey::Memory => request.memory = Some(text.parse()?),
            JobKey::Gpu => request.gpu = Some(text.into()),
            JobKey::Needs => request.needs = Some(parse_needs(text)?),
            JobKey::On => request.on = Some(text.into()),
            JobKey::Within => request.within = Some(text.into()),
            JobKey::Prefer => request.prefer = Some(text.into()),
            JobKey::Segment => request.segment = Some(parse_positive_count(text)?),
            JobKey::SegmentWithin => request.segment_within = Some(text.into()),
        }
        Ok(())
    }
}

/// Reads a count of nodes, tasks or GPUs, from 1 up to the limit on nodes.
fn parse_positive_count(text: &str) -> Result<u32> {
    match parse_whole(text)? {
        0 => Err(Error::new("this must be at least 1")),
        count => limits::NODES.check(count).map(|()| count as u32),
    }
}

/// Reads a number of steps or tokens. It may end in K, M, B or T, as in `15T`.
fn parse_large_count(text: &str) -> Result<u64> {
    let suffixes = [(['K', 'k'], 1e3), (['M', 'm'], 1e6), (['B', 'b'], 1e9), (['T', 't'], 1e12)];
    let scaled = suffixes.into_iter().find_map(|(suffix, scale)| Some((text.strip_suffix(suffix)?, scale)));
    let (number, scale) = scaled.unwrap_or((text, 1.0));
    match (parse_number(number)? * scale).round() {
        count @ 1.0..=1e18 => Ok(count as u64),
        _ => Err(Error::new("this must be from 1 to 1e18")),
    }
}

fn parse_priority(text: &str) -> Result<i32> {
    let whole = text.parse::<f64>().ok().filter(|&number| f64::from(number as i32) == number);
    whole.map(|number| number as i32).ok_or_else(|| {
        Error::new(format!("{} is not a priority", quoted(text)))
            .help("write a whole number from -2147483648 to 2147483647")
    })
}

pub(super) fn with_job_keys(schema: &mut Schema) {
    add_keys(schema, |_| true);
}

pub(super) fn with_request_keys(schema: &mut Schema) {
    add_keys(schema, JobKey::is_request);
}

pub(super) fn with_replica_keys(schema: &mut Schema) {
    add_keys(schema, JobKey::is_of_replica);
}

/// Adds the wanted job keys to the JSON Schema of a table, and forbids keys that the schema does not list. A key that
/// the table describes itself keeps that description.
fn add_keys(schema: &mut Schema, wanted: fn(JobKey) -> bool) {
    let table = schema.ensure_object();
    table.insert("additionalProperties".to_owned(), false.into());
    let properties = table.entry("properties").or_insert(json!({}));
    for &key in JobKey::ALL.iter().filter(|key| wanted(**key)) {
        let types = match key {
            JobKey::GpusPerTask
            | JobKey::Nodes
            | JobKey::Segment
            | JobKey::Priority
            | JobKey::GrowBy
            | JobKey::MinGpus
            | JobKey::MaxGpus
            | JobKey::Nice
            | JobKey::PodPriority
            | JobKey::FixedPriority
            | JobKey::ArrayLimit => {
                json!("integer")
            }
            JobKey::Gang | JobKey::Tas | JobKey::Preempts => json!("boolean"),
            JobKey::Gpus | JobKey::Cpus => json!("number"),
            JobKey::Memory | JobKey::GpuMemory => json!("string"),
            _ => json!(["string", "number"]),
        };
        if properties.get(key.name()).is_none() {
            properties[key.name()] = json!({ "description": format!("{}.", key.meaning()), "type": types });
        }
    }
}
