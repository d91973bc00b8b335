//! Parses `--vary KEY=VALUES`, and applies one of the values to a scenario.

use indexmap::IndexSet;

use super::range::Range;
use crate::base::error::{Error, Result};
use crate::base::limits;
use crate::base::wording::quoted;
use crate::scenario::{Scenario, split_assignment};

/// A scenario key, with the values that a study gives it in turn.
pub(crate) struct Vary {
    pub key: String,
    pub values: IndexSet<String>,
}

/// Splits `KEY=VALUES` into the key and the unparsed values.
pub(crate) fn split(text: &str) -> Result<(&str, &str)> {
    match split_assignment(text).map(|(key, values)| (key.trim(), values.trim())) {
        Some(("seed", _)) => Err(Error::new("the seed is not varied in this way").help("use --seeds N")),
        Some(parts) => Ok(parts),
        None => Err(Error::new(format!("--vary {} has no values", quoted(text)))
            .help("write it as in --vary nodes.gb.count=72..144:18")),
    }
}

/// Sets one key of a scenario. The key `policy` stands for `--policy`.
pub(crate) fn apply(scenario: Scenario, key: &str, value: &str) -> Result<Scenario> {
    match key {
        "policy" => Ok(scenario.policy(value.trim_matches('"'))),
        _ => scenario.assign("--vary", key, value),
    }
}

impl Vary {
    /// Parses `KEY=VALUES`. The values and ranges are separated by the commas that are outside brackets and quotes.
    pub fn parse(text: &str) -> Result<Self> {
        let ((key, list), mut values) = (split(text)?, IndexSet::new());
        let (mut depth, mut is_quoted) = (0, false);
        let items = list.split(|character| {
            is_quoted ^= character == '"';
            depth += i32::from(!is_quoted)
                * (i32::from("[{".contains(character)) - i32::from("]}".contains(character)));
            character == ',' && depth == 0 && !is_quoted
        });
        for item in items.map(str::trim) {
            let range = Range::parse(item).transpose()?;
            let count = range.as_ref().map_or(1, |range| range.count);
            limits::RUNS.check((values.len() + count) as u64)?;
            for value in (0..count)
                .map(|index| range.as_ref().map_or_else(|| item.to_owned(), |range| range.text(index)))
            {
                if value.is_empty() || !values.insert(value) {
                    return Err(Error::new(format!(
                        "--vary {} has a value that is empty, or comes twice",
                        quoted(text)
                    )));
                }
            }
        }
        Ok(Self { key: key.to_owned(), values })
    }
}
