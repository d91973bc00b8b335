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
mod joins;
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
mod speeds;
mod targets;
mod tiers;
mod topology;

use std::sync::{Arc, OnceLock};

pub(crate) use allocation::{Allocation, Slice};
pub(crate) use budget::{Budget, Gate};
pub(crate) use catalogue::GpuModel;
pub(crate) use conditions::{Condition, Conditions, Transition};
use domains::DomainTables;
pub(crate) use domains::SiteAccess;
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
use speeds::Speeds;
pub(crate) use speeds::{ModelSpeed, SpeedBasis};
pub(crate) use targets::{TableNames, Target};
pub use topology::{DomainId, Level};
pub(crate) use topology::{Extent, Topology, add_up_by_domain};

use crate::base::error::{Error, Result};
use crate::base::units::Time;
use crate::base::wording::{quoted, suggestion};
use crate::llm::Architectures;
use crate::profile::Profiles;
use crate::scenario::{CostTable, Document, NODE_NAME, Request, SchedulerKind};

/// The hardware that a scenario declares, with its names resolved.
pub(crate) struct Cluster {
    /// Indexed as `Nodes::gpu_models`. Few runs ask for it.
    nodes_by_model: OnceLock<Vec<NodeSet>>,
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
    pub language_models: Architectures,
    pub speeds: Speeds,
    /// The currency, and what energy costs.
    pub tariff: CostTable,
    /// Whether one job may have GPUs of several models, as it may under Slurm.
    pub lets_jobs_mix_gpu_models: bool,
    /// Whether a job may take its nodes a few pods at a time, as it may under Kubernetes.
    pub binds_pods_singly: bool,
    pub flavors: Flavors,
    pub levels: NamedLevels,
    /// Indexed by node: its site. Nodes that are in no site share site 0.
    sites: Vec<u32>,
    /// Indexed by site.
    pub site_access: Vec<SiteAccess>,
    places: Places,
}

