//! Losing each of 1,440 racks on a busy cluster, beside a run of a million jobs on it. Each is a whole process.

use std::process::Command;
use std::time::Instant;

use serde_json::Value;

#[allow(dead_code)]
mod halls;

/// 1,440 racks, at the same load.
const LARGER: &str = "--set nodes.n.count=25920 --set generate.g.rate=9900/h";

fn main() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("s.toml"), halls::PLAIN).unwrap();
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
        let (run, _) = timed(format!("run s.toml --json {LARGER} {settings}"));
        let (test, answer) =
            timed(format!("failover s.toml --json --at 12h --each rack {LARGER} {settings}"));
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
