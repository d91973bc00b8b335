//! The pod lists of Alibaba's openb trace (Weng et al., ATC'23).
//!
//! A pod is a job on one node, which runs from its scheduled time to its deletion.

use super::Trace;
use super::columns::position;
use super::header::Header;
use super::input::Input;
use super::rows::{self, Row};
use crate::error::{Error, Result};
use crate::scenario::{JobKeys, Request};
use crate::units::{Bytes, Cpus, Gpus, Time, parse_whole};

const SIZES: [&str; 4] = ["cpu_milli", "memory_mib", "num_gpu", "gpu_milli"];
const TIMES: [&str; 3] = ["creation_time", "scheduled_time", "deletion_time"];

pub(super) fn recognises(head: &[u8]) -> bool {
    Header::find(head, &SIZES)
        .is_some_and(|header| SIZES.iter().all(|name| matches!(position(&header.names, name), Ok(Some(_)))))
}

struct Columns {
    sizes: Vec<usize>,
    times: Vec<usize>,
    name: Option<usize>,
    models: Option<usize>,
}

pub(super) fn read(input: Input, trace: &mut Trace) -> Result<()> {
    let file = trace.path.display().to_string();
    let header =
        Header::find(input.head(), &SIZES).ok_or_else(|| Error::new("the trace is empty").at(&file))?;
    let columns = Columns::new(&header.names).map_err(|error| error.at(file))?;
    rows::read(input, &header, trace, |row, trace| columns.add(row, trace))?;
    trace.shift_to_zero();
    Ok(())
}

impl Columns {
    fn new(names: &[String]) -> Result<Self> {
        let all = |wanted: &[&str], help: &str| {
            let find = |name: &&str| {
                position(names, name)?
                    .ok_or_else(|| Error::new(format!("the pod list has no column \"{name}\"")).help(help))
            };
            wanted.iter().map(find).collect::<Result<_>>()
        };
        Ok(Self {
            sizes: all(&SIZES, "check that it is one of the openb_pod_list files")?,
            times: all(
                &TIMES,
                "a list without times cannot be replayed; analysis/fgd_experiment.py fills a cluster from one",
            )?,
            name: position(names, "name")?,
            models: position(names, "gpu_spec")?,
        })
    }

    /// Adds the row's job, or returns why it has none.
    fn add(&self, row: &Row<'_>, trace: &mut Trace) -> Result<Option<&'static str>> {
        let size = |index: usize| row.parse(self.sizes[index], parse_whole);
        let time = |index: usize| row.parse(self.times[index], str::parse::<Time>);
        let (Some(cpus), Some(memory), Some(count), Some(milli)) = (size(0)?, size(1)?, size(2)?, size(3)?)
        else {
            return Ok(Some("with no size"));
        };
        let (submit, start, end) = match (time(0)?, time(1)?, time(2)?) {
            (None, ..) => return Ok(Some("with no creation time")),
            (_, None, _) => return Ok(Some("never scheduled")),
            (.., None) => return Ok(Some("with no deletion time")),
            (Some(submit), Some(start), Some(end)) => (submit, start, end),
        };
        if end < start {
            return Ok(Some("deleted before they were scheduled"));
        }
        let gpus: Gpus = (count as f64 * milli as f64 / 1000.0).to_string().parse()?;
        let (cpus, memory): (Cpus, Bytes) =
            ((cpus as f64 / 1000.0).to_string().parse()?, format!("{memory}MiB").parse()?);
        let text = |column: Option<usize>| {
            column.map_or(Ok(None), |column| row.parse(column, |text| Ok(text.to_owned())))
        };
        let gpu = text(self.models)?.map(Into::into);
        let request =
            Request { nodes: Some(1), cpus: Some(cpus), memory: Some(memory), gpu, ..Request::of_gpus(gpus) };
        let id = text(self.name)?.unwrap_or_else(|| (trace.workload.jobs.len() + 1).to_string());
        trace
            .workload
            .add(
                &id,
                JobKeys { submit: Some(submit), duration: Some(end - start), request, ..JobKeys::default() },
            )
            .map(|()| None)
    }
}
