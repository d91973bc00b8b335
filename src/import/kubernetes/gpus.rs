//! Works out the real GPUs of a node, which may offer each as several time slices, MIG instances or virtual GPUs.

use super::devices::{DraGpus, HamiGpu};
use super::resources::{Amounts, DRA, DRA_GPU, GPU_MILLI, NVIDIA_GPU, SHARED_GPU, mig_profile};
use super::selectors::Labels;
use super::units::{Offer, Unit};
use crate::base::slurm::MigProfile;
use crate::base::units::Bytes;
use crate::cluster::GpuModel;
use crate::import::cluster::Sharing;

/// The labels that name a GPU model, best first.
const MODELS: &str = "nvidia.com/gpu.product amd.com/gpu.product-name alibabacloud.com/gpu-card-model \
    cloud.google.com/gke-accelerator karpenter.k8s.aws/instance-gpu-name k8s.amazonaws.com/accelerator \
    gpu.nvidia.com/class aliyun.accelerator/nvidia_name";
const COUNT: &str = "nvidia.com/gpu.count";
/// This label is in MiB, and leaves out the memory that the driver reserves.
const MEMORY: &str = "nvidia.com/gpu.memory";
const REPLICAS: [&str; 2] = ["nvidia.com/gpu.replicas", "cloud.google.com/gke-max-shared-clients-per-gpu"];
const PARTITION: &str = "cloud.google.com/gke-gpu-partition-size";
/// The sizes in GB that vendors give their GPUs.
const SIZES: [u64; 14] = [16, 24, 32, 40, 48, 64, 80, 94, 96, 141, 180, 186, 192, 288];
/// MIG cuts these models into four slices, and all others into seven.
const FOUR_SLICES: [&str; 2] = ["A30", "RTX-PRO-6000"];
const GIGABYTE: u64 = 1_000_000_000;

#[derive(Clone, Default)]
pub(super) struct Gpus {
    pub count: u64,
    /// NVIDIA's GPU Feature Discovery counted this many GPUs. The field is `None` if it counted MIG instances.
    pub labelled: Option<u64>,
    pub model: Option<String>,
    pub memory: Option<Bytes>,
    pub offer: Offer,
    pub sharing: Option<Sharing>,
    pub has_mig: bool,
}

/// What a node says about its GPUs.
pub(super) struct Evidence<'a> {
    pub labels: &'a Labels,
    pub amounts: &'a Amounts,
    pub hami: &'a [&'a HamiGpu],
    pub dra: &'a DraGpus,
}

/// The MIG instances that a node offers under one resource name.
struct Instances {
    resource: String,
    profile: MigProfile,
    count: f64,
    /// Each instance is offered as this many time slices.
    replicas: f64,
}

