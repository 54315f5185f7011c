//! The `doctor` command: checks everything that unattended work needs, without changing anything.

mod claude;
mod forges;
mod jobs;
mod orgs;
pub mod rehearsal;
pub mod sandbox;
mod service;
mod slips;
mod worktrees;

use std::path::Path;
use std::time::Duration;

use nix::unistd::{AccessFlags, access};
use serde::Serialize;

use super::notify;
use crate::config::Config;
use crate::config::job::Jobs;
use crate::config::location::home;
use crate::config::notify::Channel;
use crate::git::Git;
use crate::git::archive::Archive;
use crate::git::merge::OLDEST_GIT;
use crate::limits::admission;
use crate::limits::decision::Refusal;
use crate::model::hold::HoldReason;
use crate::model::text::duration;
use crate::process::environment::Environment;
use crate::process::parent::WaitContext;
use crate::resources::Resources;
use crate::store::Access;
use crate::upgrade;

const MAX_SKEW: Duration = Duration::from_secs(5);

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Level {
    Ok,
    /// The worker runs, but perhaps not as the operator expects.
    Warn,
    /// The worker cannot do its job.
    Fail,
}

#[derive(Debug, PartialEq, Serialize)]
pub struct Diagnosis {
    pub check: String,
    pub level: Level,
    pub detail: String,
}

/// The detail of a warning or failure ends with its fix.
#[derive(Default)]
struct Diagnoses(Vec<Diagnosis>);

impl Diagnoses {
    fn add(&mut self, level: Level, check: &str, detail: impl Into<String>) {
        let diagnosis = Diagnosis {
            check: check.to_owned(),
            level,
            detail: detail.into(),
        };
        // Workplaces share most of their settings, so the same problem can be found several times.
        if !self.0.contains(&diagnosis) {
            self.0.push(diagnosis);
        }
    }
}

/// Runs all checks. With `live`, it also runs one tiny session to verify the login.
pub async fn examine(config: &Config, live: bool) -> Vec<Diagnosis> {
    let mut diagnoses = Diagnoses::default();
    let environment = Environment::new(config);
    diagnoses.add(Level::Ok, "config", config.path.display().to_string());
    root(config, &mut diagnoses);
    claude::examine(config, &environment, live, &mut diagnoses).await;
    git(&environment, &mut diagnoses).await;
    sandbox::examine(config, &environment, &mut diagnoses).await;
    state(config, &mut diagnoses);
    archives(config, &mut diagnoses);
    let opened = async {
        let resources = upgrade::open_store(config.clone(), Access::Peek).await?;
        resources.store.check().await.map(|()| resources)
    };
    match &opened.await {
        Ok(resources) => {
            fleet(resources, &mut diagnoses).await;
            holds(resources, &mut diagnoses).await;
            orgs::examine(resources, &environment, &mut diagnoses).await;
            worktrees::examine(resources, &environment, &mut diagnoses).await;
        }
        Err(error) => diagnoses.add(Level::Fail, "store", format!("{error:#}")),
    }
    notifications(config, &environment, &mut diagnoses);
    let jobs = Jobs::load(config);
    slips::examine(config, &jobs, &mut diagnoses);
    jobs::examine(config, &jobs, &environment, &mut diagnoses);
    service::examine(config, &jobs, &environment, &mut diagnoses);
    diagnoses.0
}

async fn git(environment: &Environment, diagnoses: &mut Diagnoses) {
    let Some(path) = environment.find(Path::new("git"), Path::new("/")) else {
        return diagnoses.add(
            Level::Warn,
            "git",
            "not on PATH, so runs get no diff; install git",
        );
    };
    let path = path.display();
    match Git::new(Path::new("/"), environment, &WaitContext::default())
        .version()
        .await
    {
        Ok(version) if version >= OLDEST_GIT => diagnoses.add(Level::Ok, "git", path.to_string()),
        Ok((major, minor)) => {
            let (needed_major, needed_minor) = OLDEST_GIT;
            let detail = format!(
                "{path} is version {major}.{minor}, which cannot merge a task's change; \
                 install {needed_major}.{needed_minor} or later"
            );
            diagnoses.add(Level::Warn, "git", detail);
        }
        Err(error) => diagnoses.add(Level::Warn, "git", format!("{error:#}")),
    }
}

