//! The built-in policies, by name.

use std::sync::Arc;

use super::best_fit::BestFit;
use super::coolest::Coolest;
use super::fgd::Fgd;
use super::first_fit::FirstFit;
use super::keep_shapes::KeepShapes;
use super::kube::{Kube, Strategy};
use super::kubernetes::Kubernetes;
use super::kueue::Kueue;
use super::pack::Pack;
use super::random::Random;
use super::slurm_block::SlurmBlock;
use super::slurm_flat::SlurmFlat;
use super::slurm_tree::SlurmTree;
use super::spread::Spread;
use super::{Factory, Policy, PolicyContext};
use crate::base::error::{Error, Result};
use crate::base::wording::{quoted, suggestion};
use crate::scenario::SchedulerKind;

/// A policy that comes with rackwise.
pub(crate) struct BuiltIn {
    pub name: &'static str,
    pub description: &'static str,
    build: fn(&PolicyContext<'_>) -> Result<Box<dyn Policy>>,
}

pub(crate) const DEFAULT: &str = "pack";
/// The default under the scheduler `slurm`.
pub(crate) const SLURM_DEFAULT: &str = "slurm-flat";

/// The default under the scheduler `kubernetes`.
pub(crate) const KUBERNETES_DEFAULT: &str = "kubernetes";

/// The keys of `options` that any built-in policy reads.
pub(crate) const BUILT_IN_OPTIONS: [&str; 8] =
    ["lln", "partitions", "block_sizes", "cpus", "memory", "gpus", "percentage", "coverage"];

pub(crate) const BUILT_IN: &[BuiltIn] = &[
    BuiltIn {
        name: "pack",
        description: "The tightest domain of the lowest level that holds the job; keeps empty racks whole",
        build: |_| Ok(Box::new(Pack)),
    },
    BuiltIn {
        name: "first-fit",
        description: "The first nodes that fit, in file order",
        build: |_| Ok(Box::new(FirstFit)),
    },
    BuiltIn {
        name: "best-fit",
        description: "The nodes with the fewest free GPUs that fit",
        build: |_| Ok(Box::new(BestFit)),
    },
    BuiltIn {
        name: "spread",
        description: "The nodes with the most free GPUs",
        build: |_| Ok(Box::new(Spread)),
    },
    BuiltIn {
        name: "random",
        description: "Any nodes that fit, drawn from the seed",
        build: |context| Ok(Box::new(Random::new(context))),
    },
    BuiltIn {
        name: SLURM_DEFAULT,
        description: "Slurm with no topology: the shortest run of consecutive nodes that holds the job",
        build: |context| Ok(Box::new(SlurmFlat::from_options(context)?)),
    },
    BuiltIn {
        name: "slurm-tree",
        description: "Slurm's topology/tree: the tightest leaf, or else the largest leaves of the tightest switch",
        build: |context| Ok(Box::new(SlurmTree::new(context)?)),
    },
    BuiltIn {
        name: "slurm-block",
        description: "Slurm's topology/block: a job waits until it fits in as few blocks as it must",
        build: |context| Ok(Box::new(SlurmBlock::new(context)?)),
    },
    BuiltIn {
        name: KUBERNETES_DEFAULT,
        description: "As [kueue] and [kube_scheduler] say, under that scheduler; under another, kueue or kube-least",
        build: |context| Ok(Box::new(Kubernetes::new(context)?)),
    },
    BuiltIn {
        name: "kueue",
        description: "Kueue's topology-aware scheduling: required, preferred, unconstrained and slices",
        build: |context| Ok(Box::new(Kueue::new(context))),
    },
    BuiltIn {
        name: "kube-least",
        description: "kube-scheduler's default: the node with the least CPU and memory allocated",
        build: |context| Ok(Box::new(Kube::new(context, Strategy::LeastAllocated)?)),
    },
    BuiltIn {
        name: "kube-most",
        description: "kube-scheduler's MostAllocated",
        build: |context| Ok(Box::new(Kube::new(context, Strategy::MostAllocated)?)),
    },
    BuiltIn {
        name: "fgd",
        description: "Fragmentation gradient descent, which knows the workload's mix in advance",
        build: |context| Ok(Box::new(Fgd::new(context)?)),
    },
    BuiltIn {
        name: "keep-shapes",
        description: "Whatever costs least to the shapes that have been asked for so far",
        build: |context| Ok(Box::new(KeepShapes::new(context))),
    },
    BuiltIn {
        name: "coolest",
        description: "As few domains as pack takes, where the job's heat leaves the most cooling headroom",
        build: |_| Ok(Box::new(Coolest)),
    },
];

/// Looks a built-in policy up by name. `tables` are other names that the user may have meant, for the error's
/// suggestion.
pub(crate) fn built_in(name: &str, tables: &[String]) -> Result<Factory> {
    match BUILT_IN.iter().find(|policy| policy.name == name) {
        Some(policy) => Ok(Arc::new(policy.build)),
        None => {
            let schedulers = SchedulerKind::RESEARCH.map(|(_, name, _)| name);
            if schedulers.contains(&name) {
                return Err(Error::new(format!("{} is a scheduler, and no placement policy", quoted(name)))
                    .help("choose it with --policy, or with kind under [scheduler]"));
            }
            let known: Vec<_> = BUILT_IN
                .iter()
                .map(|policy| policy.name)
                .chain(schedulers)
                .chain(tables.iter().map(String::as_str).filter(|table| *table != name))
                .collect();
            let error = Error::new(format!("no placement policy is called {}", quoted(name)));
            Err(error.help(suggestion(name, "policies", &known)))
        }
    }
}
