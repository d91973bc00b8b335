//! Builds a chart as the JSON that Plotly takes: *traces*, which are its series of data, and a layout.
//! `charts.js` adds the layout that all charts share.
//!
//! A colour is given as the name of a variable in `page.css`, so that it follows the theme. A *tip* is the text
//! that appears when the pointer is over a point.

use maud::{Markup, PreEscaped, Render, html};
use serde_json::{Value, json};

use super::components::swatch;
use super::scale::Scale;
use crate::base::units::StartDate;
use crate::base::wording::printable;
use crate::study::Interval;

/// The heights in pixels of one row of bars, and of the axis below the rows.
const ROW_HEIGHT: usize = 28;
const AXIS_HEIGHT: usize = 56;
/// The most characters on one line of an axis label.
const LABEL_WIDTH: usize = 24;

/// A chart that is being built. It renders as a `<figure>`, which `charts.js` draws.
pub(super) struct Chart {
    title: String,
    traces: Vec<Value>,
    pub layout: Value,
    /// The page renders the legend itself, in place of Plotly, so that the legend can wrap.
    legend: Vec<LegendEntry>,
}

/// A button in the legend. `colour` and `mark` are as in `Style`.
struct LegendEntry {
    /// The index of the trace that a click on the entry shows or hides.
    trace: usize,
    name: String,
    colour: String,
    mark: &'static str,
}

/// How a trace is drawn, and shown in the legend.
#[derive(Clone, Copy)]
pub(super) struct Style<'a> {
    pub colour: &'a str,
    /// A class of `.swatch` in `page.css`: `area`, `line`, `dash`, `dot`, `circle` or `x`.
    pub mark: &'static str,
}

impl<'a> Style<'a> {
    pub const fn new(colour: &'a str, mark: &'static str) -> Self {
        Self { colour, mark }
    }
}

/// A horizontal bar between two values.
pub(super) struct Bar<'a> {
    pub from: f64,
    pub to: f64,
    pub colour: &'a str,
    /// The text at the end of the bar.
    pub label: String,
    pub tip: String,
}

/// One row's part of a stacked bar.
pub(super) struct Segment {
    pub value: f64,
    pub tip: String,
}

/// A mean with its confidence interval.
pub(super) struct Dot<'a> {
    /// `None` leaves the row empty.
    pub interval: Option<Interval>,
    pub colour: &'a str,
    pub tip: String,
}

/// Escapes text for a chart. Plotly reads tags and entities in any text, and in some it fills in `%{…}`.
pub(super) fn text(text: &str) -> String {
    html! { (printable(text)) }.0.replace("&quot;", "\"").replace("%{", "&#37;{")
}

/// Escapes an axis label, and shortens it to two lines at most.
pub(super) fn label(whole: &str) -> String {
    let Some((end, _)) = whole.char_indices().nth(LABEL_WIDTH) else {
        return text(whole);
    };
    let (first, rest) = whole.split_at(whole[..end].rfind(' ').map_or(end, |space| space + 1));
    // Long names tend to differ at their ends, so the second line loses its beginning.
    let cut = rest
        .char_indices()
        .nth(rest.chars().count().saturating_sub(LABEL_WIDTH))
        .map_or(0, |(index, _)| index);
    let cut = if cut > 0 { cut + rest[cut..].find(' ').unwrap_or(0) } else { 0 };
    format!("{}<br>{}{}", text(first.trim_end()), if cut > 0 { "…" } else { "" }, text(&rest[cut..]))
}

/// Rounds a number to six digits, which keeps the page small. NaN becomes `null`, which leaves a gap in a chart.
pub(super) fn number(value: f64) -> Value {
    let digits = [1e5, 1e4, 1e3, 1e2, 1e1, 1.0].iter().position(|&least| value.abs() >= least).unwrap_or(9);
    let scale = 10_u64.pow(digits as u32) as f64;
    match (value * scale).round() / scale {
        whole if whole.fract() == 0.0 && whole.abs() < 1e15 => (whole as i64).into(),
        rounded => rounded.into(),
    }
}

/// Converts values to the unit of `scale`, as a JSON array.
pub(super) fn numbers(values: impl IntoIterator<Item = f64>, scale: Scale) -> Value {
    values.into_iter().map(|value| number(value / scale.size)).collect()
}

