//! Groups tasks that are flagged only for a check that also fails on their base commit. They share
//! one cause, so they get one inbox item.

use std::collections::BTreeMap;
use std::path::Path;

use super::item::{Item, ItemKind};
use crate::model::check::Judgement;
use crate::model::run::{Flag, Run};
use crate::model::text::{shell_word, some_of};

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct BaseFailure<'a> {
    workplace: &'a Path,
    base: &'a str,
    checks: Vec<&'a str>,
}

fn cause(run: &Run) -> Option<BaseFailure<'_>> {
    if run.failed() || run.flags.iter().any(|flag| *flag != Flag::CheckFailed) {
        return None;
    }
    let mut checks = Vec::new();
    for check in run
        .record
        .checks
        .iter()
        .filter(|check| check.result == Judgement::Failed)
    {
        if !check.fails_as_before() {
            return None;
        }
        checks.push(check.name.as_str());
    }
    let base = run.record.change.as_ref()?.base.as_ref()?.short();
    (!checks.is_empty()).then_some(BaseFailure {
        workplace: &run.workplace,
        base,
        checks,
    })
}

/// Returns one item for each base failure that several of `runs` share, and the remaining runs.
pub fn group(runs: &[Run]) -> (Vec<Item>, Vec<&Run>) {
    let mut by_cause: BTreeMap<BaseFailure<'_>, Vec<&Run>> = BTreeMap::new();
    for run in runs {
        if let Some(cause) = cause(run) {
            by_cause.entry(cause).or_default().push(run);
        }
    }
    by_cause.retain(|_, alike| alike.len() > 1);
    let is_left = |run: &&Run| cause(run).is_none_or(|cause| !by_cause.contains_key(&cause));
    let left = runs.iter().filter(is_left).collect();
    (
        by_cause
            .into_iter()
            .map(|(cause, alike)| item(&cause, alike))
            .collect(),
        left,
    )
}

/// The item refers to the earliest run, so that nobody is notified again when more tasks join the group.
fn item(cause: &BaseFailure<'_>, mut alike: Vec<&Run>) -> Item {
    alike.sort_by_key(|run| run.started_at);
    let detail = format!(
        "{} fails on the base {} too, and that is all that tasks {} are flagged for",
        some_of(
            cause
                .checks
                .iter()
                .map(|name| format!("the check `{name}`"))
        ),
        cause.base,
        some_of(alike.iter().map(|run| &run.subject)),
    );
    Item::about(
        alike[0],
        ItemKind::FlaggedRun,
        detail,
        &format!("task logs {}", shell_word(&alike[0].subject)),
    )
}
