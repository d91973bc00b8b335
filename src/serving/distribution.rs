//! Distributions of a latency: a table of quantiles for one steady state, and a histogram that sums many of those.

/// The shares at which a `Quantiles` has its values.
const SHARES: [f64; 15] = [0.0, 0.1, 0.25, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.98, 0.99, 0.995, 0.999, 1.0];

/// A distribution that is even between its quantiles at `SHARES`.
#[derive(Clone, Copy, Default)]
pub(super) struct Quantiles {
    values: [f64; SHARES.len()],
    mean: f64,
}

impl Quantiles {
    /// Counts the values into a histogram's bins, which is much quicker than sorting them.
    pub fn new(sample: impl Iterator<Item = f64>) -> Self {
        let mut counts = [0_u32; BINS];
        let (mut count, mut sum, mut least, mut most) = (0.0, 0.0, f64::INFINITY, 0.0);
        for value in sample {
            counts[bin_of(value)] += 1;
            (count, sum) = (count + 1.0, sum + value);
            (least, most) =
                (if value < least { value } else { least }, if value > most { value } else { most });
        }
        if count == 0.0 {
            return Self::default();
        }
        let (mut bin, mut below) = (bin_of(least), 0.0);
        let values = SHARES.map(|share| {
            while below + f64::from(counts[bin]) < share * count {
                (bin, below) = (bin + 1, below + f64::from(counts[bin]));
            }
            within_bin(bin, (share * count - below) / f64::from(counts[bin])).clamp(least, most)
        });
        Self { values, mean: sum / count }
    }

    /// Adds a multiple of each of another distribution's quantiles.
    #[inline]
    pub fn add(&mut self, other: &Self, factor: f64) {
        self.values.iter_mut().zip(other.values).for_each(|(own, other)| *own += factor * other);
        self.mean += factor * other.mean;
    }

    #[inline]
    pub fn shift(&mut self, delay: f64) {
        self.values.iter_mut().for_each(|value| *value += delay);
        self.mean += delay;
    }

    /// About the distribution of the sum of two independent values: their distances from their medians add as squares do.
    pub fn plus_independent(&self, other: &Self) -> Self {
        let (own_median, other_median) = (self.at(0.5), other.at(0.5));
        let values = std::array::from_fn(|index| {
            let (own, other) = (self.values[index] - own_median, other.values[index] - other_median);
            own_median + other_median + (own * own + other * other).sqrt().copysign(SHARES[index] - 0.5)
        });
        Self { values, mean: self.mean + other.mean }
    }

    pub fn at(&self, share: f64) -> f64 {
        let above = SHARES.partition_point(|&known| known < share).clamp(1, SHARES.len() - 1);
        let part = (share - SHARES[above - 1]) / (SHARES[above] - SHARES[above - 1]);
        self.values[above - 1] + part * (self.values[above] - self.values[above - 1])
    }

    /// The share of the values that are at most `limit`.
    pub fn share_within(&self, limit: f64) -> f64 {
        match self.values.partition_point(|&value| value <= limit) {
            0 => 0.0,
            above if above == SHARES.len() => 1.0,
            above => {
                let part = (limit - self.values[above - 1]) / (self.values[above] - self.values[above - 1]);
                SHARES[above - 1] + part * (SHARES[above] - SHARES[above - 1])
            }
        }
    }
}

/// The bins of a histogram are floats with this many bits of fraction, so each is at most 1.6% wide.
const FRACTION_BITS: u32 = 6;
/// The lowest bin begins here, and the highest ends 64 doublings later.
const LEAST: f64 = 1.0 / 1024.0;
const BINS: usize = 64 << FRACTION_BITS;

/// The sum of weighted distributions.
pub(crate) struct Histogram {
    /// Each bin's weight, less that of the bin before, so that adding to a range of bins takes two additions.
    rises: Vec<f64>,
    weight: f64,
    sum: f64,
    max: f64,
}

#[inline]
fn bin_of(value: f64) -> usize {
    (((value.max(LEAST).to_bits() - LEAST.to_bits()) >> (52 - FRACTION_BITS)) as usize).min(BINS - 1)
}

/// The value that lies this part of the way through a bin.
fn within_bin(bin: usize, part: f64) -> f64 {
    let [start, end] =
        [bin, bin + 1].map(|bin| f64::from_bits(LEAST.to_bits() + ((bin as u64) << (52 - FRACTION_BITS))));
    start + part * (end - start)
}

impl Default for Histogram {
    fn default() -> Self {
        Self { rises: vec![0.0; BINS + 1], weight: 0.0, sum: 0.0, max: 0.0 }
    }
}

impl Histogram {
    pub(super) fn add(&mut self, distribution: &Quantiles, weight: f64) {
        let bins = distribution.values.map(bin_of);
        for (&[low, high], &[below, above]) in bins.array_windows().zip(SHARES.array_windows()) {
            let high = high.max(low + 1);
            let each = weight * (above - below) / (high - low) as f64;
            self.rises[low] += each;
            self.rises[high] -= each;
        }
        self.weight += weight;
        self.sum += weight * distribution.mean;
        self.max = self.max.max(distribution.values[SHARES.len() - 1]);
    }

    /// `None` if nothing has been added.
    pub fn mean(&self) -> Option<f64> {
        (self.max > 0.0).then(|| self.sum / self.weight)
    }

    pub fn max(&self) -> f64 {
        self.max
    }

    pub fn quantile(&self, share: f64) -> f64 {
        let (mut own, mut left) = (0.0, share * self.weight);
        for (bin, rise) in self.rises.iter().enumerate() {
            own += rise;
            if own >= left {
                return within_bin(bin, left / own).min(self.max);
            }
            left -= own;
        }
        self.max
    }
}
