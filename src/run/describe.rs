//! Writes the spec from which the keeper starts a session's next attempt: command line, files and sandbox.

use std::path::Path;

use anyhow::Result;
use jiff::Timestamp;

use super::context::RunContext;
use super::prepare::Prepared;
use super::{login, sandbox};
use crate::claude::invocation::{Invocation, Role};
use crate::claude::owners_setup::OwnersSetup;
use crate::claude::sandbox::{ClaudeSandbox, unreachable_service};
use crate::git::sandbox::SandboxRequest;
use crate::model::run::{AttemptResult, Run};
use crate::process::environment::Environment;
use crate::process::sandbox::SandboxSpec;

/// What a session's next attempt is started with.
pub struct SessionStart<'a> {
    pub claude: &'a Path,
    /// The environment before the sandbox is applied.
    pub environment: &'a Environment,
    pub prompt: &'a str,
    pub role: Role,
}

pub async fn session(
    context: &RunContext<'_>,
    run: &Run,
    start: SessionStart<'_>,
) -> Result<Prepared> {
    let (folder, own_folder) = (&context.folder, context.folder.of_next_session(run));
    let is_a_readers = matches!(start.role, Role::Reader { .. });
    let cli = ClaudeSandbox {
        config: context.config(),
        outside: start.environment,
        program: Some(start.claude),
        cwd: run.folder(),
        workplace: &run.workplace,
    };
    let mut sandbox_request = SandboxRequest {
        allow_git: if is_a_readers {
            &[]
        } else {
            &run.plan.terms.guard.allow_git
        },
        ..sandbox::request(context, run)?
    };
    if sandbox_request.sandbox.enabled {
        // The config's own base URL sets a hold, so this one is a job's.
        if let Some(reason) = unreachable_service(start.environment) {
            return Ok(Err(AttemptResult::failed(reason, Timestamp::now())));
        }
        sandbox_request.granted = cli.named_files();
    }
    let mut child_setup = match sandbox_request
        .confine(start.environment, context.parent)
        .await
    {
        Ok(child_setup) => child_setup,
        Err(error) => {
            return Ok(Err(AttemptResult::failed(
                format!("{error:#}"),
                Timestamp::now(),
            )));
        }
    };
    if is_a_readers || run.plan.is_planning {
        child_setup.forbid_writing();
    }
    if is_a_readers {
        folder.show_attachments(context.config(), &mut child_setup);
    }
    let setup = OwnersSetup::of(start.environment);
    let mut projects = None;
    if sandbox_request.sandbox.enabled {
        let session = run.next_session();
        projects =
            Some(own_folder.split(&session, setup.as_ref(), &cli.checkout(), &child_setup)?);
    }
    cli.equip(&mut child_setup);
    let invocation = Invocation {
        claude: start.claude,
        claude_folder: setup.as_ref().map(|setup| setup.folder.as_path()),
        run,
        folder,
        environment: &child_setup.environment,
        prompt: start.prompt,
        role: start.role,
        allow_overage: context.config().limits.allow_overage,
    };
    let spec = invocation.write()?;
    if let Some(projects) = projects {
        own_folder.mount_for_session(context.config(), projects, &mut child_setup);
    }
    if let Some(file) = child_setup
        .sandbox_spec
        .as_ref()
        .and_then(SandboxSpec::login)
    {
        login::refresh_if_due(context, run, file).await;
    }
    folder
        .attempt(run.attempts.count + 1)
        .prepare(&child_setup.around(spec))?;
    Ok(Ok(child_setup.environment))
}
