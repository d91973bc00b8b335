//! The agenda: all that is due to happen, and when.
//!
//! It has two kinds of entry. A `Task` is scheduled once, and any number may be pending. An `Alarm` has one time, which
//! its owner sets again whenever that changes.

use std::collections::VecDeque;

use super::events::Stop;
use crate::base::event_queue::EventQueue;
use crate::base::units::Time;
use crate::state::{ClusterState, RunningId};
use crate::workload::{JobId, PoolId};

/// What the calendar does with one of its effects.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum CalendarAction {
    /// Gives notice that the effect will begin at `start`.
    Announce {
        start: Time,
    },
    /// `end` is `Time::NEVER` for an effect that lasts.
    Begin {
        end: Time,
    },
    /// A slow GPU is found. `end` is that of its effect.
    Detect {
        end: Time,
    },
    End,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Task {
    /// A job saves a checkpoint ahead of maintenance that begins at `deadline`. The job and its start tell whether the
    /// id is still its own.
    Save {
        id: RunningId,
        job: JobId,
        start: Time,
        deadline: Time,
    },
    /// A waiting job's request loosens. `serial` is that of its wait.
    Relax {
        job: JobId,
        serial: u32,
    },
    /// A running job is done, or reaches its time limit. `serial` is that of its allocation.
    EndJob {
        id: RunningId,
        serial: u32,
        stop: Stop,
    },
    Cancel(JobId),
    /// A job that has been held may have become eligible.
    Release(JobId),
    /// A pool of a service comes to want fewer replicas.
    ScaleDown {
        pool: PoolId,
        wanted: u32,
    },
    /// A running job crashes. `serial` is that of its allocation, and `table` is an index into the calendar's names.
    Fault {
        id: RunningId,
        serial: u32,
        table: u32,
    },
    /// `effect` is an index into the calendar's effects.
    Calendar {
        effect: u32,
        action: CalendarAction,
    },
}

/// The steps of an instant that take tasks.
#[derive(Clone, Copy)]
pub(super) enum Step {
    Save,
    Relax,
    EndJobs,
    ScaleDown,
    Release,
    Calendar,
}

/// The first two alarms change at almost every instant. Add any new one after those, and before the last.
#[derive(Clone, Copy)]
pub(super) enum Alarm {
    /// A job reaches a milestone of its work, or a temperature has to be looked at.
    Physics,
    /// Jobs are in order of arrival already, so only the next one is on the agenda.
    Arrival,
    /// A scheduling cycle that `scheduler.interval` has put off.
    DeferredCycle,
    /// The time at which the scheduler asked to be woken.
    WakeUp,
    /// A reservation or a maintenance window begins or ends.
    ReservationBoundary,
    /// A job has been throttled for long enough to be moved.
    Throttled,
    /// A search for jobs to move that has been put off.
    DeferredRelocation,
}

const STEPS: usize = Step::Calendar as usize + 1;
const ALARMS: usize = Alarm::DeferredRelocation as usize + 1;
/// The alarms from this one on change seldom.
const FIRST_RARE_ALARM: usize = Alarm::DeferredCycle as usize;

#[derive(Clone)]
pub(super) struct Agenda {
    now: Time,
    later: EventQueue<Task>,
    /// Indexed by `Step`: the tasks whose time has come, in the order in which they were scheduled.
    due: [VecDeque<Task>; STEPS],
    /// A bit for each step that has tasks in `due`.
    due_steps: u8,
    /// Indexed by `Alarm`. One that is not set has `Time::NEVER`.
    alarms: [Time; ALARMS],
    /// The earliest of the rare alarms, so that an instant need not look at each of them.
    next_rare_alarm: Time,
}

impl Task {
    fn step(self) -> Step {
        match self {
            Self::Save { .. } => Step::Save,
            Self::Relax { .. } => Step::Relax,
            Self::EndJob { .. } | Self::Cancel(_) => Step::EndJobs,
            Self::ScaleDown { .. } => Step::ScaleDown,
            Self::Release(_) => Step::Release,
            Self::Calendar { .. } | Self::Fault { .. } => Step::Calendar,
        }
    }

