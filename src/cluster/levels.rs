//! Works out the order of the network levels from how their domains nest.

use super::domains::TableDomains;
use super::nodes::Nodes;
use crate::base::error::{Error, Result};
use crate::base::wording::listed;

/// Evidence that one level cannot lie below another: `domain` is only partly inside `other`.
#[derive(Clone, Copy)]
struct PartialOverlap<'a> {
    domain: &'a str,
    other: &'a str,
}

/// Sorts the levels so that each domain lies inside one domain of every later level. Levels that could go either
/// way, because they are equal or cover different nodes, stay in file order.
pub(super) fn lowest_first(levels: Vec<TableDomains>, nodes: &Nodes) -> Result<Vec<TableDomains>> {
    let owners: Vec<_> = levels.iter().map(|level| domain_of_each_node(level, nodes)).collect();
    let partial_overlap = |lower: usize, upper: usize| {
        levels[lower].domains.iter().find_map(|domain| {
            let owner = domain.nodes.iter().find_map(|node| owners[upper][node.index()])?;
            let reaches_out = domain.nodes.iter().any(|node| owners[upper][node.index()] != Some(owner));
            let other = &levels[upper].domains[owner as usize].name;
            reaches_out.then_some(PartialOverlap { domain: &domain.name, other })
        })
    };
    let count = levels.len();
    let overlaps: Vec<Vec<_>> =
        (0..count).map(|a| (0..count).map(|b| partial_overlap(a, b)).collect()).collect();
    let mut order: Vec<usize> = Vec::new();
    let mut unsorted: Vec<usize> = (0..count).collect();
    while !unsorted.is_empty() {
        match unsorted.iter().position(|&a| unsorted.iter().all(|&b| overlaps[a][b].is_none())) {
            Some(lowest) => order.push(unsorted.remove(lowest)),
            None => return Err(nesting_error(&levels, &unsorted, &overlaps)),
        }
    }
    let mut levels: Vec<_> = levels.into_iter().map(Some).collect();
    Ok(order.into_iter().filter_map(|index| levels[index].take()).collect())
}

/// Indexed by node: the position of its domain in the level, if the level covers the node.
pub(super) fn domain_of_each_node(level: &TableDomains, nodes: &Nodes) -> Vec<Option<u32>> {
    let mut owners = vec![None; nodes.len()];
    for (index, domain) in (0..).zip(&level.domains) {
        domain.nodes.iter().for_each(|node| owners[node.index()] = Some(index));
    }
    owners
}

/// Explains why none of the levels in `unsorted` can be the lowest. `overlaps` is indexed by lower, then upper level.
fn nesting_error(
    levels: &[TableDomains],
    unsorted: &[usize],
    overlaps: &[Vec<Option<PartialOverlap<'_>>>],
) -> Error {
    let mut pairs = unsorted.iter().flat_map(|&a| unsorted.iter().map(move |&b| (a, b)));
    let clash = pairs.find_map(|(a, b)| Some((a, b, overlaps[a][b]?, overlaps[b][a]?)));
    let (message, last) = match clash {
        Some((a, b, a_in_b, b_in_a)) => {
            let (first, second) = (&levels[a].name, &levels[b].name);
            let evidence = format!(
                "{} is only partly in {}, and {} only partly in {}",
                a_in_b.domain, a_in_b.other, b_in_a.domain, b_in_a.other
            );
            (format!("the levels {first} and {second} do not nest: {evidence}"), b)
        }
        None => {
            let names = listed(unsorted.iter().map(|&level| &levels[level].name));
            (
                format!("the levels {names} nest in different orders in different places"),
                unsorted[unsorted.len() - 1],
            )
        }
    };
    Error::new(message)
        .help("each domain of a lower level must lie inside one domain of a higher level, so make one size a multiple of the other, or give one level nested = false")
        .under(&["network", &levels[last].name])
}