impl Evidence<'_> {
    fn label(&self, key: &str) -> Option<&str> {
        self.labels.get(key).map(String::as_str).filter(|value| !value.is_empty())
    }

    fn number(&self, key: &str) -> Option<f64> {
        self.label(key)?.parse::<u32>().ok().filter(|&number| number > 0).map(f64::from)
    }

    pub fn gpus(&self) -> Gpus {
        let product =
            MODELS.split(' ').find_map(|key| self.label(key)).map(|name| name.trim_end_matches("-SHARED"));
        // With one profile for all its GPUs, a node offers each instance as a GPU. Its labels for count and memory
        // then describe instances too.
        let single = self
            .label(PARTITION)
            .or(product.filter(|name| name.contains("-MIG-")))
            .and_then(MigProfile::in_type);
        let single = single.filter(|profile| profile.slices > 0);
        let physical = |key: &str| if single.is_none() { self.number(key) } else { None };
        let listed_model = self.hami.first().and_then(|gpu| gpu.model.clone()).or(self.dra.model.clone());
        let listed_memory = self.hami.first().map(|gpu| f64::from(gpu.mebibytes)).filter(|&size| size > 0.0);
        let mut gpus = Gpus {
            labelled: physical(COUNT).map(|count| count as u64),
            model: product.and_then(|name| name.split("-MIG-").next().map(str::to_owned)).or(listed_model),
            memory: physical(MEMORY).or(self.dra.mebibytes).or(listed_memory).map(nominal_memory),
            ..Gpus::default()
        };
        let mut instances = self.add_device_plugins(single, &mut gpus);
        for (name, &count) in &self.dra.profiles {
            let resource = format!("{DRA}mig-{name}");
            let profile = mig_profile(&resource);
            instances.extend(profile.map(|profile| Instances {
                resource,
                profile,
                count: count as f64,
                replicas: 1.0,
            }));
        }
        if !instances.is_empty() {
            gpus.add_instances(&instances);
        }
        // A device plugin and a DRA driver on one node offer the same GPUs.
        gpus.count = gpus.count.max(self.dra.count());
        if self.dra.has_whole() {
            for resource in self.dra.resource_names.iter().map(String::as_str).chain([DRA_GPU]) {
                gpus.offer.entry(resource.to_owned()).or_insert(Unit::Whole);
            }
        }
        gpus
    }

    /// Counts the GPUs of device plugins that MIG has not cut, and returns the instances of those that it has.
    fn add_device_plugins(&self, single: Option<MigProfile>, gpus: &mut Gpus) -> Vec<Instances> {
        // Some device plugins multiply the GPUs and set no label for it.
        let multiplied = self.amounts.get(NVIDIA_GPU) + self.amounts.get(SHARED_GPU);
        let implied =
            gpus.labelled.map(|real| multiplied / real as f64).filter(|it| *it > 1.0 && it.fract() == 0.0);
        let labelled =
            REPLICAS.into_iter().filter_map(|key| self.number(key)).find(|&replicas| replicas > 1.0);
        let replicas = labelled.or(implied).unwrap_or(1.0);
        let (mut instances, mut uncut) = (Vec::new(), 0.0);
        for (resource, amount) in self.amounts.gpus() {
            let replicas = match mig_profile(resource) {
                Some(_) => {
                    self.number(&format!("{}.replicas", resource.trim_end_matches(".shared"))).unwrap_or(1.0)
                }
                None if resource == SHARED_GPU || self.amounts.get(SHARED_GPU) == 0.0 => replicas,
                None => 1.0,
            };
            if let Some(profile) = mig_profile(resource).or(single) {
                instances.push(Instances {
                    resource: resource.to_owned(),
                    profile,
                    count: amount / replicas,
                    replicas,
                });
                continue;
            }
            let (unit, count, sharing) = match self.hami.first() {
                Some(&&HamiGpu { split, mebibytes, .. }) if resource == NVIDIA_GPU => {
                    (Unit::Divisible { split, mebibytes }, self.hami.len() as f64, Some(Sharing::Fraction))
                }
                _ if self.amounts.has(GPU_MILLI) => (Unit::divisible(None), amount, Some(Sharing::Fraction)),
                _ if replicas > 1.0 => (
                    Unit::Share(replicas as u32),
                    amount / replicas,
                    Some(Sharing::TimeSlice(replicas as u64)),
                ),
                _ => (Unit::Whole, amount, None),
            };
            gpus.offer.insert(resource.to_owned(), unit);
            gpus.sharing = sharing.or(gpus.sharing);
            uncut += count;
        }
        gpus.count = rounded_up(uncut);
        instances
    }
}

/// Rounds a sum of parts of GPUs up, unless only the error of adding them has put it above a whole number.
pub(super) fn rounded_up(gpus: f64) -> u64 {
    (gpus - 1e-9).ceil() as u64
}

/// Returns how many instances of a profile fit on a GPU of seven slices and, if its size is known, eight memory slots.
fn instances_per_gpu(profile: MigProfile, gigabytes: Option<u64>) -> u64 {
    let slots = gigabytes.and_then(|size| profile.slots(size)).unwrap_or(1);
    (7 / profile.slices).min(8 / slots)
}

