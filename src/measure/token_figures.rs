//! The figures of a service that runs a language model: its latencies, its tokens, and what those cost.

use serde::Serialize;

use super::cost::energy_cost;
use super::{Figures, ratio};
use crate::base::units::Time;
use crate::cluster::Cluster;
use crate::serving::{CalibrationError, Latencies, ModelServer, Outcome};

/// How a service with a `model` fared after the warm-up. Its latencies are in seconds, and are of the requests that were
/// answered. Each is `None` if there were none.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct TokenFigures {
    /// The time to the first token.
    pub ttft: Option<Figures>,
    /// Each request's mean time per output token after the first.
    pub tpot: Option<Figures>,
    /// The time to the last token.
    pub latency: Option<Figures>,
    /// The output tokens that were made in a second, on average.
    pub tokens_per_second: f64,
    /// The input tokens that were prefilled in a second, on average.
    pub input_tokens_per_second: f64,
    /// What the replicas' GPUs and energy cost, for a million output tokens. `None` if neither has a price.
    pub cost_per_million_tokens: Option<f64>,
    /// The replicas' energy for a million output tokens, with their share of their nodes'. `None` if that is not known.
    pub kwh_per_million_tokens: Option<f64>,
    /// `"requests"` if each was played, or else `"curves"`.
    pub method: &'static str,
    /// How well the step times fit the calibration. `None` if they come from the data sheet.
    pub calibration: Option<CalibrationError>,
}

/// What a service's replicas used after the warm-up.
#[derive(Clone, Copy, Default)]
pub(super) struct Consumption {
    pub seconds: f64,
    pub kwh: f64,
    /// The cost of the GPUs, without energy.
    pub cost: f64,
}

impl TokenFigures {
    pub(super) fn new(
        server: &ModelServer,
        outcome: &Outcome,
        used: Consumption,
        cluster: &Cluster,
        warmup: Time,
    ) -> Self {
        let [ttft, tpot, latency] = [0, 1, 2].map(|kind| match &outcome.latencies {
            Latencies::Played(answers) => {
                let measured = server
                    .requests
                    .iter()
                    .flatten()
                    .zip(answers)
                    .filter(|(it, _)| it.time >= warmup.millis() as f64);
                let times =
                    Vec::from_iter(measured.filter_map(|(request, answer)| answer.latencies(request)[kind]));
                (!times.is_empty()).then(|| Figures::from_values(times, 1000.0))
            }
            Latencies::Curves(histograms) => {
                let (histogram, mean) = (&histograms[kind], histograms[kind].mean()? / 1000.0);
                let [p50, p95, p99] = [0.5, 0.95, 0.99].map(|share| histogram.quantile(share) / 1000.0);
                Some(Figures { mean, p50, p95, p99, max: histogram.max() / 1000.0 })
            }
            Latencies::Peak(_) => None,
        });
        let [input, output] = outcome.tokens;
        let per_million = |amount: f64| (amount > 0.0 && output > 0.0).then(|| amount / output * 1e6);
        let kwh = if cluster.plant.is_metered { used.kwh } else { 0.0 };
        Self {
            ttft,
            tpot,
            latency,
            tokens_per_second: ratio(output, used.seconds),
            input_tokens_per_second: ratio(input, used.seconds),
            cost_per_million_tokens: per_million(used.cost + energy_cost(&cluster.tariff, kwh)),
            kwh_per_million_tokens: per_million(kwh),
            method: if server.requests.is_some() { "requests" } else { "curves" },
            calibration: server.calibration,
        }
    }
}
