//! The comments that `accept` and `reject` leave on a task. The code that writes them and the code that
//! tells them from a person's own words are both here, so that the two stay in sync.

use crate::model::change::Change;
use crate::model::control::{Control, TaskAction, Wording};
use crate::model::ids::{ObjectId, TaskId};
use crate::model::pull_request::PullRequest;

const ACCEPTED: &str = "Accepted";
const REJECTED: &str = "Rejected.";
const BEFORE_A_REASON: &str = "Rejected: ";
const PROPOSED: &str = "Proposed in ";
pub const CLOSED: &str = "Rejected, as its pull request was closed.";
/// Each string that [`landing_description`] returns begins with one of these two.
const AS: &str = " as ";
const WITH_NO: &str = " with no ";

pub fn accepted(change: &Change) -> String {
    format!(
        "{ACCEPTED}{}.",
        landing_description(change, ObjectId::to_string)
    )
}

/// For a change whose pull requests are merged: a line on the work that they never got. Empty if there is none.
pub fn unsent_work(change: &Change, wording: Wording) -> String {
    if change.work().all(|part| change.has_sent(part)) {
        return String::new();
    }
    let diff = wording(Control::OnTask(TaskAction::ShowChange, change.task()));
    format!("\nThe merge lacks the work that had not been sent, which {diff} prints.")
}

pub fn accepted_plan(steps: &[TaskId]) -> String {
    format!(
        "{ACCEPTED}{AS}a plan. Its steps are released: {}",
        steps.join(", ")
    )
}

pub fn proposed(pull: &PullRequest) -> String {
    format!("{PROPOSED}{}", pull.name())
}

pub fn rejected(reason: Option<&str>) -> String {
    match reason {
        Some(reason) => format!("{BEFORE_A_REASON}{reason}"),
        None => REJECTED.to_owned(),
    }
}

/// What a person said in a comment. `None` if it only records a decision.
pub fn persons_words(comment: &str) -> Option<&str> {
    let is_an_acceptance = comment
        .strip_prefix(ACCEPTED)
        .is_some_and(|rest| rest == "." || rest.starts_with(AS) || rest.starts_with(WITH_NO));
    if is_an_acceptance || is_about_a_pull_request(comment) || comment == REJECTED {
        return None;
    }
    Some(comment.strip_prefix(BEFORE_A_REASON).unwrap_or(comment))
}

pub fn is_about_a_pull_request(comment: &str) -> bool {
    let name = comment.strip_prefix(PROPOSED);
    comment == CLOSED
        || name.is_some_and(|name| name.contains('/') && !name.contains(char::is_whitespace))
}

/// Where the change landed, as the words after "Accepted" in "Accepted as 1a2b3c4 on main".
pub fn landing_description(change: &Change, name: impl Fn(&ObjectId) -> String) -> String {
    let mut places = Vec::new();
    for part in change.work() {
        let Some(landing) = change.landing_of(part) else {
            continue;
        };
        let (commit, branch) = (name(&landing.commit), &landing.branch);
        let repository = if part.origin.is_own {
            String::new()
        } else {
            format!(" of {}", part.name())
        };
        places.push(
            if landing.commit == landing.parent && !landing.is_remote() {
                format!("{WITH_NO}new commit, as {branch}{repository} has it at {commit}")
            } else {
                format!("{AS}{commit} on {branch}{repository}")
            },
        );
    }
    if places.is_empty() {
        return format!("{WITH_NO}commit, as it changed no file");
    }
    places.join(", and")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_persons_own_words_are_left_of_a_comment() {
        assert_eq!(persons_words(&rejected(None)), None);
        assert_eq!(
            persons_words(&rejected(Some("Too slow."))),
            Some("Too slow.")
        );
        assert_eq!(persons_words("Accepted as 1a2b3c4 on main."), None);
        let own = "Accepted input must be trimmed.";
        assert_eq!(persons_words(own), Some(own));
    }
}
