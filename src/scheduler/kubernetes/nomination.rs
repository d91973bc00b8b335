//! How Kueue *nominates* the head of a queue: it gives each PodSet its flavors, and looks for victims if quota is short.

use std::borrow::Cow;

use smallvec::{SmallVec, smallvec};

use super::classes::{Demand, FlavorChoice};
use super::placer::could_place;
use super::queue::WorkloadId;
use super::quotas::Charges;
use super::trial::{Shortage, Trial, applicants};
use super::{classic_preemption, fair_preemption};
use crate::rules::kubernetes::{Amount, QuotaId};
use crate::scenario::PreemptionPolicy;

/// What it takes for a request to get some quota, from the worst to the best.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Mode {
    /// The request may preempt, and finds no victims that would help.
    NoVictims,
    /// Some of the victims are in its own queue.
    Preempt,
    /// All the victims are in other queues.
    Reclaim,
    Fit,
}

#[derive(Clone, Copy)]
struct Prospect {
    mode: Mode,
    /// See `Borrowing::height`.
    borrows: u32,
}

type QuotaIds = SmallVec<[QuotaId; 3]>;

/// The flavor that has been found for one demand.
struct Found<'a> {
    /// The flavor's place among the demand's options.
    index: usize,
    prospect: Prospect,
    charges: Cow<'a, Charges>,
    contested: QuotaIds,
    /// Whether the search has stopped short of some flavors.
    has_more: bool,
}

#[derive(Clone, Default)]
pub(super) struct Nomination {
    /// Indexed by member.
    pub flavors: SmallVec<[FlavorChoice; 1]>,
    pub charges: Charges,
    /// See `Borrowing::height`.
    pub borrows: u32,
    /// Whether the workload can be admitted as things are.
    pub fits: bool,
    /// Whether a flavor with a Topology has had the quota, and not the nodes.
    pub lacks_nodes: bool,
    /// If a workload neither fits nor has victims, preemption would not help it now.
    pub victims: Vec<WorkloadId>,
    /// The flavors that the search has stopped short of, if any.
    pub rest_of_scan: Option<Scan>,
}

/// Why a workload cannot be admitted, even with preemption, until something is freed.
#[derive(Clone, Copy)]
pub(super) struct NoFit {
    pub lacks_nodes: bool,
}

/// Where each member's search for the flavor of its pods begins, as a place among the flavors.
pub(super) type Scan = SmallVec<[usize; 1]>;

/// If a flavor with a Topology has the quota and not the nodes, the search goes on with the flavors after it.
pub(super) fn nominate(trial: &mut Trial<'_, '_>, scan: Option<Scan>) -> Result<Nomination, NoFit> {
    let mut first_options = scan.unwrap_or_else(|| smallvec![0; trial.class.pod_sets.len()]);
    let mut lacked_nodes = false;
    loop {
        let (mut nomination, mut contested, has_more) =
            assign_flavors(trial, &mut first_options).ok_or(NoFit { lacks_nodes: lacked_nodes })?;
        let mut placed_by_kueue = applicants(trial.workloads, trial.workload, &nomination.flavors);
        placed_by_kueue.retain(|it| it.has_topology(&trial.cycle.model.cluster));
        let has_quota = contested.is_empty();
        let fits = has_quota && (placed_by_kueue.is_empty() || could_place(trial.cycle, &placed_by_kueue));
        if has_quota && !fits {
            contested = nomination.charges.0.iter().map(|&(id, _)| id).collect();
        }
        let shortage =
            Shortage { charges: &nomination.charges, contested: &contested, applicants: &placed_by_kueue };
        let victims = if fits { Vec::new() } else { victims(trial, &shortage) };
        lacked_nodes |= !fits && !placed_by_kueue.is_empty();
        drop(placed_by_kueue);
        if fits || !victims.is_empty() || !has_more {
            nomination.rest_of_scan = has_more.then_some(first_options);
            (nomination.fits, nomination.lacks_nodes, nomination.victims) = (fits, lacked_nodes, victims);
            return Ok(nomination);
        }
    }
}

fn victims(trial: &mut Trial<'_, '_>, shortage: &Shortage<'_>) -> Vec<WorkloadId> {
    // No victim of another queue helps a workload that is past its own queue's borrowing limit.
    let is_past_limit = |trial: &Trial<'_, '_>| {
        let mut charges = shortage.charges.0.iter().map(|&(id, amount)| {
            (trial.usage.tree.quota(trial.queue, id), trial.usage.used(trial.queue, id) + amount)
        });
        charges.any(|(quota, used)| used > quota.most)
    };
    if !trial.rules.preempts()
        || trial.workloads[trial.workload].rests_until > trial.cycle.now
        || (is_past_limit(trial) && trial.without_own_candidates(shortage.contested, is_past_limit))
    {
        return Vec::new();
    }
    match &trial.workloads.config.kueue.fair_strategies {
        Some(strategies) => fair_preemption::victims(trial, shortage, strategies),
        None => classic_preemption::victims(trial, shortage),
    }
}