/// Returns error bars that reach from each mean to the ends of its interval.
pub(super) fn error_bars(
    intervals: impl Iterator<Item = Option<Interval>>,
    scale: Scale,
    colour: &str,
) -> Value {
    let (below, above): (Vec<_>, Vec<_>) = intervals
        .map(|it| {
            it.and_then(|it| Some((it.mean - it.low?, it.high? - it.mean))).unwrap_or((f64::NAN, f64::NAN))
        })
        .unzip();
    json!({ "array": numbers(above, scale), "arrayminus": numbers(below, scale), "color": colour, "thickness": 1.5, "width": 4 })
}

pub(super) fn axis(title: &str) -> Value {
    json!({ "title": { "text": text(title) } })
}

/// Returns an axis of the time since the run began, in the unit of `scale`. If the run has a start, `charts.js` shows the
/// axis and all that is on it as dates.
pub(super) fn time_axis(scale: Scale, dates: &StartDate) -> Value {
    let mut axis = if dates.date().is_some() { json!({}) } else { axis(&format!("Time, {}", scale.unit)) };
    axis["time"] = json!({ "start": dates.date().map(|start| start.datetime().to_string()), "unit": scale.size * 1000.0 });
    axis
}

/// Returns an axis whose positions 0, 1, 2… have these names, of which at most `most` are shown.
/// Plotly's own category axis would merge two names that are shortened to the same label.
pub(super) fn category_axis(title: &str, names: &[impl AsRef<str>], most: usize) -> Value {
    let positions = Vec::from_iter((0..names.len()).step_by(names.len().div_ceil(most).max(1)));
    let labels = Vec::from_iter(positions.iter().map(|&position| label(names[position].as_ref())));
    let range = [-0.5, names.len() as f64 - 0.5];
    // A saved CSV file has the names whole.
    let names = Vec::from_iter(names.iter().map(AsRef::as_ref));
    json!({
        "title": { "text": text(title) }, "tickvals": positions, "ticktext": labels, "names": names, "range": range,
        "showgrid": false,
    })
}

impl Chart {
    /// Starts a chart with the axes `x` and `y`. `height` is in pixels.
    pub fn new(title: impl Into<String>, height: usize, x: Value, y: Value) -> Self {
        let layout = json!({ "height": height, "xaxis": x, "yaxis": y, "shapes": [] });
        Self { title: title.into(), traces: Vec::new(), layout, legend: Vec::new() }
    }

    /// Starts a chart with a row for each name, from the top down.
    pub fn with_rows(title: impl Into<String>, names: &[impl AsRef<str>], unit: &str) -> Self {
        let has_long = names.iter().any(|name| name.as_ref().chars().count() > LABEL_WIDTH);
        let height = AXIS_HEIGHT + names.len() * (ROW_HEIGHT + if has_long { 8 } else { 0 });
        let mut chart = Self::new(title, height, axis(unit), category_axis("", names, usize::MAX));
        chart.layout["yaxis"]["range"] = json!([names.len() as f64 - 0.5, -0.5]);
        chart.layout["yaxis"]["fixedrange"] = true.into();
        chart
    }

    pub fn add(&mut self, trace: Value) {
        self.traces.push(trace);
    }

    /// Adds a trace with an entry in the legend.
    pub fn add_named(&mut self, name: &str, Style { colour, mark }: Style<'_>, mut trace: Value) {
        self.legend.push(LegendEntry {
            trace: self.traces.len(),
            name: name.to_owned(),
            colour: colour.to_owned(),
            mark,
        });
        trace["name"] = text(name).into();
        self.add(trace);
    }

    /// Adds a segment to the stacked bar of each row. Nothing is added if all the segments are 0.
    pub fn stack(&mut self, name: &str, colour: &str, scale: Scale, segments: Vec<Segment>) {
        if segments.iter().any(|segment| segment.value > 0.0) {
            let tips =
                Vec::from_iter(segments.iter().map(|segment| text(&format!("{name}: {}", segment.tip))));
            let trace = json!({
                "type": "bar", "orientation": "h", "x": numbers(segments.iter().map(|segment| segment.value), scale),
                "marker": { "color": colour, "line": { "color": "paper", "width": 1 } },
                "hovertext": tips, "hoverinfo": "text",
            });
            self.add_named(name, Style::new(colour, "area"), trace);
        }
    }

