//! Recognises the kind of a file to import by its first bytes, since saved output may have any name.

use std::path::Path;

use super::kind::{Kind, Part};
use super::text_file::{TextFile, clean_text};
use super::{node_list, slurm};
use crate::base::error::{Error, Result};
use crate::base::input::Input;
use crate::workload::trace::{self, header::Header};

const SAVE_SACCT: &str = "save the jobs again with sacct -aXDP --noconvert -S FIRST-DAY -E now -o \
    JobID,User,Account,QOS,Partition,State,Submit,Eligible,Start,End,Timelimit,ReqTRES,AllocTRES,NodeList,Reservation; or \
    run `rackwise snapshot DIR`";

/// A file that the user named, with its recognised kind.
#[derive(Clone)]
pub(crate) struct Source {
    pub(super) part: Part,
    pub(super) kind: Kind,
    /// Of a trace's text only the beginning is kept, since the scenario only refers to its path.
    pub(super) file: TextFile,
}

impl Source {
    pub fn open(path: &Path) -> Result<Self> {
        Self::new(path, Input::open(path)?)
    }

    pub fn new(path: &Path, input: Input) -> Result<Self> {
        let kind = Self::recognise(path, input.head())?;
        let file = match kind {
            Kind::Trace => TextFile { path: path.to_owned(), text: clean_text(input.head()) },
            Kind::Objects => TextFile { path: path.to_owned(), text: String::new() },
            _ => TextFile::read(path, input)?,
        };
        Ok(Self { part: Part::All, kind, file })
    }

    pub(super) fn recognise(path: &Path, head: &[u8]) -> Result<Kind> {
        recognise(path, head).map_err(|error| error.at(path.display().to_string()))
    }
}

/// The order of the tests matters, because a file may pass several: the output of `squeue` also looks like a trace.
fn recognise(path: &Path, head: &[u8]) -> Result<Kind> {
    let text = clean_text(head);
    let has_line_starting = |keys: &[&str]| {
        let mut lines = text.lines().map(|line| line.trim_start_matches([' ', '-']));
        lines.any(|line| keys.iter().any(|key| line.starts_with(key)))
    };
    let is_kubectl_table =
        text.lines().take(5).any(|line| ["NAME ", "STATUS ", " AGE"].iter().all(|name| line.contains(name)));
    let is_json_objects = text.trim_start().starts_with(['{', '[']) && text.contains("\"metadata\"");
    if let Some(kind) = slurm::report_kind(&text) {
        return Ok(Kind::Report(kind));
    }
    Ok(match () {
        () if text.trim().is_empty() => return Err(Error::new("the file is empty")),
        () if slurm::is_sacct_json(head) => {
            return Err(Error::new("this is the JSON of sacct --json, which cannot be read").help(SAVE_SACCT));
        }
        () if slurm::taken_date(&text).is_some() => Kind::SnapshotDate,
        () if slurm::is_shown_configuration(&text) => Kind::ShownConfiguration,
        () if slurm::is_reservations(&text) => Kind::Reservations,
        () if path.is_file() && is_json_objects => Kind::Objects,
        () if text.trim_start().starts_with('{')
            || has_line_starting(&["apiVersion:", "kind:", "topology:"]) =>
        {
            Kind::Documents
        }
        () if slurm::is_squeue(&text) => Kind::Squeue,
        () if slurm::is_other_listing(&text) => {
            return Err(Error::new(
                "this is the output of sprio or squeue --start, which has nothing to import",
            ));
        }
        () if trace::recognise(path, head).is_some() => Kind::Trace,
        () if text.trim_start().starts_with('[') && !has_line_starting(&["[nodes"]) => Kind::Documents,
        () if slurm::is_scontrol(&text) => Kind::Scontrol,
        () if slurm::is_configuration(&text) => Kind::Configuration,
        () if node_list::is_node_list(head) => Kind::NodeList,
        () if slurm::is_sinfo(&text) => Kind::Sinfo,
        () if Header::having(head, &["submit", "duration"]).is_some() => Kind::Trace,
        () if is_kubectl_table => {
            return Err(Error::new("kubectl's table does not show GPUs").help("save it again with -o json"));
        }
        () => {
            return Err(Error::new("this is no file that can be imported").help(
                "give slurm.conf, gres.conf, topology.conf or topology.yaml; the output of scontrol show config, node, partition or reservation; \
                 that of sacctmgr, sshare, sinfo, squeue or sacct with its header; \
                 kubectl's JSON or YAML; or the node list of openb, Alibaba 2026 or Philly",
            ));
        }
    })
}
