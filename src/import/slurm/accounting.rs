//! Imports what Slurm's database holds: the qualities of service, the tree of accounts and users, and their limits and
//! past usage.

use std::mem::take;

use indexmap::IndexMap;
use toml::{Table, Value};

use super::report::{Record, ReportKind};
use super::unsimulated::Scope;
use super::values::{Form, Key, find, key, subtable, words};
use crate::base::error::{Error, Result};
use crate::base::units::parse_number;
use crate::base::wording::quoted;
use crate::import::cluster::ImportedCluster;
use crate::import::names::is_listed;
use crate::import::written::Owner;
use crate::rules::slurm::QOS_FLAGS;
use crate::scenario::{LIMIT_KEYS, LimitOwner, Quantity, Resource};

const QOS_KEYS: &[Key] = &[
    key("Priority", Form::Count, "0"),
    key("Preempt", Form::Text, ""),
    key("PreemptMode", Form::PreemptMode, "cluster"),
    key("PreemptExemptTime", Form::Time, "-1 none"),
    key("GraceTime", Form::Time, "00:00:00"),
    key("Flags", Form::Flags(QOS_FLAGS), ""),
    key("UsageFactor", Form::Number, "1.000000"),
    key("LimitFactor", Form::Number, "1.000000"),
];
const ASSOCIATION_KEYS: &[Key] = &[key("Priority", Form::Count, ""), key("DefaultQOS", Form::Text, "")];

/// The titles that sacctmgr prints for some keys, each before the key's full name.
const TITLES: [(&str, &str); 19] = [
    ("DefQOS", "DefaultQOS"),
    ("GrpTRESRunMin", "GrpTRESRunMins"),
    ("GrpSubmit", "GrpSubmitJobs"),
    ("MaxSubmit", "MaxSubmitJobs"),
    ("MaxTRES", "MaxTRESPerJob"),
    ("MaxTRESMins", "MaxTRESMinsPerJob"),
    ("MinTRES", "MinTRESPerJob"),
    ("MaxWallDurationPerJob", "MaxWall"),
    ("MaxTRESPU", "MaxTRESPerUser"),
    ("MaxTRESPA", "MaxTRESPerAccount"),
    ("MaxJobsPU", "MaxJobsPerUser"),
    ("MaxJobsPA", "MaxJobsPerAccount"),
    ("MaxSubmitPU MaxSubmitJobsPU", "MaxSubmitJobsPerUser"),
    ("MaxSubmitPA MaxSubmitJobsPA", "MaxSubmitJobsPerAccount"),
    ("MaxJobsAccruePU", "MaxJobsAccruePerUser"),
    ("MaxJobsAccruePA", "MaxJobsAccruePerAccount"),
    ("MaxTRESRunMinsPU", "MaxTRESRunMinsPerUser"),
    ("MaxTRESRunMinsPA", "MaxTRESRunMinsPerAccount"),
    ("MaxTRESPN", "MaxTRESPerNode"),
];
/// These columns say which association a row is, or are read in a way of their own.
const IDENTITY: &str = "Cluster Account User Partition ParentName ParName Share FairShare QOS";
/// The database stores `Fairshare=parent` as this number.
const PARENT_SHARES: &str = "2147483647";

/// An account, or a user in an account.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct AssociationName {
    pub account: String,
    /// The user is empty for the account itself, and `NAME@PARTITION` for an association of one partition.
    pub user: String,
}

#[derive(Default)]
struct Association {
    keys: Table,
    /// `None` means that no file gives the parent of an account.
    parent: Option<String>,
    /// The usage of the association and its children: `RawUsage` under an empty name, and `GrpTRESRaw` by resource.
    usage: IndexMap<String, f64>,
}

#[derive(Default)]
pub(super) struct Accounting {
    qos: Table,
    associations: IndexMap<AssociationName, Association>,
    /// The titles of the columns that the rows of each kind of table had.
    columns: Vec<(ReportKind, String)>,
}

/// Returns the key that a column of sacctmgr sets.
pub(super) fn column_key(title: &str, owner: LimitOwner) -> Option<Key> {
    let keys = if owner == LimitOwner::Qos { QOS_KEYS } else { ASSOCIATION_KEYS };
    let name = TITLES.iter().find(|(titles, _)| is_listed(titles, title)).map_or(title, |(_, name)| name);
    let limit = LIMIT_KEYS.iter().find(|limit| limit.owner == owner && limit.name.eq_ignore_ascii_case(name));
    find(keys, name).or(limit.map(|limit| {
        let form = match limit.quantity {
            _ if limit.lists_resources() => Form::Amounts,
            Quantity::TimeLimit | Quantity::UsedWall => Form::Time,
            _ => Form::Count,
        };
        key(limit.name, form, "-1 unlimited")
    }))
}