/// Gives each demand of each PodSet a flavor. The PodSets of one group get the same. `first_options` has where each
/// PodSet's search for its first flavor begins, and is moved on past the flavor that is found, if more are left. Also
/// returns the quotas that are short, and whether any search was moved on.
fn assign_flavors(
    trial: &mut Trial<'_, '_>,
    first_options: &mut [usize],
) -> Option<(Nomination, QuotaIds, bool)> {
    let pod_sets = &trial.class.pod_sets;
    let (mut nomination, mut contested, mut has_more) = (Nomination::default(), QuotaIds::new(), false);
    for (index, pod_set) in pod_sets.iter().enumerate() {
        let mut flavors = FlavorChoice::new();
        for (place, demand) in pod_set.demands.as_ref()?.iter().enumerate() {
            let mut peers = pod_sets
                .iter()
                .enumerate()
                .filter_map(|(other, it)| {
                    let is_peer = other == index || (pod_set.group.is_some() && it.group == pod_set.group);
                    let place = it.demands().iter().position(|it| is_peer && it.group == demand.group)?;
                    Some((other, place, &it.demands()[place]))
                })
                .peekable();
            if let Some(&(earlier, place, _)) = peers.peek().filter(|peer| peer.0 < index) {
                flavors.push(nomination.flavors[earlier][place]);
                continue;
            }
            let demands = SmallVec::<[_; 2]>::from_iter(peers.map(|(.., demand)| demand));
            let found = find_flavor(
                trial,
                &demands,
                if place == 0 { first_options[index] } else { 0 },
                &nomination.charges,
            )?;
            if place == 0 && found.has_more {
                (first_options[index], has_more) = (found.index + 1, true);
            }
            flavors.push(demand.options[found.index].flavor);
            nomination.charges.add(&found.charges);
            nomination.borrows = nomination.borrows.max(found.prospect.borrows);
            contested.extend(found.contested);
        }
        nomination.flavors.push(flavors);
    }
    Some((nomination, contested, has_more))
}

/// Goes through the flavors of one resource group, as `flavorFungibility` says. `earlier` is what the workload's other
/// PodSets take.
fn find_flavor<'a>(
    trial: &mut Trial<'_, '_>,
    demands: &[&'a Demand],
    first: usize,
    earlier: &Charges,
) -> Option<Found<'a>> {
    let (rules, options) = (trial.rules, &demands[0].options);
    let rank = |Prospect { mode, borrows }| match rules.prefers_preemption {
        true => (mode != Mode::NoVictims, u32::MAX - borrows, mode as u32),
        false => (true, mode as u32, u32::MAX - borrows),
    };
    let mut best: Option<Found<'a>> = None;
    for index in
        (first..options.len()).filter(|&index| demands.iter().all(|it| it.options[index].is_eligible))
    {
        let mut charges = Cow::Borrowed(&options[index].charges);
        demands[1..].iter().for_each(|it| charges.to_mut().add(&it.options[index].charges));
        let Some((prospect, contested)) = prospect_in_flavor(trial, &charges, earlier) else { continue };
        let looks_further = match prospect.mode {
            Mode::NoVictims => true,
            Mode::Preempt | Mode::Reclaim if rules.looks_past_preemption => true,
            _ => prospect.borrows > 0 && rules.looks_past_borrowing,
        };
        let found = Found {
            index,
            prospect,
            charges,
            contested,
            has_more: !looks_further && index + 1 < options.len(),
        };
        if !looks_further {
            return Some(found);
        } else if best.as_ref().is_none_or(|best| rank(prospect) > rank(best.prospect)) {
            best = Some(found);
        }
    }
    best
}

/// The worst prospect of any resource, and the quotas that are short.
fn prospect_in_flavor(
    trial: &mut Trial<'_, '_>,
    charges: &Charges,
    earlier: &Charges,
) -> Option<(Prospect, QuotaIds)> {
    let (mut worst, mut contested) = (Prospect { mode: Mode::Fit, borrows: 0 }, QuotaIds::new());
    for &(id, amount) in &charges.0 {
        let Prospect { mode, borrows } = prospect(trial, id, amount + earlier.of(id))?;
        worst = Prospect { mode: worst.mode.min(mode), borrows: worst.borrows.max(borrows) };
        contested.extend((mode != Mode::Fit).then_some(id));
    }
    Some((worst, contested))
}

/// `None` if the amount is not available, and the workload has no right to preempt for it.
fn prospect(trial: &mut Trial<'_, '_>, id: QuotaId, amount: Amount) -> Option<Prospect> {
    let (queue, rules) = (trial.queue, trial.rules);
    let borrowing = trial.usage.borrowing(queue, id, amount);
    if amount <= trial.usage.available(queue, id) {
        return Some(Prospect { mode: Mode::Fit, borrows: borrowing.height });
    }
    let (quota, is_fair) =
        (trial.usage.tree.quota(queue, id), trial.workloads.config.kueue.fair_strategies.is_some());
    let preempts_to_borrow = rules.borrowing_threshold.is_some()
        || (is_fair && rules.reclaim_within_cohort != PreemptionPolicy::Never);
    if amount > quota.most || !(amount <= quota.own || borrowing.may_reclaim || preempts_to_borrow) {
        return None;
    }
    let shortage = Shortage { charges: &Charges(smallvec![(id, amount)]), contested: &[id], applicants: &[] };
    let victims = victims(trial, &shortage);
    if victims.is_empty() {
        return Some(Prospect { mode: Mode::NoVictims, borrows: borrowing.height });
    }
    victims.iter().for_each(|&victim| trial.change::<true>(victim, &shortage));
    let borrows = trial.usage.borrowing(queue, id, amount).height;
    victims.iter().for_each(|&victim| trial.change::<false>(victim, &shortage));
    let hits_own_queue = victims.iter().any(|&victim| trial.workloads.queue(victim) == queue);
    Some(Prospect { mode: if hits_own_queue { Mode::Preempt } else { Mode::Reclaim }, borrows })
}
