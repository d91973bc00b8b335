//! How much one request could use at one moment, and what takes the rest.

use std::time::Duration;

use serde::Serialize;

use super::{Setup, Simulation};
use crate::cluster::{DomainId, Fence, Occupancy};
use crate::error::{Error, Result};
use crate::fit::{Compiler, Fit, Need, Reason, Stages, copies_in};
use crate::placement::Offer;
use crate::scenario::{JobKey, JobKeys};
use crate::scheduler::{Extras, Floor};
use crate::units::{Gpus, Time};
use crate::wording::quoted;
use crate::workload::{Amendment, TenantId};

/// What one request finds at one moment of a run. It takes no account of the queue.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Capacity {
    /// The GPUs that are left after each stage.
    pub funnel: Funnel,
    /// Why it would wait, or `None` if it fits.
    pub reason: Option<Reason>,
    /// Where the policy would put it, as a hostlist.
    pub hosts: Option<String>,
    /// Why the answer may mislead.
    pub warnings: Vec<String>,
    /// Whether a run would reject it.
    #[serde(skip)]
    pub(crate) is_impossible: bool,
}

/// GPUs. No stage has more than the one before.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Funnel {
    /// In the cluster.
    pub installed: f64,
    /// On nodes that are up.
    pub in_service: f64,
    /// Not allocated, and in its partition.
    pub free: f64,
    /// On nodes of the right model, labels and place, that reach its dataset.
    pub matching: f64,
    /// In as many copies of the request as fit side by side.
    pub shaped: f64,
    /// The same, without what is held for other tenants, or draining.
    pub unreserved: f64,
    /// The same, where its draw is admitted.
    pub powered: f64,
    /// The same, where its heat is admitted.
    pub cooled: f64,
    /// The same, within its tenant's quota.
    pub usable: f64,
}

impl Simulation {
    /// Plays the run up to and including the moment `at`, and tries one more request there.
    ///
    /// The request is a list of job keys with their values, as in `[("gpus", "72"), ("within", "rack")]`.
    pub fn capacity(&self, at: Duration, request: &[(&str, &str)]) -> Result<Capacity> {
        let Setup { cluster, workload, until, .. } = &*self.setup;
        let keys = read(request)?;
        let mut compiler = Compiler::new(cluster);
        compiler.sound_need(&keys.request)?;
        let at = moment(at, *until).map_err(|error| error.under(&["at"]))?;
        let (mut policy, scene, mut warnings) =
            self.prepare(Extras { is_exclusive: keys.request.exclusive.is_some(), ..Extras::default() })?;
        for (name, table) in &self.setup.scenario.document()?.amend {
            warnings.extend(Amendment::new(table)?.would_change(&keys).then(|| {
                format!(
                    "the amendment {} would change such a job, and is not applied to this request; to \
                     follow it, give its keys as flags",
                    quoted(name)
                )
            }));
        }
        let is_relaxed = keys.request.relax_after == Some(Time::ZERO);
        let asked = if is_relaxed { compiler.relaxed(&keys.request)? } else { keys.request.clone() };
        let request = compiler.tightened(&asked, |need| policy.tighten(need))?;
        let need = compiler.need(&request)?;
        let mut floor = self.play_to(&scene, at, &mut *policy)?.floor;

        let (name, time_limit) =
            (keys.tenant.as_deref().unwrap_or(""), keys.time_limit.or(keys.duration).unwrap_or_default());
        let tenant = workload.find_tenant(name).unwrap_or_else(|| {
            warnings
                .push(format!("the scenario has no tenant {}, so the request has no quota", quoted(name)));
            TenantId::NONE
        });
        let (stand, serial) = (Stand::new(&floor, &need, tenant, at, time_limit), floor.next_serial());
        let funnel = stand.funnel(&mut floor.occupancy, &need);
        let fit = Fit::new(&floor.occupancy, &need).fenced(stand.fence.as_ref());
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
        let answer = match stand.refusal(fit) {
            Some(reason) => Err(reason),
            None => offer.put_to(&mut *policy, serial).map_err(invalid)?.ok_or(Reason::Policy),
        };
        policy.failure().map_or(Ok(()), Err)?;
        let never =
            compiler.rejection(&request, &need).map(|why| format!("the request can never fit: {why}"));
        Ok(Capacity {
            funnel,
            is_impossible: never.is_some(),
            reason: answer.as_ref().err().copied(),
            hosts: answer.ok().map(|allocation| cluster.nodes.hostlist(&allocation.placement)),
            warnings: warnings.into_iter().chain(never).collect(),
        })
    }
}

/// What the rules leave to one tenant at one moment.
pub(super) struct Stand {
    pub fence: Option<Fence>,
    pub headroom: Gpus,
    outage: Option<Reason>,
    installed: f64,
    in_service: f64,
}

impl Stand {
    pub fn new(floor: &Floor<'_>, need: &Need, tenant: TenantId, at: Time, time_limit: Time) -> Self {
        Self {
            fence: floor.fence(need, tenant, at, time_limit),
            headroom: floor.headroom(tenant),
            outage: floor.outage_for(need),
            installed: floor.installed.number(),
            in_service: floor.in_service(),
        }
    }

    pub fn refusal(&self, fit: Fit<'_>) -> Option<Reason> {
        fit.refusal(self.headroom).map(|reason| self.outage.map_or(reason, |outage| outage.min(reason)))
    }

    pub fn funnel(&self, occupancy: &mut Occupancy, need: &Need) -> Funnel {
        let (fence, is_gated) = (self.fence.as_ref(), Fit::new(occupancy, need).is_gated());
        // Copies are placed in one way only, while admission tries several for the first.
        let mut copies = |fence, stages: Option<Stages>| match stages
            .map(|stages| Fit::new(occupancy, need).fenced(fence).passes(stages))
        {
            Some(false) => Gpus::ZERO,
            Some(true) => copies_in(occupancy, need, fence, DomainId::CLUSTER, stages).max(need.least()),
            None => copies_in(occupancy, need, fence, DomainId::CLUSTER, None),
        };
        let shaped = copies(fence.and_then(|fence| fence.starved.as_deref()), None);
        let mut unreserved = fence.map_or(shaped, |_| copies(fence, None).min(shaped));
        let [mut powered, mut cooled] = [unreserved; 2];
        if is_gated {
            [powered, cooled] = [Stages::POWERED, Stages::ALL].map(|stages| copies(fence, Some(stages)));
            // What would be refused anyway is not put down to the power and cooling that a reservation holds.
            if fence.is_some() && cooled < copies(fence, Some(Stages { reserved: false, ..Stages::ALL })) {
                unreserved = unreserved.min(copies(fence, Some(Stages::UNRESERVED)));
            } else if fence.is_some() {
                powered = copies(fence, Some(Stages { reserved: false, ..Stages::POWERED }));
            }
            powered = powered.min(unreserved);
            cooled = cooled.min(powered);
        }
        let allowed = if cooled > self.headroom {
            need.most() * self.headroom.times(need.most()) as u32
        } else {
            cooled
        };
        let fit = Fit::new(occupancy, need).fenced(fence);
        Funnel {
            installed: self.installed,
            in_service: self.in_service,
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

pub(super) fn moment(at: Duration, until: Option<Time>) -> Result<Time> {
    let at = Time::rounded_up(at.as_nanos().div_ceil(1_000_000) as f64)?;
    match until.filter(|&until| at > until) {
        Some(until) => Err(Error::new(format!("the run ends at {until}, before this"))
            .help("ask about an earlier moment, or raise until")),
        None => Ok(at),
    }
}

fn read(request: &[(&str, &str)]) -> Result<JobKeys> {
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
