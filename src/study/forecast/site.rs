//! What a forecast begins with: a real cluster at the moment of a snapshot. Earlier moments count back from that one.

use jiff::ZonedDateTime;

use crate::base::units::Time;
use crate::base::warning::Warning;
use crate::scenario::{JobKeys, Scenario};
use crate::workload::log::Log;

pub(crate) struct LiveSite {
    /// The nodes and the rules, without any job.
    pub scenario: Scenario,
    /// When the snapshot was taken, in the zone of the answer.
    pub date: Option<ZonedDateTime>,
    /// Whether that zone is known. If not, `date` is in UTC, and its clock reads as those of the files do.
    pub has_zone: bool,
    pub jobs: Vec<PresentJob>,
    pub left_out: Vec<LeftOutJob>,
    pub log: Log,
    pub warnings: Vec<Warning>,
}

/// A job that runs or waits.
pub(crate) struct PresentJob {
    pub id: String,
    /// The keys with which the job enters a run, apart from its duration.
    pub keys: JobKeys,
    pub is_waiting: bool,
    /// The most that the job may still run.
    pub time_left: Option<Time>,
    pub past: JobPast,
}

/// What the files say of a job's life so far. A field is `None` if they do not say, or if it has yet to happen.
#[derive(Clone, Default)]
pub(crate) struct JobPast {
    pub submitted: Option<Time>,
    pub eligible: Option<Time>,
    /// How long the job has run.
    pub elapsed: Option<Time>,
    /// The limit that the job was submitted with.
    pub time_limit: Option<Time>,
    /// Why the job waits, as `squeue` puts it.
    pub reason: Option<String>,
    /// Whether the job is a pod that runs until it is deleted, such as one of a Deployment.
    pub is_service: bool,
}

/// A waiting job that cannot be simulated.
pub(crate) struct LeftOutJob {
    pub id: String,
    pub user: Option<String>,
    pub tenant: Option<String>,
    pub gpus: Option<f64>,
    pub reason: Option<String>,
    /// Why the job is left out, in words that follow a count of jobs.
    pub cause: &'static str,
}

impl PresentJob {
    /// The id of the workload that the job is a part of, or else its own.
    pub fn whole_id(&self) -> &str {
        self.keys.terms.part_of.as_deref().unwrap_or(&self.id)
    }
}

/// Returns a job's user, or under Kubernetes the namespace that its id begins with.
pub(super) fn owner<'a>(id: &'a str, user: Option<&'a str>) -> Option<&'a str> {
    user.or_else(|| Some(id.split_once('/')?.0))
}
