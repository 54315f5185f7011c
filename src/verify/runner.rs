//! The one runner of checks and git hooks, for a run, `task check` and `task accept` alike.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::environment;
use super::evidence::CheckOutcome;
use super::report::{self, TestReport};
use crate::claude::folder::RunFolder;
use crate::claude::outcome;
use crate::config::{Config, Org};
use crate::files::{create_folder, entries, hashed_name, untrusted, write_plain};
use crate::git::Repository;
use crate::git::check_worktree::{CheckWorktree, Head, WorktreeChoice};
use crate::git::config::GitConfig;
use crate::git::sandbox::SandboxRequest;
use crate::kill_point;
use crate::model::change::Commit;
use crate::model::check::Judgement;
use crate::model::ids::ObjectId;
use crate::model::terms::{Check, GitVerb, SETUP_LIMIT, Terms};
use crate::model::text::counted;
use crate::model::traffic::Traffic;
use crate::process::child::{ExitStatus, Spec};
use crate::process::environment::{Environment, SESSION_VAR};
use crate::process::folder::ChildFolder;
use crate::process::lines::ending;
use crate::process::parent::WaitContext;
use crate::process::redact::Redactor;
use crate::process::sandbox::ChildSetup;

/// How much is kept from the end of stdout, and of stderr, when a child does not pass.
const TAIL_BYTES: u64 = 4 << 10;
/// A keeper saves no more than this of a command's output.
const MAX_OUTPUT_BYTES: u64 = 8 << 20;
const REHEARSED: &str = "rehearsed";

/// The workplace whose checks are run, and what the caller provides to run them.
pub struct CheckContext<'a> {
    pub config: &'a Config,
    pub org: &'a Org,
    pub terms: Terms,
    pub workplace: PathBuf,
    /// The further folders that the task was given.
    pub given: Vec<PathBuf>,
    pub environment: Environment,
    pub parent: WaitContext,
    /// Tags the child processes, as a run's id does.
    pub id: String,
    /// Where the children's output is saved.
    pub logs: RunFolder,
    /// Called with the name of each step as it starts.
    pub announce: Box<dyn Fn(&str) + 'a>,
}

pub struct CheckRunner<'a> {
    pub context: CheckContext<'a>,
    /// `None` when the checks run in place.
    worktree: Option<CheckWorktree>,
    /// Where the commands start.
    folder: PathBuf,
    /// `None` until a tree has been set up.
    pub(super) child_setup: Option<ChildSetup>,
    /// The tree that `setup` has last run on.
    pub(super) tree: Option<ObjectId>,
    traffic: Traffic,
}

impl<'a> CheckContext<'a> {
    /// The context for a command that a person runs. Checks and hooks run code that a session
    /// wrote, so they get no more access than a session would.
    pub async fn for_a_person(
        config: &'a Config,
        org: &'a Org,
        workplace: &Path,
        checkout: Option<&Repository>,
        logs: RunFolder,
        announce: Box<dyn Fn(&str) + 'a>,
    ) -> Result<Self> {
        let rules = config.rules(org, workplace);
        let id = uuid::Uuid::new_v4().to_string();
        let mut environment = Environment::for_org(config, org);
        environment.set(SESSION_VAR, &id);
        if let Some(checkout) = checkout {
            for (key, url) in checkout.git().push_blocking_config().await? {
                environment.add_git_config(&key, &url);
            }
        }
        Ok(Self {
            config,
            org,
            terms: rules.terms.clone(),
            given: rules.task.add_dirs.clone(),
            workplace: workplace.to_owned(),
            environment,
            parent: WaitContext::default(),
            id,
            logs,
            announce,
        })
    }

    pub(super) fn place(&self) -> Result<PathBuf> {
        place_of(self.config, self.org, &self.workplace)
    }

    pub(super) fn is_cancelled(&self) -> bool {
        self.parent.is_cancelled() || self.logs.is_cancelled()
    }
}

/// The workplace's subfolder of the org's checks folder.
fn place_of(config: &Config, org: &Org, workplace: &Path) -> Result<PathBuf> {
    let state = config
        .state
        .resolved()
        .context("the state folder is gone")?;
    let name = workplace.file_name().unwrap_or_default().display();
    let hash = hashed_name(workplace.as_os_str().as_encoded_bytes());
    Ok(state
        .checks(&org.name)
        .join(format!("{name}-{}", &hash[..6])))
}

/// Records that a rehearsal (`doctor --rehearse`) has passed for this workplace.
pub fn record_passed_rehearsal(config: &Config, org: &Org, workplace: &Path) -> Result<()> {
    let place = place_of(config, org, workplace)?;
    create_folder(&place)?;
    write_plain(&place.join(REHEARSED), "")
}

pub fn has_passed_a_rehearsal(config: &Config, org: &Org, workplace: &Path) -> bool {
    place_of(config, org, workplace).is_ok_and(|place| place.join(REHEARSED).exists())
}

