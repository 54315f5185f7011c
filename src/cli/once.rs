//! `once`

use std::io::{self, IsTerminal};

use anyhow::Result;
use serde_json::json;

use super::output::{self, Format, note, say};
use super::{Exit, Globals};
use crate::model::run::{Outcome, Run};
use crate::model::text::one_line;
use crate::store::{Access, Store};
use crate::worker::control::Control;
use crate::worker::preview::preview;
use crate::worker::{Pass, Worker, log};

#[derive(clap::Args)]
pub struct Args {
    /// Say what would be claimed and what skipped, and write nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    format: Format,
}

pub async fn run(globals: &Globals, args: Args) -> Result<Exit> {
    if args.dry_run {
        return dry_run(globals, &args.format).await;
    }
    let config = globals.config()?;
    let _lock = config.state.take_lock("once")?;
    log::start(&config.state, !args.format.json);
    let store = Store::open(&config, Access::Write).await?;
    let pass = Worker::new(config, store, Control::listen()?, io::stderr().is_terminal()).pass().await?;
    if args.format.json {
        output::json(&json!({ "runs": pass.runs, "errors": pass.errors }))?;
    } else if pass.runs.is_empty() && pass.errors.is_empty() {
        note("Nothing to run.");
    }
    Ok(exit(&pass))
}

fn exit(pass: &Pass) -> Exit {
    let flagged = |run: &Run| !run.flags.is_empty() && run.outcome != Some(Outcome::NotStarted);
    if !pass.errors.is_empty() || pass.runs.iter().any(Run::failed) {
        Exit::Failed
    } else if pass.runs.iter().any(flagged) {
        Exit::Flagged
    } else {
        Exit::Fine
    }
}

async fn dry_run(globals: &Globals, format: &Format) -> Result<Exit> {
    let (config, store) = globals.open(Access::Peek).await?;
    let preview = preview(&config, &store).await?;
    if format.json {
        output::json(&preview)?;
    } else {
        for intent in &preview.intents {
            let title = one_line(&intent.title, 72);
            say(format!(
                "{} {} {} of {}, \"{title}\": {}",
                intent.action, intent.kind, intent.subject, intent.org, intent.detail
            ))?;
        }
        if preview.intents.is_empty() && preview.errors.is_empty() {
            say("Nothing to run.")?;
        }
        preview.errors.iter().for_each(|error| note(format!("error: {error}")));
    }
    Ok(if preview.errors.is_empty() { Exit::Fine } else { Exit::Failed })
}
