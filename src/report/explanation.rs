//! The output of `rackwise explain`: what happened to one job or service, in plain sentences.
//!
//! An *episode* is a stretch of time in which a job waited, ran too slowly or was evicted, for one cause.

use super::phrases::{
    LIMIT_TEXT, amount, duration, gpus, in_place, percent, reason_text, rounded, slowdown_text, wrapped,
};
use super::service_levels;
use crate::base::units::StartDate;
use crate::base::units::{Power, Time};
use crate::base::wording::{counted, listed, printable, quoted};
use crate::cluster::Facility;
use crate::fit::Reason;
use crate::measure::{ByReason, State};
use crate::study::Setup;
use crate::study::explain::{
    EpisodeExplanation, EvictionRecord, JobExplanation, LevelSpread, Measured, PlacementRecord,
    ServiceExplanation, Site, SlowdownExplanation, WaitExplanation,
};
use crate::workload::Service;

/// The most starts, episodes, notices or slowdowns that are described. The JSON has them all.
const MAX_LISTED: usize = 5;

pub(crate) fn text(job: &JobExplanation) -> String {
    let sections = [
        vec![opening(job)],
        wait_section(job),
        placement_section(job),
        slowdown_section(job),
        Vec::from_iter(job.training.iter().map(|figures| format!("It {}", super::training::of_job(figures)))),
        contract_section(job),
    ];
    paragraphs(&sections)
}

pub(crate) fn service_text(explanation: &ServiceExplanation, service: &Service, setup: &Setup) -> String {
    let dates = &setup.start_date;
    let CostliestEpisodes { sentences, omitted: more } = costliest_episodes(&explanation.episodes, dates);
    let more = (more > 0).then(|| format!("It had {}; --json lists them.", counted(more, "cheaper episode")));
    paragraphs(&[
        vec![service_levels::service(&explanation.figures, service, setup)],
        sentences.into_iter().map(|sentence| sentence.text).chain(more).collect(),
    ])
}

/// Wraps the lines of each section, and puts a blank line between the sections that have any.
fn paragraphs(sections: &[Vec<String>]) -> String {
    let sections = sections.iter().filter(|lines| !lines.is_empty());
    let sections =
        sections.map(|lines| lines.iter().map(|line| wrapped(&printable(line)) + "\n").collect::<String>());
    sections.collect::<Vec<_>>().join("\n")
}

/// Gives the short account of a job that `report.html` shows. The account needs only a run's recording,
/// whereas `text` needs the details that `explain` collects about one job.
pub(super) fn brief(job: &JobExplanation, waits: ByReason) -> Vec<String> {
    let mut reasons =
        Vec::from_iter(Reason::ALL.into_iter().zip(waits).filter(|(_, wait)| wait.millis() > 0));
    reasons.sort_by_key(|&(_, wait)| std::cmp::Reverse(wait));
    let reasons = reasons.iter().map(|&(reason, wait)| format!("{wait} because {}", reason_text(reason)));
    let waited = match job.wait.filter(|&wait| wait > 0.0) {
        Some(_) => format!("It waited {}.", Vec::from_iter(reasons).join("; and ")),
        None => no_wait(job),
    };
    let CostliestEpisodes { sentences, omitted: more } =
        costliest_episodes(episodes_after_start(job), &job.dates);
    let mut events = Vec::new();
    for placement in job.placements.iter().take(MAX_LISTED) {
        events.push(TimedSentence { time: placement.time, text: start_text(placement, &job.dates) });
        if let Some(eviction) = &placement.eviction {
            events.push(TimedSentence { time: eviction.time, text: eviction_text(eviction, &job.dates) });
        }
    }
    events.extend(sentences);
    events.sort_by(|a, b| a.time.total_cmp(&b.time));
    let rest = [(job.placements.len().saturating_sub(MAX_LISTED), "later start"), (more, "cheaper episode")];
    let rest = Vec::from_iter(
        rest.into_iter().filter(|&(count, _)| count > 0).map(|(count, noun)| counted(count, noun)),
    );
    let rest = (!rest.is_empty()).then(|| format!("It also had {}.", listed(rest)));
    [opening(job), waited]
        .into_iter()
        .chain(events.into_iter().map(|event| event.text))
        .chain(rest)
        .chain(requeue_text(job))
        .chain(contract_section(job))
        .collect()
}

