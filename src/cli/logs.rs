//! `logs`

use std::collections::HashSet;
use std::time::Duration;

use anyhow::Result;
use serde_json::json;

use super::Globals;
use super::output::{Format, say};
use crate::claude::folder::RunFolder;
use crate::model::error::bad_input;
use crate::model::run::Run;
use crate::process::lines::{LineChunk, Tail};
use crate::report::log::{self, LogPart, LogRole, text};
use crate::resources::Resources;
use crate::store::Access;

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
    let resources = globals.open(Access::Read).await?;
    let run = match &args.run {
        Some(prefix) => resources.store.find_run(prefix).await?,
        None => resources
            .store
            .recent_runs(None, 1)
            .await?
            .pop()
            .ok_or_else(|| bad_input!("there are no runs yet"))?,
    };
    show(&resources, run, &args.options).await
}

pub async fn show(resources: &Resources, mut run: Run, options: &Options) -> Result<()> {
    resources.store.require_files(&run)?;
    let folder = RunFolder::of(&resources.config.state, &run.id);
    let mut shown = HashSet::new();
    loop {
        log::require_folder(&run, &folder)?;
        for part in log::of_work(&run, &folder) {
            if shown.insert(part.child.path().to_owned()) {
                print(&part, options).await?;
            }
        }
        let may_start = run.is_under_way() && resources.config.state.lock_holder().is_some();
        if !(options.follow && may_start) {
            break;
        }
        tokio::time::sleep(REFRESH).await;
        // A run whose precheck finds nothing to do is removed.
        let Some(fresh) = resources.store.run(&run.id).await? else {
            return Ok(());
        };
        run = fresh;
    }
    for part in log::of_checks(&run, &folder) {
        print(&part, options).await?;
    }
    Ok(())
}

async fn print(part: &LogPart, options: &Options) -> Result<()> {
    let is_json = options.format.json;
    // With `--json`, a session's log is the CLI's events and nothing else.
    if is_json && !matches!(part.role, LogRole::Precheck | LogRole::Attempt) {
        return Ok(());
    }
    if let Some(heading) = part.heading_line().filter(|_| !is_json) {
        say(heading)?;
    }
    let mut stdout = Tail::new(part.child.stdout());
    let mut stderr = Tail::new(part.child.stderr());
    loop {
        // Check this before reading, so that the last read sees all of the output.
        let ended = !part.child.is_alive();
        if is_json && part.is_command {
            for (stream, tail) in [("stdout", &mut stdout), ("stderr", &mut stderr)] {
                print_new(tail, ended, |piece| {
                    vec![json!({ "stream": stream, "text": text(piece) }).to_string()]
                })?;
            }
        } else if is_json {
            print_new(&mut stdout, ended, |piece| {
                piece.whole.then(|| text(piece)).into_iter().collect()
            })?;
        } else {
            print_new(&mut stdout, ended, |piece| part.stdout_lines(piece))?;
            print_new(&mut stderr, ended, |piece| vec![log::stderr_line(piece)])?;
        }
        if ended || !options.follow {
            return Ok(());
        }
        tokio::time::sleep(REFRESH).await;
    }
}

fn print_new(
    tail: &mut Tail,
    last: bool,
    lines: impl Fn(&LineChunk<'_>) -> Vec<String>,
) -> Result<()> {
    let mut printed = Ok(());
    tail.read(last, |piece| {
        if printed.is_ok() {
            printed = lines(&piece).iter().try_for_each(say);
        }
    })?;
    printed
}
