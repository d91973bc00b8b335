//! What answers a service's requests, and how many replicas its SLO calls for.

use itertools::Itertools;
use smallvec::SmallVec;

use super::calibration::CalibrationError;
use super::distribution::Quantiles;
use super::erlang::Target;
use super::model_pool::{Mixture, ModelPool};
use super::{Capacity, POOLS, ReplicaGroup, TokenRequest};
use crate::base::limits;

/// The load at which a service is sized if it has no SLO, or one that it cannot meet.
const DEFAULT_LOAD: f64 = 0.8;
/// No service is sized for a higher load, since its curves end there.
const HIGHEST_LOAD: f64 = 0.97;
/// The search for the fewest replicas begins here, since each load that it looks at has to be played.
const FIRST_LOAD: f64 = 0.6;
const MOST_REPLICAS: u32 = limits::SERVICE.most as u32 + 1;

pub(crate) enum Server {
    /// An M/M/c queue, each of whose replicas answers `throughput` requests in a millisecond.
    Queue {
        throughput: f64,
        target: Target,
    },
    Model(Box<ModelServer>),
}

/// The replicas of a language model.
pub(crate) struct ModelServer {
    /// The service's own replicas, and then any that only prefill.
    pub pools: SmallVec<[ModelPool; 1]>,
    /// The SLO, in the order of `LATENCY_NAMES`.
    pub targets: [Option<Target>; 3],
    /// The mean input and output tokens of a request.
    pub mean_tokens: [f64; 2],
    /// The milliseconds in which one token's KV cache goes from a prefill replica to a decoding one.
    pub transfer_time: f64,
    /// The requests, if they are to be played one by one.
    pub requests: Option<Vec<TokenRequest>>,
    /// `None` if the step times are the data sheet's.
    pub calibration: Option<CalibrationError>,
}

impl Server {
    /// The requests that one replica of a pool answers in a millisecond at most.
    pub fn throughput(&self, pool: usize) -> f64 {
        match self {
            Self::Queue { throughput, .. } => *throughput,
            Self::Model(server) => server.pools[pool].throughput,
        }
    }

    pub fn model(&self) -> Option<&ModelServer> {
        if let Self::Model(server) = self { Some(server) } else { None }
    }

    /// The requests that these replicas answer in a millisecond at most.
    pub fn most(&self, pools: &[Capacity; POOLS]) -> f64 {
        match self {
            Self::Queue { throughput, .. } => f64::from(pools[0].replicas) * (throughput * pools[0].speed),
            Self::Model(server) => {
                server.pools.iter().zip(pools).map(|(it, own)| it.most(own)).fold(f64::INFINITY, f64::min)
            }
        }
    }

    /// So many replicas of each pool, as they are planned for: those of a queue at `speed`, and those of a language model on its
    /// slowest GPU model.
    pub fn planned(&self, replicas: [u32; POOLS], speed: f64) -> [Capacity; POOLS] {
        std::array::from_fn(|pool| {
            let one = self.model().and_then(|server| server.pools.get(pool)).map(ModelPool::planned);
            Capacity::new([ReplicaGroup {
                replicas: replicas[pool],
                ..one.unwrap_or(ReplicaGroup { speed, ..ReplicaGroup::default() })
            }])
        })
    }

    /// The fewest replicas of each pool that meet the SLO, if they are like these. Past the limit on replicas, it is one more than
    /// that. Those of a language model all count as the slowest.
    pub fn fewest_replicas(&self, rate: f64, like: &[Capacity; POOLS]) -> [u32; POOLS] {
        match self {
            Self::Queue { throughput, target } => {
                [target.fewest_servers(throughput * like[0].speed, rate, MOST_REPLICAS), 0]
            }
            Self::Model(_) if rate == 0.0 => [0; POOLS],
            Self::Model(server) => server.fewest_replicas(rate, &server.slowest_of(like)),
        }
    }
}

impl ModelServer {
    pub fn has_slo(&self) -> bool {
        self.targets.iter().any(Option::is_some)
    }

    /// The latencies in a steady state, while so many requests wait. Every pool must be able to answer some.
    pub(super) fn latencies(&self, pools: &[Capacity; POOLS], rate: f64, backlog: f64) -> Mixture {
        let [decode, prefill] = &self.pools[..] else {
            return self.pools[0].latencies(&pools[0], rate, backlog);
        };
        // A backlog waits for the pool that answers fewer, and the other gets what that one lets through.
        let most = [decode.most(&pools[0]), prefill.most(&pools[1])];
        let least = most[0].min(most[1]);
        let [decoding, prefilling] = [0, 1].map(|pool| match most[pool] == least {
            true => self.pools[pool].latencies(&pools[pool], rate, backlog),
            false => self.pools[pool].latencies(&pools[pool], if backlog > 0.0 { least } else { rate }, 0.0),
        });
        let pairs = decoding.iter().cartesian_product(&prefilling);
        let joined = pairs.map(|((share, [ttft, tpot, latency]), &(of_prefill, [mut before, ..]))| {
            before.shift(self.transfer_time * self.mean_tokens[0]);
            (share * of_prefill, [ttft.plus_independent(&before), *tpot, latency.plus_independent(&before)])
        });
        joined.collect()
    }

