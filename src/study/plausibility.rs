//! Checks a scenario's power, cooling, network and storage for figures that are impossible, or probably not meant.

use crate::base::error::{Error, Result};
use crate::base::limits;
use crate::base::units::Power;
use crate::base::warning::{Warning, WarningCode};
use crate::base::wording::{counted, listed, quoted};
use crate::cluster::plant::microwatts;
use crate::cluster::{Cluster, Facility, GpuModel};
use crate::profile::{CheckpointCost, Checkpointing, Profile};
use crate::rules::Calendar;
use crate::scenario::{Document, Request};
use crate::workload::Workload;

/// The profiles that some job has, each with the base requests that name it.
pub(super) fn used_profiles<'a>(
    cluster: &'a Cluster,
    workload: &'a Workload,
) -> Vec<(&'a Profile, Vec<&'a Request>)> {
    let mut is_asked = vec![false; workload.requests.base_requests().len()];
    for job in &workload.jobs {
        is_asked[workload.requests.base_request_index(job.request)] = true;
    }
    let mut used: Vec<_> = cluster.profiles.all().iter().map(|profile| (profile, Vec::new())).collect();
    for (request, _) in workload.requests.base_requests().zip(is_asked).filter(|(_, is_asked)| *is_asked) {
        if let Ok(id) = cluster.profiles.named(request.profile.as_deref()) {
            let (_, requests) = &mut used[id.index()];
            requests.push(request);
        }
    }
    used.retain(|(_, requests)| !requests.is_empty());
    used
}

/// Returns an error for what is impossible, and a warning for what is unlikely.
pub(super) fn check(
    document: &Document,
    cluster: &Cluster,
    workload: &Workload,
    calendar: &Calendar,
) -> Result<Vec<Warning>> {
    let mut warnings: Vec<_> =
        [overdrawn(cluster, calendar), overcooled(cluster)].into_iter().flatten().collect();
    if document.profiles.is_empty()
        && workload.requests.base_requests().all(|request| request.profile.is_none())
    {
        warnings.extend(idle_links(cluster, &[]));
        return Ok(warnings);
    }
    let used = used_profiles(cluster, workload);
    warnings.extend(idle_links(cluster, &used));
    for (profile, requests) in &used {
        check_phase_count(profile, workload)
            .and_then(|()| check_stores(profile, requests, cluster))
            .map_err(|error| error.under(&["profiles", &profile.name]))?;
        let name = quoted(&profile.name);
        let is_known = |model: &str| {
            GpuModel::is_built_in(model)
                || document.gpus.keys().any(|known| known.eq_ignore_ascii_case(model))
                || cluster.nodes.gpu_models.iter().any(|own| cluster.nodes.is_called(own, model))
        };
        let unknown = profile.speeds.names().filter(|model| !is_known(model));
        warnings.extend(unknown.map(|model| {
            WarningCode::SuspiciousInput
                .with(format!("the profile {name} has a speed for {}, which is no known GPU", quoted(model)))
        }));
        let has_link = cluster.site_access.iter().any(|site| site.link.is_finite());
        if has_link && profile.checkpoint.is_some() && profile.checkpoint_size().is_none() {
            warnings.push(WarningCode::NoEffect.with(format!(
                "the checkpoints of the profile {name} have no size, so they take no time on a site's link"
            )));
        }
        if profile.storage.share > 0.0
            && !cluster.fabric.stores.is_empty()
            && requests.iter().any(|request| request.dataset.is_none())
        {
            warnings
                .push(WarningCode::NoEffect.with(format!(
                    "some jobs of the profile {name} have no dataset, so no store slows them"
                )));
        }
    }
    let unused =
        document.profiles.keys().filter(|&name| used.iter().all(|(profile, _)| profile.name != *name));
    let unused: Vec<_> = unused.map(|name| quoted(name)).collect();
    warnings.extend(
        (!unused.is_empty())
            .then(|| WarningCode::NoEffect.with(format!("no job has the profile {}", listed(unused)))),
    );
    Ok(warnings)
}

/// Refuses a profile whose phases or checkpoints are so short that its jobs would cause too many events.
fn check_phase_count(profile: &Profile, workload: &Workload) -> Result<()> {
    let phases = (profile.phases.len() > 1).then(|| ("phases", profile.cycle(), profile.phases.len() as u64));
    for (key, cycle, each) in
        phases.into_iter().chain(profile.checkpoint.map(|checkpoint| ("checkpoint", checkpoint.interval, 1)))
    {
        let own = workload
            .arrivals()
            .map(|(_, job)| (job.request, job.duration.millis()))
            .chain(
                workload
                    .services
                    .iter()
                    .flat_map(|it| it.replica_times())
                    .map(|(pool, time)| (pool.request, time as u64)),
            )
            .filter(|&(request, _)| {
                workload.requests.base_request(request).profile.as_deref() == Some(&profile.name)
            });
        let cycles = own.map(|(_, millis)| millis / cycle.millis()).fold(0, u64::saturating_add);
        limits::PHASES.check(cycles.saturating_mul(each)).map_err(|error| error.under(&[key]))?;
    }
    Ok(())
}

