//! Scaling curves, and the table of measured speeds.

use super::ends;
use crate::harness::*;

const CLUSTER: &str = r#"
    nodes.old = { count = 2, gpu = "V100", gpus = 4 }
    nodes.new = { count = 4, gpu = "NVIDIA-H100-80GB-HBM3", gpus = 4 }
    workload = { trace = "jobs.csv", speeds = "speeds.csv" }
"#;
const JOBS: &str = "id,submit,duration,gpus,gpu,gpus_per_task,Model,batch size
plain,0,600,2,V100,,lm,32
faster,0,600,2,H100,,LM,32.0
between,0,600,3,H100,,LM,32
other,0,600,1,H100,,LM,64
";
const SPEEDS: &str = "model,batch_size,gpus,v100,h100,v100_unconsolidated
LM,32,2,10,30,4
LM,32,4,20,120,0
LM,64,1,5,7.5,
";

fn folder(speeds: &str) -> Folder {
    Folder::new().with("s.toml", CLUSTER).with("jobs.csv", JOBS).with("speeds.csv", speeds)
}

fn job_ends(speeds: &str) -> Vec<String> {
    let folder = folder(speeds);
    folder.output("run s.toml --policy spread --out out");
    folder.rows("out/jobs.csv").iter().map(|row| row["end"].clone()).collect()
}

#[test]
fn a_job_has_the_measured_speed_of_its_kind_size_model_and_placement() {
    // With 3 GPUs, the throughputs are halfway between the rows: 15 and 75.
    assert_eq!(job_ends(SPEEDS), ["600", "200", "120", "400"]);
}

#[test]
fn a_job_on_more_nodes_than_it_needs_has_the_unconsolidated_speed() {
    let jobs = "id,submit,duration,gpus,gpu,gpus_per_task,model,batch_size
a,0,600,3,V100,,LM,32\nb,0,600,3,V100,,LM,32\nspread,0,600,2,V100,1,LM,32\n";
    assert_eq!(folder(SPEEDS).with("jobs.csv", jobs).json("run s.toml")["makespan"], 1500.0);
}

#[test]
fn a_table_from_a_spreadsheet_gives_the_same() {
    let saved = "Measured in May\r\n\r\nH100;GPUs;V100 unconsolidated;Batch Size;MODEL;V100\r\n7,5;1;;64;LM;5\r\n;;;;;\r\n120;4;N/A;32;LM;20\r\n30;2;4;32;LM;10\r\n";
    assert_eq!(job_ends(saved), job_ends(SPEEDS));
}

#[test]
fn what_the_table_lacks_is_named() {
    let warnings = |speeds| folder(speeds).json("run s.toml")["warnings"].to_string();
    assert_has(&warnings("model,batch_size,gpus,v100,h100\nLM,32,2,1,2"), &["no row for 1 job", "other"]);
    assert_has(&warnings("model,gpus,v100\nLM,2,1"), &["no column for", "H100"]);
    let refusal = |speeds| folder(speeds).refusal("run s.toml");
    assert_has(
        &refusal("model,depth,gpus,v100\nLM,1,2,5\nLM,2,2,5"),
        &["speeds.csv:3", "line 2 is of the same jobs"],
    );
    assert_has(
        &refusal("model,gpus,h100\nLM,2,5"),
        &["speeds.csv:2", "no throughput on \"V100\"", "measured_on"],
    );
    assert_has(&refusal("model,gpus,v100\nLM,2,fast"), &["speeds.csv:2", "v100"]);
    assert_has(&refusal("model,v100\nLM,2"), &["speeds.csv", "gpus"]);
}

#[test]
fn a_job_that_grows_follows_its_scaling_curve() {
    let end = |scaling: &str| {
        let job = "jobs.a = { gpus = 1, grow_after = 100, grow_by = 15, gpus_per_task = 1, duration = 1700, profile = 'p' }";
        ends(&format!("{}profiles.p.scaling = {scaling}\n{job}", nodes(2, 8)))[0]
    };
    assert_eq!(
        [end("1"), end("0.5"), end("{ 1 = 2, 8 = 10 }"), end("{ 1 = 1, 31 = 7 }")],
        [200.0, 500.0, 420.0, 500.0]
    );
}

#[test]
fn an_unfinished_job_on_a_faster_model_has_done_more_work() {
    let toml = r#"
        until = "1h"
        measured_on = "old"
        gpus = { old.speed.training = 1, new.speed.training = 3 }
        nodes.n = { count = 1, gpu = "new", gpus = 8 }
        jobs.a.duration = "9h"
    "#;
    assert_near(simulation(toml).run().unwrap().work, 3.0, 1e-9);
}