impl Cluster {
    pub fn new(document: &Document) -> Result<Self> {
        if document.cost.pue.is_some_and(|pue| pue.0 < 1.0) {
            return Err(Error::new("a PUE is at least 1")
                .help("it is the facility's energy over that of its nodes, as in 1.3")
                .under(&["cost", "pue"]));
        }
        let nodes = Nodes::new(document)?;
        let mut places = Places::default();
        let mut tables = DomainTables::resolve(document, &nodes, &mut places)?;
        if !document.orders.is_empty() {
            joins::add_ordered_nodes(document, &nodes, &mut tables)?;
            places = tables.places(&nodes)?;
        }
        let DomainTables { levels, sites, partitions, power, cooling, storage } = tables;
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
        let language_models = Architectures::new(&document.models)?;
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
            site_access: SiteAccess::of_each(document, &sites)?,
            plant: Plant::new(document, &power, &cooling, &nodes)?,
            fabric: Fabric::new(document, &levels, &storage)?,
            profiles: Profiles::new(&document.profiles, &language_models)?,
            language_models,
            speeds: Speeds::new(document),
            tariff: document.cost.clone(),
            nodes_by_model: OnceLock::new(),
            lets_jobs_mix_gpu_models: document.scheduler.kind.unwrap_or_default().is_real(),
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

    /// The number of domains of each table. A table that has the name of an earlier one gets its kind in front, as in
    /// `power:rack`, so network levels keep their bare names.
    pub fn domain_counts(&self) -> IndexMap<String, usize> {
        let mut counts = IndexMap::new();
        for TableNames { kind, name, domains } in &self.tables {
            counts.insert(
                if counts.contains_key(name) { format!("{kind}:{name}") } else { name.clone() },
                domains.len(),
            );
        }
        counts
    }

    pub fn currency(&self) -> Option<&str> {
        self.tariff.currency.as_ref().map(|name| name.0.as_str())
    }

    /// Whether the nodes are spread over more than one site.
    pub fn has_sites(&self) -> bool {
        self.sites.iter().any(|&site| site != self.sites[0])
    }

    /// Indexed as `Nodes::gpu_models`: the speed of a request's jobs.
    pub fn speeds_of(&self, request: &Request) -> Result<Vec<ModelSpeed>> {
        let profile = &self.profiles[self.profiles.named(request.profile.as_deref())?];
        self.speeds.on_each(&self.nodes.gpu_models, request, profile)
    }

    /// The slowest of the GPU models that a request accepts, with its jobs' speed there.
    pub fn slowest_allowed(&self, request: &Request) -> Option<(&GpuModel, f64)> {
        let all = self.nodes.gpu_models.iter().zip(self.speeds_of(request).ok()?);
        let allowed = all.filter(|(model, _)| self.nodes.is_accepted(model, request));
        allowed.map(|(model, speed)| (model, speed.factor)).min_by(|a, b| a.1.total_cmp(&b.1))
    }

    /// The speed at which a service counts on its replicas: that of the slowest model that it accepts, but no less than the
    /// mean over such GPUs. A profile's own speed below 1 is a loss that it does not make up for.
    pub fn planned_replica_speed(&self, request: &Request) -> f64 {
        let Ok(speeds) = self.speeds_of(request) else { return 1.0 };
        let (mut slowest, mut gpus, mut sum) = (f64::INFINITY, 0.0, 0.0);
        for group in self.nodes.groups.iter().filter(|group| group.installed < Time::LIMIT) {
            let Some(model) =
                group.gpu_model.filter(|&it| self.nodes.is_accepted(&self.nodes.gpu_models[it], request))
            else {
                continue;
            };
            let ModelSpeed { factor, basis, .. } = speeds[model];
            let factor = if basis == SpeedBasis::Given { factor.max(1.0) } else { factor };
            let count = f64::from(group.gpus) * group.nodes.len() as f64;
            (slowest, gpus, sum) = (slowest.min(factor), gpus + count, sum + count * factor);
        }
        if gpus > 0.0 { slowest.max((sum / gpus).min(1.0)) } else { 1.0 }
    }

    /// The GPU model that sets a job's speed, as an index into its `speeds`: the slowest, if it has several.
    #[inline]
    pub fn slowest_gpu_model(&self, placement: &Placement, speeds: &[ModelSpeed]) -> Option<usize> {
        let with_gpus = placement.nodes().filter(|&(_, gpus)| gpus > 0);
        let mut models = with_gpus.filter_map(|(node, _)| self.plant.cell_of(node).gpu_model);
        if !self.lets_jobs_mix_gpu_models || speeds.len() == 1 {
            return models.next();
        }
        models.min_by(|&a, &b| speeds[a].factor.total_cmp(&speeds[b].factor))
    }

    /// The index in `Nodes::gpu_models` of the model that has this name, or else goes by it.
    pub fn gpu_model_index(&self, name: &str) -> Option<usize> {
        let models = &self.nodes.gpu_models;
        let spelled = models.iter().position(|model| model.name == name);
        spelled.or_else(|| models.iter().position(|model| self.nodes.is_called(model, name)))
    }

    pub fn nodes_with_model(&self, name: &str) -> Option<&NodeSet> {
        let by_model = self.nodes_by_model.get_or_init(|| {
            let mut sets = vec![NodeSet::default(); self.nodes.gpu_models.len()];
            for node in self.nodes.all() {
                if let Some(model) = self.nodes.groups[self.topology.group(node)].gpu_model {
                    sets[model].push(node);
                }
            }
            sets
        });
        Some(&by_model[self.gpu_model_index(name)?])
    }

    /// Whether a placement has no more nodes than its GPUs need.
    pub fn is_consolidated(&self, placement: &Placement) -> bool {
        let sizes = placement.nodes().map(|(node, _)| self.topology.gpus(node));
        let (nodes, largest) = sizes.fold((0, 1), |(nodes, largest), gpus| (nodes + 1, gpus.max(largest)));
        nodes <= placement.gpus().div_ceil(largest)
    }

    pub fn site_of(&self, placement: &Placement) -> u32 {
        placement.nodes().next().map_or(0, |(node, _)| self.site(node))
    }

    pub fn site(&self, node: NodeId) -> u32 {
        self.sites[node.index()]
    }
}
