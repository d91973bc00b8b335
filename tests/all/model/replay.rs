//! Replays a run, a second at a time.

use std::collections::BTreeMap;

use rackwise::{JobRecord, Reason, Recording, Status};

use super::case::{Case, Job};
use super::layouts::{Free, Layout, matches};

type Verdict = Result<(), String>;

fn expect<T: PartialEq + std::fmt::Debug>(
    what: impl std::fmt::Display,
    simulated: T,
    modelled: T,
) -> Verdict {
    if simulated == modelled {
        Ok(())
    } else {
        Err(format!("{what} is {simulated:?}, and the model has {modelled:?}"))
    }
}

struct Replay<'a> {
    case: &'a Case,
    records: BTreeMap<usize, JobRecord<'a>>,
    now: i64,
    waiting: Vec<usize>,
    /// Each job with its start.
    running: Vec<(usize, i64, &'a Layout)>,
    waits: BTreeMap<(usize, Reason), f64>,
    /// GPU-seconds, by their key under `gpu_hours` or `shapes`.
    ledger: BTreeMap<String, i64>,
}

pub fn audit(case: &Case, recording: &Recording) -> Verdict {
    let records = recording.jobs().map(|job| (job.id()[1..].parse().unwrap(), job)).collect();
    let (waiting, running) = Default::default();
    let mut replay =
        Replay { case, records, now: 0, waiting, running, waits: BTreeMap::new(), ledger: BTreeMap::new() };
    let last_submit = case.jobs.iter().map(|job| job.submit).max().unwrap_or(0);
    while Some(replay.now) != case.until {
        replay.play_instant().map_err(|fault| format!("at {}: {fault}", replay.now))?;
        if case.until.is_none() && replay.now >= last_submit && replay.running.is_empty() {
            break;
        }
        replay.count_second();
        replay.now += 1;
    }
    replay.compare_jobs(recording)?;
    replay.compare_ledger(recording)
}

impl<'a> Replay<'a> {
    fn play_instant(&mut self) -> Verdict {
        let jobs = &self.case.jobs;
        let arrivals: Vec<_> = (0..jobs.len()).filter(|&id| jobs[id].submit == self.now).collect();
        self.waiting.extend(arrivals.iter().filter(|&&id| !jobs[id].layouts.is_empty()));
        let length = |job: &Job| if self.case.order == "sjf" { job.limit } else { 0 };
        self.waiting.sort_by_key(|&id| (-jobs[id].priority, length(&jobs[id]), jobs[id].submit, id));
        let mut has_changed = self.finish_jobs() || !arrivals.is_empty();
        while has_changed {
            self.pass()?;
            has_changed = self.finish_jobs();
        }
        let early = self.waiting.iter().find(|id| self.records[id].start() == Some(self.now as f64));
        expect("a job that started out of turn", early, None)
    }

    fn finish_jobs(&mut self) -> bool {
        let before = self.running.len();
        self.running.retain(|&(id, start, _)| start + self.case.jobs[id].duration > self.now);
        self.running.len() < before
    }

    /// What is expected to be free once the jobs whose limits are up by `time` have ended.
    fn free_at(&self, time: Option<i64>) -> Free {
        let staying =
            self.running.iter().filter(|&&(id, start, _)| Some(start + self.case.jobs[id].limit) > time);
        staying.fold(Free::all(&self.case.nodes), |free, (.., layout)| free.without(layout))
    }

    fn pass(&mut self) -> Verdict {
        let mut left: Vec<usize> = Vec::new();
        for id in std::mem::take(&mut self.waiting) {
            let (job, free) = (&self.case.jobs[id], self.free_at(None));
            let is_tried = left.len() < self.case.depth && (left.is_empty() || self.case.backfill != "none");
            let head =
                left.first().filter(|_| self.case.backfill == "easy").map(|&head| &self.case.jobs[head]);
            let starts =
                is_tried && free.fits(job) && head.map_or(Ok(true), |head| self.backfills(id, head))?;
            if !starts {
                left.push(id);
                continue;
            }
            expect(format!("the start of j{id}"), self.records[&id].start(), Some(self.now as f64))?;
            let layout = self.layout(id)?;
            expect(format!("whether the GPUs of j{id} were free"), free.holds(layout), true)?;
            self.running.push((id, self.now, layout));
        }
        self.waiting = left;
        Ok(())
    }

