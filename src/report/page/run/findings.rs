//! The sentences that open a run's report, for a reader who reads nothing else.

use crate::base::wording::listed;
use crate::fit::Reason;
use crate::measure::{State, Summary, ratio};
use crate::report::losses::{self, Loss, Stage};
use crate::report::phrases::{duration, percent, reason_label, rounded, size_range};
use crate::report::{periods, run, service_levels, training};
use crate::study::{Recording, Setup};

/// The most causes of lost GPU time that are named.
const MAX_LOSSES: usize = 3;

pub(crate) fn sentences(Recording { summary, setup, .. }: &Recording) -> Vec<String> {
    let main_problem = worst_service_level(summary, setup)
        .or_else(|| failover(summary, setup))
        .or_else(|| largest_running_loss(summary))
        .or_else(|| fragmentation(summary));
    [
        Some(run::answer(summary, setup)),
        periods::verdict(summary, setup),
        largest_losses(summary),
        Some(waits(summary, setup)),
        run::evictions(summary),
        summary.training.as_ref().map(training::sentence),
        main_problem,
    ]
    .into_iter()
    .flatten()
    .collect()
}

/// Names the largest causes of GPU time that was not productive.
fn largest_losses(Summary { gpu_hours, .. }: &Summary) -> Option<String> {
    let losses = losses::largest_first(gpu_hours);
    let largest = losses
        .iter()
        .take(MAX_LOSSES)
        .map(|it| format!("{} was {}", percent(it.hours / gpu_hours.installed), bracketed(&it.text)));
    match losses.is_empty() {
        true => (gpu_hours.installed > 0.0).then(|| "No GPU time was idle or lost.".to_owned()),
        false => Some(format!("Of the installed GPU time, {}.", listed(largest))),
    }
}

/// Gives the mean wait, the size of job that waited longest, and the main reason.
fn waits(Summary { wait, jobs, evictions, .. }: &Summary, setup: &Setup) -> String {
    let main = wait.by_reason.iter().rev().max_by(|(_, a), (_, b)| a.total_cmp(b));
    let main = if wait.all.max > 0.0 { main } else { None };
    let Some((&reason, &seconds)) = main else {
        let none = if jobs.submitted > jobs.rejected && *evictions == 0 { " None waited." } else { "" };
        return run::arrivals(jobs, setup) + none;
    };
    let worst = if wait.by_size.len() > 1 {
        wait.by_size.iter().max_by(|(_, a), (_, b)| a.mean.total_cmp(&b.mean))
    } else {
        None
    };
    let worst = worst.map(|(&size, figures)| {
        let noun = if size == 1 { "GPU" } else { "GPUs" };
        format!(", and those with {} {noun} {}", size_range(size), duration(figures.mean))
    });
    let unnamed = seconds - wait.by_limit.values().sum::<f64>();
    let limit = wait.by_limit.iter().max_by(|(_, a), (_, b)| a.total_cmp(b));
    let limit = limit.filter(|&(_, &held)| reason == Reason::Quota && held >= unnamed);
    let (label, seconds) =
        limit.map_or((reason_label(reason), seconds), |(name, &seconds)| (name.as_str(), seconds));
    format!(
        "Jobs waited {} on average{}. The main reason was “{}”, with {} of all waiting.",
        duration(wait.all.mean),
        worst.unwrap_or_default(),
        label,
        percent(ratio(seconds, wait.by_reason.values().sum()))
    )
}

/// Describes the service or the contract with the lowest attainment.
fn worst_service_level(summary: &Summary, setup: &Setup) -> Option<String> {
    let services = summary.services.iter().map(|it| (it.requests, it.attainment));
    let all = services.chain(summary.contracts.iter().map(|it| (it.all.requests as f64, it.all.attainment)));
    let sentences = service_levels::services(summary, setup).chain(service_levels::contracts(summary, setup));
    all.zip(sentences)
        .filter(|((requests, _), _)| *requests > 0.0)
        .map(|((_, attainment), sentence)| (attainment, sentence))
        .min_by(|(a, _), (b, _)| a.total_cmp(b))
        .map(|(_, sentence)| sentence)
}

/// Describes the worst failover sample, if some displaced job could not have restarted.
fn failover(summary: &Summary, setup: &Setup) -> Option<String> {
    let it = summary.failover.as_ref().filter(|it| it.worst < 1.0)?;
    let worst = if it.worst > 0.0 { format!("only {}", percent(it.worst)) } else { "none".to_owned() };
    let (place, at) = (run::worst_loss(it), setup.start_date.exact_moment_at(it.at));
    Some(format!("Had {place} been lost at {at}, {worst} of the displaced GPUs could have restarted."))
}

/// Names the largest loss of running jobs. The figure comes from the summary's GPU-hours, because episodes
/// leave out lost work and slight slowdowns.
fn largest_running_loss(Summary { gpu_hours, recurring, .. }: &Summary) -> Option<String> {
    let mut losses = losses::largest_first(gpu_hours).into_iter();
    let Loss { cause, hours, text, .. } =
        losses.find(|it| it.stage == Stage::Allocated && it.cause != "application")?;
    let worst = recurring.iter().find(|it| it.state == State::Degraded && it.cause == cause);
    let worst = worst.and_then(|it| Some(format!(" It degraded them most in {}.", it.place.as_ref()?)));
    let (hours, what) = (rounded(hours), bracketed(&text));
    Some(format!(
        "The largest loss of running jobs was {hours} GPU-hours, {what}.{}",
        worst.unwrap_or_default()
    ))
}

/// Rewrites `idle: no job was waiting` as `idle (no job was waiting)`.
fn bracketed(text: &str) -> String {
    text.split_once(": ").map_or(text.to_owned(), |(what, why)| format!("{what} ({why})"))
}

/// Gives the fragmentation for the worst request shape that ever fitted.
fn fragmentation(summary: &Summary) -> Option<String> {
    let shapes = summary.shapes.iter().filter(|it| it.fragmentation > 0.0 && it.placeable > 0.0);
    let it = shapes.max_by(|a, b| a.fragmentation.total_cmp(&b.fragmentation))?;
    let (share, name) = (percent(it.fragmentation), crate::base::wording::quoted(&it.name));
    Some(format!("{share} of the free GPU time was too scattered for a request of the shape {name}."))
}
