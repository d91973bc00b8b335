//! Kueue's scheduler. In each *round* it nominates the head of every queue, and then takes those in order: it admits a
//! head that fits, preempts for one that has victims, and sets aside any other until quota is freed in its cohort.

use rustc_hash::{FxHashMap, FxHashSet};

use super::classes::{ClassId, FlavorChoice};
use super::entries::{Entry, take_next};
use super::nomination::{NoFit, Nomination, Scan, nominate};
use super::placer::{Assignments, Placer};
use super::queue::{Queue, Ticket, WorkloadId};
use super::quotas::{Charges, QuotaUsage};
use super::trial::{Shortage, Trial, applicants};
use super::workloads::{Admission, Stage, Workloads};
use crate::base::error::Result;
use crate::base::units::Time;
use crate::rules::kubernetes::{HolderId, KueueConfig};
use crate::scenario::{PreemptionPolicy, StopPolicy};
use crate::scheduler::Cycle;
use crate::scheduler::tally::Tally;

/// Kueue can admit a workload's victims again ahead of it, have it preempt them once more, and so on. Here the workload
/// then preempts nobody for this long, and for twice as long after each further loop.
const FIRST_REST: Time = Time::from_millis(60_000);

/// The queues under one root, which share quota with no others.
#[derive(Clone, Default)]
struct Tree {
    /// The queues in which workloads wait. Some may have been emptied.
    waiting: Vec<HolderId>,
    /// Those of them that may have a head which is not set aside.
    active: Vec<HolderId>,
}

#[derive(Clone, Default)]
struct Round {
    entries: Vec<Entry>,
    /// Quota that counts as used until the round ends, so that later entries cannot take it.
    reserved: Vec<(HolderId, Charges)>,
    victims: Vec<WorkloadId>,
    has_admitted: bool,
}

/// A workload that has just got its quota.
pub(super) struct Admitted {
    pub workload: WorkloadId,
    /// The nodes of its jobs, if Kueue has chosen them for all.
    pub assignments: Option<Assignments>,
}

#[derive(Clone)]
pub(super) struct Kueue {
    pub usage: QuotaUsage,
    /// Goes up whenever quota is taken or given back.
    pub changes: u64,
    /// The workloads that have been preempted, and still hold their quota.
    pub evicted: Vec<WorkloadId>,
    /// The workloads whose victims have been admitted again ahead of them.
    pub looping: Tally,
    queues: Vec<Queue<ClassId>>,
    /// Indexed by queue: whether trying it again could help. It could not while all that the queue has set aside is past
    /// the queue's own limits, and the queue has freed nothing.
    is_worth_retrying: Vec<bool>,
    /// Indexed by root.
    trees: Vec<Tree>,
    /// The trees that need another round.
    changed: Vec<HolderId>,
    /// The trees in which quota has been freed, so that what was set aside is due to be tried again.
    freed: Vec<HolderId>,
    /// The trees in which a workload has been set aside for lack of nodes.
    lacking_nodes: Vec<HolderId>,
    round: Round,
    /// Each workload that has preempted at this moment, with each of its victims.
    preemptions: FxHashSet<[WorkloadId; 2]>,
    /// The nominations of the heads that wait for their victims to go. They stand until quota is freed.
    awaiting_victims: FxHashMap<WorkloadId, Nomination>,
    /// Where the search goes on for each head that has lost its flavor to another at this moment. With `None`, the
    /// search has been through all flavors.
    scans: FxHashMap<WorkloadId, Option<Scan>>,
}

fn add_once(list: &mut Vec<HolderId>, holder: HolderId) {
    if !list.contains(&holder) {
        list.push(holder);
    }
}

impl Kueue {
    pub fn new(config: &KueueConfig) -> Self {
        Self {
            usage: QuotaUsage::new(config.tree.clone()),
            changes: 0,
            evicted: Vec::new(),
            looping: Tally::default(),
            queues: vec![Queue::default(); config.queues.len()],
            is_worth_retrying: vec![false; config.queues.len()],
            trees: vec![Tree::default(); config.tree.holders().len()],
            changed: Vec::new(),
            freed: Vec::new(),
            lacking_nodes: Vec::new(),
            round: Round::default(),
            preemptions: FxHashSet::default(),
            awaiting_victims: FxHashMap::default(),
            scans: FxHashMap::default(),
        }
    }

    pub fn pass_time(&mut self) {
        self.preemptions.clear();
        self.scans.clear();
    }

