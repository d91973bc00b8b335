//! Explains names that a scenario may not use: slips, and keys of features that this version lacks.

use crate::error::Error;
use crate::wording::{quoted, suggestion};

const UNSUPPORTED_JOB_KEYS: &str = "grow_after grow_by";

/// Names that the format reserves, by the top-level table that they appear in.
fn unsupported(table: &str) -> &'static str {
    match table {
        "" => "services contracts",
        "nodes" => "price",
        "profiles" => "on_failure",
        _ => "",
    }
}

pub(crate) fn is_unsupported_job_key(name: &str) -> bool {
    UNSUPPORTED_JOB_KEYS.split(' ').any(|key| key == name)
}

pub(super) fn not_supported(name: &str) -> Error {
    Error::new(format!("{} is not supported yet", quoted(name)))
        .help("remove it: this version does not simulate it, and will not ignore it")
}

pub(super) fn unknown(kind: &str, name: &str, known: &[&str]) -> Error {
    Error::new(format!("there is no {kind} {}", quoted(name))).help(suggestion(
        name,
        &format!("{kind}s"),
        known,
    ))
}

/// TOML puts a key into whichever table was opened last.
pub(super) fn misplaced(name: &str) -> Option<Error> {
    ["format", "extends", "seed", "until", "warmup"].contains(&name).then(|| {
        Error::new(format!("{} belongs to no table", quoted(name)))
            .help("move it to the top of the file, above the first [table]")
    })
}

/// Rewords serde's complaint. It puts the offending name and then the known ones in backquotes.
pub(crate) fn explain(error: &serde_path_to_error::Error<toml::de::Error>) -> Error {
    let path: Vec<String> = error.path().iter().map(ToString::to_string).collect();
    let path: Vec<&str> = path.iter().map(String::as_str).collect();
    let message = error.inner().message();
    let names: Vec<&str> = message.split('`').skip(1).step_by(2).collect();
    let table = if path.len() > 1 { path[0] } else { "" };
    let explained = match (message.split(" `").next(), names.split_first()) {
        (Some(complaint @ ("unknown field" | "unknown variant")), Some((name, known))) => {
            if unsupported(table).split_whitespace().any(|reserved| reserved == *name) {
                not_supported(name)
            } else if let Some(error) = misplaced(name).filter(|_| !table.is_empty()) {
                error
            } else {
                unknown(if complaint == "unknown field" { "key" } else { "value" }, name, known)
            }
        }
        (Some("missing field"), Some((name, _))) => {
            Error::new(format!("the key {} is missing", quoted(name)))
                .help(format!("add {name} = … to this table"))
        }
        _ if message.starts_with("invalid type: sequence") && path.len() == 1 => Error::from_lines(message)
            .help("each table has a name and single brackets, as in [nodes.gb] or [jobs.train]"),
        _ => Error::from_lines(message),
    };
    explained.under(&path)
}
