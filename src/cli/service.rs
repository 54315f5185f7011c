//! `service`

use anyhow::Result;

use super::Globals;
use super::output::say;
use crate::config::unit::Unit;
use crate::files::{create_folder, write_atomically};
use crate::model::text::shell_word;
use crate::process::environment::Environment;
use crate::process::own_path;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Write the systemd user unit for this binary, config and identity
    Install {
        /// Print the unit, and write nothing
        #[arg(long)]
        print: bool,
    },
}

pub fn run(globals: &Globals, Command::Install { print }: Command) -> Result<()> {
    let config = globals.config()?;
    let unit = Unit::of(&config)?;
    let variables = Environment::new(&config).for_the_service();
    let text = unit.text(own_path()?, &variables.plain)?;
    if print {
        return say(text.trim_end());
    }
    for (path, content) in [
        (&unit.env_file, unit.env_file_text(&variables.secret)),
        (&unit.path, text),
    ] {
        let folder = path.parent().unwrap_or(path);
        create_folder(folder)?;
        write_atomically(path, content.as_bytes())?;
    }
    say(format!(
        "Wrote {},\nand its secrets to {}. Next:\n",
        unit.path.display(),
        unit.env_file.display()
    ))?;
    say("  systemctl --user daemon-reload")?;
    say(format!(
        "  systemctl --user enable --now {}",
        shell_word(&unit.name)
    ))?;
    say("  loginctl enable-linger \"$USER\"    # so that it runs while you are logged out")
}
