//! Turns a change of a scenario's key into one of slurm.conf, or into a line for `sacctmgr`.
//!
//! Every file of a site that has the setting is edited, also the saved output of `scontrol` and `sacctmgr`, so that an
//! import of the patched files has the new value.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use itertools::Itertools;
use regex_lite::Regex;

use super::accounting::{AssociationName, column_key};
use super::configuration::is_slurm_conf;
use super::report::{self, ReportKind};
use super::values::words;
use crate::base::hostlist;
use crate::import::draft::{Draft, line_start, newline, spliced};
use crate::import::kind::Kind;
use crate::import::text_file::{TextFile, clean_text};
use crate::import::written::{Owner, WrittenSettings};
use crate::scenario::{LimitOwner, MergedScenario};
use crate::study::remedies::Adjustment;

pub(in crate::import) enum SlurmEdit {
    Setting {
        name: String,
        value: String,
    },
    /// One option of a list such as `SchedulerParameters`. `text` is empty to take it out.
    Option {
        list: &'static str,
        name: String,
        text: String,
    },
    Weight {
        nodes: String,
        weight: String,
    },
    Limit {
        holder: Holder,
        name: String,
        value: String,
    },
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::import) enum Holder {
    Qos(String),
    /// `user` is empty for the account itself, and may end in `@PARTITION`.
    Association {
        account: String,
        user: String,
    },
}

impl SlurmEdit {
    /// Returns `None` for a key that is not of Slurm.
    pub fn new(Adjustment { key, value, .. }: &Adjustment, scenario: &MergedScenario) -> Option<Self> {
        let setting =
            |name: &str, value: &str| Self::Setting { name: name.to_owned(), value: value.to_owned() };
        let option = |list, name: &str| {
            let text = match &**value {
                "true" => name.to_owned(),
                "false" => String::new(),
                _ => format!("{name}={value}"),
            };
            Self::Option { list, name: name.to_owned(), text }
        };
        let limit = |holder, name: &str| Self::Limit { holder, name: name.to_owned(), value: value.clone() };
        let association = |account: &str, user: &str| Holder::Association {
            account: account.to_owned(),
            user: user.to_owned(),
        };
        Some(match Vec::from_iter(key.iter().map(String::as_str))[..] {
            ["slurm", "SchedulerParameters", name] => option("SchedulerParameters", name),
            ["slurm", "qos", qos, name] => limit(Holder::Qos(qos.to_owned()), name),
            ["slurm", "accounts", account, name] => limit(association(account, ""), name),
            ["slurm", "accounts", account, "users", user, name] => limit(association(account, user), name),
            ["slurm", name] => match &**value {
                "true" => setting(name, "YES"),
                "false" => setting(name, "NO"),
                _ => setting(name, value),
            },
            ["scheduler", "options", "lln"] => option("SelectTypeParameters", "CR_LLN"),
            ["scheduler", "options", "block_sizes"] => setting("BlockSizes", value.trim_matches(['[', ']'])),
            ["nodes", group, "weight"] => {
                let nodes = scenario.get(&["nodes", group, "names"])?.as_str()?.to_owned();
                Self::Weight { nodes, weight: value.clone() }
            }
            _ => return None,
        })
    }

    /// The edit as a line to type, for an operator whose slurm.conf is not among the files.
    pub fn line(&self, written: &WrittenSettings) -> String {
        match self {
            Self::Setting { name, value } if name == "BlockSizes" => {
                format!("{name}={value}   # in topology.conf")
            }
            Self::Setting { name, value } => format!("{name}={value}   # in slurm.conf"),
            Self::Option { list, name, text } if text.is_empty() => {
                format!("# In slurm.conf, take {name} out of {list}.")
            }
            Self::Option { list, text, .. } => {
                format!("{list}={text}   # in slurm.conf, beside the list's other options")
            }
            Self::Weight { nodes, weight } => {
                format!("# In slurm.conf, give the NodeName lines of {nodes} Weight={weight}.")
            }
            Self::Limit { holder, name, value } => {
                let (kind, mut conditions) = match holder {
                    Holder::Qos(qos) => ("qos", vec![format!("name={qos}")]),
                    Holder::Association { account, user } if user.is_empty() => {
                        ("account", vec![format!("name={account}")])
                    }
                    Holder::Association { account, user } => {
                        let names = ["name", "partition"].into_iter().zip(user.splitn(2, '@'));
                        let names = names.chain([("account", &**account)]);
                        ("user", names.map(|(key, name)| format!("{key}={name}")).collect())
                    }
                };
                let cluster = written.value(&Owner::default(), "ClusterName").filter(|_| kind != "qos");
                conditions.extend(cluster.map(|name| format!("cluster={name}")));
                let conditions = conditions.iter().map(|word| shell_word(word)).join(" ");
                format!(
                    "sacctmgr -i modify {kind} where {conditions} set {}",
                    shell_word(&format!("{name}={value}"))
                )
            }
        }
    }

