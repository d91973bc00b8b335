//! What each command prints and writes.

use std::process::Stdio;

use serde_json::json;

use crate::harness::*;

const TWO_JOBS: &str = r#"
    nodes.n = { count = 3, gpu = "H100", gpus = 8 }
    jobs.late = { gpus = 24, duration = "30m", submit = 0.25, tenant = "lab" }
    jobs.early = { gpus = 12, duration = "30m" }
    jobs.huge = { gpus = 25, duration = 1 }
"#;

#[test]
fn the_summary_leads_with_the_answer_and_fits_a_screen() {
    let text = Folder::new().with("s.toml", TWO_JOBS).output("run s.toml");
    assert!(
        text.starts_with("Of 24 installed GPUs, 18 (75.0%) did useful work on average over 1h.\n"),
        "{text}"
    );
    let text = Folder::new().output("run");
    assert!(text.lines().count() <= 24 && text.lines().all(|line| line.chars().count() <= 100), "{text}");
}

#[test]
fn jobs_csv_has_a_row_for_each_job_in_input_order() {
    let folder = Folder::new().with("s.toml", TWO_JOBS);
    let printed = folder.output("run s.toml --out out --json");
    assert_eq!(printed, folder.read("out/summary.json"));
    // The late job needs all GPUs, and there are 5,399.5 / 3,599.75 jobs by the mean of its life.
    let expected = "\
        id,tenant,gpus,submit,start,end,wait,status,hosts,restarts,killed,wait_quota,wait_down,wait_maintenance,wait_busy,\
        wait_config,wait_topology,wait_reserved,wait_power,wait_cooling,wait_policy,wait_queue,\
        queue_time,evictions,state,duration,completion,finish_time_fairness,mfu,ettr,step_time\n\
        late,lab,24,0.25,1800,3600,1799.75,finished,n[1-3],0,0,0,0,0,1799.75,0,0,0,0,0,0,0,1799.75,0,,1800,3599.75,1.333272,,,\n\
        early,,12,0,0,1800,0,finished,n[1-2],0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,,1800,1800,1,,,\n\
        huge,,25,0,,,,rejected,,0,0,0,0,0,0,0,0,0,0,0,0,0,,0,,1,,,,,\n";
    assert_eq!(folder.read("out/jobs.csv"), expected);
}

#[test]
fn text_in_a_csv_cannot_become_a_formula() {
    let folder =
        Folder::new().with("s.toml", nodes(1, 1) + "jobs.\"=1+1\" = { duration = 1, tenant = \"@cmd\" }");
    folder.output("run s.toml --out out");
    assert_has(&folder.read("out/jobs.csv"), &["\n'=1+1,'@cmd,"]);
}

#[test]
fn a_failed_run_leaves_the_old_results_whole() {
    let folder = Folder::new().with("s.toml", TWO_JOBS);
    folder.output("run s.toml --out out");
    let before = ["out/jobs.csv", "out/summary.json"].map(|name| folder.read(name));
    folder.refusal("run s.toml --out out --set jobs.late.duration=600y --set jobs.early.duration=600y");
    assert_eq!(["out/jobs.csv", "out/summary.json"].map(|name| folder.read(name)), before);
    assert_eq!(std::fs::read_dir(folder.path("out")).unwrap().count(), 8);
}

#[test]
fn the_number_of_threads_changes_no_byte() {
    let folder = Folder::new();
    let [one, many] = ["1", "7"].map(|threads| {
        let mut command = folder.command(&format!("run --set until=10d --policy random --out {threads}"));
        assert!(command.env("RAYON_NUM_THREADS", threads).output().unwrap().status.success());
        ["summary.json", "jobs.csv"].map(|name| folder.read(&format!("{threads}/{name}")))
    });
    assert!(one == many);
}

#[test]
fn a_pipe_gets_no_progress_bar_and_may_close_early() {
    let folder = Folder::new();
    assert_eq!(folder.run("run").stderr, "");
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let output = folder.command("schema").stdout(writer).stderr(Stdio::piped()).output().unwrap();
    assert_eq!((output.status.code(), output.stderr), (Some(0), Vec::new()));
}

#[test]
fn capacity_shows_what_each_stage_takes() {
    let folder = Folder::new().with("s.toml", TWO_JOBS);
    let answer = folder.json("capacity s.toml --at 1m --gpus 3 --on n[1-2]");
    let stages = ["installed", "free", "matching", "shaped", "usable"]
        .map(|stage| answer["funnel"][stage].as_f64().unwrap());
    assert_eq!(
        (stages, &answer["hosts"], &answer["reason"]),
        ([24.0, 12.0, 4.0, 3.0, 3.0], &json!("n2"), &json!(null))
    );
    let text = folder.output("capacity s.toml --at 1m --gpus 12 --nodes 2");
    assert_has(&text, &["could use 0 of 24", "(topology)", "12 allocated to jobs", "12 not in its shape"]);
}

#[test]
fn init_writes_a_scenario_that_runs_and_overwrites_nothing() {
    let folder = Folder::new();
    folder.output("init mine.toml");
    assert_eq!(folder.json("validate mine.toml")["gpus"], 8 * 72);
    assert_eq!(folder.output("init"), folder.read("mine.toml"));
    assert_has(&folder.refusal("init mine.toml"), &["exists already"]);
}

#[test]
fn the_schema_has_the_job_keys_and_forbids_others() {
    let schema = Folder::new().json("schema");
    let job = &schema["definitions"]["JobTable"];
    assert!(job["properties"]["segment_within"]["description"].is_string());
    assert_eq!([&job["additionalProperties"], &schema["additionalProperties"]], [false, false]);
}

#[test]
fn every_listed_policy_runs() {
    let folder = Folder::new().with("s.toml", format!("{TWO_JOBS}network.rack.size = 2"));
    let listed = folder.json("policies")["policies"].as_array().unwrap().clone();
    assert!(listed.len() >= 5);
    for policy in listed {
        assert_eq!(
            folder.json(&format!("run s.toml --policy {}", policy["name"].as_str().unwrap()))["jobs"]["finished"],
            2
        );
    }
}

#[test]
fn completions_know_the_job_keys() {
    assert_has(&Folder::new().output("completions bash"), &["capacity", "--segment-within"]);
}
