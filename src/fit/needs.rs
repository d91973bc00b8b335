//! The distinct needs of a workload. Requests that differ only in what the cluster does not limit share one need.
//!
//! A request can have up to four needs: the *strict* one on arrival, a *relaxed* one after `relax_after`, and each of
//! those under the *fallback* of the job's contract.

use std::ops::Index;
use std::sync::Arc;

use indexmap::{IndexMap, IndexSet};
use rustc_hash::{FxBuildHasher, FxHashMap};
use smallvec::{SmallVec, smallvec};

use super::resize_needs::{Addition, FIRST_SERIAL, ResizeNeeds};
use super::{Compiler, Need, Tightening};
use crate::base::error::Result;
use crate::base::growing::grown;
use crate::base::index::index_type;
use crate::base::units::Time;
use crate::cluster::{Cluster, Host, Placement};
use crate::scenario::Request;
use crate::workload::{Job, RequestId, Workload};

index_type! {
    /// An index into `Needs`.
    pub(crate) struct NeedId;
}

/// The needs of one job, each with the time from which it applies. Each is looser than those before it.
pub(crate) type Relaxations = SmallVec<[(Time, NeedId); 3]>;

/// The outcome of compiling one request.
#[derive(Clone)]
enum Outcome {
    Feasible(OwnNeeds),
    /// The request can never fit, for this reason.
    Rejected(Box<str>),
}

/// The needs that a request's own keys give it.
#[derive(Clone, Copy)]
struct OwnNeeds {
    strict: NeedId,
    /// A wait, and the need that takes the place of the strict one after that wait.
    relaxed: Option<(Time, NeedId)>,
}

/// The needs of a request under its contract's fallback.
#[derive(Clone, Copy)]
struct FallbackNeeds {
    /// The wait after which the fallback applies.
    after: Time,
    strict: NeedId,
    /// Equal to `strict` if the request is never relaxed.
    relaxed: NeedId,
    /// Whether the request could never fit without the fallback.
    is_forced: bool,
}

/// A request in one of its forms, with its need.
struct Variant {
    request: Request,
    need: Need,
}

/// Bounds on the needs of one shape, which differ only in CPUs and memory.
#[derive(Clone, Copy)]
struct ShapeBounds {
    /// The need with no CPUs or memory.
    lightest: NeedId,
    /// The need with the most CPUs and the most memory that any job of the shape asks for.
    heaviest: NeedId,
    /// A need with no more CPUs and memory than this fits exactly where the lightest does.
    guaranteed_host: Option<Host>,
}

/// Which needs fit exactly where the lightest of their shape does, so that it can stand in for them.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) enum StandIns {
    #[default]
    None,
    /// Those that take whole nodes, and no more CPUs and memory than any such nodes have.
    WholeNodes,
    /// No job asks for more than its GPUs' part of a node, so free GPUs always come with enough CPUs and memory.
    All,
}

/// The needs of one shape that ask for the least and for the most CPUs and memory.
pub(crate) struct Extremes {
    pub lightest: NeedId,
    pub heaviest: NeedId,
}

/// The table of a run's needs, and which of them each job has at each time.
#[derive(Clone, Default)]
pub(crate) struct Needs {
    needs: IndexSet<Need, FxBuildHasher>,
    /// Indexed by the serial number of a shape.
    shape_bounds: Vec<Option<ShapeBounds>>,
    /// Indexed by request. `None` for a request that amendments have left without a job.
    outcomes: Vec<Option<Outcome>>,
    fallbacks: FxHashMap<RequestId, FallbackNeeds>,
    /// The request behind each need of a job that can change its size or replace nodes.
    resizable_requests: FxHashMap<NeedId, Request>,
    /// The needs of resize requests, whose ids follow those of `needs`.
    resize_needs: Arc<ResizeNeeds>,
    shape_count: usize,
    /// Whether any job can come to ask for something else than on arrival.
    pub can_change: bool,
    pub stand_ins: StandIns,
}

