//! `rackwise policies`.

use serde_json::{Value, json};

use crate::placement::{BUILT_IN, DEFAULT};
use crate::report;
use crate::scenario::SchedulerKind;

#[derive(clap::Args)]
pub(super) struct Arguments {
    /// Print the list as JSON
    #[arg(long)]
    json: bool,
}

pub(super) fn execute(arguments: &Arguments) -> String {
    let placements = Vec::from_iter(BUILT_IN.iter().map(|policy| (policy.name, policy.description)));
    let schedulers = SchedulerKind::RESEARCH.map(|(_, name, description)| (name, description));
    if arguments.json {
        let list = |all: &[(&str, &str)]| {
            Value::from_iter(
                all.iter().map(|(name, description)| json!({ "name": name, "description": description })),
            )
        };
        return report::json(
            &json!({ "default": DEFAULT, "policies": list(&placements), "schedulers": list(&schedulers) }),
        );
    }
    let width = BUILT_IN.iter().map(|policy| policy.name.len()).max().unwrap_or(0);
    let rows = |all: &[(&str, &str)]| {
        String::from_iter(all.iter().map(|(name, description)| format!("{name:width$}  {description}\n")))
    };
    format!(
        "{}\nChoose one with --policy NAME, or with placement under [scheduler]. The default is {DEFAULT}.\n\n\
         {}\nThese are whole schedulers. Choose one with --policy NAME, or with kind under [scheduler].\n",
        rows(&placements),
        rows(&schedulers)
    )
}
