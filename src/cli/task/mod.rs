//! `task`

mod add;
mod decide;
mod edit;
pub(super) mod editor;
mod fields;
mod inspect;
pub(super) mod plan;

use anyhow::Result;
use serde::Serialize;

use super::Globals;
use super::output::{self, Format, OrgChoice, note, say};
use crate::change::Changes;
use crate::config::{Config, Org};
use crate::model::assessment;
use crate::model::change::{Change, State};
use crate::model::extras::{Planning, TaskSettings};
use crate::model::ids::{ChangeId, ObjectId, TaskId};
use crate::model::run::{Kind, Run};
use crate::model::task::{Comment, Stage, Task};
use crate::model::text::shell_word;
use crate::queue::placement;
use crate::queue::plan::Planned;
use crate::report::proposed::ShownPullRequest;
use crate::resources::Resources;
use crate::review::ticket::Ticket;
use crate::store::Access;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Add a task or a list of them, and print each id
    #[command(
        after_help = "Examples:\n  agent-worker task add \"Fix the date test\" --ready\n  agent-worker task add \"Match the design\" --attach design.png --on 4\n  agent-worker task add --from TODO.md --stack --ready"
    )]
    Add(Box<add::Args>),
    /// Change a task; with no flag, its title and text in $EDITOR
    #[command(
        after_help = "Examples:\n  agent-worker task edit 4\n  agent-worker task edit 4 --model haiku --unset after"
    )]
    Edit(Box<edit::Args>),
    /// List tasks
    #[command(after_help = "Example:\n  agent-worker task list --status ready --workplace .")]
    List(ListArgs),
    /// Show a task with its text and its runs
    Show {
        #[command(flatten)]
        task: TaskChoice,
        #[command(flatten)]
        format: Format,
    },
    /// Print all that a task has changed, over all of its runs
    #[command(after_help = "Example:\n  agent-worker task diff 4 --stat")]
    Diff(inspect::DiffArgs),
    /// Show what a task's last run did, step by step
    Logs(inspect::LogsArgs),
    /// Print the folder in which a task works
    Path(TaskChoice),
    /// Open your shell in a task's folder, with its caches and after `setup`
    #[command(
        after_help = "Examples:\n  agent-worker task shell 4\n  agent-worker task shell 4 -- npm start"
    )]
    Shell(inspect::ShellArgs),
    /// Make your edits in a task's worktree a new revision of its change
    #[command(after_help = "Example:\n  agent-worker task amend 4")]
    Amend(decide::AmendArgs),
    /// Run the checks and your git hooks on a task's newest revision
    #[command(after_help = "Example:\n  agent-worker task check 4")]
    Check(decide::TasksChoice),
    /// Land each task's change as a commit, and close the task
    #[command(
        after_help = "Examples:\n  agent-worker task accept 4 5 7\n  agent-worker task accept 4 --pr"
    )]
    Accept(decide::AcceptArgs),
    /// Close tasks whose work is not wanted
    #[command(
        after_help = "Example:\n  agent-worker task reject 6 --comment \"The order of jobs matters.\""
    )]
    Reject(decide::RejectArgs),
    /// Make tasks Ready, for the first time or again after a review
    #[command(
        after_help = "Examples:\n  agent-worker task release 4 --comment \"Use UTC.\"\n  agent-worker task release 4 --rebase"
    )]
    Release(decide::ReleaseArgs),
    /// Make Ready tasks unreleased again, so that they do not start
    #[command(after_help = "Example:\n  agent-worker task hold 4 5")]
    Hold(decide::TasksChoice),
    /// Mark tasks Done, and leave their changes as they are
    Done(decide::TasksChoice),
}

#[derive(clap::Args)]
pub struct ListArgs {
    /// Only those that are unreleased, ready, in_progress, review or done; may be repeated
    #[arg(long, value_name = "STATUS", value_delimiter = ',', value_parser = stage)]
    status: Vec<Stage>,
    /// Only those of this checkout, by its name or its path
    #[arg(long, value_name = "REPO")]
    workplace: Option<String>,
    #[command(flatten)]
    org: OrgChoice,
    #[command(flatten)]
    format: Format,
}

