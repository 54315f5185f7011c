//! The tasks that wait for a person's decision.

use std::collections::HashMap;

use anyhow::Result;
use jiff::{SignedDuration, Timestamp};
use serde::Serialize;

use super::Tell;
use crate::change::Changes;
use crate::config::{Config, Org};
use crate::model::assessment::{self, Care};
use crate::model::change::{Change, Outlook, Stat};
use crate::model::record::CheckResult;
use crate::model::run::{Flag, Outcome, Run};
use crate::model::stack::{landing_order, pass_care_down};
use crate::model::task::{Stage, Task};
use crate::process::parent::Parent;
use crate::store::{KnownTask, Store};
use crate::tracker::{self, Tracker};

/// For this long, a task that was closed with no resolution is still listed.
const LISTED_AFTER_CLOSING: SignedDuration = SignedDuration::from_hours(7 * 24);

/// For each org. Ordering them takes time that grows with the square of their number.
const MAX_IN_LINE: u32 = 100;

#[derive(Serialize)]
pub struct Waiting {
    pub id: String,
    pub org: String,
    pub title: String,
    pub status: Stage,
    /// That of its last run.
    pub outcome: Option<Outcome>,
    #[serde(flatten)]
    pub stat: Stat,
    pub flags: Vec<Mark>,
    pub checks: Vec<CheckResult>,
    /// Its last run in one line. Empty if it has had none.
    pub verdict: String,
    /// How close a look it needs, or a task that has to land after it.
    #[serde(skip)]
    pub care: Care,
    /// `None` if it has no change, or that cannot be told.
    pub mergeable: Option<bool>,
    pub conflicts: Vec<String>,
    /// The task that it builds on.
    pub on: Option<String>,
    #[serde(skip)]
    pub outlook: Option<Outlook>,
    /// The ids of all that have to land before it.
    #[serde(skip)]
    pub below: Vec<String>,
}

/// A flag of a task's last run, or what has become of its change.
#[derive(Clone, Copy, PartialEq, Serialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Mark {
    /// A task below it has been reworked.
    Stale,
    /// A task below it has been rejected.
    Blocked,
    /// It holds others' edits too.
    Mixed,
    #[serde(untagged)]
    #[strum(to_string = "{0}")]
    OfRun(Flag),
}

struct Found {
    task: Task,
    /// A blank one, if it has none.
    change: Change,
    last_run: Option<Run>,
    /// Why its change cannot be read.
    failure: Option<String>,
}

/// In an order in which they can be accepted, and within that, those that need a close look first.
pub async fn waiting(
    config: &Config,
    store: &Store,
    org: &Org,
    tell: Tell<'_>,
) -> Result<Vec<Waiting>> {
    let tracker = tracker::open(org, store);
    let changes = Changes::new(config, store, org, Parent::default());
    let mut found = Vec::new();
    for task in undecided_tasks(&changes, tracker.as_ref()).await? {
        let claim_key = tracker.claim_key(&task.id);
        let (change, failure) = match changes.load(&task.id, &claim_key).await {
            Ok(change) => (change, None),
            Err(error) => (None, Some(format!("{error:#}"))),
        };
        // A tracker's list may still have a task that has just been closed.
        if change
            .as_ref()
            .is_some_and(|change| change.resolution.is_some())
            && tracker
                .task(&task.id)
                .await?
                .is_none_or(|fresh| fresh.status != Stage::Review)
        {
            continue;
        }
        let last_run = store.sessions_of(&task.id, &claim_key, 1).await?.pop();
        let change = change.unwrap_or_else(|| changes.blank(&task.id, &claim_key));
        found.push(Found {
            task,
            change,
            last_run,
            failure,
        });
    }
    found.sort_by_key(|found| found.change.began_at);

    let all: Vec<&Change> = found.iter().map(|found| &found.change).collect();
    let outlooks = changes.outlooks(&all).await;
    let mut lower = HashMap::new();
    let mut waiting = Vec::new();
    let order = landing_order(&all);
    for &position in &order {
        let Found {
            task,
            change,
            last_run,
            failure,
        } = &found[position];
        let outlook = match failure {
            Some(failure) => Some(Outlook::Unknown(failure.clone())),
            None => change.run.as_ref().map(|_| outlooks[position].clone()),
        };
        if let Some(Outlook::Unknown(reason)) = &outlook {
            tell(&format!(
                "warning: cannot tell whether task {} merges: {reason}",
                task.id
            ));
        }
        let flags = marks(store, change, last_run.as_ref(), &mut lower).await?;
        let care = care(last_run.as_ref(), &flags, outlook.as_ref());
        waiting.push(Waiting {
            verdict: last_run.as_ref().map(assessment::line).unwrap_or_default(),
            care,
            id: task.id.clone(),
            org: org.name.clone(),
            title: task.title.clone(),
            status: task.status,
            outcome: last_run.as_ref().and_then(|run| run.outcome),
            stat: change.stat(),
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
            below: change
                .stacked_on()
                .map(|lower| lower.task.clone())
                .collect(),
            outlook,
        });
    }
    let in_order: Vec<&Change> = order.iter().map(|position| all[*position]).collect();
    let mut care: Vec<Care> = waiting.iter().map(|task| task.care).collect();
    pass_care_down(&in_order, &mut care);
    for (task, care) in waiting.iter_mut().zip(care) {
        task.care = care;
    }
    waiting.sort_by_key(|task| task.care);
    Ok(waiting)
}

