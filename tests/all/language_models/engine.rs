//! One replica as docs/serving.md describes it, a step at a time and with no shortcuts. It shares no code with the simulator.

/// A small model on one GPU. Its KV cache takes 8,192 bytes a token.
pub const SMALL: &str = "
    models.m = { layers = 8, hidden = 1024, heads = 8, kv_heads = 2, ffn = 4096, vocab = 32000 }
    gpus.G = { tdp = '300W', idle = '100W', memory = '16GB', tflops.bf16 = 20, memory_bandwidth = '100GB/s' }
    nodes.n = { count = 4, gpu = 'G', gpus = 1 }
";

#[derive(Clone, Copy)]
pub struct Request {
    pub time: f64,
    pub input: u64,
    pub output: u64,
}

pub struct Limits {
    pub batch: usize,
    pub tokens: u64,
    pub cache: u64,
}

/// The seconds of a step of `SMALL`, by the manual's equation.
pub fn step_time(decodes: f64, context: f64, prefill: f64, pairs: f64) -> f64 {
    let weights = 8.0 * 1024.0 * (2.0 * (8.0 + 2.0) * 128.0 + 3.0 * 4096.0);
    let (tokens, bandwidth) = (decodes + prefill, 0.89 * 100e9);
    let reading: f64 = 2.0 * (weights + 1024.0 * 32000.0) / bandwidth;
    0.5e-3
        + 8.0 * 53e-6
        + reading.hypot(2.0 * weights * tokens / (0.8 * 20e12))
        + tokens * 8.0 * 40.0 * 2048.0 / 100e9
        + decodes * 13e-6
        + context * 8192.0 / bandwidth
        + pairs * 4.0 * 8.0 * 1024.0 / (0.5 * 20e12)
}

#[derive(Clone, Copy)]
struct Progress {
    index: usize,
    cached: u64,
    made: u64,
    is_decoding: bool,
}

/// Each request's TTFT and latency, and how often one was preempted.
pub fn play(
    requests: &[Request],
    limits: &Limits,
    step_time: impl Fn(f64, f64, f64, f64) -> f64,
) -> (Vec<[f64; 2]>, usize) {
    let (mut times, mut preemptions) = (vec![[f64::INFINITY; 2]; requests.len()], 0);
    let (mut now, mut arrived, mut present) = (0.0_f64, 0, Vec::<Progress>::new());
    while arrived < requests.len() || !present.is_empty() {
        if present.is_empty() {
            now = now.max(requests[arrived].time);
        }
        while requests.get(arrived).is_some_and(|request| request.time <= now) {
            present.push(Progress { index: arrived, cached: 0, made: 0, is_decoding: false });
            arrived += 1;
        }
        let before = preemptions;
        while present.iter().map(|it| it.cached + u64::from(it.is_decoding)).sum::<u64>() > limits.cache {
            let newest = present.iter_mut().rfind(|it| it.cached > 0).unwrap();
            (newest.cached, newest.is_decoding, preemptions) = (0, false, preemptions + 1);
        }
        let decodes = present.iter().filter(|it| it.is_decoding).count();
        let context: u64 = present[..decodes].iter().map(|it| it.cached).sum();
        let (mut used, mut prefill, mut pairs) = (context + decodes as u64, 0, 0.0);
        present[..decodes].iter_mut().for_each(|it| it.cached += 1);
        for it in present.iter_mut().take(if preemptions > before { 0 } else { limits.batch }).skip(decodes) {
            let prompt = requests[it.index].input + it.made;
            let chunk = (limits.tokens - decodes as u64 - prefill).min(prompt - it.cached);
            used += prompt;
            if chunk == 0 || used > limits.cache {
                break;
            }
            pairs += chunk as f64 * (it.cached as f64 + chunk as f64 / 2.0);
            (prefill, it.cached) = (prefill + chunk, it.cached + chunk);
            it.is_decoding = it.cached == prompt;
        }
        now += step_time(decodes as f64, context as f64, prefill as f64, pairs);
        for it in present.iter_mut().filter(|it| it.is_decoding) {
            it.made += 1;
            let elapsed = now - requests[it.index].time;
            times[it.index] = [times[it.index][0].min(elapsed), elapsed];
        }
        present.retain(|it| it.made < requests[it.index].output);
    }
    (times, preemptions)
}

/// Requests with Poisson arrivals on whole milliseconds, and lengths up to 1,000 and 200 tokens.
pub fn random_requests(seed: u64, count: usize, rate: f64) -> Vec<Request> {
    use rand::{RngExt, SeedableRng};
    let (mut random, mut time) = (rand_chacha::ChaCha8Rng::seed_from_u64(seed), 0.0);
    let draw = |_| {
        time += -(1.0 - random.random::<f64>()).ln() / rate;
        let [input, output] = [1000, 200].map(|most| random.random_range(1..=most));
        Request { time: (time * 1000.0).round() / 1000.0, input, output }
    };
    (0..count).map(draw).collect()
}

/// A file of requests. The first rows have the `measured` times.
pub fn file(requests: &[Request], measured: &[[f64; 2]]) -> String {
    let rows = requests.iter().enumerate().map(|(index, Request { time, input, output })| {
        let times = measured.get(index).map_or(",".to_owned(), |[ttft, latency]| format!("{ttft},{latency}"));
        format!("{}ms,{input},{output},{times}\n", (time * 1000.0).round())
    });
    "time,input_tokens,output_tokens,ttft,latency\n".to_owned() + &rows.collect::<String>()
}
