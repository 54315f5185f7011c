//! The rules for stacks: how a task relates to the tasks that it follows.

use std::collections::HashMap;

use super::assessment::Care;
use super::change::{Change, Rework, State};
use super::run::{Flag, Outcome, Run};
use crate::model::ids::{ChangeId, ClaimKey};

/// Why no task may build on the task with this `last` run and this change, or `None` if one may. Once a
/// person amends the change, the run's check results no longer count.
pub fn unfit_to_build_on(last: Run, change: &Change) -> Option<String> {
    let last = last.as_of(change);
    if !change.conflicts().is_empty() {
        return Some("which has conflicts left".to_owned());
    }
    if last.outcome != Some(Outcome::Succeeded) {
        return Some(format!("whose run ended as {}", last.standing()));
    }
    let reasons = [
        (Flag::CheckFailed, "which has failed a check"),
        (Flag::Objection, "to which the second opinion objects"),
        (Flag::NeedsHuman, "which has an open question"),
    ];
    let found = reasons.iter().find(|(flag, _)| last.flags.contains(flag));
    found.map(|(_, reason)| (*reason).to_owned())
}

/// The top of a stack, whose lower changes are to be listed.
#[derive(Clone, Copy)]
pub enum Upper<'a> {
    /// A change, as it was built.
    Change(&'a Change),
    /// The next run of a task.
    Run {
        task: &'a ClaimKey,
        follows: &'a [ClaimKey],
    },
}

/// The changes of each task loaded so far, oldest first, keyed by the task's claim key.
#[derive(Default)]
pub struct StackHistory(pub HashMap<ClaimKey, Vec<Change>>);

/// The changes of the task with this claim key must be loaded first.
#[derive(Debug)]
pub struct Unread(pub ClaimKey);

impl StackHistory {
    /// The changes below `upper` in its stack, the lowest first. The queue, the start of a run, `review`
    /// and `accept` all use this function.
    pub fn below(&self, upper: Upper<'_>) -> Result<Vec<&Change>, Unread> {
        let (task, follows) = match upper {
            Upper::Change(change) => return self.stacked_below(change),
            Upper::Run { task, follows } => (task, follows),
        };
        let mut own_stack = Vec::new();
        if let Some(own) = self
            .of(task)?
            .last()
            .filter(|own| Opening::of(own, &[]) != Opening::StartAnew)
        {
            own_stack.extend(own.links().iter().map(|link| &link.change));
        }
        let mut all: Vec<&Change> = Vec::new();
        for followed in follows {
            let changes = self.of(followed)?;
            // Work that was built on an accepted change stays on it, even if that change's task starts another.
            let is_its_parent =
                |change: &&Change| change.is_accepted() && own_stack.contains(&change.id());
            let Some(direct) = changes.iter().rfind(is_its_parent).or(changes.last()) else {
                continue;
            };
            for change in self.stacked_below(direct)?.into_iter().chain([direct]) {
                if change.claim_key() != task && all.iter().all(|known| known.id() != change.id()) {
                    all.push(change);
                }
            }
        }
        Ok(all)
    }

    fn stacked_below(&self, upper: &Change) -> Result<Vec<&Change>, Unread> {
        let mut below = Vec::new();
        for link in upper.stacked_on() {
            let mut changes = self.of(&link.claim_key)?.iter();
            below.extend(changes.find(|change| change.id() == &link.change));
        }
        Ok(below)
    }

    fn of(&self, claim_key: &ClaimKey) -> Result<&Vec<Change>, Unread> {
        self.0
            .get(claim_key)
            .ok_or_else(|| Unread(claim_key.clone()))
    }
}

/// Whether any of the changes `below` has been reworked or discarded since `upper` was built on it.
pub fn is_stale(upper: &Change, below: &[Change]) -> bool {
    upper.stacked_on().any(|link| {
        below
            .iter()
            .any(|lower| lower.id() == &link.change && lower.has_changed_since_link(link))
    })
}