    pub fn enqueue(&mut self, id: WorkloadId, workloads: &mut Workloads) {
        let queue = workloads.queue(id);
        workloads[id].stage = Stage::Pending;
        self.queues[queue.index()].push(workloads[id].class, workloads[id].ticket);
        if workloads.rules(queue).stop_policy == StopPolicy::None {
            add_once(&mut self.trees[self.usage.tree[queue].root.index()].waiting, queue);
            self.wake(queue);
        }
    }

    pub fn dequeue(&mut self, id: WorkloadId, workloads: &mut Workloads) {
        let queue = workloads.queue(id);
        workloads[id].stage = Stage::Settled;
        self.queues[queue.index()].remove(&workloads[id].class, workloads[id].ticket);
        if workloads.rules(queue).stop_policy == StopPolicy::None {
            self.wake(queue);
        }
    }

    fn wake(&mut self, queue: HolderId) {
        let root = self.usage.tree[queue].root;
        add_once(&mut self.trees[root.index()].active, queue);
        add_once(&mut self.changed, root);
    }

    /// Gives a workload quota in these flavors, whether or not there is any left.
    pub fn grant(
        &mut self,
        id: WorkloadId,
        flavors: impl IntoIterator<Item = FlavorChoice>,
        now: Time,
        workloads: &mut Workloads,
    ) {
        workloads[id].members.iter_mut().zip(flavors).for_each(|(member, flavors)| member.flavors = flavors);
        self.charge(id, now, workloads);
    }

    /// Charges a workload in the flavors that its members have.
    pub fn charge(&mut self, id: WorkloadId, since: Time, workloads: &mut Workloads) {
        let charges = workloads.charges(id);
        self.usage.charge(workloads.queue(id), &charges);
        self.changes += 1;
        workloads.set_admission(id, Some(Admission { charges, since, is_evicted: false }));
    }

    /// Takes a workload's quota back, and returns its admission if it had one. The head of a StrictFIFO queue is never
    /// set aside in Kueue, and so has the first chance at that quota.
    pub fn release(&mut self, id: WorkloadId, workloads: &mut Workloads) -> Option<Admission> {
        let queue = workloads.class(id).queue?;
        let (admission, root) = (workloads.set_admission(id, None)?, self.usage.tree[queue].root);
        self.usage.refund(queue, &admission.charges);
        self.awaiting_victims.clear();
        self.is_worth_retrying[queue.index()] = true;
        self.changes += 1;
        self.retry(root, |queue| workloads.rules(queue).is_strict);
        add_once(&mut self.freed, root);
        Some(admission)
    }

    pub fn note_freed_nodes(&mut self) {
        for root in self.lacking_nodes.drain(..) {
            add_once(&mut self.freed, root);
        }
    }

    /// Takes up what was set aside in the trees where something has been freed. Returns whether there were any.
    pub fn retry_freed(&mut self) -> bool {
        let Some(root) = self.freed.pop() else { return false };
        self.retry(root, |_| true);
        self.retry_freed();
        true
    }

    fn retry(&mut self, root: HolderId, is_wanted: impl Fn(HolderId) -> bool) {
        let Tree { waiting, active } = &mut self.trees[root.index()];
        waiting.retain(|queue| !self.queues[queue.index()].is_empty());
        for queue in active.extract_if(.., |queue| is_wanted(*queue)) {
            self.is_worth_retrying[queue.index()] = true;
        }
        for &queue in waiting.iter().filter(|&&queue| is_wanted(queue)) {
            if std::mem::take(&mut self.is_worth_retrying[queue.index()]) {
                self.queues[queue.index()].retry();
                active.push(queue);
            }
        }
        add_once(&mut self.changed, root);
    }

    /// The first workload that waits in a queue, whether or not it is set aside.
    pub fn first_in(&self, queue: HolderId) -> Option<Ticket> {
        self.queues[queue.index()].first()
    }

    pub fn is_in_round(&self) -> bool {
        !self.round.entries.is_empty()
    }

    /// Nominates the heads of the trees that have changed. Returns whether there were any such trees.
    pub fn begin_round(&mut self, workloads: &mut Workloads, cycle: &mut Cycle<'_>) -> bool {
        let roots = std::mem::take(&mut self.changed);
        for &root in &roots {
            let mut active = std::mem::take(&mut self.trees[root.index()].active);
            active.retain(|&queue| self.nominate_head(queue, workloads, cycle));
            self.trees[root.index()].active = active;
        }
        !roots.is_empty()
    }