    /// The slowest working replica of each pool, or the one that it is sized for if it has none.
    fn slowest_of(&self, pools: &[Capacity; POOLS]) -> [ReplicaGroup; POOLS] {
        std::array::from_fn(|pool| {
            let working = pools[pool].groups().filter(|group| group.speed > 0.0);
            let slowest = working.min_by(|a, b| a.speed.total_cmp(&b.speed));
            slowest.or(self.pools.get(pool).map(ModelPool::planned)).unwrap_or_default()
        })
    }

    fn latencies_of(
        &self,
        replicas: [u32; POOLS],
        like: &[ReplicaGroup; POOLS],
        rate: f64,
    ) -> [Quantiles; 3] {
        let pools = std::array::from_fn(|pool| {
            Capacity::new([ReplicaGroup { replicas: replicas[pool], ..like[pool] }])
        });
        self.latencies(&pools, rate, 0.0)[0].1
    }

    /// Each part of the SLO that is missed even where no request meets another, with the latency there.
    pub fn unreachable_targets(&self) -> impl Iterator<Item = (usize, f64)> {
        self.unreachable_by(&self.slowest_of(&Default::default()))
    }

    fn unreachable_by<'a>(
        &'a self,
        like: &[ReplicaGroup; POOLS],
    ) -> impl Iterator<Item = (usize, f64)> + use<'a> {
        let alone = self.has_slo().then(|| self.latencies_of([MOST_REPLICAS; POOLS], like, 0.0));
        self.targets.iter().enumerate().filter_map(move |(kind, target)| {
            let (target, alone) = target.zip(alone.as_ref())?;
            Some((kind, alone[kind].at(target.quantile))).filter(|&(_, least)| least > target.below)
        })
    }

    /// Adds to the pool in which that helps most until the SLO is met, and then takes from each pool while it still is.
    fn fewest_replicas(&self, rate: f64, like: &[ReplicaGroup; POOLS]) -> [u32; POOLS] {
        let at_load = |load: f64| {
            let mut counts = [0; POOLS];
            for ((count, pool), one) in counts.iter_mut().zip(&self.pools).zip(like) {
                *count =
                    ((rate / (load * pool.throughput * one.speed)).ceil() as u32).clamp(1, MOST_REPLICAS);
            }
            counts
        };
        if !self.has_slo() || self.unreachable_by(like).next().is_some() {
            return at_load(DEFAULT_LOAD);
        }
        // The excess is summed over the targets, so that a pool counts as helping even where the other has the worst one.
        let excess = |counts: [u32; POOLS]| -> f64 {
            let latencies = self.latencies_of(counts, like, rate);
            let targets =
                self.targets.iter().zip(&latencies).filter_map(|(target, own)| Some((target.as_ref()?, own)));
            targets.map(|(target, own)| (own.at(target.quantile) / target.below - 1.0).max(0.0)).sum()
        };
        let mut counts = at_load(FIRST_LOAD);
        let mut present = excess(counts);
        while present > 0.0 && counts.iter().all(|&count| count < MOST_REPLICAS) {
            let larger = (0..self.pools.len()).map(|pool| {
                let mut counts = counts;
                counts[pool] = (counts[pool] + counts[pool].div_ceil(100)).min(MOST_REPLICAS);
                (counts, excess(counts), rate / (f64::from(counts[pool]) * self.pools[pool].throughput))
            });
            // Where neither pool helps, the busier one grows.
            let best =
                larger.min_by(|a, b| a.1.min(present).total_cmp(&b.1.min(present)).then(b.2.total_cmp(&a.2)));
            (counts, present, _) = best.expect("a service has a pool");
        }
        for (pool, fewest) in at_load(HIGHEST_LOAD).into_iter().enumerate() {
            while counts[pool] > fewest {
                let mut fewer = counts;
                fewer[pool] = (counts[pool] - counts[pool].div_ceil(100)).max(fewest);
                if excess(fewer) > 0.0 {
                    break;
                }
                counts = fewer;
            }
        }
        counts
    }
}
