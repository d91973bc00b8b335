//! Converts the `resourceGroups` of a ClusterQueue or a Cohort to a scenario's quotas, which count real GPUs.

use indexmap::IndexMap;
use itertools::Itertools;
use serde_json::Value;
use toml::Table;

use super::facts::Facts;
use super::object::Object;
use super::resources::{DRA_GPU, LARGEST_AMOUNT, is_gpu, mig_profile, quantity};
use super::units::{ANY_SPLIT, Unit};
use super::unsimulated::{note, note_fields};
use crate::base::error::{Error, Result};
use crate::base::limits;
use crate::base::units::Bytes;
use crate::import::documents::{items, name};
use crate::import::job::toml_number;
use crate::import::not_simulated::NotSimulated;

pub(super) const GPU: &str = "gpu";

#[derive(Clone, Copy)]
pub(super) struct Quota {
    pub nominal: f64,
    borrowing: Option<f64>,
    lending: Option<f64>,
}

/// Quotas by flavor, in Kueue's order, and then by the resource's name in the scenario.
pub(super) type Quotas = IndexMap<String, IndexMap<String, Quota>>;

impl Quota {
    const UNLIMITED: Self = Self { nominal: LARGEST_AMOUNT, borrowing: None, lending: None };

    /// Reads a quota whose units are each `scale` of the scenario's.
    fn parse(resource: &Value, scale: f64) -> Result<Self> {
        let amount = |key: &str| match &resource[key] {
            Value::Null => Ok(None),
            amount => {
                quantity(amount).map(|amount| Some(amount * scale)).map_err(|error| error.under(&[key]))
            }
        };
        let nominal = amount("nominalQuota")?.unwrap_or(0.0);
        Ok(Self { nominal, borrowing: amount("borrowingLimit")?, lending: amount("lendingLimit")? })
    }

    /// Whether Kueue would take this as the quota of a ClusterQueue.
    pub fn is_valid(self, has_cohort: bool) -> bool {
        self.lending.is_none_or(|lent| lent <= self.nominal)
            && (has_cohort || self.lending.or(self.borrowing).is_none())
    }

    fn plus(self, other: Self) -> Self {
        let lent = |quota: Self| quota.lending.unwrap_or(quota.nominal);
        Self {
            nominal: self.nominal + other.nominal,
            borrowing: self.borrowing.zip(other.borrowing).map(|(own, other)| own + other),
            lending: self.lending.or(other.lending).map(|_| lent(self) + lent(other)),
        }
    }

    fn to_table(self, resource: &str) -> Table {
        let value = |amount: f64| match resource {
            "memory" => Bytes(amount.min(LARGEST_AMOUNT).round() as u64).exact().into(),
            GPU | "cpu" => gpu_quota(amount),
            _ => toml_number(amount.min(LARGEST_AMOUNT)),
        };
        let keys = [
            ("nominalQuota", Some(self.nominal)),
            ("borrowingLimit", self.borrowing),
            ("lendingLimit", self.lending),
        ];
        keys.into_iter().filter_map(|(key, amount)| Some((key.to_owned(), value(amount?)))).collect()
    }
}

/// Rounds a number of GPUs up to a millionth, so that the shares which make up the quota still fit in it.
pub(super) fn gpu_quota(gpus: f64) -> toml::Value {
    toml_number(((gpus.min(limits::GPUS.most as f64) - 1e-9) * 1e6).ceil().max(0.0) / 1e6)
}

/// Returns the real GPUs in one unit of a resource on some nodes, or `None` if that differs among them or from pod to
/// pod.
pub(super) fn gpus_per_unit<'a>(resource: &str, units: impl Iterator<Item = &'a Unit>) -> Option<f64> {
    match units.dedup().at_most_one().ok()? {
        Some(Unit::Divisible { split, .. }) if *split != ANY_SPLIT => None,
        Some(unit) => Some(unit.gpus()),
        None => Some(mig_profile(resource).map_or(1.0, |profile| profile.slices as f64 / 7.0)),
    }
}

