//! The output of `rackwise remedies`. A *remedy* is one change to the scenario that was tried against a cause of
//! lost GPU time. Remedies are listed best first, each with the patch or the flags that apply it.

use itertools::Itertools;

use super::metrics::{MetricLabel, change_text, value_text};
use super::phrases::{amount, duration, reason_label, shell_words, wrapped};
use crate::base::wording::{counted, listed, printable};
use crate::fit::Reason;
use crate::measure::{Metric, Sense};
use crate::study::Interval;
use crate::study::remedies::{Remedies, Remedy};

/// The two sentences that open the output.
pub(super) struct Answer {
    /// Describes the scenario without any remedy.
    pub baseline: String,
    /// Names the best remedy, or says that there is none.
    pub recommendation: String,
}

pub(super) fn answer(
    all @ Remedies { seeds, goodput, queue_time, remedies, untried, .. }: &Remedies,
) -> Answer {
    let goal = all.goal.as_deref().zip(all.value).filter(|&(goal, _)| goal != "queue_time.mean");
    let goal = goal.map(|(goal, value)| {
        format!(" The goal, {}, is {}.", MetricLabel::phrase(goal), value_text(goal, value))
    });
    let search = all.searched.map(|count| match all.held_out_from {
        Some(time) => format!(
            " The search tried {} of the scheduler's settings on the jobs of the first {}, and kept the rest to confirm them.",
            counted(count, "change"),
            duration(time)
        ),
        None => format!(" The search tried {} of the scheduler's settings.", counted(count, "change")),
    });
    let baseline = format!(
        "Goodput, the useful share of the installed GPU time, is {} and the mean time in the queue {}, on {}.{}{}",
        value_text("goodput", *goodput),
        value_text("queue_time.mean", *queue_time),
        counted(seeds.len(), "seed"),
        goal.unwrap_or_default(),
        search.unwrap_or_default()
    );
    let recommendation = match (best(remedies), remedies.len()) {
        (Some(best), _) if best.harms => {
            format!("It would help to {}, though not in every way.", best.change)
        }
        (Some(best), _) => format!("It would help most to {}.", best.change),
        (None, _) if remedies.iter().any(|it| it.helps) => {
            "No change that helps keeps to the checks.".to_owned()
        }
        (None, 0) if untried.is_empty() && all.searched.is_none() => {
            "No GPU time was lost, but for want of jobs.".to_owned()
        }
        (None, _) => "No change that was tried is shown to help.".to_owned(),
    };
    Answer { baseline, recommendation }
}

/// A cause of lost GPU time in a few plain words.
pub(super) fn cause_text(cause: &str) -> String {
    match (cause, Reason::ALL.into_iter().find(|reason| reason.name() == cause)) {
        (_, Some(reason)) => reason_label(reason),
        ("lost", _) => "work lost in evictions",
        ("killed", _) => "work lost at time limits",
        ("checkpoint", _) => "saving checkpoints",
        _ => cause,
    }
    .to_owned()
}

/// Names the causes of lost GPU time for which no remedy was tried.
pub(super) fn untried(Remedies { untried, .. }: &Remedies) -> Option<String> {
    let causes = untried
        .iter()
        .map(|(cause, hours)| format!("{} ({} GPU-hours)", cause_text(cause), amount(hours.ceil())));
    (!untried.is_empty()).then(|| format!("Nothing was tried for these causes: {}.", listed(causes)))
}

/// What the runs show of a remedy. Remedies are listed in this order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Standing {
    Helps,
    HelpsAndHarms,
    AgainstChecks,
    Undecided,
    Harms,
    NoEffect,
}

impl Standing {
    pub fn of(remedy: &Remedy) -> Self {
        match (remedy.helps, remedy.harms) {
            _ if [
                remedy.work.mean,
                remedy.queue_time.mean,
                remedy.rejected,
                remedy.gain.map_or(0.0, |it| it.mean),
            ] == [0.0; 4] =>
            {
                Self::NoEffect
            }
            (true, _) if !remedy.breaks.is_empty() => Self::AgainstChecks,
            (true, false) => Self::Helps,
            (true, true) => Self::HelpsAndHarms,
            (false, false) => Self::Undecided,
            (false, true) => Self::Harms,
        }
    }

    /// The title of the terminal's list of such remedies, which those that do not help share.
    fn title(self) -> &'static str {
        match self {
            Self::Helps | Self::NoEffect => "",
            Self::HelpsAndHarms => "Better in one way, and worse in another:\n",
            Self::AgainstChecks => "Against the checks:\n",
            Self::Undecided | Self::Harms => "Not shown to help:\n",
        }
    }
}

/// The remedies in the order in which they are listed: by their standing, and then the best first.
pub(super) fn ranked(all: &Remedies) -> Vec<&Remedy> {
    all.remedies.iter().sorted_by_key(|remedy| Standing::of(remedy)).collect()
}

/// Suggests more seeds, if some change seems to help and chance has not been ruled out.
pub(super) fn more_seeds(all: &Remedies) -> Option<String> {
    let could_help = |it: Interval| it.mean > 0.0 && (it.high.is_some() || all.seeds.len() == 1);
    let undecided = all.remedies.iter().filter(|it| Standing::of(it) == Standing::Undecided);
    let count = undecided
        .filter(|it| it.gain.map_or(could_help(it.work) || could_help(it.queue_time), could_help))
        .count();
    (count > 0 && all.searched.is_none()).then(|| {
        let (seeds, more) = (counted(all.seeds.len(), "seed"), 4 * all.seeds.len());
        format!(
            "On {seeds} it cannot be decided whether {} would help. Try more, as with --seeds {more}.",
            counted(count, "change")
        )
    })
}

