//! A hash of every job's times and nodes. Two runs with the same digest did the same.

use xxhash_rust::xxh3::Xxh3;

use crate::sim::{Happening, Observer};
use crate::units::Time;
use crate::workload::{JobId, Workload};

/// The hasher is much faster when it is fed in bulk.
const BATCH_BYTES: usize = 8192;

pub(super) struct Digest<'a> {
    workload: &'a Workload,
    hasher: Box<Xxh3>,
    batch: Vec<u8>,
}

impl<'a> Digest<'a> {
    pub fn new(workload: &'a Workload) -> Self {
        Self { workload, hasher: Box::default(), batch: Vec::new() }
    }

    pub fn finish(mut self) -> String {
        self.hasher.update(&self.batch);
        format!("{:032x}", self.hasher.digest128())
    }

    fn add_event(&mut self, kind: u64, job: JobId, now: Time) {
        self.add(kind << 32 | u64::from(self.workload.job(job).position), now.millis());
    }

    fn add(&mut self, high: u64, low: u64) {
        self.batch.extend_from_slice(&(u128::from(high) << 64 | u128::from(low)).to_le_bytes());
        if self.batch.len() >= BATCH_BYTES {
            self.hasher.update(&self.batch);
            self.batch.clear();
        }
    }
}

impl Observer for Digest<'_> {
    #[inline(always)]
    fn see(&mut self, now: Time, happening: &Happening<'_>) {
        match *happening {
            Happening::Rejected { job } => self.add_event(0, job, now),
            Happening::Queued { job, .. } => self.add_event(1, job, now),
            Happening::Started { run, .. } => {
                self.add_event(2, run.job, now);
                for part in &run.placement.parts {
                    self.add(u64::from(part.word) << 32 | u64::from(part.gpus), part.mask);
                }
            }
            Happening::Finished { run } => self.add_event(3, run.job, now),
            Happening::Blamed { .. } | Happening::Settled { .. } => {}
        }
    }
}
