//! Reads a scenario's `[services]`, works out the replicas that each wants, and adds those to the workload.

use std::sync::atomic::{AtomicU64, Ordering};

use std::sync::Arc;

use rayon::prelude::*;

use super::model_services::{ModelService, PoolDraft};
use crate::base::error::{Error, Result};
use crate::base::limits;
use crate::base::units::{Frequency, Time};
use crate::base::warning::{Warning, WarningCode};
use crate::base::wording::{counted, quoted};
use crate::cluster::Cluster;
use crate::fit::Compiler;
use crate::scenario::{
    CalibratedWith, Document, JobKey, JobKeys, LatencyTable, Method, Replicas, Request, ServiceTable,
    WorkKind,
};
use crate::serving::{LATENCY_NAMES, Latencies, Server, Target};
use crate::workload::trace::{Date, Period};
use crate::workload::{COUNTING_INTERVAL, Growths, Rates, ScalingRule, Service, Workload};

/// The keys of a service's table that are not job keys. Those from `model` on are only for a language model.
const SERVICE_KEYS: [&str; 22] = [
    "replicas",
    "throughput",
    "demand",
    "growth",
    "latency",
    "reaction",
    "timeout",
    "model",
    "ttft",
    "tpot",
    "requests",
    "input_tokens",
    "output_tokens",
    "max_batch",
    "max_batch_tokens",
    "precision",
    "kv_precision",
    "kv_cache",
    "calibration",
    "calibrated_with",
    "prefill",
    "method",
];
const DEFAULT_REACTION: Time = Time::from_millis(30_000);
/// The counts in a file of requests are noisy, so replicas that have started up are kept for this long, as Kubernetes' autoscaler keeps them.
const HOLD: Time = Time::from_millis(300_000);
/// By default a demand is played request by request if it has at most so many.
const MOST_PLAYED: f64 = 200_000.0;

/// A service that has been read, but whose replicas depend on when the run ends.
struct Draft<'a> {
    name: &'a str,
    table: &'a ServiceTable,
    pools: Vec<PoolDraft>,
    kind: DraftKind,
    /// The speed that a replica is expected to have.
    speed: f64,
    warnings: Vec<Warning>,
}

enum DraftKind {
    Queue(Server),
    Model(ModelService),
}

/// What adding the services has settled.
#[derive(Default)]
pub(super) struct Added {
    /// When the run ends. Without an `until`, that is when the services have answered their files of requests.
    pub until: Option<Time>,
    /// Whether any requests were drawn from the seed.
    pub is_seeded: bool,
    pub assumptions: Vec<String>,
}

/// Adds the replicas of `[services]` to the workload, whose jobs stay in order of arrival.
pub(super) fn add(
    document: &Document,
    (until, seed): (Option<Time>, u64),
    workload: &mut Workload,
    compiler: &mut Compiler<'_>,
    warnings: &mut Vec<Warning>,
) -> Result<Added> {
    let (cluster, origin) = (compiler.cluster, workload.origin);
    let is_endless = |table: &ServiceTable| {
        table.requests.is_none() || table.demand.is_some() || !workload.jobs.is_empty()
    };
    if let Some((name, _)) = document.services.iter().find(|(_, table)| until.is_none() && is_endless(table))
    {
        return Err(Error::new("a service never ends, so the run needs an end")
            .help("add one at the top of the file, as in until = \"7d\" or until = \"last-submit\"")
            .under(&["services", name]));
    }
    let period = origin.map(|origin| Period { origin, length: until.unwrap_or(Time::LIMIT) });
    // Calibrations and curves take a moment each, so the services are worked on side by side.
    let tables = Vec::from_iter(document.services.iter().enumerate());
    let all_steps = AtomicU64::new(0);
    let planned = tables.into_par_iter().map(|(index, (name, table))| {
        limits::DEMAND.check_if_served(all_steps.load(Ordering::Relaxed))?;
        let draft = Draft::new((index, name), table, cluster, period)?;
        let planned = draft.plan(&Growths::new(document, seed), origin, until, seed)?;
        let steps = planned.service.steps.len() as u64;
        limits::DEMAND
            .check_if_served(all_steps.fetch_add(steps, Ordering::Relaxed) + steps)
            .map(|()| planned)
    });
    let planned: Vec<_> = planned.collect();
    let planned = planned.into_iter().zip(document.services.keys());
    let planned = planned
        .map(|(it, name)| it.map_err(|error| error.under(&["services", name])))
        .collect::<Result<Vec<_>>>()?;

    let until = until.or_else(|| planned.iter().map(|planned| planned.end).max());
    let mut added = Added { until, ..Added::default() };
    for Planned { mut service, pools, own_warnings, assumptions, is_seeded, .. } in planned {
        let name = service.name.clone();
        service.steps.retain(|step| Some(step.start) < until);
        if let Some((last, until)) = service.steps.last_mut().zip(until) {
            last.end = until;
        }
        let pools = pools
            .into_iter()
            .map(|pool| Ok((keep_together(&pool, compiler)?, pool.startup)))
            .collect::<Result<_>>();
        pools
            .and_then(|pools| workload.add_service(service, pools))
            .map_err(|error| error.under(&["services", &name]))?;
        warnings.extend(own_warnings);
        added.assumptions.extend(assumptions);
        added.is_seeded |= is_seeded;
    }
    workload.sort_by_arrival();
    Ok(added)
}

