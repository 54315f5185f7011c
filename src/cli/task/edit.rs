//! `task edit`

use anyhow::{Result, ensure};

use super::TaskChoice;
use super::editor::EditorDraft;
use super::fields::Fields;
use crate::cli::Globals;
use crate::cli::output::{note, say};
use crate::model::error::bad_input;
use crate::model::task::{Priority, TaskEdit};
use crate::queue::{base, links, placement};
use crate::review::edit::EditRequest;
use crate::review::ticket::Ticket;
use crate::store::Access;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    task: TaskChoice,
    /// One line that says what is to be done
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    title: Option<String>,
    #[command(flatten)]
    fields: Fields,
    /// Remove this setting from the task; may be repeated
    #[arg(long, value_name = "FLAG", value_delimiter = ',', ignore_case = true)]
    unset: Vec<Flag>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Flag {
    After,
    On,
    Priority,
    Attach,
    Base,
    Model,
    MaxTurns,
    MaxBudgetUsd,
    TimeoutMinutes,
}

pub async fn run(globals: &Globals, args: Args) -> Result<()> {
    let resources = globals.open(Access::Write).await?;
    let ticket = args.task.find(&resources).await?;
    if args.title.is_none() && args.fields == Fields::default() && args.unset.is_empty() {
        return say(in_editor(&ticket).await?);
    }

    let mut request = EditRequest::default();
    let mut settings = resources.store.task_settings(&ticket.claim_key).await?;
    let mut followed = ticket.task.links();
    for flag in &args.unset {
        match flag {
            Flag::After => followed.after.clear(),
            Flag::On => followed.on = None,
            Flag::Priority => request.edit.priority = Some(Priority::Unset),
            Flag::Attach => request.drops_attachments = true,
            Flag::Base => settings.base = None,
            Flag::Model => settings.model = None,
            Flag::MaxTurns => settings.max_turns = None,
            Flag::MaxBudgetUsd => settings.max_budget_usd = None,
            Flag::TimeoutMinutes => settings.timeout_minutes = None,
        }
    }
    let given =
        links::resolve(ticket.changes.store(), ticket.tracker, &args.fields.links()).await?;
    if !given.after.is_empty() {
        followed.after = given.after;
    }
    followed.on = given.on.or(followed.on);

    let cwd = std::env::current_dir().unwrap_or_default();
    let place = |written: &str| {
        placement::place(
            &resources.config,
            Some(&ticket.org.name),
            Some(written),
            &cwd,
        )
    };
    let placement = args.fields.workplace.as_deref().map(place).transpose()?;
    let mut extras = args.fields.extras()?;
    if let Some(name) = &args.fields.base {
        let workplace = match &placement {
            Some(placement) => placement.workplace.clone(),
            None => ticket
                .tracker
                .repos(&ticket.task)
                .await?
                .unwrap_or_default()
                .into_iter()
                .next()
                .unwrap_or_default(),
        };
        extras.settings.base = Some(base::resolve(&ticket.changes, &workplace, name).await?);
    }
    request.settings = Some(extras.settings.over(settings));
    request.attachments = extras.attachments;
    request.edit = TaskEdit {
        title: args.title,
        body: args.fields.body()?,
        workplace: placement
            .as_ref()
            .map(|placement| placement.workplace.clone()),
        priority: args
            .fields
            .priority
            .map(Priority::Number)
            .or(request.edit.priority),
        links: Some(followed).filter(|links| *links != ticket.task.links()),
    };
    say(ticket.edit(request).await?)?;
    if let Some(doubt) = placement.and_then(|placement| placement.doubt) {
        note(format!(
            "warning: task {} will be skipped while {doubt}",
            ticket.task.id
        ));
    }
    Ok(())
}

async fn in_editor(ticket: &Ticket<'_>) -> Result<String> {
    let resources = ticket.changes.resources;
    let task = &ticket.task;
    let text = ticket.tracker.editable_text(task).await?;
    let draft = EditorDraft::write(&resources.config, &task.title, &text).await?;
    if draft.title.is_empty() {
        return draft.settle(Ok(())).and(Err(bad_input!(
            "nothing was written, so task {} is as it was",
            task.id
        )));
    }
    let edit = TaskEdit {
        title: Some(draft.title.clone()).filter(|title| *title != task.title),
        body: Some(draft.body.clone()).filter(|body| body.trim() != text.trim()),
        ..TaskEdit::default()
    };
    let save = async {
        if edit == TaskEdit::default() {
            return Ok(format!("Task {} is as it was.", task.id));
        }
        // The editor may have been open for hours.
        let fresh = Ticket::find(resources, &task.id, Some(&ticket.org.name)).await?;
        ensure!(
            fresh.task.title == task.title
                && fresh.tracker.editable_text(&fresh.task).await? == text,
            "somebody else has edited task {} meanwhile; edit it again",
            task.id
        );
        fresh
            .edit(EditRequest {
                edit,
                ..EditRequest::default()
            })
            .await
    };
    draft.settle(save.await)
}
