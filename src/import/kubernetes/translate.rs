//! Turns a submission into the jobs of a scenario, all but their times. Pods that are alike become one job, and the
//! jobs of one submission are its parts.

use std::collections::BTreeSet;
use std::rc::Rc;

use indexmap::IndexMap;
use itertools::Itertools;
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::facts::{Facts, LevelFacts, NODE_LEVEL, PriorityClass};
use super::kube_scheduler::DEFAULT_PROFILE;
use super::kueue::Gates;
use super::node_keys::{Keys, NodeRules};
use super::requests::{MISSING_CLAIMS, Request};
use super::resources::{self, Amounts, DRA, GPU_PARTS, is_gpu};
use super::selectors::HOSTNAME_LABEL;
use super::submission::{End, Name, Pods, Stage, Submission, UnixTime};
use super::template::{Rules, TopologyRequest};
use super::units::{Demand, Unit};
use super::unsimulated::note;
use crate::base::error::Result;
use crate::base::limits;
use crate::base::wording::quoted;
use crate::import::not_simulated::NotSimulated;

/// One job of the scenario.
pub(super) struct Part {
    /// What follows the submission's id in the job's. It is empty if the submission has no other part.
    pub suffix: String,
    /// The keys begin with `gpus`.
    pub keys: Keys,
    pub pod_count: u32,
    /// The node of each pod that has one.
    pub hosts: Vec<Name>,
    /// The flavors in which Kueue admitted the job, if its queue has them.
    pub flavors: Option<Name>,
    /// When the pods ended, if that was before the submission did.
    pub ended: Option<UnixTime>,
}

/// What pods must have in common to be one job.
#[derive(PartialEq, Eq, Hash)]
struct Likeness {
    demand: Demand,
    /// A pod without a whole GPU is a job of its own, so nothing is evened out among such pods.
    exact: Option<Amounts>,
    keys: Keys,
    one_per_node: bool,
    topology: TopologyRequest,
    /// The pods of each PodSet or group lie in a domain of their own. It is empty for pods that ask for none.
    domain: Name,
    flavors: Option<Name>,
    ended: Option<UnixTime>,
}

/// The pods of one likeness.
struct Alike {
    set: Name,
    count: u32,
    hosts: Vec<Name>,
    total: Amounts,
    charge: Amounts,
}

/// Pods with these rules, in this queue, that ask for this resource.
type UnitQuery<'a> = (Rc<Rules>, Option<&'a str>, String);

pub(super) struct Translator<'a> {
    pub facts: &'a Facts,
    /// The node labels that the jobs so far select.
    pub selected: BTreeSet<String>,
    pub omissions: NotSimulated,
    /// For each GPU resource, its different units on all nodes, and whether every node with GPUs offers it.
    offers: FxHashMap<&'a str, (Vec<&'a Unit>, bool)>,
    /// The units that pods can get, which takes a look at every node to find.
    units: FxHashMap<UnitQuery<'a>, Vec<Unit>>,
    /// The names for `[not_simulated]` of the submission at hand.
    pending: Vec<String>,
}

impl<'a> Translator<'a> {
    pub fn new(facts: &'a Facts, omissions: NotSimulated) -> Self {
        let with_gpus = facts.nodes.values().filter(|node| !node.offer.is_empty());
        let count = with_gpus.clone().count();
        let by_resource =
            with_gpus.flat_map(|node| &node.offer).map(|(name, unit)| (name.as_str(), unit)).into_group_map();
        let offers = by_resource
            .into_iter()
            .map(|(name, units)| (name, (units.iter().copied().unique().collect(), units.len() == count)));
        let (selected, units, pending) = Default::default();
        Self { facts, selected, omissions, offers: offers.collect(), units, pending }
    }

    fn omit(&mut self, name: &str) {
        self.pending.push(name.to_owned());
    }

