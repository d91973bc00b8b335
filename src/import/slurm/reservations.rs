//! Imports reservations: the present ones from `scontrol show reservation`, and past ones from `sacctmgr show
//! reservation`.

use indexmap::IndexMap;
use jiff::civil::Weekday;
use jiff::{Timestamp, ToSpan};

use super::clock::Clock;
use super::entry::{Entry, Pair, Syntax};
use super::report::Record;
use super::unsimulated::Scope;
use super::values::words;
use crate::base::error::{Error, Result};
use crate::base::limits;
use crate::base::warning::WarningCode;
use crate::base::wording::quoted;
use crate::import::cluster::{ImportedCluster, Reservation, Window};
use crate::import::names::is_listed;
use crate::import::text_file::TextFile;

const NONE: &str = "No reservations in the system";
const REPEATS: &str = "HOURLY DAILY WEEKDAY WEEKEND WEEKLY";
const LEFT_OUT: &str = "so they are left out, and real waits may be longer.";

pub(crate) fn is_reservations(text: &str) -> bool {
    text.lines().any(|line| line.starts_with("ReservationName=") || line.starts_with(NONE))
}

/// A reservation as Slurm lists it, with dates.
struct Booking {
    name: String,
    nodes: Vec<String>,
    start: Timestamp,
    end: Option<Timestamp>,
    /// The flag that makes the reservation repeat, in capitals.
    repeat: Option<String>,
}

#[derive(Default)]
pub(super) struct Reservations {
    present: Vec<Entry>,
    past: Vec<Record>,
}

impl Reservations {
    pub fn read_present(&mut self, file: &TextFile, cluster: &mut ImportedCluster) {
        let first = self.present.len();
        for (line, text) in file.lines() {
            // What an operator typed as a comment may look like more pairs.
            let text = text.split("Comment=").next().unwrap_or_default();
            let entry = Entry::parse(text, Syntax::Scontrol, file, line);
            if entry.kind() == "reservationname" {
                self.present.push(entry);
            } else if let Some(record) = self.present[first..].last_mut() {
                record.pairs.extend(entry.pairs);
            }
        }
        for entry in &self.present[first..] {
            entry.list_under("Reservation", entry.name(), cluster);
        }
    }

    pub fn read_past(&mut self, records: Vec<Record>) {
        self.past.extend(records);
    }

    pub fn is_empty(&self) -> bool {
        self.present.is_empty() && self.past.is_empty()
    }

    /// Adds each time that a reservation holds nodes after time 0.
    pub fn add(&self, clock: &Clock, cluster: &mut ImportedCluster) -> Result<()> {
        if clock.origin.is_none() {
            let effect = format!(
                "Time 0 has no known date, {LEFT_OUT} Import a trace with dates, or scontrol show config."
            );
            let past = self.past.iter().filter_map(|record| record.raw("Name"));
            for name in self.present.iter().map(Entry::name).chain(past) {
                cluster.not_simulated.add_for("Reservations", &effect, name.trim());
            }
            return Ok(());
        }
        let mut past = Vec::new();
        for record in &self.past {
            past.extend(past_booking(record, clock, cluster).map_err(|error| record.locate(error))?);
        }
        let mut found = IndexMap::<String, Vec<Reservation>>::new();
        for entry in &self.present {
            let booking = present_booking(entry, clock, cluster).map_err(|error| entry.locate(error))?;
            let Some(booking) = booking else {
                past.retain(|past| past.name != entry.name());
                continue;
            };
            // The database knows when a reservation really held before, which is better than repeating it backwards.
            let is_recorded = past.iter().any(|past| past.name == booking.name && !past.nodes.is_empty());
            let windows =
                booking.windows(clock, !is_recorded, cluster).map_err(|error| entry.locate(error))?;
            let reservations =
                windows.into_iter().map(|window| Reservation { nodes: booking.nodes.clone(), window });
            found.entry(booking.name.clone()).or_default().extend(reservations);
        }
        for Booking { name, nodes, start, end, .. } in past {
            let Some(window) = clock.window(start, end) else { continue };
            let known = found.entry(name.clone()).or_default();
            let is_within = |other: &Reservation| {
                other.window.start <= window.start && other.window.end.is_none_or(|end| window.start < end)
            };
            if known.iter().any(is_within) {
                continue;
            }
            if nodes.is_empty() {
                let effect = format!(
                    "The files do not give their nodes, {LEFT_OUT} Save sacctmgr -P show reservation with \
                     format=Name,Start,End,NodeNames,Flags."
                );
                cluster.not_simulated.add_for("Past reservations", &effect, &name);
            } else {
                known.push(Reservation { nodes, window });
            }
        }
        found.retain(|_, reservations| !reservations.is_empty());
        for reservations in found.values_mut() {
            reservations.sort_by_key(|reservation| reservation.window);
        }
        limits::RESERVATIONS.check(found.values().map(Vec::len).sum::<usize>() as u64)?;
        cluster.reservations = found;
        Ok(())
    }
}

fn declared_nodes(list: &str, cluster: &mut ImportedCluster) -> Result<Vec<String>> {
    if is_listed("ALL", list) {
        return Ok(cluster.nodes.keys().cloned().collect());
    }
    let names = if list.is_empty() { Vec::new() } else { cluster.expand_hostlist(list)? };
    Ok(cluster.keep_declared(names, "in a reservation that no other file declares; they are left out"))
}

