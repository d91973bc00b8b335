//! Makes network levels from Slurm's `topology/block`: one for the base blocks, and one for each larger block size.

use std::collections::HashSet;

use super::cluster::{Domains, ImportedCluster, Level};
use super::tree::UNDECLARED_NODES;
use crate::base::error::{Error, Result};
use crate::base::warning::WarningCode;
use crate::base::wording::listed;

/// Without `BlockSizes`, Slurm plans with these multiples of the first block's size.
const DEFAULT_MULTIPLES: [u64; 5] = [1, 2, 4, 8, 16];

#[derive(Default)]
pub(super) struct Blocks {
    pub blocks: Domains,
    /// `BlockSizes` gives these numbers of nodes. The list is empty if the setting is missing.
    pub sizes: Vec<u64>,
}

/// Adds the network levels, and returns the block sizes that the placement policy should plan with.
pub(super) fn add(Blocks { blocks, sizes }: &Blocks, cluster: &mut ImportedCluster) -> Result<Vec<u64>> {
    cluster.add_nodes_if_empty(blocks.values().flatten())?;
    let (mut seen, mut base) = (HashSet::new(), Domains::new());
    for (name, nodes) in blocks {
        let declared = cluster.keep_declared(nodes.clone(), UNDECLARED_NODES);
        let (own, repeated): (Vec<_>, _) = declared.into_iter().partition(|node| seen.insert(node.clone()));
        for node in &repeated {
            let reason = "in two blocks; each stays in the first that lists it";
            cluster.warn_about_node(WarningCode::SuspiciousInput, reason, node);
        }
        base.insert(name.clone(), own);
    }
    let Some(largest) = base.values().map(|nodes| nodes.len() as u64).max().filter(|&largest| largest > 0)
    else {
        return Ok(Vec::new());
    };
    let first = base.values().map(|nodes| nodes.len() as u64).find(|&count| count > 0).unwrap_or(largest);
    let sizes = if sizes.is_empty() {
        DEFAULT_MULTIPLES.map(|multiple| multiple * first).to_vec()
    } else {
        sizes.clone()
    };
    let is_step = |pair: &[u64]| {
        pair[1] > pair[0] && pair[1].is_multiple_of(pair[0]) && (pair[1] / pair[0]).is_power_of_two()
    };
    if sizes[0] == 0 || !sizes.windows(2).all(is_step) {
        return Err(Error::new(format!("the block sizes are {}", listed(sizes.iter().map(u64::to_string))))
            .help("each must be above 0, and the one before it times a power of two"));
    }
    let planned = sizes[0].min(largest);
    if planned < sizes[0] {
        cluster.warnings.push(WarningCode::SuspiciousInput.with(format!(
            "no block has the {} nodes that BlockSizes plans with, so the sizes are scaled to {planned}",
            sizes[0]
        )));
    }
    let mut kept = Vec::new();
    // An empty block keeps its position when consecutive blocks are grouped into larger ones.
    let members = Vec::from_iter(base.values().cloned());
    cluster.levels.push(Level { name: "block".to_owned(), domains: without_empty(base), ..Level::default() });
    for multiple in sizes.iter().map(|size| (size / sizes[0]) as usize) {
        let name = format!("block{multiple}x");
        let groups = (1..).zip(members.chunks(multiple));
        let domains =
            without_empty(groups.map(|(number, group)| (format!("{name}-{number}"), group.concat())));
        let is_everything = domains.len() == 1 && seen.len() == cluster.nodes.len();
        if multiple > 1 && !is_everything {
            cluster.levels.push(Level { name, domains, ..Level::default() });
        }
        kept.push(planned * multiple as u64);
        if is_everything || multiple >= members.len() {
            break;
        }
    }
    Ok(kept)
}

fn without_empty(blocks: impl IntoIterator<Item = (String, Vec<String>)>) -> Domains {
    blocks.into_iter().filter(|(_, nodes)| !nodes.is_empty()).collect()
}
