//! Why a request could not fit even the empty cluster.

use super::node_filter::NodeFilter;
use super::{Compiler, Fit, Need};
use crate::base::units::Gpus;
use crate::base::wording::{counted, grouped, listed, quoted};
use crate::cluster::Host;
use crate::scenario::Request;

impl Compiler<'_> {
    /// Says why a request can never fit, or returns `None` if it can. The text follows the job's name and a colon.
    pub fn rejection(&self, request: &Request, need: &Need) -> Option<String> {
        let fit = Fit::new(&self.empty, need);
        fit.refusal()?;
        let (gpus, matching) = (need.least(), fit.matching(Gpus::UNLIMITED));
        Some(if let Some(contradiction) = &need.shape.contradiction {
            contradiction.message().to_owned()
        } else if need.shape.matching.len() == 0 {
            self.describe_mismatch(request)
        } else if gpus > matching {
            let owner = if matching == self.empty.total_free_gpus() {
                "the cluster has"
            } else {
                "the nodes that match have"
            };
            format!("it asks for {gpus}, and {owner} {}", grouped(matching.floor().into()))
        } else if Fit::new(&self.empty, &Need { host: Host::default(), ..need.clone() }).has_room() {
            "its share of CPUs or memory is more than its nodes have".to_owned()
        } else {
            self.describe_missing_shape(request, gpus)
        })
    }

    /// Describes the shape that no arrangement of the matching nodes has.
    fn describe_missing_shape(&self, request: &Request, gpus: Gpus) -> String {
        let nodes = request.nodes.map(|nodes| format!(" on {}", counted(nodes, "node"))).unwrap_or_default();
        let tasks = request.gpus_per_task.map(|size| format!(" in tasks of {size}")).unwrap_or_default();
        let span = request
            .span()
            .map(|(level, most)| format!(", over {most} of the level {level} at most"))
            .unwrap_or_default();
        let level =
            request.segment_within.as_deref().or(self.cluster.level_names().next()).unwrap_or_default();
        let segments = request
            .segment
            .map(|size| format!(", in segments of {size} inside a {level}"))
            .unwrap_or_default();
        let scope = match request.within.as_deref().or(self.cluster.has_sites().then_some("site")) {
            Some(scope) => format!("no {scope} has"),
            None => "the nodes that match have no".to_owned(),
        };
        format!("{scope} room for {gpus} of one model{nodes}{tasks}{segments}{span}")
    }

    /// Says why no node matches a request, naming the key to blame if one key alone excludes every node.
    fn describe_mismatch(&self, request: &Request) -> String {
        let nodes = &self.cluster.nodes;
        let matches_no_node = |keys: Request| {
            let filter = NodeFilter::new(&Request { tolerations: Some("*".into()), ..keys }, self.cluster);
            filter
                .is_ok_and(|filter| nodes.all().all(|node| filter.choices_on(node, self.cluster).is_empty()))
        };
        let Request { gpu, gpu_memory, needs, affinity, flavor, .. } = request.clone();
        match (&request.gpu, request.gpu_memory, &request.needs) {
            (Some(name), ..) if matches_no_node(Request { gpu, ..Request::default() }) => {
                let models = listed(nodes.gpu_models.iter().map(|model| &model.name));
                format!("no node has the GPU {}; the cluster has {models}", quoted(name))
            }
            (_, Some(memory), _) if matches_no_node(Request { gpu_memory, ..Request::default() }) => {
                format!("no GPU is known to have {memory} of memory")
            }
            (.., Some(labels)) if matches_no_node(Request { needs, ..Request::default() }) => {
                format!("no node has the labels {}", quoted(labels))
            }
            _ if matches_no_node(Request { affinity, ..Request::default() }) => {
                format!("no node matches {}", quoted(request.affinity.as_deref().unwrap_or("")))
            }
            _ if matches_no_node(Request { flavor, ..Request::default() }) => {
                format!("no node is of the flavor {}", quoted(request.flavor.as_deref().unwrap_or("")))
            }
            _ if nodes.groups.iter().any(|group| !group.taints.is_empty())
                && !matches_no_node(request.clone()) =>
            {
                "each node that matches it has a taint that it does not tolerate, or lies outside its place"
                    .to_owned()
            }
            _ => "no one node has all that it asks for: its partition, place, model, labels and dataset"
                .to_owned(),
        }
    }
}
