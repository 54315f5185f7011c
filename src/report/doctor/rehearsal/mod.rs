//! `doctor --rehearse`: runs a workplace's `setup`, checks and git hooks on its base commit, as a real run would.

mod causes;

use std::fmt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};

use super::{Diagnosis, Level};
use crate::claude::folder::RunFolder;
use crate::config::{Config, Org};
use crate::git::check_worktree::WorktreeChoice;
use crate::git::commit::CommitDraft;
use crate::git::sandbox::trust::checkouts_in;
use crate::git::{Git, Repository};
use crate::model::change::Commit;
use crate::model::error::bad_input;
use crate::model::terms::{Isolation, Sandbox, Terms};
use crate::model::text::one_line;
use crate::model::traffic::Traffic;
use crate::process::environment::Environment;
use crate::process::parent::WaitContext;
use crate::process::sandbox::{ChildSetup, trial};
use crate::queue::placement;
use crate::resources::Resources;
use crate::verify::{self, CheckContext, CheckRunner, Trees, Verified};

pub struct Rehearsal<'a> {
    pub resources: &'a Resources,
    pub org: &'a Org,
    pub workplace: PathBuf,
    pub tell: &'a dyn Fn(&str),
}

#[derive(Clone, PartialEq)]
enum RehearsalStep {
    Setup,
    Hooks,
    Check(String),
}

impl fmt::Display for RehearsalStep {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Setup => f.write_str("`setup`"),
            Self::Hooks => f.write_str("a git hook"),
            Self::Check(name) => write!(f, "the check `{name}`"),
        }
    }
}

/// The base commit, with the parent and message needed to treat it as newly committed.
struct RehearsalBase {
    checkout: Repository,
    commit: Commit,
    parent: Commit,
    message: String,
}

/// The result of running every step once.
#[derive(Default)]
struct RehearsalRun {
    /// The steps that failed, each with the tail of its output.
    failures: Vec<(RehearsalStep, String)>,
    has_hooks: bool,
    /// The checks that still pass when the sources are broken.
    blind_checks: Vec<String>,
    traffic: Traffic,
    child_setup: Option<ChildSetup>,
}

/// The workplaces to rehearse: the `named` one, or the one that contains the current folder, or
/// else all that have `setup` or checks.
pub fn workplaces<'a>(
    config: &'a Config,
    org: Option<&str>,
    named: Option<&str>,
) -> Result<Vec<(&'a Org, PathBuf)>> {
    let cwd = std::env::current_dir().context("cannot tell the current folder")?;
    match placement::place(config, org, named, &cwd) {
        Ok(placed) => {
            let folder = config.workplace(placed.org, &placed.workplace);
            return Ok(vec![(
                placed.org,
                folder.map_err(|why| bad_input!("{why}"))?,
            )]);
        }
        Err(error) if named.is_some() => return Err(error),
        Err(_) => {}
    }
    let mut all = Vec::new();
    for org in config.orgs(org)? {
        let checkouts = config
            .org_folders(org)
            .into_iter()
            .flat_map(|folder| checkouts_in(&folder));
        let mut names: Vec<String> = checkouts
            .filter_map(|top| config.workplace_name(org, &top))
            .collect();
        names.extend(org.workplaces.keys().cloned());
        for folder in names.iter().flat_map(|name| config.workplace(org, name)) {
            if config.rules(org, &folder).terms.runs_something()
                && all.iter().all(|(_, other)| *other != folder)
            {
                all.push((org, folder));
            }
        }
    }
    if all.is_empty() {
        return Err(bad_input!(
            "no workplace has `setup` or `checks`; add them, or name a workplace to try its git hooks"
        ));
    }
    Ok(all)
}

impl<'a> Rehearsal<'a> {
    fn terms(&self) -> &Terms {
        &self.resources.config.rules(self.org, &self.workplace).terms
    }

    fn name(&self) -> String {
        self.workplace
            .file_name()
            .unwrap_or_default()
            .display()
            .to_string()
    }

    pub async fn run(&self) -> Vec<Diagnosis> {
        let findings = self.findings().await;
        let findings = findings.unwrap_or_else(|error| vec![(Level::Fail, format!("{error:#}"))]);
        let diagnosis = |(level, detail)| Diagnosis {
            check: "rehearsal".to_owned(),
            level,
            detail: format!("{}: {detail}", self.name()),
        };
        findings.into_iter().map(diagnosis).collect()
    }

