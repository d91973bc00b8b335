//! Fits a replica's step costs to measured latencies, by replaying the measured requests.
//!
//! What is fitted are factors on the data sheet's costs, so a calibration carries over to other batch limits, and more
//! roughly to other GPUs. A factor that the measurements say little about is drawn towards the others.

use serde::Serialize;

use super::pool::play_on;
use super::replica::Engine;
use super::setup::{MEMORY_SHARE, ReplicaSetup};
use super::simplex::minimise;
use super::{Answer, TokenRequest};

/// The fit replays at most so many requests, of which so many may come before the first measured one.
const MOST_REPLAYED: usize = 3000;
const MOST_BEFORE: usize = 500;
/// The weight of a squared log factor's distance from the mean of the factors, against the mean loss of a request.
const PULL: f64 = 3e-4;
/// A relative error above this counts in proportion, and no longer by its square, so that a few odd requests do not lead.
const OUTLIER: f64 = 0.05;
/// A cache that is just large enough for the measured requests fits them a little better by chance, and would mislead on
/// any others. So it has to cut the loss by this much, times the share of the expected size that it lacks. That is the
/// loss of missing every request by 5%.
const EVIDENCE_OF_FULL_CACHE: f64 = 2e-3;

/// The measured TTFT and latency of one request.
#[derive(Clone, Copy)]
pub(crate) struct Measurement {
    /// The request's place in its file, in order of time.
    pub index: usize,
    pub ttft: f64,
    pub latency: f64,
}

/// How far a replay with the fitted step times is from the measurements. An error of 0.05 is 5% too slow.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct CalibrationError {
    /// How many requests were measured.
    pub measured: u64,
    /// The error of their mean TTFT.
    pub ttft_error: f64,
    /// The error of their mean time per output token.
    pub tpot_error: f64,
    /// The error of their mean latency.
    pub latency_error: f64,
    /// The median size of the error in one request's latency.
    pub request_error: f64,
}

/// What is fitted: the logarithms of factors on a step's fixed time, on reading weights, on a token, on a cached token and
/// on a decoding request; then the time outside the engine, and the logarithm of a factor on the cache's size.
type Parameters = [f64; 7];

pub(crate) struct Calibration {
    parameters: Parameters,
    /// The share of the memory that the weights and the cache had.
    memory_share: f64,
    pub error: CalibrationError,
}

/// Some requests, of which some were measured, and the replicas that answered them.
struct Experiment<'a> {
    requests: &'a [TokenRequest],
    measurements: Vec<Measurement>,
    replicas: u32,
}

fn adjusted(mut engine: Engine, parameters: &Parameters) -> Engine {
    let [fixed, weights, token, context, decode, ..] = parameters.map(libm::exp);
    let costs = &mut engine.costs;
    costs.fixed *= fixed;
    (costs.weights, costs.experts) = (costs.weights * weights, costs.experts * weights);
    (costs.matmul, costs.per_token, costs.per_pair) =
        (costs.matmul * token, costs.per_token * token, costs.per_pair * token);
    costs.per_context_token *= context;
    costs.per_decode *= decode;
    costs.per_request = 50.0 * parameters[5].abs();
    engine
}

impl Measurement {
    fn answer(&self, request: &TokenRequest) -> Answer {
        Answer { first: request.time + self.ttft, last: request.time + self.latency }
    }
}

