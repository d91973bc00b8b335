//! What the user wrote: files, `extends` and overrides, and the typed tables that they merge into.

mod contracts;
mod domains;
mod events;
mod examples;
mod growth;
mod hardware;
mod job_keys;
mod kube_scheduler;
mod kueue;
mod layer;
mod merge;
mod merged_scenario;
mod models;
mod moments;
mod orders;
mod profiles;
mod recorded_state;
mod request;
mod scaling;
mod scheduling;
mod selector;
mod services;
mod slurm;
mod slurm_limits;
mod tables;
mod taints;
mod terms;
mod unknown;
mod values;

use std::path::{Path, PathBuf};
use std::sync::Arc;

pub(crate) use contracts::*;
pub(crate) use domains::*;
pub(crate) use events::*;
pub(crate) use examples::{EXAMPLES, Example};
pub(crate) use growth::{GrowthRate, GrowthSchedule};
pub(crate) use hardware::*;
pub(crate) use job_keys::{JobKey, JobKeys};
pub(crate) use kube_scheduler::*;
pub(crate) use kueue::*;
use layer::Layer;
pub(crate) use merge::merge_tables;
pub(crate) use merged_scenario::{KeyDifference, MergedScenario};
pub(crate) use models::*;
pub(crate) use orders::*;
pub(crate) use profiles::*;
pub(crate) use recorded_state::RecordedState;
pub(crate) use request::{Fallback, Request, TrainingLength};
pub(crate) use scaling::{Curves, Scaling, Throughputs};
pub(crate) use scheduling::*;
pub(crate) use selector::{NODE_NAME, Preference, Selector, preferences};
pub(crate) use services::*;
pub(crate) use slurm::*;
pub(crate) use slurm_limits::*;
pub(crate) use tables::*;
pub(crate) use taints::{Taint, Toleration};
pub(crate) use terms::{DependencyKind, Terms, dependencies, recorded_runs};
pub(crate) use unknown::explain;
pub(crate) use values::{
    Amount, Celsius, Count, Demand, Factor, Length, MeasuredOn, Number, Replicas, Scalar, Sensitivity,
    SensitivityPoint, Share, Size, Sizes, SlurmTime, Text, Truth, Until, parse_truth,
};

use crate::base::error::{Error, Result};
use crate::base::units::StartDate;

/// The newest scenario format that this version reads.
const FORMAT: i64 = 1;

/// The TOML text of `Scenario::built_in`.
pub(crate) const BUILT_IN: &str = include_str!("../../scenarios/nvl72.toml");

/// A cluster, its work and its scheduler, as written in TOML.
///
/// Only the syntax is checked here, because a later override may complete an earlier one.
/// [`Simulation::new`](crate::Simulation::new) checks the rest.
#[derive(Clone, Debug)]
pub struct Scenario {
    /// Later layers win.
    layers: Vec<Layer>,
    /// Whether the nodes are to be derived from the trace.
    sized_to_trace: bool,
    /// In a study, the hardware that its first variant takes durations to be measured on.
    first_variant: Option<Arc<MeasuredOn>>,
    /// The names of the user's own placement policies and schedulers.
    own_policies: Arc<[(String, Role)]>,
}

/// What a policy of the user's own decides.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Role {
    Placement,
    Scheduler,
}

impl Scenario {
    fn from_layers(layers: Vec<Layer>) -> Self {
        Self { layers, sized_to_trace: false, first_variant: None, own_policies: Arc::default() }
    }

