//! The tables that declare *domains*: sets of nodes such as racks, PDUs, cooling loops and sites.
//!
//! Doc comments here become the descriptions in the JSON Schema.

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;

use super::values::{Celsius, Count, Share, Text, Texts};
use crate::base::units::{Power, Rate, Time};

/// The keys that all tables of domains have, which say how the nodes are divided into domains.
#[derive(Clone, Copy)]
pub(crate) struct DomainLayout<'a> {
    pub nodes: &'a Option<Text>,
    pub size: Option<Count>,
    pub domains: &'a Option<IndexMap<String, Text>>,
}

// A macro adds the common keys, because serde cannot refuse unknown keys in a table with a flattened part.
macro_rules! domain_tables {
    ($($(#[$table_meta:meta])* $name:ident { $($(#[$meta:meta])* $field:ident: $kind:ty,)* })*) => {$(
        $(#[$table_meta])*
        #[derive(Debug, Deserialize, JsonSchema)]
        #[serde(deny_unknown_fields, expecting = "a table")]
        pub(crate) struct $name {
            /// The place that this table covers; default: all nodes.
            nodes: Option<Text>,
            /// Cuts those nodes, in order, into domains NAME1, NAME2, … of this many.
            size: Option<Count>,
            /// Lists the domains instead, each with its place.
            domains: Option<IndexMap<String, Text>>,
            $($(#[$meta])* pub $field: $kind,)*
        }

        impl $name {
            pub fn layout(&self) -> DomainLayout<'_> {
                DomainLayout { nodes: &self.nodes, size: self.size, domains: &self.domains }
            }
        }
    )*};
}

domain_tables! {
    /// Domains with no properties of their own, such as partitions.
    DomainTable {}
    /// Sites. A job stays inside one site.
    SiteTable {
        /// The time added to the restart of a job that moves to the site; default 0.
        transfer: Option<Time>,
        /// The bandwidth between the site and the others, which moving checkpoints share; default: no limit.
        link: Option<Rate>,
    }
    /// One level of the network, such as NVLink racks or leaf switches.
    NetworkTable {
        /// The bandwidth of each node, between nodes that first meet at this level; default: no limit.
        bandwidth: Option<Rate>,
        /// The bandwidth out of one domain; default: no limit.
        uplink: Option<Rate>,
        /// With false, the level may cut across the others, and carries no traffic; default true.
        nested: Option<bool>,
        /// The node label that the level stands for in Kubernetes, for reading manifests.
        label: Option<Text>,
    }
    /// Power domains with equal limits, such as racks or PDUs.
    PowerTable {
        /// The most that the nodes of one domain may draw.
        limit: Power,
        /// How many equal units each domain has, with the spares.
        units: Option<Count>,
        /// How many units a domain can lose and keep its rating; default 0.
        spare: Option<Count>,
    }
    /// Cooling domains with equal capacities, such as CDU loops.
    CoolingTable {
        /// The heat that one domain removes at its highest temperature.
        capacity: Power,
        /// The time constant of a domain's temperature; default "10m".
        lag: Option<Time>,
        /// The temperature of the coolant or air that comes in, in °C; default 25.
        supply: Option<Celsius>,
        /// The temperature at which a domain throttles its GPUs, in °C; default 45.
        max_temperature: Option<Celsius>,
        /// The share of its nodes' draw that a domain takes as heat; default 1.
        share: Option<Share>,
        /// How many equal units each domain has, with the spares.
        units: Option<Count>,
        /// How many units a domain can lose and keep its rating; default 0.
        spare: Option<Count>,
    }
    /// Stores. The nodes of a store are those that can reach it.
    StorageTable {
        /// The bandwidth of one store, shared by all who read from it; default: no limit.
        bandwidth: Option<Rate>,
        /// The names of the datasets that each store holds.
        #[serde(default)]
        datasets: Texts,
    }
}
