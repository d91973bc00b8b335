//! `rackwise init`.

use std::path::PathBuf;

use clap::builder::{PossibleValue, PossibleValuesParser};

use crate::base::error::Result;
use crate::base::wording::printable;
use crate::report::write_new;
use crate::scenario::{BUILT_IN, EXAMPLES, Example};

#[derive(clap::Args)]
pub(super) struct Arguments {
    /// A new file to write it to. Default: standard output
    #[arg(value_hint = clap::ValueHint::FilePath)]
    file: Option<PathBuf>,
    /// Start from one of the manual's examples
    #[arg(long, value_name = "NAME", value_parser = example_names())]
    example: Option<String>,
}

fn example_names() -> PossibleValuesParser {
    PossibleValuesParser::new(EXAMPLES.iter().map(|it| PossibleValue::new(it.name).help(it.question())))
}

pub(super) fn execute(Arguments { file, example }: &Arguments) -> Result<String> {
    let text = match example {
        Some(name) => Example::named(name)?.standalone_text()?,
        None => BUILT_IN.to_owned(),
    };
    let Some(file) = file else { return Ok(text) };
    write_new(file, &text)?;
    Ok(format!("Wrote {}. Edit it, and give it to `rackwise run`.\n", printable(&file.display().to_string())))
}
