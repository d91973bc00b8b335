//! The calendar of all that is to happen to the infrastructure: events, failures, and the installation and retirement
//! of nodes. Each is held as *effects*: disruptions with their times.

use std::ops::Range;
use std::sync::Arc;

use indexmap::IndexSet;
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::effects::{CalendarBuilder, DerateBounds, Disruption, Effect, Hazard, Timing};
use super::{events, failures};
use crate::base::error::{Error, Result};
use crate::base::units::Time;
use crate::base::warning::Warning;
use crate::cluster::{Cluster, Condition, Facility, NodeId, PartitionId};
use crate::scenario::{Document, NodeTable};
use crate::workload::Workload;
use crate::workload::trace::Period;

/// A stalled run is over if nothing starts in this many repeats of the rarest event.
const STALL_REPEATS: u64 = 30;

/// The part of the cluster in which something happened to a job, for reports.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Place {
    Facility(Facility),
    Partition(PartitionId),
    /// An index into the calendar's names.
    Named(u32),
}

/// Every effect that a scenario declares. The calendar does not change during a run.
#[derive(Default)]
pub(crate) struct Calendar {
    pub effects: Vec<Effect>,
    /// The random processes that `Timing::Random` refers to.
    pub hazards: Vec<Hazard>,
    /// The random faults of running jobs, each with its table as an index into `names`, and its mean time between faults.
    pub job_hazards: Vec<(u32, Time)>,
    /// The names of the effects' tables and targets.
    pub names: IndexSet<Box<str>, FxBuildHasher>,
    /// Has an entry for each domain that is ever derated.
    derates: FxHashMap<Facility, DerateBounds>,
}

impl Calendar {
    /// The run is known to last until `horizon` at least.
    pub(super) fn new(
        document: &Document,
        cluster: &Cluster,
        workload: &Workload,
        horizon: Time,
        seed: u64,
        warnings: &mut Vec<Warning>,
    ) -> Result<Self> {
        let mut calendar = CalendarBuilder::new(horizon);
        for (name, table) in &document.events {
            events::add(&mut calendar, name, table, cluster, workload)
                .map_err(|error| error.under(&["events", name]))?;
        }
        for (name, table) in &document.failures {
            let period = workload.origin.map(|origin| Period { origin, length: horizon });
            failures::add(&mut calendar, (name, table), cluster, period, seed, warnings)
                .map_err(|error| error.under(&["failures", name]))?;
        }
        for (group, table) in cluster.nodes.groups.iter().zip(document.nodes.values()) {
            add_node_lifetime(&mut calendar, &group.name, group.nodes.clone(), table, cluster)?;
        }
        let CalendarBuilder { effects, hazards, job_hazards, names, derates, .. } = calendar;
        Ok(Self { effects, hazards, job_hazards, names, derates })
    }

    /// Whether any node or store is ever out of service.
    pub fn has_outages(&self) -> bool {
        self.effects.iter().any(|effect| !matches!(effect.disruption, Disruption::Derate(..)))
    }

    pub fn has_slow_gpus(&self) -> bool {
        self.effects.iter().any(|effect| matches!(effect.disruption, Disruption::Slow(_)))
    }

    /// The shares of a domain's rating that its derates may leave.
    pub fn derate_bounds(&self, target: Facility) -> DerateBounds {
        self.derates.get(&target).copied().unwrap_or(DerateBounds::NONE)
    }

    /// How far to look ahead for a change that lets a stalled run go on. A bound is needed because repeating events
    /// never run out. Without any such events, the answer is `Time::NEVER`.
    pub fn horizon(&self, from: Time) -> Time {
        let mut last_end = from;
        let mut longest_repeat = self.hazards.iter().map(Hazard::cycle).max();
        for effect in &self.effects {
            if let Timing::Fixed { at, length, every, .. } = effect.timing {
                last_end = last_end.max(at + length.unwrap_or_default());
                longest_repeat = longest_repeat.max(every);
            }
        }
        longest_repeat.map_or(Time::NEVER, |every| {
            (last_end + Time::from_millis(STALL_REPEATS * every.millis())).min(Time::LIMIT)
        })
    }
}

/// Keeps a node group out of service until it is installed and qualified, and again once it is retired.
fn add_node_lifetime(
    calendar: &mut CalendarBuilder,
    group: &str,
    nodes: Range<usize>,
    table: &NodeTable,
    cluster: &Cluster,
) -> Result<()> {
    let installed = table.installed.unwrap_or_default();
    let qualified = table.qualified.unwrap_or(installed);
    for (key, is_early) in [
        ("qualified", qualified < installed),
        ("retired", table.retired.is_some_and(|retired| retired <= installed)),
    ] {
        if is_early {
            return Err(Error::new(format!("the nodes are not installed until {installed}"))
                .help("give a later time")
                .under(&["nodes", group, key]));
        }
    }
    let mut take_out = |condition, timing| {
        let nodes = Arc::new(nodes.clone().map(NodeId::new).collect());
        calendar.add(cluster, group, group, Disruption::Out(nodes, condition), timing)
    };
    if installed > Time::ZERO {
        take_out(Condition::Absent, Timing::once(Time::ZERO, Some(installed)))?;
    }
    if qualified > Time::ZERO {
        // The effect begins at 0, so that backfill reservations allow for it while the nodes are still absent.
        take_out(Condition::Unqualified, Timing::once(Time::ZERO, Some(qualified)))?;
    }
    if let Some(retired) = table.retired {
        take_out(Condition::Absent, Timing::once(retired, None))?;
    }
    Ok(())
}

impl Place {
    pub fn name<'a>(self, cluster: &'a Cluster, calendar: &'a Calendar) -> &'a str {
        match self {
            Self::Facility(facility) => cluster.facility_name(facility),
            Self::Partition(partition) => cluster.partitions.name(partition),
            Self::Named(name) => &calendar.names[name as usize],
        }
    }
}
