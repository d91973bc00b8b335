//! The jobs that are already running at time 0. They take their nodes without a pass, whatever the order and the policy.

use std::cmp::Reverse;

use indexmap::IndexMap;

use super::{Floor, Run, Scene, Scheduler, Ticket};
use crate::cluster::{Cluster, NodeId, Placement};
use crate::error::{Error, Result};
use crate::fit::{Compiler, Fit, Need};
use crate::hostlist;
use crate::scenario::Request;
use crate::units::Time;
use crate::wording::{counted, quoted};
use crate::workload::JobId;

struct Seat {
    job: JobId,
    /// As no policy has tightened it.
    need: Need,
    placement: Placement,
}

#[derive(Default)]
pub(crate) struct Seats {
    /// In order of job.
    seats: Vec<Seat>,
    pub warnings: Vec<String>,
}

impl Seats {
    pub(super) fn new(scene: &Scene) -> Result<Self> {
        let Scene { cluster, workload, .. } = scene;
        if workload.requests().all(|request| request.running_on.is_none()) {
            return Ok(Self::default());
        }
        let mut running = Vec::new();
        for (id, job) in workload.arrivals().filter(|(_, job)| scene.rejection(job).is_none()) {
            let Some(list) = &workload.request(job.request).running_on else { continue };
            let nodes = nodes_of(list, job.submit, cluster);
            running
                .push((id, nodes.map_err(|error| error.under(&["jobs", workload.id(job), "running_on"]))?));
        }
        // Jobs on one node come first, since how they lie is certain.
        running.sort_by_key(|(_, nodes)| nodes.len());
        let (mut compiler, mut occupancy) = (Compiler::new(cluster), scene.empty.clone());
        let mut free: Vec<_> = cluster.nodes.all().map(|node| cluster.topology.gpus(node)).collect();
        let (mut seats, mut lightened, mut queued) = (Vec::new(), Vec::new(), Vec::new());
        for (serial, (job, nodes)) in (0..).zip(running) {
            let request = workload.request(workload.job(job).request);
            let (whole, placement) = (compiler.need(request)?, split(request, nodes, &free));
            let light = compiler.need(&Request { cpus: None, memory: None, ..request.clone() })?;
            let check = |need: Need| {
                Fit::new(&occupancy, &need).check(placement.clone(), serial).map(|taken| (need, taken))
            };
            match check(whole.clone()).or_else(|_| check(light)) {
                Ok((need, taken)) => {
                    lightened.extend((need != whole).then_some(job));
                    occupancy.apply::<true>(&taken);
                    placement.nodes().for_each(|(node, gpus)| {
                        free[node.index()] = free[node.index()].saturating_sub(gpus)
                    });
                    seats.push(Seat { job, need, placement });
                }
                Err(why) => queued.push((job, why)),
            }
        }
        seats.sort_by_key(|seat| seat.job);
        let id = |job| quoted(workload.id(workload.job(job)));
        let lightened = lightened.first().map(|&job| {
            let jobs = counted(lightened.len(), "running job");
            format!("the nodes have too few CPUs or too little memory for {jobs}, such as {}, so only the GPUs are held", id(job))
        });
        let queued = queued.first().map(|&(job, why)| {
            let jobs = counted(queued.len(), "job");
            format!(
                "running_on cannot be kept for {jobs}, which will be placed as if new; for {}, {why}",
                id(job)
            )
        });
        Ok(Self { seats, warnings: queued.into_iter().chain(lightened).collect() })
    }
}

fn nodes_of(list: &str, submit: Time, cluster: &Cluster) -> Result<Vec<NodeId>> {
    if submit > Time::ZERO {
        return Err(Error::new(format!(
            "this is for a job that runs at time 0, and this one arrives at {submit}"
        ))
        .help("to keep a job to some nodes, use on"));
    }
    let node = |name: &String| {
        cluster.nodes.named(name).ok_or_else(|| Error::new(format!("no node is called {}", quoted(name))))
    };
    hostlist::expand(list)?.iter().map(node).collect()
}

/// With `nodes` or tasks, each mention of a node takes an equal part, and the emptiest take what is over. Any other
/// job fills the emptiest first.
fn split(request: &Request, mut nodes: Vec<NodeId>, free: &[u32]) -> Placement {
    nodes.sort_by_key(|node| Reverse(free[node.index()]));
    let is_even = request.nodes.is_some() || request.gpus_per_task.is_some();
    let (mut left, mut parts) = (request.gpus().ceil(), IndexMap::<_, u32>::new());
    for (&node, mentions) in nodes.iter().zip((1..=nodes.len() as u32).rev()) {
        let gpus =
            if is_even || mentions == 1 { left.div_ceil(mentions) } else { left.min(free[node.index()]) };
        *parts.entry(node).or_default() += gpus;
        left -= gpus;
    }
    parts.into_iter().collect()
}

impl Scheduler<'_> {
    /// Takes a job that has just arrived out of the queue again, unless it has no seat or its nodes are down.
    pub fn seat(&mut self, floor: &mut Floor<'_>, id: JobId, ticket: Ticket) -> Option<Run> {
        let seats = &self.scene.seats.seats;
        let seat = &seats[seats.binary_search_by_key(&id, |seat| seat.job).ok()?];
        let serial = floor.next_serial();
        let allocation = Fit::new(&floor.occupancy, &seat.need).check(seat.placement.clone(), serial).ok()?;
        self.queue.remove(self.queue.holder(ticket, id)?);
        let job = self.scene.workload.job(id);
        Some(Run {
            job: id,
            tenant: job.tenant,
            allocation,
            start: Time::ZERO,
            expected_end: job.time_limit(),
            is_held: false,
        })
    }
}
