//! Kueue's quotas. ClusterQueues and cohorts are the *holders* of quota, and form trees with a cohort at each fork.

use indexmap::{IndexMap, IndexSet};

use crate::base::error::{Error, Result};
use crate::base::index::index_type;
use crate::base::limits;
use crate::base::units::{Bytes, Cpus, Gpus, parse_number};
use crate::base::wording::quoted;
use crate::cluster::{FlavorId, Flavors};
use crate::scenario::{KueueTable, Number, QuotaTables, Scalar, Text};

index_type! {
    /// A ClusterQueue or a cohort. The queues come first.
    pub(crate) struct HolderId;
}

index_type! {
    /// One resource in one flavor.
    pub(crate) struct QuotaId;
}

/// An amount of some resource: `Gpus::parts`, bytes, or thousandths of anything else. Sums over a cohort may pass 2⁶⁴.
pub(crate) type Amount = i128;

pub(crate) const GPU: &str = "gpu";

pub(crate) struct Holder {
    pub name: String,
    pub is_queue: bool,
    pub parent: Option<HolderId>,
    pub root: HolderId,
    pub children: Vec<HolderId>,
    /// 0 for a queue, and for a cohort one more than its highest child's.
    pub height: u32,
    pub weight: f64,
}

/// What one holder has of one resource in one flavor.
#[derive(Clone, Copy, Default)]
pub(crate) struct Quota {
    /// The holder's nominal quota, with all that its children lend.
    pub own: Amount,
    /// The part of `own` that is not lent to the parent.
    pub kept: Amount,
    pub borrowing_limit: Option<Amount>,
    /// The most that the holder could use, if nobody else used any.
    pub most: Amount,
}

pub(crate) struct QuotaTree {
    holders: Vec<Holder>,
    ids: IndexSet<(FlavorId, String)>,
    /// The quotas of each resource, over all flavors.
    pub by_resource: Vec<Vec<QuotaId>>,
    /// A row for each holder.
    quotas: Vec<Quota>,
}

/// A queue or a cohort as the scenario has it.
struct Declared<'a> {
    key: [&'a str; 2],
    parent: Option<&'a Text>,
    weight: Option<Number>,
    quotas: Option<&'a QuotaTables>,
}

/// Reads an amount of a resource.
pub(crate) fn parse_amount(resource: &str, text: &str) -> Result<Amount> {
    Ok(match resource {
        GPU => Gpus::parse_amount(text)?.parts().into(),
        "cpu" => text.parse::<Cpus>()?.0.into(),
        "memory" if text == "0" => 0,
        "memory" => text.parse::<Bytes>()?.0.into(),
        _ => (parse_number(text)?.min(1e24) * 1000.0).round() as Amount,
    })
}

/// Writes an amount of a resource with its unit.
pub(crate) fn describe_amount(resource: &str, amount: Amount) -> String {
    let number = |unit: f64| (amount as f64 / unit * 1000.0).round() / 1000.0;
    match resource {
        GPU => format!("{} of gpu", number(Gpus::ONE.parts() as f64)),
        "memory" => format!("{} of memory", Bytes(amount.clamp(0, u64::MAX.into()) as u64)),
        _ => format!("{} of {resource}", number(1000.0)),
    }
}

