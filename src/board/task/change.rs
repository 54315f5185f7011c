//! A task's change: what there is to review, all of it, or one round's work.

use maud::{Markup, html};

use super::{Review, Wanted};
use crate::board::diff::source::{Diff, Extent};
use crate::board::layout::problem;
use crate::board::wording::label_of;
use crate::model::control::TaskAction;

impl Review<'_> {
    /// Whether a pull request has a part of the change, which is then left out of the review.
    fn is_partly_sent(&self) -> bool {
        self.change.as_ref().is_some_and(|change| {
            let mut parts = change.work();
            parts.any(|part| *change.to_review(part).0 != part.start)
        })
    }

    /// Renders the section, and also returns its diff if there is one.
    pub(super) async fn change_section(&self, wanted: &Wanted) -> (Option<Diff>, Markup) {
        if self.rounds.is_empty() || self.steps.is_some() {
            return (None, html! {});
        }
        let run = self.round(wanted.round);
        let extent = match wanted.round {
            Some(_) => Extent::Run(run.id.clone()),
            None if wanted.whole => Extent::Whole,
            None => Extent::ToReview,
        };
        let diff = match &self.change {
            Some(change) => Diff::of_change(self.visit, &self.ticket.changes, change, extent).await,
            None => Diff::of_run(self.visit, run).await,
        };
        let files = match &diff {
            Ok(diff) => diff
                .markup(&run.record.findings)
                .unwrap_or_else(|error| problem(&error)),
            Err(error) => problem(error),
        };
        let markup = html! {
            section.change #change data-round=(wanted.round.unwrap_or(self.rounds.len())) data-takes-notes[self.may_be_sent_back()] {
                .row { h2 { (label_of(TaskAction::ShowChange)) } (self.views(wanted)) }
                @if self.may_be_sent_back() && diff.is_ok() { p.small.muted { "Press a line's number to comment on it." } }
                (files)
            }
        };
        (diff.ok(), markup)
    }

    fn views(&self, wanted: &Wanted) -> Markup {
        let view = |query: &str, label: &str, is_current: bool| {
            html! { a href={ (self.address()) (query) "#change" } aria-current=[is_current.then_some("true")] { (label) } }
        };
        let is_no_round = wanted.round.is_none();
        html! {
            @if self.rounds.len() > 1 || self.is_partly_sent() {
                nav.tabs aria-label="Rounds" {
                    @if self.is_partly_sent() {
                        (view("", "New since it was last sent", is_no_round && !wanted.whole))
                        (view("&whole=true", "Whole change", is_no_round && wanted.whole))
                    } @else {
                        (view("", "Whole change", is_no_round))
                    }
                    @for number in 1..=self.rounds.len() {
                        (view(&format!("&round={number}"), &format!("Round {number}"), wanted.round == Some(number)))
                    }
                }
            }
        }
    }
}
