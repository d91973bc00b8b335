//! Parses Kubernetes quantities, and knows the names of the resources that stand for GPUs.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::base::error::{Error, Result};
use crate::base::slurm::MigProfile;
use crate::base::units::{Bytes, Cpus, parse_number};
use crate::base::wording::quoted;
use crate::import::documents::{entries, text};
use crate::import::names::is_listed;

pub(super) const NVIDIA_GPU: &str = "nvidia.com/gpu";
pub(super) const SHARED_GPU: &str = "nvidia.com/gpu.shared";
/// Dynamic Resource Allocation has no resource names, so its devices get names that begin with this.
pub(super) const DRA: &str = "dra/";
pub(super) const DRA_GPU: &str = "dra/gpu";
/// The resources of GPUs that are not called `VENDOR/gpu`.
const OTHER_GPUS: &str = "nvidia.com/gpu.shared alpha.kubernetes.io/nvidia-gpu alibabacloud.com/gpu-count \
    aliyun.com/gpu-count gpu.intel.com/i915 gpu.intel.com/xe habana.ai/gaudi";

/// These say how much of each of its GPUs a container takes. The first three are HAMi's.
pub(super) const GPU_MEMORY: &str = "nvidia.com/gpumem";
pub(super) const GPU_MEMORY_PERCENT: &str = "nvidia.com/gpumem-percentage";
pub(super) const GPU_CORES: &str = "nvidia.com/gpucores";
pub(super) const GPU_MILLI: &str = "alibabacloud.com/gpu-milli";
pub(super) const GPU_PARTS: [&str; 4] = [GPU_MEMORY, GPU_MEMORY_PERCENT, GPU_CORES, GPU_MILLI];

/// Whether a resource counts GPUs, time slices of them or MIG instances.
pub(super) fn is_gpu(resource: &str) -> bool {
    resource.ends_with("/gpu") || is_listed(OTHER_GPUS, resource) || mig_profile(resource).is_some()
}

/// Returns the profile of a resource such as `nvidia.com/mig-3g.40gb`.
pub(super) fn mig_profile(resource: &str) -> Option<MigProfile> {
    let profile = resource.strip_prefix("nvidia.com/mig-").or_else(|| resource.strip_prefix("dra/mig-"))?;
    MigProfile::in_type(profile).filter(|profile| profile.slices > 0)
}

/// Parses a quantity such as `8`, `500m` or `64Gi`.
pub(super) fn quantity(value: &Value) -> Result<f64> {
    let text = text(value).unwrap_or_default();
    let (number, suffix) = text.split_at(text.trim_end_matches(char::is_alphabetic).len());
    let power = |prefix: &str| {
        ["K", "M", "G", "T", "P", "E"].iter().position(|known| *known == prefix).map(|index| index as u32 + 1)
    };
    let scale = match (suffix, suffix.strip_suffix('i')) {
        ("", _) => Some(1.0),
        ("n", _) => Some(1e-9),
        ("u", _) => Some(1e-6),
        ("m", _) => Some(1e-3),
        ("k", _) => Some(1e3),
        (_, Some(prefix)) => power(prefix).map(|power| 1024_u64.pow(power) as f64),
        (_, None) => power(suffix).map(|power| 1000_u64.pow(power) as f64),
    };
    let amount = parse_number(number).ok().zip(scale).map(|(number, scale)| number * scale);
    amount.ok_or_else(|| {
        Error::new(format!("{} is not a quantity", quoted(&text))).help("write it as in 8, 500m or 64Gi")
    })
}

/// No amount counts as more than this, which is a petabyte of memory.
pub(super) const LARGEST_AMOUNT: f64 = 1e15;

/// An amount of each of some resources. As in Kubernetes, they are exact to a thousandth.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub(super) struct Amounts(BTreeMap<String, u64>);

impl Amounts {
    /// Parses a map of resource names to quantities, such as `status.allocatable`.
    pub fn parse(map: &Value) -> Result<Self> {
        let mut amounts = Self::default();
        for (name, amount) in entries(map) {
            amounts.set(name, quantity(amount).map_err(|error| error.under(&[name]))?);
        }
        Ok(amounts)
    }

    pub fn get(&self, resource: &str) -> f64 {
        self.0.get(resource).map_or(0.0, |&thousandths| thousandths as f64 / 1000.0)
    }

    /// Whether the resource is listed, if only with 0.
    pub fn has(&self, resource: &str) -> bool {
        self.0.contains_key(resource)
    }

    pub fn set(&mut self, resource: &str, amount: f64) {
        self.0.insert(resource.to_owned(), (amount.min(LARGEST_AMOUNT) * 1000.0).round() as u64);
    }

    pub fn add(&mut self, resource: &str, amount: f64) {
        self.set(resource, self.get(resource) + amount);
    }

    /// Returns the resources whose amount is above 0.
    pub fn iter(&self) -> impl Iterator<Item = (&str, f64)> {
        self.0
            .iter()
            .filter(|(_, amount)| **amount > 0)
            .map(|(name, &it)| (name.as_str(), it as f64 / 1000.0))
    }

    pub fn gpus(&self) -> impl Iterator<Item = (&str, f64)> {
        self.iter().filter(|(name, _)| is_gpu(name))
    }

    pub fn add_times(&mut self, other: &Self, times: f64) {
        for (name, amount) in other.iter() {
            self.add(name, amount * times);
        }
    }

    /// Raises each amount to that of `other`.
    pub fn raise_to(&mut self, other: &Self) {
        for (name, amount) in other.iter() {
            self.set(name, self.get(name).max(amount));
        }
    }

    /// Takes from `defaults` each resource that is not listed.
    pub fn fill_from(&mut self, defaults: &Self) {
        for (name, &amount) in &defaults.0 {
            if !self.has(name) {
                self.0.insert(name.clone(), amount);
            }
        }
    }
}

/// Returns `None` for an amount of 0, which a scenario leaves out.
pub(super) fn cpus(amount: f64) -> Option<Cpus> {
    (amount > 0.0).then(|| Cpus((amount * 1000.0).round() as u64))
}

pub(super) fn bytes(amount: f64) -> Option<Bytes> {
    (amount > 0.0).then(|| Bytes(amount.round() as u64))
}
