//! A job that was running or pending when the files were saved, and its entry in the scenario's `[jobs]` table.

use toml::{Table, Value};

use super::names::sorted;
use crate::base::units::{Bytes, Cpus, Time};
use crate::base::{hostlist, slurm};
use crate::study::forecast::{JobPast, LeftOutJob};

#[derive(Clone, Default)]
pub(super) struct Job {
    pub id: String,
    pub gpus: f64,
    pub cpus: Option<Cpus>,
    pub memory: Option<Bytes>,
    /// The job asked for any of these types of GPU. An empty list accepts all.
    pub types: Vec<String>,
    /// A pending job may list several, with commas between them.
    pub partition: Option<String>,
    /// The list has the node of each of the job's equal tasks. A pending job has none.
    pub hosts: Vec<String>,
    /// Whether `hosts` has only the nodes of those pods that are bound so far, while the job waits for the others.
    pub is_half_started: bool,
    /// The job reaches its time limit after this long. `None` means that no limit is known.
    pub time_left: Option<Time>,
    /// These job keys are written to the scenario as they are.
    pub keys: Table,
    /// Only a forecast uses this.
    pub past: JobPast,
}

impl Job {
    /// A pending job arrives a second late, so that at time 0 the cluster is exactly as it was.
    pub const PENDING_SUBMIT: Time = Time::from_millis(1000);

    /// Returns how long the job will run. A job that is past its limit gets a second, so that it is there at time 0.
    pub fn duration(&self) -> Time {
        self.time_left.unwrap_or(slurm::UNLIMITED).max(Time::from_millis(1000))
    }

    pub fn set(&mut self, key: &str, value: impl Into<Value>) {
        self.keys.insert(key.to_owned(), value.into());
    }

    pub fn text(&self, key: &str) -> Option<&str> {
        self.keys.get(key)?.as_str()
    }

    /// Returns the id of the job that this is a part of, or else its own.
    pub fn whole_id(&self) -> &str {
        self.text("part_of").unwrap_or(&self.id)
    }

    pub fn left_out(&self, cause: &'static str) -> LeftOutJob {
        let [user, tenant] = ["user", "tenant"].map(|key| self.text(key).map(str::to_owned));
        LeftOutJob {
            id: self.id.clone(),
            user,
            tenant,
            gpus: Some(self.gpus),
            reason: self.past.reason.clone(),
            cause,
        }
    }

    pub fn to_table(&self) -> Table {
        let mut table = Table::new();
        table.insert("gpus".to_owned(), toml_number(self.gpus));
        table.extend(self.keys.clone());
        if !self.types.is_empty() {
            table.insert("gpu".to_owned(), self.types.join("|").into());
        }
        if let Some(cpus) = self.cpus {
            table.insert("cpus".to_owned(), toml_number(cpus.number()));
        }
        if let Some(memory) = self.memory {
            table.insert("memory".to_owned(), memory.exact().into());
        }
        if let Some(partition) = &self.partition {
            table.insert("partition".to_owned(), partition.clone().into());
        }
        table.insert("duration".to_owned(), self.duration().exact().into());
        if self.hosts.is_empty() {
            table.entry("submit").or_insert(toml_number(Self::PENDING_SUBMIT.seconds()));
        } else {
            let key = if self.is_half_started { "bound_on" } else { "running_on" };
            table.insert(key.to_owned(), hostlist::from_names(sorted(&self.hosts)).into());
        }
        table
    }
}

/// Converts a whole number to a TOML integer, so that it is written without a decimal point.
pub(super) fn toml_number(number: f64) -> Value {
    if number.fract() == 0.0 { (number as i64).into() } else { number.into() }
}
