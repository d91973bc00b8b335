//! The controls of the cluster's size, GPU models, power and cooling, and of the demand on it.

use std::cmp::Reverse;

use indexmap::IndexMap;
use itertools::Itertools;
use toml::{Table, Value};

use super::{Control, Effect, Field, PlanChoice, Source, owned, tidy};
use crate::base::units::Time;
use crate::base::wording::{counted, plural_of_domain};
use crate::cluster::GpuModel;
use crate::scenario::{Demand, dotted};
use crate::serve::racks::GroupSize;

const CLUSTER: &str = "Cluster";
const DEMAND: &str = "Demand";
const PLANT: &str = "Power and cooling";
/// Only so many node groups get a control for their size, the largest first.
const MAX_GROUPS: usize = 8;
const PERCENT: Field = Field::Number { unit: "%", least: 10.0, step: 10.0, usual: 100.0 };

fn capitalised(text: &str) -> String {
    let mut characters = text.chars();
    characters.next().into_iter().flat_map(char::to_uppercase).chain(characters).collect()
}

pub(super) fn cluster(source @ Source { setup, keys, .. }: &Source<'_>) -> Vec<Control> {
    let nodes = &setup.cluster.nodes;
    let groups = Vec::from_iter(
        nodes
            .groups
            .iter()
            .filter(|group| group.gpus > 0 && group.order.is_none() && !group.nodes.is_empty()),
    );
    let largest = groups
        .iter()
        .sorted_by_key(|group| Reverse(group.nodes.len() as u64 * u64::from(group.gpus)))
        .take(MAX_GROUPS);

    let mut controls = Vec::from_iter(largest.map(|group| {
        let size = GroupSize::new(&setup.scenario, keys, &setup.cluster, group);

        let units = plural_of_domain(&size.unit)
            + &if groups.len() > 1 { format!(" in {}", group.name) } else { String::new() };
        let label = format!(
            "{} ({} each)",
            capitalised(&units),
            counted(size.nodes_in_unit * u64::from(group.gpus), "GPU")
        );
        let (key, step) = (dotted(&["nodes", &group.name, "count"]), size.nodes_in_unit);
        let vary = format!("{key}={step}..{}:{step}", (3 * size.units).max(8) * step);
        let plans = match size {
            GroupSize { is_a_key: true, .. } => {
                Vec::from([("fewest", false), ("most", true)].map(|(word, most)| PlanChoice {
                    label: format!("the {word} {units}"),
                    vary: vary.clone(),
                    most,
                }))
            }
            GroupSize { adds_no_domains: true, .. } => {
                let vary = format!(
                    "{}=0..{}",
                    dotted(&["nodes", &size.added_group(), "count"]),
                    (2 * size.units).max(8)
                );
                vec![PlanChoice { label: format!("the fewest more {units}"), vary, most: false }]
            }
            _ => Vec::new(),
        };
        let field =
            Field::Number { unit: "", least: size.least() as f64, step: 1.0, usual: size.units as f64 };
        Control {
            plans,
            ..Control::new(key, CLUSTER, label, field, size.units.to_string(), Effect::Size(size))
        }
    }));
    let mut by_model = IndexMap::<_, Vec<_>>::new();
    for (group, model) in groups.iter().filter_map(|group| Some((group, group.gpu_model?))) {
        by_model.entry(&nodes.gpu_models[model].name).or_default().push(group.name.clone());
    }
    let measured_on = measured_on(source);
    controls.extend(by_model.iter().map(|(&model, groups)| {
        let label = if by_model.len() > 1 {
            format!("GPU model of the {model} nodes")
        } else {
            "GPU model".to_owned()
        };
        let names = GpuModel::built_in_names()
            .map(str::to_owned)
            .chain(source.document.gpus.keys().cloned())
            .unique();
        let effect = Effect::GpuModel { groups: groups.clone(), measured_on: measured_on.clone() };
        Control::new(
            format!("gpu.{model}"),
            CLUSTER,
            label,
            Field::choice(names.map(|name| (name.clone(), name))),
            model.clone(),
            effect,
        )
    }));
    controls
}

