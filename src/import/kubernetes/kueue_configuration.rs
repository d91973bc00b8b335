//! Reads Kueue's Configuration: fair sharing, waitForPodsReady, and how requests are charged to quotas.

use jiff::SignedDuration;
use serde_json::Value;
use toml::Table;

use super::facts::{Charging, Facts, Transformation};
use super::object::Object;
use super::objects::Catalog;
use super::resources::{Amounts, DRA, DRA_GPU, is_gpu};
use super::unsimulated::{is_off, note, note_fields};
use crate::base::error::{Error, Result};
use crate::base::units::Time;
use crate::base::wording::quoted;
use crate::import::cluster::ImportedCluster;
use crate::import::documents::{entries, integer, is_true, items, name, text};
use crate::import::names::is_listed;

/// From this minor version on, waitForPodsReady is on unless a feature gate turns it off.
const WAITS_BY_DEFAULT: u32 = 19;
const DEFAULT_STRATEGIES: [&str; 2] = ["LessThanOrEqualToFinalShare", "LessThanInitialShare"];
/// These gates change no decision, or are simulated, or only allow a field that is judged where it is used.
const HARMLESS_GATES: &str = "DisableWaitForPodsReady LocalQueueMetrics Visibility* QueueVisibility MultiKueue* \
    ObjectRetentionPolicies CustomMetricLabels TLSOptions ManagedJobsNamespaceSelector* ProvisioningACC PartialAdmission \
    AdmissionFairSharing ElasticJobs* DynamicResourceAllocation KueueDRA* ConfigurableResourceTransformations \
    WorkloadResourceRequestsSummary WorkloadRequestUseMergePatch SanitizePodSets TASMultiLayerTopology";
/// The simulation has these gates on.
const GATES_ON: &str = "TopologyAwareScheduling LendingLimit FlavorFungibility HierarchicalCohorts \
    PrioritySortingWithinCohort LocalQueueDefaulting MultiplePreemptions TASProfileMixed";
/// The simulation has these gates off.
const GATES_OFF: &str = "TASBalancedPlacement TASProfileLeastFreeCapacity TASProfileMostFreeCapacity \
    FlavorFungibilityImplicitPreferenceDefault ConcurrentAdmission";

/// Reads one of Go's durations, such as `1h30m`.
fn duration(map: &Value, key: &str) -> Result<Option<Time>> {
    let Some(written) = name(&map[key]) else { return Ok(None) };
    let parsed = if written == "0" { Some(SignedDuration::ZERO) } else { written.parse().ok() };
    let time = parsed.and_then(|it| Time::from_duration(it.try_into().ok()?).ok()).map(Some);
    time.ok_or_else(|| {
        Error::new(format!("{} is not a time", quoted(&written))).help("write it as in 30m").under(&[key])
    })
}

/// Adds the settings to `[kueue]`, or the defaults of Kueue's version if no file has them.
pub(super) fn add(catalog: &Catalog, facts: &mut Facts, cluster: &mut ImportedCluster) -> Result<()> {
    let configuration = catalog.with_kind("Configuration").last();
    // v1beta2 came with Kueue 0.15, and `kubectl` prints the newest version that a cluster serves.
    let is_old = configuration
        .into_iter()
        .chain(catalog.with_kind("ClusterQueue"))
        .next()
        .is_some_and(Object::is_v1beta1);
    let waits_by_default = catalog.kueue_version.map_or(!is_old, |version| version >= WAITS_BY_DEFAULT);
    let mut waiting = Table::from_iter((!waits_by_default).then(|| ("enable".to_owned(), false.into())));
    if let Some(object) = configuration {
        let mut read = || {
            add_fair_sharing(object, cluster);
            judge_fields(&object.value, cluster);
            facts.charging = charging(&object.value["resources"], facts, cluster)?;
            wait_for_pods_ready(object).map_err(|error| error.under(&["waitForPodsReady"]))
        };
        match read().map_err(|error| object.locate(error))? {
            Some(table) => waiting = table,
            None if catalog.kueue_version.is_none() && !is_old => {
                note(&mut cluster.not_simulated, "Kueue's version", "")
            }
            None => {}
        }
    }
    if !waiting.is_empty() {
        cluster.kueue.insert("waitForPodsReady".to_owned(), waiting.into());
    }
    Ok(())
}

