//! Checkpoints on their way from one site to another. A link carries one at a time, in the order in which their jobs
//! start, so the last of several arrives as late as if they had shared it.

use crate::base::units::Time;
use crate::cluster::Cluster;
use crate::workload::JobId;

/// One checkpoint that is to cross the links of two sites.
#[derive(Clone, Copy)]
pub(super) struct Transfer {
    pub job: JobId,
    pub from: u32,
    pub to: u32,
    pub bytes: f64,
}

/// The transfers that have begun or wait for a link, each with its end.
#[derive(Clone, Default)]
pub(super) struct Transfers(Vec<(Transfer, Time)>);

impl Transfers {
    /// How long a transfer would take from now, with its wait for the links.
    pub fn time_for(&self, cluster: &Cluster, transfer: Transfer, now: Time) -> Time {
        let link = |site: u32| cluster.site_access[site as usize].link;
        let rate = link(transfer.from).min(link(transfer.to));
        if transfer.from == transfer.to || transfer.bytes == 0.0 || rate.is_infinite() {
            return Time::ZERO;
        }
        let is_shared = |site: &u32| link(*site).is_finite() && [transfer.from, transfer.to].contains(site);
        let ahead = self.0.iter().filter(|(other, _)| [other.from, other.to].iter().any(is_shared));
        let wait = ahead.map(|&(_, end)| end.saturating_sub(now)).max().unwrap_or_default();
        (wait + Time::from_seconds(transfer.bytes / rate).unwrap_or(Time::LIMIT)).min(Time::LIMIT)
    }

    pub fn begin(&mut self, cluster: &Cluster, transfer: Transfer, now: Time) {
        let end = now + self.time_for(cluster, transfer, now);
        self.0.push((transfer, end));
        self.0.retain(|&(_, end)| end > now);
    }

    /// Calls off the transfer of a job that has stopped. Returns the site that its checkpoint is still in, if there was one.
    #[inline]
    pub fn call_off(&mut self, job: JobId, now: Time) -> Option<u32> {
        let index = self.0.iter().position(|&(transfer, end)| transfer.job == job && end > now)?;
        Some(self.0.remove(index).0.from)
    }
}
