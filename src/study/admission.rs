//! What Kubernetes would do with one more workload: whether Kueue admits it, in which flavors, and where its pods go.

use itertools::Itertools;
use serde::Serialize;

use crate::base::error::Result;
use crate::base::units::Time;
use crate::cluster::Placement;
use crate::fit::Reason;
use crate::scenario::JobKeys;
use crate::scheduler::{Allowance, Cycle, Preview, as_kubernetes};
use crate::sim::Driver;
use crate::state::Transaction;

/// What Kueue and kube-scheduler would do with a request. Other jobs that wait bear only on `admitted` and `obstacle`.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Admission {
    /// The request's ClusterQueue, or `None` if it goes straight to kube-scheduler.
    pub queue: Option<String>,
    /// Whether Kueue would admit the request, if need be by preemption. A request without a queue needs no admission.
    pub admitted: bool,
    /// Why Kueue would not admit it.
    pub obstacle: Option<String>,
    /// The flavors that it would get.
    pub flavors: Vec<String>,
    /// Whether its queue would borrow for it.
    pub borrows: bool,
    /// The ids of the jobs that would be evicted for it.
    pub preempts: Vec<String>,
    /// The nodes that its pods would get once those have gone, as a hostlist.
    pub hosts: Option<String>,
}

pub(super) struct Verdict {
    pub admission: Admission,
    /// Why the request would wait, unless it preempted.
    pub reason: Option<Reason>,
    /// The quota that is left for copies of the job `copied`.
    pub allowances: Option<Vec<Allowance>>,
}

/// Submits the jobs of one workload to a run that has been played up to `at`, and is not played further. Returns `None`
/// under another scheduler, or if a job could never fit.
pub(super) fn ask_kubernetes(
    run: &mut Driver<()>,
    at: Time,
    jobs: &[JobKeys],
    copied: usize,
) -> Result<Option<Verdict>> {
    if as_kubernetes(&*run.scheduler).is_none() {
        return Ok(None);
    }
    let mut ids = Vec::new();
    for keys in jobs {
        let tenant =
            keys.tenant.clone().filter(|name| run.engine.model().workload.find_tenant(name).is_some());
        let duration = Some(keys.duration.unwrap_or_default());
        let mut keys = JobKeys { submit: Some(at), duration, tenant, ..keys.clone() };
        keys.request.running_on = None;
        ids.push(run.submit("request", keys)?);
    }
    let (model, mut state) = (&**run.engine.model(), run.engine.state().clone());
    let is_rejected = ids.iter().any(|&id| model.needs.rejection(model.workload.job(id)).is_some());
    let Some(kubernetes) = as_kubernetes(&*run.scheduler).filter(|_| !is_rejected) else { return Ok(None) };
    for &id in &ids {
        state.waiting.add(id);
    }
    let (state, physics, policy) = (Transaction::new(&mut state), run.engine.physics(), &mut *run.policy);
    let cycle = &mut Cycle {
        model,
        state,
        physics,
        policy,
        now: at,
        is_first_decision: true,
        is_oracle: false,
        tentative_starts: 0,
    };
    let (Preview { queue, obstacle, flavors, borrows, victims, reason, placements }, allowances) =
        kubernetes.preview(&ids, ids[copied], cycle)?;
    let nodes = placements.iter().flat_map(Placement::nodes).map(|(node, _)| (node, 1)).unique();
    let mut nodes = Placement::from_iter(nodes);
    nodes.normalise();
    let admission = Admission {
        queue,
        admitted: obstacle.is_none(),
        obstacle,
        flavors,
        borrows,
        preempts: victims.iter().map(|&id| model.workload.id(model.workload.job(id)).to_owned()).collect(),
        hosts: (!placements.is_empty()).then(|| model.cluster.nodes.hostlist(&nodes)),
    };
    Ok(Some(Verdict { admission, reason, allowances }))
}
