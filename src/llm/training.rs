//! How a training job is split over its GPUs, and whether it fits in their memory.

use super::architecture::{Architecture, Architectures};
use super::data_sheet::DataSheet;
use crate::base::error::{Error, Result};
use crate::base::units::Bytes;
use crate::base::wording::counted;
use crate::scenario::{Precision, Recompute, Size, TrainingLength, TrainingTable};

const DEFAULT_SEQUENCE: f64 = 4096.0;
const DEFAULT_BATCH_TOKENS: f64 = 4_194_304.0;
const DEFAULT_INTERLEAVE: f64 = 4.0;
/// The bytes of a 16-bit weight and its gradient.
const WEIGHT_AND_GRADIENT_BYTES: f64 = 4.0;
/// The bytes of a weight's 32-bit copy and its two moments in Adam.
const OPTIMIZER_BYTES: f64 = 12.0;

/// A profile's `training` table, checked and with the defaults that do not depend on the job.
pub(crate) struct Training {
    pub model: Architecture,
    pub precision: Precision,
    pub(super) sequence: f64,
    global_batch: Option<f64>,
    pub(super) micro_batch: f64,
    pub(super) tp: f64,
    pub(super) pp: f64,
    pub(super) cp: f64,
    pub(super) ep: f64,
    pub(super) interleave: f64,
    fsdp: Option<bool>,
    recompute: Option<Recompute>,
    /// The MFU, if it has been measured.
    pub mfu: Option<f64>,
    /// The keys that were left out and bear on the step time, each with its default.
    defaults: Vec<String>,
}

/// A `Training` on some number of GPUs of one model.
#[derive(Clone, Copy)]
pub(crate) struct TrainingRun<'a> {
    pub training: &'a Training,
    pub sheet: &'a DataSheet,
    pub(super) gpus: f64,
    /// Whether weights and gradients are sharded, as by FSDP. The optimizer's state always is.
    pub(super) is_sharded: bool,
    /// The share of the layers whose forward pass is done twice.
    pub(super) recomputed: f64,
}

impl Training {
    pub fn new(table: &TrainingTable, models: &Architectures) -> Result<Self> {
        let model = models.named(&table.model.0)?.clone();
        let or = |size: Option<Size>, default: f64| size.map_or(default, |Size(size)| size.into());
        let [tp, pp, cp, ep] = [table.tp, table.pp, table.cp, table.ep].map(|degree| or(degree, 1.0));
        let sequence = or(table.sequence, DEFAULT_SEQUENCE);
        // The embedding and the output layer may each fill a chunk.
        let most_chunks = ((model.layers + 2.0) / pp).floor();
        let interleave =
            if pp > 1.0 { or(table.interleave, DEFAULT_INTERLEAVE.min(most_chunks)) } else { 1.0 };
        let faults = [
            ("tp", model.heads % tp != 0.0, format!("this must divide the model's {} heads", model.heads)),
            ("pp", most_chunks < 1.0, format!("this is more than the model's {} layers", model.layers)),
            (
                "interleave",
                interleave > most_chunks,
                format!("a stage has only {most_chunks} layers to cut into chunks"),
            ),
            ("mfu", table.mfu.is_some_and(|share| share.0 == 0.0), "this must be above 0".to_owned()),
            ("cp", cp > sequence, "this is more than the tokens of a sequence".to_owned()),
            ("ep", ep > 1.0 && !model.has_experts(), "the model has no experts".to_owned()),
            (
                "ep",
                model.experts % ep != 0.0,
                format!("this must divide the model's {} experts", model.experts),
            ),
        ];
        if let Some((key, _, message)) = faults.into_iter().find(|&(_, is_wrong, _)| is_wrong) {
            return Err(Error::new(message).under(&[key]));
        }
        let defaults = [
            table.sequence.is_none().then(|| format!("sequence = {sequence}")),
            table.micro_batch.is_none().then(|| "micro_batch = 1".to_owned()),
            (table.interleave.is_none() && pp > 1.0).then(|| format!("interleave = {interleave}")),
        ];
        Ok(Self {
            model,
            precision: table.precision.unwrap_or_default(),
            sequence,
            global_batch: table.global_batch.map(|Size(size)| size.into()),
            micro_batch: or(table.micro_batch, 1.0),
            tp,
            pp,
            cp,
            ep,
            interleave,
            fsdp: table.fsdp.map(|fsdp| fsdp.0),
            recompute: table.recompute,
            mfu: table.mfu.map(|share| share.0),
            defaults: defaults.into_iter().flatten().collect(),
        })
    }