impl Needs {
    /// Compiles the request of every job. `tighten` adds the placement policy's own constraints.
    pub fn new(
        workload: &Workload,
        compiler: &mut Compiler<'_>,
        tighten: &dyn Fn(&Need) -> Tightening,
    ) -> Result<Self> {
        let mut needs = Self { outcomes: vec![None; workload.requests.len()], ..Self::default() };
        for job in &workload.jobs {
            if needs.outcomes[job.request.index()].is_none() {
                let request = workload.requests.whole(job.request);
                let outcome = needs.compile(job.request, &request, compiler, tighten)?;
                needs.outcomes[job.request.index()] = Some(outcome);
            }
        }
        needs.can_change = needs.can_resize()
            || !needs.fallbacks.is_empty()
            || needs
                .outcomes
                .iter()
                .any(|outcome| matches!(outcome, Some(Outcome::Feasible(OwnNeeds { relaxed: Some(_), .. }))));
        let has_initial_allocations =
            workload.requests.base_requests().any(|request| request.running_on.is_some());
        needs.find_shape_bounds(compiler.cluster, has_initial_allocations);
        needs.shape_count = compiler.shape_count();
        Ok(needs)
    }

    /// Compiles one more request while a run is under way. Every need keeps its id.
    pub fn add(
        &mut self,
        id: RequestId,
        request: &Request,
        compiler: &mut Compiler<'_>,
        tighten: &dyn Fn(&Need) -> Tightening,
    ) -> Result<()> {
        // The ids of resize needs follow those of `needs`, so the ones made so far have to move there first.
        let (made_so_far, successor) = self.resize_needs.hand_over();
        self.needs.extend(made_so_far);
        self.resize_needs = Arc::new(successor);
        let outcome = self.compile(id, request, compiler, tighten)?;
        self.shape_count = compiler.shape_count();
        if let Outcome::Feasible(OwnNeeds { strict, relaxed }) = outcome {
            self.can_change |= relaxed.is_some() || self.can_resize() || !self.fallbacks.is_empty();
            if self.can_change || self[strict].may_take_no_gpu() {
                self.stand_ins = StandIns::None;
            } else if self.stand_ins == StandIns::All && !self[strict].is_within_its_part(compiler.cluster) {
                self.stand_ins = StandIns::WholeNodes;
            }
        }
        *grown(&mut self.outcomes, id.index()) = Some(outcome);
        Ok(())
    }

    pub fn is_compiled(&self, request: RequestId) -> bool {
        self.outcomes.get(request.index()).is_some_and(Option::is_some)
    }

    /// How many shapes have been compiled, for `Compiler::after`.
    pub fn shape_count(&self) -> usize {
        self.shape_count
    }

    /// Compiles every form of a request. The request is rejected only if its loosest form can never fit.
    fn compile(
        &mut self,
        id: RequestId,
        request: &Request,
        compiler: &mut Compiler<'_>,
        tighten: &dyn Fn(&Need) -> Tightening,
    ) -> Result<Outcome> {
        let variant = |compiler: &mut Compiler<'_>, request: &Request| -> Result<Variant> {
            let request = compiler.tightened(request, tighten)?;
            Ok(Variant { need: compiler.need(&request)?, request })
        };
        let strict = variant(compiler, request)?;
        let is_sound = strict.need.shape.contradiction.is_none();
        let can_relax = is_sound && (request.within.is_some() || request.span.is_some());
        let relax_after = if can_relax { request.relax_after } else { None };
        let relaxed_request = if relax_after.is_some() { Some(compiler.relaxed(request)?) } else { None };
        let relaxed = relaxed_request.as_ref().map(|request| variant(compiler, request)).transpose()?;
        let mut fallback = None;
        if is_sound && let Some(terms) = &request.fallback {
            let mut fall_back = |request: &Request| {
                let request = compiler.fallen_back(request)?;
                variant(compiler, &request)
            };
            let (strict, relaxed) =
                (fall_back(request)?, fall_back(relaxed_request.as_ref().unwrap_or(request))?);
            fallback = Some((terms.after, strict, relaxed));
        }

        let rejection = |variant: &Variant| compiler.rejection(&variant.request, &variant.need);
        let own_rejection = rejection(relaxed.as_ref().unwrap_or(&strict));
        if let Some(why) = &own_rejection
            && fallback.as_ref().is_none_or(|(.., loosest)| rejection(loosest).is_some())
        {
            return Ok(Outcome::Rejected(why.as_str().into()));
        }

