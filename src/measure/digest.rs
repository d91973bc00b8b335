//! A hash of every job's times and nodes. Two runs with the same digest did the same.

use xxhash_rust::xxh3::{xxh3_64_with_seed, xxh3_128_with_seed};

use crate::cluster::Part;
use crate::sim::{Happening, Observer, Stop};
use crate::units::Time;
use crate::workload::{JobId, Workload};

/// A sum of one hash for each thing that happened to a job, so their order within an instant plays no part.
pub(super) struct Digest<'a> {
    workload: &'a Workload,
    sum: u128,
}

impl<'a> Digest<'a> {
    pub fn new(workload: &'a Workload) -> Self {
        Self { workload, sum: 0 }
    }

    pub fn finish(self) -> String {
        format!("{:032x}", self.sum)
    }

    fn add(&mut self, kind: u32, job: JobId, now: Time, parts: &[Part]) {
        let nodes = parts
            .iter()
            .fold(0, |seed, part| xxh3_64_with_seed(&bytes(part.word, part.gpus, part.mask), seed));
        let event = bytes(kind, self.workload.job(job).position, now.millis());
        self.sum = self.sum.wrapping_add(xxh3_128_with_seed(&event, nodes));
    }
}

fn bytes(high: u32, middle: u32, low: u64) -> [u8; 16] {
    (u128::from(high) << 96 | u128::from(middle) << 64 | u128::from(low)).to_le_bytes()
}

impl Observer for Digest<'_> {
    #[inline(always)]
    fn see(&mut self, now: Time, happening: &Happening<'_>) {
        match *happening {
            Happening::Rejected { job } => self.add(0, job, now, &[]),
            Happening::Queued { job, .. } => self.add(1, job, now, &[]),
            Happening::Withdrawn { job, .. } => self.add(5, job, now, &[]),
            Happening::Started { run, .. } | Happening::Grown { run, .. } => {
                self.add(2, run.job, now, &run.allocation.placement.parts)
            }
            Happening::Stopped { run, stop, .. } => {
                self.add(3 + u32::from(stop >= Stop::Evicted), run.job, now, &[])
            }
            _ => {}
        }
    }
}
