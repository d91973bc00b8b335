//! The built-in research schedulers, on cases that can be worked out by hand.

use rackwise::WarningCode;

use super::ends;
use crate::harness::*;

const LONG_AND_SHORT: &str = r#"
    jobs.long = { gpus = 8, duration = 10000 }
    jobs.short = { gpus = 8, duration = 1000, submit = 3010 }
"#;

fn under(kind: &str, options: &str, rest: &str) -> String {
    format!("scheduler = {{ kind = '{kind}', options = {{ {options} }} }}\n{rest}")
}

#[test]
fn srtf_suspends_without_loss_and_the_ledger_books_the_cost() {
    let recording = record(&under("srtf", "preemption_cost = 40", &(nodes(1, 8) + LONG_AND_SHORT)));
    let summary = recording.summary();
    assert_eq!(
        [job(&recording, "short").end(), job(&recording, "long").end()],
        [Some(4010.0), Some(11_040.0)]
    );
    assert_eq!(
        (summary.evictions, summary.gpu_hours.overhead.lost, summary.makespan),
        (1, 0.0, Some(11_040.0))
    );
    assert_near(summary.gpu_hours.overhead.restart, 8.0 * 40.0 / 3600.0, 1e-12);
    assert_near(summary.gpu_hours.productive, 8.0 * 11_000.0 / 3600.0, 1e-12);
    assert_has(&summary.assumptions.join("\n"), &["knows the true duration"]);
}

#[test]
fn tiresias_demotes_a_job_at_the_first_round_past_its_threshold() {
    // The long job has had 18,000 GPU-seconds at 2,250 s, so the short one starts at the round after its arrival.
    assert_eq!(ends(&under("tiresias", "", &(nodes(1, 8) + LONG_AND_SHORT))), [11_020.0, 4060.0]);
    // With 32,000 that is so at 4,000 s, and the next round is at 4,100.
    let later = under("tiresias", "threshold = 32000, round = 100", &(nodes(1, 8) + LONG_AND_SHORT));
    assert_eq!(ends(&later), [11_000.0, 5100.0]);
}

#[test]
fn no_job_is_suspended_for_one_that_could_not_use_its_gpus() {
    let jobs = r#"
        nodes.new = { count = 1, gpu = "H100", gpus = 8 }
        nodes.old = { count = 1, gpu = "A100", gpus = 8 }
        jobs.shortest = { gpus = 8, gpu = "H100", duration = 100 }
        jobs.long = { gpus = 8, gpu = "A100", measured_on = "A100", duration = 9000 }
        jobs.short = { gpus = 8, gpu = "H100", duration = 500, submit = 10 }
    "#;
    assert_eq!(ends(&under("srtf", "preemption_cost = 40", jobs)), [100.0, 9000.0, 600.0]);
}

#[test]
fn the_replicas_of_a_service_are_never_suspended() {
    let rest = r#"
        until = 5000
        services.chat = { gpus = 8, replicas = 1, throughput = "10/s", demand = "1/s", latency = { quantile = 0.9, below = "2s" } }
        jobs.short = { gpus = 8, duration = 10, submit = 100 }
    "#;
    for kind in ["srtf", "tiresias", "gavel", "themis", "optimus"] {
        let summary = simulation(&under(kind, "", &(nodes(1, 8) + rest))).run().unwrap();
        assert_eq!((summary.evictions, summary.jobs.never_started), (0, 1), "{kind}");
    }
}

#[test]
fn the_fairness_policies_share_gpu_time_equally() {
    // Each job has 4 of the 8 GPUs on average, so the one of 8 runs half of the time, until the other has ended.
    let jobs = "jobs.large = { gpus = 8, duration = 10000 }\njobs.other = { gpus = 8, duration = 3000 }";
    for kind in ["gavel", "themis"] {
        let recording = record(&under(kind, "round = 10", &(nodes(1, 8) + jobs)));
        assert_near(job(&recording, "other").end().unwrap(), 6000.0, 0.005);
        assert_eq!(job(&recording, "large").end(), Some(13_000.0));
        assert_near(job(&recording, "other").finish_time_fairness().unwrap(), 1.0, 0.005);
    }
}

#[test]
fn gavel_gives_the_fast_model_to_the_job_that_gains_from_it() {
    let rest = r#"
        nodes.slow = { count = 1, gpu = "V100", gpus = 1 }
        nodes.fast = { count = 1, gpu = "H100", gpus = 1 }
        profiles = { gains.speed.H100 = 9, indifferent.speed.H100 = 1 }
        jobs.indifferent = { duration = 90000, profile = "indifferent" }
        jobs.gains = { duration = 9000, profile = "gains" }
    "#;
    // On the fast model all the time, a job takes a ninth of its duration.
    assert_eq!(ends(&under("gavel", "round = 10", rest)), [90_000.0, 1000.0]);
}

