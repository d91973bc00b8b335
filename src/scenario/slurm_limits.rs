//! The limits that a QOS or an association can have: their names, what each bounds, and Slurm's reason for a job that
//! it holds. *TRES* is Slurm's word for a resource that it counts: CPUs, memory, nodes, GPUs or billing units.

use schemars::Schema;
use serde_json::json;
use toml::{Table, Value};

use super::unknown::unknown;
use super::values::{read_slurm_time, scalar};
use crate::base::error::{Error, Result};
use crate::base::slurm::{parse_count, parse_memory};
use crate::base::units::parse_number;
use crate::base::wording::quoted;

/// What a limit is set on.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum LimitOwner {
    Qos,
    Association,
}

/// Whose jobs count together against a limit.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum LimitScope {
    /// All jobs of the QOS, or of the association and its children.
    Group,
    Account,
    User,
    /// Each job on its own.
    Job,
}

/// What a limit bounds. All times are in minutes.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Quantity {
    RunningJobs,
    /// The jobs that run or wait.
    SubmittedJobs,
    /// The waiting jobs whose age adds to their priority.
    AccruingJobs,
    TimeLimit,
    /// The run time of past and present jobs, which decays.
    UsedWall,
    Resources,
    ResourcesPerNode,
    /// The one bound from below.
    LeastResources,
    /// Resources times what is left of the time limit.
    RunMinutes,
    /// Resources times the run time of past and present jobs, which decays.
    UsedMinutes,
}

/// A resource that Slurm counts.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Resource {
    Cpus,
    /// In mebibytes.
    Memory,
    Nodes,
    Billing,
    Gpus,
    /// The GPUs of jobs that ask for this type by name.
    GpusOfType(String),
}

/// One of the keys that set a limit.
pub(crate) struct LimitKey {
    pub name: &'static str,
    pub owner: LimitOwner,
    pub scope: LimitScope,
    pub quantity: Quantity,
    /// Slurm's reason; or one each for CPUs, memory, nodes, billing and GPUs.
    reasons: &'static str,
}

/// One bound that a key sets. A key for resources sets one for each resource that it lists.
pub(crate) struct WrittenLimit {
    pub key: &'static LimitKey,
    pub resource: Option<Resource>,
    pub bound: f64,
    pub reason: &'static str,
}

use LimitOwner::*;
use LimitScope::*;
use Quantity::*;