/// A task in Review, as far as the store knows it.
pub struct InLine {
    pub task: KnownTask,
    pub last_run: Option<Run>,
    pub marks: Vec<Mark>,
    pub stat: Stat,
    care: Care,
}

/// The first tasks in Review of all orgs, ordered as by [`waiting`]. It asks neither a tracker nor
/// git, and so knows only the conflicts that each task's last run has found.
pub async fn line(config: &Config, store: &Store) -> Result<Vec<InLine>> {
    let mut line = Vec::new();
    for org in &config.orgs {
        let tracker = tracker::open(org, store);
        let mut found = Vec::new();
        for task in store
            .known_tasks(&org.name, Stage::Review, MAX_IN_LINE)
            .await?
        {
            let claim_key = tracker.claim_key(&task.id);
            let change = store.change(&claim_key).await?.unwrap_or_default();
            let last_run = store.sessions_of(&task.id, &claim_key, 1).await?.pop();
            found.push((task, change, last_run));
        }
        found.sort_by_key(|(_, change, _)| change.began_at);
        let changes: Vec<&Change> = found.iter().map(|(_, change, _)| change).collect();
        let mut lower = HashMap::new();
        let (mut in_order, mut cares, mut of_org) = (Vec::new(), Vec::new(), Vec::new());
        for position in landing_order(&changes) {
            let (task, change, last_run) = &found[position];
            let marks = marks(store, change, last_run.as_ref(), &mut lower).await?;
            let report = last_run.as_ref().and_then(|run| run.record.change.as_ref());
            cares.push(care(
                last_run.as_ref(),
                &marks,
                report.map(|report| &report.outlook),
            ));
            in_order.push(change);
            of_org.push((task.clone(), last_run.clone(), marks, change.stat()));
        }
        pass_care_down(&in_order, &mut cares);
        for ((task, last_run, marks, stat), care) in of_org.into_iter().zip(cares) {
            line.push(InLine {
                task,
                last_run,
                marks,
                stat,
                care,
            });
        }
    }
    line.sort_by_key(|task| task.care);
    Ok(line)
}

fn care(last_run: Option<&Run>, marks: &[Mark], outlook: Option<&Outlook>) -> Care {
    let is_in_trouble = !marks.is_empty() || matches!(outlook, Some(Outlook::Conflicts(_)));
    last_run
        .filter(|_| !is_in_trouble)
        .map_or(Care::Close, assessment::care)
}

/// `known` has the changes that have been read so far, by their claim keys.
pub async fn marks(
    store: &Store,
    change: &Change,
    last_run: Option<&Run>,
    known: &mut HashMap<String, Option<Change>>,
) -> Result<Vec<Mark>> {
    let mut marks = marks_from_below(store, change, known).await?;
    if change.parts.iter().any(|part| !part.mixed.is_empty()) {
        marks.push(Mark::Mixed);
    }
    let flags = last_run.iter().flat_map(|run| &run.flags);
    marks.extend(flags.copied().map(Mark::OfRun));
    Ok(marks)
}

/// Those in Review, and those that were closed lately and whose change could still land.
async fn undecided_tasks(changes: &Changes<'_>, tracker: &dyn Tracker) -> Result<Vec<Task>> {
    let mut tasks = tracker.tasks_in(&[Stage::Review]).await?;
    let closed_since = Timestamp::now() - LISTED_AFTER_CLOSING;
    for mut change in changes
        .store
        .undecided_changes(&changes.org.name, closed_since)
        .await?
    {
        if change.is_empty() || tasks.iter().any(|task| task.id == change.task) {
            continue;
        }
        let task = tracker.task(&change.task).await?;
        if task.as_ref().is_none_or(|task| task.status == Stage::Done) {
            // The daemon may just have noted the same.
            changes.note_closed(&mut change).await.ok();
        }
        tasks.extend(task.filter(|task| matches!(task.status, Stage::Review | Stage::Done)));
    }
    Ok(tasks)
}

async fn marks_from_below(
    store: &Store,
    change: &Change,
    known: &mut HashMap<String, Option<Change>>,
) -> Result<Vec<Mark>> {
    let mut is_stale = false;
    for foundation in change.stacked_on() {
        if !known.contains_key(&foundation.claim_key) {
            known.insert(
                foundation.claim_key.clone(),
                store.change(&foundation.claim_key).await?,
            );
        }
        let Some(lower) = &known[&foundation.claim_key] else {
            continue;
        };
        if lower.is_rejected() && !foundation.has_been_superseded(lower) {
            return Ok(vec![Mark::Blocked]);
        }
        is_stale |= foundation.is_stale(lower);
    }
    Ok(is_stale.then_some(Mark::Stale).into_iter().collect())
}