    /// Returns the name of a job's ClusterQueue, which the scenario may lack.
    fn cluster_queue<'s>(&self, job: &'s Submission) -> Option<&'s str>
    where
        'a: 's,
    {
        let (facts, local) = (self.facts, job.queueing.local_queue.as_ref());
        let named = || facts.local_queues.get(&format!("{}/{}", job.namespace, local?));
        let of_same_name = || local.filter(|name| facts.queues.contains_key(*name));
        let recorded = job.queueing.cluster_queue.as_ref();
        let stated = if facts.is_resubmitted { named().or(recorded) } else { recorded.or_else(named) };
        stated.or_else(of_same_name).map(String::as_str)
    }

    /// Returns each reason why the cluster would turn a job away, were it submitted today.
    pub fn refusals(&self, job: &Submission, gates: &Gates) -> Vec<String> {
        let (facts, queueing) = (self.facts, &job.queueing);
        let missing = |kind: &str, name: &str| format!("there is no {kind} {}", quoted(name));
        let local = queueing.local_queue.as_ref().map(|name| format!("{}/{name}", job.namespace));
        let pod_classes = job.pods.iter().filter_map(|pods| pods.template.rules.priority_class.as_deref());
        let reasons = [
            local.as_ref().filter(|_| !gates.has_local_queues).map(|name| missing("LocalQueue", name)),
            local
                .zip(gates.refusal(job, facts))
                .map(|(name, cause)| format!("jobs of {} are {cause}", quoted(&name))),
            self.cluster_queue(job)
                .filter(|name| !facts.queues.contains_key(*name))
                .map(|it| missing("ClusterQueue", it)),
            (queueing.other_queue.as_ref().filter(|name| !facts.other_queues.contains_key(*name)))
                .map(|name| missing("Queue", name)),
            (queueing.priority_class.as_ref().filter(|name| !facts.workload_priorities.contains_key(*name)))
                .map(|name| missing("WorkloadPriorityClass", name)),
        ];
        let of_pods = pod_classes.filter(|name| facts.priority_class(name).is_none());
        let schedulers =
            job.pods.iter().map(|pods| pods.template.rules.scheduler.as_deref().unwrap_or(DEFAULT_PROFILE));
        // With no configuration at all, kube-scheduler has its default profile.
        let has_profile = |name: &str| {
            facts.profiles.contains_key(name) || (facts.profiles.is_empty() && name == DEFAULT_PROFILE)
        };
        let of_schedulers =
            schedulers.filter(|name| !has_profile(name)).map(|name| missing("scheduler", name));
        reasons
            .into_iter()
            .flatten()
            .chain(of_pods.map(|name| missing("PriorityClass", name)))
            .chain(of_schedulers)
            .collect()
    }

    /// Returns a job's ClusterQueue, its Queue of Volcano or KAI, or else its namespace. A namespace with the name of a
    /// queue gets a prefix, so that it is not charged to that queue.
    fn tenant(&mut self, job: &Submission) -> String {
        let (facts, queueing) = (self.facts, &job.queueing);
        let queue = self.cluster_queue(job);
        let is_volcanos =
            job.pods.iter().any(|pods| pods.template.rules.scheduler.as_deref() == Some("volcano"));
        let other = queueing
            .other_queue
            .as_deref()
            .or((is_volcanos && facts.other_queues.contains_key("default")).then_some("default"));
        let is_known = match (queueing.is_kueue(), other) {
            (true, _) => queue.is_some_and(|queue| facts.queues.contains_key(queue)),
            (false, other) => other.is_none_or(|queue| facts.other_queues.contains_key(queue)),
        };
        if !is_known {
            self.omit("Queues that no file gives");
        }
        let other = other.and_then(|queue| facts.other_queues.get(queue)).map(String::as_str);
        queue.or(other).map(str::to_owned).unwrap_or_else(|| {
            let is_taken = facts.queues.contains_key(&*job.namespace)
                || facts.other_queues.contains_key(&*job.namespace);
            format!("{}{}", if is_taken { "namespace/" } else { "" }, job.namespace)
        })
    }

    /// Returns the priority of some pods, as the API server would set it.
    fn pod_priority(&mut self, rules: &Rules) -> PriorityClass {
        let name = rules.priority_class.as_ref().or(self.facts.default_priority_class.as_ref());
        let class = name.and_then(|name| self.facts.priority_class(name));
        if let Some(class) = class.filter(|_| self.facts.is_resubmitted) {
            return class;
        }
        let value = rules.priority.or(class.map(|class| class.value));
        if value.is_none() && name.is_some() {
            self.omit("PriorityClasses that no file gives");
        }
        let by_class = rules.priority.is_none() && class.is_some_and(|class| class.never_preempts);
        PriorityClass { value: value.unwrap_or(0), never_preempts: rules.never_preempts || by_class }
    }

    /// Returns a job's priority in Kueue: its Workload's, its class's, or else that of its first pods that have one.
    fn workload_priority(&mut self, job: &Submission) -> i32 {
        let class = job.queueing.priority_class.as_ref();
        let of_class = class.and_then(|name| self.facts.workload_priorities.get(name)).copied();
        let has_pod_class = |pods: &Pods| {
            pods.template
                .rules
                .priority_class
                .as_ref()
                .is_some_and(|name| self.facts.priority_class(name).is_some())
        };
        let stated = match self.facts.is_resubmitted {
            true if class.is_none() && job.pods.iter().any(has_pod_class) => None,
            true => of_class.or(job.priority),
            false => job.priority.or(of_class),
        };
        if stated.is_none() && class.is_some() {
            self.omit("PriorityClasses that no file gives");
        }
        let mut all = job.pods.iter().map(|pods| &pods.template.rules);
        let rules = all.clone().find(|rules| rules.priority_class.is_some()).or(all.next());
        stated.or_else(|| Some(self.pod_priority(rules?).value)).unwrap_or(0)
    }

    /// Returns the unit in which some pods get a resource: that of their node, or else of the nodes that they may have.
    fn unit(
        &mut self,
        resource: &str,
        count: u32,
        pods: &Pods,
        nodes: &NodeRules<'_>,
        queue: Option<&'a str>,
    ) -> Unit {
        let host = pods.hosts.first().and_then(|host| self.facts.nodes.get(self.facts.node_name(host)));
        if let Some(unit) = host.and_then(|host| host.offer.get(resource)) {
            return unit.clone();
        }
        let units = match self.offers.get(resource).map(|(units, _)| &units[..]) {
            None => {
                return resources::mig_profile(resource)
                    .map_or(Unit::Whole, |profile| Unit::Mig(profile.name()));
            }
            Some(&[only]) => return only.clone(),
            _ => self
                .units
                .entry((pods.template.rules.clone(), queue, resource.to_owned()))
                .or_insert_with(|| nodes.units(resource)),
        };
        // A job with a share takes one slice where GPUs are sliced and a whole GPU elsewhere, as such a pod does.
        let smallest = units
            .iter()
            .filter_map(|unit| if let Unit::Share(parts) = unit { Some(*parts) } else { None })
            .max();
        let divisible = units.iter().filter(|unit| matches!(unit, Unit::Divisible { .. }));
        let least_memory = divisible
            .min_by_key(|unit| if let Unit::Divisible { mebibytes, .. } = unit { *mebibytes } else { 0 });
        let (unit, is_exact) = match (&units[..], smallest, least_memory) {
            ([only], ..) => (only.clone(), true),
            (_, Some(parts), _) if count == 1 => (Unit::Share(parts), true),
            (_, None, Some(unit)) => (unit.clone(), false),
            _ => (Unit::Whole, false),
        };
        if !is_exact {
            self.omit("Unlike GPU units");
        }
        unit
    }

    /// Returns the GPUs of each of some pods, and keeps the pods to the nodes that can give them.
    fn demand(
        &mut self,
        request: &Request,
        pods: &Pods,
        nodes: &mut NodeRules<'_>,
        queue: Option<&'a str>,
    ) -> Result<Demand> {
        let facts = self.facts;
        let hosts = || pods.hosts.iter().filter_map(|host| facts.nodes.get(facts.node_name(host)));
        let mut demands = Vec::new();
        for (resource, amount) in request.amounts.gpus() {
            limits::PODS
                .check(amount.ceil() as u64)
                .map_err(|_| limits::GPUS_PER_NODE.exceeded().under(&[resource]))?;
            let count = amount.ceil() as u32;
            let unit = self.unit(resource, count, pods, nodes, queue);
            let demand = unit.demand(count, request);
            if let (&Unit::Divisible { split, .. }, &Demand::Parts { millionths, .. }) = (&unit, &demand)
                && u64::from(millionths + 1) * u64::from(split) < 1_000_000
            {
                self.omit("HAMi's split count");
            }
            demands.push((demand, unit.gpus() * amount));
            let is_everywhere = self.offers.get(resource).is_some_and(|(_, is_everywhere)| *is_everywhere);
            if !is_everywhere
                && !self.offers.is_empty()
                && hosts().all(|host| host.offer.contains_key(resource))
            {
                nodes.require_offer(resource);
            }
        }
        Ok(match demands.len() {
            0 => {
                nodes.avoid_gpu_taints(&Vec::from_iter(hosts()));
                Demand::Whole(0)
            }
            1 => demands.remove(0).0,
            _ => {
                self.omit("Unlike GPU units");
                Demand::Whole((demands.iter().map(|(_, gpus)| gpus).sum::<f64>() - 1e-9).ceil() as u32)
            }
        })
    }

    /// Returns what a queue's quotas charge a pod beside its GPUs, CPUs and memory, and names what nothing counts.
    fn charge(&mut self, request: &Request, job: &Submission, queue: Option<&str>) -> Amounts {
        let is_simulated = |name: &str| ["cpu", "memory"].contains(&name) || is_gpu(name);
        for (name, _) in
            request.amounts.iter().filter(|(name, _)| !is_simulated(name) && !GPU_PARTS.contains(name))
        {
            self.omit(&format!("resource {}", name.strip_prefix(DRA).unwrap_or(name)));
        }
        let (mut charge, charging) = (Amounts::default(), &self.facts.charging);
        let Some(queue) = queue.and_then(|queue| self.facts.queues.get(queue)) else { return charge };
        for (name, amount) in charging.charge(&request.amounts).iter().filter(|(name, _)| !is_gpu(name)) {
            if !queue.resources.contains(name) {
                let is_gpu_class = name.starts_with(DRA);
                if job.stage == Stage::Queued && !charging.ignores_undeclared && !is_gpu_class {
                    self.omit("Resources that a ClusterQueue does not cover");
                }
            } else if !is_simulated(name) {
                charge.set(name, amount);
            }
        }
        charge
    }

    /// Returns the keys for the priorities and the scheduler of some pods.
    fn scheduling_keys(&mut self, rules: &Rules, in_kueue: Option<i32>, queue: Option<&str>) -> Keys {
        let PriorityClass { value, never_preempts } = self.pod_priority(rules);
        let priority = in_kueue.unwrap_or(value);
        let default = if queue.is_some() { 0 } else { priority };
        let profile = rules.scheduler.clone().filter(|name| self.facts.profiles.contains_key(name));
        if let (Some(name), None) = (&rules.scheduler, &profile) {
            self.omit(&format!("scheduler {name}"));
        }
        let keys = [
            ("priority", (priority != 0).then(|| priority.to_string())),
            ("pod_priority", (value != default).then(|| value.to_string())),
            ("preempts", never_preempts.then(|| "false".to_owned())),
            ("scheduler_name", profile),
        ];
        keys.into_iter().filter_map(|(key, value)| Some((key, value?))).collect()
    }

    /// Returns the level of a label. Of several, it is the one that a Topology of the queue has.
    fn level(&mut self, label: &str, queue: Option<&str>) -> Option<LevelFacts> {
        if label == HOSTNAME_LABEL {
            return Some(LevelFacts { name: NODE_LEVEL.to_owned(), cuts_across: false });
        }
        let facts = self.facts;
        let Some(levels) = facts.levels.get(label) else {
            self.omit("Topology levels that no node has");
            return None;
        };
        let mut of_queue = facts.flavors_of(queue).filter_map(|flavor| flavor.levels.as_ref()).flatten();
        of_queue.find_map(|name| levels.iter().find(|level| level.name == *name)).or(levels.first()).cloned()
    }

    /// Returns the keys for the topology of `count` pods. `can_slice` is whether the pods are the tasks of one job.
    fn topology_keys(
        &mut self,
        request: &TopologyRequest,
        count: u32,
        can_slice: bool,
        queue: Option<&str>,
    ) -> Keys {
        let mut slices = Vec::from_iter(request.slices.iter().filter(|slices| slices.size != Some(1)));
        // A slice of all the pods is a required level.
        let whole = slices.extract_if(.., |slices| slices.size == Some(count)).last();
        let required = whole.map(|slices| &slices.label).or(request.required.as_ref());
        let required =
            if request.group.is_some() { request.required.as_ref().or(required) } else { required };
        slices.extend(whole.filter(|whole| Some(&whole.label) != required));
        let mut keys = Keys::new();
        for (key, label) in
            [("within", required), ("prefer", request.preferred.as_ref().filter(|&it| Some(it) != required))]
        {
            keys.extend(label.and_then(|label| self.level(label, queue)).map(|level| (key, level.name)));
        }
        let first = slices.first().and_then(|slices| Some((slices.size?, self.level(&slices.label, queue)?)));
        let first =
            first.filter(|(size, level)| can_slice && count.is_multiple_of(*size) && !level.cuts_across);
        if slices.len() > usize::from(first.is_some()) {
            self.omit("PodSet slices");
        }
        if let Some((size, level)) = first {
            keys.extend([("segment", size.to_string()), ("segment_within", level.name)]);
        }
        keys
    }

    /// Returns the key `tas`, unless its default is right.
    fn tas_key(
        &self,
        request: &TopologyRequest,
        has_keys: bool,
        job: &Submission,
        queue: Option<&str>,
    ) -> Option<bool> {
        let has_topology = self.facts.flavors_of(queue).any(|flavor| flavor.levels.is_some());
        // Kueue has admitted any other job, whatever its flavors are today.
        let is_asked =
            request.is_for_kueue && queue.is_some() && (has_topology || job.stage == Stage::Queued);
        (is_asked != (has_keys && has_topology)).then_some(is_asked)
    }

    /// Sorts a submission's pods by their likeness.
    fn sort_pods(
        &mut self,
        job: &Submission,
        queue: Option<&'a str>,
    ) -> Result<IndexMap<Likeness, Alike, FxBuildHasher>> {
        let (facts, tenant) = (self.facts, self.tenant(job));
        let in_kueue = job.queueing.is_kueue().then(|| self.workload_priority(job));

        let mut sorted = IndexMap::<_, Alike, _>::default();
        for pods in job.pods.iter().filter(|pods| pods.count > 0) {
            let (rules, request) =
                (&pods.template.rules, facts.defaults.request(&pods.template.resources, &job.namespace));
            self.pending.extend(
                rules.omissions.iter().cloned().chain(request.omissions.iter().map(|&it| it.to_owned())),
            );
            let mut nodes = NodeRules::new(&pods.template, queue, facts);
            let demand = self.demand(&request, pods, &mut nodes, queue)?;
            let mut keys = vec![("tenant", tenant.clone())];
            keys.extend(self.scheduling_keys(rules, in_kueue, queue));
            keys.extend(nodes.keys(&mut self.selected));
            let is_known = |flavor: &str| {
                queue.is_some_and(|it| facts.queues[it].flavors.iter().any(|own| own == flavor))
            };
            let likeness = Likeness {
                exact: (!matches!(demand, Demand::Whole(1..))).then(|| request.amounts.clone()),
                demand,
                keys,
                one_per_node: rules.one_per_node,
                topology: rules.topology.clone(),
                domain: match &rules.topology.group {
                    _ if !rules.topology.has_level() => "".into(),
                    Some(group) => group.as_str().into(),
                    None => format!("set/{}", pods.set).into(),
                },
                flavors: pods.flavors.clone().filter(|flavors| flavors.split(',').all(is_known)),
                ended: if let End::At(end) = pods.end { Some(end) } else { None },
            };
            let charge = self.charge(&request, job, queue);
            let (total, none) = Default::default();
            let alike = sorted.entry(likeness).or_insert(Alike {
                set: pods.set.clone(),
                count: 0,
                hosts: Vec::new(),
                total,
                charge: none,
            });
            limits::PODS.check(u64::from(alike.count) + u64::from(pods.count))?;
            alike.count += pods.count;
            let by_name = |host: &Name| {
                if facts.node_name(host) == &**host { host.clone() } else { facts.node_name(host).into() }
            };
            alike.hosts.extend(pods.hosts.iter().map(by_name));
            alike.total.add_times(&request.amounts, pods.count.into());
            alike.charge.add_times(&charge, pods.count.into());
        }
        Ok(sorted)
    }

    /// Returns the jobs of a submission.
    pub fn parts(&mut self, job: &Submission) -> Result<Vec<Part>> {
        let facts = self.facts;
        let queue =
            self.cluster_queue(job).and_then(|name| facts.queues.get_key_value(name)).map(|it| it.0.as_str());
        let sorted = self.sort_pods(job, queue)?;
        let may_have_gpus = |name: &String| name == MISSING_CLAIMS || name.contains("gpu");
        let matters = job.queueing.is_kueue()
            || self.pending.iter().any(may_have_gpus)
            || sorted.keys().any(|likeness| likeness.demand != Demand::Whole(0));
        let jobs_in_domain = sorted.keys().map(|likeness| likeness.domain.clone()).counts();
        // The parts that early ends make of a PodSet are still in one flavor.
        let has_flavors = facts.flavors_of(queue).nth(1).is_some();
        let split_sets = job.pods.iter().filter(|pods| has_flavors && matches!(pods.end, End::At(_)));
        let split_sets = BTreeSet::from_iter(split_sets.map(|pods| &pods.set));
        let mut parts = Vec::new();
        for (likeness, alike) in sorted {
            let Size { jobs, pods_each, mut keys } = size(&likeness, &alike)?;
            if matches!(likeness.demand, Demand::Parts { count: 2.., .. }) {
                self.omit("Several parts of GPUs in a pod");
            }
            if likeness.one_per_node && jobs > 1 {
                self.omit("Pod anti-affinity");
            }
            let topology = self.topology_keys(&likeness.topology, alike.count, jobs == 1, queue);
            let tas = self.tas_key(&likeness.topology, !topology.is_empty(), job, queue);
            let has_level = topology.iter().any(|(key, _)| ["within", "prefer"].contains(key));
            keys.extend(
                likeness.keys.into_iter().chain(topology).chain(tas.map(|tas| ("tas", tas.to_string()))),
            );
            if has_level && (jobs > 1 || jobs_in_domain[&likeness.domain] > 1) {
                keys.push(("podset_group", likeness.domain.trim_end_matches('/').to_owned()));
            } else if split_sets.contains(&alike.set) {
                keys.push(("podset_group", format!("set/{}", alike.set).trim_end_matches('/').to_owned()));
            }
            if job.is_gang && job.pod_count() > 1 {
                keys.push(("gang", "true".to_owned()));
            }
            let jobs_per_pod = (jobs / alike.count).max(1) as usize;
            for index in 0..jobs as usize {
                let hosts =
                    alike.hosts.iter().skip(index / jobs_per_pod).take(pods_each as usize).cloned().collect();
                let (suffix, flavors) = (alike.set.to_string(), likeness.flavors.clone());
                parts.push(Part {
                    suffix,
                    keys: keys.clone(),
                    pod_count: pods_each,
                    hosts,
                    flavors,
                    ended: likeness.ended,
                });
            }
            limits::PODS.check(parts.len() as u64)?;
        }
        // What a pod of the system has is no part of any answer.
        for name in self.pending.drain(..).chain(job.omissions.iter().cloned()).filter(|_| matters) {
            note(&mut self.omissions, &name, &job.namespace);
        }
        name_parts(&mut parts);
        Ok(parts)
    }
}

