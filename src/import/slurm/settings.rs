//! Passes the cluster-wide settings of slurm.conf, or of `scontrol show config`, into `[slurm]`.

use indexmap::IndexMap;
use toml::Table;

use super::entry::{Entry, Pair};
use super::unsimulated::Scope;
use super::values::Form::*;
use super::values::{Key, find, key, subtable, words};
use crate::base::error::Result;
use crate::import::cluster::{Amendment, ImportedCluster};
use crate::import::names::is_listed;
use crate::import::text_file::TextFile;
use crate::rules::slurm::PRIORITY_FLAGS;

pub(super) const KEYS: &[Key] = &[
    key("SchedulerType", Word("sched/backfill sched/builtin"), ""),
    key("PriorityType", Word("priority/multifactor priority/basic"), ""),
    key("PriorityWeightAge", Count, "0"),
    key("PriorityWeightAssoc", Count, "0"),
    key("PriorityWeightFairshare", Count, "0"),
    key("PriorityWeightJobSize", Count, "0"),
    key("PriorityWeightPartition", Count, "0"),
    key("PriorityWeightQOS", Count, "0"),
    key("PriorityWeightTRES", Weights, ""),
    key("PriorityDecayHalfLife", Time, "7-00:00:00"),
    key("PriorityMaxAge", Time, "7-00:00:00"),
    key("PriorityCalcPeriod", Time, "00:05:00"),
    key("PriorityFavorSmall", Switch, "no"),
    key("PriorityFlags", Flags(PRIORITY_FLAGS), ""),
    key("FairShareDampeningFactor", Count, "1"),
    key("AccountingStorageEnforce", Text, ""),
    key("EnforcePartLimits", Word("ALL ANY NO"), "no false 0"),
    key("PreemptType", Word("preempt/none preempt/qos preempt/partition_prio"), "preempt/none"),
    key("PreemptMode", PreemptMode, "off"),
    key("PreemptExemptTime", Time, "0 -1 00:00:00 none infinite unlimited"),
    key("OverTimeLimit", Time, "0"),
    key("KillWait", Count, "30"),
    key("JobRequeue", Switch, "1 yes"),
];

pub(super) const SCHEDULER_PARAMETERS: &[Key] = &[
    key("sched_interval", Interval, ""),
    key("sched_min_interval", Count, ""),
    key("batch_sched_delay", Count, ""),
    key("default_queue_depth", Count, ""),
    key("partition_job_depth", Count, ""),
    key("sched_max_job_start", Count, ""),
    key("assoc_limit_stop", Switch, ""),
    key("bf_interval", Interval, ""),
    key("bf_window", Count, ""),
    key("bf_resolution", Count, ""),
    key("bf_window_linear", Count, ""),
    key("bf_max_job_test", Count, ""),
    key("bf_max_job_user", Count, ""),
    key("bf_max_job_assoc", Count, ""),
    key("bf_max_job_part", Count, ""),
    key("bf_max_job_user_part", Count, ""),
    key("bf_max_job_start", Count, ""),
    key("bf_max_job_array_resv", Count, ""),
    key("bf_job_part_count_reserve", Count, ""),
    key("bf_min_age_reserve", Count, ""),
    key("bf_min_prio_reserve", Count, ""),
    key("bf_node_space_size", Count, ""),
    key("bf_one_resv_per_job", Switch, ""),
    key("preempt_youngest_first", Switch, ""),
    key("preempt_strict_order", Switch, ""),
];

const SHOWN_TITLE: &str = "Configuration data as of";

/// Whether the text is the output of `scontrol show config`.
pub(crate) fn is_shown_configuration(text: &str) -> bool {
    text.lines()
        .any(|line| ["SLURM_VERSION ", "BOOT_TIME ", SHOWN_TITLE].iter().any(|key| line.starts_with(key)))
}

/// Returns the date at which `scontrol show config` was run, as it was printed.
pub(super) fn shown_date(file: &TextFile) -> Option<&str> {
    file.text.lines().find_map(|line| line.strip_prefix(SHOWN_TITLE)).map(str::trim)
}

/// How the cluster chooses nodes, besides by its topology.
pub(super) struct Selection {
    /// `CR_LLN` sends jobs to the least loaded nodes.
    pub is_least_loaded: bool,
    /// With `TopoOptional`, only jobs that ask for switches are placed by the tree.
    pub is_topology_optional: bool,
    /// `None` means that there is no slurm.conf to say whether the topology is in use.
    pub topology_plugin: Option<String>,
}

/// The cluster-wide settings. Each is removed as it is used, and those that remain are judged one by one.
#[derive(Default)]
pub(super) struct Settings {
    /// Each entry has one pair, and is stored under its key in lower case.
    entries: IndexMap<String, Entry>,
    /// Some setting was read that gres.conf cannot have, so slurm.conf is among the files.
    has_slurm_conf: bool,
}

impl Settings {
    pub fn read(&mut self, entry: &Entry, cluster: &mut ImportedCluster) {
        entry.list_under("", "", cluster);
        self.has_slurm_conf |= !["autodetect", "grestypes"].contains(&&*entry.kind());
        for pair in &entry.pairs {
            let mut single = entry.clone();
            single.pairs = vec![pair.clone()];
            self.entries.insert(single.kind(), single);
        }
    }

