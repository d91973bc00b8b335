//! The policies that follow other schedulers, on examples worked out from those schedulers' rules.

use rackwise::{Reason, Recording};

use crate::harness::*;

/// Places a job among racks of `size` one-GPU nodes that have so many free.
fn among(size: usize, free: &[usize], policy: &str, more: &str, keys: &str) -> Recording {
    let taken = free.iter().enumerate().flat_map(|(rack, &free)| {
        (rack * size + free + 1..=(rack + 1) * size)
            .map(|node| format!("jobs.n{node} = {{ on = \"n{node}\", duration = 99 }}\n"))
    });
    let cluster = nodes((size * free.len()) as u32, 1);
    record(&format!(
        "{cluster}network.rack.size = {size}\nscheduler.placement = {policy:?}\n{more}\n{}jobs.x = {{ duration = 1, {keys} }}",
        taken.collect::<String>()
    ))
}

fn by_rack(size: usize, run: &Recording) -> [usize; 4] {
    let mut counts = [0; 4];
    job(run, "x").hosts().for_each(|(name, _)| counts[(name[1..].parse::<usize>().unwrap() - 1) / size] += 1);
    counts
}

#[test]
fn slurm_tree_takes_the_tightest_leaf_or_else_the_largest() {
    let with = |gpus| by_rack(5, &among(5, &[3, 5, 2, 4], "slurm-tree", "", &format!("gpus = {gpus}")));
    assert_eq!([with(4), with(7)], [[0, 0, 0, 4], [0, 5, 2, 0]]);
}

#[test]
fn slurm_tree_stays_under_the_tightest_switch_that_holds_the_job() {
    assert_eq!(
        by_rack(5, &among(5, &[5, 4, 3, 3], "slurm-tree", "network.pair.size = 10", "gpus = 6")),
        [0, 0, 3, 3]
    );
}

#[test]
fn slurm_block_keeps_to_its_hard_rule() {
    let levels = "network.pair.size = 36\nnetwork.quad.size = 72";
    let with = |gpus| among(18, &[10, 18, 12, 16], "slurm-block", levels, &format!("gpus = {gpus}"));
    assert_eq!(
        [11, 20, 40].map(|gpus| by_rack(18, &with(gpus))),
        [[0, 0, 11, 0], [0, 0, 4, 16], [6, 18, 0, 16]]
    );
    assert_eq!(job(&with(30), "x").wait_for(Reason::Topology), 99.0);
}

#[test]
fn a_planning_size_below_the_block_lets_a_job_split() {
    let start = |options| job(&among(18, &[10, 10], "slurm-block", options, "gpus = 17"), "x").start();
    assert_eq!([start(""), start("scheduler.options.block_sizes = [16, 32]")], [Some(99.0), Some(0.0)]);
}

#[test]
fn capacity_and_rejection_see_a_tightened_request() {
    let folder = Folder::new().with(
        "s.toml",
        nodes(4, 1) + "network.rack.size = 2\njobs.a = { gpus = 2, on = \"n[1,3]\", duration = 9 }",
    );
    assert_eq!(folder.json("capacity s.toml --gpus 2")["hosts"], "n[2,4]");
    let tightened = folder.json("capacity s.toml --gpus 2 --on n[2,4] --policy slurm-block");
    assert_eq!(tightened["reason"], "topology");
    assert_has(&tightened["warnings"].to_string(), &["job \\\"a\\\" is rejected: no rack has room"]);
}

#[test]
fn kueue_fills_by_best_fit_when_constrained_and_else_from_the_least_free() {
    let with = |keys: &str| {
        let taken = [1, 1, 2, 3]
            .iter()
            .zip(1..)
            .map(|(gpus, n)| format!("jobs.{n} = {{ gpus = {gpus}, on = \"n{n}\", duration = 9 }}\n"));
        let toml = format!(
            "{}network.rack = {{}}\nscheduler.placement = \"kueue\"\n{}",
            nodes(4, 4),
            taken.collect::<String>()
        );
        hosts(job(
            &record(&format!("{toml}jobs.x = {{ gpus = 7, gpus_per_task = 1, duration = 1{keys} }}")),
            "x",
        ))
    };
    assert_eq!([with(", within = \"rack\""), with("")], ["n1:3 n2:3 n4:1", "n1:3 n2:1 n3:2 n4:1"]);
}

