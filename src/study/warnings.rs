//! Warnings about a workload. All but `about_early_end` are known before the run.

use indexmap::IndexMap;
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

use crate::base::units::{Power, Time};
use crate::base::warning::{Warning, WarningCode};
use crate::base::wording::{counted, listed, printable, quoted};
use crate::cluster::Cluster;
use crate::cluster::Gate;
use crate::cluster::plant::WARM_MARGIN_DEGREES;
use crate::fit::Reason;
use crate::fit::{Fit, Stages};
use crate::measure::Window;
use crate::model::Model;
use crate::rules::Rules;
use crate::scenario::{CoolingRule, Document, Scenario, SchedulerKind, Terms};
use crate::sim::Engine;
use crate::workload::{Job, TenantId, Workload};

/// This many causes of rejection get a warning each, and the rest share one.
const MAX_CAUSES: usize = 4;

/// The jobs that share one cause for a warning.
struct JobTally<'a> {
    count: u64,
    /// The job that the warning names as an example.
    first_id: &'a str,
}

/// Warns of an empty workload, repeated ids, tenants that differ only in case, and suspicious submit times.
pub(super) fn about_workload(workload: &Workload, window: Window) -> Vec<Warning> {
    let (Some(first), Some(last)) = (workload.jobs.first(), workload.jobs.last()) else {
        return vec![
            WarningCode::NothingMeasured
                .with("the scenario has no jobs; add a [workload] trace, [jobs] or a [generate] table"),
        ];
    };
    let mut warnings = Vec::new();
    if let Some(id) = workload.repeated_id() {
        warnings.push(
            WarningCode::SuspiciousInput
                .with(format!("ids repeat, such as {}; each is simulated as a job of its own", quoted(id))),
        );
    }
    let mut spellings = FxHashMap::default();
    let mut tenants = (0..workload.tenant_count()).map(|index| workload.tenant(TenantId::new(index)));
    if let Some(names) = tenants.find_map(|name| Some([spellings.insert(name.to_lowercase(), name)?, name])) {
        let [one, other] = names.map(quoted);
        warnings.push(
            WarningCode::SuspiciousInput
                .with(format!("the tenants {one} and {other} differ only in letter case, and count as two")),
        );
    }
    if first.submit.saturating_sub(window.start) > (last.submit - first.submit).max(Time::DAY) {
        warnings.push(WarningCode::SuspiciousInput.with(format!(
            "the first job arrives only at {}, and the cluster counts as idle until then; set warmup = {} to leave that out",
            first.submit,
            first.submit.seconds()
        )));
    }
    warnings.extend(lone_gap(workload));
    warnings
}

/// Warns of one gap between arrivals that is most of the run. A missing date that was saved as 0 or as 1970 puts
/// decades between one job and the rest.
fn lone_gap(workload: &Workload) -> Option<Warning> {
    let jobs = &workload.jobs;
    let (before, after) =
        jobs.iter().zip(&jobs[1..]).max_by_key(|(before, after)| after.submit - before.submit)?;
    let (gap, span) = (after.submit - before.submit, jobs.last()?.submit - jobs[0].submit);
    (gap.millis() > 30 * Time::DAY.millis() && gap > span - gap).then(|| {
        let [before, after] = [before, after].map(|job| quoted(workload.id(job)));
        WarningCode::SuspiciousInput.with(format!("no job arrives for {gap} between {before} and {after}, which is most of the run; check their submit times"))
    })
}

/// Warns if only some groups of GPU nodes have a price.
pub(super) fn about_prices(document: &Document, cluster: &Cluster) -> Vec<Warning> {
    let groups = document.nodes.iter().filter(|(_, table)| table.gpus.is_some_and(|gpus| gpus.0 > 0));
    let (priced, free): (Vec<_>, Vec<_>) =
        groups.partition(|(_, table)| table.price.is_some() || table.order.is_some());
    let has_price = priced.iter().any(|(_, table)| table.order.is_none());
    let of_nodes = (has_price && !free.is_empty()).then(|| {
        format!(
            "no price is given for the nodes of {}, so the cost leaves them out",
            listed(free.iter().map(|it| quoted(it.0)))
        )
    });
    let of_energy = (document.cost.energy_price.is_some() && !cluster.plant.is_metered)
        .then(|| "the draw of some GPU model is not known, so the cost leaves energy out".to_owned());
    of_nodes.into_iter().chain(of_energy).map(|message| WarningCode::Approximate.with(message)).collect()
}

