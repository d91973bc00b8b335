//! The forms in which objects are saved, and faults in them.

use super::*;

#[test]
fn every_form_of_the_same_objects_gives_the_same_scenario() {
    let nodes = racks();
    let pretty = serde_json::to_string_pretty(&json!({ "items": nodes, "kind": "List" })).unwrap();
    let bare = Vec::from_iter(
        nodes.iter().map(|node| json!({ "metadata": node["metadata"], "status": node["status"] })),
    );
    let as_yaml = |node: &Value| {
        format!("---\nkind: Node\nmetadata: {}\nstatus: {}\n", node["metadata"], node["status"])
    };
    let warning =
        "Warning: v1beta1 is deprecated in v0.15+; use >= v1beta2\nW0302 10:00:00.1 7 warnings.go:70] old\n";
    let forms = [
        format!("$ kubectl get nodes -o json\n{warning}{pretty}\n{warning}").replace('\n', "\r\n"),
        json!({ "items": bare, "kind": "NodeList" }).to_string(),
        json!({ "kind": "NodeList", "items": bare }).to_string(),
        json!(nodes).to_string(),
        nodes.iter().map(Value::to_string).collect(),
        warning.to_owned() + &nodes.iter().rev().map(as_yaml).collect::<String>(),
    ];
    let expected = import(&[&list(&nodes)]).text;
    for form in forms {
        assert_eq!(import(&[&form]).text, expected, "{form}");
    }
}

#[test]
fn objects_that_are_not_read_or_not_all_there_are_reported() {
    let page = json!({ "kind": "PodList", "metadata": { "continue": "token" }, "items": [] }).to_string();
    let imported = import(&[&list(&[node("n", json!({})), object("RayJob", "r", json!({}))]), &page]);
    assert_has(&imported.warnings, &["not read: RayJob"]);
    assert_eq!(imported.not_simulated(), ["Incomplete lists"]);
}

#[test]
fn a_fault_is_reported_with_its_line_or_its_object() {
    assert_has(&refusal(&["kind: Node\nmetadata:\n  name: [a\nspec: {}\n"]), &["not valid YAML", "--> f0:"]);
    assert_has(&refusal(&["{\"kind\": \"Node\",\n\"metadata\": }"]), &["not valid JSON", "--> f0:2"]);
    assert_has(&refusal(&[&list(&racks()).replace("]}", "")]), &["not valid JSON", "EOF"]);
    assert_has(
        &refusal(&[&list(&racks()).replace("512Gi", "512GB")]),
        &["f0, Node n1", "\"512GB\" is not a quantity"],
    );
    assert_has(&refusal(&[&list(&[pod("p", "", 1)])]), &["include no nodes", "kubectl get nodes"]);
    let cases = [
        (
            with(pod("p", "", 1), json!({ "metadata": { "creationTimestamp": "today" } })),
            "f1, Pod p",
            "is not a date",
        ),
        (
            with_spec(pod("p", "", 1), json!({ "nodeSelector": { "a": "b,c=d" } })),
            "f1, Pod p",
            "cannot be the key or the value",
        ),
        (workload("w", json!([pod_set("main", 2_000_000, 0)])), "f1, Workload w", "limit of 1,000,000 pods"),
        (
            with_spec(cluster_queue("q", json!([])), json!({ "stopPolicy": "Stop" })),
            "f1, ClusterQueue q",
            "is not one of None",
        ),
    ];
    for (object, place, cause) in cases {
        assert_has(&refusal(&[&list(&racks()), &object.to_string()]), &[place, cause]);
    }
}