pub(crate) fn text(remedies: &Remedies) -> String {
    let (without_effect, others): (Vec<_>, Vec<_>) =
        ranked(remedies).into_iter().partition(|it| Standing::of(it) == Standing::NoEffect);
    let Answer { baseline, recommendation } = answer(remedies);
    let mut sections = vec![wrapped(&printable(&format!("{baseline} {recommendation}"))) + "\n"];
    for (title, group) in &others.into_iter().chunk_by(|it| Standing::of(it).title()) {
        let between = if remedies.searched.is_some() { "\n" } else { "" };
        sections.push(title.to_owned() + &group.map(|it| remedy(remedies, it)).join(between));
    }
    let changes = listed(without_effect.iter().map(|it| &it.change));
    sections.extend(
        (!without_effect.is_empty())
            .then(|| wrapped(&printable(&format!("It made no difference to {changes}."))) + "\n"),
    );
    sections
        .extend(more_seeds(remedies).into_iter().chain(untried(remedies)).map(|line| wrapped(&line) + "\n"));
    sections.join("\n")
}

/// Returns the first remedy that helps and does no harm, or else the first that helps and keeps to the checks.
pub(crate) fn best(remedies: &[Remedy]) -> Option<&Remedy> {
    remedies.iter().filter(|it| it.helps && it.breaks.is_empty()).min_by_key(|it| it.harms)
}

/// Converts a saving of queue time into the change of queue time, which has the opposite sign.
pub(super) fn negated(saving: Interval) -> Interval {
    Interval {
        mean: -saving.mean,
        low: saving.high.map(|high| -high),
        high: saving.low.map(|low| -low),
        ..saving
    }
}

/// Converts a gain in a metric into the metric's change.
pub(super) fn as_change(path: &str, gain: Interval) -> Interval {
    if Metric::at(path).is_ok_and(|metric| metric.sense == Sense::Lower) { negated(gain) } else { gain }
}

/// Says what a remedy does for the goal, who loses by it, and what it breaks. Without a goal it says nothing.
pub(super) fn judgement(all: &Remedies, remedy: &Remedy) -> Vec<String> {
    let Some(((goal, before), (after, gain))) =
        all.goal.as_deref().zip(all.value).zip(remedy.value.zip(remedy.gain))
    else {
        return Vec::new();
    };
    let change = |gain| change_text(goal, as_change(goal, gain));
    let [before, after] = [before, after].map(|value| value_text(goal, value));
    let mut lines =
        vec![format!("{} goes from {before} to {after} ({})", MetricLabel::phrase(goal), change(gain))];
    lines.extend(remedy.held_out_gain.zip(all.held_out_value).map(|(gain, before)| {
        let verdict = if remedy.confirmed == Some(true) { "confirmed" } else { "not confirmed" };
        format!(
            "{verdict} on jobs that the search did not see: {} from {}",
            change(gain),
            value_text(goal, before)
        )
    }));
    let losses = remedy.losers.iter().filter_map(|loser| {
        let beyond = if loser.met { "" } else { ", beyond its tolerance" };
        let (path, from) = (&loser.metric, value_text(&loser.metric, loser.baseline?));
        Some(format!(
            "worse: {} {} from {from}{beyond}",
            MetricLabel::phrase(path),
            change_text(path, loser.difference?)
        ))
    });
    lines.extend(losses);
    if all.searched.is_some() && remedy.losers.is_empty() {
        lines.push("nobody is shown to lose".to_owned());
    }
    lines.extend((!remedy.breaks.is_empty()).then(|| format!("breaks {}", listed(&remedy.breaks))));
    lines
}

/// Spells out the control characters of a text, and keeps its lines.
pub(super) fn printable_lines(text: &str) -> String {
    text.lines().map(|line| printable(line) + "\n").collect()
}

/// Describes a remedy: the change, its effects, and how to apply it. A patch is not indented, so that it can be pasted.
fn remedy(all: &Remedies, remedy: &Remedy) -> String {
    let wait = |saving| change_text("wait.mean", negated(saving));
    let largest = remedy
        .largest_queue_time
        .filter(|saving| saving.mean != remedy.queue_time.mean)
        .map(|saving| format!(", of the largest jobs {}", wait(saving)));
    let rejected = (remedy.rejected > 0.0).then(|| format!("; {} more rejected", amount(remedy.rejected)));
    let effects = format!(
        "work {}; mean time in the queue {}{}{}",
        change_text("goodput", remedy.work),
        wait(remedy.queue_time),
        largest.unwrap_or_default(),
        rejected.unwrap_or_default()
    );
    let flags = remedy.paste.is_none().then(|| shell_words(&remedy.arguments));
    let details = judgement(all, remedy)
        .into_iter()
        .chain(all.searched.is_none().then_some(effects))
        .chain(flags)
        .map(|line| format!("      {line}"));
    let lines = [format!("  {} (for the cause: {})", remedy.change, cause_text(&remedy.cause))]
        .into_iter()
        .chain(details);
    let paste =
        remedy.paste.as_ref().filter(|_| remedy.helps).map(|paste| format!("\n{}", printable_lines(paste)));
    lines.map(|line| printable(&line) + "\n").chain(paste).collect()
}
