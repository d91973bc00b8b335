//! Amendments: rules that set job keys on the jobs that meet some conditions. They add what a trace does not record,
//! such as a topology constraint for the large jobs.

use std::collections::hash_map::Entry;

use rustc_hash::FxHashMap;

use super::Workload;
use super::condition::Condition;
use crate::base::error::Result;
use crate::scenario::{AmendTable, JobKeys, Request};

/// One amendment of the scenario.
pub(crate) struct Amendment {
    /// A job is amended only if it meets all of these.
    conditions: Vec<Condition>,
    /// The keys that the amendment sets.
    pub keys: JobKeys,
}

impl Amendment {
    pub fn new(table: &AmendTable) -> Result<Self> {
        let conditions =
            table.conditions.iter().flat_map(|texts| &texts.0).map(|text| Condition::parse(text));
        Ok(Self {
            conditions: conditions.collect::<Result<_>>().map_err(|error| error.under(&["where"]))?,
            keys: JobKeys::read(&table.keys, &["where"])?,
        })
    }

    /// Whether the amendment would change the request of a job with these keys.
    pub fn would_change(&self, keys: &JobKeys) -> bool {
        let mut sample = Workload::new();
        let is_added = sample
            .add("", JobKeys { duration: keys.duration.or(Some(Default::default())), ..keys.clone() })
            .is_ok();
        is_added
            && keys.request.with(&self.keys.request) != keys.request
            && self.conditions.iter().all(|condition| condition.is_met(&sample, &sample.jobs[0]))
    }

    /// Amends the jobs that meet the conditions. Returns a phrase for a warning if the amendment matched no job, or
    /// could set its segment on none.
    ///
    /// `divides` says whether a request's `segment` divides its node count, which depends on the cluster. `estimate` is
    /// the workload's ratio of time limit to duration, which also applies to an amended duration.
    pub fn apply(
        &self,
        workload: &mut Workload,
        estimate: Option<f64>,
        mut divides: impl FnMut(&Request) -> Result<bool>,
    ) -> Result<Option<&'static str>> {
        let Self { conditions, keys } = self;
        let without_segment = Request { segment: None, segment_within: None, ..keys.request.clone() };
        let tenant = keys.tenant.as_deref().map(|name| workload.tenant_id(name));
        // Maps each original request to its amended one.
        let mut amended = FxHashMap::default();
        let mut has_set_segment = false;
        for index in 0..workload.jobs.len() {
            let mut job = workload.jobs[index];
            if !conditions.iter().all(|condition| condition.is_met(workload, &job)) {
                continue;
            }
            if let Entry::Vacant(entry) = amended.entry(job.request) {
                let before = workload.requests.whole(job.request);
                let mut after = before.with(&keys.request);
                if keys.request.segment.is_some() && !divides(&after)? {
                    after = before.with(&without_segment);
                } else {
                    has_set_segment = true;
                }
                after.length = after.length.filter(|_| keys.duration.is_none());
                entry.insert(workload.requests.id(after));
            }
            job.request = amended[&job.request];
            job.submit = keys.submit.unwrap_or(job.submit);
            if let Some(duration) = keys.duration {
                job.set_duration(duration, estimate)?;
            }
            job.stated_limit = keys.time_limit.unwrap_or(job.stated_limit);
            job.tenant = tenant.unwrap_or(job.tenant);
            job.priority = keys.priority.unwrap_or(job.priority);
            workload.record_wait(job.position as usize, keys.recorded_wait);
            workload.record_state(job.position as usize, keys.state);
            workload.record_terms(job.position as usize, &keys.terms);
            workload.record_runs(job.position as usize, keys.recorded_runs.as_ref());
            workload.jobs[index] = job;
        }
        Ok(if amended.is_empty() {
            Some("matches no job")
        } else {
            (!has_set_segment)
                .then_some("sets its segment on no job, because it does not divide their node counts")
        })
    }
}
