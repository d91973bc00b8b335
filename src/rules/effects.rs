//! The entries of the calendar. An *effect* is one disruption of the infrastructure, with its times.

use std::ops::Range;
use std::sync::Arc;

use indexmap::IndexSet;
use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::base::error::{Error, Result};
use crate::base::limits;
use crate::base::units::Time;
use crate::cluster::{Cluster, Condition, Facility, NodeId, NodeSet, Target};
use crate::scenario::{Length, Share};

/// What an effect does to the cluster while it lasts.
#[derive(Clone)]
pub(crate) enum Disruption {
    /// Nodes are out of service.
    Out(Arc<NodeSet>, Condition),
    /// The store of this index is cut off, by a failure or for maintenance.
    StoreOut(usize, Condition),
    /// A domain keeps only this share of its rating.
    Derate(Facility, f64),
    /// The supply (a power or cooling domain) of this index loses this many of its units.
    Units(usize, u32),
    /// The GPUs of these `numbers` have failed on a node, which stays in service. Numbers past its last begin again at 0.
    Gpus {
        node: NodeId,
        numbers: Range<u32>,
        takes_busy_first: bool,
    },
    Slow(SlowFault),
    /// The job of this id crashes, if it is running.
    JobFault(Arc<str>),
}

/// A fault that leaves GPUs in service, but slow.
#[derive(Clone, Copy)]
pub(crate) struct SlowFault {
    pub node: NodeId,
    /// The number of the slow GPU, or `None` if all of the node's are slow.
    pub gpu: Option<u32>,
    /// The share of their speed that the GPUs keep.
    pub speed: f64,
    /// The time after which the fault is found, and its node is out of service until the effect ends.
    pub found_after: Option<Time>,
}

/// When an effect happens.
#[derive(Clone, Copy)]
pub(crate) enum Timing {
    /// At times that the scenario gives.
    Fixed {
        at: Time,
        /// `None` for an effect that never ends.
        length: Option<Time>,
        /// The time from one beginning to the next. `None` for an effect that happens once.
        every: Option<Time>,
        /// For maintenance: how long before each beginning the maintenance is announced.
        notice: Option<Time>,
        /// Whether the nodes take no new job at all from the announcement on.
        cordons: bool,
    },
    /// At random times, drawn from the calendar's hazard of this index.
    Random(usize),
}

/// One disruption, and when it happens.
#[derive(Clone)]
pub(crate) struct Effect {
    pub disruption: Disruption,
    pub timing: Timing,
    /// The name of the table that declared the effect, as an index into the calendar's names.
    pub source: u32,
    /// The name of the effect's target, as an index into the calendar's names.
    pub place: u32,
}

impl Effect {
    /// The facility at which the effect can slow jobs, if it is of a kind that does.
    pub fn slowed_facility(&self) -> Option<Facility> {
        match self.disruption {
            Disruption::Slow(fault) => Some(Facility::Node(fault.node)),
            Disruption::Derate(facility, _) => Some(facility),
            Disruption::Units(supply, _) => Some(Facility::Supply(supply as u32)),
            Disruption::StoreOut(store, _) => Some(Facility::Store(store as u32)),
            Disruption::Out(..) | Disruption::Gpus { .. } | Disruption::JobFault(_) => None,
        }
    }
}

/// A random process of failure and repair, from one `[failures]` table.
pub(crate) struct Hazard {
    pub name: String,
    /// The mean time for which one target stays up.
    pub mtbf: Time,
    pub repair: Length,
    /// The time from a fault to the beginning of its repair.
    pub detection: Time,
}

/// The shares of a domain's rating that its derates may leave.
#[derive(Clone, Copy)]
pub(crate) struct DerateBounds {
    /// The share that the deepest single derate leaves.
    pub deepest: f64,
    /// A lower bound on the share that is left if all derates and losses of units coincide.
    pub combined: f64,
}

