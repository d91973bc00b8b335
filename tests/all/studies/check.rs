use serde_json::json;

use super::*;

fn status(checks: &str) -> i32 {
    let folder = Folder::new()
        .with("s.toml", scattered() + "scheduler.placement = \"spread\"\nchecks.require = " + checks);
    folder.run("check s.toml").status.unwrap()
}

#[test]
fn thresholds_are_read_in_the_metric_s_own_units() {
    let met = [
        "wait.max <= 16m30s",
        "wait.by_size.8.max == 990",
        "uptime >= 100%",
        "peak_power < 1MW",
        "goodput=0.5",
        "jobs.finished != 2",
    ];
    assert_eq!(status(&format!("{met:?}")), 0);
    assert_eq!(
        ["wait.max < 16m30s", "goodput > 50%", "wait.by_tenant.nobody.max < 1h"]
            .map(|check| status(&format!("{check:?}"))),
        [1; 3]
    );
    assert_eq!(
        ["goodput >= 70", "wait.max <= 5kW", "wait <= 1", "wait.max", "peak_power < 5"]
            .map(|check| status(&format!("{check:?}"))),
        [2; 5]
    );
}

#[test]
fn a_regression_names_the_first_job_that_was_treated_differently() {
    let folder = Folder::new().with("s.toml", scattered());
    folder.output("check s.toml --save-baseline ci/b.json");
    assert_eq!(folder.json("check s.toml --baseline ci/b.json")["baseline"]["identical"], true);
    let (status, findings) = verdict(&folder, "check s.toml --baseline ci/b.json --policy spread");
    let expected = json!({ "seed": 1, "job": "b", "before": { "time": 0.0, "hosts": "n1" }, "after": { "time": 0.0, "hosts": "n2" } });
    assert_eq!((status, &findings["baseline"]["first_difference"]), (1, &expected));
    let late = verdict(&folder, "check s.toml --baseline ci/b.json --set scheduler.interval=50").1;
    assert_eq!(late["baseline"]["first_difference"]["after"]["time"], 50.0);
}

#[test]
fn a_tolerance_is_a_share_or_an_amount_and_minds_only_what_is_worse() {
    // The last job waits for 40 s, 45 s or 10 s.
    let folder = Folder::new().with("s.toml", scattered());
    folder.output("check s.toml --save-baseline b.json --set scheduler.interval=50");
    let status = |interval: u32, tolerance: &str| {
        verdict(&folder, &format!("check s.toml --baseline b.json --set scheduler.interval={interval} --set checks.tolerance.wait.max={tolerance}")).0
    };
    assert_eq!(
        [status(55, "0.125"), status(55, "12%"), status(55, "5s"), status(55, "4s"), status(20, "0")],
        [0, 1, 0, 1, 0]
    );
}

#[test]
fn a_baseline_keeps_its_seeds_and_knows_its_scenario_and_its_format() {
    let folder = Folder::new().with("s.toml", busy());
    folder.output("check s.toml --save-baseline b.json --seed 7 --seeds 3");
    assert_eq!(folder.json("check s.toml --baseline b.json")["seeds"], json!([7, 8, 9]));
    assert_has(&folder.refusal("check s.toml --baseline b.json --seeds 2"), &["3 seeds: 7, 8 and 9"]);
    let (status, findings) = verdict(&folder, "check s.toml --baseline b.json --set nodes.n.count=9");
    assert_eq!((status, &findings["baseline"]["mismatches"]), (1, &json!(["nodes"])));
    let text = folder.read("b.json");
    let folder = folder
        .with("new.json", text.replace("\"format\": 1", "\"format\": 2"))
        .with("cut.json", &text[..500]);
    assert_has(&folder.refusal("check s.toml --baseline new.json"), &["format 1, not 2"]);
    assert_has(&folder.refusal("check s.toml --baseline cut.json"), &["not a baseline", "cut.json:"]);
}

#[test]
fn users_text_stays_text_in_junit_and_markdown() {
    let more = "checks.require = [\"wait.by_tenant.a&|`b`.max <= 1\", \"end > 0\"]";
    let folder = Folder::new().with("s.toml", scattered() + more);
    assert_eq!(folder.run("check s.toml --junit j.xml --markdown m.md").status, Some(1));
    assert_has(&folder.read("j.xml"), &["tests=\"3\"", "failures=\"1\"", "a&amp;|`b`.max &lt;= 1"]);
    assert_has(&folder.read("m.md"), &["| **failed** | ``` wait.by_tenant.a&\\|`b`.max <= 1 ``` |"]);
}

