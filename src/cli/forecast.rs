//! `rackwise forecast`.

use std::path::PathBuf;

use super::console;
use super::job_flags::{JobFlags, KeyChoice};
use crate::base::error::{Error, Result};
use crate::base::units::Time;
use crate::import::{self, SiteFiles};
use crate::report;
use crate::scenario::JobKey;
use crate::study::forecast::ForecastRequest;

#[derive(clap::Args)]
pub(super) struct Arguments {
    /// A folder from `rackwise snapshot`, or the files that `import` takes
    #[arg(required = true, value_name = "SNAPSHOT", value_hint = clap::ValueHint::AnyPath)]
    files: Vec<PathBuf>,
    /// Forecast only this job or array. May repeat. --user alone forecasts the jobs of one user or namespace
    #[arg(long, value_name = "ID")]
    job: Vec<String>,
    /// Draw run times and arrivals from this history, in place of the snapshot's
    #[arg(long, value_name = "FILE", value_hint = clap::ValueHint::FilePath)]
    trace: Option<PathBuf>,
    /// The time zone of the answer, and of the dates in files that are not a snapshot's, as in Europe/Berlin
    #[arg(long, value_name = "ZONE")]
    timezone: Option<String>,
    /// When the files were saved, if they do not say, as in 2025-03-03T05:00:00
    #[arg(long, value_name = "DATE")]
    taken: Option<String>,
    /// How far to look ahead, up to 28d. Default: 7d, or less where jobs arrive fast
    #[arg(long, value_name = "TIME")]
    horizon: Option<String>,
    /// How many futures to simulate. Default: 100, or as few as 20 on a large site
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(9..=100_000))]
    runs: Option<u64>,
    /// Fixes everything that is random
    #[arg(long, value_name = "N", default_value_t = 1)]
    seed: u64,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    new_job: JobFlags<SubmitKeys>,
}

/// The keys that a user can submit a single job with.
struct SubmitKeys;

impl KeyChoice for SubmitKeys {
    const HEADING: &'static str = "A job that is not yet submitted";

    fn has(key: JobKey) -> bool {
        use JobKey::*;
        let is_outcome = matches!(
            key,
            RunningOn | AdmittedIn | BoundOn | RecordedWait | RecordedReason | RecordedRuns | State
        );
        !is_outcome && !matches!(key, PartOf | PodsetGroup | ArrayLimit | CancelAfter | FixedPriority)
    }
}

pub(super) fn execute(arguments: &Arguments) -> Result<String> {
    let Arguments { files, job, trace, timezone, taken, horizon, runs, seed, json, new_job } = arguments;
    let horizon =
        horizon.as_deref().map(str::parse::<Time>).transpose().map_err(|error| error.under(&["horizon"]))?;
    if new_job.keys.given.iter().any(|(key, value)| *key == JobKey::TimeLimit && value.parse::<f64>().is_ok())
    {
        let error = Error::new("a bare number is minutes to sbatch, and seconds elsewhere")
            .help("add a unit, as in 90m");
        return Err(error.at("--time-limit"));
    }
    let (trace, timezone, taken) = (trace.as_deref(), timezone.as_deref(), taken.as_deref());
    let mut site = import::live_site(&SiteFiles { paths: files, trace, timezone, taken })?;
    let manifest = new_job.read_manifest(&site.scenario)?;
    site.warnings.extend(manifest.warnings.iter().cloned());
    let (user, new_job) = match (&new_job.manifest, &new_job.keys.given[..]) {
        (None, []) => (None, Vec::new()),
        (None, [(JobKey::User, user)]) => (Some(user.as_str()), Vec::new()),
        _ => (None, new_job.requests(&manifest)),
    };
    let request = ForecastRequest { seed: *seed, runs: *runs, horizon, ids: job, user, new_job: &new_job };
    let forecast = request.run(site, console::counter("runs"))?;
    console::warn(&forecast.warnings);
    Ok(if *json { report::json(&forecast) } else { report::forecast::text(&forecast) })
}
