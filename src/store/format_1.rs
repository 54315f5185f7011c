//! A run's row as format 1 wrote it.
//!
//! Such a row is converted each time that it is read, and stored anew with its next commit. So an
//! upgrade rewrites no history, and a daemon of that release which is still running can go on.

use std::path::PathBuf;

use serde::Deserialize;

use crate::model::attempts::Attempts;
use crate::model::outbox::Outbox;
use crate::model::plan::{Plan, Work};
use crate::model::run::{Flag, Kind, Outcome, Phase, Run};
use crate::model::terms::Terms;

/// The one column that held a run's plan, attempts and outbox.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Ledger {
    terms: Terms,
    add_dirs: Vec<PathBuf>,
    job_file: Option<PathBuf>,
    command: bool,
    failed_precheck: Option<String>,
    attempt: u32,
    #[serde(flatten)]
    attempts: Attempts,
    #[serde(flatten)]
    outbox: Outbox,
}

pub fn convert(run: &mut Run, ledger: Ledger) {
    let work = match run.kind {
        Kind::Task => Work::Task,
        Kind::Job if ledger.command => Work::Command { argv: Vec::new() },
        Kind::Job => Work::Claude {
            prompt: String::new(),
        },
    };
    run.plan = Plan {
        work,
        terms: ledger.terms,
        further_workplaces: ledger.add_dirs,
        job_file: ledger.job_file,
        is_partial: true,
        ..Plan::default()
    };
    run.attempts = Attempts {
        count: ledger.attempt,
        ..ledger.attempts
    };
    run.outbox = ledger.outbox;

    // The precheck came before the run, which was then opened only to be failed.
    if run.phase == Phase::Claimed
        && let Some(reason) = ledger.failed_precheck
    {
        run.phase = Phase::Exited;
        run.outcome = Some(Outcome::Failed);
        run.ended_at = Some(run.started_at);
        run.remark(reason);
    }

    // A reason was only text. These are the two whose flag the receipt needs to know.
    for reason in &mut run.reasons {
        if reason.text.starts_with("the session claims") {
            reason.flag = Some(Flag::Unwitnessed);
        } else if reason.text.starts_with("the session asks") {
            reason.flag = Some(Flag::NeedsHuman);
        }
    }
}
