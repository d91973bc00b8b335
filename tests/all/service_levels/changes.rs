//! Growth and replacement, in cases that can be worked out on paper.

use super::spells;
use crate::harness::*;

/// Racks of so many nodes of 8 GPUs.
fn racks(racks: u32, size: u32, rest: &str) -> String {
    format!("{}network.rack.size = {size}\n{rest}", nodes(racks * size, 8))
}

fn grower(keys: &str) -> String {
    format!("jobs.g = {{ duration = 1000, grow_after = 100, {keys} }}\n")
}

const STICKY: &str = "profiles.s.on_failure = \"replace\"\n";

fn outage(target: &str, at: u32, length: u32) -> String {
    format!("events.e{at} = {{ kind = \"outage\", target = \"{target}\", at = {at}, for = {length} }}\n")
}

#[test]
fn a_job_grows_only_inside_its_domain_and_then_works_faster_in_proportion() {
    let neighbour = "jobs.n = { gpus = 16, duration = 300, on = \"n[1-2]\" }\n";
    let run =
        record(&racks(2, 3, &(neighbour.to_owned() + &grower("gpus = 8, grow_by = 16, within = \"rack\""))));
    assert_eq!(spells(&run), ["g constrained topology 100-300"]);
    let g = job(&run, "g");
    assert_eq!((g.wait(), g.restarts(), hosts(g)), (Some(0.0), 0, "n1:8 n2:8 n3:8".to_owned()));
    assert_near(g.end().unwrap(), 300.0 + 700.0 / 3.0, 1e-5);
    assert_near(run.summary().gpu_hours.productive * 3600.0, 16.0 * 300.0 + 8.0 * 1000.0, 1e-5);
    assert_near(run.episodes().next().unwrap().gpu_hours() * 3600.0, 16.0 * 200.0, 1e-9);
}

#[test]
fn growth_keeps_to_the_model_the_node_the_span_and_the_preference() {
    let mixed = format!("{}nodes.a = {{ count = 1, gpu = \"A100\", gpus = 8 }}\n", nodes(1, 8));
    assert_eq!(job(&record(&(mixed + &grower("gpus = 8, grow_by = 8"))), "g").end(), Some(1000.0));
    let cases = [
        ("gpus = 2, grow_by = 4, within = \"node\"", "n1:6"),
        ("gpus = 2, grow_by = 2, nodes = 1, within = \"rack\"", "n1:2 n2:2"),
        ("gpus = 16, grow_by = 8, span = \"rack:1\"", "n1:8 n2:8"),
        ("gpus = 16, grow_by = 8, span = \"rack:2\"", "n1:8 n2:8 n3:8"),
        ("gpus = 8, grow_by = 8, exclusive = \"rack\", within = \"rack\"", "n1:8 n2:8"),
    ];
    for (keys, expected) in cases {
        assert_eq!(hosts(job(&record(&racks(2, 2, &grower(keys))), "g")), expected, "{keys}");
    }
    let spread =
        "scheduler.placement = \"spread\"\n".to_owned() + &grower("gpus = 8, grow_by = 8, prefer = \"rack\"");
    assert_eq!(hosts(job(&record(&racks(2, 2, &spread)), "g")), "n1:8 n2:8");
}

#[test]
fn growth_that_cannot_come_before_the_job_ends_blocks_nobody() {
    let rest = "scheduler.backfill = \"none\"\njobs.late = { gpus = 8, duration = 10, submit = 200 }\n";
    assert_eq!(
        starts(&racks(2, 1, &(grower("gpus = 8, grow_by = 8, within = \"rack\"") + rest))),
        [0.0, 200.0]
    );
}

#[test]
fn growth_counts_against_the_quota_and_takes_cpus_in_proportion() {
    let run =
        record(&racks(1, 2, &(grower("gpus = 8, grow_by = 8, tenant = \"t\"") + "tenants.t.quota = 12")));
    assert_eq!(spells(&run), ["g constrained quota 100-1000"]);
    let cpus = |cpus| {
        let node = format!("nodes.n = {{ count = 1, gpu = \"H100\", gpus = 8, cpus = {cpus} }}\n");
        job(&record(&(node + &grower("gpus = 2, cpus = 10, grow_by = 4"))), "g").end()
    };
    assert_eq!([cpus(29), cpus(30)], [Some(1000.0), Some(400.0)]);
}

#[test]
fn an_eviction_loses_the_work_from_before_the_growth_too() {
    let run = record(&racks(1, 2, &(grower("gpus = 8, grow_by = 8") + &outage("n2", 200, 50))));
    assert_near(run.summary().gpu_hours.overhead.lost * 3600.0, 8.0 * 100.0 + 16.0 * 100.0, 1e-9);
    // It starts again at its first size, and grows after the same work.
    assert_eq!(job(&run, "g").end(), Some(200.0 + 100.0 + 900.0 / 2.0));
}

#[test]
fn a_failover_moves_a_grown_job_at_its_size() {
    let folder = Folder::new().with("s.toml", racks(1, 3, &grower("gpus = 8, grow_by = 8")));
    let case = &folder.json("failover s.toml --at 200 --lose n[1-2]")["cases"][0];
    assert_eq!([&case["displaced"], &case["free"], &case["sustained"]], [16.0, 8.0, 0.0]);
}

