//! Selectors of labels, taints and tolerations: as Kubernetes has them, and as a scenario writes them.

use std::collections::BTreeMap;
use std::fmt;

use itertools::Itertools;
use serde_json::Value;

use super::object::text_entries;
use crate::base::error::{Error, Result};
use crate::base::wording::quoted;
use crate::import::documents::{integer, items, name, text};

pub(super) const HOSTNAME_LABEL: &str = "kubernetes.io/hostname";
/// A node affinity selects a node by its name with this key.
pub(super) const NODE_NAME: &str = "metadata.name";

pub(super) type Labels = BTreeMap<String, String>;

/// Refuses a key or a value that Kubernetes would refuse too, since it could be mistaken for the syntax around it.
fn checked(word: String) -> Result<String> {
    if word.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_./".contains(&byte)) {
        return Ok(word);
    }
    Err(Error::new(format!("{} cannot be the key or the value of a label or a taint", quoted(&word)))
        .help("Kubernetes allows only letters, digits, dashes, underscores, dots and slashes"))
}

fn key_of(value: &Value) -> Result<String> {
    checked(name(&value["key"]).ok_or_else(|| Error::new("a selector or a taint has no key"))?)
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Operator {
    In,
    NotIn,
    Exists,
    DoesNotExist,
    Gt,
    Lt,
}

/// A condition on one label.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Requirement {
    pub key: String,
    pub operator: Operator,
    pub values: Vec<String>,
}

/// Requirements that must all hold.
pub(super) type Term = Vec<Requirement>;

impl Requirement {
    pub fn new(key: &str, operator: Operator, values: Vec<String>) -> Self {
        Self { key: key.to_owned(), operator, values }
    }

    /// Makes a requirement that no node meets, since no name of a node is a dash.
    pub fn impossible() -> Self {
        Self::new(NODE_NAME, Operator::In, vec!["-".to_owned()])
    }

    fn parse(expression: &Value) -> Result<Self> {
        let values = items(&expression["values"]).map(|value| checked(text(value).unwrap_or_default()));
        let (key, values) = (key_of(expression)?, values.collect::<Result<Vec<_>>>()?);
        let is_number = matches!(&values[..], [number] if number.parse::<i64>().is_ok());
        let operator = match expression["operator"].as_str().unwrap_or_default() {
            "In" if !values.is_empty() => Operator::In,
            "NotIn" if !values.is_empty() => Operator::NotIn,
            "Exists" => Operator::Exists,
            "DoesNotExist" => Operator::DoesNotExist,
            "Gt" if is_number => Operator::Gt,
            "Lt" if is_number => Operator::Lt,
            other => {
                return Err(Error::new(format!("the operator {} on {key} cannot be applied", quoted(other)))
                    .help(
                        "write In or NotIn with values, Gt or Lt with one number, Exists or DoesNotExist",
                    ));
            }
        };
        Ok(Self { key, operator, values })
    }

    /// Whether the requirement holds for a label with this value, or with none.
    pub fn accepts(&self, value: Option<&str>) -> bool {
        let is_listed = || value.is_some_and(|value| self.values.iter().any(|own| own == value));
        let numbers = || value?.parse::<i64>().ok().zip(self.values.first()?.parse::<i64>().ok());
        match self.operator {
            Operator::In => is_listed(),
            Operator::NotIn => !is_listed(),
            Operator::Exists => value.is_some(),
            Operator::DoesNotExist => value.is_none(),
            Operator::Gt => numbers().is_some_and(|(own, bound)| own > bound),
            Operator::Lt => numbers().is_some_and(|(own, bound)| own < bound),
        }
    }
}

/// Writes the requirement in the syntax of `kubectl --selector`.
impl fmt::Display for Requirement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (key, values) = (&self.key, self.values.join(","));
        match (self.operator, self.values.len()) {
            (Operator::In, 1) => write!(f, "{key}={values}"),
            (Operator::NotIn, 1) => write!(f, "{key}!={values}"),
            (Operator::In, _) => write!(f, "{key} in ({values})"),
            (Operator::NotIn, _) => write!(f, "{key} notin ({values})"),
            (Operator::Exists, _) => write!(f, "{key}"),
            (Operator::DoesNotExist, _) => write!(f, "!{key}"),
            (Operator::Gt, _) => write!(f, "{key}>{values}"),
            (Operator::Lt, _) => write!(f, "{key}<{values}"),
        }
    }
}

pub(super) fn matches(term: &[Requirement], labels: &Labels) -> bool {
    term.iter().all(|requirement| requirement.accepts(labels.get(&requirement.key).map(String::as_str)))
}

/// Parses a map of labels that must all be there, such as a `nodeSelector`.
pub(super) fn equalities(map: &Value) -> Result<Term> {
    let equality = |(key, value)| Ok(Requirement::new(&checked(key)?, Operator::In, vec![checked(value)?]));
    text_entries(map).sorted().map(equality).collect()
}

/// Parses a label selector, or a term of a node selector.
pub(super) fn term(selector: &Value) -> Result<Term> {
    let mut term = equalities(&selector["matchLabels"])?;
    for expression in items(&selector["matchExpressions"]).chain(items(&selector["matchFields"])) {
        term.push(Requirement::parse(expression)?);
    }
    Ok(term)
}

#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub(super) struct NodeAffinity {
    /// A node must match one of these, unless there are none.
    pub required: Vec<Term>,
    /// Each term has its weight.
    pub preferred: Vec<(u32, Term)>,
}

