//! The job keys that say on what terms a job was submitted: by whom, under which QOS, and what it has to wait for.

use std::sync::Arc;

use crate::base::error::{Error, Result};
use crate::base::units::Time;
use crate::base::wording::quoted;

/// Declares `Terms` from a list of fields, so that `with` cannot miss one.
macro_rules! terms {
    ($($field:ident: $kind:ty,)*) => {
        /// Each field but `age` is the `JobKey` of that name, and is `None` if the key was not given. `age` is what a job
        /// of a snapshot has accrued under Slurm before it arrives.
        #[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
        pub(crate) struct Terms {
            $(pub $field: Option<$kind>,)*
        }

        impl Terms {
            /// These terms, with every key that `changes` has taken from there.
            pub fn with(&self, changes: &Self) -> Self {
                Self { $($field: changes.$field.as_ref().or(self.$field.as_ref()).cloned()),* }
            }

            pub fn is_empty(&self) -> bool {
                $(self.$field.is_none())&&*
            }
        }
    };
}

terms! {
    user: Arc<str>,
    qos: Arc<str>,
    nice: i32,
    fixed_priority: u32,
    age: Time,
    reservation: Arc<str>,
    depends_on: Arc<str>,
    begin_after: Time,
    array_limit: u32,
    cancel_after: Time,
    recorded_reason: Arc<str>,
    gang: Arc<str>,
    part_of: Arc<str>,
    podset_group: Arc<str>,
    tas: bool,
    pod_priority: i32,
    preempts: bool,
    scheduler_name: Arc<str>,
    preferred_affinity: Arc<str>,
    resources: Arc<str>,
    admitted_in: Arc<str>,
    bound_on: Arc<str>,
}

/// What another job must have done before a job that depends on it is eligible.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum DependencyKind {
    /// `after`: the other job has started, or has been cancelled.
    Started,
    /// `afterany`.
    Ended,
    /// `afterok`.
    Succeeded,
    /// `afternotok`.
    Failed,
}

/// Splits a `depends_on` such as `afterok:16:17,afterany:3` into its conditions. An id without a kind is `afterok`.
pub(crate) fn dependencies(text: &str) -> impl Iterator<Item = (DependencyKind, &str)> {
    text.split(',').flat_map(|entry| {
        let entry = entry.trim();
        let (kind, ids) = match entry.split_once(':') {
            Some(("after", ids)) => (DependencyKind::Started, ids),
            Some(("afterany", ids)) => (DependencyKind::Ended, ids),
            Some(("afterok", ids)) => (DependencyKind::Succeeded, ids),
            Some(("afternotok", ids)) => (DependencyKind::Failed, ids),
            _ => (DependencyKind::Succeeded, entry),
        };
        ids.split(':').map(move |id| (kind, id.trim()))
    })
}

/// One time that a job ran on the real cluster. Times count from the job's submit.
pub(crate) struct RecordedRun<'a> {
    pub start: Time,
    /// When the job was requeued. The last run has `None`.
    pub end: Option<Time>,
    /// The job's nodes as a hostlist, which is empty if they are not known.
    pub hosts: &'a str,
}

/// Reads a `recorded_runs` such as `60-900@gpu[01-02];1500@gpu07`.
pub(crate) fn recorded_runs(text: &str) -> Result<Vec<RecordedRun<'_>>> {
    let malformed = || {
        Error::new(format!("{} is not a list of runs, in order of time", quoted(text)))
            .help("write seconds since the submit and nodes, as in \"60-900@gpu[01-02];1500@gpu07\"")
    };
    let mut runs = Vec::<RecordedRun<'_>>::new();
    for entry in text.split(';') {
        let (times, hosts) = entry.split_once('@').unwrap_or((entry, ""));
        let (start, end) = times.split_once('-').map_or((times, None), |(start, end)| (start, Some(end)));
        let start = start.trim().parse().map_err(|_| malformed())?;
        let end = end.map(|end| end.trim().parse()).transpose().map_err(|_| malformed())?;
        let follows = runs.last().is_none_or(|last| last.end.is_some_and(|end| end <= start));
        if !follows || end.is_some_and(|end| end < start) {
            return Err(malformed());
        }
        runs.push(RecordedRun { start, end, hosts: hosts.trim() });
    }
    if runs.last().is_some_and(|last| last.end.is_some()) { Err(malformed()) } else { Ok(runs) }
}
