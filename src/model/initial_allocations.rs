//! The allocations of the jobs that have `running_on`, and so are already running at time 0.
//!
//! Such a job takes its nodes without a scheduling cycle, whatever the queue order and the placement policy.

use std::cmp::Reverse;

use indexmap::IndexMap;

use super::Model;
use crate::base::error::{Error, Result};
use crate::base::hostlist;
use crate::base::units::{Gpus, Time};
use crate::base::warning::{Warning, WarningCode};
use crate::base::wording::{counted, quoted};
use crate::cluster::{Allocation, Cluster, NodeId, Occupancy, Placement};
use crate::fit::{Compiler, Fit, Need};
use crate::scenario::Request;
use crate::workload::{JobId, Workload};

/// What one job holds at time 0.
pub(crate) struct InitialAllocation {
    pub job: JobId,
    /// One piece for the whole job, or a piece for each node if the job's nodes do not have the shape that it asks for.
    pieces: Vec<Piece>,
}

/// Some or all of a job's nodes, with the need that they are checked against. No policy has tightened the need.
struct Piece {
    need: Need,
    placement: Placement,
}

/// What all jobs hold at time 0.
#[derive(Default)]
pub(crate) struct InitialAllocations {
    /// The allocations in the order in which they are taken. That order decides which jobs share a GPU.
    pub all: Vec<InitialAllocation>,
    /// Warnings about the jobs that cannot run as `running_on` says.
    pub warnings: Vec<Warning>,
}

/// A job with `running_on`, before its nodes have been checked.
struct ListedJob {
    id: JobId,
    request: Request,
    /// The nodes of `running_on`. A node may be listed more than once.
    nodes: Vec<NodeId>,
}

impl InitialAllocation {
    /// The allocation that the job would take now, or `None` if one of its nodes is down or full. A GPU that the job
    /// is the first to share gets the id `shared_gpu_id`.
    pub fn allocation(&self, occupancy: &Occupancy, shared_gpu_id: u64) -> Option<Allocation> {
        let mut pieces = self.pieces.iter().map(|Piece { need, placement }| {
            Fit::new(occupancy, need).check(placement.clone(), shared_gpu_id).ok()
        });
        let mut whole = pieces.next()??;
        for piece in pieces {
            let piece = piece?;
            whole.charge += piece.charge;
            whole.placement.parts.extend(piece.placement.parts);
        }
        whole.placement.normalise().then_some(whole)
    }
}

impl InitialAllocations {
    pub(super) fn new(model: &Model) -> Result<Self> {
        let Model { cluster, workload, .. } = model;
        if workload.requests.base_requests().all(|request| request.running_on.is_none()) {
            return Ok(Self::default());
        }
        let jobs = listed_jobs(model)?;
        let mut compiler = Compiler::new(cluster);
        let mut occupancy = Occupancy::clone(&model.empty);
        let mut free_gpus: Vec<_> = cluster.nodes.all().map(|node| cluster.topology.gpus(node)).collect();
        let (mut all, mut loosened, mut queued) = (Vec::new(), Vec::new(), Vec::new());
        for (shared_gpu_id, mut job) in (0..).zip(jobs) {
            job.nodes.sort_by_key(|node| Reverse(free_gpus[node.index()]));
            let mut candidates = job.candidates(&free_gpus, &mut compiler)?.into_iter().enumerate();
            let Some((rank, allocation, chosen)) = candidates.find_map(|(rank, candidate)| {
                Some((rank, candidate.allocation(&occupancy, shared_gpu_id)?, candidate))
            }) else {
                queued.push(job.id);
                continue;
            };
            occupancy.take(&allocation);
            let joins_shared_gpu = allocation.slice.is_some_and(|slice| slice.gpu != shared_gpu_id);
            if !joins_shared_gpu {
                for (node, gpus) in allocation.placement.nodes() {
                    free_gpus[node.index()] -= gpus;
                }
            }
            if rank > 0 {
                loosened.push(job.id);
            }
            all.push(chosen);
        }
        Ok(Self { all, warnings: warnings(workload, &queued, &loosened) })
    }
}

impl ListedJob {
    /// The ways in which the job could hold its nodes, the most faithful first: as it asks, without its CPUs and
    /// memory, and with nothing but its GPUs. `free_gpus` is indexed by node.
    fn candidates(&self, free_gpus: &[u32], compiler: &mut Compiler<'_>) -> Result<[InitialAllocation; 3]> {
        let Self { id, request, nodes } = self;
        let placement = divide_gpus(request, nodes, free_gpus);
        let base_request = Request { cpus: None, memory: None, ..request.clone() };
        let candidates = [
            vec![Piece { need: compiler.need(request)?, placement: placement.clone() }],
            vec![Piece { need: compiler.need(&base_request)?, placement }],
            gpu_only_pieces(request, nodes, free_gpus, compiler)?,
        ];
        Ok(candidates.map(|pieces| InitialAllocation { job: *id, pieces }))
    }
}

