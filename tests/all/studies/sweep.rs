use super::*;

const SWEEP: &str = "sweep s.toml --vary nodes.n.count=7..9 --vary policy=pack,random --seeds 2";
const JOURNAL: &str = "out/runs/shard-1-of-1.jsonl";

#[test]
fn each_row_is_the_run_that_its_settings_give() {
    let folder = Folder::new().with("s.toml", busy());
    folder.output(&format!("{SWEEP} --seed 5 --out out"));
    let rows = folder.rows("out/results.csv");
    let settings = Vec::from_iter(
        rows.iter().map(|row| ["nodes.n.count", "policy", "seed"].map(|key| &*row[key]).join(" ")),
    );
    assert_eq!(
        (settings.len(), &settings[..5].join(", ")[..]),
        (12, "7 pack 5, 7 pack 6, 7 random 5, 7 random 6, 8 pack 5")
    );
    let alone = folder.json("run s.toml --set nodes.n.count=9 --policy random --seed 6");
    assert_eq!(
        (rows[11]["wait.p95"].parse().ok(), &*rows[11]["digest"]),
        (alone["wait"]["p95"].as_f64(), alone["digest"].as_str().unwrap())
    );
}

#[test]
fn threads_and_shards_that_run_at_once_give_the_same_bytes() {
    let folder = Folder::new().with("s.toml", busy());
    let start = |more: &str, threads| {
        folder
            .command(&format!("{SWEEP} {more}"))
            .env("RAYON_NUM_THREADS", threads)
            .stdout(std::process::Stdio::null())
            .stderr(std::process::Stdio::null())
            .spawn()
            .unwrap()
    };
    let shards = (1..=5).map(|shard| start(&format!("--shard {shard}/5 --out shards"), "2"));
    let sweeps = Vec::from_iter(shards.chain([start("--out one", "1"), start("--out many", "7")]));
    sweeps.into_iter().for_each(|mut sweep| assert!(sweep.wait().unwrap().success()));
    assert_eq!(
        [folder.read("shards/results.csv"), folder.read("many/results.csv")],
        [0; 2].map(|_| folder.read("one/results.csv"))
    );
    assert_has(&folder.refusal(&format!("{SWEEP} --shard 0/5 --out x")), &["count from 1"]);
}

#[test]
fn a_sweep_that_was_cut_off_in_mid_line_does_only_the_rest() {
    let folder = Folder::new().with("s.toml", busy());
    folder.output(&format!("{SWEEP} --out out"));
    let (table, journal) = (folder.read("out/results.csv"), folder.read(JOURNAL));
    let folder = folder.with(JOURNAL, &journal[..journal.match_indices('\n').nth(4).unwrap().0 + 100]);
    assert_eq!([0; 2].map(|_| folder.json(&format!("{SWEEP} --out out"))["ran"].take()), [7, 0]);
    assert_eq!(folder.read("out/results.csv"), table);
    assert_eq!(folder.json(&format!("{} --out out", SWEEP.replace("seeds 2", "seeds 3")))["ran"], 6);
}

#[test]
fn a_sweep_is_not_resumed_over_other_inputs() {
    let folder = Folder::new()
        .with("t.csv", "duration\n5\n")
        .with("s.toml", nodes(1, 8) + "workload.trace = \"t.csv\"");
    folder.output(&format!("{SWEEP} --out out"));
    let table = folder.read("out/results.csv");
    assert_has(&folder.refusal(&format!("{SWEEP} --out out --set scheduler.order=sjf")), &["has changed"]);
    assert_has(&folder.refusal("sweep s.toml --vary nodes.n.count=7 --out out"), &["another sweep"]);
    let folder = folder.with("s.toml", "# Moved and commented.\nworkload.trace = \"u.csv\"\nnodes.n = { gpus = 8, gpu = \"H100\", count = 1 }").with("u.csv", "duration\n5\n");
    assert_eq!(folder.json(&format!("{SWEEP} --out out"))["ran"], 0);
    let folder = folder.with("u.csv", "duration\n6\n");
    assert_has(&folder.refusal(&format!("{SWEEP} --out out")), &["has changed"]);
    assert_eq!(folder.read("out/results.csv"), table);
}

#[test]
fn a_failed_run_is_recorded_and_sinks_no_other() {
    let folder = Folder::new().with("s.toml", scattered());
    let sweep = "sweep s.toml --vary jobs.a.priority=-1,=evil(),2 --out out";
    assert_eq!(
        ["", "", "--retry"].map(|more| folder.json(&format!("{sweep} {more}"))["ran"].take()),
        [3, 0, 1]
    );
    let rows = folder.rows("out/results.csv");
    let rows = Vec::from_iter(
        rows.iter()
            .map(|row| (&*row["jobs.a.priority"], &*row["jobs.finished"], row["error"].contains("evil"))),
    );
    assert_eq!(rows, [("-1", "3", false), ("'=evil()", "", true), ("2", "3", false)]);
    assert_has(
        &folder.refusal("sweep s.toml --vary nodes.n.cuont=1,2 --out typo"),
        &["all 2 runs failed", "did you mean \"count\""],
    );
    folder.output("sweep s.toml --vary nodes.n.count=1,2 --out typo");
    assert_has(
        &folder.refusal("sweep s.toml --vary a=1..2000 --vary b=1..2000 --out x"),
        &["limit of 1,000,000 runs", "4,000,000"],
    );
}

#[test]
fn a_bundle_runs_as_its_scenario_does() {
    let folder = Folder::new()
        .with("a/base.toml", busy() + "workload.trace = \"t.csv\"\nfailures.f.trace = \"../t.csv\"")
        .with("a/t.csv", "duration,gpus\n5000,8\n")
        .with("t.csv", "node,start,end\nn1,10,900\n")
        .with("s.toml", "extends = \"a/base.toml\"\nnodes.m = { count = 1, gpu = \"A100\", gpus = 4 }");
    let digest = folder.json("run s.toml")["digest"].take();
    folder.output("bundle s.toml --out b");
    std::fs::remove_dir_all(folder.path("a")).and(std::fs::remove_file(folder.path("t.csv"))).unwrap();
    assert_eq!(folder.json("run b/scenario.toml")["digest"], digest);
}
