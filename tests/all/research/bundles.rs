//! A bundle repeats its experiment, once the files that it was made of are gone.

use std::process::Command;

use serde_json::Value;

use crate::harness::*;

/// Starts the first job that waits, a minute late.
const SCHEDULER: &str = r#"
import json, sys
from delay import DELAY
waiting = {}
for question in map(json.loads, sys.stdin):
    for number, waits, *_ in question.get("states", []):
        waiting[number] = waits and question["now"] + DELAY
    due = [number for number, time in waiting.items() if time and time <= question.get("now", 0)]
    later = [time for time in waiting.values() if time and time > question["now"]]
    answer = {"do": "done", "wake_at": min(later, default=None)}
    if question["type"] == "start":
        answer = {"protocol": 1}
    elif due and question.get("result") is not False:
        answer = {"do": "start", "job": due[0]}
    if "id" in question:
        print(json.dumps({"id": question["id"], **answer}), flush=True)
"#;

/// The JSON of a command, and of its bundle's script.
fn direct_and_bundled(command: &str, flags: &str) -> [Value; 2] {
    let tables = "[policies.strict]\nbackfill = 'none'\nplacement = 'random'";
    let folder = Folder::new()
        .with("in/s.toml", nodes(2, 8) + tables)
        .with("in/a.csv", "submit,duration,gpus\n0,900,12\n5,700,8\n9,50,2")
        .with("in/b.csv", "submit,duration,gpus\n0,100,3")
        .with("in/own/late.py", SCHEDULER)
        .with("in/own/delay.py", "DELAY = 60");
    let run = |arguments: String| {
        let mut command = folder.command(&arguments);
        let output = command.arg("--exec-scheduler=late=python3 in/own/late.py").output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        output.stdout
    };
    let direct = run(format!("{command} --json {flags}"));
    run(format!("bundle --out kept {flags}"));
    std::fs::remove_dir_all(folder.path("in")).unwrap();
    let own = std::path::Path::new(env!("CARGO_BIN_EXE_rackwise")).parent().unwrap().display();
    let path = format!("{own}:{}", std::env::var("PATH").unwrap());
    let bundled =
        Command::new("sh").arg(folder.path("kept/run.sh")).arg("--json").env("PATH", path).output().unwrap();
    assert!(bundled.status.success(), "{}", String::from_utf8_lossy(&bundled.stderr));
    [direct, bundled.stdout].map(|text| serde_json::from_slice(&text).unwrap())
}

#[test]
fn a_run_keeps_its_flags_and_its_own_scheduler() {
    let [direct, bundled] = direct_and_bundled("run", "in/s.toml --trace in/a.csv --seed 9 --policy late");
    assert_eq!((direct["end"].as_f64(), &direct), (Some(60.0 + 900.0 + 700.0), &bundled));
    let [direct, bundled] = direct_and_bundled("run", "--trace in/a.csv --set nodes.n.count=3 --policy late");
    assert_eq!(direct, bundled);
}

#[test]
fn a_comparison_keeps_its_seeds_and_an_override_still_wins_over_a_table() {
    let flags =
        "in/s.toml --trace in/a.csv --policy strict,late,srtf --seeds 3 --set scheduler.backfill=greedy";
    let [direct, bundled] = direct_and_bundled("compare", flags);
    assert_eq!((direct["seeds"].as_array().unwrap().len(), &direct["variants"]), (3, &bundled["variants"]));
}

#[test]
fn a_sweep_keeps_the_files_that_it_varies() {
    let [direct, bundled] = direct_and_bundled(
        "sweep --out out",
        "in/s.toml --vary workload.trace=in/a.csv,in/b.csv --policy late",
    );
    assert_eq!((&bundled["runs"], &bundled["failed"]), (&2.into(), &direct["failed"]));
}