impl QuotaTree {
    pub(super) fn new(table: &KueueTable, flavors: &Flavors) -> Result<Self> {
        let (declared, cohorts) = declarations(table);
        limits::QUEUES.check(declared.len() as u64).map_err(|error| error.under(&["queues"]))?;
        let parent_of = |it: &Declared<'_>| {
            Some(HolderId::new(table.queues.len() + cohorts.get_index_of(it.parent?.0.as_str())?))
        };
        let holder = |(index, it): (usize, &Declared<'_>)| Holder {
            name: it.key[1].to_owned(),
            is_queue: index < table.queues.len(),
            parent: parent_of(it),
            root: HolderId::new(index),
            children: Vec::new(),
            height: 0,
            weight: it.weight.map_or(1.0, |Number(weight)| weight),
        };
        let holders = declared.iter().enumerate().map(holder).collect();
        let mut tree = Self { holders, ids: IndexSet::new(), by_resource: Vec::new(), quotas: Vec::new() };
        for (index, it) in declared.iter().enumerate() {
            tree.link(HolderId::new(index))
                .and_then(|()| tree.add_ids(it, flavors))
                .map_err(|error| error.under(&it.key))?;
        }
        let mut by_resource = IndexMap::<_, Vec<_>>::new();
        for (index, (_, resource)) in tree.ids.iter().enumerate() {
            by_resource.entry(resource).or_default().push(QuotaId::new(index));
        }
        tree.by_resource = by_resource.into_values().collect();
        tree.fill(&declared, flavors)?;
        Ok(tree)
    }

    /// Makes a holder known to its ancestors, and refuses a cycle.
    fn link(&mut self, id: HolderId) -> Result<()> {
        let chain = Vec::from_iter(self.chain(id).take(limits::TENANT_DEPTH.most as usize + 1));
        if chain.len() as u64 > limits::TENANT_DEPTH.most {
            let names = Vec::from_iter(chain.iter().take(5).map(|&it| quoted(&self[it].name))).join(" → ");
            return Err(Error::new(format!("the cohorts form a cycle, or nest too deeply: {names} …")));
        }
        for (height, ancestor) in (0..).zip(&chain) {
            let holder = &mut self.holders[ancestor.index()];
            holder.height = holder.height.max(height);
        }
        self.holders[id.index()].root = chain[chain.len() - 1];
        if let Some(parent) = chain.get(1) {
            self.holders[parent.index()].children.push(id);
        }
        Ok(())
    }

    fn add_ids(&mut self, declared: &Declared<'_>, flavors: &Flavors) -> Result<()> {
        for (name, resources) in declared.quotas.into_iter().flatten() {
            let flavor = flavors.named(name).map_err(|error| error.under(&["quotas", name]))?;
            if let Some(alias) =
                resources.keys().find(|it| ["gpus", "cpus"].contains(&it.as_str()) || it.ends_with("/gpu"))
            {
                return Err(
                    Error::new("GPUs are called gpu here, and CPUs cpu").under(&["quotas", name, alias])
                );
            }
            self.ids.extend(resources.keys().map(|resource| (flavor, resource.clone())));
        }
        limits::QUOTAS.check(self.ids.len() as u64)
    }

    /// Adds up the quotas from the queues to the roots, and then hands down what each holder could borrow.
    fn fill(&mut self, declared: &[Declared<'_>], flavors: &Flavors) -> Result<()> {
        let width = self.ids.len();
        let mut quotas = vec![Quota::default(); declared.len() * width];
        let mut lowest_first = Vec::from_iter(self.holders());
        lowest_first.sort_by_key(|&id| self[id].height);
        for &id in &lowest_first {
            let Declared { key, quotas: tables, .. } = declared[id.index()];
            for (flavor, resources) in tables.into_iter().flatten() {
                for (resource, table) in resources {
                    let read = |name: &str, Scalar(text): &Scalar| {
                        parse_amount(resource, text)
                            .map_err(|error| error.under(&[key[0], key[1], "quotas", flavor, resource, name]))
                    };
                    let column =
                        self.id(flavors.named(flavor)?, resource).expect("every quota has an id").index();
                    let quota = &mut quotas[id.index() * width + column];
                    quota.own += read("nominalQuota", &table.nominal_quota)?;
                    quota.borrowing_limit =
                        table.borrowing_limit.as_ref().map(|it| read("borrowingLimit", it)).transpose()?;
                    if let Some(limit) = &table.lending_limit {
                        quota.kept = (quota.own - read("lendingLimit", limit)?).max(0);
                    }
                }
            }
            for column in 0..width {
                let Quota { own, kept, .. } = quotas[id.index() * width + column];
                if let Some(parent) = self[id].parent {
                    quotas[parent.index() * width + column].own += own - kept;
                }
            }
        }
        for &id in lowest_first.iter().rev() {
            for column in 0..width {
                let of_parent = self[id].parent.map(|parent| quotas[parent.index() * width + column].most);
                let Quota { own, kept, borrowing_limit, most } = &mut quotas[id.index() * width + column];
                *most = of_parent.map_or(*own, |shared| {
                    (*kept + shared).min(borrowing_limit.map_or(Amount::MAX, |limit| *own + limit))
                });
            }
        }
        self.quotas = quotas;
        Ok(())
    }

    pub fn holders(&self) -> impl ExactSizeIterator<Item = HolderId> + use<> {
        (0..self.holders.len()).map(HolderId::new)
    }

    /// The holder itself, and then its ancestors.
    pub fn chain(&self, id: HolderId) -> impl Iterator<Item = HolderId> {
        std::iter::successors(Some(id), |&id| self[id].parent)
    }

    pub fn id(&self, flavor: FlavorId, resource: &str) -> Option<QuotaId> {
        self.ids.get_index_of(&(flavor, resource.to_owned())).map(QuotaId::new)
    }

    pub fn resource(&self, id: QuotaId) -> &str {
        &self.ids[id.index()].1
    }

    /// The length of a table that has an entry for each quota of each holder.
    pub fn cell_count(&self) -> usize {
        self.quotas.len()
    }

    /// The place in such a table.
    #[inline]
    pub fn cell(&self, holder: HolderId, id: QuotaId) -> usize {
        holder.index() * self.ids.len() + id.index()
    }

    #[inline]
    pub fn quota(&self, holder: HolderId, id: QuotaId) -> &Quota {
        &self.quotas[self.cell(holder, id)]
    }
}

impl std::ops::Index<HolderId> for QuotaTree {
    type Output = Holder;

    fn index(&self, id: HolderId) -> &Holder {
        &self.holders[id.index()]
    }
}

/// All queues and then all cohorts, with the cohorts' names. A cohort exists as soon as it is named.
fn declarations(table: &KueueTable) -> (Vec<Declared<'_>>, IndexSet<&str>) {
    let queues = table.queues.iter().map(|(name, it)| Declared {
        key: ["queues", name],
        parent: it.cohort_name.as_ref(),
        weight: it.weight,
        quotas: Some(&it.quotas),
    });
    let parents = table
        .queues
        .values()
        .map(|it| &it.cohort_name)
        .chain(table.cohorts.values().map(|it| &it.parent_name));
    let named = parents.flatten().map(|Text(name)| name).filter(|name| !name.is_empty());
    let names = IndexSet::from_iter(table.cohorts.keys().chain(named).map(String::as_str));
    let cohorts = names.iter().map(|&name| {
        let own = table.cohorts.get(name);
        Declared {
            key: ["cohorts", name],
            parent: own.and_then(|it| it.parent_name.as_ref()),
            weight: own.and_then(|it| it.weight),
            quotas: own.map(|it| &it.quotas),
        }
    });
    (queues.chain(cohorts).collect(), names)
}
