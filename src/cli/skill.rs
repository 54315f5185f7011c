//! `skill install`

use std::fs;

use anyhow::{Context, Result};

use super::Globals;
use super::output::say;
use crate::claude::install::claude_folder;
use crate::files::{create_folder, write_atomically};
use crate::model::error::bad_input;
use crate::model::text::shell_word;
use crate::process::environment::Environment;

const TEMPLATE: &str = include_str!("skill.md");

#[derive(clap::Subcommand)]
pub enum Command {
    /// Tell your own Claude Code how to queue and look up tasks
    Install {
        /// Replace a skill of that name that differs
        #[arg(long)]
        force: bool,
    },
}

pub fn run(globals: &Globals, Command::Install { force }: Command) -> Result<()> {
    let config = globals.config()?;
    let mut command = "agent-worker".to_owned();
    if let Some(identity) = &config.identity {
        command += &format!(" --identity {}", shell_word(identity));
    }
    if globals.names_a_config() {
        command += &format!(" --config {}", shell_word(&config.path.to_string_lossy()));
    }
    let text = TEMPLATE.replace("{command}", &command);

    // This is the person's own Claude Code, and not the one that `claude_config_dir` gives the worker.
    let folder = claude_folder(&Environment::inherited()).context("HOME is not set; set it")?;
    let folder = folder.join("skills/agent-worker");
    let path = folder.join("SKILL.md");
    if !force && fs::read(&path).is_ok_and(|old| old != text.as_bytes()) {
        return Err(bad_input!(
            "{} has another text, and was left as it is; --force replaces it",
            path.display()
        ));
    }
    create_folder(&folder)?;
    write_atomically(&path, text.as_bytes())?;
    say(format!(
        "Wrote {}. In Claude Code, say \"queue that for tonight\".",
        path.display()
    ))
}
