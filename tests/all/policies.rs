//! Placement: shapes that the scans of the model do not cover, and policies from outside the crate.

use rackwise::{Offer, Peers, Pick, Placement, Policy, Reason, Status};

use crate::harness::*;

struct Outside(fn(&Offer<'_>) -> Option<Placement>);

impl Policy for Outside {
    fn place(&mut self, offer: &Offer<'_>) -> Option<Placement> {
        self.0(offer)
    }
}

/// Two racks of four nodes, with n1 and n2 taken.
fn two_racks(policy: &str, keys: &str) -> String {
    let toml = format!(
        "{}network.rack.size = 4\nscheduler.placement = {policy:?}\n\
         jobs.a = {{ gpus = 8, on = \"n[1-2]\", duration = 9 }}\njobs.x = {{ duration = 1, {keys} }}",
        nodes(8, 4)
    );
    hosts(job(&record(&toml), "x"))
}

#[test]
fn prefer_keeps_to_one_domain_until_none_holds_the_job() {
    assert_eq!(two_racks("first-fit", "gpus = 12"), "n3:4 n4:4 n5:4");
    assert_eq!(two_racks("first-fit", "gpus = 12, prefer = \"rack\""), "n5:4 n6:4 n7:4");
    assert_eq!(two_racks("first-fit", "gpus = 20, prefer = \"rack\""), "n3:4 n4:4 n5:4 n6:4 n7:4");
}

#[test]
fn a_segment_is_never_cut() {
    assert_eq!(two_racks("first-fit", "gpus = 12, segment = 3"), "n5:4 n6:4 n7:4");
    assert_eq!(two_racks("pack", "gpus = 16, segment = 2"), "n5:4 n6:4 n7:4 n8:4");
}

#[test]
fn gpus_are_split_over_nodes_as_evenly_as_they_go() {
    assert_eq!(two_racks("first-fit", "gpus = 8, nodes = 3"), "n3:3 n4:3 n5:2");
}

#[test]
fn a_policy_chooses_among_sites_by_its_own_criteria() {
    let with = |policy: &str| {
        let sites = "site.small.nodes = \"n[4-5]\"\nsite.large.nodes = \"n[1-3]\"\njobs.x = { gpus = 2, duration = 1 }";
        hosts(job(&record(&format!("{}scheduler.placement = {policy:?}\n{sites}", nodes(5, 1))), "x"))
    };
    assert_eq!(
        ["pack", "best-fit", "spread", "first-fit"].map(with),
        ["n4:1 n5:1", "n4:1 n5:1", "n1:1 n2:1", "n1:1 n2:1"]
    );
}

#[test]
fn random_uses_every_node_alike() {
    let run = record(
        &(nodes(4, 1)
            + "scheduler.placement = \"random\"\ngenerate.g = { rate = \"1/h\", count = 8000, duration = 0 }"),
    );
    for node in 1..=4 {
        assert_near(
            run.jobs().filter(|job| hosts(*job) == format!("n{node}:1")).count() as f64,
            2000.0,
            0.08,
        );
    }
}

#[test]
fn an_outside_policy_orders_nodes_by_any_key() {
    let last_first =
        |offer: &Offer<'_>| Some(offer.room(offer.level(), Pick::First)?.fill_by_key(std::cmp::Reverse));
    let simulation = simulation(&(nodes(4, 8) + "jobs.x = { gpus = 12, duration = 1 }"));
    let run = simulation.with_placement(move |_| Ok(Outside(last_first))).record().unwrap();
    assert_eq!(hosts(job(&run, "x")), "n3:4 n4:8");
}

#[test]
fn a_declined_job_waits_for_the_policy_and_its_equals_for_the_queue() {
    let patient = |offer: &Offer<'_>| {
        if offer.tenant().is_some() && offer.waited().as_secs() < 30 {
            return None;
        }
        Some(offer.lowest_room(Pick::Packed)?.fill(Pick::Packed))
    };
    let simulation = simulation(
        &(nodes(4, 1)
            + r#"
        scheduler.backfill = "none"
        jobs.clock = { duration = 30 }
        jobs.declined = { duration = 10, tenant = "t" }
        jobs.behind = { duration = 10 }
        jobs.last = { duration = 10, tenant = "t", submit = 35 }
    "#),
    );
    let run = simulation.with_placement(move |_| Ok(Outside(patient))).record().unwrap();
    assert_eq!(
        (job(&run, "declined").wait_for(Reason::Policy), job(&run, "behind").wait_for(Reason::Queue)),
        (30.0, 30.0)
    );
    assert_eq!(
        (job(&run, "last").status(), job(&run, "last").wait_for(Reason::Policy)),
        (Status::NeverStarted, 5.0)
    );
    assert_near(
        run.summary().gpu_hours.idle.by_reason[&Reason::Policy] * 3600.0,
        3.0 * 30.0 + 2.0 * 5.0,
        1e-9,
    );
}

#[test]
fn a_policy_that_always_declines_ends_the_run_after_a_day() {
    let jobs = (0..300).map(|n| format!("jobs.{n} = {{ duration = 1, submit = {} }}\n", 600 * n));
    let toml = nodes(1, 8) + &jobs.collect::<String>();
    let error = simulation(&toml).with_placement(|_| Ok(Outside(|_| None))).run().unwrap_err();
    // Each arrival has all jobs so far offered, and job 144 arrives after a day: 145 × 146 / 2.
    assert_has(&error.to_string(), &["declined every offer for 1d", "placed no job"]);
    let after_23_hours = |offer: &Offer<'_>| {
        (offer.now().as_secs() >= 23 * 3600)
            .then(|| offer.lowest_room(Pick::First).unwrap().fill(Pick::First))
    };
    assert!(simulation(&toml).with_placement(move |_| Ok(Outside(after_23_hours))).run().is_ok());
}

#[test]
fn a_declined_job_does_not_keep_one_with_other_cpus_from_preempting() {
    let toml = "scheduler.preemption = true
        nodes.n = { count = 2, gpu = 'H100', gpus = 8, cpus = 64 }
        nodes.m = { count = 1, gpu = 'A100', gpus = 8, cpus = 64 }
        tenants = { a.quota = 16, b = { quota = 0, borrow = 16 }, c.weight = 1 }
        jobs.borrower = { gpus = 16, cpus = 16, duration = 3000, tenant = 'b' }
        jobs.running = { gpus = 8, cpus = 16, duration = 5000, tenant = 'c', gpu = 'A100' }
        jobs.head = { gpus = 8, cpus = 16, duration = 100, submit = 1, tenant = 'c', gpu = 'A100' }
        jobs.declined = { gpus = 8, cpus = 8, duration = 100, submit = 2, tenant = 'a' }
        jobs.other = { gpus = 8, cpus = 16, duration = 200, submit = 2, tenant = 'a' }";
    let picky = |offer: &Offer<'_>| {
        Some(offer.lowest_room(Pick::First).filter(|_| offer.need().cpus() > 8.0)?.fill(Pick::First))
    };
    let run = simulation(toml).with_placement(move |_| Ok(Outside(picky))).record().unwrap();
    assert_eq!(job(&run, "other").start(), Some(2.0));
}

