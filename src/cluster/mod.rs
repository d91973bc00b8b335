//! The cluster's hardware: what is fixed during a run (`Cluster`, `Topology`) and what changes (`Occupancy`).
//!
//! A *domain* is a named set of nodes, such as a rack or the nodes behind one PDU. A scenario declares domains in
//! *tables*, such as `[network.rack]`. A *place* is a hostlist of the names of nodes, groups, domains and tables.

mod allocation;
mod budget;
mod catalogue;
mod conditions;
mod domains;
mod exclusivity;
mod fabric;
mod facility;
mod flavors;
mod hardware;
mod host;
mod levels;
mod named_levels;
mod node_set;
mod nodes;
mod occupancy;
mod partitions;
mod placement;
mod places;
pub(crate) mod plant;
mod restrictions;
mod shared_gpus;
mod sharing;
mod targets;
mod tiers;
mod topology;

use std::sync::Arc;

pub(crate) use allocation::{Allocation, Slice};
pub(crate) use budget::{Budget, Gate};
pub(crate) use catalogue::GpuModel;
pub(crate) use conditions::{Condition, Conditions, Transition};
use domains::DomainTables;
use fabric::Fabric;
pub(crate) use facility::Facility;
pub(crate) use flavors::{Flavor, FlavorId, Flavors};
pub use hardware::Hardware;
pub(crate) use host::Host;
use indexmap::IndexMap;
pub(crate) use named_levels::NamedLevel;
use named_levels::NamedLevels;
pub use node_set::NodeId;
pub(crate) use node_set::{NodeSet, nodes_in};
pub(crate) use nodes::{Group, Nodes, check_name};
pub(crate) use occupancy::Occupancy;
pub(crate) use partitions::{PartitionId, Partitions};
pub(crate) use placement::{GpuChoice, Part};
pub use placement::{Placement, SharedGpu};
use places::Places;
pub(crate) use plant::Draws;
pub(crate) use plant::{Plant, Supply};
pub(crate) use restrictions::Restrictions;
pub(crate) use sharing::{GpuShare, Sharing};
use targets::TableNames;
pub(crate) use targets::Target;
pub use topology::{DomainId, Level};
pub(crate) use topology::{Extent, Topology, add_up_by_domain};

use crate::base::error::{Error, Result};
use crate::base::units::Time;
use crate::base::wording::{quoted, suggestion};
use crate::profile::{Profile, Profiles};
use crate::scenario::{Document, NODE_NAME, SchedulerKind};

/// The hardware that a scenario declares, with its names resolved.
pub(crate) struct Cluster {
    pub nodes: Nodes,
    pub topology: Arc<Topology>,
    /// The network levels from the lowest up, and then the other tables of domains.
    pub tables: Vec<TableNames>,
    pub partitions: Partitions,
    /// The power and cooling domains.
    pub plant: Arc<Plant>,
    /// The network's bandwidths, and the stores.
    pub fabric: Fabric,
    /// How each kind of job behaves on this hardware.
    pub profiles: Profiles,
    /// Whether one job may have GPUs of several models, as it may under Slurm.
    pub lets_jobs_mix_gpu_models: bool,
    /// Whether a job may take its nodes a few pods at a time, as it may under Kubernetes.
    pub binds_pods_singly: bool,
    pub flavors: Flavors,
    pub levels: NamedLevels,
    /// Indexed by node: its site. Nodes that are in no site share site 0.
    sites: Vec<u32>,
    /// Indexed by site: the time that the site adds to the restart of a job that moves in.
    transfer_times: Vec<Time>,
    places: Places,
}