async fn fleet(resources: &Resources, diagnoses: &mut Diagnoses) {
    let Some(variable) = &resources.config.store_url_env else {
        return;
    };
    let name = resources
        .store
        .worker()
        .map(|name| format!(", as the worker {name}"))
        .unwrap_or_default();
    diagnoses.add(
        Level::Ok,
        "store",
        format!("PostgreSQL at the URL in {variable}{name}"),
    );
    if resources.config.state.store().exists()
        && resources
            .store
            .recent_runs(None, 1)
            .await
            .is_ok_and(|runs| runs.is_empty())
    {
        let detail = format!(
            "it has no runs, and {} is no longer used; `agent-worker store copy` brings that over",
            resources.config.state.store().display()
        );
        diagnoses.add(Level::Warn, "store", detail);
    }
    if let Some(skew) = resources
        .store
        .skew()
        .await
        .ok()
        .map(|skew| skew.unsigned_abs())
        .filter(|skew| *skew > MAX_SKEW)
    {
        diagnoses.add(
            Level::Warn,
            "clock",
            format!(
                "this host's and the database's differ by {}; synchronise them",
                duration(skew)
            ),
        );
    }
}

async fn holds(resources: &Resources, diagnoses: &mut Diagnoses) {
    for hold in admission::read(resources)
        .await
        .into_iter()
        .flat_map(|admission| admission.holds)
    {
        let level = if hold.reason == HoldReason::Disk {
            Level::Fail
        } else {
            Level::Warn
        };
        diagnoses.add(
            level,
            "hold",
            admission::explain(&resources.config, &Refusal::Held(hold)),
        );
    }
}

fn notifications(config: &Config, environment: &Environment, diagnoses: &mut Diagnoses) {
    let channels = config.notify.iter().map(|channel| match channel {
        Channel::Webhook(name) => notify::url(name, "webhook_url_env")
            .err()
            .map(|error| error.to_string()),
        Channel::Program(argv) => environment
            .find(Path::new(&argv[0]), config.folder())
            .is_none()
            .then(|| format!("cannot find `{}`; correct `notify`", argv[0])),
    });
    let heartbeat = config.heartbeat_url_env.iter().map(|name| {
        notify::url(name, "heartbeat_url_env")
            .err()
            .map(|error| error.to_string())
    });
    channels
        .chain(heartbeat)
        .flatten()
        .for_each(|problem| diagnoses.add(Level::Fail, "notify", problem));
}

fn root(config: &Config, diagnoses: &mut Diagnoses) {
    let root = config.root.display();
    if !config.root.is_dir() {
        diagnoses.add(
            Level::Fail,
            "root",
            format!("{root} is not a folder; create it, or correct `constellation_root`"),
        );
    } else if home().is_ok_and(|home| home == config.root) {
        let detail = format!(
            "{root} is the home folder, so a task may name any folder in it; narrow `constellation_root`"
        );
        diagnoses.add(Level::Warn, "root", detail);
    } else {
        diagnoses.add(Level::Ok, "root", root.to_string());
    }
}

fn state(config: &Config, diagnoses: &mut Diagnoses) {
    let path = config.state.path();
    let existing = path
        .ancestors()
        .find(|folder| folder.exists())
        .unwrap_or(path);
    if !existing.is_dir() || access(existing, AccessFlags::W_OK | AccessFlags::X_OK).is_err() {
        let detail = format!(
            "{} is not a writable folder; correct its owner or mode, or set `state_dir`",
            existing.display()
        );
        diagnoses.add(Level::Fail, "state", detail);
    } else {
        let note = if existing == path {
            ""
        } else {
            " (created on first use)"
        };
        diagnoses.add(Level::Ok, "state", format!("{}{note}", path.display()));
    }
}

fn archives(config: &Config, diagnoses: &mut Diagnoses) {
    for pack in Archive::all(&config.state)
        .iter()
        .flat_map(Archive::damaged_packs)
    {
        let detail = format!(
            "{} is damaged, so a change whose worktree is gone may be lost; `agent-worker review` names any that is, \
             and the file can be deleted once it lies in the folder `damaged`",
            pack.display()
        );
        diagnoses.add(Level::Warn, "archive", detail);
    }
}
