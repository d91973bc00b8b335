//! How a replica of a language model is set up, and the engine that follows from that.

use super::replica::{Engine, Role};
use super::step_costs::{LINK_EFFICIENCY, StepCosts, cache_bytes};
use crate::llm::{Architecture, DataSheet};
use crate::scenario::Precision;

/// The share of a GPU's memory that weights and the KV cache may take.
pub(super) const MEMORY_SHARE: f64 = 0.9;

/// One replica of a language model, on GPUs of one model.
#[derive(Clone, Copy)]
pub(crate) struct ReplicaSetup<'a> {
    pub model: &'a Architecture,
    pub sheet: DataSheet,
    /// The GPUs, which are tensor parallel.
    pub gpus: u32,
    pub precision: Precision,
    pub kv_precision: Precision,
    pub max_batch: u32,
    pub max_batch_tokens: u32,
    /// The tokens that the KV cache holds, if the scenario says.
    pub kv_cache: Option<u64>,
    pub role: Role,
}

impl ReplicaSetup<'_> {
    /// The bytes of all weights. The embedding and the output layer have 16 bits at any precision.
    pub fn weight_bytes(&self) -> f64 {
        let embeddings = self.model.outer_weights();
        (self.model.parameters() - embeddings) * self.precision.bytes() + 2.0 * embeddings
    }

    fn cache_bytes(&self) -> f64 {
        cache_bytes(self.model, self.gpus.into(), self.kv_precision)
    }

    /// The tokens that the KV cache holds, if it and the weights may take this share of the memory.
    pub(super) fn cache_tokens(&self, memory_share: f64) -> u64 {
        let free = memory_share * self.sheet.memory - self.weight_bytes() / f64::from(self.gpus);
        self.kv_cache.unwrap_or((free / self.cache_bytes()) as u64)
    }

    /// The share of the memory that the weights take, with a KV cache of so many tokens.
    pub fn memory_share(&self, tokens: u64) -> f64 {
        (self.weight_bytes() / f64::from(self.gpus) + tokens as f64 * self.cache_bytes()) / self.sheet.memory
    }

    /// The milliseconds that it takes to send one token's KV cache to another replica, over the adapters of all GPUs.
    pub fn transfer_time(&self) -> f64 {
        1000.0 * self.cache_bytes() / (self.sheet.network * LINK_EFFICIENCY)
    }

    /// The engine by the data sheet alone.
    pub fn engine(&self) -> Engine {
        Engine {
            costs: StepCosts::new(
                self.model,
                &self.sheet,
                self.gpus.into(),
                [self.precision, self.kv_precision],
            ),
            max_batch: self.max_batch.min(self.max_batch_tokens) as usize,
            max_batch_tokens: self.max_batch_tokens,
            cache: self.cache_tokens(MEMORY_SHARE),
            role: self.role,
        }
    }
}
