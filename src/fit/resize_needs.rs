//! The needs of jobs that grow or replace nodes. Such a need depends on where its job runs, so it is compiled during
//! the run, when it is first asked for.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use rustc_hash::FxHashMap;

use super::need::Shape;
use super::node_layout::NodeLayout;
use super::{Compiler, Need};
use crate::cluster::{Cluster, DomainId, Extent, Level, NamedLevel, NodeSet, Placement};
use crate::scenario::Request;

/// The serial numbers of resize shapes begin here, far above those of the workload's own shapes.
pub(super) const FIRST_SERIAL: usize = usize::MAX / 2;

/// What a job that holds some nodes asks for beside them.
#[derive(Clone, Copy)]
pub(crate) enum Addition {
    Growth,
    /// The GPUs and nodes that the job has lost.
    Replacement {
        gpus: u32,
        nodes: u32,
    },
}

/// Limits on which of its matching nodes a resize request may use.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
struct Bounds {
    /// The site, and the GPU model if it matters, of the nodes that the job holds.
    pool: Option<(u32, Option<usize>)>,
    inside: Option<NodeSet>,
    outside: NodeSet,
}

/// A request, and the nodes to which it is limited.
#[derive(PartialEq, Eq, Hash)]
struct Alternative {
    request: Request,
    bounds: Bounds,
}

/// All that decides the shape of a resize request.
#[derive(PartialEq, Eq, Hash)]
struct ShapeKey {
    /// One or two alternatives, either of which will do.
    alternatives: Vec<Alternative>,
    /// The nodes that are exclusive to the job already, and so are not barred to it.
    own_exclusive_nodes: Option<NodeSet>,
}

/// The resize needs made so far. Forks of a run share this table. Which fork meets a need first decides the need's
/// number, and nothing else.
#[derive(Default)]
pub(super) struct ResizeNeeds {
    pub needs: boxcar::Vec<Need>,
    cache: Mutex<Cache>,
    /// How many serial numbers were used before the last `hand_over`.
    earlier_shapes: usize,
}

#[derive(Default)]
struct Cache {
    /// The shape of each request before any `Bounds` apply.
    unbounded_shapes: FxHashMap<Request, Arc<Shape>>,
    shapes: FxHashMap<ShapeKey, Arc<Shape>>,
    /// The index of each need in `ResizeNeeds::needs`.
    indices: FxHashMap<Need, usize>,
}

impl ResizeNeeds {
    /// Returns the needs made so far in order, and an empty table whose shapes will get new serial numbers.
    pub fn hand_over(&self) -> (Vec<Need>, Self) {
        let cache = self.cache.lock().expect("nothing panics while it is held");
        let needs = self.needs.iter().map(|(_, need)| need.clone()).collect();
        (needs, Self { earlier_shapes: self.earlier_shapes + cache.shapes.len(), ..Self::default() })
    }

    /// The index in `needs` of the whole job with another number of GPUs.
    pub fn resized(&self, cluster: &Cluster, request: &Request, gpus: u32) -> usize {
        let alternatives = vec![Alternative { request: request.resized(gpus), bounds: Bounds::default() }];
        self.intern(cluster, ShapeKey { alternatives, own_exclusive_nodes: None })
    }

    /// The indices in `needs` of what a job asks for beside `held`: first where it prefers to have that, and then
    /// wherever it may.
    pub fn addition(
        &self,
        cluster: &Cluster,
        request: &Request,
        held: &Placement,
        addition: Addition,
    ) -> [usize; 2] {
        let topology = &cluster.topology;
        let held_nodes = held.node_set();
        let extent = |name: Option<&str>| cluster.extent(name?).ok();
        let enclosing = |extent: Extent| match extent {
            Extent::Node if held_nodes.len() == 1 => Some(held_nodes.clone()),
            _ => enclosing_domain(cluster, held, extent.level().unwrap_or(Level::new(0))),
        };
        let (part, needs_other_nodes) = match addition {
            Addition::Growth => (request.resized(request.grow_by.unwrap_or(0)), request.nodes.is_some()),
            Addition::Replacement { gpus, nodes } => {
                (request.part(gpus, nodes), request.gpus_per_task.is_none())
            }
        };
        let node = held_nodes.iter().next().expect("a job holds some node");
        let keeps_model = part.gpus().floor() > 0 && !cluster.binds_pods_singly;
        let gpu_model = if keeps_model { cluster.nodes.groups[topology.group(node)].gpu_model } else { None };
        let within = match request.within.as_deref().and_then(|name| cluster.levels.find(name)) {
            Some(level @ NamedLevel::Crossing(_)) => {
                let is_beside =
                    |&other: &_| cluster.domain_of(level, other) == cluster.domain_of(level, node);
                Some(cluster.nodes.all().filter(is_beside).collect())
            }
            _ => extent(request.within.as_deref()).and_then(enclosing),
        };
        // Nodes that the job holds whole are full, so they need not be excluded. Jobs can then share the need.
        let is_full =
            within.is_none() && held.nodes().all(|(node, gpus)| gpus == topology.gpus(node) && gpus > 0);
        let outside = if needs_other_nodes && !is_full { held_nodes.clone() } else { NodeSet::default() };
        let part = Request { within: None, span: None, ..part };
        [extent(request.prefer.as_deref()).and_then(enclosing), None].map(|preferred| {
            let alternative = |request: Request, only: Option<NodeSet>| {
                let inside =
                    [within.clone(), preferred.clone(), only].into_iter().flatten().reduce(|a, b| a.and(&b));
                let pool = Some((cluster.site(node), gpu_model));
                Alternative { request, bounds: Bounds { pool, inside, outside: outside.clone() } }
            };
            let mut alternatives = Vec::new();
            if let Some((name, most)) = request.span()
                && let Some(extent) = extent(Some(name))
            {
                // The addition stays in the domains that the job touches, or else in as many as are left of its span.
                alternatives.push(alternative(part.clone(), Some(nodes_around(cluster, held, extent))));
                let left = most.saturating_sub(count_touched(cluster, held, extent));
                if left > 0 {
                    let wider = Request { span: Some(format!("{name}:{left}").into()), ..part.clone() };
                    alternatives.push(alternative(wider, None));
                }
            } else {
                alternatives.push(alternative(part.clone(), None));
            }
            let own_exclusive_nodes =
                extent(request.exclusive.as_deref()).map(|extent| nodes_around(cluster, held, extent));
            self.intern(cluster, ShapeKey { alternatives, own_exclusive_nodes })
        })
    }

