use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Value, json};

use super::{of_command, of_session};
use crate::claude::recap::Recap;
use crate::model::external_failure::ExternalFailure;
use crate::model::journal::Account;
use crate::model::run::{AttemptResult, Outcome};
use crate::process::child::{Exit, ExitStatus, Stop};

const MINUTE: Duration = Duration::from_mins(1);

fn exit(status: ExitStatus) -> Exit {
    Exit {
        status,
        stop: None,
        ended_at: Timestamp::constant(1_000, 0),
        ran: MINUTE,
        stderr: String::new(),
        summary: Value::Null,
        sandbox: None,
    }
}

fn code(code: i32) -> Exit {
    exit(ExitStatus::Code(code))
}

/// A process may well exit with 0 when it is asked to end.
fn stopped(stop: Stop) -> Exit {
    Exit {
        stop: Some(stop),
        ..code(0)
    }
}

/// `recap` is in the format that a keeper saves, where the symptoms are under the key `trouble`.
fn judge(exit: &Exit, recap: Value) -> AttemptResult {
    let recap: Recap = serde_json::from_value(recap).unwrap();
    of_session(exit, &recap, None)
}

fn gist(exit: &Exit, recap: Value) -> (Outcome, Option<ExternalFailure>) {
    let attempt_result = judge(exit, recap);
    (attempt_result.outcome, attempt_result.external_failure)
}

#[test]
fn a_session_with_no_result_is_never_a_success() {
    let not_spawned = ExitStatus::NotSpawned("no such file".into());
    for (status, outcome, external_failure) in [
        (ExitStatus::Code(0), Outcome::Failed, None),
        (ExitStatus::Signal("SIGKILL".into()), Outcome::Failed, None),
        (
            ExitStatus::Unknown,
            Outcome::Lost,
            Some(ExternalFailure::Vanished),
        ),
        (
            not_spawned,
            Outcome::NotStarted,
            Some(ExternalFailure::ClaudeUnavailable),
        ),
    ] {
        let exit = exit(status);
        assert_eq!(
            gist(&exit, json!({})),
            (outcome, external_failure),
            "{exit:?}"
        );
    }
}

#[test]
fn a_session_that_reached_its_end_keeps_it_whatever_became_of_its_process() {
    let exits = [
        code(1),
        exit(ExitStatus::Unknown),
        stopped(Stop::Lingered),
        stopped(Stop::Cancelled),
        stopped(Stop::Terminated),
        stopped(Stop::TimedOut(MINUTE)),
        stopped(Stop::Stalled(MINUTE)),
    ];
    for (ending, outcome) in [
        ("completed", Outcome::Succeeded),
        ("max_turns", Outcome::MaxTurns),
        ("max_budget", Outcome::MaxBudget),
    ] {
        for exit in &exits {
            let recap = json!({ "ending": ending, "trouble": { "rejected": true } });
            assert_eq!(gist(exit, recap), (outcome, None), "{ending}, {exit:?}");
        }
    }
}

#[test]
fn a_stop_by_the_keeper_is_a_failure_only_where_the_task_is_not_to_blame() {
    let disk_is_full = Stop::OutputUnwritable("no space".into());
    for (stop, outcome, external_failure) in [
        (Stop::TimedOut(MINUTE), Outcome::TimedOut, None),
        (Stop::Cancelled, Outcome::Cancelled, None),
        (Stop::OutputLimit, Outcome::Failed, None),
        (
            Stop::Stalled(MINUTE),
            Outcome::Stalled,
            Some(ExternalFailure::Stall),
        ),
        (
            Stop::Terminated,
            Outcome::Cancelled,
            Some(ExternalFailure::Vanished),
        ),
        (
            disk_is_full,
            Outcome::Failed,
            Some(ExternalFailure::Vanished),
        ),
    ] {
        let exit = stopped(stop);
        let recap = json!({ "ending": "interrupted" });
        assert_eq!(gist(&exit, recap), (outcome, external_failure), "{exit:?}");
    }
}

#[test]
fn a_cancelled_or_timed_out_session_is_not_resumed_for_a_limit_that_it_met() {
    for stop in [Stop::Cancelled, Stop::TimedOut(MINUTE)] {
        let exit = stopped(stop);
        let recap = json!({ "trouble": { "api_error": "rate_limit", "overage": true } });
        assert_eq!(judge(&exit, recap).external_failure, None, "{exit:?}");
    }
}

