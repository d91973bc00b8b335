//! The constraints that a run is scheduled under: quotas, reservations, contracts, and the calendar of events.

mod calendar;
mod contracts;
mod effects;
mod events;
mod failures;
pub(crate) mod kubernetes;
mod prerequisites;
mod reservations;
pub(crate) mod slurm;
mod tenants;
mod usage;

pub(crate) use calendar::{Calendar, Place};
pub(crate) use contracts::{Contract, Contracts};
pub(crate) use effects::{Disruption, Effect, SlowFault, Timing};
use kubernetes::KubernetesConfig;
pub(crate) use prerequisites::Prerequisites;
pub(crate) use reservations::{Reservation, Reservations};
use slurm::SlurmConfig;
pub(crate) use tenants::Tenants;
pub(crate) use usage::Usage;

use std::sync::Arc;

use crate::base::error::Result;
use crate::base::units::Time;
use crate::base::warning::Warning;
use crate::cluster::Cluster;
use crate::scenario::{Document, SchedulerKind};
use crate::workload::Workload;

/// The constraints of one scenario, checked against its cluster and its workload.
pub(crate) struct Rules {
    pub tenants: Tenants,
    /// The reservations as declared. A run changes a copy of its own.
    pub reservations: Reservations,
    pub contracts: Contracts,
    /// The seed of the run's random draws.
    pub seed: u64,
    pub calendar: Calendar,
    pub prerequisites: Prerequisites,
    /// `None` unless the scheduler is Slurm.
    pub slurm: Option<Arc<SlurmConfig>>,
    /// `None` unless the scheduler is Kubernetes.
    pub kubernetes: Option<Arc<KubernetesConfig>>,
}

impl Rules {
    /// Adds the declared tenants to the workload's, so that both share one set of ids. Under Slurm, also fills in what
    /// Slurm does when a job is submitted.
    pub fn new(
        document: &Document,
        cluster: &Cluster,
        workload: &mut Workload,
        (until, seed): (Option<Time>, u64),
        kubernetes: Option<KubernetesConfig>,
        warnings: &mut Vec<Warning>,
    ) -> Result<Self> {
        let mut slurm = None;
        if document.scheduler.kind == Some(SchedulerKind::Slurm) {
            let config = SlurmConfig::new(document, cluster, workload, warnings)?;
            warnings.extend(config.submit_all(workload, cluster, &document.reservations));
            slurm = Some(Arc::new(config));
        }
        if document.scheduler.kind == Some(SchedulerKind::Recorded) {
            workload.take_eligibility_from_records().map_err(|error| error.under(&["scheduler", "kind"]))?;
        }
        for (name, _) in document.reservations.iter().filter(|(_, table)| table.tenant.is_none()) {
            workload.add_reservation_tenant(name);
        }
        let tenants = Tenants::new(&document.tenants, workload)?;
        let horizon = until.or_else(|| workload.jobs.iter().map(|job| job.submit + job.duration).max());
        Ok(Self {
            reservations: Reservations::new(document, cluster, workload, &tenants)?,
            calendar: Calendar::new(
                document,
                cluster,
                workload,
                horizon.unwrap_or_default(),
                seed,
                warnings,
            )?,
            contracts: Contracts::new(
                &document.contracts,
                cluster,
                &tenants,
                workload,
                horizon.unwrap_or_default(),
            )?,
            prerequisites: Prerequisites::new(workload, warnings)?,
            slurm,
            kubernetes: kubernetes.map(Arc::new),
            tenants,
            seed,
        })
    }

    /// A time by which every event and reservation that could still change things after `since` has done so.
    pub fn horizon(&self, since: Time) -> Time {
        let last_boundary = self.reservations.boundaries.last().copied().unwrap_or_default();
        self.calendar.horizon(since.max(last_boundary))
    }
}