#[test]
fn a_job_replaces_only_what_it_lost_and_holds_the_rest() {
    let a = "jobs.a = { gpus = 24, duration = 1000, within = \"rack\", profile = \"s\" }\n";
    let run = record(&racks(2, 3, &[STICKY, a, &outage("n1", 100, 500), &outage("n2", 300, 100)].concat()));
    assert_eq!(spells(&run), ["a unavailable failure 100-600"]);
    assert_eq!((job(&run, "a").end(), job(&run, "a").restarts()), (Some(1600.0), 1));
    assert_near(run.summary().gpu_hours.overhead.spare * 3600.0, 16.0 * 200.0 + 8.0 * 300.0, 1e-9);
    let spare = record(&racks(1, 4, &[STICKY, a, &outage("n2", 100, 500)].concat()));
    assert_eq!(
        (job(&spare, "a").end(), hosts(job(&spare, "a"))),
        (Some(1100.0), "n1:8 n3:8 n4:8".to_owned())
    );
}

#[test]
fn a_segment_is_replaced_whole() {
    let a = "jobs.a = { gpus = 32, duration = 1000, segment = 2, profile = \"s\" }\n";
    let run = record(&racks(3, 2, &[STICKY, a, &outage("n1", 100, 5000)].concat()));
    assert_eq!(hosts(job(&run, "a")), "n3:8 n4:8 n5:8 n6:8");
}

#[test]
fn a_replacement_is_not_stuck_behind_a_job_that_needs_its_nodes() {
    let jobs = "jobs.a = { gpus = 16, duration = 1000, profile = \"s\" }
        jobs.b = { gpus = 16, duration = 10, submit = 50, priority = 9 }\n";
    for backfill in ["none", "easy", "conservative"] {
        let scheduler = format!("scheduler.backfill = \"{backfill}\"\n");
        assert_eq!(
            starts(&racks(1, 2, &[STICKY, jobs, &scheduler, &outage("n1", 100, 500)].concat())),
            [0.0, 1600.0]
        );
    }
}

#[test]
fn held_nodes_can_be_preempted() {
    let jobs = "scheduler.preemption = true\njobs.a = { gpus = 16, duration = 1000, profile = \"s\" }
        jobs.b = { gpus = 8, duration = 10, submit = 200, priority = 9 }\n";
    let run = record(&racks(1, 2, &[STICKY, jobs, &outage("n1", 100, 500)].concat()));
    assert_eq!([job(&run, "b").start(), job(&run, "a").end()], [Some(200.0), Some(1600.0)]);
    assert_near(run.summary().gpu_hours.overhead.spare * 3600.0, 8.0 * 100.0, 1e-9);
}

#[test]
fn growth_that_makes_no_sense_is_refused() {
    let cases = [
        ("gpus = 8", "without grow_by"),
        ("gpus = 0.5, grow_by = 1", "whole GPUs"),
        ("gpus = 8, gpus_per_task = 4, grow_by = 6", "tasks of 4"),
        ("gpus = 16, segment = 2, grow_by = 8", "segments of 2"),
    ];
    for (keys, why) in cases {
        assert_has(
            &Folder::new().with("s.toml", racks(2, 2, &grower(keys))).refusal("run s.toml"),
            &["s.toml:3:", why],
        );
    }
}

#[test]
fn a_replacement_does_not_restart_on_a_node_that_is_reserved_within_its_limit() {
    let rest = "reservations.r = { tenant = \"b\", nodes = \"n1\", at = 1100, for = 500 }\ntenants.b = {}
        jobs.a = { gpus = 16, duration = 1000, profile = \"s\" }\n";
    assert_eq!(
        hosts(job(&record(&racks(1, 4, &[STICKY, rest, &outage("n2", 900, 5000)].concat())), "a")),
        "n3:8 n4:8"
    );
}

#[test]
fn a_job_past_its_time_limit_does_not_grow_into_a_reservation() {
    let rest = "jobs.other = { gpus = 8, duration = 400, time_limit = 200 }
        tenants.b = {}
        reservations.r = { tenant = 'b', nodes = 'n2', at = 300, for = 500 }";
    let run = record(&racks(1, 2, &(grower("gpus = 8, grow_by = 8, time_limit = 150") + rest)));
    assert_eq!(job(&run, "g").end(), Some(800.0 + 200.0 / 2.0));
}

#[test]
fn growth_needs_its_gpus_only_for_the_rest_of_the_time_limit() {
    let window = "events.m = { kind = \"maintenance\", target = \"n2\", at = 1000, for = 100 }\n";
    let head = "jobs.head = { gpus = 16, duration = 10, submit = 50, priority = 1 }\n";
    for (rest, backfill) in [(window, "easy"), (head, "easy"), (head, "conservative")] {
        let rest = format!("{}{rest}scheduler.backfill = \"{backfill}\"", grower("gpus = 8, grow_by = 8"));
        assert_eq!(job(&record(&racks(1, 2, &rest)), "g").end(), Some(550.0), "{rest}");
    }
}

#[test]
fn growth_that_can_never_happen_gets_a_warning() {
    let run = record(&racks(2, 2, &grower("gpus = 8, grow_by = 16, within = \"rack\"")));
    assert_has(&run.summary().warnings.concat(), &["1 job will not grow", "would not fit the empty cluster"]);
}
