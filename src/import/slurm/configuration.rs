//! Reads slurm.conf, gres.conf and topology.conf, which share one syntax and may include each other.

use std::path::{Path, PathBuf};

use super::entry::{Entry, Syntax};
use super::{Reader, nodes};
use crate::base::confinement;
use crate::base::error::{Error, Result};
use crate::base::warning::WarningCode;
use crate::base::wording::{counted, quoted};
use crate::base::{hostlist, limits};
use crate::import::cluster::ImportedCluster;
use crate::import::names::is_listed;
use crate::import::text_file::{TextFile, clean_text};

/// A line that begins with one of these keys identifies a file as Slurm's configuration.
const IDENTIFYING_KEYS: &str = "nodename partitionname switchname blockname ringname clustername slurmctldhost controlmachine \
    schedulertype selecttype prioritytype grestypes autodetect name";

pub(crate) fn is_configuration(text: &str) -> bool {
    text.lines().any(|line| {
        include_path(line).is_some()
            || line.split_once('=').is_some_and(|(key, value)| {
                !value.trim_start().starts_with('"')
                    && IDENTIFYING_KEYS.split(' ').any(|known| key.trim().eq_ignore_ascii_case(known))
            })
    })
}

/// Whether a file of Slurm's configuration is slurm.conf itself, with its nodes or with files that may have them.
pub(in crate::import) fn is_slurm_conf(file: &TextFile) -> bool {
    let has = |keys: &str| {
        file.lines().any(|(_, line)| line.split_once('=').is_some_and(|(key, _)| is_listed(keys, key.trim())))
    };
    has("ClusterName SlurmctldHost ControlMachine PartitionName")
        && (has("NodeName") || includes_others(file))
}

pub(in crate::import) fn includes_others(file: &TextFile) -> bool {
    file.lines().any(|(_, line)| include_path(line).is_some())
}

/// Whether a file includes one that has this name.
pub(in crate::import) fn includes(file: &TextFile, name: &str) -> bool {
    file.lines().filter_map(|(_, line)| include_path(line)).any(|path| Path::new(path).ends_with(name))
}

/// Returns the path of an `Include` line, or `None` for any other line.
fn include_path(line: &str) -> Option<&str> {
    let (word, path) = line.trim().split_once(char::is_whitespace)?;
    word.eq_ignore_ascii_case("include").then(|| path.trim().trim_matches('"'))
}

/// A line without its comment, joined with the lines that continue it after a backslash.
struct Statement {
    first_line: u64,
    text: String,
}

fn statements(file: &TextFile) -> Vec<Statement> {
    let mut statements = Vec::<Statement>::new();
    let mut is_continuation = false;
    for (number, line) in file.lines() {
        let comment = line.match_indices('#').map(|(at, _)| at).find(|&at| !line[..at].ends_with('\\'));
        let line = line[..comment.unwrap_or(line.len())].trim_end().replace("\\#", "#");
        let text = line.strip_suffix('\\').unwrap_or(&line);
        if is_continuation && let Some(Statement { text: before, .. }) = statements.last_mut() {
            // A list goes on after its comma, however the next line is indented.
            *before += if before.ends_with(',') { text.trim_start() } else { text };
        } else {
            statements.push(Statement { first_line: number, text: text.to_owned() });
        }
        is_continuation = line.ends_with('\\');
    }
    statements.retain(|statement| !statement.text.trim().is_empty());
    statements
}

/// A line of gres.conf may begin with `NodeName` too.
fn is_of_gres_conf(entry: &Entry) -> bool {
    entry.get(&["Name"]).is_some() || (entry.kind() == "nodename" && entry.get(&["AutoDetect"]).is_some())
}

/// Refuses a file that declares too many nodes, before any of them is made.
fn check_node_count(entries: &[Entry]) -> Result<()> {
    let mut nodes = 0;
    for entry in entries.iter().filter(|entry| !entry.pairs.is_empty()) {
        if entry.kind() == "nodename"
            && !is_of_gres_conf(entry)
            && !entry.name().eq_ignore_ascii_case("default")
        {
            nodes += hostlist::count(entry.name());
            limits::NODES.check(nodes).map_err(|error| entry.locate(error))?;
        }
    }
    Ok(())
}

impl Reader {
    pub fn read_configuration(&mut self, file: &TextFile, cluster: &mut ImportedCluster) -> Result<()> {
        self.has_slurm_files = true;
        self.read_file(file, 0, cluster)
    }

