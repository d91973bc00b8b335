//! Finds keys of one request that contradict each other.

use super::node_layout::NodeLayout;
use crate::base::error::Error;
use crate::base::units::Gpus;
use crate::base::wording::counted;
use crate::cluster::Extent;
use crate::scenario::Request;

fn contradiction(key: &str, message: impl Into<String>, help: &str) -> Option<Error> {
    Some(Error::new(message).help(help).under(&[key]))
}

/// Checks the keys that set a job's size and shape. `segment` and `span` are the extents that the request names.
pub(super) fn in_keys(request: &Request, segment: Option<Extent>, span: Option<Extent>) -> Option<Error> {
    let gpus = request.gpus();
    match (request.nodes, request.gpus_per_task) {
        _ if request.mig.is_some()
            && request.gpus.is_some_and(|gpus| gpus == Gpus::ZERO || gpus > Gpus::ONE) =>
        {
            contradiction("mig", "a MIG profile is part of one GPU", "remove gpus")
        }
        (Some(_), Some(_)) => contradiction(
            "gpus_per_task",
            "a job is spread over nodes or split into tasks, not both",
            "remove one of the two",
        ),
        (Some(nodes), _) if gpus > Gpus::ZERO && gpus.ceil() < nodes => contradiction(
            "nodes",
            format!("{gpus} cannot be spread over {}", counted(nodes, "node")),
            "gpus is the total over all nodes: raise it, or set it to 0 for a CPU job",
        ),
        (_, Some(size)) if gpus < Gpus::ONE || !gpus.floor().is_multiple_of(size) => contradiction(
            "gpus_per_task",
            format!("{gpus} cannot be split into tasks of {size}"),
            "gpus is the total over all tasks",
        ),
        _ if request.segment.is_none() && request.segment_within.is_some() => contradiction(
            "segment_within",
            "segment_within means nothing without segment",
            "add a size in nodes, as in segment = 16",
        ),
        _ if span.is_some() && segment > span => contradiction(
            "span",
            "a span is counted at the level of the job's segments, or above it",
            "name a higher level here, or a lower one in segment_within",
        ),
        _ => None,
    }
}

/// Checks that the segment size divides the job. `layouts` are those that the request would have without segments.
pub(super) fn in_segment(request: &Request, layouts: &[NodeLayout]) -> Option<Error> {
    let size = request.segment?;
    let (count, noun) = match (request.nodes, request.gpus_per_task) {
        (_, Some(task)) => (request.gpus().floor() / task, "task"),
        (Some(nodes), _) => (nodes, "node"),
        _ => (layouts.iter().map(NodeLayout::pods).min_by_key(|nodes| nodes % size)?, "node"),
    };
    if count.is_multiple_of(size) {
        return None;
    }
    let message = format!(
        "segments of {size} do not divide the {} that a job of {} takes",
        counted(count, noun),
        request.gpus()
    );
    let help =
        "choose a size that does; for jobs of many sizes, [amend] sets a segment only where it divides";
    contradiction("segment", message, help)
}

/// Checks `grow_by` and `grow_after`.
pub(super) fn in_growth(request: &Request) -> Option<Error> {
    match (request.grow_after, request.grow_by) {
        (Some(_), None) => contradiction(
            "grow_after",
            "grow_after means nothing without grow_by",
            "add it, as in grow_by = 8",
        ),
        (None, Some(_)) => contradiction(
            "grow_by",
            "grow_by means nothing without grow_after",
            "add it, as in grow_after = \"2h\"",
        ),
        (_, Some(_)) if request.elastic_sizes().is_some() => contradiction(
            "grow_by",
            "the scheduler chooses the size of a job with min_gpus or max_gpus",
            "remove either those or grow_by",
        ),
        (_, Some(_)) if request.gpus() < Gpus::ONE || request.mig.is_some() => {
            contradiction("grow_by", "only a job of whole GPUs can grow", "give it 1 GPU or more")
        }
        _ => None,
    }
}
