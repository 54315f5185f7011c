//! Describing a session's next attempt for its keeper: its command line, its files and its sandbox.

use std::path::Path;

use anyhow::Result;
use jiff::Timestamp;

use super::context::RunContext;
use super::prepare::Prepared;
use super::sandbox;
use crate::checkout::sandbox::Room;
use crate::model::run::{Run, Verdict};
use crate::process::environment::Environment;
use crate::session::install::claude_folder;
use crate::session::invocation::{Invocation, Role};
use crate::session::sandbox::Cli;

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
    let room = Room {
        allow_git: if is_a_readers {
            &[]
        } else {
            &run.plan.terms.guard.allow_git
        },
        ..sandbox::room(context, run)?
    };
    let mut confinement = match room.confine(start.environment, context.parent).await {
        Ok(confinement) => confinement,
        Err(error) => return Ok(Err(Verdict::failed(format!("{error:#}"), Timestamp::now()))),
    };
    if is_a_readers {
        confinement.forbid_writing();
        folder.show_attachments(context.config, &mut confinement);
    }
    let claude_folder = claude_folder(start.environment);
    if room.sandbox.enabled {
        own_folder.split(&run.next_session(), claude_folder.as_deref())?;
    }
    let cli = Cli {
        config: context.config,
        outside: start.environment,
        program: Some(start.claude),
        cwd: run.folder(),
    };
    cli.equip(&mut confinement);
    let invocation = Invocation {
        claude: start.claude,
        claude_folder: claude_folder.as_deref(),
        run,
        folder,
        environment: &confinement.environment,
        prompt: start.prompt,
        role: start.role,
        allow_overage: context.config.limits.allow_overage,
    };
    let spec = invocation.write()?;
    own_folder.show_to_its_session(context.config, &mut confinement);
    folder
        .attempt(run.attempts.count + 1)
        .prepare(&confinement.around(spec))?;
    Ok(Ok(confinement.environment))
}
