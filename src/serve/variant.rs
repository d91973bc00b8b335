//! A *variant* is what the user has changed on the page. It becomes a scenario file that extends the baseline, and that very
//! text is what runs, so the file repeats the answer.

use indexmap::IndexMap;
use itertools::Itertools;
use serde::Deserialize;
use toml::{Table, Value};

use super::baseline::{self, Baseline};
use crate::base::error::{Error, Result};
use crate::base::wording::{printable, quoted};
use crate::scenario::{MergedScenario, Scenario};

const DEFAULT_NAME: &str = "what-if";
const MAX_NAME_CHARS: usize = 60;

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Variant {
    name: String,
    /// The value of each control that was changed, by its id.
    settings: IndexMap<String, String>,
    pub losses: Vec<Loss>,
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Loss {
    pub place: String,
    pub at: String,
    /// `None` is for good.
    length: Option<String>,
    /// Whether only one of the place's redundant units is lost.
    pub is_of_unit: bool,
}

/// One change in words, with what takes it back: a control's id, or a loss's position.
pub(super) struct Change {
    pub words: String,
    pub undo: String,
}

impl Loss {
    fn words(&self) -> String {
        let length = self.length.as_ref().map_or("good", String::as_str);
        format!(
            "Lose {}{} at {}, for {length}",
            if self.is_of_unit { "one unit of " } else { "" },
            self.place,
            self.at
        )
    }

    fn event(&self) -> Value {
        let texts = [
            ("kind", if self.is_of_unit { "derate" } else { "outage" }),
            ("target", &self.place),
            ("at", &self.at),
        ];
        let texts = texts.into_iter().chain(self.length.as_deref().map(|length| ("for", length)));
        let keys =
            texts.map(|(key, text)| (key, text.into())).chain(self.is_of_unit.then_some(("units", 1.into())));
        Table::from_iter(keys.map(|(key, value)| (key.to_owned(), value))).into()
    }
}

impl Variant {
    pub fn is_baseline(&self) -> bool {
        self.settings.is_empty() && self.losses.is_empty()
    }

    /// The variant's name, as a file may have it.
    pub fn name(&self) -> String {
        let words = self
            .name
            .split(|it: char| !it.is_alphanumeric() && !"+-.%_".contains(it))
            .filter(|word| !word.is_empty());
        let name = String::from_iter(
            Vec::from_iter(words).join("-").trim_start_matches('.').chars().take(MAX_NAME_CHARS),
        );
        // A command would take a file that begins with a hyphen for a flag.
        match name.strip_prefix('-') {
            Some(rest) => format!("minus-{rest}"),
            None if name.is_empty() => DEFAULT_NAME.to_owned(),
            None => name,
        }
    }

    /// The file that has the variant, which is never called as the baseline's is.
    pub fn file(&self, baseline: &Baseline) -> String {
        match format!("{}.toml", self.name()) {
            _ if self.is_baseline() => baseline.file(),
            file if baseline.file().eq_ignore_ascii_case(&file) => format!("{}-2.toml", self.name()),
            file => file,
        }
    }

    pub fn changes(&self, baseline: &Baseline) -> Vec<Change> {
        let settings = baseline.controls.iter().filter_map(|control| {
            Some(Change {
                words: control.change_in_words(self.settings.get(&control.id)?),
                undo: control.id.clone(),
            })
        });
        let losses = self
            .losses
            .iter()
            .enumerate()
            .map(|(index, loss)| Change { words: loss.words(), undo: index.to_string() });
        settings.chain(losses).collect()
    }

    /// Says what the variant changes, for the reader of a report.
    pub fn description(&self, baseline: &Baseline) -> Option<String> {
        let changes = self.changes(baseline).into_iter().map(|change| change.words).join("; ");
        (!self.is_baseline())
            .then(|| format!("{} is the baseline with these changes. {changes}.", self.name()))
    }

    pub fn to_toml(&self, baseline: &Baseline) -> Result<String> {
        if let Some(id) =
            self.settings.keys().find(|&id| baseline.controls.iter().all(|control| control.id != *id))
        {
            return Err(
                Error::new(format!("the baseline has no control {}", quoted(id))).help("reload the page")
            );
        }
        let mut keys = MergedScenario::default();
        keys.replace(&["extends"], Some(baseline.file().into()));
        for control in baseline.controls.iter().sorted_by_key(|control| control.adds_a_group()) {
            if let Some(value) = self.settings.get(&control.id) {
                control
                    .apply(value.trim(), &baseline.scenario, &mut keys)
                    .map_err(|error| error.under(&[&control.label]))?;
            }
        }
        let own = baseline.scenario.merged();
        let free_names =
            (1..).map(|number| format!("loss{number}")).filter(|name| own.get(&["events", name]).is_none());
        for (loss, name) in self.losses.iter().zip(free_names) {
            keys.replace(&["events", &name], Some(loss.event()));
        }
        let comments =
            self.changes(baseline).into_iter().map(|change| format!("# {}\n", printable(&change.words)));
        Ok(comments.chain([keys.to_toml()]).collect())
    }

    pub fn scenario(&self, baseline: &Baseline) -> Result<Scenario> {
        match self.is_baseline() {
            true => Ok(baseline.scenario.clone()),
            false => baseline.scenario.clone().overlaid(&self.file(baseline), &self.to_toml(baseline)?),
        }
    }
}

/// Names the baseline and the variants that differ from it, as a comparison takes them.
pub(super) fn beside_baseline(baseline: &Baseline, variants: &[Variant]) -> Result<Vec<(String, Scenario)>> {
    let mut all = vec![(baseline::NAME.to_owned(), baseline.scenario.clone())];
    for variant in variants.iter().filter(|variant| !variant.is_baseline()) {
        if all.iter().any(|(name, _)| *name == variant.name()) {
            return Err(Error::new(format!("two variants are called {}", quoted(&variant.name())))
                .help("keep one under another name"));
        }
        all.push((variant.name(), variant.scenario(baseline)?));
    }
    Ok(all)
}
