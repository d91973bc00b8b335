//! The controls of the page. Each shows one thing that people ask about, and turns its value into keys of a scenario.

mod hardware;
mod scheduling;

use toml::Value;

use super::racks::GroupSize;
use crate::base::error::{Error, Result};
use crate::base::units::parse_number;
use crate::scenario::{Document, MergedScenario, Scenario, dotted};
use crate::study::Setup;

pub(super) struct Control {
    pub id: String,
    /// The heading that the control stands under.
    pub heading: &'static str,
    pub label: String,
    pub field: Field,
    /// The baseline's value. It is empty if the baseline sets none.
    pub today: String,
    effect: Effect,
    /// The plans that can vary the control.
    pub plans: Vec<PlanChoice>,
}

pub(super) enum Field {
    /// A first step in an empty field gives the `usual` value.
    Number { unit: &'static str, least: f64, step: f64, usual: f64 },
    /// Each value, with its label.
    Choice(Vec<(String, String)>),
    /// With an example of what to write.
    Text(&'static str),
}

enum Effect {
    /// Sets a key to the value as it is, or with the field's unit if that is one of power.
    Key(Vec<String>),
    Size(GroupSize),
    /// Gives node groups another GPU model, and says what the jobs' durations were measured on, if the baseline does not.
    GpuModel {
        groups: Vec<String>,

        measured_on: Option<Value>,
    },
    /// Multiplies the baseline's value of a key by a percentage: a number, a rate, or the rates of a cycle.
    Scale(Vec<String>, Value),
    /// Sets the keys of `[scheduler]` that the chosen policy has.
    Policy(Vec<(String, toml::Table)>),
}

/// A question for `rackwise plan`.
pub(super) struct PlanChoice {
    pub label: String,
    /// As `--vary` takes it.
    pub vary: String,
    pub most: bool,
}

/// What controls are made from.
struct Source<'a> {
    setup: &'a Setup,
    document: Document,
    keys: MergedScenario,
}

/// The controls that suit a baseline, in the order in which they are shown. `scenario` is as the user wrote it,
/// without the `measured_on` that a comparison gives that of `setup`.
pub(super) fn of(scenario: &Scenario, setup: &Setup) -> Result<Vec<Control>> {
    let source = Source { setup, document: scenario.document()?, keys: scenario.merged() };
    let all = [
        hardware::cluster,
        hardware::demand,
        scheduling::policy,
        hardware::power_and_cooling,
        scheduling::limits,
    ];
    Ok(all.iter().flat_map(|controls| controls(&source)).collect())
}

fn owned(key: &[&str]) -> Vec<String> {
    key.iter().map(|&name| name.to_owned()).collect()
}

/// Keeps twelve digits, since a product of decimal fractions is not exact.
fn tidy(number: f64) -> f64 {
    format!("{number:.11e}").parse().unwrap_or(number)
}

/// Multiplies a number, a rate such as `30/s`, or the rates of a cycle.
fn scaled(value: &Value, factor: f64) -> Result<Value> {
    Ok(match value {
        Value::Array(steps) => {
            Value::Array(steps.iter().map(|step| scaled(step, factor)).collect::<Result<_>>()?)
        }
        Value::Table(step) => {
            let rate = step.get("rate").map(|rate| scaled(rate, factor)).transpose()?;
            Value::Table(step.clone().into_iter().chain(rate.map(|rate| ("rate".to_owned(), rate))).collect())
        }
        Value::String(rate) => {
            let (number, unit) = rate.split_at(rate.find('/').unwrap_or(rate.len()));
            format!("{}{unit}", tidy(parse_number(number.trim())? * factor)).into()
        }
        number => tidy(parse_number(&number.to_string())? * factor).into(),
    })
}

impl Source<'_> {
    /// A control that sets one key. `default` is the key's value where the baseline does not write it.
    fn key(
        &self,
        heading: &'static str,
        label: impl Into<String>,
        key: &[&str],
        field: Field,
        default: &str,
    ) -> Control {
        let today = self.keys.text(key).unwrap_or_else(|| default.to_owned());
        Control::new(dotted(key), heading, label.into(), field, today, Effect::Key(owned(key)))
    }
}

