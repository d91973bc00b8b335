//! How a job's throughput follows its number of GPUs.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use crate::base::gpu_name::ByGpuModel;

/// A scaling curve. Only the ratios of its throughputs matter.
#[derive(Clone, Debug)]
pub(crate) enum Scaling {
    /// The throughput is the number of GPUs raised to this exponent.
    Exponent(f64),
    /// Pairs of a number of GPUs and a throughput, in order of GPUs. There is at least one.
    Points(Arc<[(f64, f64)]>),
}

impl Scaling {
    pub const LINEAR: Self = Self::Exponent(1.0);

    /// How many times `other`'s throughput this has, at the size nearest to `gpus` that lies among the points of both. It is
    /// `None` if there is no such size.
    pub fn ratio_to(&self, other: &Self, gpus: f64) -> Option<f64> {
        let span = |scaling: &Self| match scaling {
            Self::Exponent(_) => (0.0, f64::INFINITY),
            Self::Points(points) => (points[0].0, points[points.len() - 1].0),
        };
        let (least, most) = (span(self).0.max(span(other).0), span(self).1.min(span(other).1));
        (least <= most)
            .then(|| gpus.clamp(least, most))
            .map(|gpus| self.throughput(gpus) / other.throughput(gpus))
    }

    /// Points are joined by straight lines, from 0 GPUs on. More GPUs than the last point has add nothing.
    pub fn throughput(&self, gpus: f64) -> f64 {
        let points = match self {
            Self::Exponent(1.0) => return gpus,
            Self::Exponent(exponent) => return libm::pow(gpus, *exponent),
            Self::Points(points) => points,
        };
        let next = points.partition_point(|&(size, _)| size <= gpus);
        let (size, throughput) = next.checked_sub(1).map_or((0.0, 0.0), |last| points[last]);
        points.get(next).map_or(throughput, |&(next_size, next_throughput)| {
            throughput + (next_throughput - throughput) * (gpus - size) / (next_size - size)
        })
    }
}

/// The scaling of one kind of job on one GPU model.
#[derive(Clone, Debug)]
pub(crate) struct Curves {
    /// On as few nodes as hold its GPUs.
    pub consolidated: Scaling,
    /// On more nodes than that.
    pub unconsolidated: Option<Scaling>,
}

/// The rows of `workload.speeds` that describe one kind of job, or the throughputs of one pool of replicas.
#[derive(Debug)]
pub(crate) struct Throughputs {
    /// The line of the first row, which identifies the kind. Pools count down from `u64::MAX`.
    pub line: u64,
    pub curves: ByGpuModel<Curves>,
}

impl PartialEq for Throughputs {
    fn eq(&self, other: &Self) -> bool {
        self.line == other.line
    }
}

impl Eq for Throughputs {}

impl Hash for Throughputs {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.line.hash(state);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn two_models_are_compared_only_where_both_were_measured() {
        let points = |points: &[(f64, f64)]| Scaling::Points(points.into());
        let slow = points(&[(1.0, 4.0), (8.0, 32.0)]);
        assert_eq!(points(&[(1.0, 16.0)]).ratio_to(&slow, 8.0), Some(4.0));
        assert_eq!(points(&[(8.0, 160.0)]).ratio_to(&slow, 1.0), Some(5.0));
        assert_eq!(points(&[(16.0, 160.0)]).ratio_to(&slow, 8.0), None);
    }
}
