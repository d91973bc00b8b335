//! Adds a Kubernetes cluster's settings, state and newly finished work to a folder, through `kubectl get`.
//!
//! Objects are stripped in memory as they are parsed, so the raw text never reaches a disk.

mod fields;
mod folder;
mod history;
mod kinds;
mod kubectl;
mod object;

use std::collections::BTreeSet;
use std::path::Path;

use jiff::Timestamp;
use jiff::tz::Offset;

use crate::base::error::{Error, Result};
use crate::base::wording::listed;
pub(super) use folder::is_snapshot;
use folder::{Folder, List, NODES_FILE, Notes};
use history::History;
use kinds::Kind;
use kubectl::{Failure, Kubectl};
use object::Object;

const CONFIGURATION_FILE: &str = "configuration.json";

/// What one run saved.
pub(crate) struct Saved {
    pub nodes: usize,
    pub unfinished: usize,
    pub newly_finished: usize,
    /// What the snapshot lacks, and why.
    pub warnings: Vec<String>,
}

/// Reads the cluster, and only then writes. The nodes alone are essential.
pub(crate) fn add_to(path: &Path, context: Option<&str>) -> Result<Saved> {
    folder::check_usable(path)?;
    let mut reader = Reader { kubectl: Kubectl { context }, failures: Vec::new() };
    let cluster = reader.kubectl.cluster_id();
    let nodes = reader.kubectl.list(&kinds::NODES).map_err(|cause| {
        Error::new(format!("cannot read the cluster's nodes: {cause}"))
            .help("run this where `kubectl get nodes` works")
    })?;
    let folder = Folder::lock(path)?;
    let node_notes = check_same_cluster(&folder, cluster.as_ref(), &nodes)?;

    let mut lists = vec![(CONFIGURATION_FILE, reader.read_configurations(&folder)?)];
    for (name, kinds) in kinds::SETTINGS {
        lists.push((name, reader.read_settings(&folder, name, kinds)?));
    }
    let mut history = History::read(&folder)?;
    reader.read_work(&mut history);
    // No object that was read has a later time than this.
    let now = Offset::UTC.to_datetime(Timestamp::now());
    if reader.kubectl.cluster_id().is_some_and(|id| cluster.is_some_and(|first| first != id)) {
        return Err(Error::new(
            "kubectl turned to another cluster during the snapshot, so nothing was saved",
        )
        .help("name the cluster with --context"));
    }

    // The nodes come first, since their file marks the folder as a snapshot of this cluster.
    folder.write(NODES_FILE, &node_notes, &nodes)?;
    history.write(&folder, now)?;
    for (name, list) in &lists {
        folder.write(name, &list.metadata, &list.items)?;
    }
    folder.close(now)?;
    Ok(Saved {
        nodes: nodes.len(),
        unfinished: history.present.len(),
        newly_finished: history.newly_finished.len(),
        warnings: warnings(&reader.failures, &history.vanished),
    })
}

/// Refuses a folder of another cluster, and returns the notes by which the next run will know this one.
fn check_same_cluster(folder: &Folder<'_>, cluster: Option<&String>, nodes: &[Object]) -> Result<Notes> {
    let earlier = folder.read(NODES_FILE)?;
    let path = folder.path.display();
    match (&earlier.metadata.cluster, cluster) {
        (Some(saved), Some(cluster)) if saved != cluster => {
            return Err(Error::new(format!("{path} is a snapshot of another cluster"))
                .help("name its cluster with --context, or name a new folder"));
        }
        (Some(_), Some(_)) => {}
        _ => {
            let ids = BTreeSet::from_iter(nodes.iter().map(|node| &node.id));
            if !earlier.items.is_empty() && !earlier.items.iter().any(|node| ids.contains(&node.id)) {
                return Err(Error::new(format!(
                    "{path} seems to be a snapshot of another cluster, since none of its nodes is in this one"
                ))
                .help(format!("name its cluster with --context; or, if every node was replaced, empty the items of {NODES_FILE}")));
            }
        }
    }
    Ok(Notes { cluster: cluster.cloned().or(earlier.metadata.cluster), ..Notes::default() })
}

/// Reads what is not essential. Whatever cannot be read stays as an earlier run saved it.
struct Reader<'a> {
    kubectl: Kubectl<'a>,
    failures: Vec<Unread>,
}

/// The resources or ConfigMaps that could not be read for one cause.
struct Unread {
    cause: Failure,
    names: Vec<String>,
}

impl Reader<'_> {
    fn note(&mut self, name: &str, cause: Failure) {
        match self.failures.iter_mut().find(|unread| unread.cause == cause) {
            Some(unread) => unread.names.push(name.to_owned()),
            None => self.failures.push(Unread { cause, names: vec![name.to_owned()] }),
        }
    }

    /// Adds the objects that were found to a list, or else those that were saved of them.
    fn add(
        &mut self,
        list: &mut List,
        name: &str,
        found: Result<Vec<Object>, Failure>,
        saved: impl Iterator<Item = Object>,
    ) {
        match found {
            Ok(objects) => list.items.extend(objects),
            Err(cause) => {
                self.note(name, cause);
                list.metadata.unread.push(name.to_owned());
                list.items.extend(saved);
            }
        }
    }

    fn read_settings(&mut self, folder: &Folder<'_>, file: &str, kinds: &[Kind]) -> Result<List> {
        let (mut earlier, mut list) = (folder.read(file)?.items, List::default());
        for kind in kinds {
            let saved = earlier.extract_if(.., |object| object.kind == kind);
            self.add(&mut list, kind.resource, self.kubectl.list(kind), saved);
        }
        Ok(list)
    }

    fn read_configurations(&mut self, folder: &Folder<'_>) -> Result<List> {
        let (mut earlier, mut list) = (folder.read(CONFIGURATION_FILE)?.items, List::default());
        for path in kinds::CONFIG_MAPS {
            let saved = earlier.extract_if(.., |object| object.id == path);
            self.add(&mut list, &format!("configmap {path}"), self.kubectl.configurations(path), saved);
        }
        for (kind, path) in kinds::SINGLE_OBJECTS {
            let found = self.kubectl.get_named::<Object>(kind.resource, path).map(Vec::from_iter);
            let saved = earlier.extract_if(.., |object| object.kind == kind);
            self.add(&mut list, &format!("{} {path}", kind.name.to_lowercase()), found, saved);
        }
        Ok(list)
    }

    fn read_work(&mut self, history: &mut History) {
        for kind in kinds::WORK {
            match self.kubectl.list(kind) {
                Ok(objects) => history.update(kind, objects, Timestamp::now()),
                Err(cause) => {
                    self.note(kind.resource, cause);
                    history.mark_unread(kind);
                }
            }
        }
    }
}

fn warnings(failures: &[Unread], vanished: &[String]) -> Vec<String> {
    let mut warnings = Vec::from_iter(failures.iter().map(|Unread { cause, names }| {
        format!("not read, and left as any earlier run saved them: {} ({cause})", names.join(", "))
    }));
    if !vanished.is_empty() {
        warnings.push(format!(
            "{} vanished since the last run without being seen finished, and the history has each as cancelled when \
             it was last seen; for exact ends, run rackwise snapshot more often, or keep finished objects for longer",
            listed(vanished)
        ));
    }
    warnings
}
