//! The stand-in's API.

use std::time::Instant;

use serde_json::{Map, Value, json};

use super::workspace::*;
use crate::support::faults::{LAG, Service};
use crate::support::http::{Request, Response};
use crate::support::text;

impl Service for Workspace {
    fn answer(&mut self, request: &Request, at: Instant) -> Response {
        let sent = request.body.to_string();
        if self.edge_refuses.is_some_and(|text| sent.contains(text)) {
            let body = "<html>Sorry, you have been blocked".into();
            return Response {
                status: 403,
                headers: vec![],
                body,
            };
        }
        match self.route(request, at) {
            Ok(body)
                if self
                    .saves_and_fails
                    .take_if(|text| sent.contains(*text))
                    .is_some() =>
            {
                let more = json!({ "committed_resource_id": body["id"] });
                Response::json(
                    503,
                    &json!({ "object": "error", "status": 503, "code": "service_unavailable", "additional_data": more }),
                )
            }
            Ok(body) => Response::json(200, &body),
            Err((status, message)) => self.error(status, &message),
        }
    }

    fn error(&self, status: u16, message: &str) -> Response {
        let code = match status {
            400 | 413 => "validation_error",
            401 => "unauthorized",
            403 => "restricted_resource",
            404 => "object_not_found",
            429 => "rate_limited",
            _ => "gateway_timeout",
        };
        Response::json(
            status,
            &json!({ "object": "error", "status": status, "code": code, "message": message }),
        )
    }
}

impl Workspace {
    fn route(&mut self, request: &Request, at: Instant) -> Answer {
        if request.headers.get("authorization") != Some(&format!("Bearer {}", self.token)) {
            return Err((401, "API token is invalid.".into()));
        }
        if request
            .headers
            .get("notion-version")
            .is_none_or(|version| version != "2026-03-11")
        {
            return invalid("Notion-Version is missing, or not this stand-in's.");
        }
        if request.body.to_string().len() > 500_000 {
            return Err((413, "The request is too large.".into()));
        }
        if self.is_out_of_blocks && request.body.to_string().contains(r#""paragraph""#) {
            return Err((403, "This workspace has reached its block limit.".into()));
        }
        let url = url::Url::parse(&format!("http://notion{}", request.path)).unwrap();
        let parameters = |name: &str| -> Vec<String> {
            url.query_pairs()
                .filter(|(key, _)| key == name)
                .map(|(_, value)| value.into_owned())
                .collect()
        };
        let dashed =
            |part: &str| uuid::Uuid::try_parse(part).map_or(part.to_owned(), |id| id.to_string());
        let parts: Vec<String> = url.path().split('/').skip(2).map(dashed).collect();
        let (body, cursor) = (&request.body, json!(parameters("start_cursor").pop()));
        match (
            request.method.as_str(),
            &parts.iter().map(String::as_str).collect::<Vec<_>>()[..],
        ) {
            ("GET", ["databases", id]) if self.page(id).is_ok() => {
                invalid(format!("{id} is a page, not a database."))
            }
            ("GET", ["databases", id]) => self.database(id),
            ("POST", ["databases"]) => self.create_database(body),
            ("GET", ["data_sources", id]) => Ok(self.show_source(self.source(id)?)),
            ("PATCH", ["data_sources", id]) => {
                let source = self
                    .sources
                    .iter_mut()
                    .find(|source| source.id == *id)
                    .unwrap();
                body["properties"]
                    .as_object()
                    .unwrap()
                    .iter()
                    .for_each(|(name, column)| Self::add_column(source, name, column));
                Ok(self.show_source(self.source(id)?))
            }
            ("POST", ["data_sources", id, "query"]) => {
                self.query(id, body, &parameters("filter_properties"))
            }
            ("GET", ["pages", id]) => self.fresh(id),
            ("GET", ["pages", id, "markdown"]) => Ok(super::markdown::of_page(self.page(id)?)),
            ("GET", ["pages", id, "properties", column]) => {
                let page = self.page(id)?;
                let Some((name, _)) = self
                    .source(&page.source)?
                    .columns
                    .iter()
                    .find(|(_, own)| own["id"] == *column)
                else {
                    return invalid("There is no such property.");
                };
                let related = items(&page.versions.last().unwrap().1[name]).iter();
                Ok(self.paged(
                    related
                        .map(|page| json!({ "object": "property_item", "type": "relation", "relation": page }))
                        .collect(),
                    &cursor,
                ))
            }
            ("POST", ["pages"]) => {
                let source = dashed(text(&body["parent"]["data_source_id"]));
                let (blocks, values) = (
                    accept_blocks(&body["children"])?,
                    self.accept(&source, &body["properties"])?,
                );
                let id = self.add_page(&source, values, at);
                self.page_mut(&id)?.blocks = blocks;
                self.fresh(&id)
            }
            ("PATCH", ["pages", id]) => {
                let changed = self.accept(&self.page(id)?.source.clone(), &body["properties"])?;
                let page = self.editable(id)?;
                page.versions.push((
                    at,
                    page.versions
                        .last()
                        .unwrap()
                        .1
                        .clone()
                        .into_iter()
                        .chain(changed)
                        .collect(),
                ));
                self.fresh(id)
            }
            ("GET", ["blocks", id, "children"]) => {
                Ok(self.paged(self.page(id)?.blocks.clone(), &cursor))
            }
            ("PATCH", ["blocks", id, "children"]) => {
                let blocks = accept_blocks(&body["children"])?;
                self.editable(id)?.blocks.extend(blocks.clone());
                Ok(
                    json!({ "object": "list", "results": blocks, "has_more": false, "next_cursor": null }),
                )
            }
            ("PATCH", ["blocks", id]) => {
                let block = self
                    .pages
                    .iter_mut()
                    .flat_map(|page| &mut page.blocks)
                    .find(|block| block["id"] == *id)
                    .unwrap();
                block["paragraph"]["rich_text"] = rich_text(&body["paragraph"]["rich_text"])?;
                Ok(block.clone())
            }
            ("DELETE", ["blocks", id]) => {
                let has_it = |page: &&mut Page| page.blocks.iter().any(|block| block["id"] == *id);
                let page = self
                    .pages
                    .iter_mut()
                    .find(has_it)
                    .ok_or((404, format!("Could not find {id}.")))?;
                page.blocks.retain(|block| block["id"] != *id);
                Ok(json!({ "object": "block", "id": id, "in_trash": true }))
            }
            ("GET", ["blocks", id]) => self.block(id).cloned(),
            (_, ["comments"]) if self.lacks_comments => {
                Err((403, "Insufficient permissions for this endpoint.".into()))
            }
            ("GET", ["comments"]) => {
                let id = dashed(&parameters("block_id").concat());
                let is_a_database = self.sources.iter().any(|source| source.database == id);
                let comments = match self.page(&id) {
                    Ok(page) => page.comments.clone(),
                    Err(_) if is_a_database => Vec::new(),
                    Err(_) => {
                        self.block(&id)?;
                        self.inline_comments.get(&id).cloned().unwrap_or_default()
                    }
                };
                Ok(self.paged(comments, &cursor))
            }
            ("POST", ["comments"]) => {
                let comment = json!({ "object": "comment", "id": new_id(), "created_time": this_minute(), "rich_text": rich_text(&body["rich_text"])? });
                self.editable(text(&body["parent"]["page_id"]))?
                    .comments
                    .push(comment.clone());
                Ok(comment)
            }
            _ => invalid("Invalid request URL."),
        }
    }

