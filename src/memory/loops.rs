//! Finding where one session went in circles.

use std::collections::HashMap;

use jiff::Timestamp;
use serde::Serialize;
use serde_json::{Map, Value};

use crate::model::shell::{self, Command};
use crate::model::text::clip;
use crate::session::transcript::{Block, EDIT_TOOLS, Transcript};

const REPEATS: u32 = 3;
/// Past this many different calls, a session's counts start again, so that memory stays flat.
const MAX_TRACKED: usize = 10_000;
const MAX_SIGNATURE_BYTES: usize = 2000;
const PAGERS: [&str; 6] = ["head", "tail", "less", "more", "cat", "cut"];
const PAGING: [&str; 11] = [
    "offset",
    "limit",
    "head_limit",
    "page",
    "pages",
    "page_size",
    "per_page",
    "cursor",
    "start_cursor",
    "max_count",
    "skip",
];

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum LoopKind {
    Failing,
    Refetching,
}

#[derive(Debug)]
pub struct Loop {
    pub signature: String,
    pub kind: LoopKind,
    pub repeats: u32,
    pub last_error: String,
    pub last_at: Timestamp,
}

/// What a call that succeeds does.
#[derive(Clone, PartialEq)]
enum Impact {
    /// It reads one file, or else anything on this machine.
    Fetches(Option<String>),
    FetchesRemotely,
    /// It changes one file, or else any.
    Changes(Option<String>),
    Nothing,
}

#[derive(Clone)]
struct Call {
    signature: String,
    effect: Impact,
}

#[derive(Default)]
struct Counts {
    failures: u32,
    fetches: u32,
    fetched_at: u64,
}

#[derive(Default)]
struct Finder {
    pending: HashMap<String, Call>,
    counts: HashMap<String, Counts>,
    /// Counts results. The three below are readings of it.
    clock: u64,
    changed_any: u64,
    changed_unknown: u64,
    changed_file: HashMap<String, u64>,
    loops: HashMap<String, Loop>,
}

pub fn find(transcript: &Transcript) -> Vec<Loop> {
    let mut finder = Finder::default();
    transcript.read(|line| {
        for block in line.blocks() {
            match block.kind.as_ref() {
                "tool_use" => _ = finder.pending.insert(block.id.to_string(), reduce(&block)),
                "tool_result" => finder.result(&block, line.timestamp.unwrap_or_default()),
                _ => {}
            }
        }
        if finder.counts.len() + finder.pending.len() + finder.changed_file.len() > MAX_TRACKED {
            finder = Finder {
                loops: std::mem::take(&mut finder.loops),
                ..Finder::default()
            };
        }
    });
    finder.loops.into_values().collect()
}

impl Finder {
    fn result(&mut self, block: &Block<'_>, at: Timestamp) {
        let Some(Call { signature, effect }) = self.pending.remove(block.id.as_ref()) else {
            return;
        };
        self.clock += 1;
        let counts = self.counts.entry(signature.clone()).or_default();
        let (kind, repeats) = if block.is_error == Some(true) {
            counts.failures += 1;
            (LoopKind::Failing, counts.failures)
        } else {
            counts.failures = 0;
            let changed_at = match effect {
                Impact::Fetches(Some(file)) => self
                    .changed_file
                    .get(&file)
                    .copied()
                    .unwrap_or(0)
                    .max(self.changed_unknown),
                Impact::Fetches(None) => self.changed_any,
                Impact::FetchesRemotely => 0,
                Impact::Changes(file) => {
                    self.changed_any = self.clock;
                    *file.map_or(&mut self.changed_unknown, |file| {
                        self.changed_file.entry(file).or_default()
                    }) = self.clock;
                    return;
                }
                Impact::Nothing => return,
            };
            (counts.fetches, counts.fetched_at) = (
                if changed_at > counts.fetched_at {
                    1
                } else {
                    counts.fetches + 1
                },
                self.clock,
            );
            (LoopKind::Refetching, counts.fetches)
        };
        if repeats
            >= self
                .loops
                .get(&signature)
                .map_or(REPEATS, |known| known.repeats)
        {
            let last_error = if kind == LoopKind::Failing {
                clip(&block.text(), MAX_SIGNATURE_BYTES).to_owned()
            } else {
                String::new()
            };
            self.loops.insert(
                signature.clone(),
                Loop {
                    signature,
                    kind,
                    repeats,
                    last_error,
                    last_at: at,
                },
            );
        }
    }
}

