//! A deterministic discrete-event simulator of GPU clusters: of the GPUs installed, how many can a workload really
//! use, and what takes the rest?
//!
//! A [`Scenario`] describes a cluster, its work and its scheduler. A [`Simulation`] runs it, and returns a
//! [`Summary`]. A [`Run`] can be stepped, changed and forked on the way. To choose jobs' nodes in a way of your own,
//! implement [`Policy`]. To decide which job starts, is preempted or moves, implement [`Scheduler`].
//! [`studies`] has failover tests, explanations, comparisons, capacity plans and sweeps.
//!
//! ```
//! use rackwise::{Reason, Scenario, Simulation};
//!
//! // Four GPUs stay free, but as two on each node, so the last job has to wait.
//! let scenario = Scenario::from_toml(
//!     r#"
//!     nodes.n = { count = 2, gpu = "H100", gpus = 8 }
//!     jobs.a = { gpus = 6, duration = "1h" }
//!     jobs.b = { gpus = 6, duration = "1h" }
//!     jobs.c = { gpus = 4, duration = "1h" }
//!     "#,
//! )?;
//! let summary = Simulation::new(&scenario)?.run()?;
//! assert_eq!(summary.wait.by_reason[&Reason::Topology], 3600.0);
//! # Ok::<(), rackwise::Error>(())
//! ```

mod base;
#[doc(hidden)]
pub mod cli;
mod cluster;
mod fit;
#[cfg(any(test, feature = "fuzz"))]
#[doc(hidden)]
pub mod fuzz;
mod import;
mod llm;
mod measure;
mod model;
mod physics;
mod placement;
mod profile;
#[cfg(feature = "python")]
mod python;
mod report;
mod rules;
mod scenario;
mod scheduler;
mod serve;
mod serving;
mod sim;
mod snapshot;
mod state;
mod study;
#[cfg(test)]
mod testing;
mod workload;

pub use base::error::Error;
pub use base::warning::{Warning, WarningCode};
pub use cluster::{DomainId, Hardware, Level, NodeId, Placement, SharedGpu};
pub use fit::{Need, Peers, Pick, Reason, Room, Tightening};
pub use measure::{
    Breakdown, ContractFigures, Cost, DomainFigures, Down, FailoverFigures, FailoverSample, Figures,
    GpuHours, Idle, JobCounts, JobTraining, Keeping, Measured, OfProductive, Overhead, Period, PeriodFigures,
    Recurrence, Replay, ReplayFigures, ServiceFigures, ShapeFigures, Slowed, State, States, Status, Summary,
    Tier, Tiers, TokenFigures, TrainingFigures, Wait,
};
pub use placement::{Event, EventKind, FreeResources, Headroom, Offer, Policy, PolicyContext};
pub use scenario::Scenario;
pub use scheduler::{
    Allotment, Assignment, ClusterView, Cycle, Decision, JobAllocation, JobView, Scheduler, SchedulerEvent,
    WaitReasons,
};
pub use serving::CalibrationError;
pub use state::Progress;
pub use study::{Admission, Capacity, EpisodeRecord, Fork, Funnel, JobRecord, Recording, Run, Simulation};
pub use workload::JobId;

/// The requests and results of studies. A result has the fields that its command prints with `--json`.
///
/// | Command | In Rust | Result |
/// |---|---|---|
/// | `failover` | [`Simulation::failover`] | [`Failover`](studies::Failover) |
/// | `explain --job` | [`Simulation::explain`] | [`JobExplanation`](studies::JobExplanation) |
/// | `explain --service` | [`Simulation::explain_named_service`] | [`ServiceExplanation`](studies::ServiceExplanation) |
/// | `compare` | [`CompareRequest`](studies::CompareRequest) | [`Comparison`](studies::Comparison) |
/// | `plan` | [`OrdersRequest`](studies::OrdersRequest) | [`OrderPlan`](studies::OrderPlan) |
/// | `plan --vary` | [`PlanRequest`](studies::PlanRequest) | [`Plan`](studies::Plan) |
/// | `sweep` | [`SweepRequest`](studies::SweepRequest) | A [`SweepRun`](studies::SweepRun) for each run |
pub mod studies {
    pub use crate::study::compare::{Comparison, Difference, Variant};
    pub use crate::study::deal::{Deal, SideEffect};
    pub use crate::study::explain::{
        EpisodeExplanation, EvictionRecord, JobExplanation, Measured, NoticeRecord, PlacementRecord,
        ServiceExplanation, Sharer, Site, SlowdownExplanation, WaitExplanation,
    };
    pub use crate::study::failover::{
        Case, Displaced, Failover, FailoverRequest, Headroom, HoldOut, JobRecovery, Recovery, ServiceLoss,
        ServiceRecovery, SpareUnits,
    };
    pub use crate::study::orders::{
        Alternative, Limit, LimitKind, Obstacle, Odds, Order, OrderPlan, PlannedPeriod, RatedDraw,
    };
    pub use crate::study::plan::{Plan, Today, TriedValue};
    pub use crate::study::{
        CheckResult, CompareRequest, Interval, OrdersRequest, PlanRequest, SweepRequest, SweepRun, Verdict,
    };
}
