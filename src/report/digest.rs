//! The digest: a Markdown summary of what the worker has done since a given time.

use std::collections::{BTreeMap, HashSet};

use anyhow::Result;
use jiff::Timestamp;

use super::cost::{self, By};
use super::situation::Situation;
use crate::limits::admission;
use crate::limits::decision::Refusal;
use crate::model::assessment;
use crate::model::run::{Kind, Run};
use crate::model::task::Stage;
use crate::model::text::markdown_line;
use crate::store::KnownTask;

const MAX_RUNS: u32 = 200;

impl Situation<'_> {
    /// Items that need attention come first, since a chat service may truncate the message.
    pub async fn digest(&self, since: Timestamp) -> Result<String> {
        let (config, status) = (self.config(), self.status().await?);
        let mut runs = self.store().runs_since(since, MAX_RUNS).await?;
        // Only a task's newest run says how it stands.
        let mut seen = HashSet::new();
        runs.retain(|run| run.kind == Kind::Job || seen.insert(run.claim_key.clone()));
        let (mut tasks, jobs): (Vec<Run>, Vec<Run>) = runs
            .into_iter()
            .rev()
            .partition(|run| run.kind == Kind::Task);
        tasks.sort_by_key(assessment::care);
        let spent = cost::report(self.resources, By::Org, None, since)
            .await?
            .total;
        let mut text = format!(
            "# agent-worker since {}\n\n{}. Ready to run: {}. At list prices, {}. {}\n",
            config.local_time(since),
            status.waiting_for_review(),
            status.count_in(Stage::Ready),
            spent.worded(),
            if status.attention.is_empty() {
                "Nothing needs attention."
            } else {
                ""
            },
        );
        let mut section = |heading: &str, lines: Vec<String>| {
            if !lines.is_empty() {
                text = format!(
                    "{}\n\n## {heading}\n\n- {}\n",
                    text.trim_end(),
                    lines.join("\n- ")
                );
            }
        };
        let items = status.attention.iter().map(|item| {
            format!(
                "**{}**: {}\n  Next: `{}`",
                markdown_line(&item.heading(), 150),
                markdown_line(&item.detail, 300),
                item.next.replace('`', "'")
            )
        });
        section("Needs attention", items.collect());
        let holds = status.holds.iter().filter(|hold| !hold.needs_a_person());
        section(
            "Holds",
            holds
                .map(|hold| {
                    markdown_line(
                        &admission::explain(config, &Refusal::Held(hold.clone())),
                        300,
                    )
                })
                .collect(),
        );
        section("Tasks", tasks.iter().map(task_line).collect());
        let is_older =
            |task: &&KnownTask| !tasks.iter().any(|run| run.is_of_task(&task.org, &task.id));
        let older_line = |task: &KnownTask| {
            let since = config.local_time(task.moved_at);
            format!("{}, since {since}", task_name(&task.id, &task.title))
        };
        let older = status.in_review.iter().filter(is_older).map(older_line);
        section("Still waiting for review", older.collect());
        let mut by_name: BTreeMap<&str, Vec<&Run>> = BTreeMap::new();
        jobs.iter()
            .for_each(|run| by_name.entry(&run.subject).or_default().push(run));
        let job_line = |(name, runs): (&str, Vec<&Run>)| {
            let (last, failed) = (
                runs.last().map(|run| run.standing()).unwrap_or_default(),
                runs.iter().filter(|run| run.failed()).count(),
            );
            let earlier = if runs.len() > 1 {
                format!("; {failed} of its last {} runs failed", runs.len())
            } else {
                String::new()
            };
            let changes: String = runs.iter().filter_map(|run| change_line(run)).collect();
            markdown_line(&format!("{name}: {last}{earlier}"), 200) + &changes
        };
        section("Jobs", by_name.into_iter().map(job_line).collect());
        Ok(text.trim_end().to_owned())
    }
}

fn task_name(id: &str, title: &str) -> String {
    format!(
        "Task {}, **{}**",
        markdown_line(id, 200),
        markdown_line(title, 100)
    )
}

fn task_line(run: &Run) -> String {
    let mut facts = vec![run.standing()];
    let diff = run.record.diff.iter().filter(|diff| diff.files > 0);
    facts.extend(diff.map(|diff| diff.stat().to_string()));
    facts.extend(run.dollars());
    let lines = [Some(assessment::line(run)), run.record.summary.clone()];
    let lines = lines.iter().flatten().filter(|line| !line.is_empty());
    let below: String = lines
        .map(|line| format!("\n  {}", markdown_line(line, 200)))
        .collect();
    format!(
        "{}: {}{below}",
        task_name(&run.subject, &run.title),
        markdown_line(&facts.join(", "), 200)
    )
}

/// Reports what a job changed. Its edits stay in the checkout, and no review would show them.
fn change_line(run: &Run) -> Option<String> {
    let diff = run.record.diff.as_ref().filter(|diff| diff.files > 0)?;
    Some(format!(
        "\n  It changed {}: {} (`agent-worker diff {}`)",
        markdown_line(&run.workplace.to_string_lossy(), 200),
        diff.stat(),
        run.short_id()
    ))
}
