//! A ClusterQueue's rules, and what a job asks of its quotas.

use smallvec::SmallVec;

use super::quota_tree::{Amount, GPU, parse_amount};
use crate::base::error::{Error, Result};
use crate::base::units::Gpus;
use crate::base::wording::quoted;
use crate::cluster::{Cluster, Flavor, FlavorId, Flavors};
use crate::scenario::{
    ClusterQueueTable, FlavorPreference, FlavorSearch, PreemptionPolicy, QueueingStrategy, Request, Selector,
    StopPolicy, Terms, Text, Toleration,
};

/// Resources that a job takes in one flavor together.
pub(crate) struct ResourceGroup {
    pub resources: Vec<String>,
    /// In the order in which they are tried.
    pub flavors: Vec<FlavorId>,
}

pub(crate) struct ClusterQueue {
    pub is_strict: bool,
    pub stop_policy: StopPolicy,
    pub reclaim_within_cohort: PreemptionPolicy,
    pub within_cluster_queue: PreemptionPolicy,
    /// The highest priority that a job may preempt in order to borrow, if `borrowWithinCohort` is on.
    pub borrowing_threshold: Option<i32>,
    pub looks_past_borrowing: bool,
    pub looks_past_preemption: bool,
    pub prefers_preemption: bool,
    pub groups: Vec<ResourceGroup>,
}

/// What a job takes of the resources of one group.
pub(crate) struct GroupRequest<'a> {
    /// An index into `ClusterQueue::groups`.
    pub group: usize,
    pub amounts: SmallVec<[(&'a str, Amount); 3]>,
}

/// Reads the job key `resources`.
pub(crate) fn other_resources(text: &str) -> Result<Vec<(&str, Amount)>> {
    let entry = |entry| {
        let (name, amount) = str::split_once(entry, '=').ok_or_else(|| {
            Error::new(format!("{} is not a resource with an amount", quoted(entry)))
                .help("write it as in \"rdma/ib=16\"")
        })?;
        Ok((name.trim(), parse_amount(name.trim(), amount.trim())?))
    };
    text.split(',').map(entry).collect()
}

impl ClusterQueue {
    pub(super) fn new(table: &ClusterQueueTable, flavors: &Flavors) -> Result<Self> {
        use PreemptionPolicy::*;
        let policy = |key, written: Option<PreemptionPolicy>, refused: &[_], allowed| match written {
            Some(policy) if refused.contains(&policy) => {
                Err(Error::new(format!("this is {allowed}")).under(&[key]))
            }
            _ => Ok(written.unwrap_or_default()),
        };
        let reclaim = policy(
            "reclaimWithinCohort",
            table.reclaim_within_cohort,
            &[LowerOrNewerEqualPriority],
            "Never, LowerPriority or Any",
        )?;
        let within = policy(
            "withinClusterQueue",
            table.within_cluster_queue,
            &[Any],
            "Never, LowerPriority or LowerOrNewerEqualPriority",
        )?;
        let borrow = policy(
            "borrowWithinCohort",
            table.borrow_within_cohort,
            &[Any, LowerOrNewerEqualPriority],
            "Never or LowerPriority",
        )?;
        if borrow != Never && reclaim == Never {
            return Err(Error::new("Kueue allows this only beside reclaimWithinCohort")
                .under(&["borrowWithinCohort"]));
        }
        Ok(Self {
            is_strict: table.queueing_strategy == Some(QueueingStrategy::Strict),
            stop_policy: table.stop_policy.unwrap_or_default(),
            reclaim_within_cohort: reclaim,
            within_cluster_queue: within,
            borrowing_threshold: (borrow != Never).then(|| table.max_priority_threshold.unwrap_or(i32::MAX)),
            looks_past_borrowing: table.when_can_borrow == Some(FlavorSearch::TryNextFlavor),
            looks_past_preemption: table.when_can_preempt != Some(FlavorSearch::MayStopSearch),
            prefers_preemption: table.preference == Some(FlavorPreference::PreemptionOverBorrowing),
            groups: resource_groups(table, flavors)?,
        })
    }

    pub fn preempts(&self) -> bool {
        self.reclaim_within_cohort != PreemptionPolicy::Never
            || self.within_cluster_queue != PreemptionPolicy::Never
    }

    pub fn covers(&self, resource: &str) -> bool {
        self.groups.iter().any(|group| group.resources.iter().any(|it| it == resource))
    }

    /// What a job of `pods` pods, which counts as `gpus`, takes of each group. The group of its GPUs comes first.
    /// Returns `None` if the job has GPUs, and the queue no quota of them.
    pub fn requests(
        &self,
        request: &Request,
        terms: &Terms,
        gpus: Gpus,
        pods: u32,
    ) -> Option<Vec<GroupRequest<'_>>> {
        let mig =
            request.mig.as_ref().map(|profile| format!("mig-{profile}")).filter(|name| self.covers(name));
        let of_gpus = mig.as_deref().map_or((GPU, gpus.parts().into()), |name| (name, 1000));
        if gpus > Gpus::ZERO && !self.covers(of_gpus.0) {
            return None;
        }
        let usual = [
            of_gpus,
            ("cpu", request.cpus.map_or(0, |cpus| cpus.0.into())),
            ("memory", request.memory.map_or(0, |bytes| bytes.0.into())),
            ("pods", Amount::from(pods) * 1000),
        ];
        let others = terms.resources.as_deref().and_then(|text| other_resources(text).ok());
        let mut requests = Vec::<GroupRequest<'_>>::new();
        for (name, amount) in
            usual.into_iter().chain(others.into_iter().flatten()).filter(|&(_, amount)| amount > 0)
        {
            let mut groups = self.groups.iter().enumerate();
            let Some((group, name)) = groups
                .find_map(|(index, group)| Some((index, group.resources.iter().find(|it| *it == name)?)))
            else {
                continue;
            };
            let index = requests.iter().position(|it| it.group == group).unwrap_or_else(|| {
                requests.push(GroupRequest { group, amounts: SmallVec::new() });
                requests.len() - 1
            });
            requests[index].amounts.push((name, amount));
        }
        Some(requests)
    }

    /// The flavors of a group that a job's pods may be placed by. A job that asks for a topology takes only flavors that
    /// have its levels. Any other job takes a flavor with a Topology only if the queue has no other kind.
    pub(super) fn flavors_for(
        &self,
        group: usize,
        request: &Request,
        terms: &Terms,
        cluster: &Cluster,
    ) -> Result<Vec<FlavorId>> {
        let flavors = &cluster.flavors;
        let has_topology =
            || self.groups.iter().flat_map(|group| &group.flavors).map(|&it| flavors[it].levels.is_some());
        let slice_level =
            request.segment.and_then(|_| request.segment_within.as_deref().or(cluster.level_names().next()));
        let names = [request.within.as_deref(), request.prefer.as_deref(), slice_level];
        let wanted = Vec::from_iter(names.into_iter().flatten().filter_map(|name| cluster.levels.find(name)));
        let has_levels = |flavor: FlavorId| {
            flavors[flavor].levels.as_ref().is_some_and(|levels| wanted.iter().all(|it| levels.contains(it)))
        };
        let candidates = &self.groups[group].flavors;
        let asks_for_topology =
            terms.tas.unwrap_or(!wanted.is_empty() && candidates.iter().any(|&it| has_levels(it)));
        let named = flavors.listed(request.flavor.as_deref())?;
        let is_allowed = |&flavor: &FlavorId| {
            let suits_topology = match asks_for_topology {
                true => has_levels(flavor),
                false => flavors[flavor].levels.is_none() || has_topology().all(|has| has),
            };
            suits_topology
                && (named.is_empty() || named.contains(&flavor))
                && accepts(&flavors[flavor], request)
        };
        Ok(candidates.iter().copied().filter(is_allowed).collect())
    }
}

