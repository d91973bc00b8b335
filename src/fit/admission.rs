//! Admission, the last stages of the funnel: whether the *supplies*, which are the power and cooling domains, can carry
//! a job. A supply's *allowance* is the most that the job may add to its draw.
//!
//! A placement is added up node by node. The first node that a supply refuses may from then on take only fewer GPUs,
//! and a placement is asked for again. That is greedy, so where supplies overlap it may miss a placement that exists.

use smallvec::SmallVec;

use super::{Fit, Pick, Reason, Room};
use crate::base::units::Gpus;
use crate::cluster::{Allocation, Budget, DomainId, Draws, NodeId, Part, Restrictions, Supply};

/// Which of admission's checks to make.
#[derive(Clone, Copy)]
pub(crate) struct Stages {
    /// Whether to leave alone the power and cooling that reservations protect.
    pub reserved: bool,
    pub power: bool,
    pub cooling: bool,
    /// Whether a supply that is too warm right now refuses jobs. Temperatures cannot be foreseen.
    pub measured: bool,
    /// Whether each supply must carry its jobs at their highest load, whatever the scheduler's rules.
    pub strictly: bool,
}

impl Stages {
    pub const ALL: Self =
        Self { reserved: true, power: true, cooling: true, measured: true, strictly: false };
    /// The checks for a start in the future, such as a backfill reservation.
    pub const FUTURE_START: Self = Self { measured: false, ..Self::ALL };
    /// The checks for a placement that is sure not to be throttled.
    pub const SUSTAINED: Self = Self { strictly: true, ..Self::FUTURE_START };
    /// Every check but that of cooling.
    pub const POWERED: Self = Self { cooling: false, ..Self::ALL };
    /// Only the check that reservations keep their power and cooling.
    pub const WITHOUT_POWER_ADMISSION: Self = Self { power: false, ..Self::POWERED };
}

/// Admission has refused every placement that was tried.
#[derive(Clone, Copy)]
pub(crate) struct Refused {
    /// The supply that refused the first placement.
    supply: usize,
    /// Whether no choice of nodes could have done better.
    pub is_certain: bool,
}

/// Why admission refuses a request.
pub(crate) struct RefusalCause {
    pub reason: Reason,
    /// The supply to blame, if there is one.
    pub supply: Option<usize>,
}

/// The admission checks for one request against the present draw of the supplies.
#[derive(Clone, Copy)]
pub(super) struct Admission<'a> {
    pub fit: Fit<'a>,
    pub budget: &'a Budget,
    stages: Stages,
}

/// The first node of a placement that a supply cannot carry.
pub(super) struct Refusal {
    pub supply: usize,
    pub node: NodeId,
    /// What the placement's earlier nodes have left of the supply's allowance.
    pub left: Draws,
}

/// What is left of the allowances that a placement has drawn on so far, sorted by supply.
#[derive(Default)]
struct Remaining(SmallVec<[(usize, Draws); 8]>);

impl Remaining {
    fn of(&mut self, admission: Admission<'_>, supply: usize) -> &mut Draws {
        let index = self.0.binary_search_by_key(&supply, |&(supply, _)| supply).unwrap_or_else(|index| {
            self.0.insert(index, (supply, admission.allowance(supply)));
            index
        });
        &mut self.0[index].1
    }
}

