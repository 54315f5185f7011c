//! The inbox: everything that needs a person. It is computed from the store and the state folder on
//! each call, so an item disappears once it is resolved, and no network is needed.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::Result;

use super::broken_base;
use super::item::{Item, ItemKind};
use super::notify::HEARTBEAT;
use super::proposed::{self, Proposed};
use super::situation::Situation;
use crate::config::Org;
use crate::config::unit::Unit;
use crate::git::worktree::Worktree;
use crate::limits::admission;
use crate::limits::decision::Refusal;
use crate::memory::health;
use crate::model::broken_workplace::BrokenWorkplace;
use crate::model::hold::{Hold, HoldReason};
use crate::model::plan::Want;
use crate::model::run::{Flag, Kind, Outcome, Phase, Run};
use crate::model::task::Stage;
use crate::model::text::{duration, shell_word};
use crate::store::notices::{Notice, NoticeKind};

const STARVED_AFTER: Duration = Duration::from_hours(3);
/// The most tasks to examine in each stage.
const MAX_TASKS: u32 = 500;

impl Situation<'_> {
    /// Returns all inbox items, the most urgent kinds first.
    pub async fn inbox(&self) -> Result<Vec<Item>> {
        let notices = self.store().notices().await?;
        let mut items: Vec<Item> = self.admission.holds.iter().filter_map(hold).collect();
        items.extend(self.daemon_down());
        items.extend(self.others_items().await?);
        items.extend(
            self.open_runs
                .iter()
                .filter_map(|run| owed_write(run, &notices).or_else(|| self.unsettled(run))),
        );
        let channels: Vec<String> = self
            .config()
            .notify
            .iter()
            .map(|channel| channel.name())
            .chain(
                self.config()
                    .heartbeat_url_env
                    .iter()
                    .map(|_| HEARTBEAT.to_owned()),
            )
            .collect();
        for notice in notices.iter().filter(|notice| {
            notice.kind == NoticeKind::NotifyFailing && channels.contains(&notice.subject)
        }) {
            items.push(Item::new(
                ItemKind::NotifyFailing,
                "",
                &notice.subject,
                &notice.detail,
                if notice.subject == HEARTBEAT {
                    "doctor"
                } else {
                    "digest --send"
                },
            ));
        }
        for org in &self.config().orgs {
            let notices: Vec<&Notice> = notices
                .iter()
                .filter(|notice| notice.org == org.name)
                .collect();
            for notice in &notices {
                let kind = match notice.kind {
                    NoticeKind::TrackerFailing => ItemKind::TrackerFailing,
                    NoticeKind::ForgeFailing => ItemKind::PullRequest,
                    _ => continue,
                };
                items.push(Item {
                    failing_since: Some(notice.since),
                    ..Item::new(kind, &org.name, &org.name, &notice.detail, "doctor")
                });
            }
            let proposed = proposed::list(self.store(), org).await?;
            items.extend(proposed.iter().filter_map(Proposed::item));
            let mut in_review = Vec::new();
            for run in self.store().troubled_in_review(&org.name).await? {
                let change = self.store().change(&run.claim_key).await?;
                match &change {
                    Some(change) if change.is_proposed() => {}
                    Some(change) => in_review.push(run.as_of(change)),
                    None => in_review.push(run),
                }
            }
            let (broken_bases, others) = broken_base::group(&in_review);
            items.extend(broken_bases);
            items.extend(others.into_iter().filter_map(item_for_troubled_run));
            items.extend(self.stranded(org).await?);
            items.extend(self.kept_worktrees(org));
            let broken = self.store().broken_workplaces(&org.name).await?;
            items.extend(
                broken
                    .iter()
                    .map(|broken| self.broken_workplace(org, broken)),
            );
            items.extend(self.passed_over(org, &notices).await?);
            for problem in health::problems(self.resources, org).await? {
                let next = match problem.part {
                    health::MemoryPart::Recall => "recall test",
                    health::MemoryPart::Mirror => "mirror",
                };
                items.push(Item::new(
                    ItemKind::DeadMemory,
                    &org.name,
                    &org.name,
                    problem.detail,
                    &format!("{next} --org {}", org.name),
                ));
            }
        }
        items.extend(self.jobs().await?);
        items.extend(self.questions_of_jobs().await?);
        items.sort_by_key(|item| item.kind);
        Ok(items)
    }

    fn daemon_down(&self) -> Option<Item> {
        let unit = Unit::of(self.config()).ok().filter(Unit::is_enabled);
        let item = |detail| Item::new(ItemKind::DaemonDown, "", "", detail, "run");
        match unit {
            _ if self.worker.is_some() => None,
            Some(unit) => Some(Item {
                next: format!("systemctl --user start {}", shell_word(&unit.name)),
                ..item("its service is enabled, and it is not running")
            }),
            None => self
                .config()
                .state
                .daemon_marker_file()
                .exists()
                .then(|| item("it ended without being asked to stop")),
        }
    }

    fn unsettled(&self, run: &Run) -> Option<Item> {
        let is_held = run.phase == Phase::Waiting && self.admission.refusal(run.want()).is_some();
        let is_left = self.worker.is_none() && !is_held && !self.is_live(run);
        is_left.then(|| {
            Item::about(
                run,
                ItemKind::UnsettledRun,
                format!(
                    "its run is {}, and no worker is there to settle it",
                    run.phase
                ),
                "once",
            )
        })
    }

    fn broken_workplace(&self, org: &Org, broken: &BrokenWorkplace) -> Item {
        let name = self.config().workplace_name(org, &broken.path);
        let name = name.unwrap_or_else(|| broken.path.display().to_string());
        let detail = format!(
            "no worktree could be set up, so its tasks stay Ready: {}. The next try is at {}",
            broken.detail,
            self.config().local_time(broken.retry_at)
        );
        Item {
            run: Some(broken.run.clone()),
            ..Item::new(
                ItemKind::BrokenWorkplace,
                &org.name,
                &name,
                detail,
                "resume",
            )
        }
    }

    fn kept_worktrees(&self, org: &Org) -> Vec<Item> {
        let mut items = Vec::new();
        for worktree in Worktree::all(&self.config().state.worktrees(&org.name)) {
            if let Some(reason) = worktree.reason_to_keep() {
                let path = worktree.path.to_string_lossy();
                let detail =
                    format!("{path} is not removed, as {reason}. Take what you need from it first");
                items.push(Item {
                    next: format!("rm -rf {}", shell_word(&path)),
                    ..Item::new(
                        ItemKind::KeptWorktree,
                        &org.name,
                        &worktree.task,
                        detail,
                        "",
                    )
                });
            }
        }
        items
    }

    /// Finds tasks that are In progress with no open run. On an external tracker, a task that never
    /// had a run is a person's own work, and is left out.
    async fn stranded(&self, org: &Org) -> Result<Vec<Item>> {
        let mut items = Vec::new();
        for task in self
            .store()
            .known_tasks(&org.name, Stage::InProgress, MAX_TASKS)
            .await?
        {
            let last = self.store().newest_run(&org.name, &task.id).await?;
            // Another worker may know the org by another name.
            let is_taken = self
                .others_runs
                .iter()
                .any(|run| run.kind == Kind::Task && run.subject == *task.id);
            if !is_taken
                && last
                    .as_ref()
                    .map_or(org.is_local(), |run| run.phase == Phase::Closed)
            {
                // Do not suggest releasing a task whose work is done, as it would run twice.
                let (detail, verb) = match last.filter(|run| run.flags.contains(&Flag::Undelivered))
                {
                    Some(run) => (
                        format!("its run has ended, and {}", run.joined_reasons("; ")),
                        "show",
                    ),
                    None => (
                        "it is in progress, and no run is on it".to_owned(),
                        "release",
                    ),
                };
                let next = format!("task {verb} {}", shell_word(&task.id));
                let item = Item::new(ItemKind::StrandedTask, &org.name, &task.id, detail, &next);
                items.push(Item {
                    title: task.title,
                    ..item
                });
            }
        }
        Ok(items)
    }

    /// Items for Ready tasks that are skipped, blocked, parked or starved. Tasks starved for the
    /// same reason share one item.
    async fn passed_over(&self, org: &Org, notices: &[&Notice]) -> Result<Vec<Item>> {
        let (mut items, mut starved) = (Vec::new(), BTreeMap::<String, Vec<_>>::new());
        let skips = self.store().others_notices(NoticeKind::SkippedTask).await?;
        for task in self
            .store()
            .known_tasks(&org.name, Stage::Ready, MAX_TASKS)
            .await?
        {
            let notice = notices
                .iter()
                .find(|notice| notice.subject == *task.id)
                .map(|notice| (notice.kind, notice.detail.clone()));
            let item = |kind, detail| Item {
                title: task.title.clone(),
                ..Item::new(
                    kind,
                    &org.name,
                    &task.id,
                    detail,
                    &format!("why {}", shell_word(&task.id)),
                )
            };
            let reason = match (notice, self.admission.refusal(Want::TaskSession)) {
                (Some((NoticeKind::SkippedTask, _)), _)
                    if self.may_run_on_another_worker(&org.name, &task.id, &skips) =>
                {
                    Ok("it is left to another worker".to_owned())
                }
                (Some((NoticeKind::SkippedTask, detail)), _) => {
                    Err(item(ItemKind::SkippedTask, detail))
                }
                (Some((NoticeKind::BlockedTask, detail)), _) => Err(Item {
                    next: format!("agent-worker task reject {}", shell_word(&task.id)),
                    ..item(ItemKind::BlockedTask, detail)
                }),
                (Some((NoticeKind::ParkedTask, detail)), _) => {
                    Err(item(ItemKind::ParkedTask, detail))
                }
                (_, Some(Refusal::OutsideHours(_))) => continue,
                // The workplace has an item of its own.
                (Some((NoticeKind::BrokenWorkplace, _)), _) => continue,
                (Some((NoticeKind::WaitingTask, detail)), _) => Ok(detail),
                (_, Some(refusal)) => Ok(admission::explain(self.config(), &refusal)),
                _ if self.worker.is_none() && self.live_others().next().is_none() => {
                    Ok("no worker is running".to_owned())
                }
                _ => Ok("other work is ahead of it".to_owned()),
            };
            let waited = self
                .store()
                .stamp(self.now)
                .duration_since(task.moved_at)
                .try_into()
                .unwrap_or(Duration::ZERO);
            match reason {
                Err(item) => items.push(item),
                Ok(reason) if waited > STARVED_AFTER => {
                    let detail = format!("it has been Ready for {}, as {reason}", duration(waited));
                    starved
                        .entry(reason)
                        .or_default()
                        .push(item(ItemKind::StarvedTask, detail));
                }
                Ok(_) => {}
            }
        }
        for mut alike in starved.into_values() {
            let more = if alike.len() > 1 {
                format!("; so have {} more", alike.len() - 1)
            } else {
                String::new()
            };
            let first = alike.swap_remove(0);
            items.push(Item {
                detail: first.detail.clone() + &more,
                ..first
            });
        }
        Ok(items)
    }

    /// Items for the questions that jobs have asked. Each stays until it is seen, however often the job runs meanwhile.
    async fn questions_of_jobs(&self) -> Result<Vec<Item>> {
        let since = self
            .store()
            .now()
            .checked_sub(self.config().keep_runs)
            .unwrap_or_default();
        let mut items = Vec::new();
        for job in self.jobs.jobs.iter().filter(|job| job.work.has_a_session()) {
            for run in self.store().unseen_questions(&job.name, since).await? {
                let question = run.record.question.clone().unwrap_or_default();
                items.push(Item::about(
                    &run,
                    ItemKind::Question,
                    question,
                    &format!("runs {}", run.short_id()),
                ));
            }
        }
        Ok(items)
    }

    async fn jobs(&self) -> Result<Vec<Item>> {
        let mut items = Vec::new();
        for job in self.jobs.jobs.iter().filter(|job| job.enabled) {
            if let Some(slot) = self.timetable.missed(job, self.now) {
                let detail = format!(
                    "its slot of {} expired before the worker got to it",
                    self.config().local_time(slot)
                );
                items.push(Item::new(
                    ItemKind::MissedJob,
                    &job.org,
                    &job.name,
                    detail,
                    &format!("once --job {}", shell_word(&job.name)),
                ));
            } else if self.timetable.history(&job.name).is_some() {
                // Use the last closed run, so that the item stays while the next run is under way.
                let runs = self.store().runs_of_job(job, 2).await?;
                items.extend(
                    runs.iter()
                        .find(|run| run.phase == Phase::Closed)
                        .and_then(item_for_troubled_run),
                );
            }
        }
        let name = |path: &std::path::Path| {
            path.file_name()
                .unwrap_or_default()
                .to_string_lossy()
                .into_owned()
        };
        items.extend(self.jobs.broken.iter().map(|(path, cause)| {
            Item::new(ItemKind::BrokenJob, "", &name(path), cause, "job list")
        }));
        Ok(items)
    }
}

