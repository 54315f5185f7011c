//! The receipt: one short comment from which a reviewer can judge a run, and what rework is told.

use crate::config::Config;
use crate::model::assessment;
use crate::model::cost::Cost;
use crate::model::decision_comment::persons_words;
use crate::model::journal::RECEIPT_OPENING;
use crate::model::record::{ChangeReport, Claim, DiffStat, Record};
use crate::model::run::{Flag, Kind, Run};
use crate::model::task::{Comment, MAX_COMMENT_BYTES};
use crate::model::text::{clip_marked, counted, one_line, shell_word, some_of};
use crate::model::traffic::Traffic;
use crate::session::install::reopen_command;

/// Room for the longest comment, and for those before it.
const MAX_COMMENTS_BYTES: usize = 2 * MAX_COMMENT_BYTES;

/// A label, and its line.
pub type Field = (&'static str, String);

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
pub fn fields(run: &Run, config: &Config) -> Vec<Field> {
    let record = &run.record;
    let mut fields = vec![("Outcome", run.standing())];
    if run.kind == Kind::Task {
        fields.push(("Verdict", assessment::line(run)));
    }
    fields.extend(reasons(run));
    fields.push(("Summary", record.summary.clone().unwrap_or_default()));
    fields.extend(evidence(record));
    if let Some(diff) = &record.diff {
        fields.extend(diff_fields(run, diff));
    }
    if let Some(change) = &record.change {
        fields.extend(change_fields(run, change));
    }
    fields.extend(interventions(record));
    if run.has_a_session() {
        fields.extend(cost(run));
        if run.attempts.count > 0
            && let Some(command) = reopen_command(run, config)
        {
            fields.push(("Reopen", format!("`{command}`")));
        }
    }
    fields.retain(|(_, value)| !value.is_empty());
    fields
}

/// Those of its lines that a reviewer needs beside the task's summary and its change.
pub fn findings(run: &Run) -> Vec<Field> {
    let record = &run.record;
    [
        reasons(run),
        evidence(record),
        interventions(record),
        cost(run),
    ]
    .concat()
}

fn reasons(run: &Run) -> Vec<Field> {
    let mut fields = Vec::new();
    for reason in &run.reasons {
        let has_its_own_line = matches!(reason.flag, Some(Flag::Unwitnessed | Flag::NeedsHuman));
        if !has_its_own_line {
            fields.push(("Why", one_line(&reason.text, 1000)));
        }
    }
    fields.push(("Question", run.record.question.clone().unwrap_or_default()));
    fields
}

fn evidence(record: &Record) -> Vec<Field> {
    let mut witnessed = Vec::new();
    let mut unwitnessed = Vec::new();
    for Claim { command, doubt } in &record.claims {
        match doubt {
            None => witnessed.push(format!("`{command}`")),
            Some(doubt) => unwitnessed.push(format!("`{command}` ({doubt})")),
        }
    }
    let mut checks: Vec<String> = record
        .checks
        .iter()
        .map(|check| format!("{} {}", check.name, check.result))
        .collect();
    if record.repairs > 0 {
        checks.push(format!(
            "after {}",
            counted(record.repairs as usize, "repair round")
        ));
    }
    let mut fields = vec![
        ("Witnessed", witnessed.join("; ")),
        ("Unwitnessed", unwitnessed.join("; ")),
        ("Not covered", record.not_covered.join("; ")),
        ("Checks", checks.join(", ")),
    ];
    for check in &record.checks {
        fields.extend(
            check
                .trials
                .iter()
                .map(|trial| ("Tried", format!("{}: {trial}", check.name))),
        );
    }
    for finding in &record.findings {
        fields.push((
            if finding.blocking {
                "Objection"
            } else {
                "Remark"
            },
            finding.worded(),
        ));
    }
    fields
}

fn diff_fields(run: &Run, diff: &DiffStat) -> Vec<Field> {
    let stat = match diff.files {
        0 if diff.left_out.is_empty() && diff.ignored.is_empty() => "no file changed".to_owned(),
        0 => "empty".to_owned(),
        _ => format!("{} (`agent-worker diff {}`)", diff.stat(), run.short_id()),
    };
    let mut fields = vec![("Diff", stat), ("Not in diff", diff.left_out.join(", "))];
    if !diff.ignored.is_empty() {
        let files = first_of(&diff.ignored, diff.ignored_count);
        fields.push(("Not in diff", format!("{files}, which git does not track")));
    }
    if run.record.worktree.is_none() && !diff.inherited.is_empty() {
        let files = first_of(&diff.inherited, diff.inherited_count);
        fields.push(("Inherited", format!("uncommitted changes in {files}")));
    }
    fields
}

fn first_of(names: &[String], count: usize) -> String {
    match count.saturating_sub(names.len()) {
        0 => names.join(", "),
        more => format!("{} and {more} more", names.join(", ")),
    }
}

/// What the session was kept from, and what it was told on its way.
fn interventions(record: &Record) -> Vec<Field> {
    let denied: Vec<&str> = record.denied_tools.iter().map(String::as_str).collect();
    let mut fields = vec![("Denied", denied.join(", "))];
    fields.extend(
        record
            .refusals
            .iter()
            .map(|refusal| ("Guard", refusal.clone())),
    );
    fields.extend(
        record
            .steered
            .iter()
            .map(|text| ("Steered", one_line(text, 200))),
    );
    fields.extend(record.hosts.iter().flat_map(hosts));
    fields
}

fn hosts(traffic: &Traffic) -> [Field; 2] {
    let reached: Vec<&str> = traffic.reached.iter().map(String::as_str).collect();
    let mut line = if reached.is_empty() {
        "no host was reached".to_owned()
    } else {
        format!("reached {}", reached.join(", "))
    };
    if traffic.is_cut {
        line += "; more hosts were asked for than are listed";
    }
    [("Sandbox", line), ("Refused", traffic.refusals())]
}

fn cost(run: &Run) -> Vec<Field> {
    let worded =
        |cost: Option<Cost>| cost.map_or_else(|| "unpriced".to_owned(), |cost| cost.to_string());
    let mut fields = vec![("Cost", worded(run.cost))];
    if let Some(opinion) = &run.record.second_opinion {
        fields.push((
            "Second opinion",
            format!("{}, of that cost", worded(opinion.cost)),
        ));
    }
    fields
}

fn change_fields(run: &Run, change: &ChangeReport) -> Vec<Field> {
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
    let mut fields = Vec::new();
    let repeats_the_diff = run.record.diff.as_ref().map(DiffStat::stat) == Some(change.stat);
    if !repeats_the_diff {
        let command = format!("agent-worker task diff {}", shell_word(&run.subject));
        fields.push(("Change", format!("{} in all (`{command}`)", change.stat)));
    }
    fields.extend([("Base", base), ("Merges", change.outlook.to_string())]);
    fields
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

/// What people have written since the `last` run, without what `accept` and `reject` add.
pub fn words_since(last: &Run, comments: &[Comment]) -> String {
    let (_, new) = split_at_run(comments, Some(last));
    let words: Vec<&str> = new.into_iter().filter_map(persons_words).collect();
    clip_marked(&words.join("\n\n"), MAX_COMMENTS_BYTES)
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
