//! `once`

use anyhow::Result;
use serde_json::json;

use super::output::{self, Format, note, say};
use super::{Conclusion, Globals};
use crate::daemon::Daemon;
use crate::model::admission::Refusal;
use crate::model::run::{Kind, Outcome, Run};
use crate::model::text::one_line;
use crate::ops::preview::{Coverage, preview};
use crate::readiness::admission::explain;
use crate::store::Access;
use crate::worker::Pass;

#[derive(clap::Args)]
pub struct Args {
    /// Say what would be claimed and what skipped, and write nothing
    #[arg(long)]
    dry_run: bool,
    /// Run this one job now, whatever its schedule says, and no task
    #[arg(long, value_name = "NAME")]
    job: Option<String>,
    #[command(flatten)]
    format: Format,
}

pub async fn run(globals: &Globals, args: Args) -> Result<Conclusion> {
    if args.dry_run {
        return dry_run(globals, &args).await;
    }
    let daemon = Daemon::start(globals.config()?, "once", !args.format.json).await?;
    let pass = daemon.once(args.job.as_deref()).await?;
    if args.format.json {
        output::json(
            &json!({ "runs": pass.runs, "errors": pass.errors, "refusals": pass.refusals.iter().map(ToString::to_string).collect::<Vec<_>>() }),
        )?;
    } else if pass.runs.is_empty() && pass.errors.is_empty() {
        note(pass.refusals.first().map_or_else(
            || "Nothing to run.".to_owned(),
            |refusal| format!("Nothing started, as {refusal}"),
        ));
    }
    Ok(exit(&pass))
}

fn exit(pass: &Pass) -> Conclusion {
    let flagged = |run: &Run| !run.flags.is_empty() && run.outcome != Some(Outcome::NotStarted);
    if !pass.errors.is_empty()
        || pass.refusals.iter().any(Refusal::is_a_fault)
        || pass.runs.iter().any(Run::failed)
    {
        Conclusion::Failed
    } else if pass.runs.iter().any(flagged) {
        Conclusion::Flagged
    } else {
        Conclusion::Fine
    }
}

async fn dry_run(globals: &Globals, args: &Args) -> Result<Conclusion> {
    let (config, store) = globals.open(Access::Peek).await?;
    let preview = preview(
        &config,
        &store,
        args.job.as_deref().map_or(Coverage::All, Coverage::OneJob),
    )
    .await?;
    if args.format.json {
        output::json(&preview)?;
    } else {
        preview
            .holds
            .iter()
            .try_for_each(|hold| say(explain(&config, &Refusal::Held(hold.clone()))))?;
        for intent in &preview.intents {
            let about = match intent.kind {
                Kind::Task => format!(" of {}, \"{}\"", intent.org, one_line(&intent.title, 72)),
                Kind::Job => String::new(),
            };
            say(format!(
                "{} {} {}{about}: {}",
                intent.action, intent.kind, intent.subject, intent.detail
            ))?;
        }
        if preview.intents.is_empty() && preview.errors.is_empty() {
            say("Nothing to run.")?;
        }
        preview
            .errors
            .iter()
            .for_each(|error| note(format!("error: {error}")));
    }
    Ok(if preview.errors.is_empty() {
        Conclusion::Fine
    } else {
        Conclusion::Failed
    })
}
