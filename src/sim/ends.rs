//! When each running job will end, where that is known as it starts.

use super::Stop;
use crate::engine::Agenda;
use crate::scheduler::{Run, RunId};
use crate::units::Time;

#[derive(Clone)]
pub(super) struct Ends {
    /// An end that has been moved or cancelled stays here, with a generation that has gone stale.
    agenda: Agenda<(RunId, u32, Stop)>,
    /// By run: its generation, and whether it has an end to come.
    runs: Vec<(u32, bool)>,
    pending: usize,
    kills: bool,
}

impl Ends {
    pub fn new(kills: bool) -> Self {
        Self { agenda: Agenda::new(), runs: Vec::new(), pending: 0, kills }
    }

    pub fn is_empty(&self) -> bool {
        self.pending == 0
    }

    /// `done` is when its work will be, or `Time::NEVER` if that depends on its speed.
    pub fn set(&mut self, id: RunId, run: &Run, done: Time) {
        if self.runs.len() <= id.index() {
            self.runs.resize(id.index() + 1, (0, false));
        }
        self.cancel(id);
        let (at, stop) = if self.kills && done > run.expected_end {
            (run.expected_end, Stop::Killed)
        } else {
            (done, Stop::Finished)
        };
        if at == Time::NEVER {
            return;
        }
        self.runs[id.index()].1 = true;
        self.pending += 1;
        self.agenda.schedule(at, (id, self.runs[id.index()].0, stop));
    }

    pub fn cancel(&mut self, id: RunId) {
        let (generation, is_pending) = self.runs[id.index()];
        self.runs[id.index()] = (generation.wrapping_add(1), false);
        self.pending -= usize::from(is_pending);
    }

    pub fn next_time(&mut self) -> Option<Time> {
        loop {
            let (at, &(id, generation, _)) = self.agenda.peek()?;
            if self.runs[id.index()].0 == generation {
                return Some(at);
            }
            self.agenda.pop();
        }
    }

    pub fn pop_due(&mut self, now: Time) -> Option<(RunId, Stop)> {
        self.next_time().filter(|&at| at <= now)?;
        let (id, _, stop) = self.agenda.pop()?;
        self.cancel(id);
        Some((id, stop))
    }
}
