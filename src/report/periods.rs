//! What a run says of the periods of `[checks] every`: when capacity runs out, and a row for each period.

use super::columns::aligned;
use super::metrics::value_text;
use super::phrases::{rounded, wrapped};
use crate::base::wording::{counted, grouped, listed, printable};
use crate::measure::{PeriodFigures, Summary};
use crate::study::Setup;

/// The most periods that the terminal lists. The JSON has them all.
const MAX_ROWS: usize = 36;
pub(super) const ALIGNMENT: &str = "<>>>>><";

/// Says when capacity first runs out, or else in how many periods the checks hold.
pub(super) fn verdict(Summary { periods, runs_out, .. }: &Summary, setup: &Setup) -> Option<String> {
    setup.requirements.iter().find(|requirement| requirement.is_of_each_period)?;
    let all = counted(periods.len(), "period");
    let failing = Vec::from_iter(periods.iter().filter(|period| !period.failed.is_empty()));
    let Some(first) = failing.iter().find(|it| runs_out.is_none_or(|start| it.start == start)) else {
        return Some(format!("Capacity lasts: the checks hold in all {all}."));
    };
    let failed = setup.requirements.iter().filter(|it| first.failed.contains(&it.text));
    let failed =
        failed.map(|it| format!("{} (it is {})", it.text, value_text(&it.path, first.metrics[&it.path])));
    let opening =
        if runs_out.is_some() { "Capacity runs out in" } else { "Capacity lasts, but not the checks in" };
    let seed = if setup.has_growth_range {
        " That is on this seed's draw of growth; `rackwise check` tries more."
    } else {
        ""
    };
    Some(format!(
        "{opening} the period from {}, which fails {}. In all, {} of {all} fail.{seed}",
        first.label,
        listed(failed),
        grouped(failing.len() as u64)
    ))
}

/// A table of the periods, with its header.
pub(super) fn rows(periods: &[PeriodFigures]) -> Vec<Vec<String>> {
    let header = ["From", "Demand, GPUs", "In service", "Peak draw", "Mean wait", "p95", ""];
    let rows = periods.iter().map(|period| {
        let metrics = ["peak_power", "wait.mean", "wait.p95"]
            .map(|path| period.metrics.get(path).map(|&value| value_text(path, value)).unwrap_or_default());
        let failed = (!period.failed.is_empty()).then(|| format!("fails {}", period.failed.join("; ")));
        [period.label.clone(), rounded(period.demand), rounded(period.capacity)]
            .into_iter()
            .chain(metrics)
            .chain([failed.unwrap_or_default()])
            .collect()
    });
    [header.map(str::to_owned).into()].into_iter().chain(rows).collect()
}

/// Returns this section of a run's terminal summary.
pub(super) fn lines(summary: &Summary, setup: &Setup) -> Vec<String> {
    let table =
        (1..=MAX_ROWS).contains(&summary.periods.len()).then(|| aligned(&rows(&summary.periods), ALIGNMENT));
    let verdict = verdict(summary, setup).map(|sentence| wrapped(&printable(&sentence)));
    verdict.into_iter().chain(table.map(|table| table.trim_end().to_owned())).collect()
}
