//! The CLI's transcripts, read as streams. A line that is unknown or damaged costs only itself.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use serde::Deserialize;

use crate::model::cost::{Cost, Transcribed};
use crate::process::lines::Tail;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Line<'a> {
    #[serde(rename = "type", borrow)]
    pub kind: Cow<'a, str>,
    #[serde(borrow)]
    pub message: Option<Message<'a>>,
    #[serde(rename = "totalCostUSD")]
    total_usd: Option<f64>,
    #[serde(rename = "modelUsage")]
    model_usage: BTreeMap<String, Usage>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Message<'a> {
    #[serde(borrow)]
    id: Cow<'a, str>,
    usage: Option<Usage>,
}

#[derive(Default, Clone, Copy, Deserialize)]
#[serde(default)]
struct Usage {
    #[serde(alias = "inputTokens")]
    input_tokens: u32,
    #[serde(alias = "outputTokens")]
    output_tokens: u32,
    #[serde(alias = "cacheReadInputTokens")]
    cache_read_input_tokens: u64,
    #[serde(alias = "cacheCreationInputTokens")]
    cache_creation_input_tokens: u32,
}

impl From<Usage> for Cost {
    fn from(usage: Usage) -> Self {
        Self {
            input_tokens: usage.input_tokens.into(),
            output_tokens: usage.output_tokens.into(),
            cache_read_tokens: usage.cache_read_input_tokens.min(1 << 40),
            cache_write_tokens: usage.cache_creation_input_tokens.into(),
            ..Self::default()
        }
    }
}

/// One session's file.
pub struct Transcript(PathBuf);

impl Transcript {
    /// Its folder's name is a lossy form of the working folder, so each one is tried.
    pub fn find(claude_folder: &Path, session: &str) -> Option<Self> {
        let paths = entries(&claude_folder.join("projects")).map(|project| project.join(format!("{session}.jsonl")));
        paths.into_iter().find(|path| path.is_file()).map(Self)
    }

    pub fn subagents(&self) -> impl Iterator<Item = Self> + use<> {
        entries(&self.0.with_extension("").join("subagents")).filter(|path| is_transcript(path)).map(Self)
    }

    pub fn read(&self, mut take: impl FnMut(Line<'_>)) {
        let mut tail = Tail::new(self.0.clone());
        // What cannot be read is as if it had not been written.
        let _ = tail.read(true, |piece| {
            // These copies of each request are most of the file.
            if piece.whole && !piece.bytes.starts_with(br#"{"type":"api-request"#) {
                serde_json::from_slice(piece.bytes).into_iter().for_each(&mut take);
            }
        });
    }

    pub fn usage(self) -> Transcribed {
        let (mut replies, mut saved) = (BTreeMap::new(), None);
        for (transcript, turns) in self.subagents().map(|subagent| (subagent, 0)).chain([(self, 1)]) {
            transcript.read(|line| match (line.kind.as_ref(), line.message) {
                // Each block of a reply has a line, and each of them repeats the reply's usage.
                ("assistant", Some(Message { id, usage: Some(usage), .. })) => {
                    replies.insert(id.into_owned(), Cost { turns, ..usage.into() });
                }
                ("cost-state", _) if turns > 0 => {
                    let priced = Cost { usd: line.total_usd, ..Cost::default() };
                    saved = Some(line.model_usage.into_values().fold(priced, |sum, usage| sum + usage.into()));
                }
                _ => {}
            });
        }
        Transcribed { replies: replies.into_values().fold(Cost::default(), |sum, reply| sum + reply), saved }
    }
}

fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}

fn is_transcript(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "jsonl") && path.is_file()
}
