//! A queue in which equal workloads stand in one *line*, so that one failed attempt sets all of them aside.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::hash::Hash;

use rustc_hash::FxHashMap;
use slab::Slab;

use crate::base::index::index_type;
use crate::base::units::Time;

index_type! {
    /// Stands for a workload while it waits or runs. These are small numbers, which are used again.
    pub(super) struct WorkloadId;
}

/// A workload's place in a queue. The least goes first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Ticket {
    pub priority: Reverse<i32>,
    pub since: Time,
    pub serial: u64,
    pub workload: WorkloadId,
}

#[derive(Clone)]
struct Line {
    tickets: BTreeSet<Ticket>,
    /// The value of `Queue::retries` when a workload of the line last failed.
    failed_in: Option<u64>,
    /// The last workload that has failed for a reason of its own. With `None`, all have failed.
    failed_up_to: Option<Ticket>,
}

#[derive(Clone)]
pub(super) struct Queue<K> {
    lines: Slab<Line>,
    line_of: FxHashMap<K, usize>,
    /// The first ticket of each line, in order.
    order: Vec<(Ticket, usize)>,
    /// So many lines at the front of `order` are known to be set aside.
    passed: usize,
    retries: u64,
}

impl<K> Default for Queue<K> {
    fn default() -> Self {
        Self { lines: Slab::new(), line_of: FxHashMap::default(), order: Vec::new(), passed: 0, retries: 0 }
    }
}

impl<K: Clone + Eq + Hash> Queue<K> {
    pub fn is_empty(&self) -> bool {
        self.order.is_empty()
    }

    /// A workload that joins a line which is set aside is set aside too.
    pub fn push(&mut self, key: K, ticket: Ticket) {
        let new = || Line { tickets: BTreeSet::new(), failed_in: None, failed_up_to: None };
        let line = *self.line_of.entry(key).or_insert_with(|| self.lines.insert(new()));
        self.change(line, |tickets| tickets.insert(ticket));
        if self.lines[line].failed_up_to.take().is_some() {
            self.lines[line].failed_in = None;
            self.passed = 0;
        }
    }

    pub fn remove(&mut self, key: &K, ticket: Ticket) {
        let line = self.line_of[key];
        self.change(line, |tickets| tickets.remove(&ticket));
        if self.lines[line].tickets.is_empty() {
            self.lines.remove(line);
            self.line_of.remove(key);
        }
    }

    /// Changes a line's tickets, and keeps `order` in step.
    fn change(&mut self, line: usize, change: impl FnOnce(&mut BTreeSet<Ticket>) -> bool) {
        let tickets = &mut self.lines[line].tickets;
        let before = tickets.first().copied();
        change(tickets);
        let after = tickets.first().copied();
        if before == after {
            return;
        }
        if let Some(first) = before {
            let place = self.order.partition_point(|&(other, _)| other < first);
            self.order.remove(place);
            self.passed -= usize::from(place < self.passed);
        }
        if let Some(first) = after {
            let place = self.order.partition_point(|&(other, _)| other < first);
            self.order.insert(place, (first, line));
            self.passed = self.passed.min(place);
        }
    }

    /// The first workload that is not set aside.
    pub fn head(&mut self) -> Option<Ticket> {
        while let Some(&(first, line)) = self.order.get(self.passed) {
            let Line { tickets, failed_in, failed_up_to } = &self.lines[line];
            if *failed_in != Some(self.retries) {
                return Some(first);
            } else if let Some(&next) =
                failed_up_to.and_then(|last| tickets.range(last..).find(|&&it| it != last))
            {
                return Some(next);
            }
            self.passed += 1;
        }
        None
    }

    pub fn first(&self) -> Option<Ticket> {
        self.order.first().map(|&(ticket, _)| ticket)
    }

    /// The very first workload, unless that is set aside.
    pub fn strict_head(&self) -> Option<Ticket> {
        let &(first, line) = self.order.first()?;
        let Line { failed_in, failed_up_to, .. } = self.lines[line];
        (failed_in != Some(self.retries) || failed_up_to.is_some_and(|last| last < first)).then_some(first)
    }

    /// Passes over a line until the next `retry`: up to the workload `only`, or else all of it.
    pub fn set_aside(&mut self, key: &K, only: Option<Ticket>) {
        let line = &mut self.lines[self.line_of[key]];
        (line.failed_in, line.failed_up_to) = (Some(self.retries), only);
    }

    /// Whether the whole line failed when it was last tried.
    pub fn has_failed(&self, key: &K) -> bool {
        let line = &self.lines[self.line_of[key]];
        line.failed_in.is_some() && line.failed_up_to.is_none()
    }

    /// Takes up again all that was set aside.
    pub fn retry(&mut self) {
        (self.retries, self.passed) = (self.retries + 1, 0);
    }
}