    /// The index in `needs` of the need with this key, which is compiled if it is new.
    fn intern(&self, cluster: &Cluster, mut key: ShapeKey) -> usize {
        let host = Compiler::host(cluster, &key.alternatives[0].request);
        for Alternative { request, .. } in &mut key.alternatives {
            request.cpus = None;
            request.memory = None;
        }
        let mut cache = self.cache.lock().expect("nothing panics while it is held");
        let Cache { unbounded_shapes, shapes, indices } = &mut *cache;
        let serial = FIRST_SERIAL + self.earlier_shapes + shapes.len();
        let shape = shapes.entry(key).or_insert_with_key(|key| {
            let mut alternatives = key.alternatives.iter().map(|Alternative { request, bounds }| {
                let compile =
                    || Compiler::new(cluster).need(request).expect("its names have been checked").shape;
                bounds.confine(unbounded_shapes.entry(request.clone()).or_insert_with(compile), cluster)
            });
            let mut shape = alternatives.next().expect("there is a choice");
            shape.layouts.extend(alternatives.flat_map(|other| other.layouts));
            let whole_nodes = shape.layouts.iter().map(NodeLayout::whole_nodes).min().unwrap_or(0);
            Arc::new(Shape {
                serial,
                whole_nodes,
                own_exclusive_nodes: key.own_exclusive_nodes.clone(),
                ..shape
            })
        });
        *indices
            .entry(Need { shape: shape.clone(), host })
            .or_insert_with_key(|need| self.needs.push(need.clone()))
    }
}

impl Bounds {
    /// The shape with its layouts limited to these bounds.
    fn confine(&self, shape: &Shape, cluster: &Cluster) -> Shape {
        let gpu_model_of = |node| cluster.nodes.groups[cluster.topology.group(node)].gpu_model;
        let is_allowed = |&node: &_| {
            !self.outside.contains(node)
                && self.pool.is_none_or(|(site, gpu_model)| {
                    cluster.site(node) == site && (gpu_model.is_none() || gpu_model_of(node) == gpu_model)
                })
        };
        let allowed = self.inside.as_ref().unwrap_or(&shape.matching).iter().filter(is_allowed).collect();
        let layouts = shape.layouts.iter().filter_map(|layout| layout.confined(&allowed)).collect();
        Shape { layouts, layouts_by_pool: Vec::new(), on_one_node: None, ..shape.clone() }
    }
}

/// The nodes of the lowest domain, from `level` up, that has the whole placement. `None` if only the cluster does.
fn enclosing_domain(cluster: &Cluster, placement: &Placement, level: Level) -> Option<NodeSet> {
    let topology = &cluster.topology;
    let (node, _) = placement.nodes().next()?;
    let domains =
        topology.chain(node).take_while(|&id| id != DomainId::CLUSTER).map(|id| topology.domain(id));
    let mut sets = domains
        .filter(|domain| domain.level >= level)
        .map(|domain| NodeSet::from_words(domain.words.clone()));
    sets.find(|set| placement.parts.iter().all(|part| part.mask & !set.word(part.word as usize) == 0))
}

/// The placement's own nodes, or all nodes of the domains of a level that it touches.
fn nodes_around(cluster: &Cluster, placement: &Placement, extent: Extent) -> NodeSet {
    let mut words = Vec::new();
    cluster.topology.each_word_around(placement, extent, |word| words.push(word));
    NodeSet::from_words(words)
}

/// How many nodes, or domains of a level, a placement touches.
fn count_touched(cluster: &Cluster, placement: &Placement, extent: Extent) -> u32 {
    let topology = &cluster.topology;
    let nodes = placement.nodes().map(|(node, _)| node);
    let count = match extent.level() {
        Some(level) => {
            BTreeSet::from_iter(nodes.map(|node| topology.ancestor(topology.home(node), level))).len()
        }
        None => BTreeSet::from_iter(nodes).len(),
    };
    count as u32
}
