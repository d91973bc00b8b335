//! The queue: order, backfill and depth, and what is rejected.

use rackwise::{Reason, Status};

use crate::harness::*;

#[test]
fn a_job_starts_on_gpus_that_are_freed_at_the_same_instant() {
    let jobs = "jobs.a = { gpus = 8, duration = 10 }\njobs.b = { gpus = 8, duration = 0, submit = 10 }\njobs.c = { gpus = 8, duration = 1, submit = 10 }";
    assert_eq!(starts(&(nodes(1, 8) + jobs)), [0.0, 10.0, 10.0]);
}

/// The head needs all six GPUs at 60. Of the two small jobs behind it, only the second ends by then.
const BEHIND_A_HEAD: &str = r#"
    jobs.running = { gpus = 4, duration = 60 }
    jobs.head = { gpus = 6, duration = 30, submit = 1 }
    jobs.long = { gpus = 1, duration = 200, submit = 2 }
    jobs.short = { gpus = 1, duration = 57, submit = 3 }
"#;

#[test]
fn each_backfill_lets_other_jobs_past_the_head() {
    let with = |backfill| starts(&format!("{}{BEHIND_A_HEAD}scheduler.backfill = {backfill:?}", nodes(6, 1)));
    assert_eq!(with("none"), [0.0, 60.0, 90.0, 90.0]);
    assert_eq!(with("easy"), [0.0, 60.0, 90.0, 3.0]);
    assert_eq!(with("greedy"), [0.0, 202.0, 2.0, 3.0]);
}

#[test]
fn depth_counts_the_jobs_that_are_left_waiting() {
    let with = |depth| starts(&format!("{}{BEHIND_A_HEAD}scheduler.depth = {depth}", nodes(6, 1)))[3];
    assert_eq!((with(2), with(3)), (90.0, 3.0));
}

#[test]
fn a_job_past_its_limit_is_expected_to_end_at_any_moment() {
    let jobs = r#"
        jobs.overrunning = { gpus = 1, duration = 100, time_limit = 10 }
        jobs.head = { gpus = 2, duration = 5, submit = 20 }
        jobs.small = { gpus = 1, duration = 1, submit = 21 }
    "#;
    assert_eq!(starts(&(nodes(2, 1) + jobs)), [0.0, 100.0, 105.0]);
}

