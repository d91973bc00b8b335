//! The report of `rackwise sweep`. Each metric gets a line chart if one key was varied, and a heat map if several
//! were. A *combination* is one value of each key.

use maud::{Markup, html};
use serde_json::{Value, json};

use super::chart::{Chart, Style, axis, category_axis, error_bars, heat_map, numbers, text};
use super::compare::interval_ends;
use super::components::table;
use super::scale::Scale;
use super::{Page, Section};
use crate::base::error::Result;
use crate::base::wording::{counted, grouped, listed};
use crate::report::metrics::{
    bounded, check_result_text, headlines, is_notable, mean_text, metric_title, value_text,
};
use crate::report::sweep::Progress;
use crate::study::Interval;
use crate::study::sweep::{PointFigures, Results, Sweep};

/// The most rows and columns of a heat map. A larger sweep is sampled evenly.
const MAX_GRID_SIDE: usize = 50;
/// The most combinations in the table.
const MAX_TABLE_ROWS: usize = 200;
/// The most cells that a heat map may have if their values are to be written in them.
const MAX_LABELLED_CELLS: usize = 64;

/// The most combinations that a sentence names.
const MAX_NAMED: usize = 4;

/// The combinations that are shown, with a cell for each. The last key that has several values gives the
/// columns, and the keys before that one give the rows. A `metric` argument is an index into `paths`.
struct Grid<'a> {
    /// The key whose values are the columns. It is empty if no key varies.
    key: &'a str,
    columns: Vec<&'a str>,
    /// The keys whose values make up the rows, joined by commas.
    row_keys: String,
    rows: Vec<String>,
    /// The metrics, by their paths in the JSON summary.
    paths: Vec<String>,
    /// Indexed by cell, row after row.
    cells: Vec<PointFigures>,
    seeds: usize,
    /// Whether the grid has every combination of the sweep.
    is_complete: bool,
}

/// An axis for the values of a scenario key.
pub(super) struct KeyAxis {
    pub axis: Value,
    /// Where each value lies on the axis.
    pub positions: Vec<f64>,
}

/// Lays out the values of a key: to scale if they are ascending numbers of one unit, and otherwise evenly.
pub(super) fn key_axis(key: &str, values: &[&str]) -> KeyAxis {
    match values.iter().map(|value| Quantity::parse(value)).collect::<Option<Vec<_>>>() {
        Some(all) if all.len() > 1 && all.is_sorted_by(|a, b| a.number < b.number && a.unit == b.unit) => {
            let unit = all[0].unit;
            let title = if unit.is_empty() { key.to_owned() } else { format!("{key}, {unit}") };
            let mut axis = axis(&title);
            let positions = Vec::from_iter(all.iter().map(|quantity| quantity.number));
            if positions.len() <= 8 {
                axis["tickvals"] = json!(positions);
            }
            KeyAxis { axis, positions }
        }
        _ => KeyAxis {
            axis: category_axis(key, values, 12),
            positions: (0..values.len()).map(|index| index as f64).collect(),
        },
    }
}

/// A number with one unit or none, such as `30m`.
struct Quantity<'a> {
    number: f64,
    unit: &'a str,
}

impl<'a> Quantity<'a> {
    fn parse(text: &'a str) -> Option<Self> {
        let (number, unit) = text.split_at(text.find(|c: char| c.is_alphabetic()).unwrap_or(text.len()));
        if unit.contains(|c: char| c.is_ascii_digit()) {
            return None;
        }
        Some(Self { number: number.trim().parse().ok()?, unit })
    }
}

impl<'a> Grid<'a> {
    fn new(sweep: &'a Sweep<'_>, results: &Results, paths: Vec<String>) -> Result<Self> {
        let mut keys =
            Vec::from_iter(sweep.keys().zip(sweep.values()).filter(|(_, values)| values.len() > 1));
        let (key, across) = keys.pop().unwrap_or(("", vec!["the scenario"]));
        let down: usize = keys.iter().map(|(_, values)| values.len()).product();
        let evenly_spaced = |count: usize, most: usize| {
            Vec::from_iter((0..count.min(most)).map(|it| it * (count - 1) / (count.min(most) - 1).max(1)))
        };
        let rows = evenly_spaced(down, MAX_GRID_SIDE);
        let columns = evenly_spaced(across.len(), if down > 1 { MAX_GRID_SIDE } else { 10 * MAX_GRID_SIDE });
        let points = rows
            .iter()
            .flat_map(|row| columns.iter().map(|&column| row * across.len() + column).collect::<Vec<_>>());
        let name = |&row: &usize| {
            let values = keys.iter().scan(down, |stride, (_, values)| {
                *stride /= values.len();
                Some(values[row / *stride % values.len()])
            });
            Vec::from_iter(values).join(", ")
        };
        Ok(Self {
            cells: points.map(|point| sweep.figures(results, point, &paths)).collect::<Result<_>>()?,
            seeds: sweep.seeds().len(),
            is_complete: rows.len() * columns.len() == down * across.len(),
            columns: columns.iter().map(|&column| across[column]).collect(),
            row_keys: Vec::from_iter(keys.iter().map(|&(key, _)| key)).join(", "),
            rows: rows.iter().map(name).collect(),
            key,
            paths,
        })
    }

