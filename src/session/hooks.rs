//! What the CLI's hooks do. They touch only the run's folder.

use std::io::{BufReader, Read};

use anyhow::Result;
use serde::Deserialize;
use serde_json::{Value, json};

use super::folder::RunFolder;
use crate::config::state::write_whole;
use crate::process::redact::Redactor;

const MAX_INPUT_BYTES: u64 = 16 << 20;
const REMINDER: &str = "This session has no journal entry yet. Call the `mcp__worker__journal` tool now, \
    unless you have already written the entry to the org's journal directly. \
    Your report is saved, so do not repeat it.";

#[derive(Deserialize)]
struct Input {
    last_assistant_message: Option<String>,
    /// Set inside a subagent.
    agent_id: Option<String>,
}

fn read(input: impl Read) -> Result<Input> {
    Ok(serde_json::from_reader(BufReader::new(input.take(MAX_INPUT_BYTES)))?)
}

/// The answer after a batch of tool calls: whatever the operator has said meanwhile.
pub fn after_tools(folder: &RunFolder, input: impl Read) -> Result<Option<Value>> {
    let steers = read(input)?.agent_id.is_none().then(|| folder.take_steers()).flatten();
    Ok(steers
        .map(|text| json!({ "hookSpecificOutput": { "hookEventName": "PostToolBatch", "additionalContext": text } })))
}

/// The answer to a Stop hook: a steer that found no tool boundary, a reminder to journal, or nothing.
pub fn stop(folder: &RunFolder, remind: bool, input: impl Read) -> Result<Option<Value>> {
    let input = read(input)?;
    if let Some(text) = folder.take_steers() {
        return Ok(Some(json!({ "decision": "block", "reason": text })));
    }
    if !remind || folder.account().is_some() || folder.reminded().exists() {
        return Ok(None);
    }
    // After a reminder the CLI reports the session's later words, so the real report is kept here.
    let report = Redactor::of_this_child().text(&input.last_assistant_message.unwrap_or_default());
    write_whole(&folder.reminded(), report.as_bytes())?;
    Ok(Some(json!({ "decision": "block", "reason": REMINDER })))
}
