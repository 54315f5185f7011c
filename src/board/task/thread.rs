//! A task's rounds and comments, in the order in which they came.

use jiff::Timestamp;
use maud::{Markup, html};

use super::{Review, evidence};
use crate::board::layout::{name, problem, with_code};
use crate::board::markdown;
use crate::board::parts::{dollars, standing, when};
use crate::model::assessment;
use crate::model::change::{Change, RefusedAccept};
use crate::model::run::Run;
use crate::model::task::Comment;
use crate::verify::receipt;

enum Entry<'a> {
    /// A run, with its round number from 1.
    Round(usize, &'a Run),
    Comment(&'a Comment),
    Refusal(&'a RefusedAccept),
}

impl Entry<'_> {
    fn time(&self) -> Timestamp {
        match self {
            Self::Round(_, run) => run.started_at,
            Self::Comment(comment) => comment.created_at,
            Self::Refusal(refused) => refused.at,
        }
    }
}

/// Interleaves rounds and comments. A round replaces its receipt comment, since a tracker's comment order is more
/// precise than its timestamps. A round with no receipt, and a refusal, is placed by time.
fn merged<'a>(
    rounds: &'a [Run],
    comments: &'a [Comment],
    refusals: &'a [RefusedAccept],
) -> Vec<Entry<'a>> {
    let mut unplaced: Vec<(usize, &Run)> = (1..).zip(rounds).collect();
    let mut entries = Vec::new();
    for comment in comments {
        let is_its_receipt =
            |(_, run): &mut (usize, &Run)| comment.text.starts_with(&receipt::opening(run));
        entries.push(match unplaced.extract_if(.., is_its_receipt).next() {
            Some((number, run)) => Entry::Round(number, run),
            None => Entry::Comment(comment),
        });
    }
    let rounds = unplaced
        .into_iter()
        .map(|(number, run)| Entry::Round(number, run));
    for new in rounds.chain(refusals.iter().map(Entry::Refusal)) {
        let later = entries.iter().position(|entry| entry.time() > new.time());
        entries.insert(later.unwrap_or(entries.len()), new);
    }
    entries
}

impl Review<'_> {
    pub(super) async fn thread(&self) -> Markup {
        let comments = self.ticket.tracker.comments(&self.ticket.task.id).await;
        let refusals = self
            .change
            .as_ref()
            .map_or(&[][..], Change::refused_accepts);
        let entries = merged(
            &self.rounds,
            comments.as_deref().unwrap_or_default(),
            refusals,
        );
        html! {
            @if !entries.is_empty() || comments.is_err() {
                section #thread {
                    h2 { "Thread" }
                    @if let Err(error) = &comments { (problem(error)) }
                    ol.thread {
                        @for entry in &entries {
                            @match entry {
                                Entry::Round(number, run) => li.round { (self.round_entry(*number, run)) },
                                Entry::Refusal(refused) => li.refusal {
                                    p.meta { strong { "An accept was refused" } span.small.muted { (when(&self.visit.resources.config, refused.at)) } }
                                    p.lines { (with_code(&refused.reason)) }
                                },
                                Entry::Comment(comment) => li {
                                    p.meta { strong { "Comment" } span.small.muted { (when(&self.visit.resources.config, comment.created_at)) } }
                                    (markdown::render(&comment.text))
                                },
                            }
                        }
                    }
                }
            }
        }
    }

    /// Omits the last round's summary and question, which are at the top of the page.
    fn round_entry(&self, number: usize, run: &Run) -> Markup {
        html! {
            p.meta {
                a href={ "/runs/" (run.id) } { "Round " (number) }
                (standing(run))
                span.small.muted { (when(&self.visit.resources.config, run.started_at)) " " (dollars(run)) }
            }
            p.muted { (name(&assessment::line(run))) }
            @if number < self.rounds.len() {
                @if let Some(summary) = evidence::whole_summary(self.visit, run, None) { (markdown::render(&summary)) }
                @if let Some(question) = evidence::whole_question(self.visit, run) { p { strong { "It asked:" } } (markdown::render(&question)) }
            }
        }
    }
}