/// A service with its steps, which has yet to be given its replicas.
struct Planned {
    service: Service,
    pools: Vec<PoolDraft>,
    /// When the run ends, or else when the service would have answered its last request.
    end: Time,
    own_warnings: Vec<Warning>,
    assumptions: Vec<String>,
    is_seeded: bool,
}

/// Checks a replica's keys. If its NVLink domain has several nodes, the replica is kept within one such domain.
fn keep_together(pool: &PoolDraft, compiler: &mut Compiler<'_>) -> Result<JobKeys> {
    let JobKeys { request, .. } = &pool.keys;
    compiler.checked_need(request)?;
    let lowest =
        compiler.cluster.level_names().next().filter(|_| pool.link_spans_nodes && request.within.is_none());
    let confined = lowest.map(|level| Request { within: Some(level.into()), ..request.clone() });
    let fits = |request: &Request| {
        compiler.need(request).is_ok_and(|need| compiler.rejection(request, &need).is_none())
    };
    Ok(JobKeys { request: confined.filter(fits).unwrap_or_else(|| request.clone()), ..pool.keys.clone() })
}

/// Reads the job keys that a table gives its replicas. `other_keys` are those that it may have besides.
fn replica_keys(table: &toml::Table, other_keys: &[&str], cluster: &Cluster) -> Result<JobKeys> {
    if let Some(key) = table.keys().find(|key| JobKey::named(key).is_some_and(|key| !key.is_of_replica())) {
        return Err(
            Error::new("a replica has no such key, since it runs for as long as it is wanted").under(&[key])
        );
    }
    let mut keys = JobKeys::read(table, other_keys)?;
    let profile =
        cluster.profiles.named(keys.request.profile.as_deref()).map_err(|error| error.under(&["profile"]))?;
    if cluster.profiles[profile].training.is_some() {
        return Err(Error::new("this profile is for training")
            .help("give the service a model")
            .under(&["profile"]));
    }
    keys.request.work = Some(WorkKind::Inference);
    Ok(keys)
}

fn required<T>(value: Option<T>, key: &str, example: &str) -> Result<T> {
    value.ok_or_else(|| {
        Error::new(format!("the service has no {key}")).help(format!("add it, as in {example}"))
    })
}

/// Reads the parts of a service's SLO, in the order of `LATENCY_NAMES`.
fn targets(table: &ServiceTable) -> Result<[Option<Target>; 3]> {
    let read = |(LatencyTable { quantile, below }, key): (LatencyTable, &str)| match quantile.0 {
        _ if below == Time::ZERO => Err(Error::new("this must be above 0").under(&[key, "below"])),
        quantile @ f64::MIN_POSITIVE..1.0 => Ok(Target { quantile, below: below.millis() as f64 }),
        _ => Err(Error::new("this must be above 0 and below 1").under(&[key, "quantile"])),
    };
    let [ttft, tpot, latency] = [0, 1, 2].map(|kind| {
        [table.ttft, table.tpot, table.latency][kind]
            .map(|written| read((written, LATENCY_NAMES[kind])))
            .transpose()
    });
    Ok([ttft?, tpot?, latency?])
}

