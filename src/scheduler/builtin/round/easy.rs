//! EASY backfill: a job may start behind the heads if it ends by their reserved starts, or leaves them room then.

use smallvec::SmallVec;

use super::{HeldProposal, Round};
use crate::base::error::Result;
use crate::base::units::{Gpus, Time};
use crate::cluster::{Allocation, PartitionId};
use crate::fit::{Fit, Stages};
use crate::model::Model;
use crate::scenario::Backfill;
use crate::scheduler::Assignment;
use crate::scheduler::builtin::queue::{BackfillEpoch, ClassId, Cutoff, PendingJob};
use crate::scheduler::builtin::reservations::BackfillReservations;
use crate::scheduler::builtin::shadow::{HeadRequest, ShadowState};
use crate::workload::TenantId;

/// The start that is reserved for the head of one queue.
#[derive(Clone, Copy)]
pub(super) struct BackfillReservation {
    /// The serial number of the head's class.
    head: u64,
    partition: PartitionId,
    /// An index into `BackfillReservations::shadows`.
    shadow: usize,
    time: Time,
    /// The GPUs that are left over at that time, once the head has its own.
    spare: Gpus,
    /// Those of them that lie in the head's partitions.
    spare_in_partition: Gpus,
}

/// What `reserve_for` has answered for one head.
#[derive(Clone, Copy)]
pub(super) struct HeadReservation {
    /// An index into `Round::heads`.
    index: usize,
    reservation: Option<BackfillReservation>,
}

impl Round<'_, '_> {
    /// Reserves the earliest time at which a job fits, if there is one.
    pub(super) fn reserve_for(&mut self, job: PendingJob) -> Option<BackfillReservation> {
        let (state, class) = (&*self.cycle.state, &self.pending.queue[job.class]);
        let limit = state.has_restrictions_from(self.now).then(|| state.time_limit_of(job.job(), self.now));
        // The reservation decides what CPUs and memory a policy sees as left on the head's nodes.
        let own_need =
            self.pending.queue.own_need(job.handle).filter(|_| !self.look_alike_to_policy(job.class));
        let request =
            HeadRequest { need: own_need.unwrap_or(class.kind.need), tenant: class.kind.tenant, limit };
        let (shadows, is_fungible) = (&mut self.reservations.shadows, self.pending.shortcuts.is_fungible);
        let index =
            shadows.iter().position(|&(partition, _)| partition == class.partition).unwrap_or_else(|| {
                shadows.push((class.partition, ShadowState::new(state, is_fungible)));
                shadows.len() - 1
            });
        let (_, shadow) = &mut shadows[index];
        let time = shadow.reserve(state, request, self.now);
        debug_assert_eq!(
            time,
            ShadowState::new(state, false).reserve(state, request, self.now),
            "the shadow state that was kept from earlier cycles is stale"
        );
        let time = time.filter(|&time| time < state.start_deadline(job.job()))?;
        Some(BackfillReservation {
            head: class.serial,
            partition: class.partition,
            shadow: index,
            time,
            spare: shadow.free - class.least,
            spare_in_partition: shadow.free_in_partition(&state.model) - class.least,
        })
    }

    /// The reservations that a job of this class could break: those of the heads ahead of it, whatever their queue,
    /// that it shares nodes or a quota with.
    #[inline]
    fn reservations_before(&mut self, class: ClassId) -> SmallVec<[BackfillReservation; 1]> {
        let (model, partition) = (self.model, self.partition(class));
        let mut reservations = SmallVec::new();
        for (index, &head) in self.heads.iter().enumerate() {
            if model.rules.tenants.has_quotas
                || model.cluster.partitions.overlap(self.partition(head.class), partition)
            {
                let known = self.head_reservations.iter().find(|known| known.index == index);
                reservations.extend(known.map(|known| known.reservation).unwrap_or_else(|| {
                    let reservation = self.reserve_for(head);
                    self.head_reservations.push(HeadReservation { index, reservation });
                    reservation
                }));
            }
        }
        reservations
    }

    /// The end from which a job of this class would leave some head too few GPUs, however it was placed.
    pub(super) fn end_by_count(&mut self, class: ClassId) -> Option<Time> {
        // A job that does not fit is to preempt, which changes the reservations.
        if self.model.config.backfill != Backfill::Easy
            || self.heads.is_empty()
            || self.refusal(class).is_some()
        {
            return None;
        }
        let (gpus, partitions) = (self.class(class).least, self.need(class).partitions());
        let too_tight = self.reservations_before(class).into_iter().filter(|reservation| {
            gpus > reservation.spare
                || (gpus > reservation.spare_in_partition && partitions == [reservation.partition])
        });
        too_tight.map(|reservation| reservation.time + Time::MILLISECOND).min()
    }

