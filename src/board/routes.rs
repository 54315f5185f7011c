//! Maps URLs to pages and actions.

use std::sync::Arc;

use axum::extract::DefaultBodyLimit;
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::middleware::from_fn_with_state;
use axum::routing::{MethodRouter, get, post};
use axum::{Extension, Router};

use super::actions::Verb;
use super::visit::handler;
use super::{
    Board, actions, diff, draft, front, home, layout, ledger, log, run, task, tasks, worker,
};

pub fn router(board: Arc<Board>) -> Router {
    let no_such_page = async || (StatusCode::NOT_FOUND, "There is no such page.");
    Router::new()
        .route(front::LOGIN, get(front::login))
        .route("/board.css", asset("text/css", layout::STYLE))
        .route("/board.js", script(include_str!("assets/board.js")))
        .route("/diff.js", script(include_str!("assets/diff.js")))
        .route("/drafts.js", script(include_str!("assets/drafts.js")))
        .route("/follow.js", script(include_str!("assets/follow.js")))
        .route("/keys.js", script(include_str!("assets/keys.js")))
        .route("/notes.js", script(include_str!("assets/notes.js")))
        .route(
            "/icon.svg",
            asset("image/svg+xml", include_str!("assets/icon.svg")),
        )
        .route("/", get(handler(home::page)))
        .route("/live", get(handler(home::live)))
        .route(layout::HEADER, get(handler(layout::header)))
        .route("/runs", get(handler(run::list)))
        .route("/runs/{id}", get(handler(run::page)))
        .route("/runs/{id}/log", get(handler(log::page)))
        .route("/tasks", get(handler(tasks::page)))
        .route("/task", get(handler(task::page)))
        .route("/task/live", get(handler(task::news::live)))
        .route("/task/new", get(handler(draft::blank)))
        .route("/task/edit", get(handler(draft::of_task)))
        .route("/diff", get(handler(diff::view::piece)))
        .route("/picture", get(handler(diff::picture::serve)))
        .route("/actions/{id}", get(handler(ledger::page)))
        .route("/add", post(handler(draft::save)))
        .route("/edit", post(handler(draft::save)))
        .route("/release", on_task(Verb::Release))
        .route("/hold", on_task(Verb::Hold))
        .route("/approve", on_task(Verb::Close))
        .route("/send-back", on_task(Verb::SendBack))
        .route("/accept", on_task(Verb::Accept))
        .route("/reject", on_task(Verb::Reject))
        .route("/take-back", on_task(Verb::TakeBack))
        .route("/amend", on_task(Verb::Amend))
        .route("/reword", on_task(Verb::Reword))
        .route("/check", on_task(Verb::Check))
        .route("/to-front", on_task(Verb::ToFront))
        .route("/pause", post(handler(worker::pause)))
        .route("/resume", post(handler(worker::resume)))
        .route("/cancel", post(handler(worker::cancel)))
        .route("/steer", post(handler(worker::steer)))
        .fallback(no_such_page)
        .method_not_allowed_fallback(no_such_page)
        // `front::around` enforces its own body limit.
        .layer(DefaultBodyLimit::disable())
        .layer(from_fn_with_state(board.clone(), front::around))
        .with_state(board)
}

fn on_task(verb: Verb) -> MethodRouter<Arc<Board>> {
    post(handler(actions::on_task)).layer(Extension(verb))
}

fn asset(kind: &'static str, content: &'static str) -> MethodRouter<Arc<Board>> {
    get(async move || ([(CONTENT_TYPE, kind)], content))
}

fn script(content: &'static str) -> MethodRouter<Arc<Board>> {
    asset("text/javascript", content)
}
