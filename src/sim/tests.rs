//! What only shows from inside a run: its promises, its copies, and who shares which GPU.

use std::collections::BTreeMap;

use super::*;
use crate::placement::BUILT_IN;
use crate::scheduler::Run;
use crate::units::Gpus;
use crate::{Scenario, Simulation};

/// Every kind of request and of sharing, on a cluster that is a little too small for them.
const MIXED: &str = r#"
    nodes.whole = { count = 6, gpu = "H100", gpus = 4, cpus = 16 }
    nodes.split = { count = 2, gpu = "H100", gpus = 2, cpus = 16, sharing = "fraction" }
    nodes.mig = { count = 1, gpu = "A100", gpus = 2, sharing = "mig" }
    network.rack.size = 3
    network.leaf.size = 6
    tenants.gold = {}
    reservations.r = { tenant = "gold", nodes = "rack1", at = "5h", for = "2h" }
    [generate]
    plain = { rate = "6/h", count = 60, gpus = { 1 = 4, 3 = 2, 6 = 1, 8 = 1, 16 = 0.3 }, cpus = 6, duration = { exponential = "50m" } }
    racks = { rate = "1/h", count = 10, gpus = 8, within = "rack", tenant = "gold", duration = { exponential = "30m" } }
    tasks = { rate = "1/h", count = 10, gpus = 8, gpus_per_task = 2, segment = 2, span = "rack:2", duration = "20m" }
    alone = { rate = "0.5/h", count = 5, exclusive = "rack", duration = "10m" }
    share = { rate = "8/h", count = 80, gpus = { 0.25 = 1, 0.4 = 1, 0.7 = 1 }, on = "split,whole6", cpus = 1, duration = { exponential = "50m" } }
    small = { rate = "4/h", count = 40, mig = "1g.20gb", duration = { exponential = "50m" } }
    large = { rate = "2/h", count = 20, mig = "3g.40gb", duration = { exponential = "40m" } }
"#;

fn simulation(seed: u64, overrides: &[(&str, &str)]) -> Simulation {
    let scenario = Scenario::from_toml(MIXED).unwrap().set("seed", &seed.to_string()).unwrap();
    Simulation::new(
        &overrides.iter().fold(scenario, |scenario, (key, value)| scenario.set(key, value).unwrap()),
    )
    .unwrap()
}

/// Keeps each start, and checks from the allocations alone that no node and no GPU is given more than it has.
struct Auditor<'a> {
    scene: &'a Scene,
    starts: BTreeMap<JobId, Time>,
    running: BTreeMap<JobId, Run>,
}

impl<'a> Auditor<'a> {
    fn new(scene: &'a Scene) -> Self {
        Self { scene, starts: BTreeMap::new(), running: BTreeMap::new() }
    }

    fn check(&self) {
        let (mut whole, mut shared) = (BTreeMap::new(), BTreeMap::new());
        for allocation in self.running.values().map(|run| &run.allocation) {
            for (node, gpus) in allocation.placement.nodes() {
                let Some(slice) = allocation.slice else {
                    *whole.entry(node).or_insert(0) += gpus;
                    continue;
                };
                let (used, slots) = shared.entry((node, slice.gpu)).or_insert((Gpus::ZERO, 0));
                *whole.entry(node).or_insert(0) += u32::from(*used == Gpus::ZERO);
                assert!(*used + allocation.charge <= Gpus::ONE && *slots & slice.slots == 0);
                (*used, *slots) = (*used + allocation.charge, *slots | slice.slots);
            }
        }
        assert!(whole.iter().all(|(&node, &gpus)| gpus <= self.scene.cluster.topology.gpus(node)));
    }
}

impl Observer for Auditor<'_> {
    fn see(&mut self, now: Time, happening: &Happening<'_>) {
        match *happening {
            Happening::Started { run, .. } => {
                self.starts.insert(run.job, now);
                self.running.insert(run.job, run.clone());
                self.check();
            }
            Happening::Stopped { run, .. } => _ = self.running.remove(&run.job),
            _ => {}
        }
    }
}

#[test]
fn with_exact_limits_no_promise_of_conservative_is_missed() {
    let mut promises_made = 0;
    for seed in 0..60 {
        let placement = ["pack", "spread", "random"][seed as usize % 3];
        let simulation =
            simulation(seed, &[("scheduler.backfill", "conservative"), ("scheduler.placement", placement)]);
        let (mut policy, scene, _) = simulation.prepare(Default::default()).unwrap();
        let (mut world, mut auditor, mut promises) =
            (World::new(&scene, None, Time::ZERO), Auditor::new(&scene), BTreeMap::new());
        while world.step(Time::NEVER, &mut *policy, &mut auditor).unwrap() {
            world.scheduler.promises().for_each(|(job, time)| _ = promises.entry(job).or_insert(time));
        }
        promises.iter().for_each(|(job, &time)| assert!(auditor.starts[job] <= time, "seed {seed}, {job:?}"));
        promises_made += promises.len();
    }
    assert!(promises_made > 2000, "{promises_made}");
}

#[test]
fn every_policy_gives_only_what_is_there_under_every_discipline() {
    for seed in 0..16 * BUILT_IN.len() {
        let overrides = [
            ("scheduler.placement", BUILT_IN[seed % BUILT_IN.len()].name),
            ("scheduler.backfill", ["easy", "conservative", "greedy", "none"][seed / BUILT_IN.len() % 4]),
            ("scheduler.order", ["fifo", "sjf", "fair-share", "multifactor"][seed / BUILT_IN.len() / 4]),
            ("scheduler.preemption", ["true", "false", "false", "true", "true"][seed % 5]),
            ("workload.estimate", ["0.7", "1", "3", "2", "1", "5", "1"][seed % 7]),
            ("amend.urgent", "{ where = \"duration < 15m\", priority = 1 }"),
            ("nodes.sliced", "{ count = 1, gpu = \"T4\", gpus = 1, sharing = \"time-slice\", replicas = 3 }"),
            ("generate.share.on", "split,sliced"),
        ];
        let (mut policy, scene, _) = simulation(seed as u64, &overrides).prepare(Default::default()).unwrap();
        let (mut world, mut auditor) = (World::new(&scene, None, Time::ZERO), Auditor::new(&scene));
        while world.step(Time::NEVER, &mut *policy, &mut auditor).unwrap() {}
        assert_eq!(world.done, scene.workload.jobs.len(), "{overrides:?}");
        assert_eq!(world.floor.occupancy.amount_total(), scene.empty.amount_total());
    }
}

#[test]
fn a_copy_of_the_world_plays_on_as_the_original_does() {
    let (mut policy, scene, _) = simulation(1, &[]).prepare(Default::default()).unwrap();
    let mut world = World::new(&scene, None, Time::ZERO);
    while world.step(Time::from_millis(4 * Time::HOUR.millis()), &mut *policy, &mut ()).unwrap() {}
    let [copied, original] = [world.clone(), world].map(|mut world| {
        let mut auditor = Auditor::new(&scene);
        while world.step(Time::NEVER, &mut *policy, &mut auditor).unwrap() {}
        auditor.starts
    });
    assert!(copied.len() > 100 && copied == original);
}
