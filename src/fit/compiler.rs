//! Turns a request's names and numbers into the ways in which it can be laid out on one cluster.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::Fit;
use super::pools::{Filter, Pool, Pools};
use super::shape::{Need, Segment, Shape, Slots, Way};
use crate::cluster::{Cluster, DomainId, Host, Level, NodeSet, Occupancy};
use crate::error::{Error, Result};
use crate::scenario::Request;
use crate::wording::counted;

pub(crate) struct Compiler<'a> {
    pub(super) cluster: &'a Cluster,
    pub(super) empty: Occupancy,
    pools: FxHashMap<Filter, Arc<Pools>>,
    shapes: FxHashMap<Request, Arc<Shape>>,
}

impl<'a> Compiler<'a> {
    pub fn new(cluster: &'a Cluster) -> Self {
        let empty = Occupancy::new(&cluster.topology);
        Self { cluster, empty, pools: FxHashMap::default(), shapes: FxHashMap::default() }
    }

    /// Fails only on a name that the cluster does not have. A request that contradicts itself fits nowhere.
    pub fn need(&mut self, request: &Request) -> Result<Need> {
        let key = Request { cpus: None, memory: None, ..request.clone() };
        let shape = match self.shapes.get(&key) {
            Some(shape) => shape.clone(),
            None => {
                let shape = Arc::new(self.shape(&key)?);
                self.shapes.insert(key, shape.clone());
                shape
            }
        };
        // What no node limits is dropped, so that it does not tell otherwise equal needs apart.
        let is_limited =
            |of: fn(Host) -> u64| self.cluster.nodes.groups.iter().any(|g| of(g.host) != Host::UNLIMITED);
        let host = Host {
            cpus: request.cpus.filter(|_| is_limited(|host| host.cpus)).map_or(0, |cpus| cpus.0),
            memory: request.memory.filter(|_| is_limited(|host| host.memory)).map_or(0, |memory| memory.0),
        };
        Ok(Need { shape, host })
    }

    /// Like `need`, for a request that the user wrote out, where a contradiction is a mistake to point at.
    pub fn sound_need(&mut self, request: &Request) -> Result<Need> {
        let need = self.need(request)?;
        need.shape.flaw.as_ref().map_or(Ok(()), |flaw| Err(flaw.clone()))?;
        Ok(need)
    }

    /// Whether its `segment` divides its node count, on every kind of node that it could run on without one.
    /// Where it divides on some kinds only, setting it would also move the job off the others.
    pub fn divides(&mut self, request: &Request) -> Result<bool> {
        let plain = self.need(&Request { segment: None, segment_within: None, ..request.clone() })?;
        let mut rooms = Fit::new(&self.empty, &plain).rooms_in(DomainId::CLUSTER);
        Ok(rooms.all(|room| room.way.nodes().is_multiple_of(request.segment.unwrap_or(1))))
    }

    fn shape(&mut self, request: &Request) -> Result<Shape> {
        let level = |key: &str, name: &Option<Arc<str>>| {
            name.as_deref()
                .map(|name| self.cluster.level(name))
                .transpose()
                .map_err(|error| error.under(&[key]))
        };
        // The inner `None` is the level `node`.
        let within = level("within", &request.within)?;
        let prefer = level("prefer", &request.prefer)?;
        let segment_within = level("segment_within", &request.segment_within)?;
        let segment_level = match request.segment {
            Some(_) => segment_within.map_or_else(|| self.lowest_level().map(Some), Ok)?,
            None => None,
        };
        let pools = self.pools(Filter::new(request, [within.flatten(), segment_level]))?;
        let mut ways = self.ways(request, &pools);
        let flaw = flaw(request, &ways);
        let size = request.segment.unwrap_or(1);
        ways.retain(|way| {
            let is_confined =
                (within == Some(None) && way.nodes() > 1) || (segment_level.is_none() && size > 1);
            flaw.is_none() && !is_confined && way.nodes().is_multiple_of(size)
        });
        for way in &mut ways {
            way.segment = segment_level.filter(|_| size > 1).map(|level| Segment { nodes: size, level });
        }
        let is_spread = ways.iter().any(|way| way.nodes() > 1);
        Ok(Shape {
            gpus: request.gpus(),
            matching: pools.matching.clone(),
            within: within.flatten(),
            prefer: prefer.and_then(|level| level.or(is_spread.then_some(Level::new(0)))),
            ways,
            flaw,
        })
    }

