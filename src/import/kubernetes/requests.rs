//! Adds up a pod's request as Kubernetes does, with the defaults and the devices that other objects give it.

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;
use serde_json::Value;

use super::object::Object;
use super::objects::Catalog;
use super::resources::{Amounts, DRA, DRA_GPU, GPU_PARTS, is_gpu};
use super::selectors::{self, Term, Toleration};
use super::template::{Claim, ContainerKind, PodResources};
use crate::base::error::Result;
use crate::base::slurm::MigProfile;
use crate::import::documents::{integer, is_true, items, name};

pub(super) const MISSING_CLAIMS: &str = "ResourceClaims that no file gives";

/// Whether the name of a DRA driver or of a DeviceClass is that of a GPU, as `gpu.nvidia.com` is.
pub(super) fn names_gpu(name: &str) -> bool {
    name.split(['.', '-', '/']).any(|word| ["gpu", "gpus", "amdgpu", "mig", "gaudi"].contains(&word))
}

/// Returns the DRA drivers of GPUs: those that are named so, or that give a device that type.
pub(super) fn gpu_drivers(catalog: &Catalog) -> BTreeSet<String> {
    let is_gpu = |device: &Value| {
        [device, &device["basic"]].iter().any(|it| it["attributes"]["type"]["string"] == "gpu")
    };
    let slices = catalog
        .with_kind("ResourceSlice")
        .filter_map(|slice| Some((name(&slice.spec()["driver"])?, slice.spec())));
    slices
        .filter(|(driver, spec)| names_gpu(driver) || items(&spec["devices"]).any(is_gpu))
        .map(|it| it.0)
        .collect()
}

/// What a pod asks for in all.
#[derive(Clone, Default)]
pub(super) struct Request {
    pub amounts: Amounts,
    /// For each of `GPU_PARTS`, the sum over the pod's GPUs. `amounts` has it once for each container.
    pub gpu_parts: Amounts,
    /// The names for `[not_simulated]`.
    pub omissions: BTreeSet<&'static str>,
}

impl Request {
    pub fn has_gpus(&self) -> bool {
        self.amounts.gpus().next().is_some()
    }
}

/// What a RuntimeClass adds to its pods.
pub(super) struct RuntimeClass {
    overhead: Amounts,
    pub node_selector: Term,
    pub tolerations: Vec<Toleration>,
}

/// The objects that add to what a pod itself asks for.
#[derive(Default)]
pub(super) struct Defaults {
    /// The requests that LimitRanges give a container, by namespace.
    limit_ranges: FxHashMap<String, Amounts>,
    runtime_classes: FxHashMap<String, RuntimeClass>,
    /// Each key is `namespace/name`.
    claims: FxHashMap<String, Request>,
    claim_templates: FxHashMap<String, Request>,
    /// The expressions by which each DeviceClass selects its devices, joined.
    device_classes: FxHashMap<String, String>,
    gpu_drivers: BTreeSet<String>,
}

fn expressions(selecting: &Value) -> String {
    items(&selecting["selectors"]).filter_map(|selector| selector["cel"]["expression"].as_str()).collect()
}

impl Defaults {
    pub fn new(catalog: &Catalog) -> Result<Self> {
        let mut defaults = Self { gpu_drivers: gpu_drivers(catalog), ..Self::default() };
        for kind in ["DeviceClass", "LimitRange", "RuntimeClass", "ResourceClaim", "ResourceClaimTemplate"] {
            for object in catalog.with_kind(kind) {
                defaults.add(object).map_err(|error| object.locate(error))?;
            }
        }
        Ok(defaults)
    }

    fn add(&mut self, object: &Object) -> Result<()> {
        let (spec, id) = (object.spec(), format!("{}/{}", object.namespace(), object.name));
        match object.kind.as_str() {
            "DeviceClass" => {
                self.device_classes.insert(object.name.clone(), expressions(spec));
            }
            "LimitRange" => {
                let requests = self.limit_ranges.entry(object.namespace()).or_default();
                for limit in items(&spec["limits"]).filter(|limit| limit["type"] == "Container") {
                    // The API server fills each missing one of these from the next.
                    for key in ["defaultRequest", "default", "max", "min"] {
                        requests.fill_from(&Amounts::parse(&limit[key])?);
                    }
                }
            }
            "RuntimeClass" => {
                let class = RuntimeClass {
                    overhead: Amounts::parse(&object.value["overhead"]["podFixed"])?,
                    node_selector: selectors::equalities(&object.value["scheduling"]["nodeSelector"])?,
                    tolerations: Toleration::parse_all(&object.value["scheduling"]["tolerations"])?,
                };
                self.runtime_classes.insert(object.name.clone(), class);
            }
            "ResourceClaim" => {
                self.claims.insert(id, self.devices(spec, &object.status()["allocation"])?);
            }
            _ => {
                self.claim_templates.insert(id, self.devices(&spec["spec"], &Value::Null)?);
            }
        }
        Ok(())
    }

