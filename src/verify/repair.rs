//! Tells a session which checks failed, so that it can repair them.

use super::Verified;
use super::report::TestStatus;
use crate::model::check::Judgement;
use crate::model::terms::Check;
use crate::model::text::and_more;

const MAX_LISTED: usize = 20;

/// `None` if no check failed. `outside` lists the files that the session wrote but that are not in its change.
pub fn instructions(checks: &[Check], verified: &Verified, outside: &[String]) -> Option<String> {
    let mut parts = Vec::new();
    for ((check, result), outcome) in checks.iter().zip(&verified.results).zip(&verified.outcomes) {
        if result.result != Judgement::Failed {
            continue;
        }
        let mut lines = vec![format!(
            "The check `{}` ({}) failed. {}",
            check.name,
            check.argv.join(" "),
            outcome.output.trim_end()
        )];
        if let Some(report) = &outcome.report {
            let failing: Vec<_> = report.with_status(TestStatus::Failed).collect();
            lines.push(format!("Failing tests: {}", failing.len()));
            for test in failing.iter().take(MAX_LISTED) {
                lines.push(
                    format!("- {}: {}", test.name, test.message)
                        .trim_end_matches([':', ' '])
                        .to_owned(),
                );
            }
        }
        let broken = result.tests.iter().flat_map(|tests| &tests.broken);
        let broken: Vec<&str> = broken.take(MAX_LISTED).map(String::as_str).collect();
        match result.failed_before {
            Some(true) => {
                lines.push(format!(
                    "This check failed before the task began too: {}. Fix what your change has broken, and what the \
                     task asks for. Leave any other fault, and name it in the journal.",
                    result.trials.last().map_or("", String::as_str)
                ));
                lines.extend(
                    (!broken.is_empty())
                        .then(|| format!("These did not fail before: {}.", broken.join(", "))),
                );
            }
            Some(false) => lines.push(
                "This check passed before the task began, so the fault is in its change."
                    .to_owned(),
            ),
            None => {}
        }
        parts.push(lines.join("\n"));
    }
    if parts.is_empty() {
        return None;
    }
    if verified.tree.is_some() {
        let mut text =
            "The checks ran in a clean worktree that has only your change, and none of what you \
            have installed or left elsewhere."
                .to_owned();
        if !outside.is_empty() {
            let shown = &outside[..outside.len().min(MAX_LISTED)];
            text += &format!(
                " You wrote these files, which are ignored by git or too large, and so are not in it: {}.",
                and_more(shown, outside.len() - shown.len())
            );
        }
        parts.push(text);
    }
    Some(parts.join("\n\n"))
}
