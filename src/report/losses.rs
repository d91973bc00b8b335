//! Lists the causes of GPU time that was not productive, with the words that reports use for each.

use super::phrases::{reason_label, reason_text, slowdown_text};
use crate::fit::Reason;
use crate::measure::{Down, GpuHours, Overhead, Slowed};
use crate::physics::SlowdownCause;

/// The state that GPUs were in during a loss. `Down` lowers uptime, `Idle` utilization, and `Allocated` goodput.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Stage {
    Down,
    Idle,
    Allocated,
}

/// The GPU time that one cause took.
pub(super) struct Loss {
    pub stage: Stage,
    /// The key of the cause in the JSON summary, which also names its colour in charts.
    pub cause: &'static str,
    /// The loss in GPU-hours.
    pub hours: f64,
    /// A short description, for a chart.
    pub label: String,
    /// The full description.
    pub text: String,
}

impl Loss {
    fn new(stage: Stage, cause: &'static str, hours: f64, label: &str, text: &str) -> Self {
        Self { stage, cause, hours, label: label.to_owned(), text: text.to_owned() }
    }
}

/// Returns the losses above 0, largest first.
pub(super) fn largest_first(hours: &GpuHours) -> Vec<Loss> {
    let all = idle_while_jobs_waited(hours).chain(slowdowns(hours)).chain(other_losses(hours));
    let mut losses = Vec::from_iter(all.filter(|loss| loss.hours > 0.0));
    losses.sort_by(|a, b| b.hours.total_cmp(&a.hours));
    losses
}

fn idle_while_jobs_waited(hours: &GpuHours) -> impl Iterator<Item = Loss> {
    hours.idle.by_reason.iter().map(|(&reason, &hours)| {
        let text = match reason {
            Reason::Reserved => "idle: held by a reservation, or kept clear for one".to_owned(),
            _ => format!("idle while a job waited: {}", reason_text(reason)),
        };
        Loss {
            stage: Stage::Idle,
            cause: reason.name(),
            hours,
            label: format!("Idle: {}", reason_label(reason)),
            text,
        }
    })
}

fn slowdowns(hours: &GpuHours) -> impl Iterator<Item = Loss> {
    let Slowed { power, cooling, network, storage, sharing, slow_gpu } = hours.slowed;
    let causes = SlowdownCause::ALL.map(SlowdownCause::name);
    causes.into_iter().zip([power, cooling, network, storage, sharing, slow_gpu]).map(|(cause, hours)| {
        let label = format!("Slowed: {}", cause.replace("_gpu", " GPU"));
        let text = format!("slowed: {}", slowdown_text(cause));
        Loss { stage: Stage::Allocated, cause, hours, label, text }
    })
}

fn other_losses(hours: &GpuHours) -> Vec<Loss> {
    // The patterns name every field, so that a new cause cannot be left out of the reports.
    let Overhead { checkpoint, restart, spare, half_started, lost, killed, failed, node_fail, out_of_memory } =
        hours.overhead;
    let Down { failure, maintenance, unqualified } = hours.down;
    let unused = "allocated, but not used well by the application itself";
    vec![
        Loss::new(
            Stage::Idle,
            "no_demand",
            hours.idle.no_demand,
            "Idle: no demand",
            "idle: no job was waiting",
        ),
        Loss::new(Stage::Allocated, "application", hours.application, "Application's waste", unused),
        Loss::new(Stage::Allocated, "checkpoint", checkpoint, "Checkpoints", "overhead: saving checkpoints"),
        Loss::new(Stage::Allocated, "restart", restart, "Restarts", "overhead: starting again"),
        Loss::new(Stage::Down, "failure", failure, "Down: failed", "down: failed"),
        Loss::new(Stage::Down, "maintenance", maintenance, "Down: maintenance", "down: in maintenance"),
        Loss::new(
            Stage::Down,
            "unqualified",
            unqualified,
            "Down: unqualified",
            "down: installed, but not yet qualified",
        ),
        Loss::new(Stage::Allocated, "lost", lost, "Lost work", "lost: the work of jobs that were evicted"),
        Loss::new(
            Stage::Allocated,
            "spare",
            spare,
            "Waiting for spares",
            "overhead: held by jobs that waited for a spare node",
        ),
        Loss::new(
            Stage::Allocated,
            "half_started",
            half_started,
            "Half-started jobs",
            "overhead: held by jobs whose other pods had no node yet",
        ),
        Loss::new(
            Stage::Allocated,
            "killed",
            killed,
            "Killed at the limit",
            "lost: the unsaved work of jobs that were killed at their time limit",
        ),
        Loss::new(Stage::Allocated, "failed", failed, "Failed jobs", "lost: the work of jobs that failed"),
        Loss::new(
            Stage::Allocated,
            "node_fail",
            node_fail,
            "Jobs on failed nodes",
            "lost: the work of jobs whose node failed",
        ),
        Loss::new(
            Stage::Allocated,
            "out_of_memory",
            out_of_memory,
            "Out of memory",
            "lost: the work of jobs that ran out of memory",
        ),
    ]
}
