//! A profile of kube-scheduler, checked and with its defaults.

use crate::base::error::{Error, Result};
use crate::scenario::{Count, SchedulerProfileTable, ScoredResource, ScoringStrategy, ShapePoint};

pub(crate) struct SchedulerProfile {
    /// 0 lets the share fall as the cluster grows.
    pub percentage_of_nodes: usize,
    pub strategy: ScoringStrategy,
    pub resources: Vec<(ScoredResource, u32)>,
    /// Percentages in use, rising, each with its score from 0 to 100.
    pub shape: Vec<(i64, i64)>,
    pub balanced_resources: Vec<ScoredResource>,
    /// Whether BalancedAllocation scores how much more even a pod makes its node, as it does since 1.36.
    pub scores_change_of_balance: bool,
    pub fit_weight: u32,
    pub balance_weight: u32,
    pub affinity_weight: u32,
    pub taint_weight: u32,
    pub preempts: bool,
    pub gangs: bool,
}

/// Reads a number that may be left out, and is no more than `most`.
fn bounded(count: Option<Count>, default: u32, most: u32, key: &str) -> Result<u32> {
    match count {
        Some(Count(count)) if count > most.into() => {
            Err(Error::new(format!("this runs from 0 to {most}, and is not {count}")).under(&[key]))
        }
        _ => Ok(count.map_or(default, |Count(count)| count as u32)),
    }
}

impl SchedulerProfile {
    /// `minor_version` is the 34 of Kubernetes 1.34.
    pub(super) fn new(table: &SchedulerProfileTable, minor_version: u32) -> Result<Self> {
        use ScoredResource::*;
        let point = |&ShapePoint { utilization, score }| {
            Ok((
                bounded(Some(utilization), 0, 100, "shape")?.into(),
                i64::from(bounded(Some(score), 0, 10, "shape")?) * 10,
            ))
        };
        let shape: Vec<(i64, i64)> = table.shape.iter().map(point).collect::<Result<_>>()?;
        let strategy = table.scoring_strategy.unwrap_or_default();
        if shape.is_empty() == (strategy == ScoringStrategy::RequestedToCapacityRatio)
            || !shape.is_sorted_by(|a, b| a.0 < b.0)
        {
            return Err(Error::new(
                "RequestedToCapacityRatio, and no other strategy, has a shape with rising utilization",
            )
            .help(
                "write it as in shape = [{ utilization = 0, score = 0 }, { utilization = 100, score = 10 }]",
            ));
        }
        let resources = match &table.resources {
            None => vec![(Cpu, 1), (Memory, 1)],
            Some(weights) => {
                let weighted = weights
                    .iter()
                    .map(|(&resource, &weight)| Ok((resource, bounded(Some(weight), 0, 100, "resources")?)));
                weighted.collect::<Result<_>>()?
            }
        };
        let (weights, weight) =
            (&table.weights, |weight, default| bounded(weight, default, 1_000_000, "weights"));
        Ok(Self {
            percentage_of_nodes: bounded(
                table.percentage_of_nodes_to_score,
                0,
                100,
                "percentageOfNodesToScore",
            )? as usize,
            strategy,
            resources,
            shape,
            balanced_resources: table.balanced_resources.clone().unwrap_or(vec![Cpu, Memory]),
            scores_change_of_balance: minor_version >= 36,
            fit_weight: weight(weights.node_resources_fit, 1)?,
            balance_weight: weight(weights.node_resources_balanced_allocation, 1)?,
            affinity_weight: weight(weights.node_affinity, 2)?,
            taint_weight: weight(weights.taint_toleration, 3)?,
            preempts: table.preemption.unwrap_or(true),
            gangs: table.gangs.unwrap_or(false),
        })
    }
}
