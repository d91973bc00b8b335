//! `rackwise snapshot`.

use std::path::PathBuf;

use jiff::civil::DateTime;

use super::console;
use crate::base::error::{Error, Result};
use crate::base::wording::{counted, listed};
use crate::snapshot::{self, kubernetes, slurm};

#[derive(clap::Args)]
pub(super) struct Arguments {
    /// A new or empty folder, or an earlier snapshot of the same Kubernetes cluster to add to
    #[arg(value_name = "DIR", value_hint = clap::ValueHint::DirPath)]
    folder: PathBuf,
    /// Read Kubernetes through kubectl [default if DIR is such a snapshot, or if there is kubectl and no scontrol]
    #[arg(long)]
    kubernetes: bool,
    /// Read the cluster of this context of kubectl; implies --kubernetes [default: the current context]
    #[arg(long, value_name = "NAME", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    context: Option<String>,
    /// Slurm only: save the history from this date in UTC, as in 2025-03-01 or 2025-03-01T12:00 [default: 30 days ago]
    #[arg(long, value_name = "DATE", value_parser = parse_date)]
    since: Option<DateTime>,
    /// Slurm only: replace the names of people, accounts, groups and reservations, and leave out free text
    #[arg(long, alias = "anonymize")]
    anonymise: bool,
}

fn parse_date(text: &str) -> Result<DateTime, &'static str> {
    // The parser would accept an offset from UTC, and ignore it.
    let has_offset = text.get(10..).is_some_and(|time| time.contains(['+', '-', '[']));
    match text.parse() {
        Ok(date) if !has_offset => Ok(date),
        _ => Err("write a date in UTC, as in 2025-03-01 or 2025-03-01T12:00"),
    }
}

pub(super) fn execute(arguments: &Arguments) -> Result<String> {
    if arguments.kubernetes
        || arguments.context.is_some()
        || snapshot::defaults_to_kubernetes(&arguments.folder)
    {
        save_kubernetes(arguments)
    } else {
        save_slurm(arguments)
    }
}

fn save_slurm(Arguments { folder, since, anonymise, .. }: &Arguments) -> Result<String> {
    slurm::check_unused(folder)?;
    let mut snapshot = slurm::Snapshot::take(*since)?;
    if *anonymise {
        snapshot.anonymise();
    }
    console::warn(&snapshot.warnings);
    let names = snapshot.save(folder)?;
    Ok(format!("Saved {} in {}: {}.\n", counted(names.len(), "file"), folder.display(), listed(names)))
}

fn save_kubernetes(Arguments { folder, context, since, anonymise, .. }: &Arguments) -> Result<String> {
    if since.is_some() {
        return Err(Error::new("--since is only for Slurm, since Kubernetes keeps no history to ask for")
            .help("leave it out: each run adds all the finished objects that the cluster still has"));
    }
    if *anonymise {
        return Err(Error::new("--anonymise is only for Slurm").help(
            "leave it out: a snapshot of Kubernetes has no commands or environment variables, but keeps names and labels",
        ));
    }
    let saved = kubernetes::add_to(folder, context.as_deref())?;
    console::warn(&saved.warnings);
    Ok(format!(
        "Saved the settings, {}, {} and {} in {}.\n",
        counted(saved.nodes, "node"),
        counted(saved.unfinished, "unfinished object"),
        counted(saved.newly_finished, "newly finished object"),
        folder.display()
    ))
}
