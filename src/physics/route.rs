//! What a job's traffic asks of the network, given where it runs.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::cluster::{Cluster, DomainId, Facility, GpuModel, Placement, add_up_by_domain};
use crate::llm::{Links, Spread, TrainingRun};
use crate::profile::Profile;
use crate::scenario::Pattern;

/// A network bandwidth that is below the rate that a job wants.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct BandwidthCap {
    /// In bytes a second, as the bits of a float.
    rate: u64,
    pub place: Facility,
}

/// The uplinks that a job's traffic crosses, and the bandwidths that cap the traffic.
#[derive(Default)]
pub(crate) struct Route {
    /// The bytes a second that each node wants, for the traffic among all the job's nodes.
    pub rate: f64,
    /// Each limited uplink that the job loads, with the load as a multiple of one node's rate.
    pub uplinks: SmallVec<[(DomainId, f64); 4]>,
    /// The cap on the traffic among all the job's nodes.
    pub(super) network: Option<BandwidthCap>,
    /// The cap on the traffic within each of the profile's groups of nodes.
    pub(super) group: Option<BandwidthCap>,
}

/// How the GPUs of a job with a `training` table lie.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct TrainingLayout {
    spread: Spread,
    /// The job's mean number of GPUs on a node.
    per_node: u32,
}

/// The bytes a second that each node of a job wants. A rate of 0 stands for no such traffic.
struct Wanted {
    network: f64,
    group: f64,
    group_nodes: u32,
}

/// Stores, each with the number of a job's nodes that use it.
pub(super) type StoreNodes = SmallVec<[(usize, u32); 2]>;

impl BandwidthCap {
    pub fn rate(self) -> f64 {
        f64::from_bits(self.rate)
    }
}

impl TrainingLayout {
    /// `None` unless the profile has a `training` table. `gpu_model` is the one that sets the job's speed.
    pub fn new(
        cluster: &Cluster,
        profile: &Profile,
        gpu_model: Option<usize>,
        placement: &Placement,
    ) -> Option<Self> {
        let (training, sheet) = (profile.training.as_ref()?, &cluster.nodes.gpu_models[gpu_model?].sheet);
        let nodes = Vec::from_iter(placement.nodes().filter(|&(_, gpus)| gpus > 0));
        let mut in_each_domain = Vec::from_iter(nodes.iter().map(|&(_, gpus)| gpus));
        if sheet.link_spans_nodes() {
            let mut counts = nodes.iter().map(|&(node, gpus)| (cluster.topology.home(node), gpus)).collect();
            add_up_by_domain(&mut counts);
            in_each_domain = counts.iter().map(|&(_, gpus)| gpus).collect();
        }
        let spread = Spread::new(training, sheet, &in_each_domain);
        Some(Self { spread, per_node: spread.gpus.div_ceil(nodes.len() as u32) })
    }

    pub fn run<'a>(self, profile: &'a Profile, gpu_model: &'a GpuModel) -> Option<TrainingRun<'a>> {
        profile.training.as_ref()?.on(&gpu_model.sheet, self.spread.gpus.into())
    }

    /// The rate that each node wants for the traffic among all of them: NVLink's within one domain, and else that of its
    /// network adapters.
    pub fn network_rate(self, run: &TrainingRun<'_>) -> f64 {
        f64::from(self.per_node)
            * if self.spread.has_one_domain() { run.sheet.link } else { run.sheet.network }
    }

    /// The rates of each GPU, given what each node gets where that is less than it wants.
    pub fn links(self, run: &TrainingRun<'_>, network: Option<f64>, group: Option<f64>) -> Links {
        let per_gpu = |rate: Option<f64>| rate.map_or(f64::INFINITY, |rate| rate / f64::from(self.per_node));
        let (network, group) = (per_gpu(network), per_gpu(group));
        let is_tensor_cut = self.spread.cuts_tensor_group();
        let inside = match self.spread.has_one_domain() {
            true => network.min(group),
            false if is_tensor_cut => f64::INFINITY,
            false => group,
        };
        let between = if is_tensor_cut { network.min(group) } else { network };
        Links {
            spread: self.spread,
            inside: run.sheet.link.min(inside),
            between: run.sheet.network.min(between),
        }
    }
}

