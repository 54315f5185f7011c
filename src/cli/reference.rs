//! `schema`, `completions` and `man`: the program's descriptions of itself. They need no config.

use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::CommandFactory;

use super::{Cli, output};
use crate::config::schema::FileKind;
use crate::process::OWN_NAME;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Print the JSON Schema of the config, or of a job file
    Schema {
        /// Which kind of file
        #[arg(value_name = "FILE", default_value = "config", ignore_case = true)]
        kind: FileKind,
        /// A schema is JSON with or without this.
        #[arg(long, hide = true)]
        json: bool,
    },
    /// Print the completion script for a shell
    Completions {
        /// Which shell
        #[arg(ignore_case = true)]
        shell: clap_complete::Shell,
    },
    /// Write a man page for each command
    Man {
        /// Where to, as in ~/.local/share/man/man1
        folder: PathBuf,
    },
}

pub fn run(command: Command) -> Result<()> {
    match command {
        Command::Schema { kind, .. } => output::json(&kind.schema()),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut public(), OWN_NAME, &mut script);
            // For bash, clap_complete escapes the `-` in the program's name in two different ways, so its script would
            // match no subcommand.
            output::bytes(
                String::from_utf8(script)?
                    .replace("agent__subcmd__worker", "agent__worker")
                    .as_bytes(),
            )
        }
        Command::Man { folder } => std::fs::create_dir_all(&folder)
            .and_then(|()| clap_mangen::generate_to(Cli::command(), &folder))
            .with_context(|| format!("cannot write into {}", folder.display())),
    }
}

/// The command line without its hidden commands, which a completion script would otherwise offer.
fn public() -> clap::Command {
    let all = Cli::command();
    let shown = all
        .get_subcommands()
        .filter(|command| !command.is_hide_set());
    clap::Command::new(OWN_NAME)
        .version(env!("CARGO_PKG_VERSION"))
        .args(all.get_arguments())
        .subcommands(shown)
}
