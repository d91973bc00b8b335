//! Writes `[kueue]` from ResourceFlavors, ClusterQueues, Cohorts, LocalQueues and WorkloadPriorityClasses.

use std::collections::{BTreeMap, BTreeSet};

use indexmap::IndexSet;
use itertools::Itertools;
use serde_json::Value;
use toml::Table;

use super::facts::{Facts, FlavorFacts, QueueFacts};
use super::levels::Topologies;
use super::object::{Object, text_entries};
use super::objects::Catalog;
use super::quotas::{self, GPU, Quotas};
use super::resources::quantity;
use super::selectors::{self, Labels, Taint, Term, Toleration, write_tolerations};
use super::submission::Submission;
use super::unsimulated::{note, note_fields};
use crate::base::error::{Error, Result};
use crate::base::limits;
use crate::base::warning::WarningCode;
use crate::base::wording::{counted, listed, quoted};
use crate::import::cluster::ImportedCluster;
use crate::import::documents::{integer, items, name};
use crate::import::job::toml_number;

const NAMESPACE_NAME: &str = "kubernetes.io/metadata.name";

/// Says which waiting jobs Kueue will never admit, though their ClusterQueues could.
#[derive(Default)]
pub(super) struct Gates {
    /// Each is `namespace/name`.
    stopped_local_queues: BTreeSet<String>,
    /// The selector of each ClusterQueue. `None` selects no namespace.
    selectors: BTreeMap<String, Option<Term>>,
    namespaces: BTreeMap<String, Labels>,
    pub has_local_queues: bool,
}

impl Gates {
    /// Whether a ClusterQueue admits jobs of a namespace. It is taken to if that depends on labels that no file gives.
    fn selects(&self, queue: &str, namespace: &str) -> bool {
        let Some(selector) = self.selectors.get(queue) else { return true };
        let given = self.namespaces.get(namespace);
        let holds = |requirement: &selectors::Requirement| match (requirement.key.as_str(), given) {
            (NAMESPACE_NAME, _) => requirement.accepts(Some(namespace)),
            (key, Some(labels)) => requirement.accepts(labels.get(key).map(String::as_str)),
            (_, None) => true,
        };
        selector.as_ref().is_some_and(|term| term.iter().all(holds))
    }

    /// Returns why a job in Kueue's queue is never admitted, in words that follow a count of jobs.
    pub fn refusal(&self, job: &Submission, facts: &Facts) -> Option<&'static str> {
        let local = format!("{}/{}", job.namespace, job.queueing.local_queue.as_ref()?);
        match facts.local_queues.get(&local) {
            None if self.has_local_queues => Some("in a LocalQueue that does not exist"),
            _ if self.stopped_local_queues.contains(&local) => Some("in a LocalQueue that is stopped"),
            Some(queue) if !self.selects(queue, &job.namespace) => {
                Some("in a namespace that their ClusterQueue does not select")
            }
            _ => None,
        }
    }
}

const INACTIVE: &str =
    "It is named, and no file gives it. A ClusterQueue that depends on it would admit nothing.";

/// Adds `table` under `[kueue.section]`.
fn insert(cluster: &mut ImportedCluster, section: &str, name: &str, value: impl Into<toml::Value>) {
    if let Some(section) = cluster.kueue.entry(section).or_insert(Table::new().into()).as_table_mut() {
        section.insert(name.to_owned(), value.into());
    }
}

/// Reads Kueue's objects. `jobs` tell the ClusterQueues of LocalQueues that no file has.
pub(super) fn add(
    catalog: &Catalog,
    topologies: &Topologies,
    jobs: &[Submission],
    is_history: bool,
    facts: &mut Facts,
    cluster: &mut ImportedCluster,
) -> Result<Gates> {
    let mut gates = Gates { has_local_queues: catalog.has("LocalQueue"), ..Gates::default() };
    gates.namespaces =
        catalog.with_kind("Namespace").map(|it| (it.name.clone(), it.labels().collect())).collect();
    for class in catalog.with_kind("WorkloadPriorityClass") {
        let value = integer(&class.value, "value").map_err(|error| class.locate(error))?;
        facts.workload_priorities.insert(class.name.clone(), value.unwrap_or(0));
    }
    if catalog.has("ClusterQueue") {
        for (name, levels) in topologies.iter().filter(|(_, levels)| !levels.is_empty()) {
            insert(
                cluster,
                "topologies",
                name,
                Table::from_iter([("levels".to_owned(), levels.clone().into())]),
            );
        }
        add_flavors(catalog, topologies, facts, cluster)?;
        for cohort in catalog.with_kind("Cohort") {
            add_cohort(cohort, facts, cluster).map_err(|error| cohort.locate(error))?;
        }
        for queue in catalog.with_kind("ClusterQueue") {
            add_queue(queue, is_history, &mut gates, facts, cluster).map_err(|error| queue.locate(error))?;
        }
        for (name, &value) in &facts.workload_priorities {
            insert(cluster, "priorityClasses", name, value);
        }
    }
    add_local_queues(catalog, jobs, &mut gates, facts, cluster);
    Ok(gates)
}

