//! Reads a `[failures]` table into the calendar.

use std::path::Path;

use indexmap::IndexSet;

use super::effects::{CalendarBuilder, Disruption, Hazard, SlowFault, Timing};
use crate::base::error::{Error, Result};
use crate::base::random::Stream;
use crate::base::units::Time;
use crate::base::warning::{Warning, WarningCode};
use crate::base::wording::{counted, grouped};
use crate::cluster::{Cluster, Condition, NodeSet, Target};
use crate::scenario::{FailureTable, Share};
use crate::workload::trace::{Period, faults};

/// Adds the effects of one table: random failures, or the faults of a recorded trace.
pub(super) fn add(
    calendar: &mut CalendarBuilder,
    (name, table): (&str, &FailureTable),
    cluster: &Cluster,
    period: Option<Period>,
    seed: u64,
    warnings: &mut Vec<Warning>,
) -> Result<()> {
    let each = table.each.as_ref().map_or("node", |each| &each.0);
    // A node group or a table that is called "gpu" or "job" keeps its name.
    let (kind, mut targets) = match (cluster.each(each), each) {
        (Err(_), "gpu") | (_, "node:gpu") => ("gpu", cluster.each("node")?.1),
        (Err(_), "job") => return add_job_faults(calendar, name, table),
        (found, _) => found.map_err(|error| error.under(&["each"]))?,
    };
    // The spare units that `failover` tries are never installed, and must not change the draws of the others.
    let never_comes = |node| cluster.nodes.groups[cluster.topology.group(node)].installed >= Time::LIMIT;
    targets.retain(|target| target.nodes.len() == 0 || !target.nodes.iter().all(never_comes));
    let source = FailureSource { name, table, cluster, kind, period };
    if table.detect.is_some() && !source.slows_gpus() {
        return Err(Error::new("only slow nodes and GPUs go unnoticed")
            .help("add their speed, as in to = 0.5, or put the time to notice a failure into the profile's restart")
            .under(&["detect"]));
    }
    match (&table.trace, table.mtbf, table.repair) {
        (Some(_), ..) if kind == "gpu" => {
            Err(Error::new("recorded faults are of whole nodes or domains").under(&["each"]))
        }
        (Some(path), None, None) => source
            .add_recorded(calendar, path, targets, seed, warnings)
            .map_err(|error| error.under(&["trace"])),
        (Some(_), ..) => {
            Err(Error::new("recorded faults have their own times").help("remove mtbf and repair, or trace"))
        }
        (None, Some(Time::ZERO), _) => Err(Error::new("this must be above 0").under(&["mtbf"])),
        (None, Some(mtbf), Some(repair)) => {
            calendar.hazards.push(Hazard {
                name: name.to_owned(),
                mtbf,
                repair,
                detection: table.detect.unwrap_or_default(),
            });
            source.add_random(calendar, targets)
        }
        (None, ..) => Err(Error::new("random failures need both mtbf and repair")
            .help("add them, as in mtbf = \"154d\" and repair = \"1d\", or give a trace")),
    }
}

/// Lets each running job crash on its own.
fn add_job_faults(calendar: &mut CalendarBuilder, name: &str, table: &FailureTable) -> Result<()> {
    let has_other_keys =
        table.repair.is_some() || table.to.is_some() || table.detect.is_some() || table.trace.is_some();
    let mtbf = table.mtbf.filter(|&mtbf| mtbf > Time::ZERO && !has_other_keys).ok_or_else(|| {
        Error::new("faults of jobs have an mtbf above 0, and no other key")
            .help("nothing is repaired; the job's profile says how long its restart takes")
    })?;
    let table = calendar.names.insert_full(name.into()).0 as u32;
    calendar.job_hazards.push((table, mtbf));
    Ok(())
}

/// One `[failures]` table, with what is needed to turn it into effects.
struct FailureSource<'a> {
    name: &'a str,
    table: &'a FailureTable,
    cluster: &'a Cluster,
    /// The kind of table that `each` names, such as "power", or else "node" or "gpu".
    kind: &'static str,
    /// The dates of the jobs, if they have any.
    period: Option<Period>,
}

