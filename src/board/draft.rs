//! The form that adds a task or edits one.

use std::path::Path;

use anyhow::{Result, anyhow, bail, ensure};
use axum::Form;
use axum::extract::Query;
use axum::response::{IntoResponse, Response};
use maud::{Markup, html};
use serde::{Deserialize, Serialize};

use super::layout::{Tab, WebPage, name, with_code};
use super::ledger::{self, ActionPlan, ActionResult, PageAction};
use super::parts::{hidden, once, task_address};
use super::stamp;
use super::visit::Visit;
use crate::config::Amount;
use crate::model::extras::{Extras, TaskSettings, model_name};
use crate::model::ids::TaskId;
use crate::model::task::{BatchItem, Links, NewTask, Priority, TaskEdit, checked_title};
use crate::queue::add::Adding;
use crate::queue::links;
use crate::queue::placement;
use crate::queue::placement::Placement;
use crate::report::risks::NO_WORKER;
use crate::report::situation::is_a_worker_running;
use crate::review::edit;
use crate::review::ticket::Ticket;

const NEW_TASK: &str = "new task";

/// The form's fields as they were typed, so that a rejected form can be shown again.
#[derive(Deserialize, Serialize, Default, Clone)]
#[serde(default)]
pub struct Draft {
    org: String,
    /// Empty for a new task.
    id: TaskId,
    title: String,
    /// `None` if the tracker does not allow the task's text to be replaced.
    body: Option<String>,
    workplace: String,
    priority: String,
    after: String,
    on: String,
    model: String,
    max_turns: String,
    max_budget_usd: String,
    timeout_minutes: String,
    ready: Option<String>,
    once: Option<String>,
    /// A hash of the task as the form first showed it, to detect a concurrent edit.
    shown: String,
    /// The key under which the browser saves the unsent form.
    drafts: String,
}

pub async fn blank(visit: Visit, (): ()) -> Result<Markup> {
    let draft = Draft {
        drafts: NEW_TASK.to_owned(),
        ..Draft::default()
    };
    draft.page(&visit, None).await
}

pub async fn of_task(visit: Visit, Query(wanted): Query<Draft>) -> Result<Markup> {
    let ticket = Ticket::find(&visit.resources, &wanted.id, Some(&wanted.org)).await?;
    let mut draft = Draft::of(&ticket).await?;
    draft.shown = stamp(&draft);
    // The draft's key changes with the task, or an old draft would overwrite newer values.
    draft.drafts = format!("edit {}", draft.shown);
    draft.page(&visit, None).await
}

pub async fn save(visit: Visit, Form(mut draft): Form<Draft>) -> Result<Response> {
    draft.body = draft.body.map(|text| text.replace("\r\n", "\n"));
    let plan = ActionPlan {
        once: draft.once.clone(),
        subject: task_address(&draft.org, &draft.id),
        title: "Saving a task".to_owned(),
        way_back: "/".to_owned(),
        may_be_watched: false,
    };
    let sent = draft.clone();
    let work = async move |visit: &Visit, _: &PageAction| {
        let ending = if sent.id.is_empty() {
            sent.add(visit).await?
        } else {
            sent.edit(visit).await?
        };
        Ok(ending.with_sent_drafts(sent.drafts))
    };
    let ending = ledger::carry_out(&visit, plan, work).await?;
    if ending.notice.is_failure {
        return Ok(draft
            .page(&visit, Some(&ending.notice.text))
            .await?
            .into_response());
    }
    Ok(ending.follow(&visit).into_response())
}

/// Parses an optional field. Returns `None` if it was left empty.
fn parsed<T, E: ToString>(
    label: &str,
    text: &str,
    parse: impl Fn(&str) -> Result<T, E>,
) -> Result<Option<T>> {
    let filled = Some(text.trim()).filter(|text| !text.is_empty());
    filled
        .map(parse)
        .transpose()
        .map_err(|error| anyhow!("{label}: {}", error.to_string()))
}

fn count(text: &str) -> Result<u32, &'static str> {
    text.parse()
        .ok()
        .filter(|count| *count > 0)
        .ok_or("write a whole number from 1 up")
}

fn typed(value: Option<impl ToString>) -> String {
    value.map(|value| value.to_string()).unwrap_or_default()
}