/// Returns a resource's name in the scenario, and how much of that one unit is. The size is `None` if it is not known.
fn convert(resource: &str, flavor: &str, facts: &Facts) -> (String, Option<f64>) {
    let is_dra_gpu =
        facts.charging.device_names.iter().any(|(own, name)| name == resource && own.starts_with(DRA_GPU));
    if is_dra_gpu || !is_gpu(resource) {
        return (if is_dra_gpu { GPU } else { resource }.to_owned(), Some(1.0));
    }
    let nodes =
        facts.nodes.values().filter(|node| facts.flavors.get(flavor).is_none_or(|flavor| flavor.has(node)));
    let mut units = nodes.filter_map(|node| node.offer.get(resource)).peekable();
    match mig_profile(resource) {
        Some(profile) if units.peek().is_none_or(|unit| matches!(unit, Unit::Mig(_))) => {
            (format!("mig-{}", profile.name()), Some(1.0))
        }
        _ => (GPU.to_owned(), gpus_per_unit(resource, units)),
    }
}

pub(super) fn read(object: &Object, facts: &Facts, omissions: &mut NotSimulated) -> Result<Quotas> {
    let mut quotas = Quotas::new();
    for flavor in items(&object.spec()["resourceGroups"]).flat_map(|group| items(&group["flavors"])) {
        let flavor_name = name(&flavor["name"]).ok_or_else(|| Error::new("a flavor has no name"))?;
        let own = quotas.entry(flavor_name.clone()).or_default();
        for resource in items(&flavor["resources"]) {
            note_fields(omissions, "quota", resource, &object.name);
            let written = name(&resource["name"]).ok_or_else(|| Error::new("a resource has no name"))?;
            let (name, scale) = convert(&written, &flavor_name, facts);
            if scale.is_none() {
                note(omissions, "Unlike GPU units", &object.name);
            }
            let is_output = facts.charging.transformations.iter().any(|rule| rule.outputs.has(&written));
            let quota = match facts.charging.ignores(&written) && !is_output {
                true => Quota::UNLIMITED,
                false => {
                    Quota::parse(resource, scale.unwrap_or(1.0)).map_err(|error| error.under(&[&written]))?
                }
            };
            own.entry(name).and_modify(|sum| *sum = sum.plus(quota)).or_insert(quota);
        }
    }
    if object.kind == "ClusterQueue" {
        allow_uncharged_gpus(&mut quotas, facts);
    }
    Ok(quotas)
}

/// A scenario rejects GPU jobs in a queue with no quota of GPUs. Where Kueue lets them pass, as when it charges them to
/// another resource, the flavors that have that resource get a quota with no limit.
fn allow_uncharged_gpus(quotas: &mut Quotas, facts: &Facts) {
    let charging = &facts.charging;
    let mut offered = facts.nodes.values().flat_map(|node| node.offer.keys()).dedup();
    if quotas.values().any(|own| own.contains_key(GPU))
        || !(charging.ignores_undeclared || offered.any(|it| charging.ignores(it)))
    {
        return;
    }
    let outputs = charging
        .transformations
        .iter()
        .filter(|rule| is_gpu(&rule.input))
        .flat_map(|rule| rule.outputs.iter());
    let covered = outputs
        .map(|(name, _)| name.to_owned())
        .find(|name| quotas.values().any(|own| own.contains_key(name)));
    let Some(beside) = covered.or_else(|| quotas.values().next()?.keys().next().cloned()) else { return };
    for own in quotas.values_mut().filter(|own| own.contains_key(&beside)) {
        own.insert(GPU.to_owned(), Quota::UNLIMITED);
    }
}

pub(super) fn to_table(quotas: &Quotas) -> Table {
    let of_flavor = |own: &IndexMap<String, Quota>| {
        Table::from_iter(
            own.iter().map(|(resource, quota)| (resource.clone(), quota.to_table(resource).into())),
        )
    };
    quotas.iter().map(|(flavor, own)| (flavor.clone(), of_flavor(own).into())).collect()
}
