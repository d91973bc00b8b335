use serde_json::json;

use super::*;
use crate::physics::rig;

#[test]
fn the_least_power_is_found_in_few_runs_and_its_neighbours_are_tried() {
    let scenario = rig(
        3,
        "power.pdu.limit = \"1kW\"\njobs.a = { gpus = 11, duration = 99 }\nchecks.require = \"gpu_hours.slowed.power == 0\"",
    );
    let folder = Folder::new().with("s.toml", scenario);
    let plan = folder.json("plan s.toml --vary power.pdu.limit=2kW..1MW:100W");
    assert_eq!(json!([plan["value"], plan["setting"], plan["monotonic"]]), json!([5600.0, "5600W", true]));
    let tried = Vec::from_iter(plan["tried"].as_array().unwrap().iter().map(|trial| number(&trial["value"])));
    assert!(
        tried.len() < 20 && [5400.0, 5500.0, 5700.0, 5800.0].iter().all(|value| tried.contains(value)),
        "{tried:?}"
    );
    assert_has(
        &folder.output("plan s.toml --vary power.pdu.limit=2kW..9kW"),
        &["least power.pdu.limit", "is 6kW", "fails gpu_hours.slowed.power == 0"],
    );
}

#[test]
fn an_answer_between_two_kinds_of_failure_is_found_and_flagged() {
    // It takes three nodes not to reject the job, and four idle ones leave no more than its draw.
    let scenario = rig(
        1,
        "power.pdu.limit = \"6400W\"\njobs.a = { gpus = 12, duration = 99 }\nchecks.require = \"slowdown.max <= 1\"",
    );
    let folder = Folder::new().with("s.toml", scenario);
    let [least, most] =
        ["", "--most"].map(|flag| folder.json(&format!("plan s.toml --vary nodes.n.count=1..9 {flag}")));
    assert_eq!(
        json!([least["value"], most["value"], least["monotonic"], most["monotonic"]]),
        json!([3.0, 4.0, false, false])
    );
    assert_has(&least["warnings"].to_string(), &["not monotonic"]);
}

#[test]
fn a_quota_does_not_keep_the_cluster_from_shrinking() {
    let folder = Folder::new().with(
        "s.toml",
        scattered() + "network.rack.size = 3\ntenants.lab.quota = 64\nchecks.require = \"wait.max == 0\"",
    );
    let plan = folder.json("plan s.toml --vary nodes.n.count=1..10");
    assert_eq!(
        (number(&plan["value"]), &plan["tried"].as_array().unwrap().last().unwrap()["domains"]),
        (2.0, &json!({ "rack": 4 }))
    );
}

#[test]
fn a_plan_that_nothing_meets_is_not_bad_input_and_a_slip_is() {
    let folder = Folder::new().with("s.toml", scattered() + "checks.require = \"end < 5\"");
    let (status, plan) = verdict(&folder, "plan s.toml --vary nodes.n.count=1..1000");
    assert_eq!((status, &plan["value"]), (1, &Value::Null));
    assert_has(&plan["warnings"].to_string(), &["only 33 of the 1,000 values"]);
    assert_has(&folder.refusal("plan s.toml --vary nodes.n.cuont=1..9"), &["did you mean \"count\""]);
}

#[test]
fn a_value_that_fails_says_what_else_than_gpus_jobs_waited_for() {
    let more = "scheduler.placement = \"spread\"\nchecks.require = [\"wait.max <= 0\"]";
    let text =
        Folder::new().with("s.toml", scattered() + more).output("plan s.toml --vary nodes.n.count=2..3");
    assert_has(&text, &["(it is 16m30s); jobs waited most for topology"]);
    // What all jobs waited for need not be what those of one size did.
    let folder = Folder::new().with("s.toml", scattered() + &more.replace("wait.", "wait.by_size.8."));
    assert_has(&folder.output("plan s.toml --vary nodes.n.count=2..3"), &["(it is 16m30s)\n"]);
}
