//! The table `[kueue]`, checked and with its defaults.

use std::sync::Arc;

use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::cluster_queue::ClusterQueue;
use super::quota_tree::{HolderId, QuotaTree};
use crate::base::error::{Error, Result};
use crate::base::growing::grown;
use crate::base::units::Time;
use crate::base::warning::{Warning, WarningCode};
use crate::base::wording::{listed, quoted};
use crate::cluster::Cluster;
use crate::scenario::{
    Count, KueueTable, PreemptionStrategy, Request, RequeuingTimestamp, Terms, WaitForPodsReady,
};
use crate::workload::{TenantId, Workload};

/// Kueue's `waitForPodsReady`.
pub(crate) struct PodsReady {
    pub timeout: Time,
    pub recovery_timeout: Option<Time>,
    blocks_admission: bool,
    pub requeues_at_the_back: bool,
    pub most_requeues: u64,
    first_backoff: Time,
    longest_backoff: Time,
}

pub(crate) struct KueueConfig {
    pub tree: Arc<QuotaTree>,
    /// Indexed by holder.
    pub queues: Vec<ClusterQueue>,
    /// `None` without fair sharing.
    pub fair_strategies: Option<Vec<PreemptionStrategy>>,
    pub pods_ready: Option<PodsReady>,
    /// Indexed by tenant.
    queue_of: Vec<Option<HolderId>>,
}

impl PodsReady {
    fn new(table: &WaitForPodsReady) -> Result<Self> {
        let timeout = table.timeout.unwrap_or(Time::from_millis(30 * 60_000));
        if timeout < Time::from_millis(1000) {
            return Err(Error::new("this must be at least a second")
                .help("for no limit, set enable = false")
                .under(&["timeout"]));
        }
        Ok(Self {
            timeout,
            recovery_timeout: Some(table.recovery_timeout.unwrap_or(timeout))
                .filter(|&time| time > Time::ZERO),
            blocks_admission: table.block_admission.unwrap_or(false),
            requeues_at_the_back: table.timestamp != Some(RequeuingTimestamp::Creation),
            most_requeues: table.backoff_limit_count.map_or(u64::MAX, |Count(count)| count),
            first_backoff: table.backoff_base_seconds.unwrap_or(Time::from_millis(60_000)),
            longest_backoff: table.backoff_max_seconds.unwrap_or(Time::HOUR),
        })
    }

    /// The pause of a job that has been requeued so often before.
    pub fn backoff(&self, requeues: u64) -> Time {
        Time::from_millis(self.first_backoff.millis().saturating_mul(1 << requeues.min(40)))
            .min(self.longest_backoff)
    }
}

impl KueueConfig {
    /// Adds each ClusterQueue to the workload's tenants.
    pub(super) fn new(table: &KueueTable, cluster: &Cluster, workload: &mut Workload) -> Result<Self> {
        use PreemptionStrategy::*;
        let tree = Arc::new(QuotaTree::new(table, &cluster.flavors)?);
        let (mut queues, mut queue_of) = (Vec::new(), Vec::new());
        for (name, table) in &table.queues {
            let checked = if name.is_empty() {
                Err(Error::new("a queue needs a name"))
            } else {
                ClusterQueue::new(table, &cluster.flavors)
            };
            *grown(&mut queue_of, workload.tenant_id(name).index()) = Some(HolderId::new(queues.len()));
            queues.push(checked.map_err(|error| error.under(&["queues", name]))?);
        }
        let both = vec![LessThanOrEqualToFinalShare, LessThanInitialShare];
        let strategies = table.preemption_strategies.clone().unwrap_or(both.clone());
        if strategies.len() != 1 && strategies != both {
            return Err(Error::new(
                "Kueue takes one strategy, or both with LessThanOrEqualToFinalShare first",
            )
            .under(&["preemptionStrategies"]));
        }
        let pods_ready = &table.wait_for_pods_ready;
        let pods_ready = (pods_ready.enable != Some(false)).then(|| PodsReady::new(pods_ready)).transpose();
        Ok(Self {
            tree,
            queues,
            fair_strategies: (table.fair_sharing == Some(true)).then_some(strategies),
            pods_ready: pods_ready.map_err(|error| error.under(&["waitForPodsReady"]))?,
            queue_of,
        })
    }

    /// Whether nothing is admitted while an admitted workload lacks nodes.
    pub fn blocks_admission(&self) -> bool {
        self.pods_ready.as_ref().is_some_and(|it| it.blocks_admission)
    }

    pub fn queue_of(&self, tenant: TenantId) -> Option<HolderId> {
        *self.queue_of.get(tenant.index())?
    }

    /// The request with the flavors that its tenant's queue could give its pods, so that it matches only their nodes.
    pub fn submitted(
        &self,
        request: &Request,
        terms: &Terms,
        tenant: TenantId,
        cluster: &Cluster,
    ) -> Result<Request> {
        let Some(queue) = self.queue_of(tenant).map(|id| &self.queues[id.index()]) else {
            return Ok(request.clone());
        };
        let requests = queue.requests(request, terms, request.gpus(), 1).unwrap_or_default();
        let flavors = requests
            .first()
            .map(|first| queue.flavors_for(first.group, request, terms, cluster))
            .transpose()?;
        let names = flavors.into_iter().flatten().map(|flavor| cluster.flavors.name(flavor)).join("|");
        Ok(Request { flavor: (!names.is_empty()).then(|| names.into()), ..request.clone() })
    }

    /// Says where an answer about one request of this tenant goes by an assumption.
    pub fn warnings_about_request(&self, request: &Request, tenant: TenantId) -> Option<Warning> {
        let Some(queue) = self.queue_of(tenant).map(|id| &self.queues[id.index()]) else {
            let message = "the request's tenant is no ClusterQueue, so none of Kueue's quotas applies to it";
            return (!self.queues.is_empty()).then(|| WarningCode::AssumedValue.with(message));
        };
        let asked = [
            ("cpu", request.cpus.is_some_and(|it| it.0 > 0)),
            ("memory", request.memory.is_some_and(|it| it.0 > 0)),
        ];
        let uncovered = Vec::from_iter(
            asked
                .into_iter()
                .filter(|&(name, is_asked)| is_asked && !queue.covers(name))
                .map(|(name, _)| name),
        );
        (!uncovered.is_empty()).then(|| {
            WarningCode::AssumedValue.with(format!(
                "the queue has no quota of {}, which is taken to be unlimited; Kueue admits such a request only if its configuration excludes that from quotas",
                listed(uncovered)
            ))
        })
    }

    /// Applies `submitted` to every job.
    pub(super) fn submit_all(&self, workload: &mut Workload, cluster: &Cluster) -> Result<()> {
        let mut submitted = FxHashMap::default();
        for index in 0..workload.jobs.len() {
            let job = workload.jobs[index];
            if self.queue_of(job.tenant).is_none() {
                continue;
            }
            let terms = workload.terms(&job);
            let key = (job.request, job.tenant, terms.tas, terms.resources.clone());
            workload.jobs[index].request = match submitted.get(&key) {
                Some(&request) => request,
                None => {
                    let request =
                        self.submitted(&workload.requests.whole(job.request), terms, job.tenant, cluster);
                    let request =
                        request.map_err(|error| error.at(format!("job {}", quoted(workload.id(&job)))))?;
                    *submitted.entry(key).or_insert(workload.requests.id(request))
                }
            };
        }
        Ok(())
    }
}
