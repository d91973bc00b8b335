//! Bad scenarios and flags: exit status 2, with the place, the cause and the fix.

use crate::harness::*;

#[test]
fn a_mistake_is_shown_on_its_line() {
    let mistakes: &[(&str, &[&str])] = &[
        ("scheduler.backfil = \"none\"", &["no key \"backfil\"", "did you mean \"backfill\""]),
        ("scheduler.order = \"lifo\"", &["no value \"lifo\""]),
        ("scheduler.placement = \"pak\"", &["did you mean \"pack\""]),
        ("scheduler.depth = 0", &["at least 1"]),
        ("until = 7d", &["not valid TOML", "in quotes"]),
        ("until = \"soon\"", &["not a length of time"]),
        ("scheduler.until = 5", &["top of the file"]),
        ("[[jobs]]", &["single brackets"]),
        ("generate.g.daily = { peak = 14, swing = 1 }", &["not a time of day"]),
        ("until = 0", &["would end at 0"]),
        ("format = 2", &["newer rackwise"]),
        ("extends = \"s.toml\"", &["cycle"]),
        ("extends = \"missing.toml\"", &["missing.toml"]),
        ("network.leaf.size = 3", &["do not nest", "rack", "leaf"]),
        ("site.s.domains = { a = \"n[1-2]\", b = \"n2\" }", &["\"n2\" is in both a and b"]),
        ("nodes.m = { names = \"n1\", gpus = 0 }", &["two nodes are called \"n1\""]),
        ("nodes.m = { count = 1, gpus = 0, memory = 512 }", &["with a unit"]),
        ("jobs.a = { gpus = 1 }", &["no duration"]),
        ("jobs.a = { duration = -5 }", &["jobs.a.duration", "negative"]),
        ("jobs.a = { duration = 1, within = \"row\" }", &["\"row\"", "the levels are node and rack"]),
        ("jobs.a = { duration = 1, on = \"n9\" }", &["\"n9\""]),
        ("jobs.a = { duration = 1, nodes = 4 }", &["1 GPU cannot be spread over 4 nodes"]),
        ("jobs.a = { duration = 1, gpus = 24, segment = 2 }", &["segments of 2 do not divide the 3 nodes"]),
        ("jobs.a = { duration = 1, segment_within = \"rack\" }", &["without segment"]),
        ("generate.g = { rate = \"1/h\", duration = 1 }", &["never stop"]),
        ("amend.a = { where = \"gpus\" }", &["not a condition"]),
        ("amend.a = { within = \"row\" }", &["\"row\""]),
        ("tenants = { a.parent = \"b\", b.parent = \"a\" }", &["cycle: a → b → a"]),
        ("tenants = { lab = {}, a.parent = \"lob\" }", &["did you mean \"lab\""]),
        ("tenants.a.borrow = 4", &["has none"]),
        ("reservations.r = { tenant = \"x\", nodes = \"n1\" }", &["no tenant is declared as \"x\""]),
        ("jobs.a = { duration = 1, mig = \"3g.40gb\" }", &["no node has the MIG profile", "sharing"]),
        ("jobs.a = { duration = 1, gpus = 1.5 }", &["neither a whole number"]),
        ("jobs.a = { duration = 1, gpus = 3, gpus_per_task = 2 }", &["cannot be split into tasks of 2"]),
        ("jobs.a = { duration = 1, span = \"rack\" }", &["leaf:2"]),
        ("jobs.a = { duration = 1, partition = \"p\" }", &["no partition is called"]),
        ("nodes.m = { count = 1, gpu = \"T4\", gpus = 1, sharing = \"time-slice\" }", &["replicas = 4"]),
        ("scheduler.options.x = 1", &["has no options"]),
        ("scheduler = { placement = \"fgd\", options.coverge = 1 }", &["did you mean \"coverage\""]),
        (
            "scheduler = { placement = \"slurm-block\", options.block_sizes = [2, 4] }",
            &["no network level groups 2", "size = 4"],
        ),
        ("shapes.s = { duration = 1 }", &["no bearing"]),
        ("workload.columns = { duration = \"d\" }", &["none is given"]),
    ];
    for (line, parts) in mistakes {
        let message = Folder::new()
            .with("s.toml", format!("{}network.rack.size = 2\n{line}\n", nodes(6, 8)))
            .refusal("run s.toml");
        assert_has(&message, parts);
        assert_has(&message, &["s.toml:3:", line]);
    }
}

#[test]
fn input_past_a_limit_is_refused_before_it_is_built() {
    let folder = Folder::new()
        .with("s.toml", nodes(2, 8) + "generate.g = { rate = \"1/s\", count = 1, duration = 1 }");
    let levels: String = (0..17).map(|level| format!(" --set network.l{level}x.size=1")).collect();
    let cases = [
        ("nodes.n.count=1000001", "1,000,000 nodes"),
        ("nodes.n.names=gb[1-999999999999]", "1,000,000 nodes"),
        ("nodes.n.gpus=5000", "1,024 GPUs in a node"),
        ("generate.g.count=100000001", "100,000,000 jobs"),
        (
            "generate.g.count=60000000 --set generate.h={rate=\"1/s\",count=60000000,duration=1}",
            "100,000,000 jobs",
        ),
        ("until=1001y", "1,000 years"),
        ("jobs.a={gpus=16,duration=\"600y\"} --set jobs.b={gpus=16,duration=\"600y\"}", "1,000 years"),
        (&format!("seed=1{levels}"), "16 network levels"),
    ];
    for (assignment, limit) in cases {
        assert_has(&folder.refusal(&format!("run s.toml --set {assignment}")), &["past the limit", limit]);
    }
    let chain = (0..40).fold(Folder::new(), |folder, n| {
        folder.with(&format!("{n}.toml"), format!("extends = \"{}.toml\"", n + 1))
    });
    assert_has(&chain.refusal("run 0.toml"), &["32 files in a chain of extends"]);
}

#[test]
fn a_bad_flag_is_named() {
    let folder = Folder::new().with("s.toml", nodes(2, 8) + "until = \"1h\"").with("file", "");
    assert_has(&folder.refusal("run nowhere.toml"), &["nowhere.toml"]);
    assert_has(&folder.refusal("run s.toml --set seed"), &["has no value"]);
    assert_has(&folder.refusal("validate s.toml --policy tetris"), &["--policy tetris", "pack, first-fit"]);
    assert_has(&folder.refusal("run s.toml --out file/results"), &["cannot write", "results"]);
    assert_has(&folder.refusal("capacity s.toml --at 2h"), &["the run ends at 1h"]);
    assert_has(&folder.refusal("capacity s.toml --gpus -1"), &["gpus", "negative"]);
}

#[test]
fn a_message_cannot_drive_the_terminal() {
    let message = Folder::new()
        .with("s.toml", nodes(1, 1) + "jobs.a = { duration = \"\\u001b[2J\" }")
        .refusal("run s.toml");
    assert!(message.contains("not a length of time") && !message.contains('\u{1b}'));
}
