//! A trace as native CSV, from which the same jobs are read back.

use super::cells::Cells;
use crate::scenario::JobKey;
use crate::workload::trace::rows::is_total;
use crate::workload::trace::{MACHINE_SIZE, Trace};
use crate::workload::{Value, Workload};

pub(crate) fn csv(trace: &Trace) -> String {
    let mut text = Vec::new();
    write(trace, &mut text).expect("a vector takes all that is written");
    String::from_utf8(text).expect("every cell is text")
}

fn write(trace: &Trace, text: &mut Vec<u8>) -> csv::Result<()> {
    let workload = &trace.workload;
    let keys = keys(workload);
    let names = keys.iter().map(|key| key.name()).chain(trace.processors.map(|_| MACHINE_SIZE));
    let mut cells = Cells::new(text, std::iter::once("id").chain(names))?;
    for job in &workload.jobs {
        match workload.id(job) {
            id if is_total(id.as_bytes()) => cells.value_as_written(&format!("'{id}")),
            id => cells.text(id),
        }
        for &key in &keys {
            match workload.stated(job, key) {
                None => cells.text(""),
                Some(Value::Text(text)) => cells.text(text),
                Some(Value::Time(time)) => cells.seconds(Some(time)),
                Some(Value::Whole(number)) => cells.number(Some(number as f64), 0),
                Some(Value::Gpus(gpus)) => cells.number(Some(gpus.number()), 6),
                Some(Value::Cpus(cpus)) => cells.number(Some(cpus.number()), 3),
                Some(Value::Bytes(bytes)) => cells.text(&bytes.exact()),
            }
        }
        if let Some(size) = trace.processors {
            cells.number((job.position == 0).then_some(size as f64), 0);
        }
        cells.end_row()?;
    }
    Ok(cells.finish()?)
}

/// Those that some job states, with `gpus` among the first.
fn keys(workload: &Workload) -> Vec<JobKey> {
    let first = [JobKey::Submit, JobKey::Duration, JobKey::Gpus];
    let is_stated = |key: &JobKey| workload.jobs.iter().any(|job| workload.stated(job, *key).is_some());
    first
        .into_iter()
        .chain(JobKey::ALL.iter().copied().filter(|key| !first.contains(key) && is_stated(key)))
        .collect()
}
