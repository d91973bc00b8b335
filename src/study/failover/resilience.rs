//! A contract's promise of resilience: that its tenant's jobs could restart after the loss of any one of some domains.
//!
//! The run is played again, and each loss is tested as the cluster changes. The tenant gets a notice whenever the number
//! of *places* falls: how many times over the jobs that the worst loss displaces would fit on what is left.

use rayon::prelude::*;

use super::case;
use super::losses::Loss;
use super::promise::Promise;
use super::result::Case;
use crate::base::error::Result;
use crate::base::units::Time;
use crate::fit::Reason;
use crate::measure::{Notice, Topic, Window, ratio};
use crate::model::StudyAdditions;
use crate::sim::Snapshot;
use crate::study::Simulation;

/// The most moments of a run that are tested, and about how many cases all of them may have together.
const MOST_MOMENTS: u64 = 1_000;
const MOST_TESTS: u64 = 20_000;

/// How one promise was kept.
pub(crate) struct Keeping {
    /// The share of the measured time in which every loss could have been survived.
    pub share: f64,
    pub notices: Vec<Notice>,
}

impl Promise {
    /// The case with the fewest places, of those that displace any of the tenant's jobs.
    fn worst_case(&self, run: Snapshot<'_>, at: Time) -> Option<Case> {
        let (state, model) = (run.engine.state(), run.engine.model());
        let own = state
            .running_jobs()
            .filter(|(_, running)| model.rules.contracts.index_for(running.tenant) == Some(self.contract));
        let own = Vec::from_iter(own.map(|(_, running)| &running.allocation.placement));
        let could_strike = |loss: &Loss| {
            own.iter()
                .any(|nodes| loss.units.is_some() || !loss.stores.is_empty() || nodes.meets(&loss.nodes))
        };
        let tested =
            self.losses.par_iter().filter(could_strike).map(|loss| case::test(run, at, &loss, &self.options));
        tested
            .collect::<Vec<_>>()
            .into_iter()
            .filter(|case| !case.jobs.is_empty())
            .min_by_key(|case| case.places)
    }

    /// Plays a run that ends at `end` again. A change that follows the last test too closely is tested with a delay.
    pub fn watch(&self, simulation: &Simulation, end: Time) -> Result<Keeping> {
        let prepared = simulation.prepare(StudyAdditions::default())?;
        let mut run = simulation.driver(prepared.policy, prepared.model, simulation.setup.until, ());
        run.progress = None;
        let window: Window = simulation.setup.scope.window.cut_at(end);
        let moments = (MOST_TESTS / self.losses.len() as u64).clamp(50, MOST_MOMENTS);
        let spacing = Time::from_millis(end.millis().div_ceil(moments).max(1));
        let (mut at, mut places, mut at_risk, mut notices) =
            (Time::ZERO, self.options.places, Time::ZERO, Vec::new());
        while at < end {
            run.run_until(at)?;
            let worst = self.worst_case(run.snapshot(), at);
            let before = std::mem::replace(
                &mut places,
                worst.as_ref().map_or(self.options.places, |case| case.places),
            );
            notices.extend(worst.filter(|_| places < before).and_then(|case| notice(&case, at)));
            let next = run.next_time()?.map_or(end, |next| next.max(at + spacing)).min(end);
            at_risk += if places == 0 { window.overlap(at, next) } else { Time::ZERO };
            at = next;
        }
        Ok(Keeping { share: 1.0 - ratio(at_risk.seconds(), (window.end - window.start).seconds()), notices })
    }
}

/// The notice is about the largest job that could not restart, or else the largest that is displaced.
fn notice(case: &Case, at: Time) -> Option<Notice> {
    let job = case
        .jobs
        .iter()
        .rev()
        .max_by(|a, b| a.reason.is_some().cmp(&b.reason.is_some()).then(a.gpus.total_cmp(&b.gpus)))?;
    Some(Notice {
        time: at,
        job: job.job,
        topic: if case.places == 0 { Topic::AtRisk } else { Topic::FewerPlaces },
        cause: job.reason.map_or("", Reason::name),
        place: Some(case.lost.join(",")),
        since: at,
        places: Some(case.places),
    })
}