/// A study lists no assumptions, so it warns of the speeds that it has assumed. A single run warns where an override
/// has changed the GPU model, and with it the one that durations count as measured on.
pub(super) fn about_speeds(
    scenario: &Scenario,
    document: &Document,
    cluster: &Cluster,
    workload: &Workload,
) -> Vec<Warning> {
    if scenario.is_variant() {
        let speeds = super::assumptions::speeds(cluster, workload).into_iter();
        return speeds
            .map(|speed| WarningCode::AssumedValue.with(format!("it is assumed that {speed}")))
            .collect();
    }
    let is_changed = document.nodes.keys().next().is_some_and(|first| {
        scenario.is_overridden(&["nodes", first, "gpu"]) && scenario.is_in_a_file(&["nodes", first])
    });
    let is_used = || workload.jobs.iter().any(|job| workload.base_request(job).measured_on.is_none());
    let model = cluster
        .speeds
        .measured_on
        .as_ref()
        .filter(|_| is_changed && document.measured_on.is_none() && is_used());
    Vec::from_iter(model.map(|model| {
        WarningCode::AssumedValue.with(format!(
            "durations count as measured on {model}, so jobs run no faster or slower for the change of model; set measured_on to the old one"
        ))
    }))
}

/// Repeats what the scenario says that it leaves out, and warns of the settings of a scheduler that does not decide.
pub(super) fn about_scheduler_settings(document: &Document, workload: &Workload) -> Vec<Warning> {
    let left_out = document.not_simulated.iter().map(|(name, effect)| {
        WarningCode::NotSimulated.with(format!(
            "not simulated: {}. {}",
            printable(name),
            printable(&effect.0)
        ))
    });
    let is_used = |has_key: fn(&Terms) -> bool| workload.distinct_terms().any(has_key);
    let of_slurm = vec![
        ("[slurm]", document.slurm.is_some()),
        ("the job key nice", is_used(|terms| terms.nice.is_some())),
        ("the job key fixed_priority", is_used(|terms| terms.fixed_priority.is_some())),
    ];
    let of_kubernetes = vec![
        ("the quotas of [kueue]", document.kueue.is_some()),
        ("[kube_scheduler]", document.kube_scheduler.is_some()),
        ("the job key part_of", is_used(|terms| terms.part_of.is_some())),
        ("the job key bound_on", is_used(|terms| terms.bound_on.is_some())),
    ];
    let kind = document.scheduler.kind.unwrap_or_default();
    let owners =
        [(SchedulerKind::Slurm, "slurm", of_slurm), (SchedulerKind::Kubernetes, "kubernetes", of_kubernetes)];
    let unheeded = owners.into_iter().filter_map(|(owner, name, keys)| {
        let unused = Vec::from_iter(keys.into_iter().filter(|&(_, is_set)| is_set).map(|(key, _)| key));
        let who = if kind == SchedulerKind::Builtin { "the built-in scheduler" } else { "this scheduler" };
        (!unused.is_empty() && kind != owner && kind != SchedulerKind::Recorded).then(|| {
            WarningCode::NoEffect
                .with(format!("{who} does not heed {}; scheduler.kind = \"{name}\" does", listed(unused)))
        })
    });
    left_out.chain(unheeded).collect()
}

/// Warns of declared tenants that have no jobs, which most likely have a misspelt name.
pub(super) fn about_tenants(document: &Document, workload: &Workload, rules: &Rules) -> Option<Warning> {
    if document.tenants.is_empty() {
        return None;
    }
    let mut is_used = vec![false; workload.tenant_count()];
    for job in &workload.jobs {
        rules.tenants.chain(job.tenant).for_each(|tenant| is_used[tenant.index()] = true);
    }
    let unused: Vec<_> = document
        .tenants
        .keys()
        .filter(|name| workload.find_tenant(name).is_some_and(|id| !is_used[id.index()]))
        .collect();
    (!unused.is_empty()).then(|| {
        WarningCode::SuspiciousInput.with(format!(
            "no job belongs to {}, of the declared tenants",
            listed(unused.iter().map(|name| quoted(name)))
        ))
    })
}

