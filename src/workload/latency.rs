//! The response time of an M/M/c queue that serves requests in their order of arrival.

/// Rates are of requests a millisecond.
#[derive(Clone, Copy)]
pub(crate) struct Queue {
    /// Of one server.
    service: f64,
    /// The rate at which the queue drains while all servers are busy.
    drain: f64,
    /// The chance that a request has to wait: Erlang's C.
    waits: f64,
}

/// So large a share of requests is to be answered within so many milliseconds.
#[derive(Clone, Copy)]
pub(crate) struct Target {
    pub quantile: f64,
    pub below: f64,
}

impl Queue {
    /// `None` if it grows without end.
    pub fn new(servers: u32, service: f64, arrivals: f64) -> Option<Self> {
        let drain = Some(f64::from(servers) * service - arrivals).filter(|&drain| drain > 0.0)?;
        // 1 / B is a sum of falling factorials over powers of the load. No term is subtracted, and few count.
        let (load, mut term, mut sum) = (arrivals / service, 1.0, 1.0);
        for busy in (1..=servers).rev() {
            term *= f64::from(busy) / load;
            sum += term;
            if term < sum * 1e-17 || sum > 1e100 {
                break;
            }
        }
        let (blocked, idle) = (1.0 / sum, drain / service / f64::from(servers));
        Some(Self { service, drain, waits: blocked / (idle + (1.0 - idle) * blocked) })
    }

    /// The chance that an answer takes longer. This form holds as the two rates meet.
    fn tail(self, millis: f64) -> f64 {
        let gap = (self.drain - self.service).abs() * millis;
        let mean = if gap > 0.0 { -libm::expm1(-gap) / gap } else { 1.0 };
        let slower = libm::exp(-self.drain.min(self.service) * millis);
        libm::exp(-self.service * millis) + self.waits * self.service * millis * slower * mean
    }

    pub fn meets(self, Target { quantile, below }: Target) -> bool {
        self.tail(below) <= 1.0 - quantile
    }

    /// In milliseconds.
    pub fn quantile(self, quantile: f64) -> f64 {
        let mut bounds = [0.0, 1.0 / self.service];
        while !self.meets(Target { quantile, below: bounds[1] }) {
            bounds = [bounds[1], 2.0 * bounds[1]];
        }
        for _ in 0..50 {
            let below = bounds[0].midpoint(bounds[1]);
            bounds[usize::from(self.meets(Target { quantile, below }))] = below;
        }
        bounds[1]
    }
}

impl Target {
    /// The quantile where no request waits.
    pub fn least(self, service: f64) -> f64 {
        -libm::log1p(-self.quantile) / service
    }

    /// The fewest servers that meet it, or else `most`.
    pub fn servers(self, service: f64, arrivals: f64, most: u32) -> u32 {
        let meets = |servers| Queue::new(servers, service, arrivals).is_some_and(|queue| queue.meets(self));
        let (mut low, mut stride) = (((arrivals / service) as u32).min(most), 1);
        while arrivals > 0.0 && low < most && !meets(low) {
            // Strides double while they fall short.
            match low.saturating_add(stride).min(most) {
                high if stride == 1 || !meets(high) => (low, stride) = (high, 2 * stride),
                _ => stride = 1,
            }
        }
        low
    }
}
