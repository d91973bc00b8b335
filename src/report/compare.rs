//! Each variant against the first.

use super::columns::aligned;
use super::metrics::{change, figure};
use super::phrases::wrapped;
use crate::experiment::Verdict;
use crate::experiment::compare::{Comparison, Variant};
use crate::wording::{counted, listed, printable};

const HEADLINES: [&str; 5] = ["goodput", "wait.mean", "wait.p95", "completion.mean", "slowdown.mean"];
/// These are shown where they are not 0.
const TROUBLES: [&str; 5] =
    ["jobs.rejected", "jobs.never_started", "states.degraded", "states.unavailable", "failover.worst"];

/// `chosen` replaces the usual metrics.
pub(crate) fn text(Comparison { seeds, variants, .. }: &Comparison, chosen: &[String]) -> String {
    let paths = if chosen.is_empty() { usual(variants) } else { chosen.iter().map(String::as_str).collect() };
    let seeds = counted(seeds.len(), "seed");
    let ([first], others @ [_, ..]) = variants.split_at(1) else {
        return alone(&variants[0], &paths, &seeds);
    };
    let sections = others.iter().map(|variant| against(variant, first, &paths, &seeds));
    let key = "± is the 95% interval of a difference, seed by seed. Where there is no real difference, one metric in twenty still gets a verdict by chance. --json has every metric.";
    let has_intervals = others
        .iter()
        .flat_map(|it| it.differences.iter().flatten())
        .any(|(_, it)| it.interval.high.is_some());
    sections.chain(has_intervals.then(|| wrapped(key) + "\n")).collect::<Vec<_>>().join("\n")
}

fn usual(variants: &[Variant]) -> Vec<&str> {
    let is_seen = |path: &&str| {
        variants.iter().any(|variant| variant.metrics.get(*path).is_some_and(|it| it.mean > 0.0))
    };
    let size = |path: &str| path.strip_prefix("wait.by_size.")?.strip_suffix(".mean")?.parse::<u64>().ok();
    let mut sizes: Vec<_> =
        variants[0].metrics.keys().filter_map(|path| Some((size(path)?, path.as_str()))).collect();
    sizes.sort_unstable();
    let sizes = sizes.iter().filter(|_| sizes.len() > 1).map(|size| size.1);
    HEADLINES.into_iter().chain(TROUBLES.into_iter().filter(is_seen)).chain(sizes).collect()
}

fn mean(variant: &Variant, path: &str) -> String {
    variant.metrics.get(path).map_or("none".to_owned(), |it| figure(path, it.mean))
}

fn alone(variant: &Variant, paths: &[&str], seeds: &str) -> String {
    let rows = paths.iter().map(|&path| {
        let bounds = variant.metrics.get(path).and_then(|it| it.low.zip(it.high));
        vec![
            path.to_owned(),
            mean(variant, path),
            bounds
                .map(|(low, high)| format!("{} to {}", figure(path, low), figure(path, high)))
                .unwrap_or_default(),
        ]
    });
    format!(
        "Means over {seeds}, with their 95% intervals. Name more policies or scenarios to compare them.\n{}",
        aligned(&Vec::from_iter(rows), "<><")
    )
}

fn against(variant: &Variant, first: &Variant, paths: &[&str], seeds: &str) -> String {
    let (name, other) = (&variant.name, &first.name);
    let difference = |path: &str| variant.differences.as_ref()?.get(path);
    let judged =
        [(Verdict::Better, "better"), (Verdict::Worse, "worse")].into_iter().filter_map(|(verdict, word)| {
            let paths: Vec<_> = paths
                .iter()
                .filter(|path| difference(path).is_some_and(|it| it.verdict == Some(verdict)))
                .collect();
            (!paths.is_empty()).then(|| {
                format!(
                    "{word} in {}",
                    if paths.len() > 3 { counted(paths.len(), "metric") } else { listed(paths) }
                )
            })
        });
    let answer = match Vec::from_iter(judged) {
        _ if variant.digests == first.digests
            && paths.iter().all(|path| difference(path).is_none_or(|it| it.interval.mean == 0.0)) =>
        {
            return wrapped(&printable(&format!(
                "{name} treated every job exactly as {other} did, on {seeds}."
            ))) + "\n";
        }
        _ if paths.iter().all(|path| difference(path).is_none_or(|it| it.interval.high.is_none())) => {
            format!(
                "This is how {name} differs from {other} on these very jobs. With no interval, nothing is decided for others."
            )
        }
        judged if judged.is_empty() => {
            format!("On {seeds}, {name} is neither shown to be better than {other}, nor worse.")
        }
        judged => format!("On {seeds}, against {other}, {name} is {}.", judged.join(", and ")),
    };
    let rows = paths.iter().map(|&path| {
        let verdict = match difference(path).and_then(|it| it.verdict) {
            Some(Verdict::Better) => "better",
            Some(Verdict::Worse) => "worse",
            Some(Verdict::Undecided) => "undecided",
            None => "",
        };
        let change = difference(path).map(|it| change(path, it.interval)).unwrap_or_default();
        vec![path.to_owned(), mean(first, path), mean(variant, path), change, verdict.to_owned()]
    });
    let header = Vec::from(["", other, name, "difference"].map(str::to_owned));
    format!(
        "{}\n{}",
        wrapped(&printable(&answer)),
        aligned(&Vec::from_iter([header].into_iter().chain(rows)), "<>>><")
    )
}
