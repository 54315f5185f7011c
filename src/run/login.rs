//! Keeping a stored login fresh for a sandboxed session, which cannot refresh its own copy.
//!
//! Only the real CLI talks to the token service, outside the sandbox and under its own lock.

use std::convert::Infallible;
use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use tokio::time::sleep;

use super::context::RunContext;
use super::plan;
use crate::claude::install::find_claude;
use crate::claude::probe::{AUTH_STATUS, is_login_due_for_a_refresh};
use crate::model::run::Run;
use crate::process::child::Spec;
use crate::process::environment::Environment;
use crate::process::folder::ChildFolder;
use crate::process::parent::WaitContext;

const TIME_LIMIT: Duration = Duration::from_mins(2);
const INTERVAL: Duration = Duration::from_secs(5);
const PAUSE_AFTER_A_TRY: Duration = Duration::from_secs(30);

/// The environment for a `claude` outside the sandbox. Of the run's variables, it has only `CLAUDE_CONFIG_DIR`.
pub fn environment(context: &RunContext<'_>, run: &Run) -> Environment {
    let mut environment = Environment::new(context.config());
    let mut variables = plan::variables(context.config(), run).unwrap_or_default();
    variables.retain(|name, _| name == "CLAUDE_CONFIG_DIR");
    environment.extend(&variables);
    environment
}

/// Refreshes the login whenever it is due, while the run's session lives. Never returns.
pub async fn keep_fresh(context: &RunContext<'_>, run: &Run, attempt: &ChildFolder) -> Infallible {
    let sandbox_spec = attempt.spec().and_then(|spec| spec.sandbox);
    while let Some(file) = sandbox_spec
        .as_ref()
        .and_then(|sandbox_spec| sandbox_spec.login())
    {
        sleep(INTERVAL).await;
        if refresh_if_due(context, run, file).await {
            sleep(PAUSE_AFTER_A_TRY).await;
        }
    }
    std::future::pending().await
}

/// Returns whether a refresh was due. If it fails, the session's login is rejected and a probe finds out why.
pub async fn refresh_if_due(context: &RunContext<'_>, run: &Run, file: &Path) -> bool {
    let is_due = is_login_due_for_a_refresh(file);
    if is_due && let Err(error) = refresh(context, run).await {
        tracing::warn!("the login was not refreshed: {error:#}");
    }
    is_due
}

/// Stopping the CLI before it has saved its new tokens would log the owner out. So this child is never
/// cancelled, and it outlives the worker.
async fn refresh(context: &RunContext<'_>, run: &Run) -> Result<()> {
    let child = ChildFolder::new(context.folder.path().join("refresh"));
    let (id, parent) = (format!("refresh-{}", run.id), WaitContext::default());
    if child.is_alive() {
        return child.wait(&id, &parent).await;
    }
    let environment = environment(context, run);
    let claude = find_claude(context.config(), &environment).map_err(anyhow::Error::msg)?;
    let mut argv = vec![claude.to_string_lossy().into_owned()];
    argv.extend(AUTH_STATUS.map(str::to_owned));
    let spec = Spec::new(argv, Path::new("/"), TIME_LIMIT);
    child.run(&id, &spec, &environment, &parent).await.map(drop)
}
