//! The jobs that ran before a change, and no longer do. The counts of a summary would miss those that only take the
//! place of others.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use crate::measure::Status;
use crate::study::{JobRecord, Recording};

/// How many of the jobs are named.
const EXAMPLES: usize = 5;

#[derive(Default, Serialize)]
pub(crate) struct LostJobs {
    pub met: bool,
    pub jobs: usize,
    pub by_tenant: BTreeMap<String, usize>,
    /// The ids of the first few.
    pub examples: Vec<String>,
    /// The changed settings that the loss is put down to.
    pub causes: Vec<String>,
}

/// The jobs that were rejected, or would have waited for ever. A job that the end of the run cut off might yet start.
pub(in crate::study) fn never_run(recording: &Recording) -> impl Iterator<Item = JobRecord<'_>> {
    recording.jobs().filter(|job| {
        job.status() == Status::Rejected
            || (job.status() == Status::NeverStarted && recording.setup.until.is_none())
    })
}

impl LostJobs {
    /// `before` has the ids of the jobs that did not run before the change.
    pub(in crate::study) fn new(before: &BTreeSet<String>, after: &Recording, excused: &[Status]) -> Self {
        let mut lost = Self { met: true, ..Self::default() };
        for job in never_run(after).filter(|job| !before.contains(job.id())) {
            lost.jobs += 1;
            lost.met &= excused.contains(&job.status());
            if let Some(tenant) = job.tenant() {
                *lost.by_tenant.entry(tenant.to_owned()).or_default() += 1;
            }
            lost.examples.extend((lost.jobs <= EXAMPLES).then(|| job.id().to_owned()));
        }
        lost
    }
}
