//! Middleware for every request and response: access checks, body limits, security headers and error pages.

use std::sync::Arc;

use axum::body::{Body, to_bytes};
use axum::extract::{Query, Request, State};
use axum::http::header::{CONTENT_SECURITY_POLICY, CONTENT_TYPE, SET_COOKIE};
use axum::http::{HeaderMap, HeaderValue, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Redirect, Response};
use serde::Deserialize;

use super::gate::{Denial, NOT_LOGGED_IN};
use super::{Board, READ_LIMIT, layout};

pub const LOGIN: &str = "/login";

/// Form encoding can triple the size, and a task's text may be 1 MiB.
const MAX_BODY_BYTES: usize = 4 << 20;

const POLICY: &str = "default-src 'none'; style-src 'self'; script-src 'self'; connect-src 'self'; \
    img-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'";

/// The policy for a page with inline styles, whose visitor may not be authorised to fetch the style sheet.
const POLICY_OF_BARE_PAGE: &str = "default-src 'none'; style-src 'unsafe-inline'; img-src data:; \
    form-action 'none'; base-uri 'none'; frame-ancestors 'none'";

const DEFAULT_HEADERS: [(&str, &str); 5] = [
    ("content-security-policy", POLICY),
    ("x-content-type-options", "nosniff"),
    // With `no-referrer`, a browser would submit our own forms with the Origin `null`.
    ("referrer-policy", "same-origin"),
    ("cross-origin-resource-policy", "same-origin"),
    ("cache-control", "no-store"),
];

pub async fn around(State(board): State<Arc<Board>>, request: Request, next: Next) -> Response {
    let response = match admit(&board, request).await {
        Ok(request) => next.run(request).await,
        Err(refusal) => refusal.into_response(),
    };
    let mut response = with_page_for_error(response).await;
    for (name, value) in DEFAULT_HEADERS {
        let header = response.headers_mut().entry(name);
        header.or_insert(HeaderValue::from_static(value));
    }
    response
}

async fn admit(board: &Board, request: Request) -> Result<Request, Denial> {
    let (mut head, body) = request.into_parts();
    board.gate.check_source(&head.method, &head.headers)?;
    if head.uri.path() == LOGIN {
        return Ok(Request::from_parts(head, Body::empty()));
    }
    if !board.gate.is_logged_in(&head.headers) {
        // A preview that keeps cookies asks for `/favicon.ico` and the like, which must not use up the link.
        if head.uri.path().contains('.') {
            return Err(NOT_LOGGED_IN);
        }
        board.gate.log_in(&head.headers)?;
    }
    let body = tokio::time::timeout(READ_LIMIT, to_bytes(body, MAX_BODY_BYTES))
        .await
        .map_err(|_| (StatusCode::REQUEST_TIMEOUT, "The request came too slowly."))?
        .map_err(|_| {
            (
                StatusCode::PAYLOAD_TOO_LARGE,
                "The request is over the limit of 4 MiB; shorten it.",
            )
        })?;
    // Treat every body as a form, whatever content type a script sends.
    let form = HeaderValue::from_static("application/x-www-form-urlencoded");
    head.headers.insert(CONTENT_TYPE, form);
    Ok(Request::from_parts(head, Body::from(body)))
}

/// Turns a plain-text error response, ours or axum's, into an HTML page.
async fn with_page_for_error(response: Response) -> Response {
    let status = response.status();
    if !status.is_client_error() && !status.is_server_error() {
        return response;
    }
    let text = to_bytes(response.into_body(), usize::MAX).await;
    let text = text.unwrap_or_default();
    let page = layout::trouble(status, &String::from_utf8_lossy(&text));
    let policy = [(CONTENT_SECURITY_POLICY, POLICY_OF_BARE_PAGE)];
    (status, policy, page).into_response()
}

#[derive(Deserialize)]
pub struct LoginLink {
    #[serde(default)]
    token: String,
}

pub async fn login(
    State(board): State<Arc<Board>>,
    headers: HeaderMap,
    Query(link): Query<LoginLink>,
) -> Result<Response, Denial> {
    let is_logged_in = board.gate.is_logged_in(&headers);
    let Some(cookie) = board.gate.cookie_for(&link.token) else {
        let onward = is_logged_in.then(|| Redirect::to("/").into_response());
        return onward.ok_or(NOT_LOGGED_IN);
    };
    let cookie = [(SET_COOKIE, cookie)];
    // A preview may follow a redirect, but it presses no button. Most browsers say when a person has opened a link.
    if is_logged_in || headers.contains_key("sec-fetch-user") {
        return Ok((cookie, Redirect::to("/")).into_response());
    }
    let policy = [(CONTENT_SECURITY_POLICY, POLICY_OF_BARE_PAGE)];
    Ok((cookie, policy, layout::login_page()).into_response())
}
