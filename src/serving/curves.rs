//! The latencies of one replica in a steady state, against its load. Each point is found by playing a few thousand
//! requests, the first time that it is asked for.
//!
//! A *load* is a share of the most requests that a replica can answer. A replica at half speed is at twice the load, and
//! takes twice as long for everything, so one set of curves serves for any speed. The router's turns make the arrivals at
//! each of c replicas more regular than Poisson's: their gaps follow an Erlang distribution of order c.

use std::sync::{Arc, OnceLock};

use super::distribution::Quantiles;
use super::lengths::{Lengths, SAMPLE, shuffled};
use super::pool::play_on;
use super::replica::Engine;
use crate::base::random::Stream;

/// The loads at which the curves have points. At the last, a replica's batch is always full.
const LOADS: [f64; 11] = [0.001, 0.15, 0.3, 0.45, 0.6, 0.7, 0.8, 0.87, 0.93, 0.97, 1.0];
const FULL: usize = LOADS.len() - 1;
/// The numbers of replicas that have curves of their own. Between those, latencies go by one over the number.
const POOL_SIZES: [u32; 3] = [1, 4, 32];
/// A point is measured over so many times the requests that a replica holds at once, and over at least so many whole samples
/// of lengths. Queues take longer to vary at a high load.
const TURNOVERS: usize = 16;
const SAMPLES: [usize; FULL] = [1, 1, 1, 2, 2, 3, 4, 4, 4, 4];
/// The arrivals repeat after so many samples.
const DISTINCT_SAMPLES: usize = 8;

pub(crate) struct Curves {
    pub(super) engine: Engine,
    lengths: Arc<Lengths>,
    /// The most requests that one replica answers in a millisecond, at full speed.
    pub throughput: f64,
    /// The most requests that a replica holds at once, roughly.
    pub(super) concurrency: usize,
    /// With a full batch: the time per token, and the time from the first token to the last.
    decoding_when_full: [Quantiles; 2],
    /// Indexed by pool size and by load.
    points: Box<[[OnceLock<[Quantiles; 3]>; LOADS.len()]; POOL_SIZES.len()]>,
}

/// The arrivals at one replica of a pool: each with the gap before it, and a place in the sample of lengths. Every `SAMPLE` of
/// them have each place once, and gaps with a mean of exactly 1.
fn arrivals(pool_size: usize) -> &'static [(f64, usize)] {
    static ARRIVALS: [OnceLock<Vec<(f64, usize)>>; POOL_SIZES.len()] =
        [const { OnceLock::new() }; POOL_SIZES.len()];
    ARRIVALS[pool_size].get_or_init(|| {
        let mut stream = Stream::new(0, &["gaps"]);
        let mut gap = || -libm::log((0..POOL_SIZES[pool_size]).map(|_| 1.0 - stream.uniform()).product());
        let blocks = (0..DISTINCT_SAMPLES).flat_map(|block| {
            let gaps = Vec::from_iter((0..SAMPLE).map(|_| gap()));
            let mean = gaps.iter().sum::<f64>() / SAMPLE as f64;
            gaps.into_iter()
                .map(move |gap| gap / mean)
                .zip(shuffled((0..SAMPLE).collect(), &block.to_string()))
        });
        blocks.collect()
    })
}

/// The two entries of a rising list that lie around a value, each with its weight.
#[inline]
fn neighbours(list: &[f64], value: f64) -> impl Iterator<Item = (usize, f64)> + use<> {
    let above = list.partition_point(|&entry| entry < value).clamp(1, list.len() - 1);
    let part = ((value - list[above - 1]) / (list[above] - list[above - 1])).clamp(0.0, 1.0);
    [(above - 1, 1.0 - part), (above, part)].into_iter().filter(|&(_, weight)| weight > 0.0)
}

