//! What the running jobs could draw from each supply, as admission counts it.

use std::sync::Arc;

use super::allocation::Allocation;
use super::plant::{Plant, microwatts};

/// What a job draws above idle, in microwatts: at its highest load, and at the lowest power cap.
pub(crate) type Draws = [i64; 2];

/// What admission asks of a supply.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Gate {
    /// Nothing, since it could carry every GPU at the lowest cap, whatever happens to it.
    Open,
    /// That it carries its jobs at the lowest cap.
    Floor,
    /// That it carries its jobs at their highest load.
    Peak,
}

#[derive(Clone, Copy)]
pub(crate) struct Account {
    pub gate: Gate,
    /// As it is derated now, in microwatts of draw.
    pub limit: i64,
    /// With the idle draw.
    pub drawn: Draws,
    /// Only ever so under `cooling = "measured"`.
    pub is_warm: bool,
}

#[derive(Clone)]
pub(crate) struct Budget {
    pub plant: Arc<Plant>,
    /// By supply.
    pub accounts: Vec<Account>,
    /// Whether admission could ever refuse a job.
    pub is_gated: bool,
}

impl Account {
    /// How much more it could carry. Below 0, it is promised too much.
    pub fn headroom(&self) -> Draws {
        self.drawn.map(|drawn| self.limit - drawn)
    }

    /// The same, as far as its gate minds.
    pub fn allowance(&self) -> Draws {
        match self.gate {
            Gate::Open => [i64::MAX; 2],
            Gate::Floor => [i64::MAX, self.headroom()[1]],
            Gate::Peak => self.headroom(),
        }
    }
}

impl Budget {
    /// `refuses_otherwise` says that temperatures or reservations can refuse a job, whatever the gates.
    pub fn new(plant: &Arc<Plant>, gates: &[Gate], refuses_otherwise: bool) -> Self {
        let accounts = plant.supplies.iter().zip(gates).map(|(supply, &gate)| Account {
            gate,
            limit: microwatts(supply.limit),
            drawn: [supply.idle; 2],
            is_warm: false,
        });
        let is_gated = refuses_otherwise || gates.iter().any(|&gate| gate != Gate::Open);
        Self { plant: plant.clone(), accounts: accounts.collect(), is_gated }
    }

    pub fn derate(&mut self, supply: usize, to: f64) {
        self.accounts[supply].limit = microwatts(self.plant.supplies[supply].limit * to);
    }

    pub(super) fn change<const TAKE: bool>(&mut self, allocation: &Allocation) {
        for (supply, draws) in self.plant.draws(allocation) {
            for (drawn, draw) in self.accounts[supply].drawn.iter_mut().zip(draws) {
                *drawn += if TAKE { draw } else { -draw };
            }
        }
    }
}

impl Plant {
    /// What an allocation adds to each of its supplies. One may come more than once. An outage takes the idle
    /// draw of its nodes away.
    pub fn draws(&self, allocation: &Allocation) -> impl Iterator<Item = (usize, Draws)> {
        allocation.placement.parts.iter().flat_map(move |&part| {
            self.split(part).flat_map(move |(cell, nodes)| {
                let cell = &self.cells[cell as usize];
                let draws = match allocation.is_outage {
                    true => [-cell.idle_of_node * i64::from(nodes); 2],
                    false => cell.draws(allocation.charge_on(part) * nodes, allocation.load),
                };
                cell.supplies.iter().map(move |&supply| (supply as usize, draws))
            })
        })
    }
}
