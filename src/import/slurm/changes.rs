//! Judges a change of one of Slurm's settings, and finds the jobs of a history that Slurm would turn away.
//!
//! A change is judged more strictly than an import. A default such as `DefMemPerCPU` does no harm to a replay, since
//! the history shows it applied. For that very reason the replay cannot show what another value would do.

use std::collections::BTreeSet;

use indexmap::IndexMap;
use toml::Table;

use super::accounting::{association_owner, column_key};
use super::unsimulated::{Scope, is_off};
use super::values::{Key, find, words};
use super::{partitions, settings, state};
use crate::base::slurm::parse_time;
use crate::base::wording::quoted;
use crate::import::cluster::{ImportedCluster, Refusals, State};
use crate::import::names::is_listed;
use crate::import::written::{Judgement, Owner, WrittenSettings};
use crate::scenario::LimitOwner;
use crate::workload::{Job, Workload};

/// Settings that are simulated, though no one key of a scenario holds them.
const READ_IN_CLUSTER: &str = "BlockSizes SelectType SelectTypeParameters TopologyParam TopologyPlugin";
const READ_IN_NODE: &str = "AvailableFeatures Boards CoreSpecCount CoresPerSocket CPUs CpuSpecList CPUTot Feature Features \
    Gres MemSpecLimit Procs RealMemory Sockets SocketsPerBoard State ThreadsPerCore Weight";
const READ_IN_PARTITION: &str =
    "Exclusive ExclusiveTopo LLN members Nodes OverSubscribe Priority Shared Topology";
const READ_IN_RESERVATION: &str = "Duration EndTime Flags Nodes StartTime";

/// Settings that fill in a job as it is submitted.
const APPLIED: &str = "DefCpuPerGPU DefMemPer* JobDefaults Default DefaultQOS DefaultTime";
/// Settings that say who may submit, which a history does not record enough to tell.
const ACCESS: &str = "AllocNodes Accounts Groups Users AccountingStorageType";
/// Limits that do no harm when they rise, each with its default. Where that is 0, it stands for no limit.
const CAPS: [(&str, u64); 11] = [
    ("MaxStepCount", 40_000),
    ("MaxArraySize", 1001),
    ("MaxJobCount", 10_000),
    ("MaxTasksPerNode", 512),
    ("MaxMemPer*", 0),
    ("InactiveLimit", 0),
    ("max_array_tasks", 0),
    ("max_depend_depth", 10),
    ("max_rpc_cnt", 0),
    ("max_sched_time", 2),
    ("bf_max_time", 30),
];
/// Lists and switches that do no harm when they gain a word.
const GROWING: &str = "AccountingStorageTRES GresTypes SuspendExc* bf_continue";

/// The options of a setting such as `SchedulerParameters`, by their names, or `None` if the setting has no options.
pub(in crate::import) fn options<'a>(
    owner: &Owner,
    name: &str,
    list: Option<&'a str>,
) -> Option<IndexMap<&'a str, &'a str>> {
    let options =
        words(list.unwrap_or_default()).map(|option| option.split_once('=').unwrap_or((option, "yes")));
    (owner.kind.is_empty() && is_listed("SchedulerParameters PreemptParameters", name))
        .then(|| options.collect())
}

/// Whether a node's `State` in slurm.conf keeps jobs off it.
pub(in crate::import) fn is_out_of_service(state: &str) -> bool {
    state::read(state) > Some(State::Up) && !is_listed("FUTURE", state)
}

/// Judges a setting's `values` before and after a change. Returns `None` if they mean the same. `base` and `head`
/// have all settings before and after it.
pub(in crate::import) fn judge_change(
    owner: &Owner,
    name: &str,
    values: [Option<&str>; 2],
    [base, head]: [&WrittenSettings; 2],
    history: &Workload,
) -> Option<Judgement> {
    let values = values.map(Option::unwrap_or_default);
    let [before, after] = values.map(|list| BTreeSet::from_iter(words(list)));
    if before == after {
        return None;
    }
    if let Some(effect) = unseen_loss(owner, name, [&before, &after], head) {
        return Some(Judgement::not_simulated(effect));
    }
    if refuses_submits(owner, name, values, history) {
        return Some(Judgement::not_simulated(
            "More jobs than this were in the queue at once. Slurm refuses those, and here they wait.",
        ));
    }
    let (scope, table) = place(owner);
    let judgement = match simulated_key(owner, name) {
        Some(key) => judge_simulated(key, scope, values, &table)?,
        None => judge_other(owner, scope, name, values)?,
    };
    let is_applied = is_listed(APPLIED, name)
        && (!is_listed("DefaultTime", name) || has_default_time(owner, values[0], base, history));
    let is_unused = is_unused(owner, base, history) && !is_listed("Default", name);
    Some(match judgement {
        Judgement { key, .. } if is_unused && key.is_empty() && !is_listed("Nodes", name) => {
            Judgement::harmless()
        }
        _ if is_applied && !is_unused => Judgement::not_simulated(
            "The history shows its jobs with the old value applied, and does not say which of them left it to Slurm.",
        ),
        judgement => judgement,
    })
}

