//! Turns the loops found in sessions into proposals for rules that would prevent them.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;
use serde::Serialize;

use super::OrgMemory;
use super::loops::{self, Loop, LoopKind};
use crate::model::ids::TaskId;
use crate::model::journal::{Entry, token};
use crate::model::task::{MAX_PROPOSALS, NewTask, Stage, Task};
use crate::model::text::{counted, one_line};
use crate::scrub::Scrubber;
use crate::tracker;

const EVIDENCE: &str = "Evidence, from `agent-worker waste`:";
const EXAMPLES: usize = 5;
const REQUEST: &str = "Sessions went in circles on this call. Find out why, and write down what would have spared them, \
    in the workplace's CLAUDE.md or in a skill.";

#[derive(Debug, Serialize)]
pub struct Wasted {
    pub org: String,
    pub title: String,
    pub kind: LoopKind,
    pub repeats: u32,
    pub sessions: usize,
    /// `filed` or `refreshed`.
    pub action: &'static str,
    /// The proposal's task id. `None` if a dry run would have filed a new one.
    pub task: Option<TaskId>,
}

/// One signature's loops over all sessions.
struct WastePattern {
    first: Loop,
    folder: PathBuf,
    repeats: u32,
    sessions: usize,
    examples: Vec<String>,
    last_at: Timestamp,
}

impl OrgMemory<'_> {
    /// Files or refreshes a proposal for each loop pattern. `session` is the token for the journal
    /// entry that lists them.
    pub async fn waste(
        &self,
        span: Duration,
        dry_run: bool,
        session: &str,
        report: &mut dyn FnMut(Wasted),
    ) -> Result<()> {
        let (scrubber, mut titles) = (Scrubber::new(self.config()), Vec::new());
        for pattern in self.patterns(span).await? {
            if titles.len() == MAX_PROPOSALS {
                break;
            }
            let call = scrubber.clean(&pattern.first.signature);
            let title = rule(pattern.first.kind, &call);
            let earlier = self.proposed(&call).await?;
            let open = earlier.iter().find(|task| task.status != Stage::Done);
            let is_settled = open.is_none() && self.has_shown(&earlier, &call, &pattern).await;
            if is_settled || titles.contains(&title) {
                continue;
            }
            let mut task = open.map(|task| task.id.clone());
            if !dry_run {
                let evidence = evidence(&pattern, &call, &scrubber);
                match &task {
                    Some(id) => {
                        self.tracker()
                            .set_paragraph(id, EVIDENCE, &evidence)
                            .await?
                    }
                    None => task = Some(self.file(&pattern, &title, &call, &evidence).await?),
                }
                let memo = self.last_shown_memo(&call);
                self.store().save_memo(&memo, &pattern.last_at).await;
            }
            report(Wasted {
                org: self.org.name.clone(),
                title: title.clone(),
                kind: pattern.first.kind,
                repeats: pattern.repeats,
                sessions: pattern.sessions,
                action: if open.is_some() { "refreshed" } else { "filed" },
                task,
            });
            titles.push(title);
        }
        if dry_run || titles.is_empty() {
            return Ok(());
        }
        let body = format!(
            "Loops in recent sessions, each with a proposed task:\n- {}",
            titles.join("\n- ")
        );
        self.tracker()
            .write_entry(&Entry::new(
                session,
                "Where sessions went in circles",
                body,
                Timestamp::now(),
            ))
            .await
    }

    /// Groups the loops of recent sessions by signature, the most repeated first.
    async fn patterns(&self, span: Duration) -> Result<Vec<WastePattern>> {
        let mut patterns: BTreeMap<String, WastePattern> = BTreeMap::new();
        for session in self.sessions(span).await? {
            let folder = session.run.map_or(session.folder, |run| run.workplace);
            for found in session
                .transcript
                .subagents()
                .chain([session.transcript])
                .flat_map(|transcript| loops::find(&transcript))
            {
                let (repeats, last_at, example) = (
                    found.repeats,
                    found.last_at,
                    format!("{} times in {}", found.repeats, token(&session.id)),
                );
                let pattern =
                    patterns
                        .entry(found.signature.clone())
                        .or_insert_with(|| WastePattern {
                            first: found,
                            folder: folder.clone(),
                            repeats: 0,
                            sessions: 0,
                            examples: Vec::new(),
                            last_at,
                        });
                (pattern.repeats, pattern.sessions, pattern.last_at) = (
                    pattern.repeats + repeats,
                    pattern.sessions + 1,
                    pattern.last_at.max(last_at),
                );
                pattern
                    .examples
                    .extend((pattern.sessions <= EXAMPLES).then_some(example));
            }
        }
        let mut patterns: Vec<WastePattern> = patterns.into_values().collect();
        patterns.sort_by_key(|pattern| Reverse(pattern.repeats));
        Ok(patterns)
    }

    fn memo(&self, call: &str) -> String {
        format!("waste {} {}", self.org.name, shortened(call))
    }

    /// The name of the memo with the time of the newest loop in a proposal's evidence.
    fn last_shown_memo(&self, call: &str) -> String {
        format!("last shown {}", self.memo(call))
    }

    /// Whether one of `proposals` was filed or refreshed after the pattern's newest loop.
    async fn has_shown(&self, proposals: &[Task], call: &str, pattern: &WastePattern) -> bool {
        let last_shown: Option<Timestamp> = self.store().memo(&self.last_shown_memo(call)).await;
        let was_in_the_evidence = last_shown.is_some_and(|shown| pattern.last_at <= shown);
        proposals.iter().any(|task| {
            was_in_the_evidence || pattern.last_at < task.created_at + Duration::from_mins(1)
        })
    }

    /// The tasks already proposed for this call, for either kind of loop. The memo finds a task
    /// that was renamed, or is too new for the tracker's search.
    async fn proposed(&self, call: &str) -> Result<Vec<Task>> {
        if let Some(id) = self.store().memo::<TaskId>(&self.memo(call)).await
            && let Some(task) = self.tracker().task(&id).await?
        {
            return Ok(vec![task]);
        }
        let failing = self
            .tracker()
            .tasks_titled(&rule(LoopKind::Failing, call))
            .await?;
        Ok([
            failing,
            self.tracker()
                .tasks_titled(&rule(LoopKind::Refetching, call))
                .await?,
        ]
        .concat())
    }

    async fn file(
        &self,
        pattern: &WastePattern,
        title: &str,
        call: &str,
        evidence: &str,
    ) -> Result<TaskId> {
        let checkout = self.config().repository_of(&pattern.folder);
        let workplace = self
            .config()
            .workplace_name(self.org, checkout.as_ref().unwrap_or(&pattern.folder))
            .unwrap_or_default();
        let task = NewTask {
            title: title.to_owned(),
            body: format!("{REQUEST}\n\n{evidence}"),
            workplace,
            is_proposal: true,
            ..NewTask::default()
        };
        let id = tracker::add_proposal(task, async |task| {
            tracker::add_once(self.tracker(), task).await
        })
        .await?;
        self.store().save_memo(&self.memo(call), &id).await;
        Ok(id)
    }
}

