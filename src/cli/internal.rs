//! The hidden commands, which only the worker, the `claude` CLI and our scripts run.

use std::io;
use std::path::PathBuf;

use anyhow::Result;

use super::{Globals, output};
use crate::claude::folder::RunFolder;
use crate::claude::recap::Recap;
use crate::claude::{hooks, mcp};
use crate::guard;
use crate::model::terms::Evidence;
use crate::process::folder::ChildFolder;
use crate::process::keeper;
use crate::process::launch::{FOLDER_VERB, HELPER_VERB};
use crate::report::doctor::{self, sandbox::Sights};

#[derive(clap::Subcommand)]
pub enum Command {
    #[command(name = FOLDER_VERB, hide = true)]
    Keeper { folder: PathBuf },
    #[command(name = HELPER_VERB, hide = true)]
    HelperKeeper,
    #[command(name = "__mcp", hide = true)]
    Mcp {
        run: PathBuf,
        #[arg(long)]
        require: Vec<Evidence>,
    },
    #[command(name = "__guard-hook", hide = true)]
    GuardHook { run: PathBuf },
    #[command(name = "__success-hook", hide = true)]
    SuccessHook { run: PathBuf },
    #[command(name = "__stop-hook", hide = true)]
    StopHook {
        run: PathBuf,
        #[arg(long)]
        remind: bool,
    },
    #[command(name = "__tools-hook", hide = true)]
    ToolsHook { run: PathBuf },
    #[command(name = "__compaction-hook", hide = true)]
    CompactionHook { run: PathBuf, part: usize },
    #[command(name = doctor::sandbox::VERB, hide = true)]
    Look { sights: String },
    /// For `scripts/start.sh` and `scripts/stop.sh`, as is the next one.
    #[command(name = "__state-dir", hide = true)]
    StateDir,
    #[command(name = "__lock-holder", hide = true)]
    LockHolder,
}

pub async fn run(globals: &Globals, command: Command) -> Result<()> {
    match command {
        Command::Look { sights } => {
            output::json(&serde_json::from_str::<Sights>(&sights)?.retain_accessible())
        }
        Command::StateDir => output::say(globals.config()?.state.path().to_string_lossy()),
        Command::LockHolder => {
            output::say(globals.config()?.state.lock_holder().unwrap_or_default())
        }
        Command::Keeper { folder } => {
            keeper::serve_folder(&ChildFolder::new(folder), &mut Recap::default()).await
        }
        Command::HelperKeeper => keeper::serve_helpers().await,
        Command::Mcp { run, require } => mcp::serve(RunFolder::at(run), require).await,
        Command::GuardHook { run } => {
            answer(guard::log::before_tool(&RunFolder::at(run), io::stdin()).await?)
        }
        Command::SuccessHook { run } => guard::log::after_success(&RunFolder::at(run), io::stdin()),
        Command::ToolsHook { run } => answer(hooks::after_tools(&RunFolder::at(run), io::stdin())?),
        Command::CompactionHook { run, part } => answer(hooks::after_compaction(
            &RunFolder::at(run),
            part,
            io::stdin(),
        )?),
        Command::StopHook { run, remind } => {
            answer(hooks::stop(&RunFolder::at(run), remind, io::stdin())?)
        }
    }
}

/// A hook that has nothing to say prints nothing.
fn answer(answer: Option<serde_json::Value>) -> Result<()> {
    match answer {
        Some(answer) => output::json(&answer),
        None => Ok(()),
    }
}