impl Draft {
    async fn of(ticket: &Ticket<'_>) -> Result<Self> {
        let task = &ticket.task;
        let settings = ticket
            .changes
            .store()
            .task_settings(&ticket.claim_key)
            .await?;
        Ok(Self {
            org: ticket.org.name.clone(),
            id: task.id.clone(),
            title: task.title.clone(),
            body: ticket.tracker.editable_text(task).await.ok(),
            workplace: typed(task.workplace.as_ref()),
            priority: typed(task.priority),
            after: task.after.join(", "),
            on: typed(task.on.as_ref()),
            model: typed(settings.model),
            max_turns: typed(settings.max_turns),
            max_budget_usd: typed(settings.max_budget_usd),
            timeout_minutes: typed(settings.timeout_minutes),
            ..Self::default()
        })
    }

    fn settings(&self) -> Result<TaskSettings> {
        let amount =
            |label, text| anyhow::Ok(parsed(label, text, Amount::parse)?.map(|amount| amount.0));
        Ok(TaskSettings {
            base: None,
            model: parsed("Model", &self.model, model_name)?,
            max_turns: parsed("Turns", &self.max_turns, count)?,
            max_budget_usd: amount("Dollars", &self.max_budget_usd)?,
            timeout_minutes: amount("Minutes", &self.timeout_minutes)?,
        })
    }

    fn links(&self) -> Links {
        let after = self.after.split([',', ' ']).filter(|id| !id.is_empty());
        Links {
            after: after.map(TaskId::from).collect(),
            on: Some(TaskId::from(self.on.trim())).filter(|id| !id.is_empty()),
        }
    }

