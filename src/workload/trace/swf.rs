//! The Standard Workload Format of the Parallel Workloads Archive, version 2.2.
//!
//! A job is a line of 18 numbers, of which -1 means unknown. A processor becomes one GPU, and a user a tenant.

use std::io::{BufRead, BufReader};
use std::path::Path;

use rustc_hash::FxHashMap;

use super::{Outcome, Trace};

use crate::error::{Error, Result};
use crate::input::Input;
use crate::limits;
use crate::scenario::{JobKeys, Request};
use crate::units::{Gpus, Time, parse_whole};
use crate::workload::{RequestId, TenantId};

const FIELDS: usize = 18;

/// A field's number in the standard, and its name there.
type Field = (usize, &'static str);

const JOB: Field = (1, "job number");
const SUBMIT: Field = (2, "submit time");
const WAIT: Field = (3, "wait time");
const RUN: Field = (4, "run time");
const ALLOCATED: Field = (5, "allocated processors");
const REQUESTED: Field = (8, "requested processors");
const TIME_LIMIT: Field = (9, "requested time");
const STATUS: Field = (11, "status");
const USER: Field = (12, "user");

pub(super) fn recognises(path: &Path, head: &[u8]) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    let head = String::from_utf8_lossy(head);
    let first_row = head.lines().map(str::trim).find(|line| !line.is_empty() && !line.starts_with(';'));
    let numbers = |row: &str| row.split_whitespace().map_while(|field| field.parse::<f64>().ok()).count();
    name.trim_end_matches(".gz").trim_end_matches(".zst").ends_with(".swf")
        || first_row.is_some_and(|row| numbers(row) == FIELDS)
}

pub(super) fn read(input: Input, trace: &mut Trace) -> Result<()> {
    let mut reader = BufReader::with_capacity(1 << 16, input.into_reader());
    let mut rows = Rows::default();
    let mut text = Vec::new();
    for line in 1.. {
        text.clear();
        if reader.read_until(b'\n', &mut text).map_err(|cause| Error::file("read", &trace.path, cause))? == 0
        {
            break;
        }
        let outcome = rows.read(&text, trace);
        trace.count(outcome, line)?;
    }

    Ok(())
}

/// What has been seen so far, to spare hashing a whole request and a name on every row.
#[derive(Default)]
struct Rows {
    requests: FxHashMap<u64, RequestId>,
    tenants: FxHashMap<u64, TenantId>,
}

impl Rows {
    fn read(&mut self, text: &[u8], trace: &mut Trace) -> Outcome {
        if let Some(comment) = text.trim_ascii_start().strip_prefix(b";") {
            if let Some(size) = String::from_utf8_lossy(comment).trim().strip_prefix("MaxProcs:") {
                trace.processors = size.split_whitespace().next().and_then(|size| size.parse().ok());
            }
            return Ok(None);
        }
        let mut row = Row([&[]; FIELDS]);
        let mut count = 0;
        for field in text.split(u8::is_ascii_whitespace).filter(|field| !field.is_empty()) {
            row.0[count.min(FIELDS - 1)] = field;
            count += 1;
        }
        match count {
            0 => Ok(None),
            1..FIELDS => Ok(Some("with fewer than 18 fields")),
            FIELDS => self.add(&row, trace),
            _ => Err(Error::new(format!("this line has {count} fields, and a line of SWF has 18"))),
        }
    }

    fn add(&mut self, row: &Row<'_>, trace: &mut Trace) -> Outcome {
        // A job that was checkpointed has a line for the whole, and one with such a status for each part.
        if matches!(row.whole(STATUS)?, Some(2..=4)) {
            return Ok(Some("for a part of a job"));
        }
        let Some(submit) = row.time(SUBMIT)? else { return Ok(Some("with no submit time")) };
        let Some(duration) = row.time(RUN)? else { return Ok(Some("with no run time")) };
        let size = |field| Ok::<_, Error>(row.whole(field)?.filter(|&size| size > 0));
        let Some(gpus) = size(REQUESTED)?.or(size(ALLOCATED)?) else { return Ok(Some("with no processors")) };
        limits::GPUS.check(gpus)?;
        let time_limit = row.time(TIME_LIMIT)?.filter(|&limit| limit > Time::ZERO);
        let workload = &mut trace.workload;
        let request = *self
            .requests
            .entry(gpus)
            .or_insert_with(|| workload.request_id(Request::of_gpus(Gpus::whole(gpus as u32))));
        let tenant = match row.whole(USER)? {
            Some(user) => *self.tenants.entry(user).or_insert_with(|| workload.tenant_id(&user.to_string())),
            None => TenantId::NONE,
        };
        let keys = JobKeys {
            submit: Some(submit),
            duration: Some(duration),
            time_limit,
            recorded_wait: row.time(WAIT)?,
            ..JobKeys::default()
        };
        workload.push(row.text(JOB)?, &keys, request, tenant)?;
        Ok(None)
    }
}

struct Row<'a>([&'a [u8]; FIELDS]);

impl Row<'_> {
    fn text(&self, (number, _): Field) -> Result<&str> {
        str::from_utf8(self.0[number - 1]).map_err(|_| Error::new("this line is not text"))
    }

    /// `None` where the log does not know, which some logs mark with other negative numbers than -1.
    ///
    /// Nearly every field is -1 or a few digits, which `of_digits` takes without a look at any other spelling.
    fn get<T>(
        &self,
        field: Field,
        of_digits: impl Fn(u64) -> T,
        parse: impl Fn(&str) -> Result<T>,
    ) -> Result<Option<T>> {
        let bytes = self.0[field.0 - 1];
        if bytes.len() < 10 && bytes.iter().all(u8::is_ascii_digit) {
            return Ok(Some(of_digits(
                bytes.iter().fold(0, |number, digit| 10 * number + u64::from(digit - b'0')),
            )));
        }
        if bytes == b"-1" {
            return Ok(None);
        }
        let text = self.text(field)?;
        if text.starts_with('-') && text.parse::<f64>().is_ok() {
            return Ok(None);
        }
        parse(text).map(Some).map_err(|error| error.under(&[&format!("field {} ({})", field.0, field.1)]))
    }

    fn whole(&self, field: Field) -> Result<Option<u64>> {
        self.get(field, |number| number, parse_whole)
    }

    fn time(&self, field: Field) -> Result<Option<Time>> {
        self.get(field, |seconds| Time::from_millis(1000 * seconds), str::parse)
    }
}
