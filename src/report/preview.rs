//! Predicts what the next pass and the rest of the night would do. It uses the same decision code
//! as a real pass, but has no side effects.

use std::collections::HashMap;

use anyhow::Result;
use jiff::Timestamp;
use serde::Serialize;

use super::risks::{self, Risk, RiskKind};
use crate::config::job::Jobs;
use crate::config::{Config, Org};
use crate::jobs::timetable::Timetable;
use crate::limits::admission;
use crate::limits::decision::{Admission, Refusal};
use crate::model::hold::Hold;
use crate::model::ids::TaskId;
use crate::model::run::{Kind, Phase, Run};
use crate::model::schedule::{Due, JobHistory};
use crate::model::task::Task;
use crate::model::text::counted;
use crate::process::parent::WaitContext;
use crate::queue::ready::{Forecast, Queue, Standing};
use crate::resources::Resources;
use crate::run::plan::{OwnTerms, Subject, new_run};

#[derive(Debug, Clone, Copy, PartialEq, Serialize, strum::Display)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    #[strum(to_string = "would settle")]
    Settle,
    #[strum(to_string = "would run")]
    Run,
    #[strum(to_string = "would claim")]
    Claim,
    #[strum(to_string = "would not run")]
    Wait,
    #[strum(to_string = "would skip")]
    Skip,
}

#[derive(Debug, Serialize)]
pub struct Intent {
    pub action: Action,
    pub org: String,
    pub kind: Kind,
    pub subject: String,
    pub title: String,
    pub detail: String,
    /// A task's position in the predicted run order, from 1. `None` if it would not run without a person's help.
    pub position: Option<usize>,
    /// Whether this is a task that could run, apart from holds and the tasks ahead of it.
    #[serde(skip)]
    is_runnable: bool,
}

#[derive(Debug, Default, Serialize)]
pub struct Preview {
    pub intents: Vec<Intent>,
    pub holds: Vec<Hold>,
    pub risks: Vec<Risk>,
    /// What would keep the pass from doing its job.
    pub errors: Vec<String>,
}

