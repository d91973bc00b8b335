//! Lists the default values that a result depends on, so that the summary can say what the scenario left open.

use std::collections::BTreeSet;

use indexmap::IndexSet;

use super::plausibility::used_profiles;
use super::training_jobs;
use crate::base::units::{Gpus, Power};
use crate::base::wording::listed;
use crate::cluster::plant::{DEFAULT_COOLANT_TEMPERATURE, DEFAULT_MAX_TEMPERATURE, DEFAULT_THERMAL_LAG};
use crate::cluster::{Cluster, GpuModel, SpeedBasis};
use crate::measure::GpuHours;
use crate::profile::{SENSITIVITY, STALL};
use crate::scenario::{Document, SchedulerKind, WorkKind};
use crate::workload::{Growths, Workload};

/// Descriptions of the defaults that a scenario relies on, grouped by when they matter.
#[derive(Default)]
pub(crate) struct Assumptions {
    /// What shapes the jobs whatever the power: built-in profiles, relative speeds and the draw of growth.
    pub of_jobs: Vec<String>,
    /// Defaults that matter only if a job is throttled.
    pub of_throttling: Vec<String>,
    /// Defaults that matter only if an eviction loses work.
    pub of_evictions: Vec<String>,
    /// Defaults for power draws and temperatures.
    pub of_power: Vec<String>,
}

impl Assumptions {
    pub(super) fn new(
        document: &Document,
        cluster: &Cluster,
        workload: &Workload,
        seed: u64,
        of_services: Vec<String>,
    ) -> Self {
        let mut assumed = Self { of_jobs: of_services, ..Self::default() };
        assumed.of_jobs.extend(Growths::new(document, seed).draws());
        assumed.of_jobs.extend(speeds(cluster, workload));
        assumed.of_jobs.extend(training_jobs::assumptions(cluster, workload));
        assumed.of_jobs.extend(linear_scaling(cluster, workload));
        let scheduler = &document.scheduler;
        let is_baseline = scheduler.kind.is_some_and(|kind| kind.is_research() && kind != SchedulerKind::Own);
        if is_baseline && !scheduler.options.contains_key("preemption_cost") {
            assumed.of_jobs.push("scheduler.options.preemption_cost = 0".to_owned());
        }
        for (profile, _) in used_profiles(cluster, workload) {
            let key = |key: &str, value: f64| match profile.name.as_str() {
                "" => format!("{key} = {value} for jobs with no profile"),
                name => format!("profiles.{name}.{key} = {value}"),
            };
            if profile.assumes_stall {
                assumed.of_jobs.push(format!("profiles.{}.checkpoint.stall = {STALL}", profile.name));
            }
            if profile.is_built_in {
                assumed.of_jobs.push(format!("the figures of the built-in profile {}", profile.name));
            }
            assumed
                .of_throttling
                .extend((!profile.states_sensitivity).then(|| key("sensitivity", SENSITIVITY)));
            assumed.of_evictions.extend(profile.checkpoint.is_none().then(|| match profile.name.as_str() {
                "" => "no checkpoint for jobs with no profile".to_owned(),
                name => format!("no checkpoint in profiles.{name}"),
            }));
            assumed.of_power.extend((!profile.states_load).then(|| key("load", 1.0)));
        }
        for (name, table) in &document.cooling {
            let defaults = [
                table.lag.is_none().then(|| format!("lag = {DEFAULT_THERMAL_LAG}")),
                table.supply.is_none().then(|| format!("supply = {DEFAULT_COOLANT_TEMPERATURE}")),
                table
                    .max_temperature
                    .is_none()
                    .then(|| format!("max_temperature = {DEFAULT_MAX_TEMPERATURE}")),
            ];
            let defaults: Vec<_> = defaults.into_iter().flatten().collect();
            assumed
                .of_power
                .extend((!defaults.is_empty()).then(|| format!("cooling.{name}.{}", listed(defaults))));
        }
        let mut gpu_models = IndexSet::new();
        for group in cluster.nodes.groups.iter().filter(|group| !group.nodes.is_empty()) {
            if group.gpus > 0 {
                gpu_models.extend(group.gpu_model);
            }
            if group.base_power.is_none() && group.order.is_none() {
                assumed.of_power.push(format!(
                    "nodes.{}.base_power = {}",
                    group.name,
                    group.base(&cluster.nodes)
                ));
            }
        }
        for gpu_model in gpu_models.into_iter().map(|gpu_model| &cluster.nodes.gpu_models[gpu_model]) {
            let tables = || gpu_model.tables(&document.gpus).into_iter().map(|(_, table)| table);
            let figure =
                |key, power: Option<Power>| Some(format!("gpus.{}.{key} = {}", gpu_model.name, power?));
            if GpuModel::is_built_in(&gpu_model.name) && tables().all(|table| table.idle.is_none()) {
                assumed.of_power.extend(figure("idle", gpu_model.idle));
            }
            if tables().all(|table| table.min_power.is_none()) {
                assumed.of_throttling.extend(figure("min_power", gpu_model.min_power));
            }
        }
        if !cluster.plant.is_metered && cluster.plant.supplies.is_empty() {
            assumed.of_power.clear();
        }
        assumed
    }

