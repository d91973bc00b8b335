//! Decides whether a job's dependency, begin time and array limit can be simulated.
//!
//! They can if they account for when the job became eligible. The job then arrives at its `Submit`, and the simulation
//! finds its eligibility anew. Any other job arrives when it became eligible.

use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::entries::{Deferrals, Entries};
use super::histories::{Histories, Role};
use super::timing::{Progress, Times};
use crate::base::limits;
use crate::base::units::Time;
use crate::scenario::{RecordedState, Terms};

/// How long Slurm may take to notice that a job is eligible. A job that became eligible later than this was held.
const MOST_DELAY: Time = Time::from_millis(300_000);

/// What the records say of the job or the array that a dependency names.
#[derive(Clone, Copy)]
struct Target<'a> {
    /// The submit and the id of the member that comes last in the order of `submit_order`.
    order: (Time, usize, &'a str),
    first_submit: Time,
    members: u64,
    last_start: Time,
    last_end: Time,
    have_all_succeeded: bool,
    have_all_failed: bool,
    /// Whether the id has stood for several jobs.
    is_ambiguous: bool,
}

/// What the records say of an array that has a limit.
struct Array {
    first_eligible: Time,
    /// The most tasks that ran at once.
    peak: u32,
}

/// How a job that arrives at its `Submit` becomes eligible.
pub(super) struct Deferred {
    /// Has `depends_on`, `begin_after` and `array_limit`, as far as they apply.
    pub terms: Terms,
    /// When the job became eligible on the real cluster.
    pub eligible: Time,
}

/// What must be known of other jobs, to judge the deferrals of one.
pub(super) struct Eligibility<'a> {
    entries: &'a Entries,
    /// Keyed by each id that some dependency names. `None` if the trace has no such job.
    targets: FxHashMap<String, Option<Target<'a>>>,
    /// Keyed by the array's id and submit.
    arrays: FxHashMap<(&'a str, Time), Array>,
    /// Whether the file has the column `Eligible`.
    has_eligible: bool,
    /// How many pairs of jobs the dependencies so far link. Large arrays that wait for each other can link more than a
    /// run may have.
    links: u64,
}

impl<'a> Eligibility<'a> {
    pub fn new(entries: &'a Entries, histories: &Histories, has_eligible: bool) -> Self {
        Self {
            entries,
            targets: targets(entries, histories),
            arrays: arrays(entries, histories),
            has_eligible,
            links: 0,
        }
    }

    /// Returns `None` if the deferrals of the job whose first entry is `index` disagree with the records, or cannot be
    /// checked against them.
    pub fn deferred(&mut self, index: usize, deferrals: &Deferrals) -> Option<Deferred> {
        let (id, times) = (self.entries.ids.get(index), self.entries.list[index].times);
        let mut terms = Terms::default();
        let mut met = times.submit;
        if let Some(text) = &deferrals.dependency {
            let conditions = conditions(text, id)?;
            let mut links = self.links;
            for (kind, other) in &conditions {
                let target = (*self.targets.get(other)?)?;
                met = met.max(target.met_at(kind, submit_order(id, times))?);
                links += target.members;
            }
            limits::DEPENDENCIES.check(links).ok()?;
            self.links = links;
            let text = conditions.iter().map(|(kind, other)| format!("{kind}:{other}")).join(",");
            terms.depends_on = Some(text.into());
        }
        if met > times.start {
            return None;
        }
        if !self.has_eligible {
            let is_known = deferrals.begin.is_none() && deferrals.array_limit.is_none();
            return is_known.then_some(Deferred { terms, eligible: met });
        }
        // All but the first tasks of a limited array owe their eligibility to the limit.
        let mut released = times.eligible;
        if let Some(limit) = deferrals.array_limit {
            let array =
                self.arrays.get(&(array_id(id)?, times.submit)).filter(|array| array.peak <= limit)?;
            released = array.first_eligible;
            terms.array_limit = Some(limit.min(limits::NODES.most as u32));
        }
        let is_late = released > met + MOST_DELAY;
        if is_late && deferrals.begin.is_none() && terms.array_limit.is_none() {
            return None;
        }
        if is_late || (deferrals.begin.is_some() && released > met) {
            terms.begin_after = Some(released - times.submit);
        }
        Some(Deferred { terms, eligible: times.eligible })
    }
}

/// Orders jobs by their submit, and within one second by their ids.
fn submit_order(id: &str, times: Times) -> (Time, usize, &str) {
    let number = array_id(id).unwrap_or(id);
    (times.submit, number.len(), number)
}

/// The 7 of `7_3`.
fn array_id(id: &str) -> Option<&str> {
    Some(id.split_once('_')?.0)
}

