//! Reads the lists of a node's GPUs that DRA drivers publish in ResourceSlices, and HAMi in an annotation.

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::FxHashMap;
use serde_json::Value;

use super::object::Object;
use super::objects::Catalog;
use super::requests::{gpu_drivers, names_gpu};
use super::resources::quantity;
use super::unsimulated::is_off;
use crate::base::error::{Error, Result};
use crate::base::slurm::MigProfile;
use crate::import::documents::{entries, integer, items, name, text};

const HAMI_ANNOTATIONS: [&str; 2] = ["hami.io/node-nvidia-register", "4pd.io/node-nvidia-register"];

/// The GPUs that a node's ResourceSlices offer.
#[derive(Default)]
pub(super) struct DraGpus {
    /// The GPUs that are offered whole, by their uuids or else their names.
    whole: BTreeSet<String>,
    /// The GPUs that are offered in parts.
    divided: BTreeSet<String>,
    /// The number of MIG instances of each profile.
    pub profiles: BTreeMap<String, u64>,
    pub model: Option<String>,
    pub mebibytes: Option<f64>,
    pub is_tainted: bool,
    /// DeviceClasses let pods ask for these GPUs by these resource names too.
    pub resource_names: BTreeSet<String>,
}

/// Returns an attribute or a capacity, whose name may have the driver's domain before it.
fn property<'a>(map: &'a Value, wanted: &str) -> Option<&'a Value> {
    entries(map).find(|(key, _)| key.rsplit('/').next() == Some(wanted)).map(|(_, value)| value)
}

impl DraGpus {
    pub fn count(&self) -> u64 {
        self.whole.union(&self.divided).count() as u64
    }

    pub fn has_whole(&self) -> bool {
        !self.whole.is_empty()
    }

    fn add(&mut self, device: &Value, pool: &str) -> Result<()> {
        let details = if device["basic"].is_object() { &device["basic"] } else { device };
        let attribute = |key| name(&property(&details["attributes"], key)?["string"]);
        let kind = attribute("type").unwrap_or_default().to_lowercase();
        let parent = ["parentUUID", "parentPciAddr", "parentDeviceID"].into_iter().find_map(attribute);
        if kind == "mig" || kind.contains("partition") {
            self.divided.insert(parent.unwrap_or_default());
            if let Some(profile) = attribute("profile").as_deref().and_then(MigProfile::in_type) {
                *self.profiles.entry(profile.name()).or_default() += 1;
            }
        } else if kind.is_empty() || names_gpu(&kind) {
            let by_name = || format!("{pool}/{}", text(&device["name"]).unwrap_or_default());
            self.whole.insert(attribute("uuid").unwrap_or_else(by_name));
            if let Some(memory) = property(&details["capacity"], "memory") {
                let amount = quantity(if memory.is_object() { &memory["value"] } else { memory })?;
                self.mebibytes = Some(amount / f64::from(1 << 20));
            }
        } else {
            // Such a device is another way to reach a GPU that is listed too, as by VFIO.
            return Ok(());
        }
        self.is_tainted |= !is_off(&details["taints"]);
        self.model =
            ["productName", "model"].into_iter().find_map(attribute).map(|name| name.replace(' ', "-"));
        Ok(())
    }
}

/// Returns the GPUs of DRA drivers, by the names of their nodes. Only the newest generation of each pool counts.
pub(super) fn dra_gpus(catalog: &Catalog) -> Result<FxHashMap<String, DraGpus>> {
    let word = |value: &Value| text(value).unwrap_or_default();
    let pool =
        |slice: &Object| format!("{}/{}", word(&slice.spec()["driver"]), word(&slice.spec()["pool"]["name"]));
    let generation = |slice: &Object| slice.spec()["pool"]["generation"].as_i64();
    let drivers = gpu_drivers(catalog);
    let slices =
        catalog.with_kind("ResourceSlice").filter(|slice| drivers.contains(&word(&slice.spec()["driver"])));
    let mut newest = FxHashMap::<_, Option<i64>>::default();
    for slice in slices.clone() {
        let newest = newest.entry(pool(slice)).or_default();
        *newest = generation(slice).max(*newest);
    }
    let mut by_node = FxHashMap::<_, DraGpus>::default();
    for slice in slices.filter(|slice| newest[&pool(slice)] == generation(slice)) {
        let driver = word(&slice.spec()["driver"]);
        let selects =
            |class: &&Object| class.name == driver || class.spec()["selectors"].to_string().contains(&driver);
        let classes = catalog.with_kind("DeviceClass").filter(selects);
        let resource_names =
            Vec::from_iter(classes.filter_map(|class| name(&class.spec()["extendedResourceName"])));
        for device in items(&slice.spec()["devices"]) {
            let Some(node) = name(&slice.spec()["nodeName"]).or(name(&device["nodeName"])) else { continue };
            let gpus = by_node.entry(node).or_default();
            gpus.add(device, &pool(slice)).map_err(|error| slice.locate(error))?;
            gpus.resource_names.extend(resource_names.iter().cloned());
        }
    }
    Ok(by_node)
}

/// One of the GPUs that HAMi has registered.
pub(super) struct HamiGpu {
    /// So many pods may share the GPU.
    pub split: u32,
    pub mebibytes: u32,
    pub model: Option<String>,
    pub is_healthy: bool,
}

/// Reads HAMi's annotation. It is a list in JSON, or in older releases entries such as
/// `GPU-1,10,46068,100,NVIDIA-NVIDIA A40,0,true:`.
pub(super) fn hami_gpus(node: &Object) -> Result<Vec<HamiGpu>> {
    let annotations = &node.metadata()["annotations"];
    let Some((key, list)) =
        HAMI_ANNOTATIONS.into_iter().find_map(|key| Some((key, annotations[key].as_str()?)))
    else {
        return Ok(Vec::new());
    };
    let entries: Vec<Value> = if list.trim_start().starts_with('[') {
        serde_json::from_str(list)
            .map_err(|cause| Error::new(format!("this is not valid JSON: {cause}")).under(&[key]))?
    } else {
        let fields = ["id", "count", "devmem", "devcore", "type", "numa", "health"];
        let entries = list.split(':').filter(|entry| !entry.trim().is_empty());
        entries.map(|entry| Value::from_iter(fields.into_iter().zip(entry.split(',')))).collect()
    };
    let gpu = |entry: &Value| {
        let split = integer(entry, "count")?.filter(|&split| split > 0);
        let model =
            name(&entry["type"]).map(|name| name.replace(' ', "-").replace("NVIDIA-NVIDIA-", "NVIDIA-"));
        Ok(HamiGpu {
            split: split.ok_or_else(|| Error::new("a GPU has no count of the pods that may share it"))?,
            mebibytes: integer(entry, "devmem")?.unwrap_or(0),
            model,
            is_healthy: text(&entry["health"]).is_none_or(|health| health != "false"),
        })
    };
    entries.iter().map(gpu).collect::<Result<_>>().map_err(|error: Error| error.under(&[key]))
}
