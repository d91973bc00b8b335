//! The output of `rackwise forecast`: a row for each waiting job, and what the answer rests on.

use std::fmt::Write;

use itertools::Itertools;
use jiff::{RoundMode, Unit, ZonedDateTimeRound};

use super::columns::aligned;
use super::phrases::{amount, duration, reason_label};
use crate::base::units::Time;
use crate::base::wording::{counted, printable};
use crate::fit::Reason;
use crate::study::forecast::{ArrivalMethod, Date, Forecast, JobForecast, StartStatus};

pub(crate) fn text(forecast: &Forecast) -> String {
    let when = match &forecast.taken {
        Some(Date { moment, has_zone }) => {
            let format = if *has_zone { "%a %Y-%m-%d %H:%M %Z" } else { "%a %Y-%m-%d %H:%M" };
            format!("as of {}", moment.strftime(format))
        }
        None => "counted from when the queue was saved".to_owned(),
    };
    if forecast.jobs.is_empty() {
        return format!("There is no waiting job to forecast, {when}.\n");
    }
    let (simulated, others): (Vec<_>, Vec<_>) = forecast.jobs.iter().partition(|job| job.obstacle.is_none());
    let mut text = format!("Forecast for {}, {when}.\n", counted(forecast.jobs.len(), "job"));
    if !simulated.is_empty() {
        let header =
            ["job", "user", "GPUs", "likely start", "in", "80% range", "waits for"].map(str::to_owned);
        let rows = simulated.iter().map(|job| row(job, forecast));
        let mut rows = Vec::from_iter([header.to_vec()].into_iter().chain(rows));
        drop_empty_columns(&mut rows);
        let _ = write!(text, "\n{}", aligned(&rows, "<<><><<"));
    }
    for (status, title) in
        [(StartStatus::Never, "Will not start as things stand"), (StartStatus::NotForecast, "Not forecast")]
    {
        let rows =
            Vec::from_iter(others.iter().filter(|job| job.status == status).map(|job| obstacle_row(job)));
        if !rows.is_empty() {
            let _ = write!(text, "\n{title}:\n{}", aligned(&rows, "<<<<"));
        }
    }
    if !simulated.is_empty() {
        let _ = write!(text, "\n{}", basis(forecast));
    }
    if simulated.iter().any(|job| job.wait.high.is_none()) {
        let _ = writeln!(text, "The runs end after {}; --horizon sets that.", duration(forecast.horizon));
    }
    text
}

/// Clears the title of each column that has nothing else, so that the column is left out.
fn drop_empty_columns(rows: &mut [Vec<String>]) {
    for column in 0..rows[0].len() {
        if rows[1..].iter().all(|row| row[column].is_empty()) {
            rows[0][column].clear();
        }
    }
}

fn row(job: &JobForecast, forecast: &Forecast) -> Vec<String> {
    let horizon = duration(forecast.horizon);
    let moment =
        |date: &Option<Date>, wait: Option<f64>, mode| match date.as_ref().zip(forecast.taken.as_ref()) {
            Some((date, taken)) => Some(clock(date, taken, mode)),
            None => wait.map(|seconds| minutes(seconds).to_string()),
        };
    let low = moment(&job.start.low, job.wait.low, RoundMode::Floor);
    let range = match (low, moment(&job.start.high, job.wait.high, RoundMode::Ceil)) {
        (Some(low), Some(high)) => format!("{low} to {high}"),
        (Some(low), None) => format!("{low} to beyond {horizon}"),
        (None, _) => String::new(),
    };
    let start = job.start.median.as_ref().zip(forecast.taken.as_ref());
    vec![
        job.id.clone(),
        job.user.clone().unwrap_or_default(),
        job.gpus.map(amount).unwrap_or_default(),
        start.map(|(date, taken)| clock(date, taken, RoundMode::HalfExpand)).unwrap_or_default(),
        job.wait.median.map_or(format!("over {horizon}"), |seconds| minutes(seconds).to_string()),
        range,
        job.waits_for.map(cause).unwrap_or_default(),
    ]
}

fn obstacle_row(job: &JobForecast) -> Vec<String> {
    let reason = job.waits_for.map(cause).or(job.reason.clone());
    [Some(job.id.clone()), job.user.clone(), reason, job.obstacle.clone()]
        .map(Option::unwrap_or_default)
        .to_vec()
}

/// Rounds a wait of over a minute to whole minutes.
fn minutes(seconds: f64) -> Time {
    duration(if seconds < 60.0 { seconds.round() } else { (seconds / 60.0).round() * 60.0 })
}

/// Writes a moment to the minute, with its day unless that is the snapshot's.
fn clock(date: &Date, taken: &Date, mode: RoundMode) -> String {
    let rounded = date.moment.round(ZonedDateTimeRound::new().smallest(Unit::Minute).mode(mode));
    let moment = rounded.as_ref().unwrap_or(&date.moment);
    moment
        .strftime(if moment.date() == taken.moment.date() { "%H:%M" } else { "%a %-d %b %H:%M" })
        .to_string()
}

/// Slurm's reasons are known to its users, and the simulator's own get a few words.
fn cause(name: &str) -> String {
    match Reason::ALL.into_iter().find(|reason| reason.name() == name) {
        Some(reason) => format!("{name} ({})", reason_label(reason)),
        None => printable(name),
    }
}

fn basis(Forecast { runs, history, .. }: &Forecast) -> String {
    let source = match history.finished_jobs {
        0 => "assumed run times".to_owned(),
        count => format!(
            "run times from {} in {} of history",
            counted(count, "finished job"),
            minutes(history.span)
        ),
    };
    let arrivals = match history.arrivals {
        ArrivalMethod::None => "no later arrivals",
        ArrivalMethod::Blocks => "later arrivals copied from that history",
        ArrivalMethod::Days => "later arrivals copied from its days",
    };
    [format!("From {}", counted(*runs, "run")), format!("with {source}"), format!("and {arrivals}.\n")]
        .iter()
        .join(", ")
}