/// Removes the check worktrees that a killed process left behind, or that no task has used for `keep_runs_days`.
pub async fn prune(config: &Config, org: &Org) -> Result<()> {
    for place in entries(&config.state.checks(&org.name)) {
        CheckWorktree::prune(&place, config.keep_runs).await?;
    }
    Ok(())
}

impl<'a> CheckRunner<'a> {
    /// A runner that works directly in `folder`, on the files as they are.
    pub fn in_place(mut context: CheckContext<'a>, folder: &Path) -> Self {
        environment::prepare(&mut context.environment, context.config, false);
        Self {
            context,
            worktree: None,
            folder: folder.to_owned(),
            child_setup: None,
            tree: None,
            traffic: Traffic::default(),
        }
    }

    pub async fn in_check_worktree(
        mut context: CheckContext<'a>,
        checkout: &Repository,
        config: &GitConfig,
        which: WorktreeChoice,
    ) -> Result<Self> {
        let worktree =
            CheckWorktree::take(&context.place()?, checkout, config, which, &context.parent)
                .await?;
        let subfolder = context.workplace.strip_prefix(checkout.top())?;
        let folder: PathBuf = worktree.top().join(subfolder).components().collect();
        environment::prepare(&mut context.environment, context.config, true);
        context
            .terms
            .caches
            .extend(environment::give_cargo_its_own_folder(
                &mut context.environment,
                &folder,
            ));
        for cache in &mut context.terms.caches {
            *cache = folder.strip_prefix(worktree.top())?.join(&cache);
        }
        Ok(Self {
            worktree: Some(worktree),
            ..Self::in_place(context, &folder)
        })
    }

    /// Releases the check worktree. Returns the hosts that the runner's children asked for.
    pub async fn finish(self) -> Traffic {
        // A failed survey is harmless: a repository that the owner adds there later is just treated with more caution.
        self.sandbox_request().survey().ok();
        if let Some(worktree) = self.worktree {
            worktree.give_back().await;
        }
        self.traffic
    }

    /// The environment and sandbox of the runner's last child.
    pub fn child_setup(&self) -> Option<ChildSetup> {
        self.child_setup.clone()
    }

    pub(super) fn subfolder(&self) -> Result<&Path> {
        Ok(self.folder.strip_prefix(self.worktree()?.top())?)
    }

    pub(super) fn worktree(&self) -> Result<&CheckWorktree> {
        self.worktree.as_ref().context("there is no check worktree")
    }

