//! Creating an org's databases, for a team that has none.

use anyhow::{Context, Result};
use reqwest::Method;
use serde_json::{Value, json};

use super::api::Api;
use super::blocks::rich_text;
use super::schema::{DataSource, RELATION};
use crate::api::http::Safety;
use crate::config::Org;
use crate::config::bindings::{LogNames, NotionId, StatusNames};
use crate::model::task::Stage;
use crate::store::Store;

const TEMPLATE: &str = include_str!("schema_template.md");

/// Creates the databases and returns the text of a `_schema.md` that binds them. A database with
/// the same title under the page is reused, so this can be run again after a failure.
pub async fn create(org: &Org, store: &Store, page: NotionId) -> Result<String> {
    let api = Api::new(&org.service, store);
    let children = api.children(&page.to_string()).await;
    let children = children
        .context("cannot read that page; add the integration to it under ••• > Connections")?;
    let database = async |title: &str, mut columns: Value| {
        let id = match children
            .iter()
            .find(|block| block["child_database"]["title"] == title)
        {
            Some(existing) => existing["id"].clone(),
            None => {
                columns["Name"] = json!({ "title": {} });
                let body = json!({
                    "parent": { "type": "page_id", "page_id": page.to_string() },
                    "title": rich_text(title),
                    "initial_data_source": { "properties": columns },
                });
                let created = api
                    .send(Safety::Creates, Method::POST, "databases", body)
                    .await;
                created.with_context(|| {
                    format!("cannot create `{title}`; it is safe to run this again")
                })?["id"]
                    .clone()
            }
        };
        let source =
            DataSource::locate(&api, id.as_str().unwrap_or_default(), &format!("`{title}`"))
                .await?;
        check_is_ours(&source, &columns).with_context(|| {
            format!("the page already has another `{title}`; use an empty page")
        })?;
        anyhow::Ok(source)
    };
    let relation = |to: &DataSource| json!({ "relation": { "data_source_id": to.id, "type": "single_property", "single_property": {} } });
    // It is unclear whether the API can set up a status column, and a select works as well.
    let select = |names: &[&str]| json!({ "select": { "options": names.iter().map(|name| json!({ "name": name })).collect::<Vec<_>>() } });
    let (stages, names) = (StatusNames::default(), LogNames::default());

    let solutions = database("Solutions", json!({ "Repos": { "rich_text": {} } })).await?;
    let projects = database("Projects", json!({ "Solution": relation(&solutions) })).await?;
    let status = select(&Stage::ALL.map(|stage| stages.of(stage)));
    let columns = json!({ &stages.property: status, "Project": relation(&projects), "Priority": { "number": {} } });
    let tasks = database("Tasks", columns).await?;
    for name in ["Blocked by", "Builds on"] {
        if tasks.column(name, RELATION).is_ok() {
            continue;
        }
        let body = json!({ "properties": { name: relation(&tasks) } });
        api.send(
            Safety::Creates,
            Method::PATCH,
            &format!("data_sources/{}", tasks.id),
            body,
        )
        .await?;
    }
    let columns = json!({
        names.session: { "rich_text": {} },
        names.status: select(&[&names.draft, &names.r#final]),
        names.task: relation(&tasks),
    });
    let log = database("Activity log", columns).await?;
    Ok(TEMPLATE
        .replace("{tracker}", &tasks.id)
        .replace("{activity_log}", &log.id))
}

/// A team's own database may have the same title, and must not be altered.
fn check_is_ours(source: &DataSource, columns: &Value) -> Result<()> {
    for (name, described) in columns.as_object().into_iter().flatten() {
        for (kind, detail) in described.as_object().into_iter().flatten() {
            let column = source.column(name, &[kind])?;
            for option in detail["options"].as_array().into_iter().flatten() {
                column.option(option["name"].as_str().unwrap_or_default())?;
            }
        }
    }
    Ok(())
}