    fn block(&self, id: &str) -> Answer<&Value> {
        let mut blocks = self.pages.iter().flat_map(|page| &page.blocks);
        let found = blocks.find(|block| block["id"] == id);
        found.ok_or((404, format!("Could not find {id}.")))
    }

    fn editable(&mut self, id: &str) -> Answer<&mut Page> {
        let page = self.page_mut(id)?;
        page.edited = this_minute();
        if page.in_trash {
            invalid("Can't edit a page that is in the trash.")
        } else {
            Ok(page)
        }
    }

    pub fn fresh(&self, id: &str) -> Answer {
        let page = self.page(id)?;
        Ok(self.show_page(page, &page.versions.last().unwrap().1, |_| true))
    }

    fn database(&self, id: &str) -> Answer {
        let sources = self
            .sources
            .iter()
            .filter(|source| source.database == id && source.shared);
        let sources: Vec<_> = sources
            .map(|source| json!({ "id": source.id, "name": source.title }))
            .collect();
        let title = sources
            .first()
            .ok_or((404, format!("Could not find {id}.")))?["name"]
            .clone();
        Ok(
            json!({ "object": "database", "id": id, "title": [{ "plain_text": title }], "data_sources": sources, "in_trash": false }),
        )
    }

    pub fn create_database(&mut self, body: &Value) -> Answer {
        let (database, title) = (new_id(), plain(&rich_text(&body["title"])?));
        let block = json!({ "object": "block", "id": database, "type": "child_database", "child_database": { "title": title } });
        self.page_mut(text(&body["parent"]["page_id"]))?
            .blocks
            .push(block);
        let mut source = Source {
            id: new_id(),
            database: database.clone(),
            title,
            columns: Map::new(),
            shared: true,
        };
        for (name, column) in body["initial_data_source"]["properties"]
            .as_object()
            .unwrap()
        {
            Self::add_column(&mut source, name, column);
        }
        self.sources.push(source);
        self.database(&database)
    }

