//! The summary of a run on one screen, answer first.

use super::phrases::{amount, hindrance, length, obstacle, percent, sizes_of, wrapped};
use crate::fit::Reason;
use crate::measure::{Figures, State, Summary, ratio};
use crate::physics::Drag;
use crate::study::Setup;
use crate::units::{Power, Time};
use crate::wording::{counted, grouped, listed, printable};

/// How many sizes go on one line.
const SIZES: usize = 9;
/// How many shapes and tenants are shown. `summary.json` has them all.
const SHAPES: usize = 4;
const TENANTS: usize = 3;
/// How many kinds of episode.
const RECURRENCES: usize = 3;

pub(crate) fn text(summary: &Summary, setup: &Setup) -> String {
    let sections = [
        ledger(summary, setup),
        waits(summary),
        sizes(summary),
        summary.replay.as_ref().map(super::replay::lines).unwrap_or_default(),
        shapes(summary, setup),
        troubles(summary),
        failover(summary),
        plant(summary, setup),
    ];
    let sections: Vec<_> =
        sections.iter().filter(|lines| !lines.is_empty()).map(|lines| lines.join("\n")).collect();
    sections.join("\n\n") + "\n"
}

/// Shares with what they are of, largest first.
fn shares(mut entries: Vec<(f64, String)>, whole: f64) -> impl Iterator<Item = String> {
    entries.retain(|entry| entry.0 > 0.0);
    entries.sort_by(|a, b| b.0.total_cmp(&a.0));
    entries.into_iter().map(move |(part, text)| format!("{:>8}  {text}", percent(ratio(part, whole))))
}

fn ledger(summary: &Summary, setup: &Setup) -> Vec<String> {
    let (hours, warmup) = (&summary.gpu_hours, setup.scope.warmup);
    let span = length(summary.end).saturating_sub(warmup);
    // Nodes may be installed or retired during the run.
    let gpus = if span > Time::ZERO {
        hours.installed * 3600.0 / span.seconds()
    } else {
        setup.cluster.topology.installed().into()
    };
    let installed = counted(gpus.round() as u64, "installed GPU");
    let after = if warmup > Time::ZERO { format!(", after a warm-up of {warmup}") } else { String::new() };
    let used = amount((summary.goodput * gpus * 10.0).round() / 10.0);
    let uptime = if summary.uptime < 1.0 && span > Time::ZERO {
        format!(" Uptime was {}.", percent(summary.uptime))
    } else {
        String::new()
    };
    let answer = wrapped(&format!(
        "Of {installed}, {used} ({}) did useful work on average over {span}{after}.{uptime}",
        percent(summary.goodput)
    ));
    let idle = hours.idle.by_reason.iter().map(|(&reason, &hours)| match reason {
        Reason::Reserved => (hours, "idle: held by a reservation, or kept clear for one".to_owned()),
        _ => (hours, format!("idle while a job waited: {}", obstacle(reason))),
    });
    let slowed = hours.slowed;
    let slowed = Drag::ALL.into_iter().zip([
        slowed.power,
        slowed.cooling,
        slowed.network,
        slowed.storage,
        slowed.sharing,
    ]);
    let slowed = slowed.map(|(drag, hours)| (hours, format!("slowed: {}", hindrance(drag.name()))));
    let entries = idle.chain(slowed).chain([
        (hours.idle.no_demand, "idle: no job was waiting".to_owned()),
        (hours.application, "allocated, but not used well by the application itself".to_owned()),
        (hours.overhead.checkpoint, "overhead: saving checkpoints".to_owned()),
        (hours.overhead.restart, "overhead: starting again".to_owned()),
        (hours.down.failure, "down: failed".to_owned()),
        (hours.down.maintenance, "down: in maintenance".to_owned()),
        (hours.down.unqualified, "down: installed, but not yet qualified".to_owned()),
        (hours.overhead.lost, "lost: the work of jobs that were evicted".to_owned()),
    ]);
    std::iter::once(answer).chain(shares(entries.collect(), hours.installed)).collect()
}

fn waits(summary: &Summary) -> Vec<String> {
    let jobs = summary.jobs;
    let fates = [
        (jobs.finished, "finished"),
        (jobs.unfinished, "unfinished"),
        (jobs.never_started, "never started"),
        (jobs.rejected, "rejected"),
    ];
    let fates =
        fates.iter().filter(|fate| fate.0 > 0).map(|(count, fate)| format!("{} {fate}", grouped(*count)));
    let mut lines = vec![match jobs.submitted {
        0 => "No job arrived.".to_owned(),
        count => format!("{} arrived: {}.", counted(count, "job"), listed(fates)),
    }];
    let Figures { mean, p50, p95, max, .. } = summary.wait.all;
    if max == 0.0 {
        lines.extend((jobs.submitted > jobs.rejected).then(|| "No job waited.".to_owned()));
        return lines;
    }
    let [mean, p50, p95, max] = [mean, p50, p95, max].map(length);
    lines.push(format!(
        "The mean wait was {mean} (median {p50}, p95 {p95}, longest {max}). Why a job waited:"
    ));
    let reasons = summary
        .wait
        .by_reason
        .iter()
        .map(|(&reason, &wait)| (wait, format!("{}: {}", reason.name(), obstacle(reason))));
    lines.extend(shares(reasons.collect(), summary.wait.by_reason.values().sum()));
    lines
}

