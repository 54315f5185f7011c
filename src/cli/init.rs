//! `init`

use std::fs::{self, File};
use std::io::{ErrorKind, IsTerminal, Write, stdin, stdout};
use std::path::Path;

use anyhow::{Context, Result};

use super::Globals;
use super::output::{OrgChoice, note, say};
use super::{doctor, suggest};
use crate::config::bindings::{NotionId, SCHEMA_FILE};
use crate::config::location::{Location, home};
use crate::config::schema::FileKind;
use crate::config::{Name, TrackerKind};
use crate::files::{create_folder, write_atomically, write_json_once};
use crate::model::error::bad_input;
use crate::model::text::{one_line, shell_word};
use crate::process::environment::Environment;
use crate::process::parent::WaitContext;
use crate::process::sandbox::trial;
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
        let lines = write_config(globals, args.org.name()).await?;
        say(&lines[0])?;
        offer_a_rehearsal(globals).await?;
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

/// Offers a rehearsal, but only on a terminal and if the new config has a command to run.
async fn offer_a_rehearsal(globals: &Globals) -> Result<()> {
    let config = globals.config()?;
    let mut all_rules = config.orgs.iter().flat_map(|org| org.all_rules());
    if !stdin().is_terminal()
        || !stdout().is_terminal()
        || !all_rules.any(|rules| rules.terms.runs_something())
    {
        return Ok(());
    }
    say(
        "Rehearse the night now? That runs the `setup` and the checks in that file, and your git hooks. [y/N]",
    )?;
    let mut answer = String::new();
    stdin().read_line(&mut answer)?;
    if answer.trim().to_lowercase().starts_with('y') {
        doctor::print(&doctor::rehearse(globals, None, None).await?)?;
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
    let checkout = here.ancestors().find(|folder| folder.join(".git").exists());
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
        .replace("{org}", &org)
        .replace("{jobs}", &jobs)
        .replace("{root}", &quoted);
    let suggestion = checkout.and_then(suggest::for_checkout);
    text.extend(suggestion.iter().map(|found| found.workplace_keys(&repo)));
    let written = path
        .parent()
        .map_or(Ok(()), fs::create_dir_all)
        .and_then(|()| File::create_new(&path));
    match written.and_then(|mut file| file.write_all(text.as_bytes())) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => {
            return Err(bad_input!(
                "{} already exists, and was left as it is; edit it, or pass --config",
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
        note(format!(
            "warning: no command was found that tests {repo}, so no task there gets a verdict; add one under `checks`"
        ));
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
    let rehearse = if has_a_check {
        "\n  agent-worker doctor --rehearse"
    } else {
        ""
    };
    Ok(vec![
        format!(
            "Wrote {}, with the root {}.",
            path.display(),
            root.display()
        ),
        format!("Next:\n\n  agent-worker doctor{rehearse}"),
        format!(
            "  agent-worker task add \"TITLE\" --workplace {} --ready",
            shell_word(&repo)
        ),
        "  agent-worker once".to_owned(),
    ])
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
