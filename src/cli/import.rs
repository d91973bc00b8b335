//! `rackwise import`.

use std::path::{Path, PathBuf};

use super::console;
use super::inputs::{Inputs, Target};
use crate::base::error::{Error, Result};
use crate::base::warning::{Warning, WarningCode};
use crate::import::{ImportedScenario, Options, import};
use crate::scenario::{Scenario, WorkloadTable};
use crate::study::Simulation;
use crate::workload::trace::Trace;

#[derive(clap::Args)]
pub(super) struct Arguments {
    /// A folder of these files, as from `rackwise snapshot`; slurm.conf, gres.conf, topology.conf or topology.yaml; the
    /// output of scontrol, sacctmgr, sshare, sinfo or squeue; Kubernetes' and Kueue's objects as JSON or YAML;
    /// a public trace's list of nodes; a trace
    #[arg(required = true, value_name = "FILE", value_hint = clap::ValueHint::AnyPath)]
    files: Vec<PathBuf>,
    /// Import the cluster as it is now, with its queue, node states and usage, in place of the trace
    #[arg(long)]
    now: bool,
    /// Import the history of Kubernetes' Workloads, Jobs and Pods, even if some still run or wait
    #[arg(long, conflicts_with = "now")]
    history: bool,
    /// Write that history to this CSV file, which the scenario then names, in place of holding it
    #[arg(long, value_name = "FILE", conflicts_with = "now")]
    save_trace: Option<PathBuf>,
    /// The time zone of the dates in the files, as in Europe/Berlin
    #[arg(long, value_name = "ZONE")]
    timezone: Option<String>,
}

pub(super) fn execute(Arguments { files, now, history, save_trace, timezone }: &Arguments) -> Result<String> {
    if let Some(path) = save_trace {
        protect_inputs(files, path)?;
    }
    let options = Options {
        now: *now,
        history: *history,
        save_trace: save_trace.clone(),
        timezone: timezone.clone(),
        ..Options::default()
    };
    let imported = import(files, &options)?;
    let warnings = check(&imported)
        .map_err(|error| Error::new(format!("these files give no valid scenario: {}", error.one_line())))?;
    if let (Some(path), Some(text)) = (save_trace, &imported.unsaved_trace) {
        std::fs::write(path, text).map_err(|cause| Error::file("write", path, cause))?;
    }
    console::warn(&imported.warnings);
    console::warn(&warnings);
    Ok(imported.cluster + &imported.workload)
}

/// Refuses to save the trace over a file that is read, or in a folder that is read, where the next import would find it.
fn protect_inputs(files: &[PathBuf], trace: &Path) -> Result<()> {
    Inputs(files.to_vec()).protect(&[Target { flag: "--save-trace", path: trace.to_owned() }])?;
    let parent =
        std::path::absolute(trace).map_err(|cause| Error::file("find", trace, cause))?.with_file_name("");
    match files
        .iter()
        .find(|folder| folder.is_dir() && same_file::is_same_file(folder, &parent).unwrap_or(false))
    {
        Some(folder) => {
            Err(Error::new(format!("--save-trace would write into {}, which is imported", folder.display()))
                .help("give --save-trace a path outside it"))
        }
        None => Ok(()),
    }
}

/// Builds the scenario as `run` would, and returns what keeps its jobs from being where they really are.
fn check(imported: &ImportedScenario) -> Result<Vec<Warning>> {
    let scenario = Scenario::from_toml(&format!("{}{}", imported.cluster, imported.workload))?;
    let read = |path: &Path, settings: &WorkloadTable| {
        imported.trace.clone().map_or_else(|| Trace::read(path, settings), Ok)
    };
    let simulation = Simulation::build(&scenario, &read, &[])?;
    let mut warnings = simulation.prepare(Default::default())?.warnings;
    warnings.retain(|warning| match warning.code {
        WarningCode::RunningJobsChanged => true,
        // The import's own warnings have these already.
        WarningCode::NotSimulated => false,
        _ => !simulation.setup.warnings.contains(warning),
    });
    Ok(warnings)
}
