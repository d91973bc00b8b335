//! `keep-shapes`: places a job where it takes least from the job shapes that have been asked for so far.
//!
//! Each choice has a *price* of two parts. Both are in GPUs that some shape could have used, weighted by that shape's
//! share of demand.
//!
//! - On the node, right now: what its free GPUs and CPUs are worth to pods, from shares of a GPU up.
//! - In the node's domains, over the job's time limit: what their wholly free nodes are worth to gangs. A node counts
//!   as free once the limits of its jobs are up, so a job costs little beside others that will stay as long.

mod gangs;
mod pods;

use gangs::GangDemand;
use pods::PodDemand;

use crate::placement::node_resources::{EPSILON, GpuTarget};
use crate::placement::pack::Pack;
use crate::{DomainId, Event, EventKind, Level, NodeId, Offer, Placement, Policy, PolicyContext, Room};

/// How much more the price to gangs counts than the price to pods.
const GANG_WEIGHT: f64 = 3.0;

#[derive(Clone)]
pub(super) struct KeepShapes {
    pods: PodDemand,
    gangs: GangDemand,
}

/// A node that could take a pod.
#[derive(Clone, Copy)]
struct Candidate {
    node: NodeId,
    /// The price to pods, without that to gangs.
    price: f64,
    gpu: GpuTarget,
}

/// The nodes of one domain that could take a pod.
struct DomainCandidates {
    /// Cheapest first.
    candidates: Vec<Candidate>,
    /// The whole price of taking the first n candidates, indexed by n.
    prices: Vec<f64>,
    /// How many of the candidates have been taken.
    taken: usize,
}

/// Taking the next `count` candidates of one domain.
struct Step {
    domain: usize,
    count: usize,
    price: f64,
}

/// A node for each of the job's pods, and their whole price.
struct Choice {
    price: f64,
    candidates: Vec<Candidate>,
}

impl KeepShapes {
    pub fn new(context: &PolicyContext<'_>) -> Self {
        Self { pods: PodDemand::default(), gangs: GangDemand::new(context.hardware()) }
    }

    /// Chooses a room's nodes a few at a time, always those of one domain that cost least for each node.
    fn choose(&mut self, offer: &Offer<'_>, room: &Room<'_>) -> Option<Choice> {
        let hardware = offer.hardware();
        let (segment_size, level) =
            offer.need().segment().unwrap_or((1, hardware.levels().next().unwrap_or(hardware.top())));
        if room.pods() == 1 && offer.need().segment().is_none() {
            return self.cheapest_node(offer, room, level);
        }
        let segment_size = segment_size as usize;
        let mut rest = room.pods() as usize;
        let mut domains: Vec<_> = hardware
            .descendants(room.domain(), level)
            .into_iter()
            .map(|domain| self.candidates_in(offer, room, domain))
            .collect();
        let mut total = 0.0;
        while rest > 0 {
            let options = domains.iter().enumerate().flat_map(|(index, in_domain)| {
                let counts = (1..=rest.min(in_domain.candidates.len() - in_domain.taken) / segment_size)
                    .rev()
                    .map(move |segments| segments * segment_size);
                counts.map(move |count| Step {
                    domain: index,
                    count,
                    price: in_domain.prices[in_domain.taken + count] - in_domain.prices[in_domain.taken],
                })
            });
            let price_per_node = |step: &Step| step.price / step.count as f64;
            let step = options.min_by(|a, b| price_per_node(a).total_cmp(&price_per_node(b)))?;
            domains[step.domain].taken += step.count;
            total += step.price;
            rest -= step.count;
        }
        Some(Choice {
            price: total,
            candidates: domains
                .iter()
                .flat_map(|in_domain| &in_domain.candidates[..in_domain.taken])
                .copied()
                .collect(),
        })
    }

