//! What a file to import is, and what is read of it.

use super::slurm::ReportKind;

/// The kinds of file, in the order in which they are read.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Kind {
    /// The file is slurm.conf, gres.conf, topology.conf or another of Slurm's files of `Key=Value`.
    Configuration,
    /// The file is the output of `scontrol show config`.
    ShownConfiguration,
    /// The file says when `rackwise snapshot` ran.
    SnapshotDate,
    NodeList,
    Sinfo,
    /// The file is the output of `scontrol show node` or `scontrol show partition`.
    Scontrol,
    /// The file is the output of `scontrol show reservation`.
    Reservations,
    /// The file is a table of `sacctmgr` or `sshare`.
    Report(ReportKind),
    /// The file is JSON or YAML, with Kubernetes objects or Slurm's topology.yaml.
    Documents,
    /// The file is JSON with Kubernetes objects, and may be of any size, since it is opened again and read as a stream.
    Objects,
    Squeue,
    Trace,
}

/// What is read of a file of Kubernetes' objects, which may have both settings and jobs.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Part {
    #[default]
    All,
    Settings,
    Jobs,
}
