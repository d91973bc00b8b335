//! Compiles requests into needs: resolves their names against one cluster, and works out how they can be split into
//! pods.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};

use super::need::{Need, Shape, Tightening, TopologyRequest};
use super::node_layout::{LayoutBuilder, NodeLayout, Segment, Span};
use super::pools::{Filter, Pools};
use super::{Fit, contradictions};
use crate::base::error::{Error, Result};
use crate::base::units::Time;
use crate::base::wording::{listed, quoted};
use crate::cluster::{Cluster, DomainId, Extent, GpuShare, Host, Level, NamedLevel, Occupancy, PartitionId};
use crate::scenario::Request;

/// Compiles requests for one cluster, and caches the parts that requests have in common.
pub(crate) struct Compiler<'a> {
    pub cluster: &'a Cluster,
    /// The cluster with nothing running.
    pub empty: Occupancy,
    pools: FxHashMap<Filter, Arc<Pools>>,
    /// Keyed by the request without the keys that leave its shape alone, and by the bits of its load.
    shapes: FxHashMap<(Request, u64), Arc<Shape>>,
    /// The serial number of the first shape that this compiler makes.
    first_serial: usize,
}

/// The levels that a request names.
struct Extents {
    within: Option<Extent>,
    prefer: Option<Extent>,
    span: Option<Extent>,
    segment: Option<Extent>,
    exclusive: Option<Extent>,
}

/// The ways in which a request can lie on nodes.
struct CheckedLayouts {
    /// Empty if the request has a contradiction.
    layouts: Vec<NodeLayout>,
    /// The first contradiction among the request's keys.
    contradiction: Option<Error>,
}

impl<'a> Compiler<'a> {
    pub fn new(cluster: &'a Cluster) -> Self {
        Self::after(cluster, 0)
    }

    /// A compiler whose serial numbers follow those of an earlier compiler, which made `shapes` shapes.
    pub fn after(cluster: &'a Cluster, shapes: usize) -> Self {
        let empty = Occupancy::new(&cluster.topology, false);
        Self {
            cluster,
            empty,
            pools: FxHashMap::default(),
            shapes: FxHashMap::default(),
            first_serial: shapes,
        }
    }

    /// How many serial numbers this compiler and the earlier ones have used.
    pub(super) fn shape_count(&self) -> usize {
        self.first_serial + self.shapes.len()
    }

    /// Compiles a request. Fails only on a name that the cluster does not have: a request that contradicts itself gives
    /// a need that fits nowhere.
    pub fn need(&mut self, request: &Request) -> Result<Need> {
        let profile = self
            .cluster
            .profiles
            .named(request.profile.as_deref())
            .map_err(|error| error.under(&["profile"]))?;
        let load = if self.cluster.plant.supplies.is_empty() {
            0.0
        } else {
            self.cluster.profiles[profile].highest_load
        };
        let key = (
            Request {
                cpus: None,
                memory: None,
                relax_after: None,
                profile: None,
                length: None,
                throughputs: None,
                running_on: None,
                fallback: None,
                grow_after: request.grow_after.map(|_| Time::ZERO),
                ..request.clone()
            },
            load.to_bits(),
        );
        let shape = match self.shapes.get(&key) {
            Some(shape) => shape.clone(),
            None => {
                let (request, _) = &key;
                let shape = Arc::new(self.shape(request, load)?);
                self.shapes.insert(key, shape.clone());
                shape
            }
        };
        Ok(Need { shape, host: Self::host(self.cluster, request) })
    }

    /// The CPUs and memory of a request. A resource that no node limits counts as 0, so that it does not tell otherwise
    /// equal needs apart.
    pub(super) fn host(cluster: &Cluster, request: &Request) -> Host {
        let limited = |amount: Option<u64>, resource: fn(Host) -> u64| match amount {
            Some(amount)
                if cluster.nodes.groups.iter().any(|group| resource(group.host) != Host::UNLIMITED) =>
            {
                amount
            }
            _ => 0,
        };
        Host {
            cpus: limited(request.cpus.map(|cpus| cpus.0), |host| host.cpus),
            memory: limited(request.memory.map(|memory| memory.0), |host| host.memory),
        }
    }

    /// Like `need`, for a request that the user wrote out, where a contradiction is a mistake to point at.
    pub fn checked_need(&mut self, request: &Request) -> Result<Need> {
        let need = self.need(request)?;
        self.partitions(request)?;
        need.shape.contradiction.clone().map_or(Ok(need), Err)
    }

    /// Whether the request's `segment` divides its node count, on every kind of node that it could run on without
    /// segments. If it divided on some kinds only, setting it would also move the job off the others.
    pub fn divides(&mut self, request: &Request) -> Result<bool> {
        let plain = self.need(&Request { segment: None, segment_within: None, ..request.clone() })?;
        let mut rooms = Fit::new(&self.empty, &plain).rooms_in(DomainId::CLUSTER);
        Ok(rooms.all(|room| room.layout.pods().is_multiple_of(request.segment.unwrap_or(1))))
    }

