//! What a job asks of the cluster, with its names still as text.

use std::ops::RangeInclusive;
use std::sync::Arc;

use super::profiles::WorkKind;
use super::scaling::Throughputs;
use crate::base::error::{Error, Result};
use crate::base::limits;
use crate::base::units::{Bytes, Cpus, Gpus, Time, parse_whole};
use crate::base::wording::quoted;

/// Declares `Request` from a list of fields, so that `with` cannot miss one.
macro_rules! request {
    ($($field:ident: $kind:ty,)*) => {
        /// The job keys that say what a job needs. Each field but `work`, `length`, `throughputs` and `fallback` is the `JobKey` of that name, and is
        /// `None` if the key was not given.
        #[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
        pub(crate) struct Request {
            $(pub $field: Option<$kind>,)*
        }

        impl Request {
            /// This request, with every key that `changes` has taken from there.
            pub fn with(&self, changes: &Self) -> Self {
                Self { $($field: changes.$field.as_ref().or(self.$field.as_ref()).cloned()),* }
            }
        }
    };
}

request! {
    gpus: Gpus,
    nodes: u32,
    gpus_per_task: u32,
    cpus: Cpus,
    memory: Bytes,
    gpu: Arc<str>,
    gpu_memory: Bytes,
    mig: Arc<str>,
    needs: Arc<str>,
    affinity: Arc<str>,
    tolerations: Arc<str>,
    flavor: Arc<str>,
    dataset: Arc<str>,
    profile: Arc<str>,
    measured_on: Arc<str>,
    work: WorkKind,
    on: Arc<str>,
    partition: Arc<str>,
    within: Arc<str>,
    prefer: Arc<str>,
    span: Arc<str>,
    relax_after: Time,
    segment: u32,
    segment_within: Arc<str>,
    exclusive: Arc<str>,
    running_on: Arc<str>,
    grow_after: Time,
    grow_by: u32,
    min_gpus: u32,
    max_gpus: u32,
    length: TrainingLength,
    throughputs: Arc<Throughputs>,
    fallback: Arc<Fallback>,
}

/// The keys `steps` and `tokens`. A request has one only until the job's duration has been worked out from it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum TrainingLength {
    Steps(u64),
    Tokens(u64),
}

/// What a contract lets a covered request take, once it has waited.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct Fallback {
    /// The wait after which the fallback applies.
    pub after: Time,
    /// A wider network level than the request's.
    pub within: Option<Arc<str>>,
    /// More GPU models, as in "H100|H200".
    pub gpu: Option<Arc<str>>,
}

impl Request {
    pub fn from_gpus(gpus: Gpus) -> Self {
        Self { gpus: Some(gpus), ..Self::default() }
    }

    /// The request for a size as a job log gives it. The nodes are cut to the number of GPUs, since a job with GPUs has
    /// at least one on each node.
    pub fn spread(gpus: u64, nodes: Option<u64>) -> Result<Self> {
        limits::GPUS.check(gpus)?;
        let nodes =
            nodes.filter(|&nodes| nodes > 0).map(|nodes| if gpus > 0 { nodes.min(gpus) } else { nodes });
        limits::NODES.check(nodes.unwrap_or(0))?;
        Ok(Self { nodes: nodes.map(|nodes| nodes as u32), ..Self::from_gpus(Gpus::whole(gpus as u32)) })
    }

    /// This request with another number of whole GPUs, and as many GPUs on each node as before.
    pub fn resized(&self, gpus: u32) -> Self {
        let gpus_per_node = self.gpus().ceil().div_ceil(self.nodes.unwrap_or(1));
        self.part(gpus, gpus.div_ceil(gpus_per_node.max(1)))
    }

