//! The waiting jobs of one class, in queue order.
//!
//! A line is a treap whose entries know the size and the least time limit of their subtree. So both "the next job
//! that is short enough" and "how many are ahead of this one" take logarithmic time, however long the queue is.

use crate::slab::Slab;
use crate::units::Time;
use crate::workload::JobId;

/// A job's place in the queue. Less goes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Key(u128);

impl Key {
    /// `rank` orders jobs of one priority.
    pub fn new(priority: i32, rank: u64, job: JobId) -> Self {
        Self(u128::from(priority.abs_diff(i32::MAX)) << 96 | job.index() as u128).with_rank(rank)
    }

    pub fn rank(self) -> u64 {
        (self.0 >> 32) as u64
    }

    pub fn with_rank(self, rank: u64) -> Self {
        Self(self.0 & !(u128::from(u64::MAX) << 32) | u128::from(rank) << 32)
    }

    pub fn job(self) -> JobId {
        JobId::new(self.0 as u32 as usize)
    }

    /// A hash (the finaliser of SplitMix64), which balances the treap without a random stream.
    fn weight(self) -> u32 {
        let mixed = (self.0 as u64 ^ self.0 as u64 >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        ((mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb) >> 32) as u32
    }
}

/// Stands for a job while it waits. Tickets are small numbers, and are used again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Ticket(u32);

impl Ticket {
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// The root of a treap. Slot 0 holds an entry that stands for the empty one.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct Line(u32);

const EMPTY: Line = Line(0);

#[derive(Clone)]
struct Entry {
    key: Key,
    limit: Time,
    least_limit: Time,
    size: u32,
    weight: u32,
    left: Line,
    right: Line,
}

/// The entries of all lines.
#[derive(Clone)]
pub(super) struct Lines(Slab<Entry>);

impl Lines {
    pub fn new() -> Self {
        let mut entries = Slab::default();
        entries.insert(Entry { size: 0, ..Entry::new(Key(0), Time::NEVER) });
        Self(entries)
    }

    pub fn key(&self, ticket: Ticket) -> Key {
        self.0[ticket.0].key
    }

    pub fn insert(&mut self, line: &mut Line, key: Key, limit: Time) -> Ticket {
        let slot = self.0.insert(Entry::new(key, limit));
        *line = self.with(*line, Line(slot));
        Ticket(slot)
    }

    pub fn remove(&mut self, line: &mut Line, ticket: Ticket) {
        *line = self.without(*line, self.key(ticket));
        self.0.vacate(ticket.0);
    }

    pub fn first(&self, mut line: Line) -> Option<Ticket> {
        while self.0[line.0].left != EMPTY {
            line = self.0[line.0].left;
        }
        (line != EMPTY).then_some(Ticket(line.0))
    }

    /// The first job that `is_behind` some place, and whose time limit is at most `longest`.
    pub fn next(&self, line: Line, is_behind: &impl Fn(Key) -> bool, longest: Time) -> Option<Ticket> {
        let entry = &self.0[line.0];
        if line == EMPTY || entry.least_limit > longest {
            return None;
        }
        if !is_behind(entry.key) {
            return self.next(entry.right, is_behind, longest);
        }
        self.next(entry.left, is_behind, longest)
            .or((entry.limit <= longest).then_some(Ticket(line.0)))
            .or_else(|| self.next(entry.right, is_behind, longest))
    }

    /// How many jobs are ahead of some place. Counting may stop once there are `enough`.
    pub fn count_while(&self, mut line: Line, enough: u64, is_ahead: impl Fn(Key) -> bool) -> u64 {
        let mut count = 0;
        while line != EMPTY && count < enough {
            let entry = &self.0[line.0];
            let is_ahead = is_ahead(entry.key);
            count += if is_ahead { u64::from(self.0[entry.left.0].size) + 1 } else { 0 };
            line = if is_ahead { entry.right } else { entry.left };
        }
        count
    }

