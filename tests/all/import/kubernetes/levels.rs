//! Network levels, from Topologies and from labels.

use super::*;

fn placed(labels: &[Value]) -> Vec<Value> {
    (1..).zip(labels).map(|(number, labels)| node(&format!("n{number}"), labels.clone())).collect()
}

fn topology(name: &str, labels: &[&str]) -> Value {
    let levels = Vec::from_iter(labels.iter().map(|label| json!({ "nodeLabel": label })));
    object("Topology", name, json!({ "levels": levels }))
}

#[test]
fn two_blocks_may_each_have_a_rack_1() {
    let at = |block, rack| json!({ "x.io/topology-block": block, "x.io/topology-rack": rack, "topology.kubernetes.io/zone": "z" });
    let nodes = placed(&[at("a", "1"), at("a", "1"), at("a", "2"), at("b", "1")]);
    let expected = r#"
        network.rack = { label = "x.io/topology-rack", domains = { 2 = "n3", "rack/a/1" = "n[1-2]", "rack/b/1" = "n4" } }
        network.block = { label = "x.io/topology-block", domains = { a = "n[1-3]", b = "n4" } }
    "#;
    let guessed = import_objects(nodes.clone(), &[]);
    guessed.assert_is(expected);
    assert_has(&guessed.warnings, &["x.io/topology-rack has equal values under different values"]);
    import_objects(nodes, &[topology("t", &["x.io/topology-block", "x.io/topology-rack"])])
        .assert_is(expected);
}

#[test]
fn an_nvlink_domain_that_cuts_across_the_leaves_is_kept_whole_or_cut_with_a_warning() {
    let at = |leaf, clique| json!({ "fabric.topograph.run/tier-0": leaf, "nvidia.com/gpu.clique": clique });
    let nodes = placed(&[at("a", "x"), at("a", "y"), at("b", "x"), at("b", "y")]);
    let cutting = topology("t", &["fabric.topograph.run/tier-0", "nvidia.com/gpu.clique"]);
    assert_has(&import_objects(nodes.clone(), &[cutting]).warnings, &["cuts up the NVLink domains"]);
    let imported = import_objects(nodes, &[]);
    assert_eq!(imported.scenario["network"]["clique"]["nested"].as_bool(), Some(false));
    let usable = |request| imported.capacity(request)[2];
    assert_eq!(
        ["--gpus 16 --within clique", "--gpus 24 --within clique", "--gpus 16 --within tier-0"].map(usable),
        [32.0, 0.0, 32.0]
    );
}

#[test]
fn a_label_that_pods_ask_for_is_a_level_and_one_of_slices_is_in_the_tree() {
    let at = |row, pod| json!({ "row": row, "cell": pod });
    let nodes = placed(&[at("a", "x"), at("a", "y"), at("b", "x"), at("b", "y")]);
    let slices = json!({
        "kueue.x-k8s.io/workload": "w", "kueue.x-k8s.io/podset-slice-required-topology-constraints": r#"[{"topology": "cell", "size": 2}]"#,
    });
    let mut objects =
        ["n1", "n2", "n3", "n4"].map(|host| labelled(pod(host, host, 8), slices.clone())).to_vec();
    objects.push(topology("t", &["row"]));
    let imported = import_objects(nodes, &objects);
    imported.assert_jobs(r#""ns/w" = { gpus = 32, segment = 2, segment_within = "cell", within = false }"#);
    let nested = |level: &str| imported.scenario["network"][level].get("nested").cloned();
    assert_eq!([nested("cell"), nested("row")], [None, Some(false.into())]);
}

#[test]
fn a_level_that_no_node_has_is_reported() {
    let required = json!({ "kueue.x-k8s.io/podset-required-topology": "row" });
    let objects = [
        topology("t", &["row"]),
        labelled(pod("runs", "n1", 1), required.clone()),
        labelled(pod("waits", "", 1), required),
    ];
    let imported = import_objects(racks(), &objects);
    assert_has(
        &imported.warnings,
        &["no node has the label row", "1 job requiring a level", "Topology levels that no node has"],
    );
}
