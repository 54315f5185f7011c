//! `runs`

use std::collections::HashSet;
use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;
use serde::Serialize;

use super::Globals;
use super::output::{self, Format, OrgChoice};
use crate::claude::folder::RunFolder;
use crate::config::Org;
use crate::model::run::Run;
use crate::model::text::duration;
use crate::process::tree;
use crate::resources::Resources;
use crate::store::{Access, Store, Transition};
use crate::verify::receipt;

const REFRESH: Duration = Duration::from_millis(250);
const OVERLAP: Duration = Duration::from_secs(30);

#[derive(clap::Args)]
pub struct Args {
    /// A run's id, or the start of it
    run: Option<String>,
    /// How many runs to list, newest first
    #[arg(long, value_name = "N", default_value_t = 50)]
    limit: u32,
    /// Print those runs' transitions, as JSON lines
    #[arg(long, conflicts_with = "run")]
    events: bool,
    /// Keep printing transitions as they happen
    #[arg(short, long, requires = "events")]
    follow: bool,
    #[command(flatten)]
    org: OrgChoice,
    #[command(flatten)]
    format: Format,
}

#[derive(Serialize)]
struct Shown {
    #[serde(flatten)]
    run: Run,
    receipt: String,
    timeline: Vec<Transition>,
}

pub async fn run(globals: &Globals, args: Args) -> Result<()> {
    let resources = globals.open(Access::Read).await?;
    if let Some(prefix) = &args.run {
        return show(
            &resources,
            resources.store.find_run(prefix).await?,
            &args.format,
        )
        .await;
    }
    let org = args
        .org
        .name()
        .map(|name| resources.config.org(Some(name)))
        .transpose()?;
    let runs = resources
        .store
        .recent_runs(org.map(|org| org.name.as_str()), args.limit)
        .await?;
    if args.events {
        return events(
            &resources.store,
            org,
            runs.last().map_or(Timestamp::now(), |run| run.started_at),
            args.follow,
        )
        .await;
    } else if args.format.json {
        return output::json(&runs);
    }
    let rows = runs.iter().map(|run| {
        let cost = run.dollars().unwrap_or_else(|| "-".to_owned());
        let subject = run.name();
        [
            run.short_id().to_owned(),
            resources.config.local_time(run.started_at),
            took(run),
            subject,
            run.standing(),
            cost,
            run.title.clone(),
        ]
    });
    output::table(
        ["RUN", "STARTED", "TOOK", "FOR", "OUTCOME", "COST", "TITLE"],
        rows,
        "No runs yet.",
    )
}

async fn events(
    store: &Store,
    org: Option<&Org>,
    mut since: Timestamp,
    follow: bool,
) -> Result<()> {
    let mut printed = HashSet::new();
    loop {
        let (asked_at, mut events) = (Timestamp::now(), store.events_since(since).await?);
        events.retain(|event| org.is_none_or(|org| org.name == event.org));
        events
            .iter()
            .filter(|event| !printed.contains(&(event.run.clone(), event.revision)))
            .try_for_each(output::json_line)?;
        if !follow {
            return Ok(());
        }
        // An event gets its timestamp before it is committed, so each poll overlaps the previous one.
        (since, printed) = (
            since.max(asked_at - OVERLAP),
            events
                .into_iter()
                .map(|event| (event.run, event.revision))
                .collect(),
        );
        tokio::time::sleep(REFRESH).await;
    }
}

async fn show(resources: &Resources, run: Run, format: &Format) -> Result<()> {
    if !tree::is_in_a_session(&resources.config.path) {
        resources.store.note_seen(&run).await;
    }
    let timeline = resources.store.timeline(&run).await?;
    if format.json {
        return output::json(&Shown {
            receipt: receipt::text(&run, &resources.config),
            run,
            timeline,
        });
    }
    output::fields([
        ("Run", run.id.clone()),
        (
            "For",
            format!("{} of {}: {}", run.name(), run.org, run.title),
        ),
        ("Workplace", run.folder().display().to_string()),
    ])?;
    output::fields(receipt::fields(&run, &resources.config))?;
    output::fields([
        ("Took", took(&run)),
        ("Model", run.model.clone().unwrap_or_default()),
        ("Worker", run.worker.clone().unwrap_or_default()),
        (
            "Files",
            if resources.store.elsewhere(&run).is_some() {
                String::new()
            } else {
                RunFolder::of(&resources.config.state, &run.id)
                    .path()
                    .display()
                    .to_string()
            },
        ),
    ])?;
    output::fields(timeline.iter().map(|step| {
        (
            "",
            format!(
                "{}  {}",
                resources.config.local_time(step.happened_at),
                step.phase
            ),
        )
    }))
}

fn took(run: &Run) -> String {
    run.ended_at
        .map(|end| duration(end.duration_since(run.started_at).unsigned_abs()))
        .unwrap_or_default()
}
