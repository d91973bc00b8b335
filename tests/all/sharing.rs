//! Fractions, time slices and MIG.

use std::time::Duration;

use rackwise::Reason;

use crate::harness::*;

fn node(gpus: u32, keys: &str) -> String {
    format!("nodes.n = {{ count = 1, gpu = \"H100\", gpus = {gpus}, {keys} }}\n")
}

fn jobs(key: &str, values: &[&str]) -> String {
    values
        .iter()
        .enumerate()
        .map(|(id, value)| format!("jobs.{id} = {{ {key} = {value:?}, duration = 10 }}\n"))
        .collect()
}

#[test]
fn a_share_goes_to_the_fullest_gpu_that_holds_it() {
    let with = |shares: &[&str]| starts(&(node(2, "sharing = \"fraction\"") + &jobs("gpus", shares)));
    assert_eq!(with(&["0.5", "0.7", "0.3", "0.5"]), [0.0; 4]);
    assert_eq!(with(&["0.1", "0.2", "0.7", "1", "0.000001"]), [0.0, 0.0, 0.0, 0.0, 10.0]);
}

#[test]
fn the_tightest_node_is_judged_by_its_shares_too() {
    let run = record(
        r#"
        nodes.n = { count = 2, gpu = "H100", gpus = 2, sharing = "fraction" }
        jobs.a = { gpus = 0.2, on = "n1", duration = 9 }
        jobs.b = { gpus = 0.6, on = "n2", duration = 9 }
        jobs.x = { duration = 1 }
    "#,
    );
    assert_eq!(hosts(job(&run, "x")), "n2:1");
}

#[test]
fn mig_keeps_to_its_real_positions() {
    let with = |profiles: &[&str]| starts(&(node(1, "sharing = \"mig\"") + &jobs("mig", profiles)));
    assert_eq!(with(&["1g.10gb"; 8]), [0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 10.0]);
    assert_eq!(with(&["1g.10gb", "4g.40gb"]), [0.0, 10.0]);
    assert_eq!(with(&["2g.20gb", "2g.20gb", "2g.20gb", "1g.20gb"]), [0.0; 4]);
    assert_eq!(
        starts(
            &(node(1, "sharing = \"mig\"") + "gpus.H100.memory = \"40GB\"\n" + &jobs("mig", &["3g.20gb"; 3]))
        ),
        [0.0, 0.0, 10.0]
    );
}

#[test]
fn time_slices_slow_each_other_only_while_they_ask_for_more_than_the_gpu() {
    // a does 10 s of work alone. Then the shares add up to 1.5, and b's 20 s take 30. a has 70 s left.
    let toml = node(1, "sharing = \"time-slice\", replicas = 2")
        + "jobs.a = { gpus = 0.75, duration = 100 }\njobs.b = { gpus = 0.75, duration = 20, submit = 10 }\n";
    let run = record(&toml);
    assert_eq!((job(&run, "b").end(), job(&run, "a").end()), (Some(40.0), Some(110.0)));
    let hours = &run.summary().gpu_hours;
    assert_near(hours.slowed.sharing * 3600.0, 0.5 * 10.0 + 0.5 * 10.0, 1e-6);
    assert_near(hours.productive * 3600.0, 0.5 * 120.0, 1e-6);
    let killed = record(&(toml + "scheduler.overrun = \"kill\""));
    assert_eq!((job(&killed, "b").end(), job(&killed, "a").end()), (Some(30.0), Some(100.0)));
    assert_has(&killed.summary().warnings.join("\n"), &["killed 2 jobs"]);
}

#[test]
fn a_quota_counts_what_a_share_takes() {
    let with = |sharing| {
        let run = record(
            &(node(4, sharing)
                + "tenants.t.quota = 1\namend.all.tenant = \"t\"\n"
                + &jobs("gpus", &["0.1"; 4])),
        );
        run.jobs().filter(|job| job.wait_for(Reason::Quota) == 0.0).count()
    };
    assert_eq!(
        ["sharing = \"none\"", "sharing = \"time-slice\", replicas = 3", "sharing = \"fraction\""].map(with),
        [1, 3, 4]
    );
}

#[test]
fn copies_of_a_share_are_counted_gpu_by_gpu() {
    let simulation = simulation(&(node(2, "sharing = \"fraction\"") + &jobs("gpus", &["0.5"])));
    let funnel = simulation.capacity(Duration::ZERO, &[("gpus", "0.3")]).unwrap().funnel;
    assert_eq!((funnel.free, funnel.shaped), (1.5, 1.2));
}