    /// The longest stretch of time for which a finding about backfill that is made now will hold.
    pub(super) fn epoch(&self) -> BackfillEpoch {
        match self.head_reservations[..] {
            [HeadReservation { reservation: Some(BackfillReservation { head, time, .. }), .. }]
                if self.heads.len() == 1 && !self.cycle.state.has_restrictions_from(self.now) =>
            {
                BackfillEpoch::Reservation { version: self.cycle.state.version(), head, time }
            }
            _ => BackfillEpoch::Round(self.number),
        }
    }

    /// A long job keeps the policy's placement if that leaves each head its reserved start. Otherwise the policy is
    /// asked once more, with the reserved GPUs held back.
    pub(super) fn place_beside_heads(&mut self, job: PendingJob) -> Result<Option<Assignment>> {
        let Some(first_choice) = self.propose(job)? else { return Ok(None) };
        let end = self.end_of(job);
        let mut outlasted = self.reservations_before(job.class);
        outlasted.retain(|reservation| end > reservation.time);
        if self.keeps_all(&outlasted, &first_choice) {
            return Ok(Some(first_choice));
        }
        if self.pending.shortcuts.is_fungible
            || self.cutoff(job.class).is_some_and(|cutoff| end >= cutoff.end)
        {
            return Ok(None);
        }
        let mut hold = self.hold_for(job);
        for reservation in &outlasted {
            let (_, shadow) = &mut self.reservations.shadows[reservation.shadow];
            shadow.protect(self.model, &mut hold, self.cycle.state.next_shared_gpu_id());
        }
        let looks_alike = self.look_alike_to_policy(job.class);
        let is_answer_for_all = looks_alike && self.model.policy_treats_equals_alike;
        let is_final = match self.propose_within(&hold, job)? {
            // Holding nodes back does not help a head whose quota the job would use up.
            HeldProposal::Placed(second_choice) if self.keeps_all(&outlasted, &second_choice) => {
                return Ok(Some(second_choice));
            }
            HeldProposal::Placed(_) if looks_alike => is_answer_for_all,
            HeldProposal::Placed(_) | HeldProposal::Declined => return Ok(None),
            HeldProposal::NoRoom => is_answer_for_all || self.would_no_nodes_do(&outlasted, job),
        };
        let end = outlasted.iter().map(|reservation| reservation.time + Time::MILLISECOND).max();
        self.pending.queue[job.class].cutoff =
            Some(Cutoff { epoch: self.epoch(), end: end.unwrap_or(Time::NEVER), is_final });
        Ok(None)
    }

    /// Whether a job would delay one of these heads wherever it went, because too few nodes could take even one of its
    /// pods without that. No policy need be asked then.
    fn would_no_nodes_do(&mut self, reservations: &[BackfillReservation], job: PendingJob) -> bool {
        let (model, need) = (self.model, self.need(job.class));
        // Admission's search for a head is greedy, and might fail beside one pod and yet succeed beside all.
        let has_plain_pods = need.is_one_pod() || (need.exclusive().is_none() && !model.has_admission_limits);
        if !has_plain_pods || need.is_share() || need.may_take_no_gpu() || model.needs.can_change {
            return false;
        }
        let restrictions = self.pending.queue[job.class].restrictions.as_deref();
        let fit = Fit::new(self.cycle.state.occupancy(), need).restricted(restrictions);
        let (tenant, shadows) = (model.workload.job(job.job()).tenant, &mut self.reservations);
        fit.partial_rooms().all(|room| {
            let mut harmless = room.nodes().map(|node| room.smallest_pod_on(node)).filter(|pod| {
                fit.admits(Stages::ALL, pod) && shadows.leave_room(model, reservations, tenant, pod)
            });
            let fewest_nodes = if room.stacks_pods() { 1 } else { room.pods() as usize };
            harmless.nth(fewest_nodes - 1).is_none()
        })
    }

    /// Whether each of these heads would still start on time, with the job still running then.
    fn keeps_all(&mut self, reservations: &[BackfillReservation], assignment: &Assignment) -> bool {
        let tenant = self.model.workload.job(assignment.job).tenant;
        self.reservations.leave_room(self.model, reservations, tenant, &assignment.allocation)
    }
}

impl BackfillReservations {
    /// Whether each of these heads has room at its reserved start beside a tenant's allocation.
    fn leave_room(
        &mut self,
        model: &Model,
        reservations: &[BackfillReservation],
        tenant: TenantId,
        allocation: &Allocation,
    ) -> bool {
        reservations.iter().all(|reservation| {
            let (_, shadow) = &mut self.shadows[reservation.shadow];
            shadow.fits_beside(model, tenant, allocation)
        })
    }
}
