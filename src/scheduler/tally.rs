//! Counts the jobs that one of a scheduler's warnings is about.

use crate::base::warning::{Warning, WarningCode};
use crate::base::wording::{counted, quoted};
use crate::model::Model;
use crate::workload::JobId;

#[derive(Clone, Default)]
pub(super) struct Tally {
    count: usize,
    example: String,
}

impl Tally {
    pub fn add(&mut self, model: &Model, job: JobId) {
        if self.count == 0 {
            self.example = quoted(model.workload.id(model.workload.job(job)));
        }
        self.count += 1;
    }

    /// `what` ends a sentence that begins with the jobs. There is no warning about no job.
    pub fn warning(&self, code: WarningCode, what: &str) -> Option<Warning> {
        let Self { count, example } = self;
        (*count > 0).then(|| code.with(format!("{}, such as {example}, {what}", counted(*count, "job"))))
    }
}
