//! The per-request context of a page or an action.

use std::sync::Arc;

use anyhow::{Result, anyhow};
use axum::extract::State;
use axum::http::header::REFERER;
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use url::{Position, Url};

use super::{Board, wording};
use crate::config::{self, Org};
use crate::model::error::{BadInput, bad_input};
use crate::resources::Resources;
use crate::store::Access;
use crate::upgrade;

/// The config and the store are read for each request, so that the board needs no reload.
pub struct Visit {
    pub board: Arc<Board>,
    pub resources: Resources,
    /// Names the browser that sent the request.
    pub browser: String,
    /// The request comes from the page's script, so a person may never see the response.
    pub is_from_script: bool,
    /// The path and query of the page on which a button was pressed.
    pub came_from: Option<String>,
}

impl Visit {
    pub async fn open(board: Arc<Board>, access: Access) -> Result<Self> {
        // Drop the `BadInput` type, since a broken config is not the client's mistake.
        let config = config::load(&board.location).map_err(|error| anyhow!("{error:#}"))?;
        let mut resources = upgrade::open_store(config, access).await?;
        resources.wording = wording::on_a_page;
        Ok(Self {
            board,
            resources,
            browser: String::new(),
            is_from_script: false,
            came_from: None,
        })
    }

    pub fn org(&self, name: &str) -> Result<&Org> {
        let mut orgs = self.resources.config.orgs.iter();
        orgs.find(|org| org.name == name)
            .ok_or_else(|| bad_input!("The config has no org `{name}`."))
    }
}

/// Wraps `work` as an axum handler. Axum needs a `Send` future, and the store and the trackers are not `Send`, so
/// `work` runs as a local task. That also lets it finish if the browser disconnects.
pub fn handler<Input, Work, Answer>(
    work: fn(Visit, Input) -> Work,
) -> impl Fn(State<Arc<Board>>, HeaderMap, Input) -> BoxFuture<'static, Response> + Clone
where
    Input: 'static,
    Work: Future<Output = Result<Answer>> + 'static,
    Answer: IntoResponse + 'static,
{
    move |State(board): State<Arc<Board>>, headers, input| {
        let task = tokio::task::spawn_local(async move {
            let visit = Visit {
                browser: board.gate.browser(&headers),
                is_from_script: headers.contains_key("x-from-script"),
                came_from: came_from(&headers),
                ..Visit::open(board, Access::Read).await?
            };
            let answer = work(visit, input).await?;
            anyhow::Ok(answer.into_response())
        });
        task.map(|ended| ended.unwrap_or_else(|panic| Err(panic.into())))
            .map(|answer| answer.unwrap_or_else(failure))
            .boxed()
    }
}

fn came_from(headers: &HeaderMap) -> Option<String> {
    let referer = Url::parse(headers.get(REFERER)?.to_str().ok()?).ok()?;
    let address = &referer[Position::BeforePath..Position::AfterQuery];
    // A redirect to a path that starts with `//` would lead to another host.
    (!address.starts_with("//")).then(|| address.to_owned())
}

fn failure(error: anyhow::Error) -> Response {
    let status = if error.is::<BadInput>() {
        StatusCode::NOT_FOUND
    } else {
        StatusCode::INTERNAL_SERVER_ERROR
    };
    (status, format!("{error:#}")).into_response()
}
