//! A snapshot of the store and the state folder, shared by the reports.

use std::collections::HashSet;

use anyhow::Result;
use jiff::Timestamp;

use crate::claude::folder::RunFolder;
use crate::config::Config;
use crate::config::job::Jobs;
use crate::jobs::timetable::Timetable;
use crate::limits::admission;
use crate::limits::decision::Admission;
use crate::model::run::{Phase, Run};
use crate::resources::Resources;
use crate::store::Store;
use crate::store::fleet::Member;
use crate::store::notices::NoticeKind;

pub struct Situation<'a> {
    pub resources: &'a Resources,
    pub now: Timestamp,
    /// A description of the `run` or `once` process that has locked the state folder.
    pub worker: Option<String>,
    /// The open runs that this worker has to settle.
    pub open_runs: Vec<Run>,
    pub others_runs: Vec<Run>,
    /// The ids of the runs whose last step failed, and is to be tried again.
    stuck_runs: HashSet<String>,
    pub members: Vec<Member>,
    pub admission: Admission,
    pub jobs: Jobs,
    pub timetable: Timetable,
}

/// Whether this worker, or another in its fleet, is running.
pub async fn is_a_worker_running(resources: &Resources) -> Result<bool> {
    let is_another =
        |member: &Member| member.is_alive && Some(&*member.name) != resources.store.worker();
    Ok(resources.config.state.lock_holder().is_some()
        || resources.store.members().await?.iter().any(is_another))
}

impl<'a> Situation<'a> {
    pub fn config(&self) -> &'a Config {
        &self.resources.config
    }

    pub fn store(&self) -> &'a Store {
        &self.resources.store
    }

    pub async fn read(resources: &'a Resources) -> Result<Self> {
        let (open_runs, others_runs) = resources
            .store
            .all_open_runs()
            .await?
            .into_iter()
            .partition(|run| resources.store.is_to_settle(run));
        let mut stuck_runs = HashSet::new();
        for org in &resources.config.orgs {
            let failures = resources.store.notices_of(NoticeKind::OwedWrite, &org.name);
            stuck_runs.extend(failures.await?.into_keys());
        }
        Ok(Self {
            resources,
            stuck_runs,
            now: Timestamp::now(),
            worker: resources.config.state.lock_holder(),
            open_runs,
            others_runs,
            members: resources.store.members().await?,
            admission: admission::read(resources).await?,
            jobs: Jobs::load(&resources.config),
            timetable: Timetable::read(resources).await?,
        })
    }

    /// Whether one of the run's own processes is alive, or the worker is preparing it or inspecting its work.
    pub fn is_live(&self, run: &Run) -> bool {
        let is_being_prepared = run.phase == Phase::Claimed
            && !self.stuck_runs.contains(&run.id)
            && self.admission.refusal(run.want()).is_none();
        let is_being_inspected = run.phase == Phase::Exited && !run.attempts.inspected;
        (self.worker.is_some() && (is_being_prepared || is_being_inspected))
            || RunFolder::of(&self.config().state, &run.id)
                .live_children()
                .next()
                .is_some()
    }
}