    fn placement<'a>(&self, visit: &'a Visit) -> Result<Placement<'a>> {
        ensure!(!self.workplace.trim().is_empty(), "name the workplace");
        let chosen = Some(self.org.as_str()).filter(|org| !org.is_empty());
        let owner = placement::owner(&visit.resources.config, &self.workplace);
        // A task that exists cannot move to another org.
        let org = owner.filter(|_| self.id.is_empty()).or(chosen);
        placement::place(
            &visit.resources.config,
            org,
            Some(&self.workplace),
            Path::new("/"),
        )
    }

    async fn add(&self, visit: &Visit) -> Result<ActionResult> {
        let resources = &visit.resources;
        let body = self.body.clone().unwrap_or_default();
        let title = checked_title(&self.title, &body).map_err(anyhow::Error::msg)?;
        let Placement {
            org,
            workplace,
            doubt,
        } = self.placement(visit)?;
        let extras = Extras {
            planning: None,
            settings: self.settings()?,
            attachments: Vec::new(),
        };
        let tracker = resources.tracker(org);
        let task = NewTask {
            title,
            body,
            workplace,
            ready: self.ready.is_some(),
            priority: parsed("Priority", &self.priority, count)?,
            links: links::resolve(&resources.store, tracker, &self.links()).await?,
            ..NewTask::default()
        };
        let adding = Adding { resources, org };
        let mut ids = Vec::new();
        let added = adding
            .add(
                &[BatchItem {
                    task,
                    is_on_previous: false,
                }],
                &extras,
                &mut ids,
            )
            .await;
        visit.board.listings.expire(&org.name);
        let Some(id) = ids.pop() else {
            added?;
            bail!("the tracker gave no id");
        };
        // The task exists, so showing the form again would only get it added twice.
        if let Err(error) = added {
            let text = format!("Task {id} is added, but not all of it: {error:#}");
            return Ok(ActionResult::new(text, task_address(&org.name, &id)));
        }
        let mut said = vec![format!("Task {id} is added.")];
        said.extend(doubt.map(|doubt| format!("It will be skipped while {doubt}.")));
        if self.ready.is_some() && !is_a_worker_running(resources).await? {
            said.push(format!("But {NO_WORKER}."));
        }
        Ok(ActionResult::new(
            said.join("\n"),
            task_address(&org.name, &id),
        ))
    }

    async fn edit(&self, visit: &Visit) -> Result<ActionResult> {
        let ticket = Ticket::find(&visit.resources, &self.id, Some(&self.org)).await?;
        let old = Self::of(&ticket).await?;
        ensure!(
            stamp(&old) == self.shown,
            "task {} is not as this form first showed it; copy your text, and edit it anew",
            self.id
        );
        let placement = (self.workplace != old.workplace)
            .then(|| self.placement(visit))
            .transpose()?;
        let priority = parsed("Priority", &self.priority, count)?;
        let mut edit = TaskEdit {
            title: Some(self.title.clone()).filter(|title| *title != old.title),
            body: self
                .body
                .clone()
                .filter(|body| Some(body.trim()) != old.body.as_deref().map(str::trim)),
            workplace: placement
                .as_ref()
                .map(|placement| placement.workplace.clone()),
            priority: (priority != ticket.task.priority)
                .then(|| priority.map_or(Priority::Unset, Priority::Number)),
            links: None,
        };
        if self.links() != old.links() {
            edit.links =
                Some(links::resolve(ticket.changes.store(), ticket.tracker, &self.links()).await?);
        }
        // The form has no field for the base.
        let base = ticket
            .changes
            .store()
            .task_settings(&ticket.claim_key)
            .await?
            .base;
        let request = edit::EditRequest {
            edit,
            settings: Some(TaskSettings {
                base,
                ..self.settings()?
            }),
            ..edit::EditRequest::default()
        };
        let mut said = vec![ticket.edit(request).await?];
        visit.board.listings.expire(&self.org);
        let doubt = placement.and_then(|placement| placement.doubt);
        said.extend(doubt.map(|doubt| format!("It will be skipped while {doubt}.")));
        Ok(ActionResult::new(
            said.join("\n"),
            task_address(&self.org, &self.id),
        ))
    }

    async fn page(&self, visit: &Visit, refusal: Option<&str>) -> Result<Markup> {
        let config = &visit.resources.config;
        let is_new = self.id.is_empty();
        let title = if is_new {
            "Add a task".to_owned()
        } else {
            format!("Edit task {}", self.id)
        };
        let orgs = config
            .orgs
            .iter()
            .filter(|org| is_new || org.name == self.org);
        let mut checkouts: Vec<String> = orgs
            .flat_map(|org| placement::checkouts(config, org))
            .collect();
        checkouts.sort();
        checkouts.dedup();
        let workplace = match &checkouts[..] {
            [only] if is_new && self.workplace.is_empty() => only,
            _ => &self.workplace,
        };
        let field = |label: &str, field: &str, value: &str| {
            html! { label { (label) input name=(field) value=(value) autocapitalize="off" data-draft; } }
        };
        let has_more = [
            &self.priority,
            &self.after,
            &self.on,
            &self.model,
            &self.max_turns,
            &self.max_budget_usd,
            &self.timeout_minutes,
        ]
        .iter()
        .any(|value| !value.is_empty());
        let content = html! {
            section.narrow {
                h1 { (name(&title)) }
                @if let Some(refusal) = refusal { p.callout.bad.lines role="alert" { (with_code(refusal)) } }
                form method="post" action=(if is_new { "/add" } else { "/edit" }) data-drafts=(self.drafts) {
                    (once()) (hidden("id", &self.id)) (hidden("shown", &self.shown)) (hidden("drafts", &self.drafts))
                    label { "Title" input name="title" value=(self.title) required autofocus data-draft; }
                    @if is_new || self.body.is_some() {
                        // A browser drops a line feed that comes first.
                        label { "Text " span.muted { "(Markdown)" } textarea name="body" rows="10" data-draft { "\n" (self.body.as_deref().unwrap_or_default()) } }
                    } @else {
                        p.muted { "Its text can be edited only on its tracker." }
                    }
                    .fields {
                        @if is_new && config.orgs.len() > 1 {
                            label { "Org " span.muted { "(if several have the workplace)" } select name="org" data-draft { @for org in &config.orgs { option selected[org.name == self.org] { (org.name) } } } }
                        } @else {
                            (hidden("org", &self.org))
                        }
                        label { "Workplace" input name="workplace" value=(workplace) list="checkouts" required[is_new] autocapitalize="off" data-draft; }
                        datalist #checkouts { @for checkout in &checkouts { option value=(checkout) {} } }
                    }
                    details open[has_more] {
                        summary { "Order and limits" }
                        .fields {
                            (field("Priority, where 1 runs first", "priority", &self.priority))
                            (field("After these tasks are done", "after", &self.after))
                            (field("On top of this task's change", "on", &self.on))
                            (field("Model", "model", &self.model))
                            (field("Turns for each run", "max_turns", &self.max_turns))
                            (field("Dollars for each run", "max_budget_usd", &self.max_budget_usd))
                            (field("Minutes for each run", "timeout_minutes", &self.timeout_minutes))
                        }
                    }
                    .actions {
                        @if is_new {
                            button { "Add" }
                            button.primary name="ready" value="yes" { "Add and release" }
                        } @else {
                            button.primary { "Save" }
                            a href=(task_address(&self.org, &self.id)) data-discards { "Cancel" }
                        }
                    }
                }
            }
        };
        visit
            .show(WebPage::new(&title, content).under(Tab::Tasks))
            .await
    }
}
