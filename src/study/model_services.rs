//! Builds the server of a service that runs a language model: its lengths, its calibration, and its replicas on the
//! cluster's GPU models.

use std::path::Path;
use std::sync::Arc;

use crate::base::error::{Error, Result};
use crate::base::limits;
use crate::base::units::{Bytes, Time};
use crate::base::warning::{Warning, WarningCode};
use crate::base::wording::{counted, grouped, listed, quoted};
use crate::cluster::{Cluster, GpuModel};
use crate::llm::DataSheet;
use crate::scenario::{
    Curves as SpeedCurves, DEFAULT_MAX_BATCH, DEFAULT_MAX_BATCH_TOKENS, JobKeys, Precision, Replicas,
    Request, Scaling, ServiceTable, Size, Throughputs,
};
use crate::serving::{
    Calibration, Curves, Lengths, ModelPool, ModelServer, POOLS, ReplicaSetup, Role, Target, TokenRequest,
};
use crate::workload::trace::{Period, requests};

/// The bytes a second at which a new replica loads its weights.
const LOADING_RATE: f64 = 1e9;
/// The fewest measured requests that a calibration takes.
const FEWEST_MEASURED: usize = 5;
/// A calibration whose errors are above this gets a warning.
const POOR_FIT: f64 = 0.15;

/// A pool of replicas that has been read.
pub(super) struct PoolDraft {
    pub keys: JobKeys,
    pub replicas: Option<Replicas>,
    pub startup: Time,
    /// Whether a replica is tensor parallel over an NVLink that joins nodes.
    pub link_spans_nodes: bool,
}

pub(super) struct ModelService {
    /// It has no requests yet.
    pub server: Box<ModelServer>,
    pub lengths: Arc<Lengths>,
    /// The rows of `requests`.
    pub listed: Option<Vec<TokenRequest>>,
    pub assumptions: Vec<String>,
}

/// What the pools of one service have in common.
struct Builder<'a> {
    name: &'a str,
    table: &'a ServiceTable,
    cluster: &'a Cluster,
    lengths: Arc<Lengths>,
    /// The most tokens that one request has.
    longest: u64,
    /// With the GPU model that it was measured on.
    calibration: Option<(Calibration, GpuModel)>,
}

impl PoolDraft {
    pub fn new(keys: JobKeys, replicas: Option<Replicas>, cluster: &Cluster) -> Self {
        let profile = cluster.profiles.named(keys.request.profile.as_deref());
        let startup = profile.map_or(Time::ZERO, |profile| cluster.profiles[profile].restart);
        Self { keys, replicas, startup, link_spans_nodes: false }
    }
}

impl ModelService {
    /// Also completes the pools' keys and their times to start. `index` is the service's place in the scenario.
    pub fn new(
        (index, name): (usize, &str),
        table: &ServiceTable,
        targets: [Option<Target>; 3],
        pools: &mut [PoolDraft],
        (cluster, period): (&Cluster, Option<Period>),
        warnings: &mut Vec<Warning>,
    ) -> Result<Self> {
        let listed = table
            .requests
            .as_deref()
            .map(|path| requests::read(path, period.filter(|_| table.demand.is_none()), warnings));
        let listed = listed.transpose().map_err(|error| error.under(&["requests"]))?.map(|log| log.requests);
        let lengths = Arc::new(lengths(table, listed.as_deref())?);
        let played = listed.iter().flatten().filter(|_| table.demand.is_none());
        let longest =
            played.map(|request| u64::from(request.input + request.output)).fold(lengths.longest(), u64::max);
        let mut builder = Builder { name, table, cluster, lengths, longest, calibration: None };
        if let Some(path) = &table.calibration {
            builder.calibration = Some(builder.calibrate(path, &pools[0].keys.request, warnings)?);
        }

        let roles: &[Role] = if pools.len() == 1 { &[Role::Whole] } else { &[Role::Decode, Role::Prefill] };
        let mut server = ModelServer {
            pools: Default::default(),
            targets,
            mean_tokens: builder.lengths.means(),
            transfer_time: 0.0,
            requests: None,
            calibration: builder.calibration.as_ref().map(|(calibration, _)| calibration.error),
        };
        let mut assumptions = Vec::new();
        for (place, (pool, &role)) in pools.iter_mut().zip(roles).enumerate() {
            let serial = u64::MAX - (index * POOLS + place) as u64;
            let built = builder.complete_pool(pool, role, serial, warnings, &mut assumptions);
            let (on_gpus, transfer_time) =
                built.map_err(|error| if place > 0 { error.under(&["prefill"]) } else { error })?;
            server.pools.push(on_gpus);
            server.transfer_time = server.transfer_time.max(transfer_time);
        }
        assumptions.dedup();
        Ok(Self { server: Box::new(server), lengths: builder.lengths, listed, assumptions })
    }
}