/// Among the changes `below` a run, finds an open one that is built on a discarded change.
pub fn built_on_discarded(below: &[Change]) -> Option<&Change> {
    let is_discarded = |id: &ChangeId| {
        below
            .iter()
            .any(|lower| lower.id() == id && lower.state() == State::Discarded)
    };
    below.iter().find(|change| {
        change.state() == State::Open && change.stacked_on().any(|link| is_discarded(&link.change))
    })
}

/// Whether the work of `lower` must be present in the files of a run that builds on it.
pub fn must_be_applied(lower: &Change) -> bool {
    !lower.is_empty() && !lower.is_pruned() && lower.state() != State::Discarded
}

/// What a run does with its task's earlier change, before its session.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Opening {
    GoOn,
    Rebase,
    /// Start from the head of the change's pull request, with whatever has not been sent to it.
    FromPullRequest,
    StartAnew,
}

impl Opening {
    /// `lower` holds the changes of the tasks that this task follows.
    pub fn of(earlier: &Change, lower: &[Change]) -> Self {
        match earlier.rework() {
            _ if earlier.require_work_in_progress().is_err() => Self::StartAnew,
            None if earlier.is_rejected() => Self::StartAnew,
            _ if earlier.own_pull_request().is_some() => Self::FromPullRequest,
            Some(Rework::Fresh) => Self::StartAnew,
            Some(Rework::Rebase) => Self::Rebase,
            // The task's claim was undone before it did any work, and the changes below may have grown since.
            None if earlier.is_empty() && earlier.run().is_none() && !lower.is_empty() => {
                Self::Rebase
            }
            None if lower.iter().all(|lower| is_linked(lower, earlier)) => Self::GoOn,
            None => Self::Rebase,
        }
    }
}

/// The indices of `changes` in an order in which they can land, keeping the given order where possible.
pub fn landing_order(changes: &[&Change]) -> Vec<usize> {
    let mut waiting: Vec<usize> = (0..changes.len()).collect();
    let mut order = Vec::new();
    while !waiting.is_empty() {
        let is_free_of = |must_precede: fn(&Change, &Change) -> bool| {
            waiting.iter().position(|&upper| {
                !waiting
                    .iter()
                    .any(|&lower| must_precede(changes[lower], changes[upper]))
            })
        };
        let next = is_free_of(|lower, upper| {
            is_below(lower, upper) || ran_earlier_in_same_checkout(lower, upper)
        })
        .or_else(|| is_free_of(is_below));
        order.push(waiting.remove(next.unwrap_or(0)));
    }
    order
}

/// Raises the `care` of each change to that of the most urgent change that must land after it. `changes`
/// must be in landing order; a stable sort by `care` then gives a landing order too.
pub fn propagate_care(changes: &[&Change], care: &mut [Care]) {
    for upper in (0..changes.len()).rev() {
        for lower in 0..upper {
            if is_below(changes[lower], changes[upper])
                || ran_earlier_in_same_checkout(changes[lower], changes[upper])
            {
                care[lower] = care[lower].min(care[upper]);
            }
        }
    }
}

fn is_linked(lower: &Change, upper: &Change) -> bool {
    upper.links().iter().any(|link| &link.change == lower.id())
}

/// Compares tasks rather than changes, so that a lower task which restarted from scratch still comes first.
fn is_below(lower: &Change, upper: &Change) -> bool {
    upper
        .stacked_on()
        .any(|link| &link.claim_key == lower.claim_key())
}

/// Whether both changes were made in place in one checkout, `earlier` first. The later task saw the
/// earlier one's work in the files, and may depend on it.
fn ran_earlier_in_same_checkout(earlier: &Change, later: &Change) -> bool {
    let mut in_place = earlier.work().filter(|part| part.is_in_place);
    earlier.began_at() < later.began_at()
        && in_place.any(|part| {
            later
                .work()
                .any(|other| other.is_in_place && other.origin.top == part.origin.top)
        })
}
