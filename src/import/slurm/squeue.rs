//! Reads the output of `squeue`: the jobs that are running, and those that are pending.

use super::clock::Clock;
use super::listing::{Header, Row};
use super::pending::{self, QueuedJob};
use crate::base::error::{Error, Result};
use crate::base::slurm::{Gres, MigProfile, Tres, parse_count, parse_time};
use crate::base::units::{Bytes, Cpus, Time, parse_number};
use crate::base::warning::WarningCode;
use crate::base::wording::quoted;
use crate::base::{hostlist, limits};
use crate::import::cluster::ImportedCluster;
use crate::import::job::Job;
use crate::import::names::is_listed;
use crate::import::snapshot::SkippedJobs;
use crate::import::text_file::TextFile;
use crate::scenario::Request;
use crate::study::forecast::LeftOutJob;

const HOW_TO_SAVE: &str = "save it with squeue -ar -O \
    'JobArrayID:|,State:|,Reason:|,Partition:|,Account:|,UserName:|,QOS:|,PriorityLong:|,Dependency:|,Reservation:|,\
    EligibleTime:|,NumNodes:|,NodeList:|,TimeLeft:|,tres-alloc:|,tres-per-node:|,tres-per-job:|'";
/// `sacct` prints none of these titles, so they tell the output of `squeue` from a trace.
const IDENTIFYING_TITLES: [&str; 9] = [
    "ST",
    "NODES",
    "TIME",
    "TIME_LEFT",
    "TIME_LIMIT",
    "NODELIST(REASON)",
    "TRES_PER_NODE",
    "TRES_ALLOC",
    "GRES",
];
/// The states in which a job holds its GPUs.
const RUNNING: [&str; 8] = ["r", "running", "cf", "configuring", "s", "suspended", "st", "stopped"];

const NOT_ACTIVE: &str = "neither running nor pending";
/// The states of a job that has left the running ones to wait again, or is held for a lost reservation.
const REQUEUED: &str = "rq requeued rh requeue_hold rf requeue_fed rd resv_del_hold se special_exit";

pub(crate) fn is_squeue(text: &str) -> bool {
    Header::find(text, &["JOBID"], &IDENTIFYING_TITLES)
        .is_some_and(|header| header.column(&["DURATION"]).is_none())
}

/// Whether the output of `squeue` says how many GPUs its jobs have.
pub(crate) fn gives_gpus(text: &str) -> bool {
    Header::find(text, &["JOBID"], &["TRES_ALLOC", "TRES_PER_JOB", "TRES_PER_NODE", "GRES", "TRES_PER_N"])
        .is_some()
}

/// The position of each column that is read, or `None` if the listing lacks the column.
struct Columns {
    id: Option<usize>,
    state: Option<usize>,
    reason: Option<usize>,
    hosts: Option<usize>,
    nodes: Option<usize>,
    cpus: Option<usize>,
    tenant: Option<usize>,
    partition: Option<usize>,
    user: Option<usize>,
    qos: Option<usize>,
    priority: Option<usize>,
    nice: Option<usize>,
    dependency: Option<usize>,
    reservation: Option<usize>,
    submit: Option<usize>,
    eligible: Option<usize>,
    begin: Option<usize>,
    time_left: Option<usize>,
    time_limit: Option<usize>,
    time_used: Option<usize>,
    tres_alloc: Option<usize>,
    tres_per_job: Option<usize>,
    tres_per_node: Option<usize>,
}

