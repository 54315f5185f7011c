//! What a page or an action has to work with.

use std::sync::Arc;

use anyhow::{Result, anyhow};
use axum::extract::State;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use futures_util::FutureExt;
use futures_util::future::BoxFuture;

use super::Board;
use crate::config::{self, Config};
use crate::model::error::BadInput;
use crate::store::{Access, Store};

/// The config and the store are read for each request, so that the board needs no reload.
pub struct Visit {
    pub board: Arc<Board>,
    pub config: Config,
    pub store: Store,
}

impl Visit {
    pub async fn open(board: Arc<Board>) -> Result<Self> {
        // A broken config is not the request's mistake.
        let config = config::load(&board.location).map_err(|error| anyhow!("{error:#}"))?;
        let store = Store::open(&config, Access::Read).await?;
        Ok(Self {
            board,
            config,
            store,
        })
    }
}

/// Makes a handler of `work`. Axum wants one that can move between threads, which the store and
/// the trackers cannot, so the work is a task of this thread. That also lets it finish when the
/// browser goes away.
pub fn handler<Input, Work, Answer>(
    work: fn(Visit, Input) -> Work,
) -> impl Fn(State<Arc<Board>>, Input) -> BoxFuture<'static, Response> + Clone
where
    Input: 'static,
    Work: Future<Output = Result<Answer>> + 'static,
    Answer: IntoResponse + 'static,
{
    move |State(board), input| {
        let task = tokio::task::spawn_local(async move {
            let answer = work(Visit::open(board).await?, input).await?;
            anyhow::Ok(answer.into_response())
        });
        task.map(|ended| ended.unwrap_or_else(|panic| Err(panic.into())))
            .map(|answer| answer.unwrap_or_else(failure))
            .boxed()
    }
}

fn failure(error: anyhow::Error) -> Response {
    let status = if error.is::<BadInput>() {
        StatusCode::NOT_FOUND
    } else {
        StatusCode::INTERNAL_SERVER_ERROR
    };
    (status, format!("{error:#}")).into_response()
}
