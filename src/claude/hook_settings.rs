//! The `hooks` section of a session's settings file. `hooks.rs` implements the hooks.

use anyhow::Result;
use serde_json::{Value, json};

use super::compaction::MAX_PARTS;
use super::folder::RunFolder;
use super::hooks::CANARY;
use super::transcript::EDIT_TOOLS;
use crate::model::run::Run;
use crate::model::terms::Predicate;
use crate::model::text::shell_word;
use crate::process::own_path;

const GUARD_TIMEOUT_SECONDS: u32 = 120;

/// With `remind`, a session that is about to stop without a journal entry is reminded once.
pub fn hook_settings(run: &Run, folder: &RunFolder, remind: bool) -> Result<Value> {
    let rules = &run.plan.terms.guard.rules;
    let has_covenant = run.plan.terms.guard.has_a_covenant();
    let needs_precedent = rules
        .iter()
        .any(|rule| matches!(rule.predicate, Predicate::RequirePrecedent { .. }));

    let canary = hook(&format!("echo {CANARY} >&2"));
    let stop_flags: &[&str] = if remind { &["--remind"] } else { &[] };
    let stop = hook(&own_command("__stop-hook", folder, stop_flags)?);
    let mut hooks = json!({
        "SessionStart": [{ "hooks": [canary] }, after_compaction(folder)?],
        "PreToolUse": [guard(folder, has_covenant)?],
        "PostToolBatch": [{ "hooks": [steering(folder)?] }],
        "Stop": [{ "hooks": [stop] }],
    });
    if needs_precedent {
        // The CLI fires this event only for a call that succeeded.
        let success = hook(&own_command("__success-hook", folder, &[])?);
        hooks["PostToolUse"] = json!([{ "matcher": "Bash", "hooks": [success] }]);
    }
    Ok(hooks)
}

fn guard(folder: &RunFolder, has_covenant: bool) -> Result<Value> {
    let mut guard = hook(&own_command("__guard-hook", folder, &[])?);
    // Otherwise a hook that crashes, hangs or is missing lets the call through.
    guard["onFailure"] = json!("block");
    guard["timeout"] = json!(GUARD_TIMEOUT_SECONDS);
    if has_covenant {
        // A covenant may judge any tool. The other rules concern only commands and edits.
        return Ok(json!({ "hooks": [guard] }));
    }
    let tools = format!("Bash|{}", EDIT_TOOLS.join("|"));
    Ok(json!({ "matcher": tools, "hooks": [guard] }))
}

/// One hook for each possible part of the instructions that are resent after a compaction.
fn after_compaction(folder: &RunFolder) -> Result<Value> {
    let mut hooks = Vec::new();
    for part in 1..=MAX_PARTS {
        let command = own_command("__compaction-hook", folder, &[&part.to_string()])?;
        hooks.push(hook(&command));
    }
    Ok(json!({ "matcher": "compact", "hooks": hooks }))
}

/// Most sessions are never steered, so the shell looks for steers before it starts this program.
fn steering(folder: &RunFolder) -> Result<Value> {
    // Test for files, not for the folder: a sandboxed run has the folder from the start.
    let steers = shell_word(&folder.steering().to_string_lossy());
    let has_none = format!(r#"set -- {steers}/*; test ! -e "$1""#);
    let deliver = own_command("__tools-hook", folder, &[])?;
    Ok(hook(&format!("{has_none} || {deliver}")))
}

fn hook(command: &str) -> Value {
    json!({ "type": "command", "command": command })
}

/// The shell command that runs one of this program's hidden subcommands on the run's folder.
fn own_command(verb: &str, folder: &RunFolder, arguments: &[&str]) -> Result<String> {
    let program = own_path()?.to_string_lossy();
    let folder = folder.path().to_string_lossy();
    let mut words = vec![&*program, verb, &*folder];
    words.extend(arguments);
    Ok(shlex::try_join(words)?)
}
