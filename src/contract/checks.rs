//! The operator's own checks, run in the workplace after the session.

use std::path::Path;

use anyhow::Result;

use super::verdict;
use crate::model::record::{CheckResult, Judgement};
use crate::model::run::Run;
use crate::model::terms::Check;
use crate::process::child::{ExitStatus, Spec};
use crate::process::folder::ChildFolder;
use crate::process::lines::ending;
use crate::process::parent::Parent;
use crate::process::sandbox::Confinement;

/// Of each stream, for the session that is to mend it.
const TAIL_BYTES: u64 = 4 << 10;

/// Runs it in `cwd`. Returns its result and, if it failed, the end of its output.
pub async fn run(
    check: &Check,
    run: &Run,
    cwd: &Path,
    folder: &ChildFolder,
    confinement: &Confinement,
    parent: &Parent,
) -> Result<(CheckResult, Option<String>)> {
    let exit = folder
        .run(
            &run.id,
            &confinement.around(Spec::new(check.argv.clone(), cwd, check.timeout)),
            &confinement.environment,
            parent,
        )
        .await?;
    let result = match (&exit.stop, &exit.status) {
        (None, ExitStatus::Code(0)) => Judgement::Passed,
        // A shell's way of saying that a program is missing.
        (None, ExitStatus::Code(126 | 127)) => Judgement::Unjudged,
        (None, ExitStatus::Code(_) | ExitStatus::Signal(_)) => Judgement::Failed,
        _ => Judgement::Unjudged,
    };
    let mut detail = verdict::of_command("it", &exit).reason.unwrap_or_default();
    // Most test runners sum up on stdout.
    if result == Judgement::Failed && exit.stderr.is_empty() {
        let stdout = ending(&folder.stdout(), TAIL_BYTES);
        detail += &verdict::as_last_words(stdout.trim_end().lines().last().unwrap_or_default());
    }
    let output = (result == Judgement::Failed).then(|| {
        format!(
            "The check `{}` ({}) {}:\n{}{}",
            check.name,
            check.argv.join(" "),
            exit.status,
            ending(&folder.stdout(), TAIL_BYTES),
            ending(&folder.stderr(), TAIL_BYTES)
        )
    });
    Ok((CheckResult::new(&check.name, result, detail), output))
}

/// What a session is told of the checks that failed. `outputs` has one for each of `results`.
pub fn for_repair(results: &[CheckResult], outputs: &[Option<String>]) -> Option<String> {
    let mut failures = Vec::new();
    for (result, output) in results.iter().zip(outputs) {
        let Some(output) = output else { continue };
        let before = match result.failed_before {
            Some(true) => format!(
                "This check failed before the task began too: {}. Mend what your change has broken, and what the \
                 task asks for. Leave any other fault, and name it in the journal.\n",
                result.trials.join("; ")
            ),
            Some(false) => {
                "This check passed before the task began, so the fault is in its change.\n"
                    .to_owned()
            }
            None => String::new(),
        };
        failures.push(format!("{}\n{before}", output.trim_end()));
    }
    (!failures.is_empty()).then(|| failures.join("\n"))
}
