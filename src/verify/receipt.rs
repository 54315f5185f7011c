//! The receipt: one short comment from which a reviewer can judge a run.

use crate::claude::install::reopen_command;
use crate::config::Config;
use crate::model::assessment;
use crate::model::cost::Cost;
use crate::model::journal::{RECEIPT_OPENING, RedundantLabel};
use crate::model::record::{ChangeReport, Claim, DiffStat, Record};
use crate::model::run::{Flag, Kind, Run};
use crate::model::text::{and_more, counted, one_line, shell_word, some_of};
use crate::model::traffic::Traffic;
use crate::scrub::Scrubber;

/// A label and its text.
pub type ReceiptLine = (&'static str, String);

pub fn opening(run: &Run) -> String {
    format!("{RECEIPT_OPENING}{}", run.id)
}

pub fn text(run: &Run, config: &Config) -> String {
    scrubbed(run, config, &Scrubber::default())
}

/// The receipt as it leaves the machine. The command that reopens the session is useless without its paths.
pub fn scrubbed(run: &Run, config: &Config, scrubber: &Scrubber) -> String {
    let mut lines = results(run);
    if !scrubber.hides_paths() {
        lines.extend(reopen_line(run, config));
    }
    let mut text = opening(run);
    for (label, value) in lines {
        text += &format!("\n{label}: {value}");
    }
    scrubber.clean(&text)
}

/// The receipt's labelled lines. Empty ones are left out.
pub fn fields(run: &Run, config: &Config) -> Vec<ReceiptLine> {
    let mut fields = results(run);
    fields.extend(reopen_line(run, config));
    fields
}

fn reopen_line(run: &Run, config: &Config) -> Option<ReceiptLine> {
    if !run.has_a_session() || run.attempts.count == 0 {
        return None;
    }
    let command = reopen_command(run, config)?;
    Some((RedundantLabel::Reopen.into(), format!("`{command}`")))
}

fn results(run: &Run) -> Vec<ReceiptLine> {
    let record = &run.record;
    let mut fields = vec![("Outcome", run.standing())];
    if run.kind == Kind::Task {
        fields.push(("Verdict", assessment::line(run)));
    }
    fields.extend(reasons(run));
    fields.push((
        RedundantLabel::Summary.into(),
        record.summary.clone().unwrap_or_default(),
    ));
    let label = if run.plan.is_planning {
        "Step"
    } else {
        "Proposed"
    };
    fields.extend(
        record
            .proposals
            .iter()
            .map(|proposal| (label, proposal.worded())),
    );
    fields.extend(evidence(record));
    if let Some(diff) = &record.diff {
        fields.extend(diff_fields(run, diff));
    }
    if let Some(change) = record.change.as_ref().filter(|_| !run.plan.is_planning) {
        fields.extend(change_fields(run, change));
    }
    fields.extend(interventions(record));
    if run.has_a_session() {
        fields.extend(cost(run));
    }
    fields.retain(|(_, value)| !value.is_empty());
    fields
}

/// The receipt's lines that a reviewer needs in addition to the task's summary and its change.
pub fn findings(run: &Run) -> Vec<ReceiptLine> {
    let record = &run.record;
    let proposals = record
        .proposals
        .iter()
        .map(|proposal| ("Proposed", proposal.worded()));
    [
        reasons(run),
        proposals.filter(|_| !run.plan.is_planning).collect(),
        evidence(record),
        interventions(record),
        cost(run),
    ]
    .concat()
}

/// Why the run failed or was flagged, except for reasons that have their own line in the receipt.
pub fn reason_texts(run: &Run) -> Vec<String> {
    let has_its_own_line = |flag| matches!(flag, Some(Flag::Unwitnessed | Flag::NeedsHuman));
    let reasons = run
        .reasons
        .iter()
        .filter(|reason| !has_its_own_line(reason.flag));
    reasons.map(|reason| one_line(&reason.text, 1000)).collect()
}

fn reasons(run: &Run) -> Vec<ReceiptLine> {
    let mut fields: Vec<ReceiptLine> = reason_texts(run)
        .into_iter()
        .map(|why| ("Why", why))
        .collect();
    fields.push((
        RedundantLabel::Question.into(),
        run.record.question.clone().unwrap_or_default(),
    ));
    fields
}

fn evidence(record: &Record) -> Vec<ReceiptLine> {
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
        (
            RedundantLabel::NotCovered.into(),
            record.not_covered.join("; "),
        ),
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

fn diff_fields(run: &Run, diff: &DiffStat) -> Vec<ReceiptLine> {
    let stat = match diff.files {
        0 if diff.left_out.is_empty() && diff.ignored.is_empty() => "no file changed".to_owned(),
        0 => "empty".to_owned(),
        _ if is_the_whole_change(run) => format!("{} (`{}`)", diff.stat(), diff_command(run)),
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

/// Whether the run's diff is all that its task has changed.
fn is_the_whole_change(run: &Run) -> bool {
    let whole = run.record.change.as_ref().map(|change| change.stat);
    whole.is_some() && whole == run.record.diff.as_ref().map(DiffStat::stat)
}

fn diff_command(run: &Run) -> String {
    format!("agent-worker task diff {}", shell_word(&run.subject))
}

fn first_of(names: &[String], count: usize) -> String {
    and_more(names, count.saturating_sub(names.len()))
}

/// What the session was denied, which steers it received, and which hosts it asked for.
fn interventions(record: &Record) -> Vec<ReceiptLine> {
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

fn hosts(traffic: &Traffic) -> [ReceiptLine; 2] {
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

fn cost(run: &Run) -> Vec<ReceiptLine> {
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

fn change_fields(run: &Run, change: &ChangeReport) -> Vec<ReceiptLine> {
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
    if !is_the_whole_change(run) {
        let command = diff_command(run);
        fields.push(("Change", format!("{} in all (`{command}`)", change.stat)));
    }
    fields.extend([("Base", base), ("Merges", change.outlook.to_string())]);
    fields
}

#[cfg(test)]
pub mod tests;
