//! The nodes that a scenario declares, with their names and their groups.

use std::sync::OnceLock;

use indexmap::{IndexMap, IndexSet};
use rustc_hash::FxBuildHasher;
use smallvec::SmallVec;

use super::catalogue::GpuModel;
use super::host::Host;
use super::node_set::{NodeId, NodeSet, nodes_in};
use super::placement::{Part, Placement};

use super::sharing::Sharing;
use crate::base::error::{Error, Result};
use crate::base::gpu_name::GpuName;
use crate::base::units::{Power, Time};
use crate::base::wording::{nearest, quoted};
use crate::base::{hostlist, limits};
use crate::scenario::{Count, Document, NodeTable, OrderTerms, Request, Taint, Text};

/// The identical nodes that one `[nodes]` table declares.
pub(crate) struct Group {
    pub name: String,
    /// The indices of the group's nodes.
    pub nodes: std::ops::Range<usize>,
    /// An index into `Nodes::gpu_models`. Nodes without GPUs need have none.
    pub gpu_model: Option<usize>,
    /// The GPUs of each node.
    pub gpus: u32,
    /// The CPUs and memory of each node.
    pub host: Host,
    pub sharing: Sharing,
    /// The scenario's own figure, if it gives one. `Group::base` applies the default.
    pub base_power: Option<Power>,
    pub labels: IndexMap<String, Text>,
    pub taints: Vec<Taint>,
    /// The price of an installed GPU-hour.
    pub price: Option<f64>,
    /// Slurm's placements take the nodes of lowest weight first.
    pub weight: u64,
    /// When the nodes are installed.
    pub installed: Time,
    /// When the nodes are retired, or `Time::NEVER`.
    pub retired: Time,
    /// Set if the group stands for an order.
    pub order: Option<OrderTerms>,
}

/// All nodes of the cluster. A `NodeId` is a position in `names`.
#[derive(Default)]
pub(crate) struct Nodes {
    names: IndexSet<Box<str>, FxBuildHasher>,
    /// The nodes whose names continue a hostlist range from the node before, as `n8` does after `n7`.
    continues_range: OnceLock<NodeSet>,
    pub groups: Vec<Group>,
    /// The GPU models that the groups use, each once.
    pub gpu_models: Vec<GpuModel>,
}

/// Rejects a name for a node, group or domain that a hostlist could not hold.
pub(crate) fn check_name(name: &str) -> Result<()> {
    limits::NAME_BYTES.check(name.len() as u64)?;
    if name.is_empty() || name.contains(|c: char| c.is_whitespace() || c.is_control() || ",[]:".contains(c)) {
        return Err(Error::new(format!("{} cannot be the name of a place", quoted(name)))
            .help("a name has no spaces, commas, colons or brackets, so that hostlists can hold it"));
    }
    Ok(())
}

impl Group {
    pub fn label(&self, key: &str) -> Option<&str> {
        self.labels.get(key).map(|Text(value)| value.as_str())
    }

    /// The power that one node draws besides its GPUs.
    pub fn base(&self, nodes: &Nodes) -> Power {
        let per_gpu = self
            .gpu_model
            .and_then(|gpu_model| nodes.gpu_models[gpu_model].base_power)
            .map_or(0.0, |per_gpu| per_gpu.0);
        self.base_power.unwrap_or(Power(per_gpu * f64::from(self.gpus)))
    }

    pub fn is_rented(&self) -> bool {
        self.order.as_ref().is_some_and(|order| order.table.is_rented())
    }

    /// The watts of one node with every GPU at its TDP.
    pub fn rated(&self, nodes: &Nodes) -> f64 {
        self.idle(nodes) + f64::from(self.gpus) * self.range(nodes).unwrap_or(0.0)
    }

    /// The watts of one node with every GPU free. Rented nodes draw their power elsewhere.
    pub fn idle(&self, nodes: &Nodes) -> f64 {
        if self.is_rented() {
            return 0.0;
        }
        let per_gpu = self
            .gpu_model
            .and_then(|gpu_model| nodes.gpu_models[gpu_model].idle)
            .map_or(0.0, |per_gpu| per_gpu.0);
        self.base(nodes).0 + per_gpu * f64::from(self.gpus)
    }

