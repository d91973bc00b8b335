//! A Kubernetes node, with what it can allocate.

use std::collections::BTreeSet;

use super::levels::Levels;
use super::object::Object;
use super::resources::Resources;
use crate::error::Result;
use crate::import::documents::{entries, items, text};
use crate::import::survey::{Node, Sharing, State, Survey};
use crate::slurm::Gres;
use crate::units::Bytes;

/// The labels that name a GPU model, best first.
const MODELS: [&str; 8] = [
    "nvidia.com/gpu.product",
    "amd.com/gpu.product-name",
    "alibabacloud.com/gpu-card-model",
    "cloud.google.com/gke-accelerator",
    "karpenter.k8s.aws/instance-gpu-name",
    "k8s.amazonaws.com/accelerator",
    "gpu.nvidia.com/class",
    "aliyun.accelerator/nvidia_name",
];
/// Of NVIDIA's feature discovery: the GPUs that are really there, the time slices of each, and its memory in MiB.
const FIGURES: [&str; 3] = ["nvidia.com/gpu.count", "nvidia.com/gpu.replicas", "nvidia.com/gpu.memory"];
const SHARES: &str = "alibabacloud.com/gpu-milli";

/// Only the `selected` labels are kept, since the others would tell equal nodes apart for nothing.
pub(super) fn add(
    object: &Object,
    selected: &BTreeSet<&str>,
    levels: &Levels,
    survey: &mut Survey,
) -> Result<()> {
    let (name, status) = (&object.name, &object.value["status"]);
    let listed = if status["allocatable"].is_object() { &status["allocatable"] } else { &status["capacity"] };
    let (offered, capacity) = (Resources::of(listed)?, Resources::of(&status["capacity"])?);
    let [real, replicas, memory] =
        FIGURES.map(|key| object.label(key).and_then(|text| text.parse::<u32>().ok()).map(u64::from));
    let whole = offered.gpus.round() as u64;
    let replicas = replicas.filter(|&replicas| replicas > 1 && whole > 0 && whole.is_multiple_of(replicas));
    let count = match offered.slices > 0.0 {
        true => (whole + (offered.slices / 7.0).ceil() as u64).max(real.unwrap_or(0)),
        false => whole / replicas.unwrap_or(1),
    };
    let (mut gpus, model) = (Gres::default(), MODELS.iter().find_map(|key| object.label(key)));
    gpus.add(model.as_deref().map(|model| model.trim_end_matches("-SHARED")), count)?;
    // Vendors give GPU memory in GB that are really GiB, and so does the catalogue.
    survey
        .gpu_memory
        .extend(gpus.types.first().cloned().zip(memory.map(|mib| Bytes((mib + 512) / 1024 * 1_000_000_000))));
    let is_ready = items(&status["conditions"]).all(|it| {
        it["type"] != "Ready" || text(&it["status"]).is_some_and(|status| status.eq_ignore_ascii_case("true"))
    });
    let is_shared = offered.slices > 0.0 || !listed[SHARES].is_null();
    let node = Node {
        gpus: Some(gpus),
        cpus: offered.cpus(),
        memory: offered.memory(),
        labels: selected.iter().filter_map(|&key| Some((key.to_owned(), object.label(key)?))).collect(),
        sharing: replicas.map(Sharing::TimeSlice).or((is_shared && count > 0).then_some(Sharing::Fraction)),
        state: Some(if !is_ready {
            State::Down
        } else if object.spec()["unschedulable"] == true {
            State::Drained
        } else {
            State::Up
        }),
        in_use: None,
    };
    let unknown = Vec::from_iter(
        entries(listed).map(|(key, _)| key).filter(|&key| !Resources::is_known(key) && key != SHARES),
    );
    let is_barred = |taint: &serde_json::Value| {
        taint["effect"] != "PreferNoSchedule"
            && text(&taint["key"])
                .is_some_and(|key| !key.contains("gpu") && !key.starts_with("node.kubernetes.io/"))
    };
    let oddities = [
        (survey.nodes.contains_key(name), "listed twice, and counted once"),
        (!listed.is_object(), "with no status, so nothing is known of their GPUs"),
        (
            capacity.gpus > offered.gpus,
            "with fewer allocatable GPUs than their capacity; only those are counted",
        ),
        (
            count == 0 && real.is_some_and(|real| real > 0),
            "whose labels show GPUs that they do not offer; those are not counted",
        ),
        (
            count == 0 && unknown.iter().any(|key| key.contains("gpu") || key.starts_with("nvidia.com/")),
            "with a GPU resource of an unknown name, which is not counted",
        ),
        (offered.slices > 0.0, "with MIG instances, which are read as sevenths of a GPU"),
        (
            count > 0 && items(&object.spec()["taints"]).any(is_barred),
            "with GPUs and a taint, which is ignored: any job may use them",
        ),
        (node.state > Some(State::Up), "cordoned or not ready, and so out of service in the scenario"),
    ];
    oddities.into_iter().filter(|oddity| oddity.0).for_each(|(_, oddity)| survey.note(oddity, name));
    unknown.iter().for_each(|key| survey.ignore(&object.file, format!("resource {key}")));
    let is_used = |key: &&str| {
        selected.contains(key) || levels.contains_key(*key) || MODELS.contains(key) || FIGURES.contains(key)
    };
    object
        .label_keys()
        .filter(|key| !is_used(key))
        .for_each(|key| survey.ignore(&object.file, label_family(key)));
    object.ignore_all_but(&["unschedulable"], survey);
    survey.add_node(name, node)
}

/// Feature discovery gives a node hundreds of labels under one prefix.
fn label_family(key: &str) -> String {
    format!(
        "label {}",
        if key.starts_with("feature.node.kubernetes.io/") { "feature.node.kubernetes.io/…" } else { key }
    )
}
