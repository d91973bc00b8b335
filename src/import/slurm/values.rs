//! Converts the value of a simulated setting from Slurm's text to the scenario's TOML.

use toml::{Table, Value};

use super::entry::is_empty;
use super::unsimulated::Scope;
use crate::base::error::{Error, Result};
use crate::base::slurm::{parse_count, parse_time};
use crate::base::units::parse_number;
use crate::base::wording::{listed, quoted};
use crate::import::cluster::ImportedCluster;
use crate::import::names::is_listed;
use crate::scenario::{Resource, resource_amounts, resource_weights};

/// How a setting's value is written.
#[derive(Clone, Copy)]
pub(super) enum Form {
    Count,
    /// A number of seconds, or -1 for never.
    Interval,
    Number,
    Time,
    Switch,
    Text,
    /// One of these space-separated words.
    Word(&'static str),
    /// A list, of which these space-separated words are simulated.
    Flags(&'static str),
    PreemptMode,
    /// Amounts of resources, as in `cpu=64,gres/gpu=8`.
    Amounts,
    /// Weights of resources, as in `CPU=1,Mem=0.25G`.
    Weights,
}

/// A setting that the scenario has a key for.
#[derive(Clone, Copy)]
pub(super) struct Key {
    /// The name in the scenario, which Slurm reads in any letter case.
    pub name: &'static str,
    pub form: Form,
    /// These space-separated values mean the same as leaving the key out.
    pub defaults: &'static str,
}

pub(super) const fn key(name: &'static str, form: Form, defaults: &'static str) -> Key {
    Key { name, form, defaults }
}

pub(super) fn find(keys: &[Key], name: &str) -> Option<Key> {
    keys.iter().copied().find(|key| key.name.eq_ignore_ascii_case(name))
}

pub(super) fn parse_switch(text: &str) -> Result<bool> {
    match () {
        () if is_listed("yes y true up 1", text) => Ok(true),
        () if is_listed("no n false down 0", text) => Ok(false),
        () => Err(Error::new(format!("{} is neither YES nor NO", quoted(text)))),
    }
}

/// Splits a comma-separated list.
pub(super) fn words(list: &str) -> impl Iterator<Item = &str> {
    list.split(',').map(str::trim).filter(|word| !is_empty(word))
}

/// Returns the table under `name`, which is made if it is missing.
pub(super) fn subtable<'a>(table: &'a mut Table, name: &str) -> &'a mut Table {
    let value = table.entry(name).or_insert_with(|| Table::new().into());
    value.as_table_mut().expect("the importer puts only tables under this name")
}

impl Key {
    /// Sets the key in `table`, unless `text` is its default. Any part of a list that is not simulated is named as such,
    /// with its `owner`.
    pub fn set(
        self,
        table: &mut Table,
        text: &str,
        scope: Scope,
        owner: &str,
        cluster: &mut ImportedCluster,
    ) -> Result<()> {
        // `scontrol show config` puts a unit after some numbers, which is the one that slurm.conf implies.
        let text = [" sec", " min"].iter().find_map(|unit| text.strip_suffix(unit)).unwrap_or(text).trim();
        table.remove(self.name);
        if !is_empty(text) && !is_listed(self.defaults, text) {
            let value =
                self.convert(text, scope, owner, cluster).map_err(|error| error.under(&[self.name]))?;
            if value.as_str() != Some("") {
                table.insert(self.name.to_owned(), value);
            }
        }
        Ok(())
    }

    fn convert(self, text: &str, scope: Scope, owner: &str, cluster: &mut ImportedCluster) -> Result<Value> {
        Ok(match self.form {
            Form::Interval if text == "-1" => Value::from(-1),
            Form::Count | Form::Interval => i64::try_from(parse_count(text)?).unwrap_or(i64::MAX).into(),
            Form::Number => parse_number(text)?.into(),
            Form::Time => parse_time(text).map(|_| text)?.into(),
            Form::Switch => parse_switch(text)?.into(),
            Form::Text => text.into(),
            Form::Word(known) if is_listed(known, text) => text.into(),
            Form::Word(known) => {
                return Err(Error::new(format!("{} is not a value of this setting", quoted(text)))
                    .help(format!("the values are {}", listed(known.split(' ')))));
            }
            Form::Flags(simulated) => {
                let (kept, others): (Vec<_>, Vec<_>) =
                    words(text).partition(|flag| is_listed(simulated, flag));
                let scope = if let Scope::Cluster = scope { Scope::OptionOf(self.name) } else { scope };
                for flag in others {
                    scope.judge_flag(flag, owner, cluster);
                }
                kept.join(",").into()
            }
            Form::PreemptMode => {
                let mut mode = "";
                for word in words(text) {
                    if is_listed("OFF REQUEUE CANCEL", word) {
                        mode = word;
                    } else if !is_listed("cluster", word) {
                        Scope::OptionOf("PreemptMode").judge_flag(word, owner, cluster);
                    }
                }
                let suspends = words(text).any(|word| is_listed("SUSPEND", word));
                if suspends { "OFF" } else { mode }.to_ascii_uppercase().into()
            }
            Form::Amounts | Form::Weights => self.resources(text, scope, owner, cluster)?.into(),
        })
    }

    /// Returns the entries of a list of resources that are simulated.
    fn resources(
        self,
        text: &str,
        scope: Scope,
        owner: &str,
        cluster: &mut ImportedCluster,
    ) -> Result<String> {
        let is_weights = matches!(self.form, Form::Weights);
        let mut kept = Vec::new();
        for entry in words(text) {
            match entry.split_once('=') {
                Some((_, "-1")) => {}
                Some((name, _)) if Resource::named(name).is_some() => kept.push(entry),
                Some((_, weight)) if is_weights && weight.parse() == Ok(0.0) => {}
                Some((name, _)) => {
                    let effect = if is_weights {
                        "This resource is not counted, so the real order of the queue may differ."
                    } else {
                        "This resource is not counted, so its limit holds no job, and real waits may be longer."
                    };
                    cluster.not_simulated.add_for(
                        scope.qualified(&format!("{} {name}", self.name)),
                        effect,
                        owner,
                    );
                }
                // The check below words the error.
                None => kept.push(entry),
            }
        }
        let kept = kept.join(",");
        if is_weights { resource_weights(&kept) } else { resource_amounts(&kept) }.map(|_| kept)
    }
}