impl NodeAffinity {
    pub fn parse(affinity: &Value) -> Result<Self> {
        let mut parsed = Self::default();
        let selector = &affinity["requiredDuringSchedulingIgnoredDuringExecution"];
        for written in items(&selector["nodeSelectorTerms"]) {
            // An empty term matches no node.
            parsed.required.extend(Some(term(written)?).filter(|term| !term.is_empty()));
        }
        if parsed.required.is_empty() && selector["nodeSelectorTerms"].is_array() {
            parsed.required.push(vec![Requirement::impossible()]);
        }
        for written in items(&affinity["preferredDuringSchedulingIgnoredDuringExecution"]) {
            let (weight, term) = (integer(written, "weight")?.unwrap_or(0), term(&written["preference"])?);
            if weight > 0 && !term.is_empty() {
                parsed.preferred.push((weight, term));
            }
        }
        Ok(parsed)
    }

    /// Narrows the affinity to the nodes that also match one of `terms`, unless there are none.
    pub fn require(&mut self, terms: &[Term]) {
        if self.required.is_empty() {
            self.required = terms.to_vec();
        } else if !terms.is_empty() {
            let pairs = self.required.iter().cartesian_product(terms);
            self.required = pairs.map(|(own, other)| [&own[..], other].concat()).collect();
        }
    }
}

#[derive(Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) struct Taint {
    pub key: String,
    pub value: String,
    pub effect: String,
}

fn effect_of(value: &Value) -> Result<String> {
    let effect = text(&value["effect"]).unwrap_or_default();
    if ["", "NoSchedule", "PreferNoSchedule", "NoExecute"].contains(&effect.as_str()) {
        return Ok(effect);
    }
    Err(Error::new(format!("{} is not the effect of a taint", quoted(&effect)))
        .help("write NoSchedule, PreferNoSchedule or NoExecute"))
}

impl Taint {
    pub fn no_schedule(key: &str, value: &str) -> Self {
        Self { key: key.to_owned(), value: value.to_owned(), effect: "NoSchedule".to_owned() }
    }

    /// Reads a taint of a scenario.
    pub fn read(text: &str) -> Self {
        let Toleration { requirement, effect } = Toleration::read(text);
        let taint = Self::no_schedule(&requirement.key, &requirement.values.concat());
        if effect.is_empty() { taint } else { Self { effect, ..taint } }
    }

    pub fn parse_all(list: &Value) -> Result<Vec<Self>> {
        let parse = |taint: &Value| {
            let (key, value) = (key_of(taint)?, checked(text(&taint["value"]).unwrap_or_default())?);
            match effect_of(taint)? {
                effect if effect.is_empty() => Err(Error::new(format!("the taint {key} has no effect"))),
                effect => Ok(Self { key, value, effect }),
            }
        };
        items(list).map(parse).collect()
    }

    /// Whether the taint keeps pods off, and does not only make them prefer other nodes.
    pub fn is_binding(&self) -> bool {
        self.effect != "PreferNoSchedule"
    }

    pub fn is_tolerated(&self, tolerations: &[Toleration]) -> bool {
        tolerations.iter().any(|toleration| toleration.tolerates(self))
    }
}

impl fmt::Display for Taint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { key, value, effect } = self;
        write!(f, "{key}{}{value}:{effect}", if value.is_empty() { "" } else { "=" })
    }
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Toleration {
    /// The condition on a taint's key and value. An empty key stands for every key.
    pub requirement: Requirement,
    /// The empty effect stands for all.
    effect: String,
}

impl Toleration {
    pub fn parse_all(list: &Value) -> Result<Vec<Self>> {
        let parse = |toleration: &Value| {
            let word = |key: &str| checked(text(&toleration[key]).unwrap_or_default());
            let operator = match toleration["operator"].as_str().unwrap_or_default() {
                "" | "Equal" => Operator::In,
                "Exists" => Operator::Exists,
                "Gt" => Operator::Gt,
                "Lt" => Operator::Lt,
                other => {
                    return Err(Error::new(format!("{} is not the operator of a toleration", quoted(other))));
                }
            };
            let requirement = Requirement::new(&word("key")?, operator, vec![word("value")?]);
            Ok(Self { requirement, effect: effect_of(toleration)? })
        };
        items(list).map(parse).collect()
    }

    /// Reads a toleration of a scenario.
    pub fn read(text: &str) -> Self {
        let (subject, effect) = text.split_once(':').unwrap_or((text, ""));
        let requirement = match subject.split_once('=') {
            Some((key, value)) => Requirement::new(key.trim(), Operator::In, vec![value.trim().to_owned()]),
            None => Requirement::new(subject.trim().trim_start_matches('*'), Operator::Exists, Vec::new()),
        };
        Self { requirement, effect: effect.trim().to_owned() }
    }

    pub fn tolerates(&self, taint: &Taint) -> bool {
        let key = &self.requirement.key;
        (key.is_empty() || *key == taint.key)
            && (self.effect.is_empty() || self.effect == taint.effect)
            && self.requirement.accepts(Some(&taint.value))
    }
}

/// Writes the key `tolerations`, with those that tolerate one of the cluster's `taints`. A comparison of numbers becomes
/// the values that it accepts.
pub(super) fn write_tolerations<'a>(
    tolerations: impl IntoIterator<Item = &'a Toleration>,
    taints: &[Taint],
) -> String {
    let entry = |toleration: &Toleration, taint: &Taint| {
        let subject = match (toleration.requirement.operator, toleration.requirement.key.as_str()) {
            (Operator::Exists, "") => "*".to_owned(),
            (Operator::Exists, key) => key.to_owned(),
            _ => format!("{}={}", taint.key, taint.value),
        };
        if toleration.effect.is_empty() { subject } else { format!("{subject}:{}", toleration.effect) }
    };
    let pairs =
        tolerations.into_iter().flat_map(|toleration| taints.iter().map(move |taint| (toleration, taint)));
    pairs.filter(|(own, taint)| own.tolerates(taint)).map(|(own, taint)| entry(own, taint)).unique().join(",")
}
