//! Completes the request of a job that trains a language model: the GPU models that it fits on, its segments, and its
//! duration.

use super::Compiler;
use crate::base::error::{Error, Result};
use crate::base::units::Time;
use crate::base::wording::{listed, quoted};
use crate::cluster::GpuModel;
use crate::llm::Training;
use crate::scenario::{Request, TrainingLength};

/// A request with all that its profile's `training` implies.
pub(crate) struct TrainingRequest {
    pub request: Request,
    /// The duration of the request's `steps` or `tokens`, if it had any.
    pub duration: Option<Time>,
}

/// Completes a request. One whose profile has no `training` stays as it is.
pub(crate) fn complete(compiler: &mut Compiler<'_>, request: &Request) -> Result<TrainingRequest> {
    let cluster = compiler.cluster;
    let profile =
        cluster.profiles.named(request.profile.as_deref()).map_err(|error| error.under(&["profile"]))?;
    let Some(training) = &cluster.profiles[profile].training else {
        return match request.length {
            None => Ok(TrainingRequest { request: request.clone(), duration: None }),
            Some(length) => Err(Error::new("only a job whose profile has a training table can give this")
                .help("add one, as in profiles.NAME.training = { model = \"llama-3.1-8b\" }, or give a duration")
                .under(&[key_of(length)])),
        };
    };
    if request.has_other_sizes() {
        return Err(Error::new("a job with a training table has one size")
            .help("remove min_gpus, max_gpus and grow_by"));
    }
    training.check_size(request.gpus().number())?;
    let accepted = cluster.nodes.gpu_models.iter().filter(|model| cluster.nodes.is_accepted(model, request));
    let accepted = Vec::from_iter(accepted);
    let usable = usable_models(&accepted, training, request.gpus().number())?;
    let mut completed = Request { length: None, ..request.clone() };
    if usable.len() < accepted.len() {
        completed.gpu = Some(Vec::from_iter(usable.iter().map(|model| model.name.as_str())).join("|").into());
    }
    completed.segment = request.segment.or_else(|| segment(compiler, &completed, training, &usable));
    let gpus = request.gpus().number();
    let measured = cluster.speeds.measured_models(request)?;
    let can_run =
        |model: &GpuModel| training.on(&model.sheet, gpus).is_some_and(|run| run.memory_shortage().is_none());
    if request.length.is_none() && (usable.is_empty() || measured.iter().any(can_run)) {
        return Ok(TrainingRequest { request: completed, duration: None });
    }
    if request.length.is_none() && request.measured_on.is_some() {
        return Err(Error::new(
            "this training could not have run there, for lack of memory or of its precision",
        )
        .under(&["measured_on"]));
    }

    // Steps hold on any GPU, so they are timed on one model, and the job's speed on the others follows. So does a duration
    // that cannot have been measured on the scenario's model.
    let is_accepted = |model: &&GpuModel| can_run(model) && cluster.nodes.is_accepted(model, &completed);
    let mut candidates = measured.iter().filter(is_accepted).chain(usable).chain(&cluster.nodes.gpu_models);
    let (name, run) = candidates
        .find_map(|model| Some((model.name.as_str(), training.on(&model.sheet, gpus)?)))
        .ok_or_else(|| Error::new("no node has a GPU model on which its steps could be timed"))?;
    let duration = request.length.map(|length| {
        Time::rounded_up(1000.0 * training.steps(length, gpus) * run.seconds_per_step())
            .map_err(|error| error.under(&[key_of(length)]))
    });
    Ok(TrainingRequest {
        request: Request { measured_on: Some(name.into()), ..completed },
        duration: duration.transpose()?,
    })
}

fn key_of(length: TrainingLength) -> &'static str {
    if matches!(length, TrainingLength::Steps(_)) { "steps" } else { "tokens" }
}

/// Those of the `accepted` GPU models that have the job's precision and enough memory. Fails if that leaves none.
fn usable_models<'a>(accepted: &[&'a GpuModel], training: &Training, gpus: f64) -> Result<Vec<&'a GpuModel>> {
    let obstacle = |model: &GpuModel| match training.on(&model.sheet, gpus) {
        Some(run) => run.memory_shortage().map(|shortage| format!("each {} {shortage}", model.name)),
        None => model.sheet.missing_key(training.precision).map(|key| format!("{} has no {key}", model.name)),
    };
    let usable = Vec::from_iter(accepted.iter().copied().filter(|model| obstacle(model).is_none()));
    if !usable.is_empty() || accepted.is_empty() {
        return Ok(usable);
    }
    let (name, obstacles) =
        (quoted(&training.model.name), listed(accepted.iter().filter_map(|it| obstacle(it))));
    Err(match accepted.iter().any(|model| training.on(&model.sheet, gpus).is_some()) {
        true => Error::new(format!("training {name} does not fit in memory: {obstacles}"))
            .help("use more GPUs, raise tp, pp or cp, lower micro_batch, or allow fsdp and recompute"),
        false => Error::new(format!("the step time of {name} cannot be worked out: {obstacles}"))
            .help("give the figure under [gpus], or choose a precision that the GPU has"),
    })
}

/// The segment that keeps the job's largest parallel group inside an NVLink domain, where such a domain has several nodes.
/// A segment counts nodes, so all that the job may use must be alike.
fn segment(
    compiler: &mut Compiler<'_>,
    request: &Request,
    training: &Training,
    usable: &[&GpuModel],
) -> Option<u32> {
    let nodes = &compiler.cluster.nodes;
    let is_usable = |index: usize| usable.iter().any(|model| model.name == nodes.gpu_models[index].name);
    let mut sizes =
        nodes.groups.iter().filter(|it| it.gpus > 0 && it.gpu_model.is_some_and(is_usable)).map(|it| it.gpus);
    let node_size = sizes.next().filter(|&first| sizes.all(|size| size == first))?;
    let domain =
        usable.iter().map(|it| it.sheet.link_spans_nodes().then_some(it.sheet.link_domain)).min()??;
    let unit = match (request.nodes, request.gpus_per_task) {
        (Some(nodes), _) => request.gpus().floor() / nodes,
        (_, task) => task.unwrap_or(node_size),
    };
    let mut spans = training.group_spans();
    spans.sort_unstable();
    let segments = spans
        .into_iter()
        .rev()
        .filter(|&span| span <= domain && span > unit && span.checked_rem(unit) == Some(0));
    segments.map(|span| span / unit).find(|&segment| {
        let request = Request { segment: Some(segment), ..request.clone() };
        compiler.need(&request).is_ok_and(|need| compiler.rejection(&request, &need).is_none())
    })
}