/// How some pods are divided into jobs, and the keys for the size of each.
struct Size {
    jobs: u32,
    pods_each: u32,
    keys: Keys,
}

fn size(likeness: &Likeness, alike: &Alike) -> Result<Size> {
    let (count, one_per_node) = (alike.count, likeness.one_per_node && alike.count > 1);
    let (jobs, pods_each, mut keys) = match &likeness.demand {
        Demand::Whole(0) if !one_per_node => (count, 1, vec![("gpus", "0".to_owned())]),
        &Demand::Whole(gpus) => {
            let layout =
                if one_per_node { ("nodes", count.to_string()) } else { ("gpus_per_task", gpus.to_string()) };
            (1, count, vec![("gpus", (u64::from(gpus) * u64::from(count)).to_string()), layout])
        }
        Demand::Parts { count: parts, millionths, mig } => {
            limits::PODS.check(u64::from(count) * u64::from(*parts))?;
            let share = ("gpus", (f64::from(*millionths) / 1e6).to_string());
            (
                count * parts,
                1,
                [share].into_iter().chain(mig.clone().map(|profile| ("mig", profile))).collect(),
            )
        }
    };
    let each = |amount: f64| amount / f64::from(jobs);
    keys.extend(
        resources::cpus(each(alike.total.get("cpu"))).map(|cpus| ("cpus", cpus.number().to_string())),
    );
    keys.extend(resources::bytes(each(alike.total.get("memory"))).map(|memory| ("memory", memory.exact())));
    let others = alike.charge.iter().map(|(name, amount)| format!("{name}={}", each(amount))).join(",");
    keys.extend((!others.is_empty()).then_some(("resources", others)));
    Ok(Size { jobs, pods_each, keys })
}

/// Gives each part a suffix of its own: the name of its PodSet, and a number where that is not enough.
fn name_parts(parts: &mut [Part]) {
    if let [only] = parts {
        only.suffix.clear();
        return;
    }
    let repeats = parts.iter().map(|part| part.suffix.clone()).counts();
    for (number, part) in (1..).zip(parts) {
        part.suffix = match (part.suffix.as_str(), repeats[&part.suffix]) {
            ("", _) => format!("/{number}"),
            (set, 1) => format!("/{set}"),
            (set, _) => format!("/{set}/{number}"),
        };
    }
}

/// Gives each submission the id `namespace/name`. A name that was used again gets a number.
#[derive(Default)]
pub(super) struct Ids(FxHashMap<u64, u32>);

impl Ids {
    pub fn next(&mut self, job: &Submission) -> String {
        let id = format!("{}/{}", job.namespace, job.name);
        let uses = self.0.entry(xxhash_rust::xxh3::xxh3_64(id.as_bytes())).or_default();
        *uses += 1;
        if *uses == 1 { id } else { format!("{id}#{uses}") }
    }
}
