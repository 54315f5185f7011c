//! `doctor`

use anyhow::Result;

use super::output::{self, Format, say};
use super::{Exit, Globals};
use crate::report::doctor::{Level, examine};

#[derive(clap::Args)]
pub struct Args {
    /// Also prove the login, with one tiny session
    #[arg(long)]
    live: bool,
    #[command(flatten)]
    format: Format,
}

pub async fn run(globals: &Globals, args: Args) -> Result<Exit> {
    let findings = examine(&globals.config()?, args.live).await;
    if args.format.json {
        output::json(&findings)?;
    } else {
        for finding in &findings {
            say(format!("{:<5} {}: {}", finding.level.to_string(), finding.check, finding.detail))?;
        }
    }
    Ok(if findings.iter().any(|finding| finding.level == Level::Fail) { Exit::Failed } else { Exit::Fine })
}
