//! The cluster as the page of `serve` shows it: a button for each rack and each power or cooling domain, with its figures at
//! every moment. `racks.js` colours the buttons for one moment.

use itertools::Itertools;
use maud::{Markup, html};
use serde_json::{Value, json};

use super::chart::{json_element, number};
use crate::base::units::Time;
use crate::base::wording::{counted, plural_of_domain};
use crate::report::cluster_map::{ClusterMap, Layer};
use crate::study::Recording;

/// The most domains that are shown of one table.
const MAX_SUPPLIES: usize = 120;

fn whole_numbers(cells: &[f64]) -> Value {
    cells.iter().map(|cell| number(cell.round())).collect()
}

pub(crate) fn render(recording: &Recording) -> Markup {
    let Some(map) = ClusterMap::new(recording) else {
        return html! { p { "The run took no time, so there is nothing to show." } };
    };
    let (setup, lanes) = (&recording.setup, &map.lanes);
    let (cluster, supplies) = (&setup.cluster, &setup.cluster.plant.supplies);
    let tables = cluster
        .plant
        .in_file_order
        .iter()
        .copied()
        .chunk_by(|&index| (supplies[index].kind(), &supplies[index].table));
    let tables = Vec::from_iter(tables.into_iter().map(|(table, members)| (table, Vec::from_iter(members))));
    let shown = tables.iter().flat_map(|(_, members)| members.iter().take(MAX_SUPPLIES));
    let layers =
        map.layers().into_iter().filter(|layer| layer.cells.iter().flatten().any(|cell| !cell.is_nan()));
    let layers = layers.map(|Layer { name, title, unit, range, cells }| {
        let cells = Vec::from_iter(cells.iter().map(|cells| whole_numbers(cells)));
        json!({ "name": name, "title": title, "unit": unit, "range": range.map(|end| number(end.round())), "cells": cells })
    });
    let moments = (0..map.columns).map(|column| map.start_of(column)).map(
        |time| json!({ "millis": time.millis(), "text": setup.start_date.exact_moment_at(time.seconds()) }),
    );
    // A loss at this moment lies inside the time that is measured.
    let middle = (recording.summary.measured.start + recording.summary.measured.end) / 2.0;
    let data = json!({
        "moments": Vec::from_iter(moments), "middle": middle * 1000.0, "layers": Vec::from_iter(layers),
        "loads": serde_json::Map::from_iter(shown.map(|&supply| (supply.to_string(), whole_numbers(&map.loads(supply))))),
    });
    let lanes_of = |supply: usize| {
        supplies[supply].nodes.iter().filter_map(|node| lanes.lane_of(node)).unique().join(" ")
    };
    html! {
        h3 { span.sentence { (plural_of_domain(&lanes.kind)) } " " span.note #layer-title {} }
        div.parts.many[lanes.names.len() > 48] role="toolbar" aria-label=(plural_of_domain(&lanes.kind)) {
            @for (lane, (name, place)) in lanes.names.iter().zip(&lanes.places).enumerate() {
                button.rack type="button" title=(name) data-lane=(lane) data-place=(place) disabled[place.is_empty()] { b { (name) } span {} }
            }
        }
        div.supplies { @for ((kind, table), members) in &tables { div {
            h3 { span.sentence { (kind) } ": " (plural_of_domain(table)) " " span.note { "load, in % of what each can take then" } }
            div.parts role="toolbar" aria-label=(plural_of_domain(table)) {
                @for &index in members.iter().take(MAX_SUPPLIES) {
                    @let (supply, place) = (&supplies[index], cluster.unambiguous(kind, &supplies[index].name));
                    button type="button" data-supply=(index) data-lanes=(lanes_of(index)) data-place=(place) { b { (supply.name) } span {} }
                    @if let Some(units) = supply.units {
                        button type="button" data-lanes=(lanes_of(index)) data-place=(place) data-unit {
                            b { "a " @if *kind == "power" { "feed" } @else { "unit" } " of " (supply.name) } span { "1 of " (units.count) }
                        }
                    }
                }
            }
            @if members.len() > MAX_SUPPLIES { p.note { "This leaves out " (counted(members.len() - MAX_SUPPLIES, "more domain")) "." } }
        } } }
        p.note {
            "Each figure is the mean over " (Time::from_millis(map.width).to_string()) " on the first seed."
            @if tables.is_empty() { " The scenario has no power or cooling domains. A limit under “Power and cooling” adds one." }
        }
        (json_element(&data))
    }
}
