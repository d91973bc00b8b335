//! The model of one run: its cluster, jobs and rules, with each job's request compiled for that cluster.
//!
//! A run only reads its model. The one exception is `Model::add_job`, which a caller uses between two instants.

mod admission_gates;
mod initial_allocations;
mod research_options;
mod scheduler_config;

use std::borrow::Cow;
use std::sync::Arc;

use initial_allocations::InitialAllocations;
pub(crate) use research_options::ResearchOptions;
pub(crate) use scheduler_config::SchedulerConfig;

use crate::base::error::{Error, Result};
use crate::base::units::{Gpus, Time};
use crate::base::wording::quoted;
use crate::cluster::{Allocation, Cluster, ModelSpeed, Occupancy, Placement};
use crate::fit::{Compiler, Need, NeedId, Needs, training};
use crate::physics::NormalSpeed;
use crate::placement::Policy;
use crate::profile::ProfileId;
use crate::rules::{Place, Rules};
use crate::scenario::{JobKeys, Order, Request};
use crate::workload::{Job, JobId, RequestId, TenantId, Workload};

/// What a study is going to add to a scenario, which the model has to be ready for.
#[derive(Clone, Copy, Default)]
pub(crate) struct StudyAdditions {
    /// The study tries a request that is exclusive.
    pub has_exclusive_request: bool,
    /// The study takes nodes out of service, and then continues the run.
    pub has_outages: bool,
}

/// How the jobs of one base request behave while they run.
#[derive(Clone)]
struct Behaviour {
    profile: ProfileId,
    /// The stores that hold the jobs' dataset.
    dataset_stores: Vec<usize>,
    /// Indexed by GPU model.
    speeds: Vec<ModelSpeed>,
    /// Whether the jobs' speed depends on more than the GPU model: on their size, or on how they lie on nodes.
    scales: bool,
}

/// All that stays the same while a run is played.
#[derive(Clone)]
pub(crate) struct Model {
    pub cluster: Arc<Cluster>,
    pub workload: Arc<Workload>,
    pub rules: Arc<Rules>,
    pub config: SchedulerConfig,
    /// The jobs' compiled requests, as the placement policy has tightened them.
    pub needs: Needs,
    /// The cluster with no job on it, and every node in service.
    pub empty: Arc<Occupancy>,
    /// The allocations of the jobs that are already running at time 0.
    pub initial_allocations: Arc<InitialAllocations>,
    /// The compiled request of each reservation that asks for a shape, and not for named nodes.
    pub reserved_shapes: Vec<Need>,
    /// Whether any node or store ever goes out of service.
    pub has_outages: bool,
    /// Whether power or cooling admission could refuse a job.
    pub has_admission_limits: bool,
    /// The placement policy's answer to `Policy::ranks`.
    pub policy_ranks: bool,
    /// The placement policy's answer to `Policy::treats_equals_alike`.
    pub policy_treats_equals_alike: bool,
    /// The placement policy's answer to `Policy::ignores_cpus_and_memory`.
    pub policy_ignores_cpus_and_memory: bool,
    /// Indexed by base request.
    behaviours: Vec<Behaviour>,
}

impl Behaviour {
    fn new(request: &Request, cluster: &Cluster) -> Result<Self> {
        let stores =
            request.dataset.as_deref().map(|dataset| cluster.fabric.stores_holding(dataset)).transpose()?;
        let profile = cluster.profiles.named(request.profile.as_deref())?;
        let scales =
            request.has_other_sizes() || (request.throughputs.is_some() && request.gpus().floor() > 1);
        let speeds = cluster.speeds_of(request)?;
        Ok(Self { profile, dataset_stores: stores.unwrap_or_default(), speeds, scales })
    }
}

