//! `task add`

use std::io::{IsTerminal, stdin, stdout};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::editor::EditorDraft;
use super::fields::{Fields, read_text};
use super::plan;
use crate::change::Changes;
use crate::cli::output::{OrgChoice, note, say};
use crate::cli::{Globals, keys};
use crate::follow::Follower;
use crate::model::error::{BadInput, bad_input};
use crate::model::extras::{Attachment, Extras, Planning};
use crate::model::task::{BatchItem, NewTask, Stage, checked_title};
use crate::model::text::{counted, one_line};
use crate::process::parent::WaitContext;
use crate::queue::add::{Adding, batch_of};
use crate::queue::task_list;
use crate::queue::task_list::ListItem;
use crate::queue::{base, links, placement};
use crate::report::risks::notes_on_release;
use crate::store::Access;
use crate::upgrade;

const MAX_LIST_ATTACHMENT_BYTES: usize = 256 << 20;
/// A longer text to plan from is attached, since not every tracker would take it.
const MAX_SPEC_BYTES: usize = 48 << 10;

#[derive(clap::Args)]
pub struct Args {
    /// One line that says what is to be done [default: on a terminal, write it in $EDITOR]
    title: Option<String>,
    /// Release it at once
    #[arg(long)]
    ready: bool,
    /// Add a task for each unticked item of this Markdown list, or of stdin with `-`. With --plan, any text to plan from
    #[arg(long, value_name = "FILE", conflicts_with_all = ["body", "body_file"])]
    from: Option<PathBuf>,
    /// Have each item of the list build on the one before it
    #[arg(long, requires = "from", conflicts_with = "title")]
    stack: bool,
    /// Have a short session that only reads split it into steps now, or ask its questions
    #[arg(long, conflicts_with_all = ["stack", "pull_request"])]
    plan: bool,
    /// Wait for the plan, and run it if no worker is running [default: on a terminal]
    #[arg(long, requires = "plan")]
    wait: bool,
    /// Do not wait for the plan
    #[arg(long, requires = "plan", conflicts_with = "wait")]
    no_wait: bool,
    /// Take up this open pull request. With no title and no text, the task only follows it
    #[arg(long, value_name = "N", conflicts_with_all = ["from", "base", "on"])]
    pull_request: Option<u64>,
    /// Show what would be added, and add nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    fields: Fields,
    #[command(flatten)]
    org: OrgChoice,
}

pub async fn run(globals: &Globals, mut args: Args) -> Result<()> {
    let config = globals.config()?;
    let cwd = std::env::current_dir().unwrap_or_default();
    let placement = placement::place(
        &config,
        args.org.name(),
        args.fields.workplace.as_deref(),
        &cwd,
    )?;
    let mut extras = args.fields.extras()?;
    let mut body = args.fields.body()?.unwrap_or_default();
    if args.plan {
        args.ready = true;
        extras.planning = Some(Planning::Plan);
        if let Some(path) = args.from.take() {
            body = read_spec(&path, &mut args.title, &mut extras)?;
        }
    } else if args.from.is_some() && args.title.is_some() {
        return Err(bad_input!(
            "--from takes each title from its list; give no title, or add --plan"
        ));
    }
    let list = args.from.as_deref().map(read_list).transpose()?;
    let attached_bytes: usize = extras
        .attachments
        .iter()
        .map(|file| file.content.len())
        .sum();
    if attached_bytes * list.as_ref().map_or(0, Vec::len) > MAX_LIST_ATTACHMENT_BYTES {
        return Err(bad_input!(
            "--attach: each task of a list gets its own copy, and those would pass {} MiB; split the list",
            MAX_LIST_ATTACHMENT_BYTES >> 20
        ));
    }

    let access = if args.dry_run {
        Access::Peek
    } else {
        Access::Write
    };
    let resources = upgrade::open_store(config.clone(), access).await?;
    let tracker = resources.tracker(placement.org);
    let adding = Adding {
        resources: &resources,
        org: placement.org,
    };
    let changes = Changes::new(&resources, placement.org, WaitContext::default());
    let pattern = NewTask {
        workplace: placement.workplace,
        // No worker may find it Ready before it has its pull request.
        ready: args.ready && args.pull_request.is_none(),
        priority: args.fields.priority,
        links: links::resolve(&resources.store, tracker, &args.fields.links()).await?,
        ..NewTask::default()
    };
    extras.settings.base =
        base::of_new_task(&changes, &pattern, args.fields.base.as_deref()).await?;
    let add = async |items: &[BatchItem]| {
        // A tracker that cannot link the steps should say so before a session has made them.
        if args.plan
            && let Some(plan) = items.first()
        {
            let step = BatchItem {
                is_on_previous: true,
                ..plan.clone()
            };
            tracker.check_new(&[plan.clone(), step]).await?;
        }
        if args.dry_run {
            return rehearse(&adding, items, &extras).await.map(|()| Vec::new());
        }
        let mut ids = Vec::new();
        let added = adding.add(items, &extras, &mut ids).await;
        let said = ids.iter().try_for_each(say);
        added.and(said).map(|()| ids)
    };
    let add_one = async |title: &str, body: &str| {
        let title = checked_title(title, body).map_err(BadInput)?;
        let task = NewTask {
            title,
            body: body.to_owned(),
            ..pattern.clone()
        };
        add(&[BatchItem {
            task,
            is_on_previous: false,
        }])
        .await
    };

    let ids = if let Some(list) = list {
        let batch = batch_of(tracker, list, &pattern, args.stack).await?;
        batch
            .notes
            .iter()
            .for_each(|line| note(format!("note: {line}")));
        add(&batch.items).await?
    } else if let Some(number) = args.pull_request {
        let follower = Follower::new(&changes, &WaitContext::default());
        let folder = config
            .workplace(placement.org, &pattern.workplace)
            .map_err(BadInput)?;
        let found = follower.find_to_take_up(&folder, number).await?;
        let ids = add_one(args.title.as_ref().unwrap_or(&found.title), &body).await?;
        let stage = match args.ready {
            _ if args.title.is_none() && body.trim().is_empty() => Stage::Review,
            true => Stage::Ready,
            false => Stage::Unreleased,
        };
        for id in &ids {
            let taken_up = follower.take_up(&found, id, stage).await;
            taken_up.with_context(|| format!("task {id} was added, and may lack its pull request; see `agent-worker task show {id}`"))?;
        }
        ids
    } else if let Some(title) = &args.title {
        add_one(title, &body).await?
    } else if stdin().is_terminal() && stdout().is_terminal() {
        let draft = EditorDraft::write(&config, "", &body).await?;
        if draft.title.is_empty() {
            return draft
                .settle(Ok(()))
                .and(Err(bad_input!("nothing was written, so no task was added")));
        }
        let added = add_one(&draft.title, &draft.body).await;
        draft.settle(added)?
    } else {
        return Err(bad_input!(
            "give a title, or a list with --from; only on a terminal is the editor opened"
        ));
    };

    if let Some(doubt) = placement.doubt {
        let which = match &ids[..] {
            [id] => format!("task {id}"),
            _ => "each task".to_owned(),
        };
        note(format!("warning: {which} will be skipped while {doubt}"));
    }
    if let [id] = &ids[..]
        && args.plan
        && (args.wait || (keys::has_a_terminal() && !args.no_wait))
    {
        return plan::wait_for(&resources, placement.org, id).await;
    }
    if args.ready && !ids.is_empty() {
        notes_on_release(&resources).await?.iter().for_each(note);
    }
    Ok(())
}

