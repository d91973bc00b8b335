//! The examples that ship with the project, and the manual's account of the program.

use std::path::{Path, PathBuf};

use rackwise::{Scenario, Simulation};
use serde_json::Value;

use crate::harness::*;

fn project(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

#[test]
fn every_example_scenario_asks_a_question_and_rejects_no_job() {
    for entry in std::fs::read_dir(project("scenarios")).unwrap() {
        let path = entry.unwrap().path();
        assert!(std::fs::read_to_string(&path).unwrap().lines().next().unwrap().ends_with('?'), "{path:?}");
        let summary = Simulation::new(&Scenario::load(&path).unwrap()).unwrap().run().unwrap();
        assert!(summary.jobs.finished > 0 && summary.jobs.rejected == 0, "{path:?}");
    }
}

#[test]
fn the_readme_shows_what_the_built_in_scenario_prints() {
    let readme = std::fs::read_to_string(project("README.md")).unwrap();
    assert_has(&readme, &Folder::new().output("run").split("\n\n").take(2).collect::<Vec<_>>());
}

#[test]
fn the_reference_names_every_key_of_the_schema() {
    let reference = std::fs::read_to_string(project("docs/scenarios.md")).unwrap();
    let schema = Folder::new().json("schema");
    let tables = schema["definitions"].as_object().unwrap().values().chain([&schema]);
    for key in tables
        .filter_map(|table| table.get("properties").and_then(Value::as_object))
        .flat_map(|keys| keys.keys())
    {
        assert!(
            [format!("`{key}`"), format!("`[{key}")].iter().any(|spelling| reference.contains(spelling)),
            "{key}"
        );
    }
}
