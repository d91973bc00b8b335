//! Reads an `[events]` table into the calendar.

use super::effects::{CalendarBuilder, Disruption, SlowFault, Timing};
use crate::base::error::{Error, Result};
use crate::base::units::Time;
use crate::base::wording::quoted;
use crate::cluster::{Cluster, Condition, Facility, Target};
use crate::scenario::{Count, EventKind, EventTable, Share};
use crate::workload::Workload;

/// How long before it begins maintenance is announced.
const DEFAULT_NOTICE: Time = Time::DAY;

/// An error about one key of the table.
fn invalid<T>(key: &str, message: &str, help: &str) -> Result<T> {
    Err(Error::new(message).help(help).under(&[key]))
}

/// Adds the effects of the table called `name`: one for each derated domain, or for each batch of nodes.
pub(super) fn add(
    calendar: &mut CalendarBuilder,
    name: &str,
    table: &EventTable,
    cluster: &Cluster,
    workload: &Workload,
) -> Result<()> {
    check(table)?;
    let at = table.at.unwrap_or_default();
    let place = &table.target.0;
    // All batches are announced together, so a later batch has more notice.
    let timing = |delay: Time| {
        let notice =
            (table.kind == EventKind::Maintenance).then(|| table.notice.unwrap_or(DEFAULT_NOTICE) + delay);
        Timing::Fixed {
            at: at + delay,
            length: if table.kind == EventKind::Fault {
                Some(Time::MILLISECOND)
            } else {
                whole_length(table)
            },
            every: table.every,
            notice,
            cordons: table.cordon == Some(true),
        }
    };
    if table.kind == EventKind::Fault {
        if workload.jobs.iter().all(|job| workload.id(job) != place) {
            return invalid(
                "target",
                &format!("no job has the id {}", quoted(place)),
                "a fault strikes one job",
            );
        }
        return calendar.add(
            cluster,
            name,
            place,
            Disruption::JobFault(place.as_str().into()),
            timing(Time::ZERO),
        );
    }
    if table.kind == EventKind::Derate {
        for facility in cluster.facilities(place).map_err(|error| error.under(&["target"]))? {
            calendar.add(
                cluster,
                name,
                cluster.facility_name(facility),
                derate(table, facility, cluster)?,
                timing(Time::ZERO),
            )?;
        }
        return Ok(());
    }
    let condition = if table.kind == EventKind::Outage { Condition::Failed } else { Condition::Maintenance };
    let target = cluster.target(place).map_err(|error| error.under(&["target"]))?;
    if table.kind == EventKind::Slow {
        if target.nodes.len() == 0 {
            return invalid("target", "this has no nodes", "to slow a store, derate it");
        }
        return target.nodes.iter().try_for_each(|node| {
            let disruption = Disruption::Slow(SlowFault::new(node, table.to, table.detect)?);
            calendar.add(cluster, name, cluster.nodes.name(node), disruption, timing(Time::ZERO))
        });
    }
    if let Some(Count(gpus)) = table.gpus {
        let most = target.nodes.iter().map(|node| cluster.topology.gpus(node)).min().unwrap_or(0);
        if !(1..=most.into()).contains(&gpus) || !target.stores.is_empty() {
            return invalid(
                "gpus",
                &format!("this must be from 1 to {most}"),
                "it is the number that each node loses",
            );
        }
        let fail = |node| {
            let struck = calendar.struck_gpus.entry(node).or_default();
            let first = std::mem::replace(struck, (*struck + gpus as u32) % cluster.topology.gpus(node));
            let disruption =
                Disruption::Gpus { node, numbers: first..first + gpus as u32, takes_busy_first: true };
            calendar.add(cluster, name, place, disruption, timing(Time::ZERO))
        };
        return target.nodes.iter().try_for_each(fail);
    }
    let Some((Count(batch), length)) = table.batch.zip(table.length) else {
        return calendar.add_outage(cluster, name, place, target, condition, timing(Time::ZERO));
    };
    if !target.stores.is_empty() {
        return invalid("batch", "a store is not taken out in batches", "give it an event of its own");
    }
    let nodes: Vec<_> = target.nodes.iter().collect();
    for (index, nodes) in nodes.chunks(batch.min(u32::MAX.into()) as usize).enumerate() {
        let delay =
            Time::rounded_up(index as f64 * length.millis() as f64).map_err(|error| error.under(&["for"]))?;
        let target = Target { nodes: nodes.iter().copied().collect(), ..Target::default() };
        calendar.add_outage(cluster, name, place, target, condition, timing(delay))?;
    }
    Ok(())
}

