//! What happened to the work that a doc describes: accepted, rejected or still open. This can
//! change after the doc is written, so it is looked up at each recall.

use anyhow::Result;

use super::OrgMemory;
use super::index::{Doc, Source};
use super::recall::Question;
use crate::model::change::Change;
use crate::model::review::{Decision, Review};
use crate::model::run::Kind;
use crate::model::text::one_line;

const MAX_REASON_CHARS: usize = 300;

impl OrgMemory<'_> {
    /// Describes the fate of the doc's work in one sentence. `None` if the doc is not from a task
    /// run in this store, or there is nothing to say.
    pub(super) async fn fate(&self, doc: &Doc, question: &Question<'_>) -> Result<Option<String>> {
        let run = self.store().run(&doc.session).await?;
        let Some(run) = run.filter(|run| run.kind == Kind::Task && run.org == self.org.name) else {
            return Ok(None);
        };
        let review = self.store().decision_since(&run).await?;
        if doc.source == Source::Reviewer {
            let is_a_rejection = review.is_some_and(|review| {
                review.run_id == run.id && review.decision == Some(Decision::Rejected)
            });
            let what = if is_a_rejection {
                "rejected this task"
            } else {
                "sent this task back"
            };
            return Ok(Some(format!("A reviewer {what}, and wrote:")));
        }
        let change = self.store().change(&run.claim_key).await?;
        // Work done in place may still be in the person's checkout, or may have been committed by hand.
        let may_be_there = run.record.worktree.is_none()
            && change
                .as_ref()
                .is_some_and(|change| change.work().any(|part| part.is_in_place));
        Ok(match review {
            Some(review) => decided(&review, may_be_there),
            None => change.and_then(|change| undecided(&change, question, may_be_there)),
        })
    }
}

fn undecided(change: &Change, question: &Question<'_>, may_be_there: bool) -> Option<String> {
    // The prompt already describes the state of the asking task's own files.
    if change.is_empty() || question.task == Some(change.task()) {
        return None;
    }
    let mut below = question.change.iter().flat_map(|own| own.links());
    let sentence = if below.any(|lower| lower.change == *change.id()) {
        "Its work has not landed, but this task builds on it."
    } else if change.has_an_open_pull_request() && !may_be_there {
        "Its work is in a pull request that is not merged, so it is not in this tree."
    } else if may_be_there {
        "Its work has not been accepted. It was made in the checkout, so it may be in this tree."
    } else {
        "Its work has not landed, so it is not in this tree."
    };
    Some(sentence.to_owned())
}

fn decided(review: &Review, may_be_there: bool) -> Option<String> {
    let place = if may_be_there {
        "but may still be in this tree"
    } else {
        "and is not in this tree"
    };
    let reason = review
        .words
        .as_ref()
        .map(|words| format!(" The reason: {}", one_line(words, MAX_REASON_CHARS)));
    let reason = reason.unwrap_or_default();
    Some(match (review.decision?, &review.landing) {
        (Decision::Accepted, Some(landing)) => format!("Its work was accepted, as {landing}."),
        (Decision::Accepted, None) => "Its work was accepted.".to_owned(),
        (Decision::Rejected, _) => {
            format!("Its work was REJECTED, {place}.{reason}")
        }
        (Decision::Discarded, _) => {
            format!("Its work was thrown away for a fresh start, {place}.{reason}")
        }
        (Decision::Closed, _) => {
            "Its task was closed without an accept, so its work may not be in this tree.".to_owned()
        }
    })
}
