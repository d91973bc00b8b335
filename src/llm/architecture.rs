//! The shape of a transformer, and the counts of weights and operations that follow from it.

use indexmap::IndexMap;

use super::config_json;
use crate::base::error::{Error, Result};
use crate::base::wording::{quoted, suggestion};
use crate::scenario::{ModelTable, Size};

const BUILT_IN: &str = include_str!("built_in.toml");

/// A `[models]` table, checked and with its defaults filled in. Every field but the name is a whole number.
#[derive(Clone)]
pub(crate) struct Architecture {
    pub name: String,
    pub layers: f64,
    pub hidden: f64,
    pub heads: f64,
    pub kv_heads: f64,
    pub head_dim: f64,
    pub vocab: f64,
    /// 1 for a dense model, as is `experts_per_token`.
    pub experts: f64,
    pub experts_per_token: f64,
    /// The width of one expert.
    ffn: f64,
    shared_ffn: f64,
    /// The matrices of a feed-forward network: 3 if it is gated, and else 2.
    pub ffn_matrices: f64,
    /// 1 if the output layer shares the weights of the embedding, and else 2.
    embeddings: f64,
}

fn built_in() -> IndexMap<String, ModelTable> {
    toml::from_str(BUILT_IN).expect("the built-in models are valid")
}

/// `table`, with the keys that it lacks taken from `base`.
fn laid_over(table: &ModelTable, base: &ModelTable) -> ModelTable {
    ModelTable {
        config: None,
        layers: table.layers.or(base.layers),
        hidden: table.hidden.or(base.hidden),
        heads: table.heads.or(base.heads),
        kv_heads: table.kv_heads.or(base.kv_heads),
        head_dim: table.head_dim.or(base.head_dim),
        ffn: table.ffn.or(base.ffn),
        vocab: table.vocab.or(base.vocab),
        gated: table.gated.or(base.gated),
        tied: table.tied.or(base.tied),
        experts: table.experts.or(base.experts),
        experts_per_token: table.experts_per_token.or(base.experts_per_token),
        shared_ffn: table.shared_ffn.or(base.shared_ffn),
    }
}

/// The language models of a scenario: the built-in ones, and its own.
pub(crate) struct Architectures(Vec<Architecture>);

impl Architectures {
    /// A table that has the name of a built-in model changes it key by key, unless it has a `config`.
    pub fn new(tables: &IndexMap<String, ModelTable>) -> Result<Self> {
        let built_in = built_in();
        let own = tables.iter().map(|(name, table)| {
            let base = match &table.config {
                Some(path) => {
                    config_json::read(path).map_err(|error| error.under(&["models", name, "config"]))?
                }
                None => built_in.get(&name.to_ascii_lowercase()).cloned().unwrap_or_default(),
            };
            Architecture::new(name, &laid_over(table, &base)).map_err(|error| error.under(&["models", name]))
        });
        own.chain(built_in.iter().map(|(name, table)| Architecture::new(name, table)))
            .collect::<Result<_>>()
            .map(Self)
    }

    /// Finds a model by its name, or else by that name in any letter case.
    pub fn named(&self, name: &str) -> Result<&Architecture> {
        let exact = self.0.iter().find(|model| model.name == name);
        exact.or_else(|| self.0.iter().find(|model| model.name.eq_ignore_ascii_case(name))).ok_or_else(|| {
            let known = Vec::from_iter(self.0.iter().map(|model| model.name.as_str()));
            Error::new(format!("no language model is called {}", quoted(name)))
                .help(suggestion(name, "models", &known))
                .under(&["model"])
        })
    }
}