impl Cluster {
    pub fn new(document: &Document) -> Result<Self> {
        let nodes = Nodes::new(document)?;
        let mut places = Places::default();
        let DomainTables { levels, sites, partitions, power, cooling, storage } =
            DomainTables::resolve(document, &nodes, &mut places)?;
        let (crossing, levels): (Vec<_>, Vec<_>) =
            levels.into_iter().partition(|table| document.network[&table.name].nested == Some(false));
        for table in &crossing {
            if document.network[&table.name].bandwidth.or(document.network[&table.name].uplink).is_some() {
                return Err(Error::new("a level with nested = false carries no traffic")
                    .help("remove its bandwidth and its uplink")
                    .under(&["network", &table.name]));
            }
        }
        let levels = levels::lowest_first(levels, &nodes)?;
        let mut cluster = Self {
            topology: Arc::new(Topology::new(&nodes, &levels)),
            tables: [
                ("network", &levels),
                ("network", &crossing),
                ("power", &power),
                ("cooling", &cooling),
                ("storage", &storage),
                ("site", &sites),
                ("partition", &partitions),
            ]
            .into_iter()
            .flat_map(|(kind, tables)| {
                tables.iter().map(move |table| TableNames {
                    kind,
                    name: table.name.clone(),
                    domains: table.domains.iter().map(|domain| domain.name.clone()).collect(),
                })
            })
            .collect(),
            transfer_times: std::iter::once(Time::ZERO)
                .chain(sites.iter().flat_map(|table| {
                    std::iter::repeat_n(
                        document.site[&table.name].transfer.unwrap_or_default(),
                        table.domains.len(),
                    )
                }))
                .collect(),
            plant: Plant::new(document, &power, &cooling, &nodes)?,
            fabric: Fabric::new(document, &levels, &storage)?,
            profiles: Profiles::new(&document.profiles)?,
            lets_jobs_mix_gpu_models: document.scheduler.kind.unwrap_or_default() != SchedulerKind::Builtin,
            binds_pods_singly: document.scheduler.kind == Some(SchedulerKind::Kubernetes),
            flavors: Flavors::default(),
            levels: NamedLevels::new(levels, crossing, &nodes),
            sites: domains::site_of_each_node(&sites, &nodes)?,
            partitions: Partitions::new(&partitions, &nodes)?,
            places,
            nodes,
        };
        if let Some(kueue) = &document.kueue {
            cluster.flavors = Flavors::new(kueue, &cluster.nodes, &cluster.levels, &cluster.topology)
                .map_err(|error| error.under(&["kueue"]))?;
        }
        Ok(cluster)
    }

    /// The nodes of a place, in file order.
    pub fn place(&self, text: &str) -> Result<Vec<NodeId>> {
        self.places.resolve(text, &self.nodes)
    }

    /// Looks up the name of any network level, or `node`.
    pub fn named_level(&self, name: &str) -> Result<NamedLevel> {
        self.levels.find(name).ok_or_else(|| {
            let known = Vec::from_iter(self.levels.names());
            let help = match known.len() {
                1 => format!("declare it, as in [network.{name}] with size = 18"),
                _ => suggestion(name, "levels", &known),
            };
            Error::new(format!("no network level is called {}", quoted(name))).help(help)
        })
    }

    /// Looks up the name of a nested network level, or `node`.
    pub fn extent(&self, name: &str) -> Result<Extent> {
        match self.named_level(name)? {
            NamedLevel::Node => Ok(Extent::Node),
            NamedLevel::Nested(level) => Ok(Extent::Domain(level)),
            NamedLevel::Crossing(_) => Err(Error::new(format!("the level {name} has nested = false"))
                .help("only within and prefer can name such a level")),
        }
    }

    /// The nested levels, lowest first.
    pub fn level_names(&self) -> impl Iterator<Item = &str> {
        self.levels.nested.iter().map(String::as_str)
    }

    /// A number that the nodes of one domain of a level have in common.
    pub fn domain_of(&self, level: NamedLevel, node: NodeId) -> Option<usize> {
        self.levels.domain_of(level, node, &self.topology)
    }

    /// A node's value of a key that a selector names.
    pub fn label(&self, node: NodeId, key: &str) -> Option<&str> {
        if key == NODE_NAME {
            Some(self.nodes.name(node))
        } else {
            self.nodes.groups[self.topology.group(node)].label(key)
        }
    }

    /// The number of domains under each table name. Tables of different kinds that share a name count together.
    pub fn domain_counts(&self) -> IndexMap<String, usize> {
        let mut counts = IndexMap::new();
        for table in &self.tables {
            *counts.entry(table.name.clone()).or_default() += table.domains.len();
        }
        counts
    }

    /// Whether the nodes are spread over more than one site.
    pub fn has_sites(&self) -> bool {
        self.sites.iter().any(|&site| site != self.sites[0])
    }

    /// The GPU model that sets a job's speed: the one on which its profile is slowest, if it has several.
    pub fn gpu_model_of(&self, placement: &Placement, profile: &Profile) -> Option<&GpuModel> {
        self.gpu_model_index_of(placement, profile).map(|index| &self.nodes.gpu_models[index])
    }

    /// Like `gpu_model_of`, as an index into `Nodes::gpu_models`.
    pub fn gpu_model_index_of(&self, placement: &Placement, profile: &Profile) -> Option<usize> {
        let with_gpus = placement.nodes().filter(|&(_, gpus)| gpus > 0);
        let mut models = with_gpus.filter_map(|(node, _)| self.plant.cell_of(node).gpu_model);
        if !self.lets_jobs_mix_gpu_models || self.nodes.gpu_models.len() == 1 {
            return models.next();
        }
        let speed = |index: usize| self.nodes.gpu_models[index].speed(profile);
        models.min_by(|&a, &b| speed(a).total_cmp(&speed(b)))
    }

    /// The time that a site adds to the restart of a job that moves in.
    pub fn transfer(&self, site: u32) -> Time {
        self.transfer_times[site as usize]
    }

    pub fn site(&self, node: NodeId) -> u32 {
        self.sites[node.index()]
    }
}
