//! The last section of every report, which gives the command and the scenarios that reproduce it.

use maud::html;

use super::Section;
use super::components::collapsible;
use crate::base::wording::grouped;
use crate::report::phrases::shell_words;
use crate::scenario::Scenario;

/// The most text that is shown of all scenarios together. An imported scenario may list every running job.
const MAX_SCENARIO_BYTES: usize = 400_000;

/// The inputs that a report was made from.
pub(crate) struct Origin {
    /// The arguments of the `rackwise` command.
    pub arguments: Vec<String>,
    /// Each scenario, with the name under which it is shown.
    pub scenarios: Vec<(String, Scenario)>,
}

impl Origin {
    /// The command line with another command in place of its own, and some more flags.
    pub(super) fn other_command(&self, command: &str, flags: &[&str]) -> String {
        let words =
            ["rackwise", command].into_iter().chain(self.arguments.iter().skip(1).map(String::as_str));
        shell_words(&Vec::from_iter(words.chain(flags.iter().copied()).map(str::to_owned)))
    }

    pub(super) fn section(&self, seeds: &[u64]) -> Section {
        let seeds = match seeds {
            [first, .., last] => format!("seeds {first} to {last}"),
            _ => format!("seed {}", seeds.first().unwrap_or(&1)),
        };
        let body = html! {
            p { "Made by rackwise " (env!("CARGO_PKG_VERSION")) " with " (seeds) ". The same files and command give the same figures." }
            pre #command { "rackwise " (shell_words(&self.arguments)) " --out report" }
            @for (name, scenario) in &self.scenarios {
                @let text = scenario.merged().to_toml();
                @let (shown, rest) = text.split_at(text.floor_char_boundary(MAX_SCENARIO_BYTES / self.scenarios.len()));
                (collapsible(None, html! { "The keys of " (name) ", with all that it extends and every override" }, html! {
                    pre { (shown) }
                    @if !rest.is_empty() { p.note { (grouped(rest.len() as u64)) " more bytes are left out here." } }
                }))
            }
        };
        Section { id: "origin", title: "To reproduce it", body }
    }
}
