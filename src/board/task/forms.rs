//! The buttons of a task's page, and the forms that they open.

use maud::{Markup, html};

use super::{Review, evidence, stamp_of_text};
use crate::board::layout::{name, panel};
use crate::board::markdown;
use crate::board::parts::{hidden, once, task_link};
use crate::board::wording::{label, label_of};
use crate::model::change::{Change, Rework};
use crate::model::control::{Control, TaskAction};
use crate::model::run::{Flag, Run};
use crate::model::task::Stage;
use crate::review::seen::Seen;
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
    /// A form whose hidden fields record the task's state as shown, so that the action is refused if that has changed.
    pub(super) fn form(&self, action: &str, content: Markup) -> Markup {
        html! {
            form method="post" action=(action) {
                (hidden("org", &self.ticket.org.name))
                (hidden("task", &self.ticket.task.id))
                (hidden("stage", &self.ticket.task.status.to_string()))
                (hidden("run", self.last_run().map_or("", |run| &run.id)))
                (hidden("revision", &self.change.as_ref().map(Change::revision_id).unwrap_or_default()))
                (hidden("drafts", &self.drafts_key()))
                (once())
                (content)
            }
        }
    }

    fn button(&self, action: &str, label: &str) -> Markup {
        self.form(action, html! { button { (label) } })
    }

    pub(super) fn forms(&self) -> Markup {
        let stage = self.stage();
        let is_in_review = stage == Stage::Review;
        let question = self
            .last_run()
            .filter(|_| is_in_review)
            .and_then(|run| evidence::whole_question(self.visit, run));
        let send_back = match stage {
            Stage::Done => "Run again",
            _ if self.is_behind() && self.allows(Rework::Rebase) => "Rebase or send back",
            _ if question.is_some() => "Answer",
            _ => label_of(TaskAction::SendBack),
        };
        let needs_rework = is_in_review
            && (question.is_some() || self.is_behind() || self.last_run().is_some_and(has_failed));
        let is_proposed = self.change.as_ref().is_some_and(Change::is_proposed);
        let suggests_accept = is_in_review && !needs_rework && !is_proposed;
        let (accept, reject) = (label_of(TaskAction::Accept), label_of(TaskAction::Reject));
        let release = html! { (hidden("shown", &stamp_of_text(&self.ticket.task, &self.text))) button.primary { "Release" } };
        let more = self.more();
        html! {
            .bar role="group" aria-label="Actions" {
                @if stage == Stage::Unreleased || self.is_stranded() { (self.form("/release", release)) }
                @if self.may_be_taken_back() { (self.button("/take-back", if stage == Stage::Done { "Reopen" } else { "Take back" })) }
                @if stage == Stage::Ready { (self.button("/hold", "Hold")) }
                @if self.may_be_accepted() { button.primary[suggests_accept] type="button" popovertarget="accept" data-key="a" { (accept) } }
                @if self.may_be_sent_back() {
                    button.primary[needs_rework] type="button" popovertarget="send-back" data-key="b" { (send_back) span.count #note-count hidden {} }
                }
                @if self.may_be_rejected() { button.danger type="button" popovertarget="reject" data-key="r" { (reject) } }
                @if stage == Stage::Unreleased { (self.button("/approve", label_of(TaskAction::Close))) }
                @if self.change.as_ref().is_some_and(|change| !change.is_empty()) { a.button href="#files" { "Files" } }
                @if !more.is_empty() { button type="button" popovertarget="more" { "More" } }
            }
            @if self.may_be_accepted() {
                (panel("accept", accept, self.accept_form()))
                @if let Some(message) = &self.commit_message { (panel("reword", "Edit the message", self.message_form(message))) }
            }
            @if self.may_be_rejected() { (panel("reject", reject, self.reject_form())) }
            @if self.may_be_sent_back() { (panel("send-back", send_back, self.send_back_form(question.as_deref()))) }
            @if !more.is_empty() { (panel("more", "More", html! { .actions { @for button in &more { (button) } } })) }
        }
    }

    /// The buttons that are seldom needed.
    fn more(&self) -> Vec<Markup> {
        let mut buttons = Vec::new();
        if self.is_under_way {
            return buttons;
        }
        if self.landable_change().is_some() {
            buttons.push(self.button("/check", label_of(TaskAction::Check)));
        }
        if self.stage() == Stage::Ready {
            buttons.push(self.button("/to-front", "Move to the front"));
        }
        if !matches!(self.stage(), Stage::Unreleased | Stage::Done) {
            buttons.push(self.button("/approve", label_of(TaskAction::Close)));
        }
        buttons
    }

    fn message_form(&self, message: &str) -> Markup {
        let fields = html! {
            label { "New message" textarea name="message" rows="8" autofocus required { (message) } }
            .actions { button.primary { "Save, and run the git hooks" } }
        };
        self.form("/reword", fields)
    }

    /// The other tasks of the stack, each with its verdict, and the box that takes them along.
    fn stack_choice(&self) -> Markup {
        let members = &self.stack_members;
        let seen: Vec<&Seen> = members.iter().map(|member| &member.seen).collect();
        html! {
            @if !members.is_empty() {
                (hidden("stack", &serde_json::json!(seen).to_string()))
                (switch("whole_stack", "Accept the whole stack, with these too:"))
                ul.list.small {
                    @for member in members {
                        li {
                            (task_link(&self.ticket.org.name, &member.seen.task, &member.seen.title))
                            p.muted { (member.stat) " · " (name(&member.verdict)) }
                        }
                    }
                }
            }
        }
    }

    fn accept_form(&self) -> Markup {
        let change = self.landable_change();
        let own_branch =
            change.and_then(|change| change.work().find_map(|part| change.destination(part)));
        let pull = change.and_then(|change| change.open_pull_requests().next());
        let fields = html! {
            (unsent("accepting"))
            (hidden("shown", &stamp_of_text(&self.ticket.task, &self.text)))
            (self.stack_choice())
            @if let Some(change) = change {
                @if let Some(pull) = pull {
                    p { "This pushes what is new (" (change.stat()) ") to " code { (name(&pull.route.head.to_string())) } ", and merges its base if that is needed." }
                    @if pull.answers().next().is_some() { (switch("posts_answers", label_of(TaskAction::PostAnswers))) }
                } @else {
                    fieldset {
                        legend { "Commit its change (" (change.stat()) ")" }
                        (choice("to", "own_branch", true, html! { "Onto " @if let Some(branch) = own_branch { code { (name(branch)) } } @else { "the branch that it started from" } }))
                        (choice("to", "other_branch", false, html! { (label(Control::Onto(None))) }))
                        (choice("to", "new_branch", false, html! { (label(Control::NewBranch)) }))
                        (choice("to", "pull_request", false, html! { (label_of(TaskAction::OpenPullRequest)) ", which pushes a new branch" }))
                    }
                    label.branch { "Name of the branch" span.muted.if-pull-request { " (optional)" } input name="branch" autocapitalize="off" spellcheck="false" data-draft; }
                }
                @if let Some(message) = &self.commit_message { label { "Commit message" textarea name="message" rows="6" { (message) } } }
                details open[change.secrets_warning().is_some() || self.marks.contains(&Mark::Mixed)] {
                    summary { "Exceptions" }
                    (switch("skips_checks", label(Control::SkipChecks)))
                    (switch("allows_formatting", label(Control::AllowFormatting)))
                    // Another task of the stack, or one that is pushed along, may need these.
                    (switch("allows_secrets", label(Control::AllowSecrets)))
                    (switch("allows_mixed", label(Control::AllowMixed)))
                }
            } @else if self.steps.is_some() {
                p { "This releases its steps, each to start from the work of the one before." }
            } @else {
                p { "It has no change to land, so this only closes the task." }
            }
            @if self.marks.contains(&Mark::Edited) { (switch("skips_edits", &format!("{} in its worktree, and save them as a patch", label(Control::SkipEdits)))) }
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
                    // A rejected change goes on only if it is rebased.
                    @let is_rejected = self.change.as_ref().is_some_and(Change::is_rejected);
                    @if !is_rejected { (choice("start", "as_it_is", !self.is_behind(), html! { "With the change as it is" })) }
                    (choice("start", "rebase", self.is_behind() || is_rejected, html! { (label_of(TaskAction::Rebase)) }))
                    @if self.allows(Rework::Fresh) { (choice("start", "fresh", false, html! { "From nothing" span.muted { ", which sets the change aside" } })) }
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
