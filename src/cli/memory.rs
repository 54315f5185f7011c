//! `recall`, `mirror`, `sweep` and `waste`

use std::time::Duration;

use anyhow::Result;
use indicatif::{ProgressBar, ProgressFinish};
use serde_json::json;

use super::output::{self, Format, OrgChoice, note, say};
use super::{Conclusion, Globals};
use crate::claude::prompt::Recalled;
use crate::memory::OrgMemory;
use crate::memory::recall::Question;
use crate::model::error::BadInput;
use crate::model::ids::TaskId;
use crate::model::text::counted;
use crate::process::environment::{Environment, RUN_VAR};
use crate::process::folder::ChildFolder;
use crate::process::parent::WaitContext;
use crate::store::Access;
use crate::tracker::Audience;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Show what a session would be told for a task with this text
    Recall(RecallArgs),
    /// Refresh the memory's index from the journal and the layer
    Mirror {
        /// On GitHub, read all comments again, which shows the entries that were deleted
        #[arg(long)]
        full: bool,
        #[command(flatten)]
        org: OrgChoice,
        #[command(flatten)]
        format: Format,
    },
    /// Draft a journal entry for each recent session that left none
    Sweep(Upkeep),
    /// Propose a task for each command that recent sessions kept repeating
    Waste(Upkeep),
}

#[derive(clap::Args)]
pub struct RecallArgs {
    /// A task's title or text
    #[arg(allow_hyphen_values = true)]
    query: String,
    /// As for a task in this checkout
    #[arg(long, value_name = "REPO")]
    workplace: Option<String>,
    /// As for this task, with its earlier runs
    #[arg(long, value_name = "ID")]
    task: Option<TaskId>,
    #[command(flatten)]
    org: OrgChoice,
    #[command(flatten)]
    format: Format,
}

#[derive(clap::Args)]
pub struct Upkeep {
    /// How far back to read transcripts
    #[arg(long, value_name = "N", default_value_t = 7, value_parser = clap::value_parser!(u16).range(1..))]
    days: u16,
    /// Say what would be written, and write nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    org: OrgChoice,
    #[command(flatten)]
    format: Format,
}

impl Upkeep {
    fn span(&self) -> Duration {
        Duration::from_hours(24 * u64::from(self.days))
    }

    fn verb(&self) -> &'static str {
        if self.dry_run { "would be " } else { "" }
    }

    fn access(&self) -> Access {
        if self.dry_run {
            Access::Peek
        } else {
            Access::Write
        }
    }
}

pub async fn run(globals: &Globals, command: Command) -> Result<Conclusion> {
    match command {
        Command::Recall(args) => recall(globals, args).await.map(|()| Conclusion::Fine),
        Command::Mirror { full, org, format } => mirror(globals, full, &org, &format).await,
        Command::Sweep(args) => {
            let mut swept = Vec::new();
            let sweep = async |memory: &OrgMemory<'_>| {
                unless_public(
                    memory,
                    memory.sweep(args.span(), args.dry_run, &mut |one| swept.push(one)),
                )
                .await
            };
            let exit = for_each_org(globals, &args.org, args.access(), sweep).await?;
            let lines = swept.iter().map(|one| {
                format!(
                    "{}backfilled: session:{} of {}: {}",
                    args.verb(),
                    one.session,
                    one.org,
                    one.title
                )
            });
            print(&args.format, &swept, lines, "Nothing to backfill.", exit)
        }
        Command::Waste(args) => {
            let (mut found, session) = (
                Vec::new(),
                std::env::var(RUN_VAR).unwrap_or_else(|_| uuid::Uuid::new_v4().to_string()),
            );
            let waste = async |memory: &OrgMemory<'_>| {
                unless_public(
                    memory,
                    memory.waste(args.span(), args.dry_run, &session, &mut |one| {
                        found.push(one)
                    }),
                )
                .await
            };
            let exit = for_each_org(globals, &args.org, args.access(), waste).await?;
            let lines = found.iter().map(|one| {
                format!(
                    "{}{} in {}: {} ({} repeats)",
                    args.verb(),
                    one.action,
                    one.org,
                    one.title,
                    one.repeats
                )
            });
            print(&args.format, &found, lines, "No loops found.", exit)
        }
    }
}

