//! The figures of a summary, and its warnings.

use crate::harness::*;

fn warnings(toml: &str) -> String {
    simulation(toml).run().unwrap().warnings.join("\n")
}

#[test]
fn waits_are_grouped_by_size_and_by_tenant() {
    let run = record(
        &(nodes(1, 8)
            + r#"
        scheduler.backfill = "none"
        jobs.a = { gpus = 8, duration = 4, tenant = "x" }
        jobs.b = { gpus = 5, duration = 20, tenant = "x" }
        jobs.c = { gpus = 4, duration = 8, tenant = "y" }
        jobs.d = { gpus = 0, duration = 1 }
    "#),
    );
    let summary = run.summary();
    let by_size: Vec<_> = summary.wait.by_size.iter().map(|(&size, figures)| (size, figures.mean)).collect();
    assert_eq!(by_size, [(0, 24.0), (4, 24.0), (8, 2.0)]);
    let by_tenant: Vec<_> =
        summary.wait.by_tenant.iter().map(|(name, figures)| (name.as_str(), figures.max)).collect();
    assert_eq!(by_tenant, [("x", 4.0), ("y", 24.0)]);
    assert_eq!(summary.completion.mean, (4.0 + 24.0 + 32.0 + 25.0) / 4.0);
    assert_near(summary.slowdown.mean, (1.0 + 1.2 + 3.2 + 2.5) / 4.0, 1e-12);
}

#[test]
fn a_shape_counts_the_gpus_of_as_many_copies_as_fit() {
    // For 30 s the nodes have 3, 8, 8 and 8 free, and for 10 s all have 8.
    let run = record(
        &(nodes(4, 8)
            + r#"
        until = 40
        network.rack.size = 2
        jobs.a = { gpus = 5, duration = 30 }
        shapes.pair = { gpus = 2 }
        shapes.rack = { gpus = 16, within = "rack" }
        shapes.uneven = { gpus = 11, within = "rack" }
        shapes.all = { gpus = 32 }
    "#),
    );
    let free = 27.0 * 30.0 + 32.0 * 10.0;
    let expected = [(26.0, 32.0, 1.0), (16.0, 32.0, 1.0), (22.0, 22.0, 1.0), (0.0, 32.0, 0.25)];
    assert_eq!(run.summary().shapes.len(), 4);
    for (shape, (before, after, placeable)) in run.summary().shapes.iter().zip(expected) {
        assert_near(shape.fragmentation, 1.0 - (before * 30.0 + after * 10.0) / free, 1e-12);
        assert_eq!(shape.placeable, placeable);
    }
}

#[test]
fn a_shape_of_whole_racks_agrees_with_the_default_one() {
    let toml = nodes(24, 4)
        + r#"
        network.rack.size = 4
        generate.g = { rate = "9/h", count = 2000, gpus = { 1 = 4, 4 = 2, 16 = 1 }, duration = { exponential = "2h" } }
    "#;
    let [default, own] =
        ["", "shapes.rack = { gpus = 16, within = \"rack\" }"].map(|shapes| record(&(toml.clone() + shapes)));
    assert!(default.summary().shapes[1].fragmentation > 0.1);
    assert_eq!(default.summary().shapes[1], own.summary().shapes[0]);
}

#[test]
fn only_an_overloaded_queue_is_said_to_grow() {
    for seed in 1..=5 {
        let with = |rate| {
            let jobs = format!(
                "generate.g = {{ rate = \"{rate}/h\", count = 5000, duration = {{ exponential = \"1h\" }} }}"
            );
            warnings(&format!("seed = {seed}\n{}{jobs}", nodes(10, 1))).contains("the queue kept growing")
        };
        assert_eq!((with(9), with(12)), (false, true));
    }
}

#[test]
fn exact_time_limits_are_pointed_out_where_they_matter() {
    let toml = nodes(1, 1) + "jobs.a.duration = 9\njobs.b.duration = 9\n";
    let is_warned = |more: &str| warnings(&(toml.clone() + more)).contains("every time limit equals");
    assert_eq!(
        ["", "workload.estimate = 2", "scheduler.backfill = \"none\""].map(is_warned),
        [true, false, false]
    );
}

#[test]
fn what_a_run_leaves_out_is_reported() {
    let toml =
        nodes(1, 1) + "jobs.a.duration = 90\njobs.b.duration = 9\njobs.c = { duration = 1, submit = 50 }\n";
    assert_has(
        &warnings(&(toml.clone() + "until = 50")),
        &["before 1 job can arrive", "1 job never started", "lower bounds"],
    );
    assert_has(&warnings(&(toml.clone() + "until = \"last-submit\"")), &["the run ends at 50s"]);
    assert_has(&warnings(&(toml + "warmup = \"1h\"")), &["nothing was measured"]);
    assert_has(
        &warnings(&(nodes(1, 1) + "jobs.a = { duration = 1, submit = 1600000000 }")),
        &["counts as idle until then"],
    );
    assert_has(&warnings(&nodes(1, 1)), &["no jobs"]);
}

#[test]
fn neither_a_straggler_nor_a_large_cluster_hides_a_growing_queue() {
    let overload = "generate.g = { rate = \"2/h\", count = 900, duration = \"1h\", on = \"n1\" }\n";
    let straggler = "jobs.late = { submit = \"90d\", duration = 1 }";
    assert_has(&warnings(&(nodes(1, 1) + overload + straggler)), &["the queue kept growing"]);
    let bulk = "generate.bulk = { rate = \"1/h\", count = 450, gpus = 100, duration = \"1h\" }";
    assert_has(
        &warnings(&(nodes(2000, 1) + overload + "scheduler.backfill = \"greedy\"\n" + bulk)),
        &["for some of the nodes kept growing"],
    );
}

#[test]
fn input_that_is_overruled_or_far_off_is_pointed_out() {
    let with = |more: &str| {
        warnings(
            &(nodes(1, 1)
                + "jobs.a = { duration = 9, time_limit = 2 }\njobs.b = { duration = 9, time_limit = 20 }\n"
                + more),
        )
    };
    assert_has(&with(""), &["shorter than the run time in 1 of 2 jobs"]);
    assert_has(&with("workload.estimate = 3"), &["replaces the time limit that is given for 2 jobs"]);
    assert_has(
        &with("until = 1\ngenerate.g = { rate = \"1/d\", count = 9, duration = 1 }"),
        &["\"g\" has made 0 jobs"],
    );
    assert_has(&with("jobs.c = { duration = 1, submit = \"54y\" }"), &["no job arrives for 19710d"]);
}

#[test]
fn the_digest_ignores_the_order_of_starts_within_an_instant() {
    let toml =
        nodes(2, 1) + "jobs.a = { duration = 9, on = \"n1\" }\njobs.b = { duration = 2, on = \"n2\" }\n";
    let digest = |more: &str| simulation(&(toml.clone() + more)).run().unwrap().digest;
    assert_eq!(digest(""), digest("scheduler.order = \"sjf\""));
    assert_ne!(digest(""), digest("amend.swap.on = \"n1\""));
}
