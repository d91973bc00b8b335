//! The time axis that the charts of a run share, and the means to draw the run's timeline along it.
//!
//! The timeline divides the run into *rows* of equal length. Each row is drawn as one step.

use maud::{Markup, html};
use serde_json::{Value, json};

use crate::base::units::Time;
use crate::measure::{Row, Timeline, Window};
use crate::report::page::chart::{Chart, Style, axis, numbers, time_axis};
use crate::report::page::scale::Scale;
use crate::study::Recording;

/// The left margin in pixels. All charts on the time axis have the same, so that their axes line up.
const LEFT_MARGIN: usize = 72;

/// The height in pixels of an ordinary chart on the time axis.
pub(super) const CHART_HEIGHT: usize = 170;

/// Starts charts that span the whole run, and adds series to them that have a value for each row.
pub(super) struct TimeAxis<'a> {
    pub recording: &'a Recording,
    pub timeline: &'a Timeline,
    pub scale: Scale,
    /// The start and end of each event that is shaded across the charts.
    bands: Vec<[Time; 2]>,
}

impl<'a> TimeAxis<'a> {
    /// Returns `None` for a run that took no time.
    pub fn new(recording: &'a Recording, bands: Vec<[Time; 2]>) -> Option<Self> {
        let timeline = recording.log.timeline.as_ref().filter(|timeline| timeline.end > Time::ZERO)?;
        Some(Self { recording, timeline, scale: Scale::for_time(timeline.end.seconds()), bands })
    }

    /// Returns the position of a moment on the axis. A moment after the run lies at its end.
    pub fn at(&self, time: Time) -> f64 {
        time.min(self.timeline.end).seconds() / self.scale.size
    }

    /// Renders the note on the dashed lines and on zooming, which every section with such charts shows.
    pub fn hint(&self) -> Markup {
        let Window { start, end } = self.recording.setup.scope.window;
        html! {
            p.note {
                @match (start > Time::ZERO, end < self.timeline.end) {
                    (true, true) => "The shares above are of the time between the dashed lines. ",
                    (true, false) => "The shares above are of the time after the dashed line. ",
                    (false, true) => "The shares above are of the time up to the dashed line, where the trace's last job arrives. ",
                    (false, false) => {},
                }
                span.hint.with-mouse { "Drag across a chart to zoom all time axes, and double-click to zoom out. " }
                button.unzoom type="button" hidden { "Show the whole run" }
            }
        }
    }

    /// Starts a chart with dashed lines at the bounds of the measured window, but without shaded events.
    pub fn bare_chart(&self, title: &str, height: usize, y: Value) -> Chart {
        let mut chart = Chart::new(title, height, time_axis(self.scale, &self.recording.setup.start_date), y);
        chart.layout["xaxis"]["range"] = json!([0, self.at(self.timeline.end)]);
        // `charts.js` zooms all charts with this mark together.
        chart.layout["meta"] = "timed".into();
        chart.layout["margin"] = json!({ "l": LEFT_MARGIN });
        chart.layout["yaxis"]["fixedrange"] = true.into();
        let Window { start, end } = self.recording.setup.scope.window;
        for bound in [start, end].into_iter().filter(|&bound| bound > Time::ZERO && bound < self.timeline.end)
        {
            chart.rule("x", self.at(bound), "dash");
        }
        chart
    }

    /// Starts a chart whose y axis begins at 0, and on which events are shaded.
    pub fn chart(&self, title: &str, height: usize, unit: &str) -> Chart {
        let mut chart = self.bare_chart(title, height, axis(unit));
        chart.layout["hovermode"] = "x unified".into();
        chart.layout["yaxis"]["rangemode"] = "tozero".into();
        for &[start, end] in &self.bands {
            chart.shape(json!({
                "type": "rect", "x0": self.at(start), "x1": self.at(end), "yref": "paper", "y0": 0, "y1": 1,
                "fillcolor": "band", "line": { "color": "soft", "width": 0.75, "dash": "dot" },
            }));
        }
        chart
    }

    /// Returns the mean of a quantity in each row. `sum` reads the quantity's integral over milliseconds.
    pub fn means(&self, sum: impl Fn(&Row) -> f64) -> Vec<f64> {
        let rows = self.timeline.rows.iter().enumerate();
        rows.map(|(index, row)| sum(row).max(0.0) / self.millis(index)).collect()
    }

    /// Returns the length of a row in milliseconds. The last row may be shorter than the others.
    pub fn millis(&self, row: usize) -> f64 {
        let [start, end] = self.timeline.span_of(row);
        (end - start).millis() as f64
    }

    /// Adds a line with a value for each row. The mark of `style` is `line`, `dash` or `dot`.
    pub fn line(&self, chart: &mut Chart, name: &str, style: Style<'_>, values: &[f64], scale: Scale) {
        let mut trace = self.steps(values, scale);
        let stroke = if style.mark == "line" { "solid" } else { style.mark };
        trace["line"] = json!({ "shape": "hv", "color": style.colour, "width": 1.5, "dash": stroke });
        chart.add_named(name, style, trace);
    }

    /// Stacks an area on those that were added before. Nothing is added if all values are 0.
    pub fn area(&self, chart: &mut Chart, name: &str, colour: &str, values: &[f64], scale: Scale) {
        if values.iter().any(|&value| value > 1e-6) {
            let mut trace = self.steps(values, scale);
            trace["line"] = json!({ "shape": "hv", "color": colour, "width": 0 });
            trace["stackgroup"] = "all".into();
            trace["fillcolor"] = colour.into();
            chart.add_named(name, Style::new(colour, "area"), trace);
        }
    }

    /// Returns a trace with a step for each row. The last value is repeated to give the last step its width.
    fn steps(&self, values: &[f64], scale: Scale) -> Value {
        json!({
            "mode": "lines", "x0": 0, "dx": self.timeline.width.seconds() / self.scale.size,
            "y": numbers(values.iter().chain(values.last()).copied(), scale),
            "hovertemplate": format!("%{{y:,.1~f}} {}", scale.unit),
        })
    }
}
