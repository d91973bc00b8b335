//! Decides which of squeue's pending jobs a scenario can hold. A job that waits for more than resources is kept only if
//! the scenario has what it waits for, since it would otherwise start at once.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use toml::{Table, Value};

use super::accounting::{association_tables, tables};
use crate::import::cluster::ImportedCluster;
use crate::import::job::Job;
use crate::import::names::is_listed;
use crate::import::snapshot::SkippedJobs;
use crate::scenario::{LIMIT_KEYS, LimitOwner, LimitScope, Quantity, dependencies, read_limits};

/// A job with one of these reasons starts when its turn comes and there is room.
const ORDINARY: &str = "None Resources Priority ReqNodeNotAvail Nodes NodeDown WaitingForScheduling SchedDefer \
    Prolog Cleaning";
const NO_LIMIT: &str = "waiting on a limit or a rule that the files do not give";
const NEEDS_LEFT_OUT: &str = "waiting for a job that is left out";
const NO_DEPENDENCY: &str = "waiting for another job in a way that the files or the scenario cannot state";

/// A row of squeue, with the reason for which the job is pending. A running job's reason is empty.
#[derive(Clone, Default)]
pub(in crate::import) struct QueuedJob {
    pub job: Job,
    pub reason: String,
    pub submit: Option<Timestamp>,
    /// When the job became eligible, or under the reason `BeginTime` when it will.
    pub eligible: Option<Timestamp>,
    /// Whether squeue printed the job's dependencies. It prints only those that are still unfulfilled.
    pub has_listed_dependency: bool,
}

/// Turns squeue's `afterok:16(unfulfilled),afterany:3_*(unfulfilled)` into a `depends_on`. Returns `None` for a
/// dependency that has failed, or that the key cannot express.
pub(super) fn depends_on(text: &str) -> Option<String> {
    let conditions = text.split(',').map(|condition| {
        let (kind, ids) = condition.trim_end_matches("(unfulfilled)").split_once(':')?;
        let ids = ids.replace("_*", "");
        let is_plain = ids.chars().all(|c| c.is_ascii_digit() || "_:".contains(c));
        (is_plain && ["after", "afterany", "afterok", "afternotok"].contains(&kind))
            .then(|| format!("{kind}:{ids}"))
    });
    conditions.collect::<Option<Vec<_>>>().map(|conditions| conditions.join(","))
}

/// Returns the id of a task's array, or of a heterogeneous job's leader, or else the id itself.
fn stem(id: &str) -> &str {
    id.split(['_', '+']).next().unwrap_or(id)
}

/// Returns the jobs that are kept. The others are counted in `skipped`, and listed in the cluster. `ending` has the ids
/// of the jobs that squeue showed as completing or as ended.
pub(super) fn select(
    mut queue: Vec<QueuedJob>,
    ending: &[String],
    skipped: &mut SkippedJobs,
    cluster: &mut ImportedCluster,
) -> Vec<Job> {
    infer_array_limits(&mut queue);
    let limits = declared_limits(&cluster.slurm);
    let (mut jobs, mut left_out, mut listed) = (Vec::new(), Vec::new(), Vec::new());
    let ids = queue.iter().map(|queued| &queued.job.id).chain(ending);
    let known = BTreeSet::from_iter(ids.flat_map(|id| [id.clone(), stem(id).to_owned()]));
    for queued in queue {
        let conditions = queued.job.text("depends_on").filter(|_| queued.has_listed_dependency);
        let needs_unknown =
            conditions.is_some_and(|text| dependencies(text).any(|(_, id)| !known.contains(id)));
        match obstacle(&queued, &limits, cluster).or(needs_unknown.then_some(NEEDS_LEFT_OUT)) {
            Some(cause) => {
                listed.push(queued.job.left_out(cause));
                left_out.push(queued.job);
            }
            None => jobs.push(queued.job),
        }
    }
    // In a scenario, a dependency on a job that is not there counts as met.
    while !left_out.is_empty() {
        let gone = BTreeSet::from_iter(left_out.iter().flat_map(|job| [&*job.id, stem(&job.id)]));
        let needs_one = |job: &mut Job| {
            let is_part = job.id.contains('+') && job.hosts.is_empty() && gone.contains(stem(&job.id));
            is_part
                || job
                    .text("depends_on")
                    .is_some_and(|text| dependencies(text).any(|(_, id)| gone.contains(id)))
        };
        left_out = jobs.extract_if(.., needs_one).collect();
        listed.extend(left_out.iter().map(|job| job.left_out(NEEDS_LEFT_OUT)));
    }
    for job in listed {
        skipped.add(job.cause);
        cluster.left_out.push(job);
    }
    jobs
}