#[test]
fn a_wrong_answer_ends_the_run() {
    fn on(offer: &Offer<'_>, picks: &[(usize, u32)]) -> Option<Placement> {
        let nodes: Vec<_> = offer.rooms(offer.level()).flat_map(|room| room.nodes()).collect();
        Some(picks.iter().map(|&(index, gpus)| (nodes[index], gpus)).collect())
    }
    let faults = [
        ("", Outside(|offer| on(offer, &[(0, 8), (0, 8)])), "names a node twice"),
        ("", Outside(|offer| on(offer, &[(0, 8), (1, 4), (2, 4)])), "not split"),
        ("", Outside(|_| Some(Placement::default())), "not split"),
        ("within = \"rack\",", Outside(|offer| on(offer, &[(0, 8), (2, 8)])), "within one domain"),
        ("segment = 2,", Outside(|offer| on(offer, &[(0, 8), (2, 8)])), "cuts a segment"),
    ];
    for (keys, Outside(answer), fault) in faults {
        let toml =
            format!("{}network.rack.size = 2\njobs.x = {{ {keys} gpus = 16, duration = 1 }}", nodes(4, 8));
        let error = simulation(&toml).with_placement(move |_| Ok(Outside(answer))).run().unwrap_err();
        assert_has(&error.to_string(), &["job \"x\"", fault]);
    }
}

#[test]
fn gpus_cannot_be_given_twice() {
    struct Repeating(Option<Placement>);
    impl Policy for Repeating {
        fn place(&mut self, offer: &Offer<'_>) -> Option<Placement> {
            Some(self.0.get_or_insert(offer.lowest_room(Pick::First)?.fill(Pick::First)).clone())
        }
    }
    let toml = nodes(2, 8) + "jobs.a = { gpus = 5, duration = 1 }\njobs.b = { gpus = 5, duration = 1 }";
    let error = simulation(&toml).with_placement(|_| Ok(Repeating(None))).run().unwrap_err();
    assert_has(&error.to_string(), &["job \"b\"", "do not all have room"]);
}

#[test]
fn a_policy_that_tells_equal_jobs_apart_is_asked_about_each() {
    // The first rack is reserved for the head, but the second would do as well. A job on n1 leaves it that one.
    let by_tenant =
        |offer: &Offer<'_>| {
            let room = offer.room(offer.level(), Pick::First)?;
            Some(room.fill_by_key(|node| {
                offer.tenant().is_some_and(|tenant| tenant != offer.hardware().name(node))
            }))
        };
    let simulation = simulation(
        &(nodes(6, 1)
            + r#"
        network.rack.domains = { a = "n[1-3]", b = "n[4-6]" }
        jobs.soon_done = { gpus = 3, on = "n[3,5,6]", duration = 50 }
        jobs.head = { gpus = 3, within = "rack", duration = 10, submit = 1 }
        jobs.harmful = { gpus = 2, duration = 900, submit = 2, tenant = "n4" }
        jobs.harmless = { gpus = 2, duration = 900, submit = 2, tenant = "n1" }
    "#),
    );
    let run = simulation.with_placement(move |_| Ok(Outside(by_tenant))).record().unwrap();
    assert_eq!(["head", "harmful", "harmless"].map(|id| job(&run, id).start()), [50.0, 60.0, 2.0].map(Some));
}

