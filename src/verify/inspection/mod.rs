//! Checks a finished session's work against the run's terms: the diff, the guard's rules and the evidence.

mod diff;
mod witness;

use std::collections::BTreeSet;

use anyhow::Result;

use self::witness::{Changed, Witness};
use crate::change::Comparison;
use crate::claude::calls;
use crate::claude::folder::RunFolder;
use crate::claude::recap::Recap;
use crate::guard::{Compliance, GuardPolicy, Ruling, log};
use crate::model::check::Judgement;
use crate::model::finding;
use crate::model::journal::Account;
use crate::model::record::{Opinion, OpinionState, ProposedTask, Record};
use crate::model::run::{Flag, Run};
use crate::model::text::one_line;

/// The maximum length of any list in a record, so that a run's row stays small.
const MAX_LISTED: usize = 10;

/// The result of checking the finished work against the run's terms.
#[derive(Debug, Clone, Default)]
pub struct Inspection {
    pub record: Record,
    pub flags: Vec<(Flag, String)>,
    /// What could not be recorded.
    pub remarks: Vec<String>,
    /// If a check failed or a finding blocks, what to tell the session.
    pub repair: Option<String>,
    /// Whether the work is fit for a second opinion, and has not had one.
    pub wants_an_opinion: bool,
}

impl Inspection {
    /// Adds the final flags. Call it after the checks' results are in the record.
    pub fn conclude(mut self) -> Self {
        let Record {
            checks,
            denied_tools,
            ..
        } = self.record.clone();
        for check in &checks {
            self.flags.extend(check.flags());
            if check.result == Judgement::Failed {
                let tripped = &mut self.record.tripped;
                tripped.insert(format!("check `{}`", check.name));
            }
        }
        if !self.wants_an_opinion
            && let Some(reason) = finding::objection(&self.record.findings)
        {
            self.flags.push((Flag::Objection, reason));
        }
        // If no file changed, passing checks prove nothing about the session's work.
        let has_changed_nothing = self
            .record
            .diff
            .as_ref()
            .is_some_and(|diff| diff.files == 0);
        let is_proven = !has_changed_nothing
            && !checks.is_empty()
            && checks.iter().all(|check| check.result == Judgement::Passed);
        if !denied_tools.is_empty() && !is_proven {
            let tools = denied_tools.into_iter().collect::<Vec<_>>().join(", ");
            self.flags.push((
                Flag::ToolsDenied,
                format!(
                    "the session was denied {tools}; to allow a tool, add it to `allowed_tools`"
                ),
            ));
        }
        self
    }
}

pub struct Inspector<'a> {
    run: &'a Run,
    folder: &'a RunFolder,
    policy: &'a GuardPolicy,
    pub found: Inspection,
}

impl<'a> Inspector<'a> {
    /// Inspects everything except the checks, which run later because they may change files in
    /// place. `comparisons` has one item for each repository that the run was given.
    pub async fn examine(
        run: &'a Run,
        folder: &'a RunFolder,
        policy: &'a GuardPolicy,
        comparisons: &[Result<Comparison>],
    ) -> Self {
        let Record {
            worktree,
            checks,
            repairs,
            tripped,
            second_opinion,
            mut findings,
            ..
        } = run.record.clone();
        // Blocking findings stay until the next second opinion.
        findings.retain(|finding| finding.blocking);
        let record = Record {
            worktree,
            checks,
            repairs,
            tripped,
            second_opinion: second_opinion.map(|opinion| Opinion {
                state: OpinionState::Outdated,
                ..opinion
            }),
            findings,
            steered: folder.delivered_steers(),
            proposals: folder
                .proposals()
                .into_iter()
                .map(|proposal| ProposedTask {
                    title: one_line(&proposal.title, 200),
                    id: None,
                })
                .collect(),
            ..Record::default()
        };
        let mut inspector = Self {
            run,
            folder,
            policy,
            found: Inspection {
                record,
                ..Inspection::default()
            },
        };
        log::rulings(folder, policy).for_each(|ruling| inspector.count(&ruling));
        let mut edits = None;
        for comparison in comparisons {
            match comparison {
                Ok(comparison) => match inspector.diff(comparison).await {
                    Ok(changed) if comparison.is_own => edits = Some(changed),
                    Ok(_) => {}
                    Err(error) => inspector.without_diff(&error),
                },
                Err(error) => inspector.without_diff(error),
            }
        }
        inspector.session();
        inspector.account(folder.account().as_ref(), edits.as_deref());
        inspector
    }

    fn count(&mut self, ruling: &Ruling) {
        let record = &mut self.found.record;
        let tally = record.guard.entry(ruling.rule.clone()).or_default();
        match ruling.verdict {
            Compliance::Upheld => tally.upheld += 1,
            Compliance::Broken => tally.broken += 1,
            Compliance::Warned => tally.warned += 1,
            Compliance::Unjudged => tally.unjudged += 1,
        }
        if matches!(ruling.verdict, Compliance::Broken | Compliance::Warned) {
            record.tripped.insert(format!("rule `{}`", ruling.rule));
        }
        let aside = if ruling.blocks() { "" } else { " (a warning)" };
        let line = one_line(&format!("{}{aside}", ruling.worded()), 300);
        if ruling.verdict != Compliance::Upheld
            && record.refusals.len() < MAX_LISTED
            && !record.refusals.contains(&line)
        {
            record.refusals.push(line);
        }
    }

    fn session(&mut self) {
        let recaps: Vec<Recap> = self
            .run
            .attempts
            .of_author()
            .map(|number| Recap::of(&self.folder.attempt(number)))
            .collect();
        self.found.record.denied_tools = recaps
            .iter()
            .flat_map(Recap::denied_tools)
            .collect::<BTreeSet<_>>();
        for steer in self.folder.undelivered_steers() {
            let remark = format!(
                "the session ended before it got this steer: {}",
                one_line(&steer, 300)
            );
            self.found.remarks.push(remark);
        }
        // A planning session has no tool for the guard to judge.
        let is_unguarded = |recap: &Recap| recap.called_a_tool && !recap.symptoms.is_guarded;
        if recaps.iter().any(is_unguarded) && !self.run.plan.is_planning {
            self.found
                .remarks
                .push("the CLI gave no proof that the guard was loaded".to_owned());
        }
        let report = || self.folder.last_report(&self.run.attempts);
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
            Witness::new(account.claims(), &self.policy.top, self.run.folder(), edits);
        for number in self
            .run
            .attempts
            .of_author()
            .filter(|_| account.claims().next().is_some())
        {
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
        record.claims = claims;
        record.question = account.question().map(|question| one_line(question, 1000));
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

    fn flag(&mut self, flag: Flag, reason: String) {
        self.found.flags.push((flag, reason));
    }
}
