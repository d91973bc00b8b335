//! Reads Slurm's configuration files, and the output of `scontrol`, `sacctmgr`, `sshare`, `sinfo` and `squeue`.

mod accounting;
mod changes;
mod clock;
mod configuration;
mod entry;
mod events;
mod gaps;
mod listing;
mod nodes;
mod partitions;
mod patch;
mod pending;
mod placement;
mod report;
mod reservations;
mod scontrol;
mod settings;
mod sharing;
mod sinfo;
mod squeue;
mod state;
mod submit_facts;
mod topology;
mod unsimulated;
mod values;

use std::collections::{BTreeMap, BTreeSet};
use std::mem::take;
use std::path::PathBuf;

use accounting::Accounting;
pub(super) use changes::{is_out_of_service, judge_change, options, refusals};
pub(super) use clock::{Clock, named_zone, taken_date};
pub(super) use configuration::{includes, includes_others, is_configuration, is_slurm_conf};
use entry::Entry;
use indexmap::IndexMap;
use jiff::Timestamp;
use jiff::tz::TimeZone;
pub(super) use listing::is_other_listing;
use nodes::Specialised;
pub(super) use patch::SlurmEdit;
use report::Record;
pub(super) use report::{ReportKind, report_kind};
use reservations::Reservations;
pub(super) use reservations::is_reservations;
pub(super) use scontrol::is_scontrol;
use settings::Settings;
pub(super) use settings::is_shown_configuration;
pub(super) use sinfo::is_sinfo;
pub(super) use squeue::{Queue, gives_gpus, is_squeue, read_squeue};
pub(super) use submit_facts::{complete, date_of_queue};
use topology::Topology;
pub(super) use topology::is_topology;

use super::cluster::ImportedCluster;
use super::text_file::TextFile;
use crate::base::error::{Error, Result};
use crate::base::units::Time;
use crate::base::warning::WarningCode;

/// Whether a file begins as the output of `sacct --json` does.
pub(super) fn is_sacct_json(head: &[u8]) -> bool {
    let has = |key: &str| memchr::memmem::find(head, key.as_bytes()).is_some();
    head.trim_ascii_start().starts_with(b"{")
        && has("\"jobs\"")
        && (has("\"job_id\"") || has("\"meta\""))
        && !has("\"apiVersion\"")
}

/// Reads Slurm's files in turn, and holds back whatever cannot be applied until all nodes are known.
#[derive(Default)]
pub(super) struct Reader {
    /// The scenario replays a trace, so today's usage does not belong in it.
    is_history: bool,
    /// A file other than the output of `squeue` was Slurm's, so the scenario gets Slurm's scheduler settings.
    has_slurm_files: bool,
    /// These files have been read. A file that is both named and included must be read only once.
    read_paths: BTreeSet<PathBuf>,
    /// Maps each included file to the path that its `Include` line gave.
    includes: BTreeMap<PathBuf, PathBuf>,
    /// The text to take in place of these included files.
    patched: BTreeMap<PathBuf, String>,
    has_configured_nodes: bool,
    /// Maps each `NodeHostname` to its `NodeName`, since `sinfo` may print either.
    names_by_hostname: BTreeMap<String, String>,
    /// What slurm.conf has each node keep for its system, which `sinfo` does not take off.
    specialised: BTreeMap<String, Specialised>,
    settings: Settings,
    accounting: Accounting,
    reservations: Reservations,
    events: Vec<Record>,
    /// The moment at which `rackwise snapshot` saved the files, all with dates in UTC.
    taken: Option<Timestamp>,
    /// The date in the first line of `scontrol show config`.
    shown_date: Option<String>,
    /// Later `NodeName` lines inherit these keys of `NodeName=DEFAULT`.
    node_defaults: Entry,
    /// Later `PartitionName` lines inherit these keys of `PartitionName=DEFAULT`.
    partition_defaults: Entry,
    partitions: IndexMap<String, Entry>,
    node_sets: IndexMap<String, Entry>,
    gres_lines: Vec<Entry>,
    /// The `DownNodes` lines are dropped once `sinfo` or `scontrol` reports the real states.
    down_lines: Vec<Entry>,
    topology_conf: Topology,
    /// Slurm reads topology.yaml in place of topology.conf when both exist.
    topology_yaml: Vec<Topology>,
    /// The first output of `sinfo` that has no GRES column. It is an error only if no other file gives the GPUs.
    sinfo_without_gres: Option<PathBuf>,
}

impl Reader {
    pub fn new(is_history: bool, patched: BTreeMap<PathBuf, String>) -> Self {
        Self { is_history, patched, ..Self::default() }
    }

    pub fn read_shown_configuration(&mut self, file: &TextFile, cluster: &mut ImportedCluster) -> Result<()> {
        self.has_slurm_files = true;
        self.shown_date = settings::shown_date(file).map(str::to_owned);
        self.settings.read_shown(file, cluster);
        Ok(())
    }

    pub fn read_snapshot_date(&mut self, file: &TextFile) -> Result<()> {
        self.taken = Clock::in_zone(None).parse(taken_date(&file.text).unwrap_or_default())?;
        Ok(())
    }

    /// Returns when `rackwise snapshot` ran, if a file says so.
    pub fn snapshot_date(&self) -> Option<Timestamp> {
        self.taken
    }

    pub fn read_reservations(&mut self, file: &TextFile, cluster: &mut ImportedCluster) -> Result<()> {
        self.has_slurm_files = true;
        self.reservations.read_present(file, cluster);
        Ok(())
    }

