//! Makes a scenario from the files that an operator already has.
//!
//! `source` recognises the kind of each file, the reader for that kind adds to one `ImportedCluster`, and `writer` turns
//! the result into TOML.

mod blocks;
mod cluster;
mod comments;
mod documents;
mod draft;
mod folder;
mod forecast;
mod half_started;
mod history;
mod job;
mod json_stream;
mod kind;
mod kubernetes;
mod names;
mod node_list;
mod not_simulated;
mod places;
mod ranges;
mod site;
mod slurm;
mod snapshot;
mod source;
mod text_file;
mod tree;
mod writer;
mod written;
mod yaml_edit;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use cluster::{ImportedCluster, Refusals};
pub(crate) use forecast::{SiteFiles, live_site};
use kind::Kind;
use kubernetes::Period;
pub(crate) use kubernetes::{Manifest, manifest};
pub(crate) use site::{ADDITIONS, Adviser, Site, compare_sites};
pub(crate) use source::Source;
use written::WrittenSettings;

use crate::base::error::{Error, Result};
use crate::base::limits;
use crate::base::warning::{Warning, WarningCode};
use crate::base::wording::listed;
use crate::scenario::{Count, Text, WorkloadTable};
use crate::workload::trace::Trace;

#[derive(Default)]
pub(crate) struct Options {
    /// Whether the present state of the cluster is wanted, even if there is a trace of its past.
    pub now: bool,
    /// Whether the past is wanted, even if Kubernetes' objects have jobs that run or wait.
    pub history: bool,
    /// The scenario is to name this file as its trace, in place of holding the history of Kubernetes' objects itself.
    pub save_trace: Option<PathBuf>,
    /// The zone of the dates in the files.
    pub timezone: Option<String>,
    /// Whether the settings are also wanted as the files write them.
    pub lists_settings: bool,
    /// Whether the history of Kubernetes' objects is submitted anew, and so meets today's LocalQueues and priority
    /// classes in place of those that it met.
    pub resubmits: bool,
    /// The text to take for each of these files, if slurm.conf includes it.
    pub patched: BTreeMap<PathBuf, String>,
}

pub(crate) struct ImportedScenario {
    /// The TOML of the cluster and its present jobs.
    pub cluster: String,
    /// The TOML of a `[workload]` table that names or holds the trace. The text is empty if there is no trace.
    pub workload: String,
    /// The trace that the table names, as the table has it read.
    pub trace: Option<Trace>,
    /// The text that is yet to be written to `Options::save_trace`.
    pub unsaved_trace: Option<String>,
    pub warnings: Vec<Warning>,
    /// These two are empty unless `Options` asks for them.
    written: WrittenSettings,
    refusals: Refusals,
}

pub(crate) fn import(paths: &[PathBuf], options: &Options) -> Result<ImportedScenario> {
    let mut warnings = Vec::new();
    let mut imported = merge(open_all(paths, &mut warnings)?, options)?;
    imported.warnings.splice(0..0, warnings);
    Ok(imported)
}

/// Opens files, and those that lie in folders.
fn open_all(paths: &[PathBuf], warnings: &mut Vec<Warning>) -> Result<Vec<Source>> {
    let mut sources = Vec::new();
    for path in paths {
        if path.is_dir() {
            sources.extend(folder::open(path, warnings)?);
        } else {
            sources.push(Source::open(path)?);
        }
    }
    Ok(sources)
}

/// A file that is both named and included must be read where it is included, after the defaults before it.
fn sort_for_reading(sources: &mut [Source]) {
    sources.sort_by_cached_key(|source| (source.kind, !slurm::includes_others(&source.file)));
}

