//! Judges a service by its rates: a steady state in each stretch, and a backlog that grows and drains like a fluid.
//!
//! A request that finds a backlog first waits until the replicas, as they will then be, have worked it off. If that would
//! take longer than the timeout, it never joins the backlog.

use std::ops::Range;

use itertools::Itertools;

use super::distribution::Histogram;
use super::erlang::{Queue, Target};
use super::server::{ModelServer, Server};
use super::{Latencies, Outcome, Stretch, Verdict};
use crate::base::units::Time;

/// A language model's latencies are taken at so many moments of a backlog that grows or drains.
const SLICES: u64 = 16;
/// A smaller share of requests that time out is an error of rounding.
const ROUNDING: f64 = 1e-6;

/// What the replicas can answer over time.
struct Supply<'a> {
    stretches: &'a [Stretch],
    /// Indexed by stretch: the requests in a millisecond.
    rates: Vec<f64>,
    /// Indexed by stretch: the requests from the beginning of the first stretch to the beginning of this one.
    totals: Vec<f64>,
    /// Indexed by stretch: the first one from it on in which any request can be answered.
    next_serving: Vec<Option<usize>>,
}

/// The backlog in a part of a stretch. It goes in a straight line, but stays between 0 and the most that can wait without
/// timing out, which is another straight line.
#[derive(Clone, Copy)]
struct Backlog {
    at_start: f64,
    /// In requests a millisecond.
    slope: f64,
    limit_at_start: f64,
    limit_slope: f64,
}

/// A part of a stretch in which the backlog stays 0, or stays above it.
#[derive(Clone, Copy)]
struct Slice {
    verdict: Verdict,
    /// How long the backlog keeps a request that arrives in the middle. It may be infinite.
    wait: f64,
    longest_wait: f64,
    /// How many requests wait, when that one is answered.
    backlog: f64,
    /// The share of the requests that are never answered.
    unanswered: f64,
    /// How many requests are answered meanwhile, whenever they arrived.
    answered: f64,
}

impl<'a> Supply<'a> {
    fn new(server: &Server, stretches: &'a [Stretch]) -> Self {
        let rates = Vec::from_iter(stretches.iter().map(|stretch| server.most(&stretch.pools)));
        let totals = stretches.iter().zip(&rates).scan(0.0, |total, (stretch, rate)| {
            Some(std::mem::replace(total, *total + rate * (stretch.end - stretch.start).millis() as f64))
        });
        let mut next_serving = Vec::from_iter((0..rates.len()).rev().scan(None, |next, index| {
            *next = (rates[index] > 0.0).then_some(index).or(*next);
            Some(*next)
        }));
        next_serving.reverse();
        Self { stretches, totals: totals.collect(), rates, next_serving }
    }

    fn total_at(&self, stretch: usize, time: f64) -> f64 {
        let (rate, start) = (self.rates[stretch], self.stretches[stretch].start.millis() as f64);
        self.totals[stretch] + if rate > 0.0 { rate * (time - start) } else { 0.0 }
    }

    /// Cuts a stretch wherever the moment at which its requests time out passes into another stretch. Each part comes with that
    /// other stretch.
    fn parts(&self, stretch: usize, timeout: f64) -> impl Iterator<Item = (Range<Time>, usize)> {
        let Stretch { start, end, .. } = self.stretches[stretch];
        let reached_at =
            move |other: &Stretch| Time::from_millis((other.start.millis() as f64 - timeout) as u64);
        let later = &self.stretches[stretch + 1..];
        let reached = later.partition_point(|other| reached_at(other) <= start);
        let cuts = later[reached..].iter().map(reached_at).take_while(move |&cut| cut < end);
        let times = [start].into_iter().chain(cuts).chain([end]).tuple_windows();
        times.map(|(from, to)| from..to).zip(stretch + reached..)
    }

    /// How long it takes to answer a backlog, from some time in a stretch. The last stretch goes on for good.
    fn wait(&self, stretch: usize, time: f64, backlog: f64) -> f64 {
        let total = self.total_at(stretch, time) + backlog;
        // A backlog that the replicas just work off before they go does not wait for the next ones.
        let reached = if backlog > 0.0 { total * (1.0 - 1e-12) } else { total };
        let last = stretch + self.totals[stretch + 1..].partition_point(|&before| before <= reached);
        match self.rates[last] {
            0.0 => f64::INFINITY,
            rate if last == stretch => backlog / rate,
            rate => self.stretches[last].start.millis() as f64 - time + (total - self.totals[last]) / rate,
        }
    }
}

impl Backlog {
    fn limit_after(self, elapsed: f64) -> f64 {
        (self.limit_at_start + self.limit_slope * elapsed).max(0.0)
    }

