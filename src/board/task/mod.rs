//! A task's page: all that a reviewer needs, in the order in which they need it.

mod change;
pub mod evidence;
mod forms;
pub mod news;
mod offers;
mod pull_request;
mod stack;
mod thread;
mod verdict;

use std::cell::RefCell;

use anyhow::Result;
use axum::extract::Query;
use maud::{Markup, html};
use serde::Deserialize;

use self::news::Shown;
use self::stack::Member;
use super::layout::{Tab, WebPage, name, problem, with_code};
use super::parts::task_address;
use super::visit::Visit;
use super::{address, markdown, stamp};
use crate::model::change::{Change, Outlook};
use crate::model::ids::TaskId;
use crate::model::run::Run;
use crate::model::stack::StackHistory;
use crate::model::task::{Stage, Task, proposing_run};
use crate::model::text::printable;
use crate::queue::plan::{Planned, Step};
use crate::report::situation::Situation;
use crate::report::why;
use crate::review::ticket::Ticket;
use crate::review::waiting::Mark;
use crate::review::{Tell, waiting};

const MAX_ROUNDS: u32 = 100;

#[derive(Deserialize)]
pub struct Wanted {
    org: Option<String>,
    id: TaskId,
    /// The round whose diff is shown, from 1. `None` shows the whole change.
    round: Option<usize>,
    /// Also show what its pull request has already.
    #[serde(default)]
    whole: bool,
}

/// A task, with its runs and its change.
struct Review<'a> {
    visit: &'a Visit,
    ticket: Ticket<'a>,
    text: String,
    /// The task's finished runs, oldest first. The last one keeps only the results that apply to the newest revision.
    rounds: Vec<Run>,
    change: Option<Change>,
    /// `None` unless the change can still land as a commit.
    commit_message: Option<String>,
    /// Whether the change would merge. `None` unless it can still land.
    outlook: Option<Outlook>,
    /// `None` unless the task is a plan.
    steps: Option<Vec<Step>>,
    marks: Vec<Mark>,
    warnings: Vec<String>,
    /// The edits by hand in its worktree, as a patch.
    edits: Option<String>,
    /// The other tasks of its stack that can be accepted with it.
    stack_members: Vec<Member>,
    is_under_way: bool,
}

pub fn stamp_of_text(task: &Task, text: &str) -> String {
    stamp((&task.title, &task.workplace, text))
}

pub async fn page(visit: Visit, Query(wanted): Query<Wanted>) -> Result<Markup> {
    let ticket = Ticket::find(&visit.resources, &wanted.id, wanted.org.as_deref()).await?;
    let mut review = Review::read(&visit, ticket).await?;
    // Run these concurrently, since each waits for git or the tracker.
    let (outlook, change, thread, stack) = tokio::join!(
        review.read_outlook(),
        review.change_section(&wanted),
        review.thread(),
        review.stack(),
    );
    review.outlook = outlook;
    let (stack, members) = stack.unwrap_or_else(|error| (problem(&error), Vec::new()));
    review.stack_members = members;
    let (diff, change) = change;
    let Ticket { org, task, .. } = &review.ticket;
    let shown = Shown {
        org: org.name.clone(),
        id: task.id.clone(),
        stage: task.status,
        run: review
            .last_run()
            .map(|run| run.id.clone())
            .unwrap_or_default(),
    };
    let answer = html! { @if task.status == Stage::Review { button type="button" popovertarget="send-back" { "Answer" } } };
    let content = html! {
        .task data-drafts=(review.drafts_key()) {
            (review.heading().await?)
            (shown.news(&visit).await?)
            (review.verdict())
            .columns {
                div {
                    (review.asked().await?)
                    @if let Some(run) = review.last_run() {
                        (evidence::question(&visit, run, answer))
                        (evidence::summary(&visit, run, review.change.as_ref()))
                    }
                    (evidence::report(review.change.as_ref()))
                    @if let Some(message) = &review.commit_message {
                        section #commit-message {
                            .row { h2 { "Commit message" } @if review.may_be_accepted() { button type="button" popovertarget="reword" data-key="m" { "Edit the message" } } }
                            pre { (message) }
                            @if let Some(note) = review.change.as_ref().and_then(Change::note_on_own_commits) { p.muted { (name(&note)) } }
                            @if let Some(text) = review.change.as_ref().and_then(Change::pull_request_text) {
                                details { summary { "Text for a pull request" } pre { (printable(text)) } }
                            }
                        }
                    }
                }
                div {
                    (pull_request::sections(review.change.as_ref()))
                    @if let Some(run) = review.last_run() {
                        (evidence::checks(&visit, run).await)
                        (evidence::findings(run, diff.as_ref().filter(|_| review.round(wanted.round).id == run.id)))
                        (evidence::details(run))
                    }
                    (evidence::plan(&org.name, review.steps.as_deref().unwrap_or_default()))
                    (evidence::proposals(&visit, &review.rounds))
                    (stack)
                }
            }
            (change)
            (thread)
            (review.forms())
        }
    };
    let page = WebPage::new(&task.title, content).under(Tab::Tasks);
    visit.show(page.following(&shown.address())).await
}