    fn with(&mut self, line: Line, new: Line) -> Line {
        let Entry { key, weight, left, right, .. } = self.0[line.0];
        if line == EMPTY || self.0[new.0].weight > weight {
            let (left, right) = self.split(line, self.0[new.0].key);
            return self.link(new, left, right);
        }
        let (left, right) = if self.0[new.0].key < key {
            (self.with(left, new), right)
        } else {
            (left, self.with(right, new))
        };
        self.link(line, left, right)
    }

    fn without(&mut self, line: Line, gone: Key) -> Line {
        let Entry { key, left, right, .. } = self.0[line.0];
        let (left, right) = match gone.cmp(&key) {
            std::cmp::Ordering::Equal => return self.join(left, right),
            std::cmp::Ordering::Less => (self.without(left, gone), right),
            std::cmp::Ordering::Greater => (left, self.without(right, gone)),
        };
        self.link(line, left, right)
    }

    fn split(&mut self, line: Line, at: Key) -> (Line, Line) {
        let Entry { key, left, right, .. } = self.0[line.0];
        if line == EMPTY {
            (EMPTY, EMPTY)
        } else if key < at {
            let (before, after) = self.split(right, at);
            (self.link(line, left, before), after)
        } else {
            let (before, after) = self.split(left, at);
            (before, self.link(line, after, right))
        }
    }

    fn join(&mut self, before: Line, after: Line) -> Line {
        if before == EMPTY || after == EMPTY {
            return if before == EMPTY { after } else { before };
        }
        if self.0[before.0].weight > self.0[after.0].weight {
            let right = self.join(self.0[before.0].right, after);
            self.link(before, self.0[before.0].left, right)
        } else {
            let left = self.join(before, self.0[after.0].left);
            self.link(after, left, self.0[after.0].right)
        }
    }

    fn link(&mut self, parent: Line, left: Line, right: Line) -> Line {
        let size = self.0[left.0].size + self.0[right.0].size + 1;
        let least_below = self.0[left.0].least_limit.min(self.0[right.0].least_limit);
        let entry = &mut self.0[parent.0];
        (entry.left, entry.right, entry.size, entry.least_limit) =
            (left, right, size, entry.limit.min(least_below));
        parent
    }
}

impl Entry {
    fn new(key: Key, limit: Time) -> Self {
        Self { key, limit, least_limit: limit, size: 1, weight: key.weight(), left: EMPTY, right: EMPTY }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    #[test]
    fn priority_outranks_length_and_length_arrival() {
        let key = |priority, length, job| Key::new(priority, length, JobId::new(job));
        assert!(
            [key(i32::MAX, 9, 9), key(0, 1, 5), key(0, 2, 3), key(0, 2, 4), key(i32::MIN, 0, 0)].is_sorted()
        );
    }

    proptest! {
        #![proptest_config(seeded(200))]

        #[test]
        fn a_line_agrees_with_a_sorted_list(steps in prop::collection::vec((-2..3, 0..20_u64, 0..300_usize), 1..200)) {
            let (mut lines, mut line) = (Lines::new(), Line::default());
            let mut list: Vec<(Key, Time, Ticket)> = Vec::new();
            for (job, &(priority, limit, victim)) in steps.iter().enumerate() {
                let (key, limit) = (Key::new(priority, 0, JobId::new(job)), Time::from_millis(limit));
                let next = list.iter().find(|entry| entry.0 > key && entry.1 <= limit);
                prop_assert_eq!(lines.next(line, &|other| other > key, limit), next.map(|entry| entry.2));
                let ahead = list.iter().filter(|entry| entry.0 < key).count();
                prop_assert_eq!(lines.count_while(line, u64::MAX, |other| other < key), ahead as u64);
                list.insert(ahead, (key, limit, lines.insert(&mut line, key, limit)));
                if victim % 3 == 0 {
                    lines.remove(&mut line, list.remove(victim / 3 % list.len()).2);
                }
                prop_assert_eq!(lines.first(line), list.first().map(|entry| entry.2));
            }
        }
    }
}
