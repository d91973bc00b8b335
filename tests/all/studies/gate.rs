//! `check --against` on folders of an operator's files.

use serde_json::json;

use super::sites::{Files, edited, kueue, slurm, with_site};
use super::*;

type Edit = (&'static str, &'static str, &'static str);

fn pair(base: &Files, head: &Files) -> Folder {
    with_site(with_site(Folder::new(), "base", base), "head", head)
}

fn gate(base: &Files, edit: Edit) -> (i32, Value) {
    verdict(&pair(base, &edited(base, edit)), "check head --against base")
}

fn settings(findings: &Value) -> Vec<String> {
    let all = findings["baseline"]["settings"].as_array().unwrap().iter();
    all.map(|it| format!("{} {}", it["setting"].as_str().unwrap(), it["bearing"].as_str().unwrap())).collect()
}

#[test]
fn harmless_edits_pass_and_are_listed_in_the_operator_s_words() {
    let cases: [(Edit, &[&str]); 9] = [
        (("slurm.conf", "Features=ib", "Features=ib,new"), &["Node n[1-2] Features simulated"]),
        (("slurm.conf", "Age=1000", "Age=1010"), &["PriorityWeightAge simulated"]),
        (("slurm.conf", "bf_window=60", "bf_window=90"), &["SchedulerParameters bf_window simulated"]),
        (("slurm.conf", "", "KillWait=30 # the default"), &[]),
        (("slurm.conf", "", "MaxJobCount=20000"), &["MaxJobCount harmless"]),
        (("slurm.conf", "Nodes=n1", "Nodes=n1 AllowGroups=x"), &["Partition idle AllowGroups harmless"]),
        (("slurm.conf", "PartitionName=idle Nodes=n1", ""), &["Partition idle simulated"]),
        (("assoc.txt", "b|cy||1||normal\n", ""), &["User cy in b simulated"]),
        (("README.md", "", "Notes"), &[]),
    ];
    for (edit, listed) in cases {
        let (status, found) = gate(&slurm(4), edit);
        assert_eq!(
            (status, settings(&found)),
            (0, Vec::from_iter(listed.iter().map(|it| it.to_string()))),
            "{edit:?}"
        );
    }
    let mut reordered = kueue(4);
    let queues = Vec::from_iter(reordered["queues.yaml"].rsplit("---\n")).join("---\n");
    reordered.insert("queues.yaml", queues);
    assert_eq!(settings(&pair(&kueue(4), &reordered).json("check head --against base")), [""; 0]);
}

#[test]
fn jobs_that_the_cluster_would_refuse_or_never_start_are_lost() {
    let of_slurm: [Edit; 8] = [
        ("slurm.conf", "side Nodes=ALL", "side Nodes=\"\""),
        ("slurm.conf", "PartitionName=side Nodes=ALL", ""),
        ("slurm.conf", "side Nodes=ALL", "side Nodes=ALL State=DOWN"),
        ("slurm.conf", "side Nodes=ALL", "side Nodes=ALL MaxTime=10"),
        ("slurm.conf", " Features=ib", ""),
        ("qos.txt", "high|9||\n", ""),
        ("assoc.txt", "b|bob||1||high,normal\n", ""),
        ("assoc.txt", "bob||1||high,", "bob||1||"),
    ];
    for edit in of_slurm {
        let (status, found) = gate(&slurm(4), edit);
        assert_eq!((status, &found["baseline"]["lost"]["by_tenant"]), (1, &json!({ "b": 4 })), "{edit:?}");
    }
    let of_kueue: [(Edit, u64); 5] = [
        (("queues.yaml", "name: main", "name: other"), 12),
        (("queues.yaml", "clusterQueue: a", "clusterQueue: c"), 12),
        (("queues.yaml", "cohortName: all", "stopPolicy: Hold"), 12),
        (("queues.yaml", "Selector: {}", "Selector: {matchLabels: {kubernetes.io/metadata.name: z}}"), 12),
        (("queues.yaml", "name: urgent", "name: high"), 4),
    ];
    for (edit, jobs) in of_kueue {
        let (status, found) = gate(&kueue(4), edit);
        assert_eq!((status, &found["baseline"]["lost"]["jobs"]), (1, &json!(jobs)), "{edit:?}");
    }
}

/// Each edit leaves room for two jobs at once, so a third of the jobs wait for 1,000 s, give or take the jitter's 5%.
#[test]
fn drained_nodes_and_lost_quota_cost_what_they_should() {
    let cases = [
        (slurm(4), ("slurm.conf", "", "DownNodes=n2 State=DRAIN")),
        (kueue(4), ("nodes.yaml", "{} # n2", "{unschedulable: true}")),
        (kueue(4), ("queues.yaml", "8 # b", "8\n        lendingLimit: 0")),
    ];
    for (site, edit) in cases {
        assert_near(
            failure(&gate(&site, edit).1, "queue_time.mean")["difference"]["mean"].as_f64().unwrap(),
            1000.0 / 3.0,
            0.06,
        );
    }
}

#[test]
fn a_history_meets_the_new_value_of_its_priority_class() {
    let tight = edited(&kueue(1), ("queues.yaml", "8 # b", "0"));
    let (_, found) = gate(&tight, ("queues.yaml", "value: 5", "value: -5"));
    assert_eq!(found["baseline"]["identical"], false);
}

#[test]
fn what_is_not_simulated_fails_until_it_is_waived() {
    let cases: [(Edit, &str); 8] = [
        (("slurm.conf", "", "Licenses=tool:2"), "Licenses"),
        (("slurm.conf", "", "DefMemPerCPU=9000"), "DefMemPerCPU"),
        (("slurm.conf", "", "MaxJobCount=50"), "MaxJobCount"),
        (("slurm.conf", "bf_continue,", "bf_continue,bf_busy_nodes,"), "SchedulerParameters bf_busy_nodes"),
        (("slurm.conf", "side Nodes=ALL", "side Nodes=ALL AllowGroups=x"), "Partition side AllowGroups"),
        (("qos.txt", "high|9||", "high|9||license/tool=1"), "QOS high GrpTRES"),
        (("job_submit.lua", "", "return slurm.ERROR"), "File job_submit.lua"),
        (
            ("queues.yaml", "cohortName: all", "cohortName: all\n  admissionChecks: [x]"),
            "ClusterQueue a spec.admissionChecks",
        ),
    ];
    for (edit, name) in cases {
        let base = if edit.0 == "queues.yaml" { kueue(2) } else { slurm(2) };
        let folder = pair(&base, &edited(&base, edit));
        let (status, found) = verdict(&folder, "check head --against base --waive Other");
        assert_eq!((status, settings(&found)), (1, vec![format!("{name} not_simulated")]));
        let text = folder.run("check head --against base").stdout;
        assert!(text.contains("cannot judge") && !text.contains("Every job was treated"), "{text}");
        folder.output(&format!("check head --against base --waive {}", name.rsplit(' ').next().unwrap()));
        folder
            .with("head/rackwise.toml", format!("checks.waive = [{name:?}]"))
            .output("check head --against base");
    }
    let licensed = edited(&slurm(2), ("slurm.conf", "", "Licenses=tool:2"));
    assert_eq!(
        [
            gate(&licensed, ("slurm.conf", "tool:2", "tool:1")).0,
            gate(&licensed, ("slurm.conf", "=1000", "=1001")).0
        ],
        [1, 0]
    );
}

#[test]
fn the_markdown_says_who_is_hurt_and_by_which_of_the_changed_settings() {
    let edits = [
        ("qos.txt", "normal|0|", "normal|0|1"),
        ("slurm.conf", "=1000", "=1010"),
        ("slurm.conf", "", "JobCompPass=hunter2"),
    ];
    let folder = pair(&slurm(4), &edits.into_iter().fold(slurm(4), |files, edit| edited(&files, edit)));
    assert_eq!(folder.run("check head --against base --markdown m.md").status, Some(1));
    let text = folder.read("m.md");
    let row = text.lines().find(|line| line.starts_with("| tenant ` a ` | mean time in the queue")).unwrap();
    // One of ann's two jobs waits for the other, so the mean is half of 1,000 s.
    assert!(row.contains("| +8m") && row.ends_with("| ` QOS normal MaxJobsPerUser ` |"), "{row}");
    assert!(
        !text.contains("| tenant ` b `") && text.contains("JobCompPass") && !text.contains("hunter2"),
        "{text}"
    );
}

#[test]
fn one_history_serves_both_sides_wherever_it_lies() {
    for (site, history, edit) in [
        (slurm(4), "jobs.txt", ("qos.txt", "normal|0|", "normal|0|1")),
        (kueue(4), "history.json", ("queues.yaml", "8 # b", "0")),
    ] {
        let [base, head] = [site.clone(), edited(&site, edit)];
        let [bare_base, bare_head] = [&base, &head]
            .map(|files| Files::from_iter(files.clone().into_iter().filter(|it| it.0 != history)));
        let drift = |folder: Folder, flags: &str| {
            verdict(&folder, &format!("check head --against base {flags}")).1["baseline"].take()
        };
        let expected = drift(pair(&base, &head), "");
        assert_eq!(expected["identical"], false);
        assert_eq!(drift(pair(&bare_base, &head), ""), expected);
        assert_eq!(drift(pair(&base, &bare_head), ""), expected);
        assert_eq!(
            drift(pair(&bare_base, &bare_head).with("past", &site[history]), "--trace past"),
            expected
        );
        assert_has(&pair(&bare_base, &bare_head).refusal("check head --against base"), &["no history"]);
    }
}

#[test]
fn a_report_of_the_running_cluster_does_not_hide_an_edit() {
    let report = "PartitionName=side Nodes=n[1-2] TotalNodes=2 MaxTime=UNLIMITED";
    let site = edited(&slurm(2), ("partitions.txt", "", report));
    assert_eq!(gate(&site, ("slurm.conf", "side Nodes=ALL", "side Nodes=ALL MaxTime=10")).0, 1);
    assert_eq!(gate(&site, ("partitions.txt", "UNLIMITED", "10")).0, 1);
    let twice = edited(&slurm(2), ("qos2.txt", "", "Name|Priority|MaxJobsPU\nnormal|0|"));
    assert_eq!(
        settings(&gate(&twice, ("qos.txt", "normal|0|", "normal|0|1")).1),
        ["QOS normal MaxJobsPerUser not_simulated"]
    );
}

#[test]
fn the_findings_are_the_same_on_any_number_of_threads() {
    let folder = pair(&slurm(4), &edited(&slurm(4), ("qos.txt", "normal|0|", "normal|0|1")));
    let [one, three] = ["1", "3"].map(|threads| {
        folder
            .command("check head --against base --json")
            .env("RAYON_NUM_THREADS", threads)
            .output()
            .unwrap()
            .stdout
    });
    assert!(!one.is_empty() && one == three);
}

/// A run would be the same after each of these edits, and the real cluster would not.
#[test]
fn what_an_import_works_around_cannot_be_judged() {
    let with_gres =
        edited(&slurm(1), ("gres.conf", "", "NodeName=n[1-2] Name=gpu Type=h100 File=/dev/nvidia[0-7]"));
    let of_slurm: [Edit; 11] = [
        ("slurm.conf", " CPUs=8", ""),
        ("slurm.conf", "side Nodes=ALL", "side Nodes=n[1-3]"),
        ("slurm.conf", "side Nodes=ALL", "side Nodes=ALL QOS=none-such"),
        ("slurm.conf", "side Nodes=ALL", "side Nodes=ALL MaxCPUsPerNode=0"),
        ("slurm.conf", "", "MaxArraySize=0"),
        ("gres.conf", "n[1-2]", "n1"),
        ("gres.conf", "h100", "a100"),
        ("gres.conf", "0-7", "0-3"),
        ("assoc.txt", "b||root|1||high,", "b||root|1||"),
        ("assoc.txt", "bob||1||high,normal", "bob||1||"),
        ("accounting/qos.txt", "", "Name|Priority|MaxJobsPU\nnormal|0|0"),
    ];
    let with_cpus = edited(&kueue(1), ("queues.yaml", "8 # a", "8\n      - {name: cpu, nominalQuota: 9}"));
    let of_kueue: [Edit; 7] = [
        ("queues.yaml", "8 # b", "8\n        lendingLimit: 9"),
        ("queues.yaml", "{name: f}", "{name: g}"),
        ("queues.yaml", "{name: f}", "{name: f}\nspec: {topologyName: none-such}"),
        ("queues.yaml", "\n      - {name: cpu, nominalQuota: 9}", ""),
        ("queues.yaml", "Selector: {}", "Selector: {matchLabels: {team: other}}"),
        ("kustomization.yaml", "", "kind: Kustomization\nresources: [queues.yaml]"),
        ("release.yaml", "", "kind: HelmRelease\nmetadata: {name: r}\nspec: {values: {login: hunter2}}"),
    ];
    for (site, edit) in
        of_slurm.map(|it| (&with_gres, it)).into_iter().chain(of_kueue.map(|it| (&with_cpus, it)))
    {
        let (status, found) = gate(site, edit);
        assert!(status == 1 && settings(&found).iter().any(|it| it.ends_with("not_simulated")), "{edit:?}");
        assert!(!found.to_string().contains("hunter2"));
    }
}

#[test]
fn leave_to_reject_some_jobs_is_no_leave_to_strand_them() {
    let checks = "checks = { require = \"jobs.rejected <= 4\", tolerance.evictions = 0 }";
    let site = edited(&slurm(4), ("rackwise.toml", "", checks));
    let edits =
        [("qos.txt", "high|9||\n", ""), ("slurm.conf", "side Nodes=ALL", "side Nodes=ALL State=DOWN")];
    assert_eq!(edits.map(|edit| gate(&site, edit).0), [0, 1]);
}

/// ann has two jobs in the queue at once, and so has the QOS normal.
#[test]
fn a_limit_on_submitted_jobs_cannot_be_judged_if_the_history_passed_it() {
    let site = edited(&slurm(2), ("qos.txt", "MaxJobsPU", "MaxSubmitPU"));
    let found = ["normal|0|2", "normal|0|1"]
        .map(|row| settings(&gate(&site, ("qos.txt", "normal|0|", row)).1).remove(0));
    assert_eq!(
        found,
        ["simulated", "not_simulated"].map(|it| format!("QOS normal MaxSubmitJobsPerUser {it}"))
    );
}

#[test]
fn an_edit_cannot_thin_out_the_history_that_judges_it() {
    let head = edited(&slurm(1), ("qos.txt", "normal|0|", "normal|0|1"));
    let folder = pair(&slurm(4), &head);
    let (_, found) = verdict(&folder, "check head --against base");
    assert_eq!(found["baseline"]["jobs"], 12);
    assert_has(&found["warnings"].to_string(), &["different histories"]);
    assert_near(number(&failure(&found, "queue_time.by_qos.normal.mean")["difference"]["mean"]), 500.0, 0.06);
}

#[test]
fn settings_of_kubernetes_that_no_run_heeds_pass_only_in_the_harmless_direction() {
    let configuration =
        "apiVersion: config.kueue.x-k8s.io/v1beta2\nkind: Configuration\nwaitForPodsReady: {timeout: 10m}";
    let scheduler = "kind: KubeSchedulerConfiguration\nprofiles: [{schedulerName: default-scheduler}]";
    let additions = [
        ("kueue.yaml", "", configuration),
        ("scheduler.yaml", "", scheduler),
        ("nodes.yaml", "8}", "8, rdma/ib: 4}"),
    ];
    let site = additions.into_iter().fold(kueue(1), |files, edit| edited(&files, edit));
    let pairs: [[Edit; 2]; 3] = [
        [("kueue.yaml", "10m", "20m"), ("kueue.yaml", "10m", "5s")],
        [("nodes.yaml", "ib: 4", "ib: 8"), ("nodes.yaml", "ib: 4", "ib: 1")],
        [
            ("scheduler.yaml", "}]", "}, {schedulerName: other}]"),
            ("scheduler.yaml", "default-scheduler", "other"),
        ],
    ];
    for edits in pairs {
        assert_eq!(edits.map(|edit| gate(&site, edit).0), [0, 1], "{edits:?}");
    }
}

#[test]
fn the_history_runs_slower_on_the_slower_gpus_of_an_edit() {
    let (status, found) = gate(&slurm(4), ("slurm.conf", "gpu:h100:8", "gpu:t4:8"));
    assert_eq!(status, 1, "{found}");
}