    /// The watts from idle to TDP of one GPU: 0 for rented nodes and those without GPUs, and `None` if the figures are unknown.
    pub fn range(&self, nodes: &Nodes) -> Option<f64> {
        match self.gpu_model {
            Some(gpu_model) if self.gpus > 0 && !self.is_rented() => nodes.gpu_models[gpu_model].range(),
            _ => Some(0.0),
        }
    }
}

impl Nodes {
    pub(super) fn new(document: &Document) -> Result<Self> {
        for name in document.gpus.keys() {
            GpuModel::named(name, &document.gpus)?;
        }
        for (name, offer) in &document.offers {
            Self::default()
                .add_group(name, &offer.nodes, document)
                .map_err(|error| error.under(&["offers", name, "nodes"]))?;
        }
        let mut nodes = Self::default();
        for (name, table) in &document.nodes {
            nodes.add_group(name, table, document).map_err(|error| match &table.order {
                Some(order) => error.under(&["offers", &order.offer, "nodes"]),
                None => error.under(&["nodes", name]),
            })?;
        }
        if nodes.names.is_empty() {
            return Err(Error::new("the scenario has no nodes")
                .help("add a group, as in [nodes.n] with count = 16, gpu = \"H100\" and gpus = 8")
                .under(&["nodes"]));
        }
        Ok(nodes)
    }

    fn add_group(&mut self, name: &str, table: &NodeTable, document: &Document) -> Result<()> {
        let missing = |key: &str, example| {
            let help = match nearest(
                name,
                document.nodes.keys().map(String::as_str).filter(|other| *other != name && other.len() > 1),
            ) {
                Some(other) => format!(
                    "did you mean the group {}? If not, add it, as in {key} = {example}",
                    quoted(other)
                ),
                None => format!("add it, as in {key} = {example}"),
            };
            Error::new(format!("the group has no {key}")).help(help)
        };
        check_name(name)?;
        let first = self.len();
        match (table.count, &table.names) {
            (Some(Count(count)), None) => {
                let names = (1..=count).map(|number| format!("{name}{number}"));
                self.add_names(count, names).map_err(|error| error.under(&["count"]))?;
            }
            (None, Some(Text(list))) => hostlist::expand(list)
                .and_then(|names| self.add_names(names.len() as u64, names.into_iter()))
                .map_err(|error| error.under(&["names"]))?,
            (None, None) => return Err(missing("count", "16")),
            (Some(_), Some(_)) => {
                return Err(Error::new("the group has both count and names").help("keep one"));
            }
        }
        let Count(gpus) = table.gpus.ok_or_else(|| missing("gpus", "8"))?;
        limits::GPUS_PER_NODE.check(gpus).map_err(|error| error.under(&["gpus"]))?;
        let gpu_model = match &table.gpu {
            Some(Text(gpu_model)) => Some(self.model_index(gpu_model.trim(), document)?),
            None if gpus == 0 => None,
            None => return Err(missing("gpu", "\"H100\"")),
        };
        let host = Host {
            cpus: table.cpus.map_or(Host::UNLIMITED, |cpus| cpus.0),
            memory: table.memory.map_or(Host::UNLIMITED, |memory| memory.0),
        };
        let sharing = Sharing::new(table, gpu_model.and_then(|gpu_model| self.gpu_models[gpu_model].memory))?;
        self.groups.push(Group {
            name: name.to_owned(),
            nodes: first..self.len(),
            gpu_model,
            gpus: gpus as u32,
            host,
            sharing,
            base_power: table.base_power,
            labels: table.labels.clone(),
            taints: Taint::list(&table.taints.0).map_err(|error| error.under(&["taints"]))?,
            price: table.price.map(|price| price.0),
            weight: table.weight.map_or(1, |Count(weight)| weight),
            installed: table.installed.unwrap_or_default(),
            retired: table.retired.unwrap_or(Time::NEVER),
            order: table.order.clone(),
        });
        Ok(())
    }

