//! The total cost of ownership (TCO): depreciation, running cost, energy, rent and SLA credits.

use std::ops::Range;

use serde::Serialize;

use super::{ContractFigures, Window};
use crate::base::units::Time;
use crate::cluster::{Cluster, Group};
use crate::scenario::{CostTable, OfferTable};

/// What the cluster cost over the measured time.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Cost {
    /// The currency of `[cost]`, if the scenario names one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub currency: Option<String>,
    /// The sum of `depreciation`, `running`, `energy` and `rent`.
    pub total: f64,
    /// The cost per GPU-hour of `work`. `None` if no work was done.
    pub per_work: Option<f64>,
    /// The cost per productive GPU-hour. `None` if there were none.
    pub per_productive_gpu_hour: Option<f64>,
    /// The part of the orders' capex that is written off.
    pub depreciation: f64,
    /// The running cost of the orders.
    pub running: f64,
    /// The nodes' energy times the PUE, at its price.
    pub energy: f64,
    /// The installed GPU-hours of the nodes that have a price by the hour.
    pub rent: f64,
    /// What contracts refund.
    pub credits: f64,
    /// The sum of `total` and `credits`.
    pub tco: f64,
    /// Whether some nodes with GPUs have no cost but their energy.
    #[serde(skip)]
    pub(crate) has_unpriced_nodes: bool,
}

/// What the cluster did in some stretch of time, as far as cost depends on it.
pub(super) struct Usage<'a> {
    pub window: Window,
    /// The end of the run.
    pub end: Time,
    pub energy_kwh: Option<f64>,
    /// In GPU-hours, as is `work`.
    pub productive: f64,
    pub work: f64,
    pub contracts: &'a [ContractFigures],
}

/// What some nodes cost, whatever runs on them.
pub(crate) struct NodeCosts {
    capex: f64,
    life: Option<Time>,
    /// For a year, without energy.
    running_cost: f64,
    /// The price of all their GPUs for an hour.
    hourly: f64,
    installed: Range<Time>,
}

impl NodeCosts {
    pub fn of_units(offer: &OfferTable, units: f64, installed: Range<Time>) -> Self {
        let [capex, running_cost, price] = [offer.capex, offer.running_cost, offer.price]
            .map(|each| each.map_or(0.0, |each| each.0 * units));
        Self { capex, life: offer.life, running_cost, hourly: price * offer.gpus_in_unit() as f64, installed }
    }

    fn of_group(group: &Group) -> Self {
        let (nodes, installed) = (group.nodes.len() as f64, group.installed..group.retired);
        match &group.order {
            Some(order) => {
                Self::of_units(&order.table, nodes / order.table.nodes_in_unit() as f64, installed)
            }
            None => {
                let hourly = group.price.unwrap_or(0.0) * f64::from(group.gpus) * nodes;
                Self { capex: 0.0, life: None, running_cost: 0.0, hourly, installed }
            }
        }
    }

    /// What one GPU of a group costs for an hour, without energy, in a run that goes on until `end`.
    pub(super) fn of_gpu_hour(group: &Group, end: Time) -> f64 {
        let window = Window { start: group.installed, end: group.retired.min(group.installed + Time::HOUR) };
        let gpu_hours =
            f64::from(group.gpus) * group.nodes.len() as f64 * (window.end - window.start).seconds() / 3600.0;
        super::ratio(Self::of_group(group).within(window, end).iter().sum(), gpu_hours)
    }

    /// The depreciation, the running cost and the rent in a window. Capex with no `life` is written off by the run's `end`.
    pub fn within(&self, window: Window, end: Time) -> [f64; 3] {
        let time = window.overlap(self.installed.start, self.installed.end);
        let share_of = |whole: Time| super::ratio(time.seconds(), whole.seconds());
        let life = self.life.unwrap_or(end.saturating_sub(self.installed.start));
        [
            self.capex * share_of(life),
            self.running_cost * share_of(Time::YEAR),
            self.hourly * share_of(Time::HOUR),
        ]
    }
}

impl Cost {
    pub(crate) fn leaves_out_nodes(cluster: &Cluster) -> bool {
        cluster.nodes.groups.iter().any(|it| it.gpus > 0 && it.price.is_none() && it.order.is_none())
    }

    /// `None` if neither the nodes nor their energy have a price.
    pub(super) fn new(cluster: &Cluster, usage: &Usage<'_>) -> Option<Self> {
        let (tariff, groups) = (&cluster.tariff, &cluster.nodes.groups);
        if tariff.energy_price.is_none() && groups.iter().all(|it| it.price.is_none() && it.order.is_none()) {
            return None;
        }
        let [mut depreciation, mut running, mut rent] = [0.0; 3];
        for group in groups {
            let own = NodeCosts::of_group(group).within(usage.window, usage.end);
            [depreciation, running, rent] = [depreciation + own[0], running + own[1], rent + own[2]];
        }
        let energy = energy_cost(tariff, usage.energy_kwh.unwrap_or(0.0));
        let (total, credits) = (depreciation + running + energy + rent, credits(usage));
        let per = |hours: f64| (hours > 0.0).then(|| total / hours);
        Some(Self {
            currency: cluster.currency().map(str::to_owned),
            total,
            per_work: per(usage.work),
            per_productive_gpu_hour: per(usage.productive),
            depreciation,
            running,
            energy,
            rent,
            credits,
            tco: total + credits,
            has_unpriced_nodes: Self::leaves_out_nodes(cluster),
        })
    }
}

/// What the facility pays for some energy that its nodes use.
pub(super) fn energy_cost(tariff: &CostTable, kwh: f64) -> f64 {
    kwh * tariff.pue.map_or(1.0, |pue| pue.0) * tariff.energy_price.map_or(0.0, |price| price.0)
}

/// The credits that fall in the window, where each is spread evenly over its billing period.
fn credits(Usage { window, contracts, .. }: &Usage<'_>) -> f64 {
    let periods =
        contracts.iter().flat_map(|contract| &contract.periods).filter(|it| it.keeping.credit > 0.0);
    periods.fold(0.0, |sum, period| {
        let inside = period.end.min(window.end.seconds()) - period.start.max(window.start.seconds());
        sum + period.keeping.credit * super::ratio(inside.max(0.0), period.end - period.start)
    })
}
