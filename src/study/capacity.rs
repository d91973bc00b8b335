//! The capacity funnel: how many GPUs one request could use at one moment of a run, and what takes the rest.

use std::time::Duration;

use serde::Serialize;

use super::admission::{Admission, Verdict, ask_kubernetes};
use super::{Setup, Simulation};
use crate::base::error::{Error, Result};
use crate::base::units::{Gpus, Time};
use crate::base::warning::{self, Warning, WarningCode};
use crate::base::wording::quoted;
use crate::cluster::{DomainId, Restrictions};
use crate::fit::{Compiler, Fit, Need, Reason, Stages, copies_in};
use crate::model::StudyAdditions;
use crate::placement::Offer;
use crate::scenario::{JobKey, JobKeys};
use crate::scheduler::Allowance;
use crate::state::ClusterState;
use crate::workload::{Amendment, TenantId};

/// What one request finds at one moment of a run. It takes no account of the queue.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Capacity {
    /// The GPUs that are left after each stage.
    pub funnel: Funnel,
    /// Why the request would wait, or `None` if it fits.
    pub reason: Option<Reason>,
    /// Where the policy would place the request, as a hostlist.
    pub hosts: Option<String>,
    /// What Kueue and kube-scheduler would do with it, under the scheduler `kubernetes`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub admission: Option<Admission>,
    /// Why the answer may mislead.
    #[serde(flatten, with = "warning::as_lists")]
    pub warnings: Vec<Warning>,
    /// Whether a run would reject the request.
    #[serde(skip)]
    pub(crate) is_impossible: bool,
}

/// The GPUs that a request could use, as each further condition is applied. No stage has more than the one before.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Funnel {
    /// All GPUs in the cluster.
    pub installed: f64,
    /// The GPUs on nodes that are up.
    pub in_service: f64,
    /// The GPUs that are not allocated, and are in the request's partition.
    pub free: f64,
    /// The free GPUs on nodes of the right model, labels and place, that reach the request's dataset.
    pub matching: f64,
    /// The GPUs in as many copies of the request as fit side by side.
    pub shaped: f64,
    /// The GPUs in the copies that fit without the nodes that are reserved for other tenants, or draining.
    pub unreserved: f64,
    /// The GPUs in the copies whose power draw is also admitted.
    pub powered: f64,
    /// The GPUs in the copies whose heat is also admitted.
    pub cooled: f64,
    /// The GPUs in the copies that are also within the tenant's quota.
    pub usable: f64,
}

impl Simulation {
    /// Plays the run up to and including the moment `at`, and tries one more request there.
    ///
    /// The request is a list of job keys with their values, as in `[("gpus", "72"), ("within", "rack")]`.
    pub fn capacity(&self, at: Duration, request: &[(&str, &str)]) -> Result<Capacity> {
        self.capacity_of_workload(at, &[request.to_vec()])
    }

