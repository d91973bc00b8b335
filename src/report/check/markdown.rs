//! The findings of a check as Markdown for a pull request: who is hurt, by how much, and by which setting.

use itertools::Itertools;

use super::{
    CheckLine, MAX_ROWS, bearing_text, check_lines, first_difference, lost_text, shown_settings, values_text,
    verdict,
};
use crate::base::error::Error;
use crate::base::wording::{counted, printable};
use crate::report::metrics::{MetricLabel, change_text, difference_text, value_text};
use crate::study::check::{Bearing, Drift, Findings};

/// Puts text in a code span, where nothing is read as markup, a link or a mention.
fn code_span(text: &str) -> String {
    let backticks = "`".repeat(text.matches('`').count() + 1);
    format!("{backticks} {} {backticks}", printable(text))
}

/// A table, or nothing if there are no rows.
fn table(title: &str, header: &[&str], rows: impl Iterator<Item = Vec<String>>) -> String {
    let line = |cells: Vec<String>| {
        format!("| {} |\n", cells.iter().map(|cell| cell.replace('|', "\\|")).join(" | "))
    };
    let rows = String::from_iter(rows.map(line));
    if rows.is_empty() {
        return rows;
    }
    format!("\n{title}| {} |\n|{}\n{rows}", header.join(" | "), "---|".repeat(header.len()))
}

fn causes_cell(causes: &[String]) -> String {
    let more = causes.len().checked_sub(3).filter(|&more| more > 0).map(|more| format!("{more} more"));
    causes.iter().take(3).map(|cause| code_span(cause)).chain(more).join(", ")
}

fn who_is_hurt(drift: &Drift) -> String {
    let lost = drift.lost.iter().filter(|lost| !lost.met).map(|lost| {
        let cells = [code_span(&lost_text(lost)), "jobs that no longer run".to_owned(), "0".to_owned()];
        let count = lost.jobs.to_string();
        [&cells[..], &[count.clone(), format!("+{count}"), "0".to_owned(), causes_cell(&lost.causes)]]
            .concat()
    });
    // The waits and the completion times mostly repeat the times in the queue, so those come first.
    let failed = drift.changes.iter().filter(|change| change.shows_harm());
    let failed =
        failed.sorted_by_key(|it| it.metric.starts_with("wait.") || it.metric.starts_with("completion."));
    let rows = failed.take(MAX_ROWS).filter_map(|change| {
        let (path, before, difference) = (&change.metric, change.baseline?, change.difference?);
        let MetricLabel { group, name, figure } = MetricLabel::of(path);
        let share = (before > 0.0).then(|| format!(" ({:+.0}%)", 100.0 * difference.mean / before));
        Some(vec![
            group + &name.map(|name| format!(" {}", code_span(name))).unwrap_or_default(),
            figure.map_or_else(|| code_span(path), str::to_owned),
            value_text(path, before),
            value_text(path, change.value?),
            change_text(path, difference)
                + &share.unwrap_or_default()
                + if change.met { ", less surely" } else { "" },
            difference_text(path, change.allowed?),
            causes_cell(&change.causes),
        ])
    });
    table(
        "#### Who is hurt\n\n",
        &["Who", "What", "Before", "After", "Change", "Allowed", "Due to"],
        lost.chain(rows),
    )
}

fn unjudged(drift: &Drift) -> String {
    let rows = drift.settings.iter().filter(|it| it.cannot_be_judged()).take(MAX_ROWS).filter_map(|it| {
        let Bearing::NotSimulated(effect) = &it.bearing else { return None };
        Some(vec![code_span(&it.setting), code_span(effect)])
    });
    let title = "#### What cannot be judged\n\nTo accept one of these changes, name its setting in `--waive` or `checks.waive`.\n\n";
    table(title, &["Setting", "Why"], rows)
}

fn what_changed(drift: &Drift) -> String {
    let (shown, more) = shown_settings(drift);
    let rows = shown
        .into_iter()
        .map(|it| vec![code_span(&it.setting), code_span(&values_text(it)), bearing_text(it).to_owned()]);
    let more = (more > 0).then(|| vec![format!("{more} more"), String::new(), String::new()]);
    table("#### What changed\n\n", &["Setting", "Value", "Is"], rows.chain(more))
}

fn checks_table<'a>(title: &str, lines: impl Iterator<Item = &'a CheckLine>) -> String {
    let rows = lines.map(|line| {
        vec![
            if line.is_met { "ok" } else { "**failed**" }.to_owned(),
            code_span(&line.name),
            code_span(&line.detail),
        ]
    });
    table(title, &["", "Check", "Result"], rows)
}

fn folded(summary: &str, body: &str) -> String {
    if body.is_empty() {
        String::new()
    } else {
        format!("\n<details><summary>{summary}</summary>\n{body}\n</details>\n")
    }
}

pub(crate) fn markdown(findings: &Findings, name: &str) -> String {
    let lines = check_lines(findings);
    let mut text = format!("### rackwise check of {}\n\n{}\n", code_span(name), verdict(findings, &lines));
    let is_stored = findings.baseline.as_ref().is_some_and(|drift| drift.is_stored);
    let (conditions, guards) = lines.split_at(findings.checks.len() + usize::from(is_stored));
    text += &checks_table("", conditions.iter());
    if let Some(drift) = &findings.baseline {
        let hurt = if findings.passed { String::new() } else { who_is_hurt(drift) };
        text += &[hurt, unjudged(drift), what_changed(drift)].concat();
        // A summary of a pull request has a limited size.
        let shown = guards.iter().sorted_by_key(|line| line.is_met).take(5 * MAX_ROWS);
        text += &folded(
            &format!("{} against the base", counted(guards.len(), "check")),
            &checks_table("", shown),
        );
    }
    text.extend(first_difference(findings).map(|note| format!("\n{}\n", code_span(&note))));
    let warnings =
        findings.warnings.iter().map(|warning| format!("\n{}\n", code_span(&format!("warning: {warning}"))));
    text + &folded(&counted(findings.warnings.len(), "warning"), &String::from_iter(warnings))
}

/// Returns the report for a check that could not be made.
pub(crate) fn markdown_of_error(error: &Error, name: &str) -> String {
    format!(
        "### rackwise check of {}\n\nIt could not be made: {}\n",
        code_span(name),
        code_span(&error.one_line())
    )
}
