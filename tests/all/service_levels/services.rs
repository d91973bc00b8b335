//! Services, against a simulation of each request and in cases that can be worked out on paper.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::spells;
use crate::harness::*;

/// One replica holds its target up to 10 − ln 100 = 5.39 requests a second.
fn chat(nodes_of_8: u32, keys: &str, rest: &str) -> String {
    let service =
        "gpus = 8, reaction = 0, throughput = \"10/s\", latency = { quantile = 0.99, below = \"1s\" }";
    format!("until = 4000\n{}services.chat = {{ {service}, {keys} }}\n{rest}\n", nodes(nodes_of_8, 8))
}

const CYCLE: &str = "demand = [{ for = 1000, rate = \"5/s\" }, { for = 1000, rate = \"8/s\" }]";

/// In seconds, with a mean service time of 0.1 s. Each request takes the server that is free first.
fn simulated_quantile(servers: u32, rate: f64, quantile: f64) -> f64 {
    let mut random = ChaCha8Rng::seed_from_u64(servers.into());
    let mut nanos = |rate: f64| (-(1.0 - random.random::<f64>()).ln() / rate * 1e9) as u64;
    let (mut free, mut now) = (BinaryHeap::from(vec![Reverse(0); servers as usize]), 0);
    let times = (0..3_000_000).map(|_| {
        now += nanos(rate);
        let done = free.pop().unwrap().0.max(now) + nanos(10.0);
        free.push(Reverse(done));
        done - now
    });
    let mut times = Vec::from_iter(times.skip(100_000));
    let rank = (quantile * times.len() as f64) as usize;
    *times.select_nth_unstable(rank).1 as f64 / 1e9
}

#[test]
fn the_latency_quantile_is_that_of_a_simulation_of_each_request() {
    // With 4 and 30, the queue drains exactly as fast as one server works.
    for (servers, rate, quantile) in
        [(1, 5.0, 0.99), (2, 15.0, 0.5), (4, 30.0, 0.95), (30, 270.0, 0.9), (3000, 29_000.0, 0.99)]
    {
        let scenario = chat(servers, &format!("replicas = {servers}, demand = \"{rate}/s\""), "");
        let summary = simulation(&scenario.replace("0.99", &quantile.to_string())).run().unwrap();
        assert_near(
            summary.services[0].peak_latency.unwrap(),
            simulated_quantile(servers, rate, quantile),
            0.02,
        );
    }
}

#[test]
fn it_wants_the_fewest_replicas_that_meet_its_target() {
    for rate in [5, 6, 100, 777, 50_000] {
        let run = |keys: &str| {
            let summary = simulation(&chat(6000, &format!("demand = \"{rate}/s\"{keys}"), "")).run().unwrap();
            (summary.services[0].peak_replicas, summary.services[0].attainment)
        };
        let (fewest, attainment) = run("");
        assert_eq!((attainment, run(&format!(", replicas = {}", fewest - 1)).1), (1.0, 0.0), "{rate}");
    }
}

#[test]
fn replicas_follow_the_demand_and_are_not_among_the_jobs() {
    let run = record(&chat(2, CYCLE, "jobs.a = { gpus = 8, duration = 500, submit = 1200 }"));
    let summary = run.summary();
    assert_eq!((summary.jobs.submitted, run.jobs().len(), job(&run, "a").start()), (1, 1, Some(2000.0)));
    assert_eq!((summary.services[0].attainment, summary.services[0].requests), (1.0, 26_000.0));
    assert_near(summary.gpu_hours.productive * 3600.0, 8.0 * (4000.0 + 2000.0 + 500.0), 1e-12);
}