    /// Reads the output of `scontrol show config`, up to the sections of the plugins.
    pub fn read_shown(&mut self, file: &TextFile, cluster: &mut ImportedCluster) {
        for (line, text) in file.lines().take_while(|(_, text)| !text.trim_end().ends_with("Configuration:"))
        {
            if let Some((key, value)) = text.split_once('=') {
                let pair = Pair { key: key.trim().to_owned(), value: value.trim().to_owned() };
                self.read(
                    &Entry { path: file.path.clone(), line, pairs: vec![pair], stray_word: None },
                    cluster,
                );
            }
        }
    }

    pub fn cluster_name(&self) -> Option<&str> {
        self.entries.get("clustername").map(Entry::name)
    }

    /// Removes a setting. A missing one gives an entry with an empty value.
    fn take(&mut self, key: &str) -> Entry {
        self.entries.shift_remove(&key.to_ascii_lowercase()).unwrap_or_default()
    }

    /// Removes a list of options. Returns those in the space-separated list `used` in lower case, and judges the others.
    fn take_options(&mut self, key: &'static str, used: &str, cluster: &mut ImportedCluster) -> Vec<String> {
        let mut options = Vec::new();
        for option in words(self.take(key).name()) {
            let name = option.split('=').next().unwrap_or_default();
            if is_listed(used, name) {
                options.push(option.to_ascii_lowercase());
            } else {
                Scope::OptionOf(key).judge_flag(name, "", cluster);
            }
        }
        options
    }

    /// Fills `[slurm]` and `[slurm.SchedulerParameters]`, and returns what bears on the placement.
    pub fn add(mut self, cluster: &mut ImportedCluster) -> Result<Selection> {
        let mut table = Table::new();
        for key in KEYS {
            let entry = self.take(key.name);
            let text = match entry.name() {
                yes if key.name == "EnforcePartLimits" && is_listed("yes true up 1", yes) => "ANY",
                text => text,
            };
            key.set(&mut table, text, Scope::Cluster, "", cluster).map_err(|error| entry.locate(error))?;
        }
        if self.has_slurm_conf {
            table.entry("AccountingStorageEnforce").or_insert("none".into());
        } else {
            let effect = "It was not given, so Slurm's defaults stand for the site's priorities, backfill and \
                preemption. Import it, or the output of scontrol show config.";
            cluster.not_simulated.add("slurm.conf", effect);
        }
        self.add_scheduler_parameters(subtable(&mut table, "SchedulerParameters"), cluster)?;
        cluster.slurm = table;
        let selection = self.add_selection(cluster);
        self.take_options("DependencyParameters", "", cluster);
        // Nodes are powered down only if there is a program to do it.
        if self.entries.get("suspendprogram").is_none_or(|entry| entry.get(&["SuspendProgram"]).is_none()) {
            self.take("SuspendTime");
        }
        for Pair { key, value } in self.entries.values().flat_map(|entry| &entry.pairs) {
            Scope::Cluster.judge(key, value, "", cluster);
        }
        Ok(selection)
    }

    /// Since 23.02, the options of preemption are in `PreemptParameters`, without their prefix.
    fn add_scheduler_parameters(&mut self, table: &mut Table, cluster: &mut ImportedCluster) -> Result<()> {
        for (setting, prefix) in [("SchedulerParameters", ""), ("PreemptParameters", "preempt_")] {
            let (entry, scope) = (self.take(setting), Scope::OptionOf(setting));
            for option in words(entry.name()) {
                let (name, value) = option.split_once('=').unwrap_or((option, "yes"));
                match find(SCHEDULER_PARAMETERS, &format!("{prefix}{name}")) {
                    Some(key) => {
                        key.set(table, value, scope, "", cluster).map_err(|error| entry.locate(error))?
                    }
                    None => scope.judge_flag(name, "", cluster),
                }
            }
        }
        Ok(())
    }

    /// Applies `SelectType`, and reads its parameters and those of the topology.
    fn add_selection(&mut self, cluster: &mut ImportedCluster) -> Selection {
        let select_type = self.take("SelectType");
        if is_listed("select/linear", select_type.name()) {
            let keys = Table::from_iter([("exclusive".to_owned(), "node".into())]);
            let origin = "SelectType=select/linear gives each job whole nodes".to_owned();
            cluster.amendments.insert("select/linear".to_owned(), Amendment { keys, origin });
        } else if !is_listed("select/cons_tres select/cons_res", select_type.name()) {
            Scope::Cluster.judge("SelectType", select_type.name(), "", cluster);
        }
        let parameters = self.entries.get("selecttypeparameters").map_or("", Entry::name);
        // Without `_Memory`, Slurm does not count memory as a consumable resource.
        if words(parameters).any(|option| is_listed("CR_CPU CR_Core CR_Socket", option)) {
            for node in cluster.nodes.values_mut() {
                node.memory = None;
            }
        }
        let used = "CR_CPU CR_Core CR_CPU_Memory CR_Core_Memory CR_Memory CR_LLN NONE";
        let options = self.take_options("SelectTypeParameters", used, cluster);
        let plugin = self.take("TopologyPlugin").name().to_ascii_lowercase();
        Selection {
            is_least_loaded: options.iter().any(|option| option == "cr_lln"),
            is_topology_optional: !self.take_options("TopologyParam", "TopoOptional", cluster).is_empty(),
            topology_plugin: self.has_slurm_conf.then_some(plugin),
        }
    }
}