    /// The request with the constraints that a policy adds, where those are tighter than the request's own.
    pub fn tightened(
        &mut self,
        request: &Request,
        tighten: impl FnOnce(&Need) -> Tightening,
    ) -> Result<Request> {
        let need = self.need(request)?;
        let own = self.extents(request)?;
        let Tightening { within, span, segment_within } =
            if need.shape.layouts.is_empty() { Tightening::default() } else { tighten(&need) };
        let name = |level: Level| self.cluster.level_names().nth(level.index());
        let within =
            within.filter(|&level| request.within.is_none() || Some(Extent::Domain(level)) < own.within);
        let span = span.filter(|&(level, most)| {
            let extent = Some(Extent::Domain(level));
            own.segment <= extent
                && request.span().is_none_or(|(_, own_most)| own.span == extent && most < own_most)
        });
        let span = span.and_then(|(level, most)| Some(format!("{}:{most}", name(level)?).into()));
        let segment_within = segment_within.filter(|&level| Some(Extent::Domain(level)) < own.segment);
        let [within, segment_within] =
            [within, segment_within].map(|level| level.and_then(name).map(Into::into));
        Ok(request.with(&Request { within, span, segment_within, ..Request::default() }))
    }

    /// The request as it is once `relax_after` has passed. The scheduler still tries the strict request first, so the
    /// span remains a preference.
    pub fn relaxed(&self, request: &Request) -> Result<Request> {
        Ok(Request { span: None, ..self.widened(request, None)? })
    }

    /// The request with all that its contract's fallback allows.
    pub fn fallen_back(&self, request: &Request) -> Result<Request> {
        let Some(fallback) = &request.fallback else { return Ok(request.clone()) };
        let wider = fallback.within.as_deref().map(|level| self.cluster.extent(level)).transpose()?;
        let is_wider = self.extents(request)?.within.is_some_and(|own| Some(own) < wider);
        let request =
            if is_wider { self.widened(request, fallback.within.clone())? } else { request.clone() };
        let gpu_models =
            request.gpu.as_ref().zip(fallback.gpu.as_ref()).map(|(own, more)| format!("{own}|{more}").into());
        Ok(Request { gpu: gpu_models.or(request.gpu), ..request })
    }

    /// The request with a wider `within`, or none. The old `within` becomes a preference, unless `prefer` is narrower.
    fn widened(&self, request: &Request, within: Option<Arc<str>>) -> Result<Request> {
        let own = self.extents(request)?;
        let prefers_narrower =
            own.prefer.is_some_and(|prefer| own.within.is_none_or(|within| prefer < within));
        let prefer = if prefers_narrower { request.prefer.clone() } else { request.within.clone() };
        Ok(Request { within, prefer, ..request.clone() })
    }

    fn extents(&self, request: &Request) -> Result<Extents> {
        let extent = |key: &str, name: Option<&str>| {
            name.map(|name| self.cluster.extent(name)).transpose().map_err(|error| error.under(&[key]))
        };
        // A level that is not nested confines a job through its pools.
        let is_nested =
            |name: &&str| !matches!(self.cluster.levels.find(name), Some(NamedLevel::Crossing(_)));
        let unless_crossing = |key, name: Option<&str>| extent(key, name.filter(is_nested));
        let segment_within = extent("segment_within", request.segment_within.as_deref())?;
        Ok(Extents {
            within: unless_crossing("within", request.within.as_deref())?,
            prefer: unless_crossing("prefer", request.prefer.as_deref())?,
            span: extent("span", request.span().map(|(level, _)| level))?,
            segment: request
                .segment
                .map(|_| segment_within.map_or_else(|| self.lowest_level(), Ok))
                .transpose()?,
            exclusive: extent("exclusive", request.exclusive.as_deref())?,
        })
    }

    pub fn has_partitions(&self) -> bool {
        self.cluster.partitions.len() > 1
    }

    pub fn partitions(&self, request: &Request) -> Result<SmallVec<[PartitionId; 2]>> {
        self.cluster
            .partitions
            .listed(request.partition.as_deref())
            .map_err(|error| error.under(&["partition"]))
    }

    /// The extent of a segment whose request has no `segment_within`.
    fn lowest_level(&self) -> Result<Extent> {
        self.cluster.level_names().next().map(|_| Extent::Domain(Level::new(0))).ok_or_else(|| {
            Error::new("a segment lies inside a network domain, and the scenario declares none")
                .help("declare a level, as in [network.rack] with size = 18")
                .under(&["segment"])
        })
    }