fn stage(text: &str) -> Result<Stage, &'static str> {
    let word = text.trim().to_lowercase().replace(['-', ' '], "_");
    word.parse()
        .map_err(|_| "write unreleased, ready, in_progress, review or done")
}

#[derive(clap::Args)]
pub struct TaskChoice {
    /// The task's id
    id: TaskId,
    #[command(flatten)]
    org: OrgChoice,
}

impl TaskChoice {
    async fn find<'a>(&self, resources: &'a Resources) -> Result<Ticket<'a>> {
        Ticket::find(resources, &self.id, self.org.name()).await
    }
}

#[derive(Serialize)]
struct Listed<'a> {
    #[serde(flatten)]
    task: Task,
    org: &'a str,
    /// `Accepted` or `Rejected`.
    resolution: Option<State>,
    /// The last commit that the task's change landed as.
    commit: Option<ObjectId>,
    #[serde(skip)]
    is_proposed: bool,
}

impl<'a> Listed<'a> {
    fn new(task: Task, org: &'a str, change: Option<&Change>) -> Self {
        let is_proposed = task.status == Stage::Review && change.is_some_and(Change::is_proposed);
        // A task that has been released again is open, whatever became of its last change.
        let change = change.filter(|_| task.status == Stage::Done);
        let decided = change.filter(|change| change.is_accepted() || change.is_rejected());
        let commit = change
            .and_then(Change::landing)
            .map(|landing| landing.commit.clone());
        Self {
            task,
            org,
            resolution: decided.map(Change::state),
            commit,
            is_proposed,
        }
    }

    fn status(&self) -> String {
        match self.resolution {
            Some(resolution) => format!("{} ({resolution})", self.task.status),
            None if self.is_proposed => format!("{} (proposed)", self.task.status),
            None => self.task.status.to_string(),
        }
    }
}

#[derive(Serialize)]
struct Shown<'a> {
    #[serde(flatten)]
    listed: Listed<'a>,
    change: Option<ShownChange>,
    body: String,
    /// The final report of the task's last session.
    report: Option<&'a str>,
    commit_message: Option<String>,
    /// The tasks that its last run has proposed. For a plan, the steps that stand.
    proposals: Vec<TaskId>,
    settings: TaskSettings,
    attachments: Vec<String>,
    comments: Vec<Comment>,
    runs: Vec<Run>,
}

#[derive(Serialize)]
struct ShownChange {
    id: ChangeId,
    state: State,
    revision: String,
    /// `None` unless the change was accepted with a commit and git can tell whether that is still on its branch.
    is_on_its_branch: Option<bool>,
    /// That of the task's own workplace, if it has one there.
    pull_request: Option<ShownPullRequest>,
}

impl ShownChange {
    async fn of(changes: &Changes<'_>, change: &Change) -> Self {
        let undone = match change.landing() {
            Some(_) => changes.undone_landings(change).await.ok(),
            None => None,
        };
        Self {
            id: change.id().to_owned(),
            state: change.state(),
            revision: change.revision_id(),
            is_on_its_branch: undone.map(|undone| undone.is_empty()),
            pull_request: change.pull_requests().first().map(ShownPullRequest::of),
        }
    }
}

pub async fn run(globals: &Globals, command: Command) -> Result<()> {
    match command {
        Command::Add(args) => add::run(globals, *args).await,
        Command::Edit(args) => edit::run(globals, *args).await,
        Command::List(args) => list(globals, &args).await,
        Command::Hold(tasks) => decide::hold(globals, &tasks).await,
        Command::Show { task, format } => show(globals, &task, &format).await,
        Command::Diff(args) => inspect::diff(globals, args).await,
        Command::Logs(args) => inspect::logs(globals, args).await,
        Command::Path(task) => inspect::path(globals, &task).await,
        Command::Shell(args) => inspect::shell(globals, &args).await,
        Command::Amend(args) => decide::amend(globals, &args).await,
        Command::Check(tasks) => decide::check(globals, &tasks).await,
        Command::Accept(args) => decide::accept(globals, args).await,
        Command::Reject(args) => decide::reject(globals, args).await,
        Command::Release(args) => decide::release(globals, args).await,
        Command::Done(tasks) => decide::done(globals, &tasks).await,
    }
}

