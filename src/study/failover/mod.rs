//! The failover test: which jobs could restart if some nodes, domains or stores were lost at one moment of a run?
//!
//! A *case* is one such loss. `losses` lists the cases, and `case` tests one on a copy of the cluster, with the help
//! of `search` and `victims`. A *hold* also simulates the time after the loss, under the run's own scheduler.

mod case;
mod degraded;
mod flavors;
mod hold;
mod losses;
mod request;
mod result;
mod search;
mod victims;

use std::cmp::Ordering;

pub(super) use losses::Sampling;
use losses::{Losses, RestartOptions};
use rayon::prelude::*;
pub use request::FailoverRequest;
pub use result::{Case, Displaced, JobRecovery, Recovery};
use serde::Serialize;

use super::capacity::time_within_run;
use super::simulation::{Prepared, Simulation};
use crate::base::error::Result;
use crate::base::units::Time;
use crate::base::warning::{self, Warning, WarningCode};
use crate::measure::{FailoverFigures, FailoverSample, Window};
use crate::model::StudyAdditions;

/// The result of [`Simulation::failover`], as `rackwise failover --json` prints it.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Failover {
    /// The time of the loss, in seconds.
    pub at: f64,
    /// The least priority of a job that counts as displaced.
    pub min_priority: Option<i32>,
    /// Whether displaced jobs could evict the jobs below `min_priority`.
    pub preempt: bool,
    /// One result for each loss, the worst first.
    pub cases: Vec<Case>,
    /// Why the result may mislead.
    #[serde(flatten, with = "warning::as_lists")]
    pub warnings: Vec<Warning>,
}

/// Orders cases by the lowest capacity, then by the most GPUs left out, then by the most GPUs displaced.
fn worst_first(a: &Case, b: &Case) -> Ordering {
    a.capacity
        .total_cmp(&b.capacity)
        .then((b.displaced - b.sustained).total_cmp(&(a.displaced - a.sustained)))
        .then(b.displaced.total_cmp(&a.displaced))
}

impl Simulation {
    /// Plays the run up to a moment, and tests which jobs could restart after each loss that the request names.
    ///
    /// ```
    /// use rackwise::studies::FailoverRequest;
    /// use rackwise::{Scenario, Simulation};
    ///
    /// let scenario = Scenario::from_toml(
    ///     r#"
    ///     nodes.n = { count = 2, gpu = "H100", gpus = 8 }
    ///     jobs.a = { gpus = 6, duration = "1h" }
    ///     jobs.b = { gpus = 6, duration = "1h" }
    ///     "#,
    /// )?;
    /// let failover = Simulation::new(&scenario)?.failover(&FailoverRequest::each(&["node"]))?;
    ///
    /// // Either node's job needs six GPUs, and the other node has two free.
    /// let worst = &failover.cases[0];
    /// assert_eq!((worst.displaced, worst.free, worst.sustained), (6.0, 2.0, 0.0));
    /// # Ok::<(), rackwise::Error>(())
    /// ```
    pub fn failover(&self, request: &FailoverRequest<'_>) -> Result<Failover> {
        self.failover_with_progress(request, |_| {})
    }

