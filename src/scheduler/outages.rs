//! What nodes and stores that are out of service do to the floor.

use std::sync::Arc;

use super::{Floor, Run, RunId};
use crate::cluster::{Allocation, Condition, Fence, NodeId, NodeSet, Occupancy, Transition};
use crate::fit::{Fit, Need, Reason};
use crate::physics::readers;
use crate::units::Time;
use crate::workload::TenantId;

impl Floor<'_> {
    /// No job may be on nodes that go out of service.
    pub fn change_condition(&mut self, &Transition { ref nodes, from, to }: &Transition) {
        let views = [
            (&mut self.occupancy, Condition::Maintenance),
            (self.vacant.to_mut(), Condition::Maintenance),
            (self.sound.to_mut(), Condition::Failed),
        ];
        for (occupancy, least) in views {
            match (from >= least, to >= least) {
                (false, true) => occupancy.take(nodes),
                (true, false) => occupancy.release(nodes),
                _ => {}
            }
        }
        self.free = self.occupancy.amount_total();
        if from == Condition::Absent {
            self.installed += nodes.charge
        } else if to == Condition::Absent {
            self.installed -= nodes.charge
        }
    }

    pub fn cut_off(&mut self, store: usize, is_cut: bool) {
        self.cut_stores.retain(|&other| other != store);
        self.cut_stores.extend(is_cut.then_some(store));
    }

    /// The runs with a node that reaches no live store of their dataset, in eviction order.
    pub fn starved(&self) -> Vec<RunId> {
        self.in_order_of_eviction(|run| self.is_starved(run, &[]))
    }

    /// Whether it would be, were these stores cut off too.
    pub fn is_starved(&self, run: &Run, more: &[usize]) -> bool {
        let (holders, placement) =
            (self.scene.holders(self.scene.workload.job(run.job)), &run.allocation.placement);
        let is_cut = |store: &usize| self.cut_stores.contains(store) || more.contains(store);
        holders.iter().any(is_cut) && {
            let live = readers(
                &self.scene.cluster,
                holders.iter().copied().filter(|store| !is_cut(store)),
                placement,
            );
            live.iter().map(|reader| reader.1 as usize).sum::<usize>() < placement.nodes().count()
        }
    }

    pub fn in_service(&self) -> f64 {
        self.vacant.amount_total().number()
    }

    /// Why a request would not fit even if no job ran, if nodes that are out of service are to blame.
    pub fn outage_for(&self, need: &Need) -> Option<Reason> {
        let fits = |occupancy| Fit::new(occupancy, need).has_room();
        let is_blamed = self.vacant.has_outage() && !fits(&self.vacant) && fits(&self.scene.empty);
        is_blamed.then(|| if fits(&self.sound) { Reason::Maintenance } else { Reason::Down })
    }

    /// Whether any job could have a fence.
    #[inline]
    pub fn has_fences(&self) -> bool {
        !(self.reservations.all.is_empty() && self.cut_stores.is_empty())
    }

    /// What a job has to keep off, if it is to start at this time.
    pub fn fence(&self, need: &Need, tenant: TenantId, start: Time, limit: Time) -> Option<Fence> {
        self.fence_within(need, tenant, self.reservations.reach(start, limit), start)
    }

    /// The same, for one that would run into so many reservations and windows.
    pub(super) fn fence_within(
        &self,
        need: &Need,
        tenant: TenantId,
        reach: usize,
        start: Time,
    ) -> Option<Fence> {
        let is_cut = |store: &usize| self.cut_stores.contains(store);
        let starved = need.holders().iter().any(is_cut).then(|| {
            let stores = || {
                need.holders()
                    .iter()
                    .map(|store| (is_cut(store), &self.scene.cluster.fabric.stores[*store].nodes))
            };
            let words = 0..self.occupancy.topology.node_count().div_ceil(64);
            Fence::starving(
                words
                    .map(|word| {
                        !stores().filter(|store| !store.0).fold(0, |live, store| live | store.1.word(word))
                    })
                    .collect(),
            )
        });
        self.reservations.fence(&self.scene.rules.tenants, tenant, reach, start, starved)
    }

    /// For a copy in which these nodes are lost, and that is left with this occupancy. Only its fences stay of use.
    pub fn move_reservations_off(&mut self, lost: &Allocation, occupancy: &Occupancy, now: Time) {
        self.vacant.to_mut().take(lost);
        self.occupancy.clone_from(occupancy);
        self.move_reservations(now);
    }

    /// Gives each reservation of a shape healthy nodes, if it lacks them. Returns whether any has moved.
    pub fn move_reservations(&mut self, now: Time) -> bool {
        let mut has_moved = false;
        for index in 0..self.reservations.all.len() {
            let own = &self.reservations.all[index];
            let Some(need) =
                own.shape.map(|shape| &self.scene.reserved_shapes[shape]).filter(|_| own.end > now)
            else {
                continue;
            };
            if own.nodes.len() > 0
                && own.nodes.words().all(|word| own.nodes.word(word) & self.vacant.out(word) == 0)
            {
                continue;
            }
            let mut fence = Fence::default();
            for (other, it) in self.reservations.all.iter().enumerate() {
                if other != index && !it.is_window() && it.start < own.end && own.start.max(now) < it.end {
                    it.nodes.words().for_each(|word| fence.bar(word, it.nodes.word(word)));
                }
            }
            // It keeps what it can, and otherwise takes the nodes with the fewest GPUs in use.
            let topology = &self.occupancy.topology;
            let cost = |node: NodeId| match own.nodes.contains(node) {
                true => (0, false),
                false => (topology.gpus(node) - self.occupancy.free_on(node), true),
            };
            let fit = Fit::new(&self.vacant, need).fenced(Some(&fence));
            let placements = fit.rooms(fit.level()).map(|room| room.fill_by_key(cost));
            let total = |placement: &crate::Placement| {
                placement
                    .nodes()
                    .map(|(node, _)| cost(node))
                    .fold((0, 0), |sum, cost| (sum.0 + cost.0, sum.1 + u32::from(cost.1)))
            };
            if let Some(placement) = placements.min_by_key(total) {
                self.reservations.all[index].nodes = Arc::new(placement.node_set());
                has_moved = true;
            }
        }
        has_moved
    }

    /// The runs that have at least so many GPUs on one of these nodes, in eviction order.
    pub fn touching(&self, nodes: &NodeSet, gpus: u32) -> Vec<RunId> {
        self.in_order_of_eviction(|run| {
            run.allocation
                .placement
                .parts
                .iter()
                .any(|part| part.gpus >= gpus && part.mask & nodes.word(part.word as usize) != 0)
        })
    }
}
