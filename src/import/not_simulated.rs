//! Collects what the real cluster has and the scenario lacks, for the table `[not_simulated]`.

use indexmap::{IndexMap, IndexSet};

use super::names::short_hostlist;
use crate::base::warning::{Warning, WarningCode};

struct Omission {
    effect: String,
    /// The nodes, partitions or other things that have the setting. The set is empty for a setting of the cluster.
    owners: IndexSet<String>,
}

#[derive(Default)]
pub(super) struct NotSimulated(IndexMap<String, Omission>);

impl NotSimulated {
    /// Names a setting, with a sentence on what it does and which way the answer errs.
    pub fn add(&mut self, name: impl Into<String>, effect: &str) {
        self.add_for(name, effect, "");
    }

    /// Like `add`, for a setting of one node, partition or other `owner`. All owners share one entry.
    pub fn add_for(&mut self, name: impl Into<String>, effect: &str, owner: &str) {
        let new = || Omission { effect: effect.to_owned(), owners: IndexSet::new() };
        let omission = self.0.entry(name.into()).or_insert_with(new);
        if !owner.is_empty() {
            omission.owners.insert(owner.to_owned());
        }
    }

    /// The effect of the first setting that has been named.
    pub fn first_effect(&self) -> Option<&str> {
        self.0.values().next().map(|omission| omission.effect.as_str())
    }

    pub fn warnings(&self) -> Vec<Warning> {
        let messages = self.entries().map(|(name, effect)| format!("not simulated: {name}. {effect}"));
        messages.map(|message| WarningCode::NotSimulated.with(message)).collect()
    }

    /// Returns each name with its text.
    pub fn entries(&self) -> impl Iterator<Item = (&str, String)> {
        self.0.iter().map(|(name, Omission { effect, owners })| {
            let text = if owners.is_empty() {
                effect.clone()
            } else {
                format!("{effect} It concerns {}.", short_hostlist(owners))
            };
            (name.as_str(), text)
        })
    }
}
