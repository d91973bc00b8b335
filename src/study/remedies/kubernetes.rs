//! Proposes other values for the settings that Kueue and kube-scheduler have: quotas, lending, preemption and scoring.

use itertools::Itertools;
use toml::{Table, Value};

use super::candidate::{Adjustment, RemedyCandidate};
use crate::base::hostlist;
use crate::base::units::Bytes;
use crate::base::wording::listed;
use crate::scenario::{MergedScenario, SchedulerKind};
use crate::study::Recording;

/// Only so many queues are given more: those whose jobs waited longest.
const MAX_QUEUES: usize = 3;
/// The resources whose quotas move together.
const RESOURCES: [&str; 3] = ["gpu", "cpu", "memory"];
/// These shares of a quota are moved from one queue to another.
const MOVED_SHARES: [f64; 2] = [0.125, 0.25];
const NEW_COHORT: &str = "shared";
const MEBIBYTE: f64 = 1024.0 * 1024.0;

#[derive(Clone, Copy)]
struct Queue<'a> {
    name: &'a str,
    table: &'a Table,
    /// The mean time that its jobs spent in the queue.
    wait: f64,
}

type QueueTest<'a> = &'a dyn Fn(Queue<'_>) -> bool;

struct Site<'a> {
    scenario: &'a MergedScenario,
    /// The queue that waited longest comes first.
    queues: Vec<Queue<'a>>,
}

pub(super) fn candidates(scenario: &MergedScenario, run: &Recording) -> Vec<(&'static str, RemedyCandidate)> {
    if run.setup.config.kind != SchedulerKind::Kubernetes {
        return Vec::new();
    }
    let queues = scenario.tables(&["kueue", "queues"]).map(|(name, table)| Queue {
        name,
        table,
        wait: run.summary.queue_time.by_tenant.get(name).map_or(0.0, |it| it.mean),
    });
    let site = Site { scenario, queues: queues.sorted_by(|a, b| b.wait.total_cmp(&a.wait)).collect() };
    let groups = [
        ("quota", site.more_quota()),
        ("quota", site.sharing()),
        ("queue", site.policies()),
        ("topology", site.scoring()),
    ];
    let all = groups.into_iter().flat_map(|(cause, all)| all.into_iter().map(move |it| (cause, it)));
    all.filter(|(_, candidate)| !candidate.settings.is_empty()).collect()
}

/// Writes MiB in the largest binary unit that keeps them whole.
fn memory_text(mebibytes: f64) -> String {
    let (unit, size) = [("TiB", 1024.0 * 1024.0), ("GiB", 1024.0)]
        .into_iter()
        .find(|(_, size)| mebibytes % size == 0.0)
        .unwrap_or(("MiB", 1.0));
    format!("{}{unit}", mebibytes / size)
}

fn lifted(setting: Adjustment) -> Adjustment {
    Adjustment { lifts_limit: true, ..setting }
}

impl<'a> Queue<'a> {
    fn word(self, key: &str) -> Option<&'a str> {
        self.table.get(key)?.as_str()
    }

    fn set(self, key: &str, value: &str) -> Adjustment {
        Adjustment::new(&["kueue", "queues", self.name, key], value)
    }

    /// The flavors in which the queue has a quota of GPUs.
    fn flavors(self) -> impl Iterator<Item = &'a str> {
        let all = self.table.get("quotas").and_then(Value::as_table).into_iter().flatten();
        all.filter(|(_, resources)| resources.get("gpu").is_some()).map(|(name, _)| name.as_str())
    }

    /// One of the three amounts of a quota. Memory is in MiB.
    fn amount(self, flavor: &str, resource: &str, field: &str) -> Option<f64> {
        match self.table.get("quotas")?.get(flavor)?.get(resource)?.get(field)? {
            Value::String(bytes) => Some(bytes.parse::<Bytes>().ok()?.0 as f64 / MEBIBYTE),
            number => number.to_string().parse().ok(),
        }
    }

    /// Sets one amount of each resource of a flavor that has it, from its resource's name and its old value.
    fn scale(self, flavor: &str, field: &str, new: impl Fn(&str, f64) -> f64) -> Vec<Adjustment> {
        let changed = RESOURCES.into_iter().filter_map(|resource| {
            let old = self.amount(flavor, resource, field)?;
            let new = new(resource, old).round();
            let text = if resource == "memory" { memory_text(new) } else { new.to_string() };
            let key = ["kueue", "queues", self.name, "quotas", flavor, resource, field];
            (new != old.round()).then(|| Adjustment::new(&key, text))
        });
        changed.collect()
    }

    fn nominal(self, flavor: &str, resource: &str) -> f64 {
        self.amount(flavor, resource, "nominalQuota").unwrap_or(0.0)
    }
}