#[test]
fn a_stall_gives_way_to_a_cause_that_needs_a_hold() {
    for (api_error, external_failure) in [
        (
            "rate_limit",
            ExternalFailure::UsageLimit { resets_at: None },
        ),
        ("authentication_failed", ExternalFailure::Login),
        ("server_error", ExternalFailure::Stall),
    ] {
        let recap = json!({ "trouble": { "api_error": api_error } });
        let attempt_result = judge(&stopped(Stop::Stalled(MINUTE)), recap);
        assert_eq!(
            attempt_result.external_failure,
            Some(external_failure),
            "{api_error}"
        );
    }
}

#[test]
fn an_api_error_is_a_failure_unless_somebody_interrupted_the_session() {
    let ending_in = |ending| json!({ "ending": ending, "trouble": { "api_status": 529 } });
    assert_eq!(
        gist(&code(1), ending_in(json!({ "failed": "overloaded" }))),
        (Outcome::Failed, Some(ExternalFailure::ApiFailure))
    );
    assert_eq!(
        gist(&code(1), ending_in(json!("interrupted"))),
        (Outcome::Cancelled, None)
    );
}

#[test]
fn a_session_without_its_guard_or_its_server_fails_even_if_it_completed() {
    let completed_with = |trouble| json!({ "ending": "completed", "trouble": trouble });
    assert_eq!(
        gist(&code(0), completed_with(json!({ "is_unguarded": true }))),
        (Outcome::Failed, Some(ExternalFailure::ClaudeUnavailable))
    );
    let attempt_result = judge(&code(0), completed_with(json!({ "dead_server": "wiki" })));
    assert_eq!(
        (attempt_result.outcome, attempt_result.external_failure),
        (Outcome::Failed, None)
    );
    assert!(attempt_result.reason.unwrap().contains("`wiki`"));
}

#[test]
fn a_session_that_was_stopped_for_its_bill_names_the_source() {
    let recap = json!({ "trouble": { "metered_by": "the provider bedrock" } });
    let attempt_result = judge(&stopped(Stop::Alarmed), recap);
    assert_eq!(
        attempt_result.external_failure,
        Some(ExternalFailure::Billing)
    );
    assert!(
        attempt_result
            .reason
            .unwrap()
            .contains("the provider bedrock")
    );
}

#[test]
fn a_cli_counts_as_broken_only_if_it_never_began() {
    let refused_a_flag = Exit {
        stderr: "error: unknown option '--settings'".into(),
        ..code(1)
    };
    for exit in [refused_a_flag, code(127)] {
        let silent = judge(&exit, json!({}));
        assert_eq!(
            silent.external_failure,
            Some(ExternalFailure::ClaudeUnavailable),
            "{exit:?}"
        );
        let begun = judge(&exit, json!({ "has_events": true }));
        assert_eq!(begun.external_failure, None, "{exit:?}");
    }
}

#[test]
fn a_tool_call_or_an_account_is_work_and_talk_is_not() {
    assert!(!judge(&code(1), json!({ "replies": 3, "report": "I will." })).worked);
    assert!(judge(&code(1), json!({ "called_a_tool": true })).worked);
    let account: Account = serde_json::from_value(json!({ "summary": "Done." })).unwrap();
    assert!(of_session(&code(1), &Recap::default(), Some(&account)).worked);
}

#[test]
fn a_failed_session_keeps_its_cost_model_and_times() {
    let exit = code(1);
    let attempt_result = judge(&exit, json!({ "cost": { "usd": 0.5 }, "model": "haiku" }));
    assert_eq!(attempt_result.cost.unwrap().usd, Some(0.5));
    assert_eq!(attempt_result.model.as_deref(), Some("haiku"));
    assert_eq!(
        (attempt_result.ran, attempt_result.ended_at),
        (exit.ran, exit.ended_at)
    );
}

#[test]
fn a_command_succeeds_only_by_exiting_with_zero_of_its_own_accord() {
    for (exit, outcome) in [
        (code(0), Outcome::Succeeded),
        (code(1), Outcome::Failed),
        (
            exit(ExitStatus::NotSpawned("no such file".into())),
            Outcome::Failed,
        ),
        (exit(ExitStatus::Unknown), Outcome::Lost),
        (stopped(Stop::TimedOut(MINUTE)), Outcome::TimedOut),
        (stopped(Stop::Cancelled), Outcome::Cancelled),
        (stopped(Stop::OutputLimit), Outcome::Failed),
    ] {
        let attempt_result = of_command("the command", &exit);
        assert_eq!(
            (attempt_result.outcome, attempt_result.external_failure),
            (outcome, None),
            "{exit:?}"
        );
    }
}

#[test]
fn a_failed_command_is_quoted_on_one_line() {
    let exit = Exit {
        stderr: "no such\n  file\n".into(),
        ..code(2)
    };
    assert_eq!(
        of_command("the precheck", &exit).reason.unwrap(),
        "the precheck exited with code 2: no such file"
    );
}
