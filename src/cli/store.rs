//! `store`

use anyhow::Result;
use serde_json::json;

use super::Globals;
use super::output::{self, Format, say};
use crate::{store, upgrade};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Copy the SQLite store into the empty PostgreSQL one that `store_url_env` names, and verify
    /// it
    Copy(Format),
}

pub async fn run(globals: &Globals, Command::Copy(format): Command) -> Result<()> {
    let config = globals.config()?;
    let (target, rows) = store::copy(&config, upgrade::ROWS).await?;
    if format.json {
        return output::json(
            &json!({ "source": config.state.store(), "target": target, "rows": rows }),
        );
    }
    output::table(
        ["TABLE", "ROWS"],
        rows.into_iter()
            .map(|(table, count)| [table, count.to_string()]),
        "",
    )?;
    say(format!(
        "\nCopied to {target}, and verified. {} is left in place, and no longer used.",
        config.state.store().display()
    ))
}
