//! What the running jobs could draw from each supply (a power or cooling domain), as admission control counts it.

use std::sync::Arc;

use super::allocation::Allocation;
use super::plant::{Draws, Plant, microwatts};
use crate::base::growing::grown;

/// The test that a supply must pass for a job to be admitted.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Gate {
    /// No test is needed: the supply could carry every GPU at the lowest cap, whatever happens to it.
    Open,
    /// The supply must carry its jobs at the lowest power cap.
    LowestCap,
    /// The supply must carry its jobs at their highest load.
    Peak,
}

/// One supply's limit, and how much of the limit is committed.
#[derive(Clone, Copy)]
pub(crate) struct Account {
    pub gate: Gate,
    /// The limit after any derating, in microwatts of draw.
    pub limit: i64,
    /// What the supply's nodes could draw, idle draw included.
    pub drawn: Draws,
    /// Whether a cooling domain is too near its maximum temperature to admit jobs. Only `cooling = "measured"` sets
    /// this.
    pub is_warm: bool,
}

/// The accounts of all supplies.
#[derive(Clone)]
pub(crate) struct Budget {
    pub plant: Arc<Plant>,
    /// Indexed by supply.
    pub accounts: Vec<Account>,
    /// Indexed by word: the nodes of the warm supplies. Words past the end have none.
    warm_nodes: Vec<u64>,
    /// Whether admission could ever refuse a job.
    pub has_admission_limits: bool,
}

impl Account {
    /// How much more the supply could carry. A negative amount means that it is overcommitted.
    pub fn headroom(&self) -> Draws {
        Draws::both(self.limit) - self.drawn
    }

    /// The headroom that the gate tests. An amount that the gate ignores is `i64::MAX`.
    pub fn allowance(&self) -> Draws {
        match self.gate {
            Gate::Open => Draws::UNLIMITED,
            Gate::LowestCap => Draws { peak: i64::MAX, ..self.headroom() },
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
            drawn: Draws::both(supply.idle),
            is_warm: false,
        });
        let has_admission_limits = refuses_otherwise || gates.iter().any(|&gate| gate != Gate::Open);
        Self {
            plant: plant.clone(),
            accounts: accounts.collect(),
            warm_nodes: Vec::new(),
            has_admission_limits,
        }
    }

    /// Sets a supply's limit to the share `to` of its rating.
    pub fn derate(&mut self, supply: usize, to: f64) {
        self.accounts[supply].limit = microwatts(self.plant.supplies[supply].limit * to);
    }

    pub fn set_warm(&mut self, supply: usize, is_warm: bool) {
        self.accounts[supply].is_warm = is_warm;
        for cell in self.plant.cells_of(&self.plant.supplies[supply]) {
            let is_warm = cell.supplies.iter().any(|&supply| self.accounts[supply as usize].is_warm);
            for &(word, mask) in &cell.words {
                let warm = grown(&mut self.warm_nodes, word);
                *warm = if is_warm { *warm | mask } else { *warm & !mask };
            }
        }
    }

    /// The nodes of a word that are in some warm supply.
    pub fn warm_nodes(&self, word: usize) -> u64 {
        self.warm_nodes.get(word).copied().unwrap_or(0)
    }

    /// Records that an allocation is taken, or released.
    pub(super) fn change<const TAKE: bool>(&mut self, allocation: &Allocation) {
        for (supply, draws) in self.plant.draws(allocation) {
            let drawn = &mut self.accounts[supply].drawn;
            *drawn = if TAKE { *drawn + draws } else { *drawn - draws };
        }
    }
}

impl Plant {
    /// What an allocation adds to each of its supplies. A supply may come more than once. An outage takes the idle
    /// draw of its nodes away.
    pub fn draws(&self, allocation: &Allocation) -> impl Iterator<Item = (usize, Draws)> {
        allocation.placement.parts.iter().flat_map(move |&part| {
            self.split(part).flat_map(move |(cell, nodes)| {
                let cell = &self.cells[cell as usize];
                let draws = match allocation.is_outage {
                    true => Draws::both(-cell.idle_of_node * i64::from(nodes)),
                    false => cell.draws(allocation.charge_on(part) * nodes, allocation.load),
                };
                cell.supplies.iter().map(move |&supply| (supply as usize, draws))
            })
        })
    }
}