fn past_booking(record: &Record, clock: &Clock, cluster: &mut ImportedCluster) -> Result<Option<Booking>> {
    let Some(start) = clock.parse(record.get("TimeStart Start")?)? else { return Ok(None) };
    let (name, end) = (record.get("Name")?.to_owned(), clock.parse(record.get("TimeEnd End")?)?);
    if clock.window(start, end).is_none() {
        return Ok(None);
    }
    for flag in words(record.raw("Flags").unwrap_or_default()).filter(|flag| !is_listed(REPEATS, flag)) {
        Scope::Reservation.judge_flag(flag.split('=').next().unwrap_or_default(), &name, cluster);
    }
    let nodes = declared_nodes(record.get("Node*")?, cluster)?;
    Ok(Some(Booking { name, nodes, start, end, repeat: None }))
}

/// Returns `None` for a reservation that is left out.
fn present_booking(entry: &Entry, clock: &Clock, cluster: &mut ImportedCluster) -> Result<Option<Booking>> {
    let name = entry.name();
    let flags = Vec::from_iter(words(entry.get(&["Flags"]).unwrap_or_default()));
    let omission = match () {
        () if flags.iter().any(|flag| is_listed("TIME_FLOAT", flag)) => {
            Some(("TIME_FLOAT", "Their start moves with the clock"))
        }
        () if entry.pair("CoreIDs").is_some() => {
            Some(("CoreIDs", "They hold only some cores of their nodes"))
        }
        () => None,
    };
    if let Some((key, cause)) = omission {
        cluster.not_simulated.add_for(
            Scope::Reservation.qualified(key),
            &format!("{cause}, {LEFT_OUT}"),
            name,
        );
        return Ok(None);
    }
    for flag in flags.iter().filter(|flag| !is_listed(REPEATS, flag)) {
        Scope::Reservation.judge_flag(flag.split('=').next().unwrap_or_default(), name, cluster);
    }
    for Pair { key, value } in entry.pairs.iter().skip(1) {
        if !is_listed("StartTime EndTime Nodes Flags", key) {
            Scope::Reservation.judge(key, value, name, cluster);
        }
    }
    let date = |key| entry.read(&[key], |text| clock.parse(text)).map(Option::flatten);
    let (Some(start), Some(_)) = (date("StartTime")?, entry.pair("Nodes")) else {
        return Err(Error::new(format!("the reservation {} has no StartTime or no Nodes", quoted(name)))
            .help("import the whole output of scontrol show reservation"));
    };
    let nodes = declared_nodes(entry.get(&["Nodes"]).unwrap_or_default(), cluster)?;
    let repeat = flags.iter().find(|flag| is_listed(REPEATS, flag)).map(|flag| flag.to_ascii_uppercase());
    let end = date("EndTime")?;
    Ok((!nodes.is_empty()).then(|| Booking { name: name.to_owned(), nodes, start, end, repeat }))
}

impl Booking {
    /// Returns each time that the reservation holds within the clock's span. Slurm lists only the next time of one that
    /// repeats, so with `goes_back` the times before that are assumed.
    fn windows(&self, clock: &Clock, goes_back: bool, cluster: &mut ImportedCluster) -> Result<Vec<Window>> {
        let (Some(repeat), Some(end), Some(origin)) = (self.repeat.as_deref(), self.end, clock.origin) else {
            return Ok(Vec::from_iter(clock.window(self.start, self.end)));
        };
        let hours = match repeat {
            "HOURLY" => 1,
            "WEEKLY" => 7 * 24,
            _ => 24,
        };
        let steps_to = |second: i64| (second - self.start.as_second()).div_euclid(hours * 3600);
        let length = end.duration_since(self.start);
        let first = steps_to(origin.as_second() - length.as_secs()) - 1;
        // A snapshot's own listing shows that no earlier time reaches into the future.
        let first = if goes_back && clock.is_history { first } else { first.max(0) };
        let last = steps_to(origin.as_second() + clock.span.seconds() as i64).max(0);
        limits::RESERVATIONS.check((last - first).max(0) as u64)?;
        let mut windows = Vec::new();
        let mut is_assumed = false;
        for step in first..=last {
            // Days are counted on the calendar, so that a reservation keeps its hour when the clocks change.
            let shift =
                if hours == 1 { 0.hours().try_hours(step) } else { 0.days().try_days(step * hours / 24) };
            let start =
                shift.and_then(|shift| self.start.to_zoned_datetime(clock.zone.clone()).checked_add(shift));
            let Ok(start) = start else { continue };
            let is_weekend = matches!(start.weekday(), Weekday::Saturday | Weekday::Sunday);
            let is_skipped = step != 0 && repeat == if is_weekend { "WEEKDAY" } else { "WEEKEND" };
            let window = clock.window(start.timestamp(), start.timestamp().checked_add(length).ok());
            if let Some(window) = window
                && !is_skipped
                && (window.start <= clock.span || (step == 0 && !clock.is_history))
            {
                is_assumed |= step < 0;
                windows.push(window);
            }
        }
        if is_assumed {
            cluster.warnings.push(WarningCode::AssumedValue.with(format!(
                "the reservation {} is {repeat}, and is taken to have repeated since the trace began",
                quoted(&self.name)
            )));
        }
        Ok(windows)
    }
}
