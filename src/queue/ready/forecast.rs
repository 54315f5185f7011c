//! Predicts the order in which the Ready tasks would run, if each succeeded and nobody intervened.

use anyhow::Result;

use super::{Queue, Standing};
use crate::model::ids::TaskId;
use crate::model::run::{Kind, Run};
use crate::model::task::Task;

#[derive(Default)]
pub struct Forecast {
    /// The tasks' ids.
    pub order: Vec<TaskId>,
    /// Whether `max_in_review` would keep a further task from starting.
    pub fills_review: bool,
}

impl Queue<'_> {
    /// Makes this queue ignore the checkout locks that open runs hold.
    pub fn ignore_checkout_locks(&mut self) {
        for run in &mut self.open_runs {
            run.checkout = None;
        }
    }

    /// `tasks` are the Ready tasks in queue order. Each goes through the same checks as in the worker.
    pub async fn forecast(mut self, tasks: &[Task]) -> Result<Forecast> {
        self.ignore_checkout_locks();
        let under_way = self
            .open_runs
            .iter()
            .filter(|run| run.kind == Kind::Task && run.org == self.org.name && run.is_under_way());
        let under_way: Vec<TaskId> = under_way.map(Run::task).collect();
        // The limit is applied below, as the count grows.
        let mut in_review = under_way.len();
        let most = self.config().limits.max_in_review.map(|most| most as usize);
        if most.is_some() {
            in_review += self.count_in_review().await?;
        }
        self.in_review.set(Some(0));
        for id in &under_way {
            self.predecessors.assume_success(id);
        }

        let mut can_run = Vec::new();
        for task in tasks {
            can_run.push(self.can_run(task).await?);
        }
        let mut forecast = Forecast::default();
        while let Some(next) = can_run.iter().position(|can| *can) {
            if most.is_some_and(|most| in_review + forecast.order.len() >= most) {
                forecast.fills_review = true;
                break;
            }
            let id = &tasks[next].id;
            can_run[next] = false;
            forecast.order.push(id.clone());
            self.predecessors.assume_success(id);
            for (task, can) in tasks.iter().zip(&mut can_run) {
                if task.on.as_ref() == Some(id) && !forecast.order.contains(&task.id) {
                    *can = self.can_run(task).await?;
                }
            }
        }
        Ok(forecast)
    }

    async fn can_run(&self, task: &Task) -> Result<bool> {
        Ok(matches!(
            self.standing(task).await?,
            Standing::Runnable { .. }
        ))
    }
}
