//! The failover test: which jobs could restart if some nodes, domains or stores were lost at one moment of a run?
//!
//! A *case* is one such loss. `losses` lists the cases, and `case` tests one on a copy of the cluster, with the help
//! of `search` and `victims`. A *hold* also simulates the time after the loss, under the run's own scheduler, and
//! `headroom` finds the spare capacity with which it would be survived.

mod case;
mod degraded;
mod flavors;
mod headroom;
mod hold;
mod impact;
mod losses;
mod moment;
mod promise;
mod request;
mod resilience;
mod result;
mod search;
mod victims;

use itertools::Itertools;
pub(super) use losses::Sampling;
use losses::{Loss, Losses, RestartOptions};
pub(super) use promise::Promise;
use rayon::prelude::*;
pub use request::FailoverRequest;
pub(crate) use request::Moment;
use result::worst_first;
pub use result::{
    Case, Displaced, Headroom, HoldOut, JobRecovery, Recovery, ServiceLoss, ServiceRecovery, SpareUnits,
};
use serde::Serialize;

use super::capacity::time_within_run;
use super::simulation::{Prepared, Simulation};
use crate::base::error::Result;
use crate::base::units::{StartDate, Time};
use crate::base::warning::{self, Warning, WarningCode};
use crate::base::wording::quoted;
use crate::cluster::NodeSet;
use crate::measure::period_start;
use crate::measure::{FailoverFigures, FailoverSample, StrandedJob, Window};
use crate::model::StudyAdditions;
use crate::sim::Snapshot;

/// How many of the worst cases are simulated, unless a hold is asked for.
const SIMULATED_CASES: usize = 24;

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
    /// The cheapest spare capacity with which every one of the losses would be survived, if some is not.
    pub headroom: Option<Headroom>,
    /// The currency of `[cost]`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub currency: Option<String>,
    #[serde(skip)]
    pub(crate) dates: StartDate,
    /// Why the result may mislead.
    #[serde(flatten, with = "warning::as_lists")]
    pub warnings: Vec<Warning>,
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
        let hold =
            request.hold.map(Time::from_duration).transpose().map_err(|error| error.under(&["hold"]))?;
        let (at, sampled) = match request.at {
            Moment::At(at) => {
                (time_within_run(at, self.setup.until).map_err(|error| error.under(&["at"]))?, None)
            }
            Moment::Peak => (moment::peak(self)?, None),
            Moment::Worst => moment::worst(self, &losses, &options)?,
        };
        let (mut run, mut warnings) =
            self.start_without_observers(StudyAdditions { has_outages: true, ..StudyAdditions::default() })?;
        warnings.extend(sampled.map(|count| {
            WarningCode::Approximate.with(format!(
                "this is the worst of {count} busy moments, and a worse one may lie between them"
            ))
        }));
        run.run_until(at)?;
        let snapshot = run.snapshot();
        warnings.extend(snapshot.engine.state().allocations().next().is_none().then(|| {
            WarningCode::NothingMeasured.with(format!(
                "no job runs at {}, so nothing can be displaced; choose another moment with --at",
                self.setup.start_date.moment(at)
            ))
        }));
        warnings.extend((options.preempt && self.setup.rules.kubernetes.is_some()).then(|| {
            WarningCode::AssumedValue.with(
                "this test lets jobs evict all lower ones; Kubernetes does so only as far as the pods' priorities and the queues' policies allow, as in the simulated failover",
            )
        }));
        let length = hold.unwrap_or_else(|| hold::default_length(snapshot.engine));
        let is_cut_off = hold.is_some() || !self.setup.workload.services.is_empty();
        warnings.extend(self.setup.until.filter(|&until| is_cut_off && at + length > until).map(|until| {
            WarningCode::ArrivalsCutOff.with(format!(
                "the hold goes on past {}, when the run ends and no more jobs or requests arrive; set a later until",
                self.setup.start_date.moment(until)
            ))
        }));
        let tested = losses.par_iter().enumerate().map(|(index, loss)| {
            let case = case::test(snapshot, at, &loss, &options);
            if hold.is_none() {
                progress(losses.len());
            }
            (index, case)
        });
        let mut cases: Vec<_> = tested.collect();
        cases.sort_by(|(_, a), (_, b)| worst_first(a, b));
        let simulated = if hold.is_some() { cases.len() } else { SIMULATED_CASES.min(cases.len()) };
        let holds = cases[..simulated].par_iter_mut().map(|(index, case)| {
            hold::simulate(snapshot, at..at + length, &losses.get(*index), &options.without, case)?;
            if hold.is_some() {
                progress(losses.len());
            }
            Ok(())
        });
        holds.collect::<Vec<_>>().into_iter().collect::<Result<()>>()?;
        let mut cases = Vec::from_iter(cases.into_iter().map(|(_, case)| case));
        cases.sort_by(worst_first);
        warnings.extend(drop_unharmed_services(snapshot, at..at + length, &options, &mut cases)?);
        let question = headroom::Question { simulation: self, request, options: &options, at };
        let headroom = question.answer(&mut cases, &mut warnings)?;
        Ok(Failover {
            at: at.seconds(),
            min_priority: options.min_priority,
            preempt: options.preempt,
            cases,
            headroom,
            currency: cluster.currency().map(str::to_owned),
            dates: self.setup.start_date.clone(),
            warnings,
        })
    }
}