impl Field {
    fn choice<V: ToString, L: ToString>(options: impl IntoIterator<Item = (V, L)>) -> Self {
        Self::Choice(
            options.into_iter().map(|(value, label)| (value.to_string(), label.to_string())).collect(),
        )
    }
}

impl Control {
    fn new(
        id: String,
        heading: &'static str,
        label: String,
        mut field: Field,
        today: String,
        effect: Effect,
    ) -> Self {
        if let Field::Choice(options) = &mut field
            && options.iter().all(|(value, _)| *value != today)
        {
            options.insert(0, (today.clone(), today.clone()));
        }
        Self { id, heading, label, field, today, effect, plans: Vec::new() }
    }

    fn in_words(&self, value: &str) -> String {
        match &self.field {
            _ if value.is_empty() && !matches!(self.field, Field::Choice(_)) => "none".to_owned(),
            Field::Number { unit: unit @ ("" | "%" | "×"), .. } => format!("{value}{unit}"),
            Field::Number { unit, .. } => format!("{value} {unit}"),
            Field::Choice(options) => {
                options.iter().find(|(own, _)| own == value).map_or(value, |(_, label)| label).to_owned()
            }
            Field::Text(_) => value.to_owned(),
        }
    }

    pub fn change_in_words(&self, value: &str) -> String {
        // A policy can have another value than the baseline, and the control can then change it back.
        let before = if value == self.today { String::new() } else { self.in_words(&self.today) + " → " };
        format!("{}: {before}{}", self.label, self.in_words(value))
    }

    /// The values that one choice gives other controls, by their ids, as JSON.
    pub fn implied_by(&self, value: &str) -> Option<String> {
        let Effect::Policy(policies) = &self.effect else { return None };
        let keys = policies.iter().find(|(name, _)| name == value)?.1.iter();
        let values = keys.map(|(key, own)| {
            (dotted(&["scheduler", key]), own.as_str().map_or_else(|| own.to_string(), str::to_owned).into())
        });
        Some(serde_json::Value::Object(values.collect()).to_string())
    }

    /// Whether the control adds a node group. It is applied after all others, since the group has to join the cluster as they
    /// leave it.
    pub fn adds_a_group(&self) -> bool {
        matches!(&self.effect, Effect::Size(size) if !size.is_a_key)
    }

    /// Writes the keys that give the control this value.
    pub fn apply(&self, value: &str, baseline: &Scenario, keys: &mut MergedScenario) -> Result<()> {
        match &self.effect {
            Effect::Key(key) => {
                let written = match self.field {
                    Field::Number { unit: "kW", .. } => format!("{}kW", parse_number(value)?).into(),
                    Field::Text(_) => value.parse().map_or_else(|_| value.into(), Value::Integer),
                    _ => value
                        .parse()
                        .ok()
                        .filter(|it: &Value| !it.is_table() && !it.is_array())
                        .unwrap_or_else(|| value.into()),
                };
                keys.replace(key, Some(written));
            }
            Effect::Size(size) => {
                let units = value.parse().ok().filter(|&units| units > 0);
                size.apply(
                    units.ok_or_else(|| Error::new("this must be a whole number above 0"))?,
                    baseline,
                    keys,
                )?;
            }
            Effect::GpuModel { groups, measured_on } => {
                for group in groups {
                    keys.replace(&["nodes", group, "gpu"], Some(value.into()));
                }
                keys.replace(&["measured_on"], measured_on.clone());
            }
            Effect::Scale(key, today) => {
                keys.replace(key, Some(scaled(today, parse_number(value)? / 100.0)?))
            }
            Effect::Policy(policies) => {
                let chosen = policies.iter().find(|(name, _)| name == value);
                for (key, own) in &chosen.ok_or_else(|| Error::new("there is no such policy"))?.1 {
                    keys.replace(&["scheduler", key], Some(own.clone()));
                }
            }
        }
        Ok(())
    }
}
