//! Kubernetes' quantities, and the names under which it counts GPUs.

use serde_json::Value;

use crate::error::{Error, Result};
use crate::import::documents::{entries, text};
use crate::units::{Bytes, Cpus, parse_number};
use crate::wording::quoted;

const GPUS: [&str; 9] = [
    "nvidia.com/gpu",
    "nvidia.com/gpu.shared",
    "amd.com/gpu",
    "alpha.kubernetes.io/nvidia-gpu",
    "alibabacloud.com/gpu-count",
    "aliyun.com/gpu-count",
    "gpu.intel.com/i915",
    "gpu.intel.com/xe",
    "habana.ai/gaudi",
];

pub(super) fn quantity(value: &Value) -> Result<f64> {
    let text = text(value).unwrap_or_default();
    let (number, suffix) = text.split_at(text.trim_end_matches(char::is_alphabetic).len());
    let power = |prefix: &str| {
        ["K", "M", "G", "T", "P", "E"].iter().position(|known| *known == prefix).map(|index| index as u32 + 1)
    };
    let scale = match (suffix, suffix.strip_suffix('i')) {
        ("", _) => Some(1.0),
        ("m", _) => Some(1e-3),
        ("k", _) => Some(1e3),
        (_, Some(prefix)) => power(prefix).map(|power| 1024_u64.pow(power) as f64),
        (_, None) => power(suffix).map(|power| 1000_u64.pow(power) as f64),
    };
    let amount = parse_number(number)
        .ok()
        .zip(scale)
        .map(|(number, scale)| number * scale)
        .filter(|&amount| amount < 1e15);
    amount.ok_or_else(|| {
        Error::new(format!("{} is not a quantity", quoted(&text))).help("write it as in 8, 500m or 64Gi")
    })
}

/// The compute slices, out of 7, of a resource such as `nvidia.com/mig-3g.40gb`.
fn mig_slices(name: &str) -> Option<f64> {
    name.strip_prefix("nvidia.com/mig-")?.split_once("g.")?.0.parse::<u8>().ok().map(f64::from)
}

#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct Resources {
    pub gpus: f64,
    /// In sevenths of a GPU.
    pub slices: f64,
    pub cpus: f64,
    pub memory: f64,
}

impl Resources {
    pub fn is_known(name: &str) -> bool {
        GPUS.contains(&name) || mig_slices(name).is_some() || ["cpu", "memory"].contains(&name)
    }

    pub fn of(map: &Value) -> Result<Self> {
        entries(map).try_fold(Self::default(), |sum, (name, amount)| {
            Ok(sum.merged(Self::one(name, amount)?, |a, b| a + b))
        })
    }

    pub fn one(name: &str, amount: &Value) -> Result<Self> {
        let mut resources = Self::default();
        let (own, scale) = match (name, mig_slices(name)) {
            ("cpu", _) => (&mut resources.cpus, 1.0),
            ("memory", _) => (&mut resources.memory, 1.0),
            (_, Some(slices)) => (&mut resources.slices, slices),
            _ if GPUS.contains(&name) => (&mut resources.gpus, 1.0),
            _ => return Ok(resources),
        };
        *own = scale * quantity(amount).map_err(|error| error.under(&[name]))?;
        Ok(resources)
    }

    pub fn merged(self, other: Self, merge: impl Fn(f64, f64) -> f64) -> Self {
        let pairs = [
            (self.gpus, other.gpus),
            (self.slices, other.slices),
            (self.cpus, other.cpus),
            (self.memory, other.memory),
        ];
        let [gpus, slices, cpus, memory] = pairs.map(|(own, other)| merge(own, other));
        Self { gpus, slices, cpus, memory }
    }

    pub fn cpus(self) -> Option<Cpus> {
        (self.cpus > 0.0).then(|| Cpus((self.cpus * 1000.0).round() as u64))
    }

    pub fn memory(self) -> Option<Bytes> {
        (self.memory > 0.0).then(|| Bytes(self.memory.round() as u64))
    }
}
