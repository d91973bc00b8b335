//! `[orders]` and `[cost]`, and the node group that each order stands for. Doc comments of the tables
//! become the descriptions in the JSON Schema.

use std::sync::Arc;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;

use super::hardware::{NodeTable, OfferTable, OrderTerms};
use super::values::{Count, Factor, Price, Text};
use crate::base::error::{Error, Result};
use crate::base::limits;
use crate::base::units::Time;
use crate::base::wording::{quoted, suggestion};

/// Some units of an offer, ordered at one time.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a table")]
pub(crate) struct OrderTable {
    /// The name of the offer.
    pub offer: Text,
    /// How many units; default 1.
    pub units: Option<Count>,
    /// When the order is placed; default 0.
    pub at: Option<Time>,
    /// When rented nodes are given back; default: never.
    pub until: Option<Time>,
}

/// The currency of all prices, and what energy costs.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a table")]
pub(crate) struct CostTable {
    /// The name of the currency, as in "USD".
    pub currency: Option<Text>,
    /// What a kWh costs; default 0.
    pub energy_price: Option<Price>,
    /// The facility's energy over that of its nodes; default 1.
    pub pue: Option<Factor>,
}

impl OfferTable {
    fn check(&self) -> Result<()> {
        let nodes = &self.nodes;
        let misplaced = [
            ("names", nodes.names.is_some(), "give a count"),
            ("installed", nodes.installed.is_some(), "give the offer a lead_time"),
            ("qualified", nodes.qualified.is_some(), "give the offer a time to qualify"),
            ("retired", nodes.retired.is_some(), "give the offer a life"),
            ("price", nodes.price.is_some(), "give the offer itself a price"),
        ];
        if let Some((key, _, help)) = misplaced.into_iter().find(|&(_, is_given, _)| is_given) {
            return Err(Error::new("the nodes of an offer have no such key")
                .help(help)
                .under(&["nodes", key]));
        }
        if nodes.count.is_none_or(|count| count.0 == 0) || nodes.gpus.is_none() {
            return Err(Error::new("a unit needs a count of at least 1, and its gpus")
                .help("write it as in nodes = { count = 18, gpu = \"GB200\", gpus = 4 }")
                .under(&["nodes"]));
        }
        match (self.capex, self.price, self.life) {
            (None, None, _) => Err(Error::new("the offer has no cost")
                .help("add the capex of a unit, or a price for each GPU-hour that is rented")),
            (Some(_), Some(_), _) => {
                Err(Error::new("the offer has both capex and price").help("keep one: it is bought or rented"))
            }
            (_, Some(_), Some(_)) => Err(Error::new("rented nodes have no life")
                .help("remove it; an order's until gives them back")
                .under(&["life"])),
            (.., Some(Time::ZERO)) => Err(Error::new("this must be above 0").under(&["life"])),
            _ => Ok(()),
        }
    }

    /// The node group of an order of this offer, which is called `offer`. Its nodes are `group`-1, `group`-2 and so on.
    fn group(&self, offer: &str, group: &str, order: &OrderTable) -> Result<NodeTable> {
        let (units, in_unit) = (order.units.map_or(1, |it| it.0), self.nodes_in_unit());
        let count = units.saturating_mul(in_unit);
        limits::NODES.check(count).map_err(|error| error.under(&["units"]))?;
        let installed = order.at.unwrap_or_default() + self.lead_time.unwrap_or_default();
        match order.until {
            _ if units == 0 => return Err(Error::new("this must be at least 1").under(&["units"])),
            Some(_) if !self.is_rented() => {
                return Err(Error::new("only rented nodes are given back")
                    .help("give the offer a life")
                    .under(&["until"]));
            }
            Some(until) if until <= installed => {
                return Err(Error::new("the nodes have not come by then").under(&["until"]));
            }
            _ => {}
        }
        Ok(NodeTable {
            count: None,
            names: Some(Text(format!("{group}-[1-{count}]"))),
            installed: Some(installed),
            qualified: self.qualify.map(|time| installed + time),
            retired: order.until.or(self.life.map(|life| installed + life)),
            price: self.price,
            order: Some(OrderTerms { offer: offer.to_owned(), table: Arc::new(self.clone()) }),
            ..self.nodes.clone()
        })
    }
}

/// Checks the offers, and returns a node group for each order. Rented nodes come last.
pub(super) fn ordered_nodes(
    offers: &IndexMap<String, OfferTable>,
    orders: &IndexMap<String, OrderTable>,
    groups: &IndexMap<String, NodeTable>,
) -> Result<Vec<(String, NodeTable)>> {
    limits::OFFERS.check(offers.len() as u64).map_err(|error| error.under(&["offers"]))?;
    for (name, offer) in offers {
        offer.check().map_err(|error| error.under(&["offers", name]))?;
    }
    let group_of = |name: &String, order: &OrderTable| {
        let Text(offer) = &order.offer;
        if groups.contains_key(name) {
            return Err(Error::new("a node group has this name too").help("rename one of them"));
        }
        let table = offers.get(offer).ok_or_else(|| {
            Error::new(format!("no offer is called {}", quoted(offer)))
                .help(suggestion(offer, "offers", &Vec::from_iter(offers.keys().map(String::as_str))))
                .under(&["offer"])
        })?;
        Ok((name.clone(), table.group(offer, name, order)?))
    };
    let ordered = orders
        .iter()
        .map(|(name, order)| group_of(name, order).map_err(|error| error.under(&["orders", name])));
    let mut ordered: Vec<_> = ordered.collect::<Result<_>>()?;
    ordered.sort_by_key(|(_, group)| group.price.is_some());
    Ok(ordered)
}
