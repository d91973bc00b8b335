//! The output of `rackwise plan`: the least or the most value of a key that meets the checks, and a table of the
//! values that were tried.

use super::columns::aligned;
use super::metrics::check_result_text;
use super::phrases::{duration, percent, wrapped};
use crate::base::wording::{counted, counted_domains, grouped, plural_of_domain, printable};
use crate::fit::Reason;
use crate::study::plan::{Plan, TriedValue};

pub(crate) fn text(plan: &Plan) -> String {
    let TriedTable { rows, alignment } = tried_table(plan);
    format!("{}\n{}", wrapped(&printable(&(answer(plan) + &throttling(plan)))), aligned(&rows, &alignment))
}

/// States the value that the search found, or that it found none.
pub(super) fn answer(plan @ Plan { key, most, setting, seeds, odds, .. }: &Plan) -> String {
    let on = if seeds.len() > 1 {
        format!("in the mean over {}", counted(seeds.len(), "seed"))
    } else {
        "on one seed".to_owned()
    };
    let found = plan.tried.iter().find(|tried_value| Some(&tried_value.setting) == setting.as_ref());
    let sentence = match (found, &plan.counts_in) {
        (Some(found), Some(level)) => format!(
            "The {} {} that meet the checks {on} are {}, with {} ({key} = {}).",
            if *most { "most" } else { "fewest" },
            plural_of_domain(level),
            grouped(found.domains[level] as u64),
            counted(found.gpus.unwrap_or(0), "GPU"),
            found.setting
        ),
        (Some(found), None) if key == "workload.load" => format!(
            "The {} demand that meets the checks {on} is {} of the jobs' own rate of arrival ({key} = {}).",
            if *most { "highest" } else { "lowest" },
            percent(found.value),
            found.setting
        ),
        (Some(found), None) => {
            format!(
                "The {} {key} that meets the checks {on} is {}.",
                if *most { "most" } else { "least" },
                found.setting
            )
        }
        (None, Some(level)) => {
            format!("No number of {} that was tried meets the checks {on}.", plural_of_domain(level))
        }
        (None, None) => format!("No value of {key} that was tried meets the checks {on}."),
    };
    let odds = odds.map(|odds| format!(" Over the range of growth, its odds are {:.0}%.", 100.0 * odds));
    let unrun = next_value(plan).filter(|next| found.is_some() && next.error.is_some()).map(|next| {
        format!(
            " With {} the scenario cannot be run, so the checks may not be what bounds this.",
            next.setting
        )
    });
    sentence + &[unrun, against_today(plan, found), odds].into_iter().flatten().collect::<String>()
}

/// The tried value that is next less generous than the answer, or the most generous if there is no answer.
pub(super) fn next_value(plan: &Plan) -> Option<&TriedValue> {
    match (plan.tried.iter().position(|tried_value| Some(tried_value.value) == plan.value), plan.most) {
        (Some(at), true) => plan.tried.get(at + 1),
        (Some(at), false) => plan.tried[..at].last(),
        (None, true) => plan.tried.first(),
        (None, false) => plan.tried.last(),
    }
}

/// Sets the answer beside the cluster as the scenario has it, in a sentence with a space in front.
fn against_today(plan: &Plan, found: Option<&TriedValue>) -> Option<String> {
    let today = plan.today.as_ref()?;
    let Some(level) = &plan.counts_in else {
        return Some(format!(" Today it is {}.", today.setting.as_ref()?));
    };
    let count = *today.domains.get(level)?;
    let size = format!("{} with {}", counted_domains(count, level), counted(today.gpus, "GPU"));
    Some(match found.map(|found| found.domains[level]) {
        None => format!(" Today the cluster has {size}."),
        Some(needed) if needed == count => " That is today's size.".to_owned(),
        Some(needed) => format!(
            " That is {} {} than today's {size}.",
            grouped(needed.abs_diff(count) as u64),
            if needed > count { "more" } else { "fewer" }
        ),
    })
}

/// Names a tried value: as whole domains if the plan counts in those, and else by its setting.
pub(super) fn value_name(plan: &Plan, tried_value: &TriedValue) -> String {
    let domains = plan
        .counts_in
        .as_ref()
        .and_then(|level| Some(counted_domains(*tried_value.domains.get(level)?, level)));
    domains.unwrap_or_else(|| tried_value.setting.clone())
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
pub(super) fn tried_table(Plan { key, seeds, tried, .. }: &Plan) -> TriedTable {
    let tables: indexmap::IndexSet<_> =
        tried.iter().flat_map(|tried_value| tried_value.domains.keys()).collect();
    let count = |count: Option<u64>| count.map(grouped).unwrap_or_default();
    let header = [key.as_str(), "GPUs"]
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