/// The value of `measured_on` that the baseline has by default. Without it, jobs would be no faster on a faster model.
fn measured_on(Source { setup, document, .. }: &Source<'_>) -> Option<Value> {
    let implied = Some(document.measured_on()).filter(|_| document.measured_on.is_none())?;
    let mut hosts = IndexMap::<_, Vec<_>>::new();
    for (model, names) in implied.hosts {
        hosts.entry(model).or_default().push(names);
    }
    // Only a job whose real nodes are recorded can have run on another model than the first.
    match hosts.len() > 1 && setup.workload.jobs.iter().any(|job| setup.workload.recorded_runs(job).is_some())
    {
        true => Some(
            Table::from_iter(hosts.into_iter().map(|(model, names)| (model, names.join(",").into()))).into(),
        ),
        false => implied.default.map(|model| Value::from(&*model)),
    }
}

pub(super) fn demand(Source { setup, document, keys }: &Source<'_>) -> Vec<Control> {
    let scale = |label: String, key: &[&str], today: Value| {
        Control::new(dotted(key), DEMAND, label, PERCENT, "100".to_owned(), Effect::Scale(owned(key), today))
    };
    let load = document.workload.load.map_or(1.0, |factor| factor.0);
    let jobs = setup.workload.arrivals().any(|(_, job)| job.submit > Time::ZERO).then(|| {
        let vary = format!("workload.load={0}..{1}:{0}", tidy(load / 10.0), tidy(load * 4.0));
        let plans = vec![PlanChoice { label: "the most demand".to_owned(), vary, most: true }];
        Control { plans, ..scale("Rate at which jobs arrive".to_owned(), &["workload", "load"], load.into()) }
    });
    let services = document
        .services
        .iter()
        .filter(|(_, service)| matches!(service.demand, Some(Demand::Steady(_) | Demand::Cycle(_))));
    let services = services.filter_map(|(name, _)| {
        let key = ["services", name, "demand"];
        Some(scale(format!("Requests to {name}"), &key, keys.get(&key)?.clone()))
    });
    jobs.into_iter().chain(services).collect()
}

pub(super) fn power_and_cooling(source @ Source { setup, document, .. }: &Source<'_>) -> Vec<Control> {
    let power =
        Vec::from_iter(document.power.iter().map(|(name, table)| (name.as_str(), Some(table.limit.0))));
    let cooling =
        Vec::from_iter(document.cooling.iter().map(|(name, table)| (name.as_str(), Some(table.capacity.0))));
    let kinds = [("power", "limit", power, "hall-power"), ("cooling", "capacity", cooling, "hall-cooling")];
    let nodes = &setup.cluster.nodes;
    let rated: f64 = nodes.groups.iter().map(|group| group.rated(nodes) * group.nodes.len() as f64).sum();
    let controls = kinds.into_iter().flat_map(|(kind, quantity, tables, new_table)| {
        // A scenario without such a table can be given one that covers all nodes.
        let tables = if tables.is_empty() { vec![(new_table, None)] } else { tables };
        tables.into_iter().map(move |(table, watts)| {
            let is_one_of_many = setup
                .cluster
                .tables
                .iter()
                .any(|it| (it.kind, &*it.name) == (kind, table) && it.domains.len() > 1);
            let owner = match watts {
                None => "the whole cluster".to_owned(),
                Some(_) if is_one_of_many => format!("each {table}"),
                Some(_) => table.to_owned(),
            };
            let (what, key) = (format!("{kind} {quantity} of {owner}"), [kind, table, quantity]);
            let kilowatts = watts.unwrap_or(rated) / 1000.0;
            let step = tidy(10_f64.powi((kilowatts / 10.0).max(0.1).log10().floor() as i32) / 2.0);
            let vary = format!(
                "{}={step}kW..{}kW:{step}kW",
                dotted(&key),
                tidy((2.0 * kilowatts / step).ceil().max(2.0) * step)
            );
            Control {
                today: watts.map(|watts| tidy(watts / 1000.0).to_string()).unwrap_or_default(),
                plans: vec![PlanChoice { label: format!("the lowest {what}"), vary, most: false }],
                ..source.key(
                    PLANT,
                    capitalised(&what),
                    &key,
                    Field::Number {
                        unit: "kW",
                        least: step,
                        step,
                        usual: tidy((kilowatts / step).ceil() * step),
                    },
                    "",
                )
            }
        })
    });
    controls.collect()
}
