//! GPU models: the built-in figures, and a scenario's own.

use indexmap::IndexMap;

use crate::base::error::{Error, Result};
use crate::base::gpu_name::GpuName;
use crate::base::units::{Bytes, Power};
use crate::llm::Generation::{Ampere, Blackwell, Hopper};
use crate::llm::{DataSheet, Generation};
use crate::scenario::GpuTable;

/// A row of the catalogue. Powers are in watts. docs/scenarios.md says where each figure comes from, and how far to
/// trust it.
struct CatalogueRow {
    name: &'static str,
    gigabytes: u64,
    tdp: f64,
    idle: f64,
    /// The lowest power cap that can be set, or 0 if it is not known.
    lowest_cap: f64,
    /// What a node draws besides its GPUs, for each GPU.
    base_power: f64,
    /// Indexed by `WorkKind`: the speed, as a multiple of an H100's.
    speeds: [f64; 2],
    sheet: DataSheet,
}

/// Lets each row of the catalogue fit on a line.
const fn row(
    name: &'static str,
    gigabytes: u64,
    [tdp, idle, lowest_cap, base_power]: [f64; 4],
    speeds: [f64; 2],
    sheet: DataSheet,
) -> CatalogueRow {
    CatalogueRow { name, gigabytes, tdp, idle, lowest_cap, base_power, speeds, sheet }
}

/// A data sheet, from TFLOPS with 16, 8 and 4 bits, and from the GB/s of memory, link and network.
const fn sheet(
    generation: Generation,
    [bf16, fp8, fp4]: [f64; 3],
    [memory, link, network]: [f64; 3],
) -> DataSheet {
    DataSheet {
        generation,
        flops: [bf16 * 1e12, fp8 * 1e12, fp4 * 1e12],
        memory: 0.0,
        memory_bandwidth: memory * 1e9,
        offload_memory: 0.0,
        link: link * 1e9,
        link_domain: 8,
        network: network * 1e9,
    }
}

/// The data sheet of a GPU in an NVL72 rack, which shares the 480 GB of a Grace CPU with one other.
const fn in_nvl72(sheet: DataSheet) -> DataSheet {
    DataSheet { link_domain: 72, offload_memory: 240e9, ..sheet }
}

/// The base power of a PCIe card, which is assumed to be a quarter of a two-socket server that draws 1 kW.
const PCIE_BASE_POWER: f64 = 250.0;