#[cfg(unix)]
#[test]
fn a_link_is_written_through() {
    let folder = Folder::new().with("s.toml", nodes(1, 8) + "jobs.a.duration = 9").with("real.json", "");
    std::os::unix::fs::symlink("real.json", folder.path("link.json")).unwrap();
    folder.output("check s.toml --save-baseline link.json");
    assert_eq!(folder.json("check s.toml --baseline real.json")["passed"], true);
}

#[test]
fn a_run_in_which_nothing_finishes_has_no_slowdown_to_pass() {
    let jobs =
        "until = 50\njobs = { a.duration = 99, b.duration = 20 }\nchecks.require = \"slowdown.mean <= 5\"";
    let folder = Folder::new().with("s.toml", nodes(1, 8) + jobs);
    let (status, result) = verdict(&folder, "check s.toml --set until=10");
    assert_eq!((status, &result["checks"][0]["value"]), (1, &Value::Null));
    assert_has(&folder.run("check s.toml").stderr, &["slowdown.mean leaves out the 1 job"]);
}

#[test]
fn another_spelling_is_the_same_scenario() {
    let folder = Folder::new().with("s.toml", busy() + "until = \"1d\"\nworkload.estimate = 2");
    folder.output("check s.toml --save-baseline b.json");
    let status = |flags: &str| verdict(&folder, &format!("check s.toml --baseline b.json {flags}")).0;
    let same = ["--set until=24h", "--set until=86400", "--set workload.estimate=2.0"];
    assert_eq!((same.map(status), status("--set until=86401")), ([0; 3], 1));
}

#[test]
fn jobs_that_are_killed_fail_the_check_though_the_waits_fall() {
    let folder = Folder::new().with("s.toml", scattered() + "workload.estimate = 0.5");
    folder.output("check s.toml --save-baseline b.json");
    let (status, found) =
        verdict(&folder, "check s.toml --baseline b.json --set scheduler.overrun=kill --junit j.xml");
    let changes = found["baseline"]["changes"].as_array().unwrap();
    let killed = changes.iter().find(|change| change["metric"] == "jobs.killed").unwrap();
    assert_eq!((status, &killed["value"], &killed["met"]), (1, &json!(3.0), &json!(false)));
    assert_has(&folder.read("j.xml"), &["warning: the time limit killed 3 jobs"]);
    let late = folder.json("run s.toml --set scheduler.overrun=kill --set warmup=5 --out out");
    assert_eq!(late["jobs"]["killed"], 1);
    assert_has(&late["warnings"].to_string(), &["killed 3 jobs"]);
    assert!(!folder.run("run s.toml --set scheduler.overrun=kill --set warmup=1d").stderr.contains("killed"));
    assert!(folder.rows("out/jobs.csv").iter().all(|row| row["killed"] == "1"));
}

#[test]
fn a_size_that_waits_much_longer_gets_a_warning_if_nothing_checks_it() {
    let folder = Folder::new().with("s.toml", scattered() + "checks.tolerance = { uptime = 0 }");
    folder.output("check s.toml --save-baseline b.json");
    let outcome = folder.run("check s.toml --baseline b.json --policy spread");
    assert_eq!(outcome.status, Some(0));
    assert_has(&outcome.stderr, &["queue_time.by_size.8.mean", "would have failed by default"]);
}

#[test]
fn an_error_replaces_the_findings_of_an_earlier_run() {
    let folder = Folder::new().with("s.toml", scattered() + "checks.require = [\"end > 0\"]");
    folder.output("check s.toml --junit j.xml --markdown m.md");
    folder.refusal("check s.toml --junit j.xml --markdown m.md --policy sprad");
    assert_has(&folder.read("j.xml"), &["errors=\"1\"", "sprad"]);
    assert_has(&folder.read("m.md"), &["could not be made", "sprad"]);
    for unwritable in ["--save-baseline s.toml/b.json", "--junit s.toml/j.xml"] {
        folder.output("check s.toml --markdown m.md");
        folder.refusal(&format!("check s.toml --markdown m.md {unwritable}"));
        assert_has(&folder.read("m.md"), &["could not be made"]);
    }
}

#[test]
fn a_warning_says_when_its_number_is_of_one_seed() {
    let folder = Folder::new().with("s.toml", busy() + "until = \"20h\"\nchecks.require = [\"end > 0\"]");
    assert_has(
        &folder.run("check s.toml --seeds 3").stderr,
        &["(3 of 3 seeds give such a warning; these are the figures of one)"],
    );
}

