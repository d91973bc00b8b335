//! The output of `rackwise check`: for the terminal here, and as JUnit XML and Markdown in the other files. All three
//! word their `CheckLine`s alike.

mod junit;
mod markdown;

use itertools::Itertools;
pub(crate) use junit::{junit, junit_of_error};
pub(crate) use markdown::{markdown, markdown_of_error};

use super::columns::aligned;
use super::metrics::{change_text, check_result_text, difference_text, value_text};
use super::phrases::{duration, wrapped};
use crate::base::wording::{counted, grouped, listed, printable, quoted};
use crate::study::check::baseline::{Divergence, Start};
use crate::study::check::decision::Change;
use crate::study::check::lost_jobs::LostJobs;
use crate::study::check::{Bearing, Drift, Findings, SettingChange};

/// A list of settings or of checks is cut short after so many rows.
const MAX_ROWS: usize = 40;

/// The outcome of one check.
struct CheckLine {
    is_met: bool,
    name: String,
    detail: String,
    /// Whether the line is a guard of one tenant, size or partition that leaves no doubt. Of those there are many.
    is_of_group: bool,
}

impl CheckLine {
    fn new(is_met: bool, name: String, detail: String) -> Self {
        Self { is_met, name, detail, is_of_group: false }
    }
}

fn base_name(drift: &Drift) -> &'static str {
    if drift.is_stored { "the baseline" } else { "the base" }
}

/// Returns the results of the scenario's own conditions, and then those of the comparison with the base.
fn check_lines(findings: &Findings) -> Vec<CheckLine> {
    let conditions = findings.checks.iter();
    let mut lines = Vec::from_iter(
        conditions
            .map(|it| CheckLine::new(it.met, it.check.clone(), check_result_text(it, findings.seeds.len()))),
    );
    let Some(drift) = &findings.baseline else { return lines };
    if drift.is_stored {
        let detail = match &drift.mismatches[..] {
            [] => "yes".to_owned(),
            keys => format!(
                "it is of another, which differs in {}; if that is meant, save a new one",
                listed(keys)
            ),
        };
        lines.push(CheckLine::new(
            drift.mismatches.is_empty(),
            "the baseline is of this scenario".to_owned(),
            detail,
        ));
    }
    for setting in &drift.settings {
        if let Bearing::NotSimulated(effect) = &setting.bearing {
            let detail = match setting.waived {
                true => "it is waived".to_owned(),
                false => format!("it cannot be judged. {effect} To accept the change, waive it"),
            };
            lines.push(CheckLine::new(setting.waived, format!("the change of {}", setting.setting), detail));
        }
    }
    lines.extend(drift.lost.iter().map(|lost| {
        CheckLine::new(
            lost.met,
            "every job still runs".to_owned(),
            lost_text(lost) + &causes_text(&lost.causes),
        )
    }));
    lines.extend(drift.changes.iter().map(|it| CheckLine {
        is_of_group: it.metric.contains(".by_") && !it.undecided,
        ..CheckLine::new(it.met, format!("{} against {}", it.metric, base_name(drift)), drift_text(it))
    }));
    lines
}

fn lost_text(lost: &LostJobs) -> String {
    if lost.jobs == 0 {
        return "yes".to_owned();
    }
    let tenants = lost.by_tenant.iter().sorted_by_key(|(_, count)| std::cmp::Reverse(**count));
    let tenants = listed(tenants.map(|(name, count)| format!("{} of {name}", grouped(*count as u64))));
    let tenants = if lost.by_tenant.is_empty() { String::new() } else { format!(" ({tenants})") };
    format!("{} would never run{tenants}, such as {}", counted(lost.jobs, "job"), quoted(&lost.examples[0]))
}

fn causes_text(causes: &[String]) -> String {
    if causes.is_empty() { String::new() } else { format!(". It is due to {}", listed(causes)) }
}

/// Says how far a metric has moved from the base, and how far it may move.
fn drift_text(it: &Change) -> String {
    let path = &it.metric;
    match (it.baseline.zip(it.allowed), it.value.zip(it.difference)) {
        (Some((baseline, allowed)), Some((value, difference))) => {
            let [baseline, value] = [baseline, value].map(|number| value_text(path, number));
            let caveat = match (it.undecided, it.met) {
                (false, _) => causes_text(&it.causes),
                (true, true) => ". That may be chance, so it passes".to_owned(),
                (true, false) if it.causes.is_empty() => {
                    ". That may be chance, which more runs would tell".to_owned()
                }
                (true, false) => {
                    format!(
                        ". That may be chance, which more runs would tell, or due to {}",
                        listed(&it.causes)
                    )
                }
            };
            format!(
                "from {baseline} to {value} ({}); the tolerance is {}{caveat}",
                change_text(path, difference),
                difference_text(path, allowed)
            )
        }
        (None, _) => "the baseline has no such figure".to_owned(),
        _ => "the run has no such figure".to_owned(),
    }
}

