//! The verdict on a contract that a variant of `rackwise compare` adds.

use super::metrics::{change_text, check_result_text, value_text};
use super::phrases::{money_in, percent, reason_text, rounded};
use crate::base::wording::{counted, listed};
use crate::fit::Reason;
use crate::study::Verdict;
use crate::study::compare::Variant;
use crate::study::deal::Deal;

/// A contract that is kept on at least this share of the seeds is said to be one that can be kept.
const SAFE_ODDS: f64 = 0.9;
/// The share of a contract's GPU-hours that may lie after the end of the run.
const MOST_UNSEEN: f64 = 0.1;
/// A wait that grows by fewer seconds than this is not called harm.
const NOTICEABLE_WAIT: f64 = 60.0;
pub(super) const ALIGNMENT: &str = "<<>>><";

/// Each deal of a comparison with its name, which includes its variant's if several variants have deals.
pub(super) fn named(variants: &[Variant]) -> Vec<(String, &Deal)> {
    let has_several = variants.iter().filter(|variant| !variant.deals.is_empty()).count() > 1;
    let deals = variants.iter().flat_map(|variant| variant.deals.iter().map(move |deal| (variant, deal)));
    let named = deals.map(|(variant, deal)| match has_several {
        true => (format!("{} as in {}", deal.contract, variant.name), deal),
        false => (deal.contract.clone(), deal),
    });
    named.collect()
}

/// The verdict and its grounds, in paragraphs.
pub(super) fn sentences(name: &str, deal: &Deal, seeds: usize) -> Vec<String> {
    if deal.requests == 0.0 {
        let none = format!(
            "The contract {name} covers no job of the run, so nothing shows that it can be kept. Its tenant needs jobs that arrive before until, within any up_to."
        );
        return [none].into_iter().chain(money_text(deal)).chain(harm_text(deal, seeds)).collect();
    }
    let kept = (deal.odds_kept * seeds as f64).round();
    let on_seeds = format!("its target is met on {kept} of {}", counted(seeds, "seed"));
    let loses_money = deal.revenue > 0.0 && deal.margin.is_some_and(|margin| margin < 0.0);
    let verdict = match deal.odds_kept {
        0.0 => format!("Do not sign {name}: {on_seeds}."),
        ..SAFE_ODDS => format!("Signing {name} is a risk: {on_seeds}."),
        _ if deal.beyond_run > MOST_UNSEEN * (deal.promised + deal.beyond_run) => format!(
            "It is too soon to sign {name}: {on_seeds}, but the run ends with {} of its GPU-hours still to come. Set a later until.",
            rounded(deal.beyond_run)
        ),
        _ if deal.delivered < SAFE_ODDS * deal.promised => {
            format!("The contract {name} can be kept, but its work is late: {on_seeds}.")
        }
        _ if !deal.broken_checks.is_empty() => {
            format!("The contract {name} can be kept, but only at the cost of your checks: {on_seeds}.")
        }
        _ if loses_money => format!("The contract {name} can be kept, but at a loss: {on_seeds}."),
        _ => format!("You can sign {name}: {on_seeds}."),
    };
    let cause = deal.cause.as_ref().map(|cause| match Reason::of_cause(cause) {
        Some(reason) => format!(" A breach comes mostly because {}.", reason_text(reason)),
        None if cause == "rejected" => {
            " A breach comes mostly because the request could never fit.".to_owned()
        }
        None => format!(" The main cause of breaches is {cause}."),
    });
    let delivery = format!(
        "{verdict} The odds of starting on time are {:.0}%. Of the {} GPU-hours that are promised, {} ({}) are delivered when due.{}",
        100.0 * deal.odds_on_time,
        rounded(deal.promised),
        rounded(deal.delivered),
        percent(crate::measure::ratio(deal.delivered, deal.promised)),
        cause.unwrap_or_default()
    );
    [delivery].into_iter().chain(money_text(deal)).chain(harm_text(deal, seeds)).collect()
}

fn money_text(deal: &Deal) -> Option<String> {
    let money = |amount: f64| money_in(amount, deal.currency.as_deref());
    let margin = match deal.cost.zip(deal.margin) {
        Some((cost, margin)) => {
            format!("Its GPU-hours cost {}, which leaves a margin of {}.", money(cost), money(margin))
        }
        None => "Some nodes have no price, so the margin is not known.".to_owned(),
    };
    (deal.revenue > 0.0 || deal.cost.is_some()).then(|| {
        format!(
            "Its revenue is {}, less credits of {}. {margin} With all contracts and costs counted, the cluster's result changes by {}.",
            money(deal.revenue),
            money(deal.credits),
            money(deal.net_change)
        )
    })
}

fn harm_text(deal: &Deal, seeds: usize) -> Option<String> {
    let harmed = deal.others.iter().filter(|it| it.verdict == Verdict::Worse);
    let harmed =
        harmed.filter(|it| it.metric.ends_with("attainment") || it.after - it.before >= NOTICEABLE_WAIT);
    let harmed = Vec::from_iter(harmed.map(|it| &it.of));
    let harm = match &harmed[..] {
        [] => "Nobody else is shown to be noticeably worse off.".to_owned(),
        _ => format!("It harms {}.", listed(harmed)),
    };
    let broken = deal
        .broken_checks
        .iter()
        .map(|it| format!(" It breaks {}: {}.", it.check, check_result_text(it, seeds)));
    (!deal.others.is_empty() || !deal.broken_checks.is_empty()).then(|| harm + &broken.collect::<String>())
}

/// The table, with its header, of what a deal does to the others. `None` if there are none.
pub(super) fn rows(deal: &Deal) -> Option<Vec<Vec<String>>> {
    let rows = deal.others.iter().map(|it| {
        let figure = match it.metric.split('.').next() {
            Some("queue_time") => "mean time in the queue",
            Some("tiers") => "mean wait",
            _ => "attainment",
        };
        let [before, after] = [it.before, it.after].map(|value| value_text(&it.metric, value));
        let change = change_text(&it.metric, it.difference);
        vec![it.of.clone(), figure.to_owned(), before, after, change, it.verdict.name().to_owned()]
    });
    let header = ["", "", "without", "with", "difference", ""].map(str::to_owned);
    (!deal.others.is_empty()).then(|| [header.into()].into_iter().chain(rows).collect())
}
