//! Proposes changes to a scenario that might reduce each cause of lost GPU time. `remedies` then tries them.

use indexmap::IndexMap;

use super::candidate::{Adjustment, RemedyCandidate, is_of_a_site};
use crate::base::units::{Power, Rate, Time};
use crate::base::wording::counted;
use crate::fit::Reason;
use crate::scenario::{Backfill, Count, Document, Length, Order, Relocation, SchedulerKind};
use crate::study::Recording;

/// A limit on power or cooling is multiplied by this.
const SUPPLY_FACTOR: f64 = 1.25;
/// A quota grows by this share of the most that its tenant may hold.
const QUOTA_GROWTH: f64 = 0.5;
/// A group of nodes grows by this share.
const NODE_GROWTH: f64 = 0.1;
/// How many of the tenants that waited longest for their quotas are given more.
const MAX_TENANTS: usize = 2;

/// A scenario and one recorded run of it, from which candidates are drawn.
pub(super) struct RemedyCandidates<'a> {
    pub document: &'a Document,
    pub run: &'a Recording,
}

/// A candidate that sets the one key with the path `names`.
fn set(change: String, names: &[&str], value: String) -> RemedyCandidate {
    RemedyCandidate::new(change, [Adjustment::new(names, value)])
}

/// Writes an amount in the largest of `units` that keeps it a whole number.
fn with_unit(amount: f64, units: &[(&str, f64)]) -> String {
    let (unit, scale) =
        units.iter().find(|(_, scale)| amount.round() % scale == 0.0).unwrap_or(&units[units.len() - 1]);
    format!("{}{unit}", amount.round() / scale)
}

/// Raises a limit on power or cooling, rounded to three digits.
fn raised_limit(Power(watts): Power) -> String {
    let raised = format!("{:.2e}", watts * SUPPLY_FACTOR).parse().unwrap_or(watts * SUPPLY_FACTOR);
    with_unit(raised, &[("kW", 1e3), ("W", 1.0)])
}

fn doubled(Rate(rate): Rate) -> String {
    with_unit(2.0 * rate, &[("GB/s", 1e9), ("MB/s", 1e6), ("B/s", 1.0)])
}

fn scaled(time: Time, factor: f64) -> String {
    with_unit(time.millis() as f64 * factor, &[("h", 3.6e6), ("m", 6e4), ("s", 1e3), ("ms", 1.0)])
}

