//! The files of a report. What a browser makes of them is in `tests/python`.

use serde_json::Value;

use crate::harness::{Folder, assert_has, assert_near, nodes};

/// `b` waits for `a`, and is evicted from n3 after 50 s. `wide` lies in both racks.
fn hall() -> Folder {
    let rest = r#"
        network.rack.size = 2
        events.crash = { kind = "outage", target = "n3", at = 150, for = 30 }
        jobs.wide = { gpus = 16, duration = 400, on = "n[2,4]", tenant = "lab" }
        jobs.a = { gpus = 8, duration = 100, on = "n3" }
        jobs.b = { gpus = 8, duration = 200, on = "n3" }
    "#;
    Folder::new().with("s.toml", nodes(4, 8) + rest)
}

#[test]
fn a_report_has_the_same_bytes_wherever_it_goes_and_on_any_threads() {
    for command in ["run", "compare --policy pack,spread", "remedies", "failover --at 10 --each rack"] {
        let folder = hall();
        folder.output(&format!("{command} s.toml --out one"));
        let mut other = folder.command(&format!("{command} s.toml --json --out=other"));
        assert!(other.env("RAYON_NUM_THREADS", "1").output().unwrap().status.success());
        assert!(folder.read("one/report.html") == folder.read("other/report.html"), "{command}");
    }
}

#[test]
fn the_timeline_has_the_four_states() {
    let folder = hall();
    folder.output("run s.toml --out out");
    let rows = folder.rows("out/timeline.csv");
    let states = [("usable", 16 * 400 + 8 * 350), ("constrained", 8 * 100), ("unavailable", 8 * 30)];
    for (state, gpu_seconds) in states {
        let areas = rows.iter().map(|row| {
            let [start, end, gpus] = ["start", "end", state].map(|key| row[key].parse::<f64>().unwrap());
            gpus * (end - start)
        });
        assert_near(areas.sum(), gpu_seconds.into(), 1e-6);
    }
}

#[test]
fn the_schedule_has_a_slice_for_each_start_in_each_rack() {
    let folder = hall();
    folder.output("run s.toml --perfetto trace.json");
    let trace: Value = serde_json::from_str(&folder.read("trace.json")).unwrap();
    let events = trace["traceEvents"].as_array().unwrap();
    let slices = events.iter().filter(|event| event["ph"] == "X").map(|slice| {
        let track =
            events.iter().find(|it| it["name"] == "process_name" && it["pid"] == slice["pid"]).unwrap();
        let [start, length] = ["ts", "dur"].map(|key| slice[key].as_u64().unwrap() / 1_000_000);
        (track["args"]["name"].as_str().unwrap(), slice["name"].as_str().unwrap(), start, start + length)
    });
    let slices = Vec::from_iter(slices);
    let expected = [
        ("events", "crash: n3 down", 150, 180),
        ("rack1", "wide", 0, 400),
        ("rack2", "wide", 0, 400),
        ("rack2", "a", 0, 100),
        ("rack2", "b", 100, 150),
        ("rack2", "b", 180, 380),
    ];
    assert_eq!(slices, expected);
    // Slices that overlap may not share a thread.
    let threads = Vec::from_iter(events.iter().filter(|event| event["ph"] == "X").map(|slice| &slice["tid"]));
    assert!(threads[2] != threads[3] && threads[3..].iter().all(|&thread| thread == threads[3]));
}

#[test]
#[cfg(target_os = "linux")]
fn open_hands_the_report_to_the_browser_or_warns_that_there_is_none() {
    use std::os::unix::fs::PermissionsExt;

    let folder = hall().with("bin/xdg-open", "#!/bin/sh\nprintf %s \"$1\" > opened\n");
    std::fs::set_permissions(folder.path("bin/xdg-open"), PermissionsExt::from_mode(0o755)).unwrap();
    let open = |path| {
        let mut command = folder.command("run s.toml --open");
        command.env("PATH", folder.path(path)).env("TMPDIR", folder.path("")).output().unwrap()
    };
    let without = open("nothing");
    assert!(without.status.success());
    assert_has(&String::from_utf8_lossy(&without.stderr), &["no browser", "report.html"]);
    let shown = String::from_utf8(open("bin").stdout).unwrap();
    // The browser is not waited for.
    let opened = (0..6000).find_map(|_| {
        std::thread::sleep(std::time::Duration::from_millis(10));
        std::fs::read_to_string(folder.path("opened")).ok().filter(|path| !path.is_empty())
    });
    assert_has(&shown, &[opened.as_ref().unwrap()]);
    assert_has(&folder.read(&opened.unwrap()), &["<!DOCTYPE html>", "Goodput"]);
}

