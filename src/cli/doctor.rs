//! `doctor`

use anyhow::Result;

use super::output::{self, Format, say};
use super::{Conclusion, Globals};
use crate::report::doctor::{Level, examine};

#[derive(clap::Args)]
pub struct Args {
    /// Also prove the login, with one tiny session
    #[arg(long)]
    live: bool,
    #[command(flatten)]
    format: Format,
}

pub async fn run(globals: &Globals, args: Args) -> Result<Conclusion> {
    let diagnoses = examine(&globals.config()?, args.live).await;
    if args.format.json {
        output::json(&diagnoses)?;
    } else {
        for diagnosis in &diagnoses {
            say(format!(
                "{:<5} {}: {}",
                diagnosis.level.to_string(),
                diagnosis.check,
                diagnosis.detail
            ))?;
        }
    }
    Ok(
        if diagnoses
            .iter()
            .any(|diagnosis| diagnosis.level == Level::Fail)
        {
            Conclusion::Failed
        } else {
            Conclusion::Fine
        },
    )
}