impl RemedyCandidates<'_> {
    /// The candidates for one cause, the most promising first. The cause is a wait reason, or the last name in the
    /// path of a `gpu_hours` metric.
    pub fn against(&self, cause: &str) -> Vec<RemedyCandidate> {
        let candidates = match cause {
            "busy" => [self.more_nodes(), self.queue_rules(), self.policy_tables()],
            "config" => [self.more_nodes(), self.placements(&["keep-shapes"]), self.policy_tables()],
            "topology" | "policy" => [
                self.placements(&["pack", "keep-shapes"]),
                self.relocation(Relocation::Defragment, "defragment"),
                self.policy_tables(),
            ],
            "queue" => [self.queue_rules(), self.policy_tables(), Vec::new()],
            "power" => [
                self.higher_limits(cause),
                self.relocation(Relocation::Throttled, "throttled"),
                self.policy_tables(),
            ],
            "cooling" => [
                self.higher_limits(cause),
                self.placements(&["coolest"]),
                self.relocation(Relocation::Throttled, "throttled"),
            ],
            "network" => [self.faster_links(), self.placements(&["pack"]), Vec::new()],
            "quota" => return self.higher_quotas(),
            "storage" => return self.faster_stores(),
            "lost" | "killed" => return self.checkpoints("halve", 0.5),
            "checkpoint" => return self.checkpoints("double", 2.0),
            "failure" | "down" | "spare" => return self.faster_repairs(),
            _ => Default::default(),
        };
        candidates.into_iter().flatten().collect()
    }

    fn placements(&self, names: &[&str]) -> Vec<RemedyCandidate> {
        // A site's scheduler has a placement of its own, and none of these.
        let is_open = !is_of_a_site(self.run);
        let others = names.iter().filter(|&&name| is_open && name != self.run.setup.placement);
        let candidate = |&name: &&str| match format!("place jobs with {name}") {
            // A `--policy` on the command line would win over a `--set`.
            change if self.run.setup.scenario.has_placement_flag() => {
                RemedyCandidate { change, policy: Some(name.to_owned()), settings: Vec::new() }
            }
            change => set(change, &["scheduler", "placement"], name.to_owned()),
        };
        others.map(candidate).collect()
    }

    /// Tries each of the scenario's `[policies]` tables.
    fn policy_tables(&self) -> Vec<RemedyCandidate> {
        let candidate = |name: &String| RemedyCandidate {
            change: format!("use the policy {name}"),
            policy: Some(name.clone()),
            settings: Vec::new(),
        };
        self.document.policies.keys().map(candidate).collect()
    }

    fn queue_rules(&self) -> Vec<RemedyCandidate> {
        let config = self.run.setup.config;
        if config.kind != SchedulerKind::Builtin {
            return Vec::new();
        }
        let backfill = match config.backfill {
            Backfill::None | Backfill::Conservative => Some(("use EASY backfill", "easy")),
            Backfill::Easy => Some(("start whatever fits, though large jobs may starve", "greedy")),
            Backfill::Greedy => None,
        };
        let order = (config.order == Order::Fifo).then_some(("put short jobs first", "sjf"));
        let candidates = [("backfill", backfill), ("order", order)].into_iter();
        candidates
            .filter_map(|(key, candidate)| {
                candidate.map(|(change, value)| set(change.to_owned(), &["scheduler", key], value.to_owned()))
            })
            .collect()
    }

    /// Turns on one kind of relocation, if it is off and some profile saves checkpoints.
    fn relocation(&self, kind: Relocation, name: &str) -> Vec<RemedyCandidate> {
        let present = &self.document.scheduler.relocate;
        let value = if present.is_empty() {
            format!("[\"{name}\"]")
        } else {
            "[\"throttled\",\"defragment\"]".to_owned()
        };
        let is_open =
            !is_of_a_site(self.run) && !present.contains(&kind) && !self.checkpoints("", 1.0).is_empty();
        Vec::from_iter(
            is_open.then(|| set(format!("relocate jobs ({name})"), &["scheduler", "relocate"], value)),
        )
    }

    /// Grows each group of GPU nodes, in whole domains of the lowest network level if the group consists of those.
    fn more_nodes(&self) -> Vec<RemedyCandidate> {
        let lowest = self
            .run
            .setup
            .cluster
            .level_names()
            .next()
            .and_then(|level| self.document.network[level].layout().size);
        let groups =
            self.document.nodes.iter().filter(|(_, table)| table.gpus.is_some_and(|Count(gpus)| gpus > 0));
        let candidates = groups.filter_map(|(name, table)| {
            let Count(count) = table.count.filter(|count| count.0 > 0)?;
            let step = lowest.map(|Count(size)| size).filter(|&size| count % size == 0).unwrap_or(1);
            let more = ((count as f64 * NODE_GROWTH / step as f64).round() as u64).max(1) * step;
            Some(set(
                format!("add {} to {name}", counted(more, "node")),
                &["nodes", name, "count"],
                (count + more).to_string(),
            ))
        });
        candidates.collect()
    }

    /// Raises the limit of each power or cooling table that throttled or held up jobs. A table's limit holds for
    /// all its domains, so all of them get more.
    fn higher_limits(&self, kind: &str) -> Vec<RemedyCandidate> {
        let (summary, supplies) = (&self.run.summary, &self.run.setup.cluster.plant.supplies);
        let throttled = summary
            .domains
            .iter()
            .filter(|domain| domain.throttled > 0.0)
            .map(|domain| domain.name.trim_start_matches(&format!("{kind}:")));
        let blamed =
            summary.recurring.iter().filter(|it| it.cause == kind).filter_map(|it| it.place.as_deref());
        let places: std::collections::BTreeSet<_> = throttled.chain(blamed).collect();
        let binds = |table: &String| {
            supplies.iter().any(|it| (it.kind(), &it.table) == (kind, table) && places.contains(&*it.name))
        };
        let power = self.document.power.iter().map(|(name, table)| ("power", name, "limit", table.limit));
        let cooling =
            self.document.cooling.iter().map(|(name, table)| ("cooling", name, "capacity", table.capacity));
        let tables = power.chain(cooling).filter(|&(table_kind, name, ..)| table_kind == kind && binds(name));
        tables
            .map(|(_, name, key, limit)| {
                set(
                    format!("give each {name} a quarter more {kind}"),
                    &[kind, name, key],
                    raised_limit(limit),
                )
            })
            .collect()
    }

    fn faster_links(&self) -> Vec<RemedyCandidate> {
        let links =
            self.document.network.iter().flat_map(|(name, table)| {
                [(name, "uplink", table.uplink), (name, "bandwidth", table.bandwidth)]
            });
        let mut links: Vec<_> = links.collect();
        links.sort_by_key(|&(_, key, _)| key != "uplink");
        let links = links.into_iter().filter_map(|(name, key, rate)| Some((name, key, doubled(rate?))));
        links
            .map(|(name, key, rate)| {
                set(format!("double the {key} of each {name}"), &["network", name, key], rate)
            })
            .collect()
    }

    fn faster_stores(&self) -> Vec<RemedyCandidate> {
        let stores =
            self.document.storage.iter().filter_map(|(name, table)| Some((name, doubled(table.bandwidth?))));
        stores
            .map(|(name, rate)| {
                set(format!("double the bandwidth of {name}"), &["storage", name, "bandwidth"], rate)
            })
            .collect()
    }

    /// Raises the quotas of the tenants that waited longest. Their ancestors' quotas grow by as much, or those
    /// would bind instead.
    fn higher_quotas(&self) -> Vec<RemedyCandidate> {
        let setup = &self.run.setup;
        let mut waits = IndexMap::<_, f64>::new();
        let tenants = &setup.rules.tenants;
        for (id, job) in setup.workload.arrivals() {
            let record = self.run.job(id);
            if let Some(account) = tenants.quota_owner(job.tenant) {
                *waits.entry(account).or_default() += record.wait_for(Reason::Quota) * record.gpus();
            }
        }
        let longest =
            waits.sorted_by(|_, a, _, b| b.total_cmp(a)).take(MAX_TENANTS).filter(|(_, wait)| *wait > 0.0);
        let candidates = longest.map(|(account, _)| {
            let quotas: Vec<_> = tenants
                .chain(account)
                .filter_map(|id| {
                    Some((setup.workload.tenant(id), tenants[id].quota?.number(), tenants[id].cap?.number()))
                })
                .collect();
            let (tenant, _, cap) = quotas[0];
            let more = (cap * QUOTA_GROWTH).ceil().max(1.0);
            let settings = quotas
                .iter()
                .map(|&(name, quota, _)| Adjustment::new(&["tenants", name, "quota"], quota + more));
            RemedyCandidate::new(format!("raise the quota of {tenant}"), settings)
        });
        candidates.collect()
    }

    /// Multiplies each profile's checkpoint interval by `factor`. `verb` says that in a word.
    fn checkpoints(&self, verb: &str, factor: f64) -> Vec<RemedyCandidate> {
        let profiles = &self.run.setup.cluster.profiles;
        let saving =
            self.document.profiles.keys().filter_map(|name| {
                Some((name, profiles[profiles.named(Some(name)).ok()?].checkpoint?.interval))
            });
        saving
            .map(|(name, every)| {
                set(
                    format!(
                        "{verb} the checkpoint interval of {name}, from {every} to {}",
                        scaled(every, factor)
                    ),
                    &["profiles", name, "checkpoint", "every"],
                    scaled(every, factor),
                )
            })
            .collect()
    }

    fn faster_repairs(&self) -> Vec<RemedyCandidate> {
        let candidates = self.document.failures.iter().filter_map(|(name, table)| {
            let half = |time| format!("\"{}\"", scaled(time, 0.5));
            let value = match table.repair? {
                Length::Fixed(time) => scaled(time, 0.5),
                Length::Exponential { mean } => format!("{{exponential={}}}", half(mean)),
                Length::LogNormal { median, p95 } => format!("{{median={},p95={}}}", half(median), half(p95)),
            };
            Some(set(
                format!("halve the repair time of the failures {name}"),
                &["failures", name, "repair"],
                value,
            ))
        });
        candidates.collect()
    }
}