fn lengths(table: &ServiceTable, listed: Option<&[TokenRequest]>) -> Result<Lengths> {
    match (listed, table.input_tokens, table.output_tokens) {
        (Some(requests), None, None) => Ok(Lengths::of_requests(requests)),
        (None, Some(input), Some(output)) => Ok(Lengths::of_distributions(input, output)),
        (Some(_), ..) => Err(Error::new("the file already has the lengths of the requests")
            .help("remove input_tokens and output_tokens")
            .under(&["requests"])),
        (None, ..) => Err(Error::new("a service with a model needs the lengths of its requests").help(
            "add input_tokens = 1000 and output_tokens = 200, or a file, as in requests = \"requests.csv\"",
        )),
    }
}

/// The data sheet from which a fit begins. What is not known is taken from an H100, in proportion to the TDP.
fn sheet_to_fit(gpu_model: &GpuModel) -> DataSheet {
    let (mut sheet, scale) = (gpu_model.sheet, gpu_model.tdp.map_or(1.0, |tdp| (tdp.0 / 700.0).max(0.01)));
    if sheet.flops[0] == 0.0 {
        sheet.flops[0] = 989e12 * scale / 2.0;
    }
    if sheet.memory_bandwidth == 0.0 {
        sheet.memory_bandwidth = 3350e9 * scale / 1.5;
    }
    sheet
}

fn check_gpus(setup: &ReplicaSetup<'_>) -> Result<()> {
    limits::BATCH.check(setup.max_batch.into()).map_err(|error| error.under(&["max_batch"]))?;
    if setup.model.heads % f64::from(setup.gpus) == 0.0 {
        return Ok(());
    }
    Err(Error::new(format!(
        "a replica's GPUs are tensor parallel, so they must be whole, and divide the model's {} heads",
        setup.model.heads
    ))
    .under(&["gpus"]))
}