/// Warns of ClusterQueues and jobs that miss each other, most likely by a misspelt name.
pub(super) fn about_queues(scenario: &Scenario, document: &Document, workload: &Workload) -> Vec<Warning> {
    let Some(kueue) = &document.kueue else { return Vec::new() };
    let has_jobs = |name: &str| {
        let tenant = workload.find_tenant(name);
        workload.jobs.iter().any(|job| Some(job.tenant) == tenant)
    };
    let added = kueue
        .queues
        .keys()
        .filter(|name| !scenario.is_in_a_file(&["kueue", "queues", name]) && !has_jobs(name));
    let mut messages =
        Vec::from_iter(added.map(|name| {
            format!("an override adds the ClusterQueue {}, and no job belongs to it", quoted(name))
        }));
    let queues = FxHashSet::from_iter(kueue.queues.keys().filter_map(|name| workload.find_tenant(name)));
    let stray = workload
        .jobs
        .iter()
        .find(|job| workload.terms(job).tas == Some(true) && !queues.contains(&job.tenant));
    messages.extend(stray.map(|job| {
        format!(
            "job {} has tas, and its tenant is no ClusterQueue, so Kueue does not place it",
            quoted(workload.id(job))
        )
    }));
    messages.into_iter().map(|message| WarningCode::SuspiciousInput.with(message)).collect()
}

/// Warns of the jobs that are rejected, grouped by cause, the most common first.
pub(super) fn rejections(model: &Model) -> Vec<Warning> {
    let workload = &model.workload;
    let mut causes: IndexMap<_, JobTally<'_>, FxBuildHasher> = IndexMap::default();
    for job in &workload.jobs {
        if let Some(cause) = model.rejection(job) {
            causes.entry(cause).or_insert(JobTally { count: 0, first_id: workload.id(job) }).count += 1;
        }
    }
    causes.sort_by(|_, a, _, b| b.count.cmp(&a.count));
    let others: u64 = causes.values().skip(MAX_CAUSES).map(|tally| tally.count).sum();
    let warnings =
        causes.iter().take(MAX_CAUSES).map(|(cause, &JobTally { count, first_id: id })| match count {
            1 => WarningCode::RejectedJobs.with(format!("job {} is rejected: {cause}", quoted(id))),
            _ => WarningCode::RejectedJobs.with(format!(
                "job {} is rejected, as are {} over the whole run: {cause}",
                quoted(id),
                counted(count - 1, "other")
            )),
        });
    warnings
        .chain((others > 0).then(|| {
            WarningCode::RejectedJobs
                .with(format!("other causes reject {} as well; jobs.csv names them", counted(others, "job")))
        }))
        .collect()
}

/// Why admission would refuse a job even on the empty cluster, with no derate. Such a job is not rejected.
pub(super) fn never_admitted(model: &Model, job: &Job) -> Option<String> {
    if model.rejection(job).is_some() {
        return None;
    }
    let need = &model.needs[model.needs.own(job, Time::LIMIT + Time::LIMIT)];
    let cause = Fit::new(&model.empty, need).admission_refusal(Stages::ALL)?;
    let example = cause.supply.zip(model.empty.budget.as_ref()).map(|(index, budget)| {
        let (supply, account) = (&budget.plant.supplies[index], &budget.accounts[index]);
        let spare = Power(supply.counted_share(account.headroom().peak.max(0) as f64 / 1e6));
        let load =
            if account.gate == Gate::Peak { "at its highest load" } else { "even at the lowest power cap" };
        format!(" {load}; {}, for one, has {spare} to spare", supply.name)
    });
    Some(format!(
        "the empty cluster has too little {} for its {}{}",
        cause.reason.name(),
        need.most(),
        example.unwrap_or_default()
    ))
}

/// Warns of jobs that power or cooling will never admit, and of a cooling domain that is too warm even when idle.
pub(super) fn about_admission(model: &Model) -> Vec<Warning> {
    let workload = &model.workload;
    let mut verdicts = FxHashMap::default();
    let gated_jobs = if model.has_admission_limits { &workload.jobs[..] } else { &[] };
    let mut refused = gated_jobs.iter().filter(|job| {
        model.rejection(job).is_none()
            && *verdicts
                .entry(model.needs.own(job, Time::LIMIT + Time::LIMIT))
                .or_insert_with(|| never_admitted(model, job).is_some())
    });
    let refused = refused.next().and_then(|job| {
        let others = Some(refused.count()).filter(|&count| count > 0);
        let others = others.map(|count| format!(", nor can {}", counted(count, "other"))).unwrap_or_default();
        Some(WarningCode::NeverFits.with(format!(
            "job {} can never start{others}: {}",
            quoted(workload.id(job)),
            never_admitted(model, job)?
        )))
    });
    let is_measured = model.config.cooling == CoolingRule::Measured;
    let measured_supplies = if is_measured { &model.cluster.plant.supplies[..] } else { &[] };
    let warm = measured_supplies.iter().find_map(|supply| {
        let (cooling, rise) = supply.cooling.zip(supply.idle_rise())?;
        (cooling.supply + rise > cooling.max_temperature - WARM_MARGIN_DEGREES).then(|| {
            WarningCode::SuspiciousInput.with(format!(
                "with no job running, {} is at {:.1} °C, within {WARM_MARGIN_DEGREES} degrees of its maximum, so cooling = \"measured\" admits no job there",
                supply.name,
                cooling.supply + rise
            ))
        })
    });
    refused.into_iter().chain(warm).collect()
}

