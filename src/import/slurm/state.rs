//! Parses the state of a node, as slurm.conf, `scontrol` (`IDLE+DRAIN`) or `sinfo` (`drng*`) writes it.

use crate::base::error::Result;
use crate::base::units::Time;
use crate::base::warning::WarningCode;
use crate::import::cluster::{ImportedCluster, Node, State};

/// Classifies one word of a state by its beginning, since `sinfo` may truncate the word.
fn parse_word(word: &str) -> Option<State> {
    let starts_with_any = |prefixes: &str| prefixes.split(' ').any(|prefix| word.starts_with(prefix));
    if starts_with_any("drai drng failg failing maint") {
        Some(State::Drained)
    } else if starts_with_any("down fail inv not_ no_ err") {
        Some(State::Down)
    } else if starts_with_any("idle mix alloc comp res pl unk cloud block npc perf pow boot reboot dyn") {
        Some(State::Up)
    } else {
        None
    }
}

/// Returns the worst state among the words of `text`. A star marks a node that does not respond, and a dollar sign one
/// that is reserved for maintenance.
pub(super) fn read(text: &str) -> Option<State> {
    let lower = text.to_ascii_lowercase();
    // A node that is powered down or is booting does not respond, and still takes jobs.
    let is_asleep = lower.contains("power") || lower.contains("reboot_issued") || text.contains(['#', '~']);
    let words = lower.split('+').filter(|word| !(is_asleep && word.starts_with("no")));
    let worst = words.filter_map(parse_word).max();
    let state = worst.or(is_future(text).then_some(State::Down))?;
    Some(match state {
        State::Up if text.contains('*') && !is_asleep => State::Down,
        State::Up if text.contains('$') => State::Drained,
        state => state,
    })
}

fn is_future(text: &str) -> bool {
    text.to_ascii_lowercase().starts_with("fut")
}

fn is_up_but_for_maintenance(text: &str) -> bool {
    read(&text.to_ascii_lowercase().replace("maint", "idle").replace('$', "")) == Some(State::Up)
}

/// A node in the state `MAINT` is in a reservation, and takes jobs again once that ends. So it is in service if the
/// scenario has a reservation that holds it at time 0.
pub(super) fn leave_maintenance_to_reservations(cluster: &mut ImportedCluster) {
    let in_force = cluster.reservations.values().flatten().filter(|it| it.window.start == Time::ZERO);
    for name in in_force.flat_map(|reservation| &reservation.nodes) {
        if let Some(node) =
            cluster.nodes.get_mut(name).filter(|_| cluster.nodes_in_maintenance.contains(name))
        {
            node.state = Some(State::Up);
        }
    }
}

/// Adds a node in the state that `text` gives. A node in the state `FUTURE` is left out.
pub(super) fn add_node(
    name: &str,
    node: Node,
    text: Option<&str>,
    cluster: &mut ImportedCluster,
) -> Result<()> {
    let state = text.and_then(read);
    if state == Some(State::Drained) && text.is_some_and(is_up_but_for_maintenance) {
        cluster.nodes_in_maintenance.insert(name.to_owned());
    } else if state.is_some() {
        cluster.nodes_in_maintenance.remove(name);
    }
    match text.map(str::to_ascii_lowercase) {
        Some(text) if is_future(&text) => {
            cluster.warn_about_node(
                WarningCode::SkippedInput,
                "in the state FUTURE, and so not installed; they are left out",
                name,
            );
            return Ok(());
        }
        Some(_) if state.is_none() => cluster.warn_about_node(
            WarningCode::AssumedValue,
            "in a state that is not known here, and taken to be in service",
            name,
        ),
        Some(text) if text.split('+').any(|word| word.starts_with("res")) => {
            cluster.reserved_nodes.push(name.to_owned())
        }
        _ => {}
    }
    cluster.add_node(name, Node { state, ..node })
}
