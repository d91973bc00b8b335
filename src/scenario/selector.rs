//! Node selectors, as kubectl writes them: `pool in (a,b),!spot`. Semicolons part the terms, of which one must hold.

use crate::base::error::{Error, Result};
use crate::base::wording::quoted;

/// In a selector, this key stands for the node's name.
pub(crate) const NODE_NAME: &str = "metadata.name";

#[derive(Clone)]
enum Test {
    In(Vec<String>),
    NotIn(Vec<String>),
    Exists,
    DoesNotExist,
    GreaterThan(i64),
    LessThan(i64),
}

#[derive(Clone)]
struct Requirement {
    key: String,
    test: Test,
}

/// A required node affinity.
#[derive(Clone)]
pub(crate) struct Selector {
    terms: Vec<Vec<Requirement>>,
}

/// One term of a preferred node affinity.
#[derive(Clone)]
pub(crate) struct Preference {
    pub weight: u32,
    pub selector: Selector,
}

impl Requirement {
    fn parse(text: &str) -> Option<Self> {
        let text = text.trim();
        let (key, rest) = text.split_at(text.find(|c| "=!<> ".contains(c)).unwrap_or(text.len()));
        let rest = rest.trim();
        let one = |value: &str| vec![value.trim().to_owned()];
        let list = |text: &str| {
            let values = text.trim().strip_prefix('(')?.strip_suffix(')')?;
            Some(values.split(',').map(|value| value.trim().to_owned()).collect())
        };
        let (key, test) = if rest.is_empty() {
            (key, Test::Exists)
        } else if key.is_empty() {
            (rest.strip_prefix('!')?.trim(), Test::DoesNotExist)
        } else if let Some(value) = rest.strip_prefix("!=") {
            (key, Test::NotIn(one(value)))
        } else if let Some(value) = rest.strip_prefix("==").or(rest.strip_prefix('=')) {
            (key, Test::In(one(value)))
        } else if let Some(number) = rest.strip_prefix('>') {
            (key, Test::GreaterThan(number.trim().parse().ok()?))
        } else if let Some(number) = rest.strip_prefix('<') {
            (key, Test::LessThan(number.trim().parse().ok()?))
        } else if let Some(values) = rest.strip_prefix("notin") {
            (key, Test::NotIn(list(values)?))
        } else {
            (key, Test::In(list(rest.strip_prefix("in")?)?))
        };
        let is_key = !key.is_empty() && !key.contains(|c| "=!<>() ".contains(c));
        is_key.then(|| Self { key: key.to_owned(), test })
    }

    /// `value` is `None` for a node without the label.
    fn holds(&self, value: Option<&str>) -> bool {
        let is_among = |values: &[String]| value.is_some_and(|value| values.iter().any(|it| it == value));
        let number = || value?.parse::<i64>().ok();
        match &self.test {
            Test::In(values) => is_among(values),
            Test::NotIn(values) => !is_among(values),
            Test::Exists => value.is_some(),
            Test::DoesNotExist => value.is_none(),
            Test::GreaterThan(bound) => number().is_some_and(|number| number > *bound),
            Test::LessThan(bound) => number().is_some_and(|number| number < *bound),
        }
    }
}

impl Selector {
    pub fn parse(text: &str) -> Result<Self> {
        let term = |term: &str| {
            let mut is_in_list = false;
            let requirements = term.split(|character| {
                is_in_list = character == '(' || (is_in_list && character != ')');
                character == ',' && !is_in_list
            });
            requirements.map(Requirement::parse).collect::<Option<Vec<_>>>()
        };
        let terms = text.split(';').map(term).collect::<Option<_>>();
        terms.map(|terms| Self { terms }).ok_or_else(|| {
            Error::new(format!("{} is not a node selector", quoted(text)))
                .help("write it as kubectl does, as in \"pool in (a,b),zone!=z1,!spot\", with ; between alternatives")
        })
    }

    /// Whether a node matches. `label` gives the node's value of a key.
    pub fn matches<'a>(&self, label: impl Fn(&str) -> Option<&'a str>) -> bool {
        self.terms.iter().any(|term| term.iter().all(|it| it.holds(label(&it.key))))
    }

    /// Like `matches`, but passes over what is required of the keys that `label` does not know.
    pub fn allows<'a>(&self, label: impl Fn(&str) -> Option<&'a str>) -> bool {
        let may_hold = |it: &Requirement| label(&it.key).is_none_or(|value| it.holds(Some(value)));
        self.terms.iter().any(|term| term.iter().all(may_hold))
    }

    /// Whether nodes with equal labels may differ in whether they match.
    pub fn names_nodes(&self) -> bool {
        self.terms.iter().flatten().any(|requirement| requirement.key == NODE_NAME)
    }
}

/// Reads a preferred affinity such as `80:pool in (a);20:zone=z1`.
pub(crate) fn preferences(text: &str) -> Result<Vec<Preference>> {
    let preference = |term: &str| {
        let weighted =
            term.split_once(':').and_then(|(weight, rest)| Some((weight.trim().parse().ok()?, rest)));
        let (weight, rest) = weighted.filter(|(weight, _)| (1..=100).contains(weight)).ok_or_else(|| {
            Error::new(format!("{} does not begin with a weight from 1 to 100", quoted(term)))
                .help("write it as in \"80:pool in (a,b);20:zone=z1\"")
        })?;
        Ok(Preference { weight, selector: Selector::parse(rest)? })
    };
    text.split(';').map(preference).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn label(key: &str) -> Option<&'static str> {
        [("pool", "a"), ("memory", "80"), ("role", "")].into_iter().find(|it| it.0 == key).map(|it| it.1)
    }

    #[test]
    fn each_operator_means_what_it_does_in_kubernetes() {
        let holding = "pool=a;pool==a;pool!=b;zone!=z;pool in (b, a);zone notin (z);role;role=;!zone;memory>79;memory<81";
        let failing =
            "pool=b;pool!=a;zone in (z);pool notin (a,b);zone;zone=;!role;memory>80;pool>1;pool=a,zone";
        for (list, wanted) in [(holding, true), (failing, false)] {
            for text in list.split(';') {
                assert_eq!(Selector::parse(text).unwrap().matches(label), wanted, "{text}");
            }
        }
        assert!(Selector::parse("pool=b;pool in (a,c),role").unwrap().matches(label));
    }

    #[test]
    fn malformed_selectors_are_refused() {
        for text in
            ["=a", "pool in a", "pool in (a", "memory>much", "a=b,", "a=b;", "!", "pool is (a)", "!a=b"]
        {
            assert!(Selector::parse(text).is_err(), "{text}");
        }
    }
}
