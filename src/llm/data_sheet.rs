//! The figures of a GPU model that decide how fast it runs a language model.

use crate::base::error::{Error, Result};
use crate::base::units::Rate;
use crate::scenario::{GpuTable, Precision};

/// The most GPUs that a link joins inside one node. A larger NVLink domain spans nodes.
const GPUS_IN_A_NODE: u32 = 8;

/// The generations of GPUs, each of which has its own constants for training.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Generation {
    /// A100, and all that came before.
    Ampere,
    /// H100 and H200. Other makers' GPUs, and a scenario's own, count as these.
    Hopper,
    Blackwell,
}

/// A GPU model's peak figures. One that is not known is 0.
#[derive(Clone, Copy, Debug)]
pub(crate) struct DataSheet {
    pub generation: Generation,
    /// The FLOPs of dense matrix products with 16, 8 and 4 bits.
    pub flops: [f64; 3],
    pub memory: f64,
    pub memory_bandwidth: f64,
    /// The CPU's memory that the GPU reaches fast enough to keep activations there.
    pub offload_memory: f64,
    /// The rate of NVLink, or else of PCIe, in one direction.
    pub link: f64,
    /// How many GPUs `link` can join. Such a set is an *NVLink domain*.
    pub link_domain: u32,
    /// The rate of the network adapters, for each GPU.
    pub network: f64,
}

impl Default for DataSheet {
    /// A PCIe card of which nothing is known.
    fn default() -> Self {
        Self {
            generation: Generation::Hopper,
            flops: [0.0; 3],
            memory: 0.0,
            memory_bandwidth: 0.0,
            offload_memory: 0.0,
            link: 32e9,
            link_domain: GPUS_IN_A_NODE,
            network: 12.5e9,
        }
    }
}

impl DataSheet {
    /// Takes the figures that a `[gpus]` table gives, apart from the memory.
    pub fn apply(&mut self, table: &GpuTable) -> Result<()> {
        for (flops, stated) in
            self.flops.iter_mut().zip([table.tflops.bf16, table.tflops.fp8, table.tflops.fp4])
        {
            match stated.map(|tflops| tflops.0) {
                Some(tflops @ 0.1..=1e7) => *flops = tflops * 1e12,
                Some(_) => {
                    return Err(Error::new("these are TFLOPS, from 0.1 to 10,000,000").under(&["tflops"]));
                }
                None => {}
            }
        }
        let rates = [
            ("memory_bandwidth", &mut self.memory_bandwidth, table.memory_bandwidth),
            ("link", &mut self.link, table.link),
            ("network", &mut self.network, table.network),
        ];
        for (key, rate, stated) in rates {
            match stated {
                Some(Rate(..1e6)) => return Err(Error::new("this must be at least 1 MB/s").under(&[key])),
                Some(Rate(stated)) => *rate = stated,
                None => {}
            }
        }
        self.link_domain = table.link_domain.map_or(self.link_domain, |gpus| gpus.0);
        Ok(())
    }

    pub fn peak_flops(&self, precision: Precision) -> f64 {
        self.flops[precision.index()]
    }

    /// The first key of `[gpus]` that work at this precision needs, and that is not known.
    pub fn missing_key(&self, precision: Precision) -> Option<String> {
        let figures = [
            (self.flops[0], "tflops.bf16".to_owned()),
            (self.peak_flops(precision), format!("tflops.{}", precision.name())),
            (self.memory_bandwidth, "memory_bandwidth".to_owned()),
            (self.memory, "memory".to_owned()),
        ];
        figures.into_iter().find(|&(figure, _)| figure == 0.0).map(|(_, key)| key)
    }

    /// Whether an NVLink domain has several nodes, as an NVL72 rack does.
    pub fn link_spans_nodes(&self) -> bool {
        self.link_domain > GPUS_IN_A_NODE
    }
}
