//! Lists the written settings in which two versions of a site differ, and judges each.

use indexmap::IndexMap;
use itertools::Itertools;

use crate::import::names::short_hostlist;
use crate::import::written::{Fault, Judgement, Owner, Settings, Written, WrittenSettings};
use crate::import::{kubernetes, slurm};
use crate::study::check::{Bearing, SettingChange};
use crate::workload::Workload;

/// A value that is not simulated is not shown if it, or its setting's name, has one of these: reports get published.
const SECRET_SIGNS: [&str; 9] = ["pass", "secret", "token", "auth", "key", "cred", "jwt", "://", "@"];

/// One difference, of any number of nodes or of one other owner.
#[derive(PartialEq, Eq, Hash)]
struct Difference {
    kind: String,
    /// The owner's name, unless the owners are nodes.
    owner: String,
    /// Empty if the owner itself is new or gone.
    setting: String,
    values: [Option<String>; 2],
    bearing: Bearing,
    key: Vec<String>,
}

pub(super) struct Differences<'a> {
    base: &'a WrittenSettings,
    head: &'a WrittenSettings,
    history: &'a Workload,
    /// Whether the history is of Kubernetes' objects.
    has_objects: bool,
    /// Each difference, with the nodes that have it.
    found: IndexMap<Difference, Vec<&'a str>>,
}

impl<'a> Differences<'a> {
    pub fn list(
        [base, head]: [&'a WrittenSettings; 2],
        history: &'a Workload,
        has_objects: bool,
    ) -> Vec<SettingChange> {
        let mut all = Self { base, head, history, has_objects, found: IndexMap::new() };
        for owner in head.owners.keys().chain(base.owners.keys()).unique() {
            match (base.owners.get(owner), head.owners.get(owner)) {
                (Some(before), Some(after)) => all.compare(owner, before, after),
                (_, new) => all.add_presence(owner, new),
            }
        }
        let faults = head.faults.iter().filter_map(|(setting, Fault { effect, subjects })| {
            let is_new = |subject: &&String| {
                base.faults.get(setting).is_none_or(|old| !old.subjects.contains(*subject))
            };
            let new = Vec::from_iter(subjects.iter().filter(is_new));
            let value = if new.first()?.is_empty() {
                "at fault".to_owned()
            } else {
                format!("at fault in {}", short_hostlist(new))
            };
            let bearing = Bearing::NotSimulated((*effect).to_owned());
            Some(SettingChange::new(setting.clone(), [Some("sound"), Some(&value)], bearing, Vec::new()))
        });
        all.found
            .into_iter()
            .map(|(difference, nodes)| difference.into_change(&nodes))
            .chain(faults)
            .collect()
    }

    fn add(
        &mut self,
        owner: &'a Owner,
        setting: &str,
        values: [Option<&str>; 2],
        Judgement { bearing, key }: Judgement,
    ) {
        let is_node = owner.kind == "Node";
        let difference = Difference {
            kind: owner.kind.clone(),
            owner: if is_node { String::new() } else { owner.name.clone() },
            setting: setting.to_owned(),
            values: values.map(|value| value.map(str::to_owned)),
            bearing,
            key,
        };
        self.found.entry(difference).or_default().extend(is_node.then_some(&*owner.name));
    }

    fn judge(&self, owner: &Owner, name: &str, values: [Option<&str>; 2], is_new: bool) -> Option<Judgement> {
        match owner.is_of_kubernetes {
            true => {
                Some(kubernetes::judge_change(owner, name, values, self.head, self.has_objects || is_new))
            }
            false => slurm::judge_change(owner, name, values, [self.base, self.head], self.history),
        }
    }

    /// Adds an owner that is gone, or that is `new` with these settings. Of those, only the ones that are not simulated
    /// are listed, and for a node only if no other node had them.
    fn add_presence(&mut self, owner: &'a Owner, new: Option<&Settings>) {
        let judgement = match owner.is_of_kubernetes {
            true => kubernetes::judge_presence(owner, new.is_some(), self.has_objects),
            false => Judgement::simulated(&[]),
        };
        let is_simulated = judgement.bearing == Bearing::Simulated;
        self.add(owner, "", [new.is_none().then_some(""), new.map(|_| "")], judgement);
        for (key, Written { name, value, .. }) in new.filter(|_| is_simulated).into_iter().flatten() {
            // No job of the history has met these in an association or a queue that is new.
            let is_moot = key == "defaultqos" || key.starts_with("spec.namespaceselector");
            let judgement = self.judge(owner, name, [None, Some(value)], true).filter(|_| !is_moot);
            let is_usual = || {
                owner.kind == "Node" && self.base.of_kind("Node").any(|(_, other)| other.contains_key(key))
            };
            if let Some(judgement @ Judgement { bearing: Bearing::NotSimulated(_), .. }) = judgement
                && !is_usual()
            {
                self.add(owner, name, [None, Some(value)], judgement);
            }
        }
    }

    fn compare(&mut self, owner: &'a Owner, before: &Settings, after: &Settings) {
        for key in after.keys().chain(before.keys()).unique() {
            let both = [before.get(key), after.get(key)];
            let values = both.map(|it| it.map(|it| it.value.as_str()).filter(|value| !value.is_empty()));
            let Some(last) = both[1].or(both[0]) else { continue };
            if values[0] != values[1] {
                self.add_change(owner, &last.name, values);
            } else if let [Some(before), Some(after)] = both
                && let Some(edit) =
                    after.overridden.iter().find(|it| **it != after.value && !before.overridden.contains(it))
            {
                let file = after.file.file_name().unwrap_or_default().to_string_lossy();
                let effect = format!(
                    "The new value does not hold, since {file} has the setting too. Change it there."
                );
                self.add(owner, &after.name, [values[0], Some(edit)], Judgement::not_simulated(effect));
            }
        }
    }

    fn add_change(&mut self, owner: &'a Owner, name: &str, values: [Option<&str>; 2]) {
        let [Some(before), Some(after)] = values.map(|list| slurm::options(owner, name, list)) else {
            if let Some(judgement) = self.judge(owner, name, values, false) {
                self.add(owner, name, values, judgement);
            }
            return;
        };
        let list = Owner::of_slurm(
            if name.to_lowercase().starts_with("preempt") {
                "PreemptParameters"
            } else {
                "SchedulerParameters"
            },
            "",
        );
        for option in after.keys().chain(before.keys()).unique() {
            let values = [&before, &after].map(|options| options.get(option).copied());
            if let Some(judgement) =
                self.judge(&list, option, values, false).filter(|_| values[0] != values[1])
            {
                self.add(owner, &format!("{} {option}", list.kind), values, judgement);
            }
        }
    }
}

impl Difference {
    fn into_change(self, nodes: &[&str]) -> SettingChange {
        let owner = if nodes.is_empty() { self.owner } else { short_hostlist(nodes) };
        let name =
            [self.kind, owner, self.setting.clone()].into_iter().filter(|part| !part.is_empty()).join(" ");
        let texts = self.values.iter().flatten().chain([&self.setting]).map(|text| text.to_lowercase());
        let is_secret = (self.bearing != Bearing::Simulated || self.setting.starts_with("profiles"))
            && texts.cartesian_product(SECRET_SIGNS).any(|(text, sign)| text.contains(sign));
        let values = self
            .values
            .each_ref()
            .map(|value| value.as_deref().map(|it| if is_secret { "(hidden)" } else { it }));
        SettingChange::new(name, values, self.bearing, self.key)
    }
}
