//! Reads `workload.speeds`: measured throughputs, with a row for each kind of job and number of GPUs.
//!
//! The *key* columns are those that jobs have too: `profile`, and the trace's own columns. They tell the kinds of job
//! apart. Each other column but `gpus` is a GPU model.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use indexmap::IndexMap;

use super::Trace;
use super::header::{Header, normalised};
use super::rows::{self, Row};
use crate::base::error::{Error, Result};
use crate::base::input::Input;
use crate::base::units::{parse_number, parse_whole};
use crate::base::warning::Warning;
use crate::base::wording::quoted;
use crate::scenario::{Curves, Scaling, Throughputs};

/// Ends the name of a column that was measured on more nodes than the GPUs needed.
const UNCONSOLIDATED: &str = "unconsolidated";
const PROFILE: &str = "profile";
const KEY_HELP: &str =
    "a column tells jobs apart only if it is profile, or one of the trace's own; any other is a GPU model";

pub(crate) struct SpeedTable {
    /// The key columns, by the names that jobs have for them.
    keys: Vec<String>,
    /// The GPU models that have a column.
    pub gpu_models: Vec<String>,
    /// By the cells of the key columns.
    kinds: IndexMap<Vec<String>, Arc<Throughputs>>,
}

/// A column of throughputs.
struct ModelColumn {
    index: usize,
    gpu_model: String,
    is_unconsolidated: bool,
}

/// The measurements of one kind of job at one size.
struct Measurements {
    line: u64,
    /// Indexed as the `ModelColumn`s.
    throughputs: Vec<Option<f64>>,
}

impl SpeedTable {
    /// `own_columns` are the names of the trace's own columns.
    pub fn read(path: &Path, own_columns: &[String], warnings: &mut Vec<Warning>) -> Result<Self> {
        let (input, file) = (Input::open(path)?, path.display().to_string());
        let known = Vec::from_iter(own_columns.iter().map(String::as_str).chain([PROFILE]));
        let header = Header::find(input.head(), &[&known[..], &["gpus"]].concat())
            .ok_or_else(|| Error::new("the file is empty").at(&file))?;
        let [gpus] = header.required(["gpus"]).map_err(|error| error.at(&file))?;
        let (mut keys, mut columns) = (Vec::new(), Vec::new());
        for (index, name) in
            header.names.iter().enumerate().filter(|&(index, name)| index != gpus && !name.is_empty())
        {
            match known.iter().find(|known| normalised(known) == normalised(name)) {
                Some(&key) => keys.push((index, key.to_owned())),
                None => columns.push(ModelColumn::new(index, name)),
            }
        }
        check_columns(&columns).map_err(|error| error.at(&file))?;

        let mut kinds = IndexMap::<Vec<String>, BTreeMap<u64, Measurements>>::new();
        let mut tally = Trace::new(path);
        rows::read(input, &header, &mut tally, |row, _| {
            let Some(size) = row.parse(gpus, parse_whole)?.filter(|&size| size > 0) else {
                return Ok(Some("with no GPU count"));
            };
            let cells = keys.iter().map(|&(index, _)| row.text(index).map(canonical));
            let sizes = kinds.entry(cells.collect::<Result<_>>()?).or_default();
            match sizes.insert(size, Measurements::read(row, &columns)?) {
                None => Ok(None),
                Some(Measurements { line, .. }) => {
                    Err(Error::new(format!("line {line} is of the same jobs, with as many GPUs"))
                        .help(KEY_HELP))
                }
            }
        })?;
        warnings.extend(tally.skipped_in_file());
        if kinds.is_empty() {
            return Err(Error::new("the file has no rows").at(&file));
        }
        let consolidated = columns.iter().filter(|column| !column.is_unconsolidated);
        Ok(Self {
            keys: keys.into_iter().map(|(_, name)| name).collect(),
            gpu_models: consolidated.map(|column| column.gpu_model.clone()).collect(),
            kinds: kinds
                .into_iter()
                .map(|(key, sizes)| (key, Arc::new(throughputs(&sizes, &columns))))
                .collect(),
        })
    }

