//! The hidden commands, which the worker and the CLI start and people do not.

use std::io;
use std::path::PathBuf;

use anyhow::Result;

use super::output;
use crate::process::attempt::Attempt;
use crate::process::keeper;
use crate::session::digest::Digest;
use crate::session::folder::RunFolder;
use crate::session::{hooks, mcp};

#[derive(clap::Subcommand)]
pub enum Command {
    #[command(name = "__keeper", hide = true)]
    Keeper { attempt: PathBuf },
    #[command(name = "__mcp", hide = true)]
    Mcp { run: PathBuf },
    #[command(name = "__stop-hook", hide = true)]
    StopHook { run: PathBuf },
}

pub async fn run(command: Command) -> Result<()> {
    match command {
        Command::Keeper { attempt } => keeper::serve(&Attempt::new(attempt), &mut Digest::default()).await,
        Command::Mcp { run } => mcp::serve(RunFolder::at(run)).await,
        Command::StopHook { run } => {
            hooks::stop(&RunFolder::at(run), io::stdin().lock())?.iter().try_for_each(output::json)
        }
    }
}
