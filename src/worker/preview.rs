//! What a pass would do, from the same decisions as the pass, with no effect.

use anyhow::Result;
use serde::Serialize;

use crate::config::Config;
use crate::model::run::{Kind, Phase};
use crate::process::environment::Environment;
use crate::session::invocation::find_claude;
use crate::store::Store;
use crate::tracker;
use crate::tracker::queue::{Queue, Standing};

#[derive(Debug, Clone, Copy, PartialEq, Serialize, strum::Display)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    #[strum(to_string = "would settle")]
    Settle,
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
    /// What would keep the pass from doing its job.
    pub errors: Vec<String>,
}

pub async fn preview(config: &Config, store: &Store) -> Result<Preview> {
    let mut preview = Preview::default();
    let open_runs = store.open_runs().await?;
    for run in &open_runs {
        let verb = if run.phase == Phase::Running { "wait for or collect" } else { "go on with" };
        preview.intents.push(Intent {
            action: Action::Settle,
            org: run.org.clone(),
            kind: run.kind,
            subject: run.subject.clone(),
            title: run.title.clone(),
            detail: format!("{verb} run {}, which is {}", run.short_id(), run.phase),
        });
    }
    let obstacle = find_claude(config, &Environment::new(config)).err();
    for org in &config.orgs {
        let tracker = tracker::open(org, store);
        let queue = Queue { config, org, tracker: tracker.as_ref(), open_runs: &open_runs };
        let mut claimed: Option<String> = None;
        for (task, standing) in queue.survey().await? {
            let (action, detail) = match (standing, &obstacle, &claimed) {
                (Standing::Waiting(reason), ..) => (Action::Wait, reason),
                (Standing::Skipped(reason), ..) => (Action::Skip, reason),
                (Standing::Runnable { .. }, Some(obstacle), _) => {
                    preview.errors = vec![obstacle.clone()];
                    (Action::Wait, "no session can start".to_owned())
                }
                (Standing::Runnable { .. }, None, Some(first)) => {
                    (Action::Wait, format!("it is queued behind task {first}"))
                }
                (Standing::Runnable { workplace, .. }, None, None) => {
                    claimed = Some(task.id.clone());
                    (Action::Claim, format!("it runs in {}", workplace.display()))
                }
            };
            let org = org.name.clone();
            preview.intents.push(Intent { action, org, kind: Kind::Task, subject: task.id, title: task.title, detail });
        }
    }
    Ok(preview)
}