/// Under `slurm-block` the first job is rejected, and so the second does not wait.
fn rejectable(checks: &str) -> Folder {
    let rest = r#"network.rack.size = 2
        jobs.across = { gpus = 16, on = "n[2-3]", duration = 100 }
        jobs.next = { gpus = 32, submit = 1, duration = 10 }"#;
    Folder::new().with("s.toml", format!("{}{rest}\n{checks}", nodes(4, 8)))
}

#[test]
fn a_tolerance_of_one_s_own_keeps_the_guards_that_are_not_named() {
    let status = |checks: &str, change: &str| {
        let folder =
            rejectable(&format!("workload.estimate = 0.5\nchecks.tolerance.wait.mean = 0\n{checks}"));
        folder.output("check s.toml --save-baseline b.json");
        verdict(&folder, &format!("check s.toml --baseline b.json {change}")).0
    };
    let [reject, kill] = ["--policy slurm-block", "--set scheduler.overrun=kill"];
    assert_eq!([status("", reject), status("", kill)], [1, 1]);
    let named = ["jobs.rejected <= 1", "jobs.killed <= 2"].map(|it| format!("checks.require = {it:?}"));
    assert_eq!([status(&named[0], reject), status(&named[1], kill), status(&named[0], kill)], [0, 0, 1]);
}

#[test]
fn a_condition_on_waits_is_not_met_by_rejecting_jobs() {
    let status = |require: &str| {
        verdict(&rejectable(&format!("checks.require = {require}")), "check s.toml --policy slurm-block").0
    };
    assert_eq!([status("\"wait.max < 5\""), status("[\"wait.max < 5\", \"jobs.rejected <= 1\"]")], [1, 0]);
}

