//! Turns a keeper's exit record into an outcome. Anything that cannot be judged is not a success.

use super::install::refused_to_start;
use super::recap::{Ending, Recap};
use super::servers;
use crate::model::external_failure::ExternalFailure;
use crate::model::journal::Account;
use crate::model::run::{AttemptResult, Outcome};
use crate::model::text::{duration, one_line};
use crate::process::child::{Exit, ExitStatus, Stop};

/// The result of one attempt of a session. The cost is only what this attempt reported.
pub fn of_session(exit: &Exit, recap: &Recap, account: Option<&Account>) -> AttemptResult {
    let (outcome, mut reason) = outcome(exit, recap);
    let is_over = matches!(
        outcome,
        Outcome::Succeeded | Outcome::MaxTurns | Outcome::MaxBudget | Outcome::TimedOut
    );
    let external_failure = match recap.symptoms.billing() {
        _ if is_over || exit.stop == Some(Stop::Cancelled) => None,
        Some((external_failure, detail)) => {
            reason = Some(detail);
            Some(external_failure)
        }
        None => external_failure(exit, recap),
    };
    AttemptResult {
        external_failure,
        worked: recap.called_a_tool || account.is_some(),
        ran: exit.ran,
        cost: recap.cost,
        model: recap.model.clone(),
        ..AttemptResult::new(outcome, reason, exit.ended_at)
    }
}

fn external_failure(exit: &Exit, recap: &Recap) -> Option<ExternalFailure> {
    match (&exit.stop, &exit.status) {
        _ if recap.symptoms.dead_server.is_some() => None,
        _ if recap.symptoms.is_unguarded => Some(ExternalFailure::ClaudeUnavailable),
        (Some(Stop::Stalled(_)), _) => recap
            .symptoms
            .external_failure()
            .filter(|external_failure| *external_failure != ExternalFailure::ApiFailure)
            .or(Some(ExternalFailure::Stall)),
        (Some(Stop::Terminated | Stop::OutputUnwritable(_)), _) => Some(ExternalFailure::Vanished),
        (_, ExitStatus::Unknown)
            if recap.ending.is_none() || recap.ending == Some(Ending::Interrupted) =>
        {
            Some(ExternalFailure::Vanished)
        }
        _ if exit.sandbox_failed_to_start() => Some(ExternalFailure::NoSandbox),
        (_, ExitStatus::NotSpawned(_)) => Some(ExternalFailure::ClaudeUnavailable),
        // An update that drops a flag, or a broken install, would otherwise fail every task in
        // turn.
        _ if !recap.has_events && refused_to_start(exit) => {
            Some(ExternalFailure::ClaudeUnavailable)
        }
        _ => recap
            .symptoms
            .external_failure()
            .filter(|_| recap.ending != Some(Ending::Interrupted)),
    }
}

/// The result of a plain command. `what` names the command in the reason, as in "the precheck".
pub fn of_command(what: &str, exit: &Exit) -> AttemptResult {
    let refusals = exit
        .sandbox
        .as_ref()
        .map(|report| report.traffic.refusals_suffix())
        .unwrap_or_default();
    let failed = |outcome| {
        (
            outcome,
            Some(format!(
                "{what} {}{refusals}{}",
                exit.status,
                last_words(exit)
            )),
        )
    };
    let (outcome, reason) = match (stopped(exit), &exit.status) {
        (Some((outcome, reason)), _) => (outcome, Some(format!("{what} did not finish: {reason}"))),
        (None, ExitStatus::Code(0)) if !exit.lacked_a_registry() => (Outcome::Succeeded, None),
        (None, ExitStatus::Unknown) => failed(Outcome::Lost),
        (None, _) => failed(Outcome::Failed),
    };
    AttemptResult::new(outcome, reason, exit.ended_at)
}

