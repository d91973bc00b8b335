//! The controls of the policy, the limits and the quotas, in the terms of the baseline's own scheduler.

use itertools::Itertools;
use toml::Table;

use super::{Control, Effect, Field, Source};
use crate::placement;
use crate::scenario::{LIMIT_KEYS, SchedulerKind};

const POLICY: &str = "Policy";
const LIMITS: &str = "Limits and quotas";
const COUNT: Field = Field::Number { unit: "", least: 0.0, step: 1000.0, usual: 0.0 };

fn switch() -> Field {
    Field::choice([("false", "off"), ("true", "on")])
}

pub(super) fn policy(source @ Source { setup, keys, .. }: &Source<'_>) -> Vec<Control> {
    let own = |label, key, field, default| source.key(POLICY, label, &["scheduler", key], field, default);
    let slurm = |key, field, default| source.key(POLICY, key, &["slurm", key], field, default);
    let placements = || Field::choice(placement::BUILT_IN.iter().map(|policy| (policy.name, policy.name)));
    let mut policies =
        Vec::from_iter(keys.tables(&["policies"]).map(|(name, table)| (name.to_owned(), table.clone())));
    let mut controls = match setup.config.kind {
        SchedulerKind::Slurm => {
            let kinds = ["sched/backfill", "sched/builtin"].map(|kind| (kind, kind));
            let priorities = ["priority/multifactor", "priority/basic"].map(|kind| (kind, kind));
            let mut controls = vec![
                slurm("SchedulerType", Field::choice(kinds), "sched/backfill"),
                slurm("PriorityType", Field::choice(priorities), "priority/multifactor"),
            ];
            let weights = [
                "PriorityWeightAge",
                "PriorityWeightFairshare",
                "PriorityWeightJobSize",
                "PriorityWeightPartition",
                "PriorityWeightQOS",
            ];
            controls.extend(weights.map(|key| slurm(key, COUNT, "0")));
            controls
        }
        SchedulerKind::Kubernetes => {
            let strategies = || Field::choice(["BestEffortFIFO", "StrictFIFO"].map(|name| (name, name)));
            let queues = keys.tables(&["kueue", "queues"]).map(|(name, _)| {
                let key = ["kueue", "queues", name, "queueingStrategy"];
                source.key(
                    POLICY,
                    format!("Queueing strategy of {name}"),
                    &key,
                    strategies(),
                    "BestEffortFIFO",
                )
            });
            let fair_sharing = keys
                .get(&["kueue"])
                .map(|_| source.key(POLICY, "Fair sharing", &["kueue", "fairSharing"], switch(), "false"));
            fair_sharing.into_iter().chain(queues).collect()
        }
        SchedulerKind::Builtin => {
            let research = SchedulerKind::RESEARCH
                .iter()
                .map(|&(_, name, _)| (name.to_owned(), Table::from_iter([("kind".to_owned(), name.into())])));
            policies = policies.into_iter().chain(research).unique_by(|(name, _)| name.clone()).collect();
            let orders = [
                ("fifo", "first come, first served"),
                ("sjf", "shortest first"),
                ("fair-share", "fair share"),
                ("multifactor", "multifactor"),
            ];
            let backfills =
                [("easy", "EASY"), ("conservative", "conservative"), ("greedy", "greedy"), ("none", "none")];
            let coolings =
                [("ignore", "no"), ("measured", "by temperature"), ("predicted", "by predicted heat")];
            vec![
                own("Order of the queue", "order", Field::choice(orders), "fifo"),
                own("Backfill", "backfill", Field::choice(backfills), "easy"),
                own("Preemption", "preemption", switch(), "false"),
                own(
                    "Hold jobs back for power",
                    "power",
                    Field::choice([("ignore", "no"), ("admit", "yes")]),
                    "ignore",
                ),
                own("Hold jobs back for cooling", "cooling", Field::choice(coolings), "ignore"),
            ]
        }
        _ => Vec::new(),
    };
    controls.insert(0, own("Placement", "placement", placements(), &setup.placement));
    if !policies.is_empty() {
        let names = policies.iter().map(|(name, _)| (name.as_str(), name.as_str()));
        let field = Field::choice([("", "the baseline's")].into_iter().chain(names));
        controls.insert(
            0,
            Control::new(
                "policy".to_owned(),
                POLICY,
                "Policy".to_owned(),
                field,
                String::new(),
                Effect::Policy(policies),
            ),
        );
    }
    controls
}

pub(super) fn limits(source @ Source { setup, document, keys }: &Source<'_>) -> Vec<Control> {
    let text =
        |label: String, key: &[&str], example| source.key(LIMITS, label, key, Field::Text(example), "");
    let factor = Field::Number { unit: "×", least: 0.5, step: 0.5, usual: 1.0 };
    let mut controls =
        vec![source.key(LIMITS, "Time limits, against run times", &["workload", "estimate"], factor, "")];
    match setup.config.kind {
        SchedulerKind::Slurm => {
            for (name, _) in keys.tables(&["slurm", "partitions"]) {
                controls.push(text(
                    format!("MaxTime of partition {name}"),
                    &["slurm", "partitions", name, "MaxTime"],
                    "2-00:00:00",
                ));
            }
            for (table, owner) in [("qos", "QOS"), ("accounts", "account")] {
                for (name, own) in keys.tables(&["slurm", table]) {
                    let written = own
                        .keys()
                        .map(String::as_str)
                        .filter(|key| LIMIT_KEYS.iter().any(|limit| limit.name == *key));
                    for key in written.chain(["GrpTRES"]).unique() {
                        let example = if key.contains("TRES") { "gres/gpu=64" } else { "" };
                        controls.push(text(
                            format!("{key} of {owner} {name}"),
                            &["slurm", table, name, key],
                            example,
                        ));
                    }
                }
            }
        }
        SchedulerKind::Kubernetes => {
            for (queue, _) in keys.tables(&["kueue", "queues"]) {
                for (flavor, resources) in keys.tables(&["kueue", "queues", queue, "quotas"]) {
                    for (resource, quota) in resources {
                        let whole = ["kueue", "queues", queue, "quotas", flavor, resource, "nominalQuota"];
                        let key = if quota.is_table() { &whole[..] } else { &whole[..6] };
                        controls.push(text(format!("Quota of {queue}: {resource} in {flavor}"), key, ""));
                    }
                }
            }
        }
        _ => {
            let overruns = Field::choice([("allow", "runs on"), ("kill", "is killed")]);
            controls.push(source.key(
                LIMITS,
                "A job at its time limit",
                &["scheduler", "overrun"],
                overruns,
                "allow",
            ));
            let of_jobs = setup
                .workload
                .jobs
                .iter()
                .map(|job| job.tenant)
                .unique()
                .map(|tenant| setup.workload.tenant(tenant));
            let tenants = document
                .tenants
                .keys()
                .map(String::as_str)
                .chain(of_jobs)
                .filter(|name| !name.is_empty())
                .unique();
            controls
                .extend(tenants.map(|name| {
                    text(format!("Quota of {name}, in GPUs"), &["tenants", name, "quota"], "64")
                }));
        }
    }
    controls
}
