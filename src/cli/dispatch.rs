//! Parsing the command line, running the command, and turning its result into an exit code.

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::parser::ValueSource;
use clap::{ArgMatches, Args, CommandFactory, FromArgMatches, Parser, Subcommand};

use super::{
    board, control, cost, diff, digest, doctor, guard, help, init, internal, job, journal, logs,
    memory, metrics, once, output, reference, review, run, runs, sandbox, service, signal, skill,
    status, store, task, why,
};
use crate::config::location::{CONFIG_VAR, Location};
use crate::config::{self, Config};
use crate::model::error::{BadInput, bad_input};
use crate::model::terms::operator_only_command;
use crate::model::text::printable;
use crate::process::environment::SANDBOX_VAR;
use crate::process::sandbox::enter;
use crate::resources::Resources;
use crate::review::operator::require_a_person;
use crate::store::Access;
use crate::upgrade;

/// Runs Claude Code unattended: takes tasks from Ready to Review, with their cost and a journal
/// entry.
#[derive(Parser)]
#[command(version, after_help = help::EXAMPLES)]
pub(super) struct Cli {
    #[command(flatten)]
    globals: Globals,
    #[command(subcommand)]
    command: Command,
}

#[derive(Args)]
#[command(next_help_heading = "Global options")]
pub(super) struct Globals {
    /// The config file [default: $AGENT_WORKER_CONFIG, else ~/.config/agent-worker/config.yaml]
    #[arg(long, global = true, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Use NAME.yaml in the config folder, and the state folder agent-worker-NAME
    #[arg(long, global = true, value_name = "NAME")]
    identity: Option<String>,
}

impl Globals {
    pub(super) fn names_a_config(&self) -> bool {
        self.config.is_some() || std::env::var_os(CONFIG_VAR).is_some()
    }

    pub(super) fn location(&self) -> Result<Location> {
        // A session that works on a project which uses this program may bring a config of its own.
        if std::env::var_os(SANDBOX_VAR).is_some() && !self.names_a_config() {
            return Err(bad_input!(
                "inside the sandbox, the worker's config and store are out of sight; only `journal add` works here"
            ));
        }
        Location::find(self.config.clone(), self.identity.clone())
    }

    pub(super) fn config(&self) -> Result<Config> {
        config::load(&self.location()?)
    }

    pub(super) async fn open(&self, access: Access) -> Result<Resources> {
        upgrade::open_store(self.config()?, access).await
    }
}

#[derive(Subcommand)]
enum Command {
    /// Write a working config for the current checkout, or add that to the config
    Init(init::Args),
    /// Check everything that a night needs
    Doctor(doctor::Args),
    /// Run the due jobs and one task per org, or preview the night
    #[command(
        after_help = "Examples:\n  agent-worker once --dry-run\n  agent-worker once --job weekly-deps"
    )]
    Once(once::Args),
    /// Run the daemon, in the foreground
    Run,
    /// Set the daemon up under systemd
    #[command(subcommand)]
    Service(service::Command),
    /// Let your own Claude Code queue tasks
    #[command(subcommand)]
    Skill(skill::Command),
    /// List scheduled jobs
    #[command(subcommand)]
    Job(job::Command),
    /// Add, edit and list tasks; accept, reject or release them
    #[command(subcommand)]
    Task(task::Command),
    /// Step through the tasks that wait for a decision, or list them
    #[command(after_help = "Examples:\n  agent-worker review\n  agent-worker review --list")]
    Review(review::Args),
    /// List runs, or show one
    Runs(runs::Args),
    /// Show what a run did, step by step
    #[command(after_help = "Example:\n  agent-worker logs --follow")]
    Logs(logs::Args),
    /// Print what a run changed, as a patch that `git apply` takes
    Diff(diff::Args),
    /// Try the guard's rules, or count their verdicts
    #[command(subcommand)]
    Guard(guard::Command),
    /// Read or write the journal
    #[command(subcommand)]
    Journal(journal::Command),
    /// Show what needs attention, what is running and what is queued
    #[command(after_help = "Example:\n  agent-worker status --check")]
    Status(status::Args),
    /// Say why a task or job ran, has not run, or will not
    #[command(after_help = "Example:\n  agent-worker why 4")]
    Why(why::Args),
    /// Sum the sessions' costs
    #[command(after_help = "Example:\n  agent-worker cost --since 7d --by task")]
    Cost(cost::Args),
    /// Sum up the night in Markdown
    Digest(digest::Args),
    /// Print figures for Prometheus
    Metrics(output::Format),
    /// Review and queue tasks in a browser, on this machine
    Board(board::Args),
    #[command(flatten)]
    Control(control::Command),
    /// Add, list and remove standing guidance
    #[command(subcommand)]
    Signal(signal::Command),
    #[command(flatten)]
    Memory(memory::Command),
    /// Try out the sandbox that sessions run in
    #[command(subcommand)]
    Sandbox(sandbox::Command),
    /// Move the store
    #[command(subcommand)]
    Store(store::Command),
    #[command(flatten)]
    Reference(reference::Command),
    #[command(flatten)]
    Internal(internal::Command),
}

