//! Optimus (Peng et al., EuroSys'18): each job gets its least size, and each further GPU goes to the job whose remaining
//! time it shortens most. Where the paper fits curves to a job as it runs, this one knows them.

use std::collections::BinaryHeap;

use super::claim::{Claim, at_work, by_key, capacity};
use super::preemptive::Baseline;
use crate::base::error::Error;
use crate::scheduler::Cycle;
use crate::workload::JobId;

#[derive(Clone)]
pub(super) struct Optimus {
    /// The seconds that a resize costs.
    pub cost: f64,
}

impl Baseline for Optimus {
    const IS_ORACLE: bool = true;
    const REBALANCES: bool = true;

    fn rank(&mut self, cycle: &Cycle<'_>, jobs: Vec<JobId>) -> Result<Vec<Claim>, Error> {
        let (cluster, cost) = (cycle.cluster(), self.cost);
        // A job that waits for spares keeps the size that it had.
        let sizes = |job| {
            cluster.job(job).sizes().filter(|_| cluster.job(job).allocation().is_none_or(|it| !it.is_idle()))
        };
        let least = |job| sizes(job).map_or(cluster.job(job).gpus(), |sizes| (*sizes.start()).into());
        let remaining = |id: JobId| {
            let (job, held, work) =
                (cluster.job(id), at_work(cluster, id), cycle.work_left(id).unwrap_or_default());
            let model = held.and_then(|held| held.model()).or_else(|| job.models().first().copied());
            move |gpus: f64| {
                let resizing = if held.is_some_and(|held| held.gpus() != gpus) { cost } else { 0.0 };
                work / model.map_or(1.0, |model| job.speed(model, gpus)) + resizing
            }
        };
        // The best step up from a size, with the seconds that it saves for each GPU. Curves can dip, so it looks as far as
        // twice the size, and beyond if that brings nothing.
        let next_size = |job, gpus: u32, left: f64| {
            let (most, remaining) =
                (sizes(job).map_or(0, |sizes| *sizes.end()).min(gpus + left as u32), remaining(job));
            let gain = |to: u32| (remaining(gpus.into()) - remaining(to.into())) / f64::from(to - gpus);
            // The bits of positive floats are in their order.
            let best_up_to = |most| {
                let steps = (gpus + 1..=most).map(|to| (gain(to), to));
                steps.filter(|&(gain, _)| gain > 0.0).map(|(gain, to)| (gain.to_bits(), to)).max()
            };
            best_up_to(most.min(2 * gpus)).or_else(|| best_up_to(most))
        };

        let mut claims = by_key(jobs, |job| (remaining(job)(least(job)), 0.0));
        let models = Vec::from_iter(cluster.hardware().models());
        let mut left = Vec::from_iter(models.iter().map(|&model| capacity(cluster, Some(model))));
        let mut growing = Vec::new();
        for (index, claim) in claims.iter_mut().enumerate() {
            let (job, usable) = (claim.job, cluster.job(claim.job).models());
            claim.gpus = sizes(job).map(|sizes| *sizes.start());
            // A job counts against the model that it runs on, or else the one that has most GPUs left.
            let present = at_work(cluster, job).and_then(|held| held.model());
            let fitting =
                (0..models.len()).filter(|&it| usable.contains(&models[it]) && least(job) <= left[it]);
            if let Some(model) = fitting.max_by_key(|&it| (Some(models[it]) == present, left[it].to_bits())) {
                left[model] -= least(job);
                growing.extend(claim.gpus.map(|gpus| (index, model, gpus)));
            }
        }
        let first_steps = growing.into_iter().filter_map(|(index, model, gpus)| {
            Some((next_size(claims[index].job, gpus, left[model])?, index, model))
        });
        let mut steps = BinaryHeap::from_iter(first_steps);
        while let Some(((_, to), index, model)) = steps.pop() {
            let Claim { job, gpus: Some(gpus), .. } = &mut claims[index] else { continue };
            if f64::from(to - *gpus) <= left[model] {
                left[model] -= f64::from(to - *gpus);
                *gpus = to;
            }
            steps.extend(next_size(*job, *gpus, left[model]).map(|step| (step, index, model)));
        }
        Ok(claims)
    }
}