/// What one row of the listing stands for.
enum RowOutcome {
    Job(Box<QueuedJob>),
    Skipped { cause: &'static str },
}

/// The rows of one listing, before it is decided which of them a scenario can hold.
pub(in crate::import) struct Queue {
    pub jobs: Vec<QueuedJob>,
    skipped: SkippedJobs,
    /// The ids of the jobs that are completing or have ended.
    ending: Vec<String>,
    file_name: String,
}

pub(in crate::import) fn read_squeue(
    file: &TextFile,
    clock: &Clock,
    cluster: &mut ImportedCluster,
) -> Result<()> {
    let mut queue = Queue::read(file, clock, cluster)?;
    queue.count_from(clock);
    queue.add(cluster)
}

impl Queue {
    /// Of `clock`, only the zone is needed yet.
    pub fn read(file: &TextFile, clock: &Clock, cluster: &mut ImportedCluster) -> Result<Self> {
        let header = Header::find(&file.text, &["JOBID"], &IDENTIFYING_TITLES)
            .ok_or_else(|| Error::new("this squeue output has no header"))?;
        let columns = Columns::new(&header);
        let gpu_columns = [columns.tres_alloc, columns.tres_per_job, columns.tres_per_node];
        if gpu_columns.iter().all(Option::is_none) || columns.hosts.is_none() {
            let what = if columns.hosts.is_none() {
                "nodes (NODELIST)"
            } else {
                "GPUs (TRES_ALLOC or TRES_PER_NODE)"
            };
            return Err(
                Error::new(format!("this squeue output does not give the jobs' {what}")).help(HOW_TO_SAVE)
            );
        }
        if columns.tres_alloc.is_none() && columns.tres_per_job.is_none() {
            cluster.warnings.push(WarningCode::AssumedValue.with(format!(
            "squeue gives only the GPUs for each node here, so a job that asked with --gpus has none; {HOW_TO_SAVE}"
        )));
        }
        let (mut skipped, mut jobs, mut ending) = (SkippedJobs::default(), Vec::new(), Vec::new());
        header.read(file, &gpu_columns, cluster, |row, cluster| {
            match columns.read_row(row, clock, cluster)? {
                RowOutcome::Job(queued) => {
                    for id in array_task_ids(&queued.job.id)? {
                        let mut task = QueuedJob::clone(&queued);
                        task.job.id = id;
                        jobs.push(task);
                    }
                }
                RowOutcome::Skipped { cause } => {
                    skipped.add(cause);
                    match columns.left_out(row, cause) {
                        Some(job) => cluster.left_out.push(job),
                        None => ending
                            .extend(row.get(columns.id).filter(|_| cause == NOT_ACTIVE).map(str::to_owned)),
                    }
                }
            }
            limits::SNAPSHOT.check(jobs.len() as u64)
        })?;
        Ok(Self { jobs, skipped, ending, file_name: file.name() })
    }

    /// Turns the jobs' dates into times before or after time 0.
    pub fn count_from(&mut self, clock: &Clock) {
        for QueuedJob { job, reason, submit, eligible, .. } in &mut self.jobs {
            job.past.submitted = submit.and_then(|date| clock.time_since(date));
            if !reason.starts_with("BeginTime") {
                job.past.eligible = eligible.and_then(|date| clock.time_since(date));
            } else if let Some(time) = eligible.and_then(|date| clock.time_of(date)) {
                job.set("begin_after", time.saturating_sub(Job::PENDING_SUBMIT).exact());
            }
        }
    }

