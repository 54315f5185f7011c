//! The endpoints of Notion's API that the worker uses.

use std::collections::HashSet;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use reqwest::Method;
use serde::Deserialize;
use serde_json::{Value, json};

use super::page::Page;
use super::schema::{Column, DataSource};
use crate::api::Fault;
use crate::api::http::{Dialect, Http, HttpReply, HttpRequest, Safety, budget};
use crate::api::pace::Pace;
use crate::config::service::Service;
use crate::store::Store;

static DIALECT: Dialect = Dialect {
    name: "Notion",
    token_key: "notion_token_env",
    headers: &[("Notion-Version", "2026-03-11")],
    throttle,
};

fn throttle(reply: &HttpReply, _strikes: u32) -> Option<Duration> {
    let is_final =
        reply.body["additional_data"]["rate_limit_reason"] == "public_api_request_blocked";
    (matches!(reply.status, 429 | 529) && !is_final)
        .then(|| reply.retry_after().unwrap_or(Duration::from_secs(1)))
}

pub struct Query<'a> {
    pub source: &'a DataSource,
    pub filter: Option<Value>,
    /// The columns to return, beside the title.
    pub columns: Vec<&'a Column>,
    /// With a limit, that many of the newest rows, newest first. Otherwise all rows, oldest first.
    pub newest: Option<usize>,
}

/// A page's body.
pub struct Markdown {
    pub text: String,
    pub is_truncated: bool,
    /// How many blocks appear only as an `<unknown>` tag.
    pub unknown_blocks: usize,
}

pub struct Api {
    pub http: Http,
    /// Queries have a separate rate limit.
    queries: Pace,
}

impl Api {
    pub fn new(service: &Service, store: &Store) -> Self {
        let interval = Duration::from_mins(1) / service.requests_per_minute;
        let queries = Pace::new(format!("queries {}", budget(service)), interval, 1);
        Self {
            http: Http::new(&DIALECT, service, store),
            queries,
        }
    }

    pub async fn send(
        &self,
        safety: Safety,
        method: Method,
        path: &str,
        body: Value,
    ) -> Result<Value> {
        Ok(self
            .http
            .send(&HttpRequest::new(
                safety,
                method,
                format!("/v1/{path}"),
                body,
            ))
            .await?
            .body)
    }

    pub async fn get(&self, path: &str) -> Result<Value> {
        Ok(self
            .http
            .send(&HttpRequest::get(format!("/v1/{path}")))
            .await?
            .body)
    }

    /// `None` if the object is missing, trashed or not shared, which look alike.
    pub async fn find(&self, path: &str) -> Result<Option<Value>> {
        match self.get(path).await {
            Err(error) if Fault::has_status(&error, &[404]) => Ok(None),
            found => Ok(Some(found?).filter(|object| object["in_trash"] != true)),
        }
    }

    pub async fn page(&self, id: &str) -> Result<Option<Page>> {
        let page = self.find(&format!("pages/{id}")).await?;
        page.map(|page| Page::deserialize(page).context("Notion sent a page with no content"))
            .transpose()
    }

    /// Every item of a paged GET.
    pub async fn list(&self, path: &str) -> Result<Vec<Value>> {
        let (mut items, mut cursor) = (Vec::new(), None);
        let path = format!(
            "{path}{}page_size=100",
            if path.contains('?') { '&' } else { '?' }
        );
        loop {
            let mut query = url::form_urlencoded::Serializer::for_suffix(path.clone(), 0);
            let mut reply = self
                .get(
                    &query
                        .extend_pairs(cursor.iter().map(|at| ("start_cursor", at)))
                        .finish(),
                )
                .await?;
            items.append(results(&mut reply)?);
            cursor = next_cursor(&reply, cursor)?;
            if cursor.is_none() {
                return Ok(items);
            }
        }
    }