/// A calendar that is still being read from the scenario.
#[derive(Default)]
pub(super) struct CalendarBuilder {
    pub effects: Vec<Effect>,
    pub hazards: Vec<Hazard>,
    pub job_hazards: Vec<(u32, Time)>,
    pub names: IndexSet<Box<str>, FxBuildHasher>,
    pub derates: FxHashMap<Facility, DerateBounds>,
    /// How many GPUs of each node the events so far take, so that events which overlap take different ones.
    pub struck_gpus: FxHashMap<NodeId, u32>,
    /// The run is known to last at least this long.
    horizon: Time,
    /// About how many events the effects so far give up to the horizon.
    expected_events: u64,
}

impl Timing {
    pub fn once(at: Time, length: Option<Time>) -> Self {
        Self::Fixed { at, length, every: None, notice: None, cordons: false }
    }
}

impl Disruption {
    /// The disruptions that take a target's nodes and stores out of service.
    pub fn outages(target: Target, condition: Condition) -> impl Iterator<Item = Self> {
        let nodes = (target.nodes.len() > 0).then(|| Self::Out(Arc::new(target.nodes), condition));
        nodes.into_iter().chain(target.stores.into_iter().map(move |store| Self::StoreOut(store, condition)))
    }
}

impl SlowFault {
    /// The fault of a whole node, with the keys `to` and `detect` of an event or of `[failures]`.
    pub fn new(node: NodeId, to: Option<Share>, detect: Option<Time>) -> Result<Self> {
        match to {
            Some(Share(speed)) if speed > 0.0 => Ok(Self { node, gpu: None, speed, found_after: detect }),
            _ => Err(Error::new("a slow GPU keeps some share of its speed, above 0")
                .help("write it as in to = 0.5")
                .under(&["to"])),
        }
    }
}

impl Hazard {
    /// About the time from one failure to the next.
    pub(super) fn cycle(&self) -> Time {
        let (Length::Fixed(repair)
        | Length::Exponential { mean: repair }
        | Length::LogNormal { p95: repair, .. }) = self.repair;
        self.mtbf + self.detection + repair
    }
}

impl DerateBounds {
    /// The bounds of a domain that is never derated.
    pub const NONE: Self = Self { deepest: 1.0, combined: 1.0 };
}

impl CalendarBuilder {
    pub fn new(horizon: Time) -> Self {
        Self { horizon, ..Self::default() }
    }

    /// Adds an effect of the table called `source` on the target called `place`. Fails if the run would then have too
    /// many events.
    pub fn add(
        &mut self,
        cluster: &Cluster,
        source: &str,
        place: &str,
        disruption: Disruption,
        timing: Timing,
    ) -> Result<()> {
        let horizon = self.horizon;
        let repeats = match timing {
            Timing::Fixed { at, every, .. } => {
                every.map_or(0, |every| horizon.saturating_sub(at).millis() / every.millis())
            }
            Timing::Random(hazard) => horizon.millis() / self.hazards[hazard].cycle().millis(),
        };
        self.expected_events += 1 + repeats;
        let key = if let Timing::Random(_) = timing { "mtbf" } else { "every" };
        limits::EVENTS.check(self.expected_events).map_err(|error| error.under(&[key]))?;
        match disruption {
            Disruption::Derate(facility, to) => {
                let bounds = self.derates.entry(facility).or_insert(DerateBounds::NONE);
                bounds.deepest = bounds.deepest.min(to);
                bounds.combined *= to;
            }
            Disruption::Units(supply, _) => {
                let last_unit = cluster.plant.supplies[supply]
                    .units
                    .map_or(1.0, |units| units.remaining_share(units.count - 1));
                let facility = Facility::Supply(supply as u32);
                self.derates.entry(facility).or_insert(DerateBounds::NONE).combined *= last_unit;
            }
            _ => {}
        }
        let [source, place] = [source, place].map(|name| {
            self.names.get_index_of(name).unwrap_or_else(|| self.names.insert_full(name.into()).0) as u32
        });
        self.effects.push(Effect { disruption, timing, source, place });
        Ok(())
    }

    /// Adds the effects that take a target's nodes and stores out of service.
    pub fn add_outage(
        &mut self,
        cluster: &Cluster,
        source: &str,
        place: &str,
        target: Target,
        condition: Condition,
        timing: Timing,
    ) -> Result<()> {
        Disruption::outages(target, condition)
            .try_for_each(|disruption| self.add(cluster, source, place, disruption, timing))
    }
}