/// Returns the job's episodes from its first start on.
fn episodes_after_start(job: &JobExplanation) -> impl Iterator<Item = &EpisodeExplanation> {
    job.episodes.iter().filter(|episode| job.start.is_some_and(|start| episode.start >= start))
}

/// A sentence about something that began at `time` seconds.
pub(super) struct TimedSentence {
    time: f64,
    pub text: String,
}

/// Descriptions of the episodes that cost the most GPU time.
pub(super) struct CostliestEpisodes {
    /// One sentence for each episode, in order of start.
    pub sentences: Vec<TimedSentence>,
    /// The number of cheaper episodes that are not described.
    omitted: usize,
}

/// Describes the `MAX_LISTED` episodes that cost the most GPU time.
pub(super) fn costliest_episodes<'a>(
    episodes: impl IntoIterator<Item = &'a EpisodeExplanation>,
    dates: &StartDate,
) -> CostliestEpisodes {
    let mut episodes = Vec::from_iter(episodes);
    episodes.sort_by(|a, b| b.gpu_hours.total_cmp(&a.gpu_hours));
    let omitted = episodes.drain(MAX_LISTED.min(episodes.len())..).len();
    episodes.sort_by(|a, b| a.start.total_cmp(&b.start));
    let sentences =
        episodes.into_iter().map(|EpisodeExplanation { state, cause, place, start, end, gpu_hours }| {
            let why = match state {
                State::Degraded => slowdown_text(cause).to_owned(),
                State::Constrained => format!("waiting for more GPUs ({cause})"),
                _ => format!("with the cause {cause}"),
            };
            let (from, time) = (dates.moment_at(*start), duration(end - start));
            let state = state.name();
            let place = in_place(place.as_deref());
            let cost = rounded(*gpu_hours);
            let text =
                format!("From {from} it was {state} for {time}, {why}{place}, which cost {cost} GPU-hours.");
            TimedSentence { time: *start, text }
        });
    CostliestEpisodes { sentences: sentences.collect(), omitted }
}

/// Says whether a contract covered the job and was kept, and lists the notices to its tenant.
fn contract_section(job: &JobExplanation) -> Vec<String> {
    let Some(name) = &job.contract else { return Vec::new() };
    let is_breached = job.notices.iter().any(|it| it.topic.is_breach());
    let verdict = match (job.covered, is_breached, job.start) {
        (false, ..) => "did not cover it, since its tenant would have held more than up_to",
        (_, true, _) => "covered it, and was breached",
        (_, _, Some(_)) => "covered it, and was kept",
        _ => "covered it, and it still had time to start",
    };
    let notices = job.notices.iter().take(MAX_LISTED);
    let notices = notices.map(|it| {
        format!(
            "  At {}, its tenant should have been told that {}.",
            job.dates.moment(it.time),
            service_levels::notice(it, &job.dates)
        )
    });
    let more = job.notices.len().saturating_sub(MAX_LISTED);
    let more = (more > 0).then(|| format!("  It had {}.", counted(more, "more notice")));
    [format!("The contract {name} {verdict}.")].into_iter().chain(notices).chain(more).collect()
}