    fn after(self, elapsed: f64) -> f64 {
        (self.at_start + self.slope * elapsed).clamp(0.0, self.limit_after(elapsed))
    }

    /// The milliseconds until the backlog has fallen to some size, which are 0 if it never does or has already.
    fn time_to(self, size: f64) -> u64 {
        if self.slope < 0.0 { ((size - self.at_start) / self.slope - 1e-6).ceil() as u64 } else { 0 }
    }
}

impl Slice {
    /// The slice from `from` to `to` milliseconds into a part of a stretch, which begins at `begins`.
    fn new(
        supply: &Supply<'_>,
        (index, begins): (usize, Time),
        backlog: Backlog,
        [from, to]: [u64; 2],
        timeout: f64,
    ) -> Self {
        let (rate, most) = (supply.stretches[index].rate, supply.rates[index]);
        let moments = [from as f64, (from + to) as f64 / 2.0, to as f64];
        let [before, middle, after] = moments.map(|elapsed| backlog.after(elapsed));
        let (requests, millis) = (rate * (to - from) as f64, (to - from) as f64);
        let excess = before + backlog.slope * millis - backlog.limit_after(to as f64);
        let dropped = if excess > ROUNDING * requests { excess.min(requests) } else { 0.0 };
        let [first, wait, last] = moments.map(|elapsed| match middle > 0.0 || most == 0.0 {
            true => supply.wait(index, begins.millis() as f64 + elapsed, backlog.after(elapsed)).min(timeout),
            false => 0.0,
        });
        let [start, end] = [from, to].map(|elapsed| begins + Time::from_millis(elapsed));
        let is_catching_up = middle > 0.0 && backlog.slope < 0.0;
        Self {
            verdict: Verdict { start, end, stretch: index, rate, late: 0.0, is_met: true, is_catching_up },
            wait,
            longest_wait: first.max(last),
            backlog: if most > 0.0 {
                middle
            } else {
                backlog.after((supply.stretches[index].end - begins).millis() as f64)
            },
            unanswered: if wait.is_infinite() { 1.0 } else { dropped / requests.max(f64::MIN_POSITIVE) },
            answered: (requests - dropped - (after - before)).max(0.0),
        }
    }
}

pub(super) fn serve(server: &Server, stretches: &[Stretch], timeout: f64, warmup: Time) -> Outcome {
    let supply = Supply::new(server, stretches);
    let mut outcome = Outcome::default();
    let (mut peak, mut histograms) = (0.0_f64, server.model().map(|_| Box::<[Histogram; 3]>::default()));
    let (mut waiting, mut answered) = (0.0_f64, 0.0);
    let parts =
        (0..stretches.len()).flat_map(|index| supply.parts(index, timeout).map(move |it| (index, it)));
    for (index, (times, timing_out_in)) in parts {
        let (stretch, most) = (&stretches[index], supply.rates[index]);
        let (begins, length) = (times.start.millis() as f64, (times.end - times.start).millis());
        let backlog = Backlog {
            at_start: waiting,
            slope: stretch.rate - most,
            limit_at_start: supply.total_at(timing_out_in, begins + timeout) - supply.total_at(index, begins),
            limit_slope: supply.rates[timing_out_in] - most,
        };
        let has_measured_requests = stretch.start >= warmup && stretch.rate > 0.0;
        let mut from = 0;
        for to in cuts(server, stretch, backlog, length) {
            let slice = Slice::new(&supply, (index, times.start), backlog, [from, to], timeout);
            outcome.verdicts.push(match server {
                Server::Model(server) => judge_model(
                    server,
                    &supply,
                    slice,
                    histograms.as_deref_mut().filter(|_| has_measured_requests),
                ),
                &Server::Queue { throughput, target } => {
                    if has_measured_requests && peak.is_finite() {
                        peak = peak.max(highest_latency(throughput, target, &supply, slice));
                    }
                    judge_queue(queue(throughput, stretch), target, slice)
                }
            });
            if stretch.start >= warmup {
                outcome.unanswered += slice.unanswered * stretch.rate * (to - from) as f64;
                answered += slice.answered;
            }
            from = to;
        }
        waiting = backlog.after(length as f64);
    }
    outcome.tokens = server.model().map_or([0.0; 2], |server| server.mean_tokens.map(|each| each * answered));
    outcome.latencies = histograms.map_or(Latencies::Peak(peak), Latencies::Curves);
    outcome
}

fn queue(throughput: f64, stretch: &Stretch) -> Option<Queue> {
    Queue::new(stretch.pools[0].replicas, throughput * stretch.pools[0].speed, stretch.rate)
}