#[test]
fn an_event_is_blamed_only_for_the_slowing_while_it_held() {
    let scenario = r#"
        gpus.G = { tdp = "500W", idle = "100W" }
        nodes.n = { count = 1, gpu = "G", gpus = 8 }
        power.pdu.limit = "3200W"
        profiles.p.sensitivity = 1
        events.dip = { kind = "derate", target = "pdu", at = "10h", for = "6h", to = 0.75 }
        jobs.a = { gpus = 8, duration = "48h", profile = "p" }
    "#;
    let folder = Folder::new().with("s.toml", scenario);
    // The job runs at three quarters of its speed, and for six hours at half: 45 h of work take 60 h, and 3 h take 6 h.
    let slowdown = &folder.json("explain s.toml --job a")["slowdowns"][0];
    assert_near(slowdown["lost"].as_f64().unwrap(), 18.0 * 3600.0, 1e-6);
    assert_near(slowdown["lost_during"]["dip"].as_f64().unwrap(), 3.0 * 3600.0, 1e-6);
    folder.output("run s.toml --out out");
    assert_has(&folder.read("out/report.html"), &[">24 GPU-hours<"]);
}

/// The output of a command, on one line.
fn prose(folder: &Folder, command: &str) -> String {
    Vec::from_iter(folder.output(command).split_whitespace()).join(" ")
}

#[test]
fn a_service_that_missed_its_slo_says_when_why_and_for_how_many_requests() {
    let rest = r#"
        until = "6h"
        events.crash = { kind = "outage", target = "n1", at = "2h", for = "1h" }
        [services.chat]
        gpus = 8
        replicas = 1
        throughput = "100/s"
        demand = "10/s"
        timeout = "1s"
        latency = { quantile = 0.99, below = "500ms" }
    "#;
    let text = prose(&Folder::new().with("s.toml", nodes(1, 8) + rest), "run s.toml");
    assert_has(&text, &["chat missed its SLO", "(36,000 of 216,000)", "from 2h for 1h", "failure in n1"]);
}

#[test]
fn a_comparison_names_its_winner() {
    let jobs = "jobs.long = { gpus = 8, duration = 1000 }\njobs.short = { gpus = 8, duration = 10 }\n";
    let folder = Folder::new().with("one.toml", nodes(1, 8) + jobs).with("two.toml", nodes(2, 8) + jobs);
    for files in ["one.toml two.toml", "two.toml one.toml"] {
        assert_has(&prose(&folder, &format!("compare {files}")), &["two is ahead on these very jobs"]);
    }
}

#[test]
fn remedies_that_cannot_decide_suggest_more_seeds() {
    let text = prose(&Folder::new(), "remedies --seeds 2 --set until=10d");
    assert_has(&text, &["No change that was tried is shown to help", "Try more, as with --seeds"]);
}

#[test]
fn a_trace_that_arrives_faster_is_not_said_to_do_less_work() {
    let rows = String::from_iter((0..40).map(|job| format!("j{job},{},100,8\n", 100 * job)));
    let folder = Folder::new()
        .with("jobs.csv", format!("id,submit,duration,gpus\n{rows}"))
        .with("a.toml", nodes(1, 8) + "workload = { trace = \"jobs.csv\", resample = 500 }")
        .with("b.toml", "extends = \"a.toml\"\nworkload.load = 2");
    let differences = &folder.json("compare a.toml b.toml")["variants"][1]["differences"];
    assert!(differences["work"]["mean"].as_f64().unwrap() < 0.0);
    assert_eq!(differences["work"]["verdict"], Value::Null);
}
