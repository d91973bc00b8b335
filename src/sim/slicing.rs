//! Time-sliced GPUs. When the shares on one add up to S > 1, each of its jobs takes S times as long.

use rustc_hash::FxHashMap;

use super::ends::Ends;
use super::{Happening, Observer};
use crate::cluster::Sharing;
use crate::scheduler::{Floor, RunId};
use crate::units::{Gpus, Time};

/// A millisecond of work. In these units, progress is exact for all the usual shares.
const WORK: u128 = Gpus::ONE.parts() as u128;

#[derive(Clone)]
struct Sharer {
    run: RunId,
    share: Gpus,
    left: u128,
}

#[derive(Clone, Default)]
struct Gpu {
    sharers: Vec<Sharer>,
    since: Time,
}

#[derive(Clone, Default)]
pub(super) struct Slicing(FxHashMap<u64, Gpu>);

impl Slicing {
    #[inline]
    pub fn join(
        &mut self,
        floor: &Floor<'_>,
        id: RunId,
        now: Time,
        ends: &mut Ends,
        observer: &mut impl Observer,
    ) {
        let Some(gpu) = sliced_gpu(floor, id) else { return };
        let (workload, gpu) = (&floor.scene.workload, self.0.entry(gpu).or_default());
        let job = workload.job(floor.run(id).job);
        let was_slowed = gpu.advance(now);
        gpu.sharers.push(Sharer {
            run: id,
            share: workload.gpus(job),
            left: u128::from(job.duration.millis()) * WORK,
        });
        gpu.repace(was_slowed, floor, ends, observer);
    }

    #[inline]
    pub fn leave(
        &mut self,
        floor: &Floor<'_>,
        id: RunId,
        now: Time,
        ends: &mut Ends,
        observer: &mut impl Observer,
    ) {
        let Some((key, gpu)) = sliced_gpu(floor, id).and_then(|key| Some((key, self.0.get_mut(&key)?)))
        else {
            return;
        };
        let was_slowed = gpu.advance(now);
        gpu.sharers.retain(|sharer| sharer.run != id);
        gpu.repace(was_slowed, floor, ends, observer);
        if gpu.sharers.is_empty() {
            self.0.remove(&key);
        }
    }
}

#[inline]
fn sliced_gpu(floor: &Floor<'_>, id: RunId) -> Option<u64> {
    let (allocation, cluster) = (&floor.run(id).allocation, &floor.scene.cluster);
    let (gpu, (node, _)) = (allocation.slice?.gpu, allocation.placement.nodes().next()?);
    matches!(cluster.nodes.groups[cluster.topology.group(node)].sharing, Sharing::TimeSlice { .. })
        .then_some(gpu)
}

impl Gpu {
    fn step(&self) -> Gpus {
        self.sharers.iter().map(|sharer| sharer.share).sum::<Gpus>().max(Gpus::ONE)
    }

    /// Counts the work done since the last change, and returns whether it was slowed.
    fn advance(&mut self, now: Time) -> bool {
        let done = u128::from((now - self.since).millis()) * WORK * WORK / u128::from(self.step().parts());
        self.sharers.iter_mut().for_each(|sharer| sharer.left = sharer.left.saturating_sub(done));
        self.since = now;
        self.step() > Gpus::ONE
    }

    fn repace(&self, was_slowed: bool, floor: &Floor<'_>, ends: &mut Ends, observer: &mut impl Observer) {
        let step = self.step();
        for sharer in self.sharers.iter().filter(|_| was_slowed || step > Gpus::ONE) {
            let (run, millis) =
                (floor.run(sharer.run), (sharer.left * u128::from(step.parts())).div_ceil(WORK * WORK));
            ends.set(sharer.run, run, self.since + Time::from_millis(millis as u64));
            observer.see(self.since, &Happening::Paced { run, step: step.number() });
        }
    }
}