/// Says what a change takes away that a run would not miss. The values are given as their words.
fn unseen_loss(
    owner: &Owner,
    name: &str,
    [before, after]: [&BTreeSet<&str>; 2],
    head: &WrittenSettings,
) -> Option<&'static str> {
    let mut lost = before.difference(after);
    let detects_gpus = head.value(&Owner::default(), "AutoDetect").is_some();
    let has_gpus = head.value(owner, "Gres").is_some_and(|gres| gres.contains("gpu"));
    match (&*owner.kind, &*name.to_ascii_lowercase()) {
        ("Node", "gres") if lost.any(|entry| !entry.starts_with("gpu")) => Some(
            "Only GPUs are counted on nodes, so jobs that need this resource may wait longer or never run.",
        ),
        ("Node", "gres.conf file" | "gres.conf count") if after.is_empty() && has_gpus && !detects_gpus => {
            let has_other = ["File", "Count", "MultipleFiles"]
                .iter()
                .any(|key| head.value(owner, &format!("gres.conf {key}")).is_some());
            (!has_other).then_some("gres.conf no longer has these nodes' GPUs. Unless slurmd detects them, Slurm drains the nodes.")
        }
        ("Account", "qos") if lost.any(|qos| is_left_to_users(owner, qos, head)) => Some(
            "The account's users inherit this list, and only their own rows are looked at. Change those too.",
        ),
        ("User", "qos") if after.is_empty() => Some("With an empty list, the user may have no QOS left."),
        _ => None,
    }
}

/// Whether a limit on submitted jobs has fallen below the most that really waited and ran at once.
fn refuses_submits(owner: &Owner, name: &str, values: [&str; 2], history: &Workload) -> bool {
    let [before, after] = values.map(|text| text.parse().unwrap_or(usize::MAX));
    if !name.contains("SubmitJobs") || after >= before {
        return false;
    }
    let is_own = |job: &&Job| {
        let (terms, account) = (history.terms(job), history.tenant(job.tenant));
        match &*owner.kind {
            "QOS" => terms.qos.as_deref() == Some(&owner.name),
            "Account" => account == owner.name,
            _ => association_owner(account, terms.user.as_deref().unwrap_or_default()) == *owner,
        }
    };
    // No job names a partition's QOS or a parent account, so any may be under it.
    let covers_all = owner.kind != "User" && !history.jobs.iter().any(|job| is_own(&job));
    let mut steps = Vec::new();
    for job in history.jobs.iter().filter(|job| covers_all || is_own(job)) {
        let group = match name {
            "GrpSubmitJobs" => "",
            "MaxSubmitJobsPerAccount" => history.tenant(job.tenant),
            _ => history.terms(job).user.as_deref().unwrap_or_default(),
        };
        let end = job.submit + history.recorded_wait(job).unwrap_or_default() + job.duration;
        steps.extend([(group, job.submit, 1), (group, end, -1)]);
    }
    steps.sort_unstable();
    let counts = steps.into_iter().scan(0_i64, |count, (.., step)| {
        *count += step;
        Some(*count)
    });
    counts.max().is_some_and(|most| most as usize > after)
}

/// Whether some user of an account still has a QOS.
fn is_left_to_users(account: &Owner, qos: &str, head: &WrittenSettings) -> bool {
    let mut users = head
        .of_kind("User")
        .filter(|(name, _)| name.split_once(" in ").is_some_and(|it| it.1 == account.name));
    users.any(|(_, user)| user.get("qos").is_some_and(|list| words(&list.value).any(|it| it == qos)))
}

/// The scope of an owner's settings, and the scenario's table that has those which are simulated.
fn place(owner: &Owner) -> (Scope, Vec<&str>) {
    match (&*owner.kind, owner.name.split_once(" in ")) {
        ("", _) => (Scope::Cluster, vec!["slurm"]),
        ("Partition", _) => (Scope::Partition, vec!["slurm", "partitions", &owner.name]),
        ("QOS", _) => (Scope::Qos, vec!["slurm", "qos", &owner.name]),
        ("Account", _) => (Scope::Association, vec!["slurm", "accounts", &owner.name]),
        ("User", Some((user, account))) => {
            (Scope::Association, vec!["slurm", "accounts", account, "users", user])
        }
        ("Node", _) => (Scope::Node, Vec::new()),
        ("Reservation", _) => (Scope::Reservation, Vec::new()),
        ("Switch" | "Block" | "NodeSet", _) => (Scope::Topology, Vec::new()),
        _ => (Scope::OptionOf("SchedulerParameters"), vec!["slurm", "SchedulerParameters"]),
    }
}

