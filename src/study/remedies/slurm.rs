//! Proposes other values for the settings that Slurm has: of backfill, priority, limits, preemption and node choice.

use indexmap::IndexMap;
use itertools::Itertools;
use toml::{Table, Value};

use super::candidate::{Adjustment, BLOCK_SIZES, RemedyCandidate};
use crate::base::units::{Bytes, Time};
use crate::fit::Reason;
use crate::rules::slurm::SlurmConfig;
use crate::scenario::{LIMIT_KEYS, LimitKey, LimitOwner, MergedScenario, Quantity, Resource};
use crate::study::Recording;

const WEIGHTS: [&str; 5] = ["JobSize", "Age", "Fairshare", "QOS", "Partition"];
/// A factor that had no weight is given this one, unless another has more.
const NEW_WEIGHT: i64 = 10_000;
/// A weight is tried this many times as high and as low.
const WEIGHT_STEP: i64 = 4;
/// Limits are raised by these factors.
const LIMIT_STEPS: [f64; 2] = [1.5, 3.0];
/// Only so many limits are raised: those whose jobs waited longest.
const MAX_LIMITS: usize = 4;

/// A scenario under Slurm, and one recorded run of it.
struct Site<'a> {
    scenario: &'a MergedScenario,
    run: &'a Recording,
    slurm: &'a SlurmConfig,
}

pub(super) fn candidates(scenario: &MergedScenario, run: &Recording) -> Vec<(&'static str, RemedyCandidate)> {
    let Some(slurm) = &run.setup.rules.slurm else { return Vec::new() };
    let site = Site { scenario, run, slurm };
    let groups = [
        ("quota", site.limits()),
        ("queue", site.backfill()),
        ("queue", site.priority()),
        ("busy", site.preemption()),
        ("topology", site.node_choice()),
    ];
    groups.into_iter().flat_map(|(cause, all)| all.into_iter().map(move |it| (cause, it))).collect()
}

/// A candidate that gives one setting a value. The setting's name ends its key.
fn set(key: &[&str], value: impl ToString) -> RemedyCandidate {
    let (name, value) = (key[key.len() - 1], value.to_string());
    let shown = match &*value {
        "true" => "YES",
        "false" => "NO",
        other => other,
    };
    RemedyCandidate::new(format!("set {name}={shown}"), [Adjustment::new(key, &value)])
}

fn option(name: &str, value: u64) -> RemedyCandidate {
    set(&["slurm", "SchedulerParameters", name], value)
}