/// The process's exit code.
#[derive(Debug, Clone, Copy)]
pub(super) enum Conclusion {
    Fine = 0,
    Failed = 1,
    BadInput = 2,
    Flagged = 3,
}

pub fn main() -> ExitCode {
    // This command execs another program, which must inherit neither our umask nor our runtime.
    if let [_, verb, arguments @ ..] = &std::env::args_os().collect::<Vec<_>>()[..]
        && verb == enter::VERB
        && let Err(error) = enter::run(arguments)
    {
        return ExitCode::from(report(&error) as u8);
    }
    crate::files::keep_files_private();
    crate::process::own_path().ok();
    let outcome = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .map_err(Into::into)
        .and_then(|runtime| {
            let outcome = tokio::task::LocalSet::new().block_on(&runtime, dispatch());
            // A read of stdin cannot be cancelled, and must not hold up the exit.
            runtime.shutdown_background();
            outcome
        });
    ExitCode::from(outcome.unwrap_or_else(|error| report(&error)) as u8)
}

/// The subcommand names, and then the flags given, since a flag can decide whether only a person may run the command.
fn words(matches: &ArgMatches) -> Vec<String> {
    let mut words = Vec::new();
    let mut innermost = matches;
    while let Some((name, inner)) = innermost.subcommand() {
        words.push(name.to_owned());
        innermost = inner;
    }
    let is_given =
        |id: &&clap::Id| innermost.value_source(id.as_str()) == Some(ValueSource::CommandLine);
    let flags = innermost.ids().filter(is_given);
    words.extend(flags.map(|id| format!("--{}", id.as_str().replace('_', "-"))));
    words
}

async fn dispatch() -> Result<Conclusion> {
    let matches = &help::grouped(Cli::command()).get_matches();
    let Cli { globals, command } = Cli::from_arg_matches(matches)?;
    let words = words(matches);
    let words: Vec<&str> = words.iter().map(String::as_str).collect();
    if let Some(verb) = operator_only_command(&words) {
        require_a_person(&globals.location()?.path, verb)?;
    }
    match command {
        Command::Doctor(args) => return doctor::run(&globals, args).await,
        Command::Review(args) => return review::run(&globals, args).await,
        Command::Once(args) => return once::run(&globals, args).await,
        Command::Memory(command) => return memory::run(&globals, command).await,
        Command::Signal(command) => signal::run(&globals, command).await?,
        Command::Guard(command) => return guard::run(&globals, command).await,
        Command::Diff(args) => diff::run(&globals, args).await?,
        Command::Init(args) => init::run(&globals, args).await?,
        Command::Run => run::run(&globals).await?,
        Command::Service(command) => service::run(&globals, command)?,
        Command::Skill(command) => skill::run(&globals, command)?,
        Command::Job(command) => job::run(&globals, command).await?,
        Command::Task(command) => task::run(&globals, command).await?,
        Command::Runs(args) => runs::run(&globals, args).await?,
        Command::Logs(args) => logs::run(&globals, args).await?,
        Command::Journal(command) => journal::run(&globals, command).await?,
        Command::Status(args) => return status::run(&globals, args).await,
        Command::Digest(args) => return digest::run(&globals, args).await,
        Command::Sandbox(command) => return sandbox::run(&globals, command).await,
        Command::Store(command) => store::run(&globals, command).await?,
        Command::Why(args) => why::run(&globals, args).await?,
        Command::Cost(args) => cost::run(&globals, args).await?,
        Command::Metrics(format) => metrics::run(&globals, &format).await?,
        Command::Board(args) => board::run(&globals, args).await?,
        Command::Control(command) => control::run(&globals, command).await?,
        Command::Reference(command) => reference::run(command)?,
        Command::Internal(command) => internal::run(&globals, command).await?,
    }
    Ok(Conclusion::Fine)
}

fn report(error: &anyhow::Error) -> Conclusion {
    if error.is::<output::ReaderLeft>() {
        return Conclusion::Fine;
    }
    writeln!(io::stderr(), "error: {}", printable(&format!("{error:#}"))).ok();
    if error.is::<BadInput>() {
        Conclusion::BadInput
    } else {
        Conclusion::Failed
    }
}
