//! How fast a job works on each GPU model, as a multiple of the speed at which its duration was measured.

use std::sync::Arc;

use indexmap::IndexMap;

use super::catalogue::GpuModel;
use crate::base::error::Result;
use crate::profile::Profile;
use crate::scenario::{Document, GpuTable, Request, WorkKind};

/// What is needed to compare GPU models, including those that no node has.
pub(crate) struct Speeds {
    tables: IndexMap<String, GpuTable>,
    /// The `measured_on` of the jobs that have none.
    pub measured_on: Option<Arc<str>>,
}

/// The speed of some jobs on one GPU model.
#[derive(Clone, Copy)]
pub(crate) struct ModelSpeed {
    pub factor: f64,
    pub basis: SpeedBasis,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum SpeedBasis {
    /// The duration was measured on this model, or the profile gives the speed.
    Given,
    /// The models' relative speeds at this kind of work.
    Catalogue(WorkKind),
    /// One of the two models has no known speed, so they are taken to be equal.
    Unknown,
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

    /// The speed of a request's jobs on each of `models`. A model that is not among those that they were measured on is
    /// set against the fastest of these.
    pub fn on_each(
        &self,
        models: &[GpuModel],
        request: &Request,
        profile: &Profile,
    ) -> Result<Vec<ModelSpeed>> {
        let names = self.measured_on(request).split('|');
        let measured: Vec<_> =
            names.map(|name| GpuModel::named(name.trim(), &self.tables)).collect::<Result<_>>()?;
        let work = profile.work.or(request.work).unwrap_or_default();
        let own_speed = |model: &GpuModel| profile.speed_on(&model.name, model.identity.as_ref());
        let known = Vec::from_iter(measured.iter().filter_map(|model| model.speeds[work as usize]));
        // A profile that gives those models another speed than 1 counts from some model that it does not name.
        let has_own_scale = measured.iter().filter_map(own_speed).any(|speed| speed != 1.0);
        let speed_on = |model: &GpuModel| {
            let given = |factor| ModelSpeed { factor, basis: SpeedBasis::Given };
            let is_measured = measured.iter().any(|it| it.name.eq_ignore_ascii_case(&model.name));
            match (own_speed(model), model.speeds[work as usize], known.iter().copied().reduce(f64::max)) {
                (Some(factor), ..) => given(factor),
                _ if is_measured || has_own_scale => given(1.0),
                (_, Some(speed), _) if known.contains(&speed) => given(1.0),
                (_, Some(speed), Some(fastest)) => {
                    ModelSpeed { factor: speed / fastest, basis: SpeedBasis::Catalogue(work) }
                }
                _ => ModelSpeed { factor: 1.0, basis: SpeedBasis::Unknown },
            }
        };
        Ok(models.iter().map(speed_on).collect())
    }
}
