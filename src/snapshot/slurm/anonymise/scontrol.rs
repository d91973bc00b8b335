//! Anonymises what `scontrol show` prints.

use super::is_among;
use super::names::{Kind, Names};

/// The settings whose words are kept. Any other keeps its value only if that is a number, a time or a switch.
const KEPT_SETTINGS: &str = "AccountingStorageEnforce AccountingStorageTRES AccountingStorageType BurstBufferType \
    ClusterName DependencyParameters EnforcePartLimits GpuFreqDef GresTypes JobDefaults Licenses MCSPlugin PreemptMode \
    PreemptParameters PreemptType PriorityFlags PriorityType PriorityUsageResetPeriod PriorityWeightTRES PrivateData \
    PrologFlags SchedulerParameters SchedulerType SelectType SelectTypeParameters SLURM_VERSION TopologyParam \
    TopologyPlugin";

/// The keys of nodes, partitions, reservations and the topology whose values are kept.
const KEPT_KEYS: &str = "NodeName Arch Boards Sockets CoresPerSocket ThreadsPerCore CPUAlloc CPUEfctv CPUTot \
    CoreSpecCount CPUSpecList MemSpecLimit RealMemory AllocMem TmpDisk GresUsed GresDrain State Weight CfgTRES AllocTRES \
    Default DefaultTime DisableRootJobs Exclusive ExclusiveUser ExclusiveTopo GraceTime Hidden MaxNodes MaxTime MinNodes \
    LLN MaxCPUsPerNode MaxCPUsPerSocket Nodes PriorityJobFactor PriorityTier RootOnly ReqResv OverSubscribe \
    OverTimeLimit PreemptMode TotalCPUs TotalNodes SelectTypeParameters JobDefaults DefMemPerCPU DefMemPerNode \
    MaxMemPerCPU MaxMemPerNode TRES TRESBillingWeights Topology \
    StartTime EndTime Duration NodeCnt CoreCnt CoreIDs Flags Licenses MaxStartDelay \
    SwitchName Level LinkSpeed Switches BlockName BlockIndex BlockSize BlockSizes AggregatedBlock";

/// These keys close a record, and their text may run over several lines.
const FREE_TEXT_KEYS: &str = "Reason Comment Extra";

const NO_RESERVATIONS: &str = "No reservations in the system";

/// A hidden setting keeps its line, so that `import` can still say that it is not simulated.
pub(super) fn config(text: &str) -> String {
    let mut kept = String::new();
    for line in text.lines() {
        match line.split_once(" = ") {
            Some((key, value)) if is_among(key.trim(), KEPT_SETTINGS) || is_plain(value.trim()) => {
                kept += &format!("{line}\n");
            }
            Some((key, _)) if !key.trim_end().contains(' ') => kept += &format!("{key} = (hidden)\n"),
            None if line.starts_with("Configuration data as of") || is_section_title(line) => {
                kept += &format!("{line}\n");
            }
            _ => {}
        }
    }
    kept
}

/// Whether the line opens the settings of a plugin, as `MPI Plugins Configuration:` does. `import` reads no further.
fn is_section_title(line: &str) -> bool {
    let plugin = line.trim_end().strip_suffix("Configuration:");
    plugin.is_some_and(|words| {
        words.chars().all(|character| character.is_ascii_alphabetic() || character == ' ')
    })
}

/// Whether a value is a number, a time, a switch, or a plugin that is off, such as `power/none`.
fn is_plain(value: &str) -> bool {
    let value = match value.strip_suffix("/none") {
        Some(kind) if kind.chars().all(|character| character.is_ascii_lowercase() || character == '_') => {
            "none"
        }
        _ => value,
    };
    let is_number = |word: &str| word.chars().all(|character| "0123456789:-".contains(character));
    let is_word = |word| is_among(word, "(null) N/A yes no none UNLIMITED INFINITE sec min usec percent");
    value.split(' ').all(|word| is_number(word) || is_word(word))
}

/// Rewrites records of `Key=value` pairs, which blank lines part.
pub(super) fn records(text: &str, names: &mut Names) -> String {
    let mut kept = String::new();
    let (mut in_free_text, mut after_blank) = (false, false);
    for line in text.lines() {
        let begins_record = after_blank
            && ["NodeName=", "PartitionName=", "ReservationName="].iter().any(|key| line.starts_with(key));
        in_free_text &= !begins_record;
        after_blank = line.trim().is_empty();
        if after_blank || line == NO_RESERVATIONS {
            kept += &format!("{}\n", line.trim());
            continue;
        }
        let mut pairs = Vec::new();
        for (key, value) in line.split_whitespace().filter_map(|pair| pair.split_once('=')) {
            in_free_text |= is_among(key, FREE_TEXT_KEYS);
            if !in_free_text && let Some(value) = rewrite(key, value, names) {
                pairs.push(format!("{key}={value}"));
            }
        }
        if !pairs.is_empty() {
            let indentation = &line[..line.len() - line.trim_start().len()];
            kept += &format!("{indentation}{}\n", pairs.join(" "));
        }
    }
    kept
}

fn rewrite(key: &str, value: &str, names: &mut Names) -> Option<String> {
    Some(match key {
        "Users" => names.list(Kind::User, value),
        "Accounts" | "AllowAccounts" | "DenyAccounts" => names.list(Kind::Account, value),
        "Groups" | "AllowGroups" => names.list(Kind::Group, value),
        "ReservationName" => names.list(Kind::Reservation, value),
        "PartitionName" | "Partitions" | "Alternate" | "QoS" | "AllowQos" | "DenyQos" => {
            names.list(Kind::Label, value)
        }
        "Features" | "AvailableFeatures" | "ActiveFeatures" => names.features(Kind::Label, value),
        "Gres" => {
            names.note_gres(value);
            value.to_owned()
        }
        _ if is_among(key, KEPT_KEYS) => value.to_owned(),
        _ => return None,
    })
}
