//! What must hold at the end of each cycle. A debug build checks it against the plain computation.

use super::binder::waiting_jobs;
use super::controller::Controller;
use super::nomination::nominate;
use super::placer::could_place;
use super::quotas::QuotaUsage;
use super::trial::Trial;
use super::workloads::Stage;
use crate::scenario::StopPolicy;
use crate::scheduler::Cycle;

/// Checks that the quotas add up, and that nothing has been set aside which could go on.
pub(super) fn check(Controller { workloads, kueue, .. }: &Controller, cycle: &mut Cycle<'_>) {
    let config = &workloads.config.kueue;
    let mut usage = QuotaUsage::new(config.tree.clone());
    for (id, workload) in workloads.all().filter(|(_, it)| it.admission.is_some()) {
        usage.charge(workloads.queue(id), &workloads.charges(id));
        assert!(!matches!(workload.stage, Stage::Pending | Stage::BackingOff));
    }
    assert!(usage == kueue.usage, "the quotas in use are not those of the admitted workloads");
    // In these cases Kueue itself leaves a workload waiting that would fit.
    let may_hold_back =
        config.queues.iter().any(|it| it.is_strict || it.groups.iter().any(|group| group.flavors.len() > 1))
            || config.blocks_admission();
    for (id, workload) in workloads.all().take(200) {
        let jobs = waiting_jobs(workloads, id, cycle.cluster());
        let is_at_work = workload.members.iter().any(|it| cycle.state.is_at_work(it.job));
        assert!(!is_at_work || workloads.class(id).queue.is_none() || workload.admission.is_some());
        // Greedy choices may miss a place for several jobs, and a policy may decline one.
        let is_plain = jobs.len() == 1 && cycle.policy.defers_to_scheduler();
        match workload.stage {
            Stage::Settled => assert!(jobs.is_empty(), "a waiting job is in no queue"),
            Stage::Binding(..) if is_plain => {
                assert!(!could_place(cycle, &jobs), "a job that fits is not bound")
            }
            Stage::Pending
                if is_plain
                    && !may_hold_back
                    && workloads.rules(workloads.queue(id)).stop_policy == StopPolicy::None =>
            {
                let nomination = nominate(&mut Trial::new(workloads, &mut usage, cycle, id), None);
                assert!(!nomination.is_ok_and(|it| it.fits), "a workload that fits is not admitted");
            }
            _ => {}
        }
    }
}