impl<'a> Fit<'a> {
    /// `None` if no supply could refuse the job. A job without GPUs adds nothing to any draw.
    #[inline]
    pub(super) fn admission(self, stages: Stages) -> Option<Admission<'a>> {
        let budget = self.occupancy.budget.as_deref().filter(|budget| {
            (budget.has_admission_limits || stages.strictly) && self.need.most() > Gpus::ZERO
        })?;
        Some(Admission { fit: self, budget, stages })
    }

    /// Whether any supply could refuse the job.
    #[inline]
    pub fn has_admission_limits(self) -> bool {
        self.admission(Stages::ALL).is_some()
    }

    /// Whether the request has room somewhere that admission allows.
    #[inline]
    pub fn passes(self, stages: Stages) -> bool {
        let is_admitted = |admission: Admission<'_>| {
            let by_count = admission.carries_enough_pods();
            debug_assert!(
                by_count.is_none_or(|is_carried| is_carried == self.packed(stages, 0).is_some()),
                "counting and packing disagree"
            );
            by_count.unwrap_or_else(|| self.packed(stages, 0).is_some())
        };
        self.has_room() && self.admission(stages).is_none_or(is_admitted)
    }

    pub fn admits(self, stages: Stages, allocation: &Allocation) -> bool {
        self.admission(stages).is_none_or(|admission| admission.refusal(allocation).is_none())
    }

    /// Where the policy `pack` would put the job, for looking ahead without a policy.
    pub fn packed(self, stages: Stages, shared_gpu_id: u64) -> Option<Allocation> {
        self.pack_admitted(stages, shared_gpu_id).ok().flatten()
    }

    /// Like `packed`, but tells a refusal from a lack of room. If admission leaves `pack` no room, the other picks are
    /// tried.
    pub fn pack_admitted(self, stages: Stages, shared_gpu_id: u64) -> Result<Option<Allocation>, Refused> {
        let try_pick = |pick| self.admit(stages, |fit| fit.picked(pick, shared_gpu_id));
        try_pick(Pick::Packed).or_else(|refused| {
            if refused.is_certain {
                return Err(refused);
            }
            let others = [Pick::First, Pick::Tightest, Pick::Emptiest].into_iter();
            others.map(try_pick).find(Result::is_ok).unwrap_or(Err(refused))
        })
    }

    /// Where the built-in policy that uses `pick` would put the job, with no regard to admission.
    pub fn picked(self, pick: Pick, shared_gpu_id: u64) -> Option<Allocation> {
        let room = if pick == Pick::Packed { self.lowest_room(pick) } else { self.room(self.level(), pick) };
        Some(room?.allocation(pick, shared_gpu_id))
    }

    /// Calls `ask` for a placement under ever tighter restrictions, until its answer is admitted or is `None`, or no
    /// room is left.
    pub fn admit(
        self,
        stages: Stages,
        mut ask: impl FnMut(Fit<'_>) -> Option<Allocation>,
    ) -> Result<Option<Allocation>, Refused> {
        let first = ask(self);
        let admission = self.admission(stages);
        let refused = first.as_ref().zip(admission).and_then(|(first, admission)| admission.refusal(first));
        let (Some(mut refusal), Some(admission)) = (refused, admission) else { return Ok(first) };
        let supply = refusal.supply;
        let mut answer = first;
        let restrictions = admission
            .initial_restrictions()
            .filter(|restrictions| self.restricted(Some(restrictions)).has_room());
        let mut restrictions = restrictions.ok_or(Refused { supply, is_certain: true })?;
        while let Some(allocation) = &answer {
            admission.narrow(&mut restrictions, allocation, &refusal);
            if !self.restricted(Some(&restrictions)).has_room() {
                return Err(Refused { supply, is_certain: false });
            }
            answer = ask(self.restricted(Some(&restrictions)));
            let Some(next) = answer.as_ref().and_then(|answer| admission.refusal(answer)) else { break };
            refusal = next;
        }
        Ok(answer)
    }

    /// What the job may add to each supply in which a reservation protects power or cooling.
    pub fn protected_allowances(self) -> impl Iterator<Item = (usize, Draws)> {
        let protects = |it: &Restrictions| !(it.power_reserved.is_empty() && it.cooling_reserved.is_empty());
        let admission =
            self.admission(Stages::FUTURE_START).filter(|_| self.restrictions.is_some_and(protects));
        admission.into_iter().flat_map(|admission| {
            let supplies = admission.budget.plant.supplies.iter().enumerate();
            supplies
                .filter(move |(_, supply)| admission.protected_draw(supply).is_some())
                .map(move |(index, _)| (index, admission.allowance(index)))
        })
    }

    /// The supply that refuses the first placement of `pack`, if no placement is admitted.
    fn refusing_supply(self, stages: Stages) -> Option<usize> {
        let admission = self.admission(stages)?;
        match admission.carries_enough_pods() {
            Some(true) => None,
            Some(false) => Some(admission.refusal(&self.picked(Pick::Packed, 0)?)?.supply),
            None => self.pack_admitted(stages, 0).err().map(|refused| refused.supply),
        }
    }

    /// Why a request that has room outside the reservations is not admitted.
    pub fn admission_refusal(self, stages: Stages) -> Option<RefusalCause> {
        let admission = self.admission(stages)?;
        let supplies = &admission.budget.plant.supplies;
        let mut supply = self.refusing_supply(stages)?;
        let unrestricted = self.restricted(None);
        if self.restrictions.is_some() {
            let is_protected = admission.protected_draw(&supplies[supply]).is_some();
            let Some(first) = unrestricted.refusing_supply(stages) else {
                let reason = self.restricting_reason(|fit| fit.passes(stages));
                return Some(RefusalCause {
                    reason,
                    supply: (is_protected && reason == Reason::Reserved).then_some(supply),
                });
            };
            supply = first;
        }
        let has_cooling = supplies.iter().any(|supply| supply.cooling.is_some());
        let power_refuser = if has_cooling {
            unrestricted.refusing_supply(Stages { cooling: false, ..stages })
        } else {
            Some(supply)
        };
        Some(match power_refuser {
            Some(supply) => RefusalCause { reason: Reason::Power, supply: Some(supply) },
            None => RefusalCause {
                reason: Reason::Cooling,
                supply: supplies[supply].cooling.is_some().then_some(supply),
            },
        })
    }
}

