//! The report of `rackwise compare`, which sets each variant (a policy or a scenario) against the first.

use maud::{Markup, html};

use super::chart::{Chart, Dot};
use super::components::{swatch, table, with_header};
use super::scale::Scale;
use super::{Page, Section};
use crate::base::wording::counted;
use crate::report::compare::{
    INTERVAL_NOTE, answer, has_intervals, is_same, mean_rows, metric_paths, rows, single_variant_note, winner,
};
use crate::report::deal;
use crate::report::metrics::{bounded, change_text, metric_title, value_text};
use crate::study::compare::{Comparison, Variant};
use crate::study::{Interval, Verdict};

/// Returns both ends of each interval, or the mean where there is no interval.
pub(super) fn interval_ends(intervals: impl Iterator<Item = Option<Interval>>) -> impl Iterator<Item = f64> {
    intervals.flatten().flat_map(|it| [it.low.unwrap_or(it.mean), it.high.unwrap_or(it.mean)])
}

/// One row of a chart of differences.
pub(super) struct DifferenceRow<'a> {
    pub name: &'a str,
    pub interval: Option<Interval>,
    pub verdict: Option<Verdict>,
}

/// Draws differences in the metric at `path` around a line at 0.
/// A verdict is written out as well as coloured, so that no reader depends on colour.
pub(super) fn difference_chart(title: &str, path: &str, rows: &[DifferenceRow<'_>]) -> Chart {
    let ends = || interval_ends(rows.iter().map(|row| row.interval));
    let scale = Scale::for_difference(path, ends());
    let mut chart = Chart::with_rows(
        title,
        &Vec::from_iter(rows.iter().map(|row| row.name)),
        &format!("Difference, {}", scale.unit),
    );
    let dots = rows.iter().map(|&DifferenceRow { name, interval, verdict }| {
        let change = interval.map(|it| change_text(path, it)).unwrap_or_default();
        Dot { interval, colour: verdict.map_or("undecided", Verdict::name), tip: format!("{name}: {change}") }
    });
    chart.dots(&Vec::from_iter(dots), scale);
    chart.rule("x", 0.0, "solid");
    let reach = Some(1.15 * ends().map(f64::abs).fold(0.0, f64::max) / scale.size)
        .filter(|&it| it > 0.0)
        .unwrap_or(1.0);
    chart.layout["xaxis"]["range"] = serde_json::json!([-reach, reach]);
    let verdicts = rows.iter().enumerate().filter_map(|(place, row)| {
        let word = row.verdict.filter(|&verdict| verdict != Verdict::Undecided)?.name();
        Some(serde_json::json!({
            "text": word, "xref": "paper", "x": 1, "y": place, "xanchor": "left", "showarrow": false, "font": { "color": word },
        }))
});
    chart.layout["annotations"] = verdicts.collect();
    chart.layout["margin"] = serde_json::json!({ "r": 48 });
    chart
}

/// Draws each variant's own mean of a metric, for a report that has no differences to show.
fn means_chart(variants: &[Variant], path: &str) -> Chart {
    let intervals = || variants.iter().map(|variant| variant.metrics.get(path).map(|&it| bounded(path, it)));
    let scale = Scale::for_metric(path, interval_ends(intervals()));
    let mut chart =
        Chart::with_rows(metric_title(path), &Vec::from_iter(variants.iter().map(|it| &it.name)), scale.unit);
    let dots = intervals().map(|interval| Dot {
        interval,
        colour: "ramp3",
        tip: interval.map(|it| value_text(path, it.mean)).unwrap_or_default(),
    });
    chart.dots(&Vec::from_iter(dots), scale);
    chart
}

/// Draws each metric's differences from the first variant.
pub(super) fn difference_charts(variants: &[Variant], paths: &[&str]) -> Markup {
    let others = &variants[1..];
    let shared = paths.iter().filter(|path| others.iter().any(|variant| variant.difference(path).is_some()));
    let charts = shared.map(|&path| {
        let rows = others.iter().map(|variant| {
            let difference = variant.difference(path);
            DifferenceRow {
                name: &variant.name,
                interval: difference.map(|it| it.interval),
                verdict: difference.and_then(|it| it.verdict),
            }
        });
        difference_chart(&metric_title(path), path, &Vec::from_iter(rows))
    });
    html! {
        p {
            "Each dot is the mean difference from " (variants[0].name) "."
            @if has_intervals(others) {
                " Its bar is the 95% interval, and one that crosses 0 is " (swatch("undecided", "area")) "undecided."
            }
            " A share of GPU time, such as goodput, gets a verdict only if the work does."
        }
        div.grid { @for chart in charts { (chart) } }
    }
}

/// Tabulates the means of one variant, with their intervals.
pub(super) fn means_table(variant: &Variant, paths: &[&str]) -> Markup {
    table(&with_header(&["", "Mean", "95% interval"], mean_rows(variant, paths, metric_title)), "<><")
}

/// Tabulates a variant beside the first.
pub(super) fn differences_table(variant: &Variant, first: &Variant, paths: &[&str]) -> Markup {
    table(&rows(variant, first, paths, metric_title), "<>>><")
}

pub(crate) fn build(
    comparison @ Comparison { seeds, variants, warnings, .. }: &Comparison,
    chosen: &[String],
) -> Page {
    let paths = metric_paths(variants, chosen);
    let seed_count = counted(seeds.len(), "seed");
    let (first, others) = (&variants[0], &variants[1..]);
    let differing = Vec::from_iter(others.iter().filter(|variant| !is_same(variant, first, &paths)));
    let differences = (!differing.is_empty()).then(|| Section {
        id: "differences",
        title: "Differences",
        body: difference_charts(variants, &paths),
    });
    let figures = html! {
        @for variant in &differing { h3 { (variant.name) " against " (first.name) } (differences_table(variant, first, &paths)) }
        @if differing.is_empty() {
            div.grid { @for path in &paths { (means_chart(variants, path)) } }
            (means_table(first, &paths))
        } @else if has_intervals(others) { p.note { (INTERVAL_NOTE) } }
    };
    let deals = deal::named(variants);
    let verdicts = deals.iter().flat_map(|(name, deal)| deal::sentences(name, deal, seeds.len()));
    let without_deal = others.iter().filter(|variant| variant.deals.is_empty());
    let findings = verdicts
        .chain(winner(comparison, &paths))
        .chain(without_deal.map(|variant| answer(variant, first, &paths, &seed_count)));
    let side_effects = deals.iter().any(|(_, deal)| !deal.others.is_empty()).then(|| Section {
        id: "others",
        title: "What it does to the others",
        body: html! {
            @for (name, deal) in &deals {
                @if let Some(rows) = deal::rows(deal) { h3 { "With " (name) } (table(&rows, deal::ALIGNMENT)) }
            }
        },
    });
    Page {
        question: if deals.is_empty() {
            "Which is better, and is the difference real?"
        } else {
            "Can this contract be signed?"
        },
        findings: findings.chain(others.is_empty().then(|| single_variant_note(&seed_count))).collect(),
        warnings: warnings.clone(),
        sections: side_effects
            .into_iter()
            .chain(differences)
            .chain([Section { id: "figures", title: "The figures", body: figures }])
            .collect(),
        seeds: seeds.clone(),
    }
}