/// Leaves in each case only the services that it harms. Warns of those that miss their SLO even with no loss.
fn drop_unharmed_services(
    run: Snapshot<'_>,
    hold: std::ops::Range<Time>,
    options: &RestartOptions,
    cases: &mut [Case],
) -> Result<Vec<Warning>> {
    if run.engine.model().workload.services.is_empty() {
        return Ok(Vec::new());
    }
    let mut unharmed = case::test(run, hold.start, &Loss::default(), options);
    hold::simulate(run, hold, &Loss::default(), &NodeSet::default(), &mut unharmed)?;
    let missed = |service: &ServiceLoss| service.hold.as_ref().map_or(0.0, |hold| hold.without_slo);
    for case in cases {
        let mut anyway = unharmed.services.iter().map(missed);
        case.services.retain(|service| Some(missed(service)) > anyway.next() || service.lost_replicas > 0);
    }
    let warnings = unharmed.services.iter().filter(|service| missed(service) > 0.0).map(|service| {
        WarningCode::Approximate.with(format!(
            "even with no loss, the service {} is without its SLO for {} of the simulated time, which its figures include",
            quoted(&service.name),
            Time::from_millis((1000.0 * missed(service)) as u64)
        ))
    });
    Ok(warnings.collect())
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
    let (mut all, mut worst_so_far) = (Vec::new(), None);
    let middles = (0..*samples)
        .map(|it| from + Time::from_millis((end - from).millis() * (2 * it + 1) / (2 * samples)));
    // Where demand grows, the cluster is at its fullest as a period ends, and just before ordered nodes are ready.
    let setup = &simulation.setup;
    let periods = setup.scope.period.filter(|_| setup.requirements.iter().any(|it| it.is_of_failover()));
    let period_ends = periods.into_iter().flat_map(|length| {
        (1..=end.millis().div_ceil(length.millis()))
            .map(move |index| period_start(index as usize, length).min(end))
    });
    let arrivals = setup
        .cluster
        .nodes
        .groups
        .iter()
        .filter_map(|it| Some(it.installed + it.order.as_ref()?.table.qualify.unwrap_or_default()));
    let eves =
        period_ends.chain(arrivals).filter(|&at| from < at && at <= end).map(|at| at - Time::MILLISECOND);
    for at in middles.chain(std::collections::BTreeSet::from_iter(eves)).sorted() {
        run.run_until(at)?;
        let case = moment::worst_case(run.snapshot(), at, losses, options).expect("there is a loss");
        all.push(summarise(at, &case));
        if worst_so_far.as_ref().is_none_or(|(_, worst)| worst_first(&case, worst).is_lt()) {
            worst_so_far = Some((at, case));
        }
    }
    let (at, case) = worst_so_far.expect("there is a sample");
    let worst = summarise(at, &case);
    let mean = all.iter().map(|sample| sample.capacity).sum::<f64>() / all.len() as f64;
    let stranded = case
        .jobs
        .iter()
        .filter_map(|job| Some(StrandedJob { id: job.id.clone(), gpus: job.gpus, reason: job.reason? }));
    Ok(FailoverFigures {
        stranded: stranded.sorted_by(|a, b| b.gpus.total_cmp(&a.gpus)).collect(),
        units: case.units,
        worst: worst.capacity,
        mean,
        place: worst.place,
        at: worst.at,
        samples: all,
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