    /// The rows that describe a job with this profile, and these cells in the trace's own columns.
    pub fn find<'a>(
        &self,
        profile: Option<&'a str>,
        own_cells: impl Iterator<Item = (&'a str, &'a str)>,
    ) -> Option<&Arc<Throughputs>> {
        let cells = Vec::from_iter(own_cells.chain(profile.map(|name| (PROFILE, name))));
        let cell = |key: &String| cells.iter().find(|(name, _)| name == key).map_or("", |&(_, cell)| cell);
        self.kinds.get(&Vec::from_iter(self.keys.iter().map(|key| canonical(cell(key)))))
    }
}

impl ModelColumn {
    fn new(index: usize, name: &str) -> Self {
        let is_unconsolidated = name.to_ascii_lowercase().ends_with(UNCONSOLIDATED);
        let length = name.len() - if is_unconsolidated { UNCONSOLIDATED.len() } else { 0 };
        Self {
            index,
            gpu_model: name[..length].trim_end_matches(['_', '-', ' ']).to_owned(),
            is_unconsolidated,
        }
    }

    fn is(&self, gpu_model: &str, is_unconsolidated: bool) -> bool {
        self.gpu_model.eq_ignore_ascii_case(gpu_model) && self.is_unconsolidated == is_unconsolidated
    }
}

fn check_columns(columns: &[ModelColumn]) -> Result<()> {
    for ModelColumn { gpu_model, is_unconsolidated, .. } in columns {
        let count =
            |is_unconsolidated| columns.iter().filter(|it| it.is(gpu_model, is_unconsolidated)).count();
        if count(*is_unconsolidated) > 1 || count(false) == 0 {
            return Err(Error::new(format!(
                "{} needs one column of its own, and may have one more that ends in _{UNCONSOLIDATED}",
                quoted(gpu_model)
            )));
        }
    }
    if columns.is_empty() { Err(Error::new("no column is a GPU model").help(KEY_HELP)) } else { Ok(()) }
}

impl Measurements {
    /// An empty cell or a 0 is no measurement.
    fn read(row: &Row<'_>, columns: &[ModelColumn]) -> Result<Self> {
        let read = |column: &ModelColumn| {
            let throughput = row.parse(column.index, parse_number).map_err(|error| error.help(KEY_HELP))?;
            Ok(throughput.filter(|&throughput| throughput > 0.0))
        };
        Ok(Self { line: row.line, throughputs: columns.iter().map(read).collect::<Result<_>>()? })
    }
}

/// One spelling for cells that mean the same, such as `32` and `32.0`, or `LM` and `lm`.
fn canonical(cell: &str) -> String {
    let number = cell.replace(',', ".").parse::<f64>();
    number.map_or_else(|_| cell.to_lowercase(), |number| number.to_string())
}

/// Turns the rows of one kind of job into a curve for each column that has a measurement.
fn throughputs(sizes: &BTreeMap<u64, Measurements>, columns: &[ModelColumn]) -> Throughputs {
    let curve = |gpu_model: &str, is_unconsolidated| {
        let column = columns.iter().position(|it| it.is(gpu_model, is_unconsolidated))?;
        let points = sizes.iter().filter_map(|(&size, row)| Some((size as f64, row.throughputs[column]?)));
        Some(Arc::<[_]>::from_iter(points)).filter(|points| !points.is_empty()).map(Scaling::Points)
    };
    let curves = columns.iter().filter(|column| !column.is_unconsolidated).filter_map(
        |ModelColumn { gpu_model, .. }| {
            let curves =
                Curves { consolidated: curve(gpu_model, false)?, unconsolidated: curve(gpu_model, true) };
            Some((gpu_model.clone(), curves))
        },
    );
    Throughputs { line: sizes.values().map(|row| row.line).min().unwrap_or(0), curves: curves.collect() }
}