    pub async fn query(&self, query: Query<'_>) -> Result<Vec<Page>> {
        // Notion's column ids are already percent-encoded.
        let columns: String = query
            .columns
            .iter()
            .map(|column| format!("&filter_properties={}", column.id))
            .collect();
        let path = format!(
            "data_sources/{}/query?filter_properties=title{columns}",
            query.source.id
        );
        let direction = if query.newest.is_some() {
            "descending"
        } else {
            "ascending"
        };
        let limit = query.newest.unwrap_or(usize::MAX);
        let (mut pages, mut seen, mut cursor, mut from) =
            (Vec::<Page>::new(), HashSet::new(), None, None);
        while pages.len() < limit {
            let mut body = json!({
                "sorts": [{ "timestamp": "created_time", "direction": direction }],
                "page_size": limit.min(100),
            });
            let window =
                from.map(|time| json!({ "timestamp": "created_time", "created_time": { "on_or_after": time } }));
            match (&query.filter, window) {
                (Some(filter), Some(window)) => body["filter"] = json!({ "and": [filter, window] }),
                (Some(filter), None) => body["filter"] = filter.clone(),
                (None, Some(window)) => body["filter"] = window,
                (None, None) => {}
            }
            cursor
                .iter()
                .for_each(|cursor| body["start_cursor"] = json!(cursor));
            self.queries.wait().await;
            let mut reply = self.send(Safety::Reads, Method::POST, &path, body).await?;
            // Among the results may be partial objects and, in a wiki, data sources.
            let whole = results(&mut reply)?
                .drain(..)
                .filter(|row| row["object"] == "page");
            let whole = whole.filter_map(|row| Page::deserialize(row).ok());
            pages.extend(whole.filter(|page| !page.in_trash && seen.insert(page.id.clone())));
            cursor = next_cursor(&reply, cursor)?;
            if cursor.is_none() {
                // A query stops at 10,000 rows, so start a new one from the last row's minute.
                let last = pages.last().map(|page| page.created_time);
                if reply["request_status"]["type"] != "incomplete" || query.newest.is_some() {
                    break;
                }
                ensure!(
                    last != from,
                    "`{}` has over 10,000 rows from one minute, which Notion will not list",
                    query.source.title
                );
                from = last;
            }
        }
        pages.truncate(limit);
        Ok(pages)
    }

    /// The ids in a relation. A page includes only the first 25, so a longer relation is fetched separately.
    pub async fn related(&self, page: &Page, name: &str) -> Result<Vec<String>> {
        let value = page.value(name);
        let Some(column) = value["id"].as_str().filter(|_| value["has_more"] == true) else {
            return Ok(page.related(name));
        };
        let items = self
            .list(&format!("pages/{}/properties/{column}", page.id))
            .await?;
        Ok(items
            .iter()
            .filter_map(|item| Some(item["relation"]["id"].as_str()?.to_owned()))
            .collect())
    }

    pub async fn markdown(&self, id: &str) -> Result<Markdown> {
        let reply = self.get(&format!("pages/{id}/markdown")).await?;
        let text = reply["markdown"]
            .as_str()
            .context("Notion sent a page's body with no text")?;
        Ok(Markdown {
            text: text.to_owned(),
            is_truncated: reply["truncated"] == true,
            unknown_blocks: reply["unknown_block_ids"].as_array().map_or(0, Vec::len),
        })
    }

    /// Creates a row with the first batch of blocks, and returns its id.
    pub async fn create(
        &self,
        source: &DataSource,
        properties: &Value,
        blocks: &[Value],
    ) -> Result<String> {
        let body = json!({ "parent": { "data_source_id": source.id }, "properties": properties, "children": blocks });
        let created = match self
            .send(Safety::Creates, Method::POST, "pages", body)
            .await
        {
            Ok(created) => created,
            Err(error) => {
                let saved_as = error
                    .downcast_ref::<Fault>()
                    .and_then(|fault| fault.saved_as.clone());
                return saved_as.ok_or(error);
            }
        };
        Ok(created["id"]
            .as_str()
            .context("Notion gave the new page no id")?
            .to_owned())
    }

    pub async fn append(&self, id: &str, blocks: &[Value]) -> Result<()> {
        for batch in super::blocks::batches(blocks) {
            self.send(
                Safety::Creates,
                Method::PATCH,
                &format!("blocks/{id}/children"),
                json!({ "children": batch }),
            )
            .await?;
        }
        Ok(())
    }

    /// Moves the block to the trash.
    pub async fn delete_block(&self, id: &str) -> Result<()> {
        let request = HttpRequest {
            safety: Safety::Overwrites,
            method: Method::DELETE,
            ..HttpRequest::get(format!("/v1/blocks/{id}"))
        };
        self.http.send(&request).await.map(drop)
    }

    pub async fn children(&self, id: &str) -> Result<Vec<Value>> {
        self.list(&format!("blocks/{id}/children")).await
    }
}

/// A reply without `results` is an error, and must never be taken for an empty list.
fn results(reply: &mut Value) -> Result<&mut Vec<Value>> {
    reply
        .get_mut("results")
        .and_then(Value::as_array_mut)
        .context("Notion sent a list with no results")
}

fn next_cursor(reply: &Value, last: Option<String>) -> Result<Option<String>> {
    let next = reply["next_cursor"]
        .as_str()
        .filter(|_| reply["has_more"] == true)
        .map(str::to_owned);
    ensure!(
        next.is_none() || next != last,
        "Notion sent the same page of a list twice"
    );
    Ok(next)
}
