//! Joins the records into submissions. A Workload stands for its Jobs and pods. Other pods are joined by their gang or
//! their owner, and a Job stands for its pods only where those are missing.

use std::collections::{BTreeSet, VecDeque};
use std::rc::Rc;

use indexmap::IndexMap;
use itertools::Itertools;
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

use super::early_ends::is_well_before;
use super::owners::{self, Parents};
use super::pod_groups::{PodGroup, PodGroups};
use super::records::{Kind, Record};
use super::resources::is_gpu;
use super::submission::{EarlierRun, End, Evictions, Name, Pods, Stage, Submission, UnixTime};
use super::template::Template;
use crate::base::error::Result;
use crate::base::limits;

/// A job's first pods are made within this time of its start. Later ones replace or follow them.
const FIRST_PODS_SECONDS: u32 = 60;

/// What makes pods one job. Groups of different sorts may have the same name.
#[derive(Clone, PartialEq, Eq, Hash)]
enum Group {
    Workload(String),
    Gang { name: String, replica_key: Option<String> },
    Family(String),
    Job { name: Name, uid: Option<u64> },
}

impl Group {
    fn name(&self) -> Name {
        match self {
            Self::Gang { name, replica_key: Some(key) } => format!("{name}/{key}").into(),
            Self::Workload(name) | Self::Family(name) | Self::Gang { name, .. } => name.as_str().into(),
            Self::Job { name, .. } => name.clone(),
        }
    }
}

fn pod_group<'a>(record: &Record, groups: &'a PodGroups) -> Option<&'a PodGroup> {
    groups.get(&format!("{}/{}", record.job.namespace, record.membership.pod_group.as_ref()?))
}

/// Whether a record names a gang. A PodGroup that no file gives is taken for one.
fn is_in_gang(record: &Record, groups: &PodGroups) -> bool {
    record.membership.pod_group.is_some()
        && pod_group(record, groups).is_none_or(|group| group.min_count > 1 || group.topology.has_level())
}

/// Returns the group of a pod or a Job that has no Workload, or `None` if each pod is a job of its own.
fn group_of(record: &Record, groups: &PodGroups) -> Option<Group> {
    let (membership, rules) = (&record.membership, &record.job.pods[0].template.rules);
    if let Some(name) = &membership.workload {
        return Some(Group::Workload(name.clone()));
    }
    if let Some(name) = membership.pod_group.clone().filter(|_| is_in_gang(record, groups)) {
        return Some(Group::Gang { name, replica_key: membership.replica_key.clone() });
    }
    if let Some(name) = &membership.family {
        return Some(Group::Family(name.clone()));
    }
    let is_coupled = record.job.queueing.is_kueue()
        || membership.is_distributed
        || rules.has_own_affinity
        || rules.topology.has_level();
    match record.owners.iter().find(|owner| &*owner.kind == "Job") {
        _ if !is_coupled => None,
        _ if record.kind == Kind::Job => Some(Group::Job { name: record.job.name.clone(), uid: record.uid }),
        owner => owner.map(|owner| Group::Job { name: owner.name.clone(), uid: owner.uid }),
    }
}

/// Joins all records. The submissions are in the order of their first records.
pub(super) fn submissions(mut records: Vec<Record>, groups: &PodGroups) -> Result<Vec<Submission>> {
    let parents = owners::find(&records);
    let jobs_with_pods = inherit_from_jobs(&mut records, &parents);
    let (mut joined, mut workload_places) = (Vec::with_capacity(records.len()), FxHashMap::default());
    let parent_workloads = FxHashSet::from_iter(parents.iter().filter_map(|parents| parents.workload));
    let mut children = IndexMap::<_, Vec<_>, FxBuildHasher>::default();
    let mut members = IndexMap::<_, Vec<_>, FxBuildHasher>::default();
    let mut lone = Vec::new();
    for (position, record) in records.into_iter().enumerate() {
        match (record.kind, parents[position].workload) {
            (Kind::Workload, _) => {
                workload_places
                    .extend(parent_workloads.contains(&position).then_some((position, joined.len())));
                joined.push(record.job);
            }
            (_, Some(workload)) => children.entry(workload).or_default().push(record),
            (Kind::Job, None) if jobs_with_pods.contains(&position) => {}
            (_, None) => match group_of(&record, groups) {
                Some(group) => members.entry((record.job.namespace.clone(), group)).or_default().push(record),
                None => lone.push(record),
            },
        }
    }
    for (workload, children) in children {
        attach(&mut joined[workload_places[&workload]], children, groups);
    }
    for ((_, group), members) in members {
        // A Job with a uid is one job, even while it has no pod.
        let is_one = matches!(group, Group::Job { uid: Some(_), .. });
        for wave in if is_one { vec![members] } else { waves(members) } {
            join_group(&group, wave, groups, &mut joined);
        }
    }
    add_lone(lone, groups, &mut joined)?;
    Ok(joined)
}