    /// Reads a file, and those that it `extends`.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        Layer::from_file(path.as_ref())?.with_ancestors().map(Self::from_layers)
    }

    /// Reads TOML text. Its paths are relative to the working directory.
    pub fn from_toml(text: &str) -> Result<Self> {
        Self::from_named_toml("scenario", text)
    }

    /// Like `from_toml`, with the name that errors are to give the text.
    pub(crate) fn from_named_toml(origin: &str, text: &str) -> Result<Self> {
        Layer::from_text(origin, text)?.with_ancestors().map(Self::from_layers)
    }

    /// Eight NVL72 racks under a mixed training workload: what `rackwise run` simulates when given nothing.
    pub fn built_in() -> Self {
        let layer =
            Layer::from_text("built-in scenario", BUILT_IN).expect("the built-in scenario is valid TOML");
        Self::from_layers(vec![layer])
    }

    /// A scenario that takes its nodes from the trace that it is about to be given.
    pub(crate) fn sized_to_trace() -> Self {
        Self { sized_to_trace: true, ..Self::from_layers(Vec::new()) }
    }

    /// Overrides one dotted key, as `--set` does. The value is read as TOML, or else as plain text.
    pub fn set(self, key: &str, value: &str) -> Result<Self> {
        self.assign("--set", key, value)
    }

    /// Like `set`, with the flag that errors are to name.
    pub(crate) fn assign(mut self, flag: &str, key: &str, value: &str) -> Result<Self> {
        self.layers.push(Layer::from_assignment(flag, key, value)?);
        Ok(self)
    }

    /// Chooses a `[policies]` table, or else a research scheduler or a placement policy, as `--policy` does.
    ///
    /// A table's keys win over those of `[scheduler]` in the files, and lose to overrides. A later choice
    /// replaces an earlier one.
    #[must_use]
    pub fn policy(mut self, name: &str) -> Self {
        self.layers.retain(|layer| !layer.is_policy());
        let merged = merge::merged(&self.layers);
        let Some(table) = merged.get("policies").and_then(|policies| policies.get(name)) else {
            let is_research = || SchedulerKind::RESEARCH.iter().any(|&(_, known, _)| known == name);
            let is_scheduler = self.role_of(name).map_or_else(is_research, |role| role == Role::Scheduler);
            return self.set_text(
                "--policy",
                &["scheduler", if is_scheduler { "kind" } else { "placement" }],
                name,
            );
        };
        let after_files = self.layers.partition_point(|layer| layer.key.is_empty());
        if table.is_table() {
            self.layers.insert(
                after_files,
                Layer::from_value(format!("[policies.{name}]"), vec!["scheduler".to_owned()], table.clone()),
            );
        }
        self
    }

    /// Makes the names of the user's own policies known, so that `policy` can choose them.
    pub(crate) fn with_own_policies(self, policies: impl IntoIterator<Item = (String, Role)>) -> Self {
        Self { own_policies: policies.into_iter().collect(), ..self }
    }

    fn role_of(&self, name: &str) -> Option<Role> {
        self.own_policies.iter().find(|(own, _)| own == name).map(|&(_, role)| role)
    }

    /// Overrides one key with text that is never read as TOML, on behalf of a flag.
    pub(crate) fn set_text(self, flag: &str, key: &[&str], text: &str) -> Self {
        self.set_value(format!("{flag} {text}"), key, text.into())
    }

    /// Overrides one key. `origin` is what errors call the override.
    pub(crate) fn set_value(mut self, origin: String, key: &[&str], value: toml::Value) -> Self {
        let key = key.iter().map(|name| (*name).to_owned()).collect();
        self.layers.push(Layer::from_value(origin, key, value));
        self
    }

    /// Makes the scenario a variant in a study. Unless it has a `measured_on`, its jobs' durations are then as measured
    /// on the hardware of `first`.
    pub(crate) fn measured_like(&self, first: &Self) -> Self {
        let first_variant = first.document().ok().map(|first| Arc::new(first.measured_on()));
        Self { first_variant, ..self.clone() }
    }

    pub(crate) fn is_variant(&self) -> bool {
        self.first_variant.is_some()
    }

    /// The date of time 0. It is read without most other keys, which a study may have yet to complete.
    pub(crate) fn start_date(&self) -> Result<StartDate> {
        moments::resolve_dates(&mut merge::merged(&self.layers)).map_err(|error| self.locate(error))
    }

    /// The seed. It is read without the other keys, which a study may have yet to complete.
    pub(crate) fn seed(&self) -> Result<Count> {
        self.read_key("seed").map(|seed| seed.unwrap_or(Count(1)))
    }

    pub(crate) fn checks(&self) -> Result<ChecksTable> {
        self.read_key("checks").map(Option::unwrap_or_default)
    }

    /// Reads one top-level key, without checking the others.
    fn read_key<T: serde::de::DeserializeOwned>(&self, key: &str) -> Result<Option<T>> {
        let value = merge::merged(&self.layers).remove(key).map(serde_path_to_error::deserialize).transpose();
        value.map_err(|error| self.locate(unknown::explain(&error).under(&[key])))
    }

    /// A copy of the scenario with another seed.
    pub(crate) fn seeded(&self, seed: u64) -> Self {
        self.clone().set_text("--seed", &["seed"], &seed.to_string())
    }

    pub(crate) fn merged(&self) -> MergedScenario {
        MergedScenario::new(merge::merged(&self.layers))
    }

    /// The single value that a dotted key has, as `--set` would take it.
    pub(crate) fn written_value(&self, key: &str) -> Option<String> {
        self.merged().text(&layer::split_dotted_key(key)?)
    }

    /// Lays TOML text over the scenario, as if a file with that text extended it. The text may name no file.
    pub(crate) fn overlaid(mut self, origin: &str, text: &str) -> Result<Self> {
        self.layers.push(Layer::from_text(origin, text)?);
        Ok(self)
    }

    /// A scenario like this one, whose keys are those of `merged`.
    pub(crate) fn with_keys(&self, merged: MergedScenario) -> Self {
        Self {
            layers: vec![Layer::from_table("scenario", merged.0)],
            first_variant: self.first_variant.clone(),
            own_policies: self.own_policies.clone(),
            ..*self
        }
    }

    /// Lays a file over the scenario, as if the file extended it.
    pub(crate) fn extended_by(mut self, path: &Path) -> Result<Self> {
        self.layers.extend(Self::load(path)?.layers);
        Ok(self)
    }

    /// The scenario's own files, and every file that they or an override name, even where a later layer wins.
    pub(crate) fn files(&self) -> Vec<PathBuf> {
        self.layers.iter().flat_map(Layer::files).collect()
    }

    /// Whether `--policy` chose a placement policy, as opposed to a `[policies]` table.
    pub(crate) fn has_placement_flag(&self) -> bool {
        self.layers.iter().any(|layer| layer.is_policy() && layer.key == ["scheduler", "placement"])
    }

    pub(crate) fn is_sized_to_trace(&self) -> bool {
        self.sized_to_trace
    }

    /// Whether an override, and not a file, sets this key.
    pub(crate) fn is_overridden(&self, key: &[&str]) -> bool {
        self.layers.iter().any(|layer| layer.key == key)
    }

    /// Whether a file, and not only an override, has this table.
    pub(crate) fn is_in_a_file(&self, key: &[&str]) -> bool {
        let has_key = |layer: &Layer| {
            key.iter().try_fold(&layer.table, |table, name| table.get(*name)?.as_table()).is_some()
        };
        self.layers.iter().any(|layer| layer.key.is_empty() && has_key(layer))
    }

    /// Merges the layers and reads the result.
    pub(crate) fn document(&self) -> Result<Document> {
        let mut merged = merge::merged(&self.layers);
        let start_date = moments::resolve_dates(&mut merged).map_err(|error| self.locate(error))?;
        let own_scheduler = self.take_own_scheduler(&mut merged);
        let mut document: Document = serde_path_to_error::deserialize(merged)
            .map_err(|error| self.locate(unknown::explain(&error)))?;
        document.start_date = start_date;
        document.scheduler.kind =
            document.scheduler.kind.or(own_scheduler.as_ref().map(|_| SchedulerKind::Own));
        document.own_scheduler = own_scheduler;
        let needs_columns = !self.own_policies.is_empty() || document.workload.speeds.is_some();
        document.workload.keep_columns.get_or_insert(needs_columns);
        let of_first = self.first_variant.as_deref().filter(|first| first.default.is_some());
        document.measured_on = document.measured_on.take().or_else(|| of_first.cloned());
        let ordered = orders::ordered_nodes(&document.offers, &document.orders, &document.nodes);
        document.nodes.extend(ordered.map_err(|error| self.locate(error))?);
        document.workload.is_of_kubernetes = document.scheduler.kind == Some(SchedulerKind::Kubernetes)
            || document.kueue.is_some()
            || document.kube_scheduler.is_some();
        Ok(document)
    }

    /// Removes `scheduler.kind` and returns it, if it names one of the user's own schedulers.
    fn take_own_scheduler(&self, merged: &mut toml::Table) -> Option<String> {
        let scheduler = merged.get_mut("scheduler")?.as_table_mut()?;
        let name = scheduler.get("kind")?.as_str()?.to_owned();
        (self.role_of(&name)? == Role::Scheduler).then(|| scheduler.remove("kind")).map(|_| name)
    }

    /// Points an error that names a key at the place where that key was written.
    pub(crate) fn locate(&self, error: Error) -> Error {
        let Some(key) = error.unlocated_key() else { return error };
        // `max_by_key` keeps the last of equals, which is the layer that won.
        match self.layers.iter().max_by_key(|layer| layer.depth_of(key)) {
            Some(layer) => layer.point_at(error),
            None => error,
        }
    }
}

/// The JSON Schema of a scenario file, in the draft that editors support best.
pub(crate) fn schema() -> schemars::Schema {
    schemars::generate::SchemaSettings::draft07().into_generator().into_root_schema_for::<Document>()
}

/// Splits `key=value` at the first `=` that is not inside a quoted name.
pub(crate) fn split_assignment(assignment: &str) -> Option<(&str, &str)> {
    let mut is_quoted = false;
    assignment.split_once(|character| {
        is_quoted ^= character == '"';
        character == '=' && !is_quoted
    })
}

/// Joins names into a dotted TOML key. Names are quoted as in JSON, which is valid TOML and never uses the triple
/// quotes that a key may not have.
pub(crate) fn dotted(names: &[&str]) -> String {
    let is_bare =
        |name: &str| !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c));
    let spelled = names
        .iter()
        .map(|&name| if is_bare(name) { name.to_owned() } else { serde_json::json!(name).to_string() });
    Vec::from_iter(spelled).join(".")
}