/// Says what the job asked for, and how it ended.
fn opening(job: &JobExplanation) -> String {
    let tenant = job.tenant.as_ref().map(|tenant| format!(" of {tenant}")).unwrap_or_default();
    let profile = job.profile.as_ref().map(|profile| format!(" ({profile})")).unwrap_or_default();
    let outcome = match (&job.obstacle, job.start, job.end) {
        (Some(why), ..) if job.wait.is_none() => format!("It was rejected: {why}."),
        (Some(why), None, _) => format!("It could never start: {why}."),
        (_, _, Some(end)) if job.is_killed => {
            format!("It was killed at its time limit, at {}.", job.dates.moment_at(end))
        }
        (_, _, Some(end)) => {
            format!(
                "It finished at {}, {} after it arrived.",
                job.dates.moment_at(end),
                duration(end - job.submit)
            )
        }
        _ if job.status == "cancelled" => "It was cancelled.".to_owned(),
        (_, Some(_), _) => "It had not finished when the run ended.".to_owned(),
        _ => "It never started.".to_owned(),
    };
    let state = job
        .state
        .filter(|&state| state != "completed")
        .map(|state| format!(" Its recorded state is {state}."));
    let eligible = match job.eligible {
        Some(time) if time > job.submit => {
            format!(" It became eligible at {}, and its wait counts from then.", job.dates.moment_at(time))
        }
        Some(_) => String::new(),
        None => " It never became eligible.".to_owned(),
    };
    let (submit, work) = (job.dates.moment_at(job.submit), duration(job.duration));
    format!(
        "Job {}{tenant} arrived at {submit}, and asked for {} for {work} of work{profile}.{eligible} {outcome}{}",
        job.id,
        gpus(job.gpus),
        state.unwrap_or_default()
    )
}

fn no_wait(job: &JobExplanation) -> String {
    if job.evictions > 0 { "Its first start was at once." } else { "It did not wait." }.to_owned()
}

/// Says how long the job was in the queue again after evictions, if at all.
fn requeue_text(job: &JobExplanation) -> Option<String> {
    let again = duration(job.queue_time? - job.wait?);
    let spare = match duration(job.spare) {
        Time::ZERO => String::new(),
        spare if spare == again => {
            " All that time it held its surviving nodes, and waited for a spare.".to_owned()
        }
        spare => format!(" For {spare} of that it held its surviving nodes, and waited for a spare."),
    };
    let evictions = counted(job.evictions, "eviction");
    (again > Time::ZERO).then(|| format!("After {evictions} it was in the queue for {again} more.{spare}"))
}

/// Says how long the job waited for its first start, with a line for each reason.
fn wait_section(job: &JobExplanation) -> Vec<String> {
    match job.wait {
        None => Vec::new(),
        Some(0.0) => Vec::from_iter(job.start.map(|_| no_wait(job))),
        Some(wait) => std::iter::once(format!("It waited {}:", duration(wait)))
            .chain(job.waits.iter().map(|wait| wait_line(wait, &job.dates)))
            .collect(),
    }
}

/// Returns a suffix that names a place, as in ` in cdu1`.
fn at_place(Site { place, facility, .. }: &Site) -> String {
    match (facility, place) {
        (Some(Facility::Level(_)), Some(level)) => format!(", at the bandwidth of the level {level}"),
        (_, Some(place)) => format!(" in {place}"),
        _ => String::new(),
    }
}

/// Says what events had done to a place, as in `"pump" had derated it to 50.0%`. `object` is ` it`, or else empty.
fn derates_text(Site { derates, facility, .. }: &Site, object: &str) -> Option<String> {
    let events = derates.iter().map(|(event, &to)| match to {
        0.0 => format!("{} had taken{object} out", quoted(event)),
        _ => format!("{} had derated{object} to {}", quoted(event), percent(to)),
    });
    (!derates.is_empty() && !matches!(facility, Some(Facility::Level(_)))).then(|| listed(events))
}

/// Returns a suffix that names a place at one moment, as in ` in cdu1, which "pump" had derated to 50.0%`.
fn at_site(site: &Site) -> String {
    at_place(site) + &derates_text(site, "").map(|events| format!(", which {events}")).unwrap_or_default()
}

