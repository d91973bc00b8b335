//! Kueue's topology-aware scheduling.

use rackwise::Reason;

use super::*;

/// Six nodes in racks of two. The NVLink domains, of three nodes each, cut across the racks.
fn hall(of_queue: &str, keys: &[&str]) -> String {
    let settings = "network = { rack.size = 2, nvlink = { size = 3, nested = false } }
        kueue.topologies = { ib.levels = ['rack', 'node'], nvl.levels = ['nvlink', 'node'] }
        kueue.flavors = { ib.topologyName = 'ib', nvl.topologyName = 'nvl' }\n";
    let quotas = queue(
        "a",
        &format!("quotas = {{ ib.gpu.nominalQuota = 48, nvl.gpu.nominalQuota = 48 }}, {of_queue}"),
    );
    let keys = Vec::from_iter(keys.iter().map(|keys| format!("tenant = 'a', {keys}")));
    pools(&[("n", 6)]) + settings + &quotas + &jobs(&Vec::from_iter(keys.iter().map(String::as_str)))
}

#[test]
fn each_job_gets_the_flavor_whose_topology_has_its_level() {
    let keys = [
        "on = 'n1'",
        "gpus = 16, gpus_per_task = 8, within = 'nvlink'",
        "gpus = 16, gpus_per_task = 8, within = 'rack'",
    ];
    assert_eq!(places(&hall("", &keys))[1..], ["n2:8 n3:8", "n5:8 n6:8"]);
}

#[test]
fn a_job_that_has_no_room_in_its_topology_takes_no_quota() {
    let run = record(&hall(
        "",
        &[
            "on = 'n1'",
            "on = 'n4'",
            "gpus = 24, gpus_per_task = 8, within = 'nvlink'",
            "gpus = 32, gpus_per_task = 8, duration = 1",
        ],
    ));
    assert_eq!((job(&run, "j3").start(), job(&run, "j4").start()), (Some(101.0), Some(4.0)));
    assert_eq!(job(&run, "j3").wait_for(Reason::Topology), 97.0);
    assert_eq!(run.summary().gpu_hours.overhead.half_started, 0.0);
}

#[test]
fn pods_that_must_share_a_host_take_the_one_with_room_for_the_fewest() {
    let keys = ["gpus = 2, on = 'n1'", "gpus = 4, on = 'n4'", "gpus = 4, gpus_per_task = 2, within = 'node'"];
    assert_eq!(places(&hall("", &keys))[2], "n4:4");
}

#[test]
fn within_a_slices_domain_the_fullest_host_is_filled_first() {
    let keys = ["gpus = 2, on = 'n1'", "gpus = 12, gpus_per_task = 2, within = 'rack', segment = 3"];
    assert_eq!(places(&hall("", &keys))[1], "n1:6 n2:6");
}

#[test]
fn the_podsets_of_a_group_share_a_domain() {
    let scenario = |group: &str| {
        let [leader, workers] = ["gpus = 1", "gpus = 12, gpus_per_task = 4"]
            .map(|size| format!("{size}, submit = 5, part_of = 'w', within = 'rack', {group}"));
        places(&hall("", &["gpus = 4, on = 'n1'", "gpus = 7, on = 'n5'", &leader, &workers]))[2..].join(", ")
    };
    assert_eq!(scenario(""), "n5:1, n1:4 n2:8");
    assert_eq!(scenario("podset_group = 'g'"), "n4:1, n3:8 n4:4");
}

#[test]
fn a_job_preempts_for_its_topology_though_it_has_quota() {
    let keys = [
        "on = 'n1', priority = 1",
        "on = 'n3'",
        "on = 'n5', priority = 1",
        "gpus = 16, gpus_per_task = 8, within = 'rack', priority = 2",
    ];
    assert_eq!(evicted(&hall("withinClusterQueue = 'LowerPriority'", &keys)), ["j2"]);
}

#[test]
fn a_level_that_is_not_nested_binds_the_built_in_scheduler_too() {
    let levels = "network = { rack.size = 2, row = { size = 3, nested = false } }\n";
    let scenario = nodes(6, 8) + levels + &jobs(&["on = 'n1'", "gpus = 24, within = 'row'"]);
    assert_eq!(places(&scenario)[1], "n4:8 n5:8 n6:8");
    assert_has(
        &Folder::new().with("s.toml", scenario.replace("within", "exclusive")).refusal("run s.toml"),
        &["nested = false"],
    );
}
