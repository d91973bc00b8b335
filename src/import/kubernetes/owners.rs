//! Finds the Job and the Workload that a pod belongs to, so that none of the three is counted beside another.

use rustc_hash::FxHashMap;

use super::records::{Kind, Record};
use super::submission::UnixTime;

/// Stands for any kind of owner that is above a Job, such as a JobSet, where only the owner's name is known.
const ANY_KIND: &str = "";

/// A way to refer to an object, or to its owner.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Reference<'a> {
    namespace: &'a str,
    kind: &'a str,
    name: &'a str,
}

struct Entry {
    position: usize,
    has_uid: bool,
    /// The end of all time for an object that has not ended.
    ended: UnixTime,
}

/// Finds records by uid or by name. A name may be used again once its object is deleted.
#[derive(Default)]
struct Index<'a> {
    by_uid: FxHashMap<u64, usize>,
    /// Each list is in the order in which the objects ended.
    by_name: FxHashMap<Reference<'a>, Vec<Entry>>,
}

impl<'a> Index<'a> {
    fn add(
        &mut self,
        kind: &'a str,
        name: &'a str,
        uid: Option<u64>,
        (position, record): (usize, &'a Record),
    ) {
        self.by_uid.extend(uid.map(|uid| (uid, position)));
        let entry =
            Entry { position, has_uid: uid.is_some(), ended: record.job.ended.unwrap_or(UnixTime::MAX) };
        let reference = Reference { namespace: &record.job.namespace, kind, name };
        self.by_name.entry(reference).or_insert_with(|| Vec::with_capacity(1)).push(entry);
    }

    fn sort(&mut self) {
        for entries in self.by_name.values_mut() {
            entries.sort_by_key(|entry| entry.ended);
        }
    }

    /// Returns the position of the record that `from` refers to. Without uids, that is the first of the name which had
    /// not ended when `from` was created.
    fn find(&self, kind: &str, name: &str, uid: Option<u64>, from: &Record) -> Option<usize> {
        uid.and_then(|uid| self.by_uid.get(&uid).copied()).or_else(|| {
            let entries = self.by_name.get(&Reference { namespace: &from.job.namespace, kind, name })?;
            let entry = entries.get(entries.partition_point(|entry| Some(entry.ended) < from.job.created))?;
            (uid.is_none() || !entry.has_uid).then_some(entry.position)
        })
    }

    fn find_owner(&self, record: &Record) -> Option<usize> {
        record.owners.iter().find_map(|owner| self.find(&owner.kind, &owner.name, owner.uid, record))
    }

    /// Finds the Workload of a pod or a Job, in an index of Workloads by their own names and by their owners.
    fn find_workload(&self, record: &Record) -> Option<usize> {
        let membership = &record.membership;
        let kind = if record.kind == Kind::Pod { "Pod" } else { "Job" };
        // A RayJob owns the Workload, and names its RayCluster after itself.
        let ray_job = record.owners.iter().filter(|owner| &*owner.kind == "RayCluster");
        let ray_job =
            ray_job.filter_map(|owner| Some(owner.name.rsplit_once('-')?.0.trim_end_matches("-raycluster")));
        // The pods of other kinds of job show only that Kueue manages them, and that they are named after their job.
        let is_managed = record.job.queueing.is_kueue()
            || (record.kind == Kind::Pod && !record.job.pods[0].set.is_empty());
        let name = if is_managed { &*record.job.name } else { "" };
        let prefixes = name.rmatch_indices('-').map(|(end, _)| &name[..end]);
        let mut above = membership
            .family
            .as_deref()
            .into_iter()
            .chain(membership.app_wrapper.as_deref())
            .chain(ray_job)
            .chain(prefixes);
        (membership.workload.as_ref().and_then(|name| self.find("Workload", name, None, record)))
            .or_else(|| self.find(kind, &record.job.name, record.uid, record))
            .or_else(|| self.find_owner(record))
            .or_else(|| above.find_map(|name| self.find(ANY_KIND, name, None, record)))
    }
}

/// The positions of the records that one record belongs to.
#[derive(Clone, Copy, Default)]
pub(super) struct Parents {
    pub job: Option<usize>,
    pub workload: Option<usize>,
}

/// Returns the parents of each of `records`.
pub(super) fn find(records: &[Record]) -> Vec<Parents> {
    let of_kind = |kind| records.iter().enumerate().filter(move |(_, record)| record.kind == kind);
    let mut parents = vec![Parents::default(); records.len()];
    if records.iter().all(|record| record.kind == Kind::Workload) {
        return parents;
    }
    let (mut jobs, mut workloads) = (Index::default(), Index::default());
    for entry @ (_, job) in of_kind(Kind::Job) {
        jobs.add("Job", &job.job.name, job.uid, entry);
    }
    for entry @ (_, workload) in of_kind(Kind::Workload) {
        workloads.add("Workload", &workload.job.name, None, entry);
        for owner in &workload.owners {
            workloads.add(&owner.kind, &owner.name, owner.uid, entry);
            if !["Pod", "Job"].contains(&&*owner.kind) {
                workloads.add(ANY_KIND, &owner.name, None, entry);
            }
        }
    }
    jobs.sort();
    workloads.sort();
    for (position, job) in of_kind(Kind::Job) {
        parents[position].workload = workloads.find_workload(job);
    }
    for (position, pod) in of_kind(Kind::Pod) {
        let job = jobs.find_owner(pod);
        let workload = workloads.find_workload(pod).or_else(|| parents[job?].workload);
        parents[position] = Parents { job, workload };
        if let Some(job) = job {
            parents[job].workload = parents[job].workload.or(workload);
        }
    }
    parents
}