fn add_flavors(
    catalog: &Catalog,
    topologies: &Topologies,
    facts: &mut Facts,
    cluster: &mut ImportedCluster,
) -> Result<()> {
    let mut taints = Vec::new();
    for flavor in catalog.with_kind("ResourceFlavor") {
        let mut own = Taint::parse_all(&flavor.spec()["nodeTaints"]).map_err(|error| flavor.locate(error))?;
        own.retain(|taint| !facts.gpu_taints.iter().any(|replaced| replaced.key == taint.key));
        taints.push(own);
    }
    facts.taints = facts.taints.iter().chain(taints.iter().flatten()).sorted().dedup().cloned().collect();
    for (flavor, taints) in catalog.with_kind("ResourceFlavor").zip(taints) {
        let spec = flavor.spec();
        note_fields(&mut cluster.not_simulated, "ResourceFlavor", spec, &flavor.name);
        let topology = name(&spec["topologyName"]);
        let own = FlavorFacts {
            labels: text_entries(&spec["nodeLabels"]).collect(),
            tolerations: Toleration::parse_all(&spec["tolerations"]).map_err(|error| flavor.locate(error))?,
            levels: topology
                .as_ref()
                .and_then(|name| topologies.get(name))
                .filter(|it| !it.is_empty())
                .cloned(),
        };
        if topology.as_ref().is_some_and(|name| !topologies.contains_key(name)) {
            cluster.note_fault(format!("ResourceFlavor {} spec.topologyName", flavor.name), INACTIVE);
        }
        let mut warn = |reason: &str| {
            let message = format!("the ResourceFlavor {} {reason}", quoted(&flavor.name));
            cluster.warnings.push(WarningCode::SuspiciousInput.with(message));
        };
        if topology.is_some() && own.levels.is_none() {
            warn(
                "has a Topology that no file gives, or that has no level here, so kube-scheduler places its jobs",
            );
        }
        if !facts.nodes.values().any(|node| own.selects(node)) {
            warn("matches no node, so its jobs cannot run");
        }
        let tolerations = write_tolerations(&own.tolerations, &facts.taints);
        let keys: [(_, Option<toml::Value>); 4] = [
            ("nodeLabels", (!own.labels.is_empty()).then(|| own.labels.clone().into())),
            (
                "nodeTaints",
                (!taints.is_empty()).then(|| Vec::from_iter(taints.iter().map(Taint::to_string)).into()),
            ),
            ("tolerations", (!tolerations.is_empty()).then(|| tolerations.into())),
            ("topologyName", topology.filter(|_| own.levels.is_some()).map(Into::into)),
        ];
        let table =
            Table::from_iter(keys.into_iter().filter_map(|(key, value)| Some((key.to_owned(), value?))));
        insert(cluster, "flavors", &flavor.name, table);
        facts.flavors.insert(flavor.name.clone(), own);
    }
    Ok(())
}

/// Adds the weight and the quotas that ClusterQueues and Cohorts both have, and declares the flavors that no file gives.
fn add_shares(
    object: &Object,
    table: &mut Table,
    facts: &mut Facts,
    cluster: &mut ImportedCluster,
) -> Result<Quotas> {
    note_fields(&mut cluster.not_simulated, &object.kind, object.spec(), &object.name);
    let weight = &object.spec()["fairSharing"]["weight"];
    let weight =
        if weight.is_null() { 1.0 } else { quantity(weight).map_err(|error| error.under(&["weight"]))? };
    if weight != 1.0 {
        table.insert("weight".to_owned(), toml_number(weight));
    }
    let quotas = quotas::read(object, facts, &mut cluster.not_simulated)?;
    for flavor in quotas.keys() {
        if !facts.flavors.contains_key(flavor) {
            facts.flavors.insert(flavor.clone(), FlavorFacts::default());
            insert(cluster, "flavors", flavor, Table::new());
            cluster.note_fault(format!("ResourceFlavor {flavor}"), INACTIVE);
            let message =
                format!("no file gives the ResourceFlavor {}, so it has every node here", quoted(flavor));
            cluster.warnings.push(WarningCode::AssumedValue.with(message));
        }
    }
    if !quotas.is_empty() {
        table.insert("quotas".to_owned(), quotas::to_table(&quotas).into());
    }
    Ok(quotas)
}

