//! Makes the jobs of a snapshot fit to be played on: they keep their order, their age and their priority, and all that
//! they ask for can be met by the simulated cluster.

use std::cmp::Reverse;
use std::sync::Arc;

use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};

use super::site::PresentJob;
use crate::base::error::{Error, Result};
use crate::base::hostlist::natural_key;
use crate::base::slurm::UNLIMITED;
use crate::base::warning::{Warning, WarningCode};
use crate::base::wording::{counted, quoted};
use crate::fit::Compiler;
use crate::model::Model;
use crate::rules::slurm::SlurmConfig;
use crate::scenario::{DependencyKind, JobKeys, Request, dependencies};
use crate::scheduler::initial_priorities;
use crate::workload::log::array_name;
use crate::workload::trace::without_unmet;

/// The names by which other jobs may depend on a job.
pub(super) fn names(id: &str) -> impl Iterator<Item = &str> {
    [Some(id), array_name(id), id.split_once('+').map(|(leader, _)| leader)].into_iter().flatten()
}

/// Puts Slurm's jobs in the order that breaks ties of priority, and gives each waiting job its age and its limit.
pub(super) fn prepare_for_slurm(jobs: &mut [PresentJob], config: &SlurmConfig) -> Option<Warning> {
    let is_basic = !config.priority.is_multifactor;
    jobs.sort_by_cached_key(|job| {
        let priority = job.keys.terms.fixed_priority.filter(|_| is_basic);
        (job.is_waiting, Reverse(priority), Reverse(job.past.submitted), natural_key(&job.id))
    });
    let mut unknown = 0;
    for job in jobs {
        let (past, terms) = (&mut job.past, &mut job.keys.terms);
        if job.is_waiting {
            let is_eligible = terms.depends_on.is_none() && terms.begin_after.is_none();
            // All tasks of an array have the age of the first.
            let eligible = past.eligible.filter(|_| array_name(&job.id).is_none());
            terms.age = match config.priority.accrues_always {
                true => past.submitted,
                false => eligible.or(past.submitted).filter(|_| is_eligible),
            };
            unknown += usize::from(!is_basic && past.submitted.is_none() && terms.fixed_priority.is_none());
        } else if job.time_left.is_none() {
            job.keys.time_limit = Some(UNLIMITED);
        }
        // A running job's priority matters only after a requeue, when Slurm works it out anew.
        if is_basic || !job.is_waiting {
            terms.fixed_priority = None;
        }
        let seen = job.time_left.map(|left| left + past.elapsed.unwrap_or_default());
        past.time_limit = past.time_limit.or(seen);
    }
    (unknown > 0).then(|| {
        WarningCode::AssumedValue.with(format!(
            "the files give neither the priority nor the submit time of {}, so each begins with no age; save them \
             with `rackwise snapshot`",
            counted(unknown, "waiting job")
        ))
    })
}

/// Lets each waiting job's priority move on from what `squeue` reported. Whatever the simulated factors do not explain
/// of that, such as a nice value or an operator's boost, stays with the job. `model` has the jobs in their order, and
/// `reported` has their priorities.
pub(super) fn anchor_priorities(jobs: &mut [PresentJob], reported: &[Option<u32>], model: &Model) {
    let Some(config) = &model.rules.slurm else { return };
    let priority_of = initial_priorities(model, config);
    for (id, record) in model.workload.arrivals().filter(|(_, job)| model.rejection(job).is_none()) {
        let position = record.position as usize;
        let keys = &mut jobs[position].keys;
        // Without a stated limit, the scheduler would be told the run time that has been drawn.
        keys.time_limit = Some(if record.has_stated_limit() { record.time_limit() } else { UNLIMITED });
        if let Some(reported) = reported[position] {
            match i32::try_from(i64::from(reported) - i64::from(priority_of(id))) {
                Ok(unexplained) => keys.priority = Some(unexplained),
                Err(_) => keys.terms.fixed_priority = Some(reported),
            }
        }
    }
}

/// Rewrites dependencies so that any end of the other job meets them, since whether a job will succeed is not drawn.
/// Only the names for which `keeps` holds stay.
pub(super) fn on_any_end(text: &str, keeps: impl Fn(&str) -> bool) -> Option<Arc<str>> {
    let mut conditions = dependencies(text).filter(|(_, name)| keeps(name)).map(|(kind, name)| {
        format!("{}:{name}", if kind == DependencyKind::Started { "after" } else { "afterany" })
    });
    Some(conditions.join(",")).filter(|text| !text.is_empty()).map(Into::into)
}

/// A job of the snapshot that depends on one that is no longer there has nothing left to wait for.
pub(super) fn settle_dependencies(jobs: &mut [PresentJob]) {
    let present = FxHashSet::from_iter(jobs.iter().flat_map(|job| names(&job.id)).map(str::to_owned));
    for terms in jobs.iter_mut().map(|job| &mut job.keys.terms) {
        terms.depends_on =
            terms.depends_on.take().and_then(|text| on_any_end(&text, |it| present.contains(it)));
    }
}

/// Fails if a new job depends on one that is not simulated, which would count as met.
pub(super) fn check_dependencies(keys: &JobKeys, jobs: &[PresentJob]) -> Result<()> {
    let is_present = |name: &str| jobs.iter().any(|job| names(&job.id).any(|own| own == name));
    match keys.terms.depends_on.iter().flat_map(|text| dependencies(text)).find(|(_, name)| !is_present(name))
    {
        Some((_, name)) => {
            Err(Error::new(format!("no job {} runs, or waits and can be forecast", quoted(name)))
                .under(&["depends_on"]))
        }
        None => Ok(()),
    }
}

/// Drops from the requests of real jobs what the simulated cluster cannot meet, since the real one took them.
pub(super) struct Loosener<'a> {
    compiler: Compiler<'a>,
    /// Each request that has been seen, with what is left of it and a remark for each change.
    known: FxHashMap<Request, (Request, Vec<&'static str>)>,
    remarks: Vec<&'static str>,
}

impl<'a> Loosener<'a> {
    pub fn new(compiler: Compiler<'a>) -> Self {
        Self { compiler, known: FxHashMap::default(), remarks: Vec::new() }
    }

    pub fn loosened(&mut self, request: &Request) -> Request {
        let (kept, remarks) = self.known.entry(request.clone()).or_insert_with(|| {
            let compiler = &mut self.compiler;
            let mut can_run =
                |it: &Request| compiler.need(it).is_ok_and(|need| compiler.rejection(it, &need).is_none());
            if can_run(request) {
                return (request.clone(), Vec::new());
            }
            // For a job that asked only for a total of GPUs, Slurm shows one node until the job starts.
            let spread = Request { nodes: None, gpus_per_task: Some(1), ..request.clone() };
            if request.nodes == Some(1) && can_run(&spread) {
                return (
                    spread,
                    vec!["what is asked for does not fit on one node, so it may lie on any number"],
                );
            }
            match without_unmet(request.clone(), &mut can_run) {
                (kept, remarks) if can_run(&kept) => (kept, remarks),
                _ => (request.clone(), Vec::new()),
            }
        });
        self.remarks.extend(remarks.iter());
        kept.clone()
    }

    /// Warns of the changes since the last call. `noun` says what kind of job they were made to.
    pub fn warnings(&mut self, noun: &str) -> Vec<Warning> {
        let counts = self.remarks.drain(..).sorted().dedup_with_count();
        counts
            .map(|(count, remark)| {
                WarningCode::AssumedValue.with(format!("for {}, {remark}", counted(count, noun)))
            })
            .collect()
    }
}
