//! Names what the site's settings call for, and the files that were given cannot supply.

use toml::{Table, Value};

use super::accounting::{Accounting, association_tables, tables};
use super::report::ReportKind::{Associations, Qos, Shares};
use super::values::words;
use crate::import::cluster::ImportedCluster;
use crate::import::names::is_listed;

fn text<'a>(slurm: &'a Table, key: &str) -> &'a str {
    slurm.get(key).and_then(Value::as_str).unwrap_or_default()
}

/// Whether Slurm holds jobs at their limits. Without slurm.conf, any limits that were given are taken to hold.
fn enforces_limits(slurm: &Table) -> bool {
    slurm.get("AccountingStorageEnforce").is_none()
        || words(text(slurm, "AccountingStorageEnforce")).any(|word| is_listed("limits safe all", word))
}

/// `[slurm]` must be complete by now. `is_history` says that the scenario replays a trace.
pub(super) fn name(accounting: &Accounting, is_history: bool, cluster: &mut ImportedCluster) {
    let ImportedCluster { slurm, not_simulated, .. } = cluster;
    let is_weighted =
        |key| slurm.contains_key(key) && !is_listed("priority/basic", text(slurm, "PriorityType"));
    let lacks = |kind, titles| !accounting.has_column(kind, titles);
    let has_limits = slurm.contains_key("AccountingStorageEnforce") && enforces_limits(slurm);
    let mut add = |is_missing: bool, name: &str, effect: &str| {
        if is_missing {
            not_simulated.add(name, effect);
        }
    };
    add(
        has_limits && lacks(Associations, "Grp* Max*"),
        "Association limits",
        "Slurm enforces limits, and the files do not give those of accounts and users, so waits may be far too \
         short. Import sacctmgr -P show associations tree.",
    );
    add(
        has_limits && lacks(Qos, "Grp* Max*"),
        "QOS limits",
        "Slurm enforces limits, and the files do not give those of any QOS, so waits may be far too short. Import \
         sacctmgr -P show qos.",
    );
    add(
        is_weighted("PriorityWeightQOS") && lacks(Qos, "Priority"),
        "PriorityWeightQOS",
        "The files give no QOS a priority, so the real order of the queue may differ. Import sacctmgr -P show qos.",
    );
    add(
        is_listed("preempt/qos", text(slurm, "PreemptType")) && lacks(Qos, "Preempt"),
        "PreemptType",
        "The files do not say which QOS preempts which, so no job is preempted. Import sacctmgr -P show qos.",
    );
    add(
        is_weighted("PriorityWeightAssoc") && lacks(Associations, "Priority"),
        "PriorityWeightAssoc",
        "The files give no association a priority, so the real order of the queue may differ. Import sacctmgr -P \
         show associations tree.",
    );
    add(
        is_weighted("PriorityWeightFairshare")
            && lacks(Associations, "Share FairShare")
            && lacks(Shares, "RawShares"),
        "PriorityWeightFairshare",
        "The files give no shares, so all accounts and users have equal ones, and the real order of the queue may \
         differ. Import sshare -alP.",
    );
    let past_usage = if is_history {
        "Usage before the trace begins is not known, so fair share starts level, and the first half-life's order may \
         differ."
    } else {
        "The files give no past usage, so fair share starts level, and the real order of the queue may differ. Import \
         sshare -alP."
    };
    add(
        is_weighted("PriorityWeightFairshare") && (is_history || lacks(Shares, "RawUsage")),
        "Past usage",
        past_usage,
    );
    let has_raw_usage = association_tables(slurm).any(|table| table.contains_key("GrpTRESRaw"));
    let has_budget = tables(slurm, "qos")
        .any(|(_, qos)| qos.contains_key("GrpTRESMins") || qos.contains_key("GrpWall"))
        || association_tables(slurm).any(|table| {
            table.contains_key("GrpWall") || (table.contains_key("GrpTRESMins") && !has_raw_usage)
        });
    add(
        has_budget && enforces_limits(slurm),
        "Spent budgets",
        "What had been used of GrpTRESMins or GrpWall at time 0 is not known, so these limits bind too late.",
    );
}