pub(super) fn owed_write(run: &Run, notices: &[Notice]) -> Option<Item> {
    let notice = notices
        .iter()
        .find(|notice| notice.kind == NoticeKind::OwedWrite && notice.subject == run.id)?;
    let id = run.short_id();
    let detail = format!(
        "run {id} is {}: {}. If that cannot be fixed, `agent-worker abandon {id} --force` closes it",
        run.phase, notice.detail
    );
    Some(Item {
        failing_since: Some(notice.since),
        ..Item::about(run, ItemKind::OwedWrite, detail, "doctor")
    })
}

pub(super) fn hold(hold: &Hold) -> Option<Item> {
    let next = match hold.reason {
        HoldReason::Stop | HoldReason::Billing => "resume",
        HoldReason::Login | HoldReason::ClaudeUnavailable => "doctor --live",
        _ => "doctor",
    };
    (hold.needs_a_person() || hold.reason == HoldReason::Billing).then(|| {
        Item::new(
            ItemKind::Hold,
            "",
            &hold.reason.to_string(),
            &hold.detail,
            next,
        )
    })
}

fn item_for_troubled_run(run: &Run) -> Option<Item> {
    let kind = match run.kind {
        // The hold or broken workplace that prevented the start has its own item.
        _ if run.outcome == Some(Outcome::NotStarted) => return None,
        Kind::Job if run.failed() => ItemKind::FailedJob,
        Kind::Task if run.failed() => ItemKind::FailedRun,
        Kind::Task if run.record.question.is_some() => ItemKind::Question,
        // A job's question is an item of its own.
        Kind::Job if run.flags.iter().all(|flag| *flag == Flag::NeedsHuman) => return None,
        _ if run.flags.is_empty() => return None,
        _ => ItemKind::FlaggedRun,
    };
    let next = match run.kind {
        Kind::Task => format!("task show {}", shell_word(&run.subject)),
        Kind::Job if run.is_command() => format!("logs {}", run.short_id()),
        Kind::Job => format!("runs {}", run.short_id()),
    };
    Some(Item::about(run, kind, run.trouble(), &next))
}
