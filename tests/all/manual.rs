//! The examples that ship with the project, and the manual's account of the program.

use rackwise::{Scenario, Simulation};
use serde_json::Value;

use crate::harness::*;

#[test]
fn every_example_scenario_asks_a_question_and_rejects_no_job() {
    for entry in std::fs::read_dir(project("scenarios")).unwrap() {
        let path = entry.unwrap().path();
        assert!(std::fs::read_to_string(&path).unwrap().lines().next().unwrap().ends_with('?'), "{path:?}");
        let summary = Simulation::new(&Scenario::load(&path).unwrap()).unwrap().run().unwrap();
        let has_work =
            summary.jobs.finished > 0 || summary.training.is_some() || !summary.services.is_empty();
        assert!(has_work && summary.jobs.rejected == 0, "{path:?}");
    }
}

#[test]
fn init_writes_every_example_as_one_file_that_gives_the_same_figures() {
    for entry in std::fs::read_dir(project("scenarios")).unwrap() {
        let (path, folder) = (entry.unwrap().path(), Folder::new());
        folder.output(&format!("init --example {} own.toml", path.file_stem().unwrap().display()));
        let figures = |path: &std::path::Path| {
            let scenario = Scenario::load(path).and_then(|it| it.set("until", "8d")).unwrap();
            let summary = serde_json::to_value(Simulation::new(&scenario).unwrap().run().unwrap()).unwrap();
            ["jobs", "wait", "gpu_hours", "services", "cost"].map(|key| summary[key].clone())
        };
        assert_eq!(figures(&folder.path("own.toml")), figures(&path), "{path:?}");
    }
}

#[test]
fn the_readme_shows_what_the_built_in_scenario_prints() {
    let readme = std::fs::read_to_string(project("README.md")).unwrap();
    assert_has(&readme, &Folder::new().output("run").split("\n\n").take(2).collect::<Vec<_>>());
}

#[test]
fn the_reference_names_every_key_of_the_schema() {
    let reference = ["docs/scenarios.md", "docs/slurm.md", "docs/kubernetes.md"]
        .map(|page| std::fs::read_to_string(project(page)).unwrap())
        .concat();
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

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let pages = std::fs::read_dir(project("docs")).unwrap().map(|entry| entry.unwrap().path());
    for page in pages.filter(|page| page.extension().unwrap() == "md").chain([project("README.md")]) {
        let text = std::fs::read_to_string(&page).unwrap();
        let links = text.split("](").skip(1).map(|rest| rest.split_once(')').unwrap().0);
        for link in links.filter(|link| !link.starts_with("https:")) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.clone() } else { page.parent().unwrap().join(file) };
            let is_heading = |line: &str| {
                let words = line.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
                line.starts_with('#')
                    && words.replace(|c: char| !c.is_alphanumeric() && !"-_".contains(c), "") == anchor
            };
            let is_there =
                anchor.is_empty() || std::fs::read_to_string(&target).unwrap().lines().any(is_heading);
            assert!(target.exists() && is_there, "{link} in {page:?}");
        }
    }
}

#[test]
fn the_tables_that_init_leaves_in_comments_work() {
    let text = Folder::new().output("init");
    let (start, end) = (text.find("# [power.hall]").unwrap(), text.find("[checks]").unwrap());
    let text = format!("{}{}", &text[..start], format!("\n{}", &text[start..end]).replace("\n# ", "\n"));
    let summary = Folder::new().with("s.toml", text).json("run s.toml --set until=20d");
    assert!(summary["uptime"].as_f64().unwrap() < 1.0 && summary["domains"]["hall"].is_object());
    assert_has(&summary["assumptions"].to_string(), &["no checkpoint for jobs with no profile"]);
    let nameless = Folder::new().with("s.toml", nodes(1, 8) + "[power]\nlimit = \"5kW\"");
    assert_has(&nameless.refusal("run s.toml"), &["as in [power.main]"]);
}