    /// Chooses the node of a job of one pod. The price to gangs is never negative, so it is not worked out for nodes
    /// whose price to pods is too high already.
    fn cheapest_node(&mut self, offer: &Offer<'_>, room: &Room<'_>, lowest: Level) -> Option<Choice> {
        let sets = room.peers().into_iter().filter(|peers| room.pods_on(peers.first()) > 0);
        let mut sets: Vec<_> =
            sets.map(|peers| (self.pods.candidate(offer, room, peers.first()), peers)).collect();
        sets.sort_by(|(a, _), (b, _)| a.price.total_cmp(&b.price));
        let mut best: Option<(f64, (DomainId, u32, NodeId), Candidate)> = None;
        for (candidate, peers) in sets {
            if best.is_some_and(|(price, ..)| candidate.price > price + EPSILON) {
                break;
            }
            let free = offer.free_gpus(candidate.node);
            let mut previous = None;
            for node in peers.nodes() {
                // A node that is free at the same time as its neighbour costs the same, and loses the tie.
                let domain = offer.hardware().domain_of(node, lowest);
                let situation = (domain, self.gangs.free_at(node));
                if previous.replace(situation) == Some(situation) {
                    continue;
                }
                let price = candidate.price + GANG_WEIGHT * self.gangs.price(offer, &[node]);
                let tie_break = (domain, free, node);
                if best.is_none_or(|(best_price, best_tie_break, _)| {
                    price.total_cmp(&best_price).then(tie_break.cmp(&best_tie_break)).is_lt()
                }) {
                    best = Some((price, tie_break, Candidate { node, ..candidate }));
                }
            }
        }
        // Adding 0 turns -0 into 0, which `total_cmp` would tell apart.
        best.map(|(price, _, candidate)| Choice { price: price + 0.0, candidates: vec![candidate] })
    }

    fn candidates_in(&mut self, offer: &Offer<'_>, room: &Room<'_>, domain: DomainId) -> DomainCandidates {
        let nodes = room.nodes_in(domain).filter(|&node| room.pods_on(node) > 0);
        // Nodes of one size and lowest domain that are free at the same time cost gangs the same.
        let (hardware, mut last) = (offer.hardware(), None);
        let mut candidates = Vec::from_iter(nodes.map(|node| {
            let lowest = hardware.levels().next().map(|level| hardware.domain_of(node, level));
            let situation = (hardware.gpus(node), lowest, self.gangs.free_at(node));
            last.take_if(|&mut (other, _)| other != situation);
            let &mut (_, to_gangs) =
                last.get_or_insert_with(|| (situation, self.gangs.price(offer, &[node])));
            let candidate = self.pods.candidate(offer, room, node);
            (candidate.price + GANG_WEIGHT * to_gangs, candidate)
        }));
        candidates.sort_by(|(price_a, a), (price_b, b)| {
            price_a.total_cmp(price_b).then(offer.free_gpus(a.node).cmp(&offer.free_gpus(b.node)))
        });
        let candidates: Vec<_> =
            candidates.into_iter().take(room.pods() as usize).map(|(_, candidate)| candidate).collect();
        let nodes: Vec<_> = candidates.iter().map(|candidate| candidate.node).collect();
        let price = |count| {
            candidates[..count].iter().map(|candidate| candidate.price).sum::<f64>()
                + GANG_WEIGHT * self.gangs.price(offer, &nodes[..count])
        };
        DomainCandidates { prices: (0..=candidates.len()).map(price).collect(), candidates, taken: 0 }
    }
}

impl Policy for KeepShapes {
    fn observe(&mut self, event: &Event<'_>) {
        if event.kind() == EventKind::Arrived {
            self.pods.learn(event.hardware(), event.need());
        }
        self.gangs.observe(event);
    }

    /// Tasks that share nodes, and a choice that would break the job's span, are left to the rule of `pack`.
    fn place(&mut self, offer: &Offer<'_>) -> Option<Placement> {
        let choices = offer
            .rooms(offer.level())
            .filter(|room| room.pods() == offer.need().nodes() || !room.stacks_pods())
            .filter_map(|room| Some((room, self.choose(offer, &room)?)));
        let cheapest = choices.min_by(|(_, a), (_, b)| a.price.total_cmp(&b.price)).map(
            |(room, Choice { candidates, .. })| match candidates[..] {
                [Candidate { node, gpu: GpuTarget::Share(gpu), .. }] => Placement::on_gpu(node, gpu),
                _ => room.place_on(candidates.iter().map(|candidate| candidate.node)),
            },
        );
        cheapest.filter(|placement| offer.accepts(placement)).or_else(|| Pack.place(offer))
    }

    /// Equal jobs that outlast a backfill reservation differ little in price, and pricing each job of a long queue
    /// would be slow.
    fn treats_equals_alike(&self) -> bool {
        true
    }

    fn fork(&self) -> Option<Box<dyn Policy>> {
        Some(Box::new(self.clone()))
    }
}
