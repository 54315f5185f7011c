//! What a run owes the tracker: finding out whether it is there, and creating it.

use anyhow::{Context, Result};
use jiff::Timestamp;

use super::Worker;
use crate::contract::{entry, receipt};
use crate::model::journal::{Entry, Selection, token};
use crate::model::lifecycle::Lookup;
use crate::model::outbox::Owed;
use crate::model::run::{Kind, Run};
use crate::model::task::{NewTask, Stage};
use crate::tracker::placed_if_possible;

fn lookup(found: bool, asked_at: Timestamp) -> Lookup {
    if found { Lookup::Found } else { Lookup::Absent { asked_at } }
}

impl Worker {
    pub(super) async fn look_up_entry(&self, run: &Run) -> Result<Lookup> {
        let asked_at = Timestamp::now();
        let heads = self.tracker_of(run)?.entry_heads(Selection::OfSession(&run.id)).await;
        let head = heads.context("cannot tell whether the session journaled")?.pop();
        let found = lookup(head.is_some(), asked_at);
        if let Some(head) = head {
            self.remember_entry(run, head).await;
        }
        Ok(found)
    }

    pub(super) async fn look_up(&self, run: &Run, owed: Owed) -> Result<Lookup> {
        let (tracker, asked_at) = (self.tracker_of(run)?, Timestamp::now());
        let found = match owed {
            Owed::Account | Owed::Draft => tracker.has_whole_entry(&self.entry(run, owed)).await?,
            Owed::Receipt => tracker
                .comments(&run.subject)
                .await?
                .iter()
                .any(|comment| comment.text.contains(&receipt::opening(run))),
            Owed::Proposal(index) => match self.proposal(run, index)? {
                Some(task) => tracker.tasks_titled(&task.title).await?.iter().any(|task| task.status != Stage::Done),
                None => true,
            },
        };
        Ok(lookup(found, asked_at))
    }

    pub(super) async fn create(&self, run: &Run, owed: Owed) -> Result<()> {
        let tracker = self.tracker_of(run)?;
        match owed {
            Owed::Account | Owed::Draft => {
                // First, since a write whose reply is lost is not made again.
                let entry = self.entry(run, owed);
                self.remember_entry(run, entry.clone()).await;
                tracker.write_entry(&entry).await.context("cannot write the journal entry")
            }
            Owed::Receipt => tracker.comment(&run.subject, &receipt::text(run, &self.config)).await,
            Owed::Proposal(index) => {
                // A nightly job tends to propose the same thing each night.
                let is_open = matches!(self.look_up(run, owed).await?, Lookup::Found);
                let Some(task) = self.proposal(run, index)?.filter(|_| !is_open) else { return Ok(()) };
                placed_if_possible(task, async |task| tracker.add(task).await).await.map(drop)
            }
        }
    }

    /// Memory never stops a run, and the next `mirror` takes in what is missed here.
    async fn remember_entry(&self, run: &Run, entry: Entry) {
        let remember = async { self.memory(self.org_of(run)?).remember(entry).await };
        if let Err(error) = remember.await {
            tracing::warn!("the entry of run {} is not yet in the mirror: {error:#}", run.short_id());
        }
    }

    fn proposal(&self, run: &Run, index: usize) -> Result<Option<NewTask>> {
        let workplace = self.config.workplace_name(self.org_of(run)?, &run.workplace).unwrap_or_default();
        Ok(self.folder(run).proposals().into_iter().nth(index).map(|proposal| NewTask {
            title: proposal.title,
            body: format!(
                "{}\n\nProposed by {} {}, in {}",
                proposal.body.trim(),
                run.kind,
                run.subject,
                token(&run.id)
            ),
            workplace,
            beside: (run.kind == Kind::Task).then(|| run.subject.clone()),
            is_proposal: true,
            ..NewTask::default()
        }))
    }

    fn entry(&self, run: &Run, owed: Owed) -> Entry {
        match self.folder(run).account().filter(|_| owed == Owed::Account) {
            Some(account) => entry::from_account(run, &account, Timestamp::now()),
            None => entry::draft(
                run,
                &self.folder(run).last_report(run.attempts.count).unwrap_or_default(),
                Timestamp::now(),
            ),
        }
    }
}
