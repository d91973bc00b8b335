//! Reads the output of `scontrol show node` and `scontrol show partition`, with or without `--oneliner`.

use super::entry::{Entry, Syntax, labels};
use super::nodes::Specialised;
use super::unsimulated::Scope;
use super::{Reader, nodes, state};
use crate::base::error::Result;
use crate::base::slurm::{Gres, Tres, parse_count};
use crate::base::units::Cpus;
use crate::base::warning::WarningCode;
use crate::import::cluster::{ImportedCluster, Node};
use crate::import::names::is_listed;
use crate::import::text_file::TextFile;

/// These keys of a node's record are settings. The others report its present state.
const CONFIGURED: &str =
    "AvailableFeatures CoreSpecCount CPUSpecList CPUTot Gres MemSpecLimit RealMemory Weight";

/// Whether the text has keys that only `scontrol` prints. Comments are skipped, since one in slurm.conf may quote such
/// output, but a hash sign on a line with `OS=` is part of the kernel's version.
pub(crate) fn is_scontrol(text: &str) -> bool {
    let has = |key: &str| {
        text.lines()
            .flat_map(|line| line.split('#').take(if line.contains(" OS=") { usize::MAX } else { 1 }))
            .flat_map(str::split_whitespace)
            .any(|word| word.get(..key.len()).is_some_and(|start| start.eq_ignore_ascii_case(key)))
    };
    (has("NodeName=") && (has("CPUTot=") || has("CfgTRES="))) || (has("PartitionName=") && has("TotalNodes="))
}

/// Splits the output into records. Each runs from one `NodeName` or `PartitionName` to the next.
fn records(file: &TextFile) -> Vec<Entry> {
    let mut records = Vec::<Entry>::new();
    for (line, text) in file.lines() {
        let mut entry = Entry::parse(text, Syntax::Scontrol, file, line);
        // What an operator typed as a reason or a comment may look like more pairs.
        let free_text = entry.pairs.iter().position(|pair| {
            ["Reason", "Comment", "Extra"].iter().any(|key| pair.key.eq_ignore_ascii_case(key))
        });
        if let Some(index) = free_text {
            entry.pairs.truncate(index + 1);
        }
        match records.last_mut() {
            _ if ["nodename", "partitionname"].contains(&&*entry.kind()) => records.push(entry),
            Some(record) => record.pairs.extend(entry.pairs),
            None => {}
        }
    }
    records
}

impl Reader {
    pub fn read_scontrol(&mut self, file: &TextFile, cluster: &mut ImportedCluster) -> Result<()> {
        self.has_slurm_files = true;
        for record in records(file) {
            match &*record.kind() {
                "nodename" => {
                    self.warn_if_unconfigured(record.name(), cluster);
                    self.down_lines.clear();
                    add_node(&record, cluster).map_err(|error| record.locate(error))?
                }
                _ => {
                    record.list_under("Partition", record.name(), cluster);
                    self.partitions.insert(record.name().to_owned(), record);
                }
            }
        }
        Ok(())
    }
}

/// Adds the node of one record. `CfgTRES` has GPUs only where accounting tracks them, so `Gres` gives the count.
fn add_node(record: &Entry, cluster: &mut ImportedCluster) -> Result<()> {
    Scope::Node.judge_entry(record, cluster);
    let (name, gpus) = (record.name(), nodes::gpus(record)?);
    if cluster.written.is_some() {
        let configured = record.pairs.iter().filter(|pair| is_listed(CONFIGURED, &pair.key));
        record.with_pairs(configured.cloned()).list_under("Node", name, cluster);
    }
    let counted = |key| Ok(record.read(&[key], Tres::parse)?.map_or(0, |tres| tres.gpus.count));
    let (tracked, allocated) = (counted("CfgTRES")?, counted("AllocTRES")?);
    if tracked > 0 && tracked != gpus.count {
        cluster.warn_about_node(
            WarningCode::SuspiciousInput,
            "whose Gres and CfgTRES give different numbers of GPUs; Gres is taken",
            name,
        );
    }
    if record.pair("Gres").is_none() {
        cluster.warn_about_node(
            WarningCode::AssumedValue,
            "whose record has no Gres, as if it were cut short; they have no GPUs here",
            name,
        );
    }
    let in_use = record
        .read(&["GresUsed"], Gres::parse)?
        .map(|used| used.count)
        .or((tracked > 0).then_some(allocated));
    let cpus = |key| record.read(&[key], |text| Cpus::whole(parse_count(text)?));
    let node = Node {
        in_use: in_use.map(|count| count.min(gpus.count)),
        gpus: Some(gpus),
        cpus: cpus("CPUTot")?,
        memory: nodes::memory(record)?,
        weight: record.read(&["Weight"], parse_count)?,
        labels: labels(record.get(&["AvailableFeatures", "ActiveFeatures", "Features"])),
        ..Node::default()
    };
    let node = Specialised::read(record, node.cpus, cluster)?.taken_from(node);
    let node = Node { cpus: cpus("CPUEfctv")?.or(node.cpus), ..node };
    state::add_node(name, node, record.get(&["State"]), cluster)?;
    cluster.add_to_partitions(name, record.get(&["Partitions"]));
    Ok(())
}
