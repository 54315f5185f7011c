//! Plans: tasks whose result is a stack of further tasks, their steps.

use anyhow::{Result, bail, ensure};

use crate::change::Changes;
use crate::model::change::Event;
use crate::model::control::{Control, TaskAction};
use crate::model::ids::TaskId;
use crate::model::run::Run;
use crate::model::task::{Stage, Task, without_credit};

/// The most runs of one plan whose steps are looked at.
const MAX_RUNS: u32 = 100;

pub struct Planned<'a> {
    changes: &'a Changes<'a>,
    id: &'a TaskId,
    /// The runs that have ended, oldest first.
    runs: Vec<Run>,
}

pub struct Step {
    pub task: Task,
    pub text: String,
}

impl<'a> Planned<'a> {
    pub async fn read(changes: &'a Changes<'a>, id: &'a TaskId) -> Result<Self> {
        let claim_key = changes.tracker().claim_key(id);
        let mut runs = changes
            .store()
            .sessions_of(id, &claim_key, MAX_RUNS)
            .await?;
        runs.reverse();
        Ok(Self { changes, id, runs })
    }

    fn last_run(&self) -> Option<&Run> {
        self.runs.last()
    }

    /// The steps that stand, in their order: all that any of its runs has filed, but for those that were rejected or replaced.
    pub async fn steps(&self) -> Result<Vec<Task>> {
        let mut steps = Vec::new();
        for id in self
            .runs
            .iter()
            .flat_map(|run| run.record.filed_proposals())
        {
            let change = self
                .changes
                .store()
                .change(&self.changes.tracker().claim_key(id))
                .await?;
            let is_rejected = change.is_some_and(|change| change.is_rejected());
            let task = self.changes.tracker().task(id).await?;
            steps.extend(task.filter(|task| !is_rejected || task.status != Stage::Done));
        }
        Ok(steps)
    }

    pub async fn steps_with_texts(&self) -> Result<Vec<Step>> {
        self.with_texts(self.steps().await?).await
    }

    /// The steps of the last run that has filed any, whatever has become of them.
    pub async fn last_steps(&self) -> Result<Vec<Step>> {
        let last = self
            .runs
            .iter()
            .rfind(|run| !run.record.proposals.is_empty());
        let mut tasks = Vec::new();
        for id in last.iter().flat_map(|run| run.record.filed_proposals()) {
            tasks.extend(self.changes.tracker().task(id).await?);
        }
        self.with_texts(tasks).await
    }

    async fn with_texts(&self, tasks: Vec<Task>) -> Result<Vec<Step>> {
        let mut steps = Vec::new();
        for task in tasks {
            let text = self.changes.tracker().text(&task.id).await?;
            steps.push(Step {
                text: without_credit(&text).to_owned(),
                task,
            });
        }
        Ok(steps)
    }

    /// Fails unless the last run has made a plan, and filed all of it.
    pub async fn require_whole(&self) -> Result<()> {
        let id = self.id;
        let control = |action| self.changes.resources.control(Control::OnTask(action, id));
        let send_back = control(TaskAction::SendBack);
        let last = self
            .last_run()
            .filter(|run| !run.record.proposals.is_empty());
        let Some(last) = last else {
            bail!(
                "task {id} is a plan with no steps yet; answer it with {}",
                control(TaskAction::SendBackWithComment)
            );
        };
        ensure!(
            !last.failed() && last.record.proposals.iter().all(|step| step.id.is_some()),
            "the plan of task {id} may lack steps, as its run ended as {}; {send_back} plans it again",
            last.standing()
        );
        ensure!(
            !self.steps().await?.is_empty(),
            "the steps of task {id} have been closed; {send_back} plans it again"
        );
        Ok(())
    }

    /// Makes the unreleased steps Ready, from the bottom of their stack up. Returns all steps that stand.
    pub async fn release_steps(&self) -> Result<Vec<TaskId>> {
        let steps = self.steps().await?;
        for step in steps.iter().filter(|step| step.status == Stage::Unreleased) {
            self.move_step(step, Stage::Ready).await?;
        }
        Ok(steps.into_iter().map(|step| step.id).collect())
    }

    /// Rejects the unreleased steps, so that nothing builds on them. Returns their ids.
    pub async fn close_steps(&self) -> Result<Vec<TaskId>> {
        let mut closed = Vec::new();
        for step in self.steps().await? {
            let claim_key = self.changes.tracker().claim_key(&step.id);
            let stored = self.changes.store().change(&claim_key).await?;
            let mut change = stored.unwrap_or_else(|| self.changes.blank(&step.id, &claim_key));
            // A step that has run and was then held has work for a person to decide on.
            if step.status != Stage::Unreleased || !change.is_empty() {
                continue;
            }
            let revision = change.revision_id();
            self.changes
                .apply(&mut change, [Event::Rejected { revision }])
                .await?;
            self.move_step(&step, Stage::Done).await?;
            closed.push(step.id);
        }
        Ok(closed)
    }

    async fn move_step(&self, step: &Task, to: Stage) -> Result<()> {
        if self
            .changes
            .tracker()
            .move_task(&step.id, step.status, to)
            .await?
        {
            self.changes
                .store()
                .note_stage(&self.changes.org.name, &step.id, Some(to))
                .await?;
        }
        crate::kill_point::pass();
        Ok(())
    }
}
