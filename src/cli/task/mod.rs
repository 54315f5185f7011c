//! `task`

mod decide;
mod inspect;

use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::Serialize;

use super::Globals;
use super::output::{self, Format, OrgChoice, note, say};
use crate::config::Config;
use crate::files::text_file;
use crate::model::change::{Change, Resolution};
use crate::model::error::{BadInput, bad_input};
use crate::model::object_id::ObjectId;
use crate::model::run::{Kind, Run};
use crate::model::task::{Comment, NewTask, Stage, Task, checked_title};
use crate::ops::ticket::Ticket;
use crate::store::{Access, Store};
use crate::tracker;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Add a task, and print its id
    Add(AddArgs),
    /// List tasks
    List {
        #[command(flatten)]
        org: OrgChoice,
        #[command(flatten)]
        format: Format,
    },
    /// Show a task with its text and its runs
    Show {
        #[command(flatten)]
        task: TaskChoice,
        #[command(flatten)]
        format: Format,
    },
    /// Print all that a task has changed, over all of its runs
    Diff(inspect::DiffArgs),
    /// Show what a task's last run did, step by step
    Logs(inspect::LogsArgs),
    /// Print the folder in which a task works
    Path(TaskChoice),
    /// Land each task's change as a commit, and close the task
    Accept(decide::AcceptArgs),
    /// Close tasks, and take their changes away
    Reject(decide::RejectArgs),
    /// Make tasks Ready, for the first time or again after a review
    Release(decide::ReleaseArgs),
    /// Mark a task Done, and leave its change as it is
    Done(TaskChoice),
}

#[derive(clap::Args)]
pub struct AddArgs {
    /// One line that says what is to be done
    title: String,
    /// The checkout to work in: a folder under the root
    #[arg(long, value_name = "REPO")]
    workplace: String,
    /// The task's text
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    body: Option<String>,
    /// Read the task's text from a file, or from stdin with `-`
    #[arg(long, value_name = "FILE", conflicts_with = "body")]
    body_file: Option<PathBuf>,
    /// Release it at once
    #[arg(long)]
    ready: bool,
    /// Wait until this other task is Done
    #[arg(long, value_name = "ID")]
    after: Option<String>,
    /// Start on top of this other task's change, as soon as that task has succeeded
    #[arg(long, value_name = "ID")]
    on: Option<String>,
    /// 1 runs first; a task with no priority runs last
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    priority: Option<u32>,
    #[command(flatten)]
    org: OrgChoice,
}

#[derive(clap::Args)]
pub struct TaskChoice {
    /// The task's id
    id: String,
    #[command(flatten)]
    org: OrgChoice,
}

impl TaskChoice {
    async fn find<'a>(&self, config: &'a Config, store: &'a Store) -> Result<Ticket<'a>> {
        Ticket::find(config, store, &self.id, self.org.name()).await
    }
}

#[derive(Serialize)]
struct Listed<'a> {
    #[serde(flatten)]
    task: Task,
    org: &'a str,
    resolution: Option<Resolution>,
    /// The last of those that it landed as.
    commit: Option<ObjectId>,
}

impl<'a> Listed<'a> {
    fn new(task: Task, org: &'a str, change: Option<Change>) -> Self {
        // A task that has been released again is open, whatever became of its last change.
        let change = change
            .filter(|_| task.status == Stage::Done)
            .unwrap_or_default();
        let commit = change.landing().map(|landing| landing.commit.clone());
        Self {
            task,
            org,
            resolution: change.resolution,
            commit,
        }
    }

    fn status(&self) -> String {
        match self.resolution {
            Some(resolution) => format!("{} ({resolution})", self.task.status),
            None => self.task.status.to_string(),
        }
    }
}

#[derive(Serialize)]
struct Shown<'a> {
    #[serde(flatten)]
    listed: Listed<'a>,
    body: String,
    comments: Vec<Comment>,
    runs: Vec<Run>,
}

