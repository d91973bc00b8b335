//! What a contract promises of resilience, as it is read from the scenario.

use super::losses::{Losses, RestartOptions};
use crate::base::error::{Error, Result};
use crate::base::limits;
use crate::cluster::{Cluster, NodeSet};
use crate::scenario::{Count, Document, ResilienceTable};

const DEFAULT_PLACES: u64 = 4;

/// One contract's promise, checked against the cluster.
pub(crate) struct Promise {
    /// An index into the contracts.
    pub contract: usize,
    pub(super) losses: Losses,
    pub(super) options: RestartOptions,
}

impl Promise {
    /// The promises of all contracts that make one.
    pub fn all(document: &Document, cluster: &Cluster) -> Result<Vec<Self>> {
        let tables = document.contracts.iter().enumerate();
        let promised =
            tables.filter_map(|(index, (name, table))| Some((index, name, table.resilience.as_ref()?)));
        let promises = promised.map(|(contract, name, table)| {
            Self::new(contract, table, document, cluster)
                .map_err(|error| error.under(&["contracts", name, "resilience"]))
        });
        promises.collect()
    }

    fn new(contract: usize, table: &ResilienceTable, document: &Document, cluster: &Cluster) -> Result<Self> {
        let Count(places) = table.places.unwrap_or(Count(DEFAULT_PLACES));
        limits::PLACES.check(places).map_err(|error| error.under(&["places"]))?;
        let losses = Losses::each(&table.each.0, 1, cluster)?;
        if places == 0 || losses.len() == 0 {
            return Err(Error::new("this needs a table of domains to lose, and at least 1 place"));
        }
        let options = RestartOptions {
            preempt: table.preempt.or(document.scheduler.preemption).unwrap_or(false),
            contract: Some(contract),
            places: places as u32,
            ..RestartOptions::new(None, None, NodeSet::default())?
        };
        Ok(Self { contract, losses, options })
    }
}
