//! Makes a division of the nodes for each tier of Volcano's HyperNodes.

use std::collections::BTreeMap;

use regex_lite::Regex;
use rustc_hash::FxHashMap;
use serde_json::Value;

use super::division::{Division, short_name};
use super::facts::Facts;
use super::object::Object;
use super::objects::Catalog;
use super::selectors::{self, Labels};
use super::template::TIER_PREFIX;
use super::unsimulated::note_fields;
use crate::base::error::{Error, Result};
use crate::base::limits;
use crate::base::warning::WarningCode;
use crate::base::wording::quoted;
use crate::import::cluster::ImportedCluster;
use crate::import::documents::{integer, items, name};

pub(super) struct Tier {
    pub number: u32,
    pub name: Option<String>,
    pub division: Division,
}

/// Says which nodes or HyperNodes are members.
enum Selector {
    Name(String),
    Pattern(Regex),
    Labels(selectors::Term),
}

impl Selector {
    fn parse(selector: &Value) -> Result<Self> {
        if let Some(name) = name(&selector["exactMatch"]["name"]) {
            return Ok(Self::Name(name));
        }
        match name(&selector["regexMatch"]["pattern"]) {
            Some(pattern) => Regex::new(&pattern).map(Self::Pattern).map_err(|cause| {
                Error::new(format!("{} is not a regular expression: {cause}", quoted(&pattern)))
            }),
            None if selector["labelMatch"].is_object() => {
                selectors::term(&selector["labelMatch"]).map(Self::Labels)
            }
            None => Err(Error::new("a member has no exactMatch, regexMatch or labelMatch")),
        }
    }

    fn matches(&self, name: &str, labels: &Labels) -> bool {
        match self {
            Self::Name(own) => own == name,
            Self::Pattern(pattern) => pattern.is_match(name),
            Self::Labels(term) => selectors::matches(term, labels),
        }
    }
}

/// The indices of the nodes under each HyperNode of the tiers so far.
type Members<'a> = FxHashMap<&'a str, Vec<usize>>;

fn members_of(hypernode: &Object, lower: &Members<'_>, facts: &Facts) -> Result<Vec<usize>> {
    let mut nodes = Vec::new();
    for member in items(&hypernode.spec()["members"]) {
        match (member["type"] == "HyperNode", Selector::parse(&member["selector"])?) {
            (false, Selector::Name(name)) => nodes.extend(facts.nodes.get_index_of(&name)),
            (true, Selector::Name(name)) => nodes.extend(lower.get(name.as_str()).into_iter().flatten()),
            (false, selector) => {
                let all = facts.nodes.iter().enumerate();
                nodes.extend(
                    all.filter(|(_, (name, node))| selector.matches(name, &node.labels)).map(|it| it.0),
                );
            }
            (true, selector) => {
                nodes.extend(
                    lower
                        .iter()
                        .filter(|(name, _)| selector.matches(name, &Labels::new()))
                        .flat_map(|it| it.1),
                );
            }
        }
    }
    nodes.sort_unstable();
    nodes.dedup();
    Ok(nodes)
}

/// Returns the tiers, the lowest first. A HyperNode that no higher one has is a domain of the higher tiers too, since
/// a job may take any HyperNode up to its tier.
pub(super) fn tiers(catalog: &Catalog, facts: &Facts, cluster: &mut ImportedCluster) -> Result<Vec<Tier>> {
    let mut by_tier = BTreeMap::<u32, Vec<_>>::new();
    for object in catalog.with_kind("HyperNode") {
        let tier = integer(object.spec(), "tier").map_err(|error| object.locate(error))?;
        by_tier.entry(tier.unwrap_or(1)).or_default().push(object);
        note_fields(&mut cluster.not_simulated, "HyperNode", object.spec(), &object.name);
    }
    limits::LEVELS
        .check(by_tier.len() as u64)
        .map_err(|error| error.help("the HyperNodes have too many tiers"))?;
    let (mut members, mut tiers, mut below) = (Members::default(), Vec::new(), vec![None; facts.nodes.len()]);
    for (number, hypernodes) in by_tier {
        let mut owners = vec![None; facts.nodes.len()];
        for object in &hypernodes {
            let nodes = members_of(object, &members, facts).map_err(|error| object.locate(error))?;
            cluster.count_mentions(nodes.len())?;
            for &node in &nodes {
                if *owners[node].get_or_insert(&object.name) != &object.name {
                    let reason = "in two HyperNodes of one tier; each stays in the first";
                    cluster.warn_about_node(WarningCode::SuspiciousInput, reason, &facts.nodes.keys()[node]);
                }
            }
            members.insert(&object.name, nodes);
        }
        below = owners.into_iter().zip(below).map(|(own, below)| own.or(below)).collect();
        let name = hypernodes.iter().find_map(|object| name(&object.spec()["tierName"]));
        let level = name.as_deref().map_or(format!("tier{number}"), |name| short_name(name).to_owned());
        let paths = below.iter().map(|owner| owner.map(|name| vec![name.clone()]));
        tiers.push(Tier {
            number,
            name,
            division: Division::new(&format!("{TIER_PREFIX}{number}"), &level, paths),
        });
    }
    Ok(tiers)
}
