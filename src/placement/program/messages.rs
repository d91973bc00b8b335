//! The messages that are sent to a program, and the answers that it may give.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::PROTOCOL;
use super::view::OfferedRoom;
use crate::base::error::Result;
use crate::base::wording::quoted;
use crate::cluster::{Cluster, Hardware, Level, NodeId, Placement};
use crate::fit::Need;
use crate::placement::{Event, EventKind, Offer};
use crate::workload::{JobId, Workload};

/// The answer to `start`, which says what the program wants to be told and asked.
#[derive(Clone, Copy, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Greeting {
    /// The key is required. Its value is checked before the rest of the answer is read.
    #[serde(rename = "protocol")]
    _protocol: u64,
    #[serde(default)]
    pub observes: bool,
    #[serde(default)]
    pub ranks: bool,
    /// Whether `rank` questions say what is free. Each change is sent only once, so a program that does not expect
    /// changes with `rank` would miss them.
    #[serde(default)]
    pub ranks_by_free: bool,
    #[serde(default)]
    pub treats_equals_alike: bool,
}

/// The answer to `place`, which has exactly one of `room`, `nodes` and `decline`.
#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Choice {
    pub room: Option<usize>,
    /// Nodes of the chosen room to take first, in order.
    pub prefer: Option<Vec<usize>>,
    /// An exact placement, as pairs of a node's index and its GPUs.
    pub nodes: Option<Vec<(usize, u32)>>,
    #[serde(default)]
    pub decline: bool,
}

impl Choice {
    /// Turns the choice into a placement, or says what is wrong with it. `None` means that the policy has declined.
    pub fn into_placement(
        self,
        offer: &Offer<'_>,
        rooms: &[OfferedRoom<'_>],
    ) -> Result<Option<Placement>, &'static str> {
        match self {
            Self { decline: true, room: None, prefer: None, nodes: None } => Ok(None),
            Self { decline: false, room: Some(id), prefer, nodes: None } => {
                let OfferedRoom { room, .. } =
                    rooms.iter().find(|offered| offered.id == id).ok_or("its room is not on offer")?;
                let mut ranks = rustc_hash::FxHashMap::default();
                for (rank, index) in prefer.into_iter().flatten().enumerate() {
                    ranks.entry(node(index, offer.hardware())?).or_insert(rank);
                }
                let placement = room.fill_by_key(|node| ranks.get(&node).copied().unwrap_or(usize::MAX));
                for node in room.nodes() {
                    ranks.remove(&node);
                }
                ranks.is_empty().then_some(Some(placement)).ok_or("it prefers a node that is not in its room")
            }
            Self { decline: false, room: None, prefer: None, nodes: Some(nodes) } => {
                let placement = placement(nodes, offer.hardware())?;
                offer.fit.check(placement.clone(), 0).map(|_| Some(placement))
            }
            _ => Err("an answer has one of room, nodes and decline"),
        }
    }
}

/// What a policy did whose choice is not valid, as the end of a sentence.
pub(crate) fn misplaced(offer: &Offer<'_>, why: &str) -> String {
    format!(
        "gave job {} at {} s a placement that is not valid: {why}",
        quoted(offer.id()),
        offer.now.seconds()
    )
}

/// The answer to `rank`: pairs of a job's number and its new rank.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Ranks {
    pub ranks: Vec<(usize, f64)>,
}

fn level_name(cluster: &Cluster, level: Level) -> Option<&str> {
    cluster.level_names().nth(level.index())
}

/// The first message, which describes the cluster. JSON has no infinity, so CPUs and memory without a limit are null.
pub(crate) fn start(cluster: &Cluster, seed: u64, options: Value) -> Value {
    let hardware = Hardware(cluster);
    let nodes = hardware.nodes().map(|node| {
        let group = &cluster.nodes.groups[hardware.group(node)];
        json!({
            "name": hardware.name(node),
            "gpu": group.gpu_model.map(|model| &cluster.nodes.gpu_models[model].name),
            "gpus": group.gpus,
            "cpus": hardware.cpus(node),
            "memory": hardware.memory(node),
            "labels": Map::from_iter(group.labels.iter().map(|(key, value)| (key.clone(), value.0.clone().into()))),
            "domain": cluster.topology.home(node).index(),
            "supplies": *cluster.plant.cell_of(node).supplies,
        })
    });
    let domains = hardware.all_domains().map(|domain| {
        let parent = Some(hardware.parent(domain)).filter(|&parent| parent != domain);
        json!({
            "name": hardware.domain_name(domain),
            "level": level_name(cluster, hardware.level(domain)),
            "parent": parent.map(|parent| parent.index()),
        })
    });
    let supplies =
        cluster.plant.supplies.iter().map(|supply| json!({ "name": supply.name, "kind": supply.kind() }));
    json!({
        "type": "start",
        "protocol": PROTOCOL,
        "seed": seed,
        "options": options,
        "nodes": Value::from_iter(nodes),
        "domains": Value::from_iter(domains),
        "supplies": Value::from_iter(supplies),
    })
}