#[test]
fn optimus_gives_each_gpu_to_the_job_that_gains_most() {
    let rest = r#"
        profiles = { flat.scaling = { 1 = 1, 2 = 1.5 }, good.scaling = 1 }
        jobs.flat = { gpus = 1, max_gpus = 8, duration = 9000, profile = "flat" }
        jobs.good = { gpus = 2, min_gpus = 1, max_gpus = 8, duration = 3000, profile = "good" }
    "#;
    // A second GPU saves the flat job 3,000 s, and a third nothing. So the other has 6, and is three times as fast.
    assert_eq!(ends(&under("optimus", "round = 5000", &(nodes(1, 8) + rest))), [6000.0, 1000.0]);
}

#[test]
fn finish_time_fairness_sets_a_job_against_an_equal_share_of_its_own() {
    let jobs = "jobs.first = { gpus = 8, duration = 300 }\njobs.second = { gpus = 8, duration = 100 }";
    let recording = record(&(nodes(1, 8) + jobs));
    // The first shares the cluster with one other job all its life, and the second for three quarters of it.
    assert_near(job(&recording, "first").finish_time_fairness().unwrap(), 300.0 / (300.0 * 2.0), 1e-12);
    assert_near(recording.summary().finish_time_fairness.max, 400.0 / (100.0 * 1.75), 1e-12);
    assert_eq!(simulation(&format!("until = 350\n{}{jobs}", nodes(1, 8))).run().unwrap().makespan, None);
}

#[test]
fn the_flag_replaces_the_scheduler_and_keeps_the_placement() {
    let scheduler = "scheduler = { placement = 'spread', backfill = 'none', options.preemption_cost = 40 }\n";
    let folder = Folder::new().with("s.toml", format!("{scheduler}{}{LONG_AND_SHORT}", nodes(1, 8)));
    let summary = folder.json("run s.toml --policy srtf --out out");
    assert_eq!((summary["end"].as_f64(), &summary["warnings"]), (Some(11_040.0), &serde_json::json!([])));
    assert_eq!(folder.rows("out/placements.csv")[0]["policy"], "spread");
    assert_eq!(folder.rows("out/jobs.csv")[0]["completion"], "11040");
    assert_has(
        &folder.output("compare s.toml --policy pack,srtf --seeds 1"),
        &["makespan", "finish_time_fairness.max"],
    );
    assert_has(&folder.refusal("run s.toml --policy srft"), &["did you mean \"srtf\""]);
    assert_has(&folder.refusal("run s.toml --set scheduler.placement=srtf"), &["is a scheduler"]);
    assert_has(
        &folder.refusal("run s.toml --policy gavel --set scheduler.options.round=0"),
        &["options.round", "above 0"],
    );
}

#[test]
fn settings_that_the_scheduler_does_not_heed_are_named() {
    let unheeded = |toml: &str| {
        let warnings = simulation(&format!("{toml}\n{}", nodes(1, 8))).run().unwrap().warnings;
        Vec::from_iter(warnings.into_iter().filter(|it| it.code == WarningCode::NoEffect)).join("\n")
    };
    assert_has(&unheeded("scheduler = { kind = 'srtf', order = 'sjf' }"), &["scheduler.order"]);
    assert_has(&unheeded("scheduler = { kind = 'srtf', options.round = 5 }"), &["options.round"]);
    assert_has(&unheeded("jobs.a = { duration = 5, max_gpus = 4 }"), &["max_gpus"]);
}

#[test]
fn a_cost_that_eats_every_round_ends_the_run() {
    let jobs = "jobs.a = { gpus = 8, duration = 5000 }\njobs.b = { gpus = 8, duration = 5000 }";
    let summary =
        simulation(&under("gavel", "round = 10, preemption_cost = 10", &(nodes(1, 8) + jobs))).run().unwrap();
    assert_has(&summary.warnings.join("\n"), &["evictions went on without end"]);
}