/// Gives each pod what only its Job says, and returns the positions of the Jobs that have pods.
fn inherit_from_jobs(records: &mut [Record], parents: &[Parents]) -> FxHashSet<usize> {
    let mut jobs_with_pods = FxHashSet::default();
    for (pod, job) in parents.iter().enumerate().filter_map(|(pod, parents)| Some((pod, parents.job?))) {
        jobs_with_pods.insert(job);
        let Ok([Record { job: pod, admission, .. }, Record { job, .. }]) =
            records.get_disjoint_mut([pod, job])
        else {
            continue;
        };
        if pod.queueing != job.queueing {
            pod.queueing = Rc::new(pod.queueing.or(&job.queueing));
        }
        // Kueue makes a Job wait before it has pods.
        if job.queueing.is_kueue()
            && pod.created <= job.started.map(|start| start.saturating_add(FIRST_PODS_SECONDS))
        {
            pod.created = job.created.or(pod.created);
        } else if job.queueing.is_kueue() {
            *admission = job.created.zip(job.started).map(Into::into);
        }
        pod.limit_time(job.time_limit);
        pod.omissions.extend(job.omissions.iter().cloned());
    }
    jobs_with_pods
}

/// Returns when a record ended, or the end of all time.
fn end_of(record: &Record) -> UnixTime {
    record.job.ended.filter(|_| record.job.is_finished()).unwrap_or(UnixTime::MAX)
}

/// Splits a group's records into the times that it was there, since a job may be restarted, or its name used again.
fn waves(mut members: Vec<Record>) -> Vec<Vec<Record>> {
    members.sort_by_key(|record| record.job.created);
    let (mut waves, mut end) = (Vec::<Vec<Record>>::new(), 0);
    for record in members {
        let is_new = record.job.created.is_some_and(|created| created >= end);
        end = end.max(end_of(&record));
        match waves.last_mut() {
            Some(wave) if !is_new || wave[0].job.created == record.job.created => wave.push(record),
            _ => waves.push(vec![record]),
        }
    }
    waves
}

/// Leaves out each pod that only took the place of one that had ended, since the job was no larger for it. Each
/// pod that is left gets the end of the last one in its place.
fn without_replacements(mut pods: Vec<Record>) -> Vec<Record> {
    pods.sort_by_key(|pod| pod.job.started.unwrap_or(UnixTime::MAX));
    // For each sort of pod, the end and the start of the last pod in each place, and that place in `first_pods`.
    let mut places = FxHashMap::<_, BTreeSet<(UnixTime, UnixTime, usize)>>::default();
    let mut first_pods = Vec::new();
    for pod in pods {
        let own = &pod.job.pods[0];
        let places = places.entry((own.set.clone(), own.template.resources.containers.clone())).or_default();
        let start = pod.job.started.unwrap_or(UnixTime::MAX - 1);
        let vacated = places.range(..(start, start, 0)).next_back().copied();
        let place = vacated.and_then(|last| places.take(&last)).map_or(first_pods.len(), |(.., place)| place);
        places.insert((end_of(&pod), start, place));
        // A deleted pod may have run until it was missed.
        let end = pod.job.missed.or(pod.job.ended).filter(|_| pod.job.is_finished());
        first_pods.extend(vacated.is_none().then_some(pod));
        first_pods[place].job.pods[0].end = end.map_or(End::WithJob, End::At);
    }
    first_pods
}