    /// Sets the limits among some edits in the saved tables of `sacctmgr`. Returns whether those had them all.
    pub fn apply_limits(edits: &[Self], draft: &mut Draft, written: &WrittenSettings) -> bool {
        let mut limits = Limits::new();
        for edit in edits {
            if let Self::Limit { holder, name, value } = edit {
                limits.entry(holder).or_default().push((name, value));
            }
        }
        let (cluster, mut done) = (written.value(&Owner::default(), "ClusterName"), BTreeSet::new());
        for kind in [ReportKind::Qos, ReportKind::Associations].into_iter().filter(|_| !limits.is_empty()) {
            draft.edit(&[Kind::Report(kind)], |text| with_cells(text, kind, cluster, &limits, &mut done));
        }
        done.len() == limits.values().map(Vec::len).sum::<usize>()
    }

    /// Whether the edit is of a limit that an association shows, and that it has from the one above it.
    pub fn is_inherited(&self, scenario: &MergedScenario) -> bool {
        let Self::Limit { holder: Holder::Association { account, user }, name, .. } = self else {
            return false;
        };
        let limit = |account: &str| scenario.get(&["slurm", "accounts", account, name]);
        let parent = scenario
            .get(&["slurm", "accounts", account, "Parent"])
            .and_then(|it| it.as_str())
            .unwrap_or("root");
        name.starts_with("Max")
            && match &**user {
                "" => account != "root" && limit(account) == limit(parent),
                _ => scenario.get(&["slurm", "accounts", account, "users", user, name]) == limit(account),
            }
    }

    /// Edits the saved output of `scontrol`, and returns whether that had the setting.
    pub fn apply_to_reports(&self, draft: &mut Draft) -> bool {
        let name = match self {
            Self::Setting { name, .. } if name == "BlockSizes" => return false,
            Self::Setting { name, .. } => name,
            Self::Option { list, .. } => *list,
            Self::Weight { nodes, weight } => {
                return draft.edit(&[Kind::Scontrol], |text| with_weights(text, nodes, weight, false));
            }
            Self::Limit { .. } => return false,
        };
        draft.edit(&[Kind::ShownConfiguration], |text| {
            let pattern =
                Regex::new(&format!(r"(?mi)^{}[ \t]*= ?([^\r\n]*)", regex_lite::escape(name))).ok()?;
            Some(match pattern.captures(text).and_then(|found| found.get(1)) {
                Some(old) => spliced(text, old.range(), &self.new_value(old.as_str())),
                None => inserted(text, text.find('\n')? + 1, &format!("{name:<23} = {}", self.new_value(""))),
            })
        })
    }

    /// Edits slurm.conf, a file that it includes, or topology.conf. Returns whether there was one to edit.
    pub fn apply_to_configuration(&self, draft: &mut Draft) -> bool {
        let name = match self {
            Self::Setting { name, .. } => name,
            Self::Option { list, .. } => *list,
            Self::Weight { nodes, weight } => {
                return draft.edit(&[Kind::Configuration], |text| with_weights(text, nodes, weight, true));
            }
            Self::Limit { .. } => return false,
        };
        let is_replaced = draft.edit(&[Kind::Configuration], |text| {
            let old = value_ranges(text, name).last()?;
            match self.new_value(&text[old.clone()]) {
                new if new.is_empty() => Some(spliced(text, line_start(text, old.start)..old.end, "")),
                new => Some(spliced(text, old, &new)),
            }
        });
        is_replaced
            || draft.edit(&[Kind::Configuration], |text| {
                let file = TextFile { path: Default::default(), text: clean_text(text.as_bytes()) };
                // `scontrol show topology` gives each block its own size.
                let is_its_file = match name {
                    "BlockSizes" => {
                        value_ranges(text, "BlockName").next().is_some() && !text.contains("BlockSize=")
                    }
                    _ => is_slurm_conf(&file),
                };
                // A new setting goes before another of its family, such as `Priority…`, or else last.
                let family = Regex::new(&format!("(?mi)^{}", &name[..name.len().min(8)])).ok()?;
                let at = family.find(text).map_or(text.len(), |line| line.start());
                is_its_file.then(|| inserted(text, at, &format!("{name}={}", self.new_value(""))))
            })
    }

    /// The value of a setting that was `old`, which may go over several lines.
    fn new_value(&self, old: &str) -> String {
        match self {
            Self::Option { name, text, .. } => {
                let old = old.replace('\\', "");
                let others = words(old.trim_matches('"')).filter(|it| !key_of(it).eq_ignore_ascii_case(name));
                others.chain(words(text)).join(",")
            }
            Self::Setting { value, .. } | Self::Weight { weight: value, .. } | Self::Limit { value, .. } => {
                value.clone()
            }
        }
    }
}

fn shell_word(word: &str) -> String {
    let is_plain =
        word.chars().all(|character| character.is_ascii_alphanumeric() || "=,/:._-".contains(character));
    if is_plain { word.to_owned() } else { shlex::try_quote(word).unwrap_or_default().into_owned() }
}

