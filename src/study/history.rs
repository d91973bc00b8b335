//! Turns a trace into the jobs of a run: notes the GPU model that each job ran on, lines the trace up with `start`, and
//! resamples it, with its growth, for as long as the run lasts.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::arrivals::end_of_lead_in;
use crate::base::error::{Error, Result};
use crate::base::hostlist;
use crate::base::units::Time;
use crate::base::warning::{Warning, WarningCode};
use crate::base::wording::counted;
use crate::cluster::Cluster;
use crate::scenario::{Document, MeasuredOn, Request, Until, recorded_runs};
use crate::workload::trace::Date;
use crate::workload::{Growths, Resampling, TenantId, Workload};

const WEEK: Time = Time::from_millis(7 * Time::DAY.millis());

/// Sets `measured_on` for each job whose recorded nodes have a known GPU model: the slowest, if they have several.
pub(super) fn note_gpu_models(workload: &mut Workload, document: &Document, cluster: &Cluster) -> Result<()> {
    let MeasuredOn { default, hosts } = document.measured_on();
    let is_uniform = hosts.iter().all(|(model, _)| Some(model.as_str()) == default.as_deref());
    if is_uniform || workload.jobs.iter().all(|job| workload.recorded_runs(job).is_none()) {
        return Ok(());
    }
    let mut models =
        Vec::from_iter(hosts.iter().map(|(model, nodes)| (cluster.speeds.of_model(model), model, nodes)));
    models.sort_by(|a, b| a.0.total_cmp(&b.0));
    let mut rank_of_host = FxHashMap::default();
    for (rank, (_, model, nodes)) in models.iter().enumerate() {
        let names = hostlist::expand(nodes).map_err(|error| error.under(&["measured_on", model]))?;
        rank_of_host.extend(names.into_iter().map(|name| (name, rank)));
    }
    let mut requests = FxHashMap::default();
    for index in 0..workload.jobs.len() {
        let job = workload.jobs[index];
        let last_run = workload.recorded_runs(&job).and_then(|text| recorded_runs(text).ok()?.pop());
        let names = last_run.and_then(|run| hostlist::expand(run.hosts).ok()).unwrap_or_default();
        let Some(&rank) = names.iter().filter_map(|name| rank_of_host.get(name)).min() else { continue };
        workload.jobs[index].request = *requests.entry((job.request, rank)).or_insert_with(|| {
            let ran_on =
                Request { measured_on: Some(Arc::from(models[rank].1.as_str())), ..Request::default() };
            workload.requests.id(ran_on.with(&workload.requests.whole(job.request)))
        });
    }
    Ok(())
}

/// Lays a trace's jobs out on the run's time.
pub(super) fn lay_out(
    workload: &mut Workload,
    document: &Document,
    seed: u64,
    warnings: &mut Vec<Warning>,
) -> Result<()> {
    let tenants = (0..workload.tenant_count()).map(|tenant| workload.tenant(TenantId::new(tenant)));
    // A rate of 0 counts too: that is the flat future, with which the others are compared.
    let has_growth = Vec::from_iter(
        tenants.clone().map(|name| Growths::new(document, seed).schedule_of(Some(name)).is_some()),
    );
    let growths = Vec::from_iter(tenants.map(|name| Growths::new(document, seed).of(None, Some(name))));
    let grows = workload.jobs.iter().any(|job| has_growth[job.tenant.index()]);
    let dates = Date::of_start(&document.start_date).zip(workload.origin);
    let dates = dates.map(|(start, origin)| [start.time, origin.time]);
    let has_own_times = !document.events.is_empty() || !document.reservations.is_empty();
    warnings.extend((has_own_times && dates.is_some_and(|[start, origin]| start != origin)).then(|| {
        WarningCode::SuspiciousInput.with(
            "the trace does not begin at start, from which events and reservations count; give dates to any that were imported with it, or remove them",
        )
    }));
    if document.workload.resample.is_none() && !grows {
        warnings.extend(dates.and_then(|dates| line_up(workload, dates)));
        return Ok(());
    }
    workload.sort_by_arrival();
    let (first, last) = (workload.jobs[0].submit, workload.jobs[workload.jobs.len() - 1].submit);
    // `load` divides the times afterwards.
    let load = document.workload.load.map_or(1.0, |load| load.0);
    let until = match document.until {
        Some(Until::At(until)) => Some(Time::rounded_up(until.millis() as f64 * load)?),
        _ => None,
    };
    let is_of_future = grows || dates.is_some() || until.is_some_and(|until| until > last);
    let lead_in = || end_of_lead_in(workload, &Vec::from_iter(&workload.jobs));
    let source_start = is_of_future.then(lead_in).flatten().unwrap_or(first);
    let length = match document.workload.resample {
        Some(length) => length,
        None => assume_block(last - source_start, warnings)?,
    };
    let skipped = dates.map_or(0, |[start, origin]| {
        let since_source = i128::from(start.millis()) - i128::from((origin + source_start).millis());
        since_source.checked_rem_euclid(length.millis().into()).unwrap_or(0) as u64
    });
    let resampling = Resampling {
        length,
        seed,
        source_start,
        start: first,
        skipped: Time::from_millis(skipped),
        end: is_of_future.then(|| until.unwrap_or(last + Time::MILLISECOND)),
        growths: growths.iter().map(|growth| growth.stretched(load)).collect(),
    };
    warnings.extend(workload.resample(&resampling).map_err(|error| error.under(&["workload", "resample"]))?);
    Ok(())
}

/// Chooses the blocks of a trace that is to grow: weeks, or else days.
fn assume_block(span: Time, warnings: &mut Vec<Warning>) -> Result<Time> {
    let length = [WEEK, Time::DAY].into_iter().find(|&length| length + length <= span).ok_or_else(|| {
        Error::new(format!("a trace grows by being resampled, and its arrivals span only {span}"))
            .help("bring at least two days, or set workload.resample to a shorter time")
            .under(&["workload"])
    })?;
    warnings.push(WarningCode::AssumedValue.with(format!(
        "the trace grows by being resampled, in blocks of {length}; set workload.resample to choose"
    )));
    Ok(length)
}

/// Makes each job of a dated trace arrive on its date, unless all lie before the start. `origin` is the date of the
/// trace's own time 0.
fn line_up(workload: &mut Workload, [start, origin]: [Time; 2]) -> Option<Warning> {
    let count = workload.jobs.len();
    let earlier = workload.jobs.iter().filter(|job| origin + job.submit < start).count();
    if earlier == count {
        return Some(WarningCode::AssumedValue.with(
            "the whole trace lies before the start, so it is shifted until its first job arrives then",
        ));
    }
    workload.shift_arrivals(|submit| (origin + submit >= start).then(|| origin + submit - start));
    (earlier > 0).then(|| {
        WarningCode::SkippedInput
            .with(format!("{} of the trace came before the start, and are left out", counted(earlier, "job")))
    })
}
