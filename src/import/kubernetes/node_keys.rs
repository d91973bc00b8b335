//! Works out the job keys that say which nodes some pods may have, and what a unit of their GPU resource is there.

use std::collections::BTreeSet;

use itertools::Itertools;

use super::facts::{Facts, NodeFacts, TAINT_PREFIX};
use super::kube_scheduler::DEFAULT_PROFILE;
use super::selectors::{
    self, NODE_NAME, NodeAffinity, Operator, Requirement, Term, Toleration, write_tolerations,
};
use super::template::Template;
use super::units::{OFFER_PREFIX, Unit};

/// Job keys with their values, as a trace or a flag has them.
pub(super) type Keys = Vec<(&'static str, String)>;

/// All that limits the nodes of some pods.
pub(super) struct NodeRules<'a> {
    facts: &'a Facts,
    queue: Option<&'a str>,
    selector: Term,
    affinity: NodeAffinity,
    tolerations: Vec<&'a Toleration>,
}

impl<'a> NodeRules<'a> {
    pub fn new(template: &'a Template, queue: Option<&'a str>, facts: &'a Facts) -> Self {
        let (rules, class) = (&*template.rules, facts.defaults.runtime_class(&template.resources));
        // The domain that Kueue chose for a pod does not bind the job's next start.
        let is_own =
            |it: &&Requirement| !(rules.is_placed_by_kueue && facts.placement_labels.contains(&it.key));
        let selector =
            rules.node_selector.iter().filter(is_own).chain(class.iter().flat_map(|it| &it.node_selector));
        let mut affinity = rules.affinity.clone();
        if let Some(added) = facts.profiles.get(rules.scheduler.as_deref().unwrap_or(DEFAULT_PROFILE)) {
            affinity.require(&added.required);
            affinity.preferred.extend(added.preferred.iter().cloned());
        }
        let tolerations =
            rules.tolerations.iter().chain(class.into_iter().flat_map(|it| &it.tolerations)).collect();
        Self { facts, queue, selector: selector.cloned().collect(), affinity, tolerations }
    }

    fn tolerates(&self, taint: &selectors::Taint) -> bool {
        self.tolerations.iter().any(|own| own.tolerates(taint))
            || self.facts.flavors_of(self.queue).any(|flavor| taint.is_tolerated(&flavor.tolerations))
    }

    fn allows(&self, name: &str, node: &NodeFacts) -> bool {
        let value =
            |key: &str| if key == NODE_NAME { Some(name) } else { node.labels.get(key).map(String::as_str) };
        let holds = |term: &Term| term.iter().map(|it| self.by_name(it)).all(|it| it.accepts(value(&it.key)));
        let mut flavors = self.facts.flavors_of(self.queue).peekable();
        holds(&self.selector)
            && (self.affinity.required.is_empty() || self.affinity.required.iter().any(holds))
            && node.taints.iter().all(|taint| !taint.is_binding() || self.tolerates(taint))
            && (flavors.peek().is_none() || flavors.any(|flavor| flavor.selects(node)))
    }

    /// Returns the different units of a resource on the nodes that the pods may have, or on all if they may have none.
    pub fn units(&self, resource: &str) -> Vec<Unit> {
        let offering =
            self.facts.nodes.iter().filter_map(|(name, node)| Some((name, node, node.offer.get(resource)?)));
        let allowed = offering.clone().filter(|(name, node, _)| self.allows(name, node));
        let units = Vec::from_iter(allowed.map(|it| it.2).unique().cloned());
        if units.is_empty() { offering.map(|it| it.2).unique().cloned().collect() } else { units }
    }

    /// Keeps the pods to the nodes that offer a GPU resource.
    pub fn require_offer(&mut self, resource: &str) {
        let offer = Requirement::new(&format!("{OFFER_PREFIX}{resource}"), Operator::Exists, Vec::new());
        self.affinity.require(&[vec![offer]]);
    }

    /// Keeps pods without GPUs off the nodes whose taint for GPUs they do not tolerate, unless one is there already.
    pub fn avoid_gpu_taints(&mut self, hosts: &[&NodeFacts]) {
        let untolerated = self.facts.gpu_taints.iter().filter(|taint| !self.tolerates(taint));
        let labels = untolerated.map(|taint| format!("{TAINT_PREFIX}{}", taint.key)).unique();
        let labels = labels.filter(|label| !hosts.iter().any(|host| host.labels.contains_key(label)));
        let term =
            Vec::from_iter(labels.map(|label| Requirement::new(&label, Operator::DoesNotExist, Vec::new())));
        if !term.is_empty() {
            self.affinity.require(&[term]);
        }
    }

    /// Turns a requirement on a label that the node groups lack into one on the names of the nodes.
    fn by_name(&self, requirement: &Requirement) -> Requirement {
        let Some(by_value) = self.facts.nodes_by_label.get(&requirement.key) else {
            return requirement.clone();
        };
        // Nodes without the label meet a negative requirement, so that one lists the nodes that fail it.
        let is_negative = requirement.accepts(None);
        let names: Vec<_> = match requirement.operator {
            Operator::In | Operator::NotIn => {
                requirement.values.iter().filter_map(|it| by_value.get(it)).flatten().cloned().collect()
            }
            _ => by_value
                .iter()
                .filter(|(it, _)| requirement.accepts(Some(it)) != is_negative)
                .flat_map(|it| it.1)
                .cloned()
                .collect(),
        };
        let names = if names.is_empty() { Requirement::impossible().values } else { names };
        Requirement::new(NODE_NAME, if is_negative { Operator::NotIn } else { Operator::In }, names)
    }

    /// Returns the keys, and adds the labels that they select to `selected`.
    pub fn keys(mut self, selected: &mut BTreeSet<String>) -> Keys {
        let selector = Vec::from_iter(self.selector.iter().map(|it| self.by_name(it)));
        let (names, needs): (Vec<_>, Vec<_>) = selector.into_iter().partition(|it| it.key == NODE_NAME);
        if !names.is_empty() {
            self.affinity.require(&[names]);
        }
        let mut write = |term: &Term| {
            let term = Vec::from_iter(term.iter().map(|it| self.by_name(it)));
            for requirement in &term {
                if requirement.key != NODE_NAME && !selected.contains(&requirement.key) {
                    selected.insert(requirement.key.clone());
                }
            }
            term.iter().join(",")
        };
        let keys = [
            ("needs", write(&needs)),
            ("affinity", self.affinity.required.iter().map(&mut write).join(";")),
            (
                "preferred_affinity",
                self.affinity
                    .preferred
                    .iter()
                    .map(|(weight, term)| format!("{weight}:{}", write(term)))
                    .join(";"),
            ),
            ("tolerations", write_tolerations(self.tolerations.iter().copied(), &self.facts.taints)),
        ];
        keys.into_iter().filter(|(_, value)| !value.is_empty()).collect()
    }
}
