//! Time-sliced GPUs. When the shares on one add up to S > 1, each of its jobs takes S times as long.

use rustc_hash::FxHashMap;

use crate::cluster::Sharing;
use crate::physics::Physics;
use crate::scheduler::{Floor, RunId};
use crate::units::Gpus;

/// The runs on each such GPU, with their shares.
#[derive(Clone, Default)]
pub(super) struct Slicing(FxHashMap<u64, Vec<(RunId, Gpus)>>);

impl Slicing {
    pub fn change<const JOINS: bool>(&mut self, floor: &Floor<'_>, id: RunId, physics: &mut Physics<'_>) {
        let Some(gpu) = sliced_gpu(floor, id) else { return };
        let (workload, sharers) = (&floor.scene.workload, self.0.entry(gpu).or_default());
        match JOINS {
            true => sharers.push((id, workload.gpus(workload.job(floor.run(id).job)))),
            false => sharers.retain(|sharer| sharer.0 != id),
        }
        let times = sharers.iter().map(|sharer| sharer.1).sum::<Gpus>().max(Gpus::ONE).number();
        sharers.iter().for_each(|sharer| physics.slice(sharer.0.index(), times));
        if sharers.is_empty() {
            self.0.remove(&gpu);
        }
    }
}

fn sliced_gpu(floor: &Floor<'_>, id: RunId) -> Option<u64> {
    let (allocation, cluster) = (&floor.run(id).allocation, &floor.scene.cluster);
    let (gpu, (node, _)) = (allocation.slice?.gpu, allocation.placement.nodes().next()?);
    matches!(cluster.nodes.groups[cluster.topology.group(node)].sharing, Sharing::TimeSlice { .. })
        .then_some(gpu)
}
