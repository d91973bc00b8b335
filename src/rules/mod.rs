//! What is held or forbidden: quotas, reservations and the calendar of events.

mod calendar;
mod reservations;
mod tenants;
mod usage;

pub(crate) use calendar::Calendar;
pub(crate) use reservations::Reservations;
pub(crate) use tenants::Tenants;
pub(crate) use usage::Usage;

use crate::cluster::{Cluster, Fence};
use crate::error::Result;
use crate::scenario::Document;
use crate::units::Time;
use crate::workload::{TenantId, Workload};

pub(crate) struct Rules {
    pub tenants: Tenants,
    pub reservations: Reservations,
    pub calendar: Calendar,
}

impl Rules {
    /// Adds the declared tenants to the workload's, so that both share one set of ids.
    pub fn new(
        document: &Document,
        cluster: &Cluster,
        workload: &mut Workload,
        until: Option<Time>,
    ) -> Result<Self> {
        let tenants = Tenants::new(&document.tenants, cluster, workload)?;
        let horizon = until.or_else(|| workload.jobs.iter().map(|job| job.submit + job.duration).max());
        Ok(Self {
            reservations: Reservations::new(document, cluster, workload, &tenants)?,
            calendar: Calendar::new(document, cluster, horizon.unwrap_or_default())?,
            tenants,
        })
    }

    /// What reservations keep from a job that would start at this time.
    pub fn fence(&self, tenant: TenantId, start: Time, limit: Time) -> Option<Fence> {
        self.reservations.fence(&self.tenants, tenant, self.reservations.reach(start, limit), start)
    }
}