/// The built-in GPU models. Where rows share a name, the first is meant unless the stated memory picks another.
#[rustfmt::skip]
const CATALOGUE: [CatalogueRow; 18] = [
    row("V100", 32, [300.0, 40.0, 150.0, 137.5], [0.13, 0.27], sheet(Ampere, [125.0, 0.0, 0.0], [900.0, 150.0, 6.25])),
    row("V100-PCIe", 32, [250.0, 35.0, 100.0, PCIE_BASE_POWER], [0.11, 0.27], sheet(Ampere, [112.0, 0.0, 0.0], [900.0, 16.0, 12.5])),
    row("T4", 16, [70.0, 14.0, 60.0, PCIE_BASE_POWER], [0.066, 0.096], sheet(Ampere, [65.0, 0.0, 0.0], [320.0, 16.0, 12.5])),
    row("A10", 24, [150.0, 17.0, 100.0, PCIE_BASE_POWER], [0.13, 0.18], sheet(Ampere, [125.0, 0.0, 0.0], [600.0, 32.0, 12.5])),
    row("A100", 80, [400.0, 60.0, 100.0, 412.5], [0.34, 0.65], sheet(Ampere, [312.0, 0.0, 0.0], [2039.0, 300.0, 25.0])),
    row("A100", 40, [400.0, 60.0, 100.0, 412.5], [0.34, 0.65], sheet(Ampere, [312.0, 0.0, 0.0], [1555.0, 300.0, 25.0])),
    row("A100-PCIe", 80, [300.0, 45.0, 150.0, PCIE_BASE_POWER], [0.32, 0.58], sheet(Ampere, [312.0, 0.0, 0.0], [1935.0, 32.0, 12.5])),
    row("A100-PCIe", 40, [250.0, 35.0, 150.0, PCIE_BASE_POWER], [0.32, 0.46], sheet(Ampere, [312.0, 0.0, 0.0], [1555.0, 32.0, 12.5])),
    row("L40S", 48, [350.0, 23.0, 100.0, PCIE_BASE_POWER], [0.37, 0.26], sheet(Hopper, [362.0, 733.0, 0.0], [864.0, 32.0, 12.5])),
    row("H100", 80, [700.0, 72.0, 200.0, 575.0], [1.0, 1.0], sheet(Hopper, [989.0, 1979.0, 0.0], [3350.0, 450.0, 50.0])),
    row("H100-PCIe", 80, [350.0, 50.0, 200.0, PCIE_BASE_POWER], [0.76, 0.6], sheet(Hopper, [756.0, 1513.0, 0.0], [2000.0, 64.0, 12.5])),
    row("H100-NVL", 94, [400.0, 60.0, 200.0, PCIE_BASE_POWER], [0.84, 1.2], sheet(Hopper, [835.0, 1671.0, 0.0], [3900.0, 64.0, 12.5])),
    row("H200", 141, [700.0, 78.0, 200.0, 575.0], [1.0, 1.4], sheet(Hopper, [989.0, 1979.0, 0.0], [4800.0, 450.0, 50.0])),
    row("H200-NVL", 141, [600.0, 70.0, 200.0, PCIE_BASE_POWER], [0.84, 1.4], sheet(Hopper, [835.0, 1671.0, 0.0], [4800.0, 64.0, 12.5])),
    row("B200", 180, [1000.0, 140.0, 200.0, 787.5], [2.2, 1.6], sheet(Blackwell, [2250.0, 4500.0, 9000.0], [8000.0, 900.0, 50.0])),
    row("GB200", 186, [1200.0, 165.0, 200.0, 467.5], [2.3, 1.6], in_nvl72(sheet(Blackwell, [2500.0, 5000.0, 10000.0], [8000.0, 900.0, 50.0]))),
    row("GB300", 288, [1400.0, 230.0, 200.0, 572.5], [2.3, 1.6], in_nvl72(sheet(Blackwell, [2500.0, 5000.0, 15000.0], [8000.0, 900.0, 100.0]))),
    row("MI300X", 192, [750.0, 140.0, 0.0, 575.0], [0.84, 1.0], sheet(Hopper, [1307.0, 2615.0, 0.0], [5300.0, 448.0, 50.0])),
];

fn look_up(name: &GpuName) -> Option<&'static CatalogueRow> {
    let mut parts = CATALOGUE.iter().filter(|part| part.name.eq_ignore_ascii_case(&name.part));
    parts.clone().find(|part| Some(part.gigabytes) == name.gigabytes).or_else(|| parts.next())
}

/// A GPU model, with the scenario's figures laid over the catalogue's. A figure that neither gives is `None`.
#[derive(Clone, Debug, Default)]
pub(crate) struct GpuModel {
    /// The name as the scenario writes it, or in the catalogue's letter case.
    pub name: String,
    /// The parsed name, with the catalogue's memory if the name states none.
    pub identity: Option<GpuName>,
    pub tdp: Option<Power>,
    pub idle: Option<Power>,
    /// The lowest power cap that can be set.
    pub min_power: Option<Power>,
    pub memory: Option<Bytes>,
    /// What a node draws besides its GPUs, for each GPU.
    pub base_power: Option<Power>,
    /// Indexed by `WorkKind`: the speed, as a multiple of an H100's.
    pub speeds: [Option<f64>; 2],
    pub sheet: DataSheet,
}

