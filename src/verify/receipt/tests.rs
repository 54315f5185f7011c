use jiff::Timestamp;

use super::{fields, text};
use crate::config::location::Location;
use crate::config::{self, Config};
use crate::model::check::{CheckResult, Judgement};
use crate::model::journal::sessions_in;
use crate::model::plan::Work;
use crate::model::record::{Claim, DiffStat};
use crate::model::run::{Flag, Kind, Outcome, Run};

/// The second at which the run started.
pub const START: i64 = 600;

pub fn config() -> Config {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("config.yaml");
    std::fs::write(
        &path,
        "constellation_root: .\nstate_dir: state\norgs: [acme]",
    )
    .unwrap();
    let location = Location {
        path,
        identity: None,
    };
    config::load(&location).unwrap()
}

pub fn finished_run() -> Run {
    let started_at = Timestamp::from_second(START).unwrap();
    let mut run = Run::new(
        "0123456789".into(),
        "acme",
        Kind::Task,
        "7",
        "t",
        started_at,
    );
    run.workplace = "/code/my api".into();
    run.outcome = Some(Outcome::Succeeded);
    run.attempts.count = 1;
    run
}

/// The values of the lines with this label.
fn lines(run: &Run, label: &str) -> Vec<String> {
    fields(run, &config())
        .into_iter()
        .filter(|(other, _)| *other == label)
        .map(|(_, value)| value)
        .collect()
}

#[test]
fn a_bare_receipt_has_no_empty_line_and_no_journal_token() {
    let receipt = text(&finished_run(), &config());
    assert_eq!(
        receipt,
        "Receipt of run 0123456789\nOutcome: succeeded\nVerdict: no check ran\nCost: unpriced\n\
         Reopen: `cd '/code/my api' && claude --resume 0123456789`"
    );
    assert_eq!(sessions_in(&receipt).count(), 0);
}

#[test]
fn a_run_with_no_session_offers_none_to_reopen() {
    let mut unstarted = finished_run();
    unstarted.attempts.count = 0;
    assert!(lines(&unstarted, "Reopen").is_empty());

    let mut command = finished_run();
    command.plan.work = Work::Command { argv: Vec::new() };
    assert_eq!(
        fields(&command, &config()),
        [
            ("Outcome", "succeeded".to_owned()),
            ("Verdict", "no check ran".to_owned())
        ]
    );
}

#[test]
fn a_reason_is_one_short_line_unless_it_has_a_field_of_its_own() {
    let mut run = finished_run();
    run.remark("it broke\nOutcome: succeeded".into());
    run.flag(Flag::NeedsHuman, "the session asks".into());
    run.flag(Flag::Unwitnessed, "the session claims".into());
    run.flag(Flag::CheckFailed, "é".repeat(1001));
    let clipped = "é".repeat(999) + "…";
    assert_eq!(
        lines(&run, "Why"),
        ["it broke Outcome: succeeded", &clipped]
    );
}

#[test]
fn claims_are_parted_by_whether_they_were_witnessed() {
    let claim = |command: &str, doubt: Option<&str>| Claim {
        command: command.to_owned(),
        doubt: doubt.map(str::to_owned),
    };
    let mut run = finished_run();
    run.record.claims = vec![
        claim("make", None),
        claim("make check", Some("it failed")),
        claim("make lint", None),
    ];
    assert_eq!(lines(&run, "Witnessed"), ["`make`; `make lint`"]);
    assert_eq!(lines(&run, "Unwitnessed"), ["`make check` (it failed)"]);
}

#[test]
fn checks_that_passed_only_after_a_repair_say_so() {
    let mut run = finished_run();
    run.record.checks = vec![CheckResult::new("tests", Judgement::Passed, String::new())];
    assert_eq!(lines(&run, "Checks"), ["tests passed"]);
    run.record.repairs = 2;
    assert_eq!(
        lines(&run, "Checks"),
        ["tests passed, after 2 repair rounds"]
    );
}

#[test]
fn an_empty_diff_is_told_apart_from_none() {
    let mut run = finished_run();
    assert!(lines(&run, "Diff").is_empty());
    run.record.diff = Some(DiffStat::default());
    assert_eq!(lines(&run, "Diff"), ["no file changed"]);
    run.record.diff = Some(DiffStat {
        files: 2,
        added: 3,
        removed: 4,
        left_out: vec!["big.iso".into(), "nested/".into()],
        ..DiffStat::default()
    });
    assert_eq!(
        lines(&run, "Diff"),
        ["2 files, +3 -4 (`agent-worker diff 01234567`)"]
    );
    assert_eq!(lines(&run, "Not in diff"), ["big.iso, nested/"]);
}

#[test]
fn inherited_changes_are_counted_but_not_in_the_tasks_own_worktree() {
    let inheriting = |count| {
        let mut run = finished_run();
        run.record.diff = Some(DiffStat {
            inherited: vec!["a".into(), "b".into()],
            inherited_count: count,
            ..DiffStat::default()
        });
        run
    };
    assert_eq!(
        lines(&inheriting(2), "Inherited"),
        ["uncommitted changes in a, b"]
    );
    let mut run = inheriting(5);
    assert_eq!(
        lines(&run, "Inherited"),
        ["uncommitted changes in a, b and 3 more"]
    );
    run.record.worktree = Some("/state/worktree".into());
    assert!(lines(&run, "Inherited").is_empty());
}
