//! Observers that turn what happened into a `Summary`.

mod digest;
mod figures;
mod gpu_hours;
mod ledger;
mod lives;
mod shapes;
mod summary;
mod waits;
mod warnings;

use digest::Digest;
pub use figures::Figures;
pub use gpu_hours::{Down, GpuHours, Idle, Overhead, Slowed};
use ledger::Ledger;
pub(crate) use lives::Lives;
pub use lives::Status;
pub use shapes::ShapeFigures;
use shapes::Shapes;
pub use summary::{JobCounts, Summary, Wait};
use waits::Waits;
pub(crate) use waits::{ByReason, ReasonLog};

use crate::fit::Need;
use crate::scheduler::Scene;
use crate::sim::{Happening, Observer};
use crate::units::Time;

/// What to measure.
pub(crate) struct Scope {
    pub warmup: Time,
    /// Empty for the default shapes.
    pub shapes: Vec<(String, Need)>,
}

pub(crate) struct Measures<'a> {
    scene: &'a Scene,
    warmup: Time,
    lives: Lives,
    waits: Waits,
    ledger: Ledger,
    shapes: Shapes<'a>,
    digest: Digest<'a>,
}

/// What happened to each job.
pub(crate) struct JobLog {
    pub lives: Lives,
    pub reasons: ReasonLog,
}

impl<'a> Measures<'a> {
    /// Without `is_detailed`, the log keeps neither hosts nor each job's reasons.
    pub fn new(scene: &'a Scene, scope: &'a Scope, is_detailed: bool) -> Self {
        let jobs = scene.workload.jobs.len();
        Self {
            scene,
            warmup: scope.warmup,
            lives: Lives::new(jobs, is_detailed),
            waits: Waits::new(scope.warmup, if is_detailed { jobs } else { 0 }),
            ledger: Ledger::new(scene, scope.warmup),
            shapes: Shapes::new(&scene.cluster, scope, scene.empty.has_exclusive()),
            digest: Digest::new(&scene.workload),
        }
    }

    pub fn finish(self, end: Time, seed: u64, mut warnings: Vec<String>) -> (Summary, JobLog) {
        let Self { scene, warmup, mut lives, waits, ledger, shapes, digest } = self;
        lives.close(end);
        let (by_reason, reasons) = waits.finish(end);
        let (jobs, wait, completion, slowdown) = summary::of_jobs(&scene.workload, &lives, warmup, by_reason);
        warnings.extend(warnings::of_run(scene, &lives, warmup, &jobs));
        let gpu_hours = ledger.finish(end);
        let summary = Summary {
            format: summary::FORMAT,
            version: env!("CARGO_PKG_VERSION").to_owned(),
            seed,
            digest: digest.finish(),
            end: end.seconds(),
            warnings,
            jobs,
            wait,
            completion,
            slowdown,
            uptime: ratio(gpu_hours.installed - gpu_hours.down.total(), gpu_hours.installed),
            utilization: ratio(gpu_hours.allocated(), gpu_hours.installed),
            goodput: ratio(gpu_hours.productive, gpu_hours.installed),
            gpu_hours,
            shapes: shapes.finish(end),
        };
        (summary, JobLog { lives, reasons })
    }
}

impl Observer for Measures<'_> {
    #[inline(always)]
    fn see(&mut self, now: Time, happening: &Happening<'_>) {
        self.lives.see(now, happening);
        self.waits.see(now, happening);
        self.ledger.see(now, happening);
        self.shapes.see(now, happening);
        self.digest.see(now, happening);
    }
}

/// 0 / 0 is 0.
pub(crate) fn ratio(part: f64, whole: f64) -> f64 {
    if whole == 0.0 { 0.0 } else { part / whole }
}

/// Measures the stretches between changes, leaving out the warm-up.
struct Stopwatch(Time);

impl Stopwatch {
    /// The milliseconds since the last lap.
    fn lap(&mut self, now: Time) -> u128 {
        let lap = now.saturating_sub(self.0);
        self.0 += lap;
        lap.millis().into()
    }
}
