//! A person's edit of an issue.

use anyhow::Result;
use serde_json::{Map, Value};

use super::issue::{Issue, named, priority_of};
use super::{Github, PRIORITY, check_issue_length, links};
use crate::model::error::bad_input;
use crate::model::task::{Priority, Task, TaskEdit};
use crate::model::text::without_mentions;

impl Github {
    pub(super) async fn edit_issue(&self, task: &Task, edit: &TaskEdit) -> Result<()> {
        let (id, issue) = self.issue(&task.id).await?;
        if let Some(workplace) = &edit.workplace
            && named(&self.repos, workplace) != Some(&id.repo)
        {
            return Err(bad_input!(
                "--workplace: on GitHub a task's workplace is its issue's repo; transfer the issue there, or add the task anew"
            ));
        }
        let mut fields = Map::new();
        if let Some(title) = &edit.title {
            check_issue_length(title, "")?;
            fields.insert("title".to_owned(), title.as_str().into());
        }
        if edit.body.is_some() || edit.links.is_some() {
            let body = self.edited_body(&id.repo, &issue, edit);
            check_issue_length(&task.title, &body)?;
            fields.insert("body".to_owned(), body.into());
        }
        if !fields.is_empty() {
            self.patch(&id, Value::Object(fields)).await?;
        }
        let Some(priority) = edit.priority else {
            return Ok(());
        };
        if let Priority::Number(number) = priority {
            self.add_label(&id, &format!("{PRIORITY}{number}")).await?;
        }
        for label in &issue.labels {
            if priority_of(label).is_some_and(|old| Some(old) != priority.number()) {
                self.remove_label(&id, &label.name).await?;
            }
        }
        Ok(())
    }

    fn edited_body(&self, repo: &str, issue: &Issue, edit: &TaskEdit) -> String {
        let old_text = || links::removed_from(&issue.text(), repo, &self.repos);
        let text = edit.body.clone().unwrap_or_else(old_text);
        // Read the links from the text alone, so that GitHub's native blockers are not written into it.
        let written = || links::read(&issue.text(), repo, &self.repos);
        let followed = edit.links.clone().unwrap_or_else(written);
        let body = links::added_to(&text, &followed, repo, &self.repos);
        // Fixing a typo in a session's proposal must not make its mentions notify people.
        if issue.has_muted_mentions() {
            without_mentions(&body)
        } else {
            body
        }
    }
}