/// Sets the keys that a row of sacctmgr gives, and judges its other columns.
fn set_keys(
    table: &mut Table,
    record: &Record,
    owner: LimitOwner,
    name: &str,
    cluster: &mut ImportedCluster,
) -> Result<()> {
    let (scope, identity) = match owner {
        LimitOwner::Qos => (Scope::Qos, "Name"),
        LimitOwner::Association => (Scope::Association, IDENTITY),
    };
    for title in record.titles().filter(|title| !is_listed(identity, title)) {
        match column_key(title, owner) {
            Some(key) => key
                .set(table, record.get(title)?, scope, name, cluster)
                .map_err(|error| record.locate(error))?,
            None => scope.judge(title, record.raw(title).unwrap_or_default(), name, cluster),
        }
    }
    Ok(())
}

/// Lists a row of sacctmgr or sshare among the written settings, if those are wanted, by the full names of its keys.
fn list(record: &Record, owner: Owner, limits: LimitOwner, cluster: &mut ImportedCluster) {
    let Some(written) = &mut cluster.written else { return };
    let is_sshare = record.raw("RawShares RawUsage").is_some();
    let names = record.titles().filter_map(|title| {
        let name = match () {
            () if is_sshare => is_listed("RawShares", title).then_some("Fairshare")?,
            () if is_listed(
                "Cluster Name Account User Partition ID ParentID ParID LFT RGT Lineage",
                title,
            ) =>
            {
                return None;
            }
            () if is_listed("Share FairShare", title) => "Fairshare",
            () if is_listed("ParentName ParName", title) => "Parent",
            () => column_key(title, limits).map_or(title, |key| key.name),
        };
        Some((name, record.raw(title)?.trim()))
    });
    written.add(owner, names, &record.path);
}

/// Follows the indentation by which `sshare` and `sacctmgr show associations tree` draw the tree of accounts.
#[derive(Default)]
struct Outline {
    /// The accounts from the root to the last one seen, each after its indentation.
    path: Vec<(usize, String)>,
}

impl Outline {
    /// Whether the rows are indented from a root at the margin. Other tables put their names at the right of a column.
    fn is_drawn(records: &[Record]) -> bool {
        let mut cells = records.iter().filter_map(|record| record.raw("Account"));
        cells.next() == Some("root") && cells.any(|cell| cell.starts_with(' '))
    }

    /// Returns the parent of the next account.
    fn parent(&mut self, cell: &str) -> Option<String> {
        let indentation = cell.len() - cell.trim_start().len();
        self.path.retain(|(above, _)| *above < indentation);
        let parent = self.path.last().map(|(_, name)| name.clone());
        self.path.push((indentation, cell.trim().to_owned()));
        parent
    }
}

impl Accounting {
    /// Whether some table of this kind had a column with one of the space-separated `titles`.
    pub fn has_column(&self, kind: ReportKind, titles: &str) -> bool {
        self.columns.iter().any(|(own, title)| *own == kind && is_listed(titles, title))
    }

    fn note_columns(&mut self, kind: ReportKind, records: &[Record]) {
        let titles = records.first().into_iter().flat_map(Record::titles);
        self.columns.extend(titles.map(|title| (kind, title.to_owned())));
    }

    pub fn read_qos(&mut self, records: &[Record], cluster: &mut ImportedCluster) -> Result<()> {
        self.note_columns(ReportKind::Qos, records);
        for record in records {
            let name = record.get("Name")?;
            if name.is_empty() {
                return Err(record.locate(Error::new("this QOS has no name")));
            }
            list(record, Owner::of_slurm("QOS", name), LimitOwner::Qos, cluster);
            set_keys(subtable(&mut self.qos, name), record, LimitOwner::Qos, name, cluster)?;
        }
        Ok(())
    }

