//! The stand-in's data: databases and pages, and how the API shows them.

use std::collections::BTreeMap;
use std::time::Instant;

use serde_json::{Map, Value, json};

use crate::support::text;

/// A status and a message.
pub type Answer<T = Value> = Result<T, (u16, String)>;

pub fn invalid<T>(message: impl Into<String>) -> Answer<T> {
    Err((400, message.into()))
}

pub fn new_id() -> String {
    uuid::Uuid::new_v4().to_string()
}

pub fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

/// Notion cuts its times to the minute.
pub fn this_minute() -> String {
    jiff::Timestamp::now().to_string()[..16].to_owned() + ":00.000Z"
}

pub struct Source {
    pub id: String,
    pub database: String,
    pub title: String,
    pub columns: Map<String, Value>,
    pub shared: bool,
}

#[derive(Default)]
pub struct Page {
    pub id: String,
    /// Empty for a page that is in no database.
    pub source: String,
    /// Each state of its values, and when it began. Queries see an older one.
    pub versions: Vec<(Instant, Map<String, Value>)>,
    pub blocks: Vec<Value>,
    pub comments: Vec<Value>,
    pub created: String,
    pub edited: String,
    pub in_trash: bool,
    pub truncated: bool,
}

#[derive(Default)]
pub struct Workspace {
    pub token: String,
    pub sources: Vec<Source>,
    pub pages: Vec<Page>,
    pub by_id: BTreeMap<String, usize>,
    /// Where one query gives up.
    pub query_limit: usize,
    /// How many rows one reply holds at most, whatever was asked for.
    pub short_page: usize,
    /// By block.
    pub inline_comments: BTreeMap<String, Vec<Value>>,
    /// As an integration does until it is given those capabilities.
    pub lacks_comments: bool,
    /// As a free workspace comes to be.
    pub is_out_of_blocks: bool,
    /// The firewall in front of the API turns away a request with this text.
    pub edge_refuses: Option<&'static str>,
    /// The next write with this text is saved, and answered with a 503 that says so.
    pub saves_and_fails: Option<&'static str>,
}

impl Workspace {
    pub fn source(&self, id: &str) -> Answer<&Source> {
        self.sources
            .iter()
            .find(|source| source.id == id && source.shared)
            .ok_or((404, format!("Could not find {id}.")))
    }

    pub fn titled(&mut self, title: &str) -> &mut Source {
        self.sources
            .iter_mut()
            .find(|source| source.title == title)
            .unwrap()
    }

    pub fn page(&self, id: &str) -> Answer<&Page> {
        let page = self.by_id.get(id).map(|index| &self.pages[*index]);
        page.filter(|page| page.source.is_empty() || self.source(&page.source).is_ok())
            .ok_or((404, format!("Could not find {id}.")))
    }

    pub fn page_mut(&mut self, id: &str) -> Answer<&mut Page> {
        self.page(id)?;
        Ok(&mut self.pages[self.by_id[id]])
    }

    pub fn add_page(&mut self, source: &str, values: Map<String, Value>, at: Instant) -> String {
        let (id, created, edited) = (new_id(), this_minute(), this_minute());
        self.by_id.insert(id.clone(), self.pages.len());
        self.pages.push(Page {
            id: id.clone(),
            source: source.into(),
            versions: vec![(at, values)],
            created,
            edited,
            ..Page::default()
        });
        id
    }

    /// From a column as a request describes it.
    pub fn add_column(source: &mut Source, name: &str, described: &Value) {
        let (kind, mut detail) = described
            .as_object()
            .unwrap()
            .clone()
            .into_iter()
            .find(|(key, _)| key != "type")
            .unwrap();
        for option in detail
            .get_mut("options")
            .and_then(Value::as_array_mut)
            .into_iter()
            .flatten()
        {
            option["id"] = json!(format!("id of {}", option["name"]));
        }
        let id = if kind == "title" {
            "title".to_owned()
        } else {
            format!("U%60%3B{}", &new_id()[..4])
        };
        source.columns.insert(
            name.into(),
            json!({ "id": id, "name": name, "type": kind, &kind: detail }),
        );
    }

    fn is_visible(&self, column: &Value) -> bool {
        column["relation"]["data_source_id"]
            .as_str()
            .is_none_or(|target| self.source(target).is_ok())
    }

