//! What the user's own scheduler may answer, and the decisions that each answer stands for.

use std::time::Duration;

use indexmap::IndexMap;
use serde::Deserialize;
use serde_json::Value;

use super::Mirror;
use crate::base::error::{Error, Result};
use crate::base::units::Time;
use crate::base::wording::{quoted, suggestion};
use crate::cluster::Placement;
use crate::fit::Reason;
use crate::placement::program::messages;
use crate::scheduler::{Allotment, Assignment, Cycle, Decision, invalid_decision};
use crate::workload::JobId;

/// Pairs of a node's index and its GPUs.
type Nodes = Vec<(usize, u32)>;

/// Jobs go by their numbers, and times are in seconds.
#[derive(Deserialize)]
#[serde(tag = "do", rename_all = "snake_case", deny_unknown_fields)]
pub(super) enum Command {
    Start {
        job: usize,
        nodes: Option<Nodes>,
        gpus: Option<u32>,
        gpu: Option<String>,
        #[serde(default)]
        suspend: Vec<usize>,
        cost: Option<f64>,
    },
    Suspend {
        job: usize,
        cost: Option<f64>,
    },
    Preempt {
        job: usize,
    },
    /// With `gpus` the move is a resize.
    Move {
        job: usize,
        nodes: Option<Nodes>,
        gpus: Option<u32>,
        gpu: Option<String>,
        cost: Option<f64>,
    },
    Reject {
        job: usize,
    },
    Cancel {
        job: usize,
    },
    Propose {
        job: usize,
        gpus: Option<u32>,
        gpu: Option<String>,
        #[serde(default)]
        without: Vec<usize>,
        #[serde(default)]
        beside: Vec<(usize, Nodes)>,
    },
    Refusal {
        job: usize,
        #[serde(default)]
        without: Vec<usize>,
        #[serde(default)]
        beside: Vec<(usize, Nodes)>,
    },
    Done {
        wake_at: Option<f64>,
        #[serde(default)]
        reasons: Vec<(usize, String)>,
        #[serde(default)]
        warnings: Vec<String>,
    },
}

pub(super) enum Outcome {
    GoOn { decisions: Vec<Decision>, result: Value },
    Done { wake_at: Option<Duration>, reasons: IndexMap<JobId, Reason>, warnings: Vec<String> },
}

impl Command {
    pub fn carry_out(
        self,
        cycle: &mut Cycle<'_>,
        mirror: &Mirror,
        default_cost: Duration,
    ) -> Result<Outcome> {
        let id = |number| mirror.job(number);
        let ids = |numbers: Vec<usize>| numbers.into_iter().map(id).collect::<Result<Vec<_>>>();
        let pairs = |pairs: Vec<(usize, Nodes)>| {
            pairs.into_iter().map(|(job, nodes)| Ok((id(job)?, nodes))).collect::<Result<Vec<_>>>()
        };
        let cost = |cost: Option<f64>| cost.map_or(Ok(default_cost), |cost| seconds(cost, "cost"));
        let decide = |decisions, result| Ok(Outcome::GoOn { decisions, result });
        match self {
            Self::Start { job, nodes, gpus, gpu, suspend, cost: stated } => {
                let (job, victims, cost) = (id(job)?, ids(suspend)?, cost(stated)?);
                let allotment = Allotment { gpus, model: gpu.as_deref() };
                let Some(assignment) =
                    cycle.without(&victims, |cycle| place_waiting(cycle, job, nodes, allotment))?
                else {
                    return decide(vec![], false.into());
                };
                let suspensions = victims.into_iter().map(|job| Decision::Suspend { job, cost });
                decide(
                    suspensions.chain([Decision::Start { assignment, preempt: vec![] }]).collect(),
                    true.into(),
                )
            }
            Self::Suspend { job, cost: stated } => {
                decide(vec![Decision::Suspend { job: id(job)?, cost: cost(stated)? }], Value::Null)
            }
            Self::Preempt { job } => decide(vec![Decision::Preempt(id(job)?)], Value::Null),
            Self::Move { job, nodes, gpus, gpu, cost: stated } => {
                let (job, cost) = (id(job)?, cost(stated)?);
                match place_running(cycle, job, nodes, Allotment { gpus, model: gpu.as_deref() })? {
                    Some(to) => decide(vec![Decision::Reallocate { job, to, cost }], true.into()),
                    None => decide(vec![], false.into()),
                }
            }
            Self::Reject { job } => decide(vec![Decision::Reject(id(job)?)], Value::Null),
            Self::Cancel { job } => decide(vec![Decision::Cancel(id(job)?)], Value::Null),
            Self::Propose { job, gpus, gpu, without, beside } => {
                let (job, allotment) = (id(job)?, Allotment { gpus, model: gpu.as_deref() });
                let found = suppose(cycle, &ids(without)?, pairs(beside)?, |cycle| {
                    cycle.propose_with(job, allotment)
                })?;
                decide(vec![], found.map(|it| messages::nodes(it.placement())).into())
            }
            Self::Refusal { job, without, beside } => {
                let job = id(job)?;
                let reason = suppose(cycle, &ids(without)?, pairs(beside)?, |cycle| {
                    cycle.refusal_with(job, Allotment::default())
                })?;
                decide(vec![], reason.map(Reason::name).into())
            }
            Self::Done { wake_at, reasons, warnings } => {
                let wake_at = wake_at.map(|time| seconds(time, "wake_at")).transpose()?;
                let reasons = reasons.into_iter().map(|(job, name)| Ok((id(job)?, reason_named(&name)?)));
                Ok(Outcome::Done { wake_at, reasons: reasons.collect::<Result<_>>()?, warnings })
            }
        }
    }
}

