//! Moving a task to the front of its org's queue.

use anyhow::{Result, ensure};

use super::ticket::Ticket;
use crate::model::task::{Priority, Stage, Task, TaskEdit};

/// The priorities that must each go up by one, so that 1 is free and the order stays.
fn priorities_to_shift(taken: &[u32]) -> std::ops::Range<u32> {
    let first_free = (1..).find(|priority| !taken.contains(priority));
    1..first_free.unwrap_or(1)
}

impl Ticket<'_> {
    /// Gives the task priority 1, and moves down the Ready tasks that have it. Returns the message to show.
    pub async fn move_to_front(&self) -> Result<String> {
        let Task { id, status, .. } = &self.task;
        ensure!(
            *status == Stage::Ready,
            "task {id} is {}, and so is not in the queue",
            status.worded()
        );
        let mut others = self.tracker.tasks_in(&[Stage::Ready]).await?;
        others.retain(|other| other.id != *id);
        let taken: Vec<u32> = others.iter().filter_map(|other| other.priority).collect();
        let to_shift = priorities_to_shift(&taken);
        // From the back, so that a failure half way leaves the order as it was.
        for other in others.iter().rev() {
            if let Some(priority) = other.priority.filter(|number| to_shift.contains(number)) {
                self.set_priority(other, priority + 1).await?;
            }
        }
        self.set_priority(&self.task, 1).await?;
        self.changes.config().state.wake_daemon();
        Ok(format!("Task {id} is at the front of the queue."))
    }

    async fn set_priority(&self, task: &Task, priority: u32) -> Result<()> {
        let edit = TaskEdit {
            priority: Some(Priority::Number(priority)),
            ..TaskEdit::default()
        };
        self.tracker.edit(task, &edit).await
    }
}

#[cfg(test)]
mod tests {
    use super::priorities_to_shift;

    #[test]
    fn only_the_priorities_before_the_first_gap_move() {
        assert!(priorities_to_shift(&[2, 3]).is_empty());
        assert_eq!(priorities_to_shift(&[1, 1, 2, 5]), 1..3);
    }
}