#[test]
fn preempting_a_job_for_days_is_no_gain() {
    let jobs = "jobs.low = { gpus = 8, duration = \"2h\" }
        jobs.high = { gpus = 8, duration = \"100h\", submit = \"1h\", priority = 9 }";
    let folder = Folder::new().with("s.toml", nodes(1, 8) + jobs);
    folder.output("check s.toml --save-baseline b.json");
    let (status, found) = verdict(&folder, "check s.toml --baseline b.json --set scheduler.preemption=true");
    let failed = found["baseline"]["changes"].as_array().unwrap().iter().filter(|it| it["met"] == false);
    let failed = Vec::from_iter(failed.map(|it| it["metric"].as_str().unwrap()));
    assert_eq!(
        (status, failed),
        (
            1,
            vec![
                "queue_time.mean",
                "queue_time.p95",
                "evictions",
                "completion.mean",
                "queue_time.by_size.8.mean"
            ]
        )
    );
}

#[test]
fn a_condition_can_be_required_of_every_seed() {
    let folder = Folder::new().with("s.toml", busy());
    let waits = (1..=10)
        .map(|seed| folder.json(&format!("run s.toml --seed {seed}"))["wait"]["mean"].as_f64().unwrap());
    let most = waits.fold(0.0, f64::max);
    let status = |key: &str, bound: f64| {
        verdict(&folder, &format!("check s.toml --set checks.{key}=wait.mean<={bound:.0}")).0
    };
    assert_eq!([most + 1.0, most - 1.0].map(|bound| status("require_every_seed", bound)), [0, 1]);
    assert_eq!(
        verdict(
            &folder,
            &format!("check s.toml --seeds 10 --set checks.require=wait.mean<={:.0}", most - 1.0)
        )
        .0,
        0
    );
}

#[test]
fn a_default_that_is_written_out_is_no_difference_from_a_baseline() {
    let folder = Folder::new().with("s.toml", scattered());
    folder.output("check s.toml --save-baseline b.json");
    let defaults =
        "check s.toml --baseline b.json --set warmup=0 --set nodes.n.weight=1 --set workload.load=1";
    let found = folder.json(&format!("{defaults} --set scheduler.backfill=easy"));
    assert_eq!([&found["baseline"]["mismatches"], &found["baseline"]["settings"]], [&json!([]); 2]);
    // Beside a change that matters, the defaults still make no other scenario, and the change is blamed.
    let (status, found) = verdict(&folder, &format!("{defaults} --policy spread"));
    assert_eq!((status, &found["baseline"]["mismatches"]), (1, &json!([])));
    assert_eq!(failure(&found, "wait.mean")["causes"], json!(["scheduler.placement"]));
}

#[test]
fn the_most_specific_of_several_tolerances_holds() {
    // Under spread the job of 8 GPUs waits 990 s, where none waited.
    let status = |tolerances: &str| {
        let folder = Folder::new().with("s.toml", format!("{}[checks]\n{tolerances}", scattered()));
        verdict(&folder, "check s.toml --against s.toml --policy spread").0
    };
    assert_eq!(
        [
            r#"tolerance = { "wait.*" = "990s" }"#,
            r#"tolerance = { "wait.*" = "989s" }"#,
            r#"tolerance = { "wait.*" = "1h", "wait.by_size.*.max" = "1m" }"#,
            r#"tolerance = { "wait.by_size.8.max" = "1h", "wait.by_size.*.max" = "1m" }"#,
            "tolerance = { \"wait.*\" = \"1h\" }\nkeep_defaults = true",
        ]
        .map(status),
        [0, 1, 1, 0, 1]
    );
    let folder = Folder::new().with("s.toml", scattered() + r#"checks.tolerance = { "wiat.*" = 0 }"#);
    assert_has(&folder.refusal("check s.toml --against s.toml"), &["wiat.*"]);
}

#[test]
fn jobs_that_stop_running_fail_though_as_many_others_begin_to() {
    let jobs = "jobs = { a = { gpus = 8, duration = 9, tenant = \"x\" }, b = { gpus = 8, duration = 9, tenant = \"y\" } }\n";
    let with = |tenant: &str| format!("{}{jobs}tenants.{tenant}.quota = 4", nodes(1, 8));
    let folder = Folder::new().with("old.toml", with("x")).with("new.toml", with("y"));
    let (status, found) = verdict(&folder, "check new.toml --against old.toml");
    let lost = &found["baseline"]["lost"];
    assert_eq!((status, &lost["by_tenant"], &lost["causes"]), (1, &json!({ "y": 1 }), &json!(["tenants.y"])));
}

/// A generator under another name draws other jobs from the same distributions, so each failure is a false alarm. One
/// run's mean wait differs by far more than the 5% that are tolerated.
#[test]
fn chaos_alone_does_not_fail_and_a_regression_does() {
    let scenario = |name: &str| {
        let jobs = "{ count = 200, rate = \"13/h\", gpus = { 1 = 2, 4 = 2, 8 = 1 }, duration = { exponential = \"30m\" } }";
        format!("{}generate.{name} = {jobs}\n", nodes(4, 8))
    };
    let folder = Folder::new().with("a.toml", scenario("a"));
    let mut single_runs_failed = 0;
    for name in ["b", "c", "d", "e", "f", "g"] {
        std::fs::write(folder.path("b.toml"), scenario(name)).unwrap();
        single_runs_failed += verdict(&folder, "check b.toml --against a.toml --runs 0").0;
        assert_eq!(verdict(&folder, "check b.toml --against a.toml").0, 0, "{name}");
    }
    assert!(single_runs_failed > 0);
    folder.output("check a.toml --save-baseline a.json");
    for base in ["--against a.toml", "--baseline a.json"] {
        let (status, found) = verdict(&folder, &format!("check a.toml {base} --set scheduler.interval=10m"));
        assert_eq!((status, &found["baseline"]["runs"]), (1, &json!(8)), "{base}");
    }
}

#[test]
fn the_junit_file_has_only_attributes_that_junit_10_allows() {
    let folder = Folder::new().with("s.toml", scattered());
    folder.run("check s.toml --against s.toml --policy spread --junit j.xml");
    let text = folder.read("j.xml");
    let allowed = [
        ("testsuites", "name time tests failures errors"),
        (
            "testsuite",
            "name tests failures errors group time skipped timestamp hostname id package file log url",
        ),
        ("testcase", "name time classname group"),
        ("failure", "type message"),
    ];
    for (element, names) in allowed {
        let tags = Vec::from_iter(
            text.split('<').filter_map(|tag| tag.strip_prefix(&format!("{element} "))?.split('>').next()),
        );
        let mut attributes =
            tags.iter().flat_map(|tag| tag.split('"').step_by(2)).map(|it| it.trim_matches([' ', '=']));
        assert!(
            !tags.is_empty() && attributes.all(|it| it.is_empty() || names.split(' ').any(|name| name == it)),
            "{tags:?}"
        );
    }
}
