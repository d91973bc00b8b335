//! A job's speed on a GPU model other than the one that its duration was measured on.

use super::*;

const FLEET: &str =
    "nodes.h = { count = 1, gpu = 'H100', gpus = 8 }\nnodes.g = { count = 1, gpu = 'GB200', gpus = 8 }
    nodes.x = { count = 1, gpu = 'X1', gpus = 8 }\n";

fn run_time(keys: &str, rest: &str) -> f64 {
    record(&format!("{rest}\n{FLEET}jobs.a = {{ duration = 2300, {keys} }}")).summary().end
}

#[test]
fn a_duration_holds_on_the_model_that_it_was_measured_on() {
    // The manual has a GB200 at 2.3 times an H100 in training, and 1.6 times in inference.
    for (keys, rest, seconds) in [
        ("on = 'h'", "", 2300.0),
        ("on = 'g'", "", 1000.0),
        ("on = 'x'", "", 2300.0),
        ("on = 'x'", "gpus.X1.speed.training = 4", 575.0),
        ("on = 'g'", "measured_on = 'GB200'", 2300.0),
        ("on = 'h'", "measured_on = 'GB200'", 5290.0),
        ("on = 'h', measured_on = 'H100'", "measured_on = 'GB200'", 2300.0),
        ("on = 'g', profile = 'p'", "profiles.p.work = 'inference'", 1437.5),
        ("on = 'g', profile = 'p'", "profiles.p.speed.GB200 = 2", 1150.0),
    ] {
        assert_near(run_time(keys, rest), seconds, 1e-5);
    }
}

#[test]
fn an_assumed_speed_is_shown() {
    let folder = folder(&format!("{FLEET}jobs.a = {{ duration = 60, on = 'g' }}"));
    assert_has(&unwrapped(&folder.output("run s.toml")), &["GB200", "2.3", "H100"]);
}

#[test]
fn a_study_measures_durations_on_its_first_variant() {
    let scenario =
        |model| format!("nodes.n = {{ count = 1, gpu = '{model}', gpus = 8 }}\njobs.a.duration = 2300");
    let folder = Folder::new().with("old.toml", scenario("H100")).with("new.toml", scenario("GB200"));
    assert_eq!(folder.json("run new.toml")["end"], 2300.0);
    let compared = folder.json("compare old.toml new.toml");
    assert_near(compared["variants"][1]["metrics"]["end"]["mean"].as_f64().unwrap(), 1000.0, 1e-5);
    assert_has(&compared["warnings"].to_string(), &["GB200", "2.3"]);
    folder.output("sweep old.toml --vary nodes.n.gpu=H100,GB200 --out out");
    let ends = Vec::from_iter(
        folder.rows("out/results.csv").iter().map(|row| row["end"].parse::<f64>().unwrap().round()),
    );
    assert_eq!(ends, [2300.0, 1000.0]);
}

#[test]
fn import_takes_the_model_from_where_each_job_ran() {
    let conf = "NodeName=h1 Gres=gpu:h100:8 CPUs=8\nNodeName=g1 Gres=gpu:gb200:8 CPUs=8\nPartitionName=main Nodes=ALL Default=YES\n";
    let row = |id, node| {
        format!(
            "{id}|ann|main|1700000000|1700000000|1700002300|1-00:00:00|COMPLETED|cpu=1,gres/gpu=1,node=1|{node}\n"
        )
    };
    let history = format!(
        "JobID|User|Partition|Submit|Start|End|Timelimit|State|AllocTRES|NodeList\n{}{}",
        row(1, "h1"),
        row(2, "g1")
    );
    let folder = Folder::new().with("site/slurm.conf", conf).with("site/jobs.txt", history);
    let imported = folder.output("import site");
    let folder = folder.with("s.toml", imported);
    for (node, expected) in [("h1", [2300.0, 5290.0]), ("g1", [1000.0, 2300.0])] {
        folder.output(&format!("run s.toml --set amend.all.on={node} --out out"));
        let seconds =
            |row: &std::collections::BTreeMap<String, String>, key: &str| row[key].parse::<f64>().unwrap();
        let run_times = Vec::from_iter(
            folder
                .rows("out/jobs.csv")
                .iter()
                .map(|row| (seconds(row, "end") - seconds(row, "start")).round()),
        );
        assert_eq!(run_times, expected);
    }
}
