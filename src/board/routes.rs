//! From a request to a page or an action.

use std::collections::HashMap;
use std::rc::Rc;
use std::time::{Duration, Instant};

use anyhow::ensure;
use anyhow::{Context, Result};
use http_body_util::{BodyExt, Full, Limited};
use hyper::body::{Bytes, Incoming};
use hyper::header::{CONTENT_TYPE, HeaderValue, LOCATION, SET_COOKIE};
use hyper::{Method, Request, StatusCode};
use maud::Markup;

use super::gate::Refusal;
use super::{Board, READ_LIMIT, home, run};
use crate::config::{self, Config};
use crate::model::error::{BadInput, bad_input};
use crate::model::task::Stage;
use crate::ops::operator::{self, Operator};
use crate::ops::ticket::Ticket;
use crate::report::situation::Situation;
use crate::store::{Access, Store};
use crate::tracker;

type Response = hyper::Response<Full<Bytes>>;
type Form = HashMap<String, String>;

const MAX_BODY_BYTES: usize = 64 << 10;
const TRACKER_INTERVAL: Duration = Duration::from_mins(1);
const ON_EVERY_ANSWER: [(&str, &str); 5] = [
    (
        "content-security-policy",
        "default-src 'none'; style-src 'self'; script-src 'self'; connect-src 'self'; img-src 'self'; \
         form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    ),
    ("x-content-type-options", "nosniff"),
    // With none at all, a browser would send our own forms with the Origin `null`.
    ("referrer-policy", "same-origin"),
    ("cross-origin-resource-policy", "same-origin"),
    ("cache-control", "no-store"),
];

fn respond(status: StatusCode, kind: &'static str, body: impl Into<Bytes>) -> Response {
    let mut response = Response::new(Full::new(body.into()));
    *response.status_mut() = status;
    response
        .headers_mut()
        .insert(CONTENT_TYPE, HeaderValue::from_static(kind));
    response
}

fn text(status: StatusCode, body: impl Into<Bytes>) -> Response {
    respond(status, "text/plain; charset=utf-8", body)
}

fn page(markup: Markup) -> Response {
    respond(
        StatusCode::OK,
        "text/html; charset=utf-8",
        markup.into_string(),
    )
}

fn go_home() -> Response {
    let mut response = text(StatusCode::SEE_OTHER, "");
    response
        .headers_mut()
        .insert(LOCATION, HeaderValue::from_static("/"));
    response
}

fn form(bytes: &[u8]) -> Form {
    url::form_urlencoded::parse(bytes).into_owned().collect()
}

impl Board {
    pub(super) async fn answer(self: &Rc<Self>, request: Request<Incoming>) -> Response {
        let mut response = self
            .admit(request)
            .await
            .unwrap_or_else(|(status, why)| text(status, why));
        ON_EVERY_ANSWER.iter().for_each(|(name, value)| {
            _ = response
                .headers_mut()
                .insert(*name, HeaderValue::from_static(value))
        });
        response
    }

    async fn admit(self: &Rc<Self>, request: Request<Incoming>) -> Result<Response, Refusal> {
        let (head, body) = request.into_parts();
        self.gate.check_source(&head)?;
        if (&head.method, head.uri.path()) == (&Method::GET, "/login") {
            let query = form(head.uri.query().unwrap_or_default().as_bytes());
            let (cookie, mut response) = (
                self.gate
                    .exchange(query.get("token").map_or("", String::as_str))?,
                go_home(),
            );
            response
                .headers_mut()
                .extend(HeaderValue::try_from(cookie).map(|cookie| (SET_COOKIE, cookie)));
            return Ok(response);
        }
        self.gate.check_cookie(&head)?;
        let body =
            tokio::time::timeout(READ_LIMIT, Limited::new(body, MAX_BODY_BYTES).collect()).await;
        let body =
            body.map_err(|_| (StatusCode::REQUEST_TIMEOUT, "The request came too slowly."))?;
        let body = body.map_err(|_| {
            (
                StatusCode::PAYLOAD_TOO_LARGE,
                "The request is over the limit of 64 KiB; shorten it.",
            )
        })?;
        Ok(self
            .route(&head.method, head.uri.path(), &form(&body.to_bytes()))
            .await
            .unwrap_or_else(|error| {
                text(
                    if error.is::<BadInput>() {
                        StatusCode::NOT_FOUND
                    } else {
                        StatusCode::INTERNAL_SERVER_ERROR
                    },
                    format!("{error:#}"),
                )
            }))
    }

    /// Both are read for each request, so that the board needs no reload.
    async fn open(&self) -> Result<(Config, Store)> {
        let config = config::load(&self.location).map_err(|error| anyhow::anyhow!("{error:#}"))?;
        let store = Store::open(&config, Access::Read).await?;
        Ok((config, store))
    }

    async fn route(self: &Rc<Self>, method: &Method, path: &str, form: &Form) -> Result<Response> {
        let asset = |kind, content: &'static str| Ok(respond(StatusCode::OK, kind, content));
        let parts: Vec<&str> = path.split('/').skip(1).collect();
        match (method, parts.as_slice()) {
            (&Method::GET, ["board.css"]) => {
                return asset("text/css", include_str!("assets/board.css"));
            }
            (&Method::GET, ["board.js"]) => {
                return asset("text/javascript", include_str!("assets/board.js"));
            }
            (&Method::GET, ["icon.svg"]) => {
                return asset("image/svg+xml", include_str!("assets/icon.svg"));
            }
            _ => {}
        }
        let (config, store) = self.open().await?;
        match (method, parts.as_slice()) {
            (&Method::GET, [""]) => {
                self.read_trackers_soon();
                Ok(page(
                    home::page(&Situation::read(&config, &store).await?, self.notice.take())
                        .await?,
                ))
            }
            (&Method::GET, ["live"]) => Ok(page(
                home::live(&Situation::read(&config, &store).await?).await?,
            )),
            (&Method::GET, ["runs", id]) => Ok(page(
                run::page(&config, &store, &store.find_run(id).await?).await?,
            )),
            (
                &Method::POST,
                [action @ ("release" | "approve" | "send-back" | "pause" | "resume" | "cancel")],
            ) => {
                let done = act(
                    &Operator {
                        config: &config,
                        store: &store,
                    },
                    action,
                    form,
                )
                .await;
                self.notice.replace(Some(
                    done.unwrap_or_else(|error| format!("That did not work: {error:#}")),
                ));
                Ok(go_home())
            }
            _ => Err(bad_input!("There is no such page.")),
        }
    }

    /// In the background, since the page must not wait for a network. Its next refresh shows the
    /// result.
    fn read_trackers_soon(self: &Rc<Self>) {
        if self
            .trackers_read_at
            .get()
            .is_some_and(|time| time.elapsed() < TRACKER_INTERVAL)
        {
            return;
        }
        self.trackers_read_at.set(Some(Instant::now()));
        let board = self.clone();
        tokio::task::spawn_local(async move {
            let (config, store) = board.open().await?;
            for org in config.orgs.iter().filter(|org| !org.is_local()) {
                let tracker = tracker::open(org, &store);
                // A tracker that fails is in the inbox already.
                if let Ok(listed) = tracker.tasks_in(&Stage::OPEN).await {
                    store
                        .note_listing(&org.name, &Stage::OPEN, &listed, tracker.lag())
                        .await?;
                }
            }
            anyhow::Ok(())
        });
    }
}

async fn act(operator: &Operator<'_>, action: &str, form: &Form) -> Result<String> {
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
