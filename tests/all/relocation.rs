//! Planned moves.

use crate::harness::*;
use crate::physics::rig;

/// From 100 s on, a job on n1 works at half speed.
fn throttled(duration: u32, rest: &str) -> String {
    rig(2, &format!(
        "scheduler.relocate = [\"throttled\"]\npower.pdu = {{ size = 1, limit = \"2400W\" }}
        events.sag = {{ kind = \"derate\", target = \"pdu1\", at = 100, to = 0.5 }}
        profiles.p.checkpoint = {{ every = \"1d\", takes = 10 }}\nprofiles.p.restart = 20\nprofiles.p.degraded.for = 60
        jobs.a = {{ gpus = 4, duration = {duration} }}\n{rest}"
    ))
}

fn fate(scenario: &str) -> (f64, u32, String) {
    let run = record(scenario);
    (job(&run, "a").end().unwrap(), job(&run, "a").restarts(), hosts(job(&run, "a")))
}

#[test]
fn a_throttled_job_moves_only_if_it_then_ends_sooner() {
    // It is degraded at 160 s, with 130 s of its work done. A move costs 30 s.
    assert_eq!(fate(&throttled(161, "")), (221.0, 1, "n2:4".to_owned()));
    assert_eq!(fate(&throttled(159, "")), (218.0, 0, "n1:4".to_owned()));
}

#[test]
fn the_destination_is_held_while_it_saves_and_is_booked_as_restart() {
    let run = record(&throttled(1000, "jobs.b = { gpus = 4, duration = 1, submit = 165 }"));
    assert_eq!((job(&run, "b").start(), hosts(job(&run, "b"))), (Some(170.0), "n1:4".to_owned()));
    let overhead = run.summary().gpu_hours.overhead;
    assert_eq!(
        [overhead.checkpoint, overhead.restart, overhead.lost].map(|hours| (hours * 900.0).round()),
        [10.0, 30.0, 0.0]
    );
}

#[test]
fn a_move_is_called_off_if_its_destination_fails() {
    let scenario = throttled(1000, "events.x = { kind = \"outage\", target = \"n2\", at = 165 }");
    assert_eq!(fate(&scenario), (170.0 + 2.0 * 870.0, 0, "n1:4".to_owned()));
}

#[test]
fn a_job_does_not_move_to_where_it_would_be_throttled_too() {
    assert_eq!(fate(&throttled(1000, "").replace("\"pdu1\"", "\"pdu\"")).1, 0);
}

#[test]
fn defragmenting_moves_the_fewest_gpus() {
    let run = record(&rig(3, "scheduler = { relocate = [\"defragment\"], placement = \"spread\" }
        profiles.p.checkpoint = { every = \"1d\", takes = 10 }
        jobs.a = { gpus = 2, duration = 900 }\njobs.b = { gpus = 1, duration = 900 }\njobs.c = { gpus = 2, duration = 900 }
        jobs.whole = { gpus = 4, duration = 50, submit = 100 }"));
    assert_eq!(run.jobs().map(|job| job.restarts()).collect::<Vec<_>>(), [0, 1, 0, 0]);
    assert_eq!((job(&run, "whole").start(), hosts(job(&run, "whole"))), (Some(110.0), "n2:4".to_owned()));
}

#[test]
fn planned_moves_are_told_from_emergencies() {
    let folder = Folder::new()
        .with("s.toml", throttled(1000, "events.x = { kind = \"outage\", target = \"n2\", at = 500 }"));
    folder.output("run s.toml --out out");
    let rows = folder.rows("out/placements.csv");
    let rows: Vec<_> =
        rows.iter().map(|row| ["time", "hosts", "move", "cause"].map(|column| &*row[column])).collect();
    assert_eq!(
        rows,
        [["0", "n1", "", ""], ["170", "n2", "planned", "throttled"], ["500", "n1", "emergency", "failure"]]
    );
    assert_has(
        &folder.output("explain s.toml --job a"),
        &["planned move to n2", "evicted for failure in n2", "again (emergency)"],
    );
}

#[test]
fn a_job_does_not_move_to_where_the_network_would_slow_it_more() {
    let scenario = |uplink: &str| {
        rig(6, &format!(
            "scheduler.relocate = [\"throttled\"]\nnetwork.rack = {{ size = 2, uplink = \"{uplink}\" }}
            power.pdu = {{ nodes = \"rack1\", limit = \"2400W\" }}\nprofiles.p.checkpoint = {{ every = \"9d\", takes = 1 }}
            profiles.p.network = {{ share = 0.5, rate = \"10GB/s\" }}\njobs.a = {{ gpus = 8, duration = \"1h\" }}
            jobs.x = {{ gpus = 4, duration = \"1d\", on = \"n3\" }}\njobs.y = {{ gpus = 4, duration = \"1d\", on = \"n5\" }}"
        ))
    };
    // Its step is 1.5 where it is, and 1.75 or 1.125 across the racks.
    assert_eq!([fate(&scenario("4GB/s")).1, fate(&scenario("8GB/s")).1], [0, 1]);
}

#[test]
fn a_move_keeps_clear_of_a_window_that_it_would_meet_after_its_save() {
    let with = |at: u32| {
        fate(&throttled(
            1000,
            &format!("events.x = {{ kind = \"maintenance\", target = \"n2\", at = {at} }}"),
        ))
        .1
    };
    assert_eq!([with(1169), with(1170)], [0, 1]);
}

#[test]
fn a_job_that_is_about_to_end_is_not_moved_to_defragment() {
    let run = record(&rig(2, "scheduler = { relocate = [\"defragment\"], placement = \"spread\" }
        profiles.p.checkpoint = { every = \"1d\", takes = 30 }\njobs.a = { gpus = 1, duration = 110 }
        jobs.b = { gpus = 2, duration = 900, on = \"n2\" }\njobs.whole = { gpus = 4, duration = 50, submit = 100 }"));
    assert_eq!(job(&run, "whole").start(), Some(110.0));
}