    /// Reads the rows of sacctmgr or of sshare. The usage that sshare gives is kept only if `wants_usage`.
    pub fn read_associations(
        &mut self,
        records: &[Record],
        kind: ReportKind,
        wants_usage: bool,
        cluster: &mut ImportedCluster,
    ) -> Result<()> {
        self.note_columns(kind, records);
        let mut outline = Outline::is_drawn(records).then(Outline::default);
        for record in records {
            let name = AssociationName::of(record, kind)?;
            list(record, association_owner(&name.account, &name.user), LimitOwner::Association, cluster);
            let association = self.associations.entry(name.clone()).or_default();
            if name.user.is_empty() {
                let drawn = outline.as_mut().and_then(|outline| outline.parent(record.raw("Account")?));
                let stated =
                    Some(record.get("ParentName ParName")?.to_owned()).filter(|name| !name.is_empty());
                association.parent = stated.or(drawn).or(association.parent.take());
            }
            association.set_shares(record)?;
            if kind == ReportKind::Associations {
                set_keys(&mut association.keys, record, LimitOwner::Association, &name.account, cluster)?;
                // An association with only one QOS has it as its default.
                let only = record.raw("QOS").unwrap_or_default().trim();
                if !["", "normal"].contains(&only) && !only.contains([',', '+']) {
                    association.keys.entry("DefaultQOS").or_insert(only.into());
                }
            } else if wants_usage {
                association.set_usage(record).map_err(|error| record.locate(error))?;
            }
        }
        Ok(())
    }

    /// Fills `[slurm.qos]` and `[slurm.accounts]`. The partitions must be known by now.
    pub fn add(&mut self, cluster: &mut ImportedCluster) {
        self.warn_about_parents(cluster);
        if !self.associations.is_empty() && self.associations.keys().all(|name| name.user.is_empty()) {
            cluster.note_fault("Users", "The accounts have no users, so Slurm may refuse every job.");
        }
        self.subtract_usage_of_children();
        let mut accounts = Table::new();
        for (AssociationName { account, user }, association) in take(&mut self.associations) {
            let parent = association.parent.clone().filter(|parent| parent != "root" && account != "root");
            let mut table = Table::new();
            if let Some(parent) = parent {
                subtable(&mut accounts, &parent);
                table.insert("Parent".to_owned(), parent.into());
            }
            table.extend(association.into_keys());
            let account = subtable(&mut accounts, &account);
            if user.is_empty() { account } else { subtable(subtable(account, "users"), &user) }.extend(table);
        }
        cluster.slurm.insert("qos".to_owned(), take(&mut self.qos).into());
        cluster.slurm.insert("accounts".to_owned(), accounts.into());
        declare_named_qos(cluster);
    }

    fn warn_about_parents(&self, cluster: &mut ImportedCluster) {
        let accounts = indexmap::IndexSet::<_>::from_iter(
            self.associations.keys().map(|name| &name.account).filter(|account| *account != "root"),
        );
        for account in accounts.iter().filter(|_| accounts.len() > 1) {
            let name = AssociationName { account: (*account).clone(), user: String::new() };
            if self.associations.get(&name).is_none_or(|association| association.parent.is_none()) {
                let effect = "The files do not give these accounts' parents, so each is put under root, and \
                    shares and Grp limits of parents may be wrong. Import sshare -aP too, or sacctmgr -P show \
                    associations tree.";
                cluster.not_simulated.add_for("Account tree", effect, account);
            }
        }
    }

    /// sshare counts the usage of an account's children as the account's too, and a scenario has each one's own.
    fn subtract_usage_of_children(&mut self) {
        let children = self.associations.iter().filter_map(|(name, association)| {
            let parent =
                if name.user.is_empty() { association.parent.clone()? } else { name.account.clone() };
            Some((AssociationName { account: parent, user: String::new() }, association.usage.clone()))
        });
        for (parent, usage) in Vec::from_iter(children) {
            let Some(parent) = self.associations.get_mut(&parent) else { continue };
            for (resource, amount) in usage {
                // Each figure was rounded down, so up to one more unit was the child's.
                parent.usage.entry(resource).and_modify(|own| *own -= amount + f64::from(amount > 0.0));
            }
        }
    }
}

impl AssociationName {
    pub fn of(record: &Record, kind: ReportKind) -> Result<Self> {
        let (account, user, partition) =
            (record.get("Account")?, record.get("User")?, record.get("Partition")?);
        if account.is_empty() {
            return Err(record.locate(Error::new("this association has no account")));
        }
        if record.raw("User").is_none() {
            let command =
                if kind == ReportKind::Shares { "sshare -alP" } else { "sacctmgr -P show associations tree" };
            return Err(Error::new(
                "this table has no User column, so accounts cannot be told from their users",
            )
            .help(format!("save it with {command}")));
        }
        let user = if partition.is_empty() || user.is_empty() {
            user.to_owned()
        } else {
            format!("{user}@{partition}")
        };
        Ok(Self { account: account.to_owned(), user })
    }
}