impl Model {
    pub fn new(
        cluster: Arc<Cluster>,
        workload: Arc<Workload>,
        rules: Arc<Rules>,
        mut config: SchedulerConfig,
        policy: &dyn Policy,
        additions: StudyAdditions,
    ) -> Result<Self> {
        // A policy that ranks the queue takes the place of `scheduler.order`.
        if policy.ranks() {
            config.order = Order::Fifo;
        }
        let needs = Needs::new(&workload, &mut Compiler::new(&cluster), &|need| policy.tighten(need))?;
        let has_exclusive =
            additions.has_exclusive_request || needs.all().any(|need| need.exclusive().is_some());
        let mut empty = Occupancy::new(&cluster.topology, has_exclusive);
        empty.budget = admission_gates::budget(&cluster, &rules, &config);
        let behaviours = workload.requests.base_requests().map(|request| Behaviour::new(request, &cluster));
        let mut model = Self {
            behaviours: behaviours.collect::<Result<_>>()?,
            reserved_shapes: compile_reserved_shapes(&rules, &cluster)?,
            initial_allocations: Arc::default(),
            has_outages: rules.calendar.has_outages() || additions.has_outages,
            has_admission_limits: empty.budget.as_ref().is_some_and(|budget| budget.has_admission_limits),
            policy_ranks: policy.ranks(),
            policy_treats_equals_alike: policy.treats_equals_alike(),
            policy_ignores_cpus_and_memory: policy.ignores_cpus_and_memory(),
            empty: Arc::new(empty),
            cluster,
            workload,
            rules,
            config,
            needs,
        };
        model.initial_allocations = Arc::new(InitialAllocations::new(&model)?);
        Ok(model)
    }

    /// Adds a job that has yet to arrive, and returns its id. The ids of the jobs that arrive after it go up by one.
    /// An error leaves the model unchanged.
    pub fn add_job(&mut self, name: &str, mut keys: JobKeys, policy: &dyn Policy) -> Result<JobId> {
        let tenant_name = keys.tenant.as_deref().unwrap_or("");
        let tenant = self.workload.find_tenant(tenant_name).ok_or_else(|| {
            Error::new(format!("the scenario has no tenant {}", quoted(tenant_name)))
                .help("declare it under [tenants]")
                .under(&["tenant"])
        })?;
        self.workload.check_addition(&keys)?;
        if keys.request.profile.is_some() || keys.request.length.is_some() {
            let completed = training::complete(&mut Compiler::new(&self.cluster), &keys.request)?;
            (keys.request, keys.duration) = (completed.request, completed.duration.or(keys.duration));
        }
        if let Some(key) = [
            ("depends_on", keys.terms.depends_on.is_some()),
            ("array_limit", keys.terms.array_limit.is_some()),
            ("reservation", keys.terms.reservation.is_some()),
        ]
        .into_iter()
        .find_map(|(key, is_set)| is_set.then_some(key))
        {
            return Err(Error::new("this is only for the jobs of the scenario").under(&[key]));
        }
        if let Some(slurm) = &self.rules.slurm {
            keys.request = slurm.submitted(&keys.request, &self.cluster);
            let default =
                slurm.default_time_limit(&keys.request, keys.duration.unwrap_or_default(), &self.cluster);
            keys.time_limit = keys.time_limit.or(default);
        }
        if let Some(kubernetes) = &self.rules.kubernetes {
            kubernetes.check_job(&keys.request, &keys.terms, tenant, &self.cluster)?;
            keys.request = kubernetes.kueue.submitted(&keys.request, &keys.terms, tenant, &self.cluster)?;
        }
        keys.request.fallback = self.rules.contracts.fallback_for(tenant, &keys.request);
        if let Some(table) = self.workload.speed_table.as_ref().filter(|_| keys.request.gpus() > Gpus::ZERO) {
            keys.request.throughputs =
                table.find(keys.request.profile.as_deref(), std::iter::empty()).cloned();
        }
        let known = self.workload.requests.find(&keys.request).filter(|&id| self.needs.is_compiled(id));
        let request = match known {
            Some(request) => request,
            None => self.add_request(&keys.request, policy)?,
        };
        Ok(Arc::make_mut(&mut self.workload).insert(name, &keys, request, tenant))
    }

