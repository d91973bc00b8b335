//! Outages, maintenance, checkpoints and the lives of nodes, in cases that can be worked out on paper.

mod second_by_second;

use rackwise::{Reason, Recording};

use crate::harness::*;
use crate::physics::rig;

fn spells<'a>(run: &'a Recording, id: &str) -> Vec<(&'a str, f64, f64)> {
    run.episodes().filter(|it| it.id() == id).map(|it| (it.cause(), it.start(), it.end())).collect()
}

/// Checkpoint, restart and lost, in GPU-seconds.
fn overhead(run: &Recording) -> [f64; 3] {
    let overhead = run.summary().gpu_hours.overhead;
    [overhead.checkpoint, overhead.restart, overhead.lost].map(|hours| (hours * 3600.0).round())
}

#[test]
fn an_evicted_job_keeps_its_place_and_is_unavailable_until_it_works_again() {
    let run = record(&rig(
        2,
        "profiles.p.restart = 20\nevents.x = { kind = \"outage\", target = \"n2\", at = 100, for = 50 }
        jobs.a = { gpus = 8, duration = 300 }\njobs.b = { gpus = 8, duration = 10, submit = 1 }",
    ));
    assert_eq!(spells(&run, "a"), [("failure", 100.0, 170.0)]);
    assert_eq!(spells(&run, "b"), [("busy", 1.0, 100.0), ("down", 100.0, 150.0), ("busy", 150.0, 470.0)]);
    assert_eq!(overhead(&run), [0.0, 8.0 * 20.0, 8.0 * 100.0]);
    assert_near(run.summary().uptime, 1.0 - 50.0 / (2.0 * 480.0), 1e-12);
}

#[test]
fn a_job_that_waits_for_dead_nodes_blocks_nobody() {
    let scenario =
        "scheduler.backfill = \"none\"\nevents.x = { kind = \"outage\", target = \"n2\", for = 500 }
        jobs.a = { gpus = 8, duration = 10 }\njobs.b = { gpus = 4, duration = 900, submit = 1 }";
    assert_eq!(starts(&rig(2, scenario)), [901.0, 1.0]);
}

