//! The tasks that wait for a person's decision.

use anyhow::Result;
use futures_util::{StreamExt, stream};
use jiff::{SignedDuration, Timestamp};
use serde::Serialize;

use super::{Tell, ticket};
use crate::change::Changes;
use crate::config::Org;
use crate::model::assessment::{self, Care};
use crate::model::change::{Cause, Change, Event, Outlook, Stat};
use crate::model::check::CheckResult;
use crate::model::ids::{ClaimKey, TaskId};
use crate::model::pull_request::PullRequest;
use crate::model::run::{Flag, Outcome, Run};
use crate::model::stack::{StackHistory, Upper, is_stale, landing_order, propagate_care};
use crate::model::task::{Stage, Task};
use crate::process::parent::WaitContext;
use crate::resources::Resources;
use crate::store::{KnownTask, Store};
use crate::tracker::Tracker;

/// How long a task stays listed after it was closed without an accept or a reject.
const LISTED_AFTER_CLOSING: SignedDuration = SignedDuration::from_hours(7 * 24);

/// The most tasks in Review to order per org. Ordering takes quadratic time.
const MAX_REVIEW_QUEUE: u32 = 100;
const WORKTREES_AT_ONCE: usize = 4;

#[derive(Serialize)]
pub struct Waiting {
    pub id: TaskId,
    pub org: String,
    pub title: String,
    pub status: Stage,
    /// The outcome of the task's last run.
    pub outcome: Option<Outcome>,
    #[serde(flatten)]
    pub stat: Stat,
    /// The id of the revision that these fields describe. `None` if the task has no revision.
    pub revision: Option<String>,
    /// How the task's worktree differs from that revision, if it does.
    pub edits: Option<Stat>,
    pub flags: Vec<Mark>,
    pub checks: Vec<CheckResult>,
    /// A one-line summary of the task's last run. Empty if it has not run.
    pub verdict: String,
    /// How carefully to review the task: the highest level of this task and of any that must land after it.
    #[serde(skip)]
    pub care: Care,
    /// Whether the change merges cleanly. `None` if the task has no change, or the answer is unknown.
    pub mergeable: Option<bool>,
    pub conflicts: Vec<String>,
    /// The waiting tasks that would land first, and with which it conflicts. Only the list of `review` fills this in.
    pub conflicts_with: Vec<TaskId>,
    /// The task that this one builds on.
    pub on: Option<TaskId>,
    /// The pull request to which an accept pushes its work.
    pub pull_request: Option<String>,
    /// For a plan, how many steps its last run has proposed.
    pub steps: Option<usize>,
    #[serde(skip)]
    pub task: Task,
    #[serde(skip)]
    pub outlook: Option<Outlook>,
}

/// A flag from a task's last run, or a fact about the state of its change.
#[derive(Clone, Copy, PartialEq, Serialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Mark {
    /// A task below this one in its stack has been reworked.
    Stale,
    /// A task below this one in its stack has been rejected.
    Blocked,
    /// The change also includes other people's edits.
    Mixed,
    /// The task's worktree has edits.
    Edited,
    /// A person made the newest revision, after the checks had run.
    Amended,
    #[serde(untagged)]
    #[strum(to_string = "{0}")]
    OfRun(Flag),
}

struct Found {
    task: Task,
    /// The task's change, or a blank one if it has none.
    change: Change,
    last_run: Option<Run>,
}

