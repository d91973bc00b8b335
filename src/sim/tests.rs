//! What only shows from inside a run: its backfill reservations, and who shares which GPU.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use super::{Driver, Observer, SimEvent};
use crate::base::error::Result;
use crate::base::units::{Gpus, Time};
use crate::model::Model;
use crate::placement::BUILT_IN;
use crate::scheduler::Builtin;
use crate::state::RunningJob;
use crate::workload::JobId;
use crate::{ClusterView, Cycle, Decision, Scenario, Scheduler, SchedulerEvent, Simulation, WaitReasons};

/// Every kind of request and of sharing, on a cluster that is a little too small for them.
const MIXED: &str = r#"
    nodes.whole = { count = 6, gpu = "H100", gpus = 4, cpus = 16 }
    nodes.split = { count = 2, gpu = "H100", gpus = 2, cpus = 16, sharing = "fraction" }
    nodes.mig = { count = 1, gpu = "A100", gpus = 2, sharing = "mig" }
    gpus.A100.speed = { training = 1 }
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
#[derive(Default)]
struct Auditor {
    starts: BTreeMap<JobId, Time>,
    running: BTreeMap<JobId, RunningJob>,
}

impl Auditor {
    fn check(&self, model: &Model) {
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
        assert!(whole.iter().all(|(&node, &gpus)| gpus <= model.cluster.topology.gpus(node)));
    }
}

impl Observer for Auditor {
    fn on_event(&mut self, model: &Model, now: Time, event: &SimEvent<'_>) {
        match *event {
            SimEvent::Started { running: run, .. } => {
                self.starts.insert(run.job, now);
                self.running.insert(run.job, run.clone());
                self.check(model);
            }
            SimEvent::Stopped { running: run, .. } => _ = self.running.remove(&run.job),
            _ => {}
        }
    }
}

fn audited(simulation: &Simulation) -> Driver<Auditor> {
    let prepared = simulation.prepare(Default::default()).unwrap();
    simulation.driver(prepared.policy, prepared.model, None, Auditor::default())
}

/// The built-in scheduler, which also notes the first start that it reserves for each job.
struct Noting(Builtin, Arc<Mutex<BTreeMap<JobId, Time>>>);

impl Scheduler for Noting {
    fn decide(&mut self, cycle: &mut Cycle<'_>) -> Result<Decision> {
        self.0.decide(cycle)
    }

    fn on_event(&mut self, event: SchedulerEvent<'_>, cluster: ClusterView<'_>) {
        self.0.on_event(event, cluster);
    }

    fn explain_waits(&mut self, reasons: &mut WaitReasons<'_>) {
        self.0.explain_waits(reasons);
        for (job, time) in self.0.reserved_starts() {
            self.1.lock().unwrap().entry(job).or_insert(time);
        }
    }

    fn fork(&self) -> Option<Box<dyn Scheduler>> {
        self.0.fork()
    }
}

#[test]
fn with_exact_limits_conservative_misses_no_reserved_start() {
    let mut reservations_made = 0;
    for seed in 0..60 {
        let placement = ["pack", "spread", "random"][seed as usize % 3];
        let mut run = audited(&simulation(
            seed,
            &[("scheduler.backfill", "conservative"), ("scheduler.placement", placement)],
        ));
        let reserved = Arc::default();
        run.scheduler = Box::new(Noting(Builtin::new(run.engine.model()), Arc::clone(&reserved)));
        run.run_until(Time::NEVER).unwrap();
        for (job, &time) in reserved.lock().unwrap().iter() {
            assert!(run.observer.starts[job] <= time, "seed {seed}, {job:?}");
            reservations_made += 1;
        }
    }
    assert!(reservations_made > 2000, "{reservations_made}");
}

#[test]
fn every_policy_gives_only_what_is_there_under_every_order_and_backfill() {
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
        let mut run = audited(&simulation(seed as u64, &overrides));
        run.run_until(Time::NEVER).unwrap();
        assert_eq!(run.engine.jobs_left(), 0, "{overrides:?}");
        assert_eq!(run.engine.state().free(), run.engine.model().empty.total_free_gpus());
    }
}
