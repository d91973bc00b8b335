//! Writes the CSV files of a run. Each function writes the file that it is named after.

use std::io::{self, Write};

use super::csv_writer::CsvWriter;
use crate::base::units::Time;
use crate::base::warning::WarningCode;
use crate::base::wording::grouped;
use crate::fit::Reason;
use crate::measure::{Cause, Gauge, MOST_LISTED, Readings, Series, SupplyTotals, ratio};
use crate::serving::LATENCY_NAMES;
use crate::study::Recording;

/// Warns of each kind of episode that is too frequent for `episodes.csv` to list in full.
pub(crate) fn warn_of_truncation(Recording { log, summary, .. }: &mut Recording) {
    summary.warnings.extend(log.episodes.cut_short.iter().map(|state| {
        let (most, state) = (grouped(MOST_LISTED as u64), state.name());
        WarningCode::IncompleteOutput.with(format!(
            "episodes.csv has only the first {most} {state} episodes; the summary counts them all"
        ))
    }));
}

/// The text of each CSV file, with the file's stem.
#[cfg(feature = "python")]
pub(crate) fn in_memory(recording: &Recording) -> Vec<(&'static str, Vec<u8>)> {
    let writers = [jobs, episodes, placements, timeline, notices, served];
    let texts = writers.map(|write| {
        let mut text = Vec::new();
        write(recording, &mut text).expect("a vector takes all that is written");
        text
    });
    ["jobs", "episodes", "placements", "timeline", "notices", "served"].into_iter().zip(texts).collect()
}

/// Writes a row for each job, in input order.
pub(super) fn jobs(recording: &Recording, file: &mut dyn Write) -> io::Result<()> {
    let columns =
        ["id", "tenant", "gpus", "submit", "start", "end", "wait", "status", "hosts", "restarts", "killed"];
    let reasons = Reason::ALL.map(|reason| format!("wait_{}", reason.name()));
    let mut writer = CsvWriter::new(
        file,
        columns.into_iter().chain(reasons.iter().map(String::as_str)).chain([
            "queue_time",
            "evictions",
            "state",
            "duration",
            "completion",
            "finish_time_fairness",
            "mfu",
            "ettr",
            "step_time",
        ]),
    )?;
    for job in recording.jobs() {
        writer.text(job.id());
        writer.text(job.tenant().unwrap_or(""));
        match job.gpus() {
            gpus if gpus.fract() == 0.0 => writer.whole(gpus as u32),
            share => writer.text(&share.to_string()),
        }
        let times = job.times();
        for time in [Some(times.submit), times.start, times.end, times.wait] {
            writer.seconds(time);
        }
        writer.text(job.status().name());
        writer.hosts(job.parts(), &recording.setup.cluster.nodes);
        writer.whole(job.restarts());
        writer.whole(job.is_killed().into());
        job.waits().into_iter().for_each(|wait| writer.seconds(Some(wait)));
        writer.seconds(job.time_in_queue());
        writer.whole(job.evictions());
        writer.text(job.state().unwrap_or(""));
        writer.seconds(Some(times.duration));
        writer.seconds(times.end.map(|end| end - times.submit));
        writer.number(job.finish_time_fairness(), 6);
        let training = job.training().map(|it| [it.mfu, it.ettr, it.step_time]);
        (0..3).for_each(|column| writer.number(training.map(|figures| figures[column]), 6));
        writer.end_row()?;
    }
    writer.finish()
}

/// Writes a row for each stretch of time in which a job waited, ran too slowly or was evicted.
pub(super) fn episodes(recording: &Recording, file: &mut dyn Write) -> io::Result<()> {
    let mut writer = CsvWriter::new(file, ["job", "state", "cause", "place", "start", "end", "gpu_hours"])?;
    for episode in recording.episodes() {
        let texts = [episode.id(), episode.state().name(), episode.cause(), episode.place().unwrap_or("")];
        texts.into_iter().for_each(|text| writer.text(text));
        writer.seconds(Some(episode.interval().start));
        writer.seconds(Some(episode.interval().end));
        writer.number(Some(episode.gpu_hours()), 9);
        writer.end_row()?;
    }
    writer.finish()
}

/// Writes a row for each start of a job, including restarts and moves.
pub(super) fn placements(Recording { setup, log, .. }: &Recording, file: &mut dyn Write) -> io::Result<()> {
    let mut writer = CsvWriter::new(
        file,
        [
            "job",
            "time",
            "hosts",
            "policy",
            "power_headroom",
            "temperature",
            "cooling_headroom",
            "move",
            "cause",
        ],
    )?;
    for start in &log.starts.all {
        writer.text(setup.workload.id(setup.workload.job(start.job)));
        writer.seconds(Some(start.time));
        writer.hosts(log.starts.parts(start), &setup.cluster.nodes);
        writer.text(&setup.placement);
        let Readings { power_headroom, temperature, cooling_headroom } =
            start.readings.as_deref().copied().unwrap_or_default();
        for reading in [power_headroom, temperature, cooling_headroom] {
            writer.number(reading.map(|reading| reading.value), 3);
        }
        writer.text(start.cause.map_or("", Cause::kind));
        writer.text(start.cause.map_or("", Cause::name));
        writer.end_row()?;
    }
    writer.finish()
}

