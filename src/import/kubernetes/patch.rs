//! Turns a change of a scenario's key into one of Kueue's objects or kube-scheduler's configuration.

use serde_json::{Value, json};

use super::resources::is_gpu;
use crate::import::draft::Draft;
use crate::import::kind::Kind;
use crate::import::written::{Owner, WrittenSettings};
use crate::import::yaml_edit::{self, Step, block_lines, nested};
use crate::scenario::MergedScenario;
use crate::study::remedies::Adjustment;

const SCHEDULER: &str = "KubeSchedulerConfiguration";
const NEW_CONFIGURATION: &str =
    "apiVersion: kubescheduler.config.k8s.io/v1\nkind: KubeSchedulerConfiguration\n";
const USUAL_GPU: &str = "nvidia.com/gpu";

/// A new value for one field of an object.
pub(in crate::import) struct KubernetesEdit {
    owner: Owner,
    steps: Vec<Step>,
    value: Value,
}

fn keys(path: &str) -> Vec<Step> {
    path.split('.').map(|key| Step::Key(key.to_owned())).collect()
}

fn named(name: &str) -> Step {
    Step::Item { field: "name", name: name.to_owned(), is_default: false }
}

/// The name that a site's settings have for its GPUs, where the name follows `before` in a setting's path.
fn gpu_resource<'a>(names: impl Iterator<Item = &'a String>, before: &str) -> String {
    let mut resources = names.filter_map(|name| name.split_once(before)?.1.split(']').next());
    resources.find(|name| is_gpu(name)).unwrap_or(USUAL_GPU).to_owned()
}

impl KubernetesEdit {
    /// Returns `None` for a key that is not of Kubernetes. `written` is empty if only the scenario is known.
    pub fn new(
        Adjustment { key, value, lifts_limit }: &Adjustment,
        scenario: &MergedScenario,
        written: &WrittenSettings,
    ) -> Option<Self> {
        let queue = |name| Owner::of_kubernetes("ClusterQueue", name);
        let scoring = |profile: &str, last: Vec<Step>| {
            let (name, is_default) = (profile.to_owned(), profile == "default-scheduler");
            let profile = Step::Item { field: "schedulerName", name, is_default };
            let plugin = vec![named("NodeResourcesFit")];
            let steps = [
                keys("profiles"),
                vec![profile],
                keys("pluginConfig"),
                plugin,
                keys("args.scoringStrategy"),
                last,
            ];
            (Owner::of_kubernetes(SCHEDULER, ""), steps.concat())
        };
        let plain = value.parse::<u64>().map_or(json!(value), Value::from);
        let (owner, steps) = match Vec::from_iter(key.iter().map(String::as_str))[..] {
            ["kueue", "queues", name, "quotas", flavor, resource, field] => {
                let edit = Self::of_quota(queue(name), [flavor, resource, field], value, scenario, written)?;
                return Some(if *lifts_limit { Self { value: Value::Null, ..edit } } else { edit });
            }
            ["kueue", "queues", name, "cohortName"] => {
                let is_old =
                    written.value(&queue(name), "apiVersion").is_some_and(|it| it.ends_with("v1beta1"));
                (queue(name), keys(if is_old { "spec.cohort" } else { "spec.cohortName" }))
            }
            ["kueue", "queues", name, field @ ("reclaimWithinCohort" | "withinClusterQueue")] => {
                (queue(name), keys(&format!("spec.preemption.{field}")))
            }
            ["kueue", "queues", name, "whenCanBorrow"] => {
                (queue(name), keys("spec.flavorFungibility.whenCanBorrow"))
            }
            ["kueue", "queues", name, "queueingStrategy"] => (queue(name), keys("spec.queueingStrategy")),
            ["kube_scheduler", "profiles", profile, "scoringStrategy"] => scoring(profile, keys("type")),
            ["kube_scheduler", "profiles", profile, "resources", resource] => {
                let names = written.of_kind("Node").flat_map(|(_, settings)| settings.keys());
                let name = if resource == "gpu" {
                    gpu_resource(names, "status.allocatable.")
                } else {
                    resource.to_owned()
                };
                scoring(profile, [keys("resources"), vec![named(&name)], keys("weight")].concat())
            }
            _ => return None,
        };
        Some(Self { owner, steps, value: plain })
    }