impl GpuModel {
    /// Looks a name up in the catalogue, and applies the scenario's `[gpus]` tables. Letter case is ignored.
    pub(super) fn named(name: &str, tables: &IndexMap<String, GpuTable>) -> Result<Self> {
        let identity = GpuName::parse(name);
        let stated_gigabytes = identity.as_ref().and_then(|identity| identity.gigabytes);
        let mut gpu_model = match identity.as_ref().and_then(look_up) {
            Some(part) => {
                let gigabytes = stated_gigabytes.unwrap_or(part.gigabytes);
                Self {
                    name: if part.name.eq_ignore_ascii_case(name) { part.name } else { name }.to_owned(),
                    identity: identity.map(|identity| GpuName { gigabytes: Some(gigabytes), ..identity }),
                    tdp: Some(Power(part.tdp)),
                    idle: Some(Power(part.idle)),
                    min_power: (part.lowest_cap > 0.0).then_some(Power(part.lowest_cap)),
                    memory: Some(Bytes(gigabytes * 1_000_000_000)),
                    base_power: Some(Power(part.base_power)),
                    speeds: part.speeds.map(Some),
                    sheet: part.sheet,
                }
            }
            None => Self { name: name.to_owned(), identity, ..Self::default() },
        };
        for (written, table) in gpu_model.tables(tables) {
            gpu_model.tdp = table.tdp.or(gpu_model.tdp);
            gpu_model.idle = table.idle.or(gpu_model.idle);
            gpu_model.min_power = table.min_power.or(gpu_model.min_power);
            for (speed, stated) in
                gpu_model.speeds.iter_mut().zip([table.speed.training, table.speed.inference])
            {
                *speed = stated.map(|factor| factor.0).or(*speed);
            }
            if stated_gigabytes.is_none() || written.eq_ignore_ascii_case(name) {
                gpu_model.memory = table.memory.or(gpu_model.memory);
            }
            gpu_model
                .sheet
                .apply(table)
                .and_then(|()| gpu_model.check())
                .map_err(|error| error.under(&["gpus", written]))?;
        }
        gpu_model.min_power = gpu_model.min_power.or(gpu_model.idle);
        gpu_model.sheet.memory = gpu_model.memory.map_or(0.0, |bytes| bytes.0 as f64);
        Ok(gpu_model)
    }

    /// The `[gpus]` tables that apply: those with the GPU model's full name, or else those of its part, such as
    /// `H100`.
    pub fn tables<'a>(&self, tables: &'a IndexMap<String, GpuTable>) -> Vec<(&'a String, &'a GpuTable)> {
        let called =
            |name: &str| Vec::from_iter(tables.iter().filter(|(key, _)| key.eq_ignore_ascii_case(name)));
        match (called(&self.name), &self.identity) {
            (own, Some(identity)) if own.is_empty() => called(&identity.part),
            (own, _) => own,
        }
    }

    /// The memory that a model's name states, or else the catalogue's.
    pub fn built_in_memory(name: &str) -> Option<Bytes> {
        let identity = GpuName::parse(name)?;
        let gigabytes = identity.gigabytes.or_else(|| Some(look_up(&identity)?.gigabytes))?;
        Some(Bytes(gigabytes * 1_000_000_000))
    }

    /// The names in the catalogue, oldest model first.
    pub fn built_in_names() -> impl Iterator<Item = &'static str> {
        itertools::Itertools::unique(CATALOGUE.iter().map(|part| part.name))
    }

    pub fn is_built_in(name: &str) -> bool {
        GpuName::parse(name).is_some_and(|name| look_up(&name).is_some())
    }

    /// The watts from idle to TDP.
    pub fn range(&self) -> Option<f64> {
        Some(self.tdp?.0 - self.idle?.0)
    }

    /// The lowest power cap, as a share of the range from idle to TDP.
    pub fn lowest_cap(&self) -> f64 {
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