impl Wanted {
    fn new(cluster: &Cluster, profile: &Profile, gpu_model: Option<usize>, placement: &Placement) -> Self {
        let layout = TrainingLayout::new(cluster, profile, gpu_model, placement).zip(gpu_model);
        match layout.and_then(|(layout, index)| {
            Some((layout, layout.run(profile, &cluster.nodes.gpu_models[index])?))
        }) {
            Some((layout, run)) => Self {
                network: layout.network_rate(&run),
                group: f64::from(layout.per_node) * run.sheet.link,
                group_nodes: run.training.group_spans()[0].div_ceil(layout.per_node),
            },
            None => Self {
                network: profile.network.rate,
                group: profile.group.rate,
                group_nodes: profile.group_nodes,
            },
        }
    }
}

impl Route {
    /// `derates` has the share of the bandwidth that remains in each derated domain.
    pub fn new(
        cluster: &Cluster,
        profile: &Profile,
        gpu_model: Option<usize>,
        placement: &Placement,
        derates: &FxHashMap<DomainId, f64>,
    ) -> Self {
        let topology = &cluster.topology;
        let wanted = Wanted::new(cluster, profile, gpu_model, placement);
        let mut route = Self { rate: wanted.network, ..Self::default() };
        let pieces = placement.parts.iter().flat_map(|part| topology.split(part.word as usize, part.mask));
        // The job's number of nodes in each of its domains, at the level that the loop has reached.
        let mut counts: SmallVec<[_; 8]> = pieces.map(|(home, piece)| (home, piece.count_ones())).collect();
        let nodes: u32 = counts.iter().map(|&(_, inside)| inside).sum();
        // Each kind of traffic climbs the levels until it reaches one whose domains contain it.
        let mut network_climbs = nodes > 1 && wanted.network > 0.0;
        let mut group_climbs = nodes > 1 && wanted.group > 0.0 && wanted.group_nodes > 1;
        for links in &cluster.fabric.levels {
            add_up_by_domain(&mut counts);
            let is_declared = |domain| !topology.domain(domain).is_filler;
            let cap = |wanted: f64| {
                let derated = counts.iter().filter_map(|&(domain, _)| Some((*derates.get(&domain)?, domain)));
                let (remaining_share, place) = match derated.min_by(|(a, _), (b, _)| a.total_cmp(b)) {
                    Some((remaining_share, domain)) => (remaining_share, Facility::Network(domain)),
                    None => {
                        let (domain, _) = counts[0];
                        (1.0, Facility::Level(topology.domain(domain).level))
                    }
                };
                (links.bandwidth * remaining_share < wanted)
                    .then(|| BandwidthCap { rate: (links.bandwidth * remaining_share).to_bits(), place })
            };
            if counts.iter().all(|&(domain, _)| is_declared(domain)) {
                if network_climbs && counts.len() == 1 {
                    route.network = cap(wanted.network);
                    network_climbs = false;
                }
                // Only the last group, which may be smaller, can take what a domain has left over.
                if group_climbs
                    && counts.iter().filter(|&&(_, inside)| inside % wanted.group_nodes > 0).count() <= 1
                {
                    route.group = cap(wanted.group);
                    group_climbs = false;
                }
            }
            if network_climbs && links.uplink.is_finite() {
                let crossing =
                    counts.iter().filter(|&&(domain, inside)| inside < nodes && is_declared(domain));
                route.uplinks.extend(crossing.map(|&(domain, inside)| match profile.pattern {
                    Pattern::Ring => (domain, 1.0),
                    Pattern::AllToAll => {
                        (domain, f64::from(inside) * f64::from(nodes - inside) / f64::from(nodes - 1))
                    }
                }));
            }
            for (domain, _) in &mut counts {
                *domain = topology.domain(*domain).parent;
            }
        }
        route
    }
}

/// The stores that a job reads from, each with its number of nodes. A node uses the first of `candidates` that it
/// reaches.
pub(crate) fn readers(
    cluster: &Cluster,
    candidates: impl Iterator<Item = usize>,
    placement: &Placement,
) -> StoreNodes {
    let mut readers: SmallVec<[_; 2]> = candidates.map(|store| (store, 0)).collect();
    for part in &placement.parts {
        let mut left = part.mask;
        for (store, nodes) in &mut readers {
            let reach = cluster.fabric.stores[*store].nodes.word(part.word as usize);
            *nodes += (left & reach).count_ones();
            left &= !reach;
        }
    }
    readers.retain(|(_, nodes)| *nodes > 0);
    readers
}