    fn read_file(&mut self, file: &TextFile, depth: u64, cluster: &mut ImportedCluster) -> Result<()> {
        limits::INCLUDES.check(depth)?;
        if !self.read_paths.insert(file.path.canonicalize().unwrap_or_else(|_| file.path.clone())) {
            return Ok(());
        }
        cluster.ranges.add(file)?;
        let statements = statements(file);
        let entries =
            statements.iter().map(|it| Entry::parse(&it.text, Syntax::Configuration, file, it.first_line));
        let entries = Vec::from_iter(entries);
        check_node_count(&entries)?;
        let mut unread = Vec::new();
        for (Statement { first_line: line, text }, entry) in statements.into_iter().zip(entries) {
            match include_path(&text) {
                Some(path) => {
                    self.open_include(path, file).and_then(|other| self.read_file(&other, depth + 1, cluster))
                }
                None if entry.pairs.is_empty() => {
                    unread.push(line);
                    Ok(())
                }
                None => self.read_entry(entry, cluster),
            }
            .map_err(|error| error.at_line(&file.path, line))?;
        }
        if let Some(line) = unread.first() {
            cluster.warnings.push(WarningCode::SkippedInput.with(format!(
                "{} has {} without a setting, which were not read; the first is line {line}",
                file.name(),
                counted(unread.len(), "line")
            )));
        }
        Ok(())
    }

    /// Opens an included file. Copies of a cluster's files seldom lie where the originals do, so each tail of the path
    /// is first tried in the folder of the including file.
    fn open_include(&mut self, path: &str, from: &TextFile) -> Result<TextFile> {
        let path = path.replace("%c", self.settings.cluster_name().unwrap_or("%c"));
        let (path, folder) = (Path::new(&path), from.path.parent().unwrap_or(Path::new("")));
        let parts = Vec::from_iter(path.iter().filter(|part| *part != "/"));
        let beside = (0..parts.len()).map(|skipped| folder.join(PathBuf::from_iter(&parts[skipped..])));
        // One local file must not stand in for two different included paths.
        let is_free = |found: &PathBuf| {
            confinement::is_file(found) && self.includes.get(found).is_none_or(|other| other == path)
        };
        let found = beside.chain([folder.join(path)]).find(is_free).ok_or_else(|| {
            let help = "copy it into the same folder, or remove this line if it has no nodes, partitions or \
                scheduler settings";
            let name = quoted(&path.display().to_string());
            Error::new(format!("the included file {name} is missing")).help(help)
        })?;
        self.includes.insert(found.clone(), path.to_owned());
        match self.patched.get(&found) {
            Some(text) => Ok(TextFile { path: found, text: clean_text(text.as_bytes()) }),
            None => TextFile::open(&found),
        }
    }

    fn read_entry(&mut self, entry: Entry, cluster: &mut ImportedCluster) -> Result<()> {
        let (kind, is_default) = (entry.kind(), entry.name().eq_ignore_ascii_case("default"));
        if let Some(word) = &entry.stray_word
            && ["nodename", "partitionname", "switchname", "blockname", "blocksizes"].contains(&&*kind)
        {
            return Err(Error::new(format!("{} is not a key with a value", quoted(word)))
                .help("write Key=Value, with no spaces in a list"));
        }
        match &*kind {
            _ if is_of_gres_conf(&entry) => self.gres_lines.push(entry),
            "nodename" if is_default => self.node_defaults = entry.with_defaults(&self.node_defaults),
            "nodename" => {
                self.has_configured_nodes = true;
                let entry = entry.with_defaults(&self.node_defaults);
                nodes::add(&entry, &mut self.names_by_hostname, &mut self.specialised, cluster)?
            }
            "partitionname" if is_default => {
                self.partition_defaults = entry.with_defaults(&self.partition_defaults)
            }
            "partitionname" => {
                let (name, entry) = (entry.name().to_owned(), entry.with_defaults(&self.partition_defaults));
                entry.list_under("Partition", &name, cluster);
                if self.partitions.insert(name.clone(), entry).is_some() {
                    cluster.warnings.push(WarningCode::SuspiciousInput.with(format!(
                        "the partition {} is declared twice; the later line is taken",
                        quoted(&name)
                    )));
                }
            }
            // `scontrol show topology` lists each larger block, and nothing else gives their sizes.
            "aggregatedblock" => self.topology_conf.read_block_size(&entry)?,
            "nodeset" => {
                entry.list_under("NodeSet", entry.name(), cluster);
                self.node_sets.insert(entry.name().to_owned(), entry);
            }
            "downnodes" => self.down_lines.push(entry),
            "switchname" | "blockname" | "blocksizes" | "ringname" => {
                self.topology_conf.read(&entry, cluster)?
            }
            _ => self.settings.read(&entry, cluster),
        }
        Ok(())
    }
}