    fn is_gpu_driver(&self, name: &str) -> bool {
        names_gpu(name) || self.gpu_drivers.contains(name)
    }

    /// Whether the devices of a class are GPUs, by the driver that it selects or else by its name.
    pub fn is_gpu_class(&self, class: &str) -> bool {
        match self.device_classes.get(class).filter(|expression| expression.contains("driver")) {
            Some(expression) => {
                expression.split(['\'', '"']).skip(1).step_by(2).any(|it| self.is_gpu_driver(it))
            }
            None => self.is_gpu_driver(class),
        }
    }

    /// Counts the devices that a claim asks for, or those that it got if it is allocated.
    fn devices(&self, spec: &Value, allocation: &Value) -> Result<Request> {
        let mut devices = Request::default();
        for request in items(&spec["devices"]["requests"]) {
            let forms = [&request["exactly"], &request["firstAvailable"][0]];
            let asked = forms.into_iter().find(|form| form.is_object()).unwrap_or(request);
            if is_true(&asked["adminAccess"]) {
                continue;
            }
            let (class, selection) =
                (name(&asked["deviceClassName"]).unwrap_or_default(), expressions(asked));
            let is_own = |result: &&Value| {
                result["request"].as_str().and_then(|it| it.split('/').next()) == request["name"].as_str()
            };
            let results = Vec::from_iter(items(&allocation["devices"]["results"]).filter(is_own));
            let is_gpu = match results.first().and_then(|result| result["driver"].as_str()) {
                Some(driver) => self.is_gpu_driver(driver),
                None => self.is_gpu_class(&class),
            };
            let of_class = self.device_classes.get(&class).map_or("", String::as_str);
            let profile = [&selection, of_class, &class].into_iter().find_map(MigProfile::in_type);
            let resource = match profile.filter(|profile| profile.slices > 0) {
                _ if !is_gpu => format!("{DRA}{class}"),
                Some(profile) => format!("{DRA}mig-{}", profile.name()),
                None => DRA_GPU.to_owned(),
            };
            let is_vague = (profile.is_none() && !selection.is_empty())
                || request["firstAvailable"][1].is_object()
                || !asked["capacity"].is_null()
                || (asked["allocationMode"] == "All" && results.is_empty());
            if is_gpu && is_vague {
                devices.omissions.insert("ResourceClaim selectors");
            }
            let count =
                if results.is_empty() { integer(asked, "count")?.unwrap_or(1) } else { results.len() as u32 };
            devices.amounts.add(&resource, count.into());
        }
        Ok(devices)
    }

    pub fn claimed(&self, claim: &Claim, namespace: &str) -> Option<&Request> {
        let id = |name: &String| format!("{namespace}/{name}");
        let own = claim.name.as_ref().and_then(|name| self.claims.get(&id(name)));
        own.or_else(|| self.claim_templates.get(&id(claim.template.as_ref()?)))
    }

    /// Returns the RuntimeClass of a template. A pod has all that its class adds already.
    pub fn runtime_class(&self, pod: &PodResources) -> Option<&RuntimeClass> {
        self.runtime_classes.get(pod.runtime_class.as_ref().filter(|_| pod.is_template)?)
    }

    /// Returns a pod's request. Init containers run one by one, each beside the sidecars before it, and then the main
    /// containers run beside all sidecars. Requests of the pod as a whole win over that, and its overhead comes on top.
    pub fn request(&self, pod: &PodResources, namespace: &str) -> Request {
        let defaults = self.limit_ranges.get(namespace).filter(|_| pod.is_template);
        let (mut request, mut starting) = (Request::default(), Amounts::default());
        for (kind, own) in &pod.containers {
            let mut own = own.clone();
            if let Some(defaults) = defaults {
                own.fill_from(defaults);
            }
            if *kind == ContainerKind::Init {
                own.add_times(&request.amounts, 1.0);
                starting.raise_to(&own);
                continue;
            }
            request.amounts.add_times(&own, 1.0);
            for part in GPU_PARTS.into_iter().filter(|part| own.has(part)) {
                let gpus: f64 = own.iter().filter(|(name, _)| is_gpu(name)).map(|(_, count)| count).sum();
                request.gpu_parts.add(part, own.get(part) * gpus);
            }
        }
        request.amounts.raise_to(&starting);
        request.amounts.fill_from(&pod.pod_limits);
        for (resource, amount) in pod.pod_requests.iter() {
            request.amounts.set(resource, amount);
        }
        let mut overhead = pod.overhead.clone();
        if let Some(class) = self.runtime_class(pod) {
            overhead.fill_from(&class.overhead);
        }
        request.amounts.add_times(&overhead, 1.0);
        for claim in &pod.claims {
            match self.claimed(claim, namespace) {
                Some(devices) => {
                    request.amounts.add_times(&devices.amounts, 1.0);
                    request.omissions.extend(&devices.omissions);
                }
                None => {
                    request.omissions.insert(MISSING_CLAIMS);
                }
            }
        }
        request
    }
}