async fn list(globals: &Globals, args: &ListArgs) -> Result<()> {
    let resources = globals.open(Access::Read).await?;
    let mut listed = Vec::new();
    for (org, workplace) in chosen_orgs(&resources.config, args)? {
        let tracker = resources.tracker(org);
        for task in tracker.tasks().await? {
            if !args.status.is_empty() && !args.status.contains(&task.status) {
                continue;
            }
            if let Some(wanted) = &workplace {
                let names = tracker.repos(&task).await?.unwrap_or_default();
                if !names
                    .iter()
                    .any(|name| placement::is_same(&resources.config, org, name, wanted))
                {
                    continue;
                }
            }
            let change = match task.status {
                Stage::Review | Stage::Done => {
                    resources.store.change(&tracker.claim_key(&task.id)).await?
                }
                _ => None,
            };
            listed.push(Listed::new(task, &org.name, change.as_ref()));
        }
    }
    if args.format.json {
        return output::json(&listed);
    }
    let rows = listed.into_iter().map(|listed| {
        let status = listed.status();
        let Listed { task, org, .. } = listed;
        let priority = task
            .priority
            .map(|priority| priority.to_string())
            .unwrap_or_default();
        [
            task.id.to_string(),
            org.to_owned(),
            status,
            priority,
            task.workplace.unwrap_or_default(),
            task.title,
        ]
    });
    output::table(
        ["ID", "ORG", "STATUS", "PRIORITY", "WORKPLACE", "TITLE"],
        rows,
        "No tasks.",
    )
}

/// The chosen orgs, each with its own name for `--workplace` if that was given.
fn chosen_orgs<'a>(config: &'a Config, args: &ListArgs) -> Result<Vec<(&'a Org, Option<String>)>> {
    let orgs = config.orgs(args.org.name())?;
    let Some(written) = args.workplace.as_deref() else {
        return Ok(orgs.into_iter().map(|org| (org, None)).collect());
    };
    let cwd = std::env::current_dir().unwrap_or_default();
    let place = |org: Option<&str>| placement::place(config, org, Some(written), &cwd);
    // A workplace name may exist in several orgs, but a path belongs to only one.
    let mut found: Vec<_> = orgs
        .into_iter()
        .filter_map(|org| place(Some(&org.name)).ok())
        .collect();
    if found.is_empty() {
        found.push(place(args.org.name())?);
    }
    Ok(found
        .into_iter()
        .map(|placement| (placement.org, Some(placement.workplace)))
        .collect())
}

