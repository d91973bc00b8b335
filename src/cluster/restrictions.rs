//! What one request has to leave alone, though it may be free.
//!
//! Sets of nodes are lists of masks, one for each *word* of 64 nodes. A list may end early, and the rest is then 0.

use std::sync::Arc;

use super::node_set::{NodeId, NodeSet};
use super::plant::Draws;

/// The most GPUs that a request may take on each of some nodes.
#[derive(Clone, PartialEq)]
struct Ceiling {
    gpus: u32,
    nodes: Vec<u64>,
}

/// The limits that reservations, maintenance and lost stores put on one request.
#[derive(Clone, Default, PartialEq)]
pub(crate) struct Restrictions {
    /// The nodes that the request may not use at all.
    barred: Vec<u64>,
    /// Nodes whose partly used GPUs are out of bounds, while their wholly free ones are not.
    barred_shared_gpus: Vec<u64>,
    ceilings: Vec<Ceiling>,
    /// The nodes whose free GPUs have power reserved for them.
    pub power_reserved: Vec<u64>,
    /// The nodes whose free GPUs have cooling reserved for them.
    pub cooling_reserved: Vec<u64>,
    /// The most that the request may add to some supplies, so that jobs with a backfill reservation are still
    /// admitted.
    pub allowances: Vec<(usize, Draws)>,
    /// Only the restrictions that come from lost stores. They are kept apart to tell why a job waits.
    pub from_lost_stores: Option<Arc<Restrictions>>,
    /// Only the restrictions that come from lost stores or from draining for maintenance.
    pub from_lost_stores_or_drains: Option<Arc<Restrictions>>,
}

impl Restrictions {
    /// Bars the nodes that reach no live store of the request's dataset.
    pub fn for_lost_stores(barred: Vec<u64>) -> Self {
        let own = Self { barred, ..Self::default() };
        Self { from_lost_stores: Some(Arc::new(own.clone())), ..own }
    }

    /// Keeps the request off these nodes.
    pub fn bar(&mut self, word: usize, mask: u64) {
        add(&mut self.barred, word, mask);
    }

    /// Keeps a request that matches the nodes of `matching` to those of `nodes`.
    pub fn keep_to(&mut self, nodes: &NodeSet, matching: &NodeSet) {
        matching.words().rev().for_each(|word| self.bar(word, !nodes.word(word)));
    }

    /// Keeps the request off the partly used GPUs of these nodes.
    pub fn bar_shared_gpus(&mut self, word: usize, mask: u64) {
        add(&mut self.barred_shared_gpus, word, mask);
    }

    /// Reserves the cooling, or else the power, that the free GPUs of these nodes would need.
    pub fn protect(&mut self, is_cooling: bool, word: usize, mask: u64) {
        add(if is_cooling { &mut self.cooling_reserved } else { &mut self.power_reserved }, word, mask);
    }

    /// Lets the request take at most `gpus` GPUs on each of these nodes.
    pub fn cap(&mut self, word: usize, mask: u64, gpus: u32) {
        if gpus == 0 {
            return self.bar(word, mask);
        }
        let index = self.ceilings.iter().position(|ceiling| ceiling.gpus == gpus).unwrap_or_else(|| {
            self.ceilings.push(Ceiling { gpus, nodes: Vec::new() });
            self.ceilings.len() - 1
        });
        add(&mut self.ceilings[index].nodes, word, mask);
    }

    /// The nodes of a word on which the request may not take `gpus` GPUs.
    pub fn barred(&self, word: usize, gpus: u32) -> u64 {
        let lower = self.ceilings.iter().filter(|ceiling| ceiling.gpus < gpus);
        lower.fold(get(&self.barred, word), |barred, ceiling| barred | get(&ceiling.nodes, word))
    }

    /// Whether the request may use none of the nodes in these words and masks.
    #[inline]
    pub fn bars_all(&self, words: &[(usize, u64)]) -> bool {
        words.iter().all(|&(word, mask)| mask & !get(&self.barred, word) == 0)
    }

    /// The lowest cap on the GPUs that the request may take on a node, or `u32::MAX` if there is none.
    pub fn ceiling(&self, node: NodeId) -> u32 {
        let own = self.ceilings.iter().filter(|ceiling| get(&ceiling.nodes, node.word()) & node.bit() != 0);
        own.map(|ceiling| ceiling.gpus).min().unwrap_or(u32::MAX)
    }

    pub fn barred_shared_gpus(&self, word: usize) -> u64 {
        get(&self.barred_shared_gpus, word)
    }
}

fn get(masks: &[u64], word: usize) -> u64 {
    masks.get(word).copied().unwrap_or(0)
}

fn add(masks: &mut Vec<u64>, word: usize, mask: u64) {
    if masks.len() <= word {
        masks.resize(word + 1, 0);
    }
    masks[word] |= mask;
}
