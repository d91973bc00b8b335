//! Gives each job the rows of `workload.speeds` that describe it.

use std::collections::hash_map::Entry;
use std::path::Path;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::base::error::Result;
use crate::base::gpu_name::ByGpuModel;
use crate::base::units::Gpus;
use crate::base::warning::{Warning, WarningCode};
use crate::base::wording::{counted, listed, quoted};
use crate::cluster::Cluster;
use crate::scenario::Request;
use crate::workload::Workload;
use crate::workload::trace::speeds::SpeedTable;

pub(super) fn apply(
    path: &Path,
    workload: &mut Workload,
    cluster: &Cluster,
    warnings: &mut Vec<Warning>,
) -> Result<()> {
    let table = SpeedTable::read(path, &workload.own_columns.names, warnings)?;
    let (mut measured_requests, mut unmeasured) = (FxHashMap::default(), Vec::new());
    for index in 0..workload.jobs.len() {
        let job = workload.jobs[index];
        if workload.gpus(&job) == Gpus::ZERO {
            continue;
        }
        let profile = workload.base_request(&job).profile.as_deref();
        let Some(throughputs) = table.find(profile, workload.own_columns.of(job.position)) else {
            unmeasured.push(job);
            continue;
        };
        let key = (job.request, throughputs.line);
        if let Entry::Vacant(entry) = measured_requests.entry(key) {
            let request =
                Request { throughputs: Some(throughputs.clone()), ..workload.requests.whole(job.request) };
            cluster.speeds_of(&request).map_err(|error| error.at_line(path, throughputs.line))?;
            entry.insert(workload.requests.id(request));
        }
        workload.jobs[index].request = measured_requests[&key];
    }
    if let Some(first) = unmeasured.first() {
        warnings.push(WarningCode::AssumedValue.with(format!(
            "workload.speeds has no row for {}, such as {}, so the catalogue and their profiles give their speeds",
            counted(unmeasured.len(), "job"),
            quoted(workload.id(first))
        )));
    }
    let columns = ByGpuModel::from_iter(table.gpu_models.iter().map(|name| (name.clone(), ())));
    let absent =
        cluster.nodes.gpu_models.iter().filter(|it| columns.get(&it.name, it.identity.as_ref()).is_none());
    let absent = Vec::from_iter(absent.map(|model| quoted(&model.name)));
    warnings.extend((!absent.is_empty()).then(|| {
        WarningCode::AssumedValue.with(format!(
            "workload.speeds has no column for {}, where the catalogue gives the speed",
            listed(absent)
        ))
    }));
    workload.speed_table = Some(Arc::new(table));
    Ok(())
}
