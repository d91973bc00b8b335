//! `remedies` on an operator's files.

use super::sites::{Files, edited, kueue, slurm, with_site};
use super::*;

/// Under `MaxJobsPerUser=1`, a third of the jobs wait for 1,000 s.
fn limited() -> Files {
    edited(&slurm(40), ("qos.txt", "normal|0|", "normal|0|1"))
}

/// Applies a remedy's patch to a copy of the site, and returns the mean of a metric over the seeds 1 and 2 of its import.
fn after_patch(files: &Files, remedy: &Value, import_flags: &str, metric: &str) -> f64 {
    let folder =
        with_site(Folder::new(), "site", files).with("remedy.patch", remedy["patch"].as_str().unwrap());
    let patch = std::process::Command::new("patch")
        .args(["-p1", "-i", "../remedy.patch"])
        .current_dir(folder.path("site"))
        .output();
    assert!(patch.unwrap().status.success());
    let scenario = folder.output(&format!("import site {import_flags}"));
    let folder = folder.with("s.toml", scenario);
    let runs = [1, 2].map(|seed| {
        folder.json(&format!("run s.toml --seed {seed}")).pointer(metric).unwrap().as_f64().unwrap()
    });
    (runs[0] + runs[1]) / 2.0
}

fn remedies(files: &Files, flags: &str) -> Value {
    with_site(Folder::new(), "site", files).json(&format!("remedies site --seeds 2 {flags}"))
}

#[test]
fn a_limit_that_binds_is_raised_by_sacctmgr_and_each_patch_gives_what_was_promised() {
    let found = remedies(&limited(), "");
    let best = &found["remedies"][0];
    assert_eq!(best["paste"], "sacctmgr -i modify qos where name=normal set MaxJobsPerUser=2\n");
    assert_eq!((&best["confirmed"], &best["losers"]), (&true.into(), &Value::Array(Vec::new())));
    for gain in ["gain", "held_out_gain"] {
        assert_near(best[gain]["mean"].as_f64().unwrap(), 1000.0 / 3.0, 0.02);
    }
    for remedy in found["remedies"].as_array().unwrap() {
        assert_near(
            after_patch(&limited(), remedy, "", "/queue_time/mean"),
            remedy["value"].as_f64().unwrap(),
            1e-9,
        );
    }
}

#[test]
fn an_imported_scenario_gets_only_settings_that_its_scheduler_has() {
    let folder = with_site(Folder::new(), "site", &limited());
    let scenario = folder.output("import site");
    let folder = folder.with("s.toml", scenario);
    let text = folder.output("remedies s.toml --seeds 2");
    assert!(text.contains("sacctmgr -i modify qos") && !text.contains("--set"), "{text}");
    assert_has(&folder.refusal("remedies s.toml --patch p"), &["folder"]);
    assert_has(&folder.refusal("remedies s.toml --goal jobs.submitted"), &["neither more nor less"]);
}

/// The limit holds jobs only in the first 15 hours of 45, where the search looks.
#[test]
fn a_gain_that_the_later_jobs_do_not_share_is_not_confirmed() {
    let mut files = edited(&slurm(45), ("qos.txt", "normal|0|", "normal|0|1"));
    let rows = files["jobs.txt"].lines().enumerate().map(|(row, line)| match row > 45 && row % 3 == 2 {
        true => line.replace("ann|a", "cy|b") + "\n",
        false => format!("{line}\n"),
    });
    files.insert("jobs.txt", rows.collect());
    let found = remedies(&files, "");
    let raised = found["remedies"].as_array().unwrap().iter().find(|it| it["cause"] == "quota").unwrap();
    assert!(raised["gain"]["mean"].as_f64().unwrap() > 100.0);
    assert_eq!([&raised["confirmed"], &raised["helps"]], [false, false]);
}

