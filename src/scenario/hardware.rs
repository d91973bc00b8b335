//! `[gpus]`, `[nodes]` and `[offers]`. Doc comments here become the descriptions in the JSON Schema.

use std::sync::Arc;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;

use super::values::{Count, Factor, Price, Size, Text, Texts};
use crate::base::units::{Bytes, Cpus, Power, Rate, Time};

/// A GPU model.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a table")]
pub(crate) struct GpuTable {
    /// The most that one GPU draws.
    pub tdp: Option<Power>,
    /// What one GPU draws while free.
    pub idle: Option<Power>,
    /// The lowest power cap that a GPU takes; default: idle.
    pub min_power: Option<Power>,
    /// The memory of one GPU.
    pub memory: Option<Bytes>,
    /// How many times as fast as an H100 the model is, by kind of work.
    #[serde(default)]
    pub speed: SpeedTable,
    /// The peak TFLOPS of dense matrix products, by precision.
    #[serde(default)]
    pub tflops: FlopsTable,
    /// The bandwidth of the GPU's memory.
    pub memory_bandwidth: Option<Rate>,
    /// The rate of NVLink or PCIe in one direction; default "32GB/s".
    pub link: Option<Rate>,
    /// How many GPUs that link can join; default 8. With more, it joins the nodes of a domain of the lowest level.
    pub link_domain: Option<Size>,
    /// The rate of the network adapters, for each GPU; default "100Gb/s".
    pub network: Option<Rate>,
}

/// The peak TFLOPS of a GPU model, without sparsity.
#[derive(Clone, Copy, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a table such as { bf16 = 989, fp8 = 1979 }")]
pub(crate) struct FlopsTable {
    /// With 16 bits.
    #[serde(alias = "fp16")]
    pub bf16: Option<Factor>,
    /// With 8 bits.
    pub fp8: Option<Factor>,
    /// With 4 bits.
    pub fp4: Option<Factor>,
}

/// How many times as fast as an H100 a GPU model is.
#[derive(Clone, Copy, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a table such as { training = 2.2, inference = 1.6 }")]
pub(crate) struct SpeedTable {
    /// At work that is bound by computing.
    pub training: Option<Factor>,
    /// At work that is bound by memory.
    pub inference: Option<Factor>,
}

/// A group of equal nodes.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a table")]
pub(crate) struct NodeTable {
    /// How many nodes. They are named after the group: NAME1, NAME2, …
    pub count: Option<Count>,
    /// The nodes' names, as a hostlist, in place of count.
    pub names: Option<Text>,
    /// The GPU model, such as "H100".
    pub gpu: Option<Text>,
    /// GPUs in each node.
    pub gpus: Option<Count>,
    /// CPUs in each node; default: no limit.
    pub cpus: Option<Cpus>,
    /// Memory of each node; default: no limit.
    pub memory: Option<Bytes>,
    /// What each node draws besides its GPUs; default: the catalogue's figure for each GPU, or else nothing.
    pub base_power: Option<Power>,
    /// When the nodes come to count as installed; default 0.
    pub installed: Option<Time>,
    /// When the nodes can first take jobs; default: as they are installed.
    pub qualified: Option<Time>,
    /// When the nodes are taken away; default: never.
    pub retired: Option<Time>,
    /// What an installed GPU-hour costs.
    pub price: Option<Price>,
    /// Slurm's placements take the nodes of lowest weight first; default 1.
    pub weight: Option<Count>,
    /// What jobs can ask for with needs.
    #[serde(default)]
    pub labels: IndexMap<String, Text>,
    /// Only jobs whose tolerations cover these go to the nodes, as in "dedicated=research:NoSchedule".
    #[serde(default)]
    pub taints: Texts,
    /// How jobs that ask for part of a GPU share one; default "none".
    pub sharing: Option<SharingMode>,
    /// How many jobs a time-sliced GPU takes.
    pub replicas: Option<Count>,
    /// Set for a group that stands for an order.
    #[serde(skip)]
    pub order: Option<OrderTerms>,
}

/// How jobs that ask for part of a GPU share one.
#[derive(Clone, Copy, Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum SharingMode {
    /// Each job takes a whole GPU.
    #[default]
    None,
    /// The shares on one GPU add up to at most 1.
    Fraction,
    /// Each job takes one of replicas slots, and all slow down if their shares add up to more than 1.
    TimeSlice,
    /// Each job takes a position of its MIG profile.
    Mig,
}

/// Capacity that can be bought or rented, a unit at a time.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a table")]
pub(crate) struct OfferTable {
    /// The nodes of one unit, with the keys of a node group.
    pub nodes: NodeTable,
    /// The time from an order until its nodes are installed; default 0.
    pub lead_time: Option<Time>,
    /// The time from then until they take jobs; default 0.
    pub qualify: Option<Time>,
    /// What one unit costs to buy.
    pub capex: Option<Price>,
    /// What one unit costs to run for a year, without its energy; default 0.
    pub running_cost: Option<Price>,
    /// The time over which a unit is written off, and after which it is retired; default: to the end of the run.
    pub life: Option<Time>,
    /// In place of capex: the rent for a GPU-hour.
    pub price: Option<Price>,
    /// The most units that a plan may have at once; default: no limit.
    pub most: Option<Count>,
    /// The domains and tables that the nodes join, beside the tables that cover the whole cluster.
    pub joins: Option<Texts>,
}

/// The offer that the nodes of one `[orders]` table are of.
#[derive(Clone, Debug)]
pub(crate) struct OrderTerms {
    pub offer: String,
    pub table: Arc<OfferTable>,
}

impl OfferTable {
    pub fn nodes_in_unit(&self) -> u64 {
        self.nodes.count.map_or(1, |count| count.0)
    }

    pub fn gpus_in_unit(&self) -> u64 {
        self.nodes.count.zip(self.nodes.gpus).map_or(0, |(count, gpus)| count.0 * gpus.0)
    }

    /// Rented nodes are in a provider's data centre, and draw nothing here.
    pub fn is_rented(&self) -> bool {
        self.price.is_some()
    }
}
