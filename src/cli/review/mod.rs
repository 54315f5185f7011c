//! `review`

mod step;

use anyhow::Result;

use super::output::{self, Format, MAX_CELL, OrgChoice, note, progress, say};
use super::{Conclusion, Globals, keys};
use crate::model::change::Outlook;
use crate::model::ids::TaskId;
use crate::model::run::Outcome;
use crate::model::task::Stage;
use crate::model::text::{shell_word, some_of};
use crate::review::operator::require_a_person;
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
    if args.list || !keys::has_a_terminal() {
        suggest_accept(&waiting)?;
    } else if !waiting.is_empty() {
        require_a_person(&resources.config.path, "review")?;
        step::through(&resources, waiting).await?;
    }
    Ok(conclusion)
}

fn row(task: &Waiting) -> [String; 6] {
    let change = match task.stat.files {
        0 => "none".to_owned(),
        _ => task.stat.to_string(),
    };
    let merges = match &task.outlook {
        Some(Outlook::Conflicts(paths)) => format!("conflicts in {}", some_of(paths)),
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

fn suggest_accept(waiting: &[Waiting]) -> Result<()> {
    let mut plain: Vec<&TaskId> = Vec::new();
    for task in waiting {
        let is_held_back = |lower: &TaskId| {
            !plain.contains(&lower) && waiting.iter().any(|other| other.id == *lower)
        };
        if task.mergeable == Some(true)
            && remarks(task).is_empty()
            && !task.below.iter().any(is_held_back)
        {
            plain.push(&task.id);
        }
    }
    if plain.is_empty() {
        return Ok(());
    }
    let ids: Vec<String> = plain.into_iter().map(|id| shell_word(id)).collect();
    say(format!(
        "\nTo land those with no flag and no conflict: agent-worker task accept {}",
        ids.join(" ")
    ))
}
