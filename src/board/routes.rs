//! From an address to a page or an action.

use std::sync::Arc;

use axum::Router;
use axum::extract::DefaultBodyLimit;
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::middleware::from_fn_with_state;
use axum::routing::{MethodRouter, get, post};

use super::visit::handler;
use super::{Board, actions, front, home, layout, run};

pub fn router(board: Arc<Board>) -> Router {
    let no_such_page = async || (StatusCode::NOT_FOUND, "There is no such page.");
    Router::new()
        .route(front::LOGIN, get(front::login))
        .route("/board.css", asset("text/css", layout::STYLE))
        .route("/board.js", script(include_str!("assets/board.js")))
        .route(
            "/icon.svg",
            asset("image/svg+xml", include_str!("assets/icon.svg")),
        )
        .route("/", get(handler(home::page)))
        .route("/live", get(handler(home::live)))
        .route("/runs/{id}", get(handler(run::page)))
        .route("/release", post(handler(actions::post)))
        .route("/approve", post(handler(actions::post)))
        .route("/send-back", post(handler(actions::post)))
        .route("/pause", post(handler(actions::post)))
        .route("/resume", post(handler(actions::post)))
        .route("/cancel", post(handler(actions::post)))
        .fallback(no_such_page)
        .method_not_allowed_fallback(no_such_page)
        // The front has a limit of its own.
        .layer(DefaultBodyLimit::disable())
        .layer(from_fn_with_state(board.clone(), front::around))
        .with_state(board)
}

fn asset(kind: &'static str, content: &'static str) -> MethodRouter<Arc<Board>> {
    get(async move || ([(CONTENT_TYPE, kind)], content))
}

fn script(content: &'static str) -> MethodRouter<Arc<Board>> {
    asset("text/javascript", content)
}
