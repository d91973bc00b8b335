//! Works on each question in threads of its own, and streams what they find. The work is called off when the page stops
//! listening, or when it has shown no progress for too long.

use std::convert::Infallible;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use axum::body::Body;
use maud::Markup;
use serde_json::{Value, json};
use tokio::sync::{Semaphore, mpsc};
use tokio::time::timeout;

use crate::base::error::{Error, Result};
use crate::base::units::Time;
use crate::base::{confinement, interrupt};

/// The most questions that are worked on at once. Others wait.
const AT_ONCE: usize = 4;

pub(super) struct Tasks {
    readable_folders: Arc<[PathBuf]>,
    timeout: Time,
    permits: Arc<Semaphore>,
}

/// Sends the lines of an answer to the page.
#[derive(Clone)]
pub(super) struct Reply {
    lines: mpsc::UnboundedSender<String>,
    /// The path of the folder of dropped files, as JSON spells it. The user knows those files by their names alone.
    hidden_prefix: Option<Arc<str>>,
}

/// The receiving end of a `Reply`. Dropping it calls off the work.
struct Listener {
    lines: mpsc::UnboundedReceiver<String>,
    is_called_off: Arc<AtomicBool>,
}

impl Drop for Listener {
    fn drop(&mut self) {
        self.is_called_off.store(true, Ordering::Relaxed);
    }
}

impl Reply {
    fn send(&self, line: &Value) {
        let line = format!("{line}\n");
        // A page that has stopped listening wants no more.
        let _ =
            self.lines.send(self.hidden_prefix.iter().fold(line, |line, prefix| line.replace(&**prefix, "")));
    }

    /// Fills the element of the page that has this id.
    pub fn part(&self, id: &str, contents: Markup) {
        self.send(&json!({ "part": id, "html": contents.0 }));
    }

    pub fn progress(&self, done: u64, all: u64) {
        self.send(&json!({ "progress": [done, all] }));
    }

    /// Has the browser save a file.
    pub fn file(&self, name: &str, text: &str) {
        self.send(&json!({ "file": name, "text": text }));
    }
}

impl Tasks {
    pub fn new(readable_folders: Arc<[PathBuf]>, timeout: Time) -> Self {
        Self { readable_folders, timeout, permits: Arc::new(Semaphore::new(AT_ONCE)) }
    }

    /// Starts some work, and returns the stream of its lines. The last has `done` or `error`.
    pub async fn start(
        &self,
        hidden_prefix: Option<String>,
        work: impl FnOnce(&Reply) -> Result<()> + Send + 'static,
    ) -> Result<Body> {
        let patience = self.timeout;
        let permit = timeout(patience.into(), self.permits.clone().acquire_owned()).await;
        let permit = permit.map_err(|_| {
            Error::new(format!("{AT_ONCE} other questions are still being worked on")).help("ask again later")
        })?;
        let (is_called_off, folders) = (Arc::new(AtomicBool::new(false)), self.readable_folders.clone());
        let pool = interrupt::pool(is_called_off.clone(), move || confinement::confine(folders.clone()));
        // Where a panic unwinds, it ends only this answer.
        let pool = pool
            .panic_handler(drop)
            .build()
            .map_err(|cause| Error::new(format!("no thread could be started: {cause}")))?;
        let (sender, lines) = mpsc::unbounded_channel();
        let in_json = |text: String| json!(text).to_string().trim_matches('"').into();
        let reply = Reply { lines: sender, hidden_prefix: hidden_prefix.map(in_json) };
        pool.spawn(move || {
            let outcome = work(&reply);
            reply.send(
                &outcome
                    .map_or_else(|error| json!({ "error": error.to_string() }), |()| json!({ "done": true })),
            );
            drop(permit);
        });
        let next_line = move |listener: Option<Listener>| async move {
            let mut listener = listener?;
            Some(match timeout(patience.into(), listener.lines.recv()).await {
                Ok(line) => (Ok::<_, Infallible>(line?), Some(listener)),
                Err(_) => {
                    let error = Error::new(format!("no run ended within {patience}, so the work was stopped"))
                        .help("lower the demand, shorten the scenario, or start `rackwise serve` with a longer --timeout");
                    (Ok(format!("{}\n", json!({ "error": error.to_string() }))), None)
                }
            })
        };
        Ok(Body::from_stream(futures_util::stream::unfold(
            Some(Listener { lines, is_called_off }),
            next_line,
        )))
    }
}
