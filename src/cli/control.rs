//! `pause`, `resume`, `cancel`, `abandon` and `steer`

use anyhow::Result;

use super::Globals;
use super::output::say;
use crate::review::abandon;
use crate::review::operator;
use crate::store::Access;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Start nothing more until `resume`
    Pause,
    /// Go on after a pause, or after you have fixed the login, the billing, the CLI or a workplace
    Resume {
        /// Also forget a usage limit and the quota readings, as after a change of subscription
        #[arg(long)]
        force: bool,
    },
    /// End a run gracefully, keeping its cost and its files
    Cancel {
        /// A run's id, or the start of it [default: the one under way]
        run: Option<String>,
    },
    /// Take a run from a fleet's silent worker, and hand its task to Review
    Abandon {
        /// A run's id, or the start of it
        run: String,
        /// Close it without telling its tracker; this also works on this worker's own stuck runs
        #[arg(long)]
        force: bool,
    },
    /// Send the live session a message, which it reads after its next tool call
    Steer {
        /// What to tell it
        #[arg(allow_hyphen_values = true)]
        text: String,
    },
}

pub async fn run(globals: &Globals, command: Command) -> Result<()> {
    let open = async || globals.open(Access::Read).await;
    say(match command {
        Command::Abandon { run, force } => {
            let resources = globals.open(Access::Write).await?;
            let run = if force {
                abandon::force(&resources, &run).await?
            } else {
                abandon::abandon(resources, &run).await?
            };
            format!("Run {} is closed, as {}.", run.short_id(), run.explained())
        }
        Command::Pause => operator::pause(&globals.config()?)?,
        Command::Resume { force } => operator::resume(&open().await?, force).await?,
        Command::Steer { text } => operator::steer(&open().await?, &text, None).await?,
        Command::Cancel { run } => operator::cancel(&open().await?, run.as_deref()).await?,
    })
}
