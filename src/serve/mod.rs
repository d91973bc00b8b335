//! `rackwise serve`: a page on the loopback interface, on which a user changes a scenario and reads the answer.
//!
//! The page posts a *question*, and gets a stream of JSON lines, most of which hold finished HTML for a part of the page.
//! A question names its *start*, which gives the *baseline*, and a *variant* of that, so the server keeps only caches.

mod baseline;
mod controls;
mod drops;
mod guard;
mod page;
mod questions;
mod racks;
mod starts;
mod task;
mod variant;

use std::io;
use std::net::{Ipv4Addr, TcpListener};
use std::path::PathBuf;
use std::sync::Arc;

use axum::body::{Body, to_bytes};
use axum::extract::{Query, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{Html, IntoResponse, Response};
use axum::routing::{get, post, put};
use axum::{Router, middleware};
use drops::{DroppedFile, Drops};
use guard::Guard;
use questions::{Knowledge, Question};
use starts::Starts;
use task::Tasks;

use crate::base::error::{Error, Result};
use crate::base::limits;
use crate::base::units::Time;

pub(crate) struct Options {
    /// A scenario or a folder.
    pub path: Option<PathBuf>,
    pub port: u16,
    /// How long a question may go without any of its runs ending.
    pub timeout: Time,
    pub timezone: Option<String>,
}

/// A server that has its port, and does not answer yet.
pub(crate) struct Server {
    listener: TcpListener,
    shared: Arc<Shared>,
}

/// What all requests share.
struct Shared {
    guard: Arc<Guard>,
    drops: Drops,
    tasks: Tasks,
    knowledge: Knowledge,
}

impl Server {
    pub fn bind(Options { path, port, timeout, timezone }: Options) -> Result<Self> {
        let listener =
            TcpListener::bind((Ipv4Addr::LOCALHOST, port)).and_then(|it| Ok((it.local_addr()?.port(), it)));
        let (port, listener) = listener.map_err(|cause| {
            Error::new(format!("cannot listen on port {port}: {cause}"))
                .help("choose another with --port, or 0 for any")
        })?;
        let drops = Drops::new()?;
        let starts = Starts::new(path, drops.folder().to_owned(), timezone)?;
        let tasks = Tasks::new(starts.readable_folders(), timeout);
        let shared =
            Shared { guard: Arc::new(Guard::new(port)?), drops, tasks, knowledge: Knowledge::new(starts) };
        Ok(Self { listener, shared: Arc::new(shared) })
    }

    pub fn address(&self) -> String {
        self.shared.guard.address()
    }

    /// Writes a file that sends a browser on to the address. Every user of the machine can read a browser's command line,
    /// so the token must not be there.
    pub fn page_that_redirects(&self) -> io::Result<PathBuf> {
        let path = self.shared.drops.folder().join("rackwise.html");
        std::fs::write(&path, page::redirection(&self.address())).map(|()| path)
    }

    /// Answers requests until the process is ended.
    pub fn run(self) -> Result<()> {
        let routes = Router::new()
            .route("/", get(show_page))
            .route("/ask", post(ask))
            .route("/drop", put(save_dropped_file))
            .layer(middleware::from_fn_with_state(self.shared.guard.clone(), guard::check))
            .with_state(self.shared);
        let serve = async {
            self.listener.set_nonblocking(true)?;
            let listener = axum::serve::ListenerExt::tap_io(
                tokio::net::TcpListener::from_std(self.listener)?,
                |stream| {
                    // Otherwise a line of an answer could wait for the acknowledgement of the line before it.
                    let _ = stream.set_nodelay(true);
                },
            );
            axum::serve(listener, routes).await
        };
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        runtime
            .and_then(|runtime| runtime.block_on(serve))
            .map_err(|cause| Error::new(format!("the server stopped: {cause}")))
    }
}

fn refusal(status: StatusCode, error: &Error) -> Response {
    (status, error.to_string()).into_response()
}

async fn show_page(State(shared): State<Arc<Shared>>) -> Html<String> {
    Html(page::render(&shared.knowledge.starts.list(), shared.guard.nonce()))
}

async fn ask(State(shared): State<Arc<Shared>>, body: Body) -> Response {
    let Ok(bytes) = to_bytes(body, limits::QUESTION_BYTES.most as usize).await else {
        return refusal(StatusCode::PAYLOAD_TOO_LARGE, &limits::QUESTION_BYTES.exceeded());
    };
    let question: Question = match serde_json::from_slice(&bytes) {
        Ok(question) => question,
        Err(cause) => {
            return refusal(StatusCode::BAD_REQUEST, &Error::new(format!("this is no question: {cause}")));
        }
    };
    let (own, hidden_prefix) =
        (shared.clone(), shared.knowledge.starts.prefix_of_dropped_files(&question.start));
    match shared.tasks.start(hidden_prefix, move |reply| own.knowledge.answer(&question, reply)).await {
        Ok(lines) => ([(header::CONTENT_TYPE, "application/x-ndjson")], lines).into_response(),
        Err(error) => refusal(StatusCode::SERVICE_UNAVAILABLE, &error),
    }
}

async fn save_dropped_file(
    State(shared): State<Arc<Shared>>,
    Query(file): Query<DroppedFile>,
    headers: HeaderMap,
    body: Body,
) -> Response {
    let Some(length) =
        headers.get(header::CONTENT_LENGTH).and_then(|length| length.to_str().ok()?.parse().ok())
    else {
        return refusal(StatusCode::LENGTH_REQUIRED, &Error::new("a dropped file must come with its length"));
    };
    match shared.drops.save(&file, length, body).await {
        Ok(()) => StatusCode::CREATED.into_response(),
        Err(error) => refusal(StatusCode::BAD_REQUEST, &error),
    }
}