/// A job as a policy is told of it.
#[derive(Serialize)]
pub(crate) struct JobDescription<'a> {
    pub number: Option<usize>,
    pub id: &'a str,
    pub tenant: Option<&'a str>,
    pub priority: i32,
    pub submit: f64,
    pub time_limit: f64,
    pub gpus: f64,
    pub nodes: u32,
    pub cpus: f64,
    pub memory: f64,
    pub within: Option<&'a str>,
    pub prefer: Option<&'a str>,
    pub segment: Option<u32>,
    pub profile: Option<&'a str>,
    pub user: Option<&'a str>,
    pub columns: Map<String, Value>,
}

impl<'a> JobDescription<'a> {
    /// Describes a request that is no job of the workload.
    fn of_need(cluster: &'a Cluster, need: &Need) -> Self {
        let name = |level| level_name(cluster, level);
        Self {
            number: None,
            id: "",
            tenant: None,
            priority: 0,
            submit: 0.0,
            time_limit: 0.0,
            gpus: need.gpus(),
            nodes: need.nodes(),
            cpus: need.cpus(),
            memory: need.memory(),
            within: need.within().and_then(name),
            prefer: need.prefer().and_then(name),
            segment: need.segment().map(|(pods, _)| pods),
            profile: None,
            user: None,
            columns: Map::new(),
        }
    }

    pub fn new(cluster: &'a Cluster, workload: &'a Workload, id: JobId, need: &Need) -> Self {
        let job = workload.job(id);
        // A cell that is a number in JSON's spelling is sent as one, so 007 stays text.
        let value = |cell: &str| match cell {
            "true" | "True" | "TRUE" => true.into(),
            "false" | "False" | "FALSE" => false.into(),
            _ => cell.parse().map_or_else(|_| cell.into(), Value::Number),
        };
        let columns = workload.own_columns.of(job.position);
        Self {
            number: Some(id.index()),
            id: workload.id(job),
            tenant: Some(workload.tenant(job.tenant)).filter(|name| !name.is_empty()),
            priority: job.priority,
            submit: job.submit.seconds(),
            time_limit: job.time_limit().seconds(),
            profile: workload.base_request(job).profile.as_deref(),
            user: workload.terms(job).user.as_deref(),
            columns: columns.map(|(name, cell)| (name.to_owned(), value(cell))).collect(),
            ..Self::of_need(cluster, need)
        }
    }

    pub fn of_offer(offer: &Offer<'a>) -> Self {
        let job = match offer.job {
            Some((id, workload)) => Self::new(offer.cluster, workload, id, offer.need()),
            None => Self::of_need(offer.cluster, offer.need()),
        };
        Self {
            tenant: offer.tenant(),
            priority: offer.priority,
            submit: (offer.now - offer.waited).seconds(),
            time_limit: offer.time_limit.seconds(),
            ..job
        }
    }

    pub fn of_event(event: &Event<'a>) -> Self {
        Self::new(event.cluster, event.workload, event.job, event.need)
    }
}

fn event_name(kind: EventKind) -> &'static str {
    match kind {
        EventKind::Arrived => "arrived",
        EventKind::Started => "started",
        EventKind::Stopped => "stopped",
        EventKind::Requeued => "requeued",
        EventKind::Withdrawn => "withdrawn",
    }
}

/// Pairs of a node's index and its GPUs.
pub(crate) fn nodes(placement: &Placement) -> Value {
    placement.nodes().map(|(node, gpus)| json!([node.index(), gpus])).collect()
}

/// Reads what `nodes` writes, or says what is wrong with it.
pub(crate) fn placement(nodes: Vec<(usize, u32)>, hardware: Hardware<'_>) -> Result<Placement, &'static str> {
    nodes.into_iter().map(|(index, gpus)| Ok((node(index, hardware)?, gpus))).collect()
}

fn node(index: usize, hardware: Hardware<'_>) -> Result<NodeId, &'static str> {
    (index < hardware.nodes().len()).then(|| NodeId::new(index)).ok_or("it names a node that does not exist")
}

/// Describes an event. A start comes with its nodes, and a job that joins the queue is described in full.
pub(crate) fn event(event: &Event<'_>) -> Value {
    let kind = event_name(event.kind());
    let mut message = json!({ "kind": kind, "time": event.now.seconds(), "number": event.job() });
    match (event.kind(), event.placement()) {
        (EventKind::Started, Some(placement)) => message["nodes"] = nodes(placement),
        (EventKind::Stopped | EventKind::Withdrawn, _) => {}
        _ => message["job"] = json!(JobDescription::of_event(event)),
    }
    message
}
