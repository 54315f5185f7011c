//! Detects loops in one session: it made the same call three times, changed nothing in between, and got the
//! same result each time. A false positive wastes a person's time, so doubtful cases do not count as loops.

use std::collections::HashMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use jiff::Timestamp;
use serde::Serialize;
use serde_json::{Map, Value};

use crate::claude::transcript::{Block, EDIT_TOOLS, Transcript};
use crate::guard::shell;
use crate::guard::shell::ShellCommand;
use crate::model::text::clip;

const REPEATS: u32 = 3;
/// Refetching a smaller result wastes too little to be worth a rule.
const MIN_REFETCHED_BYTES: usize = 1000;
/// Once this many calls and files are tracked, the counts are reset, which bounds memory use.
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

/// The effect of a call, if it succeeds.
#[derive(Clone, PartialEq)]
enum Impact {
    /// Reads the named file. With `None`, it may read anything on this machine.
    Fetches(Option<String>),
    FetchesRemotely,
    /// Changes the named file. With `None`, it may change any file.
    Changes(Option<String>),
    Nothing,
}

#[derive(Clone)]
struct RecordedCall {
    signature: String,
    effect: Impact,
    turn: u64,
}

/// A series of identical results from the same call.
#[derive(Default)]
struct Streak {
    answer: u64,
    repeats: u32,
    /// The value of `Finder::clock` at the latest repeat.
    last_at: u64,
    last_turn: u64,
}

#[derive(Default)]
struct Finder {
    pending: HashMap<String, RecordedCall>,
    streaks: HashMap<String, Streak>,
    /// Counts the model's replies.
    turn: u64,
    reply: String,
    /// A logical clock that counts tool results. The three `changed_` fields hold its value at the latest such change.
    clock: u64,
    changed_any: u64,
    changed_unknown: u64,
    changed_file: HashMap<String, u64>,
    loops: HashMap<String, Loop>,
}

pub fn find(transcript: &Transcript) -> Vec<Loop> {
    let mut finder = Finder::default();
    transcript.read(|line| {
        if let Some(reply) = line.reply_id().filter(|reply| *reply != finder.reply) {
            finder.reply = reply.to_owned();
            finder.turn += 1;
        }
        for block in line.blocks() {
            match (line.kind.as_ref(), block.kind.as_ref()) {
                (_, "tool_use") => {
                    _ = finder
                        .pending
                        .insert(block.id.to_string(), reduce(&block, finder.turn))
                }
                (_, "tool_result") => finder.result(&block, line.timestamp.unwrap_or_default()),
                // After a user message anything may have changed, and after a compaction the model
                // has lost the results.
                ("user", "text") => finder.streaks.clear(),
                _ => {}
            }
        }
        if finder.streaks.len() + finder.pending.len() + finder.changed_file.len() > MAX_TRACKED {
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
        let Some(RecordedCall {
            signature,
            effect,
            turn,
        }) = self.pending.remove(block.id.as_ref())
        else {
            return;
        };
        self.clock += 1;
        let (kind, changed_at) = match effect {
            _ if block.is_error == Some(true) => (LoopKind::Failing, self.changed_any),
            Impact::Changes(file) => return self.note_change(file),
            Impact::Nothing => return self.end_streak(&signature),
            _ if block.raw_text().len() < MIN_REFETCHED_BYTES => {
                return self.end_streak(&signature);
            }
            Impact::Fetches(Some(file)) => {
                let edited_at = self.changed_file.get(&file).copied().unwrap_or(0);
                (LoopKind::Refetching, edited_at.max(self.changed_unknown))
            }
            Impact::Fetches(None) => (LoopKind::Refetching, self.changed_any),
            Impact::FetchesRemotely => (LoopKind::Refetching, 0),
        };
        let answer = digest(kind, block.raw_text());
        let streak = self.streaks.entry(signature.clone()).or_default();
        if streak.answer != answer || changed_at > streak.last_at {
            *streak = Streak {
                answer,
                ..Streak::default()
            };
        }
        // Calls in one turn count once, since the model made them before it saw any of their results.
        if streak.repeats == 0 || streak.last_turn != turn {
            streak.repeats += 1;
        }
        (streak.last_at, streak.last_turn) = (self.clock, turn);
        let repeats = streak.repeats;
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

    fn end_streak(&mut self, signature: &str) {
        self.streaks.remove(signature);
    }

    fn note_change(&mut self, file: Option<String>) {
        self.changed_any = self.clock;
        match file {
            Some(file) => _ = self.changed_file.insert(file, self.clock),
            None => self.changed_unknown = self.clock,
        }
    }
}

/// Hashes a result. Digits in a failure are ignored, so that different times and counts still match.
fn digest(kind: LoopKind, answer: &str) -> u64 {
    let hasher = BuildHasherDefault::<DefaultHasher>::new();
    match kind {
        LoopKind::Failing => hasher.hash_one(answer.replace(|c: char| c.is_ascii_digit(), "")),
        LoopKind::Refetching => hasher.hash_one(answer),
    }
}

/// Two calls that differ only in paging or truncation get one signature.
fn reduce(block: &Block<'_>, turn: u64) -> RecordedCall {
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
    RecordedCall {
        signature: format!("{name} {}", clip(&detail, MAX_SIGNATURE_BYTES)),
        effect,
        turn,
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
        // Polling for a change is not waste.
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

fn without_paging(command: &ShellCommand) -> Option<String> {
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
