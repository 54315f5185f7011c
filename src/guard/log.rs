//! The guard's files in a run's folder, and the hooks that use them.

use std::fs::File;
use std::io::{BufRead, BufReader, Read, Write};

use anyhow::{Context, Result};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{GuardPolicy, Ruling};
use crate::claude::folder::RunFolder;
use crate::claude::hooks;
use crate::files::{read_json, untrusted, write_plain};
use crate::process::redact::Redactor;

const MAX_LOG_BYTES: u64 = 64 << 20;
const BUILT_IN_RULES: [&str; 5] = [
    "built-in:files",
    "built-in:git",
    "built-in:others-work",
    "built-in:shell",
    "built-in:verbs",
];
const RULINGS: &str = "rulings.jsonl";
const SUCCEEDED: &str = "succeeded.jsonl";

pub fn write_guard_policy(folder: &RunFolder, policy: &GuardPolicy) -> Result<()> {
    write_plain(&folder.guard_policy_file(), serde_json::to_vec(policy)?)
}

/// The answer to a PreToolUse hook. An error makes the CLI block the call.
pub async fn before_tool(folder: &RunFolder, input: impl Read) -> Result<Option<Value>> {
    let policy: GuardPolicy =
        read_json(&folder.guard_policy_file())?.context("the guard's policy is gone")?;
    let rulings = policy
        .judge(&hooks::tool_call(input)?, || {
            read(folder, SUCCEEDED).collect()
        })
        .await;
    // A failure to log the rulings must not change the hook's answer.
    append(folder, RULINGS, &rulings).ok();
    let why: Vec<String> = rulings
        .iter()
        .filter(|ruling| ruling.blocks())
        .map(Ruling::worded)
        .collect();
    Ok((!why.is_empty()).then(|| hooks::refusal(&format!("It breaks {}", why.join(" And ")))))
}

pub fn after_success(folder: &RunFolder, input: impl Read) -> Result<()> {
    append(
        folder,
        SUCCEEDED,
        hooks::tool_call(input)?.command.as_slice(),
    )
}

/// The logged rulings of rules that exist. A session can append to the log, and a rule's name may end up in a signal,
/// so unknown names are dropped.
pub fn rulings(folder: &RunFolder, policy: &GuardPolicy) -> impl Iterator<Item = Ruling> {
    let is_real = |ruling: &Ruling| {
        let is_the_orgs = policy
            .guard
            .rules
            .iter()
            .any(|rule| rule.name == ruling.rule);
        is_the_orgs || BUILT_IN_RULES.contains(&ruling.rule.as_str())
    };
    read(folder, RULINGS).filter(is_real)
}

/// Appends with a single write, since the hooks of parallel tool calls run concurrently.
fn append(folder: &RunFolder, name: &str, items: &[impl Serialize]) -> Result<()> {
    let lines = items
        .iter()
        .map(|item| Ok(serde_json::to_string(item)? + "\n"))
        .collect::<Result<String>>()?;
    if !lines.is_empty() {
        let mut file = File::options()
            .append(true)
            .create(true)
            .open(folder.session_output_file(name))?;
        file.write_all(&Redactor::of_this_child().bytes(lines.as_bytes()))?;
    }
    Ok(())
}

fn read<T: DeserializeOwned>(folder: &RunFolder, name: &str) -> impl Iterator<Item = T> + use<T> {
    let lines = untrusted::open(&folder.session_output_file(name), MAX_LOG_BYTES)
        .into_iter()
        .flat_map(|file| BufReader::new(file).lines().map_while(Result::ok));
    lines.filter_map(|line| serde_json::from_str(&line).ok())
}
