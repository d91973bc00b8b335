//! The order of the queue.
//!
//! Under `fair-share` and `multifactor` jobs overtake each other as time passes, but never within a class. So each
//! job keeps a fixed key, and each class has a *lens* that turns its keys into places in today's order.

use super::history::History;
use super::line::Key;
use super::queue::Kind;
use super::{Run, Scene, Ticket, fair_tree};
use crate::scenario::Order;
use crate::units::{Gpus, Time};
use crate::workload::{Job, JobId};

/// How often Slurm works out its fair-share factors.
const FAIR_TREE_PERIOD: u64 = 5 * 60 * 1000;

#[derive(Clone, Copy)]
pub(super) enum Lens {
    Plain,
    /// The tenant's use over its weight, as the bits of a float that is not negative. Those order as it does.
    Share(u64),
    /// A key holds the submit time, from which the age factor follows.
    Aged {
        rest: f64,
        weight: f64,
        max_age: Time,
        now: Time,
    },
}

impl Lens {
    #[inline]
    pub fn place(&self, key: Key) -> Key {
        match *self {
            Self::Plain => key,
            Self::Share(share) => key.with_rank(share),
            Self::Aged { rest, weight, max_age, now } => {
                let age = (now - Time::from_millis(key.rank())).min(max_age);
                key.with_rank(!((rest + weight * (age.millis() as f64 / max_age.millis() as f64)) as u64))
            }
        }
    }
}

#[derive(Clone)]
pub(super) struct Ranking {
    order: Order,
    /// Empty unless the order depends on it.
    history: History,
    /// By tenant, for `multifactor`: whether it has jobs of its own, and its factor as of `factors_at`.
    has_jobs: Vec<bool>,
    factors: Vec<f64>,
    factors_at: Option<Time>,
    /// The lowest and the highest priority, with 0 between them.
    priorities: [f64; 2],
    /// By job, where the policy ranks: its rank, and its ticket when it last waited.
    pub given: Vec<(u64, Option<Ticket>)>,
}

impl Ranking {
    pub fn new(scene: &Scene) -> Self {
        let tenants = if scene.discipline.is_dynamic() { scene.rules.tenants.all().len() } else { 0 };
        let (mut has_jobs, mut priorities) = (vec![false; tenants], [0, 0]);
        for job in scene.workload.jobs.iter().take_while(|_| scene.discipline.order == Order::Multifactor) {
            has_jobs[job.tenant.index()] = true;
            priorities = [priorities[0].min(job.priority), priorities[1].max(job.priority)];
        }
        let (order, history) = (scene.discipline.order, History::new(tenants, scene.discipline.half_life));
        Self {
            order,
            history,
            has_jobs,
            factors: Vec::new(),
            factors_at: None,
            priorities: priorities.map(f64::from),
            given: Vec::new(),
        }
    }

    /// No job has started or ended since the last instant, so use is known at any moment since.
    pub fn advance(&mut self, scene: &Scene, now: Time) {
        let tick = || Time::from_millis(now.millis() / FAIR_TREE_PERIOD * FAIR_TREE_PERIOD);
        if self.order == Order::Multifactor && self.factors_at.replace(tick()) != Some(tick()) {
            self.factors = fair_tree::factors(&scene.rules.tenants, &self.has_jobs, |tenant| {
                self.history.usage(tenant, tick())
            });
        }
    }

    pub fn change<const TAKE: bool>(&mut self, run: &Run, now: Time) {
        self.history.change::<TAKE>(run.tenant, run.allocation.charge, now);
    }

    pub fn key(&self, id: JobId, job: &Job) -> Key {
        match self.order {
            Order::Fifo | Order::FairShare => {
                Key::new(job.priority, self.given.get(id.index()).map_or(0, |given| given.0), id)
            }
            Order::Sjf => Key::new(job.priority, job.time_limit().millis(), id),
            Order::Multifactor => Key::new(0, job.submit.millis(), id),
        }
    }

    pub fn lens(&self, scene: &Scene, kind: Kind, now: Time) -> Lens {
        if self.order == Order::FairShare {
            return Lens::Share(
                (self.history.usage(kind.tenant, now) / scene.rules.tenants[kind.tenant].weight).to_bits(),
            );
        }
        let (weights, [lowest, highest]) = (scene.discipline.factors, self.priorities);
        let size =
            scene.needs[kind.need].gpus() / Gpus::whole(scene.cluster.topology.installed().max(1)).number();
        let rest = weights.fair_share * self.factors[kind.tenant.index()]
            + weights.size * if weights.favors_small { 1.0 - size } else { size }
            + weights.priority * ((f64::from(kind.priority) - lowest) / (highest - lowest).max(1.0));
        Lens::Aged { rest, weight: weights.age, max_age: weights.max_age, now }
    }
}