#[test]
fn peers_part_a_room_by_group_and_by_what_is_free() {
    let in_sets = |offer: &Offer<'_>| {
        let room = offer.room(offer.level(), Pick::First)?;
        if offer.tenant() == Some("probe") {
            let names = |peers: &Peers| {
                let names = Vec::from_iter(peers.nodes().map(|node| offer.hardware().name(node)));
                assert_eq!(
                    (names.len() as u32, names[0]),
                    (peers.count(), offer.hardware().name(peers.first()))
                );
                format!("{}..{}:{}", names[0], names[names.len() - 1], names.len())
            };
            let sets = Vec::from_iter(room.peers().iter().map(names)).join(" ");
            assert_eq!(offer.free_gpus_in(room.domain()), 72 * 8 - 5 - 8);
            assert_eq!(sets, "n1..n70:64 n2..n66:2 n3..n3:1 n4..n4:1 n5..n5:1 m1..m2:2");
        }
        Some(room.fill(Pick::First))
    };
    let toml = r#"
        nodes.n = { count = 70, gpu = "H100", gpus = 8, cpus = 64, sharing = "fraction" }
        nodes.m = { count = 2, gpu = "H100", gpus = 8, cpus = 64 }
        [jobs]
        a = { gpus = 1, on = "n2", duration = 9 }
        b = { gpus = 1, on = "n66", duration = 9 }
        c = { gpus = 1, cpus = 2, on = "n3", duration = 9 }
        d = { gpus = 0.5, on = "n4", duration = 9 }
        e = { gpus = 0.5, on = "n5", duration = 9 }
        f = { gpus = 8, on = "n6", duration = 9 }
        x = { submit = 1, tenant = "probe", duration = 1 }"#;
    let run = simulation(toml).with_placement(move |_| Ok(Outside(in_sets))).record().unwrap();
    assert_eq!(hosts(job(&run, "x")), "n1:1");
}

/// Jobs of 8 GPUs are the commonest, so `x` should spare an empty node, though the first of them was kept to n1.
#[test]
fn a_typical_pod_of_a_model_counts_on_every_node_of_that_model() {
    for policy in ["fgd", "keep-shapes"] {
        let toml = format!(
            r#"{}nodes.m = {{ count = 3, gpu = "H100", gpus = 8 }}
            scheduler.placement = "{policy}"
            jobs.first = {{ gpus = 8, gpu = "H100", on = "n1", duration = 99 }}
            generate.more = {{ gpus = 8, gpu = "H100", submit = 1, rate = "1/s", count = 5, duration = 0 }}
            jobs.part = {{ gpus = 1, on = "m3", submit = 50, duration = 9 }}
            jobs.x = {{ gpus = 1, submit = 51, duration = 1 }}"#,
            nodes(3, 8)
        );
        assert_eq!(hosts(job(&record(&toml), "x")), "m3:1", "{policy}");
    }
}

#[test]
fn tasks_that_prefer_a_node_get_one_if_any_has_room() {
    for policy in ["pack", "kueue", "first-fit", "spread"] {
        let jobs = "jobs.a = { gpus = 3, on = \"n1\", duration = 9 }\njobs.b = { gpus = 2, on = \"n2\", duration = 9 }
            jobs.x = { gpus = 3, gpus_per_task = 1, prefer = \"node\", duration = 1 }
            jobs.y = { gpus = 3, gpus_per_task = 1, prefer = \"node\", duration = 1 }";
        let run = record(&format!("{}scheduler.placement = {policy:?}\n{jobs}", nodes(3, 4)));
        assert_eq!((hosts(job(&run, "x")), job(&run, "y").start()), ("n3:3".into(), Some(0.0)), "{policy}");
    }
}

#[test]
fn each_model_has_its_own_room_even_for_a_job_of_one_node() {
    let fleet = "nodes.old = { count = 2, gpu = \"A100\", gpus = 8 }\nnodes.new = { count = 1, gpu = \"H100\", gpus = 8 }
        jobs.x = { gpus = 1, duration = 9 }";
    let last_room = |offer: &Offer<'_>| Some(offer.rooms(offer.level()).last()?.fill(Pick::Packed));
    let run = simulation(fleet).with_placement(move |_| Ok(Outside(last_room))).record().unwrap();
    assert_eq!(hosts(job(&run, "x")), "new1:1");
}