/// In the order in which limits are tested, which decides the reason of a job that several hold.
pub(crate) const LIMIT_KEYS: &[LimitKey] = &[
    LimitKey { name: "GrpJobs", owner: Qos, scope: Group, quantity: RunningJobs, reasons: "QOSGrpJobsLimit" },
    LimitKey { name: "GrpWall", owner: Qos, scope: Group, quantity: UsedWall, reasons: "QOSGrpWallLimit" },
    LimitKey {
        name: "GrpSubmitJobs",
        owner: Qos,
        scope: Group,
        quantity: SubmittedJobs,
        reasons: "QOSGrpSubmitJobsLimit",
    },
    LimitKey { name: "GrpJobsAccrue", owner: Qos, scope: Group, quantity: AccruingJobs, reasons: "" },
    LimitKey {
        name: "MaxJobsPerAccount",
        owner: Qos,
        scope: Account,
        quantity: RunningJobs,
        reasons: "MaxJobsPerAccount",
    },
    LimitKey {
        name: "MaxJobsPerUser",
        owner: Qos,
        scope: User,
        quantity: RunningJobs,
        reasons: "QOSMaxJobsPerUserLimit",
    },
    LimitKey {
        name: "MaxSubmitJobsPerAccount",
        owner: Qos,
        scope: Account,
        quantity: SubmittedJobs,
        reasons: "MaxSubmitJobsPerAccount",
    },
    LimitKey {
        name: "MaxSubmitJobsPerUser",
        owner: Qos,
        scope: User,
        quantity: SubmittedJobs,
        reasons: "QOSMaxSubmitJobPerUserLimit",
    },
    LimitKey {
        name: "MaxJobsAccruePerAccount",
        owner: Qos,
        scope: Account,
        quantity: AccruingJobs,
        reasons: "",
    },
    LimitKey { name: "MaxJobsAccruePerUser", owner: Qos, scope: User, quantity: AccruingJobs, reasons: "" },
    LimitKey {
        name: "MaxWall",
        owner: Qos,
        scope: Job,
        quantity: TimeLimit,
        reasons: "QOSMaxWallDurationPerJobLimit",
    },
    LimitKey {
        name: "GrpTRESMins",
        owner: Qos,
        scope: Group,
        quantity: UsedMinutes,
        reasons: "QOSGrpCPUMinutesLimit QOSGrpMemoryMinutes QOSGrpNodeMinutes QOSGrpBillingMinutes QOSGrpGRESMinutes",
    },
    LimitKey {
        name: "GrpTRES",
        owner: Qos,
        scope: Group,
        quantity: Resources,
        reasons: "QOSGrpCpuLimit QOSGrpMemLimit QOSGrpNodeLimit QOSGrpBilling QOSGrpGRES",
    },
    LimitKey {
        name: "GrpTRESRunMins",
        owner: Qos,
        scope: Group,
        quantity: RunMinutes,
        reasons: "QOSGrpCPURunMinutesLimit QOSGrpMemoryRunMinutes QOSGrpNodeRunMinutes QOSGrpBillingRunMinutes QOSGrpGRESRunMinutes",
    },
    LimitKey {
        name: "MaxTRESMinsPerJob",
        owner: Qos,
        scope: Job,
        quantity: RunMinutes,
        reasons: "QOSMaxCpuMinutesPerJobLimit QOSMaxMemoryMinutesPerJob QOSMaxNodeMinutesPerJob QOSMaxBillingMinutesPerJob QOSMaxGRESMinutesPerJob",
    },
    LimitKey {
        name: "MaxTRESPerJob",
        owner: Qos,
        scope: Job,
        quantity: Resources,
        reasons: "QOSMaxCpuPerJobLimit QOSMaxMemoryPerJob QOSMaxNodePerJobLimit QOSMaxBillingPerJob QOSMaxGRESPerJob",
    },
    LimitKey {
        name: "MaxTRESPerNode",
        owner: Qos,
        scope: Job,
        quantity: ResourcesPerNode,
        reasons: "QOSMaxCpuPerNode QOSMaxMemoryPerNode QOSMaxNodePerJobLimit QOSMaxBillingPerNode QOSMaxGRESPerNode",
    },
    LimitKey {
        name: "MinTRESPerJob",
        owner: Qos,
        scope: Job,
        quantity: LeastResources,
        reasons: "QOSMinCpuNotSatisfied QOSMinMemory QOSMinNode QOSMinBilling QOSMinGRES",
    },
    LimitKey {
        name: "MaxTRESPerAccount",
        owner: Qos,
        scope: Account,
        quantity: Resources,
        reasons: "MaxCpuPerAccount MaxMemoryPerAccount MaxNodePerAccount MaxBillingPerAccount MaxGRESPerAccount",
    },
    LimitKey {
        name: "MaxTRESPerUser",
        owner: Qos,
        scope: User,
        quantity: Resources,
        reasons: "QOSMaxCpuPerUserLimit QOSMaxMemoryPerUser QOSMaxNodePerUserLimit QOSMaxBillingPerUser QOSMaxGRESPerUser",
    },
    LimitKey {
        name: "MaxTRESRunMinsPerAccount",
        owner: Qos,
        scope: Account,
        quantity: RunMinutes,
        reasons: "MaxTRESRunMinsPerAccount",
    },
    LimitKey {
        name: "MaxTRESRunMinsPerUser",
        owner: Qos,
        scope: User,
        quantity: RunMinutes,
        reasons: "MaxTRESRunMinsPerUser",
    },
    LimitKey {
        name: "GrpJobs",
        owner: Association,
        scope: Group,
        quantity: RunningJobs,
        reasons: "AssocGrpJobsLimit",
    },
    LimitKey {
        name: "GrpWall",
        owner: Association,
        scope: Group,
        quantity: UsedWall,
        reasons: "AssocGrpWallLimit",
    },
    LimitKey {
        name: "GrpSubmitJobs",
        owner: Association,
        scope: Group,
        quantity: SubmittedJobs,
        reasons: "AssocGrpSubmitJobsLimit",
    },
    LimitKey { name: "GrpJobsAccrue", owner: Association, scope: Group, quantity: AccruingJobs, reasons: "" },
    LimitKey {
        name: "MaxJobs",
        owner: Association,
        scope: User,
        quantity: RunningJobs,
        reasons: "AssocMaxJobsLimit",
    },
    LimitKey {
        name: "MaxSubmitJobs",
        owner: Association,
        scope: User,
        quantity: SubmittedJobs,
        reasons: "AssocMaxSubmitJobLimit",
    },
    LimitKey { name: "MaxJobsAccrue", owner: Association, scope: User, quantity: AccruingJobs, reasons: "" },
    LimitKey {
        name: "MaxWall",
        owner: Association,
        scope: Job,
        quantity: TimeLimit,
        reasons: "AssocMaxWallDurationPerJobLimit",
    },
    LimitKey {
        name: "GrpTRESMins",
        owner: Association,
        scope: Group,
        quantity: UsedMinutes,
        reasons: "AssocGrpCPUMinutesLimit AssocGrpMemMinutes AssocGrpNodeMinutes AssocGrpBillingMinutes AssocGrpGRESMinutes",
    },
    LimitKey {
        name: "GrpTRES",
        owner: Association,
        scope: Group,
        quantity: Resources,
        reasons: "AssocGrpCpuLimit AssocGrpMemLimit AssocGrpNodeLimit AssocGrpBilling AssocGrpGRES",
    },
    LimitKey {
        name: "GrpTRESRunMins",
        owner: Association,
        scope: Group,
        quantity: RunMinutes,
        reasons: "AssocGrpCPURunMinutesLimit AssocGrpMemRunMinutes AssocGrpNodeRunMinutes AssocGrpBillingRunMinutes AssocGrpGRESRunMinutes",
    },
    LimitKey {
        name: "MaxTRESMinsPerJob",
        owner: Association,
        scope: Job,
        quantity: RunMinutes,
        reasons: "AssocMaxCpuMinutesPerJobLimit AssocMaxMemMinutesPerJob AssocMaxNodeMinutesPerJob AssocMaxBillingMinutesPerJob AssocMaxGRESMinutesPerJob",
    },
    LimitKey {
        name: "MaxTRESPerJob",
        owner: Association,
        scope: Job,
        quantity: Resources,
        reasons: "AssocMaxCpuPerJobLimit AssocMaxMemPerJob AssocMaxNodePerJobLimit AssocMaxBillingPerJob AssocMaxGRESPerJob",
    },
    LimitKey {
        name: "MaxTRESPerNode",
        owner: Association,
        scope: Job,
        quantity: ResourcesPerNode,
        reasons: "AssocMaxCpuPerNode AssocMaxMemPerNode AssocMaxNodePerJobLimit AssocMaxBillingPerNode AssocMaxGRESPerNode",
    },
];