    /// Fails unless the degrees of parallelism and the batch can be laid out on so many GPUs.
    pub fn check_size(&self, gpus: f64) -> Result<()> {
        let copy = self.tp * self.pp * self.cp;
        let message = if gpus < 1.0 || gpus % copy != 0.0 {
            format!("its GPUs must be a multiple of tp × pp × cp, which is {copy}")
        } else if (gpus / self.pp) % self.ep != 0.0 {
            format!("ep = {} does not divide the {} GPUs of a pipeline stage", self.ep, gpus / self.pp)
        } else if self.global_batch(gpus) < self.dp(gpus) * self.micro_batch {
            let (batch, dp) = (self.global_batch(gpus), self.dp(gpus));
            format!(
                "a global_batch of {batch} leaves some of its {dp} data-parallel ranks without a micro-batch"
            )
        } else {
            return Ok(());
        };
        Err(Error::new(message).under(&["gpus"]))
    }

    /// The degree of data parallelism.
    pub(super) fn dp(&self, gpus: f64) -> f64 {
        (gpus / (self.tp * self.pp * self.cp)).max(1.0)
    }

    fn global_batch(&self, gpus: f64) -> f64 {
        let least = self.dp(gpus) * self.micro_batch;
        self.global_batch.unwrap_or_else(|| (DEFAULT_BATCH_TOKENS / self.sequence / least).ceil() * least)
    }

    pub fn tokens_per_step(&self, gpus: f64) -> f64 {
        self.global_batch(gpus) * self.sequence
    }

    pub fn steps(&self, length: TrainingLength, gpus: f64) -> f64 {
        match length {
            TrainingLength::Steps(steps) => steps as f64,
            TrainingLength::Tokens(tokens) => (tokens as f64 / self.tokens_per_step(gpus)).ceil(),
        }
    }

    /// The model FLOPs of one token, as the PaLM paper counts them for MFU: the forward and the backward pass, with
    /// attention over the whole sequence, and without recomputation.
    pub fn flops_per_token(&self) -> f64 {
        let model = &self.model;
        let layer = 2.0 * model.active_weights() + 4.0 * self.sequence * model.query_width();
        3.0 * (model.layers * layer + 2.0 * model.embedding_weights())
    }

    /// The bytes of a checkpoint: 16-bit weights, and the optimizer's state.
    pub fn checkpoint_size(&self) -> f64 {
        self.model.parameters() * (2.0 + OPTIMIZER_BYTES)
    }

    /// How many neighbouring GPUs a tensor-parallel, a context-parallel and an expert-parallel group each span.
    pub fn group_spans(&self) -> [u32; 3] {
        [self.tp, self.tp * self.cp, self.ep].map(|span| span as u32)
    }

    /// Lays the training out on some GPUs, with no more sharding and recomputation than is asked for or needed. `None` if
    /// the data sheet lacks a figure.
    pub fn on<'a>(&'a self, sheet: &'a DataSheet, gpus: f64) -> Option<TrainingRun<'a>> {
        if sheet.peak_flops(self.precision) * sheet.flops[0] * sheet.memory_bandwidth * sheet.memory == 0.0 {
            return None;
        }
        let recomputed = if self.recompute == Some(Recompute::Full) { 1.0 } else { 0.0 };
        let is_sharded = self.fsdp == Some(true);
        let mut run = TrainingRun { training: self, sheet, gpus: gpus.max(1.0), is_sharded, recomputed };
        if self.fsdp.is_none() && !run.fits() {
            run.is_sharded = self.dp(gpus) * self.cp > 1.0;
        }
        if self.recompute.is_none() && !run.fits() {
            let saving = run.activations() - TrainingRun { recomputed: 1.0, ..run }.activations();
            let layers = (-run.spare_memory() / saving * self.model.layers).ceil();
            run.recomputed = (layers / self.model.layers).clamp(0.0, 1.0);
        }
        Some(run)
    }
}

