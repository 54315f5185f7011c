//! A run that is under way: its latest log lines, and the controls to steer or cancel it.

use maud::{Markup, html};

use super::layout::{keyed_region, name, panel, region};
use super::log::{self, Wish};
use super::parts::{hidden, once, subject_link};
use super::visit::Visit;
use crate::model::run::{Phase, Run};
use crate::model::text::duration;
use crate::report::situation::Situation;

/// Shows `run` with the last `lines` lines of its log.
pub async fn show(visit: &Visit, situation: &Situation<'_>, run: &Run, lines: usize) -> Markup {
    let elapsed = duration(situation.now.duration_since(run.started_at).unsigned_abs());
    let elsewhere = visit.resources.store.elsewhere(run);
    let state = html! {
        @if let Some(worker) = elsewhere { "The worker " (name(worker)) " has it." }
        @else if run.phase == Phase::Waiting { "It waits to be resumed." }
        @else if situation.is_live(run) || situation.worker.is_some() { span.pulse {} "Running for " (elapsed) }
        @else { "No process of it is alive. The next worker that starts settles it." }
    };
    let may_be_steered = run.has_a_session() && elsewhere.is_none();
    let content = html! {
        .row {
            div { (subject_link(run)) .small.muted { (region("elapsed", state)) } }
            (cancel(run))
        }
        @if elsewhere.is_none() { (region("output", log::show(visit, run, Wish::default(), lines).await)) }
        @if may_be_steered {
            form.steer method="post" action="/steer" data-drafts=(run.id) {
                (hidden("run", &run.id)) (once())
                label { "Tell the session something" textarea name="text" rows="1" required data-draft {} }
                button { "Steer" }
            }
        }
    };
    keyed_region("live-run", &run.id, content)
}

/// The cancel button. It asks for confirmation, since a refresh may just have put another run under the pointer.
pub fn cancel(run: &Run) -> Markup {
    let id = format!("cancel-{}", run.id);
    let form = html! {
        form method="post" action="/cancel" {
            (hidden("run", &run.id))
            p { "This ends the run of " strong { (name(&run.title)) } ". Its cost and its files are kept." }
            .actions { button.danger { "End the run" } }
        }
    };
    html! {
        button.danger type="button" popovertarget=(id) { "Cancel run" }
        (panel(&id, "Cancel the run", form))
    }
}
