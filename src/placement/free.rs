//! What is free, as a policy sees it before it ranks the queue.

use crate::base::units::Gpus;
use crate::cluster::{Cluster, DomainId, Hardware, NodeId, Occupancy};

/// A read-only view of the GPUs, CPUs and memory that are free right now.
#[derive(Clone, Copy)]
pub struct FreeResources<'a> {
    pub(crate) cluster: &'a Cluster,
    pub(crate) occupancy: &'a Occupancy,
}

impl<'a> FreeResources<'a> {
    /// The nodes and their domains.
    pub fn hardware(self) -> Hardware<'a> {
        Hardware(self.cluster)
    }

    /// The free GPUs of the whole cluster, with what is left of shared ones.
    pub fn all_gpus(self) -> f64 {
        self.occupancy.total_free_gpus().number()
    }

    /// The free GPUs of one model.
    pub fn gpus_of(self, model: &str) -> f64 {
        let nodes = self.cluster.nodes_with_model(model);
        nodes.map_or(0.0, |nodes| self.occupancy.free_gpus_in(nodes, Gpus::UNLIMITED).number())
    }

    /// A node's free GPUs, with what is left of shared ones.
    pub fn gpus(self, node: NodeId) -> f64 {
        self.occupancy.free_gpus_on(node).number()
    }

    /// A domain's free GPUs, with what is left of shared ones.
    pub fn gpus_in(self, domain: DomainId) -> f64 {
        self.occupancy.amount(domain).number()
    }

    /// A node's free CPUs; infinite if it has no limit.
    pub fn cpus(self, node: NodeId) -> f64 {
        self.occupancy.host(node).cpu_count()
    }

    /// A node's free memory in bytes; infinite if it has no limit.
    pub fn memory(self, node: NodeId) -> f64 {
        self.occupancy.host(node).bytes()
    }
}
