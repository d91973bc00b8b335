//! Reads the shape of a model from a Hugging Face `config.json`.

use std::io::Read;
use std::path::Path;

use serde_json::Value;

use crate::base::error::{Error, Result};
use crate::base::input::Input;
use crate::base::limits;
use crate::scenario::{Count, ModelTable, Size, Truth};

/// The values of `model_type` whose feed-forward network has two matrices.
const UNGATED: &str = "bloom codegen falcon gpt2 gpt_bigcode gpt_neox gptj mpt nemotron opt phi starcoder2";

/// Keys that mark a design whose cost is not modelled, each with the name of that design.
const UNMODELLED: [(&str, &str); 8] = [
    ("kv_lora_rank", "latent attention"),
    ("first_k_dense_replace", "both dense layers and layers of experts"),
    ("intermediate_size_mlp", "both dense layers and layers of experts"),
    ("mamba_d_state", "state-space layers"),
    ("ssm_state_size", "state-space layers"),
    ("linear_num_key_heads", "linear attention"),
    ("decoder_layers", "an encoder"),
    ("num_decoder_layers", "an encoder"),
];

pub(super) fn read(path: &Path) -> Result<ModelTable> {
    let text = Input::open(path)?.into_stream().take(limits::SCENARIO_BYTES.most);
    let config: Value = serde_json::from_reader(std::io::BufReader::new(text)).map_err(|cause| {
        Error::new(format!("this is not valid JSON: {cause}")).at_line(path, cause.line() as u64)
    })?;
    // A multimodal model keeps its language model apart.
    shape(config.get("text_config").unwrap_or(&config)).map_err(|error| error.at(path.display().to_string()))
}

fn shape(config: &Value) -> Result<ModelTable> {
    if let Some((key, design)) = UNMODELLED.iter().find(|(key, _)| config[key].as_u64() > Some(0)) {
        return Err(Error::new(format!("by its {key}, this model has {design}, which is not modelled"))
            .help("describe a model of about the same cost with layers, hidden and the other keys"));
    }
    let size = |keys: &[&str]| -> Result<Option<Size>> {
        let Some(key) = keys.iter().find(|&key| !config[key].is_null() && config[key] != 0) else {
            return Ok(None);
        };
        match config[key].as_u64() {
            Some(size @ ..=1_000_000_000) => Ok(Some(Size(size as u32))),
            _ => Err(Error::new(format!("{key} is not a whole number from 1 to 1,000,000,000"))),
        }
    };
    let is_gated = !UNGATED.split(' ').any(|kind| config["model_type"] == kind);
    // Gemma's files leave out that its embeddings are tied.
    let is_gemma = config["model_type"].as_str().is_some_and(|kind| kind.starts_with("gemma"));
    let hidden = size(&["hidden_size", "n_embd", "n_embed", "d_model"])?;
    let ffn = size(&["moe_intermediate_size", "intermediate_size", "ffn_dim", "ffn_hidden_size", "n_inner"])?;
    let ffn = ffn.or(hidden.filter(|_| !is_gated).map(|Size(hidden)| Size(4 * hidden)));
    let shared_experts = size(&["n_shared_experts", "num_shared_experts"])?.zip(ffn);
    let shared_ffn = size(&["shared_expert_intermediate_size"])?.map(|Size(width)| u64::from(width));
    let has_one_kv_head = config["multi_query"] == true && config["new_decoder_architecture"] != true;
    Ok(ModelTable {
        config: None,
        layers: size(&["num_hidden_layers", "n_layer", "n_layers", "num_layers"])?,
        hidden,
        heads: size(&["num_attention_heads", "n_head", "n_heads"])?,
        kv_heads: if has_one_kv_head {
            Some(Size(1))
        } else {
            size(&["num_key_value_heads", "num_kv_heads"])?
        },
        head_dim: size(&["head_dim"])?,
        ffn,
        vocab: size(&["vocab_size"])?,
        gated: Some(Truth(is_gated)),
        tied: Some(Truth(config["tie_word_embeddings"].as_bool().unwrap_or(is_gemma))),
        experts: size(&["num_local_experts", "num_experts", "n_routed_experts"])?,
        experts_per_token: size(&["num_experts_per_tok", "experts_per_token"])?,
        shared_ffn: shared_ffn
            .or(shared_experts.map(|(count, width)| u64::from(count.0) * u64::from(width.0)))
            .map(Count),
    })
}
