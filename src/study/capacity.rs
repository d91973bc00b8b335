//! How much one request could use at one moment, and what takes the rest.

use std::time::Duration;

use serde::Serialize;

use super::Simulation;
use crate::cluster::{Cluster, Occupancy, Placement};
use crate::error::{Error, Result};
use crate::fit::{Compiler, Fit, Need, Reason, copies_in};
use crate::hostlist;
use crate::placement::Offer;
use crate::scenario::{JobKey, JobKeys};
use crate::units::Time;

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
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Funnel {
    /// In the cluster.
    pub installed: f64,
    /// On nodes that are up.
    pub in_service: f64,
    /// Not allocated.
    pub free: f64,
    /// On nodes of the right model, labels and place.
    pub matching: f64,
    /// In as many copies of the request as fit side by side.
    pub shaped: f64,
    /// The same, without what is held for other tenants.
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
        let setup = &*self.setup;
        let cluster = &setup.scene.cluster;
        let keys = read(request)?;
        let mut compiler = Compiler::new(cluster);
        let need = compiler.sound_need(&keys.request)?;
        let at = Time::rounded_up(at.as_nanos().div_ceil(1_000_000) as f64)
            .map_err(|error| error.under(&["at"]))?;
        if let Some(until) = setup.until.filter(|&until| at > until) {
            let error = Error::new(format!("the run ends at {until}, before this"))
                .help("ask about an earlier moment, or raise until");
            return Err(error.under(&["at"]));
        }
        let mut policy = self.policy()?;
        let mut occupancy = self.play(at, &mut *policy, &mut ())?.floor.occupancy;
        let funnel = Funnel::new(&mut occupancy, &need);
        let fit = Fit::new(&occupancy, &need);
        let (time_limit, priority) =
            (keys.time_limit.or(keys.duration).unwrap_or_default(), keys.priority.unwrap_or(0));
        let offer = Offer {
            fit,
            cluster,
            time_limit,
            tenant: keys.tenant.as_deref().unwrap_or(""),
            priority,
            waited: Time::ZERO,
        };
        let answer = match fit.refusal() {
            Some(reason) => Err(reason),
            None => {
                let invalid = |fault| Error::new(format!("the policy's placement is not valid: {fault}"));
                offer.put_to(&mut *policy).map_err(invalid)?.ok_or(Reason::Policy)
            }
        };
        let never =
            compiler.rejection(&keys.request, &need).map(|why| format!("the request can never fit: {why}"));
        Ok(Capacity {
            funnel,
            is_impossible: never.is_some(),
            reason: answer.as_ref().err().copied(),
            hosts: answer.ok().map(|(placement, _)| hosts(cluster, &placement)),
            warnings: setup.warnings.iter().cloned().chain(never).collect(),
        })
    }
}

impl Funnel {
    fn new(occupancy: &mut Occupancy, need: &Need) -> Self {
        let topology = occupancy.topology.clone();
        let domains =
            topology.domains_of(need.confinement().unwrap_or(topology.top())).filter(|_| need.gpus() > 0);
        let shaped =
            f64::from(domains.map(|domain| copies_in(occupancy, need, domain)).sum::<u32>() * need.gpus());
        Self {
            installed: topology.installed().into(),
            in_service: topology.installed().into(),
            free: occupancy.free_total().into(),
            matching: Fit::new(occupancy, need).matching(u32::MAX).into(),
            shaped,
            unreserved: shaped,
            powered: shaped,
            cooled: shaped,
            usable: shaped,
        }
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

fn hosts(cluster: &Cluster, placement: &Placement) -> String {
    let mut nodes: Vec<_> = placement.nodes().map(|(node, _)| node).collect();
    nodes.sort();
    let mut list = String::new();
    hostlist::compress(nodes.into_iter().map(|node| cluster.nodes.name(node)), &mut list);
    list
}