impl<'a> Site<'a> {
    fn longest_waiting(&self) -> impl Iterator<Item = Queue<'a>> {
        self.queues.iter().copied().filter(|queue| queue.wait > 0.0).take(MAX_QUEUES)
    }

    /// The nominal quota of all queues and cohorts together.
    fn total(&self, flavor: &str, resource: &str) -> f64 {
        let cohorts =
            self.scenario.tables(&["kueue", "cohorts"]).map(|(name, table)| Queue { name, table, wait: 0.0 });
        self.queues.iter().copied().chain(cohorts).map(|holder| holder.nominal(flavor, resource)).sum()
    }

    /// The GPUs of the nodes that have a flavor's labels.
    fn installed(&self, flavor: &str) -> f64 {
        let wanted = self.scenario.get(&["kueue", "flavors", flavor, "nodeLabels"]).and_then(Value::as_table);
        let groups = self.scenario.tables(&["nodes"]).filter(|(_, group)| {
            wanted
                .into_iter()
                .flatten()
                .all(|(key, value)| group.get("labels").and_then(|it| it.get(key)) == Some(value))
        });
        let gpus = groups.filter_map(|(_, group)| {
            let named = || Some(hostlist::expand(group.get("names")?.as_str()?).ok()?.len() as i64);
            Some(
                group.get("count").and_then(Value::as_integer).or_else(named)?
                    * group.get("gpus")?.as_integer()?,
            )
        });
        gpus.sum::<i64>() as f64
    }

    /// Gives a queue that waits the GPUs that no queue has, or some of those of the queue that waits least. Quotas never
    /// grow past the GPUs that are installed.
    fn more_quota(&self) -> Vec<RemedyCandidate> {
        let mut all = Vec::new();
        for (queue, flavor) in
            self.longest_waiting().flat_map(|queue| queue.flavors().take(2).map(move |it| (queue, it)))
        {
            let (own, name) = (queue.nominal(flavor, "gpu"), queue.name);
            let spare = (self.installed(flavor) - self.total(flavor, "gpu")).floor();
            if spare >= 1.0 && own > 0.0 {
                let change = format!("give {name} the {spare} GPUs of {flavor} that no queue has");
                all.push(RemedyCandidate::new(
                    change,
                    queue.scale(flavor, "nominalQuota", |_, old| old * (own + spare) / own),
                ));
            }
            let has_some =
                |other: &&Queue<'_>| other.wait < queue.wait && other.nominal(flavor, "gpu") >= 2.0;
            let Some(&donor) = self.queues.iter().rfind(has_some) else { continue };
            let gpus = donor.nominal(flavor, "gpu");
            for moved in MOVED_SHARES.map(|share| (share * gpus).ceil()).into_iter().dedup() {
                let part = |resource: &str| (donor.nominal(flavor, resource) * moved / gpus).round();
                let settings = [
                    queue.scale(flavor, "nominalQuota", |resource, old| old + part(resource)),
                    donor.scale(flavor, "nominalQuota", |resource, old| old - part(resource)),
                    donor.scale(flavor, "lendingLimit", |it, old| {
                        old.min(donor.nominal(flavor, it) - part(it))
                    }),
                ];
                let change =
                    format!("move a quota of {moved} GPUs of {flavor} from {} to {name}", donor.name);
                all.push(RemedyCandidate::new(change, settings.concat()));
            }
        }
        all
    }

    fn sharing(&self) -> Vec<RemedyCandidate> {
        let borrows_all = |queue: Queue<'a>| {
            queue
                .flavors()
                .flat_map(move |flavor| {
                    queue.scale(flavor, "borrowingLimit", |it, old| old.max(self.total(flavor, it)))
                })
                .map(lifted)
        };
        let lends_all = |queue: Queue<'a>| {
            queue
                .flavors()
                .flat_map(move |flavor| {
                    queue.scale(flavor, "lendingLimit", |it, _| queue.nominal(flavor, it))
                })
                .map(lifted)
        };
        let mut all = Vec::from_iter(self.longest_waiting().map(|queue| {
            RemedyCandidate::new(
                format!("let {} borrow all that its cohort has", queue.name),
                borrows_all(queue),
            )
        }));
        all.extend(self.queues.iter().rev().take(MAX_QUEUES).map(|&queue| {
            RemedyCandidate::new(format!("let {} lend all of its quota", queue.name), lends_all(queue))
        }));
        let unlimited = self.queues.iter().flat_map(|&queue| borrows_all(queue).chain(lends_all(queue)));
        all.push(RemedyCandidate::new("let every queue lend and borrow without limit".to_owned(), unlimited));
        let alone = Vec::from_iter(self.queues.iter().filter(|queue| queue.word("cohortName").is_none()));
        if self.queues.len() > 1 {
            let cohort = self.queues.iter().find_map(|queue| queue.word("cohortName")).unwrap_or(NEW_COHORT);
            let change =
                format!("put {} in the cohort {cohort}", listed(alone.iter().map(|queue| queue.name)));
            let joined = alone.iter().map(|queue| queue.set("cohortName", cohort));
            let reclaiming =
                joined.clone().chain(alone.iter().map(|queue| queue.set("reclaimWithinCohort", "Any")));
            all.push(RemedyCandidate::new(format!("{change}, with reclaimWithinCohort: Any"), reclaiming));
            all.push(RemedyCandidate::new(change, joined));
        }
        all
    }

    /// Tries each other value of a policy in all queues that can have it.
    fn policies(&self) -> Vec<RemedyCandidate> {
        let shares = |queue: Queue<'_>| queue.word("cohortName").is_some();
        // Each has the key, its default, the value to try, and which queues it bears on.
        let choices: [(_, _, _, QueueTest<'_>); 7] = [
            ("queueingStrategy", "BestEffortFIFO", "BestEffortFIFO", &|_| true),
            ("queueingStrategy", "BestEffortFIFO", "StrictFIFO", &|_| true),
            ("reclaimWithinCohort", "Never", "Any", &shares),
            ("reclaimWithinCohort", "Never", "Never", &|queue| queue.word("borrowWithinCohort").is_none()),
            ("withinClusterQueue", "Never", "LowerPriority", &|_| true),
            ("withinClusterQueue", "Never", "Never", &|_| true),
            ("whenCanBorrow", "MayStopSearch", "TryNextFlavor", &|queue| {
                shares(queue) && queue.flavors().count() > 1
            }),
        ];
        let candidates = choices.into_iter().map(|(key, default, value, bears_on)| {
            let queues = self
                .queues
                .iter()
                .filter(|queue| bears_on(**queue) && queue.word(key).unwrap_or(default) != value);
            let change = format!("set {key}: {value} in {}", listed(queues.clone().map(|queue| queue.name)));
            RemedyCandidate::new(change, queues.map(|queue| queue.set(key, value)))
        });
        candidates.collect()
    }

    /// Has kube-scheduler pack pods by their GPUs, which leaves whole nodes free. Kueue places the jobs of a flavor with a
    /// Topology itself.
    fn scoring(&self) -> Vec<RemedyCandidate> {
        let mut flavors = self.scenario.tables(&["kueue", "flavors"]).peekable();
        if flavors.peek().is_some() && flavors.all(|(_, flavor)| flavor.contains_key("topologyName")) {
            return Vec::new();
        }
        let profiles = self.scenario.tables(&["kube_scheduler", "profiles"]).map(|(name, _)| name);
        let candidates = profiles.chain(["default-scheduler"]).unique().map(|profile| {
            let settings = [
                (&["scoringStrategy"][..], "MostAllocated"),
                (&["resources", "gpu"], "5"),
                (&["resources", "memory"], "1"),
                (&["resources", "cpu"], "1"),
            ];
            let settings = settings.map(|(key, value)| {
                Adjustment::new(&[&["kube_scheduler", "profiles", profile], key].concat(), value)
            });
            RemedyCandidate::new(
                format!("have {profile} pack pods, by MostAllocated with the GPUs weighed most"),
                settings,
            )
        });
        candidates.collect()
    }
}
