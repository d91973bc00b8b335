//! Turns a job that has joined the queue into its bids, and finds whether Slurm would have rejected it.

use smallvec::SmallVec;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::amounts::Amounts;
use super::limits::{Limits, Load};
use super::priority::Priorities;
use super::queue::{Bid, Lift, PendingJob, Precedence};
use super::standing::Standing;
use crate::base::units::Time;
use crate::rules::slurm::{PartitionEnforcement, SlurmConfig};
use crate::scheduler::ClusterView;
use crate::workload::JobId;

/// A job that is ready for the queue, with no age yet.
pub(super) struct Submission {
    pub job: PendingJob,
    /// The limit for which Slurm refuses to take the job.
    pub rejection: Option<&'static str>,
}

pub(super) fn submission(
    config: &SlurmConfig,
    priorities: &Priorities,
    limits: &mut Limits,
    ClusterView { state, now }: ClusterView<'_>,
    id: JobId,
) -> Submission {
    let (model, need) = (&*state.model, state.need_of(id, now));
    let (workload, job) = (&*model.workload, model.workload.job(id));
    let (is_replica, has_gpus) = (workload.is_replica(id), state.resize_requests.contains_key(&id));
    let time_limit = (!is_replica).then(|| job.time_limit());
    let (mut refusals, mut denials) = (SmallVec::<[_; 2]>::new(), SmallVec::<[_; 2]>::new());
    let bids = SmallVec::<[Bid; 1]>::from_iter(model.needs[need].partitions().iter().map(|&partition| {
        let standing = Standing::new(model, config, job, partition);
        let requested = Amounts::requested(model, config, job, &model.needs[need], partition);
        let load = Load {
            standing,
            amounts: requested.to_be_allocated(&model.cluster, config, &model.needs[need], partition),
        };
        let mut checks = limits.checks((config, &model.cluster), &load, time_limit, has_gpus, now);
        let rules = &config.partitions[partition.index()];
        let denies = rules.qos.into_iter().chain([standing.qos]).any(|qos| config.qos[qos].denies_on_limit);
        denials.extend(checks.lasting_hold.filter(|_| denies));
        let refusal = if has_gpus { None } else { partition_refusal(config, &load, time_limit) };
        refusals.extend(refusal);
        checks.lasting_hold = rules.closure.or(refusal).or(checks.lasting_hold);
        let base_priority = priorities.base(model, config, id, standing, &requested);
        Bid {
            standing,
            base_priority,
            priority: 0,
            verdict: limits.verdict(&checks),
            gate: limits.gate(&checks),
            checks,
        }
    }));
    let is_refused = match config.partition_enforcement {
        PartitionEnforcement::Never => false,
        PartitionEnforcement::IfNoneTakesIt => refusals.len() == bids.len(),
        PartitionEnforcement::IfAnyRefusesIt => !refusals.is_empty(),
    };
    let rejection =
        refusals.first().filter(|_| is_refused).or(denials.first().filter(|_| denials.len() == bids.len()));
    let holder = model.reservation_holder(job);
    // A job may not run on its reservation's nodes before the reservation begins.
    let named = state.reservations.all.iter().filter(|it| holder != job.tenant && it.tenant == Some(holder));
    let opening = named.map(|reservation| reservation.start).min();
    let hash = |(name, copy): (&str, &str)| {
        xxh3_64_with_seed(name.as_bytes(), xxh3_64_with_seed(copy.as_bytes(), 0))
    };
    Submission {
        rejection: rejection.copied().filter(|_| !is_replica && !has_gpus),
        job: PendingJob {
            job: id,
            need,
            time_limit: state.time_limit_of(id, now),
            holder,
            precedence: match state.awaits_spares(id) {
                true => Precedence::AwaitsSpares,
                false if holder != job.tenant => Precedence::HasReservation,
                false => Precedence::Ordinary,
            },
            submit: if config.priority.is_multifactor { job.submit } else { Time::ZERO },
            begin: opening.unwrap_or_default().max(now).max(job.submit + Time::MILLISECOND),
            accrues_since: None,
            earlier_age: workload.terms(job).age.unwrap_or_default(),
            array: workload.group_of(job, &['_']).map(hash),
            heterogeneous_job: workload.group_of(job, &['+']).filter(|_| !has_gpus).map(hash),
            lift: Lift::default(),
            bids,
        },
    }
}

/// Slurm's reason, if a partition's own limits or its lists keep a job out.
fn partition_refusal(
    config: &SlurmConfig,
    Load { standing, amounts }: &Load,
    time_limit: Option<Time>,
) -> Option<&'static str> {
    let (partition, qos) = (&config.partitions[standing.partition.index()], &config.qos[standing.qos]);
    let nodes = amounts.nodes as u64;
    if (nodes > partition.max_nodes && !qos.lifts_max_nodes)
        || (nodes < partition.min_nodes && !qos.lifts_min_nodes)
    {
        Some("PartitionNodeLimit")
    } else if partition.max_time.is_some_and(|most| time_limit > Some(most)) && !qos.lifts_max_time {
        Some("PartitionTimeLimit")
    } else if !partition.accounts.admits(config.associations.chain(standing.association)) {
        Some("AccountNotAllowed")
    } else if !partition.qualities.admits([standing.qos].into_iter()) {
        Some("QOSNotAllowed")
    } else {
        None
    }
}
