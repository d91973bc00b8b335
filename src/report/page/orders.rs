//! The report of `rackwise plan` for a scenario with offers.

use maud::{Markup, html};
use serde_json::json;

use super::chart::{Chart, Style, axis, numbers, time_axis};
use super::components::{self, collapsible, list};
use super::scale::Scale;
use super::{Page, Section};
use crate::report::orders::{
    Table, alternative_rows, answer, binds, order_rows, period_rows, priced, reliability, shown_orders,
    units_note,
};
use crate::study::orders::{LimitKind, OrderPlan, PlannedPeriod};

const CHART_HEIGHT: usize = 240;

/// A chart with a step for each period of a plan.
struct PeriodChart<'a> {
    plan: &'a OrderPlan,
    chart: Chart,
    time: Scale,
    scale: Scale,
}

impl<'a> PeriodChart<'a> {
    fn new(plan: &'a OrderPlan, title: &str, scale: Scale, unit: &str) -> Self {
        let time = Scale::for_time(plan.periods.last().map_or(0.0, |period| period.end));
        let mut chart = Chart::new(title, CHART_HEIGHT, time_axis(time, &plan.dates), axis(unit));
        chart.layout["hovermode"] = "x unified".into();
        chart.layout["yaxis"]["rangemode"] = "tozero".into();
        Self { plan, chart, time, scale }
    }

    fn line(mut self, name: &str, colour: &str, value: impl Fn(&PlannedPeriod) -> f64) -> Self {
        let (periods, last) = (&self.plan.periods, self.plan.periods.last());
        let times = periods.iter().map(|period| period.start).chain(last.map(|period| period.end));
        let trace = json!({
            "mode": "lines", "x": numbers(times, self.time), "y": numbers(periods.iter().chain(last).map(value), self.scale),
            "line": { "shape": "hv", "color": colour, "width": 2 }, "hovertemplate": "%{y:,.2~f}",
        });
        self.chart.add_named(name, Style::new(colour, "line"), trace);
        self
    }

    /// Draws a dashed line at each of some bounds.
    fn bounded(mut self, bounds: impl Iterator<Item = f64>) -> Self {
        bounds.for_each(|bound| self.chart.rule("y", bound / self.scale.size, "dash"));
        self
    }
}

fn charts(plan: &OrderPlan) -> Vec<Chart> {
    let highest = |value: fn(&PlannedPeriod) -> f64| plan.periods.iter().map(value).fold(0.0, f64::max);
    let (watts, seconds) =
        (Scale::for_power(highest(|it| it.rated_power)), Scale::for_time(highest(|it| it.wait_p95)));
    let capacity = PeriodChart::new(plan, "Demand and capacity", Scale::plain("GPUs"), "GPUs")
        .line("capacity", "productive", |period| period.capacity)
        .line("demand", "power", |period| period.demand);
    // A limit is drawn only if it is on all the nodes, whose draw the chart shows.
    let limits = plan.limits.iter().filter(|it| {
        it.limit.kind == LimitKind::Power && it.rated >= 0.999 * highest(|period| period.rated_power)
    });
    let power = PeriodChart::new(plan, "Power", watts, watts.unit)
        .line("rated", "total", |period| period.rated_power)
        .line("simulated peak", "power", |period| period.peak_power.unwrap_or(f64::NAN))
        .bounded(limits.filter_map(|it| it.limit.limit));
    let bounds = plan.checks.iter().filter(|check| matches!(check.metric.as_str(), "wait.p95" | "wait.mean"));
    let waits = PeriodChart::new(plan, "Waits", seconds, seconds.unit)
        .line("p95", "quota", |period| period.wait_p95)
        .line("mean", "cooling", |period| period.wait_mean)
        .bounded(bounds.map(|check| check.bound));
    let cost = PeriodChart::new(plan, "Cost of each period", Scale::plain(""), &priced("TCO", plan)).line(
        "TCO",
        "total",
        |period| period.cost,
    );
    let charts = [
        (capacity, true),
        (power, highest(|it| it.rated_power) > 0.0),
        (waits, true),
        (cost, plan.cost.tco > 0.0),
    ];
    charts.into_iter().filter(|&(_, has_data)| has_data).map(|(it, _)| it.chart).collect()
}

fn table((rows, alignment): Table) -> Markup {
    components::table(&rows, alignment)
}

pub(crate) fn build(plan: &OrderPlan) -> Page {
    let orders = (!shown_orders(plan).is_empty()).then(|| Section {
        id: "orders",
        title: if plan.met { "What to order" } else { "The nearest plan" },
        body: html! {
            (table(order_rows(plan)))
            (collapsible(None, html! { "These orders, to add to the scenario" }, html! { pre { (plan.toml) } }))
        },
    });
    let periods = Section {
        id: "periods",
        title: "Period by period",
        body: html! {
            p.note { (units_note(plan).unwrap_or_default()) " A dashed line is a limit, or the bound of a check." }
            div.grid { @for chart in charts(plan) { (chart) } }
            (table(period_rows(plan)))
        },
    };
    let binds = Section { id: "binds", title: "What binds", body: list(binds(plan)) };
    let alternatives = (!plan.alternatives.is_empty()).then(|| Section {
        id: "alternatives",
        title: "The next-best plans",
        body: table(alternative_rows(plan)),
    });
    Page {
        question: "What should be ordered, when, and at what cost?",
        findings: answer(plan).into_iter().chain([reliability(plan).join(" ")]).collect(),
        warnings: plan.warnings.clone(),
        sections: orders.into_iter().chain([periods, binds]).chain(alternatives).collect(),
        seeds: plan.seeds.clone(),
    }
}