impl Experiment<'_> {
    /// For each measured request and each latency that it has: the kind, the replayed value and the measured one.
    fn pairs(&self, engine: &Engine) -> impl Iterator<Item = (usize, f64, f64)> {
        let answers = play_on(engine, self.requests, self.replicas);
        self.measurements.iter().flat_map(move |measurement| {
            let request = &self.requests[measurement.index];
            let [replayed, measured] =
                [answers[measurement.index], measurement.answer(request)].map(|it| it.latencies(request));
            (0..3).filter_map(move |kind| {
                Some((kind, replayed[kind]?, measured[kind].filter(|&time| time > 0.0)?))
            })
        })
    }

    /// One request's TTFT depends on where in a step it arrives, so it counts for less than the mean of all does.
    fn loss(&self, engine: &Engine) -> f64 {
        let (mut loss, mut sums) = (0.0, [[f64::MIN_POSITIVE; 2]; 3]);
        let cost = |error: f64| OUTLIER * ((error * error + OUTLIER * OUTLIER).sqrt() - OUTLIER);
        for (kind, replayed, measured) in self.pairs(engine) {
            loss +=
                [0.1, 1.0, 1.0][kind] * cost(libm::log(replayed / measured)) / self.measurements.len() as f64;
            sums[kind] = [sums[kind][0] + replayed, sums[kind][1] + measured];
        }
        loss + 0.2 * sums.iter().map(|[replayed, measured]| cost(libm::log(replayed / measured))).sum::<f64>()
    }

    fn error(&self, engine: &Engine) -> CalibrationError {
        let (mut sums, mut each) = ([[f64::MIN_POSITIVE; 2]; 3], Vec::new());
        for (kind, replayed, measured) in self.pairs(engine) {
            sums[kind] = [sums[kind][0] + replayed, sums[kind][1] + measured];
            each.extend((kind == 2).then(|| (replayed / measured - 1.0).abs()));
        }
        each.sort_by(f64::total_cmp);
        let [ttft_error, tpot_error, latency_error] =
            sums.map(|[replayed, measured]| replayed / measured - 1.0);
        let request_error = each.get(each.len() / 2).copied().unwrap_or(0.0);
        CalibrationError {
            measured: self.measurements.len() as u64,
            ttft_error,
            tpot_error,
            latency_error,
            request_error,
        }
    }

    /// The part that the fit replays: the first measured requests, and those that can have met them.
    fn shortened(&self) -> Self {
        let first = self.measurements[0].index.saturating_sub(MOST_BEFORE);
        let kept = self.measurements.iter().filter(|it| it.index < first + MOST_REPLAYED / 2);
        let over_at = kept.clone().map(|it| it.answer(&self.requests[it.index]).last).fold(0.0, f64::max);
        let last =
            self.requests.partition_point(|request| request.time <= over_at).min(first + MOST_REPLAYED);
        let measurements = kept.map(|it| Measurement { index: it.index - first, ..*it }).collect();
        Self { requests: &self.requests[first..last], measurements, replicas: self.replicas }
    }

    /// About the most tokens that the measured requests had in one replica's cache at once. If the cache was ever full of
    /// them, that is its size.
    fn peak_cache_use(&self) -> f64 {
        let running = self
            .measurements
            .iter()
            .map(|it| (&self.requests[it.index], it.answer(&self.requests[it.index])));
        let use_at = |time: f64| -> f64 {
            let running = running.clone().filter(|(_, answer)| answer.first <= time && time <= answer.last);
            let done = |answer: Answer| (time - answer.first) / (answer.last - answer.first).max(1e-9);
            running
                .map(|(request, answer)| f64::from(request.input) + f64::from(request.output) * done(answer))
                .sum()
        };
        running.clone().map(|(_, answer)| use_at(answer.last)).fold(0.0, f64::max) / f64::from(self.replicas)
    }

    /// Fits the parameters. The cache is never below `least_cache`, and its size is fitted only if `fits_cache`.
    fn fit(&self, engine: Engine, least_cache: u64, fits_cache: bool) -> (f64, Parameters, u64) {
        let cache = |parameters: &Parameters| match fits_cache {
            true => ((engine.cache as f64 * libm::exp(0.3 * parameters[6])) as u64).max(least_cache),
            false => engine.cache,
        };
        let loss = |parameters: &Parameters| {
            let (factors, rest) = parameters.split_at(5);
            let mean = factors.iter().sum::<f64>() / 5.0;
            let distances = factors.iter().map(|factor| factor - mean).chain(rest.iter().copied());
            let pull = PULL * distances.map(|distance| distance * distance).sum::<f64>();
            pull + self.loss(&Engine { cache: cache(parameters), ..adjusted(engine, parameters) })
        };
        // The search begins at the best common factor, from 1/20 to 400.
        let common = (-15..=30)
            .map(|step| std::array::from_fn(|place| if place < 5 { 0.2 * f64::from(step) } else { 0.0 }));
        let start =
            common.map(|point| (loss(&point), point)).min_by(|a, b| a.0.total_cmp(&b.0)).unwrap_or_default();
        let (loss, parameters) =
            [0.3, 0.15, 0.05].into_iter().fold(start, |(_, point), step| minimise(loss, point, step, 120));
        (loss, parameters, cache(&parameters))
    }
}

impl Calibration {
    /// `requests` and `measurements` must be in order of time, and there must be a measurement.
    pub fn new(
        setup: &ReplicaSetup<'_>,
        replicas: u32,
        requests: &[TokenRequest],
        measurements: Vec<Measurement>,
    ) -> Self {
        let whole = Experiment { requests, measurements, replicas };
        let experiment = whole.shortened();
        let longest =
            requests.iter().map(|request| u64::from(request.input + request.output)).max().unwrap_or(0);
        let (engine, peak) = (setup.engine(), (experiment.peak_cache_use() as u64).max(longest));
        let with_cache = |cache: u64| Engine { cache: cache.max(longest), ..engine };
        let (_, parameters, cache) = if setup.kv_cache.is_some() {
            experiment.fit(with_cache(engine.cache), longest, false)
        } else {
            let (roomy, full) = rayon::join(
                || experiment.fit(with_cache(engine.cache.max(peak)), longest, false),
                || experiment.fit(with_cache(peak), longest, true),
            );
            let lacking = (1.0 - full.2 as f64 / roomy.2 as f64).abs();
            if roomy.0 - full.0 > EVIDENCE_OF_FULL_CACHE * lacking { full } else { roomy }
        };
        Self {
            parameters,
            memory_share: if cache == engine.cache { MEMORY_SHARE } else { setup.memory_share(cache + 1) },
            error: whole.error(&Engine { cache, ..adjusted(engine, &parameters) }),
        }
    }

    /// The engine of a replica that is as far from its data sheet as the measured one was.
    pub fn engine(&self, setup: &ReplicaSetup<'_>) -> Engine {
        Engine { cache: setup.cache_tokens(self.memory_share), ..adjusted(setup.engine(), &self.parameters) }
    }
}
