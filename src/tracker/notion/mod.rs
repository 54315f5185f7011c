//! Notion as tracker and journal. Nothing outside this module knows its API.

mod api;
mod blocks;
mod edit;
mod journal;
mod page;
mod properties;
mod schema;
pub mod setup;
mod shape;
mod text;
mod workplace;

use std::cell::RefCell;
use std::collections::HashMap;
use std::path::PathBuf;
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Context, Result};
use async_trait::async_trait;
use reqwest::Method;
use serde_json::{Value, json};

use self::api::{Api, Query};
use self::blocks::{blocks, first_batch, rich_text};
use self::page::{Page, plain_text};
use self::shape::Shape;
use super::Tracker;
use crate::api::Fault;
use crate::api::http::Safety;
use crate::config::Org;
use crate::config::bindings::{Bindings, NotionId};
use crate::model::ids::{ClaimKey, TaskId};
use crate::model::journal::{Entry, JournalFilter};
use crate::model::task::{BatchItem, Comment, MAX_COMMENT_BYTES, NewTask, Stage, Task, TaskEdit};
use crate::model::text::clip_marked;
use crate::store::Store;

const MAX_SCHEMA_AGE: Duration = Duration::from_mins(5);

pub struct Notion {
    api: Api,
    store: Store,
    layer: PathBuf,
    /// The name of the memo that caches the two schemas, so that a poll costs one request.
    memo: String,
    shape: RefCell<Option<Rc<Shape>>>,
    /// A cache of the pages seen since tasks were last listed. A task's status is never read from it.
    pages: RefCell<HashMap<String, Option<Page>>>,
}

impl Notion {
    pub fn new(org: &Org, store: &Store) -> Self {
        Self {
            api: Api::new(&org.service, store),
            store: store.clone(),
            layer: org.layer.clone(),
            memo: format!("notion schemas {} {}", org.name, org.service.url),
            shape: RefCell::default(),
            pages: RefCell::default(),
        }
    }

    /// Reloads the bindings on every call, so that edits take effect. The schemas may come from a stale cache.
    async fn cached_shape(&self) -> Result<Rc<Shape>> {
        let bindings = Bindings::load(&self.layer)?;
        if let Some(known) = self
            .shape
            .borrow()
            .clone()
            .filter(|known| known.bindings == bindings)
        {
            return Ok(known);
        }
        let kept = self
            .store
            .memo::<(String, _, _)>(&self.memo)
            .await
            .filter(|(ids, ..)| *ids == bindings.ids());
        let kept = kept.map(|(_, tasks, log)| Shape {
            bindings: bindings.clone(),
            tasks,
            log,
            read_at: None,
        });
        match kept.filter(|shape| shape.schema_mismatches().is_empty()) {
            Some(shape) => Ok(self.shape.borrow_mut().insert(Rc::new(shape)).clone()),
            None => {
                self.adopt(Shape::discover(&self.api, bindings).await?)
                    .await
            }
        }
    }

    /// Like `cached_shape`, but with schemas that this process fetched within `max_age`.
    async fn shape(&self, max_age: Duration) -> Result<Rc<Shape>> {
        let shape = self.cached_shape().await?;
        if shape.read_at.is_some_and(|time| time.elapsed() <= max_age) {
            return Ok(shape);
        }
        self.shape.take();
        self.adopt(shape.read_again(&self.api).await?).await
    }

    async fn adopt(&self, shape: Shape) -> Result<Rc<Shape>> {
        if let Some(misfit) = shape.schema_mismatches().into_iter().next() {
            self.forget_shape().await;
            return Err(misfit);
        }
        self.store
            .save_memo(
                &self.memo,
                &(shape.bindings.ids(), &shape.tasks, &shape.log),
            )
            .await;
        Ok(self.shape.borrow_mut().insert(Rc::new(shape)).clone())
    }

    async fn forget_shape(&self) {
        self.shape.take();
        self.store.drop_memo(&self.memo).await;
    }