/// The task's change, without landings that are not on their branch, and the edits in its worktree.
async fn read_change(
    ticket: &Ticket<'_>,
    warn: Tell<'_>,
) -> Result<(Option<Change>, Option<String>)> {
    let Some(stored) = ticket.change().await? else {
        return Ok((None, None));
    };
    let corrected = ticket.changes.without_undone_landings(&stored).await;
    let change = corrected.unwrap_or_else(|_| stored.clone());
    if let Some(landing) = stored.landing().filter(|_| !change.is_accepted()) {
        warn(&format!(
            "It was accepted as `{}`, which is not on `{}` any more.",
            landing.commit.short(),
            landing.branch
        ));
    }
    let mut patch = None;
    if let Some(edits) = ticket.edits(&change, warn).await? {
        warn(&ticket.edits_warning(&edits));
        patch = Some(edits.patch_text().await?);
    }
    Ok((Some(change), patch))
}

impl<'a> Review<'a> {
    async fn read(visit: &'a Visit, ticket: Ticket<'a>) -> Result<Self> {
        let (store, task) = (&visit.resources.store, &ticket.task);
        if !ticket.org.is_local() {
            store
                .note_stage(&ticket.org.name, &task.id, Some(task.status))
                .await?;
        }
        // Read the runs before the change, so that no action can name a run whose work was not shown.
        let mut rounds = store
            .sessions_of(&task.id, &ticket.claim_key, MAX_ROUNDS)
            .await?;
        rounds.reverse();
        let warnings = RefCell::new(Vec::new());
        let warn = |line: &str| warnings.borrow_mut().push(line.to_owned());
        let (text, change) =
            tokio::join!(ticket.tracker.text(&task.id), read_change(&ticket, &warn));
        let (change, edits) = change.unwrap_or_else(|error| {
            warn(&format!("Its change cannot be read: {error:#}"));
            (None, None)
        });
        let mut warnings = warnings.take();
        warnings.extend(change.iter().flat_map(Change::warnings));
        let stored = change.clone().unwrap_or_default();
        let last = rounds.pop().map(|run| run.as_of(&stored));
        rounds.extend(last);
        let mut marks =
            waiting::marks(store, &stored, rounds.last(), &mut StackHistory::default()).await?;
        marks.extend(edits.as_ref().map(|_| Mark::Edited));
        let mut steps = None;
        if store.is_a_plan(&ticket.claim_key).await? {
            steps = Some(
                Planned::read(&ticket.changes, &task.id)
                    .await?
                    .steps_with_texts()
                    .await?,
            );
        }
        Ok(Self {
            steps,
            marks,
            commit_message: ticket.commit_message(&stored).await?,
            text: text?,
            outlook: None,
            edits,
            stack_members: Vec::new(),
            is_under_way: ticket.run_under_way().await?.is_some(),
            visit,
            ticket,
            rounds,
            change,
            warnings,
        })
    }

    fn last_run(&self) -> Option<&Run> {
        self.rounds.last()
    }

    /// The run of round `number`, or the last run for `None`. Panics if there are no rounds.
    fn round(&self, number: Option<usize>) -> &Run {
        let last = self.rounds.len();
        &self.rounds[number.unwrap_or(last).clamp(1, last) - 1]
    }

    /// The key under which the browser keeps what is written about the task. A decision on its change ends that key.
    fn drafts_key(&self) -> String {
        let change = self.change.as_ref();
        let version = change.map(|change| (change.id(), change.closed_at()));
        format!("task {}", stamp((&self.ticket.claim_key, version)))
    }

    async fn read_outlook(&self) -> Option<Outlook> {
        let change = self.landable_change()?;
        self.ticket.changes.outlooks(&[change]).await.pop()
    }

    fn address(&self) -> String {
        task_address(&self.ticket.org.name, &self.ticket.task.id)
    }

    async fn asked(&self) -> Result<Markup> {
        let resources = &self.visit.resources;
        let Ticket {
            org,
            task,
            tracker,
            claim_key,
            ..
        } = &self.ticket;
        let workplace = match tracker.repos(task).await? {
            Ok(names) => names.join(", "),
            Err(reason) => format!("none, as {reason}"),
        };
        let mut facts = vec![("Workplace", workplace)];
        facts.extend(
            task.priority
                .map(|priority| ("Priority", priority.to_string())),
        );
        facts.push((
            "Settings",
            resources.store.task_settings(claim_key).await?.worded(),
        ));
        facts.push((
            "Attached",
            resources
                .store
                .attachment_names(claim_key)
                .await?
                .join(", "),
        ));
        if task.status == Stage::Ready {
            let situation = Situation::read(resources).await?;
            let outlook = match why::prospect(&situation, org, task).await {
                Ok(lines) => lines.into_iter().next().unwrap_or_default(),
                Err(error) => format!("{error:#}"),
            };
            facts.push(("Outlook", outlook));
        }
        facts.retain(|(_, value)| !value.is_empty());
        Ok(html! {
            section #asked {
                .row { h2 { "What was asked" } a href=(address("/task/edit", &[("org", &org.name), ("id", &task.id)])) data-key="e" { "Edit" } }
                @if self.text.trim().is_empty() { p.muted { "The title is all of it." } } @else { (markdown::render(&self.text)) }
                dl.small {
                    @if let Some(run) = self.proposer().await? {
                        dt { "Author" }
                        dd { "The session of " a href={ "/runs/" (run.id) } { (name(&run.title)) } ". It is a proposal, and no person wrote it." }
                    }
                    @for (label, value) in facts { dt { (label) } dd { (with_code(&value)) } }
                }
            }
        })
    }

    async fn proposer(&self) -> Result<Option<Run>> {
        match proposing_run(&self.text) {
            Some(id) => self.visit.resources.store.run(&id).await,
            None => Ok(None),
        }
    }
}
