//! How a GPU's speed follows its power.

use crate::scenario::Sensitivity;

impl Sensitivity {
    /// The speed at this share of the wanted draw above idle. Between points it follows straight lines.
    pub fn clock(&self, share: f64) -> f64 {
        match self {
            Self::Exponent(exponent) => libm::pow(share, *exponent),
            Self::Points(points) => {
                let next = points.partition_point(|point| point.0 < share);
                let (from, slower) = next.checked_sub(1).map_or((0.0, 0.0), |before| points[before]);
                let (to, faster) = points.get(next).copied().unwrap_or((1.0, 1.0));
                if to == from { faster } else { slower + (faster - slower) * (share - from) / (to - from) }
            }
        }
    }
}