impl Gpus {
    /// Returns the memory of a GPU of seven slices that offers all these instances: the node's own if that does, and
    /// else a size whose GPUs the instances fill, with as many on each as can be.
    fn mig_gigabytes(&self, instances: &[Instances]) -> Option<u64> {
        let offers_all = |size: &u64| instances.iter().all(|it| it.profile.slots(*size).is_some());
        let stated = self.memory.into_iter().chain(self.model.as_deref().and_then(GpuModel::built_in_memory));
        let first = instances.first()?;
        let likelihood = |size: &u64| {
            let each = instances_per_gpu(first.profile, Some(*size));
            (!(first.count as u64).is_multiple_of(each), u64::MAX - each)
        };
        let sizes = SIZES.into_iter().filter(|&size| size >= 40).filter(offers_all);
        stated.map(|Bytes(bytes)| bytes / GIGABYTE).find(offers_all).or_else(|| sizes.min_by_key(likelihood))
    }

    /// Adds the fewest GPUs that hold these instances. They are simulated as MIG if a scenario can name their profiles,
    /// and else as fractions.
    fn add_instances(&mut self, instances: &[Instances]) {
        let name = self.model.as_deref().unwrap_or_default().to_uppercase();
        let has_four_slices = FOUR_SLICES.iter().any(|model| name.contains(model));
        let gigabytes = if has_four_slices { None } else { self.mig_gigabytes(instances) };
        let per_gpu = |it: &Instances| match has_four_slices {
            true => (4 / it.profile.slices).max(1),
            false => instances_per_gpu(it.profile, gigabytes),
        };
        let of_plugins = || instances.iter().filter(|it| !it.resource.starts_with(DRA));
        let total = |size: &dyn Fn(MigProfile) -> u64| {
            of_plugins().map(|it| it.count * size(it.profile) as f64).sum::<f64>()
        };
        let by_slices = total(&|profile| profile.slices) / if has_four_slices { 4.0 } else { 7.0 };
        let by_slots = total(&|profile| gigabytes.and_then(|size| profile.slots(size)).unwrap_or(0)) / 8.0;
        let by_profile = of_plugins().map(|it| it.count / per_gpu(it) as f64).fold(0.0, f64::max);
        // Instances need not fill their GPUs.
        let count = self.count.saturating_add(rounded_up(by_slices.max(by_slots).max(by_profile)));
        self.count = count.max(self.labelled.unwrap_or(0));
        let is_plain = self.sharing.is_none() && instances.iter().all(|it| it.replicas == 1.0);
        let gigabytes = gigabytes.filter(|_| is_plain);
        for it in instances {
            let unit = match gigabytes {
                Some(_) => Unit::Mig(it.profile.name()),
                None => Unit::Share((per_gpu(it) as f64 * it.replicas) as u32),
            };
            self.offer.insert(it.resource.clone(), unit);
        }
        if let Some(gigabytes) = gigabytes {
            self.memory = Some(Bytes(gigabytes * GIGABYTE));
            self.model.get_or_insert_with(|| format!("mig-{gigabytes}gb"));
        }
        self.sharing = Some(if gigabytes.is_some() { Sharing::Mig } else { Sharing::Fraction });
        self.has_mig = true;
    }

    /// Lets pods take any part of the node's whole GPUs, as KAI does on every node.
    pub fn make_divisible(&mut self) {
        if let Some(unit @ Unit::Whole) = self.offer.get_mut(NVIDIA_GPU).filter(|_| self.sharing.is_none()) {
            let memory = self.memory.or(self.model.as_deref().and_then(GpuModel::built_in_memory));

            (*unit, self.sharing) = (Unit::divisible(memory), Some(Sharing::Fraction));
        }
    }
}

/// Rounds the memory that the driver reports up to the size that the vendor advertises, if one is within 8%.
fn nominal_memory(mib: f64) -> Bytes {
    let gib = mib / 1024.0;
    let advertised = SIZES.into_iter().find(|&size| (gib..gib * 1.08).contains(&(size as f64)));
    Bytes(advertised.unwrap_or(gib.round() as u64) * GIGABYTE)
}
