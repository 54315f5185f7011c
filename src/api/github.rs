//! The client for GitHub's API, and for Gitea's, which is modelled on it: rate limits, pagination and ETags.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};
use std::time::Duration;

use anyhow::{Context, Result};
use jiff::Timestamp;
use reqwest::Method;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::api::http::{Dialect, Http, HttpReply, HttpRequest, Safety, budget, until};
use crate::api::pace::Pace;
use crate::api::{Fault, FaultKind};
use crate::config::service::Service;
use crate::model::text::one_line;
use crate::store::Store;

/// The statuses for deleted, transferred and hidden issues, which are all treated as missing.
pub const GONE: [u16; 4] = [301, 307, 404, 410];
const MAX_ETAG_CACHE_BYTES: usize = 2 << 20;

pub static GITHUB_ISSUES: Dialect = Dialect {
    name: "GitHub",
    token_key: "github_token_env",
    // The newest version that Enterprise servers know too.
    headers: &[
        ("Accept", "application/vnd.github+json"),
        ("X-GitHub-Api-Version", "2022-11-28"),
    ],
    throttle,
};

pub static GITHUB_PULLS: Dialect = Dialect {
    token_key: "token_env",
    ..GITHUB_ISSUES
};
pub static GITEA: Dialect = Dialect {
    name: "Gitea",
    token_key: "token_env",
    headers: &[],
    throttle,
};

fn throttle(reply: &HttpReply, strikes: u32) -> Option<Duration> {
    let is_refusal = matches!(reply.status, 403 | 429);
    // GraphQL has a quota of its own.
    let is_spent = reply.header("x-ratelimit-remaining") == Some("0")
        && reply.header("x-ratelimit-resource") != Some("graphql");
    let reset = reply
        .header("x-ratelimit-reset")
        .and_then(|time| Timestamp::from_second(time.parse().ok()?).ok());
    let reset = reset
        .filter(|_| is_spent)
        .map(|time| until(time) + Duration::from_secs(1));
    // GitHub's spam protection has no status or header of its own.
    let is_too_quick = reply.status >= 400 && reply.explanation().contains("submitted too quickly");
    if !is_refusal && !is_too_quick {
        return reset.filter(|_| reply.status < 400);
    }
    let names_a_limit = reply.body["message"]
        .as_str()
        .is_some_and(|said| said.to_lowercase().contains("rate limit"));
    let unstated = (reply.status == 429 || names_a_limit || is_too_quick)
        .then(|| Duration::from_mins(1 << strikes.min(6)));
    reply.retry_after().or(reset).or(unstated)
}

/// A cached reply, reused when GitHub answers 304.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Kept {
    etag: String,
    /// Only the fields that were read.
    json: String,
    next: Option<String>,
}

pub struct Api {
    pub http: Http,
    store: Store,
    /// GitHub asks for a second between writes, which is ten requests at the default rate.
    writes: Pace,
    /// The ETag cache, keyed by path.
    kept: RefCell<HashMap<String, Kept>>,
    /// The paths that have been read in the current call of `remembering`.
    read_paths: RefCell<Option<HashSet<String>>>,
    /// Maps the old path of each repo that is known to be renamed to its new path.
    renamed: RefCell<HashMap<String, String>>,
}

impl Api {
    pub fn new(dialect: &'static Dialect, service: &Service, store: &Store) -> Self {
        let gap = Duration::from_mins(10) / service.requests_per_minute;
        let writes = Pace::new(format!("writes {}", budget(service)), gap, 1);
        Self {
            http: Http::new(dialect, service, store),
            store: store.clone(),
            writes,
            kept: RefCell::default(),
            read_paths: RefCell::default(),
            renamed: RefCell::default(),
        }
    }

