//! Getting a run's process ready: its environment, its memory and its prompt.

use anyhow::Result;

use super::Worker;
use crate::config::Org;
use crate::memory::recall::Recall;
use crate::model::run::Run;
use crate::process::environment::{Environment, ORG_VAR, SESSION_VAR};
use crate::session::folder::RunFolder;
use crate::session::invocation::{Invocation, find_claude, switches};
use crate::session::prompt;

impl Worker {
    pub(super) fn folder(&self, run: &Run) -> RunFolder {
        RunFolder::of(&self.config.state, &run.id)
    }

    pub(super) fn environment(&self, run: &Run) -> Result<Environment> {
        let org = self.org_of(run)?;
        let mut environment = Environment::new(&self.config);
        environment.extend(&switches(&org.task));
        environment.set(SESSION_VAR, &run.id);
        environment.set(ORG_VAR, &org.name);
        Ok(environment)
    }

    /// Lays out the next attempt. The inner error says why this run cannot start at all.
    pub(super) async fn prepare(&self, run: &Run) -> Result<Result<(), String>> {
        let (org, folder, environment) = (self.org_of(run)?, self.folder(run), self.environment(run)?);
        let claude = match find_claude(&self.config, &environment) {
            Ok(claude) => claude,
            Err(reason) => return Ok(Err(reason)),
        };
        folder.create()?;
        let text = self.tracker(org).text(&run.subject).await?;
        let memory = self.recall(run, org, &environment, &format!("{}\n\n{text}\n", run.title)).await;
        let has_skill = prompt::has_skill(&run.workplace);
        let invocation = Invocation {
            claude: &claude,
            run,
            folder: &folder,
            settings: &org.task,
            environment: &environment,
            prompt: &prompt::assemble(memory.as_deref(), &prompt::task_body(run, &text, has_skill)),
            // A skill may journal in its own way, which a hook cannot see.
            remind: !has_skill,
        };
        folder.attempt(run.ledger.attempt + 1).prepare(&invocation.write()?).map(Ok)
    }

    /// Memory helps a run and never stops one.
    async fn recall(&self, run: &Run, org: &Org, environment: &Environment, query: &str) -> Option<String> {
        let argv = org.recall_argv.as_deref()?;
        let recall = Recall { argv, time_limit: self.config.recall_timeout, workplace: &run.workplace, environment };
        let answer = recall.ask(&run.id, &self.folder(run).recall(), query).await;
        answer
            .inspect_err(|error| tracing::warn!("run {} has no memory, as recall failed: {error:#}", run.short_id()))
            .ok()
    }
}
