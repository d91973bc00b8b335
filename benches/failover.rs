//! Losing each of 1,440 racks on a busy cluster, beside a run of a million jobs on it. Each is a whole process.

use std::process::Command;
use std::time::Instant;

use serde_json::Value;

/// NVL72 racks at a load of 0.8.
const HALL: &str = r#"
    nodes.n = { count = 25920, gpu = "GB200", gpus = 4 }
    network.rack.size = 18
    network.leaf.size = 72
    workload.estimate = 2
    amend.large = { where = "gpus > 4", within = "rack" }
    generate.g.rate = "9900/h"
    generate.g.count = 1000000
    generate.g.gpus = { 1 = 8, 2 = 4, 4 = 4, 8 = 2, 32 = 1, 64 = 1 }
    generate.g.duration = { median = "45m", p95 = "4h" }
"#;

fn main() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("s.toml"), HALL).unwrap();
    let timed = |arguments: String| {
        let runs = (0..3).map(|_| {
            let (began, mut command) = (Instant::now(), Command::new(env!("CARGO_BIN_EXE_rackwise")));
            let output = command.current_dir(&folder).args(arguments.split_whitespace()).output().unwrap();
            (began.elapsed(), serde_json::from_slice::<Value>(&output.stdout).unwrap())
        });
        runs.min_by_key(|run| run.0).unwrap()
    };
    println!(
        "{:<22}{:>10}{:>13}{:>7}{:>7}{:>7}{:>8}",
        "cluster", "run, s", "failover, s", "ratio", "cases", "short", "proven"
    );
    for (name, settings) in [
        ("load 0.8", ""),
        ("load 1.04", "--set workload.load=1.3"),
        ("load 0.8, rack power", "--set power.pdu.size=18 --set power.pdu.limit=108kW"),
    ] {
        let (run, _) = timed(format!("run s.toml --json {settings}"));
        let (test, answer) = timed(format!("failover s.toml --json --at 12h --each rack {settings}"));
        let cases = answer["cases"].as_array().unwrap();
        let count = |other: &str| cases.iter().filter(|case| case["sustained"] == case[other]).count();
        let (all, ratio, [run, test]) =
            (cases.len(), test.div_duration_f64(run), [run, test].map(|time| time.as_secs_f64()));
        println!(
            "{name:<22}{run:>10.2}{test:>13.2}{ratio:>7.2}{all:>7}{:>7}{:>8}",
            all - count("displaced"),
            count("bound")
        );
    }
}
