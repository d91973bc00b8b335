//! What happened to one service.

use serde::Serialize;

use super::Spell;
use crate::error::Result;
use crate::measure::{Detail, ServiceFigures};
use crate::study::Simulation;

#[derive(Serialize)]
pub(crate) struct ServiceStory {
    pub service: String,
    #[serde(flatten)]
    pub figures: ServiceFigures,
    pub episodes: Vec<Spell>,
    pub warnings: Vec<String>,
}

impl Simulation {
    /// `index` is among the workload's services.
    pub(crate) fn explain_service(&self, index: usize) -> Result<ServiceStory> {
        let recording =
            self.recording(self.setup.workload.first_replica(index).map_or(Detail::None, Detail::Job))?;
        let (figures, episodes) =
            (recording.summary.services[index].clone(), recording.episodes().map(Spell::new).collect());
        Ok(ServiceStory {
            service: figures.name.clone(),
            figures,
            episodes,
            warnings: recording.summary.warnings,
        })
    }
}
