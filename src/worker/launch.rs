//! Getting a run's process ready: its environment and, for a session, its memory and prompt.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;

use super::Worker;
use crate::config::Org;
use crate::contract::guard::log::give_orders;
use crate::contract::receipt;
use crate::memory::health;
use crate::memory::recall::Question;
use crate::model::plan::Work;
use crate::model::run::{Kind, Outcome, Run, Verdict};
use crate::model::setback::Setback;
use crate::model::settings::Settings;
use crate::process::child::Spec;
use crate::process::environment::Environment;
use crate::process::{OWN_NAME, own_path};
use crate::run::plan::{self, Completed};
use crate::session::folder::RunFolder;
use crate::session::install::find_claude;
use crate::session::invocation::{Invocation, switches};
use crate::session::prompt::{self, Recalled};
use crate::tracker::queue::skip_reason;

/// The environment to launch a prepared attempt in, or the verdict on a run that cannot start.
pub type Prepared = Result<Environment, Verdict>;

/// What sets one session apart from another.
struct Brief<'a> {
    settings: &'a Settings,
    variables: &'a BTreeMap<String, String>,
    query: String,
    body: String,
    remind: bool,
}

fn refused(outcome: Outcome, reason: String) -> Result<Prepared> {
    Ok(Err(Verdict::new(outcome, Some(reason), Timestamp::now())))
}

impl Worker {
    pub(super) fn folder(&self, run: &Run) -> RunFolder {
        RunFolder::of(&self.config.state, &run.id)
    }

    /// Lays out the run's next attempt.
    pub(super) async fn prepare(&self, run: &Run) -> Result<Prepared> {
        if let Some(reason) = &run.attempts.failed_precheck {
            return refused(Outcome::Failed, reason.clone());
        }
        if !run.workplace.is_dir() {
            return refused(Outcome::Failed, format!("the folder {} does not exist", run.workplace.display()));
        }
        let Completed { run, variables } = &match plan::complete(&self.config, self.org_of(run)?, run) {
            Ok(completed) => completed,
            Err(error) => return refused(Outcome::Failed, format!("{error:#}")),
        };
        match &run.plan.work {
            Work::Command { argv } => {
                let (spec, environment) = self.command(argv, run, variables, run.plan.settings.timeout)?;
                self.folder(run).attempt(run.attempts.count + 1).prepare(&spec)?;
                Ok(Ok(environment))
            }
            Work::Task => self.prepare_task(run).await,
            Work::Claude { prompt } => {
                let query = format!("{}\n\n{prompt}\n", run.subject);
                let brief =
                    Brief { settings: &run.plan.settings, variables, query, body: prompt.clone(), remind: false };
                self.prepare_session(run, brief).await
            }
        }
    }

    /// A job's command or precheck.
    pub(super) fn command(
        &self,
        argv: &[String],
        run: &Run,
        variables: &BTreeMap<String, String>,
        time_limit: Duration,
    ) -> Result<(Spec, Environment)> {
        let (mut argv, mut environment) = (argv.to_vec(), Environment::new(&self.config));
        environment.extend(variables);
        if argv[0] == OWN_NAME {
            argv[0] = own_path()?.to_string_lossy().into_owned();
            self.config.secret_names().into_iter().for_each(|name| environment.grant(name, name));
        }
        Ok((Spec::new(argv, &run.workplace, time_limit), environment))
    }

    async fn prepare_task(&self, run: &Run) -> Result<Prepared> {
        let org = self.org_of(run)?;
        let text = match self.task_text.take().filter(|(id, _)| *id == run.id) {
            Some((_, text)) => text,
            None if run.attempts.interruption.is_some() => String::new(),
            None => match self.tracker(org).released_text(&run.subject).await {
                Ok(text) => text,
                Err(error) => return refused(Outcome::Failed, skip_reason(error)?),
            },
        };
        let has_skill = prompt::has_skill(&run.workplace);
        let brief = Brief {
            settings: &run.plan.settings,
            variables: &BTreeMap::new(),
            query: format!("{}\n\n{text}\n", run.title),
            body: prompt::task_body(run, &text, &self.review(run).await?, has_skill),
            // A skill may journal in its own way, which a hook cannot see.
            remind: !has_skill,
        };
        self.prepare_session(run, brief).await
    }

    /// The last receipt and the comments since. A first run is spared the request, where there can hardly be any.
    async fn review(&self, run: &Run) -> Result<String> {
        let last = self.store.sessions_of(&run.subject, &run.claim_key, 1).await?.pop();
        let has_comments =
            last.is_some() || self.tracker_of(run)?.is_a_thread() || self.store.was_commented_on(&run.claim_key).await;
        if run.attempts.interruption.is_some() || !has_comments {
            return Ok(String::new());
        }
        let comments = self.tracker_of(run)?.comments(&run.subject).await.or_else(|error| {
            skip_reason(error)
                .map(|reason| tracing::warn!("run {} gets no comments on its task: {reason}", run.short_id()))
                .map(|()| Vec::new())
        })?;
        Ok(receipt::review(last.as_ref(), &comments, &self.config))
    }

    async fn prepare_session(&self, run: &Run, brief: Brief<'_>) -> Result<Prepared> {
        let Brief { settings, variables, query, body, remind } = brief;
        let (org, folder) = (self.org_of(run)?, self.folder(run));
        let mut environment = self.environment(run).await?;
        environment.extend(variables);
        environment.extend(&switches(settings));

        let claude = match find_claude(&self.config, &environment) {
            Ok(claude) => claude,
            Err(reason) => {
                let verdict = Verdict::new(Outcome::NotStarted, Some(reason), Timestamp::now());
                return Ok(Err(Verdict { setback: Some(Setback::ClaudeUnavailable), ..verdict }));
            }
        };
        folder.create()?;
        if run.attempts.count == 0
            && let Err(error) = self.ready_workplace(run, &environment).await
        {
            return refused(Outcome::Failed, format!("its worktree could not be set up: {error:#}"));
        }
        give_orders(&folder, &self.orders(run))?;
        let prompt = &match (&run.attempts.repair, &run.attempts.interruption) {
            (Some(output), _) => prompt::repair(output),
            (None, Some(why)) => prompt::resumption(why),
            (None, None) => prompt::assemble(&self.recall(run, org, &environment, &query).await?, &body),
        };
        let allow_overage = self.config.limits.allow_overage;
        let invocation = Invocation {
            claude: &claude,
            run,
            folder: &folder,
            settings,
            environment: &environment,
            prompt,
            remind,
            allow_overage,
        };
        folder.attempt(run.attempts.count + 1).prepare(&invocation.write()?)?;
        Ok(Ok(environment))
    }

    /// Memory helps a run and never stops one.
    async fn recall(&self, run: &Run, org: &Org, environment: &Environment, text: &str) -> Result<Recalled> {
        let (memory, task) = (self.memory(org), (run.kind == Kind::Task).then_some(run.subject.as_str()));
        let notes = memory
            .recall(
                &Question { text, workplace: &run.workplace, task },
                environment,
                &run.id,
                &self.folder(run).recall(),
                &self.watchdog.parent(),
            )
            .await;
        health::note_recall(org, &self.store, notes.as_ref().err()).await?;
        let notes = notes
            .inspect_err(|error| tracing::warn!("run {} has no memory, as recall failed: {error:#}", run.short_id()));
        Ok(Recalled { guidance: memory.guidance().await?, notes: notes.unwrap_or_default() })
    }
}
