//! How the replicas of each service stand.

use std::collections::BTreeMap;

use super::episodes::{Kind, State};
use super::paces::Paces;
use super::queued::Queued;
use crate::cluster::Facility;
use crate::physics::{Drag, News, Pause};
use crate::rules::Place;
use crate::scheduler::Scene;
use crate::sim::Happening;
use crate::slab::grown;
use crate::workload::JobId;

/// All of a service's state that its demand has no part in.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct Standing {
    /// The replicas that hold GPUs, and those of them that are not in a restart.
    pub placed: u32,
    pub serving: u32,
    /// The mean of those, as a share of full speed.
    pub speed: f64,
    /// How many replicas' worth is slowed or paused, and what takes most of that.
    pub lost: f64,
    pub hindrance: Option<Kind>,
    /// Why the oldest replica that waits does, and what evicted the newest that has not come back.
    pub wait: Option<Kind>,
    pub eviction: Option<Kind>,
}

#[derive(Default)]
struct Fleet {
    /// How many replicas each has.
    cohorts: BTreeMap<usize, u32>,
    waiting: std::collections::BTreeSet<JobId>,
    evicted: BTreeMap<JobId, Kind>,
    has_changed: bool,
}

pub(super) struct Replicas<'a> {
    scene: &'a Scene,
    /// By service.
    fleets: Vec<Fleet>,
    /// By run, if it is a replica: its service, and its cohort.
    runs: Vec<Option<(usize, Option<usize>)>>,
}

impl<'a> Replicas<'a> {
    pub fn new(scene: &'a Scene) -> Self {
        Self {
            scene,
            fleets: scene.workload.services.iter().map(|_| Fleet::default()).collect(),
            runs: Vec::new(),
        }
    }

    fn fleet(&mut self, job: JobId) -> Option<&mut Fleet> {
        let fleet = &mut self.fleets[self.scene.workload.service_of(self.scene.workload.job(job))?];
        fleet.has_changed = true;
        Some(fleet)
    }

    fn seat(&mut self, run: usize, cohort: Option<usize>) {
        let Some(Some((service, own))) = self.runs.get_mut(run) else { return };
        let fleet = &mut self.fleets[*service];
        std::mem::replace(own, cohort)
            .into_iter()
            .for_each(|old| *fleet.cohorts.entry(old).or_default() -= 1);
        cohort.into_iter().for_each(|new| *fleet.cohorts.entry(new).or_default() += 1);
        fleet.has_changed = true;
    }

    pub fn see(&mut self, happening: &Happening<'_>, queued: &mut Queued) {
        match *happening {
            Happening::Queued { job, class, ticket } | Happening::Requeued { job, class, ticket, .. } => {
                let Some(fleet) = self.fleet(job) else { return };
                fleet.waiting.insert(job);
                queued.join(job, class, ticket);
                if let Happening::Requeued { cause, place, .. } = *happening {
                    fleet.evicted.insert(job, Kind { state: State::Unavailable, cause: cause.name(), place });
                }
            }
            Happening::Started { id, run, .. } => {
                let service = self.scene.workload.service_of(self.scene.workload.job(run.job));
                *grown(&mut self.runs, id.index()) = service.map(|service| (service, None));
                self.fleet(run.job).map(|fleet| fleet.waiting.remove(&run.job));
            }
            Happening::Resumed { run, .. } => {
                _ = self.fleet(run.job).map(|fleet| fleet.evicted.remove(&run.job))
            }
            Happening::Stopped { id, run, .. } => {
                self.seat(id.index(), None);
                self.fleet(run.job).map(|fleet| fleet.evicted.remove(&run.job));
            }
            Happening::Withdrawn { job, .. } => {
                self.fleet(job).map(|fleet| (fleet.waiting.remove(&job), fleet.evicted.remove(&job)));
            }
            Happening::Physical(News::Joined { run, cohort }) => self.seat(run, Some(cohort)),
            Happening::Physical(News::Paced { cohort, .. }) => self
                .fleets
                .iter_mut()
                .for_each(|fleet| fleet.has_changed |= fleet.cohorts.contains_key(&cohort)),
            _ => {}
        }
    }

    /// `None` if it is sure to be as it was when last asked.
    pub fn standing(&mut self, service: usize, paces: &Paces<'_>, queued: &Queued) -> Option<Standing> {
        let fleet = &mut self.fleets[service];
        (std::mem::take(&mut fleet.has_changed) || !fleet.waiting.is_empty()).then_some(())?;
        fleet.cohorts.retain(|_, count| *count > 0);
        let (mut standing, mut losses) =
            (Standing::default(), BTreeMap::<_, BTreeMap<Option<Facility>, f64>>::new());
        for (&cohort, &count) in &fleet.cohorts {
            let pace = paces.of_cohort(cohort);
            standing.placed += count;
            standing.serving += if pace.pause == Some(Pause::Restart) { 0 } else { count };
            standing.speed += if pace.pause.is_some() { 0.0 } else { f64::from(count) / pace.step };
            let drags =
                Drag::ALL.map(|drag| (drag.name(), pace.places[drag as usize], pace.losses[drag as usize]));
            let pause = pace.pause.map(|pause| (["checkpoint", "restart"][pause as usize], None, 1.0));
            for (cause, place, share) in drags.into_iter().chain(pause).filter(|loss| loss.2 > 0.0) {
                *losses.entry(cause).or_default().entry(place).or_default() += f64::from(count) * share;
                standing.lost += f64::from(count) * share;
            }
        }
        let sums = losses.iter().map(|(&cause, places)| (places.values().sum::<f64>(), cause, places));
        let hindrance = sums.max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, cause, places)| {
            let place = places.iter().rev().max_by(|a, b| a.1.total_cmp(b.1)).and_then(|worst| *worst.0);
            Kind { state: State::Degraded, cause, place: place.map(Place::Facility) }
        });
        Some(Standing {
            speed: super::ratio(standing.speed, standing.serving.into()),
            hindrance,
            wait: fleet.waiting.first().and_then(|&job| queued.kind(self.scene, job)),
            eviction: fleet.evicted.values().next_back().copied(),
            ..standing
        })
    }
}
