//! Settling a silent worker's run in its place. The daemon of this identity may be running
//! meanwhile.

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;

use crate::config::Config;
use crate::model::error::bad_input;
use crate::model::lifecycle;
use crate::model::run::{Phase, Run};
use crate::process::parent::Parent;
use crate::run::{Origin, Resources, Runner, Shutdown};
use crate::store::{Access, Store};

/// Returns the run whose id starts with `prefix`, closed.
pub async fn abandon(config: Config, prefix: &str) -> Result<Run> {
    let store = Store::open(&config, Access::Write).await?;
    let mut run = store.find_run(prefix).await?;
    require_a_silent_worker(&store, &run).await?;
    let name = format!("run {}", run.short_id());
    ensure!(
        config.find_org(&run.org).is_some(),
        "cannot abandon {name} from here: its org `{}` is not in {}; add it, or use a worker that has it",
        run.org,
        config.path.display()
    );

    let next = lifecycle::abandoned(&run, Timestamp::now());
    store
        .commit(&mut run, next)
        .await
        .with_context(|| format!("cannot abandon {name}"))?;
    let runner = Runner {
        resources: Resources::new(config, store),
        shutdown: Shutdown::default(),
        parent: Parent::default(),
    };
    let driven = runner.run(run, Origin::Store { failed_at: None }).await;
    driven.result.with_context(|| {
        format!("{name} is abandoned, and not yet handed back; repeat this command")
    })?;
    Ok(driven.run)
}

async fn require_a_silent_worker(store: &Store, run: &Run) -> Result<()> {
    let id = run.short_id();
    if run.phase == Phase::Closed {
        return Err(bad_input!("run {id} is already closed: {}", run.standing()));
    }
    if store.is_to_settle(run) {
        return Err(bad_input!(
            "run {id} is this worker's own; `agent-worker cancel` ends it, and `once` or `run` settles it"
        ));
    }
    let members = store.members().await?;
    let worker = members
        .iter()
        .find(|member| run.worker.as_ref() == Some(&member.name));
    match worker {
        Some(member) if member.is_alive && !run.attempts.abandoned => Err(bad_input!(
            "the worker of run {id}, {}, is not silent; `agent-worker cancel {id}` ends the run",
            member.name
        )),
        _ => Ok(()),
    }
}
