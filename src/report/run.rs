//! The terminal summary of `rackwise run`. The summary fits one screen, and opens with how many GPUs did useful
//! work. `report.html` reuses several of its sentences.

use super::losses;
use super::phrases::{
    LIMIT_TEXT, amount, duration, in_place, percent, reason_text, rounded, size_range, wrapped,
};
use crate::base::units::{Power, StartDate, Time};
use crate::base::wording::{counted, grouped, listed, printable};
use crate::fit::Reason;
use crate::measure::{FailoverFigures, Figures, JobCounts, State, States, Summary, Wait, ratio};
use crate::study::Setup;

/// The most size classes that stand side by side in the table of waits.
const SIZES_PER_LINE: usize = 9;
/// The most shapes, and the most tenants, that are shown. `summary.json` has them all.
const MAX_SHAPES: usize = 4;
const MAX_TENANTS: usize = 3;
/// The most kinds of recurring episode that are shown.
const MAX_RECURRENCES: usize = 3;

pub(crate) fn text(summary: &Summary, setup: &Setup) -> String {
    let sections = [
        gpu_time(summary, setup),
        super::periods::lines(summary, setup),
        waits(summary, setup),
        [waits_by_size(summary), waits_by_tenant(summary)].concat(),
        completion(summary, setup),
        summary.replay.as_ref().map(super::replay::lines).unwrap_or_default(),
        fragmentation(summary, setup),
        recurring_episodes(summary),
        summary.training.iter().map(|figures| wrapped(&super::training::sentence(figures))).collect(),
        super::service_levels::lines(summary, setup),
        summary
            .failover
            .iter()
            .map(|figures| wrapped(&printable(&failover(figures, &setup.start_date))))
            .collect(),
        power_and_cooling(summary, setup),
    ];
    let sections: Vec<_> =
        sections.iter().filter(|lines| !lines.is_empty()).map(|lines| lines.join("\n")).collect();
    sections.join("\n\n") + "\n"
}

/// Formats each labelled amount above 0 as a line with its share of `whole`, largest first.
fn share_lines(mut entries: Vec<(f64, String)>, whole: f64) -> impl Iterator<Item = String> {
    entries.retain(|&(part, _)| part > 0.0);
    entries.sort_by(|(a, _), (b, _)| b.total_cmp(a));
    entries.into_iter().map(move |(part, text)| format!("{:>8}  {text}", percent(ratio(part, whole))))
}

/// Says how many of the installed GPUs did useful work, and over which period.
pub(super) fn answer(summary: &Summary, setup: &Setup) -> String {
    let hours = &summary.gpu_hours;
    let warmup = setup.scope.warmup;
    let [start, end] = [summary.measured.start, summary.measured.end].map(duration);
    let span = end - start;
    // Nodes may be installed or retired during the run.
    let gpus = if span > Time::ZERO {
        hours.installed * 3600.0 / span.seconds()
    } else {
        setup.cluster.topology.installed().into()
    };
    let installed = counted(gpus.round() as u64, "installed GPU");
    let mut after = match start {
        _ if setup.start_date.date().is_some() => format!(", from {} on", setup.start_date.moment(start)),
        _ if start > warmup => format!(", from {start} on"),
        _ if warmup > Time::ZERO => format!(", after a warm-up of {warmup}"),
        _ => String::new(),
    };
    if end < duration(summary.end) {
        after += ", until the trace's last job arrived";
    }
    let used = amount((summary.goodput * gpus * 10.0).round() / 10.0);
    let uptime = if summary.uptime < 1.0 && span > Time::ZERO {
        format!(" Uptime was {}.", percent(summary.uptime))
    } else {
        String::new()
    };
    let share = percent(summary.goodput);
    format!("Of {installed}, {used} ({share}) did useful work on average over {span}{after}.{uptime}")
}

/// Returns the opening answer, and a line for each cause of lost GPU time.
fn gpu_time(summary: &Summary, setup: &Setup) -> Vec<String> {
    let entries = losses::largest_first(&summary.gpu_hours).into_iter().map(|loss| (loss.hours, loss.text));
    let answer = wrapped(&answer(summary, setup));
    std::iter::once(answer)
        .chain(share_lines(entries.collect(), summary.gpu_hours.installed))
        .chain(work(summary).map(|line| wrapped(&line)))
        .collect()
}

