//! A session's events, folded into the few facts that the worker acts on. Its size is bounded.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::events::{self, CliEvent, EventUsage, Lenient};
use super::hooks::REFUSAL;
use super::symptoms::{Expectations, Symptoms};
use crate::model::cost::Cost;
use crate::model::text::{clip, clip_marked};
use crate::process::folder::ChildFolder;
use crate::process::keeper::Watcher;
use crate::process::lines::Tail;

const MAX_REPORT_BYTES: usize = 1 << 20;
const MAX_NAME_BYTES: usize = 200;
const MAX_DENIALS: usize = 200;
/// Far above any real count, and low enough that sums of counts fit the store's integers.
const MAX_TOKENS: u64 = 1 << 40;

/// How the CLI itself says that the session ended.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Ending {
    Completed,
    MaxTurns,
    MaxBudget,
    Interrupted,
    Failed(String),
}

/// The recap is saved in the exit record, which a later release may read, so do not rename its fields.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Recap {
    pub ending: Option<Ending>,
    pub cost: Option<Cost>,
    pub model: Option<String>,
    /// The final report or, while there is none, the last thing that the session said.
    pub report: String,
    /// Maps the id of each denied call to its tool's name.
    denied: BTreeMap<String, String>,
    /// The ids of the calls that our own guard refused.
    refused: BTreeSet<String>,
    /// The number of replies from the model so far.
    pub replies: u64,
    pub current_tool: Option<String>,
    pub called_a_tool: bool,
    pub has_events: bool,
    #[serde(rename = "trouble")]
    pub symptoms: Symptoms,
    /// The sum of turns over all `result` events, since each counts only its own.
    turns: u64,
    last_reply: String,
    finished: bool,
}

impl Recap {
    /// The keeper's recap or, if the keeper died, one made from the output that it had saved.
    pub fn of(attempt: &ChildFolder) -> Self {
        attempt
            .exit_record()
            .and_then(|exit| Self::deserialize(&exit.summary).ok())
            .unwrap_or_else(|| {
                let mut recap = Self::default();
                attempt
                    .spec()
                    .and_then(|spec| spec.session)
                    .iter()
                    .for_each(|expectations| recap.brief(expectations));
                recap.catch_up(&mut Tail::new(attempt.stdout()), true);
                recap
            })
    }

    /// Reads new output. Read errors can be ignored, since a recap with no ending is never a success.
    pub fn catch_up(&mut self, tail: &mut Tail, last: bool) {
        tail.read(last, |piece| {
            if piece.whole {
                self.line(piece.bytes);
            }
        })
        .ok();
    }

    fn event(&mut self, event: &CliEvent) {
        self.has_events = true;
        self.symptoms.event(event);
        match (event.kind.text(), event.subtype.text()) {
            ("system", "init") => {
                self.finished = false;
                self.model = event.model.0.as_deref().map(name);
            }
            ("system", "permission_denied") => self.deny(&event.tool_use_id, &event.tool_name),
            ("assistant", _) if event.parent_tool_use_id.0.is_none() => self.reply(event),
            ("user", _) => {
                self.current_tool
                    .take_if(|_| event.parent_tool_use_id.0.is_none());
                let refusals = event.blocks().iter().filter(|block| {
                    block.is_error.0 == Some(true) && block.content.text().contains(REFUSAL)
                });
                self.refused.extend(
                    refusals
                        .take(MAX_DENIALS.saturating_sub(self.refused.len()))
                        .map(|block| name(block.id.text())),
                );
            }
            ("result", _) => self.result(event),
            _ => {}
        }
    }

    fn reply(&mut self, event: &CliEvent) {
        self.finished = false;
        // One reply comes as an event per content block.
        let id = name(
            event
                .message
                .0
                .as_ref()
                .map_or("", |message| message.id.text()),
        );
        if id != self.last_reply {
            self.replies += 1;
            self.last_reply = id;
        }
        for block in event.blocks() {
            match block.kind.text() {
                "tool_use" => {
                    (self.current_tool, self.called_a_tool) = (Some(name(block.name.text())), true)
                }
                // The CLI reports an API failure as a reply, but that text is not from the model.
                "text" if event.error.0.is_none() => {
                    self.report = clip_marked(block.text.text(), MAX_REPORT_BYTES)
                }
                _ => {}
            }
        }
    }

