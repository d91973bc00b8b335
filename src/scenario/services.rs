//! `[services]`. Doc comments here become the descriptions in the JSON Schema.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::Deserialize;
use toml::{Table, Value};

use super::growth::GrowthSchedule;
use super::job_keys::with_replica_keys;
use super::models::Precision;
use super::values::{Count, Demand, Replicas, Share, Size, Text, entries, scalar, value_type};
use crate::base::error::{Error, Result};
use crate::base::units::{Frequency, Time, parse_number};

pub(crate) const DEFAULT_MAX_BATCH: u32 = 256;
pub(crate) const DEFAULT_MAX_BATCH_TOKENS: u32 = 8192;

/// An inference service. Its other keys are the job keys of one replica.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(expecting = "a table")]
#[schemars(transform = with_replica_keys)]
pub(crate) struct ServiceTable {
    /// How many replicas the service may have: a number, or { min = 2, max = 16 }. Default: at least 1.
    pub replicas: Option<Replicas>,
    /// The language model that the service runs: a [models] table, or a built-in model.
    pub model: Option<Text>,
    /// In place of model: the requests that one replica serves at full speed, one at a time.
    pub throughput: Option<Frequency>,
    /// The requests that arrive: one rate, a cycle such as [{ for = "8h", rate = "50/s" }, …], or a CSV file.
    pub demand: Option<Demand>,
    /// How the demand grows; default: as the tenant's does.
    pub growth: Option<GrowthSchedule>,
    /// The time until scaling follows a change of demand; default "30s".
    pub reaction: Option<Time>,
    /// A request that has waited this long for a replica is dropped; default: never.
    pub timeout: Option<Time>,
    /// An SLO on the time from a request's arrival to the end of its answer.
    pub latency: Option<LatencyTable>,
    /// An SLO on the time to the first token.
    pub ttft: Option<LatencyTable>,
    /// An SLO on a request's mean time per output token after the first.
    pub tpot: Option<LatencyTable>,
    /// A CSV file of time, input_tokens and output_tokens. Beside a demand, only its lengths are used.
    pub requests: Option<PathBuf>,
    /// The tokens of a prompt: a number, { exponential = MEAN } or { median = …, p95 = … }.
    pub input_tokens: Option<TokenCount>,
    /// The tokens of an answer, likewise.
    pub output_tokens: Option<TokenCount>,
    /// The most requests that a replica works on at once; default 256.
    pub max_batch: Option<Size>,
    /// The most tokens in one step of a replica; default 8192.
    pub max_batch_tokens: Option<Size>,
    /// The number format of the weights; default "bf16".
    pub precision: Option<Precision>,
    /// The number format of the KV cache; default: precision, but at least 8 bits.
    pub kv_precision: Option<Precision>,
    /// The tokens that a replica's KV cache holds; default: what the weights leave of 90% of the memory.
    pub kv_cache: Option<Count>,
    /// A file like that of requests, in which some rows also have a measured ttft and latency.
    pub calibration: Option<PathBuf>,
    /// How the server of the calibration differed from this service.
    #[serde(default)]
    pub calibrated_with: CalibratedWith,
    /// A separate pool of replicas for prefill. The service's own replicas then only decode.
    pub prefill: Option<PrefillTable>,
    /// Whether each request is played, or latencies are read from curves; default: by the number of requests.
    pub method: Option<Method>,
    #[serde(flatten)]
    #[schemars(skip)]
    pub keys: Table,
}

/// The replicas that only prefill. Its other keys are job keys, each of which defaults to the service's.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(expecting = "a table")]
#[schemars(transform = with_replica_keys)]
pub(crate) struct PrefillTable {
    /// How many replicas the pool may have: a number, or { min = 2, max = 16 }. Default: at least 1.
    pub replicas: Option<Replicas>,
    /// The most tokens in one step of such a replica; default: as for the service.
    pub max_batch_tokens: Option<Size>,
    #[serde(flatten)]
    #[schemars(skip)]
    pub keys: Table,
}

/// The server on which a calibration was measured. Each key but replicas defaults to the service's.
#[derive(Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a table such as { gpu = \"H100\", gpus = 2 }")]
pub(crate) struct CalibratedWith {
    /// How many replicas shared the requests; default 1.
    pub replicas: Option<Size>,
    /// Its language model.
    pub model: Option<Text>,
    /// Its GPU model. Empty for the scenario's measured_on.
    pub gpu: Option<Text>,
    /// The GPUs of one replica.
    pub gpus: Option<Size>,
    /// Its max_batch.
    pub max_batch: Option<Size>,
    /// Its max_batch_tokens.
    pub max_batch_tokens: Option<Size>,
    /// Its precision.
    pub precision: Option<Precision>,
    /// Its kv_precision.
    pub kv_precision: Option<Precision>,
    /// Its kv_cache, or 0 if that is not known.
    pub kv_cache: Option<Count>,
}

