//! The settings of `[scheduler]`, with their defaults.

use super::ResearchOptions;
use crate::base::error::{Error, Result};
use crate::base::limits;
use crate::base::units::Time;
use crate::scenario::{
    Backfill, CoolingRule, Count, Order, Overrun, PowerRule, Relocation, SchedulerKind, SchedulerTable,
    Weights,
};

const WEEK: Time = Time::from_millis(7 * Time::DAY.millis());
const DEFAULT_DEPTH: u64 = 1000;
/// The weights of a scenario that has no `weights` table. A table that leaves a weight out sets it to 0.
const DEFAULT_WEIGHTS: Weights = Weights {
    age: Some(Count(1000)),
    fair_share: Some(Count(10_000)),
    size: Some(Count(1000)),
    priority: Some(Count(10_000)),
};

/// The `[scheduler]` table, checked and with every default filled in.
#[derive(Clone, Copy)]
pub(crate) struct SchedulerConfig {
    pub kind: SchedulerKind,
    pub order: Order,
    /// The time in which past usage loses half its weight in fair share. 0 turns decay off.
    pub half_life: Time,
    pub factors: Factors,
    pub backfill: Backfill,
    /// How many jobs of a queue one scheduling cycle may leave waiting before it moves on.
    pub depth: u64,
    /// The least time between two scheduling cycles.
    pub interval: Time,
    /// Whether a waiting job may evict running ones.
    pub preempts: bool,
    /// Whether a job is ended when it reaches its time limit.
    pub kills: bool,
    pub power: PowerRule,
    pub cooling: CoolingRule,
    /// Whether running jobs are moved to get away from throttling.
    pub moves_throttled: bool,
    /// Whether running jobs are moved to make room for a waiting one.
    pub defragments: bool,
    pub research: ResearchOptions,
}

/// The weight of each factor in the order `multifactor`, and the settings that shape the factors.
#[derive(Clone, Copy)]
pub(crate) struct Factors {
    pub age: f64,
    pub fair_share: f64,
    pub size: f64,
    pub priority: f64,
    /// The wait at which the age factor stops growing.
    pub max_age: Time,
    /// Whether the size factor favours small jobs, and not large ones.
    pub favors_small: bool,
}

impl SchedulerConfig {
    pub fn new(table: &SchedulerTable) -> Result<Self> {
        let kind = table.kind.unwrap_or_default();
        let config = Self {
            kind,
            order: table.order.unwrap_or_default(),
            half_life: table.half_life.unwrap_or(WEEK),
            factors: Factors::new(table).map_err(|error| error.under(&["weights"]))?,
            backfill: table.backfill.unwrap_or_default(),
            depth: table.depth.map_or(DEFAULT_DEPTH, |Count(depth)| depth),
            interval: table.interval.unwrap_or_default(),
            preempts: table.preemption.unwrap_or(false),
            kills: table.overrun.map_or(kind == SchedulerKind::Slurm, |overrun| overrun == Overrun::Kill),
            power: table.power.unwrap_or_default(),
            cooling: table.cooling.unwrap_or_default(),
            moves_throttled: table.relocate.contains(&Relocation::Throttled),
            defragments: table.relocate.contains(&Relocation::Defragment),
            research: ResearchOptions::new(kind, &table.options)
                .map_err(|error| error.under(&["options"]))?,
        };
        if config.depth == 0 {
            return Err(Error::new("this must be at least 1").under(&["depth"]));
        }
        if config.factors.max_age == Time::ZERO {
            return Err(Error::new("this must be above 0").under(&["max_age"]));
        }
        if kind == SchedulerKind::Builtin {
            return Ok(config);
        } else if kind.is_research() {
            return Ok(config.without_builtin_settings());
        }
        let builtin_keys = [
            ("order", table.order.is_some()),
            ("half_life", table.half_life.is_some()),
            ("weights", table.weights.is_some()),
            ("max_age", table.max_age.is_some()),
            ("favor_small", table.favor_small.is_some()),
            ("backfill", table.backfill.is_some()),
            ("depth", table.depth.is_some()),
            ("interval", table.interval.is_some()),
            ("preemption", table.preemption.is_some()),
        ];
        match builtin_keys.into_iter().find(|&(_, is_set)| is_set) {
            Some((key, _)) => {
                Err(Error::new("this is a setting of the built-in scheduler, and the scenario has another")
                    .help("set scheduler.kind = \"builtin\" too; the others' settings are under [slurm], [kueue] and [kube_scheduler]")
                    .under(&[key]))
            }
            None => Ok(config.without_builtin_settings()),
        }
    }

    /// The settings for a run with another scheduler, in which no warning may blame those of the built-in one.
    pub fn without_builtin_settings(self) -> Self {
        Self { order: Order::Fifo, backfill: Backfill::None, depth: u64::MAX, preempts: false, ..self }
    }

    /// Whether the order of waiting jobs changes as time passes.
    pub fn is_dynamic(&self) -> bool {
        matches!(self.order, Order::FairShare | Order::Multifactor)
    }
}

impl Factors {
    fn new(table: &SchedulerTable) -> Result<Self> {
        let weights = table.weights.unwrap_or(DEFAULT_WEIGHTS);
        let checked = |weight: Option<Count>| {
            let Count(weight) = weight.unwrap_or(Count(0));
            limits::WEIGHT.check(weight).map(|()| weight as f64)
        };
        Ok(Self {
            age: checked(weights.age)?,
            fair_share: checked(weights.fair_share)?,
            size: checked(weights.size)?,
            priority: checked(weights.priority)?,
            max_age: table.max_age.unwrap_or(WEEK),
            favors_small: table.favor_small.unwrap_or(false),
        })
    }
}