/// Finds one of Slurm's reasons among those that stand for a limit of a QOS, an association or a partition.
pub(crate) fn limit_named(reason: &str) -> Option<&'static str> {
    let of_partitions = "PartitionNodeLimit PartitionTimeLimit PartitionDown PartitionInactive AccountNotAllowed QOSNotAllowed";
    let lists = LIMIT_KEYS.iter().map(|key| key.reasons).chain([of_partitions]);
    lists
        .filter(|list| !reason.is_empty() && list.contains(reason))
        .flat_map(|list| list.split(' '))
        .find(|&name| name == reason)
}

impl Resource {
    /// Reads Slurm's name of a resource, in any letter case. Returns `None` for one that is not simulated.
    pub fn named(name: &str) -> Option<Self> {
        Some(match name.trim().to_ascii_lowercase().as_str() {
            "cpu" => Self::Cpus,
            "mem" => Self::Memory,
            "node" => Self::Nodes,
            "billing" => Self::Billing,
            "gres/gpu" => Self::Gpus,
            other => Self::GpusOfType(other.strip_prefix("gres/gpu:")?.to_owned()),
        })
    }

    /// The place of the resource among the reasons of a key.
    fn reason_index(&self) -> usize {
        match self {
            Self::Cpus => 0,
            Self::Memory => 1,
            Self::Nodes => 2,
            Self::Billing => 3,
            Self::Gpus | Self::GpusOfType(_) => 4,
        }
    }
}

/// Splits a list such as `cpu=64,gres/gpu=8` into resources, each with its value as text.
fn resource_list(text: &str) -> impl Iterator<Item = Result<(Resource, &str)>> {
    text.split(',').filter(|entry| !entry.trim().is_empty()).map(|entry| {
        let known =
            entry.split_once('=').and_then(|(name, value)| Some((Resource::named(name)?, value.trim())));
        known.ok_or_else(|| {
            Error::new(format!("{} is not a resource with an amount", quoted(entry)))
                .help("write them as in \"cpu=64,mem=500G,node=2,billing=100,gres/gpu=8,gres/gpu:a100=4\"")
        })
    })
}

