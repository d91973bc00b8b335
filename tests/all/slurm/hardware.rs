//! Unlike nodes, failures and growth under Slurm.

use rackwise::Status;

use super::*;

const A100: &str = "nodes.m = { count = 1, gpu = 'A100', gpus = 8 }\ngpus.A100.speed.training = 1\n";
const FAILURE: &str = "events.e = { kind = 'outage', target = 'n1', at = '30m', for = '1d' }\n";

#[test]
fn the_nodes_of_the_lowest_weight_are_taken_first() {
    let groups = "nodes.big = { count = 1, gpu = 'H100', gpus = 8, weight = 50 }
        nodes.small = { count = 1, gpu = 'A100', gpus = 4, weight = 10 }\nscheduler.kind = 'slurm'\n";
    let run = record(&(groups.to_owned() + &jobs(&["gpus = 4", "gpus = 4"])));
    assert_eq!(Vec::from_iter(run.jobs().map(hosts)), ["small1:4", "big1:4"]);
}

#[test]
fn a_job_may_span_two_gpu_models() {
    assert_eq!(hosts(job(&assert_starts(&site(1, A100, &["gpus = 16"]), &[0]), "j1")), "n1:8 m1:8");
}

#[test]
fn a_job_on_two_models_counts_against_the_limit_on_each_for_what_it_has_there() {
    // j1 has 4 GPUs of each model.
    for (model, limit, start) in [("A100", 7, 60), ("A100", 8, 10), ("H100", 7, 60), ("H100", 8, 10)] {
        let settings = format!("{A100}slurm.qos.normal.GrpTRES = 'gres/gpu:{model}={limit}'");
        assert_starts(
            &site(1, &settings, &["nodes = 2", &format!("gpus = 4, gpu = '{model}', submit = '10m'")]),
            &[0, start],
        );
    }
}

#[test]
fn a_job_whose_node_fails_is_requeued_unless_job_requeue_is_off() {
    let run = record(&site(2, FAILURE, &[""]));
    assert_eq!(hosts(job(&run, "j1")), "n2:8");
    assert_near(job(&run, "j1").end().unwrap(), (30.0 + 2.0 + 60.0) * 60.0, 0.01);
    let run = record(&site(2, &format!("{FAILURE}slurm.JobRequeue = false"), &[""]));
    assert_eq!(job(&run, "j1").status(), Status::Cancelled);
}

#[test]
fn a_job_that_holds_its_surviving_nodes_gets_the_next_spare() {
    let settings =
        format!("{FAILURE}profiles.p.on_failure = 'replace'\nslurm.qos.normal.GrpTRES = 'gres/gpu=24'");
    let run = record(&site(3, &settings, &["gpus = 16, profile = 'p', duration = '2h'", "", ""]));
    assert_eq!(hosts(job(&run, "j1")), "n2:8 n3:8");
    assert_near(job(&run, "j1").end().unwrap(), 3.0 * 3600.0, 0.01);
}

#[test]
fn a_job_grows_only_within_its_limits() {
    for (limit, nodes) in [(16, "n1:8 n2:8"), (15, "n1:8")] {
        let settings = format!("slurm.qos.normal.GrpTRES = 'gres/gpu={limit}'");
        let run = record(&site(2, &settings, &["grow_after = '10m', grow_by = 8"]));
        assert_eq!(hosts(job(&run, "j1")), nodes);
    }
}

#[test]
fn power_admission_holds_a_job_that_slurm_would_start() {
    // One node at full load draws 10.2 kW, and an idle one 5.2 kW.
    assert_starts(&site(2, "power.pdu.limit = '16kW'\nscheduler.power = 'admit'", &["", ""]), &[0, 60]);
}
