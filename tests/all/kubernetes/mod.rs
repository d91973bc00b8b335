//! The scheduler `kubernetes`. Expected answers are from the manuals of Kueue and Kubernetes, or from recordings of them.

mod binding;
mod preemption;
mod quotas;
mod recordings;
mod studies;
mod topology;

use rackwise::Recording;

use crate::harness::*;

/// In place of the time at which a job starts.
const NEVER: f64 = -1.0;

/// Groups of nodes with 8 GPUs. Each has the label `pool`, with its name.
fn pools(groups: &[(&str, u32)]) -> String {
    let line = |(name, count): &(&str, u32)| {
        format!(
            "nodes.{name} = {{ count = {count}, gpu = 'H100', gpus = 8, cpus = 64, memory = '512GiB', labels.pool = '{name}' }}\n"
        )
    };
    groups.iter().map(line).collect::<String>() + "scheduler.kind = 'kubernetes'\n"
}

/// A ClusterQueue with these keys.
fn queue(name: &str, keys: &str) -> String {
    format!("kueue.queues.{name} = {{ {keys} }}\n")
}

/// A ClusterQueue of the cohort `all`, with so many GPUs of the flavor `any`.
fn member(name: &str, gpus: u32, keys: &str) -> String {
    queue(name, &format!("cohortName = 'all', quotas.any.gpu.nominalQuota = {gpus}, {keys}"))
}

/// More nodes than any quota, and the flavor `any`.
fn site(settings: &[&str], keys: &[&str]) -> String {
    pools(&[("n", 16)]) + "kueue.flavors.any = {}\n" + &settings.concat() + &jobs(keys)
}

/// The jobs j1, j2, … arrive at 1, 2, … seconds, and each takes 8 GPUs for 100 seconds, unless its keys say otherwise.
fn jobs(keys: &[&str]) -> String {
    let line = |(number, keys): (usize, &&str)| {
        let defaults = [("gpus", 8), ("duration", 100), ("submit", number)];
        let missing = defaults.into_iter().filter(|(key, _)| !keys.contains(&format!("{key} =")));
        format!(
            "jobs.j{number} = {{ {}{keys} }}\n",
            missing.map(|(key, value)| format!("{key} = {value}, ")).collect::<String>()
        )
    };
    (1..).zip(keys).map(line).collect()
}

/// The ids of the jobs that were evicted.
fn evicted(scenario: &str) -> Vec<String> {
    record(scenario).jobs().filter(|job| job.evictions() > 0).map(|job| job.id().to_owned()).collect()
}

/// Where each job last ran.
fn places(scenario: &str) -> Vec<String> {
    record(scenario).jobs().map(hosts).collect()
}

fn warnings(run: &Recording) -> String {
    run.summary().warnings.iter().map(|warning| format!("{warning}\n")).collect()
}
