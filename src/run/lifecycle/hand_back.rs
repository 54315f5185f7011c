//! The phases after a run's process has ended: the inspection, the journal, and the task's move.

use jiff::Timestamp;

use super::{Effect, Facts, Lookup, Step, commit, cut_short, enter, moved, send, unsettled};
use crate::model::attempts::Consultation;
use crate::model::outbox::Owed;
use crate::model::run::{Flag, Kind, Outcome, Phase, Run};
use crate::model::task::Stage;
use crate::verify::inspection::Inspection;

/// An optional write is given up after this many failures.
const MAX_OPTIONAL_SENDS: u32 = 3;

/// A move is given up after this many refusals. The retries give a person time to fix the cause.
const MAX_REFUSALS: u32 = 3;

pub(super) fn exited(run: &Run, facts: &Facts, now: Timestamp) -> Step {
    let mut verified = enter(run, Phase::Verified);
    let had_no_session = run.kind == Kind::Job && (run.is_command() || run.attempts.count == 0);
    if had_no_session || run.outcome == Some(Outcome::NotStarted) {
        return commit(verified);
    }
    if !run.attempts.inspected {
        return facts
            .inspection
            .as_ref()
            .map_or(Step::Inspect, |inspection| {
                commit(inspected(run, inspection))
            });
    }
    let Some(folder) = facts.folder else {
        return Step::ReadFolder;
    };
    // The session may have written to the tracker itself, just before it ended.
    let too_early = |time| unsettled(run.ended_at, time, facts.policy.lag);
    match &facts.lookup {
        // A session that called the journal tool rarely writes to the tracker as well, so ask once, after the lag.
        None => {
            return too_early(now)
                .filter(|_| folder.account)
                .map_or(Step::LookUpEntry, Step::Wait);
        }
        Some(Lookup::Found) => {}
        // Writing the entry without a successful lookup could create a duplicate.
        Some(Lookup::Refused(reason)) => keep_entry(&mut verified, reason),
        Some(Lookup::Absent { asked_at }) => {
            match (too_early(*asked_at), folder.account, run.kind) {
                (Some(time), ..) => return Step::Wait(time),
                (None, true, _) => verified.outbox.owed.push(Owed::Account),
                (None, false, Kind::Job) => {
                    verified.remark("the job wrote no journal entry".into())
                }
                (None, false, Kind::Task) => {
                    verified.outbox.owed.push(Owed::Draft);
                    verified.flag(
                        Flag::Backfilled,
                        "the session wrote no journal entry, so the worker wrote a Draft".into(),
                    );
                }
            }
        }
    }
    verified
        .outbox
        .owed
        .extend((0..folder.proposals).map(Owed::Proposal));
    verified
        .outbox
        .owed
        .extend((run.kind == Kind::Task).then_some(Owed::Receipt));
    commit(verified)
}

fn inspected(run: &Run, inspection: &Inspection) -> Run {
    let mut run = Run {
        record: inspection.record.clone(),
        ..run.clone()
    };
    let was_consulted = run.attempts.consultation.take().is_some();
    if let Some(repair) = inspection.repair.clone().filter(|_| run.may_be_repaired()) {
        let why = if was_consulted {
            "the second opinion objects"
        } else {
            "a check failed"
        };
        run.record.repairs += 1;
        run.attempts.repair = Some(repair);
        run.attempts.is_repair_for_findings = was_consulted;
        run.attempts.interruption = Some(why.to_owned());
        return reopened(run);
    }
    if inspection.wants_an_opinion && !was_consulted && run.outcome == Some(Outcome::Succeeded) {
        run.attempts.consultation = Some(Consultation {
            flags: inspection.flags.clone(),
            remarks: inspection.remarks.clone(),
            ..Consultation::default()
        });
        run.attempts.interruption = None;
        return reopened(run);
    }
    inspection
        .flags
        .iter()
        .for_each(|(flag, reason)| run.flag(*flag, reason.clone()));
    for remark in &inspection.remarks {
        run.remark(remark.clone());
    }
    run.attempts.inspected = true;
    run
}

/// Returns the run to `Waiting` for another attempt.
fn reopened(run: Run) -> Run {
    Run {
        phase: Phase::Waiting,
        outcome: None,
        ended_at: None,
        ..run
    }
}