    fn paged(&self, all: Vec<Value>, cursor: &Value) -> Value {
        let start: usize = cursor.as_str().map_or(0, |cursor| {
            cursor.strip_prefix("s:a&b=").unwrap().parse().unwrap()
        });
        let next = Some(start + self.short_page)
            .filter(|next| *next < all.len())
            .map(|next| format!("s:a&b={next}"));
        let results: Vec<_> = all.into_iter().skip(start).take(self.short_page).collect();
        json!({ "object": "list", "results": results, "has_more": next.is_some(), "next_cursor": next })
    }

    fn query(&self, id: &str, body: &Value, wanted: &[String]) -> Answer {
        let source = self.source(id)?;
        let decoded = |column: &Value| {
            url::form_urlencoded::parse(text(&column["id"]).as_bytes())
                .next()
                .unwrap()
                .0
                .into_owned()
        };
        let is_named =
            |column: &Value, name: &String| decoded(column) == *name || column["name"] == **name;
        if !wanted
            .iter()
            .all(|name| source.columns.values().any(|column| is_named(column, name)))
        {
            return invalid("filter_properties names no property.");
        }
        if body["page_size"]
            .as_u64()
            .is_some_and(|size| !(1..=100).contains(&size))
        {
            return invalid("page_size is out of range.");
        }
        passes(source, &body["filter"], &Page::default(), &Map::new())?;
        let mut rows = Vec::new();
        for page in self
            .pages
            .iter()
            .filter(|page| page.source == id && !page.in_trash)
        {
            if let Some((_, values)) = page.versions.iter().rfind(|(at, _)| at.elapsed() >= LAG)
                && passes(source, &body["filter"], page, values)?
            {
                rows.push(self.show_page(page, values, |column| {
                    wanted.iter().any(|name| is_named(column, name))
                }));
            }
        }
        // With no sort, no order is promised.
        if body["sorts"][0]["direction"] != "ascending" {
            rows.reverse();
        }
        let is_cut = rows.len() > self.query_limit;
        rows.truncate(self.query_limit);
        let mut reply = self.paged(rows, &body["start_cursor"]);
        if is_cut && reply["has_more"] == false {
            reply["request_status"] =
                json!({ "type": "incomplete", "incomplete_reason": "query_result_limit_reached" });
        }
        Ok(reply)
    }
}

fn passes(
    source: &Source,
    filter: &Value,
    page: &Page,
    values: &Map<String, Value>,
) -> Answer<bool> {
    let each = |key: &str| {
        items(&filter[key])
            .iter()
            .map(|part| passes(source, part, page, values))
            .collect::<Answer<Vec<_>>>()
    };
    if filter.is_null() || filter["and"].is_array() {
        return Ok(!each("and")?.contains(&false));
    } else if filter["or"].is_array() {
        return Ok(each("or")?.contains(&true));
    } else if let Some(which) = filter["timestamp"].as_str() {
        let time = if which == "created_time" {
            &page.created
        } else {
            &page.edited
        };
        return Ok(time.get(..16) >= text(&filter[which]["on_or_after"]).get(..16));
    }
    let Some(column) = source.columns.get(text(&filter["property"])) else {
        return invalid("Could not find that property.");
    };
    let (kind, value) = (
        text(&column["type"]),
        values
            .get(text(&filter["property"]))
            .unwrap_or(&Value::Null),
    );
    let Some(test) = filter
        .get(kind)
        .or(filter.get("rich_text").filter(|_| kind == "title"))
    else {
        return invalid(format!(
            "The filter does not match the property's type, {kind}."
        ));
    };
    let named = |key: &str| {
        items(&column[kind][key])
            .iter()
            .find(|named| named["name"] == test["equals"])
    };
    let in_group = |group: &Value| {
        items(&group["option_ids"]).contains(&json!(format!("id of {}", value["name"])))
    };
    match (kind, test["contains"].as_str()) {
        ("status" | "select", _) if named("options").is_none() => {
            invalid("There is no such option.")
        }
        ("status" | "select", _) => {
            Ok(value["name"] == test["equals"] || named("groups").is_some_and(in_group))
        }
        (_, Some(part)) => Ok(plain(value).to_lowercase().contains(&part.to_lowercase())),
        (_, None) => Ok(test["equals"] == plain(value)),
    }
}
