//! slurm.conf, and what Slurm's commands print.

use super::*;

const CONF: &str = "\
SchedulerParameters=bf_max_job_test=90,bf_window=600
PriorityWeightAge=1000
PriorityWeightFairshare=5000 # the main factor
PriorityDecayHalfLife=14-0
PreemptType=preempt/partition_prio
PreemptMode=REQUEUE
NodeName=DEFAULT Sockets=2 CoresPerSocket=8 ThreadsPerCore=2
NodeName=DEFAULT RealMemory=2048
NodeName=g[01-02],\\
    g04 Gres=gpu:a100:4,nvme:1 Features=ib Weight=5
NodeName=g03 Gres=gpu:a100:4 Feature=ib
NodeName=u1 Gres=gpu:2 CPUs=8
NodeSet=fast Feature=ib
PartitionName=DEFAULT Nodes=ALL
PartitionName=low MaxTime=60
PartitionName=high Nodes=fast PriorityTier=10 OverSubscribe=EXCLUSIVE
";
const SCENARIO: &str = r#"
    nodes.a100 = { names = "g[01-04]", gpu = "a100", gpus = 4, cpus = 32, memory = "2GiB", labels = { ib = "true" } }
    nodes.unknown = { names = "u1", gpu = "unknown", gpus = 2, cpus = 8, memory = "2GiB" }
    partition = { high.nodes = "a100", low = {} }
    amend.high = { where = "partition == high", priority = 1, exclusive = "node" }
    [scheduler]
    placement = "first-fit"
    backfill = "easy"
    depth = 90
    order = "multifactor"
    weights = { age = 1000, fair_share = 5000, priority = 6001 }
    half_life = "14d"
    preemption = true
"#;

#[test]
fn slurm_conf_gives_nodes_partitions_and_a_scheduler_and_lists_the_rest() {
    let imported = import(&[CONF]);
    imported.assert_is(SCENARIO);
    assert_has(
        &imported.text,
        &[
            "Gres.nvme",
            "NodeName.Weight",
            "PartitionName.MaxTime",
            "SchedulerParameters.bf_window",
            "Power and cooling",
        ],
    );
    let shouted = CONF.replace("NodeName", "NODENAME").replace("Gres", "gres").replace("DEFAULT", "default");
    for text in [
        format!("\u{feff}{}", CONF.replace('\n', "\r\n")),
        CONF.replace(' ', "\t"),
        CONF.replace("Name=", "Name = "),
        shouted,
    ] {
        import(&[&text]).assert_is(SCENARIO);
    }
}

#[test]
fn an_included_file_is_looked_for_beside_the_one_that_names_it() {
    let (settings, nodes) = CONF.split_at(CONF.find("NodeName=g[").unwrap());
    let folder = || {
        Folder::new()
            .with("etc/slurm.conf", format!("ClusterName=x\n{settings}include /nowhere/slurm/%c.conf\n"))
    };
    assert_has(&folder().refusal("import etc/slurm.conf"), &["slurm.conf:10", "x.conf\" is missing"]);
    import_in(folder().with("etc/x.conf", nodes), "import etc/slurm.conf").assert_is(SCENARIO);
    for command in ["import etc/slurm.conf etc/x.conf", "import etc/x.conf etc/slurm.conf"] {
        import_in(folder().with("etc/x.conf", nodes), command).assert_is(SCENARIO);
    }
}

#[test]
fn other_settings_have_their_counterparts() {
    let imported = import(&[
        "SchedulerType=sched/builtin\nSelectType=select/linear\nSelectTypeParameters=CR_Core,CR_LLN\nNodeName=n1 RealMemory=9000 Gres=gpu",
    ]);
    imported.assert_is(
        r#"
        nodes.unknown = { names = "n1", gpu = "unknown", gpus = 1 }
        scheduler = { placement = "spread", backfill = "none" }
        amend."select/linear".exclusive = "node"
    "#,
    );
}

#[test]
fn gres_conf_gives_the_type_that_slurm_conf_leaves_out() {
    let imported = import(&["NodeName=u1 Name=gpu Type=t4 File=/dev/nvidia[0-2]", CONF]);
    assert_eq!(
        (imported.scenario["nodes"]["t4"]["gpus"].as_integer(), imported.totals()),
        (Some(2), [5, 18])
    );
    assert_has(&imported.warnings, &["(u1) with another number of GPUs in gres.conf"]);
}

#[test]
fn a_mistake_in_slurm_conf_is_reported_with_its_line() {
    for (from, to, parts) in [
        ("gpu:2", "gpu:a:two", ["f0:12", "Gres"]),
        ("=g03", "=g03, g05", ["f0:11", "\"g05\""]),
        ("14-0", "soon", ["f0:4", "not a time"]),
    ] {
        assert_has(&refusal(&[&CONF.replace(from, to)]), &parts);
    }
}

const SCONTROL: &str = "\
NodeName=g1 Arch=x86_64 CoresPerSocket=8
   CPUAlloc=0 CPUEfctv=30 CPUTot=32
   Gres=gpu:h100:8(S:0-1)
   OS=Linux 6.1 #1 SMP
   RealMemory=4096 MemSpecLimit=1024
   State=IDLE+DRAIN
   Partitions=p
   CfgTRES=cpu=32,gres/gpu=4
   AllocTRES=
   Reason=fan Gres=gpu:1 [root@2025-01-01]

NodeName=g2 CPUTot=32 Gres=gpu:b:2,gpu:a:2 State=MIXED Partitions=p,q
";

