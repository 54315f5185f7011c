//! How a run's row changes when an attempt ends, or its worker disappears.

use jiff::Timestamp;

use super::{Facts, Policy, enter};
use crate::model::clock::backoff;
use crate::model::external_failure::{ExternalFailure, Recovery, RunProgress};
use crate::model::finding;
use crate::model::run::{AttemptResult, Flag, Outcome, Phase, Run};

pub fn progress(run: &Run, attempt_result: &AttemptResult, policy: Policy) -> RunProgress {
    RunProgress {
        worked: run.attempts.worked || attempt_result.worked || run.attempts.consultation.is_some(),
        has_resumes_left: run.attempts.resumes < policy.max_resumes,
    }
}

pub(super) fn judged(run: &Run, attempt_result: &AttemptResult, facts: &Facts) -> Run {
    let (mut run, progress) = (
        enter(run, Phase::Waiting),
        progress(run, attempt_result, facts.policy),
    );
    if attempt_result.cost.is_some() && attempt_result.cost != run.cost {
        let earlier = run
            .attempts
            .spent_at
            .zip(run.cost.map(|cost| cost.budgeted()));
        run.attempts.earlier_totals.extend(earlier);
        (run.cost, run.attempts.spent_at) = (attempt_result.cost, Some(attempt_result.ended_at));
    }
    // A session with no known price is counted too, separately from the others.
    if run.attempts.count > 0
        && run.has_a_session()
        && attempt_result
            .external_failure
            .is_none_or(|external_failure| external_failure.response(progress) != Recovery::Undo)
    {
        run.attempts.spent_at = run.attempts.spent_at.or(Some(attempt_result.ended_at));
    }
    let is_the_readers = run.attempts.consultation.is_some();
    match &mut run.attempts.consultation {
        Some(consultation) => consultation.ran += attempt_result.ran,
        None => {
            run.model = attempt_result.model.clone().or(run.model);
            run.attempts.ran += attempt_result.ran;
        }
    }
    run.attempts.worked = progress.worked;
    run.attempts.repair = None;
    run.attempts.resume_at = None;
    run.attempts.interruption = attempt_result.reason.clone();

    let response = attempt_result
        .external_failure
        .map(|external_failure| match external_failure {
            // A reader changes no files, so it can always start over.
            ExternalFailure::NoConversation if is_the_readers => Recovery::StartAfresh,
            _ => external_failure.response(progress),
        });
    let goes_on = !matches!(response, None | Some(Recovery::GiveUp(_) | Recovery::Undo));
    match &attempt_result.reason {
        Some(reason) if goes_on => {
            let who = if is_the_readers {
                "the second opinion"
            } else {
                "it"
            };
            run.remark(format!("{who} was cut short, to be resumed: {reason}"));
        }
        Some(_) if is_the_readers => {}
        Some(reason) => run.remark(reason.clone()),
        None => {}
    }
    let mut outcome = match response {
        None => attempt_result.outcome,
        Some(Recovery::GiveUp(outcome)) => outcome,
        Some(Recovery::Undo) => Outcome::NotStarted,
        Some(Recovery::AwaitHold) => return run,
        Some(Recovery::StartAfresh) => {
            run.attempts.interruption = None;
            return run;
        }
        Some(Recovery::Resume { pause }) => {
            run.attempts.resume_at = pause.then(|| {
                attempt_result.ended_at
                    + backoff(facts.policy.first_pause, 2 * run.attempts.resumes)
            });
            run.attempts.resumes += 1;
            return run;
        }
    };
    if let Some(consultation) = &mut run.attempts.consultation {
        let reason = attempt_result
            .reason
            .clone()
            .unwrap_or_else(|| format!("it ended as {outcome}"));
        consultation.failure = (outcome != Outcome::Succeeded).then_some(reason);
        // The run's outcome is the author's, and a reader is only started after the author has succeeded.
        outcome = Outcome::Succeeded;
    }
    Run {
        phase: Phase::Exited,
        outcome: Some(outcome),
        ended_at: Some(attempt_result.ended_at),
        ..run
    }
}

/// The row of a run that is taken over from a silent worker. Nothing more is started for the run, and it
/// is settled without that worker's files.
pub fn abandoned(run: &Run, now: Timestamp) -> Run {
    let mut run = run.clone();
    if !std::mem::replace(&mut run.attempts.abandoned, true) {
        run.remark(format!(
            "it was abandoned, as its worker {} had gone silent",
            run.worker.as_deref().unwrap_or_default()
        ));
    }
    cut_short(run, now)
}

/// The row of a run that gets no further process and no inspection.
pub fn cut_short(mut run: Run, now: Timestamp) -> Run {
    if run.attempts.count == 0 && run.phase < Phase::Exited {
        let phase = if run.phase == Phase::Reserved {
            Phase::Closed
        } else {
            Phase::Exited
        };
        return Run {
            outcome: Some(Outcome::NotStarted),
            ended_at: Some(now),
            ..enter(&run, phase)
        };
    }
    if let Some(consultation) = run.attempts.consultation.take() {
        // The author's work was finished and inspected. Only the opinion on it is lost.
        run.outcome = Some(Outcome::Succeeded);
        for (flag, reason) in consultation.flags {
            run.flag(flag, reason);
        }
        for remark in consultation.remarks {
            run.remark(remark);
        }
        if let Some(reason) = finding::objection(&run.record.findings) {
            run.flag(Flag::Objection, reason);
        }
    }
    if run.is_under_way() && run.outcome != Some(Outcome::NotStarted) {
        run = Run {
            outcome: run.outcome.or(Some(Outcome::Lost)),
            ended_at: run.ended_at.or(Some(now)),
            ..enter(&run, Phase::Exited)
        };
        run.attempts.inspected = true;
        if run.has_a_session() {
            run.attempts.spent_at = run.attempts.spent_at.or(Some(now));
            let reason = if run.attempts.abandoned {
                "its work was not looked at, and lies on that worker's host"
            } else {
                "its work was not looked at"
            };
            run.flag(Flag::Unjudged, reason.into());
        }
    }
    run
}
