//! `service`

use std::num::NonZeroU16;

use anyhow::Result;

use super::Globals;
use super::output::say;
use crate::board::{PublicOrigin, usual_port};
use crate::config::unit::Unit;
use crate::files::{create_folder, write_atomically};
use crate::model::text::shell_word;
use crate::process::environment::Environment;
use crate::process::own_path;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Write the systemd user unit for this binary, config and identity
    Install {
        /// Print the unit, and write nothing. With --board, print the board's
        #[arg(long)]
        print: bool,
        /// Write a unit for the board too
        #[arg(long)]
        board: bool,
        /// The board's port [default: the one that `board` takes]
        #[arg(long, value_name = "N", requires = "board")]
        port: Option<NonZeroU16>,
        /// The address at which your own TLS proxy offers the board
        #[arg(long, value_name = "URL", requires = "board")]
        origin: Option<PublicOrigin>,
    },
}

pub fn run(globals: &Globals, command: Command) -> Result<()> {
    let Command::Install {
        print,
        board,
        port,
        origin,
    } = command;
    let config = globals.config()?;
    let port = port.map_or_else(|| usual_port(&config.state), NonZeroU16::get);
    let mut units = vec![Unit::of(&config)?];
    if board {
        let origin = origin.as_ref().map(|origin| origin.0.as_str());
        units.push(Unit::of_board(&config, port, origin)?);
    }
    let variables = Environment::new(&config).for_the_service();
    let mut files = Vec::new();
    for unit in &units {
        files.push((&unit.path, unit.text(own_path()?, &variables.plain)?));
    }
    if let Some((_, text)) = files.last().filter(|_| print) {
        return say(text.trim_end());
    }

    let env_file = &units[0].env_file;
    files.insert(0, (env_file, units[0].env_file_text(&variables.secret)));
    for (path, content) in files {
        let folder = path.parent().unwrap_or(path);
        create_folder(folder)?;
        write_atomically(path, content.as_bytes())?;
    }
    for unit in &units {
        say(format!("Wrote {},", unit.path.display()))?;
    }
    say(format!(
        "and its secrets to {}. Next:\n",
        env_file.display()
    ))?;
    let names: Vec<String> = units.iter().map(|unit| shell_word(&unit.name)).collect();
    say("  systemctl --user daemon-reload")?;
    say(format!(
        "  systemctl --user enable --now {}",
        names.join(" ")
    ))?;
    say("  loginctl enable-linger \"$USER\"    # so that it runs while you are logged out")?;
    if board {
        let identity = config.identity.as_deref().map(shell_word);
        let flag = identity.map(|name| format!(" --identity {name}"));
        say(format!(
            "  agent-worker{} board --link    # to log in, on port {port}",
            flag.unwrap_or_default()
        ))?;
    }
    Ok(())
}
