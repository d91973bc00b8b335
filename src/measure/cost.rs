//! What the nodes cost.

use serde::Serialize;

use crate::cluster::Cluster;
use crate::units::Time;

/// In the unit of the nodes' prices.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Cost {
    /// Of the installed GPU-hours.
    pub total: f64,
    /// `None` if there were none.
    pub per_productive_gpu_hour: Option<f64>,
}

impl Cost {
    /// Between two times. `None` if no node has a price.
    pub(super) fn new(cluster: &Cluster, [from, to]: [Time; 2], productive: f64) -> Option<Self> {
        let costs = cluster.nodes.groups.iter().filter_map(|group| {
            let hours = group.life[1].min(to).saturating_sub(group.life[0].max(from)).seconds() / 3600.0;
            Some(group.price? * f64::from(group.gpus) * group.nodes.len() as f64 * hours)
        });
        let total = costs.reduce(|sum, cost| sum + cost)?;
        Some(Self { total, per_productive_gpu_hour: (productive > 0.0).then(|| total / productive) })
    }
}
