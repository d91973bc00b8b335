//! The lengths of a service's prompts and answers, as a fixed sample that stands for all its requests.

use super::TokenRequest;
use crate::base::limits;
use crate::base::random::Stream;
use crate::scenario::TokenCount;

/// The requests in a sample.
pub(super) const SAMPLE: usize = 2048;

/// Pairs of input and output tokens, in no order. The sample is the same under every seed.
pub(crate) struct Lengths(Vec<[u32; 2]>);

/// The count below which this share of the requests lies.
fn quantile(count: TokenCount, share: f64) -> u32 {
    let tokens = match count {
        TokenCount::Fixed(tokens) => tokens,
        TokenCount::Exponential { mean } => -mean * libm::log1p(-share),
        TokenCount::LogNormal { median, p95 } => {
            median * libm::pow(p95 / median, normal_quantile(share) / normal_quantile(0.95))
        }
    };
    (tokens.round() as u32).clamp(1, limits::TOKENS.most as u32)
}

/// The quantile of the standard normal distribution, by formula 26.2.23 of Abramowitz and Stegun. It is off by less than
/// 0.0005.
fn normal_quantile(share: f64) -> f64 {
    let t = (-2.0 * libm::log(share.min(1.0 - share))).sqrt();
    let correction =
        (2.515517 + t * (0.802853 + t * 0.010328)) / (1.0 + t * (1.432788 + t * (0.189269 + t * 0.001308)));
    (t - correction).copysign(share - 0.5)
}

pub(super) fn shuffled<T>(mut items: Vec<T>, name: &str) -> Vec<T> {
    let mut stream = Stream::new(0, &["lengths", name]);
    for last in (1..items.len()).rev() {
        items.swap(last, stream.below(last as u64 + 1) as usize);
    }
    items
}

impl Lengths {
    /// Evenly spaced quantiles of two independent distributions.
    pub fn of_distributions(input: TokenCount, output: TokenCount) -> Self {
        let [inputs, outputs] = [(input, "input"), (output, "output")].map(|(count, name)| {
            shuffled(
                (0..SAMPLE).map(|rank| quantile(count, (rank as f64 + 0.5) / SAMPLE as f64)).collect(),
                name,
            )
        });
        Self(inputs.into_iter().zip(outputs).map(|(input, output)| [input, output]).collect())
    }

    /// A sample that is spread evenly over the prompts' lengths, and among like prompts over the answers'. There must be
    /// some requests.
    pub fn of_requests(requests: &[TokenRequest]) -> Self {
        const STRATA: usize = 64;
        let mut all = Vec::from_iter(requests.iter().map(|request| [request.input, request.output]));
        all.sort_unstable();
        all.chunks_mut(requests.len().div_ceil(STRATA))
            .for_each(|alike| alike.sort_unstable_by_key(|&[input, output]| (output, input)));
        Self(shuffled(
            (0..SAMPLE).map(|rank| all[(2 * rank + 1) * all.len() / (2 * SAMPLE)]).collect(),
            "requests",
        ))
    }

    /// The request at a place of the sample, which repeats without end.
    pub fn request(&self, place: usize, time: f64) -> TokenRequest {
        let [input, output] = self.0[place % SAMPLE];
        TokenRequest { time, input, output }
    }

    /// A request that is drawn at random.
    pub fn draw(&self, stream: &mut Stream, time: f64) -> TokenRequest {
        self.request(stream.below(SAMPLE as u64) as usize, time)
    }

    /// The mean input and output tokens.
    pub fn means(&self) -> [f64; 2] {
        [0, 1].map(|part| self.0.iter().map(|pair| f64::from(pair[part])).sum::<f64>() / SAMPLE as f64)
    }

    /// The most tokens that one request has.
    pub fn longest(&self) -> u64 {
        self.0.iter().map(|&[input, output]| u64::from(input + output)).max().unwrap_or(0)
    }
}
