//! The activity log.

use anyhow::Result;
use serde_json::json;

use super::Notion;
use super::api::Query;
use super::blocks::{blocks, first_batch};
use super::page::Page;
use super::shape::Shape;
use crate::config::bindings::same_name;
use crate::model::journal::{Entry, sessions_in, token};
use crate::tracker::Fault;

/// A session's own skill may put the token in the title as well as in its column.
fn marks(shape: &Shape, page: &Page) -> String {
    format!("{} {}", page.text(&shape.bindings.log.session), page.title())
}

impl Notion {
    pub(super) async fn find_entry(&self, shape: &Shape, session: &str) -> Result<Option<Page>> {
        let columns = [shape.session()?, shape.log.title_column()?];
        let tests =
            columns.map(|column| json!({ "property": column.name, "rich_text": { "contains": token(session) } }));
        let query =
            Query { source: &shape.log, filter: Some(json!({ "or": tests })), columns: vec![columns[0]], newest: None };
        // `contains` also finds a longer token that starts with this one.
        let is_its = |page: &Page| sessions_in(&marks(shape, page)).any(|found| found == session);
        Ok(self.api.query(query).await?.into_iter().find(is_its))
    }

    /// The entry's page, and how many of its blocks it has, for one that takes several requests.
    pub(super) async fn progress(&self, shape: &Shape, entry: &Entry) -> Result<Option<(String, usize)>> {
        let Some(page) = self.find_entry(shape, &entry.session).await? else { return Ok(None) };
        let written = self.api.children(&page.id).await?.len();
        Ok(Some((page.id, written)))
    }

    pub(super) async fn create_entry(&self, shape: &Shape, entry: &Entry) -> Result<()> {
        let all = blocks(&entry.body);
        let (first, rest) = first_batch(&all);
        if !rest.is_empty()
            && let Some((id, written)) = self.progress(shape, entry).await?
        {
            return self.api.append(&id, all.get(written..).unwrap_or_default()).await;
        }
        let (mut unlinked, session) = (json!({}), shape.session()?);
        shape.log.title_column()?.set(&mut unlinked, &entry.title);
        let in_title = if session.kind == "title" { format!("{} ", entry.title) } else { String::new() };
        session.set(&mut unlinked, &(in_title + &token(&entry.session)));
        shape.log_status()?.set(&mut unlinked, shape.log_option(entry.draft)?);
        let mut linked = unlinked.clone();
        if let (Some(task), Ok(column)) = (&entry.task, shape.log_task()) {
            column.set(&mut linked, task);
        }
        let id = match self.api.create(&shape.log, &linked, first).await {
            // A task that was trashed or unshared cannot be linked to, and the entry matters more.
            Err(error) if Fault::has_status(&error, &[400, 404]) && linked != unlinked => {
                self.api.create(&shape.log, &unlinked, first).await?
            }
            created => created?,
        };
        self.api.append(&id, rest).await
    }

    pub(super) async fn newest_entries(&self, shape: &Shape, limit: u32) -> Result<Vec<Entry>> {
        let columns =
            [shape.session().ok(), shape.log_status().ok(), shape.log_task().ok()].into_iter().flatten().collect();
        let mut entries = Vec::new();
        for page in
            self.api.query(Query { source: &shape.log, filter: None, columns, newest: Some(limit as usize) }).await?
        {
            let names = &shape.bindings.log;
            entries.push(Entry {
                session: sessions_in(&marks(shape, &page)).next().unwrap_or_default(),
                title: page.title(),
                draft: same_name(&page.text(&names.status), &names.draft),
                body: self.body(&page.id).await?,
                task: page.related(&names.task).into_iter().next(),
                created_at: page.created_time,
            });
        }
        Ok(entries)
    }
}
