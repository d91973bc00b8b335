//! What a loss costs services and jobs, what would survive it, and faults smaller than a node.

use super::*;

fn answer(scenario: &str, arguments: &str) -> Value {
    Folder::new().with("s.toml", scenario).json(&format!("failover s.toml {arguments}"))
}

/// The service has one replica, and two from hour 5 to 7.
const SERVICE: &str = "until = '1d'\nnodes.n = { count = 3, gpu = 'H100', gpus = 8, price = 2 }\nprofiles.p.restart = '20m'
    services.chat = { gpus = 8, profile = 'p', throughput = '20/s', latency = { quantile = 0.9, below = '1s' }, demand = [
        { for = '5h', rate = '10/s' }, { for = '2h', rate = '30/s' }, { for = '17h', rate = '10/s' }] }";

#[test]
fn a_service_is_down_for_its_restart_even_if_it_has_only_just_started() {
    for at in ["0", "1h"] {
        let case = answer(SERVICE, &format!("--at {at} --lose n1"))["cases"][0].take();
        let hold = &case["services"][0]["hold"];
        assert_eq!(figures(hold, ["down", "requests_lost"]), [1200.0, 12_000.0]);
        // The backlog then drains at 10 a second, for as long again.
        assert_near(hold["without_slo"].as_f64().unwrap(), 2400.0, 1e-3);
        assert_eq!(figures(&case["headroom"], ["replicas", "replica_cost"]), [1.0, 8.0 * 2.0 * 8760.0]);
    }
    assert_has(
        &Folder::new().with("s.toml", SERVICE).output("failover s.toml --at 1h --lose n1"),
        &["without its SLO for 39m"],
    );
}

#[test]
fn the_peak_is_that_of_the_requests() {
    let found = answer(SERVICE, "--at peak --lose n2");
    assert_eq!(found["at"], 5.0 * 3600.0 + 30.0 + 1200.0);
    let hold = &found["cases"][0]["services"][0]["hold"];
    // 10 requests a second pile up for 20 minutes, and take as long to drain.
    assert_eq!(
        figures(hold, ["without_slo", "down", "requests_late", "requests_lost"])
            .map(|it| (it / 200.0).round() * 200.0),
        [2400.0, 0.0, 72_000.0, 12_000.0]
    );
}

#[test]
fn the_worst_moment_need_not_be_the_busiest() {
    let scenario = nodes(4, 8)
        + "jobs.a = { gpus = 8, duration = 100 }\njobs.b = { gpus = 8, duration = 100 }\njobs.c = { gpus = 8, duration = 100 }
        jobs.pinned = { gpus = 1, on = 'n1', submit = 200, duration = 100 }";
    let [peak, worst] = ["peak", "worst"].map(|at| answer(&scenario, &format!("--at {at} --each node")));
    assert_eq!([&peak["at"], &peak["cases"][0]["capacity"]], [0.0, 1.0]);
    assert_eq!([&worst["at"], &worst["cases"][0]["capacity"]], [200.0, 0.0]);
}

#[test]
fn a_job_recovers_after_its_restart_and_the_work_since_its_checkpoint() {
    let scenario = nodes(2, 8)
        + "profiles.p = { checkpoint = { every = '1h', takes = '1m' }, restart = '10m' }
        jobs.a = { gpus = 8, duration = '9h', profile = 'p' }";
    let job = answer(&scenario, "--at 91m --lose n1")["cases"][0]["jobs"][0].take();
    assert_eq!(
        [&job["lost_work"], &job["hold"]["resumed_after"], &job["hold"]["recovered_after"]],
        [4.0, 600.0, 2400.0]
    );
}

#[test]
fn a_domain_that_loses_a_pump_holds_out_as_its_lag_says_and_its_job_stays() {
    let scenario = rig(
        1,
        "cooling.cdu = { capacity = '2500W', units = 2, lag = '10m' }\njobs.a = { gpus = 4, duration = '9d' }",
    );
    let case = answer(&scenario, "--at 1d --each cdu")["cases"][0].take();
    // With 2 kW the coolant is 0.8 of the way to its maximum, and on one pump it heads for 1.6, half as fast.
    for seconds in [&case["holds_out"][0]["seconds"], &case["jobs"][0]["hold"]["throttled_after"]] {
        assert_near(seconds.as_f64().unwrap(), 1200.0 * (0.8_f64 / 0.6).ln(), 1e-3);
    }
    assert_has(
        &Folder::new().with("s.toml", scenario).output("failover s.toml --at 1d --each cdu"),
        &["holds out for 5m45s", "does not move"],
    );
}

#[test]
fn headroom_is_the_cheapest_offer_that_survives_the_loss() {
    let offer = |name, count, capex| {
        format!(
            "offers.{name} = {{ nodes = {{ count = {count}, gpu = 'H100', gpus = 8 }}, capex = {capex}, life = '2y' }}\n"
        )
    };
    let jobs: String = (1..=4).map(|job| format!("jobs.j{job} = {{ gpus = 8, duration = 99 }}\n")).collect();
    let scenario = format!("{}{}{}{jobs}", nodes(4, 8), offer("single", 1, 100), offer("triple", 3, 240));
    for (lost, name, units, yearly) in
        [("n1", "single", 1.0, 50.0), ("n[1-2]", "single", 2.0, 100.0), ("n[1-3]", "triple", 1.0, 120.0)]
    {
        let spare = worst(&scenario, &format!("--lose {lost}"))["headroom"]["spare"].take();
        assert_eq!(
            (spare["offer"].as_str(), figures(&spare, ["units", "yearly_cost"])),
            (Some(name), [units, yearly])
        );
    }
}

