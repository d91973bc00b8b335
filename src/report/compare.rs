//! The output of `rackwise compare`. A *variant* is one of the policies or scenarios that are compared, and each
//! is set against the first. A metric is named by its *path* in the JSON summary, such as `wait.mean`.

use super::columns::aligned;
use super::deal;
use super::metrics::{bounded, change_text, headlines, is_notable, metric_words, value_text};
use super::phrases::wrapped;
use crate::base::wording::{counted, listed, printable};
use crate::study::Verdict;
use crate::study::compare::{Comparison, Variant};

/// The note under the tables that explains their intervals.
pub(super) const INTERVAL_NOTE: &str = "± is the 95% interval of a difference, seed by seed. Where there is no real difference, \
    one metric in twenty still gets a verdict by chance. --json has every metric.";

/// How many metrics a sentence names before it counts the rest.
const MAX_NAMED: usize = 2;

pub(crate) fn text(
    comparison @ Comparison { seeds, variants, .. }: &Comparison,
    chosen: &[String],
) -> String {
    let paths = metric_paths(variants, chosen);
    let deals = deal::named(variants).into_iter().map(|(name, deal)| {
        let sentences =
            deal::sentences(&name, deal, seeds.len()).into_iter().map(|it| wrapped(&printable(&it)) + "\n");
        sentences.chain(deal::rows(deal).map(|rows| aligned(&rows, deal::ALIGNMENT))).collect::<String>()
    });
    let seeds = counted(seeds.len(), "seed");
    let ([first], others @ [_, ..]) = variants.split_at(1) else {
        return format!(
            "{}\n{}",
            single_variant_note(&seeds),
            aligned(&mean_rows(&variants[0], &paths, row_name), "<><")
        );
    };
    let sections = others.iter().map(|variant| {
        let answer = wrapped(&printable(&answer(variant, first, &paths, &seeds)));
        let table = (!is_same(variant, first, &paths))
            .then(|| aligned(&rows(variant, first, &paths, row_name), "<>>><"));
        format!("{answer}\n{}", table.unwrap_or_default())
    });
    deals
        .chain(winner(comparison, &paths).map(|sentence| wrapped(&printable(&sentence)) + "\n"))
        .chain(sections)
        .chain(has_intervals(others).then(|| wrapped(INTERVAL_NOTE) + "\n"))
        .collect::<Vec<_>>()
        .join("\n")
}

/// Names the variant that beats every other in the metrics shown, or else in the headlines, or says why there is none. A deal is no contest, and has
/// a verdict of its own.
pub(super) fn winner(
    comparison @ Comparison { variants, .. }: &Comparison,
    paths: &[&str],
) -> Option<String> {
    let is_alike = variants.iter().all(|variant| is_same(variant, &variants[0], paths));
    if is_alike || variants.iter().any(|variant| !variant.deals.is_empty()) {
        return None;
    }
    let all = || 0..variants.len();
    let others = |own| all().filter(move |&other| other != own);
    let best =
        |paths: &[&str]| all().find(|&own| others(own).all(|other| comparison.beats(own, other, paths)));
    let is_main =
        |path: &&str| path.ends_with(".attainment") || headlines(true).any(|headline| headline == *path);
    let main = Vec::from_iter(paths.iter().copied().filter(is_main));
    let unbeaten =
        Vec::from_iter(all().filter(|&own| !others(own).any(|other| comparison.beats(other, own, paths))));
    let (wins, scope) =
        if has_intervals(variants) { ("wins", "") } else { ("is ahead", " on these very jobs") };
    let name = |index: usize| &variants[index].name;
    Some(match (best(paths), best(&main)) {
        (Some(best), _) => format!(
            "{} {wins}{scope}: against {}, it is better in some of these figures and worse in none.",
            name(best),
            listed(others(best).map(name))
        ),
        (None, Some(best)) => format!(
            "{} {wins}{scope} on the main figures: it is better in some of work, waits and completion times over all jobs, or of SLOs \
             and SLAs, and worse in none of those. Some other figure goes against it.",
            name(best)
        ),
        _ if unbeaten.len() < variants.len() && !unbeaten.is_empty() => format!(
            "There is no clear winner{scope}. No other beats {}, but none is shown to beat all the rest.",
            listed(unbeaten.into_iter().map(name))
        ),
        _ if has_intervals(variants) && !variants.iter().any(|variant| has_verdict(variant, paths)) => {
            "There is no winner: no difference is larger than chance. A longer trace or run may show one, as may more seeds of generated jobs.".to_owned()
        }
        _ => format!(
            "There is no winner{scope}: none is better in some of these figures without being worse in others."
        ),
    })
}

fn has_verdict(variant: &Variant, paths: &[&str]) -> bool {
    let mut verdicts = paths.iter().filter_map(|path| variant.difference(path)?.verdict);
    verdicts.any(|verdict| verdict != Verdict::Undecided)
}

/// Whether any difference has a confidence interval, which takes more than one seed.
pub(super) fn has_intervals(variants: &[Variant]) -> bool {
    variants.iter().flat_map(|it| it.differences.iter().flatten()).any(|(_, it)| it.interval.high.is_some())
}

