//! Pruning the changes that were accepted, rejected or discarded long enough ago. No other change is pruned.

use anyhow::Result;
use jiff::Timestamp;

use super::{Changes, holder};
use crate::git::archive::Archive;
use crate::model::change::Event;

impl Changes<'_> {
    pub async fn prune(&self) -> Result<()> {
        let Ok(oldest_kept) = Timestamp::now().checked_sub(self.config().keep_runs) else {
            return Ok(());
        };
        for mut change in self
            .store()
            .changes_decided_before(&self.org.name, oldest_kept)
            .await?
        {
            // Keep a change whose task has been released again to rework it.
            if change.rework().is_some() {
                continue;
            }
            self.apply(&mut change, [Event::Pruned]).await?;
            for archive in Archive::all(&self.config().state) {
                archive.release(&holder(&change), &[]);
            }
        }
        Ok(())
    }
}
