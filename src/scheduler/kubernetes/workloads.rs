//! The workloads that wait or run. A *workload* is what Kueue admits as one: a job, or all jobs of one `part_of`.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::sync::Arc;

use slab::Slab;
use smallvec::SmallVec;

use super::classes::{Class, ClassId, Classes, FlavorChoice};
use super::queue::{Ticket, WorkloadId};
use super::quotas::Charges;
use crate::base::growing::grown;
use crate::base::units::Time;
use crate::fit::NeedId;
use crate::rules::kubernetes::{ClusterQueue, HolderId, KubernetesConfig};
use crate::scheduler::ClusterView;
use crate::workload::JobId;

/// One job of a workload. The members are in the order of their class's PodSets.
#[derive(Clone)]
pub(super) struct Member {
    pub job: JobId,
    /// Whether the job was at work when the scheduler last looked, or has been told to start.
    pub is_running: bool,
    /// Empty unless the workload is admitted.
    pub flavors: FlavorChoice,
}

/// What workloads have in common if they would be bound alike.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct BindingKey {
    pub class: ClassId,
    /// What each member waits for, if anything, and in which flavors.
    pub members: SmallVec<[(Option<NeedId>, FlavorChoice); 1]>,
}

#[derive(Clone, PartialEq)]
pub(super) enum Stage {
    /// In its ClusterQueue, with `Workload::ticket`.
    Pending,
    /// Out of its ClusterQueue until `Workload::deadline`, since its pods found no nodes.
    BackingOff,
    /// In kube-scheduler's queue.
    Binding(BindingKey, Ticket),
    /// In no queue.
    Settled,
}

/// The quota that a workload holds.
#[derive(Clone)]
pub(super) struct Admission {
    pub charges: Charges,
    pub since: Time,
    /// Whether the workload has been preempted, and is about to give its quota back.
    pub is_evicted: bool,
}

#[derive(Clone)]
pub(super) struct Workload {
    pub class: ClassId,
    pub members: SmallVec<[Member; 1]>,
    /// The workload's place in its ClusterQueue, which it keeps if it is preempted.
    pub ticket: Ticket,
    /// Kueue preempts workloads that it has admitted in the same second in the order of their random UIDs. Here the
    /// oldest goes first.
    tie_break: u64,
    pub stage: Stage,
    pub admission: Option<Admission>,
    /// When the time for its pods to find nodes is up, or its backoff ends.
    pub deadline: Option<Time>,
    /// How often that time has been up.
    pub requeues: u64,
    /// How often its victims have been admitted again ahead of it, and until when it therefore preempts nobody.
    pub loops: u32,
    pub rests_until: Time,
}

/// Admitted workloads are preempted in this order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct VictimKey {
    /// Workloads that are on their way out already go first.
    pub is_staying: bool,
    pub priority: i32,
    admitted: Reverse<Time>,
    tie_break: u64,
    pub workload: WorkloadId,
}

#[derive(Clone)]
pub(super) struct Workloads {
    pub config: Arc<KubernetesConfig>,
    pub classes: Classes,
    all: Slab<Workload>,
    /// Indexed by job.
    workload_of: Vec<Option<WorkloadId>>,
    /// Indexed by queue. It is kept only if some queue preempts.
    admitted: Vec<BTreeSet<VictimKey>>,
    deadlines: BTreeSet<(Time, u64, WorkloadId)>,
    last_serial: u64,
}

impl Workloads {
    pub fn new(config: Arc<KubernetesConfig>) -> Self {
        let queues = &config.kueue.queues;
        Self {
            admitted: vec![
                BTreeSet::new();
                if queues.iter().any(ClusterQueue::preempts) { queues.len() } else { 0 }
            ],
            config,
            classes: Classes::default(),
            all: Slab::new(),
            workload_of: Vec::new(),
            deadlines: BTreeSet::new(),
            last_serial: 0,
        }
    }

    /// Makes a workload of these jobs, which is in no queue yet.
    pub fn add(&mut self, jobs: &[JobId], cluster: ClusterView<'_>) -> WorkloadId {
        let (id, class) = (
            WorkloadId::new(self.all.vacant_key()),
            self.classes.of(jobs.iter().copied(), &self.config, cluster),
        );
        let ticket = self.ticket(id, self.classes[class].priority, cluster.now);
        let member = |&job: &JobId| Member {
            job,
            is_running: cluster.state.is_at_work(job),
            flavors: FlavorChoice::new(),
        };
        let members = jobs.iter().map(member).collect();
        // The workloads that run at time 0 were admitted one after another, in the order of the input.
        let has_begun = jobs.iter().any(|&job| cluster.state.is_at_work(job));
        let tie_break = if has_begun { u64::MAX - ticket.serial } else { ticket.serial };
        self.all.insert(Workload {
            tie_break,
            class,
            members,
            ticket,
            stage: Stage::Settled,
            admission: None,
            deadline: None,
            requeues: 0,
            loops: 0,
            rests_until: Time::ZERO,
        });
        jobs.iter().for_each(|job| *grown(&mut self.workload_of, job.index()) = Some(id));
        id
    }

