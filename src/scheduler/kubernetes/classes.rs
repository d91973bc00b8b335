//! Workloads that ask for the same on the same terms form a *class*, which is worked out once.

use std::sync::Arc;

use indexmap::{IndexMap, IndexSet};
use rustc_hash::FxBuildHasher;
use smallvec::SmallVec;

use super::quotas::Charges;
use crate::base::growing::grown;
use crate::base::index::index_type;
use crate::cluster::{Cluster, FlavorId};
use crate::fit::NeedId;
use crate::model::Model;
use crate::rules::kubernetes::{Amount, HolderId, KubernetesConfig, QuotaId, accepts};
use crate::scenario::{Preference, Request, Terms, Toleration, parse_truth, preferences};
use crate::scheduler::ClusterView;
use crate::workload::{Job, JobId, RequestId, TenantId};

index_type! {
    /// An index into `Classes`.
    pub(super) struct ClassId;
}

/// The flavor that a PodSet has for each of its demands. The first places its pods.
pub(super) type FlavorChoice = SmallVec<[FlavorId; 2]>;

/// What a PodSet would take of its queue's quotas in one flavor.
pub(super) struct FlavorOption {
    pub flavor: FlavorId,
    pub is_eligible: bool,
    pub charges: Charges,
}

/// What a PodSet asks of one resource group.
pub(super) struct Demand {
    pub group: usize,
    /// One for each flavor of the group, in order.
    pub options: Vec<FlavorOption>,
}

/// How much a PodSet likes and dislikes nodes that it may use.
pub(super) struct Likes {
    pub preferences: Vec<Preference>,
    /// Indexed by node group: the PreferNoSchedule taints that it does not tolerate.
    pub taints: Vec<u32>,
}

/// One job of a workload.
pub(super) struct PodSet {
    pub need: NeedId,
    /// The demand for GPUs comes first. `None` if the queue has no quota of GPUs at all.
    pub demands: Option<Vec<Demand>>,
    pub group: Option<Arc<str>>,
    pub likes: Option<Likes>,
}

pub(super) struct Class {
    /// `None` if Kueue does not manage the workload.
    pub queue: Option<HolderId>,
    pub priority: i32,
    pub pod_priority: i32,
    /// An index into the profiles of kube-scheduler.
    pub profile: usize,
    pub is_gang: bool,
    pub preempts_pods: bool,
    /// Whether its queue would admit it, if no quota were in use.
    pub could_be_admitted: bool,
    pub pod_sets: SmallVec<[PodSet; 1]>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct ClassKey {
    tenant: TenantId,
    priority: i32,
    /// The request, the need and the index of the terms of each job.
    jobs: SmallVec<[(RequestId, NeedId, u32); 1]>,
}

#[derive(Clone, Default)]
pub(super) struct Classes {
    classes: IndexMap<ClassKey, Arc<Class>, FxBuildHasher>,
    /// The distinct terms, as far as they bear on a class.
    terms: IndexSet<Terms, FxBuildHasher>,
    /// Indexed by the workload's number for a job's whole terms.
    terms_index: Vec<Option<u32>>,
}

impl Classes {
    /// The class of a workload that consists of these jobs.
    pub fn of(
        &mut self,
        jobs: impl Iterator<Item = JobId>,
        config: &KubernetesConfig,
        ClusterView { state, now }: ClusterView<'_>,
    ) -> ClassId {
        let model = &*state.model;
        let jobs =
            SmallVec::<[_; 1]>::from_iter(jobs.map(|id| (model.workload.job(id), state.whole_need(id, now))));
        let (first, _) = jobs[0];
        let key = ClassKey {
            tenant: first.tenant,
            priority: first.priority,
            jobs: jobs.iter().map(|&(job, need)| (job.request, need, self.terms_of(job, model))).collect(),
        };
        let entry = self.classes.entry(key);
        let id = ClassId::new(entry.index());
        entry.or_insert_with(|| Arc::new(Class::new(&jobs, config, model)));
        id
    }

    fn terms_of(&mut self, job: &Job, model: &Model) -> u32 {
        *grown(&mut self.terms_index, model.workload.terms_index(job)).get_or_insert_with(|| {
            let Terms {
                gang,
                podset_group,
                pod_priority,
                preempts,
                scheduler_name,
                preferred_affinity,
                resources,
                reservation,
                ..
            } = model.workload.terms(job).clone();
            let terms = Terms {
                gang,
                podset_group,
                pod_priority,
                preempts,
                scheduler_name,
                preferred_affinity,
                resources,
                reservation,
                ..Terms::default()
            };
            self.terms.insert_full(terms).0 as u32
        })
    }
}

impl std::ops::Index<ClassId> for Classes {
    type Output = Class;

