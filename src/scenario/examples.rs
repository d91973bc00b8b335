//! The files of `scenarios/`, built into the program.

use super::Scenario;
use crate::base::error::{Error, Result};
use crate::base::wording::quoted;

pub(crate) struct Example {
    pub name: &'static str,
    text: &'static str,
}

macro_rules! examples {
    ($($name:literal)*) => { &[$(Example { name: $name, text: include_str!(concat!("../../scenarios/", $name, ".toml")) }),*] };
}

/// The examples that `serve` offers come first.
pub(crate) const EXAMPLES: &[Example] = examples![
    "hot-hall" "nvl72" "lost-cdu" "failing-hall" "pump"
    "shared-lab" "saturated" "inference" "promises" "four-megawatts"
    "checkpoints" "growing-hall" "hot-chat-gb200" "hot-chat-h100" "llama-3"
    "maintenance" "maintenance-scattered" "mixed-fleet" "new-racks" "offer-racks"
    "offer-scattered" "regression" "reserved-deal" "scattered" "segments"
    "small-jobs" "small-jobs-mig" "small-jobs-sliced" "two-sites" "uptime"
    "with-deal" "without-deal"
];

/// So many examples are in the menu of `serve`. The others are variants, or made for one command.
const SERVED: usize = 10;

/// The only trace that an example names.
const TRACE: &str = include_str!("../../traces/week.csv");

impl Example {
    pub fn served() -> &'static [Self] {
        &EXAMPLES[..SERVED]
    }

    pub fn named(name: &str) -> Result<&'static Self> {
        let example = EXAMPLES.iter().find(|example| example.name == name);
        example.ok_or_else(|| Error::new(format!("no example is called {}", quoted(name))))
    }

    /// The question in the file's first line.
    pub fn question(&self) -> &'static str {
        self.text.lines().next().unwrap_or_default().trim_start_matches("# ")
    }

    /// The name of the example that this one extends.
    fn parent(&self) -> Option<&'static str> {
        self.text.lines().find_map(|line| line.strip_prefix("extends = \"")?.strip_suffix(".toml\""))
    }

    pub fn scenario(&self) -> Result<Scenario> {
        let text = self.own_text();
        match self.parent() {
            Some(parent) => Self::named(parent)?.scenario()?.overlaid(self.name, &text),
            None => Scenario::from_named_toml(self.name, &text),
        }
    }

    /// The example as TOML that names no other file. Merging it with what it extends keeps only its opening comment.
    pub fn standalone_text(&self) -> Result<String> {
        if self.parent().is_none() {
            return Ok(self.own_text());
        }
        let comment =
            String::from_iter(self.text.split_inclusive('\n').take_while(|line| line.starts_with('#')));
        Ok(format!("{comment}\n{}", self.scenario()?.merged().to_toml()))
    }

    /// The example's own file, with the trace in it.
    fn own_text(&self) -> String {
        self.text.replace("trace = \"../traces/week.csv\"", &format!("inline = '''\n{TRACE}'''"))
    }
}
