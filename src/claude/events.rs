//! The CLI's events, parsed leniently: an unknown event or a field of an unexpected type is
//! skipped, and the rest is still read.

use std::collections::BTreeMap;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

/// Every field that we read, of every kind of event.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct CliEvent {
    #[serde(rename = "type")]
    pub kind: Lenient<String>,
    pub subtype: Lenient<String>,
    pub session_id: Lenient<String>,
    pub model: Lenient<String>,
    pub message: Lenient<EventMessage>,
    /// Set on a subagent's events.
    pub parent_tool_use_id: Lenient<String>,
    pub tool_name: Lenient<String>,
    pub tool_use_id: Lenient<String>,
    pub tool_use_result: Lenient<ToolResult>,
    pub timestamp: Lenient<jiff::Timestamp>,
    /// A hook's stderr.
    pub stderr: Lenient<String>,
    /// On the keeper's truncation marker: how many bytes of output were dropped.
    pub bytes: Lenient<u64>,
    pub attempt: Lenient<u32>,
    pub error: Lenient<String>,
    #[serde(rename = "apiKeySource")]
    pub api_key_source: Lenient<String>,
    pub mcp_servers: Lenient<Vec<McpServer>>,
    pub rate_limit_info: Lenient<RateLimit>,

    pub is_error: Lenient<bool>,
    pub terminal_reason: Lenient<String>,
    pub api_error_status: Lenient<u16>,
    pub result: Lenient<String>,
    pub errors: Lenient<Vec<String>>,
    pub num_turns: Lenient<u32>,
    pub total_cost_usd: Lenient<f64>,
    pub usage: Lenient<EventUsage>,
    #[serde(rename = "modelUsage")]
    pub model_usage: Lenient<BTreeMap<String, EventUsage>>,
    pub permission_denials: Lenient<Vec<ToolDenial>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct EventMessage {
    pub id: Lenient<String>,
    pub content: Lenient<Vec<EventBlock>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct EventBlock {
    #[serde(rename = "type")]
    pub kind: Lenient<String>,
    /// The tool call's id, present in both the call and its result.
    #[serde(alias = "tool_use_id")]
    pub id: Lenient<String>,
    pub text: Lenient<String>,
    pub name: Lenient<String>,
    pub input: Lenient<ToolInput>,
    pub is_error: Lenient<bool>,
    pub content: Lenient<String>,
}

/// The argument that says most about a tool call.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct ToolInput {
    command: Lenient<String>,
    #[serde(alias = "notebook_path")]
    file_path: Lenient<String>,
    pattern: Lenient<String>,
    url: Lenient<String>,
    skill: Lenient<String>,
    summary: Lenient<String>,
    description: Lenient<String>,
}

impl ToolInput {
    pub fn subject(&self) -> &str {
        [
            &self.command,
            &self.file_path,
            &self.pattern,
            &self.url,
            &self.skill,
            &self.summary,
            &self.description,
        ]
        .into_iter()
        .find_map(|field| field.0.as_deref())
        .unwrap_or_default()
    }
}

/// `usage` and `modelUsage` spell the same counts differently.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct EventUsage {
    pub provider: Lenient<String>,
    #[serde(alias = "inputTokens")]
    pub input_tokens: Lenient<u64>,
    #[serde(alias = "outputTokens")]
    pub output_tokens: Lenient<u64>,
    #[serde(alias = "cacheReadInputTokens")]
    pub cache_read_input_tokens: Lenient<u64>,
    #[serde(alias = "cacheCreationInputTokens")]
    pub cache_creation_input_tokens: Lenient<u64>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct ToolDenial {
    pub tool_use_id: Lenient<String>,
    pub tool_name: Lenient<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct ToolResult {
    /// Set when the CLI treats exit code 1 as a success, as it does for `grep` or `diff`.
    #[serde(rename = "returnCodeInterpretation")]
    pub excuse: Lenient<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct McpServer {
    pub name: Lenient<String>,
    pub status: Lenient<String>,
}

/// The login's rate limit status, overall or for one window.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct RateLimit {
    pub status: Lenient<String>,
    pub resets_at: Lenient<i64>,
    pub rate_limit_type: Lenient<String>,
    pub utilization: Lenient<f64>,
    pub is_using_overage: Lenient<bool>,
    pub unified_windows: Lenient<BTreeMap<String, Self>>,
}

/// `None` if the field is missing, null or of another type.
pub struct Lenient<T>(pub Option<T>);

impl<T> Default for Lenient<T> {
    fn default() -> Self {
        Self(None)
    }
}

impl<'de, T: DeserializeOwned> Deserialize<'de> for Lenient<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Self(
            serde_json::from_str(<&RawValue>::deserialize(deserializer)?.get()).ok(),
        ))
    }
}

impl Lenient<String> {
    pub fn text(&self) -> &str {
        self.0.as_deref().unwrap_or_default()
    }
}

impl CliEvent {
    pub fn blocks(&self) -> &[EventBlock] {
        self.message
            .0
            .as_ref()
            .and_then(|message| message.content.0.as_deref())
            .unwrap_or_default()
    }
}

/// Passes the events in `line` to `take`. A line is one object, or the array that a verbose
/// `--output-format json` prints. Returns `false` if it is neither.
pub fn parse(line: &[u8], mut take: impl FnMut(CliEvent)) -> bool {
    match line.trim_ascii_start().first() {
        Some(b'{') => serde_json::from_slice(line).map(take).is_ok(),
        Some(b'[') => serde_json::from_slice::<Vec<&RawValue>>(line)
            .map(|items| {
                items
                    .iter()
                    .filter_map(|item| serde_json::from_str(item.get()).ok())
                    .for_each(&mut take)
            })
            .is_ok(),
        _ => false,
    }
}
