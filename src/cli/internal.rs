//! The hidden commands, which the worker, the CLI and our scripts start and people do not.

use std::io;
use std::path::PathBuf;

use anyhow::Result;

use super::{Globals, output};
use crate::contract::guard;
use crate::model::terms::Evidence;
use crate::process::folder::ChildFolder;
use crate::process::keeper;
use crate::process::launch::{FOLDER_VERB, HELPER_VERB};
use crate::session::folder::RunFolder;
use crate::session::recap::Recap;
use crate::session::{hooks, mcp};

#[derive(clap::Subcommand)]
pub enum Command {
    #[command(name = FOLDER_VERB, hide = true)]
    Keeper { folder: PathBuf },
    #[command(name = HELPER_VERB, hide = true)]
    HelperKeeper { request: String },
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
    /// For `scripts/start.sh` and `scripts/stop.sh`, as is the next one.
    #[command(name = "__state-dir", hide = true)]
    StateDir,
    #[command(name = "__lock-holder", hide = true)]
    LockHolder,
    /// It acts only on an org called `benchmark`.
    #[cfg(feature = "benchmark")]
    #[command(name = "__claim-all", hide = true)]
    ClaimAll,
}

pub async fn run(globals: &Globals, command: Command) -> Result<()> {
    match command {
        Command::StateDir => output::say(globals.config()?.state.path().to_string_lossy()),
        Command::LockHolder => {
            output::say(globals.config()?.state.lock_holder().unwrap_or_default())
        }
        #[cfg(feature = "benchmark")]
        Command::ClaimAll => crate::worker::benchmark::claim_all(globals.config()?).await,
        Command::Keeper { folder } => {
            keeper::serve_folder(&ChildFolder::new(folder), &mut Recap::default()).await
        }
        Command::HelperKeeper { request } => keeper::serve_helper(&request).await,
        Command::Mcp { run, require } => mcp::serve(RunFolder::at(run), require).await,
        Command::GuardHook { run } => guard::log::before_tool(&RunFolder::at(run), io::stdin())
            .await?
            .iter()
            .try_for_each(output::json),
        Command::SuccessHook { run } => guard::log::after_success(&RunFolder::at(run), io::stdin()),
        Command::ToolsHook { run } => hooks::after_tools(&RunFolder::at(run), io::stdin().lock())?
            .iter()
            .try_for_each(output::json),
        Command::StopHook { run, remind } => {
            hooks::stop(&RunFolder::at(run), remind, io::stdin().lock())?
                .iter()
                .try_for_each(output::json)
        }
    }
}
