//! The remedies, best first, each with its flags.

use super::metrics::{change, figure};
use super::phrases::{amount, wrapped};
use crate::experiment::Interval;
use crate::experiment::remedies::{Remedies, Remedy};
use crate::wording::{counted, listed, printable};

pub(crate) fn text(Remedies { seeds, goodput, wait, remedies, untried, .. }: &Remedies) -> String {
    let now = format!(
        "Goodput is {} and the mean wait {}, on {}.",
        figure("goodput", *goodput),
        figure("wait.mean", *wait),
        counted(seeds.len(), "seed")
    );
    let (idle, others): (Vec<_>, Vec<_>) =
        remedies.iter().partition(|it| [it.goodput.mean, it.wait.mean, it.rejected] == [0.0; 3]);
    let (helpful, useless): (Vec<_>, Vec<_>) = others.into_iter().partition(|it| helps(it));
    let answer = match (helpful.first(), remedies.len()) {
        (Some(best), _) => format!("It would help most to {}.", best.change),
        (None, 0) if untried.is_empty() => "No GPU time was lost, but for want of jobs.".to_owned(),
        (None, _) => "No change that was tried is shown to help.".to_owned(),
    };
    let mut sections = vec![wrapped(&printable(&format!("{now} {answer}"))) + "\n"];
    for (title, remedies) in
        [("", helpful), ("Not shown to help:\n", useless)].into_iter().filter(|section| !section.1.is_empty())
    {
        sections.push(remedies.into_iter().map(remedy).fold(title.to_owned(), |text, remedy| text + &remedy));
    }
    let changes = listed(idle.iter().map(|it| &it.change));
    sections.extend(
        (!idle.is_empty())
            .then(|| wrapped(&printable(&format!("It made no difference to {changes}."))) + "\n"),
    );
    let untried =
        untried.iter().map(|(cause, hours)| format!("{cause} ({} GPU-hours)", amount(hours.ceil())));
    sections.extend(
        (untried.len() > 0)
            .then(|| wrapped(&format!("Nothing was tried against {}.", listed(untried))) + "\n"),
    );
    sections.join("\n")
}

fn helps(remedy: &Remedy) -> bool {
    remedy.rejected <= 0.0
        && [remedy.goodput, remedy.wait].iter().any(|won| won.low.unwrap_or(won.mean) > 0.0)
}

fn remedy(remedy: &Remedy) -> String {
    let wait = |won: Interval| {
        change("wait.mean", Interval { mean: -won.mean, high: won.low.map(|low| -low), ..won })
    };
    let largest = remedy
        .largest_wait
        .filter(|won| won.mean != remedy.wait.mean)
        .map(|won| format!(", of the largest jobs {}", wait(won)));
    let rejected = (remedy.rejected > 0.0).then(|| format!("; {} more rejected", amount(remedy.rejected)));
    let flags = remedy.arguments.iter().map(|word| {
        match word.split_once('=').filter(|(key, value)| {
            [key, value].iter().all(|part| shlex::try_quote(part).is_ok_and(|quoted| quoted == **part))
        }) {
            Some(_) => word.clone(),
            None => format!("{}", shlex::try_quote(word).unwrap_or_default()),
        }
    });
    let lines = [
        format!("  {} (against {})", remedy.change, remedy.cause),
        format!(
            "      goodput {}; mean wait {}{}{}",
            change("goodput", remedy.goodput),
            wait(remedy.wait),
            largest.unwrap_or_default(),
            rejected.unwrap_or_default()
        ),
        format!("      {}", Vec::from_iter(flags).join(" ")),
    ];
    lines.map(|line| printable(&line) + "\n").concat()
}
