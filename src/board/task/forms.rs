//! The buttons of a task's page, and the forms that they open.

use maud::{Markup, html};

use super::{Review, evidence, stamp_of_text};
use crate::board::layout::{name, panel};
use crate::board::markdown;
use crate::board::parts::{hidden, once};
use crate::model::change::{Change, Rework};
use crate::model::run::{Flag, Run};
use crate::model::task::Stage;
use crate::review::waiting::Mark;

fn has_failed(run: &Run) -> bool {
    run.failed() || run.flags.contains(&Flag::CheckFailed) || run.flags.contains(&Flag::HookFailed)
}

/// A warning about unsent comments, which the page's script shows while there are drafts.
fn unsent(doing: &str) -> Markup {
    html! { p.callout.warn.unsent hidden { "You have written comments, and " (doing) " does not send them." } }
}

fn choice(group: &str, value: &str, is_chosen: bool, label: Markup) -> Markup {
    html! { label.choice { input type="radio" name=(group) value=(value) checked[is_chosen] autofocus[is_chosen && group == "to"] data-draft; span { (label) } } }
}

fn switch(field: &str, label: &str) -> Markup {
    html! { label.choice { input type="checkbox" name=(field) data-draft; span { (label) } } }
}

impl Review<'_> {
    pub(super) fn may_be_sent_back(&self) -> bool {
        matches!(self.ticket.task.status, Stage::Review | Stage::Done)
    }

    /// A form whose hidden fields record the task's state as shown, so that the action is refused if that has changed.
    fn form(&self, action: &str, content: Markup) -> Markup {
        html! {
            form method="post" action=(action) {
                (hidden("org", &self.ticket.org.name))
                (hidden("task", &self.ticket.task.id))
                (hidden("stage", &self.ticket.task.status.to_string()))
                (hidden("run", self.last_run().map_or("", |run| &run.id)))
                (hidden("revision", &self.change.as_ref().map(Change::revision_id).unwrap_or_default()))
                (once())
                (content)
            }
        }
    }

    pub(super) fn forms(&self) -> Markup {
        let task = &self.ticket.task;
        let is_in_review = task.status == Stage::Review;
        let may_be_decided = is_in_review
            || ((task.status == Stage::Done || self.is_stranded)
                && self.undecided_change().is_some());
        let question = self
            .last_run()
            .filter(|_| is_in_review)
            .and_then(|run| evidence::whole_question(self.visit, run));
        let send_back = match task.status {
            Stage::Done => "Run again",
            _ if self.needs_a_rebase() => "Rebase or send back",
            _ if question.is_some() => "Answer",
            _ => "Send back",
        };
        let needs_rework = is_in_review
            && (question.is_some() || self.is_behind() || self.last_run().is_some_and(has_failed));
        let release = html! { (hidden("shown", &stamp_of_text(task, &self.text))) button.primary { "Release" } };
        html! {
            .bar role="group" aria-label="Actions" {
                @if may_be_decided && self.steps.as_ref().is_none_or(|steps| !steps.is_empty()) { button.primary[!needs_rework] type="button" popovertarget="accept" data-key="a" { "Accept" } }
                @if self.may_be_sent_back() {
                    button.primary[needs_rework] type="button" popovertarget="send-back" data-key="b" { (send_back) span.count #note-count hidden {} }
                }
                @if may_be_decided { button.danger type="button" popovertarget="reject" data-key="r" { "Reject" } }
                @match task.status {
                    Stage::Unreleased => { (self.form("/release", release)) (self.form("/approve", html! { button { "Mark as done" } })) }
                    Stage::Ready => (self.form("/hold", html! { button { "Hold" } })),
                    Stage::InProgress if self.is_stranded => (self.form("/release", release)),
                    _ => {}
                }
                @if self.change.as_ref().is_some_and(|change| !change.is_empty()) { a.button href="#files" { "Files" } }
            }
            @if may_be_decided {
                (panel("accept", "Accept", self.accept_form()))
                (panel("reject", "Reject", self.reject_form()))
            }
            @if self.may_be_sent_back() { (panel("send-back", send_back, self.send_back_form(question.as_deref()))) }
        }
    }

    fn accept_form(&self) -> Markup {
        let change = self.undecided_change();
        let own_branch =
            change.and_then(|change| change.work().find_map(|part| change.destination(part)));
        let pull = change.and_then(|change| change.open_pull_requests().next());
        let fields = html! {
            (unsent("accepting"))
            (hidden("shown", &stamp_of_text(&self.ticket.task, &self.text)))
            @if let Some(change) = change {
                @if let Some(pull) = pull {
                    p { "This pushes what is new (" (change.stat()) ") to " code { (name(&pull.route.head.to_string())) } ", and merges its base if that is needed." }
                    @if pull.answers().next().is_some() { (switch("posts_answers", "Post the session's answers in my name")) }
                } @else {
                    fieldset {
                        legend { "Commit its change (" (change.stat()) ")" }
                        (choice("to", "own_branch", true, html! { "Onto " @if let Some(branch) = own_branch { code { (name(branch)) } } @else { "the branch that it started from" } }))
                        (choice("to", "other_branch", false, html! { "Onto another branch" }))
                        (choice("to", "new_branch", false, html! { "Onto a new branch" }))
                        (choice("to", "pull_request", false, html! { "As a pull request, which pushes a new branch" }))
                    }
                    label.branch { "Name of the branch" span.muted.if-pull-request { " (optional)" } input name="branch" autocapitalize="off" spellcheck="false" data-draft; }
                }
                @if let Some(message) = &self.commit_message { label { "Commit message" textarea name="message" rows="6" { (message) } } }
                details {
                    summary { "More" }
                    (switch("skips_checks", "Do not run the checks again"))
                    (switch("allows_formatting", "Land what the git hooks change in the merged files"))
                }
                @if change.secrets_warning().is_some() { (switch("allows_secrets", "Push it although it adds what looks like a key")) }
                @if self.marks.contains(&Mark::Mixed) { (switch("allows_mixed", "Land others' edits that it holds too")) }
            } @else if self.steps.is_some() {
                p { "This releases its steps, each to start from the work of the one before." }
            } @else {
                p { "It has no change to land, so this only closes the task." }
            }
            @if self.marks.contains(&Mark::Edited) { (switch("skips_edits", "Leave out the edits in its worktree, and save them as a patch")) }
            .actions {
                button.primary { @if pull.is_some() { "Accept and push" } @else if change.is_some() { "Accept and land" } @else if self.steps.is_some() { "Accept and release" } @else { "Accept and close" } }
                @if change.is_some() && self.ticket.task.status == Stage::Review { button formaction="/approve" { "Close without landing" } }
            }
        };
        self.form("/accept", fields)
    }

    fn reject_form(&self) -> Markup {
        let fields = html! {
            (unsent("rejecting"))
            label { "Why is it rejected? " span.muted { "(optional)" } textarea name="comment" rows="3" autofocus data-draft {} }
            .actions { button.danger { "Reject and close" } }
        };
        self.form("/reject", fields)
    }

    fn send_back_form(&self, question: Option<&str>) -> Markup {
        let needs_no_words =
            self.ticket.task.status == Stage::Done || self.last_run().is_none_or(Run::failed);
        let fields = html! {
            @if let Some(question) = question { blockquote { (markdown::render(question)) } }
            label {
                @if question.is_some() { "Your answer" } @else { "What should the next session do?" }
                textarea name="comment" rows="5" autofocus data-draft {}
            }
            (hidden("notes", ""))
            (hidden("rounds", &self.rounds.len().to_string()))
            ul.list.small #notes {}
            @if self.allows(Rework::Rebase) {
                fieldset {
                    legend { "The next session begins" }
                    (choice("start", "as_it_is", !self.is_behind(), html! { "With the change as it is" }))
                    (choice("start", "rebase", self.is_behind(), html! { "With the change rebased onto its branch" }))
                    @if self.allows(Rework::Fresh) { (choice("start", "fresh", false, html! { "From nothing" })) }
                }
            }
            .actions {
                button.primary { "Send to the next session" }
                @if needs_no_words { button #wordless name="wordless" value="yes" { "Run it again with no comment" } }
            }
        };
        self.form("/send-back", fields)
    }
}