impl Admission<'_> {
    /// The most that the job may add to a supply.
    #[inline]
    pub fn allowance(self, index: usize) -> Draws {
        let (supply, account) = (&self.budget.plant.supplies[index], &self.budget.accounts[index]);
        let mut allowance = Draws::UNLIMITED;
        let is_checked = if supply.cooling.is_some() { self.stages.cooling } else { self.stages.power };
        if is_checked {
            allowance = match self.stages {
                Stages { strictly: true, .. } => account.headroom(),
                Stages { measured: true, .. } if account.is_warm => Draws::both(-1),
                _ => account.allowance(),
            };
            let limits = self.fit.restrictions.iter().flat_map(|restrictions| &restrictions.allowances);
            for (_, limit) in limits.filter(|&&(supply, _)| supply == index) {
                allowance = allowance.min(*limit);
            }
        }
        if self.fit.restrictions.is_some()
            && let Some(held) = self.protected_draw(supply)
        {
            allowance.peak = allowance.peak.min(account.headroom().peak - held);
        }
        allowance
    }

    /// The microwatts that the free GPUs of reservations would add to a supply at TDP. `None` if no reservation
    /// protects the supply.
    fn protected_draw(self, supply: &Supply) -> Option<i64> {
        if !self.stages.reserved {
            return None;
        }
        let restrictions = self.fit.restrictions?;
        let masks = if supply.cooling.is_some() {
            &restrictions.cooling_reserved
        } else {
            &restrictions.power_reserved
        };
        if masks.is_empty() {
            return None;
        }
        let cells = self.budget.plant.cells_of(supply);
        let held = cells.flat_map(|cell| {
            let words = cell.words.iter().filter_map(|&(word, mask)| Some((word, mask & masks.get(word)?)));
            words.filter(|&(_, mask)| mask != 0).map(|(word, mask)| {
                let free = self.fit.occupancy.free_gpus_among(word, mask);
                let whole = Gpus::whole(free.floor());
                cell.at_tdp(whole) + cell.at_tdp(free - whole)
            })
        });
        held.reduce(|sum, draw| sum + draw)
    }

    /// Whether the supplies carry all the job's pods on nodes that have room, or `None` if only packing can tell.
    ///
    /// Counting is exact for one pod. It is also exact for pods of one size and GPU model if supplies are nested, since
    /// every order of taking nodes then reaches the same number.
    pub fn carries_enough_pods(self) -> Option<bool> {
        let (plant, need) = (&self.budget.plant, self.fit.need);
        let [layout] = &need.shape.layouts[..] else { return None };
        let is_plain = layout.segment.is_none()
            && layout.span.is_none()
            && layout.gpu_shares.is_none()
            && layout.small.count == 0
            && need.confinement().is_none();
        if !is_plain || (layout.pods() > 1 && (layout.stacks_pods || layout.mixes_models || !plant.is_nested))
        {
            return None;
        }
        let room = Room::new(self.fit, layout, DomainId::CLUSTER);
        let (mut wanted, mut remaining) = (layout.pods(), Remaining::default());
        let refuses_warm =
            matches!(self.stages, Stages { cooling: true, measured: true, strictly: false, .. });
        // Placements fill a cluster from its first nodes, so the last ones are the likeliest to be carried.
        for word in layout.large.nodes.words().rev() {
            let warm = if refuses_warm { self.budget.warm_nodes(word) } else { 0 };
            if warm == u64::MAX {
                continue;
            }
            let mask = room.eligible(&layout.large, word, !warm);
            for (cell, nodes) in plant.split(Part { word: word as u32, mask, gpus: 0 }) {
                let cell = &plant.cells[cell as usize];
                let pod = cell.draws(Gpus::whole(layout.large.gpus), need.load());
                let supplies = || cell.supplies.iter().map(|&supply| supply as usize);
                if !supplies().all(|supply| self.allowance(supply).covers(pod)) {
                    continue;
                }
                let pods =
                    supplies().map(|supply| remaining.of(self, supply).times(pod)).fold(nodes, u32::min);
                if pods >= wanted {
                    return Some(true);
                }
                wanted -= pods;
                for supply in supplies() {
                    let left = remaining.of(self, supply);
                    *left = *left - cell.draws(Gpus::whole(pods * layout.large.gpus), need.load());
                }
            }
        }
        Some(false)
    }

    /// Finds the allocation's first node, in file order, that a supply refuses.
    fn refusal(self, allocation: &Allocation) -> Option<Refusal> {
        let plant = &self.budget.plant;
        // Subtracts a draw. If that overdraws the supply, returns what was left before.
        let overdraw = |remaining: &mut Remaining, supply: usize, draws: Draws| {
            let left = remaining.of(self, supply);
            let before = std::mem::replace(left, *left - draws);
            (!before.covers(draws)).then_some(before)
        };
        let mut remaining = Remaining::default();
        // Most allocations are admitted, which their totals show without going node by node.
        plant.draws(allocation).find_map(|(supply, draws)| overdraw(&mut remaining, supply, draws))?;
        let mut remaining = Remaining::default();
        let parts = allocation.placement.parts.iter();
        let mut nodes: Vec<_> = parts
            .flat_map(|&part| part.nodes().map(move |node| (node, allocation.charge_on(part))))
            .collect();
        nodes.sort_unstable();
        nodes.into_iter().find_map(|(node, gpus)| {
            let cell = plant.cell_of(node);
            cell.supplies.iter().map(|&supply| supply as usize).find_map(|supply| {
                Some(Refusal {
                    supply,
                    node,
                    left: overdraw(&mut remaining, supply, cell.draws(gpus, allocation.load))?,
                })
            })
        })
    }
}
