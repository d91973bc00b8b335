//! Formats numbers, wait reasons and slowdown causes, so that all reports word them alike.

use crate::base::units::Time;
use crate::base::wording::{counted, grouped, printable};
use crate::cluster::Condition;
use crate::fit::Reason;
use crate::rules::{Disruption, Effect, Timing};

/// Formats a share as a percentage. A share strictly between 0 and 1 never reads as 0% or 100%.
pub(super) fn percent(share: f64) -> String {
    match share * 100.0 {
        percent if percent > 0.0 && percent < 0.05 => "<0.1%".to_owned(),
        percent if (99.95..100.0).contains(&percent) => ">99.9%".to_owned(),
        percent => format!("{percent:.1}%"),
    }
}

/// Converts seconds to a `Time`, which displays as in `2h 30m`.
pub(super) fn duration(seconds: f64) -> Time {
    Time::from_millis((seconds * 1000.0).round() as u64)
}

/// Formats a number with thousands separators, and with up to three decimals if it has a fraction.
pub(super) fn amount(number: f64) -> String {
    let thousandths = (number * 1000.0).round() as u64;
    let fraction = format!(".{:03}", thousandths % 1000);
    grouped(thousandths / 1000) + fraction.trim_end_matches('0').trim_end_matches('.')
}

/// Formats a number as a whole number from 10 upwards, and with up to two decimals below that.
pub(super) fn rounded(number: f64) -> String {
    match number {
        10.0.. => amount(number.round()),
        _ if number > 0.0 && number < 0.005 => "<0.01".to_owned(),
        _ => amount((number * 100.0).round() / 100.0),
    }
}

/// Formats an amount of money, without a currency. Amounts below 1 keep three decimals.
pub(super) fn money(amount: f64) -> String {
    match amount {
        0.0 | 10_000.0.. => grouped(amount.round() as u64),
        1.0.. => {
            let cents = (amount * 100.0).round() as u64;
            format!("{}.{:02}", grouped(cents / 100), cents % 100)
        }
        _ => format!("{amount:.3}"),
    }
}

/// Formats an amount of money with its sign, and with its currency if that has a name.
pub(super) fn money_in(amount: f64, currency: Option<&str>) -> String {
    let sign = if amount < 0.0 { "-" } else { "" };
    format!("{sign}{}{}", money(amount.abs()), currency.map(|name| format!(" {name}")).unwrap_or_default())
}

/// Returns a suffix such as ` in cdu1`, or nothing if there is no place.
pub(super) fn in_place(place: Option<&str>) -> String {
    place.map(|place| format!(" in {}", printable(place))).unwrap_or_default()
}

/// Formats a count with its noun, as in `8 GPUs` or `0.5 GPUs`.
pub(super) fn gpus(gpus: f64) -> String {
    format!("{} GPU{}", amount(gpus), if gpus == 1.0 { "" } else { "s" })
}

/// Returns the job sizes in a size class, such as `5-8` for 8. A class is a power of two that sizes round up to.
pub(super) fn size_range(class: u64) -> String {
    if class > 2 { format!("{}-{class}", class / 2 + 1) } else { class.to_string() }
}

/// Why a job waited that one of Slurm's or Kueue's limits held. The limit's name stands beside this.
pub(super) const LIMIT_TEXT: &str = "one of the scheduler's limits held it";

/// Describes a wait reason as a clause that can follow "because".
pub(super) fn reason_text(reason: Reason) -> &'static str {
    match reason {
        Reason::Quota => "a quota or a limit held it",
        Reason::Down => "the nodes that it needed were down",
        Reason::Maintenance => "the nodes that it needed were in or near maintenance",
        Reason::Busy => "too few GPUs were free",
        Reason::Config => "too few free GPUs had the right model, labels or place",
        Reason::Topology => "enough GPUs were free, but not in the right shape",
        Reason::Reserved => "the free GPUs were reserved for another tenant",
        Reason::Power => "there was no power for it",
        Reason::Cooling => "there was no cooling for it",
        Reason::Policy => "the placement policy declined",
        Reason::Queue => "it fitted, but was held behind another job",
    }
}

/// Describes a wait reason in a few words, for the legend of a chart.
pub(super) fn reason_label(reason: Reason) -> &'static str {
    match reason {
        Reason::Quota => "quota or limit",
        Reason::Down => "nodes down",
        Reason::Maintenance => "maintenance",
        Reason::Busy => "too few GPUs free",
        Reason::Config => "wrong kind of GPU",
        Reason::Topology => "wrong shape",
        Reason::Reserved => "reserved",
        Reason::Power => "no power",
        Reason::Cooling => "no cooling",
        Reason::Policy => "policy declined",
        Reason::Queue => "behind another job",
    }
}

