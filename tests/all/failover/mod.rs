//! What restarts when a place is lost.

mod exhaustive;
mod survival;

use serde_json::{Value, json};

use crate::harness::*;
use crate::physics::rig;

fn figures<const N: usize>(case: &Value, keys: [&str; N]) -> [f64; N] {
    keys.map(|key| case[key].as_f64().unwrap())
}

fn worst(scenario: &str, arguments: &str) -> Value {
    Folder::new().with("s.toml", scenario).json(&format!("failover s.toml --at 10 {arguments}"))["cases"][0]
        .take()
}

const BUSY: &str = "until = \"2d\"\nnetwork.rack.size = 3\npower.pdu = { size = 4, limit = \"7500W\" }
    generate.g = { rate = \"3/h\", gpus = { 1 = 2, 3 = 2, 4 = 2, 8 = 1 }, within = \"rack\", duration = { exponential = \"3h\" } }";

#[test]
fn a_displaced_job_frees_its_other_gpus() {
    let scenario = rig(4, "jobs.a = { gpus = 12, duration = 99 }");
    let case = worst(&scenario, "--lose n1");
    assert_eq!(figures(&case, ["displaced", "free", "sustained", "capacity"]), [12.0, 12.0, 12.0, 1.0]);
    assert_eq!(case["jobs"][0]["hosts"], "n[2-4]");
    assert_eq!(worst(&scenario, "--lose n1 --without n4")["jobs"][0]["reason"], "busy");
}

#[test]
fn each_job_that_is_left_out_has_its_reason() {
    let scenario = rig(6, "network.rack.size = 2\npower.pdu = { nodes = \"rack3\", limit = \"1kW\" }
        jobs.pinned = { gpus = 1, on = \"n1\", duration = 99 }\njobs.big = { gpus = 4, on = \"n2,rack2\", duration = 99 }
        jobs.hot = { gpus = 1, on = \"n1,rack3\", duration = 99 }
        jobs.x = { gpus = 4, nodes = 2, on = \"rack2\", duration = 99 }");
    let case = worst(&scenario, "--lose rack1 --policy first-fit");
    let reasons: Vec<_> =
        case["jobs"].as_array().unwrap().iter().map(|job| job["reason"].as_str().unwrap()).collect();
    assert_eq!(reasons, ["config", "topology", "power"]);
    assert_eq!(figures(&case, ["free", "alone", "placed", "sustained", "bound"]), [12.0, 0.0, 1.0, 0.0, 0.0]);
}

#[test]
fn a_destination_names_what_it_shares_with_the_source() {
    let scenario = rig(
        4,
        "network.rack.size = 1\nnetwork.leaf.size = 4\npower.pdu = { size = 2, limit = \"9kW\" }\njobs.a = { gpus = 4, duration = 99 }",
    );
    assert_eq!(worst(&scenario, "--lose n1")["jobs"][0]["shares"], json!(["pdu1", "leaf1"]));
    assert_eq!(worst(&scenario, "--lose n1 --without n2")["jobs"][0]["shares"], json!(["leaf1"]));
    let text = Folder::new().with("s.toml", scenario).output("failover s.toml --lose n1");
    assert_has(
        &text,
        &["spreadsheet", "no packing does better", "could restart on n2, still in pdu1 and leaf1"],
    );
}

#[test]
fn top_jobs_evict_no_more_than_they_need() {
    let scenario = rig(
        3,
        "jobs.top = { gpus = 3, priority = 5, duration = 99 }\njobs.a = { gpus = 1, duration = 99 }
        jobs.b = { gpus = 3, on = \"n2\", duration = 99 }\njobs.c = { gpus = 1, on = \"n2\", duration = 99 }
        jobs.d = { gpus = 4, priority = 5, duration = 99, submit = 1 }",
    );
    let keys = ["displaced", "sustained", "evicted"];
    assert_eq!(figures(&worst(&scenario, "--lose n1"), keys), [4.0, 0.0, 0.0]);
    assert_eq!(figures(&worst(&scenario, "--lose n1 --min-priority 5"), keys), [3.0, 0.0, 0.0]);
    assert_eq!(figures(&worst(&scenario, "--lose n1 --min-priority 5 --preempt"), keys), [3.0, 3.0, 3.0]);
    // `a` is on n1, and `b` and `c` are on n2.
    let case = worst(&scenario, "--lose n1 --min-priority 5 --preempt");
    assert_eq!(figures(&case, ["uncounted", "evictable"]), [1.0, 4.0]);
    assert_eq!(worst(&scenario, "--lose n1 --min-priority 5 --preempt --without n2")["evictable"], 0.0);
}

#[test]
fn a_top_job_does_not_evict_where_there_is_room() {
    let scenario = rig(
        3,
        "jobs.top = { gpus = 2, priority = 5, duration = 99 }\njobs.a = { gpus = 4, on = \"n2\", duration = 99 }",
    );
    assert_eq!(
        figures(&worst(&scenario, "--lose n1 --min-priority 5 --preempt"), ["sustained", "evicted"]),
        [2.0, 0.0]
    );
}

#[test]
fn holding_shows_a_restart_and_the_throttling_that_comes_later() {
    let scenario = rig(
        2,
        "cooling.loop = { nodes = \"n2\", capacity = \"1200W\", lag = 100 }\nprofiles.p.restart = 20\njobs.a = { gpus = 4, duration = 999 }",
    );
    let case = worst(&scenario, "--lose n1 --hold 10m");
    assert_eq!(figures(&case, ["placed", "sustained"]), [4.0, 0.0]);
    let hold = &case["jobs"][0]["hold"];
    assert_eq!((&hold["resumed_after"], &hold["throttled_in"]), (&json!(20.0), &json!("loop")));
    // The heat goes from 400 W towards 2,000 W, and is halfway at the capacity.
    assert_near(hold["throttled_after"].as_f64().unwrap(), 100.0 * 2_f64.ln(), 1e-4);
}

#[test]
fn depth_tries_every_combination_up_to_a_limit() {
    let folder = Folder::new().with("s.toml", rig(12, BUSY));
    let cases = folder.json("failover s.toml --at 1d --each rack --depth 2")["cases"].take();
    let lost: std::collections::BTreeSet<_> =
        cases.as_array().unwrap().iter().map(|case| case["lost"].to_string()).collect();
    assert_eq!(lost.len(), 6);
    assert!(cases.as_array().unwrap().is_sorted_by_key(|case| case["capacity"].as_f64()));
    assert_has(
        &folder.refusal("failover s.toml --each node --depth 3 --set nodes.n.count=1000"),
        &["166,167,000 ways", "1,000,000"],
    );
}

#[test]
fn the_threads_make_no_difference() {
    let folder = Folder::new().with("s.toml", rig(12, BUSY));
    let on = |threads| {
        folder
            .command("failover s.toml --at 1d --each node --depth 2 --hold 1h --json")
            .env("RAYON_NUM_THREADS", threads)
            .output()
            .unwrap()
            .stdout
    };
    assert!(on("1").len() > 10_000 && on("1") == on("5"));
}

#[test]
fn samples_leave_the_run_as_it_was_and_agree_with_single_tests() {
    let folder = Folder::new().with("s.toml", rig(12, BUSY));
    let mut sampled =
        folder.json("run s.toml --policy random --set failover.each=rack --set failover.samples=4");
    let failover = sampled.as_object_mut().unwrap().remove("failover").unwrap();
    assert_eq!(sampled, folder.json("run s.toml --policy random"));
    let singles = [6, 18, 30, 42].map(|hour| folder.json(&format!("failover s.toml --policy random --each rack --at {hour}h"))["cases"][0]["capacity"].as_f64().unwrap());
    assert_eq!(
        figures(&failover, ["worst", "mean"]),
        [singles.into_iter().fold(1.0, f64::min), singles.iter().sum::<f64>() / 4.0]
    );
    assert!(failover["worst"] != failover["mean"]);
}

#[test]
fn a_reserved_shape_takes_its_new_nodes_before_any_job_does() {
    let scenario = rig(
        3,
        "tenants.top = {}\nreservations.r = { tenant = \"top\", gpus = 4 }\njobs.a = { gpus = 4, duration = 99 }",
    );
    assert_eq!(worst(&scenario, "--lose n2")["sustained"], 4.0);
    assert_eq!(worst(&scenario, "--lose n[1-2]")["jobs"][0]["reason"], "reserved");
}

#[test]
fn a_job_that_is_still_restarting_has_not_resumed() {
    let scenario = rig(1, "power.p = { limit = \"2kW\", units = 4 }\nprofiles.p.restart = 100
        events.x = { kind = \"outage\", target = \"n\", at = 1, for = 1 }\njobs.a = { gpus = 4, duration = 999 }");
    assert_eq!(worst(&scenario, "--each p --hold 200")["jobs"][0]["hold"]["resumed_after"], 92.0);
}
