//! What about a run makes its figures mislead.

use super::{JobCounts, Lives};
use crate::scenario::{Backfill, Order};
use crate::scheduler::Scene;
use crate::units::Time;
use crate::wording::counted;
use crate::workload::Workload;

pub(super) fn of_run(scene: &Scene, lives: &Lives, warmup: Time, counts: &JobCounts) -> Vec<String> {
    let warnings = [
        (warmup > Time::ZERO && warmup >= lives.end).then(|| {
            format!("the run ended at {}, within its warmup of {warmup}, so nothing was measured", lives.end)
        }),
        growing_queue(&scene.workload, lives),
        (counts.never_started > 0).then(|| {
            let jobs = counted(counts.never_started, "job");
            format!(
                "{jobs} never started, and waited only until the run ended, so the waits are lower bounds"
            )
        }),
        perfect_limits(scene, lives),
    ];
    warnings.into_iter().flatten().collect()
}

/// Under overload the work that waits grows in a straight line, so the last quarter of the arrivals sees 7/3 of what
/// the second does. A steady queue rises and falls instead, and is a small part of all the work.
fn growing_queue(workload: &Workload, lives: &Lives) -> Option<String> {
    const LEAST_GROWTH: f64 = 1.5;
    const LEAST_SHARE: f64 = 0.02;
    const LEAST_JOBS: u64 = 10;
    let (first, last) = (workload.jobs.first()?.submit, workload.jobs.last()?.submit);
    let quarter = (last - first).millis() as f64 / 4.0;
    let (mut waiting, mut total, mut left) = ([0.0; 4], 0.0, 0);
    for (id, job) in workload.arrivals() {
        let Some(wait) = lives.wait(id, job) else { continue };
        let work = f64::from(workload.gpus(job).max(1)) * job.duration.millis() as f64;
        total += work;
        if wait > Time::ZERO {
            let [from, to] =
                [job.submit, job.submit + wait].map(|time| (time - first).millis() as f64 / quarter);
            for (index, waiting) in (0..).zip(&mut waiting) {
                *waiting += work * (to.min(f64::from(index + 1)) - from.max(f64::from(index))).max(0.0);
            }
            left += u64::from(lives.start(id).is_none_or(|start| start > last));
        }
    }
    let is_growing = quarter > 0.0 && waiting.is_sorted() && waiting[3] >= LEAST_GROWTH * waiting[1];
    (is_growing && waiting[3] >= LEAST_SHARE * total && left >= LEAST_JOBS).then(|| {
        format!(
            "the queue kept growing, to {} at the last arrival: work came faster than the cluster did it, so a longer \
             run would show longer waits",
            counted(left, "job")
        )
    })
}

fn perfect_limits(scene: &Scene, lives: &Lives) -> Option<String> {
    let Scene { workload, discipline, .. } = scene;
    let uses_limits = discipline.backfill == Backfill::Easy || discipline.order == Order::Sjf;
    let is_exact = || workload.jobs.iter().all(|job| job.time_limit() == job.duration);
    let has_waited = || workload.arrivals().any(|(id, job)| lives.wait(id, job) > Some(Time::ZERO));
    (uses_limits && is_exact() && has_waited()).then(|| {
        "every time limit equals the job's true run time, so the scheduler knew more than a real one would; give \
         jobs a time_limit, or set workload.estimate"
            .to_owned()
    })
}
