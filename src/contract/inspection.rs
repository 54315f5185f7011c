//! Holding a finished session's work against its terms: the diff, the guard's rules, the evidence.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::{Context, Result};
use jiff::Timestamp;

use super::guard::{Compliance, Orders, Ruling, log};
use super::witness::{Changed, Witness};
use crate::checkout::snapshot::Snapshot;
use crate::checkout::{Git, patch};
use crate::model::journal::Account;
use crate::model::lifecycle::Inspection;
use crate::model::record::{DiffStat, Judgement, Record};
use crate::model::run::{Flag, Run};
use crate::model::terms::{Change, GitVerb, Predicate, ToolCall};
use crate::model::text::one_line;
use crate::session::calls;
use crate::session::folder::RunFolder;
use crate::session::recap::Recap;

/// Of any list in a record, so that a run's row stays small.
const MAX_LISTED: usize = 10;

pub struct Inspector<'a> {
    run: &'a Run,
    folder: &'a RunFolder,
    orders: &'a Orders,
    pub found: Inspection,
}

impl<'a> Inspector<'a> {
    /// Everything but the checks, which may change files and so come after. `git` is the
    /// workplace's repository, if the run is to have a diff.
    pub async fn examine(
        run: &'a Run,
        folder: &'a RunFolder,
        orders: &'a Orders,
        git: Option<&Git>,
    ) -> Self {
        let Record {
            worktree,
            checks,
            repairs,
            tripped,
            ..
        } = run.record.clone();
        let record = Record {
            worktree,
            checks,
            repairs,
            tripped,
            steered: folder.delivered_steers(),
            ..Record::default()
        };
        let mut inspector = Self {
            run,
            folder,
            orders,
            found: Inspection {
                record,
                ..Inspection::default()
            },
        };
        log::rulings(folder).for_each(|ruling| inspector.count(&ruling));
        let edits = match git {
            Some(git) => inspector
                .diff(git)
                .await
                .map_err(|error| inspector.without_diff(&error))
                .ok(),
            None => None,
        };
        inspector.session();
        inspector.account(folder.account().as_ref(), edits.as_deref());
        inspector
    }

    fn count(&mut self, ruling: &Ruling) {
        let record = &mut self.found.record;
        let tally = record.guard.entry(ruling.rule.clone()).or_default();
        *match ruling.verdict {
            Compliance::Upheld => &mut tally.upheld,
            Compliance::Broken => &mut tally.broken,
            Compliance::Warned => &mut tally.warned,
            Compliance::Unjudged => &mut tally.unjudged,
        } += 1;
        if matches!(ruling.verdict, Compliance::Broken | Compliance::Warned) {
            record.tripped.insert(format!("rule `{}`", ruling.rule));
        }
        let line = one_line(
            &format!(
                "{}{}",
                ruling.worded(),
                if ruling.blocks() { "" } else { " (a warning)" }
            ),
            300,
        );
        if ruling.verdict != Compliance::Upheld
            && record.refusals.len() < MAX_LISTED
            && !record.refusals.contains(&line)
        {
            record.refusals.push(line);
        }
    }

    async fn diff(&mut self, git: &Git) -> Result<Vec<Changed>> {
        let before = Snapshot::open(git, &self.folder.snapshot())?
            .context("no snapshot could be taken before the run")?;
        let now = before.compare(&self.folder.patch()).await?;
        let crossed = git
            .crossings(before.refs(), &now.refs, &self.orders.guard.allow_git)
            .await?;
        if !crossed.is_empty() {
            self.flag(
                Flag::BoundaryCrossed,
                format!(
                    "git refs changed during the run: {}",
                    one_line(&crossed.join(", "), 300)
                ),
            );
        }
        // A push that is allowed may note its upstream in the config.
        let is_excused = |name: &String| {
            name.ends_with("config") && self.orders.guard.allow_git.contains(&GitVerb::Push)
        };
        for name in before
            .changed_settings()
            .into_iter()
            .filter(|name| !is_excused(name))
            .collect::<Vec<_>>()
        {
            self.flag(
                Flag::BoundaryCrossed,
                format!("{name} changed during the run"),
            );
        }
        let (mut inherited, mut edits, mut changes) = (before.inherited(), Vec::new(), Vec::new());
        let mut stat = DiffStat {
            inherited_count: inherited.len(),
            ..DiffStat::default()
        };
        inherited.truncate(MAX_LISTED);
        patch::read(&self.folder.patch(), |file| {
            (stat.files, stat.added, stat.removed) = (
                stat.files + 1,
                stat.added + file.change.added.lines().count(),
                stat.removed + file.change.removed.lines().count(),
            );
            let at = modified(&self.orders.top.join(&file.change.path));
            edits.push(Changed {
                path: file.change.path.clone(),
                at,
                is_new: file.is_new,
            });
            changes.extend((!self.orders.guard.rules.is_empty()).then_some(file.change));
        })?;
        let unread = now.left_out.iter().map(|path| Change {
            path: path.into(),
            ..Default::default()
        });
        for mut change in changes.into_iter().chain(unread) {
            change.path = self.orders.top.join(change.path);
            let call = ToolCall {
                tool: "diff".into(),
                cwd: self.orders.top.clone(),
                change: Some(change),
                ..ToolCall::default()
            };
            for ruling in self
                .orders
                .judge_change(&call)
                .await
                .iter()
                .filter(|ruling| ruling.verdict != Compliance::Upheld)
            {
                self.count(ruling);
                let flag = if ruling.verdict == Compliance::Unjudged {
                    Flag::Unjudged
                } else {
                    Flag::BoundaryCrossed
                };
                let has_room = self
                    .found
                    .flags
                    .iter()
                    .filter(|(known, _)| *known == flag)
                    .count()
                    < MAX_LISTED;
                if ruling.blocks() && has_room {
                    self.flag(flag, format!("the final diff breaks {}", ruling.worded()));
                }
            }
        }
        self.found.record.diff = Some(DiffStat {
            inherited,
            left_out: now.left_out.into_iter().take(MAX_LISTED).collect(),
            ..stat
        });
        Ok(edits)
    }