/// Warns of jobs that will never grow, and of services that will misjudge how many replicas they need.
pub(super) fn about_changes(model: &Model) -> Vec<Warning> {
    let Model { workload, needs, cluster, .. } = model;
    let mut verdicts = FxHashMap::default();
    let arrivals = needs.can_resize().then(|| workload.arrivals());
    let jobs = arrivals.into_iter().flatten().filter(|(_, job)| model.rejection(job).is_none());
    let mut causes = IndexMap::<_, JobTally<'_>, FxBuildHasher>::default();
    for (_, job) in jobs {
        let request = workload.base_request(job);
        let Some((after, more)) = request.grow_after.zip(request.grow_by) else { continue };
        let loosest = needs
            .relaxations(job, Some(job.submit))
            .last()
            .map(|relaxation| needs.resized(cluster, relaxation.1, request.gpus().floor() + more));
        let Some(grown) = loosest else { continue };
        let cause = match *verdicts
            .entry(grown)
            .or_insert_with(|| Fit::new(&model.empty, &needs[grown]).has_room())
        {
            _ if after >= job.duration => "its work is done by grow_after",
            false => "at that size it would not fit the empty cluster, so it waits until it ends",
            _ if model
                .rules
                .tenants
                .lowest_cap(job.tenant)
                .is_some_and(|(cap, _)| needs[grown].most() > cap) =>
            {
                "that size is more than its tenant may hold, so it waits until it ends"
            }
            _ => continue,
        };
        causes.entry(cause).or_insert(JobTally { count: 0, first_id: workload.id(job) }).count += 1;
    }
    let never_grow = causes.into_iter().map(|(cause, JobTally { count, first_id: id })| {
        WarningCode::NeverFits.with(format!(
            "{} will not grow; for {}, {cause}",
            counted(count, "job"),
            quoted(id)
        ))
    });
    let slow = workload.services.iter().filter_map(|service| {
        let request = workload.requests.base_request(service.pools[0].request);
        let (model, _) = cluster.slowest_allowed(request).filter(|&(_, speed)| speed < 1.0)?;
        Some(WarningCode::Approximate.with(format!(
            "the service {} counts its replicas at full speed, and they are slower on {}; a target that it misses there is put down to demand",
            quoted(&service.name),
            model.name
        )))
    });
    never_grow.chain(slow).collect()
}

/// Explains why a run with no `until` ended while jobs were left.
pub(super) fn about_early_end(engine: &Engine) -> Option<Warning> {
    let (workload, (job, reason)) = (&engine.model().workload, engine.any_job_left()?);
    let id = quoted(workload.id(workload.job(job)));
    let why = match reason {
        _ if engine.is_livelocked() => format!(
            "evictions went on without end: {id}, for one, never ran for long enough to finish or save"
        ),
        Some(Reason::Maintenance) => format!(
            "no more progress could be made: the time limit of {id} fits no gap in the maintenance of its nodes"
        ),
        Some(Reason::Policy) => format!(
            "no more progress could be made: the policy declined {id}, and nothing is to come at which it is asked again; only a scheduler can ask to be woken"
        ),
        Some(reason) => format!(
            "no more progress could be made: {id} waits for the reason {}, and nothing is to come that lets it start",
            reason.name()
        ),
        None => format!(
            "no more progress could be made: {id} has its GPUs, but a limit or a store that it needs is at 0 for good"
        ),
    };
    Some(WarningCode::EndedEarly.with(format!(
        "the run was ended at {}, with {} unfinished, because {why}",
        engine.now(),
        counted(engine.jobs_left(), "job")
    )))
}
