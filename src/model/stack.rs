//! The rules between a task and those that it follows.

use super::assessment::Care;
use super::change::{Change, Foundation, Rework};
use super::run::{Flag, Outcome, Run};

/// Why no task may build on the one whose `last` run this is, if there is a reason.
pub fn unfit_to_build_on(last: &Run) -> Option<String> {
    if last.outcome != Some(Outcome::Succeeded) {
        return Some(format!("whose run ended as {}", last.standing()));
    }
    let reasons = [
        (Flag::CheckFailed, "which has failed a check"),
        (Flag::Objection, "to which the second opinion objects"),
        (Flag::NeedsHuman, "which has an open question"),
        (Flag::ConflictsLeft, "which has conflicts left"),
    ];
    let found = reasons.iter().find(|(flag, _)| last.flags.contains(flag));
    found.map(|(_, reason)| (*reason).to_owned())
}

impl Foundation {
    /// Whether the `lower` task has been reworked since a change was laid on it.
    pub fn is_stale(&self, lower: &Change) -> bool {
        !self.has_been_superseded(lower) && lower.as_foundation(self.is_in_base) != *self
    }

    /// Whether it was accepted, and the `lower` task has since begun another change.
    pub fn has_been_superseded(&self, lower: &Change) -> bool {
        lower.accepted_before.contains(&self.change)
    }
}

/// What a run does with its task's earlier change, before its session.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Opening {
    GoOn,
    Rebase,
    StartAnew,
}

impl Opening {
    /// `lower` has the changes of the tasks that it follows.
    pub fn of(earlier: &Change, lower: &[Change]) -> Self {
        let is_below_it = |change: &Change| {
            earlier
                .foundations
                .iter()
                .any(|known| known.claim_key == change.claim_key)
        };
        match earlier.rework {
            _ if earlier.is_accepted() || earlier.is_pruned => Self::StartAnew,
            Some(Rework::Fresh) => Self::StartAnew,
            Some(Rework::Rebase) => Self::Rebase,
            None if earlier.is_rejected() => Self::StartAnew,
            // Its claim was undone, and the changes below it may have grown since.
            None if earlier.run.is_none() && !lower.is_empty() => Self::Rebase,
            None if lower.iter().all(is_below_it) => Self::GoOn,
            None => Self::Rebase,
        }
    }
}

/// The positions of `changes`, in an order in which they can land. That is the given one, as far
/// as it can be.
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
        let next =
            is_free_of(|lower, upper| is_below(lower, upper) || ran_there_before(lower, upper))
                .or_else(|| is_free_of(is_below));
        order.push(waiting.remove(next.unwrap_or(0)));
    }
    order
}

/// Gives each of `changes`, which are in landing order, the most `care` of any that has to land after
/// it. A stable sort by that is then a landing order too.
pub fn pass_care_down(changes: &[&Change], care: &mut [Care]) {
    for upper in (0..changes.len()).rev() {
        for lower in 0..upper {
            if is_below(changes[lower], changes[upper])
                || ran_there_before(changes[lower], changes[upper])
            {
                care[lower] = care[lower].min(care[upper]);
            }
        }
    }
}

fn is_below(lower: &Change, upper: &Change) -> bool {
    upper
        .foundations
        .iter()
        .any(|foundation| foundation.claim_key == lower.claim_key)
}

/// In place, a task finds the work of those before it among the files, and may build on that.
fn ran_there_before(earlier: &Change, later: &Change) -> bool {
    let mut in_place = earlier.work().filter(|part| part.is_in_place);
    earlier.began_at < later.began_at
        && in_place.any(|part| {
            later
                .work()
                .any(|other| other.is_in_place && other.origin.top == part.origin.top)
        })
}

#[cfg(test)]
mod tests {
    use jiff::Timestamp;

    use super::*;
    use crate::model::change::{Origin, Part, Resolution};
    use crate::model::object_id::ObjectId;

    fn tree(number: i64) -> ObjectId {
        format!("{number:040}").parse().unwrap()
    }

    /// Task `number`, which began at that second.
    fn change(number: i64, is_in_place: bool, below: &[&Change]) -> Change {
        let origin = Origin {
            top: "/api".into(),
            workplace: None,
            is_own: true,
        };
        let part = Part {
            result: tree(number),
            is_in_place,
            ..Part::new(origin, None, None, tree(0))
        };
        Change {
            id: format!("change {number}"),
            claim_key: number.to_string(),
            began_at: Timestamp::from_second(number).unwrap(),
            run: Some("run".to_owned()),
            parts: vec![part],
            foundations: below
                .iter()
                .map(|lower| lower.as_foundation(false))
                .collect(),
            ..Change::default()
        }
    }

    #[test]
    fn a_stack_lands_from_the_bottom_and_other_changes_as_they_are_given() {
        let one = change(1, false, &[]);
        let two = change(2, false, &[&one]);
        let three = change(3, false, &[&one, &two]);
        let four = change(4, false, &[]);
        assert_eq!(landing_order(&[&four, &three, &two, &one]), [0, 3, 2, 1]);
    }

    #[test]
    fn in_place_changes_land_as_they_ran_unless_a_stack_says_otherwise() {
        let one = change(1, true, &[]);
        let two = change(2, true, &[]);
        assert_eq!(landing_order(&[&two, &one]), [1, 0]);

        let restarted = change(3, true, &[]);
        let above = change(2, true, &[&restarted]);
        assert_eq!(landing_order(&[&above, &restarted]), [1, 0]);
    }

    #[test]
    fn a_foundation_is_stale_once_its_work_differs_unless_that_had_landed() {
        let mut lower = change(1, false, &[]);
        let foundation = lower.as_foundation(false);
        lower.resolution = Some(Resolution::Accepted);
        assert!(!foundation.is_stale(&lower));

        lower.parts[0].result = tree(9);
        assert!(foundation.is_stale(&lower));
        lower.accepted_before.push(foundation.change.clone());
        assert!(!foundation.is_stale(&lower));
    }

    #[test]
    fn a_run_goes_on_from_its_change_unless_that_was_closed_or_lacks_a_foundation() {
        use Resolution::{Accepted, Rejected};
        for (rework, resolution, opening) in [
            (None, None, Opening::GoOn),
            (Some(Rework::Rebase), None, Opening::Rebase),
            (Some(Rework::Fresh), None, Opening::StartAnew),
            (None, Some(Rejected), Opening::StartAnew),
            (Some(Rework::Rebase), Some(Rejected), Opening::Rebase),
            (Some(Rework::Rebase), Some(Accepted), Opening::StartAnew),
        ] {
            let earlier = Change {
                rework,
                resolution,
                ..change(2, false, &[])
            };
            assert_eq!(
                Opening::of(&earlier, &[]),
                opening,
                "{rework:?} {resolution:?}"
            );
        }
        let lower = [change(1, false, &[])];
        assert_eq!(Opening::of(&change(2, false, &[]), &lower), Opening::Rebase);
        assert_eq!(
            Opening::of(&change(2, false, &[&lower[0]]), &lower),
            Opening::GoOn
        );
    }
}