impl Architecture {
    fn new(name: &str, table: &ModelTable) -> Result<Self> {
        let number = |size: Option<Size>| size.map(|Size(size)| f64::from(size));
        let required = |size, key: &str| {
            number(size).ok_or_else(|| {
                Error::new(format!("the model has no {key}"))
                    .help("add it, or name a config.json under config")
            })
        };
        let (layers, hidden) = (required(table.layers, "layers")?, required(table.hidden, "hidden")?);
        let heads = required(table.heads, "heads")?;
        let kv_heads = number(table.kv_heads).unwrap_or(heads);
        if heads % kv_heads != 0.0 {
            return Err(Error::new(format!("this must divide the {heads} heads")).under(&["kv_heads"]));
        }
        let experts = number(table.experts).unwrap_or(1.0);
        let experts_per_token = match number(table.experts_per_token) {
            None if experts > 1.0 => required(None, "experts_per_token")?,
            Some(count) if count > experts => {
                return Err(Error::new("this is more than the model's experts").under(&["experts_per_token"]));
            }
            count => count.unwrap_or(1.0),
        };
        Ok(Self {
            name: name.to_owned(),
            layers,
            hidden,
            heads,
            kv_heads,
            head_dim: number(table.head_dim).unwrap_or((hidden / heads).ceil()),
            ffn: required(table.ffn, "ffn")?,
            vocab: required(table.vocab, "vocab")?,
            experts,
            experts_per_token,
            shared_ffn: table.shared_ffn.map_or(0.0, |width| width.0 as f64),
            ffn_matrices: if table.gated.is_none_or(|gated| gated.0) { 3.0 } else { 2.0 },
            embeddings: if table.tied.is_some_and(|tied| tied.0) { 1.0 } else { 2.0 },
        })
    }

    pub fn has_experts(&self) -> bool {
        self.experts > 1.0
    }

    /// The width of all query heads together.
    pub fn query_width(&self) -> f64 {
        self.heads * self.head_dim
    }

    /// The width of the keys that one of `tp` tensor-parallel GPUs holds. It holds at least one whole head.
    pub fn key_width_on_gpu(&self, tp: f64) -> f64 {
        (self.kv_heads / tp).ceil() * self.head_dim
    }

    /// The width of the feed-forward networks that one token goes through.
    pub fn active_ffn(&self) -> f64 {
        self.experts_per_token * self.ffn + self.shared_ffn
    }

    /// The weights of a layer that every token uses: those of attention and of the shared experts.
    pub fn common_weights(&self) -> f64 {
        let attention = 2.0 * (self.heads + self.kv_heads) * self.head_dim;
        self.hidden * (attention + self.ffn_matrices * self.shared_ffn)
    }

    /// The weights of all experts of a layer, or of a dense layer's feed-forward network.
    pub fn expert_weights(&self) -> f64 {
        self.experts * self.ffn_matrices * self.hidden * self.ffn
    }

    /// The weights of a layer that one token goes through.
    pub fn active_weights(&self) -> f64 {
        self.common_weights() + self.expert_weights() * self.experts_per_token / self.experts
    }

    /// The weights of the input embedding, which are as many as those of the output layer.
    pub fn embedding_weights(&self) -> f64 {
        self.hidden * self.vocab
    }

    /// The weights of the embedding and the output layer together.
    pub fn outer_weights(&self) -> f64 {
        self.embeddings * self.embedding_weights()
    }

    /// All weights, without norms and routers.
    pub fn parameters(&self) -> f64 {
        self.layers * (self.common_weights() + self.expert_weights()) + self.outer_weights()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn built_in_models_have_their_published_sizes() {
        let models = Architectures::new(&IndexMap::new()).unwrap();
        let billions = [
            ("Llama-3.1-8B", 8.03),
            ("llama-3.1-70b", 70.6),
            ("llama-3.1-405b", 405.9),
            ("qwen3-32b", 32.8),
            ("qwen3-30b-a3b", 30.5),
            ("mixtral-8x7b", 46.7),
            ("gpt-3-175b", 175.0),
        ];
        for (name, published) in billions {
            let counted = models.named(name).unwrap().parameters() / 1e9;
            assert!((counted / published - 1.0).abs() < 0.002, "{name} has {counted}");
        }
    }
}
