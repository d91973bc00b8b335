//! What happens to the infrastructure. Doc comments here become the descriptions in the JSON Schema.

use schemars::JsonSchema;
use serde::Deserialize;

use super::values::{Share, Text};
use crate::units::Time;

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a table")]
pub(crate) struct EventTable {
    /// What happens.
    pub kind: EventKind,
    /// The place that it happens to.
    pub target: Text,
    /// When it begins; default 0.
    pub at: Option<Time>,
    /// How long it lasts; default: for good.
    #[serde(rename = "for")]
    pub length: Option<Time>,
    /// The time from one beginning to the next; default: it happens once.
    pub every: Option<Time>,
    /// For a derate: the share of the limit, capacity, uplink or bandwidth that is left.
    pub to: Option<Share>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum EventKind {
    /// A power, cooling, network or storage domain can do less.
    Derate,
}