    fn add_names(&mut self, count: u64, names: impl Iterator<Item = String>) -> Result<()> {
        limits::NODES.check(count.saturating_add(self.len() as u64))?;
        self.names.reserve(count as usize);
        for name in names {
            check_name(&name)?;
            if let (index, false) = self.names.insert_full(name.into()) {
                return Err(Error::new(format!("two nodes are called {}", quoted(&self.names[index])))
                    .help("give each node a name of its own, with names if need be"));
            }
        }
        Ok(())
    }

    /// Finds a GPU model in `gpu_models`, and adds it if it is new.
    fn model_index(&mut self, name: &str, document: &Document) -> Result<usize> {
        if let Some(index) =
            self.gpu_models.iter().position(|gpu_model| gpu_model.name.eq_ignore_ascii_case(name))
        {
            return Ok(index);
        }
        self.gpu_models.push(GpuModel::named(name, &document.gpus)?);
        Ok(self.gpu_models.len() - 1)
    }

    /// Whether a job's `gpu` names a GPU model. A name that some group is spelled with means that group's GPU model
    /// alone, as a type does in Slurm. Any other name means each GPU model that the name covers.
    pub fn is_called(&self, gpu_model: &GpuModel, name: &str) -> bool {
        if self.gpu_models.iter().any(|other| other.name.eq_ignore_ascii_case(name)) {
            return gpu_model.name.eq_ignore_ascii_case(name);
        }
        GpuName::parse(name).zip(gpu_model.identity.as_ref()).is_some_and(|(name, own)| name.covers(own))
    }

    /// Whether a request's `gpu` allows a GPU model.
    pub fn is_accepted(&self, gpu_model: &GpuModel, request: &Request) -> bool {
        request.gpu_models().is_none_or(|mut names| names.any(|name| self.is_called(gpu_model, name)))
    }

    /// The nodes of `[nodes]`. Those of `[orders]` come after them.
    pub fn declared(&self) -> impl Iterator<Item = NodeId> + use<> {
        let first_order = self.groups.iter().find(|group| group.order.is_some());
        (0..first_order.map_or(self.len(), |group| group.nodes.start)).map(NodeId::new)
    }

    /// The node of each name in a hostlist, as often as it is listed. Unknown names are passed over.
    pub fn listed(&self, list: &str) -> impl Iterator<Item = NodeId> {
        hostlist::expand(list).into_iter().flatten().filter_map(|name| self.named(&name))
    }

    pub fn len(&self) -> usize {
        self.names.len()
    }

    pub fn all(&self) -> impl Iterator<Item = NodeId> + use<> {
        (0..self.len()).map(NodeId::new)
    }

    pub fn name(&self, node: NodeId) -> &str {
        &self.names[node.index()]
    }

    /// A placement's nodes in Slurm's notation, such as `n[1-4,7]`.
    pub fn hostlist(&self, placement: &Placement) -> String {
        let mut list = String::new();
        self.write_hostlist(&placement.parts, &mut list);
        list
    }

    /// Writes the hostlist of the nodes in `parts` into `list`.
    pub fn write_hostlist(&self, parts: &[Part], list: &mut String) {
        let continues_range = self.continues_range.get_or_init(|| {
            let follows = |node: &NodeId| hostlist::follows(&self.names[node.index() - 1], self.name(*node));
            self.all().skip(1).filter(follows).collect()
        });
        let mut parts = SmallVec::<[_; 8]>::from_slice(parts);
        parts.sort_unstable_by_key(|part| part.word);
        let spans = parts.chunk_by(|a, b| a.word == b.word).flat_map(|parts| {
            let word = parts[0].word as usize;
            let mask = parts.iter().fold(0, |mask, part| mask | part.mask);
            // These nodes extend the range of the node before them. The rest each begin a range.
            let extending = mask & mask << 1 & continues_range.word(word);
            nodes_in(word, mask & !extending).zip(nodes_in(word, mask & !(extending >> 1)))
        });
        hostlist::compress(spans.map(|(first, last)| [self.name(first), self.name(last)]), list);
    }

    pub fn named(&self, name: &str) -> Option<NodeId> {
        self.names.get_index_of(name).map(NodeId::new)
    }
}