/// Returns the paths of the metrics to show: those in `chosen`, or the usual ones if that list is empty.
pub(super) fn metric_paths<'a>(variants: &'a [Variant], chosen: &'a [String]) -> Vec<&'a str> {
    if !chosen.is_empty() {
        return chosen.iter().map(String::as_str).collect();
    }
    let all = variants.iter().flat_map(|variant| &variant.metrics);
    let notable = all.filter(|(path, it)| is_notable(path, it.mean)).map(|(path, _)| path.as_str());
    let notable = indexmap::IndexSet::<_>::from_iter(notable);
    let has_evictions = notable.contains("evictions");
    let by_size = if has_evictions { "queue_time.by_size." } else { "wait.by_size." };
    let size = |path: &str| path.strip_prefix(by_size)?.strip_suffix(".mean")?.parse::<u64>().ok();
    let mut sizes: Vec<_> =
        variants[0].metrics.keys().filter_map(|path| Some((size(path)?, path.as_str()))).collect();
    sizes.sort_unstable();
    if sizes.len() == 1 {
        // The mean of the only size class would repeat the overall mean.
        sizes.clear();
    }
    let sizes = sizes.into_iter().map(|(_, path)| path);
    let of_research =
        ["completion.p95", "makespan", "finish_time_fairness.max"].into_iter().filter(|&path| {
            variants.iter().any(|it| it.has_research_scheduler)
                && variants.iter().all(|it| it.metrics.contains_key(path))
        });
    headlines(has_evictions)
        .chain(of_research)
        .map(|path| -> &str { path })
        .chain(notable)
        .chain(sizes)
        .collect()
}

/// A metric's path, with its unit where the values show none.
fn row_name(path: &str) -> String {
    if path == "work" { "work, in GPU-hours" } else { path }.to_owned()
}

pub(super) fn mean(variant: &Variant, path: &str) -> String {
    variant.metrics.get(path).map_or("none".to_owned(), |it| value_text(path, it.mean))
}

/// Introduces the table of a single variant, which has nothing to be compared with.
pub(super) fn single_variant_note(seeds: &str) -> String {
    format!("Means over {seeds}, with their 95% intervals. Name more policies or scenarios to compare them.")
}

/// Returns a table row for each metric of one variant: its `name`, the mean and the interval.
pub(super) fn mean_rows(variant: &Variant, paths: &[&str], name: fn(&str) -> String) -> Vec<Vec<String>> {
    let rows = paths.iter().map(|&path| {
        let bounds =
            variant.metrics.get(path).map(|&it| bounded(path, it)).and_then(|it| it.low.zip(it.high));
        vec![
            name(path),
            mean(variant, path),
            bounds
                .map(|(low, high)| format!("{} to {}", value_text(path, low), value_text(path, high)))
                .unwrap_or_default(),
        ]
    });
    rows.collect()
}

/// Whether both variants gave the same schedules, and the same values of the metrics shown.
pub(super) fn is_same(variant: &Variant, first: &Variant, paths: &[&str]) -> bool {
    variant.digests == first.digests
        && paths.iter().all(|path| variant.difference(path).is_none_or(|it| it.interval.mean == 0.0))
}

/// Says in which metrics `variant` is better or worse than `first`.
pub(super) fn answer(variant: &Variant, first: &Variant, paths: &[&str], seeds: &str) -> String {
    let (name, other) = (&variant.name, &first.name);
    let difference = |path: &str| variant.difference(path);
    let mut sides = [(Verdict::Better, "better"), (Verdict::Worse, "worse")];
    // The figures that matter most come first among the paths, and their side leads.
    sides.sort_by_key(|&(side, _)| {
        paths.iter().position(|path| difference(path).is_some_and(|it| it.verdict == Some(side)))
    });
    let judged = sides.into_iter().filter_map(|(verdict, word)| {
        let paths: Vec<_> = paths
            .iter()
            .filter(|path| difference(path).is_some_and(|it| it.verdict == Some(verdict)))
            .collect();
        let named = if paths.len() > MAX_NAMED + 1 { MAX_NAMED } else { paths.len() };
        let rest = (named < paths.len()).then(|| counted(paths.len() - named, "more figure"));
        let words = paths[..named].iter().map(|path| metric_words(path)).chain(rest);
        (!paths.is_empty()).then(|| format!("{word} in {}", listed(words)))
    });
    match Vec::from_iter(judged) {
        _ if is_same(variant, first, paths) => {
            format!("{name} treated every job exactly as {other} did, on {seeds}.")
        }
        _ if paths.iter().all(|path| difference(path).is_none_or(|it| it.interval.high.is_none())) => {
            format!(
                "This is how {name} differs from {other} on these very jobs. With no interval, nothing is decided for others."
            )
        }
        judged if judged.is_empty() => {
            format!("On {seeds}, {name} is neither shown to be better than {other}, nor worse.")
        }
        judged => format!("On {seeds}, against {other}, {name} is {}.", judged.join("; and ")),
    }
}

/// Returns the table, with its header, that sets `variant` beside `first`.
pub(super) fn rows(
    variant: &Variant,
    first: &Variant,
    paths: &[&str],
    name: fn(&str) -> String,
) -> Vec<Vec<String>> {
    let rows = paths.iter().map(|&path| {
        let difference = variant.difference(path);
        let verdict = difference.and_then(|it| it.verdict).map_or("", Verdict::name);
        let change = difference.map(|it| change_text(path, it.interval)).unwrap_or_default();
        vec![name(path), mean(first, path), mean(variant, path), change, verdict.to_owned()]
    });
    let header = Vec::from(["", &first.name, &variant.name, "difference", ""].map(str::to_owned));
    [header].into_iter().chain(rows).collect()
}
