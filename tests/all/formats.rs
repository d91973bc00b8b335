//! What a release has stored opens in every later one. The files of `tests/formats` are never edited or made anew.

use rackwise::{Error, Need, Placement, Recording, Scenario, Simulation, Summary};
use serde_json::{Value, json};

use crate::harness::*;

const SWEEP: &str =
    "sweep scenario.toml --vary policy=pack,careful --vary power.pdu.limit=38kW,45kW --seeds 2 --out sweep";

fn first() -> Folder {
    Folder::new().with_copy(".", &project("tests/formats/1"))
}

/// Every key of `old` is in `new`, and its value passes the test.
fn assert_kept(old: &Value, new: &Value, path: &str, is_kept: fn(&Value, &Value) -> bool) {
    match old {
        Value::Object(keys) => keys.iter().for_each(|(key, old)| {
            let path = format!("{path}.{key}");
            assert_kept(old, new.get(key).unwrap_or_else(|| panic!("{path} is gone")), &path, is_kept);
        }),
        Value::Array(items) => {
            let count = new.as_array().expect(path).len();
            assert!(is_kept(&items.len().into(), &count.into()) && count >= items.len().min(1), "{path}");
            // A corrected result may have episodes of further causes.
            let is_known = |new: &&Value| items.iter().any(|old| old.get("cause") == new.get("cause"));
            let known = Vec::from_iter(new.as_array().unwrap().iter().filter(is_known));
            assert!(known.len() >= items.len().min(1), "{path}");
            items.iter().zip(known).for_each(|(old, new)| assert_kept(old, new, path, is_kept));
        }
        _ => assert!(is_kept(old, new), "{path} was {old}, and is {new}"),
    }
}

/// A corrected result may have a value where there was none.
fn has_same_type(old: &Value, new: &Value) -> bool {
    old.is_null() || std::mem::discriminant(old) == std::mem::discriminant(new)
}

#[test]
fn each_command_keeps_its_flags_and_every_key_of_its_answer() {
    let folder = first();
    for line in folder.read("commands.jsonl").lines() {
        let stored: Value = serde_json::from_str(line).unwrap();
        let command = stored["command"].as_str().unwrap();
        let outcome = folder.run(&format!("{command} --json"));
        assert!(outcome.status == Some(0) || command.starts_with("check"), "{command}");
        assert_kept(
            &stored["answer"],
            &serde_json::from_str(&outcome.stdout).expect(&outcome.stderr),
            command,
            has_same_type,
        );
    }
}

#[test]
fn the_scenario_and_its_native_trace_open_whole() {
    let folder = first();
    // The trace has 12 rows, the scenario lists 2 jobs, and its generator makes 40.
    let found = folder.json("validate scenario.toml");
    assert_eq!([&found["nodes"], &found["gpus"], &found["jobs"]], [16, 128, 54]);
    let trace = folder.json("trace stats jobs.csv");
    assert_eq!(
        [&trace["trace_format"], &trace["skipped"], &trace["warnings"]],
        [&json!("csv"), &json!({}), &json!([])]
    );
    let converted = folder.output("trace convert jobs.csv");
    let folder = folder.with("again.csv", converted);
    assert_eq!(folder.rows("again.csv"), folder.rows("jobs.csv"));
}

/// A stored result's figures may be corrected, so only their names and types are held.
#[test]
fn the_results_keep_every_key_and_column() {
    let folder = first();
    let new = folder.json("run scenario.toml --out new");
    let old: Value = serde_json::from_str(&folder.read("results/summary.json")).unwrap();
    assert_kept(&old, &new, "", has_same_type);
    for table in ["jobs", "episodes", "placements", "notices", "timeline"] {
        let [old, new] = ["results", "new"].map(|it| folder.rows(&format!("{it}/{table}.csv")).remove(0));
        old.keys().for_each(|column| assert!(new.contains_key(column), "{column} is gone from {table}.csv"));
    }
}

#[test]
fn a_baseline_is_still_of_its_scenario() {
    let folder = first();
    let folder = first().with("jobs.csv", folder.read("jobs.csv").replace('\n', "\r\n"));
    for arguments in [
        "scenario.toml --baseline baseline.json",
        "foreign.toml --baseline foreign.json",
        "--set until=4d --set workload.load=0.02 --baseline built-in.json",
    ] {
        let found: Value =
            serde_json::from_str(&folder.run(&format!("check {arguments} --json")).stdout).unwrap();
        assert_eq!(found["baseline"]["mismatches"], json!([]), "{arguments}");
        let changes = found["baseline"]["changes"].as_array().unwrap();
        assert!(!changes.is_empty() && changes.iter().all(|change| change["baseline"].is_number()));
    }
}

