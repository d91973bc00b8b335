//! Answers the questions of studies: what would become of one more workload, and how much quota is left for a job.

use itertools::Itertools;

use super::classes::{Class, FlavorChoice};
use super::controller::Controller;
use super::nomination::nominate;
use super::placer::{Applicant, flavor_nodes};
use super::queue::WorkloadId;
use super::quotas::{Charges, QuotaUsage};
use super::reasons::refusal_in;
use super::trial::{Trial, applicants};
use super::workloads::{Stage, Workload};
use crate::base::error::Result;
use crate::base::units::{Gpus, Time};
use crate::base::wording::quoted;
use crate::cluster::{Cluster, NodeSet, Placement};
use crate::fit::{Fit, Reason};
use crate::model::Model;
use crate::rules::kubernetes::{Amount, HolderId, describe_amount};
use crate::scenario::StopPolicy;
use crate::scheduler::Cycle;
use crate::workload::JobId;

/// An import lets the jobs that it finds waiting arrive at this time, so that at time 0 the cluster is as it was.
const ARRIVAL_OF_IMPORTED_QUEUE: Time = Time::from_millis(1000);

/// What would become of a workload. Apart from the `obstacle`, that is as if no other waited.
#[derive(Default)]
pub(crate) struct Preview {
    /// `None` if Kueue does not manage the workload.
    pub queue: Option<String>,
    /// Why Kueue would not admit the workload, even with preemption.
    pub obstacle: Option<String>,
    /// The flavors in which it would be admitted.
    pub flavors: Vec<String>,
    pub borrows: bool,
    /// The jobs that Kueue or kube-scheduler would evict for it.
    pub victims: Vec<JobId>,
    /// Why it could not start without evicting any.
    pub reason: Option<Reason>,
    /// The nodes of each job once the victims have gone. It is empty if the workload would wait.
    pub placements: Vec<Placement>,
}

/// The quota that is left on these nodes, as the GPUs of jobs like a given one. Its scarcest resource sets the amount.
pub(crate) struct Allowance {
    pub nodes: NodeSet,
    pub gpus: Gpus,
}

/// `controller` is a copy that nothing else uses. The workload's jobs must wait.
pub(super) fn preview(mut controller: Controller, id: WorkloadId, cycle: &mut Cycle<'_>) -> Result<Preview> {
    let mut preview = Preview::default();
    let flavors = match controller.workloads.class(id).queue {
        Some(queue) => admit(&mut controller, id, queue, &mut preview, cycle),
        None => Some(vec![FlavorChoice::new(); controller.workloads[id].members.len()]),
    };
    let Some(flavors) = flavors else { return Ok(preview) };
    preview.obstacle = describe_blocker(&controller, id, cycle);
    let Controller { workloads, placer, binder, .. } = &mut controller;
    let (applicants, class) = (applicants(workloads, id, &flavors), workloads.class(id));
    let lift = |cycle: &mut Cycle<'_>, victims: &[JobId]| {
        for &job in victims {
            if let Some(id) = cycle.state.running_id(job) {
                cycle.state.lift(id);
            }
        }
    };
    let reason = refusal(&applicants, cycle);
    lift(cycle, &preview.victims);
    let mut assignments = placer.place_all(cycle, &applicants)?;
    if assignments.is_none() || !preview.victims.is_empty() {
        preview.reason = preview.reason.or(Some(reason));
    }
    if assignments.is_none()
        && class.preempts_pods
        && preview.victims.is_empty()
        && applicants.iter().all(|it| it.is_within_quota(cycle))
    {
        preview.victims = match &applicants[..] {
            [only] if cycle.model.needs[only.pod_set.need].is_one_pod() => {
                let nodes = Vec::from_iter(cycle.model.cluster.nodes.all());
                binder.occupants.victims_for_pod(cycle, only, class.pod_priority, &nodes, &mut placer.scorer)
            }
            _ => binder.occupants.victims_for_gang(cycle, &applicants, class.pod_priority),
        };
        lift(cycle, &preview.victims);
        assignments = placer.place_all(cycle, &applicants)?;
    }
    preview.placements = assignments.into_iter().flatten().map(|it| it.allocation.placement).collect();
    Ok(preview)
}