fn simulated_key(owner: &Owner, name: &str) -> Option<Key> {
    match &*owner.kind {
        "" => find(settings::KEYS, name),
        "Partition" => find(partitions::KEYS, name),
        "QOS" => column_key(name, LimitOwner::Qos),
        "Account" | "User" => column_key(name, LimitOwner::Association),
        "PreemptParameters" => find(settings::SCHEDULER_PARAMETERS, &format!("preempt_{name}")),
        "SchedulerParameters" => find(settings::SCHEDULER_PARAMETERS, name),
        _ => None,
    }
}

/// A list may have some words that are simulated and some that are not, such as a limit on licences among `GrpTRES`.
fn judge_simulated(key: Key, scope: Scope, values: [&str; 2], table: &[&str]) -> Option<Judgement> {
    let read = |text: &str| {
        let (mut table, mut cluster) = (Table::new(), ImportedCluster::default());
        let value = key.set(&mut table, text, scope, "", &mut cluster).ok().and(table.remove(key.name));
        (value, cluster.not_simulated.first_effect().map(str::to_owned))
    };
    let [before, after] = values.map(|text| {
        BTreeSet::from_iter(words(text).filter_map(|word| Some((word.to_ascii_lowercase(), read(word).1?))))
    });
    match before.symmetric_difference(&after).next() {
        Some((_, effect)) => Some(Judgement::not_simulated(effect)),
        None => (read(values[0]).0 != read(values[1]).0)
            .then(|| Judgement::simulated(&[table, &[key.name]].concat())),
    }
}

fn judge_other(
    owner: &Owner,
    scope: Scope,
    name: &str,
    values @ [before, after]: [&str; 2],
) -> Option<Judgement> {
    let (scope, name) = name.strip_prefix("gres.conf ").map_or((scope, name), |name| (Scope::Device, name));
    let read = match scope {
        Scope::Cluster => READ_IN_CLUSTER,
        Scope::Node => READ_IN_NODE,
        Scope::Device => "Type",
        Scope::Partition => READ_IN_PARTITION,
        Scope::Reservation => READ_IN_RESERVATION,
        Scope::Topology => "Feature Nodes Switches",
        Scope::Association => "Fairshare Parent QOS",
        Scope::Qos | Scope::OptionOf(_) => "",
    };
    // Of the ways to share a node, these two depend on what jobs ask for and on who owns them.
    let is_unsimulated_sharing = |value: &&str| {
        (is_listed("OverSubscribe Shared", name) && is_listed("YES*", value))
            || (is_listed("Exclusive", name) && is_listed("USER", value))
    };
    if values.iter().any(is_unsimulated_sharing) {
        return Some(Judgement::not_simulated(
            "Which jobs may share a node changes, so waits may differ either way.",
        ));
    }
    if is_listed(read, name) {
        let table = if is_listed("Fairshare Parent", name) {
            [place(owner).1, vec![name]].concat()
        } else {
            Vec::new()
        };
        return Some(Judgement::simulated(&table));
    }
    if let Some(&(_, default)) = CAPS.iter().find(|(cap, _)| is_listed(cap, name)) {
        let [before, after] = values.map(|text| cap(text, default));
        return (before != after || after.is_none()).then(|| match before.zip(after) {
            Some((before, after)) if after > before => Judgement::harmless(),
            _ => Judgement::not_simulated(
                "Slurm may now refuse jobs, or look at fewer of them, where it did not.",
            ),
        });
    }
    // A limit of 0 on CPUs leaves none.
    if values.iter().all(|value| is_off(name, value) && !(is_listed("MaxCPUsPer*", name) && *value == "0")) {
        return None;
    }
    let mut cluster = ImportedCluster::default();
    scope.judge_flag(name, "", &mut cluster);
    let has_shrunk = words(before).any(|word| !words(after).any(|kept| kept.eq_ignore_ascii_case(word)));
    Some(match cluster.not_simulated.first_effect() {
        Some(effect) => Judgement::not_simulated(effect),
        None if is_listed(ACCESS, name) => {
            Judgement::not_simulated("Slurm may now refuse jobs that it took.")
        }
        None if is_listed(GROWING, name) && has_shrunk => {
            Judgement::not_simulated("What was taken away is here all the same, so real waits may differ.")
        }
        None => Judgement::harmless(),
    })
}