/// Says how much work the useful GPU time did, if the two differ, and how much went to jobs that were stopped.
pub(super) fn work(Summary { work, gpu_hours, of_productive, services, .. }: &Summary) -> Option<String> {
    let useful = gpu_hours.productive;
    let differs = services.is_empty() && (work - useful).abs() > 0.005 * useful;
    let amount = differs.then(|| {
        format!(
            "Those {} useful GPU-hours did {} GPU-hours of the jobs' own work.",
            rounded(useful),
            rounded(*work)
        )
    });
    let stopped = [(of_productive.timed_out, "timed out"), (of_productive.cancelled, "were cancelled")];
    let stopped = stopped.into_iter().filter(|&(hours, _)| hours > 0.0);
    let stopped = Vec::from_iter(
        stopped.map(|(hours, outcome)| format!("{} went to jobs that {outcome}", percent(hours / useful))),
    );
    let stopped = (!stopped.is_empty()).then(|| format!("Of the useful time, {}.", listed(stopped)));
    amount.into_iter().chain(stopped).reduce(|first, second| format!("{first} {second}"))
}

/// Gives the whole time in the queue, if evictions make that longer than the wait for the first start.
pub(super) fn evictions(Summary { evictions, queue_time, .. }: &Summary) -> Option<String> {
    let [mean, p95, max] = [queue_time.all.mean, queue_time.all.p95, queue_time.all.max].map(duration);
    (*evictions > 0).then(|| {
        let count = counted(*evictions, "eviction");
        format!(
            "With the waits after {count}, the mean time in the queue was {mean} (p95 {p95}, longest {max})."
        )
    })
}

/// Says how many jobs arrived, and how they ended.
pub(super) fn arrivals(jobs: &JobCounts, setup: &Setup) -> String {
    let outcomes = [
        (jobs.finished, "finished"),
        (jobs.unfinished, "unfinished"),
        (jobs.never_started, "never started"),
        (jobs.cancelled, "cancelled"),
        (jobs.rejected, "rejected"),
    ];
    let outcomes = outcomes
        .iter()
        .filter(|(count, _)| *count > 0)
        .map(|(count, outcome)| format!("{} {outcome}", grouped(*count)));
    match jobs.submitted {
        0 if setup.scope.warmup > Time::ZERO => "No job arrived after the warm-up.".to_owned(),
        0 => "No job arrived.".to_owned(),
        count => {
            let ends = [(jobs.failed, "recorded as failed"), (jobs.killed, "killed at the time limit")];
            let ends = Vec::from_iter(
                ends.iter()
                    .filter(|(count, _)| *count > 0)
                    .map(|(count, end)| format!("{} {end}", grouped(*count))),
            );
            let ends = (!ends.is_empty()).then(|| format!(" The finished include {}.", listed(ends)));
            format!("{} arrived: {}.{}", counted(count, "job"), listed(outcomes), ends.unwrap_or_default())
        }
    }
}

/// Says how long jobs waited for their first start, and for which reasons.
fn waits(summary: &Summary, setup: &Setup) -> Vec<String> {
    let jobs = &summary.jobs;
    let mut lines = vec![wrapped(&arrivals(jobs, setup))];
    let evictions = evictions(summary).map(|line| wrapped(&line));
    let Figures { mean, p50, p95, max, .. } = summary.wait.all;
    if max == 0.0 {
        let none =
            if evictions.is_some() { "Every job had its first start at once." } else { "No job waited." };
        if jobs.submitted > jobs.rejected {
            lines.push(none.to_owned());
        }
        lines.extend(evictions);
        return lines;
    }
    let [mean, p50, p95, max] = [mean, p50, p95, max].map(duration);
    lines.push(format!(
        "The mean wait was {mean} (median {p50}, p95 {p95}, longest {max}). Why a job waited:"
    ));
    let causes =
        wait_causes(&summary.wait).into_iter().map(|(wait, name, text)| (wait, format!("{name}: {text}")));
    lines.extend(share_lines(causes.collect(), summary.wait.by_reason.values().sum()));
    lines.extend(evictions);
    lines
}