    fn shape(&mut self, request: &Request, load: f64) -> Result<Shape> {
        let extents = self.extents(request)?;
        // A log names its partitions, and must also run on a cluster that has none.
        let partitions =
            if self.has_partitions() { self.partitions(request)? } else { smallvec![PartitionId::NONE] };
        let gpu_shares = self.gpu_shares(request)?;
        let levels =
            [extents.within, extents.span, extents.segment, extents.exclusive].map(|extent| extent?.level());
        let topology_request = self.topology_request(request, &extents);
        let pools =
            self.pools(Filter::new(request, partitions.clone(), levels, topology_request.required))?;
        let CheckedLayouts { layouts, contradiction } =
            self.checked_layouts(request, &extents, &pools, gpu_shares.as_deref())?;
        let charges = gpu_shares
            .iter()
            .flat_map(|gpu_shares| pools.groups.iter().map(|&group| gpu_shares[group].charge));
        let is_single_node = layouts.iter().all(|layout| layout.pods() == 1);
        let builder = LayoutBuilder { pools: &pools, empty: &self.empty };
        let shape = Shape {
            serial: self.shape_count(),
            load,
            gpus: request.gpus(),
            least_charge: charges.clone().min().unwrap_or(request.gpus()),
            most_charge: charges.max().unwrap_or(request.gpus()),
            whole_gpus: if gpu_shares.is_some() { 0 } else { request.gpus().floor() },
            nodes: layouts.iter().map(|layout| fewest_nodes(layout, &pools)).max().unwrap_or(0),
            whole_nodes: layouts.iter().map(NodeLayout::whole_nodes).min().unwrap_or(0),
            is_single_node,
            gpu_models: request.gpu.clone(),
            partition_names: request.partition.clone(),
            partition_nodes: self.cluster.partitions.nodes_of_any(&partitions),
            partitions,
            matching: pools.matching.clone(),
            by_flavor: pools.by_flavor.clone(),
            topology_request,
            dataset_stores: request
                .dataset
                .as_deref()
                .map_or(Ok(Vec::new()), |dataset| self.cluster.fabric.stores_holding(dataset))?,
            within: extents.within.and_then(Extent::level),
            is_within_node: extents.within == Some(Extent::Node),
            prefer: extents
                .prefer
                .and_then(|extent| extent.level().or((!is_single_node).then_some(Level::new(0)))),
            exclusive: extents.exclusive,
            layouts_by_pool: builder.by_pool(&layouts),
            layouts,
            on_one_node: None,
            own_exclusive_nodes: None,
            contradiction,
        };
        let prefers_node =
            extents.prefer == Some(Extent::Node) && shape.layouts.iter().any(|layout| layout.stacks_pods);
        let on_one_node = prefers_node.then(|| Arc::new(on_one_node(&shape, &builder)));
        Ok(Shape { on_one_node, ..shape })
    }

    fn topology_request(&self, request: &Request, extents: &Extents) -> TopologyRequest {
        let named = |name: Option<&str>| self.cluster.levels.find(name?);
        let tasks_per_pod = match request.gpus_per_task {
            Some(size) if extents.within == Some(Extent::Node) => request.gpus().floor() / size,
            Some(_) if extents.segment == Some(Extent::Node) => request.segment.unwrap_or(1),
            _ => 1,
        };
        let slice_level =
            extents.segment.map(|extent| extent.level().map_or(NamedLevel::Node, NamedLevel::Nested));
        TopologyRequest {
            required: named(request.within.as_deref()),
            preferred: named(request.prefer.as_deref()),
            slice: request.segment.zip(slice_level),
            tasks_per_pod: tasks_per_pod.max(1),
        }
    }

    /// Lays out a request with its segments and span, and checks its keys against each other.
    fn checked_layouts(
        &mut self,
        request: &Request,
        extents: &Extents,
        pools: &Pools,
        gpu_shares: Option<&[GpuShare]>,
    ) -> Result<CheckedLayouts> {
        if let Some(contradiction) = contradictions::in_keys(request, extents.segment, extents.span) {
            return Ok(CheckedLayouts { layouts: Vec::new(), contradiction: Some(contradiction) });
        }
        let mut layouts = self.layouts(request, extents, pools, gpu_shares);
        let mut contradiction =
            contradictions::in_segment(request, &layouts).or_else(|| contradictions::in_growth(request));
        if contradiction.is_none()
            && let Some(more) = request.grow_by
        {
            let cause = self.need(&request.resized(more))?.shape.contradiction.clone();
            contradiction = cause.map(|cause| {
                Error::new(format!("it cannot grow by this: {}", cause.message())).under(&["grow_by"])
            });
        }
        layouts.retain_mut(|layout| contradiction.is_none() && constrain(layout, request, extents));
        Ok(CheckedLayouts { layouts, contradiction })
    }