impl FailureSource<'_> {
    fn slows_gpus(&self) -> bool {
        self.table.to.is_some() && matches!(self.kind, "node" | "gpu")
    }

    /// Lets each of some nodes turn slow, or each of their GPUs on its own.
    fn add_slow(&self, calendar: &mut CalendarBuilder, nodes: &NodeSet, timing: Timing) -> Result<()> {
        let Self { name, table, cluster, kind, .. } = *self;
        for node in nodes.iter() {
            let fault = SlowFault::new(node, table.to, table.detect)?;
            let gpus =
                if kind == "gpu" { (0..cluster.topology.gpus(node)).map(Some).collect() } else { vec![None] };
            for gpu in gpus {
                calendar.add(
                    cluster,
                    name,
                    cluster.nodes.name(node),
                    Disruption::Slow(SlowFault { gpu, ..fault }),
                    timing,
                )?;
            }
        }
        Ok(())
    }

    /// Lets each target fail on its own, by the hazard that was added last. In a supply with units, each unit fails.
    fn add_random(&self, calendar: &mut CalendarBuilder, targets: Vec<Target>) -> Result<()> {
        let cluster = self.cluster;
        let timing = Timing::Random(calendar.hazards.len() - 1);
        if self.slows_gpus() {
            return targets.iter().try_for_each(|target| self.add_slow(calendar, &target.nodes, timing));
        }
        if let (Some(Share(to)), Some(each)) = (self.table.to, &self.table.each) {
            let table = each.0.rsplit(':').next().unwrap_or(&each.0);
            let facilities = cluster
                .facilities(&format!("{}:{table}", self.kind))
                .map_err(|error| error.under(&["each"]))?;
            for facility in facilities {
                let place = cluster.facility_name(facility);
                calendar.add(cluster, self.name, place, Disruption::Derate(facility, to), timing)?;
            }
            return Ok(());
        }
        for target in targets {
            let place = target.name.clone();
            if let Some(node) = target.nodes.iter().next().filter(|_| self.kind == "gpu") {
                for gpu in 0..cluster.topology.gpus(node) {
                    calendar.add(
                        cluster,
                        self.name,
                        &place,
                        Disruption::Gpus { node, numbers: gpu..gpu + 1, takes_busy_first: false },
                        timing,
                    )?;
                }
            } else if let Some(supply) = target.redundant
                && let Some(units) = cluster.plant.supplies[supply].units
            {
                for _ in 0..units.count {
                    calendar.add(cluster, self.name, &place, Disruption::Units(supply, 1), timing)?;
                }
            } else {
                calendar.add_outage(cluster, self.name, &place, target, Condition::Failed, timing)?;
            }
        }
        Ok(())
    }

    /// Adds the faults of a trace. A fault from a CSV file names its target. The other format has only anonymous ids of
    /// nodes, which the seed assigns to `targets`.
    fn add_recorded(
        &self,
        calendar: &mut CalendarBuilder,
        path: &Path,
        mut targets: Vec<Target>,
        seed: u64,
        warnings: &mut Vec<Warning>,
    ) -> Result<()> {
        let (cluster, faults) = (self.cluster, faults::read(path, self.period, warnings)?);
        let unnamed: IndexSet<_> =
            faults.iter().filter(|fault| fault.line.is_none()).map(|fault| &fault.target).collect();
        if !unnamed.is_empty() {
            let (ids, targets) = (unnamed.len(), targets.len());
            warnings.push(match ids > targets {
                true => WarningCode::SkippedInput.with(format!("{} has faults of {}, and only the first {} to fail have a place here", path.display(), counted(ids, "node"), grouped(targets as u64))),
                false => WarningCode::AssumedValue.with(format!(
                    "the {} of {} were given places by the seed, among {}; failures keep their recorded rate only if that is the size of the recorded cluster",
                    counted(ids, "failing node"),
                    path.display(),
                    grouped(targets as u64)
                )),
            });
        }
        let mut stream = Stream::new(seed, &["failures", self.name]);
        targets.sort_by_cached_key(|_| stream.bits());
        for fault in &faults {
            let timing = Timing::once(fault.start, fault.end.map(|end| end - fault.start));
            if let Some(line) = fault.line {
                cluster
                    .target(&fault.target)
                    .and_then(|target| self.add_fault(calendar, &target, timing))
                    .map_err(|error| error.at_line(path, line))?;
            } else if let Some(target) =
                unnamed.get_index_of(&fault.target).and_then(|index| targets.get(index))
            {
                self.add_fault(calendar, target, timing)?;
            }
        }
        Ok(())
    }

    /// Adds one recorded fault: a derate or slow nodes if the table has `to`, and otherwise an outage.
    fn add_fault(&self, calendar: &mut CalendarBuilder, target: &Target, timing: Timing) -> Result<()> {
        let Self { name, cluster, .. } = *self;
        let Some(Share(to)) = self.table.to else {
            return calendar.add_outage(
                cluster,
                name,
                &target.name,
                target.clone(),
                Condition::Failed,
                timing,
            );
        };
        let facilities = match cluster.facilities(&target.name) {
            Err(_) if self.slows_gpus() && target.nodes.len() > 0 => {
                return self.add_slow(calendar, &target.nodes, timing);
            }
            facilities => facilities?,
        };
        for facility in facilities {
            calendar.add(cluster, name, &target.name, Disruption::Derate(facility, to), timing)?;
        }
        Ok(())
    }
}
