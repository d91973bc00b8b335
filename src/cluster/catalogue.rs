//! GPU models: the built-in figures, and a scenario's own.

use indexmap::IndexMap;

use crate::error::{Error, Result};
use crate::scenario::GpuTable;
use crate::units::{Bytes, Power};

/// Name; TDP, idle draw and lowest cap in watts; memory in GB. docs/scenarios.md says how far to trust each.
const BUILT_IN: [(&str, f64, f64, Option<f64>, u64); 11] = [
    ("V100", 300.0, 40.0, Some(150.0), 32),
    ("T4", 70.0, 14.0, Some(60.0), 16),
    ("A10", 150.0, 17.0, Some(100.0), 24),
    ("A100", 400.0, 60.0, Some(100.0), 80),
    ("L40S", 350.0, 23.0, Some(100.0), 48),
    ("H100", 700.0, 72.0, Some(200.0), 80),
    ("H200", 700.0, 78.0, Some(200.0), 141),
    ("B200", 1000.0, 140.0, Some(200.0), 180),
    ("GB200", 1200.0, 165.0, Some(200.0), 186),
    ("GB300", 1400.0, 230.0, Some(200.0), 288),
    ("MI300X", 750.0, 140.0, None, 192),
];

/// What a node draws besides its GPUs, in watts for each GPU: the vendor's rating of the node, less its GPUs' TDP.
const BASE_POWER: [(&str, f64); 4] = [("A100", 412.5), ("H100", 575.0), ("B200", 787.5), ("GB200", 467.5)];

/// A model that is in no catalogue has a name and nothing else.
#[derive(Clone, Debug, Default)]
pub(crate) struct GpuModel {
    pub name: String,
    pub tdp: Option<Power>,
    pub idle: Option<Power>,
    pub min_power: Option<Power>,
    pub memory: Option<Bytes>,
    /// For each GPU.
    pub base_power: Option<Power>,
}

impl GpuModel {
    /// Letter case does not tell models apart.
    pub(super) fn named(name: &str, tables: &IndexMap<String, GpuTable>) -> Result<Self> {
        let mut model = match BUILT_IN.iter().find(|entry| entry.0.eq_ignore_ascii_case(name)) {
            Some(&(name, tdp, idle, min_power, gigabytes)) => Self {
                name: name.to_owned(),
                tdp: Some(Power(tdp)),
                idle: Some(Power(idle)),
                min_power: min_power.map(Power),
                memory: Some(Bytes(gigabytes * 1_000_000_000)),
                base_power: BASE_POWER.iter().find(|entry| entry.0 == name).map(|entry| Power(entry.1)),
            },
            None => Self { name: name.to_owned(), ..Self::default() },
        };
        for (written, table) in tables.iter().filter(|(written, _)| written.eq_ignore_ascii_case(name)) {
            model.tdp = table.tdp.or(model.tdp);
            model.idle = table.idle.or(model.idle);
            model.min_power = table.min_power.or(model.min_power);
            model.memory = table.memory.or(model.memory);
            model.check().map_err(|error| error.under(&["gpus", written]))?;
        }
        model.min_power = model.min_power.or(model.idle);
        Ok(model)
    }

    pub fn is_built_in(name: &str) -> bool {
        BUILT_IN.iter().any(|entry| entry.0.eq_ignore_ascii_case(name))
    }

    /// Watts from idle to TDP.
    pub fn range(&self) -> Option<f64> {
        Some(self.tdp?.0 - self.idle?.0)
    }

    /// The lowest cap, as a share of that range.
    pub fn floor(&self) -> f64 {
        match (self.min_power, self.idle, self.range()) {
            (Some(Power(least)), Some(Power(idle)), Some(range)) if least > idle => (least - idle) / range,
            _ => 0.0,
        }
    }

    fn check(&self) -> Result<()> {
        for (key, power) in [("idle", self.idle), ("min_power", self.min_power)] {
            if let (Some(power), Some(tdp)) = (power, self.tdp)
                && power > tdp
            {
                return Err(Error::new(format!("{key}, at {power}, is above the tdp of {tdp}"))
                    .help(format!("lower {key}, or raise tdp")));
            }
        }
        Ok(())
    }
}
