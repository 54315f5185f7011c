//! An org's bindings, resolved against the schemas of its two databases.

use std::time::Instant;

use anyhow::Result;

use super::api::Api;
use super::page::Page;
use super::schema::{CHOICE, Column, DataSource, RELATION, REPOS};
use crate::config::bindings::{Bindings, SCHEMA_FILE, same_name};
use crate::model::ids::TaskId;
use crate::model::task::{MAX_TITLE_CHARS, Stage, Task};
use crate::model::text::one_line;

pub struct Shape {
    pub bindings: Bindings,
    pub tasks: DataSource,
    pub log: DataSource,
    /// When the schemas were fetched. `None` if they came from the store's cache.
    pub read_at: Option<Instant>,
}

impl Shape {
    pub async fn discover(api: &Api, bindings: Bindings) -> Result<Self> {
        let locate = async |id: String, key| {
            DataSource::locate(api, &id, &format!("`{key}` in {SCHEMA_FILE}")).await
        };
        let tasks = locate(bindings.tracker.to_string(), "tracker").await?;
        let log = locate(bindings.activity_log.to_string(), "activity_log").await?;
        Ok(Self {
            bindings,
            tasks,
            log,
            read_at: Some(Instant::now()),
        })
    }

    pub async fn read_again(&self, api: &Api) -> Result<Self> {
        match (
            DataSource::fetch(api, &self.tasks.id).await?,
            DataSource::fetch(api, &self.log.id).await?,
        ) {
            (Some(tasks), Some(log)) => Ok(Self {
                bindings: self.bindings.clone(),
                tasks,
                log,
                read_at: Some(Instant::now()),
            }),
            _ => Self::discover(api, self.bindings.clone()).await,
        }
    }

    /// The schema mismatches that would keep a run from being claimed, journaled or handed back.
    pub fn schema_mismatches(&self) -> Vec<anyhow::Error> {
        let mut found = vec![
            self.session().err(),
            self.priority().err(),
            self.blocked_by().err(),
            self.builds_on().err(),
        ];
        found.extend(
            Stage::ALL.map(|stage| self.status().and_then(|_| self.stage_option(stage)).err()),
        );
        found.extend(
            [true, false].map(|draft| self.log_status().and_then(|_| self.log_option(draft)).err()),
        );
        let mut found: Vec<_> = found.into_iter().flatten().collect();
        found.dedup_by_key(|error| error.to_string());
        found
    }

    pub fn status(&self) -> Result<&Column> {
        self.tasks.column(&self.bindings.status.property, CHOICE)
    }

    pub fn stage_option(&self, stage: Stage) -> Result<&str> {
        self.status()?.option(self.bindings.status.of(stage))
    }

    pub fn priority(&self) -> Result<Option<&Column>> {
        self.bindings
            .priority
            .as_ref()
            .map(|name| self.tasks.column(name, &["number", "select", "status"]))
            .transpose()
    }

    pub fn blocked_by(&self) -> Result<Option<&Column>> {
        self.bindings
            .blocked_by
            .as_ref()
            .map(|name| self.tasks.column(name, RELATION))
            .transpose()
    }

    pub fn builds_on(&self) -> Result<Option<&Column>> {
        let name = self.bindings.builds_on.as_ref();
        name.map(|name| self.tasks.column(name, RELATION))
            .transpose()
    }

    /// The first column of the `workplace` path, which leads from a task to its repos.
    pub fn first_hop(&self) -> Result<&Column> {
        let path = &self.bindings.workplace;
        self.tasks
            .column(&path[0], if path.len() == 1 { REPOS } else { RELATION })
    }

    pub fn session(&self) -> Result<&Column> {
        self.log
            .column(&self.bindings.log.session, &["rich_text", "title"])
    }

    pub fn log_status(&self) -> Result<&Column> {
        self.log.column(&self.bindings.log.status, CHOICE)
    }

    pub fn log_option(&self, draft: bool) -> Result<&str> {
        self.log_status()?.option(if draft {
            &self.bindings.log.draft
        } else {
            &self.bindings.log.r#final
        })
    }

    pub fn log_task(&self) -> Result<&Column> {
        self.log.column(&self.bindings.log.task, RELATION)
    }

    pub fn task_columns(&self) -> Result<Vec<&Column>> {
        Ok([
            Some(self.status()?),
            self.priority()?,
            self.blocked_by()?,
            self.builds_on()?,
            self.first_hop().ok(),
        ]
        .into_iter()
        .flatten()
        .collect())
    }

    /// The page's stage. An unbound option, such as Cancelled, means Done in the Complete group,
    /// and otherwise unreleased.
    pub fn stage(&self, page: &Page) -> Result<Stage> {
        let column = self.status()?;
        anyhow::ensure!(
            !page.value(&column.name).is_null(),
            "`{}` has lost its column `{}`",
            self.tasks.title,
            column.name
        );
        let option = page.text(&column.name);
        let bound = Stage::ALL
            .into_iter()
            .find(|stage| same_name(self.bindings.status.of(*stage), &option));
        Ok(bound.unwrap_or(if column.complete.contains(&option) {
            Stage::Done
        } else {
            Stage::Unreleased
        }))
    }

    /// The priority: a number column's value, or an option's position in its column. Lowest runs first.
    pub fn rank(&self, page: &Page) -> Option<f64> {
        let column = self.priority().ok()??;
        let place = || {
            column
                .options
                .iter()
                .position(|option| *option == page.text(&column.name))
        };
        page.value(&column.name)["number"]
            .as_f64()
            .or_else(|| place().map(|index| index as f64 + 1.0))
    }

    pub async fn task(&self, api: &Api, page: &Page) -> Result<Task> {
        let related = async |column: Option<&Column>| match column {
            Some(column) => api.related(page, &column.name).await,
            None => Ok(Vec::new()),
        };
        let mut after = related(self.blocked_by()?).await?;
        let mut builds_on = related(self.builds_on()?).await?.into_iter();
        let on = builds_on.next();
        after.extend(builds_on);
        Ok(Task {
            id: page.id.clone().into(),
            title: task_title(page),
            status: self.stage(page)?,
            priority: self.rank(page).map(|rank| rank as u32),
            after: after.into_iter().map(TaskId::from).collect(),
            on: on.map(TaskId::from),
            workplace: page.repos(&self.bindings.workplace[0]).into_iter().next(),
            created_at: page.created_time,
        })
    }
}

/// Notion allows a page with no title, but a link, a commit and a pull request each need one.
fn task_title(page: &Page) -> String {
    let title = one_line(&page.title(), MAX_TITLE_CHARS);
    if title.is_empty() {
        "Untitled".to_owned()
    } else {
        title
    }
}