/// Returns when the last of a job's first pods was bound, or `None` if one of them was not. A pod that was made well
/// after the job's admission, and after all older pods were bound, stands for one that has been deleted.
fn start_of(pods: &[Record], admitted: Option<UnixTime>) -> Option<UnixTime> {
    let mut latest = admitted;
    for pod in pods.iter().map(|pod| &pod.job).sorted_by_key(|pod| pod.created) {
        if latest.is_some_and(|latest| pod.created > Some(latest.saturating_add(FIRST_PODS_SECONDS))) {
            break;
        }
        latest = latest.max(Some(pod.started?));
    }
    latest
}

/// Makes one submission of the pods or Jobs of a group. Pods beyond a gang's minimum are jobs of their own.
fn join_group(group: &Group, members: Vec<Record>, groups: &PodGroups, joined: &mut Vec<Submission>) {
    let (pod_group, is_gang) = (pod_group(&members[0], groups), is_in_gang(&members[0], groups));
    let mut job = Submission { name: group.name(), is_gang, pods: Vec::new(), ..members[0].job.clone() };
    job.ended =
        members.iter().map(|member| member.job.ended).collect::<Option<Vec<_>>>().into_iter().flatten().max();
    let stages = Vec::from_iter(members.iter().map(|member| member.job.stage));
    let last = members
        .iter()
        .max_by_key(|member| (end_of(member), member.job.stage != Stage::Finished("completed")));
    job.missed = last.and_then(|last| last.job.missed);
    job.stage = stages
        .into_iter()
        .find(|it| matches!(it, Stage::Held(_) | Stage::Queued))
        .or(last.map(|it| it.job.stage))
        .unwrap_or(job.stage);
    let mut members = without_replacements(members);
    members.sort_by_key(|member| member.job.hosts().next().is_none());
    let size: u64 = members.iter().map(|member| member.job.pod_count()).sum();
    let min_count = pod_group.map_or(0, |group| u64::from(group.min_count));
    if matches!(group, Group::Gang { .. }) && (1..size).contains(&min_count) {
        if pod_group.is_some_and(|group| group.topology.has_level()) || members.len() as u64 != size {
            job.omissions.push("Elastic jobs".to_owned());
        } else {
            joined.extend(members.drain(min_count as usize..).map(|pod| alone(pod, groups)));
        }
    }
    let has_started =
        members.iter().any(|member| member.job.started.is_some() || member.job.hosts().next().is_some());
    if size < min_count && !has_started && !job.is_finished() {
        job.stage = Stage::Held("with fewer pods than their gang needs");
    }
    // If none of the first pods is left, their Job tells when they came.
    let admission = members.iter().map(|member| member.admission).min().flatten();
    job.created = admission.map(|[created, _]| created).or(job.created);
    job.started = start_of(&members, admission.map(|[_, admitted]| admitted));
    let sizes = members.iter().filter_map(job_name).counts();
    let job_size = sizes.into_values().max().map(|pods| pods as u32);
    for member in members {
        let name = job_name(&member).cloned();
        let size = if member.kind == Kind::Job { Some(member.job.pod_count() as u32) } else { job_size };
        if member.job.queueing != job.queueing {
            job.queueing = Rc::new(job.queueing.or(&member.job.queueing));
        }
        job.pods.extend(member.job.pods.into_iter().map(|pods| of_one_job(pods, name.clone(), size)));
    }
    if let Some(group) = pod_group {
        group.apply(&mut job);
    }
    joined.push(job);
}

/// Returns the name of the Job that a record is, or is a pod of.
fn job_name(record: &Record) -> Option<&Name> {
    match record.kind {
        Kind::Job => Some(&record.job.name),
        _ => record.owners.iter().find(|owner| &*owner.kind == "Job").map(|owner| &owner.name),
    }
}

/// Completes the rules of pods that refer to the one Job of a JobSet that they belong to, which has `size` pods.
pub(super) fn of_one_job(mut pods: Pods, name: Option<Name>, size: Option<u32>) -> Pods {
    let rules = &pods.template.rules;
    if let Some(name) =
        name.filter(|_| rules.has_own_affinity && rules.topology.has_level() && !rules.topology.is_for_kueue)
    {
        pods.set = name;
    }
    if rules.topology.slices.iter().any(|slices| slices.size.is_none()) {
        for slices in &mut Rc::make_mut(&mut pods.template.rules).topology.slices {
            slices.size = slices.size.or(size);
        }
    }
    pods
}