    /// Adds the jobs that a scenario can hold, and warns of the others.
    pub fn add(mut self, cluster: &mut ImportedCluster) -> Result<()> {
        let has_gpus = self.jobs.is_empty() || self.jobs.iter().any(|queued| queued.job.gpus > 0.0);
        for job in pending::select(self.jobs, &self.ending, &mut self.skipped, cluster) {
            cluster.add_job(job)?;
        }
        self.skipped.report("job", cluster);
        if !has_gpus {
            let message = format!("no job of {} has a GPU; if some should, {HOW_TO_SAVE}", self.file_name);
            cluster.warnings.push(WarningCode::SuspiciousInput.with(message));
        }
        Ok(())
    }
}

/// Expands the id of a job array's pending tasks, which share a row, as in `7_[1-9:2%4]`. Any other id is kept.
fn array_task_ids(id: &str) -> Result<Vec<String>> {
    let Some((stem, ranges)) = id.split_once('[') else { return Ok(vec![id.to_owned()]) };
    let ranges = ranges.strip_suffix(']').ok_or_else(|| crate::base::slurm::cut_short(id))?;
    let mut tasks = Vec::new();
    for range in ranges.split('%').next().unwrap_or_default().split(',') {
        let (range, step) = range.split_once(':').unwrap_or((range, "1"));
        tasks.extend(
            hostlist::expand(&format!("{stem}[{range}]"))?
                .into_iter()
                .step_by(parse_count(step)?.max(1) as usize),
        );
        limits::SNAPSHOT.check(tasks.len() as u64)?;
    }
    Ok(tasks)
}

/// Reads a priority, which `squeue -O Priority` prints as a share of the greatest possible one.
fn parse_priority(text: &str) -> Result<u32> {
    let scale = if text.contains('.') { f64::from(u32::MAX) } else { 1.0 };
    Ok((parse_number(text)? * scale).round() as u32)
}

fn parse_nice(text: &str) -> Result<i32> {
    text.parse().map_err(|_| Error::new(format!("{} is not a nice value", quoted(text))))
}

/// Returns the GPUs that a number of shards come to, on the job's first node or else on most nodes that have shards.
fn share_of_shards(shards: u64, hosts: Option<&[String]>, cluster: &ImportedCluster) -> Option<f64> {
    let gres = hosts.and_then(|hosts| cluster.nodes.get(hosts.first()?)?.gpus.as_ref());
    let own = gres.and_then(|gres| gres.shards.checked_div(gres.count)).filter(|&count| count > 0);
    let share = shards as f64 / own.or(cluster.shards)? as f64;
    Some(if share < 1.0 { share } else { share.ceil() })
}

/// Turns a job's count of MIG instances into a part of a GPU. Several instances take the whole GPUs that they fill.
fn ask_for_instances(job: &mut Job, profile: MigProfile, cluster: &ImportedCluster) {
    if cluster.models_with(profile).is_empty() {
        return;
    }
    job.types.clear();
    if job.gpus == 1.0 {
        job.set("mig", profile.name());
    } else {
        job.gpus = profile.gpus_for(job.gpus as u64) as f64;
    }
}

impl Columns {
    fn new(header: &Header<'_>) -> Self {
        let column = |names: &[&str]| header.column(names);
        Self {
            id: column(&["JOBID"]),
            state: column(&["STATE", "ST"]),
            reason: column(&["REASON", "(REASON)", "NODELIST(REASON)"]),
            hosts: column(&["NODELIST", "NODELIST(REASON)"]),
            nodes: column(&["NODES"]),
            cpus: column(&["CPUS"]),
            tenant: column(&["ACCOUNT", "USER"]),
            partition: column(&["PARTITION"]),
            user: column(&["USER"]),
            qos: column(&["QOS"]),
            priority: column(&["PRIORITY"]),
            nice: column(&["NICE"]),
            dependency: column(&["DEPENDENCY"]),
            reservation: column(&["RESERVATION"]),
            submit: column(&["SUBMIT_TIME"]),
            eligible: column(&["ELIGIBLE_TIME"]),
            begin: column(&["ELIGIBLE_TIME", "START_TIME"]),
            time_left: column(&["TIME_LEFT"]),
            time_limit: column(&["TIME_LIMIT", "TIME_LIMI"]),
            time_used: column(&["TIME"]),
            tres_alloc: column(&["TRES_ALLOC"]),
            tres_per_job: column(&["TRES_PER_JOB"]),
            tres_per_node: column(&["TRES_PER_NODE", "GRES", "TRES_PER_N"]),
        }
    }

