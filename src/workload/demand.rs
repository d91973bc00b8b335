//! The rate at which requests arrive at a service, over time.

use itertools::Itertools;

use super::Growth;
use super::trace::{Date, demand};
use crate::base::error::{Error, Result};
use crate::base::limits;
use crate::base::random::Stream;
use crate::base::units::{Frequency, Time};
use crate::base::warning::Warning;
use crate::scenario::Demand;
use crate::serving::{Lengths, TokenRequest};

/// A file of requests is seen as its rate in each such interval.
pub(crate) const COUNTING_INTERVAL: Time = Time::from_millis(30_000);

/// Each rate of demand with the time at which it begins, from time 0 on. The last holds until `until`.
pub(crate) struct Rates {
    changes: Vec<(Time, Frequency)>,
    until: Time,
}

impl Rates {
    /// `origin` is the date of time 0.
    pub fn of_demand(
        demand: &Demand,
        growth: &Growth,
        origin: Option<Date>,
        until: Time,
        warnings: &mut Vec<Warning>,
    ) -> Result<Self> {
        let mut changes = grown(rates(demand, origin, until, warnings)?, growth, until)?;
        changes.dedup_by(|later, kept| later.1 == kept.1);
        Ok(Self { changes, until })
    }

    /// The requests must be in order of time.
    pub fn of_requests(requests: &[TokenRequest], until: Time) -> Self {
        let length = COUNTING_INTERVAL.millis();
        let mut changes = vec![(Time::ZERO, Frequency(0.0))];
        for (count, interval) in
            requests.iter().map(|request| request.time as u64 / length).dedup_with_count()
        {
            let start = Time::from_millis(interval * length);
            changes.pop_if(|&mut (time, _)| time == start);
            changes.extend([
                (start, Frequency(count as f64 / length as f64)),
                (start + COUNTING_INTERVAL, Frequency(0.0)),
            ]);
        }
        changes.retain(|&(time, _)| time < until);
        Self { changes, until }
    }

    /// The start, the end and the rate of each stretch of constant demand.
    pub fn iter(&self) -> impl Iterator<Item = (Time, Time, f64)> + Clone {
        let ends = self.changes.iter().skip(1).map(|&(start, _)| start).chain([self.until]);
        self.changes.iter().zip(ends).map(|(&(start, Frequency(rate)), end)| (start, end, rate))
    }

    /// The requests that are expected in the whole run.
    pub fn volume(&self) -> f64 {
        self.iter().map(|(start, end, rate)| rate * (end - start).millis() as f64).sum()
    }

    /// Draws the requests of a Poisson process with these rates.
    pub fn draw(&self, lengths: &Lengths, seed: u64, service: &str) -> Result<Vec<TokenRequest>> {
        limits::REQUESTS.check(self.volume() as u64)?;
        let [mut arrivals, mut sizes] =
            ["arrivals", "lengths"].map(|part| Stream::new(seed, &["services", service, part]));
        let mut requests = Vec::new();
        for (start, end, rate) in self.iter().filter(|&(.., rate)| rate > 0.0) {
            let mut time = start.millis() as f64 + arrivals.exponential() / rate;
            while time < end.millis() as f64 {
                requests.push(lengths.draw(&mut sizes, time));
                time += arrivals.exponential() / rate;
            }
        }
        Ok(requests)
    }
}

/// Returns each rate of demand with the time at which it begins, from time 0 on.
fn rates(
    demand: &Demand,
    origin: Option<Date>,
    until: Time,
    warnings: &mut Vec<Warning>,
) -> Result<Vec<(Time, Frequency)>> {
    match demand {
        Demand::Steady(rate) => Ok(vec![(Time::ZERO, *rate)]),
        Demand::File(path) => demand::read(path, origin, until, warnings),
        Demand::Cycle(phases) => {
            let cycle = phases.iter().fold(0_u64, |sum, (length, _)| sum.saturating_add(length.millis()));
            limits::DEMAND.check((until.millis() / cycle).saturating_mul(phases.len() as u64))?;
            let starts = phases.iter().cycle().scan(Time::ZERO, |next, &(length, rate)| {
                let start = std::mem::replace(next, *next + length);
                (start < until).then_some((start, rate))
            });
            Ok(starts.collect())
        }
    }
}

/// Multiplies each rate by its growth, in steps that each have the mean factor of their time.
fn grown(rates: Vec<(Time, Frequency)>, growth: &Growth, until: Time) -> Result<Vec<(Time, Frequency)>> {
    if growth.is_flat() {
        return Ok(rates);
    }
    let step = growth.step().millis();
    limits::DEMAND.check(rates.len() as u64 + until.millis() / step)?;
    let ends = rates.iter().skip(1).map(|&(start, _)| start).chain([until]);
    let steps = rates.iter().zip(ends).flat_map(|(&(start, Frequency(rate)), end)| {
        (start.millis()..end.millis()).step_by(step as usize).map(move |from| {
            let length = step.min(end.millis() - from) as f64;
            let factor = growth.volume(from as f64, from as f64 + length) / length;
            (Time::from_millis(from), Frequency(rate * factor))
        })
    });
    let steps = Vec::from_iter(steps);
    match steps.iter().all(|(_, rate)| rate.0 < 1e15) {
        true => Ok(steps),
        false => {
            Err(Error::new("the demand grows past all bounds").help("lower its growth; a month is \"mo\""))
        }
    }
}
