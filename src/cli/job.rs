//! `job`

use std::path::Path;

use anyhow::Result;
use jiff::Timestamp;
use serde::Serialize;

use super::Globals;
use super::output::{self, Format, note};
use crate::config::Config;
use crate::config::job::Jobs;
use crate::jobs::timetable::{LastSlot, Timetable};
use crate::model::plan::Work;
use crate::model::schedule::Due;
use crate::store::Access;

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the jobs, with their last result and their coming slots
    List {
        /// Show the slots after this time: RFC 3339, or a local date and time [default: now]
        #[arg(long, value_name = "TIME")]
        from: Option<String>,
        /// How many slots to show for each job
        #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u16).range(..=10_000))]
        next: u16,
        #[command(flatten)]
        format: Format,
    },
}

#[derive(Serialize)]
struct Listed<'a> {
    name: &'a str,
    file: &'a Path,
    kind: &'static str,
    schedule: &'a str,
    enabled: bool,
    due: bool,
    last: Option<LastSlot>,
    next: Vec<Timestamp>,
}

pub async fn run(globals: &Globals, Command::List { from, next, format }: Command) -> Result<()> {
    let resources = globals.open(Access::Read).await?;
    let now = Timestamp::now();
    let from = from.map_or(Ok(now), |text| {
        output::time("--from", &text, &resources.config)
    })?;
    let (jobs, timetable) = (
        Jobs::load(&resources.config),
        Timetable::read(&resources).await?,
    );
    jobs.broken
        .iter()
        .for_each(|(_, cause)| note(format!("warning: a job is left out: {cause}")));
    let mut listed = Vec::new();
    for job in &jobs.jobs {
        listed.push(Listed {
            name: &job.name,
            file: &job.path,
            kind: match job.work {
                Work::Command { .. } => "command",
                Work::Filing(_) => "task",
                Work::Claude { .. } | Work::Task => "claude",
            },
            schedule: &job.when,
            enabled: job.enabled,
            due: matches!(timetable.due(job, now), Due::Run(_)),
            last: timetable.last(job, &resources.store).await?,
            next: timetable.coming(job, from).take(next.into()).collect(),
        });
    }
    if format.json {
        return output::json(&listed);
    }
    let otherwise = match &resources.config.jobs_dir {
        Some(folder) => format!("No jobs in {}.", folder.display()),
        None => "No jobs: the config sets no `jobs_dir`.".to_owned(),
    };
    output::table(
        ["JOB", "KIND", "SCHEDULE", "LAST", "NEXT"],
        listed.iter().flat_map(|job| rows(job, &resources.config)),
        &otherwise,
    )
}

/// One row for the job, and one more for each further slot.
fn rows(job: &Listed<'_>, config: &Config) -> Vec<[String; 5]> {
    let mut coming: Vec<String> = job.due.then(|| "due now".to_owned()).into_iter().collect();
    coming.extend(job.next.iter().map(|slot| config.local_time(*slot)));
    let mut coming = coming.into_iter();
    let first = coming
        .next()
        .unwrap_or_else(|| if job.enabled { "never" } else { "disabled" }.to_owned());
    let last = job.last.as_ref().map_or_else(
        || "-".to_owned(),
        |last| {
            let reason = last.reason_skipped().map(|reason| format!(": {reason}"));
            format!(
                "{} {}{}",
                config.local_time(last.at),
                last.result(),
                reason.unwrap_or_default()
            )
        },
    );
    let head = [
        job.name.to_owned(),
        job.kind.to_owned(),
        job.schedule.to_owned(),
        last,
        first,
    ];
    [head]
        .into_iter()
        .chain(coming.map(|slot| {
            [
                String::new(),
                String::new(),
                String::new(),
                String::new(),
                slot,
            ]
        }))
        .collect()
}
