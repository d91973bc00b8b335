//! Kubernetes' nodes and pods, and Kueue's objects, as `kubectl get` prints them or as manifests.

mod levels;
mod nodes;
mod object;
mod pods;
mod queues;
mod resources;

use object::Object;
use serde_json::Value;

use super::Source;
use super::documents::{items, text};
use super::survey::Survey;
use crate::error::{Error, Result};

const KINDS: [&str; 6] = ["Node", "Pod", "Topology", "ResourceFlavor", "ClusterQueue", "LocalQueue"];

#[derive(Default)]
pub(super) struct Objects(Vec<Object>);

impl Objects {
    pub fn read(&mut self, source: &Source, documents: Vec<Value>, survey: &mut Survey) -> Result<()> {
        let mut open = Vec::from_iter(documents.into_iter().rev().map(|document| (document, None)));
        while let Some((mut value, implied)) = open.pop() {
            let kind: Option<String> = text(&value["kind"]).or(implied);
            // The API's own lists leave the kind out of their items.
            let of_items = kind
                .as_deref()
                .and_then(|kind| kind.strip_suffix("List"))
                .filter(|kind| !kind.is_empty())
                .map(str::to_owned);
            let list = if value.is_array() { Some(&mut value) } else { value.get_mut("items") };
            match (list.map(Value::take), kind) {
                (Some(Value::Array(items)), _) => {
                    open.extend(items.into_iter().rev().map(|item| (item, of_items.clone())))
                }
                (_, Some(kind)) if KINDS.contains(&&*kind) => self.0.push(Object::new(kind, value, source)?),
                (_, Some(kind)) => survey.ignore(&source.name(), format!("kind {kind}")),
                _ if value.is_null() => {}
                _ if items(&value["nodes"])
                    .chain(items(&value["jobs"]))
                    .chain(items(&value["sinfo"]))
                    .next()
                    .is_some() =>
                {
                    return Err(
                        Error::new("Slurm's JSON is not read").help("save it again without --json or --yaml")
                    );
                }
                _ => {
                    return Err(Error::new(
                        "this holds something that is no Kubernetes object and no Slurm topology",
                    )
                    .help("each object needs its kind"));
                }
            }
        }
        Ok(())
    }

    fn of(&self, kind: &'static str) -> impl Iterator<Item = &Object> + Clone {
        self.0.iter().filter(move |object| object.kind == kind)
    }

    pub fn finish(self, survey: &mut Survey) -> Result<()> {
        if self.0.is_empty() {
            return Ok(());
        }
        let (nodes, selected) = (Vec::from_iter(self.of("Node")), pods::selected_labels(&self));
        if nodes.is_empty() && survey.nodes.is_empty() {
            return Err(Error::new("these Kubernetes objects include no nodes")
                .help("add the output of `kubectl get nodes -o json`"));
        }
        let levels = levels::add(&self, survey);
        nodes.iter().try_for_each(|node| node.blame(nodes::add(node, &selected, &levels, survey)))?;
        let tenants = queues::add(&self, survey)?;
        pods::add(&self, &levels, &tenants, survey)
    }
}
