//! Which of an org's Ready tasks can run. The loop, its preview and `doctor` all ask here.

use std::path::PathBuf;

use anyhow::Result;

use super::{Tracker, ownership};
use crate::config::{Config, Org};
use crate::model::run::Run;
use crate::model::task::{Stage, Task};

#[derive(Debug)]
pub enum Standing {
    Runnable {
        workplace: PathBuf,
        add_dirs: Vec<PathBuf>,
    },
    /// In order, and not yet its turn.
    Waiting(String),
    /// It cannot run until a person mends something.
    Skipped(String),
}

pub struct Queue<'a> {
    pub config: &'a Config,
    pub org: &'a Org,
    pub tracker: &'a dyn Tracker,
    pub open_runs: &'a [Run],
}

impl Queue<'_> {
    /// The Ready gate, unless the tracker is another store's. With `to_claim`, it becomes this one's.
    pub async fn ready(&self, to_claim: bool) -> Result<Vec<Task>> {
        for name in self.tracker.shared_names().await? {
            ownership::check(self.config, &name, to_claim)?;
        }
        self.tracker.tasks_in(Stage::Ready).await
    }

    /// Every Ready task with its standing, in the order in which they would run.
    pub async fn survey(&self) -> Result<Vec<(Task, Standing)>> {
        let mut surveyed = Vec::new();
        for task in self.ready(false).await? {
            let standing = self.standing(&task).await?;
            surveyed.push((task, standing));
        }
        Ok(surveyed)
    }

    pub async fn standing(&self, task: &Task) -> Result<Standing> {
        if let Some(run) = self.open_runs.iter().find(|run| run.is_of_task(&self.org.name, &task.id)) {
            return Ok(Standing::Waiting(format!("its run {} is still open", run.short_id())));
        }
        for id in &task.after {
            match self.tracker.task(id).await?.map(|other| other.status) {
                Some(Stage::Done) => {}
                Some(stage) => {
                    return Ok(Standing::Waiting(format!("it comes after task {id}, which is {stage}, not done")));
                }
                None => return Ok(Standing::Skipped(format!("it comes after task {id}, which cannot be found"))),
            }
        }
        let resolve = |names: Vec<String>| names.iter().map(|name| self.config.workplace(self.org, name)).collect();
        let folders: Result<Vec<PathBuf>, String> = self.tracker.repos(task).await?.and_then(resolve);
        Ok(match folders.as_deref() {
            Ok([workplace, add_dirs @ ..]) => {
                Standing::Runnable { workplace: workplace.clone(), add_dirs: add_dirs.to_vec() }
            }
            Ok([]) => Standing::Skipped("it names no workplace".to_owned()),
            Err(reason) => Standing::Skipped(reason.clone()),
        })
    }
}
