//! Keeps out everyone but the user who has the address: other users of the machine, and other sites in that user's browser.

use std::sync::Arc;

use axum::extract::{Query, Request, State};
use axum::http::{HeaderValue, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use constant_time_eq::constant_time_eq;
use serde::Deserialize;

use crate::base::error::{Error, Result};

pub(super) struct Guard {
    port: u16,
    token: String,
    /// Marks the page's own scripts, which are the only ones that the browser runs.
    nonce: String,
}

#[derive(Deserialize)]
struct Credentials {
    token: String,
}

fn secret() -> Result<String> {
    let mut bytes = [0; 18];
    getrandom::fill(&mut bytes)
        .map_err(|cause| Error::new(format!("the system gives no random token: {cause}")))?;
    Ok(BASE64_URL_SAFE_NO_PAD.encode(bytes))
}

impl Guard {
    pub fn new(port: u16) -> Result<Self> {
        Ok(Self { port, token: secret()?, nonce: secret()? })
    }

    pub fn address(&self) -> String {
        format!("http://127.0.0.1:{}/?token={}", self.port, self.token)
    }

    pub fn nonce(&self) -> &str {
        &self.nonce
    }

    fn objection(&self, request: &Request) -> Option<&'static str> {
        let text = |name| request.headers().get(name).map(|value| value.to_str().unwrap_or_default());
        // A site can make its own name resolve to 127.0.0.1, and the browser then sends that name. Any port will do, since
        // an SSH tunnel may have another.
        let host = text(header::HOST).unwrap_or_default();
        let name = host
            .rsplit_once(':')
            .filter(|(_, port)| port.parse::<u16>().is_ok())
            .map_or(host, |(name, _)| name);
        let token =
            Query::<Credentials>::try_from_uri(request.uri()).map(|query| query.0.token).unwrap_or_default();
        if !["127.0.0.1", "localhost"].contains(&name) {
            Some("This server answers only to the names 127.0.0.1 and localhost.")
        } else if text(header::ORIGIN).is_some_and(|origin| origin.strip_prefix("http://") != Some(host)) {
            Some("This server answers only its own page.")
        } else if !constant_time_eq(token.as_bytes(), self.token.as_bytes()) {
            Some("The token is missing or wrong. Open the whole address that `rackwise serve` printed.")
        } else {
            None
        }
    }
}

/// Refuses a request or passes it on, and tells the browser to keep the response to the page.
pub(super) async fn check(State(guard): State<Arc<Guard>>, request: Request, next: Next) -> Response {
    let mut response = match guard.objection(&request) {
        Some(objection) => (StatusCode::FORBIDDEN, objection).into_response(),
        None => next.run(request).await,
    };
    let policy = format!(
        "default-src 'none'; script-src 'nonce-{}'; style-src 'unsafe-inline'; img-src data: blob:; connect-src 'self'; \
         base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
        guard.nonce
    );
    response.headers_mut().extend([
        (header::CONTENT_SECURITY_POLICY, HeaderValue::try_from(policy).expect("the policy is ASCII")),
        (header::REFERRER_POLICY, HeaderValue::from_static("same-origin")),
        (header::CACHE_CONTROL, HeaderValue::from_static("no-store")),
        (header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff")),
    ]);
    response
}