    /// Returns a metric's value in each cell.
    fn intervals(&self, metric: usize) -> impl Iterator<Item = Option<Interval>> + Clone {
        self.cells.iter().map(move |cell| Some(bounded(&self.paths[metric], cell.intervals[metric]?)))
    }

    fn has_checks(&self) -> bool {
        self.cells.iter().any(|cell| cell.checks.as_ref().is_some_and(|checks| !checks.is_empty()))
    }

    /// Whether a cell meets all its checks. `None` if it has none, or cannot be judged.
    fn passes(&self, cell: usize) -> Option<bool> {
        let checks = self.cells[cell].checks.as_ref().filter(|checks| !checks.is_empty())?;
        Some(checks.iter().all(|check| check.met))
    }

    /// Says whether a cell passes, or which checks it fails.
    fn verdict(&self, cell: usize) -> String {
        let failed = self.cells[cell].checks.iter().flatten().filter(|check| !check.met);
        let failed =
            failed.map(|check| format!("{} ({})", check.check, check_result_text(check, self.seeds)));
        match self.passes(cell) {
            None => "not judged".to_owned(),
            Some(true) => "passes".to_owned(),
            Some(false) => format!("fails {}", Vec::from_iter(failed).join("; ")),
        }
    }

    /// Says which combinations pass the checks.
    fn passing(&self) -> String {
        let passing = Vec::from_iter((0..self.cells.len()).filter(|&cell| self.passes(cell) == Some(true)));
        let judged = (0..self.cells.len()).filter_map(|cell| self.passes(cell)).count();
        let all = counted(judged, "combination") + if self.is_complete { "" } else { " shown" };
        match passing.len() {
            0 => format!("The checks fail in all {all}."),
            count if count == judged => format!("The checks pass in all {all}."),
            count if count > MAX_NAMED => format!("The checks pass in {} of {all}.", grouped(count as u64)),
            count => {
                let settings = passing.iter().map(|&cell| format!("with {}", self.setting(cell)));
                format!("The checks pass in {count} of {all}: {}.", listed(settings))
            }
        }
    }

    /// Returns the names of a cell's row and column.
    fn values(&self, cell: usize) -> (&str, &str) {
        (&self.rows[cell / self.columns.len()], self.columns[cell % self.columns.len()])
    }

    /// Describes a cell's combination, as in `policy = pack and workload.load = 2`.
    fn setting(&self, cell: usize) -> String {
        let (row, column) = self.values(cell);
        match (self.key, self.rows.len()) {
            ("", _) => column.to_owned(),
            (key, 1) => format!("{key} = {column}"),
            (key, _) => format!("{} = {row} and {key} = {column}", self.row_keys),
        }
    }

    /// Formats a metric's mean and interval in one cell.
    fn cell_text(&self, metric: usize, cell: usize) -> String {
        let path = &self.paths[metric];
        self.cells[cell].intervals[metric].map(|it| mean_text(path, it)).unwrap_or_default()
    }

    fn chart(&self, metric: usize) -> Chart {
        let path = &self.paths[metric];
        let scale = Scale::for_metric(path, interval_ends(self.intervals(metric)));
        let means = Vec::from_iter(self.intervals(metric).map(|it| it.map_or(f64::NAN, |it| it.mean)));
        let tips = Vec::from_iter((0..means.len()).map(|cell| {
            let verdict =
                self.passes(cell).map_or("", |passes| if passes { ", passes" } else { ", fails the checks" });
            text(&format!("{}: {}{verdict}", self.setting(cell), self.cell_text(metric, cell)))
        }));
        if self.rows.len() == 1 {
            self.line_chart(metric, scale, means, tips)
        } else {
            self.heat_map_chart(metric, scale, means, tips)
        }
    }