    /// Like `capacity`, for the jobs of one Kubernetes workload. The funnel is that of the job with the most GPUs.
    pub(crate) fn capacity_of_workload(
        &self,
        at: Duration,
        requests: &[Vec<(&str, &str)>],
    ) -> Result<Capacity> {
        let Setup { cluster, workload, until, rules, .. } = &*self.setup;
        let jobs: Vec<_> = requests.iter().map(|request| parse_request(request)).collect::<Result<_>>()?;
        let largest =
            (0..jobs.len()).min_by_key(|&index| std::cmp::Reverse(jobs[index].request.gpus())).unwrap_or(0);
        let mut keys = match (&jobs[..], &rules.kubernetes) {
            ([_], _) | ([_, ..], Some(_)) => jobs[largest].clone(),
            _ => return Err(Error::new("only the scheduler \"kubernetes\" starts unlike pods together")),
        };
        let mut compiler = Compiler::new(cluster);
        jobs.iter().try_for_each(|keys| compiler.checked_need(&keys.request).map(drop))?;
        let completed = crate::fit::training::complete(&mut compiler, &keys.request)?;
        (keys.request, keys.duration) = (completed.request, completed.duration.or(keys.duration));
        let tenant = workload.find_tenant(keys.tenant.as_deref().unwrap_or(""));
        let mut other_rejection = None;
        if let Some(kubernetes) = &rules.kubernetes {
            let submitted = |keys: &JobKeys| {
                kubernetes.kueue.submitted(
                    &keys.request,
                    &keys.terms,
                    tenant.unwrap_or(TenantId::NONE),
                    cluster,
                )
            };
            keys.request = submitted(&keys)?;
            for other in &jobs {
                let request = submitted(other)?;
                let need = compiler.need(&request)?;
                other_rejection = other_rejection.or(compiler.rejection(&request, &need));
            }
        }
        if let Some(slurm) = &rules.slurm {
            keys.request = slurm.under_partition_rules(&keys.request, cluster);
        }
        let at = time_within_run(at, *until).map_err(|error| error.under(&["at"]))?;
        let additions =
            StudyAdditions { has_exclusive_request: keys.request.exclusive.is_some(), ..Default::default() };
        let (mut run, mut warnings) = self.start_without_observers(additions)?;
        warnings.extend(rules.slurm.as_ref().filter(|slurm| slurm.has_limits()).map(|_| {
            WarningCode::Approximate.with(
                "this request is tried against the nodes alone; Slurm's limits may still hold such a job",
            )
        }));
        for (name, table) in &self.setup.scenario.document()?.amend {
            warnings.extend(Amendment::new(table)?.would_change(&keys).then(|| {
                WarningCode::NoEffect.with(format!(
                    "the amendment {} would change such a job, and is not applied to this request; to \
                     follow it, give its keys as flags",
                    quoted(name)
                ))
            }));
        }
        let is_relaxed = keys.request.relax_after == Some(Time::ZERO);
        let asked = if is_relaxed { compiler.relaxed(&keys.request)? } else { keys.request.clone() };
        let request = compiler.tightened(&asked, |need| run.policy.tighten(need))?;
        let need = compiler.need(&request)?;
        run.run_until(at)?;
        let verdict = ask_kubernetes(&mut run, at, &jobs, largest)?;
        let (state, policy) = (run.engine.state(), &mut run.policy);

        let name = keys.tenant.as_deref().unwrap_or("");
        let time_limit = keys.time_limit.or(keys.duration).unwrap_or_default();
        let tenant =
            tenant.unwrap_or_else(|| {
                warnings.push(WarningCode::SuspiciousInput.with(format!(
                    "the scenario has no tenant {}, so the request has no quota",
                    quoted(name)
                )));
                TenantId::NONE
            });
        warnings.extend(
            rules.kubernetes.iter().flat_map(|it| it.kueue.warnings_about_request(&keys.request, tenant)),
        );
        let mut view = TenantView::new(state, &need, tenant, at, time_limit);
        view.allowances = verdict.as_ref().and_then(|it| it.allowances.as_deref());
        let funnel = view.funnel(&need);
        let fit = Fit::new(state.occupancy(), &need).restricted(view.restrictions.as_ref());
        let offer = Offer {
            fit,
            cluster,
            now: at,
            time_limit,
            tenant: name,
            priority: keys.priority.unwrap_or(0),
            waited: Time::ZERO,
            job: None,
        };
        let invalid = |fault| Error::new(format!("the policy's placement is not valid: {fault}"));
        let never = compiler.rejection(&request, &need).or(other_rejection);
        let answer = match (&verdict, view.refusal(&need)) {
            (Some(Verdict { reason, admission, .. }), _) => reason.map_or(Ok(admission.hosts.clone()), Err),
            (None, Some(reason)) => Err(reason),
            (None, None) if never.is_some() => Err(Reason::Config),
            (None, None) => {
                let allocation = offer.ask_policy(&mut **policy, u64::MAX).map_err(invalid)?;
                allocation.map(|it| Some(cluster.nodes.hostlist(&it.placement))).ok_or(Reason::Policy)
            }
        };
        policy.failure().map_or(Ok(()), Err)?;
        let never = never.map(|why| WarningCode::NeverFits.with(format!("the request can never fit: {why}")));
        Ok(Capacity {
            funnel,
            is_impossible: never.is_some(),
            reason: answer.as_ref().err().copied(),
            hosts: answer.ok().flatten(),
            admission: verdict.map(|it| it.admission),
            warnings: warnings.into_iter().chain(never).collect(),
        })
    }
}

/// The cluster as one tenant's request finds it at one moment, given quotas, reservations and maintenance.
pub(super) struct TenantView<'a> {
    state: &'a ClusterState,
    tenant: TenantId,
    restrictions: Option<Restrictions>,
    /// What Kueue's quotas leave for the request, where they apply.
    pub allowances: Option<&'a [Allowance]>,
}

impl<'a> TenantView<'a> {
    pub fn new(state: &'a ClusterState, need: &Need, tenant: TenantId, at: Time, time_limit: Time) -> Self {
        Self {
            state,
            tenant,
            restrictions: state.restrictions(need, tenant, at, time_limit),
            allowances: None,
        }
    }

    /// Why the request would wait, or `None` if it fits.
    pub fn refusal(&self, need: &Need) -> Option<Reason> {
        self.state.refusal(need, self.tenant, self.restrictions.as_ref())
    }