/// Gives all tasks of an array its limit. `squeue -r` may not print the `%`, but an array that has a task waiting on it
/// has just that many running. That also shows a limit that has been raised since the submit.
fn infer_array_limits(queue: &mut [QueuedJob]) {
    #[derive(Default)]
    struct Array {
        stated: Option<i64>,
        is_at_limit: bool,
        running: i64,
    }
    let mut arrays = BTreeMap::<String, Array>::new();
    for QueuedJob { job, reason, .. } in queue.iter().filter(|queued| queued.job.id.contains('_')) {
        let array = arrays.entry(stem(&job.id).to_owned()).or_default();
        array.stated = array.stated.or(job.keys.get("array_limit").and_then(Value::as_integer));
        array.is_at_limit |= is_listed("JobArrayTask*", reason);
        array.running += i64::from(!job.hosts.is_empty());
    }
    for QueuedJob { job, .. } in queue.iter_mut().filter(|queued| queued.job.id.contains('_')) {
        let Array { stated, is_at_limit, running } = &arrays[stem(&job.id)];
        if let Some(limit) = (*stated).max((*is_at_limit && *running > 0).then_some(*running)) {
            job.set("array_limit", limit);
        }
    }
}

/// A limit that the scenario enforces, by the reason of a job that it holds.
struct DeclaredLimit<'a> {
    reason: &'static str,
    /// The name of the QOS that has the limit, or `None` for a limit of an association.
    qos: Option<&'a str>,
    is_per_user: bool,
}

fn declared_limits(slurm: &Table) -> Vec<DeclaredLimit<'_>> {
    let of_qos = tables(slurm, "qos").map(|(name, table)| (Some(name.as_str()), table));
    let mut declared = Vec::new();
    for (qos, table) in of_qos.chain(association_tables(slurm).map(|table| (None, table))) {
        let owner = if qos.is_some() { LimitOwner::Qos } else { LimitOwner::Association };
        let mut limits = table.clone();
        limits.retain(|name, _| LIMIT_KEYS.iter().any(|key| key.owner == owner && key.name == name));
        for limit in read_limits(&limits, owner, &[]).unwrap_or_default() {
            // A budget holds a job only if the scenario knows what has been spent.
            let is_known = match limit.key.quantity {
                Quantity::UsedWall => false,
                Quantity::UsedMinutes => {
                    qos.is_none() && association_tables(slurm).any(|it| it.contains_key("GrpTRESRaw"))
                }
                _ => true,
            };
            if is_known {
                let is_per_user = limit.key.scope == LimitScope::User;
                declared.push(DeclaredLimit { reason: limit.reason, qos, is_per_user });
            }
        }
    }
    declared
}

/// Returns why a job is left out, in words that follow a count of jobs.
fn obstacle(
    QueuedJob { job, reason, .. }: &QueuedJob,
    limits: &[DeclaredLimit<'_>],
    cluster: &ImportedCluster,
) -> Option<&'static str> {
    let word = reason.split([' ', ',', ')']).next().unwrap_or_default();
    // A narrow column cuts a reason short.
    let is = |names: &str| {
        let mut names = names.split_whitespace();
        names.any(|name| name.eq_ignore_ascii_case(word) || (word.len() >= 8 && name.starts_with(word)))
    };
    let names = Vec::from_iter(job.partition.iter().flat_map(|list| list.split(',')));
    let partitions =
        || tables(&cluster.slurm, "partitions").filter(|(name, _)| names.contains(&name.as_str()));
    let partition_has =
        |keys: &[&str]| partitions().any(|(_, rules)| keys.iter().any(|key| rules.contains_key(*key)));
    let unless = |is_given: bool, cause| (!is_given).then_some(cause);
    let applies = |limit: &DeclaredLimit<'_>| {
        let is_own = match limit.qos {
            Some(qos) => {
                job.text("qos") == Some(qos)
                    || partitions().any(|(_, rules)| rules.get("QOS").and_then(Value::as_str) == Some(qos))
            }
            None => job.keys.contains_key("tenant"),
        };
        is_own && is(limit.reason) && (!limit.is_per_user || job.keys.contains_key("user"))
    };
    match () {
        () if word.is_empty() || is(ORDINARY) => None,
        () if ["held", "hold"].iter().any(|part| reason.to_ascii_lowercase().contains(part)) => Some("held"),
        () if is("Dependency") => unless(job.keys.contains_key("depends_on"), NO_DEPENDENCY),
        () if is("DependencyNeverSatisfied") => Some("whose dependency can never be met"),
        () if is("BeginTime") => {
            unless(job.keys.contains_key("begin_after"), "waiting for a date that the files do not give")
        }
        () if is("JobArrayTaskLimit") => unless(job.keys.contains_key("array_limit"), NO_LIMIT),
        () if is("Reservation") => unless(
            job.text("reservation").is_some_and(|name| cluster.reservations.contains_key(name)),
            NO_LIMIT,
        ),
        () if is("PartitionTimeLimit") => unless(partition_has(&["MaxTime"]), NO_LIMIT),
        () if is("PartitionNodeLimit") => unless(partition_has(&["MinNodes", "MaxNodes"]), NO_LIMIT),
        () if is("PartitionDown PartitionInactive") => unless(partition_has(&["State"]), NO_LIMIT),
        () => unless(limits.iter().any(applies), NO_LIMIT),
    }
}
