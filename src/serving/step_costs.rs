//! What one step of an inference engine costs. A step decodes one token for each running request, and prefills chunks of
//! prompts.
//!
//! docs/serving.md has the equation, and docs/evidence.md the measurements that the constants were fitted to.

use crate::llm::{Architecture, DataSheet};
use crate::scenario::Precision;

/// The shares of the data sheet's figures that an engine reaches.
const MEMORY_EFFICIENCY: f64 = 0.89;
const MATMUL_EFFICIENCY: f64 = 0.8;
const ATTENTION_EFFICIENCY: f64 = 0.5;
pub(super) const LINK_EFFICIENCY: f64 = 0.8;
/// How often each token's hidden state passes through memory in a layer, outside matrix products.
const MEMORY_PASSES: f64 = 40.0;
/// The milliseconds of scheduling in a step, of the launches in a layer, of a layer's all-reduces for each doubling of the
/// GPUs, and of sampling for one request.
const STEP_OVERHEAD: f64 = 0.5;
const LAYER_OVERHEAD: f64 = 0.053;
const ALL_REDUCE_LATENCY: f64 = 0.002;
const SAMPLING: f64 = 0.013;

/// The work of one step.
#[derive(Clone, Copy, Default)]
pub(super) struct Batch {
    /// The requests that decode a token.
    pub decodes: f64,
    /// The tokens that those have in the KV cache.
    pub context: f64,
    pub prefill_tokens: f64,
    /// The pairs of a prefilled token and an earlier one that it attends to.
    pub prefill_pairs: f64,
}

/// The milliseconds that each part of a step's work takes on one replica.
#[derive(Clone, Copy)]
pub(super) struct StepCosts {
    pub fixed: f64,
    /// Reading the weights that every token uses.
    pub weights: f64,
    /// Reading the weights of all experts.
    pub experts: f64,
    /// The logarithm of the chance that one token does not use a given expert.
    log_of_miss: f64,
    /// For each token: its matrix products, which overlap with reading the weights.
    pub matmul: f64,
    /// For each token: all-reduces and kernels that are bound by memory.
    pub per_token: f64,
    pub per_decode: f64,
    pub per_context_token: f64,
    pub per_pair: f64,
    /// What a request takes outside the engine's steps, before its first token.
    pub per_request: f64,
}

/// The bytes that one token takes in the KV cache of each of `tp` GPUs.
pub(super) fn cache_bytes(model: &Architecture, tp: f64, precision: Precision) -> f64 {
    2.0 * model.layers * model.key_width_on_gpu(tp) * precision.bytes()
}

impl StepCosts {
    /// The costs by the data sheet, for a model that is split over `tp` GPUs. `precisions` are those of the weights and of
    /// the KV cache.
    pub fn new(model: &Architecture, sheet: &DataSheet, tp: f64, [weights, cache]: [Precision; 2]) -> Self {
        let reading = |bytes: f64| 1000.0 * bytes / (sheet.memory_bandwidth * MEMORY_EFFICIENCY);
        // A GPU that lacks a format keeps the weights in it, and computes with 16 bits.
        let flops = sheet.peak_flops(weights).max(sheet.flops[0]);
        let of_layers = |count: f64| reading(model.layers * count * weights.bytes() / tp);
        let (every_token, experts) = match model.has_experts() {
            true => (model.common_weights(), model.expert_weights()),
            false => (model.active_weights(), 0.0),
        };
        let pooled_network = sheet.network * f64::from(sheet.link_domain);
        let link = if tp > sheet.link_domain.into() { sheet.link.min(pooled_network) } else { sheet.link };
        let hidden_bytes = 2.0 * model.hidden;
        let all_reduces = if tp > 1.0 { 2.0 * hidden_bytes / (link * LINK_EFFICIENCY) } else { 0.0 };
        Self {
            fixed: STEP_OVERHEAD + model.layers * (LAYER_OVERHEAD + ALL_REDUCE_LATENCY * libm::log2(tp)),
            weights: of_layers(every_token) + reading(2.0 * model.embedding_weights() / tp),
            experts: of_layers(experts),
            log_of_miss: libm::log(1.0 - model.experts_per_token / model.experts),
            matmul: 1000.0 * 2.0 * model.layers * model.active_weights() / (tp * flops * MATMUL_EFFICIENCY),
            per_token: 1000.0
                * model.layers
                * (MEMORY_PASSES * hidden_bytes / sheet.memory_bandwidth + all_reduces),
            per_decode: SAMPLING,
            per_context_token: reading(cache_bytes(model, tp, cache)),
            per_pair: 1000.0 * 4.0 * model.layers * model.query_width()
                / (tp * sheet.flops[0] * ATTENTION_EFFICIENCY),
            per_request: 0.0,
        }
    }

    #[inline]
    pub fn of(&self, batch: &Batch) -> f64 {
        let tokens = batch.decodes + batch.prefill_tokens;
        let experts = if self.experts > 0.0 {
            self.experts * (1.0 - libm::exp(tokens * self.log_of_miss))
        } else {
            0.0
        };
        let (reading, computing) = (self.weights + experts, self.matmul * tokens);
        self.fixed
            + (reading * reading + computing * computing).sqrt()
            + self.per_token * tokens
            + self.per_decode * batch.decodes
            + self.per_context_token * batch.context
            + self.per_pair * batch.prefill_pairs
    }
}
