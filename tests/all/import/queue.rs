//! The jobs that `squeue` lists.

use super::*;

const NODES: &str = "NODELIST|PARTITION|GRES|STATE\nn[1-3]|p|gpu:h100:8|mix\nn4|p|gpu:h100:8|drng\n";
const SQUEUE: &str = "\
JOBID|STATE|REASON|PARTITION|ACCOUNT|NODES|NODELIST|TIME_LEFT|TRES_ALLOC|TRES_PER_NODE|TRES_PER_JOB|
1|RUNNING|None|p|lab|2|n[1-2]|1-00:00:00|cpu=4,mem=1G,node=2|gres/gpu:6|N/A|
2|RUNNING|None|p|dev|1|n4|30:00|cpu=4,node=1,gres/gpu=2|N/A|gres/gpu:h100:2|
3_[1-5:2%2]|PENDING|Priority|p,q|dev|1||UNLIMITED|cpu=1,node=1|gres/gpu:8|N/A|
4|PENDING|Dependency|p|dev|1||1:00|cpu=1,node=1|gres/gpu:1|N/A|
5|COMPLETING|None|p|dev|1|n3|0:00|cpu=1,node=1|gres/gpu:1|N/A|
";

#[test]
fn squeue_gives_the_cluster_as_it_is_now() {
    let imported = import(&[SQUEUE, NODES]);
    let waiting = r#"{ gpus = 8, nodes = 1, tenant = "dev", cpus = 1, partition = "p", array_limit = 2, duration = "365d", submit = 1 }"#;
    imported.assert_is(&format!(r#"
        jobs.1 = {{ gpus = 12, nodes = 2, tenant = "lab", cpus = 4, memory = "1GiB", partition = "p", duration = "1d", time_limit = "1d", running_on = "n[1-2]" }}
        jobs.2 = {{ gpus = 2, nodes = 1, tenant = "dev", gpu = "h100", cpus = 4, partition = "p", duration = "30m", time_limit = "30m", running_on = "n4" }}
        jobs.3_1 = {waiting}
        jobs.3_3 = {waiting}
        jobs.3_5 = {waiting}
    "#));
    assert_has(&imported.warnings, &["1 job waiting for another job", "1 job neither running nor pending"]);
    // 2, 2, 8 and 6 GPUs are free, but n4 drains.
    assert_eq!(
        [imported.capacity("--gpus 2"), imported.capacity("--gpus 4")],
        [[32.0, 18.0, 12.0], [32.0, 18.0, 8.0]]
    );
    let lose = |node: &str| {
        let case = &imported.folder.json(&format!("failover s.toml --at 0 --lose {node}"))["cases"][0];
        ["displaced", "placed"].map(|key| case[key].as_f64().unwrap())
    };
    assert_eq!([lose("n1"), lose("n[1,3]")], [[12.0, 12.0], [12.0, 0.0]]);
}

#[test]
fn squeue_in_columns_may_have_spaces_and_empty_cells() {
    let squeue = "     JOBID     NAME ST       TIME TIME_LIMIT  NODES TRES_PER_NODE NODELIST
         1  big run  R      10:00    1:00:00      2    gres:gpu:6 n[1-2]
         2     next PD       0:00    1:00:00      1    gres:gpu:8
";
    import(&[NODES, squeue]).assert_is(
        r#"
        jobs.1 = { gpus = 12, nodes = 2, duration = "50m", time_limit = "50m", running_on = "n[1-2]" }
        jobs.2 = { gpus = 8, nodes = 1, duration = "1h", time_limit = "1h", submit = 1 }
    "#,
    );
    assert_has(
        &refusal(&[NODES, "JOBID ST TIME NODES NODELIST(REASON)\n1 R 0:10 1 n1\n"]),
        &["does not give the jobs' GPUs", "squeue -ar"],
    );
    assert_has(
        &import(&[NODES, &squeue.replace("n[1-2]", "x[1-2]")]).warnings,
        &["1 job (1) on nodes that no file declares"],
    );
}

#[test]
fn a_running_job_keeps_its_gpus_where_an_even_split_does_not_fit() {
    let squeue = "JOBID|STATE|PARTITION|NODELIST|TRES_ALLOC\n1|R|p|n1|gres/gpu=6\n2|R|p|n[1-2]|gres/gpu=10,node=2\n\
        3|R|p|n3|gres/shard=2\n";
    let imported = import(&[&NODES.replace("|p|", "|production|").replace("drng", "idle"), squeue]);
    assert_eq!(imported.capacity("--gpus 8"), [32.0, 16.0, 16.0]);
    assert_eq!(imported.scenario["jobs"]["2"]["partition"].as_str(), Some("production"));
    assert_has(&imported.warnings, &["1 job on shares"]);
}

/// Imports pending jobs of one GPU, whose rows have `JOBID|REASON|DEPENDENCY|ELIGIBLE_TIME`.
fn pending(rows: &[&str], more: &[&str]) -> Imported {
    let header =
        "JOBID|REASON|DEPENDENCY|ELIGIBLE_TIME|STATE|NODELIST|ACCOUNT|USER|QOS|TIME_LEFT|TRES_ALLOC\n";
    let rows: String =
        rows.iter().map(|row| format!("{row}|PENDING||lab|ann|normal|10:00|gres/gpu=1\n")).collect();
    import(&[&[NODES, &format!("{header}{rows}")], more].concat())
}

fn ids(imported: &Imported) -> Vec<&str> {
    imported.scenario["jobs"].as_table().unwrap().keys().map(String::as_str).collect()
}

#[test]
fn a_job_keeps_its_user_qos_priority_and_partitions() {
    let conf = "NodeName=n1 Gres=gpu:8\nPartitionName=a Nodes=n1\nPartitionName=b Nodes=n1";
    let squeue = "JOBID|STATE|PARTITION|ACCOUNT|USER|QOS|PRIORITY|NICE|NODELIST|TIME_LEFT|TRES_ALLOC\n\
        7+0|PENDING|a,b|lab|ann|high|900|5||1:00:00|gres/gpu=1\n";
    let expected = r#"jobs."7+0" = { gpus = 1, tenant = "lab", user = "ann", qos = "high", fixed_priority = 900, partition = "a,b", duration = "1h", time_limit = "1h", submit = 1 }"#;
    import(&[conf, squeue]).assert_is(expected);
    import(&[conf, &squeue.replace("|900|", "|0.00000020954758|")]).assert_is(expected);
    import(&[conf, &squeue.replace("PRIORITY", "NAME")])
        .assert_is(&expected.replace("fixed_priority = 900", "nice = 5"));
}

#[test]
fn a_dependency_is_kept_unless_it_cannot_be_stated_or_its_job_is_left_out() {
    let imported = pending(
        &[
            "1|Resources||",
            "2|Dependency|afterok:1(unfulfilled),afterany:9_*(unfulfilled)|",
            "3|JobHeldUser||",
            "4|Dependency|afterok:3(unfulfilled)|",
            "5|Dependency|afterany:4(unfulfilled)|",
            "6|Dependency|singleton(unfulfilled)|",
            "7|Dependency|afterok:8(unfulfilled)|",
            "9_1|Priority||",
        ],
        &[],
    );
    assert_eq!(ids(&imported), ["1", "2", "9_1"]);
    assert_eq!(imported.scenario["jobs"]["2"]["depends_on"].as_str(), Some("afterok:1,afterany:9"));
    assert_has(&imported.warnings, &["1 job held", "3 jobs waiting for a job that is left out"]);
}

#[test]
fn a_job_that_waits_on_a_limit_is_kept_only_if_the_files_give_that_limit() {
    let rows = ["1|Priority||", "2|QOSMaxJobsPerUserLimit||", "3|AssocGrpGRES||", "4|Licenses||"];
    assert_eq!(ids(&pending(&rows, &[])), ["1"]);
    let imported = pending(&rows, &["Name|MaxJobsPU\nnormal|1\n"]);
    assert_eq!(ids(&imported), ["1", "2"]);
    assert_has(&imported.warnings, &["2 jobs waiting on a limit or a rule that the files do not give"]);
}

#[test]
fn a_begin_time_needs_the_date_of_the_snapshot() {
    let rows = ["1|Priority||", "2|BeginTime||2025-03-03T05:00:01"];
    assert_eq!(ids(&pending(&rows, &[])), ["1"]);
    let imported = pending(&rows, &["rackwise snapshot taken at 2025-03-03T04:00:00Z\n"]);
    assert_eq!(imported.scenario["jobs"]["2"]["begin_after"].as_str(), Some("1h"));
}

#[test]
fn an_array_at_its_limit_may_run_as_many_tasks_as_it_does_now() {
    let squeue = "JOBID|STATE|REASON|NODELIST|TRES_ALLOC\n9_1|R|None|n1|gres/gpu=1\n9_2|R|None|n1|gres/gpu=1\n\
        9_3|PD|JobArrayTaskLimit||gres/gpu=1\n";
    let imported = import(&[NODES, squeue]);
    assert_eq!(
        ["9_1", "9_3"].map(|id| imported.scenario["jobs"][id]["array_limit"].as_integer()),
        [Some(2); 2]
    );
}

#[test]
fn jobs_on_shards_and_mig_instances_take_parts_of_gpus() {
    let conf = "NodeName=s1 Gres=gpu:t4:2,shard:8\nNodeName=m1 Gres=gpu:a100_3g.20gb:2,gpu:a100_1g.5gb:7";
    let squeue =
        "JOBID|STATE|NODELIST|TRES_ALLOC\n1|R|s1|gres/shard=1\n2|R|m1|gres/gpu=1,gres/gpu:a100_3g.20gb=1\n";
    let imported = import(&[conf, squeue]);
    assert_eq!(imported.totals(), [2, 4]);
    assert_near(imported.capacity("--gpus 1")[1], 4.0 - 0.25 - 3.0 / 7.0, 0.001);
}
