//! The ranks that a policy gives to waiting jobs.

use super::{Floor, Scheduler, Ticket};
use crate::error::{Error, Result};
use crate::workload::JobId;

/// These order as the numbers do.
fn bits(rank: f64) -> u64 {
    let bits = (rank + 0.0).to_bits();
    if bits >> 63 == 0 { bits | 1 << 63 } else { !bits }
}

impl Scheduler<'_> {
    /// Comes before a job joins the queue.
    pub(super) fn make_room_for_rank(&mut self, job: JobId) {
        let given = &mut self.ranking.given;
        given.resize(given.len().max(job.index() + 1), (bits(0.0), None));
    }

    pub(super) fn note_ticket(&mut self, job: JobId, ticket: Ticket) {
        self.ranking.given[job.index()].1 = Some(ticket);
    }

    /// A job that does not wait now keeps its rank for when it does.
    pub fn rerank(&mut self, floor: &Floor<'_>, ranks: Vec<(usize, f64)>) -> Result<()> {
        for (job, rank) in ranks {
            let fault = |what| {
                Error::new(format!(
                    "at {} s, the policy's rank for job number {job} is not valid: {what}",
                    self.now.seconds()
                ))
            };
            let Some((old, Some(ticket))) = self.ranking.given.get_mut(job) else {
                return Err(fault("no such job has arrived"));
            };
            if rank.is_nan() {
                return Err(fault("it is not a number"));
            } else if std::mem::replace(old, bits(rank)) != bits(rank) {
                let ticket = *ticket;
                self.reclassify(floor, JobId::new(job), ticket);
            }
        }
        Ok(())
    }
}
