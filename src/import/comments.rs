//! Writes the comments around an imported scenario: what it describes, what it lacks, and which settings were not used.

use super::Source;
use super::cluster::{ImportedCluster, UNTYPED};
use super::kind::Kind;
use crate::base::wording::{counted, listed, printable};
use crate::cluster::GpuModel;

const WIDTH: usize = 110;

/// Wraps text as a TOML comment that begins with `lead`. Later lines are indented by the length of `lead`.
pub(super) fn comment(lead: &str, text: &str) -> String {
    let mut lines = vec![format!("# {lead}")];
    for (index, word) in printable(text).split(' ').enumerate() {
        let last = lines.len() - 1;
        if index == 0 {
            lines[last] += word;
        } else if lines[last].len() + word.len() < WIDTH {
            lines[last] += &format!(" {word}");
        } else {
            lines.push(format!("# {:1$}{word}", "", lead.len()));
        }
    }
    lines.join("\n") + "\n"
}

/// Writes a bulleted list under a title. An empty list gets no title either.
fn list(title: &str, items: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let items: String = items.into_iter().map(|item| comment("- ", item.as_ref())).collect();
    if items.is_empty() { items } else { format!("#\n# {title}\n{items}") }
}

pub(super) fn opening(cluster: &ImportedCluster, sources: &[Source]) -> String {
    let files = listed(sources.iter().map(|source| source.file.name()));
    let what = format!(
        "{} with {}, imported from {files}.",
        counted(cluster.nodes.len(), "node"),
        counted(cluster.gpu_count(), "GPU")
    );
    let has_trace = cluster.history.is_some() || sources.iter().any(|source| source.kind == Kind::Trace);
    comment("", &what)
        + &list("To check:", cluster.warnings.iter().map(|warning| &warning.message))
        + &list("To add, since these files do not say:", missing_parts(cluster, has_trace))
}

/// Lists the parts of a scenario that the user must add by hand.
fn missing_parts(cluster: &ImportedCluster, has_trace: bool) -> Vec<String> {
    let mut models =
        indexmap::IndexSet::<_>::from_iter(cluster.nodes.values().filter_map(|node| node.model()));
    let is_untyped = models.shift_remove(UNTYPED);
    let (known, unknown): (Vec<_>, Vec<_>) = models.iter().partition(|model| GpuModel::is_built_in(model));
    let mut parts = Vec::new();
    let mut add = |part: &str| parts.push(part.to_owned());
    if !has_trace && cluster.is_of_kubernetes {
        add("Work: a [workload] trace, such as the one that import --history makes, or a [generate] table.");
    } else if !has_trace {
        add("Work: a [workload] trace, such as the output of sacct, or a [generate] table.");
    }
    if is_untyped {
        add(&format!("The GPU model, where it is \"{UNTYPED}\" below."));
    }
    if !unknown.is_empty() {
        add(&format!("For power: a [gpus.NAME] table with tdp and idle for {}.", listed(unknown)));
    }
    if !known.is_empty() {
        add(&format!(
            "Your own figures for {}, if the catalogue's part is not yours; `rackwise validate` shows them.",
            listed(known)
        ));
    }
    add("Power and cooling, as in [power.pdu] with size = 4 and limit = \"40kW\", and [cooling.loop] with \
         size and capacity.");
    if cluster.levels.is_empty() {
        add("The network, as in [network.leaf] with size = 16; or import a topology too.");
    } else {
        add("The bandwidth and uplink of each [network] level.");
    }
    if cluster.tenants.is_empty() && cluster.slurm.is_empty() && cluster.kueue.is_empty() {
        add("Quotas and fair shares, under [tenants].");
    }
    if cluster.past_outages.is_empty() {
        add("Failures and maintenance.");
    }
    parts
}

pub(super) fn closing(cluster: &ImportedCluster) -> String {
    let files = cluster.ignored.iter().map(|(file, settings)| {
        format!("{file}: {}", Vec::from_iter(settings.iter().map(String::as_str)).join(", "))
    });
    list("Ignored:", files).replacen("#\n", "\n", 1)
}