/// Writes a count with three digits and a word for its size, as in `15.6 trillion`.
pub(super) fn large_count(count: f64) -> String {
    let sizes = [(1e12, "trillion"), (1e9, "billion"), (1e6, "million")];
    match sizes.into_iter().find(|&(size, _)| count >= size) {
        Some((size, word)) => format!("{} {word}", three_digits(count / size)),
        None => grouped(count.round() as u64),
    }
}

/// Writes a time that may be short with three digits, as in `32.5 ms` or `6.21 s`.
pub(super) fn precise_duration(seconds: f64) -> String {
    match seconds {
        ..0.9995 => format!("{} ms", three_digits(1000.0 * seconds)),
        ..600.0 => format!("{} s", three_digits(seconds)),
        _ => duration(seconds).to_string(),
    }
}

pub(super) fn three_digits(number: f64) -> String {
    let decimals = [99.95, 9.995, 0.9995].into_iter().take_while(|&least| number < least).count();
    format!("{number:.decimals$}")
}

/// Describes what a job or service was doing in the time that it lost to the named slowdown cause.
pub(super) fn slowdown_text(cause: &str) -> &'static str {
    match cause {
        "power" => "held at a power limit",
        "cooling" => "held at a cooling limit",
        "network" => "waiting for the network",
        "storage" => "waiting for storage",
        "slow_gpu" => "waiting for a slow GPU",
        "demand" => "asked for more than its replicas can serve",
        "backlog" => "working off a backlog",
        "checkpoint" => "saving a checkpoint",
        "restart" => "waiting for replicas to start",
        _ => "waiting for a turn on a time-sliced GPU",
    }
}

/// Describes the state in which an event leaves its target, as in `derated to 50.0%`.
pub(super) fn disruption_text(effect: &Effect) -> String {
    let is_permanent = matches!(effect.timing, Timing::Fixed { length: None, .. });
    match effect.disruption {
        Disruption::Out(_, Condition::Absent) if is_permanent => "retired".to_owned(),
        Disruption::Out(_, Condition::Failed) | Disruption::StoreOut(_, Condition::Failed) => {
            "down".to_owned()
        }
        Disruption::Out(_, Condition::Unqualified) => "not yet qualified".to_owned(),
        Disruption::Out(_, Condition::Absent) => "not installed".to_owned(),
        Disruption::Out(..) | Disruption::StoreOut(..) => "in maintenance".to_owned(),
        Disruption::Gpus { ref numbers, .. } => format!("short of {}", counted(numbers.len(), "GPU")),
        Disruption::Slow(fault) => format!("slowed to {}", percent(fault.speed)),
        Disruption::JobFault(_) => "crashed".to_owned(),
        Disruption::Derate(_, to) => format!("derated to {}", percent(to)),
        Disruption::Units(_, lost) => format!("short of {}", counted(lost, "unit")),
    }
}

/// Quotes and joins arguments for a POSIX shell. A plain `key=value` needs no quotes.
pub(crate) fn shell_words(words: &[String]) -> String {
    let is_plain = |part: &str| shlex::try_quote(part).is_ok_and(|quoted| quoted == part);
    let words = words.iter().map(|word| match word.split(['=', ',']).all(is_plain) {
        true => word.into(),
        false => shlex::try_quote(word).unwrap_or_default(),
    });
    Vec::from_iter(words).join(" ")
}

/// Breaks a line between words. If the line is indented, its continuation lines are indented twice as far.
pub(super) fn wrapped(line: &str) -> String {
    const MAX_WIDTH: usize = 100;
    let words = line.trim_start();
    let indent = line.len() - words.len();
    let (mut text, mut column) = (" ".repeat(indent), indent);
    for (index, word) in words.split(' ').enumerate() {
        let width = word.chars().count();
        if index > 0 && column + 1 + width > MAX_WIDTH {
            text.extend(std::iter::once('\n').chain(std::iter::repeat_n(' ', 2 * indent)));
            column = 2 * indent;
        } else if index > 0 {
            text.push(' ');
            column += 1;
        }
        text += word;
        column += width;
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_exact_shares_read_as_0_or_100_percent() {
        assert_eq!(
            [0.0, 0.0001, 0.714, 0.9999, 1.0].map(percent),
            ["0.0%", "<0.1%", "71.4%", ">99.9%", "100.0%"]
        );
        assert_eq!([0.0, 4600.0, 0.25].map(amount), ["0", "4,600", "0.25"]);
    }
}
