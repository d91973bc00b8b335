//! Power and cooling on top of the solver: which supplies (power and cooling domains) act as limits now, and what
//! each draws. A power domain always acts as a limit, and a cooling domain only while it is at its maximum
//! temperature.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::PhysicsEvent;
use super::curve::FillLevel;
use super::draws::{Refreshed, SupplyDraws};
use super::limit_map::{LimitMap, level_of_share, share_of_level, use_of_microwatts};
use super::solver::{ConsumerId, Solver, TouchedLimit, UNLIMITED};
use super::temperatures::Temperatures;
use crate::base::units::Time;
use crate::cluster::Plant;
use crate::cluster::plant::microwatts;

/// What `Supplies::settle` found, from which the jobs' bottlenecks and paces are updated.
#[derive(Clone, Default)]
pub(super) struct Changes {
    /// The limits whose use may have changed.
    pub touched: Vec<TouchedLimit>,
    /// The supplies that have begun or ceased to set the level of their own GPUs.
    pub holder_changed: Vec<usize>,
}

/// The state of all power and cooling domains.
#[derive(Clone)]
pub(super) struct Supplies {
    plant: Arc<Plant>,
    pub temperatures: Temperatures,
    pub draws: SupplyDraws,
    /// Indexed by supply: the share of its rated limit that derating has left.
    derates: Vec<f64>,
    /// The solver's user for each cell and load. All GPUs of one cell at one load are a single user.
    users: FxHashMap<(u32, FillLevel), ConsumerId>,
    /// The cooling domains whose timers have gone off at this instant.
    woken: Vec<usize>,
    /// The cooling domains whose timers have to be set again for another reason.
    stale: Vec<usize>,
    /// The cooling domains that have become warm or ceased to be, since this list was last emptied.
    pub warmth_changes: Vec<usize>,
}

impl Supplies {
    pub fn new(plant: &Arc<Plant>, limit_map: &LimitMap, tracks_warm: bool, solver: &mut Solver) -> Self {
        let count = plant.supplies.len();
        let temperatures = Temperatures::new(plant, tracks_warm);
        let supplies = Self {
            plant: plant.clone(),
            warmth_changes: (0..count).filter(|&supply| temperatures.is_warm(supply)).collect(),
            temperatures,
            draws: SupplyDraws::new(count),
            derates: vec![1.0; count],
            users: FxHashMap::default(),
            woken: Vec::new(),
            stale: Vec::new(),
        };
        for (cell, entries) in plant.cells.iter().zip(&limit_map.entries) {
            entries.iter().for_each(|&entry| solver.add_base(entry, use_of_microwatts(cell.idle)));
        }
        (0..count).for_each(|supply| supplies.update_solver_limit(supply, solver));
        supplies
    }

    /// Adds GPUs of one cell that run at `load`. `weight` is their microwatts from idle to TDP, and is negative to
    /// take them away.
    pub fn load(&mut self, cell: u32, load: f64, weight: i64, limit_map: &LimitMap, solver: &mut Solver) {
        let user = *self.users.entry((cell, level_of_share(load))).or_insert_with(|| {
            let entries: Vec<_> = limit_map.entries[cell as usize].iter().map(|&entry| (entry, 0)).collect();
            solver.add_user(
                level_of_share(self.plant.cells[cell as usize].lowest_cap),
                level_of_share(load),
                &entries,
            )
        });
        solver.add_weight(user, weight);
    }

    /// Sets a supply's limit to the share `to` of its rating.
    pub fn derate(&mut self, supply: usize, to: f64, now: Time, solver: &mut Solver) {
        self.advance(supply, now, solver);
        self.derates[supply] = to;
        self.temperatures.derate(supply, to);
        self.update_solver_limit(supply, solver);
    }

    /// Advances the domains whose timers have gone off.
    pub fn wake(&mut self, now: Time, solver: &mut Solver) {
        while let Some(supply) = self.temperatures.pop_due(now) {
            self.advance(supply, now, solver);
            self.woken.push(supply);
        }
    }

    /// Starts measuring peak temperatures afresh, at the end of the warm-up.
    pub fn forget_peaks(&mut self, now: Time, solver: &mut Solver) {
        for supply in 0..self.derates.len() {
            self.advance(supply, now, solver);
            self.temperatures.forget_peak(supply);
            self.stale.push(supply);
        }
    }

    /// Brings a supply's temperature up to `now`. Returns whether the supply has begun or ceased to act as a limit.
    pub fn advance(&mut self, supply: usize, now: Time, solver: &mut Solver) -> bool {
        let was_limiting = self.temperatures.is_limiting(supply);
        let was_warm = self.temperatures.is_warm(supply);
        self.temperatures.advance(supply, now);
        if self.temperatures.is_warm(supply) != was_warm {
            self.warmth_changes.push(supply);
        }
        let has_switched = self.temperatures.is_limiting(supply) != was_limiting;
        if has_switched {
            self.update_solver_limit(supply, solver);
        }
        has_switched
    }

    /// Gives the solver a supply's present limit, which is none for a cooling domain below its maximum temperature.
    fn update_solver_limit(&self, supply: usize, solver: &mut Solver) {
        let limit = use_of_microwatts(microwatts(self.plant.supplies[supply].limit * self.derates[supply]));
        solver.set_limit(supply, if self.temperatures.is_limiting(supply) { limit } else { UNLIMITED });
    }

    /// Solves repeatedly, until no cooling domain turns out to have cooled down or to have reached its maximum.
    pub fn settle(
        &mut self,
        now: Time,
        limit_map: &LimitMap,
        solver: &mut Solver,
        changes: &mut Changes,
        notify: &mut impl FnMut(PhysicsEvent<'_>),
    ) {
        let mut is_unsettled = true;
        while std::mem::take(&mut is_unsettled) {
            let first = changes.touched.len();
            solver.settle(&mut changes.touched);
            let touched_supplies =
                changes.touched[first..].iter().filter(|touched| touched.limit < limit_map.meter);
            for &TouchedLimit { limit: supply, level_before } in touched_supplies {
                self.draws.touch(supply, solver.level(supply));
                if solver.level(supply) != level_before && !limit_map.inner[supply].is_empty() {
                    let level = share_of_level(solver.level(supply));
                    self.temperatures.set_level(supply, level, now, &mut self.stale);
                    notify(PhysicsEvent::Level { supply, level });
                }
            }
            while let Some(Refreshed { supply, has_flipped }) = self.draws.refresh(solver, limit_map) {
                if has_flipped {
                    changes.holder_changed.push(supply);
                }
                is_unsettled |= self.advance(supply, now, solver);
                let draw = self.draws.get(supply);
                self.temperatures.set_draw(supply, draw);
                self.stale.push(supply);
                notify(PhysicsEvent::Drawing {
                    supply,
                    draw,
                    temperature: self.temperatures.temperature(supply, now),
                });
            }
            while let Some(supply) = self.stale.pop() {
                is_unsettled |= self.advance(supply, now, solver);
                self.temperatures.set_timer(supply, Some(self.draws.range(supply)));
            }
        }
        self.woken.drain(..).for_each(|supply| self.temperatures.set_timer(supply, None));
    }
}