/// Says how many checks passed or failed, and on what.
fn verdict(findings: &Findings, lines: &[CheckLine]) -> String {
    let all = counted(lines.len(), "check");
    let runs = match &findings.baseline {
        None => counted(findings.seeds.len(), "seed"),
        Some(Drift { runs: 0, jobs, .. }) => {
            format!("{} of {}", counted(findings.seeds.len(), "seed"), counted(*jobs, "job"))
        }
        Some(Drift { runs, jobs, .. }) => {
            format!("{} of {}", counted(*runs, "paired run"), counted(*jobs, "job"))
        }
    };
    let unjudged =
        findings.baseline.iter().flat_map(|drift| &drift.settings).filter(|it| it.cannot_be_judged()).count();
    let caveat = if unjudged == 0 {
        String::new()
    } else {
        format!(" It cannot judge {}.", counted(unjudged, "change"))
    };
    match lines.iter().filter(|line| !line.is_met).count() {
        0 if lines.is_empty() => format!("Ran {runs}, with nothing to check."),
        0 => format!("Passed {all}, on {runs}."),
        failed => format!("Failed {failed} of {all}, on {runs}.{caveat}"),
    }
}

/// Names the first job whose start differs from the base. Returns `None` without a base of this scenario.
fn first_difference(findings: &Findings) -> Option<String> {
    let drift = findings.baseline.as_ref().filter(|drift| drift.mismatches.is_empty())?;
    let Some(Divergence { seed, job, before, after }) = &drift.first_difference else {
        let is_whole = drift.settings.iter().all(|it| !matches!(it.bearing, Bearing::NotSimulated(_)));
        return Some(match (drift.identical, is_whole) {
            (true, true) => format!("Every job was treated as in {}.", base_name(drift)),
            (true, false) => "What is simulated of the change made no difference to any job.".to_owned(),
            (false, _) => "The schedule has changed, but in none of the starts that are kept.".to_owned(),
        });
    };
    let [before, after] = [before, after].map(|start| match start {
        Some(Start { time, hosts }) => format!("at {} ({time} s) on {hosts}", duration(*time)),
        None => "later than the starts that are kept, or never".to_owned(),
    });
    Some(format!(
        "The first job to be treated differently is {}, with seed {seed}. It started {before}, and now starts {after}.",
        quoted(job)
    ))
}

/// The changed settings to show, with those that are not simulated first and the harmless ones last. Also returns how
/// many are left out.
fn shown_settings(drift: &Drift) -> (Vec<&SettingChange>, usize) {
    let sorted =
        drift.settings.iter().sorted_by_key(|it| (!it.cannot_be_judged(), it.bearing == Bearing::Harmless));
    (sorted.take(MAX_ROWS).collect(), drift.settings.len().saturating_sub(MAX_ROWS))
}

/// Says what became of a setting's value.
fn values_text(setting: &SettingChange) -> String {
    match (setting.before.as_deref(), setting.after.as_deref()) {
        (None, Some("")) => "added".to_owned(),
        (Some(""), None) => "removed".to_owned(),
        (before, after) => format!("{} -> {}", before.unwrap_or("not set"), after.unwrap_or("not set")),
    }
}

fn bearing_text(setting: &SettingChange) -> &'static str {
    match setting.bearing {
        Bearing::Simulated => "simulated",
        Bearing::Harmless => "harmless",
        Bearing::NotSimulated(_) if setting.waived => "not simulated, waived",
        Bearing::NotSimulated(_) => "not simulated",
    }
}

fn settings_text(drift: &Drift) -> String {
    let (shown, more) = shown_settings(drift);
    let rows =
        shown.iter().map(|it| vec![format!("{}: {} ({})", it.setting, values_text(it), bearing_text(it))]);
    let rows =
        Vec::from_iter(rows.chain((more > 0).then(|| vec![format!("and {more} more, which --json lists")])));
    match (rows.is_empty(), drift.is_stored) {
        (true, true) => String::new(),
        (true, false) => "\nNo setting differs.\n\n".to_owned(),
        (false, _) => format!("\nChanged:\n{}\n", aligned(&rows, "<")),
    }
}

pub(crate) fn text(findings: &Findings) -> String {
    let lines = check_lines(findings);
    let (hidden, shown): (Vec<_>, Vec<_>) = lines.iter().partition(|line| line.is_met && line.is_of_group);
    let rows = shown.iter().map(|line| {
        vec![if line.is_met { "ok" } else { "FAILED" }.to_owned(), format!("{}: {}", line.name, line.detail)]
    });
    let groups = (!hidden.is_empty()).then(|| {
        vec![
            "ok".to_owned(),
            format!("{} of single tenants, sizes, partitions and QOS", counted(hidden.len(), "check")),
        ]
    });
    let difference = first_difference(findings).map(|text| format!("\n{}\n", wrapped(&printable(&text))));
    format!(
        "{}\n{}{}{}",
        verdict(findings, &lines),
        findings.baseline.as_ref().map(settings_text).unwrap_or_default(),
        aligned(&Vec::from_iter(rows.chain(groups)), "<<"),
        difference.unwrap_or_default()
    )
}
