//! Jobs a second, for runs that each lean on another part of the simulator. Compare the rows of one run.

use std::fmt::Write;

use criterion::{Criterion, Throughput};
use rackwise::{Scenario, Simulation};

const JOBS: u64 = 100_000;

/// The flat workload of `workloads.py`, at a load of 0.84. A p95 of 9,324 s is a sigma of 1.
const FLAT: &str = r#"
    nodes.n = { count = 256, gpu = "H100", gpus = 1 }
    [generate.g]
    rate = "14.378/h"
    gpus = { 1 = 1, 2 = 1, 4 = 1, 8 = 1, 16 = 1, 32 = 1, 64 = 1 }
    duration = { median = 1800, p95 = 9324 }
"#;

/// Eight NVL72 racks at a load of 0.8. The cases multiply its nodes and its load together.
const RACKS: &str = r#"
    nodes.n = { count = 144, gpu = "GB200", gpus = 4 }
    network.rack.size = 18
    network.leaf.size = 72
    workload.estimate = 2
    amend.large = { where = "gpus > 4", within = "rack" }
    [generate.g]
    rate = "55/h"
    gpus = { 1 = 8, 2 = 4, 4 = 4, 8 = 2, 32 = 1, 64 = 1 }
    duration = { median = "45m", p95 = "4h" }
"#;

fn simulation(base: &str, overrides: &str) -> Simulation {
    let assignments = overrides.split_whitespace().filter_map(|assignment| assignment.split_once('='));
    let scenario =
        Scenario::from_toml(base).and_then(|scenario| scenario.set("generate.g.count", &JOBS.to_string()));
    let scenario =
        assignments.fold(scenario.unwrap(), |scenario, (key, value)| scenario.set(key, value).unwrap());
    Simulation::new(&scenario).unwrap()
}

fn running(criterion: &mut Criterion) {
    let cases = [
        ("flat/easy", FLAT, ""),
        ("flat/easy, load 1.3", FLAT, "workload.load=1.548"),
        ("flat/greedy", FLAT, "scheduler.backfill=greedy"),
        ("flat/none", FLAT, "scheduler.backfill=none"),
        ("flat/sjf, load 1.3", FLAT, "scheduler.order=sjf workload.load=1.548"),
        ("flat/conservative", FLAT, "scheduler.backfill=conservative"),
        ("flat/multifactor", FLAT, "scheduler.order=multifactor"),
        ("racks/576 GPUs", RACKS, ""),
        ("racks/576 GPUs, load 1.3", RACKS, "workload.load=1.625"),
        ("racks/576 GPUs, best-fit", RACKS, "scheduler.placement=best-fit"),
        ("racks/73,728 GPUs", RACKS, "nodes.n.count=18432 workload.load=128"),
    ];
    let mut group = criterion.benchmark_group("run");
    group.throughput(Throughput::Elements(JOBS)).sample_size(10);
    for (name, base, overrides) in cases {
        let simulation = simulation(base, overrides);
        group.bench_function(name, |bencher| bencher.iter(|| simulation.run().unwrap()));
    }
}

fn reading(criterion: &mut Criterion) {
    let folder = tempfile::tempdir().unwrap();
    let (mut csv, mut swf) = ("id,submit,duration,gpus\n".to_owned(), String::new());
    for job in 1..=JOBS {
        let (submit, duration, gpus) = (job * 250, 1 + job * 7919 % 5000, 1 << (job % 7));
        writeln!(csv, "{job},{submit},{duration},{gpus}").unwrap();
        writeln!(swf, "{job} {submit} -1 {duration} {gpus} -1 -1 {gpus} {duration} -1 1 1 1 -1 1 -1 -1 -1")
            .unwrap();
    }
    let mut group = criterion.benchmark_group("read");
    group.throughput(Throughput::Elements(JOBS)).sample_size(20);
    for (format, text) in [("csv", csv), ("swf", swf)] {
        let (trace, path) = (format!("jobs.{format}"), folder.path().join("scenario.toml"));
        std::fs::write(folder.path().join(&trace), text).unwrap();
        std::fs::write(
            &path,
            format!("nodes.n = {{ count = 256, gpu = \"H100\", gpus = 1 }}\nworkload.trace = {trace:?}"),
        )
        .unwrap();
        let scenario = Scenario::load(&path).unwrap();
        group.bench_function(format, |bencher| bencher.iter(|| Simulation::new(&scenario).unwrap()));
    }
}

fn main() {
    let mut criterion = Criterion::default().configure_from_args();
    running(&mut criterion);
    reading(&mut criterion);
    criterion.final_summary();
}