    async fn findings(&self) -> Result<Vec<(Level, String)>> {
        let terms = self.terms();
        let outside = Environment::for_org(&self.resources.config, self.org);
        if terms.sandbox.enabled {
            trial::attempt(&outside, &WaitContext::default()).await?;
        }
        self.resources.config.state.create()?;
        let base = self.base(&outside).await?;
        let pass = self.pass(base.as_ref(), terms.sandbox.clone()).await?;

        let mut findings = Vec::new();
        for name in &pass.blind_checks {
            let detail = format!(
                "the check `{name}` still passes when the sources are broken, so it does not test these files; \
                 have `setup` install the project from them, or correct its `argv`"
            );
            findings.push((Level::Warn, detail));
        }
        let inside = pass.child_setup.as_ref().filter(|_| terms.sandbox.enabled);
        let versions = causes::version_mismatches(terms, &outside, inside).await;
        if pass.failures.is_empty() {
            findings.insert(0, (Level::Ok, self.success_summary(&pass)));
            findings.extend(versions.into_iter().map(|detail| (Level::Warn, detail)));
            if !pass.traffic.refused.is_empty() {
                findings.push((
                    Level::Warn,
                    format!("the sandbox refused {}", pass.traffic.refusals()),
                ));
            }
            if pass.blind_checks.is_empty() {
                verify::record_passed_rehearsal(&self.resources.config, self.org, &self.workplace)?;
            }
        } else {
            findings.extend(
                self.explain(base.as_ref(), &pass, &outside, &versions)
                    .await?,
            );
        }
        Ok(findings)
    }

    fn success_summary(&self, pass: &RehearsalRun) -> String {
        let terms = self.terms();
        let mut steps = Vec::from_iter(
            terms
                .setup
                .as_ref()
                .map(|_| RehearsalStep::Setup.to_string()),
        );
        steps.extend(pass.has_hooks.then(|| "the git hooks".to_owned()));
        steps.extend(
            terms
                .checks
                .iter()
                .map(|check| RehearsalStep::Check(check.name.clone()).to_string()),
        );
        match &steps[..] {
            [] => "it has no `setup`, no git hook and no check".to_owned(),
            [only] if !pass.has_hooks => format!("{only} passes"),
            [only] => format!("{only} pass"),
            [others @ .., last] => format!("{} and {last} pass", others.join(", ")),
        }
    }

    /// One finding for each step that has failed.
    async fn explain(
        &self,
        base: Option<&RehearsalBase>,
        pass: &RehearsalRun,
        outside: &Environment,
        versions: &[String],
    ) -> Result<Vec<(Level, String)>> {
        let sandbox = &self.terms().sandbox;
        let mut without = None;
        if sandbox.enabled && !self.has_session_written_files(base).await? {
            (self.tell)("Trying the same with no sandbox.");
            without = Some(self.pass(base, Sandbox::default()).await?);
        }
        let fails_anyway = |step: &RehearsalStep| {
            let mut failures = without.iter().flat_map(|pass| &pass.failures);
            !sandbox.enabled
                || failures.any(|(other, _)| other == step || *other == RehearsalStep::Setup)
        };
        let mut traffic = pass.traffic.clone();
        if traffic.refused.is_empty() && !pass.failures.iter().all(|(step, _)| fails_anyway(step)) {
            (self.tell)(
                "Trying the sandbox again, to see which ports of this machine are asked for.",
            );
            let watched = Sandbox {
                watched_ports: causes::listening_ports(),
                ..sandbox.clone()
            };
            traffic = self.pass(base, watched).await?.traffic;
        }

        let mut findings = Vec::new();
        for (step, output) in &pass.failures {
            let said = last_words(output);
            if fails_anyway(step) {
                let level = if *step == RehearsalStep::Setup {
                    Level::Fail
                } else {
                    Level::Warn
                };
                let how = if sandbox.enabled {
                    "with no sandbox too"
                } else {
                    "on the base"
                };
                findings.push((
                    level,
                    format!("{step} fails {how}; fix that first. It ends: {said}"),
                ));
                continue;
            }
            let mut causes = causes::of(output, &traffic, outside, pass.child_setup.as_ref()).await;
            causes.extend_from_slice(versions);
            if causes.is_empty() {
                causes.push(causes::UNKNOWN.to_owned());
            }
            let how = match without {
                Some(_) => "fails only in the sandbox",
                None => {
                    "fails in the sandbox, and is not run outside, since sessions have worked in place"
                }
            };
            findings.push((
                Level::Fail,
                format!("{step} {how}: {}. It ends: {said}", causes.join("; ")),
            ));
        }
        Ok(findings)
    }

    /// Finds the base commit. `None` if the workplace is not in a git repository, or that has no commit yet.
    async fn base(&self, environment: &Environment) -> Result<Option<RehearsalBase>> {
        let Some(top) = self.resources.config.repository_of(&self.workplace) else {
            return Ok(None);
        };
        let git = Git::new(&top, environment, &WaitContext::default());
        let checkout = Repository::open(git, &self.resources.config.state).await?;
        if checkout.commit("HEAD").await?.is_none() {
            return Ok(None);
        }
        let name = self.terms().base.as_deref().unwrap_or("HEAD");
        let commit = checkout.base_named(name).await?.commit;
        let parent = checkout.commit(&format!("{}~", commit.id)).await?;
        Ok(Some(RehearsalBase {
            message: checkout.last_local_message(&commit.id).await?,
            parent: parent.unwrap_or_else(|| commit.clone()),
            commit,
            checkout,
        }))
    }

