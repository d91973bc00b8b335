//! `Submission`: pods that are queued, started and evicted together. It is what a Workload, a Job, a gang or a single
//! pod comes to, and becomes one job of the scenario or several parts of one.

use std::rc::Rc;

use super::template::Template;

/// A text that many objects share, such as a namespace or the name of a node.
pub(super) type Name = Rc<str>;

/// A date, in seconds since 1970.
pub(super) type UnixTime = u32;

/// The queue that a job's labels or its Workload name.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub(super) struct Queueing {
    pub local_queue: Option<String>,
    pub cluster_queue: Option<String>,
    /// The name of a WorkloadPriorityClass.
    pub priority_class: Option<String>,
    /// The name of a Queue of Volcano or KAI.
    pub other_queue: Option<String>,
}

impl Queueing {
    pub fn is_kueue(&self) -> bool {
        self.local_queue.is_some() || self.cluster_queue.is_some()
    }

    /// Takes from `other` whatever this lacks.
    pub fn or(&self, other: &Self) -> Self {
        Self {
            local_queue: self.local_queue.clone().or(other.local_queue.clone()),
            cluster_queue: self.cluster_queue.clone().or(other.cluster_queue.clone()),
            priority_class: self.priority_class.clone().or(other.priority_class.clone()),
            other_queue: self.other_queue.clone().or(other.other_queue.clone()),
        }
    }
}

/// Equal pods of one PodSet.
#[derive(Clone)]
pub(super) struct Pods {
    /// The name of the PodSet, which is empty if there is none.
    pub set: Name,
    pub template: Template,
    pub count: u32,
    /// The node of each pod that has one.
    pub hosts: Vec<Name>,
    /// The flavors that Kueue assigned, with commas between them.
    pub flavors: Option<Name>,
    pub end: End,
}

/// When some pods gave up their nodes, along with all pods that took their places.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum End {
    WithJob,
    At(UnixTime),
    /// Some ended before the job did, and the files do not say when.
    Unknown,
}

/// The cause of `Stage::Held` for a Workload that has been deactivated.
pub(super) const INACTIVE: &str = "marked inactive";

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Stage {
    /// The job is in Kueue's queue.
    Queued,
    /// Nothing holds the job's pods back, and any number of them may be bound.
    Admitted,
    /// The job is in no queue. The text says why, and follows a count of jobs.
    Held(&'static str),
    /// The text is the job key `state`.
    Finished(&'static str),
}

/// A time that a job ran before it was evicted.
#[derive(Clone)]
pub(super) struct EarlierRun {
    pub start: UnixTime,
    pub end: UnixTime,
    pub hosts: Vec<Name>,
}

/// What the status of a job shows of its evictions.
#[derive(Clone, Default)]
pub(super) struct Evictions {
    /// All earlier runs, in order. The list is empty if they are not known.
    pub runs: Vec<EarlierRun>,
    /// The seconds of its time limit that the earlier runs used.
    pub seconds_used: u32,
    /// When Kueue evicted the job because its pods were not ready, which is then its place in the queue.
    pub timed_out: Option<UnixTime>,
    /// When the job lost its admission, if it has not been admitted again.
    pub evicted: Option<UnixTime>,
    /// When Kueue lets the job queue again, after its backoff.
    pub requeue_at: Option<UnixTime>,
    /// Whether the eviction was for reaching its time limit.
    pub is_out_of_time: bool,
    /// Whether it was the only eviction.
    pub is_first: bool,
}

#[derive(Clone)]
pub(super) struct Submission {
    pub namespace: Name,
    pub name: Name,
    pub queueing: Rc<Queueing>,
    /// The priority that Kueue gave the Workload.
    pub priority: Option<i32>,
    pub pods: Vec<Pods>,
    /// Whether the pods are bound all at once.
    pub is_gang: bool,
    pub stage: Stage,
    pub created: Option<UnixTime>,
    /// When the last run began.
    pub started: Option<UnixTime>,
    /// When the job ended, or when its pods are to be deleted.
    pub ended: Option<UnixTime>,
    /// When a snapshot found that the job had been deleted. It ends when an earlier one last saw it.
    pub missed: Option<UnixTime>,
    /// Whether `started` is when the job got its place, and not merely when its pods were made.
    pub is_wait_known: bool,
    /// In seconds.
    pub time_limit: Option<u32>,
    pub evictions: Option<Box<Evictions>>,
    /// The names for `[not_simulated]`, beside those of the pods.
    pub omissions: Vec<String>,
}

impl Submission {
    /// Makes a job that has no dates, and waits in the queue that it names.
    pub fn new(namespace: Name, name: Name, queueing: Rc<Queueing>, pods: Vec<Pods>) -> Self {
        Self {
            stage: if queueing.is_kueue() { Stage::Queued } else { Stage::Admitted },
            namespace,
            name,
            queueing,
            priority: None,
            pods,
            is_gang: false,
            created: None,
            started: None,
            ended: None,
            missed: None,
            is_wait_known: true,
            time_limit: None,
            evictions: None,
            omissions: Vec::new(),
        }
    }

    pub fn is_finished(&self) -> bool {
        matches!(self.stage, Stage::Finished(_))
    }

    pub fn hosts(&self) -> impl Iterator<Item = &Name> + Clone {
        self.pods.iter().flat_map(|pods| &pods.hosts)
    }

    pub fn pod_count(&self) -> u64 {
        self.pods.iter().map(|pods| u64::from(pods.count)).sum()
    }

    /// Lowers the time limit to `seconds`, if that is less.
    pub fn limit_time(&mut self, seconds: Option<u32>) {
        self.time_limit = self.time_limit.into_iter().chain(seconds).min();
    }
}
