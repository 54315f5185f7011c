//! Maps a task to its repos and back, along the relations that `workplace` names.
//!
//! The relations are followed by page id, since a rollup over several hops may be wrong.

use anyhow::Result;
use serde_json::{Value, json};

use super::Notion;
use super::api::Query;
use super::page::Page;
use super::schema::{RELATION, REPOS};
use super::shape::Shape;
use crate::config::bindings::{NotionId, same_name};
use crate::model::error::bad_input;
use crate::model::task::NewTask;

impl Notion {
    pub(super) async fn walk(
        &self,
        shape: &Shape,
        task_id: &str,
    ) -> Result<Result<Vec<String>, String>> {
        if let Err(misfit) = shape.first_hop() {
            self.forget_shape().await;
            return Ok(Err(misfit.to_string()));
        }
        let path = &shape.bindings.workplace;
        let (mut ids, mut through, mut repos) = (vec![task_id.to_owned()], "task", Vec::new());
        for (depth, name) in path.iter().enumerate() {
            let mut next = Vec::new();
            for id in &ids {
                let Some(page) = self.recent_page(id).await? else {
                    return Ok(Err(format!(
                        "its {through} is in the trash, or not shared with the integration"
                    )));
                };
                if depth + 1 == path.len() {
                    repos.extend(page.repos(name));
                } else {
                    next.extend(self.api.related(&page, name).await?);
                }
            }
            if next.is_empty() && repos.is_empty() {
                return Ok(Err(format!(
                    "`{name}` of its {through} is empty; fill it in or, if it is filled, share the database that it \
                     relates to (`agent-worker doctor` checks)"
                )));
            }
            (ids, through) = (next, name);
        }
        let mut seen = std::collections::HashSet::new();
        repos.retain(|repo| seen.insert(repo.clone()));
        Ok(Ok(repos))
    }

    /// Sets the property that leads from a new task to its workplace.
    pub(super) async fn place(
        &self,
        shape: &Shape,
        task: &NewTask,
        properties: &mut Value,
    ) -> Result<()> {
        let is_direct = shape.bindings.workplace.len() == 1;
        let value = match &task.beside {
            Some(id) if !is_direct => {
                let page = self.recent_page(id).await?;
                page.and_then(|page| {
                    page.related(&shape.bindings.workplace[0])
                        .into_iter()
                        .next()
                })
            }
            _ if task.workplace.is_empty() => None,
            _ if is_direct => Some(task.workplace.clone()),
            _ => Some(self.project_of(shape, task.workplace.trim()).await?),
        };
        if let Some(value) = value {
            shape.first_hop()?.set(properties, &value);
        }
        Ok(())
    }

    /// Finds the one page in the target of a task's first relation that has `wanted` as its link or
    /// title, or leads to that repo.
    async fn project_of(&self, shape: &Shape, wanted: &str) -> Result<String> {
        if let Some(id) = NotionId::parse_page(wanted) {
            return Ok(id.to_string());
        }
        let path = &shape.bindings.workplace;
        let (mut source, mut levels) = (shape.tasks.clone(), Vec::new());
        for (relation, next) in path.iter().zip(&path[1..]) {
            source = source.follow(&self.api, relation).await?;
            let column = source.column(
                next,
                if levels.len() + 2 == path.len() {
                    REPOS
                } else {
                    RELATION
                },
            )?;
            let query = Query {
                source: &source,
                filter: None,
                columns: vec![column],
                newest: None,
            };
            levels.push((self.api.query(query).await?, next));
        }
        let is_wanted =
            |repo: &String| repo == wanted || repo.rsplit('/').next() == wanted.rsplit('/').next();
        let mut leading: Option<Vec<&Page>> = None;
        for (pages, name) in levels.iter().rev() {
            let leads = |page: &&Page| match &leading {
                None => page.repos(name).first().is_some_and(is_wanted),
                Some(further) => page
                    .related(name)
                    .first()
                    .is_some_and(|id| further.iter().any(|page| page.id == *id)),
            };
            leading = Some(pages.iter().filter(leads).collect());
        }
        let titled = levels
            .iter()
            .take(1)
            .flat_map(|(pages, _)| pages)
            .filter(|page| same_name(&page.title(), wanted));
        let (leading, titled) = (leading.unwrap_or_default(), titled.collect::<Vec<_>>());
        let column = &path[0];
        match (leading.as_slice(), titled.as_slice()) {
            ([only], _) | (_, [only]) => Ok(only.id.clone()),
            ([], _) => Err(bad_input!(
                "--workplace: no {column} leads to the repo `{wanted}`; add one in Notion, or give a {column}'s title or link"
            )),
            (several, _) => {
                let titles = json!(several.iter().map(|page| page.title()).collect::<Vec<_>>());
                Err(bad_input!(
                    "--workplace: more than one {column} leads to `{wanted}`; give the title of one: {titles}"
                ))
            }
        }
    }

    /// Checks the whole `workplace` path against the schemas, which reveal an unshared database. In
    /// a page, a relation to such a database just looks empty.
    pub(super) async fn check_workplace_path(&self, shape: &Shape) -> Result<()> {
        let mut source = shape.tasks.clone();
        let Some((last, relations)) = shape.bindings.workplace.split_last() else {
            return Ok(());
        };
        for relation in relations {
            source = source.follow(&self.api, relation).await?;
        }
        source.column(last, REPOS).map(drop)
    }
}
