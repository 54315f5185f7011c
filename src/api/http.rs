//! Requests to a service: rate-limited, bounded in time and size, and retried only where that is safe.

use std::cell::{Cell, OnceCell, RefCell};
use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};
use jiff::Timestamp;
use reqwest::Method;
use reqwest::header::{HeaderMap, LOCATION};
use serde_json::Value;
use tokio::time::{Instant, sleep};

use super::fault::{Fault, FaultKind};
use super::forbidden::ForbiddenWrites;
use super::pace::Pace;
use crate::config::secrets;
use crate::config::service::Service;
use crate::http::MAX_RETRY_AFTER;
use crate::model::clock::time_until;
use crate::model::text::one_line;
use crate::store::Store;

/// With a longer `Retry-After` the request fails instead of sleeping, so that other orgs are served meanwhile.
const MAX_WAIT: Duration = Duration::from_secs(10);
const MAX_REPLY_BYTES: usize = 32 << 20;
const RETRIES: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(Duration::from_millis(250))
    .with_factor(3.0)
    .with_max_times(2);
const OUTAGE: ExponentialBuilder = ExponentialBuilder::new()
    .with_max_delay(Duration::from_mins(1))
    .without_max_times();

/// What makes one service's HTTP differ from another's.
pub struct Dialect {
    pub name: &'static str,
    pub token_key: &'static str,
    pub headers: &'static [(&'static str, &'static str)],
    /// How long to back off after a reply, given the number of consecutive throttled replies before it.
    pub throttle: fn(&HttpReply, u32) -> Option<Duration>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Safety {
    Reads,
    /// Retried only after a throttle or a failure to connect, which prove that the request had no effect.
    Creates,
    /// Never retried here: after any wait, the data that it would overwrite must be read again.
    Overwrites,
}

#[derive(Clone)]
pub struct HttpRequest {
    pub safety: Safety,
    pub method: Method,
    /// Relative to the service's URL.
    pub path: String,
    pub body: Option<Value>,
    /// The ETag of the cached reply, sent as `If-None-Match`.
    pub etag: Option<String>,
}

impl HttpRequest {
    pub fn get(path: String) -> Self {
        Self {
            safety: Safety::Reads,
            method: Method::GET,
            path,
            body: None,
            etag: None,
        }
    }

    pub fn new(safety: Safety, method: Method, path: String, body: Value) -> Self {
        Self {
            safety,
            method,
            path,
            body: Some(body),
            etag: None,
        }
    }
}

pub struct HttpReply {
    pub status: u16,
    pub headers: HeaderMap,
    /// Null if the body is not JSON, such as a proxy's error page.
    pub body: Value,
}

impl HttpReply {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    pub fn retry_after(&self) -> Option<Duration> {
        crate::http::retry_after(&self.headers)
    }

    /// GitHub's `message` may be no more than "Validation Failed", with the cause in `errors`.
    pub fn explanation(&self) -> String {
        let errors = self.body["errors"].as_array().into_iter().flatten();
        let causes = errors.filter_map(|error| {
            error
                .as_str()
                .or(error["message"].as_str())
                .or(error["code"].as_str())
        });
        let parts: Vec<&str> = self.body["message"]
            .as_str()
            .into_iter()
            .chain(causes)
            .collect();
        if parts.is_empty() {
            return "no explanation".to_owned();
        }
        parts.join(": ")
    }
}

pub fn until(time: Timestamp) -> Duration {
    time_until(time, Timestamp::now())
}

pub struct Http {
    dialect: &'static Dialect,
    pub service: Service,
    /// A token that is in no variable. It takes the place of the service's.
    pub given_token: Option<String>,
    store: Store,
    client: OnceCell<reqwest::Client>,
    pace: Pace,
    throttled_until: Cell<Option<Timestamp>>,
    strikes: Cell<u32>,
    /// Set after a read has failed: all requests fail immediately until this time. The backoff grows with each failure.
    outage: RefCell<Option<(Instant, Fault, ExponentialBackoff)>>,
}

impl Http {
    pub fn new(dialect: &'static Dialect, service: &Service, store: &Store) -> Self {
        let pace = Pace::per_minute(budget(service), service.requests_per_minute);
        let (service, store) = (service.clone(), store.clone());
        Self {
            dialect,
            service,
            given_token: None,
            store,
            client: OnceCell::new(),
            pace,
            throttled_until: Cell::default(),
            strikes: Cell::default(),
            outage: RefCell::default(),
        }
    }

