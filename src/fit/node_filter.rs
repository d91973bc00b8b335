//! Which nodes a request may use by what they are: their GPU model, their labels, their taints and their flavors.

use itertools::Itertools;
use smallvec::SmallVec;

use crate::base::error::Result;
use crate::cluster::{Cluster, FlavorId, Group, NodeId};
use crate::scenario::{Request, Selector, Toleration};

/// One way in which a request may run: in one of its flavors, or without any.
struct Choice {
    flavor: Option<FlavorId>,
    /// Indexed by node group.
    is_open: Vec<bool>,
}

pub(super) struct NodeFilter {
    choices: Vec<Choice>,
    /// The request's `affinity`, if it has to be tested node by node.
    by_name: Option<Selector>,
}

impl NodeFilter {
    pub fn new(request: &Request, cluster: &Cluster) -> Result<Self> {
        let affinity = request.affinity.as_deref().map(Selector::parse).transpose()?;
        let own_tolerations = Toleration::list(request.tolerations.as_deref())?;
        let flavors =
            cluster.flavors.listed(request.flavor.as_deref()).map_err(|error| error.under(&["flavor"]))?;
        let (by_name, by_group) = match affinity {
            Some(selector) if selector.names_nodes() => (Some(selector), None),
            selector => (None, selector),
        };
        let choice = |flavor: Option<FlavorId>| {
            let gained = flavor.map_or(&[][..], |flavor| &cluster.flavors[flavor].tolerations);
            let tolerations = [&own_tolerations, gained].concat();
            let is_open = cluster.nodes.groups.iter().map(|group| {
                group_matches(request, group, cluster)
                    && by_group.as_ref().is_none_or(|selector| selector.matches(|key| group.label(key)))
                    && !group.taints.iter().any(|taint| taint.repels(&tolerations))
            });
            Choice { flavor, is_open: is_open.collect() }
        };
        let choices = match flavors[..] {
            [] => vec![choice(None)],
            _ => flavors.into_iter().unique().map(Some).map(choice).collect(),
        };
        Ok(Self { choices, by_name })
    }

    /// The request's flavors, in its own order.
    pub fn flavors(&self) -> impl Iterator<Item = FlavorId> {
        self.choices.iter().filter_map(|choice| choice.flavor)
    }

    /// The places in `flavors` of those that let the request use a node. A request without flavors has the one choice 0.
    pub fn choices_on(&self, node: NodeId, cluster: &Cluster) -> SmallVec<[usize; 2]> {
        let is_named = |selector: &Selector| selector.matches(|key| cluster.label(node, key));
        let is_open = |Choice { flavor, is_open }: &Choice| {
            is_open[cluster.topology.group(node)]
                && flavor.is_none_or(|flavor| cluster.flavors[flavor].nodes.contains(node))
                && self.by_name.as_ref().is_none_or(is_named)
        };
        self.choices.iter().positions(is_open).collect()
    }
}

/// Whether a node group has a GPU model that the request allows, and the request's GPU memory, MIG profile and labels.
fn group_matches(request: &Request, group: &Group, cluster: &Cluster) -> bool {
    let gpu_model = group.gpu_model.map(|gpu_model| &cluster.nodes.gpu_models[gpu_model]);
    let is_allowed =
        |allowed: &str| gpu_model.is_some_and(|gpu_model| cluster.nodes.is_called(gpu_model, allowed));
    request.gpu_models().is_none_or(|mut names| names.any(is_allowed))
        && request.gpu_memory <= gpu_model.and_then(|gpu_model| gpu_model.memory)
        && request.mig.as_deref().is_none_or(|profile| group.sharing.share_for_profile(profile).is_some())
        && request.labels().all(|(label, value)| group.label(label) == Some(value))
}
