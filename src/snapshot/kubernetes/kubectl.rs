//! Reads a cluster through the user's own `kubectl`, with `get` only.

use std::collections::BTreeMap;
use std::fmt;
use std::io::ErrorKind;
use std::process::{Command, Stdio};

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::kinds::{CONFIGURATIONS, Kind};
use super::object::Object;
use crate::base::wording::printable;

/// The defaults of Kueue's configuration depend on its version, which its ConfigMap has as this label.
const VERSION_LABEL: &str = "app.kubernetes.io/version";

pub(super) struct Kubectl<'a> {
    pub context: Option<&'a str>,
}

/// Why something that the cluster may have could not be read.
#[derive(PartialEq)]
pub(super) enum Failure {
    Forbidden,
    /// The cause, as part of a sentence.
    Other(String),
}

impl fmt::Display for Failure {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Forbidden => "kubectl's user is forbidden to read them",
            Self::Other(cause) => cause,
        })
    }
}

#[derive(Deserialize)]
struct List {
    items: Vec<Object>,
}

#[derive(Deserialize)]
struct ConfigMap {
    #[serde(default)]
    metadata: Value,
    #[serde(default)]
    data: BTreeMap<String, String>,
}

impl Kubectl<'_> {
    /// Returns all objects of a kind. There are none if the cluster does not have the kind.
    pub fn list(&self, kind: &Kind) -> Result<Vec<Object>, Failure> {
        let list: Option<List> = self.get(&[kind.resource, "-A"], kind.group())?;
        Ok(list.map(|list| list.items).unwrap_or_default())
    }

    /// Returns the uid of `kube-system`, which lasts as long as the cluster, if it can be read.
    pub fn cluster_id(&self) -> Option<String> {
        let namespace: Option<Object> = self.get(&["namespace", "kube-system"], "").ok()?;
        Some(namespace?.id)
    }

    /// Returns the configurations in the ConfigMap `NAMESPACE/NAME`, each under the ConfigMap's name.
    pub fn configurations(&self, config_map: &str) -> Result<Vec<Object>, Failure> {
        let (namespace, name) = config_map.split_once('/').unwrap_or_default();
        let Some(ConfigMap { metadata, data }) = self.get_named("configmap", config_map)? else {
            return Ok(Vec::new());
        };
        let mut found = Vec::new();
        for text in data.values().filter(|text| CONFIGURATIONS.iter().any(|kind| text.contains(kind.group())))
        {
            let documents: Vec<Value> = serde_saphyr::from_multiple(text)
                .map_err(|_| Failure::Other("the configuration is not valid YAML".to_owned()))?;
            for mut document in documents.into_iter().filter(Value::is_object) {
                document["metadata"] = json!({ "name": name, "namespace": namespace });
                if let Some(version) = metadata["labels"].get(VERSION_LABEL) {
                    document["metadata"]["labels"] = json!({ VERSION_LABEL: version });
                }
                found.extend(
                    Object::try_from(document).ok().filter(|object| CONFIGURATIONS.contains(object.kind)),
                );
            }
        }
        Ok(found)
    }

    /// Returns the object `NAMESPACE/NAME`, if there is one.
    pub fn get_named<T: DeserializeOwned>(&self, resource: &str, path: &str) -> Result<Option<T>, Failure> {
        let (namespace, name) = path.split_once('/').unwrap_or_default();
        self.get(&[resource, name, "-n", namespace, "--ignore-not-found"], "")
    }

    /// Returns `None` if the cluster has no such kind in the API group, or no such object.
    fn get<T: DeserializeOwned>(&self, arguments: &[&str], group: &str) -> Result<Option<T>, Failure> {
        let output = Command::new("kubectl")
            .arg("get")
            .args(arguments)
            .args(["-o", "json", "--request-timeout=5m"])
            .args(self.context.map(|context| format!("--context={context}")))
            // A kuberc file can give `get` default options, such as a selector.
            .env("KUBERC", "off")
            .stdin(Stdio::null())
            .output()
            .map_err(|cause| match cause.kind() {
                ErrorKind::NotFound => Failure::Other("kubectl is not on the PATH".to_owned()),
                _ => Failure::Other(format!("kubectl cannot be run: {cause}")),
            })?;
        if output.status.success() {
            if output.stdout.trim_ascii().is_empty() && arguments.contains(&"--ignore-not-found") {
                return Ok(None);
            }
            // The parser's own message may quote the text.
            return serde_json::from_slice(&output.stdout).map(Some).map_err(|cause| {
                Failure::Other(format!("kubectl's output is not the expected JSON, at line {}", cause.line()))
            });
        }
        let stderr = String::from_utf8_lossy(&output.stderr);
        if is_missing(&stderr, group) {
            return Ok(None);
        }
        Err(match stderr.lines().map(str::trim).rfind(|line| !line.is_empty()) {
            _ if stderr.contains("(Forbidden)") => Failure::Forbidden,
            Some(line) => Failure::Other(format!("kubectl failed: {}", printable(line))),
            None => Failure::Other(format!("kubectl failed ({})", output.status)),
        })
    }
}

/// Whether kubectl said that a kind does not exist. It says the same of a kind whose API group it failed to
/// discover, but then it reports that failure too.
fn is_missing(stderr: &str, group: &str) -> bool {
    let failed_discovery = stderr.contains("couldn't get current server API group list")
        || stderr.contains(&format!("couldn't get resource list for {group}/"));
    let lacks_kind = stderr.contains("doesn't have a resource type") || stderr.contains("(NotFound)");
    // Every cluster has the core group.
    lacks_kind && !failed_discovery && !group.is_empty()
}