/// The seconds, the name and the description of each cause of waiting, the greatest first. Slurm's limits stand apart.
pub(super) fn wait_causes(Wait { by_reason, by_limit, .. }: &Wait) -> Vec<(f64, &str, &str)> {
    let reasons = by_reason.iter().map(|(&reason, &wait)| {
        let is_named = reason == Reason::Quota && !by_limit.is_empty();
        let unnamed = if is_named { (wait - by_limit.values().sum::<f64>()).round() } else { wait };
        (unnamed, reason.name(), reason_text(reason))
    });
    let limits = by_limit.iter().map(|(limit, &wait)| (wait, limit.as_str(), LIMIT_TEXT));
    let mut causes = Vec::from_iter(reasons.chain(limits).filter(|&(wait, ..)| wait > 0.0));
    causes.sort_by(|a, b| b.0.total_cmp(&a.0));
    causes
}

/// Tabulates the time in the queue, with a column for each size class.
fn waits_by_size(summary: &Summary) -> Vec<String> {
    // With no evictions, a job's time in the queue is its wait.
    let wait = &summary.queue_time;
    let noun = if summary.evictions > 0 { "queue" } else { "wait" };
    let mut lines = Vec::new();
    if wait.all.max > 0.0 && wait.by_size.len() > 1 {
        let columns = wait.by_size.iter().map(|(&size, figures)| {
            [size_range(size), duration(figures.mean).to_string(), duration(figures.p95).to_string()]
        });
        for columns in columns.collect::<Vec<_>>().chunks(SIZES_PER_LINE) {
            for (row, title) in
                ["GPUs", &format!("mean {noun}"), &format!("p95 {noun}")].into_iter().enumerate()
            {
                let cell = |column: &[String; 3]| format!(" {:>1$}", column[row], column[0].len().max(6) + 1);
                lines.push(format!(
                    "{title:<0$}{1}",
                    5 + noun.len(),
                    columns.iter().map(cell).collect::<String>()
                ));
            }
        }
    }
    lines
}

/// Names the tenants whose jobs were longest in the queue.
fn waits_by_tenant(summary: &Summary) -> Vec<String> {
    let wait = &summary.queue_time;
    let mut lines = Vec::new();
    if wait.all.max > 0.0 && wait.by_tenant.len() > 1 {
        let mut tenants: Vec<_> = wait.by_tenant.iter().collect();
        tenants.sort_by(|(_, a), (_, b)| b.mean.total_cmp(&a.mean));
        let worst = tenants
            .iter()
            .take(MAX_TENANTS)
            .map(|(name, figures)| format!("{} ({})", printable(name), duration(figures.mean)));
        let times = if summary.evictions > 0 { "times in the queue" } else { "waits" };
        lines.push(format!("Tenants with the longest mean {times}: {}.", listed(worst)));
        if summary.evictions > 0 {
            let completions = &summary.completion_breakdown.by_tenant;
            let ends = tenants.iter().take(MAX_TENANTS).filter_map(|&(name, _)| {
                Some(format!("{} for {}", duration(completions.get(name)?.mean), printable(name)))
            });
            let ends = Vec::from_iter(ends);
            lines.extend(
                (!ends.is_empty()).then(|| format!("Their mean times from submit to end: {}.", listed(ends))),
            );
        }
    }
    lines
}

/// Gives the figures by which the literature judges a research scheduler.
fn completion(summary: &Summary, setup: &Setup) -> Vec<String> {
    if !setup.config.kind.is_research() || summary.jobs.finished == 0 {
        return Vec::new();
    }
    let (times, fairness) = (summary.completion, summary.finish_time_fairness);
    let [mean, median, p95, p99] = [times.mean, times.p50, times.p95, times.p99].map(duration);
    let makespan = summary.makespan.map(|makespan| format!("Makespan: {}.", duration(makespan)));
    let lines = [
        format!("Job completion time: mean {mean}, median {median}, p95 {p95}, p99 {p99}."),
        format!(
            "Finish-time fairness: mean {:.2}, worst {:.2}. Above 1, a job lost by sharing.",
            fairness.mean, fairness.max
        ),
    ];
    lines.into_iter().chain(makespan).collect()
}

/// Gives the fragmentation for each request shape.
fn fragmentation(summary: &Summary, setup: &Setup) -> Vec<String> {
    let prefix = if setup.scope.shapes.is_empty() { "a whole " } else { "" };
    let rows = summary.shapes.iter().take(MAX_SHAPES).map(|shape| {
        let (name, placeable) = (printable(&shape.name), percent(shape.placeable));
        format!(
            "{:>8}  for {prefix}{name}, which fitted {placeable} of the time",
            percent(shape.fragmentation)
        )
    });
    let rest = summary.shapes.len().saturating_sub(MAX_SHAPES);
    let rest =
        (rest > 0).then(|| format!("{:>8}  and {} in the JSON summary", "", counted(rest, "more shape")));
    std::iter::once("Fragmentation: the share of free GPU time that was of no use".to_owned())
        .chain(rows)
        .chain(rest)
        .collect()
}