    fn is_in_place(&self, base: Option<&RehearsalBase>) -> bool {
        base.is_none() || self.terms().isolation == Isolation::None
    }

    async fn has_session_written_files(&self, base: Option<&RehearsalBase>) -> Result<bool> {
        let worked_in = self.resources.store.workplaces(&self.org.name).await?;
        Ok(self.is_in_place(base) && worked_in.contains(&self.workplace))
    }

    async fn context(
        &self,
        base: Option<&RehearsalBase>,
        sandbox: &Sandbox,
        logs: &Path,
    ) -> Result<CheckContext<'a>> {
        let (tell, name) = (self.tell, self.name());
        let announce = Box::new(move |what: &str| tell(&format!("Running {what} for {name}.")));
        let checkout = base.map(|base| &base.checkout);
        let logs = RunFolder::at(logs.to_owned());
        let mut context = CheckContext::for_a_person(
            &self.resources.config,
            self.org,
            &self.workplace,
            checkout,
            logs,
            announce,
        )
        .await?;
        context.terms.sandbox = sandbox.clone();
        Ok(context)
    }

    async fn pass(&self, base: Option<&RehearsalBase>, sandbox: Sandbox) -> Result<RehearsalRun> {
        let logs = tempfile::tempdir()?;
        let is_configured_sandbox = sandbox == self.terms().sandbox;
        let mut pass = RehearsalRun::default();
        if self.is_in_place(base) {
            let mut runner = CheckRunner::in_place(
                self.context(base, &sandbox, logs.path()).await?,
                &self.workplace,
            );
            let verified = runner.verify_in_place().await;
            pass.finish(runner).await;
            pass.add(&verified?);
        }
        let Some(base) = base else {
            return Ok(pass);
        };
        let mut context = self.context(Some(base), &sandbox, logs.path()).await?;
        if self.is_in_place(Some(base)) {
            context.terms.checks.clear();
        }
        // Sessions' code could write to the warm worktree's caches, so they must not be used outside the sandbox.
        let which = if is_configured_sandbox || sandbox.enabled {
            WorktreeChoice::Warm(Duration::ZERO)
        } else {
            WorktreeChoice::Fresh
        };
        let config = base.checkout.git().config().await?;
        let mut runner =
            CheckRunner::in_check_worktree(context, &base.checkout, &config, which).await?;
        let steps = async {
            // Try the broken sources first, so that the last build in the worktree is of the base commit.
            if is_configured_sandbox && !runner.context.terms.checks.is_empty() {
                (self.tell)("First with the sources broken, on which each check should fail.");
                pass.blind_checks = runner
                    .passes_when_broken(&base.checkout, &base.commit)
                    .await?;
                (self.tell)("Now on the base.");
            }
            pass.run_steps(&mut runner, base, base.checkout.commit_hooks(&config))
                .await
        };
        let ran = steps.await;
        pass.finish(runner).await;
        ran.map(|()| pass)
    }
}

impl RehearsalRun {
    async fn run_steps(
        &mut self,
        runner: &mut CheckRunner<'_>,
        base: &RehearsalBase,
        hooks: Option<PathBuf>,
    ) -> Result<()> {
        let RehearsalBase { commit, parent, .. } = base;
        if let Some(failure) = runner.set_up_for_hooks(&commit.tree, commit).await? {
            self.failures
                .push((RehearsalStep::Setup, failure.explained()));
            return Ok(());
        }
        let trees = Trees {
            start: commit.clone(),
            result: commit.tree.clone(),
        };
        self.add(&runner.verify_after_setup(&trees).await?);
        if let Some(hooks) = hooks {
            self.has_hooks = true;
            let draft = CommitDraft {
                tree: commit.tree.clone(),
                message: base.message.clone(),
                author: None,
                merges: None,
            };
            if let Err(refusal) = runner.try_commit(&draft, parent, &hooks).await? {
                self.failures
                    .push((RehearsalStep::Hooks, refusal.explained()));
            }
        }
        Ok(())
    }

    fn add(&mut self, verified: &Verified) {
        for (result, outcome) in verified.results.iter().zip(&verified.outcomes) {
            if !outcome.has_passed() {
                self.failures.push((
                    RehearsalStep::Check(result.name.clone()),
                    outcome.explained(),
                ));
            }
        }
    }

    async fn finish(&mut self, runner: CheckRunner<'_>) {
        self.child_setup = runner.child_setup().or(self.child_setup.take());
        self.traffic.add(runner.finish().await);
    }
}

fn last_words(output: &str) -> String {
    let lines: Vec<&str> = output
        .lines()
        .filter(|line| !line.trim().is_empty())
        .collect();
    one_line(&lines[lines.len().saturating_sub(5)..].join(" "), 600)
}
