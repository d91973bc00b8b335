//! How many replicas a service wants over time. That follows from its demand alone, and is known before the run.

use std::collections::VecDeque;
use std::ops::RangeInclusive;

use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::demand::Rates;
use crate::base::error::Result;
use crate::base::limits;
use crate::base::units::Time;
use crate::serving::{POOLS, Server};

/// A stretch of time in which neither a service's demand nor the replicas that it wants change.
#[derive(Clone, Copy)]
pub(crate) struct Step {
    pub start: Time,
    pub end: Time,
    /// The demand, in requests a millisecond.
    pub rate: f64,
    /// Indexed by pool: the fewest replicas that meet the SLO at full speed.
    pub needed: [u32; POOLS],
    /// Indexed by pool: the replicas that the service asks for. They follow `needed` late, and within their bounds.
    pub wanted: [u32; POOLS],
}

/// How a service's replicas follow its demand.
pub(crate) struct ScalingRule {
    /// Indexed by pool. One that the service does not have is bounded to 0.
    pub bounds: [RangeInclusive<u64>; POOLS],
    /// The speed that a replica without a language model is expected to have, on the GPU models that it accepts.
    pub speed: f64,
    /// How late a change of demand is seen. The demand at time 0 is known at once.
    pub reaction: Time,
    /// For how long replicas are kept after they were last seen to be needed.
    pub hold: Time,
}

impl ScalingRule {
    /// The steps of the whole run, in order.
    pub fn steps(&self, server: &Server, rates: &Rates) -> Result<Vec<Step>> {
        let (mut by_rate, planned) = (FxHashMap::default(), server.planned([1; POOLS], self.speed));
        let demand = Vec::from_iter(rates.iter().map(|(start, end, rate)| {
            let needed =
                *by_rate.entry(rate.to_bits()).or_insert_with(|| server.fewest_replicas(rate, &planned));
            Step { start, end, rate, needed, wanted: [0; POOLS] }
        }));
        let until = demand.last().map_or(Time::ZERO, |last| last.end);
        let wanted: [_; POOLS] = std::array::from_fn(|pool| self.wanted(&demand, pool));
        let most = wanted.iter().flatten().map(|&(_, count)| count).max();
        limits::SERVICE.check(most.unwrap_or(0)).map_err(|error| error.under(&["replicas"]))?;

        let changes = wanted.iter().map(|changes| changes.iter().map(|&(time, _)| time)).kmerge();
        let times =
            changes.merge(demand.iter().map(|step| step.start)).dedup().take_while(|&time| time < until);
        let steps = times.chain([until]).tuple_windows().map(|(start, end)| {
            let wanted = wanted
                .each_ref()
                .map(|changes| changes[changes.partition_point(|&(time, _)| time <= start) - 1].1 as u32);
            Step { start, end, wanted, ..demand[demand.partition_point(|step| step.end <= start)] }
        });
        Ok(steps.collect())
    }

    /// Each number of replicas that a pool wants, with the time from which it does: the most that it has seen to be needed
    /// within the hold.
    fn wanted(&self, demand: &[Step], pool: usize) -> Vec<(Time, u64)> {
        let mut changes = Vec::new();
        // The counts that still hold, each with the time up to which it does. The counts fall, and the times rise.
        let mut held = VecDeque::<(u64, Time)>::new();
        let expire = |held: &mut VecDeque<(u64, Time)>, changes: &mut Vec<_>, before: Time| {
            while let Some((_, end)) = held.pop_front_if(|&mut (_, end)| end <= before) {
                changes.extend(held.front().filter(|_| end < before).map(|&(count, _)| (end, count)));
            }
        };
        for step in demand {
            let seen = if step.start == Time::ZERO { Time::ZERO } else { step.start + self.reaction };
            let count =
                u64::from(step.needed[pool]).clamp(*self.bounds[pool].start(), *self.bounds[pool].end());
            expire(&mut held, &mut changes, seen);
            while held.pop_back_if(|&mut (earlier, _)| earlier <= count).is_some() {}
            held.push_back((count, step.end + self.reaction + self.hold));
            changes.push((seen, held[0].0));
        }
        expire(&mut held, &mut changes, Time::NEVER);
        changes.dedup_by_key(|&mut (_, count)| count);
        changes
    }
}