/// Reads the text that a plan is made from, and returns the task's text. Its first line is the title, unless one is given.
fn read_spec(path: &Path, title: &mut Option<String>, extras: &mut Extras) -> Result<String> {
    let text = read_text(path)?;
    let mut lines = text.lines().map(|line| line.trim_start_matches('#').trim());
    let heading = text.lines().find_map(|line| line.strip_prefix("# "));
    let first = heading.or_else(|| lines.find(|line| line.contains(char::is_alphanumeric)));
    let first =
        first.ok_or_else(|| bad_input!("--from: {} has no text to plan from", path.display()))?;
    title.get_or_insert_with(|| one_line(first, 120));
    if text.len() <= MAX_SPEC_BYTES {
        return Ok(text);
    }
    let name = "to-plan-from.md".to_owned();
    let body = format!("It is described in the attachment `{name}`.");
    extras.attachments.push(Attachment {
        name,
        content: text.into_bytes(),
    });
    Ok(body)
}

fn read_list(path: &Path) -> Result<Vec<ListItem>> {
    let name = if path == Path::new("-") {
        Path::new("stdin")
    } else {
        path
    }
    .display();
    let list = task_list::read(&read_text(path)?)
        .map_err(|fault| bad_input!("{name}:{fault}. Nothing was added"))?;
    for remark in list.remarks() {
        note(format!("note: {name}: {remark}"));
    }
    if list.items.is_empty() {
        return Err(bad_input!(
            "{name} has no unticked item; start each task's line with `- [ ] `, or have it read as a whole with --plan"
        ));
    }
    Ok(list.items)
}

/// Prints the tasks that would be added, after checking that the tracker would accept them.
async fn rehearse(adding: &Adding<'_>, items: &[BatchItem], extras: &Extras) -> Result<()> {
    adding.tracker().check_new(items).await?;
    for (
        number,
        BatchItem {
            task,
            is_on_previous,
        },
    ) in (1..).zip(items)
    {
        let lower_task = match &task.links.on {
            Some(id) => format!(" (on task {id})"),
            None if *is_on_previous => " (on the one before)".to_owned(),
            None => String::new(),
        };
        say(format!("{number}. {}{lower_task}", task.title))?;
        if !task.body.is_empty() {
            say(textwrap::indent(task.body.trim_end(), "     "))?;
        }
    }
    let mut facts = vec![counted(items.len(), "task")];
    if let Some(BatchItem { task, .. }) = items.first() {
        facts.push(format!("in {} of {}", task.workplace, adding.org.name));
        facts.push(if task.ready { "ready" } else { "unreleased" }.to_owned());
        facts.extend(Some(extras.settings.worded()).filter(|words| !words.is_empty()));
    }
    say(format!("Would add {}.", facts.join(", ")))
}