    fn result(&mut self, event: &CliEvent) {
        let ending = ending(event);
        if ending == Ending::Completed && !event.result.text().trim().is_empty() {
            self.report = clip_marked(event.result.text(), MAX_REPORT_BYTES);
        }
        self.ending = Some(ending);
        self.finished = true;
        self.turns += u64::from(event.num_turns.0.unwrap_or(0));
        self.cost = cost(event, self.turns).or(self.cost);
        for denial in event.permission_denials.0.iter().flatten() {
            self.deny(&denial.tool_use_id, &denial.tool_name);
        }
    }

    fn deny(&mut self, id: &Lenient<String>, tool: &Lenient<String>) {
        if self.denied.len() < MAX_DENIALS {
            self.denied.insert(
                name(id.0.as_deref().unwrap_or(tool.text())),
                name(tool.text()),
            );
        }
    }

    /// The tools of the calls that the CLI's permissions denied. Calls that the guard refused are excluded.
    pub fn denied_tools(&self) -> impl Iterator<Item = String> {
        self.denied
            .iter()
            .filter(|(id, _)| !self.refused.contains(*id))
            .map(|(_, tool)| tool.clone())
    }
}

impl Watcher for Recap {
    fn brief(&mut self, expectations: &serde_json::Value) {
        self.symptoms.expectations = Expectations::deserialize(expectations).unwrap_or_default();
    }

    fn alarmed(&self) -> bool {
        !self.finished && self.symptoms.is_alarming()
    }

    fn line(&mut self, line: &[u8]) {
        events::parse(line, |event| self.event(&event));
    }

    fn finished(&self) -> bool {
        self.finished
    }

    fn summary(&self) -> serde_json::Value {
        serde_json::to_value(self).unwrap_or_default()
    }
}

fn name(text: &str) -> String {
    clip(text, MAX_NAME_BYTES).to_owned()
}

/// Neither `subtype` nor the exit code will do: an API failure has the subtype `success`, and an
/// interrupted session exits 0.
fn ending(result: &CliEvent) -> Ending {
    match (result.is_error.0, result.terminal_reason.text()) {
        (Some(false), "completed") => Ending::Completed,
        (_, "max_turns") => Ending::MaxTurns,
        (_, "budget_exhausted") => Ending::MaxBudget,
        (_, "aborted_tools" | "aborted_streaming") => Ending::Interrupted,
        (_, reason) => {
            let errors = result
                .errors
                .0
                .as_ref()
                .map(|errors| errors.join("; "))
                .filter(|errors| !errors.is_empty());
            let said = errors.as_deref().unwrap_or(result.result.text());
            let reason = if reason.is_empty() {
                "no terminal_reason"
            } else {
                reason
            };
            Ending::Failed(
                format!("{} ({})", clip(said, 1000), name(reason))
                    .trim()
                    .to_owned(),
            )
        }
    }
}

/// `modelUsage` covers what `total_cost_usd` covers, subagents included. `usage` leaves them out.
fn cost(result: &CliEvent, turns: u64) -> Option<Cost> {
    let usd = result.total_cost_usd.0.filter(|usd| *usd >= 0.0)?;
    let usages: Vec<&EventUsage> = match &result.model_usage.0 {
        Some(by_model) if !by_model.is_empty() => by_model.values().collect(),
        _ => result.usage.0.iter().collect(),
    };
    let sum = |count: fn(&EventUsage) -> Option<u64>| {
        usages
            .iter()
            .filter_map(|usage| count(usage))
            .map(|n| n.min(MAX_TOKENS))
            .sum()
    };
    Some(Cost {
        usd: Some(usd),
        turns,
        input_tokens: sum(|usage| usage.input_tokens.0),
        output_tokens: sum(|usage| usage.output_tokens.0),
        cache_read_tokens: sum(|usage| usage.cache_read_input_tokens.0),
        cache_write_tokens: sum(|usage| usage.cache_creation_input_tokens.0),
    })
}
