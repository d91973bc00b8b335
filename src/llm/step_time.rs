//! The time of one training step: computing, the traffic that it does not hide, and the pipeline's bubble.
//!
//! docs/training.md has the equations, and docs/evidence.md the measurements that the constants were fitted to.

use super::data_sheet::{DataSheet, Generation};
use super::training::{Training, TrainingRun};

/// The share of a link's rate that collectives reach.
const LINK_EFFICIENCY: f64 = 0.8;
/// The share of a transfer that computing never hides, for context, pipeline and data parallelism.
const EXPOSED: f64 = 0.1;
/// The same for the all-to-all of expert parallelism. No measurement has checked it.
const EXPOSED_BY_EXPERTS: f64 = 0.5;
/// The bytes that the optimizer reads and writes for each weight.
const UPDATE_BYTES: f64 = 28.0;

/// How much of its data sheet a generation of GPUs reaches, with the software of its time.
struct Efficiency {
    /// The share of the peak FLOPs in matrix products, with 16, 8 and 4 bits.
    matmul: [f64; 3],
    /// The share of the 16-bit peak in causal attention.
    attention: f64,
    /// How often each activation passes through memory, outside matrix products.
    memory_passes: f64,
    /// The share of tensor-parallel traffic over NVLink that computing does not hide.
    tensor_exposed: f64,
}

fn efficiency(generation: Generation) -> Efficiency {
    let (matmul, attention, memory_passes, tensor_exposed) = match generation {
        Generation::Ampere => ([0.66, 0.48, 0.25], 0.35, 35.0, 1.0),
        Generation::Hopper => ([0.49, 0.48, 0.25], 0.3, 3.0, 0.2),
        Generation::Blackwell => ([0.49, 0.46, 0.25], 0.3, 3.0, 0.2),
    };
    Efficiency { matmul, attention, memory_passes, tensor_exposed }
}

/// How a job's GPUs lie in NVLink domains.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Spread {
    pub gpus: u32,
    /// The job's mean number of GPUs in the domains that it has any in.
    per_domain: u32,
    /// In the order of `Training::group_spans`: whether some such group lies in more than one domain.
    is_cut: [bool; 3],
}

/// The rates that each GPU of a job gets.
#[derive(Clone, Copy)]
pub(crate) struct Links {
    pub spread: Spread,
    /// The rate within an NVLink domain.
    pub inside: f64,
    /// The rate between domains.
    pub between: f64,
}

/// The seconds of one step.
#[derive(Clone, Copy)]
pub(crate) struct StepTime {
    pub total: f64,
    /// The part that a lower clock would lengthen. It includes the bubble's share of that.
    pub computing: f64,
}

impl Spread {
    /// The spread of a job that has so many GPUs in each of its domains.
    pub fn new(training: &Training, sheet: &DataSheet, in_each_domain: &[u32]) -> Self {
        let gpus: u32 = in_each_domain.iter().sum();
        let best = Self::best(training, sheet, gpus);
        let spans = training.group_spans();
        Self {
            gpus,
            per_domain: best.per_domain.min(gpus.div_ceil(in_each_domain.len() as u32)),
            is_cut: std::array::from_fn(|group| {
                best.is_cut[group] || in_each_domain.iter().any(|gpus| gpus % spans[group] != 0)
            }),
        }
    }

    /// The spread over as few domains as hold the job.
    fn best(training: &Training, sheet: &DataSheet, gpus: u32) -> Self {
        Self {
            gpus,
            per_domain: gpus.div_ceil(gpus.div_ceil(sheet.link_domain)),
            is_cut: training.group_spans().map(|span| span > sheet.link_domain),
        }
    }

    pub fn cuts_tensor_group(self) -> bool {
        self.is_cut[0]
    }

    pub fn has_one_domain(self) -> bool {
        self.per_domain == self.gpus
    }
}

impl Links {
    /// The rate of a ring collective among `size` GPUs that lie `stride` apart. The members in one domain pool their
    /// network adapters.
    fn ring_rate(&self, size: f64, stride: f64, is_cut: bool) -> f64 {
        let pooled = (f64::from(self.spread.per_domain) / stride).min(size / 2.0).max(1.0);
        LINK_EFFICIENCY * if is_cut { self.inside.min(pooled * self.between) } else { self.inside }
    }
}

/// The part of a transfer that adds to the step, if it can hide behind `window` seconds of computing.
fn exposed(transfer: f64, window: f64, least_share: f64) -> f64 {
    (least_share * transfer).max(transfer - window)
}

/// The seconds that one layer computes for, over one micro-batch.
struct LayerTime {
    matmul: f64,
    attention: f64,
    memory_bound: f64,
}

