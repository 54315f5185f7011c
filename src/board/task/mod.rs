//! A task's page: all that a reviewer needs, in the order in which they need it.

pub mod evidence;
mod forms;
mod pull_request;
mod stack;
mod thread;

use std::cell::RefCell;

use anyhow::Result;
use axum::extract::Query;
use maud::{Markup, html};
use serde::Deserialize;

use super::diff::source::Diff;
use super::layout::{Tab, WebPage, keyed_region, name, problem, region, with_code};
use super::parts::{dollars, outcome, pill, stage_pill, task_address, task_name};
use super::visit::Visit;
use super::{address, live, markdown, stamp};
use crate::model::assessment::{self, Care};
use crate::model::change::{Change, Outlook, Rework};
use crate::model::ids::TaskId;
use crate::model::run::{Kind, Run};
use crate::model::stack::StackHistory;
use crate::model::task::{Stage, Task, proposing_run};
use crate::model::text::{printable, some_of};
use crate::queue::plan::{Planned, Step};
use crate::report::situation::Situation;
use crate::report::why;
use crate::review::ticket::Ticket;
use crate::review::waiting::Mark;
use crate::review::{Tell, waiting};
use crate::verify::receipt;

const MAX_ROUNDS: u32 = 100;
const LIVE_LINES: usize = 200;

#[derive(Deserialize)]
pub struct Wanted {
    org: Option<String>,
    id: TaskId,
    /// The round whose diff is shown, from 1. `None` shows the whole change.
    round: Option<usize>,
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
    /// The task is In progress, but has no run under way.
    is_stranded: bool,
}