/// Reads amounts of resources, as in `cpu=64,mem=500G`.
pub(crate) fn resource_amounts(text: &str) -> Result<Vec<(Resource, f64)>> {
    let amounts = resource_list(text).map(|entry| {
        let (resource, value) = entry?;
        let amount = match resource {
            // Memory times minutes can be more than any amount of memory.
            Resource::Memory if value.ends_with(|last: char| last.is_ascii_digit()) => parse_number(value)?,
            Resource::Memory => parse_memory(value)?.0 as f64 / f64::from(1 << 20),
            _ => parse_count(value)? as f64,
        };
        Ok((resource, amount))
    });
    amounts.collect()
}

/// Reads weights of resources, as in `CPU=1,Mem=0.25G`. A unit after a weight says what amount the weight is for.
pub(crate) fn resource_weights(text: &str) -> Result<Vec<(Resource, f64)>> {
    let weights = resource_list(text).map(|entry| {
        let (resource, value) = entry?;
        let unit = value.chars().last().and_then(|last| "KMGTP".find(last.to_ascii_uppercase()));
        let weight = match unit {
            None => parse_number(value)?,
            Some(power) => {
                let power = power as i32 + i32::from(resource != Resource::Memory) * 2 - 1;
                parse_number(&value[..value.len() - 1])? / 1024_f64.powi(power)
            }
        };
        Ok((resource, weight))
    });
    weights.collect()
}

impl LimitKey {
    /// The reasons that Slurm gives a job which this limit holds.
    pub fn reasons(&self) -> impl Iterator<Item = &'static str> + use<> {
        self.reasons.split(' ')
    }

    /// Whether the key's value is a list of resources.
    pub fn lists_resources(&self) -> bool {
        matches!(self.quantity, Resources | ResourcesPerNode | LeastResources | RunMinutes | UsedMinutes)
    }

    fn read(&'static self, value: &Value) -> Result<Vec<WrittenLimit>> {
        let limit = |resource: Option<Resource>, bound| {
            let reason = resource.as_ref().and_then(|it| self.reasons().nth(it.reason_index()));
            WrittenLimit { key: self, resource, bound, reason: reason.unwrap_or(self.reasons) }
        };
        let text = scalar(value)?;
        // sacctmgr clears a limit with -1.
        Ok(match self.quantity {
            _ if text == "-1" => Vec::new(),
            _ if self.lists_resources() => resource_amounts(&text)?
                .into_iter()
                .map(|(resource, bound)| limit(Some(resource), bound))
                .collect(),
            TimeLimit | UsedWall => vec![limit(None, read_slurm_time(value)?.0.seconds() / 60.0)],
            _ => vec![limit(None, parse_count(&text)? as f64)],
        })
    }
}

/// Reads the limits of one table, in the order of `LIMIT_KEYS`. `others` are the table's other keys, which an error may suggest.
pub(crate) fn read_limits(table: &Table, owner: LimitOwner, others: &[&str]) -> Result<Vec<WrittenLimit>> {
    let keys = || LIMIT_KEYS.iter().filter(move |key| key.owner == owner);
    if let Some(name) = table.keys().find(|name| keys().all(|key| key.name != *name)) {
        let known = Vec::from_iter(others.iter().copied().chain(keys().map(|key| key.name)));
        return Err(unknown("key", name, &known).under(&[name]));
    }
    let mut limits = Vec::new();
    for key in keys() {
        if let Some(value) = table.get(key.name) {
            limits.extend(key.read(value).map_err(|error| error.under(&[key.name]))?);
        }
    }
    Ok(limits)
}

pub(super) fn with_qos_limits(schema: &mut Schema) {
    add_limits(schema, Qos);
}

pub(super) fn with_association_limits(schema: &mut Schema) {
    add_limits(schema, Association);
}

/// Adds the limits to the JSON Schema of a table, and forbids keys that the schema does not list.
fn add_limits(schema: &mut Schema, owner: LimitOwner) {
    let table = schema.ensure_object();
    table.insert("additionalProperties".to_owned(), false.into());
    let properties = table.entry("properties").or_insert(json!({}));
    for key in LIMIT_KEYS.iter().filter(|key| key.owner == owner) {
        let description = format!("The limit that sacctmgr calls {}.", key.name);
        properties[key.name] = json!({ "description": description, "type": ["string", "integer"] });
    }
}