/// Reads the value of one of `CAPS`.
fn cap(text: &str, default: u64) -> Option<u64> {
    let number = match text.split_whitespace().next() {
        None => default,
        Some(word) if is_listed("unlimited infinite", word) => u64::MAX,
        Some(word) => word.parse().ok()?,
    };
    Some(if number == 0 && default == 0 { u64::MAX } else { number })
}

/// Whether a job names a partition. One that names none may be in any.
fn is_in(partition: &str, job: &Job, history: &Workload) -> bool {
    history
        .base_request(job)
        .partition
        .as_deref()
        .is_none_or(|list| words(list).any(|name| name == partition))
}

/// Whether no job of the history meets the settings of a partition or a QOS.
fn is_unused(owner: &Owner, base: &WrittenSettings, history: &Workload) -> bool {
    match &*owner.kind {
        _ if history.jobs.is_empty() => false,
        "Partition" => !history.jobs.iter().any(|job| is_in(&owner.name, job, history)),
        "QOS" => {
            history
                .jobs
                .iter()
                .all(|job| history.terms(job).qos.as_deref().is_some_and(|qos| qos != owner.name))
                && base
                    .of_kind("Partition")
                    .all(|(_, it)| it.get("qos").is_none_or(|qos| qos.value != owner.name))
        }
        _ => false,
    }
}

/// Whether some job has the time limit that a partition gave to jobs which asked for none.
fn has_default_time(partition: &Owner, default: &str, base: &WrittenSettings, history: &Workload) -> bool {
    let times = [Some(default), base.value(partition, "MaxTime")].into_iter().flatten();
    let default = times.filter_map(|text| parse_time(text).ok()).next();
    let has_it = |job: &&Job| job.has_stated_limit() && Some(job.time_limit()) == default;
    history.jobs.iter().filter(has_it).any(|job| is_in(&partition.name, job, history))
}

/// The jobs that name a partition, a QOS or an association that a site lacks, or a QOS that their association may not
/// use.
pub(in crate::import) fn refusals(site: &WrittenSettings, history: &Workload) -> Refusals {
    let has = |owner: &Owner| site.owners.contains_key(owner);
    let [has_qos, has_users] = ["QOS", "User"].map(|kind| site.of_kind(kind).next().is_some());
    let enforced = site.value(&Owner::default(), "AccountingStorageEnforce").unwrap_or_default();
    let enforces = |names: &str| words(enforced).any(|word| is_listed(names, word));
    let (needs_user, needs_qos) = (enforces("associations limits qos safe wckeys all"), enforces("qos all"));
    let mut refusals = Refusals::new();
    for job in &history.jobs {
        let mut refuse =
            |reason: String| refusals.entry(reason).or_default().push(history.id(job).to_owned());
        let (terms, account) = (history.terms(job), history.tenant(job.tenant));
        let partitions = words(history.base_request(job).partition.as_deref().unwrap_or_default());
        let partitions = Vec::from_iter(partitions);
        for owner in partitions.iter().map(|name| Owner::of_slurm("Partition", name)) {
            if !has(&owner) {
                refuse(format!("there is no partition {}", quoted(&owner.name)));
            } else if partitions.len() == 1 && site.value(&owner, partitions::MEMBERS).is_some() {
                refuse(format!("the partition {} has no nodes", quoted(&owner.name)));
            }
        }
        if let Some(qos) = terms.qos.as_deref().filter(|qos| has_qos && !has(&Owner::of_slurm("QOS", qos))) {
            refuse(format!("there is no QOS {}", quoted(qos)));
        }
        if !has_users || !needs_user || account.is_empty() {
            continue;
        }
        let user = terms.user.as_deref().unwrap_or_default();
        let names = partitions.iter().map(|partition| format!("{user}@{partition}")).chain([user.to_owned()]);
        let association = names.map(|name| association_owner(account, &name)).find(has);
        let name = quoted(&association_owner(account, user).name);
        match (association.map(|owner| site.value(&owner, "QOS")), terms.qos.as_deref()) {
            (None, _) => refuse(format!("there is no association {name}")),
            (Some(Some(allowed)), Some(qos))
                if needs_qos && !allowed.is_empty() && !words(allowed).any(|it| it == qos) =>
            {
                refuse(format!("{name} may not use the QOS {}", quoted(qos)))
            }
            _ => {}
        }
    }
    refusals
}
