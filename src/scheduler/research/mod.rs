//! Schedulers from the literature. They use only what a user's scheduler can.
//!
//! Each is a `Baseline`, which says which jobs should run. `Preemptive` turns that into decisions.

mod choice;
mod claim;
mod gavel;
mod gavel_shares;
mod optimus;
mod preemptive;
mod rotation;
mod srtf;
mod themis;
mod tiresias;

use preemptive::Preemptive;

use super::Scheduler;
use crate::model::ResearchOptions;
use crate::scenario::SchedulerKind;

/// The scheduler of a kind, if that is one of these. The default rounds are those of the papers.
pub(super) fn of_kind(kind: SchedulerKind, options: ResearchOptions) -> Option<Box<dyn Scheduler>> {
    let (cost, round) = (options.preemption_cost(), |seconds| Some(options.round_or(seconds)));
    Some(match kind {
        SchedulerKind::Srtf => Preemptive::boxed(srtf::Srtf, cost, None),
        SchedulerKind::Tiresias => Preemptive::boxed(
            tiresias::Tiresias { threshold: options.threshold_or(18_000.0) },
            cost,
            round(60),
        ),
        SchedulerKind::Gavel => Preemptive::boxed(gavel::Gavel::new(options.round_or(360)), cost, round(360)),
        SchedulerKind::Themis => {
            Preemptive::boxed(themis::Themis::new(options.round_or(600)), cost, round(600))
        }
        SchedulerKind::Optimus => {
            Preemptive::boxed(optimus::Optimus { cost: cost.as_secs_f64() }, cost, round(600))
        }
        _ => return None,
    })
}
