//! The commands that act on tasks: `accept`, `reject`, `release`, `hold`, `done`, `amend` and `check`.

use anyhow::Result;

use crate::cli::output::{OrgChoice, note, progress, result, say};
use crate::cli::{Globals, keys};
use crate::model::change::Rework;
use crate::model::ids::TaskId;
use crate::report::risks::notes_on_release;
use crate::resources::Resources;
use crate::review::decision::Selection;
use crate::review::ticket::Ticket;
use crate::review::{accept, amend, check, reject, restack};
use crate::store::Access;

#[derive(clap::Args)]
pub struct TasksChoice {
    /// The tasks' ids
    #[arg(value_name = "ID", required = true)]
    ids: Vec<TaskId>,
    #[command(flatten)]
    org: OrgChoice,
}

impl TasksChoice {
    async fn find<'a>(&self, resources: &'a Resources) -> Result<Vec<Ticket<'a>>> {
        Ticket::find_each(resources, &self.ids, self.org.name()).await
    }

    fn selection<'a>(&'a self, resources: &'a Resources) -> Selection<'a> {
        Selection {
            resources,
            ids: &self.ids,
            org: self.org.name(),
            seen: &[],
        }
    }
}

#[derive(clap::Args)]
pub struct ReleaseArgs {
    #[command(flatten)]
    tasks: TasksChoice,
    /// What the next session should know
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    comment: Option<String>,
    /// Move the change onto its branch as that is now; the next session resolves the conflicts. Tasks that conflict with each other become a stack
    #[arg(long)]
    rebase: bool,
    /// Set the change aside, and start again from nothing
    #[arg(long, conflicts_with = "rebase")]
    fresh: bool,
}

#[derive(clap::Args)]
pub struct AcceptArgs {
    #[command(flatten)]
    tasks: TasksChoice,
    /// Land on this branch, and not on the one that the task started from
    #[arg(long, value_name = "BRANCH", conflicts_with_all = ["branch", "pr"])]
    onto: Option<String>,
    /// Land on a new branch of this name
    #[arg(long, value_name = "NAME")]
    branch: Option<String>,
    /// Land on a new branch, push it, and open a pull request. The task is accepted once that is merged
    #[arg(long)]
    pr: bool,
    /// Post the session's answers to the comments on its pull request, without asking
    #[arg(long)]
    reply: bool,
    /// The commit's message, in place of the task's own
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    message: Option<String>,
    /// Do not run the checks on the merged tree
    #[arg(long)]
    no_checks: bool,
    /// Land a change even though it holds others' edits
    #[arg(long)]
    mixed: bool,
    /// Land a change even though its worktree has edits; they are saved as a patch
    #[arg(long)]
    without_edits: bool,
    /// Push a change even though it adds what looks like a key
    #[arg(long)]
    with_secrets: bool,
    /// Land what your git hooks change in the merged files, without asking
    #[arg(long)]
    formatted: bool,
    /// Land it only if this is its newest revision
    #[arg(long, value_name = "REV")]
    revision: Option<String>,
}

#[derive(clap::Args)]
pub struct AmendArgs {
    #[command(flatten)]
    tasks: TasksChoice,
    /// Replace its commit message, and leave its files as they are
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    message: Option<String>,
}

#[derive(clap::Args)]
pub struct RejectArgs {
    #[command(flatten)]
    tasks: TasksChoice,
    /// Why the work is not wanted
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    comment: Option<String>,
    /// Its edits are to stay among your files, so save no patch that takes them out
    #[arg(long)]
    keep_files: bool,
}

pub async fn accept(globals: &Globals, args: AcceptArgs) -> Result<()> {
    let resources = globals.open(Access::Write).await?;
    let request = accept::AcceptRequest {
        onto: args.onto,
        branch: args.branch,
        opens_pull_request: args.pr,
        posts_answers: args.reply,
        message: args.message,
        skips_checks: args.no_checks,
        allows_mixed: args.mixed,
        skips_edits: args.without_edits,
        allows_secrets: args.with_secrets,
        allows_formatting: args.formatted,
        confirm: keys::has_a_terminal().then_some(keys::confirm),
        revision: args.revision,
    };
    accept::accept(
        &args.tasks.selection(&resources),
        &request,
        &result,
        &progress,
    )
    .await
}

pub async fn amend(globals: &Globals, args: &AmendArgs) -> Result<()> {
    let resources = globals.open(Access::Write).await?;
    let selection = args.tasks.selection(&resources);
    match &args.message {
        Some(message) => amend::reword(&selection, message, &result, &progress).await,
        None => amend::amend(&selection, &result, &progress).await,
    }
}

pub async fn check(globals: &Globals, choice: &TasksChoice) -> Result<()> {
    let resources = globals.open(Access::Write).await?;
    check::check(&choice.selection(&resources), &result, &progress).await
}

pub async fn reject(globals: &Globals, args: RejectArgs) -> Result<()> {
    let resources = globals.open(Access::Write).await?;
    let request = reject::RejectRequest {
        comment: args.comment.as_deref(),
        keeps_files: args.keep_files,
    };
    reject::reject(
        &args.tasks.selection(&resources),
        &request,
        &result,
        &progress,
    )
    .await
}

pub async fn release(globals: &Globals, args: ReleaseArgs) -> Result<()> {
    let resources = globals.open(Access::Write).await?;
    let rework = args
        .rebase
        .then_some(Rework::Rebase)
        .or(args.fresh.then_some(Rework::Fresh));
    let mut tickets = args.tasks.find(&resources).await?;
    // Release stacks from the bottom up. A worker wakes at the first release, and must not claim a task while one below
    // it is still in Review.
    Ticket::sort_for_landing(&mut tickets).await?;
    if args.rebase && tickets.len() > 1 {
        restack::stack_conflicting(&tickets, &result).await?;
    }
    for ticket in tickets {
        say(ticket.release(args.comment.as_deref(), rework).await?)?;
    }
    notes_on_release(&resources).await?.iter().for_each(note);
    Ok(())
}

pub async fn done(globals: &Globals, choice: &TasksChoice) -> Result<()> {
    let resources = globals.open(Access::Write).await?;
    for ticket in choice.find(&resources).await? {
        result(&ticket.close(&progress).await?);
    }
    Ok(())
}

pub async fn hold(globals: &Globals, choice: &TasksChoice) -> Result<()> {
    let resources = globals.open(Access::Write).await?;
    let tickets = choice.find(&resources).await?;
    tickets.iter().try_for_each(Ticket::require_holdable)?;
    for ticket in tickets {
        result(&ticket.hold().await?);
    }
    Ok(())
}
