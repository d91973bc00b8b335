//! Future events, in order of time and then of scheduling.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use crate::units::Time;

#[derive(Clone)]
pub(crate) struct Agenda<E> {
    /// The sequence number is unique, so events themselves are never compared.
    heap: BinaryHeap<Reverse<(Time, u64, E)>>,
    scheduled: u64,
}

impl<E: Ord> Agenda<E> {
    pub fn new() -> Self {
        Self { heap: BinaryHeap::new(), scheduled: 0 }
    }

    pub fn schedule(&mut self, at: Time, event: E) {
        self.heap.push(Reverse((at, self.scheduled, event)));
        self.scheduled += 1;
    }

    pub fn peek(&self) -> Option<(Time, &E)> {
        self.heap.peek().map(|Reverse((at, _, event))| (*at, event))
    }

    pub fn pop(&mut self) -> Option<E> {
        self.heap.pop().map(|Reverse((.., event))| event)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn events_of_one_instant_come_in_the_order_that_they_were_scheduled() {
        let mut agenda = Agenda::new();
        for (at, event) in [(5, 'z'), (9, 'm'), (5, 'a'), (1, 'q')] {
            agenda.schedule(Time::from_millis(at), event);
        }
        let due: String = std::iter::from_fn(|| agenda.pop()).collect();
        assert_eq!(due, "qzam");
    }
}