    /// Whether a smaller form of the request fits in a flavor that has the quota for it.
    pub fn has_allowance(&self, smaller: &Need) -> bool {
        let fits_in = |allowance: &Allowance| {
            smaller.most() <= allowance.gpus
                && Fit::new(self.state.occupancy(), smaller)
                    .restricted(Some(&self.within(allowance, smaller)))
                    .has_room()
        };
        self.allowances.is_none_or(|allowances| allowances.iter().any(fits_in))
    }

    fn within(&self, allowance: &Allowance, need: &Need) -> Restrictions {
        let mut restrictions = self.restrictions.clone().unwrap_or_default();
        restrictions.keep_to(&allowance.nodes, need.matching_nodes());
        restrictions
    }

    pub fn funnel(&self, need: &Need) -> Funnel {
        // Copies of the request are counted by placing them.
        let occupancy = &mut self.state.occupancy().clone();
        let headroom = self.state.headroom(self.tenant);
        let restrictions = self.restrictions.as_ref();
        let has_admission_limits = Fit::new(occupancy, need).has_admission_limits();
        // Copies are placed in one way only, while admission tries several for the first.
        let mut copies = |restrictions, stages: Option<Stages>| match stages
            .map(|stages| Fit::new(occupancy, need).restricted(restrictions).passes(stages))
        {
            Some(false) => Gpus::ZERO,
            Some(true) => {
                copies_in(occupancy, need, restrictions, DomainId::CLUSTER, stages).max(need.least())
            }
            None => copies_in(occupancy, need, restrictions, DomainId::CLUSTER, None),
        };
        let shaped =
            copies(restrictions.and_then(|restrictions| restrictions.from_lost_stores.as_deref()), None);
        let mut unreserved =
            if restrictions.is_some() { copies(restrictions, None).min(shaped) } else { shaped };
        let [mut powered, mut cooled] = [unreserved; 2];
        if has_admission_limits {
            [powered, cooled] =
                [Stages::POWERED, Stages::ALL].map(|stages| copies(restrictions, Some(stages)));
            // A reservation of power or cooling is blamed only for the copies that would be admitted without it.
            if restrictions.is_some()
                && cooled < copies(restrictions, Some(Stages { reserved: false, ..Stages::ALL }))
            {
                unreserved = unreserved.min(copies(restrictions, Some(Stages::WITHOUT_POWER_ADMISSION)));
            } else if restrictions.is_some() {
                powered = copies(restrictions, Some(Stages { reserved: false, ..Stages::POWERED }));
            }
            powered = powered.min(unreserved);
            cooled = cooled.min(powered);
        }
        let whole_copies = |fitting: Gpus, quota: Gpus| {
            if fitting > quota { need.most() * quota.times(need.most()) as u32 } else { fitting }
        };
        let mut allowed = whole_copies(cooled, headroom);
        if let Some(allowances) = self.allowances {
            let in_flavor = |allowance: &Allowance| {
                let fitting =
                    copies_in(occupancy, need, Some(&self.within(allowance, need)), DomainId::CLUSTER, None);
                whole_copies(fitting, allowance.gpus)
            };
            allowed = allowed.min(allowances.iter().map(in_flavor).sum());
        }
        let fit = Fit::new(occupancy, need).restricted(restrictions);
        Funnel {
            installed: self.state.installed.number(),
            in_service: self.state.without_jobs().total_free_gpus().number(),
            free: fit.free(Gpus::UNLIMITED).number(),
            matching: fit.matching(Gpus::UNLIMITED).number(),
            shaped: shaped.number(),
            unreserved: unreserved.number(),
            powered: powered.number(),
            cooled: cooled.number(),
            usable: allowed.number(),
        }
    }
}

/// Converts a time that a caller asks about, which must not lie after the run's end at `until`.
pub(super) fn time_within_run(at: Duration, until: Option<Time>) -> Result<Time> {
    let at = Time::from_duration(at)?;
    match until.filter(|&until| at > until) {
        Some(until) => Err(Error::new(format!("the run ends at {until}, before this"))
            .help("ask about an earlier moment, or raise until")),
        None => Ok(at),
    }
}

pub(super) fn parse_request(request: &[(&str, &str)]) -> Result<JobKeys> {
    let mut keys = JobKeys::default();
    for &(name, value) in request {
        let read = JobKey::find(name, &[]).and_then(|key| match key {
            JobKey::Submit => {
                Err(Error::new("the request arrives at the moment that is asked about").help("remove it"))
            }
            _ => keys.set(key, value),
        });
        read.map_err(|error| error.under(&[name]))?;
    }
    Ok(keys)
}