#[derive(Clone, Copy)]
pub enum Coverage<'a> {
    All,
    /// The pass of `once --job`.
    OneJob(&'a str),
    Jobs,
    Tasks(&'a Org),
}

pub async fn preview(resources: &Resources, coverage: Coverage<'_>) -> Result<Preview> {
    let mut preview = Preview::default();
    let open_runs = resources.store.open_runs().await?;
    for run in &open_runs {
        let verb = if run.phase == Phase::Running {
            "wait for"
        } else {
            "go on with"
        };
        preview.intents.push(Intent {
            action: Action::Settle,
            org: run.org.clone(),
            kind: run.kind,
            subject: run.subject.clone(),
            title: run.title.clone(),
            detail: format!("{verb} its run, which is {}", run.phase),
            position: None,
            is_runnable: false,
        });
    }
    let admission = admission::read(resources).await?;
    preview.holds = admission.holds.clone();
    let orgs = match coverage {
        Coverage::All => resources.config.orgs.as_slice(),
        Coverage::Tasks(org) => std::slice::from_ref(org),
        Coverage::OneJob(_) | Coverage::Jobs => &[],
    };
    match coverage {
        Coverage::All | Coverage::Jobs => preview.jobs(resources, None, &admission).await?,
        Coverage::OneJob(name) => preview.jobs(resources, Some(name), &admission).await?,
        Coverage::Tasks(_) => {}
    }
    let is_the_night = matches!(coverage, Coverage::All);
    if is_the_night {
        preview.risks = risks::overnight_risks(resources).await?;
    }
    let mut orders = Vec::new();
    for org in orgs {
        let queue = Queue::new(resources, org).await?;
        let tasks = preview.tasks(resources, org, &queue, &admission).await;
        if is_the_night {
            let forecast = queue.forecast(&tasks).await?;
            if let Some(risk) = full_review(org, &forecast) {
                let is_cut_off = |intent: &&mut Intent| {
                    intent.is_runnable
                        && intent.org == org.name
                        && !forecast.order.contains(&intent.subject.as_str().into())
                };
                for intent in preview.intents.iter_mut().filter(is_cut_off) {
                    intent.detail = "by its turn, Review is full (`max_in_review`)".to_owned();
                }
                preview.risks.push(risk);
            }
            orders.push((org, forecast.order));
        }
    }
    preview.number_tasks(&orders);
    preview.errors.dedup();
    Ok(preview)
}

fn full_review(org: &Org, forecast: &Forecast) -> Option<Risk> {
    let reach = counted(forecast.order.len(), "task");
    forecast.fills_review.then(|| Risk {
        kind: RiskKind::MaxInReview,
        detail: format!(
            "{} stops after {reach}, until you review some (`max_in_review`)",
            org.name
        ),
    })
}

impl Preview {
    /// Adds an intent for each of the org's Ready tasks, and returns those tasks.
    async fn tasks(
        &mut self,
        resources: &Resources,
        org: &Org,
        queue: &Queue<'_>,
        admission: &Admission,
    ) -> Vec<Task> {
        let config = &resources.config;
        let surveyed = queue.survey().await.unwrap_or_else(|error| {
            self.errors.push(format!(
                "no task of {} would be claimed: {error:#}",
                org.name
            ));
            Vec::new()
        });
        let mut claimed: Option<String> = None;
        let mut tasks = Vec::new();
        for (task, standing) in surveyed {
            let is_runnable = matches!(standing, Standing::Runnable { .. });
            if let Standing::Runnable { workplace, .. } = &standing
                && let Some(risk) = risks::workplace_risk(config, org, workplace)
                && self.risks.iter().all(|known| known.detail != risk.detail)
            {
                self.risks.push(risk);
            }
            let obstacle = admission.refusal(queue.want_of(&task));
            let (action, detail) = match (standing, &obstacle, &claimed) {
                (Standing::PassedOver(kind, reason), ..) if kind.is_a_wait() => {
                    (Action::Wait, reason)
                }
                (Standing::PassedOver(_, reason), ..) => (Action::Skip, reason),
                (Standing::Runnable { .. }, Some(obstacle), _) => self.refused(config, obstacle),
                (Standing::Runnable { .. }, None, Some(first)) => {
                    (Action::Wait, format!("it is queued behind task {first}"))
                }
                (
                    Standing::Runnable {
                        workplace,
                        add_dirs,
                    },
                    None,
                    None,
                ) => {
                    claimed = Some(task.id.to_string());
                    let subject = Subject::Task {
                        task: &task,
                        workplace,
                        further_workplaces: add_dirs,
                        own: OwnTerms::read(resources, org, &task)
                            .await
                            .unwrap_or_default(),
                    };
                    let run = new_run(config, org, subject, &WaitContext::default()).await;
                    (Action::Claim, place_of(&run))
                }
            };
            self.intents.push(Intent {
                action,
                org: org.name.clone(),
                kind: Kind::Task,
                subject: task.id.to_string(),
                title: task.title.clone(),
                detail,
                position: None,
                is_runnable,
            });
            tasks.push(task);
        }
        tasks
    }

    /// Sets each task's `position`. The orgs take turns, since each pass takes one task from each org.
    fn number_tasks(&mut self, orders: &[(&Org, Vec<TaskId>)]) {
        let mut turns = Vec::new();
        for (org, order) in orders {
            turns.extend(
                order
                    .iter()
                    .enumerate()
                    .map(|(pass, id)| (pass, (&org.name, id))),
            );
        }
        turns.sort_by_key(|(pass, _)| *pass);
        let positions: HashMap<_, usize> =
            turns.into_iter().map(|(_, task)| task).zip(1..).collect();
        for intent in self
            .intents
            .iter_mut()
            .filter(|intent| intent.kind == Kind::Task)
        {
            let task = TaskId::from(intent.subject.as_str());
            intent.position = positions.get(&(&intent.org, &task)).copied();
        }
    }

    fn refused(&mut self, config: &Config, refusal: &Refusal) -> (Action, String) {
        self.errors
            .extend(refusal.is_a_fault().then(|| refusal.to_string()));
        (Action::Wait, admission::explain(config, refusal))
    }

    fn add_job(&mut self, action: Action, org: &str, name: &str, detail: String) {
        let (org, subject, title) = (org.to_owned(), name.to_owned(), name.to_owned());
        self.intents.push(Intent {
            action,
            org,
            kind: Kind::Job,
            subject,
            title,
            detail,
            position: None,
            is_runnable: false,
        });
    }

    async fn jobs(
        &mut self,
        resources: &Resources,
        only: Option<&str>,
        admission: &Admission,
    ) -> Result<()> {
        let (jobs, timetable, now) = (
            Jobs::load(&resources.config),
            Timetable::read(resources).await?,
            Timestamp::now(),
        );
        let chosen = only.map_or(Ok(jobs.jobs.as_slice()), |name| {
            jobs.find(name).map(std::slice::from_ref)
        })?;
        for job in chosen {
            let due = if only.is_some() {
                Due::Run(JobHistory::at(now))
            } else {
                timetable.due(job, now)
            };
            let (action, detail) = match (due, admission.refusal(job.work.want())) {
                (Due::Run(_), Some(obstacle)) => self.refused(&resources.config, &obstacle),
                (Due::Run(JobHistory { slot, .. }), None) => {
                    let condition = if job.work.filing().is_some() {
                        ", and files a task unless its last is still open"
                    } else if job.precheck.is_some() {
                        ", if its precheck agrees"
                    } else {
                        ""
                    };
                    (
                        Action::Run,
                        format!(
                            "it is due since {}{condition}",
                            resources.config.local_time(slot)
                        ),
                    )
                }
                (
                    Due::Note(JobHistory {
                        missed: Some(slot), ..
                    }),
                    _,
                ) => (
                    Action::Skip,
                    format!(
                        "its slot of {} has expired, and is missed",
                        resources.config.local_time(slot)
                    ),
                ),
                (Due::Note(_) | Due::No, _) => match timetable.coming(job, now).next() {
                    Some(slot) => (
                        Action::Wait,
                        format!("its next slot is {}", resources.config.local_time(slot)),
                    ),
                    None => (
                        Action::Wait,
                        if job.enabled {
                            "its schedule never fires"
                        } else {
                            "it is disabled"
                        }
                        .to_owned(),
                    ),
                },
            };
            self.add_job(action, &job.org, &job.name, detail);
        }
        for (path, cause) in jobs.broken.iter().filter(|_| only.is_none()) {
            self.add_job(
                Action::Skip,
                "",
                &path.file_name().unwrap_or_default().to_string_lossy(),
                cause.clone(),
            );
        }
        Ok(())
    }
}

fn place_of(run: &Run) -> String {
    let workplace = run.workplace.display();
    match &run.record.worktree {
        Some(worktree) => format!(
            "it runs in {}, a worktree of {workplace}",
            worktree.display()
        ),
        None => format!("it runs in {workplace}"),
    }
}
