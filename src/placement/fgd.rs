//! `fgd`: fragmentation gradient descent (Weng et al., ATC'23).
//!
//! A node's fragmentation is its free GPU capacity that a typical task could not use. A task goes where it adds least.

use std::cmp::Reverse;

use indexmap::IndexMap;
use serde::Deserialize;

use super::leftover::{Free, SLACK, pod_of};
use crate::{Error, Need, NodeId, Offer, Placement, Policy, PolicyContext, Room, SharedGpu};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Options {
    /// The share of tasks that the typical ones must cover.
    coverage: Option<f64>,
}

/// One pod of a typical job.
struct Task {
    need: Need,
    cpus: f64,
    gpus: f64,
    weight: f64,
}

pub(super) struct Fgd {
    tasks: Vec<Task>,
}

/// From 0 to 100, and for a share the GPU that gets it, as `Placement::on_gpu` takes it.
type Score = (u32, Option<Option<SharedGpu>>);

impl Fgd {
    pub fn new(context: &PolicyContext<'_>) -> Result<Self, Error> {
        let coverage = context.options::<Options>()?.coverage.unwrap_or(0.95);
        if !(coverage > 0.0 && coverage <= 1.0) {
            return Err(Error::new("coverage is a share above 0, up to 1"));
        }
        let mut tasks: IndexMap<_, Task> = IndexMap::new();
        for (need, jobs) in context.histogram()?.into_iter().filter(|(need, _)| need.nodes() > 0) {
            let (pods, [gpus, cpus]) = (f64::from(need.nodes()), pod_of(&need));
            let key = (cpus.to_bits(), gpus.to_bits(), need.models().map(str::to_owned));
            tasks.entry(key).or_insert(Task { need, cpus, gpus, weight: 0.0 }).weight += jobs as f64 * pods;
        }
        let mut tasks: Vec<_> = tasks.into_values().collect();
        tasks.sort_by(|a, b| b.weight.total_cmp(&a.weight));
        let (wanted, mut covered) = (coverage * tasks.iter().map(|task| task.weight).sum::<f64>(), 0.0);
        tasks.retain(|task| {
            covered < wanted && {
                covered += task.weight;
                true
            }
        });
        tasks.iter_mut().for_each(|task| task.weight /= covered);
        Ok(Self { tasks })
    }

    fn fragmentation(&self, node: NodeId, free: &Free) -> f64 {
        let all = free.whole + free.parts.iter().sum::<f64>();
        let unusable = |task: &Task| {
            let too_small: f64 = free.parts.iter().filter(|&&part| part + SLACK < task.gpus).sum();
            let has_gpus =
                free.whole >= task.gpus || free.parts.iter().any(|&part| part + SLACK >= task.gpus);
            let runs = task.gpus > 0.0
                && has_gpus
                && free.cpus + SLACK >= task.cpus
                && (task.need.models().is_none() || task.need.matches(node));
            if runs { too_small } else { all }
        };
        self.tasks.iter().map(|task| task.weight * unusable(task)).sum()
    }

    /// A node's best score for one pod. Ties go to the first GPU.
    fn score(&self, offer: &Offer<'_>, room: &Room<'_>, node: NodeId, before: &Free) -> Score {
        let pod = [room.pod_gpus(node), offer.need().cpus() / f64::from(room.pods())];
        let was = self.fragmentation(node, before);
        let score = |gpu: Option<Option<SharedGpu>>| {
            let after = before.after(pod, gpu.flatten(), offer.shared_gpus(node));
            ((100.0 / (1.0 + libm::exp(self.fragmentation(node, &after) - was)) + SLACK) as u32, gpu)
        };
        room.gpus_on(node)
            .map(|gpu| score(Some(gpu)))
            .min_by_key(|&(score, _)| Reverse(score))
            .unwrap_or_else(|| score(None))
    }
}

impl Policy for Fgd {
    /// A job of several pods goes to the room of the best node, and takes the best nodes there.
    fn place(&mut self, offer: &Offer<'_>) -> Option<Placement> {
        let hardware = offer.hardware();
        let mut best: Option<((Reverse<u32>, &str), _, _, _)> = None;
        for room in offer.rooms(offer.level()) {
            // Untouched nodes of one group all score alike.
            let mut last: Option<(usize, Free, Score)> = None;
            for node in room.nodes() {
                let (group, free) = (hardware.group(node), Free::on(offer, node));
                let known = last
                    .as_ref()
                    .filter(|last| last.0 == group && last.1 == free && free.parts.is_empty())
                    .map(|last| last.2);
                let (score, gpu) = known.unwrap_or_else(|| self.score(offer, &room, node, &free));
                let rank = (Reverse(score), hardware.name(node));
                if best.as_ref().is_none_or(|&(best, ..)| rank < best) {
                    best = Some((rank, room, node, gpu));
                }
                last = Some((group, free, (score, gpu)));
            }
        }
        let (_, room, node, gpu) = best?;
        Some(match gpu {
            Some(gpu) => Placement::on_gpu(node, gpu),
            None if room.pods() == 1 => room.place_on([node]),
            None => room.fill_by_key(|node| {
                (Reverse(self.score(offer, &room, node, &Free::on(offer, node)).0), hardware.name(node))
            }),
        })
    }

    fn treats_equals_alike(&self) -> bool {
        true
    }
}