    fn read_row(&self, row: &Row, clock: &Clock, cluster: &mut ImportedCluster) -> Result<RowOutcome> {
        let state = row.get(self.state).unwrap_or_default().to_ascii_lowercase();
        let is_placed = row.get(self.hosts).is_some_and(|hosts| !hosts.starts_with('('));
        let hosts = match &*state {
            _ if is_placed && (state.is_empty() || RUNNING.contains(&&*state)) => {
                row.read(self.hosts, |list| cluster.expand_hostlist(list))?
            }
            "" | "pd" | "pending" => None,
            _ => return Ok(RowOutcome::Skipped { cause: NOT_ACTIVE }),
        };
        let tres = row.gpus(self.tres_alloc, Tres::parse, |tres| &tres.gpus)?.unwrap_or_default();
        // A pending job may give a range of sizes.
        let asked =
            row.read(self.nodes, |text| parse_count(text.split('-').next().unwrap_or(text)))?.or(tres.nodes);
        let nodes = hosts.as_ref().map(|hosts| hosts.len() as u64).or(asked);
        let per_job = row.gpus(self.tres_per_job, Gres::parse, |gres| gres)?.unwrap_or_default();
        let per_node = row.gpus(self.tres_per_node, Gres::parse, |gres| gres)?.unwrap_or_default();
        let counts = [tres.gpus.count, per_job.count, per_node.count.saturating_mul(nodes.unwrap_or(1))];
        let gpus = counts.into_iter().find(|&count| count > 0).unwrap_or(0);
        let requests = [&tres.gpus, &per_job, &per_node];
        let shards = [tres.gpus.shards, per_job.shards, per_node.shards.saturating_mul(nodes.unwrap_or(1))];
        let shards = shards.into_iter().find(|&count| count > 0 && gpus == 0);
        let share = shards.and_then(|shards| share_of_shards(shards, hosts.as_deref(), cluster));
        if gpus == 0 && share.is_none() && requests.iter().any(|gres| gres.has_shards()) {
            return Ok(RowOutcome::Skipped {
                cause: "on shares of GPUs of no known size, which therefore count as free",
            });
        }
        let profile =
            requests.iter().find_map(|gres| MigProfile::in_type(gres.instances.first_key_value()?.0));
        // TRES_ALLOC has the type that a pending job asked for, but only the type that a running job was given.
        let types =
            [per_job.types, per_node.types, if hosts.is_none() { tres.gpus.types } else { Vec::new() }]
                .concat();
        let mut job = Job {
            id: row.get(self.id).ok_or_else(|| Error::new("this job has no id"))?.to_owned(),
            gpus: share.unwrap_or(gpus as f64),
            cpus: tres.cpus.or(row.read(self.cpus, |text| Cpus::whole(parse_count(text)?))?),
            memory: tres.memory,
            types,
            partition: row.get(self.partition).map(str::to_owned),
            hosts: hosts.unwrap_or_default(),
            ..Job::default()
        };
        self.read_times(row, &mut job)?;
        if let Some(profile) = profile {
            ask_for_instances(&mut job, profile, cluster);
        }
        // A job may have more nodes than GPUs. `squeue` does not say which nodes hold the GPUs, so GPU nodes are kept first.
        if let (Some(kept), Some(all)) = (Request::spread(job.gpus.ceil() as u64, nodes)?.nodes, nodes) {
            let share = |amount: u64| (u128::from(amount) * u128::from(kept) / u128::from(all)) as u64;
            (job.cpus, job.memory) =
                (job.cpus.map(|cpus| Cpus(share(cpus.0))), job.memory.map(|memory| Bytes(share(memory.0))));
            job.hosts.sort_by_key(|host| cluster.nodes.get(host).is_none_or(|node| node.gpu_count() == 0));
            job.hosts.truncate(kept as usize);
            job.set("nodes", i64::from(kept));
        }
        let reason = if job.hosts.is_empty() { row.get(self.reason).unwrap_or_default() } else { "" };
        job.past.reason =
            Some(reason.trim_matches(['(', ')']).to_owned()).filter(|reason| !reason.is_empty());
        let mut queued =
            QueuedJob { job, reason: reason.trim_start_matches('(').to_owned(), ..QueuedJob::default() };
        self.read_terms(row, &mut queued, clock)?;
        Ok(RowOutcome::Job(Box::new(queued)))
    }