    /// Draws a metric against the only key that varies. `means` and `tips` are indexed by cell.
    fn line_chart(&self, metric: usize, scale: Scale, means: Vec<f64>, tips: Vec<String>) -> Chart {
        let path = &self.paths[metric];
        let KeyAxis { axis: x, positions } = key_axis(self.key, &self.columns);
        let mode = if x.get("ticktext").is_some() { "markers" } else { "lines+markers" };
        let mut chart = Chart::new(metric_title(path), 240, x, axis(scale.unit));
        chart.add(json!({
            "mode": mode, "x": positions, "y": numbers(means.iter().copied(), scale), "marker": { "color": "ramp3", "size": 8 },
            "line": { "color": "ramp3" }, "error_y": error_bars(self.intervals(metric), scale, "ramp3"),
            "hovertext": tips, "hoverinfo": "text",
        }));
        for (passes, name, colour, symbol) in
            [(true, "passes", "better", "circle"), (false, "fails the checks", "worse", "x")]
        {
            let is_marked = |cell| self.passes(cell) == Some(passes);
            if (0..means.len()).any(is_marked) {
                let marked = means
                    .iter()
                    .enumerate()
                    .map(|(cell, &mean)| if is_marked(cell) { mean } else { f64::NAN });
                let trace = json!({
                    "mode": "markers", "x": positions, "y": numbers(marked, scale), "hoverinfo": "skip",
                    "marker": { "color": colour, "symbol": symbol, "size": 11 },
                });
                chart.add_named(name, Style::new(colour, symbol), trace);
            }
        }
        chart
    }

    /// Draws a metric over the whole grid. `means` and `tips` are indexed by cell.
    fn heat_map_chart(&self, metric: usize, scale: Scale, means: Vec<f64>, tips: Vec<String>) -> Chart {
        let path = &self.paths[metric];
        let (width, height) = (self.columns.len(), self.rows.len());
        let x = category_axis(self.key, &self.columns, 10);
        let y = category_axis(&self.row_keys, &self.rows, 14);
        let mut chart = Chart::new(metric_title(path), 110 + (36 * height).min(420), x, y);
        chart.layout["yaxis"]["range"] = json!([height as f64 - 0.5, -0.5]);
        let mut trace = heat_map(
            means.chunks(width).map(|row| numbers(row.iter().copied(), scale)).collect(),
            scale.unit,
        );
        trace["hovertext"] = json!(Vec::from_iter(tips.chunks(width)));
        trace["hoverinfo"] = "text".into();
        if means.len() <= MAX_LABELLED_CELLS && width <= 8 {
            let figures = Vec::from_iter(self.intervals(metric).enumerate().map(|(cell, it)| {
                let mark = self.passes(cell).map_or("", |passes| if passes { " ✓" } else { " ✗" });
                it.map(|it| text(&value_text(path, it.mean)) + mark).unwrap_or_default()
            }));
            trace["text"] = json!(Vec::from_iter(figures.chunks(width)));
            trace["texttemplate"] = "%{text}".into();
            trace["xgap"] = 2.into();
            trace["ygap"] = 2.into();
            trace["textfont"] = json!({ "shadow": "auto" });
        }
        chart.add(trace);
        chart
    }

    /// Says which combinations give the least and the most of a metric.
    fn finding(&self, metric: usize) -> Option<String> {
        let means = self.intervals(metric).enumerate().filter_map(|(cell, it)| Some((it?.mean, cell)));
        let (least, least_cell) = means.clone().min_by(|(a, _), (b, _)| a.total_cmp(b))?;
        let (most, most_cell) = means.max_by(|(a, _), (b, _)| a.total_cmp(b))?;
        let path = &self.paths[metric];
        let (title, unit) = match path.as_str() {
            "work" => ("Work done and kept".to_owned(), " GPU-hours"),
            _ => (metric_title(path), ""),
        };
        let [from, to] = [least, most].map(|mean| value_text(path, mean) + unit);
        Some(match from == to {
            true if self.cells.len() == 1 => format!("{title} is {from}."),
            true => format!("{title} is {from} throughout."),
            false => format!(
                "{title} ranges from {from}, with {}, to {to}, with {}.",
                self.setting(least_cell),
                self.setting(most_cell)
            ),
        })
    }
}

