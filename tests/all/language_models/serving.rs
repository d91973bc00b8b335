//! Services with a model, from the data sheet.

use rackwise::{ServiceFigures, TokenFigures};

use super::engine::{self, Limits, Request, SMALL, file, random_requests, step_time};
use crate::harness::*;

/// Each request's TTFT and latency, for a service with these keys. `rest` are further lines of the scenario.
fn served(requests: &[Request], keys: &str, rest: &str) -> Vec<[f64; 2]> {
    let scenario = format!("{SMALL}services.s = {{ model = 'm', requests = 'r.csv', {keys} }}\n{rest}");
    let folder = Folder::new().with("s.toml", scenario).with("r.csv", file(requests, &[]));
    folder.output("run s.toml --out out");
    let rows = folder.rows("out/served.csv").into_iter();
    rows.map(|row| ["ttft", "latency"].map(|key| row[key].parse().unwrap_or(f64::INFINITY))).collect()
}

fn service(keys: &str, rest: &str) -> (ServiceFigures, TokenFigures) {
    let scenario = format!("{SMALL}services.s = {{ model = 'm', {keys} }}\n{rest}");
    let figures = simulation(&scenario).run().unwrap().services.remove(0);
    (figures.clone(), figures.tokens.unwrap())
}

fn assert_times(actual: &[[f64; 2]], expected: &[[f64; 2]]) {
    assert_eq!(actual.len(), expected.len());
    for (index, (actual, expected)) in actual.iter().zip(expected).enumerate() {
        assert!(
            (0..2).all(|it| (actual[it] - expected[it]).abs() < 2e-6),
            "{index}: {actual:?} {expected:?}"
        );
    }
}

const ROOMY: Limits = Limits { batch: 256, tokens: 8192, cache: 1_000_000 };
const LENGTHS: &str = "input_tokens = { median = 400, p95 = 1500 }, output_tokens = { exponential = 60 }";

#[test]
fn a_replica_plays_as_an_engine_that_goes_token_by_token() {
    let mut preemptions = 0;
    for seed in 0..24 {
        let limits = Limits {
            batch: [1, 4, 64][seed % 3],
            tokens: [64, 8192][seed / 3 % 2],
            cache: [1200, 3000, 1_000_000, 6000][seed / 6],
        };
        let requests = random_requests(seed as u64, 150, [2.0, 10.0, 200.0, 25.0, 6.0][seed % 5]);
        let Limits { batch, tokens, cache } = limits;
        let keys =
            format!("replicas = 1, max_batch = {batch}, max_batch_tokens = {tokens}, kv_cache = {cache}");
        let (expected, own) = engine::play(&requests, &limits, step_time);
        assert_times(&served(&requests, &keys, ""), &expected);
        preemptions += own;
    }
    assert!(preemptions > 100);
}

#[test]
fn replicas_take_requests_in_turn() {
    let requests = random_requests(1, 200, 20.0);
    let times = served(&requests, "replicas = 2", "");
    for first in 0..2 {
        let own = Vec::from_iter(requests.iter().copied().skip(first).step_by(2));
        let actual = Vec::from_iter(times.iter().copied().skip(first).step_by(2));
        assert_times(&actual, &engine::play(&own, &ROOMY, step_time).0);
    }
}

#[test]
fn with_a_pool_for_prefill_a_prompt_does_not_hold_up_decoding() {
    let requests =
        [Request { time: 0.0, input: 100, output: 101 }, Request { time: 0.1, input: 8000, output: 1 }];
    let times = served(&requests, "replicas = 1, prefill.replicas = 1", "");
    // The cache crosses 100 Gb/s, of which 80% is reached.
    let ttft = step_time(0.0, 0.0, 100.0, 5000.0) + 100.0 * 8192.0 / 10e9;
    let decoding: f64 = (100..200).map(|context| step_time(1.0, context.into(), 0.0, 0.0)).sum();
    assert_times(&times[..1], &[[ttft, ttft + decoding]]);
    assert!(served(&requests, "replicas = 1", "")[0][1] > ttft + decoding + 0.2);
}

#[test]
fn the_requests_of_an_evicted_replica_go_on_once_it_has_loaded_its_model() {
    let requests =
        [Request { time: 0.0, input: 100, output: 1000 }, Request { time: 2.0, input: 100, output: 1 }];
    let rest = "until = 100\nevents.x = { kind = 'outage', target = 'n', at = 1, for = 9 }";
    let [[ttft, latency], [waited, _]] = served(&requests, "replicas = 1", rest)[..] else { panic!() };
    let alone = engine::play(&requests[..1], &ROOMY, step_time).0[0];
    // The weights take 0.37 GB, and so a second to load. Computing the context again takes under 0.1 s.
    assert_near(ttft, alone[0], 1e-3);
    assert!(
        (0.0..0.1).contains(&(latency - alone[1] - 10.0)) && (9.0..9.1).contains(&waited),
        "{latency} {waited}"
    );
    assert_eq!(served(&requests, "replicas = 1, timeout = 5", rest)[1], [f64::INFINITY; 2]);
}