/// Writes a row for each notice that a tenant with a contract should have had.
pub(super) fn notices(
    recording @ Recording { setup, log, .. }: &Recording,
    file: &mut dyn Write,
) -> io::Result<()> {
    let mut writer = CsvWriter::new(
        file,
        ["time", "contract", "tenant", "job", "kind", "cause", "place", "since", "places"],
    )?;
    for notice in &log.notices {
        let job = recording.job(notice.job);
        let contracts = &setup.rules.contracts;
        let contract = contracts
            .index_for(setup.workload.job(notice.job).tenant)
            .map_or("", |index| &contracts.all[index].name);
        writer.seconds(Some(notice.time));
        let texts = [
            contract,
            job.tenant().unwrap_or(""),
            job.id(),
            notice.topic.name(),
            notice.cause,
            notice.place.as_deref().unwrap_or(""),
        ];
        texts.into_iter().for_each(|text| writer.text(text));
        writer.seconds(Some(notice.since));
        writer.text(&notice.places.map(|places| places.to_string()).unwrap_or_default());
        writer.end_row()?;
    }
    writer.finish()
}

/// Writes a row for each request to a language model that was played. The file can serve as `requests` or `calibration`.
pub(super) fn served(Recording { setup, log, .. }: &Recording, file: &mut dyn Write) -> io::Result<()> {
    let columns = ["service", "time", "input_tokens", "output_tokens"].into_iter().chain(LATENCY_NAMES);
    let mut writer = CsvWriter::new(file, columns)?;
    for (service, answers) in setup.workload.services.iter().zip(&log.answers) {
        let requests = service.server.model().into_iter().flat_map(|server| server.requests.iter().flatten());
        for (request, answer) in requests.zip(answers) {
            writer.text(&service.name);
            writer.number(Some(request.time / 1000.0), 3);
            writer.whole(request.input);
            writer.whole(request.output);
            for millis in answer.latencies(request) {
                writer.number(millis.map(|millis| millis / 1000.0), 6);
            }
            writer.end_row()?;
        }
    }
    writer.finish()
}

/// Writes a row for each step of the timeline, mostly of means over that step.
pub(super) fn timeline(
    Recording { setup, log, summary, .. }: &Recording,
    file: &mut dyn Write,
) -> io::Result<()> {
    let plant = &setup.cluster.plant;
    let fixed = "start end allocated waiting_jobs waiting_gpus productive application slowed overhead down idle \
        usable degraded constrained unavailable power";
    let shapes = summary.shapes.iter().map(|shape| format!("fragmentation.{}", shape.name));
    let supplies = plant.in_file_order.iter().map(|&index| &plant.supplies[index]).flat_map(|supply| {
        let kinds = if supply.cooling.is_some() { &["heat", "temperature"][..] } else { &["power"] };
        kinds.iter().map(|kind| format!("{kind}.{}", supply.name))
    });
    let services =
        summary.services.iter().flat_map(|it| Series::NAMES.map(|series| format!("{series}.{}", it.name)));
    let mut writer = CsvWriter::new(
        file,
        fixed.split(' ').map(str::to_owned).chain(shapes).chain(services).chain(supplies),
    )?;
    let Some(timeline) = log.timeline.as_ref().filter(|timeline| timeline.end > Time::ZERO) else {
        return writer.finish();
    };
    for (index, row) in timeline.rows.iter().enumerate() {
        let [start, end] = timeline.span_of(index);
        let mean = |sum: f64| Some(sum / (end - start).millis() as f64);
        [start, end].into_iter().for_each(|time| writer.seconds(Some(time)));
        let [allocated, free] = [Gauge::Allocated, Gauge::Free].map(|gauge| row.sum(gauge));
        let usage = [allocated, row.sum(Gauge::WaitingJobs), row.sum(Gauge::WaitingGpus), row.productive()];
        let losses = [Gauge::Application, Gauge::Slowed, Gauge::Overhead].map(|gauge| row.sum(gauge));
        for sum in usage.into_iter().chain(losses).chain([row.down(), free]).chain(row.states()) {
            writer.number(mean(sum), 6);
        }
        writer.number(if plant.is_metered { mean(row.sum(Gauge::Power)) } else { None }, 3);
        for shaped in &row.sums[Gauge::Shaped as usize..] {
            writer.number(Some(ratio(free - shaped, free)), 6);
        }
        row.services.iter().for_each(|&sum| writer.number(mean(sum), 6));
        for &index in &plant.in_file_order {
            let supply = &plant.supplies[index];
            let SupplyTotals { energy, highest_temperature } = row.supplies[index];
            writer.number(mean(supply.counted_share(energy)), 3);
            if supply.cooling.is_some() {
                writer.number(Some(highest_temperature.into()), 3);
            }
        }
        writer.end_row()?;
    }
    writer.finish()
}