    fn lowest_level(&self) -> Result<Level> {
        self.cluster.level_names().next().map(|_| Level::new(0)).ok_or_else(|| {
            Error::new("a segment lies inside a network domain, and the scenario declares none")
                .help("declare a level, as in [network.rack] with size = 18")
                .under(&["segment"])
        })
    }

    fn pools(&mut self, filter: Filter) -> Result<Arc<Pools>> {
        if let Some(pools) = self.pools.get(&filter) {
            return Ok(pools.clone());
        }
        let pools = Arc::new(filter.pools(self.cluster)?);
        self.pools.insert(filter, pools.clone());
        Ok(pools)
    }

    /// Every layout whose slots some node is large enough for.
    fn ways(&self, request: &Request, pools: &Pools) -> Vec<Way> {
        let gpus = request.gpus();
        let nodes = request.nodes.or((pools.union.count_with(gpus) > 0).then_some(1));
        let Some(nodes) = nodes else {
            let sizes = pools.each.iter().flat_map(|pool| pool.sizes.iter().map(move |size| (pool, size)));
            return sizes
                .filter(|(_, size)| size.0 > 0)
                .map(|(pool, size)| self.whole_nodes(gpus, pool, size))
                .collect();
        };
        let pools = if nodes == 1 { std::slice::from_ref(&pools.union) } else { &pools.each };
        let tall_enough = pools.iter().filter(|pool| pool.count_with(gpus.div_ceil(nodes)) > 0);
        tall_enough.map(|pool| self.even_split(gpus, nodes, pool)).collect()
    }

    fn whole_nodes(&self, gpus: u32, pool: &Pool, (size, hosts): &(u32, Arc<NodeSet>)) -> Way {
        let is_exhaustive = self.cluster_count_with(*size) == hosts.len();
        let large =
            Slots { count: gpus / size, gpus: *size, hosts: hosts.clone(), is_exhaustive, is_whole: true };
        let small = self.slots(u32::from(!gpus.is_multiple_of(*size)), gpus % size, pool);
        Way { pool: pool.nodes.clone(), large, small, segment: None }
    }

    fn even_split(&self, gpus: u32, nodes: u32, pool: &Pool) -> Way {
        let most = gpus.div_ceil(nodes);
        let lesser = most * nodes - gpus;
        let (large, small) = (self.slots(nodes - lesser, most, pool), self.slots(lesser, gpus / nodes, pool));
        Way { pool: pool.nodes.clone(), large, small, segment: None }
    }

    fn slots(&self, count: u32, gpus: u32, pool: &Pool) -> Slots {
        let is_exhaustive = self.cluster_count_with(gpus) == pool.count_with(gpus);
        Slots {
            count,
            gpus,
            hosts: pool.nodes.clone(),
            is_exhaustive,
            is_whole: pool.count_with(gpus + 1) == 0,
        }
    }

    fn cluster_count_with(&self, gpus: u32) -> usize {
        self.empty.count_with_free(&(gpus..=self.cluster.topology.tallest)) as usize
    }
}

fn flaw(request: &Request, ways: &[Way]) -> Option<Error> {
    let gpus = request.gpus();
    match (request.nodes, request.segment) {
        (Some(nodes), _) if (1..nodes).contains(&gpus) => {
            let message =
                format!("{} cannot be spread over {}", counted(gpus, "GPU"), counted(nodes, "node"));
            let help = "gpus is the total over all nodes: raise it, or set it to 0 for a CPU job";
            Some(Error::new(message).help(help).under(&["nodes"]))
        }
        (_, None) if request.segment_within.is_some() => {
            let error = Error::new("segment_within means nothing without segment");
            Some(error.help("add a size in nodes, as in segment = 16").under(&["segment_within"]))
        }
        (_, Some(size)) if !ways.iter().any(|way| way.nodes().is_multiple_of(size)) => {
            let nodes = counted(request.nodes.or(ways.first().map(Way::nodes))?, "node");
            let message = format!(
                "segments of {size} do not divide the {nodes} that a job of {} takes",
                counted(gpus, "GPU")
            );
            let help = "choose a size that does; for jobs of many sizes, [amend] sets a segment only where it divides";
            let divides = request.nodes.is_some_and(|nodes| nodes.is_multiple_of(size));
            (!divides).then(|| Error::new(message).help(help).under(&["segment"]))
        }
        _ => None,
    }
}