/// Makes a job of a pod that belongs to no group.
fn alone(record: Record, groups: &PodGroups) -> Submission {
    let group = pod_group(&record, groups);
    let mut job = record.job;
    if let Some(group) = group {
        group.apply(&mut job);
    }
    let rules = &job.pods[0].template.rules;
    // The pods that such an affinity selects are other jobs here.
    if rules.has_own_affinity {
        job.omissions.push(if rules.one_per_node { "Pod anti-affinity" } else { "Pod affinity" }.to_owned());
    }
    job
}

/// Adds a job for each independent pod. A pod that was evicted and the pod that its owner made in its place are one job.
fn add_lone(mut lone: Vec<Record>, groups: &PodGroups, joined: &mut Vec<Submission>) -> Result<()> {
    lone.sort_by_key(|record| record.job.created);
    // For each owner, the places in `joined` of its evicted pods, with when they were evicted.
    let mut evicted = FxHashMap::<_, VecDeque<(usize, UnixTime)>>::default();
    for record in lone {
        let owner = record.owners.first().map(|it| (record.job.namespace.clone(), it.name.clone(), it.uid));
        let disrupted = record.disrupted.filter(|_| record.job.is_finished() && record.job.started.is_some());
        let mut job = alone(record, groups);
        let count = job.pods[0].count;
        if count > 1 {
            limits::JOBS.check(joined.len() as u64 + u64::from(count))?;
            job.pods[0].count = 1;
            joined.extend(
                (1..=count).map(|number| Submission {
                    name: format!("{}/{number}", job.name).into(),
                    ..job.clone()
                }),
            );
            continue;
        }
        let earlier =
            owner.as_ref().and_then(|owner| evicted.get_mut(owner)).filter(|_| job.started.is_some());
        let place =
            match earlier.and_then(|earlier| earlier.pop_front_if(|(_, time)| Some(*time) <= job.created)) {
                Some((place, _)) => {
                    continue_as(&mut joined[place], job);
                    place
                }
                None => {
                    joined.push(job);
                    joined.len() - 1
                }
            };
        if let Some((owner, time)) = owner.zip(disrupted) {
            evicted.entry(owner).or_default().push_back((place, time));
        }
    }
    Ok(())
}

/// Makes an evicted job's run an earlier one, and that of `next` its last.
fn continue_as(job: &mut Submission, next: Submission) {
    let mut evictions: Box<Evictions> = job.evictions.take().unwrap_or_default();
    if let Some((start, end)) = job.started.zip(job.ended) {
        evictions.runs.push(EarlierRun { start, end, hosts: job.hosts().cloned().collect() });
    }
    *job = Submission { name: job.name.clone(), created: job.created, evictions: Some(evictions), ..next };
}