fn add_cohort(cohort: &Object, facts: &mut Facts, cluster: &mut ImportedCluster) -> Result<()> {
    let parent = name(&cohort.spec()["parentName"]).or(name(&cohort.spec()["parent"]));
    let mut table = Table::from_iter(parent.map(|parent| ("parentName".to_owned(), parent.into())));
    add_shares(cohort, &mut table, facts, cluster)?;
    if !table.is_empty() {
        insert(cluster, "cohorts", &cohort.name, table);
    }
    Ok(())
}

/// Returns the keys of a ClusterQueue that choose among policies, without those that have their defaults.
fn policies(spec: &Value) -> Result<Table> {
    let (preemption, fungibility) = (&spec["preemption"], &spec["flavorFungibility"]);
    // The first of each list is the default.
    let choices: [(&str, &Value, &[&str]); 8] = [
        ("queueingStrategy", &spec["queueingStrategy"], &["BestEffortFIFO", "StrictFIFO"]),
        ("stopPolicy", &spec["stopPolicy"], &["None", "Hold", "HoldAndDrain"]),
        ("reclaimWithinCohort", &preemption["reclaimWithinCohort"], &["Never", "LowerPriority", "Any"]),
        (
            "withinClusterQueue",
            &preemption["withinClusterQueue"],
            &["Never", "LowerPriority", "LowerOrNewerEqualPriority"],
        ),
        ("borrowWithinCohort", &preemption["borrowWithinCohort"]["policy"], &["Never", "LowerPriority"]),
        ("whenCanBorrow", &fungibility["whenCanBorrow"], &["MayStopSearch", "TryNextFlavor"]),
        ("whenCanPreempt", &fungibility["whenCanPreempt"], &["TryNextFlavor", "MayStopSearch"]),
        ("preference", &fungibility["preference"], &["BorrowingOverPreemption", "PreemptionOverBorrowing"]),
    ];
    let mut table = Table::new();
    for (key, value, known) in choices {
        let Some(written) = name(value) else { continue };
        // v1beta1 has these older words.
        let choice =
            if ["Borrow", "Preempt"].contains(&written.as_str()) { "MayStopSearch" } else { &written };
        if !known.contains(&choice) {
            let error = Error::new(format!("{} is not one of {}", quoted(&written), listed(known)));
            return Err(error.under(&[key]));
        }
        if choice != known[0] {
            table.insert(key.to_owned(), choice.into());
        }
    }
    let threshold = integer::<i32>(&preemption["borrowWithinCohort"], "maxPriorityThreshold")?;
    if let Some(threshold) = threshold.filter(|_| table.contains_key("borrowWithinCohort")) {
        table.insert("maxPriorityThreshold".to_owned(), threshold.into());
    }
    Ok(table)
}

fn add_queue(
    queue: &Object,
    is_history: bool,
    gates: &mut Gates,
    facts: &mut Facts,
    cluster: &mut ImportedCluster,
) -> Result<()> {
    let spec = queue.spec();
    let cohort = name(&spec["cohortName"]).or(name(&spec["cohort"]));
    let mut table = Table::from_iter(cohort.clone().map(|cohort| ("cohortName".to_owned(), cohort.into())));
    table.extend(policies(spec)?);
    let quotas = add_shares(queue, &mut table, facts, cluster)?;
    if quotas.values().flat_map(|own| own.values()).any(|quota| !quota.is_valid(cohort.is_some())) {
        let effect = "Kueue refuses a lendingLimit above the nominalQuota, and either limit in a queue with no cohort.";
        cluster.note_fault(format!("ClusterQueue {} spec.resourceGroups", queue.name), effect);
    }
    let mut warn = |code: WarningCode, reason: &str| {
        cluster.warnings.push(code.with(format!("the ClusterQueue {} {reason}", quoted(&queue.name))));
    };
    if is_history && table.remove("stopPolicy").is_some() && !facts.is_resubmitted {
        warn(WarningCode::SkippedInput, "is stopped today, which is not applied to the history");
    }
    let is_inactive = |it: &&Value| it["type"] == "Active" && it["status"] == "False";
    if let Some(condition) = items(&queue.status()["conditions"]).find(is_inactive)
        && !is_history
        && !table.contains_key("stopPolicy")
    {
        table.insert("stopPolicy".to_owned(), "Hold".into());
        let reason = name(&condition["reason"]).map_or("no reason given".to_owned(), |it| quoted(&it));
        warn(
            WarningCode::SuspiciousInput,
            &format!("is not active ({reason}) and admits nothing, so it gets the stopPolicy Hold"),
        );
    }
    let gpu_quotas = Vec::from_iter(quotas.values().filter_map(|own| own.get(GPU)));
    if cohort.is_none() && !gpu_quotas.is_empty() && gpu_quotas.iter().all(|quota| quota.nominal == 0.0) {
        warn(
            WarningCode::SuspiciousInput,
            "has a quota of 0 and cannot borrow, so its GPU jobs wait for ever",
        );
    }
    let selector = &spec["namespaceSelector"];
    let selector = selector.is_object().then(|| selectors::term(selector)).transpose()?;
    let omissions = &mut cluster.not_simulated;
    let needs_labels =
        |term: &Term| gates.namespaces.is_empty() && term.iter().any(|it| it.key != NAMESPACE_NAME);
    if !is_history && selector.as_ref().is_none_or(needs_labels) {
        note(omissions, "ClusterQueue.namespaceSelector", &queue.name);
    }
    if spec["admissionScope"]["admissionMode"] == "UsageBasedAdmissionFairSharing" {
        note(omissions, "Admission fair sharing", &queue.name);
    }
    for part in ["preemption", "flavorFungibility"] {
        note_fields(omissions, &format!("ClusterQueue.{part}"), &spec[part], &queue.name);
    }
    gates.selectors.insert(queue.name.clone(), selector);
    insert(cluster, "queues", &queue.name, table);
    add_partition(&queue.name, &quotas, facts, cluster)?;
    let resources = quotas.values().flat_map(|own| own.keys().cloned()).collect();
    facts.queues.insert(queue.name.clone(), QueueFacts { flavors: quotas.into_keys().collect(), resources });
    Ok(())
}