    /// Reads by whom and on what terms a job was submitted.
    fn read_terms(&self, row: &Row, queued: &mut QueuedJob, clock: &Clock) -> Result<()> {
        let QueuedJob { job, reason, submit, eligible, has_listed_dependency } = queued;
        let names = [
            ("tenant", self.tenant),
            ("user", self.user),
            ("qos", self.qos),
            ("reservation", self.reservation),
        ];
        for (key, column) in names {
            if let Some(name) = row.get(column) {
                job.set(key, name);
            }
        }
        if let Some(limit) = job.time_left {
            job.set("time_limit", limit.max(job.duration()).exact());
        }
        // The priority that squeue reports has the job's nice value in it already.
        if let Some(priority) = row.read(self.priority, parse_priority)? {
            job.set("fixed_priority", priority);
        } else if let Some(nice) = row.read(self.nice, parse_nice)?.filter(|&nice| nice != 0) {
            job.set("nice", nice);
        }
        let throttle = job.id.split_once('%').map(|(_, limit)| parse_count(limit.trim_end_matches(']')));
        if let Some(limit @ 1..) = throttle.transpose()? {
            job.set("array_limit", limit as i64);
        }
        if let Some(text) = row.get(self.dependency).filter(|_| job.hosts.is_empty()) {
            *has_listed_dependency = true;
            match pending::depends_on(text) {
                Some(conditions) => job.set("depends_on", conditions),
                None if reason.starts_with("Dependency") => {}
                None => *reason = "Dependency".to_owned(),
            }
        }
        // A scenario needs only the date at which a job may begin, so others may be in any format.
        let date = |column| clock.parse(row.get(column)?).ok()?;
        *submit = date(self.submit);
        *eligible = match reason.starts_with("BeginTime") {
            true => row.read(self.begin, |text| clock.parse(text))?.flatten(),
            false => date(self.eligible),
        };
        Ok(())
    }

    /// Describes the job of a row that is skipped, if that job waits.
    fn left_out(&self, row: &Row, cause: &'static str) -> Option<LeftOutJob> {
        let (state, text) = (row.get(self.state)?, |column| row.get(column).map(str::to_owned));
        (is_listed("pd pending", state) || is_listed(REQUEUED, state)).then_some(LeftOutJob {
            id: text(self.id)?,
            user: text(self.user),
            tenant: text(self.tenant),
            gpus: None,
            reason: text(self.reason),
            cause,
        })
    }

    /// Reads a job's limit, and how much of it is used. For a job that is past its limit, `squeue` prints `INVALID`.
    fn read_times(&self, row: &Row, job: &mut Job) -> Result<()> {
        let time = |column| {
            let parse = |text: &str| match &*text.to_ascii_uppercase() {
                "INVALID" => Ok(Some(Time::ZERO)),
                "NOT_SET" | "UNLIMITED" | "PARTITION_LIMIT" => Ok(None),
                // In the usual width, the seconds of a limit with days are cut.
                _ => parse_time(text.trim_end_matches(':')).map(Some),
            };
            row.read(column, parse).map(Option::flatten)
        };
        let (left, limit, used) = (time(self.time_left)?, time(self.time_limit)?, time(self.time_used)?);
        job.time_left = left.or(limit.map(|limit| limit.saturating_sub(used.unwrap_or_default())));
        job.past.time_limit = limit;
        let elapsed = used.or(limit.zip(left).map(|(limit, left)| limit.saturating_sub(left)));
        job.past.elapsed = elapsed.filter(|_| !job.hosts.is_empty());
        Ok(())
    }
}
