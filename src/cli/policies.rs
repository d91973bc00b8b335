//! `rackwise policies`.

use serde_json::json;

use crate::placement::{BUILT_IN, DEFAULT};
use crate::report;

#[derive(clap::Args)]
pub(super) struct Arguments {
    /// Print the list as JSON
    #[arg(long)]
    json: bool,
}

pub(super) fn execute(arguments: &Arguments) -> String {
    if arguments.json {
        let policies: Vec<_> = BUILT_IN
            .iter()
            .map(|policy| json!({ "name": policy.name, "description": policy.description }))
            .collect();
        return report::json(&json!({ "default": DEFAULT, "policies": policies }));
    }
    let width = BUILT_IN.iter().map(|policy| policy.name.len()).max().unwrap_or(0);
    let rows: String =
        BUILT_IN.iter().map(|policy| format!("{:width$}  {}\n", policy.name, policy.description)).collect();
    format!(
        "{rows}\nChoose one with --policy NAME, or with placement under [scheduler]. The default is {DEFAULT}.\n"
    )
}
