//! The parts of the page of `serve` that show results. They have the words, tables and charts of the reports.

use maud::{Markup, html};

use super::compare::{difference_charts, differences_table, means_table};
use super::components::{self, table, with_header};
use super::{checks, run};
use crate::base::warning::{Warning, WarningCode};
use crate::base::wording::{counted, counted_domains, grouped, listed};
use crate::cluster::Cluster;
use crate::measure::Requirement;
use crate::report::compare::{self, has_intervals, is_same, metric_paths};
use crate::report::failover::{opening, priority_note};
use crate::report::job_search::{ALIGNMENT, COLUMNS, cells, longest_in_queue};
use crate::report::metrics::metric_title;
use crate::study::compare::{Comparison, Variant};
use crate::study::failover::Failover;
use crate::study::{Recording, Verdict};

/// The most jobs that a search lists.
const MOST_FOUND: usize = 12;

/// Says how the time in the queue, the work and the lowest SLO attainment change.
fn headline(variant: &Variant, baseline: &Variant, paths: &[&str]) -> String {
    let wait = if paths.contains(&"queue_time.mean") { "queue_time.mean" } else { "wait.mean" };
    let attainments = variant
        .metrics
        .iter()
        .filter(|(path, _)| path.starts_with("services.") && path.ends_with(".attainment"));
    let service =
        attainments.min_by(|(_, a), (_, b)| a.mean.total_cmp(&b.mean)).map(|(path, _)| path.as_str());
    let shown = [wait, "work"].into_iter().chain(service).filter(|path| paths.contains(path));
    let changes = shown.filter_map(|path| {
        let ([before, after], difference) =
            ([baseline, variant].map(|it| compare::mean(it, path)), variant.difference(path)?);
        let is_chance = difference.interval.high.is_some() && difference.verdict == Some(Verdict::Undecided);
        Some(match before == after {
            true => format!("{}: stays at {after}.", metric_title(path)),
            false => format!(
                "{}: {before} → {after}{}.",
                metric_title(path),
                if is_chance { " (may be chance)" } else { "" }
            ),
        })
    });
    Vec::from_iter(changes).join(" ")
}

/// Sets the last variant beside the baseline, or shows the baseline if that is alone. `all_seeds` is how many there will be.
pub(crate) fn answer(
    comparison: &Comparison,
    all_seeds: usize,
    requirements: &[Requirement],
    of_import: &[Warning],
) -> Markup {
    let Comparison { variants, seeds, warnings, .. } = comparison;
    let (mut paths, is_final) = (metric_paths(variants, &[]), seeds.len() == all_seeds);
    // A warning says why.
    paths.retain(|path| comparison.has_like_totals() || !["work", "cost.total"].contains(path));
    let checks = Vec::from_iter((0..variants.len()).map(|index| comparison.checks(index, requirements)));
    let check_rows = (0..requirements.len()).map(|check| {
        let verdicts = checks.iter().map(|own| checks::verdict(&own[check], seeds.len()));
        [checks[0][check].check.clone()].into_iter().chain(verdicts).collect()
    });
    let titles =
        Vec::from_iter(["Check"].into_iter().chain(variants.iter().map(|variant| variant.name.as_str())));
    let warnings = warnings.iter().filter(|warning| is_final || warning.code != WarningCode::Inconclusive);
    html! {
        @if let [baseline, .., variant] = &variants[..] {
            p.verdict { (headline(variant, baseline, &paths)) }
            p {
                @if is_final { (compare::answer(variant, baseline, &paths, &counted(seeds.len(), "seed"))) }
                @else { "These are the figures of " (seeds.len()) " of " (all_seeds) " seeds so far." }
            }
            (differences_table(variant, baseline, &paths))
            p.note {
                @if has_intervals(variants) { "± is the 95% interval of a difference, seed by seed. " }
                "Goodput is the productive share of the installed GPU time, and is better or worse only if the work is too."
            }
        } @else {
            p.verdict { "This is the baseline, on " (counted(seeds.len(), "seed")) ". Change a control, or lose a part of the cluster, to compare." }
            (means_table(&variants[0], &paths))
        }
        @if !requirements.is_empty() { (table(&with_header(&titles, check_rows), "<<<")) }
        (components::warnings(None, of_import.iter().chain(warnings)))
    }
}