/// Release 0.2.0 added keys to format 1: those of the further schedulers, and a baseline's jittered runs.
#[test]
fn a_baseline_with_jittered_runs_is_still_of_its_scenario_under_each_scheduler() {
    let folder = Folder::new().with_copy(".", &project("tests/formats/0.2.0"));
    for name in ["builtin", "kubernetes", "slurm", "research"] {
        let outcome = folder.run(&format!("check {name}.toml --baseline {name}.json --json"));
        let found: Value = serde_json::from_str(&outcome.stdout).expect(&outcome.stderr);
        let kept = ["mismatches", "settings", "runs"].map(|key| &found["baseline"][key]);
        assert_eq!(kept, [&json!([]), &json!([]), &json!(2)], "{name}");
    }
}

#[test]
fn the_order_of_a_workloads_keys_makes_no_other_scenario() {
    let (text, units) = (first().read("foreign.toml"), "units = { submit = \"ms\" }\n");
    let folder = first()
        .with("foreign.toml", text.replace(units, "").replace("trace = ", &format!("{units}trace = ")));
    assert_eq!(
        folder.json("check foreign.toml --baseline foreign.json")["baseline"]["mismatches"],
        json!([])
    );
}

#[test]
fn a_sweep_resumes_with_nothing_left_to_do() {
    let folder = first();
    let stored = folder.rows("sweep/results.csv");
    let found = folder.json(SWEEP);
    assert_eq!([&found["runs"], &found["done"], &found["ran"]], [8, 8, 0]);
    assert_eq!(folder.rows("sweep/results.csv"), stored);
    assert_eq!(folder.json(&format!("{SWEEP} --exec unused=program --dry-run"))["missing"], json!([]));
    let mut sweep = folder.command("sweep small.toml --vary policy=mine --out own --dry-run --json");
    let found: Value =
        serde_json::from_slice(&sweep.args(["--exec", "mine=sh replay"]).output().unwrap().stdout).unwrap();
    assert_eq!(found["missing"], json!([]));
}

/// The program gives the stored answers, and is asked all that it was asked then.
#[cfg(unix)]
#[test]
fn a_transcript_plays_again() {
    let folder = first();
    // The stored program has the name of a built-in policy, since a later release may add a policy of its name.
    let run = folder
        .command("run small.toml --policy kueue --out new")
        .args(["--exec", "kueue=sh replay"])
        .output();
    assert!(run.as_ref().unwrap().status.success(), "{run:?}");
    assert_has(&folder.read("new/summary.json"), &["not the built-in policy"]);
    let [old, new] = ["questions.jsonl", "asked"].map(|name| {
        Value::from_iter(folder.read(name).lines().map(|line| serde_json::from_str::<Value>(line).unwrap()))
    });
    assert_kept(&old, &new, "", |old, new| old == new);
    assert_eq!(
        Vec::from_iter(folder.rows("new/jobs.csv").iter().map(|row| &*row["hosts"])),
        ["n[3-4]", "n2", "n1", "n[3-4]"]
    );
}

#[test]
fn a_newer_format_is_refused_before_its_keys_are_read() {
    let folder = first()
        .with("new.toml", "format = 2\nwormholes = 1")
        .with("new.json", r#"{"format": 2, "wormholes": 1}"#)
        .with("sweep/runs/new.jsonl", "{\"format\": 2, \"wormholes\": 1}\n")
        .with("new", "read -r line; echo '{\"id\": 1, \"protocol\": 2, \"wormholes\": 1}'; read -r line");
    for command in ["run new.toml", "check scenario.toml --baseline new.json", SWEEP] {
        assert_has(&folder.refusal(command), &["1, not 2", "a newer format needs a newer rackwise"]);
    }
    if cfg!(unix) {
        let run =
            folder.command("run small.toml --policy new").args(["--exec", "new=sh new"]).output().unwrap();
        assert_has(&String::from_utf8_lossy(&run.stderr), &["speaks protocol 2"]);
    }
}

#[test]
fn a_failed_check_names_the_version_of_an_older_baseline() {
    let stored = first().read("baseline.json").replace("\"version\": \"0.1.0\"", "\"version\": \"0.0.1\"");
    let outcome =
        first().with("old.json", stored).run("check scenario.toml --baseline old.json --set workload.load=2");
    assert_has(&outcome.stderr, &["the baseline is from rackwise 0.0.1"]);
}

/// Callers may rely on this, and a private field could end it unseen.
const _: fn() = || {
    fn crosses_threads<T: Send + Sync>() {}
    crosses_threads::<(Scenario, Simulation, Recording, Summary, Need, Placement, Error)>();
};

#[test]
fn a_baseline_is_judged_on_the_metrics_that_it_has() {
    let outcome =
        first().run("check scenario.toml --baseline baseline.json --set checks.tolerance.work=0 --json");
    assert_has(&outcome.stderr, &["too old to have work"]);
    let found: Value = serde_json::from_str(&outcome.stdout).unwrap();
    assert!(found["baseline"]["changes"].as_array().unwrap().iter().all(|change| change["metric"] != "work"));
}