    /// Calls `progress` after each case, with the total number of cases.
    pub(crate) fn failover_with_progress(
        &self,
        request: &FailoverRequest<'_>,
        progress: impl Fn(usize) + Sync,
    ) -> Result<Failover> {
        let cluster = &self.setup.cluster;
        let table = self.setup.failover.as_deref().map(|(table, _)| table);
        let losses = Losses::new(request, table, cluster)?;
        let without = request
            .without
            .map(|place| cluster.place(place))
            .transpose()
            .map_err(|error| error.under(&["without"]))?;
        let options = RestartOptions::new(table, Some(request), without.into_iter().flatten().collect())?;
        let at = time_within_run(request.at, self.setup.until).map_err(|error| error.under(&["at"]))?;
        let hold =
            request.hold.map(Time::from_duration).transpose().map_err(|error| error.under(&["hold"]))?;
        let (mut run, mut warnings) = self.start_without_observers(StudyAdditions {
            has_outages: hold.is_some(),
            ..StudyAdditions::default()
        })?;
        run.run_until(at)?;
        let snapshot = run.snapshot();
        warnings.extend(snapshot.engine.state().allocations().next().is_none().then(|| {
            WarningCode::NothingMeasured.with(format!(
                "no job runs at {at}, so nothing can be displaced; choose another moment with --at"
            ))
        }));
        warnings.extend((options.preempt && self.setup.rules.kubernetes.is_some()).then(|| {
            WarningCode::AssumedValue.with(
                "this test lets jobs evict all lower ones; Kubernetes does so only as far as the pods' priorities and the queues' policies allow, which --hold plays",
            )
        }));
        let overrun = self.setup.until.filter(|&until| hold.is_some_and(|hold| at + hold > until));
        warnings.extend(overrun.map(|until| {
            WarningCode::ArrivalsCutOff.with(format!(
                "the hold goes on past {until}, when the run ends and no more jobs arrive; set a later until"
            ))
        }));
        let tested = losses.par_iter().map(|loss| {
            let mut case = case::test(snapshot, at, &loss, &options);
            if let Some(length) = hold {
                hold::simulate(snapshot, at..at + length, &loss, &options.without, &mut case)?;
            }
            progress(losses.len());
            Ok(case)
        });
        let mut cases = tested.collect::<Vec<_>>().into_iter().collect::<Result<Vec<_>>>()?;
        cases.sort_by(worst_first);
        Ok(Failover {
            at: at.seconds(),
            min_priority: options.min_priority,
            preempt: options.preempt,
            cases,
            warnings,
        })
    }
}

/// Measures the summary's `failover` figures. The run is played again, its measured window is cut into equal parts,
/// and the cases of `[failover]` are tested in the middle of each part.
pub(super) fn sample(
    simulation: &Simulation,
    Sampling { losses, options, samples }: &Sampling,
    end: Time,
) -> Result<FailoverFigures> {
    let Prepared { policy, model, .. } = simulation.prepare(StudyAdditions::default())?;
    let Window { start: from, end } = simulation.setup.scope.window.cut_at(end);
    let mut run = simulation.driver(policy, model, simulation.setup.until, ());
    run.progress = None;
    let mut worst_cases = Vec::new();
    for sample in 0..*samples {
        let at = from + Time::from_millis((end - from).millis() * (2 * sample + 1) / (2 * samples));
        run.run_until(at)?;
        let snapshot = run.snapshot();
        let tested = losses
            .par_iter()
            .map(|loss| Case { jobs: Vec::new(), ..case::test(snapshot, at, &loss, options) });
        worst_cases.extend(tested.collect::<Vec<_>>().into_iter().min_by(worst_first).map(|case| (at, case)));
    }
    let (at, case) =
        worst_cases.iter().min_by(|(_, a), (_, b)| worst_first(a, b)).expect("there is a sample, and a case");
    let worst = summarise(*at, case);
    let mean = worst_cases.iter().map(|(_, case)| case.capacity).sum::<f64>() / worst_cases.len() as f64;
    Ok(FailoverFigures {
        worst: worst.capacity,
        mean,
        place: worst.place,
        at: worst.at,
        samples: worst_cases.iter().map(|(at, case)| summarise(*at, case)).collect(),
    })
}

fn summarise(at: Time, case: &Case) -> FailoverSample {
    let Case { capacity, displaced, free, evictable, alone, placed, sustained, bound, .. } = *case;
    let place = case.lost.join(",");
    FailoverSample {
        at: at.seconds(),
        place,
        capacity,
        displaced,
        free,
        evictable,
        alone,
        placed,
        sustained,
        bound,
    }
}