/// Names the other workload that keeps Kueue from looking at this one, if there is any.
fn describe_blocker(controller: &Controller, id: WorkloadId, cycle: &Cycle<'_>) -> Option<String> {
    let (workloads, all) = (&controller.workloads, &cycle.model.workload);
    let first_job = |id: WorkloadId| all.job(workloads[id].members[0].job);
    let (queue, own) = (workloads.class(id).queue?, first_job(id));
    let is_unready = |it: &Workload| it.admission.is_some() && matches!(it.stage, Stage::Binding(..));
    if workloads.config.kueue.blocks_admission()
        && let Some((other, _)) = workloads.all().find(|(_, it)| is_unready(it))
    {
        return Some(format!(
            "blockAdmission is on, and {} is admitted and lacks nodes",
            quoted(all.id(first_job(other)))
        ));
    }
    if !workloads.rules(queue).is_strict {
        return None;
    }
    let head = controller.kueue.first_in(queue).map(|ticket| first_job(ticket.workload));
    let imported = all.jobs.iter().filter(|it| {
        cycle.now == Time::ZERO && it.submit == ARRIVAL_OF_IMPORTED_QUEUE && it.tenant == own.tenant
    });
    let ahead = head.into_iter().chain(imported).find(|it| it.priority >= own.priority)?;
    Some(format!("the queue is StrictFIFO, and {} waits ahead of it", quoted(all.id(ahead))))
}

/// Returns the flavors that Kueue would give each job, and notes the rest of its verdict.
fn admit(
    controller: &mut Controller,
    id: WorkloadId,
    queue: HolderId,
    preview: &mut Preview,
    cycle: &mut Cycle<'_>,
) -> Option<Vec<FlavorChoice>> {
    let Controller { workloads, kueue, .. } = controller;
    let (class, cluster) = (workloads.class(id), &cycle.model.cluster);
    preview.queue = Some(kueue.usage.tree[queue].name.clone());
    if workloads.rules(queue).stop_policy != StopPolicy::None {
        (preview.reason, preview.obstacle) =
            (Some(Reason::Quota), Some("the queue's stopPolicy holds it".to_owned()));
        return None;
    }
    let nomination = nominate(&mut Trial::new(workloads, &mut kueue.usage, cycle, id), None).ok();
    let shortage = describe_shortage(class, queue, &kueue.usage, cluster);
    preview.reason = shortage.is_some().then_some(Reason::Quota);
    let Some(nomination) = nomination.filter(|it| it.fits || !it.victims.is_empty()) else {
        let with_quota = Vec::from_iter(class.pod_sets.iter().map(|pod_set| {
            let options = pod_set
                .demands()
                .iter()
                .filter_map(|it| it.eligible().find(|it| kueue.usage.has_room(queue, &it.charges)));
            FlavorChoice::from_iter(options.map(|it| it.flavor))
        }));
        preview.reason =
            preview.reason.or_else(|| Some(refusal(&applicants(workloads, id, &with_quota), cycle)));
        preview.obstacle = shortage.or(Some(
            "no flavor in which it has quota has room for its pods, in the topology that it asks for"
                .to_owned(),
        ));
        return None;
    };
    preview.flavors =
        nomination.flavors.iter().flatten().unique().map(|&it| cluster.flavors.name(it).to_owned()).collect();
    preview.borrows = nomination.borrows > 0;
    preview.victims =
        nomination.victims.iter().flat_map(|&victim| &workloads[victim].members).map(|it| it.job).collect();
    Some(nomination.flavors.into_vec())
}

