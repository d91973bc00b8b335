//! The output of `rackwise capacity`: whether one request fits, and its *funnel*, which counts the GPUs that are
//! left for such requests after each constraint in turn.

use std::fmt::Write;

use super::phrases::{amount, reason_text};
use crate::base::wording::{counted, listed, printable, quoted};
use crate::study::{Admission, Capacity, Funnel};

pub(crate) fn text(capacity: &Capacity, at: &str) -> String {
    let Funnel { installed, in_service, free, matching, shaped, unreserved, powered, cooled, usable } =
        capacity.funnel;
    let mut text = format!(
        "At {at}, requests like this could use {} of {} installed GPUs.\n",
        amount(usable),
        amount(installed)
    );
    text.extend(capacity.admission.as_ref().and_then(describe_admission));
    let preempted = capacity.admission.as_ref().filter(|it| !it.preempts.is_empty());
    let is_held_up = capacity.admission.as_ref().is_some_and(|it| !it.admitted);
    let subject = if is_held_up { "But for that, it" } else { "It" };
    let _ = match (capacity.reason, &capacity.hosts) {
        _ if capacity.is_impossible => writeln!(text, "It could not fit even the empty cluster.\n"),
        _ if let Some(Admission { preempts, hosts: Some(hosts), .. }) = preempted => {
            let names = listed(preempts.iter().map(|id| printable(id)));
            writeln!(
                text,
                "{subject} would preempt {} ({names}), and go to {}.\n",
                counted(preempts.len(), "job"),
                printable(hosts)
            )
        }
        (Some(reason), _) => {
            writeln!(text, "It would have waited ({}): {}.\n", reason.name(), reason_text(reason))
        }
        (None, hosts) => {
            writeln!(text, "{subject} fits, and would go to {}.\n", printable(hosts.as_deref().unwrap_or("")))
        }
    };
    // A request without GPUs has no funnel, so only the line that says where it fits is kept.
    if capacity.reason.is_none() && usable == 0.0 {
        return text.trim_end().split_once('\n').unwrap_or_default().1.to_owned() + " It takes no GPUs.\n";
    }
    let stages = [
        (in_service, "in service", "down"),
        (free, "free", "allocated to jobs, or outside its partition"),
        (matching, "matching", "of another model, labels or place"),
        (shaped, "shaped", "not in its shape, or without its CPUs and memory"),
        (unreserved, "unreserved", "reserved for other tenants, or draining"),
        (powered, "powered", "without power"),
        (cooled, "cooled", "without cooling"),
        (usable, "usable", "over its tenant's quota"),
    ];
    let width = amount(installed).len() + 2;
    let _ = writeln!(text, "{:>width$}  installed", amount(installed));
    let mut before = installed;
    for (left, stage, lost_to) in stages {
        if left < before {
            let _ =
                writeln!(text, "{:>width$}  {stage:<10}  {} {lost_to}", amount(left), amount(before - left));
        } else if matches!(stage, "free" | "matching" | "shaped" | "usable") {
            let _ = writeln!(text, "{:>width$}  {stage}", amount(left));
        }
        before = left;
    }
    text
}

/// Kueue's verdict, as a line. A request that Kueue does not manage has none.
fn describe_admission(Admission { queue, obstacle, flavors, borrows, .. }: &Admission) -> Option<String> {
    let queue = quoted(queue.as_ref()?);
    let plural = if flavors.len() > 1 { "s" } else { "" };
    let place = if flavors.is_empty() {
        String::new()
    } else {
        format!(" in the flavor{plural} {}", listed(flavors.iter().map(|it| quoted(it))))
    };
    Some(match obstacle {
        Some(why) => format!("The ClusterQueue {queue} would not admit it: {why}.\n"),
        None => format!(
            "The ClusterQueue {queue} would admit it{place}{}.\n",
            if *borrows { ", on borrowed quota" } else { "" }
        ),
    })
}
