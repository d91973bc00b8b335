//! The distinct needs of a workload. Requests that differ only in what the cluster does not limit share one.

use std::ops::Index;

use indexmap::IndexSet;
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::{Compiler, Need, Tightening};
use crate::cluster::Host;
use crate::error::Result;
use crate::index::index_type;
use crate::scenario::Request;
use crate::units::Time;
use crate::workload::{Job, Workload};

index_type! {
    pub(crate) struct NeedId;
}

/// What becomes of one request.
#[derive(Clone, Copy)]
struct Terms {
    strict: NeedId,
    /// After so long a wait, this takes its place.
    relaxed: Option<(Time, NeedId)>,
}

#[derive(Default)]
pub(crate) struct Needs {
    needs: IndexSet<Need, FxBuildHasher>,
    /// By need: its shape with no CPUs or memory, and with the most of each that any job of that shape asks for.
    extremes: Vec<[NeedId; 2]>,
    /// By request: its terms, or why it can never fit. `None` for those that amendments have left without a job.
    of_request: Vec<Option<Result<Terms, Box<str>>>>,
}

impl Needs {
    pub fn new(
        workload: &Workload,
        compiler: &mut Compiler<'_>,
        tighten: &dyn Fn(&Need) -> Tightening,
    ) -> Result<Self> {
        let mut needs = Self { of_request: vec![None; workload.request_count()], ..Self::default() };
        for job in &workload.jobs {
            if needs.of_request[job.request.index()].is_none() {
                needs.of_request[job.request.index()] =
                    Some(needs.terms(workload.request(job.request), compiler, tighten)?);
            }
        }
        needs.find_extremes();
        Ok(needs)
    }

    /// A job is rejected only if its loosest terms can never be met.
    fn terms(
        &mut self,
        request: &Request,
        compiler: &mut Compiler<'_>,
        tighten: &dyn Fn(&Need) -> Tightening,
    ) -> Result<Result<Terms, Box<str>>> {
        let relax_after = request.relax_after.filter(|_| request.within.is_some() || request.span.is_some());
        let strict = compiler.tightened(request, tighten)?;
        let strict_need = compiler.need(&strict)?;
        let loosest = match relax_after.filter(|_| strict_need.shape.flaw.is_none()) {
            Some(_) => compiler.tightened(&compiler.relaxed(request)?, tighten)?,
            None => strict,
        };
        let loosest_need = compiler.need(&loosest)?;
        Ok(match compiler.rejection(&loosest, &loosest_need) {
            Some(why) => Err(why.into()),
            None => Ok(Terms {
                strict: self.id(strict_need),
                relaxed: relax_after.map(|wait| (wait, self.id(loosest_need))),
            }),
        })
    }

    fn id(&mut self, need: Need) -> NeedId {
        NeedId::new(self.needs.insert_full(need).0)
    }

    fn find_extremes(&mut self) {
        let mut most: FxHashMap<_, Host> = FxHashMap::default();
        for need in &self.needs {
            let most = most.entry(need.shape.serial).or_default();
            *most = most.changed(need.host, u64::max);
        }
        // The extremes are needs too, and so join the list that is being gone through.
        while let Some(need) = self.needs.get_index(self.extremes.len()).cloned() {
            let extremes = [Host::default(), most[&need.shape.serial]]
                .map(|host| self.id(Need { host, ..need.clone() }));
            self.extremes.push(extremes);
        }
    }

    pub fn all(&self) -> impl ExactSizeIterator<Item = &Need> {
        self.needs.iter()
    }

    fn terms_of(&self, job: &Job) -> Terms {
        match self.of_request[job.request.index()] {
            Some(Ok(terms)) => terms,
            _ => unreachable!("only jobs that can fit are scheduled"),
        }
    }

    /// What it asks for on arrival. The job must not be rejected.
    pub fn of(&self, job: &Job) -> NeedId {
        self.terms_of(job).strict
    }

    pub fn has_relaxed(&self) -> bool {
        self.of_request.iter().flatten().flatten().any(|terms| terms.relaxed.is_some())
    }

    /// When it comes to ask for less, and for what.
    pub fn relaxed(&self, job: &Job) -> Option<(Time, NeedId)> {
        self.terms_of(job).relaxed.map(|(wait, need)| (job.submit + wait, need))
    }

    pub fn at(&self, job: &Job, now: Time) -> NeedId {
        self.relaxed(job).filter(|&(from, _)| from <= now).map_or_else(|| self.of(job), |(_, need)| need)
    }

    /// Why a job could not fit even the empty cluster.
    pub fn rejection(&self, job: &Job) -> Option<&str> {
        self.of_request[job.request.index()].as_ref()?.as_ref().err().map(AsRef::as_ref)
    }

    /// The lightest and the heaviest need of the same shape.
    pub fn extremes(&self, need: NeedId) -> [NeedId; 2] {
        self.extremes[need.index()]
    }
}

impl Index<NeedId> for Needs {
    type Output = Need;

    fn index(&self, need: NeedId) -> &Need {
        &self.needs[need.index()]
    }
}