fn rule(kind: LoopKind, call: &str) -> String {
    match kind {
        LoopKind::Failing => format!(
            "When `{}` fails, find the cause before you try it again",
            shortened(call)
        ),
        LoopKind::Refetching => {
            format!("Do `{}` once, and reuse what it returned", shortened(call))
        }
    }
}

/// Shortens a long call to its start and its end, since that is where long calls differ.
fn shortened(call: &str) -> String {
    let chars: Vec<char> = one_line(call, usize::MAX).chars().collect();
    if chars.len() <= 200 {
        chars.iter().collect()
    } else {
        chars[..120]
            .iter()
            .chain(&['…'])
            .chain(&chars[chars.len() - 79..])
            .collect()
    }
}

/// Formats the evidence as one paragraph, so that a refresh can replace it and keep what a person added to the task.
fn evidence(pattern: &WastePattern, call: &str, scrubber: &Scrubber) -> String {
    let what = if pattern.first.kind == LoopKind::Failing {
        "failed"
    } else {
        "fetched the same thing"
    };
    let mut lines = vec![format!(
        "{EVIDENCE} `{}` {what} {} times in {}.",
        one_line(call, 600),
        pattern.repeats,
        counted(pattern.sessions, "session")
    )];
    lines.extend(
        pattern
            .examples
            .iter()
            .map(|example| format!("- {example}")),
    );
    lines.extend(
        Some(one_line(&scrubber.clean(&pattern.first.last_error), 500))
            .filter(|error| !error.is_empty())
            .map(|error| format!("- It said: {error}")),
    );
    lines.join("\n")
}
