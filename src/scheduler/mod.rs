//! Decides which waiting job starts next, and why the others wait. It changes nothing outside itself.

mod floor;
mod line;
mod outlook;
mod parking;
mod pass;
mod queue;
mod verdicts;

pub(crate) use floor::{Floor, Run, RunId};
use line::Key;
pub(crate) use line::Ticket;
use outlook::Outlook;
pub(crate) use pass::{Pass, Start};
pub(crate) use queue::ClassId;
use queue::Queue;
use verdicts::Verdicts;

use crate::cluster::Cluster;
use crate::error::{Error, Result};
use crate::fit::{Needs, Reason};
use crate::scenario::{Backfill, Count, Order, SchedulerTable};
use crate::units::Time;
use crate::workload::{JobId, Workload};

/// All that stays the same throughout a run.
pub(crate) struct Scene {
    pub cluster: Cluster,
    pub workload: Workload,
    pub needs: Needs,
    pub discipline: Discipline,
}

#[derive(Clone, Copy)]
pub(crate) struct Discipline {
    pub order: Order,
    pub backfill: Backfill,
    pub depth: u64,
}

impl Discipline {
    pub fn new(table: &SchedulerTable) -> Result<Self> {
        match table.depth.map_or(1000, |Count(depth)| depth) {
            0 => Err(Error::new("this must be at least 1").under(&["scheduler", "depth"])),
            depth => Ok(Self {
                order: table.order.unwrap_or_default(),
                backfill: table.backfill.unwrap_or_default(),
                depth,
            }),
        }
    }
}

#[derive(Clone)]
pub(crate) struct Scheduler<'a> {
    scene: &'a Scene,
    queue: Queue,
    verdicts: Verdicts,
    /// Kept only for `easy`.
    outlook: Option<Outlook>,
    /// The jobs that the policy declined in the last pass.
    declined: Vec<(ClassId, Ticket)>,
    /// The jobs that have changed class since they were last reported, each with its new one.
    pub moves: Vec<(Ticket, ClassId)>,
    /// Whether any job has had to be parked.
    pub has_parked: bool,
}

impl<'a> Scheduler<'a> {
    pub fn new(scene: &'a Scene, floor: &Floor) -> Self {
        Self {
            scene,
            queue: Queue::new(scene.needs.len()),
            verdicts: Verdicts::new(scene.needs.len()),
            outlook: (scene.discipline.backfill == Backfill::Easy).then(|| Outlook::new(&floor.occupancy)),
            declined: Vec::new(),
            moves: Vec::new(),
            has_parked: false,
        }
    }

    pub fn submit(&mut self, id: JobId) -> (ClassId, Ticket) {
        let job = self.scene.workload.job(id);
        let length = if self.scene.discipline.order == Order::Sjf { job.time_limit() } else { Time::ZERO };
        let class = self.class_for(self.scene.needs.of(job));
        (class, self.queue.push(class, Key::new(job.priority, length, id), job.time_limit()))
    }

    pub fn started(&mut self, id: RunId, run: &Run) {
        if let Some(outlook) = &mut self.outlook {
            outlook.add(id, run);
        }
    }

    pub fn ended(&mut self, id: RunId, run: &Run) {
        if let Some(outlook) = &mut self.outlook {
            outlook.remove(id, run);
        }
    }

    /// To be called after a pass. Reports each class whose reason has changed, and returns the first job's reason.
    pub fn review(&mut self, floor: &Floor, mut changed: impl FnMut(ClassId, Reason)) -> Option<Reason> {
        for index in 0..self.queue.active().len() {
            let id = self.queue.active()[index];
            let reason = self.refusal(floor, id).unwrap_or(Reason::Queue);
            if std::mem::replace(&mut self.queue[id].reason, reason) != reason {
                changed(id, reason);
            }
        }
        self.declined.retain(|&(class, _)| self.queue[class].reason == Reason::Queue);
        let first = self.queue.first()?;
        let is_declined = self.declined.contains(&(first.class, first.ticket));
        Some(if is_declined { Reason::Policy } else { self.queue[first.class].reason })
    }

    /// The jobs whose reason is `policy`, in place of their class's `queue`.
    pub fn declined(&self) -> &[(ClassId, Ticket)] {
        &self.declined
    }

    fn refusal(&mut self, floor: &Floor, class: ClassId) -> Option<Reason> {
        let need = self.queue[class].need;
        self.verdicts.refusal(floor, &self.scene.needs, need)
    }
}
