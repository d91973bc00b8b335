//! The latency of an inference service, as the response time of an M/M/c queue: requests arrive at random, and each of
//! c servers (the replicas) serves one at a time, in order of arrival.
//!
//! Times are in milliseconds, and rates in requests a millisecond.

/// An M/M/c queue in its steady state.
#[derive(Clone, Copy)]
pub(crate) struct Queue {
    /// The rate at which one server answers requests.
    service_rate: f64,
    /// The rate at which the queue drains while all servers are busy.
    drain_rate: f64,
    /// The chance that a request has to wait: Erlang's C.
    wait_probability: f64,
}

/// A latency SLO: the share `quantile` of requests must be answered within `below` milliseconds.
#[derive(Clone, Copy)]
pub(crate) struct Target {
    pub quantile: f64,
    pub below: f64,
}

impl Queue {
    /// Returns `None` if requests arrive at least as fast as the servers can answer them, so that the queue grows
    /// without end.
    pub fn new(servers: u32, service_rate: f64, arrival_rate: f64) -> Option<Self> {
        let drain_rate = f64::from(servers) * service_rate - arrival_rate;
        if drain_rate <= 0.0 || drain_rate.is_nan() {
            return None;
        }
        // The inverse of Erlang's B is a sum of falling factorials over powers of the load. The sum is numerically stable,
        // since no term is subtracted, and it can stop once the terms are negligible.
        let load = arrival_rate / service_rate;
        let mut term = 1.0;
        let mut sum = 1.0;
        for busy in (1..=servers).rev() {
            term *= f64::from(busy) / load;
            sum += term;
            if term < sum * 1e-17 || sum > 1e100 {
                break;
            }
        }
        let erlang_b = 1.0 / sum;
        let idle_share = drain_rate / service_rate / f64::from(servers);
        Some(Self {
            service_rate,
            drain_rate,
            wait_probability: erlang_b / (idle_share + (1.0 - idle_share) * erlang_b),
        })
    }

    /// Returns the chance that an answer takes longer than `millis`. The formula stays accurate when the drain rate is
    /// close to the service rate.
    fn tail_probability(self, millis: f64) -> f64 {
        let gap = (self.drain_rate - self.service_rate).abs() * millis;
        let mean = if gap > 0.0 { -libm::expm1(-gap) / gap } else { 1.0 };
        let slower = libm::exp(-self.drain_rate.min(self.service_rate) * millis);
        libm::exp(-self.service_rate * millis)
            + self.wait_probability * self.service_rate * millis * slower * mean
    }

    pub fn meets(self, Target { quantile, below }: Target) -> bool {
        self.tail_probability(below) <= 1.0 - quantile
    }

    /// Returns the latency within which this share of requests is answered, found by bisection.
    pub fn quantile(self, quantile: f64) -> f64 {
        let mut low: f64 = 0.0;
        let mut high = 1.0 / self.service_rate;
        while !self.meets(Target { quantile, below: high }) {
            low = high;
            high *= 2.0;
        }
        for _ in 0..50 {
            let middle = low.midpoint(high);
            if self.meets(Target { quantile, below: middle }) {
                high = middle;
            } else {
                low = middle;
            }
        }
        high
    }
}

impl Target {
    /// Returns the latency at the target's quantile if no request waits. No number of servers can do better.
    pub fn latency_without_waiting(self, service_rate: f64) -> f64 {
        -libm::log1p(-self.quantile) / service_rate
    }

    /// Returns the fewest servers that meet the target, but no more than `most`.
    pub fn fewest_servers(self, service_rate: f64, arrival_rate: f64, most: u32) -> u32 {
        let meets =
            |servers| Queue::new(servers, service_rate, arrival_rate).is_some_and(|queue| queue.meets(self));
        let mut low = ((arrival_rate / service_rate) as u32).min(most);
        let mut stride = 1;
        while arrival_rate > 0.0 && low < most && !meets(low) {
            // The stride doubles while the target is still missed, and goes back to 1 when it would overshoot.
            match low.saturating_add(stride).min(most) {
                high if stride == 1 || !meets(high) => (low, stride) = (high, 2 * stride),
                _ => stride = 1,
            }
        }
        low
    }
}