/// Why jobs do not fit on the nodes, given that they do not. Jobs that fit each alone lack a shape that holds them all.
fn refusal(applicants: &[Applicant<'_>], cycle: &Cycle<'_>) -> Reason {
    let of_one = |applicant: &Applicant<'_>| {
        let need = &cycle.model.needs[applicant.pod_set.need];
        let restrictions = cycle.cluster().restrictions(applicant.job, need);
        let fit = Fit::new(cycle.state.occupancy(), need).restricted(restrictions.as_ref());
        cycle
            .cluster()
            .refusal(applicant.job)
            .or_else(|| refusal_in(applicant.flavors.iter().copied().take(1), fit, &cycle.model.cluster))
    };
    applicants.iter().find_map(of_one).unwrap_or(if applicants.len() > 1 {
        Reason::Topology
    } else {
        Reason::Policy
    })
}

/// Says why the first demand that finds no quota does not, flavor by flavor.
fn describe_shortage(
    class: &Class,
    queue: HolderId,
    usage: &QuotaUsage,
    cluster: &Cluster,
) -> Option<String> {
    let mut total = Charges::default();
    for pod_set in &class.pod_sets {
        let Some(demands) = &pod_set.demands else {
            return Some("the queue has no quota of GPUs".to_owned());
        };
        for demand in demands {
            let mut causes = Vec::new();
            for option in &demand.options {
                let flavor = quoted(cluster.flavors.name(option.flavor));
                let wanted = option.charges.0.iter().map(|&(id, amount)| (id, amount + total.of(id)));
                causes.push(
                    match wanted.into_iter().find(|&(id, amount)| amount > usage.available(queue, id)) {
                        _ if !option.is_eligible => format!(
                            "the flavor {flavor} does not suit its selectors, tolerations or topology request"
                        ),
                        Some((id, amount)) => {
                            let (most, describe) = (usage.tree.quota(queue, id).most, |amount| {
                                describe_amount(usage.tree.resource(id), amount)
                            });
                            let limit = if amount > most {
                                format!("can never have more than {}", describe(most))
                            } else {
                                format!("has {} left", describe(usage.available(queue, id).max(0)))
                            };
                            format!(
                                "it asks for {}, and in the flavor {flavor} the queue {limit}",
                                describe(amount)
                            )
                        }
                        None => {
                            total.add(&option.charges);
                            break;
                        }
                    },
                );
            }
            if causes.len() == demand.options.len() {
                return Some(causes.join("; "));
            }
        }
    }
    None
}

/// The quota that is left for copies of a waiting job in each of its flavors, or `None` if no quota limits them. A job that
/// is admitted has its own.
pub(super) fn allowances(
    Controller { workloads, kueue, .. }: &Controller,
    job: JobId,
    model: &Model,
) -> Option<Vec<Allowance>> {
    let id = workloads.of_job(job)?;
    let (queue, member) =
        (workloads.class(id).queue?, workloads[id].members.iter().position(|it| it.job == job)?);
    let (pod_set, own) = (&workloads.class(id).pod_sets[member], &workloads[id].members[member].flavors);
    if pod_set.demands.is_none() || (own.is_empty() && workloads.rules(queue).stop_policy != StopPolicy::None)
    {
        return Some(Vec::new());
    }
    let need = &model.needs[pod_set.need];
    let options = |index: usize| {
        let usable = pod_set.demands()[index]
            .eligible()
            .filter(move |it| own.get(index).is_none_or(|&own| own == it.flavor));
        usable.map(|it| {
            let in_gpus = |&(id, amount): &(_, Amount)| {
                let available =
                    kueue.usage.available(queue, id).max(0) + if own.is_empty() { 0 } else { amount };
                available.saturating_mul(need.most().parts().into()) / amount
            };
            (it.flavor, it.charges.0.iter().map(in_gpus).fold(Gpus::UNLIMITED.parts().into(), Amount::min))
        })
    };
    let others = (1..pod_set.demands().len()).map(|index| options(index).map(|(_, parts)| parts).sum());
    let mut left = others.min().unwrap_or(Amount::MAX);
    let allowance = |(flavor, parts): (_, Amount)| {
        let parts = parts.min(left);
        left -= parts;
        Allowance {
            nodes: flavor_nodes(need, flavor, &model.cluster).clone(),
            gpus: Gpus::from_parts(parts as u64),
        }
    };
    (!pod_set.demands().is_empty()).then(|| options(0).map(allowance).collect())
}
