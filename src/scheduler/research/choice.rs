//! Which of the ranked jobs get GPUs.
//!
//! Only the number of GPUs counts, as in the papers' simulators, so a chosen job may still find the free ones scattered.
//! But nothing else may keep it from starting, such as a quota, a GPU model, a reservation or CPUs. A job is passed over,
//! or has to make way, if that would be so for itself or for one that ranks higher.

use rustc_hash::{FxHashMap, FxHashSet};

use super::claim::{Claim, at_work, capacity};
use crate::base::error::Error;
use crate::fit::Reason;
use crate::scheduler::{Allotment, Cycle, JobAllocation};
use crate::workload::JobId;

/// Sums of shares of GPUs may be off by this much.
const SLACK: f64 = 1e-9;

/// `running` are the jobs that may be suspended.
pub(super) fn choose(
    cycle: &mut Cycle<'_>,
    running: &[JobId],
    claims: &[Claim],
) -> Result<Vec<Claim>, Error> {
    let all = capacity(cycle.cluster(), None);
    // Trying the others out after each job is slow, and seldom changes the choice.
    let quick = cycle.without(running, |cycle| {
        let choice = Choice::walk(cycle, claims, all, false)?;
        Ok::<_, Error>(all_fit(cycle, &choice.to_place)?.then_some(choice.chosen))
    })?;
    if let Some(chosen) = quick {
        return Ok(chosen);
    }
    cycle.without(running, |cycle| Choice::walk(cycle, claims, all, true)?.enlarged(cycle, claims))
}

struct Choice {
    chosen: Vec<Claim>,
    /// Those of `chosen` that do not stay on the GPUs that they have.
    to_place: Vec<Claim>,
    /// The GPUs that have not been given out.
    left: f64,
}

impl Choice {
    /// Goes down the ranking, on a cluster from which the running jobs have gone. A careful walk gives elastic jobs their
    /// least sizes.
    fn walk(cycle: &mut Cycle<'_>, claims: &[Claim], all: f64, is_careful: bool) -> Result<Self, Error> {
        let (mut choice, mut has_gpus) =
            (Self { chosen: vec![], to_place: vec![], left: all }, FxHashSet::default());
        let models = cycle.cluster().hardware().models();
        let mut left_of_model =
            FxHashMap::from_iter(models.map(|model| cycle.cluster().free().gpus_of(model)).enumerate());
        for &claim in claims {
            let (cluster, job) = (cycle.cluster(), claim.job);
            let least =
                |gpus| cluster.job(job).sizes().filter(|_| is_careful).map_or(gpus, |sizes| *sizes.start());
            let (claim, held) = (Claim { gpus: claim.gpus.map(least), ..claim }, at_work(cluster, job));
            let own = || held.map_or_else(|| cluster.job(job).need().gpus(), JobAllocation::gpus);
            let gpus = claim.gpus.map_or_else(own, f64::from);
            let room = claim.model.map_or(choice.left, |index| left_of_model[&index]);
            let stays = held.map(|held| held.gpus() == gpus && claim.is_on_model(cluster, held));
            if gpus > room + SLACK || has_gpus.contains(&job) {
                continue;
            }
            let is_plain_start = stays.is_none() && claim.gpus.is_none();
            if is_plain_start && !is_at_most_scattered(cycle.refusal_with(job, Allotment::default())?) {
                continue;
            }
            if stays == Some(true) {
                let may_stay =
                    |cycle: &mut Cycle<'_>| cycle.keep(job).and_then(|()| all_fit(cycle, &choice.to_place));
                if is_careful && !cycle.without(&[], may_stay)? {
                    continue;
                }
                cycle.keep(job)?;
            } else {
                choice.to_place.push(claim);
                if is_careful && !all_fit(cycle, &choice.to_place)? {
                    choice.to_place.pop();
                    continue;
                }
            }
            choice.left -= gpus;
            left_of_model.extend(claim.model.map(|index| (index, room - gpus)));
            has_gpus.insert(job);
            choice.chosen.push(claim);
        }
        Ok(choice)
    }

    /// Gives each elastic job in turn as much of its claim as keeps no other from starting.
    fn enlarged(mut self, cycle: &mut Cycle<'_>, claims: &[Claim]) -> Result<Vec<Claim>, Error> {
        let wanted = FxHashMap::from_iter(claims.iter().filter_map(|claim| Some((claim.job, claim.gpus?))));
        let elastic =
            Vec::from_iter(self.chosen.iter().map(|claim| claim.job).filter(|job| wanted.contains_key(job)));
        cycle.without(&elastic, |cycle| {
            let placed = FxHashSet::from_iter(self.to_place.iter().map(|claim| claim.job));
            self.chosen
                .iter()
                .filter(|it| it.gpus.is_some() && !placed.contains(&it.job))
                .for_each(|&it| self.to_place.push(it));
            for claim in &mut self.chosen {
                let Some(least) = claim.gpus else { continue };
                let Some(index) = self.to_place.iter().position(|it| it.job == claim.job) else { continue };
                let (mut fits, mut most) = (least, wanted[&claim.job].min(least + self.left as u32));
                while fits < most {
                    let middle = (fits + most).div_ceil(2);
                    self.to_place[index].gpus = Some(middle);
                    (fits, most) =
                        if all_fit(cycle, &self.to_place)? { (middle, most) } else { (fits, middle - 1) };
                }
                (claim.gpus, self.to_place[index].gpus) = (Some(fits), Some(fits));
                self.left -= f64::from(fits - least);
            }
            Ok(self.chosen)
        })
    }
}

fn is_at_most_scattered(refusal: Option<Reason>) -> bool {
    matches!(refusal, None | Some(Reason::Topology))
}

/// Whether these jobs could start one after another, but for GPUs that are scattered.
fn all_fit(cycle: &mut Cycle<'_>, claims: &[Claim]) -> Result<bool, Error> {
    cycle.without(&[], |cycle| {
        for claim in claims {
            let model = claim.model_name(cycle.cluster());
            let allotment = Allotment { gpus: claim.gpus, model: model.as_deref() };
            match cycle.propose_with(claim.job, allotment)? {
                Some(assignment) => cycle.book(&assignment)?,
                None if is_at_most_scattered(cycle.refusal_with(claim.job, allotment)?) => {}
                None => return Ok(false),
            }
        }
        Ok(true)
    })
}