/// Skips `work` if the tracker is public, since `work` quotes private transcripts there.
async fn unless_public(
    memory: &OrgMemory<'_>,
    work: impl Future<Output = Result<()>>,
) -> Result<()> {
    if memory.tracker().audience().await? == Audience::Public {
        note(format!(
            "{} is left out: it has a public repo, and transcripts are private",
            memory.org.name
        ));
        return Ok(());
    }
    work.await
}

/// Runs `work` for each chosen org. A failure is reported, and does not stop the other orgs.
async fn for_each_org(
    globals: &Globals,
    choice: &OrgChoice,
    access: Access,
    mut work: impl AsyncFnMut(&OrgMemory<'_>) -> Result<()>,
) -> Result<Conclusion> {
    let resources = globals.open(access).await?;
    let mut exit = Conclusion::Fine;
    for org in resources.config.orgs(choice.name())? {
        if let Err(error) = work(&OrgMemory {
            resources: &resources,
            org,
        })
        .await
        {
            note(format!("error: {}: {error:#}", org.name));
            exit = Conclusion::Failed;
        }
    }
    Ok(exit)
}

fn print<T: serde::Serialize>(
    format: &Format,
    items: &[T],
    mut lines: impl Iterator<Item = String>,
    otherwise: &str,
    exit: Conclusion,
) -> Result<Conclusion> {
    match exit {
        _ if format.json => output::json(&items)?,
        Conclusion::Fine if items.is_empty() => say(otherwise)?,
        _ => lines.try_for_each(say)?,
    }
    Ok(exit)
}

async fn mirror(
    globals: &Globals,
    is_full: bool,
    choice: &OrgChoice,
    format: &Format,
) -> Result<Conclusion> {
    let (mut items, mut lines) = (Vec::new(), Vec::new());
    let exit = for_each_org(globals, choice, Access::Write, async |memory| {
        let (org, bar) = (
            &memory.org.name,
            ProgressBar::no_length().with_finish(ProgressFinish::AndClear),
        );
        let refreshed = memory
            .refresh(is_full, &|done, total| {
                bar.set_length(total as u64);
                bar.set_position(done as u64);
            })
            .await?;
        lines.push(refreshed.as_ref().map_or_else(
            || format!("{org}: its memory is an external command's"),
            |done| {
                done.warnings
                    .iter()
                    .for_each(|warning| note(format!("warning: left out: {warning}")));
                format!(
                    "{org}: {} in the journal, {} updated, {} removed; {} changed",
                    done.entries,
                    done.updated,
                    done.removed,
                    counted(done.files_changed, "layer file")
                )
            },
        ));
        items.push(json!({ "org": org, "refreshed": refreshed }));
        Ok(())
    });
    let exit = exit.await?;
    print(format, &items, lines.into_iter(), "", exit)
}

async fn recall(globals: &Globals, args: RecallArgs) -> Result<()> {
    let resources = globals.open(Access::Read).await?;
    let org = resources.config.org(args.org.name())?;
    let (tracker, scratch) = (resources.tracker(org), tempfile::tempdir()?);
    let workplace = args
        .workplace
        .map_or_else(
            || Ok(resources.config.root.clone()),
            |name| resources.config.workplace(org, &name),
        )
        .map_err(BadInput)?;
    let memory = OrgMemory {
        resources: &resources,
        org,
    };
    let change = match &args.task {
        Some(task) => resources.store.change(&tracker.claim_key(task)).await?,
        None => None,
    };
    let question = Question {
        change: change.as_ref(),
        text: &args.query,
        workplace: &workplace,
        task: args.task.as_deref(),
    };
    let (mark, attempt) = (
        uuid::Uuid::new_v4().to_string(),
        ChildFolder::new(scratch.path().join("recall")),
    );
    let notes = memory
        .recall(
            &question,
            &Environment::for_org(&resources.config, org),
            &mark,
            &attempt,
            &WaitContext::default(),
        )
        .await?;
    let recalled = Recalled {
        guidance: memory.guidance().await?,
        notes,
    };
    if args.format.json {
        return output::json(
            &json!({ "text": recalled.part(), "guidance": recalled.guidance, "notes": recalled.notes }),
        );
    }
    say(recalled.part())
}
