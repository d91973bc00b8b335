//! `[models]`, and the `training` of a profile. Doc comments here become the descriptions in the JSON Schema.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::Deserialize;

use super::values::{Count, Share, Size, Text, Truth};

/// The shape of a transformer language model.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a table")]
pub(crate) struct ModelTable {
    /// A Hugging Face config.json, relative to this file. The other keys override it.
    pub config: Option<PathBuf>,
    /// The number of transformer layers.
    pub layers: Option<Size>,
    /// The hidden size.
    pub hidden: Option<Size>,
    /// The number of attention heads.
    pub heads: Option<Size>,
    /// The number of key and value heads; default: heads.
    pub kv_heads: Option<Size>,
    /// The width of a head; default: hidden over heads.
    pub head_dim: Option<Size>,
    /// The width of the feed-forward network, or of one expert.
    pub ffn: Option<Size>,
    /// The size of the vocabulary.
    pub vocab: Option<Size>,
    /// Whether the feed-forward network has three matrices, as SwiGLU does, and not two; default true.
    pub gated: Option<Truth>,
    /// Whether the output layer shares the weights of the embedding; default false.
    pub tied: Option<Truth>,
    /// The experts in each layer of a mixture of experts.
    pub experts: Option<Size>,
    /// How many of the experts each token goes through.
    pub experts_per_token: Option<Size>,
    /// The width of the shared experts, which every token goes through; default 0.
    pub shared_ffn: Option<Count>,
}

/// A training run of a language model, from which step time, traffic and memory follow.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a table such as { model = \"llama-3.1-70b\", tp = 8, pp = 4 }")]
pub(crate) struct TrainingTable {
    /// A [models] table, or a built-in model.
    pub model: Text,
    /// The tokens in a sequence; default 4096.
    pub sequence: Option<Size>,
    /// The sequences in a step; default: about four million tokens.
    pub global_batch: Option<Size>,
    /// The sequences that a GPU works on at once; default 1.
    pub micro_batch: Option<Size>,
    /// The degree of tensor parallelism; default 1.
    pub tp: Option<Size>,
    /// The number of pipeline stages; default 1.
    pub pp: Option<Size>,
    /// The degree of context parallelism; default 1.
    pub cp: Option<Size>,
    /// The degree of expert parallelism; default 1.
    pub ep: Option<Size>,
    /// The model chunks in each pipeline stage; default: up to 4.
    pub interleave: Option<Size>,
    /// Whether weights and gradients are sharded over the data-parallel ranks; default: if they do not fit otherwise.
    pub fsdp: Option<Truth>,
    /// Which activations are computed again; default: "selective", and in full as many layers as it takes to fit.
    pub recompute: Option<Recompute>,
    /// The number format of the matrix products; default "bf16".
    pub precision: Option<Precision>,
    /// The MFU that you have measured while nothing slowed the job. The step time then follows from it.
    pub mfu: Option<Share>,
}

/// Which activations the backward pass computes again, in place of keeping them.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Recompute {
    /// Only attention scores, as FlashAttention does.
    None,
    /// Also norms and activation functions, which costs next to nothing.
    Selective,
    /// The whole forward pass of every layer.
    Full,
}

/// A number format.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Precision {
    /// 16 bits.
    #[default]
    #[serde(alias = "bfloat16", alias = "BF16", alias = "16-bit")]
    Bf16,
    /// 16 bits, at the speed of bf16.
    #[serde(alias = "float16", alias = "FP16")]
    Fp16,
    /// 8 bits.
    #[serde(alias = "FP8")]
    Fp8,
    /// 4 bits, with a scale for each block of 16.
    #[serde(alias = "nvfp4", alias = "FP4")]
    Fp4,
}

impl Precision {
    pub fn name(self) -> &'static str {
        ["bf16", "fp16", "fp8", "fp4"][self as usize]
    }

    /// The bytes of one number.
    pub fn bytes(self) -> f64 {
        [2.0, 2.0, 1.0, 0.5625][self as usize]
    }

    /// The default format of the KV cache, beside weights of this format.
    pub fn of_cache(self) -> Self {
        if self == Self::Fp4 { Self::Fp8 } else { self }
    }

    /// The place of this format in a list of figures for 16, 8 and 4 bits.
    pub fn index(self) -> usize {
        [0, 0, 1, 2][self as usize]
    }
}