/// Adds a partition over the nodes of a queue's flavors of GPUs, as a place to ask about.
fn add_partition(queue: &str, quotas: &Quotas, facts: &Facts, cluster: &mut ImportedCluster) -> Result<()> {
    let has_gpus =
        |flavor: &&String| quotas[*flavor].keys().any(|name| name == GPU || name.starts_with("mig-"));
    let names = Vec::from_iter(quotas.keys().filter(has_gpus));
    let flavors = Vec::from_iter(names.into_iter().map(|name| &facts.flavors[name]));
    let nodes = facts
        .nodes
        .iter()
        .filter(|(_, node)| flavors.is_empty() || flavors.iter().any(|flavor| flavor.has(node)));
    let mut nodes = IndexSet::from_iter(nodes.map(|(name, _)| name.clone()));
    if nodes.is_empty() {
        nodes.extend(facts.nodes.keys().cloned());
    }
    if (cluster.partitions.len() as u64) < limits::PARTITIONS.most {
        cluster.count_mentions(nodes.len())?;
        cluster.partitions.insert(queue.to_owned(), nodes);
    } else if facts.queues.len() as u64 == limits::PARTITIONS.most {
        let message = format!(
            "a scenario has room for {} partitions, so the later ClusterQueues have none",
            limits::PARTITIONS.most
        );
        cluster.warnings.push(WarningCode::SkippedInput.with(message));
    }
    Ok(())
}

fn add_local_queues(
    catalog: &Catalog,
    jobs: &[Submission],
    gates: &mut Gates,
    facts: &mut Facts,
    cluster: &mut ImportedCluster,
) {
    for local in catalog.with_kind("LocalQueue") {
        let id = format!("{}/{}", local.namespace(), local.name);
        note_fields(&mut cluster.not_simulated, "LocalQueue", local.spec(), &id);
        if name(&local.spec()["stopPolicy"]).is_some_and(|policy| policy != "None") {
            gates.stopped_local_queues.insert(id.clone());
        }
        facts.local_queues.extend(name(&local.spec()["clusterQueue"]).map(|queue| (id, queue)));
    }
    if !gates.has_local_queues {
        for job in jobs.iter().unique_by(|job| (&job.namespace, &job.queueing)) {
            if let Some((local, queue)) =
                job.queueing.local_queue.as_ref().zip(job.queueing.cluster_queue.as_ref())
            {
                facts.local_queues.insert(format!("{}/{local}", job.namespace), queue.clone());
            }
        }
    }
    let mut left_out = BTreeMap::<_, Vec<_>>::new();
    for (id, queue) in facts.local_queues.iter().filter(|(_, queue)| facts.queues.contains_key(*queue)) {
        if gates.stopped_local_queues.contains(id) {
            left_out.entry("with a stopPolicy").or_default().push(id);
        } else if !gates.selects(queue, id.split('/').next().unwrap_or_default()) {
            left_out.entry("in a namespace that the ClusterQueue does not select").or_default().push(id);
        } else {
            insert(cluster, "localQueues", id, queue.as_str());
        }
    }
    for (cause, ids) in left_out {
        let message = format!("left out: {} ({}) {cause}", counted(ids.len(), "LocalQueue"), listed(&ids));
        cluster.warnings.push(WarningCode::SkippedInput.with(message));
    }
}