    pub fn read_report(
        &mut self,
        kind: ReportKind,
        file: &TextFile,
        cluster: &mut ImportedCluster,
    ) -> Result<()> {
        self.has_slurm_files = true;
        let records = report::records(file, self.settings.cluster_name())?;
        match kind {
            ReportKind::Qos => self.accounting.read_qos(&records, cluster)?,
            ReportKind::Shares if !self.is_history && self.accounting.has_column(kind, "RawUsage") => {
                return Err(Error::new(
                    "this is a second output of sshare, and usage can be that of only one moment",
                )
                .help("name the files to import, with one of them"));
            }
            ReportKind::Shares | ReportKind::Associations => {
                self.accounting.read_associations(&records, kind, !self.is_history, cluster)?
            }
            ReportKind::Reservations => self.reservations.read_past(records),
            ReportKind::Events => self.events.extend(records),
        }
        Ok(())
    }

    pub fn read_topology_yaml(
        &mut self,
        file: &TextFile,
        documents: &[serde_json::Value],
        cluster: &mut ImportedCluster,
    ) -> Result<()> {
        if !self.topology_yaml.is_empty() {
            return Err(Error::new("this is a second topology.yaml").help("import one of them"));
        }
        self.has_slurm_files = true;
        self.topology_yaml = Topology::from_yaml(file, documents, cluster)?;
        Ok(())
    }

    /// Warns if the running cluster reports a node that slurm.conf does not declare.
    fn warn_if_unconfigured(&self, name: &str, cluster: &mut ImportedCluster) {
        if self.has_configured_nodes && !cluster.nodes.contains_key(name) {
            let reason = "that the cluster reports and slurm.conf lacks; they are added, so check that they \
                are not others under a second name";
            cluster.warn_about_node(WarningCode::SuspiciousInput, reason, name);
        }
    }

    /// Applies all that was held back and has no dates. Every file must have been read.
    pub fn add_rules(&mut self, cluster: &mut ImportedCluster) -> Result<()> {
        if !self.has_slurm_files {
            return Ok(());
        }
        if let Some(path) = &self.sinfo_without_gres
            && cluster.nodes.values().all(|node| node.gpus.is_none())
        {
            return Err(sinfo::missing_gres_error().at(path.display().to_string()));
        }
        nodes::add_devices(&self.gres_lines, cluster)?;
        nodes::mark_down(&self.down_lines, cluster)?;
        sharing::add(cluster);
        cluster.set_scheduler("kind", "slurm", "its settings are under [slurm]");
        let selection = take(&mut self.settings).add(cluster)?;
        let (conf, yaml) = (take(&mut self.topology_conf), take(&mut self.topology_yaml));
        let layout = placement::add_topology(conf, yaml, &selection, &self.partitions, cluster)?;
        if cluster.nodes.is_empty() {
            return Ok(());
        }
        partitions::add(&self.partitions, &self.node_sets, cluster)?;
        placement::set(layout, &selection, &self.partitions, cluster)?;
        self.accounting.add(cluster);
        gaps::name(&self.accounting, self.is_history, cluster);
        Ok(())
    }

    /// Returns the zone of the files' dates, if the user has `named` one.
    pub fn zone(&self, named: Option<&str>, cluster: &mut ImportedCluster) -> Result<Option<TimeZone>> {
        let Some(name) = named else { return Ok(None) };
        let zone = named_zone(name)?;
        if self.taken.is_some() {
            let message = "--timezone is not used, since the dates of a snapshot are in UTC";
            cluster.warnings.push(WarningCode::NoEffect.with(message));
        }
        Ok(self.taken.is_none().then_some(zone))
    }

    /// Returns the clock of a scenario that replays a trace, whose text begins with `head`.
    pub fn clock_of_trace(
        &self,
        zone: Option<TimeZone>,
        origin: Option<Timestamp>,
        span: Time,
        head: &TextFile,
        cluster: &mut ImportedCluster,
    ) -> Clock {
        let has_dates = !self.reservations.is_empty() || !self.events.is_empty();
        if has_dates
            && origin.is_some()
            && zone.is_none()
            && self.taken.is_none()
            && !clock::has_local_dates(head)
        {
            let message = "the trace has no local dates, so those of reservations and events are taken to be in \
                UTC; if they are not, add --timezone ZONE";
            cluster.warnings.push(WarningCode::AssumedValue.with(message));
        }
        Clock { origin, span, is_history: true, ..Clock::in_zone(zone) }
    }

    /// Returns the clock of a scenario that begins when the files were saved.
    pub fn clock_of_snapshot(&self, zone: Option<TimeZone>) -> Result<Clock> {
        let clock = Clock::in_zone(zone);
        let origin = match self.taken {
            Some(taken) => Some(taken),
            None => clock.parse(self.shown_date.as_deref().unwrap_or_default())?,
        };
        Ok(Clock { origin, ..clock })
    }

    /// Adds the reservations, and for a trace the outages of its time.
    pub fn add_dated(&self, clock: &Clock, cluster: &mut ImportedCluster) -> Result<()> {
        self.reservations.add(clock, cluster)?;
        state::leave_maintenance_to_reservations(cluster);
        if self.reservations.is_empty() {
            for node in take(&mut cluster.reserved_nodes) {
                let effect = "Nodes are reserved, and the files do not say for whom or how long, so any job may use \
                    them. Import scontrol show reservation.";
                cluster.not_simulated.add_for("Reservations", effect, &node);
            }
        }
        if self.is_history { events::add(&self.events, clock, cluster) } else { Ok(()) }
    }
}
