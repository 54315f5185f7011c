//! `task diff`, `task logs`, `task path` and `task shell`

use anyhow::{Context, Result, ensure};
use serde_json::json;

use super::TaskChoice;
use crate::cli::output::{self, Format, progress, say};
use crate::cli::{Globals, logs, patch};
use crate::git::show::DiffOptions;
use crate::review::shell;
use crate::store::Access;

#[derive(clap::Args)]
pub struct DiffArgs {
    #[command(flatten)]
    task: TaskChoice,
    /// Print only a line for each file
    #[arg(long, conflicts_with = "json")]
    stat: bool,
    /// Print the edits in its worktree that its change does not hold
    #[arg(long, conflicts_with = "json")]
    edits: bool,
    /// Print all of its work, and not only what its pull request lacks
    #[arg(long, conflicts_with = "edits")]
    whole: bool,
    #[command(flatten)]
    format: Format,
}

#[derive(clap::Args)]
pub struct LogsArgs {
    #[command(flatten)]
    task: TaskChoice,
    #[command(flatten)]
    options: logs::Options,
}

#[derive(clap::Args)]
pub struct ShellArgs {
    #[command(flatten)]
    task: TaskChoice,
    /// Run this in place of your shell, and exit as it does
    #[arg(last = true)]
    command: Vec<String>,
}

pub async fn diff(globals: &Globals, args: DiffArgs) -> Result<()> {
    let resources = globals.open(Access::Read).await?;
    let ticket = args.task.find(&resources).await?;
    let id = &ticket.task.id;
    let change = ticket.change().await?;
    let change = change
        .with_context(|| format!("task {id} has no change, as no run of it has recorded one"))?;
    ensure!(
        !change.parts().is_empty(),
        "task {id} has no change, as it had no session in a git checkout"
    );
    if args.edits {
        let change = ticket.changes.without_undone_landings(&change).await?;
        let Some(edits) = ticket.edits(&change, &progress).await? else {
            progress(&format!("Task {id} has no edits."));
            return Ok(());
        };
        return patch::print_with(args.stat, async |options, patch| {
            edits.show(options, patch).await
        })
        .await;
    }
    if args.format.json {
        let mut patch = Vec::new();
        ticket
            .changes
            .show(&change, args.whole, DiffOptions::Patch, &mut patch)
            .await?;
        let patch = String::from_utf8_lossy(&patch);
        return output::json(
            &json!({ "revision": change.revision_id(), "stat": change.stat(), "patch": patch }),
        );
    }
    patch::print(&ticket, &change, args.whole, args.stat).await
}

pub async fn logs(globals: &Globals, args: LogsArgs) -> Result<()> {
    let resources = globals.open(Access::Read).await?;
    let run = args.task.find(&resources).await?.newest_run().await?;
    logs::show(&resources, run, &args.options).await
}

pub async fn path(globals: &Globals, choice: &TaskChoice) -> Result<()> {
    let resources = globals.open(Access::Read).await?;
    let ticket = choice.find(&resources).await?;
    say(ticket.folder().await?.to_string_lossy())
}

pub async fn shell(globals: &Globals, args: &ShellArgs) -> Result<()> {
    let resources = globals.open(Access::Write).await?;
    let ticket = args.task.find(&resources).await?;
    let status = shell::open(&ticket, &args.command, &progress).await?;
    if !status.success() {
        std::process::exit(status.code().unwrap_or(1));
    }
    Ok(())
}