fn sizes(summary: &Summary) -> Vec<String> {
    let wait = &summary.wait;
    let mut lines = Vec::new();
    if wait.all.max > 0.0 && wait.by_size.len() > 1 {
        let columns = wait.by_size.iter().map(|(&size, figures)| {
            [sizes_of(size), length(figures.mean).to_string(), length(figures.p95).to_string()]
        });
        for columns in columns.collect::<Vec<_>>().chunks(SIZES) {
            for (row, title) in ["GPUs", "mean wait", "p95 wait"].into_iter().enumerate() {
                let cell = |column: &[String; 3]| format!(" {:>1$}", column[row], column[0].len().max(6) + 1);
                lines.push(format!("{title:<9}{}", columns.iter().map(cell).collect::<String>()));
            }
        }
    }
    if wait.all.max > 0.0 && wait.by_tenant.len() > 1 {
        let mut tenants: Vec<_> = wait.by_tenant.iter().collect();
        tenants.sort_by(|a, b| b.1.mean.total_cmp(&a.1.mean));
        let worst = tenants
            .iter()
            .take(TENANTS)
            .map(|(name, figures)| format!("{} ({})", printable(name), length(figures.mean)));
        lines.push(format!("Tenants with the longest mean waits: {}.", listed(worst)));
    }
    lines
}

fn shapes(summary: &Summary, setup: &Setup) -> Vec<String> {
    let prefix = if setup.scope.shapes.is_empty() { "a whole " } else { "" };
    let rows = summary.shapes.iter().take(SHAPES).map(|shape| {
        let (name, placeable) = (printable(&shape.name), percent(shape.placeable));
        format!(
            "{:>8}  for {prefix}{name}, which fitted {placeable} of the time",
            percent(shape.fragmentation)
        )
    });
    let rest = summary.shapes.len().saturating_sub(SHAPES);
    let rest =
        (rest > 0).then(|| format!("{:>8}  and {} in the JSON summary", "", counted(rest, "more shape")));
    std::iter::once("Fragmentation: the share of free GPU time that was of no use".to_owned())
        .chain(rows)
        .chain(rest)
        .collect()
}

/// Waits have a section of their own.
fn troubles(summary: &Summary) -> Vec<String> {
    let troubles: Vec<_> =
        summary.recurring.iter().filter(|it| it.state != State::Constrained).take(RECURRENCES).collect();
    let states = summary.states;
    let shares = [states.usable, states.degraded, states.constrained, states.unavailable].map(percent);
    let [usable, degraded, constrained, unavailable] = shares;
    let opening = (!troubles.is_empty() && summary.jobs.submitted > 0).then(|| {
        format!("Of the GPU time asked for, {usable} was usable, {degraded} degraded, {constrained} constrained and {unavailable} unavailable.")
    });
    let rows = troubles.iter().map(|it| {
        let place = it.place.as_deref().map(|place| format!(" in {}", printable(place))).unwrap_or_default();
        let hours = amount(if it.gpu_hours < 10.0 {
            (it.gpu_hours * 100.0).round() / 100.0
        } else {
            it.gpu_hours.round()
        });
        let (state, episodes) = (it.state.name(), counted(it.count, "episode"));
        format!(
            "{hours:>8}  GPU-hours {state} by {}{place}: {episodes}, up to {} long",
            it.cause,
            length(it.longest)
        )
    });
    opening.map(|line| wrapped(&line)).into_iter().chain(rows).collect()
}

/// Where no supply limits the draw, what is assumed of it bears on nothing that is printed here.
fn plant(summary: &Summary, setup: &Setup) -> Vec<String> {
    let mut sentences = Vec::new();
    if let Some((energy, peak)) =
        summary.energy_kwh.zip(summary.peak_power).filter(|_| !summary.domains.is_empty())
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
                length(worst.throttled),
                others.unwrap_or_default()
            ))
        }
        None => sentences.extend((!summary.domains.is_empty()).then(|| "No domain throttled.".to_owned())),
    }
    let assumed =
        if summary.domains.is_empty() { &setup.assumptions.of_profiles } else { &summary.assumptions };
    let assumed = (!assumed.is_empty()).then(|| format!("Assumed, not measured: {}.", assumed.join("; ")));
    let lines = (!sentences.is_empty()).then(|| sentences.join(" ")).into_iter().chain(assumed);
    lines.map(|line| wrapped(&printable(&line))).collect()
}

fn failover(summary: &Summary) -> Vec<String> {
    let line = summary.failover.as_ref().map(|it| {
        let (worst, mean, moments) = (percent(it.worst), percent(it.mean), counted(it.samples.len(), "moment"));
        match it.worst {
            1.0 => format!("Failover: at all {moments}, every displaced job could have restarted."),
            _ => format!("Failover: at worst {worst} of the displaced GPUs could have restarted, on losing {} at {}. The mean over {moments} was {mean}.", it.place, length(it.at)),
        }
    });
    line.iter().map(|line| wrapped(&printable(line))).collect()
}
