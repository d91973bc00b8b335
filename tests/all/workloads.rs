//! Generators and amendments.

use crate::harness::*;

/// Jobs that never wait, so that each runs for its duration from its submit.
fn generated(keys: &str, more: &str) -> Vec<[f64; 3]> {
    let run = record(&format!("{}{more}\ngenerate.g = {{ {keys} }}", nodes(4000, 8)));
    let own = run.jobs().filter(|job| job.id().starts_with("g-"));
    own.map(|job| [job.submit(), job.end().unwrap_or(f64::NAN) - job.submit(), job.gpus()]).collect()
}

fn share(jobs: &[[f64; 3]], holds: impl Fn(&[f64; 3]) -> bool) -> f64 {
    jobs.iter().filter(|job| holds(job)).count() as f64 / jobs.len() as f64
}

#[test]
fn a_generator_keeps_to_its_rate_its_weights_and_its_quantiles() {
    let jobs = generated(
        r#"rate = "60/h", count = 40000, gpus = { 1 = 3, 8 = 1 }, duration = { median = "1h", p95 = "10h" }"#,
        "",
    );
    assert_near(jobs[39999][0], 40000.0 * 60.0, 0.02);
    assert_near(share(&jobs, |job| job[2] == 8.0), 0.25, 0.03);
    assert_near(share(&jobs, |job| job[1] > 3600.0), 0.5, 0.02);
    assert_near(share(&jobs, |job| job[1] > 36000.0), 0.05, 0.07);
}

/// The rate is 1 + swing × cos, and cos averages 2 / π over the half day around its peak.
#[test]
fn a_daily_cycle_moves_arrivals_to_its_peak_and_keeps_the_mean() {
    let jobs = generated(
        r#"rate = "400/d", duration = 0, daily = { peak = "15h", swing = 0.8 }"#,
        "until = \"100d\"",
    );
    assert_near(jobs.len() as f64, 40000.0, 0.02);
    assert_near(
        share(&jobs, |job| (9.0..21.0).contains(&(job[0] / 3600.0 % 24.0))),
        0.5 + 0.8 / std::f64::consts::PI,
        0.01,
    );
}

#[test]
fn a_generator_is_untouched_by_the_others() {
    let keys = r#"rate = "1/h", count = 50, duration = { exponential = "1m" }"#;
    let submits = |more| generated(keys, more).iter().map(|job| job[0]).collect::<Vec<_>>();
    assert_eq!(submits(""), submits("generate.before = { rate = \"5/h\", count = 9, duration = 1 }"));
    assert_ne!(submits(""), submits("seed = 2"));
}

#[test]
fn load_divides_submit_times() {
    assert_eq!(starts(&(nodes(1, 1) + "workload.load = 4\njobs.a = { submit = 10, duration = 1 }")), [2.5]);
}

#[test]
fn an_amendment_needs_all_its_conditions() {
    let run = record(
        &(nodes(4, 8)
            + r#"
        jobs.a = { gpus = 8, duration = "2h", tenant = "lab" }
        jobs.b = { gpus = 8, duration = "1h", tenant = "lab" }
        jobs.c = { gpus = 8, duration = "2h" }
        amend.move = { where = ["duration > 90m", "tenant == lab"], tenant = "long", on = "n4" }
        amend.idle = { where = "gpus > 8", priority = 1 }
    "#),
    );
    assert_eq!(run.jobs().map(|job| job.tenant()).collect::<Vec<_>>(), [Some("long"), Some("lab"), None]);
    assert_eq!(hosts(job(&run, "a")), "n4:8");
    assert_has(&run.summary().warnings[0], &["\"idle\" matches no job"]);
}

#[test]
fn an_amendment_sets_a_segment_only_where_it_divides() {
    let with = |gpus| {
        starts(&format!(
            "{}network.rack.size = 2\namend.all.segment = 2\njobs.a = {{ on = \"n1\", duration = 7 }}\n\
             jobs.b = {{ on = \"n3\", duration = 7 }}\njobs.c = {{ on = \"n5\", duration = 7 }}\njobs.x = {{ gpus = {gpus}, duration = 1 }}",
            nodes(6, 1)
        ))[3]
    };
    assert_eq!((with(2), with(3)), (7.0, 0.0));
}

#[test]
fn an_amended_segment_does_not_move_a_job_to_another_model() {
    let run = record(
        &(nodes(6, 8)
            + r#"
        nodes.gb = { count = 12, gpu = "GB200", gpus = 4 }
        network.rack.size = 6
        scheduler.placement = "first-fit"
        amend.all.segment = 4
        jobs.x = { gpus = 48, duration = 1 }
    "#),
    );
    assert_eq!(job(&run, "x").hosts().count(), 6);
    assert_has(&run.summary().warnings[0], &["sets its segment on no job"]);
}

#[test]
fn a_condition_on_text_may_list_choices() {
    let run = record(
        &(nodes(4, 8)
            + r#"
        jobs.a = { duration = 1, tenant = "x", gpu = "H100" }
        jobs.b = { duration = 1, tenant = "z", gpu = "H100" }
        amend.a = { where = ["tenant != x|y", "gpu == h100"], gpus = 2 }
    "#),
    );
    assert_eq!(run.jobs().map(|job| job.gpus()).collect::<Vec<_>>(), [1.0, 2.0]);
}