    /// Drops the members for which `has_ended` holds, and the workload with the last of them. Returns whether any are
    /// left. The workload may be in no queue, and hold no quota.
    pub fn retain(
        &mut self,
        id: WorkloadId,
        has_ended: impl Fn(JobId) -> bool,
        cluster: ClusterView<'_>,
    ) -> bool {
        let workload = &mut self.all[id.index()];
        for member in workload.members.iter().filter(|member| has_ended(member.job)) {
            self.workload_of[member.job.index()] = None;
        }
        workload.members.retain(|member| !has_ended(member.job));
        if workload.members.is_empty() {
            self.set_deadline(id, None);
            self.all.remove(id.index());
            return false;
        }
        workload.class =
            self.classes.of(workload.members.iter().map(|member| member.job), &self.config, cluster);
        true
    }

    pub fn of_job(&self, job: JobId) -> Option<WorkloadId> {
        *self.workload_of.get(job.index())?
    }

    pub fn all(&self) -> impl Iterator<Item = (WorkloadId, &Workload)> {
        self.all.iter().map(|(index, workload)| (WorkloadId::new(index), workload))
    }

    pub fn class(&self, id: WorkloadId) -> &Class {
        &self.classes[self[id].class]
    }

    /// The queue of a workload that Kueue manages.
    pub fn queue(&self, id: WorkloadId) -> HolderId {
        self.class(id).queue.expect("only a workload with a queue is admitted")
    }

    pub fn rules(&self, queue: HolderId) -> &ClusterQueue {
        &self.config.kueue.queues[queue.index()]
    }

    /// A place behind all others of this priority.
    pub fn ticket(&mut self, workload: WorkloadId, priority: i32, now: Time) -> Ticket {
        Ticket { priority: Reverse(priority), since: now, serial: self.next_serial(), workload }
    }

    fn next_serial(&mut self) -> u64 {
        self.last_serial += 1;
        self.last_serial
    }

    /// What a workload takes in the flavors of its members.
    pub fn charges(&self, id: WorkloadId) -> Charges {
        let mut charges = Charges::default();
        for (member, pod_set) in self[id].members.iter().zip(&self.class(id).pod_sets) {
            charges.add(&pod_set.charges(&member.flavors));
        }
        charges
    }

    /// Replaces a workload's admission, and returns the old one.
    pub fn set_admission(&mut self, id: WorkloadId, admission: Option<Admission>) -> Option<Admission> {
        let (queue, priority) = (self.queue(id), self.class(id).priority);
        let workload = &mut self.all[id.index()];
        if let Some(admitted) = self.admitted.get_mut(queue.index()) {
            let key = |it: &Admission| VictimKey {
                is_staying: !it.is_evicted,
                priority,
                admitted: Reverse(it.since),
                tie_break: workload.tie_break,
                workload: id,
            };
            if let Some(before) = &workload.admission {
                admitted.remove(&key(before));
            }
            admitted.extend(admission.as_ref().map(key));
        }
        std::mem::replace(&mut workload.admission, admission)
    }

    /// Marks an admitted workload as preempted, and returns whether it was not so before.
    pub fn mark_evicted(&mut self, id: WorkloadId) -> bool {
        let Some(admission) = self[id].admission.clone().filter(|it| !it.is_evicted) else { return false };
        self.set_admission(id, Some(Admission { is_evicted: true, ..admission }));
        true
    }

    /// A queue's admitted workloads, in the order in which they are preempted.
    pub fn admitted(&self, queue: HolderId) -> impl Iterator<Item = (VictimKey, &Admission)> {
        self.admitted[queue.index()]
            .iter()
            .filter_map(|&key| Some((key, self[key.workload].admission.as_ref()?)))
    }

    pub fn set_deadline(&mut self, id: WorkloadId, deadline: Option<Time>) {
        let workload = &mut self.all[id.index()];
        if let Some(time) = std::mem::replace(&mut workload.deadline, deadline) {
            self.deadlines.remove(&(time, workload.ticket.serial, id));
        }
        self.deadlines.extend(deadline.map(|time| (time, workload.ticket.serial, id)));
    }

    pub fn next_deadline(&self) -> Option<(Time, WorkloadId)> {
        self.deadlines.first().map(|&(time, _, id)| (time, id))
    }
}

impl std::ops::Index<WorkloadId> for Workloads {
    type Output = Workload;

    fn index(&self, id: WorkloadId) -> &Workload {
        &self.all[id.index()]
    }
}

impl std::ops::IndexMut<WorkloadId> for Workloads {
    fn index_mut(&mut self, id: WorkloadId) -> &mut Workload {
        &mut self.all[id.index()]
    }
}