    /// Compiles a request that no job has made yet, and returns its id.
    fn add_request(&mut self, request: &Request, policy: &dyn Policy) -> Result<RequestId> {
        if request.running_on.is_some() {
            return Err(Error::new("this is for a job that runs when the scenario begins")
                .help("to keep a job to some nodes, use on")
                .under(&["running_on"]));
        }
        if request.exclusive.is_some() && !self.empty.has_exclusive() {
            return Err(Error::new(
                "a run keeps track of exclusive use only if its scenario has an exclusive job",
            )
            .help("list one such job in the scenario")
            .under(&["exclusive"]));
        }
        let mut compiler = Compiler::after(&self.cluster, self.needs.shape_count());
        compiler.checked_need(request)?;
        let behaviour = Behaviour::new(request, &self.cluster)?;
        let requests = &mut Arc::make_mut(&mut self.workload).requests;
        let id = requests.id(request.clone());
        self.behaviours.resize(requests.base_requests().len(), behaviour);
        self.needs.add(id, request, &mut compiler, &|need| policy.tighten(need))?;
        Ok(id)
    }

    /// A copy that has only the first `count` jobs, for measuring a run that is not over.
    pub fn with_first_jobs(&self, count: usize) -> Self {
        let mut model = self.clone();
        if count < self.workload.jobs.len() {
            Arc::make_mut(&mut model.workload).jobs.truncate(count);
        }
        model
    }

    /// The name by which the output calls a place.
    pub fn name(&self, place: Place) -> &str {
        place.name(&self.cluster, &self.rules.calendar)
    }

    /// When a job that has not ended by then is killed, given when its time limit is up.
    #[inline]
    pub fn kill_time(&self, job: &Job, limit_is_up: Time) -> Time {
        match &self.rules.slurm {
            _ if !self.config.kills => Time::NEVER,
            // The duration that stands in for a limit would leave no time for a pause, or for a smaller size.
            None if self.config.kind.is_research() && !job.has_stated_limit() => Time::NEVER,
            None => limit_is_up,
            // Neither the job nor its partition has a limit.
            Some(_) if !job.has_stated_limit() => Time::NEVER,
            Some(slurm) => {
                limit_is_up + slurm.time_past_limit(self.needs[self.needs.on_arrival(job)].partition())
            }
        }
    }

    /// The tenant as which a job counts for reservations. Under Slurm, a job may use the one that it names.
    pub fn reservation_holder(&self, job: &Job) -> TenantId {
        let named =
            if self.config.kind.is_real() { self.workload.terms(job).reservation.as_deref() } else { None };
        named.and_then(|name| self.workload.reservation_tenant(name)).unwrap_or(job.tenant)
    }

    pub fn profile(&self, job: &Job) -> ProfileId {
        self.behaviour(job).profile
    }

    /// The stores that hold the job's dataset.
    pub fn dataset_stores(&self, job: &Job) -> &[usize] {
        &self.behaviour(job).dataset_stores
    }

    /// How fast a job works on these nodes' GPU model, at its own size.
    #[inline]
    pub fn model_speed(&self, job: &Job, placement: &Placement) -> NormalSpeed {
        let speeds = self.speeds(job);
        let gpu_model = self.cluster.slowest_gpu_model(placement, speeds);
        NormalSpeed { gpu_model, factor: gpu_model.map_or(1.0, |index| speeds[index].factor) }
    }

    /// How fast a job works with this placement, if nothing slows it.
    #[inline]
    pub fn normal_speed(&self, job: &Job, placement: &Placement) -> NormalSpeed {
        match self.model_speed(job, placement) {
            NormalSpeed { gpu_model: Some(index), .. } if self.behaviour(job).scales => {
                let (request, gpus) = (self.workload.base_request(job), placement.gpus());
                // A job that asks for its number of nodes was measured on that many.
                let is_consolidated = request.nodes.is_some() || self.cluster.is_consolidated(placement);
                let factor =
                    self.speeds(job)[index].with_gpus(gpus.into(), request.gpus().number(), is_consolidated);
                NormalSpeed { gpu_model: Some(index), factor }
            }
            speed => speed,
        }
    }

    /// How fast a job works at its own size, on the fastest GPU model of the nodes that match it.
    #[inline]
    pub fn best_speed(&self, job: &Job) -> f64 {
        if self.speeds(job).iter().all(|speed| speed.factor == 1.0) {
            return 1.0;
        }
        let (models, need) = (&self.cluster.nodes.gpu_models, &self.needs[self.needs.on_arrival(job)]);
        let matches =
            |name| self.cluster.nodes_with_model(name).is_some_and(|it| it.meets(need.matching_nodes()));
        let usable = models
            .iter()
            .zip(self.speeds(job))
            .filter(|(model, _)| need.gpus() > 0.0 && (models.len() == 1 || matches(&model.name)));
        usable.map(|(_, speed)| speed.factor).reduce(f64::max).unwrap_or(1.0)
    }

