//! The rest of rackwise under Slurm: the ledger, services, contracts, failover and warnings.

use serde_json::Value;

use super::*;

/// A day of a site at which everything happens.
const BUSY: &str = "until = '1d'\nnetwork.rack.size = 4\npower.pdu = { size = 4, limit = '38kW' }\nscheduler.power = 'admit'
    failures.nodes = { mtbf = '2d', repair = '1h' }
    events.m = { kind = 'maintenance', target = 'rack2', at = '12h', for = '1h', notice = '3h' }
    profiles.held = { on_failure = 'replace', checkpoint = { every = '20m', takes = '1m' }, restart = '2m' }
    tenants.lab = {}\ncontracts.gold = { tenant = 'lab', window = '1h' }
    services.chat = { gpus = 4, throughput = '20/s', replicas = { min = 1, max = 4 }, latency = { quantile = 0.99, below = '1s' }, \
        demand = [{ for = '3h', rate = '10/s' }, { for = '3h', rate = '50/s' }] }
    generate.big = { rate = '1/h', gpus = 16, tenant = 'lab', user = 'a', profile = 'held', duration = { exponential = '2h' } }
    generate.grow = { rate = '1/h', gpus = 4, user = 'b', grow_after = '10m', grow_by = 4, duration = '1h' }
    generate.top = { rate = '3/h', gpus = { 1 = 2, 8 = 1 }, user = 'c', qos = 'high', duration = { exponential = '1h' } }
    slurm.PreemptType = 'preempt/qos'\nslurm.PreemptMode = 'REQUEUE'\nslurm.PriorityWeightFairshare = 1000
    slurm.qos = { high.Preempt = 'normal', normal = { GraceTime = '00:02:00', MaxTRESPerUser = 'node=5,gres/gpu=32' } }
    slurm.accounts.lab.GrpTRESRunMins = 'gres/gpu=20000'\n";

fn total(value: &Value) -> f64 {
    value.as_object().map_or_else(|| value.as_f64().unwrap(), |parts| parts.values().map(total).sum())
}

#[test]
fn the_ledger_adds_up_with_failures_spares_growth_services_and_preemption() {
    for seed in 1..=8 {
        let summary = summary(&record(&site(8, &format!("seed = {seed}\n{BUSY}"), &[])));
        let installed = total(&summary["gpu_hours"]["installed"]);
        assert_near(installed, 64.0 * 24.0, 1e-9);
        assert_near(total(&summary["gpu_hours"]) - installed, installed, 1e-6);
        assert!(total(&summary["evictions"]) > 0.0 && total(&summary["jobs"]["finished"]) > 30.0);
        assert!(
            total(&summary["services"]["chat"]["attainment"]) > 0.0
                && summary["contracts"]["gold"].is_object()
        );
    }
}

#[test]
fn every_study_answers_at_a_busy_site() {
    let folder = Folder::new().with("s.toml", site(8, BUSY, &[]));
    for command in [
        "failover s.toml --at 6h --each rack --hold 2h",
        "capacity s.toml --at 6h --gpus 8",
        "explain s.toml --job big-3",
    ] {
        folder.json(command);
    }
}

#[test]
fn a_failover_is_played_on_under_slurm() {
    let folder = Folder::new().with("s.toml", site(2, "", &["duration = '5h'"]));
    assert_has(
        &folder.output("failover s.toml --at 1h --lose n1 --hold 1h"),
        &["could restart on n2", "work goes on with 8"],
    );
}

#[test]
fn every_answer_repeats_what_is_not_simulated() {
    let folder =
        Folder::new().with("s.toml", site(2, "not_simulated.Licenses = 'Jobs wait for them.'", &[""]));
    for command in ["run s.toml", "capacity s.toml --gpus 8", "failover s.toml --at 10m --lose n1"] {
        assert_has(&folder.run(command).stderr, &["Licenses", "Jobs wait for them."]);
        assert_has(&folder.json(command)["warnings"].to_string(), &["Licenses"]);
    }
}
