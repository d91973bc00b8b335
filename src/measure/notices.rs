//! The notices that a customer with a contract should have been sent: of a breach, of a job's relocation, or of a
//! *substitution*, which is a start on terms that only the contract's fallback allows.

use rustc_hash::FxHashSet;
use serde::{Serialize, Serializer};
use serde_json::json;

use super::{Cause, Detail};
use crate::base::units::Time;
use crate::model::Model;
use crate::sim::HoldPurpose;
use crate::sim::{SimEvent, Stop};
use crate::state::RunningJob;
use crate::workload::JobId;

/// What a notice is about. The first three topics are breaches of the contract.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Topic {
    /// The job did not start within the contract's window.
    Late,
    /// The job ran slower than its profile tolerates.
    Degraded,
    /// The job was evicted, and did not start again within the window.
    Evicted,
    /// The job runs on terms that only the fallback allows.
    Substitution,
    /// The job was evicted, or is being moved.
    Relocation,
    /// The tenant's jobs could not all restart after some loss that its contract promises them to survive.
    AtRisk,
    /// They could, but in fewer places than before.
    FewerPlaces,
}

/// One message to a customer about one job.
#[derive(Clone)]
pub(crate) struct Notice {
    /// When the notice was due.
    pub time: Time,
    pub job: JobId,
    pub topic: Topic,
    pub cause: &'static str,
    pub place: Option<String>,
    /// When a breach began, which may be before it was known to be one.
    pub since: Time,
    /// For a notice of resilience: how many places are left to fail over to.
    pub places: Option<u32>,
}

/// The observer that collects notices, for the jobs that `detail` covers.
#[derive(Clone)]
pub(super) struct Notices {
    detail: Detail,
    pub all: Vec<Notice>,
    /// The jobs that have run on terms that only the fallback allows.
    pub substituted: FxHashSet<JobId>,
    /// The substitutions of the latest instant, whose starts may yet be undone.
    tentative: Vec<Notice>,
    /// The jobs whose start was undone in the same instant, and whose `Requeued` event is therefore no relocation.
    taken_back: Vec<JobId>,
}

impl Serialize for Notice {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let [time, since] = [self.time, self.since].map(Time::seconds);
        json!({ "time": time, "kind": self.topic.name(), "cause": self.cause, "place": self.place, "since": since }).serialize(serializer)
    }
}

impl Topic {
    /// The notice's `kind` in results.
    pub fn name(self) -> &'static str {
        match self {
            Self::Late | Self::Degraded | Self::Evicted => "breach",
            Self::Substitution => "substitution",
            Self::Relocation => "relocation",
            Self::AtRisk => "at_risk",
            Self::FewerPlaces => "fewer_places",
        }
    }

    pub fn is_breach(self) -> bool {
        self.name() == "breach"
    }
}

impl Notices {
    pub fn new(detail: Detail) -> Self {
        Self {
            detail,
            all: Vec::new(),
            substituted: FxHashSet::default(),
            tentative: Vec::new(),
            taken_back: Vec::new(),
        }
    }

    pub fn add(&mut self, notice: Notice) {
        if self.detail.covers(notice.job) {
            self.all.push(notice);
        }
    }

    fn add_relocation(
        &mut self,
        model: &Model,
        time: Time,
        job: JobId,
        cause: Cause,
        place: impl FnOnce() -> Option<String>,
    ) {
        if self.detail.covers(job)
            && model.rules.contracts.index_for(model.workload.job(job).tenant).is_some()
        {
            self.add(Notice {
                time,
                job,
                topic: Topic::Relocation,
                cause: cause.name(),
                place: place(),
                since: time,
                places: None,
            });
        }
    }

    /// Adds a tentative notice if the job's new allocation needs the fallback.
    fn check_substitution(&mut self, model: &Model, running: &RunningJob, time: Time) {
        let Model { workload, cluster, .. } = model;
        // A job that was already running when the run began was not placed by the scheduler.
        let is_initial =
            time == Time::ZERO && workload.base_request(workload.job(running.job)).running_on.is_some();
        if let Some(cause) = model.substitution(running.job, &running.allocation, time)
            && !is_initial
        {
            let place = Some(cluster.nodes.hostlist(&running.allocation.placement));
            self.tentative.push(Notice {
                time,
                job: running.job,
                topic: Topic::Substitution,
                cause,
                place,
                since: time,
                places: None,
            });
        }
    }

    /// A start that is undone within its own instant does not count.
    pub fn on_event(&mut self, model: &Model, now: Time, event: &SimEvent<'_>) {
        match *event {
            SimEvent::TimePassed { .. } if self.tentative.first().is_some_and(|first| first.time < now) => {
                self.settle()
            }
            SimEvent::Started { running, .. } | SimEvent::Resized { running, .. } => {
                self.check_substitution(model, running, now)
            }
            SimEvent::Stopped { running, stop: Stop::Evicted, .. } if running.start == now => {
                self.tentative.retain(|notice| notice.job != running.job);
                self.taken_back.push(running.job);
            }
            SimEvent::Requeued { job, .. } if self.taken_back.contains(&job) => {
                self.taken_back.retain(|&other| other != job)
            }
            SimEvent::Requeued { job, cause, place, .. } => {
                self.add_relocation(model, now, job, Cause::Evicted(cause), || {
                    place.map(|place| model.name(place).to_owned())
                })
            }
            SimEvent::Held { job, purpose: HoldPurpose::Move(cause), allocation, begins: true } => self
                .add_relocation(model, now, job, Cause::Moved(cause), || {
                    Some(model.cluster.nodes.hostlist(&allocation.placement))
                }),
            _ => {}
        }
    }

    /// Confirms the tentative notices.
    pub fn settle(&mut self) {
        for notice in std::mem::take(&mut self.tentative) {
            self.substituted.insert(notice.job);
            self.add(notice);
        }
    }
}
