//! Describing a session's next attempt for its keeper: its command line, its files and its sandbox.

use std::path::Path;

use anyhow::Result;
use jiff::Timestamp;

use super::context::RunContext;
use super::prepare::Prepared;
use super::{login, sandbox};
use crate::claude::invocation::{Invocation, Role};
use crate::claude::owners_setup::OwnersSetup;
use crate::claude::sandbox::Cli;
use crate::git::sandbox::Room;
use crate::model::run::{Run, Verdict};
use crate::process::environment::Environment;
use crate::process::sandbox::Enclosure;

/// What a session's next attempt is started with.
pub struct Start<'a> {
    pub claude: &'a Path,
    /// As it would be with no sandbox.
    pub environment: &'a Environment,
    pub prompt: &'a str,
    pub role: Role,
}

pub async fn session(context: &RunContext<'_>, run: &Run, start: Start<'_>) -> Result<Prepared> {
    let (folder, own_folder) = (&context.folder, context.folder.of_next_session(run));
    let is_a_readers = matches!(start.role, Role::Reader { .. });
    let cli = Cli {
        config: context.config,
        outside: start.environment,
        program: Some(start.claude),
        cwd: run.folder(),
        workplace: &run.workplace,
    };
    let mut room = Room {
        allow_git: if is_a_readers {
            &[]
        } else {
            &run.plan.terms.guard.allow_git
        },
        ..sandbox::room(context, run)?
    };
    if room.sandbox.enabled {
        room.granted = cli.named_files();
    }
    let mut confinement = match room.confine(start.environment, context.parent).await {
        Ok(confinement) => confinement,
        Err(error) => return Ok(Err(Verdict::failed(format!("{error:#}"), Timestamp::now()))),
    };
    if is_a_readers {
        confinement.forbid_writing();
        folder.show_attachments(context.config, &mut confinement);
    }
    let setup = OwnersSetup::of(start.environment);
    let mut projects = None;
    if room.sandbox.enabled {
        let session = run.next_session();
        projects =
            Some(own_folder.split(&session, setup.as_ref(), &cli.checkout(), &confinement)?);
    }
    cli.equip(&mut confinement);
    let invocation = Invocation {
        claude: start.claude,
        claude_folder: setup.as_ref().map(|setup| setup.folder.as_path()),
        run,
        folder,
        environment: &confinement.environment,
        prompt: start.prompt,
        role: start.role,
        allow_overage: context.config.limits.allow_overage,
    };
    let spec = invocation.write()?;
    if let Some(projects) = projects {
        own_folder.show_to_its_session(context.config, projects, &mut confinement);
    }
    if let Some(file) = confinement.enclosure.as_ref().and_then(Enclosure::login) {
        login::refresh_if_due(context, run, file).await;
    }
    folder
        .attempt(run.attempts.count + 1)
        .prepare(&confinement.around(spec))?;
    Ok(Ok(confinement.environment))
}
