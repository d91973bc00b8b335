//! Saves a cluster's settings, state and history in a folder, by running the cluster's own read-only commands.

mod files;
pub(crate) mod kubernetes;
pub(crate) mod slurm;

use std::env;
use std::path::Path;

/// Whether a snapshot is of Kubernetes, where the user has not said so.
pub(crate) fn defaults_to_kubernetes(folder: &Path) -> bool {
    kubernetes::is_snapshot(folder) || (!is_on_path("scontrol") && is_on_path("kubectl"))
}

fn is_on_path(program: &str) -> bool {
    let name = format!("{program}{}", env::consts::EXE_SUFFIX);
    env::split_paths(&env::var_os("PATH").unwrap_or_default()).any(|folder| folder.join(&name).is_file())
}
