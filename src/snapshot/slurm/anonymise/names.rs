//! The pseudonyms of one snapshot. They are numbered as they are met, so no name can be worked out from its pseudonym.

use indexmap::{IndexMap, IndexSet};
use itertools::Itertools;

use super::is_among;

/// A name shorter than this is looked for only as a whole word of a label, since it is part of too many others.
const SHORTEST_PART: usize = 3;

#[derive(Clone, Copy)]
pub(super) enum Kind {
    User,
    Account,
    Group,
    Reservation,
    /// The name of a partition, a QOS or a feature. It is kept unless it holds the name of a user, account or group.
    Label,
    /// A label as a user typed it. It is kept only if Slurm itself lists that label.
    TypedLabel,
}

/// All names are held in lower case, as Slurm's database holds them.
#[derive(Default)]
pub(super) struct Names {
    users: IndexSet<String>,
    accounts: IndexSet<String>,
    groups: IndexSet<String>,
    reservations: IndexSet<String>,
    /// For each label that Slurm lists, whether it is private.
    labels: IndexMap<String, bool>,
    hidden_labels: IndexSet<String>,
}

impl Names {
    /// Replaces each name of a list such as `alice,-bob`. The indentation that shows sshare's tree is kept.
    pub fn list(&mut self, kind: Kind, list: &str) -> String {
        let entries = list.split(',').map(|entry| {
            let name = entry.trim_start_matches([' ', '-', '+']);
            format!("{}{}", &entry[..entry.len() - name.len()], self.replace(kind, name))
        });
        entries.collect_vec().join(",")
    }

    /// Replaces each feature of an expression such as `[a100*2&fast]|h100`.
    pub fn features(&mut self, kind: Kind, expression: &str) -> String {
        if expression == "(null)" {
            return expression.to_owned();
        }
        let is_operator = |character| ",|&[]()*".contains(character);
        let mut text = String::new();
        for piece in expression.split_inclusive(is_operator) {
            let word = piece.trim_end_matches(is_operator);
            let is_count = text.ends_with('*') && word.parse::<u32>().is_ok();
            text += &if is_count { word.to_owned() } else { self.replace(kind, word) };
            text += &piece[word.len()..];
        }
        text
    }

    /// Notes the GPU types of a node's `Gres`, so that `--gpus` may name them.
    pub fn note_gres(&mut self, gres: &str) {
        for word in gres.split([',', ':', '(']) {
            self.labels.entry(word.to_lowercase()).or_default();
        }
    }

    pub fn is_public_label(&self, word: &str) -> bool {
        self.labels.get(&word.to_lowercase()) == Some(&false)
    }

    pub fn is_user(&self, word: &str) -> bool {
        self.users.contains(&word.to_lowercase())
    }

    /// Marks the labels that hold a name. Call it once, when all names and labels have been met.
    pub fn find_private_labels(&mut self) {
        self.hidden_labels.clear();
        for (label, is_private) in &mut self.labels {
            *is_private = self.users.iter().chain(&self.accounts).chain(&self.groups).any(|name| {
                (name.len() >= SHORTEST_PART && label.contains(name.as_str()))
                    || label.split(|character: char| !character.is_alphanumeric()).any(|word| word == name)
            });
        }
    }

    fn replace(&mut self, kind: Kind, name: &str) -> String {
        let slurms_own = match kind {
            Kind::User | Kind::Account | Kind::Group => "root",
            Kind::Label | Kind::TypedLabel => "normal",
            Kind::Reservation => "",
        };
        if matches!(name, "" | "(null)" | "N/A" | "ALL") || is_among(name, slurms_own) {
            return name.to_owned();
        }
        let key = name.to_lowercase();
        let (stem, known) = match kind {
            Kind::User => ("user", &mut self.users),
            Kind::Account => ("account", &mut self.accounts),
            Kind::Group => ("group", &mut self.groups),
            Kind::Reservation => ("reservation", &mut self.reservations),
            Kind::Label | Kind::TypedLabel => {
                if matches!(kind, Kind::Label) {
                    self.labels.entry(key.clone()).or_default();
                }
                if self.is_public_label(name) {
                    return name.to_owned();
                }
                ("hidden", &mut self.hidden_labels)
            }
        };
        format!("{stem}{}", known.insert_full(key).0 + 1)
    }
}
