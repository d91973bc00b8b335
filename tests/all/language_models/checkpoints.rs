//! Asynchronous checkpoints.

use rackwise::Summary;

use crate::harness::*;

/// A job of 1,000 s on one GPU, which saves after each 300 s and stalls for 10 s.
fn run(write: &str, rest: &str) -> Summary {
    let profile = format!("profiles.p.checkpoint = {{ every = 300, async = true, {write} }}");
    simulation(&format!("{}{profile}\njobs.j = {{ duration = 1000, profile = 'p' }}\n{rest}", nodes(2, 1)))
        .run()
        .unwrap()
}

/// When the run ends, and the seconds of checkpoints and of lost work.
fn assert_seconds(summary: &Summary, expected: [f64; 3]) {
    let overhead = summary.gpu_hours.overhead;
    let actual = [summary.end, 3600.0 * overhead.checkpoint, 3600.0 * overhead.lost];
    assert!(
        actual.iter().zip(expected).all(|(actual, expected)| (actual - expected).abs() < 0.01),
        "{actual:?}"
    );
}

fn fault(at: u32) -> String {
    format!("events.x = {{ kind = 'fault', target = 'j', at = {at} }}\n")
}

#[test]
fn a_job_pauses_only_for_the_stall() {
    assert_seconds(&run("takes = 100", ""), [1030.0, 30.0, 0.0]);
    assert_seconds(&run("takes = 100, stall = 0", ""), [1000.0, 0.0, 0.0]);
}

#[test]
fn a_checkpoint_counts_once_it_is_written() {
    assert_seconds(&run("takes = 100", &fault(409)), [409.0 + 1030.0, 40.0, 399.0]);
    assert_seconds(&run("takes = 100", &fault(411)), [411.0 + 720.0, 30.0, 101.0]);
}

#[test]
fn a_checkpoint_waits_for_the_one_before() {
    // The writes end at 810 and 1,320, so the second and third checkpoints wait for 200 s each.
    assert_seconds(&run("takes = 500", ""), [1430.0, 430.0, 0.0]);
    assert_seconds(&run("takes = 500, stall = 0", &fault(900)), [900.0 + 900.0, 400.0, 400.0]);
}

#[test]
fn writes_share_their_store() {
    let store = "storage.fs.bandwidth = '1GB/s'\n";
    let other = "jobs.k = { duration = 550, profile = 'p' }\n";
    assert_near(
        3600.0 * run("size = '100GB'", &[store, &fault(450)].concat()).gpu_hours.overhead.lost,
        140.0,
        1e-6,
    );
    assert_near(
        3600.0 * run("size = '100GB'", &[store, other, &fault(450)].concat()).gpu_hours.overhead.lost,
        440.0,
        1e-6,
    );
}

#[test]
fn a_save_before_maintenance_is_not_asynchronous() {
    let window = "events.m = { kind = 'maintenance', target = 'n', at = 500, for = 100, notice = 200 }";
    // The job saves from 400 to 500 with 390 s done, and has two more checkpoints in the other 610 s.
    assert_seconds(&run("takes = 100", window), [600.0 + 630.0, 130.0, 0.0]);
}
