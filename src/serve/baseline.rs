//! The scenario that variants are set against, with the controls that suit it.

use std::path::PathBuf;

use super::controls::{self, Control};
use super::starts::Loaded;
use crate::base::error::Result;
use crate::base::warning::Warning;
use crate::scenario::Scenario;
use crate::study::Setup;

/// What answers and files call the baseline.
pub(super) const NAME: &str = "baseline";

pub(super) struct Baseline {
    pub scenario: Scenario,
    /// The user's own file. Without one, the page offers the scenario for download.
    pub path: Option<PathBuf>,
    /// The question of an example.
    pub question: Option<&'static str>,
    /// What the import had to say.
    pub warnings: Vec<Warning>,
    pub controls: Vec<Control>,
}

impl Baseline {
    pub fn new(Loaded { scenario, path, question, warnings }: Loaded, setup: &Setup) -> Result<Self> {
        Ok(Self { controls: controls::of(&scenario, setup)?, scenario, path, question, warnings })
    }

    /// The file that commands and `extends` name.
    pub fn file(&self) -> String {
        self.path.as_ref().map_or_else(|| format!("{NAME}.toml"), |path| path.to_string_lossy().into_owned())
    }
}