#[test]
fn a_long_job_is_tried_again_away_from_the_reserved_rack() {
    let run = record(
        &(nodes(4, 1)
            + r#"
        network.rack.size = 2
        scheduler.placement = "first-fit"
        jobs.soon_done = { on = "n1", duration = 50 }
        jobs.staying = { on = "n3", duration = 900 }
        jobs.head = { gpus = 2, within = "rack", duration = 10, submit = 1 }
        jobs.long = { duration = 900, submit = 2 }
    "#),
    );
    assert_eq!((job(&run, "long").start(), hosts(job(&run, "long"))), (Some(2.0), "n4:1".into()));
    assert_eq!(job(&run, "head").start(), Some(50.0));
}

#[test]
fn memory_strands_gpus_as_cpus_do() {
    let run = record(
        r#"
        nodes.n = { count = 1, gpu = "H100", gpus = 8, memory = "1TB" }
        jobs.hungry = { memory = "900GB", duration = 40 }
        jobs.modest = { memory = "100GB", duration = 40 }
        jobs.late = { memory = "1MB", duration = 40 }
    "#,
    );
    assert_eq!((job(&run, "modest").wait(), job(&run, "late").wait_for(Reason::Topology)), (Some(0.0), 40.0));
}

#[test]
fn a_rejection_says_why() {
    let cluster = r#"
        nodes.n = { count = 4, gpu = "H100", gpus = 8, cpus = 64, labels.nic = "cx7" }
        network.rack.size = 2
    "#;
    let causes = [
        ("gpus = 33", "it asks for 33 GPUs, and the cluster has 32"),
        ("gpus = 9, on = \"n1\"", "the nodes that match have 8"),
        ("gpu = \"B200\"", "no node has the GPU \"B200\"; the cluster has H100"),
        ("needs = \"nic=cx8\"", "no node has the labels \"nic=cx8\""),
        ("cpus = 65", "CPUs or memory"),
        ("gpus = 17, within = \"rack\"", "no rack has room for 17 GPUs"),
        ("gpus = 9, within = \"node\"", "no node has room for 9 GPUs"),
        ("gpus = 24, segment = 3", "in segments of 3"),
    ];
    for (keys, cause) in causes {
        let run = record(&format!("{cluster}jobs.x = {{ duration = 1, {keys} }}"));
        assert_eq!(job(&run, "x").status(), Status::Rejected);
        assert_has(&run.summary().warnings[0], &["job \"x\" is rejected", cause]);
    }
}

/// Pollaczek-Khinchine: an M/D/1 queue waits ρ / (2 (1 − ρ)) service times.
#[test]
fn one_gpu_waits_as_queueing_theory_says() {
    let toml = nodes(1, 1) + r#"generate.g = { rate = "6/h", count = 200000, duration = "6m" }"#;
    let summary = simulation(&toml).run().unwrap();
    assert_near(summary.wait.all.mean, 360.0 * 0.6 / 0.8, 0.03);
    assert_near(summary.utilization, 0.6, 0.01);
}

#[test]
fn thousands_of_different_requests_start_as_if_they_were_alike() {
    let with = |order: &str, memory: &dyn Fn(u32) -> u32| {
        let job = |n: u32| {
            let (gpus, duration) = (1 + n % 3, 20 + n * 37 % 90);
            format!(
                "jobs.{n} = {{ gpus = {gpus}, duration = {duration}, submit = {n}, memory = \"{}MB\" }}\n",
                memory(n)
            )
        };
        let cluster =
            "nodes.n = { count = 2, gpu = \"H100\", gpus = 8, memory = \"100GB\" }\nscheduler.depth = 20\n";
        record(&format!("{cluster}scheduler.order = {order:?}\n{}", (0..2000).map(job).collect::<String>()))
            .summary()
            .clone()
    };
    for order in ["fifo", "sjf"] {
        // Three jobs fit in a node's memory, and four do not.
        let (alike, different) = (with(order, &|_| 30_000), with(order, &|n| 30_000 + n));
        assert_eq!(alike.digest, different.digest);
        assert_eq!(alike.wait.by_reason[&Reason::Busy], different.wait.by_reason[&Reason::Busy]);
        assert_has(&different.warnings.join("\n"), &["their starts are exact"]);
    }
}

/// A job without GPUs could hold the memory of a node whose GPUs are all free. So once there is one, even after all
/// others, each job on whole nodes is judged with its own memory.
#[test]
fn jobs_on_whole_nodes_wait_as_if_each_were_judged_alone() {
    let job = |n: u32| {
        let (gpus, duration) = ([1, 8, 2, 16, 4, 24, 8][n as usize % 7], 20 + n * 37 % 90);
        let memory = gpus * (6000 + n * 4999 % 8000);
        format!(
            "jobs.{n} = {{ gpus = {gpus}, duration = {duration}, submit = {}, memory = \"{memory}MB\" }}\n",
            6 * n
        )
    };
    let cluster = r#"
        nodes.n = { count = 4, gpu = "H100", gpus = 8, memory = "100GB" }
        nodes.m = { count = 4, gpu = "H100", gpus = 8, memory = "120GB" }
        network.rack.size = 4
        amend.large = { where = "gpus > 8", within = "rack" }
    "#;
    for setting in
        ["backfill = \"easy\"", "backfill = \"conservative\"\nscheduler.depth = 9", "order = \"sjf\""]
    {
        let all = format!("{cluster}scheduler.{setting}\n{}", (0..2000).map(job).collect::<String>());
        let fates = |toml: &str| {
            let fate =
                |job| (hosts(job), job.start(), [Reason::Busy, Reason::Topology].map(|it| job.wait_for(it)));
            record(toml).jobs().take(2000).map(fate).collect::<Vec<_>>()
        };
        let (together, alone) =
            (fates(&all), fates(&(all + "jobs.z = { gpus = 0, duration = 1, submit = \"9d\" }")));
        assert!(together == alone, "{setting}");
        assert!(together.iter().filter(|fate| fate.2[1] > 0.0).count() > 100);
    }
}

/// A job without GPUs, long after all others, has each job judged with its own CPUs and memory. A policy that does not
/// treat equals alike is asked about each.
#[test]
fn jobs_within_their_part_of_a_node_wait_as_if_each_were_judged_alone() {
    let job = |n: u32| {
        let (gpus, duration) = ([1, 2, 1, 16, 4, 3, 8][n as usize % 7], 20 + n * 37 % 90);
        format!(
            "jobs.{n} = {{ gpus = {gpus}, duration = {duration}, time_limit = {}, submit = {}, cpus = {}, memory = \"{}MB\", partition = \"p{}\" }}\n",
            duration * (1 + n % 3),
            4 * n,
            gpus * (1 + n % 8),
            gpus * (1000 + n * 4999 % 11_501),
            1 + n % 2,
        )
    };
    let cluster = r#"
        nodes.n = { count = 8, gpu = "H100", gpus = 8, cpus = 64, memory = "100GB" }
        network.rack.size = 2
        partition.p.size = 4
    "#;
    for setting in [
        "",
        "scheduler.placement = 'fgd'",
        "scheduler.placement = 'keep-shapes'",
        "scheduler = { backfill = 'conservative', depth = 9 }",
        "events.m = { kind = 'maintenance', target = 'n[1-6]', at = 500, for = 100 }",
        "scheduler.power = 'admit'\npower.r = { size = 2, limit = '17kW' }",
    ] {
        let all = format!("{cluster}{setting}\n{}", (0..240).map(job).collect::<String>());
        let fates = |toml: &str| {
            let reasons = [Reason::Maintenance, Reason::Busy, Reason::Topology, Reason::Power, Reason::Queue];
            let fate = |job| (hosts(job), job.start(), reasons.map(|it| job.wait_for(it)));
            record(toml).jobs().take(240).map(fate).collect::<Vec<_>>()
        };
        let last = "jobs.z = { gpus = 0, duration = 1, submit = '9d', partition = 'p1' }";
        let (together, alone) = (fates(&all), fates(&(all + last)));
        assert!(together == alone, "{setting}");
        assert!(together.iter().filter(|fate| fate.2.iter().sum::<f64>() > 0.0).count() > 100, "{setting}");
    }
}

#[test]
fn a_job_that_asks_for_a_little_more_than_its_part_keeps_another_waiting() {
    let with = |cpus: f64| {
        starts(&format!(
            "nodes.n = {{ count = 1, gpu = 'H100', gpus = 2, cpus = 8 }}
            jobs.a = {{ cpus = {cpus}, duration = 10 }}
            jobs.b = {{ cpus = 4, duration = 10 }}"
        ))
    };
    assert_eq!([with(4.0), with(4.001)], [[0.0, 0.0], [0.0, 10.0]]);
}

/// Jobs of many sizes, whose CPUs bind, at a load of about two.
fn crowded_hall(settings: &str) -> String {
    let job = |n: u32| {
        let shape = [
            "gpus = 1",
            "gpus = 2",
            "gpus = 24",
            "gpus = 4",
            "gpus = 11",
            "gpus = 16, within = 'rack'",
            "gpus = 1",
        ];
        let duration = 20 + n * 37 % 90;
        format!(
            "jobs.{n} = {{ {}, duration = {duration}, time_limit = {}, submit = {}, cpus = {} }}\n",
            shape[n as usize % shape.len()],
            duration * (1 + n % 3),
            3 * n,
            n * 7 % 40
        )
    };
    let cluster = "nodes.n = { count = 12, gpu = 'H100', gpus = 8, cpus = 64 }\nnetwork.rack.size = 3";
    format!("{cluster}\n{settings}\n{}", (0..120).map(job).collect::<String>())
}

/// Where and when each job of `crowded_hall` starts, and how long it waits for `reason`.
fn fates_in_hall(toml: &str, reason: Reason) -> Vec<(String, Option<f64>, f64)> {
    record(toml).jobs().take(120).map(|job| (hosts(job), job.start(), job.wait_for(reason))).collect()
}

/// A job without GPUs, however late, keeps the scheduler from planning node by node.
#[test]
fn conservative_reserves_the_same_whether_it_plans_by_nodes_or_by_steps() {
    for setting in ["", "scheduler.placement = 'spread'", "scheduler.order = 'sjf'"] {
        let by_nodes = crowded_hall(&format!("scheduler.backfill = 'conservative'\n{setting}"));
        let by_steps = by_nodes.clone() + "jobs.z = { gpus = 0, duration = 1, submit = '9d' }";
        let fates = fates_in_hall(&by_nodes, Reason::Queue);
        assert_eq!(fates, fates_in_hall(&by_steps, Reason::Queue), "{setting}");
        assert!(fates.iter().filter(|fate| fate.2 > 0.0).count() > 30, "{setting}");
    }
}

/// Domains that cut across the others, however ample, keep admission from counting pods.
#[test]
fn admission_decides_the_same_whether_it_counts_pods_or_packs_them() {
    let limits = "scheduler.power = 'admit'\npower.r = { size = 2, limit = '17kW' }\npower.s = { size = 6, limit = '44kW' }";
    let fates = fates_in_hall(&crowded_hall(limits), Reason::Power);
    let crossed = crowded_hall(&format!("{limits}\npower.t = {{ size = 5, limit = '1MW' }}"));
    assert_eq!(fates, fates_in_hall(&crossed, Reason::Power));
    assert!(fates.iter().filter(|fate| fate.2 > 0.0).count() > 30);
}

/// The domain carries two nodes. One is in use and one is reserved, so the third has to stay idle until 100.
#[test]
fn backfill_leaves_a_reservation_its_power_while_its_nodes_are_kept_for_the_head() {
    for backfill in ["easy", "conservative"] {
        let toml = format!(
            "gpus.G = {{ tdp = '100W', idle = '0W' }}
            nodes.n = {{ count = 5, gpu = 'G', gpus = 8 }}
            power.p = {{ nodes = 'n[1-3]', limit = '1600W' }}
            tenants.b = {{}}
            reservations.r = {{ tenant = 'b', nodes = 'n1', protect = ['power'] }}
            scheduler.backfill = '{backfill}'
            jobs.left = {{ gpus = 8, duration = 100, running_on = 'n2' }}
            jobs.right = {{ gpus = 8, duration = 100, running_on = 'n5' }}
            jobs.head = {{ gpus = 24, duration = 50, submit = 1, tenant = 'b', on = 'n[1,4-5]' }}
            jobs.long = {{ gpus = 8, duration = 500, submit = 2 }}"
        );
        assert_eq!(starts(&toml), [0.0, 0.0, 100.0, 100.0], "{backfill}");
        // First fit is drawn to the third node, though a sixth is free.
        let with_sixth = toml.replace("count = 5", "count = 6") + "\nscheduler.placement = 'first-fit'";
        let long = record(&with_sixth).jobs().last().map(|job| (job.start(), hosts(job)));
        assert_eq!(long, Some((Some(2.0), "n6:8".to_owned())), "{backfill}");
    }
}

/// One node of the large model would leave too little power for a second node of either.
#[test]
fn admission_finds_the_frugal_nodes_for_a_job_that_may_mix_gpu_models() {
    let toml = "gpus = { Big = { tdp = '700W', idle = '0W' }, Small = { tdp = '100W', idle = '0W' } }
        nodes = { b = { count = 2, gpu = 'Big', gpus = 8 }, s = { count = 2, gpu = 'Small', gpus = 4 } }
        power.p.limit = '3000W'
        scheduler = { kind = 'slurm', power = 'admit' }
        jobs.j = { gpus = 8, nodes = 2, duration = 100 }";
    assert_eq!(record(toml).jobs().map(hosts).collect::<Vec<_>>(), ["s1:4 s2:4"]);
}

/// The reservation protects 800 W while its node is free, and its job draws only 400 W.
#[test]
fn kubernetes_binds_a_pod_once_a_start_releases_protected_power() {
    let toml = "gpus.G = { tdp = '100W', idle = '0W' }
        nodes.n = { count = 3, gpu = 'G', gpus = 8 }
        power.p.limit = '1600W'
        profiles.light.load = 0.5
        tenants.b = {}
        reservations.r = { tenant = 'b', nodes = 'n1', protect = ['power'] }
        scheduler.kind = 'kubernetes'
        jobs.first = { gpus = 8, duration = 100 }
        jobs.waiting = { gpus = 4, duration = 100, submit = 1 }
        jobs.own = { gpus = 8, duration = 100, submit = 10, tenant = 'b', profile = 'light', on = 'n1' }";
    assert_eq!(starts(toml), [0.0, 10.0, 10.0]);
}