    /// A refusal may mean that a column has changed, so the schemas are then read again.
    async fn with_shape<T>(&self, work: impl AsyncFnOnce(&Shape) -> Result<T>) -> Result<T> {
        let done = work(&*self.shape(Duration::MAX).await?).await;
        if done.as_ref().is_err_and(|error| {
            Fault::kind_of(error).is_none() || Fault::has_status(error, &[400, 404])
        }) {
            self.forget_shape().await;
        }
        done
    }

    /// Like `with_shape`, but retries once with fresh schemas, which is safe for a read.
    async fn read<T>(&self, work: impl AsyncFn(&Shape) -> Result<T>) -> Result<T> {
        match self.with_shape(&work).await {
            Err(error) if Fault::has_status(&error, &[400, 404]) => self.with_shape(&work).await,
            done => done,
        }
    }

    async fn recent_page(&self, id: &str) -> Result<Option<Page>> {
        if let Some(page) = self.pages.borrow().get(id) {
            return Ok(page.clone());
        }
        let page = self.api.page(id).await?;
        self.pages.borrow_mut().insert(id.to_owned(), page.clone());
        Ok(page)
    }

    /// An integration can neither read nor insert comments until it is granted that. Only reading can be tested.
    async fn check_comments(&self, shape: &Shape) -> Result<()> {
        let query = Query {
            source: &shape.tasks,
            filter: None,
            columns: Vec::new(),
            newest: Some(1),
        };
        let newest = self.api.query(query).await?.pop();
        let block = newest.as_ref().map_or(&shape.tasks.id, |page| &page.id);
        match self.comments_on(block, "").await {
            Err(error) if Fault::has_status(&error, &[403]) => Err(error.context(
                "receipts and reviewers' comments would be lost; let the integration read and insert comments",
            )),
            _ => Ok(()),
        }
    }

    async fn rows(&self, shape: &Shape, filter: Option<Value>) -> Result<Vec<Page>> {
        self.api
            .query(Query {
                source: &shape.tasks,
                filter,
                columns: shape.task_columns()?,
                newest: None,
            })
            .await
    }

    async fn select(&self, shape: &Shape, filter: Option<Value>) -> Result<Vec<Task>> {
        self.as_tasks(shape, self.rows(shape, filter).await?, false)
            .await
    }

    async fn as_tasks(
        &self,
        shape: &Shape,
        mut pages: Vec<Page>,
        by_rank: bool,
    ) -> Result<Vec<Task>> {
        if by_rank {
            let rank = |page: &Page| shape.rank(page).unwrap_or(f64::INFINITY);
            pages.sort_by(|one, other| rank(one).total_cmp(&rank(other)));
        }
        let mut tasks = Vec::new();
        for page in &pages {
            tasks.push(shape.task(&self.api, page).await?);
        }
        self.pages.replace(
            pages
                .into_iter()
                .map(|page| (page.id.clone(), Some(page)))
                .collect(),
        );
        Ok(tasks)
    }
}

#[async_trait(?Send)]
impl Tracker for Notion {
    fn claim_key(&self, id: &TaskId) -> ClaimKey {
        format!("notion:{id}").into()
    }

    fn lag(&self) -> Duration {
        self.api.http.service.lag
    }

    fn longest_write(&self) -> Duration {
        self.api.http.service.longest_write
    }

    async fn shared_names(&self) -> Result<Vec<String>> {
        Ok(vec![format!(
            "notion-{}",
            self.cached_shape().await?.tasks.id
        )])
    }