#[test]
fn kueue_breaks_ties_by_name_as_text() {
    assert_eq!(
        hosts(job(&among(1, &[0, 1, 1, 1, 1, 1, 1, 1, 1, 1], "kueue", "", "within = \"rack\""), "x")),
        "n10:1"
    );
}

#[test]
fn kube_scores_gpus_only_if_told_to() {
    // n1 has most of its CPUs taken, and n2 most of its GPUs.
    let with = |settings: &str| {
        let toml = r#"
            nodes.n = { count = 2, gpu = "H100", gpus = 8, cpus = 100 }
            jobs.a = { gpus = 1, cpus = 50, on = "n1", duration = 9 }
            jobs.b = { gpus = 6, cpus = 10, on = "n2", duration = 9 }
            jobs.x = { cpus = 1, duration = 1 }
        "#;
        hosts(job(&record(&format!("{toml}scheduler = {{ {settings} }}")), "x"))
    };
    let settings = [
        "placement = \"kube-least\"",
        "placement = \"kube-most\"",
        "placement = \"kube-most\", options.gpus = 1",
    ];
    assert_eq!(settings.map(with), ["n2:1", "n1:1", "n2:1"]);
}

#[test]
fn kube_least_deals_tasks_out_one_by_one() {
    let run = record(
        &(nodes(3, 8)
            + "scheduler.placement = \"kube-least\"\njobs.x = { gpus = 6, gpus_per_task = 1, duration = 1 }"),
    );
    assert_eq!(hosts(job(&run, "x")), "n1:2 n2:2 n3:2");
}

/// 0.5 and 0.3 are free. The common share is 0.3, so taking 0.2 from the fuller GPU would strand the rest of it.
#[test]
fn fgd_and_keep_shapes_leave_what_the_common_share_can_use() {
    let waits = |policy: &str| {
        let common: String =
            (0..20).map(|id| format!("jobs.past{id} = {{ gpus = 0.3, duration = 0 }}\n")).collect();
        let run = record(&format!(
            "nodes.n = {{ count = 1, gpu = \"T4\", gpus = 2, sharing = \"fraction\" }}\nscheduler.placement = {policy:?}\n{common}{}",
            ["0.7", "0.5", "0.2", "0.3", "0.3"]
                .iter()
                .zip(1..)
                .map(|(gpus, id)| format!("jobs.{id} = {{ gpus = {gpus}, submit = {id}, duration = 100 }}\n"))
                .collect::<String>()
        ));
        job(&run, "5").wait() > Some(0.0)
    };
    assert_eq!(["pack", "fgd", "keep-shapes"].map(waits), [true, false, false]);
}

#[test]
fn keep_shapes_puts_a_long_job_beside_one_that_will_stay() {
    let start = |policy: &str| {
        let jobs = r#"
            network.rack.size = 3
            jobs.seen = { gpus = 3, within = "rack", duration = 1 }
            jobs.brief = { gpus = 2, on = "rack1", duration = 10, submit = 2 }
            jobs.staying = { on = "rack2", duration = 900, submit = 2 }
            jobs.long = { duration = 900, submit = 3 }
            jobs.rack = { gpus = 3, within = "rack", duration = 1, submit = 4 }
        "#;
        starts(&format!("{}scheduler.placement = {policy:?}{jobs}", nodes(6, 1)))[4]
    };
    assert_eq!([start("pack"), start("keep-shapes")], [902.0, 12.0]);
}

#[test]
fn keep_shapes_sees_only_the_past() {
    let toml = nodes(12, 4)
        + r#"
        network.rack.size = 4
        scheduler.placement = "keep-shapes"
        generate.g = { rate = "9/h", count = 300, gpus = { 1 = 4, 2 = 2, 8 = 1 }, within = "rack", duration = { exponential = "90m" } }
    "#;
    let placements =
        |more: &str| record(&(toml.clone() + more)).jobs().take(300).map(hosts).collect::<Vec<_>>();
    assert_eq!(
        placements(""),
        placements(
            "generate.later = { submit = \"30d\", rate = \"9/h\", count = 900, gpus = 3, duration = 1 }"
        )
    );
}

#[test]
fn slurm_block_never_splits_a_segment_that_fits_a_base_block() {
    let run = among(
        4,
        &[2, 2],
        "slurm-block",
        "network.pair.size = 8",
        "gpus = 3, segment = 3, segment_within = \"pair\"",
    );
    assert_eq!(job(&run, "x").wait_for(Reason::Topology), 99.0);
}