    pub fn show_source(&self, source: &Source) -> Value {
        let columns: Map<_, _> = source
            .columns
            .clone()
            .into_iter()
            .filter(|(_, column)| self.is_visible(column))
            .collect();
        json!({
            "object": "data_source", "id": source.id, "title": [{ "plain_text": source.title }], "properties": columns,
            "parent": { "type": "database_id", "database_id": source.database }, "in_trash": false,
        })
    }

    pub fn show_page(
        &self,
        page: &Page,
        values: &Map<String, Value>,
        wanted: impl Fn(&Value) -> bool,
    ) -> Value {
        let source = self.source(&page.source).ok();
        let columns = source
            .into_iter()
            .flat_map(|source| &source.columns)
            .filter(|(_, column)| wanted(column));
        let property = |(name, column): (&String, &Value)| {
            let kind = text(&column["type"]);
            let empty = if ["title", "rich_text", "multi_select", "relation"].contains(&kind) {
                json!([])
            } else {
                Value::Null
            };
            let value = values
                .get(name)
                .filter(|_| self.is_visible(column))
                .cloned()
                .unwrap_or(empty);
            let mut shown = json!({ "id": column["id"], "type": kind, kind: value });
            if kind == "relation" {
                shown["has_more"] = json!(items(&value).len() > 25);
                shown[kind] = items(&value).iter().take(25).cloned().collect();
            }
            (name.clone(), shown)
        };
        json!({
            "object": "page", "id": page.id, "created_time": page.created, "last_edited_time": page.edited,
            "in_trash": page.in_trash, "is_archived": false, "url": format!("https://www.notion.so/{}", page.id.replace('-', "")),
            "parent": { "type": "data_source_id", "data_source_id": page.source, "database_id": source.map(|source| &source.database) },
            "properties": columns.map(property).collect::<Map<_, _>>(),
        })
    }

    /// Checks the values of a write, and returns them as a read would show them.
    pub fn accept(&mut self, source: &str, written: &Value) -> Answer<Map<String, Value>> {
        let mut values = Map::new();
        for (name, value) in written.as_object().into_iter().flatten() {
            let Some(column) = self
                .source(source)?
                .columns
                .get(name)
                .filter(|column| self.is_visible(column))
                .cloned()
            else {
                return invalid(format!("{name} is not a property that exists."));
            };
            let kind = text(&column["type"]);
            let Some(content) = value.get(kind) else {
                return invalid(format!("{name} is expected to be {kind}."));
            };
            let is_known = items(&column[kind]["options"])
                .iter()
                .any(|option| option["name"] == content["name"]);
            match kind {
                "status" if !is_known => return invalid("Invalid status option."),
                "select" if !is_known => {
                    let columns = &mut self
                        .sources
                        .iter_mut()
                        .find(|own| own.id == source)
                        .unwrap()
                        .columns;
                    columns[name][kind]["options"]
                        .as_array_mut()
                        .unwrap()
                        .push(content.clone());
                }
                "relation" => {
                    for page in items(content) {
                        if self.page(text(&page["id"]))?.in_trash {
                            return invalid("Cannot relate to a page in the trash.");
                        }
                    }
                }
                _ => {}
            }
            values.insert(
                name.clone(),
                if ["title", "rich_text"].contains(&kind) {
                    rich_text(content)?
                } else {
                    content.clone()
                },
            );
        }
        Ok(values)
    }
}

pub fn rich_text(pieces: &Value) -> Answer {
    let content = |piece: &Value| text(&piece["text"]["content"]).to_owned();
    if items(pieces).len() > 100
        || items(pieces)
            .iter()
            .any(|piece| content(piece).encode_utf16().count() > 2000)
    {
        return invalid("rich_text is over its limit.");
    }
    let whole: String = items(pieces).iter().map(content).collect();
    Ok(json!([{ "type": "text", "text": { "content": whole }, "plain_text": whole }]))
}

pub fn plain(pieces: &Value) -> String {
    items(pieces)
        .iter()
        .map(|piece| text(&piece["plain_text"]))
        .collect()
}

pub fn accept_blocks(children: &Value) -> Answer<Vec<Value>> {
    if items(children).len() > 100 {
        return invalid("children is over its limit.");
    }
    let block = |child: &Value| {
        let paragraph = json!({ "rich_text": rich_text(&child["paragraph"]["rich_text"])? });
        Ok(
            json!({ "object": "block", "id": new_id(), "type": "paragraph", "paragraph": paragraph }),
        )
    };
    items(children).iter().map(block).collect()
}
