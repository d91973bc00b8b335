//! What every other module builds on: units, errors, warnings, limits and containers. Nothing here knows of clusters.

pub(crate) mod confinement;
pub(crate) mod error;
pub(crate) mod event_queue;
pub(crate) mod gpu_name;
pub(crate) mod growing;
pub(crate) mod hostlist;
pub(crate) mod index;
pub(crate) mod input;
pub(crate) mod interrupt;
pub(crate) mod limits;
pub(crate) mod lru_cache;
pub(crate) mod member_lists;
pub(crate) mod random;
pub(crate) mod slurm;
pub(crate) mod table;
pub(crate) mod timers;
pub(crate) mod units;
pub(crate) mod warning;
pub(crate) mod wildcard;
pub(crate) mod wording;
