//! A data source's columns, and finding the source from whatever id a person pasted.

use anyhow::{Context, Result, anyhow, bail};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::api::Api;
use super::blocks::rich_text;
use super::page::plain_text;
use crate::api::Fault;
use crate::config::bindings::{SCHEMA_FILE, same_name};

pub const CHOICE: &[&str] = &["status", "select"];
pub const RELATION: &[&str] = &["relation"];
pub const REPOS: &[&str] = &["rich_text", "multi_select", "url", "select", "title"];
const SHARE: &str = "open it in Notion, and add the integration under ••• > Connections";

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct DataSource {
    pub id: String,
    pub title: String,
    columns: Vec<Column>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Column {
    pub id: String,
    pub name: String,
    pub kind: String,
    pub options: Vec<String>,
    /// The options in a status column's last group, Complete.
    pub complete: Vec<String>,
    /// The data source that a relation leads to.
    pub target: Option<String>,
}

impl DataSource {
    /// Finds the source from a database id or a data source id. `what` tells error messages where the id came from.
    pub async fn locate(api: &Api, id: &str, what: &str) -> Result<Self> {
        let hint = || {
            format!(
                "{what} is no database that the integration can read; {SHARE}, or paste the database's own link"
            )
        };
        let database = match api.find(&format!("databases/{id}")).await {
            Err(error) if Fault::has_status(&error, &[400]) => {
                return Self::fetch(api, id)
                    .await
                    .ok()
                    .flatten()
                    .ok_or_else(|| error.context(hint()));
            }
            found => found?,
        };
        let Some(database) = database else {
            return Self::fetch(api, id).await?.with_context(hint);
        };
        match database["data_sources"]
            .as_array()
            .map_or(&[][..], Vec::as_slice)
        {
            [] => Err(anyhow!(hint())),
            [only] => Self::fetch(api, &string(&only["id"]))
                .await?
                .with_context(hint),
            several => {
                let choices: Vec<_> = several
                    .iter()
                    .map(|source| {
                        format!(
                            "{} for `{}`",
                            string(&source["id"]),
                            string(&source["name"])
                        )
                    })
                    .collect();
                bail!(
                    "{what} has several data sources; put the id of one in its place: {}",
                    choices.join(", or ")
                )
            }
        }
    }

    pub async fn fetch(api: &Api, id: &str) -> Result<Option<Self>> {
        let Some(source) = api.find(&format!("data_sources/{id}")).await? else {
            return Ok(None);
        };
        let columns = source["properties"]
            .as_object()
            .context("Notion sent a data source with no columns")?;
        let columns = columns
            .iter()
            .map(|(name, column)| Column::read(name, column))
            .collect();
        Ok(Some(Self {
            id: string(&source["id"]),
            title: plain_text(&source["title"]),
            columns,
        }))
    }

    /// The source that the relation called `name` leads to.
    pub async fn follow(&self, api: &Api, name: &str) -> Result<Self> {
        let target = self
            .column(name, RELATION)?
            .target
            .as_deref()
            .unwrap_or_default();
        Self::fetch(api, target)
            .await?
            .with_context(|| self.unshared(name))
    }

    pub fn column(&self, name: &str, kinds: &[&str]) -> Result<&Column> {
        let exact = self.columns.iter().find(|column| column.name == name);
        match exact.or_else(|| {
            self.columns
                .iter()
                .find(|column| same_name(&column.name, name))
        }) {
            Some(column) if kinds.contains(&column.kind.as_str()) => Ok(column),
            Some(column) => bail!(
                "the column `{name}` of `{}` is of type {}; make it {}, or bind another in {SCHEMA_FILE}",
                self.title,
                column.kind,
                kinds.join(" or ")
            ),
            // Notion leaves a relation out of the schema when its target database is not shared.
            None if kinds == RELATION => {
                bail!(
                    "{}. If there is no such column, add it, or correct {SCHEMA_FILE}",
                    self.unshared(name)
                )
            }
            None => bail!(
                "`{}` has no column `{name}`; add it, or correct {SCHEMA_FILE}",
                self.title
            ),
        }
    }

    pub fn title_column(&self) -> Result<&Column> {
        self.columns
            .iter()
            .find(|column| column.kind == "title")
            .context("Notion sent a data source with no title column")
    }

    fn unshared(&self, name: &str) -> String {
        format!(
            "the database that `{name}` of `{}` relates to is not shared; {SHARE}",
            self.title
        )
    }
}

impl Column {
    fn read(name: &str, column: &Value) -> Self {
        let kind = string(&column["type"]);
        let detail = &column[&kind];
        let options = detail["options"].as_array().map_or(&[][..], Vec::as_slice);
        let last_group = detail["groups"]
            .as_array()
            .and_then(|groups| groups.last()?["option_ids"].as_array());
        let complete = options
            .iter()
            .filter(|option| last_group.is_some_and(|ids| ids.contains(&option["id"])));
        Self {
            id: string(&column["id"]),
            name: name.to_owned(),
            options: options
                .iter()
                .map(|option| string(&option["name"]))
                .collect(),
            complete: complete.map(|option| string(&option["name"])).collect(),
            target: detail["data_source_id"].as_str().map(str::to_owned),
            kind,
        }
    }

    /// The option as Notion spells it. Writing one that a select lacks would silently add it.
    pub fn option(&self, name: &str) -> Result<&str> {
        self.options.iter().find(|option| same_name(option, name)).map(String::as_str).with_context(|| {
            let has = self.options.join(", ");
            format!(
                "the column `{}` has no option `{name}` (it has: {has}); add it, or correct {SCHEMA_FILE}",
                self.name
            )
        })
    }

    /// A filter on this column, such as `equals`.
    pub fn filter(&self, test: &str, value: &str) -> Value {
        json!({ "property": self.name, &self.kind: { test: value } })
    }

    /// Sets this relation, among a page's `properties`, to these pages and no others.
    pub fn relate(&self, properties: &mut Value, ids: &[impl Serialize]) {
        let pages: Vec<Value> = ids.iter().map(|id| json!({ "id": id })).collect();
        properties[&self.name] = json!({ "relation": pages });
    }

    /// Clears this number, select or status column in a page's `properties`.
    pub fn clear(&self, properties: &mut Value) {
        properties[&self.name] = json!({ &self.kind: null });
    }

    /// Sets this column, among a page's `properties`, to a text, an option or a page's id.
    pub fn set(&self, properties: &mut Value, text: &str) {
        let value = match self.kind.as_str() {
            "status" | "select" => json!({ "name": text }),
            "multi_select" => json!([{ "name": text }]),
            "relation" => json!([{ "id": text }]),
            "url" => json!(text),
            "number" => text.parse().unwrap_or_default(),
            _ => json!(rich_text(text)),
        };
        properties[&self.name] = json!({ &self.kind: value });
    }
}

fn string(value: &Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}