impl Site<'_> {
    fn text(&self, name: &str) -> &str {
        self.scenario.get(&["slurm", name]).and_then(Value::as_str).unwrap_or_default()
    }

    fn backfill(&self) -> Vec<RemedyCandidate> {
        let loops = &self.slurm.loops;
        let seconds = |time: Time| time.millis() / 1000;
        let Some(interval) = loops.bf_interval.map(seconds) else {
            let mut candidate = set(&["slurm", "SchedulerType"], "sched/backfill");
            if self.scenario.get(&["slurm", "SchedulerParameters", "bf_interval"]).is_some() {
                candidate.settings.extend(option("bf_interval", 30).settings);
            }
            return vec![candidate];
        };
        let (window, resolution) = (seconds(loops.bf_window) / 60, seconds(loops.bf_resolution));
        let longest =
            self.run.setup.workload.jobs.iter().map(|job| seconds(job.time_limit()) / 60).max().unwrap_or(0);
        let mut all = vec![
            option("bf_window", longest.max(2 * window).min(43_200)),
            option("bf_resolution", (5 * resolution).min(3600)),
            option("bf_max_job_test", 4 * loops.bf_max_job_test),
            option("default_queue_depth", 4 * loops.default_queue_depth.max(25)),
        ];
        // More frequent passes than these would load a real slurmctld, which costs nothing here.
        all.extend((interval > 15).then(|| option("bf_interval", (interval / 2).clamp(15, 30))));
        all.extend((resolution > 60).then(|| option("bf_resolution", 60)));
        // With fewer reservations, more jobs are backfilled and large ones wait longer.
        let reserved = [1, 4].into_iter().filter(|&count| count != loops.bf_job_part_count_reserve);
        all.extend(reserved.map(|count| option("bf_job_part_count_reserve", count)));
        let minutes = (self.run.summary.wait.all.p95 / 60.0).ceil() as u64;
        all.extend((minutes > 1).then(|| option("bf_min_age_reserve", (60 * minutes).min(30 * 86_400))));
        let caps = [
            ("bf_max_job_user", loops.bf_max_job_user),
            ("bf_max_job_assoc", loops.bf_max_job_assoc),
            ("bf_max_job_part", loops.bf_max_job_part),
            ("bf_max_job_user_part", loops.bf_max_job_user_part),
            ("bf_max_job_start", loops.bf_max_job_start),
            ("partition_job_depth", loops.partition_job_depth),
            ("sched_max_job_start", loops.sched_max_job_start),
        ];
        // Slurm wants none of the caps of backfill above bf_max_job_test.
        let raised = caps.into_iter().filter(|&(_, cap)| cap < loops.bf_max_job_test);
        all.extend(raised.map(|(name, cap)| option(name, (10 * cap).min(loops.bf_max_job_test))));
        all
    }

    fn priority(&self) -> Vec<RemedyCandidate> {
        let favors_small =
            self.scenario.get(&["slurm", "PriorityFavorSmall"]).and_then(Value::as_bool) == Some(true);
        let weight = |factor: &str| {
            self.scenario
                .get(&["slurm", &format!("PriorityWeight{factor}")])
                .and_then(Value::as_integer)
                .unwrap_or(0)
        };
        let with_weight =
            |factor: &str, weight: i64| set(&["slurm", &format!("PriorityWeight{factor}")], weight);
        let other_size = set(&["slurm", "PriorityFavorSmall"], !favors_small);
        if self.text("PriorityType").eq_ignore_ascii_case("priority/basic") {
            let multifactor =
                [set(&["slurm", "PriorityType"], "priority/multifactor"), with_weight("Age", NEW_WEIGHT)];
            let by_size = [&multifactor[..], &[with_weight("JobSize", NEW_WEIGHT)]].concat();
            return vec![joined(&by_size), joined(&[by_size, vec![other_size]].concat())];
        }
        let highest = WEIGHTS.into_iter().map(weight).max().unwrap_or(0).max(NEW_WEIGHT);
        let mut all = Vec::new();
        for factor in WEIGHTS {
            match weight(factor) {
                // The other factors need shares and priorities, which a site that does not weigh them has not set.
                0 => all.extend(["JobSize", "Age"].contains(&factor).then(|| with_weight(factor, highest))),
                weight => {
                    all.extend([weight * WEIGHT_STEP, weight / WEIGHT_STEP].map(|it| with_weight(factor, it)))
                }
            }
        }
        all.push(joined(&[
            other_size.clone(),
            with_weight("JobSize", weight("JobSize").max(highest) * WEIGHT_STEP),
        ]));
        all.extend((weight("JobSize") > 0).then_some(other_size));
        all
    }

    fn preemption(&self) -> Vec<RemedyCandidate> {
        if self.text("PreemptType").is_empty() {
            return Vec::new();
        }
        let exempt = ["00:05:00", "00:30:00"].map(|time| set(&["slurm", "PreemptExemptTime"], time));
        exempt.into_iter().filter(|it| it.settings[0].value != self.text("PreemptExemptTime")).collect()
    }

    /// Raises each of the limits that held jobs. A limit for each user of some accounts is raised for all that have it.
    fn limits(&self) -> Vec<RemedyCandidate> {
        let workload = &self.run.setup.workload;
        let mut waits = IndexMap::<_, f64>::new();
        for (id, job) in workload.arrivals() {
            let wait = self.run.job(id).wait_for(Reason::Quota);
            let account = workload.tenant(job.tenant);
            let parent = |name: &&str| self.scenario.get(&["slurm", "accounts", name, "Parent"])?.as_str();
            let accounts = std::iter::successors(Some(account), parent).map(|name| ("accounts", name));
            for holder in accounts.chain(workload.terms(job).qos.as_deref().map(|qos| ("qos", qos))) {
                *waits.entry(holder).or_default() += wait;
            }
        }
        let all_waits = self.run.summary.wait.by_reason.get(&Reason::Quota).copied().unwrap_or(0.0);
        let mut limits = IndexMap::<_, (f64, Vec<_>)>::new();
        for (path, table) in self.holders() {
            let owner = if path[1] == "qos" { LimitOwner::Qos } else { LimitOwner::Association };
            for key in LIMIT_KEYS.iter().filter(|key| key.owner == owner && table.contains_key(key.name)) {
                let held: f64 = key.reasons().filter_map(|it| self.run.summary.wait.by_limit.get(it)).sum();
                let is_inherited = owner == LimitOwner::Association && key.name.starts_with("Max");
                let holder = match path[..] {
                    [_, "qos", name] => format!("the QOS {name}"),
                    _ if is_inherited => "all associations that have it".to_owned(),
                    [.., "users", user] => format!("{user} in {}", path[2]),
                    _ => format!("the account {}", path[2]),
                };
                // A partition's QOS is named by no job.
                let own =
                    waits.get(&(path[1], path[2])).copied().filter(|_| !is_inherited).unwrap_or(all_waits);
                let entry = limits.entry((key.name, holder)).or_insert((held.min(own), Vec::new()));
                entry.1.push(([&path[..], &[key.name]].concat(), key, &table[key.name]));
            }
        }
        let binding = limits.sorted_by(|_, a, _, b| b.0.total_cmp(&a.0)).filter(|(_, (wait, _))| *wait > 0.0);
        let candidates = binding.take(MAX_LIMITS).cartesian_product(LIMIT_STEPS).filter_map(
            |(((name, holder), (_, all)), factor)| {
                let settings = all
                    .iter()
                    .filter_map(|(path, key, old)| Some(Adjustment::new(path, raised(key, old, factor)?)));
                let settings = Vec::from_iter(settings);
                let change = match &settings[..] {
                    [] => return None,
                    [only] => format!("raise {name} of {holder} to {}", only.value),
                    _ => format!("raise {name} of {holder} {factor} times"),
                };
                Some(RemedyCandidate::new(change, settings))
            },
        );
        candidates.collect()
    }

    /// The table of each QOS, account and user, after its key.
    fn holders(&self) -> Vec<(Vec<&str>, &Table)> {
        let under = |path: Vec<&'static str>| {
            self.scenario.tables(&path).map(move |(name, it)| ([&path[..], &[name]].concat(), it))
        };
        let mut all = Vec::from_iter(under(vec!["slurm", "qos"]).chain(under(vec!["slurm", "accounts"])));
        for (account, _) in self.scenario.tables(&["slurm", "accounts"]) {
            let users = self.scenario.tables(&["slurm", "accounts", account, "users"]);
            all.extend(users.map(|(user, table)| (vec!["slurm", "accounts", account, "users", user], table)));
        }
        all
    }

    fn node_choice(&self) -> Vec<RemedyCandidate> {
        let mut all = self.node_weights();
        if self.scenario.get(&["scheduler", "options", "lln"]).and_then(Value::as_bool) == Some(true) {
            let setting = Adjustment::new(&["scheduler", "options", "lln"], false);
            all.push(RemedyCandidate::new("take CR_LLN out of SelectTypeParameters".to_owned(), [setting]));
        }
        let sizes = self.scenario.get(&["scheduler", "options", "block_sizes"]).and_then(Value::as_array);
        let sizes = Vec::from_iter(sizes.into_iter().flatten().filter_map(Value::as_integer));
        if let [base, ..] = sizes[..] {
            let nodes = self.run.setup.cluster.nodes.len() as i64;
            let doubling =
                Vec::from_iter(std::iter::successors(Some(base), |size| (*size < nodes).then_some(2 * size)));
            let choices = [vec![base], vec![base, doubling[doubling.len() - 1]], doubling]
                .map(|it| it.into_iter().dedup().collect_vec());
            all.extend(choices.into_iter().unique().filter(|choice| *choice != sizes).map(|choice| {
                let list = choice.iter().join(",");
                RemedyCandidate::new(
                    format!("set BlockSizes={list}"),
                    [Adjustment::new(BLOCK_SIZES, format!("[{list}]"))],
                )
            }));
        }
        all
    }

    /// Slurm fills the nodes of lowest weight first. These orders keep the large nodes free for the jobs that need them,
    /// and the small ones.
    fn node_weights(&self) -> Vec<RemedyCandidate> {
        let number = |table: &Table, key| table.get(key).and_then(Value::as_integer);
        let size = |table: &Table| {
            let memory = table.get("memory").and_then(|it| it.as_str()?.parse::<Bytes>().ok());
            let labels = table.get("labels").and_then(Value::as_table).map_or(0, Table::len);
            (number(table, "gpus"), memory, number(table, "cpus"), labels)
        };
        let groups = self.scenario.tables(&["nodes"]).filter(|(_, table)| table.contains_key("names"));
        let sizes = Vec::from_iter(groups.clone().map(|(_, table)| size(table)).sorted().dedup());
        if sizes.len() < 2 {
            return Vec::new();
        }
        let orders = [("smallest", true), ("largest", false)].map(|(first, is_rising)| {
            let settings = groups.clone().filter_map(|(name, table)| {
                let rank = sizes.iter().position(|other| *other == size(table))?;
                let weight = 10 * if is_rising { rank + 1 } else { sizes.len() - rank } as i64;
                (number(table, "weight") != Some(weight))
                    .then(|| Adjustment::new(&["nodes", name, "weight"], weight))
            });
            RemedyCandidate::new(format!("weigh the nodes so that the {first} fill first"), settings)
        });
        orders.into_iter().filter(|it| !it.settings.is_empty()).collect()
    }
}

