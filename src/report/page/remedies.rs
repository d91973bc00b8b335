//! The report of `rackwise remedies`: what each single change to the scenario would gain.

use maud::{Markup, html};

use super::compare::{DifferenceRow, difference_chart};
use super::components::{collapsible, list, summary_line};
use super::{Page, Section};
use crate::measure::Sense;
use crate::report::metrics::change_text;
use crate::report::phrases::{amount, shell_words};
use crate::report::remedies::{
    Answer, Standing, answer, best, cause_text, judgement, more_seeds, negated, printable_lines, ranked,
    untried,
};
use crate::study::Interval;
use crate::study::remedies::{Remedies, Remedy};

pub(crate) fn build(all: &Remedies) -> Page {
    let remedies = ranked(all);
    let names = Vec::from_iter((1..).zip(&remedies).map(|(rank, it)| format!("{rank}. {}", it.change)));
    let chart = |title, path, sense, read: fn(&Remedy) -> Interval| {
        let rows = names.iter().zip(&remedies).map(|(name, it)| DifferenceRow {
            name,
            interval: Some(read(it)),
            verdict: read(it).verdict(sense),
        });
        difference_chart(title, path, &Vec::from_iter(rows))
    };
    let blocks = names.iter().zip(&remedies).map(|(name, remedy)| remedy_details(all, name, remedy));
    let body = html! {
        p { "Each change is made alone. A dot is its mean effect" @if all.seeds.len() > 1 { ", and a bar the 95% interval" } ". Work is in points of the GPU time that was installed before." }
        div.grid {
            (chart("Work", "goodput", Sense::Higher, |it| it.work))
            (chart("Mean time in the queue", "wait.mean", Sense::Lower, |it| negated(it.queue_time)))
        }
        @for block in blocks { (block) }
    };
    let best_remedy = best(&all.remedies);
    let Answer { baseline, recommendation } = answer(all);
    Page {
        question: if all.searched.is_some() {
            "Which settings should change?"
        } else {
            "Which one change would win back the most?"
        },
        findings: [recommendation]
            .into_iter()
            .chain(best_remedy.map(|it| match all.goal {
                Some(_) => format!("With that, {}.", judgement(all, it).join("; ")),
                None => format!("With that, {}.", effects(it)),
            }))
            .chain(more_seeds(all))
            .chain([baseline])
            .chain(untried(all))
            .collect(),
        warnings: all.warnings.clone(),
        sections: Vec::from_iter((!names.is_empty()).then_some(Section {
            id: "remedies",
            title: "The changes, best first",
            body,
        })),
        seeds: all.seeds.clone(),
    }
}

/// Says how a remedy changes the work and the time in the queue, as a clause.
fn effects(remedy: &Remedy) -> String {
    format!(
        "the work changes by {}, and the mean time in the queue by {}",
        change_text("goodput", remedy.work),
        change_text("wait.mean", negated(remedy.queue_time))
    )
}

/// Renders a collapsible block with a remedy's verdict, effects and flags.
fn remedy_details(all: &Remedies, name: &str, remedy: &Remedy) -> Markup {
    let body = html! {
        @if all.goal.is_some() { (list(judgement(all, remedy))) }
        p {
            "The cause that it aims at: " (cause_text(&remedy.cause)) "."
            @if let Some(saving) = remedy.largest_queue_time { " The largest jobs' mean time in the queue changes by " (change_text("wait.mean", negated(saving))) "." }
            @if remedy.rejected > 0.0 { " It rejects " (amount(remedy.rejected)) " more jobs, whose waits are then not counted." }
            @if !remedy.arguments.is_empty() { " To try it, add:" }
        }
        @if !remedy.arguments.is_empty() { pre { (shell_words(&remedy.arguments)) } }
        @if let Some(paste) = &remedy.paste { p { "To make it on the cluster:" } pre { (printable_lines(paste)) } }
    };
    let gains = |it: Interval| it.low.unwrap_or(it.mean) > 0.0;
    let verdict = match Standing::of(remedy) {
        Standing::Helps if all.goal.is_none() && !gains(remedy.work) && !gains(remedy.queue_time) => {
            "helps the largest jobs"
        }
        Standing::Helps => "helps",
        Standing::HelpsAndHarms => "helps, and harms",
        Standing::AgainstChecks => "helps, against the checks",
        Standing::Undecided => "not shown to help",
        Standing::Harms => "harms",
        Standing::NoEffect => "no effect",
    };
    collapsible(None, summary_line(None, name, &effects(remedy), verdict), body)
}