/// The milliseconds into a stretch at which its slices end, in order.
fn cuts(
    server: &Server,
    stretch: &Stretch,
    backlog: Backlog,
    length: u64,
) -> impl Iterator<Item = u64> + use<> {
    let mut cuts = smallvec::SmallVec::<[u64; 4]>::new();
    if backlog.at_start > 0.0 || backlog.slope > 0.0 {
        let to_limit =
            ((backlog.limit_at_start - backlog.at_start) / (backlog.slope - backlog.limit_slope)) as u64;
        let changes_for = match backlog.slope {
            ..0.0 => backlog.time_to(0.0).min(length),
            _ if backlog.limit_slope == 0.0 && server.most(&stretch.pools) > 0.0 => to_limit.min(length),
            _ => length,
        };
        match *server {
            Server::Model(_) => cuts.extend((1..SLICES).map(|slice| changes_for * slice / SLICES)),
            // The SLO is met again when the wait has fallen to what the steady state leaves of the limit.
            Server::Queue { throughput, target } => cuts.extend(queue(throughput, stretch).map(|queue| {
                let slack = (target.below - queue.quantile(target.quantile)).max(0.0);
                backlog.time_to(slack * server.most(&stretch.pools)).min(changes_for)
            })),
        }
        cuts.extend([changes_for, to_limit.min(length)]);
        cuts.sort_unstable();
    }
    cuts.push(length);
    cuts.dedup();
    cuts.into_iter().filter(|&cut| cut > 0)
}

/// A queue's highest latency in a slice, at the quantile of its target. An overloaded one has no wait but its backlog's.
fn highest_latency(throughput: f64, target: Target, supply: &Supply<'_>, slice: Slice) -> f64 {
    let Verdict { stretch, rate, .. } = slice.verdict;
    let ends_overloaded = stretch + 1 == supply.stretches.len() && rate >= supply.rates[stretch];
    let Some(serving) = supply.next_serving[stretch].filter(|_| slice.unanswered == 0.0 && !ends_overloaded)
    else {
        return f64::INFINITY;
    };
    let serving = Stretch { rate, ..supply.stretches[serving] };
    let alone = || target.latency_without_waiting(throughput * serving.pools[0].speed);
    slice.longest_wait
        + queue(throughput, &serving).map_or_else(alone, |queue| queue.quantile(target.quantile))
}

/// Every request that arrives while a queue misses its SLO counts as late.
fn judge_queue(
    queue: Option<Queue>,
    target: Target,
    Slice { verdict, wait, unanswered, .. }: Slice,
) -> Verdict {
    let is_met = wait < target.below
        && unanswered == 0.0
        && queue.is_some_and(|queue| queue.meets(Target { below: target.below - wait, ..target }));
    Verdict { is_met, late: if is_met { 0.0 } else { verdict.rate }, ..verdict }
}

/// A request to a language model is late if it misses any limit of the SLO itself.
fn judge_model(
    server: &ModelServer,
    supply: &Supply<'_>,
    slice: Slice,
    mut histograms: Option<&mut [Histogram; 3]>,
) -> Verdict {
    let Slice { verdict, wait, backlog, unanswered, .. } = slice;
    // A request that finds no replica is answered by the next ones that come.
    let served_in = supply.next_serving[verdict.stretch];
    let Some(stretch) = served_in.filter(|_| verdict.rate > 0.0 && unanswered < 1.0) else {
        return Verdict { is_met: verdict.rate == 0.0, late: verdict.rate, ..verdict };
    };
    let (mut on_time, mut within) = (0.0, [0.0; 3]);
    for (share, mut latencies) in server.latencies(&supply.stretches[stretch].pools, verdict.rate, backlog) {
        latencies[0].shift(wait);
        latencies[2].shift(wait);
        let share = share * (1.0 - unanswered);
        let own @ [ttft, tpot, whole] = [0, 1, 2]
            .map(|kind| server.targets[kind].map_or(1.0, |it| latencies[kind].share_within(it.below)));
        on_time += share * (ttft * tpot).min(whole);
        within.iter_mut().zip(own).for_each(|(sum, own)| *sum += share * own);
        if let Some(histograms) = &mut histograms {
            let requests = share * verdict.rate * (verdict.end - verdict.start).millis() as f64;
            histograms.iter_mut().zip(&latencies).for_each(|(histogram, own)| histogram.add(own, requests));
        }
    }
    let meets =
        |kind: usize| server.targets[kind].is_none_or(|target| within[kind] >= target.quantile - 1e-9);
    let is_met = if server.has_slo() { (0..3).all(meets) } else { wait == 0.0 && unanswered == 0.0 };
    Verdict { is_met, late: verdict.rate * (1.0 - on_time).max(0.0), ..verdict }
}