    /// Returns whether the queue had a head.
    fn nominate_head(&mut self, queue: HolderId, workloads: &mut Workloads, cycle: &mut Cycle<'_>) -> bool {
        let (rules, waiting) = (workloads.rules(queue), &mut self.queues[queue.index()]);
        let Some(ticket) = (if rules.is_strict { waiting.strict_head() } else { waiting.head() }) else {
            return false;
        };
        if let Some(nomination) = self.awaiting_victims.get(&ticket.workload) {
            self.round.entries.push(Entry { queue, ticket, nomination: nomination.clone() });
            return true;
        }
        let scan = self.scans.get_mut(&ticket.workload).and_then(Option::take);
        let (is_partial, trial) =
            (scan.is_some(), &mut Trial::new(workloads, &mut self.usage, cycle, ticket.workload));
        let mut outcome = nominate(trial, scan);
        if is_partial
            && rules.is_strict
            && !outcome.as_ref().is_ok_and(|it| it.fits || !it.victims.is_empty())
        {
            outcome = nominate(trial, None);
        }
        let has_no_entry = outcome.as_ref().map_or(true, |it| {
            !it.fits && it.victims.is_empty() && rules.reclaim_within_cohort == PreemptionPolicy::Any
        });
        let is_worth_retrying = &mut self.is_worth_retrying[queue.index()];
        *is_worth_retrying = *is_worth_retrying || !(has_no_entry && trial.is_past_own_limits());
        if let Ok(nomination) = &mut outcome
            && self.scans.contains_key(&ticket.workload)
            && (rules.is_strict || !is_partial)
        {
            nomination.rest_of_scan = None;
        }
        match outcome {
            Ok(mut nomination) => {
                let is_back = |&victim: &WorkloadId| {
                    self.preemptions.contains(&[ticket.workload, victim]) && !self.evicted.contains(&victim)
                };
                if nomination.victims.iter().any(is_back) {
                    nomination.victims.clear();
                    self.rest(ticket.workload, workloads, cycle);
                }
                let rules = workloads.rules(queue);
                let is_stuck = !nomination.fits && nomination.victims.is_empty();
                if is_stuck && !rules.is_strict {
                    self.set_aside(ticket, NoFit { lacks_nodes: nomination.lacks_nodes }, workloads, cycle);
                } else if nomination.lacks_nodes {
                    add_once(&mut self.lacking_nodes, self.usage.tree[queue].root);
                }
                // A workload that could take its quota back at any time has no need to keep others from it.
                if !is_stuck || rules.reclaim_within_cohort != PreemptionPolicy::Any {
                    self.round.entries.push(Entry { queue, ticket, nomination });
                }
            }
            Err(why) => self.set_aside(ticket, why, workloads, cycle),
        }
        true
    }

    fn rest(&mut self, id: WorkloadId, workloads: &mut Workloads, cycle: &Cycle<'_>) {
        let workload = &mut workloads[id];
        if workload.loops == 0 {
            self.looping.add(cycle.model, workload.members[0].job);
        }
        workload.rests_until = cycle.now + Time::from_millis(FIRST_REST.millis() << workload.loops.min(20));
        workload.loops += 1;
    }

    fn set_aside(
        &mut self,
        ticket: Ticket,
        NoFit { lacks_nodes }: NoFit,
        workloads: &Workloads,
        cycle: &Cycle<'_>,
    ) {
        let queue = workloads.queue(ticket.workload);
        let root = self.usage.tree[queue].root;
        // Which nodes are reserved or draining for a job depends on its time limit, which its class does not tell.
        let only = (lacks_nodes && cycle.state.has_restrictions()).then_some(ticket);
        self.queues[queue.index()].set_aside(&workloads[ticket.workload].class, only);
        add_once(&mut self.changed, root);
        if lacks_nodes {
            add_once(&mut self.lacking_nodes, root);
        }
    }

    /// Takes entries of the round until one is admitted, or the round is over.
    pub fn continue_round(
        &mut self,
        workloads: &mut Workloads,
        placer: &mut Placer,
        cycle: &mut Cycle<'_>,
    ) -> Result<Option<Admitted>> {
        let (is_fair, mut admitted) = (workloads.config.kueue.fair_strategies.is_some(), None);
        while admitted.is_none()
            && self.round.entries.iter().any(|it| it.nomination.fits || !it.nomination.victims.is_empty())
        {
            let Some(entry) = take_next(&mut self.round.entries, &mut self.usage, is_fair) else { break };
            admitted = self.process(entry, workloads, placer, cycle)?;
        }
        let blocks = workloads.config.kueue.blocks_admission();
        if admitted.is_none() || blocks || !self.is_in_round() {
            for Entry { queue, .. } in self.round.entries.drain(..).filter(|_| admitted.is_some()) {
                add_once(&mut self.changed, self.usage.tree[queue].root);
            }
            self.round.reserved.drain(..).for_each(|(queue, charges)| self.usage.refund(queue, &charges));
            self.round.victims.clear();
            self.round.has_admitted = false;
        }
        Ok(admitted)
    }