#[test]
fn a_service_at_its_most_is_degraded_by_demand_and_one_that_cannot_scale_is_constrained() {
    let run = record(&chat(2, &format!("{CYCLE}, replicas.max = 1"), ""));
    assert_eq!(spells(&run), ["chat degraded demand 1000-2000", "chat degraded demand 3000-4000"]);
    assert_near(run.summary().services[0].attainment, 5.0 / 13.0, 1e-12);
    let run = record(&chat(2, CYCLE, "jobs.a = { gpus = 8, duration = 3500 }"));
    assert_eq!(spells(&run), ["chat constrained busy 1000-2000", "chat constrained busy 3000-3500"]);
    assert_near(run.summary().services[0].attainment, 14.0 / 26.0, 1e-12);
    assert_near(run.summary().states.constrained, 16.0 * 1500.0 / (8.0 * 3500.0 + 8.0 * 6000.0), 1e-12);
}

#[test]
fn a_service_is_unavailable_until_a_replica_has_restarted_and_loses_no_work() {
    let rest =
        "profiles.p.restart = 60\nevents.x = { kind = \"outage\", target = \"n1\", at = 1000, for = 100 }";
    let run = record(&chat(1, "demand = \"1/s\", profile = \"p\"", rest));
    // 160 requests are left, and drain at 9 a second. The SLO leaves 1 − ln 100 / 9 s for a wait, or 4.88 requests.
    assert_eq!(spells(&run), ["chat unavailable failure 1000-1160", "chat degraded backlog 1160-1177.236"]);
    assert_eq!(run.summary().gpu_hours.overhead.lost, 0.0);
    assert_near(run.summary().services[0].attainment, 1.0 - 177.236 / 4000.0, 1e-9);
}

#[test]
fn a_backlog_outlasts_its_overload_unless_requests_time_out() {
    let keys = "replicas = 1, demand = [{ for = 100, rate = \"30/s\" }, { for = 3900, rate = \"5/s\" }]";
    // 2,000 requests are left, and drain at 5 a second. The SLO leaves 1 − ln 100 / 5 s for a wait, or 0.79 requests.
    assert_eq!(
        spells(&record(&chat(1, keys, ""))),
        ["chat degraded demand 0-100", "chat degraded backlog 100-499.843"]
    );
    let run = record(&chat(1, &format!("{keys}, timeout = 10"), ""));
    assert_eq!(spells(&run)[1], "chat degraded backlog 100-119.843");
    assert_near(run.summary().services[0].unanswered, 1900.0, 1e-9);
}

#[test]
fn scaling_follows_a_step_late_and_a_new_replica_first_starts_up() {
    let keys = "profile = \"p\", demand = [{ for = 1000, rate = \"1/s\" }, { for = 3000, rate = \"40/s\" }]";
    let run = record(&chat(5, keys, "profiles.p.restart = 60").replace("reaction = 0, ", ""));
    // One replica leaves 30 requests a second for 90 s, and five then drain 10 a second.
    assert_eq!(spells(&run)[..2], ["chat degraded demand 1000-1030", "chat degraded restart 1030-1090"]);
    assert_near(run.episodes().last().unwrap().end(), 1090.0 + 270.0, 0.002);
    assert_near(run.summary().gpu_hours.overhead.restart * 3600.0, 4.0 * 8.0 * 60.0, 1e-9);
}

#[test]
fn the_waiting_replica_goes_first_when_fewer_are_wanted() {
    let rest = "events.x = { kind = \"outage\", target = \"n1\", at = 1500 }";
    assert_eq!(
        spells(&record(&chat(2, CYCLE, rest))),
        ["chat constrained busy 1500-2000", "chat constrained busy 3000-4000"]
    );
}

#[test]
fn a_slower_model_misses_the_target_with_every_replica_up() {
    let run = |speed| {
        let summary = simulation(&chat(
            1,
            "demand = \"3/s\", profile = \"p\"",
            &format!("profiles.p.speed.H100 = {speed}"),
        ))
        .run();
        summary.unwrap().services.remove(0)
    };
    assert_near(run(0.8).peak_latency.unwrap(), 100_f64.ln() / (8.0 - 3.0), 1e-9);
    assert_eq!([run(0.8).attainment, run(0.7).attainment], [1.0, 0.0]);
    assert_eq!(run(0.3).peak_latency, None);
}

