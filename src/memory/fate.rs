//! What has become of the work that a doc tells of. It is looked up for each question, since it
//! changes after the doc is written.

use anyhow::Result;

use super::OrgMemory;
use super::index::{Doc, Source};
use super::recall::Question;
use crate::model::review::{Decision, Review};
use crate::model::run::{Kind, Run};
use crate::model::text::one_line;

const MAX_REASON_CHARS: usize = 300;

impl OrgMemory<'_> {
    /// A sentence. `None` if the doc is of no task's run that this store knows.
    pub(super) async fn fate(&self, doc: &Doc, question: &Question<'_>) -> Result<Option<String>> {
        let run = self.store.run(&doc.session).await?;
        let Some(run) = run.filter(|run| run.kind == Kind::Task && run.org == self.org.name) else {
            return Ok(None);
        };
        let review = self.store.decision_since(&run).await?;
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
        match review {
            Some(review) => Ok(decided(&review)),
            None => self.undecided(&run, question).await,
        }
    }

    async fn undecided(&self, run: &Run, question: &Question<'_>) -> Result<Option<String>> {
        let change = self.store.change(&run.claim_key).await?;
        // The prompt says in what state the task's own files are.
        let is_own = question.task == Some(&run.subject);
        let Some(change) = change.filter(|change| !change.is_empty() && !is_own) else {
            return Ok(None);
        };
        let mut below = question.change.iter().flat_map(|own| &own.foundations);
        let place = if below.any(|lower| lower.change == change.id) {
            "but this task builds on it"
        } else if change.work().any(|part| !part.lies_in.is_empty()) {
            "and lies uncommitted in its checkout"
        } else {
            "so it is not in this tree"
        };
        Ok(Some(format!("Its work has not landed, {place}.")))
    }
}

fn decided(review: &Review) -> Option<String> {
    let reason = review
        .words
        .as_ref()
        .map(|words| format!(" The reason: {}", one_line(words, MAX_REASON_CHARS)));
    let reason = reason.unwrap_or_default();
    Some(match (review.decision?, &review.landing) {
        (Decision::Accepted, Some(landing)) => format!("Its work was accepted, as {landing}."),
        (Decision::Accepted, None) => "Its work was accepted.".to_owned(),
        (Decision::Rejected, _) => {
            format!("Its work was REJECTED, and is not in this tree.{reason}")
        }
        (Decision::Discarded, _) => {
            format!("Its work was thrown away for a fresh start, and is not in this tree.{reason}")
        }
        (Decision::Closed, _) => {
            "Its task was closed without an accept, so its work may not be in this tree.".to_owned()
        }
    })
}