/// Lists the org's waiting tasks in an order in which they can be accepted, with those that need careful
/// review as early as possible. With `only`, just that task's worktree is checked for edits.
pub async fn waiting(
    resources: &Resources,
    org: &Org,
    only: Option<&TaskId>,
    tell: Tell<'_>,
) -> Result<Vec<Waiting>> {
    let tracker = resources.tracker(org);
    let changes = Changes::new(resources, org, WaitContext::default());
    let mut found = Vec::new();
    for task in undecided_tasks(&changes, tracker).await? {
        let claim_key = tracker.claim_key(&task.id);
        let change = resources.store.change(&claim_key).await?;
        // A tracker's list may still have a task that has just been closed.
        if change
            .as_ref()
            .is_some_and(|change| !change.state().is_undecided())
            && tracker
                .task(&task.id)
                .await?
                .is_none_or(|fresh| fresh.status != Stage::Review)
        {
            continue;
        }
        let change = change.unwrap_or_else(|| changes.blank(&task.id, &claim_key));
        if change.is_proposed() || (task.status == Stage::Done && change.has_an_open_pull_request())
        {
            continue;
        }
        let last_run = last_run(&resources.store, &task.id, &claim_key, &change).await?;
        found.push(Found {
            task,
            change,
            last_run,
        });
    }
    found.sort_by_key(|found| found.change.began_at());

    let all: Vec<&Change> = found.iter().map(|found| &found.change).collect();
    let outlooks = changes.outlooks(&all).await;
    let under_way = resources.store.all_open_runs().await?;
    let edits_of = async |change: &&Change| {
        let is_at_work = under_way
            .iter()
            .any(|run| run.claim_key == *change.claim_key() && run.is_under_way());
        if is_at_work || only.is_some_and(|id| id != change.task()) {
            return None;
        }
        Some(ticket::edits(&changes, change, tell).await?.stat)
    };
    let edits = stream::iter(&all).map(|change| edits_of(change));
    let edits: Vec<Option<Stat>> = edits.buffered(WORKTREES_AT_ONCE).collect().await;
    let mut history = StackHistory::default();
    let mut waiting = Vec::new();
    let order = landing_order(&all);
    for &position in &order {
        let Found {
            task,
            change,
            last_run,
        } = &found[position];
        let outlook = change.run().map(|_| outlooks[position].clone());
        if let Some(Outlook::Unknown(reason)) = &outlook {
            tell(&format!(
                "warning: cannot tell whether task {} merges: {reason}",
                task.id
            ));
        }
        let mut flags = marks(&resources.store, change, last_run.as_ref(), &mut history).await?;
        flags.extend(edits[position].map(|_| Mark::Edited));
        let care = care(last_run.as_ref(), &flags, outlook.as_ref());
        waiting.push(Waiting {
            verdict: last_run
                .as_ref()
                .map(|run| verdict(run, &flags))
                .unwrap_or_default(),
            care,
            id: task.id.clone(),
            org: org.name.clone(),
            title: task.title.clone(),
            status: task.status,
            outcome: last_run.as_ref().and_then(|run| run.outcome),
            stat: change.stat(),
            revision: change.newest().map(|_| change.revision_id()),
            edits: edits[position],
            flags,
            checks: last_run
                .iter()
                .flat_map(|run| run.record.checks.clone())
                .collect(),
            mergeable: outlook.as_ref().and_then(Outlook::is_mergeable),
            conflicts: match &outlook {
                Some(Outlook::Conflicts(paths)) => paths.clone(),
                _ => Vec::new(),
            },
            on: task.on.clone(),
            pull_request: change.open_pull_requests().next().map(PullRequest::name),
            steps: last_run
                .as_ref()
                .filter(|run| run.plan.is_planning)
                .map(|run| run.record.proposals.len()),
            conflicts_with: Vec::new(),
            task: task.clone(),
            outlook,
        });
    }
    let in_order: Vec<&Change> = order.iter().map(|position| all[*position]).collect();
    let mut care: Vec<Care> = waiting.iter().map(|task| task.care).collect();
    propagate_care(&in_order, &mut care);
    for (task, care) in waiting.iter_mut().zip(care) {
        task.care = care;
    }
    waiting.sort_by_key(|task| task.care);
    Ok(waiting)
}

/// A task in Review, as far as the store knows it.
pub struct QueueEntry {
    pub task: KnownTask,
    pub last_run: Option<Run>,
    pub marks: Vec<Mark>,
    pub stat: Stat,
    care: Care,
}

