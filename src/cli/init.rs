//! `init`

use std::fs::{self, File};
use std::io::{ErrorKind, IsTerminal, Write, stdin, stdout};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::Globals;
use super::output::{OrgChoice, note, say};
use super::{doctor, suggest};
use crate::config::bindings::{NotionId, SCHEMA_FILE};
use crate::config::location::{Location, home};
use crate::config::schema::FileKind;
use crate::config::{Config, Name, TrackerKind, edit};
use crate::files::{create_folder, write_atomically, write_json_once};
use crate::model::error::bad_input;
use crate::model::terms::Isolation;
use crate::model::text::{one_line, shell_word};
use crate::process::environment::Environment;
use crate::process::parent::WaitContext;
use crate::process::sandbox::trial;
use crate::queue::placement;
use crate::store::Access;
use crate::tracker::notion;

const TEMPLATE: &str = include_str!("init.yaml");

#[derive(clap::Args)]
pub struct Args {
    /// Create an org's databases under this Notion page, and write its _schema.md
    #[arg(long, value_name = "PAGE_URL")]
    notion: Option<String>,
    #[command(flatten)]
    org: OrgChoice,
}

pub async fn run(globals: &Globals, args: Args) -> Result<()> {
    let Some(link) = args.notion else {
        let lines = match checkout_here()?.filter(|_| {
            globals
                .location()
                .is_ok_and(|location| location.path.exists())
        }) {
            Some(checkout) => add_workplace(&globals.config()?, args.org.name(), &checkout)?,
            None => write_config(globals, args.org.name()).await?,
        };
        say(&lines[0])?;
        offer_a_rehearsal(globals, args.org.name()).await?;
        return lines[1..].iter().try_for_each(say);
    };
    let page = NotionId::parse_page(&link)
        .ok_or_else(|| bad_input!("--notion: that holds no page id; paste the page's link"))?;
    if !globals.location()?.path.exists() {
        write_config(globals, args.org.name())
            .await?
            .into_iter()
            .take(1)
            .try_for_each(say)?;
    }
    let resources = globals.open(Access::Peek).await?;
    let org = resources.config.org(args.org.name())?;
    let path = org.layer.join(SCHEMA_FILE);
    if org.tracker == TrackerKind::Github || (org.tracker_is_named && org.is_local()) {
        return Err(bad_input!(
            "the org `{}` says `tracker: {}`; remove that first",
            org.name,
            org.tracker
        ));
    }
    if path.exists() {
        return Err(bad_input!(
            "{} already exists, and was left as it is; `agent-worker doctor` checks it",
            path.display()
        ));
    }
    let schema = notion::setup::create(org, &resources.store, page).await?;
    create_folder(&org.layer)?;
    write_atomically(&path, schema.as_bytes())?;
    say(format!(
        "Set up Solutions, Projects, Tasks and Activity log under that page, and wrote {}.",
        path.display()
    ))?;
    say(
        "Next, in Notion: add a solution that names a repo in Repos, and a project of that solution. Then:\n",
    )?;
    say("  agent-worker doctor")
}

/// Offers to rehearse this checkout, but only on a terminal and if the config has a command to run there.
async fn offer_a_rehearsal(globals: &Globals, org: Option<&str>) -> Result<()> {
    let config = globals.config()?;
    let checkout = checkout_here()?.unwrap_or_default();
    let Ok(placement) = placement::place(&config, org, None, &checkout) else {
        return Ok(());
    };
    if !stdin().is_terminal()
        || !stdout().is_terminal()
        || !config
            .rules(placement.org, &checkout)
            .terms
            .runs_something()
    {
        return Ok(());
    }
    say(
        "Rehearse the night now? That runs the `setup` and the checks in that file, and your git hooks. [y/N]",
    )?;
    let mut answer = String::new();
    stdin().read_line(&mut answer)?;
    if answer.trim().to_lowercase().starts_with('y') {
        doctor::print(
            &doctor::rehearse(
                globals,
                Some(&placement.org.name),
                Some(&placement.workplace),
            )
            .await?,
        )?;
    }
    Ok(())
}