fn key_of(pair: &str) -> &str {
    pair.split('=').next().unwrap_or_default()
}

/// Adds a line where another begins, or at the end.
fn inserted(text: &str, at: usize, line: &str) -> String {
    let before = if line_start(text, at) == at { "" } else { newline(text) };
    spliced(text, at..at, &format!("{before}{line}{}", newline(text)))
}

/// Where a key has its values, outside comments. A list may go on in the next line, after a comma and a backslash.
fn value_ranges<'a>(text: &'a str, key: &str) -> impl Iterator<Item = Range<usize>> + use<'a> {
    let value = r#"("[^"\n]*"|(?:,[ \t]*\\\r?\n[ \t]*|[^\s\\#])*)"#;
    let pattern =
        Regex::new(&format!(r"(?i)(?:^|[\s\x{{feff}}]){}[ \t]*=[ \t]*{value}", regex_lite::escape(key)));
    let found = pattern
        .iter()
        .flat_map(|pattern| pattern.captures_iter(text))
        .filter_map(|it| Some(it.get(1)?.range()));
    Vec::from_iter(found.filter(|range| !text[line_start(text, range.start)..range.start].contains('#')))
        .into_iter()
}

/// Sets `Weight` for each `NodeName` that lies within `nodes`: on its line of slurm.conf, or in its record of `scontrol`.
fn with_weights(text: &str, nodes: &str, weight: &str, is_configuration: bool) -> Option<String> {
    let nodes = BTreeSet::from_iter(hostlist::expand(nodes).ok()?);
    let names = Vec::from_iter(value_ranges(text, "NodeName"));
    let line_end = Regex::new(r"[^\\\r]\r?\n").ok()?;
    let mut edits = Vec::new();
    for (index, name) in names.iter().enumerate() {
        let end = match is_configuration {
            true => line_end.find_at(text, name.end - 1).map(|found| found.end()),
            false => names.get(index + 1).map(|next| next.start),
        };
        let entry = &text[name.end..end.unwrap_or(text.len())];
        let is_of_gres_conf = is_configuration
            && ["Name", "AutoDetect"].iter().any(|key| value_ranges(entry, key).next().is_some());
        if !is_of_gres_conf
            && hostlist::expand(&text[name.clone()]).is_ok_and(|own| own.iter().all(|it| nodes.contains(it)))
        {
            edits.push(match value_ranges(entry, "Weight").last() {
                Some(old) => (name.end + old.start..name.end + old.end, weight.to_owned()),
                None => (name.end..name.end, format!(" Weight={weight}")),
            });
        }
    }
    let mut edited = text.to_owned();
    edits.iter().rev().for_each(|(range, new)| edited.replace_range(range.clone(), new));
    (!edits.is_empty()).then_some(edited)
}

/// The names and the new values of limits, by their holders.
type Limits<'a> = BTreeMap<&'a Holder, Vec<(&'a str, &'a str)>>;

/// Sets limits in a table that `sacctmgr -P` printed, and adds each that it has set to `done`. As in `sacctmgr`, the
/// resources that a value leaves out stay.
fn with_cells<'a>(
    text: &str,
    kind: ReportKind,
    cluster: Option<&str>,
    limits: &Limits<'a>,
    done: &mut BTreeSet<(&'a Holder, &'a str)>,
) -> Option<String> {
    let file = TextFile { path: Default::default(), text: clean_text(text.as_bytes()) };
    let mut lines = Vec::from_iter(text.split_inclusive('\n').map(str::to_owned));
    for record in report::records(&file, cluster).ok()?.iter().filter(|record| !record.has_fixed_widths) {
        let (holder, owner) = match kind {
            ReportKind::Qos => (Holder::Qos(record.get("Name").ok()?.to_owned()), LimitOwner::Qos),
            _ => {
                let AssociationName { account, user } = AssociationName::of(record, kind).ok()?;
                (Holder::Association { account, user }, LimitOwner::Association)
            }
        };
        let Some((&holder, own)) = limits.get_key_value(&holder) else { continue };
        let line = lines.get_mut(record.line as usize - 1)?;
        let row = line.trim_end_matches(['\r', '\n']);
        let mut cells = Vec::from_iter(row.split('|').map(str::to_owned));
        for (cell, title) in cells.iter_mut().zip(record.titles()) {
            if let Some(&(name, value)) =
                own.iter().find(|(name, _)| column_key(title, owner).is_some_and(|it| it.name == *name))
            {
                let kept = words(cell)
                    .filter(|old| old.contains('=') && words(value).all(|new| key_of(new) != key_of(old)));
                let new = kept.chain(words(value)).join(",");
                *cell = new;
                done.insert((holder, name));
            }
        }
        *line = cells.join("|") + &line[row.len()..];
    }
    Some(lines.concat())
}