    /// An entry that earlier ones have left no room for stays the head of its queue, and is nominated again with the flavors after the one that it has lost.
    fn process(
        &mut self,
        entry: Entry,
        workloads: &mut Workloads,
        placer: &mut Placer,
        cycle: &mut Cycle<'_>,
    ) -> Result<Option<Admitted>> {
        let Entry { queue, ticket, nomination } = entry;
        let (id, root) = (ticket.workload, self.usage.tree[queue].root);
        if !nomination.fits && nomination.victims.is_empty() {
            self.reserve(queue, self.claim_of(queue, &nomination));
            return Ok(None);
        }
        if nomination.victims.iter().any(|it| self.round.victims.contains(it))
            || !self.still_has_quota(id, &nomination, workloads, cycle)
        {
            if nomination.rest_of_scan.is_some() {
                self.scans.insert(id, nomination.rest_of_scan);
                add_once(&mut self.changed, root);
            }
            return Ok(None);
        }
        if !nomination.fits {
            self.preempt(id, &nomination.victims, workloads);
            self.reserve(queue, nomination.charges.clone());
            self.awaiting_victims.insert(id, Nomination { rest_of_scan: None, ..nomination });
            return Ok(None);
        }
        let jobs = applicants(workloads, id, &nomination.flavors);
        let has_topology = jobs.iter().all(|it| it.has_topology(&cycle.model.cluster));
        let assignments = if has_topology { placer.place_all(cycle, &jobs)? } else { None };
        drop(jobs);
        if has_topology && assignments.is_none() {
            match self.round.has_admitted {
                true => add_once(&mut self.changed, root),
                false => {
                    self.is_worth_retrying[queue.index()] = true;
                    self.set_aside(ticket, NoFit { lacks_nodes: true }, workloads, cycle)
                }
            }
            return Ok(None);
        }
        self.round.has_admitted = true;
        self.dequeue(id, workloads);
        self.grant(id, nomination.flavors, cycle.now, workloads);
        Ok(Some(Admitted { workload: id, assignments }))
    }

    /// Whether the quota has room once the victims of this round, and the workload's own, have gone.
    fn still_has_quota(
        &mut self,
        id: WorkloadId,
        nomination: &Nomination,
        workloads: &Workloads,
        cycle: &mut Cycle<'_>,
    ) -> bool {
        let shortage = Shortage { charges: &nomination.charges, contested: &[], applicants: &[] };
        let (mut trial, gone) = (Trial::new(workloads, &mut self.usage, cycle, id), || {
            self.round.victims.iter().chain(&nomination.victims)
        });
        gone().for_each(|&victim| trial.change::<true>(victim, &shortage));
        let fits = trial.fits(&shortage, true);
        gone().for_each(|&victim| trial.change::<false>(victim, &shortage));
        fits
    }

    /// What a workload that waits in vain keeps later entries from: its request, up to its queue's nominal quota, or up
    /// to its borrowing limit if it borrows.
    fn claim_of(&self, queue: HolderId, nomination: &Nomination) -> Charges {
        let claim = |&(id, amount): &(_, _)| {
            let (quota, used) = (self.usage.tree.quota(queue, id), self.usage.used(queue, id));
            let limit = if nomination.borrows > 0 { quota.borrowing_limit } else { Some(0) };
            (id, limit.map_or(amount, |limit| (quota.own + limit - used).clamp(0, amount)))
        };
        Charges(nomination.charges.0.iter().map(claim).collect())
    }

    fn reserve(&mut self, queue: HolderId, charges: Charges) {
        self.usage.charge(queue, &charges);
        self.round.reserved.push((queue, charges));
    }

    fn preempt(&mut self, id: WorkloadId, victims: &[WorkloadId], workloads: &mut Workloads) {
        self.round.victims.extend(victims);
        let before = self.evicted.len();
        self.evicted.extend(victims.iter().filter(|&&victim| workloads.mark_evicted(victim)));
        if self.evicted.len() > before {
            add_once(&mut self.changed, self.usage.tree[workloads.queue(id)].root);
            self.preemptions.extend(victims.iter().map(|&victim| [id, victim]));
        }
    }
}