impl TrainingRun<'_> {
    /// The data sheet's rates, with the job packed as tightly as it can be.
    pub fn best_links(&self) -> Links {
        let spread = Spread::best(self.training, self.sheet, self.gpus as u32);
        Links { spread, inside: self.sheet.link, between: self.sheet.network }
    }

    /// The seconds of a step if nothing slows the job: by its measured MFU, or else by the model.
    pub fn seconds_per_step(&self) -> f64 {
        let training = self.training;
        let at_peak = training.flops_per_token() * training.tokens_per_step(self.gpus)
            / (self.gpus * self.sheet.peak_flops(training.precision));
        training.mfu.map_or_else(|| self.best_step().total, |mfu| at_peak / mfu)
    }

    /// The modelled step time if nothing slows the job.
    pub fn best_step(&self) -> StepTime {
        self.step(&self.best_links())
    }

    pub fn step(&self, links: &Links) -> StepTime {
        let Training { ref model, tp, pp, interleave, .. } = *self.training;
        let layer = self.layer_time();
        let output_layer = 6.0 * self.micro_batch_tokens() * model.embedding_weights()
            / (tp * self.sheet.flops[0] * efficiency(self.sheet.generation).matmul[0]);
        let computing =
            (model.layers * (layer.matmul + layer.attention + layer.memory_bound) + output_layer) / pp;
        let stage = computing + model.layers / pp * self.layer_traffic(&layer, links);
        let stage = stage + exposed(self.pipeline_transfer(links), computing, EXPOSED);
        let slots = self.micro_batches() + (pp - 1.0) / interleave;
        let update = UPDATE_BYTES * model.parameters() / self.gpus / self.sheet.memory_bandwidth;
        StepTime {
            total: slots * stage + self.data_parallel_traffic(computing, links) + update,
            computing: slots * computing + update,
        }
    }

    /// Whether published step times stand behind the constants for this GPU generation, precision and kind of model.
    pub fn is_fitted(&self) -> bool {
        let fitted: &[usize] = match self.sheet.generation {
            Generation::Ampere => &[0],
            Generation::Hopper => &[0, 1],
            Generation::Blackwell => &[1],
        };
        fitted.contains(&self.training.precision.index()) && !self.training.model.has_experts()
    }

    /// The forward passes that a layer's work amounts to. The backward pass counts as two.
    fn passes(&self) -> f64 {
        3.0 + self.recomputed
    }

    fn layer_time(&self) -> LayerTime {
        let Training { ref model, tp, sequence, precision, .. } = *self.training;
        let (sheet, efficiency) = (self.sheet, efficiency(self.sheet.generation));
        let work = self.passes() * self.micro_batch_tokens() / tp;
        let activation_bytes = 2.0 * (8.0 * model.hidden + model.ffn_matrices * model.active_ffn());
        LayerTime {
            matmul: work * 2.0 * model.active_weights()
                / (sheet.peak_flops(precision) * efficiency.matmul[precision.index()]),
            attention: work * 2.0 * sequence * model.query_width() / (sheet.flops[0] * efficiency.attention),
            memory_bound: work / 3.0 * efficiency.memory_passes * activation_bytes / sheet.memory_bandwidth,
        }
    }

    /// The exposed seconds of tensor, context and expert parallelism in one layer, over one micro-batch.
    fn layer_traffic(&self, layer: &LayerTime, links: &Links) -> f64 {
        let Training { ref model, tp, cp, ep, .. } = *self.training;
        let [is_tensor_cut, is_context_cut, is_expert_cut] = links.spread.is_cut;
        let tokens = self.micro_batch_tokens();
        // A layer has two collectives in each direction, each on the 16-bit activations of its tokens.
        let exchanged = 2.0 * (self.passes() - 1.0) * tokens * 2.0 * model.hidden;

        let tensor = exchanged * 2.0 * (tp - 1.0) / tp / links.ring_rate(tp, 1.0, is_tensor_cut);
        // Kernels that overlap tensor-parallel traffic with computing work only over NVLink.
        let least_share = if is_tensor_cut { 1.0 } else { efficiency(self.sheet.generation).tensor_exposed };

        let keys_and_values = self.passes() * (cp - 1.0) * tokens * 4.0 * model.key_width_on_gpu(tp);
        let context = keys_and_values / links.ring_rate(cp, tp, is_context_cut);

        let routed = exchanged / tp * model.experts_per_token / LINK_EFFICIENCY;
        let leaving =
            if is_expert_cut { (1.0 - f64::from(links.spread.per_domain) / ep).max(0.5) } else { 0.0 };
        let expert = (routed * (ep - 1.0) / ep / links.inside).max(if is_expert_cut {
            routed * leaving / links.between
        } else {
            0.0
        });

        exposed(tensor, layer.matmul, least_share)
            + exposed(context, layer.attention, EXPOSED)
            + exposed(expert, layer.matmul, EXPOSED_BY_EXPERTS)
    }

    /// The seconds for which a stage sends the activations and gradients of one micro-batch to its neighbours.
    fn pipeline_transfer(&self, links: &Links) -> f64 {
        let Training { ref model, tp, pp, interleave, .. } = *self.training;
        let bytes = 2.0 * interleave * self.micro_batch_tokens() * 2.0 * model.hidden / tp;
        let rate = if links.spread.has_one_domain() { links.inside } else { links.between };
        if pp > 1.0 { bytes / (LINK_EFFICIENCY * rate) } else { 0.0 }
    }

    /// The exposed seconds of a step's exchange of gradients and weights. `computing` is that of one micro-batch.
    fn data_parallel_traffic(&self, computing: f64, links: &Links) -> f64 {
        let Training { tp, pp, cp, precision, .. } = *self.training;
        let ranks = self.training.dp(self.gpus) * cp;
        if ranks == 1.0 {
            return 0.0;
        }
        let is_cut = ranks * tp > f64::from(links.spread.per_domain);
        let sent: f64 =
            self.local_parts().iter().map(|(weights, copies)| weights * (copies - 1.0) / copies).sum();
        let seconds_per_byte = sent / links.ring_rate(ranks, tp, is_cut);
        if self.is_sharded && pp == 1.0 {
            // Each micro-batch gathers the weights for both of its passes, and scatters its gradients.
            let bytes = 2.0 * precision.bytes() + 2.0;
            self.micro_batches() * exposed(bytes * seconds_per_byte, computing, EXPOSED)
        } else {
            // Gradients are scattered and weights gathered once, beside the last micro-batch.
            exposed(4.0 * seconds_per_byte, computing, EXPOSED)
        }
    }
}
