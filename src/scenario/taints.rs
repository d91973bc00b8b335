//! The taints of nodes, and the tolerations of jobs, in the form `key=value:Effect`.

use crate::base::error::{Error, Result};
use crate::base::wording::quoted;

#[derive(Clone, Copy, PartialEq)]
enum Effect {
    NoSchedule,
    NoExecute,
    PreferNoSchedule,
}

#[derive(Clone)]
pub(crate) struct Taint {
    key: String,
    value: String,
    effect: Effect,
}

/// A part that is left out matches any taint, and so does the key `*`.
#[derive(Clone)]
pub(crate) struct Toleration {
    key: String,
    value: Option<String>,
    effect: Option<Effect>,
}

impl Toleration {
    fn parse(text: &str) -> Result<Self> {
        let malformed = || {
            Error::new(format!("{} is not a key with a value and an effect", quoted(text))).help(
                "write it as in \"dedicated=research:NoSchedule\"; the other effects are NoExecute and PreferNoSchedule",
            )
        };
        let (label, effect) = match text.split_once(':').map(|(label, effect)| (label, effect.trim())) {
            None => (text, None),
            Some((label, "NoSchedule")) => (label, Some(Effect::NoSchedule)),
            Some((label, "NoExecute")) => (label, Some(Effect::NoExecute)),
            Some((label, "PreferNoSchedule")) => (label, Some(Effect::PreferNoSchedule)),
            Some(_) => return Err(malformed()),
        };
        let (key, value) = label.split_once('=').map_or((label, None), |(key, value)| (key, Some(value)));
        if key.trim().is_empty() {
            return Err(malformed());
        }
        Ok(Self { key: key.trim().to_owned(), value: value.map(|value| value.trim().to_owned()), effect })
    }

    /// Reads tolerations with commas between them.
    pub fn list(text: Option<&str>) -> Result<Vec<Self>> {
        text.into_iter().flat_map(|text| text.split(',')).map(Self::parse).collect()
    }
}

impl Taint {
    /// A taint without an effect is `NoSchedule`.
    pub fn list(texts: &[String]) -> Result<Vec<Self>> {
        let taint = |Toleration { key, value, effect }| Self {
            key,
            value: value.unwrap_or_default(),
            effect: effect.unwrap_or(Effect::NoSchedule),
        };
        texts.iter().map(|text| Toleration::parse(text).map(taint)).collect()
    }

    fn is_tolerated(&self, tolerations: &[Toleration]) -> bool {
        tolerations.iter().any(|Toleration { key, value, effect }| {
            (key == "*" || *key == self.key)
                && value.as_ref().is_none_or(|value| *value == self.value)
                && effect.is_none_or(|effect| effect == self.effect)
        })
    }

    /// Whether the taint keeps a pod with these tolerations off its node.
    pub fn repels(&self, tolerations: &[Toleration]) -> bool {
        self.effect != Effect::PreferNoSchedule && !self.is_tolerated(tolerations)
    }

    /// Whether the taint lowers its node's score for a pod with these tolerations.
    pub fn discourages(&self, tolerations: &[Toleration]) -> bool {
        self.effect == Effect::PreferNoSchedule && !self.is_tolerated(tolerations)
    }
}
