//! What a task's buttons do. Each calls the same code as its command.

use std::cell::RefCell;

use anyhow::{Context, Result, bail, ensure};
use axum::response::Redirect;
use axum::{Extension, Form};
use serde::Deserialize;

use super::ledger::{self, ActionPlan, ActionResult, PageAction};
use super::notes::{self, LineNote};
use super::parts::task_address;
use super::task::stamp_of_text;
use super::visit::Visit;
use crate::model::change::{Event, Rework};
use crate::model::ids::TaskId;
use crate::model::task::Stage;
use crate::model::text::clip_marked;
use crate::review::decision::Selection;
use crate::review::seen::{Outdated, Seen};
use crate::review::ticket::Ticket;
use crate::review::{Tell, accept, amend, check, reject, waiting};
use crate::scrub::Scrubber;

const MAX_REFUSAL_BYTES: usize = 8 << 10;

#[derive(Clone, Copy, PartialEq, strum::Display)]
pub enum Verb {
    #[strum(to_string = "Releasing")]
    Release,
    #[strum(to_string = "Holding")]
    Hold,
    #[strum(to_string = "Closing")]
    Close,
    #[strum(to_string = "Sending back")]
    SendBack,
    #[strum(to_string = "Accepting")]
    Accept,
    #[strum(to_string = "Rejecting")]
    Reject,
    #[strum(to_string = "Taking back")]
    TakeBack,
    #[strum(to_string = "Amending")]
    Amend,
    #[strum(to_string = "Rewording")]
    Reword,
    #[strum(to_string = "Checking")]
    Check,
    #[strum(to_string = "Moving")]
    ToFront,
}

impl Verb {
    /// Whether it ends the review of a task.
    fn decides(self) -> bool {
        matches!(
            self,
            Self::Close | Self::SendBack | Self::Accept | Self::Reject
        )
    }

    /// Whether it may wait for checks, hooks or another decision.
    fn may_be_slow(self) -> bool {
        matches!(
            self,
            Self::Accept | Self::Reject | Self::Amend | Self::Reword | Self::Check
        )
    }
}

/// The fields of every form that acts on a task. A checkbox is `Some` if it is ticked.
#[derive(Deserialize, Default)]
#[serde(default)]
pub struct DecisionForm {
    org: String,
    task: TaskId,
    once: Option<String>,
    /// The task's stage as the page showed it. A script need not send it.
    stage: Option<Stage>,
    /// The last run that the page showed. Empty if there was none.
    run: Option<String>,
    /// The id of the revision that the page showed. Empty if there was none.
    revision: String,
    /// The `stamp_of_text` of the task as the page showed it.
    shown: Option<String>,
    /// The key under which the browser keeps what was written about the task.
    drafts: String,

    comment: Option<String>,
    /// A JSON list of [`LineNote`]s.
    notes: String,
    /// How many finished runs the task has had.
    rounds: usize,
    start: Start,
    wordless: Option<String>,

    whole_stack: Option<String>,
    /// A JSON list of [`Seen`], for the other tasks of its stack that the page offered to accept.
    stack: String,
    to: Destination,
    branch: String,
    message: String,
    skips_checks: Option<String>,
    allows_mixed: Option<String>,
    skips_edits: Option<String>,
    allows_formatting: Option<String>,
    allows_secrets: Option<String>,
    posts_answers: Option<String>,
    keeps_files: Option<String>,
}

/// What the next session begins with.
#[derive(Deserialize, Default, Clone, Copy, PartialEq)]
#[serde(rename_all = "snake_case")]
enum Start {
    #[default]
    AsItIs,
    Rebase,
    Fresh,
}

#[derive(Deserialize, Default, Clone, Copy, PartialEq)]
#[serde(rename_all = "snake_case")]
enum Destination {
    #[default]
    OwnBranch,
    OtherBranch,
    NewBranch,
    PullRequest,
}

