//! `review`

pub(super) mod step;

use anyhow::Result;

use super::output::{self, Format, MAX_CELL, OrgChoice, note, progress, say};
use super::{Conclusion, Globals, keys};
use crate::model::change::Outlook;
use crate::model::control;
use crate::model::run::Outcome;
use crate::model::task::Stage;
use crate::model::text::{shell_word, some_of};
use crate::report::proposed;
use crate::resources::Resources;
use crate::review::accept::{self, AcceptRequest, Forecast};
use crate::review::operator::require_a_person;
use crate::review::ticket::Ticket;
use crate::review::waiting;
use crate::review::waiting::Waiting;
use crate::store::Access;

#[derive(clap::Args)]
pub struct Args {
    /// Only list them, without asking for decisions
    #[arg(long)]
    list: bool,
    #[command(flatten)]
    org: OrgChoice,
    #[command(flatten)]
    format: Format,
}

pub async fn run(globals: &Globals, args: Args) -> Result<Conclusion> {
    let only_lists = args.list || args.format.json;
    let access = if only_lists {
        Access::Read
    } else {
        Access::Write
    };
    let resources = globals.open(access).await?;
    let mut conclusion = Conclusion::Fine;
    let mut waiting = Vec::new();
    for org in resources.config.orgs(args.org.name())? {
        match waiting::waiting(&resources, org, None, &progress).await {
            Ok(tasks) => waiting.extend(tasks),
            // One failing tracker must not hide the other orgs' tasks.
            Err(error) => {
                note(format!(
                    "error: cannot list the tasks of {}: {error:#}",
                    org.name
                ));
                conclusion = Conclusion::Failed;
            }
        }
    }
    waiting.sort_by_key(|task| task.care);
    let forecast = forecast(&resources, &mut waiting).await?;
    if args.format.json {
        output::json(&waiting)?;
        return Ok(conclusion);
    }

    // The verdict is shown in full, since the important part may be at its end.
    let widths = [MAX_CELL, MAX_CELL, MAX_CELL, MAX_CELL, MAX_CELL, 2000];
    output::table_within(
        widths,
        ["ID", "CHANGE", "MERGES", "FLAGS", "TITLE", "VERDICT"],
        waiting.iter().map(row),
        "No task waits for a decision.",
    )?;
    advise(&waiting, &forecast)?;
    list_proposed(&resources, args.org.name()).await?;
    if !args.list && keys::has_a_terminal() && !waiting.is_empty() {
        require_a_person(&resources.config.path, "review")?;
        step::through(&resources, waiting).await?;
    }
    Ok(conclusion)
}

async fn list_proposed(resources: &Resources, org: Option<&str>) -> Result<()> {
    let mut rows = Vec::new();
    for org in resources.config.orgs(org)? {
        for task in proposed::list(&resources.store, org).await? {
            for pull in task.pull_requests {
                let state = pull.needs_a_person.unwrap_or(pull.summary);
                rows.push([task.id.to_string(), task.title.clone(), pull.name, state]);
            }
        }
    }
    if rows.is_empty() {
        return Ok(());
    }
    say("\nProposed, and waiting to be merged:")?;
    output::table_within(
        [MAX_CELL, MAX_CELL, 2000, 2000],
        ["ID", "TITLE", "PULL REQUEST", "STATE"],
        rows,
        "",
    )
}

fn row(task: &Waiting) -> [String; 6] {
    let change = match task.stat.files {
        0 if task.steps.is_some() => "a plan".to_owned(),
        0 => "none".to_owned(),
        _ => task.stat.to_string(),
    };
    let merges = match &task.outlook {
        Some(Outlook::Conflicts(paths)) => format!("conflicts in {}", some_of(paths)),
        _ if !task.conflicts_with.is_empty() => {
            format!("not with {}", some_of(&task.conflicts_with))
        }
        Some(Outlook::Unknown(_)) => "unknown".to_owned(),
        Some(Outlook::Merges) if task.stat.files > 0 => "yes".to_owned(),
        _ => "-".to_owned(),
    };
    let title = match &task.on {
        Some(lower) => format!("(on {lower}) {}", task.title),
        None => task.title.clone(),
    };
    [
        task.id.to_string(),
        change,
        merges,
        remarks(task).join(", "),
        title,
        task.verdict.clone(),
    ]
}

/// Everything unusual about the task, except a conflict.
fn remarks(task: &Waiting) -> Vec<String> {
    let mut remarks = Vec::new();
    if task.status == Stage::Done {
        remarks.push("closed, not landed".to_owned());
    }
    match task.outcome {
        Some(Outcome::Succeeded) => {}
        Some(outcome) => remarks.push(outcome.to_string()),
        None => remarks.push("never ran".to_owned()),
    }
    remarks.extend(task.flags.iter().map(ToString::to_string));
    remarks
}

/// Works out which of the tasks with no flag land together, and notes which tasks conflict with each other.
async fn forecast(resources: &Resources, waiting: &mut [Waiting]) -> Result<Forecast> {
    // The flagged tasks come last, so that none takes the place of a good one.
    let with_work = waiting
        .iter()
        .filter(|task| task.stat.files > 0 && task.pull_request.is_none());
    let (plain, flagged): (Vec<&Waiting>, Vec<&Waiting>) =
        with_work.partition(|task| remarks(task).is_empty());
    let tickets = plain.iter().chain(&flagged).map(|task| {
        let org = resources.config.org(Some(&task.org))?;
        Ok(Ticket::new(resources, org, task.task.clone()))
    });
    // A task with edits is flagged already.
    let request = AcceptRequest {
        skips_edits: true,
        ..AcceptRequest::default()
    };
    let mut forecast = accept::forecast(tickets.collect::<Result<_>>()?, &request).await;

    let plain: Vec<_> = plain.iter().map(|task| task.id.clone()).collect();
    for task in waiting {
        task.conflicts_with = forecast.rivals_of(&task.id);
    }
    forecast.landing.retain(|id| plain.contains(id));
    forecast
        .refused
        .retain(|(id, _)| plain.contains(id) && !forecast.to_rebase.contains(id));
    forecast.to_rebase.retain(|id| plain.contains(id));
    Ok(forecast)
}

fn advise(waiting: &[Waiting], forecast: &Forecast) -> Result<()> {
    let lead = "To land those with no flag and no conflict";
    let mut lines = forecast.advice(lead, &AcceptRequest::default(), control::as_command);
    for task in waiting {
        if !remarks(task).is_empty() || task.mergeable == Some(false) {
            continue;
        }
        if let Some(pull_request) = &task.pull_request {
            lines.push(format!(
                "To send task {} to {pull_request}: agent-worker task accept {}",
                task.id,
                shell_word(&task.id)
            ));
        } else if task.steps.is_some_and(|steps| steps > 0) {
            let word = shell_word(&task.id);
            lines.push(format!("To release the steps of the plan in `agent-worker task show {word}`: agent-worker task accept {word}"));
        } else if task.stat.files == 0 {
            lines.push(format!(
                "Task {} changed nothing; its report is in `agent-worker task show {word}`, and `agent-worker task done {word}` closes it.",
                task.id,
                word = shell_word(&task.id)
            ));
        }
    }
    if lines.is_empty() {
        return Ok(());
    }
    say(format!("\n{}", lines.join("\n")))
}