/// The first tasks in Review of all orgs, ordered as by [`waiting`]. It queries neither a tracker
/// nor git, so it knows only the conflicts that each task's last run found.
pub async fn queue(resources: &Resources) -> Result<Vec<QueueEntry>> {
    let mut queue = Vec::new();
    for org in &resources.config.orgs {
        let tracker = resources.tracker(org);
        let mut found = Vec::new();
        for task in resources
            .store
            .known_tasks(&org.name, Stage::Review, MAX_REVIEW_QUEUE)
            .await?
        {
            let claim_key = tracker.claim_key(&task.id);
            let change = resources
                .store
                .change(&claim_key)
                .await?
                .unwrap_or_default();
            if change.is_proposed() {
                continue;
            }
            let last_run = last_run(&resources.store, &task.id, &claim_key, &change).await?;
            found.push((task, change, last_run));
        }
        found.sort_by_key(|(_, change, _)| change.began_at());
        let changes: Vec<&Change> = found.iter().map(|(_, change, _)| change).collect();
        let mut history = StackHistory::default();
        let (mut in_order, mut cares, mut of_org) = (Vec::new(), Vec::new(), Vec::new());
        for position in landing_order(&changes) {
            let (task, change, last_run) = &found[position];
            let marks = marks(&resources.store, change, last_run.as_ref(), &mut history).await?;
            let report = last_run.as_ref().and_then(|run| run.record.change.as_ref());
            cares.push(care(
                last_run.as_ref(),
                &marks,
                report.map(|report| &report.outlook),
            ));
            in_order.push(change);
            of_org.push((task.clone(), last_run.clone(), marks, change.stat()));
        }
        propagate_care(&in_order, &mut cares);
        for ((task, last_run, marks, stat), care) in of_org.into_iter().zip(cares) {
            queue.push(QueueEntry {
                task,
                last_run,
                marks,
                stat,
                care,
            });
        }
    }
    queue.sort_by_key(|task| task.care);
    Ok(queue)
}

fn care(last_run: Option<&Run>, marks: &[Mark], outlook: Option<&Outlook>) -> Care {
    let is_in_trouble = !marks.is_empty() || matches!(outlook, Some(Outlook::Conflicts(_)));
    last_run
        .filter(|_| !is_in_trouble)
        .map_or(Care::Close, assessment::care)
}

/// The task's last run, without any results that apply only to an older revision of the change.
async fn last_run(
    store: &Store,
    task: &TaskId,
    claim_key: &ClaimKey,
    change: &Change,
) -> Result<Option<Run>> {
    let last = store.last_session(task, claim_key).await?;
    Ok(last.map(|run| run.as_of(change)))
}

/// Summarises a task's last run and its marks in one line.
pub fn verdict(last_run: &Run, marks: &[Mark]) -> String {
    let mut line = assessment::line(last_run);
    if marks.contains(&Mark::Amended) {
        line = format!("amended by hand; {line}");
    }
    if marks.contains(&Mark::Edited) {
        line += "; its worktree has edits that no check has seen";
    }
    line
}

/// The marks that can be derived from the store, which is all but `Edited`.
pub async fn marks(
    store: &Store,
    change: &Change,
    last_run: Option<&Run>,
    history: &mut StackHistory,
) -> Result<Vec<Mark>> {
    let mut marks = Vec::new();
    let below = store.below(Upper::Change(change), history).await?;
    if below.iter().any(Change::is_rejected) {
        marks.push(Mark::Blocked);
    } else if is_stale(change, &below) {
        marks.push(Mark::Stale);
    }
    if change.parts().iter().any(|part| !part.mixed.is_empty()) {
        marks.push(Mark::Mixed);
    }
    if change.was_made_by(&Cause::Amend) {
        marks.push(Mark::Amended);
    }
    let flags = last_run.iter().flat_map(|run| &run.flags);
    marks.extend(flags.copied().map(Mark::OfRun));
    Ok(marks)
}

/// The tasks in Review, plus recently closed tasks whose change could still land.
async fn undecided_tasks(changes: &Changes<'_>, tracker: &dyn Tracker) -> Result<Vec<Task>> {
    let mut tasks = tracker.tasks_in(&[Stage::Review]).await?;
    let closed_since = Timestamp::now() - LISTED_AFTER_CLOSING;
    for mut change in changes
        .store()
        .undecided_changes(&changes.org.name, closed_since)
        .await?
    {
        if change.is_empty() || tasks.iter().any(|task| task.id == *change.task()) {
            continue;
        }
        let task = tracker.task(change.task()).await?;
        if task.as_ref().is_none_or(|task| task.status == Stage::Done) {
            // Ignore an error: the daemon may have just recorded the same event.
            changes.apply(&mut change, [Event::Closed]).await.ok();
        }
        tasks.extend(task.filter(|task| matches!(task.status, Stage::Review | Stage::Done)));
    }
    Ok(tasks)
}