fn outcome(exit: &Exit, recap: &Recap) -> (Outcome, Option<String>) {
    if let Some(server) = &recap.symptoms.dead_server {
        if recap.symptoms.dead_server_is_missing {
            return (Outcome::Failed, Some(servers::not_configured(server)));
        }
        let reason = format!(
            "the MCP server `{server}` did not start, and the session needs it; fix it, or correct `allowed_tools`"
        );
        return (Outcome::Failed, Some(reason));
    }
    if recap.symptoms.is_unguarded {
        let reason = "claude did not run the worker's hooks, so the guard was off; see whether managed settings forbid hooks";
        return (Outcome::Failed, Some(reason.to_owned()));
    }
    let (outcome, reason) = match (&recap.ending, stopped(exit)) {
        // A completed session is a success, even if its process had to be stopped afterwards.
        (Some(Ending::Completed), _) => return (Outcome::Succeeded, None),
        (Some(Ending::MaxTurns), _) => (
            Outcome::MaxTurns,
            "the session used up its turns (`max_turns`)".to_owned(),
        ),
        (Some(Ending::MaxBudget), _) => (
            Outcome::MaxBudget,
            "the session used up its budget (`max_budget_usd`)".to_owned(),
        ),
        (_, Some(stopped)) => stopped,
        (Some(Ending::Failed(said)), None) => (Outcome::Failed, format!("claude reported: {said}")),
        (Some(Ending::Interrupted), None) => (
            Outcome::Cancelled,
            "something outside the worker interrupted the session".to_owned(),
        ),
        (None, None) => {
            let outcome = match exit.status {
                ExitStatus::NotSpawned(_) => Outcome::NotStarted,
                ExitStatus::Unknown => Outcome::Lost,
                ExitStatus::Code(_) | ExitStatus::Signal(_) => Outcome::Failed,
            };
            (
                outcome,
                format!(
                    "claude gave no result: it {}{}",
                    exit.status,
                    last_words(exit)
                ),
            )
        }
    };
    (outcome, Some(reason))
}

/// The outcome and reason, if the keeper stopped the process.
fn stopped(exit: &Exit) -> Option<(Outcome, String)> {
    Some(match exit.stop.as_ref()? {
        Stop::TimedOut(_) => (
            Outcome::TimedOut,
            "it was stopped at its time limit (`timeout_minutes`)".to_owned(),
        ),
        Stop::Stalled(limit) => (
            Outcome::Stalled,
            format!("it was silent for {} (`stall_minutes`)", duration(*limit)),
        ),
        Stop::Cancelled => (
            Outcome::Cancelled,
            "it was interrupted on request".to_owned(),
        ),
        Stop::Terminated => (
            Outcome::Cancelled,
            "its keeper got SIGTERM, as at a shutdown".to_owned(),
        ),
        Stop::OutputUnwritable(error) => (
            Outcome::Failed,
            format!("it was stopped, as its output could not be saved: {error}"),
        ),
        Stop::OutputLimit => (
            Outcome::Failed,
            "it was stopped for printing too much".to_owned(),
        ),
        Stop::Lingered | Stop::Alarmed => return None,
    })
}

fn last_words(exit: &Exit) -> String {
    match exit.status {
        // The spawn error already includes the sandbox's output.
        ExitStatus::NotSpawned(_) => String::new(),
        _ => as_reason_suffix(&exit.stderr),
    }
}

/// Formats `output` as the suffix of a reason, without the separators (such as `====`) that test runners print.
pub fn as_reason_suffix(output: &str) -> String {
    let is_a_rule =
        |word: &str| word.chars().count() > 3 && word.chars().all(|c| "=-_*#~!─━".contains(c));
    let output = console::strip_ansi_codes(output);
    let words: Vec<&str> = output
        .split_whitespace()
        .filter(|word| !is_a_rule(word))
        .collect();
    if words.is_empty() {
        return String::new();
    }
    format!(": {}", one_line(&words.join(" "), 1000))
}

#[cfg(test)]
mod tests;