    /// A scenario counts real GPUs, and a queue may count their time slices.
    fn of_quota(
        owner: Owner,
        [flavor, resource, field]: [&str; 3],
        value: &str,
        scenario: &MergedScenario,
        written: &WrittenSettings,
    ) -> Option<Self> {
        let in_flavor = format!("spec.resourceGroups.flavors[{flavor}].resources[");
        let names =
            written.owners.get(&owner).into_iter().flat_map(|settings| settings.values().map(|it| &it.name));
        let name = if resource == "gpu" { gpu_resource(names, &in_flavor) } else { resource.to_owned() };
        let value = if resource == "memory" {
            json!(value.trim_end_matches('B'))
        } else {
            let units = written.value(&owner, &format!("{in_flavor}{name}].nominalQuota"));
            let gpus =
                scenario.get(&["kueue", "queues", &owner.name, "quotas", flavor, resource, "nominalQuota"]);
            let gpus = gpus.and_then(|gpus| gpus.to_string().parse::<f64>().ok()).filter(|&gpus| gpus > 0.0);
            let scale = units.and_then(|units| Some(units.parse::<f64>().ok()? / gpus?)).unwrap_or(1.0);
            json!((value.parse::<f64>().ok()? * scale).round() as u64)
        };
        let (groups, flavor) = (keys("spec.resourceGroups"), vec![named(flavor)]);
        let steps = [
            groups,
            vec![Step::AnyItem],
            keys("flavors"),
            flavor,
            keys("resources"),
            vec![named(&name)],
            keys(field),
        ];
        Some(Self { owner, steps: steps.concat(), value })
    }

    /// Returns whether some file had the object. A site with no configuration of kube-scheduler gets one.
    pub fn apply(&self, draft: &mut Draft, written: &WrittenSettings) -> bool {
        if self.owner.kind == SCHEDULER && !written.owners.contains_key(&self.owner) {
            draft.add("scheduler-config.yaml", Kind::Documents, NEW_CONFIGURATION);
        }
        let object = (&*self.owner.kind, &*self.owner.name);
        draft.edit(&[Kind::Documents, Kind::Objects], |text| {
            // Most files are of other objects, and need not be parsed.
            text.contains(object.0).then(|| yaml_edit::set(text, object, &self.steps, &self.value)).flatten()
        })
    }

    /// Writes edits as pieces of YAML, one for each object. A piece has no `kind`, since to apply it as a whole object
    /// would drop the fields that it leaves out.
    pub fn fragments(edits: &[Self]) -> String {
        let mut objects = indexmap::IndexMap::<_, Value>::new();
        for edit in edits {
            add_to(objects.entry(&edit.owner).or_default(), nested(&edit.steps, &edit.value));
        }
        let pieces = objects.into_iter().map(|(Owner { kind, name, .. }, fields)| {
            let object = format!("{kind} {name}");
            format!(
                "# In the {}, set these fields and keep all others:\n{}\n",
                object.trim_end(),
                block_lines(&fields).join("\n")
            )
        });
        pieces.collect()
    }
}

/// Merges the one way to a field that `more` has into `fields`. Items of a list are the same if their names are.
fn add_to(fields: &mut Value, more: Value) {
    let identity = |item: &Value| item.get("name").or(item.get("schedulerName")).cloned();
    match (fields, more) {
        (Value::Object(map), Value::Object(more)) => {
            more.into_iter().for_each(|(key, value)| add_to(map.entry(key).or_insert(Value::Null), value))
        }
        (Value::Array(items), Value::Array(more)) => {
            for item in more {
                match items.iter_mut().find(|other| identity(other) == identity(&item)) {
                    Some(same) => add_to(same, item),
                    None => items.push(item),
                }
            }
        }
        (fields, more) => *fields = more,
    }
}