    pub(super) fn sandbox_request(&self) -> SandboxRequest<'_> {
        let CheckContext {
            config, org, terms, ..
        } = &self.context;
        let mut sandbox_request = SandboxRequest::new(config, org, &terms.sandbox, &self.folder);
        sandbox_request.given = self.context.given.clone();
        if let Some(worktree) = &self.worktree {
            sandbox_request.shown = worktree.borrowed();
            sandbox_request.allow_git = &[GitVerb::Commit];
            sandbox_request.home = config.state.home_of_checks(&org.name);
        }
        sandbox_request
    }

    /// Checks out `tree` in the check worktree and runs `setup`, with its output in `log`. Returns
    /// `None` on success, or else the outcome of the step that failed.
    pub(super) async fn set_up(
        &mut self,
        tree: &ObjectId,
        parent: &Commit,
        log: &ChildFolder,
    ) -> Result<Option<CheckOutcome>> {
        if let Err(error) = self.switch_to(tree, parent).await {
            let mut detail = format!("its worktree could not be set up: {error:#}");
            if self.context.is_cancelled() {
                detail = "it was cancelled".to_owned();
            }
            return Ok(Some(CheckOutcome::new(Judgement::Unjudged, detail)));
        }
        let failure = self.run_setup(log).await?;
        self.tree = failure.is_none().then(|| tree.clone());
        Ok(failure)
    }

    /// Runs `setup` on the files as they are. Returns its outcome if it fails.
    pub async fn run_setup(&mut self, log: &ChildFolder) -> Result<Option<CheckOutcome>> {
        let Some(argv) = self.context.terms.setup.clone() else {
            return Ok(None);
        };
        (self.context.announce)("`setup`");
        let spec = Spec::new(argv, &self.folder, SETUP_LIMIT);
        let mut outcome = self.run("`setup`", spec, log).await?;
        outcome.is_of_setup = true;
        Ok(Some(outcome).filter(|outcome| !outcome.has_passed()))
    }

    async fn switch_to(&mut self, tree: &ObjectId, parent: &Commit) -> Result<()> {
        ensure!(!self.context.is_cancelled(), "it was cancelled");
        self.tree = None;
        let worktree = self.worktree()?;
        worktree.renew(tree, parent, Head::Committed).await?;
        // A check may have replaced the workplace folder with a symlink, so build the sandbox from the worktree's
        // top. That also confines the worker's own git there, before any file of the change is checked out.
        let sandbox_request = SandboxRequest {
            folder: worktree.top(),
            ..self.sandbox_request()
        };
        let mut child_setup = sandbox_request
            .confine(&self.context.environment, &self.context.parent)
            .await?;
        kill_point::pass();
        worktree.switch_to(tree, &self.context.terms.caches).await?;
        sandbox_request.add_registries_of(
            &self.folder,
            &self.context.environment,
            &mut child_setup,
        );
        if self.context.terms.setup.is_none() {
            environment::put_first_on_pythons_path(&mut child_setup.environment, &self.folder);
        }
        self.child_setup = Some(child_setup);
        Ok(())
    }

    /// Runs one check on the files as they are.
    pub(super) async fn check(&mut self, check: &Check, log: &ChildFolder) -> Result<CheckOutcome> {
        let spec = Spec::new(
            report::with_test_name_flags(&check.argv),
            &self.folder,
            check.timeout,
        );
        let mut outcome = self.run("it", spec, log).await?;
        if outcome.result == Judgement::Unjudged {
            return Ok(outcome);
        }
        match self.read_report(check, log).await {
            Ok(report) => outcome.report = report,
            Err(error) if outcome.has_passed() => outcome.detail = format!("{error:#}"),
            Err(_) => {}
        }
        let failures = outcome
            .report
            .as_ref()
            .map_or(0, TestReport::lasting_failures);
        if outcome.has_passed() && failures > 0 {
            outcome.result = Judgement::Failed;
            outcome.detail = format!(
                "it exited with code 0, but reported {}",
                counted(failures, "failed test")
            );
            outcome.output = format!("{}:\n{}", outcome.detail, tail(log));
        }
        Ok(outcome)
    }

    async fn read_report(&self, check: &Check, log: &ChildFolder) -> Result<Option<TestReport>> {
        let Some(pattern) = check.report.clone() else {
            ensure!(
                !log.is_stdout_cut(),
                "its output is too long to count the tests in"
            );
            let output = untrusted::text(&log.stdout(), MAX_OUTPUT_BYTES);
            return Ok(report::from_console(&output.unwrap_or_default()));
        };
        let (folder, start) = (self.folder.clone(), log.started());
        let redactor = Redactor::of(&self.context.environment);
        if let Some(worktree) = &self.worktree {
            ensure!(
                untrusted::is_free_of_links(worktree.top(), self.subfolder()?),
                "its folder is a link"
            );
        }
        let read = move || report::from_files(&folder, &pattern, &start, &redactor);
        tokio::task::spawn_blocking(read).await?.map(Some)
    }

    /// Runs one child process. `subject` names it in the outcome's text.
    pub(super) async fn run(
        &mut self,
        subject: &str,
        spec: Spec,
        log: &ChildFolder,
    ) -> Result<CheckOutcome> {
        if self.context.is_cancelled() {
            return Ok(CheckOutcome::new(Judgement::Unjudged, "it was cancelled"));
        }
        let child_setup = match &self.child_setup {
            Some(child_setup) => child_setup,
            None => match self
                .sandbox_request()
                .confine(&self.context.environment, &self.context.parent)
                .await
            {
                Ok(child_setup) => self.child_setup.insert(child_setup),
                Err(error) => {
                    return Ok(CheckOutcome::new(Judgement::Unjudged, format!("{error:#}")));
                }
            },
        };
        let spec = child_setup.around(Spec {
            ends_with_the_worker: true,
            ..spec
        });
        let child = log
            .clone()
            .holding(self.worktree.as_ref().map(CheckWorktree::lock));
        let exit = child
            .run(
                &self.context.id,
                &spec,
                &child_setup.environment,
                &self.context.parent,
            )
            .await?;

        let result = match (&exit.stop, &exit.status) {
            _ if exit.lacked_a_registry() => Judgement::Unjudged,
            (None, ExitStatus::Code(0)) => Judgement::Passed,
            // The shell's exit codes for a program that is not executable or not found.
            (None, ExitStatus::Code(126 | 127)) => Judgement::Unjudged,
            (None, ExitStatus::Code(_) | ExitStatus::Signal(_)) => Judgement::Failed,
            _ => Judgement::Unjudged,
        };
        let mut outcome = CheckOutcome::new(
            result,
            outcome::of_command(subject, &exit)
                .reason
                .unwrap_or_default(),
        );
        let traffic = exit
            .sandbox
            .map(|report| report.traffic)
            .unwrap_or_default();
        if result == Judgement::Failed {
            let refusals = traffic.refusals_suffix();
            outcome.output = format!("{subject} {}{refusals}:\n{}", exit.status, tail(log));
            // Most test runners print their summary on stdout.
            if exit.stderr.is_empty() {
                outcome.detail += &outcome::as_reason_suffix(last_message(&tail(log)));
            }
        }
        self.traffic.add(traffic);
        Ok(outcome)
    }
}

fn tail(log: &ChildFolder) -> String {
    let streams = [log.stdout(), log.stderr()].map(|path| ending(&path, TAIL_BYTES));
    streams.concat().trim_end().to_owned()
}

/// The last line that is no frame of a stack trace.
fn last_message(output: &str) -> &str {
    let mut lines = output.lines().map(str::trim);
    let message = lines.rfind(|line| !line.is_empty() && !line.starts_with("at "));
    message.unwrap_or_default()
}
