//! The receipt: one short comment from which a reviewer can judge a run, and what rework is told.

use crate::config::Config;
use crate::model::journal::RECEIPT_OPENING;
use crate::model::record::ChangeReport;
use crate::model::record::{Claim, Record};
use crate::model::run::{Flag, Run};
use crate::model::task::Comment;
use crate::model::text::{clip_marked, one_line};
use crate::model::text::{shell_word, some_of};
use crate::session::install::reopen_command;

const MAX_COMMENTS_BYTES: usize = 32 << 10;

pub fn opening(run: &Run) -> String {
    format!("{RECEIPT_OPENING}{}", run.id)
}

pub fn text(run: &Run, config: &Config) -> String {
    let lines = fields(run, config)
        .into_iter()
        .map(|(label, value)| format!("\n{label}: {value}"));
    lines.fold(opening(run), |text, line| text + &line)
}

/// Its labelled lines. Those with nothing to say are left out.
pub fn fields(run: &Run, config: &Config) -> Vec<(&'static str, String)> {
    let Record {
        summary,
        not_covered,
        question,
        claims,
        checks,
        repairs,
        diff,
        denied_tools,
        refusals,
        steered,
        worktree,
        ..
    } = &run.record;
    let claimed = |doubted: bool| {
        let worded = |Claim { command, doubt }: &Claim| {
            format!(
                "`{command}`{}",
                doubt
                    .as_ref()
                    .map(|doubt| format!(" ({doubt})"))
                    .unwrap_or_default()
            )
        };
        claims
            .iter()
            .filter(|claim| claim.doubt.is_some() == doubted)
            .map(worded)
            .collect::<Vec<_>>()
            .join("; ")
    };
    let mut checked: Vec<_> = checks
        .iter()
        .map(|check| format!("{} {}", check.name, check.result))
        .collect();
    checked.extend((*repairs > 0).then(|| format!("after {repairs} repair round(s)")));
    let mut fields = vec![("Outcome", run.standing())];
    for reason in &run.reasons {
        let has_its_own_line = matches!(reason.flag, Some(Flag::Unwitnessed | Flag::NeedsHuman));
        if !has_its_own_line {
            fields.push(("Why", one_line(&reason.text, 400)));
        }
    }
    fields.extend([
        ("Question", question.clone().unwrap_or_default()),
        ("Summary", summary.clone().unwrap_or_default()),
        ("Witnessed", claimed(false)),
        ("Unwitnessed", claimed(true)),
        ("Not covered", not_covered.join("; ")),
        ("Checks", checked.join(", ")),
    ]);
    if let Some(diff) = diff {
        let more = diff.inherited_count - diff.inherited.len();
        let inherited = diff.inherited.join(", ")
            + &if more > 0 {
                format!(" and {more} more")
            } else {
                String::new()
            };
        let stat = format!(
            "{} file(s), +{} -{} (`agent-worker diff {}`)",
            diff.files,
            diff.added,
            diff.removed,
            run.short_id()
        );
        fields.push((
            "Diff",
            if diff.files == 0 {
                "no file changed".to_owned()
            } else {
                stat
            },
        ));
        fields.push(("Not in diff", diff.left_out.join(", ")));
        fields.push((
            "Inherited",
            if worktree.is_some() || inherited.is_empty() {
                String::new()
            } else {
                format!("uncommitted changes in {inherited}")
            },
        ));
    }
    if let Some(change) = &run.record.change {
        fields.extend(change_fields(&run.subject, change));
    }
    fields.push((
        "Denied",
        denied_tools.iter().cloned().collect::<Vec<_>>().join(", "),
    ));
    fields.extend(refusals.iter().map(|refusal| ("Guard", refusal.clone())));
    fields.extend(steered.iter().map(|text| ("Steered", one_line(text, 200))));
    if !run.is_command() {
        fields.push((
            "Cost",
            run.cost
                .map_or_else(|| "unpriced".to_owned(), |cost| cost.to_string()),
        ));
        if run.attempts.count > 0
            && let Some(command) = reopen_command(run, config)
        {
            fields.push(("Reopen", format!("`{command}`")));
        }
    }
    fields.retain(|(_, value)| !value.is_empty());
    fields
}

fn change_fields(task: &str, change: &ChangeReport) -> Vec<(&'static str, String)> {
    let commit = change
        .base
        .as_ref()
        .map_or("no commit", |base| base.short());
    let mut base = match &change.branch {
        Some(branch) => format!("{branch} at {commit}"),
        None => format!("{commit}, on no branch"),
    };
    if !change.on.is_empty() {
        base += &format!(", with the change of task {}", some_of(&change.on));
    }
    if change.stat.files == 0 {
        return vec![("Base", base)];
    }
    let command = format!("agent-worker task diff {}", shell_word(task));
    vec![
        ("Change", format!("{} in all (`{command}`)", change.stat)),
        ("Base", base),
        ("Merges", change.outlook.to_string()),
    ]
}

/// What a session is told of the `last` run of its task, and of all that people have said.
pub fn review(last: Option<&Run>, comments: &[Comment], config: &Config) -> String {
    let mut parts = Vec::new();
    if let Some(last) = last {
        parts.push(format!(
            "This task has been run before, and was released again. The last run:\n{}",
            text(last, config)
        ));
    }
    let (earlier, new) = split_at_run(comments, last);
    // The newest have the first claim on the room, so that a long thread cannot crowd them out.
    let new = list_within(&new, MAX_COMMENTS_BYTES);
    let earlier = list_within(&earlier, MAX_COMMENTS_BYTES.saturating_sub(new.len()));
    if !earlier.is_empty() {
        parts.push(format!(
            "Earlier comments, which hold unless a later one says otherwise:\n{earlier}"
        ));
    }
    if !new.is_empty() {
        parts.push(format!("The reviewer's comments:\n{new}"));
    }
    parts.join("\n\n")
}

/// People's comments: those that the `last` run was told, and those since.
fn split_at_run<'a>(comments: &'a [Comment], last: Option<&Run>) -> (Vec<&'a str>, Vec<&'a str>) {
    let is_receipt = |comment: &Comment| comment.text.starts_with(RECEIPT_OPENING);
    let receipt_at = last.and_then(|last| {
        let is_its_receipt = |comment| is_receipt(comment) && comment.text.contains(&last.id);
        comments.iter().position(is_its_receipt)
    });
    let mut earlier = Vec::new();
    let mut new = Vec::new();
    for (position, comment) in comments.iter().enumerate() {
        if is_receipt(comment) {
            continue;
        }
        // A tracker's times may be too coarse to tell, and its order is not.
        let was_told = last.is_some_and(|last| comment.created_at < last.started_at)
            && receipt_at.is_some_and(|receipt| position < receipt);
        let group = if was_told { &mut earlier } else { &mut new };
        group.push(comment.text.trim());
    }
    (earlier, new)
}

/// A list of the last of `texts` that fit. Only the very last is ever cut.
fn list_within(texts: &[&str], max_bytes: usize) -> String {
    let mut lines = Vec::new();
    let mut room = max_bytes;
    for text in texts.iter().rev() {
        let is_the_last = lines.is_empty();
        if room == 0 || (text.len() > room && !is_the_last) {
            lines.push(format!(
                "- [{} left out, for room]",
                texts.len() - lines.len()
            ));
            break;
        }
        lines.push(format!("- {}", clip_marked(text, room)));
        room = room.saturating_sub(text.len() + "- \n".len());
    }
    lines.reverse();
    lines.join("\n")
}

#[cfg(test)]
mod tests;