/// The row of a job that files a task. Such a run has no process, and goes straight to the hand-back.
pub(super) fn with_pending_filing(run: &Run, now: Timestamp) -> Run {
    let mut verified = Run {
        outcome: Some(Outcome::Succeeded),
        ended_at: Some(now),
        ..enter(run, Phase::Verified)
    };
    verified.outbox.owed.push(Owed::Filing);
    verified
}

pub(super) fn verified(run: &Run, facts: &Facts, now: Timestamp) -> Step {
    let Some(&owed) = run.outbox.owed.first() else {
        return commit(enter(run, Phase::Journaled));
    };
    let mut counted = run.clone();
    counted.outbox.sends += 1;
    let given_up = match &facts.lookup {
        _ if run.outbox.sent_at.is_none() => {
            return send(&counted, Effect::Create(owed), now, facts, now);
        }
        Some(Lookup::Found) => None,
        Some(Lookup::Absent { asked_at })
            if owed.is_retried_indefinitely() || run.outbox.sends < MAX_OPTIONAL_SENDS =>
        {
            return send(&counted, Effect::Create(owed), *asked_at, facts, now);
        }
        Some(Lookup::Absent { .. }) => {
            Some(format!("the tracker failed {MAX_OPTIONAL_SENDS} times"))
        }
        Some(Lookup::Refused(reason)) => Some(reason.clone()),
        None => return Step::LookUp(owed),
    };
    let mut rest = enter(run, Phase::Verified);
    rest.outbox.owed.remove(0);
    if let Some(reason) = given_up {
        give_up(&mut rest, owed, &reason);
    }
    commit(rest)
}

fn keep_entry(run: &mut Run, reason: &str) {
    run.outbox.is_entry_kept = true;
    run.flag(
        Flag::Undelivered,
        format!("its journal entry is kept in the worker's store: {reason}"),
    );
}

fn give_up(run: &mut Run, owed: Owed, reason: &str) {
    match owed {
        Owed::Account | Owed::Draft => keep_entry(run, reason),
        Owed::Receipt => run.flag(
            Flag::Undelivered,
            format!("the receipt was not posted: {reason}"),
        ),
        Owed::Proposal(_) => run.flag(
            Flag::Undelivered,
            format!("a proposed task was not filed: {reason}"),
        ),
        Owed::Filing => {
            run.remark(format!("the task was not filed: {reason}"));
            run.outcome = Some(Outcome::Failed);
        }
    }
}

/// The row after the tracker has refused to show the task or to move it.
pub fn refused(run: &Run, reason: &str, now: Timestamp) -> Run {
    let mut run = run.clone();
    run.outbox.refusals += 1;
    if run.outbox.refusals < MAX_REFUSALS {
        return run;
    }
    without_tracker(&cut_short(run, now), reason)
}

/// Closes a run that has no process, and gives up all of its pending tracker writes.
pub fn without_tracker(run: &Run, reason: &str) -> Run {
    let mut closed = enter(run, Phase::Closed);
    if run.phase == Phase::Exited && run.has_a_session() && run.outcome != Some(Outcome::NotStarted)
    {
        keep_entry(&mut closed, reason);
    }
    for owed in std::mem::take(&mut closed.outbox.owed) {
        give_up(&mut closed, owed, reason);
    }
    if run.kind == Kind::Task {
        let what = if run.outcome == Some(Outcome::NotStarted) {
            "claimed"
        } else {
            "handed back"
        };
        closed.flag(
            Flag::Undelivered,
            format!("the task was not {what}: {reason}"),
        );
    }
    closed
}

pub(super) fn journaled(run: &Run, facts: &Facts, now: Timestamp) -> Step {
    if run.kind == Kind::Job {
        return commit(enter(run, Phase::Closed));
    }
    let Some(task) = facts.task else {
        return Step::ReadTask;
    };
    let to = if run.outcome == Some(Outcome::NotStarted) {
        Stage::Ready
    } else {
        Stage::Review
    };
    if task.stage == Some(Stage::InProgress) {
        return send(
            run,
            Effect::Move {
                from: Stage::InProgress,
                to,
            },
            task.asked_at,
            facts,
            now,
        );
    }
    let mut closed = enter(run, Phase::Closed);
    // If the move was already sent, any other stage only means that a reviewer was quick.
    if task.stage != Some(to) && run.outbox.sent_at.is_none() {
        closed.flag(
            Flag::Moved,
            format!("{} during the run, and was left so", moved(task.stage)),
        );
    }
    commit(closed)
}
