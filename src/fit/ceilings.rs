//! Turns what the power and cooling supplies allow into ceilings on the GPUs that a job may take on each node. Without
//! ceilings, admission would have to ask for a new placement once for every refused node.
//!
//! A *cell* is a set of nodes that draw alike and are in the same supplies.

use rustc_hash::FxHashMap;

use super::admission::{Admission, Refusal};
use super::node_layout::NodeLayout;
use crate::base::units::Gpus;
use crate::cluster::plant::Cell;
use crate::cluster::{Allocation, Draws, Restrictions, Supply};

/// Cells that `most_carried` has merged, because one supply covers them all.
struct CellGroup {
    /// The most GPUs that the job could get in these cells.
    gpus: u32,
    cells: usize,
}

impl Admission<'_> {
    /// How many of the job's GPUs an allowance carries in a cell. Part of a GPU counts as one.
    fn carried(self, cell: &Cell, allowance: Draws) -> u32 {
        allowance.times(cell.draws(self.fit.need.least().min(Gpus::ONE), self.fit.need.load()))
    }

    /// Restrictions that keep the job from what would be refused whatever its other nodes are. `None` if the supplies
    /// together plainly carry too few GPUs.
    pub fn initial_restrictions(self) -> Option<Restrictions> {
        let need = self.fit.need;
        // A debug build packs without the count, in order to check it.
        let by_count = || if cfg!(debug_assertions) { None } else { self.carries_enough_pods() };
        // For a job of one node, the restrictions show that as well.
        let may_be_carried =
            need.shape.is_single_node || by_count().unwrap_or_else(|| self.most_carried() >= need.whole());
        if !may_be_carried {
            return None;
        }
        let mut restrictions = self.fit.restrictions.cloned().unwrap_or_default();
        let smallest_pod =
            need.shape.layouts.iter().map(|layout| layout.smallest_pods().gpus).min().unwrap_or(0);
        // Going backwards mostly meets the last node first, so that each list of masks is made at its full length.
        for (index, supply) in self.budget.plant.supplies.iter().enumerate().rev() {
            self.keep_within(supply, self.allowance(index), smallest_pod, &mut restrictions);
        }
        Some(restrictions)
    }

    /// An upper bound on the GPUs of any admitted placement. From the smallest up, each supply caps the free GPUs
    /// inside it. A supply that cuts across a smaller one is skipped.
    pub fn most_carried(self) -> u32 {
        let allowances = Vec::from_iter((0..self.budget.accounts.len()).map(|supply| self.allowance(supply)));
        let (plant, occupancy, shape) = (&self.budget.plant, self.fit.occupancy, &self.fit.need.shape);
        // The job takes GPUs on a node only in multiples of `grain`.
        let grain = |layout: &NodeLayout| if layout.small.count > 0 { 1 } else { layout.large.gpus };
        let grain = shape.layouts.iter().map(grain).reduce(|a, b| if a == b { a } else { 1 }).unwrap_or(1);
        let max_node_gpus = occupancy.topology.max_node_gpus;
        let free = |&(word, mask): &(usize, u64)| {
            let nodes_by_multiple = (grain..=max_node_gpus)
                .step_by(grain as usize)
                .map(|gpus| occupancy.with_free(word, &(gpus..=max_node_gpus)));
            grain
                * nodes_by_multiple
                    .map(|nodes| (nodes & mask & shape.matching.word(word)).count_ones())
                    .sum::<u32>()
        };
        let usable = |cell: &Cell| {
            let is_full = |&supply: &u32| self.carried(cell, allowances[supply as usize]) < grain;
            if cell.supplies.iter().any(is_full) { 0 } else { cell.words.iter().map(free).sum() }
        };
        let mut groups =
            Vec::from_iter(plant.cells.iter().map(|cell| CellGroup { gpus: usable(cell), cells: 1 }));
        let mut group_of = Vec::from_iter(0..groups.len());
        let mut touched = Vec::new();
        for (supply, &allowance) in
            plant.supplies.iter().zip(&allowances).filter(|(_, allowance)| **allowance != Draws::UNLIMITED)
        {
            touched.clear();
            touched.extend(supply.cells.iter().map(|&cell| group_of[cell as usize]));
            touched.sort_unstable();
            touched.dedup();
            if touched.iter().map(|&group| groups[group].cells).sum::<usize>() == supply.cells.len() {
                let inside: u32 = touched.iter().map(|&group| std::mem::take(&mut groups[group].gpus)).sum();
                let carried =
                    plant.cells_of(supply).map(|cell| self.carried(cell, allowance)).max().unwrap_or(0);
                for &cell in &supply.cells {
                    group_of[cell as usize] = groups.len();
                }
                groups
                    .push(CellGroup { gpus: inside.min(carried / grain * grain), cells: supply.cells.len() });
            }
        }
        groups.iter().map(|group| group.gpus).sum()
    }

    /// Caps or bars the nodes of a supply whose allowance cannot carry the whole job.
    fn keep_within(
        self,
        supply: &Supply,
        allowance: Draws,
        smallest_pod: u32,
        restrictions: &mut Restrictions,
    ) {
        let (need, topology) = (self.fit.need, &self.fit.occupancy.topology);
        let level = need.confinement().unwrap_or(topology.top());
        let is_inside = |domain| {
            let mut words = topology.domain(domain).words.iter();
            words.all(|&(word, mask)| mask & need.shape.matching.word(word) & !supply.nodes.word(word) == 0)
        };
        // The cap alone keeps off a job of one pod, and only a supply with all its nodes encloses an unconfined job.
        let may_be_inside = need.shape.layouts.iter().any(|layout| layout.pods() > 1)
            && (level < topology.top() || supply.nodes.len() >= need.shape.matching.len());
        // Consecutive nodes mostly share a domain, so the last answer of `is_inside` is kept.
        let mut last = None;
        for cell in self.budget.plant.cells_of(supply) {
            let carried = self.carried(cell, allowance);
            if carried >= need.least().ceil() {
                continue;
            }
            // Barred nodes are quicker to pass over than capped ones.
            let carried = if carried < smallest_pod { 0 } else { carried };
            for &(word, mask) in &cell.words {
                if carried < topology.max_node_gpus {
                    restrictions.cap(word, mask, carried);
                }
                if !may_be_inside || carried == 0 {
                    continue;
                }
                // A job that would have to lie wholly inside the supply cannot lie there at all.
                for (home, piece) in topology.split(word, mask) {
                    let domain = topology.ancestor(home, level);
                    last.take_if(|&mut (last, _)| last != domain);
                    let &mut (_, is_barred) = last.get_or_insert_with(|| (domain, is_inside(domain)));
                    if is_barred {
                        restrictions.bar(word, piece);
                    }
                }
            }
        }
    }

    /// Caps the refused node at what its supply has left, and likewise the supply's other nodes that could take its
    /// place.
    pub fn narrow(
        self,
        restrictions: &mut Restrictions,
        allocation: &Allocation,
        &Refusal { supply, node, left }: &Refusal,
    ) {
        let (plant, topology, need) = (&self.budget.plant, &self.fit.occupancy.topology, self.fit.need);
        let refused_cell = plant.cell_of(node);
        // What a share counts as depends on how its node shares GPUs.
        let carried = if need.is_share() { 0 } else { self.carried(refused_cell, left) };
        restrictions.cap(node.word(), node.bit(), carried);
        // With segments or a span, the admitted nodes may have to change with the refused one, so no more are capped.
        if need.is_share()
            || need.shape.layouts.iter().any(|layout| layout.segment.is_some() || layout.span.is_some())
        {
            return;
        }
        let mut admitted: FxHashMap<usize, u64> = FxHashMap::default();
        for (other, _) in allocation.placement.nodes().filter(|&(other, _)| other < node) {
            *admitted.entry(other.word()).or_default() |= other.bit();
        }
        let scope = topology.ancestor(topology.home(node), need.confinement().unwrap_or(topology.top()));
        let scope = &topology.domain(scope).words;
        // Rented nodes draw nothing, whatever their model.
        let alike = plant
            .cells_of(&plant.supplies[supply])
            .filter(|cell| (cell.gpu_model, cell.range) == (refused_cell.gpu_model, refused_cell.range));
        for &(word, mask) in alike.flat_map(|cell| &cell.words) {
            let near = scope.binary_search_by_key(&word, |&(word, _)| word).map_or(0, |at| scope[at].1);
            restrictions.cap(word, mask & near & !admitted.get(&word).unwrap_or(&0), carried);
        }
    }
}
