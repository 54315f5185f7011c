//! The operator's own checks, run in the workplace after the session.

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

/// Its result and, if it failed, the end of its output.
pub async fn run(
    check: &Check,
    run: &Run,
    folder: &ChildFolder,
    confinement: &Confinement,
    parent: &Parent,
) -> Result<(CheckResult, Option<String>)> {
    let exit = folder
        .run(
            &run.id,
            &confinement.around(Spec::new(check.argv.clone(), run.folder(), check.timeout)),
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
    Ok((
        CheckResult {
            name: check.name.clone(),
            result,
            detail,
        },
        output,
    ))
}
