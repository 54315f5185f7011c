//! The journal, kept in the org's activity log database.

use anyhow::Result;
use serde_json::{Value, json};

use super::Notion;
use super::api::Query;
use super::blocks::{blocks, first_batch};
use super::page::Page;
use super::schema::Column;
use super::shape::Shape;
use crate::api::Fault;
use crate::config::bindings::same_name;
use crate::model::journal::{Entry, JournalFilter, sessions_in, token};

impl Notion {
    pub(super) async fn select_entries(
        &self,
        shape: &Shape,
        selection: JournalFilter<'_>,
    ) -> Result<Vec<Entry>> {
        let (names, mut newest) = (&shape.bindings.log, None);
        let filter = match selection {
            JournalFilter::Newest(limit) => {
                newest = Some(limit as usize);
                None
            }
            JournalFilter::EditedSince(time) => Some(
                json!({ "timestamp": "last_edited_time", "last_edited_time": { "on_or_after": format!("{time:.0}") } }),
            ),
            // A session's own skill may put the token in the title as well as in its column.
            JournalFilter::OfSession(session) => {
                let has_token = |column: &Column| json!({ "property": column.name, "rich_text": { "contains": token(session) } });
                Some(
                    json!({ "or": [has_token(shape.session()?), has_token(shape.log.title_column()?)] }),
                )
            }
        };
        let columns = [
            shape.session().ok(),
            shape.log_status().ok(),
            shape.log_task().ok(),
        ]
        .into_iter()
        .flatten()
        .collect();
        let head = |page: Page| {
            let mut sessions =
                sessions_in(&format!("{} {}", page.text(&names.session), page.title()));
            let session = match selection {
                // `contains` also finds a longer token that starts with this one.
                JournalFilter::OfSession(wanted) => sessions.find(|session| session == wanted)?,
                _ => sessions.next().unwrap_or_default(),
            };
            Some(Entry {
                draft: same_name(&page.text(&names.status), &names.draft),
                task: page.related(&names.task).into_iter().next(),
                edited_at: page.last_edited_time,
                id: page.id.clone(),
                ..Entry::new(&session, &page.title(), String::new(), page.created_time)
            })
        };
        Ok(self
            .api
            .query(Query {
                source: &shape.log,
                filter,
                columns,
                newest,
            })
            .await?
            .into_iter()
            .filter_map(head)
            .collect())
    }

    /// For an entry that takes several requests: its page's id, and how many blocks have been written so far.
    pub(super) async fn progress(
        &self,
        shape: &Shape,
        entry: &Entry,
    ) -> Result<Option<(String, usize)>> {
        let Some(page) = self
            .select_entries(shape, JournalFilter::OfSession(&entry.session))
            .await?
            .pop()
        else {
            return Ok(None);
        };
        let written = self.api.children(&page.id).await?.len();
        Ok(Some((page.id, written)))
    }

    pub(super) async fn create_entry(&self, shape: &Shape, entry: &Entry) -> Result<()> {
        let all = blocks(&entry.body);
        let (first, rest) = first_batch(&all);
        if !rest.is_empty()
            && let Some((id, written)) = self.progress(shape, entry).await?
        {
            return self
                .api
                .append(&id, all.get(written..).unwrap_or_default())
                .await;
        }
        let (mut unlinked, session) = (json!({}), shape.session()?);
        shape.log.title_column()?.set(&mut unlinked, &entry.title);
        let in_title = if session.kind == "title" {
            format!("{} ", entry.title)
        } else {
            String::new()
        };
        session.set(&mut unlinked, &(in_title + &token(&entry.session)));
        shape
            .log_status()?
            .set(&mut unlinked, shape.log_option(entry.draft)?);
        let mut linked = unlinked.clone();
        if let (Some(task), Ok(column)) = (&entry.task, shape.log_task()) {
            column.set(&mut linked, task);
        }
        let create =
            async |blocks: &[Value]| match self.api.create(&shape.log, &linked, blocks).await {
                // A task that was trashed or unshared cannot be linked to, and the entry matters more.
                Err(error) if Fault::has_status(&error, &[400, 404]) && linked != unlinked => {
                    self.api.create(&shape.log, &unlinked, blocks).await
                }
                created => created,
            };
        match create(first).await {
            Ok(id) => self.api.append(&id, rest).await,
            // Notion's firewall may reject the text, or the workspace may be out of blocks. A row
            // with no text still tells the team that there was a session.
            Err(error) if Fault::has_status(&error, &[403]) && !first.is_empty() => {
                create(&[]).await.ok();
                Err(error)
            }
            Err(error) => Err(error),
        }
    }
}
