//! What a run has left for its reviewer.

use maud::{Markup, html};

use crate::board::diff::source::Diff;
use crate::board::diff::view::severity;
use crate::board::layout::{name, with_code};
use crate::board::log::{self, Wish};
use crate::board::markdown;
use crate::board::parts::{pill, stage_pill, task_link};
use crate::board::visit::Visit;
use crate::claude::folder::RunFolder;
use crate::model::change::Change;
use crate::model::check::{CheckResult, Judgement};
use crate::model::run::Run;
use crate::model::text::printable;
use crate::queue::plan::Step;
use crate::verify::receipt;

/// How many lines of a check's output are shown. A link leads to the rest.
const CHECK_LINES: usize = 60;

/// The receipt's lines that have a section of their own, or are in the verdict.
const SHOWN_APART: [&str; 10] = [
    "Step",
    "Proposed",
    "Why",
    "Question",
    "Checks",
    "Tried",
    "Objection",
    "Remark",
    "Cost",
    "Second opinion",
];

fn folder(visit: &Visit, run: &Run) -> RunFolder {
    RunFolder::of(&visit.resources.config.state, &run.id)
}

/// The session's full question. Once the run's folder is gone, this falls back to the truncated copy in the store.
pub fn whole_question(visit: &Visit, run: &Run) -> Option<String> {
    let start = run.record.question.clone()?;
    let account = folder(visit, run).account();
    let whole = account.as_ref().and_then(|account| account.question());
    Some(whole.map_or(start, str::to_owned))
}

pub fn question(visit: &Visit, run: &Run, button: Markup) -> Markup {
    html! {
        @if let Some(question) = whole_question(visit, run) {
            section.verdict.accent #question { .row { h2 { "The session asks" } (button) } (markdown::render(&question)) }
        }
    }
}

/// The run's summary, from the most complete source that still exists.
pub fn whole_summary(visit: &Visit, run: &Run, change: Option<&Change>) -> Option<String> {
    let start = run.record.summary.clone()?;
    let folder = folder(visit, run);
    let in_change = change.filter(|change| change.run() == Some(&run.id));
    let whole = folder
        .account()
        .map(|account| account.summary)
        .or_else(|| in_change.map(|change| change.summary().to_owned()))
        .or_else(|| folder.last_report(&run.attempts));
    Some(
        whole
            .filter(|whole| !whole.trim().is_empty())
            .unwrap_or(start),
    )
}

pub fn summary(visit: &Visit, run: &Run, change: Option<&Change>) -> Markup {
    html! {
        @if let Some(summary) = whole_summary(visit, run, change) {
            section #summary { h2 { "Summary" } (markdown::render(&summary)) }
        }
    }
}

/// The session's final report, unless it stands in for the summary.
pub fn report(change: Option<&Change>) -> Markup {
    let report = change.and_then(Change::report_besides_summary);
    html! {
        @if let Some(report) = report { section #report { h2 { "Report" } (markdown::render(report)) } }
    }
}

pub async fn checks(visit: &Visit, run: &Run) -> Markup {
    html! {
        @if !run.record.checks.is_empty() {
            section #checks {
                h2 { "Checks" }
                @for (index, check) in run.record.checks.iter().enumerate() {
                    @let tone = match check.result { Judgement::Passed => "good", Judgement::Failed => "bad", Judgement::Unjudged => "warn" };
                    @let wish = Wish { from: None, check: Some(index) };
                    details.check open[check.result != Judgement::Passed] {
                        summary { (pill(tone, check.result)) strong { (name(&check.name)) } " " span.muted { (name(check.detail.lines().next().unwrap_or_default())) } }
                        @if let Some(defined) = run.plan.terms.checks.get(index) { p { code { (name(&defined.argv.join(" "))) } } }
                        (log::show(visit, run, wish, CHECK_LINES).await)
                    }
                    ul.points.small.muted { @for trial in &check.trials { li { (with_code(trial)) } } }
                    (tests_by_name(check))
                }
            }
        }
    }
}

fn tests_by_name(check: &CheckResult) -> Markup {
    let tests = check.tests.clone().unwrap_or_default();
    let groups = [
        ("Failing", &check.failing, 0),
        ("Broken by the change", &tests.broken, 0),
        ("No longer run", &tests.dropped, tests.dropped_count),
        ("Passing only as rewritten", &tests.rewritten, 0),
        (
            "Passing only with the change",
            &tests.fixed,
            tests.fixed_count,
        ),
    ];
    html! {
        @for (heading, names, count) in groups.iter().filter(|(_, names, _)| !names.is_empty()) {
            p.small { strong { (heading) } }
            ul.points.small {
                @for test in *names { li { code { (name(test)) } } }
                @if *count > names.len() { li { "and " (count - names.len()) " more" } }
            }
        }
    }
}

/// The second opinion's findings. Each links to its line if `diff` includes its file.
pub fn findings(run: &Run, diff: Option<&Diff>) -> Markup {
    html! {
        @if !run.record.findings.is_empty() {
            section #findings {
                h2 { "Second opinion" }
                ul.list {
                    @for (number, finding) in run.record.findings.iter().enumerate() {
                        li {
                            (severity(finding)) " "
                            @if diff.is_some_and(|diff| diff.has_file(&finding.path)) { a href={ "#finding-" (number) } { (name(&finding.place())) } }
                            @else { (name(&finding.place())) }
                            pre { (printable(&finding.quote)) }
                            (markdown::render(&finding.text))
                        }
                    }
                }
            }
        }
    }
}

pub fn details(run: &Run) -> Markup {
    let mut fields = receipt::findings(run);
    fields.retain(|(label, value)| !SHOWN_APART.contains(label) && !value.is_empty());
    html! {
        @if !fields.is_empty() {
            section #evidence {
                h2 { "Evidence" }
                dl { @for (label, value) in fields { dt { (label) } dd { (with_code(&value)) } } }
            }
        }
    }
}

/// The tasks that the runs have proposed, each with its text while its run's folder is there.
pub fn proposals(visit: &Visit, rounds: &[Run]) -> Markup {
    let proposing = || {
        rounds
            .iter()
            .filter(|run| !run.plan.is_planning && !run.record.proposals.is_empty())
    };
    html! {
        @if proposing().next().is_some() {
            section #proposals {
                h2 { "Proposed tasks" }
                ul.list {
                    @for run in proposing() {
                        @let texts = folder(visit, run).proposals();
                        @for (index, proposal) in run.record.proposals.iter().enumerate() {
                            li {
                                @match &proposal.id {
                                    Some(id) => (task_link(&run.org, id, &proposal.title)),
                                    None => (name(&proposal.worded())),
                                }
                                @if let Some(proposal) = texts.get(index) { (markdown::render(&proposal.body)) }
                            }
                        }
                    }
                }
            }
        }
    }
}

pub fn plan(org: &str, steps: &[Step]) -> Markup {
    html! {
        @if !steps.is_empty() {
            section #plan {
                h2 { "Steps" }
                ol.list {
                    @for (number, Step { task, text }) in (1..).zip(steps) {
                        li {
                            .row { div { (number) ". " (task_link(org, &task.id, &task.title)) } .side { (stage_pill(task.status)) } }
                            (markdown::render(text))
                        }
                    }
                }
            }
        }
    }
}
