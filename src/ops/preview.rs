//! What a pass would do, from the same decisions as the pass, with no effect.

use anyhow::Result;
use jiff::Timestamp;
use serde::Serialize;

use crate::config::job::Jobs;
use crate::config::{Config, Org};
use crate::model::admission::{Admission, Refusal, Want};
use crate::model::hold::Hold;
use crate::model::run::{Kind, Phase};
use crate::model::schedule::{Due, History};
use crate::readiness::admission;
use crate::readiness::timetable::Timetable;
use crate::store::Store;
use crate::tracker;
use crate::tracker::queue::{Queue, Standing};

#[derive(Debug, Clone, Copy, PartialEq, Serialize, strum::Display)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    #[strum(to_string = "would settle")]
    Settle,
    #[strum(to_string = "would run")]
    Run,
    #[strum(to_string = "would claim")]
    Claim,
    #[strum(to_string = "would leave")]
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
}

#[derive(Debug, Default, Serialize)]
pub struct Preview {
    pub intents: Vec<Intent>,
    pub holds: Vec<Hold>,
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

pub async fn preview(config: &Config, store: &Store, coverage: Coverage<'_>) -> Result<Preview> {
    let mut preview = Preview::default();
    let open_runs = store.open_runs().await?;
    for run in &open_runs {
        let verb = if run.phase == Phase::Running {
            "wait for or collect"
        } else {
            "go on with"
        };
        preview.intents.push(Intent {
            action: Action::Settle,
            org: run.org.clone(),
            kind: run.kind,
            subject: run.subject.clone(),
            title: run.title.clone(),
            detail: format!("{verb} run {}, which is {}", run.short_id(), run.phase),
        });
    }
    let admission = admission::read(config, store).await?;
    preview.holds = admission.holds.clone();
    let obstacle = admission.refusal(Want::TaskSession);
    let orgs = match coverage {
        Coverage::All => config.orgs.as_slice(),
        Coverage::Tasks(org) => std::slice::from_ref(org),
        Coverage::OneJob(_) | Coverage::Jobs => &[],
    };
    match coverage {
        Coverage::All | Coverage::Jobs => preview.jobs(config, store, None, &admission).await?,
        Coverage::OneJob(name) => preview.jobs(config, store, Some(name), &admission).await?,
        Coverage::Tasks(_) => {}
    }
    for org in orgs {
        let tracker = tracker::open(org, store);
        let queue = Queue::new(config, org, tracker.as_ref(), store).await?;
        let mut claimed: Option<String> = None;
        let surveyed = queue.survey().await.unwrap_or_else(|error| {
            preview.errors.push(format!(
                "no task of {} would be claimed: {error:#}",
                org.name
            ));
            Vec::new()
        });
        for (task, standing) in surveyed {
            let (action, detail) = match (standing, &obstacle, &claimed) {
                (Standing::Waiting(reason), ..) => (Action::Wait, reason),
                (
                    Standing::Skipped(reason)
                    | Standing::Blocked(reason)
                    | Standing::Parked(reason),
                    ..,
                ) => (Action::Skip, reason),
                (Standing::Runnable { .. }, Some(obstacle), _) => preview.refused(config, obstacle),
                (Standing::Runnable { .. }, None, Some(first)) => {
                    (Action::Wait, format!("it is queued behind task {first}"))
                }
                (Standing::Runnable { workplace, .. }, None, None) => {
                    claimed = Some(task.id.clone());
                    (Action::Claim, format!("it runs in {}", workplace.display()))
                }
            };
            let org = org.name.clone();
            preview.intents.push(Intent {
                action,
                org,
                kind: Kind::Task,
                subject: task.id,
                title: task.title,
                detail,
            });
        }
    }
    preview.errors.dedup();
    Ok(preview)
}

impl Preview {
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
        });
    }

    async fn jobs(
        &mut self,
        config: &Config,
        store: &Store,
        only: Option<&str>,
        admission: &Admission,
    ) -> Result<()> {
        let (jobs, timetable, now) = (
            Jobs::load(config),
            Timetable::read(config, store).await?,
            Timestamp::now(),
        );
        let chosen = only.map_or(Ok(jobs.jobs.as_slice()), |name| {
            jobs.find(name).map(std::slice::from_ref)
        })?;
        for job in chosen {
            let due = if only.is_some() {
                Due::Run(History::at(now))
            } else {
                timetable.due(job, now)
            };
            let (action, detail) = match (due, admission.refusal(job.work.want())) {
                (Due::Run(_), Some(obstacle)) => self.refused(config, &obstacle),
                (Due::Run(History { slot, .. }), None) => {
                    let condition = if job.work.filing().is_some() {
                        ", and files a task unless its last is still open"
                    } else if job.precheck.is_some() {
                        ", if its precheck agrees"
                    } else {
                        ""
                    };
                    (
                        Action::Run,
                        format!("it is due since {}{condition}", config.local_time(slot)),
                    )
                }
                (
                    Due::Note(History {
                        missed: Some(slot), ..
                    }),
                    _,
                ) => (
                    Action::Skip,
                    format!(
                        "its slot of {} has expired, and is missed",
                        config.local_time(slot)
                    ),
                ),
                (Due::Note(_) | Due::No, _) => match timetable.coming(job, now).next() {
                    Some(slot) => (
                        Action::Wait,
                        format!("its next slot is {}", config.local_time(slot)),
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