/// A checkpoint that is given by its size needs a store with a bandwidth, or saving it would take no time.
fn check_stores(profile: &Profile, requests: &[&Request], cluster: &Cluster) -> Result<()> {
    let (Some(Checkpointing { cost: CheckpointCost::Size(_), .. }), stores) =
        (profile.checkpoint, &cluster.fabric.stores)
    else {
        return Ok(());
    };
    let is_reached = |node| stores.iter().any(|store| store.nodes.contains(node));
    let has_job_without_dataset = requests.iter().any(|request| request.dataset.is_none());
    let stranded =
        if has_job_without_dataset { cluster.nodes.all().find(|&node| !is_reached(node)) } else { None };
    let message = match stranded {
        _ if stores.iter().all(|store| store.bandwidth.is_infinite()) => {
            "no store has a bandwidth to write it at".to_owned()
        }
        Some(node) => format!("{} reaches no store to write it to", cluster.nodes.name(node)),
        None => return Ok(()),
    };
    Err(Error::new(message)
        .help("declare a [storage] table with a bandwidth, or give takes in place of size")
        .under(if profile.training.is_some() { &["checkpoint"] } else { &["checkpoint", "size"] }))
}

/// Warns of a power or cooling domain that is over its limit even when no job runs.
fn overdrawn(cluster: &Cluster, calendar: &Calendar) -> Option<Warning> {
    let plant = &cluster.plant;
    let over = plant.in_file_order.iter().filter_map(|&index| {
        let supply = &plant.supplies[index];
        let mut shares = [1.0, calendar.derate_bounds(Facility::Supply(index as u32)).deepest].into_iter();
        Some((supply, shares.find(|share| supply.idle > microwatts(supply.limit * share))?))
    });
    let over: Vec<_> = over.collect();
    let &(supply, share) = over.first()?;
    let [idle, limit] =
        [supply.idle as f64 / 1e6, supply.limit * share].map(|draw| Power(supply.counted_share(draw)));
    let (verb, noun) = if supply.cooling.is_some() { ("give off", "capacity") } else { ("draw", "limit") };
    let when = if share < 1.0 { " while it is derated" } else { "" };
    let others = if over.len() > 1 {
        format!("; the same goes for {}", counted(over.len() - 1, "other domain"))
    } else {
        String::new()
    };
    Some(WarningCode::SuspiciousInput.with(format!(
        "with no job running, the nodes of {} {verb} {idle}, which is above its {noun} of {limit}{when}; it stays over, and carries no GPU job, for as long as that is so{others}",
        supply.name
    )))
}

/// Warns of cooling loops that together take more than all of a node's heat. Loops that each take all of the heat
/// are assumed to cool one another.
fn overcooled(cluster: &Cluster) -> Option<Warning> {
    cluster.plant.cells.iter().find_map(|cell| {
        let supplies = cell.supplies.iter().map(|&supply| &cluster.plant.supplies[supply as usize]);
        let loops = supplies.filter_map(|supply| Some((&supply.name, supply.cooling?.share)));
        let sum: f64 = loops.clone().map(|(_, share)| share).sum();
        (sum > 1.0 + 1e-9 && loops.clone().any(|(_, share)| share < 1.0)).then(|| {
            WarningCode::SuspiciousInput.with(format!(
                "the shares of {} add up to {} of the same nodes' heat, which can be right only if one of them cools another",
                listed(loops.map(|(name, _)| name)),
                (sum * 1e6).round() / 1e6
            ))
        })
    })
}

/// Warns of bandwidths that can slow no job, and of a network in which a job is never slower for spreading wider.
fn idle_links(cluster: &Cluster, used: &[(&Profile, Vec<&Request>)]) -> Vec<Warning> {
    let (levels, topology) = (&cluster.fabric.levels, &cluster.topology);
    let has_network_traffic = used.iter().any(|(profile, _)| profile.uses_network());
    let mut warnings = Vec::new();
    if !has_network_traffic && levels.iter().any(|links| links.bandwidth.min(links.uplink).is_finite()) {
        warnings.push(WarningCode::NoEffect.with(
            "no job has a profile with network or group traffic, so bandwidths and uplinks slow nobody",
        ));
    }
    let has_storage_traffic = used.iter().any(|(profile, _)| {
        profile.storage.share > 0.0
            || matches!(profile.checkpoint, Some(Checkpointing { cost: CheckpointCost::Size(_), .. }))
    });
    if !has_storage_traffic && cluster.fabric.stores.iter().any(|store| store.bandwidth.is_finite()) {
        warnings.push(
            WarningCode::NoEffect
                .with("no job has a profile with storage traffic, so the stores slow nobody"),
        );
    }
    let counts: Vec<_> = (0..levels.len())
        .map(|level| topology.domains_of(crate::cluster::Level::new(level)).count())
        .collect();
    // A training job's data sheet limits it wherever the network does not.
    let has_unlimited_traffic =
        used.iter().any(|(profile, _)| profile.uses_network() && profile.training.is_none());
    for (level, name) in cluster
        .level_names()
        .enumerate()
        .filter(|&(level, _)| has_unlimited_traffic && levels[level].bandwidth.is_finite())
    {
        let next = (level + 1..levels.len()).find(|&above| counts[above] < counts[level]);
        if next.is_some_and(|next| {
            levels[next].bandwidth.is_infinite()
                && levels[level..next].iter().all(|links| links.uplink.is_infinite())
        }) {
            warnings.push(WarningCode::SuspiciousInput.with(format!(
                "nothing limits traffic that leaves a {name}, so a job that does is never slower than one that stays; give the level above a bandwidth, or this one an uplink"
            )));
        }
    }
    warnings
}