/// The jobs that have `running_on` and are not rejected, in the order in which they take their nodes.
fn listed_jobs(model: &Model) -> Result<Vec<ListedJob>> {
    let Model { cluster, workload, .. } = model;
    let mut jobs = Vec::new();
    let is_listed = |job| workload.base_request(job).running_on.is_some() && model.rejection(job).is_none();
    for (id, job) in workload.arrivals().filter(|(_, job)| is_listed(job)) {
        let request = workload.requests.whole(job.request).already_bound();
        let Some(list) = &request.running_on else { continue };
        let nodes = listed_nodes(list, job.submit, cluster)
            .map_err(|error| error.under(&["jobs", workload.id(job), "running_on"]))?;
        jobs.push(ListedJob { id, request, nodes });
    }
    // Jobs on one node come first, since there is only one way to divide their GPUs.
    jobs.sort_by_key(|job| (job.nodes.len(), Reverse(job.request.gpus())));
    Ok(jobs)
}

/// Looks up the nodes of a job's `running_on`.
fn listed_nodes(list: &str, submit: Time, cluster: &Cluster) -> Result<Vec<NodeId>> {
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

/// Divides a job's GPUs among `nodes`, which must be sorted with the emptiest first.
///
/// If the job gives a number of nodes or a task size, each entry of the list gets an equal part, and the first entries
/// get the remainder. Any other job fills the nodes in order.
fn divide_gpus(request: &Request, nodes: &[NodeId], free_gpus: &[u32]) -> Placement {
    let is_even = request.nodes.is_some() || request.gpus_per_task.is_some();
    let mut gpus_left = request.gpus().ceil();
    let mut gpus_by_node = IndexMap::<_, u32>::new();
    for (&node, entries_left) in nodes.iter().zip((1..=nodes.len() as u32).rev()) {
        let gpus = if is_even || entries_left == 1 {
            gpus_left.div_ceil(entries_left)
        } else {
            gpus_left.min(free_gpus[node.index()])
        };
        *gpus_by_node.entry(node).or_default() += gpus;
        gpus_left -= gpus;
    }
    gpus_by_node.into_iter().collect()
}

/// Makes a piece for each node that asks only for GPUs, divided as evenly as the free GPUs allow. If the nodes have too
/// few free GPUs, the last piece does not fit.
fn gpu_only_pieces(
    request: &Request,
    nodes: &[NodeId],
    free_gpus: &[u32],
    compiler: &mut Compiler<'_>,
) -> Result<Vec<Piece>> {
    let mut entries_by_node = IndexMap::<_, u32>::new();
    for &node in nodes.iter().rev() {
        *entries_by_node.entry(node).or_default() += 1;
    }
    let mut gpus_left = request.gpus().ceil();
    let mut entries_left = nodes.len() as u32;
    let mut pieces = Vec::new();
    for (node, entries) in entries_by_node {
        let even_part = (u64::from(gpus_left) * u64::from(entries) / u64::from(entries_left)) as u32;
        let gpus = if entries == entries_left { gpus_left } else { even_part.min(free_gpus[node.index()]) };
        gpus_left -= gpus;
        entries_left -= entries;
        let gpus_only = Request {
            nodes: Some(1),
            profile: request.profile.clone(),
            mig: request.mig.clone(),
            tolerations: request.tolerations.clone(),
            ..Request::from_gpus(Gpus::whole(gpus).min(request.gpus()))
        };
        if gpus > 0 || request.gpus() == Gpus::ZERO {
            pieces.push(Piece {
                need: compiler.need(&gpus_only)?,
                placement: Placement::from_iter([(node, gpus)]),
            });
        }
    }
    Ok(pieces)
}

/// Warns of the jobs that have to queue as if they were new, and of those that hold less than they ask for.
fn warnings(workload: &Workload, queued: &[JobId], loosened: &[JobId]) -> Vec<Warning> {
    let describe = |jobs: &[JobId]| {
        let example = quoted(workload.id(workload.job(*jobs.first()?)));
        Some(format!("{}, such as {example}", counted(jobs.len(), "job")))
    };
    let mut warnings = Vec::new();
    if let Some(jobs) = describe(queued) {
        warnings.push(WarningCode::RunningJobsChanged.with(format!(
            "running_on cannot be kept for {jobs}, as those nodes have too few GPUs left; each is placed as if new"
        )));
    }
    if let Some(jobs) = describe(loosened) {
        warnings.push(WarningCode::RunningJobsChanged.with(format!(
            "the nodes in running_on do not give {jobs}, the CPUs, memory or shape asked for, so only the GPUs are held"
        )));
    }
    warnings
}