impl TrainingRun<'_> {
    /// The micro-batches that each pipeline works through in a step.
    pub(super) fn micro_batches(&self) -> f64 {
        let training = self.training;
        (training.global_batch(self.gpus) / training.dp(self.gpus) / training.micro_batch).ceil()
    }

    /// The tokens of a micro-batch that one tensor-parallel group works on.
    pub(super) fn micro_batch_tokens(&self) -> f64 {
        self.training.micro_batch * self.training.sequence / self.training.cp
    }

    /// The weights that one GPU computes with, outside the experts and in them. Each comes with the GPUs that have a copy.
    pub(super) fn local_parts(&self) -> [(f64, f64); 2] {
        let Training { ref model, tp, pp, ep, .. } = *self.training;
        let (experts, stage) = (model.layers * model.expert_weights(), self.gpus / pp);
        [(model.parameters() - experts, tp), (experts, (tp * ep).min(stage))]
            .map(|(weights, shards)| (weights / shards / pp, (stage / shards).max(1.0)))
    }

    fn local_weights(&self) -> f64 {
        self.local_parts().iter().map(|&(weights, _)| weights).sum()
    }

    /// The bytes of weights, gradients and optimizer state on one GPU.
    fn state(&self) -> f64 {
        let Training { ref model, pp, .. } = *self.training;
        let shard = model.parameters() / self.gpus;
        // A sharded job gathers one layer at a time.
        let gathered = self.local_weights() * pp / model.layers;
        let held =
            if self.is_sharded { (shard + gathered).min(self.local_weights()) } else { self.local_weights() };
        WEIGHT_AND_GRADIENT_BYTES * held + OPTIMIZER_BYTES * shard
    }

    /// The bytes of activations on a GPU of the first pipeline stage, which holds the most.
    fn activations(&self) -> f64 {
        let Training { ref model, tp, pp, interleave, recompute, .. } = *self.training;
        let attention = 2.0 * (model.query_width() + tp * model.key_width_on_gpu(tp));
        let needed = 2.0 * model.hidden + attention + (model.ffn_matrices - 1.0) * model.active_ffn();
        let cheap_to_recompute = 2.0 * model.hidden + model.active_ffn();
        let whole_layer = needed + if recompute == Some(Recompute::None) { cheap_to_recompute } else { 0.0 };
        let layer = self.recomputed * model.hidden + (1.0 - self.recomputed) * whole_layer;
        let in_flight = if interleave > 1.0 { pp + (pp - 1.0) / interleave } else { pp };
        let layers = model.layers / pp * in_flight.min(self.micro_batches());
        2.0 * self.micro_batch_tokens() * (layers * layer + whole_layer) / tp
    }

    /// The memory that is left for more activations. It is negative if those do not fit.
    fn spare_memory(&self) -> f64 {
        self.sheet.memory + self.sheet.offload_memory - self.state() - self.activations()
    }

    fn fits(&self) -> bool {
        self.state() <= self.sheet.memory && self.spare_memory() >= 0.0
    }

    /// Says what each GPU would need, if that is more than it has. The need is a lower bound, without buffers.
    pub fn memory_shortage(&self) -> Option<String> {
        let [state, activations, memory] =
            [self.state(), self.activations(), self.sheet.memory].map(|bytes| Bytes(bytes as u64));
        (!self.fits()).then(|| {
            format!("needs {state} for weights, gradients and optimizer state, and {activations} for activations, but has {memory}")
        })
    }

    /// What the step time rests on that the profile did not give.
    pub fn defaults(&self) -> Vec<String> {
        let training = self.training;
        let recomputed = (self.recomputed * training.model.layers).round() as u64;
        let chosen = [
            training
                .global_batch
                .is_none()
                .then(|| format!("global_batch = {}", training.global_batch(self.gpus))),
            (training.fsdp.is_none() && self.is_sharded).then(|| "fsdp = true".to_owned()),
            (training.recompute.is_none() && recomputed > 0)
                .then(|| format!("{} recomputed", counted(recomputed, "layer"))),
        ];
        training.defaults.iter().cloned().chain(chosen.into_iter().flatten()).collect()
    }
}
