//! How fast a job works on each GPU model and number of GPUs, as a multiple of the speed at which its duration was measured.

use std::sync::Arc;

use indexmap::IndexMap;

use super::catalogue::GpuModel;
use crate::base::error::{Error, Result};
use crate::base::wording::quoted;
use crate::llm::Training;
use crate::profile::Profile;
use crate::scenario::{Curves, Document, GpuTable, Request, Scaling, WorkKind};

/// What is needed to compare GPU models, including those that no node has.
pub(crate) struct Speeds {
    tables: IndexMap<String, GpuTable>,
    /// The `measured_on` of the jobs that have none.
    pub measured_on: Option<Arc<str>>,
}

/// The speed of some jobs on one GPU model.
#[derive(Clone)]
pub(crate) struct ModelSpeed {
    /// The speed with the GPUs that the jobs ask for, on as few nodes as hold them.
    pub factor: f64,
    pub basis: SpeedBasis,
    pub curves: Curves,
}

impl ModelSpeed {
    /// The speed with `gpus` GPUs, of jobs that ask for `own`.
    pub fn with_gpus(&self, gpus: f64, own: f64, is_consolidated: bool) -> f64 {
        let Curves { consolidated, unconsolidated } = &self.curves;
        let curve = unconsolidated.as_ref().filter(|_| !is_consolidated).unwrap_or(consolidated);
        self.factor * (curve.throughput(gpus) / consolidated.throughput(own))
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum SpeedBasis {
    /// The duration was measured on this model, or the profile, its `training` or `workload.speeds` gives the speed.
    Given,
    /// The models' relative speeds at this kind of work.
    Catalogue(WorkKind),
    /// One of the two models has no known speed, so they are taken to be equal.
    Unknown,
}

fn step_on(model: &GpuModel, request: &Request, training: &Training) -> Option<f64> {
    Some(training.on(&model.sheet, request.gpus().number())?.seconds_per_step())
}

impl Speeds {
    pub(super) fn new(document: &Document) -> Self {
        Self { tables: document.gpus.clone(), measured_on: document.measured_on().default }
    }

    /// The GPU models on which the durations of a request's jobs hold, with `|` between them.
    pub fn measured_on<'a>(&'a self, request: &'a Request) -> &'a str {
        request.measured_on.as_deref().or(self.measured_on.as_deref()).unwrap_or_default()
    }

    /// How many times as fast as an H100 a model trains, or 1 if that is not known.
    pub fn of_model(&self, name: &str) -> f64 {
        let model = GpuModel::named(name, &self.tables).ok();
        model.and_then(|model| model.speeds[WorkKind::Training as usize]).unwrap_or(1.0)
    }

    /// The models on which the durations of a request's jobs hold.
    pub fn measured_models(&self, request: &Request) -> Result<Vec<GpuModel>> {
        self.measured_on(request).split('|').map(|name| GpuModel::named(name.trim(), &self.tables)).collect()
    }

    /// The seconds of its duration that one step of a training job stands for: its step time on the fastest model that
    /// the duration holds on.
    pub fn measured_step(&self, request: &Request, training: &Training) -> Option<f64> {
        let measured = self.measured_models(request).ok()?;
        measured.iter().filter_map(|model| step_on(model, request, training)).reduce(f64::min)
    }

    /// The speed of a request's jobs on each of `models`. A model that is not among those that they were measured on is
    /// set against the fastest of these.
    pub fn on_each(
        &self,
        models: &[GpuModel],
        request: &Request,
        profile: &Profile,
    ) -> Result<Vec<ModelSpeed>> {
        let measured = self.measured_models(request)?;
        let by_step_time = |model: &GpuModel| {
            let training = profile.training.as_ref()?;
            Some(self.measured_step(request, training)? / step_on(model, request, training)?)
        };
        let work = profile.work.or(request.work).unwrap_or_default();
        let own_speed = |model: &GpuModel| profile.speeds.get(&model.name, model.identity.as_ref()).copied();
        let known = Vec::from_iter(measured.iter().filter_map(|model| model.speeds[work as usize]));
        // A profile that gives those models another speed than 1 counts from some model that it does not name.
        let has_own_scale = measured.iter().filter_map(own_speed).any(|speed| speed != 1.0);
        let curves_on =
            |model: &GpuModel| request.throughputs.as_ref()?.curves.get(&model.name, model.identity.as_ref());
        let gpus = request.gpus().number().max(1.0);
        let throughput = |curves: &Curves| curves.consolidated.throughput(gpus);
        let reference =
            measured.iter().filter_map(curves_on).max_by(|a, b| throughput(a).total_cmp(&throughput(b)));
        if request.throughputs.is_some() && reference.is_none() {
            return Err(Error::new(format!(
                "these jobs have no throughput on {}, on which their durations hold",
                quoted(self.measured_on(request))
            ))
            .help("set measured_on to a GPU model that they were measured on"));
        }
        let usual_curves = reference.cloned().unwrap_or_else(|| Curves {
            consolidated: profile.scaling.clone().unwrap_or(Scaling::LINEAR),
            unconsolidated: None,
        });
        let speed_on = |model: &GpuModel| {
            let is_measured = measured.iter().any(|it| it.name.eq_ignore_ascii_case(&model.name));
            if let Some((curves, reference)) = curves_on(model).zip(reference)
                && let Some(factor) = is_measured
                    .then_some(1.0)
                    .or_else(|| curves.consolidated.ratio_to(&reference.consolidated, gpus))
            {
                return ModelSpeed { factor, basis: SpeedBasis::Given, curves: curves.clone() };
            }
            let fastest = known.iter().copied().reduce(f64::max);
            let (factor, basis) = match (own_speed(model), model.speeds[work as usize], fastest) {
                (Some(factor), ..) => (factor, SpeedBasis::Given),
                _ if is_measured || has_own_scale => (1.0, SpeedBasis::Given),
                _ if let Some(factor) = by_step_time(model) => (factor, SpeedBasis::Given),
                (_, Some(speed), _) if known.contains(&speed) => (1.0, SpeedBasis::Given),
                (_, Some(speed), Some(fastest)) => (speed / fastest, SpeedBasis::Catalogue(work)),
                _ => (1.0, SpeedBasis::Unknown),
            };
            ModelSpeed { factor, basis, curves: usual_curves.clone() }
        };
        Ok(models.iter().map(speed_on).collect())
    }
}