/// On one node, ann's second job can only start sooner by making bob's wait.
#[test]
fn a_remedy_names_who_loses_and_keeps_to_the_checks() {
    let files = edited(&limited(), ("slurm.conf", "n[1-2]", "n1"));
    let goal = "--goal queue_time.by_tenant.a.mean";
    let best = remedies(&files, goal)["remedies"][0].take();
    assert!(
        best["losers"].as_array().unwrap().iter().any(|it| it["metric"] == "queue_time.by_tenant.b.mean"),
        "{best}"
    );
    let files = edited(&files, ("rackwise.toml", "", "checks.require = [\"wait.by_tenant.b.mean <= 1m\"]"));
    let folder = with_site(Folder::new(), "site", &files);
    let text = folder.output(&format!("remedies site --seeds 2 {goal} --patch p"));
    assert_has(&text, &["Against the checks", "breaks wait.by_tenant.b.mean <= 1m"]);
    assert!(!folder.read("p").contains("qos.txt"));
}

#[test]
fn slurm_conf_is_patched_in_place_with_its_other_options_and_its_comments() {
    // In each hour a job of two nodes waits for the first job, and only backfill lets the short third one pass it.
    let rows = (0..120).map(|job| {
        let (nodes, after, runs, limit) = [(1, 0, 1000, 20), (2, 100, 500, 20), (1, 200, 100, 5)][job % 3];
        let submit = 1_700_000_000 + job / 3 * 3600 + after;
        format!("{job}|{submit}|{submit}|{}|{limit}:00|gres/gpu={},node={nodes}\n", submit + runs, 8 * nodes)
    });
    let mut files = edited(&slurm(1), ("slurm.conf", "bf_window=60", "bf_interval=900"));
    files.insert(
        "jobs.txt",
        rows.fold("JobID|Submit|Start|End|Timelimit|AllocTRES\n".to_owned(), |text, row| text + &row),
    );
    files.insert(
        "slurm.conf",
        files["slurm.conf"]
            .replace("PriorityWeightAge=1000", "PriorityType=priority/basic")
            .replace('\n', "\r\n"),
    );
    let found = remedies(&files, "");
    let remedies = found["remedies"].as_array().unwrap();
    let backfill = remedies.iter().find(|it| it["change"] == "set bf_interval=30").unwrap();
    assert_has(
        backfill["paste"].as_str().unwrap(),
        &["+SchedulerParameters=bf_continue,bf_interval=30   # an hour\r\n"],
    );
    for remedy in remedies {
        assert_near(
            after_patch(&files, remedy, "", "/queue_time/mean"),
            remedy["value"].as_f64().unwrap(),
            1e-9,
        );
    }
}

#[test]
fn a_lending_limit_is_lifted_by_a_patch_of_the_yaml() {
    let files = edited(&kueue(40), ("queues.yaml", "8 # b", "8 # b\n        lendingLimit: 0 # none"));
    let found = remedies(&files, "");
    let remedies = found["remedies"].as_array().unwrap();
    let lends = remedies.iter().find(|it| it["change"] == "let b lend all of its quota").unwrap();
    assert_has(lends["paste"].as_str().unwrap(), &["# b\n-        lendingLimit: 0 # none\n ---"]);
    assert_near(lends["gain"]["mean"].as_f64().unwrap(), 1000.0 / 3.0, 1e-9);
    for remedy in remedies {
        assert_near(
            after_patch(&files, remedy, "--history", "/queue_time/mean"),
            remedy["value"].as_f64().unwrap(),
            1e-9,
        );
    }
}

#[test]
fn a_limit_that_users_inherit_is_raised_on_their_account_alone() {
    let table = "Account|User|ParentName|MaxJobs\na||root|1\na|ann||1\nb||root|\nb|bob||\n";
    let mut files = slurm(40);
    files.insert("assoc.txt", table.to_owned());
    let best = remedies(&files, "")["remedies"][0].take();
    assert_eq!(best["paste"], "sacctmgr -i modify account where name=a cluster=c set MaxJobs=2\n");
    assert_near(after_patch(&files, &best, "", "/queue_time/mean"), number(&best["value"]), 1e-9);
}
