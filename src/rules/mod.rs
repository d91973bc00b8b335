//! What is held or forbidden: quotas and reservations.

mod reservations;
mod tenants;
mod usage;

pub(crate) use reservations::Reservations;
pub(crate) use tenants::Tenants;
pub(crate) use usage::Usage;

use crate::cluster::Cluster;
use crate::error::Result;
use crate::scenario::Document;
use crate::workload::Workload;

pub(crate) struct Rules {
    pub tenants: Tenants,
    pub reservations: Reservations,
}

impl Rules {
    /// Adds the declared tenants to the workload's, so that both share one set of ids.
    pub fn new(document: &Document, cluster: &Cluster, workload: &mut Workload) -> Result<Self> {
        let tenants = Tenants::new(&document.tenants, cluster, workload)?;
        Ok(Self { reservations: Reservations::new(document, cluster, workload, &tenants)?, tenants })
    }
}
