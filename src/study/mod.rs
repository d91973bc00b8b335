//! Studies: the questions that can be asked of a scenario, each answered by one run or by many.
//!
//! `setup` checks a scenario and builds its cluster and jobs, `simulation` starts runs of it, and `run` is one of
//! those. `capacity`, `failover` and `explain` inspect moments of one run. `compare`, `plan`, `sweep`, `check` and
//! `remedies` take many runs, which `batch` spreads over the threads.

mod admission;
mod arrivals;
mod assumptions;
mod batch;
mod capacity;
pub(crate) mod check;
pub(crate) mod compare;
pub(crate) mod deal;
pub(crate) mod explain;
pub(crate) mod failover;
pub(crate) mod forecast;
mod grid;
mod history;
mod interval;
mod jobs;
mod journal;
mod measured_speeds;
mod measurements;
mod model_services;
pub(crate) mod orders;
pub(crate) mod plan;
mod plausibility;
mod range;
mod rated_draw;
mod recording;
pub(crate) mod remedies;
mod replicates;
mod requests;
mod research_warnings;
mod run;
mod sample;
mod services;
mod setup;
mod simulation;
mod sizing;
pub(crate) mod sweep;
mod training_jobs;
mod unlike_nodes;
pub(crate) mod vary;
mod warnings;
pub(crate) mod what_if;

pub use admission::Admission;
pub(crate) use batch::{BatchRunner, SEEDS_OF_A_COMPARISON, SEEDS_OF_A_SEARCH};
pub use capacity::{Capacity, Funnel};
pub use interval::{Interval, Verdict};
pub use recording::{EpisodeRecord, JobRecord, Recording};
pub(crate) use replicates::Subject;
pub use requests::{CompareRequest, OrdersRequest, PlanRequest, SweepRequest, SweepRun};
pub use run::{Fork, Run};
pub use sample::CheckResult;
pub(crate) use sample::check_run;
pub(crate) use setup::Setup;
pub use simulation::Simulation;
pub(crate) use sizing::scenario_around;
