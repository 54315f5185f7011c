//! `task diff`, `task logs` and `task path`

use anyhow::{Context, Result, ensure};
use serde_json::json;

use super::TaskChoice;
use crate::checkout::show::View;
use crate::cli::output::{self, Format, progress, say};
use crate::cli::{Globals, logs, patch};
use crate::store::Access;

#[derive(clap::Args)]
pub struct DiffArgs {
    #[command(flatten)]
    task: TaskChoice,
    /// Print only a line for each file
    #[arg(long, conflicts_with = "json")]
    stat: bool,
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

pub async fn diff(globals: &Globals, args: DiffArgs) -> Result<()> {
    let (config, store) = globals.open(Access::Read).await?;
    let ticket = args.task.find(&config, &store).await?;
    let id = &ticket.task.id;
    let change = ticket.change(&progress).await?;
    let change =
        change.with_context(|| format!("task {id} has no change, as no run of it has ended"))?;
    ensure!(
        !change.parts.is_empty(),
        "task {id} has no change, as it had no session in a git checkout"
    );
    if args.format.json {
        let mut patch = Vec::new();
        ticket
            .changes
            .show(&change, View::Patch, &mut patch)
            .await?;
        let patch = String::from_utf8_lossy(&patch);
        return output::json(&json!({ "stat": change.stat(), "patch": patch }));
    }
    patch::print(&ticket.changes, &change, args.stat).await
}

pub async fn logs(globals: &Globals, args: LogsArgs) -> Result<()> {
    let (config, store) = globals.open(Access::Read).await?;
    let run = args.task.find(&config, &store).await?.newest_run().await?;
    logs::show(&config, &store, run, &args.options).await
}

pub async fn path(globals: &Globals, choice: &TaskChoice) -> Result<()> {
    let (config, store) = globals.open(Access::Read).await?;
    let ticket = choice.find(&config, &store).await?;
    say(ticket.folder().await?.to_string_lossy())
}
