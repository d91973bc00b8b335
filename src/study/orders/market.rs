//! What can be ordered when, what it costs, and which limits it counts against. None of this needs a run.

use std::cmp::Reverse;
use std::ops::Range;

use toml::{Table, Value};

use super::result::Limit;
use super::schedule::{Lot, Schedule};
use crate::base::units::Time;
use crate::measure::{NodeCosts, Window, period_index, period_start};
use crate::scenario::{OfferTable, Scenario};
use crate::study::rated_draw::{self, Load};

pub(super) struct Offer {
    pub name: String,
    pub table: OfferTable,
    /// The capacity of one unit: its GPUs, times their speed at the workload, times the share of it that they can run.
    pub worth: f64,
}

/// A limit that units count against while they are installed.
pub(super) struct Quota {
    pub limit: Limit,
    /// Indexed by offer: what one unit takes.
    pub per_unit: Vec<f64>,
    /// What the scenario's own nodes take.
    pub taken: Vec<Load>,
    /// The most watts, or units. For a cooling domain it is the draw whose share of heat fills the capacity.
    pub most: f64,
    pub is_in_watts: bool,
}

pub(super) struct Market {
    pub scenario: Scenario,
    pub offers: Vec<Offer>,
    pub quotas: Vec<Quota>,
    /// The time between two steps at which units can be bought.
    pub step: Time,
    /// The length of a period, and the end of the run.
    pub period: Time,
    pub end: Time,
}

/// An order as the user would place it.
#[derive(Clone)]
pub(super) struct Placed {
    pub offer: usize,
    pub units: u32,
    pub at: Time,
    pub installed: Time,
    pub ready: Time,
    /// When the nodes are retired or given back, or `Time::NEVER`.
    pub retired: Time,
}

/// Orders schedules from the best on: the cheapest, and of equal ones the latest.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Rank {
    /// In thousandths, so that sums which differ only by rounding are equal.
    cost: i128,
    /// Each time at which units are ordered, with how many.
    orders: Vec<(Reverse<Time>, u32)>,
}

impl Offer {
    fn lead_time(&self) -> Time {
        self.table.lead_time.unwrap_or_default()
    }

    /// The time from an order until its nodes take jobs.
    pub fn delay(&self) -> Time {
        self.lead_time() + self.table.qualify.unwrap_or_default()
    }
}

impl Market {
    pub fn periods(&self) -> usize {
        self.end.millis().div_ceil(self.period.millis()) as usize
    }

    pub fn has_rent(&self) -> bool {
        self.offers.iter().any(|offer| offer.table.is_rented())
    }

    pub fn span_of(&self, period: usize) -> Range<Time> {
        period_start(period, self.period)..period_start(period + 1, self.period).min(self.end)
    }

    /// The steps at which an offer's units come in time to be of any use.
    pub fn steps(&self, offer: usize) -> Range<u32> {
        let (offer, end) = (&self.offers[offer], self.end);
        match offer.table.is_rented() {
            _ if offer.delay() >= end => 0..0,
            true => period_index(offer.delay(), self.period) as u32..self.periods() as u32,
            false => 0..(end - offer.delay()).millis().div_ceil(self.step.millis()) as u32,
        }
    }

    /// Whether a unit stays to the end of the run whenever it is ordered, so that an earlier order gives no less.
    pub fn lasts(&self, offer: usize) -> bool {
        let offer = &self.offers[offer];
        !offer.table.is_rented() && offer.table.life.is_none_or(|life| offer.lead_time() + life >= self.end)
    }

    /// The latest unit of an offer that is ready as a period begins, or else the first if that comes during it.
    pub fn lot_for(&self, offer: usize, period: usize) -> Option<Lot> {
        let (own, span) = (&self.offers[offer], self.span_of(period));
        let step = match own.table.is_rented() {
            true => period,
            false => period_index(span.start.saturating_sub(own.delay()), self.step),
        };
        (own.delay() < span.end).then_some(Lot { offer, step: step as u32, units: 1 })
    }

    pub fn place(&self, Lot { offer, step, units }: Lot) -> Placed {
        let own = &self.offers[offer];
        let (at, retired) = if own.table.is_rented() {
            let span = self.span_of(step as usize);
            (span.start.saturating_sub(own.delay()), if span.end < self.end { span.end } else { Time::NEVER })
        } else {
            let at = period_start(step as usize, self.step);
            (at, own.table.life.map_or(Time::NEVER, |life| at + own.lead_time() + life))
        };
        Placed { offer, units, at, installed: at + own.lead_time(), ready: at + own.delay(), retired }
    }

    /// A schedule's orders, in order of arrival. A unit that is rented for one period after another is kept.
    pub fn orders(&self, schedule: &Schedule) -> Vec<Placed> {
        let mut orders = Vec::<Placed>::new();
        for lot in schedule.lots() {
            let mut placed = self.place(lot);
            if self.offers[lot.offer].table.is_rented() {
                let renewal = self.span_of(lot.step as usize).start;
                for index in 0..orders.len() {
                    let earlier = &mut orders[index];
                    let kept = earlier.units.min(placed.units);
                    if (earlier.offer, earlier.retired) == (lot.offer, renewal) && kept > 0 {
                        let returned = Placed { units: earlier.units - kept, ..earlier.clone() };
                        (earlier.units, earlier.retired) = (kept, placed.retired);
                        placed.units -= kept;
                        orders.push(returned);
                    }
                }
            }
            orders.push(placed);
        }
        orders.retain(|order| order.units > 0);
        orders.sort_by_key(|order| (order.ready, order.offer, Reverse(order.retired)));
        orders
    }