/// The server of a service without a model. Fails if no number of replicas could meet its SLO at this speed.
fn queue(table: &ServiceTable, speed: f64) -> Result<Server> {
    let of_model = [
        table.ttft.is_some(),
        table.tpot.is_some(),
        table.requests.is_some(),
        table.input_tokens.is_some(),
        table.output_tokens.is_some(),
        table.max_batch.is_some(),
        table.max_batch_tokens.is_some(),
        table.precision.is_some(),
        table.kv_precision.is_some(),
        table.kv_cache.is_some(),
        table.calibration.is_some(),
        false,
        table.prefill.is_some(),
        table.method.is_some(),
    ];
    if let Some((key, _)) = SERVICE_KEYS[8..].iter().zip(of_model).find(|&(_, is_given)| is_given) {
        return Err(Error::new("only a service with a model has this key")
            .help("add one, as in model = \"llama-3.1-8b\"")
            .under(&[key]));
    }
    let Frequency(throughput) = required(
        table.throughput,
        "model or throughput",
        "model = \"llama-3.1-8b\" or throughput = \"20/s\"",
    )?;
    let [.., latency] = targets(table)?;
    let target = required(latency, "latency", "latency = { quantile = 0.99, below = \"500ms\" }")?;
    let least = target.latency_without_waiting(throughput * speed);
    if target.below > least {
        return Ok(Server::Queue { throughput, target });
    }
    let least = Time::from_millis(least as u64 + 1).exact();
    Err(Error::new(format!("no number of replicas can meet this: even if no request waits, that quantile is {least}"))
        .help("with a throughput, a replica serves one request at a time, for a time that is exponential; for a language model, give its model instead")
        .under(&["latency"]))
}