/// How long an event lasts, with the time for which slow GPUs go unnoticed.
fn whole_length(table: &EventTable) -> Option<Time> {
    table.length.map(|length| table.detect.unwrap_or_default() + length)
}

/// Refuses keys that belong to another kind of event, and times that contradict each other.
fn check(table: &EventTable) -> Result<()> {
    let keys = [
        ("to", table.to.is_some() && table.kind != EventKind::Slow, EventKind::Derate, "a derate"),
        ("detect", table.detect.is_some(), EventKind::Slow, "an event of the kind slow"),
        ("units", table.units.is_some(), EventKind::Derate, "a derate"),
        ("gpus", table.gpus.is_some(), EventKind::Outage, "an outage"),
        ("notice", table.notice.is_some(), EventKind::Maintenance, "maintenance"),
        ("cordon", table.cordon.is_some(), EventKind::Maintenance, "maintenance"),
        ("batch", table.batch.is_some(), EventKind::Maintenance, "maintenance"),
    ];
    for (key, is_given, kind, owner) in keys {
        if is_given && kind != table.kind {
            return invalid(key, &format!("only {owner} has this key"), "remove it, or change kind");
        }
    }
    match (whole_length(table), table.every, table.batch) {
        (Some(_), ..) if table.kind == EventKind::Fault => {
            invalid("for", "a fault has no length", "the job's profile says how long its restart takes")
        }
        (_, every, _) if table.kind == EventKind::Fault && every != Some(Time::ZERO) => Ok(()),
        (.., Some(Count(0))) => {
            invalid("batch", "this must be at least 1", "it is the number of nodes at a time")
        }
        (Some(Time::ZERO), ..) => {
            invalid("for", "an event of no length does nothing", "remove this key for one that lasts")
        }
        (None, Some(_), _) => {
            invalid("every", "an event that never ends cannot repeat", "add its length, as in for = \"4h\"")
        }
        (None, _, Some(_)) => {
            invalid("batch", "the first batch would never end", "add the time for each, as in for = \"4h\"")
        }
        (Some(length), Some(every), _) if every < length => invalid(
            "every",
            &format!("an event that lasts for {length} cannot begin again after {every}"),
            "every is the time from one beginning to the next",
        ),
        _ => Ok(()),
    }
}

/// What a derate does to one domain: it leaves a share of the rating, or takes some units away.
fn derate(table: &EventTable, facility: Facility, cluster: &Cluster) -> Result<Disruption> {
    let supply_with_units = match facility {
        Facility::Supply(supply) => {
            cluster.plant.supplies[supply as usize].units.map(|units| (supply as usize, units))
        }
        _ => None,
    };
    match (table.to, table.units, supply_with_units) {
        (Some(Share(to)), None, _) => Ok(Disruption::Derate(facility, to)),
        (None, None, _) => Err(Error::new("the derate does not say what is left")
            .help("add a share, as in to = 0.5, or the units that are lost")),
        (Some(_), Some(_), _) => invalid("units", "the derate has both to and units", "keep one"),
        (_, Some(Count(lost)), Some((supply, units))) if (1..=units.count.into()).contains(&lost) => {
            Ok(Disruption::Units(supply, lost as u32))
        }
        (.., Some((_, units))) => invalid(
            "units",
            &format!("this must be from 1 to {}", units.count),
            "it is the number that are lost",
        ),
        (.., None) => invalid(
            "units",
            &format!("{} has no units", cluster.facility_name(facility)),
            "give its table units and spare, or use to",
        ),
    }
}
