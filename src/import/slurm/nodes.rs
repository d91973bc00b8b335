//! What Slurm's configuration says of nodes.

use std::collections::BTreeMap;

use super::entry::{Entry, labels};
use crate::error::{Error, Result};
use crate::import::survey::{Node, State, Survey};
use crate::slurm::{Gres, parse_count, parse_memory};
use crate::units::{Bytes, Cpus};

const USED: [&str; 14] = [
    "Gres",
    "CPUs",
    "Procs",
    "Boards",
    "Sockets",
    "SocketsPerBoard",
    "CoresPerSocket",
    "ThreadsPerCore",
    "RealMemory",
    "MemSpecLimit",
    "Feature",
    "Features",
    "State",
    "Reason",
];

/// A state of slurm.conf, `scontrol` (`IDLE+DRAIN`) or `sinfo` (`drng*`). A star marks a node that does not respond.
pub(super) fn state(text: &str) -> Option<State> {
    let text = text.to_ascii_lowercase();
    let states =
        text.split('+').map(|word| word.trim_end_matches(|c: char| !c.is_ascii_alphabetic())).filter_map(
            |word| match word {
                "down" | "fail" | "failed" | "inval" | "invalid_reg" | "not_responding" | "no_respond"
                | "futr" | "future" | "error" => Some(State::Down),
                "drain" | "drained" | "draining" | "drng" | "failg" | "failing" | "maint" | "maintenance"
                | "boot" | "reboot" => Some(State::Drained),
                "idle" | "mix" | "mixed" | "alloc" | "allocated" | "comp" | "completing" | "resv"
                | "reserved" | "plnd" | "planned" | "unk" | "unknown" | "cloud" | "block" | "blocked"
                | "npc" | "perfctrs" | "pow_dn" | "pow_up" | "power_down" | "powered_down"
                | "powering_up" => Some(State::Up),
                _ => None,
            },
        );
    states.max().map(|state| if text.contains('*') && state == State::Up { State::Down } else { state })
}

/// What jobs can have of it.
pub(super) fn memory(entry: &Entry) -> Result<Option<Bytes>> {
    let kept = entry.read(&["MemSpecLimit"], parse_memory)?.unwrap_or_default();
    // Slurm's default of one megabyte says that nobody has set it.
    Ok(entry
        .read(&["RealMemory"], parse_memory)?
        .filter(|memory| memory.0 > 1 << 20)
        .map(|memory| Bytes(memory.0.saturating_sub(kept.0))))
}

fn cpus(entry: &Entry) -> Result<Option<Cpus>> {
    let count = |keys: &[&str]| entry.read(keys, parse_count);
    let per_board = count(&["SocketsPerBoard"])?
        .map(|sockets| Ok(sockets.saturating_mul(count(&["Boards"])?.unwrap_or(1))))
        .transpose()?;
    let factors =
        [count(&["Sockets"])?.or(per_board), count(&["CoresPerSocket"])?, count(&["ThreadsPerCore"])?];
    count(&["CPUs", "Procs"])?
        .or(factors.into_iter().flatten().reduce(u64::saturating_mul))
        .map(Cpus::whole)
        .transpose()
}

/// A line that begins with `NodeName`.
pub(super) fn add(entry: &Entry, survey: &mut Survey) -> Result<()> {
    entry.ignore_all_but(&USED, "NodeName", survey);
    let node = Node {
        gpus: Some(gpus(entry, survey)?),
        cpus: cpus(entry)?,
        memory: memory(entry)?,
        labels: labels(entry.get(&["Features", "Feature"])),
        state: entry.get(&["State"]).and_then(state),
        ..Node::default()
    };
    for name in entry.hosts("NodeName", survey)? {
        if entry.get(&["State"]).is_some_and(|state| state.eq_ignore_ascii_case("future")) {
            survey.note("in the state FUTURE, and so not installed; they are left out", &name);
            continue;
        } else if survey.nodes.contains_key(&name) {
            survey.note("listed twice, and counted once", &name);
        }
        survey.add_node(&name, node.clone())?;
    }
    Ok(())
}

pub(super) fn gpus(entry: &Entry, survey: &mut Survey) -> Result<Gres> {
    let gres = entry.read(&["Gres"], Gres::parse)?.unwrap_or_default();
    gres.others.iter().for_each(|name| survey.ignore(&entry.file, format!("Gres.{name}")));
    Ok(gres)
}

/// As in Slurm, the count of slurm.conf holds. gres.conf gives the type where that has none.
pub(super) fn add_devices(devices: &[Entry], survey: &mut Survey) -> Result<()> {
    let mut found = BTreeMap::<_, Gres>::new();
    for entry in devices {
        if survey.nodes.is_empty() {
            let error = Error::new("gres.conf lists devices, and not the cluster's nodes")
                .help("import slurm.conf with it");
            return Err(entry.locate(error));
        }
        entry.ignore_all_but(&["Name", "Type", "Count", "File"], "Name", survey);
        if !entry.get(&["Name"]).is_some_and(|name| name.eq_ignore_ascii_case("gpu")) {
            survey.ignore(
                &entry.file,
                entry.get(&["Name"]).map_or("AutoDetect".to_owned(), |name| format!("Name={name}")),
            );
            continue;
        }
        let count =
            entry.read(&["Count"], parse_count)?.unwrap_or(entry.hosts("File", survey)?.len().max(1) as u64);
        let mut names = entry.hosts("NodeName", survey)?;
        if names.is_empty() {
            survey.mention(survey.nodes.len())?;
            names.extend(
                survey.nodes.iter().filter(|(_, node)| node.gpu_count() > 0).map(|(name, _)| name.clone()),
            );
        }
        for name in survey.known(names, "in gres.conf that no other file declares; they are left out") {
            found
                .entry(name)
                .or_default()
                .add(entry.get(&["Type"]), count)
                .map_err(|error| entry.locate(error))?;
        }
    }
    for (name, devices) in found {
        let gpus = survey.nodes[&name].gpus.get_or_insert_default();
        if gpus.types.is_empty() {
            gpus.types = devices.types;
        }
        if gpus.count != devices.count {
            survey.note(
                "with another number of GPUs in gres.conf than in Gres, which is the one that is taken",
                &name,
            );
        }
    }
    Ok(())
}

pub(super) fn add_down(lines: &[Entry], survey: &mut Survey) -> Result<()> {
    for entry in lines {
        let names = entry.hosts("DownNodes", survey)?;
        for name in survey.known(names, "in DownNodes that no file declares") {
            survey.nodes[&name].state = entry.get(&["State"]).and_then(state).or(Some(State::Down));
        }
    }
    Ok(())
}
