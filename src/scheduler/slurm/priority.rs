//! A job's priority under priority/multifactor and priority/basic.

use super::amounts::Amounts;
use super::fair_share::FairShare;
use super::standing::Standing;
use crate::base::units::Time;
use crate::cluster::PartitionId;
use crate::model::Model;
use crate::rules::slurm::SlurmConfig;
use crate::workload::JobId;

/// Under priority/basic the first job has this priority, and each later job one less.
const FIRST_BASIC_PRIORITY: f64 = 2e9;

/// The part of a job's priority that does not change while it waits.
#[derive(Clone, Copy)]
pub(super) enum BasePriority {
    /// The job has this priority, whatever its age and its fair share.
    Fixed(u32),
    Points(f64),
}

#[derive(Clone)]
pub(super) struct Priorities {
    pub fair_share: FairShare,
    whole_cluster: Amounts,
    /// Indexed by partition: what it has of each resource of `PriorityWeightTRES`.
    totals: Vec<Vec<f64>>,
    highest_of_association: f64,
    highest_of_partition: f64,
    highest_of_qos: f64,
}

/// Returns a function that gives the priority of a job at time 0, in the partition in which that is highest.
pub(crate) fn initial_priorities<'a>(
    model: &'a Model,
    config: &'a SlurmConfig,
) -> impl Fn(JobId) -> u32 + 'a {
    let mut priorities = Priorities::new(model, config);
    priorities.fair_share.recalculate(config, Time::ZERO);
    move |id| {
        let job = model.workload.job(id);
        let (need, age) = (&model.needs[model.needs.on_arrival(job)], model.workload.terms(job).age);
        let in_partition = |&partition: &PartitionId| {
            let standing = Standing::new(model, config, job, partition);
            let amounts = Amounts::requested(model, config, job, need, partition);
            let base = priorities.base(model, config, id, standing, &amounts);
            priorities.at_age(config, base, standing, age.unwrap_or_default())
        };
        need.partitions().iter().map(in_partition).max().unwrap_or(0)
    }
}

impl Priorities {
    pub fn new(model: &Model, config: &SlurmConfig) -> Self {
        let partitions = (0..config.partitions.len()).map(PartitionId::new);
        // Where partitions are declared, the first is not one of Slurm's.
        let declared = config.partitions.iter().skip(usize::from(config.partitions.len() > 1));
        let totals = |partition| {
            let resources = config.priority.resources.iter();
            resources
                .map(|(resource, _)| Amounts::total(&model.cluster, config, partition, resource))
                .collect()
        };
        Self {
            fair_share: FairShare::new(config),
            whole_cluster: Amounts::of_partition(&model.cluster, config, PartitionId::NONE),
            totals: partitions.map(totals).collect(),
            highest_of_association: config
                .associations
                .all()
                .iter()
                .map(|it| it.priority)
                .fold(0.0, f64::max),
            highest_of_partition: declared.map(|it| it.job_factor).fold(0.0, f64::max),
            highest_of_qos: config.qos.all().map(|it| it.priority).fold(0.0, f64::max),
        }
    }

    /// The job key `priority` is added as Slurm's site factor is.
    pub fn base(
        &self,
        model: &Model,
        config: &SlurmConfig,
        id: JobId,
        standing: Standing,
        amounts: &Amounts,
    ) -> BasePriority {
        let (job, weights) = (model.workload.job(id), &config.priority);
        let terms = model.workload.terms(job);
        if let Some(priority) = terms.fixed_priority {
            return BasePriority::Fixed(priority);
        }
        let own = f64::from(job.priority) - f64::from(terms.nice.unwrap_or(0));
        if !weights.is_multifactor {
            return BasePriority::Fixed((FIRST_BASIC_PRIORITY - id.index() as f64 + own) as u32);
        }
        let of_partition = &self.totals[standing.partition.index()];
        let resources = weights.resources.iter().zip(of_partition).map(|((resource, weight), total)| {
            let amount = amounts.of(resource, &model.cluster);
            weight.points(amount, total.max(amount))
        });
        BasePriority::Points(
            own + weights.job_size * self.size_factor(config, amounts, job.time_limit())
                + weights
                    .association
                    .points(config.associations[standing.association].priority, self.highest_of_association)
                + weights.partition.points(
                    config.partitions[standing.partition.index()].job_factor,
                    self.highest_of_partition,
                )
                + weights.qos.points(config.qos[standing.qos].priority, self.highest_of_qos)
                + resources.sum::<f64>(),
        )
    }

    fn size_factor(&self, config: &SlurmConfig, amounts: &Amounts, time_limit: Time) -> f64 {
        let cluster = &self.whole_cluster;
        let (nodes, cpus) = (amounts.nodes / cluster.nodes, amounts.cpus / cluster.cpus);
        let minutes = (time_limit.seconds() / 60.0).max(1.0);
        let size = if config.priority.is_size_relative_to_time {
            nodes.max(cpus) / minutes
        } else {
            (nodes + cpus) / 2.0
        };
        (if config.priority.favors_small { 1.0 - size } else { size }).clamp(0.0, 1.0)
    }

    /// The priority of a job that has accrued so much age.
    pub fn at_age(&self, config: &SlurmConfig, base: BasePriority, standing: Standing, age: Time) -> u32 {
        let weights = &config.priority;
        match base {
            BasePriority::Fixed(priority) => priority,
            BasePriority::Points(points) => {
                let age = weights.age * (age.millis() as f64 / weights.max_age.millis() as f64).min(1.0);
                ((points + age + weights.fair_share * self.fair_share.factor(standing.association)) as u32)
                    .max(1)
            }
        }
    }
}