#[test]
fn a_file_of_demand_is_read_as_people_save_it() {
    let cycle = simulation(&chat(2, CYCLE, "")).run().unwrap();
    let files = [
        "time,rate\n0,5\n1000,8\n2000,5\n3000,8\n",
        "\u{feff}Chat traffic\r\n\r\nRate;Time\r\n8;50m\r\n300/min;0\r\n\r\n5;2000\r\n8;1000s\r\n",
        "timestamp,qps\n2025-01-01 00:00:00,5\n2025-01-01 00:16:40,8\n2025-01-01 00:33:20,5\n2025-01-01 00:50:00,8\n",
    ];
    for file in files {
        let folder =
            Folder::new().with("in/s.toml", chat(2, "demand = \"d.csv\"", "")).with("in/d.csv", file);
        let summary = folder.json("run in/s.toml");
        assert_eq!(summary["digest"], cycle.digest);
        assert_near(summary["services"]["chat"]["requests"].as_f64().unwrap(), 26_000.0, 1e-12);
    }
    let folder = Folder::new()
        .with("s.toml", chat(2, "demand = \"d.csv\"", ""))
        .with("d.csv", "time,rate\n0,5\n0,6\n");
    assert_has(&folder.refusal("run s.toml"), &["d.csv:3", "the same time"]);
}

#[test]
fn a_service_that_makes_no_sense_is_refused() {
    let cases = [
        ("services.chat.latency.below=460ms", "no number of replicas"),
        ("services.chat.latency.quantile=1", "below 1"),
        ("services.chat.replicas={min=3,max=2}", "min is above max"),
        ("services.chat.duration=1h", "a replica has no such key"),
        ("services.chat.demand=9000000/s", "100,000 replicas"),
        ("services.chat.demand=[{for='1ms',rate='1/s'}] --set until=1000d", "10,000,000 changes"),
    ];
    let folder = Folder::new()
        .with("s.toml", chat(2, CYCLE, ""))
        .with("open.toml", chat(2, CYCLE, "").replace("until", "seed"));
    cases
        .iter()
        .for_each(|(set, why)| assert_has(&folder.refusal(&format!("run s.toml --set {set}")), &[why]));
    folder.output("run s.toml --set services.chat.latency.below=461ms");
    assert_has(&folder.refusal("run open.toml"), &["needs an end"]);
}

#[test]
fn the_peak_latency_of_an_overload_is_the_wait_behind_its_backlog() {
    let demand = "demand = [{ for = 100, rate = \"15/s\" }, { for = 9000, rate = \"5/s\" }]";
    let summary = simulation(&chat(1, demand, "")).run().unwrap();
    assert_near(summary.services[0].peak_latency.unwrap(), 500.0 / 10.0 + 100_f64.ln() / (10.0 - 5.0), 1e-6);
}

#[test]
fn explain_and_the_timeline_tell_of_a_service() {
    let folder = Folder::new().with("s.toml", chat(1, CYCLE, ""));
    assert_has(&folder.output("explain s.toml --service chat"), &["61.5%", "From 16m40s it was constrained"]);
    folder.output("run s.toml --out out");
    let last = folder.rows("out/timeline.csv").pop().unwrap();
    let columns = ["demand.chat", "late.chat", "wanted.chat", "replicas.chat", "constrained", "waiting_jobs"];
    assert_eq!(columns.map(|column| &*last[column]), ["8", "8", "2", "1", "16", "0"]);
}

#[test]
fn a_replica_in_a_restart_goes_before_one_that_serves() {
    // The first replica is back on its node at 1910. At 2000 it goes, and the second meets the target alone.
    let rest =
        "profiles.p.restart = 300\nevents.x = { kind = \"outage\", target = \"n1\", at = 1900, for = 10 }";
    let run = record(&chat(2, &format!("{CYCLE}, profile = \"p\""), rest));
    let expected = [
        "chat degraded restart 1000-1300",
        "chat constrained busy 1900-1910",
        "chat degraded restart 1910-2000",
        "chat degraded restart 3000-3300",
    ];
    assert_eq!(spells(&run), expected);
}
