//! The report of `rackwise plan`: for each check, a chart of its metric over the values that were tried.

use maud::html;
use serde_json::json;

use super::chart::{Chart, Style, axis, numbers, text};
use super::components::table;
use super::scale::Scale;
use super::sweep::{KeyAxis, key_axis};
use super::{Page, Section};
use crate::base::wording::{counted, plural_of_domain};
use crate::report::metrics::check_result_text;
use crate::report::plan::{TriedTable, answer, next_value, outcome, throttling, tried_table, value_name};
use crate::study::plan::{Plan, TriedValue};

/// Draws the metric of one check against its bound. `check` indexes the checks of each tried value that could be run.
fn check_chart(plan: &Plan, check: usize) -> Option<Chart> {
    let results = || plan.tried.iter().map(|tried_value| tried_value.checks.get(check));
    let first = results().flatten().next()?;
    let values = || results().map(|it| it.and_then(|it| it.value).unwrap_or(f64::NAN));
    // Every plan checks that no job is rejected. That check needs no chart if no tried value rejects any.
    if first.metric == "jobs.rejected" && !values().any(|value| value > 0.0) {
        return None;
    }
    let scale = Scale::for_metric(&first.metric, values().chain([first.bound]));
    let KeyAxis { axis: x, positions } = value_axis(plan);
    let mut chart = Chart::new(first.check.clone(), 260, x, axis(scale.unit));
    chart.add(json!({ "mode": "lines", "x": positions, "y": numbers(values(), scale), "line": { "color": "total" }, "hoverinfo": "skip" }));
    let tips = plan.tried.iter().zip(results()).map(|(tried_value, it)| {
        text(&format!(
            "With {}, {}",
            value_name(plan, tried_value),
            it.map(|it| check_result_text(it, plan.seeds.len())).unwrap_or_default()
        ))
    });
    let tips = Vec::from_iter(tips);
    for (is_met, name, colour, symbol) in
        [(true, "met", "better", "circle"), (false, "not met", "worse", "x")]
    {
        let marked = values()
            .zip(results())
            .map(|(value, it)| if it.is_some_and(|it| it.met == is_met) { value } else { f64::NAN });
        let trace = json!({
            "mode": "markers", "x": positions, "y": numbers(marked, scale), "hovertext": tips, "hoverinfo": "text",
            "marker": { "color": colour, "symbol": symbol, "size": 10 },
        });
        chart.add_named(name, Style::new(colour, symbol), trace);
    }
    chart.rule("y", first.bound / scale.size, "dash");
    if let Some(index) = answer_index(plan) {
        chart.rule("x", positions[index], "solid");
    }
    Some(chart)
}

/// Lays out the tried values, as whole domains if the plan counts in those and every value could be run.
fn value_axis(plan: &Plan) -> KeyAxis {
    let in_domains = plan.counts_in.as_ref().and_then(|level| {
        let counts = plan.tried.iter().map(|tried_value| Some(tried_value.domains.get(level)?.to_string()));
        Some((plural_of_domain(level), counts.collect::<Option<Vec<_>>>()?))
    });
    let (title, values) = in_domains
        .unwrap_or_else(|| (plan.key.clone(), plan.tried.iter().map(|it| it.setting.clone()).collect()));
    key_axis(&title, &Vec::from_iter(values.iter().map(String::as_str)))
}

/// Returns the index in `plan.tried` of the value that the search chose.
fn answer_index(plan: &Plan) -> Option<usize> {
    plan.tried.iter().position(|tried_value| Some(tried_value.value) == plan.value)
}

/// States the answer, the size of the cluster that it gives, and why the next value fails.
fn findings(plan: &Plan) -> Vec<String> {
    let at = answer_index(plan);
    let size = at.filter(|_| plan.counts_in.is_none()).map(|at| &plan.tried[at]).and_then(|it| {
        Some(format!("The cluster then has {} on {}.", counted(it.gpus?, "GPU"), counted(it.nodes?, "node")))
    });
    let nearest_failure = next_value(plan).map(|tried_value: &TriedValue| {
        format!("With {}, it {}.", value_name(plan, tried_value), outcome(tried_value, plan.seeds.len()))
    });
    [answer(plan) + &throttling(plan)].into_iter().chain(size).chain(nearest_failure).collect()
}

pub(crate) fn build(plan: &Plan) -> Page {
    let checks = plan.tried.iter().map(|tried_value| tried_value.checks.len()).max().unwrap_or(0);
    let charts = Vec::from_iter((0..checks).filter_map(|check| check_chart(plan, check)));
    let TriedTable { rows, alignment } = tried_table(plan);
    let charts_section = (!charts.is_empty()).then(|| Section {
        id: "checks",
        title: "Where it crosses each check",
        body: html! {
            p { "The dashed line is the check's bound" @if plan.value.is_some() { ", and the upright line is the answer" } "." }
            div.grid { @for chart in &charts { (chart) } }
        },
    });
    let tried = Section { id: "tried", title: "The values that were tried", body: table(&rows, &alignment) };
    Page {
        question: if plan.most {
            "What is the most that meets the checks?"
        } else {
            "What is the least that meets the checks?"
        },
        findings: findings(plan),
        warnings: plan.warnings.clone(),
        sections: charts_section.into_iter().chain([tried]).collect(),
        seeds: plan.seeds.clone(),
    }
}