    async fn tasks_in(&self, stages: &[Stage]) -> Result<Vec<Task>> {
        let filter = |shape: &Shape| {
            let tests = stages.iter().map(|stage| {
                Ok(shape
                    .status()?
                    .filter("equals", shape.stage_option(*stage)?))
            });
            tests.collect::<Result<Vec<_>>>().map(|mut tests| {
                if tests.len() == 1 {
                    tests.remove(0)
                } else {
                    json!({ "or": tests })
                }
            })
        };
        let rows = async |shape: &Shape| self.rows(shape, Some(filter(shape)?)).await;
        let pages = match rows(&*self.cached_shape().await?).await {
            Err(error) if Fault::has_status(&error, &[400, 404]) => {
                self.forget_shape().await;
                self.with_shape(rows).await?
            }
            pages => pages?,
        };
        // An idle poll costs one request. Before any work, the schemas are checked for edits.
        let mut shape = self.cached_shape().await?;
        if pages
            .iter()
            .any(|page| !shape.stage(page).is_ok_and(|stage| stage > Stage::Ready))
        {
            shape = self.shape(MAX_SCHEMA_AGE).await?;
        }
        let mut tasks = self.as_tasks(&shape, pages, true).await?;
        // `equals` also matches the name of a group of options.
        tasks.retain(|task| stages.contains(&task.status));
        Ok(tasks)
    }

    async fn tasks_titled(&self, title: &str) -> Result<Vec<Task>> {
        let filter =
            |shape: &Shape| anyhow::Ok(shape.tasks.title_column()?.filter("equals", title));
        self.read(async |shape| self.select(shape, Some(filter(shape)?)).await)
            .await
    }

    async fn tasks(&self) -> Result<Vec<Task>> {
        self.read(async |shape| self.select(shape, None).await)
            .await
    }

    async fn task(&self, id: &TaskId) -> Result<Option<Task>> {
        let Some(id) = NotionId::parse_page(id) else {
            return Ok(None);
        };
        self.with_shape(async |shape| match self.api.page(&id.to_string()).await {
            // Notion answers 400 for a malformed id, or for a database's id.
            Err(error) if Fault::has_status(&error, &[400]) => Ok(None),
            // An archived task is out of the queue, and still counts as Done if it was.
            Ok(Some(page)) if page.is_in(&shape.tasks.id) => {
                Ok(Some(shape.task(&self.api, &page).await?)
                    .filter(|task| !page.is_archived || task.status == Stage::Done))
            }
            other => other.map(|_| None),
        })
        .await
    }

    async fn text(&self, id: &TaskId) -> Result<String> {
        self.task_text(id).await
    }

    async fn repos(&self, task: &Task) -> Result<Result<Vec<String>, String>> {
        self.walk(&*self.shape(Duration::MAX).await?, &task.id)
            .await
    }

    async fn add(&self, task: &NewTask) -> Result<TaskId> {
        self.with_shape(async |shape| {
            let (mut properties, body) =
                (self.properties_of(shape, task).await?, blocks(&task.body));
            let (first, rest) = first_batch(&body);
            // A task is never Ready with half of its text.
            let stage = if task.ready && rest.is_empty() {
                Stage::Ready
            } else {
                Stage::Unreleased
            };
            shape
                .status()?
                .set(&mut properties, shape.stage_option(stage)?);
            let id = TaskId::from(self.api.create(&shape.tasks, &properties, first).await?);
            let complete = async {
                self.api.append(&id, rest).await?;
                if task.ready && stage != Stage::Ready {
                    self.move_task(&id, stage, Stage::Ready).await?;
                }
                anyhow::Ok(())
            };
            // Flatten the error to text, so that no caller sees a `Fault` and retries the create.
            let partial = |error| {
                anyhow::anyhow!(
                    "task {id} was added, unreleased, and its text may be cut: {error:#}"
                )
            };
            complete.await.map_err(partial)?;
            Ok(id)
        })
        .await
    }

    async fn check_new(&self, items: &[BatchItem]) -> Result<()> {
        let shape = self.shape(Duration::MAX).await?;
        if items.iter().any(|item| item.is_on_previous) {
            properties::builds_on(&shape)?;
        }
        // The items differ only in title and text, and Notion accepts any, so checking the first is enough.
        if let Some(first) = items.first() {
            self.properties_of(&shape, &first.task).await?;
        }
        Ok(())
    }