/// Says how the GPU time that jobs asked for divides among the four states.
pub(super) fn states(States { usable, degraded, constrained, unavailable }: States) -> String {
    let [usable, degraded, constrained, unavailable] =
        [usable, degraded, constrained, unavailable].map(percent);
    format!(
        "Of the GPU time asked for, {usable} was usable, {degraded} degraded, {constrained} constrained and \
         {unavailable} unavailable."
    )
}

/// Lists the costliest kinds of degraded or unavailable episode. Waits have a section of their own.
fn recurring_episodes(summary: &Summary) -> Vec<String> {
    let recurring: Vec<_> =
        summary.recurring.iter().filter(|it| it.state != State::Constrained).take(MAX_RECURRENCES).collect();
    let opening = (!recurring.is_empty() && summary.jobs.submitted > 0).then(|| states(summary.states));
    let rows = recurring.iter().map(|it| {
        let (place, hours) = (in_place(it.place.as_deref()), rounded(it.gpu_hours));
        let (state, episodes) = (it.state.name(), counted(it.count, "episode"));
        format!(
            "{hours:>8}  GPU-hours {state} by {}{place}: {episodes}, up to {} long",
            it.cause,
            duration(it.longest)
        )
    });
    opening.map(|line| wrapped(&line)).into_iter().chain(rows).collect()
}

/// Gives the energy used, the throttling in power and cooling domains, and the figures that were assumed.
fn power_and_cooling(summary: &Summary, setup: &Setup) -> Vec<String> {
    let mut sentences = Vec::new();
    if let Some((energy, peak)) = summary.energy_kwh.zip(summary.peak_power)
        && !summary.domains.is_empty()
    {
        sentences.push(format!(
            "The nodes used {}h, and drew {} at most.",
            Power(energy * 1000.0),
            Power(peak)
        ));
    }
    let throttled: Vec<_> = summary.domains.iter().filter(|domain| domain.throttled > 0.0).collect();
    match throttled.iter().rev().max_by(|a, b| a.throttled.total_cmp(&b.throttled)) {
        Some(worst) => {
            let others = (throttled.len() > 1)
                .then(|| format!(", and in {} for no longer", counted(throttled.len() - 1, "other domain")));
            sentences.push(format!(
                "GPUs were throttled in {} for {}{}.",
                worst.name,
                duration(worst.throttled),
                others.unwrap_or_default()
            ))
        }
        None => sentences.extend((!summary.domains.is_empty()).then(|| "No domain throttled.".to_owned())),
    }
    // If no supply limits the draw, the assumed power figures bear on nothing that is printed here.
    let assumed = if summary.domains.is_empty() { &setup.assumptions.of_jobs } else { &summary.assumptions };
    let assumed = (!assumed.is_empty()).then(|| format!("Assumed, not measured: {}.", assumed.join("; ")));
    let lines = (!sentences.is_empty()).then(|| sentences.join(" ")).into_iter().chain(assumed);
    lines.map(|line| wrapped(&printable(&line))).collect()
}

/// Sums up the failover capacity that was sampled during the run.
pub(super) fn failover(
    figures @ FailoverFigures { worst, mean, at, samples, .. }: &FailoverFigures,
    dates: &StartDate,
) -> String {
    let moments = counted(samples.len(), "moment");
    match worst {
        1.0 => format!("Failover: at all {moments}, every displaced job could have restarted."),
        _ => format!(
            "Failover: at worst {} of the displaced GPUs could have restarted, on losing {} at {}. The mean \
             over {moments} was {}.",
            percent(*worst),
            worst_loss(figures),
            dates.exact_moment_at(*at),
            percent(*mean)
        ),
    }
}

/// Names what was lost at the worst sampled moment.
pub(super) fn worst_loss(FailoverFigures { place, units, .. }: &FailoverFigures) -> String {
    units.map_or(place.clone(), |units| format!("{} of {place}", counted(units, "unit")))
}
