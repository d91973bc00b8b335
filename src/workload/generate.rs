//! Generates synthetic jobs from a seed. Arrivals are a Poisson process, whose rate may grow, and follow a daily cycle.

use std::f64::consts::TAU;

use super::{Growth, Growths, Workload};
use crate::base::error::{Error, Result};
use crate::base::limits;
use crate::base::random::Stream;
use crate::base::units::{Gpus, Time};
use crate::scenario::{Count, Daily, GenerateTable, JobKeys, Length, Request, Sizes};

/// The 95th percentile of the standard normal distribution.
const Z95: f64 = 1.644_853_626_951_472_2;

/// One generator of the scenario, checked and ready to draw jobs.
pub(crate) struct Generator {
    /// The mean arrival rate, in jobs a millisecond.
    rate: f64,
    /// When arrivals begin, in milliseconds.
    start: f64,
    until: Time,
    count: Option<u64>,
    daily: Option<Daily>,
    /// How long after midnight the run begins.
    time_of_day: Time,
    growth: Growth,
    /// The numbers of GPUs that jobs ask for, each with its weight.
    sizes: Sizes,
    duration: Length,
    /// The keys that all the generated jobs share.
    keys: JobKeys,
}

impl Generator {
    /// `load` speeds the arrivals up, but leaves a daily cycle 24 hours long.
    pub fn new<'a>(
        table: &'a GenerateTable,
        until: Option<Time>,
        load: f64,
        growths: Growths<'a>,
        time_of_day: Time,
    ) -> Result<Self> {
        let missing = |key, example| {
            Error::new(format!("the generator has no {key}"))
                .help(format!("add one, as in {key} = {example}"))
        };
        let keys = JobKeys::read(&table.keys, &["rate", "count", "daily", "growth"])?;
        // A duration that follows from steps or tokens is worked out later.
        let placeholder = keys.request.length.map(|_| Length::Fixed(Time::ZERO));
        if placeholder.is_some() && table.duration.is_some() {
            return Err(Error::new("steps or tokens already say how long each job is")
                .help("keep one")
                .under(&["duration"]));
        }
        let generator = Self {
            rate: table.rate.ok_or_else(|| missing("rate", "\"12/h\""))?.0 * load,
            start: keys.submit.unwrap_or_default().millis() as f64 / load,
            until: until.unwrap_or(Time::NEVER),
            count: table.count.map(|Count(count)| count),
            daily: table.daily,
            time_of_day,
            growth: growths.of(table.growth.as_ref(), keys.tenant.as_deref()),
            sizes: table.gpus.clone().unwrap_or(Sizes(vec![(Gpus::ONE, 1.0)])),
            duration: table
                .duration
                .or(placeholder)
                .ok_or_else(|| missing("duration", "{ exponential = \"2h\" }"))?,
            keys,
        };
        match (generator.count, until) {
            (None, None) => {
                return Err(Error::new("the generator would never stop")
                    .help("give it a count, or give the scenario a time to end, as in until = \"30d\""));
            }
            (Some(count), None) => {
                limits::JOBS.check(count).map_err(|error| error.under(&["count"]))?;
                Time::rounded_up(generator.growth.after(generator.start, count as f64 / generator.rate))
                    .map_err(|error| error.under(&["rate"]))?;
            }
            (_, Some(_)) => {
                limits::JOBS.check(generator.expected_jobs()).map_err(|error| error.under(&["rate"]))?
            }
        }
        Ok(generator)
    }

    /// Returns how many jobs the generator makes on average.
    pub fn expected_jobs(&self) -> u64 {
        let by_time = self.growth.volume(self.start, self.start.max(self.until.millis() as f64)) * self.rate;
        // Growth past all bounds gives no number, which `min` passes over.
        let by_time = by_time.min(f64::MAX);
        (by_time as u64).min(self.count.unwrap_or(u64::MAX))
    }

    /// Returns one request for each job size.
    pub fn requests(&self) -> impl Iterator<Item = Request> {
        self.sizes.0.iter().map(|&(gpus, _)| self.keys.request.with(&Request::from_gpus(gpus)))
    }

    /// Adds the generator's jobs to the workload, as NAME-1, NAME-2 and so on.
    ///
    /// Arrivals, sizes and durations each have their own random stream, so that changing one of them leaves the others
    /// alone.
    pub fn generate(&self, name: &str, seed: u64, workload: &mut Workload) -> Result<()> {
        let [mut arrivals, mut sizes, mut durations] =
            ["arrivals", "sizes", "durations"].map(|part| Stream::new(seed, &["generate", name, part]));
        let requests: Vec<_> = self.requests().map(|request| workload.requests.id(request)).collect();
        let tenant = workload.tenant_id(self.keys.tenant.as_deref().unwrap_or(""));
        let total_weight: f64 = self.sizes.0.iter().map(|&(_, weight)| weight).sum();
        let mut keys = self.keys.clone();
        let mut id = format!("{name}-");
        let mut clock = self.start;
        for number in 1..=self.count.unwrap_or(u64::MAX) {
            clock = self.next_arrival(clock, &mut arrivals);
            if clock.ceil() >= self.until.millis() as f64 {
                break;
            }
            keys.submit = Some(Time::rounded_up(clock).map_err(|error| error.under(&["rate"]))?);
            keys.duration =
                Some(draw(self.duration, &mut durations).map_err(|error| error.under(&["duration"]))?);
            let mut remaining_weight = sizes.uniform() * total_weight;
            let size = self.sizes.0.iter().position(|&(_, weight)| {
                remaining_weight -= weight;
                remaining_weight < 0.0
            });
            id.truncate(name.len() + 1);
            id.push_str(itoa::Buffer::new().format(number));
            workload.push(&id, &keys, requests[size.unwrap_or(requests.len() - 1)], tenant)?;
        }
        Ok(())
    }

    /// Draws the next arrival after `clock`. A daily cycle is made by thinning: draw at the peak rate, and keep each
    /// arrival in proportion to the rate at its time.
    fn next_arrival(&self, mut clock: f64, stream: &mut Stream) -> f64 {
        let Some(Daily { peak, swing }) = self.daily else {
            return self.growth.after(clock, stream.exponential() / self.rate);
        };
        loop {
            clock = self.growth.after(clock, stream.exponential() / (self.rate * (1.0 + swing.0)));
            let phase = (clock + self.time_of_day.millis() as f64 - peak.0.millis() as f64)
                / Time::DAY.millis() as f64;
            if !clock.is_finite()
                || stream.uniform() * (1.0 + swing.0) < 1.0 + swing.0 * libm::cos(TAU * phase)
            {
                return clock;
            }
        }
    }
}

/// Draws a length of time from its distribution.
pub(crate) fn draw(length: Length, stream: &mut Stream) -> Result<Time> {
    match length {
        Length::Fixed(time) => Ok(time),
        Length::Exponential { mean } => Time::rounded_up(mean.millis() as f64 * stream.exponential()),
        Length::LogNormal { median, p95 } => {
            let sigma = libm::log(p95.millis() as f64 / median.millis() as f64) / Z95;
            Time::rounded_up(median.millis() as f64 * libm::exp(sigma * stream.normal()))
        }
    }
}
