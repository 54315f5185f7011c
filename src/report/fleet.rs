//! The other workers on a shared store: what each is doing, and which of their problems need a person.

use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;
use serde::Serialize;

use super::inbox;
use super::item::{Item, ItemKind};
use super::situation::Situation;
use crate::config::Config;
use crate::model::hold::Hold;
use crate::model::ids::TaskId;
use crate::model::run::{Phase, Run};
use crate::store::fleet::Member;
use crate::store::notices::{Notice, NoticeKind};

/// A worker with no open run that has not been seen for this long is no longer listed.
const FORGOTTEN_AFTER: Duration = Duration::from_hours(7 * 24);

#[derive(Debug, Clone, Copy, PartialEq, Serialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Activity {
    Running,
    Idle,
    Held,
    Stopped,
    Silent,
}

#[derive(Debug, Serialize)]
pub struct ListedWorker {
    pub name: String,
    pub is_this: bool,
    pub state: Activity,
    pub seen_at: Timestamp,
    pub current: Option<Run>,
    pub holds: Vec<Hold>,
}

impl ListedWorker {
    /// Describes the worker beyond its name and state: when it was last seen, its holds and its current run.
    pub fn detail(&self, config: &Config) -> String {
        let until = |time| format!(" until {}", config.local_time(time));
        let since = matches!(self.state, Activity::Stopped | Activity::Silent)
            .then(|| format!("last seen {}", config.local_time(self.seen_at)));
        let run = self.current.iter().map(|run| {
            format!(
                "{} {} (run {}): {}",
                run.kind,
                run.subject,
                run.short_id(),
                run.title
            )
        });
        let holds = self.holds.iter().map(|hold| {
            format!(
                "{}{}",
                hold.reason,
                hold.until.map(until).unwrap_or_default()
            )
        });
        since
            .into_iter()
            .chain(holds)
            .chain(run)
            .collect::<Vec<_>>()
            .join("; ")
    }
}

impl Situation<'_> {
    /// Lists the fleet's workers. Empty if this worker is not in a fleet.
    pub fn workers(&self) -> Vec<ListedWorker> {
        let listed = |member: &Member| {
            let runs = self
                .open_runs
                .iter()
                .chain(&self.others_runs)
                .filter(|run| run.worker.as_ref() == Some(&member.name));
            let current = runs
                .clone()
                .find(|run| run.is_under_way() && run.phase != Phase::Waiting)
                .cloned();
            let state = match member {
                _ if member.report.stopped => Activity::Stopped,
                _ if !member.is_alive => Activity::Silent,
                _ if current.is_some() => Activity::Running,
                _ if member.report.holds.is_empty() => Activity::Idle,
                _ => Activity::Held,
            };
            (runs.count() > 0 || self.now < member.seen_at + FORGOTTEN_AFTER).then(|| {
                ListedWorker {
                    name: member.name.clone(),
                    is_this: self.store().worker() == Some(&member.name),
                    state,
                    seen_at: member.seen_at,
                    current,
                    holds: member.report.holds.clone(),
                }
            })
        };
        self.members.iter().filter_map(listed).collect()
    }

    pub fn live_others(&self) -> impl Iterator<Item = &Member> {
        self.members
            .iter()
            .filter(|member| member.is_alive && self.store().worker() != Some(&member.name))
    }

    /// Explains why nobody is settling a run that this worker is not responsible for. `None` if its worker is on it.
    pub fn silence(&self, run: &Run) -> Option<Item> {
        let member = self
            .members
            .iter()
            .find(|member| run.worker.as_ref() == Some(&member.name));
        let cause = match member {
            _ if run.attempts.abandoned => "it was abandoned and is not yet handed back".to_owned(),
            Some(member) if member.is_alive => return None,
            Some(member) => {
                format!(
                    "its worker {} has been silent since {}",
                    member.name,
                    self.config().local_time(member.seen_at)
                )
            }
            None => "its worker has never been heard from".to_owned(),
        };
        let detail = format!("run {} is {}, and {cause}", run.short_id(), run.phase);
        let item = Item::about(
            run,
            ItemKind::SilentWorker,
            detail,
            &format!("abandon {}", run.short_id()),
        );
        Some(Item {
            worker: None,
            failing_since: member.map(|member| member.seen_at),
            ..item
        })
    }

    pub(super) async fn others_items(&self) -> Result<Vec<Item>> {
        let owed = self.store().others_notices(NoticeKind::OwedWrite).await?;
        let mut items: Vec<Item> = self
            .others_runs
            .iter()
            .filter_map(|run| self.silence(run).or_else(|| inbox::owed_write(run, &owed)))
            .collect();
        for Member { name, report, .. } in self.live_others() {
            items.extend(
                report
                    .holds
                    .iter()
                    .filter_map(inbox::hold)
                    .map(|item| Item {
                        detail: format!("at the worker {name}: {}", item.detail),
                        worker: Some(name.clone()),
                        ..item
                    }),
            );
        }
        Ok(items)
    }

    /// Whether another worker may still take a task that this one skips. `skips` are the other workers' skip notices.
    pub(super) fn may_run_on_another_worker(
        &self,
        org: &str,
        task: &TaskId,
        skips: &[Notice],
    ) -> bool {
        let skips_it = |member: &Member| {
            skips
                .iter()
                .any(|skip| skip.worker == member.name && skip.org == org && skip.subject == **task)
        };
        self.live_others()
            .any(|member| member.report.orgs.iter().any(|name| name == org) && !skips_it(member))
    }
}
