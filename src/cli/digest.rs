//! `digest`

use anyhow::Result;
use serde_json::json;

use super::output::{self, Format, note, say};
use super::{Conclusion, Globals};
use crate::model::clock::backoff;
use crate::model::error::bad_input;
use crate::report::notify::Notification;
use crate::report::situation::Situation;
use crate::store::Access;

const RETRIES: u32 = 2;

#[derive(clap::Args)]
pub struct Args {
    /// From when: a span such as 12h or 7d, a date, or a time
    #[arg(long, value_name = "TIME", default_value = "24h")]
    since: String,
    /// Also deliver it to each entry of `notify`
    #[arg(long)]
    send: bool,
    #[command(flatten)]
    format: Format,
}

pub async fn run(globals: &Globals, args: Args) -> Result<Conclusion> {
    let resources = globals.open(Access::Read).await?;
    if args.send && resources.config.notify.is_empty() {
        return Err(bad_input!(
            "--send: {} has no `notify`; add a webhook or a program there",
            resources.config.path.display()
        ));
    }
    let since = output::time("--since", &args.since, &resources.config)?;
    let (markdown, mut exit) = (
        Situation::read(&resources).await?.digest(since).await?,
        Conclusion::Fine,
    );
    for channel in resources.config.notify.iter().filter(|_| args.send) {
        let mut strikes = 0;
        while let Err(error) = Notification::digest(&markdown, &resources.config)
            .send(channel, &resources)
            .await
        {
            if strikes == RETRIES {
                note(format!("error: {error:#}"));
                exit = Conclusion::Failed;
                break;
            }
            tokio::time::sleep(backoff(std::time::Duration::from_secs(1), strikes)).await;
            strikes += 1;
        }
    }
    if args.format.json {
        output::json(&json!({ "since": since, "markdown": markdown }))?
    } else {
        say(markdown)?
    }
    Ok(exit)
}
