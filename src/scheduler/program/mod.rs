//! The user's own scheduler, in another process or in Python. `docs/programs.md` has the protocol.
//!
//! Each answer is one *command*. A command becomes any number of decisions, and its result goes out with the next question.

mod commands;
mod mirror;

use std::collections::VecDeque;
use std::time::Duration;

use commands::{Command, Outcome};
use indexmap::{IndexMap, IndexSet};
pub(crate) use mirror::Mirror;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::{ClusterView, Cycle, Decision, Scheduler, SchedulerEvent, WaitReasons};
use crate::base::error::{Error, Result};
use crate::base::warning::{Warning, WarningCode};
use crate::fit::Reason;
use crate::model::Model;
use crate::placement::Program;
use crate::placement::program::{Channel, messages};
use crate::workload::JobId;

/// A cycle with more commands than this, and a hundred for each job that runs or waits, is taken to go on for ever.
const MOST_COMMANDS: usize = 1_000_000;

/// The answer to `start`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Greeting {
    #[serde(rename = "protocol")]
    _protocol: u64,
    #[serde(default)]
    oracle: bool,
    #[serde(default)]
    observes: bool,
}

pub(crate) struct ProgramScheduler {
    /// A failure to start is kept for the first cycle, since building a scheduler cannot fail.
    channel: Result<Box<dyn Channel>>,
    mirror: Mirror,
    default_cost: Duration,
    /// The decisions of the last command that are still to be made, and that command's result.
    decisions: VecDeque<Decision>,
    result: Value,
    /// The reasons that the scheduler gave in its last cycle.
    reasons: IndexMap<JobId, Reason>,
    warnings: IndexSet<String>,
}

impl ProgramScheduler {
    pub fn start(program: &Program, model: &Model, seed: u64, options: &toml::Table) -> Self {
        let mut scheduler = Self::with(
            program.channel(),
            Mirror::new(&model.cluster),
            model.config.research.preemption_cost(),
        );
        match scheduler.ask(messages::start(&model.cluster, seed, json!(options))) {
            Ok(Greeting { oracle, observes, .. }) => {
                (scheduler.mirror.shows_durations, scheduler.mirror.keeps_events) = (oracle, observes)
            }
            Err(error) => scheduler.channel = Err(error),
        }
        scheduler
    }

    fn with(channel: Result<Box<dyn Channel>>, mirror: Mirror, default_cost: Duration) -> Self {
        let (decisions, reasons, warnings) = Default::default();
        Self { channel, mirror, default_cost, decisions, result: Value::Null, reasons, warnings }
    }

    fn channel(&mut self) -> Result<&mut Box<dyn Channel>> {
        self.channel.as_mut().map_err(|error| error.clone())
    }

    fn ask<T: DeserializeOwned>(&mut self, question: Value) -> Result<T> {
        let answer = self.channel()?.exchange(question)?;
        serde_path_to_error::deserialize(answer).map_err(|error| {
            self.on_refusal(Error::new(format!("the scheduler's answer cannot be read: {error}")))
        })
    }
}

impl Scheduler for ProgramScheduler {
    fn decide(&mut self, cycle: &mut Cycle<'_>) -> Result<Decision> {
        let mut is_first = cycle.is_first_decision();
        for _ in 0..MOST_COMMANDS + 100 * self.mirror.job_count() {
            if let Some(decision) = self.decisions.pop_front() {
                return Ok(decision);
            }
            let mut question = self.mirror.changes(cycle.cluster(), Some(cycle.physics), is_first);
            if std::mem::take(&mut is_first) {
                question["type"] = "schedule".into();
            } else {
                (question["type"], question["result"]) = ("continue".into(), self.result.take());
            }
            let command: Command = self.ask(question)?;
            match command
                .carry_out(cycle, &self.mirror, self.default_cost)
                .map_err(|error| self.on_refusal(error))?
            {
                Outcome::GoOn { decisions, result } => {
                    (self.decisions, self.result) = (decisions.into(), result)
                }
                Outcome::Done { wake_at, reasons, warnings } => {
                    self.reasons = reasons;
                    self.warnings.extend(warnings);
                    return Ok(wake_at.map_or(Decision::Done, Decision::DoneUntil));
                }
            }
        }
        Err(self.on_refusal(Error::new("the scheduler asks questions without end, and decides nothing")))
    }

    fn on_event(&mut self, event: SchedulerEvent<'_>, cluster: ClusterView<'_>) {
        self.mirror.on_event(event, cluster);
    }

    /// The jobs that the scheduler has explained come first, in its order.
    fn explain_waits(&mut self, reasons: &mut WaitReasons<'_>) {
        let cluster = reasons.cluster();
        self.reasons.iter().for_each(|(&job, &reason)| reasons.set(job, reason));
        for job in cluster.waiting().into_iter().filter(|job| !self.reasons.contains_key(&job.id())) {
            reasons.set(job.id(), cluster.refusal(job.id()).unwrap_or(Reason::Queue));
        }
    }

    fn is_oracle(&self) -> bool {
        self.mirror.shows_durations
    }

    fn on_refusal(&mut self, error: Error) -> Error {
        match &mut self.channel {
            Ok(channel) => channel.blame(error),
            Err(_) => error,
        }
    }

    fn finish(&mut self, cluster: ClusterView<'_>) -> Result<()> {
        let mut message = self.mirror.changes(cluster, None, false);
        message["type"] = "end".into();
        self.channel()?.finish(message)
    }

    fn warnings(&self) -> Vec<Warning> {
        self.warnings.iter().map(|message| WarningCode::Other.with(message)).collect()
    }

    fn fork(&self) -> Option<Box<dyn Scheduler>> {
        let copy =
            Self::with(Ok(self.channel.as_ref().ok()?.fork()?), self.mirror.clone(), self.default_cost);
        Some(Box::new(Self { reasons: self.reasons.clone(), warnings: self.warnings.clone(), ..copy }))
    }
}