impl<'a> Builder<'a> {
    /// A replica with this request, on GPUs of which nothing is known yet.
    fn setup(&self, request: &Request, role: Role) -> Result<ReplicaSetup<'a>> {
        let table = self.table;
        let of_prefill =
            table.prefill.as_ref().filter(|_| role == Role::Prefill).and_then(|pool| pool.max_batch_tokens);
        let precision = table.precision.unwrap_or_default();
        let setup = ReplicaSetup {
            model: self.cluster.language_models.named(table.model.as_ref().map_or("", |name| &name.0))?,
            sheet: DataSheet::default(),
            gpus: request.gpus().floor(),
            precision,
            kv_precision: table.kv_precision.unwrap_or(precision.of_cache()),
            max_batch: table.max_batch.map_or(DEFAULT_MAX_BATCH, |Size(most)| most),
            max_batch_tokens: of_prefill
                .or(table.max_batch_tokens)
                .map_or(DEFAULT_MAX_BATCH_TOKENS, |Size(most)| most),
            kv_cache: table
                .kv_cache
                .map(|tokens| tokens.0)
                .filter(|&tokens| tokens > 0 && role != Role::Prefill),
            role,
        };
        check_gpus(&setup).map(|()| setup)
    }

    /// The server that the calibration was measured on.
    fn measured_setup(&self, request: &Request) -> Result<(ReplicaSetup<'a>, GpuModel)> {
        let (own, with) = (self.setup(request, Role::Whole)?, &self.table.calibrated_with);
        let gpu = match &with.gpu {
            Some(name) => Some(name.0.as_str().into()).filter(|_| !name.0.is_empty()),
            None => request.measured_on.clone().or(request.gpu.clone()),
        };
        let gpu_model = self
            .cluster
            .speeds
            .measured_models(&Request { measured_on: gpu, ..Request::default() })?
            .remove(0);
        let precision = with.precision.unwrap_or(own.precision);
        let size = |stated: Option<Size>, own: u32| stated.map_or(own, |Size(size)| size);
        let setup = ReplicaSetup {
            model: with
                .model
                .as_ref()
                .map_or(Ok(own.model), |name| self.cluster.language_models.named(&name.0))?,
            sheet: sheet_to_fit(&gpu_model),
            gpus: size(with.gpus, own.gpus),
            precision,
            kv_precision: with
                .kv_precision
                .or(self.table.kv_precision)
                .unwrap_or(Precision::of_cache(precision)),
            max_batch: size(with.max_batch, own.max_batch),
            max_batch_tokens: size(with.max_batch_tokens, own.max_batch_tokens),
            kv_cache: with
                .kv_cache
                .map_or(own.kv_cache, |tokens| Some(tokens.0).filter(|&tokens| tokens > 0)),
            role: Role::Whole,
        };
        check_gpus(&setup).map_err(|error| error.under(&["calibrated_with"]))?;
        if setup.sheet.memory == 0.0 {
            return Err(Error::new(format!(
                "the memory of {}, on which this was measured, is not known",
                quoted(&gpu_model.name)
            ))
            .help("give it under [gpus], as in memory = \"80GB\"")
            .under(&["calibration"]));
        }
        Ok((setup, gpu_model))
    }

    fn calibrate(
        &self,
        path: &Path,
        request: &Request,
        warnings: &mut Vec<Warning>,
    ) -> Result<(Calibration, GpuModel)> {
        let log = requests::read(path, None, warnings).map_err(|error| error.under(&["calibration"]))?;
        if log.measurements.len() < FEWEST_MEASURED {
            let rows = counted(log.measurements.len(), "row");
            return Err(Error::new(format!(
                "{} has {rows} with both a ttft and a latency, and a fit takes {FEWEST_MEASURED}",
                path.display()
            ))
            .help("add those two columns, in seconds")
            .under(&["calibration"]));
        }
        let (setup, gpu_model) = self.measured_setup(request)?;
        let replicas = self.table.calibrated_with.replicas.map_or(1, |Size(count)| count);
        limits::SERVICE
            .check(replicas.into())
            .map_err(|error| error.under(&["calibrated_with", "replicas"]))?;
        let calibration = Calibration::new(&setup, replicas, &log.requests, log.measurements);
        let error = calibration.error;
        let worst = [error.ttft_error, error.tpot_error, error.latency_error, error.request_error]
            .map(f64::abs)
            .into_iter()
            .fold(0.0, f64::max);
        warnings.extend((worst > POOR_FIT).then(|| {
            WarningCode::PoorReplay.with(format!(
                "the calibration of the service {} is off by up to {:.0}%; it is taken to be of {} on {}, with a max_batch of {}, and to list every request that was sent; say under calibrated_with what was different",
                quoted(self.name),
                100.0 * worst,
                counted(replicas, "replica"),
                counted(setup.gpus, &gpu_model.name),
                setup.max_batch
            ))
        }));
        Ok((calibration, gpu_model))
    }

    /// The curves of a replica on one GPU model, or why it cannot run there.
    fn curves_on(
        &self,
        gpu_model: &GpuModel,
        setup: &mut ReplicaSetup<'_>,
    ) -> std::result::Result<Curves, String> {
        let has_sheet = |model: &GpuModel| model.sheet.missing_key(Precision::Bf16).is_none();
        setup.sheet = gpu_model.sheet;
        let engine = match (&self.calibration, gpu_model.sheet.missing_key(Precision::Bf16)) {
            (Some((calibration, measured)), _) if measured.name.eq_ignore_ascii_case(&gpu_model.name) => {
                setup.sheet = sheet_to_fit(gpu_model);
                calibration.engine(setup)
            }
            (_, Some(key)) => {
                return Err(format!("{} has no {key} under [gpus], and no calibration", gpu_model.name));
            }
            (Some((calibration, measured)), _) if has_sheet(measured) => calibration.engine(setup),
            (Some((_, measured)), _) => {
                return Err(format!(
                    "a calibration on {} carries over to {} only if [gpus] has its tflops and memory_bandwidth",
                    measured.name, gpu_model.name
                ));
            }
            (None, None) => setup.engine(),
        };
        let (gpus, weights) = (counted(setup.gpus, &gpu_model.name), Bytes(setup.weight_bytes() as u64));
        if engine.cache == 0 || setup.memory_share(setup.kv_cache.unwrap_or(0)) > 1.0 {
            let cache = if setup.kv_cache.is_some() { "its kv_cache" } else { "a KV cache" };
            let memory = Bytes((f64::from(setup.gpus) * setup.sheet.memory) as u64);
            return Err(format!(
                "its weights take {weights}, which leaves no room for {cache} in the {memory} of {gpus}"
            ));
        }
        if engine.cache < self.longest {
            let [cache, longest] = [engine.cache, self.longest].map(grouped);
            let tail = if self.table.requests.is_none() { ", by input_tokens and output_tokens" } else { "" };
            return Err(format!(
                "on {gpus} its KV cache holds {cache} tokens, and its longest request has {longest}{tail}"
            ));
        }
        Ok(Curves::new(engine, self.lengths.clone()))
    }

    /// Keeps a pool to the GPU models that it can run on. Returns its curves on those, and the time to transfer a token's
    /// cache.
    fn complete_pool(
        &self,
        pool: &mut PoolDraft,
        role: Role,
        serial: u64,
        warnings: &mut Vec<Warning>,
        assumptions: &mut Vec<String>,
    ) -> Result<(ModelPool, f64)> {
        let (nodes, name) = (&self.cluster.nodes, self.name);
        let request = &mut pool.keys.request;
        let base = self.setup(request, role)?;
        let (mut usable, mut obstacles) = (Vec::new(), Vec::new());
        let by_gpu_model = Vec::from_iter(nodes.gpu_models.iter().map(|gpu_model| {
            let mut setup = nodes.is_accepted(gpu_model, request).then_some(base)?;
            let curves =
                self.curves_on(gpu_model, &mut setup).map_err(|obstacle| obstacles.push(obstacle)).ok()?;
            usable.push((gpu_model, curves.throughput));
            Some(curves)
        }));
        let model = quoted(&base.model.name);
        let Some(on_gpus) = ModelPool::new(by_gpu_model) else {
            let why = if obstacles.is_empty() {
                "no node has a GPU that it accepts".to_owned()
            } else {
                obstacles.join("; ")
            };
            return Err(Error::new(format!("no replica can serve {model}: {why}"))
                .help("for more memory, raise gpus or lower precision; for a GPU of your own, give its figures or a calibration"));
        };
        if !obstacles.is_empty() {
            let names = Vec::from_iter(usable.iter().map(|(model, ..)| model.name.as_str()));
            request.gpu = Some(names.join("|").into());
            warnings.push(WarningCode::AssumedValue.with(format!(
                "the service {} runs only on {}: {}",
                quoted(name),
                listed(names),
                obstacles.join("; ")
            )));
        }
        let speeds = usable.iter().map(|&(model, throughput)| {
            let consolidated = Scaling::Points([(base.gpus.into(), throughput)].into());
            (model.name.clone(), SpeedCurves { consolidated, unconsolidated: None })
        });
        request.throughputs = Some(Arc::new(Throughputs { line: serial, curves: speeds.collect() }));
        assumptions.extend(usable.iter().filter_map(|(model, ..)| self.source_of_step_times(model)));
        pool.link_spans_nodes =
            base.gpus > 1 && usable.iter().all(|(model, ..)| model.sheet.link_spans_nodes());

        let gpu_model = &nodes.gpu_models[on_gpus.slowest];
        let setup = ReplicaSetup { sheet: gpu_model.sheet, ..base };
        let is_fixed = pool.replicas.is_some_and(|replicas| Some(replicas.min) == replicas.max);
        warnings.extend((usable.len() > 1 && !is_fixed).then(|| {
            WarningCode::AssumedValue.with(format!(
                "the service {} is sized for {}, the slowest GPU model that it accepts; give it a gpu to say where it runs",
                quoted(name),
                gpu_model.name
            ))
        }));
        request.measured_on = Some(gpu_model.name.as_str().into());
        let profile = &self.cluster.profiles
            [self.cluster.profiles.named(Some(request.profile.get_or_insert_with(|| "inference".into())))?];
        pool.startup = match profile.states_restart {
            true => profile.restart,
            false => Time::from_seconds((setup.weight_bytes() / LOADING_RATE).ceil())?,
        };
        assumptions.extend(
            (!profile.states_restart)
                .then(|| format!("a new replica of {name} loads its weights in {}", pool.startup)),
        );
        Ok((on_gpus, setup.transfer_time()))
    }

    /// Says where the step times on a GPU model come from, unless the scenario does.
    fn source_of_step_times(&self, gpu_model: &GpuModel) -> Option<String> {
        let (name, gpu) = (self.name, &gpu_model.name);
        match &self.calibration {
            None => Some(format!("the step times of {name} follow from the data sheet of {gpu}")),
            Some((_, measured)) if measured.name.eq_ignore_ascii_case(gpu) => self
                .table
                .calibrated_with
                .gpu
                .is_none()
                .then(|| format!("the calibration of {name} was measured on {gpu}")),
            Some((_, measured)) => Some(format!(
                "{name} is as far from its data sheet on {gpu} as it was measured to be on {}",
                measured.name
            )),
        }
    }
}
