//! `journal`

use std::cmp::Reverse;

use anyhow::Result;
use jiff::Timestamp;
use serde::Serialize;

use super::Globals;
use super::output::{self, Format, OrgChoice, say};
use crate::claude::folder::RunFolder;
use crate::model::error::bad_input;
use crate::model::journal::Account;
use crate::model::journal::{Entry, JournalFilter, token};
use crate::process::environment::SESSION_VAR;
use crate::process::redact::Redactor;
use crate::run::entry;
use crate::scrub::Scrubber;
use crate::store::Access;
use crate::tracker;

#[derive(clap::Subcommand)]
pub enum Command {
    /// List entries, newest first
    List {
        /// How many entries to list
        #[arg(long, value_name = "N", default_value_t = 50)]
        limit: u32,
        #[command(flatten)]
        org: OrgChoice,
        #[command(flatten)]
        format: Format,
    },
    /// Write a run's journal entry straight to the tracker
    Add {
        /// The entry's text
        #[arg(allow_hyphen_values = true)]
        text: String,
        /// The run that it is about
        #[arg(long, value_name = "RUN", env = SESSION_VAR, hide_env_values = true)]
        session: String,
    },
}

#[derive(Serialize)]
struct Listed<'a> {
    #[serde(flatten)]
    entry: Entry,
    org: &'a str,
    token: String,
}

pub async fn run(globals: &Globals, command: Command) -> Result<()> {
    match command {
        Command::List { limit, org, format } => list(globals, limit, &org, &format).await,
        Command::Add { text, session } => add(globals, &text, &session).await,
    }
}

async fn list(globals: &Globals, limit: u32, choice: &OrgChoice, format: &Format) -> Result<()> {
    let resources = globals.open(Access::Read).await?;
    let mut listed = Vec::new();
    for org in resources.config.orgs(choice.name())? {
        let tracker = resources.tracker(org);
        for head in
            tracker::kept::entry_heads(org, tracker, &resources.store, JournalFilter::Newest(limit))
                .await?
        {
            let entry = Entry {
                body: tracker.entry_body(&head).await?,
                ..head
            };
            listed.push(Listed {
                token: token(&entry.session),
                entry,
                org: &org.name,
            });
        }
    }
    listed.sort_by_key(|listed| Reverse(listed.entry.created_at));
    listed.truncate(limit as usize);
    if format.json {
        return output::json(&listed);
    }
    if listed.is_empty() {
        return say("The journal is empty.");
    }
    for Listed { entry, org, token } in listed {
        let mark = if entry.draft { "[Draft] " } else { "" };
        say(format!(
            "{mark}{}\n{}  {org}  {token}\n",
            entry.title,
            resources.config.local_time(entry.created_at)
        ))?;
        entry
            .body
            .lines()
            .try_for_each(|line| say(format!("    {line}").trim_end()))?;
        say("")?;
    }
    Ok(())
}

async fn add(globals: &Globals, text: &str, session: &str) -> Result<()> {
    if text.trim().is_empty() {
        return Err(bad_input!("the entry's text is empty; say what was done"));
    }
    let body = Redactor::of_this_child().text(text.trim());
    if let Some(folder) = RunFolder::of_this_sandbox() {
        // The sandbox cannot reach the tracker, so the worker delivers the entry, as for the `journal` tool.
        return folder.keep_account(&Account {
            summary: body,
            ..Account::default()
        });
    }
    let resources = globals.open(Access::Read).await?;
    let run = resources.store.find_run(session).await?;
    let org = resources.config.org(Some(&run.org))?;
    let tracker = resources.tracker(org);
    if tracker::kept::has_entry(org, tracker, &resources.store, &run.id).await? {
        return Err(bad_input!(
            "run {} already has its one journal entry",
            run.short_id()
        ));
    }
    let scrubber = Scrubber::for_tracker(&resources.config, tracker, &run).await;
    let entry = entry::from_text(&run, body, Timestamp::now());
    tracker.write_entry(&scrubber.entry(entry)).await
}