/// Returns what to tell the user: a line on what was done, then what to do next.
async fn write_config(globals: &Globals, org: Option<&str>) -> Result<Vec<String>> {
    let org = Name::try_from(org.unwrap_or("local").to_owned())
        .map_err(|cause| bad_input!("--org: {cause}"))?
        .0;
    let Location { path, identity } = globals.location()?;
    // Identities share a config folder, and must not run each other's jobs.
    let jobs = identity.map_or_else(|| "jobs".to_owned(), |name| format!("jobs-{name}"));
    let here = std::env::current_dir().context("cannot tell the current folder")?;
    let checkout = checkout_here()?;
    let checkout = checkout.as_deref();
    let root = checkout.and_then(Path::parent).unwrap_or(&here);
    // A JSON string is a YAML string too, whatever the path holds.
    let quoted = serde_json::to_string(root)
        .map_err(|_| bad_input!("{} is not UTF-8; rename it", root.display()))?;

    let repo = checkout
        .and_then(Path::file_name)
        .map_or("REPO".into(), |name| name.to_string_lossy());
    let obstacle = trial::attempt(&Environment::inherited(), &WaitContext::default())
        .await
        .err();
    let mut text = TEMPLATE
        .replace("{sandbox}", &sandbox_keys(obstacle.as_ref()))
        // Outside the sandbox, a page that a session fetches could lead it to all of its owner's files.
        .replace(
            "{tools}",
            if obstacle.is_none() {
                "Bash, WebFetch, WebSearch"
            } else {
                "Bash"
            },
        )
        .replace("{org}", &org)
        .replace("{jobs}", &jobs)
        .replace("{root}", &quoted);
    let suggestion = checkout.and_then(suggest::for_checkout);
    if let Some(found) = &suggestion {
        text += &format!(
            "    workplaces:\n{}",
            textwrap::indent(&found.workplace_entry(&repo), "      ")
        );
    }
    let written = path
        .parent()
        .map_or(Ok(()), fs::create_dir_all)
        .and_then(|()| File::create_new(&path));
    match written.and_then(|mut file| file.write_all(text.as_bytes())) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => {
            return Err(bad_input!(
                "{} already exists, and was left as it is; run this in a checkout to add that, or pass --config",
                path.display()
            ));
        }
        written => written.with_context(|| format!("cannot write {}", path.display()))?,
    }
    let jobs = path.with_file_name(jobs);
    create_folder(&jobs)?;
    for kind in [FileKind::Config, FileKind::Job] {
        write_json_once(&path.with_file_name(kind.schema_file()), &kind.schema())?;
    }
    if let Some(obstacle) = obstacle {
        note(format!(
            "warning: the sandbox is off, so sessions can read and write all that you can: {obstacle:#}"
        ));
    }
    let has_a_check = suggestion.is_some_and(|found| found.has_a_check());
    if checkout.is_some() && !has_a_check {
        warn_of_no_check(&repo);
    }
    if home()
        .and_then(|home| Ok(home.canonicalize()?))
        .is_ok_and(|home| home.starts_with(root))
    {
        note(format!(
            "warning: the root {} is or holds your home folder, so a task could name any folder there; \
             set `constellation_root` to a folder that holds only checkouts",
            root.display()
        ));
    }
    let done = format!(
        "Wrote {}, with the root {}.",
        path.display(),
        root.display()
    );
    Ok(with_next_steps(done, &repo, has_a_check))
}

/// Adds the checkout's suggested keys to a config that exists. Returns what to tell the user, as `write_config` does.
fn add_workplace(config: &Config, org: Option<&str>, checkout: &Path) -> Result<Vec<String>> {
    let path = config.path.display();
    let Ok(placement) = placement::place(config, org, None, checkout) else {
        let folder = config
            .org_folders(config.orgs(org)?[0])
            .pop()
            .unwrap_or_default();
        return Err(bad_input!(
            "{} is outside {}, where the worker looks for checkouts. Move or clone it there, and run this again; or give it a \
             worker of its own with `agent-worker init --identity NAME`",
            checkout.display(),
            folder.display()
        ));
    };
    let (org, name) = (placement.org, &placement.workplace);
    let terms = &config.rules(org, checkout).terms;
    let is_it = |known: &String| placement::is_same(config, org, known, name);
    let mut suggestion = suggest::for_checkout(checkout);
    let mut has_a_check = !terms.checks.is_empty();
    let done = match &mut suggestion {
        _ if org.workplaces.keys().any(is_it) => {
            format!("{path} has {name} already, and was left as it is.")
        }
        None => format!("{name} needs no keys of its own, so {path} was left as it is."),
        Some(found) => {
            if terms.isolation == Isolation::None {
                found.drop_keys_of_worktrees();
            }
            edit::add_workplace(&config.path, &org.name, &found.workplace_entry(name))?;
            has_a_check |= found.has_a_check();
            format!("Added {name} to {path}. A running worker reads that by itself.")
        }
    };
    if !has_a_check {
        warn_of_no_check(name);
    }
    Ok(with_next_steps(done, name, has_a_check))
}

fn checkout_here() -> Result<Option<PathBuf>> {
    let here = std::env::current_dir().context("cannot tell the current folder")?;
    let checkout = here.ancestors().find(|folder| folder.join(".git").exists());
    Ok(checkout.map(Path::to_owned))
}

fn warn_of_no_check(repo: &str) {
    note(format!(
        "warning: no command was found that tests {repo}, so no task there gets a verdict; add one under `checks`"
    ));
}

fn with_next_steps(done: String, repo: &str, has_a_check: bool) -> Vec<String> {
    let rehearse = if has_a_check {
        "\n  agent-worker doctor --rehearse"
    } else {
        ""
    };
    vec![
        done,
        format!("Next:\n\n  agent-worker doctor{rehearse}"),
        format!(
            "  agent-worker task add \"TITLE\" --workplace {} --ready",
            shell_word(repo)
        ),
        "  agent-worker once".to_owned(),
    ]
}

/// The `sandbox` block of a new config. It is enabled unless there is an `obstacle`.
fn sandbox_keys(obstacle: Option<&anyhow::Error>) -> String {
    let Some(obstacle) = obstacle else {
        return "    sandbox: { enabled: true }".to_owned();
    };
    let reason = one_line(&format!("It is off, because {obstacle:#}."), 1000);
    let comment = textwrap::Options::new(96)
        .initial_indent("    # ")
        .subsequent_indent("    # ");
    format!(
        "{}\n    sandbox: {{ enabled: false }}",
        textwrap::fill(&reason, comment)
    )
}
