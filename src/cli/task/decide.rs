//! The commands that move a task on.

use anyhow::Result;

use super::TaskChoice;
use crate::cli::Globals;
use crate::cli::output::{OrgChoice, note, say};
use crate::config::Config;
use crate::model::change::Rework;
use crate::ops::ticket::Ticket;
use crate::store::{Access, Store};

#[derive(clap::Args)]
struct TasksChoice {
    /// The tasks' ids
    #[arg(value_name = "ID", required = true)]
    ids: Vec<String>,
    #[command(flatten)]
    org: OrgChoice,
}

impl TasksChoice {
    async fn find<'a>(&self, config: &'a Config, store: &'a Store) -> Result<Vec<Ticket<'a>>> {
        Ticket::find_each(config, store, &self.ids, self.org.name()).await
    }
}

#[derive(clap::Args)]
pub struct ReleaseArgs {
    #[command(flatten)]
    tasks: TasksChoice,
    /// What the next session should know
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    comment: Option<String>,
    /// Move the change onto its branch as that is now; the next session resolves the conflicts
    #[arg(long)]
    rebase: bool,
    /// Put the change away, and start again from nothing
    #[arg(long, conflicts_with = "rebase")]
    fresh: bool,
}

pub async fn release(globals: &Globals, args: ReleaseArgs) -> Result<()> {
    let (config, store) = globals.open(Access::Read).await?;
    let rework = args
        .rebase
        .then_some(Rework::Rebase)
        .or(args.fresh.then_some(Rework::Fresh));
    let mut tickets = args.tasks.find(&config, &store).await?;
    // A worker wakes at the first, and must not take a task while one below it is still in Review.
    Ticket::sort_for_landing(&mut tickets).await?;
    for ticket in tickets {
        say(ticket.release(args.comment.as_deref(), rework).await?)?;
    }
    Ok(())
}

pub async fn done(globals: &Globals, choice: &TaskChoice) -> Result<()> {
    let (config, store) = globals.open(Access::Read).await?;
    let ticket = choice.find(&config, &store).await?;
    say(ticket.close(&|line| note(line)).await?)
}