/// Describes one reason for a wait, and what was free at a moment of that wait.
fn wait_line(
    WaitExplanation { reason, seconds, limits, site, temperature, at, funnel, would_fit }: &WaitExplanation,
    dates: &StartDate,
) -> String {
    if !limits.is_empty() {
        let each = limits.iter().map(|(name, &seconds)| match limits.len() {
            1 => name.clone(),
            _ => format!("{name} for {}", duration(seconds)),
        });
        return format!("  {} because {LIMIT_TEXT} ({}).", duration(*seconds), listed(each));
    }
    let obstacle = match (reason, site.facility) {
        (Reason::Reserved, Some(_)) => "a reservation held the power or the cooling that it needed",
        _ => reason_text(*reason),
    };
    let temperature = temperature.map(|degrees| format!(", at {degrees:.1} °C")).unwrap_or_default();
    let sentence = format!(
        "  {} because {obstacle}{}{temperature} ({}).",
        duration(*seconds),
        at_site(site),
        reason.name()
    );
    if matches!(reason, Reason::Queue | Reason::Policy) {
        return sentence;
    }
    let matching = if funnel.matching < funnel.free {
        format!(", {} of them on nodes that match it", amount(funnel.matching))
    } else {
        String::new()
    };
    let fitted = match *would_fit {
        0.0 => "no smaller request of its kind would have fitted".to_owned(),
        most => format!("it would have fitted with {}", gpus(most)),
    };
    format!(
        "{sentence} At {}, {} {} free{matching}, and {fitted}.",
        dates.moment_at(*at),
        gpus(funnel.free),
        if funnel.free == 1.0 { "was" } else { "were" }
    )
}

/// Describes the job's starts, evictions and pauses.
fn placement_section(job: &JobExplanation) -> Vec<String> {
    let mut lines = Vec::new();
    for placement in job.placements.iter().take(MAX_LISTED) {
        lines.push(start_text(placement, &job.dates));
        lines.extend(placement.eviction.as_ref().map(|eviction| eviction_text(eviction, &job.dates)));
    }
    let more = job.placements.len().saturating_sub(MAX_LISTED);
    lines
        .extend((more > 0).then(|| format!("It started {} more; --json lists them.", counted(more, "time"))));
    lines.extend(requeue_text(job));
    let growing = episodes_after_start(job).filter(|episode| episode.state == State::Constrained);
    lines.extend(costliest_episodes(growing, &job.dates).sentences.into_iter().map(|sentence| sentence.text));
    let pauses = [(job.saving, "save checkpoints"), (job.restarting, "start again")]
        .into_iter()
        .filter(|&(seconds, _)| seconds > 0.0);
    let pauses: Vec<_> =
        pauses.map(|(seconds, purpose)| format!("{} to {purpose}", duration(seconds))).collect();
    lines.extend((!pauses.is_empty()).then(|| format!("In all it paused for {}.", listed(pauses))));
    if let Some((gpu_model, speed)) = &job.speed
        && *speed != 1.0
    {
        lines.push(format!(
            "On {gpu_model} it works {} times as fast as where its duration was measured.",
            rounded(*speed)
        ));
    }
    lines
}

fn eviction_text(
    EvictionRecord { time, cause, unsaved, site }: &EvictionRecord,
    dates: &StartDate,
) -> String {
    let (time, lost, site) = (dates.moment_at(*time), duration(*unsaved), at_site(site));
    format!("At {time} it was evicted for {cause}{site}, {lost} after it had last started or saved.")
}

/// Says when and where the job started, moved or grew.
fn start_text(placement: &PlacementRecord, dates: &StartDate) -> String {
    // The levels above the first that holds the whole job in one domain say nothing new.
    let whole = placement.spread.iter().position(|spread| spread.domains == 1);
    let spread = placement.spread.iter().take(whole.map_or(usize::MAX, |level| level + 1)).filter_map(
        |LevelSpread { level, domains, first_domain }| match domains {
            1 => Some(format!(", inside {}", first_domain.as_ref()?)),
            count => Some(format!(", across {count} {level} domains")),
        },
    );
    let time = dates.moment_at(placement.time);
    let nodes = format!("{}{}", placement.hosts, spread.collect::<String>());
    let start = match placement.kind.zip(placement.cause) {
        None => format!("At {time} it started on {nodes}, where {} put it.", placement.policy),
        Some((_, "throttled")) => {
            format!("At {time} it made a planned move to {nodes}, to get away from throttling.")
        }
        Some((_, "defragment")) => {
            format!("At {time} it made a planned move to {nodes}, to make room for a waiting job.")
        }
        Some((_, "growth")) => format!("At {time} it grew, and then had {nodes}."),
        Some((kind, _)) => {
            format!("At {time} it started again ({kind}) on {nodes}, where {} put it.", placement.policy)
        }
    };
    start + &readings_text(placement)
}

