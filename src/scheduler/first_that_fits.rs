//! The plainest scheduler. It stands in for the user's own in a fork that only looks ahead.

use super::{Cycle, Decision, Scheduler};
use crate::base::error::Result;

/// Starts the first waiting job that fits, and ends the cycle after that.
pub(crate) struct FirstThatFits;

impl Scheduler for FirstThatFits {
    fn decide(&mut self, cycle: &mut Cycle<'_>) -> Result<Decision> {
        if cycle.is_first_decision() {
            for job in cycle.state.waiting.in_order_of_arrival() {
                if let Some(assignment) = cycle.propose(job)? {
                    return Ok(Decision::Start { assignment, preempt: Vec::new() });
                }
            }
        }
        Ok(Decision::Done)
    }
}