pub async fn run(globals: &Globals, command: Command) -> Result<()> {
    match command {
        Command::Add(args) => add(globals, args).await,
        Command::List { org, format } => list(globals, &org, &format).await,
        Command::Show { task, format } => show(globals, &task, &format).await,
        Command::Diff(args) => inspect::diff(globals, args).await,
        Command::Logs(args) => inspect::logs(globals, args).await,
        Command::Path(task) => inspect::path(globals, &task).await,
        Command::Accept(args) => decide::accept(globals, args).await,
        Command::Reject(args) => decide::reject(globals, args).await,
        Command::Release(args) => decide::release(globals, args).await,
        Command::Done(task) => decide::done(globals, &task).await,
    }
}

async fn add(globals: &Globals, args: AddArgs) -> Result<()> {
    let config = globals.config()?;
    let org = config.org(args.org.name())?;
    let body = match args.body_file {
        Some(path) if path == Path::new("-") => text_file::read_from(std::io::stdin(), "stdin")?,
        Some(path) => text_file::read(&path)?,
        None => args.body.unwrap_or_default(),
    };
    let title = checked_title(&args.title, &body).map_err(BadInput)?;
    if args.workplace.trim().is_empty() {
        return Err(bad_input!("--workplace is empty; name a checkout"));
    }
    let task = NewTask {
        title,
        body,
        workplace: args.workplace,
        beside: None,
        ready: args.ready,
        is_proposal: false,
        priority: args.priority,
        after: args.after,
        on: args.on,
    };
    let store = Store::open(&config, Access::Write).await?;
    let id = tracker::add_once(tracker::open(org, &store).as_ref(), &task).await?;
    config.state.wake_daemon();
    // Only a warning: the checkout may be made before the task's turn comes.
    if org.is_local()
        && let Err(reason) = config.workplace(org, &task.workplace)
    {
        note(format!("warning: task {id} will be skipped while {reason}"));
    }
    say(id)
}

async fn list(globals: &Globals, choice: &OrgChoice, format: &Format) -> Result<()> {
    let (config, store) = globals.open(Access::Read).await?;
    let mut listed = Vec::new();
    for org in config.orgs(choice.name())? {
        let tracker = tracker::open(org, &store);
        for task in tracker.tasks().await? {
            let change = match task.status {
                Stage::Done => store.change(&tracker.claim_key(&task.id)).await?,
                _ => None,
            };
            listed.push(Listed::new(task, &org.name, change));
        }
    }
    if format.json {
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
            task.id,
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

async fn show(globals: &Globals, choice: &TaskChoice, format: &Format) -> Result<()> {
    let (config, store) = globals.open(Access::Read).await?;
    let Ticket {
        org,
        tracker,
        task,
        claim_key,
        ..
    } = choice.find(&config, &store).await?;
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
    let runs = store
        .runs_of(Some(&org.name), Kind::Task, &task.id, 20)
        .await?;
    let listed = Listed::new(task, &org.name, store.change(&claim_key).await?);
    if format.json {
        return output::json(&Shown {
            listed,
            body,
            comments,
            runs,
        });
    }
    let status = listed.status();
    let Listed { task, commit, .. } = listed;
    output::fields([
        ("Task", format!("{} of {}", task.id, org.name)),
        ("Title", task.title),
        ("Status", status),
        (
            "Commit",
            commit.map(|commit| commit.to_string()).unwrap_or_default(),
        ),
        ("Workplace", task.workplace.unwrap_or_default()),
        (
            "Priority",
            task.priority
                .map(|priority| priority.to_string())
                .unwrap_or_default(),
        ),
        ("After", task.after.join(", ")),
        ("Builds on", task.on.unwrap_or_default()),
        ("Created", config.local_time(task.created_at)),
    ])?;
    output::fields(runs.iter().map(|run| {
        (
            "Run",
            format!(
                "{}  {}  {}",
                run.short_id(),
                config.local_time(run.started_at),
                run.standing()
            ),
        )
    }))?;
    let comments = comments.iter().map(|comment| {
        format!(
            "--- {}\n{}",
            config.local_time(comment.created_at),
            comment.text
        )
    });
    [body]
        .into_iter()
        .chain(comments)
        .filter(|text| !text.trim().is_empty())
        .try_for_each(|text| say(format!("\n{}", text.trim_end())))
}
