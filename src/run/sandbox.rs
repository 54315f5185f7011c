//! A run's sandbox: the room that its children work in, and the hosts that they asked for.

use anyhow::Result;

use super::context::RunContext;
use crate::claude::install::claude_folder;
use crate::git::sandbox::SandboxRequest;
use crate::model::run::Run;
use crate::model::traffic::Traffic;
use crate::process::environment::Environment;
use crate::process::sandbox::ChildSetup;

/// As for `setup`, to which git's folder stays closed.
pub fn request<'a>(context: &RunContext<'a>, run: &'a Run) -> Result<SandboxRequest<'a>> {
    Ok(SandboxRequest {
        given: run.given_folders().cloned().collect(),
        ..SandboxRequest::new(
            context.config,
            context.org()?,
            &run.plan.terms.sandbox,
            run.folder(),
        )
    })
}

/// For `setup` or a covenant.
pub async fn confine(
    context: &RunContext<'_>,
    run: &Run,
    environment: &Environment,
) -> Result<ChildSetup> {
    request(context, run)?
        .confine(environment, context.parent)
        .await
}

/// Once an attempt has ended. If this fails, the transcript stays in the run's folder.
pub fn bring_transcript_out(context: &RunContext<'_>, run: &Run) {
    let own_folder = context.folder.of_session(run, run.attempts.count);
    let session = run.session_of(run.attempts.count);
    if run.plan.terms.sandbox.enabled
        && let Some(folder) = claude_folder(&Environment::new(context.config))
        && let Err(error) = own_folder.bring_transcript_to(&folder, &session)
    {
        tracing::warn!("run {} cannot be reopened: {error:#}", run.short_id());
    }
}

/// Of all its children so far. `None` with no sandbox.
pub fn traffic(context: &RunContext<'_>, run: &Run) -> Option<Traffic> {
    if !run.plan.terms.sandbox.enabled {
        return None;
    }
    let folder = &context.folder;
    let attempts = (1..=run.attempts.count).map(|number| folder.attempt(number));
    // The checks have left their hosts only in the record.
    let mut traffic = run.record.hosts.clone().unwrap_or_default();
    for child in attempts.chain([folder.setup()]) {
        if let Some(report) = child.exit_record().and_then(|exit| exit.sandbox) {
            traffic.add(report.traffic);
        }
    }
    Some(traffic)
}
