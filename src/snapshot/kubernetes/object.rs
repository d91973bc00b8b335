//! An object as it is saved. Parsing one is what strips it, so no other code sees the fields that are left out.

use serde::Deserialize;
use serde_json::Value;

use super::kinds::Kind;

#[derive(Deserialize)]
#[serde(try_from = "Value")]
pub(super) struct Object {
    pub kind: &'static Kind,
    /// The object's uid. A configuration has none, and has the `NAMESPACE/NAME` of its ConfigMap instead.
    pub id: String,
    pub is_finished: bool,
    /// Text takes a tenth of the memory of a parsed value.
    pub json: String,
}

impl TryFrom<Value> for Object {
    type Error = &'static str;

    fn try_from(value: Value) -> Result<Self, Self::Error> {
        let kind = Kind::find(text(&value["apiVersion"]), text(&value["kind"]))
            .ok_or("an object is of an unexpected kind")?;
        let metadata = &value["metadata"];
        let id = match text(&metadata["uid"]) {
            "" => format!("{}/{}", text(&metadata["namespace"]), text(&metadata["name"])),
            uid => uid.to_owned(),
        };
        let is_finished = is_finished(kind, &value["status"]);
        Ok(Self { kind, id, is_finished, json: kind.fields.keep(value).to_string() })
    }
}

impl Object {
    /// Notes in the object's annotations between which two dates it was deleted.
    pub fn mark_deleted(&mut self, last_seen: &str, missed: &str) {
        let mut value: Value = serde_json::from_str(&self.json).expect("an object is saved as JSON");
        if !value["metadata"].is_object() {
            value["metadata"] = Value::Null;
        }
        let annotations = &mut value["metadata"]["annotations"];
        annotations["rackwise/last-seen"] = last_seen.into();
        annotations["rackwise/missed"] = missed.into();
        self.json = value.to_string();
    }
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn is_finished(kind: &Kind, status: &Value) -> bool {
    let holds = |name: &str| {
        let mut conditions = status["conditions"].as_array().into_iter().flatten();
        conditions.any(|condition| condition["type"] == name && condition["status"] == "True")
    };
    match kind.name {
        "Pod" => matches!(text(&status["phase"]), "Succeeded" | "Failed"),
        "Job" => holds("Complete") || holds("Failed"),
        "Workload" => holds("Finished"),
        _ => false,
    }
}