/// Splits the `--dependency` of the job `own_id` into kinds and ids. Returns `None` if `depends_on` cannot express it,
/// as with `singleton`, alternatives and delays.
pub(super) fn conditions<'t>(text: &'t str, own_id: &str) -> Option<Vec<(&'t str, String)>> {
    let mut conditions = Vec::new();
    for entry in text.split(',') {
        let (kind, ids) = entry.split_once(':').unwrap_or(("afterany", entry));
        for id in ids.split(':') {
            if id.is_empty() || !id.bytes().all(|byte| byte.is_ascii_digit() || byte == b'_') {
                return None;
            }
            conditions.push(match kind {
                "after" | "afterany" | "afterok" | "afternotok" => (kind, id.to_owned()),
                "aftercorr" => ("afterok", format!("{id}_{}", own_id.split_once('_')?.1)),
                _ => return None,
            });
        }
    }
    Some(conditions)
}

fn targets<'a>(entries: &'a Entries, histories: &Histories) -> FxHashMap<String, Option<Target<'a>>> {
    let named = entries
        .deferrals
        .iter()
        .filter_map(|(index, deferrals)| conditions(deferrals.dependency.as_ref()?, entries.ids.get(*index)));
    let mut targets = FxHashMap::from_iter(named.flatten().map(|(_, id)| (id, None::<Target<'a>>)));
    if targets.is_empty() {
        return targets;
    }
    for index in histories.jobs() {
        let id = entries.ids.get(index);
        for name in [Some(id), array_id(id)].into_iter().flatten() {
            let Some(target) = targets.get_mut(name) else { continue };
            let (first, last) = (entries.list[index], entries.list[histories.last_run(index)]);
            let is_completed = last.state.is_none_or(|state| state == RecordedState::Completed);
            let own = Target {
                order: submit_order(id, first.times),
                first_submit: first.times.submit,
                members: 1,
                last_start: first.times.start,
                last_end: last.times.end,
                // A job that overran its limit may be killed in the simulation.
                have_all_succeeded: is_completed
                    && last.time_limit.is_none_or(|limit| last.times.elapsed <= limit),
                have_all_failed: !is_completed,
                is_ambiguous: histories.roles[index] == Role::AfterResize,
            };
            *target = Some(target.map_or(own, |others| others.with(own, name == id)));
        }
    }
    targets
}

impl Target<'_> {
    /// Returns when a condition on this target was met, if it was. `order` is that of the job that waits. A job can only
    /// depend on jobs that were submitted before it, which also rules out cycles.
    fn met_at(self, kind: &str, order: (Time, usize, &str)) -> Option<Time> {
        match kind {
            _ if self.is_ambiguous || self.order >= order => None,
            "after" => Some(self.last_start),
            "afterok" => self.have_all_succeeded.then_some(self.last_end),
            "afternotok" => self.have_all_failed.then_some(self.last_end),
            _ => Some(self.last_end),
        }
    }

    /// Adds another job. Only the tasks of one array, which were submitted together, may rightly share a name.
    fn with(self, other: Self, is_whole_id: bool) -> Self {
        Self {
            order: self.order.max(other.order),
            first_submit: self.first_submit,
            members: self.members + other.members,
            last_start: self.last_start.max(other.last_start),
            last_end: self.last_end.max(other.last_end),
            have_all_succeeded: self.have_all_succeeded && other.have_all_succeeded,
            have_all_failed: self.have_all_failed && other.have_all_failed,
            is_ambiguous: self.is_ambiguous
                || other.is_ambiguous
                || is_whole_id
                || self.first_submit != other.first_submit,
        }
    }
}

fn arrays<'a>(entries: &'a Entries, histories: &Histories) -> FxHashMap<(&'a str, Time), Array> {
    let limited = entries.deferrals.iter().filter(|(index, deferrals)| {
        deferrals.array_limit.is_some() && histories.roles[*index] == Role::First
    });
    let tasks = limited.filter_map(|&(index, _)| {
        let entry = &entries.list[index];
        Some(((array_id(entries.ids.get(index))?, entry.times.submit), entry))
    });
    let arrays = tasks.into_group_map().into_iter().map(|(key, tasks)| {
        let runs = tasks.iter().filter(|task| task.progress != Progress::CancelledWhileWaiting);
        let changes = runs.flat_map(|task| [(task.times.start, 1), (task.times.end, -1)]).sorted_unstable();
        let running = changes.scan(0_i64, |running, (_, change)| {
            *running += change;
            Some(*running)
        });
        let first_eligible = tasks.iter().map(|task| task.times.eligible).fold(Time::NEVER, Time::min);
        (key, Array { first_eligible, peak: running.fold(0, i64::max) as u32 })
    });
    arrays.collect()
}