#[test]
fn a_power_limit_lengthens_every_step() {
    // The GPU gets 100 W of the 200 W above idle that it wants, and its speed is in proportion.
    let rest = "until = 100\npower.p = { size = 1, limit = '200W' }\nprofiles.p.sensitivity = 1";
    let requests = random_requests(2, 50, 5.0);
    let slow = |decodes, context, prefill, pairs| 2.0 * step_time(decodes, context, prefill, pairs);
    let (actual, expected) =
        (served(&requests, "replicas = 1, profile = 'p'", rest), engine::play(&requests, &ROOMY, slow).0);
    actual.iter().zip(expected).for_each(|(actual, expected)| assert_near(actual[1], expected[1], 1e-3));
}

#[test]
fn curves_give_the_latencies_of_played_requests() {
    let cases = [(1, 15, ""), (1, 40, ""), (3, 120, ""), (2, 110, ", prefill.replicas = 2")];
    for (replicas, rate, prefill) in cases {
        let [curves, played] = ["curves", "requests"].map(|method| {
            let keys = format!(
                "replicas = {replicas}, demand = '{rate}/s', method = '{method}', {LENGTHS}{prefill}"
            );
            service(&keys, &format!("until = {}", 100_000 / rate)).1
        });
        assert_eq!([curves.method, played.method], ["curves", "requests"]);
        assert_near(curves.tokens_per_second, played.tokens_per_second, 0.02);
        for (curves, played) in
            [(curves.ttft, played.ttft), (curves.tpot, played.tpot), (curves.latency, played.latency)]
        {
            assert_near(curves.unwrap().mean, played.unwrap().mean, 0.08);
            assert_near(curves.unwrap().p99, played.unwrap().p99, 0.2);
        }
    }
}

#[test]
fn curves_give_the_backlog_of_played_requests() {
    let demand = "demand = [{ for = 1000, rate = '10/s' }, { for = 500, rate = '150/s' }, { for = 4500, rate = '10/s' }]";
    let [(curves, of_curves), (played, of_played)] = ["curves", "requests"].map(|method| {
        let slo = "ttft = { quantile = 0.9, below = 2 }";
        service(&format!("replicas = 1, {demand}, {slo}, method = '{method}', {LENGTHS}"), "until = 6000")
    });
    // More requests are late than came during the overload.
    assert!(played.attainment < 0.95 * 55.0 / 130.0);
    assert_near(curves.attainment, played.attainment, 0.05);
    assert_near(of_curves.ttft.unwrap().mean, of_played.ttft.unwrap().mean, 0.1);
}

#[test]
fn a_service_wants_the_fewest_replicas_that_meet_its_slo() {
    let keys = |replicas: &str| {
        format!("demand = '200/s', tpot = {{ quantile = 0.9, below = '10ms' }}, {LENGTHS}{replicas}")
    };
    let rest = "until = 500\nnodes.more = { count = 60, gpu = 'G', gpus = 1 }";
    let (figures, tokens) = service(&keys(""), rest);
    let fewer = service(&keys(&format!(", replicas = {}", figures.peak_replicas - 2)), rest).1;
    assert!(tokens.method == "requests" && tokens.tpot.unwrap().p50 < 0.01);
    assert!(figures.attainment > 0.88 && fewer.tpot.unwrap().p95 > 0.01, "{figures:?}");
}

#[test]
fn a_million_tokens_cost_the_gpus_and_the_energy_of_their_time() {
    let rest = "until = '100d'\ncost = { energy_price = 0.2, pue = 1.5 }";
    let keys = "replicas = 2, demand = '5/s', input_tokens = 100, output_tokens = 50";
    let scenario = format!(
        "{}services.s = {{ model = 'm', {keys} }}\n{rest}",
        SMALL.replace("gpus = 1 }", "gpus = 1, price = 3, base_power = '80W' }")
    );
    let tokens = simulation(&scenario).run().unwrap().services.remove(0).tokens.unwrap();
    // An hour makes 0.9 million tokens. A replica draws 80 W, 100 W and 60% of 200 W.
    assert_near(tokens.tokens_per_second, 250.0, 1e-9);
    assert_near(tokens.kwh_per_million_tokens.unwrap(), 0.6 / 0.9, 1e-9);
    assert_near(tokens.cost_per_million_tokens.unwrap(), (6.0 + 0.6 * 1.5 * 0.2) / 0.9, 1e-9);
}

#[test]
fn a_file_of_requests_is_read_as_azure_and_spreadsheets_save_it() {
    let files = [
        "time,input_tokens,output_tokens\n0,374,44\n1.5,396,109\n",
        "TIMESTAMP,ContextTokens,GeneratedTokens\r\n2023-11-16 18:15:46.6800000,374,44\r\n2023-11-16 18:15:48.1800000,396,109",
        "\u{feff}Requests\n\nOutput Tokens;Time;Input Tokens\n109;1700000001,5;396\n\n44;1700000000;374\n",
    ];
    let scenario = format!("{SMALL}services.s = {{ model = 'm', requests = 'r.csv' }}");
    let folder = |file| Folder::new().with("in/s.toml", &scenario).with("in/r.csv", file);
    let [clean, others @ ..] = files.map(|file| folder(file).json("run in/s.toml")["services"].take());
    assert!(clean["s"]["requests"] == 2.0 && others.iter().all(|other| *other == clean));
    assert_has(
        &folder("time,input_tokens,output_tokens\n0,1,1\n1,many,1\n").refusal("run in/s.toml"),
        &["r.csv:3"],
    );
    assert_has(&folder("time,tokens\n0,1\n").refusal("run in/s.toml"), &["one column for input_tokens"]);
}