/// One candidate with all the settings of several.
fn joined(all: &[RemedyCandidate]) -> RemedyCandidate {
    let words = all.iter().map(|it| it.change.trim_start_matches("set ")).join(" ");
    RemedyCandidate::new(format!("set {words}"), all.iter().flat_map(|it| it.settings.clone()))
}

/// A limit's value times `factor`. Limits on the length or the least size of a job are the site's rules for its users,
/// and are left alone.
fn raised(key: &LimitKey, old: &Value, factor: f64) -> Option<String> {
    let scaled = |amount: &str| {
        let (digits, unit) =
            amount.split_at(amount.find(|it: char| it.is_ascii_alphabetic()).unwrap_or(amount.len()));
        Some(format!("{}{unit}", (digits.parse::<f64>().ok()? * factor).ceil()))
    };
    match key.quantity {
        Quantity::TimeLimit | Quantity::UsedWall | Quantity::LeastResources => None,
        _ if key.lists_resources() => {
            let entries = old.as_str()?.split(',').filter_map(|entry| entry.split_once('='));
            let entries = entries.filter(|(name, _)| Resource::named(name).is_some());
            entries
                .map(|(name, amount)| Some(format!("{name}={}", scaled(amount)?)))
                .collect::<Option<Vec<_>>>()
                .map(|it| it.join(","))
        }
        _ => scaled(old.to_string().trim_matches('"')),
    }
}