    fn pools(&mut self, filter: Filter) -> Result<Arc<Pools>> {
        if let Some(pools) = self.pools.get(&filter) {
            return Ok(pools.clone());
        }
        let pools = Arc::new(filter.pools(self.cluster)?);
        self.pools.insert(filter, pools.clone());
        Ok(pools)
    }

    /// What a request for part of a GPU takes, indexed by node group. The entry of a group without the request's MIG
    /// profile is a placeholder, since that group does not match.
    fn gpu_shares(&self, request: &Request) -> Result<Option<Vec<GpuShare>>> {
        let sharings = || self.cluster.nodes.groups.iter().map(|group| group.sharing);
        let Some(profile) = request.mig.as_deref() else {
            return Ok(request
                .gpus()
                .is_share()
                .then(|| sharings().map(|sharing| sharing.share_for_fraction(request.gpus())).collect()));
        };
        if let Some(gpu_share) = sharings().find_map(|sharing| sharing.share_for_profile(profile)) {
            return Ok(Some(
                sharings().map(|sharing| sharing.share_for_profile(profile).unwrap_or(gpu_share)).collect(),
            ));
        }
        let known: indexmap::IndexSet<_> =
            sharings().flat_map(|sharing| sharing.profiles()).map(|(name, _)| name).collect();
        let help = if known.is_empty() {
            "give some nodes sharing = \"mig\"".to_owned()
        } else {
            format!("the profiles are {}", listed(known))
        };
        Err(Error::new(format!("no node has the MIG profile {}", quoted(profile))).help(help).under(&["mig"]))
    }

    /// The request's layouts, without segments or a span. Tasks that must share a node are laid out as one larger task.
    fn layouts(
        &self,
        request: &Request,
        extents: &Extents,
        pools: &Pools,
        gpu_shares: Option<&[GpuShare]>,
    ) -> Vec<NodeLayout> {
        let builder = LayoutBuilder { pools, empty: &self.empty };
        let gpus = request.gpus().floor();
        match (gpu_shares, request.nodes, request.gpus_per_task) {
            (Some(gpu_shares), ..) => builder.share(gpu_shares),
            (_, Some(nodes), _) => builder.even_split(gpus, nodes),
            (_, _, Some(_)) if extents.within == Some(Extent::Node) => builder.tasks(gpus, 1),
            (_, _, Some(size)) => {
                let together =
                    if extents.segment == Some(Extent::Node) { request.segment.unwrap_or(1) } else { 1 };
                builder.tasks(gpus, (gpus / size / together).max(1))
            }
            _ => builder.fewest_nodes(gpus),
        }
    }
}

/// How few nodes a layout could fill: one for each pod, or fewer if its tasks share the pool's largest nodes.
fn fewest_nodes(layout: &NodeLayout, pools: &Pools) -> u32 {
    let pool = pools
        .by_site_and_model
        .iter()
        .find(|pool| layout.stacks_pods && Arc::ptr_eq(&pool.nodes, &layout.pool));
    let most_gpus = pool.and_then(|pool| pool.sizes.iter().map(|size| size.gpus).max());
    layout.pods().div_ceil(most_gpus.map_or(1, |gpus| gpus / layout.large.gpus))
}

/// The shape with all its tasks on one node.
fn on_one_node(shape: &Shape, builder: &LayoutBuilder<'_>) -> Shape {
    let layouts = builder.tasks(shape.whole_gpus, 1);
    Shape {
        whole_nodes: 0,
        nodes: 1,
        is_single_node: true,
        prefer: None,
        topology_request: TopologyRequest {
            tasks_per_pod: 1,
            preferred: None,
            slice: None,
            ..shape.topology_request
        },
        layouts_by_pool: builder.by_pool(&layouts),
        layouts,
        ..shape.clone()
    }
}

/// Gives a layout the request's segments and span. Returns false if the layout cannot have them, or cannot keep within
/// one node where it must.
fn constrain(layout: &mut NodeLayout, request: &Request, extents: &Extents) -> bool {
    let (pods, is_tasks) = (layout.pods(), request.gpus_per_task.is_some());
    let size = request
        .segment
        .filter(|&size| size > 1 && !(is_tasks && (pods == 1 || extents.segment == Some(Extent::Node))));
    layout.segment =
        size.zip(extents.segment.and_then(Extent::level)).map(|(pods, level)| Segment { pods, level });
    let span = request.span().zip(extents.span).map(|((_, most), extent)| Span { most, extent });
    layout.span = span.filter(|span| span.most < pods);
    let is_too_wide = layout.span.is_some_and(|span| span.extent == Extent::Node && !layout.stacks_pods)
        || (extents.within == Some(Extent::Node) && pods > 1);
    !is_too_wide && size.is_none_or(|size| layout.segment.is_some() && pods.is_multiple_of(size))
}
