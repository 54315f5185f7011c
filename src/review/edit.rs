//! Editing a queued task, and taking a task back out of the queue (`task hold`).

use anyhow::{Result, bail};

use super::ticket::Ticket;
use crate::model::control::TaskAction;
use crate::model::error::{BadInput, bad_input};
use crate::model::extras::{Attachment, Extras, MAX_ATTACHMENTS, TaskSettings};
use crate::model::task::{Stage, TaskEdit, checked_title};
use crate::queue::links;

#[derive(Default)]
pub struct EditRequest {
    /// The edit to make on the tracker. Its links must use full task ids.
    pub edit: TaskEdit,
    /// The task's complete settings after the edit. `None` keeps those that it has.
    pub settings: Option<TaskSettings>,
    pub attachments: Vec<Attachment>,
    /// Whether to remove the existing attachments before adding the new ones.
    pub drops_attachments: bool,
}

impl Ticket<'_> {
    /// Returns what to tell the person.
    pub async fn edit(&self, mut request: EditRequest) -> Result<String> {
        let store = self.changes.store();
        let edit = &mut request.edit;
        let title = edit.title.as_deref().unwrap_or("unchanged");
        let title =
            checked_title(title, edit.body.as_deref().unwrap_or_default()).map_err(BadInput)?;
        edit.title = edit.title.is_some().then_some(title);
        edit.workplace
            .take_if(|name| Some(&*name) == self.task.workplace.as_ref());
        if edit.workplace.is_some() {
            self.require_no_work().await?;
        }
        self.check_links(edit).await?;
        self.require_attachment_limit(&request).await?;

        if request.edit != TaskEdit::default() {
            self.tracker.edit(&self.task, &request.edit).await?;
        }
        if request.drops_attachments {
            store.drop_attachments(&self.claim_key).await?;
        }
        let settings = match request.settings {
            Some(settings) => settings,
            None => store.task_settings(&self.claim_key).await?,
        };
        let extras = Extras {
            planning: None,
            settings,
            attachments: request.attachments,
        };
        store
            .keep_extras(&self.org.name, &self.task.id, &self.claim_key, &extras)
            .await?;
        self.changes.config().state.wake_daemon();

        let mut said = format!("Task {} is edited.", self.task.id);
        if let Some(links) = &request.edit.links
            && let Some(change) = store.change(&self.claim_key).await?
            && let Some(lower) = change
                .stacked_on()
                .find(|lower| Some(&lower.task) == self.task.on.as_ref())
            && links.on != self.task.on
        {
            said += &format!(
                " Its work so far rests on task {} until {}.",
                lower.task,
                self.control(TaskAction::Rebase)
            );
        }
        Ok(match self.run_under_way().await? {
            Some(_) => format!("{said} A run is under way, so the edit counts from its next run."),
            None if self.task.status > Stage::Ready => {
                format!(
                    "{said} It is {}, and runs again only when it is released.",
                    self.task.status.worded()
                )
            }
            None => said,
        })
    }

    /// Fails if the task has undecided work or a run under way. A new workplace would leave its
    /// change behind in the old repository.
    async fn require_no_work(&self) -> Result<()> {
        let id = &self.task.id;
        let change = self.changes.store().change(&self.claim_key).await?;
        let has_work =
            change.is_some_and(|change| !change.is_empty() && change.state().is_undecided());
        if has_work || self.run_under_way().await?.is_some() {
            bail!(
                "task {id} has work in its present workplace; accept or reject that first, or add the task anew"
            );
        }
        Ok(())
    }

    async fn check_links(&self, edit: &TaskEdit) -> Result<()> {
        let tracker = self.tracker;
        let text = match (&edit.body, &edit.links) {
            (None, None) => return Ok(()),
            (Some(text), _) => text.clone(),
            // If the text is not editable, treat it as linking to no task.
            (None, Some(_)) => tracker.editable_text(&self.task).await.unwrap_or_default(),
        };
        let in_text = tracker.links_in(&self.task, &text);
        let old = self.task.links();
        let mut all = edit.links.clone().unwrap_or_else(|| old.clone());
        if edit.links.is_some()
            && let Some(id) = in_text
                .ids()
                .find(|id| !all.ids().any(|wanted| wanted == *id))
        {
            return Err(bad_input!(
                "a sentence in the task's text says that it follows {id}; edit the text too"
            ));
        }
        all.after.extend(in_text.ids().cloned());
        // Skip the cycle check if no link is new, so that a task which is already in a cycle can still be edited.
        if all.ids().all(|id| old.ids().any(|old| old == id)) {
            return Ok(());
        }
        links::refuse_a_cycle(tracker, &self.task.id, &all).await
    }

    async fn require_attachment_limit(&self, request: &EditRequest) -> Result<()> {
        let mut kept = self
            .changes
            .store()
            .attachment_names(&self.claim_key)
            .await?;
        kept.retain(|name| {
            !request.drops_attachments && request.attachments.iter().all(|new| new.name != *name)
        });
        if kept.len() + request.attachments.len() > MAX_ATTACHMENTS {
            return Err(bad_input!(
                "--attach: a task takes {MAX_ATTACHMENTS} files at most; `--unset attach` removes those that it has"
            ));
        }
        Ok(())
    }

    pub fn require_holdable(&self) -> Result<()> {
        let id = &self.task.id;
        match self.task.status {
            Stage::Unreleased | Stage::Ready => Ok(()),
            Stage::InProgress => bail!(
                "task {id} is in progress, so no task was held; `agent-worker cancel` ends its run"
            ),
            stage => bail!(
                "task {id} is {}, and will not run as it is; no task was held",
                stage.worded()
            ),
        }
    }

    pub async fn hold(&self) -> Result<String> {
        self.move_to(Stage::Unreleased, None).await
    }
}