impl<'a> Draft<'a> {
    fn new(
        (index, name): (usize, &'a str),
        table: &'a ServiceTable,
        cluster: &Cluster,
        period: Option<Period>,
    ) -> Result<Self> {
        let mut pools =
            vec![PoolDraft::new(replica_keys(&table.keys, &SERVICE_KEYS, cluster)?, table.replicas, cluster)];
        if let Some(prefill) = &table.prefill {
            let mut keys = table.keys.clone();
            keys.extend(prefill.keys.clone());
            let keys = replica_keys(&keys, &["replicas", "max_batch_tokens"], cluster)
                .map_err(|error| error.under(&["prefill"]))?;
            pools.push(PoolDraft::new(keys, prefill.replicas, cluster));
        }
        let (mut warnings, speed) = (Vec::new(), cluster.planned_replica_speed(&pools[0].keys.request));
        if table.calibration.is_none() && table.calibrated_with != CalibratedWith::default() {
            return Err(Error::new("the service has no calibration").under(&["calibrated_with"]));
        }
        let kind = match (&table.model, table.throughput) {
            (None, _) => DraftKind::Queue(queue(table, speed)?),
            (_, None) => DraftKind::Model(ModelService::new(
                (index, name),
                table,
                targets(table)?,
                &mut pools,
                (cluster, period),
                &mut warnings,
            )?),
            _ => {
                return Err(Error::new("the throughput follows from the model")
                    .help("keep one of the two")
                    .under(&["throughput"]));
            }
        };
        Ok(Self { name, table, pools, kind, speed, warnings })
    }

    /// Works out the service's demand, and the replicas that it wants. With no `until`, the steps go on without end.
    fn plan(
        self,
        growths: &Growths<'_>,
        origin: Option<Date>,
        until: Option<Time>,
        seed: u64,
    ) -> Result<Planned> {
        let Self { name, table, pools, kind, speed, mut warnings } = self;
        let (horizon, mut rule) = (until.unwrap_or(Time::LIMIT), scaling_rule(table, &pools, speed));
        let growth = growths.of(table.growth.as_ref(), pools[0].keys.tenant.as_deref());
        let of_demand = |demand| {
            Rates::of_demand(demand, &growth, origin, horizon, &mut warnings)
                .map_err(|error| error.under(&["demand"]))
        };
        let rates = table.demand.as_ref().map(of_demand).transpose()?;
        let (mut assumptions, mut is_seeded) = (Vec::new(), false);
        let (server, rates) = match kind {
            DraftKind::Queue(server) => (server, required(rates, "demand", "demand = \"50/s\"")?),
            DraftKind::Model(ModelService { mut server, lengths, listed, assumptions: own }) => {
                assumptions = own;
                let rates = match (rates, listed) {
                    (Some(rates), _) => {
                        is_seeded = table
                            .method
                            .map_or(rates.volume() <= MOST_PLAYED, |method| method == Method::Requests);
                        server.requests = is_seeded
                            .then(|| rates.draw(&lengths, seed, name))
                            .transpose()
                            .map_err(|error| error.under(&["method"]))?;
                        rates
                    }
                    (None, listed) => {
                        let requests = required(
                            listed,
                            "demand or requests",
                            "demand = \"5/s\" or requests = \"requests.csv\"",
                        )?;
                        let late = requests.len()
                            - requests.partition_point(|request| request.time < horizon.millis() as f64);
                        warnings.extend(about_file(name, late, growth.is_flat()));
                        // A count is known only once its interval is over.
                        rule.reaction = rule.reaction.max(COUNTING_INTERVAL);
                        rule.hold = HOLD + pools.iter().map(|pool| pool.startup).max().unwrap_or_default();
                        let rates = Rates::of_requests(&requests, horizon);
                        server.requests = (table.method != Some(Method::Curves)).then_some(requests);
                        rates
                    }
                };
                warnings.extend(
                    server.unreachable_targets().map(|(kind, least)| unreachable_target(name, kind, least)),
                );
                (Server::Model(server), rates)
            }
        };
        let steps = rule.steps(&server, &rates)?;
        let service = Service {
            name: name.to_owned(),
            server: Arc::new(server),
            pools: Vec::new(),
            steps,
            timeout: table.timeout,
        };
        let end = until.unwrap_or_else(|| last_answer(&service, &pools));
        Ok(Planned { service, pools, end, own_warnings: warnings, assumptions, is_seeded })
    }
}

fn scaling_rule(table: &ServiceTable, pools: &[PoolDraft], speed: f64) -> ScalingRule {
    let bounds = |pool: &PoolDraft| {
        let Replicas { min, max } = pool.replicas.unwrap_or(Replicas { min: 1, max: None });
        min..=max.unwrap_or(u64::MAX)
    };
    ScalingRule {
        bounds: std::array::from_fn(|index| pools.get(index).map_or(0..=0, bounds)),
        speed,
        reaction: table.reaction.unwrap_or(DEFAULT_REACTION),
        hold: Time::ZERO,
    }
}

/// When a service would have answered all its requests, if each replica got its GPUs as soon as it was wanted.
fn last_answer(service: &Service, pools: &[PoolDraft]) -> Time {
    let startups = std::array::from_fn(|pool| pools.get(pool).map_or(Time::ZERO, |pool| pool.startup));
    let serving = |time| service.server.planned(service.started_at(time, startups), 1.0);
    let stretches = service.stretches(Time::ZERO..Time::NEVER, service.startup_ends(startups), serving);
    let last_arrival = service.steps.iter().rfind(|step| step.rate > 0.0).map_or(Time::ZERO, |step| step.end);
    let Latencies::Played(answers) = service.server.serve(&stretches, service.timeout, Time::ZERO).latencies
    else {
        return last_arrival;
    };
    let requests = service.server.model().into_iter().flat_map(|server| server.requests.iter().flatten());
    let times = answers.iter().map(|answer| answer.last).chain(requests.map(|request| request.time + 1.0));
    Time::rounded_up(times.filter(|time| time.is_finite()).fold(1.0, f64::max)).unwrap_or(Time::LIMIT)
}

fn about_file(name: &str, late: usize, is_flat: bool) -> impl Iterator<Item = Warning> {
    let name = quoted(name);
    let cut_off = (late > 0).then(|| {
        WarningCode::ArrivalsCutOff.with(format!(
            "the run ends before {} of the service {name} can arrive",
            counted(late, "request")
        ))
    });
    let growth = (!is_flat).then(|| {
        WarningCode::NoEffect
            .with(format!("the service {name} replays a file, which does not grow; give it a demand as well"))
    });
    cut_off.into_iter().chain(growth)
}

fn unreachable_target(name: &str, kind: usize, least: f64) -> Warning {
    WarningCode::SuspiciousInput.with(format!(
        "no number of replicas lets the service {} meet its SLO: even if no request meets another, that quantile of {} is {}; it is sized as if it had no SLO",
        quoted(name),
        LATENCY_NAMES[kind],
        Time::from_millis(least.ceil() as u64).exact()
    ))
}
