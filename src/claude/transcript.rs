//! The CLI's transcripts, read as streams. An unknown or damaged line is skipped.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fs;
use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};
use std::time::Duration;

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::files::entries;
use crate::model::cost::{Cost, Transcribed};
use crate::model::text::one_line;
use crate::process::lines::{Tail, ending};

pub const EDIT_TOOLS: [&str; 4] = ["Edit", "Write", "MultiEdit", "NotebookEdit"];
const MAX_FAILED_HOOKS: usize = 10;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct TranscriptLine<'a> {
    #[serde(rename = "type", borrow)]
    pub kind: Cow<'a, str>,
    #[serde(borrow)]
    pub message: Option<Message<'a>>,
    #[serde(borrow)]
    pub cwd: Cow<'a, str>,
    pub timestamp: Option<Timestamp>,
    /// Set on a user turn that the CLI wrote itself.
    #[serde(rename = "isMeta")]
    pub is_meta: bool,
    #[serde(borrow)]
    attachment: Option<&'a RawValue>,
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
    #[serde(borrow)]
    content: Option<&'a RawValue>,
}

/// A content block of a message. Its long fields stay unparsed until they are needed.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Block<'a> {
    #[serde(rename = "type", borrow)]
    pub kind: Cow<'a, str>,
    /// The tool call's id, present in both the call and its result.
    #[serde(alias = "tool_use_id", borrow)]
    pub id: Cow<'a, str>,
    #[serde(borrow)]
    pub name: Cow<'a, str>,
    #[serde(borrow)]
    pub input: Option<&'a RawValue>,
    pub is_error: Option<bool>,
    #[serde(alias = "content", borrow)]
    text: Option<&'a RawValue>,
}

impl<'a> TranscriptLine<'a> {
    /// The id of the model's reply. Each block of a reply is on its own line, and those lines share this id.
    pub fn reply_id(&self) -> Option<&str> {
        let id = self.message.as_ref()?.id.as_ref();
        (self.kind == "assistant").then_some(id)
    }

    pub fn blocks(&self) -> Vec<Block<'a>> {
        let Some(content) = self.message.as_ref().and_then(|message| message.content) else {
            return Vec::new();
        };
        if content.get().starts_with('"') {
            return vec![Block {
                kind: "text".into(),
                text: Some(content),
                ..Block::default()
            }];
        }
        serde_json::from_str(content.get()).unwrap_or_default()
    }
}

