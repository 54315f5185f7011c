//! What must be true once a run is over, whatever happened in the night.

use super::Breach;
use super::night::{Night, POLICY};
use crate::model::outbox::Owed;
use crate::model::run::{Flag, Kind, Outcome};
use crate::model::task::Stage;

pub fn check(night: &Night) -> Result<(), Breach> {
    let run = &night.stored;
    let turns = run.cost.unwrap_or_default().turns;
    let of_a_check = [Flag::CheckFailed, Flag::TestsDropped, Flag::TestsRewritten];
    let looks_sound =
        run.attempts.inspected && !of_a_check.iter().any(|flag| run.flags.contains(flag));
    let promises = [
        (
            !(night.is_work_broken && looks_sound),
            Breach::BrokenWorkUnflagged,
        ),
        (
            !(night.was_check_flaky && run.flags.contains(&Flag::CheckFailed)),
            Breach::FlakyCheckBlamedOnTheWork,
        ),
        (is_each_write_single(night), Breach::WriteMadeTwice),
        (has_the_right_entries(night), Breach::WrongNumberOfEntries),
        (is_each_loss_explained(night), Breach::WriteLostInSilence),
        (turns == night.turns, Breach::CostNotCountedOnce),
        (
            has_started(night) || night.turns == 0,
            Breach::WorkCalledNotStarted,
        ),
        (
            run.attempts.resumes <= POLICY.max_resumes,
            Breach::TooManyResumes,
        ),
        (
            run.record.repairs <= run.plan.terms.repair_rounds,
            Breach::TooManyRepairs,
        ),
        (
            !night.is_to_be_read || run.record.second_opinion.is_some(),
            Breach::HandedBackUnread,
        ),
        (
            !night.is_to_be_read || run.outcome == Some(Outcome::Succeeded),
            Breach::ReadersFailureBlamedOnTheWork,
        ),
        (
            night.tracker.stage == expected_stage(night) || is_given_up(night),
            Breach::TaskInTheWrongStage,
        ),
    ];
    match promises.into_iter().find(|(is_kept, _)| !is_kept) {
        Some((_, breach)) => Err(breach),
        None => Ok(()),
    }
}

fn has_started(night: &Night) -> bool {
    !night.is_discarded && night.stored.outcome != Some(Outcome::NotStarted)
}

fn is_a_started_task(night: &Night) -> bool {
    night.stored.kind == Kind::Task && has_started(night)
}

fn is_each_write_single(night: &Night) -> bool {
    let tracker = &night.tracker;
    tracker
        .created
        .iter()
        .all(|(owed, _)| tracker.count(|other| other == *owed) == 1)
}

/// A task that started gets one entry. A job gets one only if its session wrote one.
/// An entry that the tracker refuses is kept in the store.
fn has_the_right_entries(night: &Night) -> bool {
    let is_due = is_a_started_task(night) || night.folder.account || night.has_own_entry;
    let written = night.tracker.count(Owed::is_required);
    written == usize::from(is_due) || (written == 0 && night.stored.outbox.is_entry_kept)
}

/// A receipt or a proposal may be given up, but then the run says so.
fn is_each_loss_explained(night: &Night) -> bool {
    let reasons = night.stored.joined_reasons("\n");
    let is_made = |owed| night.tracker.count(|other| other == owed) > 0;
    let lacks_its_receipt = is_a_started_task(night) && !is_made(Owed::Receipt);
    if lacks_its_receipt && !reasons.contains("the receipt was not posted") {
        return false;
    }
    let has_its_proposals = (0..night.folder.proposals).map(Owed::Proposal).all(is_made);
    has_its_proposals || reasons.contains("a proposed task was not filed")
}

fn expected_stage(night: &Night) -> Option<Stage> {
    match night.persons_move {
        Some(moved) => moved.stage(),
        None if is_a_started_task(night) => Some(Stage::Review),
        None => Some(Stage::Ready),
    }
}

/// Whether the run reports that it gave up moving the task, after repeated refusals by the tracker.
fn is_given_up(night: &Night) -> bool {
    night
        .stored
        .joined_reasons("\n")
        .contains("the task was not ")
}