    pub async fn send(&self, request: &HttpRequest) -> Result<HttpReply> {
        // Boxed to keep the callers' futures small, since many deep call chains end here.
        let sent = Box::pin(self.send_and_repeat(request)).await;
        if request.safety != Safety::Reads {
            Box::pin(self.forbidden().note(request, sent.as_ref().err())).await;
        }
        sent
    }

    pub fn forbidden(&self) -> ForbiddenWrites<'_> {
        ForbiddenWrites::of(&self.store, &self.service)
    }

    async fn send_and_repeat(&self, request: &HttpRequest) -> Result<HttpReply> {
        if let Some((_, fault, _)) = self
            .outage
            .borrow()
            .as_ref()
            .filter(|(end, ..)| Instant::now() < *end)
        {
            return Err(Fault {
                kind: FaultKind::Deferred,
                ..fault.clone()
            }
            .into());
        }
        let mut delays = RETRIES.build();
        self.obey_throttle().await?;
        loop {
            self.pace.wait().await;
            let began = Instant::now();
            let fault = match self.exchange(request).await? {
                Ok(reply)
                    if reply.status == 304 || (reply.status < 300 && !reply.body.is_null()) =>
                {
                    self.outage.take();
                    self.strikes.take();
                    // This request may have used up the quota.
                    self.start_throttle((self.dialect.throttle)(&reply, 0))
                        .await;
                    return Ok(reply);
                }
                Ok(reply) => self.judge(&reply).await,
                Err(fault) => fault,
            };
            let repeatable = match (request.safety, fault.kind) {
                (_, FaultKind::Refused)
                | (Safety::Overwrites, _)
                | (Safety::Creates, FaultKind::Unknown) => false,
                (Safety::Creates, FaultKind::Deferred) | (Safety::Reads, _) => {
                    began.elapsed() < self.service.timeout
                }
            };
            match delays.next().filter(|_| repeatable) {
                Some(delay) => sleep(delay).await,
                None if request.safety == Safety::Reads && fault.kind != FaultKind::Refused => {
                    let mut pauses = self
                        .outage
                        .take()
                        .map_or_else(|| OUTAGE.build(), |(.., pauses)| pauses);
                    let end = Instant::now() + pauses.next().unwrap_or_default();
                    self.outage.replace(Some((end, fault.clone(), pauses)));
                    return Err(fault.into());
                }
                None => return Err(fault.into()),
            }
            self.obey_throttle().await.map_err(|throttle| Fault {
                message: format!("{fault}. {throttle}"),
                ..throttle
            })?;
        }
    }

    /// Waits out a throttle, or fails if it is long. Its end is in the store, so that a restart or
    /// another command obeys it too.
    async fn obey_throttle(&self) -> Result<(), Fault> {
        let stored = self.store.memo::<Timestamp>(&self.throttle_memo()).await;
        let Some(end) = stored.max(self.throttled_until.get()) else {
            return Ok(());
        };
        let wait = until(end);
        if wait > MAX_WAIT && wait <= MAX_RETRY_AFTER {
            let message = format!(
                "{} asks for no requests until {end:.0}; work goes on then",
                self.dialect.name
            );
            return Err(Fault::new(FaultKind::Deferred, Some(429), message));
        }
        sleep(wait.min(MAX_WAIT)).await;
        self.throttled_until.take();
        self.store.drop_memo(&self.throttle_memo()).await;
        Ok(())
    }

    fn throttle_memo(&self) -> String {
        self.store
            .own(&format!("throttle {}", budget(&self.service)))
    }

    async fn start_throttle(&self, wait: Option<Duration>) {
        if let Some(wait) = wait {
            let end = Timestamp::now() + wait.min(MAX_RETRY_AFTER);
            self.throttled_until.set(Some(end));
            self.store.save_memo(&self.throttle_memo(), &end).await;
        }
    }

