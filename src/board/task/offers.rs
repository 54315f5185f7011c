//! What a task's page offers. It asks the change's own rules, which are those that the commands follow.

use super::Review;
use crate::model::change::{Change, Outlook, Rework};
use crate::model::task::Stage;
use crate::review::waiting::Mark;

impl Review<'_> {
    pub(super) fn stage(&self) -> Stage {
        self.ticket.task.status
    }

    /// The change, if it has work that can still land.
    pub(super) fn landable_change(&self) -> Option<&Change> {
        let change = self.change.as_ref()?;
        (!change.is_empty() && change.require_work_in_progress().is_ok()).then_some(change)
    }

    fn is_decided(&self) -> bool {
        let state = self.change.as_ref().map(Change::state);
        state.is_some_and(|state| !state.is_undecided())
    }

    pub(super) fn may_be_accepted(&self) -> bool {
        let lacks_steps = self.steps.as_ref().is_some_and(Vec::is_empty);
        let has_run = self.stage() == Stage::Review && self.change.is_some();
        !self.is_under_way && !lacks_steps && (has_run || self.landable_change().is_some())
    }

    pub(super) fn may_be_rejected(&self) -> bool {
        let is_undecided_work = self.landable_change().is_some() && !self.is_decided();
        !self.is_under_way && (self.stage() != Stage::Done || is_undecided_work)
    }

    pub(super) fn may_be_sent_back(&self) -> bool {
        matches!(self.stage(), Stage::Review | Stage::Done)
    }

    /// Whether it was sent back or marked as done, which can be undone.
    pub(super) fn may_be_taken_back(&self) -> bool {
        match self.stage() {
            Stage::Ready => !self.is_under_way && self.last_run().is_some(),
            Stage::Done => !self.is_decided(),
            _ => false,
        }
    }

    /// Whether it is In progress, but has no run under way.
    pub(super) fn is_stranded(&self) -> bool {
        self.stage() == Stage::InProgress && !self.is_under_way
    }

    pub(super) fn allows(&self, rework: Rework) -> bool {
        let is_free = |change| self.ticket.changes.obstacle_to(change, rework).is_none();
        self.landable_change().is_some_and(is_free)
    }

    pub(super) fn is_behind(&self) -> bool {
        matches!(self.outlook, Some(Outlook::Conflicts(_))) || self.marks.contains(&Mark::Stale)
    }
}
