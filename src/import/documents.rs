//! Parses JSON and YAML into one type of value, so that a reader handles both.

use serde_json::Value;

use super::text_file::TextFile;
use crate::base::error::{Error, Result};
use crate::base::limits;
use crate::base::wording::quoted;

/// Parses all documents of a file. A file has several when the outputs of two commands are joined.
pub(super) fn read(file: &TextFile) -> Result<Vec<Value>> {
    let syntax_error = |format: &str, cause: &str, line: u64| {
        Error::new(format!("this is not valid {format}: {}", cause.lines().next().unwrap_or_default()))
            .at_line(&file.path, line)
    };
    if file.text.trim_start().starts_with(['{', '[']) {
        let documents = serde_json::Deserializer::from_str(&file.text).into_iter().collect::<Result<_, _>>();
        return documents.map_err(|cause| syntax_error("JSON", &cause.to_string(), cause.line() as u64));
    }
    // The file's size is limited already. The limits on aliases and on depth stay as they are.
    let most = limits::IMPORT_BYTES.most as usize;
    let options = serde_saphyr::options! {
        budget: serde_saphyr::budget! { max_events: most, max_documents: most, max_nodes: most, max_total_scalar_bytes: most },
        strict_booleans: true,
        leading_zero_numbers_as_strings: true,
        with_snippet: false,
    };
    serde_saphyr::from_multiple_with_options(&file.text, options).map_err(|cause| {
        let (text, line) = (cause.to_string(), cause.location().map_or(1, |place| place.line()));
        if text.contains("duplicate") {
            syntax_error("YAML", "a key is repeated", line)
                .help("if two outputs were joined, put a line of --- between them")
        } else {
            syntax_error("YAML", &text, line)
        }
    })
}

/// Returns any scalar as text, since YAML leaves the quotes off a name that looks like a number.
pub(super) fn text(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.clone()),
        Value::Number(_) | Value::Bool(_) => Some(value.to_string()),
        _ => None,
    }
}

/// Like `text`, for a field in which the empty text stands for no value.
pub(super) fn name(value: &Value) -> Option<String> {
    text(value).filter(|text| !text.is_empty())
}

/// Reads the whole number under a key, which may be in quotes. Returns `None` if the key is missing.
pub(super) fn integer<T: TryFrom<i64>>(map: &Value, key: &str) -> Result<Option<T>> {
    let value = &map[key];
    if value.is_null() {
        return Ok(None);
    }
    let whole = value.as_f64().filter(|number| number.fract() == 0.0).map(|number| number as i64);
    let number = whole.or_else(|| value.as_str()?.trim().parse().ok()).and_then(|it| T::try_from(it).ok());
    number.map(Some).ok_or_else(|| {
        let written = text(value).unwrap_or_else(|| value.to_string());
        Error::new(format!("{} is not a whole number in the range of this field", quoted(&written)))
            .under(&[key])
    })
}

/// Whether a value is true, as a boolean or as the status of a condition.
pub(super) fn is_true(value: &Value) -> bool {
    *value == true || value.as_str().is_some_and(|text| text.eq_ignore_ascii_case("true"))
}

/// Returns the items of a list. Any other value has no items.
pub(super) fn items(value: &Value) -> impl Iterator<Item = &Value> + Clone {
    value.as_array().into_iter().flatten()
}

/// Returns the keys and values of a map. Any other value has no entries.
pub(super) fn entries(value: &Value) -> impl Iterator<Item = (&str, &Value)> + Clone {
    value
        .as_object()
        .into_iter()
        .flat_map(|map| Vec::from_iter(map.iter().map(|(key, value)| (key.as_str(), value))))
}

/// Gives an item the kind and version of its list, since the lists of Kubernetes' API leave them out of their items.
pub(super) fn inherit_kind(item: &mut Value, list: &Value) {
    let kind =
        list["kind"].as_str().and_then(|kind| kind.strip_suffix("List")).filter(|kind| !kind.is_empty());
    if let (Some(kind), Some(item)) = (kind, item.as_object_mut()) {
        item.entry("kind").or_insert_with(|| kind.into());
        item.entry("apiVersion").or_insert_with(|| list["apiVersion"].clone());
    }
}