pub async fn on_task(
    visit: Visit,
    (Extension(verb), Form(fields)): (Extension<Verb>, Form<DecisionForm>),
) -> Result<Redirect> {
    let is_from_a_page = fields.stage.is_some();
    let own_page = task_address(&fields.org, &fields.task);
    let stay = match verb {
        Verb::ToFront => visit.way_back(),
        _ if is_from_a_page || verb == Verb::TakeBack => own_page.clone(),
        _ => "/".to_owned(),
    };
    let plan = ActionPlan {
        once: fields.once.as_ref().map(|once| format!("{once} {verb}")),
        subject: own_page,
        title: format!("{verb} task {}", fields.task),
        way_back: stay.clone(),
        may_be_watched: is_from_a_page && verb.may_be_slow(),
    };
    let work = async move |visit: &Visit, action: &PageAction| {
        let next = match fields.stage {
            Some(Stage::Review) if verb.decides() => next_to_review(visit, &fields).await?,
            _ => stay,
        };
        let mut said = match fields.act(visit, verb, action).await {
            // These two have told why they fail, with the output of the checks and the hooks.
            Err(error) if matches!(verb, Verb::Check | Verb::Reword) => {
                bail!("{error:#}\n{}", action.told().join("\n"))
            }
            said => vec![said?],
        };
        said.extend(action.told());
        said.retain(|line| !line.is_empty());
        let mut ending = ActionResult::new(said.join("\n"), next);
        if matches!(verb, Verb::Close | Verb::SendBack) {
            ending.notice.undo = Some((fields.org, fields.task));
        }
        if verb.decides() {
            ending = ending.with_sent_drafts(fields.drafts);
        }
        Ok(ending)
    };
    Ok(ledger::carry_out(&visit, plan, work).await?.follow(&visit))
}

/// The URL of the next task to review, wrapping round after the last. The home page if there is no other.
async fn next_to_review(visit: &Visit, fields: &DecisionForm) -> Result<String> {
    let mut queue = waiting::queue(&visit.resources).await?;
    let is_this =
        |other: &waiting::QueueEntry| other.task.org == fields.org && other.task.id == fields.task;
    let position = queue.iter().position(is_this);
    queue.rotate_left(position.unwrap_or(0));
    let others = fields.others()?;
    let is_taken_along = |other: &waiting::QueueEntry| {
        other.task.org == fields.org && others.iter().any(|seen| seen.task == other.task.id)
    };
    queue.retain(|other| !is_this(other) && !is_taken_along(other));
    let next = queue
        .first()
        .map(|next| task_address(&next.task.org, &next.task.id));
    Ok(next.unwrap_or_else(|| "/".to_owned()))
}

impl DecisionForm {
    async fn act(&self, visit: &Visit, verb: Verb, action: &PageAction) -> Result<String> {
        let resources = &visit.resources;
        let ticket = Ticket::find(resources, &self.task, Some(&self.org)).await?;
        let mut seen = vec![self.seen(&ticket, verb).await?];
        ticket.require_as_seen(&seen[0]).await?;
        seen.extend(self.others()?);
        let ids: Vec<TaskId> = seen.iter().map(|seen| seen.task.clone()).collect();
        let selection = Selection {
            resources,
            ids: &ids,
            org: Some(&self.org),
            seen: &seen,
        };
        let said = RefCell::new(Vec::new());
        let say = |line: &str| said.borrow_mut().push(line.to_owned());
        let tell = |line: &str| action.tell(line);
        let comment = self.comment.as_ref().map(|text| text.replace("\r\n", "\n"));
        match verb {
            Verb::Release => {
                self.require_text_as_shown(&ticket).await?;
                say(&ticket.release(comment.as_deref(), None).await?);
            }
            Verb::Hold => {
                ticket.require_holdable()?;
                say(&ticket.hold().await?);
            }
            Verb::Close => say(&ticket.close(&tell).await?),
            Verb::SendBack => say(&self.send_back(&ticket).await?),
            Verb::Accept => {
                self.require_text_as_shown(&ticket).await?;
                self.accept(&ticket, &selection, &say, &tell).await?;
            }
            Verb::Reject => {
                let request = reject::RejectRequest {
                    comment: comment.as_deref(),
                    keeps_files: self.keeps_files.is_some(),
                };
                reject::reject(&selection, &request, &say, &tell).await?;
            }
            Verb::TakeBack => say(&ticket.take_back().await?),
            Verb::Amend => amend::amend(&selection, &say, &tell).await?,
            Verb::Reword => {
                let message = self.message.replace("\r\n", "\n");
                amend::reword(&selection, &message, &tell, &tell).await?;
            }
            Verb::Check => check::check(&selection, &tell, &tell).await?,
            Verb::ToFront => {
                say(&ticket.move_to_front().await?);
                visit.board.listings.expire(&self.org);
            }
        }
        Ok(said.take().join("\n"))
    }

    /// The other tasks that are to be accepted with this one.
    fn others(&self) -> Result<Vec<Seen>> {
        if self.whole_stack.is_none() {
            return Ok(Vec::new());
        }
        serde_json::from_str(&self.stack).context("the form's stack cannot be read")
    }

