//! Can each org's Ready tasks run?

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::{Diagnoses, Level, forges};
use crate::claude::servers;
use crate::config::bindings::SCHEMA_FILE;
use crate::config::{Config, Org, secrets};
use crate::memory::health;
use crate::model::settings::{PermissionMode, Settings};
use crate::model::terms::Terms;
use crate::process::environment::Environment;
use crate::queue::ready::{Queue, Standing};
use crate::resources::Resources;

pub async fn examine(resources: &Resources, environment: &Environment, diagnoses: &mut Diagnoses) {
    for org in &resources.config.orgs {
        let check = format!("org {}", org.name);
        diagnoses.add(
            Level::Ok,
            &check,
            format!("{} tracker, because {}", org.tracker, org.tracker_reason),
        );
        if !resources
            .config
            .org_folders(org)
            .iter()
            .any(|folder| folder.is_dir())
        {
            let folder = resources.config.root.join(&org.name);
            diagnoses.add(
                Level::Warn,
                &check,
                format!(
                    "{} does not exist; put the org's checkouts there",
                    folder.display()
                ),
            );
        }
        if let Some(program) = org
            .memory
            .recall_argv()
            .and_then(|argv| argv.into_iter().next())
            && environment
                .find(Path::new(&program), &resources.config.root)
                .is_none()
        {
            let fix = "correct `recall_argv` or `agent_ctx_bin`";
            diagnoses.add(
                Level::Warn,
                &check,
                format!("cannot find `{program}`, so sessions get no memory; {fix}"),
            );
        }
        for problem in health::problems(resources, org).await.unwrap_or_default() {
            diagnoses.add(Level::Warn, &check, problem.detail);
        }
        for rules in org.all_rules() {
            programs(
                &resources.config,
                &rules.terms,
                environment,
                &check,
                diagnoses,
            );
            settings(&rules.task, &check, diagnoses);
            // Only a warning, since a task may name a checkout that lies deeper than these.
            for server in servers::missing_from_files(
                &rules.task.allowed_tools,
                environment,
                &checkouts(&resources.config, org),
            ) {
                diagnoses.add(Level::Warn, &check, servers::not_configured(&server));
            }
        }
        for name in org.workplaces.keys() {
            if let Err(reason) = resources.config.workplace(org, name) {
                diagnoses.add(Level::Warn, &check, format!("in `workplaces`, {reason}"));
            }
        }
        if org.is_local()
            && !org.tracker_is_named
            && secrets::read(&org.service.token_env).is_some()
        {
            let fix =
                "write it (`agent-worker init --notion PAGE_URL` can), or say `tracker: local`";
            let (token, schema) = (&org.service.token_env, org.layer.join(SCHEMA_FILE));
            diagnoses.add(
                Level::Warn,
                &check,
                format!(
                    "{token} is set, but there is no {}; {fix}",
                    schema.display()
                ),
            );
        }
        forges::examine(resources, org, diagnoses).await;
        let tracker = resources.tracker(org);
        let problems = tracker.problems().await;
        problems
            .iter()
            .for_each(|problem| diagnoses.add(Level::Fail, &check, problem));
        if problems.is_empty()
            && let Err(error) = workplaces(resources, org, environment, diagnoses).await
        {
            diagnoses.add(Level::Fail, &check, format!("{error:#}"));
        }
    }
}

fn programs(
    config: &Config,
    terms: &Terms,
    environment: &Environment,
    check: &str,
    diagnoses: &mut Diagnoses,
) {
    for program in terms.installed_programs() {
        if environment.find(Path::new(program), &config.root).is_none() {
            let detail = format!(
                "cannot find `{program}`, which a check, a rule or `setup` runs; install it"
            );
            diagnoses.add(Level::Fail, check, detail);
        }
    }
}

/// The org's folders and their direct children.
pub(super) fn checkouts(config: &Config, org: &Org) -> Vec<PathBuf> {
    let mut checkouts = Vec::new();
    for folder in config.org_folders(org) {
        let entries = std::fs::read_dir(&folder).into_iter().flatten().flatten();
        checkouts.extend(entries.map(|entry| entry.path()));
        checkouts.push(folder);
    }
    checkouts
}

fn settings(settings: &Settings, check: &str, diagnoses: &mut Diagnoses) {
    let bypasses = settings.permission_mode == PermissionMode::BypassPermissions;
    if bypasses && nix::unistd::geteuid().is_root() {
        diagnoses.add(
            Level::Fail,
            check,
            "claude refuses bypassPermissions as root; run as another user, or change `permission_mode`",
        );
    }
    if settings.model.is_none() {
        diagnoses.add(
            Level::Warn,
            check,
            "no model is named, and the CLI's default varies with the login; set `model`",
        );
    }
    if settings.allowed_tools.is_empty() && !bypasses {
        diagnoses.add(
            Level::Warn,
            check,
            "sessions can edit files but cannot build or test; add Bash to `allowed_tools`",
        );
    }
    for folder in settings.add_dirs.iter().filter(|folder| !folder.is_dir()) {
        diagnoses.add(
            Level::Warn,
            check,
            format!("{} does not exist; correct `add_dirs`", folder.display()),
        );
    }
}

async fn workplaces(
    resources: &Resources,
    org: &Org,
    environment: &Environment,
    diagnoses: &mut Diagnoses,
) -> Result<()> {
    let mut seen = BTreeSet::new();
    for (task, standing) in Queue::new(resources, org).await?.survey().await? {
        match standing {
            Standing::Runnable { workplace, .. } if seen.insert(workplace.clone()) => {
                ready_workplace(
                    &resources.config.rules(org, &workplace).task,
                    workplace,
                    environment,
                    diagnoses,
                );
            }
            Standing::PassedOver(kind, reason) if !kind.is_a_wait() => {
                diagnoses.add(
                    Level::Warn,
                    "workplace",
                    format!("task {} of {} will be skipped: {reason}", task.id, org.name),
                );
            }
            _ => {}
        }
    }
    Ok(())
}

/// Checks that the MCP servers are configured for a workplace in which a Ready task is about to run.
fn ready_workplace(
    settings: &Settings,
    workplace: PathBuf,
    environment: &Environment,
    diagnoses: &mut Diagnoses,
) {
    let name = workplace.display().to_string();
    let missing = servers::missing_from_files(&settings.allowed_tools, environment, &[workplace]);
    for server in &missing {
        let detail = format!("{} (for {name})", servers::not_configured(server));
        diagnoses.add(Level::Fail, "workplace", detail);
    }
    if missing.is_empty() {
        diagnoses.add(Level::Ok, "workplace", name);
    }
}
