//! The night, in Markdown.

use std::collections::BTreeMap;

use anyhow::Result;
use jiff::Timestamp;

use super::cost::{self, By};
use super::situation::Situation;
use crate::model::admission::Refusal;
use crate::model::run::{Kind, Run};
use crate::model::task::Stage;
use crate::model::text::markdown_line;
use crate::readiness::admission;

const MAX_RUNS: u32 = 200;

impl Situation<'_> {
    /// What needs a person comes first, since a chat may cut the rest.
    pub async fn digest(&self, since: Timestamp) -> Result<String> {
        let (config, status) = (self.config, self.status().await?);
        let (tasks, jobs): (Vec<Run>, Vec<Run>) = self
            .store
            .runs_since(since, MAX_RUNS)
            .await?
            .into_iter()
            .rev()
            .partition(|run| run.kind == Kind::Task);
        let spent = cost::report(config, self.store, By::Org, None, since)
            .await?
            .total;
        let count = |stage| {
            status
                .queues
                .values()
                .filter_map(|queue| queue.get(&stage))
                .sum::<u64>()
        };
        let mut text = format!(
            "# agent-worker since {}\n\nAt list prices, {}. Tasks: {} in review, {} ready. {}\n",
            config.local_time(since),
            spent.worded(),
            count(Stage::Review),
            count(Stage::Ready),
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
            markdown_line(&format!("{name}: {last}{earlier}"), 200)
        };
        section("Jobs", by_name.into_iter().map(job_line).collect());
        Ok(text.trim_end().to_owned())
    }
}

fn task_line(run: &Run) -> String {
    let mut facts = vec![run.standing()];
    facts.extend(
        run.record
            .diff
            .iter()
            .map(|diff| format!("{} file(s), +{} -{}", diff.files, diff.added, diff.removed)),
    );
    facts.extend(
        run.cost
            .and_then(|cost| cost.usd)
            .map(|usd| format!("${usd:.2}")),
    );
    let summary = run
        .record
        .summary
        .as_ref()
        .map(|summary| format!("\n  {}", markdown_line(summary, 200)))
        .unwrap_or_default();
    format!(
        "**{}** (run {}): {}{summary}",
        markdown_line(&run.title, 100),
        run.short_id(),
        markdown_line(&facts.join(", "), 200)
    )
}
