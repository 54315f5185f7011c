//! What the buttons do.

use std::collections::HashMap;

use anyhow::{Context, Result, ensure};
use axum::Form;
use axum::http::Uri;
use axum::response::Redirect;

use super::locked;
use super::visit::Visit;
use crate::model::task::Stage;
use crate::ops::operator::{self, Operator};
use crate::ops::ticket::Ticket;

type Fields = HashMap<String, String>;

pub async fn post(visit: Visit, (uri, Form(form)): (Uri, Form<Fields>)) -> Result<Redirect> {
    let operator = Operator {
        config: &visit.config,
        store: &visit.store,
    };
    let done = act(&operator, uri.path().trim_start_matches('/'), &form).await;
    let notice = done.unwrap_or_else(|error| format!("That did not work: {error:#}"));
    *locked(&visit.board.notice) = Some(notice);
    Ok(Redirect::to("/"))
}

async fn act(operator: &Operator<'_>, action: &str, form: &Fields) -> Result<String> {
    let field = |name: &str| {
        form.get(name)
            .map(String::as_str)
            .with_context(|| format!("the form has no `{name}`"))
    };
    let (from, to) = match action {
        "pause" => return operator::pause(operator.config),
        "resume" => return operator.resume(false).await,
        "cancel" => return operator.cancel(Some(field("run")?)).await,
        "release" => (Stage::Unreleased, Stage::Ready),
        "approve" => (Stage::Review, Stage::Done),
        _ => (Stage::Review, Stage::Ready),
    };
    let Operator { config, store } = *operator;
    let ticket = Ticket::find(config, store, field("task")?, Some(field("org")?)).await?;
    // The page may be hours old.
    ensure!(
        ticket.task.status == from,
        "that task is not {from} any more"
    );
    let comment = form
        .get("comment")
        .map(|comment| comment.replace("\r\n", "\n"));
    match to {
        Stage::Done => ticket.close(&|_| ()).await,
        _ => ticket.release(comment.as_deref(), None).await,
    }
}