/// Whether a job tolerates a flavor's taints, and selects nothing that the flavor's labels contradict. Like Kueue, this
/// does not look at the nodes.
pub(crate) fn accepts(flavor: &Flavor, request: &Request) -> bool {
    let label = |key: &str| flavor.labels.get(key).map(|Text(value)| value.as_str());
    let own = Toleration::list(request.tolerations.as_deref()).unwrap_or_default();
    let tolerations = [&own[..], &flavor.tolerations].concat();
    let affinity = request.affinity.as_deref().and_then(|text| Selector::parse(text).ok());
    !flavor.taints.iter().any(|taint| taint.repels(&tolerations))
        && request.labels().all(|(key, value)| label(key).is_none_or(|has| has == value))
        && affinity.is_none_or(|selector| selector.allows(label))
}

/// Flavors that list the same resources form a group.
fn resource_groups(table: &ClusterQueueTable, flavors: &Flavors) -> Result<Vec<ResourceGroup>> {
    if let Some(name) = table.flavor_order.0.iter().find(|&name| !table.quotas.contains_key(name)) {
        return Err(Error::new(format!("the queue has no quota in the flavor {}", quoted(name)))
            .under(&["flavorOrder"]));
    }
    let mut in_order = Vec::from_iter(&table.quotas);
    in_order.sort_by_key(|(name, _)| {
        table.flavor_order.0.iter().position(|it| it == *name).unwrap_or(usize::MAX)
    });
    let mut groups = Vec::<ResourceGroup>::new();
    for (name, quotas) in in_order {
        let flavor = flavors.named(name).map_err(|error| error.under(&["quotas", name]))?;
        let mut resources = Vec::from_iter(quotas.keys().cloned());
        resources.sort();
        match groups.iter_mut().find(|group| group.resources.iter().any(|it| resources.contains(it))) {
            None => groups.push(ResourceGroup { resources, flavors: vec![flavor] }),
            Some(group) if group.resources == resources => group.flavors.push(flavor),
            Some(group) => {
                let other = quoted(flavors.name(group.flavors[0]));
                return Err(Error::new(format!(
                    "this flavor has some of the resources of {other}, and not the same ones"
                ))
                .help("the flavors of one resource group must each give a quota for all of its resources")
                .under(&["quotas", name]));
            }
        }
    }
    Ok(groups)
}