async fn show(globals: &Globals, choice: &TaskChoice, format: &Format) -> Result<()> {
    let resources = globals.open(Access::Read).await?;
    let ticket = choice.find(&resources).await?;
    let stored = resources.store.change(&ticket.claim_key).await?;
    let newest = stored.clone().unwrap_or_default();
    let commit_message = ticket.commit_message(&newest).await?;
    let last_run = ticket.last_run().await?.map(|run| run.as_of(&newest));
    let Ticket {
        org,
        tracker,
        task,
        claim_key,
        changes,
    } = ticket;
    let body = tracker.text(&task.id).await?;
    let comments = tracker
        .comments(&task.id)
        .await
        .inspect_err(|error| note(format!("warning: cannot read its comments: {error:#}")))
        .unwrap_or_default();
    let repos = tracker.repos(&task).await?;
    let task = Task {
        workplace: repos.ok().and_then(|repos| repos.into_iter().next()),
        ..task
    };
    let runs = resources
        .store
        .runs_of(Some(&org.name), Kind::Task, &task.id, 20)
        .await?;
    let settings = resources.store.task_settings(&claim_key).await?;
    let attachments = resources.store.attachment_names(&claim_key).await?;
    let change = match &stored {
        Some(change) => Some(ShownChange::of(&changes, change).await),
        None => None,
    };
    let mut proposals: Vec<TaskId> = last_run
        .iter()
        .flat_map(|run| run.record.filed_proposals())
        .cloned()
        .collect();
    let planning = resources.store.planning_of(&claim_key).await?;
    if planning == Some(Planning::Plan) {
        let steps = Planned::read(&changes, &task.id).await?.steps().await?;
        proposals = steps.into_iter().map(|step| step.id).collect();
    }
    let listed = Listed::new(task, &org.name, stored.as_ref());
    if format.json {
        return output::json(&Shown {
            listed,
            change,
            body,
            report: newest.report(),
            commit_message,
            proposals,
            settings,
            attachments,
            comments,
            runs,
        });
    }
    let status = listed.status();
    let Listed { task, commit, .. } = listed;
    let mut commit = commit.map(|commit| commit.to_string()).unwrap_or_default();
    let is_undone = change
        .as_ref()
        .is_some_and(|change| change.is_on_its_branch == Some(false));
    if let Some(landing) = stored
        .as_ref()
        .and_then(Change::landing)
        .filter(|_| is_undone)
    {
        commit = format!(
            "{} is not on {} any more; `agent-worker task accept {}` lands it again",
            landing.commit,
            landing.branch,
            shell_word(&task.id)
        );
    }
    output::fields([
        ("Task", format!("{} of {}", task.id, org.name)),
        ("Title", task.title),
        ("Status", status),
        (
            "Verdict",
            last_run.as_ref().map(assessment::line).unwrap_or_default(),
        ),
        (
            "Revision",
            change.map(|change| change.revision).unwrap_or_default(),
        ),
        ("Commit", commit),
        ("Workplace", task.workplace.unwrap_or_default()),
        (
            "Priority",
            task.priority
                .map(|priority| priority.to_string())
                .unwrap_or_default(),
        ),
        ("After", task.after.join(", ")),
        ("Builds on", task.on.unwrap_or_default().to_string()),
        (
            "Step of",
            match planning {
                Some(Planning::StepOf(plan)) => format!("the plan of task {plan}"),
                _ => String::new(),
            },
        ),
        ("Settings", settings.worded()),
        ("Attached", attachments.join(", ")),
        ("Created", resources.config.local_time(task.created_at)),
    ])?;
    for pull in newest.pull_requests() {
        output::fields([
            (
                "Pull request",
                format!("{} ({})", pull.name(), pull.summary()),
            ),
            ("Needs you", pull.needs_a_person.clone().unwrap_or_default()),
        ])?;
    }
    output::fields(runs.iter().map(|run| {
        (
            "Run",
            format!(
                "{}  {}  {}",
                run.short_id(),
                resources.config.local_time(run.started_at),
                run.standing()
            ),
        )
    }))?;
    let comments = comments.iter().map(|comment| {
        format!(
            "--- {}\n{}",
            resources.config.local_time(comment.created_at),
            comment.text
        )
    });
    [body]
        .into_iter()
        .chain(comments)
        .filter(|text| !text.trim().is_empty())
        .try_for_each(|text| say(format!("\n{}", text.trim_end())))?;
    output::section("Report", newest.report())?;
    plan::show(&changes, &task.id).await?;
    show_commit_message(&newest, commit_message)
}

pub(super) fn show_commit_message(change: &Change, message: Option<String>) -> Result<()> {
    for pull in change.open_pull_requests() {
        output::section(
            "Comments, and their answers",
            Some(&pull.worded_exchanges()),
        )?;
    }
    output::section("Commit message", message.as_deref())?;
    if message.is_none() || change.has_an_open_pull_request() {
        return Ok(());
    }
    if let Some(note) = change.note_on_own_commits() {
        say(format!("\n{note}"))?;
    }
    output::section("Text for a pull request", change.pull_request_text())
}