/// Adds to a Workload what its Jobs and pods know: the nodes, the requests as they really are, and when the last pod
/// was bound. The selectors stay those of the Workload, since Kueue adds its own choices to those of the pods.
fn attach(workload: &mut Submission, children: Vec<Record>, groups: &PodGroups) {
    if children.iter().any(|child| child.membership.pod_group.is_some()) {
        workload.is_gang = children.iter().any(|child| is_in_gang(child, groups));
    }
    let (mut pods, jobs): (Vec<_>, Vec<_>) = children.into_iter().partition(|child| child.kind == Kind::Pod);
    if let [job] = &jobs[..] {
        workload.limit_time(job.job.time_limit);
    }
    // A pod that had ended by the last admission belongs to an earlier run, as do all that ended if the Workload waits.
    let waits = matches!(workload.stage, Stage::Queued | Stage::Held(_)).then_some(UnixTime::MAX - 1);
    pods.retain(|pod| workload.started.or(waits).is_none_or(|start| end_of(pod) > start));
    if pods.iter().any(|pod| matches!(pod.job.stage, Stage::Held(_))) && !workload.is_finished() {
        workload.stage = Stage::Held("with a scheduling gate");
    }
    let last_end = pods.iter().map(end_of).max();
    // Pods that were all made at once may have run one after another, for lack of nodes.
    let first_until = workload.started.map(|start| start.saturating_add(FIRST_PODS_SECONDS));
    let completed = pods.iter().filter(|pod| pod.job.stage == Stage::Finished("completed"));
    let has_all = workload.is_finished()
        && completed.filter(|pod| pod.job.created <= first_until).count() as u64 >= workload.pod_count();
    let pods = without_replacements(pods);
    let mut by_set = vec![Vec::new(); workload.pods.len()];
    for pod in &pods {
        if let Some(set) = set_of(&pod.job.pods[0], &workload.pods, &by_set) {
            by_set[set].push(pod);
        }
    }
    let is_bound = |pod: &&Record| pod.job.hosts().next().is_some();
    if !pods.iter().any(|pod| is_bound(&pod)) {
        return;
    }
    if !workload.is_finished() {
        workload.stage = Stage::Admitted;
    }
    let is_complete = workload.pods.iter().zip(&by_set).all(|(set, own)| own.len() >= set.count as usize);
    if is_complete && workload.started.is_some() {
        workload.started = workload.started.max(start_of(&pods, workload.started));
    } else if workload.is_finished() && workload.started.is_none() {
        // The Workload was evicted before its end, so only its pods tell when it ran.
        workload.started = start_of(&pods, None);
        workload.ended = workload.ended.min(last_end);
    }
    let run = workload.started.zip(workload.ended);
    let is_early = |pod: &&Record| match (pod.job.pods[0].end, run) {
        (End::At(own), Some((start, end))) => is_well_before(own, end, end.saturating_sub(start)),
        _ => false,
    };
    let is_finished = workload.is_finished();
    for (set, own) in std::mem::take(&mut workload.pods).into_iter().zip(by_set) {
        let bound = Vec::from_iter(own.iter().copied().filter(is_bound));
        let is_partial = own.len() < set.count as usize && (!has_all || own.is_empty());
        // Finished pods are deleted one by one, and a file may have only some of a job's.
        if is_partial && (is_finished || set.hosts.len() == set.count as usize) {
            let end = if own.iter().any(is_early) { End::Unknown } else { set.end };
            workload.pods.push(Pods { end, ..set });
            continue;
        }
        let unbound = if bound.len() == own.len() { 0 } else { set.count.saturating_sub(bound.len() as u32) };
        for pod in bound {
            let real = &pod.job.pods[0];
            let template = as_admitted(&set.template, &real.template);
            let (set, flavors) = (set.set.clone(), set.flavors.clone());
            workload.pods.push(Pods {
                set,
                template,
                count: 1,
                hosts: real.hosts.clone(),
                flavors,
                end: real.end,
            });
        }
        if unbound > 0 {
            workload.pods.push(Pods { count: unbound, hosts: Vec::new(), end: End::WithJob, ..set });
        }
    }
}

/// Adds to the template of a PodSet what the API server gave one of its pods: its requests, its priority, and its
/// tolerations of the taints that are named after GPUs.
fn as_admitted(set: &Template, pod: &Template) -> Template {
    let mut rules = set.rules.clone();
    if rules.priority.is_none()
        && pod.rules.priority.is_some_and(|it| it != 0 || rules.priority_class.is_some())
    {
        Rc::make_mut(&mut rules).priority = pod.rules.priority;
    }
    for toleration in pod.rules.tolerations.iter().filter(|it| is_gpu(&it.requirement.key)) {
        if !rules.tolerations.contains(toleration) {
            Rc::make_mut(&mut rules).tolerations.push(toleration.clone());
        }
    }
    Template { resources: pod.resources.clone(), rules }
}

/// Returns which PodSet a pod is of: by its name, or else the first with the same GPUs that lacks a pod.
fn set_of(pod: &Pods, sets: &[Pods], found: &[Vec<&Record>]) -> Option<usize> {
    let gpus = |pods: &Pods| -> f64 {
        pods.template
            .resources
            .containers
            .iter()
            .flat_map(|(_, own)| own.gpus())
            .map(|(_, count)| count)
            .sum()
    };
    sets.iter().position(|set| set.set == pod.set).or_else(|| {
        (0..sets.len())
            .min_by_key(|&set| (gpus(&sets[set]) != gpus(pod), found[set].len() >= sets[set].count as usize))
    })
}
