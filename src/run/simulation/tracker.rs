//! A tracker with one task, whose writes may take effect late.

use jiff::Timestamp;

use crate::model::outbox::Owed;
use crate::model::task::Stage;

pub struct Tracker {
    /// `None` if the task is gone.
    pub stage: Option<Stage>,
    /// The moves that were accepted but not yet applied, each with the time at which it will be.
    pub late_moves: Vec<(Stage, Timestamp)>,
    /// What has been created, and from when a query shows it.
    pub created: Vec<(Owed, Timestamp)>,
}

impl Tracker {
    pub fn with_a_ready_task() -> Self {
        Self {
            stage: Some(Stage::Ready),
            late_moves: Vec::new(),
            created: Vec::new(),
        }
    }

    /// Applies the late moves that are due.
    pub fn catch_up(&mut self, now: Timestamp) {
        for (stage, _) in self.late_moves.extract_if(.., |(_, due)| *due <= now) {
            self.stage = Some(stage);
        }
    }

    /// Whether a query at `now` would find a matching item.
    pub fn shows(&self, is_it: impl Fn(Owed) -> bool, now: Timestamp) -> bool {
        self.created
            .iter()
            .any(|(owed, visible_at)| is_it(*owed) && *visible_at <= now)
    }

    /// How many matching items exist, whether or not they are visible yet.
    pub fn count(&self, is_it: impl Fn(Owed) -> bool) -> usize {
        self.created.iter().filter(|(owed, _)| is_it(*owed)).count()
    }
}