#[test]
fn checkpoints_that_leave_a_site_share_its_link() {
    let scenario = nodes(4, 8)
        + "site.east = { nodes = 'n[1-2]', link = '1GB/s' }\nsite.west.nodes = 'n[3-4]'\nstorage.all.bandwidth = '1TB/s'
        profiles.p = { checkpoint = { every = '1h', size = '600GB' }, restart = '1m' }
        jobs.a = { gpus = 8, duration = '9h', profile = 'p' }\njobs.b = { gpus = 8, duration = '9h', profile = 'p' }";
    let resumed = |at| {
        answer(&scenario, &format!("--at {at} --lose east --policy first-fit"))["cases"][0]["hold"]["all_resumed_after"].take()
    };
    assert_eq!([resumed("30m"), resumed("90m")], [60.0, 60.0 + 1200.0]);
}

#[test]
fn a_tenant_is_told_as_its_places_to_fail_over_to_run_out() {
    let others: String = (1..=3)
        .map(|job| format!("jobs.o{job} = {{ gpus = 8, submit = '{job}h', duration = '9h' }}\n"))
        .collect();
    let scenario = format!(
        "until = '4h'\n{}contracts.gold = {{ tenant = 'lab', window = '1h', resilience = {{ each = ['node'], places = 3 }} }}
        jobs.a = {{ tenant = 'lab', gpus = 8, duration = '9h' }}\n{others}",
        nodes(4, 8)
    );
    let folder = Folder::new().with("s.toml", scenario);
    assert_eq!(folder.json("run s.toml --out out")["contracts"]["gold"]["resilience"], 0.75);
    let notices = Vec::from_iter(
        folder
            .rows("out/notices.csv")
            .iter()
            .map(|row| format!("{} {} {}", row["time"], row["kind"], row["places"])),
    );
    assert_eq!(notices, ["3600 fewer_places 2", "7200 fewer_places 1", "10800 at_risk 0"]);
}

#[test]
fn a_failed_gpu_leaves_the_rest_of_its_node_in_service() {
    let scenario = nodes(1, 8)
        + "events.e = { kind = 'outage', target = 'n1', gpus = 1, at = 10, for = 100 }
        jobs.a = { gpus = 7, submit = 20, duration = 10 }\njobs.b = { gpus = 8, submit = 40, duration = 10 }";
    assert_eq!(starts(&scenario), [20.0, 110.0]);
    let random = format!(
        "until = '1000d'\n{}failures.f = {{ each = 'gpu', mtbf = '9d', repair = '1d' }}\njobs.a.duration = 1",
        nodes(4, 8)
    );
    assert_near(simulation(&random).run().unwrap().uptime, 0.9, 0.01);
}

#[test]
fn a_job_s_fault_stops_those_that_time_slice_its_gpu_and_none_under_mig() {
    let ends = |sharing: &str, request: &str| {
        let run = record(&format!(
            "nodes.n = {{ count = 1, gpu = 'A100', gpus = 1, {sharing} }}\nevents.e = {{ kind = 'fault', target = 'a', at = 40 }}
            jobs.a = {{ {request}, duration = 100 }}\njobs.b = {{ {request}, duration = 100 }}"
        ));
        ["a", "b"].map(|id| job(&run, id).end().unwrap())
    };
    assert_eq!(ends("sharing = 'time-slice', replicas = 2", "gpus = 0.5"), [140.0, 140.0]);
    assert_eq!(ends("sharing = 'mig'", "mig = '3g.40gb'"), [140.0, 100.0]);
}

#[test]
fn outages_that_overlap_take_different_gpus() {
    let outage = |name, at| {
        format!("events.{name} = {{ kind = 'outage', target = 'n1', gpus = 1, at = {at}, for = 100 }}\n")
    };
    let scenario = nodes(1, 8)
        + &outage("e", 0)
        + &outage("f", 10)
        + "jobs.a = { gpus = 7, submit = 20, duration = 10 }";
    assert_eq!(starts(&scenario), [100.0]);
}

#[test]
fn each_service_needs_its_own_spare_replica() {
    let service = |name| {
        format!(
            "services.{name} = {{ gpus = 8, profile = 'p', throughput = '20/s', demand = '5/s', latency = {{ quantile = 0.9, below = 1 }} }}\n"
        )
    };
    let scenario =
        format!("until = '1d'\nprofiles.p.restart = 60\n{}{}{}", nodes(3, 8), service("a"), service("b"));
    assert_eq!(answer(&scenario, "--at 1h --each node")["headroom"]["replicas"], 2);
    assert_eq!(answer(&scenario, "--at 1h --each node --set profiles.p.restart=0")["headroom"], Value::Null);
}

#[test]
fn spare_nodes_need_room_on_a_feed_that_is_left() {
    let scenario = nodes(2, 8)
        + "power.feed = { limit = '11kW', domains = { a = 'n1', b = 'n2' } }
        jobs.x = { gpus = 8, duration = 99 }\njobs.y = { gpus = 8, duration = 99 }";
    for lost in ["a", "b"] {
        assert_eq!(worst(&scenario, &format!("--lose {lost}"))["headroom"]["suffices"], false);
        assert_eq!(
            worst(&scenario, &format!("--lose {lost} --set power.feed.limit=21kW"))["headroom"]["spare"]["units"],
            1
        );
    }
}