/// Returns a replica's throughput, and its `decoding_when_full`. The throughput is from the mean time between the first tokens
/// of requests that lie far apart. Equal requests go through in waves, so one such pair would not do.
fn play_long_queue(engine: &Engine, lengths: &Lengths, concurrency: usize) -> (f64, [Quantiles; 2]) {
    let (skipped, measured) = (4 * concurrency, (TURNOVERS * concurrency).next_multiple_of(SAMPLE));
    let requests = Vec::from_iter((0..skipped + measured + SAMPLE).map(|place| lengths.request(place, 0.0)));
    let answers = play_on(engine, &requests, 1);
    // The lengths repeat, so any `measured` requests in a row have the same work.
    let span = |from: usize| answers[from + measured].first - answers[from].first;
    let throughput = measured as f64 * SAMPLE as f64 / (skipped..skipped + SAMPLE).map(span).sum::<f64>();
    let pairs = answers[skipped..skipped + measured].iter().zip(&requests[skipped..]);
    let tpot = Quantiles::new(pairs.clone().filter_map(|(answer, request)| answer.latencies(request)[1]));
    (throughput, [tpot, Quantiles::new(pairs.map(|(answer, _)| answer.last - answer.first))])
}

impl Curves {
    pub fn new(engine: Engine, lengths: Arc<Lengths>) -> Self {
        let [input, output] = lengths.means();
        let concurrency = engine.max_batch.min((engine.cache as f64 / (input + output / 2.0)) as usize + 1);
        let (throughput, decoding_when_full) = play_long_queue(&engine, &lengths, concurrency);
        Self { engine, lengths, throughput, concurrency, decoding_when_full, points: Box::default() }
    }

    fn point(&self, pool_size: usize, load: usize) -> &[Quantiles; 3] {
        self.points[pool_size][load].get_or_init(|| {
            if load == FULL {
                // A queue has no steady state here, so its wait is that of the point before. Backlogs are added elsewhere.
                let (ttft, [tpot, decoding]) = (self.point(pool_size, FULL - 1)[0], self.decoding_when_full);
                return [ttft, tpot, ttft.plus_independent(&decoding)];
            }
            let held = (self.concurrency as f64 * LOADS[load] * LOADS[load]) as usize + 1;
            let (skipped, measured) =
                (4 * held, (TURNOVERS * held).next_multiple_of(SAMPLE).max(SAMPLES[load] * SAMPLE));
            let (mean_gap, all) = (1.0 / (LOADS[load] * self.throughput), arrivals(pool_size));
            // The measured requests begin with a whole sample, and others go on arriving while the last are answered.
            let first = all.len() - skipped % all.len();
            let mut time = 0.0;
            let requests = Vec::from_iter((first..first + skipped + measured + held).map(|index| {
                let (gap, place) = all[index % (DISTINCT_SAMPLES * SAMPLE)];
                time += gap * mean_gap;
                self.lengths.request(place, time)
            }));
            let answers = play_on(&self.engine, &requests, 1);
            let pairs = answers[skipped..skipped + measured].iter().zip(&requests[skipped..]);
            [0, 1, 2].map(|kind| {
                Quantiles::new(pairs.clone().filter_map(|(answer, request)| answer.latencies(request)[kind]))
            })
        })
    }

    /// The TTFT, time per token and latency of one of so many replicas, at its load and its share of full speed.
    pub(super) fn latencies(&self, replicas: u32, load: f64, speed: f64) -> [Quantiles; 3] {
        let mut latencies = [Quantiles::default(); 3];
        let regularities = POOL_SIZES.map(|size| -1.0 / f64::from(size));
        for (pool_size, of_size) in neighbours(&regularities, -1.0 / f64::from(replicas)) {
            for (load, of_load) in neighbours(&LOADS, load) {
                for (sum, point) in latencies.iter_mut().zip(self.point(pool_size, load)) {
                    sum.add(point, of_size * of_load / speed);
                }
            }
        }
        latencies
    }
}
