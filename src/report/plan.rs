//! The output of `rackwise plan`: the least or the most value of a key that meets the checks, and a table of the
//! values that were tried.

use super::columns::aligned;
use super::metrics::check_result_text;
use super::phrases::{duration, wrapped};
use crate::base::wording::{counted, grouped, printable};
use crate::fit::Reason;
use crate::study::plan::{Plan, TriedValue};

pub(crate) fn text(plan: &Plan) -> String {
    let TriedTable { rows, alignment } = tried_table(plan);
    format!("{}\n{}", wrapped(&printable(&(answer(plan) + &throttling(plan)))), aligned(&rows, &alignment))
}

/// States the value that the search found, or that it found none.
pub(super) fn answer(Plan { key, most, setting, seeds, odds, .. }: &Plan) -> String {
    let on = if seeds.len() > 1 {
        format!("in the mean over {}", counted(seeds.len(), "seed"))
    } else {
        "on one seed".to_owned()
    };
    match setting {
        Some(setting) => format!(
            "The {} {key} that meets the checks {on} is {setting}.{}",
            if *most { "most" } else { "least" },
            odds.map(|odds| format!(" Over the range of growth, its odds are {:.0}%.", 100.0 * odds))
                .unwrap_or_default()
        ),
        None => format!("No value of {key} that was tried meets the checks {on}."),
    }
}

/// Says that the answer overloads a power or cooling domain, if it does.
pub(super) fn throttling(plan: &Plan) -> String {
    let answer = plan.tried.iter().find(|tried_value| Some(&tried_value.setting) == plan.setting.as_ref());
    let sentence = answer.and_then(|it| {
        Some(format!(
            " With it, GPUs are throttled in {} for {}.",
            it.throttled_in.as_ref()?,
            duration(it.throttled)
        ))
    });
    sentence.unwrap_or_default()
}

/// The table of the values that were tried, for the terminal and for the report.
pub(super) struct TriedTable {
    /// The header, and then a row for each tried value.
    pub rows: Vec<Vec<String>>,
    /// Has `<` (left) or `>` (right) for each column.
    pub alignment: String,
}

/// Returns a table with a row for each tried value.
pub(super) fn tried_table(Plan { seeds, tried, .. }: &Plan) -> TriedTable {
    let tables: indexmap::IndexSet<_> =
        tried.iter().flat_map(|tried_value| tried_value.domains.keys()).collect();
    let count = |count: Option<u64>| count.map(grouped).unwrap_or_default();
    let header = ["value", "GPUs"]
        .into_iter()
        .chain(tables.iter().map(|table| table.as_str()))
        .map(str::to_owned)
        .collect();
    let rows = tried.iter().map(|tried_value| {
        let domains =
            tables.iter().map(|&table| count(tried_value.domains.get(table).map(|&count| count as u64)));
        [tried_value.setting.clone(), count(tried_value.gpus.map(u64::from))]
            .into_iter()
            .chain(domains)
            .chain([outcome(tried_value, seeds.len())])
            .collect()
    });
    TriedTable {
        rows: [header].into_iter().chain(rows).collect(),
        alignment: ">".repeat(2 + tables.len()) + "<",
    }
}

/// Says whether a tried value met the checks, and names the checks that failed in the mean or on some seeds.
pub(super) fn outcome(tried_value: &TriedValue, seeds: usize) -> String {
    let notable =
        tried_value.checks.iter().filter(|it| if tried_value.met { it.failing_seeds > 0 } else { !it.met });
    let notable =
        Vec::from_iter(notable.map(|it| format!("{} ({})", it.check, check_result_text(it, seeds))))
            .join("; ");
    let fails_overall_wait = tried_value
        .checks
        .iter()
        .any(|it| !it.met && it.metric.starts_with("wait.") && !it.metric.starts_with("wait.by_"));
    let throttling = tried_value
        .throttled_in
        .as_ref()
        .map(|domain| format!("GPUs are throttled in {domain} for {}", duration(tried_value.throttled)));
    match &tried_value.error {
        Some(error) => format!("cannot run: {error}"),
        None if notable.is_empty() => {
            throttling.map_or("meets all".to_owned(), |it| format!("meets the checks, but {it}"))
        }
        None if tried_value.met => format!(
            "meets all in the mean, but note {notable}{}",
            throttling.map(|it| format!("; {it}")).unwrap_or_default()
        ),
        // A lack of free GPUs is the expected reason. Any other is named, since more GPUs may not mend it.
        None => match tried_value.obstacle.filter(|&it| it != Reason::Busy && fails_overall_wait) {
            Some(reason) => format!("fails {notable}; jobs waited most for {}", reason.name()),
            None => format!("fails {notable}"),
        },
    }
}