    /// The depreciation, running cost and rent of an order, up to the end of the run.
    pub fn cost(&self, order: &Placed) -> f64 {
        let table = &self.offers[order.offer].table;
        let costs = NodeCosts::of_units(table, order.units.into(), order.installed..order.retired);
        costs.within(Window { start: Time::ZERO, end: self.end }, self.end).iter().sum()
    }

    /// `more` is what the schedule's runs add to the cost of its orders.
    pub fn rank(&self, schedule: &Schedule, more: f64) -> Rank {
        let mut orders = self.orders(schedule);
        let cost = orders.iter().fold(more, |sum, order| sum + self.cost(order));
        orders.sort_by_key(|order| order.at);
        let times = orders.chunk_by(|a, b| a.at == b.at);
        Rank {
            cost: (cost * 1000.0).round() as i128,
            orders: times
                .map(|same| (Reverse(same[0].at), same.iter().map(|order| order.units).sum()))
                .collect(),
        }
    }

    /// The capacity that a schedule adds for a whole period, or for its rest if a unit can come no sooner.
    pub fn capacity(&self, schedule: &Schedule, period: usize) -> f64 {
        let span = self.span_of(period);
        let serves = |lot: &Lot| {
            let Placed { ready, retired, .. } = self.place(*lot);
            ready < span.end && retired >= span.end
        };
        schedule
            .lots()
            .filter(serves)
            .fold(0.0, |sum, lot| sum + self.offers[lot.offer].worth * f64::from(lot.units))
    }

    /// The most that a schedule and the scenario's own nodes take of a quota in some time, and from when.
    pub fn peak(&self, quota: &Quota, schedule: &Schedule, during: &Range<Time>) -> (f64, Time) {
        let ordered = schedule.lots().filter(|lot| quota.per_unit[lot.offer] > 0.0).map(|lot| Load {
            installed: self.span_of_lot(lot),
            amount: quota.per_unit[lot.offer] * f64::from(lot.units),
        });
        rated_draw::peak(quota.taken.iter().cloned().chain(ordered), during)
    }

    /// The time in which a lot counts against quotas. That of a rented one is its period, so that renewals do not overlap.
    fn span_of_lot(&self, lot: Lot) -> Range<Time> {
        match self.offers[lot.offer].table.is_rented() {
            true => self.span_of(lot.step as usize),
            false => {
                let placed = self.place(lot);
                placed.installed..placed.retired.min(self.end)
            }
        }
    }

    /// How many more units like those of `lot` a schedule has room for, which is negative if it has too many, and the
    /// quota that allows no more. `None` if no quota counts them.
    pub fn room(&self, schedule: &Schedule, lot: Lot) -> Option<(i64, &Quota)> {
        let quotas = self.quotas.iter().filter(|quota| quota.per_unit[lot.offer] > 0.0);
        let rooms = quotas.map(|quota| {
            let (taken, _) = self.peak(quota, schedule, &self.span_of_lot(lot));
            (((quota.most * (1.0 + 1e-9) - taken) / quota.per_unit[lot.offer]).floor() as i64, quota)
        });
        rooms.min_by_key(|&(units, _)| units)
    }

    pub fn allows(&self, schedule: &Schedule) -> bool {
        schedule.lots().all(|lot| self.room(schedule, lot).is_none_or(|(units, _)| units >= 0))
    }

    /// A schedule's orders as `[orders]` tables, under names that the scenario does not have yet.
    pub fn tables(&self, schedule: &Schedule, moment: impl Fn(Time) -> Value) -> Table {
        let (merged, mut tables) = (self.scenario.merged(), Table::new());
        for Placed { offer, units, at, retired, .. } in self.orders(schedule) {
            let Offer { name: offer, table, .. } = &self.offers[offer];
            let is_free = |name: &String| {
                !tables.contains_key(name)
                    && ["orders", "nodes"].iter().all(|kind| merged.get(&[*kind, name]).is_none())
            };
            let name = (1..).map(|number| format!("{offer}-{number}")).find(is_free).unwrap_or_default();
            let until = (table.is_rented() && retired != Time::NEVER).then(|| ("until", moment(retired)));
            let keys = [("offer", offer.as_str().into()), ("units", units.into()), ("at", moment(at))];
            let keys = keys.into_iter().chain(until).map(|(key, value)| (key.to_owned(), value));
            tables.insert(name, Table::from_iter(keys).into());
        }
        tables
    }

    /// The scenario with a schedule's orders placed, and their names.
    pub fn scenario_with(&self, schedule: &Schedule) -> (Scenario, Table) {
        let tables = self.tables(schedule, |time| time.exact().into());
        (
            self.scenario.clone().set_value(
                "the plan's orders".to_owned(),
                &["orders"],
                tables.clone().into(),
            ),
            tables,
        )
    }
}
