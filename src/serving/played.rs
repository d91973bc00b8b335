//! Judges a service by playing each of its requests, on the replicas that the run gave it.

use itertools::Itertools;

use super::pool::{Lineup, play};
use super::server::{ModelServer, Server};
use super::{Answer, Latencies, Outcome, Stretch, TokenRequest, Verdict};
use crate::base::units::Time;

/// The SLO is judged over parts of a stretch that are at most this long.
const WINDOW: Time = Time::from_millis(300_000);
/// A service has a backlog while earlier requests still have to wait this many milliseconds for their first tokens.
const BACKLOG: f64 = 10_000.0;

/// Requests that are not done when the run ends are played on, with the replicas as they then are.
pub(super) fn serve(
    whole: &Server,
    server: &ModelServer,
    requests: &[TokenRequest],
    stretches: &[Stretch],
    (timeout, warmup): (f64, Time),
) -> Outcome {
    let [from, end] =
        [warmup, stretches.last().map_or(Time::ZERO, |last| last.end)].map(|time| time.millis() as f64);
    let requests = &requests[..requests.partition_point(|request| request.time < end)];
    let answers = answer(server, requests, stretches, timeout);
    let mut outcome = Outcome {
        verdicts: verdicts(whole, server, requests, &answers, stretches, timeout),
        ..Outcome::default()
    };
    for (request, &Answer { first, last }) in requests.iter().zip(&answers) {
        outcome.unanswered += f64::from(request.time >= from && last.is_infinite());
        let has_first = f64::from((from..=end).contains(&first));
        let share_of_rest = if last.is_finite() && last > first {
            (last.min(end) - first.max(from)).max(0.0) / (last - first)
        } else {
            0.0
        };
        outcome.tokens[0] += has_first * f64::from(request.input);
        outcome.tokens[1] += has_first + share_of_rest * f64::from(request.output - 1);
    }
    Outcome { latencies: Latencies::Played(answers), ..outcome }
}

fn answer(
    server: &ModelServer,
    requests: &[TokenRequest],
    stretches: &[Stretch],
    timeout: f64,
) -> Vec<Answer> {
    let play_in = |pool: usize, requests: &[TokenRequest]| {
        let changes = stretches.iter().dedup_by(|a, b| a.pools[pool] == b.pools[pool]);
        let lineups = changes.map(|Stretch { start, pools, .. }| {
            let replicas = server.pools[pool].engines(&pools[pool]);
            (start.millis() as f64, Lineup { replicas, evictions: pools[pool].evictions })
        });
        play(requests, lineups, timeout)
    };
    if server.pools.len() == 1 {
        return play_in(0, requests);
    }
    let prefilled = play_in(1, requests).into_iter().zip(requests).map(|(answer, request)| TokenRequest {
        time: answer.first + server.transfer_time * f64::from(request.input),
        ..*request
    });
    let mut prefilled = Vec::from_iter(prefilled.enumerate().filter(|(_, request)| request.time.is_finite()));
    prefilled.sort_by(|(_, a), (_, b)| a.time.total_cmp(&b.time));
    let (places, prefilled): (Vec<_>, Vec<_>) = prefilled.into_iter().unzip();
    let mut answers = vec![Answer::NONE; requests.len()];
    for (place, answer) in places.into_iter().zip(play_in(0, &prefilled)) {
        answers[place] = answer;
    }
    answers
}

fn verdicts(
    whole: &Server,
    server: &ModelServer,
    requests: &[TokenRequest],
    answers: &[Answer],
    stretches: &[Stretch],
    timeout: f64,
) -> Vec<Verdict> {
    let mut all = requests.iter().zip(answers).peekable();
    let mut verdicts = Vec::<Verdict>::new();
    // When the last of the requests of earlier windows got its first token.
    let mut caught_up = 0.0_f64;
    for (index, stretch) in stretches.iter().enumerate() {
        let mut start = stretch.start;
        while start < stretch.end {
            // Time without requests is one window, however long.
            let next = all.peek().map_or(Time::NEVER, |(request, _)| Time::from_millis(request.time as u64));
            let has_backlog = caught_up > start.millis() as f64 + BACKLOG;
            let length =
                if has_backlog { WINDOW.min(Time::from_millis(caught_up as u64) - start) } else { WINDOW };
            let end = next.max(start + length).min(stretch.end);
            let is_behind =
                caught_up > start.millis() as f64 && verdicts.last().is_some_and(|before| !before.is_met);
            let (mut count, mut late, mut misses) = (0.0, 0.0, [0.0; 3]);
            while let Some((request, answer)) = all.next_if(|(request, _)| request.time < end.millis() as f64)
            {
                let latencies = answer.latencies(request);
                let is_over = |kind: usize| {
                    server.targets[kind].zip(latencies[kind]).is_some_and(|(it, own)| own > it.below)
                };
                let missed = [0, 1, 2].map(|kind| answer.last.is_infinite() || is_over(kind));
                count += 1.0;
                late += f64::from(missed.contains(&true));
                misses.iter_mut().zip(missed).for_each(|(sum, is_missed)| *sum += f64::from(is_missed));
                caught_up = if answer.first.is_finite() { caught_up.max(answer.first) } else { caught_up };
            }
            let millis = (end - start).millis() as f64;
            let has_room = count / millis < whole.most(&stretch.pools);
            let meets = |kind: usize| {
                server.targets[kind].is_none_or(|it| misses[kind] <= (1.0 - it.quantile) * count + 1e-9)
            };
            // Without a timeout, a request goes unanswered only because of what happens after its window.
            let keeps_up = has_room && !has_backlog && (late == 0.0 || timeout.is_infinite());
            let is_met = count == 0.0 || if server.has_slo() { (0..3).all(meets) } else { keeps_up };
            let (rate, late) = (count / millis, late / millis);
            verdicts.push(Verdict {
                start,
                end,
                stretch: index,
                rate,
                late,
                is_met,
                is_catching_up: is_behind && has_room,
            });
            start = end;
        }
    }
    verdicts
}