    fn layout(&self, id: usize) -> Result<&'a Layout, String> {
        let hosts: Vec<_> =
            self.records[&id].hosts().map(|(name, gpus)| (name[1..].parse().unwrap(), gpus as i64)).collect();
        let is_it =
            |layout: &&Layout| layout.iter().map(|share| (share.node, share.gpus)).eq(hosts.iter().copied());
        self.case.jobs[id]
            .layouts
            .iter()
            .find(is_it)
            .ok_or(format!("j{id} does not have its shape on {hosts:?}"))
    }

    /// A long job's fate depends on the nodes that the policy chose. If it started, the head must still fit. If it
    /// did not, there must be a way to promise the head its nodes that leaves the job none.
    fn backfills(&self, id: usize, head: &Job) -> Result<bool, String> {
        let job = &self.case.jobs[id];
        let promise = (self.now..).find(|&time| self.free_at(Some(time)).fits(head)).unwrap();
        if self.now + job.limit <= promise {
            return Ok(true);
        }
        let (free, future) = (self.free_at(None), self.free_at(Some(promise)));
        if self.records[&id].start() == Some(self.now as f64) {
            return expect(
                format!("whether the head fits beside j{id}"),
                future.without(self.layout(id)?).fits(head),
                true,
            )
            .map(|()| true);
        }
        let excludes_it = |promised: &Layout| {
            let rest = future.clone().without(promised);
            future.holds(promised)
                && !job.layouts.iter().any(|layout| free.holds(layout) && rest.holds(layout))
        };
        expect(format!("whether j{id} was rightly held"), head.layouts.iter().any(excludes_it), true)
            .map(|()| false)
    }

    fn reason(&self, job: &Job, free: &Free) -> Reason {
        if job.gpus > free.gpus(|_| true) {
            Reason::Busy
        } else if job.gpus > free.gpus(|node| matches(&self.case.nodes, node, job)) {
            Reason::Config
        } else if !free.fits(job) {
            Reason::Topology
        } else {
            Reason::Queue
        }
    }

    fn count_second(&mut self) {
        let (nodes, free) = (&self.case.nodes, self.free_at(None));
        let reasons: Vec<_> =
            self.waiting.iter().map(|&id| (id, self.reason(&self.case.jobs[id], &free))).collect();
        reasons.iter().for_each(|&wait| *self.waits.entry(wait).or_default() += 1.0);
        if self.now < self.case.warmup {
            return;
        }
        let is_whole = |node: usize| free.0[node].0 == nodes[node].gpus;
        let in_whole_rack = |node: usize| {
            let rack = nodes[node].domains[0];
            rack.is_some() && (0..nodes.len()).all(|other| nodes[other].domains[0] != rack || is_whole(other))
        };
        let idle = free.gpus(|_| true);
        let entries = [
            ("productive", self.running.iter().map(|&(id, ..)| self.case.jobs[id].gpus).sum()),
            (reasons.first().map_or("no_demand", |first| first.1.name()), idle),
            ("free", idle),
            ("node", free.gpus(is_whole)),
            ("rack", free.gpus(in_whole_rack)),
        ];
        entries.into_iter().for_each(|(key, gpus)| *self.ledger.entry(key.to_owned()).or_default() += gpus);
    }

    fn compare_jobs(&self, recording: &Recording) -> Verdict {
        let summary = recording.summary();
        expect("the end", summary.end, self.now as f64)?;
        let submitted =
            self.case.jobs.iter().filter(|job| self.case.until.is_none_or(|until| job.submit < until));
        expect("the number of jobs", self.records.len(), submitted.count())?;
        for (&id, record) in &self.records {
            let job = &self.case.jobs[id];
            let end =
                record.start().map(|start| start + job.duration as f64).filter(|&end| end <= self.now as f64);
            expect(format!("the end of j{id}"), record.end(), end)?;
            expect(
                format!("whether j{id} is rejected"),
                record.status() == Status::Rejected,
                job.layouts.is_empty(),
            )?;
            let waits = summary.wait.by_reason.keys().map(|&reason| record.wait_for(reason));
            expect(format!("the sum of the reasons of j{id}"), waits.sum(), record.wait().unwrap_or(0.0))?;
        }
        for (&reason, &total) in &summary.wait.by_reason {
            let wait = |id: usize| self.waits.get(&(id, reason)).copied().unwrap_or(0.0);
            self.records.iter().try_for_each(|(&id, record)| {
                expect(format!("the {reason:?} of j{id}"), record.wait_for(reason), wait(id))
            })?;
            let measured = self.records.keys().filter(|&&id| self.case.jobs[id].submit >= self.case.warmup);
            expect(format!("all {reason:?}"), total, measured.map(|&id| wait(id)).sum())?;
        }
        Ok(())
    }

    fn compare_ledger(&self, recording: &Recording) -> Verdict {
        let (summary, modelled) =
            (recording.summary(), |key: &str| self.ledger.get(key).copied().unwrap_or(0));
        let (hours, seconds) = (&summary.gpu_hours, |hours: f64| (hours * 3600.0).round() as i64);
        let idle = hours.idle.by_reason.iter().map(|(reason, &hours)| (reason.name(), hours));
        let entries: Vec<_> =
            idle.chain([("productive", hours.productive), ("no_demand", hours.idle.no_demand)]).collect();
        entries.iter().try_for_each(|&(key, hours)| expect(key, seconds(hours), modelled(key)))?;
        expect("installed", seconds(hours.installed), entries.iter().map(|entry| seconds(entry.1)).sum())?;
        summary.shapes.iter().take(2).try_for_each(|shape| {
            let unusable = (shape.fragmentation * modelled("free") as f64).round() as i64;
            expect(
                format!("the fragmented time of {}", shape.name),
                unusable,
                modelled("free") - modelled(&shape.name),
            )
        })
    }
}
