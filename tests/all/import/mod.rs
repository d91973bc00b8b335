//! `rackwise import`, from small files of the forms that operators have.

mod accounting;
mod dates;
mod folders;
mod kubernetes;
mod queue;
mod slurm;
mod topology;

use toml::{Table, Value};

use crate::harness::*;

struct Imported {
    /// The folder has the imported scenario as `s.toml`.
    folder: Folder,
    text: String,
    scenario: Value,
    warnings: String,
}

fn with_files(files: &[&str]) -> (Folder, String) {
    let folder = (0..)
        .zip(files)
        .fold(Folder::new(), |folder, (number, text)| folder.with(&format!("f{number}"), text));
    (folder, (0..files.len()).fold("import".to_owned(), |command, number| format!("{command} f{number}")))
}

#[track_caller]
fn import_in(folder: Folder, command: &str) -> Imported {
    let Outcome { status, stdout, stderr } = folder.run(command);
    assert_eq!(status, Some(0), "{stderr}");
    let folder = folder.with("s.toml", &stdout);
    folder.output("run s.toml");
    Imported { folder, scenario: stdout.parse::<Table>().unwrap().into(), text: stdout, warnings: stderr }
}

#[track_caller]
fn import(files: &[&str]) -> Imported {
    let (folder, command) = with_files(files);
    import_in(folder, &command)
}

#[track_caller]
fn refusal(files: &[&str]) -> String {
    let (folder, command) = with_files(files);
    folder.refusal(&command)
}

impl Imported {
    /// Each top-level key of `expected` must be just so in the scenario.
    #[track_caller]
    fn assert_is(&self, expected: &str) {
        for (key, value) in expected.parse::<Table>().unwrap() {
            assert_eq!(self.scenario.get(&key), Some(&value), "{key} in\n{}", self.text);
        }
    }

    /// The names in `[not_simulated]`.
    fn not_simulated(&self) -> Vec<&str> {
        let table = self.scenario.get("not_simulated").and_then(Value::as_table);
        table.into_iter().flat_map(Table::keys).map(String::as_str).collect()
    }

    fn totals(&self) -> [u64; 2] {
        let inventory = self.folder.json("validate s.toml");
        ["nodes", "gpus"].map(|key| inventory[key].as_u64().unwrap())
    }

    /// At time 0: in service, free, and usable by such a request.
    fn capacity(&self, request: &str) -> [f64; 3] {
        let capacity = self.folder.json(&format!("capacity s.toml --at 0 {request}"));
        ["in_service", "free", "usable"].map(|key| capacity["funnel"][key].as_f64().unwrap())
    }
}

#[test]
fn the_node_lists_of_public_traces_are_grouped() {
    let openb = "sn,cpu_milli,memory_mib,gpu,model\nn-10,64000,1024,2,P100\nn-2,32000,1024,0,\nn-9,64000,1024,2,P100\n";
    let expected = r#"
        nodes.cpu = { names = "n-2", gpus = 0, cpus = 32, memory = "1GiB" }
        nodes.p100 = { names = "n-[9-10]", gpu = "P100", gpus = 2, cpus = 64, memory = "1GiB", sharing = "fraction" }
    "#;
    import(&[openb]).assert_is(expected);
    import(&[&format!(
        "\u{feff}Nodes\r\n\r\n{}",
        openb.replace(',', ";").replace("sn;", "SN;").replace('\n', "\r\n")
    )])
    .assert_is(expected);
    assert_eq!(
        import(&["gpu_model,gpu_capacity_num,cpu_num,node_name\nA10,1,128,0\nH800,8,192,1\nA10,1,128,2\n"])
            .totals(),
        [3, 10]
    );
    let philly =
        import(&["machineId, number of GPUs, single GPU mem\nm0,2, 12GB\nm1,8, 24GB\nm1,8, 24GB\nm2,,\n"]);
    assert_eq!(philly.capacity("--gpus 1 --gpu-memory 20GB"), [10.0, 10.0, 8.0]);
    assert_has(&philly.warnings, &["(m1) listed twice", "1 with no name or no GPU count (line 5)"]);
}

#[test]
fn a_trace_among_the_files_becomes_the_workload() {
    let imported =
        import(&["JobID|Submit|Start|End|AllocTRES\n1|100|160|200|gres/gpu=2\n", "NodeName=n1 Gres=gpu:2"]);
    assert_eq!(imported.folder.json("run s.toml")["replay"]["recorded"]["mean"], 60.0);
}

#[test]
fn a_file_that_gives_no_cluster_gets_a_message_that_says_what_is_missing() {
    let cases = [
        ("", "empty"),
        ("Dear all,\nthe cluster is down.", "no file that can be imported"),
        ("NAME   STATUS   ROLES   AGE   VERSION\nn1     Ready    <none>  3d    v1.31", "-o json"),
        ("{\"nodes\": [{\"name\": \"n1\"}]}", "without --json"),
        ("{\"meta\": {}, \"jobs\": []}", "sacct -aXDP"),
        ("ClusterName=x", "name no nodes"),
        ("NodeName=n[1-9999999999]", "limit of 1,000,000 nodes"),
    ];
    cases.into_iter().for_each(|(text, cause)| assert_has(&refusal(&[text]), &[cause]));
}

#[test]
fn too_many_names_are_refused_at_the_line_that_passes_the_limit() {
    let partitions = (0..30).map(|n| format!("PartitionName=p{n} Nodes=n[1-999999]\n"));
    let text = format!("NodeName=n[1-999999] Gres=gpu:8\n{}", partitions.collect::<String>());
    assert_has(&refusal(&[&text]), &["limit of 20,000,000 names", ":21"]);
    let text = "NodeName=a[1-600000] Gres=gpu:8\nNodeName=b[1-600000] Gres=gpu:8";
    assert_has(&refusal(&[text]), &["limit of 1,000,000 nodes", ":2"]);
}

#[test]
fn an_operators_text_stays_text() {
    let imported =
        import(&["NodeName=n1 Gres=gpu:a\"b:1 Features=x\u{1b}y,'z\nOdd\u{1b}Key=1\nStoragePass=secret\n"]);
    assert!(!imported.text.contains('\u{1b}') && !imported.text.contains("secret"));
    assert_eq!(imported.totals(), [1, 1]);
}

#[test]
fn a_name_with_a_quote_and_a_backslash_stays_one_key() {
    let imported = import(&["BlockName=b'\\1 Nodes=n[1-2]\nBlockName=b2 Nodes=n[3-5]\n"]);
    assert!(imported.scenario["network"]["block"]["domains"].get("b'\\1").is_some(), "{}", imported.text);
}
