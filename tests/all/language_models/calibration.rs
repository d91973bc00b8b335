//! Calibration, on measurements of a made-up server that is far from its data sheet.

use serde_json::Value;

use super::engine::{self, Limits, SMALL, file, random_requests};
use crate::harness::*;

/// A server whose steps have another form than the simulator's.
fn real_step_time(decodes: f64, context: f64, prefill: f64, _: f64) -> f64 {
    0.012 + 4e-5 * decodes + 6e-7 * context + 1.1e-4 * prefill
}

fn means(times: &[[f64; 2]]) -> [f64; 2] {
    [0, 1].map(|kind| times.iter().map(|it| it[kind]).sum::<f64>() / times.len() as f64)
}

fn means_of(summary: &Value) -> [f64; 2] {
    ["ttft", "latency"].map(|key| summary["services"]["s"][key]["mean"].as_f64().unwrap())
}

/// A scenario whose GPU has only its power and memory, with the first 100 of 300 requests measured. Also their true times.
fn measured(rate: f64, limits: &Limits) -> (Folder, Vec<[f64; 2]>) {
    let requests = random_requests(7, 300, rate);
    let (times, _) = engine::play(&requests, limits, real_step_time);
    let hardware = SMALL.replace(", tflops.bf16 = 20, memory_bandwidth = '100GB/s'", "");
    let keys = format!("replicas = 1, max_batch = {}, max_batch_tokens = {}", limits.batch, limits.tokens);
    let scenario = format!(
        "{hardware}services.s = {{ model = 'm', {keys}, requests = 'r.csv', calibration = 'm.csv' }}"
    );
    let folder = Folder::new().with("s.toml", scenario).with("r.csv", file(&requests, &[]));
    (folder.with("m.csv", file(&requests, &times[..100])), times)
}

#[test]
fn a_fit_to_the_first_requests_predicts_the_rest() {
    // The load is light, then bound by the batch, and then by a cache of which the scenario does not tell.
    for (rate, batch, cache) in [(2.0, 64, 1_000_000), (12.0, 24, 1_000_000), (8.0, 64, 9000)] {
        let (folder, times) = measured(rate, &Limits { batch, tokens: 512, cache });
        let summary = folder.json("run s.toml");
        assert_near(means_of(&summary)[0], means(&times)[0], 0.1);
        assert_near(means_of(&summary)[1], means(&times)[1], 0.05);
        let calibration = &summary["services"]["s"]["calibration"];
        assert!(
            calibration["measured"] == 100 && calibration["latency_error"].as_f64().unwrap().abs() < 0.03
        );
    }
}

#[test]
fn a_what_if_leaves_the_calibration_with_the_server_that_was_measured() {
    let (folder, _) = measured(12.0, &Limits { batch: 48, tokens: 512, cache: 1_000_000 });
    let smaller = Limits { batch: 16, tokens: 512, cache: 1_000_000 };
    let (times, _) = engine::play(&random_requests(7, 300, 12.0), &smaller, real_step_time);
    let [before, after] =
        ["", " --set services.s.max_batch=16"].map(|set| folder.json(&format!("run s.toml{set}")));
    assert_eq!(before["services"]["s"]["calibration"], after["services"]["s"]["calibration"]);
    assert_near(means_of(&after)[1], means(&times)[1], 0.1);
}

#[test]
fn a_calibration_that_cannot_serve_says_why() {
    let (folder, _) = measured(12.0, &Limits { batch: 24, tokens: 512, cache: 1_000_000 });
    assert_has(&folder.refusal("run s.toml --set services.s.calibration=r.csv"), &["0 rows with both"]);
    let folder = folder.with("other.toml", "extends = 's.toml'\nnodes.n.gpu = 'H100'");
    for other_gpu in ["run s.toml --set nodes.n.gpu=H100", "run other.toml"] {
        assert_has(&folder.refusal(other_gpu), &["a calibration on G carries over to H100 only if"]);
    }
    let wrong = folder.json("run s.toml --set services.s.calibrated_with.max_batch=1");
    assert_has(&wrong["warning_codes"].to_string(), &["poor_replay"]);
}
