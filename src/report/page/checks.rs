//! Shows the conditions of `[checks]`, each passed or failed.

use maud::Markup;

use super::components::{table, with_header};
use crate::base::wording::{counted, listed};
use crate::report::metrics::check_result_text;
use crate::study::CheckResult;

pub(super) fn verdict(check: &CheckResult, seeds: usize) -> String {
    format!("{}: {}", if check.met { "passed" } else { "failed" }, check_result_text(check, seeds))
}

/// Says how many of one run's checks passed, and names the others.
pub(super) fn sentence(checks: &[CheckResult]) -> Option<String> {
    let failed = Vec::from_iter(checks.iter().filter(|check| !check.met).map(|check| &check.check));
    match (failed.len(), counted(checks.len(), "check")) {
        _ if checks.is_empty() => None,
        (0, all) => Some(format!("The run passed its {all}.")),
        (count, all) => Some(format!("The run failed {count} of its {all}: {}.", listed(failed))),
    }
}

/// Tabulates the checks of one run.
pub(super) fn of_run(checks: &[CheckResult]) -> Markup {
    let rows = checks.iter().map(|check| vec![check.check.clone(), verdict(check, 1)]);
    table(&with_header(&["Check", "Result"], rows), "<<")
}
