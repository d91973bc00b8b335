//! Questions to a program, and its answers, as lines of JSON.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};

use serde::de::DeserializeOwned;
use serde_json::Value;

use super::process::Process;
use super::{Channel, PROTOCOL, Program};
use crate::base::error::{Error, Result};
use crate::base::wording::quoted;

pub(super) struct Pipe {
    pub process: Process,
    /// The files that the program's answers have named.
    reported: Arc<Mutex<BTreeSet<PathBuf>>>,
    /// How many questions have been sent, which is also the id of the last one.
    asked: u64,
}

impl Pipe {
    pub fn start(program: &Program) -> Result<Self> {
        Ok(Self { process: Process::start(program)?, reported: program.reported.clone(), asked: 0 })
    }

    /// Sends a question and reads its answer. An id keeps a stray line from being taken for the answer to a later
    /// question.
    pub fn ask<T: DeserializeOwned>(&mut self, mut question: Value) -> Result<T> {
        self.asked += 1;
        question["id"] = self.asked.into();
        let line = self.process.exchange(&question)?;
        let reply = serde_json::from_slice::<Value>(line)
            .map_err(|_| "it is not JSON, and all else belongs on standard error".to_owned());
        // The version is checked first, since the keys of a newer protocol would be reported as unknown.
        if let Ok(reply) = &reply
            && let Some(other) = reply["protocol"].as_u64()
            && other != PROTOCOL
        {
            let what = format!("speaks protocol {other}, and this version of rackwise speaks {PROTOCOL}");
            return Err(self.process.fail(&what));
        }
        match reply.and_then(|reply| read_reply(reply, self.asked, &self.reported)) {
            Ok(answer) => Ok(answer),
            Err(why) => {
                let line = quoted(String::from_utf8_lossy(line).trim());
                Err(self.process.fail(&format!("answered {line} to {}: {why}", question["type"])))
            }
        }
    }
}

/// The mutex is never locked. It only lets a scheduler be shared between threads, as each must be.
impl Channel for Mutex<Pipe> {
    fn exchange(&mut self, question: Value) -> Result<Value> {
        inner(self).ask(question)
    }

    fn blame(&mut self, error: Error) -> Error {
        inner(self).process.end_with(error)
    }

    fn finish(&mut self, message: Value) -> Result<()> {
        inner(self).process.finish(&message)
    }

    fn fork(&self) -> Option<Box<dyn Channel>> {
        None
    }
}

fn inner(pipe: &mut Mutex<Pipe>) -> &mut Pipe {
    pipe.get_mut().unwrap_or_else(PoisonError::into_inner)
}

impl Drop for Pipe {
    fn drop(&mut self) {
        let _ = self.process.finish(&serde_json::json!({ "type": "end", "events": [] }));
    }
}

/// Checks that a reply answers the question with this id, adds the files that it names to `reported`, and reads the
/// rest.
fn read_reply<T: DeserializeOwned>(
    mut reply: Value,
    id: u64,
    reported: &Mutex<BTreeSet<PathBuf>>,
) -> Result<T, String> {
    let mut take = |key: &str| reply.as_object_mut().and_then(|reply| reply.remove(key));
    if take("id").is_none_or(|given| given != id) {
        return Err(format!("it must be an object with \"id\": {id}"));
    }
    if let Some(files) = take("files") {
        let files: Vec<PathBuf> = serde_json::from_value(files).map_err(|error| format!("files: {error}"))?;
        let files = files.iter().filter_map(|file| file.canonicalize().ok());
        reported.lock().unwrap_or_else(PoisonError::into_inner).extend(files);
    }
    serde_path_to_error::deserialize(reply).map_err(|error| error.to_string())
}