#[test]
fn a_job_makes_way_for_a_better_one_that_needs_its_quota_its_model_or_its_cpus() {
    let jobs = |keys: &str| {
        format!(
            "jobs.long = {{ gpus = 4, duration = 10000, {keys} }}
             jobs.short = {{ gpus = 4, duration = 100, submit = 6000, {keys} }}"
        )
    };
    let two_models =
        "nodes.a = { count = 1, gpu = 'H100', gpus = 4 }\nnodes.b = { count = 1, gpu = 'A100', gpus = 4 }\n";
    for scenario in [
        nodes(2, 8) + "tenants.a.quota = 4\n" + &jobs("tenant = 'a'"),
        two_models.to_owned() + &jobs("gpu = 'H100'"),
        "nodes.a = { count = 1, gpu = 'H100', gpus = 8, cpus = 10 }\n".to_owned() + &jobs("cpus = 8"),
    ] {
        assert_eq!(ends(&under("srtf", "", &scenario)), [10_100.0, 6100.0]);
        assert_eq!(ends(&under("tiresias", "round = 10", &scenario)), [10_100.0, 6100.0]);
    }
}

#[test]
fn no_job_is_suspended_for_one_whose_quota_a_better_one_takes() {
    let jobs = r#"
        tenants.a.quota = 8
        jobs.other = { gpus = 8, duration = 10000 }
        jobs.first = { gpus = 8, duration = 1000, submit = 10, tenant = "a" }
        jobs.second = { gpus = 8, duration = 1000, submit = 10, tenant = "a" }
    "#;
    assert_eq!(ends(&under("srtf", "", &(nodes(2, 8) + jobs))), [10_000.0, 1010.0, 2010.0]);
}

#[test]
fn srtf_and_fairness_go_by_time_and_not_by_work() {
    let jobs = r#"
        profiles.quick.speed.H100 = 10
        jobs.slow = { gpus = 8, duration = 1000 }
        jobs.fast = { gpus = 8, duration = 2000, profile = "quick" }
        jobs.alone = { gpus = 8, duration = 2000, profile = "quick", submit = 5000 }
    "#;
    let scenario = under("srtf", "", &(nodes(1, 8) + jobs));
    assert_eq!(ends(&scenario), [1200.0, 200.0, 5200.0]);
    assert_eq!(job(&record(&scenario), "alone").finish_time_fairness(), Some(1.0));
}

#[test]
fn a_suspension_saves_nothing_of_a_job_that_fails() {
    let jobs = r#"
        jobs.doomed = { gpus = 8, duration = 3600, state = "failed" }
        jobs.short = { gpus = 8, duration = 36, submit = 3500 }
    "#;
    let recording = record(&under("srtf", "", &(nodes(1, 8) + jobs)));
    let summary = recording.summary();
    assert_eq!(summary.evictions, 1);
    assert_near(summary.gpu_hours.overhead.failed, 8.0, 1e-9);
    assert_near(summary.work, 0.08, 1e-9);
}

#[test]
fn a_time_limit_stands_still_in_a_suspension_and_a_job_without_one_is_not_killed() {
    let scenario = |limit: &str| {
        let jobs = format!(
            "jobs.long = {{ gpus = 8, duration = 1000, {limit} }}
             jobs.short = {{ gpus = 8, duration = 10, submit = 400 }}"
        );
        format!(
            "scheduler = {{ kind = 'srtf', overrun = 'kill', options.preemption_cost = 40 }}\n{}{jobs}",
            nodes(1, 8)
        )
    };
    assert_eq!(ends(&scenario("time_limit = 500")), [510.0, 410.0]);
    assert_eq!(ends(&scenario("priority = 0")), [1050.0, 410.0]);
}

#[test]
fn optimus_sizes_jobs_to_their_quota_their_model_and_their_whole_curve() {
    let elastic = "gpus = 1, min_gpus = 1, max_gpus = 16, duration = 6000";
    let quota = format!("tenants.a.quota = 6\njobs.a = {{ {elastic}, tenant = 'a' }}");
    assert_eq!(ends(&under("optimus", "", &(nodes(1, 8) + &quota))), [1000.0]);
    let models = format!(
        "nodes.a = {{ count = 1, gpu = 'H100', gpus = 8 }}\nnodes.b = {{ count = 1, gpu = 'A100', gpus = 8 }}
         jobs.a = {{ {elastic}, gpu = 'H100' }}\njobs.b = {{ {elastic}, gpu = 'H100' }}"
    );
    assert_eq!(ends(&under("optimus", "", &models)), [1500.0, 1500.0]);
    let plateau =
        format!("profiles.p.scaling = {{ 1 = 1, 2 = 1, 8 = 8 }}\njobs.a = {{ {elastic}, profile = 'p' }}");
    assert_eq!(ends(&under("optimus", "", &(nodes(1, 8) + &plateau))), [750.0]);
}
