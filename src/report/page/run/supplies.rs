//! The timeline's charts of *supplies*, which are power and cooling domains: their load against their limits,
//! and their temperatures.

use maud::{Markup, html};

use super::time_axis::{CHART_HEIGHT, TimeAxis};
use crate::base::wording::grouped;
use crate::cluster::Supply;
use crate::measure::{DomainFigures, Gauge};
use crate::report::cluster_map::shares_of_rating;
use crate::report::page::chart::{Chart, Style};
use crate::report::page::components::views;
use crate::report::page::scale::Scale;
use crate::report::phrases::duration;

/// The most domains that each of the two menus offers.
const MAX_DOMAINS: usize = 12;

/// A supply, with what the run measured of it.
struct Domain<'a> {
    /// The supply's index in `Plant::supplies`.
    index: usize,
    supply: &'a Supply,
    figures: &'a DomainFigures,
}

/// The domains that a menu offers, and the label of that menu.
struct Menu<'a> {
    domains: Vec<Domain<'a>>,
    label: String,
}

/// Chooses the cooling or the power domains to show: the longest throttled first, and then the fullest.
fn most_strained<'a>(time_axis: &TimeAxis<'a>, is_cooling: bool, noun: &str) -> Menu<'a> {
    let plant = &time_axis.recording.setup.cluster.plant;
    let all = plant.in_file_order.iter().zip(&time_axis.recording.summary.domains);
    let all = all.map(|(&index, figures)| Domain { index, supply: &plant.supplies[index], figures });
    let mut all = Vec::from_iter(all.filter(|it| it.supply.cooling.is_some() == is_cooling));
    let fullness = |it: &Domain<'_>| it.figures.peak_power / it.supply.counted_share(it.supply.limit);
    all.sort_by(|a, b| {
        b.figures.throttled.total_cmp(&a.figures.throttled).then(fullness(b).total_cmp(&fullness(a)))
    });
    let label = match all.len() {
        count if count > MAX_DOMAINS => {
            format!("{noun} (the {MAX_DOMAINS} most strained of {})", grouped(count as u64))
        }
        _ => noun.to_owned(),
    };
    all.truncate(MAX_DOMAINS);
    Menu { domains: all, label }
}

impl Domain<'_> {
    /// Returns the mean limit in each row of the timeline, in watts. Events may hold the limit below its rating.
    fn limits(&self, time_axis: &TimeAxis<'_>) -> Vec<f64> {
        let rated = self.supply.counted_share(self.supply.limit);
        let shares = shares_of_rating(time_axis.recording, time_axis.timeline, self.index);
        shares.into_iter().map(|share| rated * share).collect()
    }

    /// Draws the domain's load and its limit, under the given names in the legend.
    fn against_limit(
        &self,
        time_axis: &TimeAxis<'_>,
        title: &str,
        load_name: &str,
        limit_name: &str,
    ) -> Chart {
        let Self { supply, figures, .. } = self;
        let scale = Scale::for_power(supply.counted_share(supply.limit));
        let throttled = (figures.throttled > 0.0)
            .then(|| format!(", which throttled for {}", duration(figures.throttled)));
        let mut chart = time_axis.chart(
            &format!("{title} in {}{}", supply.name, throttled.unwrap_or_default()),
            CHART_HEIGHT,
            scale.unit,
        );
        let load = time_axis.means(|row| supply.counted_share(row.supplies[self.index].energy));
        time_axis.line(&mut chart, load_name, Style::new(supply.kind(), "line"), &load, scale);
        time_axis.line(&mut chart, limit_name, Style::new("ink", "dot"), &self.limits(time_axis), scale);
        chart.layout["yaxis"]["rangemode"] = "normal".into();
        chart
    }
}

/// Renders a menu of charts of power: one for each domain, and one for all nodes.
pub(super) fn power(time_axis: &TimeAxis<'_>) -> Markup {
    let Menu { domains, label } = most_strained(time_axis, false, "Power domain");
    let domains = domains.iter().map(|it| {
        (it.supply.name.clone(), html! { (it.against_limit(time_axis, "Power", "drawn", "limit")) })
    });
    let all = time_axis.recording.summary.peak_power.filter(|&peak| peak > 0.0).map(|peak| {
        let scale = Scale::for_power(peak);
        let mut chart = time_axis.chart("Power of all nodes", CHART_HEIGHT, scale.unit);
        time_axis.line(
            &mut chart,
            "drawn",
            Style::new("power", "line"),
            &time_axis.means(|row| row.sum(Gauge::Power)),
            scale,
        );
        ("all nodes".to_owned(), html! { (chart) })
    });
    views(&label, domains.chain(all).collect())
}

/// Renders a menu of cooling domains, with charts of the heat and the temperature in each.
pub(super) fn cooling(time_axis: &TimeAxis<'_>) -> Markup {
    let Menu { domains, label } = most_strained(time_axis, true, "Cooling domain");
    let degrees = Scale::plain("°C");
    let domains = domains.iter().filter_map(|it| {
        let mut chart =
            time_axis.chart(&format!("Temperature in {}", it.supply.name), CHART_HEIGHT, degrees.unit);
        let highest = Vec::from_iter(
            time_axis.timeline.rows.iter().map(|row| f64::from(row.supplies[it.index].highest_temperature)),
        );
        time_axis.line(&mut chart, "highest in each step", Style::new("cooling", "line"), &highest, degrees);
        let threshold = vec![it.supply.cooling?.max_temperature; highest.len()];
        time_axis.line(&mut chart, "where it throttles", Style::new("ink", "dot"), &threshold, degrees);
        chart.layout["yaxis"]["rangemode"] = "normal".into();
        Some((
            it.supply.name.clone(),
            html! { (it.against_limit(time_axis, "Heat", "taken", "capacity")) (chart) },
        ))
    });
    views(&label, domains.collect())
}