    async fn accept(
        &self,
        ticket: &Ticket<'_>,
        selection: &Selection<'_>,
        say: Tell<'_>,
        tell: Tell<'_>,
    ) -> Result<()> {
        let mut request = self.landing()?;
        let Some(mut change) = ticket.change().await? else {
            return accept::accept(selection, &request, say, tell).await;
        };
        // The form starts with the change's own message. An edit is stored, in case the accept is refused.
        if let Some(own) = ticket.commit_message(&change).await?
            && let Some(edited) = request.message.take().filter(|text| text != own.trim())
        {
            let reworded = Event::Reworded(edited);
            ticket.changes.apply(&mut change, [reworded]).await?;
        }
        let accepted = accept::accept(selection, &request, say, tell).await;
        if let Some(error) = accepted
            .as_ref()
            .err()
            .filter(|error| !error.is::<Outdated>())
        {
            let reason = Scrubber::new(ticket.changes.config()).clean(&format!("{error:#}"));
            let refused = Event::AcceptRefused(clip_marked(&reason, MAX_REFUSAL_BYTES));
            // The refusal itself matters more than a failure to keep it.
            ticket
                .changes
                .apply_to_stored(&change, [refused])
                .await
                .ok();
        }
        accepted
    }

    /// The task's state as the sender saw it. If a script omits the stage, the verb's usual stage is assumed. If it
    /// omits the run, the last run is assumed.
    async fn seen(&self, ticket: &Ticket<'_>, verb: Verb) -> Result<Seen> {
        let stage = self.stage.unwrap_or(match verb {
            Verb::Release => Stage::Unreleased,
            Verb::Hold => Stage::Ready,
            Verb::Close | Verb::SendBack | Verb::Accept | Verb::Reject => Stage::Review,
            _ => ticket.task.status,
        });
        let run = match &self.run {
            Some(run) => Some(run.clone()),
            None => ticket.last_run().await?.map(|run| run.id),
        };
        Ok(Seen {
            task: ticket.task.id.clone(),
            stage,
            run,
            revision: Some(self.revision.clone()).filter(|id| !id.is_empty()),
            title: ticket.task.title.clone(),
        })
    }

    /// Refuses if the task's text has changed since it was shown, because releasing or accepting approves that text.
    async fn require_text_as_shown(&self, ticket: &Ticket<'_>) -> Result<()> {
        let Some(shown) = &self.shown else {
            return Ok(());
        };
        let text = ticket.tracker.text(&ticket.task.id).await?;
        ensure!(
            *shown == stamp_of_text(&ticket.task, &text),
            "task {} is not as it was shown, so nothing was done; read it again",
            ticket.task.id
        );
        Ok(())
    }

    async fn send_back(&self, ticket: &Ticket<'_>) -> Result<String> {
        let notes: Vec<LineNote> = match self.notes.as_str() {
            "" => Vec::new(),
            json => serde_json::from_str(json).context("the comments on lines cannot be read")?,
        };
        let comment = notes::gathered(
            self.comment.as_deref().unwrap_or_default(),
            &notes,
            self.rounds,
        );
        let rework = match self.start {
            Start::AsItIs => None,
            Start::Rebase => Some(Rework::Rebase),
            Start::Fresh => Some(Rework::Fresh),
        };
        let needs_words = self.comment.is_some() && rework.is_none() && self.wordless.is_none();
        ensure!(
            !(needs_words && comment.is_empty()),
            "the comment is empty; say what the next session should do"
        );
        ticket.release(Some(&comment), rework).await
    }

    fn landing(&self) -> Result<accept::AcceptRequest> {
        let filled =
            |text: &str| Some(text.trim().replace("\r\n", "\n")).filter(|text| !text.is_empty());
        let branch = filled(&self.branch);
        let named = || branch.clone().context("give the branch's name");
        let (onto, new_branch) = match self.to {
            Destination::OwnBranch => (None, None),
            Destination::OtherBranch => (Some(named()?), None),
            Destination::NewBranch => (None, Some(named()?)),
            Destination::PullRequest => (None, branch),
        };
        Ok(accept::AcceptRequest {
            onto,
            branch: new_branch,
            opens_pull_request: self.to == Destination::PullRequest,
            posts_answers: self.posts_answers.is_some(),
            message: filled(&self.message),
            skips_checks: self.skips_checks.is_some(),
            allows_mixed: self.allows_mixed.is_some(),
            skips_edits: self.skips_edits.is_some(),
            allows_secrets: self.allows_secrets.is_some(),
            allows_formatting: self.allows_formatting.is_some(),
            ..accept::AcceptRequest::default()
        })
    }
}