#[test]
fn a_service_that_cannot_run_is_refused() {
    let scenario = format!("until = 10\n{SMALL}services.s = {{ model = 'm', demand = '1/s', {LENGTHS} }}");
    let cases = [
        ("services.s.model=llama-3.1-70b", "leaves no room for a KV cache in the 16 GB"),
        ("services.s.kv_cache=500", "holds 500 tokens, and its longest request has"),
        ("services.s.gpus=3", "divide the model's 8 heads"),
        ("services.s.model=llama-3.1-7b", "did you mean"),
        ("nodes.n.gpu=Mystery", "Mystery has no tflops.bf16"),
        ("services.s.max_batch=5000", "limit of 4,096"),
        ("services.s.throughput=5/s", "only a service with a model"),
        ("services.s.demand=9000000/s --set services.s.method=requests", "50,000,000 requests"),
    ];
    let folder = Folder::new().with("s.toml", scenario);
    for (set, why) in cases {
        assert_has(&folder.refusal(&format!("run s.toml --set {set}")), &[why]);
    }
    assert_has(&folder.output("run s.toml").replace('\n', " "), &["come from the data sheet"]);
}

/// The figures of one service by curves, and by played requests.
fn both_ways(keys: &str, rest: &str) -> [(ServiceFigures, TokenFigures); 2] {
    ["curves", "requests"].map(|method| service(&format!("{keys}, method = '{method}', {LENGTHS}"), rest))
}

#[test]
fn a_gpu_model_that_no_replica_is_on_changes_nothing() {
    let keys = "replicas = 2, demand = '20/s'";
    let with_idle = both_ways(keys, "until = 1000\nnodes.z = { count = 1, gpu = 'T4', gpus = 8 }");
    for ((_, alone), (_, mixed)) in both_ways(keys, "until = 1000").into_iter().zip(with_idle) {
        assert_near(mixed.tpot.unwrap().mean, alone.tpot.unwrap().mean, 1e-3);
    }
}

#[test]
fn a_slow_replica_is_slow_for_its_own_share_of_the_requests() {
    let usual =
        service(&format!("replicas = 2, demand = '2/s', {LENGTHS}"), "until = 5000").1.tpot.unwrap().p50;
    let keys = format!(
        "replicas = 2, demand = '2/s', tpot = {{ quantile = 0.9, below = '{:.0}ms' }}",
        3000.0 * usual
    );
    let rest = "until = 5000\nevents.s = { kind = 'slow', target = 'n1', to = 0.2, at = 0, for = 9000 }";
    for (figures, _) in both_ways(&keys, rest) {
        assert_near(figures.attainment, 0.5, 0.04);
    }
}

#[test]
fn in_an_overload_curves_have_the_time_per_token_of_a_full_batch() {
    let [(_, curves), (_, played)] = both_ways("replicas = 1, demand = '100/s'", "until = 1000");
    assert_near(curves.tpot.unwrap().mean, played.tpot.unwrap().mean, 0.03);
}

#[test]
fn only_requests_that_would_wait_too_long_time_out() {
    // Each burst lasts 40 s, and has a replica 31 s after it began. So its first 11 s time out.
    let keys = "replicas = { min = 0, max = 1 }, timeout = 20, demand = [{ for = 600, rate = '0/s' }, { for = 40, rate = '5/s' }]";
    for (figures, _) in both_ways(keys, "until = 64_300") {
        assert_near(figures.unanswered / figures.requests, 11.0 / 40.0, 0.05);
        assert_near(figures.attainment, 29.0 / 40.0, 0.03);
    }
}

#[test]
fn without_an_slo_a_service_is_degraded_until_it_has_caught_up() {
    let rest = "until = 6000\nevents.x = { kind = 'outage', target = 'n', at = 1000, for = 1000 }";
    let [(curves, _), (played, _)] = both_ways("replicas = 1, demand = '25/s'", rest);
    assert!(played.states.degraded > 0.1);
    assert_near(curves.states.degraded, played.states.degraded, 0.1);
}

#[test]
fn a_file_of_requests_is_answered_even_from_no_replicas() {
    let requests = [Request { time: 100.0, input: 100, output: 10 }];
    let times =
        served(&requests, "replicas = { min = 0, max = 1 }, profile = 'p'", "profiles.p.restart = 900");
    // The count of the 30 s from 90 on is seen at 120.
    assert!((920.0..921.0).contains(&times[0][1]), "{times:?}");
}