    fn index(&self, id: ClassId) -> &Class {
        &self.classes[id.index()]
    }
}

impl Class {
    /// The first job gives the keys that a workload has only once.
    fn new(jobs: &[(&Job, NeedId)], config: &KubernetesConfig, model: &Model) -> Self {
        let (first, _) = jobs[0];
        let (terms, queue) = (model.workload.terms(first), config.kueue.queue_of(first.tenant));
        let profile = config.profile_of(terms);
        let pod_set = |&(job, need): &(&Job, NeedId)| {
            let (request, terms) = (model.workload.requests.whole(job.request), model.workload.terms(job));
            PodSet {
                need,
                demands: queue
                    .map_or(Some(Vec::new()), |queue| demands(queue, &request, terms, need, config, model)),
                group: terms.podset_group.clone(),
                likes: Likes::new(&request, terms, &model.cluster),
            }
        };
        let mut class = Self {
            could_be_admitted: true,
            queue,
            priority: first.priority,
            pod_priority: config.pod_priority(first, &model.workload),
            profile,
            is_gang: terms
                .gang
                .as_deref()
                .and_then(|text| parse_truth(text).ok())
                .unwrap_or(config.profiles[profile].gangs),
            preempts_pods: config.profiles[profile].preempts && terms.preempts != Some(false),
            pod_sets: jobs.iter().map(pod_set).collect(),
        };
        class.could_be_admitted =
            queue.is_none_or(|queue| class.fits_in(|id| config.kueue.tree.quota(queue, id).most));
        class
    }

    /// Whether each demand of each PodSet finds a flavor, if so much is `available` of each quota.
    pub fn fits_in(&self, available: impl Fn(QuotaId) -> Amount) -> bool {
        let mut total = Charges::default();
        let mut take = |demand: &Demand| {
            let has_room = |charges: &Charges| {
                charges.0.iter().all(|&(id, amount)| amount + total.of(id) <= available(id))
            };
            demand.eligible().find(|it| has_room(&it.charges)).map(|it| total.add(&it.charges)).is_some()
        };
        self.pod_sets
            .iter()
            .all(|pod_set| pod_set.demands.as_ref().is_some_and(|all| all.iter().all(&mut take)))
    }
}

fn demands(
    queue: HolderId,
    request: &Request,
    terms: &Terms,
    need: NeedId,
    config: &KubernetesConfig,
    model: &Model,
) -> Option<Vec<Demand>> {
    let (rules, need) = (&config.kueue.queues[queue.index()], &model.needs[need]);
    // These keys are no labels that Kueue could compare, but they too rule out a flavor that has no such node.
    let Request { gpu, gpu_memory, mig, on, partition, dataset, .. } = request;
    let is_picky = [gpu, mig, on, partition, dataset].iter().any(|key| key.is_some()) || gpu_memory.is_some();
    let requests = rules.requests(request, terms, need.most(), need.pods())?;
    let demands = requests.iter().enumerate().map(|(index, it)| {
        let option = |&flavor: &FlavorId| {
            let id = |resource| {
                config.kueue.tree.id(flavor, resource).expect("a flavor has each resource of its group")
            };
            let is_eligible = match index {
                0 => need
                    .by_flavor()
                    .iter()
                    .any(|(own, nodes)| *own == flavor && !(is_picky && nodes.len() == 0)),
                _ => accepts(&model.cluster.flavors[flavor], request),
            };
            let charges =
                Charges(it.amounts.iter().map(|&(resource, amount)| (id(resource), amount)).collect());
            FlavorOption { flavor, is_eligible, charges }
        };
        Demand { group: it.group, options: rules.groups[it.group].flavors.iter().map(option).collect() }
    });
    Some(demands.collect())
}

impl PodSet {
    pub fn demands(&self) -> &[Demand] {
        self.demands.as_deref().unwrap_or_default()
    }

    pub fn charges(&self, flavors: &[FlavorId]) -> Charges {
        let mut charges = Charges::default();
        for option in
            self.demands().iter().flat_map(|demand| &demand.options).filter(|it| flavors.contains(&it.flavor))
        {
            charges.add(&option.charges);
        }
        charges
    }
}

impl Demand {
    pub fn eligible(&self) -> impl Iterator<Item = &FlavorOption> {
        self.options.iter().filter(|option| option.is_eligible)
    }
}

impl Likes {
    /// `None` if all nodes are alike to the PodSet.
    fn new(request: &Request, terms: &Terms, cluster: &Cluster) -> Option<Self> {
        let preferences =
            terms.preferred_affinity.as_deref().and_then(|text| preferences(text).ok()).unwrap_or_default();
        let tolerations = Toleration::list(request.tolerations.as_deref()).unwrap_or_default();
        let counts = cluster
            .nodes
            .groups
            .iter()
            .map(|group| group.taints.iter().filter(|it| it.discourages(&tolerations)).count() as u32);
        (!preferences.is_empty() || counts.clone().any(|count| count > 0))
            .then(|| Self { preferences, taints: counts.collect() })
    }
}