    /// This request at another size, with CPUs and memory in proportion and with no other size. `nodes` is set only if this
    /// request has that key.
    pub fn part(&self, gpus: u32, nodes: u32) -> Self {
        let (part, whole) = match self.gpus().ceil() {
            0 => (nodes, self.nodes.unwrap_or(1)),
            whole => (gpus, whole),
        };
        let scaled = |amount: u64| (u128::from(amount) * u128::from(part) / u128::from(whole)) as u64;
        Self {
            gpus: Some(Gpus::whole(gpus)),
            nodes: self.nodes.map(|_| nodes),
            cpus: self.cpus.map(|cpus| Cpus(scaled(cpus.0))),
            memory: self.memory.map(|memory| Bytes(scaled(memory.0))),
            grow_after: None,
            grow_by: None,
            min_gpus: None,
            max_gpus: None,
            ..self.clone()
        }
    }

    /// The GPUs in total, 1 by default. A MIG profile counts as its compute slices over 7.
    pub fn gpus(&self) -> Gpus {
        match self.mig.as_deref().and_then(compute_slices) {
            Some(slices) => Gpus::ratio(slices, 7),
            None => self.gpus.unwrap_or(Gpus::ONE),
        }
    }

    /// The numbers of GPUs that a scheduler may give an elastic job. They always include its own.
    pub fn elastic_sizes(&self) -> Option<RangeInclusive<u32>> {
        let own = self.min_gpus.or(self.max_gpus).map(|_| self.gpus().floor()).filter(|&own| own > 0)?;
        Some(self.min_gpus.unwrap_or(own).min(own)..=self.max_gpus.unwrap_or(own).max(own))
    }

    /// Whether the job may ever have another number of GPUs than `gpus`.
    #[inline]
    pub fn has_other_sizes(&self) -> bool {
        self.grow_by.is_some() || self.elastic_sizes().is_some()
    }

    /// The request without what keeps a new pod off a node, and does not evict one that is there.
    pub fn already_bound(&self) -> Self {
        Self { affinity: None, tolerations: Some("*".into()), flavor: None, ..self.clone() }
    }

    /// The GPU models that are allowed. `None` allows any.
    pub fn gpu_models(&self) -> Option<impl Iterator<Item = &str>> {
        self.gpu.as_deref().map(|gpu_models| gpu_models.split('|').map(str::trim))
    }

    /// The labels that the nodes must have, each with its value.
    pub fn labels(&self) -> impl Iterator<Item = (&str, &str)> {
        let pairs =
            self.needs.iter().flat_map(|needs| needs.split(',')).filter_map(|pair| pair.split_once('='));
        pairs.map(|(label, value)| (label.trim(), value.trim()))
    }

    /// The `span` key: a network level, and the most domains of that level that the job may use.
    pub fn span(&self) -> Option<(&str, u32)> {
        split_span(self.span.as_deref()?)
    }
}

/// The 3 of a MIG profile such as `3g.40gb`.
fn compute_slices(profile: &str) -> Option<u32> {
    profile.split_once(['g', 'G'])?.0.parse().ok().filter(|slices| (1..=7).contains(slices))
}

fn split_span(text: &str) -> Option<(&str, u32)> {
    let (level, most) = text.split_once(':')?;
    Some((level.trim(), parse_whole(most).ok().filter(|&most| most > 0)?.try_into().unwrap_or(u32::MAX)))
}

/// Checks the form of a `span`, which is kept as text.
pub(super) fn parse_span(text: &str) -> Result<Arc<str>> {
    split_span(text).map(|_| text.into()).ok_or_else(|| {
        Error::new(format!("{} is not a level with a count", quoted(text))).help("write it as in \"leaf:2\"")
    })
}

/// Checks the form of `needs`, which is kept as text.
pub(super) fn parse_needs(text: &str) -> Result<Arc<str>> {
    let is_pair = |pair: &str| pair.split_once('=').is_some_and(|(label, _)| !label.trim().is_empty());
    if text.split(',').all(is_pair) {
        return Ok(text.into());
    }
    Err(Error::new(format!("{} is not a list of labels and values", quoted(text)))
        .help("write it as in \"driver=570,nic=cx7\""))
}
