//! `logs`

use std::time::Duration;

use anyhow::{Result, bail};
use serde_json::json;

use super::Globals;
use super::output::{Format, say};
use crate::config::Config;
use crate::model::error::bad_input;
use crate::model::run::{Kind, Run};
use crate::process::folder::ChildFolder;
use crate::process::lines::{Piece, Tail};
use crate::session::folder::RunFolder;
use crate::session::readable::describe;
use crate::store::{Access, Store};

const REFRESH: Duration = Duration::from_millis(200);

#[derive(clap::Args)]
pub struct Args {
    /// A run's id, or the start of it [default: the newest run]
    run: Option<String>,
    #[command(flatten)]
    options: Options,
}

#[derive(clap::Args)]
pub struct Options {
    /// Keep printing until the run's session and checks have ended
    #[arg(short, long)]
    follow: bool,
    #[command(flatten)]
    format: Format,
}

pub async fn run(globals: &Globals, args: Args) -> Result<()> {
    let (config, store) = globals.open(Access::Read).await?;
    let run = match &args.run {
        Some(prefix) => store.find_run(prefix).await?,
        None => store
            .recent_runs(None, 1)
            .await?
            .pop()
            .ok_or_else(|| bad_input!("there are no runs yet"))?,
    };
    show(&config, &store, run, &args.options).await
}

pub async fn show(config: &Config, store: &Store, mut run: Run, options: &Options) -> Result<()> {
    store.require_files(&run)?;
    let folder = RunFolder::of(&config.state, &run.id);
    // A job that has not started has nothing to show but its precheck.
    if run.kind == Kind::Job && run.attempts.count == 0 {
        print(&folder.precheck(), true, options).await?;
    }
    let mut shown = 0;
    let mut has_shown_setup = false;
    loop {
        if !has_shown_setup && folder.setup().stdout().exists() {
            print_beside_session("setup", &folder.setup(), options).await?;
            has_shown_setup = true;
        }
        for number in shown + 1..=run.attempts.count {
            if !folder.path().exists() {
                bail!(
                    "the files of run {} are gone from {}",
                    run.short_id(),
                    folder.path().display()
                );
            }
            let is_a_readers = |number| run.attempts.of_readers.contains_key(&number);
            if is_a_readers(number) != is_a_readers(number - 1) && !options.format.json {
                say(if is_a_readers(number) {
                    "-- second opinion"
                } else {
                    "-- the session, resumed"
                })?;
            }
            print(&folder.attempt(number), run.is_command(), options).await?;
            shown = number;
        }
        let may_start = run.is_under_way() && config.state.lock_holder().is_some();
        if !(options.follow && may_start) {
            return print_checks(&run, &folder, options).await;
        }
        tokio::time::sleep(REFRESH).await;
        // A run whose precheck finds nothing to do is removed.
        let Some(fresh) = store.run(&run.id).await? else {
            return Ok(());
        };
        run = fresh;
    }
}

/// As they last ran, after any repair.
async fn print_checks(run: &Run, folder: &RunFolder, options: &Options) -> Result<()> {
    for (index, check) in run.plan.terms.checks.iter().enumerate() {
        let result = run
            .record
            .checks
            .get(index)
            .map(|check| format!(", {}", check.result));
        let heading = format!("check {}{}", check.name, result.unwrap_or_default());
        if folder.check(index).stdout().exists() {
            print_beside_session(&heading, &folder.check(index), options).await?;
        }
    }
    for (index, trial) in run.plan.terms.possible_trials() {
        let heading = format!(
            "check {}, {}",
            run.plan.terms.checks[index].name,
            trial.worded()
        );
        if folder.trial(index, trial).stdout().exists() {
            print_beside_session(&heading, &folder.trial(index, trial), options).await?;
        }
    }
    Ok(())
}

/// With `--json`, a session's log is the CLI's events and nothing else.
async fn print_beside_session(heading: &str, child: &ChildFolder, options: &Options) -> Result<()> {
    if options.format.json {
        return Ok(());
    }
    say(format!("-- {heading}"))?;
    print(child, true, options).await
}

async fn print(attempt: &ChildFolder, is_command: bool, options: &Options) -> Result<()> {
    let (mut stdout, mut stderr) = (Tail::new(attempt.stdout()), Tail::new(attempt.stderr()));
    loop {
        // Asked before reading, so that the last read sees everything.
        let ended = !attempt.is_alive();
        if options.format.json && is_command {
            for (stream, tail) in [("stdout", &mut stdout), ("stderr", &mut stderr)] {
                print_new(tail, ended, |piece| {
                    vec![json!({ "stream": stream, "text": text(piece) }).to_string()]
                })?;
            }
        } else if options.format.json {
            print_new(&mut stdout, ended, |piece| {
                piece.whole.then(|| text(piece)).into_iter().collect()
            })?;
        } else {
            print_new(&mut stdout, ended, |piece| {
                if is_command {
                    vec![text(piece)]
                } else if piece.whole {
                    describe(piece.bytes)
                } else {
                    vec![format!(
                        "-- {} bytes of an overlong line",
                        piece.bytes.len()
                    )]
                }
            })?;
            print_new(&mut stderr, ended, |piece| {
                vec![format!("stderr: {}", text(piece))]
            })?;
        }
        if ended || !options.follow {
            return Ok(());
        }
        tokio::time::sleep(REFRESH).await;
    }
}

fn print_new(tail: &mut Tail, last: bool, lines: impl Fn(&Piece<'_>) -> Vec<String>) -> Result<()> {
    let mut printed = Ok(());
    tail.read(last, |piece| {
        if printed.is_ok() {
            printed = lines(&piece).iter().try_for_each(say);
        }
    })?;
    printed
}

fn text(piece: &Piece<'_>) -> String {
    String::from_utf8_lossy(piece.bytes).trim_end().to_owned()
}