/// Two calls that differ only in paging or truncation get one signature.
fn reduce(block: &Block<'_>) -> Call {
    let mut input: Map<String, Value> = block
        .input
        .and_then(|input| serde_json::from_str(input.get()).ok())
        .unwrap_or_default();
    input.retain(|key, _| {
        !PAGING.contains(&key.as_str()) && !["description", "timeout"].contains(&key.as_str())
    });
    let text = |key: &str| input.get(key).and_then(Value::as_str).map(str::to_owned);
    let (name, file) = (
        block.name.as_ref(),
        text("file_path").or(text("notebook_path")),
    );
    let is_query = [
        "get", "list", "search", "fetch", "read", "query", "retrieve",
    ]
    .iter()
    .any(|verb| name.to_lowercase().contains(verb));
    let (detail, effect) = match name {
        "Bash" => reduce_shell(&text("command").unwrap_or_default()),
        "Read" => (file.clone().unwrap_or_default(), Impact::Fetches(file)),
        _ if EDIT_TOOLS.contains(&name) => {
            (file.clone().unwrap_or_default(), Impact::Changes(file))
        }
        "WebFetch" => (text("url").unwrap_or_default(), Impact::FetchesRemotely),
        "Grep" | "Glob" => (Value::Object(input).to_string(), Impact::Fetches(None)),
        // A subagent may have changed anything.
        "Task" | "Agent" => (Value::Object(input).to_string(), Impact::Changes(None)),
        _ => (
            Value::Object(input).to_string(),
            if is_query {
                Impact::FetchesRemotely
            } else {
                Impact::Nothing
            },
        ),
    };
    Call {
        signature: format!("{name} {}", clip(&detail, MAX_SIGNATURE_BYTES)),
        effect,
    }
}

fn reduce_shell(script: &str) -> (String, Impact) {
    let Ok(commands) = shell::commands(script) else {
        return (script.to_owned(), Impact::Changes(None));
    };
    let effect = if commands.iter().any(|command| {
        !command.written().is_empty() || command.rewrites_the_checkout() || command.is_inline_code()
    }) {
        Impact::Changes(None)
    } else if commands.iter().any(|command| command.program() == "sleep") {
        // Waiting for something to change is no waste.
        Impact::Nothing
    } else {
        Impact::Fetches(None)
    };
    (
        commands
            .iter()
            .filter_map(without_paging)
            .collect::<Vec<_>>()
            .join("; "),
        effect,
    )
}

fn without_paging(command: &Command) -> Option<String> {
    let is_range =
        |word: &String| word.ends_with('p') && word.starts_with(|c: char| c.is_ascii_digit());
    let is_pager = PAGERS.contains(&command.program())
        || (command.program() == "sed" && command.arguments().iter().any(is_range));
    if is_pager && command.reads_a_pipe {
        return None;
    }
    let is_number = |word: &str| word.trim_start_matches(['-', '+']).parse::<u64>().is_ok();
    let (mut kept, mut words) = (
        vec![if is_pager { "cat" } else { command.program() }],
        command.arguments().iter().peekable(),
    );
    while let Some(word) = words.next() {
        let is_paging = word.strip_prefix("--").is_some_and(|flag| {
            PAGING.contains(
                &flag
                    .split('=')
                    .next()
                    .unwrap_or(flag)
                    .replace('-', "_")
                    .as_str(),
            )
        });
        let is_count = word == "-n" && words.peek().is_some_and(|next| is_number(next));
        if is_count || (is_paging && !word.contains('=')) {
            words.next();
        } else if !(is_paging
            || (word.starts_with('-') && is_number(word))
            || (is_pager && (word.starts_with('-') || is_number(word) || is_range(word))))
        {
            kept.push(word);
        }
    }
    Some(
        kept.into_iter()
            .chain(
                command
                    .outputs
                    .iter()
                    .map(String::as_str)
                    .filter(|path| !path.starts_with("/dev/")),
            )
            .collect::<Vec<_>>()
            .join(" "),
    )
}
