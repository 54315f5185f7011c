//! The second opinion: whether one is due, the input for its session, and its result.

use std::fs::{self, File};

use anyhow::{Context, Result};

use super::context::RunContext;
use super::{cost, plan, sandbox};
use crate::change::prefix_in_patch;
use crate::claude::prompt;
use crate::claude::prompt::TaskRequest;
use crate::claude::reading::{ReviewInput, Root};
use crate::files::{read_json, remove_folder, untrusted};
use crate::git::show::DiffOptions;
use crate::model::attempts::Consultation;
use crate::model::check::{CheckResult, Judgement};
use crate::model::finding::{self, Finding, MAX_FINDINGS};
use crate::model::record::{Opinion, OpinionState, Record};
use crate::model::run::{Flag, Kind, Outcome, Run};
use crate::verify::inspection::Inspection;

/// A larger patch is passed as a file instead of in the prompt, and the session reads it in parts.
const MAX_PROMPTED_BYTES: u64 = 100 << 10;

/// Records in `found` that the work needs a second opinion, or that there is no change to review.
pub fn ask_if_due(run: &Run, found: &mut Inspection) {
    let has_passed = |check: &CheckResult| check.result == Judgement::Passed;
    let is_fit = run.kind == Kind::Task
        && run.plan.terms.second_opinion.is_some()
        && run.outcome == Some(Outcome::Succeeded)
        && found.record.checks.iter().all(has_passed);
    if !is_fit {
        return;
    }
    match &found.record.change {
        Some(change) => found.wants_an_opinion = change.stat.files > 0,
        None => found.flags.push((
            Flag::Unjudged,
            "no second opinion was asked: it reads a task's change in git, and none was recorded"
                .to_owned(),
        )),
    }
}

/// Writes the reader's input files, unless its session is being resumed. Returns the prompt.
pub async fn write_inputs(context: &RunContext<'_>, run: &Run) -> Result<String> {
    let folder = context.folder.of_next_session(run);
    if let Some(why) = &run.attempts.interruption {
        // The reader's first start may have failed before the folder was created.
        folder.create()?;
        return Ok(prompt::resumption(why));
    }
    let request: Option<TaskRequest> = read_json(&context.folder.request())?;
    let request = request.context("the task's text is gone from the run's folder")?;
    let change = context
        .store()
        .change(&run.claim_key)
        .await?
        .context("the task has no change")?;
    let changes = context.changes()?;

    remove_folder(folder.path()).await?;
    let path = folder.patch_to_read();
    let patch = fs::create_dir_all(folder.attachments()).and_then(|()| File::create(&path));
    let mut patch = patch.with_context(|| format!("cannot write {}", path.display()))?;
    changes
        .show(&change, true, DiffOptions::Readable, &mut patch)
        .await?;

    let mut roots = Vec::new();
    for part in change.parts() {
        let top = match plan::own_worktree(context.config(), run).filter(|_| part.origin.is_own) {
            Some(worktree) => worktree.path,
            None => changes.top_of(part)?,
        };
        roots.push(Root {
            top,
            prefix: prefix_in_patch(&change, part).into(),
        });
    }
    folder.save_review_input(&ReviewInput {
        cwd: run.folder().to_owned(),
        roots,
    })?;

    let is_short = patch.metadata()?.len() <= MAX_PROMPTED_BYTES;
    let text = untrusted::text(&path, MAX_PROMPTED_BYTES).filter(|_| is_short);
    Ok(prompt::second_opinion(
        run,
        &request,
        text.as_deref(),
        &path,
    ))
}

/// Adds the reader's findings to the inspection made before the second opinion. No file has changed since.
pub fn conclude(context: &RunContext<'_>, run: &Run, consultation: &Consultation) -> Inspection {
    let Consultation {
        mut flags,
        remarks,
        failure,
        ..
    } = consultation.clone();
    let mut findings = context.folder.of_next_session(run).findings();
    for finding in &mut findings {
        finding.revision = run
            .record
            .change
            .as_ref()
            .and_then(|change| change.revision.clone());
    }
    let mut state = OpinionState::Given;
    if let Some(reason) = &failure {
        state = OpinionState::Failed;
        flags.push((
            Flag::Unjudged,
            format!("the second opinion was not finished: {reason}"),
        ));
        // Keep the previous findings, since no reader has confirmed that they are fixed.
        let is_repeated = |earlier: &&Finding| {
            findings
                .iter()
                .any(|new| new.blocking && new.path == earlier.path && new.quote == earlier.quote)
        };
        let standing = run
            .record
            .findings
            .iter()
            .filter(|earlier| !is_repeated(earlier));
        findings = standing
            .chain(&findings)
            .take(MAX_FINDINGS)
            .cloned()
            .collect();
    }
    flags.extend(finding::objection(&findings).map(|reason| (Flag::Objection, reason)));
    Inspection {
        repair: finding::for_repair(&findings).filter(|_| failure.is_none()),
        record: Record {
            second_opinion: Some(Opinion {
                state,
                cost: cost::of_readers(context, run),
            }),
            findings,
            hosts: sandbox::traffic(context, run),
            ..run.record.clone()
        },
        flags,
        remarks,
        wants_an_opinion: false,
    }
}
