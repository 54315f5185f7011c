//! What a plan's sessions are told of it: the one that makes it, and those of its steps.

use anyhow::Result;

use super::context::RunContext;
use super::rework;
use crate::change::decision_comment::persons_words;
use crate::model::ids::TaskId;
use crate::model::run::Run;
use crate::model::text::clip_marked;
use crate::queue::plan::{Planned, Step};

const MAX_TEXT_BYTES: usize = 64 << 10;
const MAX_STEP_BYTES: usize = 4 << 10;

/// Closes the plan's unreleased steps, which this run's replace. Returns what its session must know of the earlier steps.
pub async fn begin_again(context: &RunContext<'_>, run: &Run) -> Result<String> {
    let (changes, id) = (context.changes()?, run.task());
    let plan = Planned::read(&changes, &id).await?;
    plan.close_steps().await?;
    let kept = plan.steps().await?;
    let mut dropped = plan.last_steps().await?;
    dropped.retain(|step| kept.iter().all(|kept| kept.id != step.task.id));

    let mut paragraphs = Vec::new();
    if !kept.is_empty() {
        paragraphs
            .push("These steps have been released and stay. Yours come after them:".to_owned());
        paragraphs.extend(
            kept.iter()
                .map(|step| format!("- {} ({})", step.title, step.status.worded())),
        );
    }
    if !dropped.is_empty() {
        paragraphs.push(
            "These steps of the last plan are withdrawn. Propose again each that is still right:"
                .to_owned(),
        );
        let worded = |Step { task, text }: &Step| {
            format!("## {}\n\n{}", task.title, clip_marked(text, MAX_STEP_BYTES))
        };
        paragraphs.extend(dropped.iter().map(worded));
    }
    Ok(paragraphs.join("\n\n"))
}

/// The plan `id` as the session of its step gets it: what was asked and answered, the approach, and the steps' titles.
pub async fn for_a_step(context: &RunContext<'_>, run: &Run, id: &TaskId) -> Result<String> {
    let (changes, tracker) = (context.changes()?, context.tracker()?);
    let plan = Planned::read(&changes, id).await?;
    let mut paragraphs = Vec::new();
    // A plan's task may have been deleted since.
    if let Some(task) = tracker.task(id).await? {
        paragraphs.push(format!("# {}", task.title));
        paragraphs.push(clip_marked(tracker.text(id).await?.trim(), MAX_TEXT_BYTES));
        let mut comments = tracker.comments(id).await?;
        comments.retain(|comment| persons_words(&comment.text).is_some());
        paragraphs.push(rework::review(None, &comments, context.config()));
    }
    let change = context
        .store()
        .change(&tracker.claim_key(id))
        .await?
        .unwrap_or_default();
    paragraphs.push(format!("The approach:\n{}", change.summary()));

    let mut lines = vec!["The steps:".to_owned()];
    for (number, step) in (1..).zip(plan.steps().await?) {
        let mark = if step.id == run.task() {
            " (this task)"
        } else {
            ""
        };
        lines.push(format!("{number}. {}{mark}", step.title));
    }
    paragraphs.push(lines.join("\n"));
    paragraphs.retain(|text| !text.is_empty());
    Ok(paragraphs.join("\n\n"))
}
