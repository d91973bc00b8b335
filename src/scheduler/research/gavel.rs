//! Gavel (Narayanan et al., OSDI'20) with its policy of max-min fairness. `gavel_shares` says what share of its time each
//! job should run on each GPU model, and `rotation` sees to it.

use std::time::Duration;

use indexmap::IndexMap;
use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::claim::{Claim, capacity};
use super::gavel_shares::{Class, time_shares};
use super::preemptive::Baseline;
use super::rotation::Rotation;
use crate::base::error::Error;
use crate::scheduler::{ClusterView, Cycle};
use crate::workload::JobId;

#[derive(Clone)]
pub(super) struct Gavel {
    rotation: Rotation,
    /// Each job's speed on each GPU model, which is 0 where it cannot run.
    speeds: FxHashMap<JobId, Vec<f64>>,
    /// The classes and the GPUs of the last linear program, and its answer.
    problem: (Vec<Class>, Vec<f64>),
    shares: Vec<Vec<f64>>,
}

impl Gavel {
    pub fn new(round: Duration) -> Self {
        Self {
            rotation: Rotation::new(round),
            speeds: FxHashMap::default(),
            problem: Default::default(),
            shares: Vec::new(),
        }
    }
}

fn speeds(cluster: ClusterView<'_>, id: JobId) -> Vec<f64> {
    let (job, usable) = (cluster.job(id), cluster.job(id).models());
    cluster
        .hardware()
        .models()
        .map(|model| if usable.contains(&model) { job.speed(model, job.gpus()) } else { 0.0 })
        .collect()
}

impl Baseline for Gavel {
    const IS_ORACLE: bool = false;
    const REBALANCES: bool = true;

    fn rank(&mut self, cycle: &Cycle<'_>, jobs: Vec<JobId>) -> Result<Vec<Claim>, Error> {
        let cluster = cycle.cluster();
        let (without_gpus, jobs): (Vec<_>, Vec<_>) =
            jobs.into_iter().partition(|&job| cluster.job(job).gpus() == 0.0);
        let mut known = std::mem::take(&mut self.speeds);
        let (mut classes, mut members) = (IndexMap::<Vec<u64>, Class>::new(), Vec::new());
        for job in jobs {
            let (speeds, gpus) =
                (known.remove(&job).unwrap_or_else(|| speeds(cluster, job)), cluster.job(job).gpus());
            let class = classes.entry(speeds.iter().chain([&gpus]).map(|number| number.to_bits()).collect());
            members.push((job, class.index()));
            class.or_insert_with(|| Class { jobs: 0.0, gpus, speeds: speeds.clone() }).jobs += 1.0;
            self.speeds.insert(job, speeds);
        }
        let gpus = cluster.hardware().models().map(|model| capacity(cluster, Some(model))).collect();
        let problem = (classes.into_values().collect(), gpus);
        if problem != self.problem {
            self.problem = problem;
            self.shares = time_shares(&self.problem.0, &self.problem.1)?;
        }
        let claims = members.into_iter().flat_map(|(job, class)| {
            let (speeds, shares) = (&self.speeds[&job], &self.shares[class]);
            let fastest_first = (0..speeds.len())
                .filter(|&model| speeds[model] > 0.0)
                .sorted_by(|&a, &b| speeds[b].total_cmp(&speeds[a]));
            fastest_first.map(move |model| (Claim { model: Some(model), ..Claim::of(job) }, shares[model]))
        });
        Ok(without_gpus.into_iter().map(Claim::of).chain(self.rotation.rank(cluster, claims)).collect())
    }
}