/// How the latencies of a service with a model are found.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Method {
    /// Each request is played, step by step.
    Requests,
    /// They are read from curves against the load, which are made by playing a few thousand requests.
    Curves,
}

/// A latency SLO, such as p99 under 500 ms.
#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a table such as { quantile = 0.99, below = \"500ms\" }")]
pub(crate) struct LatencyTable {
    /// The share of requests that are to be in time.
    pub quantile: Share,
    /// The limit on the time.
    pub below: Time,
}

/// A number of tokens, or a distribution of them.
#[derive(Clone, Copy, Debug)]
pub(crate) enum TokenCount {
    Fixed(f64),
    Exponential { mean: f64 },
    LogNormal { median: f64, p95: f64 },
}

fn read_token_count(value: &Value) -> Result<TokenCount> {
    let count = |value: &Value| match parse_number(&scalar(value)?)? {
        count @ 1.0..=1e8 => Ok(count),
        count => Err(Error::new(format!("this must be from 1 to 100,000,000 tokens, not {count}"))),
    };
    let Value::Table(table) = value else { return count(value).map(TokenCount::Fixed) };
    let [mean, median, p95] =
        entries(table, ["exponential", "median", "p95"])?.map(|it| it.map(count).transpose());
    match (mean?, median?, p95?) {
        (Some(mean), None, None) => Ok(TokenCount::Exponential { mean }),
        (None, Some(median), Some(p95)) if median <= p95 => Ok(TokenCount::LogNormal { median, p95 }),
        _ => Err(Error::new("this is not a distribution").help(
            "write { exponential = 500 }, or { median = 1000, p95 = 4000 } with p95 at least the median",
        )),
    }
}

value_type! {
    TokenCount, read_token_count, {
        "type": ["number", "object"],
        "properties": {
            "exponential": { "type": "number", "description": "The mean of an exponential distribution." },
            "median": { "type": "number", "description": "The median of a log-normal distribution." },
            "p95": { "type": "number", "description": "Its 95th percentile." },
        },
        "additionalProperties": false,
    };
}

/// Keeps a calibration true to the server that it was measured on, when a later layer changes its service: the old value
/// of each changed key goes to `calibrated_with`. `base` and `over` are tables of one service.
pub(super) fn pin_calibrated_server(base: &mut Table, over: &Table) {
    if over.contains_key("calibration") {
        return drop(base.remove("calibrated_with"));
    }
    if !(base.contains_key("calibration") && base.contains_key("model")) {
        return;
    }
    let precision = base.get("precision").cloned().unwrap_or_else(|| "bf16".into());
    let of_cache = precision.clone().try_into().map_or(Precision::Bf16, Precision::of_cache);
    let defaults: [(&str, Value); 8] = [
        ("model", "".into()),
        ("gpu", "".into()),
        ("gpus", 1.into()),
        ("max_batch", DEFAULT_MAX_BATCH.into()),
        ("max_batch_tokens", DEFAULT_MAX_BATCH_TOKENS.into()),
        ("precision", precision),
        ("kv_precision", of_cache.name().into()),
        ("kv_cache", 0.into()),
    ];
    for (key, default) in defaults {
        let old = base.get(key).cloned().unwrap_or(default);
        if over.get(key).is_some_and(|new| *new != old)
            && let Value::Table(pinned) = base.entry("calibrated_with").or_insert_with(|| Table::new().into())
        {
            pinned.entry(key).or_insert(old);
        }
    }
}

/// Keeps each calibration on the GPU model that it was taken to be measured on, when a later layer changes the model that
/// is the default. `base` and `over` are whole scenarios.
pub(super) fn pin_calibrated_gpus(base: &mut Table, over: &Table) {
    let default_in = |scenario: &Table, group: &str| {
        let stated = scenario.get("measured_on").filter(|model| model.is_str());
        stated.or_else(|| scenario.get("nodes")?.get(group)?.get("gpu")).cloned()
    };
    let groups = base.get("nodes").and_then(Value::as_table).into_iter().flatten();
    let first = groups.filter(|(_, group)| group.get("gpu").is_some()).map(|(name, _)| name.as_str()).next();
    let Some((old, new)) = first.and_then(|group| default_in(base, group).zip(default_in(over, group)))
    else {
        return;
    };
    let Some(Value::Table(services)) = base.get_mut("services").filter(|_| new != old) else { return };
    for service in services.iter_mut().filter_map(|(_, service)| service.as_table_mut()) {
        let pinned_gpu = service.get("calibrated_with").and_then(|pinned| pinned.get("gpu")?.as_str());
        let has_own = ["gpu", "measured_on"].iter().any(|&key| service.contains_key(key));
        if service.contains_key("calibration")
            && pinned_gpu.map_or(!has_own, str::is_empty)
            && let Value::Table(pinned) =
                service.entry("calibrated_with").or_insert_with(|| Table::new().into())
        {
            pinned.insert("gpu".into(), old.clone());
        }
    }
}
