//! Plays a loss on, under the scenario's own scheduler: when does each displaced job work again, and how fast?

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::Serialize;

use super::case::{Case, Loss};
use crate::cluster::{Condition, NodeSet};
use crate::error::Result;
use crate::physics::Drag;
use crate::placement::Policy;
use crate::rules::Harm;
use crate::scheduler::RunId;
use crate::sim::{Happening, Observer, Stop, World};
use crate::units::Time;
use crate::workload::JobId;

/// Of all displaced jobs. Times are in seconds after the loss.
#[derive(Serialize)]
pub(crate) struct Aftermath {
    pub seconds: f64,
    /// The GPUs of those that made progress again, and of those that were then throttled.
    pub resumed: f64,
    pub throttled: f64,
    /// When the last did so, if all did.
    pub all_resumed_after: Option<f64>,
}

/// Of one job.
#[derive(Clone, Default, Serialize)]
pub(crate) struct Sequel {
    pub resumed_after: Option<f64>,
    /// When power or cooling first slowed it after that, and where.
    pub throttled_after: Option<f64>,
    pub throttled_in: Option<String>,
}

/// Each displaced job, with its run if it has one.
struct Watch {
    from: Time,
    jobs: BTreeMap<JobId, (Option<RunId>, Sequel)>,
}

impl Observer for Watch {
    fn see(&mut self, now: Time, happening: &Happening<'_>) {
        let (Happening::Stopped { run, .. } | Happening::Resumed { run, .. }) = *happening else { return };
        let Some((running, sequel)) = self.jobs.get_mut(&run.job) else { return };
        *running = None;
        let after = (now - self.from).seconds();
        match *happening {
            Happening::Resumed { id, .. } => {
                *running = Some(id);
                sequel.resumed_after.get_or_insert(after);
            }
            // Work that is cut off in the instant of its beginning was none.
            Happening::Stopped { stop: Stop::Evicted, .. } if sequel.resumed_after == Some(after) => {
                *sequel = Sequel::default()
            }
            _ => {}
        }
    }
}

pub(super) fn play(
    world: &World<'_>,
    [from, length]: [Time; 2],
    (loss, without): (&Loss, &NodeSet),
    policy: &mut dyn Policy,
    case: &mut Case,
) -> Result<()> {
    let mut world = world.clone();
    world.brief(policy);
    // One whose domain has only lost units is not evicted, unless it has to be.
    let runs: BTreeMap<_, _> = world.floor.running_jobs().map(|(id, run)| (run.job, id)).collect();
    let standing = |job| {
        let run = runs.get(&job).copied().filter(|run: &RunId| {
            world.physics.as_ref().is_none_or(|physics| !physics.is_restarting(run.index()))
        });
        (job, (run, Sequel { resumed_after: run.map(|_| 0.0), ..Sequel::default() }))
    };
    let mut watch = Watch { from, jobs: case.jobs.iter().map(|it| standing(it.job)).collect() };
    let cuts = loss.stores.iter().map(|&store| Harm::Cut(store, Condition::Failed));
    let units = loss.units.map(|(supply, units)| Harm::Units(supply, units));
    let harms = cuts.chain(units).chain([Harm::Out(Arc::new(loss.nodes.clone()), Condition::Failed)]);
    world.strike(harms.collect(), without, [from, from + length], policy, &mut watch)?;
    loop {
        for (run, sequel) in watch.jobs.values_mut().filter(|(_, sequel)| sequel.throttled_after.is_none()) {
            let Some(pace) = run.zip(world.physics.as_ref()).map(|(run, physics)| physics.pace(run.index()))
            else {
                continue;
            };
            if let Some(drag) =
                [Drag::Power, Drag::Cooling].into_iter().find(|&drag| pace.losses[drag as usize] > 0.0)
            {
                sequel.throttled_after = Some((world.now - from).seconds());
                sequel.throttled_in = pace.places[drag as usize]
                    .map(|place| world.floor.scene.cluster.facility_name(place).to_owned());
            }
        }
        if !world.step(Time::NEVER, policy, &mut watch)? {
            break;
        }
    }
    case.jobs.iter_mut().for_each(|job| job.hold = watch.jobs.remove(&job.job).map(|(_, sequel)| sequel));
    let sequels = || case.jobs.iter().filter_map(|job| Some((job.gpus, job.hold.as_ref()?)));
    let gpus = |time: fn(&Sequel) -> Option<f64>| {
        sequels().filter(|(_, sequel)| time(sequel).is_some()).fold(0.0, |sum, (gpus, _)| sum + gpus)
    };
    case.hold = Some(Aftermath {
        seconds: length.seconds(),
        resumed: gpus(|sequel| sequel.resumed_after),
        throttled: gpus(|sequel| sequel.throttled_after),
        all_resumed_after: sequels()
            .try_fold(0.0_f64, |last, (_, sequel)| Some(last.max(sequel.resumed_after?))),
    });
    Ok(())
}
