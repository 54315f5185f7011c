use jiff::Timestamp;
use serde_json::json;

use super::{draft, from_account};
use crate::model::journal::Account;
use crate::model::run::{Flag, Kind, Outcome, Run};

const NOW: Timestamp = Timestamp::constant(1_000, 0);

fn run_of(kind: Kind) -> Run {
    let started_at = Timestamp::UNIX_EPOCH;
    Run::new("run-id".into(), "acme", kind, "7", "Fix it", started_at)
}

fn account(fields: serde_json::Value) -> Account {
    serde_json::from_value(fields).unwrap()
}

fn backfilled_run() -> Run {
    let mut run = run_of(Kind::Task);
    run.outcome = Some(Outcome::TimedOut);
    run.remark("it ran out of time".into());
    run.flag(Flag::Backfilled, "it wrote no entry".into());
    run
}

#[test]
fn an_account_is_a_final_entry_that_names_its_run_and_task() {
    let account = account(json!({
        "summary": " Fixed. ",
        "verified": ["make", "make check"],
        "not_covered": ["Windows"],
        "needs_human": "Ship it?",
    }));
    let entry = from_account(&run_of(Kind::Task), &account, NOW);
    assert_eq!(
        entry.body,
        "Fixed.\n\nVerified:\n- make\n- make check\n\nNot covered:\n- Windows\n\n\
         Needs a person: Ship it?"
    );
    assert_eq!(entry.session, "run-id");
    assert_eq!(entry.title, "Fix it");
    assert_eq!(entry.task.as_deref(), Some("7"));
    assert_eq!(entry.created_at, NOW);
    assert!(!entry.draft);
}

#[test]
fn empty_parts_of_an_account_get_no_heading() {
    let account = account(json!({ "summary": "Fixed.", "verified": [], "needs_human": " " }));
    let entry = from_account(&run_of(Kind::Task), &account, NOW);
    assert_eq!(entry.body, "Fixed.");
}

#[test]
fn a_job_whose_name_looks_like_a_task_id_links_to_no_task() {
    let account = account(json!({ "summary": "Looked." }));
    assert_eq!(from_account(&run_of(Kind::Job), &account, NOW).task, None);
}

#[test]
fn a_draft_holds_the_report_the_outcome_and_each_reason() {
    let entry = draft(&backfilled_run(), "\nHalf done.\n", NOW);
    assert_eq!(
        entry.body,
        "Half done.\n\nOutcome: timed_out (backfilled)\n- it ran out of time\n- it wrote no entry"
    );
    assert_eq!(entry.task.as_deref(), Some("7"));
    assert!(entry.draft);
}

#[test]
fn a_draft_says_so_if_the_report_is_blank() {
    for report in ["", " \n\t"] {
        let body = draft(&backfilled_run(), report, NOW).body;
        assert!(
            body.starts_with("The session left no report.\n\n"),
            "{body}"
        );
    }
}
