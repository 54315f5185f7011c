//! A run's sandbox: the request that its children are confined by, and the hosts that they asked for.

use anyhow::Result;

use super::context::RunContext;
use crate::claude::install::claude_folder;
use crate::git::sandbox::SandboxRequest;
use crate::model::run::Run;
use crate::model::traffic::Traffic;
use crate::process::environment::Environment;
use crate::process::sandbox::ChildSetup;

/// The run's base request, as used for `setup`. It does not open git's folder for writing.
pub fn request<'a>(context: &RunContext<'a>, run: &'a Run) -> Result<SandboxRequest<'a>> {
    Ok(SandboxRequest {
        given: run.given_folders().cloned().collect(),
        ..SandboxRequest::new(
            context.config(),
            context.org()?,
            &run.plan.terms.sandbox,
            run.folder(),
        )
    })
}

/// Builds the sandbox for `setup` or a covenant.
pub async fn confine(
    context: &RunContext<'_>,
    run: &Run,
    environment: &Environment,
) -> Result<ChildSetup> {
    request(context, run)?
        .confine(environment, context.parent)
        .await
}

/// Copies the transcript to Claude's folder after an attempt. If this fails, it stays in the run's folder.
pub fn bring_transcript_out(context: &RunContext<'_>, run: &Run) {
    let own_folder = context.folder.of_session(run, run.attempts.count);
    let session = run.session_of(run.attempts.count);
    if run.plan.terms.sandbox.enabled
        && let Some(folder) = claude_folder(&Environment::new(context.config()))
        && let Err(error) = own_folder.move_transcript_to(&folder, &session)
    {
        tracing::warn!("run {} cannot be reopened: {error:#}", run.short_id());
    }
}

/// The network traffic of all the run's children so far. `None` if there is no sandbox.
pub fn traffic(context: &RunContext<'_>, run: &Run) -> Option<Traffic> {
    if !run.plan.terms.sandbox.enabled {
        return None;
    }
    let folder = &context.folder;
    let attempts = (1..=run.attempts.count).map(|number| folder.attempt(number));
    // The hosts that the checks requested are stored only in the record.
    let mut traffic = run.record.hosts.clone().unwrap_or_default();
    for child in attempts.chain([folder.setup()]) {
        if let Some(report) = child.exit_record().and_then(|exit| exit.sandbox) {
            traffic.add(report.traffic);
        }
    }
    Some(traffic)
}
