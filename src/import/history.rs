//! Makes a cluster that was saved today fit for replaying a trace of its past.

use indexmap::IndexSet;
use jiff::Timestamp;
use jiff::civil::DateTime;
use toml::{Table, Value};

use super::cluster::{Amendment, ImportedCluster, State, Window};
use crate::base::slurm::MigProfile;
use crate::base::units::Time;
use crate::base::warning::WarningCode;
use crate::base::wording::quoted;
use crate::workload::Workload;

/// Returns the date of the trace's time 0. A date that has no zone is read as UTC.
pub(super) fn origin(workload: &Workload) -> Option<Timestamp> {
    let epoch = DateTime::constant(1970, 1, 1, 0, 0, 0, 0).duration_since(DateTime::MIN).as_secs();
    Timestamp::from_second((workload.origin?.time.millis() / 1000) as i64 - epoch).ok()
}

/// Returns a time by which the trace's jobs have ended, even if they wait somewhat longer than they really did.
pub(super) fn span(workload: &Workload) -> Time {
    let ends = workload
        .jobs
        .iter()
        .map(|job| job.submit + workload.recorded_wait(job).unwrap_or_default() + job.duration);
    ends.max().unwrap_or_default() + Time::DAY
}

/// Undoes the states that nodes and partitions had when the files were saved, which say nothing about the past.
/// A caller that submits the history anew sees to them itself, and gets no warning.
pub(super) fn forget_present(cluster: &mut ImportedCluster) {
    let (mut out_of_service, is_resubmitted) = (Vec::new(), cluster.is_resubmitted());
    for (name, node) in &mut cluster.nodes {
        node.in_use = None;
        if node.state.take() > Some(State::Up) && !is_resubmitted {
            out_of_service.push(name.clone());
        }
    }
    for name in out_of_service {
        let reason = "down or drained today, which is not applied to the trace; for past outages, import sacctmgr \
            -P show event";
        cluster.warn_about_node(WarningCode::SkippedInput, reason, &name);
    }
    let partitions = cluster.slurm.get_mut("partitions").and_then(Value::as_table_mut);
    for (name, rules) in partitions.into_iter().flatten() {
        if let Some(state) = rules.as_table_mut().and_then(|rules| rules.remove("State"))
            && !is_resubmitted
        {
            cluster.warnings.push(WarningCode::SkippedInput.with(format!(
                "the partition {} is {state} today, which is not applied to the trace's past",
                quoted(name)
            )));
        }
    }
}

/// Declares each partition that only the trace names, with all nodes.
pub(super) fn add_partitions(workload: &Workload, cluster: &mut ImportedCluster) {
    let lists = workload.requests.base_requests().filter_map(|request| request.partition.as_deref());
    for name in IndexSet::<_>::from_iter(lists.flat_map(|list| list.split(','))) {
        if !cluster.partitions.contains_key(name) {
            cluster.partitions.insert(name.to_owned(), cluster.nodes.keys().cloned().collect());
            let effect = "Only the trace names these partitions. Each is given all nodes and no rules, so its jobs \
                may start too early, on nodes that were not theirs.";
            cluster.not_simulated.add_for("Undeclared partitions", effect, name);
        }
    }
}

/// sacct counts a MIG instance as a GPU of a type of its own. Each such request is amended to its part of a real GPU.
pub(super) fn resize_mig_jobs(workload: &Workload, cluster: &mut ImportedCluster) {
    for request in workload.requests.base_requests() {
        let Some(asked) = request.gpu.as_deref() else { continue };
        let Some(profile) = MigProfile::in_type(asked) else { continue };
        let (models, instances) = (cluster.models_with(profile), u64::from(request.gpus().ceil()));
        if models.is_empty() {
            continue;
        }
        let mut conditions = vec![format!("gpu == {asked}"), format!("gpus == {instances}")];
        let mut keys = Table::from_iter([("gpu".to_owned(), models.join("|").into())]);
        if instances == 1 {
            keys.insert("mig".to_owned(), profile.name().into());
        } else {
            conditions.extend(request.nodes.map(|nodes| format!("nodes == {nodes}")));
            let gpus = profile.gpus_for(instances).max(request.nodes.unwrap_or(1).into());
            keys.insert("gpus".to_owned(), (gpus as i64).into());
        }
        keys.insert("where".to_owned(), conditions.into());
        let name = format!("{asked} x{instances} on {}", request.nodes.unwrap_or(1));
        let origin = "MIG instances are parts of GPUs".to_owned();
        cluster.amendments.insert(name, Amendment { keys, origin });
    }
}

/// A reservation that held several times has a table for each. A job that names it is sent to the first time that had
/// not ended when the job really started.
pub(super) fn assign_reservations(workload: &Workload, cluster: &mut ImportedCluster) {
    for (name, times) in cluster.reservations.iter().filter(|(_, times)| times.len() > 1) {
        let mut ids_by_time = std::collections::BTreeMap::<_, Vec<_>>::new();
        for job in workload.jobs.iter().filter(|job| workload.terms(job).reservation.as_deref() == Some(name))
        {
            let start = job.submit + workload.recorded_wait(job).unwrap_or_default();
            let is_open = |window: Window| window.end.is_none_or(|end| start < end);
            if let Some(index @ 1..) = times.iter().position(|time| is_open(time.window)) {
                ids_by_time.entry(index).or_default().push(workload.id(job));
            }
        }
        for (index, ids) in ids_by_time {
            let table = reservation_table(name, index);
            let keys = [("where", format!("id == {}", ids.join("|"))), ("reservation", table.clone())];
            let keys = Table::from_iter(keys.map(|(key, value)| (key.to_owned(), value.into())));
            let origin = "These jobs ran in a later time of their reservation".to_owned();
            cluster.amendments.insert(table, Amendment { keys, origin });
        }
    }
}

/// Returns the name of the table for one of the times that a reservation holds. The first has the reservation's own.
pub(super) fn reservation_table(name: &str, index: usize) -> String {
    if index == 0 { name.to_owned() } else { format!("{name}@{}", index + 1) }
}
