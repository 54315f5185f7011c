//! Decides whether an open pull request needs a session, a person, or nothing.

use std::time::Duration;

use jiff::Timestamp;

use super::{Ci, CiResult, PullRequest, Status};
use crate::model::text::{counted, duration, some_of};

/// After this long, a check that has not ended no longer holds anything up.
const LONGEST_CHECK: Duration = Duration::from_hours(3);

#[derive(Debug, Clone, PartialEq)]
pub struct Policy {
    /// How many sessions one pull request may start by itself.
    pub rounds: u32,
    /// How long after a comment or a push it waits for more.
    pub quiet: Duration,
}

/// What is known besides the pull request's own status.
#[derive(Default)]
pub struct Findings {
    /// The checks of the base branch. They are read only if one of the pull request's has failed.
    pub base_ci: Ci,
    /// Why an accept should bring the branch up to date with its base, if it should.
    pub reason_to_catch_up: Option<String>,
}

/// Each has its reason.
#[derive(Debug, PartialEq)]
pub enum Need {
    Nothing,
    Session(String),
    /// An accept does what is needed.
    Accept(String),
    Person(String),
}

impl PullRequest {
    pub fn need(
        &self,
        status: &Status,
        findings: &Findings,
        policy: &Policy,
        now: Timestamp,
    ) -> Need {
        let has_passed_since = |time: Timestamp, length: Duration| {
            time.checked_add(length).is_ok_and(|end| end <= now)
        };
        let (for_a_session, mut for_a_person) = self.troubles(status, findings);

        // A check that has failed on the pull request may be about to fail on the base too.
        let failed = status.ci.names_with(CiResult::Failed);
        let mut running = findings.base_ci.names_with(CiResult::Running);
        running.retain(|name| failed.contains(name));
        running.extend(status.ci.names_with(CiResult::Running));
        let is_overdue = has_passed_since(status.head_seen_at, LONGEST_CHECK);
        if is_overdue && !running.is_empty() {
            let (names, time) = (some_of(&running), duration(LONGEST_CHECK));
            for_a_person.push(format!("{names} has not ended in {time}"));
        }

        if for_a_session.is_empty() {
            return match &findings.reason_to_catch_up {
                Some(reason) => Need::Accept(reason.clone()),
                None if for_a_person.is_empty() => Need::Nothing,
                None => Need::Person(for_a_person.join("; ")),
            };
        }
        // Checks register late, so a head that has none yet may still get some.
        let awaits_checks =
            status.ci.checks.is_empty() && !has_passed_since(status.head_seen_at, policy.quiet);
        let is_quiet = self
            .open_comments()
            .all(|comment| has_passed_since(comment.at, policy.quiet));
        if awaits_checks || !is_quiet || (!running.is_empty() && !is_overdue) {
            return Need::Nothing;
        }
        let reasons = for_a_session.join("; ");
        if self.rounds < policy.rounds {
            return Need::Session(reasons);
        }
        let most = counted(policy.rounds as usize, "session");
        Need::Person(format!(
            "{reasons}. It may start {most} by itself (`rounds`), and no more"
        ))
    }

