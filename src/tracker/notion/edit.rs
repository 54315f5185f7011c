//! A person's edit of a task's page.

use anyhow::{Context, Result};
use reqwest::Method;
use serde_json::{Value, json};

use super::Notion;
use super::blocks::{blocks, text_of};
use super::shape::Shape;
use crate::api::http::Safety;
use crate::model::error::bad_input;
use crate::model::task::{Stage, Task, TaskEdit};
use crate::tracker::Tracker;

impl Notion {
    pub(super) async fn edit_page(
        &self,
        shape: &Shape,
        task: &Task,
        edit: &TaskEdit,
    ) -> Result<()> {
        let properties = self.edited_properties(shape, task, edit).await?;
        if let Some(text) = &edit.body {
            self.replace_text(task, text).await?;
        }
        if properties != json!({}) {
            let path = format!("pages/{}", task.id);
            self.api
                .send(
                    Safety::Overwrites,
                    Method::PATCH,
                    &path,
                    json!({ "properties": properties }),
                )
                .await?;
        }
        Ok(())
    }

    pub(super) async fn plain_page_text(&self, id: &str) -> Result<String> {
        Ok(text_of(&self.plain_blocks(id).await?).unwrap_or_default())
    }

    /// Replacing the text takes several requests, and the task must not be Ready in between.
    async fn replace_text(&self, task: &Task, text: &str) -> Result<()> {
        let id = &task.id;
        let old_blocks = self.plain_blocks(id).await?;
        let is_ready = task.status == Stage::Ready;
        if is_ready {
            self.move_task(id, Stage::Ready, Stage::Unreleased).await?;
        }
        let replace = async {
            // The new text first, so that a failure loses nothing.
            self.api.append(id, &blocks(text)).await?;
            for block in &old_blocks {
                self.api
                    .delete_block(block["id"].as_str().unwrap_or_default())
                    .await?;
            }
            if is_ready {
                self.move_task(id, Stage::Unreleased, Stage::Ready).await?;
            }
            anyhow::Ok(())
        };
        replace.await.with_context(|| {
            let held = if is_ready { ", and is held" } else { "" };
            format!("task {id} may have both its old text and its new one{held}; repeat the edit")
        })
    }

    /// The page's blocks. Fails if replacing them with plain text would lose something.
    async fn plain_blocks(&self, id: &str) -> Result<Vec<Value>> {
        let blocks = self.api.children(id).await?;
        if text_of(&blocks).is_none() {
            return Err(bad_input!(
                "the page of task {id} has more than plain paragraphs, which this would lose; edit its text in Notion"
            ));
        }
        Ok(blocks)
    }
}