    /// Adds one bar to each row.
    pub fn bars(&mut self, bars: &[Bar<'_>]) {
        self.layout["margin"] = json!({ "r": 56 });
        self.layout["xaxis"]["rangemode"] = "tozero".into();
        self.add(json!({
            "type": "bar", "orientation": "h",
            "base": Value::from_iter(bars.iter().map(|bar| number(bar.from))),
            "x": Value::from_iter(bars.iter().map(|bar| number(bar.to - bar.from))),
            "marker": { "color": Vec::from_iter(bars.iter().map(|bar| bar.colour)) },
            "text": Vec::from_iter(bars.iter().map(|bar| text(&bar.label))), "textposition": "outside", "cliponaxis": false,
            "hovertext": Vec::from_iter(bars.iter().map(|bar| text(&bar.tip))), "hoverinfo": "text",
        }));
    }

    /// Adds one dot to each row.
    pub fn dots(&mut self, dots: &[Dot<'_>], scale: Scale) {
        let colours = indexmap::IndexSet::<_>::from_iter(dots.iter().map(|dot| dot.colour));
        // Plotly gives all error bars of a trace one colour, so each colour needs a trace of its own.
        for colour in colours {
            let intervals = || dots.iter().map(|dot| if dot.colour == colour { dot.interval } else { None });
            self.add(json!({
                "mode": "markers", "x": numbers(intervals().map(|it| it.map_or(f64::NAN, |it| it.mean)), scale),
                "marker": { "color": colour, "size": 10 }, "error_x": error_bars(intervals(), scale, colour),
                "hovertext": Vec::from_iter(dots.iter().map(|dot| text(&dot.tip))), "hoverinfo": "text",
            }));
        }
    }

    /// Draws a line across the chart where `axis`, which is `x` or `y`, has this value.
    pub fn rule(&mut self, axis: &str, value: f64, dash: &str) {
        let other = if axis == "x" { "y" } else { "x" };
        self.shape(json!({
            "type": "line", format!("{axis}0"): value, format!("{axis}1"): value,
            format!("{other}ref"): "paper", format!("{other}0"): 0, format!("{other}1"): 1,
            "line": { "color": "soft", "width": 1.5, "dash": dash },
        }));
    }

    /// Adds a Plotly shape, such as a line or a rectangle, to the layout.
    pub fn shape(&mut self, shape: Value) {
        self.layout["shapes"].as_array_mut().expect("every chart has shapes").push(shape);
    }
}

/// Renders data for a script of the page to read.
pub(super) fn json_element(data: &Value) -> Markup {
    // In JSON a `<` is always inside a string, where this spelling cannot end the element.
    html! { script type="application/json" { (PreEscaped(data.to_string().replace('<', "\\u003c"))) } }
}

impl Render for Chart {
    fn render(&self) -> Markup {
        html! {
            figure {
                figcaption {
                    b { (self.title) }
                    @for LegendEntry { trace, name, colour, mark } in &self.legend {
                        button type="button" data-trace=(trace) aria-pressed="true" { (swatch(colour, mark)) (name) }
                    }
                    span.save role="group" aria-label={ "Save " (self.title) } {
                        @for format in ["PNG", "SVG", "CSV"] { button type="button" data-save=(format) { (format) } }
                    }
                }
                div.chart role="img" aria-label=(self.title) style={ "height: " (self.layout["height"]) "px" } {}
                (json_element(&json!({ "data": self.traces, "layout": self.layout })))
            }
        }
    }
}

/// Returns a trace that shows a grid of values by colour. `cells` has an array for each row.
pub(super) fn heat_map(cells: Vec<Value>, unit: &str) -> Value {
    json!({
        "type": "heatmap", "z": cells, "hoverongaps": false,
        "colorscale": Vec::from_iter((0..5).map(|step| json!([f64::from(step) / 4.0, format!("ramp{step}")]))),
        "colorbar": {
            "orientation": "h", "y": 1, "yanchor": "bottom", "thickness": 10, "outlinewidth": 0, "xpad": 0, "ypad": 8,
            "title": { "text": unit, "side": "right" },
        },
    })
}
