//! An org's tasks and journal, wherever they are kept.

mod local;
pub mod queue;

use std::time::Duration;

use anyhow::Result;
use async_trait::async_trait;

use crate::config::{Org, TrackerKind};
use crate::model::journal::Entry;
use crate::model::task::{NewTask, Stage, Task};
use crate::store::Store;

/// An error from any method means "could not tell", never "no".
#[async_trait(?Send)]
pub trait Tracker {
    /// Names a task the same way for every worker that can see it.
    fn claim_key(&self, id: &str) -> String;

    /// How long a write may take to show in a later read.
    fn lag(&self) -> Duration;

    /// The Ready gate, by priority and then age. It may be stale.
    async fn ready(&self) -> Result<Vec<Task>>;

    async fn tasks(&self) -> Result<Vec<Task>>;

    /// A fresh read. `None` if there is no such task in this org.
    async fn task(&self, id: &str) -> Result<Option<Task>>;

    async fn text(&self, id: &str) -> Result<String>;

    /// The names of the task's checkouts, the workplace first, or why it has none.
    async fn repos(&self, task: &Task) -> Result<Result<Vec<String>, String>>;

    /// Returns the new task's id.
    async fn add(&self, task: &NewTask) -> Result<String>;

    /// Moves a task that was just read in `from`. `false` if the tracker can tell that it has left.
    async fn move_task(&self, id: &str, from: Stage, to: Stage) -> Result<bool>;

    async fn has_entry(&self, session: &str) -> Result<bool>;

    async fn write_entry(&self, entry: &Entry) -> Result<()>;

    /// Newest first.
    async fn entries(&self, limit: u32) -> Result<Vec<Entry>>;
}

pub fn open(org: &Org, store: &Store) -> Box<dyn Tracker> {
    match org.tracker {
        TrackerKind::Local => Box::new(local::Local { org: org.name.clone(), store: store.clone() }),
    }
}
