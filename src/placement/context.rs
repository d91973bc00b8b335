//! What a policy is told as it is built.

use std::cell::Cell;
use std::sync::Arc;

use indexmap::IndexMap;
use rustc_hash::FxBuildHasher;
use serde::de::DeserializeOwned;

use super::Policy;
use crate::base::error::{Error, Result};
use crate::base::wording::listed;
use crate::cluster::{Cluster, Hardware};
use crate::fit::{Compiler, Need};
use crate::scenario::explain;
use crate::workload::Workload;

/// Builds a policy. Every run gets a fresh one.
pub(crate) type Factory = Arc<dyn Fn(&PolicyContext<'_>) -> Result<Box<dyn Policy>> + Send + Sync>;

/// A placement policy that is ready for a run.
pub(crate) struct BuiltPolicy {
    pub policy: Box<dyn Policy>,
    /// Whether the policy read the seed while it was built.
    pub uses_seed: bool,
}

/// What a policy is told as it is built for a run.
pub struct PolicyContext<'a> {
    seed: u64,
    cluster: &'a Cluster,
    workload: &'a Workload,
    options: &'a toml::Table,
    has_read_options: Cell<bool>,
    has_read_seed: Cell<bool>,
}

impl<'a> PolicyContext<'a> {
    /// Builds a policy, and returns it with whether it has read the seed. Options that the policy does not read are an
    /// error, like any other key that would have no effect.
    pub(crate) fn build(
        factory: &Factory,
        seed: u64,
        cluster: &'a Cluster,
        workload: &'a Workload,
        options: &'a toml::Table,
    ) -> Result<BuiltPolicy> {
        let context = Self {
            seed,
            cluster,
            workload,
            options,
            has_read_options: Cell::new(false),
            has_read_seed: Cell::new(false),
        };
        let outcome =
            factory(&context).and_then(|policy| match options.is_empty() || context.has_read_options.get() {
                true => Ok(BuiltPolicy { policy, uses_seed: context.has_read_seed.get() }),
                false => Err(Error::new("this placement policy has no options").help(format!(
                    "remove {}; the options of research schedulers are preemption_cost, round and threshold",
                    listed(options.keys())
                ))),
            });
        outcome.map_err(|error| {
            error.under(&["scheduler", if options.is_empty() { "placement" } else { "options" }])
        })
    }

    /// The scenario's seed. A policy that draws only from this gives the same run every time.
    pub fn seed(&self) -> u64 {
        self.has_read_seed.set(true);
        self.seed
    }

    /// The nodes and their domains.
    pub fn hardware(&self) -> Hardware<'a> {
        Hardware(self.cluster)
    }

    /// The scenario's `options` table, read into a type of the policy's own.
    pub fn options<T: DeserializeOwned>(&self) -> Result<T> {
        self.has_read_options.set(true);
        serde_path_to_error::deserialize(self.options.clone()).map_err(|error| explain(&error))
    }

    /// Each distinct need of the whole workload with its number of jobs, in order of first arrival.
    ///
    /// This is knowledge of the future, which a real scheduler has only as a forecast. Say so if you use it.
    pub fn histogram(&self) -> Result<Vec<(Need, u64)>> {
        let mut requests: IndexMap<_, u64, FxBuildHasher> = IndexMap::default();
        for job in &self.workload.jobs {
            *requests.entry(job.request).or_default() += 1;
        }
        let mut compiler = Compiler::new(self.cluster);
        let mut needs: IndexMap<_, u64, FxBuildHasher> = IndexMap::default();
        for (request, count) in requests {
            *needs.entry(compiler.need(&self.workload.requests.whole(request))?).or_default() += count;
        }
        Ok(needs.into_iter().collect())
    }
}
