//! What accepting and rejecting have in common.

use std::fs::File;
use std::path::Path;

use anyhow::{Result, bail};

use super::Tell;
use super::seen::Seen;
use super::ticket::Ticket;
use crate::config::{Config, Turn};
use crate::model::change::Change;
use crate::model::run::{Phase, Run};
use crate::store::Store;

/// The tasks that a person has named.
pub struct Selection<'a> {
    pub config: &'a Config,
    pub store: &'a Store,
    pub ids: &'a [String],
    pub org: Option<&'a str>,
    /// For one task that was shown to them.
    pub seen: Option<&'a Seen>,
}

impl<'a> Selection<'a> {
    /// Waits until no other decision is being made, and only then reads the tasks. That holds for
    /// as long as the file is kept.
    pub(super) async fn lock(&self, tell: Tell<'_>) -> Result<(File, Vec<Ticket<'a>>)> {
        let lock = match self.config.state.try_turn(Turn::Decision)? {
            Some(lock) => lock,
            None => {
                tell("Waiting for another accept or reject to end.");
                self.config.state.wait_for_turn(Turn::Decision).await?
            }
        };
        let tickets = Ticket::find_each(self.config, self.store, self.ids, self.org).await?;
        for ticket in &tickets {
            if let Some(seen) = self.seen {
                ticket.require_as_seen(seen).await?;
            }
            if let Some(run) = ticket.run_under_way().await? {
                bail!(
                    "task {} is being worked on; wait for that, or end it with `agent-worker cancel {}`",
                    ticket.task.id,
                    run.short_id()
                );
            }
        }
        Ok((lock, tickets))
    }
}

/// Fails while a run works among the files at `top`, since what is written there would count as
/// its work. One that waits to be resumed knows that others may write.
pub(super) async fn ensure_no_run_in(config: &Config, store: &Store, top: &Path) -> Result<()> {
    let checkout = config.checkout_key(top);
    let is_there = |run: &Run| match store.elsewhere(run) {
        Some(_) => run.checkout.as_ref() == Some(&checkout),
        None => run
            .folders()
            .any(|folder| config.checkout_key(folder) == checkout),
    };
    for run in store.all_open_runs().await? {
        if run.is_under_way()
            && run.phase != Phase::Waiting
            && run.has_a_session()
            && is_there(&run)
        {
            bail!(
                "{} {} is at work in {}; try again once it has ended, and `agent-worker pause` keeps the next from starting",
                run.kind,
                run.subject,
                top.display()
            );
        }
    }
    Ok(())
}

impl Ticket<'_> {
    /// Forgets the landings that an accept noted and did not carry out, as it was killed or
    /// refused, and those that the person has undone. The others have happened.
    pub(super) async fn verify_landings(&self, change: &mut Change) -> Result<()> {
        if change.is_accepted() {
            return self.forget_what_was_undone(change).await;
        }
        for part in &mut change.parts {
            let Some(landing) = &part.landing else {
                continue;
            };
            let top = self.changes.top_of(part)?;
            let repository = self.changes.open(&top).await?;
            let has_happened = match repository
                .commit(&format!("refs/heads/{}", landing.branch))
                .await?
            {
                Some(tip) => repository.has_in_history(&tip.id, &landing.commit).await?,
                None => false,
            };
            let is_elsewhere = self.changes.store.is_shared()
                && landing.checkout != self.changes.config.checkout_key(&top);
            if !has_happened && is_elsewhere {
                bail!(
                    "an accept of task {} was begun in {}; accept or reject it there",
                    self.task.id,
                    landing.checkout
                );
            }
            if !has_happened {
                part.landing = None;
            }
        }
        Ok(())
    }

    /// As by a reset, or by deleting the branch. One that was rebased, squashed or merged counts as
    /// still there.
    async fn forget_what_was_undone(&self, change: &mut Change) -> Result<()> {
        for position in 0..change.parts.len() {
            let part = &change.parts[position];
            let (Some(landing), Ok(top)) = (&part.landing, self.changes.top_of(part)) else {
                continue;
            };
            let repository = self.changes.open(&top).await?;
            let mut is_there = self.changes.store.is_shared()
                && landing.checkout != self.changes.config.checkout_key(&top);
            for branch in landing.forked_from.iter().chain([&landing.branch]) {
                if !is_there
                    && let Some(tip) = repository.commit(&format!("refs/heads/{branch}")).await?
                {
                    is_there = self
                        .changes
                        .has_landed(change, part, &tip.id, &tip.tree)
                        .await?;
                }
            }
            if !is_there && !change.is_pruned {
                change.parts[position].landing = None;
                change.resolution = None;
            }
        }
        Ok(())
    }
}
