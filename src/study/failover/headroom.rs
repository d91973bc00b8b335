//! What headroom costs: the cheapest spare units with which the jobs of each case could all restart, and the replicas
//! that would keep each service's SLO meanwhile.
//!
//! For each offer, the run is played again with many of its units ordered, which never arrive. So the run is the same up
//! to the loss, where some of them are brought into service.

use itertools::Itertools;
use rayon::prelude::*;
use toml::{Table, Value};

use super::case;
use super::losses::{Loss, Losses, RestartOptions};
use super::request::FailoverRequest;
use super::result::{Case, Headroom, ServiceLoss, SpareUnits};
use crate::base::error::{Error, Result};
use crate::base::units::Time;
use crate::base::warning::{Warning, WarningCode};
use crate::base::wording::quoted;
use crate::cluster::{Cluster, Group, NodeId};
use crate::measure::{NodeCosts, Window};
use crate::model::StudyAdditions;
use crate::scenario::{MergedScenario, OfferTable};
use crate::study::{Simulation, rated_draw};

/// The most cases that are given spare units, and the most kinds of the cluster's own nodes that stand in for offers.
const MOST_CASES: usize = 1_000;
const MOST_STAND_INS: usize = 6;
/// The name of the order of spare units, and of its offer.
const SPARE: &str = "failover-spare";

/// What spare units can be had of: an offer, or more nodes like those of a group.
struct Source {
    name: String,
    /// The keys of the offer that the units are ordered under, which have no delay and no end.
    keys: Table,
    /// What one unit costs to buy, and for a year.
    capex: Option<f64>,
    yearly_cost: Option<f64>,
    gpus: u64,
}

/// The question that each source is put to.
pub(super) struct Question<'a> {
    pub simulation: &'a Simulation,
    pub request: &'a FailoverRequest<'a>,
    pub options: &'a RestartOptions,
    pub at: Time,
}

impl Source {
    fn of_offer(name: &str, offer: &OfferTable, merged: &MergedScenario) -> Self {
        let mut keys = merged.get(&["offers", name]).and_then(Value::as_table).cloned().unwrap_or_default();
        keys.retain(|key, _| !["lead_time", "qualify", "life"].contains(&key));
        let year = Window { start: Time::ZERO, end: Time::YEAR };
        // An offer with no life has no yearly cost, so the end of the run plays no part.
        let [depreciation, running, rent] =
            NodeCosts::of_units(offer, 1.0, Time::ZERO..Time::NEVER).within(year, Time::ZERO);
        Self {
            name: name.to_owned(),
            keys,
            capex: offer.capex.map(|capex| capex.0),
            yearly_cost: Some(depreciation + running + rent)
                .filter(|_| offer.life.is_some() || offer.is_rented()),
            gpus: offer.gpus_in_unit(),
        }
    }

    /// A unit is one domain of the lowest network level, or else one node. It joins what the group's node `like` is in.
    fn like_group(group: &Group, like: NodeId, cluster: &Cluster, merged: &MergedScenario) -> Self {
        let first = NodeId::new(group.nodes.start);
        let home = cluster.topology.chain(first).next().map(|domain| cluster.topology.domain(domain));
        let count =
            home.filter(|domain| !domain.is_filler).map_or(1, |domain| (domain.gpus / group.gpus).max(1));
        let mut nodes =
            merged.get(&["nodes", &group.name]).and_then(Value::as_table).cloned().unwrap_or_default();
        nodes.retain(|key, _| !["names", "installed", "qualified", "retired", "price"].contains(&key));
        nodes.insert("count".to_owned(), count.into());
        let has_it =
            |kind, name: &str| cluster.place(&format!("{kind}:{name}")).is_ok_and(|it| it.contains(&like));
        let joins =
            cluster.tables.iter().filter(|table| has_it(table.kind, &table.name)).filter_map(|table| {
                let is_cut_by_size = merged.get(&[table.kind, &table.name, "size"]).is_some();
                let name = match table.kind {
                    "network" => &table.name,
                    "power" | "cooling" if is_cut_by_size => &table.name,
                    _ => table.domains.iter().find(|domain| has_it(table.kind, domain))?,
                };
                Some(format!("{}:{name}", table.kind))
            });
        let joins = joins.chain(["power", "cooling", "site"].map(|kind| format!("{kind}:none")));
        let keys = [("nodes", nodes.into()), ("capex", 0.into()), ("joins", Vec::from_iter(joins).into())];
        let gpus = u64::from(count * group.gpus);
        Self {
            name: group.name.clone(),
            keys: keys.into_iter().map(|(key, value): (_, Value)| (key.to_owned(), value)).collect(),
            capex: None,
            yearly_cost: group
                .price
                .map(|price| price * gpus as f64 * Time::YEAR.seconds() / Time::HOUR.seconds()),
            gpus,
        }
    }