impl Association {
    fn set_shares(&mut self, record: &Record) -> Result<()> {
        // sshare's column FairShare is the factor, and not the shares.
        let is_sshare = record.raw("RawShares RawUsage").is_some();
        match record.get(if is_sshare { "RawShares" } else { "Share FairShare" })? {
            "" => {}
            "1" => drop(self.keys.remove("Fairshare")),
            "parent" | PARENT_SHARES => drop(self.keys.insert("Fairshare".to_owned(), "parent".into())),
            shares => {
                let shares = shares.parse::<u32>().map_err(|_| {
                    record.locate(Error::new(format!("{} is not a number of shares", quoted(shares))))
                })?;
                self.keys.insert("Fairshare".to_owned(), shares.into());
            }
        }
        Ok(())
    }

    fn set_usage(&mut self, record: &Record) -> Result<()> {
        let by_resource = words(record.get("GrpTRESRaw")?).filter_map(|entry| entry.split_once('='));
        let amounts = by_resource.filter(|(name, _)| Resource::named(name).is_some());
        for (name, amount) in
            amounts.chain([("", record.get("RawUsage")?)]).filter(|(_, text)| !text.is_empty())
        {
            let amount = parse_number(amount)?;
            // Without -m, sshare prints a user's associations for several partitions under one name.
            let total = self.usage.entry(name.to_owned()).or_default();
            *total += amount;
        }
        Ok(())
    }

    fn into_keys(mut self) -> Table {
        self.usage.retain(|_, amount| *amount > 0.0);
        if let Some(usage) = self.usage.shift_remove("") {
            self.keys.insert("RawUsage".to_owned(), (usage as i64).into());
        }
        if !self.usage.is_empty() {
            let amounts =
                Vec::from_iter(self.usage.iter().map(|(name, amount)| format!("{name}={amount:.0}")));
            self.keys.insert("GrpTRESRaw".to_owned(), amounts.join(",").into());
        }
        self.keys
    }
}

/// The owner of an association's written settings. `user` is empty for an account, and may end in `@PARTITION`.
pub(super) fn association_owner(account: &str, user: &str) -> Owner {
    match user {
        "" => Owner::of_slurm("Account", account),
        _ => Owner::of_slurm("User", &format!("{user} in {account}")),
    }
}

/// Returns the tables under `name`, each with its own name.
pub(super) fn tables<'a>(
    table: &'a Table,
    name: &str,
) -> impl Iterator<Item = (&'a String, &'a Table)> + use<'a> {
    let entries = table.get(name).and_then(Value::as_table).into_iter().flatten();
    entries.filter_map(|(name, value)| Some((name, value.as_table()?)))
}

/// Returns the tables of all accounts and users in `[slurm]`.
pub(super) fn association_tables(slurm: &Table) -> impl Iterator<Item = &Table> {
    tables(slurm, "accounts").flat_map(|(_, account)| {
        std::iter::once(account).chain(tables(account, "users").map(|(_, user)| user))
    })
}

/// Declares each QOS that a partition, an association or another QOS names, and no file describes.
fn declare_named_qos(cluster: &mut ImportedCluster) {
    let slurm = &cluster.slurm;
    let lists = (tables(slurm, "partitions").map(|(_, table)| table.get("QOS")))
        .chain(tables(slurm, "qos").map(|(_, table)| table.get("Preempt")))
        .chain(association_tables(slurm).map(|table| table.get("DefaultQOS")));
    let named = Vec::from_iter(lists.filter_map(|list| list?.as_str()).flat_map(words).map(str::to_owned));
    for name in named {
        let declared = subtable(&mut cluster.slurm, "qos");
        if name != "normal" && !declared.contains_key(&name) {
            subtable(declared, &name);
            let effect = "No file describes these QOS, so they have no limits or priority, and real waits may be \
                longer. Import sacctmgr -P show qos.";
            cluster.not_simulated.add_for("Undescribed QOS", effect, &name);
            cluster.note_fault(format!("QOS {name}"), "It is named, and no file describes it.");
        }
    }
}
