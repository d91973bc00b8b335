//! GPUs that turn slow.

use crate::harness::*;

const JOB: &str = "jobs.j = { gpus = 16, duration = 1000 }\n";

#[test]
fn one_slow_node_holds_up_its_whole_job() {
    let event = "events.x = { kind = 'slow', target = 'n2', to = 0.5, at = 100, for = 400 }";
    let run = record(&[&nodes(3, 8), JOB, "jobs.other = { gpus = 8, duration = 1000 }\n", event].concat());
    assert_eq!([job(&run, "j").end(), job(&run, "other").end()], [Some(1200.0), Some(1000.0)]);
    assert_near(run.summary().gpu_hours.slowed.slow_gpu * 3600.0, 16.0 * 200.0, 1e-9);
    let episode = run.episodes().next().unwrap();
    assert_eq!((episode.cause(), episode.place()), ("slow_gpu", Some("n2")));
}

#[test]
fn a_slow_node_that_is_found_is_replaced() {
    let event = "events.x = { kind = 'slow', target = 'n2', to = 0.5, at = 100, detect = 200, for = 500 }";
    let run = record(&[&nodes(3, 8), JOB, event].concat());
    assert_eq!((job(&run, "j").end(), hosts(job(&run, "j"))), (Some(1300.0), "n1:8 n3:8".to_owned()));
    assert_near(run.summary().gpu_hours.down.failure * 3600.0, 8.0 * 500.0, 1e-9);
}

#[test]
fn a_random_slow_gpu_holds_up_only_the_job_that_has_it() {
    // Each GPU is slow for a tenth of the time, and its job then loses half.
    let lost_share = |jobs: &str| {
        let failures =
            "until = '2000d'\nfailures.f = { each = 'gpu', mtbf = '9h', repair = '1h', to = 0.5 }\n";
        let hours = simulation(&[failures, &nodes(1, 8), jobs].concat()).run().unwrap().gpu_hours;
        hours.slowed.slow_gpu / hours.installed
    };
    let singles: String = (0..8).map(|id| format!("jobs.{id}.duration = '10y'\n")).collect();
    assert_near(lost_share(&singles), 0.05, 0.03);
    assert_near(lost_share("jobs.j = { gpus = 8, duration = '10y' }"), 0.5 * (1.0 - 0.9_f64.powi(8)), 0.03);
}