    /// The job's speeds, indexed by GPU model.
    #[inline]
    pub fn speeds(&self, job: &Job) -> &[ModelSpeed] {
        &self.behaviour(job).speeds
    }

    fn behaviour(&self, job: &Job) -> &Behaviour {
        &self.behaviours[self.workload.requests.base_request_index(job.request)]
    }

    /// The GPUs of a placement, if the job has several sizes and this is not the one that it asks for.
    #[inline]
    pub fn other_size(&self, job: JobId, placement: &Placement) -> Option<u32> {
        let request = self.workload.base_request(self.workload.job(job));
        request.has_other_sizes().then(|| placement.gpus()).filter(|&gpus| gpus != request.gpus().floor())
    }

    /// What a whole job needs with so many GPUs, given its need at its own size. The error says why it may not have them.
    pub fn need_at_size(&self, job: JobId, own: NeedId, gpus: Option<u32>) -> Result<NeedId, &'static str> {
        let request = self.workload.base_request(self.workload.job(job));
        let first = request.gpus().floor();
        let Some(gpus) = gpus.filter(|&gpus| gpus != first) else { return Ok(own) };
        match (request.elastic_sizes(), request.grow_by) {
            (Some(sizes), _) if !sizes.contains(&gpus) => {
                Err("that size is outside its min_gpus and max_gpus")
            }
            (None, Some(more)) if gpus != first + more => {
                Err("it has only its first size and its grown size")
            }
            (None, None) => Err("it has no min_gpus, max_gpus or grow_by, so it has only one size"),
            _ => Ok(self.needs.resized(&self.cluster, own, gpus)),
        }
    }

    /// The key of the contract's fallback, `gpu` or `within`, without which a job could not have this allocation.
    pub fn substitution(&self, job: JobId, allocation: &Allocation, now: Time) -> Option<&'static str> {
        let job = self.workload.job(job);
        let fallback = self.workload.base_request(job).fallback.as_ref()?;
        let own_need = &self.needs[self.needs.own(job, now)];
        if fallback.gpu.is_some() && !own_need.matches_all(&allocation.placement) {
            Some("gpu")
        } else if fallback.within.is_some()
            && !own_need.is_kept_within(&allocation.placement, &self.cluster.topology)
        {
            Some("within")
        } else {
            None
        }
    }

    /// Why a job could never start, even on the empty cluster.
    #[inline(always)]
    pub fn rejection(&self, job: &Job) -> Option<Cow<'_, str>> {
        if let Some(why) = self.needs.rejection(job) {
            return Some(why.into());
        }
        if !self.workload.refusals.is_empty()
            && let Some(why) = self.workload.refusals.get(&job.position)
        {
            return Some(Cow::Borrowed(why));
        }
        if !self.rules.tenants.has_quotas {
            return None;
        }
        let (cap, owner) = self.rules.tenants.lowest_cap(job.tenant)?;
        let gpus = self.needs[self.needs.on_arrival(job)].most();
        (gpus > cap && self.workload.base_request(job).running_on.is_none()).then(|| {
            format!("it takes {gpus}, and the tenant {} may hold {cap}", quoted(self.workload.tenant(owner)))
                .into()
        })
    }
}

/// Compiles the request of each reservation of a shape. Fails if one would not fit even the empty cluster.
fn compile_reserved_shapes(rules: &Rules, cluster: &Cluster) -> Result<Vec<Need>> {
    let compile = |request| {
        let mut compiler = Compiler::new(cluster);
        let need = compiler.need(request)?;
        match compiler.rejection(request, &need) {
            Some(why) => Err(Error::new(format!("this could never be held: {why}"))),
            None => Ok(need),
        }
    };
    let shapes = rules.reservations.shapes.iter();
    shapes
        .map(|(name, request)| compile(request).map_err(|error| error.under(&["reservations", name])))
        .collect()
}