    async fn judge(&self, reply: &HttpReply) -> Fault {
        let Dialect {
            name,
            token_key,
            throttle,
            ..
        } = self.dialect;
        let throttle = throttle(reply, self.strikes.get()).filter(|_| reply.status >= 400);
        self.strikes
            .update(|strikes| strikes + u32::from(throttle.is_some()));
        self.start_throttle(throttle.or(reply.retry_after())).await;
        let kind = match reply.status {
            _ if throttle.is_some() => FaultKind::Deferred,
            408 | 409 | 500.. | ..300 => FaultKind::Unknown,
            _ => FaultKind::Refused,
        };
        let token = self.token().unwrap_or_default();
        let said = reply.explanation().replace(&token, "[redacted]");
        let fix = match reply.status {
            401 => format!(
                "; put a valid token in {} (`{token_key}`)",
                self.service.token_env
            ),
            403 => match reply.header("x-accepted-github-permissions") {
                Some(needed) => format!("; the token needs {}", one_line(needed, 200)),
                None => String::new(),
            },
            _ => String::new(),
        };
        let message = format!(
            "{name} answered {}: {}{fix}",
            reply.status,
            one_line(&said, 400)
        );
        let saved_as = reply.body["additional_data"]["committed_resource_id"].as_str();
        Fault {
            location: reply.header("location").map(str::to_owned),
            saved_as: saved_as.map(str::to_owned),
            ..Fault::new(
                kind,
                Some(reply.status).filter(|_| throttle.is_none()),
                message,
            )
        }
    }

    fn token(&self) -> Result<String> {
        match &self.given_token {
            Some(token) => Ok(token.clone()),
            None => secrets::require(&self.service.token_env, self.dialect.token_key),
        }
    }

    fn authorized(&self, method: Method, path: &str) -> Result<reqwest::RequestBuilder> {
        let url = url::Url::parse(&format!("{}{path}", self.service.url))?;
        let client = match self.client.get() {
            Some(client) => client.clone(),
            None => crate::http::client(&url, self.service.timeout)?,
        };
        let mut builder = self
            .client
            .get_or_init(|| client)
            .request(method, url)
            .bearer_auth(self.token()?);
        for (name, value) in self.dialect.headers {
            builder = builder.header(*name, *value);
        }
        Ok(builder)
    }

    /// The last `kept_bytes` of a text file. It is tried once. If the file is on another host, that gets no token.
    pub async fn end_of_file(&self, path: &str, kept_bytes: usize) -> Result<String> {
        let failure = |error| anyhow!(crate::http::cause(error));
        let mut response = self
            .authorized(Method::GET, path)?
            .send()
            .await
            .map_err(failure)?;
        if let Some(location) = response.headers().get(LOCATION) {
            let url = url::Url::parse(location.to_str()?)?;
            let client = crate::http::client(&url, self.service.timeout)?;
            response = client.get(url).send().await.map_err(failure)?;
        }
        ensure!(
            response.status() == 200,
            "the answer was {}",
            response.status()
        );
        // The client's time limit bounds the download.
        let mut end = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(failure)? {
            end.extend_from_slice(&chunk);
            end.drain(..end.len().saturating_sub(kept_bytes));
        }
        Ok(String::from_utf8_lossy(&end).into_owned())
    }

    async fn exchange(&self, request: &HttpRequest) -> Result<Result<HttpReply, Fault>> {
        let mut builder = self.authorized(request.method.clone(), &request.path)?;
        if let Some(etag) = &request.etag {
            builder = builder.header("If-None-Match", etag);
        }
        if let Some(body) = &request.body {
            builder = builder.json(body);
        }
        let receive = async {
            let (mut response, mut bytes) = (builder.send().await?, Vec::new());
            while bytes.len() <= MAX_REPLY_BYTES
                && let Some(chunk) = response.chunk().await?
            {
                bytes.extend_from_slice(&chunk);
            }
            let body = serde_json::from_slice(&bytes).unwrap_or_default();
            Ok(HttpReply {
                status: response.status().as_u16(),
                headers: std::mem::take(response.headers_mut()),
                body,
            })
        };
        Ok(receive.await.map_err(|error: reqwest::Error| {
            let kind = if error.is_connect() {
                FaultKind::Deferred
            } else {
                FaultKind::Unknown
            };
            let cause = crate::http::cause(error);
            Fault::new(
                kind,
                None,
                format!("cannot reach {}: {cause}", self.dialect.name),
            )
        }))
    }
}

/// The key of a rate limit, which applies per service and token.
pub fn budget(service: &Service) -> String {
    format!("{} {}", service.url, service.token_env)
}