    /// The assumptions that had an effect on a run with these GPU-hours.
    pub fn all(&self, hours: &GpuHours) -> Vec<String> {
        let mut all = self.of_jobs.clone();
        if hours.overhead.lost > 0.0 {
            all.extend_from_slice(&self.of_evictions);
        }
        if hours.slowed.power + hours.slowed.cooling > 0.0 {
            all.extend_from_slice(&self.of_throttling);
        }
        all.extend_from_slice(&self.of_power);
        all
    }
}

/// Says so if a job that can change its size has no scaling curve.
fn linear_scaling(cluster: &Cluster, workload: &Workload) -> Option<String> {
    let has_sizes = workload.requests.base_requests().any(|request| request.has_other_sizes());
    let is_linear = |job| {
        let request = workload.base_request(job);
        let profile = || cluster.profiles.named(request.profile.as_deref());
        request.has_other_sizes()
            && request.throughputs.is_none()
            && profile().is_ok_and(|profile| cluster.profiles[profile].scaling.is_none())
    };
    (has_sizes && workload.jobs.iter().any(is_linear))
        .then(|| "a job whose profile has no scaling speeds up in proportion to its GPUs".to_owned())
}

/// Describes each speed of jobs on a GPU model that is neither measured nor given by their profile.
pub(super) fn speeds(cluster: &Cluster, workload: &Workload) -> IndexSet<String> {
    let mut assumed = IndexSet::new();
    let used = BTreeSet::from_iter(
        workload.jobs.iter().map(|job| workload.requests.base_request_index(job.request)),
    );
    for (index, request) in workload.requests.base_requests().enumerate() {
        if !used.contains(&index) || request.gpus() == Gpus::ZERO {
            continue;
        }
        let measured_on = cluster.speeds.measured_on(request);
        let models = cluster.nodes.gpu_models.iter().zip(cluster.speeds_of(request).unwrap_or_default());
        for (model, speed) in models.filter(|(model, _)| cluster.nodes.is_accepted(model, request)) {
            let (name, times) = (&model.name, (speed.factor * 100.0).round() / 100.0);
            assumed.extend(match speed.basis {
                SpeedBasis::Given => None,
                SpeedBasis::Catalogue(work) => {
                    let work = if work == WorkKind::Training { "training" } else { "inference" };
                    Some(format!(
                        "{work} that was measured on {measured_on} runs {times} times as fast on {name}"
                    ))
                }
                SpeedBasis::Unknown => {
                    Some(format!("{name} is as fast as {measured_on}, since one of them has no known speed"))
                }
            });
        }
    }
    assumed
}