    /// Follows the redirect for a renamed or transferred repo. Does not follow the one for a
    /// transferred issue, which now belongs to another repo, with other readers and another number.
    pub async fn send(&self, request: &HttpRequest) -> Result<HttpReply> {
        let path = &request.path;
        let repo_length = path
            .match_indices('/')
            .nth(3)
            .map_or(path.len(), |(at, _)| at);
        let (repo, rest) = path.split_at(repo_length);
        let known = self.renamed.borrow().get(repo).cloned();
        let new_place = match known {
            Some(place) => place,
            None => match self.http.send(request).await {
                Err(error) if self.redirect_in(&error).is_some() => {
                    // Only a request for the repo itself tells whether the repo or the issue has moved.
                    let of_repo = self.http.send(&HttpRequest::get(repo.to_owned())).await;
                    match of_repo {
                        Ok(_) => return Err(error),
                        Err(moved) => self.redirect_in(&moved).ok_or(moved)?,
                    }
                }
                sent => return sent,
            },
        };
        let path = format!("{new_place}{rest}");
        self.renamed.borrow_mut().insert(repo.to_owned(), new_place);
        self.http
            .send(&HttpRequest {
                path,
                ..request.clone()
            })
            .await
    }

    /// The path that the error redirects to, but only under `api_url`, since every request carries the token.
    fn redirect_in(&self, error: &anyhow::Error) -> Option<String> {
        let location = error.downcast_ref::<Fault>()?.location.as_ref()?;
        let path = location.strip_prefix(&self.http.service.url)?;
        (path.starts_with('/') && Fault::has_status(error, &[301, 302, 307]))
            .then(|| path.to_owned())
    }

    /// Fetches one page. Also returns the path of the next page, if there is one.
    pub async fn page<T: Serialize + DeserializeOwned>(
        &self,
        path: &str,
    ) -> Result<(T, Option<String>)> {
        if let Some(paths) = &mut *self.read_paths.borrow_mut() {
            paths.insert(path.to_owned());
        }
        let kept = self.kept.borrow().get(path).cloned();
        let etag = kept.as_ref().map(|kept| kept.etag.clone());
        let reply = self
            .send(&HttpRequest {
                etag,
                ..HttpRequest::get(path.to_owned())
            })
            .await?;
        if let Some(kept) = kept.filter(|_| reply.status == 304) {
            return Ok((serde_json::from_str(&kept.json)?, kept.next));
        }
        let (value, next) = (
            understood(&reply.body, path)?,
            self.next_path(&reply, path)?,
        );
        if let Some(etag) = reply.header("etag") {
            let mut all = self.kept.borrow_mut();
            if all
                .values()
                .map(|kept| kept.json.len() + kept.etag.len())
                .sum::<usize>()
                > MAX_ETAG_CACHE_BYTES
            {
                all.clear();
            }
            let json = serde_json::to_string(&value)?;
            all.insert(
                path.to_owned(),
                Kept {
                    etag: etag.to_owned(),
                    json,
                    next: next.clone(),
                },
            );
        }
        Ok((value, next))
    }

