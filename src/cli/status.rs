//! `status`

use anyhow::Result;

use super::Globals;
use super::output::{self, Format, say};
use crate::model::admission::Refusal;
use crate::model::text::one_line;
use crate::report::admission::explain;
use crate::report::status::status;
use crate::store::Access;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    format: Format,
}

pub async fn run(globals: &Globals, args: Args) -> Result<()> {
    let (config, store) = globals.open(Access::Read).await?;
    let status = status(&config, &store).await?;
    if args.format.json {
        return output::json(&status);
    }
    say(if status.attention.is_empty() { "Nothing needs attention." } else { "Needs attention" })?;
    for item in &status.attention {
        say(format!(
            "  {} {}: {}\n    next: {}",
            item.kind.replace('_', " "),
            item.subject,
            one_line(&item.detail, 400),
            item.next
        ))?;
    }
    say("")?;
    let running = status.current.map_or_else(
        || "nothing".to_owned(),
        |run| {
            format!(
                "{} {} since {} (run {}): {}",
                run.kind,
                run.subject,
                config.local_time(run.started_at),
                run.short_id(),
                run.title
            )
        },
    );
    let next_job = status.next_job.map(|job| format!("{} at {}", job.name, config.local_time(job.at)));
    let worker = status.worker.unwrap_or_else(|| "not running".to_owned());
    output::fields([("Worker", worker), ("Running", running), ("Next job", next_job.unwrap_or_default())])?;
    output::fields(
        status.waiting.iter().map(|run| ("Waiting", format!("{} {}: {}", run.kind, run.subject, run.explained()))),
    )?;
    output::fields(status.holds.into_iter().map(|hold| ("Hold", explain(&config, &Refusal::Held(hold)))))?;
    output::fields(status.queues.iter().map(|(org, queue)| {
        let count = |stage: &str| queue.get(stage).copied().unwrap_or(0);
        let (ready, working, review, unreleased) =
            (count("ready"), count("in_progress"), count("review"), count("unreleased"));
        ("Tasks", format!("{org}: {ready} ready, {working} in progress, {review} in review, {unreleased} unreleased"))
    }))
}
