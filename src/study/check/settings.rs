//! The settings in which two scenarios, or two folders of an operator's files, differ.

use serde::Serialize;
use toml::Value;

use crate::base::wildcard;
use crate::scenario::{KeyDifference, MergedScenario, dotted};

/// A longer value is cut short.
const SHOWN_CHARACTERS: usize = 160;
/// These top-level keys say how a scenario is judged, and not what it is.
const NOT_SETTINGS: [&str; 3] = ["format", "seed", "checks"];

/// What a changed setting means for a check.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(tag = "bearing", content = "effect", rename_all = "snake_case")]
pub(crate) enum Bearing {
    Simulated,
    /// The setting is known to change no schedule.
    Harmless,
    /// The runs cannot show what the change does. The text says what it may do.
    NotSimulated(String),
}

#[derive(Clone, Serialize)]
pub(crate) struct SettingChange {
    /// The setting in the words of its file, as in `Partition batch MaxTime`.
    pub setting: String,
    /// The value, or `None` on the side that does not have the setting.
    pub before: Option<String>,
    pub after: Option<String>,
    #[serde(flatten)]
    pub bearing: Bearing,
    pub waived: bool,
    /// The scenario's key that holds what the setting does. It is empty if no one key does, as for nodes.
    #[serde(skip)]
    pub key: Vec<String>,
}

impl SettingChange {
    pub fn new(setting: String, values: [Option<&str>; 2], bearing: Bearing, key: Vec<String>) -> Self {
        let [before, after] = values.map(|value| {
            value.map(|text| match text.char_indices().nth(SHOWN_CHARACTERS) {
                Some((end, _)) => format!("{}…", &text[..end]),
                None => text.to_owned(),
            })
        });
        Self { setting, before, after, bearing, waived: false, key }
    }

    /// Lists the keys in which two scenarios differ.
    pub fn between(before: &MergedScenario, after: &MergedScenario) -> Vec<Self> {
        let differences = before.differences(after).into_iter();
        differences.filter(|it| !NOT_SETTINGS.contains(&&*it.key[0])).map(Self::from).collect()
    }

    /// Whether the change keeps a check from passing.
    pub fn cannot_be_judged(&self) -> bool {
        matches!(self.bearing, Bearing::NotSimulated(_)) && !self.waived
    }

    /// Whether a waiver matches the setting's whole name or its last word, in any letter case.
    pub fn is_named_by(&self, waiver: &str) -> bool {
        let (waiver, name) = (waiver.to_lowercase(), self.setting.to_lowercase());
        let last_words = [name.rsplit(' ').next(), name.rsplit([' ', '.']).next()];
        last_words.into_iter().flatten().chain([&*name]).any(|name| wildcard::matches(&waiver, name))
    }
}

impl From<KeyDifference> for SettingChange {
    fn from(KeyDifference { key, before, after }: KeyDifference) -> Self {
        let text = |value: Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        let (before, after) = (before.map(text), after.map(text));
        match &key[..] {
            [table, name] if table == "not_simulated" => {
                let values = match (&before, &after) {
                    (Some(_), Some(_)) => [Some("set"), Some("set otherwise")],
                    _ => [&before, &after].map(|effect| effect.as_ref().map(|_| "set")),
                };
                Self::new(
                    name.clone(),
                    values,
                    Bearing::NotSimulated(after.or(before).unwrap_or_default()),
                    key,
                )
            }
            _ => {
                let setting = dotted(&Vec::from_iter(key.iter().map(String::as_str)));
                Self::new(setting, [before.as_deref(), after.as_deref()], Bearing::Simulated, key)
            }
        }
    }
}
