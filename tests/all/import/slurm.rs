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
    g04 Gres=gpu:a100:4,nvme:1 Features=ib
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
    scheduler.kind = "slurm"
    [slurm]
    PriorityWeightAge = 1000
    PriorityWeightFairshare = 5000
    PriorityDecayHalfLife = "14-0"
    PreemptType = "preempt/partition_prio"
    PreemptMode = "REQUEUE"
    AccountingStorageEnforce = "none"
    SchedulerParameters = { bf_max_job_test = 90, bf_window = 600 }
    partitions = { low.MaxTime = "60", high = { PriorityTier = 10, OverSubscribe = "EXCLUSIVE" } }
"#;

#[test]
fn slurm_conf_gives_nodes_partitions_and_the_schedulers_settings() {
    let imported = import(&[CONF]);
    imported.assert_is(SCENARIO);
    assert_eq!(imported.not_simulated(), ["Gres nvme", "PriorityWeightFairshare", "Past usage"]);
    assert_eq!(imported.warnings.matches("Gres nvme").count(), 1);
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
        scheduler = { kind = "slurm", options.lln = true }
        slurm = { SchedulerType = "sched/builtin", AccountingStorageEnforce = "none" }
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
    assert_has(&imported.warnings, &["(g1) whose Gres and CfgTRES", "Two GPU types in a node"]);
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
    assert_has(&imported.warnings, &["Nodes are reserved", "(n7) in the state FUTURE", "(n8) in a state"]);
    assert_has(&refusal(&["NODELIST|GRES\nn1|gpu:1\n...\nn9|gpu:1\n"]), &["f0:3", "left out"]);
}

#[test]
fn a_report_of_the_nodes_wins_over_slurm_conf_under_either_name() {
    let conf = "NodeName=n[1-2] NodeHostname=h[1-2] Gres=gpu:4\nDownNodes=n1\n";
    let imported = import(&[conf, "HOSTNAMES|GRES|STATE\nh1|gpu:4|idle\nh2|gpu:2|idle\n"]);
    assert_eq!((imported.totals(), imported.capacity("--gpus 1")[0]), ([2, 6], 6.0));
}

#[test]
fn show_config_has_units_and_defaults_and_wins_over_slurm_conf() {
    let shown = "Configuration data as of 2025-03-03T04:00:00\nAccountingStorageEnforce = none\nKillWait      = 90 sec\n\
        Licenses = (null)\nMCSPlugin = mcs/none\nOverTimeLimit = 5 min\nPriorityFlags = \nPriorityWeightFairShare = 0\n\
        SlurmctldHost[0] = ctl\nSuspendTime = INFINITE\n\nCgroup Support Configuration:\nConstrainCores = yes\n";
    let imported = import(&[shown, "KillWait=10\nNodeName=n1 Gres=gpu"]);
    imported
        .assert_is(r#"slurm = { AccountingStorageEnforce = "none", KillWait = 90, OverTimeLimit = "5" }"#);
    assert_eq!(imported.warnings, "");
}

#[test]
fn each_setting_that_is_neither_simulated_nor_harmless_nor_off_is_named() {
    let conf = "Licenses=matlab:4\nSlurmdDebug=info\nCompleteWait=0\nBrandNew=1\nPreemptType=preempt/partition_prio\n\
        PreemptMode=SUSPEND,GANG\nSchedulerParameters=bf_continue,bf_busy_nodes,defer\nPriorityFlags=MAX_TRES,NOVEL\n\
        NodeName=n1 Gres=gpu:2\nNodeName=n1 Name=gpu Count=2 Cores=0-7\n\
        PartitionName=p Nodes=n1 ExclusiveUser=YES AllowGroups=ALL Hidden=YES TRESBillingWeights=CPU=1,License/x=2";
    let imported = import(&[conf]);
    let expected = "gres.conf Cores, PriorityFlags NOVEL, PreemptMode SUSPEND, PreemptMode GANG, \
        SchedulerParameters bf_busy_nodes, Licenses, BrandNew, Partition TRESBillingWeights License/x, \
        Partition ExclusiveUser";
    assert_eq!(imported.not_simulated().join(", "), expected);
    assert_eq!(imported.scenario["slurm"]["PreemptMode"].as_str(), Some("OFF"));
    assert!(!imported.text.contains("Ignored"));
}

#[test]
fn a_node_has_its_weight_the_last_of_two_keys_and_what_its_system_leaves() {
    let conf = "NodeName=a Gres=gpu:x:4 Gres=gpu:a:8 CoresPerSocket=8 ThreadsPerCore=2 CoreSpecCount=2 Weight=9\n\
        NodeName=b Gres=gpu:b:1 CPUs=16 CpuSpecList=0-2,8 RealMemory=3072 MemSpecLimit=1024";
    import(&[conf, "NODELIST|CPUS|MEMORY|GRES\nb|16|3072|gpu:b:1\n"]).assert_is(
        r#"
        nodes.a-2 = { names = "a", gpu = "a", gpus = 8, cpus = 12, weight = 9 }
        nodes.b-2 = { names = "b", gpu = "b", gpus = 1, cpus = 12, memory = "2GiB" }
    "#,
    );
}

#[test]
fn a_node_that_is_powering_up_is_in_service() {
    let imported = import(&["NodeName=n1 CPUTot=8 Gres=gpu:2 State=IDLE+CLOUD+NOT_RESPONDING+POWERING_UP"]);
    assert_eq!(imported.capacity("--gpus 1"), [2.0; 3]);
}

#[test]
fn a_traces_jobs_on_mig_instances_share_their_gpu() {
    let tres = "gres/gpu=1,gres/gpu:1g.10gb=1,node=1";
    let rows: String = (1..=7).map(|id| format!("{id}|100|100|3700|{tres}|{tres}\n")).collect();
    let imported = import(&[
        "NodeName=m1 Gres=gpu:1g.10gb:7",
        &format!("JobID|Submit|Start|End|ReqTRES|AllocTRES\n{rows}"),
    ]);
    assert_eq!(imported.totals(), [1, 1]);
    imported.folder.output("run s.toml --out out");
    assert!(
        imported.folder.rows("out/jobs.csv").iter().all(|job| job["wait"].parse::<f64>().unwrap() < 120.0)
    );
}

#[test]
fn even_one_gpu_in_use_gets_the_warning_that_the_scenario_starts_empty() {
    let node = "NodeName=n1 CPUTot=8\n   Gres=gpu:8\n   State=MIXED\n   CfgTRES=cpu=8,gres/gpu=8\n   AllocTRES=cpu=1,gres/gpu=1\n";
    assert_has(&import(&[node]).warnings, &["1 GPU was in use, and the scenario starts empty"]);
}
