//! One Kubernetes object, and the file that it is from.

use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::base::error::{Error, Result};
use crate::import::documents::{entries, name, text};

pub(super) struct Object {
    pub kind: String,
    pub name: String,
    pub value: Value,
    pub path: PathBuf,
}

impl Object {
    pub fn new(kind: String, value: Value, path: &Path) -> Result<Self> {
        let metadata = &value["metadata"];
        let name = name(&metadata["name"])
            .or_else(|| Some(name(&metadata["generateName"])?.trim_end_matches('-').to_owned()))
            .or_else(|| kind.ends_with("Configuration").then(String::new))
            .ok_or_else(|| Error::new(format!("a {kind} has no metadata.name")))?;
        Ok(Self { kind, name, value, path: path.to_owned() })
    }

    pub fn spec(&self) -> &Value {
        &self.value["spec"]
    }

    pub fn status(&self) -> &Value {
        &self.value["status"]
    }

    pub fn metadata(&self) -> &Value {
        &self.value["metadata"]
    }

    /// Returns the API group, such as `kueue.x-k8s.io`. It is empty for the core group, and if the object has none.
    pub fn group(&self) -> &str {
        self.value["apiVersion"].as_str().and_then(|version| version.split_once('/')).map_or("", |it| it.0)
    }

    pub fn is_v1beta1(&self) -> bool {
        self.value["apiVersion"].as_str().is_some_and(|version| version.ends_with("/v1beta1"))
    }

    pub fn namespace(&self) -> String {
        name(&self.metadata()["namespace"]).unwrap_or_else(|| "default".to_owned())
    }

    /// Returns each label with its value. YAML reads an empty value without quotes as null.
    pub fn labels(&self) -> impl Iterator<Item = (String, String)> {
        text_entries(&self.metadata()["labels"])
    }

    /// Gives an error the object's file, kind and name, since a parsed value no longer has a line.
    pub fn locate(&self, error: Error) -> Error {
        error.at(format!("{}, {} {}", self.path.display(), self.kind, self.name).trim_end())
    }
}

/// Returns the entries of a map of labels.
pub(super) fn text_entries(map: &Value) -> impl Iterator<Item = (String, String)> {
    entries(map).map(|(key, value)| (key.to_owned(), text(value).unwrap_or_default()))
}

/// Returns the first of `keys`, which have spaces between them, that `metadata` has as a label or an annotation.
pub(super) fn tag(metadata: &Value, keys: &str) -> Option<String> {
    let (labels, annotations) = (&metadata["labels"], &metadata["annotations"]);
    if labels.is_null() && annotations.is_null() {
        return None;
    }
    keys.split(' ').find_map(|key| name(&labels[key]).or_else(|| name(&annotations[key])))
}
