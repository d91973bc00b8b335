//! The built-in policies, by name.

use std::sync::Arc;

use super::best_fit::BestFit;
use super::first_fit::FirstFit;
use super::pack::Pack;
use super::random::Random;
use super::spread::Spread;
use super::{Policy, PolicyContext};
use crate::error::{Error, Result};
use crate::wording::{quoted, suggestion};

/// Every run gets a fresh policy.
pub(crate) type Factory = Arc<dyn Fn(&PolicyContext) -> Box<dyn Policy> + Send + Sync>;

pub(crate) struct BuiltIn {
    pub name: &'static str,
    pub description: &'static str,
    build: fn(&PolicyContext) -> Box<dyn Policy>,
}

pub(crate) const DEFAULT: &str = "pack";

pub(crate) const BUILT_IN: &[BuiltIn] = &[
    BuiltIn {
        name: "pack",
        description: "The tightest domain of the lowest level that holds the job; keeps empty racks whole",
        build: |_| Box::new(Pack),
    },
    BuiltIn {
        name: "first-fit",
        description: "The first nodes that fit, in file order",
        build: |_| Box::new(FirstFit),
    },
    BuiltIn {
        name: "best-fit",
        description: "The nodes with the fewest free GPUs that fit",
        build: |_| Box::new(BestFit),
    },
    BuiltIn { name: "spread", description: "The nodes with the most free GPUs", build: |_| Box::new(Spread) },
    BuiltIn {
        name: "random",
        description: "Any nodes that fit, drawn from the seed",
        build: |context| Box::new(Random::new(context)),
    },
];

pub(crate) fn built_in(name: &str) -> Result<Factory> {
    match BUILT_IN.iter().find(|policy| policy.name == name) {
        Some(policy) => Ok(Arc::new(policy.build)),
        None => {
            let known: Vec<_> = BUILT_IN.iter().map(|policy| policy.name).collect();
            let error = Error::new(format!("no placement policy is called {}", quoted(name)));
            Err(error.help(suggestion(name, "policies", &known)))
        }
    }
}