/// The key under which the browser saves unsent text about a task.
pub fn drafts_key(org: &str, id: &TaskId) -> String {
    format!("task {org} {id}")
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
        review.change_section(wanted.round),
        review.thread(),
        review.stack(),
    );
    review.outlook = outlook;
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
        .task data-drafts=(drafts_key(&org.name, &task.id)) {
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
                            h2 { "Commit message" }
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
                    (stack.unwrap_or_else(|error| problem(&error)))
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

/// The task's change, without landings that are not on their branch, and whether its worktree has edits.
async fn read_change(ticket: &Ticket<'_>, warn: Tell<'_>) -> Result<(Option<Change>, bool)> {
    let Some(stored) = ticket.change().await? else {
        return Ok((None, false));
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
    let edits = ticket.edits(&change, warn).await?;
    if let Some(edits) = &edits {
        warn(&ticket.edits_warning(edits));
    }
    Ok((Some(change), edits.is_some()))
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
        let (change, is_edited) = change.unwrap_or_else(|error| {
            warn(&format!("Its change cannot be read: {error:#}"));
            (None, false)
        });
        let mut warnings = warnings.take();
        warnings.extend(change.iter().flat_map(Change::warnings));
        let stored = change.clone().unwrap_or_default();
        let last = rounds.pop().map(|run| run.as_of(&stored));
        rounds.extend(last);
        let mut marks =
            waiting::marks(store, &stored, rounds.last(), &mut StackHistory::default()).await?;
        marks.extend(is_edited.then_some(Mark::Edited));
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
            is_stranded: task.status == Stage::InProgress
                && ticket.run_under_way().await?.is_none(),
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

    fn undecided_change(&self) -> Option<&Change> {
        let change = self.change.as_ref()?;
        (!change.is_empty() && change.state().is_undecided() && !change.is_pruned())
            .then_some(change)
    }

    async fn read_outlook(&self) -> Option<Outlook> {
        let change = self.undecided_change()?;
        self.ticket.changes.outlooks(&[change]).await.pop()
    }

    fn is_behind(&self) -> bool {
        matches!(self.outlook, Some(Outlook::Conflicts(_))) || self.marks.contains(&Mark::Stale)
    }

    fn needs_a_rebase(&self) -> bool {
        self.is_behind() && self.allows(Rework::Rebase)
    }

    fn allows(&self, rework: Rework) -> bool {
        let is_free = |change| self.ticket.changes.obstacle_to(change, rework).is_none();
        self.undecided_change().is_some_and(is_free)
    }

    fn address(&self) -> String {
        task_address(&self.ticket.org.name, &self.ticket.task.id)
    }

    async fn heading(&self) -> Result<Markup> {
        let resources = &self.visit.resources;
        let Ticket { org, task, .. } = &self.ticket;
        let line = match task.status {
            Stage::Review => waiting::line(resources).await?,
            _ => Vec::new(),
        };
        let position = line
            .iter()
            .position(|other| other.task.org == org.name && other.task.id == task.id);
        let step = |to: Option<usize>, key: &str, label: &str| {
            let other = to.and_then(|to| line.get(to)).map(|other| &other.task);
            html! { @if let Some(other) = other { a href=(task_address(&other.org, &other.id)) data-key=(key) { (label) } } }
        };
        Ok(html! {
            .row.heading {
                div {
                    h1 { (name(&task.title)) }
                    p.meta { (stage_pill(task.status)) span.muted { (task_name(&resources.config, &org.name, &task.id)) } }
                }
                @if let Some(position) = position.filter(|_| line.len() > 1) {
                    nav.pager aria-label="Tasks to review" {
                        (step(position.checked_sub(1), "p", "Previous"))
                        span.muted { (position + 1) " of " (line.len()) }
                        (step(Some(position + 1), "n", "Next"))
                    }
                }
            }
        })
    }

    fn verdict(&self) -> Markup {
        let Some(run) = self.last_run() else {
            return html! {};
        };
        let tone = match assessment::care(run) {
            _ if run.failed() => "bad",
            Care::Usual
                if !self.is_behind() && self.marks.is_empty() && !run.record.checks.is_empty() =>
            {
                "good"
            }
            Care::Usual if !self.is_behind() && self.marks.is_empty() => "plain",
            _ => "warn",
        };
        let change = self.change.as_ref();
        html! {
            section.verdict.(tone) #verdict aria-label="Verdict" {
                p.sentence { (name(&waiting::verdict(run, &self.marks))) }
                p.meta {
                    (outcome(run))
                    @for mark in &self.marks { (pill("warn", mark)) }
                    @if let Some(change) = change.filter(|change| !change.is_empty()) { a href="#change" { (change.stat()) } }
                    @if self.outlook == Some(Outlook::Merges) { span.muted { "merges" } }
                    span.muted { (dollars(run)) }
                    a href={ "/runs/" (run.id) } { "Log and receipt" }
                }
                ul.points {
                    @if let Some(landing) = change.and_then(Change::landing) {
                        li { "Accepted: it is " code { (landing.commit.short()) } " on " code { (name(&landing.branch)) } "." }
                    }
                    @if change.is_some_and(Change::is_rejected) { li { "Its change was rejected." } }
                    @match &self.outlook {
                        Some(Outlook::Conflicts(paths)) => li { "It conflicts with its branch in " (name(&some_of(paths))) "." },
                        Some(Outlook::Unknown(reason)) => li { "Whether it merges cannot be told: " (with_code(reason)) },
                        _ => {}
                    }
                    @if self.marks.contains(&Mark::Stale) { li { "A task below it has been reworked since it ran." } }
                    @if self.marks.contains(&Mark::Blocked) { li { "A task below it has been rejected." } }
                    @for reason in receipt::reason_texts(run) { li { (with_code(&reason)) } }
                    @for warning in &self.warnings { li { (with_code(warning)) } }
                }
            }
        }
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

    /// Renders the Change section, and also returns its diff if there is one.
    async fn change_section(&self, round: Option<usize>) -> (Option<Diff>, Markup) {
        if self.rounds.is_empty() || self.steps.is_some() {
            return (None, html! {});
        }
        let run = self.round(round);
        let diff = match (round, &self.change) {
            (None, Some(change)) => Diff::of_change(self.visit, &self.ticket.changes, change).await,
            _ => Diff::of_run(self.visit, run).await,
        };
        let files = match &diff {
            Ok(diff) => diff
                .markup(&run.record.findings)
                .unwrap_or_else(|error| problem(&error)),
            Err(error) => problem(error),
        };
        let view = |number: Option<usize>| {
            let query = number
                .map(|number| format!("&round={number}"))
                .unwrap_or_default();
            html! {
                a href={ (self.address()) (query) "#change" } aria-current=[(number == round).then_some("true")] {
                    @if let Some(number) = number { "Round " (number) } @else { "Whole change" }
                }
            }
        };
        let markup = html! {
            section.change #change data-round=(round.unwrap_or(self.rounds.len())) data-takes-notes[self.may_be_sent_back()] {
                .row {
                    h2 { "Change" }
                    @if self.rounds.len() > 1 {
                        nav.tabs aria-label="Rounds" { (view(None)) @for number in 1..=self.rounds.len() { (view(Some(number))) } }
                    }
                }
                @if self.may_be_sent_back() && diff.is_ok() { p.small.muted { "Press a line's number to comment on it." } }
                (files)
            }
        };
        (diff.ok(), markup)
    }
}

/// The task's state as an open page shows it.
#[derive(Deserialize)]
pub struct Shown {
    org: String,
    id: TaskId,
    stage: Stage,
    /// The id of the task's last run. Empty if it has had none.
    run: String,
}

impl Shown {
    fn address(&self) -> String {
        let stage = self.stage.to_string();
        let query = [
            ("org", &*self.org),
            ("id", &self.id),
            ("stage", &stage),
            ("run", &self.run),
        ];
        address("/task/live", &query)
    }

    /// What has happened since the page was loaded. It queries only the store, and does not replace the content that
    /// the user is reading.
    async fn news(&self, visit: &Visit) -> Result<Markup> {
        let resources = &visit.resources;
        let claim_key = resources.tracker(visit.org(&self.org)?).claim_key(&self.id);
        let last_run = resources
            .store
            .sessions_of(&self.id, &claim_key, 1)
            .await?
            .pop();
        let stage = resources
            .store
            .known_stage(&self.org, &self.id)
            .await?
            .unwrap_or(self.stage);
        let has_run_again = last_run.is_some_and(|run| run.id != self.run);
        let newest = resources
            .store
            .runs_of(Some(&self.org), Kind::Task, &self.id, 1)
            .await?
            .pop();
        let under_way = newest.filter(Run::is_under_way);
        let banner = html! {
            @if has_run_again || stage != self.stage {
                p.callout.accent role="status" {
                    "This task " @if has_run_again { "has had a run since this page was loaded, and " } "is " (stage.worded()) " by now. "
                    a href=(task_address(&self.org, &self.id)) { "Show it as it is" }
                }
            }
        };
        let live = html! {
            @if let Some(run) = &under_way {
                section aria-label="Its live run" { (live::show(visit, &Situation::read(resources).await?, run, LIVE_LINES).await) }
            }
        };
        let key = under_way.map(|run| run.id).unwrap_or_default();
        Ok(html! { (region("news", banner)) (keyed_region("live", &key, live)) })
    }
}

pub async fn live(visit: Visit, Query(shown): Query<Shown>) -> Result<Markup> {
    let page = WebPage::new("", shown.news(&visit).await?);
    visit.show(page.following(&shown.address())).await
}