/// Reads all sources into one scenario. Files that declare nodes are read first, since all others refer to nodes. What
/// a running cluster reports overrides its configuration.
pub(crate) fn merge(mut sources: Vec<Source>, options: &Options) -> Result<ImportedScenario> {
    sort_for_reading(&mut sources);
    let mut cluster = ImportedCluster::default();
    cluster.written = options.lists_settings.then(WrittenSettings::default);
    cluster.refusals = options.resubmits.then(Refusals::new);
    choose_past_or_present(&mut sources, options.now, &mut cluster)?;
    let trace_file = sources.iter().find(|source| source.kind == Kind::Trace).map(|source| &source.file);
    let mut slurm = slurm::Reader::new(trace_file.is_some(), options.patched.clone());
    read_cluster(&sources, options, &mut slurm, &mut cluster)?;
    let zone = slurm.zone(options.timezone.as_deref(), &mut cluster)?;
    let settings = WorkloadTable {
        timezone: zone.as_ref().and_then(|zone| zone.iana_name()).map(|name| Text(name.into())),
        shards: cluster.shards.map(Count),
        is_of_kubernetes: cluster.is_of_kubernetes,
        ..WorkloadTable::default()
    };
    let trace = trace_file.map(|file| Trace::read(&file.path, &settings)).transpose()?;
    let clock = match trace.as_ref().zip(trace_file) {
        Some((Trace { workload, .. }, head)) => {
            slurm.clock_of_trace(zone, history::origin(workload), history::span(workload), head, &mut cluster)
        }
        None => slurm.clock_of_snapshot(zone)?,
    };
    slurm.add_dated(&clock, &mut cluster)?;
    for Source { file, .. } in sources.iter().filter(|source| source.kind == Kind::Squeue) {
        slurm::read_squeue(file, &clock, &mut cluster).map_err(|error| file.locate(error))?;
    }
    if let Some(Trace { workload, .. }) = &trace {
        // The pods of Kubernetes run beside a trace, on the nodes as they are now.
        if cluster.jobs.is_none() {
            history::forget_present(&mut cluster);
        }
        history::add_partitions(workload, &mut cluster);
        history::resize_mig_jobs(workload, &mut cluster);
        history::assign_reservations(workload, &mut cluster);
    }
    snapshot::reconcile(&mut cluster);
    cluster.finish();
    let workload = trace.as_ref().map(|trace| writer::workload(&trace.path, &settings)).transpose()?;
    let mut text = writer::scenario(&cluster, &sources);
    if half_started::cut_rejected(&text, &mut cluster) {
        text = writer::scenario(&cluster, &sources);
    }
    cluster.warnings.extend(cluster.not_simulated.warnings());
    let mut imported = ImportedScenario {
        cluster: text,
        workload: workload.unwrap_or_default(),
        trace,
        unsaved_trace: None,
        warnings: cluster.warnings,
        written: cluster.written.unwrap_or_default(),
        refusals: cluster.refusals.unwrap_or_default(),
    };
    imported.add_history(cluster.history, options.save_trace.as_deref())?;
    Ok(imported)
}

impl ImportedScenario {
    /// Makes the history of Kubernetes' objects the scenario's trace: in the scenario itself, or else in `file`.
    fn add_history(&mut self, history: Option<String>, file: Option<&Path>) -> Result<()> {
        match (history, file) {
            (None, None) => {}
            (None, Some(_)) => {
                return Err(Error::new("--save-trace has no history of Kubernetes' objects to write")
                    .help("add finished Workloads, Jobs or Pods, and --history if others still run"));
            }
            (Some(history), None) => {
                let fits = |trace: &str| {
                    let help = "add --save-trace FILE, which writes the history to a file of its own";
                    let size = (self.cluster.len() + trace.len()) as u64;
                    limits::SCENARIO_BYTES.check(size).map_err(|error| error.help(help))
                };
                fits(&history)?;
                let workload = writer::inline_workload(&history);
                fits(&workload)?;
                self.workload = workload;
            }
            (Some(history), Some(file)) => {
                let settings = WorkloadTable { is_of_kubernetes: true, ..WorkloadTable::default() };
                self.workload = writer::workload(file, &settings)?;
                self.trace = Some(Trace::from_text(&history, file, &settings)?);
                self.unsaved_trace = Some(history);
            }
        }
        Ok(())
    }
}