impl Block<'_> {
    /// The block's text as raw JSON.
    pub fn raw_text(&self) -> &str {
        self.text.map_or("", RawValue::get)
    }

    /// What the person typed in a user turn, without the tagged sections that an editor or the CLI
    /// prepends. Empty if nothing else is left.
    pub fn typed_text(&self) -> String {
        let text = self.text();
        let mut rest = text.trim();
        while let Some((name, after)) = rest.strip_prefix('<').and_then(|tag| tag.split_once('>'))
            && name.contains(['_', '-'])
            && let Some((_, after)) = after.split_once(&format!("</{name}>"))
        {
            rest = after.trim_start();
        }
        if rest.starts_with("[Request interrupted") {
            return String::new();
        }
        rest.to_owned()
    }

    pub fn text(&self) -> String {
        self.text
            .and_then(|text| serde_json::from_str(text.get()).ok())
            .unwrap_or_default()
    }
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
    /// Searches every project folder, since their names are a lossy encoding of the working folder.
    pub fn find(claude_folder: &Path, session: &str) -> Option<Self> {
        let paths = entries(&claude_folder.join("projects"))
            .map(|project| project.join(format!("{session}.jsonl")));
        paths.into_iter().find(|path| path.is_file()).map(Self)
    }

    /// The transcripts that were modified within the last `span`, sorted by path.
    pub fn recent(claude_folder: &Path, span: Duration) -> Vec<Self> {
        let paths = entries(&claude_folder.join("projects")).flat_map(|project| entries(&project));
        let mut found: Vec<Self> = paths
            .filter(|path| is_transcript(path))
            .map(Self)
            .filter(|file| file.age() < span)
            .collect();
        found.sort_by(|one, other| one.0.cmp(&other.0));
        found
    }

    pub fn session(&self) -> String {
        self.0
            .file_stem()
            .unwrap_or_default()
            .to_string_lossy()
            .to_lowercase()
    }

    pub fn age(&self) -> Duration {
        self.0
            .metadata()
            .and_then(|file| file.modified())
            .map_or(Duration::MAX, |time| time.elapsed().unwrap_or_default())
    }

    /// The folder in which the session began. Only the start of the file is read.
    pub fn working_folder(&self) -> Option<PathBuf> {
        let mut lines = BufReader::new(fs::File::open(&self.0).ok()?.take(16 << 20))
            .split(b'\n')
            .map_while(Result::ok);
        lines.find_map(|line| {
            Some(
                serde_json::from_slice::<TranscriptLine<'_>>(&line)
                    .ok()?
                    .cwd,
            )
            .filter(|cwd| !cwd.is_empty())
            .map(|cwd| cwd.as_ref().into())
        })
    }

    /// Whether the CLI has saved its cost since the last reply, as it does when it ends.
    pub fn is_closed(&self) -> bool {
        let lines = ending(&self.0, 256 << 10);
        let kinds = lines
            .lines()
            .rev()
            .filter_map(|line| Some(serde_json::from_str::<TranscriptLine<'_>>(line).ok()?.kind));
        kinds
            .into_iter()
            .find(|kind| ["cost-state", "assistant", "user"].contains(&kind.as_ref()))
            .is_some_and(|kind| kind == "cost-state")
    }

    pub fn subagents(&self) -> impl Iterator<Item = Self> + use<> {
        entries(&self.0.with_extension("").join("subagents"))
            .filter(|path| is_transcript(path))
            .map(Self)
    }

    pub fn read(&self, mut take: impl FnMut(TranscriptLine<'_>)) {
        let mut tail = Tail::new(self.0.clone());
        // Anything that cannot be read is skipped.
        let _ = tail.read(true, |piece| {
            // These copies of each request are most of the file.
            if piece.whole && !piece.bytes.starts_with(br#"{"type":"api-request"#) {
                serde_json::from_slice(piece.bytes)
                    .into_iter()
                    .for_each(&mut take);
            }
        });
    }

    /// The first few hooks that failed or could not start, as a map from command to stderr. The CLI
    /// carries on as if they had succeeded.
    pub fn failed_hooks(&self) -> BTreeMap<String, String> {
        #[derive(Deserialize)]
        #[serde(tag = "type", rename_all = "snake_case")]
        enum Attachment {
            HookNonBlockingError { command: String, stderr: String },
        }
        let mut failed = BTreeMap::new();
        self.read(|line| {
            let attachment = line
                .attachment
                .and_then(|json| serde_json::from_str(json.get()).ok());
            if let Some(Attachment::HookNonBlockingError { command, stderr }) = attachment
                && failed.len() < MAX_FAILED_HOOKS
            {
                failed.insert(one_line(&command, 200), one_line(&stderr, 300));
            }
        });
        failed
    }

    pub fn usage(self) -> Transcribed {
        let (mut replies, mut saved) = (BTreeMap::new(), None);
        for (transcript, turns) in self
            .subagents()
            .map(|subagent| (subagent, 0))
            .chain([(self, 1)])
        {
            transcript.read(|line| match (line.kind.as_ref(), line.message) {
                // Each block of a reply has a line, and each of them repeats the reply's usage.
                (
                    "assistant",
                    Some(Message {
                        id,
                        usage: Some(usage),
                        ..
                    }),
                ) => {
                    replies.insert(
                        id.into_owned(),
                        Cost {
                            turns,
                            ..usage.into()
                        },
                    );
                }
                ("cost-state", _) if turns > 0 => {
                    let priced = Cost {
                        usd: line.total_usd,
                        ..Cost::default()
                    };
                    saved = Some(
                        line.model_usage
                            .into_values()
                            .fold(priced, |sum, usage| sum + usage.into()),
                    );
                }
                _ => {}
            });
        }
        Transcribed {
            replies: replies
                .into_values()
                .fold(Cost::default(), |sum, reply| sum + reply),
            saved,
        }
    }
}

fn is_transcript(path: &Path) -> bool {
    path.extension()
        .is_some_and(|extension| extension == "jsonl")
        && path.is_file()
}

/// The sessions that the CLI lists as running and whose process still exists.
pub fn live_sessions(claude_folder: &Path) -> Vec<String> {
    let session = |path: PathBuf| {
        let note: serde_json::Value = serde_json::from_slice(&fs::read(path).ok()?).ok()?;
        procfs::process::Process::new(note["pid"].as_i64()?.try_into().ok()?).ok()?;
        Some(note["sessionId"].as_str()?.to_owned())
    };
    entries(&claude_folder.join("sessions"))
        .filter(|path| path.extension().is_some_and(|kind| kind == "json"))
        .filter_map(session)
        .collect()
}