        let profiles = &compiler.cluster.profiles;
        let can_resize = request.has_other_sizes()
            || (compiler.cluster.binds_pods_singly
                && relaxed.as_ref().unwrap_or(&strict).need.can_be_half_started())
            || profiles[profiles.named(request.profile.as_deref())?].waits_for_spares;
        let mut keep = |Variant { request, need }| {
            let need = self.intern(need);
            if can_resize {
                self.resizable_requests.insert(need, request);
            }
            need
        };
        let own = OwnNeeds { strict: keep(strict), relaxed: relax_after.zip(relaxed.map(&mut keep)) };
        if let Some((after, strict, relaxed)) = fallback {
            let is_forced = own_rejection.is_some();
            let needs = FallbackNeeds { after, strict: keep(strict), relaxed: keep(relaxed), is_forced };
            self.fallbacks.insert(id, needs);
        }
        Ok(Outcome::Feasible(own))
    }

    fn intern(&mut self, need: Need) -> NeedId {
        NeedId::new(self.needs.insert_full(need).0)
    }

    fn find_shape_bounds(&mut self, cluster: &Cluster, has_initial_allocations: bool) {
        let mut heaviest: IndexMap<_, Need, FxBuildHasher> = IndexMap::default();
        for need in &self.needs {
            let most = &mut heaviest.entry(need.shape.serial).or_insert_with(|| need.clone()).host;
            *most = most.changed(need.host, u64::max);
        }
        // If every job takes GPUs on each of its nodes, a node with all its GPUs free has all its CPUs and memory free.
        let all_take_gpus = !has_initial_allocations && !heaviest.values().any(Need::may_take_no_gpu);
        self.stand_ins = if !all_take_gpus || self.can_change || cluster.topology.hosts.is_empty() {
            StandIns::None
        } else if heaviest.values().all(|need| need.is_within_its_part(cluster)) {
            StandIns::All
        } else {
            StandIns::WholeNodes
        };
        for (shape, need) in heaviest {
            let may_stand_in = self.stand_ins != StandIns::None && need.host != Host::default();
            let guaranteed_host = if may_stand_in { need.guaranteed_host(cluster) } else { None };
            let lightest = self.intern(Need { host: Host::default(), ..need.clone() });
            let heaviest = self.intern(need);
            *grown(&mut self.shape_bounds, shape) = Some(ShapeBounds { lightest, heaviest, guaranteed_host });
        }
    }

    fn bounds_of(&self, need: NeedId) -> Option<&ShapeBounds> {
        self.shape_bounds.get(self.needs.get_index(need.index())?.shape.serial)?.as_ref()
    }

    pub fn all(&self) -> impl ExactSizeIterator<Item = &Need> {
        self.needs.iter()
    }

    fn own_needs(&self, job: &Job) -> OwnNeeds {
        match self.outcomes[job.request.index()] {
            Some(Outcome::Feasible(own)) => own,
            _ => unreachable!("only jobs that can fit are scheduled"),
        }
    }

    /// What a job asks for on arrival. The job must not be rejected.
    pub fn on_arrival(&self, job: &Job) -> NeedId {
        self.own_needs(job).strict
    }

    /// Whether any job can wait for GPUs while it holds some.
    pub fn can_resize(&self) -> bool {
        !self.resizable_requests.is_empty()
    }

    /// Whether a job with these needs can wait for GPUs while it holds some.
    pub fn are_resizable(&self, relaxations: &Relaxations) -> bool {
        relaxations.iter().all(|(_, need)| self.resizable_requests.contains_key(need))
    }

    /// The needs that a job goes through as it waits. `covered_since` is when the job began to wait, if a contract
    /// covers it. A job that can fit only under the fallback gets the fallback even if it is not covered.
    pub fn relaxations(&self, job: &Job, covered_since: Option<Time>) -> Relaxations {
        let OwnNeeds { strict, relaxed } = self.own_needs(job);
        let relaxed = relaxed.map(|(wait, need)| (job.submit + wait, need));
        let fallback = self.fallbacks.get(&job.request).and_then(|fallback| {
            let since = if fallback.is_forced { job.submit } else { covered_since? };
            Some((fallback.after + since, fallback))
        });
        let mut relaxations: Relaxations = smallvec![(job.submit, strict)];
        match (relaxed, fallback) {
            (Some((relax_at, relaxed)), Some((fall_back_at, fallback))) if relax_at <= fall_back_at => {
                relaxations.extend([(relax_at, relaxed), (fall_back_at, fallback.relaxed)]);
            }
            (Some((relax_at, _)), Some((fall_back_at, fallback))) => {
                relaxations.extend([(fall_back_at, fallback.strict), (relax_at, fallback.relaxed)]);
            }
            (Some(relaxed), None) => relaxations.push(relaxed),
            (None, Some((fall_back_at, fallback))) => relaxations.push((fall_back_at, fallback.strict)),
            (None, None) => {}
        }
        relaxations
    }

    /// The loosest need that a job's own keys allow by now, without any fallback.
    pub fn own(&self, job: &Job, now: Time) -> NeedId {
        let OwnNeeds { strict, relaxed } = self.own_needs(job);
        relaxed.filter(|&(wait, _)| job.submit + wait <= now).map_or(strict, |(_, need)| need)
    }

    /// Turns the relaxations of a whole job into those of its resize request, given the nodes that it holds.
    pub fn resize_relaxations(
        &self,
        cluster: &Cluster,
        whole: Relaxations,
        held: &Placement,
        addition: Addition,
    ) -> Relaxations {
        let steps = whole.into_iter().flat_map(|(from, need)| {
            let indices =
                self.resize_needs.addition(cluster, &self.resizable_requests[&need], held, addition);
            indices.map(|index| (from, NeedId::new(self.needs.len() + index)))
        });
        steps.collect()
    }

    /// The need of a whole job with another number of GPUs.
    pub fn resized(&self, cluster: &Cluster, need: NeedId, gpus: u32) -> NeedId {
        let index = self.resize_needs.resized(cluster, &self.resizable_requests[&need], gpus);
        NeedId::new(self.needs.len() + index)
    }

    /// Whether the need is that of a resize request, and so was made during the run.
    pub fn is_for_resize(&self, need: NeedId) -> bool {
        self[need].shape.serial >= FIRST_SERIAL
    }

    /// Why a job could not fit even the empty cluster.
    pub fn rejection(&self, job: &Job) -> Option<&str> {
        match self.outcomes[job.request.index()].as_ref()? {
            Outcome::Rejected(why) => Some(why),
            Outcome::Feasible(_) => None,
        }
    }

    /// The lightest and the heaviest need of the same shape.
    pub fn extremes(&self, need: NeedId) -> Extremes {
        match self.bounds_of(need) {
            Some(bounds) => Extremes { lightest: bounds.lightest, heaviest: bounds.heaviest },
            None => Extremes { lightest: need, heaviest: need },
        }
    }

    /// The lightest need of the same shape, if the shape has several needs, and that one fits in exactly the same places.
    pub fn stand_in(&self, need: NeedId) -> Option<NeedId> {
        let bounds = self.bounds_of(need).filter(|bounds| bounds.lightest != bounds.heaviest)?;
        let fits_alike = match self.stand_ins {
            StandIns::None => false,
            StandIns::WholeNodes => bounds.guaranteed_host?.covers(self[need].host),
            StandIns::All => true,
        };
        fits_alike.then_some(bounds.lightest)
    }

    /// Whether a need can be the stand-in of another.
    pub fn stands_in_for_others(&self, need: NeedId) -> bool {
        self.stand_in(need) == Some(need)
    }

    /// Whether a need stands in for others that leave different CPUs or memory beside a node's free GPUs.
    pub fn stands_in_on_shared_nodes(&self, need: NeedId) -> bool {
        self.stands_in_for_others(need)
            && self.bounds_of(need).is_some_and(|bounds| bounds.guaranteed_host.is_none())
    }
}

impl Index<NeedId> for Needs {
    type Output = Need;

    fn index(&self, need: NeedId) -> &Need {
        self.needs
            .get_index(need.index())
            .unwrap_or_else(|| &self.resize_needs.needs[need.index() - self.needs.len()])
    }
}
