//! The distinct requests of a workload.
//!
//! In some traces nearly every job has its own CPUs and memory. So a request is kept as those two and its *outline*,
//! which is all the rest, and which many share.

use indexmap::IndexSet;
use rustc_hash::FxBuildHasher;

use crate::index::index_type;
use crate::scenario::Request;
use crate::units::{Bytes, Cpus, Gpus};

index_type! {
    pub(crate) struct RequestId;
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Entry {
    outline: u32,
    /// Whether it states each of the amounts. Two `Option`s would take twice the room.
    is_stated: [bool; 2],
    amounts: [u64; 2],
}

#[derive(Clone, Default)]
pub(crate) struct Requests {
    entries: IndexSet<Entry, FxBuildHasher>,
    outlines: IndexSet<Request, FxBuildHasher>,
    /// By outline.
    gpus: Vec<Gpus>,
}

impl Requests {
    pub fn id(&mut self, mut request: Request) -> RequestId {
        let amounts = [request.cpus.take().map(|cpus| cpus.0), request.memory.take().map(|bytes| bytes.0)];
        let (outline, is_new) = self.outlines.insert_full(request);
        self.gpus.extend(is_new.then(|| self.outlines[outline].gpus()));
        let (is_stated, amounts) = (amounts.map(|it| it.is_some()), amounts.map(Option::unwrap_or_default));
        RequestId::new(self.entries.insert_full(Entry { outline: outline as u32, is_stated, amounts }).0)
    }

    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn whole(&self, id: RequestId) -> Request {
        Request { cpus: self.cpus(id), memory: self.memory(id), ..self.outline(id).clone() }
    }

    /// The request without its CPUs and memory.
    pub fn outline(&self, id: RequestId) -> &Request {
        &self.outlines[self.outline_index(id)]
    }

    pub fn outlines(&self) -> impl ExactSizeIterator<Item = &Request> {
        self.outlines.iter()
    }

    /// Its outline's place among `outlines`.
    pub fn outline_index(&self, id: RequestId) -> usize {
        self.entries[id.index()].outline as usize
    }

    pub fn gpus(&self, id: RequestId) -> Gpus {
        self.gpus[self.outline_index(id)]
    }

    pub fn cpus(&self, id: RequestId) -> Option<Cpus> {
        self.amount(id, 0).map(Cpus)
    }

    pub fn memory(&self, id: RequestId) -> Option<Bytes> {
        self.amount(id, 1).map(Bytes)
    }

    fn amount(&self, id: RequestId, index: usize) -> Option<u64> {
        let entry = &self.entries[id.index()];
        entry.is_stated[index].then_some(entry.amounts[index])
    }
}
