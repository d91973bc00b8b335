//! The findings of a check as JUnit XML, with only the elements and attributes of Jenkins' schema junit-10.

use maud::{Markup, html};

use super::{check_lines, first_difference, verdict};
use crate::base::error::Error;
use crate::base::wording::printable;
use crate::study::check::Findings;

/// XML has no way to write control characters, nor these two.
fn xml_text(text: &str) -> String {
    printable(text).replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}")
}

/// `counts` are those of all tests, of failures and of errors.
fn document(name: &str, [tests, failures, errors]: [usize; 3], content: Markup) -> String {
    let suites = html! {
        testsuites name="rackwise check" tests=(tests) failures=(failures) errors=(errors) { "\n"
            testsuite name=(xml_text(name)) tests=(tests) failures=(failures) errors=(errors) { "\n" (content) } "\n"
        }
    };
    format!("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n{}\n", suites.into_string())
}

pub(crate) fn junit(findings: &Findings, name: &str) -> String {
    let (lines, difference) = (check_lines(findings), first_difference(findings).unwrap_or_default());
    let content = html! {
        @for line in &lines {
            testcase name=(xml_text(&line.name)) classname=(xml_text(name)) {
                @if !line.is_met { failure message=(xml_text(&line.detail)) { (xml_text(&difference)) } }
                system-out { (xml_text(&line.detail)) }
            } "\n"
        }
        system-out { (verdict(findings, &lines)) } "\n"
        @if !findings.warnings.is_empty() {
            system-err { @for warning in &findings.warnings { "warning: " (xml_text(warning)) "\n" } } "\n"
        }
    };
    document(name, [lines.len(), lines.iter().filter(|line| !line.is_met).count(), 0], content)
}

/// Returns the report for a check that could not be made.
pub(crate) fn junit_of_error(error: &Error, name: &str) -> String {
    let case = html! {
        testcase name="the check can be made" classname=(xml_text(name)) { error message=(xml_text(&error.one_line())) {} } "\n"
    };
    document(name, [1, 0, 1], case)
}
