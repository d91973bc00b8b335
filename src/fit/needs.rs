//! The distinct needs of a workload. Requests that differ only in what the cluster does not limit share one.

use std::ops::Index;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::{Compiler, Need};
use crate::error::Result;
use crate::index::index_type;
use crate::workload::{Job, Workload};

index_type! {
    pub(crate) struct NeedId;
}

#[derive(Default)]
pub(crate) struct Needs {
    /// Each with why it can never fit, if so.
    needs: Vec<(Need, Option<Box<str>>)>,
    /// By request. `None` for those that amendments have left without a job.
    of_request: Vec<Option<NeedId>>,
}

impl Needs {
    pub fn new(workload: &Workload, compiler: &mut Compiler<'_>) -> Result<Self> {
        let mut needs = Self { needs: Vec::new(), of_request: vec![None; workload.request_count()] };
        let mut known = FxHashMap::default();
        for job in &workload.jobs {
            if needs.of_request[job.request.index()].is_some() {
                continue;
            }
            let request = workload.request(job.request);
            let need = compiler.need(request)?;
            let id = *known.entry((Arc::as_ptr(&need.shape), need.host)).or_insert_with(|| {
                let rejection = compiler.rejection(request, &need).map(Into::into);
                needs.needs.push((need, rejection));
                NeedId::new(needs.needs.len() - 1)
            });
            needs.of_request[job.request.index()] = Some(id);
        }
        Ok(needs)
    }

    pub fn len(&self) -> usize {
        self.needs.len()
    }

    pub fn of(&self, job: &Job) -> NeedId {
        self.of_request[job.request.index()].expect("every job's request was compiled")
    }

    /// Why a job could not fit even the empty cluster.
    pub fn rejection(&self, job: &Job) -> Option<&str> {
        self.needs[self.of(job).index()].1.as_deref()
    }
}

impl Index<NeedId> for Needs {
    type Output = Need;

    fn index(&self, need: NeedId) -> &Need {
        &self.needs[need.index()].0
    }
}