    /// Whether the task's job has been evicted or has started since, so that the task is void. It is cheaper to pass
    /// over such a task than to find it and take it off the agenda.
    #[inline]
    fn is_stale(self, state: &ClusterState) -> bool {
        match self {
            Self::EndJob { id, serial, .. } | Self::Fault { id, serial, .. } => {
                state.serial(id) != Some(serial)
            }
            Self::Relax { job, serial } => state.waiting.serial(job) != Some(serial),
            _ => false,
        }
    }
}

impl Agenda {
    pub fn new() -> Self {
        Self {
            now: Time::ZERO,
            later: EventQueue::new(),
            due: Default::default(),
            due_steps: 0,
            alarms: [Time::NEVER; ALARMS],
            next_rare_alarm: Time::NEVER,
        }
    }

    #[inline]
    pub fn schedule(&mut self, at: Time, task: Task) {
        if at > self.now { self.later.schedule(at, task) } else { self.make_due(task) }
    }

    /// `Time::NEVER` clears the alarm.
    #[inline(always)]
    pub fn set(&mut self, alarm: Alarm, at: Time) {
        let before = std::mem::replace(&mut self.alarms[alarm as usize], at);
        if alarm as usize >= FIRST_RARE_ALARM && at != before {
            self.next_rare_alarm =
                self.alarms[FIRST_RARE_ALARM..].iter().copied().fold(Time::NEVER, Time::min);
        }
    }

    pub fn alarm(&self, alarm: Alarm) -> Time {
        self.alarms[alarm as usize]
    }

    /// The time of the next instant, or `Time::NEVER` if the agenda is empty.
    #[inline(always)]
    pub fn next_time(&mut self, state: &ClusterState) -> Time {
        if self.due_steps != 0 && self.has_due_task(Step::Save, state) {
            return self.now;
        }
        let next_task = loop {
            match self.later.peek() {
                Some((_, task)) if task.is_stale(state) => _ = self.later.pop(),
                Some((time, _)) => break time,
                None => break Time::NEVER,
            }
        };
        next_task.min(self.alarm(Alarm::Physics)).min(self.alarm(Alarm::Arrival)).min(self.next_rare_alarm)
    }

    /// Moves the clock on, and returns whether anything is due that a scheduler could act on. A checkpoint is no such
    /// thing, and `Physics` itself knows whether its alarm is.
    #[inline(always)]
    pub fn advance(&mut self, now: Time, state: &ClusterState) -> bool {
        self.now = now;
        let mut is_any_due = self.alarm(Alarm::Arrival).min(self.next_rare_alarm) <= now
            || (self.due_steps != 0 && self.has_due_task(Step::Relax, state));
        while self.later.peek().is_some_and(|(time, _)| time <= now)
            && let Some(task) = self.later.pop()
        {
            is_any_due |= !matches!(task, Task::Save { .. }) && !task.is_stale(state);
            self.make_due(task);
        }
        is_any_due
    }

    /// The next task of a step whose time has come.
    #[inline(always)]
    pub fn pop(&mut self, step: Step, state: &ClusterState) -> Option<Task> {
        while self.has_any(step) {
            let tasks = &mut self.due[step as usize];
            let task = tasks.pop_front()?;
            self.due_steps ^= u8::from(tasks.is_empty()) << step as u8;
            if !task.is_stale(state) {
                return Some(task);
            }
        }
        None
    }

    /// Whether the time has come for any task of a step, even a stale one.
    pub fn has_any(&self, step: Step) -> bool {
        self.due_steps & (1 << step as u8) != 0
    }

    /// Whether a task of the step `first`, or of a later step, is due and not stale.
    #[cold]
    fn has_due_task(&self, first: Step, state: &ClusterState) -> bool {
        self.due[first as usize..].iter().flatten().any(|task| !task.is_stale(state))
    }

    #[inline]
    fn make_due(&mut self, task: Task) {
        self.due[task.step() as usize].push_back(task);
        self.due_steps |= 1 << task.step() as u8;
    }
}
