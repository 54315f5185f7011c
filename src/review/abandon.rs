//! Ends a stuck run: one whose worker is silent, or whose hand-back to the tracker keeps failing.
//! This identity's daemon may be running at the same time.

use std::rc::Rc;

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;

use crate::claude::folder::RunFolder;
use crate::model::error::bad_input;
use crate::model::run::{Phase, Run};
use crate::process::parent::WaitContext;
use crate::resources::Resources;
use crate::run::lifecycle;
use crate::run::{RunOrigin, Runner, Shutdown, keep_entry};
use crate::store::Store;
use crate::store::notices::NoticeKind;

/// Abandons the run whose id starts with `prefix`, hands it back, and returns the closed run.
pub async fn abandon(resources: Resources, prefix: &str) -> Result<Run> {
    let Resources { config, store, .. } = &resources;
    let mut run = store.find_run(prefix).await?;
    require_a_silent_worker(store, &run).await?;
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
        resources: Rc::new(resources),
        shutdown: Shutdown::default(),
        parent: WaitContext::default(),
    };
    let driven = runner.run(run, RunOrigin::Store { failed_at: None }).await;
    driven.result.with_context(|| {
        format!("{name} is abandoned, and not yet handed back; repeat this command, or add --force")
    })?;
    Ok(driven.run)
}

/// Closes the run without contacting its tracker. Its journal entry is kept in the store.
pub async fn force(resources: &Resources, prefix: &str) -> Result<Run> {
    let Resources { config, store, .. } = resources;
    let mut run = store.find_run(prefix).await?;
    let now = Timestamp::now();
    let ended = if run.phase != Phase::Closed && store.is_to_settle(&run) {
        require_stuck(resources, &run).await?;
        lifecycle::cut_short(run.clone(), now)
    } else {
        require_a_silent_worker(store, &run).await?;
        lifecycle::abandoned(&run, now)
    };
    let closed = lifecycle::without_tracker(&ended, "a person ended the run without its tracker");
    if closed.outbox.is_entry_kept && !run.outbox.is_entry_kept {
        keep_entry(resources, &closed).await?;
    }
    let name = format!("run {}", run.short_id());
    store
        .commit(&mut run, closed)
        .await
        .with_context(|| format!("cannot abandon {name}"))?;
    config.state.wake_daemon();
    Ok(run)
}

/// Fails unless the run is stuck on its tracker. A run with unrecorded work must be cancelled first, which records it.
async fn require_stuck(resources: &Resources, run: &Run) -> Result<()> {
    let folder = RunFolder::of(&resources.config.state, &run.id);
    let has_failed = resources
        .store
        .notices_of(NoticeKind::OwedWrite, &run.org)
        .await?
        .contains_key(&run.id);
    let has_work_to_record = run.is_under_way() && run.attempts.count > 0 && !folder.is_cancelled();
    if has_failed && !has_work_to_record && folder.live_children().next().is_none() {
        return Ok(());
    }
    Err(bad_input!(
        "run {0} is not stuck on its tracker; `agent-worker cancel {0}` ends it, and `once` or `run` settles it",
        run.short_id()
    ))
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
