//! `sandbox`

use anyhow::{Context, Result, bail};
use tokio::signal::unix::{SignalKind, signal};

use super::output::{OrgChoice, note};
use super::{Conclusion, Globals};
use crate::claude::install::find_claude;
use crate::claude::sandbox::ClaudeSandbox;
use crate::git::sandbox::SandboxRequest;
use crate::model::error::bad_input;
use crate::model::terms::{Isolation, Sandbox};
use crate::process::child::ExitStatus;
use crate::process::environment::Environment;
use crate::process::foreground;
use crate::process::parent::WaitContext;
use crate::process::redact::Redactor;
use crate::process::sandbox::launch::Launch;
use crate::process::sandbox::{ChildSetup, trial};
use crate::queue::placement;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Open a shell with a session's files, variables and network
    #[command(
        after_help = "Examples:\n  agent-worker sandbox shell api\n  echo 'npm test' | agent-worker sandbox shell"
    )]
    Shell {
        /// A checkout's name or path [default: the one that you are in]
        workplace: Option<String>,
        #[command(flatten)]
        org: OrgChoice,
    },
}

pub async fn run(globals: &Globals, command: Command) -> Result<Conclusion> {
    let Command::Shell { workplace, org } = command;
    let config = globals.config()?;
    let cwd = std::env::current_dir().context("cannot tell the current folder")?;
    let placement = placement::place(&config, org.name(), workplace.as_deref(), &cwd)?;
    let org = placement.org;
    let folder = config
        .workplace(org, &placement.workplace)
        .map_err(|why| bad_input!("{why}"))?;
    let rules = config.rules(org, &folder);
    let outside = Environment::for_org(&config, org);
    trial::attempt(&outside, &WaitContext::default()).await?;

    if !rules.terms.sandbox.enabled {
        note(
            "The sandbox is off for this workplace. This is what its sessions would see with `sandbox: { enabled: true }`.",
        );
    }
    if rules.terms.isolation == Isolation::Worktree {
        note("This is your checkout, and it is writable. A session has a worktree in its place.");
    }
    config.state.create()?;
    let sandbox = Sandbox {
        enabled: true,
        ..rules.terms.sandbox.clone()
    };
    let claude = find_claude(&config, &outside).ok();
    let cli = ClaudeSandbox {
        config: &config,
        outside: &outside,
        program: claude.as_deref(),
        cwd: &folder,
        workplace: &folder,
    };
    let sandbox_request = SandboxRequest {
        given: rules.task.add_dirs.clone(),
        granted: cli.named_files(),
        allow_git: &rules.terms.guard.allow_git,
        ..SandboxRequest::new(&config, org, &sandbox, &folder)
    };
    let mut child_setup = sandbox_request
        .confine(&outside, &WaitContext::default())
        .await?;
    cli.equip(&mut child_setup);

    let status = attend(&child_setup, &folder).await?;
    sandbox_request.survey()?;
    match status {
        ExitStatus::Code(0) => Ok(Conclusion::Fine),
        ExitStatus::NotSpawned(cause) => bail!(cause),
        _ => Ok(Conclusion::Failed),
    }
}

/// Runs the user's shell in the sandbox, on their terminal. This process serves as its network proxy.
async fn attend(child_setup: &ChildSetup, folder: &std::path::Path) -> Result<ExitStatus> {
    let ChildSetup {
        environment,
        sandbox_spec,
    } = child_setup;
    let sandbox_spec = sandbox_spec.as_ref().context("there is no sandbox")?;
    let shell = environment.get("SHELL").unwrap_or("/bin/sh").to_owned();
    let (launch, mut command) = Launch::prepare(sandbox_spec, &[shell], folder, environment)?;
    // While this handler exists, Ctrl-C interrupts only the shell.
    let _interrupts = signal(SignalKind::interrupt())?;
    command.env("PWD", folder);
    let mut child = foreground::spawn(command.into())?;
    let code = launch
        .serve(child.wait(), &Redactor::default())
        .await?
        .code();
    foreground::take_the_terminal();
    let (status, report) = launch.conclude(
        code.map_or(ExitStatus::Unknown, ExitStatus::Code),
        "see above",
    );
    if !report.traffic.refused.is_empty() {
        note(format!(
            "The sandbox refused {}.",
            report.traffic.refusals()
        ));
    }
    Ok(status)
}
