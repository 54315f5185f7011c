//! The org's own rules.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use serde_json::json;

use super::shell;
use super::shell::ShellCommand;
use super::{Case, Compliance, GuardPolicy, Ruling};
use crate::claude::mcp;
use crate::model::terms::FileEdit;
use crate::model::terms::{Predicate, Rule, glob, regex};
use crate::model::text::one_line;
use crate::process::child::{ExitStatus, Spec};
use crate::process::helper::Helper;
use crate::process::redact::Redactor;

const COVENANT_LIMIT: Duration = Duration::from_secs(20);
const MAX_REASON_BYTES: u64 = 16 << 10;

/// `None` if the rule does not apply to this call.
pub async fn judge(
    rule: &Rule,
    policy: &GuardPolicy,
    case: &Case<'_>,
    succeeded: &impl Fn() -> Vec<String>,
) -> Option<Ruling> {
    let (verdict, why) = match breach(&rule.predicate, policy, case, succeeded)
        .await
        .transpose()?
    {
        Ok(None) => return Some(Ruling::new(&rule.name, None)),
        Ok(Some(why)) => (
            Compliance::Broken,
            [Some(why), rule.reason.clone()]
                .into_iter()
                .flatten()
                .collect::<Vec<_>>()
                .join(" "),
        ),
        Err(error) => (
            Compliance::Unjudged,
            format!("it could not be judged: {error:#}."),
        ),
    };
    Some(Ruling {
        rule: rule.name.clone(),
        verdict: if rule.warns {
            Compliance::Warned
        } else {
            verdict
        },
        why,
    })
}

/// `None` if the predicate does not apply, `Some(None)` if it is upheld, and otherwise why it is broken.
async fn breach(
    predicate: &Predicate,
    policy: &GuardPolicy,
    case: &Case<'_>,
    succeeded: &impl Fn() -> Vec<String>,
) -> Result<Option<Option<String>>> {
    let matches = |pattern: &str, path: &Path| {
        let path = match policy.within_its_checkout(path) {
            _ if pattern.starts_with('/') => path,
            Some(within) => within,
            None => return Ok(false),
        };
        let glob = glob(pattern)?;
        anyhow::Ok(path.ancestors().any(|path| glob.is_match(path)))
    };
    let shown = |path: &Path| {
        path.strip_prefix(&policy.top)
            .unwrap_or(path)
            .display()
            .to_string()
    };
    Ok(Some(
        match (predicate, &case.call.change, &case.call.command) {
            (Predicate::Immutable(pattern), ..) if !case.written.is_empty() => {
                for (path, removes) in &case.written {
                    if matches(pattern, path)?
                        || (*removes
                            && pattern.ends_with("**")
                            && matches(pattern, &path.join("any"))?)
                    {
                        return Ok(Some(Some(format!(
                            "{} matches `{pattern}`, which must not change.",
                            shown(path)
                        ))));
                    }
                }
                None
            }
            (Predicate::Forbid { pattern, within }, Some(change), _) => {
                let path = &case.written[0].0;
                let is_added = match &change.surplus {
                    Some(counted) => counted.get(pattern).is_some_and(|surplus| *surplus > 0),
                    None => surplus(pattern, change)? > 0,
                };
                let is_covered = within
                    .as_ref()
                    .map_or(Ok(true), |within| matches(within, path))?;
                (is_added && is_covered).then(|| {
                    format!(
                        "the change to {} adds text that matches `{pattern}`.",
                        shown(path)
                    )
                })
            }
            (Predicate::ForbidCommand(pattern), _, Some(script)) => {
                let regex = regex(pattern)?;
                // A pattern that contains a pipe may match the whole script. Otherwise only commands are matched, and
                // not text that is passed to them.
                let is_piped = case
                    .commands
                    .iter()
                    .any(|placed| placed.command.reads_a_pipe)
                    && pattern.contains(r"\|");
                let is_run = case
                    .commands
                    .iter()
                    .any(|placed| is_match(&regex, &placed.command))
                    || (is_piped && regex.is_match(script));
                is_run.then(|| format!("commands that match `{pattern}` are forbidden."))
            }
            (Predicate::RequirePrecedent { precedent, before }, _, Some(_)) => {
                let (earlier, later) = (regex(precedent)?, regex(before)?);
                let Some(at) = case
                    .commands
                    .iter()
                    .position(|placed| is_match(&later, &placed.command))
                else {
                    return Ok(None);
                };
                let is_precedent =
                    |command: &ShellCommand| command.decides && is_match(&earlier, command);
                let is_chained = |command: &ShellCommand| {
                    command.chain.is_some()
                        && command.chain == case.commands[at].command.chain
                        && is_match(&earlier, command)
                };
                let is_met = case.commands[..at]
                    .iter()
                    .any(|placed| is_precedent(&placed.command) || is_chained(&placed.command))
                    || succeeded()
                        .iter()
                        .flat_map(|script| shell::commands(script).unwrap_or_default())
                        .any(|command| is_precedent(&command));
                (!is_met).then(|| format!("a command that matches `{precedent}` must have succeeded first, with no pipe to hide its exit status."))
            }
            (Predicate::Covenant(argv), ..) if !mcp::is_own_tool(&case.call.tool) => {
                covenant(argv, policy, case).await?
            }
            _ => return Ok(None),
        },
    ))
}

/// How many more matches of `pattern` an edit adds than it removes.
pub fn surplus(pattern: &str, edit: &FileEdit) -> Result<i64> {
    let regex = regex(pattern)?;
    let count = |text| regex.find_iter(text).count() as i64;
    Ok(count(&edit.added) - count(&edit.removed))
}

/// Matches the command both as written and with its program's folder removed.
fn is_match(regex: &regex::Regex, command: &ShellCommand) -> bool {
    [command.line(), command.words.join(" ")]
        .iter()
        .any(|line| regex.is_match(&line.replace('\n', " ")))
}

async fn covenant(
    argv: &[String],
    policy: &GuardPolicy,
    case: &Case<'_>,
) -> Result<Option<String>> {
    let mut input = serde_json::to_value(case.call)?;
    input["workplace"] = json!(policy.top.to_string_lossy());
    let child_setup = policy.child_setup.clone().map_err(anyhow::Error::msg)?;
    let helper = Helper {
        spec: child_setup.around(Spec::new(argv.to_vec(), &policy.top, COVENANT_LIMIT)),
        environment: &child_setup.environment,
        input: &serde_json::to_vec(&input)?,
        merges_streams: true,
        kept_output_bytes: MAX_REASON_BYTES,
    };
    let mut output = Vec::new();
    let answer = helper.run(&policy.parent, &mut output).await;
    let answer = answer.with_context(|| format!("cannot run {}", argv[0]))?;
    let said = Redactor::of(&child_setup.environment).text(&String::from_utf8_lossy(&output));
    let said = one_line(&said, 600);
    match answer.status {
        ExitStatus::Code(0) => Ok(None),
        ExitStatus::Code(1) if said.is_empty() => Ok(Some("its program says no.".to_owned())),
        ExitStatus::Code(1) => Ok(Some(said)),
        status => bail!("{} {status}: {said}", argv[0]),
    }
}

#[cfg(test)]
mod tests;