    /// What a session could do something about, and what only a person could.
    fn troubles(&self, status: &Status, findings: &Findings) -> (Vec<String>, Vec<String>) {
        let (mut for_a_session, mut for_a_person) = (Vec::new(), Vec::new());
        let failed_on_base = findings.base_ci.names_with(CiResult::Failed);
        let failed = status.ci.names_with(CiResult::Failed).into_iter();
        let (inherited, own): (Vec<&str>, Vec<&str>) =
            failed.partition(|name| failed_on_base.contains(name));
        if !own.is_empty() && self.told_of_head.as_ref() == Some(&status.head) {
            for_a_person.push(format!(
                "{} failed, and a session changed nothing",
                some_of(own)
            ));
        } else if !own.is_empty() {
            for_a_session.push(format!("{} failed", some_of(own)));
        }
        if !inherited.is_empty() {
            for_a_person.push(format!(
                "{} fails on {} too",
                some_of(inherited),
                status.base
            ));
        }
        let stopped = status.ci.names_with(CiResult::Stopped);
        if !stopped.is_empty() {
            for_a_person.push(format!(
                "{} was cancelled or needs an approval",
                some_of(stopped)
            ));
        }
        if !status.conflicts.is_empty() {
            for_a_session.push(format!(
                "it conflicts with {} in {}",
                status.base,
                some_of(&status.conflicts)
            ));
        }
        let comments = self.open_comments().count();
        if comments > 0 {
            for_a_session.push(format!("it has {}", counted(comments, "open comment")));
        }
        (for_a_session, for_a_person)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::model::pull_request::{CiCheck, Comment};

    const POLICY: Policy = Policy {
        rounds: 2,
        quiet: Duration::from_secs(120),
    };

    fn ci(results: &[(&str, CiResult)]) -> Ci {
        let check = |&(name, result): &(&str, CiResult)| CiCheck {
            name: name.to_owned(),
            result,
            detail: String::new(),
            url: String::new(),
        };
        Ci {
            checks: results.iter().map(check).collect(),
            unreadable: None,
        }
    }

    /// Its head was first seen at second 0.
    fn with_checks(results: &[(&str, CiResult)]) -> PullRequest {
        let id = "a".repeat(40);
        let branch = json!({ "remote": "origin", "repo": "acme/api", "is_in_parent": false, "name": "main" });
        let mut pull = PullRequest::new(
            serde_json::from_value(json!({ "top": "/api", "is_own": true })).unwrap(),
            serde_json::from_value(json!({ "host": "", "head": branch, "base": branch })).unwrap(),
            serde_json::from_value(
                json!({ "head": { "id": id, "tree": id }, "start": id, "tree": id }),
            )
            .unwrap(),
        );
        let status = json!({
            "number": 1, "url": "", "state": "open", "is_draft": false, "head": id, "head_seen_at": Timestamp::UNIX_EPOCH,
            "base": "main", "is_behind": false, "conflicts": [], "ci": ci(results), "comments": [], "ignored": [],
            "comments_digest": "",
        });
        pull.status = serde_json::from_value(status).unwrap();
        pull
    }

    fn comment_on(pull: &mut PullRequest, second: i64) {
        pull.status.as_mut().unwrap().comments.push(Comment {
            id: second.to_string(),
            at: Timestamp::from_second(second).unwrap(),
            ..Comment::default()
        });
    }

    fn need_at(second: i64, pull: &PullRequest, on_base: &[(&str, CiResult)]) -> Need {
        let findings = Findings {
            base_ci: ci(on_base),
            reason_to_catch_up: None,
        };
        let now = Timestamp::from_second(second).unwrap();
        pull.need(pull.status.as_ref().unwrap(), &findings, &POLICY, now)
    }

    fn session(reason: &str) -> Need {
        Need::Session(reason.to_owned())
    }

    #[test]
    fn a_session_waits_for_each_check_but_not_for_ever() {
        let pull = with_checks(&[("unit", CiResult::Failed), ("slow", CiResult::Running)]);
        assert_eq!(need_at(3600, &pull, &[]), Need::Nothing);
        assert_eq!(need_at(3 * 3600, &pull, &[]), session("unit failed"));
    }

    #[test]
    fn a_session_waits_until_the_last_comment_is_old_and_checks_have_had_time_to_register() {
        let mut pull = with_checks(&[]);
        comment_on(&mut pull, -500);
        assert_eq!(need_at(119, &pull, &[]), Need::Nothing);
        assert_eq!(need_at(120, &pull, &[]), session("it has 1 open comment"));
        comment_on(&mut pull, 100);
        assert_eq!(need_at(219, &pull, &[]), Need::Nothing);
        assert_eq!(need_at(220, &pull, &[]), session("it has 2 open comments"));
    }

    #[test]
    fn a_failure_that_the_base_has_or_may_yet_have_costs_no_session() {
        let pull = with_checks(&[("unit", CiResult::Failed)]);
        assert_eq!(
            need_at(9, &pull, &[("unit", CiResult::Running)]),
            Need::Nothing
        );
        let inherited = need_at(9, &pull, &[("unit", CiResult::Failed)]);
        assert_eq!(inherited, Need::Person("unit fails on main too".to_owned()));
        assert_eq!(
            need_at(9, &pull, &[("lint", CiResult::Failed)]),
            session("unit failed")
        );
    }

    #[test]
    fn what_a_session_has_been_told_starts_no_other() {
        let mut pull = with_checks(&[("unit", CiResult::Failed)]);
        comment_on(&mut pull, 0);
        pull.begin_run(pull.sent.clone());
        pull.note_push(pull.sent.clone(), true);
        let reason = "unit failed, and a session changed nothing".to_owned();
        assert_eq!(need_at(999, &pull, &[]), Need::Person(reason));
    }

    #[test]
    fn after_its_rounds_a_person_is_needed() {
        let mut pull = with_checks(&[("unit", CiResult::Failed)]);
        pull.rounds = 2;
        assert!(
            matches!(need_at(9, &pull, &[]), Need::Person(reason) if reason.contains("`rounds`"))
        );
    }

    #[test]
    fn no_checks_are_not_green() {
        assert_eq!(with_checks(&[]).summary(), "open; no checks");
        assert_eq!(
            with_checks(&[("unit", CiResult::Passed)]).summary(),
            "open; 1 check passed"
        );
    }
}