/// Keeps either the trace or the queue, since a job that is in both would count twice.
fn choose_past_or_present(sources: &mut Vec<Source>, now: bool, cluster: &mut ImportedCluster) -> Result<()> {
    let mut traces = sources.iter().filter(|source| source.kind == Kind::Trace);
    let (unwanted, note) = match (traces.next(), traces.next()) {
        (None, _) => return Ok(()),
        _ if now => (Kind::Trace, "--now takes the jobs from the queue"),
        (_, None) => {
            (Kind::Squeue, "the scenario replays the trace; for the cluster as it is now, add --now")
        }
        (_, Some(second)) => {
            let error =
                Error::new("a scenario has one trace, and this is a second").help("join them into one file");
            return Err(second.file.locate(error));
        }
    };
    let names =
        Vec::from_iter(sources.extract_if(.., |source| source.kind == unwanted).map(|it| it.file.name()));
    if !names.is_empty() {
        cluster
            .warnings
            .push(WarningCode::SkippedInput.with(format!("{} is not read, since {note}", listed(names))));
    }
    Ok(())
}

/// Reads all that does not depend on the date of time 0: the nodes, the network and the rules.
fn read_cluster(
    sources: &[Source],
    options: &Options,
    slurm: &mut slurm::Reader,
    cluster: &mut ImportedCluster,
) -> Result<()> {
    for source in sources.iter().filter(|source| source.kind != Kind::Trace) {
        cluster.ranges.add(&source.file)?;
    }
    let mut objects = kubernetes::Objects::default();
    for Source { kind, file, part } in sources {
        objects.part = *part;
        let outcome = match *kind {
            Kind::Configuration => slurm.read_configuration(file, cluster),
            Kind::ShownConfiguration => slurm.read_shown_configuration(file, cluster),
            Kind::SnapshotDate => slurm.read_snapshot_date(file),
            Kind::NodeList => node_list::read(file, cluster),
            Kind::Sinfo => slurm.read_sinfo(file, cluster),
            Kind::Scontrol => slurm.read_scontrol(file, cluster),
            Kind::Reservations => slurm.read_reservations(file, cluster),
            Kind::Report(kind) => slurm.read_report(kind, file, cluster),
            Kind::Documents => documents::read(file).and_then(|documents| {
                if slurm::is_topology(&documents) {
                    slurm.read_topology_yaml(file, &documents, cluster)
                } else {
                    documents
                        .into_iter()
                        .try_for_each(|document| objects.add(document, &file.path, cluster.written.as_mut()))
                }
            }),
            Kind::Objects => json_stream::read(&file.path, &mut |object| {
                objects.add(object, &file.path, cluster.written.as_mut())
            }),
            Kind::Squeue | Kind::Trace => Ok(()),
        };
        outcome.map_err(|error| file.locate(error))?;
    }
    let wanted = match sources.iter().find(|source| source.kind == Kind::Trace) {
        Some(trace) if options.history && objects.has_jobs() => {
            let error =
                Error::new("a scenario has one trace, and --history makes another of Kubernetes' objects");
            return Err(trace.file.locate(error.help("leave out this file, or --history")));
        }
        Some(_) => Some(Period::Present),
        None if options.history => Some(Period::Past),
        None => options.now.then_some(Period::Present),
    };
    kubernetes::import(objects, wanted, slurm.snapshot_date(), cluster)?;
    slurm.add_rules(cluster)?;
    if cluster.nodes.is_empty() {
        return Err(Error::new("these files name no nodes").help(
            "add slurm.conf, or the output of `scontrol show node` or of `kubectl get nodes -o json`; a trace alone runs with `rackwise run --trace FILE`",
        ));
    }
    Ok(())
}