#[test]
fn scontrol_gives_what_jobs_can_have_of_each_node() {
    let imported = import(&[SCONTROL]);
    imported.assert_is(
        r#"
        nodes.h100 = { names = "g1", gpu = "h100", gpus = 8, cpus = 30, memory = "3GiB" }
        nodes.a-b = { names = "g2", gpu = "a+b", gpus = 4, cpus = 32 }
        partition = { p = {}, q.nodes = "g2" }
        events.drained = { kind = "maintenance", target = "g1" }
    "#,
    );
    assert_has(&imported.warnings, &["(g1) whose Gres and CfgTRES", "(g2) with two types"]);
    assert_eq!(imported.capacity("--gpus 1"), [4.0; 3]);
}

#[test]
fn sinfo_is_read_in_any_layout() {
    let bars = "NODELIST|PARTITION|GRES|STATE\nn[1-2]|a*|gpu:t4:4(S:0,1)|idle\nn3|a*|(null)|down*\nn[1-2]|b|gpu:t4:4(S:0,1)|idle\n";
    let columns: String = bars
        .lines()
        .map(|line| line.split('|').map(|cell| format!("{cell:<20}")).collect::<String>() + "\n")
        .collect();
    let nodes = r#"
        nodes = { t4 = { names = "n[1-2]", gpu = "t4", gpus = 4 }, cpu = { names = "n3", gpus = 0 } }
        events.down = { kind = "outage", target = "n3" }
    "#;
    for text in [
        bars.to_owned(),
        bars.replace('|', " "),
        bars.replace('|', ";").to_lowercase(),
        format!("Sat Mar  1 10:00:00 2025\n{columns}"),
    ] {
        import(&[&text]).assert_is(&format!("{nodes}partition = {{ a = {{}}, b.nodes = 't4' }}"));
    }
    import(&["n1 gpu:t4:4 gpu:t4:1(IDX:0) mix\nn2 gpu:t4:4 gpu:t4:0 idle\nn3 (null) (null) down\n"])
        .assert_is(nodes);
}

#[test]
fn sinfo_that_hides_gpus_is_refused() {
    let cases = [
        ("PARTITION AVAIL NODES STATE NODELIST\na up 2 idle n[1-2]\n", "no GRES column"),
        ("HOSTNAMES GRES        STATE\nn1        gpu:nvidia_aidle\n", "run together"),
        ("HOSTNAMES GRES        \nn1        gpu:a1008080\n", "cut short"),
        ("NODELIST|GRES\nn1|gpu:nvidia_a1\n", "cut short"),
        ("part n1 gpu:4\n", "not clear which column"),
    ];
    cases.into_iter().for_each(|(text, cause)| assert_has(&refusal(&[text]), &[cause]));
    let full = import(&["HOSTNAMES GRES        \nn1        gpu:a10080:1\n"]);
    assert_has(&full.warnings, &["fills all of the column GRES (line 2"]);
}

#[test]
fn a_state_counts_however_it_is_cut_or_marked() {
    let states = ["idle", "drai", "idle$", "mix*", "inva", "resv", "futr", "odd"];
    let rows: String = (1..).zip(states).map(|(node, state)| format!("n{node}|gpu:1|{state}\n")).collect();
    let imported =
        import(&[&format!("me@login:~$ sinfo -N -o '%N|%G|%t'\nNODELIST|GRES|STATE\n{rows}me@login:~$ ")]);
    assert_eq!((imported.totals(), imported.capacity("--gpus 1")[0]), ([7, 7], 3.0));
    assert_has(&imported.warnings, &["(n6) in a reservation", "(n7) in the state FUTURE", "(n8) in a state"]);
    assert_has(&refusal(&["NODELIST|GRES\nn1|gpu:1\n...\nn9|gpu:1\n"]), &["f0:3", "left out"]);
}

#[test]
fn a_report_of_the_nodes_wins_over_slurm_conf_under_either_name() {
    let conf = "NodeName=n[1-2] NodeHostname=h[1-2] Gres=gpu:4\nDownNodes=n1\n";
    let imported = import(&[conf, "HOSTNAMES|GRES|STATE\nh1|gpu:4|idle\nh2|gpu:2|idle\n"]);
    assert_eq!((imported.totals(), imported.capacity("--gpus 1")[0]), ([2, 6], 6.0));
}

#[test]
fn preemption_by_qos_is_not_taken_for_preemption_by_tier() {
    let imported = import(&[&CONF.replace("partition_prio", "qos")]);
    assert_eq!(imported.scenario["scheduler"].get("preemption"), None);
    assert_has(&imported.warnings, &["preempts by QOS"]);
}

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
    let waiting = r#"{ gpus = 8, nodes = 1, tenant = "dev", cpus = 1, partition = "p", duration = "365d", submit = 1 }"#;
    imported.assert_is(&format!(r#"
        jobs.1 = {{ gpus = 12, nodes = 2, tenant = "lab", cpus = 4, memory = "1GiB", partition = "p", duration = "1d", running_on = "n[1-2]" }}
        jobs.2 = {{ gpus = 2, nodes = 1, tenant = "dev", gpu = "h100", cpus = 4, partition = "p", duration = "30m", running_on = "n4" }}
        jobs.3_1 = {waiting}
        jobs.3_3 = {waiting}
        jobs.3_5 = {waiting}
    "#));
    assert_has(&imported.warnings, &["1 job held", "1 job neither running nor pending"]);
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
        jobs.1 = { gpus = 12, nodes = 2, duration = "50m", running_on = "n[1-2]" }
        jobs.2 = { gpus = 8, nodes = 1, duration = "1h", submit = 1 }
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
    assert_has(&imported.warnings, &["1 job on shards"]);
}