    fn next_path(&self, reply: &HttpReply, path: &str) -> Result<Option<String>> {
        let mut links = reply
            .header("link")
            .unwrap_or_default()
            .split('<')
            .filter_map(|link| link.split_once('>'));
        let Some((url, _)) = links.find(|(_, parameters)| parameters.contains(r#"rel="next""#))
        else {
            return Ok(None);
        };
        // Never leave `api_url`, since every request carries the token.
        let next = url
            .strip_prefix(&self.http.service.url)
            .filter(|next| next.starts_with('/') && *next != path);
        let next = next.with_context(|| {
            format!("the page after {path} is not under `api_url`; check that key")
        })?;
        Ok(Some(next.to_owned()))
    }

    pub async fn get<T: Serialize + DeserializeOwned>(&self, path: &str) -> Result<T> {
        Ok(self.page(path).await?.0)
    }

    pub async fn find<T: Serialize + DeserializeOwned>(&self, path: &str) -> Result<Option<T>> {
        match self.get(path).await {
            Err(error) if Fault::has_status(&error, &GONE) => Ok(None),
            found => found.map(Some),
        }
    }

    pub async fn list<T: Serialize + DeserializeOwned>(&self, path: &str) -> Result<Vec<T>> {
        let pages: Vec<Vec<T>> = self.pages(path).await?;
        Ok(pages.into_iter().flatten().collect())
    }

    pub async fn pages<T: Serialize + DeserializeOwned>(&self, path: &str) -> Result<Vec<T>> {
        let (mut pages, mut next) = (Vec::new(), Some(path.to_owned()));
        while let Some(path) = next {
            let page;
            (page, next) = self.page(&path).await?;
            pages.push(page);
        }
        Ok(pages)
    }

    /// Makes `reads` with the ETags that the store has under the name `memo`, and stores the new ones. So a new process
    /// uses up no quota either. Nothing else may use the client meanwhile.
    pub async fn remembering<T>(
        &self,
        memo: &str,
        reads: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        let stored: HashMap<String, Kept> = self.store.memo(memo).await.unwrap_or_default();
        self.kept.replace(stored.clone());
        self.read_paths.replace(Some(HashSet::new()));
        let result = reads.await;
        let read_paths = self.read_paths.take().unwrap_or_default();
        let mut kept = self.kept.take();
        kept.retain(|path, _| result.is_err() || read_paths.contains(path));
        if kept != stored {
            self.store.save_memo(memo, &kept).await;
        }
        result
    }

    /// Like `list`, for a list that is usually empty. The empty list's ETag is kept in the store,
    /// so that a new process can also poll without using up quota.
    pub async fn poll<T: Serialize + DeserializeOwned>(&self, path: &str) -> Result<Vec<T>> {
        let memo = format!("etag {}{path}", self.http.service.url);
        let stored = self.store.memo::<Kept>(&memo).await;
        if let Some(stored) = &stored {
            self.kept
                .borrow_mut()
                .entry(path.to_owned())
                .or_insert_with(|| stored.clone());
        }
        let items = self.list(path).await?;
        let kept = self
            .kept
            .borrow()
            .get(path)
            .filter(|_| items.is_empty())
            .cloned();
        if let Some(kept) = kept.filter(|kept| stored.is_none_or(|stored| stored.etag != kept.etag))
        {
            self.store.save_memo(&memo, &kept).await;
        }
        Ok(items)
    }

    pub async fn write<T: DeserializeOwned>(
        &self,
        safety: Safety,
        method: Method,
        path: &str,
        body: Option<Value>,
    ) -> Result<T> {
        self.writes.wait().await;
        let reply = self
            .send(&HttpRequest {
                safety,
                method,
                body,
                ..HttpRequest::get(path.to_owned())
            })
            .await?;
        understood(&reply.body, path)
    }

    /// `None` if this server does not support the query, or this token may not run it.
    pub async fn graphql(&self, query: &str, variables: Value) -> Result<Option<Value>> {
        // On an Enterprise server, the GraphQL endpoint is next to `/api/v3`, not under it.
        let path = if self.http.service.url.ends_with("/v3") {
            "/../graphql"
        } else {
            "/graphql"
        };
        let body = json!({ "query": query, "variables": variables });
        let mut reply = match self
            .http
            .send(&HttpRequest::new(
                Safety::Reads,
                Method::POST,
                path.to_owned(),
                body,
            ))
            .await
        {
            Err(error) if Fault::has_status(&error, &[403, 404]) => return Ok(None),
            reply => reply?.body,
        };
        if let Some(error) = reply["errors"]
            .as_array()
            .into_iter()
            .flatten()
            .find(|error| is_transient_error(error))
        {
            let said = error["message"]
                .as_str()
                .or(error["type"].as_str())
                .unwrap_or_default();
            let message = format!(
                "GitHub's GraphQL has no answer for now: {}",
                one_line(said, 200)
            );
            return Err(Fault::new(FaultKind::Deferred, None, message).into());
        }
        Ok(reply["errors"]
            .is_null()
            .then(|| reply.get_mut("data").map(Value::take))
            .flatten())
    }
}

/// Whether a GraphQL error is transient. All are, except a refusal and a query that this server's
/// schema does not support.
fn is_transient_error(error: &Value) -> bool {
    let lasting = ["FORBIDDEN", "NOT_FOUND", "INSUFFICIENT_SCOPES"];
    !lasting.iter().any(|kind| error["type"] == *kind) && error["extensions"]["code"].is_null()
}

fn understood<T: DeserializeOwned>(body: &Value, path: &str) -> Result<T> {
    T::deserialize(body)
        .with_context(|| format!("the answer to {path} is not what was expected; check `api_url`"))
}

/// Percent-encodes text for use as a path segment or a query value.
pub fn encoded(text: &str) -> String {
    url::form_urlencoded::byte_serialize(text.as_bytes())
        .collect::<String>()
        .replace('+', "%20")
}
