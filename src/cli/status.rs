//! `status`

use anyhow::Result;

use super::output::{self, Format, say};
use super::{Conclusion, Globals};
use crate::config::Config;
use crate::limits::admission::explain;
use crate::limits::decision::Refusal;
use crate::model::task::Stage;
use crate::model::text::one_line;
use crate::report::proposed::ShownPullRequest;
use crate::report::situation::Situation;
use crate::report::status::Status;
use crate::store::Access;

/// How many inbox items are printed. `--json` lists them all.
const MAX_ITEMS: usize = 50;
/// How many tasks in Review are printed. `review` lists them all.
const MAX_NAMED_IN_REVIEW: usize = 10;

#[derive(clap::Args)]
pub struct Args {
    /// Exit 1 if anything needs attention
    #[arg(long)]
    check: bool,
    #[command(flatten)]
    format: Format,
}

pub async fn run(globals: &Globals, args: Args) -> Result<Conclusion> {
    let resources = globals.open(Access::Read).await?;
    let status = Situation::read(&resources).await?.status().await?;
    if args.format.json {
        output::json(&status)?
    } else {
        print(&status, &resources.config)?
    }
    Ok(if args.check && !status.attention.is_empty() {
        Conclusion::Failed
    } else {
        Conclusion::Fine
    })
}

fn print(status: &Status, config: &Config) -> Result<()> {
    if !status.in_review.is_empty() {
        output::heading(&status.waiting_for_review())?;
        for task in status.in_review.iter().take(MAX_NAMED_IN_REVIEW) {
            say(format!("  {}  {}", task.id, one_line(&task.title, 100)))?;
        }
        say("    next: agent-worker review\n")?;
    }
    output::heading(if status.attention.is_empty() {
        "All is well: nothing needs attention."
    } else {
        "Needs attention"
    })?;
    for item in status.attention.iter().take(MAX_ITEMS) {
        say(format!(
            "  {}: {}\n    next: {}",
            one_line(&item.heading(), 200),
            one_line(&item.detail, 400),
            one_line(&item.next, 400)
        ))?;
    }
    if status.attention.len() > MAX_ITEMS {
        say(format!(
            "  and {} more, which --json lists",
            status.attention.len() - MAX_ITEMS
        ))?;
    }
    say("")?;
    let mut lines = vec![(
        "Worker",
        status
            .worker
            .clone()
            .unwrap_or_else(|| "not running".to_owned()),
    )];
    lines.extend(status.current.iter().chain(&status.alongside).map(|run| {
        (
            "Running",
            format!(
                "{} since {}: {}",
                run.name(),
                config.local_time(run.started_at),
                run.title
            ),
        )
    }));
    lines.extend(
        status
            .waiting
            .iter()
            .map(|run| ("Waiting", format!("{}: {}", run.name(), run.explained()))),
    );
    lines.extend(status.workers.iter().map(|worker| {
        let this = if worker.is_this { " (this one)" } else { "" };
        (
            "Fleet",
            format!(
                "{}{this} is {}; {}",
                worker.name,
                worker.state,
                worker.detail(config)
            )
            .trim_end_matches([';', ' '])
            .to_owned(),
        )
    }));
    lines.extend(
        status
            .holds
            .iter()
            .map(|hold| ("Hold", explain(config, &Refusal::Held(hold.clone())))),
    );
    lines.extend(status.first_waiting_tasks().map(|waiting| {
        let task = &waiting.task;
        (
            "Waiting",
            format!(
                "task {} of {}, \"{}\": {}",
                task.id,
                task.org,
                one_line(&task.title, 72),
                waiting.reason
            ),
        )
    }));
    for task in &status.proposed {
        let worded = |pull: &ShownPullRequest| {
            format!(
                "task {} of {}, in {}: {}",
                task.id, task.org, pull.name, pull.summary
            )
        };
        lines.extend(
            task.pull_requests
                .iter()
                .map(|pull| ("Proposed", worded(pull))),
        );
    }
    lines.extend(status.next_tasks.iter().map(|task| {
        (
            "Next task",
            format!("{} of {}: {}", task.id, task.org, task.title),
        )
    }));
    lines.extend(status.next_job.iter().map(|job| {
        (
            "Next job",
            format!("{} at {}", job.name, config.local_time(job.at)),
        )
    }));
    lines.extend(status.queues.iter().map(|(org, queue)| {
        let [ready, working, review] =
            [Stage::Ready, Stage::InProgress, Stage::Review].map(|stage| queue[&stage]);
        let unreleased = Some(queue[&Stage::Unreleased])
            .filter(|count| *count > 0)
            .map(|count| format!(", {count} unreleased"));
        (
            "Tasks",
            format!(
                "{org}: {ready} ready, {working} in progress, {review} in review{}",
                unreleased.unwrap_or_default()
            ),
        )
    }));
    lines.push((
        "Today",
        format!("{}, at list prices", status.today.worded()),
    ));
    lines.extend(status.quota.iter().map(|reading| {
        (
            "Quota",
            format!(
                "{:.0}% of the {} window, until {}",
                reading.percent,
                reading.window.name(),
                config.local_time(reading.resets_at)
            ),
        )
    }));
    lines.extend(status.signals.iter().map(|signal| {
        (
            "Signal",
            format!("{}: {}", signal.kind, one_line(&signal.text, 100)),
        )
    }));
    output::fields(lines)
}