    fn without_diff(&mut self, error: &anyhow::Error) {
        let reason = format!("no diff was recorded: {error:#}");
        let is_about_files = |predicate: &Predicate| {
            !matches!(
                predicate,
                Predicate::ForbidCommand(_) | Predicate::RequirePrecedent { .. }
            )
        };
        if self
            .orders
            .guard
            .rules
            .iter()
            .any(|rule| is_about_files(&rule.predicate))
        {
            self.flag(
                Flag::Unjudged,
                format!("the file rules could not be judged, as {reason}"),
            );
        } else {
            self.found.remarks.push(reason);
        }
    }

    fn session(&mut self) {
        let recaps: Vec<Recap> = (1..=self.run.attempts.count)
            .map(|number| Recap::of(&self.folder.attempt(number)))
            .collect();
        self.found.record.denied_tools = recaps
            .iter()
            .flat_map(Recap::denied_tools)
            .collect::<BTreeSet<_>>();
        if recaps
            .iter()
            .any(|recap| recap.called_a_tool && !recap.symptoms.is_guarded)
        {
            self.found
                .remarks
                .push("the CLI gave no proof that the guard was loaded".to_owned());
        }
        let report = || self.folder.last_report(self.run.attempts.count);
        self.found.record.summary = self
            .folder
            .account()
            .map(|account| account.summary)
            .or_else(report)
            .map(|text| one_line(&text, 600));
    }

    fn account(&mut self, account: Option<&Account>, edits: Option<&[Changed]>) {
        let required = &self.run.plan.terms.evidence;
        let missing = required
            .iter()
            .filter(|field| account.is_none_or(|account| account.lacks(**field)));
        let missing: Vec<_> = missing.map(|field| format!("`{field}`")).collect();
        if !missing.is_empty() {
            self.flag(
                Flag::EvidenceMissing,
                format!(
                    "the session gave the `journal` tool no {}",
                    missing.join(" and no ")
                ),
            );
        }
        let Some(account) = account else { return };
        let mut witness =
            Witness::new(account.claims(), &self.orders.top, self.run.folder(), edits);
        for number in (1..=self.run.attempts.count).filter(|_| account.claims().next().is_some()) {
            calls::read(&self.folder.attempt(number), |call| witness.see(&call));
        }
        let claims = witness.conclude();
        for claim in claims.iter().filter(|_| !required.is_empty()) {
            if let Some(doubt) = &claim.doubt {
                self.flag(
                    Flag::Unwitnessed,
                    format!("the session claims `{}`, but {doubt}", claim.command),
                );
            }
        }
        let record = &mut self.found.record;
        (record.claims, record.question) = (
            claims,
            account.question().map(|question| one_line(question, 1000)),
        );
        record.not_covered = account
            .not_covered
            .iter()
            .flatten()
            .take(MAX_LISTED)
            .map(|item| one_line(item, 200))
            .collect();
        if let Some(question) = record.question.clone() {
            self.flag(Flag::NeedsHuman, format!("the session asks: {question}"));
        }
    }

    /// Once the checks are in the record.
    pub fn conclude(mut self) -> Inspection {
        let Record {
            checks,
            denied_tools,
            ..
        } = self.found.record.clone();
        for check in &checks {
            match check.result {
                Judgement::Passed => {}
                Judgement::Unjudged => self.flag(
                    Flag::Unjudged,
                    format!(
                        "the check `{}` could not judge: {}",
                        check.name, check.detail
                    ),
                ),
                Judgement::Failed => {
                    self.found
                        .record
                        .tripped
                        .insert(format!("check `{}`", check.name));
                    self.flag(
                        Flag::CheckFailed,
                        format!(
                            "the check `{}` failed: {}",
                            check.name,
                            one_line(&check.detail, 200)
                        ),
                    );
                }
            }
        }
        let is_proven =
            !checks.is_empty() && checks.iter().all(|check| check.result == Judgement::Passed);
        if !denied_tools.is_empty() && !is_proven {
            let tools = denied_tools.into_iter().collect::<Vec<_>>().join(", ");
            self.flag(
                Flag::ToolsDenied,
                format!(
                    "the session was denied {tools}; to allow a tool, add it to `allowed_tools`"
                ),
            );
        }
        self.found
    }

    fn flag(&mut self, flag: Flag, reason: String) {
        self.found.flags.push((flag, reason));
    }
}

fn modified(path: &Path) -> Option<Timestamp> {
    path.symlink_metadata()
        .and_then(|file| file.modified())
        .ok()?
        .try_into()
        .ok()
}