/// Rounds up to a millisecond, so that a time which is later than now stays so.
fn seconds(seconds: f64, key: &str) -> Result<Duration> {
    if !(0.0..=Time::LIMIT.seconds()).contains(&seconds) {
        return Err(Error::new(format!(
            "the scheduler's {key} of {seconds} s is negative, or beyond the limit on time"
        )));
    }
    Time::rounded_up(seconds * 1000.0).map(Into::into)
}

fn reason_named(name: &str) -> Result<Reason> {
    Reason::ALL.into_iter().find(|reason| reason.name() == name).ok_or_else(|| {
        Error::new(format!("no wait reason is called {}", quoted(name))).help(suggestion(
            name,
            "reasons",
            &Reason::ALL.map(Reason::name),
        ))
    })
}

/// The nodes that the scheduler has named, which leave it no choice of their number or their model.
fn named_nodes(cycle: &Cycle<'_>, job: JobId, nodes: Nodes, allotment: Allotment<'_>) -> Result<Placement> {
    let refuse = |fault| invalid_decision(cycle.cluster(), "place", job, fault);
    let placement = messages::placement(nodes, cycle.cluster().hardware()).map_err(refuse)?;
    let is_of_model =
        |name| placement.nodes().all(|(node, _)| cycle.cluster().hardware().has_model(node, name));
    if allotment.gpus.is_some_and(|gpus| gpus != placement.gpus()) || !allotment.model.is_none_or(is_of_model)
    {
        return Err(refuse("its nodes do not have the gpus or the gpu that it names too"));
    }
    Ok(placement)
}

fn place_waiting(
    cycle: &mut Cycle<'_>,
    job: JobId,
    nodes: Option<Nodes>,
    allotment: Allotment<'_>,
) -> Result<Option<Assignment>> {
    let view = cycle.cluster().job(job);
    if !view.is_waiting() {
        return Err(invalid_decision(cycle.cluster(), "start", job, "it does not wait"));
    }
    let Some(nodes) = nodes else {
        return if view.allocation().is_some() {
            cycle.propose(job)
        } else {
            cycle.propose_with(job, allotment)
        };
    };
    let assignment = cycle.assign(job, named_nodes(cycle, job, nodes, allotment)?);
    assignment.map(Some).map_err(|error| invalid_decision(cycle.cluster(), "start", job, error.message()))
}

/// Where a running job is to go. It is `None` if the job does not fit, or if the policy would leave it where it is.
fn place_running(
    cycle: &mut Cycle<'_>,
    job: JobId,
    nodes: Option<Nodes>,
    allotment: Allotment<'_>,
) -> Result<Option<Placement>> {
    let Some(held) = cycle.cluster().job(job).allocation().filter(|held| !held.is_idle()) else {
        return Err(invalid_decision(cycle.cluster(), "move", job, "it does not run"));
    };
    if let Some(nodes) = nodes {
        return named_nodes(cycle, job, nodes, allotment).map(Some);
    }
    let present = held.placement().parts.clone();
    let proposed = cycle.propose_with(job, allotment)?.map(|assignment| assignment.placement().clone());
    Ok(proposed.filter(|placement| placement.parts != present))
}

/// Asks a question as if some running jobs had gone, and some waiting ones had started on the given nodes.
fn suppose<'a, T>(
    cycle: &mut Cycle<'a>,
    without: &[JobId],
    beside: Vec<(JobId, Nodes)>,
    ask: impl FnOnce(&mut Cycle<'a>) -> Result<T>,
) -> Result<T> {
    cycle.without(without, |cycle| {
        for (job, nodes) in beside {
            let assignment = place_waiting(cycle, job, Some(nodes), Allotment::default())?;
            cycle.book(&assignment.expect("it has named its nodes"))?;
        }
        ask(cycle)
    })
}
