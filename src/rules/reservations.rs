//! Nodes that are held for one tenant for a time.

use super::tenants::{Tenants, unknown};
use crate::cluster::{Cluster, Fence, NodeSet};
use crate::error::{Error, Result};
use crate::limits;
use crate::scenario::{Document, Protection, ReservationTable};
use crate::units::Time;
use crate::wording::quoted;
use crate::workload::{TenantId, Workload};

pub(crate) struct Reservation {
    tenant: TenantId,
    pub nodes: NodeSet,
    pub start: Time,
    /// `Time::NEVER` for one that lasts.
    pub end: Time,
    pub protects: Vec<Protection>,
}

pub(crate) struct Reservations {
    /// In order of start.
    pub all: Vec<Reservation>,
    /// Every moment at which one begins or ends, in order.
    pub boundaries: Vec<Time>,
}

impl Reservations {
    pub(super) fn new(
        document: &Document,
        cluster: &Cluster,
        workload: &mut Workload,
        tenants: &Tenants,
    ) -> Result<Self> {
        limits::RESERVATIONS
            .check(document.reservations.len() as u64)
            .map_err(|error| error.under(&["reservations"]))?;
        let mut all: Vec<Reservation> = Vec::new();
        for (name, table) in &document.reservations {
            let new = read(table, document, cluster, workload)
                .map_err(|error| error.under(&["reservations", name]))?;

            let clashes = |old: &Reservation| {
                let is_shared =
                    tenants.is_under(old.tenant, new.tenant) || tenants.is_under(new.tenant, old.tenant);
                old.start < new.end && new.start < old.end && !is_shared && old.nodes.meets(&new.nodes)
            };
            if let Some((other, _)) = document.reservations.keys().zip(&all).find(|(_, old)| clashes(old)) {
                return Err(Error::new(format!(
                    "{} holds some of the same nodes at the same time, for another tenant",
                    quoted(other)
                ))
                .help("neither could use them, so change the nodes or the times of one")
                .under(&["reservations", name]));
            }
            all.push(new);
        }
        all.sort_by_key(|reservation| reservation.start);
        let mut boundaries: Vec<_> =
            all.iter().flat_map(|it| [it.start, it.end]).filter(|&time| time != Time::NEVER).collect();
        boundaries.sort();
        boundaries.dedup();
        Ok(Self { all, boundaries })
    }

    /// How many reservations begin before a job would end, if it started now. A job of no length meets those that
    /// begin now.
    pub fn reach(&self, now: Time, limit: Time) -> usize {
        self.all.partition_point(|reservation| reservation.start < now + limit.max(Time::MILLISECOND))
    }

    /// When the reach of a waiting job will next grow.
    pub fn next_reach(&self, now: Time, limit: Time) -> Option<Time> {
        self.all
            .get(self.reach(now, limit))
            .map(|next| next.start + Time::MILLISECOND - limit.max(Time::MILLISECOND))
    }

    pub fn next_boundary(&self, after: Time) -> Option<Time> {
        self.boundaries.get(self.boundaries.partition_point(|&time| time <= after)).copied()
    }

    /// The nodes that those within reach keep from a tenant, of the ones that last beyond `now`.
    pub fn fence(&self, tenants: &Tenants, tenant: TenantId, reach: usize, now: Time) -> Option<Fence> {
        let is_foreign = |reservation: &&Reservation| !tenants.is_under(tenant, reservation.tenant);
        let mut barring = self.all[..reach]
            .iter()
            .filter(|reservation| reservation.end > now)
            .filter(is_foreign)
            .peekable();
        barring.peek()?;
        let mut fence = Fence::default();
        for Reservation { nodes, protects, .. } in barring {
            for word in nodes.words() {
                fence.bar(word, nodes.word(word));
                protects
                    .iter()
                    .for_each(|&kind| fence.protect(kind == Protection::Cooling, word, nodes.word(word)));
            }
        }
        Some(fence)
    }

    /// Whether the tenant or one of its ancestors has any.
    pub fn favour(&self, tenants: &Tenants, tenant: TenantId) -> bool {
        self.all.iter().any(|reservation| tenants.is_under(tenant, reservation.tenant))
    }
}

fn read(
    table: &ReservationTable,
    document: &Document,
    cluster: &Cluster,
    workload: &mut Workload,
) -> Result<Reservation> {
    if !document.tenants.contains_key(&table.tenant.0) {
        return Err(unknown(&table.tenant.0, &document.tenants).under(&["tenant"]));
    }
    if table.length == Some(Time::ZERO) {
        return Err(Error::new("a reservation of no length holds nothing")
            .help("remove this key for one that lasts")
            .under(&["for"]));
    }
    let nodes = cluster.place(&table.nodes.0).map_err(|error| error.under(&["nodes"]))?.into_iter().collect();
    let start = table.at.unwrap_or_default();
    Ok(Reservation {
        tenant: workload.tenant_id(&table.tenant.0),
        nodes,
        protects: table.protect.clone(),
        start,
        end: table.length.map_or(Time::NEVER, |length| start + length),
    })
}