    fn units(&self, units: u32) -> SpareUnits {
        let times = |each: Option<f64>| each.map(|each| each * f64::from(units));
        SpareUnits {
            offer: self.name.clone(),
            units,
            gpus: self.gpus * u64::from(units),
            capex: times(self.capex),
            yearly_cost: times(self.yearly_cost),
        }
    }
}

/// Orders spare units by what they cost for a year, or else to buy, and then by their GPUs.
fn cheaper(a: &SpareUnits, b: &SpareUnits) -> std::cmp::Ordering {
    let cost = |it: &SpareUnits| it.yearly_cost.or(it.capex).unwrap_or(f64::INFINITY);
    let (own, other) =
        a.yearly_cost.zip(b.yearly_cost).or(a.capex.zip(b.capex)).unwrap_or((cost(a), cost(b)));
    own.total_cmp(&other).then(a.gpus.cmp(&b.gpus))
}

impl Question<'_> {
    /// Gives each case that is not survived its headroom. Returns the headroom that would survive them all, if any needs it.
    pub fn answer(&self, cases: &mut [Case], warnings: &mut Vec<Warning>) -> Result<Option<Headroom>> {
        if !cases.iter().any(|case| case.is_short() || case.breaks_an_slo()) {
            return Ok(None);
        }
        // The cases are sorted, so those that are short come first.
        let short = cases.iter().take_while(|case| case.is_short()).count();
        warnings.extend((short > MOST_CASES).then(|| {
            WarningCode::Approximate
                .with(format!("spare units are worked out only for the {MOST_CASES} worst cases"))
        }));
        let (short, mut by_source) = (short.min(MOST_CASES), Vec::new());
        let sources = self.sources()?;
        for source in sources.iter().filter(|_| short > 0) {
            match self.units_needed(source, &cases[..short]) {
                Ok(units) => by_source.push((source, units)),
                Err(error) => warnings.push(WarningCode::Approximate.with(format!(
                    "spare units of {} could not be tried: {}",
                    quoted(&source.name),
                    error.one_line()
                ))),
            }
        }
        let gpu_year =
            sources.iter().filter_map(|it| Some(it.yearly_cost? / it.gpus as f64)).reduce(f64::min);
        for (index, case) in cases.iter_mut().enumerate() {
            let spare = by_source
                .iter()
                .filter_map(|(source, units)| Some(source.units((*units.get(index)?)?)))
                .min_by(cheaper);
            let headroom = Headroom {
                suffices: !case.is_short() || spare.is_some(),
                spare,
                ..warm_replicas(&case.services, gpu_year)
            };
            case.headroom =
                (index < short || (!case.is_short() && headroom.replicas > 0)).then_some(headroom);
        }
        let for_all = by_source.iter().filter_map(|(source, units)| {
            Some(source.units(units.iter().try_fold(0, |most, units| Some(most.max((*units)?)))?))
        });
        let spare = for_all.min_by(cheaper);
        let services = cases.iter().flat_map(|case| &case.services).filter(|service| service.misses_slo());
        let neediest =
            services.sorted_by_key(|it| std::cmp::Reverse(it.spare_replicas)).unique_by(|it| &it.name);
        let headroom =
            Headroom { suffices: short == 0 || spare.is_some(), spare, ..warm_replicas(neediest, gpu_year) };
        Ok((short > 0 || headroom.replicas > 0).then_some(headroom))
    }

    /// The scenario's offers, or else its first node groups.
    fn sources(&self) -> Result<Vec<Source>> {
        let setup = &self.simulation.setup;
        let (merged, offers) = (setup.scenario.merged(), setup.scenario.document()?.offers);
        if !offers.is_empty() {
            let offers = offers.iter().map(|(name, offer)| Source::of_offer(name, offer, &merged));
            return Ok(offers.filter(|source| source.gpus > 0).collect());
        }
        let groups =
            setup.cluster.nodes.groups.iter().filter(|group| group.gpus > 0 && !group.nodes.is_empty());
        // A group may lie on several feeds, of which the lost one is no place for spares.
        let ends = groups.flat_map(|group| {
            [group.nodes.end - 1, group.nodes.start].map(|node| (group, NodeId::new(node)))
        });
        let sources = ends.map(|(group, node)| Source::like_group(group, node, &setup.cluster, &merged));
        Ok(sources.dedup_by(|a, b| a.keys == b.keys).take(MOST_STAND_INS).collect())
    }

    /// The fewest units of a source that each case needs, if any number will do within the power and cooling limits.
    fn units_needed(&self, source: &Source, cases: &[Case]) -> Result<Vec<Option<u32>>> {
        let setup = &self.simulation.setup;
        let with_units = |units: u32, at: Time| {
            let order = [("offer", SPARE.into()), ("units", units.into()), ("at", Value::from(at.exact()))];
            let order = Table::from_iter(order.map(|(key, value)| (key.to_owned(), value)));
            let scenario = setup.scenario.clone().set_value(
                SPARE.to_owned(),
                &["offers", SPARE],
                source.keys.clone().into(),
            );
            scenario.set_value(SPARE.to_owned(), &["orders", SPARE], order.into())
        };
        // Some units may join what is lost, and a job may not be able to use all GPUs of the rest.
        let displaced = cases.iter().map(|case| case.displaced).fold(0.0, f64::max);
        let useful = Vec::from_iter(1..=(3.0 * displaced / source.gpus as f64).ceil() as u32 + 2);
        let is_within_limits = |units: u32| -> Result<bool> {
            let cluster = Cluster::new(&with_units(units, self.at).document()?)?;
            let (supplies, end) = (&cluster.plant.supplies, self.at + Time::MILLISECOND);
            Ok(rated_draw::overloaded(&cluster, supplies, end, |group| group == SPARE).is_none())
        };
        if !is_within_limits(1)? {
            return Ok(vec![None; cases.len()]);
        }
        let candidates =
            &useful[..useful.partition_point(|&units| is_within_limits(units).unwrap_or(false)).max(1)];
        let most = candidates.len() as u32;
        let simulation = self.simulation.with_scenario(&with_units(most, Time::LIMIT))?;
        let (cluster, table) = (&simulation.setup.cluster, setup.failover.as_deref().map(|(table, _)| table));
        let group = cluster.nodes.groups.iter().find(|group| group.name == SPARE);
        let nodes = group.ok_or_else(|| Error::new("the units were not ordered"))?.nodes.clone();
        let losses = Losses::new(self.request, table, cluster)?;
        let indices = losses.by_names();
        let (mut run, _) = simulation.start_without_observers(StudyAdditions::default())?;
        run.run_until(self.at)?;
        let run = run.snapshot();
        let fewest = |case: &Case| {
            let index = *indices.get(&Vec::from_iter(case.lost.iter().map(String::as_str)))?;
            let survives = |units: u32| {
                let spares = nodes
                    .clone()
                    .take(nodes.len() / most as usize * units as usize)
                    .map(NodeId::new)
                    .collect();
                !case::test(run, self.at, &Loss { spares, ..losses.get(index) }, self.options).is_short()
            };
            survives(most).then(|| {
                candidates[candidates.partition_point(|&units| !survives(units)).min(candidates.len() - 1)]
            })
        };
        Ok(cases.par_iter().map(fewest).collect())
    }
}

/// The replicas that some services are short of. `gpu_year` is what a GPU costs where the nodes have no price.
fn warm_replicas<'a>(services: impl IntoIterator<Item = &'a ServiceLoss>, gpu_year: Option<f64>) -> Headroom {
    let mut headroom = Headroom { replica_cost: Some(0.0), ..Headroom::default() };
    for service in services.into_iter().filter(|service| service.spare_replicas > 0 && service.misses_slo()) {
        let gpus = service.spare_gpus;
        let yearly =
            service.price.map(|price| price * Time::YEAR.seconds() / Time::HOUR.seconds()).or(gpu_year);
        headroom.replicas += service.spare_replicas;
        headroom.replica_gpus += gpus;
        headroom.replica_cost = headroom.replica_cost.zip(yearly).map(|(sum, yearly)| sum + gpus * yearly);
    }
    headroom
}
