//! The distinct needs of a workload. Requests that differ only in what the cluster does not limit share one.

use std::ops::Index;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::shape::Shape;
use super::{Compiler, Need};
use crate::cluster::Host;
use crate::error::Result;
use crate::index::index_type;
use crate::workload::{Job, Workload};

index_type! {
    pub(crate) struct NeedId;
}

#[derive(Default)]
pub(crate) struct Needs {
    needs: Vec<Need>,
    /// By need: its shape with no CPUs or memory, and with the most of each that any job of that shape asks for.
    extremes: Vec<[NeedId; 2]>,
    /// By request: its need, or why it can never fit. `None` for those that amendments have left without a job.
    of_request: Vec<Option<Result<NeedId, Box<str>>>>,
}

/// Finds a need's id.
type Known = FxHashMap<(*const Shape, Host), NeedId>;

impl Needs {
    pub fn new(workload: &Workload, compiler: &mut Compiler<'_>) -> Result<Self> {
        let mut needs = Self { of_request: vec![None; workload.request_count()], ..Self::default() };
        let mut known = Known::default();
        for job in &workload.jobs {
            if needs.of_request[job.request.index()].is_none() {
                let request = workload.request(job.request);
                let need = compiler.need(request)?;
                let verdict = match compiler.rejection(request, &need) {
                    Some(why) => Err(why.into()),
                    None => Ok(needs.id(need, &mut known)),
                };
                needs.of_request[job.request.index()] = Some(verdict);
            }
        }
        needs.find_extremes(&mut known);
        Ok(needs)
    }

    fn id(&mut self, need: Need, known: &mut Known) -> NeedId {
        *known.entry((Arc::as_ptr(&need.shape), need.host)).or_insert_with(|| {
            self.needs.push(need);
            NeedId::new(self.needs.len() - 1)
        })
    }

    fn find_extremes(&mut self, known: &mut Known) {
        let mut most: FxHashMap<_, Host> = FxHashMap::default();
        for need in &self.needs {
            let most = most.entry(Arc::as_ptr(&need.shape)).or_default();
            *most = most.changed(need.host, u64::max);
        }
        // The extremes are needs too, and so join the list that is being gone through.
        while let Some(need) = self.needs.get(self.extremes.len()).cloned() {
            let hosts = [Host::default(), most[&Arc::as_ptr(&need.shape)]];
            let extremes = hosts.map(|host| self.id(Need { host, ..need.clone() }, known));
            self.extremes.push(extremes);
        }
    }

    pub fn len(&self) -> usize {
        self.needs.len()
    }

    /// The job must not be rejected.
    pub fn of(&self, job: &Job) -> NeedId {
        match self.of_request[job.request.index()] {
            Some(Ok(need)) => need,
            _ => unreachable!("only jobs that can fit are scheduled"),
        }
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
