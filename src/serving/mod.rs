//! How inference replicas answer requests: the latencies that follow from a service's demand and its replicas.
//!
//! Nothing here changes what the cluster does, since scaling follows demand alone. So a run only notes each service's
//! `Capacity` over time, and its latencies are worked out at the end.
//!
//! A service without a language model is an M/M/c queue (`erlang`). One with a model is played request by request
//! (`replica`, `pool`, `played`), or read from `curves` that are made by such playing. Queues and curves describe a steady
//! state, to which `fluid` adds backlogs. Times are in milliseconds, and rates in requests a millisecond.

mod calibration;
mod capacity;
mod curves;
mod distribution;
mod erlang;
mod fluid;
mod lengths;
mod model_pool;
mod played;
mod pool;
mod replica;
mod server;
mod setup;
mod simplex;
mod step_costs;

pub use calibration::CalibrationError;
pub(crate) use calibration::{Calibration, Measurement};
pub(crate) use capacity::{Capacity, ReplicaGroup};
pub(crate) use curves::Curves;
pub(crate) use distribution::Histogram;
pub(crate) use erlang::Target;
pub(crate) use lengths::Lengths;
pub(crate) use model_pool::ModelPool;
pub(crate) use replica::Role;
pub(crate) use server::{ModelServer, Server};
pub(crate) use setup::ReplicaSetup;

use crate::base::units::Time;

/// The pools that a service can have: its own replicas, and those that only prefill.
pub(crate) const POOLS: usize = 2;

/// What a request's latency is judged by, in the order of every list of three in this module.
pub(crate) const LATENCY_NAMES: [&str; 3] = ["ttft", "tpot", "latency"];

/// One request to a language model. Both of its counts of tokens are at least 1.
#[derive(Clone, Copy)]
pub(crate) struct TokenRequest {
    pub time: f64,
    pub input: u32,
    pub output: u32,
}

/// When a request got its first and its last token. A time that never came is infinite.
#[derive(Clone, Copy)]
pub(crate) struct Answer {
    pub first: f64,
    pub last: f64,
}

/// A stretch of time in which neither the demand nor the replicas change.
#[derive(Clone, Copy)]
pub(crate) struct Stretch {
    pub start: Time,
    pub end: Time,
    pub rate: f64,
    pub pools: [Capacity; POOLS],
}

/// How the requests fared that arrived in a part of a stretch.
#[derive(Clone, Copy)]
pub(crate) struct Verdict {
    pub start: Time,
    pub end: Time,
    /// The index of the stretch.
    pub stretch: usize,
    pub rate: f64,
    /// The part of `rate` that does not count as attained.
    pub late: f64,
    /// Whether the SLO was met.
    pub is_met: bool,
    /// Whether the replicas had room for this demand, but were still working off an earlier overload.
    pub is_catching_up: bool,
}

/// How a service fared. All but the verdicts leave out the warm-up.
#[derive(Default)]
pub(crate) struct Outcome {
    /// They cover all stretches, in order.
    pub verdicts: Vec<Verdict>,
    /// The requests that timed out, or that no replica was left to answer.
    pub unanswered: f64,
    /// The input and output tokens that were processed before the run ended.
    pub tokens: [f64; 2],
    pub latencies: Latencies,
}

/// What is known of a service's latencies.
pub(crate) enum Latencies {
    /// Of a queue: the highest latency at the quantile of its SLO, which is infinite if it drops a request or ends overloaded.
    Peak(f64),
    /// An answer for each of the service's requests, those of the warm-up included.
    Played(Vec<Answer>),
    Curves(Box<[Histogram; 3]>),
}

impl Server {
    /// Works out how the requests fare in some stretches, which follow each other from time 0 on. None may span `warmup`.
    pub fn serve(&self, stretches: &[Stretch], timeout: Option<Time>, warmup: Time) -> Outcome {
        match self.model().and_then(|server| Some((server, server.requests.as_ref()?))) {
            Some((server, requests)) => {
                played::serve(self, server, requests, stretches, (millis(timeout), warmup))
            }
            None => self.serve_rates(stretches, timeout, warmup),
        }
    }

    /// Like `serve`, but by the stretches' rates even where the requests are known. The first may begin at any time, with no
    /// backlog.
    pub fn serve_rates(&self, stretches: &[Stretch], timeout: Option<Time>, warmup: Time) -> Outcome {
        fluid::serve(self, stretches, millis(timeout), warmup)
    }
}

fn millis(timeout: Option<Time>) -> f64 {
    timeout.map_or(f64::INFINITY, |timeout| timeout.millis() as f64)
}

impl Default for Latencies {
    fn default() -> Self {
        Self::Peak(0.0)
    }
}

impl Answer {
    pub const NONE: Self = Self { first: f64::INFINITY, last: f64::INFINITY };

    /// The TTFT, the time per output token and the whole latency. An answer of one token has no time per token.
    #[inline]
    pub fn latencies(self, request: &TokenRequest) -> [Option<f64>; 3] {
        let tpot = (request.output > 1).then(|| (self.last - self.first) / f64::from(request.output - 1));
        let all = [Some(self.first - request.time), tpot, Some(self.last - request.time)];
        if self.last.is_finite() { all } else { [None; 3] }
    }
}