fn judge_fields(configuration: &Value, cluster: &mut ImportedCluster) {
    let omissions = &mut cluster.not_simulated;
    note_fields(omissions, "Configuration", configuration, "");
    for part in ["waitForPodsReady", "fairSharing", "resources"] {
        note_fields(omissions, &format!("Configuration.{part}"), &configuration[part], "");
    }
    for (gate, is_on) in entries(&configuration["featureGates"]) {
        if !is_listed(HARMLESS_GATES, gate)
            && !is_listed(if is_true(is_on) { GATES_ON } else { GATES_OFF }, gate)
        {
            note(omissions, &format!("feature gate {gate}"), "");
        }
    }
}

fn add_fair_sharing(configuration: &Object, cluster: &mut ImportedCluster) {
    let sharing = &configuration.value["fairSharing"];
    if !if configuration.is_v1beta1() { is_true(&sharing["enable"]) } else { sharing.is_object() } {
        return;
    }
    cluster.kueue.insert("fairSharing".to_owned(), true.into());
    let strategies = Vec::from_iter(items(&sharing["preemptionStrategies"]).filter_map(text));
    if strategies.iter().any(|strategy| strategy == "ReclaimOnly") {
        note(&mut cluster.not_simulated, "ReclaimOnly", "");
    } else if !strategies.is_empty() && strategies != DEFAULT_STRATEGIES {
        cluster.kueue.insert("preemptionStrategies".to_owned(), strategies.into());
    }
}

/// Returns `[kueue.waitForPodsReady]`, or `None` if the configuration leaves it to the default of Kueue's version.
fn wait_for_pods_ready(configuration: &Object) -> Result<Option<Table>> {
    let (waiting, is_old) = (&configuration.value["waitForPodsReady"], configuration.is_v1beta1());
    let is_gated_off = is_true(&configuration.value["featureGates"]["DisableWaitForPodsReady"]);
    if !waiting.is_object() && !is_gated_off {
        return Ok(None);
    }
    if is_gated_off || (is_old && !is_true(&waiting["enable"])) {
        return Ok(Some(Table::from_iter([("enable".to_owned(), false.into())])));
    }
    let mut table = Table::new();
    // v1beta1 has other defaults: five minutes, no limit on recovery, and no admission meanwhile.
    for (key, old_default) in [("timeout", Time::from_millis(300_000)), ("recoveryTimeout", Time::ZERO)] {
        let time = duration(waiting, key)?.or(is_old.then_some(old_default));
        table.extend(time.map(|time| (key.to_owned(), time.exact().into())));
    }
    if waiting["blockAdmission"].as_bool().unwrap_or(is_old) {
        table.insert("blockAdmission".to_owned(), true.into());
    }
    let strategy = &waiting["requeuingStrategy"];
    table.extend(
        name(&strategy["timestamp"])
            .filter(|it| it != "Eviction")
            .map(|it| ("timestamp".to_owned(), it.into())),
    );
    for key in ["backoffLimitCount", "backoffBaseSeconds", "backoffMaxSeconds"] {
        table.extend(integer::<u32>(strategy, key)?.map(|number| (key.to_owned(), number.into())));
    }
    Ok(Some(table))
}

fn charging(resources: &Value, facts: &Facts, cluster: &mut ImportedCluster) -> Result<Charging> {
    let mut charging = Charging {
        excluded_prefixes: items(&resources["excludeResourcePrefixes"]).filter_map(name).collect(),
        ignores_undeclared: resources["quotaCheckStrategy"] == "IgnoreUndeclared",
        ..Charging::default()
    };
    for rule in items(&resources["transformations"]) {
        let (input, outputs) = (text(&rule["input"]).unwrap_or_default(), Amounts::parse(&rule["outputs"])?);
        if outputs.iter().any(|(name, _)| is_gpu(name) || ["cpu", "memory"].contains(&name)) {
            note(&mut cluster.not_simulated, "Configuration.resources.transformations", &input);
        }
        let (multiply_by, replaces_input) = (name(&rule["multiplyBy"]), rule["strategy"] == "Replace");
        charging.transformations.push(Transformation { input, multiply_by, outputs, replaces_input });
    }
    for mapping in items(&resources["deviceClassMappings"]) {
        let quota_name = text(&mapping["name"]).unwrap_or_default();
        if !is_off(&mapping["sources"]) {
            note(&mut cluster.not_simulated, "Configuration.deviceClassMappings.sources", &quota_name);
            charging.excluded_prefixes.extend([quota_name, DRA.to_owned()]);
            continue;
        }
        for class in items(&mapping["deviceClassNames"]).filter_map(text) {
            // Several classes of GPUs may have a name each, and all are GPUs here.
            let own = if facts.defaults.is_gpu_class(&class) {
                format!("{DRA_GPU}/{class}")
            } else {
                format!("{DRA}{class}")
            };
            charging.device_names.insert(own, quota_name.clone());
        }
    }
    Ok(charging)
}
