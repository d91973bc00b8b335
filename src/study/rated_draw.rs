//! Holds ordered nodes to the power and cooling limits by their *rated draw*: base power, and every GPU at its TDP.

use std::ops::Range;

use itertools::Itertools;

use crate::base::units::Time;
use crate::cluster::{Cluster, Supply};

/// Some nodes' part of a limit, for as long as they are installed.
#[derive(Clone)]
pub(super) struct Load {
    pub installed: Range<Time>,
    pub amount: f64,
}

/// The highest sum of the loads at any moment of `during`, with the first moment at which it is reached.
pub(super) fn peak(loads: impl Iterator<Item = Load> + Clone, during: &Range<Time>) -> (f64, Time) {
    let rises = loads
        .clone()
        .map(|load| load.installed.start)
        .filter(|&time| time > during.start && time < during.end);
    let sum_at = |time| {
        loads.clone().filter(|load| load.installed.contains(&time)).fold(0.0, |sum, it| sum + it.amount)
    };
    let sums = rises.chain([during.start]).map(|time| (sum_at(time), time));
    sums.max_by(|a, b| a.0.total_cmp(&b.0).then(b.1.cmp(&a.1))).unwrap_or_default()
}

/// Each node group that has nodes in a supply, as its index and the watts of those nodes.
pub(super) fn loads_on(cluster: &Cluster, supply: &Supply) -> Vec<(usize, Load)> {
    let groups = supply.nodes.iter().map(|node| cluster.topology.group(node)).dedup_with_count();
    let loads = groups.map(|(nodes, index)| {
        let group = &cluster.nodes.groups[index];
        (
            index,
            Load {
                installed: group.installed..group.retired,
                amount: nodes as f64 * group.rated(&cluster.nodes),
            },
        )
    });
    loads.collect()
}

/// Whether a sum is within a limit, apart from rounding.
pub(super) fn is_within(sum: f64, limit: f64) -> bool {
    sum <= limit * (1.0 + 1e-9)
}

/// One of `supplies` that is past its limit at some time before `end`, while it has nodes of a group that `is_new`.
pub(super) fn overloaded<'a>(
    cluster: &Cluster,
    supplies: impl IntoIterator<Item = &'a Supply>,
    end: Time,
    is_new: impl Fn(&str) -> bool,
) -> Option<&'a Supply> {
    supplies.into_iter().find(|supply| {
        let loads = loads_on(cluster, supply);
        loads.iter().filter(|(group, _)| is_new(&cluster.nodes.groups[*group].name)).any(|(_, own)| {
            let during = own.installed.start..own.installed.end.min(end);
            !is_within(peak(loads.iter().map(|(_, load)| load.clone()), &during).0, supply.limit)
        })
    })
}