/// Describes the headroom and the temperature at a start, in sentences that each begin with a space.
fn readings_text(placement: &PlacementRecord) -> String {
    let mut text = String::new();
    let headrooms = [(&placement.power_headroom, "power"), (&placement.cooling_headroom, "cooling")]
        .into_iter()
        .filter_map(|(reading, kind)| {
            reading.as_ref().map(|Measured { place, value }| match *value < 0.0 {
                true => format!("{place} was {} short of {kind}", Power(-value)),
                false => format!("{place} had {} of {kind} to spare", Power(*value)),
            })
        });
    let headrooms: Vec<_> = headrooms.collect();
    if !headrooms.is_empty() {
        text += &format!(" With every job at its highest load, {}.", listed(headrooms));
    }
    if let Some(Measured { place, value }) = &placement.temperature {
        text += &format!(" The temperature in {place} was {value:.1} °C.");
    }
    text
}

/// Says how much time the job lost by running slowly, with a line for each limit that slowed it.
fn slowdown_section(job: &JobExplanation) -> Vec<String> {
    if job.slowdowns.is_empty() {
        let sentence = if job.evictions > 0 {
            "While it ran, it ran at full speed."
        } else {
            "Nothing slowed its work."
        };
        return Vec::from_iter(job.start.map(|_| sentence.to_owned()));
    }
    let lost =
        |slowdowns: &[SlowdownExplanation]| duration(slowdowns.iter().map(|slowdown| slowdown.lost).sum());
    let mut lines = vec![format!("Running slowly cost it {}:", lost(&job.slowdowns))];
    lines.extend(job.slowdowns.iter().take(MAX_LISTED).map(|slowdown| slowdown_line(slowdown, &job.dates)));
    if let Some(rest) = job.slowdowns.get(MAX_LISTED..).filter(|rest| !rest.is_empty()) {
        lines.push(format!("  {} at {}.", lost(rest), counted(rest.len(), "other limit")));
    }
    let degraded: Vec<_> = job.episodes.iter().filter(|episode| episode.state == State::Degraded).collect();
    lines.push(match degraded.len() {
        0 if episodes_after_start(job).any(|episode| episode.state == State::Constrained) => {
            "While it waited to grow, it counted as constrained and not as degraded.".to_owned()
        }
        0 => "That was never slow enough, for long enough, to count as degraded.".to_owned(),
        count => format!(
            "It was degraded for {}, in {}.",
            duration(degraded.iter().map(|episode| episode.end - episode.start).sum()),
            counted(count, "episode")
        ),
    });
    lines
}

/// Describes one limit that slowed the job, and the other jobs that shared that limit.
fn slowdown_line(slowdown: &SlowdownExplanation, dates: &StartDate) -> String {
    let SlowdownExplanation { cause, site, lost, seconds, lost_during, at, speed, others, shared_with } =
        slowdown;
    let events =
        lost_during.iter().map(|(event, &lost)| format!("{} during {}", duration(lost), quoted(event)));
    let events = (!lost_during.is_empty()).then(|| format!(" Of that, it lost {}.", listed(events)));
    let derates = derates_text(site, " that limit").map(|events| format!(", when {events}"));
    let sharers = shared_with.iter().map(|sharer| {
        let tenant = sharer.tenant.as_ref().map(|tenant| format!(" of {tenant}")).unwrap_or_default();
        format!("{}{tenant} ({})", sharer.id, percent(sharer.share))
    });
    let sharing = match *others {
        None => String::new(),
        Some(0) => " No other job used that limit then.".to_owned(),
        Some(count) if count > shared_with.len() => {
            format!(
                " It shared that limit with {}. The largest parts of the demand there: {}.",
                counted(count, "other job"),
                listed(sharers)
            )
        }
        Some(_) => {
            format!(" It shared that limit. The others' parts of the demand there: {}.", listed(sharers))
        }
    };
    format!(
        "  {} {}{}, over {}.{} It was worst at {}, at {} of its normal speed{}.{sharing}",
        duration(*lost),
        slowdown_text(cause),
        at_place(site),
        duration(*seconds),
        events.unwrap_or_default(),
        dates.moment_at(*at),
        percent(*speed),
        derates.unwrap_or_default()
    )
}