/// Tabulates the given metrics, with a row for each combination.
fn figures_table(grid: &Grid<'_>, metrics: &[usize]) -> Markup {
    let keys =
        Vec::from_iter([&*grid.row_keys, grid.key].into_iter().filter(|key| !key.is_empty())).join(", ");
    let has_checks = grid.has_checks();
    let header = [keys]
        .into_iter()
        .chain(has_checks.then(|| "Checks".to_owned()))
        .chain(metrics.iter().map(|&metric| metric_title(&grid.paths[metric])));
    let rows = (0..grid.cells.len().min(MAX_TABLE_ROWS)).map(|cell| {
        let (row, column) = grid.values(cell);
        [if row.is_empty() { column.to_owned() } else { format!("{row}, {column}") }]
            .into_iter()
            .chain(has_checks.then(|| grid.verdict(cell)))
            .chain(metrics.iter().map(|&metric| grid.cell_text(metric, cell)))
            .collect()
    });
    html! {
        (table(&Vec::from_iter([header.collect()].into_iter().chain(rows)), &("<".repeat(1 + usize::from(has_checks)) + &">".repeat(metrics.len()))))
        p.note { @if grid.cells.len() > MAX_TABLE_ROWS { "These are the first " (MAX_TABLE_ROWS) ". " } code { "results.csv" } " has every metric of every run." }
    }
}

/// Says how many runs have a result.
fn progress_text(progress: &Progress, seeds: &str) -> String {
    match (counted(progress.runs, "run"), progress.done - progress.failed) {
        (all, done) if done < progress.runs => {
            let [done, failed, left] =
                [done, progress.failed, progress.runs - progress.done].map(|count| grouped(count as u64));
            format!(
                "Only {done} of the {all} have a result: {failed} failed, and {left} are left to other shards."
            )
        }
        (all, _) => format!("The sweep has {all}, on {seeds}."),
    }
}

/// Builds the report, which shows the `checked` metrics beside the usual ones.
pub(crate) fn build(
    sweep: &Sweep<'_>,
    results: &Results,
    progress: &Progress,
    checked: &[String],
) -> Result<Page> {
    let asked = |has_evictions| {
        headlines(has_evictions).map(|path| -> &str { path }).chain(checked.iter().map(String::as_str))
    };
    let paths = asked(true)
        .chain(results.metrics().into_iter().filter(|path| is_notable(path, 1.0)))
        .map(str::to_owned);
    let grid = Grid::new(sweep, results, Vec::from_iter(indexmap::IndexSet::<_>::from_iter(paths)))?;
    let evictions = grid.paths.iter().position(|path| path == "evictions");
    let has_evictions =
        evictions.is_some_and(|metric| grid.intervals(metric).flatten().any(|it| it.mean > 0.0));
    let is_shown = |&metric: &usize| {
        let path = &*grid.paths[metric];
        let is_asked = asked(has_evictions).any(|other| other == path);
        grid.intervals(metric).flatten().any(|it| is_asked || is_notable(path, it.mean))
    };
    let metrics = Vec::from_iter((0..grid.paths.len()).filter(is_shown));
    let seeds = counted(sweep.seeds().len(), "seed");
    let charts = html! {
        p {
            "Each figure is the mean over " (seeds) ", or over those of them that have it."
            @if metrics.iter().flat_map(|&metric| grid.intervals(metric)).flatten().any(|it| it.high.is_some()) { " Bars and ± give its 95% interval." }
            @if grid.has_checks() && grid.rows.len() > 1 { " ✓ marks a combination that passes the checks, and ✗ one that fails." }
            @if !grid.is_complete { " The sweep is too large to draw, so this report has " (grouped(grid.cells.len() as u64)) " of its combinations, evenly spread." }
        }
        div.grid { @for &metric in &metrics { (grid.chart(metric)) } }
    };
    let done = progress_text(progress, &seeds);
    let passing = grid.has_checks().then(|| grid.passing());
    let mut sections = Vec::new();
    if !metrics.is_empty() {
        sections.push(Section { id: "metrics", title: "Metrics", body: charts });
        sections.push(Section { id: "figures", title: "The figures", body: figures_table(&grid, &metrics) });
    }
    Ok(Page {
        question: "How do the results move with the settings?",
        findings: passing
            .into_iter()
            .chain((0..2).filter_map(|metric| grid.finding(metric)))
            .chain([done])
            .collect(),
        warnings: progress.warnings.clone(),
        sections,
        seeds: sweep.seeds().to_vec(),
    })
}
