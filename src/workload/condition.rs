//! The `where` of an amendment, such as `gpus >= 64`.

use std::cmp::Ordering;

use super::{Job, Workload};
use crate::error::{Error, Result};
use crate::scenario::{JobKey, JobKeys};
use crate::wording::quoted;

type Test = fn(Ordering) -> bool;

/// Longer signs first, so that `>=` is not read as `>`.
const OPERATORS: [(&str, Test); 7] = [
    (">=", Ordering::is_ge),
    ("<=", Ordering::is_le),
    ("==", Ordering::is_eq),
    ("!=", Ordering::is_ne),
    (">", Ordering::is_gt),
    ("<", Ordering::is_lt),
    ("=", Ordering::is_eq),
];

/// The name, the sign with its test, and the value.
pub(crate) fn split_comparison(text: &str) -> Option<(&str, &str, Test, &str)> {
    let (name, rest) = text.split_at(text.find(['<', '>', '=', '!'])?);
    let (sign, holds) = OPERATORS.into_iter().find(|(sign, _)| rest.starts_with(sign))?;
    Some((name.trim(), sign, holds, rest[sign.len()..].trim().trim_matches(['"', '\''])))
}

pub(super) struct Condition {
    /// `None` stands for the id.
    key: Option<JobKey>,
    holds: Test,
    is_negation: bool,
    /// A single job that has the value, so that both sides of the comparison are read in one way.
    sample: Workload,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Field<'a> {
    Number(i128),
    Text(&'a str),
}

impl Condition {
    pub fn parse(text: &str) -> Result<Self> {
        let malformed = |help| Error::new(format!("{} is not a condition", quoted(text))).help(help);
        let form = "write a key, one of == != < <= > >=, and a value, as in \"gpus >= 64\"";
        let (name, sign, holds, value) = split_comparison(text).ok_or_else(|| malformed(form))?;
        let key = (name != "id").then(|| JobKey::find(name, &["id"])).transpose()?;
        if value.contains(['<', '>']) || value.contains("==") || value.contains("!=") {
            return Err(malformed(
                "for several conditions write a list, as in [\"gpus >= 8\", \"tenant == lab\"]",
            ));
        }
        if key.is_none_or(JobKey::is_text) && sign.contains(['<', '>']) {
            return Err(malformed("text is compared with == or != only"));
        }
        let mut keys = JobKeys { duration: Some(Default::default()), ..JobKeys::default() };
        if let Some(key) = key {
            keys.set(key, value)?;
        }
        let mut sample = Workload::new();
        sample.add(value, keys)?;
        Ok(Self { key, holds, is_negation: sign == "!=", sample })
    }

    /// A job that lacks the key meets only `!=`.
    pub fn is_met(&self, workload: &Workload, job: &Job) -> bool {
        match (self.field(workload, job), self.field(&self.sample, &self.sample.jobs[0])) {
            (None, _) => self.is_negation,
            (Some(Field::Text(text)), Some(Field::Text(choices))) => {
                let is_model = self.key == Some(JobKey::Gpu);
                let is_equal =
                    |choice: &str| choice == text || (is_model && choice.eq_ignore_ascii_case(text));
                (is_equal(choices) || choices.split('|').map(str::trim).any(is_equal)) != self.is_negation
            }
            (field, value) => (self.holds)(field.cmp(&value)),
        }
    }

    fn field<'a>(&self, workload: &'a Workload, job: &Job) -> Option<Field<'a>> {
        let Some(key) = self.key else { return Some(Field::Text(workload.id(job))) };
        let request = workload.request(job.request);
        let number = |number: u64| Field::Number(number.into());
        Some(match key {
            JobKey::Submit => number(job.submit.millis()),
            JobKey::Duration => number(job.duration.millis()),
            JobKey::TimeLimit => number(job.time_limit().millis()),
            JobKey::Tenant => Field::Text(workload.tenant(job.tenant)),
            JobKey::Priority => Field::Number(job.priority.into()),
            JobKey::Gpus => number(request.gpus().parts()),
            JobKey::GpusPerTask => number(request.gpus_per_task?.into()),
            JobKey::GpuMemory => number(request.gpu_memory?.0),
            JobKey::RelaxAfter => number(request.relax_after?.millis()),
            JobKey::Profile => Field::Text(request.profile.as_ref()?),
            JobKey::Dataset => Field::Text(request.dataset.as_ref()?),
            JobKey::Mig => Field::Text(request.mig.as_ref()?),
            JobKey::Partition => Field::Text(request.partition.as_ref()?),
            JobKey::Span => Field::Text(request.span.as_ref()?),
            JobKey::Exclusive => Field::Text(request.exclusive.as_ref()?),
            JobKey::Nodes => number(request.nodes?.into()),
            JobKey::Cpus => number(request.cpus?.0),
            JobKey::Memory => number(request.memory?.0),
            JobKey::Segment => number(request.segment?.into()),
            JobKey::Gpu => Field::Text(request.gpu.as_ref()?),
            JobKey::Needs => Field::Text(request.needs.as_ref()?),
            JobKey::On => Field::Text(request.on.as_ref()?),
            JobKey::Within => Field::Text(request.within.as_ref()?),
            JobKey::Prefer => Field::Text(request.prefer.as_ref()?),
            JobKey::SegmentWithin => Field::Text(request.segment_within.as_ref()?),
        })
    }
}