/// Draws how the variants differ from the baseline, if any does.
pub(crate) fn differences(Comparison { variants, .. }: &Comparison) -> Markup {
    let paths = metric_paths(variants, &[]);
    let differ = variants.iter().any(|variant| !is_same(variant, &variants[0], &paths));
    html! { @if differ { (difference_charts(variants, &paths)) } @else { p { "Nothing differs from the baseline." } } }
}

/// Says what a variant's cluster has more or fewer of than the baseline's.
pub(crate) fn cluster_change(before: &Cluster, after: &Cluster) -> Option<String> {
    let [gpus_before, gpus] = [before, after].map(|cluster| cluster.topology.installed());
    let counts_before = before.domain_counts();
    let domains = after.domain_counts().into_iter().filter_map(|(table, count)| {
        let before = *counts_before.get(&table).filter(|&&before| before != count)?;
        Some(format!("{} (from {before})", counted_domains(count, &table)))
    });
    let gpus = (gpus != gpus_before)
        .then(|| format!("{} (from {})", counted(gpus, "GPU"), grouped(gpus_before.into())))?;
    let partitions =
        after.tables.iter().filter(|table| table.kind == "partition").flat_map(|table| &table.domains);
    let grown = Vec::from_iter(
        partitions
            .filter(|name| after.members("partition", name).len() > before.members("partition", name).len()),
    );
    let joined = (!grown.is_empty()).then(|| {
        format!(
            " The new nodes are in the partition{} {}.",
            if grown.len() > 1 { "s" } else { "" },
            listed(grown)
        )
    });
    Some(format!(
        "The cluster then has {}.{}",
        listed([gpus].into_iter().chain(domains)),
        joined.unwrap_or_default()
    ))
}

/// Says what could restart after one loss.
pub(crate) fn restarts(failover: &Failover) -> Markup {
    let sentences = failover.cases.iter().take(1).flat_map(|case| opening(case, failover));
    let sentences = Vec::from_iter(sentences.chain(priority_note(failover.min_priority, failover.preempt)));
    html! { p { b { "At that moment, on the first seed: " } (sentences.join(" ")) } }
}

pub(crate) fn findings(recording: &Recording) -> Markup {
    html! { @for sentence in run::findings::sentences(recording) { p { (sentence) } } }
}

pub(crate) fn over_time(recording: &Recording) -> Markup {
    run::charts_over_time(recording)
}

/// Lists the jobs whose id or tenant holds some text. A job with that very id comes first.
pub(crate) fn jobs(recording: &Recording, text: &str) -> Markup {
    let text = text.trim().to_lowercase();
    let holds = |name: &str| name.to_lowercase().contains(&text);
    let is_found = |id| holds(recording.job(id).id()) || recording.job(id).tenant().is_some_and(holds);
    let (found, all) = longest_in_queue(recording, MOST_FOUND, is_found);
    let (exact, _) = longest_in_queue(recording, 1, |id| recording.job(id).id().eq_ignore_ascii_case(&text));
    let rows = exact.iter().chain(found.iter().filter(|id| !exact.contains(id))).map(|&id| {
        let [name, rest @ ..] = cells(recording, id);
        let button = html! { button.link type="button" data-explain=(recording.job(id).id()) { (name) } };
        Vec::from_iter([button].into_iter().chain(rest.map(|cell| html! { (cell) })))
    });
    let header = Vec::from(COLUMNS.map(|title| html! { (title) }));
    html! {
        p.note {
            (counted(all, "job")) @if all == 1 { " matches." } @else { " match." }
            @if all > MOST_FOUND { " These were longest in the queue." }
            @if all > 0 { " Choose one for its whole story." }
        }
        @if all > 0 { (table(&Vec::from_iter([header].into_iter().chain(rows)), ALIGNMENT)) }
    }
}