    async fn editable_text(&self, task: &Task) -> Result<String> {
        self.plain_page_text(&task.id).await
    }

    async fn edit(&self, task: &Task, edit: &TaskEdit) -> Result<()> {
        self.with_shape(async |shape| self.edit_page(shape, task, edit).await)
            .await
    }

    async fn move_task(&self, id: &TaskId, _: Stage, to: Stage) -> Result<bool> {
        self.with_shape(async |shape| {
            let mut properties = json!({});
            shape
                .status()?
                .set(&mut properties, shape.stage_option(to)?);
            let body = json!({ "properties": properties });
            let moved = self
                .api
                .send(
                    Safety::Overwrites,
                    Method::PATCH,
                    &format!("pages/{id}"),
                    body,
                )
                .await;
            moved
                .map(|_| true)
                .with_context(|| format!("cannot move the task to {to}"))
        })
        .await
    }

    async fn comments(&self, id: &TaskId) -> Result<Vec<Comment>> {
        self.comments_on(id, "").await
    }

    async fn all_comments(&self, id: &TaskId) -> Result<Vec<Comment>> {
        self.comments_within(id).await
    }

    async fn comment(&self, id: &TaskId, text: &str) -> Result<()> {
        let body = json!({ "parent": { "page_id": id }, "rich_text": rich_text(&clip_marked(text, MAX_COMMENT_BYTES)) });
        self.api
            .send(Safety::Creates, Method::POST, "comments", body)
            .await
            .map(drop)
    }

    async fn set_paragraph(&self, id: &TaskId, opening: &str, paragraph: &str) -> Result<()> {
        let opens =
            |block: &&Value| plain_text(&block["paragraph"]["rich_text"]).starts_with(opening);
        match self
            .api
            .children(id)
            .await?
            .iter()
            .find(opens)
            .and_then(|block| block["id"].as_str())
        {
            Some(block) => {
                let body = json!({ "paragraph": { "rich_text": rich_text(paragraph) } });
                self.api
                    .send(
                        Safety::Overwrites,
                        Method::PATCH,
                        &format!("blocks/{block}"),
                        body,
                    )
                    .await
                    .map(drop)
            }
            None => self.api.append(id, &blocks(paragraph)).await,
        }
    }

    async fn entry_heads(&self, selection: JournalFilter<'_>) -> Result<Vec<Entry>> {
        self.read(async |shape| self.select_entries(shape, selection).await)
            .await
    }

    async fn entry_body(&self, head: &Entry) -> Result<String> {
        if !head.body.is_empty() {
            return Ok(head.body.clone());
        }
        self.page_text(&head.id).await
    }

    async fn has_whole_entry(&self, entry: &Entry) -> Result<bool> {
        let all = blocks(&entry.body);
        if first_batch(&all).1.is_empty() {
            return self.has_entry(&entry.session).await;
        }
        let progress = self
            .read(async |shape| self.progress(shape, entry).await)
            .await?;
        Ok(progress.is_some_and(|(_, written)| written >= all.len()))
    }

    async fn write_entry(&self, entry: &Entry) -> Result<()> {
        self.with_shape(async |shape| self.create_entry(shape, entry).await)
            .await
    }

    async fn problems(&self) -> Vec<String> {
        let examine = async {
            let shape = Shape::discover(&self.api, Bindings::load(&self.layer)?).await?;
            let mut problems = shape.schema_mismatches();
            problems.extend(
                [
                    shape.log_task().err(),
                    self.check_workplace_path(&shape).await.err(),
                    self.check_comments(&shape).await.err(),
                ]
                .into_iter()
                .flatten(),
            );
            self.shape.replace(Some(Rc::new(shape)));
            anyhow::Ok(problems)
        };
        let errors = examine.await.unwrap_or_else(|error| vec![error]);
        let mut problems: Vec<String> = errors.iter().map(|error| format!("{error:#}")).collect();
        problems.extend(self.api.http.forbidden().problems().await);
        problems
    }
}
