//! Warns of settings that only a research scheduler heeds, and of those that it does not.

use crate::base::warning::{Warning, WarningCode};
use crate::base::wording::listed;
use crate::model::Model;
use crate::scenario::{Document, Scenario};
use crate::workload::Workload;

pub(super) fn about_settings(scenario: &Scenario, document: &Document, workload: &Workload) -> Vec<Warning> {
    let (table, mut warnings) = (&document.scheduler, Vec::new());
    let is_research = table.kind.is_some_and(|kind| kind.is_research());
    // Whoever chooses another scheduler for one command means to replace the file's.
    let is_meant = |key: &str| {
        !scenario.is_overridden(&["scheduler", "kind"]) || scenario.is_overridden(&["scheduler", key])
    };
    let of_builtin = [
        ("order", table.order.is_some()),
        ("backfill", table.backfill.is_some()),
        ("depth", table.depth.is_some()),
        ("preemption", table.preemption.is_some()),
    ];
    let unheeded = of_builtin.into_iter().filter(|&(key, is_set)| is_research && is_set && is_meant(key));
    let unheeded = Vec::from_iter(unheeded.map(|(key, _)| format!("scheduler.{key}")));
    if !unheeded.is_empty() {
        warnings.push(format!("only the built-in scheduler heeds {}", listed(unheeded)));
    }
    let is_elastic = || workload.requests.base_requests().any(|request| request.elastic_sizes().is_some());
    if !is_research && !scenario.is_variant() && is_elastic() {
        warnings.push(
            "this scheduler does not heed min_gpus and max_gpus; optimus does, or one of your own".into(),
        );
    }
    warnings.into_iter().map(|message| WarningCode::NoEffect.with(message)).collect()
}

/// Warns that ranks preempt nothing, which is easy to expect of them.
pub(super) fn about_ranks(model: &Model) -> Option<Warning> {
    let message = match () {
        () if !model.policy_ranks => return None,
        () if model.config.kind.is_research() => {
            "this scheduler has its own order, so the policy's ranks have no effect"
        }
        () if model.config.preempts => {
            "ranks only order the queue: preemption evicts for a higher priority, and never for a better rank; a scheduler of your own can"
        }
        () => return None,
    };
    Some(WarningCode::NoEffect.with(message))
}
