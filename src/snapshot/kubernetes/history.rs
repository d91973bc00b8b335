//! Keeps the Workloads, Jobs and pods: the unfinished in one file, and each finished one once, in the file of the run that
//! first saw it finished. One that is deleted before then goes to the file of the run that misses it.
//!
//! The file of unfinished objects notes which of the cluster's finished objects have been saved, so a run reads no older
//! file. It is written last: if a run stops before that, the next finds a newer file than the notes name, and reads it.

use std::collections::BTreeSet;

use jiff::civil::DateTime;
use jiff::{SignedDuration, Timestamp};

use super::folder::{Folder, List, Notes};
use super::kinds::Kind;
use super::object::Object;
use crate::base::error::Result;
use crate::base::wording::counted;
use crate::snapshot::files::TIME_FORMAT;

const PRESENT_FILE: &str = "present.json";
/// The names sort by time.
const FINISHED_FILE: &str = "finished-%Y%m%dT%H%M%SZ.json.gz";
/// This keeps a file far below the size that an import refuses.
const OBJECTS_PER_FILE: usize = 20_000;

pub(super) struct History {
    notes: Notes,
    pub present: Vec<Object>,
    pub newly_finished: Vec<Object>,
    /// For each kind, how many objects were deleted before any run saw them finished, as in `3 Pods`.
    pub vanished: Vec<String>,
}

fn date_of(file_name: &str) -> Option<DateTime> {
    DateTime::strptime(FINISHED_FILE, file_name).ok()
}

impl History {
    pub fn read(folder: &Folder<'_>) -> Result<Self> {
        let List { metadata: mut notes, items: mut present } = folder.read(PRESENT_FILE)?;
        let mut unnoted = folder.file_names()?;
        unnoted.retain(|name| Some(name) > notes.finished_up_to.as_ref() && date_of(name).is_some());
        unnoted.sort();
        for name in unnoted {
            for object in folder.read(&name)?.items {
                notes.finished.entry(object.kind.resource.to_owned()).or_default().insert(object.id);
            }
            notes.finished_up_to = Some(name);
        }
        present.retain(|object| {
            !notes.finished.get(object.kind.resource).is_some_and(|ids| ids.contains(&object.id))
        });
        notes.unread.clear();
        Ok(Self { notes, present, newly_finished: Vec::new(), vanished: Vec::new() })
    }

    /// Takes in all the objects that the cluster now has of a kind. The list must be whole, since any object that it
    /// lacks counts as deleted.
    pub fn update(&mut self, kind: &Kind, objects: Vec<Object>, now: Timestamp) {
        let now = format!("{}Z", now.strftime(TIME_FORMAT));
        let last_seen = self.notes.seen.insert(kind.resource.to_owned(), now.clone());
        let ids = BTreeSet::from_iter(objects.iter().map(|object| &object.id));
        let earlier = self.present.extract_if(.., |object| object.kind == kind);
        let vanished = Vec::from_iter(earlier.filter(|object| !ids.contains(&object.id)));
        if !vanished.is_empty() {
            self.vanished.push(counted(vanished.len(), kind.name));
        }
        let saved = self.notes.finished.entry(kind.resource.to_owned()).or_default();
        saved.retain(|id| ids.contains(id));
        for object in objects {
            if !object.is_finished {
                self.present.push(object);
            } else if saved.insert(object.id.clone()) {
                self.newly_finished.push(object);
            }
        }
        for mut object in vanished {
            object.mark_deleted(last_seen.as_ref().unwrap_or(&now), &now);
            self.newly_finished.push(object);
        }
    }

    /// Leaves the objects of a kind as the last run saw them.
    pub fn mark_unread(&mut self, kind: &Kind) {
        self.notes.unread.push(kind.resource.to_owned());
    }

    pub fn write(&mut self, folder: &Folder<'_>, now: DateTime) -> Result<()> {
        for objects in self.newly_finished.chunks(OBJECTS_PER_FILE) {
            // Each name is later than the last, also for two files in one second or a clock that was set back.
            let last = self.notes.finished_up_to.as_deref().and_then(date_of);
            let date = last.map_or(now, |last| now.max(last.saturating_add(SignedDuration::from_secs(1))));
            let name = date.strftime(FINISHED_FILE).to_string();
            folder.write(&name, &Notes::default(), objects)?;
            self.notes.finished_up_to = Some(name);
        }
        folder.write(PRESENT_FILE, &self.notes, &self.present)
    }
}
