//! The section "Map of the cluster": a heat map of each layer of the `ClusterMap`.

use maud::{Markup, html};
use serde_json::{Value, json};

use super::time_axis::TimeAxis;
use crate::base::units::Time;
use crate::report::cluster_map::{ClusterMap, Layer};
use crate::report::page::Section;
use crate::report::page::chart::{heat_map, number, text};
use crate::report::page::components::views;

/// Renders one heat map, with its name for the menu.
fn view(
    map: &ClusterMap<'_>,
    time_axis: &TimeAxis<'_>,
    Layer { name, title, unit, range, cells }: Layer,
) -> (String, Markup) {
    let names = &map.lanes.names;
    // Plotly merges categories of the same name, so trailing spaces make repeated names distinct.
    let mut seen = std::collections::HashMap::<_, usize>::new();
    let labels = names
        .iter()
        .map(|name| text(name) + &" ".repeat(*seen.entry(name).and_modify(|count| *count += 1).or_insert(1)));
    let y = json!({ "type": "category", "autorange": "reversed", "showgrid": false, "nticks": 24, "names": names });
    let mut chart = time_axis.bare_chart(title, 100 + (names.len() * 22).min(480), y);
    let tenths = |cell: &f64| number((cell * 10.0).round() / 10.0);
    let mut trace = heat_map(cells.iter().map(|cells| cells.iter().map(tenths).collect()).collect(), unit);
    trace["x"] = Value::from_iter((0..=map.columns).map(|column| time_axis.at(map.start_of(column))));
    trace["y"] = labels.collect();
    [trace["zmin"], trace["zmax"]] = range.map(number);
    trace["hovertemplate"] = format!("%{{y}}<br>%{{z}} {unit} at %{{x}}<extra></extra>").into();
    chart.add(trace);
    (name.to_owned(), html! { (chart) })
}

pub(super) fn section(time_axis: &TimeAxis<'_>) -> Option<Section> {
    let map = ClusterMap::new(time_axis.recording)?;
    let layers = map.layers().into_iter().filter(Layer::has_values);
    let shown = Some(Vec::from_iter(layers.map(|layer| view(&map, time_axis, layer))))
        .filter(|all| !all.is_empty())?;
    let body = html! {
        p { "The cluster by " (map.lanes.kind) ", with a column for every " (Time::from_millis(map.width).to_string()) "." }
        (time_axis.hint())
        (views("Colour by", shown))
    };
    Some(Section { id: "map", title: "Map of the cluster", body })
}
