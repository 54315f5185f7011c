//! What accepting and rejecting have in common.

use std::fs::File;
use std::path::Path;

use anyhow::{Result, bail};

use super::Tell;
use super::seen::Seen;
use super::ticket::Ticket;
use crate::change::Leftovers;
use crate::config::Turn;
use crate::model::change::{Change, Part};
use crate::model::control::Control;
use crate::model::ids::TaskId;
use crate::model::run::{Phase, Run};
use crate::resources::Resources;

/// The tasks that a person has named.
pub struct Selection<'a> {
    pub resources: &'a Resources,
    pub ids: &'a [TaskId],
    pub org: Option<&'a str>,
    /// What the person was shown of each task, when they decide from a page or a prompt.
    pub seen: &'a [Seen],
}

impl<'a> Selection<'a> {
    /// Takes the decision lock, waiting if needed, and only then reads the tasks. The lock is held
    /// until the returned file is dropped.
    pub(super) async fn lock(&self, tell: Tell<'_>) -> Result<(File, Vec<Ticket<'a>>)> {
        let lock = match self.resources.config.state.try_turn(Turn::Decision)? {
            Some(lock) => lock,
            None => {
                tell("Waiting for another accept or reject to end.");
                self.resources
                    .config
                    .state
                    .wait_for_turn(Turn::Decision)
                    .await?
            }
        };
        let tickets = Ticket::find_each(self.resources, self.ids, self.org).await?;
        for ticket in &tickets {
            if let Some(seen) = self.seen.iter().find(|seen| seen.task == ticket.task.id) {
                ticket.require_as_seen(seen).await?;
            }
            if let Some(run) = ticket.run_under_way().await? {
                bail!(
                    "task {} is being worked on; wait for that, or end it with {}",
                    ticket.task.id,
                    self.resources.control(Control::Cancel(run.short_id()))
                );
            }
        }
        Ok((lock, tickets))
    }
}

/// Fails while a session is working in the checkout at `top`, since anything written there would
/// count as its work. A run that is waiting to resume is exempt, as it expects others to write.
pub(super) async fn ensure_no_run_in(resources: &Resources, top: &Path) -> Result<()> {
    let checkout = resources.config.checkout_key(top);
    let is_there = |run: &Run| match resources.store.elsewhere(run) {
        Some(_) => run.checkout.as_ref() == Some(&checkout),
        None => run
            .folders()
            .any(|folder| resources.config.checkout_key(folder) == checkout),
    };
    for run in resources.store.all_open_runs().await? {
        if run.is_under_way()
            && run.phase != Phase::Waiting
            && run.has_a_session()
            && is_there(&run)
        {
            bail!(
                "{} {} is at work in {}; try again once it has ended, and {} keeps the next from starting",
                run.kind,
                run.subject,
                top.display(),
                resources.control(Control::Pause)
            );
        }
    }
    Ok(())
}

impl Ticket<'_> {
    /// Forgets the landings that have not happened, or that a person has undone.
    pub(super) async fn verify_landings(&self, change: &mut Change) -> Result<()> {
        let undone = self.changes.undone_landings(change).await?;
        if undone.is_empty() {
            return Ok(());
        }
        self.changes.apply(change, undone).await
    }
}

/// Tells the person how to remove what these changes left in their checkouts. `changes` must be in
/// landing order. Only parts for which `counts` returns true are considered.
pub(super) async fn cleanup_instructions(
    changes: &[(&Ticket<'_>, &Change)],
    counts: impl Fn(&Part) -> bool,
) -> Vec<String> {
    let find = async {
        let mut all = Vec::new();
        for (ticket, change) in changes
            .iter()
            .rev()
            .filter(|(_, change)| !change.is_pruned())
        {
            for part in change
                .work()
                .filter(|part| counts(part) && ticket.changes.top_of(part).is_ok())
            {
                Leftovers::add(&mut all, &ticket.changes, change, part).await?;
            }
        }
        let mut sentences = Vec::new();
        for leftovers in all {
            sentences.extend(leftovers.removal_instructions().await?);
        }
        anyhow::Ok(sentences)
    };
    find.await.unwrap_or_else(|error| {
        vec![format!(
            "Whether edits are left among your files cannot be told: {error:#}"
        )]
    })
}
