//! Making a new run, with its plan frozen. Tasks and jobs both come through here.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, ensure};
use jiff::Timestamp;

use crate::config::job::{Job, load_file};
use crate::config::{Config, Org};
use crate::git::Git;
use crate::git::worktree::Worktree;
use crate::model::extras::TaskSettings;
use crate::model::plan::{Plan, Work};
use crate::model::run::{Kind, Phase, Run};
use crate::model::stack::Opening;
use crate::model::task::Task;
use crate::model::terms::{Isolation, Terms};
use crate::process::environment::Environment;
use crate::process::parent::WaitContext;
use crate::resources::Resources;

const PLANNING_TURNS: u32 = 80;
const PLANNING_TIME: Duration = Duration::from_mins(20);

/// The task or job that a run executes.
pub enum Subject<'a> {
    Task {
        task: &'a Task,
        workplace: PathBuf,
        further_workplaces: Vec<PathBuf>,
        own: OwnTerms,
    },
    Job(&'a Job),
}

/// What the store has for one task that overrides its workplace's keys.
#[derive(Default)]
pub struct OwnTerms {
    settings: TaskSettings,
    has_a_pull_request: bool,
    is_a_plan: bool,
}

impl OwnTerms {
    pub async fn read(resources: &Resources, org: &Org, task: &Task) -> Result<Self> {
        let claim_key = resources.tracker(org).claim_key(&task.id);
        let change = resources.store.change(&claim_key).await?;
        Ok(Self {
            is_a_plan: resources.store.is_a_plan(&claim_key).await?,
            settings: resources.store.task_settings(&claim_key).await?,
            has_a_pull_request: change
                .is_some_and(|change| Opening::of(&change, &[]) == Opening::FromPullRequest),
        })
    }

    fn apply_to(self, plan: &mut Plan) {
        if self.is_a_plan {
            plan.is_planning = true;
            plan.settings.max_turns = plan.settings.max_turns.min(PLANNING_TURNS);
            plan.settings.timeout = plan.settings.timeout.min(PLANNING_TIME);
            // Nothing is built or checked.
            plan.terms = Terms {
                isolation: plan.terms.isolation,
                base: plan.terms.base.take(),
                sandbox: plan.terms.sandbox.clone(),
                ..Terms::default()
            };
        }
        self.settings.apply_to(&mut plan.settings);
        // Another branch's files are never written to a person's checkout.
        if self.has_a_pull_request || self.settings.base.is_some() {
            plan.terms.isolation = Isolation::Worktree;
        }
        plan.terms.base = self.settings.base.or(plan.terms.base.take());
    }
}

/// Builds a run. It is not stored yet, and so has no claim key.
pub async fn new_run(
    config: &Config,
    org: &Org,
    subject: Subject<'_>,
    parent: &WaitContext,
) -> Run {
    let id = uuid::Uuid::new_v4().to_string();
    let now = Timestamp::now();
    match subject {
        Subject::Task {
            task,
            workplace,
            further_workplaces,
            own,
        } => {
            let mut run = Run::new(id, &org.name, Kind::Task, &task.id, &task.title, now);
            let rules = config.rules(org, &workplace);
            run.workplace = workplace;
            run.plan = Plan {
                work: Work::Task,
                settings: rules.task.clone(),
                terms: rules.terms.clone(),
                further_workplaces,
                on: task.on.clone(),
                after: task.after.clone(),
                ..Plan::default()
            };
            own.apply_to(&mut run.plan);
            run.record.worktree = folder_in_worktree(config, &run, parent).await;
            run.checkout = Some(config.checkout_key(run.folder()));
            run
        }
        Subject::Job(job) => {
            let mut run = Run::new(id, &org.name, Kind::Job, &job.name, &job.name, now);
            // A job that files a task always has a precheck step, which checks whether its last task is still open.
            if job.precheck.is_none() && job.work.filing().is_none() {
                run.phase = Phase::Claimed;
            }
            run.workplace = job.cwd.clone();
            run.plan = Plan {
                work: job.work.clone(),
                settings: job.settings.clone(),
                terms: Terms {
                    guard: config.rules(org, &job.cwd).terms.guard.clone(),
                    sandbox: config.rules(org, &job.cwd).terms.sandbox.clone(),
                    ..Terms::default()
                },
                precheck: job.precheck.clone(),
                alongside: job.alongside,
                job_file: Some(job.path.clone()),
                has_variables: !job.env.is_empty(),
                ..Plan::default()
            };
            run
        }
    }
}

/// The `env` of the run's job, read from the job file since the row does not store it. An error is the
/// reason why the run cannot start.
pub fn variables(config: &Config, run: &Run) -> Result<BTreeMap<String, String>> {
    let Some(path) = run
        .plan
        .job_file
        .as_ref()
        .filter(|_| run.plan.has_variables)
    else {
        return Ok(BTreeMap::new());
    };
    let job = load_file(config, path)?;
    let is_same_job = job.name == run.subject && job.work.is_command() == run.is_command();
    ensure!(is_same_job, "{} now holds another job", path.display());
    Ok(job.env)
}

/// `None` for a run that works in place.
pub fn own_worktree(config: &Config, run: &Run) -> Option<Worktree> {
    run.record
        .worktree
        .as_ref()
        .and_then(|_| worktree_of(config, run))
}

/// The worktree that the run's task would have, whether or not it exists.
fn worktree_of(config: &Config, run: &Run) -> Option<Worktree> {
    // A dry run may come before there is a state folder.
    let state = config
        .state
        .resolved()
        .unwrap_or_else(|| config.state.clone());
    let worktrees = state.worktrees(&run.org);
    let repository = config.repository_of(&run.workplace)?;
    Some(Worktree::of(&worktrees, &repository, &run.task()))
}

/// The task's working folder in its worktree, or `None` to work in place. A worktree needs a repository with a commit.
async fn folder_in_worktree(config: &Config, run: &Run, parent: &WaitContext) -> Option<PathBuf> {
    if run.plan.terms.isolation != Isolation::Worktree {
        return None;
    }
    let worktree = worktree_of(config, run)?;
    let git = Git::new(&worktree.repository, &Environment::new(config), parent);
    // If git fails here, creating the worktree fails too and reports why.
    if git
        .refs()
        .await
        .is_ok_and(|refs| !refs.contains_key("HEAD"))
    {
        return None;
    }
    let subfolder = run.workplace.strip_prefix(&worktree.repository).ok()?;
    // Joining an empty path would leave a slash at the end.
    Some(worktree.path.join(subfolder).components().collect())
}
