//! Evicted jobs that hold their surviving nodes, and queue for the lost ones only.

use std::collections::BTreeMap;

use super::{Happening, Observer, World};
use crate::cluster::{Allocation, NodeSet, Placement};
use crate::fit::{Fit, Want};
use crate::scheduler::{Run, Supplement};
use crate::units::Time;
use crate::workload::JobId;

/// The GPUs and the nodes that each such job had.
pub(super) type Sizes = BTreeMap<JobId, [u32; 2]>;

fn size(allocation: &Allocation) -> [u32; 2] {
    [allocation.charge.floor(), allocation.placement.nodes().count() as u32]
}

impl World<'_> {
    /// For a run that has just been evicted from these nodes. A start that is taken back at once leaves nothing.
    pub(super) fn keep_survivors(&mut self, run: &Run, lost: &NodeSet, observer: &mut impl Observer) {
        if run.start < self.now && self.hold(run, size(&run.allocation), lost, observer) {
            self.sizes.insert(run.job, size(&run.allocation));
        }
    }

    /// Returns whether it holds anything. It does not if even the empty cluster could not make it whole.
    fn hold(&mut self, run: &Run, whole: [u32; 2], lost: &NodeSet, observer: &mut impl Observer) -> bool {
        let (scene, job) = (self.scene, run.job);
        let allocation = run.allocation.without(&self.spoiled(run, lost));
        let [gpus, nodes] = size(&allocation);
        if nodes == 0 {
            return false;
        }
        let want = Want::Replacement { gpus: whole[0] - gpus, nodes: whole[1] - nodes };
        let ladder =
            scene.needs.supplement(&scene.cluster, self.floor.ladder(job), &allocation.placement, want);
        if !ladder.last().is_some_and(|rung| Fit::new(&scene.empty, &scene.needs[rung.1]).has_room()) {
            return false;
        }
        observer
            .see(self.now, &Happening::Held { job, allocation: &allocation, purpose: None, begins: true });
        // Nobody knows for how long.
        let held = Run {
            job,
            tenant: run.tenant,
            allocation,
            start: self.now,
            expected_end: Time::LIMIT,
            is_held: true,
        };
        let anchor = self.floor.start(held);
        self.floor.supplements.insert(job, Supplement { anchor, ladder, ticket: None });
        self.floor.expose(anchor);
        self.claims.note_run(&self.floor, anchor, true);
        self.scheduler.started(&self.floor, anchor);
        true
    }

    /// The lost nodes, and those that they leave without a whole segment.
    fn spoiled(&self, run: &Run, lost: &NodeSet) -> NodeSet {
        let (topology, job) = (&self.scene.cluster.topology, self.scene.workload.job(run.job));
        let placement = &run.allocation.placement;
        let (mut left, gone): (Vec<_>, Vec<_>) =
            placement.nodes().partition(|&(node, _)| !lost.contains(node));
        let mut gone = Placement::from_iter(gone);
        if let Some((size, level)) = self.scene.needs[self.scene.needs.of(job)].segment() {
            let domain = |&(node, _): &_| topology.ancestor(topology.home(node), level);
            let task = run.allocation.task;
            left.sort_by_key(|node| (domain(node), node.0));
            for mut nodes in left.chunk_by(|a, b| domain(a) == domain(b)) {
                let slots = |nodes: &[(_, u32)]| {
                    nodes.iter().map(|node| node.1.checked_div(task).unwrap_or(1)).sum::<u32>()
                };
                while let [rest @ .., (node, gpus)] = nodes
                    && !slots(nodes).is_multiple_of(size)
                {
                    gone.add(node.word(), node.bit(), *gpus);
                    nodes = rest;
                }
            }
        }
        gone.node_set()
    }

    /// Lets go of all that it holds. It stays in the queue.
    pub(super) fn release_survivors(
        &mut self,
        job: JobId,
        observer: &mut impl Observer,
    ) -> Option<(Run, Supplement)> {
        let supplement = self.floor.supplements.remove(&job)?;
        self.claims.note_run(&self.floor, supplement.anchor, false);
        self.floor.end(supplement.anchor);
        self.scheduler.ended(&self.floor, supplement.anchor);
        let run = self.floor.run(supplement.anchor).clone();
        observer.see(
            self.now,
            &Happening::Held { job, allocation: &run.allocation, purpose: None, begins: false },
        );
        Some((run, supplement))
    }

    /// It keeps what these nodes leave it, or with `None` nothing, and waits for the rest.
    pub(super) fn shrink_survivors(
        &mut self,
        job: JobId,
        lost: Option<&NodeSet>,
        observer: &mut impl Observer,
    ) {
        let Some((run, Supplement { ticket: Some(ticket), .. })) = self.release_survivors(job, observer)
        else {
            return;
        };
        if lost.is_some_and(|lost| self.hold(&run, self.sizes[&job], lost, observer)) {
            self.floor.supplements.entry(job).and_modify(|it| it.ticket = Some(ticket));
        }
        self.scheduler.forget_promises();
        self.scheduler.reclassify(&self.floor, job, ticket);
        self.report_moves(observer);
    }

    /// Comes before a pass. No job may keep a node that it could not start on now: one that is reserved or draining, or that
    /// has lost its store.
    #[cold]
    pub(super) fn vacate_fenced_survivors(&mut self, observer: &mut impl Observer) {
        for id in self.survivors(|_| self.floor.has_fences()) {
            let (job, run) =
                (self.scene.workload.job(id), self.floor.run(self.floor.supplements[&id].anchor));
            let fence = self.floor.fence(
                &self.scene.needs[self.scene.needs.of(job)],
                job.tenant,
                self.now,
                job.time_limit(),
            );
            let parts = fence
                .iter()
                .flat_map(|fence| run.allocation.placement.parts.iter().map(move |part| (fence, part)));
            let barred = parts.map(|(fence, part)| {
                (part.word as usize, part.mask & fence.barred(part.word as usize, part.gpus))
            });
            let barred = NodeSet::of_words(barred.collect());
            if barred.len() > 0 {
                self.shrink_survivors(id, Some(&barred), observer);
            }
        }
    }

    /// The jobs whose held nodes are like this.
    pub(super) fn survivors(&self, is_wanted: impl Fn(&Run) -> bool) -> Vec<JobId> {
        let runs = self.floor.supplements.values().map(|it| self.floor.run(it.anchor));
        runs.filter(|run| run.is_held && is_wanted(run)).map(|run| run.job).collect()
    }
}
