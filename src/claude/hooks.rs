//! What the CLI's hooks do. They touch only the run's folder.

use std::io::{BufReader, Read};
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use serde::Deserialize;
use serde_json::{Value, json};

use super::folder::RunFolder;
use super::transcript::EDIT_TOOLS;
use crate::files::text_file;
use crate::files::write_atomically;
use crate::model::terms::{FileEdit, ToolCall};
use crate::process::redact::Redactor;

/// What our SessionStart hook prints, as proof that the CLI has loaded our settings. One invalid
/// value makes the CLI silently ignore the whole file, including the guard.
pub(super) const CANARY: &str = "agent-worker-settings-loaded";
/// How each of the guard's refusals starts.
pub(super) const REFUSAL: &str = "Refused by the agent-worker guard";
/// The CLI cuts what one hook adds to the conversation at 10,000 characters. This leaves room for a
/// heading.
pub(super) const MAX_CONTEXT_LENGTH: usize = 9500;
const MAX_INPUT_BYTES: u64 = 16 << 20;
const REMINDER: &str = "This session has no journal entry yet. Call the `mcp__worker__journal` tool now, \
    unless you have already written the entry to the org's journal directly. \
    Your report is saved, so do not repeat it.";

#[derive(Default, Deserialize)]
#[serde(default)]
struct Input {
    tool_name: String,
    tool_input: Value,
    cwd: PathBuf,
    last_assistant_message: Option<String>,
    /// Set inside a subagent.
    agent_id: Option<String>,
}

/// The length of a text as the CLI counts it, which is in UTF-16 units.
pub(super) fn context_length(text: &str) -> usize {
    text.encode_utf16().count()
}

fn read(input: impl Read) -> Result<Input> {
    Ok(serde_json::from_reader(BufReader::new(
        input.take(MAX_INPUT_BYTES),
    ))?)
}

/// The call that a PreToolUse or PostToolUse hook is about.
pub fn tool_call(input: impl Read) -> Result<ToolCall> {
    let Input {
        tool_name: tool,
        tool_input: input,
        cwd,
        ..
    } = read(input)?;
    ensure!(!tool.is_empty(), "the hook was told of no tool");
    let command = (tool == "Bash").then(|| text(&input, "command").to_owned());
    let is_an_edit = EDIT_TOOLS.contains(&tool.as_str());
    let change = is_an_edit.then(|| change(&tool, &input, &cwd));
    Ok(ToolCall {
        command,
        change,
        tool,
        input,
        cwd,
    })
}

/// The edit that a tool call would make. The tools name their arguments differently, so a call has
/// only one key from each list below.
fn change(tool: &str, input: &Value, cwd: &Path) -> FileEdit {
    let path = cwd.join(joined(input, &["file_path", "notebook_path"]));
    // A call holds either a list of edits, or the arguments of a single one.
    let edits = match input["edits"].as_array() {
        Some(edits) => edits.as_slice(),
        None => std::slice::from_ref(input),
    };
    let of_all_edits = |keys: &[&str]| {
        let texts: Vec<String> = edits.iter().map(|edit| joined(edit, keys)).collect();
        texts.join("\n")
    };
    let removed = if tool == "Write" && path.is_file() {
        text_file::read(&path).unwrap_or_default()
    } else {
        of_all_edits(&["old_string"])
    };
    let added = of_all_edits(&["new_string", "content", "new_source"]);
    FileEdit {
        surplus: None,
        path,
        removed,
        added,
    }
}

fn text<'a>(arguments: &'a Value, key: &str) -> &'a str {
    arguments[key].as_str().unwrap_or_default()
}

fn joined(arguments: &Value, keys: &[&str]) -> String {
    keys.iter().map(|key| text(arguments, key)).collect()
}

/// Builds the tool call that a session would make to run `command`, or else to write `content` to `file`.
pub fn sample_call(
    cwd: &Path,
    command: Option<&str>,
    file: Option<&Path>,
    content: &str,
) -> Result<ToolCall> {
    let (tool, input) = match command {
        Some(command) => ("Bash", json!({ "command": command })),
        None => (
            "Write",
            json!({ "file_path": file.map(|file| cwd.join(file).display().to_string()), "content": content }),
        ),
    };
    tool_call(
        json!({ "tool_name": tool, "tool_input": input, "cwd": cwd.to_string_lossy() })
            .to_string()
            .as_bytes(),
    )
}

pub fn refusal(why: &str) -> Value {
    let reason = format!(
        "{REFUSAL}. {why} Do not work around it; if the task needs this, say so under `needs_human`."
    );
    json!({ "hookSpecificOutput": { "hookEventName": "PreToolUse", "permissionDecision": "deny", "permissionDecisionReason": reason } })
}

/// The hook's output after a batch of tool calls: any steers that the operator has sent meanwhile.
pub fn after_tools(folder: &RunFolder, input: impl Read) -> Result<Option<Value>> {
    let is_in_a_subagent = read(input)?.agent_id.is_some();
    if is_in_a_subagent {
        return Ok(None);
    }
    Ok(folder
        .take_steers()
        .map(|text| context("PostToolBatch", &text)))
}

/// The hook's output after a compaction: one part of the session's instructions, if that part exists.
pub fn after_compaction(
    folder: &RunFolder,
    part: usize,
    input: impl Read,
) -> Result<Option<Value>> {
    let is_in_a_subagent = read(input)?.agent_id.is_some();
    if is_in_a_subagent {
        return Ok(None);
    }
    Ok(folder
        .part_after_compaction(part)
        .map(|text| context("SessionStart", &text)))
}

/// The output with which a hook for `event` adds `text` to the conversation.
fn context(event: &str, text: &str) -> Value {
    json!({ "hookSpecificOutput": { "hookEventName": event, "additionalContext": text } })
}

/// The Stop hook's output: steers that arrived after the last tool call, a reminder to journal, or nothing.
pub fn stop(folder: &RunFolder, remind: bool, input: impl Read) -> Result<Option<Value>> {
    let input = read(input)?;
    if let Some(text) = folder.take_steers() {
        return Ok(Some(json!({ "decision": "block", "reason": text })));
    }
    if !remind || folder.account().is_some() || folder.reminded().exists() {
        return Ok(None);
    }
    // The CLI's result will hold the reply to the reminder, so save the real report now.
    let report = Redactor::of_this_child().text(&input.last_assistant_message.unwrap_or_default());
    write_atomically(&folder.reminded(), report.as_bytes())?;
    Ok(Some(json!({ "decision": "block", "reason": REMINDER })))
}