#[test]
fn a_backfill_reservation_knows_of_maintenance_once_it_is_announced() {
    // The head's start is reserved for the end of the window, so that `long` would delay it and `short` would not.
    for backfill in ["easy", "conservative"] {
        let scenario = format!(
            "scheduler.backfill = \"{backfill}\"
            events.x = {{ kind = \"maintenance\", target = \"n2\", at = 100, for = 100 }}
            jobs.head = {{ gpus = 8, duration = 150 }}\njobs.long = {{ gpus = 4, duration = 201, on = \"n1\" }}
            jobs.short = {{ gpus = 4, duration = 90, on = \"n1\" }}"
        );
        assert_eq!(starts(&rig(2, &scenario))[..], [200.0, 350.0, 0.0], "{backfill}");
    }
}

#[test]
fn batches_follow_each_other_and_repeat() {
    let folder = Folder::new().with(
        "s.toml",
        rig(5, "until = 2000\nevents.x = { kind = \"maintenance\", target = \"n\", at = 100, for = 50, batch = 2, every = 1000 }"),
    );
    let in_service =
        |at| folder.json(&format!("capacity s.toml --at {at}"))["funnel"]["in_service"].as_f64().unwrap();
    assert_eq!(
        [99, 100, 150, 200, 250, 1150, 1249].map(in_service),
        [20.0, 12.0, 12.0, 16.0, 20.0, 12.0, 16.0]
    );
    assert_near(
        folder.json("run s.toml")["gpu_hours"]["down"]["maintenance"].as_f64().unwrap(),
        2.0 * 20.0 * 50.0 / 3600.0,
        1e-12,
    );
}

#[test]
fn unqualified_outranks_failure_and_failure_maintenance() {
    let run = record(
        "until = 1000\nnodes.n = { count = 1, gpu = \"H100\", gpus = 1, installed = 100, qualified = 300, retired = 900 }
        events.a = { kind = \"outage\", target = \"n\", at = 250, for = 150 }
        events.b = { kind = \"maintenance\", target = \"n\", at = 350, for = 100 }
        jobs.a = { duration = 600 }",
    );
    let hours = &run.summary().gpu_hours;
    let entries = [
        hours.installed,
        hours.down.unqualified,
        hours.down.failure,
        hours.down.maintenance,
        hours.overhead.lost,
    ];
    assert_eq!(entries.map(|hours| (hours * 3600.0).round()), [800.0, 200.0, 100.0, 50.0, 450.0]);
    assert_eq!(spells(&run, "a").last(), Some(&("maintenance", 900.0, 1000.0)));
}

#[test]
fn checkpoints_by_size_contend_for_their_store() {
    let ends = |second: u32| {
        let scenario = format!(
            "storage.fs.bandwidth = \"10GB/s\"\nprofiles.p.checkpoint = {{ every = 100, size = \"200GB\" }}
            jobs.a = {{ gpus = 4, duration = 150 }}\njobs.b = {{ gpus = 4, duration = 150, submit = {second} }}"
        );
        record(&rig(2, &scenario)).jobs().map(|job| job.end().unwrap().round()).collect::<Vec<_>>()
    };
    assert_eq!(ends(0), [190.0, 190.0]);
    // Each writes half alone in 10 s, and half beside the other in 20 s.
    assert_eq!(ends(10), [180.0, 190.0]);
    assert_eq!(ends(20), [170.0, 190.0]);
}

#[test]
fn a_move_to_another_site_adds_its_transfer() {
    let run = record(&rig(
        2,
        "site.s = { size = 1, transfer = 70 }\nprofiles.p.restart = 5\nprofiles.p.checkpoint = { every = 40, takes = 0 }
        events.x = { kind = \"outage\", target = \"s1\", at = 50 }\njobs.a = { gpus = 4, duration = 100 }",
    ));
    assert_eq!((run.summary().end, overhead(&run)), (185.0, [0.0, 4.0 * 75.0, 4.0 * 10.0]));
}

#[test]
fn a_store_that_is_out_evicts_only_those_who_have_no_other() {
    let run = record(&rig(
        2,
        "storage.near = { datasets = [\"text\", \"video\"] }\nstorage.far.datasets = \"text\"
        events.x = { kind = \"outage\", target = \"near\", at = 10, for = 30 }
        jobs.a = { duration = 100, dataset = \"text\" }\njobs.b = { duration = 100, dataset = \"video\" }
        jobs.c = { duration = 100, dataset = \"video\", submit = 20 }",
    ));
    assert_eq!(run.jobs().map(|job| job.end().unwrap()).collect::<Vec<_>>(), [100.0, 140.0, 140.0]);
    assert_eq!((job(&run, "c").wait_for(Reason::Config), run.summary().uptime), (20.0, 1.0));
}

#[test]
fn a_checkpoint_goes_to_a_live_store_or_waits_for_one() {
    let folder = Folder::new().with(
        "s.toml",
        rig(
            1,
            "storage.fs1.bandwidth = \"1GB/s\"\nstorage.fs2.bandwidth = \"1GB/s\"
        events.x = { kind = \"outage\", target = \"fs1\", at = 50, for = 500 }
        profiles.p.checkpoint = { every = 100, size = \"10GB\" }\njobs.a.duration = 150",
        ),
    );
    assert_eq!(folder.json("explain s.toml --job a")["saving"], 10.0);
    assert_has(
        &folder.output("explain s.toml --job a --set events.x.target=fs[1-2]"),
        &["paused for 7m40s to save"],
    );
}

#[test]
fn a_job_saves_before_its_store_is_maintained() {
    let run = record(&rig(1, "storage.fs.datasets = \"text\"\nevents.x = { kind = \"maintenance\", target = \"fs\", at = 60, for = 40 }
        profiles.p.checkpoint = { every = 999, takes = 10 }\njobs.a = { duration = 150, dataset = \"text\" }"));
    assert_eq!((run.summary().end, overhead(&run)), (200.0, [10.0, 0.0, 0.0]));
}

#[test]
fn lost_units_cost_nothing_until_the_spares_are_gone() {
    let end = |lost: u32| {
        let scenario = format!(
            "power.feed = {{ limit = \"2400W\", units = 4, spare = 1 }}\njobs.a = {{ gpus = 4, duration = 300 }}
            events.x = {{ kind = \"derate\", target = \"feed\", units = {lost}, for = 100 }}"
        );
        record(&rig(1, &scenario)).summary().end
    };
    // 1,600 W is three quarters of the range, and 800 W a quarter.
    assert_eq!([1, 2, 3, 4].map(end), [300.0, 325.0, 375.0, 400.0]);
}

#[test]
fn units_fail_one_by_one() {
    // Each feed is down for a tenth of the time, and so both for a hundredth.
    let scenario = "until = \"20y\"\npower.feed = { limit = \"3kW\", units = 2, spare = 1 }
        failures.f = { each = \"feed\", mtbf = \"9h\", repair = { exponential = \"1h\" } }";
    assert_near(1.0 - simulation(&rig(1, scenario)).run().unwrap().uptime, 0.01, 0.05);
}

#[test]
fn a_heavy_tail_of_repairs_keeps_nodes_down_for_its_mean() {
    let scenario =
        "until = \"10y\"\nfailures.f = { mtbf = \"20d\", repair = { median = \"10h\", p95 = \"100h\" } }";
    let sigma = 10_f64.ln() / 1.644_853_627;
    let repair = 10.0 * (sigma * sigma / 2.0).exp();
    assert_near(1.0 - simulation(&rig(200, scenario)).run().unwrap().uptime, repair / (480.0 + repair), 0.03);
}

#[test]
fn a_job_of_16_384_gpus_is_interrupted_as_often_as_its_nodes_fail() {
    let scenario = nodes(2100, 8)
        + "until = \"3y\"\nfailures.f = { mtbf = \"3692h\", repair = \"1d\" }
        jobs.a = { gpus = 16384, duration = \"10y\" }";
    let run = record(&scenario);
    // 6.50 failures in 1,000 node-days, on 2,048 nodes.
    assert_near(3.0 * 365.0 * 24.0 / f64::from(job(&run, "a").restarts()), 24.0 / (2048.0 * 0.0065), 0.03);
}

#[test]
fn the_policy_leaves_failures_as_they_were() {
    let down = |policy: &str| {
        let scenario = format!(
            "until = \"30d\"\nscheduler.placement = \"{policy}\"\nfailures.f = {{ mtbf = \"3d\", repair = {{ exponential = \"5h\" }} }}
            generate.g = {{ rate = \"2/h\", gpus = 4, duration = \"3h\" }}"
        );
        simulation(&rig(8, &scenario)).run().unwrap().gpu_hours.down.failure
    };
    assert!(down("pack") > 0.0 && down("pack") == down("random"));
}

#[test]
fn a_reserved_shape_moves_when_one_of_its_nodes_fails() {
    let run = record(&rig(
        4,
        "network.rack.size = 2\ntenants.top = {}\nreservations.r = { tenant = \"top\", gpus = 8, within = \"rack\" }
        events.x = { kind = \"outage\", target = \"n2\", at = 100 }
        jobs.early = { gpus = 4, duration = 50 }\njobs.late = { gpus = 4, duration = 50, submit = 100 }
        jobs.own = { gpus = 8, within = \"rack\", tenant = \"top\", duration = 50, submit = 110 }",
    ));
    assert_eq!(run.jobs().map(hosts).collect::<Vec<_>>(), ["n3:4", "n1:4", "n3:4 n4:4"]);
    assert_eq!(job(&run, "own").wait(), Some(0.0));
}

#[test]
fn a_job_that_never_comes_near_its_end_is_given_up_after_100_evictions() {
    let hours_played = |duration: &str, more: &str| {
        let hourly = "events.x = { kind = 'outage', target = 'n', at = '1h', for = 1, every = '1h' }";
        let run = record(&rig(1, &format!("{hourly}\n{more}\njobs.a.duration = '{duration}'")));
        (run.summary().end / 3600.0).round()
    };
    assert_eq!(hours_played("10h", ""), 100.0);
    assert_eq!(hours_played("2h", ""), 10_011.0);
    // A later event is waited for, with 30 more of the hourly ones.
    assert_eq!(
        hours_played("10h", "events.y = { kind = 'outage', target = 'n', at = '200h', for = 1 }"),
        231.0
    );
}

#[test]
fn an_evicted_job_is_not_given_up_while_a_way_out_is_to_come() {
    let hours_played = |more: &str| {
        let toml = "nodes.n = { count = 2, gpu = 'H100', gpus = 8 }
            nodes.m = { count = 2, gpu = 'H100', gpus = 8 }
            network.rack.domains = { r1 = 'n', r2 = 'm1', r3 = 'm2' }
            events.x = { kind = 'outage', target = 'n', at = '1h', for = 1, every = '1h' }
            jobs.a.gpus = 16
            jobs.a.duration = '10h'";
        (record(&format!("{toml}\n{more}")).summary().end / 3600.0).round()
    };
    assert_eq!(hours_played("reservations.r = { nodes = 'm', for = '10d' }"), 250.0);
    assert_eq!(hours_played("jobs.a.within = 'rack'\njobs.a.relax_after = '10d'"), 250.0);
    assert_eq!(hours_played("jobs.a.within = 'rack'\njobs.a.cancel_after = '10d'"), 240.0);
}

#[test]
fn a_run_that_could_never_end_stops_and_says_why() {
    let warnings = |events: &str| {
        let run = record(&rig(1, &format!("{events}\njobs.a = {{ duration = \"10h\" }}")));
        run.summary().warnings.join("\n")
    };
    let hourly = "events.x = { kind = \"outage\", target = \"n\", at = 5, for = 1, every = \"1h\" }";
    assert_has(&warnings(hourly), &["1 job unfinished", "evictions went on without end"]);
    assert_has(
        &warnings(&hourly.replace("outage", "maintenance")),
        &["\"a\" fits no gap in the maintenance"],
    );
    assert_has(
        &warnings("events.x = { kind = \"outage\", target = \"n\", at = 5 }"),
        &["\"a\" waits for the reason down"],
    );
}

#[test]
fn events_that_make_no_sense_are_refused() {
    let folder = Folder::new();
    for (text, parts) in [
        ("events.x = { kind = \"outage\", target = \"n\", notice = 5 }", ["s.toml:1", "only maintenance"]),
        ("events.x = { kind = \"maintenance\", target = \"n\", batch = 1 }", ["s.toml:1", "never end"]),
        ("events.x = { kind = \"outage\", target = \"m1\" }", ["s.toml:1", "\"m1\""]),
        ("failures.f.mtbf = \"1d\"", ["s.toml:1", "both mtbf and repair"]),
        (
            "failures.f = { mtbf = \"1ms\", repair = 0 }\nuntil = \"1y\"",
            ["s.toml:1", "infrastructure events"],
        ),
        ("failures.f = { each = 'job', mtbf = 9, to = 0.5 }", ["s.toml:1", "no other key"]),
        ("power.p = { limit = \"9kW\", units = 2, spare = 2 }", ["s.toml:1", "spare"]),
        ("profiles.p.checkpoint.every = 5", ["s.toml:1", "takes"]),
        ("profiles.q = { load = 1, phases = [{ for = 1, load = 1 }] }", ["s.toml:1", "phases"]),
    ] {
        std::fs::write(folder.path("s.toml"), rig(2, text)).unwrap();
        assert_has(&folder.refusal("run s.toml"), &parts);
    }
}

/// `behind` fits, but lies beyond the depth. Each outage asks for a pass, and the one for its end is put off.
#[test]
fn a_pass_that_is_put_off_and_starts_nothing_does_not_keep_a_run_going() {
    let rest = r#"nodes.old = { count = 1, gpu = "A100", gpus = 8, retired = 10 }
        scheduler = { depth = 1, interval = 70 }
        events.e = { kind = "outage", target = "n", at = 1000, for = 10, every = 1000 }
        jobs.stranded = { gpu = "A100", submit = 200, duration = 10 }
        jobs.behind = { submit = 200, duration = 10 }"#;
    let toml = nodes(1, 8) + rest;
    let stuck = record(&toml);
    assert_eq!((stuck.summary().jobs.never_started, stuck.summary().end), (2, 200.0));
    assert_has(&stuck.summary().warnings.join("\n"), &["no more progress", "stranded"]);

    // The last event is the return of its node at 1,010 s, and the pass for that comes at 1,070 s.
    let late = toml.replace(", every = 1000", "").replace("depth = 1,", "");
    let late = late.replace("behind = { submit = 200", "behind = { submit = 1000");
    assert_eq!(job(&record(&late), "behind").start(), Some(1070.0));
}
