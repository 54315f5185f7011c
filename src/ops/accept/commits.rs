//! Checking what is to land, and making its commits. No branch has them yet.

use anyhow::{Result, anyhow};

use super::plan::Line;
use super::{Candidate, Refusal, Request, checks};
use crate::change::Pool;
use crate::checkout::scratch::Scratch;
use crate::kill_point;
use crate::model::change::{Commit, Event, Landing};
use crate::ops::Tell;

/// Gives each entry its landing. The caller removes the scratch worktrees.
pub async fn make(
    lines: &mut [Line],
    candidates: &mut [Candidate<'_>],
    request: &Request,
    tell: Tell<'_>,
) -> Result<(), Refusal> {
    for at in 0..lines.len() {
        let mut head = match lines[at].below {
            Some(below) => Commit {
                id: lines[below].head().clone(),
                tree: lines[below].tree.clone(),
            },
            None => lines[at].tip.clone(),
        };
        let mut maker = Maker {
            scratch: None,
            request,
            tell,
        };
        for position in 0..lines[at].entries.len() {
            let line = &lines[at];
            let candidate = line.entries[position].candidate;
            let made = maker
                .make_entry(line, position, &mut candidates[candidate], &head)
                .await;
            let commit = made.map_err(|error| Refusal { candidate, error })?;
            kill_point::pass();

            let config = candidates[candidate].ticket.changes.config;
            let landing = Landing {
                checkout: config.checkout_key(line.repository.top()),
                branch: line.branch.clone(),
                forked_from: line.forked_from.clone(),
                parent: head.id,
                commit: commit.id.clone(),
            };
            lines[at].entries[position].landing = Some(landing);
            head = commit;
        }
        // The next line's checks want them too. What fails here is tried again at its removal.
        if let Some(scratch) = &maker.scratch {
            let git = lines[at].repository.git();
            scratch.worktree.give_back_caches(git).await.ok();
        }
    }
    Ok(())
}

/// Makes the commits of one line.
struct Maker<'a> {
    /// It is made for the first commit.
    scratch: Option<Scratch>,
    request: &'a Request,
    tell: Tell<'a>,
}

impl Maker<'_> {
    /// Returns its last commit, or `parent` if it needs none.
    async fn make_entry(
        &mut self,
        line: &Line,
        position: usize,
        candidate: &mut Candidate<'_>,
        parent: &Commit,
    ) -> Result<Commit> {
        let entry = &line.entries[position];
        if entry.drafts.is_empty() {
            return Ok(parent.clone());
        }
        let wants_checks = self.wants_checks(line, position, candidate);
        let Candidate { ticket, change, .. } = candidate;
        let part = &change.parts()[entry.part].clone();
        let terms = ticket.changes.terms_of(part);
        line.repository
            .restore_payloads(part.payloads.as_ref())
            .await?;
        let scratch = match self.scratch.take() {
            Some(scratch) => scratch,
            None => {
                let state = &ticket.changes.config.state;
                Scratch::create(&line.repository, &parent.id, &state.scratch(), state).await?
            }
        };
        let scratch = self.scratch.insert(scratch);

        // Hooks, like checks, may need what `setup` installs.
        let has_something_to_install = terms.setup.is_some() || !terms.caches.is_empty();
        let wants_setup = part.origin.is_own && scratch.has_hooks && has_something_to_install;
        if wants_checks || wants_setup {
            scratch.stage(parent, &entry.after, true).await?;
            let mut remarks = scratch.furnish(&line.repository).await?;
            let workplace = ticket.changes.folder_of(part)?;
            remarks.extend(
                ticket
                    .changes
                    .pass_caches_to(&scratch.worktree, &workplace, &terms.caches, Pool::OfTasks)
                    .await?,
            );
            for remark in remarks {
                (self.tell)(&format!("warning: {remark}"));
            }
            let runner =
                checks::Runner::new(ticket, change, part, &line.repository, scratch, self.tell)
                    .await?;
            runner.run_setup().await?;
            if wants_checks {
                runner.run_checks().await?;
                // They need not run again, should another task keep this one from landing now.
                let passed = Event::Passed {
                    revision: change.revision_id(),
                    tree: entry.after.clone(),
                    checks: terms.checks.clone(),
                };
                ticket.changes.apply(change, [passed]).await?;
            }
        }

        let hint = if scratch.has_hooks && terms.setup.is_none() {
            " Hooks run in a scratch worktree, which has no ignored files. If they need those, \
             commit the change yourself, and `task accept` then closes the task."
        } else {
            ""
        };
        let mut head = parent.clone();
        for draft in &entry.drafts {
            head = scratch.commit(&head, draft).await.map_err(|error| {
                anyhow!(
                    "{error:#}\nMend that and accept it again, or send it back with \
                     `agent-worker task release {} --comment TEXT`.{hint}",
                    ticket.word()
                )
            })?;
        }
        Ok(head)
    }

    /// It tells the person of checks that are due, and will not run.
    fn wants_checks(&self, line: &Line, position: usize, candidate: &Candidate<'_>) -> bool {
        let entry = &line.entries[position];
        let part = candidate.part(entry);
        let terms = candidate.ticket.changes.terms_of(part);
        if !candidate.has_checks_due(entry) {
            return false;
        }
        let reason = if self.request.skips_checks {
            "--no-checks says"
        } else if part.is_in_place && terms.setup.is_none() {
            "it ran in place, and with no `setup` they may not work anywhere else"
        } else {
            return true;
        };
        let id = &candidate.ticket.task.id;
        (self.tell)(&format!(
            "The checks of task {id} were not run again, as {reason}."
        ));
        false
    }
}
