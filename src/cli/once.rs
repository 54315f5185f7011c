//! `once`

use anyhow::Result;
use serde_json::json;

use super::output::{self, Format, note, say};
use super::{Conclusion, Globals};
use crate::config::Config;
use crate::daemon::scheduler::SchedulerPass;
use crate::daemon::{Daemon, Scope};
use crate::limits::admission::explain;
use crate::limits::decision::Refusal;
use crate::model::run::{Kind, Outcome, Run};
use crate::model::text::one_line;
use crate::report::preview::{Action, Coverage, Intent, Preview, preview};
use crate::store::Access;

#[derive(clap::Args)]
pub struct Args {
    /// Show the night ahead: the tasks in their order, what each waits for, and what could stop them
    #[arg(long)]
    dry_run: bool,
    /// Run this one job now, whatever its schedule says, and no task
    #[arg(long, value_name = "NAME")]
    job: Option<String>,
    /// Run one plan of this org, and nothing else. `task add --plan` uses it where no worker is running
    #[arg(long, hide = true, conflicts_with_all = ["job", "dry_run"])]
    plan_of: Option<String>,
    #[command(flatten)]
    format: Format,
}

pub async fn run(globals: &Globals, args: Args) -> Result<Conclusion> {
    if args.dry_run {
        return dry_run(globals, &args).await;
    }
    let daemon = Daemon::start(globals.config()?, "once", !args.format.json).await?;
    let scope = match (&args.job, &args.plan_of) {
        (Some(name), _) => Scope::Job(name),
        (None, Some(org)) => Scope::PlanOf(org),
        (None, None) => Scope::All,
    };
    let pass = daemon.once(scope).await?;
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

fn exit(pass: &SchedulerPass) -> Conclusion {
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
    let resources = globals.open(Access::Peek).await?;
    let preview = preview(
        &resources,
        args.job.as_deref().map_or(Coverage::All, Coverage::OneJob),
    )
    .await?;
    if args.format.json {
        output::json(&preview)?;
    } else {
        print(&preview, &resources.config)?;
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

fn print(preview: &Preview, config: &Config) -> Result<()> {
    let mut intents: Vec<&Intent> = preview.intents.iter().collect();
    // Unfinished runs and jobs come first, as in a pass. Tasks that would not run come last.
    let is_queued = |intent: &Intent| intent.kind == Kind::Task && intent.action != Action::Settle;
    intents.sort_by_key(|intent| {
        (
            is_queued(intent),
            intent.position.is_none(),
            intent.position,
        )
    });
    for Intent {
        action,
        org,
        kind,
        subject,
        title,
        detail,
        position,
        ..
    } in intents
    {
        let verb = match position {
            Some(position) if *action == Action::Wait => format!("{position}. would later claim"),
            Some(position) => format!("{position}. {action}"),
            None => action.to_string(),
        };
        let about = match kind {
            Kind::Task => format!(" of {org}, \"{}\"", one_line(title, 72)),
            Kind::Job => String::new(),
        };
        say(format!("{verb} {kind} {subject}{about}: {detail}"))?;
    }
    if preview.intents.is_empty() && preview.errors.is_empty() {
        say("Nothing to run.")?;
    }

    let holds = preview
        .holds
        .iter()
        .map(|hold| explain(config, &Refusal::Held(hold.clone())));
    let risks: Vec<String> = holds
        .chain(preview.risks.iter().map(|risk| risk.detail.clone()))
        .collect();
    if !risks.is_empty() {
        output::heading("\nWhat could stop the queue")?;
    }
    risks.iter().try_for_each(|risk| say(format!("  {risk}")))
}
